//! The shared sets, against plain ones.

use alloc::{collections::BTreeSet, vec};

use super::*;

#[test]
fn sets_agree_with_plain_ones_and_kept_sets_never_change() {
    let mut state = 1_u64;
    let mut below = |limit: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
        (state >> 33) as usize % limit
    };
    let mut forest = Forest::new(71, 0);
    let cells = Vec::from_iter((0..400).map(|_| below(60) as u32 * 3));
    cells.iter().for_each(|&cell| _ = forest.new_item(cell));
    let mut sets = vec![(Set::EMPTY, BTreeSet::new())];
    for _ in 0..2000 {
        let (mut set, mut plain) = sets[below(sets.len())].clone();
        let (other, plain_other) = sets[below(sets.len())].clone();
        match below(4) {
            0 => (set, plain) = (forest.difference(set, other), &plain - &plain_other),
            _ => (set, plain) = (forest.union(set, other), &plain | &plain_other),
        }
        for _ in 0..below(12) {
            let item = Item(below(cells.len()) as u32);
            assert_eq!(forest.contains(set, item), plain.contains(&item));
            if plain.insert(item) {
                set = forest.insert(set, item);
            } else if below(2) == 0 {
                set = forest.remove(set, item);
                plain.remove(&item);
            } else {
                set = forest.remove_cell(set, forest.in_cell(set, cells[item.0 as usize]));
                plain.retain(|&it| cells[it.0 as usize] != cells[item.0 as usize]);
            }
        }
        forest.keep_all();
        sets.push((set, plain));
    }
    assert!(!forest.results.is_empty(), "no set was large");
    let mut sieve = Sieve::default();
    let is_wanted = |item: Item| !item.0.is_multiple_of(3);
    for (set, plain) in sets {
        let sifted = sieve.sift(&mut forest, set, &is_wanted);
        let mut items = Vec::new();
        forest.list_items(sifted, &mut items);
        items.sort_unstable();
        assert!(items.into_iter().eq(plain.iter().copied().filter(|&item| is_wanted(item))));

        let mut items = Vec::new();
        let mut low_cells = Vec::new();
        forest.list_items(set, &mut items);
        forest.list_registers(set, &mut low_cells);
        items.sort_unstable();
        assert!(items.iter().eq(&plain));
        let expected = plain.iter().map(|&item| cells[item.0 as usize]).filter(|&cell| cell <= 70);
        assert!(low_cells.into_iter().eq(BTreeSet::from_iter(expected)));
    }
}
