//! What only `Strategy::Fast` promises. It is a program of its own because it counts the heap's allocations.

mod generate;
mod random;

use regdefs::{Allocator, Builder, Decision, Edit, Strategy, Target, check, text};
use regdefs_machines::{arm, x86};
use regdefs_tests::{seeds, traces};

const SYSV: x86::Target = x86::target(x86::modes::M64, x86::conventions::SYSV);

/// Allocates and checks a function. Gives its edits, or why it went to the default strategy.
fn fast<const W: usize>(target: &Target<W>, source: &str) -> Result<Vec<Edit>, &'static str> {
    let function = text::parse(target, source).unwrap_or_else(|error| panic!("{error}")).function;
    let mut allocator = Allocator::new(Strategy::Fast);
    let decisions = allocator.decisions(target, &function, None).unwrap();
    let allocation = allocator.run(target, &function).unwrap();
    check(target, &function, allocation).unwrap();
    match decisions[0] {
        Decision::LeftToDefault { reason } => Err(reason),
        _ => Ok(allocation.edits().into()),
    }
}

fn stores(source: &str) -> usize {
    fast(&SYSV, source).unwrap().iter().filter(|edit| matches!(edit, Edit::Store { .. })).count()
}

#[test]
fn a_warm_translation_touches_no_heap() {
    let traces = traces::generate(100);
    let mut f = Builder::new();
    let mut allocator = Allocator::new(Strategy::Fast);
    let mut translate_all = || {
        for trace in &traces {
            traces::fill(&mut f, trace);
            traces::translate(&mut allocator, &f);
        }
    };
    assert!(allocation_counter::measure(&mut translate_all).count_total > 0);
    assert_eq!(allocation_counter::measure(&mut translate_all).count_total, 0);
}

#[test]
fn traces_load_and_store_about_as_often_as_under_the_default() {
    let mut f = Builder::new();
    let [fast, default] = [Strategy::Fast, Strategy::default()].map(|strategy| {
        let mut allocator = Allocator::new(strategy);
        let accesses = traces::generate(200).into_iter().map(|trace| {
            traces::fill(&mut f, &trace);
            check(&traces::TARGET, &f, allocator.run(&traces::TARGET, &f).unwrap()).unwrap();
            traces::translate(&mut allocator, &f)
        });
        accesses.sum::<usize>() as f64
    });
    assert!(fast <= 1.15 * default, "{fast} against {default}");
}

#[test]
fn a_value_is_stored_only_if_it_is_loaded() {
    assert_eq!(stores("%x:f64 = make \n call \n ret %x"), 1);
    // The interval of %x covers the call, but no path from there reads it.
    assert_eq!(stores("%x:f64 = make \n br -> a, b \n a: \n call \n ret \n b: \n ret %x"), 0);
}

#[test]
fn a_store_for_a_rare_call_stays_on_its_path() {
    let source = "%x:f64 = make \n br -> rare, join \n rare frequency 0.01: \n call \n jump -> join \n join: \n ret %x";
    let parsed = text::parse(&SYSV, source).unwrap();
    let mut allocator = Allocator::new(Strategy::Fast);
    let allocation = allocator.run(&SYSV, &parsed.function).unwrap();
    assert!(matches!(allocation.before(parsed.inst("call").unwrap()), [Edit::Store { .. }]));
    assert_eq!(allocation.edits().len(), 2);
}

#[test]
fn slots_are_reused() {
    let source =
        String::from_iter((0..10).map(|n| format!("%{n}:f64 = make \n call \n take %{n} \n"))) + "ret";
    let function = text::parse(&SYSV, &source).unwrap().function;
    assert_eq!(Allocator::new(Strategy::Fast).run(&SYSV, &function).unwrap().slots().len(), 1);
}

#[test]
fn a_value_that_comes_round_a_loop_keeps_its_slot() {
    // %x is assigned on some trips only, so %y must not have its slot, although their mentions lie apart.
    let source = "
            jump -> head
        head:
            %y:f64 = make
            call
            br %y -> assign, read
        assign:
            %x:f64 = make
            jump -> read
        read:
            call
            br %x -> head, exit
        exit:
            ret";
    assert_eq!(stores(source), 2);
}

#[test]
fn a_loop_with_no_way_in_starts_with_empty_registers() {
    let edits = fast(&SYSV, ".const %k:i64 \n entry: \n br %k -> entry").unwrap();
    assert!(matches!(edits[..], [Edit::Remat { .. }]));
}

#[test]
fn a_value_that_is_modified_in_memory_keeps_its_slot() {
    let source = "%a:f64 = make \n call \n take %a \n %b:f64, %c:f64 = make \n call \n take %c \n op mod %b or memory \n ret %b";
    assert_eq!(stores(source), 3);
}

/// The rows of the table in `docs/fast.md`.
#[test]
fn what_needs_more_goes_to_the_default() {
    for (source, reason) in [
        ("%x:i128 = make \n ret %x", "several registers"),
        ("%a:i64 = make \n %b:i64 prefers 1 else 1 = add %a \n ret %b", "prefers a tie"),
        ("%x:i64 @rsp = make \n ret %x", "cannot reach"),
        (".ref %x:i64 \n %x = make \n ret %x", "references"),
        ("call !returns_twice \n ret", "returns twice"),
        ("goto -> next! \n next: \n ret", "cannot be split"),
        ("ret \n lost(%x:i64): \n ret %x", "cannot be reached"),
        (".home %x:i64 client0 \n ret %x in client0", "home"),
        ("%x:i64 in memory early = make \n ret %x", "search"),
    ] {
        let declined = fast(&SYSV, source).expect_err(source);
        assert!(declined.contains(reason), "{source}: {declined}");
    }
    let thumb = arm::target(arm::modes::THUMB1, arm::conventions::AAPCS);
    let declined = fast(&thumb, "cmp def @apsr \n beq @apsr !end").unwrap_err();
    assert!(declined.contains("edits destroy"), "{declined}");
}
