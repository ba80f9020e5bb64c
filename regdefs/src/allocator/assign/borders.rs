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
use super::entry::{Candidate, EntryChooser};
use super::hoisting::{hoist, hoistable};
use super::solver::Solver;
use super::votes::Votes;
use crate::allocator::lir::{BlockId, Edge, EdgeId, InstFlags, Instruction, Pred, ValueId};
use crate::allocator::moves::{Anchor, Location, Moment, Move};
use crate::allocator::regfile::{Mask, Rank};
use crate::allocator::spill::DefSite;
use crate::allocator::table::{Position, Span, Table};
use crate::{Error, Site};

const REGISTER_TAKEN: &str = "it needs or destroys a register in which a value must arrive by an edge that cannot be \
    split, because a def on another edge into that block names it";

#[derive(Default)]
pub struct Borders<const W: usize> {
    edges: Edges<W>,
    votes: Votes,
    candidates: Vec<Candidate<W>>,
    bundles: Bundles,
    /// The blocks in which an edit stands where the flags are live.
    has_edits_in_stretch: Table<BlockId, bool>,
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
        if walk.facts.lir.has_restricted_exits {
            self.bundles.find(walk.facts);
        }
        let blocks = if walk.facts.flags.is_some() { walk.facts.lir.blocks.len() } else { 0 };
        self.has_edits_in_stretch.refill(blocks, false);
    }

    /// Needs: empty registers.
    #[inline(never)]
    pub(super) fn enter(
        &mut self,
        walk: &mut Walk<'_, W>,
        solver: &mut Solver<W>,
        block: BlockId,
    ) -> Result<(), Error> {
        let (facts, lir, preds) = (walk.facts, &walk.facts.lir, walk.facts.lir.preds_of(block));
        if lir.blocks[block].has_fixed_entry {
            self.enter_bundled(walk, solver, block);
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
        let is_plain = lir.continues_block(block);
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
            EntryChooser {
                facts,
                plan: walk.plan,
                framing: walk.framing,
                state: &mut walk.state,
                votes: &self.votes,
                candidates: &mut self.candidates,
            }
            .run();
        }
        note_dirty_params(walk, block);
        if !is_last_walked {
            self.remember_entry_state(walk, block);
        }
        if is_settled { Ok(()) } else { self.connect(walk, walked, settled) }
    }

    /// Keeps the state of the registers, for the edges into a block that are connected at the end of the walk.
    fn remember_entry_state(&mut self, walk: &Walk<'_, W>, block: BlockId) {
        let (first, registers) = (self.seats.len(), &walk.state.registers);
        let held =
            |start| Seat { value: registers.holder(start), start, is_dirty: registers.is_dirty(start) };
        self.seats.extend(registers.starts().into_iter().map(held));
        self.waiting.push((block, first..self.seats.len()));
    }

    /// Starts a block with what its bundle has agreed on, which values that are defined there aim for too.
    #[cold]
    fn enter_bundled(&mut self, walk: &mut Walk<'_, W>, solver: &mut Solver<W>, block: BlockId) {
        let state = Vec::from_iter(self.bundles.entry_state(&walk.chooser(), solver, block));
        for (value, start) in state {
            walk.state.registers.occupy(value, start, walk.facts.run(value, start), true);
            walk.state.assignments.set_register(walk.facts.webs.of_global(value), start);
        }
        note_dirty_params(walk, block);
        self.remember_entry_state(walk, block);
    }

    /// Walks a terminator that has restricted edges. What cannot cross one in its register is stored first.
    #[cold]
    pub(super) fn restricted_exit(
        &mut self,
        walk: &mut Walk<'_, W>,
        solver: &mut Solver<W>,
        block: BlockId,
    ) -> Result<(), Error> {
        let (facts, lir) = (walk.facts, &walk.facts.lir);
        let inst = lir.terminator(block).expect("a terminator with such edges is kept");
        walk.state.cursor.pass_pins(facts, inst.first_op);
        let required = self.bundles.exit_state(&walk.chooser(), solver, block);
        solver.require(&required);
        let result = walk.solve_and_commit(inst, solver);
        solver.require(&[]);
        // The bundle has made room for the operands, so only a register that a def names can be in their way.
        if matches!(result, Err(Error::Unplaceable { .. })) && solver.has_room(&walk.chooser(), inst, &[]) {
            return Err(Error::Malformed { site: Site::Inst(inst.client), reason: REGISTER_TAKEN });
        }
        result?;

        for edge in lir.edges_of(block).iter().filter(|&edge| lir.is_restricted(edge)) {
            let registers = &walk.state.registers;
            let mut lost = lost_along(walk, edge);
            if lir.is_bundled(edge) {
                let kept = self
                    .bundles
                    .in_registers(facts, edge)
                    .filter_map(|value| registers.location(value).expand());
                lost = kept.fold(registers.starts(), |lost, start| lost - Mask::of(start));
            }
            let needed = self.edges.needed_along(facts, registers, &lir.edges[edge]);
            walk.write_back_all(lost & needed - results(walk, inst));
        }
        let staying = walk.state.registers.starts();
        let no_route = |value| Error::NoRoute { site: Site::Inst(inst.client), value: facts.client(value) };
        walk.flush(walk.moment_before(inst), staying).map_err(no_route)
    }

    pub(super) fn note_edits_in_stretch(&mut self, walk: &Walk<'_, W>, block: BlockId, first_edit: usize) {
        let mut edits = walk.edits.log.entries()[first_edit..].iter();
        self.has_edits_in_stretch[block] = edits.any(|entry| walk.facts.are_flags_live(entry.anchor));
    }

    /// Records what each edge carries. Returns whether the registers are left as the next block needs them;
    /// otherwise they are empty.
    #[inline(never)]
    pub(super) fn leave(&mut self, walk: &mut Walk<'_, W>, block: BlockId) -> Result<bool, Error> {
        let (facts, lir, next) = (walk.facts, &walk.facts.lir, block.plus(1));
        let (edges, mut is_carried) = (lir.edges_of(block), false);
        let has_results = !walk.fetches.is_empty()
            || lir.blocks[block].has_fixed_exit
            || (!lir.edge_defs.is_empty()
                && lir.terminator(block).is_some_and(|last| last.is(InstFlags::DEFINES_ON_EDGE)));
        let exit = self.edges.exit(facts, &walk.state.registers);
        for ((successor, id), edge) in (0..)
            .zip(edges.iter())
            .zip(&lir.edges[edges])
            .filter(|&((_, id), edge)| !(edge.is_fixed && lir.is_bundled(id)))
        {
            if has_results {
                record_with_results(walk, successor, id, &mut self.edges)?;
            } else {
                self.edges.record(facts, &walk.state.registers, id, exit);
                is_carried |= edge.to == next;
            }
        }
        walk.fetches.clear();
        is_carried = is_carried && lir.continues_block(next);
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
        for index in 0..self.waiting.len() {
            let (block, seats) = self.waiting[index].clone();
            for &Seat { value, start, is_dirty } in &self.seats[seats] {
                walk.state.registers.occupy(value, start, facts.run(value, start), is_dirty);
            }
            let is_bundled = lir.blocks[block].has_fixed_entry;
            let is_late =
                |pred: &&Pred| if is_bundled { !lir.edges[pred.edge].is_fixed } else { pred.block >= block };
            for pred in lir.preds_of(block).iter().filter(is_late) {
                self.edges.focus(facts, block);
                self.edges.list(facts, pred.edge, Mask::EMPTY);
                self.connect(walk, core::slice::from_ref(pred), Mask::EMPTY)?;
            }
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

/// The starts of the values that an edge destroys. Results that are fetched on the edge come too late for that.
fn lost_along<const W: usize>(walk: &Walk<'_, W>, edge: EdgeId) -> Mask<W> {
    let (registers, destroyed) = (&walk.state.registers, walk.facts.lir.destroyed_on(&walk.facts.file, edge));
    let fetched = walk.fetches.iter().filter_map(|it| registers.location(it.value).expand());
    let lost = registers.starts().keep(|start| registers.run_at(start).meets(destroyed));
    fetched.fold(lost, |lost, start| lost - Mask::of(start))
}

/// The starts of the values that the latest instruction has defined.
fn results<const W: usize>(walk: &Walk<'_, W>, inst: &Instruction) -> Mask<W> {
    let starts = walk.facts.lir.ops[inst.defs()]
        .iter()
        .filter_map(|op| walk.state.registers.location(op.value).expand());
    starts.fold(Mask::EMPTY, |all, start| all | Mask::of(start))
}

/// Records an edge that destroys registers, or along which results arrive or are fetched.
#[inline(never)]
fn record_with_results<const W: usize>(
    walk: &mut Walk<'_, W>,
    successor: u32,
    id: EdgeId,
    edges: &mut Edges<W>,
) -> Result<(), Error> {
    let (facts, lir, mut edge) = (walk.facts, &walk.facts.lir, walk.facts.lir.edges[id]);
    let registers = &walk.state.registers;
    let lost = lost_along(walk, id);
    let lost = Vec::from_iter(
        lost.into_iter().map(|start| (registers.holder(start), start, registers.is_dirty(start))),
    );
    lost.iter().for_each(|&(value, ..)| walk.state.registers.release(value));
    let arriving =
        || lir.args_on(&edge).iter().filter_map(|&arg| Some((arg, lir.detail(arg).arrives_in.expand()?)));
    let arriving = Vec::from_iter(arriving());
    for &(value, start) in &arriving {
        walk.state.registers.release(value);
        walk.state.registers.occupy(value, start, facts.run(value, start), true);
    }
    // Before any folded block, since what is fetched lasts no further than this edge.
    edge.client = (lir.blocks[edge.from].client, successor);
    walk.fetch(moment(walk, &edge)).map_err(|value| no_route(walk, &edge, value))?;
    let exit = edges.exit(facts, &walk.state.registers);
    edges.record(facts, &walk.state.registers, id, exit);
    arriving.iter().for_each(|&(value, _)| walk.state.registers.release(value));
    for (value, start, is_dirty) in lost {
        walk.state.registers.occupy(value, start, facts.run(value, start), is_dirty);
    }
    Ok(())
}

impl<const W: usize> Borders<W> {
    /// Adds the edits on these edges into a block, whose entry state the registers have. Every edge has the values at the
    /// `settled` starts there already.
    fn connect(&mut self, walk: &mut Walk<'_, W>, preds: &[Pred], settled: Mask<W>) -> Result<(), Error> {
        let edges = &mut self.edges;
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
                if self.has_edits_in_stretch.get(edge.from) == Some(&false) && !edge.is_fixed {
                    super::before_flags::flush_before_setter(walk, edge, moment(walk, edge), staying)
                        .map_err(|value| no_route(walk, edge, value))?;
                }
                walk.flush(moment(walk, edge), staying).map_err(|value| no_route(walk, edge, value))?;
                if let Some([_, other]) = hoistable(walk, edge.from).filter(|&[usual, _]| usual == pred.edge)
                {
                    hoist(walk, [pred.edge, other], first_edit, edges);
                }
            }
        }
        Ok(())
    }
}

/// Requests that what an edge carries be put in the slot of the value that it becomes.
fn store_arrival<const W: usize>(walk: &mut Walk<'_, W>, Arrival { value, source, reg, .. }: Arrival) {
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
        anchor: if edge.is_fixed {
            Anchor::Head(walk.facts.lir.blocks[edge.to].first)
        } else {
            Anchor::Edge(edge.client.0, edge.client.1)
        },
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
