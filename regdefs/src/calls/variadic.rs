//! Stores the argument registers that a variadic function's named arguments leave, as `variadic_saves` says.
//!
//! The entry defines a value in each, and plain stores follow it. On RISC-V, `f(a, b, c, d, e, f, ...)` starts:
//!
//! ```text
//! %a @a0, .., %f @a5, %x @a6, %y @a7 = args
//! %area = address          # of the 16 bytes below the arguments on the stack
//! store %x, %area          # at 0
//! store %y, %area          # at 8
//! ```

use alloc::vec::Vec;

use super::lowering::{Area, CallLowering};
use super::{Calls, malformed};
use crate::{ClientSlot, Error, Operand, Passing, Reg, SlotShape, Target, Type, Value};

/// Where a variadic function finds its unnamed arguments: what `va_start` puts in a `va_list`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Unnamed {
    /// The client slot at which those on the stack start. Under a convention that stores registers just below
    /// them, it starts at the first of those instead, and its address is the whole `va_list`.
    pub stack: u32,
    /// The client slot of the local in which registers are stored, under a convention that has one.
    pub save_area: Option<u32>,
    /// For each list of registers in that local, the offset of the first that no named argument takes, or of the
    /// list's end. These are System V's `gp_offset` and `fp_offset`.
    pub offsets: Vec<u32>,
}

/// Registers to store one after another.
struct List {
    ty: Type,
    regs: Vec<Reg>,
    /// The offset of the first in the local. `None` if they adjoin the stack.
    at: Option<u32>,
    /// What the entry has defined in each.
    values: Vec<Value>,
}

pub(super) struct UnusedRegisters {
    lists: Vec<List>,
    stack: ClientSlot,
    local: Option<SlotShape>,
}

impl UnusedRegisters {
    pub fn of<const W: usize>(passing: &Passing<'_, W>) -> Result<Self, Error> {
        let target = passing.target();
        let data = target.passing_data();
        let pointer = [target.pointer_type()];
        let uses_registers = target.variadic_arguments(&pointer, 0).any(|it| it.is_in_registers());
        if uses_registers && (data.variadic_saves.is_empty() || target.has_own_args()) {
            return Err(malformed("unnamed arguments go in registers, but no `variadic_saves` lists those"));
        }
        let unused = passing.arguments().unused();
        let stack_start = i64::from(target.home_bytes() + data.extra_home_bytes);
        let named_end = i64::from(passing.arguments().totals().stack_bytes);
        let mut first_unnamed = (named_end as u64).next_multiple_of(data.stack_slot.into()) as i64;
        let mut lists = Vec::new();
        let mut local = None::<SlotShape>;
        for saved in data.variadic_saves {
            let ty = target.machine().listed_type(saved.ty);
            let shape = target.slot_shape(ty);
            let mut regs = Vec::from_iter(saved.regs.iter().map(Reg::from_index));
            let taken = regs.iter().rposition(|&reg| !unused.contains(reg)).map_or(0, |last| last + 1);
            regs.drain(..taken);
            if let Some(at) = saved.at {
                let local = local.get_or_insert(SlotShape { bytes: 0, align: 1, scalable: false });
                local.bytes = local.bytes.max(at + saved.regs.len() as u32 * shape.bytes);
                local.align = local.align.max(shape.align);
            } else if !regs.is_empty() {
                if named_end > stack_start {
                    return Err(malformed("a named argument on the stack would lie among the unnamed ones"));
                }
                first_unnamed = stack_start - regs.len() as i64 * i64::from(shape.bytes);
            }
            let at = saved.at.map(|at| at + taken as u32 * shape.bytes);
            lists.push(List { ty, regs, at, values: Vec::new() });
        }
        Ok(Self { lists, stack: Area::Incoming(first_unnamed).slot(0), local })
    }

    /// Adds a def of each register to the entry's operands.
    pub fn receive(&mut self, code: &mut (impl Calls + ?Sized), operands: &mut Vec<Operand>) {
        for List { ty, regs, values, .. } in &mut self.lists {
            values.extend(regs.iter().map(|_| code.new_value(*ty)));
            operands.extend(values.iter().zip(regs).map(|(&value, &mut reg)| Operand::write(value).at(reg)));
        }
    }

    pub fn store<const W: usize>(self, code: &mut (impl Calls + ?Sized), target: &Target<W>) -> Unnamed {
        let stack = code.new_client_slot(self.stack);
        let save_area = self.local.map(|shape| code.new_client_slot(ClientSlot::Local(shape)));
        let mut lowering = CallLowering::new(code, target, Area::Incoming(0), 0);
        let mut addresses = [None; 2];
        for List { ty, at, values, .. } in &self.lists {
            let slot = at.and(save_area).unwrap_or(stack);
            let offsets = (at.unwrap_or(0)..).step_by(target.slot_shape(*ty).bytes as usize);
            for (&value, offset) in values.iter().zip(offsets) {
                let address =
                    *addresses[usize::from(slot == stack)].get_or_insert_with(|| lowering.address_of(slot));
                lowering.store(value, address, offset);
            }
        }
        Unnamed { stack, save_area, offsets: self.lists.iter().filter_map(|list| list.at).collect() }
    }
}
