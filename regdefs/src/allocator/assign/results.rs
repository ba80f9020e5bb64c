//! What follows an instruction: its places are reported, and its results take their registers or are fetched from
//! where they cannot stay.

use super::Walk;
use super::solver::{End, Items, Spot};
use crate::allocator::lir::{InstFlags, Instruction, OpFlags, ValueId};
use crate::allocator::moves::{Anchor, Location, Moment, Move};
use crate::allocator::regfile::{Mask, Rank};
use crate::allocator::spill::DefSite;
use crate::allocator::table::{EntityRef, PackedOption};
use crate::{Place, Reg, Slot};

impl<const W: usize> Walk<'_, W> {
    #[inline(always)]
    pub(super) fn report(&mut self, inst: &Instruction, items: &Items<W>, is_swapped: bool) {
        let (file, lir) = (&self.facts.file, &self.facts.lir);
        for entry in items.entries() {
            let Some(item) = entry.item.expand() else { continue };
            self.places[inst.place_of(&entry.op).index()] = match self.locations[item] {
                Location::Reg(start) => {
                    Place::Reg(Reg::from_index(file.reg(start).index() + entry.op.part_offset()))
                }
                Location::Slot(slot) => {
                    // The use and the def of a modified operand have one place, which is listed once.
                    let index = inst.place_of(&entry.op);
                    if !matches!(self.places[index.index()], Place::Slot(_)) {
                        self.places_in_slots.push(index);
                    }
                    Place::Slot(Slot::Spill(slot.as_u32()))
                }
                Location::Outside(outside) => lir.outsides[outside].1.place(),
                Location::Constant => Place::Constant(lir.values[entry.op.value].client),
            };
        }
        let record = &mut self.records[inst.client.0 as usize];
        record.swapped = is_swapped;
        if inst.is(InstFlags::COPY) {
            let places = &self.places[inst.first_op.index()..][..2];
            record.deleted = places[0] == places[1] && matches!(places[0], Place::Reg(_));
        }
    }

    #[inline(always)]
    pub(super) fn take_results(&mut self, inst: &Instruction, items: &Items<W>) {
        let facts = self.facts;
        for point in inst.defs().iter() {
            self.state.cursor.pass(facts.lir.ops[point].value, facts.lir.ops[point].next());
        }
        let results = || items.all().entries().map_while(|(id, item)| Some((id, item, item.output?)));
        for (_, item, End { value, dies, .. }) in results() {
            let Spot::Reg(start) = item.spot else {
                self.state.registers.forget_copies_of(value);
                continue;
            };
            let is_received = inst.is(InstFlags::RECEIVES) && item.is(OpFlags::FIXED) && item.input.is_none();
            *(if is_received { &mut self.received } else { &mut self.written }) |= facts.run(value, start);
            self.define(inst, value, start, dies);
        }
        for (id, _, End { value, .. }) in results().filter(|(.., output)| !output.dies) {
            if !matches!(self.locations[id], Location::Reg(_)) {
                self.collect(value, self.locations[id], inst);
            }
        }
    }

    /// An instruction has written the value at this start.
    #[inline(always)]
    pub(super) fn define(&mut self, inst: &Instruction, value: ValueId, start: Rank, dies: bool) {
        let run = self.facts.run(value, start);
        if dies {
            self.state.registers.forget_copies_of(value);
            return self.state.registers.overwrite(run);
        }
        self.state.registers.define(value, start, run, !self.facts.lir.is_constant(value));
        if self.facts.webs.of(value).is_some() {
            self.note_def(inst, value, start.into());
        }
    }

    /// Tells the placing of stores of a global's def, and where a store after its instruction would find the value.
    #[inline(always)]
    fn note_def(&mut self, inst: &Instruction, value: ValueId, start: PackedOption<Rank>) {
        let start = if inst.is(InstFlags::TERMINATOR | InstFlags::REGROUPS | InstFlags::SYNTHETIC) {
            None.into()
        } else {
            start
        };
        let (anchor, point) = (Anchor::After(inst.client), inst.defs().start);
        self.def_sites.push(DefSite { value, start, anchor, point, is_tight: false });
    }

    /// Changes which run a value occupies, once both have it. The old one is left as a copy.
    pub(super) fn shift(&mut self, value: ValueId, to: Rank) {
        let registers = &mut self.state.registers;
        let Some(from) = registers.location(value).expand() else { return };
        let (is_dirty, old_run) = (registers.is_dirty(from), registers.run_at(from));
        registers.release(value);
        registers.occupy(value, to, self.facts.run(value, to), is_dirty);
        registers.note_copy(value, from, old_run);
    }

    /// Takes a result from a place outside the file, or from a slot that was lent to the instruction.
    fn collect(&mut self, value: ValueId, from: Location, inst: &Instruction) {
        let (facts, chooser) = (self.facts, self.chooser());
        if facts.lir.is_constant(value) || self.backing.is_own_slot(facts, value, from) {
            return;
        }
        let mut taken = self.state.registers.occupied();
        if let Some(clobber) = facts.lir.clobber_of(inst).filter(|_| inst.is(InstFlags::DEFINES_ON_EDGE)) {
            taken |= facts.lir.clobbered(&facts.file, clobber);
        }
        let free = facts.fitting(value, facts.preferred(value), !taken);
        let to = match chooser.choose(value, chooser.next_goal(value), free, inst.first_op) {
            Some((start, _)) => {
                self.state.registers.occupy(value, start, facts.run(value, start), true);
                Location::Reg(start)
            }
            None => self.location(value, None.into()),
        };
        self.fetches.push(Move::new(value, from, to));
        if facts.webs.of(value).is_some() {
            self.note_def(inst, value, None.into());
        }
    }

    /// Makes the edits that fetch the latest instruction's results. Fails with a value that has no route.
    pub(super) fn fetch(&mut self, moment: Moment) -> Result<(), ValueId> {
        let mut staying = self.state.registers.starts();
        for &wanted in &*self.fetches {
            self.mover.request(wanted);
            if let Location::Reg(start) = wanted.to {
                staying -= Mask::of(start);
            }
        }
        self.flush(moment, staying)
    }
}
