//! Runs random signatures against the code of each platform's compiler, as its caller and as its callee.
//!
//! `case` makes a signature and `source` writes a caller and a callee for it in C. A `cpu` runs them, and stops
//! whenever control passes to us. `exchange` then plays the other side, from nothing but the target's answers.
//! For a variadic signature it also runs the entry that `Calls` makes, and lets C's `va_arg` read what that stored.
//! Where the compiler links a program, its callers also call functions that we compile and write: see `ours`.

mod case;
mod cpu;
mod exchange;
mod ours;
mod platforms;
mod source;

use std::path::Path;

use case::Case;
use exchange::Exchange;
use platforms::Platform;
use regdefs_machines::assembly::{self, Syntax};

/// How many signatures are compiled together. This many fit the Z80's memory.
const BATCH: usize = 50;

macro_rules! agree {
    ($($syntax:ident: $($name:ident)*;)*) => {$($(
        #[test]
        fn $name() {
            let faults = faults(stringify!($name), &platforms::$name(), Some(assembly::$syntax), regdefs_tests::seeds(200));
            assert!(faults.is_empty(), "{}", faults.join("\n"));
        }
    )*)*};
}

agree! {
    X86: sysv win64 cdecl cdecl_mmx;
    I386: gcc3_m64 gcc3_m32;
    AARCH64: aapcs64 aapcs64_sve apple windows;
    ARM: aapcs aapcs_vfp thumb_vfp thumb_vfp_sp thumb1;
    RISCV: lp64 lp64f lp64d lp64d_vector ilp32 ilp32f ilp32d ilp32e;
    POWERPC: elfv2;
    S390X: s390x s390x_vector;
    MIPS: o32 n64;
    LOONGARCH: loongarch;
    M68K: m68k_linux m68k_soft_float;
    AVR: avr_gcc avr_clang;
    Z80: z80;
}

#[test]
fn a_wrong_convention_is_noticed() {
    use regdefs_machines::{aarch64, arm, z80};
    let mut apple = platforms::aapcs64();
    apple.target = apple.target.under(aarch64::conventions::APPLE);
    assert!(!faults("wrong_apple", &apple, None, 0..20).is_empty());

    let mut soft = platforms::aapcs_vfp();
    soft.target = soft.target.under(arm::conventions::AAPCS);
    assert!(!faults("wrong_soft", &soft, None, 0..20).is_empty());

    let mut listed = platforms::z80();
    listed.target = listed.target.with_returns(&[z80::registers::HL.any(), z80::registers::A.any()]);
    assert!(!faults("wrong_listed", &listed, None, 0..5).is_empty());
}

/// Stops after the first batch that has any.
fn faults<const W: usize>(
    name: &str,
    platform: &Platform<W>,
    syntax: Option<&dyn Syntax<W>>,
    seeds: std::ops::Range<u64>,
) -> Vec<String> {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("signatures").join(name);
    std::fs::create_dir_all(&folder).unwrap();
    let cases = Vec::from_iter(seeds.map(|seed| Case::random(platform, seed)));
    let syntax = syntax.filter(|_| matches!(platform.toolchain, cpu::Toolchain::Gcc(..)));
    let mut faults = Vec::new();
    for batch in cases.chunks(BATCH) {
        std::fs::write(folder.join("cases.c"), source::file(platform, batch)).unwrap();
        let ours = syntax.map(|syntax| ours::file(platform, syntax, batch));
        std::fs::write(folder.join("ours.s"), ours.unwrap_or_default()).unwrap();
        let mut cpu = cpu::start(platform, &folder);
        for case in batch {
            let mut exchange = Exchange::new(platform, &mut *cpu, case);
            let played = exchange.call_theirs().and_then(|()| exchange.answer_theirs());
            if let Err(fault) = played.and_then(|()| syntax.map_or(Ok(()), |_| exchange.let_them_call_ours()))
            {
                faults.push(format!(
                    "seed {}, {}: {fault}",
                    case.seed,
                    source::prototype(platform, case, "f")
                ));
                // The fault may have been a crash.
                break;
            }
        }
        if !faults.is_empty() {
            break;
        }
    }
    faults
}
