//! `RegSet` against `BTreeSet`.

use std::collections::BTreeSet;

use regdefs::{Reg, RegSet};

fn ours(set: &BTreeSet<usize>) -> RegSet<3> {
    set.iter().map(|&index| Reg::from_index(index)).collect()
}

#[test]
fn sets_behave_like_ordered_sets() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..300 {
        let [a, b] = [(); 2].map(|()| {
            let density = random.usize(..=8);
            BTreeSet::from_iter((0..192).filter(|_| random.usize(..8) < density))
        });
        let x = ours(&a);
        let y = ours(&b);
        assert_eq!([x | y, x & y, x - y, x ^ y], [&a | &b, &a & &b, &a - &b, &a ^ &b].map(|set| ours(&set)));
        assert_eq!((x.len(), x.is_empty()), (a.len(), a.is_empty()));
        assert_eq!((x.is_subset(y), x.is_disjoint(y)), (a.is_subset(&b), a.is_disjoint(&b)));
        assert!(x.iter().map(Reg::index).eq(a.iter().copied()));
        assert!(x.iter().rev().map(Reg::index).eq(a.iter().rev().copied()));
        assert!((0..5000).step_by(7).all(|index| x.contains(Reg::from_index(index)) == a.contains(&index)));
        let span = random.usize(1..=64);
        let runs = a.iter().copied().filter(|&start| (start..start + span).all(|reg| a.contains(&reg)));
        assert_eq!(x.runs(span), ours(&runs.collect()));
    }
}
