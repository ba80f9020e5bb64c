//! Sorts the blocks into two lanes, so that a value which lives past many exits takes one record, not one for each.
//!
//! ```text
//! instructions    0 1 2 3 4 5 6 7 8       %a is dead in the exits, 2 and 5. It has three stays, 0..2, 3..5
//! lane            m m x m m x m m m       and 6..9, but one record: all of 0..9 that is in the main lane.
//! ```
//!
//! Promises: any choice of lanes gives the same stays, so this one only saves time and memory.

use alloc::{vec, vec::Vec};
use core::iter;

use crate::check::program::{Listing, Span};

/// A block is on the way out if every path from it ends within this many blocks.
const LENGTH_OF_EXITS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Main,
    Exits,
}

/// The instructions of a span that are in one lane, or in either if none is given.
#[derive(Clone, Debug)]
pub struct Stretch {
    pub span: Span,
    pub lane: Option<Lane>,
}

/// By block.
pub fn of_blocks(listing: &Listing) -> Vec<Lane> {
    let mut lanes = vec![Lane::Main; listing.block_count()];
    for _ in 0..LENGTH_OF_EXITS {
        let only_exits =
            |block| listing.edges_from(block).iter().all(|edge| lanes[edge.to as usize] == Lane::Exits);
        let lane = |block| if only_exits(block) { Lane::Exits } else { Lane::Main };
        lanes = (0..listing.block_count() as u32).map(lane).collect();
    }
    lanes
}

/// The lane of each instruction, by its position.
#[derive(Clone, Debug, Default)]
pub struct Lanes {
    /// The positions at which the lane changes. It starts as the main one.
    changes: Vec<u32>,
}

impl Lanes {
    /// The instructions from this position on are in this lane. Needs: positions come in order.
    pub fn enter(&mut self, position: u32, lane: Lane) {
        if lane != lane_after(self.changes.len()) {
            self.changes.push(position);
        }
    }

    pub fn contains(&self, stretch: &Stretch, position: u32) -> bool {
        let is_own = |lane| lane == lane_after(self.changes_up_to(position));
        stretch.span.contains(&position) && stretch.lane.is_none_or(is_own)
    }

    /// The spans of a stretch that no other lane interrupts, in order.
    pub fn spans(&self, stretch: &Stretch) -> impl Iterator<Item = Span> + use<'_> {
        let Stretch { span: mut rest, lane } = stretch.clone();
        let mut passed = lane.map_or(self.changes.len(), |_| self.changes_up_to(rest.start));
        iter::from_fn(move || {
            while !rest.is_empty() {
                let span =
                    rest.start..self.changes.get(passed).map_or(rest.end, |&change| change.min(rest.end));
                let is_own = lane.is_none_or(|lane| lane == lane_after(passed));
                rest.start = span.end;
                passed += 1;
                if is_own {
                    return Some(span);
                }
            }
            None
        })
    }

    fn changes_up_to(&self, position: u32) -> usize {
        self.changes.partition_point(|&change| change <= position)
    }
}

fn lane_after(changes: usize) -> Lane {
    if changes.is_multiple_of(2) { Lane::Main } else { Lane::Exits }
}

/// Combines the spans of the two lanes into stretches that are in order and apart. Needs: each list is so too.
pub fn merge(main: &[Span], exits: &[Span], mut emit: impl FnMut(Stretch)) {
    let mut lists = [main, exits];
    let mut position = 0;
    while let Some(first) = lists.iter().filter_map(|list| list.first()).map(|span| span.start).min() {
        position = position.max(first);
        let next_bound = |span: &Span| if span.start > position { span.start } else { span.end };
        let end = lists.iter().filter_map(|list| list.first()).map(next_bound).fold(u32::MAX, u32::min);
        let lane = match lists.map(|list| list.first().is_some_and(|span| span.start <= position)) {
            [true, true] => None,
            [true, false] => Some(Lane::Main),
            _ => Some(Lane::Exits),
        };
        emit(Stretch { span: position..end, lane });
        position = end;
        lists = lists.map(|list| &list[usize::from(list.first().is_some_and(|span| span.end == end))..]);
    }
}
