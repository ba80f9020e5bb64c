//! Prints an edit as assembly, for each bundled machine.
//!
//! A printer writes the obvious instruction for each part of the value, and leaves it to the assembler to refuse
//! what cannot be encoded. It never borrows a register.

mod aarch64;
mod arm;
mod avr;
pub mod m68k;
mod riscv;
mod x86;
mod z80;

use regdefs::{Address, Edit, Machine, MachineKind, Offset, Reg, Target, Type};

use crate::tools::Assembler;
pub use {aarch64::AARCH64, arm::ARM, avr::AVR, m68k::M68K, riscv::RISCV, x86::I386, x86::X86, z80::Z80};

/// Stands for an operand that has no spelling. Every assembler refuses it.
const UNSPEAKABLE: &str = "<no such operand>";

pub struct Isa<const W: usize> {
    pub machine: Machine<W>,
    pub assembler: fn(&Target<W>) -> Assembler,
    /// Copies a value from the first end to the second.
    transfer: fn(&Target<W>, Type, End, End) -> Vec<String>,
}

#[derive(Clone, Copy)]
enum End {
    Reg(Reg),
    Memory(Address),
}

impl<const W: usize> Isa<W> {
    /// The instructions of a move, load or store. `slot` is where its slot is, if it has one.
    pub fn edit(&self, target: &Target<W>, edit: Edit, slot: Address) -> Vec<String> {
        let (ty, from, to) = ends(edit, slot);
        (self.transfer)(target, ty, from, to)
    }

    /// Every mode with every set of features, fewest first, each under the first convention that it allows.
    pub fn targets(&self) -> Vec<Target<W>> {
        let (machine, mut targets) = (self.machine, Vec::new());
        for mode in machine.modes() {
            let bare = machine.conventions().find_map(|convention| machine.target(mode, convention)).unwrap();
            assert!(machine.features().all(|feature| !bare.has_feature(feature)));
            for chosen in 0..1 << machine.feature_count() {
                let features = machine.features().filter(|feature| chosen >> feature.index() & 1 != 0);
                let target = features.fold(bare, Target::with);
                if !targets.contains(&target) {
                    targets.push(target);
                }
            }
        }
        targets
    }
}

impl End {
    /// The part that lies so many registers, or bytes, further on.
    fn part(self, registers: usize, bytes: usize) -> Self {
        match self {
            Self::Reg(start) => Self::Reg(Reg::from_index(start.index() + registers)),
            Self::Memory(Address { base, offset }) => {
                let offset = Offset { bytes: offset.bytes + bytes as i64, ..offset };
                Self::Memory(Address { base, offset })
            }
        }
    }
}

fn ends(edit: Edit, slot: Address) -> (Type, End, End) {
    match edit {
        Edit::Move { ty, from, to } => (ty, End::Reg(from), End::Reg(to)),
        Edit::Load { ty, to, .. } => (ty, End::Memory(slot), End::Reg(to)),
        Edit::Store { ty, from, .. } => (ty, End::Reg(from), End::Memory(slot)),
        Edit::Remat { .. } => panic!("only the client knows how to make its constants"),
    }
}

/// The two ends of each register's share of a value, lowest first.
fn parts<const W: usize>(target: &Target<W>, ty: Type, from: End, to: End) -> Vec<(End, End)> {
    let span = |end| if let End::Reg(start) = end { Some(target.span(ty, start)) } else { None };
    let count = span(from).into_iter().chain(span(to)).min().unwrap();
    let bytes = target.type_bits(ty) as usize / 8 / count;
    (0..count).map(|at| (from.part(at, at * bytes), to.part(at, at * bytes))).collect()
}

/// The printed name of the register or view of kind `K` that starts here.
fn name<K: MachineKind>(reg: Reg) -> String {
    reg.to::<K>().map_or(UNSPEAKABLE.into(), |reg| reg.to_string())
}

fn is<K: MachineKind>(end: End) -> bool {
    matches!(end, End::Reg(reg) if reg.to::<K>().is_some())
}

/// A displacement with its sign, for an instruction that knows nothing of scalable registers.
fn displacement(offset: Offset) -> String {
    if offset.scalable == 0 { format!("{:+}", offset.bytes) } else { UNSPEAKABLE.into() }
}
