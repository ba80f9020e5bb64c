//! Each web's assignment in the region in hand. The planner and the walk each keep one as they enter and leave loops.

use alloc::vec::Vec;

use crate::allocator::analysis::WebId;
use crate::allocator::lir::{BlockId, Lir, LoopId, Point};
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
    /// Whether that loop's hot path defines it.
    pub changes: bool,
    /// Whether it crosses calls or other clobbers, and its register survives them.
    pub survives_calls: bool,
    /// Whether it does so at least as often as the prologue runs.
    pub usually_crosses: bool,
    /// Whether it gives its register up in parts of the region.
    pub is_split: bool,
}

/// A web that a loop's hot path uses.
#[derive(Clone, Copy)]
pub struct LoopWeb {
    pub web: WebId,
    pub assignment: Assignment,
}

#[derive(Default)]
pub struct Assignments {
    current: Table<WebId, Assignment>,
    /// The assignments that the open loops have replaced.
    replaced: Vec<(WebId, Assignment)>,
    /// The open loops, each with where its part of `replaced` starts.
    open: Vec<(LoopId, usize)>,
}

impl Assignments {
    /// Starts from the assignments of the whole function.
    pub fn reset(&mut self, assignments: &[Assignment]) {
        self.current.clear();
        self.current.extend(assignments.iter().copied());
        self.replaced.clear();
        self.open.clear();
    }

    #[inline]
    pub fn of(&self, web: WebId) -> Assignment {
        self.current.get(web).copied().unwrap_or_default()
    }

    /// Replaces a web's register, until the region in hand is left.
    pub fn set_register(&mut self, web: WebId, start: Rank) {
        self.current[web].reg = start.into();
    }

    /// Does nothing if the loop is the innermost open one already.
    pub fn enter(&mut self, id: LoopId, loop_webs: &[LoopWeb]) {
        if self.open.last().is_some_and(|&(open, _)| open == id) {
            return;
        }
        self.open.push((id, self.replaced.len()));
        for &LoopWeb { web, assignment } in loop_webs {
            self.replaced.push((web, core::mem::replace(&mut self.current[web], assignment)));
        }
    }

    /// Leaves the loops that do not have this block.
    #[inline]
    pub fn advance_to(&mut self, lir: &Lir, block: BlockId) {
        while let Some((_, first)) = self.open.pop_if(|(open, _)| lir.loops[*open].blocks.end <= block) {
            self.replaced.drain(first..).for_each(|(web, assignment)| self.current[web] = assignment);
        }
    }
}
