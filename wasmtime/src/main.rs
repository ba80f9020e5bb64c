//! Runs Wasmtime with regalloc2's allocators and with ours. `README.md` explains the commands.

mod hook;
mod programs;
mod record;
mod spec;

use anyhow::{Context, Result, bail};
use pico_args::Arguments;
use std::path::PathBuf;
use wasmtime::{Config, Engine, ProfilingStrategy};

const USAGE: &str = "\
run spec                     the specification tests; results must equal Ion's
run programs                 compile time, code size and run time; output must equal Ion's
run save MODULE.wasm FILE    save the module's functions as a corpus file
run object MODULE.wasm FILE  save the module's machine code as ELF, for objdump

  --live              before the command: leave Cranelift as it was built, and allocate with the checkout's
                      regdefs through `dyn`. It builds much sooner, and makes the same code more slowly
  --allocators A,B    some of ion, fastalloc, fast, priority, coloring (default: all);
                      the first is the baseline, and the one that `object` uses
  --only A,B          only the tests or programs whose names contain one of these
  --check             run the checkers on each of our allocations
  --rounds N          timed runs of each program (default 11)
  --compile-rounds N  timed compilations of each program (default 3)
  --perf-map          name the compiled functions for perf
  --target TRIPLE     for `save` and `object`: an x86_64 or aarch64 target (default: this machine)";

fn main() -> Result<()> {
    let mut args = Arguments::from_env();
    if args.contains(["-h", "--help"]) {
        println!("{USAGE}");
        return Ok(());
    }
    let choices =
        args.opt_value_from_fn("--allocators", hook::parse_choices)?.unwrap_or_else(hook::all_choices);
    let only: String = args.opt_value_from_str("--only")?.unwrap_or_default();
    let rounds = programs::Rounds {
        compile: args.opt_value_from_str("--compile-rounds")?.unwrap_or(3.try_into()?),
        run: args.opt_value_from_str("--rounds")?.unwrap_or(11.try_into()?),
    };
    let mut config = Config::new();
    if args.contains("--perf-map") {
        config.profiler(ProfilingStrategy::PerfMap);
    }
    if let Some(target) = args.opt_value_from_str::<_, String>("--target")? {
        config.target(&target)?;
    }
    hook::install(args.contains("--check"));

    let words: Vec<_> = args.finish().iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let compile = |module: &str| -> Result<Vec<u8>> {
        let wasm = std::fs::read(module).with_context(|| format!("cannot read {module}"))?;
        hook::select(choices[0]);
        Ok(Engine::new(&config)?.precompile_module(&wasm)?)
    };
    match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["spec"] => spec::compare(&inputs("SPEC_TESTS", "wast", &only)?, &choices),
        ["programs"] => programs::compare(&inputs("PROGRAMS", "wasm", &only)?, &choices, &config, rounds),
        ["save", module, file] => record::save(file.as_ref(), &hook::recording(|| compile(module))?),
        ["object", module, file] => {
            std::fs::write(file, compile(module)?).context(format!("cannot write {file}"))
        }
        _ => bail!("cannot understand `{}`\n\n{USAGE}", words.join(" ")),
    }
}

/// A file that a command works through, named by its path within its folder.
struct Input {
    name: String,
    bytes: Vec<u8>,
}

/// Reads the files anywhere below the folder that the `run` script puts in `variable`.
fn inputs(variable: &str, extension: &str, only: &str) -> Result<Vec<Input>> {
    let root = PathBuf::from(std::env::var_os(variable).context("start this program through `run`")?);
    let mut pending = vec![root.clone()];
    let mut found = Vec::new();
    while let Some(path) = pending.pop() {
        let name = path.strip_prefix(&root)?.with_extension("").display().to_string();
        if path.is_dir() {
            for entry in path.read_dir()? {
                pending.push(entry?.path());
            }
        } else if path.extension() == Some(extension.as_ref())
            && only.split(',').any(|part| name.contains(part))
        {
            found.push(Input { name, bytes: std::fs::read(&path)? });
        }
    }
    anyhow::ensure!(!found.is_empty(), "no .{extension} file in {} matches `{only}`", root.display());
    found.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(found)
}
