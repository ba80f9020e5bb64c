//! The actions of each block and edge, in one list.
//!
//! Needs: each block is ended and then given its edges, before the next one gets an action. Promises: the site of
//! any action can be found again, although none is stored.

use alloc::{vec, vec::Vec};
use core::{iter, ops::Range};

use cranelift_entity::packed_option::PackedOption;

use super::{Pieces, Span};
use crate::{Allocation, Block, Inst, Site, growth};

pub const ALL_BITS: Range<i32> = 0..i32::MAX;

pub enum Action {
    /// An instruction starts. So many of the actions just before are its edits.
    Start {
        inst: Inst,
        edits: u32,
    },
    /// By the operand at this position.
    Read {
        value: u32,
        from: Pieces,
        operand: u16,
    },
    /// By a stack map.
    ReadRoot {
        value: u32,
        from: Pieces,
    },
    /// A value is copied, passed or written in part, which needs it only if the result is needed.
    Mention(u32),
    Write {
        value: u32,
        to: Pieces,
    },
    Move {
        to: Pieces,
        from: Pieces,
    },
    /// Each piece's cell keeps only `len` bits. The cells are registers, in order.
    Clobber(Span),
    /// A cell keeps nothing.
    Discard(u32),
    /// All at once, some of [`Listing::renames`].
    Rename(Span),
    /// Every value that has a home is read from there.
    ReadHomes,
    /// Every value that has a home is defined there.
    WriteHomes,
    /// The collector moves every object, and updates these pieces, which are in order of their cells.
    Collect(Span),
    /// Control may come back here. The instructions that return twice are numbered from 0.
    SecondReturn(u32),
    /// It may go back from here. Only a function that has such an instruction has these.
    Call,
}

/// The bits `written` of `to` become undefined, but for those `copied`, which become bits of `from`.
pub struct Rename {
    pub to: u32,
    pub from: u32,
    pub written: Range<i32>,
    pub copied: Range<i32>,
    /// What to add to a bit's position in `to` to have that in `from`.
    pub shift: i32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct EdgeId(u32);
cranelift_entity::entity_impl!(EdgeId);

#[derive(Clone, Default)]
struct BlockCode {
    actions: Span,
    /// The edges that leave it.
    edges: Span,
    /// The last edge that arrives.
    last_arrival: PackedOption<EdgeId>,
}

pub struct EdgeCode {
    pub from: u32,
    pub to: u32,
    pub actions: Span,
    /// The previous edge that arrives at the same block.
    previous_arrival: PackedOption<EdgeId>,
}

pub struct Listing {
    entry: u32,
    /// The blocks in the order of their actions.
    order: Vec<u32>,
    blocks: Vec<BlockCode>,
    edges: Vec<EdgeCode>,
    actions: Vec<Action>,
    renames: Vec<Rename>,
}

impl Listing {
    /// One with room for the code of this allocation.
    pub fn new(entry: Block, block_count: usize, allocation: &Allocation) -> Self {
        let actions = allocation.insts.len() + allocation.places.len() + allocation.edits().len();
        Self {
            entry: entry.0,
            order: Vec::with_capacity(block_count),
            blocks: vec![BlockCode::default(); block_count],
            edges: Vec::with_capacity(block_count + block_count / 2),
            actions: Vec::with_capacity(actions + actions / 8),
            renames: Vec::new(),
        }
    }

    /// The position of the next action.
    #[inline]
    pub fn next_action(&self) -> u32 {
        self.actions.len() as u32
    }

    #[inline]
    pub fn push(&mut self, action: Action) {
        growth::push(&mut self.actions, action);
    }

    /// Adds one action for them all, unless there are none.
    #[inline]
    pub fn push_renames(&mut self, renames: impl IntoIterator<Item = Rename>) {
        let first = self.renames.len() as u32;
        renames.into_iter().for_each(|rename| _ = growth::push(&mut self.renames, rename));
        if self.renames.len() as u32 > first {
            self.push(Action::Rename(first..self.renames.len() as u32));
        }
    }

    /// The actions from `first_action` on are this block's.
    pub fn end_block(&mut self, block: Block, first_action: u32) {
        let actions = first_action..self.next_action();
        let first_edge = self.edges.len() as u32;
        let code = &mut self.blocks[block.0 as usize];
        (code.actions, code.edges) = (actions, first_edge..first_edge);
        self.order.push(block.0);
    }

    /// The actions from `first_action` on are those of the next edge from a block.
    #[inline]
    pub fn end_edge(&mut self, from: Block, to: Block, first_action: u32) {
        let edge = EdgeId(self.edges.len() as u32);
        let actions = first_action..self.next_action();
        let previous_arrival = core::mem::replace(&mut self.blocks[to.0 as usize].last_arrival, edge.into());
        growth::push(&mut self.edges, EdgeCode { from: from.0, to: to.0, actions, previous_arrival });
        self.blocks[from.0 as usize].edges.end += 1;
    }

    /// Takes back each [`Action::Discard`] of a cell that turns out to last.
    pub fn keep_cells(&mut self, lasts: impl Fn(u32) -> bool) {
        for action in &mut self.actions {
            if matches!(*action, Action::Discard(cell) if lasts(cell)) {
                *action = Action::Clobber(0..0);
            }
        }
    }

    pub fn entry(&self) -> u32 {
        self.entry
    }

    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    /// The blocks in the order of their actions.
    pub fn order(&self) -> &[u32] {
        &self.order
    }

    #[inline]
    pub fn actions(&self) -> &[Action] {
        &self.actions
    }

    #[inline]
    pub fn actions_of(&self, block: u32) -> &Span {
        &self.blocks[block as usize].actions
    }

    #[inline]
    pub fn renames(&self, span: &Span) -> &[Rename] {
        &self.renames[span.start as usize..span.end as usize]
    }

    #[inline]
    pub fn edges_from(&self, block: u32) -> &[EdgeCode] {
        let edges = &self.blocks[block as usize].edges;
        &self.edges[edges.start as usize..edges.end as usize]
    }

    #[inline]
    pub fn edges_into(&self, block: u32) -> impl Iterator<Item = &EdgeCode> {
        let edge = |id: PackedOption<EdgeId>| Some(&self.edges[id.expand()?.0 as usize]);
        iter::successors(edge(self.blocks[block as usize].last_arrival), move |later| {
            edge(later.previous_arrival)
        })
    }

    /// Where an action comes from. It takes a search, so it is for messages.
    pub fn site(&self, action: u32) -> Site {
        let earlier = self.order.partition_point(|&block| self.actions_of(block).start <= action);
        let block = self.order[earlier - 1];
        if let Some(edge) = self.edges_from(block).iter().position(|edge| edge.actions.contains(&action)) {
            return Site::Edge(Block(block), edge);
        }
        let owner = self.actions_of(block).clone().rev().find_map(|at| match self.actions[at as usize] {
            Action::Start { inst, edits } if at - edits <= action => Some(inst),
            _ => None,
        });
        let inst = owner.expect("a block begins with an instruction or its edits");
        match self.actions[action as usize] {
            Action::Read { operand, .. } => Site::Operand(inst, operand.into()),
            _ => Site::Inst(inst),
        }
    }
}
