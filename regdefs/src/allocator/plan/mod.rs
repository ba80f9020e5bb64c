//! Gives each web a register in each region, or none.
//!
//! Needs: webs and their live ranges. Promises: within a region, no two webs that interfere have overlapping registers.
//!
//! The regions are the whole function and the hot path of each loop, planned from the outside in, as in GCC's IRA.
//! Within a region the webs that it uses compete by what they would cost *there*, and prefer the register that they have
//! outside. A web that a loop does not use gets only what is left.
//!
//! The plan is advice: the walk leans towards it, but answers for correctness whatever it says. So a budget that runs
//! out only leaves the longest webs without a register.

mod advice;
mod assignments;
mod choice;
mod coloring;
mod crossings;
mod detours;
mod occupancy;
mod pieces;
mod pressure;
mod recoloring;
mod region;
mod relief;

use alloc::vec::Vec;

pub use self::advice::{LoopPlan, Plan};
use self::assignments::LoopWeb;
pub use self::assignments::{Assignment, Assignments};
use self::choice::{Region, rival_pins};
use self::coloring::Coloring;
use self::detours::Detours;
use self::pieces::{PieceId, Wanted};
use self::pressure::{Load, POOLS, Pools, Pressure};
use self::recoloring::Recoloring;
use self::region::RegionAssigner;
use self::relief::Relief;
use super::analysis::Facts;
use super::decisions::{Decision, Journal};
use super::lir::{BlockId, Clobber, LoopId, MAX_LOOP_HEIGHT};
use super::regfile::Mask;
use super::table::{Position, Span};

/// The order in which pieces choose.
#[derive(Clone, Copy, PartialEq)]
pub enum Turns {
    Priority,
    Coloring,
}

/// The buffers of planning.
#[derive(Default)]
pub struct Planner<const W: usize> {
    assigner: RegionAssigner<W>,
    queue: Vec<PieceId>,
    pressure: Pressure,
    relief: Relief,
    detours: Detours,
    coloring: Coloring<W>,
    holders: Vec<Vec<PieceId>>,
}

