//! Sets of registers, as arrays of words. A view counts as all of its registers.

use core::{fmt, ops};

use crate::Reg;

/// A set of registers: register `r` is bit `r % 64` of word `r / 64`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RegSet<const W: usize>([u64; W]);

macro_rules! operations {
    ($($(#[$doc:meta])* $name:ident |$a:ident, $b:ident| $word:expr,
       $op:ident::$method:ident, $assign:ident::$assign_method:ident;)*) => {$(
        impl<const W: usize> RegSet<W> {
            $(#[$doc])*
            #[inline]
            #[must_use]
            pub const fn $name(mut self, other: Self) -> Self {
                each!(word in 0..W => {
                    let $a = self.0[word];
                    let $b = other.0[word];
                    self.0[word] = $word;
                });
                self
            }
        }

        impl<const W: usize> ops::$op for RegSet<W> {
            type Output = Self;

            #[inline]
            fn $method(self, other: Self) -> Self {
                self.$name(other)
            }
        }

        impl<const W: usize> ops::$assign for RegSet<W> {
            #[inline]
            fn $assign_method(&mut self, other: Self) {
                *self = self.$name(other);
            }
        }
    )*};
}

impl<const W: usize> RegSet<W> {
    /// The set with no register.
    pub const EMPTY: Self = Self([0; W]);

    /// The set with these bits.
    #[inline]
    pub const fn from_words(words: [u64; W]) -> Self {
        Self(words)
    }

    /// The set of these registers.
    pub const fn of<K>(regs: &[Reg<K>]) -> Self {
        let mut set = Self::EMPTY;
        each!(at in 0..regs.len() => set.insert(regs[at]));
        set
    }

    /// Its bits.
    #[inline]
    pub const fn words(self) -> [u64; W] {
        self.0
    }

    /// Its bits, borrowed.
    #[inline]
    pub const fn as_words(&self) -> &[u64] {
        &self.0
    }

    /// How many registers it has.
    #[inline]
    pub const fn len(self) -> usize {
        let mut len = 0;
        each!(word in 0..W => len += self.0[word].count_ones() as usize);
        len
    }

    /// Whether it has no register.
    #[inline]
    pub const fn is_empty(self) -> bool {
        let mut any = 0;
        each!(word in 0..W => any |= self.0[word]);
        any == 0
    }

    #[inline]
    pub(crate) const fn has(&self, index: usize) -> bool {
        index / 64 < W && self.0[index / 64] >> (index % 64) & 1 != 0
    }

    /// Whether it has the register, or all registers of the view.
    #[inline]
    pub const fn contains<K>(&self, reg: Reg<K>) -> bool {
        each!(part in 1..reg.count() => if !self.has(reg.index() + part) {
            return false;
        });
        self.has(reg.index())
    }

    /// Whether it has the register, or any register of the view.
    #[inline]
    pub const fn touches<K>(&self, reg: Reg<K>) -> bool {
        each!(part in 1..reg.count() => if self.has(reg.index() + part) {
            return true;
        });
        self.has(reg.index())
    }

    /// Adds a register or view. Panics if its number is `64 * W` or more.
    #[inline]
    pub const fn insert<K>(&mut self, reg: Reg<K>) {
        // Nearly every register is alone, and then no loop is entered.
        self.put(reg.index(), true);
        each!(part in 1..reg.count() => self.put(reg.index() + part, true));
    }

    /// Takes away a register or view. Panics if its number is `64 * W` or more.
    #[inline]
    pub const fn remove<K>(&mut self, reg: Reg<K>) {
        self.put(reg.index(), false);
        each!(part in 1..reg.count() => self.put(reg.index() + part, false));
    }

    #[inline(always)]
    const fn put(&mut self, index: usize, is_member: bool) {
        let word = &mut self.0[index / 64];
        let bit = 1 << (index % 64);
        if is_member { *word |= bit } else { *word &= !bit }
    }

    /// This set after [`insert`](Self::insert).
    #[inline]
    #[must_use]
    pub const fn with<K>(mut self, reg: Reg<K>) -> Self {
        self.insert(reg);
        self
    }

    /// This set after [`remove`](Self::remove).
    #[inline]
    #[must_use]
    pub const fn without<K>(mut self, reg: Reg<K>) -> Self {
        self.remove(reg);
        self
    }

    /// Whether all its registers are in `other`.
    #[inline]
    pub const fn is_subset(self, other: Self) -> bool {
        self.difference(other).is_empty()
    }

    /// Whether none of its registers is in `other`.
    #[inline]
    pub const fn is_disjoint(self, other: Self) -> bool {
        self.intersection(other).is_empty()
    }

    /// The registers from which `span` consecutive ones are all in this set.
    #[inline]
    #[must_use]
    pub const fn runs(mut self, span: usize) -> Self {
        each!(_step in 1..span => each!(word in 0..W => {
            let above = if word + 1 < W { self.0[word + 1] << 63 } else { 0 };
            self.0[word] &= self.0[word] >> 1 | above;
        }));
        self
    }

    /// Its lowest-numbered register.
    #[inline]
    pub const fn first(self) -> Option<Reg> {
        each!(word in 0..W => if self.0[word] != 0 {
            return Some(Reg::from_index(64 * word + self.0[word].trailing_zeros() as usize));
        });
        None
    }

    /// Its highest-numbered register.
    #[inline]
    pub const fn last(self) -> Option<Reg> {
        each!(skipped in 0..W => if let Some(bit) = self.0[W - 1 - skipped].checked_ilog2() {
            return Some(Reg::from_index(64 * (W - 1 - skipped) + bit as usize));
        });
        None
    }

    /// Its registers, in ascending order.
    #[inline]
    pub const fn iter(self) -> Regs<W> {
        Regs(self)
    }
}

operations! {
    /// The registers in either set; also `a | b`.
    union |a, b| a | b, BitOr::bitor, BitOrAssign::bitor_assign;
    /// The registers in both sets; also `a & b`.
    intersection |a, b| a & b, BitAnd::bitand, BitAndAssign::bitand_assign;
    /// The registers in this set but not the other; also `a - b`.
    difference |a, b| a & !b, Sub::sub, SubAssign::sub_assign;
    /// The registers in just one of the sets; also `a ^ b`.
    symmetric_difference |a, b| a ^ b, BitXor::bitxor, BitXorAssign::bitxor_assign;
}

/// The registers of a [`RegSet`], in ascending order.
#[derive(Clone, Debug)]
pub struct Regs<const W: usize>(RegSet<W>);

impl<const W: usize> Iterator for Regs<W> {
    type Item = Reg;

    #[inline]
    fn next(&mut self) -> Option<Reg> {
        self.0.first().inspect(|&reg| self.0.remove(reg))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.0.len(), Some(self.0.len()))
    }
}

impl<const W: usize> DoubleEndedIterator for Regs<W> {
    #[inline]
    fn next_back(&mut self) -> Option<Reg> {
        self.0.last().inspect(|&reg| self.0.remove(reg))
    }
}

impl<const W: usize> ExactSizeIterator for Regs<W> {}

impl<const W: usize> IntoIterator for RegSet<W> {
    type Item = Reg;
    type IntoIter = Regs<W>;

    #[inline]
    fn into_iter(self) -> Regs<W> {
        self.iter()
    }
}

impl<K, const W: usize> Extend<Reg<K>> for RegSet<W> {
    fn extend<I: IntoIterator<Item = Reg<K>>>(&mut self, regs: I) {
        regs.into_iter().for_each(|reg| self.insert(reg));
    }
}

impl<K, const W: usize> FromIterator<Reg<K>> for RegSet<W> {
    fn from_iter<I: IntoIterator<Item = Reg<K>>>(regs: I) -> Self {
        regs.into_iter().fold(Self::EMPTY, Self::with)
    }
}

impl<K, const W: usize> From<Reg<K>> for RegSet<W> {
    #[inline]
    fn from(reg: Reg<K>) -> Self {
        Self::EMPTY.with(reg)
    }
}

impl<K, const N: usize, const W: usize> From<[Reg<K>; N]> for RegSet<W> {
    #[inline]
    fn from(regs: [Reg<K>; N]) -> Self {
        Self::of(&regs)
    }
}

impl<const W: usize> Default for RegSet<W> {
    fn default() -> Self {
        Self::EMPTY
    }
}

impl<const W: usize> fmt::Debug for RegSet<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter().map(Reg::index)).finish()
    }
}

impl<const W: usize> AsRef<[u64]> for RegSet<W> {
    fn as_ref(&self) -> &[u64] {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_view_counts_as_all_its_registers_across_words() {
        let view = Reg::<()>::pack(62, 3, 1);
        let last = Reg::from_index(64);
        let set = RegSet::<2>::from(view);
        assert_eq!(set.words(), [0b11 << 62, 1]);
        assert_eq!(set.runs(3).words(), [1 << 62, 0]);
        assert!(set.contains(view) && !set.without(last).contains(view));
        assert!(RegSet::<2>::from(last).touches(view) && set.without(view).is_empty());
    }
}
