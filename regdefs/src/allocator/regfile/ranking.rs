//! Numbers the allocatable registers in the order of preference.

use alloc::{vec, vec::Vec};

use super::mask::{ByRank, Rank};
use crate::allocator::table::{EntityRef, PackedOption, Table};
use crate::{Reg, RegSet, Target};

pub struct Ranking {
    regs: Table<Rank, Reg>,
    /// By register number.
    ranks: Vec<PackedOption<Rank>>,
    /// The first of `regs` again, which a rank can index with no check.
    near_regs: ByRank<Reg, 2>,
}

impl Default for Ranking {
    fn default() -> Self {
        Self { regs: Table::default(), ranks: Vec::new(), near_regs: ByRank::all(Reg::from_index(0)) }
    }
}

impl Ranking {
    /// The target's order, except that registers whose first use costs a save come after the others.
    pub fn new<const M: usize>(target: &Target<M>) -> Self {
        let (machine, allocatable) = (target.machine(), target.allocatable());
        let mut order: Vec<Reg> =
            target.alloc_order().iter().copied().filter(|&reg| allocatable.contains(reg)).collect();
        if !target.strict_order() {
            let costly = costly(target);
            order.sort_by_key(|&reg| (costly.contains(reg), Some(reg) == target.return_address()));
        }
        if order.len() > 64 && !target.strict_order() {
            // Bank by bank, so that the commonest types lie in the first word.
            let mut leaders = Vec::<Reg>::new();
            order.sort_by_cached_key(|&reg| {
                leaders.iter().position(|&leader| machine.same_bank(leader, reg)).unwrap_or_else(|| {
                    leaders.push(reg);
                    leaders.len() - 1
                })
            });
        }
        let mut ranking = Self { ranks: vec![None.into(); machine.register_count()], ..Self::default() };
        ranking.near_regs.0.as_flattened_mut().iter_mut().zip(&order).for_each(|(entry, &reg)| *entry = reg);
        order.into_iter().for_each(|reg| ranking.ranks[reg.index()] = ranking.regs.push(reg).into());
        ranking
    }

    #[inline]
    pub fn regs(&self) -> &Table<Rank, Reg> {
        &self.regs
    }

    #[inline]
    pub fn near_regs(&self) -> &ByRank<Reg, 2> {
        &self.near_regs
    }

    /// How many registers the machine has, allocatable or not.
    pub fn machine_registers(&self) -> usize {
        self.ranks.len()
    }

    #[inline]
    pub fn rank(&self, reg: Reg) -> Option<Rank> {
        self.ranks.get(reg.index())?.expand()
    }

    /// The ranks of the allocatable ones among these registers.
    pub fn ranks_of(&self, regs: impl IntoIterator<Item = Reg>) -> impl Iterator<Item = Rank> {
        regs.into_iter().filter_map(|reg| self.rank(reg))
    }

    pub fn has_far_rank(&self, regs: impl IntoIterator<Item = Reg>) -> bool {
        self.ranks_of(regs).any(|rank| rank.index() >= 64)
    }

    /// Every rank, in the order of the registers' numbers.
    pub fn by_number(&self) -> impl Iterator<Item = Rank> {
        self.ranks.iter().filter_map(|rank| rank.expand())
    }
}

/// The registers whose first use costs a save. None if the order is strict.
pub fn costly<const M: usize>(target: &Target<M>) -> RegSet<M> {
    if target.strict_order() { RegSet::EMPTY } else { target.callee_saved() }
}
