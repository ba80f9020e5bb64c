//! Gives every part of a frame its address, once the pointers are chosen.
//!
//! Heights go up from the bottom of the frame, and depths go down from its top.

use alloc::vec::Vec;

use super::laid_out::{Frame, SlotAccess};
use super::needs::FrameNeeds;
use super::pointers::{Area, Pointers, set_of};
use super::saves::{self, PlacedSave, SaveArea, SaveRequest, aligned};
use super::sequence::{self, StepInputs};
use super::slots::{SlotOrder, Stacked, Traffic};
use super::step::FrameAction;
use super::transfers::Transfers;
use super::{ZERO, renew};
use crate::machine::reach::ReachMemo;
use crate::{Address, Allocation, Anchor, ClientSlot, Error, Offset, Reg, RegSet, Site, Slot};

#[derive(Default)]
pub struct LayoutBuffers {
    pub traffic: Traffic,
    saves: Vec<PlacedSave>,
    stacked: Vec<Stacked>,
}

/// What a frame turns out to need once it is laid out. Each only ever grows, so a few rounds settle them.
#[derive(Clone, Copy, PartialEq)]
struct Consequences {
    moves_stack_pointer: bool,
    /// Whether it probes as its convention does, which may be by a call.
    probes: bool,
    /// Whether it may push a register to borrow it, which would overwrite the red zone.
    borrows: bool,
}

/// Fills in `frame`. Tells whether it wants an address register that it lacks, for a slot or for a step.
pub fn lay_out<const W: usize>(
    pointers: &Pointers<'_, W>,
    needs: &FrameNeeds<W>,
    allocation: &Allocation,
    transfers: &Transfers,
    LayoutBuffers { traffic, saves, stacked }: &mut LayoutBuffers,
    frame: &mut Frame,
) -> Result<bool, Error> {
    let target = pointers.target;
    let opens_window = !target.window().is_empty() && target.stack_pointer().is_some();
    let mut known = Consequences {
        moves_stack_pointer: needs.has_calls() || opens_window,
        probes: false,
        borrows: false,
    };
    let moves_return_address = pointers.floor > 0 && pointers.pushed != ZERO;
    let carrier = moves_return_address.then(|| pointers.return_address_carrier(needs)).transpose()?;
    loop {
        let layout = Layout::new(pointers, needs, allocation, traffic, known, saves);
        let is_near = layout.fill(false, stacked, frame)? || layout.fill(true, stacked, frame)?;
        renew(&mut frame.saves, saves.len());
        saves.iter().for_each(|save| frame.saves.extend(save.registers()));
        let scratch = layout.scratch(frame);
        let is_anchored_below = layout.anchor == Anchor::Bottom || target.frame_pointer_within().is_some();
        let inputs =
            StepInputs { pointers, saves, saved: layout.saves.regs, scratch, carrier, is_anchored_below };
        sequence::list(&inputs, frame, &transfers.sorted);

        let is_stranded = !is_near && pointers.address.is_none();
        let lacks_register = is_stranded || (scratch.is_none() && sequence::want_scratch(target, frame));
        let found = layout.consequences(frame, lacks_register);
        if found != known {
            known = found;
            continue;
        }
        frame.borrowable.clear();
        if is_stranded {
            let open = target.allocatable() - pointers.reserved();
            frame.borrowable.extend(target.address_registers().iter().filter(|&&reg| open.contains(reg)));
        }
        return Ok(lacks_register);
    }
}

struct Layout<'a, const W: usize> {
    pointers: &'a Pointers<'a, W>,
    needs: &'a FrameNeeds<W>,
    allocation: &'a Allocation,
    traffic: &'a Traffic,
    known: Consequences,
    saves: SaveArea<W>,
    outgoing_bytes: i64,
    bias: Offset,
    anchor: Anchor,
}

