//! The allocator's work grows in proportion to a function with many exits, helpers or edges that cannot be split.
//!
//! Callgrind counts the machine instructions, which unlike a time are the same on every run.

use std::process::Command;

use regdefs::{Allocator, Builder, Function, Strategy};
use regdefs_tests::shapes::{self, Shape, TARGET};

/// Set in the process that runs under callgrind.
const INNER: &str = "REGDEFS_COUNTED";

const SIZES: [usize; 2] = [1_000, 8_000];
/// For each instruction. Quadratic growth would give 8.
const MOST_GROWTH: f64 = 2.0;

const SHAPES: [(&str, Shape); 7] = [
    ("values past exits", shapes::values_past_exits),
    ("references past exits", shapes::references_past_exits),
    ("homes past exits", shapes::homes_past_exits),
    ("homes and helpers", shapes::homes_and_helpers),
    ("helpers that write", shapes::helpers_that_write),
    ("unsplittable diamonds", shapes::unsplittable_diamonds),
    ("computed goto", shapes::computed_goto),
];

#[inline(never)]
fn counted_run(strategy: Strategy, function: &Builder) {
    Allocator::new(strategy).run(&TARGET, function).unwrap();
}

#[test]
fn work_grows_with_the_function() {
    let strategies = [Strategy::Fast, Strategy::Priority];
    let cases = Vec::from_iter(SHAPES.iter().flat_map(|&shape| strategies.map(|strategy| (shape, strategy))));
    if std::env::var_os(INNER).is_some() {
        for ((_, shape), strategy) in cases {
            SIZES.into_iter().for_each(|size| counted_run(strategy, &shape(size)));
        }
        return;
    }

    let dumps = format!("{}/work.out", env!("CARGO_TARGET_TMPDIR"));
    let status = Command::new("valgrind")
        .args([
            "--quiet",
            "--tool=callgrind",
            "--zero-before=work::counted_run",
            "--dump-after=work::counted_run",
        ])
        .arg(format!("--callgrind-out-file={dumps}"))
        .arg(std::env::current_exe().unwrap())
        .env(INNER, "1")
        .status();
    assert!(status.expect("valgrind is installed").success());

    let mut counts = (1..).map(|number| {
        let dump = std::fs::read_to_string(format!("{dumps}.{number}")).unwrap();
        dump.lines().find_map(|line| line.strip_prefix("totals: ")?.parse::<f64>().ok()).expect("a total")
    });
    let mut excesses = Vec::new();
    for ((name, shape), strategy) in cases {
        let [small, large] = SIZES.map(|size| counts.next().unwrap() / shape(size).inst_count() as f64);
        let report = format!("{strategy:?} on {name}: {small:.0} for each instruction, and then {large:.0}");
        println!("{report}");
        excesses.extend((large > MOST_GROWTH * small).then_some(report));
    }
    assert!(excesses.is_empty(), "{excesses:#?}");
}
