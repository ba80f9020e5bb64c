//! Races our strategies against regalloc2's Ion and Fastalloc on corpus files.

mod chart;
mod race;
mod report;

use anyhow::{Context, Result, bail, ensure};
use regdefs_tests::corpus::{self, Contender, File};
use regdefs_tests::files;
use std::path::PathBuf;

const USAGE: &str = "\
cargo bench --bench corpus -- [OPTIONS] [FILE or FOLDER]...

Paths start at the top of the checkout. The default is tests/data/corpus.

  --allocators A,B  some of ion, fastalloc, fast, priority, coloring. Without ion, figures are absolute.
  --only A,B        only the files whose names contain one of these
  --rounds N        timed rounds, of which the best counts (default 5; 0 gives costs alone)
  --verbose         what each cost is made of, and the functions that lose most against Ion
  --check           run the checkers on every allocation
  --chart FILE      write a chart of speed against cost, as SVG";

fn main() -> Result<()> {
    let mut args = pico_args::Arguments::from_env();
    if args.contains(["-h", "--help"]) {
        println!("{USAGE}");
        return Ok(());
    }
    args.contains("--bench"); // cargo adds it
    let mut contenders = pick(args.opt_value_from_str("--allocators")?)?;
    let only: String = args.opt_value_from_str("--only")?.unwrap_or_default();
    let rounds = args.opt_value_from_str("--rounds")?.unwrap_or(5);
    let chart: Option<PathBuf> = args.opt_value_from_str("--chart")?;
    let verbose = args.contains("--verbose");
    let check = args.contains("--check");
    let paths: Vec<PathBuf> = args.finish().into_iter().map(PathBuf::from).collect();
    if let Some(option) = paths.iter().find(|path| path.to_string_lossy().starts_with('-')) {
        bail!("unknown option {}\n\n{USAGE}", option.display());
    }
    let paths = files::only(corpus::find(&paths)?, &only)?;

    let mut report = report::Report::start(&contenders);
    ensure!(chart.is_none() || report.is_relative() && rounds > 0, "a chart needs ion and a timed round");
    for path in &paths {
        report.add(race::run(&File::load(path)?, &mut contenders, rounds, check)?);
    }
    report.summarise();
    if verbose {
        report.print_parts();
        report.print_losses();
    }
    if check {
        println!("\nThe checkers accepted every allocation.");
    }
    if let Some(path) = chart {
        std::fs::write(files::from_checkout(&path), chart::draw(&contenders, &report))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// The allocators in a comma-separated list, with Ion first if it is among them.
fn pick(list: Option<String>) -> Result<Vec<Contender>> {
    let mut contenders = Contender::all();
    if let Some(list) = list {
        for name in list.split(',') {
            let known = contenders.iter().any(|contender| contender.name().eq_ignore_ascii_case(name));
            ensure!(known, "unknown allocator `{name}`\n\n{USAGE}");
        }
        contenders
            .retain(|contender| list.split(',').any(|name| contender.name().eq_ignore_ascii_case(name)));
    }
    Ok(contenders)
}
