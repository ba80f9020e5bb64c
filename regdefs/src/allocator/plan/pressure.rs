//! Register pressure in one loop: whether the values that its hot path uses fit in registers.
//!
//! Needs: the loop's pieces. Promises: `measure` counts every register that the hot path needs at each point, but for
//! those that narrow classes and fixed registers waste. The quick test only ever says that a loop is crowded.
//!
//! Pressure is counted in registers for each *pool*, a union of default classes that overlap. A call takes all of a
//! pool but what survives it.

use alloc::vec::Vec;

use super::pieces::{Pieces, needs_register};
use crate::allocator::analysis::Facts;
use crate::allocator::lir::{ClobberId, InstFlags, Instruction, LoopId, OpFlags, Point, ValueFlags, ValueId};
use crate::allocator::regfile::{Mask, TypeId};
use crate::allocator::table::{EntityRef, Position, Span, Table, refill};

/// A machine with more pools than this has the rest counted as one.
pub const POOLS: usize = 4;

/// A number of registers in each pool. It wraps far past any loop that could fit.
pub type Load = [i16; POOLS];

#[derive(Default)]
pub struct Pools<const W: usize> {
    registers: Vec<Mask<W>>,
    of_type: Table<TypeId, u8>,
}

impl<const W: usize> Pools<W> {
    pub fn find(&mut self, facts: &Facts) {
        let file = &facts.file;
        let types = &facts.lir.types;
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

    pub fn of(&self, facts: &Facts, value: ValueId) -> usize {
        usize::from(self.of_type[facts.lir.values[value].ty]) % POOLS
    }

    /// The pool of a value, and how many of its registers the value takes.
    pub fn need(&self, facts: &Facts, value: ValueId) -> (usize, i16) {
        (
            self.of(facts, value),
            if Mask::<W>::HAS_RUNS { facts.type_of(value).default_span as i16 } else { 1 },
        )
    }

    pub fn registers(&self) -> [Mask<W>; POOLS] {
        core::array::from_fn(|pool| self.registers.get(pool).copied().unwrap_or_default())
    }

    /// How many registers of each pool a clobber takes from values of these types.
    fn lost(&self, facts: &Facts, clobber: ClobberId, types: impl Iterator<Item = TypeId>) -> Load {
        // A type that survives nowhere, such as a wide vector, must not make its neighbours look crowded.
        let mut lost = [None; POOLS];
        for ty in types {
            let pool = usize::from(self.of_type[ty]);
            let default = facts.file.set::<W>(facts.file.ty(ty).default);
            let kept = facts.file.cover(ty, facts.lir.surviving(&facts.file, clobber, ty, default));
            let own = (facts.file.cover(ty, default) - kept).len() as i16;
            lost[pool] = Some(own.min(lost[pool].unwrap_or(own)));
        }
        lost.map(Option::unwrap_or_default)
    }

    pub fn capacity(&self) -> Load {
        self.registers().map(|pool| pool.len() as i16)
    }
}

#[derive(Default)]
pub struct Pressure {
    /// At each point of the loop in hand: what pieces, locals, calls and awkward operands take.
    loads: Vec<Load>,
    invariants: Vec<ValueId>,
}

impl Pressure {
    /// How many registers each pool has left at its fullest point. A crowded pool has less than none.
    pub fn measure<const W: usize>(
        &mut self,
        facts: &Facts,
        pools: &Pools<W>,
        of: LoopId,
        pieces: &Pieces,
    ) -> Load {
        let lir = &facts.lir;
        let blocks = lir.loops[of].blocks;
        let points = lir.points_in(blocks);
        // These start as changes from one point to the next.
        refill(&mut self.loads, points.len() + 1, [0; POOLS]);
        let origin = points.start.index();
        for inst in &lir.insts[lir.insts_in(blocks)] {
            add_operands(facts, pools, pieces, inst, &mut self.loads, points);
        }
        let mut types: u64 = 0;
        for (id, piece) in pieces.all().entries() {
            let need = pools.need(facts, piece.value);
            pieces.segments(id).iter().for_each(|segment| add(&mut self.loads, origin, *segment, need));
            types |= 1 << (lir.values[piece.value].ty.index() % 64);
        }
        let capacity = pools.capacity();
        for clobber in lir.clobbers_in(blocks).iter() {
            let lost = pools.lost(
                facts,
                clobber,
                lir.types.iter().copied().filter(|ty| types >> (ty.index() % 64) & 1 != 0),
            );
            let point = lir.clobbers[clobber].point;
            (0..POOLS).for_each(|pool| {
                add(&mut self.loads, origin, Span::new(point, point.plus(1)), (pool, lost[pool]))
            });
        }
        let mut load = [0; POOLS];
        let mut peak = [0; POOLS];
        for here in &mut self.loads {
            load = core::array::from_fn(|pool| here[pool].wrapping_add(load[pool]));
            *here = load;
            peak = core::array::from_fn(|pool| peak[pool].max(load[pool]));
        }
        core::array::from_fn(|pool| capacity[pool] - peak[pool])
    }

