//! If the values that a loop's hot path uses fit in registers, that path never touches memory or makes a
//! constant again.

use crate::generate::{Generated, Generator};
use regdefs::{Allocation, Allocator, Block, Edit, Function, Machine, Place, Strategy, Target, text};
use regdefs_machines::{aarch64, arm, avr, i386, riscv, x86, z80};
use std::ops::Range;

const QUICK_SEEDS: u64 = 8;

#[test]
fn hot_paths_are_clean_where_each_bank_has_one_width() {
    let mut trials = Trials::new(regdefs_tests::seeds(QUICK_SEEDS));
    trials.run("x86", x86::MACHINE, &["i32", "f64"]);
    trials.run("i386", i386::MACHINE, &["i32", "v128"]);
    trials.run("aarch64", aarch64::MACHINE, &["i64", "f64"]);
    trials.run("riscv", riscv::MACHINE, &["i32", "f32"]);
    trials.run("arm", arm::MACHINE, &["i32", "f32"]);
    trials.run("avr", avr::MACHINE, &["i8"]);
    trials.run("avr", avr::MACHINE, &["i16"]);
    trials.run("z80", z80::MACHINE, &["i8"]);
    trials.run("z80", z80::MACHINE, &["i16"]);
    trials.finish();
}

#[test]
fn hot_paths_are_clean_where_runs_and_single_registers_mix() {
    let mut trials = Trials::new(regdefs_tests::seeds(QUICK_SEEDS));
    trials.run("x86", x86::MACHINE, &["i32", "i64", "i128", "v128"]);
    trials.run("i386", i386::MACHINE, &["i8", "i32", "i64"]);
    trials.run("aarch64", aarch64::MACHINE, &["i64", "i128", "f64", "v128", "v128x2"]);
    trials.run("riscv", riscv::MACHINE, &["i32", "i64", "i128", "f64"]);
    trials.run("arm", arm::MACHINE, &["i32", "i64", "f32", "f64"]);
    trials.run("avr", avr::MACHINE, &["i8", "i16", "i32"]);
    trials.run("z80", z80::MACHINE, &["i8", "i16"]);
    trials.finish();
}

#[test]
fn an_inner_loop_is_clean_although_a_call_around_it_finds_no_pair_free() {
    let mut trials = Trials::new(4406..4407);
    trials.run("arm", arm::MACHINE, &["i32", "i64", "f32", "f64"]);
    trials.finish();
}

struct Trials {
    seeds: Range<u64>,
    count: usize,
    broken: usize,
    report: String,
}

impl Trials {
    fn new(seeds: Range<u64>) -> Self {
        Self { seeds, count: 0, broken: 0, report: String::new() }
    }

    /// Tries every mode and convention of a machine, with those of the types that it has.
    fn run<const W: usize>(&mut self, name: &str, machine: Machine<W>, type_names: &[&str]) {
        for mode in machine.modes() {
            for target in machine.conventions().filter_map(|convention| machine.target(mode, convention)) {
                let (mode, convention) =
                    (machine.mode_name(mode), machine.convention_name(target.convention()));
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
                let generated = Generator::new(target, &types, seed).function();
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

    fn finish(self) {
        let Trials { count, broken, report, .. } = self;
        assert!(count > 0, "no function was tried");
        assert!(broken == 0, "{report}{broken} of {count} allocations break the promise");
    }
}

fn first_fault(Generated { function, hot_blocks }: &Generated, allocation: &Allocation) -> Option<String> {
    let is_costly = |edit: &&Edit| !matches!(edit, Edit::Move { .. });
    let in_block = |block: Block| {
        function.insts(block).find_map(|inst| {
            let edit = allocation.before(inst).iter().chain(allocation.after(inst)).find(is_costly);
            let slot = allocation.places(inst).iter().find(|place| matches!(place, Place::Slot(_)));
            let what = edit.map(|edit| format!("{edit:?}")).or(slot.map(|slot| format!("{slot:?}")))?;
            Some(format!("{inst} of {block} has {what}"))
        })
    };
    let on_edge = |block: Block| {
        let mut edges = function.successors(block).enumerate().filter(|(_, to)| hot_blocks.contains(to));
        edges.find_map(|(index, to)| {
            let edit = allocation.on_edge(block, index).iter().find(is_costly)?;
            Some(format!("the edge from {block} to {to} has {edit:?}"))
        })
    };
    hot_blocks.iter().find_map(|&block| in_block(block).or_else(|| on_edge(block)))
}
