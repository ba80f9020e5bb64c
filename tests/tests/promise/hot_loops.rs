//! If the values that a loop's hot path uses fit in registers, that path never touches memory or makes a
//! constant again.

use crate::generate::{Form, Generated, Generator};
use crate::variables::Terms;
use regdefs::{Allocation, Allocator, Block, Edit, Function, Machine, Place, Strategy, Target, text};
use regdefs_machines::{aarch64, arm, avr, i386, loongarch, m68k, mips, powerpc, riscv, s390x, x86, z80};
use std::collections::BTreeSet;
use std::ops::Range;

const QUICK_SEEDS: u64 = 8;

/// This asks for more than the promise does, since it counts a landing pad's arguments only once. So in a long run, read
/// a failure for that cause first: it explains about one allocation in 20,000.
#[test]
fn hot_paths_are_clean_where_each_bank_has_one_width() {
    let mut trials = Trials::new(Terms::Certain);
    trials.run("x86", x86::MACHINE, &["i32", "f64"]);
    trials.run("i386", i386::MACHINE, &["i32", "v128"]);
    trials.run("aarch64", aarch64::MACHINE, &["i64", "f64"]);
    trials.run("riscv", riscv::MACHINE, &["i32", "f32"]);
    trials.run("arm", arm::MACHINE, &["i32", "f32"]);
    trials.run("powerpc", powerpc::MACHINE, &["i64", "f64"]);
    trials.run("s390x", s390x::MACHINE, &["i64", "f64"]);
    trials.run("mips", mips::MACHINE, &["i32", "f64"]);
    trials.run("loongarch", loongarch::MACHINE, &["i64", "f64"]);
    trials.run("m68k", m68k::MACHINE, &["i32", "ptr"]);
    trials.run("avr", avr::MACHINE, &["i8"]);
    trials.run("avr", avr::MACHINE, &["i16"]);
    trials.run("z80", z80::MACHINE, &["i8"]);
    trials.run("z80", z80::MACHINE, &["i16"]);
    trials.finish(0.0);
}

#[test]
fn hot_paths_are_nearly_always_clean_where_runs_and_single_registers_mix() {
    mixed_widths(Terms::Certain).finish(0.001);
}

#[test]
#[ignore = "slow; .ci/run runs it"]
fn hot_paths_are_nearly_always_clean_where_they_only_just_fit() {
    mixed_widths(Terms::Possible).finish(0.02);
}

fn mixed_widths(terms: Terms) -> Trials {
    let mut trials = Trials::new(terms);
    trials.run("x86", x86::MACHINE, &["i32", "i64", "i128", "v128"]);
    trials.run("i386", i386::MACHINE, &["i8", "i32", "i64"]);
    trials.run("aarch64", aarch64::MACHINE, &["i64", "i128", "f64", "v128", "v128x2"]);
    trials.run("riscv", riscv::MACHINE, &["i32", "i64", "i128", "f64"]);
    trials.run("arm", arm::MACHINE, &["i32", "i64", "f32", "f64"]);
    trials.run("powerpc", powerpc::MACHINE, &["i64", "i128", "f64", "v128"]);
    trials.run("s390x", s390x::MACHINE, &["i64", "i128", "f64", "f128"]);
    trials.run("mips", mips::MACHINE, &["i32", "i64", "f32", "f64"]);
    trials.run("loongarch", loongarch::MACHINE, &["i64", "i128", "f64"]);
    trials.run("m68k", m68k::MACHINE, &["i32", "i64", "ptr"]);
    trials.run("avr", avr::MACHINE, &["i8", "i16", "i32"]);
    trials.run("z80", z80::MACHINE, &["i8", "i16"]);
    trials
}

struct Trials {
    seeds: Range<u64>,
    terms: Terms,
    count: usize,
    broken: usize,
    report: String,
    forms: BTreeSet<Form>,
}

impl Trials {
    fn new(terms: Terms) -> Self {
        Self {
            seeds: regdefs_tests::seeds(QUICK_SEEDS),
            terms,
            count: 0,
            broken: 0,
            report: String::new(),
            forms: BTreeSet::new(),
        }
    }

