//! The allocator and the tools around it, used as a client would.

mod architecture;
mod calls;
mod case;
mod edits;
mod emulators;
mod entry;
mod explain;
mod frame;
mod names;
mod operands;
mod saves;
mod scenarios;
mod schedule;
mod stages;
mod text;
mod waste;

use regdefs_machines::{aarch64, arm, avr, riscv, x86};

const SYSV: x86::Target = x86::target(x86::modes::M64, x86::conventions::SYSV);
const WIN64: x86::Target = x86::target(x86::modes::M64, x86::conventions::WIN64);
const X86_32: x86::Target = x86::target(x86::modes::M32, x86::conventions::CDECL);
const AARCH64: aarch64::Target = aarch64::target(aarch64::modes::DEFAULT, aarch64::conventions::AAPCS64);
const RISCV: riscv::Target = riscv::target(riscv::modes::RV64, riscv::conventions::LP64D);
const ARM: arm::Target = arm::target(arm::modes::ARM, arm::conventions::AAPCS_VFP);
const AVR: avr::Target = avr::target(avr::modes::DEFAULT, avr::conventions::GCC);
