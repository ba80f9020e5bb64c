//! Turns a layout into a prologue and an epilogue.
//!
//! ```text
//! with pushes        with stores, if small     if large
//! push fp            move sp                   move sp past the saves
//! set fp             save each                 save each
//! push the others    set fp                    set fp
//! probe, move sp                               probe, move sp
//! save the rest
//! ```
//!
//! A frame pointer that is placed by the bottom of the frame waits for the last move. Realignment comes last.
//! Promises: nothing is written below the stack pointer, and the unwind rules are right after every step.

use alloc::vec::Vec;

use super::laid_out::{Frame, Steps};
use super::pointers::{Pointers, set_of};
use super::saves::{aligned, runs_saved_as_one};
use super::step::{FrameAction, FrameStep, Unwind};
use crate::Transfer;
use crate::{Address, Inst, Offset, Reg, RegSet, Save, Target};

const ZERO: Offset = Offset::of(0);

/// A part of [`Frame::saves`].
type Saves = [(Save, Offset)];

/// What the steps need to know beside the frame.
pub struct StepInputs<'a, const W: usize> {
    pub pointers: &'a Pointers<'a, W>,
    /// The size of the return address that a call pushes.
    pub pushed: Offset,
    pub scratch: Option<Reg>,
    pub saved: RegSet<W>,
    pub is_anchored_below: bool,
}

pub fn list<const W: usize>(
    inputs: &StepInputs<'_, W>,
    frame: &Frame,
    transfers: &[(Inst, Transfer)],
) -> Steps {
    let Pointers { target, options, stack, .. } = *inputs.pointers;
    let mut writer = StepWriter {
        inputs,
        target,
        frame,
        steps: Vec::new(),
        sp_number: dwarf(target, stack),
        lowered: ZERO,
        unsaved: inputs.saved,
        has_frame_pointer: false,
    };
    let mut steps = Steps { on_entry: writer.stack_rule(ZERO), ..Steps::default() };
    if frame.size != ZERO {
        writer.steps.reserve_exact(2 * frame.saves.len() + 6);
        writer.prologue();
        steps.prologue_len = writer.steps.len();
        writer.epilogue();
    }
    steps.before_return = writer.pop_arguments(options.popped_bytes);
    steps.transfers.extend(transfers.iter().map(|&(inst, transfer)| {
        let step = match transfer {
            Transfer::Call { popped_bytes } => writer.after_popping_call(popped_bytes),
            Transfer::TailCall { popped_bytes } => writer.pop_arguments(options.popped_bytes - popped_bytes),
            Transfer::Trap => None,
        };
        (inst, transfer, step)
    }));
    steps.both = writer.steps;
    steps
}

/// Whether some step may be more than the machine can do without a spare register.
pub fn want_scratch<const W: usize>(target: &Target<W>, frame: &Frame) -> bool {
    let short = target.data().frame.short_offset;
    // Where an instruction holds any offset, it holds any mask too, and any register can be stored.
    let is_limited = short < i32::MAX;
    let is_stored = |reg: Reg| {
        target.machine().types().any(|ty| target.span(ty, reg) > 0 && target.store_cost(ty, reg).is_some())
    };
    frame.steps.both.iter().any(|step| match step.action {
        FrameAction::Probe { .. } => true,
        FrameAction::MoveStackPointer(by) => by.scalable != 0 || by.bytes.abs() > short.into(),
        FrameAction::Realign(_) | FrameAction::ResetStackPointer(_) => is_limited,
        FrameAction::Save(save, _) => is_limited && !is_stored(save.reg),
        _ => false,
    })
}

struct StepWriter<'a, const W: usize> {
    inputs: &'a StepInputs<'a, W>,
    target: &'a Target<W>,
    frame: &'a Frame,
    steps: Vec<FrameStep>,
    sp_number: Option<u16>,
    /// How far the stack pointer is below where it was on entry.
    lowered: Offset,
    /// The registers to save that hold the caller's values.
    unsaved: RegSet<W>,
    /// Whether the frame pointer is set, and so gives the canonical frame address.
    has_frame_pointer: bool,
}

