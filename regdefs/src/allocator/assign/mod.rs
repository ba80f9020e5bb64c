//! The walk: one forward pass over the blocks that places every operand, and asks for the edits between them.
//!
//! Needs: the analyses, which must be right, and a plan, which need not be. Promises: every operand finds its value
//! in an allowed place on every path, provided that the moves it asks for are made in parallel and that no two slots
//! that are needed together are merged. It leans towards the plan's assigned registers, evicts by next-use distance, and never
//! goes back beyond one instruction. Nothing here asks whether the input is in SSA form.
//!
//! | part | alone knows |
//! |---|---|
//! | `registers` | Which value each register holds. |
//! | `cursor` | What comes next. |
//! | `choice` | Which register is best, and which value gives way. |
//! | `direct` | Which instructions are too simple to need the solver. |
//! | `solver` | Where one instruction's operands go. |
//! | `votes` | Where a join's edges bring each value. |
//! | `entry` | What the registers hold where a block starts. |
//! | `stretch` | What must be ready before the flags are set. |
//! | `edges` | What each edge carries. |
//! | `bundles` | What edges that cannot be split agree on. |
//!
//! [`Walk`] has no knowledge of its own. It asks those, and carries out their answers for one instruction at a time.
//! `borders`, `hoisting`, `bundles`, `runtime` and `stretch` drive it between blocks and at special instructions.

mod before_flags;
mod borders;
mod bundles;
mod choice;
mod cursor;
mod direct;
mod edges;
mod entry;
mod hoisting;
mod instruction;
mod memory;
mod registers;
mod results;
mod solver;
mod votes;

use alloc::vec::Vec;
use core::mem::take;

use self::borders::Borders;
use self::choice::{Chooser, Displaced};
use self::cursor::{BlockInHand, Cursor};
use self::registers::Registers;
use self::solver::ItemId;
use self::solver::Solver;
pub use self::solver::{Read, Request, Search, Write};
use super::analysis::Facts;
use super::decisions::Journal;
use super::lir::{BlockId, OutsideId, Point, ValueId};
use super::moves::{Edits, Location, Moment, Move, Router, RoutingMover, Staying, Ways};
use super::plan::{Assignments, Plan};
use super::prologue::Framing;
use super::regfile::{Mask, Rank};
use super::spill::{Backing, DefSite};
use super::table::{EntityRef, PackedOption, Table};
use crate::allocation::InstRecord;
use crate::{Allocation, Error, Inst, Place, Root};

/// The buffers of the walk.
#[derive(Default)]
pub struct Assigner<const W: usize> {
    state: State<W>,
    solver: Solver<W>,
    locations: Table<ItemId, Location>,
    displaced: Vec<Displaced>,
    borders: Borders<W>,
    mover: RoutingMover,
    fetches: Vec<Move>,
}

/// What the walk makes, beside the places in the allocation.
#[derive(Default)]
pub struct Output<const W: usize> {
    pub edits: Edits,
    pub backing: Backing,
    /// Where a store could follow the def of a global.
    pub def_sites: Vec<DefSite>,
    /// The indices of the places that name a slot.
    pub places_in_slots: Vec<Point>,
    /// Where operands are outside the allocatable registers.
    pub borrowed: Vec<OutsideId>,
    /// Each clobber that updates values where they are, with those that it finds in registers.
    pub updated: Vec<(Point, ValueId, Rank)>,
    /// The roots of each safepoint, with its block.
    pub roots: Vec<(Inst, BlockId, Root)>,
    /// The registers that instructions write, and those in which the function's arguments arrive.
    pub written: Mask<W>,
    pub received: Mask<W>,
}

/// Everything that the walk's choices depend on and that changes as it goes.
#[derive(Default)]
struct State<const W: usize> {
    registers: Registers<W>,
    cursor: Cursor,
    assignments: Assignments,
    /// How often the prologue is expected to run.
    save_frequency: f32,
    /// The registers that cost a save and that the plan has not paid for.
    unplanned: Mask<W>,
    /// The registers that must be left alone until the prologue has run.
    barred: Mask<W>,
}

struct Walk<'a, const W: usize> {
    facts: &'a Facts,
    plan: &'a Plan<W>,
    framing: &'a Framing,
    state: State<W>,
    /// The moves that have been requested for the moment in hand.
    mover: &'a mut RoutingMover,
    /// The moves that take the latest instruction's results from where they do not stay. A terminator leaves them
    /// for its edges.
    fetches: &'a mut Vec<Move>,
    /// For the instruction in hand: where each item is, and the values that have lost their registers.
    locations: &'a mut Table<ItemId, Location>,
    displaced: &'a mut Vec<Displaced>,
    journal: &'a mut Journal,
    // The rest is the output.
    edits: &'a mut Edits,
    backing: &'a mut Backing,
    def_sites: &'a mut Vec<DefSite>,
    places_in_slots: &'a mut Vec<Point>,
    borrowed: &'a mut Vec<OutsideId>,
    updated: &'a mut Vec<(Point, ValueId, Rank)>,
    places: &'a mut [Place],
    records: &'a mut [InstRecord],
    written: Mask<W>,
    received: Mask<W>,
}

