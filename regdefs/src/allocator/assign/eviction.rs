//! Which value gives way when no register is free, and where it goes. Like `choice`, this only advises.

use super::choice::{Chooser, LOOKAHEAD};
use crate::allocator::lir::{ClobberId, Point, ValueId};
use crate::allocator::regfile::{Mask, Rank};
use crate::allocator::table::{Position, Span};

/// The next-use distance added for leaving the loop, or for having no next use in sight.
const FAR: f32 = 4096.0;
/// How soon after an edge a value that is passed along it is taken to be used.
const BEYOND_EDGE: usize = 16;
/// A bank that has work of its own lends a register for waiting only while it has this many free.
const PLENTY: u32 = 4;
/// The chance that a trip leaves its loop, as the default frequencies have it.
const EXIT_CHANCE: f32 = 1.0 / 8.0;
/// The chance that a value which is passed along an edge is soon used beyond it.
const BEYOND_EDGE_CHANCE: f32 = 0.5;
/// Below this chance of its next use, a load that may follow is cheaper than a move now.
const WORTH_A_MOVE: f32 = 0.4;

/// A value that has lost its register.
#[derive(Clone, Copy)]
pub struct Displaced {
    pub value: ValueId,
    pub from: Rank,
    pub is_dirty: bool,
}

impl<const W: usize> Chooser<'_, W> {
    /// What it would cost to evict a value, over its next-use distance. This is Belady's rule, with weights.
    pub fn urgency(&self, value: ValueId, is_dirty: bool, now: Point) -> f32 {
        let (distance, chance) = self.next_use(value, now);
        let store = if is_dirty { self.facts.prices(value).store } else { 0.0 };
        (self.facts.reload_price(value) * chance + store) / distance
    }

    /// How far off the value's next use is, and how likely to be reached. Leaving the loop counts as far, and a
    /// value that the loop keeps at its header is needed on the next trip.
    pub fn next_use(&self, value: ValueId, now: Point) -> (f32, f32) {
        let facts = self.facts;
        let block = self.state.cursor.block();
        let next = self.state.cursor.next(value);
        let until = |point: Point| Span::new(now, point).len() as f32 + 1.0;
        if next < block.end {
            return (until(next), 1.0);
        }
        let assigned = self.assignment(value);
        let life_end = facts.uses.of(value).end;
        let chance = || (facts.frequency_at(next) / block.frequency).min(1.0);
        match (block.around, assigned.next_trip.expand()) {
            (Some((id, trip)), Some(first)) if assigned.region == id.into() => (
                if next < trip.end {
                    until(next)
                } else {
                    until(trip.end) + Span::new(trip.start, first).len() as f32
                },
                1.0,
            ),
            (Some((_, trip)), _) if next >= trip.end && life_end >= trip.end => {
                (FAR + until(next.min(life_end)), EXIT_CHANCE)
            }
            _ if next == Point::NEVER => (until(life_end.plus(BEYOND_EDGE)), BEYOND_EDGE_CHANCE),
            _ => (until(next), chance()),
        }
    }

    /// The open start whose occupants are the cheapest to evict, and what that would cost. `occupant` names the
    /// value that has one of the `kept` registers.
    pub fn victim(
        &self,
        value: ValueId,
        open: Mask<W>,
        kept: Mask<W>,
        now: Point,
        occupant: impl Fn(Rank) -> ValueId,
    ) -> Option<(Rank, f32)> {
        let facts = self.facts;
        let registers = &self.state.registers;
        let mut best = None;
        for start in open.prefer(facts.acceptable(value)) {
            let mut cost = 0.0;
            let mut latest = None;
            for other in (facts.run(value, start) & kept).into_iter().map(&occupant) {
                if latest.replace(other) != Some(other) {
                    let is_dirty = if Mask::<W>::HAS_RUNS {
                        registers.holds_dirty(other)
                    } else {
                        registers.dirty().has(start)
                    };
                    cost += self.urgency(other, is_dirty, now);
                }
            }
            if best.is_none_or(|(_, lowest)| cost < lowest) {
                best = Some((start, cost));
            }
        }
        best
    }

    /// Another register for a displaced value, within `room`, unless it would do better in memory.
    pub fn other_register(
        &self,
        displaced: Displaced,
        room: Mask<W>,
        clobber: Option<ClobberId>,
        now: Point,
    ) -> Option<Rank> {
        let facts = self.facts;
        let cursor = &self.state.cursor;
        let Displaced { value, from, is_dirty } = displaced;
        let ty = facts.lir.values[value].ty;
        let block = cursor.block();
        let room = if block.is_kept_clean { room } else { room - self.taken_ahead(value) };
        let mut free = facts.fitting(value, facts.unasked(value), room);
        if let Some(clobber) = clobber {
            free = facts.lir.surviving(&facts.file, clobber, ty, free);
        }
        if free.is_empty() {
            return None;
        }
        if let Some(copy) = self.state.registers.copy_among(value, free) {
            return Some(copy);
        }
        let direct = free & facts.file.moves_from(ty, from);
        let working = direct & self.working_starts(value);
        let choose = |starts| self.choose(value, self.next_goal(value), starts, now).map(|(start, _)| start);
        if block.is_kept_clean {
            return choose(working);
        }
        if facts.lir.is_constant(value) {
            return None;
        }
        if let Some(assigned) = (direct - self.barred()).member(self.assignment(value).reg) {
            return Some(assigned);
        }
        let next = cursor.next(value);
        // A value that memory has, and that meets a call before its next use, loses nothing by waiting there.
        if !is_dirty && (next > cursor.clobber_point() || self.next_use(value, now).1 < WORTH_A_MOVE) {
            return None;
        }
        let until_use =
            Span::new(now, next.min(facts.uses.of(value).end).min(now.plus(LOOKAHEAD)).max(now.plus(1)));
        let affordable = !self.overpriced(value, is_dirty);
        let unpromised = self.plan.occupancy().free(facts.file.cover(ty, direct) & affordable, until_use);
        let working = facts.fitting(value, working, if clobber.is_some() { unpromised } else { affordable });
        if !working.is_empty() {
            return choose(working);
        }
        // A value that would leave a spare register again before its next use had better go straight to memory.
        let spare = facts.fitting(
            value,
            direct & facts.file.set(facts.file.ty(ty).spare),
            unpromised - self.unpaid(),
        );
        let is_idle_bank = || {
            facts.lir.types.iter().all(|&other| !spare.meets(facts.file.set(facts.file.ty(other).default)))
        };
        spare.prefer(!facts.file.needing_save()).last().filter(|_| {
            is_dirty
                && next < block.end.min(cursor.clobber_point())
                && (spare.len() >= PLENTY || is_idle_bank())
        })
    }
}
