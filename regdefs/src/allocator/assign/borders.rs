//! Where the walk enters and leaves a block, and the moves that make each edge meet its target's entry state.
//!
//! An entry state is final once it is chosen. Edges that are walked later, which are back edges and the ways back
//! from cold blocks, are made to meet it at the end of the walk.

use alloc::vec::Vec;
use core::ops::Range;

use super::Walk;
use super::bundles::Bundles;
use super::edges::{Arrival, Edges};
use super::entry::{Ballots, Seating};
use crate::allocator::lir::{BlockId, Edge, EdgeId, InstFlags, Pred, ValueId};
use crate::allocator::moves::{Anchor, Location, Moment, Move, held};
use crate::allocator::regfile::{Mask, Rank};
use crate::allocator::spill::ParamSite;
use crate::allocator::table::{EntityRef, Position, Span};
use crate::{Error, Site};

#[derive(Default)]
pub struct Borders<const W: usize> {
    edges: Edges<W>,
    ballots: Ballots<W>,
    pub bundles: Bundles<W>,
    /// The blocks that have edges still to be walked, each with its entry state in `seats`.
    waiting: Vec<(BlockId, Range<usize>)>,
    seats: Vec<Seat>,
}

/// A value in an entry state.
#[derive(Clone, Copy)]
struct Seat {
    value: ValueId,
    start: Rank,
    is_dirty: bool,
}

impl<const W: usize> Borders<W> {
    pub(super) fn reset(&mut self, walk: &Walk<'_, W>) {
        self.edges.reset(&walk.facts);
        self.waiting.clear();
        self.seats.clear();
        if walk.facts.lir.has_fixed_edges {
            self.bundles.find(&walk.facts);
        }
    }

    /// Needs: empty registers.
    #[inline(always)]
    pub(super) fn enter(&mut self, walk: &mut Walk<'_, W>, block: BlockId) -> Result<(), Error> {
        let (facts, preds) = (walk.facts, walk.facts.lir.preds_of(block));
        if is_plain(walk, block) {
            for &Arrival { value, reg, is_dirty, .. } in self.edges.arrivals(preds[0].edge) {
                reg.expand().into_iter().for_each(|start| {
                    walk.state.registers.occupy(value, start, facts.run(value, start), is_dirty)
                });
            }
            return Ok(());
        }
        let is_agreed = facts.lir.blocks[block].has_fixed_entry;
        if is_agreed {
            self.bundles.enter(walk, block)?;
        } else {
            Seating::run((&facts, walk.plan, walk.framing), &mut walk.state, &self.edges, &mut self.ballots);
            if facts.lir.has_homes && walk.plan.is_empty() {
                super::runtime::seat_homed_values(walk, block);
            }
        }
        let registers = &walk.state.registers;
        for value in facts.uses.params(facts.lir, block).filter(|&param| registers.holds_dirty(param)) {
            walk.dirty_params.extend(registers.location(value).expand().map(|start| ParamSite {
                value,
                block,
                start,
            }));
        }
        if is_agreed {
            return Ok(());
        }
        let walked = preds.partition_point(|pred| pred.block < block);
        if walked < preds.len() {
            let first = self.seats.len();
            let seat =
                |start| Seat { value: registers.holder(start), start, is_dirty: registers.is_dirty(start) };
            self.seats.extend(registers.starts().into_iter().map(seat));
            self.waiting.push((block, first..self.seats.len()));
        }
        connect(walk, &preds[..walked], &self.edges)
    }

    /// Records what each edge carries. Returns whether the registers are left as the next block needs them;
    /// otherwise they are empty.
    #[inline(always)]
    pub(super) fn leave(&mut self, walk: &mut Walk<'_, W>, block: BlockId) -> Result<bool, Error> {
        let (facts, lir, next) = (walk.facts, walk.facts.lir, block.plus(1));
        let (edges, mut is_carried) = (lir.edges_of(block), false);
        let has_results = !walk.fetches.is_empty()
            || lir.insts_of(block).last().is_some_and(|last| last.is(InstFlags::DEFINES_ON_EDGE));
        for (successor, id) in (0..).zip(edges.iter()).filter(|&(_, id)| !lir.edges[id].is_fixed) {
            if has_results {
                record_with_results(walk, successor, id, &mut self.edges)?;
            } else if lir.edges[id].to == next && is_plain(walk, next) {
                is_carried = true;
            } else {
                self.edges.record(&facts, &walk.state.registers, id);
            }
        }
        walk.fetches.clear();
        if is_carried {
            let dead = self.edges.dead_at(&facts, &walk.state.registers, next);
            walk.state.registers.release_all(dead);
        } else {
            walk.state.registers.clear();
        }
        if edges.len() == 2 && !walk.plan.is_empty() {
            offer_hoisting(walk, block, edges, &mut self.edges);
        }
        Ok(is_carried)
    }

