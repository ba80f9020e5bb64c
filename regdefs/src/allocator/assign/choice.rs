//! Which free register a value gets. The [`Chooser`] reads the state and changes nothing, and no answer of its can make the
//! code wrong.

use super::state::State;
use crate::allocator::analysis::Facts;
use crate::allocator::decisions::{Candidate, Decision, Reason, Verdict};
use crate::allocator::lir::{LoopId, Op, OpFlags, Point, ValueId};
use crate::allocator::plan::{Assignment, Plan};
use crate::allocator::regfile::{Mask, Rank};
use crate::allocator::table::{PackedOption, Position, Span};
use crate::{Inst, Value};

/// How many points ahead a value looks for registers that the plan has promised to others.
pub const LOOKAHEAD: usize = 128;
/// How many fixed registers ahead it looks.
const PINS_AHEAD: usize = 8;
/// In a block that runs this many times as often as the prologue, a move there and back costs more than a save.
const HOT_RATIO: f32 = 4.0;

#[derive(Clone, Copy)]
pub struct Chooser<'a, const W: usize> {
    pub facts: &'a Facts,
    pub plan: &'a Plan<W>,
    pub state: &'a State<W>,
}

impl<const W: usize> Chooser<'_, W> {
    /// What the plan says of the web that the value belongs to or flows into.
    #[inline]
    pub fn assignment(&self, value: ValueId) -> Assignment {
        self.facts.webs.bound_for(value).map_or(Assignment::default(), |web| self.state.assignments.of(web))
    }

    /// The registers that must be left alone until the prologue has run.
    pub fn barred(&self) -> Mask<W> {
        self.state.barred
    }

    /// The registers whose use would cost a further save.
    pub fn unpaid(&self) -> Mask<W> {
        self.state.unpaid()
    }

    /// Where the result of a copy, which could be anywhere, had better be.
    pub fn resting_starts(&self, value: ValueId) -> Mask<W> {
        self.facts.acceptable(value) | self.assignment(value).reg.expand().map_or(Mask::EMPTY, Mask::of)
    }

    /// Where the value can be without a move before its next use, most likely.
    pub fn working_starts(&self, value: ValueId) -> Mask<W> {
        self.facts.acceptable(value) | self.facts.file.set(self.facts.type_of(value).default)
    }

    /// Whether the value must be in its assigned register before long: at a loop's header, or to survive a call.
    pub fn needs_assigned(&self, value: ValueId) -> bool {
        let assignment = self.assignment(value);
        assignment.next_trip.is_some()
            || (assignment.survives_calls
                && self.facts.uses.of(value).end > self.state.cursor.clobber_point())
    }

    /// The op that next asks for particular registers for a value, unless a clobber comes first.
    fn near_goal(&self, goal: PackedOption<Point>) -> Option<Point> {
        goal.expand().filter(|&goal| goal < self.state.cursor.clobber_point())
    }

    /// The goal of a value between two of its occurrences.
    pub fn next_goal(&self, value: ValueId) -> PackedOption<Point> {
        let next = self.state.cursor.next(value);
        let is_use = self.facts.lir.ops.get(next).is_some_and(|op| !op.is(OpFlags::DEF));
        if is_use { self.facts.goal::<W>(next) } else { None.into() }
    }

    /// The one start at which a value would best be, if there is one: its assigned register, or a fixed register that it
    /// heads for.
    #[inline]
    pub fn wish(&self, value: ValueId, goal: PackedOption<Point>) -> Option<Rank> {
        (!self.barred()).member(self.assignment(value).reg).or_else(|| {
            let starts = self.facts.file.set::<W>(self.facts.lir.ops[self.near_goal(goal)?].starts);
            starts.first().filter(|_| starts.is_single())
        })
    }

    /// The best of these free starts for a value from `now` on.
    #[inline(never)]
    pub fn choose(
        &self,
        value: ValueId,
        goal: PackedOption<Point>,
        free: Mask<W>,
        now: Point,
    ) -> Option<(Rank, Reason)> {
        self.choose_inline(value, goal, free, now)
    }

    /// For the one caller that is hot enough to be worth a copy of the code.
    #[inline(always)]
    pub fn choose_inline(
        &self,
        value: ValueId,
        goal: PackedOption<Point>,
        mut free: Mask<W>,
        now: Point,
    ) -> Option<(Rank, Reason)> {
        let facts = self.facts;
        if let Some(assigned) = (free - self.barred()).member(self.assignment(value).reg) {
            return Some((assigned, Reason::Home));
        }
        let goal = self.near_goal(goal);
        let life_end = facts.uses.of(value).end;
        let ahead = Span::new(now, life_end.max(goal.unwrap_or(now).plus(1)).min(now.plus(LOOKAHEAD)));
        let mut reason = Reason::Order;
        let mut narrow = |free: &mut Mask<W>, wanted: Mask<W>, why| {
            let narrowed = free.prefer(wanted);
            reason = if reason == Reason::Order && narrowed.first() != free.first() { why } else { reason };
            *free = narrowed;
        };
        let unpinned = self.unpinned(value, goal, free, ahead);
        let unpaid = self.unpaid();
        if let Some(goal) = goal {
            let mut wanted = facts.file.set(facts.lir.ops[goal].starts) & free;
            if Mask::<W>::HAS_RUNS && facts.lir.ops[goal].is(OpFlags::PIECE) {
                wanted = self.starts_in_run(goal, wanted);
            }
            let is_only = wanted.is_single() && facts.lir.ops[goal].is(OpFlags::FIXED | OpFlags::PIECE);
            narrow(
                &mut free,
                if is_only { wanted & unpinned } else { facts.fitting(value, wanted, !unpaid) },
                Reason::Operand,
            );
        }
        if facts.lir.has_late_uses && facts.lir.ops.get(life_end).is_some_and(|op| op.is(OpFlags::THROUGHOUT))
        {
            let lasting = self.lasting_for_late_use(value, life_end, free);
            narrow(&mut free, lasting, Reason::Survives);
        }
        if self.state.cursor.block().frequency > HOT_RATIO * self.state.save_frequency {
            narrow(&mut free, unpinned - self.barred(), Reason::Unwanted);
        }
        let paid = facts.fitting(value, free, !unpaid);
        narrow(&mut free, paid, Reason::NoSave);
        if facts.lir.has_mixed {
            narrow(&mut free, facts.acceptable(value), Reason::Operand);
            narrow(&mut free, facts.preferred(value), Reason::Operand);
        }
        narrow(&mut free, unpinned, Reason::Unwanted);
        if Mask::<W>::HAS_RUNS && facts.lir.has_runs {
            let room = self.plan.occupancy().free(!self.state.registers.occupied(), ahead);
            let unpromised = facts.fitting(value, free, room);
            narrow(&mut free, unpromised, Reason::Unwanted);
            let sparing = facts.file.sparing_runs(&facts.lir.types, facts.lir.values[value].ty, free, room);
            narrow(&mut free, sparing, Reason::KeepsRuns);
        }
        let fresh = free - self.state.registers.copies();
        let unpromised = if self.plan.is_empty() {
            None
        } else {
            self.plan.occupancy().first_free([fresh, free - fresh], ahead)
        };
        let start = unpromised.or(free.prefer(fresh).first())?;
        Some((
            start,
            if reason == Reason::Order && Some(start) != free.first() { Reason::Unwanted } else { reason },
        ))
    }

    /// Of these starts for a value that the op at `goal` makes part of a run, those that suit the run best: beside the
    /// other parts, and else where the rest of the run is free.
    #[cold]
    fn starts_in_run(&self, goal: Point, starts: Mask<W>) -> Mask<W> {
        let facts = self.facts;
        let lir = &facts.lir;
        let registers = &self.state.registers;
        let inst = lir.inst_at(lir.ops[goal].block, goal);
        if lir.ops[goal].is(OpFlags::DEF) {
            return starts;
        }
        let def = inst.defs().start;
        let whole = lir.ops[def].value;
        let own_start = |start| facts.file.after(start, lir.ops[goal].offset.into());
        let mut runs = facts
            .file
            .set::<W>(lir.ops[def].starts)
            .keep(|start| starts.member(own_start(start).into()).is_some());
        let mut room = !registers.occupied();
        for part in &lir.ops[inst.uses()] {
            if let Some(at) = registers.location(part.value).expand() {
                runs =
                    runs.prefer(runs.keep(|start| facts.file.after(start, part.offset.into()) == Some(at)));
                room |= registers.run_at(at);
            }
        }
        runs = runs.prefer(facts.fitting(
            whole,
            runs,
            room | facts.file.cover(lir.values[lir.ops[goal].value].ty, starts),
        ));
        let next_goal = facts.goal::<W>(def).expand().filter(|&it| !lir.ops[it].is(OpFlags::PIECE));
        let best = self.choose(whole, next_goal.into(), runs, def);
        best.and_then(|(start, _)| own_start(start)).map_or(starts, Mask::of)
    }

    /// A live range that ends with a late use must still outlast what that instruction destroys. Gives those of these
    /// starts that do, if the op at `last` is such a use and its instruction has the next clobber.
    #[cold]
    fn lasting_for_late_use(&self, value: ValueId, last: Point, starts: Mask<W>) -> Mask<W> {
        let lir = &self.facts.lir;
        let cursor = &self.state.cursor;
        let op = &lir.ops[last];
        let mut rest = lir.ops[Span::new(last.plus(1), lir.ops.next_key())]
            .iter()
            .take_while(|op| !op.is(OpFlags::FIRST));
        let gap = rest.position(|op| op.is_clobber()).map(|offset| last.plus(1 + offset));
        let needs_register = !op.is(OpFlags::DEF | OpFlags::OR_MEMORY | OpFlags::OUTSIDE);
        if op.value != value || !needs_register || gap != Some(cursor.clobber_point()) {
            return starts;
        }
        lir.surviving(&self.facts.file, cursor.next_clobber(), lir.values[value].ty, starts) - self.barred()
    }

    /// Those of these starts that no other value's operand names while this one lives.
    #[inline(always)]
    fn unpinned(&self, value: ValueId, goal: Option<Point>, starts: Mask<W>, ahead: Span<Point>) -> Mask<W> {
        let Some(first) = self.state.cursor.pin_before(ahead.end) else { return starts };
        let facts = self.facts;
        let mut pinned = Mask::EMPTY;
        for pin in facts.uses.pins()[first..].iter().take(PINS_AHEAD).take_while(|pin| pin.point < ahead.end)
        {
            let owner = facts.lir.ops[pin.op].value;
            if owner != value && Some(pin.op) != goal {
                pinned |= facts.run(owner, pin.start);
            }
        }
        facts.fitting(value, starts, !pinned)
    }

    /// The registers whose save would cost more than a trip through memory here.
    pub fn overpriced(&self, value: ValueId, is_dirty: bool) -> Mask<W> {
        let block = self.state.cursor.block();
        let prices = self.facts.prices(value);
        let trip = block.frequency * (prices.load + if is_dirty { prices.store } else { 0.0 });
        let is_worth_it = block.is_kept_clean || trip > self.state.save_frequency * prices.save();
        if is_worth_it { self.barred() } else { self.unpaid() }
    }

    /// A start in `room` that the value is likely to move to anyway, if there is one: the fixed register of its last use,
    /// or else its assigned register.
    pub fn destination(&self, value: ValueId, room: Mask<W>) -> Option<Rank> {
        let facts = self.facts;
        let assigned = self.assignment(value);
        let next = self.state.cursor.next(value);
        let is_last = |op: &&_| {
            facts.lir.ops[next].dies()
                && next < self.state.cursor.block().end.min(self.state.cursor.clobber_point())
                && is_fixed_use(op)
        };
        let starts = match facts.lir.ops.get(next).filter(is_last) {
            Some(op) => self.unpinned(value, Some(next), facts.file.set(op.starts), Span::new(next, next)),
            None => assigned.reg.expand().map_or(Mask::EMPTY, Mask::of),
        };
        facts.fitting(value, starts, room - self.barred()).first()
    }

    /// Whether the value at `start` should move into `room` now, so that a def with this goal can have that register. It
    /// should if it is likely to move anyway, or if the goal or a loop would displace it before its next use.
    pub fn should_make_way(&self, start: Rank, goal: PackedOption<Point>, room: Mask<W>) -> bool {
        let facts = self.facts;
        let occupant = self.state.registers.holder(start);
        let is_displaced_at = |goal: Point| {
            goal < self.state.cursor.block().end
                && facts.file.set::<W>(facts.lir.ops[goal].starts) == Mask::of(start)
                && facts.uses.of(occupant).end > goal
                && self.state.cursor.next(occupant) > goal
        };
        let is_in_loops_way = || self.taken_ahead(occupant).has(start);
        self.near_goal(goal).is_some_and(is_displaced_at)
            || self.destination(occupant, room).is_some()
            || is_in_loops_way()
    }

    /// In a preheader, for a value that neither the rest of the block nor the loop needs: the registers that it must
    /// leave to the loop.
    pub fn taken_ahead(&self, value: ValueId) -> Mask<W> {
        let block = self.state.cursor.block();
        let is_idle = |&id: &LoopId| {
            self.assignment(value).region != id.into() && self.state.cursor.next(value) >= block.end
        };
        let ahead = self.facts.lir.preheader_of(block.id).filter(is_idle);
        ahead.map_or(Mask::EMPTY, |id| self.plan.of_loop(id).taken)
    }

    /// The log's entry for a value that gets `start` among the `allowed`, while the `kept` registers stay as they are.
    pub fn placed(
        &self,
        inst: Inst,
        value: ValueId,
        (start, reason): (Rank, Reason),
        [allowed, kept]: [Mask<W>; 2],
        subject: Option<Value>,
    ) -> Decision {
        let facts = self.facts;
        let registers = &self.state.registers;
        let verdict = |other: Rank| match (facts.run(value, other) & kept & registers.occupied()).first() {
            _ if !allowed.has(other) => Verdict::NotAllowed { by: inst },
            Some(held) => Verdict::HeldBy(facts.client(registers.holder(held))),
            None if facts.run(value, other).meets(self.unpaid()) => {
                Verdict::Free { cost: self.state.save_frequency * facts.prices(value).save() }
            }
            None => Verdict::Free { cost: 0.0 },
        };
        let considered = if subject == Some(facts.client(value)) {
            allowed | facts.acceptable(value)
        } else {
            Mask::EMPTY
        };
        let candidates = considered
            .into_iter()
            .map(|other| Candidate { reg: facts.file.reg(other), verdict: verdict(other) });
        Decision::Placed {
            inst,
            value: facts.client(value),
            reg: facts.file.reg(start),
            reason,
            candidates: candidates.collect(),
        }
    }
}

fn is_fixed_use(op: &Op) -> bool {
    op.flags & (OpFlags::FIXED | OpFlags::DEF | OpFlags::OUTSIDE) == OpFlags::FIXED
}
