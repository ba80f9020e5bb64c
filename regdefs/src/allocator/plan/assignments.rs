//! The assigned register of each web in the region in hand. The planner and the walk each keep one as they enter and leave loops.

use alloc::vec::Vec;

use crate::allocator::analysis::WebId;
use crate::allocator::lir::{BlockId, Lir, LoopId, Point, ValueId};
use crate::allocator::regfile::Rank;
use crate::allocator::table::{PackedOption, Table};

/// What one region's plan says of a web.
#[derive(Clone, Copy, Default)]
pub struct Assignment {
    pub reg: PackedOption<Rank>,
    /// The loop whose plan this is. That loop's hot path uses the web.
    pub region: PackedOption<LoopId>,
    /// If the web is in a register at that loop's header, its first occurrence on each trip.
    pub next_trip: PackedOption<Point>,
    /// The frequency of the calls that it survives in its assigned register.
    pub crossings: f32,
    /// Whether it gives its assigned register up in parts of the region.
    pub is_cut: bool,
}

/// A web that a loop's hot path uses.
#[derive(Clone, Copy)]
pub struct LoopWeb {
    pub web: WebId,
    pub assigned: Assignment,
    /// The value that should be in a register at the header, if any.
    pub at_header: PackedOption<ValueId>,
    /// Whether the hot path defines it.
    pub changes: bool,
    /// Whether its registers are so crowded that the hot path may evict it.
    pub is_crowded: bool,
}

#[derive(Default)]
pub struct Assignments {
    current: Table<WebId, Assignment>,
    /// The assigned registers that the open loops have replaced.
    replaced: Vec<(WebId, Assignment)>,
    /// The open loops, each with where its part of `replaced` starts.
    open: Vec<(LoopId, usize)>,
}

impl Assignments {
    /// Starts from the assigned registers of the whole function.
    pub fn reset(&mut self, assignments: &[Assignment]) {
        self.current.clear();
        self.current.extend(assignments.iter().copied());
        self.replaced.clear();
        self.open.clear();
    }

    #[inline(always)]
    pub fn of(&self, web: WebId) -> Assignment {
        self.current.get(web).copied().unwrap_or_default()
    }

    /// Replaces a web's register, until the region in hand is left.
    pub fn set_register(&mut self, web: WebId, start: Rank) {
        self.current[web].reg = start.into();
    }

    pub fn enter(&mut self, id: LoopId, loop_webs: &[LoopWeb]) {
        self.open.push((id, self.replaced.len()));
        for loop_web in loop_webs {
            self.replaced
                .push((loop_web.web, core::mem::replace(&mut self.current[loop_web.web], loop_web.assigned)));
        }
    }

    /// Leaves the loops that do not have this block.
    #[inline(always)]
    pub fn advance_to(&mut self, lir: &Lir, block: BlockId) {
        while let Some((_, first)) = self.open.pop_if(|(open, _)| lir.loops[*open].blocks.end <= block) {
            self.replaced.drain(first..).for_each(|(web, assigned)| self.current[web] = assigned);
        }
    }
}
