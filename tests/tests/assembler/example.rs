//! Runs the `assemble` example as a user does, links what it prints with C, and runs that.

use std::path::PathBuf;
use std::process::{Command, Output};
use std::{fs, sync::LazyLock};

use iz80::Machine;

use crate::tools::{folder, shell, succeed};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

static EXAMPLE: LazyLock<PathBuf> = LazyLock::new(|| {
    let arguments = "build --offline --package regdefs --example assemble --message-format json";
    let built = succeed(Command::new(env!("CARGO")).args(arguments.split(' ')).current_dir(ROOT));
    let messages = built.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    messages.filter_map(|message| message["executable"].as_str().map(PathBuf::from)).next_back().unwrap()
});

#[test]
fn the_tutorials_last_step_prints_what_it_says() {
    let page = include_str!("../../../docs/tutorial.md");
    let step = page.split_once("## 7.").unwrap().1;
    let blocks =
        Vec::from_iter(step.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap().1));
    let [function, main, commands, printed] = blocks[..] else { panic!("the step has changed") };
    assert_eq!(function, include_str!("../../../regdefs/examples/greet.txt"));

    let folder = folder("tutorial");
    fs::write(folder.join("main.c"), main).unwrap();
    let commands =
        commands.replace("cargo run --example assemble --", "\"$0\"").replace("regdefs/", "\"$1\"/regdefs/");
    let output =
        succeed(Command::new("sh").args(["-ec", &commands]).arg(&*EXAMPLE).arg(ROOT).current_dir(folder));
    assert_eq!(output, printed);
}

/// Ten arguments go to a callee in reverse, with the address of a local in place of the last, and the result is what
/// the callee leaves in that local.
#[test]
fn stack_arguments_and_locals_reach_c() {
    let main = "#include <stdio.h>\nlong function(long, long, long, long, long, long, long, long, long, long);\n\
        void helper(long a, long b, long c, long d, long e, long f, long g, long h, long i, long *local) {\n\
        printf(\"%ld %ld %ld %ld %ld %ld %ld %ld %ld \", a, b, c, d, e, f, g, h, i); local[20] = *local = 77; }\n\
        int main(void) { printf(\"%ld\", function(0, 1, 2, 3, 4, 5, 6, 7, 8, 9)); }\n";
    let targets = [
        ("x86,m64,sysv", "i64", "rdi rsi rdx rcx r8 r9", "rax", "call helper", "gcc", ""),
        ("x86,cdecl", "i32", "", "eax", "call helper", "i686-linux-gnu-gcc", "qemu-i386"),
        (
            "aarch64",
            "i64",
            "x0 x1 x2 x3 x4 x5 x6 x7",
            "x0",
            "bl helper",
            "aarch64-linux-gnu-gcc",
            "qemu-aarch64",
        ),
        (
            "arm,thumb,aapcs_vfp",
            "i32",
            "r0 r1 r2 r3",
            "r0",
            "bl helper",
            "arm-linux-gnueabihf-gcc",
            "qemu-arm",
        ),
        (
            "riscv",
            "i64",
            "a0 a1 a2 a3 a4 a5 a6 a7",
            "a0",
            "call helper",
            "riscv64-linux-gnu-gcc",
            "qemu-riscv64",
        ),
        ("m68k", "i32", "", "d0", "jsr helper", "m68k-linux-gnu-gcc", "qemu-m68k"),
        (
            "powerpc",
            "i64",
            "r3 r4 r5 r6 r7 r8 r9 r10",
            "r3",
            "bl helper; nop",
            "powerpc64le-linux-gnu-gcc",
            "qemu-ppc64le",
        ),
        ("s390x", "i64", "r2 r3 r4 r5 r6", "r2", "brasl %r14, helper", "s390x-linux-gnu-gcc", "qemu-s390x"),
        (
            "mips,o32",
            "i32",
            "a0 a1 a2 a3",
            "v0",
            "jal helper",
            "mipsel-linux-gnu-gcc -fno-pie",
            "qemu-mipsel",
        ),
    ];
    for (target, ty, registers, result, call, compiler, emulator) in targets {
        let place = |position: usize, first_slot| match registers.split_whitespace().nth(position) {
            Some(register) => format!("@{register}"),
            None => format!("in client{}", first_slot + position),
        };
        let received = Vec::from_iter((0..10).map(|at| format!("%a{at}:{ty} {}", place(at, 1)))).join(", ");
        let passed = Vec::from_iter((0..9).map(|at| format!("%a{} {}", 9 - at, place(at, 20)))).join(", ");
        let function = format!(
            ".address %p:{ty} client0\n{received} = args\n\"{call}\" {passed}, %p {} !call\n\
             %r:{ty} in client0 = \"\"\nret %r @{result}\n",
            place(9, 20)
        );
        let folder = folder(target);
        fs::write(folder.join("function.s"), succeed(&mut assemble(target, &function))).unwrap();
        fs::write(folder.join("main.c"), main).unwrap();
        let command = format!("{compiler} -static main.c function.s -o program && {emulator} ./program");
        let output = shell(&command, &folder);
        assert_eq!(output, "9 8 7 6 5 4 3 2 1 77", "{target}");
    }
}

