//! The client's control-flow graph, and the order in which the walk takes its blocks.
//!
//! Needs: every edge. Promises: the entry comes first and unreachable blocks last; every other block comes
//! after one of its predecessors; and the hot path of each loop is in one piece. Later phases take the order and
//! the loops as advice, so an irreducible loop, which is found only roughly, costs quality and nothing else.
//!
//! A block that only jumps, and has one predecessor, is *folded* into its edge. Clients that split critical edges
//! have as many of those as of all other blocks.

use alloc::vec::Vec;
use core::hint::select_unpredictable as select;
use core::ops::Range;

use super::loops::{LoopFinder, RpoIndex};
use super::{BasicBlock, BlockId, Edge, Lir, Pred, PredId};
use crate::allocator::table::{EntityRef, Position, push_if, refill};
use crate::{Block, Inst};

/// Each exit in the middle of the order cuts the range of every value that is live past it. Beyond this many, that would
/// be quadratic work, so they go last.
const MANY_EXITS: usize = 32;

#[derive(Default)]
pub struct Graph {
    /// By the client's number, with a sentinel.
    nodes: Vec<Vertex>,
    entry: u32,
    /// Each edge's target.
    targets: Vec<Block>,
    /// Whether the entry is the first block, and an earlier block leads to each other one.
    is_ordered: bool,
    /// Whether some edge goes to no higher number.
    goes_back: bool,
    has_frequencies: bool,
    /// How many blocks have no successor.
    exit_count: usize,
    /// The positions in `targets` of the edges that cannot be split, ascending.
    fixed_edges: Vec<usize>,
    /// The blocks that are not folded, in reverse postorder, and then the unreachable ones.
    order: Vec<Block>,
    /// The blocks on the search's path, each with the end of the edges that it has yet to follow.
    stack: Vec<(Block, u32)>,
    exits: Vec<Block>,
    loops: LoopFinder,
}

#[derive(Clone, Copy, Default)]
struct Vertex {
    first_edge: u32,
    pred_count: u32,
    /// The client's own frequency for it.
    frequency: Option<f32>,
    is_folded: bool,
    /// Itself, or its successor if it is folded.
    leads_to: u32,
    follows_folded: bool,
    /// Whether some edge into it, and some edge out of it, cannot be split.
    has_fixed_entry: bool,
    has_fixed_exit: bool,
    search: Progress,
    /// Its position in `order`, once that is complete.
    position: u32,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Progress {
    #[default]
    Unseen,
    Open,
    Done,
}

impl Graph {
    /// Starts a graph of this many blocks, which must then be added in the order of their numbers.
    pub fn reset(&mut self, blocks: usize, entry: Block) {
        refill(&mut self.nodes, blocks + 1, Vertex::default());
        self.entry = entry.0;
        self.targets.clear();
        self.fixed_edges.clear();
        self.is_ordered = entry.0 == 0;
        self.goes_back = false;
        self.has_frequencies = false;
        self.exit_count = 0;
    }

    #[inline]
    pub fn add_edge(&mut self, from: Block, to: Block, can_split: bool) {
        if !can_split {
            self.nodes[from.0 as usize].has_fixed_exit = true;
            self.nodes[to.0 as usize].has_fixed_entry = true;
            self.fixed_edges.push(self.targets.len());
        }
        self.goes_back |= to <= from;
        self.targets.push(to);
        self.nodes[to.0 as usize].pred_count += 1;
    }

    /// Precedes the block's edges.
    #[inline]
    pub fn add_block(&mut self, block: Block, frequency: Option<f32>) {
        let node = &mut self.nodes[block.0 as usize];
        self.is_ordered &= (block.0 == 0) | (node.pred_count > 0);
        self.has_frequencies |= frequency.is_some();
        node.leads_to = block.0;
        node.frequency = frequency;
        node.first_edge = self.targets.len() as u32;
    }

    /// Follows the block's edges.
    #[inline]
    pub fn end_block(&mut self, block: Block) {
        self.exit_count += usize::from(self.node(block).first_edge as usize == self.targets.len());
    }

    /// Follows the last block.
    pub fn close(&mut self) {
        let end = self.targets.len() as u32;
        self.nodes.last_mut().into_iter().for_each(|sentinel| sentinel.first_edge = end);
    }

    pub fn edge_count(&self) -> usize {
        self.targets.len()
    }

    /// Where each block's edges start, in a numbering of all edges, and where the last end.
    pub fn edge_starts(&self) -> impl Iterator<Item = u32> {
        self.nodes.iter().map(|node| node.first_edge)
    }

