//! Walks the blocks of a function that reads the flags, and makes the edits of each stretch before its setter.
//!
//! Needs: where the flags are live. Promises: no more than the walk itself does; an edit that stays inside a stretch is
//! made by a route that spares the flags.
//!
//! ```text
//!                                      load r2, load r3, store what r2 and r3 had
//! add mod %a, %b, def @flags           add r0, r1
//! adc mod %c, %d, mod @flags           adc r2, r3
//! ```
//!
//! `stays` lists what the stretch needs in registers and for how long, `packing` finds registers for that, and
//! `prepare` fills them. The instructions then follow the *script* that this leaves. Like the plan, a script is only
//! advice: each instruction is still committed as usual, and so gets any edit that it turns out to need.

mod packing;
mod prepare;
mod stays;
mod tail;

use alloc::{vec, vec::Vec};

use self::packing::Packing;
use self::stays::{Ambition, Stays};
pub(super) use self::tail::{can_pass_flags, flush_before_setter};
use super::Walk;
use super::solver::Solver;
use crate::allocator::flags::{Anchor, FlagFacts};
use crate::allocator::lir::{BlockId, InstFlags, Instruction, ValueId};
use crate::allocator::regfile::{Mask, Rank};
use crate::allocator::table::Table;
use crate::{Error, Inst};

/// A stretch is prepared up to so many ops, which keeps the time linear. Few machines have the registers for more.
const MAX_OPS: usize = 512;

/// The buffers for one stretch.
#[derive(Default)]
pub struct Stretches<const W: usize> {
    members: Vec<Member>,
    stays: Stays<W>,
    packing: Packing,
    /// The blocks in which an edit stands where the flags are live.
    has_edits: Table<BlockId, bool>,
    /// The copies at the ends of the blocks that leave the flags live, in order. An edge carries none by itself.
    copies: Vec<(BlockId, ValueId, Rank)>,
}

/// An instruction of a stretch.
#[derive(Clone, Copy)]
struct Member {
    inst: Instruction,
    block: BlockId,
}

#[inline(never)]
pub(super) fn walk_block<const W: usize>(
    walk: &mut Walk<'_, W>,
    flags: &dyn FlagFacts,
    block: BlockId,
    insts: &[Instruction],
    solver: &mut Solver<W>,
) -> Result<(), Error> {
    let (lir, mut latest_setter) = (&walk.facts.lir, None);
    if block == BlockId::ENTRY {
        solver.clear_script(lir.ops.len());
        walk.stretches.has_edits.refill(lir.blocks.len(), false);
        walk.stretches.copies.clear();
    }
    take_over_copies(walk, block);
    for (at, inst) in insts.iter().enumerate().filter(|(_, inst)| !inst.points().is_empty()) {
        let setter = flags.setter(inst.client);
        if let Some(setter) = setter.filter(|_| setter != latest_setter) {
            list_members(walk, flags, setter, block, &insts[at..]);
            open_stretch(walk, setter, solver)?;
        }
        latest_setter = setter;
        let edits = walk.edits.log.entries().len();
        // The short way knows nothing of scripts.
        let mut inst = *inst;
        if solver.has_script(&inst) {
            inst.flags |= InstFlags::INTRICATE;
        }
        walk.instruction(&inst, solver)?;
        let made = &walk.edits.log.entries()[edits..];
        walk.stretches.has_edits[block] |= made.iter().any(|entry| flags.are_live(entry.anchor));
    }
    let writes_on_edges = !walk.fetches.is_empty() || may_write_on_edges(walk, block);
    if flags.are_live(Anchor::After(lir.blocks[block].last)) && !writes_on_edges {
        let registers = &walk.state.registers;
        let copies = registers.copies().into_iter().map(|start| (block, registers.holder(start), start));
        walk.stretches.copies.extend(copies);
    }
    Ok(())
}

