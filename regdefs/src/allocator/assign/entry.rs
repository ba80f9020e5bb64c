//! Decides what the registers hold where a block starts: its *entry state*.
//!
//! Only the edges that have been walked have a say, and those are the hot ones, since cold blocks come later. A join
//! keeps what its edges bring, weighed by their frequencies. A loop's header takes the plan's state: every value that
//! its hot path keeps in a register, and then as many of those that only pass through as there is room for.
//!
//! Needs: the votes of those edges. Promises: nothing but that each value has a run of its own in registers that may
//! be used. Any such state is correct, since the edges are made to meet it.

use alloc::vec::Vec;

use super::State;
use super::choice::Chooser;
use super::solver::{Read, Request, Search};
use super::votes::{Vote, Votes};
use crate::allocator::analysis::Facts;
use crate::allocator::lir::{BlockId, InstFlags, LoopId, OpFlags, Point, ValueFlags, ValueId};
use crate::allocator::plan::{Plan, Treatment};
use crate::allocator::prologue::Framing;
use crate::allocator::regfile::{Mask, Rank};

/// An unplanned loop keeps values that only pass through if it has no call, and no more points than this.
const SMALL_LOOP: usize = 48;

/// The buffers of seating.
#[derive(Default)]
pub struct SeatingBuffers<const W: usize> {
    /// The votes that are still to be seated.
    queue: Vec<Vote>,
    /// For an entry state that must be packed anew: each value with whether it is dirty, and its request.
    packed: Vec<(ValueId, bool)>,
    requests: Vec<Request<W>>,
    search: Search<W>,
}

/// Completes one block's entry state.
pub struct Seating<'a, const W: usize> {
    facts: &'a Facts,
    plan: &'a Plan<W>,
    framing: &'a Framing,
    state: &'a mut State<W>,
    votes: &'a Votes,
    block: BlockId,
    now: Point,
    /// Whether some edge into the block has yet to be walked.
    has_later_edges: bool,
}

impl<'a, const W: usize> Seating<'a, W> {
    /// Needs: registers that hold only what all edges agree on, and a cursor that has entered the block.
    pub fn run(
        (facts, plan, framing): (&'a Facts, &'a Plan<W>, &'a Framing),
        state: &'a mut State<W>,
        votes: &'a Votes,
        buffers: &mut SeatingBuffers<W>,
    ) {
        let block = state.cursor.block().id;
        let has_later_edges = facts.lir.preds_of(block).last().is_some_and(|pred| pred.block >= block);
        buffers.queue.clear();
        buffers.packed.clear();
        let mut seating = Self {
            facts,
            plan,
            framing,
            state,
            votes,
            block,
            now: facts.lir.blocks[block].start,
            has_later_edges,
        };
        // The entry block has no edge on which to load anything.
        match facts.lir.headed_by(block).filter(|_| block != BlockId::ENTRY) {
            None => seating.join(buffers),
            Some(id) => match plan.of_loop(id).treatment {
                Treatment::Fits | Treatment::Crowded => {
                    seating.loop_webs(id, buffers);
                    seating.passers_by(id, buffers);
                }
                Treatment::Enclosed => seating.enclosed_header(buffers),
                Treatment::Unplanned => seating.unplanned_header(id),
            },
        }
        seating.repack(buffers);
    }

    /// Where values differ in width, the free registers may be enough and yet too scattered for a run. If that has
    /// left a hot loop's value without a seat, this looks for seats for all.
    #[inline(always)]
    fn repack(&mut self, SeatingBuffers { packed, requests, search, .. }: &mut SeatingBuffers<W>) {
        if !Mask::<W>::HAS_RUNS || packed.is_empty() || !self.state.cursor.block().is_kept_clean {
            return;
        }
        let (facts, registers) = (self.facts, &mut self.state.registers);
        packed.extend(
            registers.starts().into_iter().map(|start| (registers.holder(start), registers.is_dirty(start))),
        );
        requests.clear();
        requests.extend(packed.iter().map(|&(value, _)| {
            let read = Some(Read { value: value.as_u32(), ty: facts.lir.values[value].ty, is_late: false });
            Request {
                starts: facts.acceptable(value),
                read,
                write: None,
                current: registers.location(value).expand(),
            }
        }));
        if let Some(starts) = search.try_to_place(&facts.file, requests) {
            registers.clear();
            for (&(value, is_dirty), &start) in packed.iter().zip(starts) {
                registers.occupy(
                    value,
                    start,
                    facts.run(value, start),
                    is_dirty && !facts.lir.is_constant(value),
                );
            }
        }
    }

    #[inline(always)]
    fn chooser(&self) -> Chooser<'_, W> {
        Chooser { facts: self.facts, plan: self.plan, state: self.state }
    }

