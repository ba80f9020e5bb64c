//! Merges slots that are never needed at the same point, by a linear scan.
//!
//! Needs: the points at which each slot is needed. Promises: slots that are merged share no point, and the merged one
//! is as large and as aligned as each.
//!
//! A slot takes over one of its own shape if one is free, else the smallest that is larger, else the largest that
//! is smaller, which then grows.

use alloc::{collections::BinaryHeap, vec::Vec};
use core::cmp::Reverse;

use crate::allocator::lir::Point;
use crate::allocator::moves::{SlotId, Slots};
use crate::allocator::regfile::{RegisterFile, TypeId};
use crate::allocator::table::Table;
use crate::{Slot, SlotShape};

#[derive(Default)]
pub struct SlotSharing {
    finals: Table<SlotId, Slot>,
    /// For each final slot, the type that it was made for.
    first_types: Vec<TypeId>,
    order: Vec<(Point, SlotId)>,
    /// For each shape, its final slots by the point at which they fall free.
    pools: Vec<(SlotShape, Pool)>,
}

type Pool = BinaryHeap<Reverse<(Point, u32)>>;

impl SlotSharing {
    /// What a slot has become.
    #[inline]
    pub fn final_slot(&self, slot: SlotId) -> Slot {
        self.finals[slot]
    }

    /// The same for every slot, by its number.
    #[inline]
    pub fn final_slots(&self) -> &[Slot] {
        &self.finals
    }

    /// Whether an edit or a place may name a client slot whose number is `count` or more.
    #[inline]
    pub fn has_client_slot_from(&self, count: usize) -> bool {
        self.finals.iter().any(|&slot| matches!(slot, Slot::Client(number) if number as usize >= count))
    }

    /// For each final slot, the type that it was made for.
    #[cfg(feature = "regalloc2")]
    pub fn first_types(&self) -> &[TypeId] {
        &self.first_types
    }

    /// Lists the shapes of the final slots. Slots of different shapes are merged only if `mixes_shapes`.
    pub fn share(
        &mut self,
        file: &RegisterFile,
        slots: &Slots,
        mixes_shapes: bool,
        shapes: &mut Vec<SlotShape>,
    ) {
        shapes.clear();
        self.first_types.clear();
        self.finals.clear();
        if slots.all().is_empty() {
            return;
        }
        self.finals
            .extend(slots.all().iter().map(|needed| needed.client_slot.map_or(Slot::Spill(0), Slot::Client)));
        self.pools.iter_mut().for_each(|pool| pool.1.clear());
        self.order.clear();
        self.order.extend(
            slots
                .all()
                .entries()
                .filter(|(_, needed)| needed.client_slot.is_none())
                .map(|(id, needed)| (needed.points.start, id)),
        );
        self.order.sort_unstable();
        for &(start, id) in &self.order {
            let needed = slots.all()[id];
            let own = enclosing(file.ty(needed.types[0]).shape, file.ty(needed.types[1]).shape);
            let is_usable =
                |shape: SlotShape| shape == own || (mixes_shapes && shape.scalable == own.scalable);
            let free = self.pools.iter_mut().filter(|(shape, pool)| {
                is_usable(*shape) && pool.peek().is_some_and(|earliest| earliest.0.0 <= start)
            });
            let best = free.min_by_key(|(shape, _)| {
                (enclosing(*shape, own) != *shape, shape.bytes.abs_diff(own.bytes), *shape)
            });
            let number = best
                .and_then(|(_, pool)| pool.pop())
                .map_or(shapes.len() as u32, |Reverse((_, number))| number);
            if number as usize == shapes.len() {
                shapes.push(own);
                self.first_types.push(needed.types[0]);
            }
            let shape = enclosing(shapes[number as usize], own);
            shapes[number as usize] = shape;
            self.finals[id] = Slot::Spill(number);
            let pool = self.pools.iter().position(|pool| pool.0 == shape).unwrap_or_else(|| {
                self.pools.push((shape, BinaryHeap::new()));
                self.pools.len() - 1
            });
            self.pools[pool].1.push(Reverse((needed.points.end, number)));
        }
    }
}

fn enclosing(a: SlotShape, b: SlotShape) -> SlotShape {
    SlotShape { bytes: a.bytes.max(b.bytes), align: a.align.max(b.align), scalable: a.scalable | b.scalable }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::allocator::fixture::{analysed, value};
    use crate::allocator::table::{EntityRef, Span};

    /// The final slot of each, given as its bytes and its points, and the bytes of the final slots.
    fn share(needed: &[(u32, usize, usize)], mixes_shapes: bool) -> (Vec<Slot>, Vec<u32>) {
        let facts = analysed("%0:i32, %1:i64 = op; ret");
        let mut slots = Slots::default();
        let mut sharing = SlotSharing::default();
        let mut shapes = Vec::new();
        for &(bytes, start, end) in needed {
            slots.add(
                [facts.lir.values[value(&facts, bytes / 8)].ty; 2],
                Span::new(Point::new(start), Point::new(end)),
            );
        }
        sharing.share(&facts.file, &slots, mixes_shapes, &mut shapes);
        (sharing.finals.to_vec(), shapes.iter().map(|shape| shape.bytes).collect())
    }

    #[test]
    fn slots_are_merged_only_where_they_are_not_needed_together() {
        assert_eq!(
            share(&[(4, 0, 5), (4, 4, 9), (4, 5, 7)], true),
            ([0, 1, 0].map(Slot::Spill).into(), [4, 4].into())
        );
    }

    #[test]
    fn a_slot_grows_for_a_larger_value_only_if_shapes_may_mix() {
        let needed = [(4, 0, 5), (8, 5, 9)];
        assert_eq!(share(&needed, true), ([0, 0].map(Slot::Spill).into(), [8].into()));
        assert_eq!(share(&needed, false), ([0, 1].map(Slot::Spill).into(), [4, 8].into()));
    }
}