impl<'a, const W: usize> StepWriter<'a, W> {
    fn prologue(&mut self) {
        let (target, frame) = (self.target, self.frame);
        let stored = self.push_saves();
        let has_pushed = stored.len() < frame.saves.len();
        let (fixed, scalable) = stored.split_at(stored.partition_point(|(_, at)| at.scalable == 0));
        let is_short =
            frame.size.scalable == 0 && frame.size.bytes <= target.data().frame.short_offset.into();
        // A probe may need a register that has to be saved first.
        let saves_last = is_short && (has_pushed || self.probe().is_none());
        if !saves_last {
            for group in [fixed, scalable] {
                let Some(&(_, lowest)) = group.last() else { continue };
                let depth = self.inputs.pushed + Offset::of(target.stack_bias().into()) - lowest;
                let lowered = aligned(depth, target.stack_align()) - self.inputs.pushed;
                self.move_to(Offset { bytes: lowered.bytes.min(frame.size.bytes), ..lowered });
                self.store_saves(group);
            }
        }
        if let Some(probe) = self.probe() {
            self.add(probe, [None, None]);
        }
        self.move_to(frame.size);
        self.set_frame_pointer_if_due();
        if saves_last {
            self.store_saves(stored);
        }
        if let Some(align) = frame.realign {
            self.add(FrameAction::Realign(align), [None, None]);
        }
        if let Some(base) = frame.base_pointer {
            self.add(FrameAction::SetBasePointer(base), [None, None]);
        }
    }

