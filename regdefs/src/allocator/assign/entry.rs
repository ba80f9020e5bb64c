//! Decides what the registers hold where a block starts: its *entry state*.
//!
//! Needs: the votes of the edges that have been walked. Those are the hot ones, since cold blocks come later.
//! Promises: each value has a run of its own, in registers that may be used. Any such state is correct, since the
//! edges are made to meet it.
//!
//! Every block does the same. It lists *candidates*, the values that should start it in registers. Each of them then
//! takes its first choice if that is free, else the register in which it arrives, else any that suits it. Blocks
//! differ only in whom they list:
//!
//! | block | candidates |
//! |---|---|
//! | a join | The values that arrive in registers often enough to pay for a load on the other edges. |
//! | a loop's header | The values that the plan keeps in registers for the loop. Then, while there is room, those that are only live through it. |

use alloc::vec::Vec;

use super::choice::Chooser;
use super::state::State;
use super::votes::{Vote, Votes};
use crate::allocator::analysis::Facts;
use crate::allocator::lir::{BlockId, Clobber, InstFlags, LoopId, OpFlags, Point, ValueFlags, ValueId};
use crate::allocator::plan::{LoopPlan, Plan};
use crate::allocator::prologue::Framing;
use crate::allocator::regfile::{Mask, Rank};
use crate::allocator::table::{EntityRef, PackedOption, Span, heaviest_first};

/// A value with more ops than this in a loop is taken to change there.
const MAX_OPS_SEARCHED: usize = 32;
/// What runs on this share of a loop's trips may as well be prepared for at its header.
const MOST_TRIPS: f32 = 0.5;
/// A register that leads a join's vote by this share of the edges is kept, so that those edges need no move.
const CLEAR_LEAD: f32 = 0.5;

/// A value that should be in a register where the block starts.
#[derive(Clone, Copy)]
pub struct Candidate<const W: usize> {
    value: ValueId,
    is_dirty: bool,
    first_choice: PackedOption<Rank>,
    arrives_in: PackedOption<Rank>,
    /// The registers that it may take if it gets neither of those.
    room: Mask<W>,
    /// Of two that want one register, the lower gets it.
    turn: u64,
}

/// Completes one block's entry state.
pub struct EntryChooser<'a, const W: usize> {
    pub facts: &'a Facts,
    pub plan: &'a Plan<W>,
    pub framing: &'a Framing,
    pub state: &'a mut State<W>,
    pub votes: &'a Votes,
    /// Empty between blocks.
    pub candidates: &'a mut Vec<Candidate<W>>,
}

