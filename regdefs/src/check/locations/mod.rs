//! Where each value is: wherever the checker finds that all of its bits are needed.
//!
//! Needs: nothing, since the code is checked on the way. Promises: a value is listed in a place just where some path
//! goes on to read all of it from there.

mod history;
mod lanes;
mod stays;

use alloc::{collections::BTreeMap, vec::Vec};
use core::iter;

use cranelift_entity::packed_option::PackedOption;

use self::lanes::Lanes;
use self::stays::{Locator, Record};
use super::error::CheckError;
use super::program::{Action, Span};
use super::subject::{Leeway, Subject};
use super::{flow, restate};
use crate::growth::grown_to;
use crate::{Allocation, Function, Inst, Place, Target, Value};

/// A position in the list of all instructions.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Position(u32);
cranelift_entity::entity_impl!(Position, "");

/// Where each value is as each instruction starts, after the edits [before](Allocation::before) it.
///
/// It names the registers and slots from which a value will still be read. So a value has no place
/// once it is dead, nor has a constant that will be made again or is read from a constant register.
/// An instruction that reads the homes reads each value from its own. Copies of one value may share a place.
///
/// Making it takes time and memory in proportion to the function and the [stays](Self::ranges) at most. A value that
/// is dead in many short exits has a stay between each two, but those cost nothing until they are listed.
#[derive(Clone, Debug, Default)]
pub struct Locations {
    /// Every instruction, block by block, in order of each block's first instruction number.
    insts: Vec<Inst>,
    /// By instruction number, its position in `insts`.
    positions: Vec<PackedOption<Position>>,
    lanes: Lanes,
    /// In order of value, place and position.
    records: Vec<Record>,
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
        let (program, _) = restate::run(Subject { target, function, allocation, leeway })?;
        let solution = flow::follow(&program)?;
        let mut found = Self { insts: Vec::with_capacity(allocation.insts.len()), ..Self::default() };
        let lane_of = lanes::of_blocks(&program.listing);
        let mut blocks = Vec::with_capacity(lane_of.len());
        for &block in program.listing.order() {
            found.lanes.enter(found.insts.len() as u32, lane_of[block as usize]);
            for at in program.listing.actions_of(block).clone() {
                if let Action::Start { inst, .. } = program.listing.actions()[at as usize] {
                    *grown_to(&mut found.positions, inst.0) = Position(found.insts.len() as u32).into();
                    found.insts.push(inst);
                }
            }
            blocks.push((lane_of[block as usize], found.insts.len() as u32));
        }
        let mut locator = Locator::new(target, &program);
        let wanted_place = |need| locator.locate(need).filter(|&(value, place)| is_wanted(value, place));
        let places =
            Vec::from_iter(solution.tracer.needs().all().map(wanted_place).map(|it| it.map(|it| it.1)));
        let (needs, history) = history::record(&program, solution, &blocks, &places);
        found.records = stays::collect(target, &program.values, &needs, &places, &history);
        Ok(found)
    }

    /// The places that hold a value as an instruction starts: registers first.
    pub fn at(&self, value: Value, inst: Inst) -> impl Iterator<Item = Place> {
        let position = self.position(inst).unwrap_or(u32::MAX);
        let mut rest = self.records_of(value);
        let by_place = iter::from_fn(move || {
            let place = rest.first()?.place;
            rest.split_off(..rest.partition_point(|record| record.place == place))
        });
        by_place.filter_map(move |records| {
            let record =
                records.get(records.partition_point(|record| record.stretch.span.end <= position))?;
            self.lanes.contains(&record.stretch, position).then_some(record.place)
        })
    }

    /// Every stay, in order of value, place and instruction.
    pub fn ranges(&self) -> impl Iterator<Item = Stay<'_>> {
        self.spans(&self.records).map(|stay| self.stay(stay))
    }

    /// The stays of one value.
    pub fn ranges_of(&self, value: Value) -> impl Iterator<Item = Stay<'_>> {
        self.spans(self.records_of(value)).map(|stay| self.stay(stay))
    }

    /// Where an instruction is in the order that the spans of [`Self::by_place`] count in.
    pub(crate) fn position(&self, inst: Inst) -> Option<u32> {
        self.positions.get(inst.0 as usize)?.map(Position::as_u32)
    }

    /// Each place in order, with one value for each span in which it holds any. The spans are in order and apart.
    pub(crate) fn by_place(&self) -> BTreeMap<Place, Vec<(Span, Value)>> {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for (value, place, span) in self.spans(&self.records) {
            all.entry(place).or_default().push((span, value));
        }
        for spans in all.values_mut() {
            spans.sort_by_key(|(span, _)| span.start);
            let mut covered = 0;
            spans.retain_mut(|(span, _)| {
                span.start = span.start.max(covered);
                covered = covered.max(span.end);
                span.start < span.end
            });
        }
        all
    }

    fn records_of(&self, value: Value) -> &[Record] {
        let from = &self.records[self.records.partition_point(|record| record.value.index < value.index)..];
        &from[..from.partition_point(|record| record.value.index == value.index)]
    }

    /// The stays that some records stand for, with the positions of their instructions.
    fn spans<'a>(&'a self, records: &'a [Record]) -> impl Iterator<Item = (Value, Place, Span)> {
        let split = |it: &'a Record| self.lanes.spans(&it.stretch).map(|span| (it.value, it.place, span));
        let mut pieces = records.iter().flat_map(split).peekable();
        iter::from_fn(move || {
            let (value, place, mut span) = pieces.next()?;
            while let Some(next) =
                pieces.next_if(|next| (next.0, next.1, next.2.start) == (value, place, span.end))
            {
                span.end = next.2.end;
            }
            Some((value, place, span))
        })
    }

    fn stay(&self, (value, place, span): (Value, Place, Span)) -> Stay<'_> {
        Stay { value, place, insts: &self.insts[span.start as usize..span.end as usize] }
    }
}
