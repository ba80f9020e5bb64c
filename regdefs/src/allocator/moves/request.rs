//! A move that is asked for, before it is known which edits make it.

use super::slots::SlotId;
use crate::allocator::analysis::Facts;
use crate::allocator::lir::{OutsideId, ValueId};
use crate::allocator::regfile::{Mask, Rank};
use crate::{Edit, Place, Slot};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    Reg(Rank),
    Slot(SlotId),
    Outside(OutsideId),
    /// The value is a constant, made on the spot.
    Constant,
}

#[derive(Clone, Copy)]
pub struct Move {
    pub value: ValueId,
    pub from: Location,
    pub to: Location,
    pub purpose: Purpose,
}

impl Move {
    #[inline]
    pub fn new(value: ValueId, from: Location, to: Location) -> Self {
        Self { value, from, to, purpose: Purpose::Deliver }
    }

    /// The edit that makes it, given what each slot has become. Needs: one edit does.
    #[inline]
    pub fn edit(self, facts: &Facts, final_slot: impl Fn(SlotId) -> Slot) -> Edit {
        let value = facts.client(self.value);
        let place = |location| match location {
            Location::Reg(rank) => Place::Reg(facts.file.reg(rank)),
            Location::Slot(slot) => Place::Slot(final_slot(slot)),
            Location::Outside(id) => facts.lir.outsides[id].1.place(),
            Location::Constant => Place::Constant(value.index),
        };
        match (place(self.from), place(self.to)) {
            (Place::Reg(from), Place::Reg(to)) => Edit::Move { ty: value.ty, from, to },
            (Place::Slot(from), Place::Reg(to)) => Edit::Load { ty: value.ty, from, to },
            (Place::Constant(_), Place::Reg(to)) => Edit::Remat { value, to },
            (Place::Reg(from), Place::Slot(to)) => Edit::Store { ty: value.ty, from, to },
            _ => unreachable!("every edit reads or writes a register, and none writes a constant"),
        }
    }

    /// An edit with the same rule and price, which do not depend on the slot.
    pub fn form(self, facts: &Facts) -> Edit {
        self.edit(facts, |_| Slot::Spill(0))
    }

    /// The allocatable registers that it reads.
    #[inline]
    pub fn read<const W: usize>(self, facts: &Facts) -> Mask<W> {
        self.from.registers(facts, self.value)
    }

    /// The allocatable registers that it writes.
    #[inline]
    pub fn written<const W: usize>(self, facts: &Facts) -> Mask<W> {
        self.to.registers(facts, self.value)
    }
}

impl Location {
    /// The allocatable registers that a value takes here.
    #[inline]
    pub fn registers<const W: usize>(self, facts: &Facts, value: ValueId) -> Mask<W> {
        if let Self::Reg(start) = self { facts.run(value, start) } else { Mask::EMPTY }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// It gets a value to where an operand or a block wants it.
    Deliver,
    /// It only brings the value's own slot up to date.
    Spill,
    /// It stores a value that has just been defined, and so comes first in its list.
    StoreAtDef,
}
