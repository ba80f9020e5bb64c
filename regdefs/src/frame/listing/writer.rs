//! Writes a listing's code block by block, and keeps the unwind state in step with it.

use alloc::boxed::Box;

use super::plain::{PlainSlots, list_plain_edits, list_plain_insts};
use super::{Code, Label, Listing};
use crate::frame::copies;
use crate::frame::needs::NO_ADDRESS;
use crate::frame::step::{FrameAction, FrameStep, Unwind};
use crate::{
    Block, Constraint, Edit, Error, Function, HomeAccess, Inst, LiveRegisters, Place, Reg, Site, Slot,
};
use crate::{Target, Transfer, Value};

const OUT_OF_REACH: &str = "a slot is out of reach, and every address register is reserved or in use; give the frame an `address_register`";

/// An error is large, and would be passed back at every step.
type Written = Result<(), Box<Error>>;

pub struct ListingWriter<'a, 't, F, const W: usize> {
    listing: Listing<'a, F>,
    target: &'t Target<W>,
    save_block: Block,
    /// Whether the frame stands after the code so far, which is what an unwinder takes to hold next.
    framed: bool,
    /// The frame's, while it does not stand and while it does.
    plain_slots: [PlainSlots<'a>; 2],
    /// Whether that code ends with the stack pointer above where it was on entry.
    has_popped: bool,
    has_popping_calls: bool,
    /// Found when a copy first needs it.
    live: Option<LiveRegisters<W>>,
}

impl<'a, 't, F: Function, const W: usize> ListingWriter<'a, 't, F, W> {
    /// Needs: a listing that has read the graph, and has no code yet.
    pub fn new(listing: Listing<'a, F>, target: &'t Target<W>, save_block: Block) -> Self {
        let has_popping_calls =
            listing.frame.steps.transfers.iter().any(|it| matches!(it.1, Transfer::Call { .. }));
        let plain_slots = [PlainSlots::of(listing.frame, false), PlainSlots::of(listing.frame, true)];
        Self {
            listing,
            target,
            save_block,
            plain_slots,
            has_popping_calls,
            framed: false,
            has_popped: false,
            live: None,
        }
    }

    pub fn finish(self) -> Listing<'a, F> {
        self.listing
    }

    #[inline]
    pub fn block(&mut self, block: Block, next: Option<Block>) -> Written {
        let Listing { function, allocation, .. } = self.listing;
        let facts = *self.listing.facts(block);
        let is_entry = block == function.entry();
        // A loop may lead back to the entry, and must not build the frame again.
        if is_entry && block == self.save_block {
            self.prologue();
        }
        let builds_frame = !is_entry && block == self.save_block;
        self.label(Label::Block(block), !facts.is_unframed && !builds_frame);
        let [start, end] = facts.arriving;
        if start != end && facts.ways_in == 1 {
            self.edits(&allocation.edits()[start as usize..end as usize], Site::Block(block))?;
        }
        if builds_frame {
            self.prologue();
        }
        let has_popping_calls = self.has_popping_calls;
        let mut insts = function.insts(block);
        loop {
            let slots = &self.plain_slots[usize::from(self.framed)];
            let found = match has_popping_calls {
                true => insts.next().map(|inst| (inst, allocation.before(inst))),
                false => list_plain_insts(&mut self.listing.code, &mut insts, function, allocation, slots),
            };
            let Some((inst, before)) = found else { return Ok(()) };
            if !before.is_empty() {
                self.edits(before, Site::Inst(inst))?;
            }
            if function.is_terminator(inst) {
                return self.terminator(block, inst, next);
            }
            let is_done = function.is_copy(inst) && (allocation.is_deleted(inst) || self.copy(inst)?);
            if !is_done {
                self.push(Code::Inst { inst, framed: self.framed });
            }
            if has_popping_calls {
                self.after_call(inst);
            }
            self.edits(allocation.after(inst), Site::Inst(inst))?;
        }
    }

