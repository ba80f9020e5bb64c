//! Where the walk enters and leaves a block, and the moves that make each edge meet its target's entry state.
//!
//! Needs: the blocks in the order of the walk. Promises: after an edge's edits, each value that its target needs is
//! where the target's entry state has it, and is in its slot unless that state calls it dirty.
//!
//! An entry state is final once it is chosen. Edges that are walked later, which are back edges and the ways back
//! from cold blocks, are made to meet it at the end of the walk.

use alloc::vec::Vec;
use core::ops::Range;

use super::Walk;
use super::bundles::Bundles;
use super::edges::{Arrival, Edges};
use super::entry::{Seating, SeatingBuffers};
use super::hoisting::{hoist, hoistable};
use super::votes::Votes;
use crate::allocator::lir::{BlockId, Edge, EdgeId, InstFlags, Pred, ValueId};
use crate::allocator::moves::{Anchor, Location, Moment, Move};
use crate::allocator::regfile::{Mask, Rank};
use crate::allocator::spill::DefSite;
use crate::allocator::table::{Position, Span};
use crate::{Error, Site};

#[derive(Default)]
pub struct Borders<const W: usize> {
    edges: Edges<W>,
    votes: Votes,
    seating: SeatingBuffers<W>,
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
        self.edges.reset(walk.facts);
        self.waiting.clear();
        self.seats.clear();
        if walk.facts.lir.has_fixed_edges {
            self.bundles.find(walk.facts);
        }
    }

    /// Needs: empty registers.
    #[inline(never)]
    pub(super) fn enter(&mut self, walk: &mut Walk<'_, W>, block: BlockId) -> Result<(), Error> {
        let (facts, lir, preds) = (walk.facts, &walk.facts.lir, walk.facts.lir.preds_of(block));
        if lir.blocks[block].has_fixed_entry {
            self.bundles.enter(walk, block)?;
            note_dirty_params(walk, block);
            return Ok(());
        }
        let is_last_walked = preds.last().is_none_or(|latest| latest.block < block);
        let walked =
            if is_last_walked { preds } else { &preds[..preds.partition_point(|pred| pred.block < block)] };
        self.edges.focus(facts, block);
        // Values may have to leave the registers that they arrive in: for a loop's plan, to let the prologue wait, or
        // to make room for a run.
        let may_move = !is_last_walked
            || !walk.state.barred.is_empty()
            || (Mask::<W>::HAS_RUNS && lir.has_runs && walk.state.cursor.block().is_kept_clean);
        let is_plain = is_plain(walk, block);
        let agreed = match is_plain || !may_move {
            true => self.edges.restore_agreed(facts, walked, &mut walk.state.registers),
            false => Mask::EMPTY,
        };
        if is_plain {
            return Ok(());
        }
        let settled = walk.state.registers.starts();
        walked.iter().for_each(|pred| self.edges.list(facts, pred.edge, agreed));
        let is_settled = is_last_walked && !self.edges.has_arrivals();
        if !is_settled {
            self.votes.count(facts, &self.edges, block);
            Seating::run((facts, walk.plan, walk.framing), &mut walk.state, &self.votes, &mut self.seating);
        }
        note_dirty_params(walk, block);
        if !is_last_walked {
            let (first, registers) = (self.seats.len(), &walk.state.registers);
            let seat =
                |start| Seat { value: registers.holder(start), start, is_dirty: registers.is_dirty(start) };
            self.seats.extend(registers.starts().into_iter().map(seat));
            self.waiting.push((block, first..self.seats.len()));
        }
        if is_settled { Ok(()) } else { connect(walk, walked, &mut self.edges, settled) }
    }

    /// Records what each edge carries. Returns whether the registers are left as the next block needs them;
    /// otherwise they are empty.
    #[inline(never)]
    pub(super) fn leave(&mut self, walk: &mut Walk<'_, W>, block: BlockId) -> Result<bool, Error> {
        let (facts, lir, next) = (walk.facts, &walk.facts.lir, block.plus(1));
        let (edges, mut is_carried) = (lir.edges_of(block), false);
        let has_results = !walk.fetches.is_empty()
            || (lir.has_edge_defs
                && lir.insts_of(block).last().is_some_and(|last| last.is(InstFlags::DEFINES_ON_EDGE)));
        let exit = self.edges.exit(facts, &walk.state.registers);
        for ((successor, id), edge) in
            (0..).zip(edges.iter()).zip(&lir.edges[edges]).filter(|(_, edge)| !edge.is_fixed)
        {
            if has_results {
                record_with_results(walk, successor, id, &mut self.edges)?;
            } else {
                self.edges.record(facts, &walk.state.registers, id, exit);
                is_carried |= edge.to == next;
            }
        }
        walk.fetches.clear();
        is_carried = is_carried && is_plain(walk, next);
        if is_carried {
            self.edges.focus(facts, next);
            let dead = self.edges.dead(facts, &walk.state.registers);
            walk.state.registers.release_all(dead);
            if !walk.state.registers.copies().is_empty() && hoistable(walk, block).is_some() {
                walk.state.registers.forget_copies(!Mask::EMPTY);
            }
        } else {
            walk.state.registers.clear();
        }
        Ok(is_carried)
    }

    /// Makes the edges that were walked after their targets meet those targets' states. Needs: empty registers.
    pub(super) fn connect_late_edges(&mut self, walk: &mut Walk<'_, W>) -> Result<(), Error> {
        let (facts, lir) = (walk.facts, &walk.facts.lir);
        for (id, edge) in lir.edges.entries().take_while(|_| lir.has_fixed_edges) {
            if !edge.is_fixed && lir.blocks[edge.to].has_fixed_entry {
                self.edges.focus(facts, edge.to);
                self.edges.list(facts, id, Mask::EMPTY);
                let staying = self.bundles.join_bundle(walk, id, &self.edges)?;
                walk.flush(moment(walk, edge), staying).map_err(|value| no_route(walk, edge, value))?;
                walk.state.registers.clear();
            }
        }
        for (block, seats) in self.waiting.iter().cloned() {
            for &Seat { value, start, is_dirty } in &self.seats[seats] {
                walk.state.registers.occupy(value, start, facts.run(value, start), is_dirty);
            }
            let preds = lir.preds_of(block);
            let late = &preds[preds.partition_point(|pred| pred.block < block)..];
            self.edges.focus(facts, block);
            late.iter().for_each(|pred| self.edges.list(facts, pred.edge, Mask::EMPTY));
            connect(walk, late, &mut self.edges, Mask::EMPTY)?;
            walk.state.registers.clear();
        }
        Ok(())
    }
}

