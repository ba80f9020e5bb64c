//! Register pressure in one loop: whether the values that its hot path uses fit, and if not, which stay in registers.
//!
//! Needs: the loop's pieces. Promises: if they fit, all are resident and whole. Otherwise the pieces take what the
//! locals leave, those that save most for the crowded points they cover first. A piece that finds some blocks full
//! is cut round them if that costs less than living in memory.
//!
//! Pressure is counted in registers for each *pool*, a union of default classes that overlap. A call takes all of a
//! pool but what survives it.

use alloc::vec::Vec;

use super::pieces::{PieceId, Pieces};
use crate::allocator::analysis::Facts;
use crate::allocator::decisions::{Decision, Journal};
use crate::allocator::lir::{BlockId, InstFlags, Instruction, LoopId, OpFlags, Point, ValueId};
use crate::allocator::regfile::{Mask, TypeId};
use crate::allocator::table::{EntityRef, Position, Span, Table, heaviest_first, index_in, refill};

/// A machine with more pools than this has the rest counted as one.
pub const POOLS: usize = 4;
/// Points that the choice of residents may look at: for each point of the loop, and regardless.
const WORK_PER_POINT: usize = 128;
const FREE_WORK: usize = 1 << 14;

/// A number of registers in each pool. It wraps far past any loop that could fit.
pub type Load = [i16; POOLS];

#[derive(Default)]
pub struct Pools<const W: usize> {
    registers: Vec<Mask<W>>,
    of_type: Table<TypeId, u8>,
}

impl<const W: usize> Pools<W> {
    pub fn find(&mut self, facts: &Facts<'_>) {
        let (file, types) = (facts.file, &facts.lir.types);
        let cover = |ty: TypeId| file.cover::<W>(ty, file.set(file.ty(ty).default));
        self.registers.clear();
        for mut pool in types.iter().map(|&ty| cover(ty)).filter(|pool| !pool.is_empty()) {
            pool =
                self.registers.iter().filter(|other| other.meets(pool)).fold(pool, |all, &other| all | other);
            self.registers.retain(|other| !other.meets(pool));
            match self.registers.get_mut(POOLS - 1) {
                Some(last) => *last |= pool,
                None => self.registers.push(pool),
            }
        }
        self.of_type.grow(file.type_count(), 0);
        for &ty in types {
            self.of_type[ty] =
                self.registers.iter().position(|pool| pool.meets(cover(ty))).unwrap_or(0) as u8;
        }
    }

    /// The pool of a value, and how many of its registers the value takes.
    #[inline(always)]
    pub fn need(&self, facts: &Facts<'_>, value: ValueId) -> (usize, i16) {
        let ty = facts.lir.values[value].ty;
        (
            usize::from(self.of_type[ty]) % POOLS,
            if Mask::<W>::HAS_RUNS { facts.file.ty(ty).default_span as i16 } else { 1 },
        )
    }

    pub fn registers(&self) -> &[Mask<W>] {
        &self.registers
    }

    fn capacity(&self) -> Load {
        core::array::from_fn(|pool| self.registers.get(pool).map_or(0, |all| all.len() as i16))
    }
}

#[derive(Default)]
pub struct Pressure {
    /// The points of the loop in hand. The vectors below count from its start.
    points: Span<Point>,
    /// What locals, calls and awkward operands take.
    base: Vec<Load>,
    /// That, with every piece.
    total: Vec<Load>,
    /// For the pool in hand: what is taken so far, and how many earlier points are crowded.
    taken: Vec<i16>,
    crowded_before: Vec<u32>,
    /// The blocks that have a crowded point.
    tight_blocks: Vec<(BlockId, Span<Point>)>,
    queue: Vec<u64>,
    /// For the piece in hand: the parts of tight blocks in which it finds room, and those in which it does not.
    parts: Vec<Span<Point>>,
    holes: Vec<Span<Point>>,
    work_left: usize,
}

