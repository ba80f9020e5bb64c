//! Walks one instruction: makes its placement true with one parallel move before it, reports the places, and
//! leaves the state as it is afterwards.
//!
//! Needs: the state just before the instruction. Promises: every value that is needed afterwards is then in a register
//! that the instruction leaves alone, or in its slot.
//!
//! A value that is in the way and still needed stays in a copy that the instruction reads, or else moves to a free
//! register, or else goes to memory.

use super::Walk;
use super::choice::Displaced;
use super::solver::{End, Item, ItemId, Items, Placement, Solver, Spot, prefers_swap};
use crate::allocator::decisions::Decision;
use crate::allocator::lir::{ClobberId, InstFlags, Instruction, OpFlags, ValueFlags, ValueId};
use crate::allocator::moves::{Anchor, Location, Moment, Move};
use crate::allocator::regfile::{Mask, Rank};
use crate::{Error, Site};

/// With more items than this, a def in memory does not look for others that share its slot.
const MAX_COMPARED: usize = 64;

/// What an instruction's items do to the registers.
#[derive(Clone, Copy, Default)]
struct Touched<const W: usize> {
    /// The starts at which an input is already.
    in_place: Mask<W>,
    /// The starts at which an input will be that it does not occupy.
    filled: Mask<W>,
    /// The registers that edits write, and those that the instruction writes.
    overwritten: Mask<W>,
    outputs: Mask<W>,
}

