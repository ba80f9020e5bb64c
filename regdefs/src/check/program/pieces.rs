//! Which bits of a value lie in which cell. Actions name pieces by position, so that one list serves every
//! value of a type in one place.

use alloc::vec::Vec;
use core::ops::{Index, Range};

use super::Span;
use crate::growth;

/// `len` bits of a value from bit `base` on, at the low end of a cell. Bits below 0 are padding.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Piece {
    pub cell: u32,
    pub base: i32,
    pub len: i32,
}

/// The pieces of one value in one place. It is packed so that an action takes three words.
#[derive(Clone, Copy, Default)]
#[repr(C, packed)]
pub struct Pieces {
    first: u32,
    count: u8,
}

impl Pieces {
    #[inline]
    pub fn len(self) -> usize {
        self.count.into()
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.count == 0
    }

    /// Needs: it has that many from that offset.
    #[inline]
    pub fn part(self, offset: u8, count: u8) -> Self {
        Self { first: self.first + u32::from(offset), count }
    }
}

#[derive(Default)]
pub struct PieceTable(Vec<Piece>);

impl PieceTable {
    #[inline]
    pub fn add(&mut self, pieces: impl IntoIterator<Item = Piece>) -> Pieces {
        let span = self.add_list(pieces);
        Pieces { first: span.start, count: span.len().try_into().expect("a run has at most 64 registers") }
    }

    /// Adds any number of pieces, which need not be of one value.
    #[inline]
    pub fn add_list(&mut self, pieces: impl IntoIterator<Item = Piece>) -> Span {
        let first = self.0.len() as u32;
        pieces.into_iter().for_each(|piece| _ = growth::push(&mut self.0, piece));
        first..self.0.len() as u32
    }

    #[inline]
    pub fn list(&self, span: &Span) -> &[Piece] {
        &self.0[span.start as usize..span.end as usize]
    }

    /// The bits of its value that some pieces hold. Needs: there is one at least.
    #[inline]
    pub fn bits(&self, pieces: Pieces) -> Range<i32> {
        let first = self[pieces][0];
        let last = self[pieces][pieces.len() - 1];
        first.base.min(last.base).max(0)..(first.base + first.len).max(last.base + last.len)
    }
}

impl Index<Pieces> for PieceTable {
    type Output = [Piece];

    #[inline]
    fn index(&self, pieces: Pieces) -> &[Piece] {
        let first = pieces.first as usize;
        &self.0[first..first + pieces.len()]
    }
}
