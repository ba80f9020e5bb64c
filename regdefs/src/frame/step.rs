//! One step of a prologue or an epilogue, and what it means to an unwinder.

use crate::{Address, Offset, Reg, Save};

/// Something for the client to encode, with its effect on the unwind state. It may destroy the flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameStep {
    /// What to do.
    pub action: FrameAction,
    /// A register that holds nothing here, for what one instruction cannot do.
    pub scratch: Option<Reg>,
    pub(super) effects: [Option<Unwind>; 2],
}

impl FrameStep {
    /// The rules that change once the step has run. A register without a DWARF number has none.
    pub fn unwind(&self) -> impl Iterator<Item = Unwind> + use<> {
        self.effects.into_iter().flatten()
    }
}

/// What a [`FrameStep`] does. The register of a [`Save`] may be a view of a run that is saved as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameAction {
    /// Adds to the stack pointer.
    MoveStackPointer(Offset),
    /// Lowers the stack pointer by the size of a register, and stores it there.
    Push(Save),
    /// The reverse of a push.
    Pop(Save),
    /// Stores a register at an offset from the stack pointer.
    Save(Save, Address),
    /// Loads it again.
    Restore(Save, Address),
    /// Sets the frame pointer to an offset from the stack pointer.
    SetFramePointer(Reg, Address),
    /// Sets the stack pointer to an offset from the frame pointer.
    ResetStackPointer(Address),
    /// Rounds the stack pointer, plus its [bias](crate::Target::stack_bias), down to a multiple of this.
    Realign(u32),
    /// Copies the stack pointer to the base pointer.
    SetBasePointer(Reg),
    /// Touches the stack below the stack pointer from the top down, and leaves the stack pointer as it was.
    Probe {
        /// How far down to go.
        depth: Offset,
        /// The most bytes from one touch to the next.
        interval: u32,
    },
    /// Frees so many bytes of incoming arguments, just before a return or a tail call. A return address on the
    /// stack moves up with the stack pointer; x86's `ret n` does this and returns.
    PopArguments(u32),
}

/// A change to the rules for unwinding, as a DWARF call frame instruction. Registers are DWARF numbers.
///
/// The canonical frame address (CFA) is the stack pointer before the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields say what they are")]
pub enum Unwind {
    /// The CFA is a register plus an offset: `DW_CFA_def_cfa`.
    Cfa { register: u16, offset: Offset },
    /// The caller's value of a register is stored at an offset from the CFA: `DW_CFA_offset`.
    Saved { register: u16, offset: Offset },
    /// It is back in the register: `DW_CFA_restore`.
    Restored { register: u16 },
}
