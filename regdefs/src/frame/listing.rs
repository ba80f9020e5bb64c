//! Puts all of a function's code in order: labels, prologue, instructions, edits, epilogues and edge blocks.
//!
//! The frame stands in the blocks that the save block dominates. An edge's edits, and the epilogue if the edge
//! leaves those blocks, go at the head of a successor with no other way in, else before a plain jump, else in
//! a block of the edge's own. An edge that cannot be split has neither.

use alloc::vec::Vec;
use core::{fmt, iter, slice};

use super::copies;
use super::laid_out::{Frame, SlotAccess};
use super::step::{FrameAction, FrameStep, Unwind};
use crate::{Allocation, Block, Edit, Error, Function, Inst, Place, Reg, Site, Target, Type, Value};
use crate::{LiveRegisters, RegSet, Transfer};

/// A place to jump to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Label {
    /// One of the function's blocks.
    Block(Block),
    /// The block that was added for the edge to a block's successor at this position.
    Edge(Block, u32),
}

/// As `block2`, or `block2_1` for an edge, which an assembler takes as a name.
impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Block(block) => block.fmt(f),
            Self::Edge(block, edge) => write!(f, "{block}_{edge}"),
        }
    }
}

/// One thing to emit. See [`Frame::code`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields say what they are")]
pub enum Code<'a> {
    /// The start of a block.
    Label(Label),
    /// The steps that build the frame.
    Prologue(&'a [FrameStep]),
    /// The steps that take it down.
    Epilogue(&'a [FrameStep]),
    /// A step for arguments that are popped: after a call, or before a return or a tail call.
    Step(&'a FrameStep),
    /// No code: a rule that holds from here, as where a block with a frame follows an epilogue.
    Unwind(Unwind),
    /// An instruction without successors. `framed` is for [`Frame::access`], should an operand be in a slot.
    Inst { inst: Inst, framed: bool },
    /// The terminator of a block with successors. It goes to [`Listing::targets`], and may fall into `next`.
    Branch { inst: Inst, framed: bool, block: Block, next: Option<Label> },
    /// The jump that ends an edge's block.
    Jump(Label),
    /// As [`Edit::Move`].
    Move { ty: Type, from: Reg, to: Reg },
    /// As [`Edit::Load`].
    Load { ty: Type, from: SlotAccess, to: Reg },
    /// As [`Edit::Store`].
    Store { ty: Type, from: Reg, to: SlotAccess },
    /// As [`Edit::Remat`].
    Remat { value: Value, to: Reg },
}

/// A function's code in order. Iterate over a reference to it.
#[derive(Debug)]
pub struct Listing<'a, F> {
    function: &'a F,
    allocation: &'a Allocation,
    frame: &'a Frame,
    blocks: Vec<BlockFacts<'a>>,
    code: Vec<Code<'a>>,
}

#[derive(Clone, Copy, Debug, Default)]
struct BlockFacts<'a> {
    is_listed: bool,
    is_unframed: bool,
    /// Whether any edge from it has edits.
    has_edge_edits: bool,
    /// Whether the code of its one edge precedes its terminator.
    has_edge_before_jump: bool,
    /// How many edges lead here, up to 255. The call counts as one.
    ways_in: u8,
    /// The edits of one of those edges.
    arriving: &'a [Edit],
}

impl Frame {
    /// All the code of a function, given its blocks in the order in which to emit them. The entry comes first,
    /// and blocks that cannot be reached may be left out.
    ///
    /// # Errors
    /// If the order breaks those rules, an epilogue would destroy an operand of a return or a tail call, or a copy
    /// that was not deleted would [destroy live flags](Error::DestroysLive).
    pub fn code<'a, const W: usize, F: Function>(
        &'a self,
        target: &Target<W>,
        function: &'a F,
        allocation: &'a Allocation,
        order: impl IntoIterator<Item = Block, IntoIter: Clone>,
    ) -> Result<Listing<'a, F>, Error> {
        let order = order.into_iter();
        let blocks = alloc::vec![BlockFacts::default(); function.block_count()];
        let framing = 2 * self.saves.len() + 4;
        let code =
            Vec::with_capacity(function.inst_count() + allocation.edits().len() + 2 * blocks.len() + framing);
        let mut listing = Listing { function, allocation, frame: self, blocks, code };
        listing.read_graph(order.clone())?;
        let save_block = self.save_block(allocation);
        listing.find_unframed(save_block);

        let mut writer = Writer { listing, target, save_block, framed: false, has_popped: false, live: None };
        let mut order = order.peekable();
        while let Some(block) = order.next() {
            writer.block(block, order.peek().copied())?;
        }
        Ok(writer.listing)
    }
}

