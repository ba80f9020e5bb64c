//! Register descriptions and a register allocator that runs on them.
//!
//! [`machine!`] turns a TOML description into a [`Machine`], typed registers and their pages. A [`Target`]
//! is a machine with its mode, convention and reservations chosen, and answers queries in `const` code.
//! An `Allocator` takes a target and a `Function`, and gives an `Allocation`.
//!
//! | feature | adds |
//! |---|---|
//! | `alloc`, the default | The allocator and the tools around it. Without it the crate needs no heap. |
//! | `regalloc2` | The module of that name: our allocator behind regalloc2's interface, and targets for regalloc2's. |
#![no_std]
#![forbid(unsafe_code)]
#![warn(missing_docs)]

/// `for index in start..end`, which a `const fn` may not write. The body must not `continue`.
macro_rules! each {
    ($index:ident in $range:expr => $body:expr) => {{
        let core::ops::Range { start: mut $index, end } = $range;
        while $index < end {
            $body;
            $index += 1;
        }
    }};
}

mod machine;
#[cfg(feature = "regalloc2")]
pub mod regalloc2;

pub use machine::Machine;
pub use machine::address::{Address, Offset};
pub use machine::arguments::{
    ArgPart, ArgPlace, ArgTotals, Argument, Arguments, BadGroup, Passing, Results, Signature,
};
pub use machine::edit_rules::EditRule;
pub use machine::ids::{Class, Convention, Feature, Mode, Type};
pub use machine::memory::{Anchor, SlotShape};
pub use machine::reg::{Kind, MachineKind, Reg, UnknownName, kind};
pub use machine::set::{RegSet, Regs};
#[doc(hidden)]
pub use machine::tables;
pub use machine::targets::Target;

#[cfg(feature = "alloc")]
extern crate alloc;
// Lets unit tests use `machine!`, whose output names this crate.
#[cfg(test)]
extern crate self as regdefs;
#[cfg(feature = "alloc")]
mod allocation;
#[cfg(feature = "alloc")]
mod allocator;
#[cfg(feature = "alloc")]
mod calls;
#[cfg(feature = "alloc")]
mod check;
#[cfg(feature = "alloc")]
mod entities;
#[cfg(feature = "alloc")]
mod error;
#[cfg(feature = "alloc")]
mod explain;
#[cfg(feature = "alloc")]
mod frame;
#[cfg(feature = "alloc")]
mod function;
#[cfg(feature = "alloc")]
mod growth;
#[cfg(feature = "alloc")]
mod live_registers;
#[cfg(feature = "alloc")]
mod lowered;
#[cfg(feature = "alloc")]
mod picture;
#[cfg(feature = "alloc")]
mod schedule;
#[cfg(feature = "alloc")]
pub mod text;

#[cfg(feature = "alloc")]
pub use {
    allocation::{Allocation, AllocationParts, Edit, InstParts, Place, Root, Save, Slot, Step},
    allocator::{Allocator, Candidate, Decision, Reason, Strategy, Usage, Verdict, Wish, Work},
    calls::{Calls, Entry, Unnamed},
    check::{CheckError, Locations, OccupiedRegisters, Stay, check},
    entities::{Block, Inst, Value},
    error::{Error, Site},
    frame::{Code, Frame, FrameAction, FrameOptions, FramePointer, FrameStep},
    frame::{JoinedAction, JoinedStep, Label, Listing, SlotAccess, Unwind, WindowRule},
    function::{AbiOp, Access, Builder, ClientSlot, Constraint, Function, InstBuilder},
    function::{HomeAccess, Operand, Safepoint, Transfer},
    live_registers::LiveRegisters,
    lowered::{Lowered, Piece},
    picture::picture,
    schedule::Scheduled,
};

#[doc(hidden)]
pub use regdefs_macro::expand as __expand;

/// Checks a description and expands it into a module of const tables, typed registers and documentation.
///
/// The path is relative to the file in which it is written, and editing the file rebuilds the crate:
/// `regdefs::machine!(pub mod toy = "toy.toml");`. After `inline` comes the description itself.
///
/// ```
/// regdefs::machine!(pub mod toy = inline r#"
///     [[registers]]
///     bank = "gpr"
///     names = ["r0-r3", "sp"]
///     bits = 32
///
///     [classes]
///     LOW = ["r0-r1"]
///
///     [allocation]
///     fixed = ["sp"]
/// "#);
/// use toy::{MACHINE, classes, conventions, modes, registers as r};
///
/// const T: toy::Target = toy::target(modes::DEFAULT, conventions::DEFAULT).reserve(r::R0);
/// const _: () = assert!(MACHINE.members(classes::LOW).words()[0] == 0b11);
/// assert!(T.ordered(classes::LOW).eq([r::R1]));
/// assert_eq!(r::SP.encoding(), 4);
/// ```
///
/// | in the module | what it is |
/// |---|---|
/// | `MACHINE` | The [`Machine`]. |
/// | `target(mode, convention)` | Makes a [`Target`]. |
/// | `Target`, `RegSet`, `WORDS` | Those types at this machine's size. |
/// | `registers`, `classes`, `types`, `conventions`, `modes`, `features` | A constant for each name, in upper case. |
/// | `Gpr` and the like, `kind` | A [`Reg`] type for each bank and each kind of view. |
#[macro_export]
macro_rules! machine {
    ($($call:tt)*) => {
        // The full pages would slow every build, so only rustdoc gets them.
        #[cfg(doc)]
        $crate::__expand! { $crate true $($call)* }
        #[cfg(not(doc))]
        $crate::__expand! { $crate false $($call)* }
    };
}