    /// Seats a value at this start if it is free and allowed, and returns whether the value has a seat.
    #[inline(always)]
    fn try_seat(&mut self, value: ValueId, start: Option<Rank>, is_dirty: bool) -> bool {
        if self.state.registers.location(value).is_some() {
            return true;
        }
        let Some(start) = start else { return false };
        let run = self.facts.run(value, start);
        if run.meets(self.state.registers.occupied() | self.chooser().barred())
            || !self.facts.unasked::<W>(value).has(start)
        {
            return false;
        }
        self.state.registers.occupy(value, start, run, is_dirty && !self.facts.lir.is_constant(value));
        if let Some(web) = self.facts.webs.of(value) {
            self.state.recent[web] = start.into();
        }
        true
    }

    /// Seats a value anywhere in `room` that its class allows.
    fn seat_anywhere(&mut self, value: ValueId, room: Mask<W>, is_dirty: bool) -> bool {
        let (facts, chooser) = (self.facts, self.chooser());
        let starts = facts.acceptable(value) | facts.file.set(facts.type_of(value).default);
        let free = facts.fitting(value, starts, room - self.state.registers.occupied() - chooser.barred());
        let start = chooser.choose(value, chooser.next_goal(value), free, self.now).map(|(start, _)| start);
        self.try_seat(value, start, is_dirty)
    }

    #[inline(always)]
    fn join(&mut self, buffers: &mut SeatingBuffers<W>) {
        let votes = self.votes;
        let (facts, barred) = (self.facts, self.chooser().barred());
        for &vote in votes.all().iter() {
            let Vote { value, reg, lead, dirty, .. } = vote;
            let is_conservative = facts.is_conservative(value);
            if let Some(start) = reg.expand().filter(|_| lead >= votes.total())
                && !facts.run(value, start).meets(self.state.registers.occupied() | barred)
                && (!self.has_later_edges || (!is_conservative && facts.unasked::<W>(value).has(start)))
            {
                self.state.registers.occupy(
                    value,
                    start,
                    facts.run(value, start),
                    dirty > 0.0 && !facts.lir.is_constant(value),
                );
            } else if !is_conservative && self.is_worth_seating(&vote, votes.total()) {
                // A conservative value may be dead, and so have been stored on no path.
                buffers.queue.push(vote);
            }
        }
        if buffers.queue.is_empty() {
            return;
        }
        buffers.queue.sort_unstable_by(|a, b| b.present.total_cmp(&a.present).then(a.value.cmp(&b.value)));
        // A value that must go assigned register sooner or later moves least if it goes there now.
        for &Vote { value, reg, dirty, lead, .. } in &buffers.queue {
            let assigned = self.chooser().assignment(value);
            let needs_assigned = assigned.next_trip.is_some()
                || lead == 0.0
                || (assigned.crossings > 0.0 && facts.uses.of(value).end > self.state.cursor.clobber_point());
            self.try_seat(
                value,
                assigned.reg.expand().filter(|&start| needs_assigned || reg == start.into()),
                dirty > 0.0,
            );
        }
        self.seat_where_voted(&buffers.queue);
        for &Vote { value, dirty, .. } in &buffers.queue {
            let room = !self.chooser().overpriced(value, dirty > 0.0);
            if self.state.registers.location(value).is_none() && !self.seat_anywhere(value, room, dirty > 0.0)
            {
                buffers.packed.push((value, dirty > 0.0));
            }
        }
    }

    #[inline(always)]
    fn seat_where_voted(&mut self, votes: &[Vote]) {
        for &Vote { value, reg, dirty, .. } in votes {
            self.try_seat(value, reg.expand(), dirty > 0.0);
        }
    }

    /// Weighs the loads on the edges that lack a value against the load that its next use would need, and the stores.
    #[inline(always)]
    fn is_worth_seating(&self, vote: &Vote, total: f32) -> bool {
        let (cursor, chooser, missing) = (&self.state.cursor, self.chooser(), total - vote.present);
        if missing <= 0.0 || (!cursor.block().is_framed && !self.facts.lir.is_constant(vote.value)) {
            return true;
        }
        let (assigned, (_, mut chance)) =
            (chooser.assignment(vote.value), chooser.next_use(vote.value, self.now));
        let next =
            cursor.next(vote.value).min(cursor.block().around.map_or(Point::NEVER, |(_, trip)| trip.end));
        if cursor.clobber_point() < next && assigned.crossings == 0.0 {
            let clobber = self.facts.lir.clobbers[cursor.next_clobber()];
            chance *= 1.0 - (clobber.frequency / cursor.block().frequency).min(1.0);
        }
        if assigned.reg.is_none() && next >= cursor.block().end && !self.facts.lir.is_constant(vote.value) {
            chance *= 0.5;
        }
        missing < chance * (cursor.block().frequency.min(total) + vote.dirty * 0.5) * 0.75
    }

