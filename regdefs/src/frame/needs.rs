//! What a function's instructions ask of its frame.
//!
//! Reading every operand again would be most of what a frame costs. So a frame starts from an estimate, which the
//! allocation gives, and reads them only if the difference matters.
//!
//! Needs: the allocator has accepted the function.

use super::fault;
use super::options::FrameOptions;
use super::pointers::set_of;
use super::transfers::Transfers;
use crate::allocator::Outline;
use crate::function::{all_args, blocks, clobbers, edge_clobbers, insts};
use crate::{Allocation, Allocator, ClientSlot, Place, Reg, Slot, Transfer, Value};
use crate::{Constraint, Convention, Error, Function, Inst, RegSet, Site, SlotShape, Target, Type};

const NO_ROOM: &str = "the frame has no client slot of this number and size";
const NO_HOME: &str = "a value's home is not among the frame's client slots, or is too small or outgoing";
pub const NO_ADDRESS: &str = "a value is the address of a slot that is not among the frame's client slots";
const DESTROYS_POINTER: &str = "it destroys the frame or base pointer";

#[derive(Clone, Copy, Default)]
pub struct FrameNeeds<const W: usize> {
    /// A bit for each convention that is called, other than by a tail call.
    pub callees: u64,
    pub outgoing_bytes: i64,
    /// What callees and their arguments need of the stack pointer.
    pub call_align: u32,
    /// The registers that any operand names.
    pub named: RegSet<W>,
    /// Whether the stack pointer or a virtual pointer is among them.
    pub names_frame: bool,
    /// Those that cannot keep a pointer throughout the function.
    pub destroyed: RegSet<W>,
    /// Whether `named` may have more registers than that, and `destroyed` has only what calls destroy.
    pub is_estimate: bool,
}

/// An allocated function.
pub struct Subject<'a, F, const W: usize> {
    pub target: &'a Target<W>,
    pub function: &'a F,
    pub options: &'a FrameOptions<'a>,
    pub allocation: &'a Allocation,
    pub transfers: &'a Transfers,
}

