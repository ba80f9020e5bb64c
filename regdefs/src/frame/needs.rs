//! What a function's instructions ask of its frame, found in one pass.
//!
//! Reading every operand again is a large part of what a frame costs. So a frame starts from an estimate, where the
//! allocator can give one, and reads them only if the difference matters.
//!
//! Needs: the allocator has accepted the function.

use alloc::vec::Vec;

use super::options::FrameOptions;
use crate::function::{all_args, blocks, clobbers, insts};
use crate::{Allocator, ClientSlot, Place, Transfer, Value};
use crate::{Constraint, Convention, Error, Function, Inst, RegSet, Site, SlotShape, Target, Type};

const NO_ROOM: &str = "the frame has no client slot of this number and size";
const NO_HOME: &str = "a value's home is not among the frame's client slots, or is too small or outgoing";

#[derive(Default)]
pub struct FrameNeeds<const W: usize> {
    /// A bit for each convention that is called, other than by a tail call.
    callees: u64,
    pub outgoing_bytes: i64,
    /// What callees and their arguments need of the stack pointer.
    pub call_align: u32,
    /// The registers that any operand names.
    pub named: RegSet<W>,
    /// Those that cannot keep a pointer throughout the function.
    pub destroyed: RegSet<W>,
    /// Whether `named` and `destroyed` may have more registers than that.
    pub is_estimate: bool,
    /// Those of the options, by instruction.
    pub transfers: Vec<(Inst, Transfer)>,
}

impl<const W: usize> FrameNeeds<W> {
    /// Takes every register that holds a value to be named and destroyed.
    pub fn estimate(
        target: &Target<W>,
        function: &impl Function,
        options: &FrameOptions<'_>,
        allocator: &Allocator,
    ) -> Result<Self, Error> {
        let allocation = allocator.allocation();
        let pointers =
            RegSet::<W>::from_iter(target.arg_pointer().into_iter().chain(target.virtual_frame_pointer()));
        let is_unforeseen =
            |place: &Place| matches!(place, Place::Reg(reg) if reg.count() > 1 || pointers.has(reg.index()));
        let Some(destroyed) = allocator.summary().filter(|_| !allocation.places.iter().any(is_unforeseen))
        else {
            return Self::read(target, function, options);
        };
        let mut needs = Self::of_options(target, function, options)?;
        needs.named = RegSet::of(allocation.used());
        (needs.destroyed, needs.is_estimate) = (destroyed | needs.named, true);
        for block in blocks(function) {
            for inst in function.insts(block) {
                if let Some(callee) = function.call(inst) {
                    needs.read_call(target, inst, callee);
                }
            }
        }
        Ok(needs)
    }

    #[inline]
    fn of_options(
        target: &Target<W>,
        function: &impl Function,
        options: &FrameOptions<'_>,
    ) -> Result<Self, Error> {
        let mut needs = Self { outgoing_bytes: options.outgoing_bytes.into(), ..Self::default() };
        if !options.transfers.is_empty() {
            needs.read_transfers(target, function, options)?;
        }
        Ok(needs)
    }

    pub fn read(
        target: &Target<W>,
        function: &impl Function,
        options: &FrameOptions<'_>,
    ) -> Result<Self, Error> {
        let mut needs = Self::of_options(target, function, options)?;
        for block in blocks(function) {
            for inst in function.insts(block) {
                needs.read_inst(target, function, options, inst)?;
            }
            for value in function.params(block).chain(all_args(function, block)) {
                needs.read_home(target, function, options, value, Site::Block(block))?;
            }
        }
        Ok(needs)
    }

    pub fn has_calls(&self) -> bool {
        self.callees != 0
    }

