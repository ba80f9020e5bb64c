//! Vectors that are indexed by one kind of index, and ranges of such indices.

use alloc::vec::Vec;
use core::marker::PhantomData;
use core::ops::{Deref, DerefMut, Index, IndexMut};

pub use cranelift_entity::{EntityRef, packed_option::PackedOption};

/// Declares index types, each with the prefix that it is printed with.
macro_rules! indices {
    ($($(#[$doc:meta])* $name:ident = $prefix:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(u32);
        cranelift_entity::entity_impl!($name, $prefix);
    )*};
}
pub(super) use indices;

/// Arithmetic on indices whose order means something.
pub trait Position: EntityRef + Ord {
    #[inline]
    fn plus(self, count: usize) -> Self {
        Self::new(self.index() + count)
    }

    #[inline]
    fn minus(self, count: usize) -> Self {
        Self::new(self.index() - count)
    }
}

impl<K: EntityRef + Ord> Position for K {}

/// The indices from `start` up to, not including, `end`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span<K> {
    pub start: K,
    pub end: K,
}

impl<K: Position> Span<K> {
    #[inline]
    pub fn new(start: K, end: K) -> Self {
        Self { start, end }
    }

    #[inline]
    pub fn len(self) -> usize {
        self.end.index().saturating_sub(self.start.index())
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.start >= self.end
    }

    #[inline]
    pub fn contains(self, index: K) -> bool {
        self.start <= index && index < self.end
    }

    /// What both have, which may be empty.
    #[inline]
    pub fn clip(self, other: Self) -> Self {
        Self::new(self.start.max(other.start), self.end.min(other.end))
    }

    /// The items that lie in it, of a list that is sorted by `key`.
    #[inline]
    pub fn part_of<T>(self, sorted: &[T], key: impl Fn(&T) -> K) -> &[T] {
        if sorted
            .first()
            .zip(sorted.last())
            .is_none_or(|(first, last)| self.start <= key(first) && key(last) < self.end)
        {
            return sorted;
        }
        let from = &sorted[sorted.partition_point(|item| key(item) < self.start)..];
        &from[..from.partition_point(|item| key(item) < self.end)]
    }

    #[inline]
    pub fn iter(self) -> impl DoubleEndedIterator<Item = K> + ExactSizeIterator + Clone {
        (self.start.index()..self.end.index()).map(K::new)
    }
}

/// A vector indexed by `K`. It keeps its memory when it is cleared or refilled for the next function.
#[derive(Clone)]
pub struct Table<K, V> {
    items: Vec<V>,
    key: PhantomData<K>,
}

impl<K: Position, V> Table<K, V> {
    #[inline]
    pub fn push(&mut self, item: V) -> K {
        let key = self.next_key();
        self.items.push(item);
        key
    }

    #[inline]
    pub fn push_if(&mut self, item: V, is_wanted: bool) {
        push_if(&mut self.items, item, is_wanted);
    }

    #[inline]
    pub fn next_key(&self) -> K {
        K::new(self.items.len())
    }

    #[inline]
    pub fn keys(&self) -> Span<K> {
        Span::new(K::new(0), self.next_key())
    }

    #[inline]
    pub fn get(&self, key: K) -> Option<&V> {
        self.items.get(key.index())
    }

    #[inline]
    pub fn get_mut(&mut self, key: K) -> Option<&mut V> {
        self.items.get_mut(key.index())
    }

    #[inline]
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = (K, &V)> + Clone {
        self.items.iter().enumerate().map(|(index, item)| (K::new(index), item))
    }

    #[inline]
    pub fn clear(&mut self) {
        self.items.clear();
    }

    #[inline]
    pub fn extend(&mut self, items: impl IntoIterator<Item = V>) {
        self.items.extend(items);
    }
}

impl<K: Position, V: Clone> Table<K, V> {
    /// Makes it `len` copies of `item`.
    #[inline]
    pub fn refill(&mut self, len: usize, item: V) {
        refill(&mut self.items, len, item);
    }

    /// Adds copies of `item` until it has at least `len` entries.
    #[inline]
    pub fn grow(&mut self, len: usize, item: V) {
        if self.items.len() < len {
            self.items.resize(len, item);
        }
    }
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self { items: Vec::new(), key: PhantomData }
    }
}

impl<K, V> Deref for Table<K, V> {
    type Target = [V];

    #[inline]
    fn deref(&self) -> &[V] {
        &self.items
    }
}

impl<K, V> DerefMut for Table<K, V> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [V] {
        &mut self.items
    }
}

impl<K: EntityRef, V> Index<K> for Table<K, V> {
    type Output = V;

    #[inline]
    fn index(&self, key: K) -> &V {
        self.items.get(key.index()).unwrap_or_else(|| out_of_range())
    }
}

