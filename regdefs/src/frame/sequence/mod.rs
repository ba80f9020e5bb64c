//! Turns a layout into the steps of a prologue and an epilogue.
//!
//! Promises: nothing is written below the stack pointer and its red zone, and the unwind rules are right after every
//! step. Each step is right by itself, whether or not the client joins it to others.

mod epilogue;
mod prologue;

use alloc::vec::Vec;

use super::laid_out::Frame;
use super::pointers::{Carrier, Pointers};
use super::saves::PlacedSave;
use super::step::{FrameAction, FrameStep, RegisterRules, Role, Unwind};
use super::{ZERO, renew};
use crate::{Address, Inst, Offset, Reg, RegSet, Save, Target, Transfer};

/// What the steps need to know beside the frame.
pub struct StepInputs<'a, const W: usize> {
    pub pointers: &'a Pointers<'a, W>,
    pub saves: &'a [PlacedSave],
    pub saved: RegSet<W>,
    pub scratch: Option<Reg>,
    /// If a pushed return address must come down to the floor.
    pub carrier: Option<Carrier>,
    pub is_anchored_below: bool,
}

/// Fills in the frame's steps.
#[inline]
pub fn list<const W: usize>(inputs: &StepInputs<'_, W>, frame: &mut Frame, transfers: &[(Inst, Transfer)]) {
    let Pointers { target, options, floor, .. } = *inputs.pointers;
    let steps = &mut frame.steps;
    steps.both.clear();
    steps.transfers.clear();
    let mut writer = StepWriter {
        inputs,
        target,
        size: frame.size,
        frame_pointer: frame.frame_pointer,
        steps: &mut steps.both,
        sp_number: target.stack_pointer().and_then(|sp| dwarf(target, sp)),
        lowered: ZERO,
        unsaved: inputs.saved | target.window(),
        has_frame_pointer: false,
    };
    steps.on_entry = writer.stack_rule(ZERO);
    steps.prologue_len = 0;
    if frame.size != ZERO || !inputs.saves.is_empty() {
        renew(writer.steps, 2 * inputs.saves.len() + 4);
        if floor > 0 {
            writer.lower_to_floor();
        }
        let undone_from = writer.steps.len();
        writer.prologue();
        steps.prologue_len = writer.steps.len();
        writer.epilogue(undone_from);
    }
    let popped_bytes = floor + options.popped_bytes;
    steps.before_return = writer.pop_arguments(popped_bytes);
    steps.transfers.extend(transfers.iter().map(|&(inst, transfer)| {
        let step = match transfer {
            Transfer::Call { popped_bytes } => writer.after_popping_call(popped_bytes),
            Transfer::TailCall { popped_bytes: left } => writer.pop_arguments(popped_bytes - left),
            Transfer::Trap => None,
        };
        (inst, transfer, step)
    }));
}

/// Whether some step may be more than the machine can do without a spare register.
pub fn want_scratch<const W: usize>(target: &Target<W>, frame: &Frame) -> bool {
    let short = target.data().frame.short_offset;
    // Where an instruction holds any offset, it holds any mask too, and any register can be stored.
    let is_limited = short < i32::MAX;
    let is_stored = |save: Save, address| {
        let reg = Reg::from_index(save.reg.index());
        target.machine().types().any(|ty| {
            target.span(ty, reg) > 0
                && target.store_cost(ty, reg).is_some()
                && target.reaches(ty, reg, address)
        })
    };
    frame.steps.both.iter().any(|step| match step.action {
        FrameAction::Probe { .. } => true,
        FrameAction::MoveStackPointer(by) => by.scalable != 0 || by.bytes.abs() > short.into(),
        FrameAction::Realign(_) | FrameAction::ResetStackPointer(_) => is_limited,
        FrameAction::Save(save, address) => is_limited && !is_stored(save, address),
        _ => false,
    })
}

struct StepWriter<'a, const W: usize> {
    inputs: &'a StepInputs<'a, W>,
    target: &'a Target<W>,
    /// These two are the frame's.
    size: Offset,
    frame_pointer: Option<(Reg, Offset)>,
    steps: &'a mut Vec<FrameStep>,
    sp_number: Option<u16>,
    /// How far the stack pointer is below where it was on entry.
    lowered: Offset,
    /// The registers to save that hold the caller's values.
    unsaved: RegSet<W>,
    /// Whether the frame pointer is set, and so gives the canonical frame address.
    has_frame_pointer: bool,
}

