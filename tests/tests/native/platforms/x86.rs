//! x86-64 under System V and Win64, and 32-bit x86, whose floats come back in the x87.

use regdefs::{MachineKind, Operand};
use regdefs_machines::x86::{self, conventions, kind, modes, registers as r, types};

use super::{Asm, At, Platform, mnemonic, name};
use crate::printers;
use crate::program::{Code, Kind, Kind::*};
use crate::unwind::Tables;

pub const SYSV: Platform = Platform {
    name: "sysv",
    target: x86::target(modes::M64, conventions::SYSV),
    compiler: "gcc",
    emulator: "",
    attribute: "",
    header: ".intel_syntax noprefix\n",
    printer: &printers::X86,
    tables: Tables::Dwarf,
    print: print::<kind::Gpr>,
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
    kept: &[(Word, "rbx r12 rbp r13 r14 r15")],
    unwound: None,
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

fn print_m32(asm: Asm) -> String {
    let gpr = name::<kind::Dword>;
    match asm {
        // A callee expects the stack of the x87 to be empty.
        Asm::Call(symbol) => format!("emms; call {symbol}"),
        Asm::AddressOf(to, symbol) => format!("mov {}, offset {symbol}", gpr(to)),
        Asm::Compute(Code::Multiply, _, [.., At::Memory(base, offset)]) => {
            format!("mul dword ptr [{}{offset:+}]", gpr(base))
        }
        _ => print::<kind::Dword>(asm),
    }
}

/// `K` is the kind of a whole general register.
fn print<K: MachineKind>(asm: Asm) -> String {
    let gpr = name::<K>;
    let operand = |at| match at {
        At::Reg(reg) if reg.to::<kind::Gpr>().is_some() => gpr(reg),
        At::Reg(reg) => name::<kind::Xmm>(reg),
        At::Memory(base, offset) => format!("[{}{offset:+}]", gpr(base)),
        At::Constant(constant) => constant.to_string(),
    };
    match asm {
        Asm::Compute(Code::ShiftLeft, _, [to, ..]) => format!("shl {}, cl", operand(to)),
        Asm::Compute(Code::Multiply, _, [.., by @ At::Reg(_)]) => format!("mul {}", operand(by)),
        Asm::Compute(Code::Multiply, _, [.., by]) => format!("mul qword ptr {}", operand(by)),
        Asm::Compute(code, kind, [to, _, by]) => {
            let (prefix, suffix) = match kind {
                Word | Pair => ("", ""),
                Single => ("", "ss"),
                Double => ("", "sd"),
                Vector => ("p", "d"),
            };
            format!("{prefix}{}{suffix} {}, {}", mnemonic(code), operand(to), operand(by))
        }
        Asm::Constant(to, number) => format!("mov {}, {number}", gpr(to)),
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
