//! The frame as the client sees it.

use alloc::vec::Vec;

use super::renew;
use super::step::{FrameStep, Unwind};
use crate::Transfer;
use crate::{Address, Allocation, Block, ClientSlot, Inst, Offset, Reg, Save, Slot, Target};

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
    /// The spill slots, then the client's. One that is far is marked as borrowing if there is no address register.
    pub(super) slots: Vec<SlotAccess>,
    /// Where each client slot is while there is no frame, if it exists then. Empty if all are external.
    pub(super) unframed: Vec<Option<Address>>,
    pub(super) has_far_slots: bool,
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

impl SlotAccess {
    #[inline]
    pub(super) fn direct(address: Address) -> Self {
        Self { address, through: None, is_borrowed: false }
    }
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
    #[inline]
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
            unframed: Vec::new(),
            has_far_slots: false,
            spill_count: 0,
            borrowable: Vec::new(),
            eliminated: [(None, nowhere); 2],
            entry: Block(0),
            may_wait: false,
            steps: Steps::default(),
        }
    }

    /// Takes all but the slots from another frame that has no pointer of its own, and keeps its memory.
    #[inline]
    pub(super) fn copy_shape(&mut self, other: &Self) {
        fn copy<T: Copy>(to: &mut Vec<T>, from: &[T]) {
            to.clear();
            if !from.is_empty() {
                renew(to, from.len());
                to.extend_from_slice(from);
            }
        }
        self.size = other.size;
        copy(&mut self.saves, &other.saves);
        self.frame_pointer = None;
        self.realign = None;
        self.base_pointer = None;
        self.address_register = None;
        self.outgoing = other.outgoing;
        self.outgoing_bytes = other.outgoing_bytes;
        self.borrowable.clear();
        self.eliminated = other.eliminated;
        self.may_wait = other.may_wait;
        copy(&mut self.steps.both, &other.steps.both);
        self.steps.prologue_len = other.steps.prologue_len;
        self.steps.on_entry = other.steps.on_entry;
        self.steps.before_return = other.steps.before_return;
        self.steps.transfers.clear();
    }

    /// Gives it so many spill slots, for the layout to place, and then client slots that are all external.
    #[inline]
    pub(super) fn set_external_slots(&mut self, spill_count: usize, client_slots: &[ClientSlot]) {
        self.start_slots(spill_count, client_slots.len());
        self.slots.extend(client_slots.iter().map(|&slot| match slot {
            ClientSlot::External { base, offset } => {
                SlotAccess::direct(Address { base, offset: Offset::of(offset.into()) })
            }
            _ => unreachable!("no client slot is on the stack"),
        }));
    }

    /// Leaves it only spill slots, for the layout to place, and room for the client's.
    #[inline]
    pub(super) fn start_slots(&mut self, spill_count: usize, client_count: usize) {
        renew(&mut self.slots, spill_count + client_count);
        if spill_count > 0 {
            self.slots.resize(spill_count, SlotAccess::direct(self.outgoing));
        }
        self.spill_count = spill_count;
        self.unframed.clear();
        self.has_far_slots = false;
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
        let place = *self.place(slot)?;
        if !framed {
            return self.unframed(slot).map(SlotAccess::direct);
        }
        if !place.is_borrowed {
            return Some(place);
        }
        let borrowed = self.borrowable.iter().copied().find(|&reg| !is_in_use(reg))?;
        Some(SlotAccess { through: Some(borrowed), ..place })
    }

    /// Where a slot is while there is no frame.
    #[inline]
    pub(super) fn unframed(&self, slot: Slot) -> Option<Address> {
        match slot {
            Slot::Spill(_) => None,
            Slot::Client(_) if self.unframed.is_empty() => self.slot(slot),
            Slot::Client(number) => *self.unframed.get(number as usize)?,
        }
    }

    /// Sends every access to a slot through the address register.
    pub(super) fn mark_far(&mut self, number: usize) {
        self.has_far_slots = true;
        self.slots[number].through = self.address_register;
        self.slots[number].is_borrowed = self.address_register.is_none();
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
    fn place(&self, slot: Slot) -> Option<&SlotAccess> {
        match slot {
            Slot::Spill(slot) => self.slots.get(slot as usize).filter(|_| (slot as usize) < self.spill_count),
            Slot::Client(slot) => self.slots.get(self.spill_count.checked_add(slot as usize)?),
        }
    }
}
