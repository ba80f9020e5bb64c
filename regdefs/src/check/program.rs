//! Allocated code, restated as a few kinds of step that move bits between cells.
//!
//! Cells are numbered registers first, then spill slots, then the client's slots as they turn up.

use alloc::vec::Vec;
use core::ops::Range;

use crate::Site;

/// With a value's number added, the cell that always holds that constant.
pub(super) const CONSTANT: u32 = 1 << 31;

/// `len` bits of a value from bit `base` on, at the low end of a cell.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub cell: u32,
    pub base: i32,
    pub len: i32,
}

/// Positions in one of the lists of a [`Program`].
pub(super) type Span = Range<u32>;

pub(super) enum Step {
    /// The following steps belong to this site.
    At(Site),
    /// The next instruction of [`Block::insts`] starts.
    Start,
    Read(u32, Span),
    /// A value is copied or passed, which needs it only if the result is needed.
    Mention(u32),
    Write(u32, Span),
    /// To the first pieces from the second.
    Move(Span, Span),
    /// Each piece's cell keeps only `len` bits.
    Destroy(Span),
    /// All at once, some of [`Program::renames`].
    Rename(Span),
}

/// The bits `written` of `to` become undefined, but for those `copied`, which become bits of `from`.
pub(super) struct Rename {
    pub to: u32,
    pub from: u32,
    pub written: Range<i32>,
    pub copied: Range<i32>,
    /// What to add to a bit's position in `to` to have that in `from`.
    pub shift: i32,
}

pub(super) const ALL_BITS: Range<i32> = 0..i32::MAX;

#[derive(Clone, Default)]
pub(super) struct Block {
    pub steps: Span,
    /// Positions in a list of all instructions.
    pub insts: Span,
    pub successors: Vec<usize>,
    /// Each edge that arrives: its source and its steps.
    pub arrivals: Vec<(usize, Span)>,
}

#[derive(Default)]
pub(super) struct Program {
    pub entry: usize,
    pub blocks: Vec<Block>,
    pub steps: Vec<Step>,
    pub pieces: Vec<Piece>,
    pub renames: Vec<Rename>,
    pub is_constant: Vec<bool>,
    pub cell_count: usize,
    /// A load from a slot that nothing writes.
    pub blind_load: Option<Site>,
}

impl Program {
    #[inline]
    pub fn pieces(&self, span: &Span) -> &[Piece] {
        &self.pieces[span.start as usize..span.end as usize]
    }

    /// The bits of its value that some pieces hold.
    pub fn bits(&self, span: &Span) -> Range<i32> {
        let (first, last) = (self.pieces[span.start as usize], self.pieces[span.end as usize - 1]);
        first.base..last.base + last.len
    }

    pub fn add_rename(&mut self, rename: Rename) {
        self.renames.push(rename);
        self.steps.push(Step::Rename(self.renames.len() as u32 - 1..self.renames.len() as u32));
    }

    #[inline]
    pub fn add_pieces(&mut self, pieces: impl IntoIterator<Item = Piece>) -> Span {
        let first = self.pieces.len() as u32;
        self.pieces.extend(pieces);
        first..self.pieces.len() as u32
    }

    pub fn site(&self, step: u32) -> Site {
        let site = |step: &Step| if let Step::At(site) = step { Some(*site) } else { None };
        self.steps[..step as usize].iter().rev().find_map(site).unwrap_or(Site::Function)
    }
}
