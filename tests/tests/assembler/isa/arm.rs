//! 32-bit Arm: A32, Thumb-2, and the Thumb of ARMv6-M.

use regdefs::{Address, Type};
use regdefs_machines::arm::{self, features, kind, modes};

use super::{End, Isa, displacement, is, name, parts};
use crate::tools::Assembler;

pub const ARM: Isa<2> = Isa { machine: arm::MACHINE, assembler, transfer };

fn assembler(target: &arm::Target) -> Assembler {
    let triple = match target.mode() {
        modes::ARM => "armv7",
        modes::THUMB => "thumbv7",
        _ => return Assembler::Llvm("-triple=thumbv6m".into()),
    };
    let units = [
        (features::NEON, "+neon"),
        (features::D32, "+vfp3"),
        (features::VFP, "+vfp3d16"),
        (features::VFP_SP, "+vfp3d16sp"),
    ];
    let unit = units.iter().find(|unit| target.has_feature(unit.0)).map_or("-fpregs", |unit| unit.1);
    Assembler::Llvm(format!("-triple={triple} -mattr=-neon,-fpregs,-d32,-fp64,{unit}"))
}

fn transfer(target: &arm::Target, ty: Type, from: End, to: End) -> Vec<String> {
    let bytes = target.slot_shape(ty).bytes;
    if !is::<kind::S>(from) && !is::<kind::S>(to) {
        let size = ["b", "h", ""][bytes.min(4).ilog2() as usize];
        let parts = parts(target, ty, from, to).into_iter();
        return parts.map(|(from, to)| instruction("", size, 4, from, to)).collect();
    }
    // vmov.f64 is arithmetic on doubles, and nothing wider than a d register loads or stores with an offset.
    let step = match is::<kind::S>(from) && is::<kind::S>(to) {
        true if target.has_feature(features::VFP) => bytes,
        true => 4,
        false => bytes.min(8),
    };
    let part = |end: End, at: u32| end.part(at as usize / 4, at as usize);
    let offsets = (0..bytes).step_by(step as usize);
    offsets.map(|at| instruction("v", "", step, part(from, at), part(to, at))).collect()
}

fn instruction(prefix: &str, size: &str, bytes: u32, from: End, to: End) -> String {
    let [source, destination] = [from, to].map(|end| operand(bytes, end));
    let precision = match bytes {
        4 if is::<kind::S>(from) && is::<kind::S>(to) => ".f32",
        8 if is::<kind::S>(from) && is::<kind::S>(to) => ".f64",
        _ => "",
    };
    match (from, to) {
        (End::Memory(_), _) => format!("{prefix}ldr{size} {destination}, {source}"),
        (_, End::Memory(_)) => format!("{prefix}str{size} {source}, {destination}"),
        _ => format!("{prefix}mov{precision} {destination}, {source}"),
    }
}

fn operand(bytes: u32, end: End) -> String {
    match (end, bytes) {
        (End::Memory(Address { base, offset }), _) => {
            format!("[{}, #{}]", name::<kind::Gpr>(base), displacement(offset))
        }
        (End::Reg(_), 8) if is::<kind::Gpr>(end) => {
            format!("{}, {}", operand(4, end), operand(4, end.part(1, 4)))
        }
        (End::Reg(reg), _) if is::<kind::Gpr>(end) => name::<kind::Gpr>(reg),
        (End::Reg(reg), 4) => name::<kind::S>(reg),
        (End::Reg(reg), 8) => name::<kind::D>(reg),
        (End::Reg(reg), _) => name::<kind::Q>(reg),
    }
}
