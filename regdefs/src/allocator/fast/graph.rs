//! The blocks in the order of both passes, their edges, and their loops.
//!
//! Promises: the entry is first, and every other reachable block follows one of its predecessors. The client's own
//! order is kept if it is like that; else the order is reverse postorder.
//!
//! A *loop* is the stretch of the order from the target of a backward edge, its *header*, to that edge's source. Loops
//! that overlap are lengthened until they nest, so an irreducible one needs no rule of its own.

use alloc::vec::Vec;

use super::dominators::Dominators;
use super::notes::Position;
use super::{Declined, MAX_COUNT, require};
use crate::allocator::control_flow::LOOP_WEIGHT;
use crate::allocator::table::{EntityRef, PackedOption, Position as _, Span, Table, indices};
use crate::{Allocation, Block, Function};

/// Loops that are nested deeper than this are taken to run no more often.
const MAX_WEIGHED_DEPTH: usize = 10;

indices! {
    /// A block, by its place in the order.
    NodeId = "node";
    /// An edge, numbered as in the `Allocation`.
    EdgeId = "edge";
}

impl NodeId {
    pub const ENTRY: Self = Self(0);
}

#[derive(Clone, Copy)]
pub struct Node {
    pub client: Block,
    pub edges: Span<EdgeId>,
    /// The head of the list of edges that lead here.
    first_in: PackedOption<EdgeId>,
    /// How many edges lead here. The function's start counts as one.
    pub ways_in: u32,
    /// For a header, the last position of its loop; else 0.
    pub loop_end: Position,
    pub frequency: f32,
    has_given_frequency: bool,
    pub has_backward_edge: bool,
}

#[derive(Clone, Copy)]
pub struct Edge {
    pub from: NodeId,
    pub to: NodeId,
    /// The next edge with the same target.
    next_in: PackedOption<EdgeId>,
}

#[derive(Default)]
pub struct Graph {
    pub nodes: Table<NodeId, Node>,
    pub edges: Table<EdgeId, Edge>,
    /// Known only if there are loops.
    pub dominators: Dominators,
    /// By the client's number for a block. Empty if the order is the client's.
    ids: Vec<PackedOption<NodeId>>,
    /// Buffers for ordering, and for finding loops.
    postorder: Vec<Node>,
    path: Vec<(NodeId, EdgeId)>,
    backward_edges: Vec<(NodeId, NodeId)>,
    ends: Table<NodeId, Position>,
    loops: Vec<Span<NodeId>>,
}

impl Graph {
    /// Also numbers the edges of the allocation.
    #[inline(never)]
    pub fn read(&mut self, function: &impl Function, allocation: &mut Allocation) -> Result<(), Declined> {
        let count = function.block_count();
        let entry = function.entry();
        require((entry.0 as usize) < count, Declined::Malformed)?;
        let unread = Node {
            client: entry,
            edges: Span::default(),
            first_in: None.into(),
            ways_in: 0,
            loop_end: 0,
            frequency: 1.0,
            has_given_frequency: false,
            has_backward_edge: false,
        };
        self.nodes.refill(count, unread);
        self.nodes[NodeId(entry.0)].ways_in = 1;
        self.edges.clear();
        self.ids.clear();
        self.backward_edges.clear();

        let mut is_in_order = entry == Block(0);
        for block in (0..count as u32).map(Block) {
            is_in_order &= self.nodes[NodeId(block.0)].ways_in > 0;
            self.read_block(function, block)?;
        }
        allocation.entry = entry.0;
        allocation.edge_starts.clear();
        allocation.edge_starts.extend(self.nodes.iter().map(|node| node.edges.start.0));
        allocation.edge_starts.push(self.edges.len() as u32);

        if !is_in_order {
            self.reorder(NodeId(entry.0));
        }
        if !self.backward_edges.is_empty() {
            self.measure_blocks(function)?;
            self.find_loops();
        }
        Ok(())
    }

    #[inline(always)]
    fn read_block(&mut self, function: &impl Function, block: Block) -> Result<(), Declined> {
        let from = NodeId(block.0);
        let first_edge = self.edges.next_key();
        for (successor, target) in function.successors(block).enumerate() {
            let to = NodeId(target.0);
            let node = self.nodes.get_mut(to).ok_or(Declined::Malformed)?;
            require(self.edges.len() < MAX_COUNT, Declined::TooLarge)?;
            require(function.can_split(block, successor), Declined::Edge)?;
            require(
                function.edge_clobbers(block, successor).as_ref().iter().all(|&word| word == 0),
                Declined::Edge,
            )?;
            node.first_in = self.edges.push(Edge { from, to, next_in: node.first_in }).into();
            node.ways_in += 1;
            if to <= from {
                self.backward_edges.push((to, from));
            }
        }
        let node = &mut self.nodes[from];
        node.client = block;
        node.edges = Span::new(first_edge, self.edges.next_key());
        if let Some(frequency) = function.frequency(block) {
            require(frequency >= 0.0, Declined::Malformed)?;
            node.frequency = frequency.min(weight(MAX_WEIGHED_DEPTH));
            node.has_given_frequency = true;
        }
        Ok(())
    }

