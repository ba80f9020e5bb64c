//! Lays out a function's stack frame, and decides whether it needs a frame pointer.
//!
//! ```text
//! incoming arguments        <- argument pointer
//! return address            pushed by the call, or the first save
//! saved frame pointer       <- frame pointer, by default
//! other saves, then scalable ones
//! padding                   of unknown size if the stack is realigned
//! scalable slots
//! locals                    <- virtual frame pointer
//! spill slots
//! outgoing arguments        <- stack pointer
//! ```
//!
//! The stack grows downwards. Reserving the frame pointer may cause more spills, but is never undone,
//! so the decision cannot oscillate.

use alloc::vec::Vec;
use core::{cmp::Reverse, ops};

use crate::function::{clobbers, insts};
use crate::{Allocation, Allocator, Anchor, Constraint, Error, Function, Reg, RegSet};
use crate::{Save, Site, Slot, SlotShape, Target};

const NO_ROOM: &str = "the frame has no client slot of this number and size";
const DESTROYS_POINTER: &str = "it destroys the frame or base pointer";

/// What the client knows about a frame. What the machine dictates comes from its description.
#[derive(Clone, Copy, Debug, Default)]
pub struct FrameOptions<'a> {
    /// What each [`Slot::Client`] is, by number.
    pub client_slots: &'a [ClientSlot],
    /// The least size of the outgoing area. It grows to hold outgoing slots and each callee's home space.
    pub outgoing_bytes: u32,
    /// Whether the body moves the stack pointer, as `alloca` does.
    pub dynamic: bool,
    /// When to have a frame pointer.
    pub frame_pointer: FramePointer,
    /// The register to reserve for reaching slots, should the frame be both dynamic and realigned.
    pub base_pointer: Option<Reg>,
    /// Replaces [`Target::anchor`].
    pub anchor: Option<Anchor>,
    /// Replaces [`Target::return_address_bytes`], as for an AVR whose calls push three bytes.
    pub return_address_bytes: Option<u32>,
}

/// The meaning of a [`Slot::Client`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ClientSlot {
    /// Memory for the frame to place.
    Local(SlotShape),
    /// An argument of this function, this many bytes above the return address, counting any home space.
    Incoming(u32),
    /// An argument of a callee, this many bytes into the outgoing area, counting any home space.
    Outgoing(u32),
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

/// A distance of `bytes + scalable * n`, where the scalable registers have `n` times their least width.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Offset {
    /// The part that is known.
    pub bytes: i64,
    /// The part that grows with the scalable registers.
    pub scalable: i64,
}

/// A place on the stack, once the prologue has run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    /// The stack, frame or base pointer.
    pub base: Reg,
    /// What to add to it.
    pub offset: Offset,
}

/// A function's stack frame. A prologue follows its public fields in order; an epilogue undoes them, and
/// takes the stack pointer back from the frame pointer if the frame is dynamic or realigned.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    /// How far to lower the stack pointer, saves included. It is at most `i32::MAX`.
    pub size: Offset,
    /// What to save, at which offset from the stack pointer on entry, from the top down: the return address,
    /// the frame pointer, then bank by bank. Saves of one width are adjacent, so they may be pushed.
    pub saves: Vec<(Save, Offset)>,
    /// The frame pointer, and its offset from the stack pointer on entry.
    pub frame_pointer: Option<(Reg, Offset)>,
    /// The alignment to round the stack pointer down to, if a slot needs more than the convention gives.
    pub realign: Option<u32>,
    /// The register to copy the stack pointer to, last of all.
    pub base_pointer: Option<Reg>,
    spill_slots: Vec<Address>,
    client_slots: Vec<Address>,
    eliminated: [(Option<Reg>, Address); 2],
}

impl Frame {
    /// Where a slot is, if the allocation or the options have it.
    pub fn slot(&self, slot: Slot) -> Option<Address> {
        match slot {
            Slot::Spill(slot) => self.spill_slots.get(slot as usize).copied(),
            Slot::Client(slot) => self.client_slots.get(slot as usize).copied(),
        }
    }

    /// What replaces the machine's virtual [argument](Target::arg_pointer) or
    /// [frame](Target::virtual_frame_pointer) pointer. `None` for any other register.
    pub fn eliminate<K>(&self, reg: Reg<K>) -> Option<Address> {
        self.eliminated.iter().find(|(pointer, _)| *pointer == Some(reg.any())).map(|found| found.1)
    }

