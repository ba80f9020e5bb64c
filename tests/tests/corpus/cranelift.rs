//! The allocators on functions recorded from Cranelift, through the bridge.

use crate::pinned;
use regdefs::Strategy;
use regdefs_tests::corpus::{self, Contender, Cost, File};
use std::sync::LazyLock;

static FILES: LazyLock<Vec<File>> =
    LazyLock::new(|| corpus::find(&[]).unwrap().iter().map(|path| File::load(path).unwrap()).collect());

fn total_cost(contender: &mut Contender, file: &File) -> u64 {
    let costs =
        file.functions.iter().map(|f| Cost::of(f, f.machine_env(), contender.run(f).unwrap()).total());
    costs.sum()
}

/// The totals come from a separate implementation of the cost model.
#[test]
#[ignore = "slow; .ci/run runs it"]
fn ion_has_its_known_costs() {
    for (name, expected) in [("sqlite.x86_64", 14_463_582), ("tfjs.aarch64", 13_036_456)] {
        let file = FILES.iter().find(|file| file.name == name).unwrap();
        assert_eq!(total_cost(&mut Contender::ion(), file), expected, "{name}");
    }
}

#[test]
#[ignore = "slow; .ci/run runs it"]
fn every_strategy_passes_the_checkers() {
    std::thread::scope(|scope| {
        for strategy in Strategy::ALL {
            scope.spawn(move || {
                let mut contender = Contender::ours(strategy);
                for file in FILES.iter() {
                    for (index, function) in file.functions.iter().enumerate() {
                        if let Err(error) = contender.run_checked(function) {
                            panic!("{strategy:?} fails on function {index} of {}: {error:#}", file.name);
                        }
                    }
                }
            });
        }
    });
}

#[test]
#[ignore = "slow; .ci/run runs it"]
fn each_file_has_its_pinned_costs() {
    let row = |file: &File| {
        let costs = Strategy::ALL.map(|strategy| total_cost(&mut Contender::ours(strategy), file) as f64);
        pinned::row(&file.name, total_cost(&mut Contender::ion(), file) as f64, costs)
    };
    pinned::compare("corpus", "Ion", FILES.iter().map(row));
}

#[test]
#[ignore = "slow; .ci/run runs it"]
fn a_warm_allocator_leaves_the_heap_alone() {
    for strategy in Strategy::ALL {
        let mut contender = Contender::ours(strategy);
        for file in FILES.iter() {
            let mut pass = || file.functions.iter().for_each(|function| _ = contender.run(function).unwrap());
            pass();
            let allocations = allocation_counter::measure(pass).count_total;
            assert_eq!(allocations, 0, "{strategy:?} on {}", file.name);
        }
    }
}
