//! What the printer knows of each value that a function mentions.
//!
//! A function may claim far more values than it has, so this is no plain table. It is a map of pages, because
//! neighbouring numbers come up together, and a map of single values would miss the cache for each.

use alloc::vec::Vec;
use core::cell::Cell;

use hashbrown::HashMap;

use crate::{Type, growth};

const PAGE: u32 = 32;

#[derive(Default)]
pub(super) struct Mentions {
    /// By a value's number divided by `PAGE`, a position in `pages`.
    positions: HashMap<u32, u32>,
    pages: Vec<[Option<Mention>; PAGE as usize]>,
}

pub(super) struct Mention {
    pub has_name: bool,
    /// The type that has been written for it.
    pub written: Cell<Option<Type>>,
}

impl Mentions {
    /// Gives whether the value is new.
    pub fn add(&mut self, value: u32, has_name: impl FnOnce() -> bool) -> bool {
        let new_page = || growth::push(&mut self.pages, Default::default());
        let page = *self.positions.entry(value / PAGE).or_insert_with(new_page);
        let entry = &mut self.pages[page as usize][(value % PAGE) as usize];
        let is_new = entry.is_none();
        entry.get_or_insert_with(|| Mention { has_name: has_name(), written: Cell::new(None) });
        is_new
    }

    pub fn get(&self, value: u32) -> Option<&Mention> {
        self.pages[*self.positions.get(&(value / PAGE))? as usize][(value % PAGE) as usize].as_ref()
    }
}
