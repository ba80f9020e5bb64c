//! Runs one instruction: its reads, what it destroys, and its writes.

use std::ops::Range;

use regdefs::{
    Access, Constraint, Function, HomeAccess, Inst, Operand, Place, Reg, RegSet, Slot, Transfer, Value,
};

use super::bytes::{self, Bytes, UNKNOWN};
use super::cpu::{Part, Spot, scaled};
use super::{Outcome, Run, require};
use crate::case::{names, set_of_words};

/// An operand that has a value.
#[derive(Clone)]
pub struct Placed {
    pub operand: Operand,
    pub value: Value,
    /// That of the whole value, even if the operand is a part.
    pub place: Place,
    pub spot: Spot,
    /// The bytes of the value that the operand means.
    pub extent: Range<usize>,
}

impl Placed {
    fn part(&self) -> Option<Part> {
        part_of(&self.operand)
    }

    fn is_late_use(&self) -> bool {
        self.operand.is_throughout() && !self.operand.writes()
    }
}

fn part_of(operand: &Operand) -> Option<Part> {
    let first = usize::from(operand.part_offset()?);
    Some((first, (first + usize::from(operand.part_span())).saturating_sub(1)))
}

impl<const W: usize> Run<'_, W> {
    /// Returns the instruction after which control goes on: this one, or one that has returned a second time.
    pub(super) fn inst(&mut self, inst: Inst, framed: bool) -> Result<Inst, String> {
        let data = &self.program[inst];
        if let Some(occupied) = self.occupied.filter(|_| !data.is_entry) {
            let free = (self.target.allocatable()
                - self.target.callee_saved()
                - RegSet::from_iter(self.target.return_address()))
                - occupied.at(inst);
            free.iter().for_each(|reg| self.cpu.destroy(reg));
        }
        self.check_locations(inst)?;
        if self.allocation.is_deleted(inst) {
            return self.copy_in_meaning(inst).map(|()| inst);
        }
        let placed = self.locate_operands(inst, framed)?;
        if data.is_entry && !self.arguments.is_empty() {
            return self.receive_arguments(&placed).map(|()| inst);
        }
        self.compare_homes(inst, framed)?;
        self.read_operands(inst, &placed)?;
        if let Some([def, source]) = copy_ends(&placed).filter(|_| data.is_copy) {
            let moved = self.carried(def, source, self.cpu.read(source.value.ty, &source.spot));
            self.cpu.write(def.value.ty, &def.spot, &moved, def.part());
            return self.copy_in_meaning(inst).map(|()| inst);
        }
        self.write_through_pointers(inst, &placed)?;
        self.collect(inst, framed)?;

        // An instruction that writes the homes answers for those that it reads late.
        let is_rewritten = |it: &Placed| {
            let home = self.program.home(it.value).map(|home| Place::Slot(Slot::Client(home)));
            data.home_access == HomeAccess::Writes && home == Some(it.place)
        };
        let late = placed.iter().filter(|it| it.is_late_use() && !is_rewritten(it));
        let late = Vec::from_iter(late.map(|it| (it, self.value(it.value))));
        if data.home_access == HomeAccess::Writes {
            self.rewrite_homes(inst, framed)?;
        }
        self.destroy(inst, &placed)?;
        if let Some(earlier) = self.return_again(inst, &placed) {
            return Ok(earlier);
        }
        self.write_results(&placed);
        for (it, wanted) in late {
            let found = self.cpu.read(it.value.ty, &it.spot);
            let holds = bytes::agree(&wanted[it.extent.clone()], &found[it.extent.clone()]);
            require!(holds, "a late use is stale or overwritten; {} in {:?}", it.value, it.place);
        }
        Ok(inst)
    }

    /// The operands that have values, after any swap, but with no spots yet.
    fn operands(&self, inst: Inst) -> Vec<Placed> {
        let mut operands = self.program[inst].operands.clone();
        let commuting =
            (0..).zip(&operands).find_map(|(a, it)| Some((a, usize::from(it.commuting_partner()?))));
        if let Some((a, b)) = commuting.filter(|_| self.allocation.is_swapped(inst)) {
            (operands[a].value, operands[b].value) = (operands[b].value, operands[a].value);
        }
        let places = self.allocation.places(inst).iter().chain(std::iter::repeat(&Place::Nowhere));
        let placed = operands.into_iter().zip(places).filter_map(|(operand, &place)| {
            let value = operand.value?;
            let offset = usize::from(operand.part_offset().unwrap_or(0));
            let start = if let Place::Reg(reg) = place {
                Some(Reg::from_index(reg.index().wrapping_sub(offset)))
            } else {
                None
            };
            let extent = self.cpu.extent(value.ty, start, part_of(&operand));
            let spot = Spot::Immediate(Bytes::new());
            Some(Placed { operand, value, place: start.map_or(place, Place::Reg), spot, extent })
        });
        placed.collect()
    }

    fn locate_operands(&mut self, inst: Inst, framed: bool) -> Result<Vec<Placed>, String> {
        let mut placed = self.operands(inst);
        for it in &mut placed {
            it.spot = self.spot(it.value.ty, it.place, framed)?;
        }
        Ok(placed)
    }

    fn check_locations(&mut self, inst: Inst) -> Outcome {
        for (value, place) in self.claims.get(inst.0 as usize).cloned().unwrap_or_default() {
            // A value that has had no def yet is said to be wherever it will be read, even before there is a frame.
            if self.value(value).iter().any(|&byte| byte != UNKNOWN) {
                require!(
                    self.holds(value, place, self.is_framed)?,
                    "a location is wrong; {value} in {place:?}"
                );
            }
        }
        Ok(())
    }

    pub(super) fn holds(&mut self, value: Value, place: Place, framed: bool) -> Result<bool, String> {
        let spot = self.spot(value.ty, place, framed)?;
        Ok(bytes::agree(&self.value(value), &self.cpu.read(value.ty, &spot)))
    }

    fn read_operands(&mut self, inst: Inst, placed: &[Placed]) -> Outcome {
        // An early def may be written before anything is read, but for what it shares by right.
        let is_plain_def = |it: &Operand| !it.reads() && !matches!(it.constraint, Constraint::Tied(_));
        let is_only_write =
            |value| placed.iter().filter(|it| it.operand.writes() && it.value == value).count() == 1;
        for it in placed {
            if it.operand.is_throughout() && is_plain_def(&it.operand) && is_only_write(it.value) {
                self.cpu.write(it.value.ty, &it.spot, &[], it.part());
            }
        }
        for it in placed.iter().filter(|it| it.operand.access != Access::Def) {
            let [wanted, found] = [self.value(it.value), self.cpu.read(it.value.ty, &it.spot)];
            let holds = bytes::agree(&wanted[it.extent.clone()], &found[it.extent.clone()]);
            require!(holds, "an operand lacks its value; {} in {:?}", it.value, it.place);
        }
        let flags = self.bare_registers(inst, Operand::reads);
        require!(flags.is_disjoint(self.damaged), "an instruction reads flags that have been destroyed");
        Ok(())
    }

    fn bare_registers(&self, inst: Inst, is_wanted: fn(&Operand) -> bool) -> RegSet<W> {
        let bare = self.program[inst].operands.iter().filter(|it| it.value.is_none() && is_wanted(it));
        bare.filter_map(|it| if let Constraint::Reg(reg) = it.constraint { Some(reg) } else { None })
            .collect()
    }

    /// Destroys all that the instruction may, beside the places of its defs.
    fn destroy(&mut self, inst: Inst, placed: &[Placed]) -> Outcome {
        let target = self.target;
        let data = &self.program[inst];
        let transfer = self.case.transfer(target, inst);
        let is_tail_call = matches!(transfer, Some(Transfer::TailCall { .. }));
        let callee = data.call.filter(|_| !is_tail_call).map(|convention| target.under(convention));
        let clobbers = set_of_words(&data.clobbers);
        let overwritten =
            (clobbers & target.machine().registers()) | self.bare_registers(inst, Operand::writes);
        if callee.is_none() && overwritten.is_empty() {
            return Ok(());
        }
        // Writing a part keeps the rest of its run, even among the clobbers.
        let parts =
            placed.iter().filter(|it| it.operand.writes() && it.part().is_some() && it.operand.reads());
        let rests = Vec::from_iter(parts.map(|it| (it, self.cpu.read(it.value.ty, &it.spot))));

        let pointers = self.pointers();
        (overwritten - pointers).iter().for_each(|reg| self.cpu.destroy(reg));
        self.damaged -= overwritten;
        if let Some(callee) = &callee {
            require!(self.is_framed || self.stack.is_some(), "it calls while there is no frame");
            for reg in (callee.call_used() | callee.partly_kept()) - pointers {
                let kept = scaled(callee.kept_bits(reg).div_ceil(8), callee.is_save_scalable(reg));
                self.cpu.registers[reg.index()].truncate(kept);
            }
            target.return_address().into_iter().for_each(|link| self.cpu.destroy(link));
            self.damaged -= callee.call_used();
        }
        match (&mut self.stack, &callee, transfer) {
            (Some(stack), Some(callee), Some(Transfer::Call { popped_bytes })) => {
                stack.call(&mut self.cpu, callee, popped_bytes)?
            }
            (Some(stack), Some(callee), _) => stack.call(&mut self.cpu, callee, 0)?,
            (Some(stack), None, _) if data.name == names::ALLOCA => stack.alloca(&mut self.cpu)?,
            _ => {}
        }
        rests.into_iter().for_each(|(it, bytes)| self.cpu.write(it.value.ty, &it.spot, &bytes, None));
        Ok(())
    }

    /// The fixed registers that keep their addresses, although a convention may list them as destroyed.
    fn pointers(&self) -> RegSet<W> {
        let bases = self.case.client_slots.iter().filter_map(|slot| match *slot {
            regdefs::ClientSlot::External { base, .. } => Some(base),
            _ => None,
        });
        let named = bases.chain(self.target.stack_pointer()).chain(self.target.frame_pointer());
        RegSet::from_iter(named.filter(|_| self.stack.is_some())) & self.target.fixed()
    }

    pub(super) fn write_results(&mut self, placed: &[Placed]) {
        for it in
            placed.iter().filter(|it| it.operand.writes() && it.part().is_some() && it.operand.is_fresh())
        {
            self.meaning.set(it.value, Bytes::new(), true);
        }
        for it in placed.iter().filter(|it| it.operand.writes()) {
            match it.operand.successor() {
                Some(_) => self.cpu.write(it.value.ty, &it.spot, &[], None),
                None => self.write_result(it),
            }
        }
    }

    /// Makes the defs of a terminator that are on this successor.
    pub(super) fn define_on_edge(&mut self, terminator: Inst, edge: usize, framed: bool) -> Outcome {
        for mut it in self.operands(terminator) {
            if it.operand.successor().map(usize::from) == Some(edge) {
                it.spot = self.spot(it.value.ty, it.place, framed)?;
                self.write_result(&it);
            }
        }
        Ok(())
    }

    pub(super) fn write_result(&mut self, def: &Placed) {
        let size = self.cpu.size(def.value.ty);
        let meant = match self.meant_address(def.value) {
            Some(address) => bytes::of_address(address, size),
            None if self.program.is_constant(def.value) => self.value(def.value),
            None => self.cpu.new_bytes(size),
        };
        let made = self.meant_address(def.value).map(|_| self.made(def.value));
        self.cpu.write(def.value.ty, &def.spot, made.as_ref().unwrap_or(&meant), def.part());
        self.define(def, &meant, true);
    }

    /// Gives a value those of the bytes that the operand means.
    fn define(&mut self, def: &Placed, bytes: &[u64], is_defined: bool) {
        let mut whole = self.value(def.value);
        whole[def.extent.clone()].copy_from_slice(&bytes[def.extent.clone()]);
        self.meaning.set(def.value, whole, is_defined);
    }

    pub(super) fn copy_in_meaning(&mut self, inst: Inst) -> Outcome {
        let placed = self.operands(inst);
        let ends = copy_ends(&placed).filter(|_| self.program.is_copy(inst));
        let [def, source] = ends.ok_or("an instruction that is no copy is left out")?;
        let bytes = self.carried(def, source, self.value(source.value));
        let is_defined = self.meaning.passes_a_def(source.value) || def.part().is_some();
        if def.operand.is_fresh() {
            self.meaning.set(def.value, Bytes::new(), true);
        }
        self.define(def, &bytes, is_defined);
        Ok(())
    }

    /// What a copy makes of its source's bytes: the def's bytes, where the def has them.
    fn carried(&self, def: &Placed, source: &Placed, bytes: Bytes) -> Bytes {
        let mut carried = vec![UNKNOWN; def.extent.start];
        carried.extend(&bytes[source.extent.clone()]);
        carried.resize(self.cpu.size(def.value.ty), UNKNOWN);
        carried
    }

    pub(super) fn breaks_a_constant(&self, inst: Inst) -> bool {
        let value = |writes| self.program.operands(inst).find(|it| it.writes() == writes)?.value;
        self.program.is_copy(inst)
            && value(true)
                .zip(value(false))
                .is_some_and(|(to, from)| self.program.is_constant(to) && self.value(to) != self.value(from))
    }
}

/// The def and the use.
fn copy_ends(placed: &[Placed]) -> Option<[&Placed; 2]> {
    let end = |writes| placed.iter().find(|it| it.operand.writes() == writes);
    Some([end(true)?, end(false)?])
}