    #[inline]
    fn terminator(&mut self, block: Block, inst: Inst, next: Option<Block>) -> Written {
        let function = self.listing.function;
        let Some(first) = function.successors(block).next() else { return self.exit(inst) };
        let may_leave_frame = self.framed && self.save_block != function.entry();
        if may_leave_frame || self.listing.facts(block).has_edge_edits {
            return self.branch_with_edges(block, inst, first, next);
        }
        self.push(Code::Branch { inst, framed: self.framed, block, next: next.map(Label::Block) });
        Ok(())
    }

    #[inline(never)]
    fn branch_with_edges(&mut self, block: Block, inst: Inst, first: Block, next: Option<Block>) -> Written {
        let function = self.listing.function;
        for (edge, to) in function.successors(block).enumerate() {
            if !function.can_split(block, edge) && self.listing.has_code(block, edge, to) {
                return Err(fault(
                    Site::Edge(block, edge),
                    "it cannot be split, but has an edit or an epilogue",
                ));
            }
        }
        if function.successors(block).nth(1).is_none()
            && self.listing.has_code(block, 0, first)
            && self.only_jumps(block, inst)
        {
            self.listing.blocks[block.0 as usize].has_edge_before_jump = true;
            self.edge(block, 0, first)?;
        }
        let framed = self.framed;
        let branch = self.listing.code.len();
        self.push(Code::Branch { inst, framed, block, next: next.map(Label::Block) });

        // An edge to the next block goes last, where it needs no jump.
        let mut falling = None;
        for (edge, to) in function.successors(block).enumerate() {
            if !self.listing.has_own_block(block, edge, to) {
                continue;
            }
            if Some(to) == next && falling.is_none() {
                falling = Some((edge, to));
                continue;
            }
            self.label(Label::Edge(block, edge as u32), framed);
            self.edge(block, edge, to)?;
            self.push(Code::Jump(Label::Block(to)));
        }
        if let Some((edge, to)) = falling {
            self.label(Label::Edge(block, edge as u32), framed);
            self.edge(block, edge, to)?;
        }
        if let Some(&Code::Label(label)) = self.listing.code.get(branch + 1) {
            self.listing.code[branch] = Code::Branch { inst, framed, block, next: Some(label) };
        }
        Ok(())
    }

    /// Whether a terminator with one successor does nothing that the code of its edge must wait for.
    fn only_jumps(&self, block: Block, inst: Inst) -> bool {
        let function = self.listing.function;
        let is_empty = |words: &[u64]| words.iter().all(|&word| word == 0);
        function.operands(inst).next().is_none()
            && function.call(inst).is_none()
            && is_empty(function.clobbers(inst).as_ref())
            && is_empty(function.edge_clobbers(block, 0).as_ref())
            && function.safepoint(inst).is_none()
            && function.home_access(inst) == HomeAccess::None
            && !function.returns_twice(inst)
    }

    fn edge(&mut self, from: Block, edge: usize, to: Block) -> Written {
        self.edits(self.listing.allocation.on_edge(from, edge), Site::Edge(from, edge))?;
        if self.listing.leaves_frame(from, to) {
            self.epilogue();
        }
        Ok(())
    }

    #[inline]
    fn exit(&mut self, inst: Inst) -> Written {
        let (leaves, pop) = match self.transfer(inst) {
            Some((Transfer::TailCall { .. }, pop)) => (true, pop),
            None if self.listing.function.call(inst).is_none() => {
                (true, self.listing.frame.steps.before_return.as_ref())
            }
            _ => (false, None),
        };
        if leaves && self.framed {
            if !self.listing.allocation.places(inst).is_empty() {
                self.check_operands_outlive_frame(inst)?;
            }
            self.epilogue();
        }
        if let Some(step) = pop {
            if self.transfer(inst).is_some() {
                self.check_operands_outlive_pop(inst)?;
            }
            self.has_popped = true;
            self.push(Code::Step(step));
        }
        self.push(Code::Inst { inst, framed: self.framed });
        Ok(())
    }

