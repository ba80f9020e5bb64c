//! Writes an [`Allocation`] as a regalloc2 `Output`, which has slots by offset and no edits on edges.

use alloc::vec::Vec;

use ::regalloc2 as peer;
use peer::{InstPosition, Output, PReg, PRegSet, ProgPoint, RegClass, SpillSlot};

use super::input::{TYPES, guard};
use crate::allocator::refill;
use crate::{Allocation, Allocator, Block, Edit, Error, Inst, Place, Site, Slot};

#[derive(Default)]
pub struct Buffers {
    pub slots: Slots,
    /// For each block that only one edge leads to, that edge's source and position.
    entries: Vec<Option<(Block, u32)>>,
}

/// How writing ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Written {
    Whole,
    /// An edge has edits before a jump that clobbers registers, which takes an allocation with guards.
    EditsBeforeClobbers,
}

/// What each of an allocation's slots is to regalloc2.
#[derive(Default)]
pub struct Slots(Vec<peer::Allocation>);

impl Slots {
    /// Returns how many of regalloc2's slots they take.
    fn lay_out(&mut self, function: &impl peer::Function, allocator: &Allocator) -> Result<usize, Error> {
        let mut count = 0_usize;
        self.0.clear();
        self.0.resize(allocator.allocation().slots().len(), peer::Allocation::none());
        for class in [RegClass::Vector, RegClass::Float, RegClass::Int] {
            for (name, _) in
                self.0.iter_mut().zip(allocator.slot_types()).filter(|(_, ty)| *ty == TYPES[class as usize])
            {
                // Cranelift panics if asked about a class that it does not use.
                let size = function.spillslot_size(class).clamp(1, SpillSlot::MAX);
                let first = count.next_multiple_of(size);
                count = first + size;
                if count > SpillSlot::MAX {
                    return Err(Error::TooLarge {
                        site: Site::Function,
                        what: "spill slots",
                        limit: SpillSlot::MAX,
                    });
                }
                *name = peer::Allocation::stack(SpillSlot::new(
                    if function.multi_spillslot_named_by_last_slot() { count - 1 } else { first },
                ));
            }
        }
        Ok(count)
    }

    #[inline(always)]
    pub fn place(&self, place: Place) -> peer::Allocation {
        match place {
            Place::Reg(reg) => peer::Allocation::reg(PReg::from_index(reg.index())),
            Place::Slot(Slot::Spill(slot)) => self.0[slot as usize],
            Place::Slot(Slot::Client(index)) => peer::Allocation::reg(PReg::from_index(index as usize)),
            Place::Constant(_) | Place::Nowhere => peer::Allocation::none(),
        }
    }

    #[inline(always)]
    fn edit(&self, edit: Edit) -> peer::Edit {
        let (_, from, to) = edit.ends();
        peer::Edit::Move { from: self.place(from), to: self.place(to) }
    }

    #[inline(always)]
    fn add_before(&self, inst: peer::Inst, edits: &[Edit], output: &mut Output) {
        if !edits.is_empty() {
            output.edits.extend(edits.iter().map(|&edit| (ProgPoint::before(inst), self.edit(edit))));
        }
    }
}

#[inline(never)]
fn write_places(allocation: &Allocation, inst_count: usize, slots: &Slots, output: &mut Output) {
    refill(&mut output.inst_alloc_offsets, inst_count, 0);
    refill(&mut output.allocs, allocation.places.len(), peer::Allocation::none());
    let (allocs, mut count) = (&mut output.allocs[..], 0);
    for (record, offset) in allocation.insts.iter().zip(&mut output.inst_alloc_offsets) {
        *offset = count as u32;
        for index in record.first_place as usize..record.first_place as usize + record.place_count as usize {
            allocs[count] = match allocation.places[index] {
                Place::Reg(reg) => slots.place(Place::Reg(reg)),
                other => slots.place(other),
            };
            count += 1;
        }
    }
    output.allocs.truncate(count);
}

#[inline(never)]
pub fn write(
    function: &impl peer::Function,
    allocator: &Allocator,
    buffers: &mut Buffers,
    output: &mut Output,
) -> Result<Written, Error> {
    let (allocation, Buffers { slots, entries }) = (allocator.allocation(), buffers);
    let (has_guards, mut written) = (allocation.insts.len() > function.num_insts(), Written::Whole);
    output.num_spillslots = slots.lay_out(function, allocator)?;
    output.edits.clear();
    output.debug_locations.clear();
    write_places(allocation, function.num_insts(), slots, output);
    find_entries(function, allocator, entries)?;
    for (block, &entry) in (0..).map(Block).zip(&*entries) {
        let insts = function.block_insns(peer::Block(block.0));
        let (first, last) = (insts.first(), insts.last());
        if let Some((source, successor)) = entry {
            slots.add_before(first, allocation.on_edge(source, successor as usize), output);
        }
        if has_guards {
            // At a join, the edits before the guard have run already.
            let own = guard(function, block);
            slots.add_before(first, if entry.is_some() { allocation.before(own) } else { &[] }, output);
            slots.add_before(first, allocation.after(own), output);
        }
        for (inst, follows, edit) in allocation.edits_around(Inst(first.0), Inst(last.0)) {
            let position = if follows { InstPosition::After } else { InstPosition::Before };
            output.edits.push((ProgPoint::new(peer::Inst(inst.0), position), slots.edit(edit)));
        }
        let Some((target, _)) = allocator.successors(block).next() else { continue };
        if entries[target.0 as usize].is_none() {
            if !allocation.places(Inst(last.0)).is_empty() {
                return Err(Error::JumpOperands { inst: Inst(last.0) });
            }
            let on_edge = allocation.on_edge(block, 0);
            slots.add_before(last, on_edge, output);
            if has_guards {
                slots.add_before(last, allocation.before(guard(function, target)), output);
            } else if !on_edge.is_empty() && function.inst_clobbers(last) != PRegSet::empty() {
                written = Written::EditsBeforeClobbers;
            }
        }
    }
    // Only a function whose blocks are not numbered in the order of their instructions needs this.
    if !output.edits.is_sorted_by_key(|edit| edit.0) {
        output.edits.sort_by_key(|edit| edit.0);
    }
    Ok(written)
}

/// An edge's edits go at the start of a block that it alone leads to, and else before its bare jump.
fn find_entries(
    function: &impl peer::Function,
    allocator: &Allocator,
    entries: &mut Vec<Option<(Block, u32)>>,
) -> Result<(), Error> {
    refill(entries, function.num_blocks(), None);
    for block in (0..function.num_blocks() as u32).map(Block) {
        let successors = allocator.successors(block);
        let is_fork = successors.len() > 1;
        for (successor, (target, pred_count)) in (0..).zip(successors) {
            if pred_count == 1 && target.0 != function.entry_block().0 {
                entries[target.0 as usize] = Some((block, successor));
            } else if is_fork {
                return Err(Error::CriticalEdge { from: block, to: target });
            }
        }
    }
    Ok(())
}
