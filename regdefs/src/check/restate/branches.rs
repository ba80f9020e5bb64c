//! Checks the edges that leave a block, and restates them as actions.
//!
//! Needs: the block's terminator was the latest instruction. Promises: an edge's actions come in this order: its
//! clobbers, the terminator's defs on that successor, the edits, the arguments, the end of the loans, and any epilogue.

use alloc::vec::Vec;
use core::mem;

use super::Restater;
use super::operands::Placed;
use crate::check::error::{CheckError, require};
use crate::check::program::Action;
use crate::check::region;
use crate::check::subject::Subject;
use crate::function::edge_clobbers;
use crate::{Access, Block, Function, Inst, Operand, Site};

/// A terminator's def that gives its value along one edge.
pub struct EdgeDef {
    inst: Inst,
    successor: usize,
    def: Placed,
}

impl EdgeDef {
    fn site(&self) -> Site {
        Site::Operand(self.inst, self.def.position.into())
    }
}

impl<const W: usize, F: Function> Restater<'_, W, F> {
    pub(super) fn edges(&mut self, block: Block) -> Result<(), CheckError> {
        let Subject { target, function, allocation, .. } = self.subject;
        let mut defs = mem::take(&mut self.edge_defs);
        defs.sort_by_key(|def| def.successor);
        let mut waiting = defs.as_slice();
        for (edge, to) in function.successors(block).enumerate() {
            let site = Site::Edge(block, edge);
            let first_action = self.listing.next_action();
            require!((to.0 as usize) < self.listing.block_count(), site, "{to} is out of range");
            let matched = function.params(to).count() == function.args(block, edge).count();
            require!(matched, site, "the arguments do not match the parameters of {to}");
            let edits = allocation.on_edge(block, edge);
            let has_epilogue = self.region.is_left(block, to);
            let is_bare = edits.is_empty() && !has_epilogue;
            let is_allowed = is_bare || function.can_split(block, edge);
            require!(is_allowed, site, "it cannot be split, but has an edit or an epilogue");
            let destroyed = edge_clobbers(function, block, edge);
            if !destroyed.is_empty() {
                let pieces = self.clobbers.of_set(target, None, destroyed, &mut self.places, &mut self.usage);
                self.listing.push(Action::Clobber(pieces));
            }
            if !waiting.is_empty() {
                let own;
                (own, waiting) = waiting.split_at(waiting.partition_point(|def| def.successor == edge));
                self.define_on_edge(own)?;
            }
            self.edits(edits, site, "on it")?;
            let passed = || function.params(to).zip(function.args(block, edge));
            passed().try_for_each(|(param, arg)| {
                self.mention(param, site).and_then(|()| self.mention(arg, site))
            })?;
            self.rename(passed());
            self.end_loans();
            if has_epilogue {
                let restored = region::saved(target, allocation).iter();
                restored.for_each(|reg| self.listing.push(Action::Discard(reg.index() as u32)));
            }
            self.listing.end_edge(block, to, first_action);
        }
        match waiting.first() {
            Some(def) => Err(CheckError::new(def.site(), format_args!("the block has no such successor"))),
            None => Ok(()),
        }
    }

    /// A def on one successor destroys its registers now, and gives its value on that edge.
    #[inline(never)]
    pub(super) fn defer_to_edge(
        &mut self,
        inst: Inst,
        operand: &Operand,
        def: &Placed,
        successor: u16,
    ) -> Result<(), CheckError> {
        let deferred = EdgeDef { inst, successor: successor.into(), def: *def };
        let is_plain =
            operand.access == Access::Def && operand.part_offset().is_none() && !operand.is_throughout();
        let is_in_register = self.places.lies_in(def.touched, self.subject.target.allocatable());
        require!(
            is_plain && is_in_register && self.subject.function.is_terminator(inst),
            deferred.site(),
            "only a terminator's whole, late def in an allocatable register can be on one successor"
        );
        self.usage.write(&self.places[def.touched]);
        // The other edges pass the older contents on.
        self.listing.push(Action::Mention(def.value.index));
        self.places[def.touched].iter().for_each(|piece| self.listing.push(Action::Discard(piece.cell)));
        self.edge_defs.push(deferred);
        Ok(())
    }

    #[inline(never)]
    fn define_on_edge(&mut self, defs: &[EdgeDef]) -> Result<(), CheckError> {
        let mut writers = Vec::new();
        for deferred @ EdgeDef { inst, def, .. } in defs {
            let pieces = self.places[def.touched].iter();
            writers.extend(pieces.map(|piece| (piece.cell, (piece.base, def.value), deferred.site())));
            self.define(*inst, def)?;
        }
        writers.sort_by_key(|writer| writer.0);
        for pair in writers.windows(2).filter(|pair| pair[0].0 == pair[1].0) {
            require!(pair[0].1 == pair[1].1, pair[1].2, "it overlaps another def on the same successor");
        }
        Ok(())
    }
}