    #[inline(never)]
    fn check_operands_outlive_frame(&self, inst: Inst) -> Written {
        let Listing { function, allocation, frame, .. } = self.listing;
        for (position, (operand, &place)) in function.operands(inst).zip(allocation.places(inst)).enumerate()
        {
            let is_lost = match (operand.value, place) {
                (Some(_), Place::Slot(slot)) => frame.access(slot, false).is_none(),
                (Some(value), Place::Reg(start)) if !frame.saves.is_empty() => {
                    let span = operand
                        .part_offset()
                        .map_or_else(|| self.target.span(value.ty, start), |_| operand.part_span().into());
                    let run = start.index()..start.index() + span;
                    frame.saves.iter().any(|(save, _)| run.contains(&save.reg.index()))
                }
                _ => false,
            };
            if is_lost {
                let reason =
                    "the epilogue destroys it; ask for a register that calls destroy, or an incoming slot";
                return Err(fault(Site::Operand(inst, position), reason));
            }
        }
        Ok(())
    }

    /// The callee finds its arguments itself, but for any other operand the frame would give a stale address.
    #[inline(never)]
    fn check_operands_outlive_pop(&self, tail_call: Inst) -> Written {
        let Listing { function, allocation, frame, .. } = self.listing;
        let is_on_stack =
            |slot| frame.access(slot, false).map(|it| it.address.base) == self.target.stack_pointer();
        let mut operands = function.operands(tail_call).zip(allocation.places(tail_call));
        let stale = operands.position(|(operand, &place)| {
            matches!(place, Place::Slot(slot) if is_on_stack(slot))
                && !matches!(operand.constraint, Constraint::ClientSlot(_))
        });
        let reason = "its slot moves as the arguments are popped; ask for a register that calls destroy";
        stale.map_or(Ok(()), |position| Err(fault(Site::Operand(tail_call, position), reason)))
    }

    /// If the callee has popped, says so to the unwinder, and lowers the stack pointer again.
    fn after_call(&mut self, inst: Inst) {
        let Some((_, Some(step))) = self.transfer(inst) else { return };
        if let (FrameAction::MoveStackPointer(by), Some(Unwind::Cfa { register, offset })) =
            (step.action, step.unwind().next())
        {
            self.push(Code::Unwind(Unwind::Cfa { register, offset: offset + by }));
        }
        self.push(Code::Step(step));
    }

    #[inline]
    fn transfer(&self, inst: Inst) -> Option<(Transfer, Option<&'a FrameStep>)> {
        let transfers = &self.listing.frame.steps.transfers;
        let (_, transfer, step) = &transfers[transfers.binary_search_by_key(&inst, |it| it.0).ok()?];
        Some((*transfer, step.as_ref()))
    }

    /// Whether the copy could be listed as edits.
    #[inline(never)]
    fn copy(&mut self, inst: Inst) -> Result<bool, Box<Error>> {
        let Listing { function, allocation, .. } = self.listing;
        let mut ends = function.operands(inst).zip(allocation.places(inst).iter().copied());
        let (Some(first), Some(second)) = (ends.next(), ends.next()) else { return Ok(false) };
        let (from, to) = if first.0.writes() { (second, first) } else { (first, second) };
        let mut result = Ok(());
        let is_listed = copies::as_edits(self.target, from, to, |edit| {
            if result.is_ok() {
                result = self.check_spares(edit, inst).and_then(|()| self.edit(edit, Site::Inst(inst)));
            }
        });
        result.map(|()| is_listed)
    }

    /// The allocator answers for its own edits, but a copy that it kept is the client's instruction.
    fn check_spares(&mut self, edit: Edit, copy: Inst) -> Written {
        let (target, function) = (self.target, self.listing.function);
        let Some(rule) = edit.rule(target).filter(|it| !it.destroys.is_empty() && it.sparing_cost.is_none())
        else {
            return Ok(());
        };
        let live = self.live.get_or_insert_with(|| LiveRegisters::new(target, function)).after(copy);
        match ((live & rule.destroys).first(), function.operands(copy).find_map(|operand| operand.value)) {
            (Some(reg), Some(value)) => Err(Box::new(Error::DestroysLive {
                site: Site::Inst(copy),
                value,
                reg,
                name: target.machine().name(reg),
            })),
            _ => Ok(()),
        }
    }

