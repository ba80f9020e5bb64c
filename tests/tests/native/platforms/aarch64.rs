//! AArch64, where a call keeps only the low halves of v8 to v15.

use regdefs_machines::aarch64::{self, WORDS, conventions, modes, registers as r, types};
use regdefs_machines::assembly;

use super::{Platform, mnemonic, plain, three_address};
use crate::program::{Code, Kind, Kind::*};
use crate::tools;

pub const AAPCS64: Platform<WORDS> = Platform {
    name: "aarch64",
    target: aarch64::target(modes::DEFAULT, conventions::AAPCS64),
    toolchain: tools::AARCH64,
    attribute: "",
    syntax: assembly::AARCH64,
    header: "",
    compute,
    mask: "and {0}, {0}, MASK",
    branches: &[("cmp {0}, {1}; b.lt {to 0}", None)],
    address_of: "adrp x16, {}; add x16, x16, :lo12:{}",
    take_return_address: "mov x17, x30",
    jump: "br x16",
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
    linkage_bytes: 0,
    kept: &[(Word, "x19 x20 x21 x22 x23 x24 x25 x26 x27 x28 x29"), (Double, "d8 d9 d10 d11 d12 d13 d14 d15")],
    unwound: None,
    destroyed: &[
        (Word, "x0 x1 x2 x3 x4 x5 x6 x7 x8 x9 x10 x11 x12 x13 x14 x15 x17 x18"),
        (Vector, "v0 v1 v2 v3 v4 v5 v6 v7 v16 v17 v18 v19 v20 v21 v22 v23 v24 v25 v26 v27 v28 v29 v30 v31"),
    ],
    destroy_halves: ".irp n, 8, 9, 10, 11, 12, 13, 14, 15\n\tmov v\\n\\().d[1], x0\n.endr\n",
    scratch: [r::X16.any(), r::X17.any()],
};

fn compute(code: Code, kind: Kind) -> String {
    match (code, kind) {
        (Code::ShiftLeft, _) => plain("lsl"),
        (Code::Multiply, _) => "mul {0}, {1}, {2}; umulh {0 part 1}, {1}, {2}".into(),
        (_, Single | Double) => plain(format!("f{}", mnemonic(code))),
        (_, Vector) => plain(mnemonic(code)).replace('}', " as vector}.4s"),
        _ => plain(mnemonic(code)),
    }
}
