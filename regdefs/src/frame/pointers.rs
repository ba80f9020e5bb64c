//! Decides which pointers a frame needs.
//!
//! Reserving one may cause more spills, but is never undone, so the decision cannot oscillate.

use super::client_slots::SlotSummary;
use super::needs::FrameNeeds;
use super::options::{FrameOptions, FramePointer};
use super::saves::aligned;
use crate::{Address, Error, Offset, Reg, RegSet, Site, SlotShape, Target, Transfer};

/// What is settled about a frame before it is laid out.
pub struct Pointers<'a, const W: usize> {
    pub target: &'a Target<W>,
    pub options: &'a FrameOptions<'a>,
    pub slots: SlotSummary<W>,
    /// The stack pointer. On a machine without one, the frame pointer that each function is given.
    pub stack: Reg,
    pub frame: Option<Reg>,
    pub base: Option<Reg>,
    pub address: Option<Reg>,
    pub realign: Option<u32>,
    /// The size of the return address that a call pushes.
    pub pushed: Offset,
    /// How many bytes at the top of the frame extend the incoming arguments.
    pub below_incoming: u32,
    /// Those bytes if the epilogue leaves them for each exit to pop, and otherwise 0. It must if they hold a tail
    /// call's arguments, or lie above a pushed return address.
    pub floor: u32,
    /// Whether neither the options nor the machine ask for any pointer, whatever the function may.
    is_plain: bool,
}

/// A register that moves the return address in the prologue.
#[derive(Clone, Copy)]
pub enum Carrier {
    /// It loads and stores it.
    Free(Reg),
    /// Likewise, but it must be saved first.
    Borrowed(Reg),
    /// It pops and pushes it, since no load has the stack pointer as its base.
    Popped(Reg),
}

/// A part of the frame that has eliminations of its own.
#[derive(Clone, Copy)]
pub enum Area {
    Arguments,
    Slots,
}

impl<'a, const W: usize> Pointers<'a, W> {
    #[inline]
    pub fn new(target: &'a Target<W>, options: &'a FrameOptions<'a>) -> Result<Self, Error> {
        let given = || target.frame_pointer().filter(|_| !target.window().is_empty());
        let missing = || fault("a frame needs a machine that names its stack pointer, or has a window");
        let stack = target.stack_pointer().or_else(given).ok_or_else(missing)?;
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
        let slots = SlotSummary::read(target, options.client_slots)?;
        let is_plain = !slots.has_stacked()
            && !options.dynamic
            && options.frame_pointer != FramePointer::Always
            && options.address_register.is_none()
            && target.window().is_empty();
        let mut pointers = Self {
            target,
            options,
            slots,
            is_plain,
            stack,
            frame: None,
            base: None,
            address: None,
            realign: None,
            pushed: Offset::of(options.return_address_bytes.unwrap_or(target.return_address_bytes()).into()),
            below_incoming: 0,
            floor: 0,
        };
        if pointers.slots.below_incoming > 0 || !options.transfers.is_empty() {
            pointers.extend_arguments()?;
        }
        Ok(pointers)
    }

    /// Makes room below the incoming arguments, for client slots and for what tail calls' callees pop.
    fn extend_arguments(&mut self) -> Result<(), Error> {
        let Self { target, options, .. } = *self;
        let more_popped = options.transfers.iter().filter_map(|&(inst, transfer)| match transfer {
            Transfer::TailCall { popped_bytes } if popped_bytes > options.popped_bytes => {
                Some((popped_bytes - options.popped_bytes, inst))
            }
            _ => None,
        });
        let greediest = more_popped.max();
        let bytes = self.slots.below_incoming.max(greediest.map_or(0, |it| it.0));
        if bytes == 0 {
            return Ok(());
        }
        let site = greediest.map_or(Site::Function, |it| Site::Inst(it.1));
        let bytes = aligned(Offset::of(bytes.into()), target.stack_align()).bytes;
        let limit = i32::MAX as usize;
        if bytes + i64::from(options.popped_bytes) > limit as i64 {
            return Err(Error::TooLarge { site, what: "bytes of arguments", limit });
        }
        if self.is_linked() || !target.data().frame.save_area.is_empty() {
            return Err(super::fault(
                site,
                "on this machine the caller's frame lies below the arguments, so they cannot grow",
            ));
        }
        self.below_incoming = bytes as u32;
        let has_pushed = self.pushed.bytes > 0;
        if greediest.is_some() || has_pushed {
            self.floor = self.below_incoming;
        }
        Ok(())
    }