/// Needs: no edit is hoisted before a branch that leaves the flags live.
fn take_over_copies<const W: usize>(walk: &mut Walk<'_, W>, block: BlockId) {
    if !crate::allocator::assign::borders::is_plain(walk, block) {
        return;
    }
    let (from, copies) = (walk.facts.lir.preds_of(block)[0].block, &walk.stretches.copies);
    let first = copies.partition_point(|copy| copy.0 < from);
    for &(_, value, start) in copies[first..].iter().take_while(|copy| copy.0 == from) {
        walk.state.registers.note_copy(value, start, walk.facts.run(value, start));
    }
}

/// Whether a value that memory has too may go on to this start, rather than give up its register. In a stretch
/// that would take an edit, and perhaps a register that is set aside, unless a copy is there.
#[inline(never)]
pub(super) fn allows_optional_move<const W: usize>(
    walk: &Walk<'_, W>,
    inst: &Instruction,
    value: ValueId,
    start: Rank,
) -> bool {
    let is_live = [Anchor::Before, Anchor::After].iter().any(|at| walk.facts.are_flags_live(at(inst.client)));
    !is_live || walk.state.registers.copy_among(value, Mask::of(start)).is_some()
}

/// Lists a stretch from the first of `insts` on. It goes on into the successors that just take over the state,
/// since on any other edge a value may be defined that could not be brought before the setter.
fn list_members<const W: usize>(
    walk: &mut Walk<'_, W>,
    flags: &dyn FlagFacts,
    setter: Inst,
    block: BlockId,
    insts: &[Instruction],
) {
    let lir = &walk.facts.lir;
    let (mut waiting, mut room) = (vec![(block, insts, Some(setter))], MAX_OPS);
    walk.stretches.members.clear();
    while let Some((block, insts, setter)) = waiting.pop() {
        let is_inside = |inst: Inst| {
            flags.setter(inst) == setter && (setter.is_some() || flags.are_live(Anchor::Before(inst)))
        };
        let with_ops = insts.iter().filter(|inst| !inst.points().is_empty());
        for &inst in with_ops.take_while(|inst| is_inside(inst.client)) {
            if inst.is(InstFlags::REGROUPS) || inst.points().len() > room {
                return;
            }
            room -= inst.points().len();
            walk.stretches.members.push(Member { inst, block });
        }
        if !is_inside(lir.blocks[block].last) || may_write_on_edges(walk, block) {
            continue;
        }
        for to in lir.edges[lir.edges_of(block)].iter().map(|edge| edge.to) {
            if crate::allocator::assign::borders::is_plain(walk, to)
                && flags.are_live(Anchor::Before(lir.blocks[to].first))
            {
                let insts = lir.insts_of(to);
                waiting.push((to, &insts[..insts.len() - usize::from(lir.blocks[to].has_fixed_exit)], None));
            }
        }
    }
}

fn may_write_on_edges<const W: usize>(walk: &Walk<'_, W>, block: BlockId) -> bool {
    let lir = &walk.facts.lir;
    lir.blocks[block].has_fixed_exit
        || lir.insts_of(block).last().is_some_and(|last| last.is(InstFlags::DEFINES_ON_EDGE))
}

fn open_stretch<const W: usize>(
    walk: &mut Walk<'_, W>,
    setter: Inst,
    solver: &mut Solver<W>,
) -> Result<(), Error> {
    // The setter's own edits precede it anyway.
    if walk.stretches.members.iter().all(|member| member.inst.client == setter) {
        return Ok(());
    }
    walk.state.cursor.pass_pins(walk.facts, walk.stretches.members[0].inst.first_op);
    let chooser = super::Chooser { facts: walk.facts, plan: walk.plan, state: &walk.state };
    let Stretches { members, stays, packing, .. } = &mut *walk.stretches;
    let is_packed = Ambition::ALL
        .into_iter()
        .any(|ambition| stays.list(&chooser, members, ambition) && packing.pack(&chooser, stays));
    if !is_packed {
        return Ok(());
    }
    for cue in stays.cues() {
        solver.add_to_script(cue.point, stays.spot(cue), cue.is_swapped);
    }
    prepare::prepare(walk, setter)
}
