//! Sets of numbered items that share their structure, so that a block costs what it changes, not what is live.
//!
//! A set is a big-endian Patricia tree (Okasaki and Gill, "Fast mergeable integer maps") whose keys are an item's
//! cell and then its number, so the items of one cell are one subtree. Changing a set copies one path. Combining
//! two sets skips the subtrees that they share, and remembers the results that took long.
//!
//! Needs: cells and items are below 2^31. Promises: a set that has been kept never changes.

mod sieve;
#[cfg(test)]
mod tests;

use alloc::vec::Vec;

use hashbrown::HashMap;

pub(super) use self::sieve::Sieve;
use crate::growth::{self, grown_to};

/// Combining that visits this many pairs of branches costs more than looking the result up.
const COSTLY: usize = 8;
/// The low bits of a key, which hold the item's number.
const ITEM_BITS: u32 = 32;
/// Set in the key of an item that is in no register. So the registers, which change most, are one subtree just
/// below the root, however many slots there are.
const NOT_A_REGISTER: u32 = 1 << 31;

/// An item's number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Item(u32);
cranelift_entity::entity_impl!(Item, "item");

/// A set in a [`Forest`]: empty, one item, or a branch.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Set(u32);

impl Set {
    pub const EMPTY: Self = Self(u32::MAX);
    const LEAF: u32 = 1 << 31;

    fn of(item: Item) -> Self {
        Self(Self::LEAF | item.0)
    }

    fn item(self) -> Item {
        Item(self.0 & !Self::LEAF)
    }
}

/// The keys that agree with `key` but for the bits of `free`, which are the lowest.
#[derive(Clone, Copy)]
struct Prefix {
    key: u64,
    free: u64,
}

impl Prefix {
    fn covers(self, key: u64) -> bool {
        (self.key ^ key) & !self.free == 0
    }

    /// The lowest key of its upper half. Needs: some bit is free.
    fn middle(self) -> u64 {
        (self.key | self.free) - self.free / 2
    }
}

#[derive(Clone, Copy)]
struct Branch {
    /// That of its prefix. The lowest bit that is set tells the halves apart.
    middle: u64,
    halves: [Set; 2],
}

impl Branch {
    fn prefix(&self) -> Prefix {
        let free = self.middle ^ (self.middle - 1);
        Prefix { key: self.middle & !free, free }
    }

    /// The half that a key falls in, if the prefix covers it.
    fn side(&self, key: u64) -> usize {
        usize::from(key >= self.middle)
    }

    fn parts_cells(&self) -> bool {
        self.middle.trailing_zeros() >= ITEM_BITS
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
    /// The cells below this are registers.
    register_count: u32,
    /// By item, the high bits of its key.
    cell_keys: Vec<u32>,
    branches: Vec<Branch>,
    /// The branches below this position may be shared, and so never change.
    kept: u32,
    /// Branches that were never kept, and that no set has any more.
    unused: Vec<Set>,
    results: HashMap<(Operation, Set, Set), Set>,
    /// By branch, whether it is the newer of two sets that have a result. It spares most look-ups.
    has_result: Vec<bool>,
    /// How many pairs of branches have been combined.
    work: usize,
}

impl Forest {
    /// One with room for about so many items.
    pub fn new(register_count: u32, items: usize) -> Self {
        let cell_keys = Vec::with_capacity(items);
        let branches = Vec::with_capacity(items / 2);
        Self { register_count, cell_keys, branches, ..Self::default() }
    }

    #[inline]
    pub fn new_item(&mut self, cell: u32) -> Item {
        let key = self.cell_key(cell);
        Item(growth::push(&mut self.cell_keys, key))
    }

    /// Leaves every set made so far as it is, whatever is made of it later.
    #[inline]
    pub fn keep_all(&mut self) {
        self.kept = self.branches.len() as u32;
        self.unused.clear();
    }

