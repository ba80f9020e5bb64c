//! The client's control-flow graph, and the order in which the walk takes its blocks.
//!
//! Needs: every edge. Promises: the entry comes first and unreachable blocks last; every other block comes
//! after one of its predecessors; and the hot path of each loop is in one piece. Later phases take the order and
//! the loops as advice, so an irreducible loop, which is found only roughly, costs quality and nothing else.
//!
//! A block that only jumps, and has one predecessor, is *folded* into its edge. Clients that split critical edges
//! have as many of those as of all other blocks.

use alloc::vec::Vec;
use core::ops::Range;

use super::loops::{LoopFinder, RpoIndex};
use super::{BasicBlock, BlockId, Edge, Lir, Pred, PredId};
use crate::allocator::table::{EntityRef, Position, refill};
use crate::{Block, Inst};

#[derive(Default)]
pub struct Graph {
    /// By the client's number, with a sentinel.
    nodes: Vec<Node>,
    /// Each edge's target.
    targets: Vec<Block>,
    /// Whether every edge goes to a higher number, and every block but the first has one.
    is_forward: bool,
    has_frequencies: bool,
    /// The positions in `targets` of the edges that cannot be split, ascending.
    fixed_edges: Vec<usize>,
    /// The blocks that are not folded, in reverse postorder, and then the unreachable ones.
    order: Vec<Block>,
    /// The blocks on the search's path, each with the end of the edges that it has yet to follow.
    stack: Vec<(Block, u32)>,
    loops: LoopFinder,
}

#[derive(Clone, Copy, Default)]
struct Node {
    first_edge: u32,
    pred_count: u32,
    /// The client's own frequency for it.
    frequency: Option<f32>,
    is_folded: bool,
    follows_folded: bool,
    /// Whether some edge into it, and some edge out of it, cannot be split.
    has_fixed_entry: bool,
    has_fixed_exit: bool,
    visit: Visit,
    /// Its position in `order`, once that is complete.
    position: u32,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Visit {
    #[default]
    Unseen,
    Open,
    Done,
}

impl Graph {
    /// Starts a graph of this many blocks, which must then be added in the order of their numbers.
    pub fn reset(&mut self, blocks: usize, entry: Block) {
        refill(&mut self.nodes, blocks + 1, Node::default());
        self.targets.clear();
        self.fixed_edges.clear();
        (self.is_forward, self.has_frequencies) = (entry.0 == 0, false);
    }

    #[inline(always)]
    pub fn add_edge(&mut self, from: Block, to: Block, can_split: bool) {
        if !can_split {
            self.nodes[from.0 as usize].has_fixed_exit = true;
            self.nodes[to.0 as usize].has_fixed_entry = true;
            self.fixed_edges.push(self.targets.len());
        }
        self.is_forward &= to > from;
        self.targets.push(to);
        self.nodes[to.0 as usize].pred_count += 1;
    }

    /// Follows the block's edges.
    #[inline(always)]
    pub fn end_block(&mut self, block: Block, frequency: Option<f32>) {
        let node = &mut self.nodes[block.0 as usize];
        self.is_forward &= block.0 == 0 || node.pred_count > 0;
        self.has_frequencies |= frequency.is_some();
        node.frequency = frequency;
        self.nodes[block.0 as usize + 1].first_edge = self.targets.len() as u32;
    }

    pub fn edge_count(&self) -> usize {
        self.targets.len()
    }

    /// Where each block's edges start, in a numbering of all edges, and where the last end.
    pub fn edge_starts(&self) -> impl Iterator<Item = u32> {
        self.nodes.iter().map(|node| node.first_edge)
    }

    /// Whether the block's edges would let it be folded. Of two such blocks in a row, only one is.
    #[inline(always)]
    pub fn can_fold(&self, block: Block) -> bool {
        let node = self.node(block);
        let &[target] = &self.targets[self.edges(block)] else { return false };
        node.pred_count == 1
            && !node.has_fixed_entry
            && !node.has_fixed_exit
            && target != block
            && !node.follows_folded
            && !self.node(target).is_folded
    }

    #[inline(always)]
    pub fn fold(&mut self, block: Block) {
        let target = self.targets[self.edges(block).start];
        self.nodes[block.0 as usize].is_folded = true;
        self.nodes[target.0 as usize].follows_folded = true;
    }

    /// Each successor of one of the client's blocks, with its number of predecessors.
    #[cfg(feature = "regalloc2")]
    #[inline]
    pub fn successors(&self, block: Block) -> impl ExactSizeIterator<Item = (Block, u32)> {
        self.targets[self.edges(block)].iter().map(|&target| (target, self.node(target).pred_count))
    }

