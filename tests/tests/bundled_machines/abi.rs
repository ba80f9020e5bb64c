//! What the ABI documents say and GCC 12's tables do not cover.

use regdefs::Target;
use regdefs_machines::{aarch64, arm, avr, m68k, riscv, x86, z80};

use crate::names;

/// `saved` are the allocatable registers that a callee gives back, wholly or in part.
#[track_caller]
fn check<const W: usize>(target: Target<W>, args: &str, returns: &str, saved: &str) {
    let machine = target.machine();
    assert_eq!(names(machine, target.args().iter().copied()), args);
    assert_eq!(names(machine, target.returns().iter().copied()), returns);
    assert_eq!(names(machine, target.callee_saved()), saved);
}

fn numbered(prefix: &str, numbers: impl IntoIterator<Item = u32>) -> String {
    numbers.into_iter().map(|number| format!("{prefix}{number}")).collect::<Vec<_>>().join(" ")
}

#[test]
fn x86_conventions_with_apx() {
    use x86::{conventions::*, features::APX, modes::*};
    let args = format!("rdi rsi rdx rcx r8 r9 {}", numbered("zmm", 0..8));
    let returns = "rax rdx zmm0 zmm1 st(0) st(1)";
    check(x86::target(M64, SYSV).with(APX), &args, returns, "rbx rbp r12 r13 r14 r15");
    let saved = format!("rbx rsi rdi rbp r12 r13 r14 r15 {}", numbered("zmm", 6..16));
    check(x86::target(M64, WIN64).with(APX), "rcx rdx r8 r9 zmm0 zmm1 zmm2 zmm3", "rax zmm0", &saved);
}

#[test]
fn x86_bytes_and_pairs_depend_on_the_mode() {
    use x86::{MACHINE, classes::*, conventions::*, modes::*, registers as r, types::*};
    let m32 = x86::target(M32, CDECL);
    let m64 = x86::target(M64, SYSV);
    assert_eq!(names(MACHINE, m32.default_starts(I8)), "rax rdx rcx rbx");
    assert_eq!(m64.default_starts(I8).len(), 15);
    assert!(m64.exists(r::SIL) && !m32.exists(r::SIL) && !m64.exists(r::R16B) && !m64.exists(r::YMM0));
    assert_eq!((m32.span(I64, r::EAX), m64.span(I64, r::RAX)), (2, 1));
    assert_eq!(m32.singleton(AD_REGS, I64).unwrap(), r::RAX);
    assert_eq!(m64.singleton(AD_REGS, I128).unwrap(), r::RAX);
    assert_eq!((m32.move_cost(I64, r::RAX, r::XMM0), m32.move_cost(F64, r::ST0, r::XMM0)), (None, None));
    assert!(m32.fits(F64).contains(r::ST0) && !(m64.fits(F32) | m64.fits(F64)).contains(r::ST0));
    assert!(m64.move_cost(I64, r::RAX, r::XMM0).is_some());
}

#[test]
fn sve_functions_keep_whole_vectors_and_others_do_not() {
    use aarch64::{MACHINE, conventions::*, features::SVE, modes::DEFAULT, types::*};
    let plain = aarch64::target(DEFAULT, AAPCS64).with(SVE);
    let surviving = |target: aarch64::Target, ty| names(MACHINE, target.fits(ty) - target.clobbered(ty));
    assert_eq!(surviving(plain, SVE_VECTOR) + &surviving(plain, SVE_PREDICATE), "");
    assert_eq!(surviving(plain.under(AAPCS64_SVE), SVE_VECTOR), numbered("v", 8..24));
    assert_eq!(surviving(plain.under(AAPCS64_SVE), SVE_PREDICATE), numbered("p", 4..16));
    assert_eq!(plain.dwarf(aarch64::registers::Z31), Some(127));
}

#[test]
fn riscv_keeps_floats_only_as_wide_as_the_abi() {
    use riscv::{MACHINE, classes::FP_REGS, conventions::*, features::D, modes::*, types::*};
    let saved = numbered("fs", 0..12);
    for (mode, convention, singles, doubles) in [
        (RV32, ILP32, "", ""),
        (RV32, ILP32F, &saved, ""),
        (RV32, ILP32D, &saved, &saved),
        (RV64, LP64, "", ""),
        (RV64, LP64F, &saved, ""),
        (RV64, LP64D, &saved, &saved),
    ] {
        assert_eq!(riscv::target(mode, convention).has_feature(D), !doubles.is_empty());
        let target = riscv::target(mode, convention).with(D);
        let surviving = |ty| names(MACHINE, target.starts(FP_REGS, ty) - target.clobbered(ty));
        assert_eq!((&*surviving(F32), &*surviving(F64)), (singles, doubles), "{target:?}");
    }
}

