//! Places the operands of one instruction in registers, as if every other value were in memory.
//!
//! An instruction has two moments. A read holds its run at the early one, and at the late one too if it
//! is late. A write holds its run at the late one, and at the early one too if it is early. No two
//! requests hold one register at one moment, except that reads of one value from one start share it. A
//! request that writes early shares nothing.
//!
//! Needs: the types are prepared, and each request reads or writes, from starts that suit its types.
//! Promises: a placement keeps those rules, `Impossible` means that none does, and the result depends only
//! on the arguments. The problem contains bin packing, so the search gives up after [`STEP_LIMIT`] steps.
//! Placing the same requests a second time takes nothing from the heap.
//!
//! Thirteen pairs, one of them fixed, may fit in 27 registers only if no pair leaves a gap. Trying them
//! in every order would never get back to a bad first choice. So `groups` merges the requests
//! that are alike, `bounds` counts what can still fit, `tree` backtracks over what is left, and `tactic`
//! says what to try first. Where that does not soon succeed, it takes turns with `negotiation`, a local search.

mod bounds;
mod groups;
mod negotiation;
mod pending;
mod tactic;
#[cfg(test)]
mod tests;
mod tree;

use alloc::vec::Vec;

use self::groups::Groups;
use self::tree::Tree;
use crate::Reg;
use crate::allocator::regfile::{Mask, Rank, RegisterFile, TypeId};
use crate::allocator::table::EntityRef;

/// A step is about one visit to a group of requests, or to one of its starts.
const STEP_LIMIT: usize = 1 << 27;
const SHORT_STEP_LIMIT: usize = 1 << 15;
/// How many requests [`Search::culprits`] tries to clear of blame, at one search each.
const MAX_CLEARED: usize = 32;

/// Operands that must share a start: a use, a def, or a def with its tied use.
#[derive(Clone, Copy, Debug)]
pub struct Request<const W: usize> {
    pub starts: Mask<W>,
    pub read: Option<Read>,
    pub write: Option<Write>,
    /// Where the input is now. It stays there if that is easy.
    pub current: Option<Rank>,
}

#[derive(Clone, Copy, Debug)]
pub struct Read {
    pub value: u32,
    pub ty: TypeId,
    pub is_late: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Write {
    pub ty: TypeId,
    pub is_early: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    Impossible,
    GaveUp,
}

#[derive(Default)]
pub struct Search<const W: usize> {
    groups: Groups<W>,
    tree: tree::Buffers<W>,
    starts: Vec<Rank>,
}

impl<const W: usize> Search<W> {
    /// A start for each request. The registers in `busy` are better avoided.
    pub fn place(
        &mut self,
        file: &RegisterFile,
        requests: &[Request<W>],
        busy: Mask<W>,
    ) -> Result<&[Rank], Failure> {
        self.place_within(STEP_LIMIT, file, requests, busy)
    }

    /// As [`place`](Self::place), for a placement that would only be an improvement, and so is not worth a long search.
    pub fn try_to_place(&mut self, file: &RegisterFile, requests: &[Request<W>]) -> Option<&[Rank]> {
        self.place_within(SHORT_STEP_LIMIT, file, requests, Mask::EMPTY).ok()
    }

    fn place_within(
        &mut self,
        steps: usize,
        file: &RegisterFile,
        requests: &[Request<W>],
        busy: Mask<W>,
    ) -> Result<&[Rank], Failure> {
        self.solve(file, requests, busy, &mut Budget(steps))?;
        self.groups.hand_out(requests, &mut self.tree.placed, &mut self.starts);
        Ok(&self.starts)
    }

    /// Narrows an impossible set to the positions, ascending, of requests that are still impossible
    /// together. Each of the first few is cleared if the others conflict without it.
    pub fn culprits(&mut self, file: &RegisterFile, requests: &[Request<W>]) -> Vec<usize> {
        let mut suspects = Vec::from_iter(0..requests.len());
        let mut budget = Budget(STEP_LIMIT);
        for cleared in 0..requests.len().min(MAX_CLEARED) {
            let others = suspects.iter().filter(|&&index| index != cleared);
            let others = Vec::from_iter(others.map(|&index| requests[index]));
            if self.solve(file, &others, Mask::EMPTY, &mut budget) == Err(Failure::Impossible) {
                suspects.retain(|&index| index != cleared);
            }
        }
        suspects
    }

