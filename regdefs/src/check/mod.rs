//! Proves an allocation right, sharing no logic with the allocator.
//!
//! `rules` and the files that it calls check what needs no paths, and restate the code as a `program` of a few
//! kinds of action. `flow` then follows each read back through it, as `needs` in shared `sets`, to the defs
//! that must supply it. What it passes on the way is where the values are: `locations`.

mod client_slots;
mod edges;
mod effects;
mod error;
mod flags;
mod flow;
mod inst;
mod layout;
mod locations;
mod marks;
mod needs;
mod operands;
mod order;
mod overlaps;
mod program;
mod region;
mod rules;
mod saves;
mod sets;

pub use error::CheckError;
#[cfg(feature = "regalloc2")]
pub(crate) use error::require;
pub use locations::{Locations, Stay};
pub(crate) use rules::Leeway;

use crate::{Allocation, Function, Target};

/// Checks that an allocation is right for a function, however it was made.
///
/// It checks every constraint, overlap, edit and slot, [`saves`](Allocation::saves) and
/// [`used`](Allocation::used), the [framed region](Allocation::save_block), that no edit without a sparing form
/// [destroys](crate::EditRule::destroys) a live register, and that on every path each use, home and stack map finds
/// its value. The time is about linear in the instructions and edits, however many values are live or have homes.
pub fn check<const W: usize>(
    target: &Target<W>,
    function: &impl Function,
    allocation: &Allocation,
) -> Result<(), CheckError> {
    check_code(target, function, allocation, None)
}

pub(crate) fn check_code<const W: usize>(
    target: &Target<W>,
    function: &impl Function,
    allocation: &Allocation,
    leeway: Option<Leeway<W>>,
) -> Result<(), CheckError> {
    let code = rules::lower(target, function, allocation, leeway)?;
    flow::follow(&code.program)?;
    flags::check(target, function, allocation)?;
    if leeway.is_some() { Ok(()) } else { code.check_summary() }
}
