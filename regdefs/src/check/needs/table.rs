//! Numbers the needs, so that they can be members of sets.
//!
//! Promises: needs that differ only in where they were lost have one number, and the needs of a value can be listed.

use alloc::{vec, vec::Vec};
use core::iter;

use cranelift_entity::{EntityRef, packed_option::PackedOption};
use hashbrown::HashMap;

use super::Need;
use crate::check::sets::{Forest, Item};
use crate::growth;

/// How many needs of one value are found by search. Most values have fewer, and so are never hashed.
const FEW: usize = 8;

type Key = (u32, u32, i32, i32, i32);

/// Every need that has come up.
pub struct Needs {
    /// By item: the need, and the next need of the same value.
    list: Vec<(Need, PackedOption<Item>)>,
    /// By value, the start of that chain.
    firsts: Vec<PackedOption<Item>>,
    /// The needs that come after the first few in their chains.
    many: HashMap<Key, Item>,
}

impl Needs {
    pub(super) fn new(value_count: usize, expected: usize) -> Self {
        Self {
            list: Vec::with_capacity(expected),
            firsts: vec![None.into(); value_count],
            many: HashMap::new(),
        }
    }

    #[inline]
    pub fn get(&self, item: Item) -> Need {
        self.list[item.index()].0
    }

    /// In order of their numbers.
    pub fn all(&self) -> impl Iterator<Item = Need> {
        self.list.iter().map(|entry| entry.0)
    }

    #[inline]
    pub fn of_value(&self, value: u32) -> impl Iterator<Item = Item> {
        iter::successors(self.firsts[value as usize].expand(), |item| self.list[item.index()].1.expand())
    }

    /// A need's number, and whether that is new. Needs: nothing else makes items in the forest.
    #[inline]
    pub(super) fn number(&mut self, need: Need, sets: &mut Forest) -> (Item, bool) {
        let mut last = None;
        let mut count = 0;
        for item in self.of_value(need.value).take(FEW) {
            if self.list[item.index()].0.key() == need.key() {
                return (item, false);
            }
            (last, count) = (Some(item), count + 1);
        }
        let new = Item::new(self.list.len());
        if count == FEW {
            let item = *self.many.entry(need.key()).or_insert(new);
            if item != new {
                return (item, false);
            }
        }
        let link = match last {
            Some(last) => &mut self.list[last.index()].1,
            None => &mut self.firsts[need.value as usize],
        };
        let next = core::mem::replace(link, new.into());
        growth::push(&mut self.list, (need, next));
        (sets.new_item(need.cell), true)
    }
}
