//! Everything that the walk's choices depend on and that changes as it goes.

use super::cursor::{BlockInHand, Cursor};
use super::registers::Registers;
use crate::allocator::analysis::Facts;
use crate::allocator::lir::{BlockId, ValueFlags};
use crate::allocator::plan::{Assignments, Plan};
use crate::allocator::prologue::Framing;
use crate::allocator::regfile::Mask;

#[derive(Default)]
pub struct State<const W: usize> {
    pub registers: Registers<W>,
    pub cursor: Cursor,
    pub assignments: Assignments,
    /// How often the prologue is expected to run.
    pub save_frequency: f32,
    /// The registers that cost a save and that the plan has not paid for.
    pub unplanned: Mask<W>,
    /// The registers that must be left alone until the prologue has run.
    pub barred: Mask<W>,
}

impl<const W: usize> State<W> {
    pub fn reset(&mut self, facts: &Facts, plan: &Plan<W>, framing: &Framing) {
        self.registers.reset(facts.lir.values.len());
        self.cursor.reset(facts);
        self.assignments.reset(plan.assignments());
        self.save_frequency = framing.frequency(&facts.lir);
        self.unplanned = facts.file.costly() - plan.paid();
    }

    #[inline]
    pub fn advance_to(&mut self, facts: &Facts, plan: &Plan<W>, framing: &Framing, id: BlockId) {
        let lir = &facts.lir;
        let block = &lir.blocks[id];
        self.assignments.advance_to(lir, id);
        if let Some(entered) = lir.headed_by(id) {
            self.assignments.enter(entered, plan.loop_webs(entered));
        }
        let is_framed = framing.is_framed(id);
        self.barred = if is_framed { Mask::EMPTY } else { facts.file.needing_save() };
        self.cursor.enter(BlockInHand {
            id,
            end: lir.points_of(id).end,
            frequency: block.frequency,
            around: block.within.expand().map(|within| (within, lir.points_in(lir.loops[within].blocks))),
            is_kept_clean: plan.keeps_clean(lir, id),
            is_framed,
        });
    }

    /// The registers whose use would cost a further save.
    #[inline]
    pub fn unpaid(&self) -> Mask<W> {
        (self.unplanned - self.registers.ever_used()) | self.barred
    }

    /// Those of these starts whose values have one of these flags.
    #[inline]
    pub fn starts_with(&self, facts: &Facts, starts: Mask<W>, flags: ValueFlags) -> Mask<W> {
        let candidates = if flags.is_empty() { Mask::EMPTY } else { starts };
        candidates.keep(|start| facts.lir.values[self.registers.holder(start)].is(flags))
    }
}
