//! How long rustc takes over a description, beside `llvm-tblgen -gen-register-info`.
//!
//! Needs Debian's `llvm-19` and `llvm-19-dev`, or `LLVM_PREFIX` set to another installation, and is skipped without
//! them. The macro is built first, in cargo's default profile. Each figure is the best of several interleaved rounds
//! of wall-clock time; ours are less the time of an empty crate. TableGen always gets its easiest input: as many
//! registers and classes, tidily nested, with no subregisters.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use regdefs::Machine;
use regdefs_machines::{loongarch, mips, powerpc, s390x, x86};

const ROUNDS: usize = 5;
const TABLEGEN: &str = "bin/llvm-tblgen";
const SHAPES: [&str; 5] = ["nested", "sliding", "strided", "sunflower", "random"];

/// The costliest queries, evaluated at build time.
const QUERIES: &str = "
    use machine::{classes, conventions, modes, registers, types};
    pub const T: machine::Target = machine::target(modes::DEFAULT, conventions::C).reserve(registers::R1);
    pub const SETS: [machine::RegSet; 2] = [T.starts(classes::C200, types::FOUR), T.clobbered(types::FOUR)];
";

fn main() -> Result<()> {
    let llvm = env::var_os("LLVM_PREFIX").map_or("/usr/lib/llvm-19".into(), PathBuf::from);
    if let Some(missing) =
        [TABLEGEN, "include/llvm/Target/Target.td"].iter().find(|it| !llvm.join(it).exists())
    {
        println!(
            "Skipped: {} has no {missing}. Install llvm-19 and llvm-19-dev, or set LLVM_PREFIX.",
            llvm.display()
        );
        return Ok(());
    }
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("no workspace")?;
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR")).join("build-time");
    fs::create_dir_all(&scratch)?;
    let mut cargo = Command::new(env!("CARGO"));
    run(cargo.current_dir(root).args(["build", "-p", "regdefs", "--target-dir"]).arg(&scratch))?;

    let mut cases = vec![
        bundled(root, "x86", x86::MACHINE),
        bundled(root, "powerpc", powerpc::MACHINE),
        bundled(root, "s390x", s390x::MACHINE),
        bundled(root, "mips", mips::MACHINE),
        bundled(root, "loongarch", loongarch::MACHINE),
    ];
    let generated = |name| Path::new(env!("OUT_DIR")).join(format!("{name}.toml"));
    cases.extend(SHAPES.map(|name| (name, generated(name), 1024, 255)));
    cases.push(("nested_and_queries", generated("nested"), 1024, 255));

    println!(
        "| description | registers | classes | kB | check, ms | build, ms | build, ms per kB | TableGen, ms | check / TableGen |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|--:|");
    for (name, path, registers, classes) in cases {
        let queries = if name.ends_with("queries") { QUERIES } else { "" };
        let call = format!("regdefs::machine!(pub mod machine = {path:?});{queries}");
        let mut commands = [
            rustc(&scratch, "empty", "", "metadata")?,
            rustc(&scratch, name, &call, "metadata")?,
            rustc(&scratch, "empty", "", "link")?,
            rustc(&scratch, name, &call, "link")?,
            tablegen(&llvm, &scratch, registers, classes)?,
        ];
        let mut best = [f64::MAX; 5];
        for _ in 0..ROUNDS {
            for (command, best) in commands.iter_mut().zip(&mut best) {
                *best = best.min(run(command)?);
                // Cargo compiles incrementally, which costs most when there is nothing to reuse.
                fs::remove_dir_all(scratch.join("incremental")).ok();
            }
        }
        let (check, build, theirs) = (best[1] - best[0], best[3] - best[2], best[4]);
        let size = fs::metadata(&path)?.len() as f64 / 1000.0;
        let rate = build / size;
        let ratio = check / theirs;
        println!(
            "| {name} | {registers} | {classes} | {size:.1} | {check:.0} | {build:.0} | {rate:.1} | {theirs:.0} | {ratio:.2} |"
        );
    }
    Ok(())
}

/// Its name and its file, and how many registers and classes it has.
fn bundled<const W: usize>(
    root: &Path,
    name: &'static str,
    machine: Machine<W>,
) -> (&'static str, PathBuf, usize, usize) {
    let path = root.join(format!("machine-descriptions/{name}.toml"));
    (name, path, machine.register_count(), machine.class_count())
}

/// The milliseconds that it took.
fn run(command: &mut Command) -> Result<f64> {
    let start = Instant::now();
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    Ok(start.elapsed().as_secs_f64() * 1e3)
}

fn rustc(scratch: &Path, name: &str, source: &str, emit: &str) -> Result<Command> {
    let file = format!("{name}.rs");
    fs::write(scratch.join(&file), source)?;
    let mut command = Command::new("rustc");
    command.current_dir(scratch).args([&file, "--edition=2024", "--crate-type=lib", "--emit", emit]);
    command.args([
        "-Cdebuginfo=2",
        "-Cincremental=incremental",
        "-Ldependency=debug/deps",
        "--extern=regdefs=debug/libregdefs.rlib",
    ]);
    Ok(command)
}

fn tablegen(llvm: &Path, scratch: &Path, registers: usize, classes: usize) -> Result<Command> {
    let mut text = "include \"llvm/Target/Target.td\"\ndef Instructions : InstrInfo;\n".to_string();
    text += "def Toy : Target { let InstructionSet = Instructions; }\nlet Namespace = \"Toy\" in\n";
    writeln!(text, "foreach i = 0-{} in def R#i : Register<\"r\"#i>, DwarfRegNum<[i]>;", registers - 1)?;
    for class in 1..=classes {
        let last = class * registers / classes - 1;
        writeln!(text, "def C{class} : RegisterClass<\"Toy\", [i32], 32, (sequence \"R%u\", 0, {last})>;")?;
    }
    fs::write(scratch.join("toy.td"), text)?;
    let mut command = Command::new(llvm.join(TABLEGEN));
    command.current_dir(scratch).args(["-gen-register-info", "toy.td", "-o", "toy.inc", "-I"]);
    command.arg(llvm.join("include"));
    Ok(command)
}
