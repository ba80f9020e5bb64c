//! Why a function could not be allocated, and where.

use alloc::{boxed::Box, vec::Vec};
use core::fmt;

use crate::{Block, Inst, Reg, Value};

/// A place in a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Site {
    /// The function as a whole.
    Function,
    /// A block.
    Block(Block),
    /// A block's parameter, by position.
    Param(Block, usize),
    /// The edge to a block's successor, by position.
    Edge(Block, usize),
    /// An instruction.
    Inst(Inst),
    /// An instruction's operand, by position.
    Operand(Inst, usize),
}

/// Why a function could not be allocated. The [`Allocator`](crate::Allocator) stays usable.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields say what they are")]
pub enum Error {
    /// The function breaks a rule of [`Function`](crate::Function) or [`Operand`](crate::Operand).
    Malformed { site: Site, reason: &'static str },
    /// A value is used here but defined nowhere.
    Undefined { site: Site, value: Value },
    /// Some path comes to this safepoint without defining a reference that is a root there.
    UndefinedReference { inst: Inst, value: Value },
    /// A number is not below the count that the function or the machine has.
    OutOfRange { site: Site, what: &'static str, index: usize, count: usize },
    /// The function is past one of the allocator's limits.
    TooLarge { site: Site, what: &'static str, limit: usize },
    /// The value's type fits no register that this mention allows. The reason names the type, what is
    /// allowed, and where the type would fit.
    DoesNotFit { site: Site, value: Value, reason: Box<str> },
    /// These operands cannot all be placed, even with every other value in memory.
    Unplaceable { inst: Inst, operands: Vec<usize> },
    /// The search for places for these operands reached its step limit.
    SearchLimit { inst: Inst, operands: Vec<usize> },
    /// The value must move here, but every route goes through registers that are not allocatable.
    NoRoute { site: Site, value: Value },
    /// The value must move where `reg`, which is called `name`, is [live](crate::LiveRegisters). Every way to move it
    /// there [destroys](crate::EditRule::destroys) that register, and the allocator found none to move it earlier.
    DestroysLive { site: Site, value: Value, reg: Reg, name: &'static str },
    /// The regalloc2 bridge has nowhere to put the edits of an edge from a fork to a join.
    CriticalEdge { from: Block, to: Block },
    /// The regalloc2 bridge puts the edits of an edge to a join before its jump, so that can have no operands.
    JumpOperands { inst: Inst },
}

impl Error {
    /// Where the fault is.
    pub fn site(&self) -> Site {
        match *self {
            Self::Malformed { site, .. }
            | Self::Undefined { site, .. }
            | Self::OutOfRange { site, .. }
            | Self::TooLarge { site, .. }
            | Self::DoesNotFit { site, .. }
            | Self::DestroysLive { site, .. }
            | Self::NoRoute { site, .. } => site,
            Self::Unplaceable { inst, .. } | Self::SearchLimit { inst, .. } | Self::JumpOperands { inst } => {
                Site::Inst(inst)
            }
            Self::UndefinedReference { inst, .. } => Site::Inst(inst),
            Self::CriticalEdge { from, .. } => Site::Block(from),
        }
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Function => write!(f, "the function"),
            Self::Block(block) => write!(f, "{block}"),
            Self::Param(block, index) => write!(f, "{block}, parameter {index}"),
            Self::Edge(block, index) => write!(f, "{block}, edge {index}"),
            Self::Inst(inst) => write!(f, "{inst}"),
            Self::Operand(inst, index) => write!(f, "{inst}, operand {index}"),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.site())?;
        match self {
            Self::Malformed { reason, .. } => write!(f, "{reason}"),
            Self::Undefined { value, .. } => write!(f, "{value} is used but defined nowhere"),
            Self::UndefinedReference { value, .. } => {
                write!(
                    f,
                    "the reference {value} may be undefined at this safepoint; define it on every path, if only as null"
                )
            }
            Self::OutOfRange { what, index, count, .. } => {
                write!(f, "{what} {index} is out of range, since the count is {count}")
            }
            Self::TooLarge { what, limit, .. } => write!(f, "more than {limit} {what}"),
            Self::DoesNotFit { reason, .. } => write!(f, "{reason}"),
            Self::Unplaceable { operands, .. } => write!(f, "operands {operands:?} cannot all be placed"),
            Self::SearchLimit { operands, .. } => {
                write!(f, "the search for places for operands {operands:?} reached its step limit")
            }
            Self::NoRoute { value, .. } => write!(f, "no route of allocatable registers can move {value}"),
            Self::DestroysLive { value, name, .. } => {
                write!(f, "{value} must move while {name} is live, but every way to move it destroys {name}")
            }
            Self::JumpOperands { .. } => {
                write!(f, "a jump to a join can have no operands; split its edge with a block")
            }
            Self::CriticalEdge { to, .. } => write!(f, "the edge to {to} is critical; split it with a block"),
        }
    }
}

impl core::error::Error for Error {}
