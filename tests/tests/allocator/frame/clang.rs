//! Compares frames with those that `clang-19` makes for the same saves and locals.

use std::io::Write;
use std::process::{Command, Stdio};

use regdefs::{FramePointer, FrameStep, Slot, Target};
use regdefs_machines::{aarch64, arm, loongarch, m68k, mips};

use super::shapes::{BPF, POWERPC, S390X, SPARC, frame_of, frame_with};
use crate::{AARCH64, ARM};

const KEEPS_POINTER: &str = "-fno-omit-frame-pointer -mno-omit-leaf-frame-pointer";

/// A function that destroys some registers, and has a local of so many bytes unless that is 0.
struct Shape {
    clobbers: Vec<&'static str>,
    local_bytes: u32,
    calls: bool,
}

impl Shape {
    fn text(&self) -> String {
        let name = if self.calls { "call" } else { "op" };
        match self.clobbers.is_empty() {
            true => name.into(),
            false => format!("{name} !clobbers({})", self.clobbers.join(", ")),
        }
    }
}

/// The instructions and directives of each shape. The local's address goes to the register `address`, and `prefix`
/// starts a register's name.
fn compile(flags: &str, prefix: &str, address: &str, shapes: &[Shape]) -> Vec<Vec<String>> {
    let mut source = String::from("void callee(void);\n");
    for (number, Shape { clobbers, local_bytes, calls }) in shapes.iter().enumerate() {
        let clobbers = String::from_iter(clobbers.iter().map(|name| format!(", \"{prefix}{name}\"")));
        let local = format!(
            "_Alignas(long) char local[{local_bytes}]; register char *p asm(\"{address}\") = local; \
             asm volatile(\"\" :: \"r\"(p) : \"memory\");"
        );
        let local = if *local_bytes > 0 { &local } else { "" };
        let call = if *calls { "callee();" } else { "" };
        source += &format!(
            "void shape{number}(void) {{ {local} {call} asm volatile(\"\" ::: \"memory\"{clobbers}); }}\n"
        );
    }
    let flags = format!("-O2 -S -w -fno-pic -fomit-frame-pointer -fno-verbose-asm {flags} -xc - -o -");
    let command =
        Command::new("clang-19").args(flags.split(' ')).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
    let mut child = command.expect("cannot run clang-19");
    child.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success());
    let mut functions = Vec::<Vec<String>>::new();
    for line in String::from_utf8(output.stdout).unwrap().lines() {
        if line.starts_with("shape") {
            functions.push(Vec::new());
        } else if let Some(lines) = functions.last_mut().filter(|_| line.starts_with('\t')) {
            lines.push(Vec::from_iter(line.split_whitespace()).join(" "));
        }
    }
    assert_eq!(functions.len(), shapes.len());
    functions
}

fn random_shapes(saved: &'static str, calls: bool) -> Vec<Shape> {
    let mut rng = fastrand::Rng::with_seed(1);
    let shape = |_| {
        let share = rng.u8(1..8);
        Shape {
            clobbers: saved.split(' ').filter(|_| rng.u8(..8) < share).collect(),
            local_bytes: rng.choice([0, 0, 8, 40, 400]).unwrap(),
            calls: calls && rng.bool(),
        }
    };
    (0..60).map(shape).collect()
}

/// `own` starts each line that is no part of the frame: the call, the return and what takes the local's address.
fn count<const W: usize>(target: &Target<W>, flags: &str, address: &str, own: &[&str], shapes: &[Shape]) {
    for (shape, lines) in shapes.iter().zip(compile(flags, "", address, shapes)) {
        let is_frame = |line: &&String| {
            line.starts_with(|first: char| first.is_ascii_lowercase())
                && !own.iter().any(|own| line.starts_with(own))
        };
        let theirs = Vec::from_iter(lines.iter().filter(is_frame));
        let pointer =
            if flags.contains(KEEPS_POINTER) { FramePointer::Always } else { FramePointer::IfNeeded };
        let frame = frame_with(target, &shape.text(), shape.local_bytes, pointer).unwrap();
        let ours = FrameStep::joined(frame.prologue()).chain(FrameStep::joined(frame.epilogue()));
        let ours = Vec::from_iter(ours.map(|step| step.action));
        assert!(
            ours.len() <= theirs.len(),
            "{flags}: {}, {}\n{ours:#?}\n{theirs:#?}",
            shape.text(),
            shape.local_bytes
        );
    }
}

