//! Chooses a register for a value, and the value that gives way when none is free.

use super::Walk;
use crate::allocator::fast::notes::{Clobber, ValueInfo};
use crate::allocator::fast::{Declined, Regs};
use crate::allocator::lir::ValueId;
use crate::allocator::regfile::{Rank, RegisterFile};

/// The registers that survive the function's clobbers. One that spares no saved register has no say, since then no
/// choice would help.
pub fn survivors(file: &RegisterFile, clobbers: &[Clobber]) -> Regs {
    let saved: Regs = file.needing_save();
    let sparing = clobbers.iter().filter(|clobber| !(saved - clobber.regs).is_empty());
    sparing.fold(!Regs::EMPTY, |survivors, clobber| survivors - clobber.regs)
}

impl Walk<'_> {
    /// The best of some free registers: one that survives a call if the value meets one, then the hint, and then the
    /// first in the order, where those that cost a save come last.
    #[inline(always)]
    pub(super) fn best(&self, value: ValueId, free: Regs) -> Option<Rank> {
        let info = self.info(value);
        let safe = if self.crosses_clobber(info) { free.prefer(self.survivors) } else { free };
        safe.prefer(self.hinted(info)).first()
    }

    #[inline(always)]
    pub(super) fn crosses_clobber(&self, info: &ValueInfo) -> bool {
        self.clobbers.first().is_some_and(|clobber| info.end > clobber.position)
    }

    #[inline(always)]
    pub(super) fn hinted(&self, info: &ValueInfo) -> Regs {
        let shared = || self.info(info.feeds.expand()?).hint.expand();
        info.hint.expand().or_else(shared).map_or(Regs::EMPTY, Regs::of)
    }

    /// One of `allowed` for a value. If none is free, it is the one whose value is wanted last.
    #[inline(always)]
    pub(super) fn choose(&mut self, value: ValueId, allowed: Regs) -> Result<Rank, Declined> {
        let reg = match self.best(value, allowed - self.registers.occupied) {
            Some(reg) => reg,
            None => self.victim(allowed)?,
        };
        self.log_choice(value, reg, allowed);
        Ok(reg)
    }

    /// As [`choose`](Self::choose), and the register is free afterwards.
    #[inline(always)]
    pub(super) fn take(&mut self, value: ValueId, allowed: Regs) -> Result<Rank, Declined> {
        let reg = self.choose(value, allowed)?;
        if self.registers.occupied.has(reg) {
            self.evict(reg, value);
        }
        Ok(reg)
    }

    #[inline(never)]
    fn victim(&self, allowed: Regs) -> Result<Rank, Declined> {
        // A next use that has been passed belongs to a dead value, and wraps round to the greatest distance.
        let distance =
            |&reg: &Rank| self.info(self.registers.holder(reg)).next_use.wrapping_sub(self.moment.position);
        allowed.into_iter().max_by_key(distance).ok_or(Declined::Instruction)
    }

    #[inline(never)]
    fn evict(&mut self, reg: Rank, taker: ValueId) {
        self.log_eviction(reg, None, Some(taker));
        self.write_back(Regs::of(reg));
        self.registers.release(Regs::of(reg));
    }
}
