//! The frame as the client sees it.

use alloc::vec::Vec;

use super::step::{FrameStep, Unwind};
use crate::Transfer;
use crate::{Address, Allocation, Block, Inst, Offset, Reg, Save, Slot, Target};

/// A function's stack frame.
///
/// [`code`](Self::code) lists all that there is to emit. The fields describe the same frame for a client that
/// writes its own prologue: it follows the first five in order, and an epilogue undoes them, taking the stack
/// pointer back from the frame pointer if the frame is dynamic or realigned.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    /// How far to lower the stack pointer, saves included. It is at most `i32::MAX`.
    pub size: Offset,
    /// What to save, at which offset from the stack pointer on entry, from the top down: any in the caller's
    /// frame, the return address, the frame pointer, then the rest. Those that the machine pushes are adjacent.
    pub saves: Vec<(Save, Offset)>,
    /// The frame pointer, and its offset from the stack pointer on entry.
    pub frame_pointer: Option<(Reg, Offset)>,
    /// The alignment to round the stack pointer down to, if a slot or a callee needs more than the convention
    /// gives. A dynamic frame keeps it.
    pub realign: Option<u32>,
    /// The register to copy the stack pointer to, last of all.
    pub base_pointer: Option<Reg>,
    /// A register that is reserved for addresses that are out of reach. It holds no value anywhere.
    pub address_register: Option<Reg>,
    /// The bottom of the outgoing area.
    pub outgoing: Address,
    /// Its size. Memory that a dynamic frame takes lies above it.
    pub outgoing_bytes: u32,
    /// The spill slots, then the client's.
    pub(super) slots: Vec<SlotPlace>,
    pub(super) spill_count: usize,
    /// What to borrow for a slot that is out of reach, if no register could be reserved.
    pub(super) borrowable: Vec<Reg>,
    pub(super) eliminated: [(Option<Reg>, Address); 2],
    pub(super) entry: Block,
    /// Whether the prologue may stand anywhere but at the entry.
    pub(super) may_wait: bool,
    pub(super) steps: Steps,
}

/// How to reach a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlotAccess {
    /// Where it is.
    pub address: Address,
    /// If that is out of reach, the [address register](Frame::address_register) to compute it in. Doing so must
    /// spare the registers that are [live](super::Listing::with_live) there, such as the flags.
    pub through: Option<Reg>,
    /// Whether that register is only borrowed, because the function needs every candidate. Push it first, and
    /// pop it afterwards.
    pub is_borrowed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct SlotPlace {
    pub address: Address,
    /// Whether any access to it is out of reach.
    pub is_far: bool,
    /// Where an incoming argument or an external slot is while there is no frame.
    pub unframed: Option<Address>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Steps {
    /// The prologue, then the epilogue.
    pub both: Vec<FrameStep>,
    pub prologue_len: usize,
    pub on_entry: Option<Unwind>,
    pub before_return: Option<FrameStep>,
    /// By instruction, each with the step that follows a call or precedes a tail call.
    pub transfers: Vec<(Inst, Transfer, Option<FrameStep>)>,
}

impl Frame {
    /// Something for a layout to fill in.
    pub(super) fn empty() -> Self {
        let nowhere = Address { base: Reg::from_index(0), offset: Offset::default() };
        Self {
            size: Offset::default(),
            saves: Vec::new(),
            frame_pointer: None,
            realign: None,
            base_pointer: None,
            address_register: None,
            outgoing: nowhere,
            outgoing_bytes: 0,
            slots: Vec::new(),
            spill_count: 0,
            borrowable: Vec::new(),
            eliminated: [(None, nowhere); 2],
            entry: Block(0),
            may_wait: false,
            steps: Steps::default(),
        }
    }

    /// Where a slot is once the prologue has run, if the allocation or the options have it.
    pub fn slot(&self, slot: Slot) -> Option<Address> {
        self.place(slot).map(|place| place.address)
    }

    /// How to reach a slot while the frame stands, or, unless `framed`, before the prologue or after an
    /// epilogue. Only incoming arguments and external slots exist then.
    #[inline]
    pub fn access(&self, slot: Slot, framed: bool) -> Option<SlotAccess> {
        self.access_sparing(slot, framed, |_| false)
    }

    /// As [`access`](Self::access), but it borrows no register that is in use.
    #[inline]
    pub(super) fn access_sparing(
        &self,
        slot: Slot,
        framed: bool,
        is_in_use: impl Fn(Reg) -> bool,
    ) -> Option<SlotAccess> {
        let place = self.place(slot)?;
        let address = if framed { place.address } else { place.unframed? };
        let (through, is_borrowed) = match self.address_register {
            _ if !framed || !place.is_far => (None, false),
            Some(reserved) => (Some(reserved), false),
            None => (Some(self.borrowable.iter().copied().find(|&reg| !is_in_use(reg))?), true),
        };
        Some(SlotAccess { address, through, is_borrowed })
    }

    /// As [`access`](Self::access), for a slot that is in reach.
    #[inline]
    pub(super) fn near(&self, slot: Slot, framed: bool) -> Option<SlotAccess> {
        let place = self.place(slot).filter(|place| !place.is_far)?;
        let address = if framed { place.address } else { place.unframed? };
        Some(SlotAccess { address, through: None, is_borrowed: false })
    }

    /// What replaces the machine's virtual [argument](Target::arg_pointer) or
    /// [frame](Target::virtual_frame_pointer) pointer. `None` for any other register.
    pub fn eliminate<K>(&self, reg: Reg<K>) -> Option<Address> {
        self.eliminated.iter().find(|(pointer, _)| *pointer == Some(reg.any())).map(|found| found.1)
    }

    /// The target with this frame's registers reserved: the one that the allocation was made for.
    pub fn target<const W: usize>(&self, target: &Target<W>) -> Target<W> {
        let reserved = [self.frame_pointer.map(|it| it.0), self.base_pointer, self.address_register];
        target.reserve_all(reserved.into_iter().flatten().collect())
    }

    /// The steps that build the frame.
    #[inline]
    pub fn prologue(&self) -> &[FrameStep] {
        &self.steps.both[..self.steps.prologue_len]
    }

    /// The steps that take it down.
    #[inline]
    pub fn epilogue(&self) -> &[FrameStep] {
        &self.steps.both[self.steps.prologue_len..]
    }

    /// The rule for the canonical frame address at the function's first instruction, for a DWARF CIE.
    pub fn unwind_on_entry(&self) -> Option<Unwind> {
        self.steps.on_entry
    }

    /// Where [`code`](Self::code) puts the prologue: at [`Allocation::save_block`], or else at the entry, as
    /// when an incoming argument or an external slot is out of reach without the frame.
    #[inline]
    pub fn save_block(&self, allocation: &Allocation) -> Block {
        if self.may_wait { allocation.save_block() } else { self.entry }
    }

    #[inline]
    fn place(&self, slot: Slot) -> Option<&SlotPlace> {
        match slot {
            Slot::Spill(slot) => self.slots.get(slot as usize).filter(|_| (slot as usize) < self.spill_count),
            Slot::Client(slot) => self.slots.get(self.spill_count.checked_add(slot as usize)?),
        }
    }
}
