//! Allocates and lays out in turn, until the frame has every register that it needs.

use alloc::{boxed::Box, vec::Vec};

use super::client_slots::{Mentions, may_be_reached_unseen};
use super::laid_out::Frame;
use super::layout::{self, LayoutBuffers};
use super::listing::{Listing, ListingBuffers};
use super::needs::{FrameNeeds, Subject};
use super::options::FrameOptions;
use super::pointers::{Area, Pointers};
use super::recent::{Likeness, RecentFrames};
use super::transfers::Transfers;
use crate::allocator::Options;
use crate::{
    Address, Allocation, Allocator, Block, ClientSlot, Error, Function, Offset, Reg, RegSet, Target,
};

/// What an allocator keeps from one frame to the next.
pub struct FrameBuffers {
    frame: Frame,
    listing: ListingBuffers,
    work: WorkBuffers,
}

/// Those that no result keeps.
#[derive(Default)]
struct WorkBuffers {
    transfers: Transfers,
    mentions: Vec<Mentions>,
    layout: LayoutBuffers,
    recent: RecentFrames,
}

impl Allocator {
    /// Allocates a function and lays out its frame. If that turns out to need a frame pointer or an address
    /// register that holds values, the register is reserved and allocation runs again.
    ///
    /// # Errors
    /// Those of [`run`](Self::run); or if the options do not fit the function, the frame is too large, or its
    /// frame pointer or base pointer cannot be spared.
    pub fn run_with_frame<const W: usize>(
        &mut self,
        target: &Target<W>,
        function: &impl Function,
        options: &FrameOptions<'_>,
    ) -> Result<(&Allocation, Frame), Error> {
        let mut frame = Frame::empty();
        self.with_buffers(|allocator, buffers| {
            allocator.settle(target, function, options, &mut buffers.work, &mut frame)
        })?;
        Ok((self.allocation(), frame))
    }

