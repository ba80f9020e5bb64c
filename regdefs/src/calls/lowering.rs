//! Gathers the operands of one entry, call or return.
//!
//! An operand names one place for a whole value. So a value that is passed in parts gets a new value for each,
//! with copies beside the instruction. System V's `i128` in `rdi` and `rsi`, which are no run, becomes:
//!
//! ```text
//! %low:i64 = copy %x part 0
//! %high:i64 = copy %x part 1
//! call %low @rdi, %high @rsi
//! ```

use alloc::vec::Vec;

use super::Calls;
use crate::{
    AbiOp, ArgPart, ArgPlace, ArgTotals, Argument, Class, ClientSlot, Inst, Operand, Passing, Target, Value,
};

/// Where the arguments on the stack lie.
#[derive(Clone, Copy)]
pub(super) enum Area {
    Outgoing,
    /// Starting this many bytes above the function's own. Only a tail call's may start elsewhere.
    Incoming(i64),
}

impl Area {
    #[inline]
    pub fn slot(self, offset: u32) -> ClientSlot {
        let Self::Incoming(start) = self else { return ClientSlot::Outgoing(offset) };
        let offset = start + i64::from(offset);
        let distance = u32::try_from(offset.abs()).unwrap_or(u32::MAX);
        if offset < 0 { ClientSlot::BelowIncoming(distance) } else { ClientSlot::Incoming(distance) }
    }
}

pub(super) struct CallLowering<'a, C: ?Sized, const W: usize> {
    pub code: &'a mut C,
    target: &'a Target<W>,
    area: Area,
    pub operands: Vec<Operand>,
    /// The values to put together after the instruction, each with the position of its first part's operand.
    unfinished: Vec<(Argument, Value, usize)>,
}

impl<'a, C: Calls + ?Sized, const W: usize> CallLowering<'a, C, W> {
    #[inline]
    pub fn new(code: &'a mut C, target: &'a Target<W>, area: Area, count: usize) -> Self {
        Self { code, target, area, operands: Vec::with_capacity(count), unfinished: Vec::new() }
    }

    #[inline(always)]
    fn place(&mut self, operand: Operand, place: ArgPlace) {
        self.operands.push(match place {
            ArgPlace::Reg(reg) => operand.at(reg),
            ArgPlace::Stack(offset) => {
                operand.in_client_slot(self.code.new_client_slot(self.area.slot(offset)))
            }
        });
    }

    /// `address` is that of the result, if it is in memory.
    #[inline]
    pub fn pass_arguments(
        &mut self,
        passing: &Passing<'_, W>,
        address: Option<Value>,
        arguments: &[Value],
    ) -> ArgTotals {
        if let Some((place, address)) = passing.result_pointer().zip(address) {
            self.pass(place, address);
        }
        let mut places = passing.arguments();
        for &value in arguments {
            let place = places.next().expect("the values match the signature");
            match place.by_reference() {
                None => self.pass(place, value),
                Some(_) => self.pass_by_reference(place, value),
            }
        }
        let totals = places.totals();
        if let Some((part, count)) = totals.count {
            let value = self.code.new_value(part.ty);
            self.code.new_inst(AbiOp::Count(count), &[Operand::write(value)]);
            self.place(Operand::read(value), part.place);
        }
        totals
    }

    /// A callee may change what it gets by reference, so it gets a copy in a local.
    #[cold]
    fn pass_by_reference(&mut self, place: Argument, value: Value) {
        let slot = self.code.new_client_slot(ClientSlot::Local(self.target.slot_shape(value.ty)));
        self.operands.push(Operand::read(value).in_client_slot(slot));
        let address = self.address_of(slot);
        self.pass(place, address);
    }

    #[inline(always)]
    pub fn pass(&mut self, place: Argument, value: Value) {
        if place.part_type().index() == value.ty.index() && !place.is_packed() {
            self.place(Operand::read(value), place.start());
            if let Some(reg) = place.copy() {
                self.operands.push(Operand::read(value).at(reg));
            }
        } else {
            self.pass_parts(place, value);
        }
    }

    #[cold]
    fn pass_parts(&mut self, place: Argument, whole: Value) {
        if let Some(address) = self.address_if_packed(place) {
            return self.store(whole, address, 0);
        }
        let parts = self.new_parts(place, Operand::read);
        match self.class_of_runs(whole, &parts) {
            Some(class) => (0..).zip(parts).for_each(|(offset, part)| {
                let operands = [Operand::write(part), Operand::read(whole).part(offset)];
                self.code.new_inst(AbiOp::Copy, &operands.map(|operand| operand.within(class)));
            }),
            None => {
                let defs = parts.into_iter().map(|part| Operand::write(part).early());
                self.code.new_inst(AbiOp::Split, &Vec::from_iter(defs.chain([Operand::read(whole)])));
            }
        }
    }

