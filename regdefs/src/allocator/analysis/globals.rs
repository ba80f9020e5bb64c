//! The numbering of the values that liveness follows, in words of 64.

use crate::allocator::lir::BlockId;
use crate::allocator::regfile::bits;
use crate::allocator::table::{EntityRef, indices};

indices! {
    /// A value that may be live across an edge or a clobber. Numbering by first occurrence puts values that are
    /// live together in the same words.
    GlobalId = "g";
    WordId = "word";
}

/// One word of one block's answer. In a block that has no entry for a word, just the conservative values are live.
#[derive(Clone, Copy, Default)]
pub struct LiveWord {
    pub word: WordId,
    pub(super) block: BlockId,
    /// A parameter is not live into its own block.
    pub live_in: u64,
    pub live_out: u64,
}

impl WordId {
    /// The globals that these of its bits stand for.
    #[inline]
    pub fn members(self, set: u64) -> impl Iterator<Item = GlobalId> {
        bits(set).map(move |bit| GlobalId::new(self.index() * 64 + bit))
    }
}

impl GlobalId {
    #[inline]
    pub(super) fn word(self) -> WordId {
        WordId::new(self.index() / 64)
    }

    #[inline]
    pub(super) fn bit(self) -> u64 {
        1 << (self.index() % 64)
    }
}
