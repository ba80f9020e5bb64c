//! Allocates and lays out in turn, until the frame has every register that it needs.

use super::laid_out::Frame;
use super::layout;
use super::needs::FrameNeeds;
use super::options::FrameOptions;
use super::pointers::{Area, Pointers};
use super::slots::Traffic;
use crate::ClientSlot;
use crate::allocator::Options;
use crate::{Address, Allocation, Allocator, Error, Function, Offset, Reg, RegSet, Target};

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
        let mut pointers = Pointers::new(target, options)?;
        if options.dynamic || options.frame_pointer != Default::default() || !options.client_slots.is_empty()
        {
            pointers.choose(&FrameNeeds::default(), &[])?;
        }
        run_reserving(self, &pointers, function, RegSet::EMPTY)?;
        let mut needs = FrameNeeds::estimate(target, function, options, self)?;

        let (mut sought_base, mut sought_address) = (false, false);
        loop {
            let before = pointers.reserved();
            pointers.choose(&needs, self.allocation().slots())?;
            if needs.is_estimate
                && (pointers.realign.is_some() || !needs.destroyed.is_disjoint(pointers.kept()))
            {
                needs = FrameNeeds::read(target, function, options)?;
            }
            needs.check_kept(target, function, options, pointers.kept())?;
            if uses_any(self, pointers.reserved() - before) {
                run_reserving(self, &pointers, function, RegSet::EMPTY)?;
                continue;
            }
            // What moves with a realigned stack pointer needs a copy of it, if that is no base itself.
            let is_baseless = pointers.realign.is_some() && pointers.base.is_none() && !options.dynamic;
            if is_baseless && !sought_base && pointers.shuns_stack_pointer(Area::Slots) {
                let is_base = |&base: &Reg| target.is_near(Address { base, offset: Offset::default() });
                let open = target.allocatable() - pointers.reserved() - needs.destroyed;
                let spare = pointers.spare(&needs).filter(is_base).chain(options.base_pointer);
                pointers.base = take(self, &pointers, function, spare.filter(|&reg| open.contains(reg)))?;
                sought_base = true;
                continue;
            }

            let traffic = Traffic::measure(target, function, options, self.allocation(), self.frequencies());
            let (frame, lacks_register) =
                layout::lay_out(&pointers, &needs, self.allocation(), &traffic, function.entry())?;
            if !lacks_register || sought_address {
                return Ok((self.allocation(), frame));
            }
            if needs.is_estimate {
                needs = FrameNeeds::read(target, function, options)?;
                continue;
            }
            pointers.address = take(self, &pointers, function, pointers.spare(&needs))?;
            sought_address = true;
        }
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

fn run_reserving<const W: usize>(
    allocator: &mut Allocator,
    pointers: &Pointers<'_, W>,
    function: &impl Function,
    more: RegSet<W>,
) -> Result<(), Error> {
    let Pointers { target, options, .. } = *pointers;
    let reserved = (pointers.reserved() | more) & target.allocatable();
    // A target is large, so copy none for the usual frame.
    if reserved.is_empty() {
        run_for_frame(allocator, target, function, options)
    } else {
        run_for_frame(allocator, &target.reserve_all(reserved), function, options)
    }
}

fn run_for_frame<const W: usize>(
    allocator: &mut Allocator,
    target: &Target<W>,
    function: &impl Function,
    options: &FrameOptions<'_>,
) -> Result<(), Error> {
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
            &Options { shrink_wraps: !options.dynamic, is_incoming, ..Options::default() },
        )
        .map(drop)
}
