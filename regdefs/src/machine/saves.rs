//! What a function must give back to its caller, and at what width.

use crate::{Convention, Kind, Reg, RegSet, Target};

impl<const W: usize> Target<W> {
    /// How many low bits of a register a function must save if it destroys it. 0 if it need not.
    ///
    /// That is as much of it as exists and a call keeps, or all of the [return address](Self::return_address).
    /// Fixed registers count too, except for the stack pointer, the virtual pointers, and those that are
    /// constant, global or [never saved](Self::never_saved).
    pub const fn saved_bits<K: Kind>(&self, reg: Reg<K>) -> u32 {
        let is_exempt = covers(self.stack_pointer(), reg)
            || covers(self.arg_pointer(), reg)
            || covers(self.virtual_frame_pointer(), reg)
            || self.constant(reg).is_some()
            || self.global.union(self.never_saved()).has(reg.index());
        let (present, kept) = (self.present_bits(reg), self.kept_bits(reg));
        if is_exempt {
            0
        } else if covers(self.return_address(), reg) || present < kept {
            present
        } else {
            kept
        }
    }

    /// Whether [`saved_bits`](Self::saved_bits) is only the least width of a save that grows with the register.
    #[inline]
    pub const fn is_save_scalable<K: Kind>(&self, reg: Reg<K>) -> bool {
        !self.partly_kept().has(reg.index()) && self.grows(reg)
    }

    /// The registers that a function must save because it calls one of this convention.
    ///
    /// # Panics
    /// Unless it [`supports`](Self::supports) the convention.
    #[track_caller]
    pub const fn saved_for_call(&self, convention: Convention) -> RegSet<W> {
        let (callee, mut saved) = (self.under(convention), RegSet::EMPTY);
        each!(index in 0..self.machine.register_count() => {
            let reg = Reg::from_index(index);
            let is_destroyed = callee.kept_bits(reg) < self.saved_bits(reg)
                || (self.is_save_scalable(reg) && callee.partly_kept().has(index))
                || covers(self.return_address(), reg);
            if is_destroyed && self.saved_bits(reg) > 0 {
                saved.insert(reg);
            }
        });
        saved
    }

    /// The fixed registers that hold nothing to give back, such as a program counter.
    pub const fn never_saved(&self) -> RegSet<W> {
        self.data().never_saved
    }

    /// How many bits of a register or view exist with these features: 128 of `zmm0` without AVX, and 0 of
    /// one that is absent.
    pub const fn present_bits<K: Kind>(&self, reg: Reg<K>) -> u32 {
        if !self.exists(reg) {
            return 0;
        }
        let mut total = 0;
        each!(index in reg.index()..reg.index() + reg.count() => {
            let whole = self.bits(Reg::from_index(index));
            total += match self.narrowed(index) {
                Some(bits) if bits < whole => bits,
                _ => whole,
            };
        });
        let present = total.saturating_sub(self.offset(reg));
        if present < self.bits(reg) { present } else { self.bits(reg) }
    }

    /// Whether a register is scalable with these features.
    #[inline]
    pub(crate) const fn grows<K: Kind>(&self, reg: Reg<K>) -> bool {
        self.is_scalable(reg) && self.narrowed(reg.index()).is_none()
    }

    /// The least width to which a missing feature cuts a register.
    const fn narrowed(&self, index: usize) -> Option<u32> {
        let (narrowings, mut least) = (self.machine.0.narrowings, None);
        each!(at in 0..narrowings.len() => {
            let narrowing = &narrowings[at];
            let applies = narrowing.regs.has(index) && !self.has_features(narrowing.feature);
            if applies && !matches!(least, Some(bits) if bits < narrowing.bits) {
                least = Some(narrowing.bits);
            }
        });
        least
    }
}

const fn covers<K: Kind>(pointer: Option<Reg>, reg: Reg<K>) -> bool {
    matches!(pointer, Some(run) if run.index() <= reg.index() && reg.index() < run.index() + run.count())
}
