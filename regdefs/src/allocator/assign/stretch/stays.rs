//! Lists what a stretch needs in registers if no edit may stand inside it.
//!
//! A *stay* is one run for an interval. It starts with a value that is brought there before the setter, or with a
//! def, and a tied def carries it on. Instruction `n` of the stretch reads at time `2n` and writes at `2n + 1`. A
//! value that a tie would overwrite while it is still needed gets a second stay, and so a copy that is ready.

use alloc::vec::Vec;

use super::Member;
use crate::allocator::analysis::Facts;
use crate::allocator::assign::choice::Chooser;
use crate::allocator::assign::solver::{End, Item, Items, Spot};
use crate::allocator::lir::{
    BlockId, Clobber, ClobberId, InstFlags, Instruction, OpFlags, Point, ValueFlags, ValueId,
};
use crate::allocator::regfile::{Mask, Rank};
use crate::allocator::table::{EntityRef, Position, Table, indices};
use crate::{HomeAccess, Safepoint};

indices! { StayId = "stay"; }

/// After the last instruction.
const END: usize = usize::MAX;

/// How much is made ready. Each asks for fewer registers than the one before.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ambition {
    Everything,
    /// An operand that may be in memory is.
    LeastInRegisters,
    /// Only constants are brought early, for the machines on which nothing else harms the flags.
    Constants,
}

impl Ambition {
    pub const ALL: [Self; 3] = [Self::Everything, Self::LeastInRegisters, Self::Constants];
}

#[derive(Clone, Copy)]
pub struct Stay<const W: usize> {
    pub starts: Mask<W>,
    pub start: Option<Rank>,
    /// The first and the last time at which it holds its run.
    pub from: usize,
    pub to: usize,
    /// The value that it starts with, and the one that it ends with.
    pub first: ValueId,
    pub last: ValueId,
    /// Whether `first` is put there before the setter.
    pub is_brought: bool,
    /// Whether the last read of `first` is from here.
    pub ends_first: bool,
    /// Whether an instruction writes it.
    pub is_written: bool,
    /// Whether `last` is needed later.
    is_needed: bool,
    /// Whether `last` still has the contents that are here.
    is_current: bool,
    /// Where `last` got those contents. Only a death there is one on every path.
    block: BlockId,
}

/// Where one item of an instruction is meant to be.
pub struct Cue {
    /// The instruction's first point, plus the item's number.
    pub point: Point,
    pub is_swapped: bool,
    /// None for memory, or for an item that has its spot already.
    stay: Option<StayId>,
}

#[derive(Default)]
pub struct Stays<const W: usize> {
    pub all: Table<StayId, Stay<W>>,
    /// The values that must be in their slots before the setter.
    pub stored: Vec<ValueId>,
    /// What the stretch destroys beside the stays.
    pub clobbered: Mask<W>,
    /// Whether the stays that are not brought have their runs set aside too.
    pub reserves_all: bool,
    /// The stretch's first point.
    pub now: Point,
    cues: Vec<Cue>,
    /// The values that have been defined so far, each with whether that was in memory.
    defined: Vec<(ValueId, bool)>,
    /// The values that some operand needs in a register.
    in_registers: Vec<ValueId>,
    clobbers: Vec<(usize, ClobberId)>,
    items: Items<W>,
}

/// The instruction in hand.
#[derive(Clone, Copy)]
struct Turn<'a, const W: usize> {
    chooser: &'a Chooser<'a, W>,
    ambition: Ambition,
    setter_block: BlockId,
    block: BlockId,
    early: usize,
}

impl<const W: usize> Stay<W> {
    pub fn run(&self, facts: &Facts, start: Rank) -> Mask<W> {
        facts.run(self.first, start) | facts.run(self.last, start)
    }

    /// The registers that it has been given.
    pub fn taken(&self, facts: &Facts) -> Mask<W> {
        self.start.map_or(Mask::EMPTY, |start| self.run(facts, start))
    }
}

impl<const W: usize> Stays<W> {
    pub fn cues(&self) -> &[Cue] {
        &self.cues
    }