    /// Whether the block has one way in and one way out, and code may stand on both.
    #[inline]
    pub fn is_passage(&self, block: Block) -> bool {
        let node = self.node(block);
        (self.edges(block).len() == 1) & (node.pred_count == 1) & !node.has_fixed_entry & !node.has_fixed_exit
    }

    /// Needs: a passage. Of two in a row, only one is folded.
    #[inline]
    pub fn can_fold(&self, block: Block) -> bool {
        let target = self.targets[self.edges(block).start];
        target != block && !self.node(block).follows_folded && !self.node(target).is_folded
    }

    #[inline]
    pub fn fold(&mut self, block: Block) {
        let target = self.targets[self.edges(block).start];
        self.nodes[block.0 as usize].is_folded = true;
        self.nodes[block.0 as usize].leads_to = target.0;
        self.nodes[target.0 as usize].follows_folded = true;
    }

    /// Whether there are several ways into a block, of which the function's start is one.
    #[inline]
    pub fn is_join(&self, block: Block) -> bool {
        self.node(block).pred_count + u32::from(block.0 == self.entry) > 1
    }

    /// Fills in the function's blocks, loops and edges, as far as they follow from the graph.
    pub fn lay_out(&mut self, lir: &mut Lir) {
        // The client's order is as good as any if only back edges go backwards, and it reads memory in sequence.
        self.order.clear();
        if self.is_ordered {
            self.list(|node| !node.is_folded);
        }
        if !(self.is_ordered && self.arrange(self.order.len(), self.goes_back, lir)) {
            let (reachable, has_cycles) = self.depth_first(Block(self.entry));
            self.arrange(reachable, has_cycles, lir);
        }
        self.link(lir);
        lir.bound_edges_between_loops();
        self.mark_fixed_edges(lir);
    }

    /// Takes the blocks in `order`. Returns whether each edge that goes back in it leads to a block that dominates
    /// its source.
    fn arrange(&mut self, reachable: usize, has_cycles: bool, lir: &mut Lir) -> bool {
        let blank = BasicBlock {
            client: Block(0),
            first: Inst(0),
            last: Inst(0),
            start: Default::default(),
            first_inst: Default::default(),
            first_param: Default::default(),
            first_edge: Default::default(),
            first_pred: Default::default(),
            first_clobber: Default::default(),
            frequency: 1.0,
            within: None.into(),
            needs_frame: false,
            has_fixed_exit: false,
            has_fixed_entry: false,
        };
        if self.exit_count > MANY_EXITS {
            self.put_exits_last(reachable);
        }
        lir.has_unreachable_blocks = reachable < self.order.len();
        lir.loops.clear();
        lir.blocks.clear();
        lir.blocks.extend(self.order.iter().enumerate().map(|(position, &client)| {
            let node = &mut self.nodes[client.0 as usize];
            node.position = position as u32;
            BasicBlock { client, frequency: node.frequency.unwrap_or(1.0), ..blank }
        }));
        lir.blocks.push(blank);
        !has_cycles || self.gather_loops(reachable, lir)
    }

    #[cold]
    fn put_exits_last(&mut self, reachable: usize) {
        let Self { nodes, order, exits, .. } = self;
        let is_exit =
            |block: &mut Block| nodes[block.0 as usize].first_edge == nodes[block.0 as usize + 1].first_edge;
        exits.extend(order.extract_if(1..reachable, is_exit));
        let end = reachable - exits.len();
        order.splice(end..end, exits.drain(..));
    }

    fn mark_fixed_edges(&self, lir: &mut Lir) {
        lir.has_fixed_edges = !self.fixed_edges.is_empty();
        for edge in if lir.has_fixed_edges { &mut *lir.edges } else { &mut [] } {
            let (block, successor) = edge.client;
            edge.is_fixed =
                self.fixed_edges.binary_search(&(self.edges(block).start + successor as usize)).is_ok();
            lir.blocks[edge.to].has_fixed_entry |= edge.is_fixed;
            lir.blocks[edge.from].has_fixed_exit |= edge.is_fixed;
        }
    }

    #[inline]
    fn node(&self, block: Block) -> &Vertex {
        &self.nodes[block.0 as usize]
    }

    #[inline]
    fn edges(&self, block: Block) -> Range<usize> {
        self.node(block).first_edge as usize..self.nodes[block.0 as usize + 1].first_edge as usize
    }