#[test]
fn riscv_embedded_has_sixteen_registers() {
    let target = riscv::target(riscv::modes::RV32E, riscv::conventions::ILP32E);
    check(target, "a0 a1 a2 a3 a4 a5", "a0 a1", "s0 s1");
    assert_eq!((target.allocatable().len(), target.stack_align()), (12, 4));
}

#[test]
fn riscv_vector_groups_are_aligned_and_avoid_the_mask() {
    use riscv::{MACHINE, classes::VD_REGS, conventions::LP64D_VECTOR, modes::RV64, types::*};
    let target = riscv::target(RV64, LP64D_VECTOR);
    for (ty, group) in [(VM1, 1), (VM2, 2), (VM4, 4), (VM8, 8)] {
        assert_eq!(
            names(MACHINE, target.starts(VD_REGS, ty)),
            numbered("v", (group..32).step_by(group as _))
        );
    }
    assert_eq!(names(MACHINE, target.fits(VM1) - target.clobbered(VM1)), numbered("v", (1..8).chain(24..32)));
    assert_eq!(names(MACHINE, target.fits(VM8) - target.clobbered(VM8)), "v24");
}

#[test]
fn arm_singles_doubles_and_quads_overlap() {
    use arm::{MACHINE, classes::*, conventions::*, features::*, modes::*, registers as r, types::*};
    let target = arm::target(ARM, AAPCS_VFP);
    assert_eq!(names(MACHINE, r::Q1.registers()), "s4 s5 s6 s7");
    assert_eq!(names(MACHINE, target.starts(GENERAL_REGS, I64)), "r0 r2 r4 r6 r8 r10");
    let counts = |target: arm::Target| [F32, F64, V128].map(|ty| target.starts(VFP_REGS, ty).len());
    assert_eq!(counts(arm::target(ARM, AAPCS)), [0, 0, 0]);
    assert_eq!(counts(target), [32, 16, 0]);
    assert_eq!(counts(target.with(D32)), [32, 32, 0]);
    assert_eq!(counts(target.with(NEON)), [32, 32, 16]);
    assert_eq!(names(MACHINE, arm::target(THUMB1, AAPCS).default_starts(I32)), numbered("r", 0..8));
}

#[test]
fn avr_gcc_convention() {
    let target = avr::target(avr::modes::DEFAULT, avr::conventions::GCC);
    let args = numbered("r", (4..13).rev().map(|pair| 2 * pair));
    check(target, &args, "r24 r22 r20 r18", &numbered("r", (2..18).chain(28..30)));
    let with_frame = target.reserve(target.frame_pointer().unwrap());
    let only = with_frame.singleton(avr::classes::BASE_POINTER_REGS, avr::types::I16);
    assert_eq!(only.and_then(|start| start.to()), Some(avr::registers::Z));
}

#[test]
fn z80_sdcc_convention() {
    let target = z80::target(z80::modes::DEFAULT, z80::conventions::SDCC);
    check(target, "a l e", "a e", "ix");
    assert_eq!(names(z80::MACHINE, z80::registers::HL.registers()), "l h");
    assert_eq!(names(z80::MACHINE, target.default_starts(z80::types::I16)), "c e l");
}

/// The offsets are those at which GCC 12.2's code for m68k-linux-gnu reads and writes.
#[test]
fn m68k_linux_convention() {
    use m68k::{registers as r, types::*};
    use regdefs::{ArgPlace, Signature};
    let target = m68k::target(m68k::modes::DEFAULT, m68k::conventions::LINUX);
    let starts = target.arguments(&[I8, I16, I64, F32, F64, F80, I32]).map(|argument| argument.start());
    assert_eq!(Vec::from_iter(starts), [3, 6, 8, 16, 20, 28, 40].map(ArgPlace::Stack));

    let result = |target: &m68k::Target, ty| target.results(&[ty]).next().unwrap().start();
    let soft = target.under(m68k::conventions::SOFT_FLOAT);
    let results = [result(&target, I64), result(&target, PTR), result(&target, F32), result(&soft, F32)];
    assert_eq!(results, [r::D0.any(), r::A0.any(), r::FP0.any(), r::D0.any()].map(ArgPlace::Reg));

    let passing = target.passing(Signature::with_result_in_memory(&[I32]));
    assert_eq!(passing.result_pointer().unwrap().start(), ArgPlace::Reg(r::A1.any()));
    assert_eq!(passing.returned_pointer().unwrap().start(), ArgPlace::Reg(r::A0.any()));
}
