//! What a call destroys and keeps, where arguments go, and the allocation order.

use super::rules::{List, Order, Rules};
use crate::{Convention, Kind, Reg, RegSet, Target};

impl<const W: usize> Target<W> {
    /// The convention in force, whatever has been changed since it was chosen.
    #[inline]
    pub const fn convention(&self) -> Convention {
        self.rules.convention
    }

    /// Whether the machine has this convention in this mode.
    pub const fn supports(&self, convention: Convention) -> bool {
        let all = self.machine.0.conventions;
        self.machine.owns_convention(convention)
            && all[convention.index()].modes >> self.mode.index() & 1 != 0
    }

    /// This target with a callee's convention. Features, reservations and globals stay; other
    /// changes stay only if the convention is the one in force.
    ///
    /// # Panics
    /// Unless it [`supports`](Self::supports) the convention.
    #[must_use]
    #[track_caller]
    pub const fn under(&self, convention: Convention) -> Self {
        assert!(self.supports(convention), "this convention does not exist in this mode");
        if convention.index() == self.convention().index() {
            return *self;
        }
        Self { rules: Rules::new(self.machine, self.mode, convention), ..*self }
    }

    /// The registers that a call destroys, as listed, and the global ones. GCC's `call_used_regs`.
    #[inline]
    pub const fn call_used(&self) -> RegSet<W> {
        self.rules.call_used.union(self.global)
    }

    /// The allocatable registers that a function must give back, wholly or [in part](Self::partly_kept).
    #[inline]
    pub const fn callee_saved(&self) -> RegSet<W> {
        self.allocatable().difference(self.call_used())
    }

    /// The registers of which a call keeps only the low [`kept_bits`](Self::kept_bits).
    #[inline]
    pub const fn partly_kept(&self) -> RegSet<W> {
        self.rules.partly_kept.difference(self.global)
    }

    /// How many low bits of a register or view survive a call, were every feature on. See [`saved_bits`](Self::saved_bits).
    #[inline]
    pub const fn kept_bits<K: Kind>(&self, reg: Reg<K>) -> u32 {
        let mut kept = 0;
        each!(index in reg.index()..reg.index() + reg.count() => {
            if self.rules.call_used.has(index) || self.global.has(index) {
                break;
            }
            if self.rules.partly_kept.has(index) {
                kept += self.rules.kept_bits.as_flattened()[index] as u32;
                break;
            }
            kept += self.bits(Reg::from_index(index));
        });
        let kept = kept.saturating_sub(self.offset(reg));
        if kept < self.bits(reg) { kept } else { self.bits(reg) }
    }

    /// The argument registers, in order. [`arguments`](Self::arguments) matches values to them.
    pub const fn args(&self) -> &[Reg] {
        self.rules.args.as_slice()
    }

    /// The result registers, in order.
    pub const fn returns(&self) -> &[Reg] {
        self.rules.returns.as_slice()
    }

    /// The alignment of the stack pointer at a call, in bytes.
    pub const fn stack_align(&self) -> u32 {
        self.rules.stack_align
    }

    /// The bytes that a caller sets aside for the callee's own use, below any arguments on the stack.
    pub const fn home_bytes(&self) -> u32 {
        self.rules.home_bytes
    }

    /// Every register, fixed ones too, most preferred first. GCC's `reg_alloc_order`.
    #[inline]
    pub const fn alloc_order(&self) -> &[Reg] {
        self.rules.order.regs.as_slice()
    }

    /// Per register, its position in [`alloc_order`](Self::alloc_order). GCC's `inv_reg_alloc_order`.
    #[inline]
    pub const fn inv_alloc_order(&self) -> &[u16] {
        self.rules.order.inverse.as_flattened().split_at(self.machine.register_count()).0
    }

    /// Whether the order holds whatever a first use of a callee-saved register costs. GCC's
    /// `HONOR_REG_ALLOC_ORDER`.
    #[inline]
    pub const fn strict_order(&self) -> bool {
        self.rules.strict_order
    }

    /// Lets calls destroy a register. GCC's `-fcall-used-REG`, except that a fixed one stays fixed.
    #[must_use]
    pub const fn make_call_used<K: Kind>(self, reg: Reg<K>) -> Self {
        self.machine.0.catalog.expect_own::<K>();
        self.with_call_used(self.rules.call_used.with(reg))
    }

    /// Makes calls keep all of a register. GCC's `-fcall-saved-REG`, except that a fixed one stays fixed.
    #[must_use]
    pub const fn make_callee_saved<K: Kind>(mut self, reg: Reg<K>) -> Self {
        self.machine.0.catalog.expect_own::<K>();
        self.rules.call_used.remove(reg);
        self.rules.keep(RegSet::EMPTY.with(reg), 0);
        self
    }

    /// Makes calls keep only the low `bits` of a register, or of each register of a view.
    #[must_use]
    pub const fn keep_low_bits<K: Kind>(mut self, reg: Reg<K>, bits: u32) -> Self {
        if bits == 0 {
            return self.make_call_used(reg);
        }
        self = self.make_callee_saved(reg);
        each!(index in reg.index()..reg.index() + reg.count() => {
            let part = Reg::from_index(index);
            if bits < self.bits(part) || (bits == self.bits(part) && self.is_scalable(part)) {
                self.rules.keep(RegSet::EMPTY.with(part), bits as u16);
            }
        });
        self
    }

    /// Replaces the set of registers that a call destroys.
    #[must_use]
    pub const fn with_call_used(mut self, regs: RegSet<W>) -> Self {
        self.rules.call_used = regs;
        self.rules.keep(regs.intersection(self.rules.partly_kept), 0);
        self
    }

    /// Replaces the argument registers, and any rules for them, by a plain list. A view stands for its first
    /// register, and lets a value take the rest. Panics past `64 * W` of them.
    #[must_use]
    pub const fn with_args(mut self, regs: &[Reg]) -> Self {
        self.rules.args = List::from_starts(regs);
        self.rules.own_args = Some(RegSet::of(regs));
        self
    }

    /// Replaces the result registers, as [`with_args`](Self::with_args) does the arguments.
    #[must_use]
    pub const fn with_returns(mut self, regs: &[Reg]) -> Self {
        self.rules.returns = List::from_starts(regs);
        self.rules.own_returns = Some(RegSet::of(regs));
        self
    }

    /// Replaces the stack's alignment. Panics unless `bytes` is a power of two.
    #[must_use]
    pub const fn with_stack_align(mut self, bytes: u32) -> Self {
        assert!(bytes.is_power_of_two(), "an alignment is a power of two");
        self.rules.stack_align = bytes;
        self
    }

    /// Moves these registers to the front of the allocation order; the rest follow as they were.
    /// A repeated register counts at its first position.
    #[must_use]
    pub const fn with_order(mut self, first: &[Reg]) -> Self {
        let mut order = Order { regs: List::EMPTY, inverse: [[0; 64]; W] };
        let mut unplaced = self.machine.registers();
        order.extend(first, &mut unplaced);
        order.extend(self.alloc_order(), &mut unplaced);
        self.rules.order = order;
        self
    }

    /// Sets [`strict_order`](Self::strict_order).
    #[must_use]
    pub const fn with_strict_order(mut self, strict: bool) -> Self {
        self.rules.strict_order = strict;
        self
    }
}
