//! Decides which pointers a frame needs.
//!
//! Reserving one may cause more spills, but is never undone, so the decision cannot oscillate.

use super::needs::FrameNeeds;
use super::options::{FrameOptions, FramePointer};
use crate::ClientSlot;
use crate::{Error, Reg, RegSet, Site, SlotShape, Target};

/// What is settled about a frame before it is laid out.
pub struct Pointers<'a, const W: usize> {
    pub target: &'a Target<W>,
    pub options: &'a FrameOptions<'a>,
    pub stack: Reg,
    pub frame: Option<Reg>,
    pub base: Option<Reg>,
    pub address: Option<Reg>,
    pub realign: Option<u32>,
}

/// A part of the frame that has eliminations of its own.
#[derive(Clone, Copy)]
pub enum Area {
    Arguments,
    Slots,
}

impl<'a, const W: usize> Pointers<'a, W> {
    pub fn new(target: &'a Target<W>, options: &'a FrameOptions<'a>) -> Result<Self, Error> {
        let stack = target
            .stack_pointer()
            .ok_or_else(|| fault("a frame needs a machine that names its stack pointer"))?;
        if options.probe_bytes.is_some_and(|bytes| !bytes.is_power_of_two()) {
            return Err(fault("`probe_bytes` is not a power of two"));
        }
        let is_narrow =
            |reg| target.machine().registers().contains(reg) && target.bits(reg) < target.bits(stack);
        if options.base_pointer.is_some_and(is_narrow) || options.address_register.is_some_and(is_narrow) {
            return Err(fault("`base_pointer` or `address_register` is narrower than the stack pointer"));
        }
        if options.address_register.is_some_and(|reg| !target.present().without(stack).contains(reg)) {
            return Err(fault("`address_register` is the stack pointer, or does not exist"));
        }
        Ok(Self { target, options, stack, frame: None, base: None, address: None, realign: None })
    }

    #[inline]
    pub fn reserved(&self) -> RegSet<W> {
        self.kept() | set_of(self.address)
    }

    /// Those that hold one address throughout the function.
    #[inline]
    pub fn kept(&self) -> RegSet<W> {
        set_of(self.frame) | set_of(self.base)
    }

    /// Adds the frame pointer, and the base pointer of a dynamic frame, if they are now needed.
    pub fn choose(&mut self, needs: &FrameNeeds<W>, spills: &[SlotShape]) -> Result<(), Error> {
        let (target, options) = (self.target, self.options);
        let is_named = |area| self.virtual_pointer(area).is_some_and(|reg| needs.named.touches(reg));
        let mut has_arguments = is_named(Area::Arguments);
        let mut bases = RegSet::EMPTY;
        let mut slot_align = spills.iter().map(|shape| shape.align).max();
        for slot in options.client_slots {
            match slot {
                ClientSlot::Local(shape) if !shape.align.is_power_of_two() => {
                    return Err(fault("the alignment of a local is not a power of two"));
                }
                ClientSlot::Local(shape) => slot_align = slot_align.max(Some(shape.align)),
                ClientSlot::Incoming(_) => has_arguments = true,
                ClientSlot::Outgoing(_) => {}
                &ClientSlot::External { base, .. } => {
                    let is_reserved = target.machine().registers().contains(base)
                        && target.exists(base)
                        && target.fixed().contains(base);
                    if !is_reserved || base.index() == self.stack.index() {
                        return Err(fault(
                            "the base of an external slot is not reserved, or is the stack pointer",
                        ));
                    }
                    bases.insert(base);
                }
            }
        }
        let has_slots = slot_align.is_some() || is_named(Area::Slots);
        let has_outgoing = || {
            needs.outgoing_bytes > 0
                || options.client_slots.iter().any(|it| matches!(it, ClientSlot::Outgoing(_)))
        };
        let slot_align = slot_align.unwrap_or(1);
        self.realign = Some(slot_align.max(needs.call_align)).filter(|&align| align > target.stack_align());

        // One convention alone may fix the register for some other job.
        let is_chained = |fp| target.data().conventions.iter().all(|rules| rules.fixed.contains(fp));
        if options.frame_pointer == FramePointer::Always
            || (options.frame_pointer == FramePointer::IfSlots && (has_arguments || has_slots))
            || (needs.has_calls() && target.frame_pointer().is_some_and(is_chained))
            || options.dynamic
            || self.realign.is_some()
            || (has_arguments && self.shuns_stack_pointer(Area::Arguments))
            || ((has_slots || has_outgoing()) && self.shuns_stack_pointer(Area::Slots))
        {
            let missing = || fault("it needs a frame pointer, but that is unnamed or global");
            self.frame =
                Some(target.frame_pointer().filter(|&fp| !target.global().touches(fp)).ok_or_else(missing)?);
        }
        if options.dynamic && slot_align > target.stack_align() && self.base.is_none() {
            let spare = target.allocatable() - self.reserved();
            let missing =
                || fault("a frame that is dynamic and realigned needs an allocatable `base_pointer`");
            self.base = Some(options.base_pointer.filter(|&reg| spare.contains(reg)).ok_or_else(missing)?);
        }
        if !bases.is_disjoint(self.kept() | RegSet::from_iter(options.address_register)) {
            return Err(fault(
                "the base of an external slot is also the frame pointer or the address register",
            ));
        }
        Ok(())
    }

    /// The registers that could serve as the address register, most preferred first.
    pub fn spare(&self, needs: &FrameNeeds<W>) -> impl Iterator<Item = Reg> + Clone + use<'a, W> {
        let (target, options) = (self.target, self.options);
        let (listed, open) = match options.address_register {
            Some(_) => (options.address_register.as_slice(), target.present() - target.global()),
            None => (target.address_registers(), target.allocatable() - needs.named),
        };
        let open = open - self.reserved();
        listed.iter().copied().filter(move |&reg| open.contains(reg))
    }

    pub fn shuns_stack_pointer(&self, area: Area) -> bool {
        self.rank(area, self.stack).is_none()
    }

    /// The frame pointer, if it is what an area should be addressed from.
    pub fn preferred_frame_pointer(&self, area: Area) -> Option<Reg> {
        let rank = |to| self.rank(area, to).unwrap_or(usize::MAX);
        self.frame.filter(|&fp| self.options.dynamic || self.realign.is_some() || rank(fp) < rank(self.stack))
    }

    fn virtual_pointer(&self, area: Area) -> Option<Reg> {
        match area {
            Area::Arguments => self.target.arg_pointer(),
            Area::Slots => self.target.virtual_frame_pointer().or(self.target.arg_pointer()),
        }
    }

    /// Where a register stands among an area's eliminations, if it is allowed.
    fn rank(&self, area: Area, to: Reg) -> Option<usize> {
        let from = self.virtual_pointer(area);
        let mut listed = self.target.eliminations().iter().filter(|pair| Some(pair.0) == from).peekable();
        match listed.peek() {
            Some(_) => listed.position(|pair| pair.1.index() == to.index()),
            None => Some(usize::from(to != self.stack)),
        }
    }
}

/// The registers of a pointer. Most frames have none, and most pointers have one.
#[inline(always)]
pub fn set_of<const W: usize>(pointer: Option<Reg>) -> RegSet<W> {
    match pointer {
        None => RegSet::EMPTY,
        Some(reg) if reg.count() == 1 => RegSet::EMPTY.with(Reg::from_index(reg.index())),
        Some(run) => RegSet::EMPTY.with(run),
    }
}

fn fault(reason: &'static str) -> Error {
    Error::Malformed { site: Site::Function, reason }
}
