//! Faults that the random tests found, reduced.

use regdefs::{Allocator, Error, Inst, Target, text};
use regdefs_machines::{aarch64, arm, avr, x86};

use crate::case::Case;
use crate::judge::Judge;
use crate::program::Program;

regdefs::machine!(mod odd = inline r#"
    [[registers]]
    bank = "r"
    names = ["r0-r3", "fixed"]
    bits = 32

    [allocation]
    fixed = ["fixed"]

    [types]
    i32 = { bits = 32, in = ["r"] }
    i64 = { bits = 64, in = ["r0-r2"], slot_align = 8 }
    i96 = { bits = 96, in = ["r0-r1"], slot_align = 4 }
    halves = { bits = 32, in = ["r0-r2"], span = 2 }
"#);

const ODD: odd::Target = odd::target(odd::modes::DEFAULT, odd::conventions::DEFAULT);

#[track_caller]
pub fn allocates<const W: usize>(target: &Target<W>, source: &str) {
    let case = Case::parse(target, source).unwrap();
    assert_eq!(Judge::new(4).judge(target, &case, 0).unwrap_or_else(|fault| panic!("{fault}")), None);
}

#[test]
fn a_terminators_result_is_fetched_before_a_block_that_only_jumps() {
    for place in ["@fixed", "in client0"] {
        allocates(&ODD, &format!("%a:i32 {place} = op -> only\nonly:\njump -> last\nlast:\nret %a"));
    }
}

#[test]
fn a_slot_that_two_tied_types_share_suits_both() {
    allocates(&ODD, "%a:i96 = op\n%b:i64 tied 1 = op %a in memory\n%c:i96 tied 1 = op %b in memory\nret %c");
}

#[test]
fn a_copy_between_types_that_lie_differently_is_kept() {
    allocates(&ODD, "%a:i32 = op\n%b:halves = copy %a\n%c:i64 = copy %b\nret %c");
}

#[test]
fn a_list_of_vectors_does_not_lie_like_a_scalable_one() {
    let target =
        aarch64::target(aarch64::modes::DEFAULT, aarch64::conventions::AAPCS64).with(aarch64::features::SVE);
    for (from, to) in [("v128x2", "sve_vector"), ("sve_vector", "v128x2")] {
        let source = format!("%a:{from} @v0 = op\n%b:{to} @v0 = copy %a @v0\nret %b");
        let function = Program::of(&text::parse(&target, &source).unwrap().function);
        assert!(!Allocator::default().run(&target, &function).unwrap().is_deleted(Inst(1)));
    }
}

#[test]
fn a_copy_may_define_a_constant() {
    allocates(&ODD, ".const %k:i32\n%a:i32 = op\n%k = copy %a\nret %k");
}

#[test]
fn a_copy_from_before_a_values_only_def_is_stale() {
    for (read, again) in [("", "@r0"), ("@r0", "@r0"), ("", "")] {
        let start = format!("%k:i32 @r1 = op\nop %k @r0\n%x:i32 @r2 = op %x {read}");
        allocates(&ODD, &format!("{start}\n%y:i32 tied 1 = op %x {again}\nret %k, %x, %y"));
    }
}

#[test]
fn a_call_under_a_convention_of_another_mode_is_an_error() {
    let target = x86::target(x86::modes::M32, x86::conventions::CDECL);
    for source in ["op !call(sysv)\nret", "%a:i32 = op\nop %a @rsp late !call(sysv)\nret"] {
        let function = Program::of(&text::parse(&target, source).unwrap().function);
        assert!(matches!(Allocator::default().run(&target, &function), Err(Error::Malformed { .. })));
    }
}

#[test]
fn a_value_may_lie_in_a_run_that_is_not_allocatable() {
    let target = avr::target(avr::modes::DEFAULT, avr::conventions::GCC).reserve(avr::registers::Y);
    allocates(&target, "%a:i8, %p:i16 = op\n%m:i16 @r0 = mul %a\n%q:i16 tied 1 = op %p @y\nret %m, %p, %q");
    for source in
        ["op %p @y, %a @r29", "%b:i8 @r29, %q:i16 @y = op", "op %p @r0", "%b:i8 @r1 = op", "op %p @r27"]
    {
        let function = Program::of(
            &text::parse(&target, &format!("%a:i8, %p:i16 = op\n{source}\nret")).unwrap().function,
        );
        let result = Allocator::default().run(&target, &function).map(|_| ());
        assert!(matches!(result, Err(Error::Unplaceable { .. } | Error::DoesNotFit { .. })), "{source}");
    }
    let target = arm::target(arm::modes::ARM, arm::conventions::AAPCS);
    let target = target.reserve(arm::registers::R4).reserve(arm::registers::R5);
    allocates(&target, "%a:i64 @r4 = op\n%b:i64 @r4 = op\nop %a @r4\nret %a, %b");
}

#[test]
fn a_late_use_of_a_destroyed_fixed_register_takes_its_other_option() {
    allocates(&ODD, ".const %k:i32\ncall %k @fixed late or const !call(default)\nret");
    allocates(&ODD, "%a:i32 = op\ncall %a @fixed late or memory !call(default)\nret");
}

// Each register but the first reaches memory only through the one before it.
regdefs::machine!(mod chain = inline r#"
    moves = [
        { from = ["r"], to = ["r"], cost = false },
        { from = ["r1-r4"], to = "memory", cost = false, both_ways = true },
        { from = ["r0"], to = ["r1"], cost = 1, both_ways = true },
        { from = ["r1"], to = ["r2"], cost = 1, both_ways = true },
        { from = ["r2"], to = ["r3"], cost = 1, both_ways = true },
        { from = ["r3"], to = ["r4"], cost = 1, both_ways = true },
    ]

    [[registers]]
    bank = "r"
    names = ["r0-r4"]
    bits = 8
"#);

#[test]
fn a_full_chain_of_registers_can_be_reversed() {
    allocates(
        &chain::target(chain::modes::DEFAULT, chain::conventions::DEFAULT),
        "%a:r @r0, %b:r @r1, %c:r @r2, %d:r @r3, %e:r @r4 = op\nret %a @r4, %b @r3, %c @r2, %d @r1, %e @r0",
    );
}

#[test]
fn an_operand_in_a_client_slot_is_the_one_that_may_be_in_memory() {
    allocates(
        &ODD,
        "%a:i32 in memory = op\n%b:i32 in client0 or memory alone = op %a or memory alone\nret %b",
    );
}

#[test]
fn an_undefined_value_may_be_loaded_for_a_write_that_keeps_its_rest() {
    for write in ["%a:i32 part 0 = op", "%a:i64 part 1 = op", "%b:i32 = op\n%a:i32 part 0 = copy %b"] {
        allocates(&ODD, &format!("{write}\nret"));
    }
}

#[test]
fn a_def_that_must_be_alone_in_memory_binds_its_tied_use() {
    for place in ["in client0", "in memory", "or memory"] {
        let defs = "%a:i32 in memory, %b:i32 in memory = op";
        allocates(
            &ODD,
            &format!("{defs}\n%c:i32 tied 2 or memory alone = op %a or memory alone, %b {place}\nret"),
        );
    }
}

#[test]
fn two_uses_that_must_be_alone_do_not_share_a_slot_through_their_ties() {
    let inst = "%b:i32 tied 2, %b tied 3 = op %a or memory alone, %a or memory alone";
    allocates(&ODD, &format!("%a:i32 in memory = op\n{inst}\nret %b in memory"));
    allocates(&ODD, &format!("%b:i32 in memory = op\n{}\nret %b in memory", inst.replace("%a", "%b")));
}
