//! Facts about memory that both the tables and the queries speak of.

/// The room that a value takes in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SlotShape {
    /// Its size; the least size, if it is scalable.
    pub bytes: u32,
    /// Its alignment in bytes, a power of two.
    pub align: u32,
    /// Whether the size grows with the width of the scalable registers.
    pub scalable: bool,
}

/// Where the frame pointer points.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Anchor {
    /// At its saved self, just below the return address.
    Record,
    /// At the incoming arguments, as on RISC-V.
    Top,
    /// Where the prologue leaves the stack pointer, before any realignment, as on AVR.
    Bottom,
}
