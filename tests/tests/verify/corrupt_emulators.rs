//! The checker rejects wrong homes, stack maps, bare edges and alternatives.

use regdefs::{Inst, Locations, Place, Slot, text};

use crate::case::Case;
use crate::corrupt::rejects;
use crate::execute::execute_steps;
use crate::program::Program;
use crate::targets::{TOY, toy::registers as r};

/// As [`rejects`], and the interpreter must agree each time. The right text must also read back and be drawn.
#[track_caller]
pub fn breaks(right: &str, corruptions: &[(&str, &str, &str)]) {
    rejects(right, corruptions);
    let runs = |text: &str| {
        let parsed = text::parse(&TOY, text).unwrap();
        let program = Program::of(&parsed.function);
        let allocation = parsed.allocation.unwrap();
        let locations = Locations::new(&TOY, &program, &allocation).ok();
        (0..32).try_for_each(|path| {
            execute_steps(&TOY, &Case::of(program.clone()), &allocation, locations.as_ref(), path)
        })
    };
    assert_eq!(runs(right), Ok(()));
    for (old, new, _) in corruptions {
        assert!(runs(&right.replace(old, new)).is_err(), "`{old}` to `{new}` runs");
    }

    let print = |parsed: &text::Parsed| {
        text::print(&TOY, &Program::of(&parsed.function), parsed.allocation.as_ref()).to_string()
    };
    let parsed = text::parse(&TOY, right).unwrap();
    let again = text::parse(&TOY, &print(&parsed)).unwrap();
    assert_eq!(again.allocation, parsed.allocation);
    assert_eq!(format!("{:?}", Program::of(&again.function)), format!("{:?}", Program::of(&parsed.function)));
    roxmltree::Document::parse(
        &regdefs::picture(&TOY, &Program::of(&parsed.function), &parsed.allocation.unwrap()).unwrap(),
    )
    .unwrap();
}

const TRACE: &str = "
    .home %a:i32 client0
    .home %b:i32 client1
    + used r0, r1
    + before load i32 r0 <- client0
    jump -> loop
    loop:
    add mod %a [r0], %b or memory [client1]
    br -> loop, exit
    + edge 1 store i32 client0 <- r0
    exit:
    %old:i32 [none] = copy %a [none] !deleted
    helper !writes_homes
    + before load i32 r1 <- client0
    ret %a [r1], %old [r0] !reads_homes";

#[test]
fn a_home_that_is_stale_or_misread() {
    breaks(
        TRACE,
        &[
            ("+ edge 1 store i32 client0 <- r0", "", "inst4: %0 from inst1 does not reach its home"),
            ("store i32 client0", "store i32 client1", "does not reach its home"),
            ("+ before load i32 r0 <- client0", "", "%0 from its home on entry does not reach this place"),
            ("r0 <- client0", "r0 <- client1", "%0 from its home on entry"),
            ("[client1]", "[client0]", "%1 from its home on entry"),
            ("ret %a [r1]", "ret %a [r0]", "%0 from inst4 does not reach this place"),
            ("%old [r0]", "%old or memory [client0]", "overwritten at or beside inst4"),
            ("    ret", "+ before store i32 client1 <- r0\nret", "%1 from inst4 does not reach its home"),
        ],
    );
}

#[test]
fn a_home_that_is_misused() {
    rejects(
        TRACE,
        &[
            ("%b:i32 client1", "%b:i32 client0", "shares its home"),
            ("+ used", ".const %b\n+ used", "is a constant, but has a home"),
            ("helper", "helper %old in client1 [client1]", "in the home of another value"),
            ("helper", "%c:i32 in memory [client1] = helper", "it writes another value in the home of %1"),
            ("helper", "+ before store i64 client1 <- r0\nhelper", "more or less than the home of %1"),
            ("r1 <- client0", "r1 <- client2", "a client slot that is no home"),
            ("!deleted", "!deleted !reads_homes", "it is deleted, but concerns the homes"),
        ],
    );
}

