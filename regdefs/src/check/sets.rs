//! Sets of numbered items that share their structure, so that a block costs what it changes, not what is live.
//!
//! A set is a big-endian Patricia tree (Okasaki and Gill, "Fast mergeable integer maps") whose keys are an item's
//! cell and then its number, so the items of one cell are one subtree. Changing a set copies one path. Combining
//! two sets skips the subtrees that they share, and remembers its results for large ones.

use alloc::vec::Vec;

use hashbrown::HashMap;

/// Combining sets of at least this size costs more than looking the result up.
const LARGE: u32 = 32;
/// The low bits of a key, which hold the item's number.
const ITEM_BITS: u32 = 32;

/// An item's number.
pub(super) type Item = u32;

/// A set in a [`Forest`]: empty, one item, or a branch.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Set(u32);

impl Set {
    pub const EMPTY: Self = Self(u32::MAX);
    const LEAF: u32 = 1 << 31;

    fn of(item: Item) -> Self {
        Self(Self::LEAF | item)
    }

    fn item(self) -> Item {
        self.0 & !Self::LEAF
    }
}

/// The keys that agree with `key` in all but their lowest `free` bits.
#[derive(Clone, Copy)]
struct Prefix {
    key: u64,
    free: u32,
}

impl Prefix {
    fn covers(self, key: u64) -> bool {
        (self.key ^ key) >> self.free == 0
    }

    /// The half that a key falls in.
    fn side(self, key: u64) -> usize {
        (key >> (self.free - 1) & 1) as usize
    }
}

#[derive(Clone, Copy)]
struct Branch {
    key: u64,
    free: u32,
    len: u32,
    halves: [Set; 2],
}

