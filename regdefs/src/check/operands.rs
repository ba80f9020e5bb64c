//! Checks each operand's place against its constraint.

use alloc::vec::Vec;

use super::client_slots::Visitor;
use super::error::{CheckError, require};
use super::layout::layout;
use super::overlaps::Placed;
use super::program::{Action, Piece, Span};
use super::rules::Code;
use crate::function::validate;
use crate::{Access, Constraint, Function, Inst, Operand, Place, Reg, Site, Slot, Value};

impl<const W: usize, F: Function> Code<'_, W, F> {
    /// Notes the operands' values, and the cells outside the allocator's own that they open to the edits
    /// beside the instruction.
    pub fn declare(&mut self, inst: Inst, operands: &[Operand]) -> Result<(), CheckError> {
        self.lent.clear();
        if let Some(leeway) = &self.leeway {
            self.lent.extend(leeway.scratch.iter().map(|reg| reg.index() as u32));
        }
        for (index, operand) in operands.iter().enumerate() {
            let site = Site::Operand(inst, index);
            if let Some(reason) = validate::operand_fault(self.target.machine(), operand) {
                return Err(CheckError::new(site, format_args!("{reason}")));
            }
            let Some(value) = operand.value else { continue };
            self.value(value, site)?;
            let rule = deciding(operands, index);
            let is_own = || {
                matches!(
                    self.allocation.place(inst, index),
                    Some(Place::Slot(Slot::Spill(_)) | Place::Constant(_))
                )
            };
            match rule.constraint {
                Constraint::Reg(reg) if reg.index() < self.register_count && !is_own() => {
                    let start = Reg::from_index(reg.index().saturating_sub(operand.part.unwrap_or(0).into()));
                    if !self.run(value.ty, start).is_allocatable && self.constant_read(operand, reg).is_none()
                    {
                        self.lend_run(value, start, rule.reads(), site)?;
                    }
                }
                Constraint::ClientSlot(slot) if self.leeway.is_none() && !is_own() => {
                    self.name_client_slot(inst, operand, value, slot, site);
                }
                _ => {}
            }
        }
        self.lent.sort_unstable();
        Ok(())
    }

    fn lend_run(&mut self, value: Value, start: Reg, is_read: bool, site: Site) -> Result<(), CheckError> {
        let target = self.target;
        let run = layout(target, value.ty, start).map(|piece| Reg::from_index(piece.cell as usize));
        let lent = Vec::from_iter(run.filter(|&reg| !self.allocatable.contains(reg)));
        let constants = lent.iter().filter(|&&reg| target.constant(reg).is_some()).count();
        let is_part_of_result = !is_read && constants < lent.len();
        require!(constants == 0 || is_part_of_result, site, "it puts a value in a constant register");
        self.lent.extend(lent.iter().map(|reg| reg.index() as u32));
        self.held.extend(lent);
        Ok(())
    }

    /// The bits that an operand finds in a register, if it is a whole use and that is a constant register.
    fn constant_read(&self, operand: &Operand, reg: Reg) -> Option<i64> {
        let is_single = |value: Value| self.target.span(value.ty, reg) == 1;
        let is_whole_use =
            !operand.writes() && operand.part.is_none() && operand.value.is_some_and(is_single);
        self.target.constant(reg).filter(|_| is_whole_use)
    }

    /// Checks each operand's place by itself, and adds the reads.
    pub fn place_operands(
        &mut self,
        inst: Inst,
        operands: &[Operand],
        destroys: bool,
        is_copy: bool,
        placed: &mut Vec<Placed>,
    ) -> Result<(), CheckError> {
        let places = self.allocation.places(inst);
        require!(places.len() == operands.len(), Site::Inst(inst), "it has too many or too few places");
        placed.clear();
        let mut alone_in_memory = None;
        for (index, (operand, &place)) in operands.iter().zip(places).enumerate() {
            let site = Site::Operand(inst, index);
            let Some(value) = operand.value else {
                self.bare_register(operand, place, site)?;
                continue;
            };
            if let Constraint::Tied(to) = operand.constraint {
                require!(places.get(to as usize) == Some(&place), site, "it is not where operand {to} is");
            }
            let mut it = self.place_operand(inst, operands, index, value)?;
            if operand.alone && matches!(place, Place::Slot(_)) {
                let own = || memory_access(operands, places, index);
                let (first, access) = *alone_in_memory.get_or_insert_with(|| (index, own()));
                let is_same_write =
                    operand.writes() && operands[first].writes() && operands[first].value == operand.value;
                require!(
                    is_same_write || own() == access,
                    site,
                    "it is in memory, and so is operand {first}"
                );
            }
            let mut is_read = operand.access != Access::Def;
            if operand.part.is_some() {
                self.hold(&it.held);
                // Writing a part keeps the rest even among the clobbers, as if the whole were read and written.
                if destroys && operand.writes() && operand.reads() {
                    (it.touched, is_read) = (it.held.clone(), true);
                } else if is_copy {
                    it.held = it.touched.clone();
                }
            }
            if is_read {
                let from = it.touched.clone();
                self.program.actions.push(Action::Read { value: value.index, from, operand: it.index });
            }
            placed.push(it);
        }
        Ok(())
    }

    fn bare_register(&mut self, operand: &Operand, place: Place, site: Site) -> Result<(), CheckError> {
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

    /// Needs: the operand has this value, and a place.
    #[inline(always)]
    pub fn place_operand(
        &mut self,
        inst: Inst,
        all: &[Operand],
        index: usize,
        value: Value,
    ) -> Result<Placed, CheckError> {
        let (machine, site) = (self.target.machine(), Site::Operand(inst, index));
        let (operand, rule, place) = (all[index], deciding(all, index), self.allocation.places(inst)[index]);
        let (whole, touched, is_allowed);
        if let Place::Reg(reg) = place {
            let offset = usize::from(operand.part.unwrap_or(0));
            let start = if offset == 0 || reg.is_view() {
                reg
            } else {
                Reg::from_index(reg.index().wrapping_sub(offset))
            };
            let run = self.checked_run(value.ty, start, site)?;
            let has_part =
                operand.part_span > 0 && offset + usize::from(operand.part_span) <= run.pieces.len();
            require!(operand.part.is_none() || has_part, site, "{value} has no such part in this place");
            let bits = if run.is_allocatable { None } else { self.constant_read(&operand, reg) };
            whole = match bits {
                Some(bits) => {
                    let piece =
                        Piece { cell: self.program.marks.literal(bits), ..self.pieces(&run.pieces)[0] };
                    self.program.add_pieces([piece])
                }
                None => run.pieces,
            };
            touched = part_of(&whole, &operand);
            is_allowed = match rule.constraint {
                Constraint::Reg(named) => reg.index() == named.index(),
                Constraint::Class(class) if bits.is_some() => {
                    machine.owns_class(class) && machine.members(class).contains(reg)
                }
                _ if !run.is_allocatable => false,
                Constraint::Default | Constraint::Class(_)
                    if matches!(operand.constraint, Constraint::Tied(_)) =>
                {
                    true
                }
                Constraint::Default => run.is_default || self.function.is_copy(inst),
                Constraint::Class(class) if machine.owns_class(class) => {
                    self.lies_in(&touched, machine.members(class))
                }
                _ => false,
            };
        } else {
            whole = self.place(value.ty, place, site)?;
            touched = whole.clone();
            require!(operand.part.is_none(), site, "{value} has no such part in this place");
            is_allowed = match (place, rule.constraint) {
                (Place::Slot(Slot::Client(slot)), Constraint::ClientSlot(named)) if slot == named => true,
                (Place::Slot(slot), constraint) => {
                    if matches!(slot, Slot::Client(_)) && self.leeway.is_none() {
                        let visitor =
                            if operand.writes() { Visitor::Def(value.index) } else { Visitor::Reader };
                        self.visit_client_slot(self.pieces(&whole)[0].cell, value.ty, visitor, site);
                    }
                    constraint == Constraint::Memory || rule.or_memory
                }
                _ => operand.or_constant && !operand.writes(),
            };
        }
        let changes = operand.writes() && (operand.reads() || operand.part.is_some());
        require!(!changes || !self.is_constant(value), site, "it changes a constant");
        let name = || if let Place::Reg(reg) = place { machine.name(reg) } else { "its place" };
        require!(is_allowed, site, "{} is not allowed for {value} by its constraint", name());
        let is_fixed = matches!(rule.constraint, Constraint::Reg(_));
        Ok(Placed { index: index as u32, operand, value, is_fixed, held: whole, touched })
    }
}

/// The position of the operand that stands for an access to memory. A write goes with the use in the same place to
/// which a write of its value is tied, or wishes to be.
fn memory_access(operands: &[Operand], places: &[Place], index: usize) -> usize {
    let own = &operands[index];
    let writes = operands.iter().filter(|it| own.writes() && it.writes() && it.value == own.value);
    let mut ties = writes.filter_map(|def| match def.constraint {
        Constraint::Tied(to) => Some(usize::from(to)),
        _ => def.wished_tie.map(|wish| wish.0.into()),
    });
    ties.find(|&to| places.get(to) == Some(&places[index])).unwrap_or(index)
}

/// Those of a value's pieces that an operand means.
#[inline]
fn part_of(whole: &Span, operand: &Operand) -> Span {
    let Some(offset) = operand.part else { return whole.clone() };
    let first = whole.start + u32::from(offset);
    first..first + u32::from(operand.part_span)
}

/// The operand whose constraint holds for this one: itself, or the use to which it is tied.
#[inline]
fn deciding(operands: &[Operand], index: usize) -> &Operand {
    match operands[index].constraint {
        Constraint::Tied(to) => operands.get(to as usize).unwrap_or(&operands[index]),
        _ => &operands[index],
    }
}
