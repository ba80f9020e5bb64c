//! A target's convention: what a call destroys and keeps, what a function must save, and the allocation order.

use super::Target;
use super::rules::{RegList, Rules};
use crate::machine::tables::{ConventionData, PassingData, Places};
use crate::{Convention, Kind, Reg, RegSet, Type};

impl<const W: usize> Target<W> {
    /// The convention in force, whatever has been changed since it was chosen.
    #[inline]
    pub const fn convention(&self) -> Convention {
        self.rules.convention
    }

    /// The convention in force for [`Convention::OWN`], and any other as it is.
    #[inline]
    pub const fn resolve(&self, convention: Convention) -> Convention {
        if convention.is_own() { self.convention() } else { convention }
    }

    /// Whether the machine has this convention in this mode.
    pub const fn supports(&self, convention: Convention) -> bool {
        let convention = self.resolve(convention);
        let all = self.machine().0.conventions;
        self.machine().owns_convention(convention)
            && all[convention.index()].modes >> self.mode().index() & 1 != 0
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
        if convention.is_own() || convention.index() == self.convention().index() {
            return *self;
        }
        Self { rules: Rules::new(self.machine(), self.mode(), convention), ..*self }
    }

    /// The registers that a call destroys, as listed, and the global ones. GCC's `call_used_regs`.
    #[inline]
    pub const fn call_used(&self) -> RegSet<W> {
        self.rules.call_used.union(self.global)
    }

    /// The allocatable registers that a function must give back, wholly or [in part](Self::partly_kept).
    #[inline]
    pub const fn callee_saved(&self) -> RegSet<W> {
        self.allocatable().difference(self.call_used()).difference(self.unsaved)
    }

    /// The registers given to [`without_saving`](Self::without_saving), and those of a [window](Self::window).
    #[inline]
    pub const fn unsaved(&self) -> RegSet<W> {
        self.unsaved
    }

    /// The registers of which a call keeps only the low [`kept_bits`](Self::kept_bits).
    #[inline]
    pub const fn partly_kept(&self) -> RegSet<W> {
        self.rules.partly_kept.difference(self.global)
    }

