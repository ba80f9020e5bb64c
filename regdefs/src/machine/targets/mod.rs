//! A machine with its mode, convention, features and reservations chosen.
//!
//! Everything here is a `const fn` over plain data, so a choice works alike in a `const` and at run time. A target
//! has three parts: its `Hardware`, the `Rules` of its convention, and the reservations. Its methods combine them.
//! This file has those about registers and the frame, `calls` those about the convention, and `values` those about
//! types and edits. `machine::arguments` adds signatures, using only what these offer.

mod calls;
mod dump;
mod rules;
mod values;

use self::rules::Rules;
use super::hardware::Hardware;
use super::reach;
use super::tables::ModeData;
use crate::{Address, Anchor, Class, Convention, Feature, Kind, Machine, Mode, Reg, RegSet, Type};

/// A [`Machine`] with a mode, convention, features and reservations chosen.
///
/// `Display` prints its tables, class by class. A query panics if given a register, class or type
/// that the machine does not have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Target<const W: usize> {
    hardware: Hardware<W>,
    rules: Rules<W>,
    /// What code has made fixed, beside what the convention fixes. The global registers are among them.
    reserved: RegSet<W>,
    global: RegSet<W>,
    /// What the function need not give back, although its callees do.
    unsaved: RegSet<W>,
}

impl<const W: usize> Machine<W> {
    /// This machine in `mode` under `convention`, with just the features that the convention
    /// requires. `None` if the convention does not exist in that mode.
    pub const fn target(self, mode: Mode, convention: Convention) -> Option<Target<W>> {
        let mode = self.mode_at(self.mode_position(mode)).expect("the mode is out of range");
        let requires = self.0.conventions[self.convention_position(convention)];
        if requires.modes >> mode.index() & 1 == 0 {
            return None;
        }
        let hardware = Hardware::new(self, mode, requires.features);
        let rules = Rules::new(self, mode, convention);
        Some(Target {
            hardware,
            rules,
            reserved: RegSet::EMPTY,
            global: RegSet::EMPTY,
            unsaved: hardware.data().frame.window,
        })
    }
}

impl<const W: usize> Target<W> {
    /// Turns on a feature, and those that it implies.
    #[must_use]
    pub const fn with(mut self, feature: Feature) -> Self {
        self.hardware.turn_on(self.feature_bits(feature));
        self
    }

    /// Makes a register fixed, so that it is never allocated. GCC's `-ffixed-REG`.
    #[must_use]
    pub const fn reserve<K: Kind>(self, reg: Reg<K>) -> Self {
        self.machine().0.catalog.expect_own::<K>();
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
        self.hardware.machine()
    }

    /// The mode in force.
    pub const fn mode(&self) -> Mode {
        self.hardware.mode()
    }

    /// Whether a feature is on.
    pub const fn has_feature(&self, feature: Feature) -> bool {
        self.hardware.has_features(self.feature_bits(feature))
    }

    /// Whether a register or view exists in this mode with these features.
    #[inline]
    pub const fn exists<K: Kind>(&self, reg: Reg<K>) -> bool {
        self.hardware.exists(reg)
    }

    /// The registers that are never allocated, absent ones included. GCC's `fixed_regs`.
    #[inline]
    pub const fn fixed(&self) -> RegSet<W> {
        self.machine().registers().difference(self.allocatable())
    }

    /// The registers that are not [`fixed`](Self::fixed).
    #[inline]
    pub const fn allocatable(&self) -> RegSet<W> {
        self.present().difference(self.reserved).difference(self.rules.fixed)
    }

    /// The registers given to [`make_global`](Self::make_global). GCC's `global_regs`.
    #[inline]
    pub const fn global(&self) -> RegSet<W> {
        self.global
    }

    /// The allocatable registers of a class, in allocation order. GCC's `ira_class_hard_regs`.
    pub fn ordered(&self, class: Class) -> impl DoubleEndedIterator<Item = Reg> + Clone {
        let wanted = self.machine().members(class) & self.allocatable();
        self.alloc_order().iter().copied().filter(move |reg| wanted.has(reg.index()))
    }

