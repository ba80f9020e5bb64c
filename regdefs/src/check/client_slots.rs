//! Checks the uses of client slots that last: homes, and the slots in which arguments arrive.
//!
//! Any other client slot holds a value only beside an instruction that names it. Which kind a slot is can be
//! told only once the whole function has been read, so uses are noted first and judged at the end.

use alloc::vec::Vec;

use hashbrown::HashSet;

use super::error::{CheckError, require};
use super::layout::{in_slot, width};
use super::program::Action;
use super::rules::Code;
use crate::{Access, Function, Inst, Operand, Site, Type, Value};

#[derive(Default)]
pub(super) struct ClientSlots {
    namings: Vec<Naming>,
    visits: Vec<Visit>,
    /// Whether a terminator names one, as a tail call does that overwrites the function's arguments.
    are_passed_on: bool,
}

/// An operand whose constraint names a client slot.
struct Naming {
    cell: u32,
    value: Value,
    site: Site,
    receives_argument: bool,
}

/// An access to a client slot that the instruction does not name.
struct Visit {
    cell: u32,
    ty: Type,
    visitor: Visitor,
    site: Site,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Visitor {
    Reader,
    /// Only the flow of values can tell whether it leaves the right one.
    Store,
    Def(u32),
}

impl<const W: usize, F: Function> Code<'_, W, F> {
    /// Notes what the function says of a value at its first mention, if it says anything.
    #[inline(never)]
    pub fn mark(&mut self, value: Value, site: Site) -> Result<(), CheckError> {
        let (home, is_reference) = (self.function.home(value), self.function.is_reference(value));
        let is_constant = self.is_constant(value);
        require!(
            !is_constant || (home.is_none() && !is_reference),
            site,
            "{value} is a constant, but has a home or is a reference"
        );
        if let Some(bits) = self.function.constant_bits(value).filter(|_| is_constant) {
            self.program.marks.set_bits(value.index, bits);
        }
        if is_reference {
            self.program.marks.set_reference(value.index);
        }
        let Some(slot) = home else { return Ok(()) };
        let cell = self.client_cell(slot);
        require!(
            self.program.marks.owner(cell).is_none(),
            site,
            "{value} shares its home with another value"
        );
        self.written[cell as usize] = true;
        self.program.marks.set_home(value.index, in_slot(self.target, value.ty, cell));
        Ok(())
    }

    pub fn name_client_slot(&mut self, inst: Inst, operand: &Operand, value: Value, slot: u32, site: Site) {
        let cell = self.client_cell(slot);
        if self.function.home(value) == Some(slot) {
            return;
        }
        self.lent.push(cell);
        let receives_argument = operand.access == Access::Def && self.function.is_entry(inst);
        self.client_slots.namings.push(Naming { cell, value, site, receives_argument });
        self.client_slots.are_passed_on |= self.function.is_terminator(inst);
    }

    pub fn visit_client_slot(&mut self, cell: u32, ty: Type, visitor: Visitor, site: Site) {
        self.client_slots.visits.push(Visit { cell, ty, visitor, site });
    }

    /// Needs: every instruction has been read.
    pub fn check_client_slots(&mut self) -> Result<(), CheckError> {
        let marks = &self.program.marks;
        let ClientSlots { namings, visits, are_passed_on } = &mut self.client_slots;
        if visits.is_empty() && marks.homes().is_empty() {
            return Ok(());
        }
        for &Naming { cell, value, site, .. } in &*namings {
            require!(marks.owner(cell).is_none(), site, "it puts {value} in the home of another value");
        }
        namings.sort_unstable_by_key(|naming| naming.cell);
        let arguments: HashSet<u32> = namings
            .chunk_by(|a, b| a.cell == b.cell)
            .filter(|all| all.len() == 1 && all[0].receives_argument && !*are_passed_on)
            .map(|all| all[0].cell)
            .collect();

        for &Visit { cell, ty, visitor, site } in &*visits {
            let Some(owner) = marks.owner(cell) else {
                let is_read = visitor == Visitor::Reader && arguments.contains(&cell);
                require!(
                    is_read,
                    site,
                    "it touches a client slot that is no home, and that no operand names"
                );
                continue;
            };
            let is_foreign = matches!(visitor, Visitor::Def(value) if value != owner);
            require!(!is_foreign, site, "it writes another value in the home of %{owner}");
            let room = self.types[owner as usize].map_or(0, |ty| width(self.target, ty));
            let is_whole = visitor == Visitor::Reader || width(self.target, ty) == room;
            require!(is_whole, site, "it writes more or less than the home of %{owner}");
        }
        for action in self.program.actions.iter_mut().filter(|_| !arguments.is_empty()) {
            if matches!(action, Action::Discard(cell) if arguments.contains(cell)) {
                *action = Action::Clobber(0..0);
            }
        }
        Ok(())
    }
}
