//! The steps that take a frame down: the prologue's saves in reverse, each with the stack pointer where it was then.

use core::ops::Range;

use super::StepWriter;
use crate::frame::ZERO;
use crate::frame::pointers::Pointers;
use crate::frame::step::{FrameAction, FrameStep, RegisterRules, Role};
use crate::{Address, Offset};

impl<const W: usize> StepWriter<'_, W> {
    /// Undoes the steps from position `first` on.
    pub(super) fn epilogue(&mut self, first: usize) {
        let Pointers { options, realign, floor, .. } = *self.inputs.pointers;
        let mut reset_from = self.frame_pointer.filter(|_| options.dynamic || realign.is_some());
        // Where the stack pointer was after the instruction that is undone next.
        let mut wanted = self.lowered;
        let mut end = self.steps.len();
        for start in (first..end).rev() {
            let leader = &self.steps[start];
            match leader.role {
                Role::Follows => continue,
                Role::OpensWindow(_) => return self.close_window(),
                Role::Links(fp) => {
                    let record = self.steps[start].action.moved();
                    let linked = self.steps[start..end]
                        .iter()
                        .fold(wanted, |lowered, step| lowered + step.action.moved())
                        - record;
                    let unlink = self.steps.len();
                    if reset_from.take().is_some() {
                        self.lowered = linked;
                        self.add(FrameAction::ResetStackPointer(Address { base: fp, offset: ZERO }));
                    }
                    self.move_to(linked);
                    self.undo(start..start + 1, linked);
                    self.join_from(unlink, Role::Unlinks(fp));
                    wanted = self.lowered;
                }
                Role::Alone if leader.action.save().is_none() => wanted = wanted + leader.action.moved(),
                _ => {
                    let lowered = if self.frees_frame(start, wanted) { self.lowered } else { wanted };
                    if let Some((fp, at)) = reset_from.take() {
                        self.lowered = lowered;
                        self.add(FrameAction::ResetStackPointer(Address {
                            base: fp,
                            offset: ZERO - lowered - at,
                        }));
                    }
                    self.move_to(lowered);
                    self.undo(start..end, wanted);
                    wanted = self.lowered;
                }
            }
            end = start;
        }
        self.move_to(Offset::of(floor.into()));
    }

    /// Whether the instruction that starts here saved the stack pointer, and can load it again from where that is
    /// now. It ran with the stack pointer lowered by `then`.
    fn frees_frame(&self, start: usize, then: Offset) -> bool {
        let FrameStep { role: Role::Saves(address), action: FrameAction::Save(save, _), .. } =
            self.steps[start]
        else {
            return false;
        };
        let offset = address.offset + self.lowered - then;
        let limit = || self.inputs.saves.iter().find(|it| it.save == save)?.form?.0.max_offset;
        save.reg == self.inputs.pointers.stack
            && offset.scalable == 0
            && limit().is_some_and(|limit| offset.bytes <= limit.into())
    }

    /// Undoes one instruction, after which the stack pointer was lowered by `then`.
    fn undo(&mut self, steps: Range<usize>, then: Offset) {
        let first = self.steps.len();
        let further = self.lowered - then;
        let role = self.steps[steps.start].role;
        for position in steps.rev() {
            let FrameStep { action, registers, rank, .. } = self.steps[position];
            let was_lowered = self.lowered;
            self.lowered = self.lowered + action.moved();
            let undo = match action {
                FrameAction::Push(save) => FrameAction::Pop(save),
                FrameAction::Save(save, address) => FrameAction::Restore(save, address + further),
                _ => FrameAction::MoveStackPointer(ZERO - action.moved()),
            };
            let had_frame_pointer = self.has_frame_pointer;
            if let Some(save) = action.save() {
                self.unsaved.insert(save.reg);
                self.has_frame_pointer &= self.frame_pointer.is_some_and(|(fp, _)| !self.unsaved.touches(fp));
                if save.reg == self.inputs.pointers.stack {
                    self.lowered = then;
                }
            }
            let changes_rule = had_frame_pointer || self.lowered != was_lowered;
            let step = if changes_rule { self.add_moving(undo) } else { self.add(undo) };
            step.registers = registers.map(RegisterRules::restored);
            step.rank = rank;
        }
        if let Role::Saves(address) = role {
            self.join_from(first, Role::Restores(address + further));
        }
    }

    fn close_window(&mut self) {
        let Some((fp, _)) = self.frame_pointer else { return };
        self.unsaved |= self.target.window();
        self.add(FrameAction::ResetStackPointer(Address { base: fp, offset: ZERO })).role =
            Role::ClosesWindow;
    }
}
