//! Completes the [`Allocation`]: sorts the edits into their lists, numbers the slots and lists the saves.
//!
//! Needs: the log of edits is final, and slots have been shared. Promises: each list keeps the order in which its edits
//! were made, but that a store at a def comes first; and every register that is written and needs a save is listed.

use core::hint::select_unpredictable as select;
use core::mem::take;

use super::analysis::Facts;
use super::assign::Output;
use super::lir::{BlockId, Lir, Outside, ValueFlags};
use super::moves::{Anchor, Purpose, SlotId, held};
use super::output::{list_registers, rename_slots, sort_edits};
use super::regfile::Mask;
use super::spill::SlotSharing;
use super::table::{EntityRef, Table};
use crate::allocation::Side;
use crate::{Allocation, Inst, Place, Root, Slot};

pub fn edits<const W: usize>(
    lir: &Lir,
    output: &mut Output<W>,
    sharing: &SlotSharing,
    allocation: &mut Allocation,
) {
    rename_slots(output.notes.places_in_slots.iter().map(|place| place.index()), sharing, allocation);
    if lir.has_fixed_edges {
        output.edits.log.put_heads_first();
    }
    let entries = output.edits.log.entries();
    let heads = if lir.has_fixed_edges {
        entries.partition_point(|entry| matches!(entry.anchor, Anchor::Head(_)))
    } else {
        0
    };
    // The stores at defs were added last, but go before all that the walk has put at an instruction.
    let walked = entries.partition_point(|entry| entry.purpose != Purpose::StoreAtDef);
    let list_count = allocation.list_count();
    let first_edge_list = allocation.first_edge_list();
    let edge_starts = take(&mut allocation.edge_starts);
    let ordered = entries[..heads].iter().chain(&entries[walked..]).chain(&entries[heads..walked]);
    let listed = ordered.map(|entry| (list(first_edge_list, &edge_starts, entry.anchor), entry.edit));
    sort_edits(listed, list_count, sharing, allocation);
    allocation.edge_starts = edge_starts;
}

pub fn stack_maps<const W: usize>(
    output: &mut Output<W>,
    sharing: &SlotSharing,
    allocation: &mut Allocation,
) {
    allocation.roots.clear();
    allocation.safepoints.clear();
    output.roots.sort_by_key(|root| root.0);
    for map in output.roots.chunk_by(|a, b| a.0 == b.0) {
        let first = allocation.roots.len() as u32;
        for &(.., mut root) in map {
            if let Place::Slot(slot) = &mut root.place {
                sharing.renumber(slot);
            }
            allocation.roots.push(root);
        }
        allocation.safepoints.push((map[0].0, first..allocation.roots.len() as u32));
    }
}

#[inline(always)]
fn list(first_edge_list: usize, edge_starts: &[u32], anchor: Anchor) -> usize {
    let (is_edge, number, offset) = match anchor {
        Anchor::Before(inst) | Anchor::Head(inst) => (false, inst.0, 0),
        Anchor::After(inst) => (false, inst.0, 1),
        Anchor::Edge(block, successor) => (true, block.0, successor),
    };
    let on_edge = first_edge_list + (edge_starts[select(is_edge, number, 0) as usize] + offset) as usize;
    select(is_edge, on_edge, Side { inst: Inst(number), is_after: offset == 1 }.list())
}

/// Lists the registers that hold a value, and those that must be saved.
pub fn registers<const W: usize>(facts: &Facts, output: &Output<W>, allocation: &mut Allocation) {
    let (file, edits) = (&facts.file, output.edits.log.entries().iter());
    let written = edits.fold(output.notes.written, |all, entry| all | entry.written(facts));
    let mut destroyed = facts.lir.destroyed;
    for &outside in &output.notes.borrowed {
        if let Outside::Reg(run) = facts.lir.outsides[outside].1 {
            (run.start.index()..)
                .take(run.span.into())
                .for_each(|index| destroyed[index / 64] |= 1 << (index % 64));
        }
    }
    list_registers(file, written, output.notes.received, &destroyed, allocation);
}

/// Marks the blocks whose operands, edits or roots name a slot in the frame or a saved register. An edge's edits
/// count for its source.
pub fn mark_frame_users<const W: usize>(
    facts: &Facts,
    output: &Output<W>,
    allocation: &Allocation,
    is_incoming: &dyn Fn(u32) -> bool,
    users: &mut Table<BlockId, bool>,
) {
    let (file, lir) = (&facts.file, &facts.lir);
    let mut slots = output.edits.slots.all().iter();
    if allocation.saves.is_empty()
        && !lir.has_addresses
        && slots.all(|slot| slot.client_slot.is_some_and(is_incoming))
    {
        return;
    }
    let saved =
        allocation.saves.iter().filter_map(|save| file.rank(save.reg)).filter(|rank| rank.index() < W * 64);
    let saved = saved.fold(Mask::<W>::EMPTY, |all, rank| all | Mask::of(rank));
    let needs_frame = |ty, place| match place {
        Place::Slot(Slot::Spill(slot)) => {
            !output.edits.slots.all()[SlotId::from_u32(slot)].client_slot.is_some_and(is_incoming)
        }
        _ => held(file, ty, place).meets(saved),
    };
    for entry in output.edits.log.entries() {
        let (ty, from, to) = entry.edit.ends();
        users[facts.lir.ops[entry.point].block] |=
            needs_frame(ty, from) || needs_frame(ty, to) || lir.values[entry.value].is(ValueFlags::ADDRESS);
    }
    for &(_, block, Root { value, place }) in &output.roots {
        users[block] |= needs_frame(value.ty, place);
    }
    if saved.is_empty() && output.notes.places_in_slots.is_empty() {
        return;
    }
    for block in lir.all_blocks().iter() {
        let ops = lir
            .insts_of(block)
            .iter()
            .flat_map(|inst| lir.ops[inst.points()].iter().map(move |op| (inst, op)));
        users[block] = users[block]
            || ops.filter(|(_, op)| !op.is_gap()).any(|(inst, op)| {
                needs_frame(
                    facts.type_of(op.value).ty,
                    op.whole_at(allocation.places[inst.place_of(op).index()]),
                )
            });
        if users[BlockId::ENTRY] {
            return;
        }
    }
}
