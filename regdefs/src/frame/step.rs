//! One step of a prologue or an epilogue, and what it means to an unwinder.

use crate::{Address, Offset, Reg, Save};

/// Something for the client to encode, with its effect on the unwind state. It may destroy the flags.
///
/// It saves at most one register. [`joined`](Self::joined) finds the steps that one instruction can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameStep {
    /// What to do.
    pub action: FrameAction,
    /// A register that holds nothing here, for what one instruction cannot do.
    pub scratch: Option<Reg>,
    pub(super) frame_rule: Option<Unwind>,
    pub(super) registers: Option<RegisterRules>,
    pub(super) role: Role,
    /// How many of its instruction's saves lie below its own.
    pub(super) rank: u8,
}

/// The rules for registers with consecutive numbers, which lie side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct RegisterRules {
    pub first: Unwind,
    pub count: u8,
    /// The size of each.
    pub bytes: u16,
}

/// A step's part in an instruction. An address is that of the lowest save.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Alone,
    /// It belongs to the same instruction as the step before. The first step tells what that does.
    Follows,
    Saves(Address),
    Restores(Address),
    Links(Reg),
    Unlinks(Reg),
    OpensWindow(WindowRule),
    ClosesWindow,
}

impl FrameStep {
    /// The rules that change once the step has run. A register without a DWARF number has none.
    pub fn unwind(&self) -> impl Iterator<Item = Unwind> + use<> {
        self.frame_rule.into_iter().chain(self.register_rules())
    }

    pub(super) fn register_rules(&self) -> impl Iterator<Item = Unwind> + use<> {
        self.registers.into_iter().flat_map(RegisterRules::each)
    }
}

impl RegisterRules {
    #[inline]
    pub fn each(self) -> impl Iterator<Item = Unwind> {
        (0..u16::from(self.count)).map(move |part| match self.first {
            Unwind::Saved { register, offset } => {
                let offset = offset + Offset::of(i64::from(part) * i64::from(self.bytes));
                Unwind::Saved { register: register + part, offset }
            }
            Unwind::Restored { register } => Unwind::Restored { register: register + part },
            Unwind::Cfa { .. } => self.first,
        })
    }

    #[inline]
    pub fn restored(self) -> Self {
        match self.first {
            Unwind::Saved { register, .. } => Self { first: Unwind::Restored { register }, ..self },
            _ => self,
        }
    }
}

impl FrameAction {
    /// The register that it saves or restores.
    #[inline]
    pub(super) fn save(self) -> Option<Save> {
        match self {
            Self::Push(save) | Self::Pop(save) | Self::Save(save, _) | Self::Restore(save, _) => Some(save),
            _ => None,
        }
    }

    /// What a move, a push or a pop adds to the stack pointer.
    #[inline]
    pub(super) fn moved(self) -> Offset {
        match self {
            Self::MoveStackPointer(by) => by,
            Self::Push(save) => Offset::of(-i64::from(save.bits.div_ceil(8))),
            Self::Pop(save) => Offset::of(save.bits.div_ceil(8).into()),
            _ => Offset::of(0),
        }
    }
}

/// What a [`FrameStep`] does. The register of a [`Save`] may be a view of a run that is saved as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameAction {
    /// Adds to the stack pointer. With a [back chain](crate::Target::has_back_chain), lowering it also stores its
    /// old value at the new one.
    MoveStackPointer(Offset),
    /// Lowers the stack pointer by the size of a register, and stores it there.
    Push(Save),
    /// The reverse of a push.
    Pop(Save),
    /// Stores a register at an offset from the stack pointer. For one that the description packs with others, it
    /// stores their whole word.
    Save(Save, Address),
    /// Loads it again, and no other. It may be the stack pointer.
    Restore(Save, Address),
    /// Sets the frame pointer to an offset from the stack pointer.
    SetFramePointer(Reg, Address),
    /// Sets the stack pointer to an offset from the frame pointer.
    ResetStackPointer(Address),
    /// Rounds the stack pointer, plus its [bias](crate::Target::stack_bias), down to a multiple of this. It keeps
    /// any back chain.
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
/// The canonical frame address (CFA) is the stack pointer before the call, plus the description's `cfa_offset`.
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

/// What an unwinder needs where a [register window](crate::Target::window) opens, beside the step's other rules. The
/// caller's window is stored at the CFA: `DW_CFA_GNU_window_save`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WindowRule {
    /// The DWARF numbers of the return address outside the window and inside it: `DW_CFA_register`.
    pub return_address: Option<[u16; 2]>,
}