impl<'a, F: Function> Listing<'a, F> {
    /// Each thing to emit.
    pub fn iter(&self) -> iter::Copied<slice::Iter<'_, Code<'a>>> {
        self.code.iter().copied()
    }

    /// Each label, in order, for an assembler that must know of one before any jump to it.
    pub fn labels(&self) -> impl Iterator<Item = Label> {
        self.iter().filter_map(|code| if let Code::Label(label) = code { Some(label) } else { None })
    }

    /// Each thing to emit, with the registers that are live before it.
    ///
    /// An edit takes its sparing form if its rule [`must_spare`](crate::EditRule::must_spare) those. Whatever the
    /// client emits for a step, or to compute the address of a far slot, must leave them alone too.
    pub fn with_live<const W: usize>(
        &self,
        target: &Target<W>,
    ) -> impl Iterator<Item = (Code<'a>, RegSet<W>)> {
        let (registers, mut live) = (LiveRegisters::new(target, self.function), RegSet::EMPTY);
        let mut backwards = Vec::from_iter(self.iter().rev().map(|code| {
            live = match code {
                Code::Inst { inst, .. } | Code::Branch { inst, .. } => registers.before(inst),
                Code::Label(Label::Block(to)) | Code::Jump(Label::Block(to)) => registers.at_start(to),
                _ => live,
            };
            live
        }));
        backwards.reverse();
        self.iter().zip(backwards)
    }

    /// Where a block's terminator goes, for each of its successors.
    pub fn targets(&self, block: Block) -> impl Iterator<Item = Label> {
        let label = move |(edge, to)| match self.has_own_block(block, edge, to) {
            true => Label::Edge(block, edge as u32),
            false => Label::Block(to),
        };
        self.function.successors(block).enumerate().map(label)
    }

    fn read_graph(&mut self, order: impl Iterator<Item = Block> + Clone) -> Result<(), Error> {
        let (entry, count) = (self.function.entry(), self.blocks.len());
        if order.clone().next() != Some(entry) {
            return Err(fault(Site::Block(entry), "the order of blocks does not start with the entry"));
        }
        for block in order {
            let Some(facts) = self.blocks.get_mut(block.0 as usize) else {
                return Err(Error::OutOfRange {
                    site: Site::Function,
                    what: "block",
                    index: block.0 as usize,
                    count,
                });
            };
            if core::mem::replace(&mut facts.is_listed, true) {
                return Err(fault(Site::Block(block), "it is in the order of blocks twice"));
            }
            facts.ways_in = facts.ways_in.saturating_add((block == entry).into());
            let has_edge_edits = self.allocation.has_edge_edits(block);
            facts.has_edge_edits = has_edge_edits;
            for (edge, to) in self.function.successors(block).enumerate() {
                let facts = &mut self.blocks[to.0 as usize];
                facts.ways_in = facts.ways_in.saturating_add(1);
                if has_edge_edits {
                    facts.arriving = self.allocation.on_edge(block, edge);
                }
            }
        }
        match self.blocks.iter().position(|facts| facts.ways_in > 0 && !facts.is_listed) {
            Some(block) => {
                Err(fault(Site::Block(Block(block as u32)), "it is missing from the order of blocks"))
            }
            None => Ok(()),
        }
    }

    /// Marks the blocks that can be reached without passing the save block.
    fn find_unframed(&mut self, save_block: Block) {
        let (mut next, mut waiting) = (Some(self.function.entry()), Vec::new());
        while let Some(block) = next {
            if block != save_block
                && !core::mem::replace(&mut self.blocks[block.0 as usize].is_unframed, true)
            {
                waiting.extend(self.function.successors(block));
            }
            next = waiting.pop();
        }
    }

    #[inline]
    fn facts(&self, block: Block) -> &BlockFacts<'a> {
        &self.blocks[block.0 as usize]
    }

    #[inline]
    fn leaves_frame(&self, from: Block, to: Block) -> bool {
        self.facts(to).is_unframed && !self.facts(from).is_unframed && !self.frame.epilogue().is_empty()
    }

    /// Whether an edge has code that cannot go at the head of its successor.
    #[inline]
    fn has_code(&self, from: Block, edge: usize, to: Block) -> bool {
        let has_edits = || self.facts(from).has_edge_edits && !self.allocation.on_edge(from, edge).is_empty();
        self.facts(to).ways_in > 1 && (has_edits() || self.leaves_frame(from, to))
    }

    #[inline]
    fn has_own_block(&self, from: Block, edge: usize, to: Block) -> bool {
        self.has_code(from, edge, to) && !self.facts(from).has_edge_before_jump
    }
}

