//! What an instruction's name says of it. A [`Builder`](crate::Builder) and the text form share this one rule.

use super::{Function, blocks};
use crate::Inst;

/// The names that mean something, in any case.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Implied {
    Call,
    Copy,
    Return,
    /// Only where [`implies_entry`] holds too.
    Entry,
}

impl Implied {
    #[inline]
    pub fn by(name: &str) -> Option<Self> {
        let names =
            [("call", Self::Call), ("copy", Self::Copy), ("ret", Self::Return), ("args", Self::Entry)];
        names.into_iter().find(|known| name.eq_ignore_ascii_case(known.0)).map(|known| known.1)
    }
}

/// Whether an instruction's name makes it the [entry](Function::is_entry): it is called `args`, reads nothing,
/// is no call, and runs just once, before any other.
pub(crate) fn implies_entry(function: &impl Function, inst: Inst) -> bool {
    let first = blocks(function).next().and_then(|block| function.insts(block).next());
    first == Some(inst)
        && Implied::by(function.inst_name(inst)) == Some(Implied::Entry)
        && function.call(inst).is_none()
        && !function.operands(inst).any(|operand| operand.reads())
        && !blocks(function).any(|block| function.successors(block).any(|to| to == function.entry()))
}
