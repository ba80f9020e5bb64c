//! IBM Z with its vector facility. It is big-endian, and a function saves registers in its caller's frame.

use regdefs::Operand;
use regdefs_machines::assembly;
use regdefs_machines::s390x::{self, WORDS, classes, conventions, features, modes, registers as r, types};

use super::{Platform, in_registers, mnemonic, plain};
use crate::program::{Code, Kind, Kind::*};
use crate::tools;

pub const ELF: Platform<WORDS> = Platform {
    name: "s390x",
    target: s390x::target(modes::DEFAULT, conventions::ELF).with(features::VECTOR),
    syntax: assembly::S390X,
    toolchain: tools::S390X,
    attribute: "",
    header: "",
    compute,
    constrain,
    mask: "llgcr {0}, {0}; nill {0}, MASK",
    branches: &[("cgr {0}, {1}; jgl {to 0}", None)],
    address_of: "larl %r1, {}",
    take_return_address: "lgr %r0, %r14",
    jump: "br %r1",
    kinds: &[
        (Word, types::I64),
        (Pair, types::I128),
        (Single, types::F32),
        (Double, types::F64),
        (Vector, types::V128),
    ],
    returned: &[Word, Single, Double, Vector],
    stack_align: 8,
    linkage_bytes: 160,
    // r6 is kept too, but may hold an argument, so only the compiled callers watch it.
    kept: &[(Word, "r7 r8 r9 r10 r11 r12 r13"), (Double, "f8 f9 f10 f11 f12 f13 f14 f15")],
    unwound: Some(&[(Word, "r7 r8 r9 r10 r11 r12"), (Double, "f8 f9 f10 f11 f12 f13 f14 f15")]),
    destroyed: &[
        (Word, "r0 r2 r3 r4 r5"),
        (Vector, "f0 f1 f2 f3 f4 f5 f6 f7 v16 v17 v18 v19 v20 v21 v22 v23 v24 v25 v26 v27 v28 v29 v30 v31"),
    ],
    destroy_halves: ".irp n, 8, 9, 10, 11, 12, 13, 14, 15\n\tvlvgg %v\\n, %r2, 1\n.endr\n",
    scratch: [r::R1.any(), r::R0.any()],
};

fn constrain(code: Code, kind: Kind, [to, a, b]: [Operand; 3]) -> [Operand; 3] {
    match (code, kind) {
        (Code::ShiftLeft, _) => [to, a, b.within(classes::ADDR_REGS)],
        (_, Single | Double) => [to.tied(1), a, b],
        _ => in_registers(code, kind, [to, a, b]),
    }
}

fn compute(code: Code, kind: Kind) -> String {
    let verb = &mnemonic(code)[..1];
    match (code, kind) {
        (Code::ShiftLeft, _) => "sllg {0}, {1}, 0({2})".into(),
        (Code::Multiply, _) => "lgr {0 part 1}, {1}; mlgr {0}, {2}".into(),
        (_, Single) => format!("{verb}ebr {{0}}, {{2}}"),
        (_, Double) => format!("{verb}dbr {{0}}, {{2}}"),
        (_, Vector) => plain(format!("v{verb}f")),
        _ => plain(format!("{verb}grk")),
    }
}
