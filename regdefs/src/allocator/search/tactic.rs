//! What an attempt tries first. Any choice is correct; a good one ends the search sooner.
//!
//! The first attempt disturbs as little as it can. The others pack tightly from one end of the file, and
//! differ in order, because an instruction that is hard in one order is nearly always easy in another.

use super::pending::Pending;
use super::{EARLY, LATE, Mask, Problem, Rank, number, scramble};

/// The dead ends that the shortest attempts may meet.
const LEAST_PATIENCE: usize = 16;

pub struct Tactic {
    attempt: u32,
    order: Order,
    is_downward: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Order {
    /// Inputs stay where they are, and the rest avoid busy registers.
    Gentle,
    /// The group with the least room, or that has failed most, takes its first start.
    HardestFirst,
    /// The first register that is left goes to the hardest group that can take it.
    Sweep,
}

impl Tactic {
    pub fn new(attempt: u32) -> Self {
        let order = match attempt {
            0 => Order::Gentle,
            _ if attempt % 2 == 1 => Order::HardestFirst,
            _ => Order::Sweep,
        };
        Self { attempt, order, is_downward: attempt / 2 % 2 == 1 }
    }

    /// Most attempts are short, and half as many are twice as long, so that a proof of failure gets its turn.
    pub fn patience(&self) -> usize {
        LEAST_PATIENCE << (self.attempt / 4 + 1).trailing_zeros()
    }

    /// The position of a group, and a start to try for it. Needs: the node is propagated and not empty.
    #[inline(never)]
    pub fn choose<const W: usize>(
        &self,
        problem: Problem<'_, W>,
        all: &[Pending<W>],
        blame: &[u32],
    ) -> (usize, Rank) {
        let offers = all.iter().enumerate().filter_map(|(offset, pending)| {
            let is_led = !pending.led_starts(problem, all).is_empty();
            let ease = self.ease(pending, blame[pending.group]);
            let (precedence, start) = match self.order {
                Order::Gentle => {
                    gentlest(problem, pending).map(|(moves, start)| (usize::from(moves), start))?
                }
                Order::HardestFirst => {
                    (0, self.outermost(problem, pending, with_followers(problem, pending, all))?.1)
                }
                Order::Sweep => self.outermost(problem, pending, pending.choices())?,
            };
            let waits = is_led && self.order != Order::Sweep;
            Some(((waits, precedence, is_led, ease), (offset, start)))
        });
        offers.min_by_key(|&(key, _)| key).expect("some group follows no other, and so has a choice").1
    }

    /// Low for a group that has few spare starts, holds much and has often failed.
    fn ease<const W: usize>(&self, pending: &Pending<W>, blame: u32) -> u64 {
        /// Keeps the quotients of small numbers apart.
        const PRECISION: u64 = 1 << 24;
        let room = u64::from((pending.reach[EARLY] | pending.reach[LATE]).len());
        let size = u64::from(pending.widths[EARLY] + pending.widths[LATE]);
        let weight = size * size * u64::from(1 + blame);
        room * self.jitter(pending.group) * PRECISION / weight
    }

    /// A factor from 16 to 79 that differs by attempt and group. The first few attempts have none.
    fn jitter(&self, group: usize) -> u64 {
        let seed = u64::from(self.attempt) << 32 | group as u64;
        if self.attempt <= 4 { 16 } else { 16 + (scramble(seed) >> 58) }
    }

    /// The least distance from the end that is packed first to the run at one of these starts, and that start.
    fn outermost<const W: usize>(
        &self,
        problem: Problem<'_, W>,
        pending: &Pending<W>,
        starts: Mask<W>,
    ) -> Option<(usize, Rank)> {
        let width = pending.widths[EARLY].max(pending.widths[LATE]) as usize;
        let distance = |start| {
            let first = number(problem.file, start);
            if self.is_downward { usize::MAX - (first + width) } else { first }
        };
        starts.into_iter().map(|start| (distance(start), start)).min_by_key(|&(distance, _)| distance)
    }
}

/// Whether the group must move, and its best start: where one of its inputs is, or else one that is not busy.
fn gentlest<const W: usize>(problem: Problem<'_, W>, pending: &Pending<W>) -> Option<(bool, Rank)> {
    let choices = pending.choices();
    if let Some(current) = (choices & problem.groups.all[pending.group].wishes).first() {
        return Some((false, current));
    }
    let model = problem.model(pending.group);
    let is_idle =
        |&start: &Rank| model.footprint(problem.file, start).iter().all(|run| !run.meets(problem.busy));
    Some((true, choices.into_iter().find(is_idle).or(choices.first())?))
}

/// The group's choices, narrowed to those at which other reads can follow it, if there are any.
fn with_followers<const W: usize>(
    problem: Problem<'_, W>,
    leader: &Pending<W>,
    all: &[Pending<W>],
) -> Mask<W> {
    if !problem.groups.all[leader.group].may_share {
        return leader.choices();
    }
    let followers = all.iter().filter(|pending| pending.follows(problem, leader));
    followers.fold(leader.choices(), |starts, follower| starts.prefer(follower.open))
}