impl<'l, 'a, F: Function> IntoIterator for &'l Listing<'a, F> {
    type Item = Code<'a>;
    type IntoIter = iter::Copied<slice::Iter<'l, Code<'a>>>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

struct Writer<'a, 't, F, const W: usize> {
    listing: Listing<'a, F>,
    target: &'t Target<W>,
    save_block: Block,
    /// Whether the frame stands after the code so far, which is what an unwinder takes to hold next.
    framed: bool,
    /// Whether that code ends with the stack pointer above where it was on entry.
    has_popped: bool,
    /// Found when a copy first needs it.
    live: Option<LiveRegisters<W>>,
}

impl<'a, F: Function, const W: usize> Writer<'a, '_, F, W> {
    fn block(&mut self, block: Block, next: Option<Block>) -> Result<(), Error> {
        let Listing { function, allocation, frame, .. } = self.listing;
        let (facts, is_entry) = (*self.listing.facts(block), block == function.entry());
        // A loop may lead back to the entry, and must not build the frame again.
        if is_entry && block == self.save_block {
            self.prologue();
        }
        let builds_frame = !is_entry && block == self.save_block;
        self.label(Label::Block(block), !facts.is_unframed && !builds_frame);
        if facts.ways_in == 1 {
            self.edits(facts.arriving, Site::Block(block))?;
        }
        if builds_frame {
            self.prologue();
        }
        for inst in function.insts(block) {
            let (before, after) = allocation.around(inst);
            self.edits(before, Site::Inst(inst))?;
            if function.is_terminator(inst) {
                return self.terminator(block, inst, next);
            }
            let is_done = allocation.is_deleted(inst) || (function.is_copy(inst) && self.copy(inst)?);
            if !is_done {
                self.push(Code::Inst { inst, framed: self.framed });
            }
            if !frame.steps.transfers.is_empty() {
                self.after_call(inst);
            }
            self.edits(after, Site::Inst(inst))?;
        }
        Ok(())
    }

