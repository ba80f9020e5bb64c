//! The backtracking: either a group takes a start, or none of its requests ever does.
//!
//! A node is a list of pending groups, and the lists of a path lie end to end in one vector, so a node is
//! known by where its list begins. Groups that cannot reach one another's registers are solved apart. A
//! node that fails is remembered, since many orders of packing leave the same remainder. An attempt that
//! meets too many dead ends starts again under another tactic, and keeps what it has learnt. Between
//! attempts, local search gets as many steps as the last one took.
//!
//! Each level of recursion places a request, so the depth is at most twice the number of registers. The
//! functions that hold masks are not inlined, which keeps the frames of that recursion small.

use alloc::vec::Vec;

use super::bounds::Bounds;
use super::negotiation::Negotiation;
use super::pending::Pending;
use super::tactic::Tactic;
use super::{Budget, Failure, MOMENTS, Mask, Problem, Rank, collide, union};

/// How many comparisons of two groups take about as long as a step.
const COMPARISONS_PER_STEP: usize = 32;
const REMEMBERED_FAILURES: usize = 1 << 15;
/// Local search moves inputs for no reason, so backtracking first has a few attempts to itself.
const ATTEMPTS_ALONE: u32 = 3;

#[derive(Default)]
pub struct Buffers<const W: usize> {
    /// Each start that is taken, with its group.
    pub placed: Vec<(usize, Rank)>,
    pending: Vec<Pending<W>>,
    /// The fingerprints of nodes that have no solution, in a direct-mapped cache. Empty until one fails.
    failed: Vec<u128>,
    /// By group: how often it has found no room.
    blame: Vec<u32>,
    bounds: Bounds<W>,
    negotiation: Negotiation,
}

pub struct Tree<'a, const W: usize> {
    problem: Problem<'a, W>,
    buffers: &'a mut Buffers<W>,
    budget: &'a mut Budget,
    tactic: Tactic,
    /// How many more dead ends this attempt may meet.
    patience: usize,
}

impl<'a, const W: usize> Tree<'a, W> {
    pub fn new(problem: Problem<'a, W>, buffers: &'a mut Buffers<W>, budget: &'a mut Budget) -> Self {
        let groups = 0..problem.groups.all.len();
        buffers.placed.clear();
        buffers.failed.clear();
        buffers.blame.clear();
        buffers.blame.resize(groups.len(), 0);
        buffers.pending.clear();
        buffers.pending.extend(groups.map(|group| Pending::new(problem, group)));
        Self { problem, buffers, budget, tactic: Tactic::new(0), patience: 0 }
    }

    pub fn run(mut self) -> Result<(), Failure> {
        self.solve(0, Self::branch_with_restarts)
    }

    /// Places all of a node, giving each independent part to `branch`.
    fn solve(
        &mut self,
        node: usize,
        branch: fn(&mut Self, usize) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        self.propagate(node)?;
        while self.buffers.pending.len() > node {
            let part = self.split_off(node)?;
            branch(self, part)?;
            self.buffers.pending.truncate(part);
        }
        Ok(())
    }

    fn branch_with_restarts(&mut self, node: usize) -> Result<(), Failure> {
        let mut attempt = 0;
        loop {
            self.tactic = Tactic::new(attempt);
            self.patience = self.tactic.patience();
            let steps_before = self.budget.0;
            match self.in_child(node, |tree, child| tree.branch(child)) {
                Err(Failure::GaveUp) => self.budget.spend(1)?,
                settled => return settled,
            }
            attempt += 1;
            if attempt == ATTEMPTS_ALONE {
                self.buffers.negotiation.begin(self.problem, &self.buffers.pending[node..]);
            }
            if attempt >= ATTEMPTS_ALONE && self.negotiate(steps_before - self.budget.0)? {
                return Ok(());
            }
        }
    }

    /// Goes on with the local search for about so many steps, and gives whether it has placed everything.
    fn negotiate(&mut self, mut steps: usize) -> Result<bool, Failure> {
        let Buffers { negotiation, placed, .. } = &mut *self.buffers;
        while steps > 0 {
            let Some(taken) = negotiation.round() else {
                placed.extend(negotiation.placement());
                return Ok(true);
            };
            self.budget.spend(taken)?;
            steps = steps.saturating_sub(taken);
        }
        Ok(false)
    }

    fn branch(&mut self, node: usize) -> Result<(), Failure> {
        let fingerprint = fingerprint(&self.buffers.pending[node..]);
        let entry = fingerprint as usize % REMEMBERED_FAILURES;
        if self.buffers.failed.get(entry) == Some(&fingerprint) {
            return Err(Failure::Impossible);
        }
        let outcome = self.try_choices(node);
        if outcome == Err(Failure::Impossible) {
            self.buffers.failed.resize(REMEMBERED_FAILURES, 0);
            self.buffers.failed[entry] = fingerprint;
        }
        outcome
    }

    fn try_choices(&mut self, node: usize) -> Result<(), Failure> {
        while self.buffers.pending.len() > node {
            let Buffers { pending, blame, .. } = &*self.buffers;
            let (offset, start) = self.tactic.choose(self.problem, &pending[node..], blame);
            let outcome = self.in_child(node, |tree, child| {
                tree.take(child, offset, start);
                tree.solve(child, Self::branch)
            });
            if outcome != Err(Failure::Impossible) {
                return outcome;
            }
            self.patience = self.patience.checked_sub(1).ok_or(Failure::GaveUp)?;
            self.buffers.pending[node + offset].refuted |= Mask::of(start);
            self.propagate(node)?;
        }
        Ok(())
    }

