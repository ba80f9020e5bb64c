//! For the same saves, neither the prologue nor the epilogue that we write has more instructions than clang's.

use regdefs::{FramePointer, Target};
use regdefs_machines::assembly::{self, Syntax};
use regdefs_machines::{aarch64, arm, loongarch, m68k, mips, riscv};

use super::{MARK, POWERPC, S390X, Shape, compile};
use crate::{AARCH64, ARM, RISCV, SYSV, WIN64, X86_32};

const KEEPS_POINTER: &str = "-fno-omit-frame-pointer -mno-omit-leaf-frame-pointer";

fn random_shapes(saved: &'static str) -> Vec<Shape> {
    let mut rng = fastrand::Rng::with_seed(1);
    let shape = |_| {
        let share = rng.u8(1..8);
        Shape {
            clobbers: saved.split(' ').filter(|_| rng.u8(..8) < share).collect(),
            local_bytes: rng.choice([0, 0, 8, 40, 400]).unwrap(),
            calls: rng.bool(),
        }
    };
    (0..60).map(shape).collect()
}

/// The instructions before the body and after it, with the return.
///
/// A `nop` only fills a delay slot, which we leave to the assembler. PowerPC's entry for other modules is no part
/// of the frame.
fn ends(lines: &[String]) -> [Vec<&String>; 2] {
    let start = lines.iter().position(|line| line.starts_with(".localentry")).unwrap_or(0);
    let first = lines.iter().position(|line| line == MARK).unwrap();
    let last = lines.iter().rposition(|line| line == MARK).unwrap();
    let is_instruction =
        |line: &&String| line.starts_with(|first: char| first.is_ascii_lowercase()) && *line != "nop";
    [&lines[start..first], &lines[last..]].map(|part| part.iter().filter(is_instruction).collect())
}

/// The local's address goes to the register `address`.
fn count<const W: usize>(
    syntax: &dyn Syntax<W>,
    target: &Target<W>,
    flags: &str,
    address: &str,
    shapes: &[Shape],
) {
    let pointer = if flags.contains(KEEPS_POINTER) { FramePointer::Always } else { FramePointer::IfNeeded };
    let mut report = String::new();
    for (shape, theirs) in shapes.iter().zip(compile(flags, address, shapes)) {
        let ours = shape.write(syntax, target, pointer);
        for (ours, theirs) in ends(&ours).into_iter().zip(ends(&theirs)) {
            if ours.len() > theirs.len() {
                report += &format!(
                    "{}, {}\n  ours:   {ours:?}\n  theirs: {theirs:?}\n",
                    shape.text(),
                    shape.local_bytes
                );
            }
        }
    }
    assert!(report.is_empty(), "{flags}:\n{report:.3000}");
}

#[test]
fn on_x86() {
    for pointer in ["", KEEPS_POINTER] {
        let flags = |triple| format!("--target={triple} {pointer}");
        let shapes = random_shapes("rbx r12 r13 r14 r15");
        count(assembly::X86, &SYSV, &flags("x86_64-linux-gnu"), "rdi", &shapes);
        let shapes = random_shapes("rbx rsi rdi r12 r15 xmm6 xmm7 xmm15");
        count(assembly::X86, &WIN64, &flags("x86_64-windows-msvc"), "rcx", &shapes);
        count(assembly::X86, &X86_32, &flags("i686-linux-gnu"), "eax", &random_shapes("ebx esi edi"));
    }
}

#[test]
fn on_arm() {
    let shapes = random_shapes("r4 r5 r6 r7 r8 r9 r10 r11 d8 d9 d10 d11 d12 d15");
    count(assembly::ARM, &ARM, "--target=armv7a-linux-gnueabihf", "r0", &shapes);
    // clang gives a leaf that saves nothing no frame pointer, whatever it is told.
    let mut framed = random_shapes("r4 r5 r6 r8 r10 d8 d9 d11");
    framed.retain(|shape| shape.calls);
    count(assembly::ARM, &ARM, &format!("--target=armv7a-linux-gnueabihf {KEEPS_POINTER}"), "r0", &framed);
    let thumb = arm::target(arm::modes::THUMB, arm::conventions::AAPCS_VFP);
    count(assembly::ARM, &thumb, "--target=armv7a-linux-gnueabihf -mthumb", "r0", &shapes);
    let thumb1 = arm::target(arm::modes::THUMB1, arm::conventions::AAPCS);
    let mut shapes = random_shapes("r4 r5 r6 r7");
    // With `lr`, such a leaf pushes five registers. clang leaves the stack misaligned, and we never do.
    shapes.retain(|shape| shape.calls || shape.local_bytes > 0 || shape.clobbers.len() < 4);
    count(assembly::ARM, &thumb1, "--target=thumbv6m-none-eabi", "r0", &shapes);
}

