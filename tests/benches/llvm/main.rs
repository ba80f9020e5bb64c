//! Compares our strategies with what LLVM's greedy allocator made of the same functions.

mod measure;
mod report;

use anyhow::{Context, Result, bail, ensure};
use regdefs::{Allocator, Strategy};
use regdefs_tests::files;
use regdefs_tests::llvm::{self, File};
use std::path::PathBuf;

const USAGE: &str = "\
cargo bench --bench llvm -- [OPTIONS] [FILE or FOLDER]...

Paths start at the top of the checkout. The default is tests/data/llvm.

  --strategies A,B  some of fast, priority, coloring
  --only A,B        only the files whose names contain one of these
  --rounds N        timed rounds, of which the best counts (default 5; 0 gives costs alone)
  --check           run the checker on every allocation
  --losses N        list the N functions that lose most against greedy, and N bad ones
  --print NAME      print the functions of this name with their allocations, and nothing else";

fn main() -> Result<()> {
    let mut args = pico_args::Arguments::from_env();
    if args.contains(["-h", "--help"]) {
        println!("{USAGE}");
        return Ok(());
    }
    args.contains("--bench"); // cargo adds it
    let strategies =
        args.opt_value_from_fn("--strategies", parse_strategies)?.unwrap_or(Strategy::ALL.into());
    let only: String = args.opt_value_from_str("--only")?.unwrap_or_default();
    let rounds = args.opt_value_from_str("--rounds")?.unwrap_or(5);
    let losses: Option<usize> = args.opt_value_from_str("--losses")?;
    let printed: Option<String> = args.opt_value_from_str("--print")?;
    let check = args.contains("--check");
    let paths: Vec<PathBuf> = args.finish().into_iter().map(PathBuf::from).collect();
    if let Some(option) = paths.iter().find(|path| path.to_string_lossy().starts_with('-')) {
        bail!("unknown option {}\n\n{USAGE}", option.display());
    }
    let paths = files::only(llvm::find(&paths)?, &only)?;
    let mut allocators: Vec<_> = strategies.iter().copied().map(Allocator::new).collect();
    if let Some(name) = printed {
        return print(&paths, &name, &mut allocators);
    }

    // By strategy, then by file.
    let mut results = vec![Vec::new(); strategies.len()];
    for path in &paths {
        let outcomes = measure::run(&File::load(path)?, &mut allocators, rounds, check)?;
        results.iter_mut().zip(outcomes).for_each(|(files, outcome)| files.push(outcome));
    }
    for (&strategy, outcomes) in strategies.iter().zip(&results) {
        report::print_table(strategy, outcomes);
        if let Some(count) = losses {
            report::print_losses(outcomes, count);
        }
    }
    report::print_summary(&strategies, &results);
    if check {
        println!("\nThe checker accepted every allocation.");
    }
    Ok(())
}

fn parse_strategies(list: &str) -> Result<Vec<Strategy>> {
    let parse = |name| {
        let found =
            Strategy::ALL.into_iter().find(|strategy| format!("{strategy:?}").eq_ignore_ascii_case(name));
        found.with_context(|| format!("unknown strategy `{name}`"))
    };
    list.split(',').map(parse).collect()
}

/// What it prints reads back as the text form.
fn print(paths: &[PathBuf], name: &str, allocators: &mut [Allocator]) -> Result<()> {
    let mut is_found = false;
    for path in paths {
        let file = File::load(path)?;
        for sample in file.samples.iter().filter(|sample| sample.name == name) {
            is_found = true;
            for allocator in &mut *allocators {
                println!("# {name} of {}, under {:?}", file.name, allocator.strategy());
                let allocation = file.target.allocate(allocator, &sample.function)?;
                let cost = file.target.cost(&sample.function, allocation);
                println!("# {}", report::comparison(&cost, &sample.record));
                println!("{}", file.target.print(&sample.function, allocation));
            }
        }
    }
    ensure!(is_found, "no function is called `{name}`");
    Ok(())
}
