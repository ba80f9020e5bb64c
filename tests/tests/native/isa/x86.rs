//! x86-64 under System V and Win64, and 32-bit x86, whose floats come back in the x87.

use regdefs::{MachineKind, Operand};
use regdefs_machines::x86::{self, conventions, kind, modes, registers as r, types};

use super::{Asm, At, Overflow, Platform, mnemonic, name};
use crate::program::{Code, Kind, Kind::*};

pub const SYSV: Platform = Platform {
    name: "sysv",
    target: x86::target(modes::M64, conventions::SYSV),
    compiler: "gcc",
    emulator: "",
    attribute: "",
    header: ".intel_syntax noprefix\n",
    print: print::<kind::Gpr>,
    constrain,
    kinds: &[
        (Word, types::I64),
        (Pair, types::I128),
        (Single, types::F32),
        (Double, types::F64),
        (Vector, types::V128),
    ],
    passed: &[Word, Word, Single, Double, Vector],
    returned: &[Word, Pair, Single, Double, Vector],
    overflow: Overflow::ToStack,
    home_bytes: 0,
    stack_align: 16,
    anchor: None,
    kept: &[(Word, "rbx r12 rbp r13 r14 r15")],
    destroyed: &[
        (Word, "rax rcx rdx rsi rdi r8 r9 r10"),
        (Vector, "xmm0 xmm1 xmm2 xmm3 xmm4 xmm5 xmm6 xmm7 xmm8 xmm9 xmm10 xmm11 xmm12 xmm13 xmm14 xmm15"),
    ],
    destroy_halves: "",
    scratch: [r::R11.any(), r::R10.any()],
};

pub const WIN64: Platform = Platform {
    name: "win64",
    target: x86::target(modes::M64, conventions::WIN64),
    attribute: "__attribute__((ms_abi))",
    passed: &[Word, Single, Double],
    returned: &[Word, Single, Double, Vector],
    overflow: Overflow::ByPosition,
    home_bytes: 32,
    kept: &[
        (Word, "rbx r12 rbp rsi rdi r13 r14 r15"),
        (Vector, "xmm6 xmm7 xmm8 xmm9 xmm10 xmm11 xmm12 xmm13 xmm14 xmm15"),
    ],
    destroyed: &[(Word, "rax rcx rdx r8 r9 r10"), (Vector, "xmm0 xmm1 xmm2 xmm3 xmm4 xmm5")],
    ..SYSV
};

pub const CDECL: Platform = Platform {
    name: "cdecl",
    target: x86::target(modes::M32, conventions::CDECL),
    compiler: "i686-linux-gnu-gcc -msse2 -mfpmath=sse",
    emulator: "qemu-i386",
    print: print_m32,
    kinds: &[
        (Word, types::I32),
        (Pair, types::I64),
        (Single, types::F32),
        (Double, types::F64),
        (Vector, types::V128),
    ],
    passed: &[Word, Pair, Single, Double, Vector],
    overflow: Overflow::AllButVectors,
    kept: &[(Word, "rbx rdi rbp rsi")],
    destroyed: &[(Word, "rax rdx"), (Vector, "xmm0 xmm1 xmm2 xmm3 xmm4 xmm5 xmm6 xmm7")],
    scratch: [r::RCX.any(), r::RDX.any()],
    ..SYSV
};

fn constrain(code: Code, _: Kind, [to, a, b]: [Operand; 3]) -> [Operand; 3] {
    match code {
        Code::Add => [to.tied(1), a.commutes_with(2), b.or_memory()],
        Code::ShiftLeft => [to.tied(1), a, b.at(r::CL)],
        Code::Multiply => [to.at(r::RAX), a.at(r::RAX), b.or_memory()],
        _ => [to.tied(1), a, b.or_memory()],
    }
}