impl<'a, const W: usize> Layout<'a, W> {
    /// Places the saves.
    fn new(
        pointers: &'a Pointers<'a, W>,
        needs: &'a FrameNeeds<W>,
        allocation: &'a Allocation,
        traffic: &'a Traffic,
        known: Consequences,
        saves: &mut Vec<PlacedSave>,
    ) -> Self {
        let Pointers { target, options, pushed, below_incoming, .. } = *pointers;
        let bias = Offset::of(target.stack_bias().into());
        let mut outgoing_bytes = needs.outgoing_bytes;
        if known.moves_stack_pointer && pointers.is_linked() {
            outgoing_bytes = outgoing_bytes.max(pointers.linkage_bytes().into());
        }
        let request = SaveRequest {
            start: pushed + Offset::of(below_incoming.into()),
            top: pushed + bias,
            saves_link: known.probes,
            moves_stack_pointer: known.moves_stack_pointer,
            has_body: outgoing_bytes > 0
                || !allocation.slots().is_empty()
                || pointers.slots.local_align.is_some(),
        };
        let saves = saves::place(pointers, allocation, request, saves);
        let anchor =
            if target.window().is_empty() { options.anchor.unwrap_or(target.anchor()) } else { Anchor::Top };
        Self { pointers, needs, allocation, traffic, known, saves, outgoing_bytes, bias, anchor }
    }

    /// Only those that make a difference on this target.
    fn consequences(&self, frame: &Frame, lacks_register: bool) -> Consequences {
        let target = self.pointers.target;
        let mut found = self.known;
        found.borrows |= lacks_register && self.pointers.options.red_zone;
        if self.pointers.is_linked() || !target.data().frame.save_area.is_empty() {
            found.moves_stack_pointer |= frame.size != ZERO || self.pointers.frame.is_some();
        }
        if target.probe_bytes().is_some() && target.return_address().is_some() {
            found.probes |=
                frame.prologue().iter().any(|step| matches!(step.action, FrameAction::Probe { .. }));
        }
        found
    }

    /// Fills in all but the saves and steps, and tells whether all of the frame is in reach.
    fn fill(&self, by_density: bool, stacked: &mut Vec<Stacked>, frame: &mut Frame) -> Result<bool, Error> {
        let &Self { pointers, allocation, bias, .. } = self;
        let Pointers { target, options, stack: sp, frame: fp, realign, pushed, .. } = *pointers;
        let order = self.order(by_density);
        let body = self.traffic.stack(allocation, pointers, order, Offset::of(self.outgoing_bytes), stacked);
        let is_in_gap = self.fits_gap(body, stacked);
        let whole = self.whole(if is_in_gap { ZERO } else { body })?;
        let sp_depth = self.stack_pointer_depth(whole);
        let fp_depth = self.frame_pointer_depth(sp_depth);

        let at_sp = Address { base: sp, offset: bias };
        let top_of = |area| match pointers.preferred_frame_pointer(area) {
            Some(fp) => Address { base: fp, offset: fp_depth },
            None => at_sp + sp_depth,
        };
        let top = top_of(Area::Arguments);
        let bottom =
            top_of(Area::Slots) + (ZERO - if is_in_gap { Offset::of(self.saves.gap.0) } else { whole });
        let floating_bottom = Address { base: pointers.base.unwrap_or(sp), offset: bias };
        let address =
            |height, align| if align > order.floating_above { floating_bottom } else { bottom } + height;
        let outgoing = match fp {
            Some(_) if !options.dynamic && pointers.shuns_stack_pointer(Area::Slots) => {
                address(ZERO, u32::MAX)
            }
            _ => at_sp,
        };

        let spill_count = allocation.slots().len();
        if pointers.slots.has_stacked() {
            frame.start_slots(spill_count, options.client_slots.len());
            renew(&mut frame.unframed, options.client_slots.len());
            let unframed_top = at_sp + pushed + Offset::of(pointers.floor.into());
            for &slot in options.client_slots {
                let argument = |bytes: i64| {
                    let outlives_frame = bytes >= -i64::from(pointers.floor);
                    (top + Offset::of(bytes), outlives_frame.then(|| unframed_top + Offset::of(bytes)))
                };
                let (framed, unframed) = match slot {
                    ClientSlot::Local(_) => (bottom, None),
                    ClientSlot::Incoming(bytes) => argument(bytes.into()),
                    ClientSlot::BelowIncoming(bytes) => argument(-i64::from(bytes)),
                    ClientSlot::Outgoing(bytes) => (outgoing + Offset::of(bytes.into()), None),
                    ClientSlot::External { base, offset } => {
                        let address = Address { base, offset: Offset::of(offset.into()) };
                        (address, Some(address))
                    }
                };
                frame.slots.push(SlotAccess::direct(framed));
                frame.unframed.push(unframed);
            }
        } else {
            frame.set_external_slots(spill_count, options.client_slots);
        }
        let slots = &mut frame.slots;
        for slot in stacked.iter() {
            slots[slot.number].address = address(slot.height, slot.shape.align);
        }
        let lowest_local = stacked.iter().find(|slot| slot.number >= spill_count);
        let locals = lowest_local.map_or(address(body, 1), |slot| slots[slot.number].address);

        frame.size = sp_depth - pushed;
        frame.frame_pointer = fp.map(|fp| (fp, pushed + bias - fp_depth));
        frame.realign = realign;
        frame.base_pointer = pointers.base;
        frame.address_register = pointers.address;
        frame.outgoing = outgoing;
        frame.outgoing_bytes = self.outgoing_bytes as u32;
        frame.eliminated = [(target.arg_pointer(), top), (target.virtual_frame_pointer(), locals)];
        frame.may_wait = pointers.lets_prologue_wait();
        Ok(self.check_reach(frame, stacked))
    }

