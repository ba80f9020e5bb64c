//! What differs between the machines: a few instructions, and the ABI's facts.
//!
//! The kept and destroyed registers are listed here again, so that they test the descriptions.

pub mod aarch64;
pub mod arm;
pub mod riscv;
pub mod x86;

use regdefs::{Anchor, Operand, Reg, Target, Type};

use crate::program::{Code, Kind};

#[derive(Clone, Copy)]
pub struct Platform {
    pub name: &'static str,
    pub target: Target<2>,
    pub compiler: &'static str,
    pub emulator: &'static str,
    /// Selects the convention in C.
    pub attribute: &'static str,
    pub header: &'static str,
    pub print: fn(Asm) -> String,
    /// Refines the result and two inputs of a [`Asm::Compute`].
    pub constrain: fn(Code, Kind, [Operand; 3]) -> [Operand; 3],
    pub kinds: &'static [(Kind, Type)],
    /// What may be an argument without being split or passed by reference, and what may be a result.
    pub passed: &'static [Kind],
    pub returned: &'static [Kind],
    pub overflow: Overflow,
    pub home_bytes: u32,
    pub stack_align: u32,
    pub anchor: Option<Anchor>,
    pub kept: Names,
    /// All but `scratch`, which `scramble` and the call itself destroy anyway.
    pub destroyed: Names,
    /// Assembly that destroys the rest of each partly kept register.
    pub destroy_halves: &'static str,
    /// Neither kept nor used for arguments. The first holds no result either.
    pub scratch: [Reg; 2],
}

/// Register names with spaces between, and the kind of value that fills each.
pub type Names = &'static [(Kind, &'static str)];

/// Which arguments miss the registers of their own bank, and where they go.
#[derive(Clone, Copy)]
pub enum Overflow {
    ToStack,
    /// Floats take general registers before the stack.
    ToGeneral,
    /// The nth argument has only the nth register.
    ByPosition,
    /// Only vectors take registers, and only they are aligned to more than a word.
    AllButVectors,
}

#[derive(Clone, Copy)]
pub enum At {
    Reg(Reg),
    Memory(Reg, i64),
    Constant(u8),
}

/// Destinations come first.
pub enum Asm<'a> {
    Transfer(Kind, At, At),
    Compute(Code, Kind, [At; 3]),
    /// Adds a constant. Either register may be the stack pointer.
    Offset(Reg, Reg, i64),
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

    pub fn kind_of(&self, ty: Type) -> Kind {
        self.kinds.iter().find(|entry| entry.1 == ty).unwrap().0
    }

    pub fn bytes(&self, kind: Kind) -> usize {
        self.target.type_bits(self.type_of(kind)) as usize / 8
    }

    pub fn stack_pointer(&self) -> Reg {
        self.target.stack_pointer().unwrap()
    }

    pub fn is_general(&self, reg: Reg) -> bool {
        self.target.machine().same_bank(reg, self.stack_pointer())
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
