//! Where each value is: wherever the checker finds that all of its bits are needed.
//!
//! Needs: nothing, since the code is checked on the way. Promises: a value is listed in a place just where some path
//! goes on to read all of it from there.

mod history;
mod stays;

use alloc::{collections::BTreeMap, vec::Vec};

use cranelift_entity::packed_option::PackedOption;

use self::stays::{Locator, StayData};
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
/// Making it takes time and memory in proportion to the function and the [stays](Self::ranges), counting
/// those in homes anew at each exit and each instruction that writes the homes.
#[derive(Clone, Debug, Default)]
pub struct Locations {
    /// Every instruction, block by block, in order of each block's first instruction number.
    insts: Vec<Inst>,
    /// By instruction number, its position in `insts`.
    positions: Vec<PackedOption<Position>>,
    /// In order of value, place and position.
    stays: Vec<StayData>,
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
        let (mut insts, mut positions) = (Vec::with_capacity(allocation.insts.len()), Vec::new());
        for action in program.listing.actions() {
            if let Action::Start { inst, .. } = *action {
                *grown_to(&mut positions, inst.0) = Position(insts.len() as u32).into();
                insts.push(inst);
            }
        }
        let mut locator = Locator::new(target, &program);
        let wanted_place = |need| locator.locate(need).filter(|&(value, place)| is_wanted(value, place));
        let places =
            Vec::from_iter(solution.tracer.needs().all().map(wanted_place).map(|it| it.map(|it| it.1)));
        let (needs, history) = history::record(&program, solution, insts.len() as u32, &places);
        let stays = stays::collect(target, &program.values, &needs, &places, &history);
        Ok(Self { insts, positions, stays })
    }

    /// The places that hold a value as an instruction starts: registers first.
    pub fn at(&self, value: Value, inst: Inst) -> impl Iterator<Item = Place> {
        let position = self.position(inst).unwrap_or(u32::MAX);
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

    /// Where an instruction is in the order that the spans of [`Self::by_place`] count in.
    pub(crate) fn position(&self, inst: Inst) -> Option<u32> {
        self.positions.get(inst.0 as usize)?.map(Position::as_u32)
    }

    /// Each place in order, with one value for each span in which it holds any. The spans are in order and apart.
    pub(crate) fn by_place(&self) -> BTreeMap<Place, Vec<(Span, Value)>> {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for (value, place, span) in &self.stays {
            all.entry(*place).or_default().push((span.clone(), *value));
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

    fn stays_of(&self, value: Value) -> &[StayData] {
        let from = &self.stays[self.stays.partition_point(|stay| stay.0.index < value.index)..];
        &from[..from.partition_point(|stay| stay.0.index == value.index)]
    }

    fn stay(&self, (value, place, span): &StayData) -> Stay<'_> {
        Stay { value: *value, place: *place, insts: &self.insts[span.start as usize..span.end as usize] }
    }
}
