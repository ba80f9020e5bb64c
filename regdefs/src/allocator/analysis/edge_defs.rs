//! Finds the values that a terminator defines on one edge, and that live on unchanged along another.

use alloc::vec::Vec;

use super::{LiveIn, Liveness};
use crate::allocator::lir::{InstFlags, Lir, ValueId};

/// Sorted. Needs: liveness in which every def on an edge ends its value's older contents.
pub fn kept_on_other_edges(lir: &Lir, liveness: &Liveness) -> Vec<ValueId> {
    let (mut kept, mut live_in) = (Vec::new(), LiveIn::default());
    live_in.reset(liveness);
    for block in lir.all_blocks().iter() {
        let Some(inst) = lir.insts_of(block).last().filter(|inst| inst.is(InstFlags::DEFINES_ON_EDGE)) else {
            continue;
        };
        let mut defs = Vec::from_iter(lir.edge_defs(inst).map(|(value, successor, _)| (value, successor)));
        defs.sort_unstable();
        for (successor, edge) in lir.edges[lir.edges_of(block)].iter().enumerate() {
            live_in.focus(liveness, edge.to);
            let is_needed = |value| live_in.contains(liveness, value) || lir.args_on(edge).contains(&value);
            let values = defs.iter().map(|def| def.0);
            kept.extend(
                values.filter(|&value| defs.binary_search(&(value, successor)).is_err() && is_needed(value)),
            );
        }
    }
    kept.sort_unstable();
    kept
}
