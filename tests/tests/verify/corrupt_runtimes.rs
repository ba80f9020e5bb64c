//! The checker rejects what a collector, a guard, a landing pad, `longjmp` or a tail call would find wrong.

use regdefs::{Inst, OccupiedRegisters, RegSet, text};

use crate::corrupt::rejects;
use crate::corrupt_emulators::breaks;
use crate::program::Program;
use crate::targets::{TOY, toy::registers as r};

#[test]
fn a_root_in_a_register_that_is_not_saved() {
    let right = "
        .ref %p:i32
        + saves r4:32
        + used r4
        %p @r4 [r4] = args
        poll !safepoint(registers)
        + roots %p [r4]
        op %p [r4]
        ret";
    breaks(right, &[("+ saves r4:32", "", "r4 is destroyed but not saved")]);
}

#[test]
fn a_root_that_may_be_undefined() {
    let right = "
        .ref %p:i32, %q:i32
        + used r0
        br -> set, skip
        set:
        %p [r0] = op
        jump -> join(%p)
        skip:
        %p [r0] = null
        jump -> join(%p)
        join(%q):
        poll !safepoint(registers)
        + roots %q [r0]
        ret %q [r0]";
    breaks(right, &[("%p [r0] = null", "nop", "inst5: %0 may be undefined")]);
}

#[test]
fn a_late_use_that_the_collector_misses() {
    let right = "
        .ref %p:i32
        + used r0, r1
        %p [r0] = op
        %bits:i32 [r1] = copy %p [r0]
        poll %p late [r0], %bits late [r1] !safepoint(registers)
        + roots %p [r0]
        ret";
    breaks(
        right,
        &[
            ("+ roots %p [r0]", "", "inst2, operand 0: %0 from inst0 does not reach"),
            ("%bits late [r1]", "%bits late [r0]", "inst2, operand 1: %0 from inst0 does not reach"),
        ],
    );
}

#[test]
fn a_derived_pointer_that_lacks_its_base() {
    let right = "
        .ref %p:i32, %other:i32
        .derived %q:i32 from %p
        + used r0, r1, r2
        %p [r0], %q [r1], %other [r2] = op
        poll !safepoint(registers)
        + roots %other [r2], %p [r0], %q [r1]
        ret %q [r1]";
    breaks(
        right,
        &[
            (", %q [r1]\n", "\n", "inst2, operand 0: %2 from inst0 does not reach"),
            ("%other [r2], %p [r0], %q", "%q", "root 0: it follows no root of its base"),
            (
                "%other [r2], %p [r0], %q",
                "%p [r0], %other [r2], %q",
                "%0 from inst0 does not reach its place",
            ),
        ],
    );
}

#[test]
fn a_record_of_a_place_that_lacks_the_value() {
    let right = "
        .const %k:i32
        .home %h:i32 client0
        + slot0 4 align 4
        + used r0, r1
        %a:i32 [r0], %b:i32 in memory [slot0] = op
        %c:i32 [r1] = guard %a anywhere late [r0], %b anywhere [slot0], %h anywhere [client0], %k anywhere [const %k]
        ret";
    breaks(
        right,
        &[
            ("anywhere [slot0]", "anywhere [r0]", "inst1, operand 2: %3 from inst0 does not reach"),
            ("anywhere [client0]", "anywhere [slot0]", "%1 from its home on entry does not reach"),
            ("anywhere [const %k]", "anywhere [r0]", "constant %0 does not reach"),
            ("%c:i32 [r1]", "%c:i32 [r0]", "overlaps"),
        ],
    );
}

#[test]
fn a_value_in_what_its_edge_destroys() {
    let right = "
        + saves r4:32
        + used r0, r1, r2
        %a:i32 [r1] = op
        %b:i32 on 0 [r2], %e:i32 @r0 on 1 [r0] = load -> next, pad! !clobbers(r0, r2, r4)
        next:
        ret %a [r1], %b [r2]
        pad:
        ret %a [r1], %e [r0]";
    breaks(
        right,
        &[
            ("(r0, r2, r4)", "(r0, r1, r4)", "overwritten at or beside block0, edge 1"),
            ("next, pad", "next !clobbers(r1), pad", "overwritten at or beside block0, edge 0"),
            ("+ saves r4:32", "", "r4 is destroyed but not saved"),
        ],
    );
    rejects(
        right,
        &[("= load", "= load !clobbers(r2)", "operand 0: it lies in what the instruction destroys")],
    );
}

