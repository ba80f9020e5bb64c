//! Completes an [`Allocation`], for every strategy: sorts the edits into their lists, and lists the registers that
//! are used and saved.

use super::regfile::{MAX_WORDS, Mask, RegisterFile, bits};
use super::table::sort_into_buckets;
use crate::{Allocation, Edit, Reg, Type, Value};

/// The edits of one list keep the order that they have in `parts`.
#[inline(always)]
pub fn sort_edits<T>(
    parts: &[&[T]],
    list_of: impl Fn(&T) -> usize,
    list_count: usize,
    final_edit: impl Fn(&T) -> Edit,
    allocation: &mut Allocation,
) {
    let count = parts.iter().map(|part| part.len()).sum();
    let Allocation { edits, edit_lists, edit_starts, .. } = allocation;
    edits.resize(count, Edit::Remat { value: Value::new(0, Type::from_index(0)), to: Reg::from_index(0) });
    edit_lists.resize(count, 0);
    let edits = &mut edits[..count];
    let edit_lists = &mut edit_lists[..count];
    sort_into_buckets(parts, list_of, list_count, edit_starts, |list, position, edit| {
        edits[position] = final_edit(edit);
        edit_lists[position] = list as u32;
    });
}

/// Arguments arrive in the `received` registers. `destroyed` has the rest of what the function writes, by number.
#[inline]
pub fn list_registers<const W: usize>(
    file: &RegisterFile,
    written: Mask<W>,
    received: Mask<W>,
    destroyed: &[u64; MAX_WORDS],
    allocation: &mut Allocation,
) {
    let mut used = [0_u64; MAX_WORDS];
    let mut destroyed = *destroyed;
    for rank in written | received {
        let index = file.reg(rank).index();
        used[index / 64 % MAX_WORDS] |= 1 << (index % 64);
        destroyed[index / 64 % MAX_WORDS] |= u64::from(written.has(rank)) << (index % 64);
    }
    allocation.used.clear();
    allocation.saves.clear();
    for (word, ((&used, &destroyed), &saved)) in
        used.iter().zip(&destroyed).zip(file.saved_numbers()).enumerate()
    {
        let reg = |bit| Reg::from_index(word * 64 + bit);
        bits(used).for_each(|bit| allocation.used.push(reg(bit)));
        bits(destroyed & saved).for_each(|bit| allocation.saves.push(file.save(reg(bit))));
    }
}
