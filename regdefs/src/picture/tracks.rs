//! Tells what each place holds as an instruction starts, without a list for every instruction.

use alloc::vec::Vec;
use core::ops::Range;

use crate::{Inst, Locations, Place, Value};

pub struct Tracks {
    locations: Locations,
    /// In order of their places.
    all: Vec<Track>,
}

struct Track {
    place: Place,
    /// In order, and apart.
    stays: Vec<(Range<u32>, Value)>,
    /// How many of those were over at the instruction that was last asked about.
    over: usize,
}

impl Tracks {
    pub fn new(locations: Locations) -> Self {
        let all = locations.by_place().into_iter().map(|(place, stays)| Track { place, stays, over: 0 });
        Self { all: all.collect(), locations }
    }

    /// Lists a value for each place that holds any.
    pub fn held_at(&mut self, inst: Inst, held: &mut Vec<(Value, Place)>) {
        held.clear();
        let position = self.locations.position(inst).expect("the checker has seen every instruction");
        held.extend(self.all.iter_mut().filter_map(|track| Some((track.value_at(position)?, track.place))));
    }
}

impl Track {
    fn value_at(&mut self, position: u32) -> Option<Value> {
        let is_over = |stay: &(Range<u32>, Value)| stay.0.end <= position;
        // Instructions come mostly in order, so the answer is seldom far from the last one.
        let near = self.over.saturating_sub(1)..self.stays.len().min(self.over + 2);
        let found = near.start + self.stays[near.clone()].partition_point(is_over);
        let is_sure = (found > near.start || found == 0) && (found < near.end || found == self.stays.len());
        self.over = if is_sure { found } else { self.stays.partition_point(is_over) };
        self.stays.get(self.over).filter(|stay| stay.0.contains(&position)).map(|stay| stay.1)
    }
}