impl<K: EntityRef, V> IndexMut<K> for Table<K, V> {
    #[inline]
    fn index_mut(&mut self, key: K) -> &mut V {
        self.items.get_mut(key.index()).unwrap_or_else(|| out_of_range())
    }
}

impl<K: EntityRef, V> Index<Span<K>> for Table<K, V> {
    type Output = [V];

    #[inline]
    fn index(&self, span: Span<K>) -> &[V] {
        self.items.get(span.start.index()..span.end.index()).unwrap_or_else(|| out_of_range())
    }
}

impl<K: EntityRef, V> IndexMut<Span<K>> for Table<K, V> {
    #[inline]
    fn index_mut(&mut self, span: Span<K>) -> &mut [V] {
        self.items.get_mut(span.start.index()..span.end.index()).unwrap_or_else(|| out_of_range())
    }
}

/// Slices report the index and the length, which keeps both in registers at each of the allocator's many lookups.
#[cold]
#[inline(never)]
#[cfg_attr(debug_assertions, track_caller)]
pub fn out_of_range() -> ! {
    panic!("an index lies outside one of the allocator's tables")
}

/// Makes a reused buffer `len` copies of `item`.
#[inline]
pub fn refill<T: Clone>(buffer: &mut Vec<T>, len: usize, item: T) {
    buffer.clear();
    buffer.resize(len, item);
}

/// Pushes without a branch, for a condition that is hard to predict.
#[inline]
pub fn push_if<T>(list: &mut Vec<T>, item: T, is_wanted: bool) {
    let len = list.len() + usize::from(is_wanted);
    list.push(item);
    list.truncate(len);
}

/// Turns each count into the sum of those before it.
pub fn running_totals(counts: &mut [u32]) {
    let mut total = 0;
    let (groups, rest) = counts.as_chunks_mut::<8>();
    let mut pass = |count: &mut u32| total += core::mem::replace(count, total);
    groups.iter_mut().for_each(|group| group.iter_mut().for_each(&mut pass));
    rest.iter_mut().for_each(pass);
}

/// The root of an element in a union-find forest, halving the path to it on the way.
#[inline]
pub fn find_root<K: Position>(parents: &mut Table<K, K>, mut element: K) -> K {
    loop {
        let parent = parents[element];
        if parent == element {
            return element;
        }
        parents[element] = parents[parent];
        element = parent;
    }
}

/// A stable counting sort of the items of all `parts`, each of which `put` is told the bucket and position of. `starts`
/// gets the position of each bucket's first item, and then their number.
#[inline(always)]
pub fn sort_into_buckets<T>(
    parts: &[&[T]],
    bucket_of: impl Fn(&T) -> usize,
    buckets: usize,
    starts: &mut Vec<u32>,
    mut put: impl FnMut(usize, usize, &T),
) {
    // Each bucket is counted one place up, so that filling it leaves there the start of the next.
    refill(starts, buckets + 2, 0);
    let counts = &mut starts[1..];
    for &part in parts {
        part.iter().for_each(|item| counts[bucket_of(item)] += 1);
    }
    running_totals(counts);
    for &part in parts {
        for item in part {
            let bucket = bucket_of(item);
            let position = counts[bucket];
            counts[bucket] += 1;
            put(bucket, position as usize, item);
        }
    }
}

/// A key that sorts the heaviest first, and equal weights by `index`. Needs: a weight that is not negative.
#[inline]
pub fn heaviest_first(weight: f32, index: usize) -> u64 {
    u64::from(!weight.to_bits()) << 32 | index as u64
}

/// The `index` of a key from [`heaviest_first`].
#[inline]
pub fn index_in(key: u64) -> usize {
    key as u32 as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    indices! { Node = "n"; }

    #[test]
    fn spans_that_do_not_meet_clip_to_nothing() {
        let span = |start, end| Span::new(Node::new(start), Node::new(end));
        assert_eq!(span(2, 6).clip(span(4, 9)), span(4, 6));
        let apart = span(2, 4).clip(span(7, 9));
        assert_eq!((apart.is_empty(), apart.len()), (true, 0));
    }

    #[test]
    fn every_element_of_a_chain_has_its_end_as_root() {
        let mut parents = Table::default();
        parents.extend([1, 2, 3, 3, 4].map(Node::new));
        assert_eq!([0, 1, 3, 4].map(|at| find_root(&mut parents, Node::new(at)).index()), [3, 3, 3, 4]);
    }

    #[test]
    fn keys_sort_by_falling_weight_and_then_by_index() {
        let mut keys =
            [(0.5, 0), (8.0, 2), (0.0, 3), (8.0, 1)].map(|(weight, at)| heaviest_first(weight, at));
        keys.sort_unstable();
        assert_eq!(keys.map(index_in), [1, 2, 0, 3]);
    }
}
