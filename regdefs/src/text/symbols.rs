//! The values or the blocks of a text, which may be mentioned before they are defined.
//!
//! Each gets a provisional index at its first mention. Final numbers come last, since one that has only
//! a name takes the lowest number that the text never spells out.

use alloc::{borrow::Cow, vec::Vec};

use hashbrown::HashMap;

pub(super) struct Symbols<'a, T> {
    pub list: Vec<Symbol<'a, T>>,
    by_name: HashMap<Cow<'a, str>, u32>,
    by_number: Vec<Option<u32>>,
}

pub(super) struct Symbol<'a, T> {
    pub name: Option<Cow<'a, str>>,
    pub number: Option<u32>,
    pub first_mention: usize,
    /// What its definition says, once that is read.
    pub defined: Option<T>,
}

impl<'a, T> Symbols<'a, T> {
    pub fn with_capacity(count: usize) -> Self {
        Self { list: Vec::with_capacity(count), by_name: HashMap::new(), by_number: Vec::new() }
    }

    /// The provisional index of the symbol with this number, or else this name.
    #[inline]
    pub fn mention(&mut self, name: Option<&Cow<'a, str>>, number: Option<u32>, at: usize) -> u32 {
        let next = self.list.len() as u32;
        let index = match (number, name) {
            (Some(number), _) => {
                if number as usize >= self.by_number.len() {
                    self.by_number.resize((number as usize + 1).next_multiple_of(128), None);
                }
                *self.by_number[number as usize].get_or_insert(next)
            }
            (None, Some(name)) => *self.by_name.entry(name.clone()).or_insert(next),
            (None, None) => next,
        };
        if index == next {
            self.list.push(Symbol { name: name.cloned(), number, first_mention: at, defined: None });
        }
        index
    }

    /// The final number of each symbol. Those that lack one are served in this order.
    pub fn numbers(&self, order: impl Iterator<Item = u32>) -> Vec<u32> {
        let mut free = (0..).filter(|&number| !matches!(self.by_number.get(number as usize), Some(Some(_))));
        let mut numbers = alloc::vec![0; self.list.len()];
        for index in order {
            numbers[index as usize] = self.list[index as usize].number.or_else(|| free.next()).unwrap_or(0);
        }
        numbers
    }
}
