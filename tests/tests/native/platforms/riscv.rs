//! RV64GC, where pairs may overlap each other and floats may be passed in general registers.

use regdefs_machines::assembly;
use regdefs_machines::riscv::{self, WORDS, conventions, modes, registers as r, types};

use super::{Platform, mnemonic, plain, precision, three_address};
use crate::program::{Code, Kind, Kind::*};
use crate::tools;

pub const LP64D: Platform<WORDS> = Platform {
    name: "riscv",
    target: riscv::target(modes::RV64, conventions::LP64D),
    toolchain: tools::RV64,
    attribute: "",
    syntax: assembly::RISCV,
    header: "",
    compute,
    mask: "andi {0}, {0}, MASK",
    branches: &[("blt {0}, {1}, {to 0}", None)],
    address_of: "lla t0, {}",
    take_return_address: "mv t1, ra",
    jump: "jr t0",
    constrain: three_address,
    kinds: &[(Word, types::I64), (Pair, types::I128), (Single, types::F32), (Double, types::F64)],
    returned: &[Word, Pair, Single, Double],
    stack_align: 16,
    linkage_bytes: 0,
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

fn compute(code: Code, kind: Kind) -> String {
    match (code, kind) {
        (Code::ShiftLeft, _) => plain("sll"),
        (Code::Multiply, _) => "mul {0}, {1}, {2}; mulhu {0 part 1}, {1}, {2}".into(),
        (_, Word) => plain(mnemonic(code)),
        _ => plain(format!("f{}.{}", mnemonic(code), precision(kind))),
    }
}
