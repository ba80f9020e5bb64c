//! What is left of a group at one node of the search.

use super::{Footprint, MOMENTS, Mask, Problem, Rank, collide, union};

#[derive(Clone, Copy)]
pub struct Pending<const W: usize> {
    pub group: usize,
    /// How many of its requests have no start yet.
    pub count: u32,
    pub open: Mask<W>,
    /// The open starts that have failed, and at which it can only follow another read.
    pub refuted: Mask<W>,
    /// Every register that it might hold.
    pub reach: Footprint<W>,
    /// The fewest registers that one request holds at each moment.
    pub widths: [u32; MOMENTS],
}

impl<const W: usize> Pending<W> {
    pub fn new(problem: Problem<'_, W>, group: usize) -> Self {
        let count = problem.groups.all[group].count;
        let (refuted, reach, widths) = Default::default();
        let mut pending = Self { group, count, open: Mask::EMPTY, refuted, reach, widths };
        pending.reopen(problem, problem.model(group).starts, &[Mask::EMPTY; MOMENTS]);
        pending
    }

    /// The starts that the search may try for it.
    pub fn choices(&self) -> Mask<W> {
        self.open - self.refuted
    }

    /// Makes those of `starts` the open ones from which it avoids `taken`.
    pub fn reopen(&mut self, problem: Problem<'_, W>, starts: Mask<W>, taken: &Footprint<W>) {
        let model = problem.model(self.group);
        let footprint = |start: Rank| model.footprint(problem.file, start);
        if problem.groups.all[self.group].is_narrow {
            self.widths = starts.first().map_or([0; MOMENTS], |start| footprint(start).map(Mask::len));
            let if_held = |moment: usize, set| if self.widths[moment] == 0 { Mask::EMPTY } else { set };
            self.open = (0..MOMENTS).fold(starts, |open, moment| open - if_held(moment, taken[moment]));
            self.reach = core::array::from_fn(|moment| if_held(moment, self.open));
        } else {
            self.reach = [Mask::EMPTY; MOMENTS];
            self.widths = [u32::MAX; MOMENTS];
            self.open = starts.keep(|start| {
                let held = footprint(start);
                let fits = !collide(&held, taken);
                if fits {
                    self.reach = union(self.reach, held);
                    self.widths = core::array::from_fn(|moment| self.widths[moment].min(held[moment].len()));
                }
                fits
            });
        }
        self.refuted &= self.open;
    }

    /// Whether it takes any start that the leader takes, if that start is open to it.
    pub fn follows(&self, problem: Problem<'_, W>, leader: &Self) -> bool {
        let may_share = |pending: &Self| problem.groups.all[pending.group].may_share;
        may_share(self)
            && may_share(leader)
            && leader.group < self.group
            && problem.model(self.group).can_follow(problem.model(leader.group))
    }

    /// The open starts at which it might follow one of the others.
    pub fn led_starts(&self, problem: Problem<'_, W>, others: &[Self]) -> Mask<W> {
        if !problem.groups.all[self.group].may_share {
            return Mask::EMPTY;
        }
        let leaders = others.iter().filter(|leader| self.follows(problem, leader));
        leaders.fold(Mask::EMPTY, |starts, leader| starts | leader.choices()) & self.open
    }
}
