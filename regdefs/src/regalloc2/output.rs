//! Writes an [`Allocation`] as a regalloc2 `Output`, which has slots by offset and no edits on edges.

use alloc::vec::Vec;
use core::ops::Range;

use ::regalloc2 as peer;
use peer::{InstPosition, Output, PReg, PRegSet, ProgPoint, RegClass, SpillSlot};

use super::input::guard;
use crate::allocator::{Cfg, refill};
use crate::{Allocation, Block, Edit, Error, Inst, Place, Site, Slot};

const NO_EDGE: usize = usize::MAX;

#[derive(Default)]
pub struct Buffers {
    pub slots: Slots,
    /// For each block, the list of the edge whose edits it starts with.
    entries: Vec<usize>,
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
    fn lay_out(&mut self, function: &impl peer::Function, allocation: &Allocation) -> Result<usize, Error> {
        let mut count = 0_usize;
        self.0.clear();
        self.0.resize(allocation.slots().len(), peer::Allocation::none());
        for (class, bytes) in [(RegClass::Vector, 32), (RegClass::Float, 16), (RegClass::Int, 8)] {
            for (name, _) in
                self.0.iter_mut().zip(allocation.slots()).filter(|(_, shape)| shape.bytes == bytes)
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

    /// Adds the edits of these lists, at one point or at their own instructions.
    #[inline(always)]
    fn add(&self, allocation: &Allocation, lists: Range<usize>, at: Option<ProgPoint>, output: &mut Output) {
        let range = allocation.edit_starts[lists.start] as usize..allocation.edit_starts[lists.end] as usize;
        if range.is_empty() {
            return;
        }
        let edits = allocation.edits[range.clone()].iter().zip(&allocation.edit_lists[range]);
        output.edits.extend(edits.map(|(&edit, &list)| {
            let (from, to) = match edit {
                Edit::Move { from, to, .. } => (self.place(Place::Reg(from)), self.place(Place::Reg(to))),
                Edit::Load { from, to, .. } => (self.place(Place::Slot(from)), self.place(Place::Reg(to))),
                Edit::Store { from, to, .. } => (self.place(Place::Reg(from)), self.place(Place::Slot(to))),
                Edit::Remat { .. } => unreachable!("regalloc2 has no constants"),
            };
            let own = ProgPoint::new(
                peer::Inst(list / 2),
                if list % 2 == 0 { InstPosition::Before } else { InstPosition::After },
            );
            (at.unwrap_or(own), peer::Edit::Move { from, to })
        }));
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
    allocation: &Allocation,
    cfg: &Cfg,
    buffers: &mut Buffers,
    output: &mut Output,
) -> Result<Written, Error> {
    let Buffers { slots, entries } = buffers;
    let (has_guards, mut written) = (allocation.insts.len() > function.num_insts(), Written::Whole);
    let guard_lists = |block| 2 * guard(function, Block(block)).0 as usize;
    output.num_spillslots = slots.lay_out(function, allocation)?;
    output.edits.clear();
    output.debug_locations.clear();
    write_places(allocation, function.num_insts(), slots, output);
    find_entries(function, allocation, cfg, entries)?;
    for (block, &entry) in (0..).zip(&*entries) {
        let insts = function.block_insns(peer::Block(block));
        if entry != NO_EDGE {
            slots.add(allocation, entry..entry + 1, Some(ProgPoint::before(insts.first())), output);
        }
        if has_guards {
            // At a join, the edits before the guard have run already.
            let lists = guard_lists(block) + usize::from(entry == NO_EDGE)..guard_lists(block) + 2;
            slots.add(allocation, lists, Some(ProgPoint::before(insts.first())), output);
        }
        slots.add(allocation, 2 * insts.first().index()..2 * insts.last().index() + 2, None, output);
        let Some((target, _)) = cfg.successors(block).next() else { continue };
        if entries[target as usize] == NO_EDGE {
            let (exit, jump) = (allocation.edge_list(Block(block), 0), insts.last());
            if allocation.insts[jump.index()].place_count > 0 {
                return Err(Error::JumpOperands { inst: Inst(jump.0) });
            }
            let (count, before_jump) = (output.edits.len(), Some(ProgPoint::before(jump)));
            slots.add(allocation, exit..exit + 1, before_jump, output);
            if has_guards {
                slots.add(allocation, guard_lists(target)..guard_lists(target) + 1, before_jump, output);
            } else if output.edits.len() > count && function.inst_clobbers(jump) != PRegSet::empty() {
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
    allocation: &Allocation,
    cfg: &Cfg,
    entries: &mut Vec<usize>,
) -> Result<(), Error> {
    refill(entries, function.num_blocks(), NO_EDGE);
    for block in (0..function.num_blocks() as u32).map(Block) {
        let successors = cfg.successors(block.0);
        let is_fork = successors.len() > 1;
        for (successor, (target, pred_count)) in successors.enumerate() {
            if pred_count == 1 && target != function.entry_block().0 {
                entries[target as usize] = allocation.edge_list(block, successor);
            } else if is_fork {
                return Err(Error::CriticalEdge { from: block, to: Block(target) });
            }
        }
    }
    Ok(())
}
