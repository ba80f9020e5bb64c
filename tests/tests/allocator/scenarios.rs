//! Faults that users of other compilers and allocators have reported.

use crate::case::{Case, allocate, lines, live_across, only, parse, plan};
use crate::{AARCH64, ARM, AVR, RISCV, SYSV, WIN64, X86_32};
use regdefs::{Allocator, Edit, Error, FrameOptions, Inst, Locations, Place, Reg, RegSet, Slot, Strategy};
use regdefs_machines::{aarch64, arm, avr, riscv, x86, z80};

#[test]
fn a_win64_leaf_saves_xmm6_to_xmm15_and_a_sysv_one_none() {
    let source = live_across(16, "f64", "") + "ret";
    let expected: Vec<_> =
        (6..16).map(|n| (Reg::from_index(x86::registers::ZMM0.index() + n), 128)).collect();
    allocate(&WIN64, &source)
        .for_each(|case| assert_eq!((case.saves(), case.spills()), (expected.clone(), false)));
    allocate(&SYSV, &source).for_each(|case| assert_eq!((case.saves(), case.spills()), (vec![], false)));
}

#[test]
fn a_clobber_alone_makes_win64_save_xmm6() {
    for case in allocate(&WIN64.with(x86::features::AVX512), "op !clobbers(zmm6)\nret") {
        assert_eq!(case.saves(), [(x86::registers::ZMM6.any(), 128)]);
    }
}

/// Two values that live across two calls in a loop.
fn across_calls(narrow: &str, wide: &str) -> String {
    format!(
        "%narrow:{narrow}, %wide:{wide} = make
         jump -> loop
         loop:
             call
             work %narrow, %wide
             call
             branch -> loop, exit
         exit:
             ret"
    )
}

/// Where the value is just after the loop's last call.
fn after_the_call<const W: usize>(target: &regdefs::Target<W>, case: &Case, value: &str) -> Vec<Place> {
    let locations = Locations::new(target, &case.parsed.function, &case.allocation).unwrap();
    locations.at(case.parsed.value(value).unwrap(), case.parsed.inst("branch").unwrap()).collect()
}

#[test]
fn win64_keeps_a_128_bit_vector_across_calls_but_not_a_256_bit_one() {
    let target = WIN64.with(x86::features::AVX);
    for case in allocate(&target, &across_calls("v128", "v256")) {
        assert!(target.partly_kept().contains(case.reg("work", 0)));
        assert!(matches!(after_the_call(&target, &case, "wide")[..], [Place::Slot(_)]));
        assert!(case.allocation.slots().iter().map(|slot| slot.bytes).eq([32]));
    }
}

#[test]
fn aarch64_keeps_a_double_across_calls_but_not_a_vector() {
    for case in allocate(&AARCH64, &across_calls("f64", "v128")) {
        assert!(AARCH64.partly_kept().contains(case.reg("work", 0)));
        assert!(matches!(after_the_call(&AARCH64, &case, "wide")[..], [Place::Slot(_)]));
        assert!(case.allocation.slots().iter().map(|slot| slot.bytes).eq([16]));
    }
}

#[test]
fn an_aarch64_function_that_only_calls_saves_no_vector_register() {
    for case in allocate(&AARCH64, "call\ncall\nret") {
        assert_eq!(case.saves(), [(aarch64::registers::X30.any(), 64)]);
    }
}

#[test]
fn apple_and_windows_never_get_x18() {
    use aarch64::conventions::{AAPCS64, APPLE, WINDOWS};
    let source = live_across(40, "i64", "") + "ret";
    for (convention, gets_it) in [(APPLE, false), (WINDOWS, false), (AAPCS64, true)] {
        for case in allocate(&aarch64::target(aarch64::modes::DEFAULT, convention), &source) {
            assert_eq!(case.touched().contains(&aarch64::registers::X18.any()), gets_it);
        }
    }
}

#[test]
fn two_z80_bytes_share_a_pair_and_a_half_is_read_in_place() {
    let target = only(z80::target(z80::modes::DEFAULT, z80::conventions::SDCC), &["bc", "de", "hl"]);
    let source = "
        %a:i8 = make
        %p:i16 = make
        %b:i8 = make
        %q:i16 = make
        all %a, %b, %p, %q
        high %p part 1
        ret %a, %b, %q";
    for case in allocate(&target, source) {
        assert_eq!(case.edits(), [0; 4]);
        assert_eq!(case.reg("all", 0).index() / 2, case.reg("all", 1).index() / 2);
        assert_eq!(case.reg("high", 0).index(), case.reg("all", 2).index() + 1);
    }
}

