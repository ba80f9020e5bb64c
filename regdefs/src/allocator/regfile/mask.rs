//! Sets of allocatable registers, numbered by rank so that the lowest bit is the first choice.

use core::ops::{BitAnd, BitAndAssign, BitOr, BitOrAssign, Index, IndexMut, Not, Sub, SubAssign};

use cranelift_entity::packed_option::ReservedValue;

use crate::allocator::table::{EntityRef, PackedOption};

/// An allocatable register's position in the order of preference.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank(u16);

impl EntityRef for Rank {
    #[inline]
    fn new(index: usize) -> Self {
        Self(index as u16)
    }

    #[inline]
    fn index(self) -> usize {
        self.0.into()
    }
}

impl ReservedValue for Rank {
    #[inline]
    fn reserved_value() -> Self {
        Self(u16::MAX)
    }

    #[inline]
    fn is_reserved_value(&self) -> bool {
        self.0 == u16::MAX
    }
}

/// A set of ranks in `W` words.
///
/// The phases are compiled for three widths. One word also promises that no value takes more than one
/// register, so that the commonest functions pay nothing for runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mask<const W: usize>(pub [u64; W]);

impl<const W: usize> Mask<W> {
    pub const EMPTY: Self = Self([0; W]);
    /// Whether a value may take several registers.
    pub const HAS_RUNS: bool = W > 1;

    #[inline]
    pub fn of(rank: Rank) -> Self {
        let word = rank.index() / 64 % W;
        Self(core::array::from_fn(|index| u64::from(index == word) << (rank.index() % 64)))
    }

    #[inline]
    pub fn has(&self, rank: Rank) -> bool {
        self.0.get(rank.index() / 64).is_some_and(|word| word >> (rank.index() % 64) & 1 != 0)
    }

    /// The rank, if there is one and it is a member.
    #[inline]
    pub fn member(&self, rank: PackedOption<Rank>) -> Option<Rank> {
        // No set has the reserved rank, so one test does for both.
        Some(rank.expand().unwrap_or(Rank::reserved_value())).filter(|&rank| self.has(rank))
    }

    /// Just this rank if the condition holds, and else nothing.
    #[inline]
    pub fn of_if(rank: Rank, condition: bool) -> Self {
        let word = rank.index() / 64 % W;
        Self(core::array::from_fn(|index| u64::from(condition & (index == word)) << (rank.index() % 64)))
    }

    /// The first `W` of these words.
    #[inline]
    pub fn from_words(words: &[u64]) -> Self {
        Self(core::array::from_fn(|word| words[word]))
    }

    pub fn last(self) -> Option<Rank> {
        (0..W).rev().find_map(|word| Some(Rank::new(word * 64 + self.0[word].checked_ilog2()? as usize)))
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.0.iter().fold(0, |all, word| all | word) == 0
    }

    #[inline]
    pub fn meets(self, other: Self) -> bool {
        !(self & other).is_empty()
    }

    pub fn len(self) -> u32 {
        self.0.iter().map(|word| word.count_ones()).sum()
    }

    /// Whether it has exactly one member.
    #[inline]
    pub fn is_single(self) -> bool {
        if W == 1 { self.0[0].is_power_of_two() } else { self.len() == 1 }
    }

    #[inline]
    pub fn first(self) -> Option<Rank> {
        (0..W)
            .find(|&word| self.0[word] != 0)
            .map(|word| Rank::new(word * 64 + self.0[word].trailing_zeros() as usize))
    }

    /// Those also in `wanted`, or all if none is.
    #[inline]
    pub fn prefer(self, wanted: Self) -> Self {
        if self.meets(wanted) { self & wanted } else { self }
    }

    #[inline(always)]
    pub fn keep(self, mut wanted: impl FnMut(Rank) -> bool) -> Self {
        let mut kept = Self::EMPTY;
        for rank in self {
            if W > 2 {
                kept.0[rank.index() / 64 % W] |= u64::from(wanted(rank)) << (rank.index() % 64);
            } else {
                kept |= Self::of_if(rank, wanted(rank));
            }
        }
        kept
    }
}