#[test]
fn locations_follow_a_value_into_and_out_of_its_home() {
    let parsed = text::parse(&TOY, TRACE).unwrap();
    let locations =
        Locations::new(&TOY, &Program::of(&parsed.function), parsed.allocation.as_ref().unwrap()).unwrap();
    let at = |name, inst| Vec::from_iter(locations.at(parsed.value(name).unwrap(), Inst(inst)));
    let r0 = Place::Reg(r::R0.any());
    let r1 = Place::Reg(r::R1.any());
    let [home_a, home_b] = [0, 1].map(|slot| Place::Slot(Slot::Client(slot)));
    assert_eq!([1, 4, 5].map(|inst| at("a", inst)), [vec![r0], vec![home_a], vec![r1, home_a]]);
    assert_eq!([0, 2, 5].map(|inst| at("b", inst)), [[home_b]; 3]);
}

#[test]
fn an_argument_that_is_read_from_a_slot_that_does_not_last() {
    let right = "
        + saves lr:32
        + used r0
        %a:i32 in client0 [client0] = args
        call
        + before load i32 r0 <- client0
        ret %a [r0], %a or memory [client0]";
    breaks(right, &[]);
    let message = "a client slot that is no home";
    rejects(
        right,
        &[
            ("= args", "= op", message),
            ("call", "%b:i32 in client0 [client0] = call", message),
            ("ret %a", "+ before store i32 client1 <- r0\nret %a in client1 [client1], %a", message),
            ("ret %a", "+ before store i32 client0 <- r0\nret %a", message),
        ],
    );
}

const SAFEPOINT: &str = "
    .ref %p:i32, %q:i32
    + slot0 4 align 4
    + slot1 4 align 4
    + saves r4:32, lr:32
    + used r0, r1, r4
    %p [r0], %q [r4] = op
    + after store i32 slot0 <- r0
    + after store i32 slot1 <- r0
    %bits:i32 [none] = copy %p [none] !deleted
    call %p [r0] !safepoint(registers)
    + roots %p [slot0], %q [r4]
    + before load i32 r1 <- slot0
    ret %p [r1], %q [r4], %bits or memory [slot1]";

#[test]
fn a_reference_that_the_collector_misses() {
    breaks(
        SAFEPOINT,
        &[
            (
                ", %q [r4]\n",
                "\n",
                "%1 from inst0 does not reach this place, which is overwritten at or beside inst2",
            ),
            ("r1 <- slot0", "r1 <- slot1", "overwritten at or beside inst2"),
            ("memory [slot1]", "memory [slot0]", "overwritten at or beside inst2"),
            ("roots %p [slot0]", "roots %p [slot0], %p [slot1]", "overwritten at or beside inst2"),
            ("roots %p [slot0]", "roots %p [slot0], %p [slot0]", "lists a place twice"),
            ("roots %p [slot0]", "roots %p [slot0], %p [r5]", "does not reach its place in the stack map"),
            ("(registers)", "", "root 1: the safepoint does not allow"),
        ],
    );
    rejects(
        SAFEPOINT,
        &[
            (
                "roots %p [slot0]",
                "roots %p [slot0], %p [r0]",
                "root 1: it lies in what the instruction destroys",
            ),
            ("roots %p [slot0]", "roots %p [slot0], %bits [slot1]", "%2 is no reference"),
            ("roots %p [slot0]", "roots %p [none]", "does not allow"),
            ("roots %p [slot0]", "roots %p [slot2]", "slot 2 is out of range"),
            (" !safepoint(registers)", "", "no safepoint has a stack map"),
        ],
    );
}

#[test]
fn a_home_that_the_collector_misses() {
    let right = "
        .home %p:i32 client0
        .ref %p
        + used
        op %p in memory [client0] !safepoint
        + roots %p [client0]
        ret !reads_homes";
    breaks(right, &[("+ roots %p [client0]", "", "%0 from its home on entry does not reach its home")]);
}

const INVOKE: &str = "
    + saves r4:32, lr:32
    + used r0, r1, r4
    %r:i32 [r4] = op
    %r @r0 on 0 [r0], %e:i32 @r0 on 1 [r0] = call -> next, pad!
    + edge 0 move i32 r1 <- r0
    next:
    ret %r [r1]
    pad:
    ret %e [r0], %r [r4]";

