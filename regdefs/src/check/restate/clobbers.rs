//! What calls and clobbers destroy, worked out once for each distinct pair of them.
//!
//! Promises: an instruction's list has a piece for each register that it touches beside its defs, in order, whose
//! length is the low bits that the register keeps.

use alloc::vec::Vec;

use hashbrown::HashMap;

use super::places::Places;
use crate::check::error::{CheckError, require};
use crate::check::program::{Piece, Span};
use crate::check::saves::{kept, owed};
use crate::check::usage::Usage;
use crate::function::clobbers;
use crate::{Convention, Function, Inst, RegSet, Site, Target};

#[derive(Default)]
pub struct Clobbers<const W: usize>(HashMap<(Option<Convention>, RegSet<W>), Span>);

impl<const W: usize> Clobbers<W> {
    #[inline]
    pub fn of(
        &mut self,
        target: &Target<W>,
        function: &impl Function,
        inst: Inst,
        places: &mut Places<'_, W>,
        usage: &mut Usage<W>,
    ) -> Result<Span, CheckError> {
        let call = function.call(inst).map(|callee| target.resolve(callee));
        let listed = clobbers(function, inst);
        if call.is_none() && listed.is_empty() {
            return Ok(0..0);
        }
        let is_known = call.is_none_or(|call| target.supports(call));
        require!(is_known, Site::Inst(inst), "the convention does not exist in this mode");
        Ok(self.of_set(target, call, listed, places, usage))
    }

    /// Needs: the target supports the convention.
    pub fn of_set(
        &mut self,
        target: &Target<W>,
        call: Option<Convention>,
        listed: RegSet<W>,
        places: &mut Places<'_, W>,
        usage: &mut Usage<W>,
    ) -> Span {
        let work_out = || {
            let (pieces, destroyed) = effect(target, call, listed);
            usage.clobber(destroyed);
            places.add_list(pieces)
        };
        self.0.entry((call, listed)).or_insert_with(work_out).clone()
    }
}

/// The pieces that are kept, and the registers that lose bits which the function's own convention keeps.
#[cold]
fn effect<const W: usize>(
    target: &Target<W>,
    call: Option<Convention>,
    listed: RegSet<W>,
) -> (Vec<Piece>, RegSet<W>) {
    let callee = call.map(|call| target.under(call));
    let registers = target.machine().registers();
    let partly_kept = callee.as_ref().map_or(RegSet::EMPTY, Target::partly_kept) - listed;
    let touched = listed | callee.as_ref().map_or(RegSet::EMPTY, Target::call_used) | partly_kept;
    let owed_nothing = target.call_used() - target.partly_kept();
    let mut pieces = Vec::with_capacity(touched.len());
    let mut destroyed = listed & registers;
    destroyed.extend(call.and(target.return_address()));
    for reg in touched & registers {
        let len = callee.as_ref().filter(|_| partly_kept.contains(reg)).map_or(0, |callee| kept(callee, reg));
        if !owed_nothing.contains(reg) && len < owed(target, reg) {
            destroyed.insert(reg);
        }
        pieces.push(Piece { cell: reg.index() as u32, base: 0, len });
    }
    (pieces, destroyed)
}

/// Whether an instruction with these clobbers destroys any bit of a value's pieces.
#[inline]
pub fn destroy(clobbers: &[Piece], pieces: &[Piece]) -> bool {
    pieces.iter().any(|piece| {
        clobbers
            .binary_search_by_key(&piece.cell, |kept| kept.cell)
            .is_ok_and(|at| clobbers[at].len < piece.len)
    })
}
