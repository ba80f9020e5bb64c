//! A function saves only registers that exist, and only as much of them as exists.

use regdefs::{AllocationParts, Save, Target};
use regdefs_machines::{aarch64, arm, riscv, x86};

use crate::case::allocate;
use crate::{AARCH64, ARM, SYSV, WIN64, X86_32};

/// The saves that every strategy finds, as `name:bits` with spaces between.
fn saves<const W: usize>(target: &Target<W>, source: &str) -> String {
    let mut lists = Vec::from_iter(allocate(target, source).map(|case| case.saves()));
    lists.dedup();
    assert_eq!(lists.len(), 1);
    let names = lists[0].iter().map(|&(reg, bits)| format!("{}:{bits}", target.machine().name(reg)));
    Vec::from_iter(names).join(" ")
}

/// What the checker says once this save has been added, or has replaced the register's own.
fn refusal<const W: usize>(target: &Target<W>, source: &str, name: &str, bits: u32) -> String {
    let case = allocate(target, source).next().unwrap();
    let (mut parts, reg) =
        (AllocationParts::from(&case.allocation), target.machine().register(name).unwrap());
    parts.saves.retain(|save| save.reg != reg);
    parts.saves.push(Save { reg, bits });
    parts.saves.sort_by_key(|save| save.reg);
    regdefs::check(target, &case.parsed.function, &parts.into()).unwrap_err().to_string()
}

#[test]
fn absent_registers_are_not_saved() {
    let call = "call !call(sysv)\nret";
    assert!(!saves(&WIN64, call).contains("r30"));
    assert!(saves(&WIN64.with(x86::features::APX), call).contains("r30:64 r31:64"));
    assert!(refusal(&WIN64, call, "r30", 64).contains("r30 is saved, but this target lacks it"));
    assert_eq!(saves(&X86_32, "asm !clobbers(GENERAL_REGS)\nret"), "rbx:32 rsi:32 rdi:32 rbp:32");
}

#[test]
fn arm_saves_neither_pc_nor_a_unit_that_it_lacks() {
    let (soft, all) =
        (arm::target(arm::modes::THUMB, arm::conventions::AAPCS), "asm !clobbers(ALL_REGS)\nret");
    assert_eq!(saves(&soft, all), "r4:32 r5:32 r6:32 r7:32 r8:32 r9:32 r10:32 r11:32 lr:32");
    assert!(refusal(&soft, all, "s16", 32).contains("s16 is saved, but this target lacks it"));
    assert!(refusal(&ARM, all, "pc", 32).contains("pc is saved without need"));
    assert_eq!(ARM.make_callee_saved(arm::registers::PC).saved_bits(arm::registers::PC), 0);
}

#[test]
fn a_save_is_as_wide_as_the_features_make_the_register() {
    let (sse2, write) = (SYSV.make_callee_saved(x86::registers::XMM6), "%v:v128 @xmm6 = op\nret");
    assert_eq!(saves(&sse2, write), "zmm6:128");
    assert_eq!(saves(&sse2.with(x86::features::AVX), write), "zmm6:256");
    assert_eq!(saves(&sse2.with(x86::features::AVX512), write), "zmm6:512");
    assert!(refusal(&sse2, write, "zmm6", 512).contains("zmm6 is saved at 512 bits, not 128"));

    let singles = riscv::target(riscv::modes::RV64, riscv::conventions::LP64F);
    assert_eq!(saves(&singles.make_callee_saved(riscv::registers::FT0), "asm !clobbers(ft0)\nret"), "ft0:32");

    let (v0, neon) = (aarch64::registers::V0, AARCH64.make_callee_saved(aarch64::registers::V0));
    assert!(!neon.is_save_scalable(v0) && neon.with(aarch64::features::SVE).is_save_scalable(v0));
}

#[test]
fn a_callee_that_keeps_all_that_exists_costs_no_save() {
    let (sse2, call) = (SYSV.make_callee_saved(x86::registers::XMM6), "call !call(win64)\nret");
    assert_eq!(saves(&sse2, call), "");
    assert_eq!(saves(&sse2.with(x86::features::AVX), call), "zmm6:256");
}
