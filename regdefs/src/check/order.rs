//! The orders in which the flow visits blocks.
//!
//! Promises: each has every block once. Any such order gives the same answer, so these only save visits.

use alloc::{vec, vec::Vec};
use core::mem;

use super::program::Listing;

/// The blocks in some order.
pub(super) struct Order {
    pub blocks: Vec<u32>,
    /// By block, its position.
    pub ranks: Vec<u32>,
}

impl Order {
    /// Postorder: each block follows its successors, except along back edges. Unreachable blocks come last.
    pub fn successors_first(listing: &Listing) -> Self {
        let roots = [listing.entry()].into_iter().chain(0..listing.block_count() as u32);
        let successors = |block| listing.edges_from(block).iter().map(|edge| edge.to);
        Self::new(postorder(listing.block_count(), roots, successors))
    }

    /// The order in which a search along the edges, taken backwards, finds the blocks. It crosses any
    /// number of back edges, so one sweep carries a need from the top of a loop nest to its depths.
    pub fn against_edges(listing: &Listing, roots: &Self) -> Self {
        let predecessors = |block| listing.edges_into(block).map(|edge| edge.from);
        let mut blocks = postorder(listing.block_count(), roots.blocks.iter().copied(), predecessors);
        blocks.reverse();
        Self::new(blocks)
    }

    fn new(blocks: Vec<u32>) -> Self {
        let mut ranks = vec![0; blocks.len()];
        (0..).zip(&blocks).for_each(|(rank, &block)| ranks[block as usize] = rank);
        Self { blocks, ranks }
    }
}

fn postorder<I: Iterator<Item = u32>>(
    count: usize,
    roots: impl Iterator<Item = u32>,
    neighbours: impl Fn(u32) -> I,
) -> Vec<u32> {
    let mut order = Vec::with_capacity(count);
    let mut stack = Vec::new();
    let mut found = vec![false; count];
    for root in roots {
        let mut next = Some(root);
        loop {
            if let Some(block) = next.filter(|&block| !mem::replace(&mut found[block as usize], true)) {
                stack.push((block, neighbours(block)));
            }
            let Some((block, rest)) = stack.last_mut() else { break };
            next = rest.next();
            if next.is_none() {
                order.push(*block);
                stack.pop();
            }
        }
    }
    order
}