    pub fn spot(&self, cue: &Cue) -> Spot {
        cue.stay.and_then(|stay| self.all[stay].start).map_or(Spot::Memory, Spot::Reg)
    }

    /// Returns whether there is something to pack.
    pub fn list(&mut self, chooser: &Chooser<'_, W>, members: &[Member], ambition: Ambition) -> bool {
        let (facts, lir, registers) = (chooser.facts, &chooser.facts.lir, &chooser.state.registers);
        self.all.clear();
        self.stored.clear();
        self.cues.clear();
        self.defined.clear();
        self.clobbers.clear();
        (self.now, self.reserves_all) = (members[0].inst.first_op, ambition != Ambition::Constants);
        self.find_register_values(facts, members);
        for (index, Member { inst, block }) in members.iter().enumerate() {
            let turn =
                Turn { chooser, ambition, setter_block: members[0].block, block: *block, early: 2 * index };
            let clobber = inst
                .is(InstFlags::CLOBBERS)
                .then(|| ClobberId::new(lir.clobbers.partition_point(|it| it.point < inst.first_op)));
            self.clobbers.extend(clobber.map(|clobber| (turn.early, clobber)));
            if !self.instruction(turn, inst, clobber) {
                return false;
            }
        }
        self.clobbered = Mask::EMPTY;
        for stay in self.all.iter_mut().filter(|stay| stay.is_written && stay.is_needed) {
            stay.to = if self.reserves_all { END } else { stay.to };
        }
        for &(early, clobber) in &self.clobbers {
            let Clobber { call, home_access, safepoint, .. } = lir.clobbers[clobber];
            let mut watched = ValueFlags::empty();
            watched.set(ValueFlags::EXPOSED, home_access != HomeAccess::None);
            watched.set(ValueFlags::REFERENCE, safepoint == Some(Safepoint::Slots));
            let held = registers.starts().into_iter().map(|start| registers.holder(start));
            self.stored.extend(held.filter(|&value| lir.values[value].is(watched)));
            let call = call.expand();
            self.clobbered |= lir.clobbered(&facts.file, clobber)
                | call.map_or(Mask::EMPTY, |call| facts.file.set(facts.file.call(call).touched));
            for stay in self.all.iter_mut().filter(|stay| stay.from <= early && stay.to > early + 1) {
                stay.starts = lir.surviving(&facts.file, clobber, lir.values[stay.last].ty, stay.starts);
            }
        }
        self.reserves_all || self.all.iter().any(|stay| stay.is_brought)
    }

    /// A tie stays in memory only if both its values wait in one slot, and the result is not needed in a register.
    fn find_register_values(&mut self, facts: &Facts, members: &[Member]) {
        self.in_registers.clear();
        for point in members.iter().rev().flat_map(|member| member.inst.uses().iter()) {
            let op = &facts.lir.ops[point];
            let result =
                op.is(OpFlags::TIED).then(|| facts.lir.ops[point.plus(op.tie_distance.into())].value);
            let is_apart =
                |result| !facts.webs.are_joined(op.value, result) || self.in_registers.contains(&result);
            if !op.is(OpFlags::OR_MEMORY) || result.is_some_and(is_apart) {
                self.in_registers.push(op.value);
            }
        }
    }

    fn instruction(&mut self, turn: Turn<'_, W>, inst: &Instruction, clobber: Option<ClobberId>) -> bool {
        let facts = turn.chooser.facts;
        let is_swapped = inst.is(InstFlags::COMMUTES) && saves_a_copy(facts, inst);
        if !self.items.gather(facts, inst, clobber, is_swapped) {
            return false;
        }
        // Plain reads go first, so that a tie knows whether one of them still needs its input's stay.
        let mut results = Vec::new();
        for id in self.items.all().keys().iter().rev() {
            let item = self.items.all()[id];
            let is_in_register = item.spot == Spot::Open && !self.goes_to_memory(turn, &item);
            let stay = is_in_register.then(|| self.stay_for(turn, &item));
            if item.spot == Spot::Open && !is_in_register {
                self.items.leave_in_memory(id);
            }
            if let (None, Spot::Open, Some(End { value, .. })) = (stay, item.spot, item.input)
                && self.definition(value).is_none()
            {
                self.stored.push(value);
            }
            results.extend(item.output.map(|output| (output, stay)));
            self.cues.push(Cue { point: inst.first_op.plus(id.index()), is_swapped, stay });
        }
        for (End { value, dies, .. }, own) in results {
            for stay in self.all.iter_mut().filter(|stay| stay.last == value) {
                (stay.is_current, stay.is_needed) = (false, false);
            }
            self.defined.push((value, own.is_none()));
            if let Some(stay) = own.map(|own| &mut self.all[own]) {
                (stay.last, stay.block, stay.is_current, stay.is_needed) = (value, turn.block, true, !dies);
            }
        }
        true
    }

