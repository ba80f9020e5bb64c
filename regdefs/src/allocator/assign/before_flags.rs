//! Says how far up the edits of an edge may move: before a branch that reads the flags, or before their setter.
//!
//! A loop that adds with carry is entered with the carry clear, so its count must be loaded before that.

use alloc::vec::Vec;

use super::scene::Scene;
use crate::allocator::analysis::Facts;
use crate::allocator::lir::{BlockId, Edge, InstFlags, OpFlags, ValueId};
use crate::allocator::moves::{Anchor, Location, LoggedEdit, Moment, Move, Purpose, Ways};
use crate::allocator::regfile::Mask;
use crate::allocator::table::{EntityRef, Span};
use crate::{Inst, Place};

/// The end of a block from its last setter on.
struct Tail<const W: usize> {
    setter: Inst,
    moment: Moment,
    read: Mask<W>,
    written: Mask<W>,
}

/// Makes the moves that have been requested for an edge before the setter, if they can pass what follows that.
/// Otherwise they stay requested. Needs: no edit of the block stands where the flags are live.
#[inline(never)]
pub(super) fn flush_before_setter<const W: usize>(
    scene: &mut Scene<'_, W>,
    edge: &Edge,
    moment: Moment,
    staying: Mask<W>,
) -> Result<(), ValueId> {
    let Some(tail) = tail(scene, edge.from, moment) else { return Ok(()) };
    let facts = scene.facts;
    let first_edit = scene.editor.edits.log.entries().len();
    let requested: Vec<Move> = scene.editor.mover.requested().collect();
    // They are made as if on the edge, so that no route takes back an edit that the setter needs.
    scene.editor.flush_by(Ways::regardless(scene.facts), tail.moment, staying, &mut scene.state)?;
    let can_pass = scene.editor.edits.log.entries()[first_edit..].iter().all(|entry| {
        (matches!(entry.made.to, Location::Reg(_)) || entry.made.purpose == Purpose::Spill)
            && !entry.made.written(facts).meets(tail.read | tail.written)
            && !entry.made.read(facts).meets(tail.written)
    });
    if can_pass {
        scene.editor.edits.log.hoist(first_edit, Anchor::Before(tail.setter), moment.frequency);
    } else {
        scene.editor.edits.log.take_back(first_edit);
        requested.into_iter().for_each(|wanted| scene.editor.mover.request(wanted));
    }
    Ok(())
}

/// Whether an edge's edits may stand before a block's branch as far as the flags go.
pub(super) fn can_pass_flags(facts: &Facts, block: BlockId, edits: &[LoggedEdit]) -> bool {
    let branch = facts.lir.blocks[block].last;
    // A stretch that goes on may count on copies, whose registers look free.
    !facts.are_flags_live(Anchor::After(branch))
        && !edits.iter().any(|entry| facts.harms_flags(entry.made.form(facts), Anchor::Before(branch)))
}

/// None unless the block has one edge, which destroys nothing, and its tail has no edit and touches only allocatable registers.
fn tail<const W: usize>(scene: &Scene<'_, W>, block: BlockId, mut moment: Moment) -> Option<Tail<W>> {
    let facts = scene.facts;
    let lir = &scene.facts.lir;
    let flags = scene.facts.flags()?;
    let setter = flags.setter(lir.blocks[block].last)?;
    if !flags.are_live(moment.anchor) || lir.edges_of(block).len() > 1 || lir.blocks[block].has_fixed_exit {
        return None;
    }
    let mut read = Mask::EMPTY;
    let mut written = Mask::EMPTY;
    for inst in lir.insts_of(block).iter().rev().take_while(|it| flags.setter(it.client) == Some(setter)) {
        if inst.is(InstFlags::CLOBBERS) {
            return None;
        }
        moment.points = Span::new(moment.points.start.min(inst.first_op), moment.points.end);
        for op in &lir.ops[inst.points()] {
            let run = match op.whole_at(scene.places[inst.place_of(op).index()]) {
                Place::Reg(start) => facts.run(op.value, facts.file.rank(start)?),
                Place::Constant(_) => Mask::EMPTY,
                _ => return None,
            };
            *(if op.is(OpFlags::DEF) { &mut written } else { &mut read }) |= run;
        }
    }
    Some(Tail { setter, moment, read, written })
}
