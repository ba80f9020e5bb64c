//! The Z80, with documented instructions only.

use regdefs::{Address, Type};
use regdefs_machines::z80::{self, MACHINE, kind};

use super::{End, Isa, UNSPEAKABLE, displacement, is, name, parts};
use crate::tools::Assembler;

pub const Z80: Isa<1> = Isa { machine: MACHINE, assembler: |_| Assembler::Z80, transfer };

fn transfer(target: &z80::Target, ty: Type, from: End, to: End) -> Vec<String> {
    let whole = |reg| {
        if is::<kind::Index>(End::Reg(reg)) { name::<kind::Index>(reg) } else { name::<kind::Pair>(reg) }
    };
    match (from, to) {
        (End::Reg(source), End::Reg(destination)) if is::<kind::Index>(from) || is::<kind::Index>(to) => {
            vec![format!("push {}", whole(source)), format!("pop {}", whole(destination))]
        }
        _ => {
            let parts = parts(target, ty, from, to).into_iter();
            parts.map(|(from, to)| format!("ld {}, {}", operand(to), operand(from))).collect()
        }
    }
}

fn operand(end: End) -> String {
    match end {
        End::Reg(reg) => MACHINE.printed(reg).into(),
        // The assembler would read any other base as a symbol.
        End::Memory(Address { base, offset }) if is::<kind::Index>(End::Reg(base)) => {
            format!("({}{})", name::<kind::Index>(base), displacement(offset))
        }
        End::Memory(_) => UNSPEAKABLE.into(),
    }
}
