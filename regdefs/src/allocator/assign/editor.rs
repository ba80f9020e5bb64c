//! Collects the moves of one moment, and has them made. It knows where each value waits.

use super::registers::Registers;
use super::state::State;
use crate::allocator::analysis::Facts;
use crate::allocator::lir::{ValueFlags, ValueId};
use crate::allocator::moves::{Edits, Location, Moment, Move, Purpose, Router, RoutingMover, Staying, Ways};
use crate::allocator::regfile::{Mask, Rank};
use crate::allocator::spill::Backing;
use crate::allocator::table::PackedOption;

pub struct Editor<'a> {
    pub facts: &'a Facts,
    /// The moves that have been requested for the moment in hand.
    pub mover: &'a mut RoutingMover,
    pub edits: &'a mut Edits,
    pub backing: &'a mut Backing,
}

impl Editor<'_> {
    /// Where the value waits while it is in no register.
    #[inline]
    pub fn backing_store(&mut self, value: ValueId) -> Location {
        self.backing.location(self.facts, &mut self.edits.slots, value)
    }

    /// This start, or without one where the value waits.
    #[inline]
    pub fn location(&mut self, value: ValueId, start: PackedOption<Rank>) -> Location {
        start.expand().map_or_else(|| self.backing_store(value), Location::Reg)
    }

    /// Requests a move from this start, or without one from where the value waits.
    #[inline]
    pub fn request(&mut self, value: ValueId, from: PackedOption<Rank>, to: Location) {
        let from = self.location(value, from);
        self.mover.request(Move::new(value, from, to));
    }

    /// The move that brings a value's own slot up to date, unless it always is.
    #[inline(always)]
    pub fn store(&mut self, value: ValueId, from: Rank) -> Option<Move> {
        let flags = self.facts.lir.values[value].flags;
        let is_steady =
            flags & (ValueFlags::IN_CLIENT_SLOT | ValueFlags::REDEFINED) == ValueFlags::IN_CLIENT_SLOT;
        let from = Location::Reg(from);
        (!is_steady).then(|| Move { value, from, to: self.backing_store(value), purpose: Purpose::Spill })
    }

    /// Requests that move.
    #[inline]
    pub fn spill(&mut self, value: ValueId, from: Rank) {
        if let Some(store) = self.store(value, from) {
            self.mover.request(store);
        }
    }

    /// The same for those of the values at these starts that memory lacks. They keep their registers.
    #[inline]
    pub fn write_back<const W: usize>(&mut self, registers: &mut Registers<W>, starts: Mask<W>) {
        for start in starts & registers.dirty() {
            self.spill(registers.holder(start), start);
            registers.mark_clean(start);
        }
    }

    /// Makes one move at once, and leaves every value in its register. Fails with a value that has no route.
    #[inline(always)]
    pub fn make<const W: usize>(
        &mut self,
        wanted: Move,
        moment: Moment,
        state: &mut State<W>,
    ) -> Result<(), ValueId> {
        debug_assert!(self.mover.is_empty(), "no other move is waiting");
        if (Router { ways: Ways::at(self.facts, moment.anchor), moment, edits: self.edits })
            .try_direct::<W>(wanted)
        {
            return Ok(());
        }
        self.mover.request(wanted);
        self.flush(moment, state.registers.starts(), state)
    }

    /// Turns the moves that have been requested into edits. The values at the `staying` starts are where they should
    /// be already. Fails with a value that has no route.
    #[inline]
    pub fn flush<const W: usize>(
        &mut self,
        moment: Moment,
        staying: Mask<W>,
        state: &mut State<W>,
    ) -> Result<(), ValueId> {
        if self.mover.is_empty() {
            return Ok(());
        }
        self.flush_by(Ways::at(self.facts, moment.anchor), moment, staying, state)
    }

    #[inline(never)]
    pub fn flush_by<const W: usize>(
        &mut self,
        ways: Ways<'_>,
        moment: Moment,
        staying: Mask<W>,
        state: &mut State<W>,
    ) -> Result<(), ValueId> {
        let staying =
            Staying { starts: staying, holders: state.registers.holders(), avoided: state.unpaid() };
        if self.mover.flush(Router { ways, moment, edits: self.edits }, staying)? {
            state.registers.forget_copies(!Mask::EMPTY);
        }
        Ok(())
    }

    /// Makes the moves that take an instruction's results from where they cannot stay.
    pub fn fetch<const W: usize>(
        &mut self,
        fetches: &[Move],
        moment: Moment,
        state: &mut State<W>,
    ) -> Result<(), ValueId> {
        let mut staying = state.registers.starts();
        for &wanted in fetches {
            self.mover.request(wanted);
            if let Location::Reg(start) = wanted.to {
                staying -= Mask::of(start);
            }
        }
        self.flush(moment, staying, state)
    }
}
