//! Completes the [`Allocation`]: sorts the edits into their lists, numbers the slots and lists the saves.
//!
//! Needs: the log of edits is final, and slots have been shared. Promises: each list keeps the order in which its edits
//! were made, but that a store at a def comes first; and every register that is written and needs a save is listed.

use super::analysis::Facts;
use super::assign::{Output, RootPlace};
use super::lir::{BlockId, Instruction, Outside, Point, ValueFlags};
use super::moves::{Anchor, Location, LoggedEdit, Purpose, SlotId, held};
use super::output::{list_registers, sort_edits};
use super::prologue::frame_user;
use super::regfile::Mask;
use super::spill::SlotSharing;
use super::table::{EntityRef, Table};
use crate::allocation::Side;
use crate::{Allocation, Place, Root};

#[inline(never)]
pub fn edits<const W: usize>(
    facts: &Facts,
    output: &mut Output<W>,
    sharing: &SlotSharing,
    allocation: &mut Allocation,
) {
    let lir = &facts.lir;
    for &(index, slot) in &output.notes.places_in_slots {
        allocation.places[index.index()] = Place::Slot(sharing.final_slot(slot));
    }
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
    let walked = entries.partition_point(|entry| entry.made.purpose != Purpose::StoreAtDef);
    let first_edge_list = allocation.first_edge_list();
    let edge_starts = core::mem::take(&mut allocation.edge_starts);
    let list_count = first_edge_list + edge_starts.last().map_or(0, |&edges| edges as usize);
    let list_of = |entry: &LoggedEdit| match entry.anchor {
        Anchor::Edge(block, successor) => {
            first_edge_list + (edge_starts[block.0 as usize] + successor) as usize
        }
        anchor @ (Anchor::Before(inst) | Anchor::Head(inst) | Anchor::After(inst)) => {
            Side { inst, is_after: matches!(anchor, Anchor::After(_)) }.list()
        }
    };
    let slots = sharing.final_slots();
    let final_edit = |entry: &LoggedEdit| entry.made.edit::<W>(facts, |slot| slots[slot.index()]);
    let parts = [&entries[..heads], &entries[walked..], &entries[heads..walked]];
    sort_edits(&parts, list_of, list_count, final_edit, allocation);
    allocation.edge_starts = edge_starts;
}

pub fn stack_maps<const W: usize>(
    facts: &Facts,
    output: &Output<W>,
    sharing: &SlotSharing,
    allocation: &mut Allocation,
) {
    allocation.roots.clear();
    allocation.safepoints.clear();
    for map in output.roots.chunk_by(|a, b| a.point == b.point) {
        let first = allocation.roots.len() as u32;
        allocation.roots.extend(map.iter().map(|root| Root {
            value: facts.client(root.value),
            place: match root.place {
                RootPlace::Final(place) => place,
                RootPlace::Slot(slot) => Place::Slot(sharing.final_slot(slot)),
            },
        }));
        let safepoint = facts.lir.insts[facts.lir.inst_id_at(map[0].point)].client;
        allocation.safepoints.push((safepoint, first..allocation.roots.len() as u32));
    }
    allocation.safepoints.sort_unstable_by_key(|safepoint| safepoint.0);
}

/// Lists the registers that hold a value, and those that must be saved.
pub fn registers<const W: usize>(facts: &Facts, output: &Output<W>, allocation: &mut Allocation) {
    let file = &facts.file;
    let edits = output.edits.log.entries().iter();
    let written = edits.fold(output.notes.written, |all, entry| all | entry.made.written(facts));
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
    let file = &facts.file;
    let lir = &facts.lir;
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
    let is_in_frame = |slot: SlotId| !output.edits.slots.all()[slot].client_slot.is_some_and(is_incoming);
    let is_saved = |value, place| held(file, facts.type_of(value).ty, place).meets(saved);
    for &LoggedEdit { made, point, anchor, .. } in output.edits.log.entries() {
        if users[BlockId::ENTRY] {
            return;
        }
        let names_frame =
            [made.from, made.to].iter().any(|end| matches!(*end, Location::Slot(slot) if is_in_frame(slot)));
        let names_saved = (made.read(facts) | made.written(facts)).meets(saved);
        users[frame_user(lir, lir.ops[point].block, anchor)] |=
            names_frame || names_saved || lir.values[made.value].is(ValueFlags::ADDRESS);
    }
    let mut mark = |point: Point, needs_frame: bool| users[lir.ops[point].block] |= needs_frame;
    for root in &output.roots {
        mark(
            root.point,
            match root.place {
                RootPlace::Final(place) => is_saved(root.value, place),
                RootPlace::Slot(slot) => is_in_frame(slot),
            },
        );
    }
    output.notes.places_in_slots.iter().for_each(|&(index, slot)| mark(index, is_in_frame(slot)));
    for block in lir.all_blocks().iter() {
        if saved.is_empty() || users[BlockId::ENTRY] {
            return;
        }
        let names_saved = |inst: &Instruction| {
            let mut ops = lir.ops[inst.points()].iter().filter(|op| !op.is_gap());
            ops.any(|op| is_saved(op.value, op.whole_at(allocation.places[inst.place_of(op).index()])))
        };
        users[block] = users[block] || lir.insts_of(block).iter().any(names_saved);
    }
}