    /// Makes the edges that were walked after their targets meet those targets' states. Needs: empty registers.
    pub(super) fn connect_late_edges(&self, walk: &mut Walk<'_, W>) -> Result<(), Error> {
        let lir = walk.facts.lir;
        for (id, edge) in lir.edges.entries().take_while(|_| lir.has_fixed_edges) {
            if !edge.is_fixed && lir.blocks[edge.to].has_fixed_entry {
                let staying = self.bundles.join_bundle(walk, id, &self.edges)?;
                walk.flush(moment(walk, edge), staying).map_err(|value| no_route(walk, edge, value))?;
                walk.state.registers.clear();
            }
        }
        for (block, seats) in self.waiting.iter().cloned() {
            for &Seat { value, start, is_dirty } in &self.seats[seats] {
                walk.state.registers.occupy(value, start, walk.facts.run(value, start), is_dirty);
            }
            let preds = walk.facts.lir.preds_of(block);
            connect(walk, &preds[preds.partition_point(|pred| pred.block < block)..], &self.edges)?;
            walk.state.registers.clear();
        }
        Ok(())
    }
}

/// Whether a block simply takes over the state at the end of one block before it.
#[inline(always)]
pub(super) fn is_plain<const W: usize>(walk: &Walk<'_, W>, block: BlockId) -> bool {
    matches!(walk.facts.lir.preds_of(block), [only] if only.block < block)
        && walk.facts.lir.params_of(block).is_empty()
        && !walk.facts.lir.blocks[block].has_fixed_entry
}

/// Records an edge of a terminator whose results are fetched on its edges, or appear on only some of them.
#[inline(never)]
fn record_with_results<const W: usize>(
    walk: &mut Walk<'_, W>,
    successor: u32,
    id: EdgeId,
    edges: &mut Edges<W>,
) -> Result<(), Error> {
    let (facts, lir, mut edge) = (walk.facts, walk.facts.lir, walk.facts.lir.edges[id]);
    let defs = lir.insts_of(edge.from).last().into_iter().flat_map(|inst| lir.edge_defs(inst));
    let mut replaced = Vec::new();
    for (value, _, reg) in defs.filter(|def| def.1 == successor as usize) {
        let (registers, start) =
            (&mut walk.state.registers, facts.file.rank(reg).expect("a def on an edge is allocatable"));
        replaced.push((value, registers.location(value), registers.holds_dirty(value)));
        registers.release(value);
        registers.define(value, start, facts.run(value, start), true);
    }
    // Before any folded block, since what is fetched lasts no further than this edge.
    edge.client = (lir.blocks[edge.from].client, successor);
    walk.fetch(moment(walk, &edge)).map_err(|value| no_route(walk, &edge, value))?;
    edges.record(&facts, &walk.state.registers, id);
    for (value, start, is_dirty) in replaced {
        walk.state.registers.release(value);
        start
            .expand()
            .into_iter()
            .for_each(|start| walk.state.registers.occupy(value, start, facts.run(value, start), is_dirty));
    }
    Ok(())
}

/// A critical edge's edits would need a block of their own, and a jump. If it is the branch's usual way out,
/// they may instead stand before the branch, where they must spare what the branch and its other edge need.
#[inline(always)]
fn offer_hoisting<const W: usize>(
    walk: &mut Walk<'_, W>,
    block: BlockId,
    ids: Span<EdgeId>,
    edges: &mut Edges<W>,
) {
    let (facts, lir) = (walk.facts, walk.facts.lir);
    let [first, second] = [ids.start, ids.start.plus(1)];
    let weight = |id: EdgeId| (lir.edges[id].frequency, lir.edges[id].to <= block);
    let (usual, other) = if weight(first) > weight(second) { (first, second) } else { (second, first) };
    let branch = lir.insts_of(block).last().filter(|inst| inst.is(InstFlags::TERMINATOR));
    let is_simple = branch
        .is_none_or(|inst| inst.defs().is_empty() && !inst.is(InstFlags::CLOBBERS | InstFlags::INTRICATE));
    if lir.preds_of(lir.edges[usual].to).len() < 2 || weight(usual) == weight(other) || !is_simple {
        return;
    }
    // An edge into the next block is not recorded, but is what the registers now hold.
    let mut guarded = walk.state.registers.occupied() | edges.registers_on(&facts, other);
    if let Some(inst) = branch {
        for op in &lir.ops[inst.uses()] {
            guarded |= held(facts.file, facts.type_of(op.value).ty, walk.places[inst.place_of(op).index()]);
        }
    }
    edges.allow_hoisting(usual, guarded);
    walk.state.registers.forget_copies(!Mask::EMPTY);
}