impl<F: Function, const W: usize> Subject<'_, F, W> {
    /// Takes every register that holds a value to be named.
    ///
    /// Needs: no client slot is on the stack, so that none can be too small.
    #[inline]
    pub fn estimate(&self, allocator: &Allocator) -> Result<FrameNeeds<W>, Error> {
        let Self { function, allocation, .. } = *self;
        let Outline { may_call, may_name_places } = allocator.outline();
        let slot_count = self.options.client_slots.len();
        if allocator.has_client_slot_from(slot_count) {
            return self.read();
        }
        let mut needs = self.of_options();
        needs.is_estimate = true;
        for reg in allocation.used() {
            needs.named.insert(Reg::from_index(reg.index()));
        }
        for &place in if may_name_places { &allocation.places[..] } else { &[] } {
            match place {
                Place::Reg(reg) if reg.count() == 1 && needs.named.has(reg.index()) => {}
                Place::Reg(reg) => needs.named.insert(reg),
                Place::Slot(Slot::Client(slot)) if slot as usize >= slot_count => return self.read(),
                _ => {}
            }
        }
        needs.names_frame = may_name_places && self.is_in_frame(needs.named);
        if may_call {
            for inst in insts(function) {
                if let Some(callee) = function.call(inst) {
                    self.read_call(&mut needs, inst, callee);
                }
            }
        }
        Ok(needs)
    }

    pub fn read(&self) -> Result<FrameNeeds<W>, Error> {
        let function = self.function;
        let mut needs = self.of_options();
        for block in blocks(function) {
            for inst in function.insts(block) {
                self.read_inst(&mut needs, inst)?;
            }
            for value in function.params(block).chain(all_args(function, block)) {
                self.read_marks(&mut needs, value, Site::Block(block))?;
            }
            for edge in 0..function.successors(block).count() {
                needs.destroyed |= edge_clobbers(function, block, edge);
            }
        }
        needs.names_frame = self.is_in_frame(needs.named);
        Ok(needs)
    }

    /// Whether one of these registers means a place in the frame.
    fn is_in_frame(&self, regs: RegSet<W>) -> bool {
        let target = self.target;
        let pointers = [target.stack_pointer(), target.arg_pointer(), target.virtual_frame_pointer()];
        pointers.into_iter().any(|pointer| !regs.is_disjoint(set_of(pointer)))
    }

    /// Whether, for all that an estimate tells, something may destroy one of `pointers`.
    pub fn may_destroy(&self, estimate: &FrameNeeds<W>, pointers: RegSet<W>) -> bool {
        let Self { target, function, allocation, .. } = *self;
        // What destroys a callee-saved register makes it a save, except for a def of the entry.
        let is_defined_on_entry = || {
            let entries = function.insts(function.entry()).filter(|&inst| function.is_entry(inst));
            let mut operands = entries.flat_map(|inst| function.operands(inst));
            operands.any(|operand| !operand.named_registers(target).is_disjoint(pointers))
        };
        !pointers.is_disjoint(
            estimate.named
                | estimate.destroyed
                | target.call_used()
                | target.never_saved()
                | target.unsaved(),
        ) || allocation.saves().iter().any(|save| pointers.touches(save.reg))
            || is_defined_on_entry()
    }

    /// The error for the first instruction or edge that destroys one of `pointers`.
    #[cold]
    pub fn destroyer(&self, pointers: RegSet<W>) -> Error {
        let function = self.function;
        let mut so_far = FrameNeeds::default();
        let inst = insts(function).find(|&inst| {
            self.read_inst(&mut so_far, inst).is_ok() && !so_far.destroyed.is_disjoint(pointers)
        });
        let mut edges = blocks(function)
            .flat_map(|block| (0..function.successors(block).count()).map(move |edge| (block, edge)));
        let edge = edges.find(|&(block, edge)| !pointers.is_disjoint(edge_clobbers(function, block, edge)));
        let site = inst.map(Site::Inst).or(edge.map(|(block, edge)| Site::Edge(block, edge)));
        fault(site.unwrap_or(Site::Function), DESTROYS_POINTER)
    }

    #[inline]
    fn of_options(&self) -> FrameNeeds<W> {
        let popped = self.transfers.sorted.iter().map(|transfer| match transfer.1 {
            Transfer::Call { popped_bytes } => popped_bytes,
            _ => 0,
        });
        let outgoing_bytes = popped.fold(self.options.outgoing_bytes, u32::max).into();
        FrameNeeds { outgoing_bytes, ..FrameNeeds::default() }
    }

    #[inline]
    fn read_inst(&self, needs: &mut FrameNeeds<W>, inst: Inst) -> Result<(), Error> {
        let Self { target, function, options, allocation, .. } = *self;
        if !function.clobbers(inst).as_ref().is_empty() {
            needs.destroyed |= clobbers(function, inst);
        }
        if let Some(callee) = function.call(inst) {
            self.read_call(needs, inst, callee);
        }
        for (position, (operand, &place)) in function.operands(inst).zip(allocation.places(inst)).enumerate()
        {
            let site = Site::Operand(inst, position);
            if let Constraint::Reg(_) = operand.constraint {
                let named = operand.named_registers(target);
                needs.named |= named;
                if operand.value.is_some() || operand.writes() {
                    needs.destroyed |= named;
                }
            }
            let Some(value) = operand.value else { continue };
            self.read_marks(needs, value, site)?;
            // A tie or a swap can bring a value to a slot that its own operand does not name.
            let slot = match (place, operand.constraint) {
                (Place::Slot(Slot::Client(slot)), _) | (_, Constraint::ClientSlot(slot)) => slot,
                _ => continue,
            };
            if !self.make_room(needs, options.client_slots.get(slot as usize), value.ty) {
                return Err(fault(site, NO_ROOM));
            }
        }
        Ok(())
    }

    /// Checks the slot that is a value's home, or whose address it is.
    #[inline]
    fn read_marks(&self, needs: &mut FrameNeeds<W>, value: Value, site: Site) -> Result<(), Error> {
        let slots = self.options.client_slots;
        if self.function.address(value).is_some_and(|slot| slot as usize >= slots.len()) {
            return Err(fault(site, NO_ADDRESS));
        }
        let Some(home) = self.function.home(value) else { return Ok(()) };
        let slot = slots.get(home as usize).filter(|slot| !matches!(slot, ClientSlot::Outgoing(_)));
        if self.make_room(needs, slot, value.ty) { Ok(()) } else { Err(fault(site, NO_HOME)) }
    }

    fn read_call(&self, needs: &mut FrameNeeds<W>, inst: Inst, convention: Convention) {
        let target = self.target;
        let convention = target.resolve(convention);
        if needs.callees >> convention.index() & 1 != 0 || self.transfers.is_tail_call(inst) {
            return;
        }
        needs.callees |= 1 << convention.index();
        let mut note = |callee: &Target<W>| {
            needs.destroyed |= callee.call_used() & callee.allocatable();
            needs.outgoing_bytes = needs.outgoing_bytes.max(callee.home_bytes().into());
            needs.call_align = needs.call_align.max(callee.stack_align());
        };
        // A target is large, so copy none for the usual callee.
        if convention == target.convention() { note(target) } else { note(&target.under(convention)) }
    }

    /// Whether a client slot can hold a value, once the outgoing area has grown for it.
    fn make_room(&self, needs: &mut FrameNeeds<W>, slot: Option<&ClientSlot>, ty: Type) -> bool {
        let target = self.target;
        let SlotShape { bytes, align, scalable } = target.slot_shape(ty);
        match slot {
            Some(ClientSlot::Local(room)) => room.bytes >= bytes && room.scalable >= scalable,
            Some(&ClientSlot::Outgoing(at)) => {
                needs.outgoing_bytes = needs.outgoing_bytes.max(i64::from(at) + i64::from(bytes));
                // A run goes to memory register by register, and conventions align it no more than the stack.
                let is_one_register = || target.fits(ty).iter().any(|start| target.span(ty, start) == 1);
                if align > target.stack_align() && at.is_multiple_of(align) && is_one_register() {
                    needs.call_align = needs.call_align.max(align);
                }
                !scalable
            }
            other => other.is_some(),
        }
    }
}

impl<const W: usize> FrameNeeds<W> {
    pub fn has_calls(&self) -> bool {
        self.callees != 0
    }

    /// Every register that an edit or an operand has a value in, and maybe more.
    pub fn holders(&self, allocation: &Allocation) -> RegSet<W> {
        if self.is_estimate { self.named } else { self.named | RegSet::of(allocation.used()) }
    }
}
