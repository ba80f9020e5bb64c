//! Saves, moves, blocks and slots that a right allocation could have, and a good one does without.

use regdefs::{Block, Edit, Inst, Place};
use regdefs_machines::{arm, x86};

use crate::case::{allocate, lines, live_across, plan};
use crate::{AARCH64, ARM, AVR, SYSV, X86_32};

#[test]
fn an_early_exit_comes_before_every_save() {
    let source = "
        %n:i64 @rdi = args
        branch %n -> early, work
        early:
            ret %n @rax
        work:
            call
            call
            ret %n @rax";
    for case in plan(&SYSV, source) {
        assert_eq!(case.allocation.save_block(), Block(2));
        assert!(case.spills() || !case.saves().is_empty());
    }
}

#[test]
fn the_save_block_is_outside_every_loop() {
    let source = "
        %n:i64 @rdi = args
        branch %n -> early, ahead
        early:
            ret
        ahead:
            %sum:i64 = make
            jump -> loop
        loop:
            branch %n -> rare, latch
        rare:
            call
            jump -> latch
        latch:
            add mod %sum, %n
            branch -> loop, exit
        exit:
            ret %sum @rax";
    plan(&SYSV, source).for_each(|case| assert_eq!(case.allocation.save_block(), Block(2)));
}

#[test]
fn values_in_adjacent_registers_become_a_run_and_come_apart_with_no_move() {
    let two_vectors = "
        %a:v128 @v0, %b:v128 @v1 = args
        %both:v128x2 part 0 fresh = copy %a
        %both part 1 = copy %b
        st2 %both
        ret";
    let two_bytes = "
        %word:i16 = load
        %low:i8 = copy %word part 0
        %high:i8 = copy %word part 1
        store %low, %high
        ret";
    let two_doubles = "
        %a:f64 @d0, %b:f64 @d1 = args
        %quad:v128 part 0 span 2 fresh = copy %a
        %quad part 2 span 2 = copy %b
        store %quad
        ret";
    let neon = ARM.with(arm::features::NEON);
    for case in
        allocate(&AARCH64, two_vectors).chain(allocate(&AVR, two_bytes)).chain(allocate(&neon, two_doubles))
    {
        assert_eq!(case.allocation.edits(), []);
        assert!([Inst(1), Inst(2)].iter().all(|&copy| case.allocation.is_deleted(copy)));
    }
}

#[test]
fn a_thumb1_value_waits_in_r12_rather_than_in_memory() {
    let thumb1 = arm::target(arm::modes::THUMB1, arm::conventions::AAPCS);
    for case in plan(&thumb1, include_str!("../../data/cases/spare-high-registers.txt")) {
        assert!(!case.spills());
        assert!(case.written().any(|reg| reg == arm::registers::R12));
    }
}

#[test]
fn a_value_stops_in_no_other_bank_on_its_way_to_a_slot() {
    assert!(X86_32.move_cost(x86::types::I32, x86::registers::RAX, x86::registers::ZMM0).is_some());
    let general = x86::MACHINE.members(x86::classes::GENERAL_REGS);
    let in_a_loop =
        format!("jump -> loop\nloop:\n{}call\nbranch -> loop, exit\nexit:", lines(12, "inc mod %i32_#"));
    for between in ["nop", "call", &in_a_loop] {
        for case in allocate(&X86_32, &(live_across(20, "i32", between) + "ret")) {
            assert!(case.spills());
            let is_from_another_bank =
                |edit: &&Edit| matches!(edit, Edit::Store { from, .. } if !general.contains(*from));
            assert_eq!(case.allocation.edits().iter().find(is_from_another_bank), None);
        }
    }
}

#[test]
fn a_value_does_not_go_round_a_fixed_register() {
    let source = "%n:i64 @rdi = args\n%m:i64 tied 1 = dec %n\ncall %m @rdi\nret %n @rax";
    for case in plan(&SYSV, source) {
        // One edit takes `%n` to where it survives the call, and one fetches it.
        assert_eq!((case.reg("dec", 0), case.allocation.edits().len()), (x86::registers::RDI.any(), 2));
    }
}

#[test]
fn a_value_for_a_late_use_is_defined_clear_of_the_clobbers() {
    let source = "%x:i64 = load\nasm %x late !clobbers(rax, rcx, rdx)\nret";
    plan(&SYSV, source).for_each(|case| assert_eq!(case.allocation.edits(), []));
}

#[test]
fn inputs_commute_into_the_fixed_register_that_the_result_needs() {
    let source = "%a:i64 @rsi, %b:i64 @rdi = args\n%c:i64 tied 1 = add %a commutes 2, %b\ncall %c @rdi\nret";
    plan(&SYSV, source).for_each(|case| assert_eq!(case.allocation.edits(), []));
}

#[test]
fn the_edits_of_a_back_edge_stand_before_the_branch() {
    let source = "
        %first:i64 = make
        jump -> loop(%first)
        loop(%now:i64):
            %next:i64 = step %now
            compare %now, %next
            branch -> loop(%next), exit
        exit:
            ret %next";
    for case in plan(&SYSV, source) {
        assert_eq!(case.edits_in_loop(1).len(), 1);
        assert_eq!(case.allocation.on_edge(Block(1), 0), []);
    }
}

#[test]
fn a_constant_that_is_only_an_immediate_gets_no_register() {
    for case in plan(&SYSV, include_str!("../../data/cases/constant-that-is-an-immediate.txt")) {
        assert_eq!(case.place("add", 1), Place::Constant(case.value("one").index));
        assert_eq!((case.edits(), case.saves().len()), ([1, 0, 0, 0], 1));
    }
}

#[test]
fn slots_of_different_sizes_are_shared() {
    for types in [["v128", "f64", "f32"], ["f32", "f64", "v128"]] {
        let source = String::from_iter(types.map(|ty| live_across(4, ty, "call"))) + "ret";
        for case in allocate(&SYSV, &source) {
            assert_eq!(case.allocation.slots().iter().map(|slot| slot.bytes).sum::<u32>(), 64);
        }
    }
}
