//! Edits keep to what the CPU has, and to the banks that an operand asks for.

use regdefs::{AllocationParts, Allocator, Block, Code, Edit, FrameOptions, Reg, RegSet, Target};
use regdefs_machines::{aarch64, arm, i386, m68k, x86};

use crate::case::{allocate, lines, live_across, parse};
use crate::{AARCH64, SYSV, X86_32};

/// Whether an edit joins `reg` to memory or to another bank.
fn leaves_bank<const W: usize>(target: &Target<W>, edit: Edit, reg: Reg) -> bool {
    match edit {
        Edit::Move { from, to, .. } => [from, to].contains(&reg) && !target.machine().same_bank(from, to),
        Edit::Load { to: end, .. } | Edit::Store { from: end, .. } | Edit::Remat { to: end, .. } => {
            end == reg
        }
    }
}

#[test]
fn the_stack_pointer_is_reached_through_a_general_register() {
    let sp = aarch64::registers::SP.any();
    for source in ["in memory = op\nrestore %p @sp", "@v0 = op\nrestore %p @sp", "@sp = op\ntake %p @v0"] {
        for case in allocate(&AARCH64, &format!("%p:i64 {source}\nret")) {
            assert_eq!(case.allocation.edits().len(), 2);
            assert!(!case.allocation.edits().iter().any(|&edit| leaves_bank(&AARCH64, edit, sp)));
        }
    }
    let thumb1 = arm::target(arm::modes::THUMB1, arm::conventions::AAPCS);
    for case in allocate(&thumb1, "%p:i32 in memory = op\nrestore %p @sp\nret") {
        assert_eq!(case.edits(), [1, 1, 0, 0]);
    }
}

#[test]
fn mmx_reaches_the_upper_vector_registers_in_two_steps() {
    let target = SYSV.with(x86::features::MMX).with(x86::features::AVX512);
    for case in allocate(&target, "%v:v64 @mm0 = op\ntake %v @zmm16\nret") {
        assert_eq!(case.edits(), [2, 0, 0, 0]);
    }
}

#[test]
fn nothing_enters_the_x87_or_mmx_unasked() {
    fn check<const W: usize>(target: &Target<W>, ty: &str) {
        let copies = lines(20, &format!("%copy#:{ty} = copy %{ty}_#"));
        let body =
            format!("jump -> body\nbody:\n{copies}{}jnz -> body, exit\nexit:", lines(20, "take %copy#"));
        for case in allocate(target, &(live_across(20, ty, &body) + "ret")) {
            assert!(case.spills());
            assert!(case.touched().iter().all(|&reg| !target.on_request().contains(reg)));
        }
    }
    for ty in ["f32", "f64", "v64"] {
        check(&X86_32.with(x86::features::MMX), ty);
    }
    check(&i386::target(i386::modes::M64, i386::conventions::C), "f64");
}

#[test]
fn a_result_in_the_x87_leaves_it_and_returns_only_where_asked() {
    let calls = lines(12, "%f#:f64 @st0 = call");
    for case in allocate(&X86_32, &format!("{calls}{}ret %f0 @st0", lines(12, "take %f#"))) {
        let entries = Vec::from_iter(case.written().filter(|&reg| X86_32.on_request().contains(reg)));
        assert_eq!(entries, [x86::registers::ST0]);
    }
}

#[test]
fn a_type_with_nowhere_else_needs_no_request() {
    assert_eq!(SYSV.unasked_starts(x86::types::F80), x86::MACHINE.members(x86::classes::FLOAT_REGS));
    for case in allocate(&SYSV, &(live_across(8, "f80", "") + "ret")) {
        assert!(!case.spills());
    }
}

#[test]
fn a_cortex_m4f_passes_doubles_in_d_registers_but_computes_in_pairs() {
    use arm::{classes, conventions, features, modes, registers as r, types};
    let m4f = arm::target(modes::THUMB, conventions::AAPCS_VFP_SP);
    assert!(!m4f.has_feature(features::VFP));
    assert_eq!(m4f.default_class(types::F32), classes::VFP_LO_REGS);
    assert_eq!(m4f.default_class(types::F64), classes::GENERAL_REGS);
    assert_eq!(m4f.with(features::VFP).default_class(types::F64), classes::VFP_REGS);
    for case in allocate(&m4f, "%x:f64 @d0 = args\n%y:f64 = negate %x\nret %y @d0") {
        assert!([0, 1].iter().all(|&operand| arm::MACHINE.same_bank(case.reg("negate", operand), r::R0)));
    }
}

#[test]
fn a_join_does_not_pull_a_value_into_mmx() {
    let source = "entry:\n%v:v64 = op\njz -> hot, cold\nhot frequency 100:\n%v @mm0 = op\njump -> join\n\
        cold frequency 1:\nop %v\njump -> join\njoin frequency 101:\nother\ntake %v\nret";
    let target = X86_32.with(x86::features::MMX);
    for case in allocate(&target, source) {
        assert!(case.written().all(|reg| !target.on_request().contains(reg)));
    }
}

#[test]
fn thumb1_makes_a_constant_with_movs_or_from_a_pool() {
    use arm::{conventions, modes, registers as r, types};
    let (thumb1, flags) = (arm::target(modes::THUMB1, conventions::AAPCS), RegSet::EMPTY.with(r::APSR));
    let rule = thumb1.constant_rule(types::I32, r::R0);
    assert_eq!([rule.cost_keeping(RegSet::EMPTY), rule.cost_keeping(flags)], [Some(2), Some(6)]);
    assert!(!thumb1.move_rule(types::I32, r::R0, r::R1).unwrap().must_spare(flags));
    assert_eq!(thumb1.destroyed_by_edits(), flags);
    assert!(arm::target(modes::THUMB, conventions::AAPCS).destroyed_by_edits().is_empty());
}

#[test]
fn the_low_half_of_a_big_endian_pair_is_its_second_register() {
    let target = m68k::target(m68k::modes::DEFAULT, m68k::conventions::LINUX);
    let source = "%wide:i64 @d0 = op\n%low:i32 @d0 = copy %wide @d0\nret %low @d0";
    for case in allocate(&target, source) {
        let (mut parts, copy) = (AllocationParts::from(&case.allocation), case.parsed.inst("copy").unwrap());
        assert!(!case.allocation.is_deleted(copy));
        parts.insts[copy.0 as usize].deleted = true;
        assert!(regdefs::check(&target, &case.parsed.function, &parts.into()).is_err());
    }
}

#[test]
fn a_listing_copies_the_low_half_of_a_big_endian_pair() {
    use m68k::{conventions, modes, registers as r};
    let target = m68k::target(modes::DEFAULT, conventions::LINUX);
    let source = "%wide:i64 @d0 = op\n%low:i32 @d0 = copy %wide @d0\nret %low @d0";
    let (function, mut allocator) = (parse(&target, source).function, Allocator::default());
    let (allocation, frame) = allocator.run_with_frame(&target, &function, &FrameOptions::default()).unwrap();
    let listing = frame.code(&target, &function, allocation, [Block(0)]).unwrap();
    let moves = listing.iter().filter_map(|code| match code {
        Code::Move { from, to, .. } => Some((from, to)),
        _ => None,
    });
    assert_eq!(Vec::from_iter(moves), [(r::D1.any(), r::D0.any())]);
}
