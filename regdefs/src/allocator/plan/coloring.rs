//! The order of IRA's optimistic colouring: push pieces that are sure to find a register, else the cheapest to
//! spill; then pop.
//!
//! Needs: the pieces in order of priority. Promises: the same pieces, in an order in which they may choose.
//!
//! The interference graph only decides the order. Registers come from the occupancy, which is exact, so it is enough to
//! find the edges where a value is defined. A piece is trivially colourable if its neighbours cannot block all of
//! its starts, where a wide neighbour may block several, and one in another class none.

use alloc::{collections::BinaryHeap, vec::Vec};
use core::cmp::Reverse;

use super::pieces::{PieceId, Pieces};
use super::region::RegionAssigner;
use crate::allocator::analysis::Facts;
use crate::allocator::decisions::{Decision, Journal};
use crate::allocator::lir::Point;
use crate::allocator::regfile::{Mask, TypeId};
use crate::allocator::table::{EntityRef, PackedOption, Span, Table, indices, sort_into_buckets};

/// Pairs that may be compared for each point of the region, and regardless.
const PAIRS_PER_POINT: usize = 32;
const FREE_PAIRS: usize = 1 << 12;

indices! {
    /// A piece, by its position in the order of priority.
    NodeId = "node";
}

#[derive(Default)]
pub struct Coloring<const W: usize> {
    nodes: Table<NodeId, Node<W>>,
    /// Each segment, with whether it starts with a def.
    sweep: Vec<(Span<Point>, bool, NodeId)>,
    active: Vec<(Point, NodeId)>,
    /// Each edge, in both directions.
    edges: Vec<(NodeId, NodeId)>,
    first_neighbours: Vec<u32>,
    /// A neighbour that is listed twice is struck out.
    neighbours: Vec<PackedOption<NodeId>>,
    /// Those with the most starts are pushed first, so that those with the fewest choose first.
    trivial: BinaryHeap<(u32, NodeId)>,
    spills: BinaryHeap<Reverse<(u32, NodeId)>>,
}

#[derive(Clone, Copy)]
struct Node<const W: usize> {
    piece: PieceId,
    ty: TypeId,
    benefit: f32,
    /// The starts that survive what it crosses, or its whole class if none does.
    starts: Mask<W>,
    preferred_count: u32,
    /// How many of those the neighbours not yet pushed could block.
    blocked: u32,
    is_queued: bool,
    /// The latest node among whose neighbours it was found.
    seen_by: PackedOption<NodeId>,
}

impl<const W: usize> Node<W> {
    fn is_trivial(&self) -> bool {
        self.blocked < self.starts.len()
    }

    fn spill_key(&self) -> u32 {
        (self.benefit / (self.blocked + 1) as f32).to_bits()
    }

    /// The most of its starts that a neighbour can take from it.
    fn blocked_by(&self, facts: &Facts, other: &Self) -> u32 {
        let file = &facts.file;
        if !Mask::<W>::HAS_RUNS {
            return self.starts.meets(other.starts).into();
        }
        let [own, theirs] = [self.ty, other.ty].map(|ty| u32::from(file.ty(ty).default_span));
        let overlap = (file.cover(self.ty, self.starts) & file.cover(other.ty, other.starts)).len();
        overlap.min(theirs).div_ceil(own)
    }
}

