//! A home is a value's backing store, and so is the client slot in which a stack argument arrives.
//!
//! An instruction that looks at the homes is a clobber that *reads* the backing stores of all homed values, and may
//! *change* them. The walk then stores just those that are dirty. A use of each value in its place would take time for
//! every home at every exit.
//!
//! Liveness does count such a use, so that a value is not dropped before an exit has seen it. Those values are
//! *watched*. Where too many would be, the ones that change least often are stored at every def instead.

use alloc::{collections::BTreeMap, vec::Vec};

use super::Lowered;
use crate::allocator::analysis::Facts;
use crate::allocator::lir::{
    BlockId, Effects, InstFlags, InstId, Instruction, Lir, Op, OpFlags, Outside, Point, Rewrite, ValueFlags,
    ValueId, Where, just,
};
use crate::allocator::regfile::RegisterFile;
use crate::allocator::table::{Position, Table};
use crate::{Error, Site};

/// How many values may be watched: regardless, and as uses of them for each point of the function.
const ALWAYS_WATCHED: usize = 64;
const WATCHES_PER_POINT: usize = 8;

/// An instruction, one of its ops, and the client slot that this is in.
pub type NamedSlot = (InstId, Point, u32);

pub fn lower(function: &mut Lowered<'_>) -> Result<(), Error> {
    let lir = &mut function.facts.lir;
    lir.check_homes_differ()?;
    if !lir.outsides.is_empty() {
        let has_tail_call = guard_client_slots(function)?;
        let lir = &mut function.facts.lir;
        // A tail call's arguments may overwrite the function's own.
        if !has_tail_call && lir.preds_of(BlockId::ENTRY).is_empty() {
            leave_arguments_in_place(lir, &mut function.buffers.named_slots);
        }
    }
    if function.facts.lir.effects.contains(Effects::READS_HOMES) {
        watch(function);
    }
    function.apply()
}

/// The client slot that an op of this instruction is in, if it names one or is tied to a use that does.
fn named_slot(lir: &Lir, inst: &Instruction, point: Point) -> Option<u32> {
    let op = lir.ops.get(point).filter(|op| op.is(OpFlags::OUTSIDE))?;
    let is_tied_def = op.flags.contains(OpFlags::DEF | OpFlags::TIED);
    let namer = if is_tied_def { &lir.ops[point.minus(op.tie_distance.into())] } else { op };
    match lir.outsides[lir.outside_of(inst, namer)].1 {
        Outside::ClientSlot(slot) => Some(slot),
        Outside::Reg(_) => None,
    }
}

fn named_slots(lir: &Lir) -> impl Iterator<Item = NamedSlot> {
    let insts = lir.insts.entries().filter(|(_, inst)| inst.is(InstFlags::INTRICATE));
    insts.flat_map(move |(id, inst)| {
        inst.points().iter().filter_map(move |point| Some((id, point, named_slot(lir, inst, point)?)))
    })
}

/// Keeps other values out of the homes. Returns whether a terminator has an operand in a client slot.
fn guard_client_slots(function: &mut Lowered<'_>) -> Result<bool, Error> {
    let Facts { file, lir, .. } = &mut *function.facts;
    let named = &mut function.buffers.named_slots;
    named.clear();
    named.extend(named_slots(lir));
    let mut has_tail_call = false;
    for slots in named.chunk_by(|a, b| a.0 == b.0) {
        let id = slots[0].0;
        let inst = lir.insts[id];
        for &(_, point, slot) in slots {
            let Some(owner) = lir.value_with_home(slot) else { continue };
            if owner != lir.ops[point].value {
                let site = Site::Operand(inst.client, lir.ops[point].operand.into());
                return Err(Error::Malformed { site, reason: "the client slot is another value's home" });
            }
            // Trading places would put the other value there.
            lir.insts[id].flags -= InstFlags::COMMUTES;
        }
        if !inst.is(InstFlags::TERMINATOR) {
            continue;
        }
        has_tail_call = true;
        let mut copies = BTreeMap::new();
        for point in inst.uses().iter() {
            let value = lir.ops[point].value;
            let is_at_home =
                named_slot(lir, &inst, point).is_some_and(|slot| lir.value_with_home(slot).is_some());
            if lir.values[value].is(ValueFlags::HOMED) && !is_at_home {
                let copy = *copies
                    .entry(value)
                    .or_insert_with(|| fetch(file, lir, &mut function.rewrite, id, value));
                function.rewrite.rename(lir, point, copy);
            }
        }
    }
    Ok(has_tail_call)
}

/// Another slot's number may name a home's bytes, so a tail call reads a copy that is made before any slot is filled.
fn fetch(file: &RegisterFile, lir: &mut Lir, rewrite: &mut Rewrite, exit: InstId, homed: ValueId) -> ValueId {
    let copy = lir.stand_in_for(homed);
    rewrite.copy(file, lir, Where::Before(exit), homed, copy);
    copy
}

