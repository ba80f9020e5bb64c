//! Local search: every request has a start, and those that overlap move until none does.
//!
//! This is negotiated congestion, as routers for programmable logic use it. A request goes where it overlaps the
//! least, and a register that stays contested gets dearer, so that sooner or later one side gives way. It finishes
//! a full file in which backtracking, having spent the small requests early, meets only gaps that nothing fits.
//!
//! Needs: the groups are an independent part of the problem, with no start refuted. Promises: a placement that it
//! gives keeps the rules. It never proves that there is none.

use alloc::vec::Vec;
use core::ops::Range;

use super::pending::Pending;
use super::{MOMENTS, Mask, Problem, Rank, number, scramble};

/// The price of an overlap in a register that has never been contested.
const FIRST_PRICE: u32 = 4;
/// After this many rounds prices fall back by half, so that old quarrels are forgotten.
const ROUNDS_PER_DECAY: u32 = 64;

#[derive(Default)]
pub struct Negotiation {
    /// The open starts of each group in turn.
    spots: Vec<Spot>,
    parties: Vec<Party>,
    /// For each party in turn, the parties with which it may share a start.
    partners: Vec<usize>,
    /// By register number, and then by moment.
    cells: Vec<[Cell; MOMENTS]>,
    rounds: u32,
    moves: u64,
}

/// A start, and how many registers a request holds from there at each moment.
#[derive(Clone, Copy)]
struct Spot {
    start: Rank,
    number: u16,
    widths: [u16; MOMENTS],
}

/// One request.
struct Party {
    group: usize,
    spots: Range<usize>,
    partners: Range<usize>,
    spot: Spot,
}

#[derive(Clone, Copy)]
struct Cell {
    holders: u32,
    price: u32,
}

impl Spot {
    /// The moment and register number of each cell that it holds.
    fn cells(self) -> impl Iterator<Item = (usize, usize)> {
        let first = usize::from(self.number);
        (0..MOMENTS).flat_map(move |moment| {
            (0..self.widths[moment].into()).map(move |at: usize| (moment, first + at))
        })
    }

    /// What it has in common with another spot at the same start.
    fn shared_with(self, other: Self) -> Self {
        Self { widths: core::array::from_fn(|moment| self.widths[moment].min(other.widths[moment])), ..self }
    }
}

impl Negotiation {
    /// Puts each request at its first start, whatever is there. Needs: every group has an open start.
    pub fn begin<const W: usize>(&mut self, problem: Problem<'_, W>, all: &[Pending<W>]) {
        self.spots.clear();
        self.parties.clear();
        self.partners.clear();
        self.rounds = 0;
        self.moves = 0;
        for pending in all {
            let first_spot = self.spots.len();
            let first_partner = self.partners.len();
            self.spots.extend(pending.open.into_iter().map(|start| {
                let held = problem.model(pending.group).footprint(problem.file, start);
                let widths = held.map(|run| Mask::len(run) as u16);
                Spot { start, number: number(problem.file, start) as u16, widths }
            }));
            let mut party = 0;
            for other in all {
                if pending.follows(problem, other) || other.follows(problem, pending) {
                    self.partners.push(party);
                }
                party += other.count as usize;
            }
            self.parties.extend((0..pending.count).map(|_| Party {
                group: pending.group,
                spots: first_spot..self.spots.len(),
                partners: first_partner..self.partners.len(),
                spot: self.spots[first_spot],
            }));
        }
        let ends = self.spots.iter().map(|spot| spot.number + spot.widths.into_iter().fold(0, u16::max));
        let end = ends.max().map_or(0, usize::from);
        self.cells.clear();
        self.cells.resize(end, [Cell { holders: 0, price: FIRST_PRICE }; MOMENTS]);
        for (moment, number) in self.parties.iter().flat_map(|party| party.spot.cells()) {
            self.cells[number][moment].holders += 1;
        }
    }

    /// Lets each request that overlaps another choose again. Gives the steps that this took, or `None` if
    /// nothing overlaps.
    pub fn round(&mut self) -> Option<usize> {
        let mut steps = 0;
        let mut is_settled = true;
        for party in 0..self.parties.len() {
            steps += 1 + self.parties[party].partners.len();
            if self.parties[party].spot.cells().any(|cell| self.rivals(party, cell) > 0) {
                self.choose_again(party);
                steps += self.parties[party].spots.len();
                is_settled = false;
            }
        }
        self.rounds += 1;
        if self.rounds.is_multiple_of(ROUNDS_PER_DECAY) {
            self.cells.iter_mut().flatten().for_each(|cell| cell.price = (cell.price + FIRST_PRICE) / 2);
        }
        (!is_settled).then_some(steps)
    }

    /// Each request's group and start.
    pub fn placement(&self) -> impl Iterator<Item = (usize, Rank)> {
        self.parties.iter().map(|party| (party.group, party.spot.start))
    }

    /// How many others hold one of a party's cells, but for those that share its start by right.
    fn rivals(&self, party: usize, (moment, number): (usize, usize)) -> u32 {
        let own = self.parties[party].spot;
        let is_sharing = |other: &Spot| {
            other.number == own.number && number < usize::from(other.number + other.widths[moment])
        };
        self.cells[number][moment].holders
            - 1
            - self.spots_of_partners(party).filter(is_sharing).count() as u32
    }

    fn spots_of_partners(&self, party: usize) -> impl Iterator<Item = Spot> {
        self.partners[self.parties[party].partners.clone()].iter().map(|&other| self.parties[other].spot)
    }

    fn choose_again(&mut self, party: usize) {
        self.parties[party].spot.cells().for_each(|(moment, number)| self.cells[number][moment].holders -= 1);
        let spot = self.cheapest_spot(party);
        self.parties[party].spot = spot;
        for (moment, number) in spot.cells() {
            self.cells[number][moment].holders += 1;
            self.cells[number][moment].price += u32::from(self.rivals(party, (moment, number)) > 0);
        }
    }

    /// A party must move if it can, even to a worse spot, or the search would stall. Needs: it holds nothing.
    fn cheapest_spot(&mut self, party: usize) -> Spot {
        self.moves += 1;
        let spots = &self.spots[self.parties[party].spots.clone()];
        let cost = |spot: &Spot| {
            let mut cost = 0;
            for (moment, number) in spot.cells() {
                let cell = self.cells[number][moment];
                cost += u64::from(cell.holders) * u64::from(cell.price);
            }
            for other in self.spots_of_partners(party).filter(|other| other.number == spot.number) {
                let shared = spot.shared_with(other).cells();
                cost -=
                    shared.map(|(moment, number)| u64::from(self.cells[number][moment].price)).sum::<u64>();
            }
            cost
        };
        // Ties go to a different spot each time.
        let key = |spot: &&Spot| (cost(spot), scramble(self.moves << 16 | u64::from(spot.number)));
        let current = self.parties[party].spot;
        *spots.iter().filter(|spot| spot.start != current.start).min_by_key(key).unwrap_or(&current)
    }
}
