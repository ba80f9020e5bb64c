//! The walk: one forward pass over the blocks that places every operand, and asks for the edits between them.
//!
//! Needs: the analyses, which must be right, and a plan, which need not be. Promises: every operand finds its value
//! in an allowed place on every path, provided that no two slots that are needed together are merged. It leans towards
//! the plan's registers, and evicts by next-use distance. Nothing here asks whether the input is in SSA form.
//!
//! | part | job |
//! |---|---|
//! | `state`, `registers`, `cursor` | What each register holds, and what comes next. |
//! | `choice`, `eviction` | Which register is best, and which value gives way. They change nothing. |
//! | `solver` | Where one instruction's operands go. It changes nothing either. |
//! | `editor` | Turns requested moves into edits. |
//! | `instruction`, `results` | Carry out one instruction's placement. |
//! | `direct` | Does that for the instructions that are too simple to need the solver. |
//! | `borders` | Enters and leaves blocks, and makes each edge meet its target. |
//! | `edges`, `votes`, `entry` | What the edges into a block carry, and what the block starts with. |
//! | `exits`, `bundles` | Edges that destroy registers, bring results, or have no room for edits. |
//! | `hoisting`, `before_flags` | Move an edge's edits up into its source. |

mod before_flags;
mod borders;
mod bundles;
mod choice;
mod cursor;
mod direct;
mod edges;
mod editor;
mod entry;
mod eviction;
mod exits;
mod hoisting;
mod instruction;
mod output;
mod registers;
mod results;
mod scene;
mod solver;
mod state;
mod votes;

use core::mem::take;

use self::borders::Borders;
use self::editor::Editor;
use self::instruction::{InstBuffers, Walk};
pub use self::output::{FoundRoot, Output, RootPlace};
use self::scene::Scene;
use self::solver::Solver;
use self::state::State;
use super::analysis::Facts;
use super::decisions::Journal;
use super::lir::BlockId;
use super::moves::RoutingMover;
use super::plan::Plan;
use super::prologue::Framing;
use crate::{Allocation, Error};

/// The buffers of the walk.
#[derive(Default)]
pub struct Assigner<const W: usize> {
    state: State<W>,
    solver: Solver<W>,
    borders: Borders<W>,
    mover: RoutingMover,
    buffers: InstBuffers,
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
        output.reset(facts);
        self.mover.clear();
        self.buffers.fetches.clear();
        self.state.reset(facts, plan, framing);
        self.borders.reset(facts);
        let editor =
            Editor { facts, mover: &mut self.mover, edits: &mut output.edits, backing: &mut output.backing };
        let mut walk = Walk {
            // The state is held by value, so that the compiler may keep its masks in registers.
            scene: Scene {
                facts,
                plan,
                framing,
                state: take(&mut self.state),
                editor,
                places: &mut allocation.places,
            },
            buffers: &mut self.buffers,
            journal,
            notes: &mut output.notes,
            records: &mut allocation.insts,
        };
        let result = walk_blocks(&mut walk, &mut self.solver, &mut self.borders);
        self.state = walk.scene.state;
        output.complete(facts, allocation);
        result
    }
}

#[inline(always)]
fn walk_blocks<const W: usize>(
    walk: &mut Walk<'_, W>,
    solver: &mut Solver<W>,
    borders: &mut Borders<W>,
) -> Result<(), Error> {
    let Scene { facts, plan, framing, .. } = walk.scene;
    let mut is_carried = false;
    let mut may_move_early = facts.flags.is_none() && !facts.lir.clobbers.is_empty();
    for block in facts.lir.all_blocks().iter() {
        walk.scene.state.advance_to(facts, plan, framing, block);
        if !is_carried {
            borders.enter(&mut walk.scene, solver, block)?;
            walk.note_dirty_params(block);
        }
        // What a block before a loop defines may as well be where the loop wants it.
        if let Some(next) = facts.lir.preheader_of(block) {
            walk.scene.state.assignments.enter(next, plan.loop_webs(next));
        }
        let insts = facts.lir.insts_of(block);
        let is_restricted = facts.lir.blocks[block].has_fixed_exit;
        let is_first_branch =
            may_move_early && facts.lir.edges_of(block).len() > 1 && framing.is_framed(block);
        may_move_early &= !is_first_branch;
        let is_set_apart = is_restricted || (is_first_branch && facts.lir.terminator(block).is_some());
        for inst in &insts[..insts.len() - usize::from(is_set_apart)] {
            walk.instruction(inst, solver)?;
        }
        if is_first_branch && !is_restricted {
            hoisting::move_out_of_harms_way(&mut walk.scene, block)?;
            if let Some(inst) = facts.lir.terminator(block) {
                walk.solved_instruction(inst, solver)?;
            }
        }
        if is_restricted {
            restricted_terminator(walk, solver, borders, block)?;
        }
        if cfg!(debug_assertions) {
            walk.scene.state.registers.verify();
        }
        is_carried = borders.leave(&mut walk.scene, block, &walk.buffers.fetches)?;
        walk.buffers.fetches.clear();
    }
    borders.connect_late_edges(&mut walk.scene)
}

/// Walks a terminator that has edges which not every register may cross.
#[cold]
fn restricted_terminator<const W: usize>(
    walk: &mut Walk<'_, W>,
    solver: &mut Solver<W>,
    borders: &mut Borders<W>,
    block: BlockId,
) -> Result<(), Error> {
    let inst = walk.scene.facts.lir.terminator(block).expect("a terminator with such edges is kept");
    let required = exits::prepare(&mut walk.scene, solver, (&mut borders.edges, &mut borders.bundles), inst)?;
    solver.require(&required);
    let result = walk.solved_instruction(inst, solver);
    solver.require(&[]);
    result.map_err(|error| exits::explain_failure(&walk.scene, solver, inst, error))
}
