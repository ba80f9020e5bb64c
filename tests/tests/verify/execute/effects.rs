//! What others do to a function: its caller, helpers that touch the homes, the collector, `longjmp`, and whoever has the
//! address of a local.

use regdefs::{ClientSlot, Constraint, Function, HomeAccess, Inst, Place, Safepoint, Slot, Value};

use super::bytes::{self, Bytes};
use super::cpu::{Spot, room};
use super::instruction::Placed;
use super::{Outcome, Position, Run, require};

/// What `setjmp` keeps.
#[derive(Clone)]
pub struct SecondReturn {
    inst: Inst,
    placed: Vec<Placed>,
    position: Position,
    registers: Vec<Bytes>,
    time: u64,
}

impl<const W: usize> Run<'_, W> {
    /// Fills the homes and the incoming slots, and notes what the arguments are.
    pub(super) fn receive_from_caller(&mut self) -> Outcome {
        for (value, home) in self.homed.clone() {
            let spot = self.callers_view(home)?;
            self.give_new_contents(value, &spot);
        }
        let program = self.program;
        let first = program.insts(program.entry()).next().map(|inst| &program[inst]);
        for def in first
            .filter(|inst| inst.is_entry)
            .map_or(&[][..], |inst| &inst.operands)
            .iter()
            .filter(|it| it.value.is_some())
        {
            let is_received =
                |&value: &Value| !def.reads() && def.part_offset().is_none() && !program.is_constant(value);
            let argument = match (def.value.filter(is_received), def.constraint) {
                (Some(value), Constraint::Reg(start)) => Some(self.cpu.read(value.ty, &Spot::Reg(start))),
                (Some(value), Constraint::ClientSlot(slot)) if program.home(value) != Some(slot) => {
                    let bytes = self.cpu.new_bytes(self.cpu.size(value.ty));
                    self.cpu.write(value.ty, &self.callers_view(slot)?, &bytes, None);
                    Some(bytes)
                }
                _ => None,
            };
            self.arguments.push(argument);
        }
        Ok(())
    }

    /// A local holds nothing before the frame is built, so the test gives it what the function takes it to hold.
    pub(super) fn fill_local_homes(&mut self) -> Outcome {
        for &(value, home) in self.homed.iter().filter(|_| self.stack.is_some()) {
            if let ClientSlot::Local(_) = self.case.client_slots[home as usize] {
                self.cpu.write(value.ty, &self.callers_view(home)?, &self.value(value), None);
            }
        }
        Ok(())
    }

    /// The entry instruction has no code, so its places must still hold what the caller put there.
    pub(super) fn receive_arguments(&mut self, placed: &[Placed]) -> Outcome {
        for (it, argument) in placed.iter().zip(std::mem::take(&mut self.arguments)) {
            let Some(argument) = argument else {
                self.write_results(std::slice::from_ref(it));
                continue;
            };
            let is_intact = bytes::agree(&argument, &self.cpu.read(it.value.ty, &it.spot));
            require!(is_intact, "an argument is destroyed before it is received; {}", it.value);
            self.meaning.set(it.value, argument, true);
        }
        Ok(())
    }

    fn callers_view(&self, slot: u32) -> Result<Spot, String> {
        Ok(match &self.stack {
            Some(stack) => Spot::Memory(stack.true_address(&self.cpu, slot)?),
            None => Spot::Slot(Slot::Client(slot), usize::MAX),
        })
    }

    pub(super) fn compare_homes(&mut self, inst: Inst, framed: bool) -> Outcome {
        if self.program.home_access(inst) == HomeAccess::None {
            return Ok(());
        }
        for (value, home) in self.homes_for(inst, framed) {
            require!(self.holds(value, home, framed)?, "a home lacks its value; {value}");
            self.note("homes read");
        }
        Ok(())
    }

    pub(super) fn rewrite_homes(&mut self, inst: Inst, framed: bool) -> Outcome {
        for (value, home) in self.homes_for(inst, framed) {
            let spot = self.spot(value.ty, home, framed)?;
            self.give_new_contents(value, &spot);
        }
        Ok(())
    }

    /// The homes that an instruction can see. An exit cannot see those in a frame that is gone, or that have been popped.
    fn homes_for(&self, inst: Inst, framed: bool) -> Vec<(Value, Place)> {
        let has_left = self.stack.is_some() && !framed && self.is_exit(inst);
        let is_seen = |home: u32| {
            !has_left
                || match self.case.client_slots[home as usize] {
                    ClientSlot::Incoming(_) => self.case.frame.is_some_and(|frame| frame.popped_bytes == 0),
                    other => !matches!(other, ClientSlot::Local(_)),
                }
        };
        let seen = self.homed.iter().filter(|(_, home)| is_seen(*home));
        seen.map(|&(value, home)| (value, Place::Slot(Slot::Client(home)))).collect()
    }

    fn give_new_contents(&mut self, value: Value, spot: &Spot) {
        let bytes = self.cpu.new_bytes(self.cpu.size(value.ty));
        self.cpu.write(value.ty, spot, &bytes, None);
        self.meaning.set(value, bytes, true);
    }

    /// Moves every object. Only the roots follow, so every other copy of a reference is wrong from now on, and so is
    /// any other value that lies in a root.
    pub(super) fn collect(&mut self, inst: Inst, framed: bool) -> Outcome {
        let Some(safepoint) = self.program.safepoint(inst) else { return Ok(()) };
        let roots = self.allocation.stack_map(inst);
        for (at, root) in roots.iter().enumerate() {
            let Some(base) = self.program.derived_from(root.value) else { continue };
            let latest = roots[..at].iter().rfind(|it| self.program.is_reference(it.value));
            let is_found = match latest {
                Some(latest) => self.holds(base, latest.place, framed)?,
                None => false,
            };
            require!(is_found, "a derived pointer follows no root of its base; {root:?}");
            self.note("derived pointers");
        }
        for root in roots {
            let is_in_register = matches!(root.place, Place::Reg(_));
            require!(
                safepoint != Safepoint::Slots || !is_in_register,
                "the collector cannot reach a root; {root:?}"
            );
            require!(self.meaning.contents(root.value).is_defined, "a root is undefined; {root:?}");
            require!(self.holds(root.value, root.place, framed)?, "a root lacks its value; {root:?}");
            let spot = self.spot(root.value.ty, root.place, framed)?;
            let mut bytes = self.cpu.read(root.value.ty, &spot);
            bytes::relocate(&mut bytes);
            self.cpu.write(root.value.ty, &spot, &bytes, None);
            self.note(if is_in_register { "roots in registers" } else { "roots in slots" });
        }
        self.meaning.relocate_references();
        Ok(())
    }

    /// Once an instruction has read the address of a local, any later one that has an operand may have it too, since
    /// the allocator does not know what instructions compute. Each reads what the last one wrote there.
    pub(super) fn write_through_pointers(&mut self, inst: Inst, placed: &[Placed]) -> Outcome {
        if self.is_exit(inst) && self.program.call(inst).is_none() {
            return Ok(());
        }
        let pointers = self.program.addresses.values().chain(self.case.pointers.values());
        for it in placed.iter().filter(|it| it.operand.reads()) {
            let Some(address) = self.value(it.value).first().and_then(|&byte| bytes::address(byte)) else {
                continue;
            };
            let is_there = |&&slot: &&u32| match &self.stack {
                Some(stack) => stack.true_address(&self.cpu, slot) == Ok(address),
                None => i64::from(slot) == address,
            };
            if let Some(&slot) = pointers.clone().find(is_there) {
                self.escaped.entry(slot).or_insert(bytes::UNKNOWN);
            }
        }
        if !placed.iter().any(|it| it.operand.reads()) || self.escaped.is_empty() {
            return Ok(());
        }
        self.note("writes through pointers");
        let Some(stack) = &mut self.stack else {
            require!(self.is_framed, "a local may be written while there is no frame");
            return Ok(());
        };
        for (&slot, last) in &mut self.escaped {
            let ClientSlot::Local(shape) = self.case.client_slots[slot as usize] else { continue };
            let address = stack.true_address(&self.cpu, slot)?;
            stack
                .check_access(&self.cpu, address, room(shape))
                .map_err(|fault| format!("through a pointer, {fault}"))?;
            let ends = [address as usize, address as usize + room(shape) - 1];
            let is_intact = *last == bytes::UNKNOWN || ends.iter().all(|&end| self.cpu.memory[end] == *last);
            require!(is_intact, "a local is overwritten; client{slot}");
            *last = self.cpu.new_bytes(1)[0];
            ends.into_iter().for_each(|end| self.cpu.memory[end] = *last);
        }
        Ok(())
    }

    /// Lets a call go back to an instruction that returns twice, and gives that one. Otherwise notes this one, if it is
    /// such an instruction. Needs: the call has destroyed what it may, and has not yet written its results.
    pub(super) fn return_again(&mut self, inst: Inst, placed: &[Placed]) -> Option<Inst> {
        let may_jump = self.program.call(inst).is_some() && !self.second_returns.is_empty();
        if !may_jump || !self.rng.one_in(3) {
            if self.program.returns_twice(inst) {
                self.second_returns.retain(|earlier| earlier.inst != inst);
                let registers = self.cpu.registers.clone();
                let time = self.meaning.now();
                self.second_returns.push(SecondReturn {
                    inst,
                    placed: placed.to_vec(),
                    position: self.position,
                    registers,
                    time,
                });
            }
            return None;
        }
        self.second_returns.truncate(1 + self.rng.below(self.second_returns.len()));
        let earlier = self.second_returns.last()?.clone();

        // The places of this call's results, and of what its edges define, may have been written already.
        let successors =
            self.program.successors(self.position.block).filter(|_| self.program.is_terminator(inst));
        let params = successors.flat_map(|to| self.program.params(to));
        for value in placed.iter().filter(|it| it.operand.writes()).map(|it| it.value).chain(params) {
            self.meaning.set(value, Bytes::new(), true);
        }
        self.meaning.forget_since(earlier.time);
        self.cpu.registers = earlier.registers;
        self.position = earlier.position;
        self.write_results(&earlier.placed);
        self.note("second returns");
        Some(earlier.inst)
    }

    fn is_exit(&self, inst: Inst) -> bool {
        self.program.is_terminator(inst) && self.program.successors(self.position.block).next().is_none()
    }
}