    /// The target with this frame's pointers reserved: the one that the allocation was made for.
    pub fn target<const W: usize>(&self, target: &Target<W>) -> Target<W> {
        target.reserve_all(self.frame_pointer.iter().map(|it| it.0).chain(self.base_pointer).collect())
    }
}

impl Allocator {
    /// Allocates a function and lays out its frame. If that turns out to need a frame pointer, the register is
    /// reserved and allocation runs again.
    pub fn run_with_frame<const W: usize>(
        &mut self,
        target: &Target<W>,
        function: &impl Function,
        options: &FrameOptions<'_>,
    ) -> Result<(&Allocation, Frame), Error> {
        let no_sp = || fault("a frame needs a machine that names its stack pointer");
        let mut layout = Layout::new(target, options, target.stack_pointer().ok_or_else(no_sp)?);
        layout.choose_pointers(&[])?;
        let mut allocatable = None;
        loop {
            let (pointers, reserved) = (layout.pointers(), target.reserve_all(layout.pointers()));
            // A pointer that was fixed anyway changes nothing.
            if allocatable.replace(reserved.allocatable()) != Some(reserved.allocatable()) {
                self.run(&reserved, function)?;
            }
            layout.read(function)?;
            layout.choose_pointers(self.allocation().slots())?;
            if layout.pointers() == pointers {
                return Ok((self.allocation(), layout.finish(self.allocation())?));
            }
        }
    }
}

/// What is known so far. Needs and pointers are only ever added.
struct Layout<'a, const W: usize> {
    target: &'a Target<W>,
    options: &'a FrameOptions<'a>,
    sp: Reg,
    fp: Option<Reg>,
    base_pointer: Option<Reg>,
    realign: Option<u32>,
    has_calls: bool,
    outgoing_bytes: i64,
    /// The virtual pointers whose eliminations govern the arguments and the slots, and whether each is in use.
    areas: [(Option<Reg>, bool); 2],
}

impl<'a, const W: usize> Layout<'a, W> {
    fn new(target: &'a Target<W>, options: &'a FrameOptions<'a>, sp: Reg) -> Self {
        let has_incoming = options.client_slots.iter().any(|slot| matches!(slot, ClientSlot::Incoming(_)));
        let arguments = target.arg_pointer();
        let areas = [(arguments, has_incoming), (target.virtual_frame_pointer().or(arguments), false)];
        let (fp, base_pointer, realign, has_calls) = Default::default();
        let outgoing_bytes = options.outgoing_bytes.into();
        Self { target, options, sp, fp, base_pointer, realign, has_calls, outgoing_bytes, areas }
    }

    fn pointers(&self) -> RegSet<W> {
        self.fp.into_iter().chain(self.base_pointer).collect()
    }

    /// Notes what the instructions ask of the frame. None of them may destroy its pointers.
    fn read(&mut self, function: &impl Function) -> Result<(), Error> {
        let (target, pointers, mut convention) = (self.target, self.pointers(), None);
        for inst in insts(function) {
            let mut destroys = !pointers.is_disjoint(clobbers(function, inst));
            if let Some(callee) = function.call(inst).filter(|&it| convention.replace(it) != Some(it)) {
                let callee = target.under(callee);
                destroys |= !pointers.is_disjoint(callee.call_used() & callee.allocatable());
                self.has_calls = true;
                self.outgoing_bytes = self.outgoing_bytes.max(callee.home_bytes().into());
            }
            for (position, operand) in function.operands(inst).enumerate() {
                let named = operand.named_registers(target);
                destroys |= (operand.writes() || operand.value.is_some()) && !pointers.is_disjoint(named);
                self.areas.iter_mut().for_each(|area| area.1 |= area.0.is_some_and(|it| named.contains(it)));
                let (Constraint::ClientSlot(slot), Some(value)) = (operand.constraint, operand.value) else {
                    continue;
                };
                if !self.make_room(slot, target.slot_shape(value.ty)) {
                    return Err(Error::Malformed { site: Site::Operand(inst, position), reason: NO_ROOM });
                }
            }
            if destroys {
                return Err(Error::Malformed { site: Site::Inst(inst), reason: DESTROYS_POINTER });
            }
        }
        Ok(())
    }

    /// Whether a client slot can hold a value, once the outgoing area has grown for it.
    fn make_room(&mut self, slot: u32, SlotShape { bytes, scalable, .. }: SlotShape) -> bool {
        match self.options.client_slots.get(slot as usize) {
            Some(ClientSlot::Local(room)) => room.bytes >= bytes && room.scalable >= scalable,
            Some(&ClientSlot::Outgoing(at)) => {
                self.outgoing_bytes = self.outgoing_bytes.max(i64::from(at) + i64::from(bytes));
                !scalable
            }
            other => other.is_some(),
        }
    }

