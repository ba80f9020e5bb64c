//! The slots that edits and operands name, before those that are never needed together are merged.

use crate::allocator::lir::Point;
use crate::allocator::regfile::TypeId;
use crate::allocator::table::{Span, Table, indices};

indices! { SlotId = "slot"; }

/// A slot for one web, one local or one moment.
#[derive(Clone, Copy)]
pub struct SlotUse {
    /// The types that it holds: two for a def that is tied to a use of another type.
    pub types: [TypeId; 2],
    /// When it is needed.
    pub points: Span<Point>,
    /// The client slot that it stands for, if any.
    pub client_slot: Option<u32>,
}

#[derive(Default)]
pub struct Slots {
    all: Table<SlotId, SlotUse>,
}

impl Slots {
    pub fn clear(&mut self) {
        self.all.clear();
    }

    #[inline]
    pub fn all(&self) -> &Table<SlotId, SlotUse> {
        &self.all
    }

    #[inline]
    pub fn add(&mut self, types: [TypeId; 2], points: Span<Point>) -> SlotId {
        self.all.push(SlotUse { types, points, client_slot: None })
    }

    #[inline]
    pub fn add_client_slot(&mut self, ty: TypeId, slot: u32) -> SlotId {
        self.all.push(SlotUse { types: [ty; 2], points: Span::default(), client_slot: Some(slot) })
    }

    /// The slot is needed at these points too.
    #[inline]
    pub fn need(&mut self, slot: SlotId, points: Span<Point>) {
        let needed = &mut self.all[slot].points;
        *needed = Span::new(needed.start.min(points.start), needed.end.max(points.end));
    }
}
