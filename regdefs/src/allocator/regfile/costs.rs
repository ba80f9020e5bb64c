//! The one table of costs. Every price comes from the description's `[[moves]]`, in its units, and a phase
//! multiplies it by a frequency.

use alloc::vec::Vec;

use super::mask::Rank;
use crate::allocator::table::Table;
use crate::{Edit, Reg, RegSet, Target, Type};

/// An operand in memory saves the instruction that a load or store would be, but not the access.
const OPERAND_SHARE: f32 = 2.0 / 3.0;
/// What stands in for an edit that the machine lacks, and that a route of several must replace.
const DETOUR: u32 = 10;

/// What it costs to handle a value of one type in its default class.
#[derive(Clone, Copy, Default)]
pub struct Prices {
    pub copy: f32,
    pub load: f32,
    pub store: f32,
    /// A move to or from the spare registers, in which it can wait for less than in memory.
    pub spare_copy: f32,
}

impl Prices {
    /// Making a constant again. A description has no rule for that, so it counts as a move.
    pub fn remat(self) -> f32 {
        self.copy
    }

    /// Moving a value to another register, and later back.
    pub fn there_and_back(self) -> f32 {
        2.0 * self.copy
    }

    /// The jump of a block that exists only for an edge's edits.
    pub fn jump(self) -> f32 {
        self.copy
    }

    /// Reading an operand from its slot.
    pub fn read_in_memory(self) -> f32 {
        self.load * OPERAND_SHARE
    }

    /// Writing an operand to its slot.
    pub fn write_in_memory(self) -> f32 {
        self.store * OPERAND_SHARE
    }

    pub fn of(self, edit: Edit) -> f32 {
        match edit {
            Edit::Move { .. } => self.copy,
            Edit::Load { .. } => self.load,
            Edit::Store { .. } => self.store,
            Edit::Remat { .. } => self.remat(),
        }
    }

    /// Saving the registers of one value in the prologue, and restoring them in the epilogue.
    pub fn save(self) -> f32 {
        self.store + self.load
    }
}

/// The prices of one type. Starts of one bank that reach memory alike form a group, and are priced as one.
#[derive(Default)]
pub struct Costs {
    usual: Prices,
    group_of: Table<Rank, u8>,
    /// By source group and then by destination group, through memory if no move does it.
    transfers: Vec<f32>,
    group_count: usize,
}

impl Costs {
    /// Also returns the type's spare starts: those outside `default` from which it comes back for less than from
    /// memory.
    pub fn new<const M: usize>(
        target: &Target<M>,
        ty: Type,
        regs: &Table<Rank, Reg>,
        [starts, default]: [RegSet<M>; 2],
    ) -> (Self, RegSet<M>) {
        let memory = |reg| [target.load_cost(ty, reg), target.store_cost(ty, reg)];
        let (mut costs, mut groups) = (Self::default(), Vec::<RegSet<M>>::new());
        let mut leaders = Vec::<(Reg, [Option<u32>; 2])>::new();
        costs.group_of.refill(regs.len(), 0);
        for (rank, &reg) in regs.entries().filter(|(_, reg)| starts.contains(**reg)) {
            let own = memory(reg);
            let is_like = |&(leader, theirs): &(Reg, _)| {
                theirs == own
                    && default.contains(leader) == default.contains(reg)
                    && target.machine().same_bank(leader, reg)
            };
            let group = leaders.iter().position(is_like).unwrap_or(leaders.len().min(u8::MAX.into()));
            if group == leaders.len() {
                leaders.push((reg, own));
                groups.push(RegSet::EMPTY);
            }
            groups[group].insert(reg);
            costs.group_of[rank] = group as u8;
        }
        let price = |cost: Option<u32>| cost.unwrap_or(DETOUR) as f32;
        let direct = |from: usize, to: usize| {
            target.move_cost(ty, leaders[from].0, groups[to].iter().next_back().unwrap_or(leaders[to].0))
        };
        costs.group_count = groups.len();
        for (from, to) in (0..groups.len()).flat_map(|from| (0..groups.len()).map(move |to| (from, to))) {
            let by_memory = price(leaders[from].1[1]) + price(leaders[to].1[0]);
            costs.transfers.push(direct(from, to).map_or(by_memory, |cost| cost as f32));
        }

        let Some(main) = (0..groups.len()).min_by_key(|&group| !default.contains(leaders[group].0)) else {
            return (costs, RegSet::EMPTY);
        };
        let [load, store] = leaders[main].1.map(price);
        costs.usual =
            Prices { copy: costs.transfers[main * groups.len() + main], load, store, spare_copy: 0.0 };
        let mut spare = RegSet::EMPTY;
        for group in (0..groups.len()).filter(|&group| !default.contains(leaders[group].0)) {
            if let (Some(there), Some(back)) = (direct(main, group), direct(group, main))
                && ((there + back) as f32) < load + store
            {
                spare |= groups[group];
                costs.usual.spare_copy = costs.usual.spare_copy.max((there + back) as f32 / 2.0);
            }
        }
        (costs, spare)
    }

    #[inline]
    pub fn usual(&self) -> Prices {
        self.usual
    }

    /// The price of getting a value from one of its starts to another.
    #[inline]
    pub fn transfer(&self, from: Rank, to: Rank) -> f32 {
        self.transfers[usize::from(self.group_of[from]) * self.group_count + usize::from(self.group_of[to])]
    }
}
