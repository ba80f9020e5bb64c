//! The phases that follow reading, in order. Each takes what it reads by shared reference, and fills in one result.

use alloc::{collections::BTreeSet, vec::Vec};

use super::analysis::Facts;
use super::assign::{Assigner, Output};
use super::decisions::{Decision, Journal, Work};
use super::flags::FlagCare;
use super::lir::{BlockId, Effects, Outside, Point, ValueFlags};
use super::lower;
use super::plan::{Plan, Planner, Turns};
use super::prologue::Framing;
use super::regfile::SetId;
use super::spill::{SlotSharing, StorePlacer, Walked};
use super::table::Table;
use super::{Options, emit};
use crate::{Allocation, Error};

/// The results and buffers of the other phases, for sets of `W` words.
#[derive(Default)]
pub struct Phases<const W: usize> {
    planner: Planner<W>,
    plan: Plan<W>,
    assigner: Assigner<W>,
    output: Output<W>,
    stores: StorePlacer,
    framing: Framing,
    frame_users: Table<BlockId, bool>,
}

/// How a run is to be done.
pub struct Job<'a> {
    pub turns: Turns,
    pub flags: FlagCare,
    pub options: &'a Options<'a>,
}

impl<const W: usize> Phases<W> {
    pub fn run(
        &mut self,
        job: &Job<'_>,
        facts: &mut Facts,
        sharing: &mut SlotSharing,
        allocation: &mut Allocation,
        journal: &mut Journal,
    ) -> Result<(), Error> {
        lower::and_analyse::<W>(job.flags, facts, allocation)?;
        let facts = &*facts;
        let lir = &facts.lir;
        if journal.is_on() {
            record_analyses(facts, journal);
            record_spent_budgets(facts, journal);
        }
        let can_wait = self.mark_known_frame_users(facts, job.options);
        self.framing.reset();
        if can_wait {
            self.framing.find(lir, |block| self.frame_users[block] || lir.blocks[block].within.is_some());
        }
        let saves = self.framing.frequency(lir);
        self.planner.plan(facts, job.turns, saves, &mut self.plan, journal);
        self.assigner.walk((facts, &self.plan, &self.framing), &mut self.output, allocation, journal)?;

        if lir.effects.contains(Effects::SAFEPOINT) {
            lower::list_roots(facts, &mut self.output, allocation);
        }
        let Output { edits, backing, notes, .. } = &mut self.output;
        let allows_store = &|block| self.framing.is_framed(block) && !self.plan.keeps_clean(lir, block);
        self.stores.place::<W>(
            facts,
            &Walked { backing, sites: &notes.def_sites, allows_store },
            edits,
            journal,
        );
        if job.options.lists_registers {
            emit::registers(facts, &self.output, allocation);
        }
        allocation.late_save_block = None;
        if can_wait {
            emit::mark_frame_users(
                facts,
                &self.output,
                allocation,
                job.options.is_incoming,
                &mut self.frame_users,
            );
            self.framing.find(lir, |block| self.frame_users[block]);
            allocation.late_save_block = self.framing.late_save_block(lir);
        }
        journal.record(|| Decision::SaveBlock { block: allocation.save_block() });
        sharing.share(&facts.file, &self.output.edits.slots, job.options.mixes_slots, &mut allocation.slots);
        emit::edits(facts, &mut self.output, sharing, allocation);
        emit::stack_maps(facts, &self.output, sharing, allocation);
        Ok(())
    }

    /// Marks the blocks that need the frame whatever the walk does. Returns whether the prologue might wait.
    fn mark_known_frame_users(&mut self, facts: &Facts, options: &Options<'_>) -> bool {
        let lir = &facts.lir;
        if !options.shrink_wraps || lir.blocks[BlockId::ENTRY].needs_frame || lir.all_blocks().len() == 1 {
            return false;
        }
        self.frame_users.clear();
        self.frame_users.extend(lir.blocks.iter().map(|block| block.needs_frame));
        for &(place, outside) in lir.outsides.iter() {
            let is_incoming = matches!(outside, Outside::ClientSlot(slot) if (options.is_incoming)(slot));
            self.frame_users[facts.lir.ops[place].block] |= !is_incoming;
        }
        if lir.homes.iter().any(|home| !(options.is_incoming)(home.0)) {
            lir.points_with(Effects::READS_HOMES)
                .for_each(|point| self.frame_users[lir.ops[point].block] = true);
        }
        true
    }
}

#[cold]
fn record_analyses(facts: &Facts, journal: &mut Journal) {
    let file = &facts.file;
    let lir = &facts.lir;
    let mut webs = Vec::new();
    for (value, info) in lir.values.entries() {
        webs.extend(facts.webs.of(value).map(|web| (web, facts.client(value))));
        let has_place = facts.uses.of(value).first != Point::NEVER || facts.webs.of(value).is_some();
        if has_place && (info.is(ValueFlags::MIXED) || journal.subject() == Some(facts.client(value))) {
            let ty = file.ty(info.ty);
            let choice = facts.classes_of(value);
            let class = |set: SetId| {
                (set == ty.default).then_some(ty.default_class).or(ty
                    .classes
                    .iter()
                    .find(|it| it.0 == set)
                    .map(|it| it.1))
            };
            let preferred = class(choice.preferred);
            let alternate = class(choice.alternate);
            journal.record(|| Decision::Classes { value: facts.client(value), preferred, alternate });
        }
    }
    webs.sort_unstable();
    for web in webs.chunk_by(|a, b| a.0 == b.0).filter(|web| web.len() > 1) {
        journal.record(|| Decision::Web { values: web.iter().map(|member| member.1).collect() });
    }
}

#[cold]
fn record_spent_budgets(facts: &Facts, journal: &mut Journal) {
    let conservative = facts.liveness.globals().iter().copied().filter(|&value| facts.is_conservative(value));
    let unjoined = BTreeSet::from_iter(facts.webs.unaffordable(&facts.liveness));
    let spent = conservative.map(|value| (Work::Liveness, value));
    for (what, value) in spent.chain(unjoined.into_iter().map(|value| (Work::Coalescing, value))) {
        journal.record(|| Decision::BudgetSpent { what, value: facts.client(value) });
    }
}
