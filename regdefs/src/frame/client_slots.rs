//! What the client's slots ask of a frame, and whether the client can reach one behind the allocator's back.

use alloc::vec::Vec;

use super::fault;
use super::options::FrameOptions;
use crate::function::{all_args, blocks, insts};
use crate::machine::reach::ReachMemo;
use crate::{
    Address, Allocation, ClientSlot, Constraint, Error, Function, Offset, Place, Reg, RegSet, Site, Slot,
    Target, Value,
};

/// [`FrameOptions::client_slots`] in brief.
#[derive(Clone, Copy, Default)]
pub struct SlotSummary<const W: usize> {
    /// The greatest alignment of a local, if there is one.
    pub local_align: Option<u32>,
    /// Whether any lies at or below the incoming arguments.
    pub has_incoming: bool,
    pub has_outgoing: bool,
    /// How far below the incoming arguments they reach.
    pub below_incoming: u32,
    pub external_bases: RegSet<W>,
    /// The lowest and the highest address, if all the slots are external and have one base.
    external_extent: Option<[Address; 2]>,
}

impl<const W: usize> SlotSummary<W> {
    #[inline]
    pub fn read(target: &Target<W>, slots: &[ClientSlot]) -> Result<Self, Error> {
        let mut summary = Self { external_extent: external_extent(slots), ..Self::default() };
        if let Some([lowest, _]) = summary.external_extent {
            summary.add_base(target, lowest.base)?;
            return Ok(summary);
        }
        for &slot in slots {
            match slot {
                ClientSlot::External { base, .. } => summary.add_base(target, base)?,
                ClientSlot::Local(shape) if !shape.align.is_power_of_two() => {
                    return Err(fault(Site::Function, "the alignment of a local is not a power of two"));
                }
                ClientSlot::Local(shape) => summary.local_align = summary.local_align.max(Some(shape.align)),
                ClientSlot::Incoming(_) => summary.has_incoming = true,
                ClientSlot::BelowIncoming(bytes) => {
                    summary.has_incoming = true;
                    summary.below_incoming = summary.below_incoming.max(bytes);
                }
                ClientSlot::Outgoing(_) => summary.has_outgoing = true,
            }
        }
        Ok(summary)
    }

    #[inline]
    fn add_base(&mut self, target: &Target<W>, base: Reg) -> Result<(), Error> {
        let is_reserved = target.present().contains(base) && !target.allocatable().touches(base);
        let is_stack_pointer = target.stack_pointer().is_some_and(|sp| sp.index() == base.index());
        if !is_reserved || is_stack_pointer || (base.is_view() && !target.exists(base)) {
            return Err(fault(
                Site::Function,
                "the base of an external slot is not reserved, or is the stack pointer",
            ));
        }
        self.external_bases.insert(base);
        Ok(())
    }

    /// Whether they are all external, and so close to one base that any value in `holders` reaches them.
    #[inline]
    pub fn are_surely_reached(&self, target: &Target<W>, holders: RegSet<W>) -> bool {
        let reach = ReachMemo::new(target.hardware());
        match self.external_extent {
            Some(ends) => reach.surely_reaches(holders, ends.into_iter()),
            None => !self.has_stacked() && self.external_bases.is_empty(),
        }
    }

    /// Whether any is on the stack.
    pub fn has_stacked(&self) -> bool {
        self.local_align.is_some() || self.has_incoming || self.has_outgoing
    }
}

/// An emulator's slots are the fields of one structure, and there are many.
#[inline]
fn external_extent(slots: &[ClientSlot]) -> Option<[Address; 2]> {
    let &ClientSlot::External { base: common, offset } = slots.first()? else { return None };
    let mut least = offset;
    let mut greatest = offset;
    for slot in slots {
        match *slot {
            ClientSlot::External { base, offset } if base == common => {
                least = least.min(offset);
                greatest = greatest.max(offset);
            }
            _ => return None,
        }
    }
    Some([least, greatest].map(|bytes| Address { base: common, offset: Offset::of(bytes.into()) }))
}

/// How the allocator knows of a slot.
#[derive(Clone, Copy, Default)]
pub struct Mentions {
    is_operand: bool,
    is_home: bool,
    /// A value is marked as its address.
    has_address: bool,
}

/// Whether any instruction might take the address of a part of the frame without saying so. It could stand in any
/// block, so the prologue must then come first.
///
/// A client that marks an [address](Function::address) of a slot has marked them all. Otherwise nothing shows what
/// is done with a local. An argument's slot is trusted if the allocator itself puts a value there or finds one there.
pub fn may_be_reached_unseen<const W: usize>(
    target: &Target<W>,
    function: &impl Function,
    options: &FrameOptions<'_>,
    allocation: &Allocation,
    mentions: &mut Vec<Mentions>,
) -> bool {
    mentions.clear();
    mentions.resize(options.client_slots.len(), Mentions::default());
    let mut note = |slot: Option<u32>, mark: fn(&mut Mentions)| {
        slot.and_then(|slot| mentions.get_mut(slot as usize)).map(mark);
    };
    let mut has_unknown_pointer = false;
    let mut visit = |value: Value, slot: Option<u32>| {
        note(slot, |it| it.is_operand = true);
        note(function.home(value), |it| it.is_home = true);
        note(function.address(value), |it| it.has_address = true);
        has_unknown_pointer |= function.constant(value).is_some()
            && function.constant_bits(value).is_none()
            && function.address(value).is_none()
            && target.type_bits(value.ty) == target.type_bits(target.pointer_type());
    };
    for inst in insts(function) {
        for (operand, &place) in function.operands(inst).zip(allocation.places(inst)) {
            let slot = match (operand.constraint, place) {
                (Constraint::ClientSlot(slot), _) | (_, Place::Slot(Slot::Client(slot))) => Some(slot),
                _ => None,
            };
            operand.value.into_iter().for_each(|value| visit(value, slot));
        }
    }
    for block in blocks(function) {
        function.params(block).chain(all_args(function, block)).for_each(|value| visit(value, None));
    }

    let is_unseen = |(slot, mentions): (&ClientSlot, &Mentions)| match slot {
        // An instruction that touches the homes names none of them.
        ClientSlot::Local(_) | ClientSlot::BelowIncoming(_) if mentions.is_home => true,
        _ if mentions.has_address => false,
        ClientSlot::External { .. } => false,
        ClientSlot::Local(_) | ClientSlot::BelowIncoming(_) => true,
        // An instruction is told whether the frame stands, but a constant that is made again is not.
        ClientSlot::Incoming(_) => !(mentions.is_operand || mentions.is_home) || has_unknown_pointer,
        ClientSlot::Outgoing(_) => !mentions.is_operand,
    };
    options.has_unnamed_outgoing() || options.client_slots.iter().zip(&*mentions).any(is_unseen)
}
