//! The values or the blocks of a text, which may be mentioned before they are defined.
//!
//! Each gets a provisional index at its first mention. Final numbers come last, since one that has only
//! a name takes the lowest number that the text never spells out.

use alloc::{borrow::Cow, vec::Vec};
use core::num::NonZeroU32;

use hashbrown::HashMap;

use crate::growth::{self, grown_to};

/// The index plus one, so that a table of them takes a word for each number.
type Known = Option<NonZeroU32>;

pub(super) struct Symbols<'a, T> {
    list: Vec<Symbol<T>>,
    /// By index, as far as the last that has one. Most large texts have only numbers.
    names: Vec<Option<Cow<'a, str>>>,
    by_name: HashMap<Cow<'a, str>, u32>,
    by_number: Vec<Known>,
}

struct Symbol<T> {
    number: Option<u32>,
    /// An offset in the text.
    first_mention: u32,
    /// What its definition says, once that is read.
    definition: Option<T>,
}

impl<'a, T: Copy> Symbols<'a, T> {
    pub fn with_capacity(count: usize) -> Self {
        Self {
            list: Vec::with_capacity(count),
            names: Vec::new(),
            by_name: HashMap::new(),
            by_number: Vec::new(),
        }
    }

    /// The provisional index of the symbol with this number, or else this name.
    #[inline]
    pub fn mention(&mut self, name: Option<&Cow<'a, str>>, number: Option<u32>, at: usize) -> u32 {
        let next = self.list.len() as u32;
        let index = match (number, name) {
            (Some(number), _) => {
                grown_to(&mut self.by_number, number)
                    .get_or_insert(NonZeroU32::MIN.saturating_add(next))
                    .get()
                    - 1
            }
            (None, Some(name)) => *self.by_name.entry(name.clone()).or_insert(next),
            (None, None) => next,
        };
        if index == next {
            growth::push(&mut self.list, Symbol { number, first_mention: at as u32, definition: None });
        }
        index
    }

    /// Gives whether the symbol had that name or none.
    pub fn set_name(&mut self, index: u32, name: Cow<'a, str>) -> bool {
        *grown_to(&mut self.names, index).get_or_insert_with(|| name.clone()) == name
    }

    /// Each name, with its symbol's index.
    pub fn names(&self) -> impl Iterator<Item = (usize, &str)> {
        self.names.iter().enumerate().filter_map(|(index, name)| Some((index, name.as_deref()?)))
    }

    /// Gives the earlier definition, if there is one.
    #[inline]
    pub fn define(&mut self, index: u32, definition: T) -> Option<T> {
        self.list[index as usize].definition.replace(definition)
    }

    pub fn definition(&self, index: u32) -> Option<T> {
        self.list[index as usize].definition
    }

    /// By index, each one's definition and the offset of its first mention.
    pub fn all(&self) -> impl ExactSizeIterator<Item = (Option<T>, usize)> {
        self.list.iter().map(|symbol| (symbol.definition, symbol.first_mention as usize))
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