#[test]
fn one_of_six_x86_values_gets_a_byte_view_without_a_spill() {
    let target = X86_32.reserve(x86::registers::RBP);
    for needy in 0..6 {
        let source = live_across(6, "i32", &format!("setcc %i32_{needy} in Q_REGS")) + "ret";
        for case in plan(&target, &source) {
            assert!(x86::MACHINE.members(x86::classes::Q_REGS).contains(case.reg("setcc", 0)));
            assert!(!case.spills());
        }
    }
}

#[test]
fn a_multiply_that_overwrites_rax_costs_one_copy() {
    let source = "%x:i64 @rax = args\n%y:i64 @rax = mul %x @rax\nret %y @rax, %x";
    allocate(&SYSV, source).for_each(|case| assert_eq!(case.edits(), [1, 0, 0, 0]));
}

#[test]
fn the_target_of_a_call_that_destroys_everything_is_reloaded() {
    let source = "%f:i64 = make\ncall %f !clobbers(ALL_REGS)\nret %f";
    allocate(&only(SYSV, &["rax", "rbx", "r12"]), source)
        .for_each(|case| assert_eq!(case.edits(), [0, 1, 1, 0]));
}

#[test]
fn a_result_may_be_in_the_clobber_set() {
    let source = "%r:i32 @r0 = call !clobbers(r0, r1)\nret %r @r0";
    allocate(&ARM, source).for_each(|case| assert_eq!(case.edits(), [0; 4]));
}

#[test]
fn two_inputs_in_one_register_are_a_clean_error() {
    let parsed = parse(&ARM, "%a:i32, %b:i32 = make\nop %a @r1, %b @r1\nret");
    for strategy in Strategy::ALL {
        let error = Allocator::new(strategy).run(&ARM, &parsed.function).unwrap_err();
        assert_eq!(error, Error::Unplaceable { inst: Inst(1), operands: vec![0, 1] });
        assert_eq!(parsed.line(error.site()), Some(2));
    }
}

#[test]
fn three_arm_pairs_and_two_singles_fit_around_r6_and_r11() {
    let target = ARM.reserve(arm::registers::R6).reserve(arm::registers::R11);
    let source = "
        %s:i32, %t:i32 = make
        %p:i64 = make
        %q:i64 = make
        %r:i64 early, %u:i32 early = exchange %s, %p, %q
        all %t, %u, %p, %q, %r
        ret";
    allocate(&target, source).for_each(|case| assert!(!case.spills()));
}

#[test]
fn two_spilled_values_swap_while_every_register_is_live() {
    let source = "
        %a:i64 in memory, %b:i64 in memory, %x:i64, %y:i64 = make
        jump -> loop(%a, %b)
        loop(%p:i64, %q:i64):
            branch %p in memory, %q in memory, %x, %y -> loop(%q, %p), exit
        exit:
            ret %p in memory, %q in memory, %x, %y";
    // The checker proves that both arrive; this shows that the case is the hard one.
    for case in allocate(&only(SYSV, &["rax", "rcx"]), source) {
        assert!(case.edits_in_loop(1).iter().filter(|edit| matches!(edit, Edit::Store { .. })).count() >= 2);
    }
}

#[test]
fn a_slot_joined_by_a_copy_fits_the_wider_value() {
    let source = "
        %narrow:f64, %third:f64 = make
        call
        %wide:v128 = copy %narrow
        lanes mod %wide
        call
        ret %wide in memory, %third in memory";
    for case in allocate(&SYSV, source) {
        let [Place::Slot(Slot::Spill(wide)), third] = [0, 1].map(|operand| case.place("ret", operand)) else {
            panic!()
        };
        let shape = case.allocation.slots()[wide as usize];
        assert_eq!((shape.bytes, shape.align), (16, 16));
        assert_ne!(third, Place::Slot(Slot::Spill(wide)));
    }
}

#[test]
fn a_masked_merge_avoids_v0_and_reuses_a_dying_input() {
    use riscv::registers::V0;
    for group in [1, 2, 4, 8] {
        // With the mask's group, two inputs and the result's group gone, only a dying input is left.
        let kept: RegSet<_> = (0..3 * group).map(|offset| Reg::from_index(V0.index() + offset)).collect();
        let target =
            RISCV.with(riscv::features::V).reserve_all(riscv::MACHINE.members(riscv::classes::V_REGS) - kept);
        let source = format!(
            "%mask:vmask @v0 = compare
             %a:vm{group} = load
             %b:vm{group} = load
             %r:vm{group} in VD_REGS = merge %a, %b, %mask @v0
             ret %r"
        );
        for case in allocate(&target, &source) {
            let result = case.reg("merge", 0);
            assert!(result != V0 && (result.index() - V0.index()).is_multiple_of(group));
            assert!([case.reg("merge", 1), case.reg("merge", 2)].contains(&result));
            assert_eq!(case.edits(), [0; 4]);
        }
    }
}

