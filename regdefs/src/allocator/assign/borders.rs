//! Where the walk enters and leaves a block, and the moves that make each edge meet its target's entry state.
//!
//! Needs: the blocks in the order of the walk. Promises: after an edge's edits, each value that its target needs is
//! where the target's entry state has it, and is in its slot unless that state calls it dirty.
//!
//! An entry state is final once it is chosen. Edges that are walked later, which are back edges and the ways back
//! from cold blocks, are made to meet it at the end of the walk.

use alloc::vec::Vec;
use core::ops::Range;

use super::bundles::Bundles;
use super::edges::{Arrival, Edges};
use super::entry::{Candidate, EntryChooser};
use super::hoisting::{hoist, hoistable};
use super::scene::Scene;
use super::solver::Solver;
use super::votes::Votes;
use super::{before_flags, exits};
use crate::Error;
use crate::allocator::analysis::Facts;
use crate::allocator::lir::{BlockId, EdgeId, Pred, ValueId};
use crate::allocator::moves::{Location, Move};
use crate::allocator::regfile::{Mask, Rank};
use crate::allocator::table::{Position, Table};

#[derive(Default)]
pub struct Borders<const W: usize> {
    pub edges: Edges<W>,
    pub bundles: Bundles,
    votes: Votes,
    candidates: Vec<Candidate<W>>,
    /// The blocks that have edges still to be connected, each with its part of `entry_states`.
    waiting: Vec<(BlockId, Range<usize>)>,
    entry_states: Vec<Held>,
    /// The blocks in which an edit stands where the flags are live. Empty unless the function reads the flags.
    has_edits_in_stretch: Table<BlockId, bool>,
    /// How many edits had been made when the walk left the latest block.
    edits_so_far: usize,
}

/// A value in an entry state.
#[derive(Clone, Copy)]
struct Held {
    value: ValueId,
    start: Rank,
    is_dirty: bool,
}

impl<const W: usize> Borders<W> {
    pub fn reset(&mut self, facts: &Facts) {
        self.edges.reset(facts);
        self.waiting.clear();
        self.entry_states.clear();
        self.has_edits_in_stretch.clear();
        self.edits_so_far = 0;
        if facts.lir.has_restricted_exits {
            self.bundles.find(facts);
        }
    }

    /// Fills the registers, which are empty, with a block's entry state.
    #[inline(never)]
    pub fn enter(
        &mut self,
        scene: &mut Scene<'_, W>,
        solver: &mut Solver<W>,
        block: BlockId,
    ) -> Result<(), Error> {
        let facts = scene.facts;
        let lir = &facts.lir;
        debug_assert!(
            scene.state.registers.occupied().is_empty(),
            "the block before has emptied the registers"
        );
        if lir.blocks[block].has_fixed_entry {
            self.enter_bundled(scene, solver, block);
            return Ok(());
        }
        let preds = lir.preds_of(block);
        self.edges.focus(facts, block);
        if lir.continues_block(block) {
            self.edges.restore_agreed(facts, preds, &mut scene.state.registers);
            return Ok(());
        }
        let is_last_walked = preds.last().is_none_or(|latest| latest.block < block);
        let walked =
            if is_last_walked { preds } else { &preds[..preds.partition_point(|pred| pred.block < block)] };
        // Values may have to leave the registers that they arrive in: for a loop's plan, or to let the prologue wait.
        let may_move = !is_last_walked || !scene.state.barred.is_empty();
        let agreed = if may_move {
            Mask::EMPTY
        } else {
            self.edges.restore_agreed(facts, walked, &mut scene.state.registers)
        };
        let settled = scene.state.registers.starts();
        walked.iter().for_each(|pred| self.edges.list(facts, pred.edge, agreed));
        if is_last_walked && !self.edges.has_arrivals() {
            return Ok(());
        }
        self.votes.count(facts, &self.edges, block);
        let Scene { plan, framing, .. } = *scene;
        let Self { votes, candidates, .. } = self;
        EntryChooser { facts, plan, framing, state: &mut scene.state, votes, candidates }.run();
        if !is_last_walked {
            self.remember_entry_state(scene, block);
        }
        walked.iter().try_for_each(|pred| self.connect(scene, pred.edge, settled))
    }

    /// Starts a block with what its bundle has agreed on, which values that are defined there aim for too.
    #[cold]
    fn enter_bundled(&mut self, scene: &mut Scene<'_, W>, solver: &mut Solver<W>, block: BlockId) {
        let entry_state = Vec::from_iter(self.bundles.entry_state(&scene.chooser(), solver, block));
        for (value, start) in entry_state {
            scene.state.registers.occupy(value, start, scene.facts.run(value, start), true);
            scene.state.assignments.set_register(scene.facts.webs.of_global(value), start);
        }
        self.remember_entry_state(scene, block);
    }

    fn remember_entry_state(&mut self, scene: &Scene<'_, W>, block: BlockId) {
        let registers = &scene.state.registers;
        let first = self.entry_states.len();
        let held =
            |start| Held { value: registers.holder(start), start, is_dirty: registers.is_dirty(start) };
        self.entry_states.extend(registers.starts().into_iter().map(held));
        self.waiting.push((block, first..self.entry_states.len()));
    }

