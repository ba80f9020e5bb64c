//! A machine in one mode with a set of features: which registers and views exist, and how much of each.
//!
//! This is the half of a target that no convention or reservation changes. `placements`, `views`, `edit_rules` and
//! `reach` answer from it alone.

use super::tables::{ModeData, Requires};
use crate::{Kind, Machine, Mode, Reg, RegSet};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Hardware<const W: usize> {
    machine: Machine<W>,
    mode: Mode,
    features: u64,
    /// The registers that exist in this mode with these features.
    present: RegSet<W>,
}

impl<const W: usize> Hardware<W> {
    pub const fn new(machine: Machine<W>, mode: Mode, features: u64) -> Self {
        let mut hardware = Self { machine, mode, features: 0, present: RegSet::EMPTY };
        hardware.turn_on(features);
        hardware
    }

    pub const fn turn_on(&mut self, features: u64) {
        self.features |= features;
        let groups = self.machine.0.groups;
        each!(at in 0..groups.len() => if self.meets(groups[at].0) {
            self.present = self.present.union(groups[at].1);
        });
    }

    #[inline]
    pub const fn machine(&self) -> Machine<W> {
        self.machine
    }

    #[inline]
    pub const fn mode(&self) -> Mode {
        self.mode
    }

    #[inline]
    pub const fn present(&self) -> RegSet<W> {
        self.present
    }

    #[inline]
    pub const fn data(&self) -> &'static ModeData<W> {
        &self.machine.0.modes[self.mode.index()]
    }

    #[inline]
    pub const fn item<K: Kind>(&self, reg: Reg<K>) -> usize {
        self.machine.0.catalog.item(reg)
    }

    #[inline]
    pub const fn has_features(&self, features: u64) -> bool {
        features & !self.features == 0
    }

    pub const fn exists<K: Kind>(&self, reg: Reg<K>) -> bool {
        self.meets(self.machine.0.groups[self.machine.0.catalog.group.at(self.item(reg))].0)
    }

    #[inline]
    pub const fn bits<K: Kind>(&self, reg: Reg<K>) -> u32 {
        self.data().bits.at(self.item(reg)) as u32
    }

    pub const fn offset<K: Kind>(&self, reg: Reg<K>) -> u32 {
        self.data().offset.at(self.item(reg)) as u32
    }

    pub const fn is_scalable<K: Kind>(&self, reg: Reg<K>) -> bool {
        self.machine.0.catalog.scalable.at(self.item(reg)) != 0
    }

    pub const fn constant<K: Kind>(&self, reg: Reg<K>) -> Option<i64> {
        self.machine.0.catalog.expect_own::<K>();
        let constants = self.machine.0.constants;
        each!(at in 0..constants.len() => if constants[at].0 == reg.index() && reg.count() == 1 {
            return Some(constants[at].1);
        });
        None
    }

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
        self.share_of(reg, total)
    }

    /// Whether a register is scalable with these features.
    #[inline]
    pub const fn grows<K: Kind>(&self, reg: Reg<K>) -> bool {
        self.is_scalable(reg) && self.narrowed(reg.index()).is_none()
    }

    /// How many of the low `bits` of its run a register or view covers.
    #[inline]
    pub const fn share_of<K: Kind>(&self, reg: Reg<K>, bits: u32) -> u32 {
        let share = bits.saturating_sub(self.offset(reg));
        if share < self.bits(reg) { share } else { self.bits(reg) }
    }

    /// The least width to which a missing feature cuts a register.
    const fn narrowed(&self, index: usize) -> Option<u32> {
        let narrowings = self.machine.0.narrowings;
        let mut least = None;
        each!(at in 0..narrowings.len() => {
            let narrowing = &narrowings[at];
            let applies = narrowing.regs.has(index) && !self.has_features(narrowing.feature);
            if applies && !matches!(least, Some(bits) if bits < narrowing.bits) {
                least = Some(narrowing.bits);
            }
        });
        least
    }

    const fn meets(&self, requires: Requires) -> bool {
        requires.modes >> self.mode.index() & 1 != 0 && self.has_features(requires.features)
    }
}
