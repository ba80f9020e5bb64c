//! A set of registers at build time.
//!
//! Cargo builds macros unoptimised, so the hot loops here are `while` loops over wide words.

use std::ops::{BitAnd, BitOr, Sub};

use crate::limits;

const WORDS: usize = limits::REGISTERS / 128;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Set(pub [u128; WORDS]);

impl Set {
    pub fn contains(&self, index: usize) -> bool {
        self.0[index / 128] >> (index % 128) & 1 != 0
    }

    pub fn put(&mut self, index: usize, member: bool) {
        self.0[index / 128] = self.0[index / 128] & !(1 << (index % 128)) | (member as u128) << (index % 128);
    }

    pub fn is_empty(&self) -> bool {
        self.0 == [0; WORDS]
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub fn is_subset(&self, other: &Set) -> bool {
        let mut word = 0;
        while word < WORDS && self.0[word] & !other.0[word] == 0 {
            word += 1;
        }
        word == WORDS
    }

    /// Its members, in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = usize> + use<> {
        let mut words = self.0;
        let mut word = 0;
        std::iter::from_fn(move || {
            while word < WORDS {
                if words[word] != 0 {
                    let bit = words[word].trailing_zeros() as usize;
                    words[word] &= words[word] - 1;
                    return Some(128 * word + bit);
                }
                word += 1;
            }
            None
        })
    }

    /// The first `count` words of the run-time `RegSet`.
    pub fn words(&self, count: usize) -> impl Iterator<Item = u64> {
        (0..count).map(|word| (self.0[word / 2] >> (64 * (word % 2))) as u64)
    }
}

impl FromIterator<usize> for Set {
    fn from_iter<I: IntoIterator<Item = usize>>(members: I) -> Self {
        let mut set = Set::default();
        members.into_iter().for_each(|index| set.put(index, true));
        set
    }
}

macro_rules! operators {
    ($($op:ident $method:ident |$a:ident, $b:ident| $word:expr;)*) => {$(
        impl $op for Set {
            type Output = Set;

            fn $method(mut self, other: Set) -> Set {
                let mut word = 0;
                while word < WORDS {
                    let $a = self.0[word];
                    let $b = other.0[word];
                    self.0[word] = $word;
                    word += 1;
                }
                self
            }
        }
    )*};
}

operators! {
    BitOr bitor |a, b| a | b;
    BitAnd bitand |a, b| a & b;
    Sub sub |a, b| a & !b;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_keep_their_numbers_across_words() {
        let members = [0, 63, 64, 127, 128, limits::REGISTERS - 1];
        let set = Set::from_iter(members);
        assert!(set.iter().eq(members) && set.len() == members.len());
        assert!(set.words(3).eq([1 << 63 | 1, 1 << 63 | 1, 1]));
        let last = Set::from_iter([limits::REGISTERS - 1]);
        assert!(last.is_subset(&set) && !set.is_subset(&(set - last)));
    }
}
