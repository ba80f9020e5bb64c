//! Orders the spill slots and locals, and finds which slots are out of reach.
//!
//! Slots are numbered as in one list of the spill slots and then the client's.

use alloc::vec::Vec;
use core::cmp::Reverse;

use super::laid_out::Frame;
use super::pointers::Pointers;
use super::saves::aligned;
use crate::ClientSlot;
use crate::function::insts;
use crate::machine::reach::ReachMemo;
use crate::{Allocation, Block, Edit, Function, Offset, Place, Reg, Slot, SlotShape, Target, Type};

/// The loads and stores of a function.
#[derive(Default)]
pub struct Traffic {
    /// How often each slot is accessed; empty if there is nothing to order.
    weights: Vec<f32>,
    /// The accesses that instructions make themselves.
    operands: Vec<(Slot, Type, Reg)>,
}

/// How to order the slots.
#[derive(Clone, Copy)]
pub struct SlotOrder {
    /// Slots aligned to more than this move with the realigned stack pointer, and so lie lowest.
    pub floating_above: u32,
    /// Whether the others are addressed from above.
    pub from_top: bool,
    /// Whether accesses per byte decide, whatever padding that takes. Otherwise alignment comes first.
    pub by_density: bool,
    /// Whether the function reaches the locals in ways that cannot be counted.
    pub locals_are_opaque: bool,
}

/// A spill slot or a local, at its height above the bottom of the frame.
pub struct Stacked {
    pub number: usize,
    pub height: Offset,
    pub shape: SlotShape,
}

impl Traffic {
    pub fn measure<const W: usize, I: Iterator<Item = (Block, f32)>>(
        &mut self,
        function: &impl Function,
        pointers: &Pointers<'_, W>,
        allocation: &Allocation,
        frequencies: impl FnOnce() -> I,
    ) {
        self.weights.clear();
        self.operands.clear();
        if allocation.slots().is_empty() && pointers.options.client_slots.is_empty() {
            return;
        }
        let has_operands = allocation.places.iter().any(|place| matches!(place, Place::Slot(_)));
        if has_operands {
            self.find_operands(pointers.target, function, allocation);
        }
        if shapes(allocation, pointers).nth(1).is_some() {
            self.weights.resize(allocation.slots().len() + pointers.options.client_slots.len(), 0.0);
            for (block, frequency) in frequencies() {
                self.weigh(function, allocation, block, frequency, has_operands);
            }
        }
    }

    fn find_operands<const W: usize>(
        &mut self,
        target: &Target<W>,
        function: &impl Function,
        allocation: &Allocation,
    ) {
        for inst in insts(function) {
            let places = allocation.places(inst);
            // The arguments of a call wait in memory for the callee.
            if !places.iter().any(|place| matches!(place, Place::Slot(_))) || function.call(inst).is_some() {
                continue;
            }
            let copied = places.iter().filter(|_| function.is_copy(inst)).find_map(|place| match *place {
                Place::Reg(reg) => Some(reg),
                _ => None,
            });
            for (operand, &place) in function.operands(inst).zip(places) {
                if let (Some(value), Place::Slot(slot), false) =
                    (operand.value, place, allocation.is_deleted(inst))
                {
                    let start = copied.or_else(|| target.default_starts(value.ty).first());
                    self.operands.extend(start.map(|start| (slot, value.ty, start)));
                }
            }
        }
    }

    #[inline]
    fn weigh(
        &mut self,
        function: &impl Function,
        allocation: &Allocation,
        block: Block,
        frequency: f32,
        has_operands: bool,
    ) {
        let mut count = |slot| {
            if let Some(weight) = self.weights.get_mut(number(slot, allocation)) {
                *weight += frequency;
            }
        };
        for inst in function.insts(block) {
            let [before, after] = allocation.edit_ranges(inst);
            allocation.edits()[before.start..after.end]
                .iter()
                .filter_map(access)
                .for_each(|(slot, ..)| count(slot));
            for &place in if has_operands { allocation.places(inst) } else { &[] } {
                match place {
                    Place::Slot(slot) if !allocation.is_deleted(inst) => count(slot),
                    _ => {}
                }
            }
        }
        if allocation.has_edge_edits(block) {
            for edge in 0..function.successors(block).count() {
                allocation.on_edge(block, edge).iter().filter_map(access).for_each(|(slot, ..)| count(slot));
            }
        }
    }