    #[inline]
    pub fn contains(&self, mut set: Set, item: Item) -> bool {
        let key = self.key(item);
        while let Some(branch) = self.branch(set) {
            set = branch.halves[branch.side(key)];
        }
        set == Set::of(item)
    }

    /// Needs: the set lacks the item.
    pub fn insert(&mut self, set: Set, item: Item) -> Set {
        let key = self.key(item);
        let mut root = set;
        let mut parent = None;
        let mut below = set;
        while let Some(&branch) = self.branch(below).filter(|branch| branch.prefix().covers(key)) {
            let side = branch.side(key);
            (parent, below) = (Some((self.own(below, &mut root, parent), side)), branch.halves[side]);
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
        let key = u64::from(self.cell_key(cell)) << ITEM_BITS;
        while let Some(branch) = self.branch(set).filter(|branch| branch.parts_cells()) {
            set = branch.halves[branch.side(key)];
        }
        if set != Set::EMPTY && self.first_cell_key(set) == self.cell_key(cell) { set } else { Set::EMPTY }
    }

    /// Needs: `part` is not empty, and is what [`Self::in_cell`] gives of the set.
    pub fn remove_cell(&mut self, set: Set, part: Set) -> Set {
        self.cut(set, part, self.prefix(part).key)
    }

    /// Lists the registers in which the set has an item.
    pub fn list_registers(&self, set: Set, cells: &mut Vec<u32>) {
        if set == Set::EMPTY || self.first_cell_key(set) >= NOT_A_REGISTER {
            return;
        }
        match self.branch(set).filter(|branch| branch.parts_cells()) {
            Some(branch) => branch.halves.iter().for_each(|&half| self.list_registers(half, cells)),
            None => cells.push(self.first_cell_key(set)),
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
    #[inline]
    pub fn union(&mut self, a: Set, b: Set) -> Set {
        let union = self.combine(Operation::Union, a, b);
        self.keep_all();
        union
    }

    /// Keeps all sets, the result included.
    #[inline]
    pub fn difference(&mut self, a: Set, b: Set) -> Set {
        let difference = self.combine(Operation::Difference, a, b);
        self.keep_all();
        difference
    }

    /// Descends to where two sets part. Those of neighbouring blocks often differ in one small subtree.
    #[inline]
    fn without_common_halves(&self, mut a: Set, mut b: Set) -> [Set; 2] {
        while a != b
            && let (Some(of_a), Some(of_b)) = (self.branch(a), self.branch(b))
            && of_a.middle == of_b.middle
            && let Some(common) = (0..2).find(|&side| of_a.halves[side] == of_b.halves[side])
        {
            (a, b) = (of_a.halves[1 - common], of_b.halves[1 - common]);
        }
        [a, b]
    }

    #[inline]
    fn combine(&mut self, operation: Operation, a: Set, b: Set) -> Set {
        let [a, b] =
            if operation == Operation::Difference { self.without_common_halves(a, b) } else { [a, b] };
        match operation {
            _ if b == Set::EMPTY => a,
            Operation::Union if a == b || a == Set::EMPTY => b,
            Operation::Difference if a == b || a == Set::EMPTY => Set::EMPTY,
            _ => self.combine_halves(operation, a, b),
        }
    }

    /// Needs: the sets differ, and neither is empty.
    fn combine_halves(&mut self, operation: Operation, a: Set, b: Set) -> Set {
        let (middle, halves_of_a, halves_of_b) = match (self.branch(a), self.branch(b)) {
            (Some(of_a), Some(of_b)) if of_a.middle == of_b.middle => (of_a.middle, of_a.halves, of_b.halves),
            _ => {
                let of_a = self.prefix(a);
                let of_b = self.prefix(b);
                let wider = if of_a.free >= of_b.free { of_a } else { of_b };
                if !wider.covers(of_a.key) || !wider.covers(of_b.key) {
                    return if operation == Operation::Union { self.join(a, b) } else { a };
                }
                (wider.middle(), self.halves(a, of_a, wider), self.halves(b, of_b, wider))
            }
        };
        let newer = a.0.max(b.0);
        if self.has_result.get(newer as usize) == Some(&true)
            && let Some(&known) = self.results.get(&(operation, a, b))
        {
            // It counts in full, so that the results above it are remembered too.
            self.work += COSTLY;
            return known;
        }
        self.work += 1;
        let work_before = self.work;
        let low = self.combine(operation, halves_of_a[0], halves_of_b[0]);
        let work_between = self.work;
        let high = self.combine(operation, halves_of_a[1], halves_of_b[1]);
        let result = match [low, high] {
            [only, Set::EMPTY] | [Set::EMPTY, only] => only,
            halves if halves == halves_of_a => a,
            halves if halves == halves_of_b => b,
            halves => self.new_branch(Branch { middle, halves }),
        };
        // Where the work follows one path, it is not much more than that of a look-up.
        if work_between - work_before >= COSTLY && self.work - work_between >= COSTLY {
            self.results.insert((operation, a, b), result);
            *grown_to(&mut self.has_result, newer) = true;
        }
        result
    }

    /// A set's items in each half of a prefix that covers its own.
    #[inline]
    fn halves(&self, set: Set, own: Prefix, wider: Prefix) -> [Set; 2] {
        if own.free == wider.free {
            return self.branches[set.0 as usize].halves;
        }
        if own.key < wider.middle() { [set, Set::EMPTY] } else { [Set::EMPTY, set] }
    }

    /// Takes away a subtree, which has this key.
    fn cut(&mut self, set: Set, part: Set, key: u64) -> Set {
        let mut root = set;
        let mut parent = None;
        let mut below = set;
        if set == part {
            return Set::EMPTY;
        }
        loop {
            let branch = self.branches[below.0 as usize];
            let side = branch.side(key);
            if branch.halves[side] == part {
                self.attach(branch.halves[1 - side], &mut root, parent);
                if below.0 >= self.kept {
                    self.unused.push(below);
                }
                return root;
            }
            (parent, below) = (Some((self.own(below, &mut root, parent), side)), branch.halves[side]);
        }
    }

    /// A branch that may change: this one, or a copy that takes its place.
    #[inline(always)]
    fn own(&mut self, set: Set, root: &mut Set, parent: Option<(Set, usize)>) -> Set {
        if set.0 >= self.kept {
            return set;
        }
        let copy = self.new_branch(self.branches[set.0 as usize]);
        self.attach(copy, root, parent);
        copy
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
        let key = self.prefix(a).key;
        let other = self.prefix(b).key;
        let middle = Prefix { key, free: u64::MAX >> (key ^ other).leading_zeros() }.middle();
        self.new_branch(Branch { middle, halves: if key < other { [a, b] } else { [b, a] } })
    }

    #[inline]
    fn new_branch(&mut self, branch: Branch) -> Set {
        let Some(unused) = self.unused.pop() else { return Set(growth::push(&mut self.branches, branch)) };
        self.branches[unused.0 as usize] = branch;
        unused
    }

    /// A leaf's number is past the end of the branches.
    #[inline]
    fn branch(&self, set: Set) -> Option<&Branch> {
        self.branches.get(set.0 as usize)
    }

    #[inline]
    fn prefix(&self, set: Set) -> Prefix {
        self.branch(set).map_or_else(|| Prefix { key: self.key(set.item()), free: 0 }, Branch::prefix)
    }

    /// The key of the lowest cell that the set's prefix covers.
    #[inline]
    fn first_cell_key(&self, set: Set) -> u32 {
        (self.prefix(set).key >> ITEM_BITS) as u32
    }

    #[inline]
    fn cell_key(&self, cell: u32) -> u32 {
        if cell < self.register_count { cell } else { cell | NOT_A_REGISTER }
    }

    #[inline]
    fn key(&self, item: Item) -> u64 {
        u64::from(self.cell_keys[item.0 as usize]) << ITEM_BITS | u64::from(item.0)
    }
}
