//! What each edge carries: the state at the end of its source, in the names that its target uses.

use alloc::vec::Vec;
use core::ops::Range;

use super::registers::Registers;
use crate::allocator::analysis::{Facts, LiveIn};
use crate::allocator::lir::{BlockId, EdgeId, ValueId};
use crate::allocator::regfile::{Mask, Rank};
use crate::allocator::table::{PackedOption, Table};

#[derive(Default)]
pub struct Edges<const W: usize> {
    arrivals: Vec<Arrival>,
    records: Table<EdgeId, Record<W>>,
    live_in: LiveIn,
}

#[derive(Clone, Default)]
struct Record<const W: usize> {
    arrivals: Range<u32>,
    /// If the edge's edits may stand before its branch, the registers that they must then leave alone.
    guarded: Option<Mask<W>>,
}

/// A value that the target needs. One that is only in its own slot is left out.
#[derive(Clone, Copy)]
pub struct Arrival {
    /// What the target calls it, and what the source does: they differ for a parameter.
    pub value: ValueId,
    pub source: ValueId,
    /// None if it is in the source's memory.
    pub reg: PackedOption<Rank>,
    /// Whether the value's own slot lacks it.
    pub is_dirty: bool,
}

impl<const W: usize> Edges<W> {
    pub fn reset(&mut self, facts: &Facts<'_>) {
        self.arrivals.clear();
        self.records.refill(facts.lir.edges.len(), Record::default());
        self.live_in.reset(facts.liveness);
    }

    /// Needs: the edge has been recorded.
    #[inline(always)]
    pub fn arrivals(&self, edge: EdgeId) -> &[Arrival] {
        let range = &self.records[edge].arrivals;
        &self.arrivals[range.start as usize..range.end as usize]
    }

    /// The starts of the values that a block does not need as themselves.
    #[inline(always)]
    pub fn dead_at(&mut self, facts: &Facts<'_>, registers: &Registers<W>, block: BlockId) -> Mask<W> {
        self.live_in.focus(facts.liveness, block);
        registers.starts().keep(|start| !self.live_in.contains(facts.liveness, registers.holder(start)))
    }

    #[inline(always)]
    pub fn record(&mut self, facts: &Facts<'_>, registers: &Registers<W>, id: EdgeId) {
        let (edge, first) = (&facts.lir.edges[id], self.arrivals.len() as u32);
        self.live_in.focus(facts.liveness, edge.to);
        for start in registers.starts() {
            let value = registers.holder(start);
            if self.live_in.contains(facts.liveness, value) {
                self.arrivals.push(Arrival {
                    value,
                    source: value,
                    reg: start.into(),
                    is_dirty: registers.is_dirty(start),
                });
            }
        }
        for (value, source) in facts.passed(edge) {
            let (reg, is_foreign) = (registers.location(source), !facts.webs.are_joined(source, value));
            if reg.is_some() || is_foreign {
                self.arrivals.push(Arrival {
                    value,
                    source,
                    reg,
                    is_dirty: is_foreign || registers.holds_dirty(source),
                });
            }
        }
        self.records[id].arrivals = first..self.arrivals.len() as u32;
    }

    /// The registers in which values travel along a recorded edge.
    pub fn registers_on(&self, facts: &Facts<'_>, edge: EdgeId) -> Mask<W> {
        let runs = self
            .arrivals(edge)
            .iter()
            .filter_map(|arrival| Some(facts.run(arrival.source, arrival.reg.expand()?)));
        runs.fold(Mask::EMPTY, |all, run| all | run)
    }

    pub fn allow_hoisting(&mut self, edge: EdgeId, guarded: Mask<W>) {
        self.records[edge].guarded = Some(guarded);
    }

    #[inline(always)]
    pub fn guarded(&self, edge: EdgeId) -> Option<Mask<W>> {
        self.records[edge].guarded
    }
}
