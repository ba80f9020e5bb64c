//! Takes values of every type on a tour of registers and slots, on every bundled machine, and sees that they arrive.
//!
//! The programs of the other tests compute, and so have only a few types. These only move, so that they can have all:
//! vectors of any length, the x87, conditions, and the runs of the 8-bit machines. Between its stops a value shares the
//! machine with others and with live flags, and the stops name so many registers that far slots must borrow one.

mod route;
mod small;

use regdefs::{Allocator, Block, Code, FrameOptions, Target};
use regdefs_machines::assembly::{self, Syntax, Writer};
use regdefs_machines::{aarch64, arm, avr, i386, loongarch, m68k, mips, powerpc, riscv, s390x, x86, z80};

use crate::tools::{self, Toolchain};
use route::Route;

/// How to tell that the flags are as they were.
#[derive(Clone, Copy)]
pub struct Flags {
    name: &'static str,
    /// Sets them as no result does.
    set: &'static str,
    /// Ends the program unless they are still so.
    check: &'static str,
}

/// Runs `tour0`, `tour1` and so on from an assembly file, each with a pointer to its input and one to its output.
type Runner<'a> = &'a dyn Fn(&std::path::Path, &str, &[Route]) -> Vec<Vec<u8>>;

#[test]
fn x86() {
    use x86::{conventions::*, features::*, modes::*};
    let check = "jnz 9f; js 8f; 9: ud2; 8:";
    let flags = Flags { name: "flags", set: "pushf; orb $0xc1, (%rsp); popf", check };
    let narrow_flags = Flags { set: "pushf; orb $0xc1, (%esp); popf", ..flags };
    let emulated = Toolchain { emulator: "qemu-x86_64 -cpu max", ..tools::X86_64 };
    hosted("sysv", assembly::X86, x86::target(M64, SYSV).with(AVX), emulated, Some(flags));
    hosted("cdecl", assembly::X86, x86::target(M32, CDECL), tools::I686, Some(narrow_flags));
    // MMX shares the x87's storage, so it travels without it.
    let without_x87 =
        x86::target(M64, SYSV).with(MMX).reserve_all(x86::MACHINE.members(x86::classes::FLOAT_REGS));
    hosted("mmx", assembly::X86, without_x87, tools::X86_64, Some(flags));
    let old = i386::target(i386::modes::M32, i386::conventions::C)
        .reserve_all(i386::MACHINE.members(i386::classes::MMX_REGS));
    hosted("i386", assembly::I386, old, tools::I686, Some(narrow_flags));
}

#[test]
fn aarch64() {
    let target = aarch64::target(aarch64::modes::DEFAULT, aarch64::conventions::AAPCS64_SVE);
    let flags = Flags {
        name: "nzcv",
        set: "cmp xzr, xzr; ccmp xzr, xzr, 15, ne",
        check: "b.ne 9f; b.mi 8f; 9: brk 0; 8:",
    };
    hosted("aarch64", assembly::AARCH64, target, tools::AARCH64, Some(flags));
}

#[test]
fn arm() {
    use arm::{conventions::*, features::NEON, modes::*};
    let set = "push {r0}; mov r0, #0xf0000000; msr APSR_nzcvq, r0; pop {r0}";
    let flags = Some(Flags { name: "apsr", set, check: "bne 9f; bmi 8f; 9: udf 0; 8:" });
    hosted("arm", assembly::ARM, arm::target(ARM, AAPCS_VFP).with(NEON), tools::ARM, flags);
    hosted("cortex-m4f", assembly::ARM, arm::target(THUMB, AAPCS_VFP_SP), tools::ARM, flags);
    hosted("thumb1", assembly::ARM, arm::target(THUMB1, AAPCS), tools::ARM, flags);
}

#[test]
fn riscv() {
    use riscv::{conventions::*, modes::*};
    hosted("rv64", assembly::RISCV, riscv::target(RV64, LP64D_VECTOR), tools::RV64, None);
    hosted("rv32", assembly::RISCV, riscv::target(RV32, ILP32D), tools::RV32, None);
}

#[test]
fn m68k() {
    let target = m68k::target(m68k::modes::DEFAULT, m68k::conventions::LINUX);
    let flags = Flags { name: "ccr", set: "move.w #12,%ccr", check: "jne 9f; jmi 8f; 9: illegal; 8:" };
    hosted("m68k", assembly::M68K, target, tools::M68K, Some(flags));
}

#[test]
fn powerpc() {
    let target = powerpc::target(powerpc::modes::PPC64, powerpc::conventions::ELFV2);
    hosted("powerpc", assembly::POWERPC, target, tools::POWERPC, None);
}

#[test]
fn s390x() {
    let target = s390x::target(s390x::modes::DEFAULT, s390x::conventions::ELF).with(s390x::features::VECTOR);
    let flags = Flags { name: "cc", set: "cgr %r15, %r15", check: "je 8f; .word 0; 8:" };
    hosted("s390x", assembly::S390X, target, tools::S390X, Some(flags));
}