impl<const W: usize> StepWriter<'_, W> {
    /// Needs: the epilogue has run.
    #[inline]
    fn pop_arguments(&self, bytes: u32) -> Option<FrameStep> {
        let Pointers { pushed, floor, .. } = *self.inputs.pointers;
        (bytes > 0).then(|| {
            let lowered = Offset::of(i64::from(floor) - i64::from(bytes));
            // A pushed return address moves too, and no rule here can name it.
            let frame_rule =
                self.stack_rule(lowered).filter(|_| pushed == ZERO || floor > 0 && lowered == ZERO);
            FrameStep { frame_rule, ..self.step(FrameAction::PopArguments(bytes)) }
        })
    }

    /// Makes the outgoing area whole again. Here only a reserved register is sure to be free.
    fn after_popping_call(&self, bytes: u32) -> Option<FrameStep> {
        (bytes > 0).then(|| FrameStep {
            scratch: self.inputs.pointers.address,
            frame_rule: self.stack_rule(self.size).filter(|_| self.frame_pointer.is_none()),
            ..self.step(FrameAction::MoveStackPointer(ZERO - Offset::of(bytes.into())))
        })
    }

    #[inline]
    fn move_to(&mut self, lowered: Offset) {
        if lowered != self.lowered {
            let by = self.lowered - lowered;
            self.lowered = lowered;
            self.add_moving(FrameAction::MoveStackPointer(by));
        }
    }

    /// Adds a step after which the stack pointer is where `lowered` says.
    #[inline]
    fn add_moving(&mut self, action: FrameAction) -> &mut FrameStep {
        let frame_rule = self.stack_rule(self.lowered).filter(|_| !self.has_frame_pointer);
        let step = self.add(action);
        step.frame_rule = frame_rule;
        step
    }

    #[inline]
    fn add(&mut self, action: FrameAction) -> &mut FrameStep {
        let position = self.steps.len();
        self.steps.push(self.step(action));
        &mut self.steps[position]
    }

    #[inline]
    fn step(&self, action: FrameAction) -> FrameStep {
        let scratch = self.inputs.scratch.filter(|&reg| !self.unsaved.touches(reg));
        FrameStep { action, scratch, frame_rule: None, registers: None, role: Role::Alone, rank: 0 }
    }

    /// Makes one instruction of the steps from `first` on, if there are several.
    fn join_from(&mut self, first: usize, role: Role) {
        if let [leader, others @ ..] = &mut self.steps[first..]
            && !others.is_empty()
        {
            leader.role = role;
            others.iter_mut().for_each(|step| step.role = Role::Follows);
        }
    }

    /// The address of what lies at an offset from the stack pointer on entry.
    fn at_stack_pointer(&self, offset: Offset) -> Address {
        Address { base: self.inputs.pointers.stack, offset: offset + self.lowered }
    }

    /// The offset of the canonical frame address from the stack pointer on entry.
    fn frame_address(&self) -> Offset {
        self.inputs.pointers.pushed + Offset::of(self.target.data().frame.cfa_offset.into())
    }

    #[inline]
    fn stack_rule(&self, lowered: Offset) -> Option<Unwind> {
        Some(Unwind::Cfa { register: self.sp_number?, offset: lowered + self.frame_address() })
    }

    /// A run without a number of its own has a rule for each of its registers.
    #[inline]
    fn saved_rules(&self, placed: &PlacedSave) -> Option<RegisterRules> {
        let run = placed.save.reg;
        let register = dwarf(self.target, run)?;
        let mut count = 1;
        if run.count() > 1 && self.target.dwarf(run).is_none() {
            let is_next = |&(reg, number): &(Reg, u16)| self.target.dwarf(reg) == Some(number);
            count = run.registers().zip(register..).take_while(is_next).count() as u8;
        }
        let bytes = if count == 1 { 0 } else { (placed.save.bits / 8 / run.count() as u32) as u16 };
        Some(RegisterRules {
            first: Unwind::Saved { register, offset: placed.at - self.frame_address() },
            count,
            bytes,
        })
    }
}

/// A view without a number of its own goes by that of its first register.
#[inline]
fn dwarf<const W: usize>(target: &Target<W>, reg: Reg) -> Option<u16> {
    target.dwarf(reg).or_else(|| target.dwarf(Reg::from_index(reg.index())))
}