    #[inline(always)]
    pub fn receive(&mut self, place: Argument, value: Value) {
        if place.is_whole() {
            return self.place(Operand::write(value), place.start());
        }
        self.receive_parts(place, value);
    }

    #[cold]
    fn receive_parts(&mut self, place: Argument, value: Value) {
        self.unfinished.push((place, value, self.operands.len()));
        if !place.is_packed() {
            self.new_parts(place, Operand::write);
        }
    }

    fn address_if_packed(&mut self, place: Argument) -> Option<Value> {
        let ArgPlace::Stack(offset) = place.start() else { return None };
        let slot = place.is_packed().then(|| self.code.new_client_slot(self.area.slot(offset)))?;
        Some(self.address_of(slot))
    }

    /// Gives each part a value and an operand.
    fn new_parts(&mut self, place: Argument, operand: fn(Value) -> Operand) -> Vec<Value> {
        let new_part = |ArgPart { ty, place }| {
            let part = self.code.new_value(ty);
            self.place(operand(part), place);
            part
        };
        place.parts().map(new_part).collect()
    }

    /// Adds the instruction, and then those that put together what it receives.
    #[inline]
    pub fn finish(&mut self, op: AbiOp) -> Inst {
        self.finish_with(op, |_, _| {})
    }

    /// `between` runs once the instruction itself has been added.
    #[inline]
    pub fn finish_with(&mut self, op: AbiOp, between: impl FnOnce(&mut C, Inst)) -> Inst {
        let inst = self.code.new_inst(op, &self.operands);
        between(self.code, inst);
        if !self.unfinished.is_empty() {
            self.put_together();
        }
        inst
    }

    #[cold]
    fn put_together(&mut self) {
        for (place, value, first) in core::mem::take(&mut self.unfinished) {
            if let Some(address) = self.address_if_packed(place) {
                self.load(value, address, place);
                continue;
            }
            let operands = &self.operands[first..][..place.parts().len()];
            let parts = Vec::from_iter(operands.iter().filter_map(|operand| operand.value));
            let pointer = self.target.pointer_type();
            match (place.by_reference(), &parts[..]) {
                (None, _) => self.join(value, &parts),
                (Some(_), &[address]) if address.ty.index() == pointer.index() => {
                    self.load(value, address, place)
                }
                (Some(_), _) => {
                    let address = self.code.new_value(pointer);
                    self.join(address, &parts);
                    self.load(value, address, place);
                }
            }
        }
    }

    fn join(&mut self, whole: Value, parts: &[Value]) {
        match self.class_of_runs(whole, parts) {
            Some(class) => (0..).zip(parts).for_each(|(offset, &part)| {
                let def = Operand::write(whole).part(offset);
                let operands = [if offset == 0 { def.fresh() } else { def }, Operand::read(part)];
                self.code.new_inst(AbiOp::Copy, &operands.map(|operand| operand.within(class)));
            }),
            None => {
                let def = Operand::write(whole).early();
                let uses = parts.iter().copied().map(Operand::read);
                self.code.new_inst(AbiOp::Join, &Vec::from_iter([def].into_iter().chain(uses)));
            }
        }
    }

    /// The default class of the parts, if the whole has a run there with one register for each.
    fn class_of_runs(&self, whole: Value, parts: &[Value]) -> Option<Class> {
        let class = self.target.default_class(parts[0].ty);
        let starts = self.target.starts(class, whole.ty);
        let has_runs =
            !starts.is_empty() && starts.iter().all(|start| self.target.span(whole.ty, start) == parts.len());
        (has_runs && parts.len() > 1).then_some(class)
    }

    /// The def is early, since loading a run may take several instructions.
    pub fn load(&mut self, value: Value, address: Value, place: Argument) {
        let op = AbiOp::Load(place.by_reference().unwrap_or(0));
        self.code.new_inst(op, &[Operand::write(value).early(), Operand::read(address)]);
    }

    pub fn store(&mut self, value: Value, address: Value, offset: u32) {
        self.code.new_inst(AbiOp::Store(offset), &[Operand::read(value), Operand::read(address)]);
    }

    pub fn address_of(&mut self, slot: u32) -> Value {
        let address = self.code.new_value(self.target.pointer_type());
        self.code.new_inst(AbiOp::Address(slot), &[Operand::write(address)]);
        address
    }
}
