//! Completes the [`Allocation`]: sorts the edits into their lists, numbers the slots and lists the saves.

use super::analysis::Facts;
use super::assign::Assignment;
use super::lir::{BlockId, Outside};
use super::moves::{Anchor, Purpose, SlotId, held, written};
use super::regfile::{MAX_WORDS, Mask, bits};
use super::spill::SlotSharing;
use super::table::{EntityRef, Table, refill, running_totals};
use crate::{Allocation, Edit, Place, Reg, Slot};

pub fn edits<const W: usize>(assignment: &Assignment<W>, sharing: &SlotSharing, allocation: &mut Allocation) {
    for index in assignment.places_in_slots.iter().map(|place| place.index()) {
        if let Place::Slot(slot) = &mut allocation.places[index] {
            sharing.renumber(slot);
        }
    }
    let entries = assignment.edits.log.entries();
    let (mut starts, lists) = (core::mem::take(&mut allocation.edit_starts), allocation.list_count());
    // Each list is counted one place up, so that filling it leaves there the start of the next.
    refill(&mut starts, lists + 2, 0);
    allocation.edits.clear();
    allocation.edit_lists.clear();
    if let Some(any) = entries.first() {
        entries.iter().for_each(|entry| starts[list(allocation, entry.anchor) + 1] += 1);
        running_totals(&mut starts);
        allocation.edits.resize(entries.len(), any.edit);
        allocation.edit_lists.resize(entries.len(), 0);
        // The stores at defs were added last, but go first.
        let (walked, stores) =
            entries.split_at(entries.partition_point(|entry| entry.purpose != Purpose::StoreAtDef));
        for entry in stores.iter().chain(walked) {
            let (mut edit, list) = (entry.edit, list(allocation, entry.anchor));
            if let Edit::Load { from: slot, .. } | Edit::Store { to: slot, .. } = &mut edit {
                sharing.renumber(slot);
            }
            let position = starts[list + 1] as usize;
            (allocation.edits[position], allocation.edit_lists[position]) = (edit, list as u32);
            starts[list + 1] += 1;
        }
    }
    allocation.edit_starts = starts;
}

pub fn stack_maps<const W: usize>(
    assignment: &mut Assignment<W>,
    sharing: &SlotSharing,
    allocation: &mut Allocation,
) {
    allocation.roots.clear();
    allocation.safepoints.clear();
    assignment.roots.sort_by_key(|root| root.0);
    for map in assignment.roots.chunk_by(|a, b| a.0 == b.0) {
        let first = allocation.roots.len() as u32;
        for &(_, mut root) in map {
            if let Place::Slot(slot) = &mut root.place {
                sharing.renumber(slot);
            }
            allocation.roots.push(root);
        }
        allocation.safepoints.push((map[0].0, first..allocation.roots.len() as u32));
    }
}

#[inline(always)]
fn list(allocation: &Allocation, anchor: Anchor) -> usize {
    match anchor {
        Anchor::Before(inst) => Allocation::before_list(inst),
        Anchor::After(inst) => Allocation::after_list(inst),
        Anchor::Edge(block, successor) => allocation.edge_list(block, successor as usize),
    }
}

/// Lists the registers that hold a value, and those that must be saved.
pub fn registers<const W: usize>(facts: &Facts<'_>, assignment: &Assignment<W>, allocation: &mut Allocation) {
    let (file, edits) = (facts.file, assignment.edits.log.entries().iter());
    let written = edits.fold(assignment.written, |all, entry| all | written(file, entry.edit));
    let (mut used, mut destroyed) = ([0; MAX_WORDS], facts.lir.destroyed);
    let mark = |set: &mut [u64; MAX_WORDS], index: usize| set[index / 64] |= 1 << (index % 64);
    (written | assignment.received).into_iter().for_each(|rank| mark(&mut used, file.reg(rank).index()));
    written.into_iter().for_each(|rank| mark(&mut destroyed, file.reg(rank).index()));
    for &outside in &assignment.borrowed {
        if let Outside::Reg(run) = facts.lir.outsides[outside].1 {
            (run.start.index()..).take(run.span.into()).for_each(|index| mark(&mut destroyed, index));
        }
    }
    let words = used[..file.machine_registers().div_ceil(64)].iter().enumerate();
    allocation.used.clear();
    allocation
        .used
        .extend(words.flat_map(|(word, &set)| bits(set).map(move |bit| Reg::from_index(word * 64 + bit))));
    allocation.saves.clear();
    allocation.saves.extend(
        file.saves()
            .iter()
            .filter(|save| destroyed[save.reg.index() / 64] >> (save.reg.index() % 64) & 1 != 0),
    );
}

/// Marks the blocks whose operands or edits name a slot in the frame or a saved register. An edge's edits count for its source.
pub fn mark_frame_users<const W: usize>(
    facts: &Facts<'_>,
    assignment: &Assignment<W>,
    allocation: &Allocation,
    is_incoming: &dyn Fn(u32) -> bool,
    users: &mut Table<BlockId, bool>,
) {
    let (file, lir) = (facts.file, facts.lir);
    let saved =
        allocation.saves.iter().filter_map(|save| file.rank(save.reg)).filter(|rank| rank.index() < W * 64);
    let saved = saved.fold(Mask::<W>::EMPTY, |all, rank| all | Mask::of(rank));
    let needs_frame = |ty, place| match place {
        Place::Slot(Slot::Spill(slot)) => {
            !assignment.edits.slots.all()[SlotId::from_u32(slot)].home.is_some_and(is_incoming)
        }
        _ => held(file, ty, place).meets(saved),
    };
    for entry in assignment.edits.log.entries() {
        let (ty, from, to) = entry.edit.ends();
        users[facts.uses.at(entry.point).block] |= needs_frame(ty, from) || needs_frame(ty, to);
    }
    if saved.is_empty() && assignment.places_in_slots.is_empty() {
        return;
    }
    for block in lir.all_blocks().iter() {
        let ops = lir
            .insts_of(block)
            .iter()
            .flat_map(|inst| lir.ops[inst.points()].iter().map(move |op| (inst, op)));
        users[block] = users[block]
            || ops.filter(|(_, op)| !op.is_gap()).any(|(inst, op)| {
                let place = match allocation.places[inst.place_of(op).index()] {
                    Place::Reg(reg) => Place::Reg(Reg::from_index(reg.index() - op.part_offset())),
                    other => other,
                };
                needs_frame(facts.type_of(op.value).ty, place)
            });
        if users[BlockId::ENTRY] {
            return;
        }
    }
}
