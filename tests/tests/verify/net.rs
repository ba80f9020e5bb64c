//! Random functions that mix every feature, on every machine, under every strategy: allocated, run and checked.
//!
//! A failure prints reduced cases, ready for `tests/data/faults`. `REGDEFS_FAILURES=folder` writes them there too,
//! and more of them.

use std::collections::BTreeMap;
use std::path::Path;

use regdefs::Target;

use crate::case::Case;
use crate::judge::{Fault, Judge, PATIENCE, allocation_of, reduce};
use crate::targets::{self, Test, Trial};

/// How many cases of one kind of fault are reduced.
const EXAMPLES: usize = 1;
const EXAMPLES_FOR_FOLDER: usize = 6;

/// What must happen in one of so many functions at least, or else the test has stopped trying it.
const EXPECTED: [(&str, usize); 13] = [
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
];

#[test]
fn mixed_functions_run_as_they_are_meant_to() {
    let mut net = Net::default();
    let seeds = crate::seeds(1200);
    let judge = targets::run(&mut net, seeds.clone());
    println!("{:#?}", judge.seen);
    let counts = Vec::from_iter(net.counts.iter().map(|(gist, count)| format!("{count:6} {gist}")));
    assert!(counts.is_empty(), "{}\n{}", net.reports.join("\n"), counts.join("\n"));
    for (event, odds) in EXPECTED.into_iter().filter(|_| seeds.clone().count() >= 1000) {
        let count = judge.seen.get(event).copied().unwrap_or(0);
        assert!(count >= seeds.clone().count() / odds, "only {count} {event}");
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
        let Err(fault) = judge.verdict(target, &case, seed) else { return Ok(()) };
        let count = self.counts.entry(fault.gist(target)).or_default();
        *count += 1;
        let folder = std::env::var_os("REGDEFS_FAILURES");
        if *count <= if folder.is_some() { EXAMPLES_FOR_FOLDER } else { EXAMPLES } {
            let patience = if folder.is_some() { 8 * PATIENCE } else { PATIENCE };
            let (input, allocated) = report(target, target_name, &case, seed, fault, patience);
            if let Some(folder) = folder {
                let path = Path::new(&folder).join(format!("{seed}.txt"));
                std::fs::write(path, &input).map_err(|error| error.to_string())?;
            }
            self.reports.push(format!("seed {seed}:\n{allocated}"));
        }
        Ok(())
    }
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
