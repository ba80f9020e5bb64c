//! Walks an instruction whose operands do not compete: each input is in an allowed register or can be loaded into a
//! free one, and the result finds a free one too. Most are like that.
//!
//! Needs: an instruction that is not intricate and has no clobber. Promises: the state is sound whether it succeeds
//! or gives up.
//!
//! This only spares them the solver. The choices are the chooser's and the edits the mover's, and at the first
//! difficulty the solver takes over from the state that has been reached.

use super::Walk;
use crate::Place;
use crate::allocator::decisions::Reason;
use crate::allocator::lir::{Instruction, OpFlags, Point, ValueId};
use crate::allocator::moves::{Location, Move};
use crate::allocator::regfile::{Mask, Rank};
use crate::allocator::table::{EntityRef, PackedOption, Position};

impl<const W: usize> Walk<'_, W> {
    /// Gives nothing if it gives up.
    #[inline(always)]
    pub(super) fn try_directly(&mut self, inst: &Instruction) -> Option<()> {
        let (facts, uses) = (self.facts, inst.uses());
        let ops = &facts.lir.ops[uses];
        let mut dying = Mask::<W>::EMPTY;
        for op in ops {
            self.state.cursor.pass(op.value, op.next());
            let starts = facts.file.set::<W>(op.starts);
            let start = match self.state.registers.location_in(op.value, starts) {
                Some(start) => start,
                None if op.is(OpFlags::TIED) => continue,
                None if op.is(OpFlags::OR_MEMORY | OpFlags::OR_CONSTANT) => return None,
                None => self.reload(inst, op.value, starts, op.dies())?,
            };
            self.places[inst.place_of(op).index()] = Place::Reg(facts.file.reg(start));
            dying |= Mask::of_if(start, op.dies());
        }
        if !inst.has_defs() {
            self.state.registers.release_all(dying);
            return Some(());
        }
        let op = &facts.lir.ops[uses.end];
        let (starts, kept) = (
            facts.file.set::<W>(op.starts),
            self.state.registers.occupied() - self.state.registers.runs_at(dying),
        );
        let start = if op.is(OpFlags::TIED) {
            let input = &ops[uses.len() - usize::from(op.tie_distance)];
            let start = match self.state.registers.location_in(input.value, dying & starts) {
                Some(start) if self.journal.is_on() => {
                    self.log_choice(inst, op.value, (start, Reason::Copy), [starts, kept])
                }
                Some(start) => start,
                None => self.copy_for_tie(inst)?,
            };
            self.places[inst.place_of(input).index()] = Place::Reg(facts.file.reg(start));
            start
        } else {
            self.choose_free::<true>(inst, (op.value, facts.goal::<W>(uses.end)), [starts, kept], uses.end)?
        };
        self.state.registers.release_all(dying);
        self.places[inst.place_of(op).index()] = Place::Reg(facts.file.reg(start));
        self.state.cursor.pass(op.value, op.next());
        self.written |= facts.run(op.value, start);
        self.define(inst, op.value, start, op.dies());
        Some(())
    }

    /// One of `starts` that leaves the `kept` registers alone, unless it may be better to displace a value.
    #[inline(always)]
    fn choose_free<const IS_HOT: bool>(
        &mut self,
        inst: &Instruction,
        (value, goal): (ValueId, PackedOption<Point>),
        [starts, kept]: [Mask<W>; 2],
        now: Point,
    ) -> Option<Rank> {
        let (chooser, registers) = (self.chooser(), &self.state.registers);
        if (self.facts.webs.bound_for(value).is_some() || goal.is_some())
            && let Some(wish) = (starts & kept).member(chooser.wish(value, goal).into())
            && chooser.destination(registers.holder(wish), !registers.occupied()).is_some()
        {
            return None;
        }
        let free = self.facts.fitting(value, starts, !kept);
        let start = if IS_HOT {
            chooser.choose_inline(value, goal, free, now)
        } else {
            chooser.choose(value, goal, free, now)
        }?
        .0;
        if self.journal.is_on() {
            self.log_free_choice(inst, (value, goal), [starts, kept], now);
        }
        Some(start)
    }

    /// Chooses once more, so that the usual path need not work out a reason.
    #[cold]
    fn log_free_choice(
        &mut self,
        inst: &Instruction,
        (value, goal): (ValueId, PackedOption<Point>),
        masks: [Mask<W>; 2],
        now: Point,
    ) {
        if let Some(chosen) =
            self.chooser().choose(value, goal, self.facts.fitting(value, masks[0], !masks[1]), now)
        {
            self.log_choice(inst, value, chosen, masks);
        }
    }

    #[cold]
    fn log_choice(
        &mut self,
        inst: &Instruction,
        value: ValueId,
        chosen: (Rank, Reason),
        masks: [Mask<W>; 2],
    ) -> Rank {
        let decision = self.chooser().placed(inst.client, value, chosen, masks, self.journal.subject());
        self.journal.record(|| decision);
        chosen.0
    }

    /// Brings an input that is in no register into a free one.
    #[inline(never)]
    fn reload(&mut self, inst: &Instruction, value: ValueId, starts: Mask<W>, dies: bool) -> Option<Rank> {
        if self.state.registers.location(value).is_some() {
            return None;
        }
        let goal = if dies { None.into() } else { self.chooser().next_goal(value) };
        let start = self.bring(inst, value, (value, goal), starts)?;
        self.state.registers.occupy(value, start, self.facts.run(value, start), false);
        Some(start)
    }

    /// Gives the instruction's tied def a copy of its input, which is in memory or is needed later.
    #[inline(never)]
    fn copy_for_tie(&mut self, inst: &Instruction) -> Option<Rank> {
        let (facts, chooser, def) = (self.facts, self.chooser(), inst.uses().end);
        let (op, goal) = (&facts.lir.ops[def], facts.goal::<W>(def));
        let used = def.minus(op.tie_distance.into());
        let (input, mut starts) = (&facts.lir.ops[used], facts.file.set::<W>(op.starts));
        let is_open = match self.state.registers.location(input.value).expand() {
            None => !op.is(OpFlags::OR_MEMORY),
            // The input may do better to move, and leave its register to the result.
            Some(start) => {
                !facts.lir.dies_in(inst, used)
                    && chooser.wish(op.value, goal) != Some(start)
                    && chooser.destination(input.value, !self.state.registers.occupied()).is_none()
            }
        };
        if op.is(OpFlags::COPIES) {
            starts &= chooser.resting_starts(op.value);
        }
        if is_open { self.bring(inst, input.value, (op.value, goal), starts) } else { None }
    }

    /// Puts a value in a free register that suits the `owner` that will have it after the instruction.
    #[inline(never)]
    fn bring(
        &mut self,
        inst: &Instruction,
        value: ValueId,
        owner: (ValueId, PackedOption<Point>),
        starts: Mask<W>,
    ) -> Option<Rank> {
        let registers = &self.state.registers;
        if let Some(copy) = registers.copy_among(value, starts) {
            return Some(copy);
        }
        let (from, occupied) = (registers.location(value), registers.occupied());
        let start = self.choose_free::<false>(inst, owner, [starts, occupied], inst.first_op)?;
        let from = self.location(value, from);
        self.mover.request(Move::new(value, from, Location::Reg(start)));
        // Where there is no route, the solver finds that too, and reports it.
        self.flush(self.moment_before(inst), self.state.registers.starts()).ok()?;
        Some(start)
    }
}
