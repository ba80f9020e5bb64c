//! What concerns the frame: arguments, exits, locals and their addresses.

use regdefs::{
    Access, Address, Block, ClientSlot, FramePointer, Offset, Operand, Reg, RegSet, SlotShape, Target, Type,
    Value,
};

use super::features::Odds;
use super::{Feature, Generator};
use crate::case::{FrameChoices, GROWTH, names};
use crate::program::InstData;
use crate::rng::Rng;

/// A local that grows to hold what is put in it.
const SMALLEST: SlotShape = SlotShape { bytes: 1, align: 1, scalable: false };
/// Out of reach on most machines.
const FAR: u32 = 4200;

pub struct Stack<const W: usize> {
    frame: Option<FrameChoices>,
    /// The registers that hold an address throughout the function, or may have to. Instructions leave them alone.
    pub pointers: RegSet<W>,
    external_base: Option<Reg>,
    /// Where the incoming arguments start, and where those so far end.
    first_incoming: u32,
    next_incoming: u32,
    next_external: u32,
    /// The locals in which any operand may be.
    scratch_slots: Vec<u32>,
    /// The locals whose address is taken.
    addressed: Vec<(u32, Addressing)>,
}

/// How a function gets the address of a local.
#[derive(Clone, Copy)]
enum Addressing {
    /// As a client's own instruction does, and `AbiOp::Address`.
    Instruction,
    Constant,
    /// By `Function::address`.
    Declared,
}

impl<const W: usize> Stack<W> {
    pub fn draw(target: &Target<W>, odds: &Odds, rng: &mut Rng) -> Self {
        let is_kept =
            |reg: &&Reg| target.callee_saved().contains(**reg) && Some(**reg) != target.frame_pointer();
        let dynamic = odds.of(Feature::DynamicFrames) > 0;
        let frame = FrameChoices {
            dynamic,
            red_zone: rng.one_in(2),
            frame_pointer: match rng.below(12) {
                0 => FramePointer::Always,
                1 => FramePointer::IfSlots,
                _ => FramePointer::IfNeeded,
            },
            base_pointer: rng
                .choose(target.address_registers().iter().filter(is_kept))
                .copied()
                .filter(|_| dynamic),
            probe_bytes: rng.one_in(8).then_some(4096),
            popped_bytes: if odds.of(Feature::Popping) > 0 {
                target.stack_align() * rng.pick(&[0, 1, 3])
            } else {
                0
            },
        };
        let named = [
            target.stack_pointer(),
            target.frame_pointer(),
            target.arg_pointer(),
            target.virtual_frame_pointer(),
            frame.base_pointer,
        ];
        let mut pointers = RegSet::from_iter(named.into_iter().flatten());
        let reserved = target.fixed() - pointers - RegSet::from_iter(target.return_address());
        let bases = target.address_registers().iter().copied();
        let bases = bases.chain(target.starts_within(reserved, target.pointer_type()));
        let is_base = |&reg: &Reg| {
            reserved.contains(reg)
                && target.exists(reg)
                && target.constant(reg).is_none()
                && target.is_near(Address { base: reg, offset: Offset::default() })
        };
        let external_base = rng.choose(bases.filter(is_base));
        pointers.extend(external_base);

        let has_frame = target.stack_pointer().is_some() && !rng.one_in(5);
        if !has_frame {
            pointers = RegSet::EMPTY;
        } else if rng.one_in(16) {
            pointers -= target.allocatable();
        }
        let first_incoming = target.home_bytes() + if rng.one_in(8) { FAR } else { 0 };
        Self {
            frame: has_frame.then_some(frame),
            pointers,
            external_base,
            first_incoming,
            next_incoming: first_incoming,
            next_external: if rng.one_in(8) { FAR } else { 0 },
            scratch_slots: Vec::new(),
            addressed: Vec::new(),
        }
    }
}

