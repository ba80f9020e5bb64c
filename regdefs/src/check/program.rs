//! Allocated code, restated as a few kinds of action that move bits between cells.
//!
//! Cells are numbered registers first, then spill slots, then the client's slots as they turn up.

use alloc::vec::Vec;
use core::{iter, ops::Range};

use super::marks::Marks;
use crate::{Allocation, Site};

/// With a value's number added, the cell that always holds that constant.
pub(super) const CONSTANT: u32 = 1 << 30;
/// The position of the operand for a read that a stack map makes.
pub(super) const NO_OPERAND: u32 = u32::MAX;
pub(super) const ALL_BITS: Range<i32> = 0..i32::MAX;

/// `len` bits of a value from bit `base` on, at the low end of a cell. Bits below 0 are padding.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub cell: u32,
    pub base: i32,
    pub len: i32,
}

/// Positions in one of the lists of a [`Program`].
pub(super) type Span = Range<u32>;

pub(super) enum Action {
    /// The next instruction of [`BlockCode::insts`] starts.
    Start,
    Read {
        value: u32,
        from: Span,
        operand: u32,
    },
    /// A value is copied or passed, which needs it only if the result is needed.
    Mention(u32),
    Write {
        value: u32,
        to: Span,
    },
    Move {
        to: Span,
        from: Span,
    },
    /// Each piece's cell keeps only `len` bits. The cells are registers, in order.
    Clobber(Span),
    /// A cell keeps nothing.
    Discard(u32),
    /// All at once, some of [`Program::renames`].
    Rename(Span),
    /// Every value that has a home is read from there.
    ReadHomes,
    /// Every value that has a home is defined there.
    WriteHomes,
    /// The collector moves every object, and updates these pieces, which are in order of their cells.
    Collect(Span),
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

#[derive(Clone, Default)]
pub(super) struct BlockCode {
    pub actions: Span,
    /// Positions in a list of all instructions.
    pub insts: Span,
    /// The edges that leave it.
    pub edges: Span,
    /// The last edge that arrives.
    last_arrival: Option<u32>,
}

pub(super) struct EdgeCode {
    pub from: u32,
    pub to: u32,
    pub actions: Span,
    /// The previous edge that arrives at the same block.
    previous_arrival: Option<u32>,
}

#[derive(Default)]
pub(super) struct Program {
    pub entry: u32,
    pub blocks: Vec<BlockCode>,
    pub edges: Vec<EdgeCode>,
    pub actions: Vec<Action>,
    pub pieces: Vec<Piece>,
    pub renames: Vec<Rename>,
    /// By value, up to the highest that is mentioned.
    pub is_constant: Vec<bool>,
    pub marks: Marks,
    /// A load from a slot that nothing writes.
    pub blind_load: Option<Site>,
    /// Each instruction and edge, with the position of its first action.
    sites: Vec<(u32, Site)>,
}

impl Program {
    /// One with room for the code of this allocation.
    pub fn new(entry: u32, block_count: usize, allocation: &Allocation) -> Self {
        let (insts, edits) = (allocation.insts.len(), allocation.edits().len());
        Self {
            entry,
            blocks: alloc::vec![BlockCode::default(); block_count],
            edges: Vec::with_capacity(2 * block_count),
            actions: Vec::with_capacity(2 * insts + allocation.places.len() + edits),
            pieces: Vec::with_capacity(256 + edits),
            sites: Vec::with_capacity(insts + 2 * block_count),
            ..Self::default()
        }
    }

    #[inline]
    pub fn pieces(&self, span: &Span) -> &[Piece] {
        &self.pieces[span.start as usize..span.end as usize]
    }

    #[inline]
    pub fn renames(&self, span: &Span) -> &[Rename] {
        &self.renames[span.start as usize..span.end as usize]
    }

    /// The bits of its value that some pieces hold.
    #[inline]
    pub fn bits(&self, span: &Span) -> Range<i32> {
        let (first, last) = (self.pieces[span.start as usize], self.pieces[span.end as usize - 1]);
        first.base.min(last.base).max(0)..(first.base + first.len).max(last.base + last.len)
    }

    pub fn edges_from(&self, block: u32) -> &[EdgeCode] {
        let edges = &self.blocks[block as usize].edges;
        &self.edges[edges.start as usize..edges.end as usize]
    }

    pub fn edges_into(&self, block: u32) -> impl Iterator<Item = &EdgeCode> {
        let edge = |index: Option<u32>| Some(&self.edges[index? as usize]);
        iter::successors(edge(self.blocks[block as usize].last_arrival), move |later| {
            edge(later.previous_arrival)
        })
    }

    /// Where an action comes from.
    pub fn site(&self, action: u32) -> Site {
        let known = &self.sites[..self.sites.partition_point(|site| site.0 <= action)];
        match (known.last().map_or(Site::Function, |site| site.1), &self.actions[action as usize]) {
            (Site::Inst(inst), &Action::Read { operand, .. }) if operand != NO_OPERAND => {
                Site::Operand(inst, operand as usize)
            }
            (site, _) => site,
        }
    }

    /// The position of the next action.
    #[inline]
    pub fn next_action(&self) -> u32 {
        self.actions.len() as u32
    }

    /// The actions from now on come from this site.
    #[inline]
    pub fn begin_site(&mut self, site: Site) {
        self.sites.push((self.next_action(), site));
    }

    pub fn add_edge(&mut self, from: u32, to: u32, actions: Span) {
        let previous_arrival = self.blocks[to as usize].last_arrival.replace(self.edges.len() as u32);
        self.edges.push(EdgeCode { from, to, actions, previous_arrival });
    }

    pub fn add_rename(&mut self, rename: Rename) {
        self.renames.push(rename);
        self.actions.push(Action::Rename(self.renames.len() as u32 - 1..self.renames.len() as u32));
    }

    #[inline]
    pub fn add_pieces(&mut self, pieces: impl IntoIterator<Item = Piece>) -> Span {
        let first = self.pieces.len() as u32;
        self.pieces.extend(pieces);
        first..self.pieces.len() as u32
    }
}

/// An entry of a table that grows on demand, since a function may claim far more numbers than it uses.
#[inline]
pub(super) fn grown_to<T: Clone + Default>(table: &mut Vec<T>, index: u32) -> &mut T {
    #[cold]
    fn grow<T: Clone + Default>(table: &mut Vec<T>, index: usize) {
        table.resize((index + 1).next_multiple_of(128), T::default());
    }
    if index as usize >= table.len() {
        grow(table, index as usize);
    }
    &mut table[index as usize]
}
