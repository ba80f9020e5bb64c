//! How the tools' tables grow. At a million instructions, their time follows the memory that they touch.

use alloc::vec::Vec;

/// The room to add to a full buffer. Doubling would leave a large one up to half empty.
#[inline]
pub(crate) fn step(len: usize) -> usize {
    /// Up to this many items, a buffer doubles all the same, since copying it matters more than its size.
    const SMALL: usize = 1 << 16;
    if len < SMALL { len.max(64) } else { len / 8 }
}

/// Appends an item, and gives its position.
#[inline]
pub(crate) fn push<T>(items: &mut Vec<T>, item: T) -> u32 {
    let position = items.len();
    if position == items.capacity() {
        items.reserve_exact(step(position));
    }
    items.push(item);
    position as u32
}

/// An entry of a table that grows on demand, since a function may claim far more numbers than it uses.
#[inline]
pub(crate) fn grown_to<T: Clone + Default>(table: &mut Vec<T>, index: u32) -> &mut T {
    #[cold]
    fn grow<T: Clone + Default>(table: &mut Vec<T>, index: usize) {
        let len = (index + 1).max(table.len() + step(table.len()));
        table.reserve_exact(len - table.len());
        table.resize(len, T::default());
    }
    if index as usize >= table.len() {
        grow(table, index as usize);
    }
    &mut table[index as usize]
}
