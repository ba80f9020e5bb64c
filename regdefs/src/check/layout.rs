//! How the bits of a type lie in registers.
//!
//! Needs: the machine has the type and the register. Promises: the pieces of a place hold each bit once.
//! Scalable registers and types count at twice their least width, so that no fixed size covers them.

use super::program::Piece;
use crate::{Reg, Target, Type};

const WIDEST: i32 = 1 << 24;

pub(super) fn width<const W: usize>(target: &Target<W>, ty: Type) -> i32 {
    (target.type_bits(ty) as i32) << u32::from(target.slot_shape(ty).scalable)
}

/// A value in a slot. On a big-endian target values of all widths have their highest bits at the slot's address. So
/// they lie at the top of a cell that is wider than any, whose low end is below their bit 0.
#[inline]
pub(super) fn in_slot<const W: usize>(target: &Target<W>, ty: Type, cell: u32) -> Piece {
    let len = if target.is_big_endian() { WIDEST } else { width(target, ty) };
    Piece { cell, base: width(target, ty) - len, len }
}

/// The pieces of a value that starts in a register. It fills each register in turn, unless the
/// description gives it more registers than that takes, which then share it equally. On a big-endian
/// target the first register has the highest bits.
pub(super) fn layout<const W: usize>(
    target: &Target<W>,
    ty: Type,
    start: Reg,
) -> impl Iterator<Item = Piece> {
    let span = target.span(ty, start);
    let total = width(target, ty);
    let room = move |index| {
        (target.bits(Reg::from_index(index)) as i32) << u32::from(target.slot_shape(ty).scalable)
    };
    let run = start.index()..start.index() + span;
    let is_shared = span > 1 && run.clone().take(span - 1).map(room).sum::<i32>() >= total;
    let is_big_endian = target.is_big_endian();
    run.scan(0, move |next, index| {
        let base = *next;
        let share = if is_shared { (total - 1) / span as i32 + 1 } else { room(index) };
        *next = total.min(base + share);
        let len = *next - base;
        Some(Piece { cell: index as u32, base: if is_big_endian { total - *next } else { base }, len })
    })
}
