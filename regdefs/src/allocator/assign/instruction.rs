//! Walks one instruction: makes its placement true with one parallel move before it, reports the places, and
//! leaves the state as it is afterwards.
//!
//! Needs: the state just before the instruction. Promises: every value that is needed afterwards is then in a register
//! that the instruction leaves alone, or in its slot.
//!
//! A value that is in the way and still needed stays in a copy that the instruction reads, or else moves to a free
//! register, or else goes to memory.

use alloc::vec::Vec;

use super::choice::Chooser;
use super::eviction::Displaced;
use super::output::Notes;
use super::scene::Scene;
use super::solver::{End, Item, ItemId, Items, Placement, Solver, Spot, prefers_swap};
use crate::allocation::InstRecord;
use crate::allocator::decisions::{Decision, Journal};
use crate::allocator::lir::{Clobber, ClobberId, InstFlags, Instruction, OpFlags, ValueId};
use crate::allocator::moves::{Anchor, Location, Moment, Move};
use crate::allocator::regfile::{Mask, Rank};
use crate::allocator::table::{EntityRef, Table};
use crate::{Error, Site};

/// The walk within a block.
pub struct Walk<'a, const W: usize> {
    pub scene: Scene<'a, W>,
    pub buffers: &'a mut InstBuffers,
    pub journal: &'a mut Journal,
    pub notes: &'a mut Notes<W>,
    pub records: &'a mut [InstRecord],
}

/// For the instruction in hand.
#[derive(Default)]
pub struct InstBuffers {
    /// The moves that take its results from where they do not stay. A terminator leaves them for its edges.
    pub fetches: Vec<Move>,
    /// Where each of the solver's items is.
    pub locations: Table<ItemId, Location>,
    /// The inputs that are brought to a register and are needed later.
    brought: Vec<(ValueId, Rank)>,
    /// The values that have lost their registers, each with the order in which it finds another.
    displaced: Vec<(u64, Displaced)>,
}

/// What an instruction's operands do to the registers.
#[derive(Clone, Copy, Default)]
pub struct Footprint<const W: usize> {
    /// The starts at which an input is already.
    in_place: Mask<W>,
    /// The starts at which an input will be that it does not occupy.
    filled: Mask<W>,
    /// The registers that edits write.
    overwritten: Mask<W>,
    /// The registers that the instruction writes, and those that any operand has.
    pub outputs: Mask<W>,
    pub taken: Mask<W>,
    /// The starts of the inputs that are not needed afterwards.
    pub dying: Mask<W>,
}

