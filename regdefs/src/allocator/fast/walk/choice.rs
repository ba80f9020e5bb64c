//! Chooses a register for a value, and the value that gives way when none is free.

use super::Walk;
use crate::allocator::fast::notes::{Kind, ValueFlags, ValueInfo};
use crate::allocator::lir::ValueId;
use crate::allocator::regfile::{Mask, Rank};

impl<const W: usize> Walk<'_, W> {
    /// The best of some free registers: one that survives a call if the value meets one, then the hint, and then the
    /// first in the order, where those that cost a save come last.
    #[inline(always)]
    pub(super) fn best(&self, value: ValueId, free: Mask<W>) -> Option<Rank> {
        let info = self.info(value);
        free.prefer(self.safe(info, self.kind(value))).prefer(self.hinted(info)).first()
    }

    /// The registers in which a value would come through the next clobber. One that is in memory already, or can be
    /// made again, is not worth a further save.
    #[inline]
    pub(super) fn safe(&self, info: &ValueInfo, kind: &Kind<W>) -> Mask<W> {
        let worthy = if info.is(ValueFlags::STORED) { self.written } else { !Mask::EMPTY };
        if self.crosses_clobber(info) { kind.survivors & worthy } else { !Mask::EMPTY }
    }

    #[inline]
    pub(super) fn crosses_clobber(&self, info: &ValueInfo) -> bool {
        info.end > self.next_clobber
    }

    #[inline]
    pub(super) fn hinted(&self, info: &ValueInfo) -> Mask<W> {
        let hint = match info.feeds.expand() {
            Some(fed) if info.hint.is_none() => self.info(fed).hint,
            _ => info.hint,
        };
        Mask::of_if(hint.expand().unwrap_or_default(), hint.is_some())
    }

    /// One of `allowed` for a value. If none is free, it is the one whose value is wanted last.
    #[inline]
    pub(super) fn choose(&mut self, value: ValueId, allowed: Mask<W>) -> Option<Rank> {
        let reg = self.best(value, allowed - self.registers.occupied).or_else(|| self.victim(allowed))?;
        self.log_choice(value, reg, allowed);
        Some(reg)
    }

    /// As [`choose`](Self::choose), and the register is free afterwards. No victim is among those that `spared` gives.
    #[inline]
    pub(super) fn take(
        &mut self,
        value: ValueId,
        allowed: Mask<W>,
        spared: impl Fn(&Self) -> Mask<W>,
    ) -> Option<Rank> {
        let Some(reg) = self.best(value, allowed - self.registers.occupied) else {
            return self.evict(value, allowed - spared(self));
        };
        self.log_choice(value, reg, allowed);
        Some(reg)
    }

    #[inline(never)]
    fn victim(&self, allowed: Mask<W>) -> Option<Rank> {
        // A next use that has been passed belongs to a dead value, and wraps round to the greatest distance.
        let distance =
            |&reg: &Rank| self.info(self.registers.holder(reg)).next_use.wrapping_sub(self.moment.position);
        allowed.into_iter().max_by_key(distance)
    }

    #[inline(never)]
    fn evict(&mut self, taker: ValueId, allowed: Mask<W>) -> Option<Rank> {
        let reg = self.victim(allowed)?;
        self.log_choice(taker, reg, allowed);
        self.log_eviction(reg, None, Some(taker));
        self.write_back(Mask::of(reg));
        self.registers.release(Mask::of(reg));
        Some(reg)
    }
}