    /// Fails at the first instruction that destroys one of `pointers`.
    pub fn check_kept(
        &self,
        target: &Target<W>,
        function: &impl Function,
        options: &FrameOptions<'_>,
        pointers: RegSet<W>,
    ) -> Result<(), Error> {
        if self.destroyed.is_disjoint(pointers) {
            return Ok(());
        }
        let mut so_far = Self { transfers: self.transfers.clone(), ..Self::default() };
        for inst in insts(function) {
            so_far.read_inst(target, function, options, inst)?;
            if !so_far.destroyed.is_disjoint(pointers) {
                return Err(fault(inst, "it destroys the frame or base pointer"));
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn read_inst(
        &mut self,
        target: &Target<W>,
        function: &impl Function,
        options: &FrameOptions<'_>,
        inst: Inst,
    ) -> Result<(), Error> {
        if !function.clobbers(inst).as_ref().is_empty() {
            self.destroyed |= clobbers(function, inst);
        }
        if let Some(callee) = function.call(inst) {
            self.read_call(target, inst, callee);
        }
        for (position, operand) in function.operands(inst).enumerate() {
            if let Some(value) = operand.value {
                self.read_home(target, function, options, value, Site::Operand(inst, position))?;
            }
            match (operand.constraint, operand.value) {
                (Constraint::Reg(_), value) => {
                    let named = operand.named_registers(target);
                    self.named |= named;
                    if value.is_some() || operand.writes() {
                        self.destroyed |= named;
                    }
                }
                (Constraint::ClientSlot(slot), Some(value)) => {
                    let fits = self.make_room(target, options.client_slots.get(slot as usize), value.ty);
                    if !fits {
                        return Err(Error::Malformed {
                            site: Site::Operand(inst, position),
                            reason: NO_ROOM,
                        });
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn read_home(
        &mut self,
        target: &Target<W>,
        function: &impl Function,
        options: &FrameOptions<'_>,
        value: Value,
        site: Site,
    ) -> Result<(), Error> {
        let Some(home) = function.home(value) else { return Ok(()) };
        let slot =
            options.client_slots.get(home as usize).filter(|slot| !matches!(slot, ClientSlot::Outgoing(_)));
        if self.make_room(target, slot, value.ty) {
            Ok(())
        } else {
            Err(Error::Malformed { site, reason: NO_HOME })
        }
    }

    fn read_call(&mut self, target: &Target<W>, inst: Inst, convention: Convention) {
        let convention = target.resolve(convention);
        let is_tail_call = || {
            let found = self.transfers.binary_search_by_key(&inst, |transfer| transfer.0);
            found.is_ok_and(|at| matches!(self.transfers[at].1, Transfer::TailCall { .. }))
        };
        if self.callees >> convention.index() & 1 != 0 || is_tail_call() {
            return;
        }
        self.callees |= 1 << convention.index();
        let mut note = |callee: &Target<W>| {
            self.destroyed |= callee.call_used() & callee.allocatable();
            self.outgoing_bytes = self.outgoing_bytes.max(callee.home_bytes().into());
            self.call_align = self.call_align.max(callee.stack_align());
        };
        // A target is large, so copy none for the usual callee.
        if convention == target.convention() { note(target) } else { note(&target.under(convention)) }
    }

    /// Whether a client slot can hold a value, once the outgoing area has grown for it.
    fn make_room(&mut self, target: &Target<W>, slot: Option<&ClientSlot>, ty: Type) -> bool {
        let SlotShape { bytes, align, scalable } = target.slot_shape(ty);
        match slot {
            Some(ClientSlot::Local(room)) => room.bytes >= bytes && room.scalable >= scalable,
            Some(&ClientSlot::Outgoing(at)) => {
                self.outgoing_bytes = self.outgoing_bytes.max(i64::from(at) + i64::from(bytes));
                // A run goes to memory register by register, and conventions align it no more than the stack.
                let is_one_register = || target.fits(ty).iter().any(|start| target.span(ty, start) == 1);
                if align > target.stack_align() && at.is_multiple_of(align) && is_one_register() {
                    self.call_align = self.call_align.max(align);
                }
                !scalable
            }
            other => other.is_some(),
        }
    }

    fn read_transfers(
        &mut self,
        target: &Target<W>,
        function: &impl Function,
        options: &FrameOptions<'_>,
    ) -> Result<(), Error> {
        self.transfers = options.transfers.into();
        self.transfers.sort_unstable_by_key(|transfer| transfer.0);
        let mut is_found = alloc::vec![false; self.transfers.len()];
        for block in blocks(function) {
            for inst in function.insts(block) {
                let Ok(at) = self.transfers.binary_search_by_key(&inst, |transfer| transfer.0) else {
                    continue;
                };
                is_found[at] = true;
                let is_exit = function.is_terminator(inst) && function.successors(block).next().is_none();
                match self.transfers[at].1 {
                    Transfer::Call { .. }
                        if function.is_terminator(inst) || function.call(inst).is_none() =>
                    {
                        return Err(fault(
                            inst,
                            "only a call that does not end its block can have a callee that pops",
                        ));
                    }
                    Transfer::Call { popped_bytes } => {
                        self.outgoing_bytes = self.outgoing_bytes.max(popped_bytes.into());
                    }
                    _ if !is_exit => {
                        return Err(fault(inst, "a tail call or a trap ends a block that has no successors"));
                    }
                    Transfer::TailCall { popped_bytes } if popped_bytes > options.popped_bytes => {
                        return Err(fault(
                            inst,
                            "a tail call's callee pops more bytes than this function does",
                        ));
                    }
                    Transfer::TailCall { .. }
                        if function.call(inst).is_some_and(|it| !can_replace(it, target)) =>
                    {
                        return Err(fault(
                            inst,
                            "a tail call's callee keeps fewer registers or needs more stack",
                        ));
                    }
                    Transfer::TailCall { .. } | Transfer::Trap => {}
                }
            }
        }
        match is_found.iter().position(|found| !found) {
            Some(at) => Err(fault(self.transfers[at].0, "it is among `transfers` twice, or in no block")),
            None => Ok(()),
        }
    }
}

/// Whether a function of this convention may return straight to a caller that expects the target's.
fn can_replace<const W: usize>(convention: Convention, target: &Target<W>) -> bool {
    let (callee, link) = (target.under(convention), RegSet::from_iter(target.return_address()));
    target.saved_for_call(convention).is_subset(link)
        && callee.home_bytes() <= target.home_bytes()
        && callee.stack_align() <= target.stack_align()
}

fn fault(inst: Inst, reason: &'static str) -> Error {
    Error::Malformed { site: Site::Inst(inst), reason }
}