impl Pressure {
    /// How many registers each pool has left at its fullest point. A crowded pool has less than none.
    pub fn measure<const W: usize>(
        &mut self,
        facts: &Facts<'_>,
        pools: &Pools<W>,
        of: LoopId,
        pieces: &Pieces,
    ) -> Load {
        let (lir, blocks) = (facts.lir, facts.lir.loops[of].blocks);
        self.points = lir.points_in(blocks);
        // Both start as changes from one point to the next.
        refill(&mut self.base, self.points.len() + 1, [0; POOLS]);
        refill(&mut self.total, self.points.len() + 1, [0; POOLS]);
        let origin = self.points.start.index();
        for inst in &lir.insts[lir.insts_in(blocks)] {
            add_operands(facts, pools, inst, &mut self.base, origin);
        }
        let mut types: u64 = 0;
        for (id, piece) in pieces.all().entries() {
            let need = pools.need(facts, piece.value);
            pieces
                .segments(id)
                .iter()
                .for_each(|segment| add(&mut self.total, origin, segment.points(), need));
            types |= 1 << (lir.values[piece.value].ty.index() % 64);
        }
        let capacity = pools.capacity();
        for clobber in lir.clobbers_in(blocks).iter() {
            // A type that survives nowhere, such as a wide vector, must not make its neighbours look crowded.
            let mut lost = [None; POOLS];
            for &ty in lir.types.iter().filter(|ty| types >> (ty.index() % 64) & 1 != 0) {
                let (pool, default) =
                    (usize::from(pools.of_type[ty]), facts.file.set::<W>(facts.file.ty(ty).default));
                let kept = facts.file.cover(ty, lir.surviving(facts.file, clobber, ty, default));
                let own = (facts.file.cover(ty, default) - kept).len() as i16;
                lost[pool] = Some(own.min(lost[pool].unwrap_or(own)));
            }
            let point = lir.clobbers[clobber].point;
            (0..POOLS).for_each(|pool| {
                add(&mut self.base, origin, Span::new(point, point.plus(1)), (pool, lost[pool].unwrap_or(0)))
            });
        }
        let (mut base, mut own, mut peak) = ([0; POOLS], [0; POOLS], [0; POOLS]);
        for (base_here, total_here) in self.base.iter_mut().zip(&mut self.total) {
            (base, own) = (sum(base, *base_here), sum(own, *total_here));
            (*base_here, *total_here) = (base, sum(base, own));
            peak = core::array::from_fn(|pool| peak[pool].max(total_here[pool]));
        }
        core::array::from_fn(|pool| capacity[pool] - peak[pool])
    }

    /// Decides which pieces of a crowded pool are resident. Needs: the loop has just been measured.
    pub fn relieve<const W: usize>(
        &mut self,
        facts: &Facts<'_>,
        pools: &Pools<W>,
        (of, pool): (LoopId, usize),
        pieces: &mut Pieces,
        journal: &mut Journal,
    ) {
        let (capacity, origin) = (pools.capacity()[pool], self.points.start.index());
        let offsets = |span: Span<Point>| span.start.index() - origin..span.end.index() - origin;
        self.taken.clear();
        self.taken.extend(self.base.iter().map(|load| load[pool]));
        self.crowded_before.clear();
        self.crowded_before.extend(self.total.iter().scan(0, |count, load| {
            Some(core::mem::replace(count, *count + u32::from(load[pool] > capacity)))
        }));
        let crowded_in =
            |span| self.crowded_before[offsets(span).end] - self.crowded_before[offsets(span).start];
        self.tight_blocks.clear();
        let blocks = facts.lir.loops[of].blocks.iter().map(|block| (block, facts.lir.points_of(block)));
        self.tight_blocks.extend(blocks.filter(|&(_, points)| crowded_in(points) > 0));

        self.queue.clear();
        self.work_left = FREE_WORK + WORK_PER_POINT * self.points.len();
        for (id, piece) in pieces.all().entries() {
            let (own_pool, span) = pools.need(facts, piece.value);
            let crowded: u32 = pieces.segments(id).iter().map(|segment| crowded_in(segment.points())).sum();
            if own_pool != pool || crowded == 0 {
                continue;
            }
            self.queue.push(heaviest_first(piece.benefit() / (crowded as f32 * f32::from(span)), id.index()));
            let mut segments = pieces.segments(id);
            for core in pieces.visits(id).map(|visit| visit.core).filter(|&core| crowded_in(core) > 0) {
                segments = &segments[segments.partition_point(|segment| segment.end <= core.start)..];
                for segment in segments.iter().take_while(|segment| segment.start < core.end) {
                    let part = core.clip(segment.points());
                    if let Some(left) = self.work_left.checked_sub(part.len() / 8) {
                        self.taken[offsets(part)]
                            .iter_mut()
                            .for_each(|taken| *taken = taken.wrapping_add(span));
                        self.work_left = left;
                    }
                }
            }
        }
        self.queue.sort_unstable();
        for index in 0..self.queue.len() {
            let id = PieceId::new(index_in(self.queue[index]));
            let (value, benefit) = (pieces.all()[id].value, pieces.all()[id].benefit());
            let span = pools.need(facts, value).1;
            let cost = self.find_room(facts, of, pieces, id, capacity - span);
            journal.record(|| Decision::Weighed { value: facts.client(value), benefit, cost });
            if cost >= benefit * 0.99 {
                pieces.get_mut(id).is_resident = false;
                continue;
            }
            for &part in &self.parts {
                self.taken[offsets(part)].iter_mut().for_each(|taken| *taken += span);
            }
            if !self.holes.is_empty() {
                pieces.cut(id, &self.holes);
            }
        }
    }

