//! The edges of a terminator that do not all carry the same: some destroy registers, bring results of their own, or have
//! no room for edits.
//!
//! Promises: a value that cannot cross such an edge in its register is in its slot before the terminator.

use alloc::vec::Vec;

use super::bundles::Bundles;
use super::edges::Edges;
use super::scene::Scene;
use super::solver::{Required, Solver};
use crate::allocator::analysis::Facts;
use crate::allocator::lir::{BlockId, EdgeId, InstFlags, Instruction, Lir, ValueId};
use crate::allocator::moves::{Location, Move};
use crate::allocator::regfile::Mask;
use crate::{Error, Site};

const REGISTER_TAKEN: &str = "it needs or destroys a register in which a value must arrive by an edge that cannot be \
    split, because a def on another edge into that block names it";
const OUTSIDE_DEF: &str = "a def that is needed along an edge that cannot be split is neither in a client slot nor in a \
    reserved register";

#[inline]
pub fn are_unusual(lir: &Lir, block: BlockId, fetches: &[Move]) -> bool {
    let defines_on_edge = || lir.terminator(block).is_some_and(|last| last.is(InstFlags::DEFINES_ON_EDGE));
    !fetches.is_empty()
        || lir.blocks[block].has_fixed_exit
        || (!lir.edge_defs.is_empty() && defines_on_edge())
}

/// A bundle makes room for its terminators' operands, so only a register that a def names can be in their way.
pub fn explain_failure<const W: usize>(
    scene: &Scene<'_, W>,
    solver: &mut Solver<W>,
    terminator: &Instruction,
    error: Error,
) -> Error {
    if matches!(error, Error::Unplaceable { .. }) && solver.has_room(&scene.chooser(), terminator, &[]) {
        Error::Malformed { site: Site::Inst(terminator.client), reason: REGISTER_TAKEN }
    } else {
        error
    }
}

/// Stores what cannot cross a terminator's restricted edges in a register. Returns the values that must be in certain
/// registers while it runs: those that a bundle expects, and those that need no store as long as they do not move.
pub fn prepare<const W: usize>(
    scene: &mut Scene<'_, W>,
    solver: &mut Solver<W>,
    (edges, bundles): (&mut Edges<W>, &mut Bundles),
    terminator: &Instruction,
) -> Result<Vec<Required>, Error> {
    let facts = scene.facts;
    let lir = &facts.lir;
    let block = scene.state.cursor.block().id;
    let mut required = bundles.exit_state(&scene.chooser(), solver, block);
    let registers = &scene.state.registers;
    let mut needed = Mask::EMPTY;
    let mut lost = Mask::EMPTY;
    for edge in lir.edges_of(block).iter().filter(|&edge| lir.is_restricted(edge)) {
        let own = edges.needed_along(facts, registers, &lir.edges[edge]);
        if lir.is_bundled(edge) {
            lost |= own - starts_of(scene, bundles.in_registers(facts, edge));
        } else {
            lost |= own & destroyed_on(scene, edge);
            needed |= own;
        }
    }
    let replaced = starts_of(scene, lir.ops[terminator.defs()].iter().map(|op| op.value));
    for start in (needed & registers.dirty()) - lost - replaced {
        required.push(Required { value: registers.holder(start), start });
        if !solver.has_room(&scene.chooser(), terminator, &required) {
            required.pop();
            lost |= Mask::of(start);
        }
    }
    scene.write_back_before(terminator, (lost - replaced) & registers.dirty())?;
    Ok(required)
}

/// Records each edge with the registers as they are once it has been taken.
#[cold]
pub fn record_edges<const W: usize>(
    scene: &mut Scene<'_, W>,
    edges: &mut Edges<W>,
    block: BlockId,
    fetches: &[Move],
) -> Result<(), Error> {
    let facts = scene.facts;
    let lir = &facts.lir;
    for (successor, id) in (0..).zip(lir.edges_of(block).iter()).filter(|&(_, id)| !lir.is_bundled(id)) {
        let mut edge = lir.edges[id];
        // The results that the edge needs survive it, or arrive after it has destroyed the rest.
        let results = lir.terminator(block).map(|inst| inst.defs()).unwrap_or_default();
        let destroyed =
            destroyed_on(scene, id) - starts_of(scene, lir.ops[results].iter().map(|op| op.value));
        let registers = &mut scene.state.registers;
        let lost = Vec::from_iter(
            destroyed.into_iter().map(|start| (registers.holder(start), start, registers.is_dirty(start))),
        );
        registers.release_all(destroyed);
        let arriving =
            lir.args_on(&edge).iter().filter_map(|&arg| Some((arg, lir.detail(arg).arrives_in.expand()?)));
        for (value, start) in arriving.clone() {
            // It may be passed twice.
            registers.release(value);
            registers.occupy(value, start, facts.run(value, start), true);
        }
        // Before any folded block, since what is fetched lasts no further than this edge.
        edge.client = (lir.blocks[block].client, successor);
        let moment = scene.moment_on(&edge);
        let fetches = fetches_on(facts, edges, id, fetches)?;
        scene
            .editor
            .fetch(&fetches, moment, &mut scene.state)
            .map_err(|value| scene.no_route_on(&edge, value))?;

        let registers = &mut scene.state.registers;
        let exit = edges.exit(facts, registers);
        edges.record(facts, registers, id, exit);
        arriving.for_each(|(value, _)| registers.release(value));
        for (value, start, is_dirty) in lost {
            registers.occupy(value, start, facts.run(value, start), is_dirty);
        }
    }
    Ok(())
}

/// A place outside the allocatable registers is lent only to its instruction. So no result can be fetched from one at the
/// head of another block, where the edits of an edge that cannot be split go.
fn fetches_on<const W: usize>(
    facts: &Facts,
    edges: &mut Edges<W>,
    id: EdgeId,
    fetches: &[Move],
) -> Result<Vec<Move>, Error> {
    let edge = &facts.lir.edges[id];
    let is_barred = |fetch: &Move| edge.is_fixed && matches!(fetch.from, Location::Outside(_));
    let (barred, allowed): (Vec<Move>, _) = fetches.iter().copied().partition(is_barred);
    if barred.iter().any(|fetch| edges.carries(facts, edge, fetch.value)) {
        return Err(facts.lir.malformed_edge(id, OUTSIDE_DEF));
    }
    Ok(allowed)
}

/// The starts of the values that an edge destroys.
fn destroyed_on<const W: usize>(scene: &Scene<'_, W>, edge: EdgeId) -> Mask<W> {
    let registers = &scene.state.registers;
    let destroyed = scene.facts.lir.destroyed_on(&scene.facts.file, edge);
    registers.starts().keep(|start| registers.run_at(start).meets(destroyed))
}

fn starts_of<const W: usize>(scene: &Scene<'_, W>, values: impl Iterator<Item = ValueId>) -> Mask<W> {
    values.fold(Mask::EMPTY, |all, value| all | scene.state.registers.start_of(value))
}
