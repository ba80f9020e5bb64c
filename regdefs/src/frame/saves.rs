//! Lists what a frame saves, places it, and finds the saves that one instruction makes.
//!
//! From the top down: those with a place in the caller's frame, the return address, the frame pointer, those that
//! are pushed, each instruction's in the order in which it stores them, the rest bank by bank, and scalable ones.

use alloc::vec::Vec;

use super::pointers::{Pointers, set_of};
use crate::tables::SaveForm;
use crate::{Allocation, Offset, Reg, RegSet, Save, Target, Transfer};

/// A register, or a run that is saved as one, at its place.
#[derive(Clone, Copy)]
pub struct PlacedSave {
    pub save: Save,
    /// From the stack pointer on entry.
    pub at: Offset,
    pub is_in_callers_frame: bool,
    /// The instruction that can save it with others, and its position among that one's registers.
    pub form: Option<(&'static SaveForm, usize)>,
    /// Whether it shares an instruction with the save above it.
    pub is_joined: bool,
    is_scalable: bool,
    /// Sorts the saves from the top down.
    order: u64,
}

/// What the rest of the frame asks of the saves.
#[derive(Clone, Copy)]
pub struct SaveRequest {
    /// The depth at which they start.
    pub start: Offset,
    /// The offset of the frame's top from the stack pointer on entry.
    pub top: Offset,
    /// Whether a probe destroys the return address.
    pub saves_link: bool,
    pub moves_stack_pointer: bool,
    /// Whether anything lies below them.
    pub has_body: bool,
}

/// Depths go down from the top of the frame, which is aligned.
pub struct SaveArea<const W: usize> {
    pub regs: RegSet<W>,
    pub depth: Offset,
    /// The depth of the saved frame pointer.
    pub record: Offset,
    /// The depth and the size of any padding that was left among the saves.
    pub gap: (i64, i64),
}

/// Fills `list` from the top down.
#[inline]
pub fn place<const W: usize>(
    pointers: &Pointers<'_, W>,
    allocation: &Allocation,
    request: SaveRequest,
    list: &mut Vec<PlacedSave>,
) -> SaveArea<W> {
    let start = request.start;
    let mut area = SaveArea { regs: RegSet::EMPTY, depth: start, record: start, gap: (0, 0) };
    list.clear();
    // Without a stack pointer there is no prologue, and the machine keeps the registers itself.
    let is_wanted = !allocation.saves().is_empty() || !pointers.reserved().is_empty() || request.saves_link;
    if !is_wanted || pointers.target.stack_pointer().is_none() {
        return area;
    }
    fill(pointers, allocation, request, list, &mut area);
    area
}

fn fill<const W: usize>(
    pointers: &Pointers<'_, W>,
    allocation: &Allocation,
    request: SaveRequest,
    list: &mut Vec<PlacedSave>,
    area: &mut SaveArea<W>,
) {
    let top = request.top;
    let mut chooser =
        SaveChooser { pointers, target: pointers.target, allocation, regs: RegSet::EMPTY, list };
    chooser.add_destroyed(request.saves_link);
    if !pointers.target.data().frame.save_area.is_empty() {
        chooser.complete_callers_area(request.moves_stack_pointer);
    }
    if !pointers.target.data().frame.save_multiple.is_empty() {
        chooser.pad_push(request);
    }
    area.regs = chooser.regs;
    list.sort_unstable_by_key(|save| save.order);

    let target = pointers.target;
    let scalable_start = list.partition_point(|save| !save.is_scalable);
    let (fixed, scalable) = list.split_at_mut(scalable_start);
    area.stack(target, top, fixed);
    join(target, fixed);
    if let [_, second, ..] = fixed
        && pointers.frame.is_some()
        && target.data().frame.link
    {
        second.is_joined = false;
    }
    area.make_room_for_writeback(target, fixed);
    if !scalable.is_empty() {
        // The stack pointer stops here, which leaves these saves offsets with no fixed part.
        area.depth = aligned(area.depth, target.stack_align());
        area.stack(target, top, scalable);
    }
    let is_record = |save: &&PlacedSave| pointers.frame.is_some_and(|fp| fp.index() == save.save.reg.index());
    if let Some(record) = list.iter().find(is_record).filter(|save| !save.is_in_callers_frame) {
        area.record = top - record.at;
    }
}

/// The saves of each instruction, from the top down.
pub fn by_instruction(saves: &[PlacedSave]) -> impl DoubleEndedIterator<Item = &[PlacedSave]> {
    saves.chunk_by(|_, lower| lower.is_joined)
}

impl PlacedSave {
    pub fn bytes(&self) -> Offset {
        Offset::sized(self.save.bits.div_ceil(8), self.is_scalable)
    }

    pub fn is_in_push_form(&self) -> bool {
        self.form.is_some_and(|(form, _)| form.max_offset.is_none())
    }

