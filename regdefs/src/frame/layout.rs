//! Gives every part of a frame its address, once the pointers are chosen.
//!
//! Heights go up from the bottom of the frame, and depths go down from its top.

use alloc::vec::Vec;

use super::laid_out::{Frame, SlotPlace, Steps};
use super::needs::FrameNeeds;
use super::pointers::{Area, Pointers, set_of};
use super::saves::{self, SaveArea, aligned};
use super::sequence::{self, StepInputs};
use super::slots::{SlotOrder, Stacked, Traffic};
use crate::ClientSlot;
use crate::{Address, Allocation, Anchor, Block, Error, Offset, Reg, Site};

const ZERO: Offset = Offset::of(0);

/// Also tells whether the frame wants an address register that it lacks, for a slot or for a step.
pub fn lay_out<const W: usize>(
    pointers: &Pointers<'_, W>,
    needs: &FrameNeeds<W>,
    allocation: &Allocation,
    traffic: &Traffic,
    entry: Block,
) -> Result<(Frame, bool), Error> {
    let Pointers { target, options, .. } = *pointers;
    let pushed = Offset::of(options.return_address_bytes.unwrap_or(target.return_address_bytes()).into());
    let bias = Offset::of(target.stack_bias().into());
    let saves = saves::place(pointers, allocation, pushed);
    let anchor = options.anchor.unwrap_or(target.anchor());
    let layout = Layout { pointers, needs, allocation, traffic, saves, pushed, bias, anchor, entry };

    let (mut frame, mut is_near) = layout.frame(false)?;
    if !is_near {
        (frame, is_near) = layout.frame(true)?;
    }
    let (scratch, saved) = (layout.scratch(&frame), layout.saves.regs);
    let is_anchored_below = anchor == Anchor::Bottom || target.frame_pointer_within().is_some();
    frame.saves = layout.saves.list;
    let inputs = StepInputs { pointers, pushed, scratch, saved, is_anchored_below };
    frame.steps = sequence::list(&inputs, &frame, &needs.transfers);
    let is_stranded = !is_near && pointers.address.is_none();
    if is_stranded {
        let open = target.allocatable() - pointers.reserved();
        frame.borrowable.extend(target.address_registers().iter().filter(|&&reg| open.contains(reg)));
    }
    let lacks_register = is_stranded || (scratch.is_none() && sequence::want_scratch(target, &frame));
    Ok((frame, lacks_register))
}

struct Layout<'a, const W: usize> {
    pointers: &'a Pointers<'a, W>,
    needs: &'a FrameNeeds<W>,
    allocation: &'a Allocation,
    traffic: &'a Traffic,
    saves: SaveArea<W>,
    /// The size of the return address that a call pushes.
    pushed: Offset,
    bias: Offset,
    anchor: Anchor,
    entry: Block,
}

