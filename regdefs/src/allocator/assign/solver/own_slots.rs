//! Says whether an item in memory can be in its value's own slot, or must borrow another for the instruction.

use super::items::{Item, ItemId, Items, Spot};
use crate::allocator::analysis::Facts;
use crate::allocator::lir::{ClobberId, OpFlags, ValueFlags};

/// With more items than this, a def in memory does not look for others that share its slot.
const MAX_COMPARED: usize = 64;

impl<const W: usize> Items<W> {
    pub fn can_use_own_slot(&self, facts: &Facts, id: ItemId, clobber: Option<ClobberId>) -> bool {
        let item = &self.all()[id];
        let is_wanted_twice = match item.output {
            Some(_) => self.is_slot_contested(facts, id),
            None => self.is_home_overwritten(facts, item, clobber),
        };
        !facts.lir.is_constant(item.owner()) && !is_wanted_twice
    }

    /// Whether a def cannot use its own slot, because its input has another type or another operand needs that slot.
    fn is_slot_contested(&self, facts: &Facts, id: ItemId) -> bool {
        let item = &self.all()[id];
        let owner = &facts.lir.values[item.owner()];
        let is_apart = |other: &Item<W>| {
            other.output.is_none() && !other.reads_late() && item.input.is_none() && !item.writes_early()
        };
        let is_rival = |other: &Item<W>| {
            other.is_in_own_slot(facts)
                && facts.webs.are_joined(other.owner(), item.owner())
                && !is_apart(other)
        };
        // A client slot holds nothing but its value, and holds that until the instruction has read it.
        let is_intruding = item.writes_early() || item.input.is_some_and(|input| input.value != item.owner());
        (is_intruding && owner.is(ValueFlags::IN_CLIENT_SLOT) && !item.is(OpFlags::COPIES))
            || item.input.is_some_and(|input| facts.lir.values[input.value].ty != owner.ty)
            || self.all().len() > MAX_COMPARED
            || self.all().entries().any(|(other_id, other)| other_id != id && is_rival(other))
    }

    /// Whether a use cannot read its value's home, because that is written first: by the instruction's effects, or by a
    /// def that names it and so has no choice.
    fn is_home_overwritten(&self, facts: &Facts, item: &Item<W>, clobber: Option<ClobberId>) -> bool {
        let homed = facts.lir.values[item.owner()].flags & ValueFlags::HOMED;
        let names_home = |def: &Item<W>| {
            def.owner() == item.owner() && def.spot != Spot::Memory && def.is_in_own_slot(facts)
        };
        let mut defs = self.all().iter().take_while(|other| other.output.is_some());
        let changes_homes = |clobber: ClobberId| facts.lir.clobbers[clobber].changes.contains(homed);
        !homed.is_empty()
            && (defs.any(|def| names_home(def) && (item.reads_late() || def.writes_early()))
                || (item.reads_late() && clobber.is_some_and(changes_homes)))
    }
}