/// Only a result may enter the x87, so its stack never needs to hold more than st0. emms empties it.
fn print_m32(asm: Asm) -> String {
    let memory = |kind, base, offset: i64| {
        let size = if kind == Single { "dword" } else { "qword" };
        format!("{size} ptr [{}{offset:+}]", name::<kind::Dword>(base))
    };
    match asm {
        Asm::Transfer(kind, At::Reg(to), At::Memory(base, offset)) if to == r::ST0 => {
            format!("emms; fld {}", memory(kind, base, offset))
        }
        Asm::Transfer(kind, At::Memory(base, offset), At::Reg(from)) if from == r::ST0 => {
            format!("fst {}", memory(kind, base, offset))
        }
        // A word in a vector register moves as a single does.
        Asm::Transfer(Word, to, from) => print::<kind::Dword>(Asm::Transfer(Single, to, from)),
        Asm::Call(symbol) => format!("emms; call {symbol}"),
        Asm::AddressOf(to, symbol) => format!("mov {}, offset {symbol}", name::<kind::Dword>(to)),
        Asm::Compute(Code::Multiply, _, [.., At::Memory(base, offset)]) => {
            format!("mul {}", memory(Single, base, offset))
        }
        Asm::Transfer(_, At::Reg(to), _) if to.to::<kind::X87>().is_some() => {
            panic!("nothing asks for {to:?}")
        }
        _ => print::<kind::Dword>(asm),
    }
}

/// `K` is the kind of a whole general register.
fn print<K: MachineKind>(asm: Asm) -> String {
    let gpr = name::<K>;
    let is_general = |at| matches!(at, At::Reg(reg) if reg.to::<kind::Gpr>().is_some());
    let is_vector = |at| matches!(at, At::Reg(_)) && !is_general(at);
    let operand = |kind, at| match at {
        At::Reg(reg) if is_vector(at) => name::<kind::Xmm>(reg),
        At::Reg(reg) if kind == Single => name::<kind::Dword>(reg),
        At::Reg(reg) => gpr(reg),
        At::Memory(base, offset) => format!("[{}{offset:+}]", gpr(base)),
        At::Constant(constant) => constant.to_string(),
    };
    match asm {
        Asm::Transfer(kind, to, from) => {
            let mnemonic = match kind {
                _ if !is_vector(to) && !is_vector(from) => "mov",
                // It faults on a misaligned slot.
                Vector => "movaps",
                Single if is_general(to) || is_general(from) => "movd",
                Single => "movss",
                _ => "movq",
            };
            format!("{mnemonic} {}, {}", operand(kind, to), operand(kind, from))
        }
        Asm::Compute(Code::ShiftLeft, _, [to, ..]) => format!("shl {}, cl", operand(Word, to)),
        Asm::Compute(Code::Multiply, _, [.., by @ At::Reg(_)]) => format!("mul {}", operand(Word, by)),
        Asm::Compute(Code::Multiply, _, [.., by]) => format!("mul qword ptr {}", operand(Word, by)),
        Asm::Compute(code, kind, [to, _, by]) => {
            let (prefix, suffix) = match kind {
                Word | Pair => ("", ""),
                Single => ("", "ss"),
                Double => ("", "sd"),
                Vector => ("p", "d"),
            };
            format!("{prefix}{}{suffix} {}, {}", mnemonic(code), operand(kind, to), operand(kind, by))
        }
        Asm::Offset(to, from, bytes) => format!("lea {}, [{}{bytes:+}]", gpr(to), gpr(from)),
        Asm::Mask(reg, mask) => format!("and {}, {mask}", gpr(reg)),
        Asm::AddressOf(to, symbol) => format!("lea {}, [rip+{symbol}]", gpr(to)),
        Asm::BranchIfLess(a, b, label) => format!("cmp {}, {}; jl {label}", gpr(a), gpr(b)),
        Asm::Jump(label) => format!("jmp {label}"),
        Asm::JumpTo(reg) => format!("jmp {}", gpr(reg)),
        Asm::Call(symbol) => format!("call {symbol}"),
        Asm::TakeReturnAddress(to) => format!("pop {}", gpr(to)),
        Asm::Return => "ret".into(),
    }
}
