//! Brings backing stores up to date, and follows the clobbers that read or change values there.

use super::Walk;
use crate::allocator::lir::{Clobber, OpFlags, ValueFlags, ValueId};
use crate::allocator::moves::{Location, Move, Purpose};
use crate::allocator::regfile::{Mask, Rank};

impl<const W: usize> Walk<'_, W> {
    /// Requests that the value's own slot be brought up to date.
    #[inline(always)]
    pub(super) fn spill(&mut self, value: ValueId, from: Rank) {
        // A client slot that no def changes is always up to date.
        let flags = self.facts.lir.values[value].flags;
        if flags & (ValueFlags::IN_CLIENT_SLOT | ValueFlags::REDEFINED) != ValueFlags::IN_CLIENT_SLOT {
            let to = self.location(value, None.into());
            self.mover.request(Move { value, from: Location::Reg(from), to, purpose: Purpose::Spill });
        }
    }

    /// The same for a value that keeps its register, if it has one and memory lacks it.
    pub(super) fn write_back(&mut self, value: ValueId) {
        self.write_back_all(self.state.registers.location(value).expand().map_or(Mask::EMPTY, Mask::of));
    }

    pub(super) fn write_back_all(&mut self, starts: Mask<W>) {
        for start in starts & self.state.registers.dirty() {
            self.spill(self.state.registers.holder(start), start);
            self.state.registers.mark_clean(start);
        }
    }

    /// The starts of the values that have one of these flags.
    pub(super) fn starts_with(&self, flags: ValueFlags) -> Mask<W> {
        let registers = &self.state.registers;
        let all = if flags.is_empty() { Mask::EMPTY } else { registers.starts() };
        all.keep(|start| self.facts.lir.values[registers.holder(start)].is(flags))
    }

    pub(super) fn send_to_memory(&mut self, flags: ValueFlags) {
        let starts = self.starts_with(flags);
        self.write_back_all(starts);
        self.state.registers.release_all(starts);
    }

    /// Forgets what a clobber makes stale. Needs: its instruction's edits are made, and the cursor has passed its uses.
    #[inline(never)]
    pub(super) fn pass_effects(&mut self, clobber: &Clobber) {
        // No op marks the death of a value that only this clobber still needed.
        let spent = self.starts_with(clobber.reads).keep(|start| {
            let next = self.state.cursor.next(self.state.registers.holder(start));
            next < self.state.cursor.block().end && self.facts.lir.ops[next].is(OpFlags::DEF)
        });
        // An input that was loaded for the instruction is back in a register.
        self.state.registers.release_all(spent | self.starts_with(clobber.changes));
        if !(clobber.changes | clobber.updates).is_empty() {
            self.state.registers.forget_copies(!Mask::EMPTY);
        }
        for start in self.starts_with(clobber.updates) {
            self.state.registers.mark_dirty(start);
            self.updated.push((clobber.point, self.state.registers.holder(start), start));
        }
    }
}
