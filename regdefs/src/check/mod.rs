//! Proves an allocation right, sharing no logic with the allocator.
//!
//! Needs: nothing, since the function and the allocation may both be malformed. Promises: an error that names the
//! first fault found, or else that the allocated code does what the function says.
//!
//! `restate` checks what needs no paths, and restates the code as a `program` of a few kinds of action. `flow` then
//! follows each read back through it, as `needs` in shared `sets`, to the defs that must supply it. What it passes
//! on the way is where the values are: `locations` and `occupied`.
//! `flags`, `region`, `requests` and `saves` each check one more rule.

mod error;
mod flags;
mod flow;
mod layout;
mod locations;
mod needs;
mod occupied;
mod order;
mod program;
mod region;
mod requests;
mod restate;
mod saves;
mod sets;
mod subject;
mod usage;

pub use error::CheckError;
#[cfg(feature = "regalloc2")]
pub(crate) use error::require;
pub use locations::{Locations, Stay};
pub use occupied::OccupiedRegisters;
pub(crate) use subject::Leeway;

use self::subject::Subject;
use crate::{Allocation, Function, Target};

/// Checks that an allocation is right for a function, however it was made.
///
/// It checks every constraint, overlap, edit and slot, [`saves`](Allocation::saves) and
/// [`used`](Allocation::used), the [framed region](Allocation::save_block), that no edit without a sparing form
/// [destroys](crate::EditRule::destroys) a live register, that no value enters a register
/// [on request](Target::on_request) unless an operand of it or of a copy asks for one, and that on every path each
/// use, home and stack map finds its value, even after a [second return](Function::returns_twice).
///
/// The time is about linear in the instructions and edits, however many values are live or have homes. Each
/// instruction that returns twice takes one more pass.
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
    let (program, usage) = restate::run(Subject { target, function, allocation, leeway })?;
    let mut solution = flow::follow(&program)?;
    flags::check(target, function, allocation)?;
    if leeway.is_some() {
        return Ok(());
    }
    saves::check(target, allocation, &program, &usage)?;
    requests::check(target, function, allocation, &program, &mut solution)
}
