//! What the client says of its own slots, and of instructions that move the stack pointer or leave.

use crate::{Reg, SlotShape};

/// The meaning of a [`Slot::Client`](crate::Slot::Client).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ClientSlot {
    /// Memory for the frame to place.
    Local(SlotShape),
    /// An argument of this function, this many bytes above the return address, counting any home space.
    Incoming(u32),
    /// Memory that starts this many bytes below `Incoming(0)`, for which the frame makes room above its saves. It
    /// extends the arguments on the stack: with the registers of a variadic function, or for a tail call that has
    /// more of them.
    BelowIncoming(u32),
    /// An argument of a callee, this many bytes into the outgoing area, counting any home space.
    Outgoing(u32),
    /// Memory outside the frame, such as a field of a guest's state, that serves as a
    /// [home](crate::Function::home). It can be reached without a frame.
    External {
        /// A register that the target reserves, and that keeps one address throughout the function.
        base: Reg,
        /// How many bytes to add to that address.
        offset: i32,
    },
}

/// How an instruction passes control on, where [`Function`](crate::Function) does not show it.
///
/// A terminator without successors that is not listed as one of these is a return. If it is a
/// [call](crate::Function::call), it never comes back, and the frame stays.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Transfer {
    /// A call that is no terminator.
    Call {
        /// How many bytes of its arguments the callee pops.
        popped_bytes: u32,
    },
    /// A jump to another function, after the epilogue. Its stack arguments are [`ClientSlot::Incoming`] slots.
    TailCall {
        /// How many bytes the callee pops. They end where those that this function would pop do, and any more than
        /// those are [`ClientSlot::BelowIncoming`].
        popped_bytes: u32,
    },
    /// A terminator that leaves the frame standing.
    Trap,
}
