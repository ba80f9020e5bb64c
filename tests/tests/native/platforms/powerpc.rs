//! 64-bit PowerPC, whose return address and condition fields are saved in the caller's frame.

use regdefs_machines::assembly;
use regdefs_machines::powerpc::{self, WORDS, classes, conventions, modes, registers as r, types};

use super::{Platform, in_registers, mnemonic, plain};
use crate::program::{Code, Kind, Kind::*};
use crate::tools;

pub const ELFV2: Platform<WORDS> = Platform {
    name: "powerpc",
    target: powerpc::target(modes::PPC64, conventions::ELFV2),
    syntax: assembly::POWERPC,
    toolchain: tools::POWERPC,
    attribute: "",
    header: "",
    compute,
    constrain: |code, kind, operands| match kind {
        Vector => operands.map(|operand| operand.within(classes::ALTIVEC_REGS)),
        _ => in_registers(code, kind, operands),
    },
    mask: "andi. {0}, {0}, MASK",
    // A conditional branch reaches only 32 KiB.
    branches: &[
        ("cmpd 0, {0}, {1}; bge 0, .+8; b {to 0}", Some(r::CR0.any())),
        ("cmpd 2, {0}, {1}; bge 2, .+8; b {to 0}", Some(r::CR2.any())),
        ("cmpd 3, {0}, {1}; bge 3, .+8; b {to 0}", Some(r::CR3.any())),
        ("cmpd 4, {0}, {1}; bge 4, .+8; b {to 0}", Some(r::CR4.any())),
    ],
    address_of: "addis 11, 2, {}@toc@ha; addi 11, 11, {}@toc@l",
    take_return_address: "mflr 12",
    jump: "mtlr 11; blr",
    kinds: &[
        (Word, types::I64),
        (Pair, types::I128),
        (Single, types::F32),
        (Double, types::F64),
        (Vector, types::V128),
    ],
    returned: &[Word, Pair, Single, Double, Vector],
    stack_align: 16,
    linkage_bytes: 32,
    kept: &[
        (Word, "r14 r30 r15 r16 r17 r18 r19 r20 r21 r22 r23 r24 r25 r26 r27 r28 r29 r31"),
        (Double, "f14 f15 f16 f17 f18 f19 f20 f21 f22 f23 f24 f25 f26 f27 f28 f29 f30 f31"),
        (Vector, "v20 v21 v22 v23 v24 v25 v26 v27 v28 v29 v30 v31"),
        (Condition, "cr2 cr3 cr4"),
    ],
    unwound: Some(&[
        (Word, "r14 r30 r31"),
        (Double, "f14 f31"),
        (Vector, "v20 v21"),
        (Condition, "cr2 cr3 cr4"),
    ]),
    destroyed: &[
        (Word, "r0 r3 r4 r5 r6 r7 r8 r9 r10 r12 ctr"),
        (Vector, "f0 f1 f2 f3 f4 f5 f6 f7 f8 f9 f10 f11 f12 f13"),
        (Vector, "v0 v1 v2 v3 v4 v5 v6 v7 v8 v9 v10 v11 v12 v13 v14 v15 v16 v17 v18 v19"),
    ],
    destroy_halves: ".irp n, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31\n\
        \txxpermdi \\n, \\n, 0, 1\n.endr\n",
    scratch: [r::R11.any(), r::R12.any()],
};

fn compute(code: Code, kind: Kind) -> String {
    match (code, kind) {
        (Code::ShiftLeft, _) => "clrldi {0}, {2}, 58; sld {0}, {1}, {0}".into(),
        (Code::Multiply, _) => "mulld {0}, {1}, {2}; mulhdu {0 part 1}, {1}, {2}".into(),
        (_, Single) => plain(format!("f{}s", mnemonic(code))),
        (_, Double) => plain(format!("f{}", mnemonic(code))),
        (_, Vector) => plain(format!("v{}uwm", mnemonic(code))),
        _ => plain(mnemonic(code)),
    }
}
