//! Checks the places of one instruction's operands, and restates it as steps.
//!
//! An instruction reads and writes only the registers of a part. Unless it is a copy, it still holds the
//! whole run against its other operands.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;

use super::program::{ALL_BITS, CONSTANT, Piece, Rename, Span, Step};
use super::rules::{Code, layout};
use super::{CheckError, require};
use crate::{Access, Constraint, Function, Inst, Operand, Place, Reg, Site, Slot, Value};

/// An operand that has a value, and where that is.
struct Placed {
    index: usize,
    operand: Operand,
    value: Value,
    /// What no other operand may overlap.
    pieces: Span,
    /// What the instruction reads or writes.
    touched: Span,
}

/// Operands may be in one cell at one moment only if these, and their first cells, are equal.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Holder {
    /// Different values may be copies of each other, which is for the flow of values to confirm.
    Reader,
    Writer(u32),
}

impl<const W: usize, F: Function> Code<'_, W, F> {
    /// Everything up to the edits that follow the instruction.
    pub fn inst(&mut self, inst: Inst) -> Result<(), CheckError> {
        let (allocation, site) = (self.allocation, Site::Inst(inst));
        let mut operands = Vec::from_iter(self.function.operands(inst));
        if allocation.is_swapped(inst) {
            let pair =
                (0..).zip(&operands).find_map(|(a, operand)| Some((a, operand.commutes_with? as usize)));
            let (a, b) = pair.unwrap_or_default();
            let is_use = |at: usize| operands.get(at).is_some_and(|it| !it.writes() && it.value.is_some());
            require!(a != b && is_use(a) && is_use(b), site, "it is swapped, but has no commuting uses");
            (operands[a].value, operands[b].value) = (operands[b].value, operands[a].value);
        }
        self.lent.clear();
        let scratch = self.leeway.into_iter().flat_map(|leeway| leeway.scratch);
        self.lent.extend(scratch.map(|reg| Piece { cell: reg.index() as u32, base: 0, len: 0 }));
        for (index, operand) in operands.iter().enumerate() {
            let mut rule = deciding(&operands, index);
            if let Some(Place::Slot(Slot::Spill(_)) | Place::Constant(_)) = allocation.places(inst).get(index)
            {
                rule.constraint = Constraint::Memory;
            }
            self.lend(*operand, rule, Site::Operand(inst, index))?;
        }
        self.edits(allocation.before(inst), site, "before it")?;
        self.program.steps.push(Step::Start);

        let copy = match operands[..] {
            [a, b] if self.function.is_copy(inst) && a.value.and(b.value).is_some() => {
                match (a.access, b.access) {
                    (Access::Def, Access::Use) => Some((0, 1)),
                    (Access::Use, Access::Def) => Some((1, 0)),
                    _ => None,
                }
            }
            _ => None,
        };
        let values = copy.and_then(|(to, from)| operands[to].value.zip(operands[from].value));
        // A copy that makes a constant tells us that its source is that constant, so its place matters.
        let is_in_place = matches!(allocation.places(inst), [Place::Reg(a), Place::Reg(b)] if a == b);
        let makes_constant = values.is_some_and(|(to, _)| self.program.is_constant[to.index as usize]);
        if allocation.is_deleted(inst) && !(makes_constant && is_in_place) {
            let (Some((def, source)), Some((to, from))) = (copy, values) else {
                return Err(CheckError::new(site, format_args!("it is deleted, but is not a copy")));
            };
            self.program.steps.push(Step::Mention(from.index));
            if operands.iter().any(|operand| operand.part.is_some()) {
                require!(
                    is_in_place,
                    site,
                    "it is a deleted copy of a part, but its places are not one register"
                );
                let mut placed = |index, value| {
                    let pieces = self.operand(inst, &operands, index, value)?;
                    self.held |=
                        self.pieces(&pieces).iter().filter_map(|piece| self.reg(piece.cell)).collect();
                    let touched = part_of(&pieces, operands[index]);
                    Ok(Placed { index, operand: operands[index], value, pieces, touched })
                };
                let (def, source) = (placed(def, to)?, placed(source, from)?);
                self.copy_bits(&def, &source);
                return Ok(());
            }
            for (operand, place) in operands.iter().zip(allocation.places(inst)) {
                if let (Some(value), &Place::Reg(start)) = (operand.value, place) {
                    let run = layout(self.target, value.ty, start);
                    self.held.extend(run.map(|piece| Reg::from_index(piece.cell as usize)));
                }
            }
            return self.rename(values, site);
        }
        let clobbers = self.clobbers(inst)?;
        let placed = self.operands(inst, &operands, &clobbers, copy.is_some())?;
        self.check_overlaps(inst, &placed, copy.is_some())?;

        self.program.steps.push(Step::At(site));
        self.program.steps.extend((!clobbers.is_empty()).then_some(Step::Destroy(clobbers)));
        let defs = || placed.iter().filter(|placed| placed.operand.writes());
        for def in defs().filter(|def| copy.is_none() && def.operand.fresh && def.operand.part.is_some()) {
            let value = def.value.index;
            self.program.add_rename(Rename {
                to: value,
                from: value,
                written: ALL_BITS,
                copied: 0..0,
                shift: 0,
            });
        }
        let is_entry = self.function.is_entry(inst);
        for def @ Placed { operand, value, touched, .. } in defs() {
            if is_entry && !operand.reads() && matches!(operand.constraint, Constraint::Reg(_)) {
                self.note_arrival(touched);
            } else {
                self.note_write(touched);
            }
            let step = match copy {
                _ if self.program.is_constant[value.index as usize] => {
                    Step::Move(touched.clone(), self.place(value.ty, Place::Constant(value.index), site)?)
                }
                Some((_, source)) => {
                    self.copy_bits(def, &placed[source]);
                    Step::Move(touched.clone(), placed[source].touched.clone())
                }
                None => Step::Write(value.index, touched.clone()),
            };
            self.program.steps.push(step);
        }
        Ok(())
    }

    /// An argument is in these registers already. They are in use, but have lost nothing.
    fn note_arrival(&mut self, pieces: &Span) {
        for index in pieces.clone() {
            let cell = self.program.pieces[index as usize].cell;
            self.written[cell as usize] = true;
            self.held.extend(self.reg(cell));
        }
    }

    /// Says which bits of its source a copy's def now stands for.
    fn copy_bits(&mut self, def: &Placed, source: &Placed) {
        let (to, from) = (self.program.bits(&def.touched), self.program.bits(&source.touched));
        let keeps_rest = def.operand.part.is_some() && !def.operand.fresh;
        self.program.add_rename(Rename {
            to: def.value.index,
            from: source.value.index,
            written: if keeps_rest { to.clone() } else { ALL_BITS },
            copied: to.start..to.end.min(to.start + from.end - from.start),
            shift: from.start - to.start,
        });
    }

    /// Checks each operand's place by itself, and adds the reads.
    fn operands(
        &mut self,
        inst: Inst,
        operands: &[Operand],
        clobbers: &Span,
        is_copy: bool,
    ) -> Result<Vec<Placed>, CheckError> {
        let (places, mut placed) = (self.allocation.places(inst), Vec::with_capacity(operands.len()));
        require!(places.len() == operands.len(), Site::Inst(inst), "it has too many or too few places");
        let names_register = |&at: &usize| matches!(deciding(operands, at).constraint, Constraint::Reg(_));
        let defs = (0..operands.len()).filter(|&at| !clobbers.is_empty() && operands[at].writes());
        let fixed_defs = BTreeSet::from_iter(defs.filter(names_register).filter_map(|at| operands[at].value));
        for (index, (&operand, &place)) in operands.iter().zip(places).enumerate() {
            let site = Site::Operand(inst, index);
            let Some(value) = operand.value else {
                self.bare_register(operand, place, site)?;
                continue;
            };
            if let Constraint::Tied(to) = operand.constraint {
                require!(places.get(to as usize) == Some(&place), site, "it is not where operand {to} is");
            }
            let pieces = self.operand(inst, operands, index, value)?;
            let must_survive =
                if operand.writes() { !fixed_defs.contains(&value) } else { operand.throughout };
            for piece in self.pieces(&pieces).iter().filter(|_| must_survive) {
                let survives =
                    self.pieces(clobbers).iter().all(|it| it.cell != piece.cell || it.len >= piece.len);
                require!(survives, site, "it lies in what the instruction destroys");
            }
            // Writing a part keeps the rest even among the clobbers, as if the whole were read and written.
            let renews_whole = operand.writes() && operand.reads() && !clobbers.is_empty();
            let touched = if renews_whole { pieces.clone() } else { part_of(&pieces, operand) };
            if operand.access != Access::Def || renews_whole {
                self.program.steps.extend([Step::At(site), Step::Read(value.index, touched.clone())]);
            }
            if operand.part.is_some() {
                self.held |= self.pieces(&pieces).iter().filter_map(|piece| self.reg(piece.cell)).collect();
            }
            let pieces = if is_copy { touched.clone() } else { pieces };
            placed.push(Placed { index, operand, value, pieces, touched });
        }
        Ok(placed)
    }

    /// Notes the cells outside the allocator's own that an operand opens to the edits beside it.
    fn lend(&mut self, operand: Operand, rule: Operand, site: Site) -> Result<(), CheckError> {
        let Some(value) = operand.value else { return Ok(()) };
        self.value(value, site)?;
        let (target, first) = (self.target, self.lent.len());
        match rule.constraint {
            Constraint::Reg(reg) if reg.index() < target.machine().register_count() => {
                let start = Reg::from_index(reg.index().saturating_sub(operand.part.unwrap_or(0).into()));
                let is_fixed =
                    |piece: &Piece| !target.allocatable().contains(Reg::from_index(piece.cell as usize));
                self.lent.extend(layout(target, value.ty, start).filter(is_fixed));
            }
            Constraint::ClientSlot(slot) if self.leeway.is_none() => {
                let pieces = self.place(value.ty, Place::Slot(Slot::Client(slot)), site)?;
                self.lent.push(self.pieces(&pieces)[0]);
            }
            _ => {}
        }
        let is_constant =
            |piece: &&Piece| self.reg(piece.cell).is_some_and(|reg| target.constant(reg).is_some());
        let constants = self.lent[first..].iter().filter(is_constant).count();
        let is_part_of_result = !rule.reads() && constants < self.lent.len() - first;
        require!(constants == 0 || is_part_of_result, site, "it puts a value in a constant register");
        for index in first..self.lent.len() {
            self.held.extend(self.reg(self.lent[index].cell));
            self.lent[index].len = 0;
        }
        Ok(())
    }

    fn bare_register(&mut self, operand: Operand, place: Place, site: Site) -> Result<(), CheckError> {
        let Constraint::Reg(named) = operand.constraint else {
            return Err(CheckError::new(site, format_args!("it names neither a value nor a register")));
        };
        let reg = Reg::from_index(named.index());
        let is_adopted = self.leeway.is_some_and(|leeway| leeway.adopted.contains(reg));
        require!(
            is_adopted || self.target.fixed().contains(reg),
            site,
            "it has no value, so its register must be fixed"
        );
        let is_there = place == Place::Reg(reg) || place == Place::Reg(named);
        require!(is_there, site, "it is not in the register that it names");
        if operand.writes() {
            self.destroyed.insert(reg);
        }
        Ok(())
    }

    /// Checks an operand's place against its constraint, and gives the pieces of the whole value.
    fn operand(
        &mut self,
        inst: Inst,
        all: &[Operand],
        index: usize,
        value: Value,
    ) -> Result<Span, CheckError> {
        let (target, machine, site) = (self.target, self.target.machine(), Site::Operand(inst, index));
        let (operand, rule, place) = (all[index], deciding(all, index), self.allocation.places(inst)[index]);
        let part = operand.part.unwrap_or(0) as usize;
        let whole = match place {
            Place::Reg(reg) if part > 0 && !reg.is_view() => {
                Place::Reg(Reg::from_index(reg.index().wrapping_sub(part)))
            }
            _ => place,
        };
        let pieces = self.place(value.ty, whole, site)?;
        let has_part = operand.part_span > 0 && part + usize::from(operand.part_span) <= pieces.len();
        let is_part_ok = operand.part.is_none() || (matches!(place, Place::Reg(_)) && has_part);
        require!(is_part_ok, site, "{value} has no such part in this place");
        let changes = operand.writes() && (operand.reads() || operand.part.is_some());
        require!(!changes || !self.program.is_constant[value.index as usize], site, "it changes a constant");
        let is_tied = matches!(operand.constraint, Constraint::Tied(_));
        let allowed = match (place, rule.constraint) {
            (Place::Reg(reg), Constraint::Reg(named)) => reg.index() == named.index(),
            (Place::Reg(_), _) if !self.lies_in(&pieces, target.allocatable()) => false,
            (Place::Reg(_), Constraint::Default | Constraint::Class(_)) if is_tied => true,
            (Place::Reg(_), Constraint::Class(class)) if class.index() < machine.class_count() => {
                self.lies_in(&part_of(&pieces, operand), machine.members(class))
            }
            (Place::Reg(reg), Constraint::Default) => {
                let starts = self.default_starts[value.ty.index()]
                    .get_or_insert_with(|| target.default_starts(value.ty));
                self.function.is_copy(inst) || starts.contains(Reg::from_index(reg.index() - part))
            }
            (Place::Slot(Slot::Client(slot)), Constraint::ClientSlot(named)) => slot == named,
            (Place::Slot(Slot::Client(_)), _) if self.leeway.is_none() => false,
            (Place::Slot(_), constraint) => constraint == Constraint::Memory || rule.or_memory,
            (Place::Constant(_), _) => operand.or_constant && !operand.writes(),
            _ => false,
        };
        let name = if let Place::Reg(reg) = place { machine.name(reg) } else { "its place" };
        require!(allowed, site, "{name} is not allowed for {value} by its constraint");
        Ok(pieces)
    }

    fn check_overlaps(&self, inst: Inst, placed: &[Placed], is_copy: bool) -> Result<(), CheckError> {
        // Claims on a cell at the first or the second moment, and on a value by those that write it.
        let mut claims = Vec::with_capacity(3 * placed.len());
        // The writes of one value are one write, which is early if any is, and which owns the uses tied to it.
        let defs = || placed.iter().filter(|def| def.operand.writes());
        let early = BTreeSet::from_iter(defs().filter(|def| def.operand.throughout).map(|def| def.value));
        let early_ties = BTreeMap::from_iter(defs().filter_map(|def| match def.operand.constraint {
            Constraint::Tied(to) if early.contains(&def.value) => Some((to as usize, def.value.index)),
            _ => None,
        }));
        for &Placed { index, operand, value, ref pieces, .. } in placed {
            let (pieces, writes) = (self.pieces(pieces), operand.writes());
            let own = if writes { Holder::Writer(value.index) } else { Holder::Reader };
            let first = match early_ties.get(&index) {
                Some(&def) => Some(Holder::Writer(def)),
                None if writes && early.contains(&value) => Some(own),
                None if writes && is_copy => None,
                None => operand.reads().then_some(Holder::Reader),
            };
            for (moment, holder) in [(0, first), (1, (writes || operand.throughout).then_some(own))] {
                let cells = pieces.iter().filter(|piece| piece.cell < CONSTANT);
                claims.extend(
                    cells.filter_map(|piece| Some(((moment, piece.cell), (holder?, pieces[0].cell), index))),
                );
            }
            claims.extend(writes.then_some(((2, value.index), (own, pieces[0].cell), index)));
        }
        claims.sort_unstable();
        for (a, b) in claims.iter().zip(claims.iter().skip(1)) {
            let fault = if a.0.0 == 2 { "writes the same value elsewhere than" } else { "overlaps" };
            require!(a.0 != b.0 || a.1 == b.1, Site::Operand(inst, b.2), "it {fault} operand {}", a.2);
        }
        Ok(())
    }
}

/// Those of a value's pieces that an operand means.
fn part_of(whole: &Span, operand: Operand) -> Span {
    let Some(offset) = operand.part else { return whole.clone() };
    let first = whole.start + u32::from(offset);
    first..first + u32::from(operand.part_span)
}

/// The operand whose constraint holds for this one: itself, or the use to which it is tied.
fn deciding(operands: &[Operand], index: usize) -> Operand {
    match operands[index].constraint {
        Constraint::Tied(to) => operands.get(to as usize).copied().unwrap_or(operands[index]),
        _ => operands[index],
    }
}