    fn loop_webs(&mut self, id: LoopId, buffers: &mut SeatingBuffers<W>) {
        let votes = self.votes;
        let (facts, plan, framing) = (self.facts, self.plan, self.framing);
        let mut all_seated = true;
        for (value, assigned, is_dirty) in residents((facts, plan, framing), id, votes) {
            all_seated &= self.try_seat(value, assigned, is_dirty);
        }
        if all_seated {
            return;
        }
        let (lir, clobbers) = (&facts.lir, facts.lir.clobbers_in(facts.lir.loops[id].blocks));
        let mut unseated = core::mem::take(&mut buffers.packed);
        for (value, _, is_dirty) in residents((facts, plan, framing), id, votes) {
            let ty = lir.values[value].ty;
            let lasting = clobbers.iter().take(1).fold(facts.unasked(value), |starts, clobber| {
                lir.surviving(&facts.file, clobber, ty, starts)
            });
            let is_used_first = self.state.cursor.next(value) < self.state.cursor.clobber_point();
            let is_wanted = is_used_first || (self.state.cursor.block().is_kept_clean && !lasting.is_empty());
            if self.state.registers.location(value).is_none()
                && !self.seat_anywhere(value, facts.file.cover(ty, lasting), is_dirty)
                && is_wanted
                && !self.seat_anywhere(value, !Mask::EMPTY, is_dirty)
            {
                unseated.push((value, is_dirty));
            }
        }
        buffers.packed = unseated;
        self.repack(buffers);
        buffers.packed.clear();
    }

    /// Keeps values that the loop does not use, the soonest needed first, while they are in nothing's way.
    fn passers_by(&mut self, id: LoopId, buffers: &mut SeatingBuffers<W>) {
        let votes = self.votes;
        let (facts, lir, mut planned) = (self.facts, &self.facts.lir, self.plan.of_loop(id));
        let is_passing = |vote: &&Vote| {
            self.chooser().assignment(vote.value).region != id.into()
                && vote.present >= votes.total()
                && !facts.is_conservative(vote.value)
        };
        buffers.queue.extend(votes.all().iter().filter(is_passing));
        buffers.queue.sort_unstable_by_key(|it| {
            (lir.is_constant(it.value), self.state.cursor.next(it.value), it.value)
        });
        let clobbers = lir.clobbers_in(lir.loops[id].blocks);
        let mut lasting = None;
        for stays_put in [true, false] {
            for &Vote { value, reg, dirty, .. } in &buffers.queue {
                let (ty, (pool, span)) = (lir.values[value].ty, self.plan.pools().need(facts, value));
                if planned.headroom[pool] < span
                    || self.state.registers.location(value).is_some()
                    || reg.is_none()
                {
                    continue;
                }
                if lasting.is_none_or(|(known, _)| known != ty) {
                    let starts =
                        facts.file.fitting(ty, facts.file.set(facts.file.ty(ty).starts), !planned.taken);
                    lasting = Some((
                        ty,
                        clobbers
                            .iter()
                            .fold(starts, |starts, clobber| lir.surviving(&facts.file, clobber, ty, starts)),
                    ));
                }
                let (starts, assigned) =
                    (lasting.map_or(Mask::EMPTY, |(_, starts)| starts), self.chooser().assignment(value));
                let is_seated = if stays_put {
                    let start = starts
                        .member(assigned.reg)
                        .filter(|_| assigned.crossings > 0.0 || assigned.next_trip.is_some())
                        .or(starts.member(reg));
                    self.try_seat(
                        value,
                        start.filter(|&start| facts.acceptable::<W>(value).has(start)),
                        dirty > 0.0,
                    )
                } else {
                    let is_needed = dirty > 0.0
                        || self.state.cursor.next(value)
                            < lir.clobbers.get(clobbers.end).map_or(Point::NEVER, |it| it.point);
                    let room = facts.file.cover(ty, starts) - self.chooser().unpaid();
                    is_needed && !lir.is_constant(value) && self.seat_anywhere(value, room, dirty > 0.0)
                };
                planned.headroom[pool] -= if is_seated { span } else { 0 };
            }
        }
    }

    /// The loop around this one has made room for everything that arrives.
    fn enclosed_header(&mut self, buffers: &mut SeatingBuffers<W>) {
        let votes = self.votes;
        let (facts, lir) = (self.facts, &self.facts.lir);
        let arriving = || votes.all().iter().filter(|vote| !facts.is_conservative(vote.value));
        let mut around = core::iter::successors(lir.blocks[self.block].within.expand(), |&inner| {
            lir.loops[inner].parent.expand()
        });
        let planned = around.find(|&outer| self.plan.of_loop(outer).treatment == Treatment::Fits).into();
        // Those that only pass through keep out of the way of the assigned registers where they are.
        for &Vote { value, reg, dirty, .. } in arriving() {
            let assigned = self.chooser().assignment(value);
            self.try_seat(
                value,
                if assigned.region == planned { assigned.reg } else { reg }.expand(),
                dirty > 0.0,
            );
        }
        for &Vote { value, reg, dirty, .. } in arriving() {
            if !self.try_seat(value, reg.expand(), dirty > 0.0)
                && !self.seat_anywhere(value, !Mask::EMPTY, dirty > 0.0)
            {
                buffers.packed.push((value, dirty > 0.0));
            }
        }
    }

