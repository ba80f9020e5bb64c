//! The home of each web in the region in hand. The planner and the walk each keep one as they enter and leave loops.

use alloc::vec::Vec;

use crate::allocator::analysis::WebId;
use crate::allocator::lir::{BlockId, Lir, LoopId, Point, ValueId};
use crate::allocator::regfile::Rank;
use crate::allocator::table::{PackedOption, Table};

/// What one region's plan says of a web.
#[derive(Clone, Copy, Default)]
pub struct Home {
    pub reg: PackedOption<Rank>,
    /// The loop whose plan this is. That loop's hot path uses the web.
    pub region: PackedOption<LoopId>,
    /// If the web is in a register at that loop's header, its first occurrence on each trip.
    pub next_trip: PackedOption<Point>,
    /// The frequency of the calls that it survives in its home.
    pub crossings: f32,
    /// Whether it gives its home up in parts of the region.
    pub is_cut: bool,
}

/// A web that a loop's hot path uses.
#[derive(Clone, Copy)]
pub struct Tenant {
    pub web: WebId,
    pub home: Home,
    /// The value that should be in a register at the header, if any.
    pub at_header: PackedOption<ValueId>,
    /// Whether the hot path defines it.
    pub changes: bool,
    /// Whether its registers are so crowded that the hot path may evict it.
    pub is_crowded: bool,
}

#[derive(Default)]
pub struct Homes {
    current: Table<WebId, Home>,
    /// The homes that the open loops have replaced.
    replaced: Vec<(WebId, Home)>,
    /// The open loops, each with where its part of `replaced` starts.
    open: Vec<(LoopId, usize)>,
}

impl Homes {
    /// Starts from the homes of the whole function.
    pub fn reset(&mut self, homes: &[Home]) {
        self.current.clear();
        self.current.extend(homes.iter().copied());
        self.replaced.clear();
        self.open.clear();
    }

    #[inline(always)]
    pub fn of(&self, web: WebId) -> Home {
        self.current.get(web).copied().unwrap_or_default()
    }

    pub fn enter(&mut self, id: LoopId, tenants: &[Tenant]) {
        self.open.push((id, self.replaced.len()));
        for tenant in tenants {
            self.replaced.push((tenant.web, core::mem::replace(&mut self.current[tenant.web], tenant.home)));
        }
    }

    /// Leaves the loops that do not have this block.
    #[inline(always)]
    pub fn advance_to(&mut self, lir: &Lir, block: BlockId) {
        while let Some((_, first)) = self.open.pop_if(|(open, _)| lir.loops[*open].blocks.end <= block) {
            self.replaced.drain(first..).for_each(|(web, home)| self.current[web] = home);
        }
    }
}