    fn order(&self, by_density: bool) -> SlotOrder {
        let Pointers { target, options, realign, base, .. } = *self.pointers;
        // All slots move with the stack pointer, unless it or its copy would make a worse base for them.
        let has_floating_base = || match options.dynamic {
            true => base.is_some(),
            false => !self.pointers.shuns_stack_pointer(Area::Slots),
        };
        let floating_above = match realign {
            None => u32::MAX,
            Some(_) if has_floating_base() => 0,
            Some(_) => target.stack_align(),
        };
        let is_from_frame_pointer = self.anchor != Anchor::Bottom
            && target.frame_pointer_within().is_none()
            && self.pointers.preferred_frame_pointer(Area::Slots).is_some();
        let from_top = is_from_frame_pointer || target.stack_pointer().is_none();
        let locals_are_opaque =
            target.virtual_frame_pointer().is_some_and(|reg| self.needs.named.touches(reg));
        SlotOrder { floating_above, from_top, by_density, locals_are_opaque }
    }

    /// Whether all the slots fit in the padding among the saves.
    fn fits_gap(&self, body: Offset, stacked: &[Stacked]) -> bool {
        let (depth, bytes) = self.saves.gap;
        (1..=bytes).contains(&body.bytes)
            && body.scalable == 0
            && self.outgoing_bytes == 0
            && self.pointers.realign.is_none()
            && stacked.iter().all(|slot| depth % i64::from(slot.shape.align) == 0)
    }

    /// The depth of the whole frame, given the height of what lies below the saves.
    fn whole(&self, body: Offset) -> Result<Offset, Error> {
        let Pointers { target, options, frame: fp, pushed, .. } = *self.pointers;
        let unpadded = self.saves.depth + body;
        // Where calls push, the stack need be aligned only at calls, so a leaf without slots needs no padding.
        let is_bare = pushed != ZERO
            && (body, unpadded.scalable) == (ZERO, 0)
            && !self.needs.has_calls()
            && !options.dynamic
            && fp.and(target.frame_pointer_within()).is_none();
        let whole = if is_bare { unpadded } else { aligned(unpadded, target.stack_align()) };
        let limit = target.data().frame.max_bytes as usize;
        if whole.bytes.max(whole.scalable) > limit as i64 {
            return Err(Error::TooLarge { site: Site::Function, what: "bytes in the frame", limit });
        }
        Ok(whole)
    }