    /// Fills in `parts` and `holes`, and returns what the holes cost. It stops once they cost the piece's benefit.
    fn find_room(&mut self, facts: &Facts<'_>, of: LoopId, pieces: &Pieces, id: PieceId, limit: i16) -> f32 {
        let (lir, piece, origin) = (facts.lir, &pieces.all()[id], self.points.start.index());
        let round_trip = facts.reload_price(piece.value)
            + if piece.changes { facts.prices(piece.value).store } else { 0.0 };
        let (mut visits, mut visited, mut cost) = (pieces.visits(id).peekable(), None, 0.0);
        self.parts.clear();
        self.holes.clear();
        for segment in pieces.segments(id) {
            let first = self.tight_blocks.partition_point(|(_, points)| points.end <= segment.start);
            for &(block, points) in
                self.tight_blocks[first..].iter().take_while(|(_, points)| points.start < segment.end)
            {
                if self.holes.last().is_some_and(|hole| hole.end >= points.end) {
                    continue;
                }
                while let Some(earlier) = visits.next_if(|visit| visit.block < block) {
                    visited = Some(earlier.block);
                }
                let (live, visit) =
                    (segment.points().clip(points), visits.peek().filter(|visit| visit.block == block));
                let (core, first_price) =
                    visit.map_or((Span::new(live.end, live.end), round_trip), |it| (it.core, it.first_price));
                let head = (live.clip(Span::new(live.start, core.start)), round_trip.max(first_price));
                let tail = (live.clip(Span::new(core.end, live.end)), round_trip);
                for (part, price) in [head, tail].into_iter().filter(|(part, _)| !part.is_empty()) {
                    let Some(left) = self.work_left.checked_sub(1 + part.len() / 8) else {
                        return piece.benefit();
                    };
                    self.work_left = left;
                    let taken = &self.taken[part.start.index() - origin..part.end.index() - origin];
                    if taken.iter().fold(i16::MIN, |most, &here| most.max(here)) <= limit {
                        self.parts.push(part);
                        continue;
                    }
                    // A piece that only passes through an inner loop leaves its register once, on the way in.
                    let next = visits.peek().map(|visit| visit.block);
                    let is_idle = |&inner: &LoopId| {
                        inner != of
                            && ![visited, next]
                                .into_iter()
                                .flatten()
                                .any(|at| lir.loops[inner].blocks.contains(at))
                    };
                    let around = core::iter::successors(lir.blocks[block].within.expand(), |&inner| {
                        lir.loops[inner].parent.expand()
                    });
                    let (hole, frequency) = match around.take_while(is_idle).last() {
                        Some(inner) => (lir.points_in(lir.loops[inner].blocks), lir.entry_frequency(inner)),
                        None => (part, lir.blocks[block].frequency),
                    };
                    while self.parts.pop_if(|earlier| earlier.start >= hole.start).is_some() {}
                    self.holes.push(hole);
                    cost += frequency * price;
                    if cost >= piece.benefit() {
                        return cost;
                    }
                }
            }
        }
        cost
    }
}

/// Adds the changes that an instruction's locals make, and the registers that any operand holds beyond its live range.
#[inline(always)]
fn add_operands<const W: usize>(
    facts: &Facts<'_>,
    pools: &Pools<W>,
    inst: &Instruction,
    changes: &mut [Load],
    origin: usize,
) {
    let points = inst.points();
    for (point, op) in points.iter().zip(&facts.lir.ops[points]).filter(|(_, op)| !op.is_gap()) {
        let (need, is_def, dies) =
            (pools.need(facts, op.value), op.is(OpFlags::DEF), facts.uses.at(point).dies);
        if facts.webs.of(op.value).is_none() {
            let at = point.index() - origin;
            changes[at][need.0] = changes[at][need.0].wrapping_add(if is_def { need.1 } else { 0 });
            let end = &mut changes[at + usize::from(is_def)][need.0];
            let is_last = dies && (is_def || facts.uses.at(point).next >= inst.uses().end);
            *end = end.wrapping_sub(if is_last { need.1 } else { 0 });
        }
        if !op.is(OpFlags::THROUGHOUT | OpFlags::TIED) || inst.is(InstFlags::TIED_COPY) {
            continue;
        }
        let is_copied = || op.is(OpFlags::TIED) && !facts.uses.at(point.minus(op.tie_distance.into())).dies;
        if is_def && ((op.is(OpFlags::THROUGHOUT) && !op.is(OpFlags::TIED)) || is_copied()) {
            add(changes, origin, Span::new(points.start.minus(1), point), need);
        } else if !is_def && op.is(OpFlags::THROUGHOUT) && dies {
            add(changes, origin, Span::new(point, points.end), need);
        }
    }
}

#[inline(always)]
fn add(changes: &mut [Load], origin: usize, points: Span<Point>, (pool, count): (usize, i16)) {
    for (point, change) in [(points.start, count), (points.end, -count)] {
        let here = &mut changes[point.index() - origin][pool];
        *here = here.wrapping_add(change);
    }
}

#[inline(always)]
fn sum(a: Load, b: Load) -> Load {
    core::array::from_fn(|pool| a[pool].wrapping_add(b[pool]))
}
