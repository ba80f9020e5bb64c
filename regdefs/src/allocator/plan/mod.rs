//! Gives each web a register in each region, or none.
//!
//! Needs: webs and their live ranges. Promises: within a region, no two webs that interfere have overlapping assigned registers.
//!
//! The regions are the whole function and the hot path of each loop, planned from the outside in, as in GCC's IRA.
//! Within a region the webs that it uses compete by what they would cost *there*, and prefer the assigned register that they have
//! outside. A web that a loop does not use gets only what is left. A loop whose values fit, and are content with
//! their assigned registers, keeps the plan that it inherits. So does a plainly crowded loop with calls or inner loops.
//!
//! The plan is advice: the walk leans towards assigned registers, but answers for correctness whatever they are. So a budget
//! that runs out only leaves the longest webs without an assigned register.

mod advice;
mod assignments;
mod choice;
mod coloring;
mod occupancy;
mod pieces;
mod pressure;
mod recoloring;
mod relief;

use alloc::vec::Vec;

pub use self::advice::{LoopPlan, Plan, Treatment};
pub use self::assignments::{Assignment, Assignments, LoopWeb};
use self::choice::{Crossing, Region, RegisterChooser, Scene};
use self::coloring::Coloring;
use self::pieces::{PieceId, Pieces, Wanted};
use self::pressure::{POOLS, Pressure};
use self::relief::Relief;
use super::analysis::{Facts, WebId};
use super::decisions::{Decision, Journal, Work};
use super::lir::{BlockId, LoopId, MAX_LOOP_HEIGHT};
use super::regfile::{Mask, Rank};
use super::table::{EntityRef, Position, Span, heaviest_first, index_in};

/// Keeps very short pieces from outranking hot, longer ones.
const LENGTH_BIAS: f32 = 2000.0;
/// Words of 64 points that the pieces may look at: for each point of the function, and regardless.
const WORK_PER_POINT: usize = 32;
const FREE_WORK: usize = 1 << 16;
/// A piece of no more words than this always has its turn.
const SHORT_PIECE: usize = 16;

/// The order in which pieces choose.
#[derive(Clone, Copy, PartialEq)]
pub enum Turns {
    Priority,
    Coloring,
}

/// The buffers of planning.
#[derive(Default)]
pub struct Planner<const W: usize> {
    pieces: Pieces,
    pressure: Pressure,
    relief: Relief,
    /// By register, the pieces that have had it as their assigned register while the region in hand is recoloured.
    holders: Vec<Vec<PieceId>>,
    chooser: RegisterChooser<W>,
    coloring: Coloring<W>,
    /// The assigned registers in the code around the region in hand.
    outer: Assignments,
    keys: Vec<u64>,
    queue: Vec<PieceId>,
    work_left: usize,
    /// The web of the value that the log has details for.
    subject: Option<WebId>,
}

/// What stays the same for a whole function.
struct Task<'a> {
    facts: &'a Facts,
    order: Turns,
    /// How often the prologue is expected to run.
    saves: f32,
}

impl<const W: usize> Planner<W> {
    pub fn plan(
        &mut self,
        facts: &Facts,
        order: Turns,
        saves: f32,
        plan: &mut Plan<W>,
        journal: &mut Journal,
    ) {
        let (lir, task) = (&facts.lir, Task { facts, order, saves });
        plan.clear();
        if facts.webs.count() == 0 {
            return;
        }
        plan.occupancy.reset(lir.ops.len(), facts.file.len().min(W * 64));
        plan.pools.find(facts);
        self.work_left = FREE_WORK + WORK_PER_POINT * lir.ops.len();
        self.chooser.prepare(facts);
        self.subject = journal.subject().and_then(|value| facts.web_of_client(value));
        self.plan_function(&task, plan, journal);
        if lir.loops.is_empty() {
            return;
        }
        self.outer.reset(&plan.assignments);
        for (id, own) in lir.loops.entries() {
            self.outer.advance_to(lir, own.blocks.start);
            let planned = match own.parent.expand() {
                Some(parent) if plan.loops[parent].covers_inner_loops => LoopPlan {
                    treatment: Treatment::Enclosed,
                    covers_inner_loops: true,
                    ..LoopPlan::default()
                },
                _ if own.height > MAX_LOOP_HEIGHT || lir.blocks[own.blocks.start].has_fixed_entry => {
                    LoopPlan::default()
                }
                _ => self.plan_loop(&task, id, plan, journal),
            };
            plan.loops.push(planned);
            self.outer.enter(id, &plan.loop_webs[planned.loop_webs]);
        }
    }

