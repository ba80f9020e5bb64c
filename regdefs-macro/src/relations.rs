//! The class-by-class tables: for each pair, the best class within or around them.
//!
//! Trying every class for every pair takes seconds at 255 classes, unoptimised. Instead classes are
//! ranked best first, and a set of classes is a bit mask by rank, so an answer is its lowest bit.

use std::cmp::Reverse;

use crate::set::Set;

/// The lower triangle of each table, row by row.
#[derive(Default)]
pub struct Relations {
    pub subunion: Vec<Option<u16>>,
    pub intersection: Vec<Option<u16>>,
    pub superunion: Vec<Option<u16>>,
}

/// One bit per class, by rank.
type Ranks = [u128; 3];

/// Needs an empty class among `classes`.
pub fn compute(classes: &[Set], register_count: usize) -> Relations {
    let mut largest: Vec<usize> = (0..classes.len()).collect();
    let mut smallest = largest.clone();
    largest.sort_by_cached_key(|&class| Reverse(classes[class].len()));
    smallest.sort_by_cached_key(|&class| classes[class].len());

    let within: Vec<_> = classes.iter().map(|set| ranks(&largest, |c| classes[c].is_subset(set))).collect();
    let around: Vec<_> = classes.iter().map(|set| ranks(&smallest, |c| set.is_subset(&classes[c]))).collect();
    let holders: Vec<_> =
        (0..register_count).map(|reg| ranks(&largest, |c| classes[c].contains(reg))).collect();
    let everything = ranks(&largest, |_| true);

    let registers = Set::from_iter(0..register_count);
    let others: Vec<_> = classes.iter().map(|&class| registers - class).collect();

    let mut relations = Relations::default();
    for a in 0..classes.len() {
        for b in 0..=a {
            // Take the best candidate; a register of it outside the union rules out all its holders.
            let mut candidates = everything;
            let neither = others[a] & others[b];
            let subunion = loop {
                let best = largest[first_common(&candidates, &everything).expect("the empty class fits")];
                let Some(outside) = first_common(&classes[best].0, &neither.0) else { break best };
                let out = &holders[outside];
                candidates = [candidates[0] & !out[0], candidates[1] & !out[1], candidates[2] & !out[2]];
            };
            relations.subunion.push(Some(subunion as u16));
            let within_both = first_common(&within[a], &within[b]);
            relations.intersection.push(within_both.map(|rank| largest[rank] as u16));
            relations.superunion.push(first_common(&around[a], &around[b]).map(|rank| smallest[rank] as u16));
        }
    }
    relations
}

fn ranks(ranked: &[usize], is_member: impl Fn(usize) -> bool) -> Ranks {
    let mut mask = [0; 3];
    let mut rank = 0;
    let count = ranked.len();
    while rank < count {
        mask[rank / 128] |= (is_member(ranked[rank]) as u128) << (rank % 128);
        rank += 1;
    }
    mask
}

fn first_common<const N: usize>(a: &[u128; N], b: &[u128; N]) -> Option<usize> {
    let mut word = 0;
    while word < N {
        if a[word] & b[word] != 0 {
            return Some(128 * word + (a[word] & b[word]).trailing_zeros() as usize);
        }
        word += 1;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tables_agree_with_trying_every_class() {
        let mut random = fastrand::Rng::with_seed(0);
        let mut classes = vec![Set::default()];
        classes.extend((0..40).map(|_| Set::from_iter((0..8).filter(|_| random.bool()))));
        let relations = compute(&classes, 8);

        let all = || (0..classes.len() as u16).map(|at| (at, classes[at as usize]));
        let within = |set| all().filter(|it| it.1.is_subset(&set)).min_by_key(|it| Reverse(it.1.len()));
        let around = |set: Set| all().filter(|it| set.is_subset(&it.1)).min_by_key(|it| it.1.len());
        let pairs = all().flat_map(|(row, a)| all().take(row as usize + 1).map(move |(_, b)| (a, b)));
        for (at, (a, b)) in pairs.enumerate() {
            let found = [relations.subunion[at], relations.intersection[at], relations.superunion[at]];
            assert_eq!(found, [within(a | b), within(a & b), around(a | b)].map(|best| Some(best?.0)));
        }
    }
}