impl Branch {
    fn prefix(&self) -> Prefix {
        Prefix { key: self.key, free: self.free }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Operation {
    Union,
    Difference,
}

/// The storage of many sets. A changed set replaces the one that it came from, unless that was
/// [kept](Self::keep_all) since it was made.
#[derive(Default)]
pub(super) struct Forest {
    /// By item; each is below `1 << 31`.
    cells: Vec<u32>,
    branches: Vec<Branch>,
    /// The branches below this position may be shared, and so never change.
    kept: u32,
    results: HashMap<(Operation, Set, Set), Set>,
}

impl Forest {
    /// One with room for about so many items.
    pub fn with_capacity(items: usize) -> Self {
        Self { cells: Vec::with_capacity(items), branches: Vec::with_capacity(2 * items), ..Self::default() }
    }

    pub fn new_item(&mut self, cell: u32) -> Item {
        self.cells.push(cell);
        self.cells.len() as Item - 1
    }

    /// Leaves every set made so far as it is, whatever is made of it later.
    pub fn keep_all(&mut self) {
        self.kept = self.branches.len() as u32;
    }

    #[inline]
    pub fn contains(&self, mut set: Set, item: Item) -> bool {
        let key = self.key(item);
        while let Some(branch) = self.branch(set) {
            set = branch.halves[branch.prefix().side(key)];
        }
        set == Set::of(item)
    }

    /// Needs: the set lacks the item.
    pub fn insert(&mut self, set: Set, item: Item) -> Set {
        let key = self.key(item);
        let (mut root, mut parent, mut below) = (set, None, set);
        while let Some(branch) = self.branch(below).filter(|branch| branch.prefix().covers(key)) {
            let side = branch.prefix().side(key);
            let own = self.own(below, &mut root, parent);
            own.1.len += 1;
            (parent, below) = (Some((own.0, side)), own.1.halves[side]);
        }
        let joined = if below == Set::EMPTY { Set::of(item) } else { self.join(below, Set::of(item)) };
        self.attach(joined, &mut root, parent);
        root
    }

    /// Needs: the set has the item.
    pub fn remove(&mut self, set: Set, item: Item) -> Set {
        self.cut(set, Set::of(item), self.key(item))
    }

    /// The items of a set that are in one cell.
    #[inline]
    pub fn in_cell(&self, mut set: Set, cell: u32) -> Set {
        let key = u64::from(cell) << ITEM_BITS;
        while let Some(branch) = self.branch(set).filter(|branch| branch.free > ITEM_BITS) {
            set = branch.halves[branch.prefix().side(key)];
        }
        if set != Set::EMPTY && self.first_cell(set) == cell { set } else { Set::EMPTY }
    }

    /// Needs: `part` is not empty, and is what [`Self::in_cell`] gives of the set.
    pub fn remove_cell(&mut self, set: Set, part: Set) -> Set {
        self.cut(set, part, self.prefix(part).key)
    }

    /// Lists the cells up to `last` in which the set has an item.
    pub fn list_cells(&self, set: Set, last: u32, cells: &mut Vec<u32>) {
        if set == Set::EMPTY || self.first_cell(set) > last {
            return;
        }
        match self.branch(set).filter(|branch| branch.free > ITEM_BITS) {
            Some(branch) => branch.halves.iter().for_each(|&half| self.list_cells(half, last, cells)),
            None => cells.push(self.first_cell(set)),
        }
    }

    pub fn list_items(&self, set: Set, items: &mut Vec<Item>) {
        match self.branch(set) {
            Some(branch) => branch.halves.iter().for_each(|&half| self.list_items(half, items)),
            None if set == Set::EMPTY => {}
            None => items.push(set.item()),
        }
    }

    /// Keeps all sets, the result included.
    pub fn union(&mut self, a: Set, b: Set) -> Set {
        let union = self.combine(Operation::Union, a, b);
        self.keep_all();
        union
    }

    /// Keeps all sets, the result included.
    pub fn difference(&mut self, a: Set, b: Set) -> Set {
        let difference = self.combine(Operation::Difference, a, b);
        self.keep_all();
        difference
    }

    #[inline]
    fn combine(&mut self, operation: Operation, a: Set, b: Set) -> Set {
        match operation {
            _ if b == Set::EMPTY => a,
            Operation::Union if a == b || a == Set::EMPTY => b,
            Operation::Difference if a == b || a == Set::EMPTY => Set::EMPTY,
            _ => self.combine_halves(operation, a, b),
        }
    }

    /// Needs: the sets differ, and neither is empty.
    fn combine_halves(&mut self, operation: Operation, a: Set, b: Set) -> Set {
        let (of_a, of_b) = (self.prefix(a), self.prefix(b));
        let wider = if of_a.free >= of_b.free { of_a } else { of_b };
        if !wider.covers(of_a.key) || !wider.covers(of_b.key) {
            return if operation == Operation::Union { self.join(a, b) } else { a };
        }
        let (halves_of_a, halves_of_b) = (self.halves(a, of_a, wider), self.halves(b, of_b, wider));
        // Where the work follows one path, it is no more than that of a look-up.
        let is_work = |side: usize| {
            let pair = [halves_of_a[side], halves_of_b[side]];
            pair[0] != pair[1] && !pair.contains(&Set::EMPTY)
        };
        let is_costly = is_work(0) && is_work(1) && self.len(a).min(self.len(b)) >= LARGE;
        if let Some(&known) = is_costly.then(|| self.results.get(&(operation, a, b))).flatten() {
            return known;
        }
        let low = self.combine(operation, halves_of_a[0], halves_of_b[0]);
        let high = self.combine(operation, halves_of_a[1], halves_of_b[1]);
        let result = match [low, high] {
            [only, Set::EMPTY] | [Set::EMPTY, only] => only,
            halves if halves == halves_of_a => a,
            halves if halves == halves_of_b => b,
            halves => self.new_branch(wider, halves),
        };
        if is_costly {
            self.results.insert((operation, a, b), result);
        }
        result
    }

    /// A set's items in each half of a prefix that covers its own.
    #[inline]
    fn halves(&self, set: Set, own: Prefix, wider: Prefix) -> [Set; 2] {
        if own.free == wider.free {
            return self.branches[set.0 as usize].halves;
        }
        if wider.side(own.key) == 0 { [set, Set::EMPTY] } else { [Set::EMPTY, set] }
    }

    /// Takes away a subtree, which has this key.
    fn cut(&mut self, set: Set, part: Set, key: u64) -> Set {
        let (mut root, mut parent, mut below, len) = (set, None, set, self.len(part));
        if set == part {
            return Set::EMPTY;
        }
        loop {
            let branch = &self.branches[below.0 as usize];
            let side = branch.prefix().side(key);
            if branch.halves[side] == part {
                self.attach(branch.halves[1 - side], &mut root, parent);
                return root;
            }
            let own = self.own(below, &mut root, parent);
            own.1.len -= len;
            (parent, below) = (Some((own.0, side)), own.1.halves[side]);
        }
    }

    /// A branch that may change: this one, or a copy that takes its place.
    #[inline(always)]
    fn own(&mut self, mut set: Set, root: &mut Set, parent: Option<(Set, usize)>) -> (Set, &mut Branch) {
        if set.0 < self.kept {
            self.branches.push(self.branches[set.0 as usize]);
            set = Set(self.branches.len() as u32 - 1);
            self.attach(set, root, parent);
        }
        (set, &mut self.branches[set.0 as usize])
    }

    /// Makes a set one half of a branch, or else the root.
    #[inline(always)]
    fn attach(&mut self, set: Set, root: &mut Set, parent: Option<(Set, usize)>) {
        match parent {
            Some((branch, side)) => self.branches[branch.0 as usize].halves[side] = set,
            None => *root = set,
        }
    }

    /// Needs: neither prefix covers the other.
    #[inline]
    fn join(&mut self, a: Set, b: Set) -> Set {
        let (key, other) = (self.prefix(a).key, self.prefix(b).key);
        let free = (key ^ other).ilog2() + 1;
        self.new_branch(Prefix { key: key >> free << free, free }, if key < other { [a, b] } else { [b, a] })
    }

    #[inline]
    fn new_branch(&mut self, Prefix { key, free }: Prefix, halves: [Set; 2]) -> Set {
        self.branches.push(Branch { key, free, len: self.len(halves[0]) + self.len(halves[1]), halves });
        Set(self.branches.len() as u32 - 1)
    }

    /// A leaf's number is past the end of the branches.
    #[inline]
    fn branch(&self, set: Set) -> Option<&Branch> {
        self.branches.get(set.0 as usize)
    }

    /// The size of a set that is not empty.
    #[inline]
    fn len(&self, set: Set) -> u32 {
        self.branch(set).map_or(1, |branch| branch.len)
    }

    #[inline]
    fn prefix(&self, set: Set) -> Prefix {
        self.branch(set).map_or_else(|| Prefix { key: self.key(set.item()), free: 0 }, Branch::prefix)
    }

    /// The lowest cell that the set's prefix covers.
    #[inline]
    fn first_cell(&self, set: Set) -> u32 {
        (self.prefix(set).key >> ITEM_BITS) as u32
    }

    #[inline]
    fn key(&self, item: Item) -> u64 {
        u64::from(self.cells[item as usize]) << ITEM_BITS | u64::from(item)
    }
}

#[cfg(test)]
mod tests {
    use alloc::{collections::BTreeSet, vec};

    use super::*;

    #[test]
    fn sets_agree_with_plain_ones_and_kept_sets_never_change() {
        let mut state = 1_u64;
        let mut below = |limit: usize| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
            (state >> 33) as usize % limit
        };
        let mut forest = Forest::default();
        let cells = Vec::from_iter((0..400).map(|_| below(60) as u32 * 3));
        cells.iter().for_each(|&cell| _ = forest.new_item(cell));
        let mut sets = vec![(Set::EMPTY, BTreeSet::new())];
        for _ in 0..2000 {
            let ((mut set, mut plain), (other, plain_other)) =
                (sets[below(sets.len())].clone(), sets[below(sets.len())].clone());
            match below(4) {
                0 => (set, plain) = (forest.difference(set, other), &plain - &plain_other),
                _ => (set, plain) = (forest.union(set, other), &plain | &plain_other),
            }
            for _ in 0..below(12) {
                let item = below(cells.len()) as Item;
                assert_eq!(forest.contains(set, item), plain.contains(&item));
                if plain.insert(item) {
                    set = forest.insert(set, item);
                } else if below(2) == 0 {
                    set = forest.remove(set, item);
                    plain.remove(&item);
                } else {
                    set = forest.remove_cell(set, forest.in_cell(set, cells[item as usize]));
                    plain.retain(|&it| cells[it as usize] != cells[item as usize]);
                }
            }
            forest.keep_all();
            sets.push((set, plain));
        }
        assert!(!forest.results.is_empty(), "no set was large");
        for (set, plain) in sets {
            let (mut items, mut low_cells) = (Vec::new(), Vec::new());
            forest.list_items(set, &mut items);
            forest.list_cells(set, 70, &mut low_cells);
            items.sort_unstable();
            assert!(items.iter().eq(&plain));
            let expected = plain.iter().map(|&item| cells[item as usize]).filter(|&cell| cell <= 70);
            assert!(low_cells.into_iter().eq(BTreeSet::from_iter(expected)));
        }
    }
}
