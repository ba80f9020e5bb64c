//! A safepoint is a clobber that changes references: in their backing stores or, if it allows that, wherever they are.
//! The walk notes which registers then hold one, and the roots are read back from that.
//!
//! A late use is read after the collector has run, so its place is a root too. A derived pointer moves as a reference
//! does, and keeps its base alive by a late use of that.

use alloc::vec::Vec;

use hashbrown::HashSet;

use super::{Lowered, homes};
use crate::allocator::analysis::{Facts, LiveIn};
use crate::allocator::assign::{FoundRoot, Output, RootPlace};
use crate::allocator::lir::{
    BlockId, Effects, InstFlags, Instruction, Lir, Op, OpFlags, Point, Rewrite, ValueFlags, ValueId,
};
use crate::allocator::moves::{Location, held};
use crate::allocator::regfile::SetId;
use crate::allocator::table::{EntityRef, Position, Span};
use crate::{Allocation, Error, Place, Site};

/// A collector must not be shown a dead reference.
pub fn mark_references(lir: &mut Lir) {
    for info in lir.values.iter_mut().filter(|info| info.is(ValueFlags::REFERENCE)) {
        info.flags |= ValueFlags::EXACT;
    }
}

pub fn lower(function: &mut Lowered<'_>) -> Result<(), Error> {
    let lir = &mut function.facts.lir;
    for id in lir.clobbers.keys().iter() {
        let clobber = lir.clobbers[id];
        if !clobber.effects.contains(Effects::SAFEPOINT) {
            continue;
        }
        let inst = lir.inst_id_at(clobber.point);
        let allows_registers = clobber.effects.contains(Effects::ROOTS_IN_REGISTERS);
        // Some edges need a value in its slot, and the collector would not update that beside a register.
        let is_restricted = lir.insts[inst].is(InstFlags::TERMINATOR)
            && lir.blocks[lir.ops[clobber.point].block].has_fixed_exit;
        if allows_registers && !is_restricted {
            lir.has_roots_in_registers = true;
            lir.clobbers[id].updates |= ValueFlags::REFERENCE;
            // The client finds these where it put them, so those slots must stay right.
            lir.clobbers[id].changes |= ValueFlags::PINNED_REFERENCE;
        } else {
            lir.clobbers[id].changes |= ValueFlags::REFERENCE;
        }
        let uses = lir.insts[inst].uses();
        let commuting = lir.insts[inst].commuting.map(|offset| lir.ops[uses.start.plus(offset.into())]);
        if lir.insts[inst].is(InstFlags::COMMUTES)
            && commuting.iter().any(|op| op.is(OpFlags::THROUGHOUT))
            && commuting.iter().any(|op| lir.values[op.value].is(ValueFlags::REFERENCE))
        {
            // Trading places could make an early use of a reference a late one.
            lir.insts[inst].flags -= InstFlags::COMMUTES;
        }
        for point in uses.iter().filter(|_| !allows_registers) {
            send_late_use_to_memory(lir, &mut function.rewrite, lir.insts[inst], point)?;
        }
    }
    for info in lir.values.iter_mut().filter(|info| info.is(ValueFlags::REFERENCE)) {
        info.flags
            .set(ValueFlags::PINNED_REFERENCE, info.is(ValueFlags::IN_CLIENT_SLOT | ValueFlags::OWNS_SLOT));
    }
    function.apply()
}

fn is_late_reference(lir: &Lir, op: &Op) -> bool {
    op.is(OpFlags::THROUGHOUT) && lir.values[op.value].is(ValueFlags::REFERENCE)
}

fn send_late_use_to_memory(
    lir: &mut Lir,
    rewrite: &mut Rewrite,
    inst: Instruction,
    point: Point,
) -> Result<(), Error> {
    let op = lir.ops[point];
    let is_in_client_slot = op.flags & (OpFlags::OUTSIDE | OpFlags::FIXED) == OpFlags::OUTSIDE;
    if !is_late_reference(lir, &op) || is_in_client_slot {
        return Ok(());
    }
    if !op.is(OpFlags::OR_MEMORY) {
        let reason = "a late use of a reference is a root, and this safepoint allows no root in a register";
        return Err(Error::Malformed { site: Site::Operand(inst.client, op.operand.into()), reason });
    }
    lir.ops[point].flags -= OpFlags::ANYWHERE;
    rewrite.restrict(lir, point, SetId::EMPTY);
    Ok(())
}

pub fn keep_bases_alive(function: &mut Lowered<'_>) -> Result<(), Error> {
    function.facts.find_live_ranges()?;
    let lir = &function.facts.lir;
    let mut roots = live_references(function.facts);
    for point in lir.points_with(Effects::SAFEPOINT) {
        let uses = lir.ops[lir.insts[lir.inst_id_at(point)].uses()].iter();
        roots.extend(uses.filter(|op| is_late_reference(lir, op)).map(|op| (point, op.value)));
    }
    let bases =
        roots.into_iter().filter_map(|(point, value)| Some((point, lir.detail(value).base.expand()?)));
    let mut bases = Vec::from_iter(bases);
    bases.sort_unstable();
    bases.dedup();
    for &(point, base) in &bases {
        let flags = OpFlags::ANYWHERE | OpFlags::OR_MEMORY | OpFlags::THROUGHOUT;
        let inst = function.facts.lir.inst_id_at(point);
        let base = homes::readable_by(function, inst, base);
        function.rewrite.add_use(inst, Op::synthetic(base, SetId::EMPTY, flags), None);
    }
    function.facts.lir.has_anywhere_ops |= !bases.is_empty();
    function.apply()
}

