//! Allocates a function in text form for a bundled machine, and prints the allocation, an explanation or a picture.

use regdefs::{Allocator, Strategy, Target, text};
use regdefs_machines::{aarch64, arm, avr, i386, m68k, riscv, x86, z80};
use std::io::Write;
use std::process::ExitCode;

const USAGE: &str = "\
cargo run --example explain -- MACHINE FILE [--why VALUE | --svg] [--strategy fast|priority|coloring]

MACHINE is x86, i386, aarch64, riscv, arm, avr, z80 or m68k, then any mode, convention and features: x86,win64,avx
FILE holds a function in text form, such as regdefs/examples/checksum.txt
If FILE holds an allocation too, that one is checked and shown";

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

struct Request {
    choices: Vec<String>,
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
    let mut args = pico_args::Arguments::from_env();
    if args.contains(["-h", "--help"]) {
        return Ok(format!("{USAGE}\n"));
    }
    let named = |name: &str| {
        let is_it = |strategy: &Strategy| format!("{strategy:?}").eq_ignore_ascii_case(name);
        Strategy::ALL.into_iter().find(is_it).ok_or("it is not fast, priority or coloring")
    };
    let strategy = args.opt_value_from_fn("--strategy", named)?.unwrap_or_default();
    let (why, svg) = (args.opt_value_from_str("--why")?, args.contains("--svg"));
    let (Ok(machine), Ok(path)) = (args.free_from_str::<String>(), args.free_from_str()) else {
        return Err(USAGE.into());
    };
    if !args.finish().is_empty() || (svg && why.is_some()) {
        return Err(USAGE.into());
    }
    let request =
        Request { choices: machine.split(',').map(String::from).collect(), path, why, svg, strategy };
    match request.choices[0].as_str() {
        "x86" => answer(x86::target(x86::modes::M64, x86::conventions::SYSV), &request),
        "i386" => answer(i386::target(i386::modes::M32, i386::conventions::C), &request),
        "aarch64" => {
            answer(aarch64::target(aarch64::modes::DEFAULT, aarch64::conventions::AAPCS64), &request)
        }
        "riscv" => answer(riscv::target(riscv::modes::RV64, riscv::conventions::LP64D), &request),
        "arm" => answer(arm::target(arm::modes::ARM, arm::conventions::AAPCS_VFP), &request),
        "avr" => answer(avr::target(avr::modes::DEFAULT, avr::conventions::GCC), &request),
        "z80" => answer(z80::target(z80::modes::DEFAULT, z80::conventions::SDCC), &request),
        "m68k" => answer(m68k::target(m68k::modes::DEFAULT, m68k::conventions::LINUX), &request),
        other => Err(format!("unknown machine `{other}`\n\n{USAGE}").into()),
    }
}

fn answer<const W: usize>(usual: Target<W>, request: &Request) -> Result<String> {
    let (target, path) = (choose(usual, &request.choices[1..])?, &request.path);
    let source = std::fs::read_to_string(path).map_err(|error| format!("{path}: {error}"))?;
    let parsed = text::parse(&target, &source).map_err(|error| format!("{path}, {error}"))?;
    let located = |site, error: &dyn std::fmt::Display| format!("{path}, {}", parsed.describe(site, error));

    let (function, mut allocator) = (&parsed.function, Allocator::new(request.strategy));
    let allocation = match &parsed.allocation {
        Some(_) if request.why.is_some() => return Err("--why needs a function with no allocation".into()),
        Some(given) => given,
        None => allocator.run(&target, function).map_err(|error| located(error.site(), &error))?,
    };
    regdefs::check(&target, function, allocation).map_err(|error| located(error.site(), &error))?;
    Ok(match &request.why {
        Some(name) => {
            let value = parsed.value(name).ok_or(format!("{path} has no value `{name}`"))?;
            allocator.explain(&target, function, value)?
        }
        None if request.svg => regdefs::picture(&target, function, allocation)?,
        None => format!("{:#}", text::print(&target, function, Some(allocation))),
    })
}

/// The usual target, changed by the names of a mode, a convention and features.
fn choose<const W: usize>(usual: Target<W>, names: &[String]) -> Result<Target<W>> {
    let machine = usual.machine();
    let (mut mode, mut convention, mut features) = (usual.mode(), usual.convention(), Vec::new());
    for name in names {
        match (machine.mode(name), machine.convention(name), machine.feature(name)) {
            (Some(named), ..) => mode = named,
            (_, Some(named), _) => convention = named,
            (.., Some(named)) => features.push(named),
            _ => return Err(format!("the machine has no mode, convention or feature `{name}`").into()),
        }
    }
    let target = machine.target(mode, convention).ok_or_else(|| {
        let (mode, convention) = (machine.mode_name(mode), machine.convention_name(convention));
        format!("mode `{mode}` has no convention `{convention}`: name both")
    })?;
    Ok(features.into_iter().fold(target, Target::with))
}
