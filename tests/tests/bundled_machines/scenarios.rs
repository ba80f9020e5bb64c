//! Faults that users of other compilers reported, as far as the tables alone decide them.
//! Those that must not compile are `mistakes/scenario_*.rs`.

use regdefs::RegSet;
use regdefs_machines::{aarch64, arm, riscv, x86};

use crate::names;

const WIN64: x86::Target = x86::target(x86::modes::M64, x86::conventions::WIN64).with(x86::features::AVX512);
const SYSV: x86::Target = WIN64.under(x86::conventions::SYSV);
const LINUX: aarch64::Target = aarch64::target(aarch64::modes::DEFAULT, aarch64::conventions::AAPCS64);
const XMM6_TO_15: &str = "zmm6 zmm7 zmm8 zmm9 zmm10 zmm11 zmm12 zmm13 zmm14 zmm15";

#[test]
fn win64_saves_xmm6_to_xmm15_and_system_v_saves_none() {
    let vectors = x86::MACHINE.members(x86::classes::ALL_SSE_REGS);
    assert_eq!(names(x86::MACHINE, WIN64.callee_saved() & vectors), XMM6_TO_15);
    assert!(SYSV.callee_saved().is_disjoint(vectors));
}

#[test]
fn destroying_zmm6_under_win64_destroys_the_kept_xmm6() {
    use x86::registers::{XMM6, ZMM6};
    assert!(WIN64.callee_saved().contains(ZMM6));
    assert_eq!((WIN64.bits(ZMM6), WIN64.kept_bits(ZMM6)), (512, WIN64.bits(XMM6)));
}

#[test]
fn win64_keeps_128_bit_vectors_across_calls_but_not_256() {
    let surviving = |ty| names(x86::MACHINE, WIN64.fits(ty) - WIN64.clobbered(ty));
    assert_eq!(surviving(x86::types::V128), XMM6_TO_15);
    assert_eq!((WIN64.fits(x86::types::V256).len(), &*surviving(x86::types::V256)), (32, ""));
}

#[test]
fn aarch64_keeps_doubles_across_calls_but_not_vectors() {
    use aarch64::{MACHINE, classes::FP_REGS, types::*};
    let surviving = |ty| names(MACHINE, LINUX.starts(FP_REGS, ty) - LINUX.clobbered(ty));
    assert_eq!(surviving(F64), "v8 v9 v10 v11 v12 v13 v14 v15");
    assert_eq!(surviving(V128), "");
    assert!(!LINUX.call_used().contains(aarch64::registers::V8), "a caller would have to save it");
}

#[test]
fn apple_and_windows_never_get_x18() {
    use aarch64::{conventions::*, registers::X18};
    assert!(LINUX.allocatable().contains(X18));
    for convention in [APPLE, WINDOWS] {
        assert_eq!(LINUX.under(convention).allocatable(), LINUX.allocatable().without(X18));
    }
}

#[test]
fn x86_addressing_quirks_are_classes_in_const_context() {
    use x86::{MACHINE, classes::*, registers::*};
    const INDEX: RegSet<2> = MACHINE.members(INDEX_REGS);
    const DISPLACED: RegSet<2> = MACHINE.members(DISP_BASE_REGS);
    const WITH_SIB: RegSet<2> = MACHINE.members(SIB_BASE_REGS);
    const { assert!(!INDEX.contains(RSP) && INDEX.contains(R12)) };
    const { assert!(DISPLACED.contains(RBP) && DISPLACED.contains(R13)) };
    const { assert!(WITH_SIB.contains(RSP) && WITH_SIB.contains(R12)) };
    for reg in x86::Gpr::all() {
        assert_eq!(DISPLACED.contains(reg), reg.encoding() & 7 == 5, "{reg}");
        assert_eq!(WITH_SIB.contains(reg), reg.encoding() & 7 == 4, "{reg}");
    }
}

#[test]
fn riscv_a0_and_x10_are_one_register() {
    regdefs::machine!(mod lists = inline r#"
        registers = [{ bank = "gpr", names = ["x0-x31"], bits = 64 }]
        aliases = { "a0-a7" = "x10-x17" }
        classes = { BY_ROLE = ["a0"], BY_NUMBER = ["x10"] }
    "#);
    let members = |class| lists::MACHINE.members(class).words();
    assert_eq!([members(lists::classes::BY_ROLE), members(lists::classes::BY_NUMBER)], [[1 << 10]; 2]);
    assert_eq!(riscv::registers::A0, riscv::registers::X10);
    assert_eq!(["a0", "x10"].map(str::parse), [Ok(riscv::registers::X10); 2]);
}

#[test]
fn apx_registers_move_no_vector_encoding_or_dwarf_number() {
    use x86::registers::*;
    assert!(R31.index() < XMM0.index());
    let apx = SYSV.with(x86::features::APX);
    for (number, xmm) in (0..).zip(x86::Xmm::all()) {
        assert_eq!((xmm.name(), xmm.encoding()), (&*format!("xmm{number}"), number));
        assert_eq!(apx.dwarf(xmm), Some(if number < 16 { 17 + number } else { 67 + number - 16 }));
    }
    assert_eq!([apx.dwarf(R16), apx.dwarf(R31)], [Some(130), Some(145)]);
}

#[test]
fn a_register_without_a_dwarf_number_has_none() {
    use x86::registers::*;
    assert_eq!((SYSV.dwarf(ARGP), SYSV.dwarf(RAX)), (None, Some(0)));
    assert_eq!(x86::target(x86::modes::M32, x86::conventions::CDECL).dwarf(R8), None);
}

#[test]
fn arm_d16_owns_the_dwarf_number_of_its_halves() {
    use arm::registers::D16;
    let target = arm::target(arm::modes::ARM, arm::conventions::AAPCS_VFP).with(arm::features::D32);
    assert_eq!((target.dwarf(D16), target.from_dwarf(272)), (Some(272), Some(D16.any())));
    assert!(D16.registers().all(|half| target.dwarf(half).is_none()));
}

#[test]
fn a_single_is_not_copied_from_an_integer_by_a_wider_move() {
    use regdefs::{Allocator, Block, Code, FrameOptions, text};
    use regdefs_machines::s390x::{self, conventions, modes};
    let target = s390x::target(modes::DEFAULT, conventions::ELF);
    let is_a_move = |bits| {
        let source = format!("%a:i{bits} @r2 = args \n %b:f{bits} = copy %a \n ret %b @f0");
        let f = text::parse(&target, &source).unwrap().function;
        let mut allocator = Allocator::default();
        let (allocation, frame) = allocator.run_with_frame(&target, &f, &FrameOptions::default()).unwrap();
        let listing = frame.code(&target, &f, allocation, [Block(0)]).unwrap();
        (&listing).into_iter().any(|code| matches!(code, Code::Move { .. }))
    };
    assert_eq!([32, 64].map(is_a_move), [false, true]);
}
