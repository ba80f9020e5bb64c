//! Counts that prove, without trying, that some requests cannot all fit.
//!
//! Each looks at one moment, or at what is held through both. The first forgets that a run is adjacent, and matches
//! requests to registers. The second remembers only that: a free stretch of five registers takes two pairs, not two
//! and a half.

use alloc::vec::Vec;

use super::pending::Pending;
use super::{EARLY, LATE, Mask, Problem, RegisterFile, THROUGH, has_number, index, number};

#[derive(Default)]
pub struct Bounds<const W: usize> {
    /// No two of them can share a register.
    demands: Vec<Demand<W>>,
    /// By rank: the demand that a register is matched to, unless it is unmatched.
    owners: Vec<usize>,
    unmatched: Mask<W>,
    /// The registers that the search for one augmenting path has reached.
    visited: Mask<W>,
}

/// For `count` runs of at least `width` registers within `reach`.
#[derive(Clone, Copy)]
struct Demand<const W: usize> {
    group: usize,
    count: u32,
    width: u32,
    reach: Mask<W>,
}

impl<const W: usize> Bounds<W> {
    /// A group that finds no room, if the counts show one.
    pub fn crowded_out(&mut self, problem: Problem<'_, W>, all: &[Pending<W>]) -> Option<usize> {
        let any_may_share = all.iter().any(|pending| problem.groups.all[pending.group].may_share);
        let counts = [EARLY, LATE, THROUGH].map(|moment| (moment, Counted::Choosiest));
        counts.into_iter().chain(any_may_share.then_some((EARLY, Counted::Leader))).find_map(
            |(moment, counted)| {
                self.demands.clear();
                for pending in all.iter().filter(|pending| pending.widths[moment] > 0) {
                    if !is_counted_elsewhere(problem, pending, all, moment, counted) {
                        let Pending { group, count, widths, reach, .. } = *pending;
                        self.demands.push(Demand {
                            group,
                            count,
                            width: widths[moment],
                            reach: reach[moment],
                        });
                    }
                }
                self.without_match().or_else(|| self.without_stretch(problem.file))
            },
        )
    }

    fn without_match(&mut self) -> Option<usize> {
        self.owners.resize(W * 64, 0);
        self.unmatched = !Mask::EMPTY;
        for demand in 0..self.demands.len() {
            let Demand { group, count, width, .. } = self.demands[demand];
            for _ in 0..count * width {
                self.visited = Mask::EMPTY;
                if !self.augment(demand) {
                    return Some(group);
                }
            }
        }
        None
    }

    /// Matches one more register to a demand, if need be by taking it from one that can find another.
    fn augment(&mut self, demand: usize) -> bool {
        let candidates = self.demands[demand].reach - self.visited;
        self.visited |= candidates;
        let unmatched = (candidates & self.unmatched).first();
        let found =
            unmatched.or_else(|| candidates.into_iter().find(|&reg| self.augment(self.owners[index(reg)])));
        let Some(reg) = found else { return false };
        self.unmatched -= Mask::of(reg);
        self.owners[index(reg)] = demand;
        true
    }

    /// Measures in pieces as wide as each demand: within its own reach, and that of all that are as wide.
    fn without_stretch(&self, file: &RegisterFile) -> Option<usize> {
        let overflows = |demand: &&Demand<W>| {
            let as_wide = || self.demands.iter().filter(|other| other.width >= demand.width);
            let widest_reach = as_wide().fold(Mask::EMPTY, |reach, other| reach | other.reach);
            [demand.reach, widest_reach].into_iter().any(|region| {
                let inside = as_wide().filter(|other| (other.reach - region).is_empty());
                let needed: u32 = inside.map(|other| other.count * (other.width / demand.width)).sum();
                needed > 1 && needed > pieces(file, region, demand.width)
            })
        };
        self.demands.iter().filter(|demand| demand.width > 1).find(overflows).map(|demand| demand.group)
    }
}

/// Which of two reads counts, if they might share their registers. Each choice sees conflicts that the other misses.
#[derive(Clone, Copy)]
enum Counted {
    /// The one with fewer starts.
    Choosiest,
    /// The one that the other would follow. Several ties of one value then all count.
    Leader,
}

fn is_counted_elsewhere<const W: usize>(
    problem: Problem<'_, W>,
    pending: &Pending<W>,
    all: &[Pending<W>],
    moment: usize,
    counted: Counted,
) -> bool {
    problem.groups.all[pending.group].may_share
        && all.iter().any(|other| {
            (pending.follows(problem, other) || other.follows(problem, pending))
                && other.widths[moment] > 0
                && other.open.meets(pending.open)
                && match counted {
                    Counted::Choosiest => {
                        (other.open.len(), other.group) < (pending.open.len(), pending.group)
                    }
                    Counted::Leader => other.group < pending.group,
                }
        })
}

/// How many runs of this width fit side by side in a set.
fn pieces<const W: usize>(file: &RegisterFile, set: Mask<W>, width: u32) -> u32 {
    let numbers = set.into_iter().map(|reg| number(file, reg));
    let firsts = numbers.filter(|&first| !has_number(file, set, first.wrapping_sub(1)));
    firsts.map(|first| (first..).take_while(|&next| has_number(file, set, next)).count() as u32 / width).sum()
}
