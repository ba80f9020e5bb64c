//! LoongArch, which runs without a C library.

use regdefs_machines::assembly;
use regdefs_machines::loongarch::{self, WORDS, conventions, modes, registers as r, types};

use super::{Platform, in_registers, mnemonic, plain, precision};
use crate::program::{Code, Kind, Kind::*};
use crate::tools;

pub const LP64D: Platform<WORDS> = Platform {
    name: "loongarch",
    target: loongarch::target(modes::DEFAULT, conventions::LP64D),
    syntax: assembly::LOONGARCH,
    toolchain: tools::LOONGARCH,
    attribute: "",
    // Records each register by its DWARF number, for the unwinder in `snapshot.rs`.
    header: ".globl record_registers\nrecord_registers:\n\
        .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n\
        \tst.d $r\\n, $a0, 8*\\n\n\tfst.d $f\\n, $a0, 256+8*\\n\n.endr\n\tjr $ra\n",
    compute,
    constrain: in_registers,
    mask: "andi {0}, {0}, MASK",
    branches: &[("blt {0}, {1}, {to 0}", None)],
    address_of: "la.pcrel $t8, {}",
    take_return_address: "move $t7, $ra",
    jump: "jr $t8",
    kinds: &[(Word, types::I64), (Pair, types::I128), (Single, types::F32), (Double, types::F64)],
    returned: &[Word, Pair, Single, Double],
    stack_align: 16,
    linkage_bytes: 0,
    kept: &[(Word, "s0 s1 s2 s3 s4 s5 s6 s7 s8 fp"), (Double, "fs0 fs1 fs2 fs3 fs4 fs5 fs6 fs7")],
    unwound: None,
    destroyed: &[
        (Word, "a0 a1 a2 a3 a4 a5 a6 a7 t0 t1 t2 t3 t4 t5 t6 t7"),
        (Double, "fa0 fa1 fa2 fa3 fa4 fa5 fa6 fa7"),
        (Double, "ft15 ft14 ft13 ft12 ft11 ft10 ft9 ft8 ft7 ft6 ft5 ft4 ft3 ft2 ft1 ft0"),
    ],
    destroy_halves: "",
    scratch: [r::T8.any(), r::T7.any()],
};

fn compute(code: Code, kind: Kind) -> String {
    match (code, kind) {
        (Code::ShiftLeft, _) => plain("sll.d"),
        (Code::Multiply, _) => "mul.d {0}, {1}, {2}; mulh.du {0 part 1}, {1}, {2}".into(),
        (_, Word) => plain(format!("{}.d", mnemonic(code))),
        _ => plain(format!("f{}.{}", mnemonic(code), precision(kind))),
    }
}
