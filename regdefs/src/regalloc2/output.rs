//! Writes an [`Allocation`] as a regalloc2 `Output`, which has slots by offset and no edits on edges.

use alloc::vec::Vec;

use ::regalloc2 as peer;
use peer::{InstPosition, Output, PReg, PRegSet, ProgPoint, RegClass, SpillSlot};

use super::input::{TYPES, guard};
use crate::allocation::Side;
use crate::{Allocation, Allocator, Block, Edit, Error, Inst, Place, Reg, Site, Slot};

#[derive(Default)]
pub struct Translation {
    pub slots: SlotNames,
    /// All the allocation's places, as regalloc2 has them.
    places: Vec<peer::Allocation>,
    insertions: Vec<Insertion>,
}

/// Edits that have no instruction of the function to stand at, and so are put among those before one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Insertion {
    /// They precede the edits of this side.
    side: Side,
    source: Source,
}

/// In the order in which they run, if they meet at one side.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Edge(Block, u32),
    BeforeGuard(Inst),
    AfterGuard(Inst),
    /// Marks the function's end.
    Nothing,
}

/// Most instructions have no more operands than this.
const FEW_OPERANDS: usize = 4;

/// How writing ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Written {
    Whole,
    /// An edge has edits before a jump that clobbers registers, which takes an allocation with guards.
    EditsBeforeClobbers,
}

/// What each of an allocation's slots is to regalloc2.
#[derive(Default)]
pub struct SlotNames(Vec<peer::Allocation>);

impl SlotNames {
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

    /// Needs: a place that is neither a register nor a slot belongs to no operand.
    #[inline(always)]
    fn convert(&self, places: &[Place], converted: &mut Vec<peer::Allocation>) {
        // With no branch, this loop works on several places at once.
        let mut has_slots = false;
        converted.clear();
        converted.extend(places.iter().map(|&place| {
            has_slots |= matches!(place, Place::Slot(_));
            self.place(Place::Reg(if let Place::Reg(reg) = place { reg } else { Reg::from_index(0) }))
        }));
        if has_slots {
            let pairs = places.iter().zip(converted).filter(|(place, _)| matches!(place, Place::Slot(_)));
            pairs.for_each(|(&place, converted)| *converted = self.place(place));
        }
    }

    #[inline(always)]
    fn edit(&self, edit: Edit) -> peer::Edit {
        let reg = |reg| self.place(Place::Reg(reg));
        let slot = |slot| self.place(Place::Slot(slot));
        let (from, to) = match edit {
            Edit::Move { from, to, .. } => (reg(from), reg(to)),
            Edit::Load { from, to, .. } => (slot(from), reg(to)),
            Edit::Store { from, to, .. } => (reg(from), slot(to)),
            Edit::Remat { .. } => unreachable!("regalloc2 has no constants"),
        };
        peer::Edit::Move { from, to }
    }
}

#[inline(never)]
pub fn write(
    function: &impl peer::Function,
    allocator: &Allocator,
    buffers: &mut Translation,
    output: &mut Output,
) -> Result<Written, Error> {
    output.num_spillslots = buffers.slots.lay_out(function, allocator)?;
    output.debug_locations.clear();
    if !buffers.try_to_write_places_in_order(allocator.allocation(), function.num_insts(), output) {
        buffers.write_places(allocator.allocation(), function.num_insts(), output);
    }
    let written = buffers.list_insertions(function, allocator);
    buffers.write_edits(allocator.allocation(), function.num_insts(), output);
    Ok(written)
}

impl Translation {
    /// Succeeds if the allocation has the operands' places in the order of the instructions, with no others between.
    #[inline(never)]
    fn try_to_write_places_in_order(
        &self,
        allocation: &Allocation,
        inst_count: usize,
        output: &mut Output,
    ) -> bool {
        let Some((places, offsets)) = allocation.places_in_order(inst_count) else { return false };
        output.inst_alloc_offsets.clear();
        output.inst_alloc_offsets.extend(offsets);
        self.slots.convert(places, &mut output.allocs);
        true
    }