/// What stays the same for a whole function.
struct Task<'a, const W: usize> {
    facts: &'a Facts,
    order: Turns,
    /// How often the prologue is expected to run.
    saves: f32,
    plan: &'a mut Plan<W>,
    journal: &'a mut Journal,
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
        let lir = &facts.lir;
        plan.clear();
        if facts.webs.count() == 0 || is_trace::<W>(facts) {
            return;
        }
        plan.occupancy.reset(lir.ops.len(), facts.file.len().min(W * 64));
        self.assigner.prepare(facts, journal);
        let task = &mut Task { facts, order, saves, plan, journal };
        self.plan_function(task);
        if lir.loops.is_empty() {
            return;
        }
        task.plan.pools.find(facts);
        self.assigner.outer.reset(&task.plan.assignments);
        for (id, own) in lir.loops.entries() {
            self.assigner.outer.advance_to(lir, own.blocks.start);
            let planned = match own.parent.expand().filter(|&it| task.plan.loops[it].covers_inner_loops) {
                Some(parent) => LoopPlan {
                    fits: [true; POOLS],
                    covered_by: task.plan.loops[parent].covered_by.expand().unwrap_or(parent).into(),
                    covers_inner_loops: true,
                    ..LoopPlan::default()
                },
                None => self.plan_loop(task, id).unwrap_or_default(),
            };
            task.plan.loops.push(planned);
            self.assigner.outer.enter(id, task.plan.loop_webs(id));
        }
    }

    fn plan_function(&mut self, task: &mut Task<'_, W>) {
        let facts = task.facts;
        let lir = &facts.lir;
        task.journal.record(|| Decision::Region { header: None, is_crowded: false });
        self.assigner.pieces.collect::<W>(facts, lir.all_blocks(), false);
        let region = Region {
            points: lir.points_in(lir.all_blocks()),
            entries: lir.blocks[BlockId::ENTRY].frequency,
            saves: task.saves,
            is_promised: false,
            priced: if task.order == Turns::Coloring { !Mask::EMPTY } else { Mask::EMPTY },
            named: Mask::EMPTY,
            held_outside: Mask::EMPTY,
        };
        self.assign_registers(task, &region);
        // Without a count of pressure, a register that some type needs for its work is no place to wait.
        let default = |&ty| facts.file.cover(ty, facts.file.set(facts.file.ty(ty).default));
        let working = lir.types.iter().map(default).fold(Mask::EMPTY, |all, own| all | own);
        self.assigner.assign_spares(facts, &region, task.plan, &mut |_| !working);
        task.plan.assignments.refill(facts.webs.count(), Assignment::default());
        for piece in self.assigner.pieces.all().iter() {
            let assignment = &mut task.plan.assignments[piece.web];
            assignment.reg = piece.assigned;
            assignment.survives_calls = piece.survived > 0.0;
            assignment.usually_crosses = piece.survived >= task.saves;
        }
    }

    /// Gives nothing for a loop that is left to the plan around it.
    fn plan_loop(&mut self, task: &mut Task<'_, W>, id: LoopId) -> Option<LoopPlan<W>> {
        let facts = task.facts;
        let lir = &facts.lir;
        let own = lir.loops[id];
        if own.height > MAX_LOOP_HEIGHT || lir.blocks[own.blocks.start].has_fixed_entry {
            return None;
        }
        let header = Some(lir.blocks[own.blocks.start].client);
        // The plan around a crowded loop has weighed the loop's uses already. Planning it anew pays most where it is
        // simple, and takes longest where it is not.
        let has_clobbers = !lir.clobbers_in(own.blocks).is_empty();
        let is_simple = !has_clobbers && own.height <= 1;
        if !is_simple && self.pressure.is_plainly_crowded(facts, &task.plan.pools, id) {
            task.journal.record(|| Decision::Region { header, is_crowded: true });
            return None;
        }
        self.assigner.pieces.collect::<W>(facts, own.blocks, true);
        let mut headroom = self.pressure.measure(facts, &task.plan.pools, id, &self.assigner.pieces);
        let fits = headroom.map(|left| left >= 0);
        let is_crowded = fits.contains(&false);
        task.journal.record(|| Decision::Region { header, is_crowded });

        for pool in (0..POOLS).filter(|&pool| is_simple && !fits[pool]) {
            let pools = &task.plan.pools;
            self.relief.relieve(
                facts,
                (pools, &self.pressure),
                (id, pool),
                &mut self.assigner.pieces,
                task.journal,
            );
        }
        let points = lir.points_in(own.blocks);
        let pinned = facts.uses.pins_in(points).iter().map(|pin| facts.run(lir.ops[pin.op].value, pin.start));
        let named = pinned.fold(Mask::EMPTY, |all, run| all | run);
        if is_crowded || !self.inherit(facts, named) {
            self.choose_anew(task, id, named, &mut headroom);
        }

        let first = task.plan.loop_webs.next_key();
        let mut taken = named;
        let pieces = &self.assigner.pieces;
        for (piece_id, piece) in pieces.all().entries() {
            // In a crowded pool, only relief knows whether there is room for a piece that found no one register.
            let has_room =
                piece.assigned.is_some() || is_simple || fits[task.plan.pools.of(facts, piece.value)];
            let is_at_header = piece.is_resident && has_room && pieces.is_live_from(piece_id, points.start);
            let assignment = Assignment {
                reg: piece.assigned,
                region: id.into(),
                next_trip: is_at_header.then(|| piece.first.min(points.end)).into(),
                changes: piece.changes(),
                survives_calls: piece.survived > 0.0,
                usually_crosses: false,
                is_split: piece.is_split,
            };
            task.plan.loop_webs.push(LoopWeb { web: piece.web, assignment });
            taken |= pieces.run(facts, piece_id);
        }
        // The registers that a call keeps may be enough and yet too scattered for the runs.
        let may_spill =
            lir.has_runs && has_clobbers && pieces.all().iter().any(|piece| piece.assigned.is_none());
        let widest = lir.types.iter().map(|&ty| facts.file.ty(ty).default_span as i16).fold(1, i16::max);
        // An operand that names a register may displace a value for which a full loop has no other.
        let contested = if has_clobbers { named & facts.file.needing_save() } else { named };
        let mut pools = task.plan.pools.registers().into_iter().zip(headroom);
        let may_be_displaced = pools.any(|(pool, left)| pool.meets(contested) && left < widest);
        taken |= room_for_locals(facts, &task.plan.pools, taken, &headroom);
        // A cycle of moves needs a free run, and values of several widths need room to be packed.
        let reserve = 2 * widest - 1;
        Some(LoopPlan {
            fits,
            covered_by: None.into(),
            has_own_plan: true,
            covers_inner_loops: !is_crowded && !may_spill && !may_be_displaced,
            loop_webs: Span::new(first, task.plan.loop_webs.next_key()),
            taken,
            headroom: headroom.map(|left| left - reserve),
        })
    }

    /// Gives the pieces the registers that they have outside the loop, if each has one that it is content with.
    fn inherit(&mut self, facts: &Facts, named: Mask<W>) -> bool {
        let RegionAssigner { pieces, chooser, outer, .. } = &mut self.assigner;
        let outside = |id: PieceId| outer.of(pieces.all()[id].web);
        let is_content = |id: PieceId| {
            let value = pieces.all()[id].value;
            let Some(start) = facts.acceptable::<W>(value).member(outside(id).reg) else { return false };
            let surviving = chooser.crossing(facts, pieces, id).surviving;
            let is_met = |wanted: Wanted| {
                let starts = wanted.starts(facts, |other| outside(other).reg);
                // An argument of a call need not be where it waits during the call.
                starts.has(start) || (matches!(wanted, Wanted::Starts(_)) && !starts.meets(surviving))
            };
            let run = facts.run(value, start);
            !outside(id).is_split
                && surviving.has(start)
                && !(run.meets(named) && rival_pins(facts, pieces, id).any(|(pinned, _)| pinned.meets(run)))
                && pieces.demands(id).all(|demand| is_met(demand.wanted))
        };
        if !pieces.all().keys().iter().all(is_content) {
            return false;
        }
        for id in pieces.all().keys().iter() {
            let piece = pieces.get_mut(id);
            piece.assigned = outer.of(piece.web).reg;
            piece.survived = f32::from(outer.of(piece.web).survives_calls);
        }
        true
    }

    /// Lets a loop's pieces choose their registers. Those that wait in spare ones use up `headroom`.
    fn choose_anew(&mut self, task: &mut Task<'_, W>, id: LoopId, named: Mask<W>, headroom: &mut Load) {
        let facts = task.facts;
        let points = facts.lir.points_in(facts.lir.loops[id].blocks);
        let at_header = Span::new(points.start, points.start.plus(1));
        let region = Region {
            points,
            entries: facts.lir.entry_frequency(id),
            saves: task.saves,
            is_promised: headroom.iter().all(|&left| left >= 0),
            priced: named,
            named,
            held_outside: !task.plan.occupancy.free(!Mask::EMPTY, at_header),
        };
        task.plan.occupancy.release(!Mask::EMPTY, points);
        self.assign_registers(task, &region);
        if !region.is_promised && facts.lir.loops[id].height > 0 {
            self.detours.split(facts, id, &mut self.assigner.pieces, &mut self.queue);
            for &piece in &self.queue {
                if self.assigner.take_turn(facts, &region, piece, task.plan, task.journal) {
                    self.assigner.pieces.get_mut(piece).is_resident = true;
                }
            }
        }
        let pools = task.plan.pools.registers();
        self.assigner.assign_spares(facts, &region, task.plan, &mut |taken| {
            let mut open = !Mask::EMPTY;
            for (left, pool) in headroom.iter_mut().zip(pools) {
                *left -= (taken & pool).len() as i16;
                // The pool's own values keep one register for their moves.
                open -= if *left > 1 { Mask::EMPTY } else { pool };
            }
            open
        });
    }

    fn assign_registers(&mut self, task: &mut Task<'_, W>, region: &Region<W>) {
        let facts = task.facts;
        let assigner = &mut self.assigner;
        assigner.list_by_priority(facts, &mut self.queue);
        if task.order == Turns::Coloring {
            self.coloring.reorder(facts, assigner, region.points.len(), &mut self.queue, task.journal);
        }
        for &id in &self.queue {
            assigner.take_turn(facts, region, id, task.plan, task.journal);
        }
        if task.order == Turns::Coloring {
            let holders = &mut self.holders;
            Recoloring { facts, region, assigner, plan: task.plan, holders }.run(&self.queue, task.journal);
        }
    }
}

