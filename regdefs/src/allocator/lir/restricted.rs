//! Edges that restrict what may cross them in a register: those that destroy some, and those with no room for edits.

use super::{BlockId, EdgeId, Lir, ParamId, ValueId};
use crate::allocator::regfile::{MAX_WORDS, Mask, Rank, RegisterFile};
use crate::allocator::table::Span;
use crate::{Error, Site};

impl Lir {
    /// Finds which of the edges that cannot be split have no room for edits. One that is the only way into a
    /// block has room at that block's head.
    pub(super) fn find_bundled_edges(&mut self) -> Result<(), Error> {
        for block in self.all_blocks().iter() {
            self.blocks[block].has_fixed_entry &= self.preds_of(block).len() > 1;
        }
        for block in self.all_blocks().iter() {
            let is_bundled = self.edges_of(block).iter().any(|edge| self.is_bundled(edge));
            self.blocks[block].has_fixed_exit = is_bundled;
            self.has_restricted_exits |= is_bundled;
        }
        match self.preds_of(BlockId::ENTRY).iter().find(|pred| self.edges[pred.edge].is_fixed) {
            Some(pred) => {
                Err(self
                    .malformed_edge(pred.edge, "an edge into the entry block must be one that can be split"))
            }
            None => Ok(()),
        }
    }

    /// Whether an edge has no room for edits.
    pub fn is_bundled(&self, edge: EdgeId) -> bool {
        self.edges[edge].is_fixed && self.blocks[self.edges[edge].to].has_fixed_entry
    }

    /// Whether an edge is bundled, or destroys registers.
    pub fn is_restricted(&self, edge: EdgeId) -> bool {
        self.is_bundled(edge) || self.clobbering_edges.binary_search(&edge).is_ok()
    }

    /// Whether some edge out of one of these blocks destroys registers.
    pub fn has_clobbering_edge_from(&self, blocks: Span<BlockId>) -> bool {
        !blocks.part_of(&self.clobbering_edges, |&edge| self.edges[edge].from).is_empty()
    }

    pub fn destroyed_on<const W: usize>(&self, file: &RegisterFile, edge: EdgeId) -> Mask<W> {
        let Ok(position) = self.clobbering_edges.binary_search(&edge) else { return Mask::EMPTY };
        let words = &self.edge_masks[position * file.words()..][..file.words()];
        Mask(core::array::from_fn(|word| words.get(word).copied().unwrap_or(0)))
    }

    /// The register in which a parameter arrives, if a def on some bundled edge names one.
    pub fn arrival_of(&self, block: BlockId, param: ParamId) -> Option<Rank> {
        let edges =
            self.preds_of(block).iter().map(|pred| &self.edges[pred.edge]).filter(|edge| edge.is_fixed);
        edges.map(|edge| self.detail(self.arg_for(edge, param))).find_map(|detail| detail.arrives_in.expand())
    }

    /// As [`run`](Self::run), for code that does not know how wide the function's sets are.
    pub fn registers_of(&self, file: &RegisterFile, value: ValueId, start: Rank) -> Mask<MAX_WORDS> {
        let ranks =
            (0..file.span_at(self.values[value].ty, start)).filter_map(|offset| file.after(start, offset));
        ranks.fold(Mask::EMPTY, |all, rank| all | Mask::of(rank))
    }

    #[cold]
    pub fn malformed_edge(&self, edge: EdgeId, reason: &'static str) -> Error {
        let (block, successor) = self.edges[edge].client;
        Error::Malformed { site: Site::Edge(block, successor as usize), reason }
    }
}
