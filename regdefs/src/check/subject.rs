//! What the checker is given. Nothing in it is known to be valid.

use crate::{Allocation, RegSet, Target};

pub(super) struct Subject<'a, const W: usize, F> {
    pub target: &'a Target<W>,
    pub function: &'a F,
    pub allocation: &'a Allocation,
    pub leeway: Option<Leeway<W>>,
}

/// What regalloc2's interface allows beyond ours. Its client slots last and count as memory, and it has no
/// list of saves or used registers.
#[derive(Clone, Copy)]
pub(crate) struct Leeway<const W: usize> {
    /// Registers that any edit may use.
    pub scratch: RegSet<W>,
    /// Allocatable registers that an operand with no value may name too.
    pub adopted: RegSet<W>,
}
