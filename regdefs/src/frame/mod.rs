//! Lays out a function's stack frame, and lists the code that builds it, uses it and takes it down.
//!
//! ```text
//! incoming arguments        <- argument pointer; some machines keep saves here, in the caller's frame
//! slots below them          a variadic function's registers, or a tail call's further arguments
//! return address            pushed by the call, or the first save
//! saved frame pointer       <- frame pointer, by default
//! other saves, then scalable ones
//! spill slots and locals    the busiest nearest to their base; the virtual frame pointer is at the lowest local
//! padding                   of unknown size if the stack is realigned
//! slots that move with the realigned stack pointer
//! outgoing arguments        <- stack pointer
//! ```
//!
//! The stack grows downwards. `run` reads the `client_slots` and the function's `needs`, reserves `pointers` and
//! makes a `layout` of `slots` and `saves`, which `sequence` turns into the steps of a prologue and an epilogue.
//! `recent` spares that work for a frame that is like an earlier one. `listing` then puts all the code in order.

mod client_slots;
mod copies;
mod joined;
mod laid_out;
mod layout;
mod listing;
mod needs;
mod options;
mod pointers;
mod recent;
mod run;
mod saves;
mod sequence;
mod slots;
mod step;
mod transfers;

pub use joined::{JoinedAction, JoinedStep};
pub use laid_out::{Frame, SlotAccess};
pub use listing::{Code, Label, Listing};
pub use options::{FrameOptions, FramePointer};
pub(crate) use run::FrameBuffers;
pub use step::{FrameAction, FrameStep, Unwind, WindowRule};

use alloc::vec::Vec;

use crate::{Error, Offset, Site};

const ZERO: Offset = Offset::of(0);

/// Empties a buffer, and gives it room for `count` items. For a new buffer that is quicker than to reserve it.
#[inline]
fn renew<T>(buffer: &mut Vec<T>, count: usize) {
    buffer.clear();
    if buffer.capacity() < count {
        *buffer = Vec::with_capacity(count.max(2 * buffer.capacity()));
    }
}

#[cold]
fn fault(site: Site, reason: &'static str) -> Error {
    Error::Malformed { site, reason }
}
