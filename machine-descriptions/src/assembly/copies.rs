//! Writes the copies that no edit does: between banks that only memory connects, between types by way of a slot,
//! and into or out of the parts in which a convention passes a value.

use regdefs::{Address, Function, Inst, Operand, Place, Reg, RegSet, Type, Value};

use super::output::fixed;
use super::{Body, Direction, Error, Output, Result};

/// One end of a copy.
#[derive(Clone, Copy)]
struct End {
    ty: Type,
    at: At,
}

#[derive(Clone, Copy)]
enum At {
    Reg(Reg),
    Memory(Address),
}

impl<F: Function, const W: usize> Body<'_, '_, F, W> {
    /// Copies the low bits that both ends have.
    pub(super) fn kept_copy(&mut self, inst: Inst, framed: bool) -> Result {
        let function = self.listing.function();
        let ends = || function.operands(inst).zip(self.listing.allocation().places(inst).iter().copied());
        let (Some(to), Some(from)) = (ends().find(|end| end.0.writes()), ends().find(|end| end.0.reads()))
        else {
            return Err(Error::new("a copy has one def and one use"));
        };
        let to = self.end(to, framed)?;
        let (Place::Constant(index), Some(value)) = (from.1, from.0.value) else {
            let from = self.end(from, framed)?;
            return self.out.copy_between(to, from);
        };
        let number = function.constant_bits(Value::new(index, value.ty));
        let number = number.ok_or_else(|| Error::new("it copies a constant whose bits are not known"))?;
        match to.at {
            At::Reg(reg) => self.out.constant(to.ty, reg, number),
            At::Memory(address) => self.out.with_relay(
                to.ty,
                |_| true,
                address,
                |out, relay, address| {
                    out.constant(to.ty, relay, number)?;
                    out.access(Direction::Store, to.ty, relay, address)
                },
            ),
        }
    }

    fn end(&self, (operand, place): (Operand, Place), framed: bool) -> Result<End> {
        let target = self.out.target();
        match (operand.value, place, operand.part_offset()) {
            (Some(value), Place::Slot(slot), None) => {
                Ok(End { ty: value.ty, at: At::Memory(self.slot(slot, framed)?.address) })
            }
            (Some(value), Place::Reg(reg), None) => Ok(End { ty: value.ty, at: At::Reg(reg) }),
            (Some(value), Place::Reg(reg), Some(first)) => {
                let start = Reg::from_index(reg.index() - usize::from(first));
                let span = usize::from(operand.part_span());
                let (_, bits) = target.part_bits(value.ty, start, first.into(), span);
                let fills = |&ty: &Type| target.type_bits(ty) == bits && target.span(ty, reg) == span;
                let ty = target.machine().types().find(fills);
                Ok(End {
                    ty: ty.ok_or_else(|| Error::new("no type fills the part that it copies"))?,
                    at: At::Reg(reg),
                })
            }
            _ => Err(Error::new("a copy's operands are values, in registers or slots")),
        }
    }

    /// Takes the value through the top of the stack.
    pub(super) fn split_or_join(&mut self, inst: Inst, splits: bool) -> Result {
        let count = self.listing.allocation().places(inst).len();
        let operands = (0..count).map(|position| self.in_register(inst, position));
        let mut parts = operands.collect::<Result<alloc::vec::Vec<_>>>()?;
        if parts.is_empty() {
            return Err(Error::new("it has no operands"));
        }
        let (whole, start) = parts.remove(if splits { count - 1 } else { 0 });
        let target = self.out.target();
        let bytes_of = |value: Value| target.type_bits(value.ty) / 8;
        let size = self.out.fixed_size(whole.ty)?;
        let total = size.max(parts.iter().map(|part| bytes_of(part.0)).sum());
        self.out.with_temporary(total, |out, memory| {
            let whole_at = memory + out.low_end(total, size);
            if splits {
                out.access(Direction::Store, whole.ty, start, whole_at)?;
            }
            let mut below = 0;
            for &(part, reg) in &parts {
                let offset = if target.is_big_endian() { total - below - bytes_of(part) } else { below };
                let way = if splits { Direction::Load } else { Direction::Store };
                out.access(way, part.ty, reg, memory + fixed(offset.into()))?;
                below += bytes_of(part);
            }
            if splits { Ok(()) } else { out.access(Direction::Load, whole.ty, start, whole_at) }
        })
    }
}

