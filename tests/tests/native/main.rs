//! Runs allocated code on real instruction sets, between callers and callees that GCC compiled.
//!
//! `program` makes a random program and `interpret` says what it must do. `lower` gives it to the allocator,
//! `emit` has the result written as assembly, and `driver` writes the C around it. Each function runs once to its end,
//! and again while a callee takes a backtrace and throws a C++ exception.
//! `.ci/run` lists the programs that this needs.

mod driver;
mod emit;
mod guards;
mod interpret;
mod lower;
mod platforms;
mod program;
mod snapshot;
mod tools;
mod tours;
mod trace;

use std::{collections::BTreeSet, ops::Range};

use regdefs::{Allocation, Allocator, Block, Edit, Frame, FrameAction, Reg, RegSet, Strategy};
use regdefs_machines::assembly::{Format, Writer};

use driver::Case;
use emit::{Emitter, Mistake};
use lower::Lowered;
use platforms::Platform;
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
    sysv = platforms::x86::SYSV;
    win64 = platforms::x86::WIN64;
    cdecl = platforms::x86::CDECL;
    aarch64 = platforms::aarch64::AAPCS64;
    riscv = platforms::riscv::LP64D;
    arm = platforms::arm::AAPCS_VFP;
    thumb = platforms::arm::THUMB;
    thumb1 = platforms::arm::THUMB1;
    powerpc = platforms::powerpc::ELFV2;
    s390x = platforms::s390x::ELF;
    o32 = platforms::mips::O32;
    n64 = platforms::mips::N64;
    loongarch = platforms::loongarch::LP64D;
}

fn agree<const W: usize>(platform: &Platform<W>) {
    let mut saved = RegSet::<W>::EMPTY;
    let mut spilled = Vec::new();
    let mut unwound = BTreeSet::new();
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
    assert!(faults.is_empty(), "{:.2000}", faults.join("\n"));

    // The pressure is high enough to mean something, and exceptions passed through each sort of frame.
    for (_, reg) in platform.named(platform.kept) {
        assert!(saved.contains(reg), "{} was never saved", platform.target.machine().name(reg));
    }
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
fn notice<const W: usize>(platform: &Platform<W>) {
    let target = platform.target;
    let faults = |label, target, mistake| {
        run(&Platform { target, ..*platform }, label, 0..4, mistake, |_, _, _, _| {})
    };
    let shows = |faults: &[String], symptom: &str| {
        assert!(faults.iter().any(|fault| fault.ends_with(symptom)), "no `{symptom}` in {faults:?}");
    };

    let is_free = |&reg: &Reg| Some(reg) != target.frame_pointer();
    let kept = Vec::from_iter(platform.named(platform.kept).map(|(_, reg)| reg).filter(is_free));
    let careless = kept.iter().fold(target.with_order(&kept), |target, &reg| target.make_call_used(reg));
    let unsaved = faults("unsaved", careless, None);
    for (_, bank) in platform.kept {
        let is_named = |name| unsaved.iter().any(|fault| fault.ends_with(&format!("destroyed {name}")));
        assert!(bank.split(' ').any(is_named), "none of {bank} in {unsaved:?}");
    }

    shows(&faults("unstored", target, Some(Mistake::NoStoresOfDoubles)), "wrong result");

    // No compiled frame on the way to the handler hides a register by saving it too.
    let untold =
        faults("untold", target.with_order(&kept).with_strict_order(true), Some(Mistake::NoRulesForSaves));
    for (_, reg) in platform.named(platform.unwound.unwrap_or(platform.kept)) {
        shows(&untold, &format!("unwinding lost {}", target.machine().name(reg)));
    }

    // A description that promises too much: that half-kept registers are whole, or that a temporary survives.
    // One that may hold a pointer would crash the program.
    let floats = platform.named(platform.destroyed).filter(|&(kind, _)| kind != Kind::Word);
    let Some((_, temporary)) = floats.last() else { return };
    // Vectors would wait in the half-kept ones only if no register is kept whole.
    let has_whole = platform.kept.iter().any(|&(kind, _)| kind == Kind::Vector);
    let halves = target.partly_kept().iter().filter(|&reg| target.kept_bits(reg) < 128 && !has_whole);
    let overrated =
        Some(Vec::from_iter(halves)).filter(|halves| !halves.is_empty()).unwrap_or(vec![temporary]);
    let target =
        overrated.into_iter().fold(target, |target, reg| target.make_callee_saved(reg).with_order(&[reg]));
    shows(&faults("overrated", target, None), "wrong result");
}

/// Builds and runs each seed under each strategy, and gives the faults.
fn run<const W: usize>(
    platform: &Platform<W>,
    label: &str,
    seeds: Range<u64>,
    mistake: Option<Mistake>,
    mut inspect: impl FnMut(&Case, &Lowered, &Allocation, &Frame),
) -> Vec<String> {
    let target = &platform.target;
    let mut assembly = String::new();
    let mut writer = Writer::new(platform.syntax, target, &mut assembly).with_format(Format::Elf);
    writer.other_code("scramble", |out| platform.scramble(out)).unwrap();
    writer.other_code("guard", |out| platform.guard(out, "catch_exception")).unwrap();
    let mut cases = Vec::new();
    let mut allocators = STRATEGIES.map(Allocator::new);
    for seed in seeds {
        let program = Program::random(platform, seed);
        let lowered = &lower::lower(platform, &program);
        let expected = interpret::interpret(platform, &program);
        let case =
            Case { program, expected, names: STRATEGIES.map(|strategy| format!("seed{seed}_{strategy:?}")) };
        for (allocator, name) in allocators.iter_mut().zip(&case.names) {
            let result = allocator.run_with_frame(target, &lowered.function, &lowered.options(platform));
            let (allocation, frame) = result.unwrap_or_else(|error| panic!("{name}: {error}"));
            let checked = regdefs::check(&frame.target(target), &lowered.function, allocation);
            checked.unwrap_or_else(|error| panic!("{name}: {error}"));

            inspect(&case, lowered, allocation, &frame);
            let listing =
                frame.code(target, &lowered.function, allocation, lowered.order.iter().copied()).unwrap();
            let emitter = Emitter { platform, lowered, allocation, mistake };
            let written = writer.function_with(name, &listing, |body, code| emitter.write(body, code));
            written.unwrap_or_else(|error| panic!("{name}: {error}"));
            writer.other_code(&format!("guard_{name}"), |out| platform.guard(out, name)).unwrap();
        }
        cases.push(case);
    }
    if mistake == Some(Mistake::NoRulesForSaves) {
        assembly = emit::without_rules_for_saves(platform, &assembly);
    }

    let folder = tools::folder(&format!("{}-{label}", platform.name));
    let driver = driver::source(platform, &cases);
    let exception = driver::exception_source(platform);
    let mut files = vec![("driver.c", &*driver), ("allocated.s", &*assembly)];
    files.extend(platform.toolchain.has_library.then_some(("exception.cc", &*exception)));
    let output = platform.toolchain.run(&folder, &files);
    let (ran, rest): (Vec<_>, Vec<_>) = output.lines().partition(|line| line.ends_with(" ran"));
    assert_eq!(ran.len(), cases.len() * STRATEGIES.len());
    let (snapshots, faults): (Vec<_>, Vec<_>) =
        rest.into_iter().partition(|line| line.starts_with("snapshot "));
    let mut faults = Vec::from_iter(faults.into_iter().map(String::from));
    if !platform.toolchain.has_library {
        faults.extend(snapshot::faults(platform, &folder, &snapshots));
    }
    faults
}
