//! Makes a packed stretch ready, with one parallel move before its setter.
//!
//! Promises: each stay that is brought has its value, as its place or as a copy, and whatever the stretch will
//! overwrite is dead by then, or is also in a register that it leaves alone, or in memory.

use alloc::vec::Vec;

use super::stays::Stays;
use crate::allocator::analysis::Facts;
use crate::allocator::assign::Walk;
use crate::allocator::assign::choice::Displaced;
use crate::allocator::decisions::Decision;
use crate::allocator::lir::ValueId;
use crate::allocator::moves::{Anchor, Location, Moment, Move};
use crate::allocator::regfile::{Mask, Rank};
use crate::{Error, Inst, Site};

pub(super) fn prepare<const W: usize>(walk: &mut Walk<'_, W>, setter: Inst) -> Result<(), Error> {
    let (facts, stays) = (walk.facts, core::mem::take(&mut walk.stretches.stays));
    let brought = || stays.all.iter().filter_map(|it| Some((it.first, it.start.filter(|_| it.is_brought)?)));
    let set_aside = stays.all.iter().filter(|stay| stays.reserves_all || stay.is_brought);
    let reserved = set_aside.fold(stays.clobbered, |all, stay| all | stay.taken(facts));

    let mut staying =
        walk.state.registers.starts().keep(|start| !walk.state.registers.run_at(start).meets(reserved));
    for (value, start) in brought() {
        let from = walk.location(value, walk.state.registers.location(value));
        if from == Location::Reg(start) {
            staying |= Mask::of(start);
        } else {
            walk.mover.request(Move::new(value, from, Location::Reg(start)));
        }
    }
    stays.stored.iter().for_each(|&value| crate::allocator::assign::runtime::write_back(walk, value));

    let displaced = vacate(walk, reserved);
    for (value, start) in brought() {
        if walk.state.registers.location(value).is_none() && keeper(facts, &stays, value) == Some(start) {
            let is_dirty = displaced.iter().any(|lost| lost.value == value && lost.is_dirty);
            walk.state.registers.occupy(value, start, facts.run(value, start), is_dirty);
        }
    }
    for &lost in &displaced {
        if walk.state.registers.location(lost.value).is_none() {
            make_way(walk, setter, lost, reserved, &stays);
        }
    }
    // The mover learns from the copies what stays in place, and forgets them if it takes a scratch register.
    let note_copies = |walk: &mut Walk<'_, W>| {
        brought()
            .for_each(|(value, start)| walk.state.registers.note_copy(value, start, facts.run(value, start)))
    };
    note_copies(walk);
    let moment = Moment {
        anchor: Anchor::Before(setter),
        points: walk.stretches.members[0].inst.points(),
        frequency: walk.state.cursor.block().frequency,
    };
    walk.flush(moment, staying)
        .map_err(|value| Error::NoRoute { site: Site::Inst(setter), value: facts.client(value) })?;
    note_copies(walk);
    walk.stretches.stays = stays;
    Ok(())
}

/// Releases the values in these registers, and lists them, the most urgent first.
fn vacate<const W: usize>(walk: &mut Walk<'_, W>, reserved: Mask<W>) -> Vec<Displaced> {
    let (registers, now) = (&walk.state.registers, walk.stretches.members[0].inst.first_op);
    let starts = registers.starts().keep(|start| registers.run_at(start).meets(reserved));
    let mut displaced = Vec::from_iter(starts.into_iter().map(|from| Displaced {
        value: registers.holder(from),
        from,
        is_dirty: registers.is_dirty(from),
    }));
    displaced.sort_by_key(|it| !walk.chooser().urgency(it.value, it.is_dirty, now).to_bits());
    walk.state.registers.release_all(starts);
    displaced
}

/// Finds a value a register that the stretch leaves alone, or else spills it.
fn make_way<const W: usize>(
    walk: &mut Walk<'_, W>,
    setter: Inst,
    lost: Displaced,
    reserved: Mask<W>,
    stays: &Stays<W>,
) {
    let (facts, Displaced { value, from, is_dirty }) = (walk.facts, lost);
    let other =
        walk.chooser().other_register(lost, !(walk.state.registers.occupied() | reserved), None, stays.now);
    walk.journal.record(|| Decision::MadeWay {
        inst: setter,
        value: facts.client(value),
        from: facts.file.reg(from),
        to: other.map(|start| facts.file.reg(start)),
    });
    if let Some(start) = other {
        walk.mover.request(Move::new(value, Location::Reg(from), Location::Reg(start)));
        walk.state.registers.occupy(value, start, facts.run(value, start), is_dirty);
    } else if is_dirty {
        walk.spill(value, from);
    }
}

/// The start of a stay that has a value for as long as it is needed, if there is one.
fn keeper<const W: usize>(facts: &Facts, stays: &Stays<W>, value: ValueId) -> Option<Rank> {
    let own = || stays.all.iter().filter(|stay| stay.is_brought && stay.first == value);
    let changing = stays.all.iter().filter(|stay| stay.is_written || !stay.is_brought);
    let overwritten = changing.fold(stays.clobbered, |all, stay| all | stay.taken(facts));
    let lasting = own().find(|stay| !stay.taken(facts).meets(overwritten));
    lasting.or_else(|| own().filter(|stay| stay.ends_first).max_by_key(|stay| stay.to))?.start
}
