//! The references that are live across each safepoint.
//!
//! Needs: live ranges, which are exact for references. Promises: just the references that are needed after a safepoint,
//! and that it does not define.

use alloc::vec::Vec;

use super::{Liveness, Segments};
use crate::allocator::lir::{ClobberId, Lir, ValueFlags, ValueId};

#[derive(Default)]
pub struct References {
    /// Ascending.
    live: Vec<(ClobberId, ValueId)>,
}

impl References {
    pub fn find(&mut self, lir: &Lir, liveness: &Liveness, segments: &Segments) {
        self.live.clear();
        if !lir.has_safepoints {
            return;
        }
        let safepoints = Vec::from_iter(
            lir.clobbers.entries().filter(|(_, it)| it.safepoint.is_some()).map(|(id, it)| (it.point, id)),
        );
        let all = segments.all().iter().map(|&(global, segment)| (liveness.globals()[global], segment));
        for (value, segment) in all.filter(|&(value, _)| lir.values[value].is(ValueFlags::REFERENCE)) {
            let later = &safepoints[safepoints.partition_point(|safepoint| safepoint.0 < segment.start)..];
            let crossed = later.iter().take_while(|safepoint| safepoint.0 < segment.end);
            self.live.extend(crossed.map(|&(_, id)| (id, value)));
        }
        self.live.sort_unstable();
    }

    pub fn live_at(&self, safepoint: ClobberId) -> impl Iterator<Item = ValueId> {
        let from = &self.live[self.live.partition_point(|live| live.0 < safepoint)..];
        from.iter().take_while(move |live| live.0 == safepoint).map(|live| live.1)
    }
}