impl<const W: usize> Walk<'_, W> {
    #[inline]
    pub fn instruction(&mut self, inst: &Instruction, solver: &mut Solver<W>) -> Result<(), Error> {
        self.scene.state.cursor.pass_pins(self.scene.facts, inst.first_op);
        let is_plain = !inst.is(InstFlags::CLOBBERS | InstFlags::INTRICATE | InstFlags::COMMUTES)
            || (!inst.is(InstFlags::CLOBBERS | InstFlags::INTRICATE)
                && !prefers_swap(&self.scene.chooser(), inst));
        if is_plain && self.try_plain(inst).is_some() {
            return Ok(());
        }
        self.try_named(inst).unwrap_or_else(|| self.solved_instruction(inst, solver))
    }

    #[inline(never)]
    pub fn solved_instruction(&mut self, inst: &Instruction, solver: &mut Solver<W>) -> Result<(), Error> {
        let facts = self.scene.facts;
        let clobber = self.begin(inst)?;
        self.journal.is_gathering = inst.is(InstFlags::GATHERS);
        let dying = self.scene.state.registers.dying_in(&facts.lir.ops[inst.uses()]);
        let Placement { items, is_swapped } =
            solver.solve(&self.scene.chooser(), (inst, clobber), dying, self.journal)?;

        let mut footprint =
            Footprint { dying, taken: items.taken().early | items.taken().late, ..Footprint::default() };
        self.buffers.locations.clear();
        for (id, item) in items.all().entries() {
            let Spot::Reg(start) = item.spot else {
                let location = self.deliver_elsewhere(inst, items, id, clobber);
                self.buffers.locations.push(location);
                continue;
            };
            self.buffers.locations.push(Location::Reg(start));
            if let Some(output) = item.output {
                footprint.outputs |= facts.run(output.value, start);
            }
            if let Some(End { value, dies, .. }) = item.input {
                self.deliver(value, start, dies, &mut footprint);
            }
        }
        self.clear_the_way(inst, clobber, &footprint, Some(items))?;
        self.journal.is_gathering = false;

        self.report(inst, items, is_swapped);
        self.take_results(inst, items);
        if inst.is(InstFlags::TERMINATOR) || self.buffers.fetches.is_empty() {
            return Ok(());
        }
        let before = self.scene.moment_before(inst);
        let anchor = if inst.is(InstFlags::SYNTHETIC) { before.anchor } else { Anchor::After(inst.client) };
        let fetched = self.scene.editor.fetch(
            &self.buffers.fetches,
            Moment { anchor, ..before },
            &mut self.scene.state,
        );
        self.buffers.fetches.clear();
        fetched.map_err(|value| self.scene.no_route(Site::Inst(inst.client), value))
    }

    /// Passes an instruction's uses and its clobber, which it returns, and stores what that reads.
    #[inline]
    pub fn begin(&mut self, inst: &Instruction) -> Result<Option<ClobberId>, Error> {
        let Scene { facts, state, .. } = &mut self.scene;
        state.cursor.pass_pins(facts, inst.first_op);
        facts.lir.ops[inst.uses()].iter().for_each(|op| state.cursor.pass(op.value, op.next()));
        self.buffers.brought.clear();
        if !inst.is(InstFlags::CLOBBERS) {
            return Ok(None);
        }
        let clobber = state.cursor.pass_clobber(facts);
        let read = state.starts_with(facts, state.registers.dirty(), facts.lir.clobbers[clobber].reads);
        if !read.is_empty() {
            // These go first, since a tail call's arguments may overwrite what they store.
            self.scene.write_back_before(inst, read)?;
        }
        Ok(Some(clobber))
    }

    /// Requests the move that brings an input to its register.
    #[inline(always)]
    pub fn deliver(&mut self, value: ValueId, start: Rank, dies: bool, footprint: &mut Footprint<W>) {
        let registers = &self.scene.state.registers;
        let from = registers.location(value);
        if from == start.into() {
            footprint.in_place |= Mask::of(start);
            return;
        }
        if !dies {
            self.buffers.brought.push((value, start));
        }
        if footprint.filled.has(start) {
            return;
        }
        footprint.filled |= Mask::of(start);
        if registers.copy_among(value, Mask::of(start)).is_some() {
            footprint.in_place |= Mask::of(start);
        } else {
            self.scene.editor.request(value, from, Location::Reg(start));
            footprint.overwritten |= self.scene.facts.run(value, start);
        }
    }

    /// Finds the place of an item that is not in an allocatable register, and brings its input there.
    #[inline(never)]
    fn deliver_elsewhere(
        &mut self,
        inst: &Instruction,
        items: &Items<W>,
        id: ItemId,
        clobber: Option<ClobberId>,
    ) -> Location {
        let Scene { facts, state, editor, .. } = &mut self.scene;
        let item: &Item<W> = &items.all()[id];
        let location = match item.spot {
            Spot::Immediate => return Location::Constant,
            Spot::Outside(outside) if !item.is_in_own_slot(facts) => {
                self.notes.borrowed.push(outside);
                Location::Outside(outside)
            }
            Spot::Memory if !items.can_use_own_slot(facts, id, clobber) => {
                let held = [item.owner(), item.input.map_or(item.owner(), |input| input.value)];
                Location::Slot(
                    editor.edits.slots.add(held.map(|value| facts.lir.values[value].ty), inst.points()),
                )
            }
            _ => editor.backing_store(item.owner()),
        };
        if let Location::Slot(slot) = location {
            editor.edits.slots.need(slot, inst.points());
        }
        if let Some(End { value, .. }) = item.input {
            if editor.backing.is_own_slot(facts, value, location) {
                let start = state.registers.start_of(value);
                editor.write_back(&mut state.registers, start);
            } else {
                editor.request(value, state.registers.location(value), location);
            }
        }
        location
    }

    /// Makes the inputs' moves, and those of every value that would not survive the instruction where it is.
    #[inline(never)]
    pub fn clear_the_way(
        &mut self,
        inst: &Instruction,
        clobber: Option<ClobberId>,
        footprint: &Footprint<W>,
        items: Option<&Items<W>>,
    ) -> Result<(), Error> {
        let Scene { facts, state, editor, .. } = &mut self.scene;
        state.registers.release_all(footprint.dying & state.registers.starts());
        let with_effects =
            clobber.map(|clobber| &facts.lir.clobbers[clobber]).filter(|it| !it.effects.is_empty());
        if let Some(clobber) = with_effects {
            let changed = state.starts_with(facts, state.registers.starts(), clobber.changes);
            editor.write_back(&mut state.registers, changed);
            state.registers.release_all(changed);
        }
        self.displace(footprint, clobber);
        self.keep_copies(inst, footprint, clobber);
        let staying = (self.scene.state.registers.starts() - footprint.filled) | footprint.in_place;
        let revived = self.relocate(inst, clobber, footprint.taken, items);
        self.scene.flush_before(inst, staying | revived)?;
        if let Some(clobber) = with_effects {
            self.pass_effects(clobber);
        }
        Ok(())
    }

    /// Sets aside the values that would not survive where they are.
    #[inline]
    fn displace(&mut self, footprint: &Footprint<W>, clobber: Option<ClobberId>) {
        let facts = self.scene.facts;
        let lost = footprint.overwritten | footprint.outputs;
        let certain = lost | clobber.map_or(Mask::EMPTY, |clobber| facts.lir.clobbered(&facts.file, clobber));
        let call = clobber.and_then(|clobber| facts.lir.clobbers[clobber].call.expand());
        let suspects =
            certain | call.map_or(Mask::EMPTY, |call| facts.file.set(facts.file.call(call).touched));
        self.scene.state.registers.forget_copies(suspects);
        self.buffers.displaced.clear();
        for reg in suspects & self.scene.state.registers.occupied() {
            let registers = &self.scene.state.registers;
            let value = registers.holder(reg);
            if let Some(from) = registers.location(value).expand()
                && (certain.has(reg) || !self.survives(value, from, lost, clobber))
            {
                self.buffers
                    .displaced
                    .push((0, Displaced { value, from, is_dirty: registers.is_dirty(from) }));
                self.scene.state.registers.release_all(Mask::of(from));
            }
        }
    }

    #[inline]
    fn survives(&self, value: ValueId, start: Rank, lost: Mask<W>, clobber: Option<ClobberId>) -> bool {
        let facts = self.scene.facts;
        let lasting = |clobber| {
            facts.lir.surviving(&facts.file, clobber, facts.lir.values[value].ty, Mask::<W>::of(start))
        };
        !facts.run(value, start).meets(lost) && clobber.is_none_or(|clobber| !lasting(clobber).is_empty())
    }

    /// An input that is brought to a register and is needed later stays there. If it has another register, the
    /// better of the two is its place and the other a copy.
    #[inline]
    fn keep_copies(&mut self, inst: &Instruction, footprint: &Footprint<W>, clobber: Option<ClobberId>) {
        let facts = self.scene.facts;
        // An edge may destroy the better register.
        let may_shift = || {
            !inst.is(InstFlags::TERMINATOR)
                || !facts.lir.blocks[facts.lir.ops[inst.first_op].block].has_fixed_exit
        };
        for index in 0..self.buffers.brought.len() {
            let (value, start) = self.buffers.brought[index];
            if !self.survives(value, start, footprint.outputs, clobber) {
                continue;
            }
            let assigned = self.scene.chooser().assignment(value).reg;
            let registers = &mut self.scene.state.registers;
            let run = facts.run(value, start);
            let is_better = |old: Rank| {
                assigned == start.into() || (assigned != old.into() && !facts.acceptable::<W>(value).has(old))
            };
            match registers.location(value).expand() {
                None => {
                    let is_dirty =
                        self.buffers.displaced.iter().any(|(_, lost)| lost.value == value && lost.is_dirty);
                    registers.occupy(value, start, run, is_dirty);
                }
                Some(old) if old == start => {}
                Some(old) if is_better(old) && may_shift() => {
                    registers.shift(old, start, run);
                }
                Some(_) => registers.note_copy(value, start, run),
            }
        }
    }

    /// Finds the displaced values another register, the most urgent first, or else spills them. Returns the
    /// starts of those that went back to a copy, and so need no move.
    #[inline]
    fn relocate(
        &mut self,
        inst: &Instruction,
        clobber: Option<ClobberId>,
        taken: Mask<W>,
        items: Option<&Items<W>>,
    ) -> Mask<W> {
        let facts = self.scene.facts;
        let now = inst.first_op;
        let mut room = !(self.scene.state.registers.occupied() | taken);
        if self.buffers.displaced.len() > 1 {
            let chooser = self.scene.chooser();
            self.buffers
                .displaced
                .iter_mut()
                .for_each(|(order, lost)| *order = relocation_order(&chooser, lost, inst));
            self.buffers.displaced.sort_unstable_by_key(|displaced| displaced.0);
        }
        let mut revived = Mask::EMPTY;
        for &(_, lost) in &self.buffers.displaced {
            let Displaced { value, from, is_dirty } = lost;
            if self.scene.state.registers.location(value).is_some() {
                continue;
            }
            let other = self.scene.chooser().other_register(lost, room, clobber, now);
            self.journal.record(|| {
                let mut owners =
                    items.into_iter().flat_map(|items| items.owners_of(facts, facts.run(value, from)));
                Decision::Evicted {
                    inst: inst.client,
                    value: facts.client(value),
                    from: facts.file.reg(from),
                    to: other.map(|start| facts.file.reg(start)),
                    taker: owners.find(|&owner| owner != value).map(|owner| facts.client(owner)),
                }
            });
            let Scene { state, editor, .. } = &mut self.scene;
            if let Some(start) = other {
                if state.registers.copy_among(value, Mask::of(start)).is_none() {
                    editor.request(value, from.into(), Location::Reg(start));
                } else {
                    revived |= Mask::of(start);
                }
                state.registers.occupy(value, start, facts.run(value, start), is_dirty);
                room -= facts.run(value, start);
            } else if is_dirty {
                editor.spill(value, from);
            }
        }
        revived
    }

    /// Forgets what a clobber makes stale. Needs: its instruction's edits are made.
    #[inline(never)]
    fn pass_effects(&mut self, clobber: &Clobber) {
        let Scene { facts, state, .. } = &mut self.scene;
        let end = state.cursor.block().end;
        // No op marks the death of a value that only this clobber still needed.
        let spent = state.starts_with(facts, state.registers.starts(), clobber.reads).keep(|start| {
            let next = state.cursor.next(state.registers.holder(start));
            next < end && facts.lir.ops[next].is(OpFlags::DEF)
        });
        // An input that was loaded for the instruction is back in a register.
        let changed = state.starts_with(facts, state.registers.starts(), clobber.changes);
        state.registers.release_all(spent | changed);
        if !(clobber.changes | clobber.updates).is_empty() {
            state.registers.forget_copies(!Mask::EMPTY);
        }
        for start in state.starts_with(facts, state.registers.starts(), clobber.updates) {
            state.registers.mark_dirty(start);
            self.notes.updated.push((clobber.point, state.registers.holder(start), start));
        }
    }
}

/// Those that the plan has a lasting register for go first, so that no other takes it. Then the most urgent do.
#[inline]
fn relocation_order<const W: usize>(chooser: &Chooser<'_, W>, lost: &Displaced, inst: &Instruction) -> u64 {
    let is_unplanned = !chooser.assignment(lost.value).survives_calls;
    let calm = !chooser.urgency(lost.value, lost.is_dirty, inst.first_op).to_bits();
    u64::from(is_unplanned) << 48 | u64::from(calm) << 16 | lost.from.index() as u64
}
