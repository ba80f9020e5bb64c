//! Where each value is: wherever the checker finds that all of its bits are needed.

use alloc::{vec, vec::Vec};
use core::cmp::Reverse;

use super::error::CheckError;
use super::flow::{self, Solution};
use super::layout::{in_slot, layout, width};
use super::needs::{Need, Walk, Watcher};
use super::program::{Program, Span, grown_to};
use super::rules::{self, Leeway};
use super::sets::{Item, Set};
use crate::{Allocation, Function, Inst, Place, Reg, Slot, Target, Value};

/// Where each value is as each instruction starts, after the edits [before](Allocation::before) it.
///
/// It names the registers and slots from which a value will still be read. So a value has no place
/// once it is dead, nor has a constant that will be made again or is read from a constant register.
/// An instruction that reads the homes reads each value from its own. Copies of one value may share a place.
/// Making it takes time and memory in proportion to the function and the [stays](Self::ranges), counting
/// those in homes anew at each exit and each instruction that writes the homes.
#[derive(Clone, Debug, Default)]
pub struct Locations {
    /// Every instruction, block by block, in order of each block's first instruction number.
    insts: Vec<Inst>,
    /// By instruction number, its position in `insts`.
    positions: Vec<Option<u32>>,
    /// In order of value, place and position.
    stays: Vec<(Value, Place, Span)>,
}

/// A run of instructions at whose starts a value is in one place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stay<'a> {
    /// The value.
    pub value: Value,
    /// A register in which it starts, or a slot.
    pub place: Place,
    /// The instructions. They may run on into the next block, in order of first instruction numbers.
    pub insts: &'a [Inst],
}

impl Locations {
    /// Derives the locations from an allocation, or reports why its code is wrong.
    pub fn new<const W: usize>(
        target: &Target<W>,
        function: &impl Function,
        allocation: &Allocation,
    ) -> Result<Self, CheckError> {
        Self::find(target, function, allocation, None, |_, _| true)
    }

    /// Finds only the stays that are wanted. Those that are not cost nothing.
    pub(crate) fn find<const W: usize>(
        target: &Target<W>,
        function: &impl Function,
        allocation: &Allocation,
        leeway: Option<Leeway<W>>,
        is_wanted: impl Fn(Value, Place) -> bool,
    ) -> Result<Self, CheckError> {
        let code = rules::lower(target, function, allocation, leeway)?;
        let solution = flow::follow(&code.program)?;
        let (registers, spills) = (code.register_count as u32, allocation.slots().len() as u32);
        let mut slots = Vec::from_iter((0..spills + code.client_cells.len() as u32).map(Slot::Spill));
        code.client_cells
            .iter()
            .for_each(|(&slot, &cell)| slots[(cell - registers) as usize] = Slot::Client(slot));
        let located = |need: Need| {
            let value = Value::new(need.value, code.types[need.value as usize].filter(|_| need.has_place())?);
            let place = match need.cell.checked_sub(registers) {
                Some(slot) => (need.base == in_slot(target, value.ty, need.cell).base)
                    .then_some(Place::Slot(slots[slot as usize])),
                None => start_of(target, value, need).map(Place::Reg),
            };
            Some((value, place?, need.low..need.high)).filter(|&(value, place, _)| is_wanted(value, place))
        };
        let wanted = Vec::from_iter(solution.needs.all().map(located));
        let held = spans(&code.program, solution, |item| wanted[item as usize].is_some());
        let mut parts = Vec::from_iter(held.into_iter().filter_map(|(item, span)| {
            wanted[item as usize].clone().map(|(value, place, bits)| ((value, place), span, bits))
        }));
        parts.sort_unstable_by_key(|(key, span, _)| (*key, span.start));

        let (mut stays, mut positions) = (Vec::new(), Vec::new());
        for group in parts.chunk_by(|a, b| a.0 == b.0) {
            let (value, place) = group[0].0;
            // Every bit is covered where the first is, and each one that follows a part.
            let mut bits =
                Vec::from_iter(group.iter().map(|part| part.2.end % width(target, value.ty)).chain([0]));
            bits.sort_unstable();
            bits.dedup();
            let covering =
                |bit| union(group.iter().filter(|part| part.2.contains(&bit)).map(|part| part.1.clone()));
            let spans = bits.into_iter().map(covering).reduce(intersection).unwrap_or_default();
            stays.extend(spans.into_iter().map(|span| (value, place, span)));
        }
        (0..)
            .zip(&code.insts)
            .for_each(|(position, inst)| *grown_to(&mut positions, inst.0) = Some(position));
        Ok(Self { insts: code.insts, positions, stays })
    }

    /// The places that hold a value as an instruction starts: registers first.
    pub fn at(&self, value: Value, inst: Inst) -> impl Iterator<Item = Place> {
        let position = self.positions.get(inst.0 as usize).copied().flatten().unwrap_or(u32::MAX);
        let mut rest = self.stays_of(value);
        let by_place = core::iter::from_fn(move || {
            let place = rest.first()?.1;
            rest.split_off(..rest.partition_point(|stay| stay.1 == place))
        });
        by_place.filter_map(move |stays| {
            let stay = stays.get(stays.partition_point(|stay| stay.2.end <= position))?;
            stay.2.contains(&position).then_some(stay.1)
        })
    }