impl<const W: usize> Generator<'_, W> {
    /// Starts a block with the instruction that receives the arguments, if no edge leads to it.
    pub(super) fn add_entry(&mut self, block: usize) {
        let mut edges = self.case.program.blocks.iter().flat_map(|block| &block.edges);
        if edges.any(|edge| edge.0 == Block(block as u32)) || self.rng.one_in(4) {
            return;
        }
        let mut open = self.target.allocatable() - self.stack.pointers;
        open -= RegSet::from_iter(self.target.return_address());
        let mut defs = Vec::new();
        for _ in 0..self.rng.below(if self.is_calm { 3 } else { 7 }) {
            let value = self.fresh(None);
            let slot =
                (self.has(Feature::StackArguments) && self.rng.one_in(2)).then(|| self.incoming(value.ty));
            defs.extend(match slot.flatten() {
                Some(slot) => Some(Operand::write(value).in_client_slot(slot)),
                None => self.take_start(&mut open, value.ty).map(|reg| Operand::write(value).at(reg)),
            });
        }
        self.push(block, InstData { is_entry: true, ..InstData::new(defs) });
    }

    /// A return, a tail call, a trap, or a call that never comes back.
    pub(super) fn exit(&mut self) -> InstData {
        if self.rng.one_in(5) {
            let inst = self.placeable_inst(Self::inst);
            return InstData { name: if inst.call.is_some() { "" } else { names::TRAP }.into(), ..inst };
        }
        let is_tail_call = self.takes(Feature::TailCalls);
        let mut open = (self.target.allocatable() & self.target.call_used()) - self.stack.pointers;
        open -= RegSet::from_iter(self.target.return_address());
        // The arguments of a callee that pops more start below the function's own.
        let grows = is_tail_call && self.stack.first_incoming == 0 && self.takes(Feature::Popping);
        let slot_at = |offset: u32| match offset.checked_sub(if grows { GROWTH } else { 0 }) {
            Some(offset) => ClientSlot::Incoming(offset),
            None => ClientSlot::BelowIncoming(GROWTH - offset),
        };
        let mut next_offset = self.stack.first_incoming;
        let mut uses = Vec::new();
        for _ in 0..self.rng.below(if is_tail_call { 6 } else { 3 }) {
            let value = self.used(None);
            let offset = (is_tail_call && !self.rng.one_in(3)).then(|| self.pack(&mut next_offset, value.ty));
            uses.extend(match offset.flatten() {
                Some(at) => Some(Operand::read(value).in_client_slot(self.alias(slot_at(at)))),
                None => self.take_start(&mut open, value.ty).map(|reg| Operand::read(value).at(reg)),
            });
        }
        let name = match is_tail_call {
            true if grows => names::GROWING_TAIL_CALL,
            true if next_offset == self.stack.first_incoming && self.rng.one_in(2) => names::PLAIN_TAIL_CALL,
            true => names::TAIL_CALL,
            false => "ret",
        };
        InstData { name: name.into(), ..InstData::new(uses) }
    }

    /// Gives a call that does not end its block some arguments on the stack, and perhaps a callee that pops.
    pub(super) fn pass_on_stack(&mut self, call: &mut InstData) {
        // The interpreter computes an address from the stack pointer, which such a callee leaves elsewhere.
        let mut results = call.operands.iter().filter(|it| it.writes()).filter_map(|it| it.value);
        let makes_address = results.any(|value| self.case.pointee(value).is_some());
        if self.takes(Feature::Popping) && !makes_address {
            call.name = names::POPPING_CALL.into();
        }
        let Some(callee) = call.call.filter(|_| self.takes(Feature::StackArguments)) else { return };
        let mut next_offset = self.target.under(callee).home_bytes();
        for _ in 0..1 + self.rng.below(3) {
            let value = self.used(None);
            if let Some(at) = self.pack(&mut next_offset, value.ty) {
                call.operands.push(Operand::read(value).in_client_slot(self.alias(ClientSlot::Outgoing(at))));
            }
        }
    }

    pub(super) fn add_alloca(&mut self, block: usize) {
        if let Some(stack_pointer) = self.target.stack_pointer()
            && self.stack.frame.is_some_and(|frame| frame.dynamic)
            && self.takes(Feature::DynamicFrames)
        {
            let operands =
                [Operand::write(self.defined(None)), Operand::fixed(Access::Modify, stack_pointer)];
            self.push(block, InstData { name: names::ALLOCA.into(), ..InstData::new(operands) });
        }
    }

    /// Now and then takes the address of a local, for later instructions to write through.
    pub(super) fn add_address(&mut self, block: usize) {
        let ty = self.target.pointer_type();
        let is_due = self.takes(Feature::Addresses) && self.rng.one_in(if self.is_calm { 1 } else { 4 });
        if !is_due || !self.usable.contains(&ty) {
            return;
        }
        if self.stack.addressed.is_empty() || self.rng.one_in(4) {
            let bytes = self.rng.pick(&[1, 8, 8, 24, 300, FAR]);
            let align = self.rng.pick(&[1, 1, 1, self.target.stack_align(), 64]);
            let slot = self.new_slot(ClientSlot::Local(SlotShape { bytes, align, scalable: false }));
            let ways =
                [Addressing::Instruction, Addressing::Constant, Addressing::Declared, Addressing::Declared];
            self.stack.addressed.push((slot, self.rng.pick(&ways)));
        }
        let (slot, addressing) = self.rng.pick(&self.stack.addressed);
        let pointer = self.fresh(Some(ty));
        match addressing {
            Addressing::Instruction => _ = self.case.pointers.insert(pointer.index, slot),
            Addressing::Constant => {
                self.case.pointers.insert(pointer.index, slot);
                self.case.program.constants[pointer.index as usize] = Some(self.target.default_class(ty));
            }
            Addressing::Declared => _ = self.case.program.addresses.insert(pointer.index, slot),
        }
        if self.is_constant(pointer) && !self.rng.one_in(4) {
            self.available.push(pointer);
        } else {
            self.push(block, InstData { name: "address".into(), ..InstData::new([Operand::write(pointer)]) });
        }
    }

    pub(super) fn scratch_slot(&mut self) -> u32 {
        if self.rng.below(3) >= self.stack.scratch_slots.len() {
            let slot = self.new_slot(ClientSlot::Local(SMALLEST));
            self.stack.scratch_slots.push(slot);
        }
        self.rng.pick(&self.stack.scratch_slots)
    }

    /// A slot of one of three kinds, or a local if the value cannot have that kind.
    pub(super) fn new_home(&mut self, value: Value, kind: usize) -> u32 {
        let mut next_external = self.stack.next_external;
        let outside = match (kind, self.stack.external_base) {
            (0, Some(base)) => self.pack(&mut next_external, value.ty).map(|offset| {
                self.stack.next_external = next_external;
                self.new_slot(ClientSlot::External { base, offset: offset as i32 })
            }),
            (0 | 1, _) => self.incoming(value.ty),
            _ => None,
        };
        outside.unwrap_or_else(|| self.new_slot(ClientSlot::Local(SMALLEST)))
    }

    /// Gives each local the room that its contents need.
    pub(super) fn finish_frame(&mut self) {
        let forgets_ties = self.has(Feature::RiskySlots);
        for (slot, value, is_tied) in self.case.slot_contents() {
            let ClientSlot::Local(room) = &mut self.case.client_slots[slot as usize] else { continue };
            let shape = self.target.slot_shape(value.ty);
            // A local's alignment is the client's choice, so nothing would refuse a small one.
            room.align = room.align.max(shape.align);
            if !(is_tied && forgets_ties) {
                room.bytes = room.bytes.max(shape.bytes);
                room.scalable |= shape.scalable;
            }
        }
        self.case.drop_unused_slots();
        self.case.frame = self.stack.frame;
    }

    fn take_start(&mut self, open: &mut RegSet<W>, ty: Type) -> Option<Reg> {
        let start = self.rng.choose(self.target.starts_within(*open, ty))?;
        *open -= self.target.run(ty, start);
        Some(start)
    }

    fn incoming(&mut self, ty: Type) -> Option<u32> {
        let mut next = self.stack.next_incoming;
        let offset = self.pack(&mut next, ty)?;
        self.stack.next_incoming = next;
        Some(self.new_slot(ClientSlot::Incoming(offset)))
    }

    /// The offset of a value that lies at `next` or just after. A scalable one has none.
    fn pack(&self, next: &mut u32, ty: Type) -> Option<u32> {
        let shape = Some(self.target.slot_shape(ty)).filter(|shape| !shape.scalable)?;
        let offset = next.next_multiple_of(shape.align.min(self.target.stack_align()));
        *next = offset + shape.bytes;
        Some(offset)
    }

    /// A number for this memory, which may or may not be one that it has already.
    fn alias(&mut self, slot: ClientSlot) -> u32 {
        let known = self.case.client_slots.iter().position(|&known| known == slot);
        known.filter(|_| self.rng.one_in(2)).map_or_else(|| self.new_slot(slot), |number| number as u32)
    }

    fn new_slot(&mut self, slot: ClientSlot) -> u32 {
        self.case.client_slots.push(slot);
        self.case.client_slots.len() as u32 - 1
    }
}
