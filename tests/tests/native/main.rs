//! Runs allocated code on real instruction sets, between callers and callees that GCC compiled.
//!
//! `program` makes a random program and `interpret` says what it must do. `lower` gives it to the allocator,
//! `emit` prints the result as assembly, and `driver` writes the C around it. Each function runs once to its end,
//! and again while a callee takes a backtrace and throws a C++ exception.
//! docs/machines.md lists the programs that this needs.

mod assembly;
mod driver;
mod emit;
mod interpret;
mod lower;
mod platforms;
mod program;
mod trace;
mod unwind;

// The assembler tests print edits and frames for every machine. Not all of those run.
#[path = "../assembler/frames/code.rs"]
mod code;
#[allow(dead_code)]
#[path = "../assembler/isa/mod.rs"]
mod isa;
#[allow(dead_code)]
#[path = "../assembler/frames/printers.rs"]
mod printers;
#[allow(dead_code)]
#[path = "../assembler/tools.rs"]
mod tools;

use std::{collections::BTreeSet, fs, ops::Range, path::Path, process::Command};

use regdefs::{Allocation, Allocator, Block, Edit, Frame, FrameAction, Reg, RegSet, Strategy};

use assembly::Assembly;
use driver::Case;
use emit::{Emitter, Mistake};
use lower::Lowered;
use platforms::Platform;
use program::Program;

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
    sysv = platforms::x86::SYSV;
    win64 = platforms::x86::WIN64;
    cdecl = platforms::x86::CDECL;
    aarch64 = platforms::aarch64::AAPCS64;
    riscv = platforms::riscv::LP64D;
    arm = platforms::arm::AAPCS_VFP;
    thumb = platforms::arm::THUMB;
}

fn agree(platform: &Platform) {
    let (mut saved, mut spilled, mut unwound) = (RegSet::<2>::default(), Vec::new(), BTreeSet::new());
    let faults =
        run(platform, "agree", regdefs_tests::seeds(40), None, |case, lowered, allocation, frame| {
            frame.saves.iter().for_each(|(save, _)| saved.insert(save.reg));
            spilled.extend(allocation.edits().iter().filter_map(|edit| match *edit {
                Edit::Load { ty, .. } => Some(platform.kind_of(ty)),
                _ => None,
            }));
            if case.expected.calls > 0 {
                unwound.extend(traits(lowered, allocation, frame));
            }
        });
    assert!(faults.is_empty(), "{}", faults.join("\n"));

    // The pressure is high enough to mean something, and exceptions passed through each sort of frame.
    assert!(platform.named(platform.kept).all(|(_, reg)| saved.contains(reg)));
    assert!(platform.kinds.iter().all(|(kind, _)| spilled.contains(kind)));
    let placement = if platform.target.prologue_first() { "probed" } else { "shrink-wrapped" };
    for wanted in [placement, "dynamic", "realigned", "with a base pointer", "large"] {
        assert!(unwound.contains(wanted), "no frame was {wanted}");
    }
}

fn traits(lowered: &Lowered, allocation: &Allocation, frame: &Frame) -> impl Iterator<Item = &'static str> {
    let traits = [
        ("shrink-wrapped", frame.save_block(allocation) != Block(0)),
        ("probed", frame.prologue().iter().any(|step| matches!(step.action, FrameAction::Probe { .. }))),
        ("dynamic", lowered.dynamic),
        ("realigned", frame.realign.is_some()),
        ("with a base pointer", frame.base_pointer.is_some()),
        ("large", frame.size.bytes > 1 << 15),
    ];
    traits.into_iter().filter_map(|(name, holds)| holds.then_some(name))
}

/// The checker is happy with each of these mistakes, so only running the code can show them.
fn notice(platform: &Platform) {
    let target = platform.target;
    let faults = |label, target, mistake| {
        run(&Platform { target, ..*platform }, label, 0..4, mistake, |_, _, _, _| {})
    };
    let shows = |faults: &[String], symptom: &str| {
        assert!(faults.iter().any(|fault| fault.ends_with(symptom)), "no `{symptom}` in {faults:?}");
    };

    let is_free = |&reg: &Reg| Some(reg) != target.frame_pointer();
    let kept = platform.named(platform.kept).map(|(_, reg)| reg).filter(is_free);
    let unsaved = faults("unsaved", kept.fold(target, |target, reg| target.make_call_used(reg)), None);
    for (_, bank) in platform.kept {
        let is_named = |name| unsaved.iter().any(|fault| fault.ends_with(&format!("destroyed {name}")));
        assert!(bank.split(' ').any(is_named), "none of {bank} in {unsaved:?}");
    }

    shows(&faults("unstored", target, Some(Mistake::NoStoresOfDoubles)), "wrong result");

    // No compiled frame on the way to the handler hides a register by saving it too.
    let untold = faults("untold", target, Some(Mistake::NoRulesForSaves));
    for (_, reg) in platform.named(platform.unwound.unwrap_or(platform.kept)) {
        shows(&untold, &format!("unwinding lost {}", target.machine().name(reg)));
    }

    // A description that promises too much: that half-kept registers are whole, or that a temporary survives.
    let (_, temporary) = platform.named(platform.destroyed).last().unwrap();
    let halves = target.partly_kept().iter().filter(|&reg| target.kept_bits(reg) < 128);
    let overrated =
        Some(Vec::from_iter(halves)).filter(|halves| !halves.is_empty()).unwrap_or(vec![temporary]);
    let target = overrated.into_iter().fold(target, |target, reg| target.make_callee_saved(reg));
    shows(&faults("overrated", target, None), "wrong result");
}

/// Builds and runs each seed under each strategy, and gives the faults.
fn run(
    platform: &Platform,
    label: &str,
    seeds: Range<u64>,
    mistake: Option<Mistake>,
    mut inspect: impl FnMut(&Case, &Lowered, &Allocation, &Frame),
) -> Vec<String> {
    let (mut out, mut cases) = (Assembly::new(platform), Vec::new());
    let mut allocators = STRATEGIES.map(Allocator::new);
    for seed in seeds {
        let program = Program::random(platform, seed);
        let (lowered, expected) =
            (&lower::lower(platform, &program), interpret::interpret(platform, &program));
        let case =
            Case { program, expected, names: STRATEGIES.map(|strategy| format!("seed{seed}_{strategy:?}")) };
        for (allocator, name) in allocators.iter_mut().zip(&case.names) {
            let result =
                allocator.run_with_frame(&platform.target, &lowered.function, &lowered.options(platform));
            let (allocation, frame) = result.unwrap_or_else(|error| panic!("{name}: {error}"));
            let checked = regdefs::check(&frame.target(&platform.target), &lowered.function, allocation);
            checked.unwrap_or_else(|error| panic!("{name}: {error}"));

            inspect(&case, lowered, allocation, &frame);
            Emitter { out: &mut out, name, lowered, allocation, frame: &frame, mistake }.function();
            out.guard(name);
        }
        cases.push(case);
    }

    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("native/{}-{label}", platform.name));
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("allocated.s"), out.text).unwrap();
    fs::write(folder.join("driver.c"), driver::source(platform, &cases)).unwrap();
    fs::write(folder.join("exception.cc"), driver::exception_source(platform)).unwrap();
    // Compiled code keeps no frame pointer and no base for its data in a callee-saved register.
    let flags = "-O1 -fno-pie -fomit-frame-pointer -fexceptions -static -z noexecstack";
    execute(
        &folder,
        &format!("{} {flags} driver.c exception.cc allocated.s -lstdc++ -o program", platform.compiler),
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
