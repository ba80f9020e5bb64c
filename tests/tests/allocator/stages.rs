//! The effect of each stage of GCC's allocator. Scheduling and elimination have files of their own.

use crate::case::{Case, allocate, lines, live_across, only, parse, plan};
use crate::{AVR, RISCV, SYSV, X86_32};
use regdefs::{Allocator, Class, Decision, Edit, Inst, Place, Reg, Strategy, Target, Value};
use regdefs_machines::{arm, riscv, x86};
use x86::{classes, registers as r};

const NO_EDITS: [usize; 4] = [0; 4];

fn is_in(class: Class, reg: Reg) -> bool {
    x86::MACHINE.members(class).contains(reg)
}

/// The log of decisions about a function, and the value with this name, which is its subject.
fn decisions<const W: usize>(
    strategy: Strategy,
    target: &Target<W>,
    source: &str,
    name: &str,
) -> (Vec<Decision>, Value) {
    let parsed = parse(target, source);
    let subject = parsed.value(name).unwrap();
    let log = Allocator::new(strategy).decisions(target, &parsed.function, Some(subject)).unwrap();
    println!("{log:#?}");
    (log, subject)
}

mod two_address {
    use super::*;

    #[test]
    fn a_tied_operand_costs_a_copy_only_if_its_input_lives_on() {
        for (later, moves) in [("%b", 0), ("%a", 1)] {
            let source = format!("%a:i64, %b:i64 = make\n%c:i64 tied 1 = sub %a, %b\nret %c, {later}");
            allocate(&SYSV, &source).for_each(|case| assert_eq!(case.edits(), [moves, 0, 0, 0]));
        }
    }

    #[test]
    fn commuting_inputs_trade_places_to_save_the_copy() {
        for case in
            allocate(&SYSV, "%a:i64, %b:i64 = make\n%c:i64 tied 1 = add %a commutes 2, %b\nret %c, %a")
        {
            assert!(case.edits() == NO_EDITS && case.allocation.is_swapped(Inst(1)));
        }
    }
}

mod class_choice {
    use super::*;

    /// The preferred and the alternate class of `%x`.
    fn classes_of(source: &str) -> (Option<Class>, Option<Class>) {
        let (log, subject) = decisions(Strategy::default(), &SYSV, source, "x");
        let classes = log.iter().find_map(|decision| match *decision {
            Decision::Classes { value, preferred, alternate } if value == subject => {
                Some((preferred, alternate))
            }
            _ => None,
        });
        classes.unwrap()
    }

    #[test]
    fn a_value_prefers_the_class_that_its_uses_want_and_has_a_wider_alternate() {
        let (preferred, alternate) = classes_of("%x:i64 = make\ntake %x in Q_REGS\nret");
        assert_eq!(preferred, Some(classes::Q_REGS));
        let is_wider = |class| class != classes::Q_REGS && x86::MACHINE.is_subclass(classes::Q_REGS, class);
        assert!(alternate.is_some_and(is_wider), "{alternate:?}");
    }

    #[test]
    fn an_operand_that_takes_either_bank_gets_the_one_that_saves_a_move() {
        for class in [classes::SSE_REGS, classes::GENERAL_REGS] {
            let source =
                format!("%x:i64 in INT_SSE_REGS = load\ntake %x in {}\nret", x86::MACHINE.class_name(class));
            plan(&SYSV, &source)
                .for_each(|case| assert!(is_in(class, case.reg("load", 0)) && case.edits() == NO_EDITS));
        }
    }

    #[test]
    fn the_hotter_use_decides() {
        let source = |in_loop, once| {
            format!(
                "%x:i64 in INT_SSE_REGS = load\ntake %x in {once}\njump -> loop\nloop:\nwork %x in {in_loop}\nbranch -> loop, exit\nexit:\nret"
            )
        };
        for (hot, cold) in [("SSE_REGS", "GENERAL_REGS"), ("GENERAL_REGS", "SSE_REGS")] {
            assert_eq!(classes_of(&source(hot, cold)).0, x86::MACHINE.class(hot));
            plan(&SYSV, &source(hot, cold)).for_each(|case| assert_eq!(case.edits_in_loop(1), []));
        }
    }

    #[test]
    fn memory_is_taken_only_if_the_value_is_there_already() {
        for (between, is_in_memory) in [("nop", false), ("call", true)] {
            for case in allocate(&SYSV, &format!("%x:f64 = make\n{between}\nadd %x or memory\nret")) {
                assert_eq!(
                    (matches!(case.place("add", 0), Place::Slot(_)), case.edits()[1]),
                    (is_in_memory, 0)
                );
            }
        }
    }

    #[test]
    fn a_constant_becomes_an_immediate() {
        for case in allocate(&SYSV, ".const %k:i64\n%x:i64 = make\nadd mod %x, %k or const\nret %x") {
            assert_eq!((case.place("add", 1), case.edits()), (Place::Constant(0), NO_EDITS));
        }
    }
}

