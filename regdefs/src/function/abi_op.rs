//! The instructions that a calling convention needs.

use crate::Convention;

/// What an instruction made by [`Calls`](crate::Calls) does.
///
/// Most signatures need only an entry, calls and returns. The docs of the others say when they appear.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AbiOp {
    /// It is the [entry](crate::Function::is_entry), and has no code.
    Entry {
        /// How many bytes of arguments the function takes off the stack as it returns.
        popped_bytes: u32,
    },
    /// It is a [call](crate::Function::call). The client's own operands come first.
    Call {
        /// The callee's convention.
        convention: Convention,
        /// What the frame's outgoing area must hold.
        stack_bytes: u32,
        /// How much of that the callee takes off the stack.
        popped_bytes: u32,
    },
    /// It jumps to another function in place of returning, and so is a terminator. The client's own operands
    /// come first.
    TailCall {
        /// How many bytes of arguments the callee takes off the stack.
        popped_bytes: u32,
    },
    /// It returns, and so is a [terminator](crate::Function::is_terminator).
    Return,
    /// It is a [copy](crate::Function::is_copy) to or from one register of a run. For a value that is passed in
    /// registers that are no run of its type, or partly on the stack.
    Copy,
    /// It sets operand 0 to this number. For a variadic call that counts registers.
    Count(u32),
    /// It sets operand 0 to the address of the client slot of this number. For what is passed through memory.
    Address(u32),
    /// It loads operand 0 from this many bytes past the address in operand 1. For what arrives by reference.
    /// Like a store, it touches only the bytes of the type's [member shape](crate::Target::member_shape).
    Load(u32),
    /// It stores operand 0 this many bytes past the address in operand 1. For a result in memory, and for the
    /// registers of a variadic function.
    Store(u32),
    /// It cuts its last operand into the others, in the order of memory. For a value that is passed in a bank where its
    /// type does not fit, such as a vector in general registers.
    Split,
    /// It makes operand 0 from the others, undoing a [`Split`](Self::Split).
    Join,
}

impl AbiOp {
    /// The instruction's name in the text form.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Entry { .. } => "args",
            Self::Call { .. } => "call",
            Self::TailCall { .. } => "tail_call",
            Self::Return => "ret",
            Self::Copy => "copy",
            Self::Count(_) => "count",
            Self::Address(_) => "address",
            Self::Load(_) => "load",
            Self::Store(_) => "store",
            Self::Split => "split",
            Self::Join => "join",
        }
    }
}
