//! Runs allocated code on real instruction sets, between callers and callees that GCC compiled.
//!
//! `program` makes a random program and `interpret` says what it must do. `lower` gives it to the allocator,
//! `emit` prints the result as assembly, and `driver` writes the C around it.
//! docs/machines.md lists the programs that this needs.

mod driver;
mod emit;
mod interpret;
mod isa;
mod lower;
mod program;

use std::{fs, path::Path, process::Command};

use regdefs::{Allocation, AllocationParts, Allocator, Edit, Frame, RegSet, Strategy};

use isa::Platform;
use program::{Kind, Program};

const STRATEGIES: [Strategy; 3] = [Strategy::Fast, Strategy::Priority, Strategy::Coloring];

macro_rules! platforms {
    ($($name:ident = $platform:expr;)*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn programs_agree_with_the_interpreter() {
                agree(&$platform);
            }

            #[test]
            fn mistakes_are_noticed() {
                notice(&$platform);
            }
        }
    )*};
}

platforms! {
    sysv = isa::x86::SYSV;
    win64 = isa::x86::WIN64;
    cdecl = isa::x86::CDECL;
    aarch64 = isa::aarch64::AAPCS64;
    riscv = isa::riscv::LP64D;
    arm = isa::arm::AAPCS_VFP;
    thumb = isa::arm::THUMB;
}

fn agree(platform: &Platform) {
    let seeds = std::env::var("REGDEFS_SEEDS").map_or(40, |seeds| seeds.parse().unwrap());
    let (mut saved, mut spilled) = (RegSet::<2>::default(), Vec::new());
    let faults = run(platform, "agree", seeds, |allocation, frame| {
        frame.saves.iter().for_each(|(save, _)| saved.insert(save.reg));
        let loads = allocation.edits().iter().filter(|edit| matches!(edit, Edit::Load { .. }));
        spilled.extend(loads.map(|edit| platform.kind_of(emit::type_of(edit))));
    });
    assert!(faults.is_empty(), "{}", faults.join("\n"));

    // The pressure is high enough to mean something.
    assert!(platform.named(platform.kept).all(|(_, reg)| saved.contains(reg)));
    assert!(platform.kinds.iter().all(|(kind, _)| spilled.contains(kind)));
}

/// The checker is happy before each of these mistakes is made, so only running the code can show them.
fn notice(platform: &Platform) {
    let shows = |faults: Vec<String>, symptom: &str| {
        assert!(faults.iter().any(|fault| fault.contains(symptom)), "no `{symptom}` in {faults:?}");
    };
    let target = platform.target;

    for (_, reg) in
        [platform.named(platform.kept).next(), platform.named(platform.kept).last()].map(Option::unwrap)
    {
        let faults = run(platform, "unsaved", 2, |_, frame| {
            frame.saves.retain(|(save, _)| save.reg.index() != reg.index());
        });
        shows(faults, &format!("destroyed {}", target.machine().name(reg)));
    }

    // Wrong floats cannot crash a program.
    let is_float_store =
        |edit: &Edit| matches!(*edit, Edit::Store { ty, .. } if platform.kind_of(ty) == Kind::Double);
    let faults = run(platform, "unstored", 2, |allocation, _| {
        let mut parts = AllocationParts::from(&*allocation);
        for edits in parts.insts.iter_mut().flat_map(|inst| [&mut inst.before, &mut inst.after]) {
            edits.retain(|edit| !is_float_store(edit));
        }
        *allocation = parts.into();
    });
    shows(faults, "wrong result");

    // A description that promises too much: that half-kept registers are whole, or that a temporary survives.
    let (_, temporary) = platform.named(platform.destroyed).last().unwrap();
    let halves = target.partly_kept().iter().filter(|&reg| target.kept_bits(reg) < 128);
    let overrated =
        Some(Vec::from_iter(halves)).filter(|halves| !halves.is_empty()).unwrap_or(vec![temporary]);
    let target = overrated.into_iter().fold(target, |target, reg| target.make_callee_saved(reg));
    shows(run(&Platform { target, ..*platform }, "overrated", 4, |_, _| {}), "wrong result");
}

/// Builds and runs each seed under each strategy, after `inspect` has seen the allocation. Gives the faults.
fn run(
    platform: &Platform,
    label: &str,
    seeds: u64,
    mut inspect: impl FnMut(&mut Allocation, &mut Frame),
) -> Vec<String> {
    let (mut assembly, mut cases) = (emit::scramble(platform), Vec::new());
    let mut allocators = STRATEGIES.map(Allocator::new);
    for seed in 0..seeds {
        let program = Program::random(platform, seed);
        let lowered = lower::lower(platform, &program);
        let names = STRATEGIES.map(|strategy| format!("seed{seed}_{strategy:?}"));
        for (allocator, name) in allocators.iter_mut().zip(&names) {
            let result =
                allocator.run_with_frame(&platform.target, &lowered.function, &lowered.options(platform));
            let (allocation, mut frame) = result.unwrap_or_else(|error| panic!("{name}: {error}"));
            let checked = regdefs::check(&frame.target(&platform.target), &lowered.function, allocation);
            checked.unwrap_or_else(|error| panic!("{name}: {error}"));

            let mut allocation = allocation.clone();
            inspect(&mut allocation, &mut frame);
            assembly += &emit::function(platform, name, &lowered, &allocation, &frame);
        }
        cases.push((program, names));
    }

    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("native/{}-{label}", platform.name));
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("allocated.s"), assembly).unwrap();
    fs::write(folder.join("driver.c"), driver::source(platform, &cases)).unwrap();
    execute(
        &folder,
        &format!("{} -O1 -static -z noexecstack driver.c allocated.s -o program", platform.compiler),
    );
    let output = execute(&folder, &format!("{} ./program", platform.emulator));
    assert_eq!(output.lines().filter(|line| line.ends_with(" ran")).count(), cases.len() * STRATEGIES.len());
    output.lines().filter(|line| !line.ends_with(" ran")).map(String::from).collect()
}

fn execute(folder: &Path, command: &str) -> String {
    let output = Command::new("sh").args(["-c", command]).current_dir(folder).output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(
        output.status.success(),
        "`{command}` in {}: {}\n{stdout}{stderr}",
        folder.display(),
        output.status
    );
    stdout.into()
}
