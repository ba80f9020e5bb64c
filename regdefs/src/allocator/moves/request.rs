//! A move that is asked for, before it is known which edits make it.

use super::slots::SlotId;
use crate::allocator::analysis::Facts;
use crate::allocator::lir::{OutsideId, ValueId};
use crate::allocator::regfile::{MAX_WORDS, Mask, Rank};
use crate::{Edit, Place, Reg, Slot, Value};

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
    #[inline(always)]
    pub fn edit<const W: usize>(self, facts: &Facts, final_slot: impl Fn(SlotId) -> Slot) -> Edit {
        let value = facts.client(self.value);
        let with_outside = |made: Self| made.edit_with_outside(facts, &final_slot);
        self.edit_of(value, |rank| facts.file.reg_within::<W>(rank), &final_slot, with_outside)
    }

    #[inline(never)]
    fn edit_with_outside(self, facts: &Facts, final_slot: impl Fn(SlotId) -> Slot) -> Edit {
        let ty = facts.client(self.value).ty;
        let place = |location| match location {
            Location::Reg(rank) => Place::Reg(facts.file.reg(rank)),
            Location::Slot(slot) => Place::Slot(final_slot(slot)),
            Location::Outside(id) => facts.lir.outsides[id].1.place(),
            Location::Constant => Place::Nowhere,
        };
        match (place(self.from), place(self.to)) {
            (Place::Reg(from), Place::Reg(to)) => Edit::Move { ty, from, to },
            (Place::Slot(from), Place::Reg(to)) => Edit::Load { ty, from, to },
            (Place::Reg(from), Place::Slot(to)) => Edit::Store { ty, from, to },
            _ => unreachable!(
                "every edit reads or writes a register, and a constant is made in an allocatable one"
            ),
        }
    }

    /// The same, given what the client calls the value, the registers and the slots.
    #[inline(always)]
    pub fn edit_of(
        self,
        value: Value,
        reg: impl Fn(Rank) -> Reg,
        slot: impl Fn(SlotId) -> Slot,
        with_outside: impl FnOnce(Self) -> Edit,
    ) -> Edit {
        let ty = value.ty;
        match (self.from, self.to) {
            (Location::Reg(from), Location::Reg(to)) => Edit::Move { ty, from: reg(from), to: reg(to) },
            (Location::Slot(from), Location::Reg(to)) => Edit::Load { ty, from: slot(from), to: reg(to) },
            (Location::Reg(from), Location::Slot(to)) => Edit::Store { ty, from: reg(from), to: slot(to) },
            (Location::Constant, Location::Reg(to)) => Edit::Remat { value, to: reg(to) },
            _ => with_outside(self),
        }
    }

    /// An edit with the same rule and price, which do not depend on the slot.
    pub fn form(self, facts: &Facts) -> Edit {
        self.edit::<MAX_WORDS>(facts, |_| Slot::Spill(0))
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
