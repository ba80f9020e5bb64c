//! Prints an allocated function as assembly, with its unwind table.

use regdefs::{AbiOp, Allocation, Frame, FrameStep, Function, Inst, Label, Place, Reg, Slot, Unwind};

use crate::assembly::{Assembly, address};
use crate::lower::{CELL_BYTES, Lowered};
use crate::platforms::{Asm, At};
use crate::program::{Code, Kind};

/// Something to get wrong on purpose.
#[derive(Clone, Copy, PartialEq)]
pub enum Mistake {
    /// Wrong floats cannot crash a program.
    NoStoresOfDoubles,
    /// The unwind table is silent on callee-saved registers.
    NoRulesForSaves,
}

pub struct Emitter<'a, 'p> {
    pub out: &'a mut Assembly<'p>,
    pub name: &'a str,
    pub lowered: &'a Lowered,
    pub allocation: &'a Allocation,
    pub frame: &'a Frame,
    pub mistake: Option<Mistake>,
}

impl Emitter<'_, '_> {
    pub fn function(&mut self) {
        use regdefs::Code::*;

        let (platform, Lowered { function, order, .. }) = (self.out.platform, self.lowered);
        let listing =
            self.frame.code(&platform.target, function, self.allocation, order.iter().copied()).unwrap();
        self.out.symbol(self.name);
        self.out.lines(platform.tables.start(self.frame, |reg| self.is_told(reg)));
        for code in &listing {
            match code {
                Label(label) => self.out.text += &format!("{}:\n", self.label(label)),
                Prologue(steps) | Epilogue(steps) => steps.iter().for_each(|step| self.step(step)),
                Step(step) => self.step(step),
                Unwind(rule) => self.rule(rule),
                Inst { inst, framed } => self.inst(inst, framed),
                Branch { inst, block, next, .. } => {
                    self.branch(inst, &Vec::from_iter(listing.targets(block)), next)
                }
                Jump(label) => self.out.print(Asm::Jump(&self.label(label))),
                Remat { value, to } => {
                    self.out.print(Asm::Constant(to, self.lowered.constants[&value.index]))
                }
                Store { ty, .. }
                    if self.mistake == Some(Mistake::NoStoresOfDoubles)
                        && platform.kind_of(ty) == Kind::Double => {}
                Move { .. } | Load { .. } | Store { .. } => {
                    self.out.lines(platform.printer.code(&platform.target, code))
                }
            }
        }
        self.out.lines([platform.tables.end().into()]);
    }

    fn step(&mut self, step: &FrameStep) {
        let platform = self.out.platform;
        self.out.lines(platform.printer.step(&platform.target, step));
        step.unwind().for_each(|rule| self.rule(rule));
    }

    fn rule(&mut self, rule: Unwind) {
        let platform = self.out.platform;
        let is_withheld = |register| {
            let mut saved = self.frame.saves.iter().map(|(save, _)| save.reg);
            saved.any(|reg| platform.target.dwarf(reg) == Some(register) && !self.is_told(reg))
        };
        if !matches!(rule, Unwind::Saved { register, .. } if is_withheld(register)) {
            self.out.lines(platform.tables.rule(rule));
        }
    }

    /// Whether the unwind table says where this register is saved.
    fn is_told(&self, saved: Reg) -> bool {
        let platform = self.out.platform;
        self.mistake != Some(Mistake::NoRulesForSaves)
            || platform.named(platform.kept).all(|(_, reg)| reg.index() != saved.index())
    }

    fn branch(&mut self, inst: Inst, targets: &[Label], next: Option<Label>) {
        if let &[taken, _] = targets {
            let [a, b] = [0, 1].map(|position| self.allocation.expect_reg(inst, position));
            self.out.print(Asm::BranchIfLess(a, b, &self.label(taken)));
        }
        if let Some(&otherwise) = targets.last().filter(|&&label| Some(label) != next) {
            self.out.print(Asm::Jump(&self.label(otherwise)));
        }
    }