    /// Every stay, in order of value, place and instruction.
    pub fn ranges(&self) -> impl Iterator<Item = Stay<'_>> {
        self.stays.iter().map(|stay| self.stay(stay))
    }

    /// The stays of one value.
    pub fn ranges_of(&self, value: Value) -> impl Iterator<Item = Stay<'_>> {
        self.stays_of(value).iter().map(|stay| self.stay(stay))
    }

    /// By instruction number, a value for each place that holds any as it starts, with what `pick` makes of
    /// the place.
    pub(crate) fn by_inst<T: Clone>(&self, pick: impl Fn(Place) -> Option<T>) -> Vec<Vec<(Value, T)>> {
        let mut stays = Vec::from_iter(&self.stays);
        stays.sort_by_key(|(_, place, span)| (*place, span.start));
        let mut held = vec![Vec::new(); self.positions.len()];
        for stays in stays.chunk_by(|a, b| a.1 == b.1) {
            let (Some(place), mut covered) = (pick(stays[0].1), 0) else { continue };
            for (value, _, span) in stays {
                for position in span.start.max(covered)..span.end {
                    held[self.insts[position as usize].0 as usize].push((*value, place.clone()));
                }
                covered = covered.max(span.end);
            }
        }
        held
    }

    fn stays_of(&self, value: Value) -> &[(Value, Place, Span)] {
        let from = &self.stays[self.stays.partition_point(|stay| stay.0.index < value.index)..];
        &from[..from.partition_point(|stay| stay.0.index == value.index)]
    }

    fn stay(&self, (value, place, span): &(Value, Place, Span)) -> Stay<'_> {
        Stay { value: *value, place: *place, insts: &self.insts[span.start as usize..span.end as usize] }
    }
}

/// The start from which a value's run has a need's bits in its register.
fn start_of<const W: usize>(target: &Target<W>, value: Value, need: Need) -> Option<Reg> {
    let has_need = |&start: &Reg| {
        layout(target, value.ty, start).any(|piece| (piece.cell, piece.base) == (need.cell, need.base))
    };
    (0..=need.cell as usize).rev().map(Reg::from_index).find(has_need)
}

/// For each wanted need, the spans of instructions at whose starts it holds.
///
/// One walk goes from the last instruction to the first. From one block to the next it looks only at the
/// difference of their needs.
fn spans(
    program: &Program,
    Solution { mut needs, at_end }: Solution,
    is_wanted: impl Fn(Item) -> bool,
) -> Vec<(Item, Span)> {
    let items = 0..needs.all().count() as Item;
    let unwanted = items
        .clone()
        .filter(|&item| !is_wanted(item))
        .fold(Set::EMPTY, |set, item| needs.sets.insert(set, item));
    let mut order = Vec::from_iter(program.blocks.iter().zip(at_end));
    order.sort_unstable_by_key(|(block, _)| Reverse(block.insts.end));
    let cursor = order.first().map_or(0, |(block, _)| block.insts.end);
    let recorder = Recorder { is_wanted, unwanted, cursor, ends: vec![0; items.len()], spans: Vec::new() };
    let (mut walk, mut current) = (Walk::new(program, needs, recorder), Set::EMPTY);
    for (block, at_end) in order {
        walk.tell_change(current, at_end);
        let Ok(at_start) = walk.run(&block.actions, at_end, &block.actions) else {
            unreachable!("the flow has taken the same needs through this block")
        };
        current = at_start;
    }
    walk.tell_change(current, Set::EMPTY);
    walk.watcher.spans
}

struct Recorder<P> {
    is_wanted: P,
    unwanted: Set,
    /// The position of the last instruction whose start was passed.
    cursor: u32,
    /// By need, the cursor when it last began.
    ends: Vec<u32>,
    spans: Vec<(Item, Span)>,
}

impl<P: Fn(Item) -> bool> Watcher for Recorder<P> {
    fn need_begins(&mut self, item: Item) {
        self.ends[item as usize] = self.cursor;
    }

    fn need_ends(&mut self, item: Item) {
        let span = self.cursor..self.ends[item as usize];
        if !span.is_empty() && (self.is_wanted)(item) {
            self.spans.push((item, span));
        }
    }

    fn inst_starts(&mut self) {
        self.cursor -= 1;
    }

    fn ignored(&self) -> Option<Set> {
        Some(self.unwanted)
    }
}

/// The spans come in order of their starts.
fn union(spans: impl Iterator<Item = Span>) -> Vec<Span> {
    let mut joined: Vec<Span> = Vec::new();
    for span in spans {
        match joined.last_mut() {
            Some(last) if span.start <= last.end => last.end = last.end.max(span.end),
            _ => joined.push(span),
        }
    }
    joined
}

fn intersection(a: Vec<Span>, b: Vec<Span>) -> Vec<Span> {
    let mut common = Vec::new();
    for a in a {
        let meeting = b[b.partition_point(|b| b.end <= a.start)..].iter().take_while(|b| b.start < a.end);
        common.extend(meeting.map(|b| a.start.max(b.start)..a.end.min(b.end)));
    }
    common
}
