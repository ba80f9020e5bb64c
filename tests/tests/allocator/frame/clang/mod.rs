//! Compares frames with those that `clang-19` makes for the same saves and locals.

mod counts;
mod window;

use std::io::Write;
use std::process::{Command, Stdio};

use regdefs::{Block, FramePointer, Slot, Target};
use regdefs_machines::assembly::{Syntax, Writer};
use regdefs_machines::{loongarch, mips};

use super::shapes::{BPF, POWERPC, S390X, SPARC, frame_of, lay_out_with_local};

/// A directive that stands at each end of a shape's body, to part it from the prologue and the epilogue.
const MARK: &str = ".p2align 0";

/// A function that destroys some registers, and has a local of so many bytes unless that is 0.
struct Shape {
    clobbers: Vec<&'static str>,
    local_bytes: u32,
    calls: bool,
}

impl Shape {
    fn text(&self) -> String {
        let name = format!("\"{MARK}\"{}", if self.calls { " !call" } else { "" });
        match self.clobbers.is_empty() {
            true => name,
            false => format!("{name} !clobbers({})", self.clobbers.join(", ")),
        }
    }

    /// Our instructions and directives.
    fn write<const W: usize>(
        &self,
        syntax: &dyn Syntax<W>,
        target: &Target<W>,
        pointer: FramePointer,
    ) -> Vec<String> {
        let (case, frame) = lay_out_with_local(target, &self.text(), self.local_bytes, pointer).unwrap();
        let listing = frame.code(target, &case.parsed.function, &case.allocation, [Block(0)]).unwrap();
        let mut file = String::new();
        Writer::new(syntax, target, &mut file).function("shape", &listing).unwrap();
        functions(&file).remove(0)
    }
}

/// The instructions and directives of each shape. The local's address goes to the register `address`.
fn compile(flags: &str, address: &str, shapes: &[Shape]) -> Vec<Vec<String>> {
    let mut source = String::from("void callee(void);\n");
    for (number, Shape { clobbers, local_bytes, calls }) in shapes.iter().enumerate() {
        let prefix = |name: &str| {
            let has_dollar = flags.contains("loongarch") || (flags.contains("mips") && name.starts_with('f'));
            if has_dollar { "$" } else { "" }
        };
        let clobbers = String::from_iter(clobbers.iter().map(|name| format!(", \"{}{name}\"", prefix(name))));
        let local = format!(
            "_Alignas(long) char local[{local_bytes}]; register char *p asm(\"{address}\") = local; \
             asm volatile(\"\" :: \"r\"(p) : \"memory\");"
        );
        let local = if *local_bytes > 0 { &local } else { "" };
        let call = if *calls { "callee();" } else { "" };
        source += &format!(
            "void shape{number}(void) {{ asm volatile(\"{MARK}\" ::: \"memory\"{clobbers}); {local} {call} \
             asm volatile(\"{MARK}\" ::: \"memory\"{clobbers}); }}\n"
        );
    }
    let command = format!(
        "clang-19 -O2 -S -w -fno-pic -fomit-frame-pointer -fno-verbose-asm -fno-integrated-as {flags} -xc - -o -"
    );
    let functions = functions(&String::from_utf8(pipe(&command, source.as_bytes())).unwrap());
    assert_eq!(functions.len(), shapes.len());
    functions
}

fn functions(file: &str) -> Vec<Vec<String>> {
    let mut functions = Vec::<Vec<String>>::new();
    for line in file.lines() {
        if line.trim_start_matches('_').starts_with("shape") {
            functions.push(Vec::new());
        } else if let Some(lines) = functions.last_mut().filter(|_| line.starts_with('\t')) {
            lines.push(Vec::from_iter(line.split_whitespace()).join(" "));
        }
    }
    functions
}

/// What a command makes of its input.
fn pipe(command: &str, input: &[u8]) -> Vec<u8> {
    let (program, arguments) = command.split_once(' ').unwrap();
    let child = Command::new(program)
        .args(arguments.split_whitespace())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn();
    let mut child = child.unwrap_or_else(|error| panic!("cannot run {program}: {error}"));
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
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
    let theirs = compile("--target=sparcv9-linux-gnu", "o0", &all);
    assert_eq!(ours(&SPARC, &all, size), numbers(&theirs, "save %sp, -"));
    assert_eq!(ours(&SPARC, &all, local), numbers(&theirs, "add %fp, "));

    let all = shapes("r6");
    assert_eq!(ours(&BPF, &all, local), numbers(&compile("--target=bpf", "r1", &all), "r1 += "));

    let all = shapes("r31");
    let theirs = compile("--target=powerpc64le-linux-gnu", "r3", &all);
    let chained = theirs.iter().map(|lines| Vec::from_iter(lines.iter().map(|line| line.replace("(1)", ""))));
    assert_eq!(ours(&POWERPC, &all, size), numbers(&Vec::from_iter(chained), "stdu 1, -"));

    // clang gives a leaf's frame the 160 bytes that only a callee could use.
    let callers = Vec::from_iter(shapes("r7").into_iter().filter(|shape| shape.calls));
    let theirs = compile("--target=s390x-linux-gnu", "r2", &callers);
    assert_eq!(ours(&S390X, &callers, size), numbers(&theirs, "aghi %r15, -"));

    let all = shapes("f20");
    let o32 = mips::target(mips::modes::MIPS32, mips::conventions::O32);
    let theirs = compile("--target=mipsel-linux-gnu", "$4", &all);
    assert_eq!(ours(&o32, &all, size), numbers(&theirs, "addiu $sp, $sp, -"));

    let all = shapes("s0");
    let lp64d = loongarch::target(loongarch::modes::DEFAULT, loongarch::conventions::LP64D);
    let theirs = compile("--target=loongarch64-linux-gnu", "$a0", &all);
    assert_eq!(ours(&lp64d, &all, size), numbers(&theirs, "addi.d $sp, $sp, -"));
}