    /// Only slots go in the red zone, except that a frame with a back chain goes there whole or not at all.
    fn stack_pointer_depth(&self, whole: Offset) -> Offset {
        let Pointers { target, options, realign, pushed, .. } = *self.pointers;
        if target.stack_pointer().is_none() {
            return pushed;
        }
        let is_leaf = !self.needs.has_calls() && self.outgoing_bytes == 0;
        let is_allowed = options.red_zone && !self.known.borrows;
        if !is_allowed || !is_leaf || options.dynamic || realign.is_some() || whole.scalable != 0 {
            return whole;
        }
        let red_zone = Offset::of(target.red_zone_bytes().into());
        if target.has_back_chain() {
            return if whole.bytes <= red_zone.bytes { ZERO } else { whole };
        }
        let align = target.stack_align();
        let saves = if pushed == ZERO { aligned(self.saves.depth, align) } else { self.saves.depth };
        if whole.bytes - red_zone.bytes <= saves.bytes { saves } else { aligned(whole - red_zone, align) }
    }

    fn frame_pointer_depth(&self, sp_depth: Offset) -> Offset {
        let target = self.pointers.target;
        if !target.window().is_empty() {
            return self.bias;
        }
        let bottom = sp_depth + self.bias;
        let depth = match self.anchor {
            Anchor::Record => self.saves.record,
            // A walk of the frames expects the return address just below.
            Anchor::Top => Offset::of(self.pointers.below_incoming.into()),
            Anchor::Bottom => bottom,
        };
        let Some(limit) = target.frame_pointer_within() else { return depth };
        let height = (bottom - depth).bytes.min(limit.into());
        bottom - Offset::of(height & -i64::from(target.stack_align()))
    }

    /// Marks the far slots. The client's own accesses have no known type, so for those any load will do.
    fn check_reach(&self, frame: &mut Frame, stacked: &[Stacked]) -> bool {
        let mut reach = ReachMemo::new(self.pointers.target.hardware());
        let mut is_all_near = frame.outgoing_bytes == 0 || reach.covers(frame.outgoing, frame.outgoing_bytes);
        if frame.slots.is_empty() {
            return is_all_near;
        }
        for local in stacked.iter().filter(|slot| slot.number >= frame.spill_count && !slot.shape.scalable) {
            is_all_near &= reach.covers(frame.slots[local.number].address, local.shape.bytes.max(1));
        }
        let slots = &self.pointers.slots;
        frame.may_wait &= !(slots.has_incoming && self.pointers.shuns_stack_pointer(Area::Arguments));

        // Most frames are settled here, without a look at any access.
        let holders = self.needs.holders(self.allocation);
        let is_sure = (stacked.is_empty() && slots.are_surely_reached(self.pointers.target, holders)) || {
            let framed = frame.slots.iter().map(|slot| slot.address);
            reach.surely_reaches(holders, framed.chain(frame.unframed.iter().flatten().copied()))
        };
        if is_sure {
            return is_all_near;
        }
        for number in frame.spill_count..frame.slots.len() {
            if !reach.is_near(frame.slots[number].address) {
                frame.mark_far(number);
            }
            let unframed = frame.unframed(Slot::Client((number - frame.spill_count) as u32));
            frame.may_wait &= unframed.is_none_or(|address| reach.is_near(address));
        }
        self.traffic.mark_far(&mut reach, self.allocation, frame);
        is_all_near && !frame.has_far_slots
    }

    /// A register for the steps that costs nothing more: it is reserved, saved anyway, or never holds a value.
    fn scratch(&self, frame: &Frame) -> Option<Reg> {
        let Pointers { target, options, address, realign, .. } = *self.pointers;
        if address.is_some() || (frame.size == ZERO && frame.saves.is_empty() && options.popped_bytes == 0) {
            return address;
        }
        let mut free = target.call_used() - set_of(target.return_address());
        if !self.needs.is_estimate {
            free -= RegSet::of(self.allocation.used());
        }
        // A frame with a back chain is made in one step, before anything is saved.
        let is_needed_first = target.has_back_chain() && {
            let depth = frame.size + Offset::of(realign.unwrap_or(0).into());
            let home = i64::from(target.home_bytes());
            frame.size.bytes + home > target.data().frame.short_offset.into()
                || self.pointers.probe_interval(depth).is_some()
        };
        let saved = if is_needed_first { RegSet::EMPTY } else { self.saves.regs };
        self.pointers.spare(self.needs).find(|&reg| saved.contains(reg) || free.contains(reg))
    }
}
