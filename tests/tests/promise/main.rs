//! What the allocator promises about the quality of its code.
//!
//! `REGDEFS_SEEDS=1000` runs that many seeds on each target, and `REGDEFS_SEEDS=5..6` just those. A run of
//! one seed prints the functions that fail.

mod cases;
mod generate;
mod hot_loops;
mod kinds;
mod variables;
