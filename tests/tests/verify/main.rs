//! Tests of the allocator and the checker against each other, an interpreter and brute force.
//!
//! The main one is the `net`: it has `generate` make a `case`, has the `judge` allocate, `execute` and check that, and
//! `shrink`s one that fails. `faults` keeps those that once did.
//!
//! `REGDEFS_SEEDS=1000000` runs that many seeds in each random test, and `REGDEFS_SEEDS=500..501` just
//! those. For long runs, add `--release`.

mod big_endian;
mod bridge;
mod brute;
mod budgets;
mod case;
mod corrupt;
mod corrupt_emulators;
mod corrupt_runtimes;
mod crowded;
mod execute;
mod faults;
mod flags;
mod generate;
mod judge;
mod malformed;
mod net;
mod random;
mod regressions;
mod requests;
mod rng;
mod shrink;
mod targets;
mod tools;

use regdefs_tests::{program, seeds};
