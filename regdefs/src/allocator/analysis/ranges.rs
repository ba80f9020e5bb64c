//! Live ranges as sorted lists of segments, with the two things that coalescing needs: a test of interference,
//! and union.

use alloc::vec::Vec;
use core::ops::Range;

use crate::allocator::lir::{Point, ValueId};
use crate::allocator::table::{Position, Span, Table};

/// The points from `start` up to, not including, `end`, at which a value is live.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Segment {
    pub start: Point,
    pub end: Point,
    pub value: ValueId,
}

impl Segment {
    #[inline(always)]
    pub fn points(self) -> Span<Point> {
        Span::new(self.start, self.end)
    }
}

/// One live range for each `K`.
pub struct LiveRanges<K> {
    arena: Vec<Segment>,
    lists: Table<K, List>,
    /// Where [`interfere`](Self::interfere) found that each segment would go, the last first.
    positions: Vec<u32>,
}

#[derive(Clone, Copy, Default)]
struct List {
    start: u32,
    end: u32,
    /// How far it may grow in place.
    room_end: u32,
}

impl List {
    #[inline(always)]
    fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

impl<K> Default for LiveRanges<K> {
    fn default() -> Self {
        Self { arena: Vec::new(), lists: Table::default(), positions: Vec::new() }
    }
}

impl<K: Position> LiveRanges<K> {
    /// Sorts segments, given the latest first, into `count` ranges.
    pub fn fill(&mut self, count: usize, segments: &[Segment], owner: impl Fn(&Segment) -> K) {
        self.lists.refill(count, List::default());
        segments.iter().for_each(|segment| self.lists[owner(segment)].room_end += 1);
        let mut total = 0;
        for list in self.lists.iter_mut() {
            total += list.room_end;
            *list = List { start: total, end: total, room_end: total };
        }
        self.arena.resize(segments.len(), Segment::default());
        for segment in segments {
            let list = &mut self.lists[owner(segment)];
            list.start -= 1;
            self.arena[list.start as usize] = *segment;
        }
    }

    #[inline(always)]
    pub fn get(&self, key: K) -> &[Segment] {
        &self.arena[self.lists[key].range()]
    }

    /// Whether two ranges share a point. The work follows the length of the first.
    pub fn interfere(&mut self, shorter: K, longer: K) -> bool {
        let mut many = &self.arena[self.lists[longer].range()];
        self.positions.clear();
        for segment in self.arena[self.lists[shorter].range()].iter().rev() {
            many = &many[..count_before(many, segment.end)];
            if many.last().is_some_and(|other| other.end > segment.start) {
                return true;
            }
            self.positions.push(many.len() as u32);
        }
        false
    }

    /// Adds one range to another. Needs: they have just been found not to interfere. Returns how many segments had to
    /// be shifted.
    pub fn add(&mut self, from: K, into: K) -> usize {
        let (added, list) = (self.lists[from], &mut self.lists[into]);
        let count = added.end - added.start;
        if list.end + count > list.room_end {
            let (start, len) = (self.arena.len() as u32, list.end - list.start);
            self.arena.extend_from_within(list.range());
            *list = List { start, end: start + len, room_end: start + 2 * (len + count) };
            self.arena.resize(list.room_end as usize, Segment::default());
        }
        // From the back, since links mostly come in the order of the function and so add near the end.
        let (first, mut kept) = (list.start as usize, list.end as usize);
        for ((waiting, index), &position) in added.range().enumerate().rev().zip(&self.positions) {
            let segment = self.arena[index];
            let before = first + position as usize;
            if before < kept {
                self.arena.copy_within(before..kept, before + waiting + 1);
            }
            (self.arena[before + waiting], kept) = (segment, before);
        }
        list.end += count;
        (list.end - count) as usize - kept
    }
}

/// How many segments start before a point. It gallops from the end, where the answer usually is.
#[inline(always)]
fn count_before(segments: &[Segment], point: Point) -> usize {
    let (mut end, mut stride) = (segments.len(), 1);
    while stride <= end && segments[end - stride].start >= point {
        (end, stride) = (end - stride, 2 * stride);
    }
    let from = (end + 1).saturating_sub(stride);
    from + segments[from..end].partition_point(|segment| segment.start < point)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::allocator::table::EntityRef;

    fn ranges(segments: &[(usize, usize, usize)]) -> LiveRanges<ValueId> {
        let segment = |&(value, start, end)| Segment {
            start: Point::new(start),
            end: Point::new(end),
            value: ValueId::new(value),
        };
        let mut ranges = LiveRanges::default();
        ranges.fill(3, &Vec::from_iter(segments.iter().map(segment)), |segment| segment.value);
        ranges
    }

    #[test]
    fn a_range_may_start_where_another_ends_or_lie_in_its_hole() {
        let mut ranges = ranges(&[(0, 9, 12), (2, 8, 10), (1, 4, 9), (0, 1, 4)]);
        let mut interfere = |a, b| ranges.interfere(ValueId::new(a), ValueId::new(b));
        assert!(!interfere(0, 1) && !interfere(1, 0));
        assert!(interfere(2, 0) && interfere(1, 2));
    }

    #[test]
    fn a_union_stays_sorted() {
        let mut ranges = ranges(&[(1, 14, 15), (0, 9, 12), (1, 4, 9), (0, 1, 4), (2, 0, 1)]);
        for added in [1, 2].map(ValueId::new) {
            assert!(!ranges.interfere(added, ValueId::new(0)));
            ranges.add(added, ValueId::new(0));
        }
        assert!(ranges.get(ValueId::new(0)).iter().map(|segment| segment.start.index()).eq([0, 1, 4, 9, 14]));
    }
}
