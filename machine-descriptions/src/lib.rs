//! Register descriptions of common CPUs, compiled by [`regdefs::machine!`].
//!
//! Each is a module behind a default feature of its name; turn the defaults off to compile only
//! those that you use. They need no heap.
//!
//! The feature `assembly` adds the module of that name, which writes allocated functions for GNU as. It needs
//! `alloc`, but not `std`.
//!
//! ```
//! # #[cfg(feature = "x86")] {
//! use regdefs_machines::x86::{self, conventions, features, modes, registers as r, types};
//!
//! const WINDOWS: x86::Target = x86::target(modes::M64, conventions::WIN64).with(features::AVX);
//! assert!(!WINDOWS.clobbered(types::V128).contains(r::XMM6));
//! assert!(WINDOWS.clobbered(types::V256).contains(r::YMM6));
//! assert_eq!((r::R9D.encoding(), WINDOWS.dwarf(r::RBP)), (9, Some(6)));
//! # }
//! ```
#![no_std]
#![forbid(unsafe_code)]
#![warn(missing_docs)]

#[cfg(feature = "assembly")]
extern crate alloc;

#[cfg(feature = "assembly")]
pub mod assembly;

#[cfg(feature = "aarch64")]
regdefs::machine!(
    /// 64-bit Arm, with Advanced SIMD and optionally SVE.
    ///
    /// A virtual machine can give registers its own names and pin them, without a copy of the
    /// description. HotSpot's interpreter keeps its locals in x24 and its thread in x28:
    ///
    /// ```
    /// use regdefs_machines::aarch64::{self, Gpr, classes, conventions, modes, registers as r};
    ///
    /// const RLOCALS: Gpr = r::X24;
    /// const RTHREAD: Gpr = r::X28;
    /// const VM: aarch64::Target =
    ///     aarch64::target(modes::DEFAULT, conventions::AAPCS64).reserve(RLOCALS).make_global(RTHREAD);
    ///
    /// assert_eq!(RLOCALS.encoding(), 24);
    /// assert!(VM.ordered(classes::GENERAL_REGS).all(|reg| reg != RLOCALS && reg != RTHREAD));
    /// // A callee may change a global register, and nobody restores it.
    /// assert!(VM.call_used().contains(RTHREAD) && !VM.call_used().contains(RLOCALS));
    /// ```
    pub mod aarch64 = "../aarch64.toml"
);
#[cfg(feature = "arm")]
regdefs::machine!(pub mod arm = "../arm.toml");
#[cfg(feature = "avr")]
regdefs::machine!(pub mod avr = "../avr.toml");
#[cfg(feature = "i386")]
regdefs::machine!(pub mod i386 = "../i386.toml");
#[cfg(feature = "loongarch")]
regdefs::machine!(pub mod loongarch = "../loongarch.toml");
#[cfg(feature = "m68k")]
regdefs::machine!(pub mod m68k = "../m68k.toml");
#[cfg(feature = "mips")]
regdefs::machine!(pub mod mips = "../mips.toml");
#[cfg(feature = "powerpc")]
regdefs::machine!(pub mod powerpc = "../powerpc.toml");
#[cfg(feature = "riscv")]
regdefs::machine!(pub mod riscv = "../riscv.toml");
#[cfg(feature = "s390x")]
regdefs::machine!(pub mod s390x = "../s390x.toml");
#[cfg(feature = "x86")]
regdefs::machine!(pub mod x86 = "../x86.toml");
#[cfg(feature = "z80")]
regdefs::machine!(pub mod z80 = "../z80.toml");