#[test]
fn the_usage_scan_counts_references_definitions_and_calls() {
    let source = "%x:i64, %y:i64 = make\ncall %y\njump -> loop\nloop:\ninc mod %x\ncall\nbranch -> loop, exit\nexit:\ntake %x\ncall\nret";
    let usage = Allocator::default().usage(&SYSV, &parse(&SYSV, source).function).unwrap();
    let facts = usage
        .iter()
        .map(|value| (value.references, value.definitions, value.first, value.last, value.calls_crossed));
    assert_eq!(
        Vec::from_iter(facts),
        [(4, 2, Some(Inst(0)), Some(Inst(6)), 2), (2, 1, Some(Inst(0)), Some(Inst(1)), 0)]
    );
    assert_eq!(usage[0].weight, 1.0 + 2.0 * 8.0 + 1.0);
}

mod local {
    use super::*;

    #[test]
    fn a_chain_of_copies_shares_a_register_and_is_deleted() {
        let source = "%a:i64 = make\n%b:i64 = copy %a\ninc mod %b\n%c:i64 = copy %b\ninc mod %c\n%d:i64 = copy %c\nret %d @rdx";
        for case in plan(&SYSV, source) {
            assert!([1, 3, 5].iter().all(|&copy| case.allocation.is_deleted(Inst(copy))));
            assert_eq!((case.reg("make", 0), case.edits()), (r::RDX.any(), NO_EDITS));
        }
    }

    #[test]
    fn a_copy_is_propagated_while_its_source_lives_on() {
        for case in allocate(&SYSV, "%a:i64 = make\n%b:i64 = copy %a\ntake %b\nret %a") {
            assert!(case.allocation.is_deleted(Inst(1)) && case.edits() == NO_EDITS);
            assert_eq!(case.reg("take", 0), case.reg("ret", 0));
        }
    }

    #[test]
    fn a_copy_of_a_variable_is_propagated_only_until_that_changes() {
        let source =
            |between| format!("%a:i64 = make\nstep mod %a\n%b:i64 = copy %a\n{between}\ntake %b\nret %a");
        for (between, moves) in [("look %a", 0), ("step mod %a", 1)] {
            plan(&SYSV, &source(between)).for_each(|case| assert_eq!(case.edits(), [moves, 0, 0, 0]));
        }
    }

    #[test]
    fn a_constant_is_propagated_through_a_copy() {
        for case in plan(&SYSV, ".const %k:i64\n%b:i64 = copy %k\ncall\ntake %b or const\nret") {
            assert_eq!((case.place("take", 0), case.edits()), (Place::Constant(0), NO_EDITS));
        }
    }
}

mod global {
    use super::*;

    /// Only rbx survives the call, and two values want it.
    fn winner(
        first_uses: usize,
        second_uses: usize,
        frequencies: [u32; 2],
    ) -> impl Iterator<Item = &'static str> {
        let source = format!(
            "%a:i64, %b:i64 = make\njump -> head\nhead frequency 50:\ncall\nbranch -> left, right, exit
             left frequency {}:\n{}jump -> head\nright frequency {}:\n{}jump -> head\nexit:\nret",
            frequencies[0],
            lines(first_uses, "a %a"),
            frequencies[1],
            lines(second_uses, "b %b"),
        );
        let cases: Vec<_> = plan(&only(SYSV, &["rax", "rcx", "rbx"]), &source).collect();
        cases.into_iter().map(|case| ["a", "b"].into_iter().find(|name| case.reg(name, 0) == r::RBX).unwrap())
    }

    #[test]
    fn more_references_win() {
        assert!(
            winner(3, 1, [20, 20]).all(|name| name == "a") && winner(1, 3, [20, 20]).all(|name| name == "b")
        );
    }

    #[test]
    fn a_higher_frequency_wins() {
        assert!(
            winner(1, 1, [40, 5]).all(|name| name == "a") && winner(1, 1, [5, 40]).all(|name| name == "b")
        );
    }

    fn first_to_choose<const W: usize>(target: &Target<W>, source: &str, name: &str) {
        let (log, expected) = decisions(Strategy::Priority, target, source, name);
        let mut turns = log.iter().filter_map(|decision| match *decision {
            Decision::Home { value, .. } => Some(value),
            _ => None,
        });
        assert_eq!(turns.next(), Some(expected));
    }

    #[test]
    fn a_shorter_life_chooses_first() {
        for (short, long) in [("a", "b"), ("b", "a")] {
            let source = format!(
                "%a:i64, %b:i64 = make\njump -> next\nnext:\ntake %{short}\n{}ret %{long}",
                lines(50, "%t#:i64 = work")
            );
            first_to_choose(&SYSV, &source, short);
        }
    }

    #[test]
    fn a_wider_value_chooses_first() {
        for (types, wide) in [(["i32", "i8"], "a"), (["i8", "i32"], "b")] {
            first_to_choose(
                &AVR,
                &format!("%a:{}, %b:{} = make\njump -> next\nnext:\nret %a, %b", types[0], types[1]),
                wide,
            );
        }
    }

    #[test]
    fn copies_to_and_from_fixed_registers_are_coalesced() {
        let source = "
            %in:i64 @rsi = args
            %x:i64 = copy %in
            %y:i64 = make
            jump -> loop
            loop:
                add mod %y, %x
                branch -> loop, exit
            exit:
                %out:i64 @rdx = copy %y
                ret %out @rdx";
        for case in plan(&SYSV, source) {
            assert!(
                case.edits() == NO_EDITS && [1, 6].iter().all(|&copy| case.allocation.is_deleted(Inst(copy)))
            );
            assert_eq!([case.reg("add", 0), case.reg("add", 1)], [r::RDX.any(), r::RSI.any()]);
        }
    }
}