    fn plan_function(&mut self, task: &Task<'_>, plan: &mut Plan<W>, journal: &mut Journal) {
        let (lir, blocks) = (&task.facts.lir, task.facts.lir.all_blocks());
        journal.record(|| Decision::Region { header: None, is_crowded: false });
        self.outer.reset(&[]);
        self.pieces.collect::<W>(task.facts, blocks, false);
        let entries = lir.blocks[BlockId::ENTRY].frequency;
        let region = Region {
            points: lir.points_in(blocks),
            entries,
            saves: task.saves,
            is_promised: false,
            priced: if task.order == Turns::Coloring { !Mask::EMPTY } else { Mask::EMPTY },
            demanded: Mask::EMPTY,
            held_outside: Mask::EMPTY,
        };
        self.assign_registers(task, &region, plan, journal);
        // Without a count of pressure, a register that some type needs for its work is no place to wait.
        let working = plan.pools.registers().iter().fold(Mask::EMPTY, |all, &pool| all | pool);
        self.assign_spares(task, &region, plan, &mut |_| !working);
        plan.assignments.refill(task.facts.webs.count(), Assignment::default());
        for piece in self.pieces.all().iter() {
            plan.assignments[piece.web] =
                Assignment { reg: piece.assigned, crossings: piece.crossings, ..Assignment::default() };
        }
    }

    fn plan_loop(
        &mut self,
        task: &Task<'_>,
        id: LoopId,
        plan: &mut Plan<W>,
        journal: &mut Journal,
    ) -> LoopPlan<W> {
        let (facts, lir, blocks) = (task.facts, &task.facts.lir, task.facts.lir.loops[id].blocks);
        let header = Some(lir.blocks[blocks.start].client);
        // The plan around a crowded loop has weighed the loop's uses already. Planning it anew pays most where it is
        // simple, and takes longest where it is not.
        let is_simple = lir.loops[id].height == 0 && lir.clobbers_in(blocks).is_empty();
        if !is_simple && self.pressure.is_plainly_crowded(facts, &plan.pools, id) {
            journal.record(|| Decision::Region { header, is_crowded: true });
            return LoopPlan::default();
        }
        self.pieces.collect::<W>(facts, blocks, true);
        let is_early = !is_simple && Pressure::is_crowded_early(facts, &plan.pools, id, &self.pieces);
        if is_early && lir.loops[id].height > 1 {
            journal.record(|| Decision::Region { header, is_crowded: true });
            return LoopPlan::default();
        }
        let mut headroom =
            if is_early { [-1; POOLS] } else { self.pressure.measure(facts, &plan.pools, id, &self.pieces) };
        let (is_crowded, crowded_pools) =
            (headroom.iter().any(|&left| left < 0), headroom.map(|left| left < 0));
        journal.record(|| Decision::Region { header, is_crowded });

        for pool in (0..POOLS).filter(|&pool| crowded_pools[pool] && is_simple) {
            self.relief.relieve(facts, (&plan.pools, &self.pressure), (id, pool), &mut self.pieces, journal);
        }
        let points = lir.points_in(blocks);
        let demanded = RegisterChooser::demanded(facts, points);
        if is_crowded || !self.inherit(facts, demanded) {
            let all = !Mask::EMPTY;
            let held_outside = all - plan.occupancy.free(all, Span::new(points.start, points.start.plus(1)));
            let is_promised = !is_crowded;
            let region = Region {
                points,
                entries: lir.entry_frequency(id),
                saves: task.saves,
                is_promised,
                priced: demanded,
                demanded,
                held_outside,
            };
            plan.occupancy.release(all, points);
            self.assign_registers(task, &region, plan, journal);
            let pools: [Mask<W>; POOLS] =
                core::array::from_fn(|pool| plan.pools.registers().get(pool).copied().unwrap_or_default());
            self.assign_spares(task, &region, plan, &mut |taken| {
                let mut open = !Mask::EMPTY;
                for (left, &pool) in headroom.iter_mut().zip(&pools) {
                    *left -= (taken & pool).len() as i16;
                    open -= if *left > 1 { Mask::EMPTY } else { pool };
                }
                open
            });
        }

        self.pieces.name_values_at(facts, blocks.start);
        let (first, mut taken) = (plan.loop_webs.next_key(), demanded);
        for (piece_id, piece) in self.pieces.all().entries() {
            let is_there =
                self.pieces.segments(piece_id).first().is_some_and(|segment| segment.start == points.start);
            let is_resident = piece.is_resident
                && (piece.assigned.is_some()
                    || is_simple
                    || !crowded_pools[plan.pools.need(facts, piece.value).0]);
            let at_header = piece.at_header.expand().filter(|_| is_resident && is_there);
            let next_trip = at_header.map(|_| piece.first.min(points.end)).into();
            let assigned = Assignment {
                reg: piece.assigned,
                region: id.into(),
                next_trip,
                crossings: piece.crossings,
                is_cut: piece.is_cut,
            };
            let is_spare =
                facts.file.set::<W>(facts.type_of(piece.value).spare).member(piece.assigned).is_some();
            let is_crowded = crowded_pools[plan.pools.need(facts, piece.value).0] && !is_spare;
            plan.loop_webs.push(LoopWeb {
                web: piece.web,
                assigned,
                at_header: at_header.into(),
                changes: piece.changes,
                is_crowded,
            });
            taken |= piece.assigned.expand().map_or(Mask::EMPTY, |assigned| facts.run(piece.value, assigned));
        }
        let treatment = if is_crowded { Treatment::Crowded } else { Treatment::Fits };
        // The registers that a call keeps may be enough and yet too scattered for the runs.
        let may_spill = lir.has_runs
            && !lir.clobbers_in(blocks).is_empty()
            && self.pieces.all().iter().any(|piece| piece.assigned.is_none());
        // A cycle of moves needs a free run, and values of several widths need room to be packed.
        let widest = lir.types.iter().map(|&ty| facts.file.ty(ty).default_span as i16).fold(1, i16::max);
        LoopPlan {
            treatment,
            covers_inner_loops: !is_crowded && !may_spill,
            loop_webs: Span::new(first, plan.loop_webs.next_key()),
            taken,
            headroom: headroom.map(|left| left - (2 * widest - 1)),
        }
    }

