//! Makes edits before a branch, where that is cheaper than after it.
//!
//! The edits of a critical edge may stand before its branch, in place of a block of their own. And a value that most ways
//! out of the function's first branch would each move to a callee-saved register is moved once, before them.
//!
//! Promises: such edits write nothing that the branch or any of its edges needs.

use super::edges::Edges;
use super::scene::Scene;
use crate::allocator::lir::{BlockId, EdgeId, InstFlags, Instruction, Lir};
use crate::allocator::moves::{Anchor, Location, Moment, Move, held};
use crate::allocator::table::{EntityRef, Position, Span};
use crate::{Error, Site};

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
/// Needs: they are the latest in the log.
pub(super) fn hoist<const W: usize>(
    scene: &mut Scene<'_, W>,
    first_edit: usize,
    [id, other]: [EdgeId; 2],
    edges: &mut Edges<W>,
) {
    let Scene { facts, plan, framing, .. } = *scene;
    let lir = &facts.lir;
    let edge = &lir.edges[id];
    let log = &mut scene.editor.edits.log;
    let edits = &log.entries()[first_edit..];
    let is_in_register = |end| matches!(end, Location::Reg(_));
    let are_moves =
        || edits.iter().all(|entry| is_in_register(entry.made.from) && is_in_register(entry.made.to));
    if (plan.keeps_clean(lir, edge.from) && !are_moves())
        || (!framing.is_framed(edge.from) && framing.is_framed(edge.to))
    {
        return;
    }
    let price: f32 =
        edits.iter().map(|entry| facts.prices(entry.made.value).of(entry.made.form(facts))).sum();
    let jump = edits.first().map_or(0.0, |entry| facts.prices(entry.made.value).jump());
    if lir.edges[other].frequency * price > edge.frequency * jump {
        return;
    }
    let mut guarded = edges.registers_on(facts, other);
    if let Some(inst) = lir.terminator(edge.from) {
        for op in &lir.ops[inst.uses()] {
            guarded |= held(&facts.file, facts.type_of(op.value).ty, scene.places[inst.place_of(op).index()]);
        }
    }
    if log.can_hoist(facts, first_edit, guarded)
        && super::before_flags::can_pass_flags(facts, edge.from, edits)
    {
        let from = &lir.blocks[edge.from];
        log.hoist(first_edit, Anchor::Before(from.last), from.frequency);
    }
}

/// Moves the values that will probably cross a call to their assigned registers, before the block's terminator.
#[inline(never)]
pub(super) fn move_out_of_harms_way<const W: usize>(
    scene: &mut Scene<'_, W>,
    block: BlockId,
) -> Result<(), Error> {
    let facts = scene.facts;
    let lir = &facts.lir;
    let last = lir.blocks[block].last;
    let end = lir.points_of(block).end;
    let moment = Moment {
        anchor: Anchor::Before(last),
        points: Span::new(end.minus(1), end),
        frequency: lir.blocks[block].frequency,
    };
    for from in scene.state.registers.starts() - facts.file.needing_save() {
        let value = scene.state.registers.holder(from);
        let assignment = scene.chooser().assignment(value);
        let Some(to) = assignment.reg.expand().filter(|_| assignment.usually_crosses) else { continue };
        let run = facts.run(value, to);
        let is_direct = facts.file.moves_from::<W>(lir.values[value].ty, from).has(to);
        if is_direct && facts.webs.of(value).is_some() && !run.meets(scene.state.registers.occupied()) {
            let wanted = Move::new(value, Location::Reg(from), Location::Reg(to));
            let made = scene.editor.make(wanted, moment, &mut scene.state);
            made.map_err(|value| scene.no_route(Site::Inst(last), value))?;
            scene.state.registers.shift(from, to, run);
        }
    }
    Ok(())
}