    fn terminator(&mut self, block: Block, inst: Inst, next: Option<Block>) -> Result<(), Error> {
        let function = self.listing.function;
        for (edge, to) in function.successors(block).enumerate() {
            if !function.can_split(block, edge) && self.listing.has_code(block, edge, to) {
                return Err(fault(
                    Site::Edge(block, edge),
                    "it cannot be split, but has an edit or an epilogue",
                ));
            }
        }
        let mut successors = function.successors(block);
        let Some(first) = successors.next() else { return self.exit(inst) };
        let may_leave_frame = self.framed && self.save_block != function.entry();
        if !may_leave_frame && !self.listing.facts(block).has_edge_edits {
            self.push(Code::Branch { inst, framed: self.framed, block, next: next.map(Label::Block) });
            return Ok(());
        }
        let is_plain = || {
            let clobbers_nothing = function.clobbers(inst).as_ref().iter().all(|&word| word == 0);
            function.operands(inst).next().is_none() && function.call(inst).is_none() && clobbers_nothing
        };
        if successors.next().is_none() && self.listing.has_code(block, 0, first) && is_plain() {
            self.listing.blocks[block.0 as usize].has_edge_before_jump = true;
            self.edge(block, 0, first)?;
        }
        let (framed, branch) = (self.framed, self.listing.code.len());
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

    fn edge(&mut self, from: Block, edge: usize, to: Block) -> Result<(), Error> {
        self.edits(self.listing.allocation.on_edge(from, edge), Site::Edge(from, edge))?;
        if self.listing.leaves_frame(from, to) {
            self.epilogue();
        }
        Ok(())
    }

    fn exit(&mut self, inst: Inst) -> Result<(), Error> {
        let (leaves, pop) = match self.transfer(inst) {
            Some((Transfer::TailCall { .. }, pop)) => (true, pop),
            None if self.listing.function.call(inst).is_none() => {
                (true, self.listing.frame.steps.before_return.as_ref())
            }
            _ => (false, None),
        };
        if leaves && self.framed {
            self.check_operands_outlive_frame(inst)?;
            self.epilogue();
        }
        if let Some(step) = pop {
            self.has_popped = true;
            self.push(Code::Step(step));
        }
        self.push(Code::Inst { inst, framed: self.framed });
        Ok(())
    }

    fn check_operands_outlive_frame(&self, inst: Inst) -> Result<(), Error> {
        let Listing { function, allocation, frame, .. } = self.listing;
        for (position, (operand, &place)) in function.operands(inst).zip(allocation.places(inst)).enumerate()
        {
            let is_lost = match (operand.value, place) {
                (Some(_), Place::Slot(slot)) => frame.access(slot, false).is_none(),
                (Some(value), Place::Reg(start)) if !frame.saves.is_empty() => {
                    let span = operand
                        .part
                        .map_or_else(|| self.target.span(value.ty, start), |_| operand.part_span.into());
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

    fn transfer(&self, inst: Inst) -> Option<(Transfer, Option<&'a FrameStep>)> {
        let transfers = &self.listing.frame.steps.transfers;
        let (_, transfer, step) = &transfers[transfers.binary_search_by_key(&inst, |it| it.0).ok()?];
        Some((*transfer, step.as_ref()))
    }

    /// Whether the copy could be listed as edits.
    fn copy(&mut self, inst: Inst) -> Result<bool, Error> {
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
    fn check_spares(&mut self, edit: Edit, copy: Inst) -> Result<(), Error> {
        let (target, function) = (self.target, self.listing.function);
        let Some(rule) = edit.rule(target).filter(|it| !it.destroys.is_empty() && it.sparing_cost.is_none())
        else {
            return Ok(());
        };
        let live = self.live.get_or_insert_with(|| LiveRegisters::new(target, function)).after(copy);
        match ((live & rule.destroys).first(), function.operands(copy).find_map(|operand| operand.value)) {
            (Some(reg), Some(value)) => Err(Error::DestroysLive {
                site: Site::Inst(copy),
                value,
                reg,
                name: target.machine().name(reg),
            }),
            _ => Ok(()),
        }
    }

    #[inline(always)]
    fn edits(&mut self, edits: &[Edit], site: Site) -> Result<(), Error> {
        for &edit in edits {
            self.edit(edit, site)?;
        }
        Ok(())
    }

    fn edit(&mut self, edit: Edit, site: Site) -> Result<(), Error> {
        let access = |slot, ty, start| {
            let is_in_use = |reg| self.target.run(ty, start).touches(reg);
            let missing =
                || fault(site, "an edit names a slot that does not exist here, or that nothing reaches");
            self.listing.frame.access_sparing(slot, self.framed, is_in_use).ok_or_else(missing)
        };
        self.push(match edit {
            Edit::Move { ty, from, to } => Code::Move { ty, from, to },
            Edit::Load { ty, from, to } => Code::Load { ty, from: access(from, ty, to)?, to },
            Edit::Store { ty, from, to } => Code::Store { ty, from, to: access(to, ty, from)? },
            Edit::Remat { value, to } => Code::Remat { value, to },
        });
        Ok(())
    }

    fn prologue(&mut self) {
        let steps = self.listing.frame.prologue();
        self.listing.code.extend((!steps.is_empty()).then_some(Code::Prologue(steps)));
        self.framed = true;
    }

    fn epilogue(&mut self) {
        let steps = self.listing.frame.epilogue();
        self.listing.code.extend((!steps.is_empty()).then_some(Code::Epilogue(steps)));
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
    fn resume(&mut self, framed: bool) {
        let frame = self.listing.frame;
        let changes = framed != self.framed && !frame.prologue().is_empty();
        if changes || self.has_popped {
            let mut frame_rule = frame.unwind_on_entry();
            for rule in frame.prologue().iter().filter(|_| changes).flat_map(FrameStep::unwind) {
                match rule {
                    Unwind::Cfa { .. } if framed => frame_rule = Some(rule),
                    Unwind::Saved { .. } if framed => self.push(Code::Unwind(rule)),
                    Unwind::Saved { register, .. } => self.push(Code::Unwind(Unwind::Restored { register })),
                    Unwind::Cfa { .. } | Unwind::Restored { .. } => {}
                }
            }
            self.listing.code.extend(frame_rule.map(Code::Unwind));
        }
        (self.framed, self.has_popped) = (framed, false);
    }

    #[inline(always)]
    fn push(&mut self, code: Code<'a>) {
        self.listing.code.push(code);
    }
}

fn fault(site: Site, reason: &'static str) -> Error {
    Error::Malformed { site, reason }
}