    /// Where an edge leads, through any folded block.
    #[inline]
    fn follow(&self, edge: usize) -> Block {
        let target = self.targets[edge];
        Block(self.node(target).leads_to)
    }

    fn list(&mut self, wanted: impl Fn(&Vertex) -> bool) {
        let blocks = (0..).map(Block).zip(&self.nodes[..self.nodes.len() - 1]);
        blocks.for_each(|(block, node)| push_if(&mut self.order, block, wanted(node)));
    }

    /// Returns how many blocks are reachable, and whether there are cycles.
    fn depth_first(&mut self, entry: Block) -> (usize, bool) {
        let mut has_cycles = false;
        self.order.clear();
        self.nodes[entry.0 as usize].search = Progress::Open;
        self.stack.push((entry, self.edges(entry).end as u32));
        while let Some((block, edge)) = self.stack.last_mut() {
            let node = &mut self.nodes[block.0 as usize];
            if *edge == node.first_edge {
                node.search = Progress::Done;
                self.order.push(*block);
                self.stack.pop();
                continue;
            }
            // Last successor first, so that the first comes first in the reversed order.
            *edge -= 1;
            let edge = *edge;
            let target = self.follow(edge as usize);
            let search = &mut self.nodes[target.0 as usize].search;
            has_cycles |= *search == Progress::Open;
            if *search == Progress::Unseen {
                *search = Progress::Open;
                self.stack.push((target, self.edges(target).end as u32));
            }
        }
        self.order.reverse();

        let reachable = self.order.len();
        self.list(|node| node.search == Progress::Unseen && !node.is_folded);
        (reachable, has_cycles)
    }

    /// Returns whether every loop is entered only at its header.
    fn gather_loops(&mut self, reachable: usize, lir: &mut Lir) -> bool {
        let mut loops = core::mem::take(&mut self.loops);
        let reached = || self.order[..reachable].iter().copied();
        loops.reset(reached().map(|block| (self.node(block).pred_count, self.node(block).frequency)));
        for (source, block) in reached().enumerate() {
            for edge in self.edges(block) {
                let next = self.node(self.targets[edge]);
                let target = RpoIndex::new(self.nodes[next.leads_to as usize].position as usize);
                loops.add_edge(RpoIndex::new(source), target, next.frequency.filter(|_| next.is_folded));
            }
        }
        let is_reducible = loops.find(self.has_frequencies, &mut lir.loops);
        for (placed, &client) in loops.placements().zip(&self.order) {
            self.nodes[client.0 as usize].position = placed.position.as_u32();
            let block = &mut lir.blocks[placed.position];
            block.client = client;
            block.frequency = placed.frequency;
            block.within = placed.within;
        }
        self.loops = loops;
        is_reducible
    }

    fn link(&self, lir: &mut Lir) {
        let all = lir.all_blocks();
        let mut pred_end = PredId::default();
        lir.edges.clear();
        lir.has_critical_edges = false;
        for from in all.iter() {
            let block = &mut lir.blocks[from];
            pred_end = pred_end.plus(self.node(block.client).pred_count as usize);
            block.first_edge = lir.edges.next_key();
            block.first_pred = pred_end;
            let source = block.client;
            let frequency = block.frequency;
            for (successor, edge) in (0..).zip(self.edges(source)) {
                let next = self.targets[edge];
                let to = BlockId::from_u32(self.node(self.follow(edge)).position);
                lir.has_critical_edges |= (self.edges(source).len() > 1) & self.is_join(next);
                let Vertex { is_folded, frequency: given, .. } = *self.node(next);
                let given = given.filter(|_| self.has_frequencies && is_folded);
                lir.edges.push(Edge {
                    from,
                    to,
                    client: (select(is_folded, next, source), select(is_folded, 0, successor)),
                    first_arg: Default::default(),
                    is_fixed: false,
                    frequency: given.unwrap_or(frequency.min(lir.blocks[to].frequency)),
                });
            }
        }
        lir.blocks[all.end].first_edge = lir.edges.next_key();
        lir.blocks[all.end].first_pred = pred_end;
        // Each block's list is filled from its end, which leaves `first_pred` at its start.
        lir.preds.refill(lir.edges.len(), Pred::default());
        for (id, edge) in lir.edges.entries().rev() {
            let first = &mut lir.blocks[edge.to].first_pred;
            *first = first.minus(1);
            lir.preds[*first] = Pred { block: edge.from, edge: id };
        }
    }
}