    #[inline(never)]
    fn edits(&mut self, edits: &[Edit], site: Site) -> Written {
        let mut left = edits;
        loop {
            left =
                list_plain_edits(&mut self.listing.code, left, &self.plain_slots[usize::from(self.framed)]);
            let Some(&edit) = left.split_off_first() else { return Ok(()) };
            self.edit(edit, site)?;
        }
    }

    #[inline(never)]
    fn edit(&mut self, edit: Edit, site: Site) -> Written {
        let access = |slot, ty, start| {
            let is_in_use = |reg| self.target.run(ty, start).touches(reg);
            let frame = self.listing.frame;
            frame.access_sparing(slot, self.framed, is_in_use).ok_or_else(|| {
                let exists = self.framed && frame.slot(slot).is_some();
                fault(
                    site,
                    if exists { OUT_OF_REACH } else { "an edit names a slot that does not exist here" },
                )
            })
        };
        self.push(match edit {
            Edit::Move { ty, from, to } => Code::Move { ty, from, to },
            Edit::Load { ty, from, to } => Code::Load { ty, from: access(from, ty, to)?, to },
            Edit::Store { ty, from, to } => Code::Store { ty, from, to: access(to, ty, from)? },
            Edit::Remat { value, to } => {
                if let Some(slot) = self.listing.function.address(value) {
                    self.check_address(value, Slot::Client(slot), to)
                        .map_err(|reason| fault(site, reason))?;
                }
                Code::Remat { value, to }
            }
        });
        Ok(())
    }

    fn check_address(&self, value: Value, slot: Slot, to: Reg) -> Result<(), &'static str> {
        let frame = self.listing.frame;
        frame.slot(slot).ok_or(NO_ADDRESS)?;
        let access = self.listing.address(value, to).ok_or(OUT_OF_REACH)?;
        let is_right =
            self.framed || frame.prologue().is_empty() || frame.access(slot, false) == Some(access);
        if is_right { Ok(()) } else { Err("a slot's address is made where the frame does not stand") }
    }

    fn prologue(&mut self) {
        let steps = self.listing.frame.prologue();
        if !steps.is_empty() {
            self.push(Code::Prologue(steps));
        }
        self.framed = true;
    }

    #[inline]
    fn epilogue(&mut self) {
        let steps = self.listing.frame.epilogue();
        if !steps.is_empty() {
            self.push(Code::Epilogue(steps));
        }
        self.framed = false;
    }

    #[inline(always)]
    fn label(&mut self, label: Label, framed: bool) {
        self.push(Code::Label(label));
        if framed != self.framed || self.has_popped {
            self.resume(framed);
        }
    }

    /// Gives the rules that bring the unwind state to what holds at the start of a block.
    #[inline(never)]
    fn resume(&mut self, framed: bool) {
        let frame = self.listing.frame;
        let changes = framed != self.framed && !frame.prologue().is_empty();
        if changes || self.has_popped {
            let mut frame_rule = frame.unwind_on_entry();
            let steps = if changes { frame.prologue() } else { &[] };
            for step in steps {
                frame_rule = step.frame_rule.filter(|_| framed).or(frame_rule);
                let Some(registers) = step.registers else { continue };
                let rules = if framed { registers } else { registers.restored() };
                rules.each().for_each(|rule| self.push(Code::Unwind(rule)));
            }
            if let Some(rule) = frame_rule {
                self.push(Code::Unwind(rule));
            }
        }
        self.framed = framed;
        self.has_popped = false;
    }

    #[inline(always)]
    fn push(&mut self, code: Code<'a>) {
        self.listing.code.push(code);
    }
}

#[cold]
fn fault(site: Site, reason: &'static str) -> Box<Error> {
    Box::new(crate::frame::fault(site, reason))
}
