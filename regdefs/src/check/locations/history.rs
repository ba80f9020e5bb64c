//! For each need and lane, the spans of instructions at whose starts it holds.
//!
//! One pass for each lane goes from its last instruction to its first. Where many needs change at once, as between
//! blocks, it looks only at how they differ from one instruction's start to the next. Needs: the flow has been solved.
//! Promises: a need that is not wanted costs no span.

use alloc::{vec, vec::Vec};
use core::{iter, mem};

use cranelift_entity::{EntityRef, packed_option::PackedOption};

use super::lanes::Lane;
use crate::check::flow::Solution;
use crate::check::needs::{Needs, Watcher};
use crate::check::program::{Program, Span};
use crate::check::sets::{Forest, Item, Set, Sieve};
use crate::{Inst, Place, growth};

#[derive(Clone, Copy, PartialEq, Eq)]
struct SpanId(u32);
cranelift_entity::entity_impl!(SpanId);

pub struct History {
    /// By need and lane, its first span.
    firsts: Vec<[PackedOption<SpanId>; 2]>,
    /// Each with the next of the same need and lane.
    spans: Vec<(Span, PackedOption<SpanId>)>,
}

impl History {
    /// In order.
    pub fn of(&self, item: Item, lane: Lane) -> impl Iterator<Item = Span> {
        let entry = |id: PackedOption<SpanId>| Some(&self.spans[id.expand()?.index()]);
        let first = entry(self.firsts[item.index()][lane as usize]);
        iter::successors(first, move |last| entry(last.1)).map(|it| it.0.clone())
    }
}

/// `blocks` has, in the program's order, each block's lane and the position that follows its last instruction.
/// `places` has, by need, a place for each that is wanted.
pub fn record(
    program: &Program,
    Solution { tracer, at_end, .. }: Solution<'_>,
    blocks: &[(Lane, u32)],
    places: &[Option<Place>],
) -> (Needs, History) {
    let mut tracer = tracer.watched_by(Recorder {
        places,
        sieve: places.contains(&None).then(Sieve::default),
        lane: Lane::Main,
        passed: 0,
        upcoming_end: 0,
        recorded: None,
        ends: vec![0; places.len()],
        changed: Vec::new(),
        history: History { firsts: vec![[None.into(); 2]; places.len()], spans: Vec::new() },
    });
    for lane in [Lane::Main, Lane::Exits] {
        tracer.watcher().0.lane = lane;
        for (&block, &(_, end)) in
            program.listing.order().iter().zip(blocks).rev().filter(|it| it.1.0 == lane)
        {
            tracer.switch_to(at_end[block as usize]);
            tracer.watcher().0.upcoming_end = end;
            tracer.run_again(program.listing.actions_of(block), at_end[block as usize]);
        }
        tracer.switch_to(Set::EMPTY);
        let (recorder, sets) = tracer.watcher();
        recorder.catch_up(sets, Set::EMPTY);
    }
    let (needs, recorder) = tracer.finish();
    (needs, recorder.history)
}

struct Recorder<'a> {
    places: &'a [Option<Place>],
    /// `None` if every need is wanted.
    sieve: Option<Sieve>,
    lane: Lane,
    /// The position of the last instruction whose start was passed.
    passed: u32,
    /// One more than the position of the next.
    upcoming_end: u32,
    /// The needs that the history knows of, if many have changed since.
    recorded: Option<Set>,
    /// By need, where its current span ends.
    ends: Vec<u32>,
    /// The needs in which two sets differ.
    changed: Vec<Item>,
    history: History,
}

impl Recorder<'_> {
    fn catch_up(&mut self, sets: &mut Forest, current: Set) {
        let Some(recorded) = self.recorded.take() else { return };
        sets.keep_all();
        let is_wanted = |item: Item| self.places[item.index()].is_some();
        let [old, new] = [recorded, current]
            .map(|set| self.sieve.as_mut().map_or(set, |sieve| sieve.sift(sets, set, &is_wanted)));
        let ended = sets.difference(old, new);
        sets.list_items(ended, &mut self.changed);
        while let Some(item) = self.changed.pop() {
            self.need_ends(item);
        }
        let begun = sets.difference(new, old);
        sets.list_items(begun, &mut self.changed);
        while let Some(item) = self.changed.pop() {
            self.need_begins(item);
        }
    }
}

impl Watcher for Recorder<'_> {
    fn need_begins(&mut self, item: Item) {
        if self.recorded.is_none() {
            self.ends[item.index()] = self.upcoming_end;
        }
    }

    fn need_ends(&mut self, item: Item) {
        let span = self.passed..self.ends[item.index()];
        if self.recorded.is_none() && !span.is_empty() && self.places[item.index()].is_some() {
            let History { firsts, spans } = &mut self.history;
            let next =
                mem::replace(&mut firsts[item.index()][self.lane as usize], SpanId::new(spans.len()).into());
            growth::push(spans, (span, next));
        }
    }

    fn needs_change(&mut self, old: Set) {
        self.recorded.get_or_insert(old);
    }

    fn inst_starts(&mut self, _: Inst, sets: &mut Forest, needs: Set) {
        self.catch_up(sets, needs);
        self.upcoming_end -= 1;
        self.passed = self.upcoming_end;
    }
}
