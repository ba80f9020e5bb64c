//! MIPS under o32, whose doubles are pairs, and under n64. A product arrives in `lo` and `hi`.

use regdefs::Operand;
use regdefs_machines::assembly;
use regdefs_machines::mips::{self, WORDS, conventions, modes, registers as r, types};

use super::{Platform, mnemonic, plain, precision, three_address};
use crate::program::{Code, Kind, Kind::*};
use crate::tools;

pub const O32: Platform<WORDS> = Platform {
    name: "o32",
    target: mips::target(modes::MIPS32, conventions::O32),
    syntax: assembly::MIPS,
    toolchain: tools::MIPS32,
    attribute: "",
    header: "",
    compute: |code, kind| compute(code, kind, ""),
    constrain,
    mask: "andi {0}, {0}, MASK",
    branches: &[("blt {0}, {1}, {to 0}", None)],
    address_of: "lui $24, %hi({}); addiu $24, $24, %lo({})",
    take_return_address: "move $15, $31",
    jump: "jr $24",
    kinds: &[(Word, types::I32), (Pair, types::I64), (Single, types::F32), (Double, types::F64)],
    returned: &[Word, Pair, Single, Double],
    stack_align: 8,
    linkage_bytes: 0,
    kept: &[(Word, "s0 s7 s1 s2 s3 s4 s5 s6 fp"), (Double, "d10 d11 d12 d13 d14 d15")],
    unwound: None,
    destroyed: &[
        (Word, "v0 v1 a0 a1 a2 a3 a4 a5 a6 a7 t4 t5 t6 t7 t9 lo hi"),
        (Double, "d0 d1 d2 d3 d4 d5 d6 d7 d8 d9"),
    ],
    destroy_halves: "",
    scratch: [r::T8.any(), r::T7.any()],
};

pub const N64: Platform<WORDS> = Platform {
    name: "n64",
    target: mips::target(modes::MIPS64, conventions::N64),
    toolchain: tools::MIPS64,
    compute: |code, kind| compute(code, kind, "d"),
    address_of: "lui $24, %highest({}); daddiu $24, $24, %higher({}); dsll $24, $24, 16; \
        daddiu $24, $24, %hi({}); dsll $24, $24, 16; daddiu $24, $24, %lo({})",
    kinds: &[(Word, types::I64), (Pair, types::I128), (Single, types::F32), (Double, types::F64)],
    stack_align: 16,
    kept: &[(Word, "s0 s7 s1 s2 s3 s4 s5 s6 fp"), (Double, "f24 f25 f26 f27 f28 f29 f30 f31")],
    destroyed: &[
        (Word, "v0 v1 a0 a1 a2 a3 a4 a5 a6 a7 t4 t5 t6 t7 t9 lo hi"),
        (Double, "f0 f1 f2 f3 f4 f5 f6 f7 f8 f9 f10 f11 f12 f13 f14 f15 f16 f17 f18 f19 f20 f21 f22 f23"),
    ],
    ..O32
};

fn constrain(code: Code, kind: Kind, [to, a, b]: [Operand; 3]) -> [Operand; 3] {
    match code {
        Code::Multiply => [to.at(r::LO), a, b],
        _ => three_address(code, kind, [to, a, b]),
    }
}

/// `wide` starts an instruction on words.
fn compute(code: Code, kind: Kind, wide: &str) -> String {
    match (code, kind) {
        (Code::ShiftLeft, _) => plain(format!("{wide}sllv")),
        (Code::Multiply, _) => format!("{wide}multu {{1}}, {{2}}"),
        (_, Word) => plain(format!("{wide}{}u", mnemonic(code))),
        _ => plain(format!("{}.{}", mnemonic(code), precision(kind))),
    }
}
