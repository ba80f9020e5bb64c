//! The byte-addressed stack: the steps of a frame, what a function may touch, and what it owes its caller.
//!
//! ```text
//! external slots       from their base
//! the caller's frame   of which only the incoming slots and the home space may be touched
//! return address       <- `top`, less what the call pushed
//! the frame            down to the stack pointer, or to the end of the red zone
//! ```

use std::collections::HashMap;
use std::ops::Range;

use regdefs::{Address, ClientSlot, Frame, FrameAction, FrameStep, Offset, Reg, Save, Slot, Target};

use super::bytes::{Byte, Bytes, UNKNOWN};
use super::cpu::{Cpu, copy, length, room, scaled};
use super::{Outcome, require};
use crate::case::Case;

/// How far below the frame a dynamic one may go.
const SPARE_BYTES: i64 = 1024;
const PACKED_BYTES: usize = 4;

pub struct Stack<'a, const W: usize> {
    target: &'a Target<W>,
    pub frame: &'a Frame,
    case: &'a Case,
    /// The address of the first incoming argument, which is aligned no more than the convention says.
    top: i64,
    /// By client slot, where it is while the frame stands, or 0 if it is outgoing.
    addresses: Vec<i64>,
    /// What the function may touch beside its frame.
    lent: Vec<Range<i64>>,
    /// Nothing below this has been written.
    lowest_written: i64,
    /// How many bytes of its arguments the function has popped.
    popped_bytes: u32,
    return_address: Bytes,
    /// By the first byte of a word in which narrow registers have been saved together, all the registers at that time.
    packed_saves: HashMap<Byte, Vec<Bytes>>,
}

impl<'a, const W: usize> Stack<'a, W> {
    /// Sets up the memory and the pointers as a caller would.
    pub fn new(
        target: &'a Target<W>,
        case: &'a Case,
        frame: &'a Frame,
        cpu: &mut Cpu<'_, W>,
    ) -> Result<Self, String> {
        let depth = (length(frame.size) + 2 * SPARE_BYTES) as usize;
        let top = depth.next_multiple_of(256) as i64 + i64::from(target.stack_align());
        let return_address = cpu.new_bytes(target.return_address_bytes() as usize);
        let lent = vec![top..top + i64::from(target.home_bytes()); 1];
        let mut stack = Self {
            target,
            frame,
            case,
            top,
            addresses: Vec::new(),
            lent,
            lowest_written: top,
            popped_bytes: 0,
            return_address,
            packed_saves: HashMap::new(),
        };
        let mut sizes = vec![0; case.client_slots.len()];
        for (slot, value, _) in case.slot_contents() {
            sizes[slot as usize] = sizes[slot as usize].max(cpu.size(value.ty) as i64);
        }
        let incoming_end = |(slot, size): (&ClientSlot, &i64)| match *slot {
            ClientSlot::Incoming(offset) => i64::from(offset) + size,
            ClientSlot::BelowIncoming(depth) => size - i64::from(depth),
            _ => 0,
        };
        let external = top + case.client_slots.iter().zip(&sizes).map(incoming_end).fold(0, i64::max) + 512;
        for (&slot, size) in case.client_slots.iter().zip(sizes) {
            let address = match slot {
                ClientSlot::Incoming(offset) => top + i64::from(offset),
                ClientSlot::BelowIncoming(depth) => top - i64::from(depth),
                ClientSlot::External { base, offset } => {
                    cpu.point(base, external);
                    external + i64::from(offset)
                }
                _ => 0,
            };
            stack.addresses.push(address);
            stack.lent.extend((address > 0).then_some(address..address + size));
        }
        cpu.memory = vec![UNKNOWN; stack.lent.iter().fold(external, |end, lent| end.max(lent.end)) as usize];
        stack.set_bottom(cpu, stack.bottom_on_entry());
        stack.find_locals(cpu)?;
        copy(&stack.return_address, &mut cpu.memory[stack.bottom_on_entry() as usize..]);
        Ok(stack)
    }

    /// Rehearses the prologue.
    fn find_locals(&mut self, cpu: &mut Cpu<'_, W>) -> Outcome {
        let is_local = |slot: &ClientSlot| matches!(slot, ClientSlot::Local(_));
        if !self.case.client_slots.iter().any(is_local) {
            return Ok(());
        }
        let registers = cpu.registers.clone();
        self.frame.prologue().iter().try_for_each(|step| self.step(cpu, step))?;
        for (number, slot) in self.case.client_slots.iter().enumerate() {
            let ClientSlot::Local(shape) = *slot else { continue };
            let place = self.frame.slot(Slot::Client(number as u32)).ok_or("a local has no address")?;
            let address = evaluate(cpu, place)?;
            require!(address % i64::from(shape.align) == 0, "a local is misaligned; client{number}");
            self.check_access(cpu, address, room(shape))?;
            self.addresses[number] = address;
        }
        cpu.registers = registers;
        cpu.memory.fill(UNKNOWN);
        Ok(())
    }