    /// Puts the blocks in reverse postorder, with the unreachable ones last.
    #[cold]
    fn reorder(&mut self, entry: NodeId) {
        let count = self.nodes.len();
        self.ids.resize(count, None.into());
        self.postorder.clear();
        for root in core::iter::once(entry).chain(self.nodes.keys().iter()) {
            let first = self.postorder.len();
            self.search_from(root);
            self.postorder[first..].reverse();
        }
        for (id, &node) in self.postorder.iter().enumerate() {
            self.ids[node.client.0 as usize] = NodeId::new(id).into();
            self.nodes[NodeId::new(id)] = node;
        }
        self.backward_edges.clear();
        for id in self.edges.keys().iter() {
            let from = self.id_of(Block(self.edges[id].from.0));
            let to = self.id_of(Block(self.edges[id].to.0));
            self.edges[id] = Edge { from, to, ..self.edges[id] };
            if to <= from {
                self.backward_edges.push((to, from));
            }
        }
    }

    /// Successors are searched from the last, so that the first comes first in the order.
    fn search_from(&mut self, root: NodeId) {
        let mut found = Some(root);
        loop {
            if let Some(node) = found.take().filter(|node| self.ids[node.index()].is_none()) {
                self.ids[node.index()] = node.into();
                self.path.push((node, self.nodes[node].edges.end));
            }
            let Some((node, searched)) = self.path.last_mut() else { return };
            if *searched > self.nodes[*node].edges.start {
                *searched = searched.minus(1);
                found = Some(self.edges[*searched].to);
            } else {
                self.postorder.push(self.nodes[*node]);
                self.path.pop();
            }
        }
    }

    /// The scan must know where a loop ends before it gets there.
    fn measure_blocks(&mut self, function: &impl Function) -> Result<(), Declined> {
        self.ends.clear();
        let mut end = 0;
        for node in self.nodes.iter() {
            // A block's start and its edges have a position each.
            end += 2 + match function.insts(node.client).size_hint() {
                (least, Some(most)) if least == most => least.min(MAX_COUNT),
                _ => function.insts(node.client).take(MAX_COUNT).count(),
            };
            require(end <= 3 * MAX_COUNT, Declined::TooLarge)?;
            self.ends.push(end as Position);
        }
        Ok(())
    }

    #[inline(never)]
    fn find_loops(&mut self) {
        // From the last header to the first, so that `loops` has the outermost ones that follow.
        self.backward_edges.sort_unstable();
        self.loops.clear();
        for &(header, source) in self.backward_edges.iter().rev() {
            let mut end = source.plus(1);
            while let Some(inner) = self.loops.pop_if(|inner| inner.start < end) {
                end = end.max(inner.end);
            }
            self.loops.push(Span::new(header, end));
            self.nodes[header].loop_end = self.ends[end.minus(1)];
            self.nodes[source].has_backward_edge = true;
        }
        self.weigh_loops();
        let mut dominators = core::mem::take(&mut self.dominators);
        dominators.find(self, &self.backward_edges);
        self.dominators = dominators;
    }

    fn weigh_loops(&mut self) {
        let mut open = [0; MAX_WEIGHED_DEPTH];
        for &outermost in &self.loops {
            let mut depth = 0;
            for (node, &end) in self.nodes[outermost].iter_mut().zip(&self.ends[outermost]) {
                while depth > 0 && open[depth - 1] < end {
                    depth -= 1;
                }
                if node.loop_end != 0 && depth < MAX_WEIGHED_DEPTH {
                    open[depth] = node.loop_end;
                    depth += 1;
                }
                if !node.has_given_frequency {
                    node.frequency = weight(depth);
                }
            }
        }
    }

    #[inline]
    pub fn id_of(&self, block: Block) -> NodeId {
        self.ids.get(block.0 as usize).and_then(|id| id.expand()).unwrap_or(NodeId(block.0))
    }

    /// The edges that lead to a block, with their sources.
    #[inline]
    pub fn edges_into(&self, node: NodeId) -> impl Iterator<Item = (EdgeId, NodeId)> {
        let mut next = self.nodes[node].first_in;
        core::iter::from_fn(move || {
            let id = next.expand()?;
            let edge = self.edges[id];
            next = edge.next_in;
            Some((id, edge.from))
        })
    }

    /// The source of the only way into a block, if that comes earlier.
    #[inline]
    pub fn only_predecessor(&self, node: NodeId) -> Option<NodeId> {
        let (_, from) = self.edges_into(node).next()?;
        (self.nodes[node].ways_in == 1 && from < node).then_some(from)
    }

    /// The edges that lead to a block from earlier in the order.
    #[inline]
    pub fn forward_edges_into(&self, node: NodeId) -> impl Iterator<Item = (EdgeId, NodeId)> {
        self.edges_into(node).filter(move |&(_, from)| from < node)
    }
}

fn weight(depth: usize) -> f32 {
    (0..depth).fold(1.0, |weight, _| weight * LOOP_WEIGHT)
}
