//! A32 and Thumb-2 with NEON, where singles, doubles and vectors overlap in one bank, and 16-bit Thumb.

use regdefs_machines::arm::{self, WORDS, conventions, features, modes, registers as r, types};
use regdefs_machines::assembly;

use super::{Platform, mnemonic, plain, three_address};
use crate::program::{Code, Kind, Kind::*};
use crate::tools;

pub const AAPCS_VFP: Platform<WORDS> = Platform {
    name: "arm",
    target: arm::target(modes::ARM, conventions::AAPCS_VFP).with(features::NEON),
    toolchain: tools::ARM,
    attribute: "",
    syntax: assembly::ARM,
    header: "",
    compute,
    mask: "and {0}, {0}, #MASK",
    branches: &[("cmp {0}, {1}; blt {to 0}", None)],
    address_of: "movw r12, #:lower16:{}; movt r12, #:upper16:{}",
    take_return_address: "",
    jump: "bx r12",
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
    linkage_bytes: 0,
    kept: &[(Word, "r4 r5 r6 r7 r8 r9 r10 r11"), (Double, "d8 d9 d10 d11 d12 d13 d14 d15")],
    unwound: None,
    destroyed: &[(Word, "r0 r1 r2 r3"), (Vector, "q8 q9 q10 q11 q12 q13 q14 q15 q0 q1 q2 q3")],
    destroy_halves: "",
    scratch: [r::R12.any(), r::LR.any()],
};

pub const THUMB: Platform<WORDS> = Platform {
    name: "thumb",
    target: arm::target(modes::THUMB, conventions::AAPCS_VFP).with(features::NEON),
    ..AAPCS_VFP
};

/// Its own instructions are Thumb-2's, and borrow the floating-point unit. All else is 16-bit Thumb.
pub const THUMB1: Platform<WORDS> = Platform {
    name: "thumb1",
    target: arm::target(modes::THUMB1, conventions::AAPCS),
    attribute: "__attribute__((pcs(\"aapcs\")))",
    compute: |code, kind| match kind {
        Single => {
            format!("vmov s0, {{1}}; vmov s1, {{2}}; v{}.f32 s0, s0, s1; vmov {{0}}, s0", mnemonic(code))
        }
        Double => {
            let fetch = "vmov d0, {1}, {1 part 1}; vmov d1, {2}, {2 part 1}";
            format!("{fetch}; v{}.f64 d0, d0, d1; vmov {{0}}, {{0 part 1}}, d0", mnemonic(code))
        }
        _ => compute(code, kind),
    },
    // Three pairs and a result that is early would take more low registers than a frame may leave.
    constrain: |code, kind, [to, a, b]| match (code, kind) {
        (Code::Add | Code::Subtract, Pair) => [to.tied(1), a, b],
        _ => three_address(code, kind, [to, a, b]),
    },
    kinds: &[(Word, types::I32), (Pair, types::I64), (Single, types::F32), (Double, types::F64)],
    returned: &[Word, Pair, Single, Double],
    kept: &[(Word, "r4 r5 r6 r7 r8 r9 r10 r11")],
    destroyed: &[(Word, "r0 r1 r2 r3")],
    ..AAPCS_VFP
};

fn compute(code: Code, kind: Kind) -> String {
    match (code, kind) {
        (Code::Multiply, _) => "umull {0}, {0 part 1}, {1}, {2}".into(),
        (Code::ShiftLeft, _) => "and {0}, {2}, #31; lsl {0}, {1}, {0}".into(),
        (_, Single) => plain(format!("v{}.f32", mnemonic(code))),
        (_, Double) => plain(format!("v{}.f64", mnemonic(code))),
        (_, Vector) => plain(format!("v{}.i32", mnemonic(code))),
        _ => plain(mnemonic(code)),
    }
}