#[test]
fn an_address_outside_the_frame() {
    let right = "
        .address %p:i32 client0
        + saves lr:32
        + prologue slow
        + used r0
        br -> slow, exit
        slow:
        + before remat r0 <- %p
        call %p [r0]
        ret
        exit:
        %x:i32 [r0] = op
        op %x [r0]
        ret";
    let message = "outside the framed region, but a slot's address is made";
    breaks(
        right,
        &[
            ("slow:\n        + before remat r0 <- %p", "+ edge 0 remat r0 <- %p\nslow:", message),
            ("op %x [r0]", "op %p or const [const %p]", message),
            ("call %p [r0]\n        ret", "call %p [r0] -> exit", message),
        ],
    );
}

const SETJMP: &str = "
    .ref %p:i32
    + slot0 4 align 4
    + slot1 4 align 4
    + slot2 4 align 4
    + saves r4:32, lr:32
    + used r0, r4
    %keep:i32 in memory [slot0], %p in memory [slot1], %held:i32 [r4], %x:i32 [r0] = op
    setjmp !call !returns_twice
    op %keep in memory [slot0], %p in memory [slot1], %held [r4]
    %other:i32 in memory [slot2], %new:i32 [r4], %keep in memory [slot0] = op
    longjmp !call !safepoint
    + roots %p [slot1]
    ret %other in memory [slot2], %new [r4]";

#[test]
fn a_value_that_a_second_return_finds_overwritten() {
    let message = "does not reach its place for a second return";
    let unchanged = SETJMP.replace(", %keep in memory [slot0] = op", " = op");
    breaks(
        &SETJMP.replace(", %keep in memory [slot0] = op", ", %keep [r0] = op").replace("[slot2]", "[slot0]"),
        &[],
    );
    breaks(SETJMP, &[("+ roots %p [slot1]", "", message)]);
    breaks(&unchanged, &[("[slot2]", "[slot0]", message)]);
    // The register comes back as it was, but its object has moved.
    breaks(SETJMP, &[(".ref %p:i32", ".ref %p:i32, %held", message)]);
    // A slot may be overwritten if it is right again in time, but only with its own value.
    let stored_again = unchanged.replace(
        "%other:i32 in",
        "+ before load i32 r0 <- slot0\n+ before store i32 slot0 <- r0\n%other:i32 in",
    );
    breaks(&stored_again, &[("slot0 <- r0", "slot0 <- r4", message)]);
}

#[test]
fn a_home_that_a_tail_call_has_overwritten() {
    let right = "
        .home %a:i32 client0
        .home %b:i32 client1
        + used r0, r1
        + before load i32 r0 <- client0
        + before load i32 r1 <- client1
        + before store i32 client3 <- r0
        + before store i32 client2 <- r1
        tail_call %b in client2 [client2], %a in client3 [client3] !end";
    let early = "+ before store i32 client3 <- r0\n+ before load i32 r1";
    rejects(right, &[("+ before load i32 r1", early, "edit 2 before it touches a home")]);
}

#[test]
fn arguments_arrive_only_in_the_entry_block() {
    let right = "+ saves r4:32\n+ used r4\njump -> next\nnext:\n%a:i32 @r4 [r4] = args !entry\nret";
    breaks(right, &[("+ saves r4:32", "", "r4 is destroyed but not saved")]);
}

#[test]
fn occupied_registers_are_those_that_will_be_read() {
    let source = "
        + slot0 4 align 4
        + used r0, r1, r2, r3
        %a:i32 [r0], %dead:i32 [r1], %p:i64 [r2] = op
        + before store i32 slot0 <- r0
        patch %p part 0 [r2]
        + before load i32 r1 <- slot0
        %b:i32 [r0] = op %a [r1], %p part 1 [r3]
        ret %b [r0]";
    let parsed = text::parse(&TOY, source).unwrap();
    let occupied =
        OccupiedRegisters::new(&TOY, &Program::of(&parsed.function), &parsed.allocation.unwrap()).unwrap();
    let expected: [&[_]; 5] = [&[], &[r::R2, r::R3], &[r::R1, r::R3], &[r::R0], &[]];
    assert_eq!([0, 1, 2, 3, 4].map(|inst| occupied.at(Inst(inst))), expected.map(RegSet::of));
}