#[test]
fn an_edit_on_a_bare_edge_or_a_def_on_the_wrong_one() {
    breaks(
        INVOKE,
        &[
            ("next:", "+ edge 1 move i32 r1 <- r0\nnext:", "block0, edge 1: it cannot be split"),
            ("ret %r [r1]", "ret %r [r4]", "%0 from block0, edge 0 does not reach"),
            ("%e [r0], %r [r4]", "%r [r0]", "%0 from inst0 does not reach"),
        ],
    );
    rejects(
        INVOKE,
        &[
            ("on 1", "on 0", "it overlaps another def on the same successor"),
            (" on 1", "", "inst1, operand 1: it overlaps operand 0"),
            ("on 1", "on 2", "inst1, operand 1: the block has no such successor"),
            ("@r0 on 1 [r0]", "@r1 early on 1 [r1]", "only a terminator's whole, late def"),
            ("%r:i32 [r4]", "%r:i32 @r4 on 0 [r4]", "only a terminator's whole, late def"),
        ],
    );
    // A register that a def on one successor names is lost on the others.
    let right =
        "+ used r0, r1\n%a:i32 [r1] = op\n%b:i32 @r0 on 0 [r0] = br -> x, y\nx:\nret\ny:\nret %a [r1]";
    breaks(right, &[("[r1]", "[r0]", "overwritten at or beside inst1")]);
    let right = "+ prologue slow\n+ saves lr:32\nbr -> slow, exit\nslow:\ncall -> exit\nexit:\nret";
    rejects(right, &[("call -> exit", "call -> exit!", "has an edit or an epilogue")]);
}

#[test]
fn two_operands_in_memory_that_must_be_alone() {
    let right = "
        + slot0 4 align 4
        + slot1 4 align 4
        + used r0, r1
        %a:i32 in memory [slot0], %b:i32 [r1] = op
        + after store i32 slot1 <- r1
        %c:i32 tied 1 or memory alone [slot0] = add %a or memory alone [slot0], %b or memory alone [r1]
        %d:i32 prefers 1 else 3 [r0] = lea %b [r1]
        ret";
    breaks(right, &[]);
    rejects(
        right,
        &[("alone [r1]", "alone [slot1]", "inst1, operand 2: it is in memory, and so is operand 0")],
    );
}

#[test]
fn a_constant_register_that_holds_something_else() {
    let right = "
        .const %z:i32 = 0
        + used r0
        %a:i32 [r0] = op
        %y:i32 [none] = copy %z [none] !deleted
        ret %z in GENERAL_REGS [zero], %y @zero [zero]";
    breaks(
        right,
        &[
            ("%z:i32 = 0", "%z:i32 = -1", "constant %0 does not reach"),
            ("%z:i32 = 0", "%z:i32", "constant %0 does not reach"),
            ("copy %z", "copy %a", "%1 from inst0 does not reach"),
        ],
    );
    rejects(
        right,
        &[("GENERAL_REGS", "LOW", "zero is not allowed"), (" in GENERAL_REGS", "", "zero is not allowed")],
    );
}

#[test]
fn a_root_that_needs_the_frame_before_there_is_one() {
    let right = "
        .ref %p:i32
        + slot0 4 align 4
        + saves r4:32
        + prologue slow
        + used r0, r4
        %p @r0 [r0], %q:i32 @r4 [r4] = args
        poll !safepoint(registers) -> slow, exit
        + roots %p [r0]
        slow:
        %p [r4] = op
        ret
        exit:
        ret";
    rejects(
        right,
        &[
            ("roots %p [r0]", "roots %p [slot0]", "inst1: a spill slot is named outside"),
            ("roots %p [r0]", "roots %p [r4]", "inst1: r4 is saved, but is written outside"),
        ],
    );
}

#[test]
fn a_root_that_an_early_def_has_overwritten() {
    let right = "
        .ref %p:i32
        + used r0, r1
        %p [r0] = op
        %q:i32 early [r1] = poll !safepoint(registers)
        + roots %p [r0]
        ret";
    breaks(right, &[("early [r1]", "early [r0]", "does not reach its place in the stack map")]);
}
