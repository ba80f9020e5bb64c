//! Puts all of a function's code in order: labels, prologue, instructions, edits, epilogues and edge blocks.
//!
//! The frame stands in the blocks that the save block dominates. An edge's edits, and the epilogue if the edge
//! leaves those blocks, go at the head of a successor with no other way in, else before a plain jump, else in
//! a block of the edge's own. An edge that cannot be split has neither.

mod plain;
mod writer;

use alloc::vec::Vec;
use core::{fmt, iter, slice};

use self::writer::ListingWriter;
use super::laid_out::{Frame, SlotAccess};
use super::step::{FrameStep, Unwind};
use super::{fault, renew};
use crate::{Allocation, Block, Error, Function, Inst, Reg, Site, Slot, Target, Type, Value};
use crate::{LiveRegisters, RegSet};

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
    /// As [`Edit::Move`](crate::Edit::Move).
    Move { ty: Type, from: Reg, to: Reg },
    /// As [`Edit::Load`](crate::Edit::Load).
    Load { ty: Type, from: SlotAccess, to: Reg },
    /// As [`Edit::Store`](crate::Edit::Store).
    Store { ty: Type, from: Reg, to: SlotAccess },
    /// As [`Edit::Remat`](crate::Edit::Remat). If the value is a slot's address, [`Listing::address`] has that.
    Remat { value: Value, to: Reg },
}

/// A function's code in order. Iterate over a reference to it.
#[derive(Debug)]
pub struct Listing<'a, F> {
    function: &'a F,
    allocation: &'a Allocation,
    frame: &'a Frame,
    blocks: Vec<BlockFacts>,
    code: Vec<Code<'a>>,
}

/// The memory of a listing that is no longer needed.
#[derive(Default)]
pub(super) struct ListingBuffers {
    blocks: Vec<BlockFacts>,
    code: Vec<Code<'static>>,
}

#[derive(Clone, Copy, Debug, Default)]
struct BlockFacts {
    is_listed: bool,
    is_unframed: bool,
    /// Whether any edge from it has edits.
    has_edge_edits: bool,
    /// Whether the code of its one edge precedes its terminator.
    has_edge_before_jump: bool,
    /// How many edges lead here, up to 255. The call counts as one.
    ways_in: u8,
    /// Where the edits of one of those edges are among the allocation's, which matters if it is the only one.
    arriving: [u32; 2],
    /// The block below it on the stack of a search, or itself at the bottom.
    waits_on: u32,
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
        self.code_in(ListingBuffers::default(), target, function, allocation, order)
    }

    pub(super) fn code_in<'a, const W: usize, F: Function>(
        &'a self,
        ListingBuffers { mut blocks, code }: ListingBuffers,
        target: &Target<W>,
        function: &'a F,
        allocation: &'a Allocation,
        order: impl IntoIterator<Item = Block, IntoIter: Clone>,
    ) -> Result<Listing<'a, F>, Error> {
        let order = order.into_iter();
        renew(&mut blocks, function.block_count());
        blocks.extend((0..function.block_count()).map(|_| BlockFacts::default()));
        let mut code: Vec<Code<'a>> = code;
        let framing = 2 * self.saves.len() + 4;
        renew(&mut code, function.inst_count() + allocation.edits().len() + 2 * blocks.len() + framing);
        let mut listing = Listing { function, allocation, frame: self, blocks, code };
        listing.read_graph(order.clone())?;
        // A frame without steps stands everywhere.
        let save_block =
            if self.steps.both.is_empty() { function.entry() } else { self.save_block(allocation) };
        if save_block != function.entry() {
            listing.find_unframed(save_block);
        }

        let mut writer = ListingWriter::new(listing, target, save_block);
        let mut order = order.peekable();
        while let Some(block) = order.next() {
            writer.block(block, order.peek().copied()).map_err(|error| *error)?;
        }
        Ok(writer.finish())
    }
}

impl<'a, F: Function> Listing<'a, F> {
    /// The function that it lists.
    pub fn function(&self) -> &'a F {
        self.function
    }

    /// The function's allocation.
    pub fn allocation(&self) -> &'a Allocation {
        self.allocation
    }

    /// Its frame.
    pub fn frame(&self) -> &'a Frame {
        self.frame
    }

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
        let registers = LiveRegisters::new(target, self.function);
        let mut live = RegSet::EMPTY;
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

    /// Where the value of a [`Code::Remat`] points, if it is a slot's [address](Function::address). `to` is the
    /// register that gets it.
    pub fn address(&self, value: Value, to: Reg) -> Option<SlotAccess> {
        let slot = Slot::Client(self.function.address(value)?);
        // An address takes as many registers as an address register has.
        let borrowing =
            self.frame.access_sparing(slot, true, |reg| reg.index().abs_diff(to.index()) < reg.count());
        // The register that gets the address holds nothing yet, so it can serve without being borrowed.
        borrowing.or_else(|| {
            let own = self.frame.access_sparing(slot, true, |reg| reg.index() != to.index())?;
            Some(SlotAccess { is_borrowed: false, ..own })
        })
    }

    pub(super) fn into_buffers(self) -> ListingBuffers {
        let Self { blocks, mut code, .. } = self;
        code.clear();
        // Collecting an empty vector into one of the same layout keeps its memory, and drops the lifetime.
        let code = code.into_iter().map(|_| Code::Jump(Label::Block(Block(0)))).collect();
        ListingBuffers { blocks, code }
    }

    fn read_graph(&mut self, order: impl Iterator<Item = Block> + Clone) -> Result<(), Error> {
        let entry = self.function.entry();
        let count = self.blocks.len();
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
            let mut edits = self.allocation.edge_edit_starts(block);
            facts.has_edge_edits = edits.first() != edits.last();
            for to in self.function.successors(block) {
                let facts = &mut self.blocks[to.0 as usize];
                facts.ways_in = facts.ways_in.saturating_add(1);
                if let [start, end, ..] = *edits {
                    facts.arriving = [start, end];
                    edits = &edits[1..];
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
        let entry = self.function.entry();
        self.blocks[entry.0 as usize].is_unframed = true;
        self.blocks[entry.0 as usize].waits_on = entry.0;
        let mut top = Some(entry);
        while let Some(block) = top {
            top = Some(Block(self.facts(block).waits_on)).filter(|&below| below != block);
            for to in self.function.successors(block).filter(|&to| to != save_block) {
                let facts = &mut self.blocks[to.0 as usize];
                if !core::mem::replace(&mut facts.is_unframed, true) {
                    facts.waits_on = top.replace(to).unwrap_or(to).0;
                }
            }
        }
    }

    #[inline]
    fn facts(&self, block: Block) -> &BlockFacts {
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
