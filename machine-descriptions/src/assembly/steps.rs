//! Writes the steps of a frame, each followed by its rules for unwinding.

use regdefs::{Address, FrameAction, FrameStep, JoinedAction, JoinedStep, Offset, Reg, Save, Unwind};

use super::output::{at, fixed};
use super::unwind::Tables;
use super::{Direction, Error, Output, Result};

/// Up to so many probes are shorter than a loop.
pub const UNROLLED_PROBES: i64 = 4;

impl<const W: usize> Output<'_, W> {
    pub(super) fn prologue(&mut self, steps: &[FrameStep]) -> Result {
        self.saved = regdefs::RegSet::EMPTY;
        let mut has_frame_pointer = false;
        for step in FrameStep::joined(steps) {
            if self.wants_seh() && is_beyond_windows(&step) {
                if !has_frame_pointer {
                    return Err(Error::new(
                        "Windows can unwind a scalable frame only if it has a frame pointer",
                    ));
                }
                self.close_window(".seh_endprologue")?;
            }
            has_frame_pointer |=
                step.steps.iter().any(|it| matches!(it.action, FrameAction::SetFramePointer(..)));
            self.step(&step)?;
        }
        self.close_window(".seh_endprologue")
    }

    /// Writes all the steps but the last, if that is to wait for a return.
    pub(super) fn epilogue<'s>(
        &mut self,
        steps: &'s [FrameStep],
        holds_last: bool,
    ) -> Result<Option<JoinedStep<'s>>> {
        self.saved = FrameStep::joined(steps).flat_map(|step| step.saves()).map(|save| save.reg).collect();
        let is_described = self.describes_epilogues();
        let mut undescribed = 0;
        if is_described {
            let beyond = FrameStep::joined(steps).enumerate().filter(|(_, step)| is_beyond_windows(step));
            undescribed = beyond.last().map_or(0, |(position, _)| position + 1);
        }
        let mut steps = FrameStep::joined(steps).enumerate().peekable();
        while let Some((position, step)) = steps.next() {
            if is_described && position == undescribed {
                self.text("\t.seh_startepilogue\n")?;
                self.open_window();
            }
            if holds_last && !is_described && steps.peek().is_none() {
                return Ok(Some(step));
            }
            self.step(&step)?;
        }
        self.close_window(".seh_endepilogue")?;
        Ok(None)
    }

    pub(super) fn step(&mut self, step: &JoinedStep<'_>) -> Result {
        let syntax = self.syntax;
        if self.in_step(step.scratch, |out| syntax.step(out, step))? {
            step.steps.iter().for_each(|single| self.note_saves(single));
            step.unwind().try_for_each(|rule| self.rule(rule))?;
            return step.window_rule().map_or(Ok(()), |rule| self.window_rule(rule));
        }
        for single in step.steps {
            self.in_step(single.scratch, |out| out.frame_action(single.action))?;
            self.note_saves(single);
            single.unwind().try_for_each(|rule| self.rule(rule))?;
        }
        Ok(())
    }

    /// Whether the step could be written together with a return.
    pub(super) fn step_and_return(&mut self, step: &JoinedStep<'_>) -> Result<bool> {
        let syntax = self.syntax;
        let is_written = self.in_step(step.scratch, |out| syntax.step_and_return(out, step))?;
        if is_written {
            // The rules at the next label build on these.
            step.unwind().try_for_each(|rule| self.rule(rule))?;
        }
        Ok(is_written)
    }

    fn note_saves(&mut self, step: &FrameStep) {
        match step.action {
            FrameAction::Push(save) | FrameAction::Save(save, _) => self.saved.insert(save.reg),
            FrameAction::Pop(save) | FrameAction::Restore(save, _) => self.saved.remove(save.reg),
            _ => {}
        }
    }

    fn in_step<T>(&mut self, scratch: Option<Reg>, write: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let idle = || self.target().address_registers().iter().copied().find(|&reg| self.idle.contains(reg));
        let scratch = scratch.or_else(idle);
        let outer = core::mem::replace(&mut self.scratch, scratch);
        self.is_in_step = true;
        let result = write(self);
        self.is_in_step = false;
        self.scratch = outer;
        result
    }

    /// Writes one action of a frame in the usual way.
    ///
    /// # Errors
    /// If the machine has no way to do it here.
    pub fn frame_action(&mut self, action: FrameAction) -> Result {
        let syntax = self.syntax;
        match action {
            FrameAction::MoveStackPointer(by) => self.move_stack_pointer(by),
            FrameAction::Push(save) => syntax.push(self, save.reg),
            FrameAction::Pop(save) => syntax.pop(self, save.reg),
            FrameAction::Save(save, address) => self.save(Direction::Store, save, address),
            FrameAction::Restore(save, address) => self.save(Direction::Load, save, address),
            FrameAction::SetFramePointer(to, address) => self.set_address(to, address),
            FrameAction::ResetStackPointer(address) => self.set_address(self.stack_pointer()?, address),
            FrameAction::Realign(align) => syntax.realign(self, align),
            FrameAction::SetBasePointer(to) => self.set_address(to, self.on_stack(0)?),
            FrameAction::Probe { depth, interval } => syntax.probe(self, depth, interval),
            FrameAction::PopArguments(bytes) => self.pop_arguments(bytes),
        }
    }

    fn save(&mut self, way: Direction, save: Save, address: Address) -> Result {
        let scalable = self.target().is_save_scalable(Reg::from_index(save.reg.index()));
        self.access(way, self.type_filling(save.reg, save.bits, scalable)?, save.reg, address)
    }

    fn pop_arguments(&mut self, bytes: u32) -> Result {
        let pushed = self.target().return_address_bytes();
        if pushed == 0 {
            return self.move_stack_pointer(fixed(bytes.into()));
        }
        let holder = self.scratch()?;
        // The return address moves, and the unwinder's frame with it.
        let tables = core::mem::replace(&mut self.tables, Tables::None);
        let idle = self.idle.without(holder);
        self.scratch = self.target().address_registers().iter().copied().find(|&reg| idle.contains(reg));
        self.syntax.pop(self, holder)?;
        self.move_stack_pointer(fixed(bytes.into()))?;
        self.syntax.push(self, holder)?;
        self.tables = tables;
        Ok(())
    }

    /// Probes with [`Syntax::touch`](super::Syntax::touch). A loop takes the stack pointer down with it, since a
    /// second register is not to be had.
    ///
    /// # Errors
    /// If there is no scratch register.
    pub fn probe_by_touching(&mut self, depth: Offset, interval: u32) -> Result {
        let syntax = self.syntax;
        let interval = i64::from(interval);
        let pages = depth.bytes / interval;
        if depth.scalable == 0 && (pages < UNROLLED_PROBES || !syntax.has_probe_loop()) {
            return probes(depth.bytes, interval)
                .try_for_each(|below| syntax.touch(self, self.on_stack(-below)?));
        }

        let sp = self.stack_pointer()?;
        let limit = self.scratch()?;
        let looped = if depth.scalable == 0 { fixed(pages * interval) } else { depth };
        let again = self.new_label();
        self.scratch = None;
        self.set_address(limit, Address { base: sp, offset: Offset::default() - looped })?;
        let outer = match self.tables {
            Tables::Dwarf { cfa, .. } if self.tables.follows_stack_pointer() => Some(cfa),
            _ => None,
        };
        let follow = |out: &mut Self, reg: Reg| match outer.zip(out.target().dwarf(reg)) {
            Some((cfa, register)) => out.rule(Unwind::Cfa { register, offset: cfa.offset + looped }),
            None => Ok(()),
        };
        follow(self, limit)?;
        self.place(&again)?;
        self.move_stack_pointer(fixed(-interval))?;
        // Nothing lies there yet, and a store needs no register.
        self.access(Direction::Store, self.target().pointer_type(), limit, at(sp, 0))?;
        syntax.branch_if_above(self, limit, &again)?;
        if depth.scalable != 0 {
            self.set_address(sp, at(limit, 0))?;
        }
        follow(self, sp)?;
        self.scratch = Some(limit);
        self.move_stack_pointer(looped)?;
        if looped == depth { Ok(()) } else { syntax.touch(self, at(sp, -depth.bytes)) }
    }
}

/// How far below the stack pointer each touch is. The last is at the very bottom.
pub fn probes(depth: i64, interval: i64) -> impl Iterator<Item = i64> {
    (1..=(depth + interval - 1) / interval).map(move |page| depth.min(page * interval))
}

/// Whether Windows has no code for the step, which must then stand where the frame pointer makes it irrelevant.
fn is_beyond_windows(step: &JoinedStep<'_>) -> bool {
    match step.action {
        JoinedAction::Single(FrameAction::Realign(_) | FrameAction::SetBasePointer(_)) => true,
        JoinedAction::Single(FrameAction::MoveStackPointer(by)) => by.scalable != 0,
        _ => false,
    }
}