    /// How many operands the next instruction has is hard to predict, so a few are always copied.
    #[inline(never)]
    fn write_places(&mut self, allocation: &Allocation, inst_count: usize, output: &mut Output) {
        let (places, parts) = allocation.all_places();
        self.slots.convert(places, &mut self.places);
        self.places.extend([peer::Allocation::none(); FEW_OPERANDS]);
        output.allocs.resize(self.places.len(), peer::Allocation::none());
        let from = &self.places[..];
        let to = &mut output.allocs[..];
        let mut count = 0;
        output.inst_alloc_offsets.clear();
        output.inst_alloc_offsets.extend(parts.take(inst_count).map(|part| {
            let first = count;
            count += part.len();
            to[first..first + FEW_OPERANDS].copy_from_slice(&from[part.start..part.start + FEW_OPERANDS]);
            if part.len() > FEW_OPERANDS {
                to[first..count].copy_from_slice(&from[part]);
            }
            first as u32
        }));
        output.allocs.truncate(count);
    }

    /// An edge's edits go at the start of a block that it alone leads to, and else before its bare jump.
    #[inline(always)]
    fn list_insertions(&mut self, function: &impl peer::Function, allocator: &Allocator) -> Written {
        let allocation = allocator.allocation();
        let mut written = Written::Whole;
        let has_guards = allocation.all_places().1.len() > function.num_insts();
        let insts = |block: Block| function.block_insns(peer::Block(block.0));
        self.insertions.clear();
        let mut add_edge = |(from, successor): (Block, u32)| {
            let to = Block(function.block_succs(peer::Block(from.0))[successor as usize].0);
            let jump = insts(from).last();
            let enters_join = allocator.is_join(to);
            let side =
                if enters_join { Side::after(Inst(jump.0)) } else { Side::before(Inst(insts(to).first().0)) };
            self.insertions.push(Insertion { side, source: Source::Edge(from, successor) });
            if has_guards {
                self.insertions.push(Insertion { side, source: Source::BeforeGuard(guard(function, to)) });
            } else if enters_join && function.inst_clobbers(jump) != PRegSet::empty() {
                written = Written::EditsBeforeClobbers;
            }
        };
        if has_guards {
            let edges = |block: peer::Block| {
                (0..function.block_succs(block).len() as u32).map(move |edge| (Block(block.0), edge))
            };
            super::shape::blocks(function).flat_map(edges).for_each(&mut add_edge);
        } else {
            allocation.edges_with_edits().for_each(&mut add_edge);
        }
        for block in (0..function.num_blocks() as u32).map(Block).take_while(|_| has_guards) {
            let side = Side::before(Inst(insts(block).first().0));
            self.insertions.push(Insertion { side, source: Source::AfterGuard(guard(function, block)) });
        }
        self.insertions.sort_unstable();
        written
    }

    #[inline(never)]
    fn write_edits(&self, allocation: &Allocation, inst_count: usize, output: &mut Output) {
        let edits = &mut output.edits;
        edits.clear();
        let last = Insertion { side: Side::before(Inst(inst_count as u32)), source: Source::Nothing };
        let mut reached = Side::before(Inst(0));
        for &Insertion { side, source } in self.insertions.iter().chain([&last]) {
            for (at, edit) in allocation.edits_between(reached..side) {
                let position = if at.is_after { InstPosition::After } else { InstPosition::Before };
                edits.push((ProgPoint::new(peer::Inst(at.inst.0), position), self.slots.edit(edit)));
            }
            reached = side;
            let inserted = match source {
                Source::Edge(block, successor) => allocation.on_edge(block, successor as usize),
                Source::BeforeGuard(guard) => allocation.before(guard),
                Source::AfterGuard(guard) => allocation.after(guard),
                Source::Nothing => &[],
            };
            for &edit in inserted {
                edits.push((ProgPoint::before(peer::Inst(side.inst.0)), self.slots.edit(edit)));
            }
        }
    }
}
