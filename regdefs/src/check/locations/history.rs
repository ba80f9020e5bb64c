//! For each need, the spans of instructions at whose starts it holds.
//!
//! One pass goes from the last instruction to the first. From one block to the next it looks only at the
//! difference of their needs. Needs: the flow has been solved. Promises: a need that is not wanted costs no span.

use alloc::{vec, vec::Vec};
use core::{iter, mem};

use cranelift_entity::{EntityRef, packed_option::PackedOption};

use crate::check::flow::Solution;
use crate::check::needs::{Needs, Watcher};
use crate::check::program::{Program, Span};
use crate::check::sets::{Forest, Item, Set, Sieve};
use crate::{Inst, Place, growth};

#[derive(Clone, Copy, PartialEq, Eq)]
struct SpanId(u32);
cranelift_entity::entity_impl!(SpanId);

pub struct History {
    /// By need, its first span.
    firsts: Vec<PackedOption<SpanId>>,
    /// Each with the next of the same need.
    spans: Vec<(Span, PackedOption<SpanId>)>,
}

impl History {
    /// In order.
    pub fn of(&self, item: Item) -> impl Iterator<Item = Span> {
        let entry = |id: PackedOption<SpanId>| Some(&self.spans[id.expand()?.index()]);
        iter::successors(entry(self.firsts[item.index()]), move |last| entry(last.1)).map(|it| it.0.clone())
    }
}

/// `places` has, by need, a place for each that is wanted.
pub fn record(
    program: &Program,
    Solution { tracer, at_end }: Solution<'_>,
    inst_count: u32,
    places: &[Option<Place>],
) -> (Needs, History) {
    let needs_sieve = places.contains(&None);
    let mut tracer = tracer.watched_by(Recorder {
        places,
        sieve: needs_sieve.then(Sieve::default),
        cursor: inst_count,
        ends: vec![0; places.len()],
        changed: Vec::new(),
        history: History { firsts: vec![None.into(); places.len()], spans: Vec::new() },
    });
    let mut mark = tracer.sets().mark();
    for &block in program.listing.order().iter().rev() {
        let (actions, at_end) = (program.listing.actions_of(block), at_end[block as usize]);
        tracer.switch_to(at_end);
        // The flow has numbered every need already, so the last block's sets were only for the recorder.
        if !needs_sieve {
            tracer.sets().release(mark);
        }
        mark = tracer.sets().mark();
        tracer.run_again(actions, at_end);
    }
    tracer.switch_to(Set::EMPTY);
    let (needs, recorder) = tracer.finish();
    (needs, recorder.history)
}

struct Recorder<'a> {
    places: &'a [Option<Place>],
    /// `None` if every need is wanted.
    sieve: Option<Sieve>,
    /// The position of the last instruction whose start was passed.
    cursor: u32,
    /// By need, the cursor when it last began.
    ends: Vec<u32>,
    /// The needs in which two sets differ.
    changed: Vec<Item>,
    history: History,
}

impl Watcher for Recorder<'_> {
    fn need_begins(&mut self, item: Item) {
        self.ends[item.index()] = self.cursor;
    }

    fn need_ends(&mut self, item: Item) {
        let (span, History { firsts, spans }) = (self.cursor..self.ends[item.index()], &mut self.history);
        if !span.is_empty() && self.places[item.index()].is_some() {
            let next = mem::replace(&mut firsts[item.index()], SpanId::new(spans.len()).into());
            growth::push(spans, (span, next));
        }
    }

    fn inst_starts(&mut self, _: Inst, _: &Forest, _: Set) {
        self.cursor -= 1;
    }

    fn needs_change(&mut self, sets: &mut Forest, old: Set, new: Set) {
        let is_wanted = |item: Item| self.places[item.index()].is_some();
        let [old, new] =
            [old, new].map(|set| self.sieve.as_mut().map_or(set, |sieve| sieve.sift(sets, set, &is_wanted)));
        let (ended, begun) = (sets.difference(old, new), sets.difference(new, old));
        sets.list_items(ended, &mut self.changed);
        while let Some(item) = self.changed.pop() {
            self.need_ends(item);
        }
        sets.list_items(begun, &mut self.changed);
        while let Some(item) = self.changed.pop() {
            self.need_begins(item);
        }
    }
}