#[test]
fn prologues_and_epilogues_have_no_more_instructions_than_clangs() {
    let own = ["bl ", "bx ", "ret", "mov r0,", "add r0,", "mov x0,", "add x0,"];
    let shapes = random_shapes("r4 r5 r6 r7 r8 r9 r10 r11 d8 d9 d10 d11 d12 d15", true);
    count(&ARM, "--target=armv7a-linux-gnueabihf", "r0", &own, &shapes);
    // clang gives a leaf that saves nothing no frame pointer, whatever it is told.
    let mut framed = random_shapes("r4 r5 r6 r8 r10 d8 d9 d11", true);
    framed.retain(|shape| shape.calls);
    let with_pointer = [&own[..], &["sub r0,"]].concat();
    count(&ARM, &format!("--target=armv7a-linux-gnueabihf {KEEPS_POINTER}"), "r0", &with_pointer, &framed);
    let thumb = arm::target(arm::modes::THUMB, arm::conventions::AAPCS_VFP);
    count(&thumb, "--target=armv7a-linux-gnueabihf -mthumb", "r0", &own, &shapes);
    let thumb1 = arm::target(arm::modes::THUMB1, arm::conventions::AAPCS);
    count(&thumb1, "--target=thumbv6m-none-eabi", "r0", &own, &random_shapes("r4 r5 r6 r7", true));

    // Our functions that call keep the chain of frame records, as clang's do by default.
    let shapes = random_shapes("x19 x20 x21 x22 x23 x24 x27 x28 d8 d9 d10 d12 d15", true);
    let (callers, leaves): (Vec<_>, Vec<_>) = shapes.into_iter().partition(|shape| shape.calls);
    let windows = aarch64::target(aarch64::modes::DEFAULT, aarch64::conventions::WINDOWS);
    for (target, triple) in [(AARCH64, "aarch64-linux-gnu"), (windows, "aarch64-windows-msvc")] {
        let own = [&own[..], &["sub x0,"]].concat();
        count(&target, &format!("--target={triple}"), "x0", &own, &leaves);
        count(&target, &format!("--target={triple} {KEEPS_POINTER}"), "x0", &own, &callers);
    }

    let m68k =
        m68k::MACHINE.target(m68k::modes::DEFAULT, m68k::MACHINE.conventions().next().unwrap()).unwrap();
    let shapes = random_shapes("d2 d3 d4 d5 d7 a2 a3 a4", true);
    let own = ["jsr", "rts", "lea (", "move.l %sp, %a0"];
    count(&m68k, "--target=m68k-linux-gnu", "a0", &own, &shapes);
    count(&m68k, &format!("--target=m68k-linux-gnu {KEEPS_POINTER}"), "a0", &own, &shapes);

    let shapes = random_shapes("r6 r7 r8 r10 r13 f8 f9 f12", true);
    count(&S390X, "--target=s390x-linux-gnu", "r2", &["br", "la %r2,"], &shapes);
}

/// The number in each function's first line that starts with `start`, or 0.
fn numbers(functions: &[Vec<String>], start: &str) -> Vec<i64> {
    let number = |lines: &Vec<String>| {
        let rest = lines.iter().find_map(|line| line.strip_prefix(start))?;
        rest.split(',').next()?.trim().parse().ok()
    };
    functions.iter().map(|lines| number(lines).unwrap_or(0)).collect()
}

#[test]
fn frames_have_the_sizes_and_offsets_of_clangs() {
    let shapes = |clobber: &'static str| {
        let all = [(0, false), (0, true), (48, false), (48, true), (400, false), (400, true)];
        all.map(|(local_bytes, calls)| Shape { clobbers: vec![clobber], local_bytes, calls })
    };
    fn ours<const W: usize>(
        target: &Target<W>,
        shapes: &[Shape],
        fact: fn(&regdefs::Frame) -> i64,
    ) -> Vec<i64> {
        shapes
            .iter()
            .map(|shape| fact(&frame_of(target, &shape.text(), shape.local_bytes).unwrap()))
            .collect()
    }
    let size = |frame: &regdefs::Frame| frame.size.bytes;
    let local =
        |frame: &regdefs::Frame| frame.slot(Slot::Client(0)).map_or(0, |address| address.offset.bytes);

    let all = shapes("l0");
    let theirs = compile("--target=sparcv9-linux-gnu", "", "o0", &all);
    assert_eq!(ours(&SPARC, &all, size), numbers(&theirs, "save %sp, -"));
    assert_eq!(ours(&SPARC, &all, local), numbers(&theirs, "add %fp, "));

    let all = shapes("r6");
    assert_eq!(ours(&BPF, &all, local), numbers(&compile("--target=bpf", "", "r1", &all), "r1 += "));

    let all = shapes("r31");
    let theirs = compile("--target=powerpc64le-linux-gnu", "", "r3", &all);
    let chained = theirs.iter().map(|lines| Vec::from_iter(lines.iter().map(|line| line.replace("(1)", ""))));
    assert_eq!(ours(&POWERPC, &all, size), numbers(&Vec::from_iter(chained), "stdu 1, -"));

    // clang gives a leaf's frame the 160 bytes that only a callee could use.
    let callers = Vec::from_iter(shapes("r7").into_iter().filter(|shape| shape.calls));
    let theirs = compile("--target=s390x-linux-gnu", "", "r2", &callers);
    assert_eq!(ours(&S390X, &callers, size), numbers(&theirs, "aghi %r15, -"));

    let all = shapes("f20");
    let o32 = mips::target(mips::modes::MIPS32, mips::conventions::O32);
    let theirs = compile("--target=mipsel-linux-gnu", "$", "$4", &all);
    assert_eq!(ours(&o32, &all, size), numbers(&theirs, "addiu $sp, $sp, -"));

    let all = shapes("s0");
    let lp64d = loongarch::target(loongarch::modes::DEFAULT, loongarch::conventions::LP64D);
    let theirs = compile("--target=loongarch64-linux-gnu", "$", "$a0", &all);
    assert_eq!(ours(&lp64d, &all, size), numbers(&theirs, "addi.d $sp, $sp, -"));
}
