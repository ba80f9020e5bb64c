//! Restates one instruction as actions.
//!
//! Promises: they come in this order: the edits before it, its uses, its read of the homes, the collector, its write
//! of the homes, its clobbers, and its defs. It reads and writes only the registers of a part. Unless it is a copy,
//! it still holds the whole run against its other operands.

use alloc::vec::Vec;

use super::Restater;
use super::client_slots::Visitor;
use super::operands::{Operands, Placed, constant_read, swap_commuting};
use super::overlaps::Overlaps;
use super::stack_maps::StackMap;
use crate::check::error::{CheckError, require};
use crate::check::layout::layout;
use crate::check::program::{ALL_BITS, Action, Rename, Span};
use crate::check::subject::Subject;
use crate::function::validate;
use crate::{
    Access, Constraint, Edit, Function, HomeAccess, Inst, Operand, Place, Reg, Root, Site, Slot, Value,
};

/// What checking an instruction needs, kept from one to the next.
#[derive(Default)]
pub struct InstBuffers {
    operands: Vec<Operand>,
    placed: Vec<Placed>,
    overlaps: Overlaps,
}

/// The two operands of a copy: their positions and values.
#[derive(Clone, Copy)]
struct CopyEnds {
    to: (usize, Value),
    from: (usize, Value),
}

impl CopyEnds {
    fn of(operands: &[Operand]) -> Option<Self> {
        let [a, b] = operands else { return None };
        let first = (0, a.value?);
        let second = (1, b.value?);
        match (a.access, b.access) {
            (Access::Def, Access::Use) => Some(Self { to: first, from: second }),
            (Access::Use, Access::Def) => Some(Self { to: second, from: first }),
            _ => None,
        }
    }
}

