//! References and safepoints.

use regdefs::{Edit, Place, Root, Slot};

use crate::case::{Case, allocate, lines};
use crate::{SYSV, X86_32};

fn roots<'a>(case: &'a Case, inst: &str) -> &'a [Root] {
    case.allocation.stack_map(case.parsed.inst(inst).unwrap())
}

fn names<'a>(case: &'a Case, inst: &str) -> Vec<&'a str> {
    let name = |root: &Root| regdefs::Function::value_name(&case.parsed.function, root.value).unwrap();
    let mut names = Vec::from_iter(roots(case, inst).iter().map(name));
    names.sort_unstable();
    names
}

fn two_calls(safepoint: &str) -> String {
    format!(
        ".ref %a:i64, %b:i64, %dead:i64, %new:i64
        %a @rdi, %b @rsi, %dead @rdx, %number:i64 @rcx = args
        %new @rax = first %dead @rdi !call {safepoint}
        touch %a
        second !call {safepoint}
        touch %b, %new, %number
        third !call {safepoint}
        ret"
    )
}

#[test]
fn a_map_lists_each_live_reference_and_nothing_else() {
    for safepoint in ["!safepoint", "!safepoint(registers)"] {
        for case in allocate(&SYSV, &two_calls(safepoint)) {
            let listed = ["first", "touch", "second", "third"].map(|inst| names(&case, inst));
            assert_eq!(listed, [vec!["a", "b"], vec![], vec!["b", "new"], vec![]]);
        }
    }
}

/// A hot loop that polls for the collector, and uses two references.
fn polling(poll: &str) -> String {
    format!(
        ".ref %a:i64, %b:i64
        %a @rdi, %b @rsi = args
        jump -> loop
        loop frequency 100:
        poll {poll}
        touch %a, %b
        br -> loop, exit
        exit:
        ret"
    )
}

#[test]
fn references_stay_in_callee_saved_registers_if_the_client_allows() {
    for case in allocate(&SYSV, &polling("!call !safepoint(registers)")) {
        let is_kept =
            |root: &Root| matches!(root.place, Place::Reg(reg) if SYSV.callee_saved().contains(reg));
        assert_eq!(roots(&case, "poll").iter().filter(|root| is_kept(root)).count(), 2);
        assert!(!case.spills());
    }
}

#[test]
fn references_are_in_slots_and_are_loaded_again_if_the_client_requires() {
    for case in allocate(&SYSV, &polling("!safepoint")) {
        let in_slots = roots(&case, "poll").iter().filter(|root| matches!(root.place, Place::Slot(_)));
        assert_eq!(in_slots.count(), 2);
        assert!(matches!(case.edits_in_loop(1)[..], [Edit::Load { .. }, Edit::Load { .. }]));
    }
}

#[test]
fn more_references_than_registers_are_all_listed() {
    let source = format!(
        "{}call !safepoint(registers)\n{}ret",
        lines(40, ".ref %p#:i64\n%p# = new"),
        lines(40, "touch %p#")
    );
    for case in allocate(&SYSV, &source) {
        assert_eq!(roots(&case, "call").len(), 40);
    }
}

#[test]
fn a_reference_that_waits_in_a_client_slot_is_listed_there() {
    for start in [".home %p client0", "%p in client0 = args"] {
        for case in allocate(&X86_32, &format!(".ref %p:i32\n{start}\ncall !safepoint\nret %p")) {
            assert!(roots(&case, "call").iter().map(|root| root.place).eq([Place::Slot(Slot::Client(0))]));
            assert_eq!(case.edits(), [0, 1, 0, 0]);
        }
    }
}

#[test]
fn the_bits_of_a_reference_do_not_follow_its_object() {
    let source = ".ref %p:i64\n%p = new\n%bits:i64 = copy %p\npoll !safepoint(registers)\nret %p, %bits";
    for case in allocate(&SYSV, source) {
        assert_eq!(names(&case, "poll"), ["p"]);
        assert_ne!(case.place("ret", 0), case.place("ret", 1));
    }
}
