//! Instructions at which the client's run-time system looks at values that are no operands: those that read or write
//! the homes, and safepoints.

use super::Walk;
use crate::allocator::lir::{BlockId, Clobber, ClobberId, OpFlags, Point, ValueFlags, ValueId};
use crate::allocator::moves::Location;
use crate::allocator::regfile::Mask;
use crate::{HomeAccess, Inst, Place, Root, Safepoint, Slot};

impl Clobber {
    /// Whether the instruction may change a value in memory, so that no register may have it.
    fn changes_in_memory(&self, flags: ValueFlags) -> bool {
        let is_in_slot = |kind| kind == Safepoint::Slots || flags.contains(ValueFlags::HOMED);
        (self.home_access == HomeAccess::Writes && flags.contains(ValueFlags::EXPOSED))
            || (flags.contains(ValueFlags::REFERENCE) && self.safepoint.is_some_and(is_in_slot))
    }
}

impl<const W: usize> Walk<'_, W> {
    /// The starts of the values that have one of these flags.
    fn starts_of(&self, flags: ValueFlags) -> Mask<W> {
        let registers = &self.state.registers;
        registers.starts().keep(|start| self.facts.lir.values[registers.holder(start)].is(flags))
    }

    /// Without a plan, a loop's header keeps only what arrives in a register, which a value in its home does not.
    /// So this seats those that the loop comes to before a call, while there is room. The entry has no edge
    /// on which to load them.
    #[inline(never)]
    pub(super) fn seat_homed_values(&mut self, header: BlockId) {
        let (facts, lir) = (self.facts, self.facts.lir);
        let Some(own) = lir.headed_by(header).filter(|_| header != BlockId::ENTRY) else { return };
        let trip = lir.points_in(lir.loops[own].blocks);
        let mut clobbers = lir.clobbers[lir.clobbers_in(lir.loops[own].blocks)].iter();
        let first_call =
            clobbers.find(|it| it.call.is_some() || it.home_access == HomeAccess::Writes).map(|it| it.point);
        let live = facts.liveness.entries(header).flat_map(|entry| {
            facts.liveness.values_in(entry.word, entry.live_in & !facts.liveness.conservative()[entry.word])
        });
        for value in live.filter(|&value| lir.values[value].is(ValueFlags::EXPOSED)) {
            let (chooser, first) = (self.chooser(), self.state.cursor.next(value));
            if first >= first_call.unwrap_or(trip.end) || self.state.registers.location(value).is_some() {
                continue;
            }
            let room = !(self.state.registers.occupied() | chooser.barred());
            let free = facts.fitting(value, facts.acceptable(value) & facts.unasked(value), room);
            let Some((start, _)) = chooser.choose(value, chooser.next_goal(value), free, trip.start) else {
                continue;
            };
            let later = |&point: &Point| Some(facts.uses.at(point).next).filter(|&next| next < trip.end);
            let changes =
                core::iter::successors(Some(first), later).any(|point| lir.ops[point].is(OpFlags::DEF));
            self.state.registers.occupy(value, start, facts.run(value, start), changes);
        }
    }

    /// Requests that a value's own slot be brought up to date, if it is not.
    pub(super) fn write_back(&mut self, value: ValueId) {
        if let Some(start) =
            self.state.registers.location(value).expand().filter(|&it| self.state.registers.is_dirty(it))
        {
            self.spill(value, start);
            self.state.registers.mark_clean(start);
        }
    }

    /// Brings every home up to date. Needs: the instruction's dying inputs still have their registers.
    #[inline(never)]
    pub(super) fn write_homes_back(&mut self) {
        for start in self.starts_of(ValueFlags::EXPOSED) {
            let value = self.state.registers.holder(start);
            self.write_back(value);
            // No op marks the death of a value that only this instruction needed.
            let next = self.state.cursor.next(value);
            if next < self.state.cursor.block().end && self.facts.lir.ops[next].is(OpFlags::DEF) {
                self.state.registers.release(value);
            }
        }
    }

    /// Sends to memory the values that the instruction may change there.
    #[inline(never)]
    pub(super) fn give_up_changing(&mut self, clobber: ClobberId) {
        let lir = self.facts.lir;
        for start in self.state.registers.starts() {
            let value = self.state.registers.holder(start);
            if lir.clobbers[clobber].changes_in_memory(lir.values[value].flags) {
                self.write_back(value);
                self.state.registers.release(value);
            }
        }
    }

    /// Once the instruction's edits are made: forgets what it makes stale, and lists the roots of a safepoint.
    #[inline(never)]
    pub(super) fn pass_runtime(&mut self, inst: Inst, clobber: ClobberId) {
        let (facts, own) = (self.facts, &self.facts.lir.clobbers[clobber]);
        if own.home_access != HomeAccess::Writes && own.safepoint.is_none() {
            return;
        }
        // An input that was loaded for the instruction is back in a register, and is clean.
        self.give_up_changing(clobber);
        self.state.registers.forget_copies(!Mask::EMPTY);
        for value in facts.references.live_at(clobber) {
            let start = self.state.registers.location(value);
            // The collector updates the register, and not the slot.
            start.expand().into_iter().for_each(|start| self.state.registers.mark_dirty(start));
            let location = self.location(value, start);
            self.add_root(inst, value, location);
        }
    }

    pub(super) fn add_root(&mut self, inst: Inst, value: ValueId, location: Location) {
        let place = match location {
            Location::Reg(start) => Place::Reg(self.facts.file.reg(start)),
            Location::Slot(slot) => Place::Slot(Slot::Spill(slot.as_u32())),
            Location::Outside(_) | Location::Constant => {
                unreachable!("a reference waits in a register or a slot")
            }
        };
        self.roots.push((inst, Root { value: self.facts.client(value), place }));
    }
}
