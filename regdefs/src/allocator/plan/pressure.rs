//! Register pressure in one loop: whether the values that its hot path uses fit in registers.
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

    /// How many registers of each pool a clobber takes from values of these types.
    fn lost(&self, facts: &Facts<'_>, clobber: ClobberId, types: impl Iterator<Item = TypeId>) -> Load {
        // A type that survives nowhere, such as a wide vector, must not make its neighbours look crowded.
        let mut lost = [None; POOLS];
        for ty in types {
            let (pool, default) =
                (usize::from(self.of_type[ty]), facts.file.set::<W>(facts.file.ty(ty).default));
            let kept = facts.file.cover(ty, facts.lir.surviving(facts.file, clobber, ty, default));
            let own = (facts.file.cover(ty, default) - kept).len() as i16;
            lost[pool] = Some(own.min(lost[pool].unwrap_or(own)));
        }
        lost.map(Option::unwrap_or_default)
    }

    pub fn capacity(&self) -> Load {
        core::array::from_fn(|pool| self.registers.get(pool).map_or(0, |all| all.len() as i16))
    }
}

#[derive(Default)]
pub struct Pressure {
    /// What locals, calls and awkward operands take.
    base: Vec<Load>,
    /// That, with every piece.
    total: Vec<Load>,
    invariants: Vec<ValueId>,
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
        let points = lir.points_in(blocks);
        // Both start as changes from one point to the next.
        refill(&mut self.base, points.len() + 1, [0; POOLS]);
        refill(&mut self.total, points.len() + 1, [0; POOLS]);
        let origin = points.start.index();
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
            let lost = pools.lost(
                facts,
                clobber,
                lir.types.iter().copied().filter(|ty| types >> (ty.index() % 64) & 1 != 0),
            );
            let point = lir.clobbers[clobber].point;
            (0..POOLS).for_each(|pool| {
                add(&mut self.base, origin, Span::new(point, point.plus(1)), (pool, lost[pool]))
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

    /// At each point of the loop: what locals, calls and awkward operands take, and that with every piece.
    pub fn loads(&self) -> impl Iterator<Item = (&Load, &Load)> {
        self.base.iter().zip(&self.total)
    }

    /// Whether the values that are live throughout a loop and that it uses are already too many. This is far quicker
    /// than measuring, and settles most large loops.
    pub fn is_plainly_crowded<const W: usize>(
        &mut self,
        facts: &Facts<'_>,
        pools: &Pools<W>,
        of: LoopId,
    ) -> bool {
        let (lir, blocks) = (facts.lir, facts.lir.loops[of].blocks);
        let (points, mut left) = (lir.points_in(blocks), pools.capacity());
        if let Some(clobber) = lir.clobbers_in(blocks).iter().next() {
            let lost = pools.lost(facts, clobber, lir.types.iter().copied());
            left = core::array::from_fn(|pool| left[pool] - lost[pool]);
        }
        self.invariants.clear();
        for op in
            lir.ops[points].iter().filter(|op| !op.is_gap() && facts.uses.of(op.value).first < points.start)
        {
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
