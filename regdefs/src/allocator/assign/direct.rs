//! Walks the instructions that need no solver, which are most. There are two kinds.
//!
//! In a *plain* one, each input is in an allowed register or can be loaded into a free one, and the result finds a free
//! one too. In a *named* one, such as a call, each operand names its register or is in place already.
//!
//! The choices are still the chooser's and the edits the editor's. At the first difficulty the solver takes over from
//! the state that has been reached, which is sound.

use super::instruction::{Footprint, Walk};
use crate::allocator::decisions::Reason;
use crate::allocator::lir::{InstFlags, Instruction, Op, OpFlags, Point, ValueId};
use crate::allocator::moves::{Location, Move};
use crate::allocator::regfile::{Mask, Rank};
use crate::allocator::table::{EntityRef, PackedOption, Position};
use crate::{Error, Place};

impl<const W: usize> Walk<'_, W> {
    /// Gives nothing if it gives up. Needs: an instruction that is not intricate and has no clobber.
    #[inline(always)]
    pub fn try_plain(&mut self, inst: &Instruction) -> Option<()> {
        let facts = self.scene.facts;
        let uses = inst.uses();
        let ops = &facts.lir.ops[uses];
        let mut dying = Mask::<W>::EMPTY;
        for op in ops {
            self.scene.state.cursor.pass(op.value, op.next());
            let starts = facts.file.set::<W>(op.starts);
            let start = match self.scene.state.registers.location_in(op.value, starts) {
                Some(start) => start,
                None if op.is(OpFlags::TIED) => continue,
                None if op.is(OpFlags::OR_MEMORY | OpFlags::OR_CONSTANT) => return None,
                None => self.reload(inst, op.value, starts, op.dies())?,
            };
            self.scene.places[inst.place_of(op).index()] = Place::Reg(facts.file.reg_within::<W>(start));
            dying |= Mask::of_if(start, op.dies());
        }
        if !inst.has_defs() {
            self.scene.state.registers.release_all(dying);
            return Some(());
        }
        let op = &facts.lir.ops[uses.end];
        let starts = facts.file.set::<W>(op.starts);
        let kept = self.scene.state.registers.occupied() - self.scene.state.registers.runs_at(dying);
        let start = if op.is(OpFlags::TIED) {
            let input = &ops[uses.len() - usize::from(op.tie_distance)];
            let start = match self.scene.state.registers.location_in(input.value, dying & starts) {
                Some(start) if self.journal.is_on() => {
                    self.log_choice(inst, op.value, (start, Reason::Copy), [starts, kept])
                }
                Some(start) => start,
                None => self.copy_for_tie(inst)?,
            };
            self.scene.places[inst.place_of(input).index()] = Place::Reg(facts.file.reg_within::<W>(start));
            start
        } else {
            self.choose_free::<true>(inst, (op.value, facts.goal::<W>(uses.end)), [starts, kept], uses.end)?
        };
        self.scene.state.registers.release_all(dying);
        self.scene.places[inst.place_of(op).index()] = Place::Reg(facts.file.reg_within::<W>(start));
        self.scene.state.cursor.pass(op.value, op.next());
        self.define(inst, op.value, start, op.dies(), false);
        Some(())
    }

    /// Gives nothing, and changes nothing, unless the instruction is a named one.
    #[inline(never)]
    pub fn try_named(&mut self, inst: &Instruction) -> Option<Result<(), Error>> {
        // The solver makes the same choices, and says why.
        let has_options =
            inst.is(InstFlags::COMMUTES | InstFlags::COPY | InstFlags::REGROUPS | InstFlags::WISHES_TIE);
        if has_options || self.journal.is_on() {
            return None;
        }
        let ops = &self.scene.facts.lir.ops;
        let inputs = self.named_registers(&ops[inst.uses()])?;
        let outputs = self.named_registers(&ops[inst.defs()])?;
        // Several writes of one value must share a place.
        if ops[inst.defs()].iter().any(|op| op.next() < inst.defs().end) {
            return None;
        }
        let mut footprint = Footprint::default();
        footprint.outputs = outputs;
        footprint.taken = inputs | outputs;
        Some(self.named(inst, footprint))
    }

    /// The registers of these ops, if each has one to itself and no choice of it.
    #[inline(always)]
    fn named_registers(&self, ops: &[Op]) -> Option<Mask<W>> {
        let mut taken = Mask::EMPTY;
        for op in ops {
            let run = self.scene.facts.run(op.value, self.named_start(op)?);
            if taken.meets(run) {
                return None;
            }
            taken |= run;
        }
        Some(taken)
    }

    #[inline(always)]
    fn named_start(&self, op: &Op) -> Option<Rank> {
        let starts = self.scene.facts.file.set::<W>(op.starts);
        let flags = op.flags - OpFlags::FIRST - OpFlags::NARROW;
        if flags - OpFlags::DEF == OpFlags::FIXED {
            starts.first()
        } else if flags.is_empty() {
            self.scene.state.registers.location_in(op.value, starts)
        } else {
            None
        }
    }

    #[inline(always)]
    fn named(&mut self, inst: &Instruction, mut footprint: Footprint<W>) -> Result<(), Error> {
        let facts = self.scene.facts;
        let clobber = self.begin(inst)?;
        let uses = &facts.lir.ops[inst.uses()];
        footprint.dying = self.scene.state.registers.dying_in(uses);
        for (point, op) in inst.uses().iter().zip(uses) {
            let start = self.named_start(op).expect("it has been found once");
            self.scene.places[inst.place_of(op).index()] = Place::Reg(facts.file.reg_within::<W>(start));
            self.deliver(op.value, start, facts.lir.dies_in(inst, point), &mut footprint);
        }
        self.clear_the_way(inst, clobber, &footprint, None)?;
        for op in &facts.lir.ops[inst.defs()] {
            let start = self.named_start(op).expect("it has been found once");
            self.scene.places[inst.place_of(op).index()] = Place::Reg(facts.file.reg_within::<W>(start));
            self.scene.state.cursor.pass(op.value, op.next());
            self.define(inst, op.value, start, op.dies(), true);
        }
        Ok(())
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
        let chooser = self.scene.chooser();
        let registers = &self.scene.state.registers;
        if (self.scene.facts.webs.bound_for(value).is_some() || goal.is_some())
            && let Some(wish) = (starts & kept).member(chooser.wish(value, goal).into())
            && chooser.should_make_way(wish, goal, !registers.occupied())
        {
            return None;
        }
        let free = self.scene.facts.fitting(value, starts, !kept);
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
        if let Some(chosen) = self.scene.chooser().choose(
            value,
            goal,
            self.scene.facts.fitting(value, masks[0], !masks[1]),
            now,
        ) {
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
        let decision = self.scene.chooser().placed(inst.client, value, chosen, masks, self.journal.subject());
        self.journal.record(|| decision);
        chosen.0
    }

    /// Brings an input that is in no register into a free one.
    #[inline(never)]
    fn reload(&mut self, inst: &Instruction, value: ValueId, starts: Mask<W>, dies: bool) -> Option<Rank> {
        if self.scene.state.registers.location(value).is_some() {
            return None;
        }
        let goal = if dies { None.into() } else { self.scene.chooser().next_goal(value) };
        let start = self.bring(inst, value, (value, goal), starts)?;
        self.scene.state.registers.occupy(value, start, self.scene.facts.run(value, start), false);
        Some(start)
    }

    /// Gives the instruction's tied def a copy of its input, which is in memory or is needed later.
    #[inline(never)]
    fn copy_for_tie(&mut self, inst: &Instruction) -> Option<Rank> {
        let facts = self.scene.facts;
        let chooser = self.scene.chooser();
        let def = inst.uses().end;
        let op = &facts.lir.ops[def];
        let goal = facts.goal::<W>(def);
        let used = def.minus(op.tie_distance.into());
        let input = &facts.lir.ops[used];
        let mut starts = facts.file.set::<W>(op.starts);
        let is_open = match self.scene.state.registers.location(input.value).expand() {
            None => !op.is(OpFlags::OR_MEMORY),
            // The input may do better to move, and leave its register to the result.
            Some(start) => {
                !facts.lir.dies_in(inst, used)
                    && chooser.wish(op.value, goal) != Some(start)
                    && chooser.destination(input.value, !self.scene.state.registers.occupied()).is_none()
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
        let registers = &self.scene.state.registers;
        if let Some(copy) = registers.copy_among(value, starts) {
            return Some(copy);
        }
        let from = registers.location(value);
        let occupied = registers.occupied();
        let start = self.choose_free::<false>(inst, owner, [starts, occupied], inst.first_op)?;
        let wanted = Move::new(value, self.scene.editor.location(value, from), Location::Reg(start));
        let moment = self.scene.moment_before(inst);
        // Where there is no route, the solver finds that too, and reports it.
        self.scene.editor.make(wanted, moment, &mut self.scene.state).ok()?;
        Some(start)
    }
}