impl<const W: usize> EntryChooser<'_, W> {
    /// Needs: registers that hold only what all edges agree on, and a cursor that has entered the block.
    pub fn run(mut self) {
        let block = self.state.cursor.block().id;
        // The entry block has no edge on which to load anything.
        match self.facts.lir.headed_by(block).filter(|_| block != BlockId::ENTRY) {
            None => self.list_arrivals(),
            Some(id) => {
                self.list_used_in(id);
                self.place_candidates();
                self.list_live_through(id);
            }
        }
        self.place_candidates();
    }

    fn chooser(&self) -> Chooser<'_, W> {
        Chooser { facts: self.facts, plan: self.plan, state: self.state }
    }

    fn now(&self) -> Point {
        self.facts.lir.blocks[self.state.cursor.block().id].start
    }

    fn place_candidates(&mut self) {
        if self.candidates.is_empty() {
            return;
        }
        let mut waiting = core::mem::take(self.candidates);
        waiting.sort_unstable_by_key(|candidate| candidate.turn);
        waiting.retain(|candidate| !self.try_place(candidate, candidate.first_choice));
        waiting.retain(|candidate| !self.try_place(candidate, candidate.arrives_in));
        for candidate in waiting.drain(..) {
            self.try_place(&candidate, self.best_free(&candidate).into());
        }
        *self.candidates = waiting;
        if cfg!(debug_assertions) {
            self.state.registers.verify();
        }
    }

    /// Returns whether the start was free and allowed.
    fn try_place(&mut self, candidate: &Candidate<W>, start: PackedOption<Rank>) -> bool {
        let start = self.facts.unasked::<W>(candidate.value).member(start);
        start.is_some_and(|start| self.try_occupy(candidate.value, start, candidate.is_dirty))
    }

    fn try_occupy(&mut self, value: ValueId, start: Rank, is_dirty: bool) -> bool {
        let run = self.facts.run(value, start);
        let is_free = !run.meets(self.state.registers.occupied() | self.chooser().barred());
        if is_free {
            self.state.registers.occupy(value, start, run, is_dirty && !self.facts.lir.is_constant(value));
        }
        is_free
    }

    fn best_free(&self, &Candidate { value, room, .. }: &Candidate<W>) -> Option<Rank> {
        let chooser = self.chooser();
        let room = room - self.state.registers.occupied() - chooser.barred();
        let free = self.facts.fitting(value, chooser.working_starts(value), room);
        Some(chooser.choose(value, chooser.next_goal(value), free, self.now())?.0)
    }

    /// Lists the candidates of a join.
    fn list_arrivals(&mut self) {
        let facts = self.facts;
        let block = self.state.cursor.block().id;
        let has_later_edges = facts.lir.preds_of(block).last().is_some_and(|pred| pred.block >= block);
        for vote in self.votes.all() {
            let value = vote.value;
            let is_dirty = vote.dirty > 0.0;
            // A conservative value may be dead, and so have been stored on no path. No edge may have to load it.
            let is_conservative = facts.is_conservative(value);
            if let Some(start) = vote.reg.expand().filter(|_| vote.lead >= self.votes.total())
                && (!has_later_edges || (!is_conservative && facts.unasked::<W>(value).has(start)))
                && self.try_occupy(value, start, is_dirty)
            {
                continue;
            }
            if is_conservative || !self.is_worth_a_register(vote) {
                continue;
            }
            // The blocks that follow expect a value in its assigned register, so one that must move anyway goes there.
            let has_majority = vote.lead >= self.votes.total() * CLEAR_LEAD;
            self.candidates.push(Candidate {
                value,
                is_dirty,
                first_choice: if has_majority { vote.reg } else { self.chooser().assignment(value).reg },
                arrives_in: vote.reg,
                room: !self.chooser().overpriced(value, is_dirty),
                turn: heaviest_first(vote.present, value.index()),
            });
        }
    }

    /// Weighs the loads on the edges that lack a value against the load that its next use would need, and the stores.
    fn is_worth_a_register(&self, vote: &Vote) -> bool {
        let cursor = &self.state.cursor;
        let block = cursor.block();
        let is_constant = self.facts.lir.is_constant(vote.value);
        let missing = self.votes.total() - vote.present;
        // Before the prologue there is no slot to wait in.
        if missing <= 0.0 || (!block.is_framed && !is_constant) {
            return true;
        }
        let assignment = self.chooser().assignment(vote.value);
        let next = cursor.next(vote.value).min(block.around.map_or(Point::NEVER, |(_, trip)| trip.end));
        let mut chance = self.chooser().next_use(vote.value, self.now()).1;
        if cursor.clobber_point() < next && !assignment.survives_calls {
            let clobber = self.facts.lir.clobbers[cursor.next_clobber()];
            chance *= 1.0 - (clobber.frequency / block.frequency).min(1.0);
        }
        missing < chance * (block.frequency.min(self.votes.total()) + vote.dirty)
    }

    /// Lists the values that the plan keeps in registers for a loop, whether or not they arrive in one.
    fn list_used_in(&mut self, id: LoopId) {
        let facts = self.facts;
        let lir = &facts.lir;
        let header = lir.loops[id].blocks.start;
        let end = lir.points_in(lir.loops[id].blocks).end;
        let LoopPlan { has_own_plan, covered_by, .. } = self.plan.of_loop(id);
        let writing_back = self.last_write_back(id);
        let live = facts.liveness.live_into(header).map(|value| (value, false));
        for (value, is_param) in live.chain(facts.segments.params(lir, header).map(|value| (value, true))) {
            let assignment = self.chooser().assignment(value);
            let vote = self.votes.of(value);
            let arrives_in = vote.map_or(None.into(), |vote| vote.reg);
            let is_wanted = match covered_by.expand() {
                // The loop around this one has made room for everything that arrives.
                Some(_) => vote.is_some(),
                None if has_own_plan => assignment.region == id.into() && assignment.next_trip.is_some(),
                None => assignment.reg.is_some() && (is_param || self.state.cursor.next(value) < end),
            };
            let is_idle = || {
                let ahead = lir.chain_from(self.state.cursor.next(value));
                !is_param
                    && ahead.take_while(|&(point, _)| point < end).all(|(_, op)| op.is(OpFlags::ANYWHERE))
            };
            if !is_wanted || facts.is_conservative(value) || (self.would_be_stored_in(id, value) && is_idle())
            {
                continue;
            }
            let changes = match covered_by.expand() {
                Some(_) => false,
                None if has_own_plan => assignment.changes,
                None => is_param || self.may_be_defined_in(value, Span::new(self.now(), end)),
            };
            let arrives_dirty = vote.is_some_and(|vote| vote.dirty > 0.0);
            let is_dirty = changes
                || self.is_updated_in(id, value)
                || (arrives_dirty && !self.is_best_stored_before(id, value));
            let is_live_through = covered_by.is_some() && assignment.region != covered_by;
            self.candidates.push(Candidate {
                value,
                is_dirty: is_dirty && (is_param || !self.is_written_back(value, writing_back, end)),
                first_choice: if is_live_through { arrives_in } else { assignment.reg },
                arrives_in,
                room: !Mask::EMPTY,
                turn: value.index() as u64,
            });
        }
    }

    /// The last clobber that reads backing stores on about every trip of a loop.
    fn last_write_back(&self, id: LoopId) -> Option<Clobber> {
        let lir = &self.facts.lir;
        let clobbers =
            if lir.effects.is_empty() { &[] } else { &lir.clobbers[lir.clobbers_in(lir.loops[id].blocks)] };
        let least = self.state.cursor.block().frequency * MOST_TRIPS;
        clobbers.iter().rfind(|clobber| !clobber.reads.is_empty() && clobber.frequency >= least).copied()
    }

    /// Whether that clobber has the value stored, and no def follows before `end`. Then it comes round clean, and
    /// calling it dirty at the header would only have it stored again.
    fn is_written_back(&self, value: ValueId, clobber: Option<Clobber>, end: Point) -> bool {
        clobber.is_some_and(|clobber| {
            self.facts.lir.values[value].is(clobber.reads)
                && !self.may_be_defined_in(value, Span::new(clobber.point, end))
        })
    }

    /// Whether a collector may move the value in its register during a trip, which leaves its slot out of date.
    fn is_updated_in(&self, id: LoopId, value: ValueId) -> bool {
        let lir = &self.facts.lir;
        let flags = lir.values[value].flags & (ValueFlags::REFERENCE | ValueFlags::PINNED_REFERENCE);
        lir.has_roots_in_registers
            && flags == ValueFlags::REFERENCE
            && lir.clobbers[lir.clobbers_in(lir.loops[id].blocks)]
                .iter()
                .take(MAX_OPS_SEARCHED)
                .any(|clobber| !clobber.updates.is_empty())
    }

    /// Such a value would have to be stored before each edge that destroys its register.
    fn would_be_stored_in(&self, id: LoopId, value: ValueId) -> bool {
        let lir = &self.facts.lir;
        self.is_updated_in(id, value) && lir.has_clobbering_edge_from(lir.loops[id].blocks)
    }

    /// Whether a def of the value may lie at these points of the loop in hand.
    fn may_be_defined_in(&self, value: ValueId, points: Span<Point>) -> bool {
        let lir = &self.facts.lir;
        let ops = lir.chain_from(self.state.cursor.next(value)).take_while(|&(point, _)| point < points.end);
        lir.values[value].is(ValueFlags::REDEFINED)
            && ops.enumerate().any(|(count, (point, op))| {
                (op.is(OpFlags::DEF) && points.contains(point)) || count == MAX_OPS_SEARCHED
            })
    }

    /// What a loop may have to store is stored on the way in, so that it need not be on each trip. That can wait until
    /// it is known to be needed, if a store at the value's one def would run no more often.
    fn is_best_stored_before(&self, id: LoopId, value: ValueId) -> bool {
        let lir = &self.facts.lir;
        if lir.has_clobbering_edge_from(lir.loops[id].blocks) {
            return true;
        }
        if self.plan.of_loop(id).fits[self.plan.pools().of(self.facts, value)] {
            return false;
        }
        let def = self.facts.uses.of(value).first;
        let has_one_def = lir.ops.get(def).is_some_and(|op| op.is(OpFlags::DEF))
            && !lir.values[value].is(ValueFlags::REDEFINED);
        if !has_one_def {
            return true;
        }
        let block = lir.ops[def].block;
        lir.blocks[block].frequency > self.votes.total()
            || lir.inst_at(block, def).is(InstFlags::TERMINATOR | InstFlags::REGROUPS)
            || self.plan.keeps_clean(lir, block)
            || !self.framing.is_framed(block)
    }

    /// Lists the values that a loop does not use and that every edge brings, as far as the loop has room to spare.
    fn list_live_through(&mut self, id: LoopId) {
        let facts = self.facts;
        let lir = &facts.lir;
        let planned = self.plan.of_loop(id);
        let clobbers = lir.clobbers_in(lir.loops[id].blocks);
        let clobber_after = lir.clobbers.get(clobbers.end).map_or(Point::NEVER, |clobber| clobber.point);
        let writing_back = self.last_write_back(id);
        let has_clobbering_edge = lir.has_clobbering_edge_from(lir.loops[id].blocks);
        let mut lasting = None;
        let mut headroom = planned.headroom;
        for vote in self.votes.all().iter().filter(|vote| vote.present >= self.votes.total()) {
            let value = vote.value;
            let chooser = self.chooser();
            let assignment = chooser.assignment(value);
            if headroom[self.plan.pools().of(facts, value)] <= 0
                || vote.reg.is_none()
                || assignment.region == id.into()
                || self.state.registers.location(value).is_some()
                || facts.is_conservative(value)
                || self.would_be_stored_in(id, value)
            {
                continue;
            }
            let ty = lir.values[value].ty;
            let survive = |starts, clobber| lir.surviving(&facts.file, clobber, ty, starts);
            lasting.take_if(|(known, _)| *known != ty);
            let untaken = || facts.file.fitting(ty, facts.file.set(facts.file.ty(ty).starts), !planned.taken);
            let (_, lasting) = *lasting.get_or_insert_with(|| (ty, clobbers.iter().fold(untaken(), survive)));
            let starts = lasting & facts.acceptable(value);
            let first_choice = starts.member(assignment.reg).filter(|_| chooser.needs_assigned(value));
            let arrives_in = starts.member(vote.reg);
            let next = self.state.cursor.next(value);
            // A move is wasted on a value that can be made again, or that memory has and a call will send there.
            let is_worth_a_move = !lir.is_constant(value) && (vote.dirty > 0.0 || next < clobber_after);
            let room = facts.file.cover(ty, starts) - chooser.unpaid();
            let must_move = first_choice.or(arrives_in).is_none();
            if must_move && (!is_worth_a_move || room.is_empty()) {
                continue;
            }
            let may_be_stored =
                writing_back.is_some_and(|it| lir.values[value].is(it.reads)) || has_clobbering_edge;
            self.candidates.push(Candidate {
                value,
                is_dirty: (vote.dirty > 0.0 && !may_be_stored) || self.is_updated_in(id, value),
                first_choice: first_choice.or(arrives_in).into(),
                arrives_in: arrives_in.into(),
                room: if is_worth_a_move { room } else { Mask::EMPTY },
                turn: value.index() as u64,
            });
        }
        // Those that need no move come first, constants last, and otherwise the soonest needed.
        let cursor = &self.state.cursor;
        let order =
            |it: &Candidate<W>| (it.first_choice.is_none(), lir.is_constant(it.value), cursor.next(it.value));
        self.candidates.sort_unstable_by_key(|it| (order(it), it.value));
        self.candidates.retain(|candidate| {
            let (pool, span) = self.plan.pools().need(facts, candidate.value);
            let fits = headroom[pool] >= span;
            headroom[pool] -= if fits { span } else { 0 };
            fits
        });
    }
}
