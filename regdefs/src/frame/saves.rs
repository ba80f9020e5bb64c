//! Lists what a frame saves, and places it at the top.

use alloc::vec::Vec;

use super::pointers::{Pointers, set_of};
use crate::{Allocation, Offset, Reg, RegSet, Save, Target};

/// Depths go down from the top of the frame, which is aligned.
pub struct SaveArea<const W: usize> {
    /// As [`Frame::saves`](super::Frame::saves).
    pub list: Vec<(Save, Offset)>,
    pub regs: RegSet<W>,
    pub depth: Offset,
    /// The depth of the saved frame pointer.
    pub record: Offset,
}

/// `pushed` is the size of the return address that a call pushes.
pub fn place<const W: usize>(
    pointers: &Pointers<'_, W>,
    allocation: &Allocation,
    pushed: Offset,
) -> SaveArea<W> {
    let target = pointers.target;
    let (list, regs) = list(pointers, allocation);
    let mut area = SaveArea { list, regs, depth: pushed, record: pushed };
    let top = pushed + Offset::of(target.stack_bias().into());
    for (save, offset) in &mut area.list {
        let (bytes, scalable) = (save.bits.div_ceil(8), target.is_save_scalable(save.reg));
        if scalable {
            // The stack pointer stops here, which leaves these saves offsets with no fixed part.
            area.depth.bytes = aligned(area.depth, target.stack_align()).bytes;
        }
        let align = bytes.next_power_of_two().min(target.stack_align());
        area.depth = aligned(area.depth + Offset::sized(bytes, scalable), align);
        if pointers.frame.is_some_and(|fp| fp.index() == save.reg.index()) {
            area.record = area.depth;
        }
        *offset = top - area.depth;
    }
    area
}

/// Each save from the top down. Within a bank higher numbers lie higher, as store-multiple instructions and
/// views of runs want.
fn list<const W: usize>(
    pointers: &Pointers<'_, W>,
    allocation: &Allocation,
) -> (Vec<(Save, Offset)>, RegSet<W>) {
    let target = pointers.target;
    let [link, fp] = [set_of::<W>(target.return_address()), set_of(pointers.frame)];
    let mut added =
        (pointers.reserved() - (target.call_used() - link)) | if fp.is_empty() { fp } else { fp | link };
    let destroyed =
        RegSet::from_iter(allocation.saves().iter().map(|save| Reg::from_index(save.reg.index())));
    let all = added | destroyed;
    if all.is_empty() {
        return (Vec::new(), all);
    }
    // Restoring a register that calls destroy could overwrite a result.
    let is_kept = |run: &Reg| run.registers().all(|reg| target.saved_bits(reg) == target.bits(reg));
    added.extend(runs_saved_as_one(target, all).filter(is_kept));

    let (regs, saves) = (added | destroyed, allocation.saves());
    let save = |reg: Reg| match saves.binary_search_by_key(&reg.index(), |save| save.reg.index()) {
        Ok(position) if !added.has(reg.index()) => saves[position],
        _ => Save { reg, bits: target.bits(reg) },
    };
    let bank = |reg: Reg| target.machine().0.catalog.kind.at(reg.index());
    let rest = regs - link - fp;
    let scalable = RegSet::from_iter(rest.iter().filter(|&reg| target.is_save_scalable(reg)));
    let mut list = Vec::with_capacity(regs.len());
    for mut group in [regs & link, fp - link, rest - scalable, scalable] {
        while let Some(first_bank) = group.iter().map(bank).min() {
            for reg in group.iter().rev().filter(|&reg| bank(reg) == first_bank) {
                group.remove(reg);
                list.push((save(reg), Offset::of(0)));
            }
        }
    }
    (list, regs)
}

/// The views of the description's `saved_together` that touch `regs`.
pub fn runs_saved_as_one<const W: usize>(target: &Target<W>, regs: RegSet<W>) -> impl Iterator<Item = Reg> {
    let frame = &target.data().frame;
    let runs = if frame.in_saved_runs.is_disjoint(regs) { &[] } else { frame.saved_together };
    runs.iter().copied().filter(move |&run| regs.touches(run))
}

/// Rounds both parts up, so that the sum is aligned at every register width.
#[inline]
pub fn aligned(offset: Offset, align: u32) -> Offset {
    let mask = i64::from(align) - 1;
    Offset { bytes: (offset.bytes + mask) & !mask, scalable: (offset.scalable + mask) & !mask }
}