    /// Each of its registers, from the top down.
    pub fn registers(&self) -> impl Iterator<Item = (Save, Offset)> + use<> {
        let Self { save: Save { reg: run, bits }, at, is_scalable, .. } = *self;
        let bits = if run.count() == 1 { bits } else { bits / run.count() as u32 };
        run.registers().rev().map(move |reg| {
            let below = (reg.index() - run.index()) as u32;
            (Save { reg, bits }, at + Offset::sized(below * bits / 8, is_scalable))
        })
    }
}

impl<const W: usize> SaveArea<W> {
    fn stack(&mut self, target: &Target<W>, top: Offset, saves: &mut [PlacedSave]) {
        for save in saves {
            if save.is_in_callers_frame {
                save.at = top + save.at;
                continue;
            }
            let align = save.save.bits.div_ceil(8).next_power_of_two().min(target.stack_align());
            self.depth = aligned(self.depth + save.bytes(), align);
            save.at = top - self.depth;
        }
    }

    /// A store that lowers the stack pointer writes where that lands, so the padding must lie above it.
    fn make_room_for_writeback(&mut self, target: &Target<W>, saves: &mut [PlacedSave]) {
        let Some(first) = saves.iter().rposition(|save| !save.is_joined) else { return };
        let lowest = &mut saves[first..];
        if lowest[0].is_in_callers_frame || lowest[0].form.is_none_or(|(form, _)| form.writeback == 0) {
            return;
        }
        let padding = aligned(self.depth, target.stack_align()) - self.depth;
        self.depth = self.depth + padding;
        self.gap = (self.depth.bytes, padding.bytes);
        for save in lowest {
            save.at = save.at - padding;
            self.gap.0 -= save.bytes().bytes;
        }
    }
}

fn join<const W: usize>(target: &Target<W>, saves: &mut [PlacedSave]) {
    let mut count = 1;
    for at in 1..saves.len() {
        let (upper, lower) = (&saves[at - 1], &saves[at]);
        let is_joined = match (upper.form, lower.form) {
            _ if upper.is_in_callers_frame != lower.is_in_callers_frame => false,
            _ if upper.at == lower.at => true,
            (Some((form, above)), Some((same, position))) if core::ptr::eq(form, same) => {
                // The unwind codes that need the prologue first name only the lower register of a pair.
                let must_be_next = form.consecutive || target.prologue_first();
                count < form.most
                    && (if must_be_next { position + 1 == above } else { position < above })
                    && upper.save.bits == lower.save.bits
                    && lower.at + lower.bytes() == upper.at
            }
            _ => false,
        };
        count = if is_joined { count.saturating_add(1) } else { 1 };
        saves[at].is_joined = is_joined;
    }
}

struct SaveChooser<'a, const W: usize> {
    pointers: &'a Pointers<'a, W>,
    target: &'a Target<W>,
    allocation: &'a Allocation,
    regs: RegSet<W>,
    list: &'a mut Vec<PlacedSave>,
}

