//! What the lowered function knows of a value before any analysis.

use bitflags::bitflags;

use super::{DetailId, ValueId, VisitId};
use crate::Type;
use crate::allocator::regfile::{Rank, SetId, TypeId};
use crate::allocator::table::PackedOption;

/// What only a few values have.
#[derive(Clone, Copy, Default)]
pub struct Detail {
    /// For a constant, the starts in which the client can make it.
    pub remat: SetId,
    /// The client slot in which it waits.
    pub client_slot: Option<u32>,
    /// For a derived pointer, its base.
    pub base: PackedOption<ValueId>,
    /// For a value that has no op and is only an argument: the register in which its edge finds it.
    pub arrives_in: PackedOption<Rank>,
}

#[derive(Clone, Copy)]
pub struct ValueInfo {
    /// The client's number for it.
    pub client: u32,
    pub ty: TypeId,
    /// The client's handle for that type, and the starts of its default class.
    pub(super) handle: Type,
    pub default: SetId,
    pub(super) latest_visit: VisitId,
    pub(super) detail: DetailId,
    pub flags: ValueFlags,
}

bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct ValueFlags: u16 {
        /// It may be live across an edge or a clobber. Other values are *local*.
        const GLOBAL = 1;
        const DEFINED = 1 << 1;
        /// It has several defs.
        const REDEFINED = 1 << 2;
        const CONSTANT = 1 << 3;
        /// Some operand asks for it in a class other than its type's default.
        const MIXED = 1 << 4;
        /// It waits in a client slot, and so shares its web with no other value.
        const IN_CLIENT_SLOT = 1 << 5;
        /// That slot is its [`Function::home`](crate::Function::home), which some clobbers read or change.
        const HOMED = 1 << 6;
        /// A reference, or a pointer that is derived from one.
        const REFERENCE = 1 << 7;
        /// Only while a block's parameters are being read: it is among them.
        const LISTED = 1 << 8;
        /// A constant that is the address of a client slot.
        const ADDRESS = 1 << 9;
        /// Its slot serves no other value, anywhere in the function.
        const OWNS_SLOT = 1 << 10;
        /// Liveness must not overestimate it, whatever that costs.
        const EXACT = 1 << 11;
        /// It lives only across edges that cannot be split, and must join the others that do.
        const CROSSES = 1 << 12;
        /// A reference that a collector may move only in its backing store.
        const PINNED_REFERENCE = 1 << 13;
    }
}

impl ValueInfo {
    #[inline]
    pub fn is(&self, flags: ValueFlags) -> bool {
        self.flags.intersects(flags)
    }
}