impl<const W: usize, F: Function> Restater<'_, W, F> {
    /// Everything up to the edits that follow the instruction.
    #[inline]
    pub(super) fn inst(
        &mut self,
        inst: Inst,
        before: &[Edit],
        buffers: &mut InstBuffers,
    ) -> Result<(), CheckError> {
        let Subject { target, function, allocation, .. } = self.subject;
        let site = Site::Inst(inst);
        let InstBuffers { operands, placed, overlaps } = buffers;
        operands.clear();
        operands.extend(function.operands(inst));
        if allocation.is_swapped(inst) {
            swap_commuting(operands, site)?;
        }
        let operands = Operands::new(inst, operands, allocation.places(inst));
        self.declare(operands)?;
        self.edits(before, site, "before it")?;
        self.listing.push(Action::Start { inst, edits: before.len() as u32 });
        // A write that keeps the rest of its value may be given that value, even if no bit of it is ever needed.
        for operand in
            operands.all().iter().filter(|it| it.part_offset().is_some() && it.writes() && it.reads())
        {
            operand.value.into_iter().for_each(|value| self.listing.push(Action::Mention(value.index)));
        }

        let copy = function.is_copy(inst).then(|| CopyEnds::of(operands.all())).flatten();
        let home_access = function.home_access(inst);
        let has_effects = home_access != HomeAccess::None || function.safepoint(inst).is_some();
        if allocation.is_deleted(inst) {
            require!(!has_effects, site, "it is deleted, but concerns the homes or is a safepoint");
            let Some(copy) = copy else {
                return Err(CheckError::new(site, format_args!("it is deleted, but is not a copy")));
            };
            // A copy that makes a constant tells us that its source is that constant, so its place matters.
            if !(self.values.is_constant(copy.to.1.index) && is_in_place(operands)) {
                return self.deleted_copy(operands, copy);
            }
        }
        let clobbers = self.clobbers.of(target, function, inst, &mut self.places, &mut self.usage)?;
        let destroys = !clobbers.is_empty() || home_access == HomeAccess::Writes;
        self.uses(operands, destroys, copy.is_some(), placed)?;
        let table = self.places.table();
        overlaps.check(table, operands, placed, table.list(&clobbers), copy.is_some())?;
        if has_effects {
            self.effects(operands, placed, home_access, &clobbers)?;
        }
        if !clobbers.is_empty() {
            self.listing.push(Action::Clobber(clobbers));
        }
        if self.marks_calls && function.returns_twice(inst) {
            self.listing.push(Action::SecondReturn(self.second_returns.len() as u32));
            self.second_returns.push(self.block.0);
        }
        self.defs(operands, placed, copy.map(|copy| &placed[copy.from.0]))?;
        if self.marks_calls && function.call(inst).is_some() {
            self.listing.push(Action::Call);
        }
        Ok(())
    }

    /// Mentions the operands' values, and makes their loans.
    #[inline]
    fn declare(&mut self, operands: Operands<'_>) -> Result<(), CheckError> {
        let Subject { target, function, .. } = self.subject;
        self.loans.begin_inst();
        for (position, operand) in operands.all().iter().enumerate() {
            let site = operands.site(position);
            if let Some(reason) = validate::operand_fault(target.machine(), operand) {
                return Err(CheckError::new(site, format_args!("{reason}")));
            }
            let rule = operands.deciding(position);
            if let Constraint::Reg(reg) = rule.constraint {
                require!(
                    reg.index() < target.machine().register_count(),
                    site,
                    "the machine has no such register"
                );
            }
            let Some(value) = operand.value else { continue };
            self.mention(value, site)?;
            let is_elsewhere = || {
                matches!(
                    operands.places().get(position),
                    Some(Place::Slot(Slot::Spill(_)) | Place::Constant(_))
                )
            };
            match rule.constraint {
                Constraint::Reg(reg) if !is_elsewhere() => {
                    let start = Reg::from_index(
                        reg.index().saturating_sub(operand.part_offset().unwrap_or(0).into()),
                    );
                    let run = self.places.run(value.ty, start);
                    if !run.is_allocatable && constant_read(target, operand, reg).is_none() {
                        self.loans.lend_run(&self.places[run.pieces], rule.reads(), &mut self.usage, site)?;
                    }
                }
                Constraint::ClientSlot(slot) if !is_elsewhere() => {
                    let at = (operands.inst(), position);
                    let is_entry = self.receives_arguments(operands.inst());
                    self.loans.lend_client_slot(function, at, is_entry, operand, slot, &mut self.places);
                }
                _ => {}
            }
        }
        self.loans.open();
        Ok(())
    }

    /// Places each operand, and adds the reads.
    #[inline]
    fn uses(
        &mut self,
        operands: Operands<'_>,
        destroys: bool,
        is_copy: bool,
        placed: &mut Vec<Placed>,
    ) -> Result<(), CheckError> {
        let places = operands.places();
        let mut any_alone = false;
        let is_matched = places.len() == operands.all().len();
        require!(is_matched, Site::Inst(operands.inst()), "it has too many or too few places");
        placed.clear();
        for (position, (operand, &place)) in operands.all().iter().zip(places).enumerate() {
            let site = operands.site(position);
            let Some(value) = operand.value else {
                let reg = operands.bare_register(&self.subject, position)?;
                self.usage.clobber(operand.writes().then_some(reg).into_iter().collect());
                continue;
            };
            if let Constraint::Tied(to) = operand.constraint {
                require!(places.get(to as usize) == Some(&place), site, "it is not where operand {to} is");
            }
            let mut it = operands.place(&self.subject, &mut self.places, &self.values, position, value)?;
            any_alone |= operand.is_alone();
            if let Place::Slot(Slot::Client(slot)) = place
                && operands.deciding(position).constraint != Constraint::ClientSlot(slot)
            {
                let visitor = if operand.writes() { Visitor::Def(value.index) } else { Visitor::Reader };
                self.loans.visit_client_slot(self.places[it.held][0].cell, value.ty, visitor, site);
            }
            let mut is_read = operand.access != Access::Def;
            if operand.part_offset().is_some() {
                self.usage.hold(self.places[it.held].iter().copied());
                // Writing a part keeps the rest even among the clobbers, as if the whole were read and written.
                if destroys && operand.writes() && operand.reads() {
                    (it.touched, is_read) = (it.held, true);
                } else if is_copy {
                    it.held = it.touched;
                }
            }
            if is_read {
                self.listing.push(Action::Read {
                    value: value.index,
                    from: it.touched,
                    operand: it.position,
                });
            }
            placed.push(it);
        }
        if any_alone { operands.check_alone_in_memory() } else { Ok(()) }
    }

    #[inline(never)]
    fn effects(
        &mut self,
        operands: Operands<'_>,
        placed: &[Placed],
        home_access: HomeAccess,
        clobbers: &Span,
    ) -> Result<(), CheckError> {
        if home_access != HomeAccess::None {
            self.listing.push(Action::ReadHomes);
        }
        if let Some(safepoint) = self.subject.function.safepoint(operands.inst()) {
            self.safepoint(operands, placed, StackMap::new(operands.inst(), safepoint, clobbers.clone()))?;
        }
        if home_access == HomeAccess::Writes {
            self.listing.push(Action::WriteHomes);
        }
        Ok(())
    }

    /// The collector runs after the early defs are written, and before the late uses are done.
    fn safepoint(
        &mut self,
        operands: Operands<'_>,
        placed: &[Placed],
        mut map: StackMap,
    ) -> Result<(), CheckError> {
        let held_throughout = placed.iter().filter(|it| operands.of(it).is_throughout());
        for def in held_throughout.clone().filter(|it| operands.of(it).writes()) {
            self.places[def.touched].iter().for_each(|piece| self.listing.push(Action::Discard(piece.cell)));
        }
        for (index, &root) in self.subject.allocation.stack_map(operands.inst()).iter().enumerate() {
            let site = Site::Inst(operands.inst());
            self.root(&mut map, root, site).map_err(|fault| fault.within(format_args!("root {index}")))?;
        }
        self.listing.push(Action::Collect(self.places.add_list(map.finish()?)));
        for late in held_throughout.filter(|it| !operands.of(it).writes()) {
            self.listing.push(Action::Read {
                value: late.value.index,
                from: late.touched,
                operand: late.position,
            });
        }
        Ok(())
    }

    fn root(&mut self, map: &mut StackMap, root: Root, site: Site) -> Result<(), CheckError> {
        let function = self.subject.function;
        self.mention(root.value, site)?;
        let from = map.add(function, &mut self.places, &mut self.loans, root)?;
        if let Place::Reg(_) = root.place {
            self.usage.write(&self.places[from]);
        }
        self.listing.push(Action::ReadRoot { value: root.value.index, from });
        self.root_count += 1;
        if let Some(base) = function.derived_from(root.value) {
            self.mention(base, site)?;
            self.listing.push(Action::ReadRoot { value: base.index, from: map.latest_base(base)? });
        }
        Ok(())
    }

    fn deleted_copy(&mut self, operands: Operands<'_>, copy: CopyEnds) -> Result<(), CheckError> {
        let site = Site::Inst(operands.inst());
        self.listing.push(Action::Mention(copy.from.1.index));
        if operands.all().iter().any(|operand| operand.part_offset().is_some()) {
            let is_in_place = is_in_place(operands);
            require!(
                is_in_place,
                site,
                "it is a deleted copy of a part, but its places are not one register"
            );
            let [def, source] = [copy.to, copy.from].map(|(position, value)| {
                operands.place(&self.subject, &mut self.places, &self.values, position, value)
            });
            let def = def?;
            let source = source?;
            self.usage.hold(self.places[def.held].iter().chain(&self.places[source.held]).copied());
            self.copy_bits(operands.of(&def), &def, &source);
            return Ok(());
        }
        for (operand, place) in operands.all().iter().zip(operands.places()) {
            if let (Some(value), &Place::Reg(start)) = (operand.value, place) {
                self.usage.hold(layout(self.subject.target, value.ty, start));
            }
        }
        self.rename([(copy.to.1, copy.from.1)]);
        Ok(())
    }

    /// Adds the writes. `source` is the use, if the instruction is a copy.
    #[inline]
    fn defs(
        &mut self,
        operands: Operands<'_>,
        placed: &[Placed],
        source: Option<&Placed>,
    ) -> Result<(), CheckError> {
        let inst = operands.inst();
        let defs = placed.iter().map(|it| (operands.of(it), it)).filter(|(operand, _)| operand.writes());
        for (_, def) in
            defs.clone().filter(|(it, _)| it.is_fresh() && it.part_offset().is_some() && source.is_none())
        {
            let to = def.value.index;
            let from = def.value.index;
            self.listing.push_renames([Rename { to, from, written: ALL_BITS, copied: 0..0, shift: 0 }]);
        }
        for (operand, def) in defs {
            if let Some(successor) = operand.successor() {
                self.defer_to_edge(inst, operand, def, successor)?;
                continue;
            }
            let is_fixed = matches!(operand.constraint, Constraint::Reg(_));
            if is_fixed && !operand.reads() && self.receives_arguments(inst) {
                self.usage.receive(&self.places[def.touched]);
            } else {
                self.usage.write(&self.places[def.touched]);
            }
            match source.filter(|_| !self.values.is_constant(def.value.index)) {
                Some(source) => {
                    self.copy_bits(operand, def, source);
                    self.listing.push(Action::Move { to: def.touched, from: source.touched });
                }
                None => self.define(inst, def)?,
            }
        }
        Ok(())
    }

    /// Adds a def that copies nothing.
    #[inline(always)]
    pub(super) fn define(&mut self, inst: Inst, def: &Placed) -> Result<(), CheckError> {
        let value = def.value;
        let to = def.touched;
        if self.values.is_constant(value.index) {
            let from = self.places.find(value.ty, Place::Constant(value.index), Site::Inst(inst))?;
            self.listing.push(Action::Move { to, from });
        } else {
            self.listing.push(Action::Write { value: value.index, to });
        }
        Ok(())
    }

    /// Says which bits of its source a copy's def now stands for.
    fn copy_bits(&mut self, operand: &Operand, def: &Placed, source: &Placed) {
        let [to, from] = [def, source].map(|it| self.places.table().bits(it.touched));
        let keeps_rest = operand.part_offset().is_some() && !operand.is_fresh();
        self.listing.push_renames([Rename {
            to: def.value.index,
            from: source.value.index,
            written: if keeps_rest { to.clone() } else { ALL_BITS },
            copied: to.start..to.end.min(to.start + from.end - from.start),
            shift: from.start - to.start,
        }]);
    }
}

fn is_in_place(copy: Operands<'_>) -> bool {
    matches!(copy.places(), [Place::Reg(a), Place::Reg(b)] if a == b)
}
