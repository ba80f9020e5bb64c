//! AArch64, where a call keeps only the low halves of v8 to v15.

use regdefs_machines::aarch64::{self, conventions, kind, modes, registers as r, types};

use super::{Asm, At, Platform, mnemonic, name, three_address};
use crate::printers;
use crate::program::{Code, Kind::*};
use crate::unwind::Tables;

pub const AAPCS64: Platform = Platform {
    name: "aarch64",
    target: aarch64::target(modes::DEFAULT, conventions::AAPCS64),
    compiler: "aarch64-linux-gnu-gcc",
    emulator: "qemu-aarch64",
    attribute: "",
    header: "",
    printer: &printers::AARCH64,
    tables: Tables::Dwarf,
    print,
    constrain: three_address,
    kinds: &[
        (Word, types::I64),
        (Pair, types::I128),
        (Single, types::F32),
        (Double, types::F64),
        (Vector, types::V128),
    ],
    returned: &[Word, Pair, Single, Double, Vector],
    stack_align: 16,
    kept: &[(Word, "x19 x20 x21 x22 x23 x24 x25 x26 x27 x28 x29"), (Double, "d8 d9 d10 d11 d12 d13 d14 d15")],
    unwound: None,
    destroyed: &[
        (Word, "x0 x1 x2 x3 x4 x5 x6 x7 x8 x9 x10 x11 x12 x13 x14 x15 x17 x18"),
        (Vector, "v0 v1 v2 v3 v4 v5 v6 v7 v16 v17 v18 v19 v20 v21 v22 v23 v24 v25 v26 v27 v28 v29 v30 v31"),
    ],
    destroy_halves: ".irp n, 8, 9, 10, 11, 12, 13, 14, 15\n\tmov v\\n\\().d[1], x0\n.endr\n",
    scratch: [r::X16.any(), r::X17.any()],
};

fn print(asm: Asm) -> String {
    let gpr = name::<kind::Gpr>;
    let is_general = |at| matches!(at, At::Reg(reg) if reg.to::<kind::Gpr>().is_some());
    let operand = |kind, at| match (at, kind) {
        (At::Reg(reg), _) if is_general(at) => gpr(reg),
        (At::Reg(reg), Single) => name::<kind::S>(reg),
        (At::Reg(reg), _) => name::<kind::D>(reg),
        (At::Memory(..), _) => unreachable!("only loads and stores reach memory"),
        (At::Constant(constant), _) => constant.to_string(),
    };
    let lanes = |at: At, lanes| format!("{}.{lanes}", name::<kind::Vector>(at.reg()));
    match asm {
        Asm::Compute(code, kind, at) => {
            let [to, a, b] = at.map(|at| if kind == Vector { lanes(at, "4s") } else { operand(kind, at) });
            match (code, kind) {
                (Code::ShiftLeft, _) => format!("lsl {to}, {a}, {b}"),
                (Code::Multiply, _) => format!("mul {to}, {a}, {b}; umulh {}, {a}, {b}", gpr(at[0].next())),
                (_, Single | Double) => format!("f{} {to}, {a}, {b}", mnemonic(code)),
                _ => format!("{} {to}, {a}, {b}", mnemonic(code)),
            }
        }
        Asm::Constant(to, number) => format!("mov {}, {number}", gpr(to)),
        Asm::Mask(reg, mask) => format!("and {0}, {0}, {mask}", gpr(reg)),
        Asm::AddressOf(to, symbol) => format!("adrp {0}, {symbol}; add {0}, {0}, :lo12:{symbol}", gpr(to)),
        Asm::BranchIfLess(a, b, label) => format!("cmp {}, {}; b.lt {label}", gpr(a), gpr(b)),
        Asm::Jump(label) => format!("b {label}"),
        Asm::JumpTo(reg) => format!("br {}", gpr(reg)),
        Asm::Call(symbol) => format!("bl {symbol}"),
        Asm::TakeReturnAddress(to) => format!("mov {}, x30", gpr(to)),
        Asm::Return => "ret".into(),
    }
}
