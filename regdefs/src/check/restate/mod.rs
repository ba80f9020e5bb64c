//! Checks all that needs no paths, and restates the allocated code as a [`Program`].
//!
//! Needs: nothing. Promises: the blocks and edges are well formed, and each operand, edit and root is in a place
//! that it may have. The program moves bits as the allocated code does.
//!
//! The [`Restater`] here, in `inst` and in `branches` only walks the code and writes actions. Each of the other
//! files holds one rule, and is handed what it reads.

mod branches;
mod client_slots;
mod clobbers;
mod edits;
mod inst;
mod loans;
mod operands;
mod overlaps;
mod places;
mod stack_maps;
mod tail_calls;

use alloc::vec::Vec;
use core::mem;

use self::branches::EdgeDef;
use self::clobbers::Clobbers;
use self::inst::InstBuffers;
use self::loans::Loans;
use self::places::Places;
use super::error::{CheckError, require};
use super::layout::{in_slot, width};
use super::program::{ALL_BITS, Action, Listing, Program, Rename, Values};
use super::region::Region;
use super::subject::Subject;
use super::usage::Usage;
use crate::function::{all_args, blocks, insts};
use crate::growth::grown_to;
use crate::{Block, Edit, Function, Inst, Site, Value};

/// These keep the numbers of cells and actions well within 30 bits.
const MAX_BLOCKS_OR_INSTS: usize = 1 << 24;
const MAX_VALUES_OR_SLOTS: usize = 1 << 26;

/// The blocks are restated in order of their first instructions' numbers.
pub(super) fn run<const W: usize>(
    subject: Subject<'_, W, impl Function>,
) -> Result<(Program, Usage<W>), CheckError> {
    let Subject { target, function, allocation, leeway } = subject;
    let block_count = function.block_count();
    let site = Site::Function;
    let fits = block_count.max(function.inst_count()) <= MAX_BLOCKS_OR_INSTS;
    require!(fits, site, "more than {MAX_BLOCKS_OR_INSTS} blocks or instructions");
    let fits = function.value_count().max(allocation.slots().len()) <= MAX_VALUES_OR_SLOTS;
    require!(fits, site, "more than {MAX_VALUES_OR_SLOTS} values or slots");
    require!((function.entry().0 as usize) < block_count, site, "the entry block is out of range");
    let mut restater = Restater {
        region: Region::new(function, allocation)?,
        listing: Listing::new(function.entry(), block_count, allocation),
        values: Values::default(),
        places: Places::new(target, allocation.slots(), function.value_count()),
        loans: Loans::new(target, leeway),
        clobbers: Clobbers::default(),
        usage: Usage::default(),
        is_listed: Vec::new(),
        edge_defs: Vec::new(),
        block: function.entry(),
        marks_calls: leeway.is_none() && any_returns_twice(function),
        second_returns: Vec::new(),
        edit_count: 0,
        root_count: 0,
        subject,
    };
    let mut order = Vec::from_iter(blocks(function).map(|block| (function.insts(block).next(), block)));
    order.sort_unstable();
    let mut buffers = InstBuffers::default();
    for (_, block) in order {
        restater.block(block, &mut buffers)?;
        restater.edges(block)?;
    }
    restater.finish()
}

fn any_returns_twice(function: &impl Function) -> bool {
    insts(function).any(|inst| (inst.0 as usize) < function.inst_count() && function.returns_twice(inst))
}

struct Restater<'a, const W: usize, F> {
    subject: Subject<'a, W, F>,
    region: Region,
    listing: Listing,
    values: Values,
    places: Places<'a, W>,
    loans: Loans<'a, W>,
    clobbers: Clobbers<W>,
    usage: Usage<W>,
    /// By instruction, whether a block has had it.
    is_listed: Vec<bool>,
    /// The defs of the latest terminator that are each on one successor.
    edge_defs: Vec<EdgeDef>,
    /// The current one.
    block: Block,
    /// Whether calls are actions, because they may go back to an instruction that returns twice.
    marks_calls: bool,
    /// The block of each such instruction so far.
    second_returns: Vec<u32>,
    /// How many of the allocation's edits, and of its roots, have come up.
    edit_count: usize,
    root_count: usize,
}