    /// Stacks the slots upwards from `bottom`, and gives the height that they reach.
    #[inline]
    pub fn stack<const W: usize>(
        &self,
        allocation: &Allocation,
        pointers: &Pointers<'_, W>,
        order: SlotOrder,
        bottom: Offset,
        slots: &mut Vec<Stacked>,
    ) -> Offset {
        slots.clear();
        if allocation.slots().is_empty() && pointers.slots.local_align.is_none() {
            return bottom;
        }
        slots.extend(shapes(allocation, pointers).map(|(number, shape)| Stacked {
            number,
            height: bottom,
            shape,
        }));
        slots.sort_unstable_by_key(|&Stacked { number, shape, .. }| {
            let is_local = number >= allocation.slots().len();
            let floats = shape.align > order.floating_above;
            let is_weighed = !is_local || (order.by_density && !order.locals_are_opaque);
            let weight = if is_weighed { self.weights[number] } else { 0.0 };
            let density = if order.by_density { weight / shape.bytes.max(1) as f32 } else { 0.0 };
            // The bits of a float that is not negative order as it does.
            let near_if = |key: u32| if order.from_top && !floats { key } else { !key };
            let nearness =
                [(!shape.scalable).into(), density.abs().to_bits(), (!is_local).into()].map(near_if);
            (!floats, nearness, Reverse(shape.align), near_if(weight.abs().to_bits()), number)
        });
        let mut top = bottom;
        for Stacked { height, shape, .. } in slots {
            *height = aligned(top, shape.align);
            top = *height + Offset::sized(shape.bytes, shape.scalable);
        }
        top
    }

    /// Marks the slots that some access cannot reach. The prologue cannot wait if one is out of reach without the
    /// frame.
    pub fn mark_far<const W: usize>(
        &self,
        reach: &mut ReachMemo<'_, W>,
        allocation: &Allocation,
        frame: &mut Frame,
    ) {
        for (slot, ty, start) in
            allocation.edits().iter().filter_map(access).chain(self.operands.iter().copied())
        {
            let Some(address) = frame.slot(slot) else { continue };
            let is_reached = reach.reaches(ty, start, address);
            if !is_reached {
                frame.mark_far(number(slot, allocation));
            }
            if let Some(unframed) =
                frame.unframed(slot).filter(|&unframed| !is_reached || unframed != address)
            {
                frame.may_wait &= reach.reaches(ty, start, unframed);
            }
        }
    }
}

/// The spill slots and the locals.
fn shapes<const W: usize>(
    allocation: &Allocation,
    pointers: &Pointers<'_, W>,
) -> impl Iterator<Item = (usize, SlotShape)> {
    let client_slots = if pointers.slots.local_align.is_some() { pointers.options.client_slots } else { &[] };
    let locals = (allocation.slots().len()..).zip(client_slots).filter_map(|(number, slot)| match *slot {
        ClientSlot::Local(shape) => Some((number, shape)),
        _ => None,
    });
    allocation.slots().iter().copied().enumerate().chain(locals)
}

#[inline]
fn number(slot: Slot, allocation: &Allocation) -> usize {
    match slot {
        Slot::Spill(slot) => slot as usize,
        Slot::Client(slot) => allocation.slots().len() + slot as usize,
    }
}

#[inline]
fn access(edit: &Edit) -> Option<(Slot, Type, Reg)> {
    match *edit {
        Edit::Load { ty, from: slot, to: reg } | Edit::Store { ty, from: reg, to: slot } => {
            Some((slot, ty, reg))
        }
        Edit::Move { .. } | Edit::Remat { .. } => None,
    }
}
