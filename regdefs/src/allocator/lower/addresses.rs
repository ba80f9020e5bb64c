//! The address of a client slot is a constant that needs the frame.
//!
//! The client may keep a pointer that it has made from one, so the frame stands from the first mention of an address to
//! the function's end.

use alloc::vec::Vec;

use crate::allocator::lir::{Lir, ValueFlags, ValueId};

pub fn lower(lir: &mut Lir) {
    if !lir.has_addresses {
        return;
    }
    let is_address = |value: ValueId| lir.values.get(value).is_some_and(|info| info.is(ValueFlags::ADDRESS));
    let mentions = lir.all_blocks().iter().filter(|&block| {
        let operands = lir.ops[lir.points_of(block)].iter().map(|op| op.value);
        operands.chain(lir.args_of(block).iter().copied()).any(is_address)
    });
    let reached = lir.blocks_reached_from(Vec::from_iter(mentions));
    lir.blocks.iter_mut().zip(reached.iter()).for_each(|(block, is_reached)| block.needs_frame |= is_reached);
}