/// One item for each rank of `W` words. Indexing needs no check.
#[derive(Clone, Copy)]
pub struct ByRank<T, const W: usize>(pub [[T; 64]; W]);

impl<T: Copy, const W: usize> ByRank<T, W> {
    #[inline]
    pub fn all(item: T) -> Self {
        Self([[item; 64]; W])
    }
}

impl<T, const W: usize> Index<Rank> for ByRank<T, W> {
    type Output = T;

    #[inline]
    fn index(&self, rank: Rank) -> &T {
        &self.0[rank.index() / 64 % W][rank.index() % 64]
    }
}

impl<T, const W: usize> IndexMut<Rank> for ByRank<T, W> {
    #[inline]
    fn index_mut(&mut self, rank: Rank) -> &mut T {
        &mut self.0[rank.index() / 64 % W][rank.index() % 64]
    }
}

impl<const W: usize> Default for Mask<W> {
    fn default() -> Self {
        Self::EMPTY
    }
}

impl<const W: usize> IntoIterator for Mask<W> {
    type Item = Rank;
    type IntoIter = Ranks<W>;

    #[inline]
    fn into_iter(self) -> Ranks<W> {
        Ranks { rest: self, word: 0 }
    }
}

#[derive(Clone)]
pub struct Ranks<const W: usize> {
    rest: Mask<W>,
    /// In the widest masks, how many words are known to be used up.
    word: usize,
}

impl<const W: usize> Iterator for Ranks<W> {
    type Item = Rank;

    #[inline(always)]
    fn next(&mut self) -> Option<Rank> {
        if W > 2 {
            while *self.rest.0.get(self.word)? == 0 {
                self.word += 1;
            }
            let word = &mut self.rest.0[self.word];
            let bit = word.trailing_zeros() as usize;
            *word &= *word - 1;
            return Some(Rank::new(self.word * 64 + bit));
        }
        let rank = self.rest.first()?;
        let mut below = false;
        for word in &mut self.rest.0 {
            let found = *word != 0;
            *word &= word.wrapping_sub(u64::from(!below));
            below |= found;
        }
        Some(rank)
    }
}

impl<const W: usize> Not for Mask<W> {
    type Output = Self;

    #[inline]
    fn not(self) -> Self {
        Self(self.0.map(|word| !word))
    }
}

macro_rules! operator {
    ($trait:ident $method:ident, $assign_trait:ident $assign:ident, |$a:ident, $b:ident| $word:expr) => {
        impl<const W: usize> $trait for Mask<W> {
            type Output = Self;

            #[inline]
            fn $method(self, other: Self) -> Self {
                Self(core::array::from_fn(|index| {
                    let ($a, $b) = (self.0[index], other.0[index]);
                    $word
                }))
            }
        }

        impl<const W: usize> $assign_trait for Mask<W> {
            #[inline]
            fn $assign(&mut self, other: Self) {
                *self = self.$method(other);
            }
        }
    };
}

operator!(BitAnd bitand, BitAndAssign bitand_assign, |a, b| a & b);
operator!(BitOr bitor, BitOrAssign bitor_assign, |a, b| a | b);
operator!(Sub sub, SubAssign sub_assign, |a, b| a & !b);

/// The positions of a word's set bits, ascending.
#[inline]
pub fn bits(word: u64) -> impl Iterator<Item = usize> {
    Mask([word]).into_iter().map(|bit| bit.index() % 64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mask(ranks: &[usize]) -> Mask<2> {
        ranks.iter().fold(Mask::EMPTY, |all, &rank| all | Mask::of(Rank::new(rank)))
    }

    #[test]
    fn members_come_in_order_across_words() {
        let all = mask(&[70, 0, 63, 64]);
        assert!(all.into_iter().map(Rank::index).eq([0, 63, 64, 70]));
        assert_eq!([all.first(), all.last()], [0, 70].map(|rank| Some(Rank::new(rank))));
        assert_eq!(all.member(None.into()), None);
    }

    #[test]
    fn a_preference_that_cannot_be_met_changes_nothing() {
        assert_eq!(mask(&[1, 65]).prefer(mask(&[65, 2])), mask(&[65]));
        assert_eq!(mask(&[1, 65]).prefer(mask(&[2])), mask(&[1, 65]));
    }
}