    /// Does [`run_with_frame`](Self::run_with_frame) and then [`Frame::code`], and lends the listing to `emit`.
    /// The allocator keeps the memory of both for the next function, so it soon needs no more from the heap.
    ///
    /// # Errors
    /// Those of the two.
    pub fn with_listing<const W: usize, F: Function, R>(
        &mut self,
        target: &Target<W>,
        function: &F,
        options: &FrameOptions<'_>,
        order: impl IntoIterator<Item = Block, IntoIter: Clone>,
        emit: impl FnOnce(&Listing<'_, F>) -> R,
    ) -> Result<R, Error> {
        self.with_buffers(|allocator, buffers| {
            allocator.settle(target, function, options, &mut buffers.work, &mut buffers.frame)?;
            let spare = core::mem::take(&mut buffers.listing);
            let listing = buffers.frame.code_in(spare, target, function, allocator.allocation(), order)?;
            let result = emit(&listing);
            buffers.listing = listing.into_buffers();
            Ok(result)
        })
    }

    #[inline]
    fn with_buffers<R>(&mut self, work: impl FnOnce(&mut Self, &mut FrameBuffers) -> R) -> R {
        let mut buffers = self.frame_buffers.take().unwrap_or_else(FrameBuffers::new);
        let result = work(self, &mut buffers);
        self.frame_buffers = Some(buffers);
        result
    }

    /// Fills in `frame`.
    fn settle<const W: usize, F: Function>(
        &mut self,
        target: &Target<W>,
        function: &F,
        options: &FrameOptions<'_>,
        WorkBuffers { transfers, mentions, layout, recent }: &mut WorkBuffers,
        frame: &mut Frame,
    ) -> Result<(), Error> {
        let mut pointers = Pointers::new(target, options)?;
        pointers.choose(&FrameNeeds::default(), &[])?;
        run_reserving(self, &pointers, function, RegSet::EMPTY)?;
        transfers.read(target, function, options)?;

        let mut known = None;
        let mut has_sought_base = false;
        let mut has_sought_address = false;
        let needs = loop {
            let allocation = self.allocation();
            let subject = Subject { target, function, options, allocation, transfers };
            let mut needs = match known {
                Some(needs) => needs,
                None if pointers.slots.has_stacked() || pointers.floor > 0 => subject.read()?,
                None => subject.estimate(self)?,
            };
            let before = pointers.reserved();
            pointers.choose(&needs, allocation.slots())?;
            let likeness = Likeness::of(&pointers, &needs, allocation)
                .filter(|_| pointers.slots.are_surely_reached(target, needs.named));
            if let Some(like) =
                likeness.and_then(|it| recent.find(self.target_stamp, &it, allocation.saves()))
            {
                frame.copy_shape(like);
                frame.set_external_slots(0, options.client_slots);
                break needs;
            }
            let kept = pointers.kept();
            if !kept.is_empty() {
                if needs.is_estimate && (pointers.realign.is_some() || subject.may_destroy(&needs, kept)) {
                    needs = subject.read()?;
                }
                if !needs.destroyed.is_disjoint(kept) {
                    return Err(subject.destroyer(kept));
                }
            }
            // An estimate holds only for the allocation that gave it.
            known = Some(needs).filter(|needs| !needs.is_estimate);
            if uses_any(self, pointers.reserved() - before) {
                run_reserving(self, &pointers, function, RegSet::EMPTY)?;
                continue;
            }
            // What moves with a realigned stack pointer needs a copy of it, if that is no base itself.
            let is_baseless = pointers.realign.is_some() && pointers.base.is_none() && !options.dynamic;
            if is_baseless && !has_sought_base && pointers.shuns_stack_pointer(Area::Slots) {
                let is_base = |&base: &Reg| target.is_near(Address { base, offset: Offset::default() });
                let open = target.allocatable() - pointers.reserved() - needs.destroyed;
                let spare = pointers.spare(&needs).filter(is_base).chain(options.base_pointer);
                pointers.base = take(self, &pointers, function, spare.filter(|&reg| open.contains(reg)))?;
                has_sought_base = true;
                continue;
            }

            layout.traffic.measure(function, &pointers, allocation, || self.frequencies());
            let lacks_register = layout::lay_out(&pointers, &needs, allocation, transfers, layout, frame)?;
            if let Some(likeness) = likeness.filter(|_| !lacks_register) {
                recent.remember(self.target_stamp, likeness, allocation.saves(), frame);
            }
            if !lacks_register || has_sought_address {
                break needs;
            }
            if needs.is_estimate {
                known = Some(subject.read()?);
                continue;
            }
            // A frame with a back chain is made in one step, before anything is saved.
            let is_usable = |reg: &Reg| !target.has_back_chain() || target.call_used().contains(*reg);
            pointers.address = take(self, &pointers, function, pointers.spare(&needs).filter(is_usable))?;
            has_sought_address = true;
        };

        frame.entry = function.entry();
        if self.allocation().late_save_block.is_some() {
            let has_slots = pointers.slots.has_stacked() || options.has_unnamed_outgoing();
            if needs.names_frame
                || (has_slots
                    && may_be_reached_unseen(target, function, options, self.allocation(), mentions))
            {
                frame.may_wait = false;
                self.keep_prologue_at_entry();
            }
        }
        Ok(())
    }
}

impl FrameBuffers {
    #[cold]
    fn new() -> Box<Self> {
        Box::new(Self {
            frame: Frame::empty(),
            listing: ListingBuffers::default(),
            work: WorkBuffers::default(),
        })
    }
}

/// Frees one of `spare` of all values: one that has none, else the first that the function can do without.
fn take<const W: usize>(
    allocator: &mut Allocator,
    pointers: &Pointers<'_, W>,
    function: &impl Function,
    spare: impl Iterator<Item = Reg> + Clone,
) -> Result<Option<Reg>, Error> {
    let alone = |reg| RegSet::<W>::EMPTY.with(reg);
    if let Some(unused) = spare.clone().find(|&reg| !uses_any(allocator, alone(reg))) {
        return Ok(Some(unused));
    }
    if spare.clone().next().is_none() {
        return Ok(None);
    }
    for reg in spare {
        if run_reserving(allocator, pointers, function, alone(reg)).is_ok() {
            return Ok(Some(reg));
        }
    }
    run_reserving(allocator, pointers, function, RegSet::EMPTY).map(|()| None)
}

fn uses_any<const W: usize>(allocator: &Allocator, regs: RegSet<W>) -> bool {
    !regs.is_empty() && allocator.allocation().used().iter().any(|&reg| regs.contains(reg))
}

#[inline]
fn run_reserving<const W: usize>(
    allocator: &mut Allocator,
    pointers: &Pointers<'_, W>,
    function: &impl Function,
    more: RegSet<W>,
) -> Result<(), Error> {
    let target = pointers.target;
    let reserved = (pointers.reserved() | more) & target.allocatable();
    // A target is large, so copy none for the usual frame.
    if reserved.is_empty() {
        run_for_frame(allocator, target, function, pointers)
    } else {
        run_for_frame(allocator, &target.reserve_all(reserved), function, pointers)
    }
}

fn run_for_frame<const W: usize>(
    allocator: &mut Allocator,
    target: &Target<W>,
    function: &impl Function,
    pointers: &Pointers<'_, W>,
) -> Result<(), Error> {
    let options = pointers.options;
    let is_incoming = &|slot| {
        matches!(
            options.client_slots.get(slot as usize),
            Some(ClientSlot::Incoming(_) | ClientSlot::External { .. })
        )
    };
    allocator
        .run_with(
            target,
            function,
            &Options { shrink_wraps: pointers.lets_prologue_wait(), is_incoming, ..Options::default() },
        )
        .map(drop)
}
