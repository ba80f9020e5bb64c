//! Shrink-wrapping: finds the coldest block, on no cycle, that dominates every block which needs the frame.
//!
//! Needs: which blocks need the frame. Promises: the save block dominates them all, lies on no cycle, and no edge that
//! cannot be split leaves what it dominates. Where that is in doubt, it is the entry.
//!
//! It is asked twice. Before the plan it is given the calls and the loops, and the walk then keeps slots and saved
//! registers out of the blocks that the answer does not dominate. After the walk it is given what really needs the
//! frame, so the *save block* is right even where the walk did not manage that.

use crate::Block;
use crate::allocator::control_flow::find_dominators;
use crate::allocator::lir::{BlockId, EdgeId, Lir};
use crate::allocator::moves::Anchor;
use crate::allocator::table::{EntityRef, PackedOption, Position, Span, Table};

/// A save block, and the blocks that it dominates.
#[derive(Default)]
pub struct Framing {
    /// The first block that has the frame.
    save_block: BlockId,
    /// The edge into it, if it heads a loop and the prologue stands in a block that is folded into that edge.
    preheader: PackedOption<EdgeId>,
    /// The *chain* is the dominators of the first block that needs the frame. For each block, this is the deepest
    /// member of the chain that dominates it. Empty if the save block is the entry.
    anchors: Table<BlockId, BlockId>,
    /// Up to that first block.
    dominators: Table<BlockId, BlockId>,
}

impl Framing {
    /// The client's block in which the prologue runs, unless that is the entry.
    pub fn late_save_block(&self, lir: &Lir) -> Option<Block> {
        let own = (self.save_block != BlockId::ENTRY).then(|| lir.blocks[self.save_block].client);
        self.preheader.expand().map(|edge| lir.edges[edge].client.0).or(own)
    }

    pub fn frequency(&self, lir: &Lir) -> f32 {
        self.preheader
            .expand()
            .map_or(lir.blocks[self.save_block].frequency, |edge| lir.edges[edge].frequency)
    }

    pub fn is_framed(&self, block: BlockId) -> bool {
        self.anchors.get(block).is_none_or(|&anchor| anchor >= self.save_block)
    }

    /// Makes the entry the save block.
    pub fn reset(&mut self) {
        self.save_block = BlockId::ENTRY;
        self.preheader = None.into();
        self.anchors.clear();
    }

    pub fn find(&mut self, lir: &Lir, needs_frame: impl Fn(BlockId) -> bool) {
        self.reset();
        let blocks = lir.all_blocks();
        let Some(first) = blocks.iter().find(|&block| needs_frame(block)) else { return };
        let sources = |block| earlier_preds(lir, block);
        if first == BlockId::ENTRY
            || lir.has_unreachable_blocks
            || find_dominators(&mut self.dominators, first.index() + 1, lir.edges.len(), sources).is_none()
        {
            return;
        }
        self.anchors.refill(blocks.len(), BlockId::ENTRY);
        let mut member = first;
        while member != BlockId::ENTRY {
            self.anchors[member] = member;
            member = self.dominators[member];
        }
        let mut deepest = first;
        for block in blocks.iter().skip(1) {
            if self.anchors[block] != block {
                self.anchors[block] =
                    earlier_preds(lir, block).map(|pred| self.anchors[pred]).min().unwrap_or_default();
            }
            if self.anchors[block] < deepest && needs_frame(block) {
                deepest = self.anchors[block];
            }
        }
        // Dominance by the forward edges holds unless a retreating edge comes in from the side.
        for edge in lir.edges.iter().filter(|edge| self.anchors[edge.from] < self.anchors[edge.to]) {
            deepest = if edge.to <= edge.from { deepest.min(self.anchors[edge.from]) } else { deepest };
        }
        // No epilogue can stand on an edge that cannot be split.
        for edge in
            lir.edges.iter().filter(|edge| edge.is_fixed && self.anchors[edge.to] < self.anchors[edge.from])
        {
            deepest = deepest.min(self.anchors[edge.to]);
        }
        let mut cycles_reach = BlockId::ENTRY;
        for block in Span::new(BlockId::ENTRY, deepest.plus(1)).iter() {
            let preds = lir.preds_of(block);
            // Any cycle through a block has an edge from there or later to there or earlier.
            let preheader = folded_preheader(lir, block).filter(|_| cycles_reach < block);
            cycles_reach = preds.last().map_or(cycles_reach, |latest| cycles_reach.max(latest.block));
            if self.anchors[block] != block || (cycles_reach >= block && preheader.is_none()) {
                continue;
            }
            let frequency = preheader.map_or(lir.blocks[block].frequency, |edge| lir.edges[edge].frequency);
            let lowest = self.frequency(lir);
            // One way out of a branch is rarer than the branch, even where the frequencies do not tell.
            let is_one_way =
                preheader.is_some() || matches!(preds, [only] if lir.edges_of(only.block).len() > 1);
            if frequency < lowest || (frequency == lowest && is_one_way) {
                self.save_block = block;
                self.preheader = preheader.into();
            }
        }
    }
}

/// The one edge into a loop, if it leaves a two-way branch through a block that only jumps. That block is folded into
/// the edge, but can take a prologue all the same.
fn folded_preheader(lir: &Lir, header: BlockId) -> Option<EdgeId> {
    let [entering, next, ..] = *lir.preds_of(header) else { return None };
    let is_only_way =
        entering.block < header && next.block >= header && lir.edges_of(entering.block).len() == 2;
    let is_folded = lir.edges[entering.edge].client.0 != lir.blocks[entering.block].client;
    (is_only_way && is_folded).then_some(entering.edge)
}

/// The block that must have the frame if an edit does, given the block that the edit belongs to. One in a folded
/// preheader runs after any prologue there.
pub fn frame_user(lir: &Lir, block: BlockId, anchor: Anchor) -> BlockId {
    let Anchor::Edge(client, _) = anchor else { return block };
    let is_in_preheader =
        |to| folded_preheader(lir, to).is_some_and(|edge| lir.edges[edge].client.0 == client);
    lir.successors(block).take(2).find(|&to| is_in_preheader(to)).unwrap_or(block)
}

fn earlier_preds(lir: &Lir, block: BlockId) -> impl Iterator<Item = BlockId> {
    lir.preds_of(block).iter().map(|pred| pred.block).take_while(move |&pred| pred < block)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::allocator::fixture::analysed;

    /// The client's number for the save block, where the blocks with calls need the frame.
    fn save_block(lines: &str) -> u32 {
        let lir = analysed(lines).lir;
        let mut framing = Framing::default();
        framing.find(&lir, |block| lir.blocks[block].needs_frame);
        assert!(
            lir.all_blocks().iter().all(|block| framing.is_framed(block) || !lir.blocks[block].needs_frame)
        );
        framing.late_save_block(&lir).map_or(0, |block| block.0)
    }

    #[test]
    fn the_prologue_waits_for_the_one_way_that_calls() {
        assert_eq!(save_block("block0:; op -> block1, block2; block1:; ret; block2:; call; ret"), 2);
        assert_eq!(save_block("block0:; op -> block1, block2; block1:; call; ret; block2:; call; ret"), 0);
    }

    #[test]
    fn the_prologue_stays_out_of_a_loop() {
        let lines = "block0:; op -> block1, block3; block1:; %0:i32 = op; jump -> block2; block2:; call; op -> block2, block3; block3:; ret";
        assert_eq!(save_block(lines), 1);
        assert_eq!(save_block(&lines.replace("%0:i32 = op; ", "")), 1, "a block that only jumps will do");
    }
}
