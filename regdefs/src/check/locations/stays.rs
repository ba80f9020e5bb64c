//! Turns needs, which are of some bits in one cell, into records, which are of a whole value in one place.
//!
//! Needs: the history of each need that has a place. Promises: the records are in order of value, place and position,
//! and two of one value in one place do not overlap.

use alloc::vec::Vec;
use core::ops::Range;

use cranelift_entity::EntityRef;
use hashbrown::HashMap;

use super::history::History;
use super::lanes::{self, Lane, Stretch};
use crate::check::layout::{in_slot, layout, width};
use crate::check::needs::{Need, Needs};
use crate::check::program::{Program, Span, Values};
use crate::{Place, Reg, Target, Type, Value, growth};

/// A value, its place, and the instructions at whose starts it is there.
#[derive(Clone, Debug)]
pub struct Record {
    pub value: Value,
    pub place: Place,
    pub stretch: Stretch,
}

/// Finds the place that a need is a part of.
pub struct Locator<'a, const W: usize> {
    target: &'a Target<W>,
    program: &'a Program,
    /// By type, register and base: the start from which the type's run has those bits in that register.
    starts: HashMap<(Type, u32, i32), Option<Reg>>,
}

impl<'a, const W: usize> Locator<'a, W> {
    pub fn new(target: &'a Target<W>, program: &'a Program) -> Self {
        Self { target, program, starts: HashMap::new() }
    }

    pub fn locate(&mut self, need: Need) -> Option<(Value, Place)> {
        let target = self.target;
        let ty = self.program.values.ty(need.value).filter(|_| need.has_place())?;
        let place = match self.program.cells.slot(need.cell) {
            Some(slot) => (need.base == in_slot(target, ty, need.cell).base).then_some(Place::Slot(slot)),
            None => {
                let has_need = |&start: &Reg| {
                    layout(target, ty, start).any(|piece| (piece.cell, piece.base) == (need.cell, need.base))
                };
                let start = || (0..=need.cell as usize).rev().map(Reg::from_index).find(has_need);
                self.starts.entry((ty, need.cell, need.base)).or_insert_with(start).map(Place::Reg)
            }
        };
        Some((Value::new(need.value, ty), place?))
    }
}

/// Some bits of a value are in a place throughout a span.
struct Part {
    place: Place,
    lane: Lane,
    span: Span,
    bits: Range<i32>,
}

/// `places` is by need.
pub fn collect<const W: usize>(
    target: &Target<W>,
    values: &Values,
    needs: &Needs,
    places: &[Option<Place>],
    history: &History,
) -> Vec<Record> {
    let mut records = Vec::new();
    let mut parts = Vec::new();
    let mut in_main = Vec::new();
    let mut in_exits = Vec::new();
    for value in (0..values.count() as u32).filter_map(|index| Some(Value::new(index, values.ty(index)?))) {
        parts.clear();
        for (item, place) in needs.of_value(value.index).filter_map(|it| Some((it, places[it.index()]?))) {
            let Need { low, high, .. } = needs.get(item);
            for lane in [Lane::Main, Lane::Exits] {
                parts.extend(history.of(item, lane).map(|span| Part { place, lane, span, bits: low..high }));
            }
        }
        parts.sort_by_key(|part| (part.place, part.lane as u8, part.span.start));
        for parts in parts.chunk_by(|a, b| a.place == b.place) {
            let (main, exits) = parts.split_at(parts.partition_point(|part| part.lane == Lane::Main));
            find_whole(main, width(target, value.ty), &mut in_main);
            find_whole(exits, width(target, value.ty), &mut in_exits);
            let add =
                |stretch| _ = growth::push(&mut records, Record { value, place: parts[0].place, stretch });
            lanes::merge(&in_main, &in_exits, add);
        }
    }
    records
}

/// Lists the spans in which the parts cover every bit. They do where they cover the first bit, and each one that
/// follows a part.
fn find_whole(parts: &[Part], width: i32, whole: &mut Vec<Span>) {
    whole.clear();
    find_covering(parts, 0, whole);
    let mut bits = Vec::from_iter(parts.iter().map(|part| part.bits.end % width).filter(|&bit| bit != 0));
    bits.sort_unstable();
    bits.dedup();
    for bit in bits {
        let mut covering = Vec::new();
        find_covering(parts, bit, &mut covering);
        *whole = intersection(whole, &covering);
    }
}

/// Needs: the parts are in order of their starts.
fn find_covering(parts: &[Part], bit: i32, spans: &mut Vec<Span>) {
    for Part { span, .. } in parts.iter().filter(|part| part.bits.contains(&bit)) {
        match spans.last_mut() {
            Some(last) if span.start <= last.end => last.end = last.end.max(span.end),
            _ => spans.push(span.clone()),
        }
    }
}

fn intersection(a: &[Span], b: &[Span]) -> Vec<Span> {
    let mut common = Vec::new();
    for a in a {
        let meeting = b[b.partition_point(|b| b.end <= a.start)..].iter().take_while(|b| b.start < a.end);
        common.extend(meeting.map(|b| a.start.max(b.start)..a.end.min(b.end)));
    }
    common
}
