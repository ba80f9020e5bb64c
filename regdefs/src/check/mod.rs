//! Proves an allocation right, sharing no logic with the allocator.
//!
//! `rules`, `operands` and `saves` check what needs no paths, and restate the code as a `program`. `flow`
//! then follows each read back through it to the defs that must supply it. What it passes on the way is
//! where the values are: `locations`.

mod flow;
mod locations;
mod operands;
mod program;
mod region;
mod rules;
mod saves;

use alloc::string::String;
use core::fmt;

pub use locations::{Locations, Stay};

use crate::{Allocation, Function, RegSet, Site, Target};

/// Checks that an allocation is right for a function, however it was made.
///
/// It checks every constraint, overlap, edit and slot, [`saves`](Allocation::saves) and
/// [`used`](Allocation::used), the [framed region](Allocation::save_block), and that on every path each use finds its value. The time is about
/// linear in the instructions and the values that are live into blocks.
pub fn check<const W: usize>(
    target: &Target<W>,
    function: &impl Function,
    allocation: &Allocation,
) -> Result<(), CheckError> {
    check_code(target, function, allocation, None)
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

pub(crate) fn check_code<const W: usize>(
    target: &Target<W>,
    function: &impl Function,
    allocation: &Allocation,
    leeway: Option<Leeway<W>>,
) -> Result<(), CheckError> {
    let code = rules::lower(target, function, allocation, leeway)?;
    flow::follow(&code.program, |_, _| {})?;
    if leeway.is_some() { Ok(()) } else { code.check_summary() }
}

/// The first fault that [`check`] found in an allocation, or in the function itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CheckError {
    site: Site,
    reason: String,
}

impl CheckError {
    pub(crate) fn new(site: Site, reason: fmt::Arguments<'_>) -> Self {
        Self { site, reason: alloc::fmt::format(reason) }
    }

    /// Where the fault is.
    pub fn site(&self) -> Site {
        self.site
    }
}

impl fmt::Display for CheckError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.site, self.reason)
    }
}

impl core::error::Error for CheckError {}

/// Returns a [`CheckError`] unless the condition holds.
macro_rules! require {
    ($condition:expr, $site:expr, $($reason:tt)+) => {
        if !$condition {
            return Err($crate::CheckError::new($site, format_args!($($reason)+)));
        }
    };
}
pub(crate) use require;
