//! Picks some items from any set of one forest.
//!
//! Promises: over all those sets, it visits each branch only once.

use alloc::vec::Vec;

use super::{Branch, Forest, Item, Set};
use crate::growth::grown_to;

#[derive(Default)]
pub struct Sieve {
    /// By branch.
    sifted: Vec<Option<Set>>,
}

impl Sieve {
    /// Needs: the set is kept, and `is_wanted` is the same each time. Keeps all sets.
    pub fn sift(&mut self, forest: &mut Forest, set: Set, is_wanted: &impl Fn(Item) -> bool) -> Set {
        let Some(&branch) = forest.branch(set) else {
            return if set != Set::EMPTY && is_wanted(set.item()) { set } else { Set::EMPTY };
        };
        if let Some(known) = *grown_to(&mut self.sifted, set.0) {
            return known;
        }
        let sifted = match branch.halves.map(|half| self.sift(forest, half, is_wanted)) {
            [only, Set::EMPTY] | [Set::EMPTY, only] => only,
            halves if halves == branch.halves => set,
            halves => forest.new_branch(Branch { halves, ..branch }),
        };
        forest.keep_all();
        *self.sifted[set.0 as usize].insert(sifted)
    }
}
