//! Live ranges as sorted lists of segments, with the two things that coalescing needs: a test of interference,
//! and union.

use alloc::vec::Vec;
use core::ops::Range;

use crate::allocator::lir::Point;
use crate::allocator::table::{Position, Span, Table};

/// Points at which something is live.
pub type Segment = Span<Point>;

/// One live range for each `K`.
pub struct LiveRanges<K> {
    arena: Vec<Segment>,
    lists: Table<K, List>,
    /// The segments that [`join`](Self::join) is adding, the last first, each with where it goes.
    added: Vec<(Segment, u32)>,
}

#[derive(Clone, Copy, Default)]
struct List {
    start: u32,
    end: u32,
    /// How far it may grow in place.
    room_end: u32,
}

impl List {
    #[inline]
    fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

impl<K> Default for LiveRanges<K> {
    fn default() -> Self {
        Self { arena: Vec::new(), lists: Table::default(), added: Vec::new() }
    }
}

impl<K: Position> LiveRanges<K> {
    /// Sorts segments, given the latest first, into `count` ranges.
    pub fn fill(&mut self, count: usize, segments: impl ExactSizeIterator<Item = (K, Segment)> + Clone) {
        self.lists.refill(count, List::default());
        segments.clone().for_each(|(owner, _)| self.lists[owner].room_end += 1);
        let mut total = 0;
        for list in self.lists.iter_mut() {
            total += list.room_end;
            *list = List { start: total, end: total, room_end: total };
        }
        self.arena.resize(segments.len(), Segment::default());
        for (owner, segment) in segments {
            let list = &mut self.lists[owner];
            list.start -= 1;
            self.arena[list.start as usize] = segment;
        }
    }

    #[inline]
    pub fn get(&self, key: K) -> &[Segment] {
        &self.arena[self.lists[key].range()]
    }

    /// Adds one range to another, unless they share a point. Returns how many segments had to be shifted. The rest of
    /// the work follows the length of the first.
    #[inline(always)]
    pub fn join(&mut self, from: K, into: K) -> Option<usize> {
        let list = self.lists[into];
        let mut many = &self.arena[self.lists[into].range()];
        self.added.clear();
        for &segment in self.arena[self.lists[from].range()].iter().rev() {
            many = &many[..count_before(many, segment.end)];
            if many.last().is_some_and(|other| other.end > segment.start) {
                return None;
            }
            self.added.push((segment, many.len() as u32));
        }
        // A value mostly goes on where another of its web ends, and then just makes that one's segment longer.
        let kept = &mut self.arena[list.range()];
        self.added.retain(|&(segment, position)| {
            let (before, after) = kept.split_at_mut(position as usize);
            match (before.last_mut(), after.first_mut()) {
                (_, Some(next)) if next.start == segment.end => next.start = segment.start,
                (Some(previous), _) if previous.end == segment.start => previous.end = segment.end,
                _ => return true,
            }
            false
        });
        Some(if self.added.is_empty() { 0 } else { self.insert(into) })
    }

    fn insert(&mut self, into: K) -> usize {
        let list = &mut self.lists[into];
        let count = self.added.len() as u32;
        if list.end + count > list.room_end {
            let start = self.arena.len() as u32;
            let len = list.end - list.start;
            self.arena.extend_from_within(list.range());
            *list = List { start, end: start + len, room_end: start + 2 * (len + count) };
            self.arena.resize(list.room_end as usize, Segment::default());
        }
        // From the back, since links mostly come in the order of the function and so add near the end.
        let first = list.start as usize;
        let mut kept = list.end as usize;
        for (waiting, &(segment, position)) in (0..self.added.len()).rev().zip(&self.added) {
            let before = first + position as usize;
            if before < kept {
                self.arena.copy_within(before..kept, before + waiting + 1);
            }
            self.arena[before + waiting] = segment;
            kept = before;
        }
        list.end += count;
        (list.end - count) as usize - kept
    }
}

/// How many segments start before a point. It gallops from the end, where the answer usually is.
#[inline]
fn count_before(segments: &[Segment], point: Point) -> usize {
    let mut end = segments.len();
    let mut stride = 1;
    while stride <= end && segments[end - stride].start >= point {
        end -= stride;
        stride *= 8;
    }
    let from = (end + 1).saturating_sub(stride);
    from + segments[from..end].partition_point(|segment| segment.start < point)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::allocator::lir::ValueId;
    use crate::allocator::table::EntityRef;

    fn ranges(segments: &[(usize, usize, usize)]) -> LiveRanges<ValueId> {
        let segment =
            |&(value, start, end)| (ValueId::new(value), Span::new(Point::new(start), Point::new(end)));
        let mut ranges = LiveRanges::default();
        ranges.fill(3, segments.iter().map(segment));
        ranges
    }

    #[test]
    fn a_range_may_start_where_another_ends_or_lie_in_its_hole() {
        let can_join = |a, b| {
            ranges(&[(0, 9, 12), (2, 8, 10), (1, 4, 9), (0, 1, 4)])
                .join(ValueId::new(a), ValueId::new(b))
                .is_some()
        };
        assert!(can_join(0, 1) && can_join(1, 0));
        assert!(!can_join(2, 0) && !can_join(1, 2));
    }

    #[test]
    fn a_union_stays_sorted_and_covers_just_its_parts() {
        let mut ranges = ranges(&[(1, 14, 15), (0, 9, 12), (1, 6, 7), (1, 4, 5), (0, 2, 4), (2, 0, 1)]);
        for added in [1, 2].map(ValueId::new) {
            assert!(ranges.join(added, ValueId::new(0)).is_some());
        }
        let points = ranges.get(ValueId::new(0)).iter().flat_map(|segment| segment.iter()).map(Point::index);
        assert!(points.eq([0, 2, 3, 4, 6, 9, 10, 11, 14]));
    }
}
