//! Works with the `regalloc2` crate, both ways: `Allocator` stands in for regalloc2's own, and [`Env`] makes
//! a `MachineEnv` of a target.

#[cfg(feature = "alloc")]
mod bridge;
#[cfg(feature = "alloc")]
mod check;
mod env;
#[cfg(feature = "alloc")]
mod input;
#[cfg(feature = "alloc")]
mod labels;
#[cfg(feature = "alloc")]
mod output;
#[cfg(feature = "alloc")]
mod shape;

pub use env::{Env, EnvError};
#[cfg(feature = "alloc")]
pub use {bridge::Allocator, check::check};
