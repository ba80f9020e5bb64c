//! The runs of one type, kept so that a question about all its starts takes a few shifts of a mask.
//!
//! The ranks of a run are mostly consecutive, so few distances occur between a start and the rest of its run.
//! Visiting each start instead costs the square of the file's size.

use alloc::{collections::BTreeMap, vec::Vec};

use super::mask::{Mask, Rank};
use super::sets::{SetId, Sets};
use crate::allocator::table::EntityRef;

/// Each distance in ranks but 0, with the starts whose run has a register at that distance.
#[derive(Default)]
pub struct Strides(Vec<(isize, SetId)>);

impl Strides {
    /// `runs` is the first of one set for each of so many ranks.
    pub fn new(runs: SetId, rank_count: usize, sets: &mut Sets) -> Self {
        let mut by_distance = BTreeMap::<_, Vec<_>>::new();
        for start in 0..rank_count {
            for rank in sets.members(SetId::new(runs.index() + start)).filter(|rank| rank.index() != start) {
                by_distance.entry(rank.index() as isize - start as isize).or_default().push(Rank::new(start));
            }
        }
        Self(by_distance.into_iter().map(|(distance, starts)| (distance, sets.add(starts))).collect())
    }

    /// Whether shifting is less work than visiting each of these starts. In a small file it never is by much.
    #[inline]
    pub fn pay_for<const W: usize>(&self, starts: Mask<W>) -> bool {
        W > 2 && starts.into_iter().nth(self.0.len()).is_some()
    }

    /// Those of `starts` from which the rest of the run lies in `room`.
    pub fn fitting<const W: usize>(&self, sets: &Sets, starts: Mask<W>, room: Mask<W>) -> Mask<W> {
        let blocked = |&(distance, set): &(isize, SetId)| sets.get(set) - shifted(&room, -distance);
        self.0.iter().fold(starts, |starts, stride| starts - blocked(stride))
    }

    /// Every register of the runs from these starts.
    pub fn cover<const W: usize>(&self, sets: &Sets, starts: Mask<W>) -> Mask<W> {
        self.0
            .iter()
            .fold(starts, |cover, &(distance, set)| cover | shifted(&(starts & sets.get(set)), distance))
    }
}

/// Adds a distance to every rank, and drops those that leave the mask.
#[inline]
fn shifted<const W: usize>(mask: &Mask<W>, distance: isize) -> Mask<W> {
    let (words, bits) = (distance.div_euclid(64), distance.rem_euclid(64) as u32);
    let padded = [[0; W], mask.0, [0; W], [0; W]];
    let source = &padded.as_flattened()[(W as isize - 1 - words) as usize..][..=W];
    Mask(core::array::from_fn(|word| source[word + 1] << bits | source[word] >> 1 >> (63 - bits)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shifts_agree_with_a_visit_to_each_start() {
        const RANKS: usize = 1024;
        let (mut rng, mut sets) = (fastrand::Rng::with_seed(0), Sets::new(RANKS));
        let mut ranks = Vec::from_iter((0..RANKS).map(Rank::new));
        rng.shuffle(&mut ranks[100..]);
        ranks.swap(1, RANKS - 1);
        let run = |start: Rank| ranks.iter().copied().skip_while(move |&rank| rank != start).take(3);
        let runs = sets.next_id();
        (0..RANKS).for_each(|start| _ = sets.add(run(Rank::new(start))));
        let strides = Strides::new(runs, RANKS, &mut sets);
        let run = |start: Rank| sets.get::<16>(SetId::new(runs.index() + start.index()));
        for _ in 0..20 {
            let [starts, room] = [(); 2].map(|()| Mask([(); 16].map(|()| rng.u64(..))));
            let fitting = (starts & room).keep(|start| (run(start) - room).is_empty());
            assert_eq!(strides.fitting(&sets, starts & room, room), fitting);
            assert_eq!(
                strides.cover(&sets, starts),
                starts.into_iter().fold(starts, |all, it| all | run(it))
            );
        }
    }
}
