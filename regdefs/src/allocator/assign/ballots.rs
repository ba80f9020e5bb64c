//! The vote at a join: where the edges that have been walked bring each value, weighed by their frequencies.

use super::edges::{Arrival, Edges};
use crate::allocator::analysis::Facts;
use crate::allocator::lir::{BlockId, ValueId};
use crate::allocator::regfile::Rank;
use crate::allocator::table::{PackedOption, Table, indices};

indices! { BallotId = "ballot"; }

/// What the edges that have been walked bring of each value.
#[derive(Default)]
pub struct Ballots {
    all: Table<BallotId, Ballot>,
    /// A value's ballot, if that ballot names it too.
    of_value: Table<ValueId, BallotId>,
    total: f32,
}

#[derive(Clone, Copy)]
pub struct Ballot {
    pub value: ValueId,
    /// The register of the majority, if there is one, and by how much it leads.
    pub reg: PackedOption<Rank>,
    pub lead: f32,
    /// The frequency of the edges on which a register for the value adds no load.
    pub present: f32,
    /// The frequency of those on which its slot is not up to date.
    pub dirty: f32,
}

impl Ballots {
    #[inline(always)]
    pub fn all(&self) -> &[Ballot] {
        &self.all
    }

    /// The summed frequency of the edges.
    #[inline(always)]
    pub fn total(&self) -> f32 {
        self.total
    }

    /// Needs: the edges have been listed.
    #[inline(always)]
    pub fn count<const W: usize>(&mut self, facts: &Facts, edges: &Edges<W>, block: BlockId) {
        self.all.clear();
        self.total = 0.0;
        self.of_value.grow(facts.lir.values.len(), BallotId::default());
        for pred in facts.lir.preds_of(block).iter().take_while(|pred| pred.block < block) {
            let frequency = facts.lir.edges[pred.edge].frequency;
            self.total += frequency;
            for &Arrival { value, reg, is_dirty, .. } in edges.arrivals(pred.edge) {
                let (dirty, id) = (if is_dirty { frequency } else { 0.0 }, &mut self.of_value[value]);
                let Some(ballot) = self.all.get_mut(*id).filter(|ballot| ballot.value == value) else {
                    let lead = if reg.is_some() { frequency } else { 0.0 };
                    *id = self.all.push(Ballot { value, reg, lead, present: frequency, dirty });
                    continue;
                };
                (ballot.present, ballot.dirty) = (ballot.present + frequency, ballot.dirty + dirty);
                // Boyer and Moore's vote, with weights.
                if reg.is_some() {
                    ballot.lead += if reg == ballot.reg { frequency } else { -frequency };
                    if ballot.lead < 0.0 {
                        (ballot.reg, ballot.lead) = (reg, -ballot.lead);
                    }
                }
            }
        }
    }

    pub fn of(&self, value: ValueId) -> Option<&Ballot> {
        self.all.get(self.of_value[value]).filter(|ballot| ballot.value == value)
    }
}
