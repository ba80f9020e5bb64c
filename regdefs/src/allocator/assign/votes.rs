//! The vote at a join: where the edges that have been walked bring each value, weighed by their frequencies.

use super::edges::{Arrival, Edges};
use crate::allocator::analysis::Facts;
use crate::allocator::lir::{BlockId, ValueId};
use crate::allocator::regfile::Rank;
use crate::allocator::table::{PackedOption, Table, indices};

indices! { VoteId = "vote"; }

/// What the edges that have been walked bring of each value.
#[derive(Default)]
pub struct Votes {
    all: Table<VoteId, Vote>,
    /// A value's vote, if that vote names it too.
    of_value: Table<ValueId, VoteId>,
    total: f32,
}

#[derive(Clone, Copy)]
pub struct Vote {
    pub value: ValueId,
    /// The register of the majority, if there is one, and by how much it leads.
    pub reg: PackedOption<Rank>,
    pub lead: f32,
    /// The frequency of the edges on which a register for the value adds no load.
    pub present: f32,
    /// The frequency of those on which its slot is not up to date.
    pub dirty: f32,
}

impl Votes {
    pub fn all(&self) -> &[Vote] {
        &self.all
    }

    /// The summed frequency of the edges.
    pub fn total(&self) -> f32 {
        self.total
    }

    /// Needs: the edges have been listed.
    pub fn count<const W: usize>(&mut self, facts: &Facts, edges: &Edges<W>, block: BlockId) {
        self.all.clear();
        self.total = 0.0;
        self.of_value.grow(facts.lir.values.len(), VoteId::default());
        for pred in facts.lir.preds_of(block).iter().take_while(|pred| pred.block < block) {
            let frequency = facts.lir.edges[pred.edge].frequency;
            self.total += frequency;
            for &Arrival { value, reg, is_dirty, .. } in edges.arrivals(pred.edge) {
                let dirty = if is_dirty { frequency } else { 0.0 };
                let id = &mut self.of_value[value];
                let Some(vote) = self.all.get_mut(*id).filter(|vote| vote.value == value) else {
                    let lead = if reg.is_some() { frequency } else { 0.0 };
                    *id = self.all.push(Vote { value, reg, lead, present: frequency, dirty });
                    continue;
                };
                vote.present += frequency;
                vote.dirty += dirty;
                // Boyer and Moore's vote, with weights.
                if reg.is_some() {
                    vote.lead += if reg == vote.reg { frequency } else { -frequency };
                    if vote.lead < 0.0 {
                        vote.reg = reg;
                        vote.lead = -vote.lead;
                    }
                }
            }
        }
    }

    pub fn of(&self, value: ValueId) -> Option<&Vote> {
        self.all.get(self.of_value[value]).filter(|vote| vote.value == value)
    }
}
