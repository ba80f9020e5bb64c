//! What the walk makes, beside the places in the allocation.

use alloc::vec::Vec;

use crate::allocator::analysis::Facts;
use crate::allocator::lir::{OutsideId, Point, ValueId};
use crate::allocator::moves::{Edits, SlotId};
use crate::allocator::regfile::{Mask, Rank};
use crate::allocator::spill::{Backing, DefSite};
use crate::allocator::table::EntityRef;
use crate::{Allocation, Place};

#[derive(Default)]
pub struct Output<const W: usize> {
    pub edits: Edits,
    pub backing: Backing,
    pub notes: Notes<W>,
    /// The roots of all safepoints in order, once they have been read back.
    pub roots: Vec<FoundRoot>,
}

pub struct FoundRoot {
    /// The safepoint's clobber.
    pub point: Point,
    pub value: ValueId,
    pub place: RootPlace,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum RootPlace {
    Final(Place),
    Slot(SlotId),
}

/// What later phases need to know of the instructions.
#[derive(Default)]
pub struct Notes<const W: usize> {
    /// Where a store could follow the def of a global.
    pub def_sites: Vec<DefSite>,
    /// The indices of the places that are slots, in the order of their instructions. They stay unset until the slots have
    /// their final numbers.
    pub places_in_slots: Vec<(Point, SlotId)>,
    /// Where operands are outside the allocatable registers.
    pub borrowed: Vec<OutsideId>,
    /// Each clobber that updates values where they are, with those that it finds in registers.
    pub updated: Vec<(Point, ValueId, Rank)>,
    /// The registers that instructions write, and those in which the function's arguments arrive.
    pub written: Mask<W>,
    pub received: Mask<W>,
}

impl<const W: usize> Output<W> {
    pub(super) fn reset(&mut self, facts: &Facts) {
        self.edits.log.clear();
        self.edits.slots.clear();
        self.backing.reset(facts);
        self.roots.clear();
        self.notes.def_sites.clear();
        self.notes.places_in_slots.clear();
        self.notes.borrowed.clear();
        self.notes.updated.clear();
        self.notes.written = Mask::EMPTY;
        self.notes.received = Mask::EMPTY;
    }

    /// Accounts for the operands that have no op of their own, or whose op only stands for a constant register.
    pub(super) fn complete(&mut self, facts: &Facts, allocation: &mut Allocation) {
        let lir = &facts.lir;
        for def in &lir.edge_defs {
            let start = lir.detail(def.stand_in).arrives_in.expand();
            self.notes.written |= start.map_or(Mask::EMPTY, |start| facts.run(def.value, start));
        }
        for &(index, reg) in &lir.constant_places {
            if let place @ Place::Constant(_) = &mut allocation.places[index.index()] {
                *place = Place::Reg(reg);
            }
        }
        for &[to, from] in &lir.repeated_places {
            allocation.places[to.index()] = allocation.places[from.index()];
        }
    }
}