    /// Tries every mode and convention of a machine, with those of the types that it has.
    fn run<const W: usize>(&mut self, name: &str, machine: Machine<W>, type_names: &[&str]) {
        for mode in machine.modes() {
            for target in machine.conventions().filter_map(|convention| machine.target(mode, convention)) {
                let mode = machine.mode_name(mode);
                let convention = machine.convention_name(target.convention());
                self.run_target(&format!("{name},{mode},{convention}"), &target, type_names);
            }
        }
    }

    fn run_target<const W: usize>(&mut self, name: &str, target: &Target<W>, type_names: &[&str]) {
        let types =
            type_names.iter().map(|name| target.machine().value_type(name).expect("a type of the machine"));
        let types: Vec<_> = types.filter(|&ty| !target.default_starts(ty).is_empty()).collect();
        let seeds = self.seeds.clone();
        for strategy in [Strategy::Priority, Strategy::Coloring] {
            let mut allocator = Allocator::new(strategy);
            let mut failures = Vec::new();
            for seed in seeds.clone() {
                let generated = Generator::new(target, &types, self.terms, seed).function();
                let function = &generated.function;
                let fail = |error: &dyn std::fmt::Display| -> ! {
                    panic!(
                        "{}{strategy:?} on {name}, seed {seed}: {error}",
                        text::print(target, function, None)
                    )
                };
                let allocation = allocator.run(target, function).unwrap_or_else(|error| fail(&error));
                regdefs::check(target, function, allocation).unwrap_or_else(|error| fail(&error));
                self.count += 1;
                self.forms.extend(&generated.forms);
                let Some(fault) = first_fault(&generated, allocation) else { continue };
                if seeds.end - seeds.start == 1 {
                    println!("# target: {name}\n# {strategy:?}: {fault}");
                    println!("{:#}", text::print(target, function, Some(allocation)));
                }
                failures.push(format!("seed {seed}: {fault}"));
            }
            if let Some(first) = failures.first() {
                self.broken += failures.len();
                self.report +=
                    &format!("{strategy:?} on {name} {type_names:?}: {}; {first}\n", failures.len());
            }
        }
    }

    /// This share of the allocations may break the promise.
    fn finish(self, tolerance: f64) {
        let Trials { seeds, count, broken, report, forms, .. } = self;
        assert!(count > 0, "no function was tried");
        println!("{broken} of {count} allocations touch memory on a hot path");
        let missing = Vec::from_iter(Form::ALL.into_iter().filter(|form| !forms.contains(form)));
        assert!(missing.is_empty() || seeds.end - seeds.start < QUICK_SEEDS, "no seed made {missing:?}");
        assert!(
            broken as f64 <= tolerance * count as f64,
            "{report}{broken} of {count} allocations break the promise"
        );
    }
}

fn first_fault(
    Generated { function, hot_blocks, .. }: &Generated,
    allocation: &Allocation,
) -> Option<String> {
    let is_costly = |edit: &&Edit| !matches!(edit, Edit::Move { .. });
    let in_block = |block: Block| {
        function.insts(block).find_map(|inst| {
            let edit = allocation.before(inst).iter().chain(allocation.after(inst)).find(is_costly);
            let places = function.operands(inst).zip(allocation.places(inst));
            let mut needed = places.filter(|(operand, _)| !operand.is_anywhere()).map(|(_, place)| place);
            let slot = needed.find(|place| matches!(place, Place::Slot(_)));
            let what = edit.map(|edit| format!("{edit:?}")).or(slot.map(|slot| format!("{slot:?}")))?;
            Some(format!("{inst} of {block} has {what}"))
        })
    };
    let on_edge = |block: Block, header: Block| {
        let mut edges =
            function.successors(block).enumerate().filter(|(_, to)| hot_blocks.contains(&(*to, header)));
        edges.find_map(|(index, to)| {
            let edit = allocation.on_edge(block, index).iter().find(is_costly)?;
            Some(format!("the edge from {block} to {to} has {edit:?}"))
        })
    };
    hot_blocks.iter().find_map(|&(block, header)| in_block(block).or_else(|| on_edge(block, header)))
}
