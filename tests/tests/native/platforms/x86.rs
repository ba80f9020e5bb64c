//! x86-64 under System V and Win64, and 32-bit x86, whose floats come back in the x87.

use regdefs::Operand;
use regdefs_machines::assembly;
use regdefs_machines::x86::{self, WORDS, conventions, modes, registers as r, types};

use super::{Platform, mnemonic};
use crate::program::{Code, Kind, Kind::*};
use crate::tools;

pub const SYSV: Platform<WORDS> = Platform {
    name: "sysv",
    target: x86::target(modes::M64, conventions::SYSV),
    toolchain: tools::X86_64,
    attribute: "",
    syntax: assembly::X86,
    header: "",
    compute: |code, kind| compute(code, kind, 'q'),
    mask: "and $MASK, {0}",
    branches: &[("cmp {1}, {0}; jl {to 0}", None)],
    address_of: "leaq {}(%rip), %r11",
    take_return_address: "popq %r10",
    jump: "jmp *%r11",
    constrain,
    kinds: &[
        (Word, types::I64),
        (Pair, types::I128),
        (Single, types::F32),
        (Double, types::F64),
        (Vector, types::V128),
    ],
    returned: &[Word, Pair, Single, Double, Vector],
    stack_align: 16,
    linkage_bytes: 0,
    kept: &[(Word, "rbx r12 rbp r13 r14 r15")],
    unwound: None,
    destroyed: &[
        (Word, "rax rcx rdx rsi rdi r8 r9 r10"),
        (Vector, "xmm0 xmm1 xmm2 xmm3 xmm4 xmm5 xmm6 xmm7 xmm8 xmm9 xmm10 xmm11 xmm12 xmm13 xmm14 xmm15"),
    ],
    destroy_halves: "",
    scratch: [r::R11.any(), r::R10.any()],
};

pub const WIN64: Platform<WORDS> = Platform {
    name: "win64",
    target: x86::target(modes::M64, conventions::WIN64),
    attribute: "__attribute__((ms_abi))",
    returned: &[Word, Single, Double, Vector],
    kept: &[
        (Word, "rbx r12 rbp rsi rdi r13 r14 r15"),
        (Vector, "xmm6 xmm7 xmm8 xmm9 xmm10 xmm11 xmm12 xmm13 xmm14 xmm15"),
    ],
    // The unwinder is that of System V.
    unwound: Some(SYSV.kept),
    destroyed: &[(Word, "rax rcx rdx r8 r9 r10"), (Vector, "xmm0 xmm1 xmm2 xmm3 xmm4 xmm5")],
    ..SYSV
};

pub const CDECL: Platform<WORDS> = Platform {
    name: "cdecl",
    target: x86::target(modes::M32, conventions::CDECL),
    toolchain: tools::I686,
    compute: |code, kind| compute(code, kind, 'l'),
    address_of: "movl ${}, %ecx",
    take_return_address: "popl %edx",
    jump: "jmp *%ecx",
    kinds: &[
        (Word, types::I32),
        (Pair, types::I64),
        (Single, types::F32),
        (Double, types::F64),
        (Vector, types::V128),
    ],
    kept: &[(Word, "rbx rdi rbp rsi")],
    destroyed: &[(Word, "rax rdx"), (Vector, "xmm0 xmm1 xmm2 xmm3 xmm4 xmm5 xmm6 xmm7")],
    scratch: [r::RCX.any(), r::RDX.any()],
    ..SYSV
};

fn constrain(code: Code, _: Kind, [to, a, b]: [Operand; 3]) -> [Operand; 3] {
    match code {
        Code::Add => [to.tied(1), a.commutes_with(2), b.or_constant().or_memory()],
        Code::ShiftLeft => [to.tied(1), a, b.at(r::CL)],
        Code::Multiply => [to.at(r::RAX), a.at(r::RAX), b.or_memory()],
        _ => [to.tied(1), a, b.or_memory()],
    }
}

/// `size` is the suffix for a word.
fn compute(code: Code, kind: Kind, size: char) -> String {
    let mnemonic = match (code, kind) {
        (Code::ShiftLeft, _) => return "shl {2 as byte}, {0}".into(),
        (Code::Multiply, _) => return format!("mul{size} {{2}}"),
        (_, Single | Double) => format!("{}s{}", mnemonic(code), super::precision(kind)),
        (_, Vector) => format!("p{}d", mnemonic(code)),
        _ => mnemonic(code).into(),
    };
    format!("{mnemonic} {{2}}, {{0}}")
}
