//! Checks the edges that leave a block, and restates them as actions.

use alloc::vec::Vec;
use core::mem;

use super::error::{CheckError, require};
use super::overlaps::Placed;
use super::program::Action;
use super::region;
use super::rules::Code;
use crate::{Access, Block, Constraint, Function, Inst, Site};

impl<const W: usize, F: Function> Code<'_, W, F> {
    /// Needs: the block's terminator was the latest instruction.
    pub fn edges(&mut self, block: Block) -> Result<(), CheckError> {
        let (function, allocation, first_edge) =
            (self.function, self.allocation, self.program.edges.len() as u32);
        self.successor_defs.sort_by_key(|(_, def)| def.operand.successor);
        let defs = mem::take(&mut self.successor_defs);
        let mut waiting = defs.as_slice();
        for (edge, to) in function.successors(block).enumerate() {
            let (site, first_action) = (Site::Edge(block, edge), self.program.next_action());
            require!((to.0 as usize) < self.program.blocks.len(), site, "{to} is out of range");
            let matched = function.params(to).count() == function.args(block, edge).count();
            require!(matched, site, "the arguments do not match the parameters of {to}");
            let (edits, has_epilogue) = (allocation.on_edge(block, edge), self.region.is_left(block, to));
            let is_bare = edits.is_empty() && !has_epilogue;
            require!(
                is_bare || function.can_split(block, edge),
                site,
                "it cannot be split, but has an edit or an epilogue"
            );
            self.program.begin_site(site);
            if !waiting.is_empty() {
                let count =
                    waiting.partition_point(|(_, def)| def.operand.successor.map(usize::from) == Some(edge));
                self.define_on_edge(&waiting[..count])?;
                waiting = &waiting[count..];
            }
            self.edits(edits, site, "on it")?;
            self.rename(function.params(to).zip(function.args(block, edge)), site)?;
            self.take_back_lent();
            if has_epilogue {
                let restored = region::saved(self.target, allocation).iter();
                self.program.actions.extend(restored.map(|reg| Action::Discard(reg.index() as u32)));
            }
            self.program.add_edge(block.0, to.0, first_action..self.program.next_action());
        }
        if let Some((inst, def)) = waiting.first() {
            let site = Site::Operand(*inst, def.index as usize);
            return Err(CheckError::new(site, format_args!("the block has no such successor")));
        }
        self.program.blocks[block.0 as usize].edges = first_edge..self.program.edges.len() as u32;
        Ok(())
    }

    /// A def on one successor destroys its registers now, and gives its value on that edge.
    #[inline(never)]
    pub fn defer_to_edge(&mut self, inst: Inst, def: &Placed) -> Result<(), CheckError> {
        let operand = def.operand;
        let is_plain = operand.access == Access::Def && operand.part.is_none() && !operand.throughout;
        let is_named =
            matches!(operand.constraint, Constraint::Reg(_)) && self.lies_in(&def.touched, self.allocatable);
        require!(
            is_plain && is_named && self.function.is_terminator(inst),
            Site::Operand(inst, def.index as usize),
            "only a terminator's whole, late def in an allocatable register that it names can be on one successor"
        );
        self.note_write(&def.touched);
        // The other edges pass the older contents on.
        self.program.actions.push(Action::Mention(def.value.index));
        for index in def.touched.clone() {
            self.program.actions.push(Action::Discard(self.program.pieces[index as usize].cell));
        }
        self.successor_defs.push((inst, def.clone()));
        Ok(())
    }

    #[inline(never)]
    fn define_on_edge(&mut self, defs: &[(Inst, Placed)]) -> Result<(), CheckError> {
        let mut writers = Vec::new();
        for (inst, def) in defs {
            let site = Site::Operand(*inst, def.index as usize);
            writers.extend(self.pieces(&def.touched).iter().map(|it| (it.cell, (it.base, def.value), site)));
            let action = self.def_action(*inst, def, None)?;
            self.program.actions.push(action);
        }
        writers.sort_by_key(|writer| writer.0);
        for pair in writers.windows(2).filter(|pair| pair[0].0 == pair[1].0) {
            require!(pair[0].1 == pair[1].1, pair[1].2, "it overlaps another def on the same successor");
        }
        Ok(())
    }
}