impl<const W: usize, F: Function> Restater<'_, W, F> {
    fn block(&mut self, block: Block, buffers: &mut InstBuffers) -> Result<(), CheckError> {
        let Subject { function, allocation, .. } = self.subject;
        let site = Site::Block(block);
        let first_action = self.listing.next_action();
        let mut ended = false;
        self.block = block;
        for inst in function.insts(block) {
            let is_new = (inst.0 as usize) < function.inst_count()
                && !mem::replace(grown_to(&mut self.is_listed, inst.0), true);
            require!(is_new && !ended, site, "{inst} is out of range, repeated or after the terminator");
            let [before, after] = allocation.edit_ranges(inst).map(|range| &allocation.edits()[range]);
            self.inst(inst, before, buffers)?;
            ended = function.is_terminator(inst);
            if !ended {
                self.edits(after, Site::Inst(inst), "after it")?;
                self.end_loans();
            }
        }
        require!(ended, site, "it has no terminator");
        if !self.loans.lent().is_empty() && function.successors(block).next().is_none() {
            tail_calls::check(&self.subject, block)?;
        }
        all_args(function, block).for_each(|arg| self.listing.push(Action::Mention(arg.index)));
        self.listing.end_block(block, first_action);
        Ok(())
    }

    fn finish(mut self) -> Result<(Program, Usage<W>), CheckError> {
        let Subject { target, function, allocation, .. } = self.subject;
        let site = Site::Function;
        let all_placed = self.edit_count == allocation.edits().len();
        require!(all_placed, site, "an edit follows a terminator, or is at a place that does not exist");
        let all_placed = self.root_count == allocation.roots.len();
        require!(all_placed, site, "an instruction that is no safepoint has a stack map");
        let arguments = self.loans.finish().map(|slots| slots.check(target, &self.values)).transpose()?;
        if let Some(arguments) = arguments.filter(|cells| !cells.is_empty()) {
            self.listing.keep_cells(|cell| arguments.contains(&cell));
        }
        self.region.check_outside(target, function, allocation)?;

        let blind_load = self.usage.blind_load(|cell| self.values.owner(cell).is_some());
        let (cells, pieces) = self.places.finish();
        Ok((
            Program {
                listing: self.listing,
                pieces,
                cells,
                values: self.values,
                blind_load,
                second_returns: self.second_returns,
            },
            self.usage,
        ))
    }

    /// Arguments arrive only in the entry block.
    fn receives_arguments(&self, inst: Inst) -> bool {
        self.block == self.subject.function.entry() && self.subject.function.is_entry(inst)
    }

    /// Adds one action for each edit.
    #[inline(always)]
    fn edits(&mut self, edits: &[Edit], site: Site, position: &str) -> Result<(), CheckError> {
        self.edit_count += edits.len();
        for (index, &edit) in edits.iter().enumerate() {
            self.edit(edit, site).map_err(|fault| fault.within(format_args!("edit {index} {position}")))?;
        }
        Ok(())
    }

    #[inline(never)]
    fn edit(&mut self, edit: Edit, site: Site) -> Result<(), CheckError> {
        if let Edit::Remat { value, .. } = edit {
            self.mention(value, site)?;
        }
        let (to, from) = edits::check(&self.subject, &mut self.places, &mut self.loans, edit, site)?;
        if let Edit::Load { .. } = edit {
            self.usage.load(self.places[from][0].cell, site);
        }
        self.usage.write(&self.places[to]);
        self.listing.push(Action::Move { to, from });
        Ok(())
    }

    #[inline(always)]
    fn mention(&mut self, value: Value, site: Site) -> Result<(), CheckError> {
        let Subject { target, function, .. } = self.subject;
        let in_client_slot = |slot| in_slot(target, value.ty, self.places.client_cell(slot));
        self.values.mention(target.machine(), function, value, site, in_client_slot)
    }

    /// Makes the first value of each pair stand for the second, all at once. Needs: all have been mentioned.
    #[inline]
    fn rename(&mut self, pairs: impl IntoIterator<Item = (Value, Value)>) {
        // A def of a constant changes nothing: whatever held the constant still does.
        let pairs = pairs.into_iter().filter(|(to, _)| !self.values.is_constant(to.index));
        self.listing.push_renames(pairs.map(|(to, from)| Rename {
            to: to.index,
            from: from.index,
            written: ALL_BITS,
            copied: 0..width(self.subject.target, from.ty),
            shift: 0,
        }));
    }

    /// What the latest instruction lent holds nothing from here on.
    #[inline]
    fn end_loans(&mut self) {
        self.loans.lent().iter().for_each(|&cell| self.listing.push(Action::Discard(cell)));
    }
}