impl<const W: usize> Assigner<W> {
    #[inline(never)]
    pub fn walk(
        &mut self,
        (facts, plan, framing): (&Facts, &Plan<W>, &Framing),
        output: &mut Output<W>,
        allocation: &mut Allocation,
        journal: &mut Journal,
    ) -> Result<(), Error> {
        let Output { edits, backing, def_sites, places_in_slots, borrowed, updated, roots, .. } = output;
        edits.log.clear();
        edits.slots.clear();
        backing.reset(facts);
        def_sites.clear();
        places_in_slots.clear();
        borrowed.clear();
        updated.clear();
        roots.clear();
        self.mover.clear();
        self.fetches.clear();
        self.state.registers.reset(facts.lir.values.len());
        self.state.cursor.reset(facts);
        self.state.assignments.reset(plan.assignments());
        self.state.save_frequency = framing.frequency(&facts.lir);
        self.state.unplanned = facts.file.costly() - plan.paid();
        let mut walk = Walk {
            facts,
            plan,
            framing,
            state: take(&mut self.state),
            mover: &mut self.mover,
            fetches: &mut self.fetches,
            locations: &mut self.locations,
            displaced: &mut self.displaced,
            journal,
            edits,
            backing,
            def_sites,
            places_in_slots,
            borrowed,
            updated,
            places: &mut allocation.places,
            records: &mut allocation.insts,
            written: Mask::EMPTY,
            received: Mask::EMPTY,
        };
        let result = walk.function(&mut self.solver, &mut self.borders);
        (self.state, output.written, output.received) = (walk.state, walk.written, walk.received);
        for def in &facts.lir.edge_defs {
            let start = facts.lir.detail(def.stand_in).arrives_in.expand();
            output.written |= start.map_or(Mask::EMPTY, |start| facts.run(def.value, start));
        }
        for &(index, reg) in &facts.lir.constant_places {
            if let place @ Place::Constant(_) = &mut allocation.places[index.index()] {
                *place = Place::Reg(reg);
            }
        }
        facts
            .lir
            .repeated_places
            .iter()
            .for_each(|&[to, from]| allocation.places[to.index()] = allocation.places[from.index()]);
        result
    }
}

impl<const W: usize> Walk<'_, W> {
    #[inline(always)]
    fn function(&mut self, solver: &mut Solver<W>, borders: &mut Borders<W>) -> Result<(), Error> {
        let (lir, mut is_carried) = (&self.facts.lir, false);
        borders.reset(self);
        for block in lir.all_blocks().iter() {
            self.advance_to(block);
            if !is_carried {
                borders.enter(self, solver, block)?;
            }
            if let Some(next) = lir.preheader_of(block) {
                self.state.assignments.enter(next, self.plan.loop_webs(next));
            }
            let (insts, has_fixed_exit) = (lir.insts_of(block), lir.blocks[block].has_fixed_exit);
            let insts = &insts[..insts.len() - usize::from(has_fixed_exit)];
            let first_edit = self.edits.log.entries().len();
            for inst in insts {
                self.instruction(inst, solver)?;
            }
            if has_fixed_exit {
                borders.restricted_exit(self, solver, block)?;
            }
            if self.facts.flags.is_some() {
                borders.note_edits_in_stretch(self, block, first_edit);
            }
            if cfg!(debug_assertions) {
                self.state.registers.verify();
            }
            is_carried = borders.leave(self, block)?;
        }
        borders.connect_late_edges(self)
    }

    #[inline(always)]
    fn advance_to(&mut self, id: BlockId) {
        let (lir, block) = (&self.facts.lir, &self.facts.lir.blocks[id]);
        self.state.assignments.advance_to(lir, id);
        if let Some(entered) = lir.headed_by(id) {
            self.state.assignments.enter(entered, self.plan.loop_webs(entered));
        }
        let (is_framed, is_kept_clean) = (self.framing.is_framed(id), self.plan.keeps_clean(lir, id));
        self.state.barred = if is_framed { Mask::EMPTY } else { self.facts.file.needing_save() };
        self.state.cursor.enter(BlockInHand {
            id,
            end: lir.points_of(id).end,
            frequency: block.frequency,
            around: block.within.expand().map(|within| (within, lir.points_in(lir.loops[within].blocks))),
            is_kept_clean,
            is_framed,
        });
    }

    #[inline(always)]
    fn chooser(&self) -> Chooser<'_, W> {
        Chooser { facts: self.facts, plan: self.plan, state: &self.state }
    }

    /// This start, or without one where the value waits.
    #[inline(always)]
    fn location(&mut self, value: ValueId, start: PackedOption<Rank>) -> Location {
        start
            .expand()
            .map_or_else(|| self.backing.location(self.facts, &mut self.edits.slots, value), Location::Reg)
    }

    /// Turns the moves that have been requested into edits. Fails with a value that has no route.
    #[inline(always)]
    fn flush(&mut self, moment: Moment, staying: Mask<W>) -> Result<(), ValueId> {
        if self.mover.is_empty() {
            Ok(())
        } else {
            self.flush_some(Ways::at(self.facts, moment.anchor), moment, staying)
        }
    }

    #[inline(never)]
    fn flush_some(&mut self, ways: Ways<'_>, moment: Moment, staying: Mask<W>) -> Result<(), ValueId> {
        let staying = Staying {
            starts: staying,
            holders: self.state.registers.holders(),
            avoided: self.chooser().unpaid(),
        };
        if self.mover.flush(Router { ways, moment, edits: self.edits }, staying)? {
            self.state.registers.forget_copies(!Mask::EMPTY);
        }
        Ok(())
    }
}
