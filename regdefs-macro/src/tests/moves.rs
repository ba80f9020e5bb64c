//! Mistakes in what a rule for moves destroys, and in rules for constants.

use super::mistakes::check;

#[track_caller]
fn check_rule(keys: &str, expected: &[&str]) {
    check(
        &format!("[allocation]; fixed = ['r7']; [frame]; stack_pointer = 'r6'; [[moves]]; {keys}"),
        expected,
    );
}

#[test]
fn an_edit_destroys_only_fixed_registers_that_have_no_job() {
    let rule = "from = ['gpr']; to = 'memory'; cost = 2";
    check_rule(&format!("{rule}; destroys = ['r7']; sparing_cost = 2"), &[]);
    check_rule(&format!("{rule}; destroys = {{ a = ['r7'], b = [] }}"), &[]);
    check_rule(&format!("{rule}; destroys = ['r5']"), &["an edit destroys `r5`, which is allocatable"]);
    check_rule(&format!("{rule}; destroys = ['r6']"), &["an edit destroys `r6`, which is a pointer"]);
    check_rule(&format!("{rule}; destroys = ['r8']; sparing_cost = 4"), &["unknown name `r8`"]);
}

#[test]
fn a_sparing_form_is_the_dearer_of_two() {
    let rule = "from = ['r0']; to = ['r1']";
    check_rule(&format!("{rule}; cost = 2; sparing_cost = 4"), &["there is nothing to spare"]);
    check_rule(
        &format!("{rule}; cost = 2; destroys = ['r7']; sparing_cost = 1"),
        &["`sparing_cost` is less"],
    );
    check_rule(&format!("{rule}; cost = false; destroys = ['r7']"), &["a move that is barred destroys"]);
}

#[test]
fn a_constant_is_only_a_source() {
    check_rule("from = 'constant'; to = ['gpr']; cost = 2; destroys = ['r7']", &[]);
    check_rule("from = ['gpr']; to = 'constant'; cost = 2", &["a constant is only ever made in a register"]);
    check_rule("from = 'constant'; to = 'memory'; cost = 2", &["a constant is only ever made in a register"]);
    check_rule(
        "from = 'constant'; to = ['gpr']; cost = 2; both_ways = true",
        &["no move goes to a constant"],
    );
    check_rule("from = 'constant'; to = ['gpr']; cost = false", &["a rule cannot bar a constant"]);
}

#[test]
fn only_an_instruction_that_copies_takes_registers_at_once() {
    let rule = "from = ['gpr']; to = 'memory'";
    check_rule(&format!("{rule}; cost = 6; at_once = 2"), &[]);
    check_rule(&format!("{rule}; cost = 6; at_once = 0"), &["`at_once` is out of range"]);
    check_rule(&format!("{rule}; cost = false; at_once = 2"), &["this rule is for no instruction"]);
    check_rule(
        "from = 'constant'; to = ['gpr']; cost = 2; at_once = 2",
        &["this rule is for no instruction"],
    );
}
