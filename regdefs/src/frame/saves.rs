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
    let (target, destroyed) = (pointers.target, allocation.saves());
    let [link, fp] = [set_of::<W>(target.return_address()), set_of(pointers.frame)];
    let (regs, whole) = registers(pointers, destroyed, link, fp);
    let mut area = SaveArea { list: Vec::new(), regs, depth: pushed, record: pushed };
    if regs.is_empty() {
        return area;
    }
    let mut widths = [[0; 64]; W];
    for save in destroyed {
        widths.as_flattened_mut()[save.reg.index()] = save.bits;
    }
    let (top, stack_align) = (pushed + Offset::of(target.stack_bias().into()), target.stack_align());
    let scalable = RegSet::from_iter(regs.iter().filter(|&reg| target.is_save_scalable(reg)));
    let rest = regs - link - fp;

    area.list.reserve_exact(regs.len());
    for group in [regs & link, fp - link, rest - scalable, rest & scalable] {
        from_top_down(target, group, |reg| {
            let bits =
                if whole.has(reg.index()) { target.bits(reg) } else { widths.as_flattened()[reg.index()] };
            let (bytes, is_scalable) = (bits.div_ceil(8), scalable.has(reg.index()));
            if is_scalable {
                // The stack pointer stops here, which leaves these saves offsets with no fixed part.
                area.depth.bytes = aligned(area.depth, stack_align).bytes;
            }
            let align = bytes.next_power_of_two().min(stack_align);
            area.depth = aligned(area.depth + Offset::sized(bytes, is_scalable), align);
            if pointers.frame.is_some_and(|fp| fp.index() == reg.index()) {
                area.record = area.depth;
            }
            area.list.push((Save { reg, bits }, top - area.depth));
        });
    }
    area
}

/// All that is saved, and the part of it that the frame itself adds, which is saved at its whole width.
fn registers<const W: usize>(
    pointers: &Pointers<'_, W>,
    destroyed: &[Save],
    link: RegSet<W>,
    fp: RegSet<W>,
) -> (RegSet<W>, RegSet<W>) {
    let target = pointers.target;
    let mut added =
        (pointers.reserved() - (target.call_used() - link)) | if fp.is_empty() { fp } else { fp | link };
    let destroyed = RegSet::from_iter(destroyed.iter().map(|save| Reg::from_index(save.reg.index())));
    // Restoring a register that calls destroy could overwrite a result.
    let is_kept = |run: &Reg| run.registers().all(|reg| target.saved_bits(reg) == target.bits(reg));
    added.extend(runs_saved_as_one(target, added | destroyed).filter(is_kept));
    (added | destroyed, added)
}

/// Bank by bank. Within a bank higher numbers lie higher, as store-multiple instructions and views of runs want.
#[inline]
fn from_top_down<const W: usize>(target: &Target<W>, mut regs: RegSet<W>, mut visit: impl FnMut(Reg)) {
    let banks = target.machine().0.catalog.kind;
    while !regs.is_empty() {
        let (mut first_bank, mut members) = (usize::MAX, RegSet::EMPTY);
        for reg in regs {
            let bank = banks.at(reg.index());
            if bank < first_bank {
                (first_bank, members) = (bank, RegSet::EMPTY);
            }
            if bank == first_bank {
                members.insert(reg);
            }
        }
        regs -= members;
        members.iter().rev().for_each(&mut visit);
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_aligned_offset_is_aligned_at_every_register_width() {
        let Offset { bytes, scalable } = aligned(Offset { bytes: 24, scalable: 2 }, 16);
        assert_eq!((bytes, scalable), (32, 16));
        assert_eq!(aligned(Offset::of(32), 16), Offset::of(32));
    }
}
