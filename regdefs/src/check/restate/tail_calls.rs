//! Checks that a tail call's arguments do not meet the homes.
//!
//! Two client slots may be the same memory, as when a home is an incoming argument, and a tail call passes its own in that
//! place. Which ones are is known only to the frame. Promises: once an exit's edits have stored to a client slot that is
//! no home, they load from no home, and store to one only if the exit reads the homes. A home that the exit
//! names is exempt.

use hashbrown::HashSet;

use crate::check::error::{CheckError, require};
use crate::check::subject::Subject;
use crate::{Block, Constraint, Edit, Function, HomeAccess, Site, Slot};

/// Needs: the block has no successor, and its code is otherwise valid.
#[inline(never)]
pub fn check<const W: usize>(
    subject: &Subject<'_, W, impl Function>,
    block: Block,
) -> Result<(), CheckError> {
    let Subject { function, allocation, leeway: None, .. } = *subject else { return Ok(()) };
    let Some(exit) = function.insts(block).last() else { return Ok(()) };
    let mut arguments = HashSet::new();
    // The exit's operands are in different bytes, so no argument replaces one of these.
    let mut named_homes = HashSet::new();
    for operand in function.operands(exit) {
        if let (Constraint::ClientSlot(slot), Some(value)) = (operand.constraint, operand.value) {
            if function.home(value) == Some(slot) { &mut named_homes } else { &mut arguments }.insert(slot);
        }
    }
    let mut has_passed_one = false;
    for (index, &edit) in allocation.before(exit).iter().enumerate() {
        let touches_home = match edit {
            Edit::Store { to: Slot::Client(slot), .. } if arguments.contains(&slot) => {
                has_passed_one = true;
                false
            }
            Edit::Store { to: Slot::Client(slot), .. } | Edit::Load { from: Slot::Client(slot), .. }
                if named_homes.contains(&slot) =>
            {
                false
            }
            Edit::Store { to: Slot::Client(_), .. } => function.home_access(exit) == HomeAccess::None,
            Edit::Load { from: Slot::Client(slot), .. } => !arguments.contains(&slot),
            _ => false,
        };
        require!(
            !(touches_home && has_passed_one),
            Site::Inst(exit),
            "edit {index} before it touches a home, which an argument of a tail call may have replaced"
        );
    }
    Ok(())
}