/// Each safepoint with each reference that is needed after it, and that it does not define. Sorted.
fn live_references(facts: &Facts) -> Vec<(Point, ValueId)> {
    let safepoints = Vec::from_iter(facts.lir.points_with(Effects::SAFEPOINT));
    let mut live = Vec::new();
    for &(global, segment) in facts.segments.all() {
        let value = facts.liveness.globals()[global];
        if facts.lir.values[value].is(ValueFlags::REFERENCE) {
            live.extend(segment.part_of(&safepoints, |&point| point).iter().map(|&point| (point, value)));
        }
    }
    live.sort_unstable();
    live
}

/// Fails if a reference may be undefined at a safepoint at which it is a root.
///
/// Such a reference is live where the function starts. It is followed from there to its defs, and into the values that
/// it is copied or passed to.
pub fn check_defined(facts: &Facts) -> Result<(), Error> {
    let lir = &facts.lir;
    let is_reference = |value: ValueId| lir.values[value].is(ValueFlags::REFERENCE);
    // A def on an edge back to the entry has made a parameter there, which the caller does not pass.
    let params = lir.params_of(BlockId::ENTRY).iter().filter(|&param| facts.segments.is_read(param));
    let undefined = facts.liveness.live_into(BlockId::ENTRY).chain(params.map(|param| lir.params[param]));
    let undefined =
        undefined.filter(|&value| is_reference(value) && !lir.values[value].is(ValueFlags::HOMED));
    // Each is undefined just after the point.
    let mut pending = Vec::from_iter(undefined.map(|value| (value, Point::FIRST)));
    let mut seen = HashSet::new();
    let mut live_in = LiveIn::default();
    live_in.reset(&facts.liveness);
    while let Some((value, from)) = pending.pop() {
        if !seen.insert((value, from)) {
            continue;
        }
        let block = lir.ops[from].block;
        let mut is_needed_late = false;
        let dies =
            Span::new(from.plus(1), lir.points_of(block).end).iter().try_fold(false, |has_died, point| {
                let op = &lir.ops[point];
                is_needed_late &= !op.is(OpFlags::FIRST);
                if op.is_clobber() && is_reference(value) && (!has_died || is_needed_late) {
                    let inst = lir.inst_at(block, point);
                    if lir
                        .clobber_of(inst)
                        .is_some_and(|it| lir.clobbers[it].effects.contains(Effects::SAFEPOINT))
                    {
                        return Err(Error::UndefinedReference {
                            inst: inst.client,
                            value: facts.client(value),
                        });
                    }
                }
                if op.value != value || has_died {
                    return Ok(has_died);
                }
                let inst = lir.inst_at(block, point);
                if inst.is_any_copy() && !op.is(OpFlags::DEF) {
                    let results = inst.defs().iter().filter(|&def| !lir.ops[def].dies());
                    pending.extend(results.map(|def| (lir.ops[def].value, def)));
                }
                is_needed_late |= op.flags & (OpFlags::THROUGHOUT | OpFlags::DEF) == OpFlags::THROUGHOUT;
                Ok(op.dies() || op.is(OpFlags::DEF))
            })?;
        for edge in lir.edges[lir.edges_of(block)].iter().filter(|_| !dies) {
            let start = lir.blocks[edge.to].start;
            live_in.focus(&facts.liveness, edge.to);
            pending.extend(live_in.contains(&facts.liveness, value).then_some((value, start)));
            let params = lir.params_of(edge.to).iter().filter(|&param| facts.segments.is_read(param));
            let receivers = params.filter(|&param| lir.arg_for(edge, param) == value);
            pending.extend(receivers.map(|param| (lir.params[param], start)));
        }
    }
    Ok(())
}

/// Lists each safepoint's roots, a derived pointer right after its base. Their slots have yet to be shared.
pub fn list_roots<const W: usize>(facts: &Facts, output: &mut Output<W>, allocation: &Allocation) {
    let lir = &facts.lir;
    let live = live_references(facts);
    let mut roots = Vec::new();
    for point in lir.points_with(Effects::SAFEPOINT) {
        let here = Span::new(point, point.plus(1));
        let inst = &lir.insts[lir.inst_id_at(point)];
        let in_registers = here.part_of(&output.notes.updated, |held| held.0);
        roots.clear();
        for &(_, value) in here.part_of(&live, |it| it.0) {
            let place = match in_registers.iter().find(|held| held.1 == value) {
                Some(held) => RootPlace::Final(Place::Reg(facts.file.reg(held.2))),
                None => match output.backing.location(facts, &mut output.edits.slots, value) {
                    Location::Slot(slot) => RootPlace::Slot(slot),
                    _ => unreachable!("a reference waits in a slot"),
                },
            };
            roots.push((value, place));
        }
        let slots = &output.notes.places_in_slots;
        let slots = &slots[slots.partition_point(|it| it.0 < inst.first_op)..];
        for op in lir.ops[inst.uses()].iter().filter(|op| is_late_reference(lir, op)) {
            let index = inst.place_of(op);
            let place = match allocation.places[index.index()] {
                Place::Nowhere => slots.iter().find(|it| it.0 == index).map(|it| RootPlace::Slot(it.1)),
                place => Some(RootPlace::Final(op.whole_at(place))),
            };
            roots.push((op.value, place.expect("a use has a place")));
        }
        // A place is listed once, since moving an object twice would be wrong.
        roots.sort_unstable_by_key(|&(value, place)| {
            let base = lir.detail(value).base.expand();
            (lir.values[base.unwrap_or(value)].client, base.is_some(), value, place)
        });
        roots.dedup();
        for &(value, place) in &roots {
            // The collector writes each root, so one in a register that a callee must keep needs a save.
            if let RootPlace::Final(place) = place {
                output.notes.written |= held(&facts.file, facts.type_of(value).ty, place);
            }
            output.roots.push(FoundRoot { point, value, place });
        }
    }
}
