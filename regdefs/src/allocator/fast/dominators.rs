//! Tells in constant time whether one block dominates another.
//!
//! The scan asks this of values that are defined in a loop. One that is assigned on some paths only may come round the
//! backward edge, and so is live outside the stretch from its def to its last use.
//!
//! Promises: it never says so wrongly. In an irreducible graph, or past its budget, it says no more often than it might.

use super::graph::{Graph, NodeId};
use crate::allocator::control_flow::find_dominators;
use crate::allocator::table::Table;

#[derive(Default)]
pub struct Dominators {
    parents: Table<NodeId, NodeId>,
    subtrees: Table<NodeId, Subtree>,
}

/// The blocks that one dominates, as a range of the tree's preorder.
#[derive(Clone, Copy)]
struct Subtree {
    first: u32,
    size: u32,
    /// While numbering: how many of them have their numbers.
    numbered: u32,
}

impl Dominators {
    /// Backward edges are given as their target and source.
    pub fn find(&mut self, graph: &Graph, backward_edges: &[(NodeId, NodeId)]) {
        let sources = |node| graph.forward_edges_into(node).map(|(_, from)| from);
        if find_dominators(&mut self.parents, graph.nodes.len(), graph.edges.len(), sources).is_some() {
            self.number();
            // The forward edges decide, unless a backward edge gets round a dominator.
            if backward_edges.iter().all(|&(to, from)| self.dominates(self.parents[to], from)) {
                return;
            }
        }
        self.parents.refill(graph.nodes.len(), NodeId::ENTRY);
        self.number();
    }

    #[inline]
    pub fn dominates(&self, above: NodeId, below: NodeId) -> bool {
        let subtree = self.subtrees[above];
        self.subtrees[below].first.wrapping_sub(subtree.first) < subtree.size
    }

    fn number(&mut self) {
        self.subtrees.refill(self.parents.len(), Subtree { first: 0, size: 1, numbered: 1 });
        let below_entry = self.parents.keys().iter().skip(1);
        for node in below_entry.clone().rev() {
            self.subtrees[self.parents[node]].size += self.subtrees[node].size;
        }
        for node in below_entry {
            let size = self.subtrees[node].size;
            let parent = &mut self.subtrees[self.parents[node]];
            let first = parent.first + parent.numbered;
            parent.numbered += size;
            self.subtrees[node].first = first;
        }
    }
}
