//! Tests of the allocator and the checker against each other, an interpreter and brute force.
//!
//! `REGDEFS_SEEDS=1000000` runs that many seeds in each random test, and `REGDEFS_SEEDS=500..501` just
//! those. For long runs, add `--release`.

mod adorn;
mod big_endian;
mod bridge;
mod brute;
mod budgets;
mod corrupt;
mod corrupt_emulators;
mod crowded;
mod emulators;
mod flags;
mod generate;
mod interpret;
mod malformed;
mod random;
mod regressions;
mod requests;
mod rng;
mod targets;
mod tools;

use regdefs_tests::{program, seeds};
