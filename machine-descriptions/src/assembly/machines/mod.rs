//! The syntax of each bundled machine. Each is compiled only with its machine's feature.

#[cfg(feature = "aarch64")]
mod aarch64;
#[cfg(feature = "arm")]
mod arm;
#[cfg(feature = "avr")]
mod avr;
#[cfg(feature = "loongarch")]
mod loongarch;
#[cfg(feature = "m68k")]
mod m68k;
#[cfg(feature = "mips")]
mod mips;
#[cfg(feature = "powerpc")]
mod powerpc;
#[cfg(feature = "riscv")]
mod riscv;
#[cfg(feature = "s390x")]
mod s390x;
#[cfg(any(feature = "x86", feature = "i386"))]
mod x86;
#[cfg(feature = "z80")]
mod z80;

pub mod exports {
    #[cfg(feature = "aarch64")]
    pub use super::aarch64::AARCH64;
    #[cfg(feature = "arm")]
    pub use super::arm::ARM;
    #[cfg(feature = "avr")]
    pub use super::avr::AVR;
    #[cfg(feature = "loongarch")]
    pub use super::loongarch::LOONGARCH;
    #[cfg(feature = "m68k")]
    pub use super::m68k::M68K;
    #[cfg(feature = "mips")]
    pub use super::mips::MIPS;
    #[cfg(feature = "powerpc")]
    pub use super::powerpc::POWERPC;
    #[cfg(feature = "riscv")]
    pub use super::riscv::RISCV;
    #[cfg(feature = "s390x")]
    pub use super::s390x::S390X;
    #[cfg(feature = "i386")]
    pub use super::x86::I386;
    #[cfg(feature = "x86")]
    pub use super::x86::X86;
    #[cfg(feature = "z80")]
    pub use super::z80::Z80;
}
