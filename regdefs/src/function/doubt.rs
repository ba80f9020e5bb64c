//! What an operand's methods cannot settle by themselves, kept until a target is known.
//!
//! The methods are `const` and have no place to report, so each leaves a note in one field of the operand.
//! Most operands have none, and a reader passes them with one test.

use core::{fmt, hash};

/// The note. Where a class or register came from is no part of an operand's meaning, so only a misuse
/// counts for equality.
#[derive(Clone, Copy)]
pub(crate) enum Doubt {
    None,
    /// The constraint names a class or register of the machine with this fingerprint.
    Machine(u16),
    /// The constraint was given as an untyped view, of this number.
    View(u16),
    Misuse(Misuse),
}

/// A refinement that cannot mean what it says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Misuse {
    LateWrite,
    EarlyUse,
    TwoConstraints,
    TwoParts,
    TwoPartners,
    WrittenImmediate,
    FreshRead,
    NoValue,
    UpperView,
    SuccessorOfRead,
    TwoSuccessors,
    WishOfRead,
    TwoWishes,
    AnywhereAndMore,
}

impl Misuse {
    pub const fn reason(self) -> &'static str {
        match self {
            Self::LateWrite => "only a use can be `late`; a write that must share with no use is `early`",
            Self::EarlyUse => "only a write can be `early`; a use that must share with no def is `late`",
            Self::TwoConstraints => {
                "an operand takes only one of `within`, `at`, `tied`, `in_memory` and `in_client_slot`"
            }
            Self::TwoParts => "`part` is given twice",
            Self::TwoPartners => "`commutes_with` is given twice",
            Self::WrittenImmediate => "only a use can be `or_constant`, since an immediate cannot be written",
            Self::FreshRead => "only a def can be `fresh`, since a use or a modify needs the value",
            Self::NoValue => "a register with no value cannot be a `part`, `or_memory` or `or_constant`",
            Self::SuccessorOfRead => "only a def of a value can be `on_successor`",
            Self::TwoSuccessors => "`on_successor` is given twice",
            Self::WishOfRead => "only a def of a value can prefer a tie",
            Self::TwoWishes => "`prefers_tie` is given twice",
            Self::AnywhereAndMore => {
                "only a use of a value can be `anywhere`, with no constraint and no refinement but `late`"
            }
            Self::UpperView => {
                "a value cannot start at a view of an upper part of a register; name the register, and shift \
                 the value or move it within the instruction"
            }
        }
    }
}

impl Doubt {
    fn misuse(self) -> Option<Misuse> {
        if let Self::Misuse(misuse) = self { Some(misuse) } else { None }
    }
}

impl PartialEq for Doubt {
    fn eq(&self, other: &Self) -> bool {
        self.misuse() == other.misuse()
    }
}

impl Eq for Doubt {}

impl hash::Hash for Doubt {
    fn hash<H: hash::Hasher>(&self, state: &mut H) {
        self.misuse().hash(state);
    }
}

impl fmt::Debug for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.misuse().fmt(f)
    }
}