    /// How to bring a pushed return address down to the floor.
    pub fn return_address_carrier(&self, needs: &FrameNeeds<W>) -> Result<Carrier, Error> {
        let target = self.target;
        let is_wide_enough = |&reg: &Reg| {
            i64::from(target.bits(reg)) == 8 * self.pushed.bytes && target.allocatable().contains(reg)
        };
        let mut candidates = target.address_registers().iter().copied().filter(is_wide_enough);
        let is_free = |&reg: &Reg| target.call_used().contains(reg) && !needs.named.touches(reg);
        let free = candidates.clone().find(is_free);
        let furthest = Address { base: self.stack, offset: Offset::of(self.floor.into()) + self.pushed };
        let carrier = match target.is_near(furthest) {
            true => free.map(Carrier::Free).or(candidates.next().map(Carrier::Borrowed)),
            false => free.filter(|&reg| target.data().frame.pushed.contains(reg)).map(Carrier::Popped),
        };
        let refusal =
            || fault("the arguments cannot grow, because no address register can move the return address");
        carrier.filter(|_| target.stack_bias() == 0).ok_or_else(refusal)
    }

    /// Whether the bottom of every frame belongs to the machine, for a back chain or a window's registers.
    pub fn is_linked(&self) -> bool {
        self.target.has_back_chain() || !self.target.window().is_empty()
    }

    /// How much of it does.
    pub fn linkage_bytes(&self) -> u32 {
        let target = self.target;
        match target.has_back_chain() {
            true => target.home_bytes(),
            false if target.stack_pointer().is_none() => 0,
            false => target.window().iter().map(|reg| target.bits(reg) / 8).sum(),
        }
    }

    /// Whether the prologue may stand anywhere but at the entry, for all that is known before allocation.
    pub fn lets_prologue_wait(&self) -> bool {
        !self.options.dynamic
            && !self.target.prologue_first()
            && self.target.window().is_empty()
            && self.floor == 0
    }

    /// The interval of the probe that must come before the stack pointer goes so far down, if any.
    pub fn probe_interval(&self, depth: Offset) -> Option<u32> {
        let interval = self.options.probe_bytes.or(self.target.probe_bytes());
        interval.filter(|&interval| depth.scalable != 0 || depth.bytes >= interval.into())
    }

    #[inline]
    pub fn reserved(&self) -> RegSet<W> {
        self.kept() | set_of(self.address)
    }

    /// Whether the frame has no pointer of its own, and no client slot on the stack.
    #[inline]
    pub fn is_bare(&self) -> bool {
        self.is_plain && self.frame.is_none() && self.address.is_none()
    }

    /// Those that hold one address throughout the function.
    #[inline]
    pub fn kept(&self) -> RegSet<W> {
        set_of(self.frame) | set_of(self.base)
    }

    /// Adds the frame pointer, and the base pointer of a dynamic frame, if they are now needed.
    #[inline]
    pub fn choose(&mut self, needs: &FrameNeeds<W>, spills: &[SlotShape]) -> Result<(), Error> {
        let is_idle =
            spills.is_empty() && !needs.has_calls() && !needs.names_frame && needs.outgoing_bytes == 0;
        if is_idle && self.is_plain { Ok(()) } else { self.choose_for(needs, spills) }
    }

    fn choose_for(&mut self, needs: &FrameNeeds<W>, spills: &[SlotShape]) -> Result<(), Error> {
        let Self { target, options, slots, .. } = *self;
        let is_named = |area| self.virtual_pointer(area).is_some_and(|reg| needs.named.touches(reg));
        let has_arguments = slots.has_incoming || is_named(Area::Arguments);
        let slot_align = spills.iter().map(|shape| shape.align).max().max(slots.local_align);
        let has_slots = slot_align.is_some() || is_named(Area::Slots);
        let has_outgoing = needs.outgoing_bytes > 0 || slots.has_outgoing;
        let slot_align = slot_align.unwrap_or(1);
        self.realign = Some(slot_align.max(needs.call_align)).filter(|&align| align > target.stack_align());
        if target.stack_pointer().is_none() {
            let reason =
                "without a stack pointer, a frame is neither dynamic nor realigned, and holds no arguments";
            let needs_one = options.dynamic
                || self.realign.is_some()
                || has_arguments
                || has_outgoing
                || options.popped_bytes > 0;
            return if needs_one { Err(fault(reason)) } else { Ok(()) };
        }

        // One convention alone may fix the register for some other job.
        let is_chained = |fp| target.data().conventions.iter().all(|rules| rules.fixed.contains(fp));
        if options.frame_pointer == FramePointer::Always
            || (options.frame_pointer == FramePointer::IfSlots && (has_arguments || has_slots))
            || (needs.has_calls() && target.frame_pointer().is_some_and(is_chained))
            || options.dynamic
            || !target.window().is_empty()
            || self.realign.is_some()
            || (has_arguments && self.shuns_stack_pointer(Area::Arguments))
            || ((has_slots || has_outgoing) && self.shuns_stack_pointer(Area::Slots))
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
        if !slots.external_bases.is_disjoint(self.kept() | set_of(options.address_register)) {
            return Err(fault(
                "the base of an external slot is also the frame pointer or the address register",
            ));
        }
        Ok(())
    }

    /// The registers that could serve as the address register, most preferred first.
    pub fn spare(&self, needs: &FrameNeeds<W>) -> impl Iterator<Item = Reg> + Clone + use<'a, W> {
        let Self { target, options, .. } = *self;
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
    #[inline]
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
    super::fault(Site::Function, reason)
}
