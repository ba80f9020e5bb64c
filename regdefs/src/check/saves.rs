//! Checks [`Allocation::saves`] and [`Allocation::used`].
//!
//! Needs: the usage of the whole program. Promises: each list has every register that it must, and none that it
//! may not.

use core::cell::LazyCell;

use super::error::{CheckError, require};
use super::program::{Action, Program};
use super::usage::Usage;
use crate::{Allocation, Reg, RegSet, Save, Site, Target};

const SITE: Site = Site::Function;

pub(super) fn check<const W: usize>(
    target: &Target<W>,
    allocation: &Allocation,
    program: &Program,
    usage: &Usage<W>,
) -> Result<(), CheckError> {
    let machine = target.machine();
    let saves = allocation.saves();
    let saved = listed(target, saves.iter().map(|save| save.reg))?;
    let used = listed(target, allocation.used().iter().copied())?;
    // Only a register that is read while undefined, or held and never touched, is used but not filled.
    let read = LazyCell::new(|| registers_read::<W>(program));
    for reg in machine.registers() {
        let is_filled = usage.is_filled(reg);
        let is_used = used.contains(reg);
        if !(is_filled || is_used || usage.is_destroyed(reg) || usage.is_held(reg) || saved.contains(reg)) {
            continue;
        }
        check_save(target, usage, reg, saves.iter().find(|save| save.reg == reg))?;
        let name = || machine.name(reg);
        let is_allocatable = target.allocatable().contains(reg);
        require!(
            is_used || !is_allocatable || !is_filled,
            SITE,
            "{} is missing from the used registers",
            name()
        );
        let holds_value = || is_allocatable && (is_filled || usage.is_held(reg) || read.contains(reg));
        require!(!is_used || holds_value(), SITE, "{} is listed as used but holds no value", name());
    }
    Ok(())
}

fn listed<const W: usize>(
    target: &Target<W>,
    list: impl Iterator<Item = Reg> + Clone,
) -> Result<RegSet<W>, CheckError> {
    let exist = list.clone().all(|reg| !reg.is_view() && reg.index() < target.machine().register_count());
    let is_sorted = list.clone().is_sorted_by(|a, b| a < b);
    require!(exist && is_sorted, SITE, "saves or used is not a list of registers in order");
    Ok(list.collect())
}

fn check_save<const W: usize>(
    target: &Target<W>,
    usage: &Usage<W>,
    reg: Reg,
    save: Option<&Save>,
) -> Result<(), CheckError> {
    let is_link = covers(target.return_address(), reg);
    let pointers = [target.stack_pointer(), target.arg_pointer(), target.virtual_frame_pointer()];
    let is_exempt = || {
        pointers.into_iter().any(|pointer| covers(pointer, reg))
            || (target.global() | target.never_saved()).contains(reg)
            || target.constant(reg).is_some()
            || !target.exists(reg)
    };
    let is_kept = (is_link || (kept(target, reg) > 0 && !target.unsaved().contains(reg))) && !is_exempt();
    let is_due = is_kept && usage.is_destroyed(reg);
    let name = || target.machine().name(reg);
    let Some(save) = save else {
        // Whether to save a register that is not allocatable is a matter for the client that writes it.
        let must = is_due && (target.allocatable().contains(reg) || is_link);
        require!(!must, SITE, "{} is destroyed but not saved", name());
        return Ok(());
    };
    let bits = if is_link { target.bits(reg) } else { target.kept_bits(reg) }.min(target.present_bits(reg));
    require!(target.exists(reg), SITE, "{} is saved, but this target lacks it", name());
    require!(is_due || (is_kept && usage.is_held(reg)), SITE, "{} is saved without need", name());
    require!(save.bits == bits, SITE, "{} is saved at {} bits, not {bits}", name(), save.bits);
    Ok(())
}

fn registers_read<const W: usize>(program: &Program) -> RegSet<W> {
    let sources = program.listing.actions().iter().filter_map(|action| match *action {
        Action::Read { from, .. } | Action::ReadRoot { from, .. } | Action::Move { from, .. } => Some(from),
        _ => None,
    });
    sources.flat_map(|from| &program.pieces[from]).filter_map(|piece| program.cells.reg(piece.cell)).collect()
}

/// How many low bits of a register survive a call.
pub(super) fn kept<const W: usize>(target: &Target<W>, reg: Reg) -> i32 {
    let is_whole = !target.call_used().contains(reg) && !target.partly_kept().contains(reg);
    if is_whole { i32::MAX } else { target.kept_bits(reg) as i32 }
}

/// How many of those the caller can tell from garbage: no more than exist.
pub(super) fn owed<const W: usize>(target: &Target<W>, reg: Reg) -> i32 {
    let present = if target.grows(reg) { i32::MAX } else { target.present_bits(reg) as i32 };
    kept(target, reg).min(present)
}

fn covers(pointer: Option<Reg>, reg: Reg) -> bool {
    pointer.is_some_and(|run| run.registers().any(|part| part == reg))
}