mod coloring {
    use super::*;

    /// The pushes of the whole function's colouring, the last first, each with whether it might spill; and the case.
    fn pops<const W: usize>(target: &Target<W>, source: &str) -> (Vec<(Value, bool)>, Case) {
        let (log, _) = decisions(Strategy::Coloring, target, source, "0");
        let outermost = log.iter().take_while(|it| !matches!(it, Decision::Region { header: Some(_), .. }));
        let mut pushes = Vec::from_iter(outermost.filter_map(|decision| match *decision {
            Decision::Pushed { value, may_spill } => Some((value, may_spill)),
            _ => None,
        }));
        pushes.reverse();
        (pushes, Case::new(Strategy::Coloring, target, source))
    }

    fn in_a_loop(before: &str, body: &str, after: &str) -> String {
        format!("{before}\njump -> loop\nloop:\n{body}\nbranch -> loop, exit\nexit:\nret {after}")
    }

    #[test]
    fn the_cheapest_to_spill_is_pushed_first_and_popped_last() {
        let source = in_a_loop("%cold:i64 = make\n%a:i64, %b:i64 = make", "work mod %a, mod %b", "%cold");
        let (order, case) = pops(&only(SYSV, &["rax", "rcx"]), &source);
        assert!(matches!(order[..], [(_, false), (_, false), (last, true)] if last == case.value("cold")));
        assert_eq!(case.edits_in_loop(1), []);
    }

    #[test]
    fn a_wide_neighbour_counts_for_each_register_that_it_takes() {
        let source =
            |ty| in_a_loop(&format!("%byte:i8 = make\n%other:{ty} = make"), "work mod %other", "%byte");
        let target = only(AVR, &["r25r24"]);
        assert!(matches!(pops(&target, &source("i8")).0[..], [(_, false), (_, false)]));
        let (order, case) = pops(&target, &source("i16"));
        assert!(order.contains(&(case.value("byte"), true)));
    }

    #[test]
    fn a_value_in_a_small_class_chooses_before_neighbours_that_overlap_it() {
        let source = in_a_loop(
            "%a:i64, %b:i64, %small:i64 in AREG = make",
            "work mod %a, mod %b, %a, %b\nshift %small in AREG",
            "",
        );
        let (order, case) = pops(&only(SYSV, &["rax", "rcx", "rdx"]), &source);
        assert_eq!((order[0].0, case.edits()), (case.value("small"), NO_EDITS));
    }

    #[test]
    fn a_preference_passes_along_copies() {
        let source = "
            %a:i64 = make
            jump -> second
            second:
                %b:i64 = copy %a
                inc mod %b
                jump -> third(%b)
            third(%c:i64):
                ret %c @r9";
        let case = Case::new(Strategy::Coloring, &SYSV, source);
        assert_eq!((case.reg("make", 0), case.edits()), (r::R9.any(), NO_EDITS));
    }

    #[test]
    fn a_first_callee_saved_use_has_a_price_unless_the_order_is_strict() {
        let source = in_a_loop("%x:i64 = make", "work mod %x", "%x");
        let target = SYSV.with_order(&[r::RBX.any()]);
        allocate(&target, &source).for_each(|case| assert_eq!(case.saves(), []));
        allocate(&target.with_strict_order(true), &source)
            .for_each(|case| assert_eq!(case.saves(), [(r::RBX.any(), 64)]));
    }
}

mod reload {
    use super::*;

    #[test]
    fn an_unmet_constraint_gets_a_move() {
        for case in allocate(&SYSV, "%x:i64 @rax = make\nshift %x @rcx\nret") {
            assert_eq!(
                case.allocation.edits(),
                [Edit::Move { ty: x86::types::I64, from: r::RAX.any(), to: r::RCX.any() }]
            );
        }
    }

