//! Small handles for the things that a description names. Each means something only to its own machine.

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub(crate) u16);

        impl $name {
            /// The one at this position in its machine's list.
            #[inline]
            pub const fn from_index(index: usize) -> Self {
                // Saturating keeps an index that is out of range out of range.
                Self(if index > u16::MAX as usize { u16::MAX } else { index as u16 })
            }

            /// Its position in its machine's list.
            #[inline]
            pub const fn index(self) -> usize {
                self.0 as usize
            }

            pub(crate) const fn from_option(index: Option<u16>) -> Option<Self> {
                match index {
                    Some(index) => Some(Self(index)),
                    None => None,
                }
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