/// Whether the function is like an emulator's trace: it works on values in their homes, and has no loop, no join and no
/// instruction that destroys registers. A plan cannot help there, since the walk sees each value's next use and never has
/// to agree with another path.
fn is_trace<const W: usize>(facts: &Facts) -> bool {
    let lir = &facts.lir;
    let destroys_nothing = |(id, clobber): (_, &Clobber)| {
        clobber.call.is_none() && lir.clobbered::<W>(&facts.file, id).is_empty()
    };
    !lir.homes.is_empty()
        && lir.loops.is_empty()
        && lir.edges.len() < lir.all_blocks().len()
        && !lir.has_restricted_exits
        && lir.clobbers.entries().all(destroys_nothing)
}

/// Places, beside the `taken` registers, for a loop's short-lived values and one move. Free registers that were enough
/// in number might lie too scattered for a run, or outside a default class that is only part of its pool.
fn room_for_locals<const W: usize>(
    facts: &Facts,
    pools: &Pools<W>,
    taken: Mask<W>,
    headroom: &Load,
) -> Mask<W> {
    let file = &facts.file;
    let mut reserved = Mask::EMPTY;
    for &ty in &facts.lir.types {
        let starts = file.set::<W>(file.ty(ty).default);
        let Some((pool, left)) = pools.registers().into_iter().zip(headroom).find(|it| it.0.meets(starts))
        else {
            continue;
        };
        if file.ty(ty).default_span == 1 && starts == pool {
            continue;
        }
        let for_locals = ((pool - taken).len() as i16 - left).max(0) as u16;
        let mut own = Mask::EMPTY;
        for _ in 0..=for_locals.div_ceil(file.ty(ty).default_span) {
            let free = file.fitting(ty, starts, !(taken | own));
            own |= free
                .prefer(file.fitting(ty, free, reserved))
                .first()
                .map_or(Mask::EMPTY, |start| file.run(ty, start));
        }
        reserved |= own;
    }
    reserved
}
