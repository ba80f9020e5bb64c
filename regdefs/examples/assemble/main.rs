//! Turns a function in text form into a file for GNU as. Each instruction's name is its template.

mod slots;
#[path = "../targets/mod.rs"]
mod targets;

use std::fmt::Display;
use std::io::Write;
use std::process::ExitCode;

use regdefs::{Allocator, Block, FrameOptions, FramePointer, Function, Target, text};
use regdefs_machines::assembly::{Format, Syntax, Writer};

use slots::Stack;
use targets::{Job, Result};

const USAGE: &str = "\
cargo run --example assemble -- TARGET FILE [--symbol NAME] [--format elf|coff|macho] [--frame-pointer]

FILE holds a function in text form, such as regdefs/examples/greet.txt. docs/assembly.md has the rules";

struct Request {
    path: String,
    symbol: Option<String>,
    format: Option<Format>,
    frame_pointer: FramePointer,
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
    let symbol = args.opt_value_from_str("--symbol")?;
    let format = args.opt_value_from_fn("--format", |name| match name {
        "elf" => Ok(Format::Elf),
        "coff" => Ok(Format::Coff),
        "macho" => Ok(Format::MachO),
        _ => Err("it is not elf, coff or macho"),
    })?;
    let frame_pointer =
        if args.contains("--frame-pointer") { FramePointer::Always } else { FramePointer::IfNeeded };
    let (Ok(target), Ok(path)) = (args.free_from_str::<String>(), args.free_from_str()) else {
        return Err(usage.into());
    };
    if !args.finish().is_empty() {
        return Err(usage.into());
    }
    targets::run(&target, &Request { path, symbol, format, frame_pointer })
}

impl Job for Request {
    fn run<const W: usize>(&self, target: &Target<W>, syntax: &dyn Syntax<W>) -> Result<String> {
        let path = &self.path;
        let source = std::fs::read_to_string(path).map_err(|error| format!("{path}: {error}"))?;
        let parsed = text::parse(target, &source).map_err(|error| format!("{path}, {error}"))?;
        if parsed.allocation.is_some() {
            return Err(format!("{path} holds an allocation; give only the function").into());
        }
        let located = |site, error: &dyn Display| format!("{path}, {}", parsed.describe(site, error));
        let function = &parsed.function;

        let stack = Stack::of(target, &parsed, &source).map_err(|error| format!("{path}, {error}"))?;
        let options = FrameOptions { frame_pointer: self.frame_pointer, ..stack.options() };
        let mut allocator = Allocator::default();
        let (allocation, frame) = allocator
            .run_with_frame(target, function, &options)
            .map_err(|error| located(error.site(), &error))?;
        let others = (0..function.block_count() as u32).map(Block).filter(|&block| block != function.entry());
        let listing = frame.code(target, function, allocation, [function.entry()].into_iter().chain(others));
        let listing = listing.map_err(|error| located(error.site(), &error))?;

        // C's names start with an underscore in Mach-O.
        let usual_symbol = if self.format == Some(Format::MachO) { "_function" } else { "function" };
        let mut file = String::new();
        Writer::new(syntax, target, &mut file)
            .with_format(self.format.unwrap_or(syntax.format(target)))
            .function(self.symbol.as_deref().unwrap_or(usual_symbol), &listing)
            .map_err(|error| located(error.site(), &error))?;
        Ok(file)
    }
}
