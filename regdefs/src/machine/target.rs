//! A machine with its mode, convention, features and reservations chosen.
//!
//! Everything here is a `const fn` over plain data, so a choice works alike in a `const` and at
//! run time. This file says which registers exist and may be used; `convention` and `types` add
//! calls, types and costs.

use super::rules::Rules;
use super::tables::{ModeData, Requires};
use crate::{Anchor, Class, Convention, Feature, Kind, Machine, Mode, Reg, RegSet};

/// A [`Machine`] with a mode, convention, features and reservations chosen.
///
/// `Display` prints its tables, class by class. A query panics if given a register, class or type
/// that the machine does not have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Target<const W: usize> {
    pub(crate) machine: Machine<W>,
    pub(crate) mode: Mode,
    pub(crate) features: u64,
    /// The registers that exist in this mode with these features.
    pub(crate) present: RegSet<W>,
    pub(crate) reserved: RegSet<W>,
    pub(crate) global: RegSet<W>,
    pub(crate) rules: Rules<W>,
}

impl<const W: usize> Machine<W> {
    /// This machine in `mode` under `convention`, with just the features that the convention
    /// requires. `None` if the convention does not exist in that mode.
    pub const fn target(self, mode: Mode, convention: Convention) -> Option<Target<W>> {
        Target::new(self, mode, convention)
    }
}

impl<const W: usize> Target<W> {
    pub(crate) const fn new(machine: Machine<W>, mode: Mode, convention: Convention) -> Option<Self> {
        let mode = machine.mode_at(machine.mode_position(mode)).expect("the mode is out of range");
        let requires = machine.0.conventions[machine.convention_position(convention)];
        let rules = Rules::new(machine, mode, convention);
        if requires.modes >> mode.index() & 1 == 0 {
            return None;
        }
        let none = RegSet::EMPTY;
        let bare = Self { machine, mode, features: 0, present: none, reserved: none, global: none, rules };
        Some(bare.with_features(requires.features))
    }

    /// Turns on a feature, and those that it implies.
    #[must_use]
    pub const fn with(self, feature: Feature) -> Self {
        self.with_features(self.machine.0.features[self.machine.feature_position(feature)])
    }

    const fn with_features(mut self, features: u64) -> Self {
        self.features |= features;
        let groups = self.machine.0.groups;
        each!(at in 0..groups.len() => if self.meets(groups[at].0) {
            self.present = self.present.union(groups[at].1);
        });
        self
    }

    /// Makes a register fixed, so that it is never allocated. GCC's `-ffixed-REG`.
    #[must_use]
    pub const fn reserve<K: Kind>(self, reg: Reg<K>) -> Self {
        self.machine.0.catalog.expect_own::<K>();
        self.reserve_all(RegSet::EMPTY.with(reg))
    }

    /// Reserves each register of a set.
    #[must_use]
    pub const fn reserve_all(mut self, regs: RegSet<W>) -> Self {
        self.reserved = self.reserved.union(regs);
        self
    }

    /// Gives a register to a global variable: it becomes fixed, call-used and global, under every
    /// convention, and is never saved or restored.
    #[must_use]
    pub const fn make_global<K: Kind>(mut self, reg: Reg<K>) -> Self {
        self.global.insert(reg);
        self.reserve(reg)
    }

    /// The machine.
    #[inline]
    pub const fn machine(&self) -> Machine<W> {
        self.machine
    }

    /// The mode in force.
    pub const fn mode(&self) -> Mode {
        self.mode
    }

    /// Whether a feature is on.
    pub const fn has_feature(&self, feature: Feature) -> bool {
        self.has_features(self.machine.0.features[self.machine.feature_position(feature)])
    }

    /// Whether a register or view exists in this mode with these features.
    pub const fn exists<K: Kind>(&self, reg: Reg<K>) -> bool {
        self.meets(self.machine.0.groups[self.machine.0.catalog.group.at(self.item(reg))].0)
    }

    /// The registers that are never allocated, absent ones included. GCC's `fixed_regs`.
    #[inline]
    pub const fn fixed(&self) -> RegSet<W> {
        self.machine.registers().difference(self.allocatable())
    }

    /// The registers that are not [`fixed`](Self::fixed).
    #[inline]
    pub const fn allocatable(&self) -> RegSet<W> {
        self.present.difference(self.reserved).difference(self.rules.fixed)
    }