    /// Pushes the saves at the top that can be pushed, and returns the rest.
    fn push_saves(&mut self) -> &'a Saves {
        let (mut rest, bias) = (&self.frame.saves[..], Offset::of(self.target.stack_bias().into()));
        while let Some((save, at, after)) = self.next_save(rest) {
            let lowered = self.lowered + Offset::of(save.bits.div_ceil(8).into());
            if !self.target.data().frame.pushed.contains(save.reg) || at != bias - lowered {
                break;
            }
            (self.lowered, rest) = (lowered, after);
            self.add(FrameAction::Push(save), [self.moved_rule(), self.saved_rule(save, at)]);
            self.unsaved.remove(save.reg);
            self.set_frame_pointer_if_due();
        }
        rest
    }

    /// The scratch register goes first, so that it can serve the others.
    fn store_saves(&mut self, saves: &Saves) {
        if saves.is_empty() {
            return;
        }
        let scratch = set_of(self.inputs.scratch) & self.unsaved;
        for wanted in [scratch, self.unsaved - scratch].into_iter().filter(|regs| !regs.is_empty()) {
            let mut rest = saves;
            while let Some((save, at, after)) = self.next_save(rest) {
                rest = after;
                if (wanted & self.unsaved).touches(save.reg) {
                    let address = self.at_stack_pointer(at);
                    self.add(FrameAction::Save(save, address), [self.saved_rule(save, at), None]);
                    self.unsaved.remove(save.reg);
                }
            }
        }
        self.set_frame_pointer_if_due();
    }

    /// The first of `saves`, or the run that it starts if that is saved as one; its offset; and the others.
    #[inline]
    fn next_save<'s>(&self, saves: &'s Saves) -> Option<(Save, Offset, &'s Saves)> {
        let (&(save, at), rest) = saves.split_first()?;
        if !self.target.data().frame.in_saved_runs.has(save.reg.index()) {
            return Some((save, at, rest));
        }
        let is_next = |run: &Reg| run.registers().rev().eq(saves.iter().take(run.count()).map(|it| it.0.reg));
        match runs_saved_as_one(self.target, RegSet::EMPTY.with(save.reg)).find(is_next) {
            Some(run) => {
                let (own, rest) = saves.split_at(run.count());
                Some((Save { reg: run, bits: self.target.bits(run) }, own[own.len() - 1].1, rest))
            }
            None => Some((save, at, rest)),
        }
    }

    fn set_frame_pointer_if_due(&mut self) {
        let Some((fp, at)) = self.frame.frame_pointer.filter(|_| !self.has_frame_pointer) else { return };
        if !self.unsaved.touches(fp) && (!self.inputs.is_anchored_below || self.lowered == self.frame.size) {
            self.has_frame_pointer = true;
            let rule = dwarf(self.target, fp)
                .map(|register| Unwind::Cfa { register, offset: self.inputs.pushed - at });
            self.add(FrameAction::SetFramePointer(fp, self.at_stack_pointer(at)), [rule, None]);
        }
    }

    /// The probe that must come before the stack pointer goes the rest of the way down, if any.
    fn probe(&self) -> Option<FrameAction> {
        let interval = self.inputs.pointers.options.probe_bytes.or(self.target.probe_bytes())?;
        let slack = self.frame.realign.map_or(0, |align| align - self.target.stack_align());
        let depth = self.frame.size - self.lowered + Offset::of(slack.into());
        (depth.scalable != 0 || depth.bytes >= interval.into())
            .then_some(FrameAction::Probe { depth, interval })
    }

    /// Undoes the prologue's saves in reverse, each with the stack pointer where it was then.
    fn epilogue(&mut self) {
        let is_adrift = self.inputs.pointers.options.dynamic || self.frame.realign.is_some();
        let mut reset_from = self.frame.frame_pointer.filter(|_| is_adrift);
        let mut wanted = self.lowered;
        for at in (0..self.steps.len()).rev() {
            let FrameStep { action, effects, .. } = self.steps[at];
            let (save, undo) = match action {
                FrameAction::Push(save) => (save, FrameAction::Pop(save)),
                FrameAction::Save(save, address) => (save, FrameAction::Restore(save, address)),
                FrameAction::MoveStackPointer(by) => {
                    wanted = wanted + by;
                    continue;
                }
                _ => continue,
            };
            if let Some((fp, at)) = reset_from.take() {
                self.lowered = wanted;
                let address = Address { base: fp, offset: ZERO - wanted - at };
                self.add(FrameAction::ResetStackPointer(address), [None, None]);
            }
            self.move_to(wanted);

            let is_pop = matches!(undo, FrameAction::Pop(_));
            if is_pop {
                wanted = wanted - Offset::of(save.bits.div_ceil(8).into());
                self.lowered = wanted;
            }
            self.unsaved.insert(save.reg);
            let had_frame_pointer = self.has_frame_pointer;
            self.has_frame_pointer &=
                self.frame.frame_pointer.is_some_and(|(fp, _)| !self.unsaved.touches(fp));
            let frame_rule = if is_pop || had_frame_pointer { self.moved_rule() } else { None };
            let restored = effects.into_iter().find_map(|effect| match effect? {
                Unwind::Saved { register, .. } => Some(Unwind::Restored { register }),
                _ => None,
            });
            self.add(undo, [frame_rule, restored]);
        }
        self.move_to(ZERO);
    }

    /// Needs: there is no frame.
    fn pop_arguments(&self, bytes: u32) -> Option<FrameStep> {
        // A pushed return address moves too, and no rule here can name it.
        let rule = || self.stack_rule(ZERO - Offset::of(bytes.into())).filter(|_| self.inputs.pushed == ZERO);
        (bytes > 0).then(|| self.step(FrameAction::PopArguments(bytes), [rule(), None]))
    }

    /// Makes the outgoing area whole again. Here only a reserved register is sure to be free.
    fn after_popping_call(&self, bytes: u32) -> Option<FrameStep> {
        (bytes > 0).then(|| FrameStep {
            action: FrameAction::MoveStackPointer(ZERO - Offset::of(bytes.into())),
            scratch: self.frame.address_register,
            effects: [self.stack_rule(self.frame.size).filter(|_| self.frame.frame_pointer.is_none()), None],
        })
    }

    #[inline]
    fn move_to(&mut self, lowered: Offset) {
        if lowered != self.lowered {
            let by = self.lowered - lowered;
            self.lowered = lowered;
            self.add(FrameAction::MoveStackPointer(by), [self.moved_rule(), None]);
        }
    }

    #[inline]
    fn add(&mut self, action: FrameAction, effects: [Option<Unwind>; 2]) {
        self.steps.push(self.step(action, effects));
    }

    #[inline]
    fn step(&self, action: FrameAction, effects: [Option<Unwind>; 2]) -> FrameStep {
        FrameStep { action, scratch: self.inputs.scratch.filter(|&reg| !self.unsaved.touches(reg)), effects }
    }

    /// The address of what lies at an offset from the stack pointer on entry.
    fn at_stack_pointer(&self, offset: Offset) -> Address {
        Address { base: self.inputs.pointers.stack, offset: offset + self.lowered }
    }

    /// The effect of having moved the stack pointer.
    fn moved_rule(&self) -> Option<Unwind> {
        self.stack_rule(self.lowered).filter(|_| !self.has_frame_pointer)
    }

    fn stack_rule(&self, lowered: Offset) -> Option<Unwind> {
        Some(Unwind::Cfa { register: self.sp_number?, offset: lowered + self.inputs.pushed })
    }

    fn saved_rule(&self, save: Save, at: Offset) -> Option<Unwind> {
        Some(Unwind::Saved { register: dwarf(self.target, save.reg)?, offset: at - self.inputs.pushed })
    }
}

/// A view without a number of its own goes by that of its first register.
#[inline]
fn dwarf<const W: usize>(target: &Target<W>, reg: Reg) -> Option<u16> {
    target.dwarf(reg).or_else(|| target.dwarf(Reg::from_index(reg.index())))
}
