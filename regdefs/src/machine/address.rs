//! Addresses on the stack, and distances between them.

use core::ops;

use crate::Reg;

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
