//! Small handles for the things that a description names. Each means something only to its own machine.
//!
//! A handle holds its machine's fingerprint beside its position, so that no other machine takes it.

use core::{fmt, num::NonZeroU32};

/// Stands for the fingerprint in a handle made by `from_index`. No machine has it.
const ANY_MACHINE: u16 = u16::MAX;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name {
            /// The fingerprint above the position, so that one comparison tests both.
            packed: NonZeroU32,
        }

        impl $name {
            /// The one at this position in the list of whichever machine it is given to.
            ///
            /// It belongs to no machine, so it does not equal a machine's constant or match it as a pattern.
            /// For one that does, see [`Machine::type_at`](crate::Machine::type_at) and its like.
            #[inline]
            pub const fn from_index(index: usize) -> Self {
                // Saturating keeps an index that is out of range out of range.
                Self::in_machine(ANY_MACHINE, if index > u16::MAX as usize { u16::MAX } else { index as u16 })
            }

            /// For generated code.
            #[doc(hidden)]
            #[inline]
            pub const fn in_machine(fingerprint: u16, index: u16) -> Self {
                let packed = NonZeroU32::new((fingerprint as u32) << 16 | index as u32);
                Self { packed: packed.expect("a fingerprint is never zero") }
            }

            /// Its position in its machine's list.
            #[inline]
            pub const fn index(self) -> usize {
                self.packed.get() as u16 as usize
            }

            /// Whether it belongs to a machine other than the one with this fingerprint.
            #[inline]
            pub(crate) const fn is_foreign_to(self, fingerprint: u16) -> bool {
                self.fingerprint() != fingerprint && self.fingerprint() != ANY_MACHINE
            }

            #[inline]
            pub(crate) const fn fingerprint(self) -> u16 {
                (self.packed.get() >> 16) as u16
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let maker = if self.fingerprint() == ANY_MACHINE { "::from_index" } else { "" };
                write!(f, "{}{maker}({})", stringify!($name), self.index())
            }
        }
    )*};
}

ids! {
    /// A named set of registers. Classes overlap freely and do not depend on the mode.
    Class
    /// A kind of value: its size, where it may start, and how many registers it spans.
    Type
    /// What a call destroys and keeps, and where arguments and results go.
    Convention
    /// A state of the machine, such as 32- or 64-bit. Exactly one is in force.
    Mode
    /// An optional part of the machine, such as AVX-512. Any set of them may be on.
    Feature
}

impl Convention {
    /// For a [call](crate::Function::call): the convention of whichever target the function is allocated for.
    /// [`Target::resolve`](crate::Target::resolve) says which that is.
    pub const OWN: Self = Self::in_machine(ANY_MACHINE, u16::MAX - 1);

    #[inline]
    pub(crate) const fn is_own(self) -> bool {
        self.packed.get() == Self::OWN.packed.get()
    }
}