impl<const W: usize> Coloring<W> {
    /// RegionAssigner `order` from that of priority to that of the pops. Leaves it if the graph would be too large.
    pub fn reorder(
        &mut self,
        facts: &Facts,
        RegionAssigner { pieces, chooser, .. }: &RegionAssigner<W>,
        points: usize,
        order: &mut Vec<PieceId>,
        journal: &mut Journal,
    ) {
        self.nodes.clear();
        self.nodes.extend(order.iter().map(|&id| {
            let piece = &pieces.all()[id];
            let starts = facts.acceptable(piece.value).prefer(chooser.crossing(facts, pieces, id).surviving);
            let ty = facts.lir.values[piece.value].ty;
            Node {
                piece: id,
                ty,
                benefit: piece.benefit(),
                starts,
                preferred_count: facts.preferred::<W>(piece.value).len(),
                blocked: 0,
                is_queued: false,
                seen_by: None.into(),
            }
        }));
        if !self.find_edges(facts, pieces, FREE_PAIRS + PAIRS_PER_POINT * points) {
            return;
        }
        self.link(facts);
        self.spills.clear();
        for id in self.nodes.keys().iter() {
            let node = &mut self.nodes[id];
            node.is_queued = node.is_trivial();
            if node.is_queued {
                self.trivial.push((node.preferred_count, id))
            } else {
                self.spills.push(Reverse((node.spill_key(), id)))
            }
        }
        order.clear();
        // Nodes are numbered by priority, so among the trivial ones the hottest is pushed last.
        while let Some((id, may_spill)) =
            self.trivial.pop().map(|(_, id)| (id, false)).or_else(|| Some((self.cheapest()?, true)))
        {
            let node = self.nodes[id];
            order.push(node.piece);
            journal.record(|| Decision::Pushed {
                value: facts.client(pieces.all()[node.piece].value),
                may_spill,
            });
            for other in self.neighbours[self.around(id)].iter().filter_map(|other| other.expand()) {
                let neighbour = &mut self.nodes[other];
                if !neighbour.is_queued {
                    neighbour.blocked -= neighbour.blocked_by(facts, &node);
                    neighbour.is_queued = neighbour.is_trivial();
                    self.trivial.extend(neighbour.is_queued.then_some((neighbour.preferred_count, other)));
                }
            }
        }
        order.reverse();
    }

    fn cheapest(&mut self) -> Option<NodeId> {
        loop {
            let Reverse((key, id)) = self.spills.pop()?;
            let node = &mut self.nodes[id];
            if !node.is_queued && key != node.spill_key() {
                self.spills.push(Reverse((node.spill_key(), id)));
            } else if !core::mem::replace(&mut node.is_queued, true) {
                return Some(id);
            }
        }
    }

    fn around(&self, node: NodeId) -> core::ops::Range<usize> {
        self.first_neighbours[node.index()] as usize..self.first_neighbours[node.index() + 1] as usize
    }

    /// Returns whether the edges are within the limit.
    fn find_edges(&mut self, facts: &Facts, pieces: &Pieces, limit: usize) -> bool {
        self.sweep.clear();
        for (id, node) in self.nodes.entries() {
            let segments = pieces.segments(node.piece).iter().enumerate();
            self.sweep.extend(
                segments.map(|(index, it)| (*it, index == 0 || !facts.lir.ops[it.start].is_gap(), id)),
            );
        }
        self.sweep.sort_unstable_by_key(|&(points, is_def, id)| (points.start, is_def, id));
        self.active.clear();
        self.edges.clear();
        for &(points, is_def, id) in &self.sweep {
            if is_def {
                self.active.retain(|&(end, _)| end > points.start);
                self.edges.extend(self.active.iter().flat_map(|&(_, other)| [(id, other), (other, id)]));
            }
            self.active.push((points.end, id));
            if self.edges.len() > 2 * limit {
                return false;
            }
        }
        true
    }

    fn link(&mut self, facts: &Facts) {
        self.neighbours.resize(self.edges.len(), None.into());
        let put = |_, at: usize, edge: &(NodeId, NodeId)| self.neighbours[at] = edge.1.into();
        sort_into_buckets(
            &[&self.edges],
            |edge| edge.0.index(),
            self.nodes.len(),
            &mut self.first_neighbours,
            put,
        );
        for id in self.nodes.keys().iter() {
            for index in self.around(id) {
                let Some(other) = self.neighbours[index].expand() else { continue };
                if core::mem::replace(&mut self.nodes[other].seen_by, id.into()) == id.into() {
                    self.neighbours[index] = None.into();
                } else {
                    self.nodes[id].blocked += self.nodes[id].blocked_by(facts, &self.nodes[other]);
                }
            }
        }
    }
}
