//! The steps that build a frame.
//!
//! ```text
//! with pushes        with stores, if small     if large, or with writeback     with a back chain
//! push fp            move sp                   move sp past the saves          probe, move sp
//! set fp             save each                 save each                       save each
//! push the others    set fp                    set fp                          set fp
//! probe, move sp                               probe, move sp
//! save the rest
//! ```
//!
//! Saves in the caller's frame come first, and realignment comes last. A frame pointer that is placed by the bottom
//! of the frame waits for the last move.

use super::{StepWriter, dwarf};
use crate::frame::ZERO;
use crate::frame::pointers::{Carrier, Pointers, set_of};
use crate::frame::saves::{PlacedSave, aligned, by_instruction};
use crate::frame::step::{FrameAction, Role, Unwind, WindowRule};
use crate::{Offset, Save};

impl<'a, const W: usize> StepWriter<'a, W> {
    /// Makes the room for arguments that the epilogue leaves standing, and brings a pushed return address below it.
    pub(super) fn lower_to_floor(&mut self) {
        let Pointers { floor, pushed, .. } = *self.inputs.pointers;
        let floor = Offset::of(floor.into());
        self.probe(floor);
        let first = self.steps.len();
        let whole = |reg| Save { reg, bits: 8 * pushed.bytes as u32 };
        match self.inputs.carrier {
            None => return self.move_to(floor),
            Some(Carrier::Popped(reg)) => {
                self.lowered = ZERO - pushed;
                self.add_moving(FrameAction::Pop(whole(reg)));
                self.move_to(floor - pushed);
                self.lowered = floor;
                self.add_moving(FrameAction::Push(whole(reg)));
            }
            Some(Carrier::Free(reg)) => {
                self.move_to(floor);
                self.copy_return_address(whole(reg), floor);
            }
            Some(Carrier::Borrowed(reg)) => {
                self.move_to(floor + pushed);
                let kept = self.at_stack_pointer(ZERO - self.lowered);
                self.add(FrameAction::Save(whole(reg), kept));
                self.copy_return_address(whole(reg), floor);
                self.add(FrameAction::Restore(whole(reg), kept));
                self.move_to(floor);
            }
        }
        // The carrier may be the scratch register.
        for step in &mut self.steps[first..] {
            let is_first_move = matches!(step.action, FrameAction::MoveStackPointer(by) if by.bytes < 0);
            if !is_first_move || matches!(self.inputs.carrier, Some(Carrier::Popped(_))) {
                step.scratch = None;
            }
        }
    }

    fn copy_return_address(&mut self, carrier: Save, floor: Offset) {
        self.add(FrameAction::Restore(carrier, self.at_stack_pointer(ZERO)));
        self.add(FrameAction::Save(carrier, self.at_stack_pointer(ZERO - floor)));
    }

    pub(super) fn prologue(&mut self) {
        let Pointers { target, stack, realign, base, .. } = *self.inputs.pointers;
        let saves = self.inputs.saves;
        let (in_callers, own) = saves.split_at(saves.iter().take_while(|it| it.is_in_callers_frame).count());
        if !target.window().is_empty() {
            self.open_window();
        }
        // The chain leaves no way to save the scratch register before the stack pointer has moved.
        let waits_for_scratch = target.has_back_chain()
            && !self.unsaved.is_disjoint(set_of(self.inputs.scratch))
            && !self.unsaved.touches(stack);
        if !waits_for_scratch {
            self.store(in_callers);
        }
        let stored = self.link(own).unwrap_or_else(|| self.push(own));
        if !self.can_store_last(stored) {
            self.store_first(stored);
        }
        self.probe(self.rest_of_descent());
        self.move_to(self.size);
        self.set_frame_pointer_if_due();
        self.store(stored);
        if waits_for_scratch {
            self.store(in_callers);
        }
        if let Some(align) = realign {
            self.add(FrameAction::Realign(align));
        }
        if let Some(base) = base {
            self.add(FrameAction::SetBasePointer(base));
        }
    }

    fn open_window(&mut self) {
        self.probe(self.rest_of_descent());
        let first = self.steps.len();
        self.move_to(self.size);
        self.unsaved -= self.target.window();
        self.set_frame_pointer_if_due();
        self.steps[first].frame_rule = None;
        self.join_from(first, Role::OpensWindow(WindowRule { return_address: self.return_address_names() }));
    }