    fn choose_pointers(&mut self, spills: &[SlotShape]) -> Result<(), Error> {
        let (target, options, shapes) = (self.target, self.options, self.shapes(spills));
        if shapes.iter().any(|(_, shape)| !shape.align.is_power_of_two()) {
            return Err(fault("the alignment of a local is not a power of two"));
        }
        self.realign =
            shapes.iter().map(|(_, shape)| shape.align).max().filter(|&it| it > target.stack_align());
        self.areas[1].1 |= !shapes.is_empty();
        let shuns_sp =
            |area| options.frame_pointer == FramePointer::IfSlots || self.rank(area, self.sp).is_none();
        // One convention alone may fix the register for some other job.
        let is_chained = |fp| target.data().conventions.iter().all(|rules| rules.fixed.contains(fp));
        if options.frame_pointer == FramePointer::Always
            || (self.has_calls && target.frame_pointer().is_some_and(is_chained))
            || options.dynamic
            || self.realign.is_some()
            || self.areas.iter().any(|&(area, in_use)| in_use && shuns_sp(area))
        {
            let fp = target.frame_pointer().filter(|fp| target.global().is_disjoint(RegSet::of(&[*fp])));
            self.fp = Some(fp.ok_or(fault("it needs a frame pointer, but that is unnamed or global"))?);
        }
        if options.dynamic && self.realign.is_some() {
            let spare = target.allocatable() - self.fp.into_iter().collect();
            let missing = fault("a frame that is dynamic and realigned needs an allocatable `base_pointer`");
            self.base_pointer = Some(options.base_pointer.filter(|&reg| spare.contains(reg)).ok_or(missing)?);
        }
        Ok(())
    }

    /// Where replacing a virtual pointer by a register stands among its eliminations, if it is allowed.
    fn rank(&self, from: Option<Reg>, to: Reg) -> Option<usize> {
        let listed = || self.target.eliminations().iter().filter(|pair| Some(pair.0) == from);
        let by_default = listed().next().is_none().then_some(usize::from(to != self.sp));
        by_default.or(listed().position(|pair| pair.1.index() == to.index()))
    }

    /// The spill slots and locals from the bottom up, each with its position in a list of the spill slots and
    /// then the client's. Spill slots come first, where offsets are short.
    fn shapes(&self, spills: &[SlotShape]) -> Vec<(usize, SlotShape)> {
        let mut shapes: Vec<_> = spills.iter().copied().enumerate().collect();
        for (at, &slot) in (spills.len()..).zip(self.options.client_slots) {
            shapes.extend(if let ClientSlot::Local(shape) = slot { Some((at, shape)) } else { None });
        }
        shapes.sort_by_key(|&(at, shape)| (shape.scalable, at >= spills.len(), Reverse(shape.align)));
        shapes
    }

    /// Each save from the top down, and whether it is scalable. Within a bank higher numbers lie higher, as
    /// store-multiple instructions and views of runs want.
    fn saves(&self, allocation: &Allocation) -> Vec<(Save, bool)> {
        let (target, machine) = (self.target, self.target.machine());
        let [link, fp, base] =
            [target.return_address(), self.fp, self.base_pointer].map(RegSet::<W>::from_iter);
        let record = if fp.is_empty() { fp } else { fp | link };
        let added =
            (record | (base - target.call_used())).iter().map(|reg| Save { reg, bits: target.bits(reg) });
        let is_scalable = |reg| target.is_save_scalable(reg);
        let mut saves: Vec<_> = added.chain(allocation.saves().iter().copied()).collect();
        saves.sort_by_cached_key(|&Save { reg, .. }| {
            let bank = machine.registers().iter().find(|&first| machine.same_bank(first, reg));
            (!link.contains(reg), !fp.contains(reg), is_scalable(reg), bank, Reverse(reg))
        });
        saves.dedup_by_key(|save| save.reg);
        saves.into_iter().map(|save| (save, is_scalable(save.reg))).collect()
    }