#[inline(always)]
fn note_dirty_params<const W: usize>(walk: &mut Walk<'_, W>, block: BlockId) {
    let (lir, registers) = (&walk.facts.lir, &walk.state.registers);
    let (anchor, point) = (Anchor::Before(lir.blocks[block].first), lir.blocks[block].start);
    for param in lir.params_of(block).iter() {
        let (value, is_tight) = (lir.params[param], walk.facts.webs.is_tight(param));
        if let Some(start) = registers.location_in(value, registers.dirty()) {
            walk.def_sites.push(DefSite { value, start: start.into(), anchor, point, is_tight });
        }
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
    let (facts, lir, mut edge) = (walk.facts, &walk.facts.lir, walk.facts.lir.edges[id]);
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
    let exit = edges.exit(facts, &walk.state.registers);
    edges.record(facts, &walk.state.registers, id, exit);
    for (value, start, is_dirty) in replaced {
        walk.state.registers.release(value);
        start
            .expand()
            .into_iter()
            .for_each(|start| walk.state.registers.occupy(value, start, facts.run(value, start), is_dirty));
    }
    Ok(())
}

/// Adds the edits on these edges into a block, whose entry state the registers have. Every edge has the values at the
/// `settled` starts there already.
fn connect<const W: usize>(
    walk: &mut Walk<'_, W>,
    preds: &[Pred],
    edges: &mut Edges<W>,
    settled: Mask<W>,
) -> Result<(), Error> {
    for pred in preds {
        let (mut covered, mut staying) = (settled, settled);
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
            if let Some([_, other]) = hoistable(walk, edge.from).filter(|&[usual, _]| usual == pred.edge) {
                hoist(walk, [pred.edge, other], first_edit, edges);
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
