//! A32 and Thumb-2 with NEON, where singles, doubles and vectors overlap in one bank.

use regdefs_machines::arm::{self, conventions, features, kind, modes, registers as r, types};

use super::{Asm, At, Platform, mnemonic, name, three_address};
use crate::printers;
use crate::program::{Code, Kind::*};
use crate::unwind::Tables;

pub const AAPCS_VFP: Platform = Platform {
    name: "arm",
    target: arm::target(modes::ARM, conventions::AAPCS_VFP).with(features::NEON),
    // A backtrace cannot tell functions apart if they share an entry of the table.
    compiler: "arm-linux-gnueabihf-gcc -mfpu=neon -Wl,--no-merge-exidx-entries",
    emulator: "qemu-arm",
    attribute: "",
    header: ".syntax unified\n.arm\n.fpu neon\n",
    printer: &printers::ARM,
    tables: Tables::Ehabi,
    print,
    constrain: three_address,
    kinds: &[
        (Word, types::I32),
        (Pair, types::I64),
        (Single, types::F32),
        (Double, types::F64),
        (Vector, types::V128),
    ],
    returned: &[Word, Pair, Single, Double, Vector],
    stack_align: 8,
    kept: &[(Word, "r4 r5 r6 r7 r8 r9 r10 r11"), (Double, "d8 d9 d10 d11 d12 d13 d14 d15")],
    unwound: None,
    destroyed: &[(Word, "r0 r1 r2 r3"), (Vector, "q8 q9 q10 q11 q12 q13 q14 q15 q0 q1 q2 q3")],
    destroy_halves: "",
    scratch: [r::R12.any(), r::LR.any()],
};

pub const THUMB: Platform = Platform {
    name: "thumb",
    target: arm::target(modes::THUMB, conventions::AAPCS_VFP).with(features::NEON),
    header: ".syntax unified\n.thumb\n.fpu neon\n",
    ..AAPCS_VFP
};

fn print(asm: Asm) -> String {
    let gpr = name::<kind::Gpr>;
    let is_general = |at| matches!(at, At::Reg(reg) if reg.to::<kind::Gpr>().is_some());
    let operand = |kind, at| match (at, kind) {
        (At::Reg(reg), Pair | Double) if is_general(at) => format!("{}, {}", gpr(reg), gpr(at.next())),
        (At::Reg(reg), _) if is_general(at) => gpr(reg),
        (At::Reg(reg), Word | Single) => name::<kind::S>(reg),
        (At::Reg(reg), Pair | Double) => name::<kind::D>(reg),
        (At::Reg(reg), Vector) => name::<kind::Q>(reg),
        (At::Memory(..), _) => unreachable!("only loads and stores reach memory"),
        (At::Constant(constant), _) => format!("#{constant}"),
    };
    match asm {
        Asm::Compute(Code::Multiply, _, [to, a, b]) => {
            format!("umull {}, {}, {}", operand(Pair, to), operand(Word, a), operand(Word, b))
        }
        Asm::Compute(code, kind, at) => {
            let ([to, a, b], mnemonic) = (at.map(|at| operand(kind, at)), mnemonic(code));
            match (code, kind) {
                (Code::ShiftLeft, _) => format!("and {to}, {b}, #31; lsl {to}, {a}, {to}"),
                (_, Word | Pair) => format!("{mnemonic} {to}, {a}, {b}"),
                (_, Single) => format!("v{mnemonic}.f32 {to}, {a}, {b}"),
                (_, Double) => format!("v{mnemonic}.f64 {to}, {a}, {b}"),
                (_, Vector) => format!("v{mnemonic}.i32 {to}, {a}, {b}"),
            }
        }
        Asm::Constant(to, number) => format!("mov {}, #{number}", gpr(to)),
        Asm::Mask(reg, mask) => format!("and {0}, {0}, #{mask}", gpr(reg)),
        Asm::AddressOf(to, symbol) => {
            format!("movw {0}, #:lower16:{symbol}; movt {0}, #:upper16:{symbol}", gpr(to))
        }
        Asm::BranchIfLess(a, b, label) => format!("cmp {}, {}; blt {label}", gpr(a), gpr(b)),
        Asm::Jump(label) => format!("b {label}"),
        Asm::JumpTo(reg) => format!("bx {}", gpr(reg)),
        Asm::Call(symbol) => format!("bl {symbol}"),
        Asm::TakeReturnAddress(to) => format!("mov {}, lr", gpr(to)),
        Asm::Return => "bx lr".into(),
    }
}
