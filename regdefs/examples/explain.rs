//! Allocates a function in text form for a bundled machine, and prints the allocation, an explanation or a picture.

mod targets;

use std::io::Write;
use std::process::ExitCode;

use regdefs::{Allocator, Strategy, Target, text};
use regdefs_machines::assembly::Syntax;

use targets::{Job, Result};

const USAGE: &str = "\
cargo run --example explain -- TARGET FILE [--why VALUE | --svg] [--strategy fast|priority|coloring]

FILE holds a function in text form, such as regdefs/examples/checksum.txt
If FILE holds an allocation too, that one is checked and shown";

struct Request {
    path: String,
    why: Option<String>,
    svg: bool,
    strategy: Strategy,
}

fn main() -> ExitCode {
    match run().and_then(|output| Ok(std::io::stdout().write_all(output.as_bytes())?)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<String> {
    let usage = format!("{USAGE}\n{}\n", targets::USAGE);
    let mut args = pico_args::Arguments::from_env();
    if args.contains(["-h", "--help"]) {
        return Ok(usage);
    }
    let named = |name: &str| {
        let is_it = |strategy: &Strategy| format!("{strategy:?}").eq_ignore_ascii_case(name);
        Strategy::ALL.into_iter().find(is_it).ok_or("it is not fast, priority or coloring")
    };
    let strategy = args.opt_value_from_fn("--strategy", named)?.unwrap_or_default();
    let why = args.opt_value_from_str("--why")?;
    let svg = args.contains("--svg");
    let (Ok(target), Ok(path)) = (args.free_from_str::<String>(), args.free_from_str()) else {
        return Err(usage.into());
    };
    if !args.finish().is_empty() || (svg && why.is_some()) {
        return Err(usage.into());
    }
    targets::run(&target, &Request { path, why, svg, strategy })
}

impl Job for Request {
    fn run<const W: usize>(&self, target: &Target<W>, _: &dyn Syntax<W>) -> Result<String> {
        let path = &self.path;
        let source = std::fs::read_to_string(path).map_err(|error| format!("{path}: {error}"))?;
        let parsed = text::parse(target, &source).map_err(|error| format!("{path}, {error}"))?;
        let located =
            |site, error: &dyn std::fmt::Display| format!("{path}, {}", parsed.describe(site, error));

        let function = &parsed.function;
        let mut allocator = Allocator::new(self.strategy);
        let allocation = match &parsed.allocation {
            Some(_) if self.why.is_some() => return Err("--why needs a function with no allocation".into()),
            Some(given) => given,
            None => allocator.run(target, function).map_err(|error| located(error.site(), &error))?,
        };
        regdefs::check(target, function, allocation).map_err(|error| located(error.site(), &error))?;
        Ok(match &self.why {
            Some(name) => {
                let value = parsed.value(name).ok_or(format!("{path} has no value `{name}`"))?;
                allocator.explain(target, function, value)?
            }
            None if self.svg => regdefs::picture(target, function, allocation)?,
            None => format!("{:#}", text::print(target, function, Some(allocation))),
        })
    }
}
