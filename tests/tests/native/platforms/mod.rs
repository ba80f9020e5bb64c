//! What differs between the machines: a few instructions, and the ABI's facts.
//!
//! The kept and destroyed registers are listed here again, so that they test the descriptions.

pub mod aarch64;
pub mod arm;
pub mod loongarch;
pub mod mips;
pub mod powerpc;
pub mod riscv;
pub mod s390x;
pub mod x86;

use regdefs::{Operand, Reg, Target, Type};
use regdefs_machines::assembly::Syntax;

use crate::program::{Code, Kind};
use crate::tools::Toolchain;

#[derive(Clone, Copy)]
pub struct Platform<const W: usize> {
    pub name: &'static str,
    pub target: Target<W>,
    pub syntax: &'static dyn Syntax<W>,
    pub toolchain: Toolchain,
    /// Selects the convention in C.
    pub attribute: &'static str,
    /// Directives that the templates need.
    pub header: &'static str,
    /// The template of an addition or subtraction of one register's worth, a shift or a multiplication.
    pub compute: fn(Code, Kind) -> String,
    /// Refines its result and two inputs.
    pub constrain: fn(Code, Kind, [Operand; 3]) -> [Operand; 3],
    /// The template that keeps the bits `MASK` of operand 0.
    pub mask: &'static str,
    /// Templates that go to successor 0 if operand 0 is less than operand 1, each with the register that it destroys.
    pub branches: &'static [(&'static str, Option<Reg>)],
    /// Points the first scratch register at the symbol `{}`.
    pub address_of: &'static str,
    /// Moves the return address to the second scratch register.
    pub take_return_address: &'static str,
    /// Jumps to where the first points.
    pub jump: &'static str,
    pub kinds: &'static [(Kind, Type)],
    /// What may be a result without being split or going through memory.
    pub returned: &'static [Kind],
    pub stack_align: u32,
    /// How many bytes at the bottom of its arguments hold what a compiled callee has saved.
    pub linkage_bytes: u32,
    pub kept: Names,
    /// Those of them whose loss in unwinding a few programs are sure to show, if not all.
    pub unwound: Option<Names>,
    /// All but `scratch`, which `scramble` and the call itself destroy anyway.
    pub destroyed: Names,
    /// Assembly that destroys the rest of each partly kept register.
    pub destroy_halves: &'static str,
    /// Neither kept nor used for arguments. The first holds no result either.
    pub scratch: [Reg; 2],
}

/// Register names with spaces between, and the kind of value that fills each.
pub type Names = &'static [(Kind, &'static str)];

impl<const W: usize> Platform<W> {
    pub fn type_of(&self, kind: Kind) -> Type {
        match kind {
            Kind::Condition => self.target.machine().value_type("cc").unwrap(),
            _ => self.kinds.iter().find(|entry| entry.0 == kind).unwrap().1,
        }
    }

    pub fn types(&self, kinds: &[Kind]) -> Vec<Type> {
        kinds.iter().map(|&kind| self.type_of(kind)).collect()
    }

    pub fn kind_of(&self, ty: Type) -> Kind {
        self.kinds.iter().find(|entry| entry.1 == ty).unwrap().0
    }

    pub fn bytes(&self, kind: Kind) -> usize {
        self.target.type_bits(self.type_of(kind)) as usize / 8
    }

    pub fn named(&self, lists: Names) -> impl Iterator<Item = (Kind, Reg)> {
        let machine = self.target.machine();
        lists.iter().flat_map(move |&(kind, names)| {
            names.split(' ').map(move |name| (kind, machine.register(name).unwrap()))
        })
    }
}

/// A result that takes several instructions is written before the last input is read.
fn in_registers(code: Code, kind: Kind, [to, a, b]: [Operand; 3]) -> [Operand; 3] {
    [if kind == Kind::Pair || matches!(code, Code::ShiftLeft) { to.early() } else { to }, a, b]
}

/// The same, where an addition may have an immediate.
fn three_address(code: Code, kind: Kind, [to, a, b]: [Operand; 3]) -> [Operand; 3] {
    in_registers(code, kind, [to, a, if matches!(code, Code::Add) { b.or_constant() } else { b }])
}

fn mnemonic(code: Code) -> &'static str {
    if matches!(code, Code::Add) { "add" } else { "sub" }
}

/// The template of an instruction with a result and two inputs.
fn plain(mnemonic: impl std::fmt::Display) -> String {
    format!("{mnemonic} {{0}}, {{1}}, {{2}}")
}

/// The suffix of an instruction on floats.
fn precision(kind: Kind) -> char {
    if kind == Kind::Single { 's' } else { 'd' }
}
