//! Allocates each procedure and encodes it with dynasm: prologue, instructions, edits and epilogue.

#![allow(clippy::useless_conversion, reason = "dynasm converts every register number")]

use dynasmrt::x64::Assembler;
use dynasmrt::{AssemblyOffset, DynamicLabel, DynasmApi, DynasmLabelApi, ExecutableBuffer, dynasm};
use regdefs::{Allocation, Allocator, Block, Edit, Frame, FrameOptions, Function, Inst, Reg, Slot, Step};
use regdefs_machines::x86::{Gpr, Xmm, kind};

use crate::Result;
use crate::ir::{Callee, FLOAT, Op, Procedure, TARGET};

macro_rules! x64 {
    ($code:expr, $($line:tt)*) => { dynasm!($code; .arch x64; $($line)*) };
}

/// The machine code, and where the last procedure starts in it.
pub fn program(procedures: &[Procedure]) -> Result<(ExecutableBuffer, AssemblyOffset)> {
    let mut code = Assembler::new()?;
    let entries = Vec::from_iter(procedures.iter().map(|_| code.new_dynamic_label()));
    let mut allocator = Allocator::default();
    let mut start = code.offset();
    for (procedure, &entry) in procedures.iter().zip(&entries) {
        let (allocation, frame) = allocator.run_with_frame(&TARGET, procedure, &FrameOptions::default())?;
        regdefs::check(&frame.target(&TARGET), procedure, allocation)?;

        start = code.offset();
        x64!(code, =>entry);
        let labels = Vec::from_iter(procedure.blocks.iter().map(|_| code.new_dynamic_label()));
        Emitter { code: &mut code, entries: &entries, labels, procedure, allocation, frame: &frame }
            .procedure();
    }
    code.commit()?;
    Ok((code.finalize().map_err(|_| "the code is still borrowed")?, start))
}

/// Typed registers make it a compile error to encode an xmm register as a general one.
fn gpr(reg: Gpr) -> u8 {
    reg.encoding() as u8
}

fn xmm(reg: Xmm) -> u8 {
    reg.encoding() as u8
}

/// The allocator may keep a value in either bank while no instruction needs it.
enum Bank {
    Gpr(u8),
    Xmm(u8),
}

fn bank(reg: Reg) -> Bank {
    let vector = || Bank::Xmm(xmm(reg.to().unwrap()));
    reg.to::<kind::Gpr>().map_or_else(vector, |reg| Bank::Gpr(gpr(reg)))
}

struct Emitter<'a> {
    code: &'a mut Assembler,
    entries: &'a [DynamicLabel],
    labels: Vec<DynamicLabel>,
    procedure: &'a Procedure,
    allocation: &'a Allocation,
    frame: &'a Frame,
}

