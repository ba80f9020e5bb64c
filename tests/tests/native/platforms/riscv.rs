//! RV64GC, where pairs may overlap each other and floats may be passed in general registers.

use regdefs_machines::riscv::{self, conventions, kind, modes, registers as r, types};

use super::{Asm, At, Platform, mnemonic, name, three_address};
use crate::printers;
use crate::program::{Code, Kind::*};
use crate::unwind::Tables;

pub const LP64D: Platform = Platform {
    name: "riscv",
    target: riscv::target(modes::RV64, conventions::LP64D),
    // Relaxation makes linking slow.
    compiler: "riscv64-linux-gnu-gcc -mno-relax",
    emulator: "qemu-riscv64",
    attribute: "",
    header: "",
    printer: &printers::RISCV,
    tables: Tables::Dwarf,
    print,
    constrain: three_address,
    kinds: &[(Word, types::I64), (Pair, types::I128), (Single, types::F32), (Double, types::F64)],
    returned: &[Word, Pair, Single, Double],
    stack_align: 16,
    kept: &[
        (Word, "s1 s2 s0 s3 s4 s5 s6 s7 s8 s9 s10 s11"),
        (Double, "fs0 fs1 fs2 fs3 fs4 fs5 fs6 fs7 fs8 fs9 fs10 fs11"),
    ],
    unwound: None,
    destroyed: &[
        (Word, "t1 t2 t3 t4 t5 t6 a0 a1 a2 a3 a4 a5 a6 a7"),
        (Double, "ft0 ft1 ft2 ft3 ft4 ft5 ft6 ft7 ft8 ft9 ft10 ft11 fa0 fa1 fa2 fa3 fa4 fa5 fa6 fa7"),
    ],
    destroy_halves: "",
    scratch: [r::T0.any(), r::T1.any()],
};

fn print(asm: Asm) -> String {
    let gpr = name::<kind::Gpr>;
    let operand = |at| match at {
        At::Reg(reg) => riscv::MACHINE.printed(reg).into(),
        At::Memory(..) => unreachable!("only loads and stores reach memory"),
        At::Constant(constant) => constant.to_string(),
    };
    match asm {
        Asm::Compute(code, kind, at) => {
            let [to, a, b] = at.map(operand);
            match (code, kind) {
                (Code::ShiftLeft, _) => format!("sll {to}, {a}, {b}"),
                (Code::Multiply, _) => format!("mul {to}, {a}, {b}; mulhu {}, {a}, {b}", gpr(at[0].next())),
                (_, Word) => format!("{} {to}, {a}, {b}", mnemonic(code)),
                _ => format!("f{}.{} {to}, {a}, {b}", mnemonic(code), if kind == Single { 's' } else { 'd' }),
            }
        }
        Asm::Constant(to, number) => format!("li {}, {number}", gpr(to)),
        Asm::Mask(reg, mask) => format!("andi {0}, {0}, {mask}", gpr(reg)),
        Asm::AddressOf(to, symbol) => format!("lla {}, {symbol}", gpr(to)),
        Asm::BranchIfLess(a, b, label) => format!("blt {}, {}, {label}", gpr(a), gpr(b)),
        Asm::Jump(label) => format!("j {label}"),
        Asm::JumpTo(reg) => format!("jr {}", gpr(reg)),
        Asm::Call(symbol) => format!("call {symbol}"),
        Asm::TakeReturnAddress(to) => format!("mv {}, ra", gpr(to)),
        Asm::Return => "ret".into(),
    }
}