    /// Without a plan of its own, a header seats what has an assigned register there, and then keeps what arrives and will be used.
    fn unplanned_header(&mut self, id: LoopId) {
        let votes = self.votes;
        let (facts, lir, plan) = (self.facts, &self.facts.lir, (self.facts, self.plan, self.framing));
        let points = lir.points_in(lir.loops[id].blocks);
        let is_small = points.len() <= SMALL_LOOP && self.state.cursor.clobber_point() >= points.end;
        let (now, entries) = (self.now, votes.total());
        let is_dirty = |value, arrives_dirty| {
            // A value that no op has yet had is a parameter, unless it was in its client slot all along.
            let is_param =
                facts.uses.of(value).first >= now && !lir.values[value].is(ValueFlags::IN_CLIENT_SLOT);
            is_param
                || lir.values[value].is(ValueFlags::REDEFINED)
                || (arrives_dirty && (is_small || is_stored_cheaply(plan, value, entries)))
        };
        if !self.plan.is_empty() {
            let live = facts.liveness.live_into(self.block);
            for value in live
                .chain(facts.segments.params(lir, self.block))
                .filter(|&value| !facts.is_conservative(value))
            {
                let (assigned, vote) = (self.chooser().assignment(value), votes.of(value));
                if assigned.reg.is_some()
                    && (facts.uses.of(value).first >= now || self.state.cursor.next(value) < points.end)
                {
                    self.try_seat(
                        value,
                        assigned.reg.expand(),
                        is_dirty(value, vote.is_some_and(|vote| vote.dirty > 0.0)),
                    );
                }
            }
        }
        // What the plan has left without an assigned register would not last for a whole trip.
        let horizon = if self.plan.is_empty() {
            points.end
        } else {
            self.state.cursor.block().end.min(self.state.cursor.clobber_point())
        };
        for &Vote { value, reg, dirty, .. } in
            votes.all().iter().filter(|vote| !facts.is_conservative(vote.value))
        {
            if self.state.cursor.next(value) < horizon || is_small {
                let (start, is_dirty) =
                    (facts.preferred::<W>(value).member(reg), is_dirty(value, dirty > 0.0));
                if !self.try_seat(value, start, is_dirty) {
                    self.seat_anywhere(value, !self.chooser().unpaid(), is_dirty);
                }
            }
        }
    }
}

/// What a loop may evict is stored on the way in, so that it need not be on each trip. That can be left until it is
/// known to be needed if a store at the value's one def would run no more often.
fn is_stored_cheaply<const W: usize>(
    (facts, plan, framing): (&Facts, &Plan<W>, &Framing),
    value: ValueId,
    entries: f32,
) -> bool {
    let (lir, first) = (&facts.lir, facts.uses.of(value).first);
    let is_only_def = lir.ops.get(first).is_some_and(|op| op.is(OpFlags::DEF))
        && !lir.values[value].is(ValueFlags::REDEFINED);
    is_only_def && {
        let block = facts.lir.ops[first].block;
        let follows_inst = !lir.inst_at(block, first).is(InstFlags::TERMINATOR | InstFlags::REGROUPS);
        lir.blocks[block].frequency <= entries
            && follows_inst
            && !plan.keeps_clean(lir, block)
            && framing.is_framed(block)
    }
}

/// The values that a loop's plan keeps in registers at its header, each with its assigned register and whether it is dirty.
fn residents<'a, const W: usize>(
    (facts, plan, framing): (&'a Facts, &'a Plan<W>, &'a Framing),
    id: LoopId,
    votes: &'a Votes,
) -> impl Iterator<Item = (ValueId, Option<Rank>, bool)> {
    let listed =
        plan.loop_webs(id).iter().filter_map(|loop_web| Some((loop_web, loop_web.at_header.expand()?)));
    listed.filter(|&(_, value)| !facts.is_conservative(value)).map(move |(loop_web, value)| {
        let arrives_dirty = votes.of(value).is_some_and(|vote| vote.dirty > 0.0);
        let stays_dirty = arrives_dirty
            && (!loop_web.is_crowded || is_stored_cheaply((facts, plan, framing), value, votes.total()));
        (value, loop_web.assigned.reg.expand(), loop_web.changes || stays_dirty)
    })
}