    /// A window shifts the return address as far as it shifts the stack pointer, which becomes the frame pointer.
    fn return_address_names(&self) -> Option<[u16; 2]> {
        let target = self.target;
        let outside = dwarf(target, target.return_address()?)?;
        let shift = dwarf(target, target.frame_pointer()?)?.wrapping_sub(self.sp_number?);
        let inside = outside.wrapping_add(shift);
        target.window().contains(target.from_dwarf(inside)?).then_some([outside, inside])
    }

    /// Makes the whole frame with the instruction that links it, if that can, and returns the saves that are left.
    fn link(&mut self, saves: &'a [PlacedSave]) -> Option<&'a [PlacedSave]> {
        let frame = &self.target.data().frame;
        let (fp, at) = self.frame_pointer.filter(|_| frame.link && !self.inputs.is_anchored_below)?;
        let (record, rest) = saves.split_at(1);
        let is_short = self.size.scalable == 0 && self.size.bytes <= frame.short_offset.into();
        let is_next = record[0].at == at && self.lowered_to(&record[0]) == self.lowered + record[0].bytes();
        if !is_short || !is_next || self.probe_interval(self.rest_of_descent()).is_some() {
            return None;
        }
        let first = self.steps.len();
        self.push(record);
        self.move_to(self.size);
        self.join_from(first, Role::Links(fp));
        Some(rest)
    }

    /// Pushes the saves at the top that can be pushed, and returns the rest.
    fn push(&mut self, saves: &'a [PlacedSave]) -> &'a [PlacedSave] {
        let pushed = &self.target.data().frame.pushed;
        let mut rest = saves;
        for group in by_instruction(saves) {
            let end = self.lowered_to(&group[group.len() - 1]);
            let start = self.lowered_to(&group[0]) - group[0].bytes();
            let has_pushes = group.iter().all(|it| pushed.contains(it.save.reg));
            let is_next_push = has_pushes && start == self.lowered && end.scalable == 0;
            if !group[0].is_in_push_form() && !is_next_push {
                break;
            }
            self.move_to(start);
            if has_pushes {
                self.push_each(group);
            } else {
                self.store_group(group, end);
            }
            self.set_frame_pointer_if_due();
            rest = &rest[group.len()..];
        }
        rest
    }

    fn push_each(&mut self, group: &[PlacedSave]) {
        let first = self.steps.len();
        for (rank, placed) in group.iter().rev().enumerate().rev() {
            self.lowered = self.lowered + placed.bytes();
            let registers = self.saved_rules(placed);
            let step = self.add_moving(FrameAction::Push(placed.save));
            step.registers = registers;
            step.rank = rank as u8;
            self.unsaved.remove(placed.save.reg);
        }
        if group[0].is_in_push_form() {
            self.join_from(first, Role::Saves(self.at_stack_pointer(group[group.len() - 1].at)));
        }
    }

    /// Whether the stack pointer may go all the way down before these are saved.
    fn can_store_last(&self, saves: &[PlacedSave]) -> bool {
        let target = self.target;
        let Some(lowest) = saves.last() else { return true };
        if target.has_back_chain() || !target.window().is_empty() {
            return true;
        }
        let reaches = |limit: i64| self.size.scalable == 0 && self.size.bytes <= limit;
        // A probe may be a call, and needs the scratch register.
        let for_probe = set_of::<W>(self.inputs.scratch) | set_of(target.return_address());
        let blocks_probe = |placed: &PlacedSave| for_probe.touches(placed.save.reg);
        reaches(target.data().frame.short_offset.into())
            && saves.iter().filter_map(|it| it.form?.0.max_offset).all(|limit| reaches(limit.into()))
            && !self.has_writeback(lowest)
            && !(self.probe_interval(self.rest_of_descent()).is_some() && saves.iter().any(blocks_probe))
    }

    /// Lowers the stack pointer just past the saves, and stores them.
    fn store_first(&mut self, saves: &[PlacedSave]) {
        let pushed = self.inputs.pointers.pushed;
        let (fixed, scalable) = saves.split_at(saves.partition_point(|it| it.at.scalable == 0));
        for part in [fixed, scalable] {
            let Some(group) = by_instruction(part).next_back() else { continue };
            let lowest = &group[group.len() - 1];
            if self.has_writeback(lowest) {
                self.store_group(group, self.lowered_to(lowest));
            } else {
                let lowered = aligned(pushed + self.lowered_to(lowest), self.target.stack_align()) - pushed;
                self.move_to(Offset { bytes: lowered.bytes.min(self.size.bytes), ..lowered });
            }
            self.store(part);
        }
    }

    /// Whether the instruction that stores this save can bring the stack pointer to it.
    fn has_writeback(&self, lowest: &PlacedSave) -> bool {
        let distance = (self.lowered_to(lowest) - self.lowered).bytes;
        lowest.form.is_some_and(|(form, _)| (1..=form.writeback.into()).contains(&distance))
    }

    /// Stores those that are not yet saved. The scratch register goes first, so that it can serve the others.
    #[inline]
    fn store(&mut self, saves: &[PlacedSave]) {
        if saves.is_empty() {
            return;
        }
        let scratch = set_of::<W>(self.inputs.scratch);
        let has_scratch = |group: &&[PlacedSave]| group.iter().any(|it| scratch.touches(it.save.reg));
        for group in by_instruction(saves).filter(has_scratch).chain(by_instruction(saves)) {
            if self.unsaved.touches(group[0].save.reg) {
                self.store_group(group, self.lowered);
            }
        }
        self.set_frame_pointer_if_due();
    }

    /// One instruction's worth: moves the stack pointer, if that is not at `lowered` yet, and stores.
    fn store_group(&mut self, group: &[PlacedSave], lowered: Offset) {
        let first = self.steps.len();
        let moves = lowered != self.lowered;
        self.move_to(lowered);
        // The stack pointer stays first, because the epilogue must load it last.
        let early = set_of::<W>(self.inputs.scratch).with(self.inputs.pointers.stack);
        for is_early in [true, false] {
            let ranked = group.iter().rev().enumerate().rev();
            for (rank, placed) in ranked.filter(|(_, it)| early.touches(it.save.reg) == is_early) {
                let registers = self.saved_rules(placed);
                let step = self.add(FrameAction::Save(placed.save, self.at_stack_pointer(placed.at)));
                step.registers = registers;
                step.rank = rank as u8;
                self.unsaved.remove(placed.save.reg);
            }
        }
        let lowest = &group[group.len() - 1];
        let address = self.at_stack_pointer(lowest.at);
        let is_in_reach =
            |limit: u32| address.offset.scalable == 0 && (0..=limit.into()).contains(&address.offset.bytes);
        let is_one_word = lowest.at == group[0].at;
        let frame = &self.target.data().frame;
        let after_link = frame.link.then_some(frame.short_offset.max(0) as u32);
        let limit = lowest.form.and_then(|(form, _)| form.max_offset.or(after_link));
        if moves || is_one_word || limit.is_some_and(is_in_reach) {
            self.join_from(first, Role::Saves(address));
        }
    }

    fn set_frame_pointer_if_due(&mut self) {
        let Some((fp, at)) = self.frame_pointer.filter(|_| !self.has_frame_pointer) else { return };
        if !self.unsaved.touches(fp) && (!self.inputs.is_anchored_below || self.lowered == self.size) {
            self.has_frame_pointer = true;
            let offset = self.frame_address() - at;
            let rule = dwarf(self.target, fp).map(|register| Unwind::Cfa { register, offset });
            self.add(FrameAction::SetFramePointer(fp, self.at_stack_pointer(at))).frame_rule = rule;
        }
    }

    /// How far the stack pointer may yet go down.
    fn rest_of_descent(&self) -> Offset {
        let slack = self.inputs.pointers.realign.map_or(0, |align| align - self.target.stack_align());
        self.size - self.lowered + Offset::of(slack.into())
    }

    fn probe_interval(&self, depth: Offset) -> Option<u32> {
        self.inputs.pointers.probe_interval(depth)
    }

    fn probe(&mut self, depth: Offset) {
        if let Some(interval) = self.probe_interval(depth) {
            self.add(FrameAction::Probe { depth, interval });
        }
    }

    /// How far the stack pointer is lowered when a save is the lowest thing on the stack.
    fn lowered_to(&self, placed: &PlacedSave) -> Offset {
        Offset::of(self.target.stack_bias().into()) - placed.at
    }
}