    fn finish(&self, allocation: &Allocation) -> Result<Frame, Error> {
        let &Self { target, options, sp, fp, base_pointer, realign, .. } = self;
        let (zero, bias, spills) =
            (Offset::of(0), Offset::of(target.stack_bias().into()), allocation.slots());

        // Heights go up from the bottom of the frame.
        let (mut body, mut lowest_local) = (Offset::of(self.outgoing_bytes), None);
        let mut heights = alloc::vec![zero; spills.len() + options.client_slots.len()];
        for (at, shape) in self.shapes(spills) {
            heights[at] = body.aligned(shape.align);
            body = heights[at] + Offset::sized(shape.bytes, shape.scalable);
            lowest_local = lowest_local.or((at >= spills.len()).then_some(heights[at]));
        }

        // Depths go down from the top, which is aligned.
        let pushed = Offset::of(options.return_address_bytes.unwrap_or(target.return_address_bytes()).into());
        let (mut depth, mut record, mut saves) = (pushed, pushed, Vec::new());
        for (save, scalable) in self.saves(allocation) {
            let bytes = save.bits.div_ceil(8);
            let align = bytes.next_power_of_two().min(target.stack_align());
            depth = (depth + Offset::sized(bytes, scalable)).aligned(align);
            record = if fp.is_some_and(|fp| fp.index() == save.reg.index()) { depth } else { record };
            saves.push((save, pushed + bias - depth));
        }
        // Where calls push, the stack need be aligned only at calls, so a leaf without slots needs no padding.
        let is_bare = !self.has_calls && !options.dynamic && body == zero && pushed != zero;
        let whole = (depth + body).aligned(if is_bare { 1 } else { target.stack_align() });
        let (site, what, limit) = (Site::Function, "bytes in the frame", i32::MAX as usize);
        if whole.bytes.max(whole.scalable) > limit as i64 {
            return Err(Error::TooLarge { site, what, limit });
        }

        let fp_depth = match options.anchor.unwrap_or(target.anchor()) {
            Anchor::Record => record,
            Anchor::Top => zero,
            Anchor::Bottom => whole + bias,
        };
        let [args_like_fp, slots_like_fp] = self.areas.map(|(area, _)| {
            let rank = |to| self.rank(area, to).unwrap_or(usize::MAX);
            options.dynamic || fp.is_some_and(|fp| rank(fp) < rank(sp))
        });
        let at = |base, offset| Address { base, offset };
        let top = match fp.filter(|_| args_like_fp || realign.is_some()) {
            Some(fp) => at(fp, fp_depth),
            None => at(sp, whole + bias),
        };
        let bottom = match fp.filter(|_| slots_like_fp && realign.is_none()) {
            Some(fp) => at(fp, fp_depth - whole),
            None => at(base_pointer.unwrap_or(sp), bias),
        };
        let above_bottom = |height| at(bottom.base, bottom.offset + height);
        let client_slot = |(&slot, &height)| match slot {
            ClientSlot::Local(_) => above_bottom(height),
            ClientSlot::Incoming(bytes) => at(top.base, top.offset + Offset::of(bytes.into())),
            ClientSlot::Outgoing(bytes) => at(sp, bias + Offset::of(bytes.into())),
        };
        let (spill_heights, client_heights) = heights.split_at(spills.len());
        let locals = above_bottom(lowest_local.unwrap_or(body));
        Ok(Frame {
            size: whole - pushed,
            saves,
            frame_pointer: fp.map(|fp| (fp, pushed + bias - fp_depth)),
            realign,
            base_pointer,
            spill_slots: spill_heights.iter().copied().map(above_bottom).collect(),
            client_slots: options.client_slots.iter().zip(client_heights).map(client_slot).collect(),
            eliminated: [(target.arg_pointer(), top), (target.virtual_frame_pointer(), locals)],
        })
    }
}

fn fault(reason: &'static str) -> Error {
    Error::Malformed { site: Site::Function, reason }
}

impl Offset {
    const fn of(bytes: i64) -> Self {
        Self { bytes, scalable: 0 }
    }

    fn sized(bytes: u32, scalable: bool) -> Self {
        if scalable { Self { bytes: 0, scalable: bytes.into() } } else { Self::of(bytes.into()) }
    }

    /// Rounds both parts up, so that the sum is aligned at every register width.
    fn aligned(self, align: u32) -> Self {
        let mask = i64::from(align) - 1;
        Self { bytes: (self.bytes + mask) & !mask, scalable: (self.scalable + mask) & !mask }
    }
}

impl ops::Add for Offset {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { bytes: self.bytes + other.bytes, scalable: self.scalable + other.scalable }
    }
}

impl ops::Sub for Offset {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { bytes: self.bytes - other.bytes, scalable: self.scalable - other.scalable }
    }
}