    /// Records what each edge carries, with the terminator's results that are still to be fetched. Returns whether the
    /// registers are left as the next block needs them; otherwise they are empty.
    #[inline(always)]
    pub fn leave(
        &mut self,
        scene: &mut Scene<'_, W>,
        block: BlockId,
        fetches: &[Move],
    ) -> Result<bool, Error> {
        let facts = scene.facts;
        let lir = &facts.lir;
        if facts.flags.is_some() {
            self.note_edits_in_stretch(scene);
        }
        if exits::are_unusual(lir, block, fetches) {
            exits::record_edges(scene, &mut self.edges, block, fetches)?;
            scene.state.registers.clear();
            return Ok(false);
        }
        let edges = lir.edges_of(block);
        let next = block.plus(1);
        let carried =
            edges.iter().find(|&edge| lir.edges[edge].to == next).filter(|_| lir.continues_block(next));
        let registers = &mut scene.state.registers;
        // Hoisting asks what the other edge of a branch carries, even if that is the next block's.
        if edges.len() > usize::from(carried.is_some()) {
            let exit = self.edges.exit(facts, registers);
            edges.iter().for_each(|edge| self.edges.record(facts, registers, edge, exit));
        }
        if carried.is_none() {
            registers.clear();
            return Ok(false);
        }
        self.edges.focus(facts, next);
        registers.release_all(self.edges.dead(facts, registers));
        if !registers.copies().is_empty() && hoistable(lir, block).is_some() {
            registers.forget_copies(!Mask::EMPTY);
        }
        Ok(true)
    }

    #[cold]
    fn note_edits_in_stretch(&mut self, scene: &Scene<'_, W>) {
        let log = scene.editor.edits.log.entries();
        let own = &log[core::mem::replace(&mut self.edits_so_far, log.len()).min(log.len())..];
        let start = scene.facts.lir.blocks[scene.state.cursor.block().id].start;
        self.has_edits_in_stretch
            .push(own.iter().any(|entry| entry.point >= start && scene.facts.are_flags_live(entry.anchor)));
    }

    /// Makes the edges that were walked after their targets meet those targets' states. Needs: empty registers.
    pub fn connect_late_edges(&mut self, scene: &mut Scene<'_, W>) -> Result<(), Error> {
        let facts = scene.facts;
        for index in 0..self.waiting.len() {
            let (block, entry_state) = self.waiting[index].clone();
            for &Held { value, start, is_dirty } in &self.entry_states[entry_state] {
                scene.state.registers.occupy(value, start, facts.run(value, start), is_dirty);
            }
            let is_bundled = facts.lir.blocks[block].has_fixed_entry;
            let is_late = |pred: &&Pred| {
                if is_bundled { !facts.lir.edges[pred.edge].is_fixed } else { pred.block >= block }
            };
            let late = facts.lir.preds_of(block).iter().filter(is_late);
            self.edges.focus(facts, block);
            late.clone().for_each(|pred| self.edges.list(facts, pred.edge, Mask::EMPTY));
            late.clone().try_for_each(|pred| self.connect(scene, pred.edge, Mask::EMPTY))?;
            scene.state.registers.clear();
        }
        Ok(())
    }

    /// Adds the edits of an edge that has been listed, whose target's entry state the registers have. It has the values
    /// at the `settled` starts there already.
    #[inline]
    fn connect(&mut self, scene: &mut Scene<'_, W>, id: EdgeId, settled: Mask<W>) -> Result<(), Error> {
        let Scene { facts, state, editor, .. } = scene;
        let mut covered = settled;
        let mut staying = settled;
        for &Arrival { value, source, reg, is_dirty } in self.edges.arrivals(id) {
            let wanted = state.registers.location(value);
            if let Some(start) = wanted.expand() {
                covered |= Mask::of(start);
                staying |= Mask::of_if(start, wanted == reg);
                if wanted != reg {
                    editor.request(source, reg, Location::Reg(start));
                }
            }
            if is_dirty && !state.registers.holds_dirty(value) {
                match reg.expand().filter(|_| facts.webs.are_joined(source, value)) {
                    Some(from) => editor.spill(source, from),
                    None => {
                        let slot = editor.backing_store(value);
                        editor.request(source, reg, slot);
                    }
                }
            }
        }
        for start in state.registers.starts() - covered {
            editor.request(state.registers.holder(start), None.into(), Location::Reg(start));
        }
        if editor.mover.is_empty() { Ok(()) } else { self.make_edits(scene, id, staying) }
    }

    /// Makes an edge's moves: on it, or earlier where that is needed or cheaper.
    #[inline(never)]
    fn make_edits(&mut self, scene: &mut Scene<'_, W>, id: EdgeId, staying: Mask<W>) -> Result<(), Error> {
        let facts = scene.facts;
        let edge = &facts.lir.edges[id];
        debug_assert!(!facts.lir.is_bundled(id), "a bundled edge needs no edit");
        let moment = scene.moment_on(edge);
        let first_edit = scene.editor.edits.log.entries().len();
        if self.has_edits_in_stretch.get(edge.from) == Some(&false) && !edge.is_fixed {
            before_flags::flush_before_setter(scene, edge, moment, staying)
                .map_err(|value| scene.no_route_on(edge, value))?;
        }
        scene
            .editor
            .flush(moment, staying, &mut scene.state)
            .map_err(|value| scene.no_route_on(edge, value))?;
        if let Some([_, other]) = hoistable(&facts.lir, edge.from).filter(|&[usual, _]| usual == id) {
            hoist(scene, first_edit, [id, other], &mut self.edges);
        }
        Ok(())
    }
}