    /// The load at each point of the loop that has just been measured.
    pub fn loads(&self) -> &[Load] {
        &self.loads
    }

    /// Whether the values that are live throughout a loop and that it uses are already too many. This is far quicker
    /// than measuring, and settles most large loops.
    pub fn is_plainly_crowded<const W: usize>(
        &mut self,
        facts: &Facts,
        pools: &Pools<W>,
        of: LoopId,
    ) -> bool {
        let lir = &facts.lir;
        let blocks = lir.loops[of].blocks;
        let points = lir.points_in(blocks);
        let mut left = pools.capacity();
        if let Some(first) = lir.clobbers_in(blocks).iter().next() {
            let lost = pools.lost(facts, first, lir.types.iter().copied());
            left = core::array::from_fn(|pool| left[pool] - lost[pool]);
        }
        self.invariants.clear();
        let ops = facts.uses.global_visits_in(points).iter().map(|visit| &lir.ops[visit.first]);
        for op in ops.filter(|op| facts.uses.of(op.value).first < points.start) {
            if needs_register(op)
                && !lir.values[op.value].is(ValueFlags::REDEFINED)
                && !self.invariants.contains(&op.value)
            {
                self.invariants.push(op.value);
                let (pool, span) = pools.need(facts, op.value);
                left[pool] -= span;
                if left[pool] < 0 {
                    return true;
                }
            }
        }
        false
    }
}

/// Adds the locals that an instruction defines, and the registers that any operand holds beyond its live range.
fn add_operands<const W: usize>(
    facts: &Facts,
    pools: &Pools<W>,
    pieces: &Pieces,
    inst: &Instruction,
    changes: &mut [Load],
    trip: Span<Point>,
) {
    let points = inst.points();
    let origin = trip.start.index();
    for point in if inst.is(InstFlags::INTRICATE) { points } else { inst.defs() }.iter() {
        let op = &facts.lir.ops[point];
        let Some(value) = facts.lir.values.get(op.value) else { continue };
        let need = pools.need(facts, op.value);
        if !op.is(OpFlags::DEF) {
            // A value that is in a register for the loop's sake would have to be stored to be recorded anywhere else.
            let is_recorded_in_register = || {
                op.is(OpFlags::ANYWHERE)
                    && !facts.lir.is_constant(op.value)
                    && facts.webs.of(op.value).is_none_or(|web| pieces.of(web).is_some())
            };
            if op.is(OpFlags::THROUGHOUT) && op.dies() && (needs_register(op) || is_recorded_in_register()) {
                add(changes, origin, Span::new(point, points.end), need);
            }
            continue;
        }
        if !value.is(ValueFlags::GLOBAL) {
            let end = match value.is(ValueFlags::REDEFINED) {
                true => facts
                    .lir
                    .chain_from(point)
                    .find(|(_, op)| op.dies())
                    .map_or(trip.end, |(at, _)| at.max(point.plus(1))),
                false => facts.uses.of(op.value).end,
            };
            add(changes, origin, Span::new(point, end.min(trip.end)), need);
        }
        let is_early = match op.is(OpFlags::TIED) {
            true => {
                !inst.is(InstFlags::TIED_COPY)
                    && !facts.lir.dies_in(inst, point.minus(op.tie_distance.into()))
            }
            false => op.is(OpFlags::THROUGHOUT),
        };
        if is_early {
            add(changes, origin, Span::new(points.start.minus(1), point), need);
        }
    }
}

fn add(changes: &mut [Load], origin: usize, points: Span<Point>, (pool, count): (usize, i16)) {
    for (point, change) in [(points.start, count), (points.end, -count)] {
        let here = &mut changes[point.index() - origin][pool];
        *here = here.wrapping_add(change);
    }
}
