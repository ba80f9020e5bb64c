#![no_std]

#[macro_use]
pub mod isa;
pub mod other;

// Each name is in one description only, so a wrong or missing file leaves its import unresolved.
pub use isa::cpu::registers::BESIDE_ISA;
pub use other::coprocessor::registers::BESIDE_OTHER;
pub use other::wrapped::registers::BESIDE_THE_WRAPPER;
