//! Checks the uses of client slots that last: homes, and the slots in which arguments arrive.
//!
//! Any other client slot holds a value only beside an instruction that names it. Which kind a slot is can be
//! told only once the whole function has been read, so uses are noted first and judged at the end.
//! Promises: an argument's slot is only read, and a home is written whole, and by no def of another value.

use alloc::vec::Vec;

use hashbrown::HashSet;

use crate::check::error::{CheckError, require};
use crate::check::layout::width;
use crate::check::program::Values;
use crate::{Function, Inst, Site, Target, Type, Value};

#[derive(Default)]
pub struct ClientSlots {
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
pub enum Visitor {
    Reader,
    /// Only the flow of values can tell whether it leaves the right one.
    Store,
    Def(u32),
}

impl ClientSlots {
    /// Notes that the operand at this position names a slot.
    pub fn name(
        &mut self,
        function: &impl Function,
        (inst, position): (Inst, usize),
        receives_argument: bool,
        value: Value,
        cell: u32,
    ) {
        self.namings.push(Naming { cell, value, site: Site::Operand(inst, position), receives_argument });
        self.are_passed_on |= function.is_terminator(inst);
    }

    pub fn visit(&mut self, cell: u32, ty: Type, visitor: Visitor, site: Site) {
        self.visits.push(Visit { cell, ty, visitor, site });
    }

    /// Gives the cells in which arguments last. Needs: every instruction has been read.
    pub fn check<const W: usize>(
        self,
        target: &Target<W>,
        values: &Values,
    ) -> Result<HashSet<u32>, CheckError> {
        let Self { mut namings, visits, are_passed_on } = self;
        if visits.is_empty() && values.homes().is_empty() {
            return Ok(HashSet::new());
        }
        for &Naming { cell, value, site, .. } in &namings {
            require!(values.owner(cell).is_none(), site, "it puts {value} in the home of another value");
        }
        namings.sort_unstable_by_key(|naming| naming.cell);
        let arguments: HashSet<u32> = namings
            .chunk_by(|a, b| a.cell == b.cell)
            .filter(|all| all.len() == 1 && all[0].receives_argument && !are_passed_on)
            .map(|all| all[0].cell)
            .collect();

        for Visit { cell, ty, visitor, site } in visits {
            let Some(owner) = values.owner(cell) else {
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
            let room = values.ty(owner).map_or(0, |ty| width(target, ty));
            let is_whole = visitor == Visitor::Reader || width(target, ty) == room;
            require!(is_whole, site, "it writes more or less than the home of %{owner}");
        }
        Ok(arguments)
    }
}
