//! Addresses on the stack, which of them a load reaches, and what a convention asks of a frame.

use core::ops;

use super::tables::{Reach, StackRules};
use crate::{Kind, Reg, Target, Type};

/// A distance of `bytes + scalable * n`, where the scalable registers have `n` times their least width.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Offset {
    /// The part that is known.
    pub bytes: i64,
    /// The part that grows with the scalable registers.
    pub scalable: i64,
}

/// A place in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    /// The stack, frame or base pointer, or the base of an external client slot.
    pub base: Reg,
    /// What to add to it.
    pub offset: Offset,
}

impl<const W: usize> Target<W> {
    /// Whether a value that starts at `start` can be loaded from or stored to an address without an address
    /// register. Each register of its run must be in reach.
    pub fn reaches<K: Kind>(&self, ty: Type, start: Reg<K>, address: Address) -> bool {
        let (shape, span) = (self.slot_shape(ty), self.span(ty, start).max(1) as u32);
        let last = address.offset + Offset::sized(shape.bytes - shape.bytes / span, shape.scalable);
        let fits = |form: &Reach<W>| {
            let is_step = |distance: i64| distance & i64::from(form.step - 1) == 0;
            form.types[ty.index() / 64] >> (ty.index() % 64) & 1 != 0
                && form.regs.has(start.index())
                && form.distance(address.offset).is_some_and(is_step)
                && form.distance(last).is_some()
        };
        self.has_form(address.base, fits)
    }

    /// Whether an address lies within the offsets of some load or store, of whatever type.
    pub fn is_near(&self, address: Address) -> bool {
        self.has_form(address.base, |form| form.distance(address.offset).is_some())
    }

    /// The registers from which a frame chooses its address and scratch registers, most preferred first.
    pub const fn address_registers(&self) -> &'static [Reg] {
        self.data().frame.address_registers
    }

    /// How many bytes below the stack pointer a function that makes no call may use.
    pub const fn red_zone_bytes(&self) -> u32 {
        self.stack_rules().red_zone_bytes
    }

    /// The size of the guard page, if a frame must touch each page that it passes.
    pub const fn probe_bytes(&self) -> Option<u32> {
        self.stack_rules().probe_bytes
    }

    /// How far above the stack pointer the prologue may put the frame pointer, if there is a limit.
    pub const fn frame_pointer_within(&self) -> Option<u32> {
        self.stack_rules().frame_pointer_within
    }

    /// Whether the convention's unwind tables need the prologue at the start of the function.
    pub const fn prologue_first(&self) -> bool {
        self.stack_rules().prologue_first
    }

    const fn stack_rules(&self) -> &'static StackRules {
        &self.data().conventions[self.convention().index()].stack
    }

    /// A description without `reach` reaches everything.
    fn has_form(&self, base: Reg, fits: impl Fn(&Reach<W>) -> bool) -> bool {
        let forms = self.data().frame.reach;
        let is_open = |form: &Reach<W>| form.bases.has(base.index()) && self.has_features(form.features);
        forms.is_empty() || forms.iter().any(|form| is_open(form) && fits(form))
    }
}

impl<const W: usize> Reach<W> {
    /// The offset in this form's unit, if it has no other part and lies within the form's range.
    fn distance(&self, Offset { bytes, scalable }: Offset) -> Option<i64> {
        let (own, other) = if self.scalable { (scalable, bytes) } else { (bytes, scalable) };
        (other == 0 && (self.least.into()..=self.greatest.into()).contains(&own)).then_some(own)
    }
}

impl Offset {
    pub(crate) const fn of(bytes: i64) -> Self {
        Self { bytes, scalable: 0 }
    }

    #[inline]
    pub(crate) fn sized(bytes: u32, scalable: bool) -> Self {
        if scalable { Self { bytes: 0, scalable: bytes.into() } } else { Self::of(bytes.into()) }
    }
}

impl ops::Add for Offset {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self { bytes: self.bytes + other.bytes, scalable: self.scalable + other.scalable }
    }
}

impl ops::Sub for Offset {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self { bytes: self.bytes - other.bytes, scalable: self.scalable - other.scalable }
    }
}

impl ops::Add<Offset> for Address {
    type Output = Self;

    #[inline]
    fn add(self, offset: Offset) -> Self {
        Self { base: self.base, offset: self.offset + offset }
    }
}