/// What a use that another lowering adds to an instruction must name, to read this value.
pub fn readable_by(function: &mut Lowered<'_>, id: InstId, value: ValueId) -> ValueId {
    let Facts { file, lir, .. } = &mut *function.facts;
    let inst = lir.insts[id];
    let is_at_risk = lir.values[value].is(ValueFlags::HOMED)
        && inst.is(InstFlags::TERMINATOR)
        && inst.points().iter().any(|point| named_slot(lir, &inst, point).is_some());
    if is_at_risk { fetch(file, lir, &mut function.rewrite, id, value) } else { value }
}

/// Lets each argument wait in the slot in which it arrives, if nothing else writes either.
fn leave_arguments_in_place(lir: &mut Lir, named: &mut [NamedSlot]) {
    named.sort_unstable_by_key(|it| it.2);
    for mentions in named.chunk_by(|a, b| a.2 == b.2) {
        let &[(inst, point, slot)] = mentions else { continue };
        let op = lir.ops[point];
        let is_argument = lir.insts[inst].is(InstFlags::RECEIVES)
            && op.flags & (OpFlags::DEF | OpFlags::TIED) == OpFlags::DEF;
        let waits_elsewhere = ValueFlags::REDEFINED | ValueFlags::IN_CLIENT_SLOT | ValueFlags::CONSTANT;
        if is_argument && !lir.values[op.value].is(waits_elsewhere) {
            lir.detail_mut(op.value).client_slot = Some(slot);
            lir.values[op.value].flags |= ValueFlags::IN_CLIENT_SLOT;
        }
    }
}

fn watch(function: &mut Lowered<'_>) {
    let lir = &mut function.facts.lir;
    let mut accesses = 0;
    for clobber in lir.clobbers.iter_mut().filter(|clobber| clobber.effects.contains(Effects::READS_HOMES)) {
        accesses += 1;
        clobber.reads |= ValueFlags::HOMED;
        if clobber.effects.contains(Effects::WRITES_HOMES) {
            clobber.changes |= ValueFlags::HOMED;
        }
    }
    // The collector changes a reference without a def.
    let may_change = |value: &ValueId| lir.values[*value].is(ValueFlags::REDEFINED | ValueFlags::REFERENCE);
    lir.watched_values.extend(lir.homes.iter().map(|home| home.1).filter(may_change));
    let affordable = ALWAYS_WATCHED.max(WATCHES_PER_POINT * lir.ops.len() / accesses);
    if lir.watched_values.len() > affordable {
        write_through(function, affordable);
    }
}

/// Stores all but so many of the watched values at every def, so that their homes are always up to date.
#[cold]
fn write_through(function: &mut Lowered<'_>, kept: usize) {
    let lir = &mut function.facts.lir;
    let mut defs: Vec<(ValueId, Where)> = Vec::new();
    // How often each value would be stored. That is never, for those that must be watched.
    let mut stores = Table::default();
    stores.extend(
        lir.values.iter().map(|info| if info.is(ValueFlags::REFERENCE) { f32::INFINITY } else { 0.0 }),
    );
    lir.edge_defs.iter().for_each(|def| stores[def.value] = f32::INFINITY);
    for block in lir.all_blocks().iter() {
        let first = defs.len();
        defs.extend(lir.params[lir.params_of(block)].iter().map(|&param| (param, Where::Head(block))));
        for id in lir.insts_in(just(block)).iter() {
            for op in &lir.ops[lir.insts[id].defs()] {
                defs.push((op.value, Where::After(id)));
                stores[op.value] += if lir.insts[id].is(InstFlags::TERMINATOR) { f32::INFINITY } else { 0.0 };
            }
        }
        defs[first..].iter().for_each(|def| stores[def.0] += lir.blocks[block].frequency);
    }
    lir.watched_values.sort_by(|&a, &b| stores[b].total_cmp(&stores[a]));
    let kept = kept.max(lir.watched_values.partition_point(|&value| stores[value].is_infinite()));
    let mut unwatched = lir.watched_values.split_off(kept);
    unwatched.sort_unstable();
    for (value, at) in defs.into_iter().filter(|def| unwatched.binary_search(&def.0).is_ok()) {
        function.rewrite.insert(lir, at, InstFlags::INTRICATE, [Op::in_memory(value)]);
    }
}

impl Lir {
    fn check_homes_differ(&mut self) -> Result<(), Error> {
        self.homes.sort_unstable();
        match self.homes.windows(2).any(|pair| pair[0].0 == pair[1].0) {
            true => Err(Error::Malformed { site: Site::Function, reason: "two values have the same home" }),
            false => Ok(()),
        }
    }

    /// Needs: the homes are sorted.
    fn value_with_home(&self, slot: u32) -> Option<ValueId> {
        self.homes.binary_search_by_key(&slot, |home| home.0).ok().map(|at| self.homes[at].1)
    }
}
