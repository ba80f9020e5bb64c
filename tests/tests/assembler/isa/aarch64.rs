//! AArch64.

use regdefs::{Address, Offset, Type};
use regdefs_machines::aarch64::{self, features, kind};

use super::{End, Isa, UNSPEAKABLE, displacement, is, name, parts};
use crate::tools::Assembler;

pub const AARCH64: Isa<2> = Isa { machine: aarch64::MACHINE, assembler, transfer };

fn assembler(target: &aarch64::Target) -> Assembler {
    let sve = if target.has_feature(features::SVE) { " -mattr=+sve" } else { "" };
    Assembler::Llvm(format!("-triple=aarch64{sve}"))
}

fn transfer(target: &aarch64::Target, ty: Type, from: End, to: End) -> Vec<String> {
    let parts = parts(target, ty, from, to);
    let bits = target.type_bits(ty) / parts.len() as u32;
    let print = if target.slot_shape(ty).scalable { scalable } else { fixed_size };
    parts.into_iter().map(|(from, to)| print(bits, from, to)).collect()
}

fn fixed_size(bits: u32, from: End, to: End) -> String {
    let operand = |end| match (end, bits) {
        (End::Memory(Address { base, offset }), _) => {
            format!("[{}, #{}]", name::<kind::Gpr>(base), displacement(offset))
        }
        (End::Reg(reg), 64) if is::<kind::Gpr>(end) => name::<kind::Gpr>(reg),
        (End::Reg(reg), _) if is::<kind::Gpr>(end) => name::<kind::W>(reg),
        (End::Reg(reg), 16) => name::<kind::H>(reg),
        (End::Reg(reg), 32) => name::<kind::S>(reg),
        (End::Reg(reg), 64) => name::<kind::D>(reg),
        (End::Reg(reg), _) => name::<kind::Q>(reg),
    };
    let size = |end| match bits {
        8 if is::<kind::Gpr>(end) => "b",
        16 if is::<kind::Gpr>(end) => "h",
        _ => "",
    };
    match (from, to) {
        (End::Memory(_), _) => format!("ldr{} {}, {}", size(to), operand(to), operand(from)),
        (_, End::Memory(_)) => format!("str{} {}, {}", size(from), operand(from), operand(to)),
        _ if is::<kind::Gpr>(from) && is::<kind::Gpr>(to) => {
            format!("mov {}, {}", operand(to), operand(from))
        }
        _ if is::<kind::Gpr>(from) || is::<kind::Gpr>(to) => {
            format!("fmov {}, {}", operand(to), operand(from))
        }
        (End::Reg(from), End::Reg(to)) => {
            format!("mov {}.16b, {}.16b", name::<kind::Vector>(to), name::<kind::Vector>(from))
        }
    }
}

fn scalable(bits: u32, from: End, to: End) -> String {
    let bytes = i64::from(bits / 8);
    let operand = |end| match end {
        End::Memory(Address { base, offset: Offset { bytes: 0, scalable } }) if scalable % bytes == 0 => {
            format!("[{}, #{}, mul vl]", name::<kind::Gpr>(base), scalable / bytes)
        }
        End::Memory(_) => UNSPEAKABLE.into(),
        End::Reg(reg) if is::<kind::Predicate>(end) => name::<kind::Predicate>(reg),
        End::Reg(reg) => name::<kind::Z>(reg),
    };
    match (from, to) {
        (End::Memory(_), _) => format!("ldr {}, {}", operand(to), operand(from)),
        (_, End::Memory(_)) => format!("str {}, {}", operand(from), operand(to)),
        _ if is::<kind::Predicate>(to) => format!("mov {}.b, {}.b", operand(to), operand(from)),
        _ => format!("mov {}.d, {}.d", operand(to), operand(from)),
    }
}
