//! Sums up the def-use chains: where each value first and last occurs, and which registers ops name.
//!
//! Needs: only the lowered function. Promises: the lives of locals are exact. Those of globals end with their last ops,
//! until `segments` extends them.

use alloc::vec::Vec;
use core::hint::select_unpredictable as select;

use crate::allocator::lir::{Lir, OpFlags, Point, ValueFlags, ValueId, Visit};
use crate::allocator::regfile::{Mask, Rank, RegisterFile};
use crate::allocator::table::{PackedOption, Position, Span, Table, push_if};

/// How many ops ahead a value looks for one that asks for particular registers.
const GOAL_STEPS: usize = 16;

#[derive(Default)]
pub struct Uses {
    lives: Table<ValueId, Life>,
    global_visits: Vec<Visit>,
    pins: Vec<Pin>,
}

#[derive(Clone, Copy)]
pub struct Life {
    /// Its first op, or [`Point::NEVER`].
    pub first: Point,
    /// The end of its live range.
    pub end: Point,
    /// Whether some op asks for particular registers for it, or for a value that it is tied to.
    has_goal: bool,
}

/// A register that an operand names. Any other value that is live at the point would be in its way.
#[derive(Clone, Copy)]
pub struct Pin {
    pub point: Point,
    /// The op that names it.
    pub op: Point,
    pub start: Rank,
}

impl Uses {
    #[inline]
    pub fn of(&self, value: ValueId) -> &Life {
        &self.lives[value]
    }

    pub fn lives(&self) -> impl Iterator<Item = &Life> {
        self.lives.iter()
    }

    /// In the order of their first points.
    #[inline]
    pub fn global_visits(&self) -> &[Visit] {
        &self.global_visits
    }

    pub fn global_visits_in(&self, points: Span<Point>) -> &[Visit] {
        points.part_of(&self.global_visits, |visit| visit.first)
    }

    /// In the order of their points.
    #[inline]
    pub fn pins(&self) -> &[Pin] {
        &self.pins
    }

    #[inline]
    pub fn pins_from(&self, start: Point) -> &[Pin] {
        &self.pins[self.pins.partition_point(|pin| pin.point < start)..]
    }

    pub fn pins_in(&self, points: Span<Point>) -> &[Pin] {
        points.part_of(&self.pins, |pin| pin.point)
    }

    /// The op, here or soon after, that asks for particular registers for this op's value or for one that it is tied
    /// to. A later one counts in place of an earlier if meeting it meets both.
    #[inline]
    pub fn goal<const W: usize>(&self, file: &RegisterFile, lir: &Lir, point: Point) -> PackedOption<Point> {
        if self.lives[lir.ops[point].value].has_goal {
            find_goal::<W>(file, lir, point).into()
        } else {
            None.into()
        }
    }

    #[inline(never)]
    pub fn summarise(&mut self, lir: &Lir) {
        self.lives.refill(lir.values.len(), Life { first: Point::NEVER, end: Point::FIRST, has_goal: false });
        self.global_visits.clear();
        for visit in lir.visits.iter().skip(1) {
            let life = &mut self.lives[visit.value];
            life.first = life.first.min(visit.first);
            life.end = visit.last.max(visit.first.plus(visit.is_def.into()));
            push_if(&mut self.global_visits, *visit, lir.values[visit.value].is(ValueFlags::GLOBAL));
        }
        lir.narrow_ops.iter().for_each(|&point| self.lives[lir.ops[point].value].has_goal = true);
        for [input, output] in lir.ties.iter().rev().map(|points| points.map(|point| lir.ops[point].value)) {
            self.lives[input].has_goal |= self.lives[output].has_goal;
        }
    }

    /// Lists the ops that allow just one register.
    pub fn list_pins<const W: usize>(&mut self, file: &RegisterFile, lir: &Lir) {
        let mut inst_start = Point::FIRST;
        let mut seen = Point::FIRST;
        self.pins.clear();
        for &point in &lir.narrow_ops {
            let op = &lir.ops[point];
            let starts = file.set::<W>(lir.ops[point].starts);
            let unseen = Span::new(core::mem::replace(&mut seen, point.plus(1)), point.plus(1));
            inst_start = unseen.iter().rfind(|&at| lir.ops[at].is(OpFlags::FIRST)).unwrap_or(inst_start);
            if let Some(start) = starts.first().filter(|_| starts.is_single()) {
                // A use needs its register just before the instruction.
                let needed = select(op.is(OpFlags::DEF), point, inst_start.minus(1));
                self.pins.push(Pin { point: needed, op: point, start });
            }
        }
    }

    /// A global is live up to this point too.
    #[inline]
    pub(super) fn extend(&mut self, value: ValueId, end: Point) {
        self.lives[value].end = self.lives[value].end.max(end);
    }
}

#[inline(never)]
fn find_goal<const W: usize>(file: &RegisterFile, lir: &Lir, mut point: Point) -> Option<Point> {
    let mut goal = None;
    let mut allowed = !Mask::<W>::EMPTY;
    for _ in 0..GOAL_STEPS {
        let op = &lir.ops[point];
        if op.is(OpFlags::NARROW) {
            if !(file.set(op.starts) - allowed).is_empty() {
                break;
            }
            goal = Some(point);
            allowed = file.set(op.starts);
        }
        let is_passed_on = op.is(OpFlags::TIED | OpFlags::FEEDS) && !op.is(OpFlags::DEF);
        point = match op.dies() {
            _ if op.is(OpFlags::FIXED) => break,
            true if is_passed_on => point.plus(op.tie_distance.into()),
            false if lir.ops.get(op.next()).is_some_and(|next| !next.is(OpFlags::DEF)) => op.next(),
            _ => break,
        };
    }
    goal
}
