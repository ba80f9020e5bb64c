//! Moves the edits of a critical edge before its branch, where that is cheaper than a block of their own.
//!
//! Needs: the edge's edits are the latest in the log. Promises: they move only if they write nothing that the branch
//! or its other edge needs.

use super::edges::Edges;
use crate::Place;
use crate::allocator::analysis::Facts;
use crate::allocator::lir::{BlockId, EdgeId, InstFlags, Instruction, Lir};
use crate::allocator::moves::{Anchor, EditLog, held};
use crate::allocator::table::{EntityRef, Position};

/// A critical edge's edits would need a block of their own, and a jump. If it is a simple branch's usual way out, they
/// may instead stand before the branch. Returns that edge and the other.
pub(super) fn hoistable(lir: &Lir, block: BlockId) -> Option<[EdgeId; 2]> {
    let ids = lir.edges_of(block);
    if ids.len() != 2 {
        return None;
    }
    let [first, second] = [ids.start, ids.start.plus(1)];
    let weight = |id: EdgeId| (lir.edges[id].frequency, lir.edges[id].to <= block);
    let (usual, other) = if weight(first) > weight(second) { (first, second) } else { (second, first) };
    let is_simple =
        |inst: &Instruction| !inst.has_defs() && !inst.is(InstFlags::CLOBBERS | InstFlags::INTRICATE);
    let is_critical = lir.preds_of(lir.edges[usual].to).len() > 1;
    (weight(usual) != weight(other) && is_critical && lir.terminator(block).is_none_or(is_simple))
        .then_some([usual, other])
}

/// Moves an edge's edits before its branch, if running them on the other way out too costs less than the jump, and
/// they spare what the branch and that other edge need.
pub(super) fn hoist<const W: usize>(
    facts: &Facts,
    (log, first_edit): (&mut EditLog, usize),
    places: &[Place],
    [id, other]: [EdgeId; 2],
    edges: &mut Edges<W>,
) {
    let lir = &facts.lir;
    let edge = &facts.lir.edges[id];
    let edits = &log.entries()[first_edit..];
    let price: f32 =
        edits.iter().map(|entry| facts.prices(entry.made.value).of(entry.made.form(facts))).sum();
    let jump = edits.first().map_or(0.0, |entry| facts.prices(entry.made.value).jump());
    if lir.edges[other].frequency * price > edge.frequency * jump {
        return;
    }
    let mut guarded = edges.registers_on(facts, other);
    if let Some(inst) = lir.terminator(edge.from) {
        for op in &lir.ops[inst.uses()] {
            guarded |= held(&facts.file, facts.type_of(op.value).ty, places[inst.place_of(op).index()]);
        }
    }
    if log.can_hoist(facts, first_edit, guarded)
        && super::before_flags::can_pass_flags(facts, edge.from, edits)
    {
        let from = &lir.blocks[edge.from];
        log.hoist(first_edit, Anchor::Before(from.last), from.frequency);
    }
}
