//! Restates what an instruction does beside its operands: it reads the homes, lets the collector run, and
//! writes the homes, in that order, between its uses and its defs.

use alloc::vec::Vec;

use super::client_slots::Visitor;
use super::error::{CheckError, require};
use super::program::{Action, NO_OPERAND, Piece, Span};
use super::rules::Code;
use crate::{Function, HomeAccess, Inst, Place, Root, Safepoint, Site};

impl<const W: usize, F: Function> Code<'_, W, F> {
    #[inline]
    pub fn has_effects(&self, inst: Inst) -> bool {
        self.function.home_access(inst) != HomeAccess::None || self.function.safepoint(inst).is_some()
    }

    #[inline(never)]
    pub fn effects(&mut self, inst: Inst, clobbers: &Span) -> Result<(), CheckError> {
        let access = self.function.home_access(inst);
        self.program.actions.extend((access != HomeAccess::None).then_some(Action::ReadHomes));
        if let Some(safepoint) = self.function.safepoint(inst) {
            self.collect(inst, safepoint, clobbers)?;
        }
        self.program.actions.extend((access == HomeAccess::Writes).then_some(Action::WriteHomes));
        Ok(())
    }

    fn collect(&mut self, inst: Inst, safepoint: Safepoint, clobbers: &Span) -> Result<(), CheckError> {
        let (roots, site, mut pieces) = (self.allocation.stack_map(inst), Site::Inst(inst), Vec::new());
        self.root_count += roots.len();
        for (index, &root) in roots.iter().enumerate() {
            let from = self
                .root(root, safepoint, clobbers, site)
                .map_err(|fault| fault.within(format_args!("root {index}")))?;
            pieces.extend_from_slice(self.pieces(&from));
            self.program.actions.push(Action::Read { value: root.value.index, from, operand: NO_OPERAND });
        }
        pieces.sort_unstable_by_key(|piece: &Piece| piece.cell);
        let are_distinct = pieces.is_sorted_by(|a, b| a.cell < b.cell);
        require!(are_distinct, site, "its stack map lists a place twice");
        let roots = self.program.add_pieces(pieces);
        self.program.actions.push(Action::Collect(roots));
        Ok(())
    }

    fn root(
        &mut self,
        Root { value, place }: Root,
        safepoint: Safepoint,
        clobbers: &Span,
        site: Site,
    ) -> Result<Span, CheckError> {
        self.value(value, site)?;
        require!(self.function.is_reference(value), site, "{value} is no reference");
        let is_allowed = match place {
            Place::Slot(_) => true,
            Place::Reg(_) => safepoint == Safepoint::SlotsOrRegisters,
            Place::Constant(_) | Place::Nowhere => false,
        };
        require!(is_allowed, site, "the safepoint does not allow a reference in such a place");
        // An argument's slot is the function's own, so the collector may update it although no edit may.
        let pieces = self.end(value.ty, place, Visitor::Reader, site)?;
        let is_destroyed = |piece: &Piece| {
            self.pieces(clobbers).iter().any(|kept| kept.cell == piece.cell && kept.len < piece.len)
        };
        require!(
            !self.pieces(&pieces).iter().any(is_destroyed),
            site,
            "it lies in what the instruction destroys"
        );
        Ok(pieces)
    }
}
