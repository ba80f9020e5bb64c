//! The plan, as the walk reads it.

use super::assignments::{Assignment, LoopWeb};
use super::occupancy::Occupancy;
use super::pressure::{Load, POOLS, Pools};
use crate::allocator::analysis::WebId;
use crate::allocator::lir::{BlockId, Lir, LoopId};
use crate::allocator::regfile::Mask;
use crate::allocator::table::{PackedOption, Span, Table, indices};

indices! { LoopWebId = "loop_web"; }

#[derive(Default)]
pub struct Plan<const W: usize> {
    /// Those that hold outside all loops.
    pub(super) assignments: Table<WebId, Assignment>,
    pub(super) loops: Table<LoopId, LoopPlan<W>>,
    pub(super) loop_webs: Table<LoopWebId, LoopWeb>,
    /// At each point, by the plan of the innermost region.
    pub(super) occupancy: Occupancy<W>,
    /// The registers that some web has.
    pub(super) paid: Mask<W>,
    pub(super) pools: Pools<W>,
}

/// The default is that of a crowded loop which follows the plan of the code around it.
#[derive(Clone, Copy, Default)]
pub struct LoopPlan<const W: usize> {
    pub has_own_plan: bool,
    /// For each pool, whether the values that the hot path uses fit in it.
    pub fits: [bool; POOLS],
    /// A loop that fits, and on whose hot path this one lies. Its plan serves both.
    pub covered_by: PackedOption<LoopId>,
    /// Whether its values are sure to be in registers when an inner loop is entered, so that those need no plans.
    pub(super) covers_inner_loops: bool,
    pub(super) loop_webs: Span<LoopWebId>,
    /// The registers that are no use to a value which is only live through the loop.
    pub taken: Mask<W>,
    /// How many registers of each pool such values may have.
    pub headroom: Load,
}

impl<const W: usize> Plan<W> {
    pub(super) fn clear(&mut self) {
        self.assignments.clear();
        self.loops.clear();
        self.loop_webs.clear();
        self.occupancy.reset(0, 0);
        self.paid = Mask::EMPTY;
    }

    pub fn assignments(&self) -> &[Assignment] {
        &self.assignments
    }

    pub fn of_loop(&self, id: LoopId) -> LoopPlan<W> {
        self.loops.get(id).copied().unwrap_or_default()
    }

    pub fn loop_webs(&self, id: LoopId) -> &[LoopWeb] {
        &self.loop_webs[self.of_loop(id).loop_webs]
    }

    /// Whether a block lies on a hot path that must stay free of loads and stores.
    #[inline]
    pub fn keeps_clean(&self, lir: &Lir, block: BlockId) -> bool {
        lir.blocks[block].within.expand().is_some_and(|id| self.of_loop(id).fits == [true; POOLS])
    }

    pub fn occupancy(&self) -> &Occupancy<W> {
        &self.occupancy
    }

    pub fn paid(&self) -> Mask<W> {
        self.paid
    }

    pub fn pools(&self) -> &Pools<W> {
        &self.pools
    }

    pub fn is_empty(&self) -> bool {
        self.assignments.is_empty()
    }
}
