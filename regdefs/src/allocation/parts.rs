//! An [`Allocation`] as plain lists, which is also what decides whether two are equal.

use alloc::vec::Vec;

use super::{Allocation, Edit, InstRecord, Place, Root, Save};
use crate::{Block, Inst, Reg, SlotShape};

/// An [`Allocation`] as plain lists, to make or change one by hand. Convert with `From`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AllocationParts {
    /// By instruction number.
    pub insts: Vec<InstParts>,
    /// [`Allocation::on_edge`], by block number and successor.
    pub edges: Vec<Vec<Vec<Edit>>>,
    /// [`Allocation::slots`].
    pub slots: Vec<SlotShape>,
    /// [`Allocation::saves`].
    pub saves: Vec<Save>,
    /// [`Allocation::used`].
    pub used: Vec<Reg>,
    /// [`Allocation::save_block`]. `None` stands for the function's entry. Parts do not say which block that
    /// is, so the allocation then gives block 0.
    pub save_block: Option<Block>,
}

/// What an [`Allocation`] says about one instruction.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InstParts {
    /// [`Allocation::before`].
    pub before: Vec<Edit>,
    /// [`Allocation::places`].
    pub places: Vec<Place>,
    /// [`Allocation::after`].
    pub after: Vec<Edit>,
    /// [`Allocation::is_deleted`].
    pub deleted: bool,
    /// [`Allocation::is_swapped`].
    pub swapped: bool,
    /// [`Allocation::stack_map`].
    pub stack_map: Vec<Root>,
}

impl From<&Allocation> for AllocationParts {
    fn from(allocation: &Allocation) -> Self {
        let inst = |inst| InstParts {
            before: allocation.before(inst).into(),
            places: allocation.places(inst).into(),
            after: allocation.after(inst).into(),
            deleted: allocation.is_deleted(inst),
            swapped: allocation.is_swapped(inst),
            stack_map: allocation.stack_map(inst).into(),
        };
        let edges = |(block, bounds): (u32, &[u32])| {
            (0..bounds[1] - bounds[0])
                .map(|edge| allocation.on_edge(Block(block), edge as usize).into())
                .collect()
        };
        Self {
            insts: (0..allocation.insts.len() as u32).map(Inst).map(inst).collect(),
            edges: (0..).zip(allocation.edge_starts.windows(2)).map(edges).collect(),
            slots: allocation.slots.clone(),
            saves: allocation.saves.clone(),
            used: allocation.used.clone(),
            save_block: allocation
                .late_save_block
                .or((allocation.entry != 0).then_some(Block(allocation.entry))),
        }
    }
}

impl From<AllocationParts> for Allocation {
    fn from(AllocationParts { insts, edges, slots, saves, used, save_block }: AllocationParts) -> Self {
        let mut all = Self { slots, saves, used, late_save_block: save_block, ..Self::default() };
        for &InstParts { ref places, deleted, swapped, ref stack_map, .. } in &insts {
            if !stack_map.is_empty() {
                let first_root = all.roots.len() as u32;
                all.roots.extend(stack_map);
                all.safepoints.push((Inst(all.insts.len() as u32), first_root..all.roots.len() as u32));
            }
            let first_place = all.places.len() as u32;
            let place_count = places.len() as u16;
            all.insts.push(InstRecord { first_place, place_count, deleted, swapped });
            all.places.extend(places);
        }
        all.edit_starts.push(0);
        for list in insts.iter().flat_map(|inst| [&inst.before, &inst.after]).chain(edges.iter().flatten()) {
            all.edits.extend(list);
            all.edit_starts.push(all.edits.len() as u32);
        }
        all.edge_starts.push(0);
        for (block, lists) in edges.iter().enumerate() {
            all.edge_starts.push(all.edge_starts[block] + lists.len() as u32);
        }
        all
    }
}

impl PartialEq for Allocation {
    fn eq(&self, other: &Self) -> bool {
        AllocationParts::from(self) == AllocationParts::from(other)
    }
}

impl Eq for Allocation {}
