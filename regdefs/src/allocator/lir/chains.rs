//! Def-use chains, made as the ops are added: each op leads to the next of its value, and they form *visits*.
//!
//! Promises: for a local, each op also says whether the value dies there. For a global that holds of all but the last
//! op of each visit, which liveness settles. Later phases look at the visits of globals, and never again at every op.

use super::{Lir, Op, OpFlags, Point, ValueFlags, ValueId};
use crate::allocator::table::{EntityRef, indices};

indices! { VisitId = "visit"; }

/// The ops of one value from a def, or from its first use after a gap, up to the next def or gap.
#[derive(Clone, Copy)]
pub struct Visit {
    pub value: ValueId,
    pub first: Point,
    pub last: Point,
    /// It wraps, since it only serves to weigh the value.
    pub reads: u16,
    pub is_def: bool,
    /// Whether some op may do with memory or an immediate.
    pub has_options: bool,
}

/// The point of a value's next op, and a flag that says that its present contents are not needed.
#[derive(Clone, Copy)]
pub(super) struct NextOp(u32);

impl NextOp {
    const KILL: u32 = 1 << 31;
    pub(super) const END: Self = Self(Point::NEVER.0 | Self::KILL);
}

impl Op {
    /// The value's next op in the order of the walk, or [`Point::NEVER`].
    #[inline]
    pub fn next(&self) -> Point {
        Point(self.link.0 & !NextOp::KILL)
    }

    /// Whether what the op reads or writes is not needed after it. Of an instruction's several reads of one value,
    /// only the last says so.
    #[inline]
    pub fn dies(&self) -> bool {
        self.link.0 & NextOp::KILL != 0
    }

    #[inline]
    pub fn set_dies(&mut self, dies: bool) {
        self.link = NextOp(self.next().0 | (u32::from(dies) * NextOp::KILL));
    }
}

impl Lir {
    /// Before its first op, a value's latest visit is one of the first gap.
    pub(super) fn clear_chains(&mut self) {
        let first = Point::FIRST;
        let last = Point::FIRST;
        self.visits.refill(
            1,
            Visit { value: Op::GAP.value, first, last, reads: 0, is_def: false, has_options: false },
        );
    }

    /// `gap` is the latest that opens a block or clobbers.
    #[inline(always)]
    pub(super) fn chain_use(&mut self, op: &Op, point: Point, gap: Point) {
        let info = &mut self.values[op.value];
        let next_visit = self.visits.next_key();
        let visit = &mut self.visits[info.latest_visit];
        let has_options = has_options(op);
        self.ops[visit.last].link = NextOp(point.0);
        if visit.first > gap {
            visit.last = point;
            visit.reads = visit.reads.wrapping_add(1);
            visit.has_options |= has_options;
        } else {
            info.latest_visit = next_visit;
            info.flags |= ValueFlags::GLOBAL;
            self.visits.push(Visit {
                value: op.value,
                first: point,
                last: point,
                reads: 1,
                is_def: false,
                has_options,
            });
        }
    }

    #[inline(always)]
    pub(super) fn chain_def(&mut self, op: &Op, point: Point, gap: Point) {
        let info = &mut self.values[op.value];
        let earlier = core::mem::replace(&mut info.latest_visit, self.visits.next_key());
        if earlier.index() != 0 {
            self.ops[self.visits[earlier].last].link = NextOp(point.0 | NextOp::KILL);
            info.flags
                .set(ValueFlags::GLOBAL, info.is(ValueFlags::GLOBAL) || self.visits[earlier].first < gap);
        }
        let has_options = has_options(op);
        self.visits.push(Visit {
            value: op.value,
            first: point,
            last: point,
            reads: 0,
            is_def: true,
            has_options,
        });
    }

    /// Makes the chains anew, after ops have changed.
    pub(super) fn rechain(&mut self) {
        self.clear_chains();
        self.values.iter_mut().for_each(|info| info.latest_visit = VisitId::default());
        let mut gap = Point::FIRST;
        for point in self.ops.keys().iter() {
            self.ops[point].link = NextOp::END;
            match self.ops[point] {
                op if op.opens_block() || op.is_clobber() => gap = point,
                op if op.is_gap() => {}
                op if op.is(OpFlags::DEF) => self.chain_def(&op, point, gap),
                op => self.chain_use(&op, point, gap),
            }
        }
    }

    /// Makes each op lead past the [`ANYWHERE`](OpFlags::ANYWHERE) ops of later instructions, since a value needs no
    /// register for those. Needs: liveness has no more use for the chains.
    pub fn skip_anywhere_ops(&mut self) {
        for inst in self.insts.iter().rev() {
            for point in inst.points().iter() {
                let op = self.ops[point];
                let mut next = op.next();
                while next >= inst.points().end
                    && self.ops.get(next).is_some_and(|it| it.is(OpFlags::ANYWHERE))
                {
                    next = self.ops[next].next();
                }
                self.ops[point].link = NextOp(next.0 | op.link.0 & NextOp::KILL);
            }
        }
    }

    /// One op of a value, and those after it.
    #[inline]
    pub fn chain_from(&self, first: Point) -> impl Iterator<Item = (Point, &Op)> {
        let at = |point: Point| Some((point, self.ops.get(point)?));
        core::iter::successors(at(first), move |(_, op)| at(op.next()))
    }

    /// Whether what an op of this instruction reads or writes is not needed after the instruction.
    #[inline]
    pub fn dies_in(&self, inst: &super::Instruction, point: Point) -> bool {
        let mut op = &self.ops[point];
        while !op.dies() && op.next() < inst.uses().end {
            op = &self.ops[op.next()];
        }
        op.dies()
    }
}

#[inline]
fn has_options(op: &Op) -> bool {
    op.is(OpFlags::OR_MEMORY | OpFlags::OR_CONSTANT)
}

#[cfg(test)]
mod tests {
    use alloc::vec::Vec;

    use super::*;
    use crate::allocator::fixture::{analysed, value};

    #[test]
    fn a_call_ends_a_visit_and_makes_its_value_global() {
        let facts = analysed("%0:i32 = op; %1:i32 = op %0; op %0, %1; call; op %0; ret");
        let visits = |number| {
            let own = facts.lir.visits.iter().filter(|visit| visit.value == value(&facts, number));
            Vec::from_iter(own.map(|visit| (visit.is_def, visit.reads)))
        };
        assert_eq!((visits(0), visits(1)), ([(true, 2), (false, 1)].into(), [(true, 1)].into()));
        assert_eq!(
            [0, 1].map(|number| facts.lir.values[value(&facts, number)].is(ValueFlags::GLOBAL)),
            [true, false]
        );
    }

    #[test]
    fn a_value_dies_before_each_def_and_in_every_read_of_its_last_instruction() {
        let facts = analysed("%0:i32 = op; op %0; %0 = op; op %0, %0; ret");
        let lir = &facts.lir;
        let first = facts.uses.of(value(&facts, 0)).first;
        assert!(lir.chain_from(first).map(|(_, op)| op.dies()).eq([false, true, false, false, true]));
        let in_inst =
            lir.chain_from(first).map(|(point, op)| lir.dies_in(lir.inst_at(op.block, point), point));
        assert!(in_inst.eq([false, true, false, true, true]));
    }
}