/// Adds the edits on these edges into a block, whose entry state the registers have.
fn connect<const W: usize>(walk: &mut Walk<'_, W>, preds: &[Pred], edges: &Edges<W>) -> Result<(), Error> {
    for pred in preds {
        let (mut covered, mut staying) = (Mask::EMPTY, Mask::EMPTY);
        for arrival @ &Arrival { value, source, reg, is_dirty } in edges.arrivals(pred.edge) {
            let seat = walk.state.registers.location(value);
            if let Some(start) = seat.expand() {
                covered |= Mask::of(start);
                staying |= Mask::of_if(start, seat == reg);
                if seat != reg {
                    let from = walk.location(source, reg);
                    walk.mover.request(Move::new(source, from, Location::Reg(start)));
                }
            }
            if is_dirty && !walk.state.registers.holds_dirty(value) {
                store_arrival(walk, *arrival);
            }
        }
        for start in walk.state.registers.starts() - covered {
            let value = walk.state.registers.holder(start);
            let from = walk.location(value, None.into());
            walk.mover.request(Move::new(value, from, Location::Reg(start)));
        }
        if !walk.mover.is_empty() {
            let (edge, first_edit) = (&walk.facts.lir.edges[pred.edge], walk.edits.log.entries().len());
            if walk.facts.flags.is_some() {
                super::stretch::flush_before_setter(walk, edge, moment(walk, edge), staying)
                    .map_err(|value| no_route(walk, edge, value))?;
            }
            walk.flush(moment(walk, edge), staying).map_err(|value| no_route(walk, edge, value))?;
            if let Some(guarded) = edges.guarded(pred.edge) {
                hoist(walk, pred.edge, first_edit, guarded);
            }
        }
    }
    Ok(())
}

/// Requests that what an edge carries be put in the slot of the value that it becomes.
pub(super) fn store_arrival<const W: usize>(
    walk: &mut Walk<'_, W>,
    Arrival { value, source, reg, .. }: Arrival,
) {
    match reg.expand().filter(|_| walk.facts.webs.are_joined(source, value)) {
        Some(from) => walk.spill(source, from),
        None => {
            let (from, to) = (walk.location(source, reg), walk.location(value, None.into()));
            walk.mover.request(Move::new(source, from, to));
        }
    }
}

/// Moves an edge's edits before its branch, if running them on the other way out too costs less than the jump.
fn hoist<const W: usize>(walk: &mut Walk<'_, W>, id: EdgeId, first_edit: usize, guarded: Mask<W>) {
    let (facts, lir, edge) = (walk.facts, walk.facts.lir, &walk.facts.lir.edges[id]);
    let (edits, siblings) = (&walk.edits.log.entries()[first_edit..], lir.edges_of(edge.from));
    let wasted: f32 =
        siblings.iter().filter(|&other| other != id).map(|other| lir.edges[other].frequency).sum();
    let price: f32 = edits.iter().map(|entry| facts.prices(entry.value).of(entry.edit)).sum();
    let jump = edits.first().map_or(0.0, |entry| facts.prices(entry.value).jump());
    if wasted * price <= edge.frequency * jump
        && walk.edits.log.can_hoist(facts.file, first_edit, guarded)
        && super::stretch::can_pass_flags(walk, edge.from, first_edit)
    {
        let from = &lir.blocks[edge.from];
        walk.edits.log.hoist(first_edit, Anchor::Before(from.last), from.frequency);
    }
}

fn moment<const W: usize>(walk: &Walk<'_, W>, edge: &Edge) -> Moment {
    let end = walk.facts.lir.points_of(edge.from).end;
    Moment {
        anchor: Anchor::Edge(edge.client.0, edge.client.1),
        points: Span::new(end.minus(1), end),
        frequency: edge.frequency,
    }
}

#[cold]
fn no_route<const W: usize>(walk: &Walk<'_, W>, edge: &Edge, value: ValueId) -> Error {
    Error::NoRoute {
        site: Site::Edge(edge.client.0, edge.client.1 as usize),
        value: walk.facts.client(value),
    }
}
