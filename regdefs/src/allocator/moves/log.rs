//! The edits that have been made so far, in the order in which each list runs them.
//!
//! Only the router adds edits. After that an edge's edits may be hoisted, or taken back to be made anew, and
//! the store that brings a slot up to date may be dropped once the value is stored at its defs.

use alloc::vec::Vec;

use super::request::{Location, Move, Purpose};
use super::slots::Slots;
use crate::Place;
use crate::allocator::analysis::Facts;
use crate::allocator::flags::Anchor;
use crate::allocator::lir::{Point, ValueId};
use crate::allocator::regfile::{Mask, RegisterFile};
use crate::allocator::table::Span;

/// What moves write to: the edits, and the slots that those name.
#[derive(Default)]
pub struct Edits {
    pub log: EditLog,
    pub slots: Slots,
}

/// When a group of edits runs.
#[derive(Clone, Copy)]
pub struct Moment {
    pub anchor: Anchor,
    /// The points during which they may touch a slot.
    pub points: Span<Point>,
    pub frequency: f32,
}

#[derive(Clone, Copy)]
pub struct LoggedEdit {
    /// One edit makes it.
    pub made: Move,
    pub anchor: Anchor,
    /// A point of the block that it belongs to.
    pub point: Point,
    pub frequency: f32,
}

#[derive(Default)]
pub struct EditLog {
    entries: Vec<LoggedEdit>,
}

impl EditLog {
    pub fn clear(&mut self) {
        self.entries.clear();
    }

    #[inline]
    pub fn entries(&self) -> &[LoggedEdit] {
        &self.entries
    }

    #[inline]
    pub(super) fn push(&mut self, made: Move, moment: &Moment) {
        self.entries.push(LoggedEdit {
            made,
            anchor: moment.anchor,
            point: moment.points.start,
            frequency: moment.frequency,
        });
    }

    /// Takes the latest edit back, if it is at this anchor and `wanted` makes something of it.
    pub(super) fn pop_map<T>(&mut self, anchor: Anchor, wanted: impl FnOnce(Move) -> Option<T>) -> Option<T> {
        let found = wanted(self.entries.last().filter(|last| last.anchor == anchor)?.made)?;
        self.entries.pop().map(|_| found)
    }

    /// Whether the edits from `first` on write no slot but their values' own, and no register in `guarded`.
    pub fn can_hoist<const W: usize>(&self, facts: &Facts, first: usize, guarded: Mask<W>) -> bool {
        self.entries[first..].iter().all(|entry| match entry.made.to {
            Location::Reg(_) => !entry.made.written(facts).meets(guarded),
            _ => entry.made.purpose == Purpose::Spill,
        })
    }

    /// Moves the edits from `first` on to the end of another list.
    pub fn hoist(&mut self, first: usize, anchor: Anchor, frequency: f32) {
        self.entries[first..]
            .iter_mut()
            .for_each(|entry| (entry.anchor, entry.frequency) = (anchor, frequency));
    }

    /// Moves the edits at the heads of blocks before all others, and otherwise keeps the order.
    pub fn put_heads_first(&mut self) {
        self.entries.sort_by_key(|entry| !matches!(entry.anchor, Anchor::Head(_)));
    }

    /// Takes back the edits from `first` on.
    pub fn take_back(&mut self, first: usize) {
        self.entries.truncate(first);
    }

    /// Drops the spills of the values whose slots are always up to date.
    pub fn drop_spills(&mut self, is_needless: impl Fn(ValueId) -> bool) {
        self.entries.retain(|entry| entry.made.purpose != Purpose::Spill || !is_needless(entry.made.value));
    }
}

/// The allocatable registers that a value of a prepared type takes at a place.
#[inline]
pub fn held<const W: usize>(file: &RegisterFile, ty: crate::Type, place: Place) -> Mask<W> {
    let Place::Reg(reg) = place else { return Mask::EMPTY };
    match file.rank(reg) {
        Some(start) if Mask::<W>::HAS_RUNS => file.type_id(ty).map_or(Mask::EMPTY, |ty| file.run(ty, start)),
        start => start.map_or(Mask::EMPTY, Mask::of),
    }
}
