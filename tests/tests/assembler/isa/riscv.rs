//! RISC-V.

use regdefs::{Address, Type};
use regdefs_machines::riscv::{self, MACHINE, features, kind, modes};

use super::{End, Isa, displacement, is, parts};
use crate::tools::Assembler;

pub const RISCV: Isa<2> = Isa { machine: MACHINE, assembler, transfer };

fn assembler(target: &riscv::Target) -> Assembler {
    let triple = if target.mode() == modes::RV64 { "riscv64" } else { "riscv32" };
    // llvm-mc aborts on E with D, which no ABI allows.
    let base = if target.mode() == modes::RV32E && !target.has_feature(features::D) { "e" } else { "i" };
    let features = MACHINE.features().filter(|&feature| target.has_feature(feature));
    let features = String::from_iter(features.map(|feature| format!(",+{}", MACHINE.feature_name(feature))));
    Assembler::Llvm(format!("-triple={triple} -mattr=+{base}{features}"))
}

fn transfer(target: &riscv::Target, ty: Type, from: End, to: End) -> Vec<String> {
    if target.slot_shape(ty).scalable {
        return vec![group(target.type_bits(ty) / 128, from, to)];
    }
    let parts = parts(target, ty, from, to);
    let bits = target.type_bits(ty) / parts.len() as u32;
    parts.into_iter().map(|(from, to)| scalar(bits, from, to)).collect()
}

/// The whole-register instructions, which need no `vsetvli`.
fn group(count: u32, from: End, to: End) -> String {
    match (from, to) {
        (End::Memory(_), _) => format!("vl{count}re8.v {}, {}", operand(to), operand(from)),
        (_, End::Memory(_)) => format!("vs{count}r.v {}, {}", operand(from), operand(to)),
        _ => format!("vmv{count}r.v {}, {}", operand(to), operand(from)),
    }
}

fn scalar(bits: u32, from: End, to: End) -> String {
    let size = ["b", "h", "w", "d"][bits.ilog2() as usize - 3];
    let is_float = is::<kind::Fpr>;
    let bank = if is_float(from) || is_float(to) { "f" } else { "" };
    let mnemonic = match (from, to) {
        (_, End::Memory(_)) => return format!("{bank}s{size} {}, {}", operand(from), operand(to)),
        (End::Memory(_), _) => format!("{bank}l{size}"),
        _ if is_float(from) && is_float(to) => format!("fmv.{}", if bits == 32 { "s" } else { "d" }),
        _ if is_float(from) => format!("fmv.x.{size}"),
        _ if is_float(to) => format!("fmv.{size}.x"),
        _ => "mv".into(),
    };
    format!("{mnemonic} {}, {}", operand(to), operand(from))
}

fn operand(end: End) -> String {
    match end {
        End::Reg(reg) => MACHINE.printed(reg).into(),
        End::Memory(Address { base, offset }) => {
            format!("{}({})", displacement(offset).trim_start_matches('+'), MACHINE.printed(base))
        }
    }
}
