//! A target's own copy of its convention, which code can change without a heap.

use crate::machine::tables::Column;
use crate::{Convention, Machine, Mode, Reg, RegSet};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Rules<const W: usize> {
    pub(super) convention: Convention,
    pub(super) fixed: RegSet<W>,
    pub(super) call_used: RegSet<W>,
    pub(super) partly_kept: RegSet<W>,
    /// Per register, the low bits that survive if it is partly kept, else 0.
    pub(super) kept_bits: [[u16; 64]; W],
    pub(super) order: AllocOrder<W>,
    pub(super) strict_order: bool,
    pub(super) args: RegList<W>,
    pub(super) returns: RegList<W>,
    /// The registers of a list that has replaced the description's, with each view whole.
    pub(super) own_args: Option<RegSet<W>>,
    pub(super) own_returns: Option<RegSet<W>>,
    pub(super) stack_align: u32,
    pub(super) home_bytes: u32,
}

impl<const W: usize> Rules<W> {
    pub(super) const fn new(machine: Machine<W>, mode: Mode, convention: Convention) -> Self {
        let convention = machine.convention_at(convention.index()).expect("the convention is out of range");
        let data = &machine.0.modes[mode.index()].conventions[convention.index()];
        let (order, inverse) = machine.0.orders[data.order];
        let mut rules = Self {
            convention,
            fixed: data.fixed,
            call_used: data.call_used,
            partly_kept: RegSet::EMPTY,
            kept_bits: [[0; 64]; W],
            order: AllocOrder { regs: RegList::from_column(order), inverse: [[0; 64]; W] },
            strict_order: data.strict_order,
            args: RegList::from_column(data.args),
            returns: RegList::from_column(data.returns),
            own_args: None,
            own_returns: None,
            stack_align: data.stack_align,
            home_bytes: data.home_bytes,
        };
        each!(reg in 0..inverse.len() => rules.order.inverse[reg / 64][reg % 64] = inverse.at(reg) as u16);
        each!(at in 0..data.keeps.len() => rules.keep(data.keeps[at].0, data.keeps[at].1));
        rules
    }

    /// With `bits` of 0, the registers stop being partly kept.
    pub(super) const fn keep(&mut self, mut regs: RegSet<W>, bits: u16) {
        let partly_kept = self.partly_kept;
        self.partly_kept = if bits == 0 { partly_kept.difference(regs) } else { partly_kept.union(regs) };
        while let Some(reg) = regs.first() {
            self.kept_bits.as_flattened_mut()[reg.index()] = bits;
            regs.remove(reg);
        }
    }
}

/// Every register once, most preferred first.
#[derive(Clone, Copy, Eq)]
pub(super) struct AllocOrder<const W: usize> {
    regs: RegList<W>,
    inverse: [[u16; 64]; W],
}

impl<const W: usize> AllocOrder<W> {
    #[inline]
    pub(super) const fn regs(&self) -> &[Reg] {
        self.regs.as_slice()
    }

    /// Per register, its position. It goes on past the machine's last register.
    #[inline]
    pub(super) const fn inverse(&self) -> &[u16] {
        self.inverse.as_flattened()
    }

    /// The same order of `all` registers, with these moved to the front.
    pub(super) const fn led_by(&self, first: &[Reg], mut all: RegSet<W>) -> Self {
        let mut order = Self { regs: RegList::EMPTY, inverse: [[0; 64]; W] };
        order.extend(first, &mut all);
        order.extend(self.regs(), &mut all);
        order
    }

    const fn extend(&mut self, regs: &[Reg], unplaced: &mut RegSet<W>) {
        each!(at in 0..regs.len() => each!(index in regs[at].index()..regs[at].index() + regs[at].count() => {
            if unplaced.has(index) {
                unplaced.remove(Reg::from_index(index));
                self.inverse.as_flattened_mut()[index] = self.regs.len as u16;
                self.regs.push(index);
            }
        }));
    }
}

impl<const W: usize> PartialEq for AllocOrder<W> {
    /// The inverse says it all, and compares as plain bytes.
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.inverse == other.inverse
    }
}

/// Up to `64 * W` registers; stable Rust cannot write that as one array length.
#[derive(Clone, Copy, Eq)]
pub(super) struct RegList<const W: usize> {
    regs: [[Reg; 64]; W],
    len: usize,
}

impl<const W: usize> RegList<W> {
    const EMPTY: Self = Self { regs: [[Reg::from_index(0); 64]; W], len: 0 };

    const fn from_column(column: Column) -> Self {
        let mut list = Self::EMPTY;
        each!(row in 0..column.len() => list.push(column.at(row)));
        list
    }

    pub(super) const fn from_starts(regs: &[Reg]) -> Self {
        let mut list = Self::EMPTY;
        each!(at in 0..regs.len() => list.push(regs[at].index()));
        list
    }

    #[inline]
    const fn push(&mut self, index: usize) {
        self.regs[self.len / 64][self.len % 64] = Reg::from_index(index);
        self.len += 1;
    }

    #[inline]
    pub(super) const fn as_slice(&self) -> &[Reg] {
        self.regs.as_flattened().split_at(self.len).0
    }
}

impl<const W: usize> PartialEq for RegList<W> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.as_slice() == other.as_slice()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_register_counts_at_its_first_position_and_the_inverse_follows() {
        let [r0, r1, r2, r3] = [0, 1, 2, 3].map(Reg::from_index);
        let all = RegSet::from_words([0b1111]);
        let old = AllocOrder::<1> { regs: RegList::from_starts(&[r3, r2, r1, r0]), inverse: [[0; 64]] };
        let new = old.led_by(&[r1, r2, r1], all);
        assert_eq!((new.regs(), &new.inverse()[..4]), (&[r1, r2, r3, r0][..], &[3, 0, 1, 2][..]));
    }
}
