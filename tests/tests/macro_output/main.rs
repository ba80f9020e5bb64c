//! The macro and the tables, used as a dependent crate uses them.

mod gcc;
mod i386;
mod largest;
mod names;
mod odd;
mod queries;
mod sets;
mod users;

use regdefs::{Class, Machine, RegSet};

/// To accept new wording, run with `TRYBUILD=overwrite` and `--ignored`, and read the difference.
#[test]
#[ignore = "slow; .ci/run runs it"]
fn mistakes_are_compile_errors() {
    trybuild::TestCases::new().compile_fail("mistakes/*.rs");
}

#[test]
fn the_format_reference_runs() {
    include!(concat!(env!("OUT_DIR"), "/format.rs"));
}

fn oracle(file: &str) -> serde_json::Value {
    let path = format!("{}/data/oracles/{file}.json", env!("CARGO_MANIFEST_DIR"));
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

fn number(json: &serde_json::Value) -> usize {
    json.as_u64().unwrap() as usize
}

/// A missing list is an empty one.
fn numbers(json: &serde_json::Value) -> Vec<usize> {
    json.as_array().into_iter().flatten().map(number).collect()
}

fn set<const W: usize>(json: &serde_json::Value) -> RegSet<W> {
    numbers(json).into_iter().map(regdefs::Reg::from_index).collect()
}

/// Compares the class-by-class tables for `a` and `b` with a search of every class.
fn check_relations<const W: usize>(machine: Machine<W>, a: Class, b: Class) {
    let members = |class| machine.members(class);
    let largest_within = |bound| {
        machine.classes().rev().filter(|&c| members(c).is_subset(bound)).max_by_key(|&c| members(c).len())
    };
    let union = members(a) | members(b);
    let both = members(a) & members(b);
    let around = machine.classes().filter(|&c| union.is_subset(members(c))).min_by_key(|&c| members(c).len());
    assert_eq!(Some(machine.subunion(a, b)), largest_within(union), "subunion of {a:?} and {b:?}");
    assert_eq!(Some(machine.intersection(a, b)), largest_within(both), "intersection of {a:?} and {b:?}");
    assert_eq!(machine.superunion(a, b), around, "superunion of {a:?} and {b:?}");
}
