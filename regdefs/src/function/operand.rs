//! One mention of a value or register by an instruction, and where it may be.
//!
//! An instruction has two moments. At the first it reads its inputs, and at the second it writes its
//! outputs and destroys its clobbers. Operands that hold registers at the same moment never overlap,
//! except that plain reads of one value may have the very same place.

use bitflags::bitflags;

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
    refinements: Refinements,
    part_offset: u8,
    part_span: u8,
    /// The position of the operand that it commutes with, or whose place it would like.
    partner: u16,
    price: u16,
    successor: u16,
    pub(crate) doubt: Doubt,
}

bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    struct Refinements: u16 {
        const LATE = 1;
        const EARLY = 1 << 1;
        const OR_MEMORY = 1 << 2;
        const ALONE = 1 << 3;
        const OR_CONSTANT = 1 << 4;
        const PART = 1 << 5;
        const FRESH = 1 << 6;
        const COMMUTES = 1 << 7;
        const PREFERS_TIE = 1 << 8;
        const ON_SUCCESSOR = 1 << 9;
        const ANYWHERE = 1 << 10;
        /// Its `doubt` is a misuse.
        const MISUSED = 1 << 11;
    }
}

impl Operand {
    #[inline]
    pub(crate) const fn new(value: Option<Value>, access: Access) -> Self {
        Self {
            value,
            access,
            constraint: Constraint::Default,
            refinements: Refinements::empty(),
            part_offset: 0,
            part_span: 1,
            partner: 0,
            price: 0,
            successor: 0,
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
        if matches!(doubt, Doubt::Misuse(_)) {
            self.refinements = self.refinements.union(Refinements::MISUSED);
        }
        self
    }

    #[inline]
    const fn requiring(self, holds: bool, misuse: Misuse) -> Self {
        if holds { self } else { self.doubting(Doubt::Misuse(misuse)) }
    }

    #[inline]
    const fn refined(mut self, refinement: Refinements) -> Self {
        self.refinements = self.refinements.union(refinement);
        self
    }

    /// For a refinement with a number, which a second one would overwrite.
    #[inline]
    const fn refined_once(self, refinement: Refinements, misuse: Misuse) -> Self {
        self.requiring(!self.has(refinement), misuse).refined(refinement)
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
    pub const fn late(self) -> Self {
        self.refined(Refinements::LATE)
    }

    /// For a def or modify: written while inputs are still read, so it shares with no other operand.
    #[inline]
    pub const fn early(self) -> Self {
        self.refined(Refinements::EARLY)
    }

    /// Or in a slot, if that is cheaper. A tied def follows its use.
    #[inline]
    pub const fn or_memory(self) -> Self {
        self.refined(Refinements::OR_MEMORY)
    }

    /// [Or in a slot](Self::or_memory), but at most one of the instruction's operands so marked is. A tied
    /// def and its use count as one.
    #[inline]
    pub const fn or_memory_alone(self) -> Self {
        self.or_memory().refined(Refinements::ALONE)
    }

    /// For a use: or nowhere, if the value is a [constant](crate::Function::constant).
    #[inline]
    pub const fn or_constant(self) -> Self {
        self.refined(Refinements::OR_CONSTANT)
    }

    /// For a use with no constraint: it only records where the value is, as a guard does for deoptimisation. A
    /// register, a slot, a home or a constant will do, so it causes no load and attracts no register. It may be
    /// [`late`](Self::late), and takes no other refinement.
    #[inline]
    pub const fn anywhere(self) -> Self {
        self.refined(Refinements::ANYWHERE)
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
        self.part_offset = offset;
        self.part_span = count;
        self.refined_once(Refinements::PART, Misuse::TwoParts)
    }

    /// For a def of a part: the rest of the value is not needed.
    #[inline]
    pub const fn fresh(self) -> Self {
        self.refined(Refinements::FRESH)
    }

    /// For a use: it may trade values with the use at this position, which has the same type. One pair
    /// per instruction may. Each place then holds the other operand's value, and still meets its own
    /// operand's constraint, so the client emits the instruction as usual.
    #[inline]
    pub const fn commutes_with(mut self, operand: u16) -> Self {
        self.partner = operand;
        self.refined_once(Refinements::COMMUTES, Misuse::TwoPartners)
    }

    /// For a whole, late def with a constraint of its own: it would like the place of the early use at this
    /// position, which has the same type. Any other place costs `price`, in the units of the description's
    /// `[[moves]]`. [`Allocation::is_tied`](crate::Allocation::is_tied) says which form to emit.
    #[inline]
    pub const fn prefers_tie(mut self, operand: u16, price: u16) -> Self {
        self.partner = operand;
        self.price = price;
        self.refined_once(Refinements::PREFERS_TIE, Misuse::TwoWishes)
    }

    /// For a terminator's whole, late def in a register: the value is defined only along the edge to the successor
    /// at this position, as a call's result is when the call can throw. Along the others it stays as it was. The
    /// register is destroyed on every edge. Defs on different successors may name the same allocatable register.
    #[inline]
    pub const fn on_successor(mut self, successor: u16) -> Self {
        self.successor = successor;
        self.refined_once(Refinements::ON_SUCCESSOR, Misuse::TwoSuccessors)
    }
}

/// What the refinements have said.
impl Operand {
    #[inline]
    const fn has(&self, any: Refinements) -> bool {
        self.refinements.intersects(any)
    }

    /// Whether it has no refinement but its constraint.
    #[inline]
    pub const fn is_plain(&self) -> bool {
        self.refinements.is_empty()
    }

    /// Whether it holds its place at both moments: a [`late`](Self::late) use, or an [`early`](Self::early) write.
    #[inline]
    pub const fn is_throughout(&self) -> bool {
        self.has(Refinements::LATE.union(Refinements::EARLY))
    }

    /// Whether it is [`or_memory`](Self::or_memory).
    #[inline]
    pub const fn allows_memory(&self) -> bool {
        self.has(Refinements::OR_MEMORY)
    }

    /// Whether it is [`or_memory_alone`](Self::or_memory_alone).
    #[inline]
    pub const fn is_alone(&self) -> bool {
        self.has(Refinements::ALONE)
    }

    /// Whether it is [`or_constant`](Self::or_constant).
    #[inline]
    pub const fn allows_constant(&self) -> bool {
        self.has(Refinements::OR_CONSTANT)
    }

    /// Whether it is [`anywhere`](Self::anywhere).
    #[inline]
    pub const fn is_anywhere(&self) -> bool {
        self.has(Refinements::ANYWHERE)
    }

    /// For a [part](Self::parts), the offset of its first register in the value's run.
    #[inline]
    pub const fn part_offset(&self) -> Option<u8> {
        if self.has(Refinements::PART) { Some(self.part_offset) } else { None }
    }

    /// For a [part](Self::parts), how many registers it has.
    #[inline]
    pub const fn part_span(&self) -> u8 {
        self.part_span
    }

    /// Whether it is [`fresh`](Self::fresh).
    #[inline]
    pub const fn is_fresh(&self) -> bool {
        self.has(Refinements::FRESH)
    }

    /// The position that it [`commutes_with`](Self::commutes_with).
    #[inline]
    pub const fn commuting_partner(&self) -> Option<u16> {
        if self.has(Refinements::COMMUTES) { Some(self.partner) } else { None }
    }

    /// The position and the price that it was given by [`prefers_tie`](Self::prefers_tie).
    #[inline]
    pub const fn wished_tie(&self) -> Option<(u16, u16)> {
        if self.has(Refinements::PREFERS_TIE) { Some((self.partner, self.price)) } else { None }
    }

    /// The position that it was given by [`on_successor`](Self::on_successor).
    #[inline]
    pub const fn successor(&self) -> Option<u16> {
        if self.has(Refinements::ON_SUCCESSOR) { Some(self.successor) } else { None }
    }

    /// The first refinement that does not suit the value or the access. Those two are public fields, so this is
    /// asked when the operand is read, and not when it is refined.
    pub(crate) fn unsuitable_refinement(&self) -> Option<Misuse> {
        let is_def = self.access == Access::Def;
        let defines_value = is_def && self.value.is_some();
        let of_values = Refinements::OR_MEMORY | Refinements::OR_CONSTANT | Refinements::PART;
        let only_records = (self.refinements - Refinements::LATE == Refinements::ANYWHERE)
            && self.access == Access::Use
            && self.value.is_some()
            && self.constraint == Constraint::Default;
        let rules = [
            (Refinements::LATE, !self.writes(), Misuse::LateWrite),
            (Refinements::EARLY, self.writes(), Misuse::EarlyUse),
            (of_values, self.value.is_some(), Misuse::NoValue),
            (Refinements::OR_CONSTANT, !self.writes(), Misuse::WrittenImmediate),
            (Refinements::FRESH, is_def, Misuse::FreshRead),
            (Refinements::PREFERS_TIE, defines_value, Misuse::WishOfRead),
            (Refinements::ON_SUCCESSOR, defines_value, Misuse::SuccessorOfRead),
            (Refinements::ANYWHERE, only_records, Misuse::AnywhereAndMore),
        ];
        rules.into_iter().find(|&(refinement, suits, _)| self.has(refinement) && !suits).map(|rule| rule.2)
    }

    /// The registers that its constraint names: for a part, the whole run. Needs: it has been allocated.
    #[inline]
    pub(crate) fn named_registers<const W: usize>(&self, target: &Target<W>) -> RegSet<W> {
        let Constraint::Reg(reg) = self.constraint else { return RegSet::EMPTY };
        let start = Reg::from_index(reg.index().saturating_sub(self.part_offset.into()));
        self.value.map_or(RegSet::of(&[reg]), |value| target.run(value.ty, start))
    }

    /// Whether the value from before the instruction is needed.
    #[inline]
    pub const fn reads(&self) -> bool {
        !matches!(self.access, Access::Def) || (self.has(Refinements::PART) && !self.is_fresh())
    }

    /// Whether the instruction changes the value. Several writes of one value get the same place.
    #[inline]
    pub const fn writes(&self) -> bool {
        !matches!(self.access, Access::Use)
    }
}
