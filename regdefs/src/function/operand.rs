//! One mention of a value or register by an instruction, and where it may be.
//!
//! An instruction has two moments. At the first it reads its inputs, and at the second it writes its
//! outputs and destroys its clobbers. Operands that hold registers at the same moment never overlap,
//! except that plain reads of one value may have the very same place.

use super::doubt::{Doubt, Misuse};
use crate::{Class, Kind, Reg, RegSet, Target, Value};

/// What an instruction does with an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    /// Reads it.
    Use,
    /// Writes it.
    Def,
    /// Reads it, and writes it in the same place.
    Modify,
}

/// Where an operand may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Constraint {
    /// In its type's default class. In a copy, anywhere.
    Default,
    /// In this class.
    Class(Class),
    /// Starting in this register. If that is not allocatable, the value is there for this instruction only.
    Reg(Reg),
    /// In a slot of the allocator's.
    Memory,
    /// In a slot that the client numbers and lays out, such as a stack argument, for this instruction only.
    ClientSlot(u32),
    /// For a def: starting where the early use at this position starts. That use's constraint decides.
    Tied(u16),
}

/// An operand. Start from [`read`](Self::read), [`write`](Self::write), [`modify`](Self::modify) or
/// [`fixed`](Self::fixed), and refine it with the other methods. A refinement that does not suit the
/// operand, or contradicts an earlier one, makes the allocator return an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Operand {
    /// The value, or none for a bare register that is not allocatable.
    pub value: Option<Value>,
    /// Whether it is read, written or both.
    pub access: Access,
    /// Where it may be.
    pub constraint: Constraint,
    /// Whether it holds its place at both moments: a late use, or an early write.
    pub throughout: bool,
    /// Whether a slot will do as well.
    pub or_memory: bool,
    /// Whether a slot will do only if no other operand so marked is in one.
    pub alone: bool,
    /// Whether a constant value may be left to the instruction as an immediate.
    pub or_constant: bool,
    /// The offset in the value's run of the first register that is meant, if not the whole.
    pub part: Option<u8>,
    /// How many registers the part has.
    pub part_span: u8,
    /// Whether writing the part gives up the rest of the value.
    pub fresh: bool,
    /// The position of another use with which this one may trade values.
    pub commutes_with: Option<u16>,
    /// The position of the only successor along which a terminator's def gives its value.
    pub successor: Option<u16>,
    /// The position of a use whose place this def would like, and the price of any other.
    pub wished_tie: Option<(u16, u16)>,
    pub(crate) doubt: Doubt,
}

impl Operand {
    pub(crate) const fn new(value: Option<Value>, access: Access) -> Self {
        Self {
            value,
            access,
            constraint: Constraint::Default,
            throughout: false,
            or_memory: false,
            alone: false,
            or_constant: false,
            part: None,
            part_span: 1,
            fresh: false,
            commutes_with: None,
            successor: None,
            wished_tie: None,
            doubt: Doubt::None,
        }
    }

    /// A use, read before any output is written.
    #[inline]
    pub const fn read(value: Value) -> Self {
        Self::new(Some(value), Access::Use)
    }

    /// A def, written after every input is read.
    #[inline]
    pub const fn write(value: Value) -> Self {
        Self::new(Some(value), Access::Def)
    }

    /// A use and a def in one place.
    #[inline]
    pub const fn modify(value: Value) -> Self {
        Self::new(Some(value), Access::Modify)
    }

    /// A register that is not allocatable, such as the stack pointer, with no value.
    #[inline]
    pub const fn fixed<K: Kind>(access: Access, reg: Reg<K>) -> Self {
        Self::new(None, access).at(reg)
    }

    /// The first misuse stays, whatever follows it.
    #[inline]
    const fn doubting(mut self, doubt: Doubt) -> Self {
        if !matches!(self.doubt, Doubt::Misuse(_)) {
            self.doubt = doubt;
        }
        self
    }

    #[inline]
    const fn requiring(self, holds: bool, misuse: Misuse) -> Self {
        if holds { self } else { self.doubting(Doubt::Misuse(misuse)) }
    }

    #[inline]
    const fn constrained(mut self, constraint: Constraint) -> Self {
        self = self.requiring(matches!(self.constraint, Constraint::Default), Misuse::TwoConstraints);
        self.constraint = constraint;
        self
    }

    /// In this class.
    #[inline]
    pub const fn within(self, class: Class) -> Self {
        self.constrained(Constraint::Class(class)).doubting(Doubt::Machine(class.fingerprint()))
    }

    /// Starting in this register, or in the first register of this view. No value starts at an
    /// [upper](crate::Machine::is_upper) view such as `ah`, so that is an error.
    #[inline]
    pub const fn at<K: Kind>(self, reg: Reg<K>) -> Self {
        let doubt = match K::IN_MACHINE {
            Some((catalog, _)) if reg.is_view() && catalog.upper.at(catalog.item(reg)) != 0 => {
                Doubt::Misuse(Misuse::UpperView)
            }
            Some((catalog, _)) => Doubt::Machine(catalog.fingerprint),
            None if reg.is_view() => Doubt::View(reg.view() as u16),
            None => Doubt::None,
        };
        self.constrained(Constraint::Reg(Reg::from_index(reg.index()))).doubting(doubt)
    }

