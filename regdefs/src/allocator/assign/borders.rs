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

impl<const W: usize> Walk<'_, W> {
    pub(super) fn reset_borders(&self, borders: &mut Borders<W>) {
        borders.edges.reset(&self.facts);
        borders.waiting.clear();
        borders.seats.clear();
        if self.facts.lir.has_fixed_edges {
            borders.bundles.find(&self.facts);
        }
    }

    /// Whether a block simply takes over the state at the end of one block before it.
    #[inline(always)]
    pub(super) fn is_plain(&self, block: BlockId) -> bool {
        matches!(self.facts.lir.preds_of(block), [only] if only.block < block)
            && self.facts.lir.params_of(block).is_empty()
            && !self.facts.lir.blocks[block].has_fixed_entry
    }

    /// Needs: empty registers.
    #[inline(always)]
    pub(super) fn enter(&mut self, block: BlockId, borders: &mut Borders<W>) -> Result<(), Error> {
        let (facts, preds) = (self.facts, self.facts.lir.preds_of(block));
        if self.is_plain(block) {
            for &Arrival { value, reg, is_dirty, .. } in borders.edges.arrivals(preds[0].edge) {
                reg.expand().into_iter().for_each(|start| {
                    self.state.registers.occupy(value, start, facts.run(value, start), is_dirty)
                });
            }
            return Ok(());
        }
        let is_agreed = facts.lir.blocks[block].has_fixed_entry;
        if is_agreed {
            self.enter_by_bundle(block, &mut borders.bundles)?;
        } else {
            Seating::run(
                (&facts, self.plan, self.framing),
                &mut self.state,
                &borders.edges,
                &mut borders.ballots,
            );
            if facts.lir.has_homes && self.plan.is_empty() {
                self.seat_homed_values(block);
            }
        }
        let registers = &self.state.registers;
        for value in facts.uses.params(facts.lir, block).filter(|&param| registers.holds_dirty(param)) {
            self.dirty_params.extend(registers.location(value).expand().map(|start| ParamSite {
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
            let first = borders.seats.len();
            let seat =
                |start| Seat { value: registers.holder(start), start, is_dirty: registers.is_dirty(start) };
            borders.seats.extend(registers.starts().into_iter().map(seat));
            borders.waiting.push((block, first..borders.seats.len()));
        }
        self.connect(&preds[..walked], &borders.edges)
    }

    /// Records what each edge carries. Returns whether the registers are left as the next block needs them;
    /// otherwise they are empty.
    #[inline(always)]
    pub(super) fn leave(&mut self, block: BlockId, borders: &mut Borders<W>) -> Result<bool, Error> {
        let (facts, lir, next) = (self.facts, self.facts.lir, block.plus(1));
        let (edges, mut is_carried) = (lir.edges_of(block), false);
        let has_results = !self.fetches.is_empty()
            || lir.insts_of(block).last().is_some_and(|last| last.is(InstFlags::DEFINES_ON_EDGE));
        for (successor, id) in (0..).zip(edges.iter()).filter(|&(_, id)| !lir.edges[id].is_fixed) {
            if has_results {
                self.record_with_results(successor, id, &mut borders.edges)?;
            } else if lir.edges[id].to == next && self.is_plain(next) {
                is_carried = true;
            } else {
                borders.edges.record(&facts, &self.state.registers, id);
            }
        }
        self.fetches.clear();
        if is_carried {
            let dead = borders.edges.dead_at(&facts, &self.state.registers, next);
            self.state.registers.release_all(dead);
        } else {
            self.state.registers.clear();
        }
        if edges.len() == 2 && !self.plan.is_empty() {
            self.offer_hoisting(block, edges, &mut borders.edges);
        }
        Ok(is_carried)
    }

    /// Records an edge of a terminator whose results are fetched on its edges, or appear on only some of them.
    #[inline(never)]
    fn record_with_results(&mut self, successor: u32, id: EdgeId, edges: &mut Edges<W>) -> Result<(), Error> {
        let (facts, lir, mut edge) = (self.facts, self.facts.lir, self.facts.lir.edges[id]);
        let defs = lir.insts_of(edge.from).last().into_iter().flat_map(|inst| lir.edge_defs(inst));
        let mut replaced = Vec::new();
        for (value, _, reg) in defs.filter(|def| def.1 == successor as usize) {
            let (registers, start) =
                (&mut self.state.registers, facts.file.rank(reg).expect("a def on an edge is allocatable"));
            replaced.push((value, registers.location(value), registers.holds_dirty(value)));
            registers.release(value);
            registers.define(value, start, facts.run(value, start), true);
        }
        // Before any folded block, since what is fetched lasts no further than this edge.
        edge.client = (lir.blocks[edge.from].client, successor);
        self.fetch(self.moment(&edge)).map_err(|value| self.no_route(&edge, value))?;
        edges.record(&facts, &self.state.registers, id);
        for (value, start, is_dirty) in replaced {
            self.state.registers.release(value);
            start.expand().into_iter().for_each(|start| {
                self.state.registers.occupy(value, start, facts.run(value, start), is_dirty)
            });
        }
        Ok(())
    }

    /// A critical edge's edits would need a block of their own, and a jump. If it is the branch's usual way out,
    /// they may instead stand before the branch, where they must spare what the branch and its other edge need.
    #[inline(always)]
    fn offer_hoisting(&mut self, block: BlockId, ids: Span<EdgeId>, edges: &mut Edges<W>) {
        let (facts, lir) = (self.facts, self.facts.lir);
        let [first, second] = [ids.start, ids.start.plus(1)];
        let weight = |id: EdgeId| (lir.edges[id].frequency, lir.edges[id].to <= block);
        let (usual, other) = if weight(first) > weight(second) { (first, second) } else { (second, first) };
        let branch = lir.insts_of(block).last().filter(|inst| inst.is(InstFlags::TERMINATOR));
        let is_simple = branch.is_none_or(|inst| {
            inst.defs().is_empty() && !inst.is(InstFlags::CLOBBERS | InstFlags::INTRICATE)
        });
        if lir.preds_of(lir.edges[usual].to).len() < 2 || weight(usual) == weight(other) || !is_simple {
            return;
        }
        // An edge into the next block is not recorded, but is what the registers now hold.
        let mut guarded = self.state.registers.occupied() | edges.registers_on(&facts, other);
        if let Some(inst) = branch {
            for op in &lir.ops[inst.uses()] {
                guarded |=
                    held(facts.file, facts.type_of(op.value).ty, self.places[inst.place_of(op).index()]);
            }
        }
        edges.allow_hoisting(usual, guarded);
        self.state.registers.forget_copies(!Mask::EMPTY);
    }

    /// Makes the edges that were walked after their targets meet those targets' states. Needs: empty registers.
    pub(super) fn connect_late_edges(&mut self, borders: &Borders<W>) -> Result<(), Error> {
        let lir = self.facts.lir;
        for (id, edge) in lir.edges.entries().take_while(|_| lir.has_fixed_edges) {
            if !edge.is_fixed && lir.blocks[edge.to].has_fixed_entry {
                let staying = self.join_bundle(id, &borders.edges, &borders.bundles)?;
                self.flush(self.moment(edge), staying).map_err(|value| self.no_route(edge, value))?;
                self.state.registers.clear();
            }
        }
        for (block, seats) in borders.waiting.iter().cloned() {
            for &Seat { value, start, is_dirty } in &borders.seats[seats] {
                self.state.registers.occupy(value, start, self.facts.run(value, start), is_dirty);
            }
            let preds = self.facts.lir.preds_of(block);
            self.connect(&preds[preds.partition_point(|pred| pred.block < block)..], &borders.edges)?;
            self.state.registers.clear();
        }
        Ok(())
    }

    /// Adds the edits on these edges into a block, whose entry state the registers have.
    fn connect(&mut self, preds: &[Pred], edges: &Edges<W>) -> Result<(), Error> {
        for pred in preds {
            let (mut covered, mut staying) = (Mask::EMPTY, Mask::EMPTY);
            for arrival @ &Arrival { value, source, reg, is_dirty } in edges.arrivals(pred.edge) {
                let seat = self.state.registers.location(value);
                if let Some(start) = seat.expand() {
                    covered |= Mask::of(start);
                    staying |= Mask::of_if(start, seat == reg);
                    if seat != reg {
                        let from = self.location(source, reg);
                        self.mover.request(Move::new(source, from, Location::Reg(start)));
                    }
                }
                if is_dirty && !self.state.registers.holds_dirty(value) {
                    self.store_arrival(*arrival);
                }
            }
            for start in self.state.registers.starts() - covered {
                let value = self.state.registers.holder(start);
                let from = self.location(value, None.into());
                self.mover.request(Move::new(value, from, Location::Reg(start)));
            }
            if !self.mover.is_empty() {
                let (edge, first_edit) = (&self.facts.lir.edges[pred.edge], self.edits.log.entries().len());
                if self.facts.flags.is_some() {
                    self.flush_before_setter(edge, self.moment(edge), staying)
                        .map_err(|value| self.no_route(edge, value))?;
                }
                self.flush(self.moment(edge), staying).map_err(|value| self.no_route(edge, value))?;
                if let Some(guarded) = edges.guarded(pred.edge) {
                    self.hoist(pred.edge, first_edit, guarded);
                }
            }
        }
        Ok(())
    }

    /// Requests that what an edge carries be put in the slot of the value that it becomes.
    pub(super) fn store_arrival(&mut self, Arrival { value, source, reg, .. }: Arrival) {
        match reg.expand().filter(|_| self.facts.webs.are_joined(source, value)) {
            Some(from) => self.spill(source, from),
            None => {
                let (from, to) = (self.location(source, reg), self.location(value, None.into()));
                self.mover.request(Move::new(source, from, to));
            }
        }
    }

    /// Moves an edge's edits before its branch, if running them on the other way out too costs less than the jump.
    fn hoist(&mut self, id: EdgeId, first_edit: usize, guarded: Mask<W>) {
        let (facts, lir, edge) = (self.facts, self.facts.lir, &self.facts.lir.edges[id]);
        let (edits, siblings) = (&self.edits.log.entries()[first_edit..], lir.edges_of(edge.from));
        let wasted: f32 =
            siblings.iter().filter(|&other| other != id).map(|other| lir.edges[other].frequency).sum();
        let price: f32 = edits.iter().map(|entry| facts.prices(entry.value).of(entry.edit)).sum();
        let jump = edits.first().map_or(0.0, |entry| facts.prices(entry.value).jump());
        if wasted * price <= edge.frequency * jump
            && self.edits.log.can_hoist(facts.file, first_edit, guarded)
            && self.can_pass_flags(edge.from, first_edit)
        {
            let from = &lir.blocks[edge.from];
            self.edits.log.hoist(first_edit, Anchor::Before(from.last), from.frequency);
        }
    }

    fn moment(&self, edge: &Edge) -> Moment {
        let end = self.facts.lir.points_of(edge.from).end;
        Moment {
            anchor: Anchor::Edge(edge.client.0, edge.client.1),
            points: Span::new(end.minus(1), end),
            frequency: edge.frequency,
        }
    }

    #[cold]
    fn no_route(&self, edge: &Edge, value: ValueId) -> Error {
        Error::NoRoute {
            site: Site::Edge(edge.client.0, edge.client.1 as usize),
            value: self.facts.client(value),
        }
    }
}
