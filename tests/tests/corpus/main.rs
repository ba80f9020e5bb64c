//! The allocators on real functions, recorded from Cranelift and from LLVM.
//!
//! After a change that is meant to alter the costs, `REGDEFS_PIN=1 cargo test --test corpus -- --include-ignored` writes
//! the new ones to `costs.txt` beside each corpus.

mod cranelift;
mod llvm;
mod pinned;