#[test]
fn mips() {
    use mips::{conventions::*, modes::*};
    hosted("o32", assembly::MIPS, mips::target(MIPS32, O32), tools::MIPS32, None);
    hosted("n64", assembly::MIPS, mips::target(MIPS64, N64), tools::MIPS64, None);
}

#[test]
fn loongarch() {
    let target = loongarch::target(loongarch::modes::DEFAULT, loongarch::conventions::LP64D);
    hosted("loongarch", assembly::LOONGARCH, target, tools::LOONGARCH, None);
}

#[test]
fn avr() {
    let target = avr::target(avr::modes::DEFAULT, avr::conventions::GCC);
    let flags = Flags { name: "sreg", set: "sez\nsen", check: "brne 9f\nbrmi 8f\n9: cli\nsleep\n8:" };
    tour("avr", assembly::AVR, target, Some(flags), &small::avr);
}

#[test]
fn z80() {
    let target = z80::target(z80::modes::DEFAULT, z80::conventions::SDCC);
    tour(
        "z80",
        assembly::Z80,
        target,
        Some(Flags { name: "f", set: "scf", check: "jr c, $+3\n\thalt" }),
        &small::z80,
    );
}

fn hosted<const W: usize>(
    name: &str,
    syntax: &dyn Syntax<W>,
    target: Target<W>,
    tools: Toolchain,
    flags: Option<Flags>,
) {
    tour(name, syntax, target, flags, &|folder, assembly, routes| {
        let header = if tools.has_library { "<stdio.h>" } else { "\"freestanding.h\"" };
        let driver = format!("#include {header}\n{}int main(void) {{ return run(); }}\n", driver(routes));
        tools
            .run(folder, &[("driver.c", &driver), ("tours.s", assembly)])
            .lines()
            .map(tools::from_hex)
            .collect()
    });
}

/// C that defines `run`, which prints the output of each tour on a line, in hexadecimal.
fn driver(routes: &[Route]) -> String {
    let longest = routes.iter().map(|route| route.expected.len()).max().unwrap();
    let mut text = format!("static unsigned char output[{longest}] __attribute__((aligned(64)));\n");
    let mut calls = String::new();
    for (number, route) in routes.iter().enumerate() {
        let bytes = String::from_iter(route.input.iter().map(|byte| format!("{byte},")));
        text += &format!(
            "static const _Alignas(64) unsigned char input{number}[] = {{{bytes}}};\nvoid tour{number}(const void *, void *);\n"
        );
        calls += &format!("    tour{number}(input{number}, output), print({});\n", route.expected.len());
    }
    text + "static void print(unsigned size) {\n    for (unsigned at = 0; at < size; output[at++] = 0)\n        \
        putchar(\"0123456789abcdef\"[output[at] >> 4]), putchar(\"0123456789abcdef\"[output[at] & 15]);\n    \
        putchar('\\n');\n}\nstatic int run(void) {\n"
        + &calls
        + "    return 0;\n}\n"
}

fn tour<const W: usize>(
    name: &str,
    syntax: &dyn Syntax<W>,
    target: Target<W>,
    flags: Option<Flags>,
    run: Runner<'_>,
) {
    let seeds = Vec::from_iter(regdefs_tests::seeds(8));
    let mut allocator = Allocator::default();
    let folder = tools::folder(&format!("tours-{name}"));
    // So many fit the memory of the smallest machine.
    for seeds in seeds.chunks(if target.type_bits(target.pointer_type()) == 16 { 2 } else { 8 }) {
        let routes = Vec::from_iter(seeds.iter().map(|&seed| Route::random(&target, flags, seed)));
        let mut assembly = String::new();
        let mut writer = Writer::new(syntax, &target, &mut assembly);
        for (number, route @ Route { function, seed, .. }) in routes.iter().enumerate() {
            let options = FrameOptions { probe_bytes: route.probe_bytes, ..function.frame_options() };
            let fail = |error: &dyn std::fmt::Display| -> ! {
                std::fs::write(
                    folder.join("failed.txt"),
                    format!("{:#}", regdefs::text::print(&target, function, None)),
                )
                .unwrap();
                panic!("{name}, seed {seed}, which is failed.txt in {}: {error}", folder.display())
            };
            let (allocation, frame) =
                allocator.run_with_frame(&target, function, &options).unwrap_or_else(|it| fail(&it));
            let listing =
                frame.code(&target, function, allocation, [Block(0)]).unwrap_or_else(|it| fail(&it));
            let written = writer.function_with(&format!("tour{number}"), &listing, |body, code| match code {
                Code::Inst { inst, .. } => match function.abi_op(inst) {
                    Some(op) => body.abi_op(op),
                    None => body.write(code),
                },
                _ => body.write(code),
            });
            written.unwrap_or_else(|error| fail(&error));
        }
        let outputs = run(&folder, &assembly, &routes);
        assert_eq!(outputs.len(), routes.len(), "{name} stopped early");
        for (route, output) in routes.iter().zip(outputs) {
            let lost = route.lost(&output);
            assert!(lost.is_empty(), "{name}, seed {}:\n{}", route.seed, lost.join("\n"));
        }
    }
}