impl<const W: usize> SaveChooser<'_, W> {
    /// What the function and the frame itself destroy. The frame's own registers are saved at their whole width.
    fn add_destroyed(&mut self, saves_link: bool) {
        let Self { pointers, target, allocation, .. } = *self;
        let frame = &target.data().frame;
        let link = set_of::<W>(target.return_address());
        let mut own = pointers.reserved() - (target.call_used() - link);
        if pointers.frame.is_some() || saves_link {
            own |= set_of(pointers.frame) | link;
        }
        // A window keeps the return address as well.
        if !frame.window.is_empty() {
            own -= frame.window | link;
        }
        let is_due = |save: &&Save| frame.window.is_empty() || !link.touches(save.reg);
        let destroyed = allocation.saves().iter().filter(is_due);

        if !frame.saved_together.is_empty() {
            let all = destroyed.clone().fold(own, |all, save| all.with(save.reg));
            let runs = if all.is_disjoint(frame.in_saved_runs) { &[] } else { frame.saved_together };
            // Code may have made part of a run call-used, and restoring that could overwrite a result.
            let is_kept = |reg: Reg| {
                (own.contains(reg) || target.saved_bits(reg) > 0)
                    && target.present_bits(reg) == target.bits(reg)
                    && target.is_save_scalable(reg) == target.grows(reg)
            };
            for &run in runs.iter().filter(|&&run| all.touches(run) && run.registers().all(is_kept)) {
                self.add_whole(run);
            }
        }
        for reg in own - self.regs {
            self.add_whole(reg);
        }
        for &save in destroyed {
            if !self.regs.has(save.reg.index()) {
                self.add(save);
            }
        }
    }

    /// If the caller's frame has a place for the stack pointer, an unwinder looks for it there. And to save the
    /// registers between two others costs less than a second instruction.
    fn complete_callers_area(&mut self, moves_stack_pointer: bool) {
        let frame = &self.target.data().frame;
        let sp = self.pointers.stack;
        let is_used = self.list.iter().any(|save| save.is_in_callers_frame);
        if is_used && moves_stack_pointer && frame.save_area.iter().any(|&(reg, _)| reg == sp) {
            self.add_whole(sp);
        }
        for form in frame.save_multiple.iter().filter(|form| form.consecutive) {
            let is_placed = |reg: &Reg| frame.save_area.iter().any(|place| place.0 == *reg);
            let is_saved = |reg: &Reg| self.regs.contains(*reg) && is_placed(reg);
            let ends = form.regs.iter().position(is_saved).zip(form.regs.iter().rposition(is_saved));
            let Some((first, last)) = ends else { continue };
            for &reg in form.regs[first..last].iter().filter(|reg| is_placed(reg)) {
                if self.is_free_to_save(reg) {
                    self.add_whole(reg);
                }
            }
        }
    }

    /// Adds to the first push what spares an instruction: the return address, with which a machine may pop and
    /// return at once, and a register that aligns the stack.
    fn pad_push(&mut self, request: SaveRequest) {
        let target = self.target;
        let pushes = self.list.iter().filter(|save| save.is_in_push_form());
        let Some(&PlacedSave { save: Save { bits, .. }, form: Some((form, _)), .. }) =
            pushes.clone().min_by_key(|save| save.order)
        else {
            return;
        };
        let count = pushes.filter(|save| save.save.bits == bits).count();
        let is_aligned_anyway = request.has_body && count == self.list.len();
        let is_aligned_with = |more: usize| {
            let depth = request.start.bytes + (count + more) as i64 * i64::from(bits / 8);
            is_aligned_anyway || depth % i64::from(target.stack_align()) == 0
        };
        let is_spare =
            |reg: &Reg| form.regs.contains(reg) && target.bits(*reg) == bits && self.is_free_to_save(*reg);
        let link = target.return_address().filter(is_spare);
        let other = form.regs.iter().copied().find(|reg| Some(*reg) != link && is_spare(reg));
        let returning = link.filter(|_| self.returns_after_last_pop());
        let added = match returning {
            Some(_) if is_aligned_with(1) => [returning, None],
            Some(_) if is_aligned_with(2) && other.is_some() => [returning, other],
            _ if is_aligned_with(0) || !is_aligned_with(1) => [None; 2],
            _ => [link.filter(|&link| is_stored(target, link)).or(other), None],
        };
        added.into_iter().flatten().for_each(|reg| self.add_whole(reg));
    }

    /// Whether every epilogue ends with its pops, and leads to a return.
    fn returns_after_last_pop(&self) -> bool {
        let Pointers { options, below_incoming, .. } = *self.pointers;
        let has_tail_call = options.transfers.iter().any(|it| matches!(it.1, Transfer::TailCall { .. }));
        below_incoming == 0 && options.popped_bytes == 0 && !has_tail_call
    }

    /// Whether restoring a register that is not yet saved would change nothing.
    fn is_free_to_save(&self, reg: Reg) -> bool {
        let target = self.target;
        let is_link = target.return_address() == Some(reg) && !target.global().touches(reg);
        !self.regs.touches(reg)
            && (is_link || target.allocatable().contains(reg))
            && target.saved_bits(reg) == target.bits(reg)
            && !self.allocation.used().contains(&reg)
    }

    fn add_whole(&mut self, reg: Reg) {
        self.add(Save { reg, bits: self.target.bits(reg) });
    }

    fn add(&mut self, save: Save) {
        let (target, reg) = (self.target, save.reg);
        let frame = &target.data().frame;
        let is_scalable = target.is_save_scalable(reg);
        let offset = frame.save_area.iter().find(|place| place.0 == reg).map(|place| place.1);
        let form =
            frame.save_multiple.iter().enumerate().filter(|_| !is_scalable).find_map(|(number, form)| {
                Some((number, form, form.regs.iter().position(|&listed| listed == reg)?))
            });
        let covers = |pointer: Option<Reg>| set_of::<W>(pointer).has(reg.index());
        // Within a bank higher numbers lie higher, as views of runs want.
        let (tier, group, height) = match (offset, form) {
            (Some(offset), _) => (0, 0, offset as usize),
            _ if covers(target.return_address()) => (1, 0, 0),
            _ if covers(self.pointers.frame) => (2, 0, 0),
            (_, Some((number, _, position))) => (4 - u64::from(frame.pushed.contains(reg)), number, position),
            _ => {
                let tier = if is_scalable { 6 } else { 5 - 2 * u64::from(frame.pushed.contains(reg)) };
                (tier, frame.save_multiple.len() + target.machine().0.catalog.kind.at(reg.index()), 0)
            }
        };
        let order = tier << 56
            | (group as u64) << 40
            | u64::from(!(height as u16)) << 16
            | u64::from(!(reg.index() as u16));
        self.regs.insert(reg);
        self.list.push(PlacedSave {
            save,
            at: Offset::of(offset.unwrap_or(0).into()),
            is_in_callers_frame: offset.is_some(),
            form: form.map(|(_, form, position)| (form, position)),
            is_joined: false,
            is_scalable,
            order,
        });
    }
}

/// Whether a register can go straight to memory.
fn is_stored<const W: usize>(target: &Target<W>, reg: Reg) -> bool {
    target.store_cost(target.pointer_type(), reg).is_some()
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
