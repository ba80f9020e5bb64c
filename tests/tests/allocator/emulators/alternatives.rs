//! Instructions that have several forms.

use regdefs::{Place, Target};

use crate::case::{Case, allocate, plan};
use crate::{AARCH64, AVR, RISCV, SYSV};

const WAITING: &str = ".home %a:i64 client0\n.home %b:i64 client1\n";

fn in_memory(case: &Case, inst: &str) -> Vec<bool> {
    let places = case.allocation.places(case.parsed.inst(inst).unwrap());
    places.iter().map(|place| matches!(place, Place::Slot(_))).collect()
}

#[test]
fn only_one_of_the_marked_operands_is_in_memory() {
    for (mark, count) in [("or memory", 2), ("or memory alone", 1)] {
        for case in allocate(&SYSV, &format!("{WAITING}cmp %a {mark}, %b {mark}\nret")) {
            assert_eq!(in_memory(&case, "cmp").iter().filter(|&&it| it).count(), count);
        }
    }
}

#[test]
fn a_tied_def_and_its_use_are_in_memory_as_one() {
    let source = "%c:i64 = make\n%a tied 1 = add %a or memory alone, %c or memory alone\nret !reads_homes";
    for case in plan(&SYSV, &format!("{WAITING}{source}")) {
        assert_eq!(in_memory(&case, "add"), [true, true, false]);
    }
}

fn is_tied(case: &Case) -> bool {
    case.allocation.is_tied(case.parsed.inst("add").unwrap(), 0, 1)
}

#[test]
fn a_wished_tie_is_made_if_the_input_dies() {
    let source = "%a:i64 @r8, %b:i64 @rdx = args\n%c:i64 prefers 1 else 1 = add %a, %b\ntake %c\nret";
    for case in allocate(&SYSV, source) {
        assert!(is_tied(&case));
        assert_eq!(case.edits(), [0; 4]);
    }
}

#[test]
fn a_wished_tie_is_bought_with_a_move_only_if_the_other_form_is_dearer() {
    for (price, moves) in [(1, 0), (20, 1)] {
        let source =
            format!("%a:i64, %b:i64 = make\n%c:i64 prefers 1 else {price} = add %a, %b\nret %a, %b, %c");
        for case in allocate(&SYSV, &source) {
            assert_eq!((is_tied(&case), case.edits()), (moves == 1, [moves, 0, 0, 0]));
        }
    }
}

fn reads_zero_where_allowed<const W: usize>(target: &Target<W>, ty: &str, [with, without, zero]: [&str; 3]) {
    let source = format!(
        ".const %zero:{ty} = 0\n.const %one:{ty} = 1
        by_class %zero in {with}\nby_name %zero @{zero}\nother_class %zero in {without}\nother_bits %one in {with}\nret"
    );
    for case in allocate(target, &source) {
        let is_zero = |inst| target.constant(case.reg(inst, 0)) == Some(0);
        assert_eq!(
            ["by_class", "by_name", "other_class", "other_bits"].map(is_zero),
            [true, true, false, false]
        );
        assert_eq!(case.edits(), [0, 0, 0, 2]);
    }
}

#[test]
fn zero_is_read_from_its_register_where_the_operand_allows() {
    reads_zero_where_allowed(&AARCH64, "i64", ["GENERAL_AND_ZERO_REGS", "GENERAL_REGS", "xzr"]);
    reads_zero_where_allowed(&RISCV, "i64", ["GENERAL_REGS", "JALR_REGS", "zero"]);
    reads_zero_where_allowed(&AVR, "i8", ["GENERAL_REGS", "LD_REGS", "r1"]);
}

#[test]
fn zero_is_not_written_by_a_tie_or_read_as_a_run() {
    let source = ".const %z:i64 = 0\n.const %wide:i128 = 0
        %a:i64 tied 1 = inc %z in GENERAL_REGS\npair %wide in GENERAL_REGS\nret %a";
    for case in allocate(&RISCV, source) {
        assert!(["inc", "pair"].iter().all(|inst| RISCV.allocatable().contains(case.reg(inst, 0))));
    }
}