    /// The width of a register or view; the least width, if it [is scalable](Self::is_scalable).
    #[inline]
    pub const fn bits<K: Kind>(&self, reg: Reg<K>) -> u32 {
        self.hardware.bits(reg)
    }

    /// How many bits of a register or view exist with these features: 128 of `zmm0` without AVX, and 0 of
    /// one that is absent.
    #[inline]
    pub const fn present_bits<K: Kind>(&self, reg: Reg<K>) -> u32 {
        self.hardware.present_bits(reg)
    }

    /// The bit of its register at which a view begins.
    #[inline]
    pub const fn offset<K: Kind>(&self, reg: Reg<K>) -> u32 {
        self.hardware.offset(reg)
    }

    /// Whether its width is known only at run time.
    #[inline]
    pub const fn is_scalable<K: Kind>(&self, reg: Reg<K>) -> bool {
        self.hardware.is_scalable(reg)
    }

    /// Its number in machine code in this mode.
    #[inline]
    pub const fn encoding<K: Kind>(&self, reg: Reg<K>) -> Option<u16> {
        self.data().encoding.get(self.hardware.item(reg))
    }

    /// Its number in debug information in this mode.
    pub const fn dwarf<K: Kind>(&self, reg: Reg<K>) -> Option<u16> {
        self.data().dwarf.get(self.hardware.item(reg))
    }

    /// The register with this DWARF number in this mode, else the first such view.
    pub const fn from_dwarf(&self, number: u16) -> Option<Reg> {
        match self.data().dwarf.find(self.data().by_dwarf, number) {
            Some(item) => Some(self.machine().0.catalog.reg(item)),
            None => None,
        }
    }

    /// The value that a constant register always reads as. Such a register is fixed.
    #[inline]
    pub const fn constant<K: Kind>(&self, reg: Reg<K>) -> Option<i64> {
        self.hardware.constant(reg)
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

    /// Whether a value that starts at `start` can be loaded from or stored to an address without an address
    /// register. Each register of its run must be in reach.
    #[inline]
    pub fn reaches<K: Kind>(&self, ty: Type, start: Reg<K>, address: Address) -> bool {
        reach::has_form_for(&self.hardware, ty, start, address)
    }

    /// Whether an address lies within the offsets of some load or store, of whatever type.
    #[inline]
    pub fn is_near(&self, address: Address) -> bool {
        reach::is_near(&self.hardware, address)
    }

    /// The registers from which a frame chooses its address and scratch registers, most preferred first.
    pub const fn address_registers(&self) -> &'static [Reg] {
        self.data().frame.address_registers
    }

    /// Whether the word at the stack pointer holds the caller's stack pointer in every frame, as on PowerPC.
    pub const fn has_back_chain(&self) -> bool {
        self.data().frame.back_chain
    }

    /// The registers of which each function gets its own, as in SPARC's windows. They need no saves.
    pub const fn window(&self) -> RegSet<W> {
        self.data().frame.window
    }

    #[cfg(feature = "alloc")]
    #[inline]
    pub(crate) const fn hardware(&self) -> &Hardware<W> {
        &self.hardware
    }

    /// The registers that exist in this mode with these features.
    #[inline]
    pub(crate) const fn present(&self) -> RegSet<W> {
        self.hardware.present()
    }

    /// Whether a register is scalable with these features.
    #[inline]
    pub(crate) const fn grows<K: Kind>(&self, reg: Reg<K>) -> bool {
        self.hardware.grows(reg)
    }

    #[inline]
    pub(crate) const fn data(&self) -> &'static ModeData<W> {
        self.hardware.data()
    }

    /// Its own bit, and those of the features that it implies.
    const fn feature_bits(&self, feature: Feature) -> u64 {
        self.machine().0.features[self.machine().feature_position(feature)]
    }
}
