//! AVR.

use regdefs::{Address, Type};
use regdefs_machines::avr::{self, kind, registers as r};

use super::{End, Isa, UNSPEAKABLE, displacement, name, parts};
use crate::tools::Assembler;

pub const AVR: Isa<1> = Isa {
    machine: avr::MACHINE,
    assembler: |_| Assembler::Llvm("-triple=avr -mcpu=atmega328p".into()),
    transfer,
};

fn transfer(target: &avr::Target, ty: Type, from: End, to: End) -> Vec<String> {
    let parts = parts(target, ty, from, to).into_iter();
    let (mnemonic, step) = match (from, to) {
        (End::Memory(_), _) => ("ldd", 1),
        (_, End::Memory(_)) => ("std", 1),
        _ if parts.len() == 1 => ("mov", 1),
        _ => ("movw", 2),
    };
    parts.step_by(step).map(|(from, to)| format!("{mnemonic} {}, {}", operand(to), operand(from))).collect()
}

fn operand(end: End) -> String {
    match end {
        End::Reg(reg) => name::<kind::Gpr>(reg),
        // llvm-mc checks neither the base nor the six bits of the displacement.
        End::Memory(Address { base, offset })
            if [r::Y.index(), r::Z.index()].contains(&base.index()) && (0..64).contains(&offset.bytes) =>
        {
            name::<kind::Pair>(base) + &displacement(offset)
        }
        End::Memory(_) => UNSPEAKABLE.into(),
    }
}