    /// In a slot of the allocator's.
    #[inline]
    pub const fn in_memory(self) -> Self {
        self.constrained(Constraint::Memory)
    }

    /// In the client's slot of this number.
    #[inline]
    pub const fn in_client_slot(self, slot: u32) -> Self {
        self.constrained(Constraint::ClientSlot(slot))
    }

    /// For a def: in the place of the use at this position.
    #[inline]
    pub const fn tied(self, operand: u16) -> Self {
        self.constrained(Constraint::Tied(operand))
    }

    /// For a use: still read while outputs are written, so it shares with no def and survives the clobbers.
    #[inline]
    pub const fn late(mut self) -> Self {
        self.throughout |= !self.writes();
        self.requiring(!self.writes(), Misuse::LateWrite)
    }

    /// For a def or modify: written while inputs are still read, so it shares with no other operand.
    #[inline]
    pub const fn early(mut self) -> Self {
        self.throughout |= self.writes();
        self.requiring(self.writes(), Misuse::EarlyUse)
    }

    /// Or in a slot, if that is cheaper. A tied def follows its use.
    #[inline]
    pub const fn or_memory(mut self) -> Self {
        self.or_memory = true;
        self.requiring(self.value.is_some(), Misuse::NoValue)
    }

    /// [Or in a slot](Self::or_memory), but at most one of the instruction's operands so marked is. A tied
    /// def and its use count as one.
    #[inline]
    pub const fn or_memory_alone(mut self) -> Self {
        self.alone = true;
        self.or_memory()
    }

    /// For a use: or nowhere, if the value is a [constant](crate::Function::constant).
    #[inline]
    pub const fn or_constant(mut self) -> Self {
        self.or_constant = true;
        self.requiring(self.value.is_some(), Misuse::NoValue)
            .requiring(!self.writes(), Misuse::WrittenImmediate)
    }

    /// Only the register at this offset in the value's run: the constraint and the place are that
    /// register's. The whole run is held, and writing the part keeps the rest. A part is never in
    /// memory, tied or commuted.
    #[inline]
    pub const fn part(self, offset: u8) -> Self {
        self.parts(offset, 1)
    }

    /// A [part](Self::part) of `count` registers from this offset, such as a `d` of a `q`. The place is
    /// the first of them, as is a register that the constraint names. A class must have them all.
    #[inline]
    pub const fn parts(mut self, offset: u8, count: u8) -> Self {
        let is_first = self.part.replace(offset).is_none();
        self.part_span = count;
        self.requiring(self.value.is_some(), Misuse::NoValue).requiring(is_first, Misuse::TwoParts)
    }

    /// For a def of a part: the rest of the value is not needed.
    #[inline]
    pub const fn fresh(mut self) -> Self {
        self.fresh = true;
        self.requiring(matches!(self.access, Access::Def), Misuse::FreshRead)
    }

    /// For a use: it may trade values with the use at this position, which has the same type. One pair
    /// per instruction may. Each place then holds the other operand's value, and still meets its own
    /// operand's constraint, so the client emits the instruction as usual.
    #[inline]
    pub const fn commutes_with(mut self, operand: u16) -> Self {
        let is_first = self.commutes_with.replace(operand).is_none();
        self.requiring(is_first, Misuse::TwoPartners)
    }

    /// For a whole, late def with a constraint of its own: it would like the place of the early use at this
    /// position, which has the same type. Any other place costs `price`, in the units of the description's
    /// `[[moves]]`. [`Allocation::is_tied`](crate::Allocation::is_tied) says which form to emit.
    #[inline]
    pub const fn prefers_tie(mut self, operand: u16, price: u16) -> Self {
        let is_first = self.wished_tie.replace((operand, price)).is_none();
        self.requiring(self.defines_value(), Misuse::WishOfRead).requiring(is_first, Misuse::TwoWishes)
    }

    /// For a terminator's whole, late def that names an allocatable register: the value is defined only along
    /// the edge to the successor at this position, as a call's result is when the call can throw. Along the
    /// others it stays as it was. The register is destroyed on every edge, and defs on different successors may
    /// name the same one.
    #[inline]
    pub const fn on_successor(mut self, successor: u16) -> Self {
        let is_first = self.successor.replace(successor).is_none();
        self.requiring(self.defines_value(), Misuse::SuccessorOfRead)
            .requiring(is_first, Misuse::TwoSuccessors)
    }

    #[inline]
    const fn defines_value(&self) -> bool {
        matches!(self.access, Access::Def) && self.value.is_some()
    }

    /// The registers that its constraint names: for a part, the whole run. Needs: it has been allocated.
    #[inline]
    pub(crate) fn named_registers<const W: usize>(&self, target: &Target<W>) -> RegSet<W> {
        let Constraint::Reg(reg) = self.constraint else { return RegSet::EMPTY };
        let start = Reg::from_index(reg.index().saturating_sub(self.part.unwrap_or(0).into()));
        self.value.map_or(RegSet::of(&[reg]), |value| target.run(value.ty, start))
    }

    /// Whether the value from before the instruction is needed.
    #[inline]
    pub const fn reads(&self) -> bool {
        !matches!(self.access, Access::Def) || (self.part.is_some() && !self.fresh)
    }

    /// Whether the instruction changes the value. Several writes of one value get the same place.
    #[inline]
    pub const fn writes(&self) -> bool {
        !matches!(self.access, Access::Use)
    }
}