impl<const W: usize> Layout<'_, W> {
    /// The frame without its saves and steps, and whether all of it is in reach.
    fn frame(&self, by_density: bool) -> Result<(Frame, bool), Error> {
        let &Self { pointers, needs, allocation, pushed, bias, .. } = self;
        let Pointers { target, options, stack: sp, frame: fp, realign, .. } = *pointers;
        let order = self.order(by_density);
        let (stacked, body) =
            self.traffic.stack(allocation, options, order, Offset::of(needs.outgoing_bytes));
        let whole = self.whole(body)?;
        let sp_depth = self.stack_pointer_depth(whole);
        let fp_depth = self.frame_pointer_depth(sp_depth);

        let at_sp = Address { base: sp, offset: bias };
        let top_of = |area| match pointers.preferred_frame_pointer(area) {
            Some(fp) => Address { base: fp, offset: fp_depth },
            None => at_sp + sp_depth,
        };
        let (top, bottom) = (top_of(Area::Arguments), top_of(Area::Slots) + (ZERO - whole));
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
        let placed = |address| SlotPlace { address, is_far: false, unframed: None };
        let mut slots = Vec::with_capacity(spill_count + options.client_slots.len());
        slots.resize(spill_count, placed(bottom));
        slots.extend(options.client_slots.iter().map(|&slot| match slot {
            ClientSlot::Local(_) => placed(bottom),
            ClientSlot::Incoming(bytes) => {
                let height = Offset::of(bytes.into());
                SlotPlace { unframed: Some(at_sp + pushed + height), ..placed(top + height) }
            }
            ClientSlot::Outgoing(bytes) => placed(outgoing + Offset::of(bytes.into())),
            ClientSlot::External { base, offset } => {
                let address = Address { base, offset: Offset::of(offset.into()) };
                SlotPlace { unframed: Some(address), ..placed(address) }
            }
        }));
        for slot in &stacked {
            slots[slot.number].address = address(slot.height, slot.shape.align);
        }
        let lowest_local = stacked.iter().find(|slot| slot.number >= spill_count);
        let locals = lowest_local.map_or(address(body, 1), |slot| slots[slot.number].address);

        let mut frame = Frame {
            size: sp_depth - pushed,
            saves: Vec::new(),
            frame_pointer: fp.map(|fp| (fp, pushed + bias - fp_depth)),
            realign,
            base_pointer: pointers.base,
            address_register: pointers.address,
            outgoing,
            outgoing_bytes: needs.outgoing_bytes as u32,
            slots,
            spill_count,
            borrowable: Vec::new(),
            eliminated: [(target.arg_pointer(), top), (target.virtual_frame_pointer(), locals)],
            entry: self.entry,
            may_wait: !options.dynamic && !target.prologue_first(),
            steps: Steps::default(),
        };
        let is_near = self.check_reach(&mut frame, &stacked);
        Ok((frame, is_near))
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
        let from_top = self.anchor != Anchor::Bottom
            && target.frame_pointer_within().is_none()
            && self.pointers.preferred_frame_pointer(Area::Slots).is_some();
        let locals_are_opaque =
            target.virtual_frame_pointer().is_some_and(|reg| self.needs.named.touches(reg));
        SlotOrder { floating_above, from_top, by_density, locals_are_opaque }
    }

    /// The depth of the whole frame, given the height of what lies below the saves.
    fn whole(&self, body: Offset) -> Result<Offset, Error> {
        let Pointers { target, options, frame: fp, .. } = *self.pointers;
        let unpadded = self.saves.depth + body;
        // Where calls push, the stack need be aligned only at calls, so a leaf without slots needs no padding.
        let is_bare = self.pushed != ZERO
            && (body, unpadded.scalable) == (ZERO, 0)
            && !self.needs.has_calls()
            && !options.dynamic
            && fp.and(target.frame_pointer_within()).is_none();
        let whole = if is_bare { unpadded } else { aligned(unpadded, target.stack_align()) };
        let limit = i32::MAX as usize;
        if whole.bytes.max(whole.scalable) > limit as i64 {
            return Err(Error::TooLarge { site: Site::Function, what: "bytes in the frame", limit });
        }
        Ok(whole)
    }

    /// Saves stay above the stack pointer. Only slots go in the red zone.
    fn stack_pointer_depth(&self, whole: Offset) -> Offset {
        let Pointers { target, options, realign, .. } = *self.pointers;
        let is_leaf = !self.needs.has_calls() && self.needs.outgoing_bytes == 0;
        if !options.red_zone || !is_leaf || options.dynamic || realign.is_some() || whole.scalable != 0 {
            return whole;
        }
        let align = target.stack_align();
        let saves = if self.pushed == ZERO { aligned(self.saves.depth, align) } else { self.saves.depth };
        let red_zone = Offset::of(target.red_zone_bytes().into());
        if whole.bytes - red_zone.bytes <= saves.bytes { saves } else { aligned(whole - red_zone, align) }
    }

    fn frame_pointer_depth(&self, sp_depth: Offset) -> Offset {
        let (target, bottom) = (self.pointers.target, sp_depth + self.bias);
        let depth = match self.anchor {
            Anchor::Record => self.saves.record,
            Anchor::Top => ZERO,
            Anchor::Bottom => bottom,
        };
        let Some(limit) = target.frame_pointer_within() else { return depth };
        let height = (bottom - depth).bytes.min(limit.into());
        bottom - Offset::of(height & -i64::from(target.stack_align()))
    }

    /// Marks the far slots. The client's own accesses have no known type, so for those any load will do.
    fn check_reach(&self, frame: &mut Frame, stacked: &[Stacked]) -> bool {
        let target = self.pointers.target;
        let is_near = |start: Address, bytes: u32| {
            target.is_near(start) && target.is_near(start + Offset::of(i64::from(bytes) - 1))
        };
        let mut all_near = frame.outgoing_bytes == 0 || is_near(frame.outgoing, frame.outgoing_bytes);
        if frame.slots.is_empty() {
            return all_near;
        }
        for slot in &mut frame.slots[frame.spill_count..] {
            slot.is_far = !target.is_near(slot.address);
            let is_shunned = || self.pointers.shuns_stack_pointer(Area::Arguments);
            frame.may_wait &= slot.unframed.is_none_or(|address| target.is_near(address) && !is_shunned());
        }
        for local in stacked.iter().filter(|slot| slot.number >= frame.spill_count && !slot.shape.scalable) {
            all_near &= is_near(frame.slots[local.number].address, local.shape.bytes.max(1));
        }
        frame.may_wait &= self.traffic.mark_far(target, self.allocation, &mut frame.slots);
        all_near && frame.slots.iter().all(|slot| !slot.is_far)
    }

    /// A register for the steps that costs nothing more: it is reserved, saved anyway, or never holds a value.
    fn scratch(&self, frame: &Frame) -> Option<Reg> {
        let Pointers { target, options, address, .. } = *self.pointers;
        if address.is_some() || (frame.size == ZERO && options.popped_bytes == 0) {
            return address;
        }
        let temporaries = target.call_used() - set_of(target.return_address());
        let is_idle =
            |reg: Reg| reg.registers().all(|part| self.allocation.used().binary_search(&part).is_err());
        self.pointers
            .spare(self.needs)
            .find(|&reg| self.saves.regs.contains(reg) || (temporaries.contains(reg) && is_idle(reg)))
    }
}