impl<const W: usize> Walk<'_, W> {
    #[inline(always)]
    pub(super) fn instruction(&mut self, inst: &Instruction, solver: &mut Solver<W>) -> Result<(), Error> {
        self.state.cursor.pass_pins(self.facts, inst.first_op);
        let is_simple = !inst.is(InstFlags::CLOBBERS | InstFlags::INTRICATE | InstFlags::COMMUTES)
            || (!inst.is(InstFlags::CLOBBERS | InstFlags::INTRICATE) && !prefers_swap(&self.chooser(), inst));
        if is_simple && self.try_directly(inst).is_some() {
            Ok(())
        } else {
            self.solve_and_commit(inst, solver)
        }
    }

    #[inline(always)]
    pub(super) fn moment_before(&self, inst: &Instruction) -> Moment {
        Moment {
            anchor: if inst.is(InstFlags::FOLLOWS) {
                Anchor::After(inst.client)
            } else {
                Anchor::Before(inst.client)
            },
            points: inst.points(),
            frequency: self.state.cursor.block().frequency,
        }
    }

    #[inline(never)]
    pub(super) fn solve_and_commit(
        &mut self,
        inst: &Instruction,
        solver: &mut Solver<W>,
    ) -> Result<(), Error> {
        let facts = self.facts;
        facts.lir.ops[inst.uses()].iter().for_each(|op| self.state.cursor.pass(op.value, op.next()));
        let clobber = inst.is(InstFlags::CLOBBERS).then(|| self.state.cursor.pass_clobber(facts));
        let moment = self.moment_before(inst);
        let no_route = |value| Error::NoRoute { site: Site::Inst(inst.client), value: facts.client(value) };
        let in_memory =
            clobber.map(|clobber| &facts.lir.clobbers[clobber]).filter(|it| !it.effects.is_empty());
        if let Some(clobber) = in_memory {
            // These go first, since a tail call's arguments may overwrite what they store.
            self.write_back_all(self.starts_with(clobber.reads));
            self.flush(moment, self.state.registers.starts()).map_err(no_route)?;
        }
        self.journal.is_gathering = inst.is(InstFlags::GATHERS);
        let chooser = super::Chooser { facts, plan: self.plan, state: &self.state };
        let dying = self.state.registers.dying_in(&facts.lir.ops[inst.uses()]);
        let Placement { items, is_swapped } = solver.solve(&chooser, (inst, clobber), dying, self.journal)?;

        let footprint = self.deliver_inputs(items, &moment, clobber);
        self.state.registers.release_all(dying & self.state.registers.starts());
        if let Some(clobber) = in_memory {
            self.send_to_memory(clobber.changes);
        }
        self.displace(&footprint, clobber);
        self.keep_copies(items, &footprint, clobber);
        let staying = (self.state.registers.starts() - footprint.filled) | footprint.in_place;
        let staying = staying | self.relocate(inst, items, clobber);
        self.flush(moment, staying).map_err(no_route)?;
        self.journal.is_gathering = false;

        if let Some(clobber) = in_memory {
            self.pass_effects(clobber);
        }
        self.report(inst, items, is_swapped);
        self.take_results(inst, items);
        if !inst.is(InstFlags::TERMINATOR) && !self.fetches.is_empty() {
            let anchor =
                if inst.is(InstFlags::SYNTHETIC) { moment.anchor } else { Anchor::After(inst.client) };
            self.fetch(Moment { anchor, ..moment }).map_err(no_route)?;
            self.fetches.clear();
        }
        Ok(())
    }

    /// Requests the moves that bring each input to its spot, and lists where each item is.
    #[inline(always)]
    fn deliver_inputs(
        &mut self,
        items: &Items<W>,
        moment: &Moment,
        clobber: Option<ClobberId>,
    ) -> Touched<W> {
        let mut footprint = Touched::default();
        self.locations.clear();
        for (id, item) in items.all().entries() {
            let Spot::Reg(start) = item.spot else {
                let location = self.deliver_elsewhere(items, id, moment, clobber);
                self.locations.push(location);
                continue;
            };

            self.locations.push(Location::Reg(start));
            if let Some(output) = item.output {
                footprint.outputs |= self.facts.run(output.value, start);
            }
            let Some(End { value, .. }) = item.input.filter(|_| !footprint.filled.has(start)) else {
                continue;
            };
            let registers = &self.state.registers;
            if registers.location(value) == start.into() {
                footprint.in_place |= Mask::of(start);
                continue;
            }
            footprint.filled |= Mask::of(start);
            if registers.copy_among(value, Mask::of(start)).is_some() {
                footprint.in_place |= Mask::of(start);
            } else {
                let from = self.location(value, registers.location(value));
                self.mover.request(Move::new(value, from, Location::Reg(start)));
                footprint.overwritten |= self.facts.run(value, start);
            }
        }
        footprint
    }

    /// Finds the place of an item that is not in an allocatable register, and brings its input there.
    fn deliver_elsewhere(
        &mut self,
        items: &Items<W>,
        id: ItemId,
        moment: &Moment,
        clobber: Option<ClobberId>,
    ) -> Location {
        let (item, values) = (&items.all()[id], &self.facts.lir.values);
        let location = match item.spot {
            Spot::Immediate => return Location::Constant,
            Spot::Outside(outside) if self.facts.lir.is_client_slot_of(outside, item.owner()) => {
                self.location(item.owner(), None.into())
            }
            Spot::Outside(outside) => {
                self.borrowed.push(outside);
                Location::Outside(outside)
            }
            _ if self.facts.lir.is_constant(item.owner())
                || if item.output.is_some() {
                    self.is_slot_contested(items, id)
                } else {
                    self.is_home_overwritten(items, item, clobber)
                } =>
            {
                let types = [item.owner(), item.input.map_or(item.owner(), |input| input.value)]
                    .map(|value| values[value].ty);
                Location::Slot(self.edits.slots.add(types, moment.points))
            }
            _ => self.location(item.owner(), None.into()),
        };
        if let Location::Slot(slot) = location {
            self.edits.slots.need(slot, moment.points);
        }
        if let Some(End { value, .. }) = item.input {
            let start = self.state.registers.location(value);
            if !self.backing.is_own_slot(self.facts, value, location) {
                let from = self.location(value, start);
                self.mover.request(Move::new(value, from, location));
            } else {
                self.write_back(value);
            }
        }
        location
    }

    /// Whether a def cannot use its own slot, because its input has another type or another operand needs that slot.
    fn is_slot_contested(&self, items: &Items<W>, id: ItemId) -> bool {
        let (item, values) = (&items.all()[id], &self.facts.lir.values);
        let is_apart = |other: &Item<W>| {
            other.output.is_none() && !other.reads_late() && item.input.is_none() && !item.writes_early()
        };
        let is_rival = |other: &Item<W>| {
            other.is_in_own_slot(self.facts)
                && self.facts.webs.are_joined(other.owner(), item.owner())
                && !is_apart(other)
        };
        // A client slot holds nothing but its value, and holds that until the instruction has read it.
        let is_intruding = item.writes_early() || item.input.is_some_and(|input| input.value != item.owner());
        (is_intruding && values[item.owner()].is(ValueFlags::IN_CLIENT_SLOT) && !item.is(OpFlags::COPIES))
            || item.input.is_some_and(|input| values[input.value].ty != values[item.owner()].ty)
            || items.all().len() > MAX_COMPARED
            || items.all().entries().any(|(other_id, other)| other_id != id && is_rival(other))
    }

    /// Whether a use cannot read its value's home, because that is written first: by the instruction's effects, or by a
    /// def that names it and so has no choice.
    fn is_home_overwritten(&self, items: &Items<W>, item: &Item<W>, clobber: Option<ClobberId>) -> bool {
        let (facts, value) = (self.facts, item.owner());
        let home = facts.lir.values[value].flags & ValueFlags::EXPOSED;
        let overwrites = |def: &Item<W>| {
            def.owner() == value
                && def.spot != Spot::Memory
                && def.is_in_own_slot(facts)
                && (item.reads_late() || def.writes_early())
        };
        !home.is_empty()
            && (items.all().iter().take_while(|it| it.output.is_some()).any(overwrites)
                || (item.reads_late()
                    && clobber.is_some_and(|it| facts.lir.clobbers[it].changes.contains(home))))
    }

    /// Sets aside the values that would not survive where they are.
    #[inline(always)]
    fn displace(&mut self, footprint: &Touched<W>, clobber: Option<ClobberId>) {
        let (facts, lost) = (self.facts, footprint.overwritten | footprint.outputs);
        let certain = lost | clobber.map_or(Mask::EMPTY, |clobber| facts.lir.clobbered(&facts.file, clobber));
        let call = clobber.and_then(|clobber| facts.lir.clobbers[clobber].call.expand());
        let suspects =
            certain | call.map_or(Mask::EMPTY, |call| facts.file.set(facts.file.call(call).touched));
        self.state.registers.forget_copies(suspects);
        self.displaced.clear();
        for reg in suspects & self.state.registers.occupied() {
            let value = self.state.registers.holder(reg);
            if let Some(from) = self.state.registers.location(value).expand()
                && (certain.has(reg) || !self.survives(value, from, lost, clobber))
            {
                self.displaced.push(Displaced { value, from, is_dirty: self.state.registers.is_dirty(from) });
                self.state.registers.release(value);
            }
        }
    }

    #[inline(always)]
    fn survives(&self, value: ValueId, start: Rank, lost: Mask<W>, clobber: Option<ClobberId>) -> bool {
        let (lir, here) = (&self.facts.lir, Mask::<W>::of(start));
        !self.facts.run(value, start).meets(lost)
            && clobber.is_none_or(|clobber| {
                !lir.surviving(&self.facts.file, clobber, lir.values[value].ty, here).is_empty()
            })
    }

    /// An input that is brought to a register and is needed later stays there. If it has another register, the
    /// better of the two is its place and the other a copy.
    #[inline(always)]
    fn keep_copies(&mut self, items: &Items<W>, footprint: &Touched<W>, clobber: Option<ClobberId>) {
        if footprint.filled.is_empty() {
            return;
        }
        for item in items.all().iter() {
            let (Spot::Reg(start), Some(End { value, dies: false, .. })) = (item.spot, item.input) else {
                continue;
            };
            if !footprint.filled.has(start) || !self.survives(value, start, footprint.outputs, clobber) {
                continue;
            }
            let run = self.facts.run(value, start);
            let Some(old) = self.state.registers.location(value).expand() else {
                let is_dirty = self.displaced.iter().any(|other| other.value == value && other.is_dirty);
                self.state.registers.occupy(value, start, run, is_dirty);
                continue;
            };
            let assigned = self.chooser().assignment(value).reg;
            let is_better = assigned == start.into()
                || (assigned != old.into() && !self.facts.acceptable::<W>(value).has(old));
            if old != start && is_better {
                self.shift(value, start);
            } else if old != start {
                self.state.registers.note_copy(value, start, run);
            }
        }
    }

    /// Finds the displaced values another register, the most urgent first, or else spills them. Returns the
    /// starts of those that went back to a copy, and so need no move.
    #[inline(always)]
    fn relocate(&mut self, inst: &Instruction, items: &Items<W>, clobber: Option<ClobberId>) -> Mask<W> {
        let mut revived = Mask::EMPTY;
        let (facts, now, taken) = (self.facts, inst.first_op, items.taken().early | items.taken().late);
        if self.displaced.len() > 1 {
            let chooser = super::Chooser { facts, plan: self.plan, state: &self.state };
            // Those with an assigned register go first, so that no other takes it.
            let key = |it: &Displaced| {
                (
                    !chooser.assignment(it.value).survives_calls,
                    !chooser.urgency(it.value, it.is_dirty, now).to_bits(),
                    it.from,
                )
            };
            self.displaced.sort_unstable_by_key(key);
        }
        for index in 0..self.displaced.len() {
            let lost = self.displaced[index];
            let Displaced { value, from, is_dirty } = lost;
            if self.state.registers.location(value).is_some() {
                continue;
            }
            let other =
                self.chooser().other_register(lost, !(self.state.registers.occupied() | taken), clobber, now);
            self.journal.record(|| {
                let taker = items.owners_of(facts, facts.run(value, from)).find(|&owner| owner != value);
                let taker = taker.map(|owner| facts.client(owner));
                let (from, to) = (facts.file.reg(from), other.map(|start| facts.file.reg(start)));
                Decision::Evicted { inst: inst.client, value: facts.client(value), from, to, taker }
            });
            if let Some(start) = other {
                if self.state.registers.copy_among(value, Mask::of(start)).is_none() {
                    self.mover.request(Move::new(value, Location::Reg(from), Location::Reg(start)));
                } else {
                    revived |= Mask::of(start);
                }
                self.state.registers.occupy(value, start, facts.run(value, start), is_dirty);
            } else if is_dirty {
                self.spill(value, from);
            }
        }
        revived
    }
}