    #[test]
    fn a_move_that_no_instruction_makes_goes_through_memory() {
        allocate(&X86_32, "%x:f64 @st0 = call\nret %x @xmm0")
            .for_each(|case| assert_eq!(case.edits(), [0, 1, 1, 0]));
    }

    #[test]
    fn a_store_that_no_instruction_makes_goes_through_another_register() {
        let thumb = arm::target(arm::modes::THUMB1, arm::conventions::AAPCS);
        for case in allocate(&thumb, "%x:i32 @r8 = make\nret %x in memory") {
            let &[Edit::Move { to: low, .. }, Edit::Store { from, .. }] = case.allocation.edits() else {
                panic!()
            };
            assert!(from == low && arm::MACHINE.members(arm::classes::LO_REGS).contains(low));
        }
    }

    #[test]
    fn a_displaced_value_is_retried_in_another_register_before_it_is_spilled() {
        let source = "%x:i64 @rcx = args\n%y:i64 @rcx = make\ntake %y\nret %x";
        allocate(&only(SYSV, &["rcx", "rdx"]), source)
            .for_each(|case| assert_eq!(case.edits(), [1, 0, 0, 0]));
        allocate(&only(SYSV, &["rcx"]), source).for_each(|case| assert_eq!(case.edits(), [0, 1, 1, 0]));
    }

    #[test]
    fn a_constant_is_made_again_and_never_spilled() {
        for case in allocate(&SYSV, ".const %k:f64\n%k = make\ntake %k\ncall\ntake %k\nret") {
            assert!(case.edits() == [0, 0, 0, 1] && !case.spills());
        }
    }
}

mod slots {
    use super::*;

    #[test]
    fn slots_have_the_size_and_alignment_of_their_types() {
        let source = "%a:f32, %b:f80, %c:v256 = make\ncall\nret %a, %b, %c";
        for case in allocate(&X86_32.with(x86::features::AVX), source) {
            let mut shapes: Vec<_> =
                case.allocation.slots().iter().map(|slot| (slot.bytes, slot.align)).collect();
            shapes.sort();
            assert_eq!(shapes, [(4, 4), (12, 4), (32, 32)]);
        }
    }

    #[test]
    fn values_that_are_never_live_together_share_slots() {
        let source = lines(20, "%a#:f64, %b#:f64 = make\ncall\ntake %a#, %b#") + "ret";
        allocate(&SYSV, &source).for_each(|case| assert_eq!(case.allocation.slots().len(), 2));
    }

    #[test]
    fn a_save_has_the_width_that_the_convention_keeps() {
        let singles = riscv::target(riscv::modes::RV64, riscv::conventions::LP64F).with(riscv::features::D);
        for (target, bits) in [(RISCV, 64), (singles, 32)] {
            allocate(&target, "op !clobbers(fs0)\nret")
                .for_each(|case| assert_eq!(case.saves(), [(riscv::registers::F8.any(), bits)]));
        }
    }

    #[test]
    fn reserved_and_global_registers_are_left_alone_and_a_global_one_is_never_saved() {
        let source = live_across(30, "i64", "bump mod @r15 !clobbers(r15)\ncall") + "ret";
        for case in allocate(&SYSV.reserve(r::R14).make_global(r::R15), &source) {
            let used = case.allocation.used().iter().copied().chain(case.written());
            assert!(
                used.chain(case.saves().iter().map(|save| save.0)).all(|reg| reg != r::R14 && reg != r::R15)
            );
        }
    }
}

mod post_reload {
    use super::*;

    #[test]
    fn a_value_is_stored_once_however_often_it_is_evicted() {
        let source = format!("%x:f64 = make\n{}ret", lines(5, "call\ntake %x"));
        allocate(&SYSV, &source).for_each(|case| assert_eq!(case.edits(), [0, 5, 1, 0]));
    }

    #[test]
    fn a_loaded_value_is_not_loaded_again() {
        let source = "%x:f64 = make\ncall\ntake %x\ntake %x\njump -> next\nnext:\nret %x";
        allocate(&SYSV, source).for_each(|case| assert_eq!(case.edits(), [0, 1, 1, 0]));
    }

    #[test]
    fn a_register_that_still_holds_the_value_is_not_written_again() {
        let source = format!("%x:i64 @rax = args\n{}ret", lines(4, "shift %x @rcx\ntest %x @rax"));
        plan(&SYSV, &source).for_each(|case| assert_eq!(case.edits(), [1, 0, 0, 0]));
    }

    #[test]
    fn a_value_that_is_overwritten_is_not_stored_or_loaded() {
        let source = "%x:f64 = make\ncall\n%x = make\nret %x";
        allocate(&SYSV, source).for_each(|case| assert_eq!(case.edits(), NO_EDITS));
    }
}