    /// Where a client slot is for the caller, a callee, or the function while its frame stands.
    pub fn true_address(&self, cpu: &Cpu<'_, W>, slot: u32) -> Result<i64, String> {
        match self.case.client_slots[slot as usize] {
            ClientSlot::Outgoing(offset) => Ok(self.bottom(cpu)? + i64::from(offset)),
            _ => Ok(self.addresses[slot as usize]),
        }
    }

    /// The address that an instruction has for so many bytes in a slot.
    pub fn locate(&mut self, cpu: &Cpu<'_, W>, slot: Slot, size: usize, framed: bool) -> Result<i64, String> {
        let place =
            if framed { self.frame.slot(slot) } else { self.frame.access(slot, false).map(|it| it.address) };
        let address = evaluate(
            cpu,
            place.ok_or_else(|| format!("a slot is needed where it does not exist; {slot:?}"))?,
        )?;
        if let Slot::Client(number) = slot {
            require!(
                address == self.true_address(cpu, number)?,
                "a client slot has a wrong address; {slot:?}"
            );
            if let ClientSlot::Local(shape) = self.case.client_slots[number as usize] {
                require!(size <= room(shape), "an operand overflows its local; {slot:?}");
            }
        }
        self.check_access(cpu, address, size).map(|()| address)
    }

    /// Fails unless the function may touch these bytes now.
    pub fn check_access(&mut self, cpu: &Cpu<'_, W>, address: i64, size: usize) -> Outcome {
        let end = address + size as i64;
        if end > self.top {
            let is_lent = self.lent.iter().any(|lent| lent.start <= address && end <= lent.end);
            require!(is_lent, "it touches the caller's frame; at {}", address - self.top);
            return Ok(());
        }
        let has_red_zone = self.case.frame.is_some_and(|frame| frame.red_zone);
        let red_zone = if has_red_zone { self.target.red_zone_bytes() } else { 0 };
        let floor = self.bottom(cpu)? - i64::from(red_zone);
        require!(address >= floor, "it touches memory below the stack pointer; at {}", address - self.top);
        self.lowest_written = self.lowest_written.min(address);
        Ok(())
    }

    /// Whether an address lies among the spill slots and locals.
    pub fn is_in_body(&self, cpu: &Cpu<'_, W>, address: i64) -> bool {
        let outgoing = self.bottom(cpu).map(|bottom| bottom..bottom + i64::from(self.frame.outgoing_bytes));
        let is_lent = self.lent.iter().any(|lent| lent.contains(&address));
        !is_lent && !outgoing.is_ok_and(|outgoing| outgoing.contains(&address))
    }

    pub fn step(&mut self, cpu: &mut Cpu<'_, W>, step: &FrameStep) -> Outcome {
        step.scratch.into_iter().for_each(|reg| cpu.destroy(reg));
        let bottom = self.bottom(cpu)?;
        match step.action {
            FrameAction::MoveStackPointer(by) => self.move_bottom(cpu, bottom, bottom + length(by)),
            FrameAction::Push(save) => {
                let lowered = bottom - self.size_of(save) as i64;
                self.set_bottom(cpu, lowered);
                self.save(cpu, save, lowered)?;
            }
            FrameAction::Pop(save) => {
                self.restore(cpu, save, bottom)?;
                self.set_bottom(cpu, bottom + self.size_of(save) as i64);
            }
            FrameAction::Save(save, address) => self.save(cpu, save, evaluate(cpu, address)?)?,
            FrameAction::Restore(save, address) => self.restore(cpu, save, evaluate(cpu, address)?)?,
            FrameAction::SetFramePointer(pointer, address) => cpu.point(pointer, evaluate(cpu, address)?),
            FrameAction::ResetStackPointer(address) => cpu.point(self.pointer(), evaluate(cpu, address)?),
            FrameAction::Realign(align) => self.move_bottom(cpu, bottom, bottom & -i64::from(align)),
            FrameAction::SetBasePointer(base) => cpu.point(base, bottom - self.bias()),
            FrameAction::Probe { .. } => {}
            // The stack pointer stays, since the exit's operands are addressed from where it was.
            FrameAction::PopArguments(bytes) => {
                let from = bottom as usize;
                cpu.memory.copy_within(from..from + self.return_address.len(), from + bytes as usize);
                self.popped_bytes += bytes;
            }
        }
        Ok(())
    }

    /// Does to the stack all that a callee may.
    pub fn call(&mut self, cpu: &mut Cpu<'_, W>, callee: &Target<W>, popped_bytes: u32) -> Outcome {
        let bottom = self.bottom(cpu)?;
        require!(bottom % i64::from(callee.stack_align()) == 0, "the stack is misaligned at a call");
        let end = bottom + i64::from(self.frame.outgoing_bytes.max(callee.home_bytes()));
        require!(end <= self.bottom_on_entry(), "a callee's home space lies outside the frame");
        cpu.memory[self.lowest_written.min(bottom) as usize..end as usize].fill(UNKNOWN);
        self.lowest_written = end;
        self.set_bottom(cpu, bottom + i64::from(popped_bytes));
        Ok(())
    }

