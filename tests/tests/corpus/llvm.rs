//! The allocator on functions recorded from LLVM, and the model that prices its output.

use crate::pinned;
use regdefs::{Allocator, Strategy};
use regdefs_tests::llvm::{self, Cost, File};
use regdefs_tests::{cases, targets};

#[test]
fn each_file_passes_the_checker_at_its_pinned_costs() {
    let row = |file: File| {
        let costs = Strategy::ALL.map(|strategy| {
            let costs = file.costs(&mut Allocator::new(strategy), true).unwrap();
            costs.iter().map(Cost::total).sum()
        });
        pinned::row(&file.name, file.samples.iter().map(|sample| sample.record.greedy).sum(), costs)
    };
    let paths = llvm::find(&[]).unwrap();
    pinned::compare("llvm", "greedy", paths.iter().map(|path| row(File::load(path).unwrap())));
}

/// The figures, which are rounded, come from a separate implementation of the cost model.
#[test]
fn the_allocations_shown_in_the_cases_are_right_and_have_their_known_costs() {
    let known = [
        ("argument-in-the-count-register", 1.0),
        ("call-between-two-divisions", 15.0),
        ("cold-call-and-a-double", 0.01),
        ("cold-call-in-a-scan", 21.0),
        ("cold-poll", 0.1),
        ("constant-that-is-an-immediate", 7.0),
        ("copy-that-changes-type", 100.0),
        ("halves-of-a-live-pair", 12.0),
        ("interpreter-state", 2080.0),
        ("preheader-that-only-jumps", 7.0),
        ("shared-landing-pad", 0.02),
        ("spare-high-registers", 125.0),
        ("state-at-guards", 48.0),
        ("two-loops-in-a-row", 66.0),
        ("value-carried-in-half-a-pair", 2.0),
        ("vector-groups", 0.0),
    ];
    let cases = cases::all().unwrap();
    for (name, expected) in known {
        let case = cases.iter().find(|case| case.name == name).unwrap();
        case.target.check(&case.function, &case.shown).unwrap_or_else(|error| panic!("{name}: {error}"));
        let cost = case.target.cost(&case.function, &case.shown).total();
        assert!((cost - expected).abs() <= 0.02 * expected + 0.005, "{name} costs {cost}");
    }
}

#[test]
fn saves_count_in_their_block_and_an_epilogue_keeps_a_split_block() {
    let target = targets::named("x86,m64,sysv").unwrap();
    let cost = |save_block: &str| {
        let text = format!(
            "+ saves rbx:64
            + used rbx
            {save_block}
            entry frequency 1:
                branch -> work, skip
            skip frequency 0.75:
                split -> exit
            work frequency 0.25:
                %x:i64 [rbx] = op
                branch -> leave, fail
            leave frequency 0.125:
                split -> exit
            fail frequency 0.125:
                ret
            exit frequency 0.875:
                ret"
        );
        let parsed = target.parse(&text).unwrap();
        let allocation = parsed.allocation.unwrap();
        target.check(&parsed.function, &allocation).unwrap();
        target.cost(&parsed.function, &allocation)
    };
    assert_eq!(cost(""), Cost { saves: 6.0, ..Cost::default() });
    assert_eq!(cost("+ prologue work"), Cost { saves: 1.5, jumps: 0.125, ..Cost::default() });
}