    /// The registers given to [`make_global`](Self::make_global). GCC's `global_regs`.
    #[inline]
    pub const fn global(&self) -> RegSet<W> {
        self.global
    }

    /// The allocatable registers of a class, in allocation order. GCC's `ira_class_hard_regs`.
    pub fn ordered(&self, class: Class) -> impl DoubleEndedIterator<Item = Reg> + Clone {
        let wanted = self.machine.members(class) & self.allocatable();
        self.alloc_order().iter().copied().filter(move |reg| wanted.has(reg.index()))
    }

    /// The width of a register or view; the least width, if it [is scalable](Self::is_scalable).
    #[inline]
    pub const fn bits<K: Kind>(&self, reg: Reg<K>) -> u32 {
        self.data().bits.at(self.item(reg)) as u32
    }

    /// The bit of its register at which a view begins.
    pub const fn offset<K: Kind>(&self, reg: Reg<K>) -> u32 {
        self.data().offset.at(self.item(reg)) as u32
    }

    /// Whether its width is known only at run time.
    pub const fn is_scalable<K: Kind>(&self, reg: Reg<K>) -> bool {
        self.machine.0.catalog.scalable.at(self.item(reg)) != 0
    }

    /// Its number in machine code in this mode.
    #[inline]
    pub const fn encoding<K: Kind>(&self, reg: Reg<K>) -> Option<u16> {
        self.data().encoding.get(self.item(reg))
    }

    /// Its number in debug information in this mode.
    pub const fn dwarf<K: Kind>(&self, reg: Reg<K>) -> Option<u16> {
        self.data().dwarf.get(self.item(reg))
    }

    /// The register with this DWARF number in this mode, else the first such view.
    pub const fn from_dwarf(&self, number: u16) -> Option<Reg> {
        match self.data().dwarf.find(self.data().by_dwarf, number) {
            Some(item) => Some(self.machine.0.catalog.reg(item)),
            None => None,
        }
    }

    /// The value that a constant register always reads as. Such a register is fixed.
    pub const fn constant<K: Kind>(&self, reg: Reg<K>) -> Option<i64> {
        self.machine.0.catalog.expect_own::<K>();
        let constants = self.machine.0.constants;
        each!(at in 0..constants.len() => if constants[at].0 == reg.index() && reg.count() == 1 {
            return Some(constants[at].1);
        });
        None
    }

    /// The stack pointer, which is fixed.
    pub const fn stack_pointer(&self) -> Option<Reg> {
        self.data().stack_pointer
    }

    /// The real frame pointer, which is allocatable unless fixed or reserved. It may be a view of a run.
    pub const fn frame_pointer(&self) -> Option<Reg> {
        self.data().frame_pointer
    }

    /// The virtual register that points at the arguments on the stack.
    pub const fn arg_pointer(&self) -> Option<Reg> {
        self.data().arg_pointer
    }

    /// The virtual register that points at the locals.
    pub const fn virtual_frame_pointer(&self) -> Option<Reg> {
        self.data().virtual_frame_pointer
    }

    /// The link register: a call destroys it, yet a function that overwrites it must save it.
    pub const fn return_address(&self) -> Option<Reg> {
        self.data().return_address
    }

    /// How many bytes a call pushes.
    pub const fn return_address_bytes(&self) -> u32 {
        self.data().return_address_bytes
    }

    /// How many bytes below the last one in use the stack pointer points.
    pub const fn stack_bias(&self) -> u32 {
        self.data().stack_bias
    }

    /// Where the frame pointer points.
    pub const fn anchor(&self) -> Anchor {
        self.data().anchor
    }

    /// Which register may be replaced by an offset from which, most preferred first.
    pub const fn eliminations(&self) -> &'static [(Reg, Reg)] {
        self.data().eliminations
    }

    #[inline]
    pub(crate) const fn data(&self) -> &'static ModeData<W> {
        &self.machine.0.modes[self.mode.index()]
    }

    #[inline]
    const fn item<K: Kind>(&self, reg: Reg<K>) -> usize {
        self.machine.0.catalog.item(reg)
    }

    #[inline]
    pub(crate) const fn has_features(&self, features: u64) -> bool {
        features & !self.features == 0
    }

    const fn meets(&self, requires: Requires) -> bool {
        requires.modes >> self.mode.index() & 1 != 0 && self.has_features(requires.features)
    }
}
