//! Random functions that mix every feature, on every machine, under every strategy: allocated, run and checked.
//!
//! A failure prints reduced cases, ready for `tests/data/faults`. `REGDEFS_FAILURES=folder` writes them there too,
//! and more of them.

use std::collections::BTreeMap;
use std::path::Path;

use regdefs::{Allocator, Decision, Strategy, Target};

use crate::case::Case;
use crate::judge::{Fault, Judge, PATIENCE, allocation_of, reduce};
use crate::targets::{self, Test, Trial};

/// How many cases of one kind of fault are reduced.
const EXAMPLES: usize = 1;
const EXAMPLES_FOR_FOLDER: usize = 6;

/// What must happen in one of so many functions at least, or else the test has stopped trying it.
const EXPECTED: [(&str, usize); 18] = [
    ("listings", 1),
    ("allocations without a frame", 4),
    ("returns", 2),
    ("tail calls", 10),
    ("late prologues", 40),
    ("far slots", 10),
    ("homes read", 1),
    ("roots in slots", 1),
    ("roots in registers", 10),
    ("derived pointers", 4),
    ("writes through pointers", 4),
    ("second returns", 20),
    ("refusals", 400),
    ("samples that Fast keeps", 10 * SAMPLING as usize),
    ("functions with anywhere operands", 10),
    ("functions with clobbers on edges", 40),
    ("functions with unsplittable edges", 20),
    ("functions that read bare registers", 20),
];

/// What may happen in one of so many functions at most, or else the test has too many excuses.
const TOLERATED: [(&str, usize); 3] =
    [("refusals", 10), ("frames that cannot be had", 1), ("listings that only some strategies have", 50)];

/// Asking whether `Fast` keeps a function takes another run, so only one in this many is asked about.
const SAMPLING: u64 = 4;

#[test]
fn mixed_functions_run_as_they_are_meant_to() {
    let mut net = Net::default();
    let seeds = crate::seeds(1200);
    let judge = targets::run(&mut net, seeds.clone());
    println!("{:#?}", judge.seen);
    let counts = Vec::from_iter(net.counts.iter().map(|(gist, count)| format!("{count:6} {gist}")));
    assert!(counts.is_empty(), "{}\n{}", net.reports.join("\n"), counts.join("\n"));
    let functions = seeds.count();
    if functions < 1000 {
        return;
    }
    for (event, odds) in EXPECTED {
        assert!(judge.count(event) >= functions / odds, "only {} {event}", judge.count(event));
    }
    for (event, odds) in TOLERATED {
        assert!(judge.count(event) <= functions / odds, "{} {event}", judge.count(event));
    }
}

#[derive(Default)]
struct Net {
    /// By kind of fault.
    counts: BTreeMap<String, usize>,
    reports: Vec<String>,
}

impl Test for Net {
    fn run<const W: usize>(&mut self, trial: Trial<'_, W>) -> Result<(), String> {
        let Trial { target, target_name, generator, seed, judge, .. } = trial;
        let case = generator.case();
        note_features(judge, &case);
        if seed % SAMPLING == 0 && is_kept_by_fast(target, &case) {
            judge.note("samples that Fast keeps");
        }
        let Err(fault) = judge.verdict(target, &case, seed) else { return Ok(()) };
        let count = self.counts.entry(fault.gist(target)).or_default();
        *count += 1;
        let folder = std::env::var_os("REGDEFS_FAILURES");
        if *count <= if folder.is_some() { EXAMPLES_FOR_FOLDER } else { EXAMPLES } {
            let patience = if folder.is_some() { 8 * PATIENCE } else { PATIENCE };
            let (input, allocated) = report(target, target_name, &case, seed, fault, patience);
            if let Some(folder) = folder {
                let path = Path::new(&folder).join(format!("{seed}.txt"));
                std::fs::create_dir_all(&folder)
                    .and_then(|()| std::fs::write(path, &input))
                    .map_err(|error| error.to_string())?;
            }
            self.reports.push(format!("seed {seed}:\n{allocated}"));
        }
        Ok(())
    }
}

fn note_features(judge: &mut Judge, Case { program, .. }: &Case) {
    let operands = || program.listed().flat_map(|inst| &program[inst].operands);
    let blocks = || program.blocks.iter();
    let features = [
        ("functions with anywhere operands", operands().any(|it| it.is_anywhere())),
        ("functions with clobbers on edges", blocks().any(|it| !it.edge_clobbers.is_empty())),
        ("functions with unsplittable edges", blocks().any(|it| !it.unsplittable.is_empty())),
        ("functions that read bare registers", operands().any(|it| it.value.is_none() && it.reads())),
    ];
    features.into_iter().filter(|feature| feature.1).for_each(|(event, _)| judge.note(event));
}

fn is_kept_by_fast<const W: usize>(target: &Target<W>, case: &Case) -> bool {
    let decisions = Allocator::new(Strategy::Fast).decisions(target, &case.program, None);
    decisions.is_ok_and(|all| !matches!(all.first(), Some(Decision::LeftToDefault { .. })))
}

/// A reduced case on as plain a target as will do, without and with its allocation.
fn report<const W: usize>(
    target: &Target<W>,
    name: &str,
    case: &Case,
    seed: u64,
    fault: Fault,
    patience: usize,
) -> (String, String) {
    let (mut case, mut fault) = reduce(target, case, seed, fault, patience);
    let mut target = *target;
    let mut words = Vec::from_iter(name.split(' '));
    for at in (1..words.len()).rev() {
        let fewer = [&words[..at], &words[at + 1..]].concat();
        let plainer = targets::named(target.machine(), &fewer.join(" ")).expect("it has fewer changes");
        if let Err(again) = Judge::new(4).verdict(&plainer, &case, seed)
            && again.gist(&target) == fault.gist(&target)
        {
            fault = again;
            words = fewer;
            target = plainer;
        }
    }
    (case, fault) = reduce(&target, &case, seed, fault, patience);
    let header = format!("# target: {}\n# fault: {:?}: {}\n", words.join(" "), fault.strategy, fault.message);
    let allocation =
        (!fault.message.starts_with("panic")).then(|| allocation_of(&target, &case, fault.strategy));
    (
        header.clone() + &case.print(&target, None),
        header + &case.print(&target, allocation.flatten().as_ref()),
    )
}
