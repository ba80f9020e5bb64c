//! Where the walk is, and what comes next from there: each value's next occurrence, the next clobber and the next
//! fixed register.

use crate::allocator::analysis::Facts;
use crate::allocator::lir::{BlockId, ClobberId, LoopId, Point, ValueId};
use crate::allocator::table::{Position, Span, Table};

#[derive(Default)]
pub struct Cursor {
    next_occurrences: Table<ValueId, Point>,
    block: BlockInHand,
    next_clobber: ClobberId,
    /// The point of that clobber, or [`Point::NEVER`].
    clobber_point: Point,
    /// The index of the next pin, and its point or [`Point::NEVER`].
    next_pin: usize,
    pin_point: Point,
}

/// What the choices need to know of the block that is being walked.
#[derive(Clone, Copy, Default)]
pub struct BlockInHand {
    pub id: BlockId,
    pub end: Point,
    pub frequency: f32,
    /// The innermost loop on whose hot path it lies, and the points of that path.
    pub around: Option<(LoopId, Span<Point>)>,
    /// Whether it must stay free of loads and stores.
    pub is_kept_clean: bool,
    /// Whether the prologue is expected to have run.
    pub is_framed: bool,
}

impl Cursor {
    pub fn reset(&mut self, facts: &Facts) {
        self.next_occurrences.clear();
        self.next_occurrences.extend(facts.uses.lives().map(|life| life.first));
        self.seek_clobber(facts, ClobberId::default());
        self.next_pin = 0;
        self.seek_pin(facts, Point::default());
    }

    #[inline]
    pub fn enter(&mut self, block: BlockInHand) {
        self.block = block;
    }

    #[inline]
    pub fn block(&self) -> &BlockInHand {
        &self.block
    }

    /// The value's first occurrence that the walk has not passed, or [`Point::NEVER`].
    #[inline]
    pub fn next(&self, value: ValueId) -> Point {
        self.next_occurrences[value]
    }

    /// Passes an occurrence of the value, given the one that follows it.
    #[inline]
    pub fn pass(&mut self, value: ValueId, next: Point) {
        self.next_occurrences[value] = next;
    }

    #[inline]
    pub fn next_clobber(&self) -> ClobberId {
        self.next_clobber
    }

    #[inline]
    pub fn clobber_point(&self) -> Point {
        self.clobber_point
    }

    /// Passes the next clobber, and returns it.
    pub fn pass_clobber(&mut self, facts: &Facts) -> ClobberId {
        let passed = self.next_clobber;
        self.seek_clobber(facts, passed.plus(1));
        passed
    }

    fn seek_clobber(&mut self, facts: &Facts, clobber: ClobberId) {
        self.next_clobber = clobber;
        self.clobber_point = facts.lir.clobbers.get(clobber).map_or(Point::NEVER, |next| next.point);
    }

    /// The index of the next pin, if that comes before a point.
    #[inline]
    pub fn pin_before(&self, point: Point) -> Option<usize> {
        (self.pin_point < point).then_some(self.next_pin)
    }

    /// Passes the pins before a point.
    #[inline]
    pub fn pass_pins(&mut self, facts: &Facts, point: Point) {
        if self.pin_point < point {
            self.seek_pin(facts, point);
        }
    }

    fn seek_pin(&mut self, facts: &Facts, point: Point) {
        let ahead = &facts.uses.pins()[self.next_pin..];
        let passed = ahead.iter().take_while(|pin| pin.point < point).count();
        self.next_pin += passed;
        self.pin_point = ahead.get(passed).map_or(Point::NEVER, |pin| pin.point);
    }
}