    /// Gives the pieces the assigned registers that they have outside the loop, if each has one that it is content with.
    fn inherit(&mut self, facts: &Facts, demanded: Mask<W>) -> bool {
        let (pieces, outer) = (&self.pieces, |id: PieceId| self.outer.of(self.pieces.all()[id].web));
        let is_content = |id: PieceId| {
            let Some(assigned) = facts.acceptable::<W>(pieces.all()[id].value).member(outer(id).reg) else {
                return false;
            };
            let (crossing, run) =
                (self.chooser.crossing(facts, pieces, id), facts.run(pieces.all()[id].value, assigned));
            let is_met = |wanted: Wanted| {
                let starts = wanted.starts(facts, |other| outer(other).reg);
                // An argument of a call need not be where it waits during the call.
                starts.has(assigned)
                    || (matches!(wanted, Wanted::Starts(_)) && !starts.meets(crossing.surviving))
            };
            !outer(id).is_cut
                && crossing.surviving.has(assigned)
                && !(run.meets(demanded)
                    && RegisterChooser::<W>::rival_pins(facts, pieces, id)
                        .any(|(pinned, _)| pinned.meets(run)))
                && pieces.demands(id).all(|demand| is_met(demand.wanted))
        };
        if !pieces.all().keys().iter().all(is_content) {
            return false;
        }
        for id in self.pieces.all().keys().iter() {
            let piece = self.pieces.get_mut(id);
            (piece.assigned, piece.crossings) =
                (self.outer.of(piece.web).reg, self.outer.of(piece.web).crossings);
        }
        true
    }

    fn assign_registers(
        &mut self,
        task: &Task<'_>,
        region: &Region<W>,
        plan: &mut Plan<W>,
        journal: &mut Journal,
    ) {
        let facts = task.facts;
        self.list_by_priority(facts);
        if task.order == Turns::Coloring {
            self.coloring.reorder(
                facts,
                (&self.pieces, region.points.len()),
                &self.chooser,
                &mut self.queue,
                journal,
            );
        }
        for index in 0..self.queue.len() {
            self.take_turn(facts, region, self.queue[index], plan, journal);
        }
        if task.order == Turns::Coloring {
            self.recolor(facts, region, plan, journal);
        }
    }