impl Emitter<'_> {
    fn procedure(&mut self) {
        let (saves, rest) = self.saves();
        saves.iter().for_each(|&reg| x64!(self.code, push Rq(reg)));
        x64!(self.code, sub rsp, rest);

        for block in (0..self.procedure.block_count() as u32).map(Block) {
            x64!(self.code, =>self.labels[block.0 as usize]);
            for step in self.allocation.steps(self.procedure, block) {
                match step {
                    Step::Edit(edit) => self.edit(edit),
                    Step::Inst(inst) => self.instruction(block, inst),
                }
            }
        }
    }

    /// The registers to push, and the bytes of the frame below them. System V saves only general registers.
    fn saves(&self) -> (Vec<u8>, i32) {
        let saves = Vec::from_iter(self.frame.saves.iter().map(|(save, _)| gpr(save.reg.to().unwrap())));
        let rest = self.frame.size.bytes as i32 - 8 * saves.len() as i32;
        (saves, rest)
    }

    fn instruction(&mut self, block: Block, inst: Inst) {
        let (allocation, instruction) = (self.allocation, self.procedure.at(inst));
        let g = |operand| gpr(allocation.expect_reg(inst, operand));
        let x = |operand| xmm(allocation.expect_reg(inst, operand));
        let is_float = instruction.outputs.first().is_some_and(|value| value.ty == FLOAT);
        match instruction.op {
            Op::Enter => {}
            Op::Copy => self.copy(allocation.expect_reg(inst, 0), allocation.expect_reg(inst, 1)),
            Op::Add if is_float => x64!(self.code, addsd Rx(x(0)), Rx(x(2))),
            Op::Subtract if is_float => x64!(self.code, subsd Rx(x(0)), Rx(x(2))),
            Op::Multiply if is_float => x64!(self.code, mulsd Rx(x(0)), Rx(x(2))),
            Op::Divide => x64!(self.code, divsd Rx(x(0)), Rx(x(2))),
            Op::Add => x64!(self.code, add Rq(g(0)), Rq(g(2))),
            Op::Subtract => x64!(self.code, sub Rq(g(0)), Rq(g(2))),
            Op::Multiply => x64!(self.code, imul Rq(g(0)), Rq(g(2))),
            Op::Remainder => x64!(self.code, cqo; idiv Rq(g(2))),
            Op::Less => x64!(self.code, cmp Rq(g(1)), Rq(g(2)); setl Rb(g(0)); movzx Rq(g(0)), Rb(g(0))),
            Op::ToFloat => x64!(self.code, cvtsi2sd Rx(x(0)), Rq(g(1))),
            // rax is free: it carries no argument, and the call destroys it.
            Op::Call(Callee::Rust(address)) => x64!(self.code, mov rax, QWORD address as i64; call rax),
            Op::Call(Callee::Compiled(index)) => x64!(self.code, call =>self.entries[index]),
            Op::Jump(to) => self.edge(block, 0, to),
            Op::Branch(yes, no) => {
                x64!(self.code, test Rq(g(0)), Rq(g(0)); jz >zero);
                self.edge(block, 0, yes);
                x64!(self.code, zero:);
                self.edge(block, 1, no);
            }
            Op::Return => {
                let (saves, rest) = self.saves();
                x64!(self.code, add rsp, rest);
                saves.iter().rev().for_each(|&reg| x64!(self.code, pop Rq(reg)));
                x64!(self.code, ret);
            }
        }
    }

    /// An edge has edits of its own, which run only if it is taken.
    fn edge(&mut self, from: Block, successor: usize, to: Block) {
        self.allocation.on_edge(from, successor).iter().for_each(|&edit| self.edit(edit));
        x64!(self.code, jmp =>self.labels[to.0 as usize]);
    }

    fn edit(&mut self, edit: Edit) {
        let address = |slot: Slot| {
            let address = self.frame.slot(slot).unwrap();
            (gpr(address.base.to().unwrap()), address.offset.bytes as i32)
        };
        match edit {
            Edit::Move { from, to, .. } => self.copy(to, from),
            Edit::Load { from, to, .. } => match (bank(to), address(from)) {
                (Bank::Gpr(to), (base, offset)) => x64!(self.code, mov Rq(to), [Rq(base) + offset]),
                (Bank::Xmm(to), (base, offset)) => x64!(self.code, movsd Rx(to), [Rq(base) + offset]),
            },
            Edit::Store { from, to, .. } => match (address(to), bank(from)) {
                ((base, offset), Bank::Gpr(from)) => x64!(self.code, mov[Rq(base) + offset], Rq(from)),
                ((base, offset), Bank::Xmm(from)) => x64!(self.code, movsd[Rq(base) + offset], Rx(from)),
            },
            Edit::Remat { value, to } => {
                x64!(self.code, mov Rq(gpr(to.to().unwrap())), QWORD self.procedure.literals[&value]);
            }
        }
    }

    fn copy(&mut self, to: Reg, from: Reg) {
        match (bank(to), bank(from)) {
            (Bank::Gpr(to), Bank::Gpr(from)) => x64!(self.code, mov Rq(to), Rq(from)),
            (Bank::Gpr(to), Bank::Xmm(from)) => x64!(self.code, movq Rq(to), Rx(from)),
            (Bank::Xmm(to), Bank::Gpr(from)) => x64!(self.code, movq Rx(to), Rq(from)),
            (Bank::Xmm(to), Bank::Xmm(from)) => x64!(self.code, movaps Rx(to), Rx(from)),
        }
    }
}
