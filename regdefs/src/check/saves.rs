//! What calls and clobbers destroy, and whether the lists of saved and used registers are right.

use alloc::vec::Vec;

use super::error::{CheckError, require};
use super::program::{Action, Piece, Span};
use super::rules::Code;
use crate::function::clobbers;
use crate::{Convention, Function, Inst, Reg, RegSet, Site, Target};

impl<const W: usize, F: Function> Code<'_, W, F> {
    /// The registers that an instruction destroys beside its defs, each with the low bits that it keeps.
    #[inline]
    pub fn clobbers(&mut self, inst: Inst) -> Result<Span, CheckError> {
        let (call, listed) = (self.function.call(inst), clobbers(self.function, inst));
        if call.is_none() && listed.is_empty() {
            return Ok(0..0);
        }
        match self.clobbers.get(&(call, listed)) {
            Some(known) => Ok(known.clone()),
            None => self.new_clobbers(inst, call, listed),
        }
    }

    #[cold]
    fn new_clobbers(
        &mut self,
        inst: Inst,
        call: Option<Convention>,
        listed: RegSet<W>,
    ) -> Result<Span, CheckError> {
        let target = self.target;
        let is_known = call.is_none_or(|call| target.supports(call));
        require!(is_known, Site::Inst(inst), "the convention does not exist in this mode");
        let (callee, first) = (call.map(|call| target.under(call)), self.program.pieces.len() as u32);
        let partly_kept = callee.as_ref().map_or(RegSet::EMPTY, Target::partly_kept) - listed;
        let touched = listed | callee.as_ref().map_or(RegSet::EMPTY, Target::call_used) | partly_kept;
        let owed_nothing = target.call_used() - target.partly_kept();
        self.destroyed |= listed & target.machine().registers();
        self.destroyed.extend(call.and(target.return_address()));
        for reg in touched & target.machine().registers() {
            let len =
                callee.as_ref().filter(|_| partly_kept.contains(reg)).map_or(0, |callee| kept(callee, reg));
            if !owed_nothing.contains(reg) && len < owed(target, reg) {
                self.destroyed.insert(reg);
            }
            self.program.pieces.push(Piece { cell: reg.index() as u32, base: 0, len });
        }
        let pieces = first..self.program.pieces.len() as u32;
        self.clobbers.insert((call, listed), pieces.clone());
        Ok(pieces)
    }

    /// Checks [`Allocation::saves`] and [`Allocation::used`].
    pub fn check_summary(&self) -> Result<(), CheckError> {
        let (target, machine, site) = (self.target, self.target.machine(), Site::Function);
        let (saves, used) = (self.allocation.saves(), self.allocation.used());
        for list in [Vec::from_iter(saves.iter().map(|save| save.reg)), used.into()] {
            let exist = list.iter().all(|reg| !reg.is_view() && reg.index() < machine.register_count());
            let is_sorted = list.is_sorted_by(|a, b| a < b);
            require!(exist && is_sorted, site, "saves or used is not a list of registers in order");
        }
        let mut read = self.held;
        for action in &self.program.actions {
            if let Action::Read { from, .. } | Action::Move { from, .. } = action {
                read.extend(self.pieces(from).iter().filter_map(|piece| self.reg(piece.cell)));
            }
        }
        let listed = saves.iter().map(|save| save.reg).chain(used.iter().copied());
        for reg in self.destroyed | self.held | listed.collect() {
            let (name, is_allocatable) = (machine.name(reg), target.allocatable().contains(reg));
            let is_link = covers(target.return_address(), reg);
            let pointers = [target.stack_pointer(), target.arg_pointer(), target.virtual_frame_pointer()];
            let is_exempt = pointers.into_iter().any(|pointer| covers(pointer, reg))
                || (target.global() | target.never_saved()).contains(reg)
                || target.constant(reg).is_some()
                || !target.exists(reg);
            let is_kept = !is_exempt && (is_link || kept(target, reg) > 0);
            let due = is_kept && self.destroyed.contains(reg);
            // Whether to save a register that is not allocatable is a matter for the client that writes it.
            let (must, may) =
                (due && (is_allocatable || is_link), due || (is_kept && self.held.contains(reg)));
            let save = saves.iter().find(|save| save.reg == reg);
            require!(save.is_some() || !must, site, "{name} is destroyed but not saved");
            if let Some(save) = save {
                let bits = if is_link { target.bits(reg) } else { target.kept_bits(reg) };
                let bits = bits.min(target.present_bits(reg));
                require!(target.exists(reg), site, "{name} is saved, but this target lacks it");
                require!(may, site, "{name} is saved without need");
                require!(save.bits == bits, site, "{name} is saved at {} bits, not {bits}", save.bits);
            }
            let (is_written, is_used) = (self.written[reg.index()], used.contains(&reg));
            let (must, may) =
                (is_allocatable && is_written, is_allocatable && (is_written || read.contains(reg)));
            require!(is_used || !must, site, "{name} is missing from the used registers");
            require!(may || !is_used, site, "{name} is listed as used but holds no value");
        }
        Ok(())
    }
}

/// How many low bits of a register survive a call.
fn kept<const W: usize>(target: &Target<W>, reg: Reg) -> i32 {
    let is_whole = !target.call_used().contains(reg) && !target.partly_kept().contains(reg);
    if is_whole { i32::MAX } else { target.kept_bits(reg) as i32 }
}

/// How many of those the caller can tell from garbage: no more than exist.
fn owed<const W: usize>(target: &Target<W>, reg: Reg) -> i32 {
    let present = if target.grows(reg) { i32::MAX } else { target.present_bits(reg) as i32 };
    kept(target, reg).min(present)
}

fn covers(pointer: Option<Reg>, reg: Reg) -> bool {
    pointer.is_some_and(|run| run.registers().any(|part| part == reg))
}
