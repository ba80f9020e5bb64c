//! What the lowered function knows of a value before any analysis.

use bitflags::bitflags;

use super::{DetailId, VisitId};
use crate::Type;
use crate::allocator::regfile::{SetId, TypeId};

/// What only a few values have.
#[derive(Clone, Copy, Default)]
pub struct Detail {
    /// For a constant, the starts in which the client can make it.
    pub remat: SetId,
    /// The client slot in which it waits.
    pub client_slot: Option<u32>,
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
        /// That slot is its [`Function::home`](crate::Function::home), so an instruction's `home_access` concerns it.
        const EXPOSED = 1 << 6;
        const REFERENCE = 1 << 7;
        /// Only while a block's parameters are being read: it is among them.
        const LISTED = 1 << 8;
    }
}

impl ValueInfo {
    #[inline(always)]
    pub fn is(&self, flags: ValueFlags) -> bool {
        self.flags.intersects(flags)
    }
}