    /// Works on a copy of a node. If the work fails, what it placed is taken back.
    fn in_child(
        &mut self,
        node: usize,
        work: impl FnOnce(&mut Self, usize) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let child = self.buffers.pending.len();
        let placed = self.buffers.placed.len();
        self.buffers.pending.extend_from_within(node..);
        let outcome = work(self, child);
        self.buffers.pending.truncate(child);
        if outcome.is_err() {
            self.buffers.placed.truncate(placed);
        }
        outcome
    }

    /// Gives a start to one request of a group, and to every read that can follow it there.
    #[inline(never)]
    fn take(&mut self, node: usize, offset: usize, start: Rank) {
        let problem = self.problem;
        let Buffers { pending: all, placed, .. } = &mut *self.buffers;
        let leader = all[node + offset];
        let taken = problem.model(leader.group).footprint(problem.file, start);
        for index in (node..all.len()).rev() {
            let pending = &mut all[index];
            if pending.group == leader.group || (pending.open.has(start) && pending.follows(problem, &leader))
            {
                placed.push((pending.group, start));
                pending.count -= 1;
            }
            if pending.count == 0 {
                all.swap_remove(index);
            } else if collide(&pending.reach, &taken) {
                pending.reopen(problem, pending.open, &taken);
            }
        }
    }

    /// Places whatever has no choice, and then checks the bounds.
    #[inline(never)]
    fn propagate(&mut self, node: usize) -> Result<(), Failure> {
        let problem = self.problem;
        'changed: loop {
            let all = &mut self.buffers.pending[node..];
            self.budget.spend(round_cost(problem, all))?;
            for offset in 0..all.len() {
                let led = all[offset].led_starts(problem, all);
                let pending = &mut all[offset];
                if !(pending.refuted - led).is_empty() {
                    pending.reopen(problem, pending.choices() | led, &[Mask::EMPTY; MOMENTS]);
                }
                if pending.open.len() < pending.count {
                    self.buffers.blame[pending.group] += 1;
                    return Err(Failure::Impossible);
                }
                let is_forced = pending.open.len() == pending.count && led.is_empty();
                if let Some(start) = pending.open.first().filter(|_| is_forced) {
                    self.take(node, offset, start);
                    continue 'changed;
                }
            }
            self.budget.spend(choice_cost(problem, all))?;
            let Some(group) = self.buffers.bounds.crowded_out(problem, all) else { return Ok(()) };
            self.buffers.blame[group] += 1;
            return Err(Failure::Impossible);
        }
    }

    /// Moves one independent part of a node to its end, and gives where that begins.
    #[inline(never)]
    fn split_off(&mut self, node: usize) -> Result<usize, Failure> {
        let all = &mut self.buffers.pending;
        let mut part = all.len() - 1;
        let mut reach = all[part].reach;
        loop {
            self.budget.spend(part - node)?;
            let before = part;
            for index in (node..before).rev() {
                if collide(&all[index].reach, &reach) {
                    reach = union(reach, all[index].reach);
                    part -= 1;
                    all.swap(index, part);
                }
            }
            if part == before {
                return Ok(part);
            }
        }
    }
}

/// In steps, of looking for a forced start. A read that may share is compared with every other group.
fn round_cost<const W: usize>(problem: Problem<'_, W>, all: &[Pending<W>]) -> usize {
    let sharing = all.iter().filter(|pending| problem.groups.all[pending.group].may_share).count();
    (all.len() + all.len() * sharing / COMPARISONS_PER_STEP) * W.isqrt()
}

/// In steps, of the bounds and the next choice. Each request is matched, and a wide group is compared with
/// every other and visited at each of its starts.
fn choice_cost<const W: usize>(problem: Problem<'_, W>, all: &[Pending<W>]) -> usize {
    let cost = |pending: &Pending<W>| {
        let is_narrow = problem.groups.all[pending.group].is_narrow;
        let visits = all.len() / COMPARISONS_PER_STEP + pending.open.len() as usize;
        pending.count as usize + if is_narrow { 0 } else { visits }
    };
    all.iter().map(cost).sum::<usize>() * W.isqrt()
}

/// A hash of a node, whatever the order of its list. At 128 bits, no two nodes of a search will have the same.
#[inline(never)]
fn fingerprint<const W: usize>(all: &[Pending<W>]) -> u128 {
    /// The odd number nearest to 2^128 divided by the golden ratio.
    const MULTIPLIER: u128 = 0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835;
    let mix = |hash: u128, word: u64| {
        let product = (hash ^ u128::from(word)).wrapping_mul(MULTIPLIER);
        product ^ product >> 64
    };
    let hash = |pending: &Pending<W>| {
        let words = pending.open.0.into_iter().chain(pending.refuted.0);
        words.chain([pending.group as u64, pending.count.into()]).fold(MULTIPLIER, mix)
    };
    all.iter().map(hash).fold(0, u128::wrapping_add)
}