    /// How many low bits of a register or view survive a call, were every feature on. See
    /// [`saved_bits`](Self::saved_bits).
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
        self.hardware.share_of(reg, kept)
    }

    /// How many low bits of a register a function must save if it destroys it. 0 if it need not.
    ///
    /// That is as much of it as exists and a call keeps, or all of the [return address](Self::return_address).
    /// Fixed registers count too, except for the stack pointer, the virtual pointers, and those that are
    /// constant, global, [never saved](Self::never_saved) or [unsaved](Self::unsaved).
    pub const fn saved_bits<K: Kind>(&self, reg: Reg<K>) -> u32 {
        let is_exempt = covers(self.stack_pointer(), reg)
            || covers(self.arg_pointer(), reg)
            || covers(self.virtual_frame_pointer(), reg)
            || self.constant(reg).is_some()
            || self.global.union(self.never_saved()).has(reg.index())
            || (self.unsaved.has(reg.index()) && !covers(self.return_address(), reg));
        let present = self.present_bits(reg);
        let kept = self.kept_bits(reg);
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
        let callee = self.under(convention);
        let mut saved = RegSet::EMPTY;
        each!(index in 0..self.machine().register_count() => {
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

    /// The argument registers, in order. [`arguments`](Self::arguments) matches values to them.
    pub const fn args(&self) -> &[Reg] {
        self.rules.args.as_slice()
    }

    /// The result registers, in order.
    pub const fn returns(&self) -> &[Reg] {
        self.rules.returns.as_slice()
    }

    /// The type of an address.
    #[inline]
    pub const fn pointer_type(&self) -> Type {
        self.machine().listed_type(self.passing_data().pointer)
    }

    /// The alignment of the stack pointer at a call, in bytes.
    pub const fn stack_align(&self) -> u32 {
        self.rules.stack_align
    }

    /// The bytes that a caller sets aside for the callee's own use, below any arguments on the stack.
    pub const fn home_bytes(&self) -> u32 {
        self.rules.home_bytes
    }

    /// How many bytes below the stack pointer a function that makes no call may use.
    pub const fn red_zone_bytes(&self) -> u32 {
        self.convention_data().stack.red_zone_bytes
    }

    /// The size of the guard page, if a frame must touch each page that it passes.
    pub const fn probe_bytes(&self) -> Option<u32> {
        self.convention_data().stack.probe_bytes
    }

    /// How far above the stack pointer the prologue may put the frame pointer, if there is a limit.
    pub const fn frame_pointer_within(&self) -> Option<u32> {
        self.convention_data().stack.frame_pointer_within
    }

    /// Whether the convention's unwind tables need the prologue at the start of the function.
    pub const fn prologue_first(&self) -> bool {
        self.convention_data().stack.prologue_first
    }

    /// Every register, fixed ones too, most preferred first. GCC's `reg_alloc_order`.
    #[inline]
    pub const fn alloc_order(&self) -> &[Reg] {
        self.rules.order.regs()
    }

    /// Per register, its position in [`alloc_order`](Self::alloc_order). GCC's `inv_reg_alloc_order`.
    #[inline]
    pub const fn inv_alloc_order(&self) -> &[u16] {
        self.rules.order.inverse().split_at(self.machine().register_count()).0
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
        self.machine().0.catalog.expect_own::<K>();
        self.with_call_used(self.rules.call_used.with(reg))
    }

    /// Lets the function itself destroy these registers, while its callees keep what their conventions say. The
    /// return address is still saved.
    #[must_use]
    pub const fn without_saving(mut self, regs: RegSet<W>) -> Self {
        self.unsaved = self.unsaved.union(regs);
        self
    }

    /// The target of a function that gives no allocatable register back, as a trace that a dispatcher enters.
    #[must_use]
    pub const fn saving_nothing(self) -> Self {
        self.without_saving(self.allocatable())
    }

    /// Makes calls keep all of a register. GCC's `-fcall-saved-REG`, except that a fixed one stays fixed.
    #[must_use]
    pub const fn make_callee_saved<K: Kind>(mut self, reg: Reg<K>) -> Self {
        self.machine().0.catalog.expect_own::<K>();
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
        self.rules.args = RegList::from_starts(regs);
        self.rules.own_args = Some(RegSet::of(regs));
        self
    }

    /// Replaces the result registers, as [`with_args`](Self::with_args) does the arguments.
    #[must_use]
    pub const fn with_returns(mut self, regs: &[Reg]) -> Self {
        self.rules.returns = RegList::from_starts(regs);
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
        self.rules.order = self.rules.order.led_by(first, self.machine().registers());
        self
    }

    /// Sets [`strict_order`](Self::strict_order).
    #[must_use]
    pub const fn with_strict_order(mut self, strict: bool) -> Self {
        self.rules.strict_order = strict;
        self
    }

    /// Where arguments go: by the description, unless a list has replaced it.
    #[inline]
    pub(crate) fn argument_places(&self) -> Places<W> {
        self.rules.own_args.map_or(self.passing_data().args, Places::List)
    }

    #[inline]
    pub(crate) fn has_own_args(&self) -> bool {
        self.rules.own_args.is_some()
    }

    #[inline]
    pub(crate) fn result_places(&self) -> Places<W> {
        self.rules.own_returns.map_or(self.passing_data().returns, Places::List)
    }

    #[inline]
    pub(crate) const fn passing_data(&self) -> &'static PassingData<W> {
        &self.convention_data().passing
    }

    /// Only for the keys that code cannot change.
    #[inline]
    const fn convention_data(&self) -> &'static ConventionData<W> {
        &self.data().conventions[self.convention().index()]
    }
}

const fn covers<K: Kind>(pointer: Option<Reg>, reg: Reg<K>) -> bool {
    matches!(pointer, Some(run) if run.index() <= reg.index() && reg.index() < run.index() + run.count())
}
