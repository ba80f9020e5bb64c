//! An instruction that returns twice, as `setjmp` does, comes back from a later call with nothing but the stack.
//!
//! So every value that lives across it is in memory there, in a slot that it shares with nothing for the whole function.
//! A collector must go on updating such a slot even where the function itself has no more use for the reference.

use alloc::vec::Vec;

use super::Lowered;
use crate::Error;
use crate::allocator::lir::{BlockId, Effects, InstFlags, Op, OpFlags, Point, ValueFlags, ValueId, Where};
use crate::allocator::regfile::SetId;

pub fn lower(function: &mut Lowered<'_>) -> Result<(), Error> {
    function.facts.find_live_ranges()?;
    let Lowered { facts, rewrite, .. } = function;
    let is_reachable = facts.lir.blocks_reached_from(alloc::vec![BlockId::ENTRY]);
    let returns = facts.lir.points_with(Effects::RETURNS_TWICE);
    let returns = Vec::from_iter(returns.filter(|&point| is_reachable[facts.lir.ops[point].block]));
    // Each reference, with each of those that it lives across.
    let mut references = Vec::new();
    for &(global, segment) in facts.segments.all() {
        let crossed = segment.part_of(&returns, |&point| point);
        let value = facts.liveness.globals()[global];
        let kept = [Some(value), facts.lir.detail(value).base.expand()];
        for value in kept.into_iter().flatten().filter(|_| !crossed.is_empty()) {
            let info = &mut facts.lir.values[value];
            info.flags |= ValueFlags::OWNS_SLOT;
            references
                .extend(crossed.iter().filter(|_| info.is(ValueFlags::REFERENCE)).map(|&at| (value, at)));
        }
    }
    references.sort_unstable();

    let lir = &mut facts.lir;
    for clobber in lir.clobbers.iter_mut() {
        if clobber.effects.contains(Effects::RETURNS_TWICE) {
            clobber.changes |= ValueFlags::GLOBAL;
        }
    }
    for crossings in references.chunk_by(|a, b| a.0 == b.0) {
        let blocks = crossings.iter().map(|&(_, point)| lir.ops[point].block);
        let later = lir.blocks_reached_from(blocks.flat_map(|block| lir.successors(block)).collect());
        for call in lir.clobbers.iter().filter(|clobber| clobber.call.is_some()) {
            let block = lir.ops[call.point].block;
            let follows =
                |&(_, point): &(ValueId, Point)| point < call.point && lir.ops[point].block == block;
            let value = crossings[0].0;
            let is_homed = lir.values[value].is(ValueFlags::HOMED);
            // A call that writes the homes has the value in its home until then, and gives it new contents.
            let is_rewritten = is_homed && call.effects.contains(Effects::WRITES_HOMES);
            if is_rewritten || !(later[block] || crossings.iter().any(follows)) {
                continue;
            }
            let inst = lir.inst_id_at(call.point);
            if is_homed && lir.insts[inst].is(InstFlags::TERMINATOR) {
                // Its arguments may overwrite the home, so that is stored first.
                rewrite.insert(lir, Where::Before(inst), InstFlags::INTRICATE, [Op::in_memory(value)]);
            }
            rewrite.add_use(
                inst,
                Op::synthetic(value, SetId::EMPTY, OpFlags::OR_MEMORY | OpFlags::THROUGHOUT),
                None,
            );
        }
    }
    function.apply()
}