#[test]
fn avr_pointers_wait_in_other_pairs_and_pass_through_z() {
    let source = format!(
        "%p0:i16 @r24, %p1:i16 @r22, %p2:i16 @r20 = args\n{}{}ret %r0, %r1, %r2",
        lines(3, "%q#:i16 early = ldd# %p# in BASE_POINTER_REGS"),
        lines(3, "%r#:i16 early = ldd %q# in BASE_POINTER_REGS"),
    );
    for case in allocate(&AVR.reserve(avr::registers::Y), &source) {
        assert!(["ldd0", "ldd1", "ldd2", "ldd"].iter().all(|inst| case.reg(inst, 1) == avr::registers::R30));
        assert_eq!(case.edits(), [6, 0, 0, 0]);
    }
}

#[test]
fn avr_gives_up_y_only_if_something_spills() {
    let options = FrameOptions::default();
    for (pairs, fits) in [(15, true), (16, false)] {
        for strategy in Strategy::ALL {
            let parsed = parse(&AVR, &(live_across(pairs, "i16", "") + "ret"));
            let mut allocator = Allocator::new(strategy);
            let (allocation, frame) = allocator.run_with_frame(&AVR, &parsed.function, &options).unwrap();
            let case = Case::checked(&frame.target(&AVR), parsed, allocation.clone(), strategy);
            assert_eq!(case.touched().contains(&avr::registers::R28.any()), fits);
            assert_eq!((frame.frame_pointer.is_none(), !case.spills()), (fits, fits));
        }
    }
}

#[test]
fn the_zero_register_is_never_written_or_spilled() {
    let zero = riscv::registers::X0.any();
    let source = live_across(40, "i64", &lines(40, "or mod %i64_#, @zero")) + "ret";
    for case in allocate(&RISCV, &source) {
        assert!(case.spills() && case.reg("or", 1) == zero);
        assert!(case.written().all(|reg| reg != zero) && !case.allocation.used().contains(&zero));
        assert!(
            !case
                .allocation
                .edits()
                .iter()
                .any(|edit| matches!(*edit, Edit::Store { from, .. } if from == zero))
        );
    }
}

regdefs::machine!(mod gpu = inline r#"
    [[registers]]
    bank = "vgpr"
    names = ["v0-v255"]
    bits = 32

    [types]
    b32 = { bits = 32, in = ["vgpr"] }
    b64 = { bits = 64, in = ["vgpr"], align = 2 }
    b128 = { bits = 128, in = ["vgpr"], align = 4 }
"#);

#[test]
fn a_capped_bank_stays_under_its_cap_and_reports_its_highest_register() {
    let target = gpu::target(gpu::modes::DEFAULT, gpu::conventions::DEFAULT)
        .reserve_all((64..256).map(Reg::from_index).collect());
    let source = lines(7, "%a#:b32 = make\n%b#:b128 = make\n%c#:b64 = make")
        + "%last:b32 = make\n"
        + &lines(7, "take %a#, %b#, %c#")
        + "ret %last";
    for case in allocate(&target, &source) {
        let highest = case.allocation.used().last().unwrap().index();
        assert!((49..64).contains(&highest) && !case.spills());
        assert!(case.touched().iter().all(|reg| reg.index() <= highest));
    }
}

#[test]
fn a_float_never_lands_in_a_vector_register() {
    let target = RISCV.with(riscv::features::V);
    let source = lines(40, "%f#:f32 in ALL_REGS = make") + &lines(40, "take %f# in ALL_REGS") + "ret";
    for case in allocate(&target, &source) {
        assert!(
            !case.touched().iter().any(|&reg| riscv::MACHINE.members(riscv::classes::V_REGS).contains(reg))
        );
    }
}

#[test]
fn a_value_passed_to_many_calls_takes_linear_output_and_memory() {
    for strategy in Strategy::ALL {
        let sizes = [1_000, 10_000, 100_000].map(|calls| {
            let function = regdefs_tests::shapes::one_value_in_calls(calls);
            let (mut allocator, mut edits) = (Allocator::new(strategy), 0);
            let heap = allocation_counter::measure(|| {
                edits = allocator.run(&SYSV, &function).unwrap().edits().len()
            });
            assert!(edits <= calls + 1, "{strategy:?}: {edits} edits");
            heap.bytes_max
        });
        // Buffers double, so one step may show up to twice the true growth; two steps cannot hide a square.
        assert!(
            sizes[1] <= 20 * sizes[0] && sizes[2] <= 20 * sizes[1] && sizes[2] <= 200 * sizes[0],
            "{strategy:?}: {sizes:?}"
        );
    }
}
