//! Allocated code, restated as a few kinds of action that move bits between cells.
//!
//! `restate` fills in the parts, and nothing changes them afterwards. A program promises that every block, value
//! and piece which an action names exists.

mod cells;
mod listing;
mod pieces;
mod values;

use alloc::vec::Vec;

pub(super) use self::cells::{ANYWHERE, Cells, DEFINED, FROZEN, LOST};
pub(super) use self::listing::{ALL_BITS, Action, Listing, Rename};
pub(super) use self::pieces::{Piece, PieceTable, Pieces};
pub(super) use self::values::Values;
use crate::Site;

/// Positions in one of the lists of a [`Program`].
pub(super) type Span = core::ops::Range<u32>;

pub(super) struct Program {
    pub listing: Listing,
    pub pieces: PieceTable,
    pub cells: Cells,
    pub values: Values,
    /// A load from a slot that nothing writes.
    pub blind_load: Option<Site>,
    /// The block of each instruction that returns twice.
    pub second_returns: Vec<u32>,
}

impl Program {
    /// Whether a cell always holds a constant, given by its number.
    pub fn always_holds(&self, cell: u32, constant: u32) -> bool {
        match self.cells.literal_bits(cell) {
            Some(bits) => self.values.bits(constant) == Some(bits),
            None => cell == Cells::of_constant(constant),
        }
    }
}