    /// If the stretch has defined the value, whether that was in memory.
    fn definition(&self, value: ValueId) -> Option<bool> {
        self.defined.iter().rfind(|it| it.0 == value).map(|it| it.1)
    }

    fn goes_to_memory(&self, turn: Turn<'_, W>, item: &Item<W>) -> bool {
        let (facts, registers) = (turn.chooser.facts, &turn.chooser.state.registers);
        if item.starts.is_empty() || !item.is(OpFlags::OR_MEMORY) {
            return item.starts.is_empty();
        }
        let is_eager = turn.ambition != Ambition::Everything;
        let suits_input = |End { value, dies, .. }: End| {
            let can_be_there =
                self.definition(value).unwrap_or(is_eager || registers.location(value).is_none());
            let keeps_slot = item.output.is_none_or(|it| dies && facts.webs.are_joined(value, it.value));
            can_be_there && keeps_slot && !facts.lir.is_constant(value)
        };
        let suits_output =
            |End { value, .. }: End| !self.in_registers.contains(&value) && !facts.lir.is_constant(value);
        item.input.map_or(is_eager, suits_input) && item.output.is_none_or(suits_output)
    }

    /// The stay that has the item's input, or else a new one.
    fn stay_for(&mut self, turn: Turn<'_, W>, item: &Item<W>) -> StayId {
        let (early, late) = (turn.early, turn.early + 1);
        let first_write = if item.writes_early() { early } else { late };
        let serves = |stay: &Stay<W>| {
            item.input.is_some_and(|input| stay.is_current && stay.last == input.value)
                && stay.starts.meets(item.starts)
                && (item.output.is_none() || stay.to < first_write)
        };
        let known = self.all.entries().find(|(_, stay)| serves(stay)).map(|(id, _)| id);
        let id = known.unwrap_or_else(|| {
            let value = item.input.map_or(item.owner(), |input| input.value);
            let is_wanted = self.reserves_all || turn.chooser.facts.lir.is_constant(value);
            let is_brought = item.input.is_some() && is_wanted && self.definition(value).is_none();
            let needed_from = if item.input.is_some() { early } else { first_write };
            self.all.push(Stay {
                starts: item.starts,
                start: None,
                from: if is_brought { 0 } else { needed_from },
                to: needed_from,
                first: value,
                last: value,
                is_brought,
                ends_first: false,
                is_written: false,
                is_needed: true,
                is_current: true,
                block: if is_brought { turn.setter_block } else { turn.block },
            })
        });
        let stay = &mut self.all[id];
        stay.starts &= item.starts;
        stay.to = stay.to.max(if item.output.is_some() || item.reads_late() { late } else { early });
        if item.input.is_some_and(|input| input.dies) && stay.block == turn.block {
            stay.is_needed = false;
            stay.ends_first |= !stay.is_written;
        }
        if item.output.is_some() {
            (stay.is_written, stay.is_current) = (true, false);
        }
        id
    }
}

/// Whether trading the commuting uses gives the tie an input that dies, where it had one that lives on.
fn saves_a_copy(facts: &Facts, inst: &Instruction) -> bool {
    let [a, b] = inst.commuting.map(|offset| inst.first_op.plus(offset.into()));
    let gains = |tied: Point, other: Point| {
        facts.lir.ops[tied].is(OpFlags::TIED) && !facts.lir.ops[tied].dies() && facts.lir.ops[other].dies()
    };
    gains(a, b) || gains(b, a)
}