impl<const W: usize> Output<'_, W> {
    fn copy_between(&mut self, to: End, from: End) -> Result {
        let target = self.target();
        let narrow = if target.type_bits(from.ty) < target.type_bits(to.ty) { from.ty } else { to.ty };
        let bytes = self.fixed_size(narrow)?;
        // The type in which a register end can go to or from memory without taking more than is copied.
        let direct = |end: End, reg: Reg| {
            let is_low_end = !target.is_big_endian() || target.span(end.ty, reg) == 1;
            let is_alike = target.span(narrow, reg) > 0 && is_low_end && !target.on_request().touches(reg);
            match target.type_bits(end.ty) == target.type_bits(narrow) {
                true => Some(end.ty),
                false => (is_alike && target.store_rule(narrow, reg).is_some()).then_some(narrow),
            }
        };
        let to_size = self.fixed_size(to.ty)?;
        let from_size = self.fixed_size(from.ty)?;
        match (to.at, from.at) {
            (At::Reg(reg), At::Memory(address)) => {
                if let Some(ty) = direct(to, reg) {
                    return self.access(Direction::Load, ty, reg, address + self.low_end(from_size, bytes));
                }
            }
            (At::Memory(address), At::Reg(reg)) => {
                if let Some(ty) = direct(from, reg) {
                    return self.access(Direction::Store, ty, reg, address + self.low_end(to_size, bytes));
                }
            }
            (At::Memory(to), At::Memory(from)) => {
                let to = to + self.low_end(to_size, bytes);
                return self.copy_memory(narrow, to, from + self.low_end(from_size, bytes));
            }
            (At::Reg(_), At::Reg(_)) => {}
        }
        let total = to_size.max(from_size);
        let room = self.temporary_room(total);
        self.with_temporary(total, |out, memory| {
            let low = memory + out.low_end(total, bytes);
            match from.at {
                At::Reg(reg) => {
                    out.access(Direction::Store, from.ty, reg, memory + out.low_end(total, from_size))?
                }
                At::Memory(address) => out.copy_memory(
                    narrow,
                    low,
                    out.lowered_by(address, room) + out.low_end(from_size, bytes),
                )?,
            }
            match to.at {
                At::Reg(reg) => out.access(Direction::Load, to.ty, reg, memory + out.low_end(total, to_size)),
                At::Memory(address) => {
                    out.copy_memory(narrow, out.lowered_by(address, room) + out.low_end(to_size, bytes), low)
                }
            }
        })
    }

    /// Copies a value through an address register, word by word if it is wider.
    fn copy_memory(&mut self, ty: Type, to: Address, from: Address) -> Result {
        let target = self.target();
        let pointer = target.pointer_type();
        let unit = if target.type_bits(ty) >= target.type_bits(pointer) { pointer } else { ty };
        let bytes = target.type_bits(ty) / 8;
        let step = target.type_bits(unit) / 8;
        let bases = RegSet::EMPTY.with(to.base).with(from.base);
        let suits = |reg| target.run(unit, reg).is_disjoint(bases) && target.load_rule(unit, reg).is_some();
        self.with_relay(unit, suits, self.on_stack(0)?, |out, relay, top| {
            for offset in (0..bytes).step_by(step as usize) {
                // The last word may overlap the one before it.
                let offset = fixed(offset.min(bytes - step).into());
                out.access(Direction::Load, unit, relay, out.lowered_by(from, top.offset.bytes) + offset)?;
                out.access(Direction::Store, unit, relay, out.lowered_by(to, top.offset.bytes) + offset)?;
            }
            Ok(())
        })
    }
}
