//! Checks the places of a stack map.
//!
//! Promises: each root is a reference or follows its base, is in a place that the safepoint allows and the instruction leaves alone, and
//! no place is listed twice. Whether those places hold what they say is for the flow to confirm.

use alloc::vec::Vec;

use super::client_slots::Visitor;
use super::clobbers;
use super::loans::Loans;
use super::places::Places;
use crate::check::error::{CheckError, require};
use crate::check::program::{Piece, Pieces, Span};
use crate::{Function, Inst, Place, Root, Safepoint, Site, Type, Value};

/// The roots of one safepoint, as they are checked.
pub struct StackMap {
    inst: Inst,
    safepoint: Safepoint,
    clobbers: Span,
    pieces: Vec<Piece>,
    /// The latest root that is not derived.
    base: Option<(Type, Pieces)>,
}

impl StackMap {
    pub fn new(inst: Inst, safepoint: Safepoint, clobbers: Span) -> Self {
        Self { inst, safepoint, clobbers, pieces: Vec::new(), base: None }
    }

    /// Needs: the root's value has been mentioned.
    pub fn add<const W: usize>(
        &mut self,
        function: &impl Function,
        places: &mut Places<'_, W>,
        loans: &mut Loans<'_, W>,
        Root { value, place }: Root,
    ) -> Result<Pieces, CheckError> {
        let site = Site::Inst(self.inst);
        let is_derived = function.derived_from(value).is_some();
        require!(
            function.is_reference(value) != is_derived,
            site,
            "{value} is no reference, or is derived as well"
        );
        let is_allowed = match place {
            Place::Slot(_) => true,
            Place::Reg(_) => self.safepoint == Safepoint::SlotsOrRegisters,
            Place::Constant(_) | Place::Nowhere => false,
        };
        require!(is_allowed, site, "the safepoint does not allow a reference in such a place");
        let pieces = places.find(value.ty, place, site)?;
        // An argument's slot is the function's own, so the collector may update it although no edit may.
        loans.touch(places, value.ty, pieces, Visitor::Reader, site)?;
        let is_destroyed = clobbers::destroy(places.table().list(&self.clobbers), &places[pieces]);
        require!(!is_destroyed, site, "it lies in what the instruction destroys");
        self.pieces.extend_from_slice(&places[pieces]);
        if !is_derived {
            self.base = Some((value.ty, pieces));
        }
        Ok(pieces)
    }

    /// Where the collector looks for the base of the derived pointer that was added last.
    pub fn latest_base(&self, base: Value) -> Result<Pieces, CheckError> {
        let latest = self.base.filter(|(ty, _)| ty.index() == base.ty.index());
        let fault =
            || CheckError::new(Site::Inst(self.inst), format_args!("it follows no root of its base, {base}"));
        latest.map(|(_, pieces)| pieces).ok_or_else(fault)
    }

    /// The pieces of all its roots, in order of their cells.
    pub fn finish(mut self) -> Result<Vec<Piece>, CheckError> {
        self.pieces.sort_unstable_by_key(|piece| piece.cell);
        let are_distinct = self.pieces.is_sorted_by(|a, b| a.cell < b.cell);
        require!(are_distinct, Site::Inst(self.inst), "its stack map lists a place twice");
        Ok(self.pieces)
    }
}