    /// Fills in the function's blocks, loops and edges, as far as they follow from the graph.
    pub fn lay_out(&mut self, entry: Block, lir: &mut Lir) {
        let (reachable, has_cycles) = if self.is_forward { self.in_order() } else { self.depth_first(entry) };
        let blank = BasicBlock {
            client: entry,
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
        lir.has_unreachable_blocks = reachable < self.order.len();
        lir.loops.clear();
        lir.blocks.clear();
        lir.blocks.extend(self.order.iter().enumerate().map(|(position, &client)| {
            let node = &mut self.nodes[client.0 as usize];
            node.position = position as u32;
            BasicBlock { client, frequency: node.frequency.unwrap_or(1.0), ..blank }
        }));
        lir.blocks.push(blank);
        if has_cycles {
            self.gather_loops(reachable, lir);
        }
        self.link(lir);
        lir.has_fixed_edges = !self.fixed_edges.is_empty();
        for edge in if lir.has_fixed_edges { &mut *lir.edges } else { &mut [] } {
            let (block, successor) = edge.client;
            edge.is_fixed =
                self.fixed_edges.binary_search(&(self.edges(block).start + successor as usize)).is_ok();
            lir.blocks[edge.to].has_fixed_entry |= edge.is_fixed;
            lir.blocks[edge.from].has_fixed_exit |= edge.is_fixed;
        }
    }

    #[inline(always)]
    fn node(&self, block: Block) -> &Node {
        &self.nodes[block.0 as usize]
    }

    #[inline(always)]
    fn edges(&self, block: Block) -> Range<usize> {
        self.node(block).first_edge as usize..self.nodes[block.0 as usize + 1].first_edge as usize
    }

    /// Where an edge leads, through any folded block.
    #[inline(always)]
    fn follow(&self, edge: usize) -> Block {
        let target = self.targets[edge];
        if self.node(target).is_folded { self.targets[self.node(target).first_edge as usize] } else { target }
    }

    fn list(&mut self, wanted: impl Fn(&Node) -> bool) {
        let blocks = (0..).map(Block).zip(&self.nodes[..self.nodes.len() - 1]);
        self.order.extend(blocks.filter(|(_, node)| wanted(node)).map(|(block, _)| block));
    }

    /// Returns how many blocks are reachable, and whether there are cycles.
    fn in_order(&mut self) -> (usize, bool) {
        self.order.clear();
        self.list(|node| !node.is_folded);
        (self.order.len(), false)
    }

    fn depth_first(&mut self, entry: Block) -> (usize, bool) {
        let (mut has_cycles, mut is_ordered) = (false, true);
        self.order.clear();
        self.nodes[entry.0 as usize].visit = Visit::Open;
        self.stack.push((entry, self.edges(entry).end as u32));
        while let Some((block, edge)) = self.stack.last_mut() {
            let node = &mut self.nodes[block.0 as usize];
            if *edge == node.first_edge {
                node.visit = Visit::Done;
                self.order.push(*block);
                self.stack.pop();
                continue;
            }
            // Last successor first, so that the first comes first in the reversed order.
            *edge -= 1;
            let (source, edge) = (*block, *edge);
            let target = self.follow(edge as usize);
            let visit = &mut self.nodes[target.0 as usize].visit;
            has_cycles |= *visit == Visit::Open;
            is_ordered &= (*visit == Visit::Open) == (target <= source);
            if *visit == Visit::Unseen {
                *visit = Visit::Open;
                self.stack.push((target, self.edges(target).end as u32));
            }
        }
        self.order.reverse();
        // The client's order is as good if only back edges go backwards, and it reads memory in sequence.
        if is_ordered {
            self.order.clear();
            self.list(|node| node.visit == Visit::Done);
        }
        let reachable = self.order.len();
        self.list(|node| node.visit == Visit::Unseen && !node.is_folded);
        (reachable, has_cycles)
    }

    fn gather_loops(&mut self, reachable: usize, lir: &mut Lir) {
        let mut loops = core::mem::take(&mut self.loops);
        let reached = || self.order[..reachable].iter().copied();
        loops.reset(reached().map(|block| (self.node(block).pred_count, self.node(block).frequency)));
        for (source, block) in reached().enumerate() {
            for target in self.edges(block).map(|edge| self.node(self.follow(edge)).position) {
                loops.add_edge(RpoIndex::new(source), RpoIndex::new(target as usize));
            }
        }
        loops.find(self.has_frequencies, &mut lir.loops);
        for (placed, &client) in loops.placements().zip(&self.order) {
            self.nodes[client.0 as usize].position = placed.position.as_u32();
            let block = &mut lir.blocks[placed.position];
            (block.client, block.frequency, block.within) = (client, placed.frequency, placed.within);
        }
        self.loops = loops;
    }

    fn link(&self, lir: &mut Lir) {
        let (all, mut pred_end) = (lir.all_blocks(), PredId::default());
        lir.edges.clear();
        for from in all.iter() {
            let block = &mut lir.blocks[from];
            pred_end = pred_end.plus(self.node(block.client).pred_count as usize);
            (block.first_edge, block.first_pred) = (lir.edges.next_key(), pred_end);
            let (source, frequency) = (block.client, block.frequency);
            for (successor, edge) in (0..).zip(self.edges(source)) {
                let (next, to) =
                    (self.targets[edge], BlockId::from_u32(self.node(self.follow(edge)).position));
                let folded = Some(self.node(next)).filter(|node| node.is_folded);
                let given = folded.and_then(|node| node.frequency);
                lir.edges.push(Edge {
                    from,
                    to,
                    client: if folded.is_some() { (next, 0) } else { (source, successor) },
                    first_arg: Default::default(),
                    is_fixed: false,
                    frequency: given.unwrap_or(frequency.min(lir.blocks[to].frequency)),
                });
            }
        }
        (lir.blocks[all.end].first_edge, lir.blocks[all.end].first_pred) = (lir.edges.next_key(), pred_end);
        // Each block's list is filled from its end, which leaves `first_pred` at its start.
        lir.preds.refill(lir.edges.len(), Pred::default());
        for (id, edge) in lir.edges.entries().rev() {
            let first = &mut lir.blocks[edge.to].first_pred;
            *first = first.minus(1);
            lir.preds[*first] = Pred { block: edge.from, edge: id };
        }
    }
}
