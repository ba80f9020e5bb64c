//! What every strategy assumes or works out about the edges between blocks.

use super::table::{Position, Table};

/// How much more often a loop's body is assumed to run than the code around it.
pub const LOOP_WEIGHT: f32 = 8.0;

/// Steps up the dominator tree, for each edge.
const WORK_PER_EDGE: usize = 16;

/// Finds the immediate dominator of each of the first `count` blocks, going by the edges from earlier blocks alone. This
/// is Cooper, Harvey and Kennedy's method, which then takes one pass. It gives up past its budget, or if a block other
/// than the first has no such edge.
#[inline]
pub fn find_dominators<K: Position, Sources: Iterator<Item = K>>(
    dominators: &mut Table<K, K>,
    count: usize,
    edge_count: usize,
    earlier_sources: impl Fn(K) -> Sources,
) -> Option<()> {
    let mut work_left = WORK_PER_EDGE * edge_count;
    dominators.refill(count, K::new(0));
    for block in dominators.keys().iter().skip(1) {
        let mut sources = earlier_sources(block);
        let mut common = sources.next()?;
        for mut other in sources {
            while other != common {
                work_left = work_left.checked_sub(1)?;
                (common, other) = (common.min(other), dominators[common.max(other)]);
            }
        }
        dominators[block] = common;
    }
    Some(())
}