/// Our functions that call keep the chain of frame records, as clang's do by default.
#[test]
fn on_aarch64() {
    let shapes = random_shapes("x19 x20 x21 x22 x23 x24 x27 x28 d8 d9 d10 d12 d15");
    let (callers, leaves): (Vec<_>, Vec<_>) = shapes.into_iter().partition(|shape| shape.calls);
    let windows = aarch64::target(aarch64::modes::DEFAULT, aarch64::conventions::WINDOWS);
    for (target, triple) in [(AARCH64, "aarch64-linux-gnu"), (windows, "aarch64-windows-msvc")] {
        count(assembly::AARCH64, &target, &format!("--target={triple}"), "x0", &leaves);
        count(assembly::AARCH64, &target, &format!("--target={triple} {KEEPS_POINTER}"), "x0", &callers);
    }
}

#[test]
fn on_riscv() {
    let shapes = random_shapes("s1 s2 s3 s7 s11 fs0 fs1 fs11");
    let ilp32d = riscv::target(riscv::modes::RV32, riscv::conventions::ILP32D);
    for pointer in ["", KEEPS_POINTER] {
        count(assembly::RISCV, &RISCV, &format!("--target=riscv64-linux-gnu {pointer}"), "a0", &shapes);
        count(assembly::RISCV, &ilp32d, &format!("--target=riscv32-linux-gnu {pointer}"), "a0", &shapes);
    }
}

#[test]
fn on_the_m68k() {
    let target = m68k::target(m68k::modes::DEFAULT, m68k::conventions::LINUX);
    let shapes = random_shapes("d2 d3 d4 d5 d7 a2 a3 a4");
    for pointer in ["", KEEPS_POINTER] {
        count(assembly::M68K, &target, &format!("--target=m68k-linux-gnu {pointer}"), "a0", &shapes);
    }
}

#[test]
fn on_s390x() {
    let shapes = random_shapes("r6 r7 r8 r10 r13 f8 f9 f12");
    count(assembly::S390X, &S390X, "--target=s390x-linux-gnu", "r2", &shapes);
}

#[test]
fn on_powerpc() {
    // The scheduler would move parts of the epilogue into the body.
    let flags = "--target=powerpc64le-linux-gnu -mllvm -enable-post-misched=false";
    count(assembly::POWERPC, &POWERPC, flags, "r3", &random_shapes("r14 r20 r29 r30 f14 f31 cr2 cr3 cr4"));
    let mut shapes = random_shapes("r30 f31 v20 v21 v31");
    // Otherwise clang keeps a vector's offset in `r3` from the prologue to the epilogue.
    shapes.iter_mut().for_each(|shape| shape.clobbers.push("r3"));
    count(assembly::POWERPC, &POWERPC, flags, "r3", &shapes);
}

#[test]
fn on_mips() {
    let o32 = mips::target(mips::modes::MIPS32, mips::conventions::O32);
    let n64 = mips::target(mips::modes::MIPS64, mips::conventions::N64);
    for pointer in ["", KEEPS_POINTER] {
        let flags = |triple| format!("--target={triple} -mno-abicalls {pointer}");
        count(
            assembly::MIPS,
            &o32,
            &flags("mipsel-linux-gnu"),
            "$4",
            &random_shapes("s0 s1 s2 s7 f20 f22 f30"),
        );
        count(
            assembly::MIPS,
            &n64,
            &flags("mips64el-linux-gnuabi64"),
            "$4",
            &random_shapes("s0 s1 s2 s7 f24 f25 f31"),
        );
    }
}

#[test]
fn on_loongarch() {
    let target = loongarch::target(loongarch::modes::DEFAULT, loongarch::conventions::LP64D);
    let shapes = random_shapes("s0 s1 s2 s8 fs0 fs1 fs7");
    for pointer in ["", KEEPS_POINTER] {
        count(
            assembly::LOONGARCH,
            &target,
            &format!("--target=loongarch64-linux-gnu {pointer}"),
            "$a0",
            &shapes,
        );
    }
}
