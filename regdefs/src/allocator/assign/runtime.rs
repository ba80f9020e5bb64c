//! Instructions at which the client's run-time system looks at values that are no operands: those that read or write
//! the client slots of exposed values, and safepoints.

use super::Walk;
use crate::allocator::lir::{ClobberId, OpFlags, ValueFlags, ValueId};
use crate::allocator::moves::Location;
use crate::allocator::regfile::Mask;
use crate::{HomeAccess, Inst, Place, Root, Slot};

/// The starts of the values that have one of these flags.
fn starts_of<const W: usize>(walk: &Walk<'_, W>, flags: ValueFlags) -> Mask<W> {
    let registers = &walk.state.registers;
    registers.starts().keep(|start| walk.facts.lir.values[registers.holder(start)].is(flags))
}

/// Requests that a value's own slot be brought up to date, if it is not.
pub(super) fn write_back<const W: usize>(walk: &mut Walk<'_, W>, value: ValueId) {
    if let Some(start) =
        walk.state.registers.location(value).expand().filter(|&it| walk.state.registers.is_dirty(it))
    {
        walk.spill(value, start);
        walk.state.registers.mark_clean(start);
    }
}

/// Brings every exposed value's slot up to date. Needs: the instruction's dying inputs still have their registers.
#[inline(never)]
pub(super) fn write_exposed_back<const W: usize>(walk: &mut Walk<'_, W>) {
    for start in starts_of(walk, ValueFlags::EXPOSED) {
        write_back(walk, walk.state.registers.holder(start));
    }
    release_spent(walk);
}

/// Frees the registers of the exposed values that are defined again before any use, since no op marks the death of a
/// value that only this instruction needed. Needs: their slots are up to date.
fn release_spent<const W: usize>(walk: &mut Walk<'_, W>) {
    for start in starts_of(walk, ValueFlags::EXPOSED) {
        let value = walk.state.registers.holder(start);
        let next = walk.state.cursor.next(value);
        if next < walk.state.cursor.block().end && walk.facts.lir.ops[next].is(OpFlags::DEF) {
            walk.state.registers.release(value);
        }
    }
}

/// Sends to memory the values that the instruction may change there.
#[inline(never)]
pub(super) fn give_up_changing<const W: usize>(walk: &mut Walk<'_, W>, clobber: ClobberId) {
    let lir = &walk.facts.lir;
    for start in walk.state.registers.starts() {
        let value = walk.state.registers.holder(start);
        if lir.clobbers[clobber].changes_in_memory(lir.values[value].flags) {
            write_back(walk, value);
            walk.state.registers.release(value);
        }
    }
}

/// Once the instruction's edits are made: forgets what it makes stale, and lists the roots of a safepoint.
#[inline(never)]
pub(super) fn pass<const W: usize>(walk: &mut Walk<'_, W>, inst: Inst, clobber: ClobberId) {
    let (facts, own) = (walk.facts, &walk.facts.lir.clobbers[clobber]);
    if own.home_access != HomeAccess::None {
        // One that moved to make room for the operands is back in a register.
        release_spent(walk);
    }
    if own.home_access != HomeAccess::Writes && own.safepoint.is_none() {
        return;
    }
    // An input that was loaded for the instruction is back in a register, and is clean.
    give_up_changing(walk, clobber);
    walk.state.registers.forget_copies(!Mask::EMPTY);
    for value in facts.references.live_at(clobber) {
        let start = walk.state.registers.location(value);
        // The collector updates the register, and not the slot.
        start.expand().into_iter().for_each(|start| walk.state.registers.mark_dirty(start));
        let location = walk.location(value, start);
        add_root(walk, inst, value, location);
    }
}

pub(super) fn add_root<const W: usize>(
    walk: &mut Walk<'_, W>,
    inst: Inst,
    value: ValueId,
    location: Location,
) {
    let place = match location {
        Location::Reg(start) => Place::Reg(walk.facts.file.reg(start)),
        Location::Slot(slot) => Place::Slot(Slot::Spill(slot.as_u32())),
        Location::Outside(_) | Location::Constant => {
            unreachable!("a reference waits in a register or a slot")
        }
    };
    walk.roots.push((inst, walk.state.cursor.block().id, Root { value: walk.facts.client(value), place }));
}
