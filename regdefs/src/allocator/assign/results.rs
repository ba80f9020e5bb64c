//! What follows an instruction: its places are reported, and its results take their registers or are fetched from
//! where they cannot stay.

use super::instruction::Walk;
use super::solver::{End, Items, Spot};
use crate::allocator::lir::{BlockId, InstFlags, Instruction, OpFlags, ValueId};
use crate::allocator::moves::{Anchor, Location, Move};
use crate::allocator::regfile::Rank;
use crate::allocator::spill::DefSite;
use crate::allocator::table::{EntityRef, PackedOption};
use crate::{Place, Reg};

impl<const W: usize> Walk<'_, W> {
    #[inline]
    pub fn report(&mut self, inst: &Instruction, items: &Items<W>, is_swapped: bool) {
        let facts = self.scene.facts;
        for entry in items.entries() {
            let Some(item) = entry.item.expand() else { continue };
            let index = inst.place_of(&entry.op);
            self.scene.places[index.index()] = match self.buffers.locations[item] {
                Location::Reg(start) => {
                    Place::Reg(Reg::from_index(facts.file.reg(start).index() + entry.op.part_offset()))
                }
                Location::Slot(slot) => {
                    self.notes.places_in_slots.push((index, slot));
                    continue;
                }
                Location::Outside(outside) => facts.lir.outsides[outside].1.place(),
                Location::Constant => Place::Constant(facts.lir.values[entry.op.value].client),
            };
        }
        let record = &mut self.records[inst.client.0 as usize];
        record.swapped |= is_swapped;
        if inst.is(InstFlags::COPY) {
            let places = &self.scene.places[inst.first_op.index()..][..2];
            record.deleted = places[0] == places[1] && matches!(places[0], Place::Reg(_));
        }
    }

    #[inline]
    pub fn take_results(&mut self, inst: &Instruction, items: &Items<W>) {
        for op in &self.scene.facts.lir.ops[inst.defs()] {
            self.scene.state.cursor.pass(op.value, op.next());
        }
        let results = || items.all().entries().map_while(|(id, item)| Some((id, item, item.output?)));
        for (_, item, End { value, dies, .. }) in results() {
            match item.spot {
                Spot::Reg(start) => {
                    self.define(inst, value, start, dies, item.is(OpFlags::FIXED) && item.input.is_none())
                }
                _ => self.scene.state.registers.forget_copies_of(value),
            }
        }
        for (id, _, End { value, .. }) in results().filter(|(.., output)| !output.dies) {
            if !matches!(self.buffers.locations[id], Location::Reg(_)) {
                self.collect(value, self.buffers.locations[id], inst);
            }
        }
    }

    /// An instruction has written the value at this start. An entry only finds one there if it `is_named`.
    #[inline(always)]
    pub fn define(&mut self, inst: &Instruction, value: ValueId, start: Rank, dies: bool, is_named: bool) {
        let facts = self.scene.facts;
        let run = facts.run(value, start);
        if is_named && inst.is(InstFlags::RECEIVES) {
            self.notes.received |= run;
        } else if !inst.is(InstFlags::SYNTHETIC) || inst.is(InstFlags::GATHERS) {
            // A register that is only held for a later def may be spilled like any other, so it counts as used.
            self.notes.written |= run;
        }
        let state = &mut self.scene.state;
        if dies {
            state.registers.forget_copies_of(value);
            return state.registers.overwrite(run);
        }
        state.registers.define(value, start, run, !facts.lir.is_constant(value));
        if facts.webs.of(value).is_some() {
            self.note_def(inst, value, start.into());
        }
    }

    /// Tells the placing of stores of a global's def, and where a store after its instruction would find the value.
    #[inline]
    fn note_def(&mut self, inst: &Instruction, value: ValueId, start: PackedOption<Rank>) {
        let has_room = !inst.is(InstFlags::TERMINATOR | InstFlags::REGROUPS | InstFlags::SYNTHETIC);
        self.notes.def_sites.push(DefSite {
            value,
            start: if has_room { start } else { None.into() },
            anchor: Anchor::After(inst.client),
            point: inst.defs().start,
            is_tight: false,
        });
    }

    /// The same for the parameters that a block starts with in registers.
    #[inline]
    pub fn note_dirty_params(&mut self, block: BlockId) {
        let facts = self.scene.facts;
        let registers = &self.scene.state.registers;
        let own = &facts.lir.blocks[block];
        for param in facts.lir.params_of(block).iter() {
            let value = facts.lir.params[param];
            if let Some(start) = registers.location_in(value, registers.dirty()) {
                self.notes.def_sites.push(DefSite {
                    value,
                    start: start.into(),
                    anchor: Anchor::Before(own.first),
                    point: own.start,
                    is_tight: facts.webs.is_tight(param),
                });
            }
        }
    }

    /// Takes a result from a place outside the file, or from a slot that was lent to the instruction.
    fn collect(&mut self, value: ValueId, from: Location, inst: &Instruction) {
        let facts = self.scene.facts;
        if facts.lir.is_constant(value) || self.scene.editor.backing.is_own_slot(facts, value, from) {
            return;
        }
        let mut taken = self.scene.state.registers.occupied();
        if let Some(clobber) = facts.lir.clobber_of(inst).filter(|_| inst.is(InstFlags::DEFINES_ON_EDGE)) {
            taken |= facts.lir.clobbered(&facts.file, clobber);
        }
        let free = facts.fitting(value, facts.preferred(value), !taken);
        let chooser = self.scene.chooser();
        let start =
            chooser.choose(value, chooser.next_goal(value), free, inst.first_op).map(|chosen| chosen.0);
        if let Some(start) = start {
            self.scene.state.registers.occupy(value, start, facts.run(value, start), true);
        }
        let to = self.scene.editor.location(value, start.into());
        self.buffers.fetches.push(Move::new(value, from, to));
        if facts.webs.of(value).is_some() {
            self.note_def(inst, value, None.into());
        }
    }
}