    fn inst(&mut self, inst: Inst, framed: bool) {
        let (platform, Lowered { function, codes, seed, .. }) = (self.out.platform, self.lowered);
        let (sp, places) = (platform.stack_pointer(), self.allocation.places(inst));
        let at = Vec::from_iter(places.iter().map(|&place| self.locate(place, framed)));
        let kind =
            |position| platform.kind_of(function.operands(inst).nth(position).unwrap().value.unwrap().ty);
        let pointee = |bytes: u32| At::Memory(at[1].reg(), bytes.into());
        match (function.abi_op(inst), codes.get(&inst).copied()) {
            // A multiple of any alignment that the frame may have.
            (Some(AbiOp::Entry { .. }), _) if self.lowered.dynamic => {
                self.out.set_pointer(sp, address(sp, -64 * (1 + *seed as i64 % 7)));
            }
            (Some(AbiOp::Entry { .. }), _) => {}
            (Some(AbiOp::Address(slot)), _) => {
                self.out
                    .set_pointer(at[0].reg(), self.frame.access(Slot::Client(slot), framed).unwrap().address);
            }
            (Some(AbiOp::Load(bytes)), _) => self.out.transfer(kind(0), at[0], pointee(bytes)),
            (Some(AbiOp::Copy), _) | (_, Some(Code::Extract(_) | Code::Insert(_))) => {
                self.out.transfer(Kind::Word, at[0], at[1]);
            }
            (op, None) => panic!("no signature here needs {op:?}"),
            (_, Some(Code::Fetch(cell) | Code::LoadLocal(cell))) => {
                self.out.transfer(kind(0), at[0], pointee(CELL_BYTES * cell as u32));
            }
            (_, Some(Code::StoreLocal(cell))) => {
                self.out.transfer(kind(0), pointee(CELL_BYTES * cell as u32), at[0])
            }
            (_, Some(Code::Trace)) => {
                self.out.transfer(kind(1), At::Memory(at[0].reg(), 0), at[1]);
                self.out.print(Asm::Compute(
                    Code::Add,
                    Kind::Word,
                    [at[0], at[0], At::Constant(CELL_BYTES as u8)],
                ));
            }
            (_, Some(Code::Misalignment)) => {
                self.out.print(Asm::Mask(at[0].reg(), i64::from(self.lowered.local_align) - 1));
            }
            (_, Some(Code::Copy)) => self.out.transfer(kind(0), at[0], at[1]),
            (_, Some(code @ (Code::Add | Code::Subtract))) if kind(0) == Kind::Pair => {
                for half in 0..2 {
                    self.out.print(Asm::Compute(
                        code,
                        Kind::Word,
                        [0, 1, 2].map(|n| platform.half(at[n], half)),
                    ));
                }
            }
            (_, Some(code @ (Code::Add | Code::Subtract | Code::ShiftLeft | Code::Multiply))) => {
                self.out.print(Asm::Compute(code, kind(0), [at[0], at[1], at[2]]));
            }
            (_, Some(Code::Call(callee))) => self.out.print(Asm::Call(&format!("callee{seed}_{callee}"))),
            (_, Some(Code::Return)) => self.out.print(Asm::Return),
            (_, Some(Code::Branch | Code::Jump)) => unreachable!("a branch has successors"),
        }
    }

    fn locate(&self, place: Place, framed: bool) -> At {
        match place {
            Place::Reg(reg) => At::Reg(reg),
            Place::Slot(slot) => {
                let address = self.frame.access(slot, framed).unwrap().address;
                At::Memory(address.base, address.offset.bytes)
            }
            Place::Constant(value) => At::Constant(self.lowered.constants[&value]),
            Place::Nowhere => unreachable!("a deleted copy is not listed"),
        }
    }

    fn label(&self, label: Label) -> String {
        format!(".L{}_{label}", self.name)
    }
}