#[test]
fn a_tail_call_swaps_its_arguments_on_the_stack() {
    let function =
        "%a:i32 in client0, %b:i32 in client1 = args\n\"jmp minus\" %b in client0, %a in client1 !end";
    let main = "int function(int, int);\nint minus(int a, int b) { return a - b; }\n\
        int main(void) { return function(3, 10) != 7; }\n";
    let folder = folder("swap");
    fs::write(folder.join("function.s"), succeed(&mut assemble("x86,cdecl", function))).unwrap();
    fs::write(folder.join("main.c"), main).unwrap();
    shell("i686-linux-gnu-gcc -static main.c function.s -o program && qemu-i386 ./program", &folder);
}

/// The Z80's is the only bundled convention whose callee pops. The function has two arguments on the stack, and
/// passes on the last of them, the first and the last again, as far as the callee takes them.
#[test]
fn a_tail_call_may_pop_more_or_less_than_the_function() {
    for count in 1..=3 {
        let passed = ["%d in client2", "%c in client3", "%d in client4"][..count].join(", ");
        let function = format!(
            "%a:i16 @hl, %b:i16 @de, %c:i16 in client0, %d:i16 in client1 = args\n\"jp callee\" %b @hl, %a @de, {passed} !end"
        );
        let keep = String::from_iter((0..count).map(|at| format!("pop bc\nld ({}), bc\n", 0x4004 + 2 * at)));
        let source = format!(
            "ld sp, 0x8000\nld bc, 4\npush bc\nld bc, 3\npush bc\nld de, 2\nld hl, 1\ncall function\nhalt\n\
             callee: ld (0x4000), hl\nld (0x4002), de\npop hl\n{keep}jp (hl)\n{}",
            succeed(&mut assemble("z80", &function))
        );
        let folder = folder("z80");
        fs::write(folder.join("all.s"), &source).unwrap();
        shell(
            "z80-unknown-coff-as all.s -o all.o && z80-unknown-coff-ld -Ttext 0 --oformat binary all.o -o all.bin",
            &folder,
        );

        let mut memory = iz80::PlainMachine::new();
        (0..).zip(fs::read(folder.join("all.bin")).unwrap()).for_each(|(at, byte)| memory.poke(at, byte));
        let mut cpu = iz80::Cpu::new_z80();
        (0..1000).for_each(|_| cpu.execute_instruction(&mut memory));
        let received = Vec::from_iter((0..2 + count as u16).map(|at| memory.peek16(0x4000 + 2 * at)));
        assert_eq!(received, [2, 1, 4, 3, 4][..2 + count], "{source}");
        assert!(cpu.is_halted() && cpu.registers().get16(iz80::Reg16::SP) == 0x8000, "{source}");
    }
}

#[test]
fn what_cannot_be_written_is_refused_with_its_line() {
    let cases = [
        ("%a:i64 = \"mov {1}\"\nret", "line 1: inst0: its template names operand 1, which it lacks"),
        ("nop\n\"jmp {to 0}\" !end", "line 2: inst1: its template names successor 0, but it has 0"),
        ("%a:i64 = \"inc {0 as xmm}\"\nret", "which is no `xmm`"),
        ("%a:i64 = \"inc {0 part 1}\"\nret", "it has no part 1"),
        (".const %k:i64\n\"inc {0}\" %k\nret", "line 2: inst0: the constant %k must be made here"),
        ("%a:i64 in client0 = args\nret", "line 1: client0 is no argument on the stack"),
        (".home %h:i64 client0\n\"inc {0}\" %h\nret", "line 2: client0 is the home of %h"),
        (
            "%a:i64 @rdi = args\n\"jmp g\" %a @rdi, %a @rsi, %a @rdx, %a @rcx, %a @r8, %a @r9, %a in client0 !end",
            "line 2: client0 belongs to a tail call whose arguments need more room",
        ),
        ("# client0: global\nret", "line 1: expected `local BYTES`"),
    ];
    for (function, message) in cases {
        let Output { status, stdout, stderr } = assemble("x86", function).output().unwrap();
        let stderr = String::from_utf8(stderr).unwrap();
        assert!(
            status.code() == Some(1) && stdout.is_empty() && stderr.contains(message),
            "{function}: {stderr}"
        );
    }
}

#[test]
fn names_and_braces_stay_text() {
    let function = "%a:i32 = \"pop {{0}}\"\n\"push {r4, lr}; b {to 0} @ {to} {1x}\" -> next\nnext:\nret";
    let file = succeed(assemble("arm", function).args(["--symbol", "two words; nop"]));
    assert!(
        file.contains("\tpop {r0}\n")
            && file.contains("\tpush {r4, lr}; b .Ltwo.20words.3B.20nop.block1 @ {to} {1x}\n")
    );
    assert_eq!(crate::tools::complaints("arm-linux-gnueabihf-as", &file), "");
    let refused = assemble("arm", function).args(["--symbol", "f\"\nnop"]).output().unwrap();
    assert!(String::from_utf8(refused.stderr).unwrap().contains("cannot be a symbol"));
}

#[test]
fn apples_format_assembles() {
    let function = "\"bl _helper\" !call -> next\nnext:\nret";
    let file = succeed(assemble("aarch64,apple", function).args(["--format", "macho"]));
    assert!(file.contains("\n_function:\n"));
    assert_eq!(crate::tools::complaints(&crate::machines::llvm("arm64-apple-macos"), &file), "");
}

fn assemble(target: &str, function: &str) -> Command {
    let path = folder(std::thread::current().name().unwrap()).join("function.txt");
    fs::write(&path, function).unwrap();
    let mut command = Command::new(&*EXAMPLE);
    command.arg(target).arg(path);
    command
}
