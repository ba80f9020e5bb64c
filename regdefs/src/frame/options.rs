//! What the client tells the frame.

use crate::{Anchor, ClientSlot, Inst, Reg, Transfer};

/// What the client knows about a frame. What the machine dictates comes from its description.
#[derive(Clone, Copy, Debug, Default)]
pub struct FrameOptions<'a> {
    /// What each [`Slot::Client`](crate::Slot::Client) is, by number.
    pub client_slots: &'a [ClientSlot],
    /// The least size of the outgoing area. It grows to hold outgoing slots and each callee's home space.
    pub outgoing_bytes: u32,
    /// Set it to `outgoing_bytes` if the function reaches that area only through client slots. Otherwise any
    /// instruction might store an argument, and the prologue stays at the entry.
    pub named_outgoing_bytes: u32,
    /// Whether the body moves the stack pointer, as `alloca` does.
    pub dynamic: bool,
    /// When to have a frame pointer.
    pub frame_pointer: FramePointer,
    /// The register to reserve for reaching slots, should the frame be both dynamic and realigned.
    pub base_pointer: Option<Reg>,
    /// Replaces [`Target::address_registers`](crate::Target::address_registers). It may be one that the client
    /// has reserved, and must hold nothing across an edit, the prologue or an epilogue.
    pub address_register: Option<Reg>,
    /// Replaces [`Target::anchor`](crate::Target::anchor).
    pub anchor: Option<Anchor>,
    /// Replaces [`Target::return_address_bytes`](crate::Target::return_address_bytes), as for an AVR whose
    /// calls push three bytes.
    pub return_address_bytes: Option<u32>,
    /// Replaces [`Target::probe_bytes`](crate::Target::probe_bytes), as for protection against stack clashes.
    pub probe_bytes: Option<u32>,
    /// Whether slots may lie in the convention's [red zone](crate::Target::red_zone_bytes) if there is no call.
    /// Set it unless an instruction pushes, or interrupts share the stack.
    pub red_zone: bool,
    /// How many bytes of its arguments this function pops as it returns.
    pub popped_bytes: u32,
    /// The tail calls, the traps, and the calls whose callee pops, in any order.
    pub transfers: &'a [(Inst, Transfer)],
}

impl FrameOptions<'_> {
    pub(super) fn has_unnamed_outgoing(&self) -> bool {
        self.outgoing_bytes > 0 && self.outgoing_bytes != self.named_outgoing_bytes
    }
}

/// When a function has a frame pointer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FramePointer {
    /// If the frame is dynamic or realigned, if the machine's eliminations do not allow the stack pointer, or
    /// if the function calls and every convention fixes the register, for a chain of frames.
    #[default]
    IfNeeded,
    /// Also if anything spills, or there is a local or an incoming argument on the stack.
    IfSlots,
    /// Always.
    Always,
}
