//! What differs between the machines: a few instructions, and the ABI's facts.
//!
//! The kept and destroyed registers are listed here again, so that they test the descriptions.

pub mod aarch64;
pub mod arm;
pub mod riscv;
pub mod x86;

use regdefs::{Operand, Reg, Target, Type};

use crate::printers::Printer;
use crate::program::{Code, Kind};
use crate::unwind::Tables;

#[derive(Clone, Copy)]
pub struct Platform {
    pub name: &'static str,
    pub target: Target<2>,
    pub compiler: &'static str,
    pub emulator: &'static str,
    /// Selects the convention in C.
    pub attribute: &'static str,
    pub header: &'static str,
    /// Prints edits and the steps of a frame.
    pub printer: &'static Printer<2>,
    pub tables: Tables,
    pub print: fn(Asm) -> String,
    /// Refines the result and two inputs of a [`Asm::Compute`].
    pub constrain: fn(Code, Kind, [Operand; 3]) -> [Operand; 3],
    pub kinds: &'static [(Kind, Type)],
    /// What may be a result without being split or going through memory.
    pub returned: &'static [Kind],
    pub stack_align: u32,
    pub kept: Names,
    /// Those of them that the unwinder restores, if not all.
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

#[derive(Clone, Copy)]
pub enum At {
    Reg(Reg),
    Memory(Reg, i64),
    Constant(u8),
}

/// Destinations come first.
pub enum Asm<'a> {
    Compute(Code, Kind, [At; 3]),
    Constant(Reg, u8),
    Mask(Reg, i64),
    AddressOf(Reg, &'a str),
    BranchIfLess(Reg, Reg, &'a str),
    Jump(&'a str),
    JumpTo(Reg),
    Call(&'a str),
    TakeReturnAddress(Reg),
    Return,
}

impl Platform {
    pub fn type_of(&self, kind: Kind) -> Type {
        self.kinds.iter().find(|entry| entry.0 == kind).unwrap().1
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

    pub fn stack_pointer(&self) -> Reg {
        self.target.stack_pointer().unwrap()
    }

    pub fn half(&self, at: At, half: usize) -> At {
        match at {
            At::Reg(reg) => At::Reg(Reg::from_index(reg.index() + half)),
            _ => at.plus((half * self.bytes(Kind::Word)) as i64),
        }
    }

    pub fn named(&self, lists: Names) -> impl Iterator<Item = (Kind, Reg)> {
        let machine = self.target.machine();
        lists.iter().flat_map(move |&(kind, names)| {
            names.split(' ').map(move |name| (kind, machine.register(name).unwrap()))
        })
    }
}

impl At {
    pub fn reg(self) -> Reg {
        let At::Reg(reg) = self else { panic!("this operand must be in a register") };
        reg
    }

    /// The register after this one.
    pub fn next(self) -> Reg {
        Reg::from_index(self.reg().index() + 1)
    }

    pub fn plus(self, bytes: i64) -> Self {
        let At::Memory(base, offset) = self else { panic!("this operand must be in memory") };
        At::Memory(base, offset + bytes)
    }
}

/// The printed name of the register or view of kind `K` that starts here.
fn name<K: regdefs::MachineKind>(reg: Reg) -> String {
    reg.to::<K>().expect("no such view starts at this register").to_string()
}

/// A result that takes several instructions is written before the last input is read.
fn three_address(code: Code, kind: Kind, [to, a, b]: [Operand; 3]) -> [Operand; 3] {
    [if kind == Kind::Pair || matches!(code, Code::ShiftLeft) { to.early() } else { to }, a, b]
}

fn mnemonic(code: Code) -> &'static str {
    if matches!(code, Code::Add) { "add" } else { "sub" }
}
