//! Where a value waits while it is in no register: in the slot of its web, in its client slot, or nowhere if it is a
//! constant.

use crate::allocator::analysis::Facts;
use crate::allocator::lir::{Point, ValueFlags, ValueId};
use crate::allocator::moves::{Location, SlotId, Slots};
use crate::allocator::table::{PackedOption, Position, Span, Table};

#[derive(Default)]
pub struct Backing {
    /// By the leader of a web, or by a local. A slot is made when it is first needed.
    slots: Table<ValueId, PackedOption<SlotId>>,
}

impl Backing {
    pub fn reset(&mut self, facts: &Facts) {
        self.slots.refill(facts.lir.values.len(), None.into());
    }

    #[inline(always)]
    pub fn location(&mut self, facts: &Facts, slots: &mut Slots, value: ValueId) -> Location {
        if facts.lir.is_constant(value) {
            return Location::Constant;
        }
        let slot = &mut self.slots[facts.webs.leader(&facts.liveness, value)];
        Location::Slot(slot.expand().unwrap_or_else(|| {
            let ty = facts.lir.values[value].ty;
            let new = match facts.lir.detail(value).client_slot {
                Some(own) => slots.add_client_slot(ty, own),
                None => slots.add([ty; 2], lifetime(facts, value)),
            };
            *slot = new.into();
            new
        }))
    }

    /// The value's slot, if it has needed one.
    pub fn slot(&self, facts: &Facts, value: ValueId) -> Option<SlotId> {
        self.slots[facts.webs.leader(&facts.liveness, value)].expand()
    }

    pub fn is_own_slot(&self, facts: &Facts, value: ValueId, location: Location) -> bool {
        self.slot(facts, value).map(Location::Slot) == Some(location)
    }
}

/// A web's slot is needed throughout the web, and a local's from the first edit or operand that names it.
fn lifetime(facts: &Facts, value: ValueId) -> Span<Point> {
    if facts.lir.values[value].is(ValueFlags::OWNS_SLOT) {
        return facts.lir.ops.keys();
    }
    match facts.webs.of(value).map(|web| facts.webs.range(web)) {
        Some(range @ [first, ..]) => Span::new(first.start, range[range.len() - 1].end.plus(1)),
        _ => Span::new(Point::NEVER, facts.uses.of(value).end.plus(1)),
    }
}