    fn solve(
        &mut self,
        file: &RegisterFile,
        requests: &[Request<W>],
        busy: Mask<W>,
        budget: &mut Budget,
    ) -> Result<(), Failure> {
        self.groups.build(file, requests, budget)?;
        let problem = Problem { file, requests, groups: &self.groups, busy };
        Tree::new(problem, &mut self.tree, budget).run()
    }
}

/// What stays the same throughout a search.
#[derive(Clone, Copy)]
struct Problem<'a, const W: usize> {
    file: &'a RegisterFile,
    requests: &'a [Request<W>],
    groups: &'a Groups<W>,
    busy: Mask<W>,
}

impl<const W: usize> Problem<'_, W> {
    /// The request that stands for a group.
    fn model(&self, group: usize) -> &Request<W> {
        &self.requests[self.groups.all[group].model]
    }
}

/// Registers at [`EARLY`], [`LATE`] and [`THROUGH`].
type Footprint<const W: usize> = [Mask<W>; MOMENTS];

const EARLY: usize = 0;
const LATE: usize = 1;
/// Not a moment, but counted like one. A request that holds its start at both moments cannot start anywhere in
/// the runs of another such. So between them, each holds the longer of its runs: a pair tied to a single register
/// takes two, although neither moment need look full.
const THROUGH: usize = 2;
const MOMENTS: usize = 3;

fn collide<const W: usize>(a: &Footprint<W>, b: &Footprint<W>) -> bool {
    a[EARLY].meets(b[EARLY]) || a[LATE].meets(b[LATE])
}

fn union<const W: usize>(a: Footprint<W>, b: Footprint<W>) -> Footprint<W> {
    core::array::from_fn(|moment| a[moment] | b[moment])
}

impl<const W: usize> Request<W> {
    /// What it holds from this start.
    #[inline]
    fn footprint(&self, file: &RegisterFile, start: Rank) -> Footprint<W> {
        let mut held = [Mask::EMPTY; MOMENTS];
        if let Some(read) = self.read {
            held[EARLY] = file.run(read.ty, start);
            if read.is_late {
                held[LATE] = held[EARLY];
            }
        }
        if let Some(write) = self.write {
            let run = file.run(write.ty, start);
            held[LATE] |= run;
            if write.is_early {
                held[EARLY] |= run;
            }
        }
        if !held[EARLY].is_empty() && !held[LATE].is_empty() {
            held[THROUGH] = held[EARLY] | held[LATE];
        }
        held
    }

    /// The value that it reads, if other reads may share its start.
    fn shared_value(&self) -> Option<u32> {
        self.read.filter(|_| !self.write.is_some_and(|write| write.is_early)).map(|read| read.value)
    }

    fn reads_late(&self) -> bool {
        self.read.is_some_and(|read| read.is_late)
    }

    /// Whether it can share the leader's start without holding anything more.
    fn can_follow(&self, leader: &Self) -> bool {
        self.write.is_none()
            && self.shared_value() == leader.shared_value()
            && (!self.reads_late() || (leader.reads_late() && leader.write.is_none()))
    }
}

/// The steps that are left.
struct Budget(usize);

impl Budget {
    fn spend(&mut self, steps: usize) -> Result<(), Failure> {
        self.0 = self.0.saturating_sub(steps);
        if self.0 == 0 { Err(Failure::GaveUp) } else { Ok(()) }
    }
}

/// A number that looks random, whose high bits depend on all of the seed's.
fn scramble(seed: u64) -> u64 {
    /// 2^64 divided by the golden ratio.
    const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
    let product = seed.wrapping_mul(MULTIPLIER);
    (product ^ product >> 32).wrapping_mul(MULTIPLIER)
}

/// A rank as an index.
fn index(rank: Rank) -> usize {
    rank.index()
}

/// The register's number in the machine. The numbers of a run are consecutive, and its ranks need not be.
fn number(file: &RegisterFile, rank: Rank) -> usize {
    file.reg(rank).index()
}

/// Whether a set has the register of this number, which may be any at all.
fn has_number<const W: usize>(file: &RegisterFile, set: Mask<W>, number: usize) -> bool {
    file.rank(Reg::from_index(number)).is_some_and(|rank| set.has(rank))
}
