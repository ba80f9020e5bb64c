//! What the tests and benchmarks share.

pub mod cases;
pub mod corpus;
pub mod files;
pub mod llvm;
pub mod shapes;
pub mod targets;

#[cfg(doctest)]
#[doc = include_str!("../../docs/text-form.md")]
mod text_form {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/machines.md")]
mod machines {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/migrating.md")]
mod migrating {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/allocator.md")]
mod allocator {}

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
mod readme {}