    /// Takes memory above the outgoing area, and fills it.
    pub fn alloca(&mut self, cpu: &mut Cpu<'_, W>) -> Outcome {
        let bottom = self.bottom(cpu)?;
        let size = i64::from(self.frame.realign.unwrap_or(self.target.stack_align()).max(16));
        if bottom - size > SPARE_BYTES {
            let end = bottom + i64::from(self.frame.outgoing_bytes);
            cpu.memory[(bottom - size) as usize..end as usize].fill(UNKNOWN);
            self.set_bottom(cpu, bottom - size);
        }
        Ok(())
    }

    /// Overwrites what a push of this register would.
    pub fn borrow(&mut self, cpu: &mut Cpu<'_, W>, reg: Reg) -> Outcome {
        let bottom = self.bottom(cpu)? as usize;
        cpu.memory[bottom - self.target.bits(reg).div_ceil(8) as usize..bottom].fill(UNKNOWN);
        Ok(())
    }

    /// `left_bytes` are those that a tail call's callee pops.
    pub fn check_exit(&self, cpu: &Cpu<'_, W>, left_bytes: u32) -> Outcome {
        let bottom = self.bottom(cpu)? + i64::from(self.popped_bytes);
        let due = self.bottom_on_entry() + i64::from(self.case.frame.map_or(0, |frame| frame.popped_bytes));
        require!(bottom + i64::from(left_bytes) == due, "the stack pointer does not come back");
        require!(
            cpu.memory[bottom as usize..].starts_with(&self.return_address),
            "the return address is lost"
        );
        Ok(())
    }

    fn move_bottom(&self, cpu: &mut Cpu<'_, W>, from: i64, to: i64) {
        if to < from && self.target.has_back_chain() {
            cpu.memory[to as usize..][..self.target.bits(self.pointer()) as usize / 8].fill(UNKNOWN);
        }
        self.set_bottom(cpu, to);
    }

    fn save(&mut self, cpu: &mut Cpu<'_, W>, save: Save, address: i64) -> Outcome {
        if self.is_packed(save, address) {
            self.check_access(cpu, address, PACKED_BYTES)?;
            let word = cpu.new_bytes(PACKED_BYTES);
            copy(&word, &mut cpu.memory[address as usize..]);
            self.packed_saves.insert(word[0], cpu.registers.clone());
            return Ok(());
        }
        for (reg, bytes) in self.shares(cpu, save, address)? {
            cpu.memory[bytes.clone()].fill(UNKNOWN);
            copy(&cpu.registers[reg], &mut cpu.memory[bytes]);
        }
        Ok(())
    }

    fn restore(&mut self, cpu: &mut Cpu<'_, W>, save: Save, address: i64) -> Outcome {
        if self.is_packed(save, address) {
            let saved = self.packed_saves.get(&cpu.memory[address as usize]);
            cpu.registers[save.reg.index()] = saved.map_or(Bytes::new(), |all| all[save.reg.index()].clone());
            return Ok(());
        }
        for (reg, bytes) in self.shares(cpu, save, address)? {
            cpu.registers[reg] = cpu.memory[bytes].to_vec();
        }
        Ok(())
    }

    /// Each register of a save, and where it goes.
    fn shares(
        &mut self,
        cpu: &Cpu<'_, W>,
        save: Save,
        address: i64,
    ) -> Result<Vec<(usize, Range<usize>)>, String> {
        self.check_access(cpu, address, self.size_of(save))?;
        let each = self.size_of(save) / save.reg.count();
        let starts = (address as usize..).step_by(each);
        Ok(save.reg.registers().zip(starts).map(|(reg, start)| (reg.index(), start..start + each)).collect())
    }

    /// As the fields of PowerPC's condition register are, in the caller's frame.
    fn is_packed(&self, save: Save, address: i64) -> bool {
        self.target.bits(save.reg) < 8 && address >= self.top
    }

    fn size_of(&self, save: Save) -> usize {
        scaled(save.bits.div_ceil(8), self.target.is_save_scalable(save.reg))
    }

    fn pointer(&self) -> Reg {
        self.target.stack_pointer().expect("a frame has been laid out")
    }

    fn bias(&self) -> i64 {
        self.target.stack_bias().into()
    }

    /// The lowest address that is in use.
    fn bottom(&self, cpu: &Cpu<'_, W>) -> Result<i64, String> {
        evaluate(cpu, Address { base: self.pointer(), offset: Offset { bytes: self.bias(), scalable: 0 } })
    }

    fn bottom_on_entry(&self) -> i64 {
        self.top - i64::from(self.target.return_address_bytes())
    }

    fn set_bottom(&self, cpu: &mut Cpu<'_, W>, address: i64) {
        cpu.point(self.pointer(), address - self.bias());
    }
}

pub fn evaluate<const W: usize>(cpu: &Cpu<'_, W>, address: Address) -> Result<i64, String> {
    cpu.address(address).ok_or_else(|| format!("the base of an address holds something else; {address:?}"))
}