    /// GCC's priority is `log2(references) * frequency * size / length`. Ours is the square of benefit and size,
    /// over the length with a bias: the benefit is already a sum of frequencies, and a plain quotient lets the
    /// shortest pieces crowd out the hottest.
    fn list_by_priority(&mut self, facts: &Facts) {
        self.keys.clear();
        for (id, piece) in self.pieces.all().entries() {
            let (segments, is_conservative) = (self.pieces.segments(id), facts.is_conservative(piece.value));
            if !piece.is_resident || piece.benefit() == 0.0 || is_conservative {
                continue;
            }
            let length: usize = segments.iter().map(|segment| segment.len()).sum();
            let worth = piece.benefit() * f32::from(facts.type_of(piece.value).default_span);
            self.keys.push(heaviest_first(worth / (length as f32 + LENGTH_BIAS) * worth, id.index()));
            self.chooser.claim(facts, &self.pieces, id);
        }
        self.keys.sort_unstable();
        self.queue.clear();
        self.queue.extend(self.keys.iter().map(|&key| PieceId::new(index_in(key))));
    }

    fn take_turn(
        &mut self,
        facts: &Facts,
        region: &Region<W>,
        id: PieceId,
        plan: &mut Plan<W>,
        journal: &mut Journal,
    ) {
        if !self.can_afford(id) {
            let value = self.pieces.all()[id].value;
            journal.record(|| Decision::BudgetSpent { what: Work::Planning, value: facts.client(value) });
            return;
        }
        let crossing = self.chooser.crossing(facts, &self.pieces, id);
        let scene = scene(facts, region, &self.pieces, &self.outer, plan);
        let assigned = self.chooser.choose(&scene, id, crossing);
        let is_subject = self.subject == Some(self.pieces.all()[id].web);
        journal.record(|| self.chooser.decision(&scene, id, assigned, is_subject));
        if let Some(assigned) = assigned {
            self.settle(facts, id, assigned, crossing, plan);
        }
    }

    /// Lets the pieces that have no assigned register wait in spare registers. `open` is told which registers the latest one has
    /// taken, and says which may be taken still.
    fn assign_spares(
        &mut self,
        task: &Task<'_>,
        region: &Region<W>,
        plan: &mut Plan<W>,
        open: &mut dyn FnMut(Mask<W>) -> Mask<W>,
    ) {
        let (facts, mut still_open) = (task.facts, open(Mask::EMPTY));
        self.keys.clear();
        for (id, piece) in self.pieces.all().entries().filter(|(_, piece)| piece.assigned.is_none()) {
            if facts.file.set(facts.type_of(piece.value).spare).meets(still_open)
                && !facts.is_conservative(piece.value)
            {
                self.keys.push(heaviest_first(piece.benefit(), id.index()));
            }
        }
        self.keys.sort_unstable();
        for index in 0..self.keys.len() {
            let id = PieceId::new(index_in(self.keys[index]));
            let is_needed = region.is_promised && self.pieces.all()[id].is_resident;
            if is_needed || !self.can_afford(id) {
                continue;
            }
            let crossing = self.chooser.crossing(facts, &self.pieces, id);
            let scene = scene(facts, region, &self.pieces, &self.outer, plan);
            if let Some(assigned) = self.chooser.choose_spare(&scene, id, crossing, still_open) {
                self.settle(facts, id, assigned, crossing, plan);
                self.pieces.get_mut(id).is_resident = true;
                still_open = open(facts.run(self.pieces.all()[id].value, assigned));
            }
        }
    }

    #[inline(always)]
    fn can_afford(&mut self, id: PieceId) -> bool {
        let segments = self.pieces.segments(id);
        let hull = segments
            .first()
            .zip(segments.last())
            .map_or(0, |(first, last)| Span::new(first.start, last.end).len());
        let left = self.work_left.checked_sub(hull / 64);
        self.work_left = left.unwrap_or(self.work_left);
        left.is_some() || hull / 64 <= SHORT_PIECE
    }

    #[inline(always)]
    fn settle(
        &mut self,
        facts: &Facts,
        id: PieceId,
        assigned: Rank,
        crossing: Crossing<W>,
        plan: &mut Plan<W>,
    ) {
        let piece = self.pieces.get_mut(id);
        (piece.assigned, piece.crossings) =
            (assigned.into(), if crossing.surviving.has(assigned) { crossing.frequency } else { 0.0 });
        let run = facts.run(piece.value, assigned);
        self.pieces.segments(id).iter().for_each(|segment| plan.occupancy.take(run, *segment));
        plan.paid |= run;
    }
}

#[inline(always)]
fn scene<'a, const W: usize>(
    facts: &'a Facts,
    region: &'a Region<W>,
    pieces: &'a Pieces,
    outer: &'a Assignments,
    plan: &'a Plan<W>,
) -> Scene<'a, W> {
    Scene {
        facts,
        region,
        pieces,
        outer,
        occupancy: &plan.occupancy,
        unpaid: facts.file.costly() - plan.paid,
    }
}
