//! Allocates each procedure, and encodes its listing with dynasm.

#![allow(clippy::useless_conversion, reason = "dynasm converts every register number")]

use std::collections::HashMap;

use dynasmrt::{DynamicLabel, DynasmApi, DynasmLabelApi, dynasm, x64::Assembler};
use regdefs::{AbiOp, Address, Allocation, Allocator, Block, Code, FrameAction, Function, Inst, Reg};
use regdefs_machines::x86::{Gpr, Xmm, kind};

use crate::ir::{Callee, Op, Procedure, TARGET};
use crate::unwind::{self, Routine};

macro_rules! x64 {
    ($code:expr, $($line:tt)*) => { dynasm!($code; .arch x64; $($line)*) };
}

/// The address of the last procedure. The code is never freed.
pub fn program(procedures: &[Procedure]) -> crate::Result<*const u8> {
    let (mut out, mut allocator, mut routines) = (Assembler::new()?, Allocator::default(), Vec::new());
    let entries = Vec::from_iter(procedures.iter().map(|_| out.new_dynamic_label()));
    for (procedure @ Procedure { code: function, .. }, &entry) in procedures.iter().zip(&entries) {
        let (allocation, frame) = allocator.run_with_frame(&TARGET, function, &function.frame_options())?;
        regdefs::check(&frame.target(&TARGET), function, allocation)?;
        let listing =
            frame.code(&TARGET, function, allocation, (0..function.block_count() as u32).map(Block))?;
        let labels: HashMap<_, _> = listing.labels().map(|label| (label, out.new_dynamic_label())).collect();

        x64!(out, =>entry);
        let (start, mut rules) =
            (out.offset().0, Vec::from_iter(frame.unwind_on_entry().map(|rule| (0, rule))));
        for code in &listing {
            match code {
                Code::Label(label) => x64!(out, =>labels[&label]),
                Code::Jump(label) => x64!(out, jmp =>labels[&label]),
                Code::Branch { inst, block, next, .. } => {
                    let targets = Vec::from_iter(listing.targets(block));
                    if let [_, if_zero] = targets[..] {
                        let condition = gpr(allocation.expect_reg(inst, 0));
                        x64!(out, test Rq(condition), Rq(condition); jz =>labels[&if_zero]);
                    }
                    if next != Some(targets[0]) {
                        x64!(out, jmp =>labels[&targets[0]]);
                    }
                }
                Code::Inst { inst, .. } => instruction(&mut out, procedure, allocation, inst, &entries),
                Code::Prologue(steps) | Code::Epilogue(steps) => {
                    for step in steps {
                        frame_step(&mut out, step.action);
                        rules.extend(step.unwind().map(|rule| (out.offset().0 - start, rule)));
                    }
                }
                Code::Step(_) => unreachable!("none of these functions pops its arguments"),
                Code::Unwind(rule) => rules.push((out.offset().0 - start, rule)),
                Code::Move { from, to, .. } => match (bank(to), bank(from)) {
                    (Bank::Gpr(to), Bank::Gpr(from)) => x64!(out, mov Rq(to), Rq(from)),
                    (Bank::Gpr(to), Bank::Xmm(from)) => x64!(out, movq Rq(to), Rx(from)),
                    (Bank::Xmm(to), Bank::Gpr(from)) => x64!(out, movq Rx(to), Rq(from)),
                    (Bank::Xmm(to), Bank::Xmm(from)) => x64!(out, movaps Rx(to), Rx(from)),
                },
                Code::Load { from, to, .. } => match (bank(to), memory(from.address)) {
                    (Bank::Gpr(to), (base, offset)) => x64!(out, mov Rq(to), [Rq(base) + offset]),
                    (Bank::Xmm(to), (base, offset)) => x64!(out, movsd Rx(to), [Rq(base) + offset]),
                },
                Code::Store { from, to, .. } => match (memory(to.address), bank(from)) {
                    ((base, offset), Bank::Gpr(from)) => x64!(out, mov[Rq(base) + offset], Rq(from)),
                    ((base, offset), Bank::Xmm(from)) => x64!(out, movsd[Rq(base) + offset], Rx(from)),
                },
                Code::Remat { value, to } => {
                    x64!(out, mov Rq(gpr(to.to().unwrap())), QWORD procedure.literals[&value]);
                }
            }
        }
        routines.push(Routine { bytes: start..out.offset().0, rules });
    }
    out.commit()?;
    let code = Box::leak(Box::new(out.finalize().map_err(|_| "the code is still borrowed")?));
    unwind::register(code, &routines)?;
    Ok(code[routines.last().ok_or("there is no procedure")?.bytes.start..].as_ptr())
}

fn frame_step(out: &mut Assembler, action: FrameAction) {
    match action {
        FrameAction::Push(save) => x64!(out, push Rq(gpr(save.reg.to().unwrap()))),
        FrameAction::Pop(save) => x64!(out, pop Rq(gpr(save.reg.to().unwrap()))),
        FrameAction::MoveStackPointer(by) => x64!(out, add rsp, by.bytes as i32),
        _ => unreachable!("{action:?} is for other conventions and other sorts of frame"),
    }
}

fn instruction(
    out: &mut Assembler,
    procedure: &Procedure,
    allocation: &Allocation,
    inst: Inst,
    entries: &[DynamicLabel],
) {
    let g = |operand| gpr(allocation.expect_reg(inst, operand));
    let x = |operand| xmm(allocation.expect_reg(inst, operand));
    let is_float = || allocation.reg::<kind::Xmm>(inst, 0).is_some();
    match procedure.ops.get(&inst) {
        Some(Op::Add) if is_float() => x64!(out, addsd Rx(x(0)), Rx(x(2))),
        Some(Op::Subtract) if is_float() => x64!(out, subsd Rx(x(0)), Rx(x(2))),
        Some(Op::Multiply) if is_float() => x64!(out, mulsd Rx(x(0)), Rx(x(2))),
        Some(Op::Divide) => x64!(out, divsd Rx(x(0)), Rx(x(2))),
        Some(Op::Add) => x64!(out, add Rq(g(0)), Rq(g(2))),
        Some(Op::Subtract) => x64!(out, sub Rq(g(0)), Rq(g(2))),
        Some(Op::Multiply) => x64!(out, imul Rq(g(0)), Rq(g(2))),
        Some(Op::Remainder) => x64!(out, cqo; idiv Rq(g(2))),
        Some(Op::Less) => x64!(out, cmp Rq(g(1)), Rq(g(2)); setl Rb(g(0)); movzx Rq(g(0)), Rb(g(0))),
        Some(Op::ToFloat) => x64!(out, cvtsi2sd Rx(x(0)), Rq(g(1))),
        Some(Op::Call(Callee::Host(_))) => x64!(out, call Rq(g(0))),
        Some(&Op::Call(Callee::Compiled(index))) => x64!(out, call =>entries[index]),
        None => match procedure.code.abi_op(inst) {
            Some(AbiOp::Entry { .. }) => {}
            Some(AbiOp::Count(count)) => x64!(out, mov Rd(g(0)), count as i32),
            Some(AbiOp::Return) => x64!(out, ret),
            other => unreachable!("integers and floats need no {other:?}"),
        },
    }
}

/// Typed registers make it a compile error to encode an xmm register as a general one.
fn gpr(reg: Gpr) -> u8 {
    reg.encoding() as u8
}

fn xmm(reg: Xmm) -> u8 {
    reg.encoding() as u8
}

fn memory(address: Address) -> (u8, i32) {
    (gpr(address.base.to().unwrap()), address.offset.bytes as i32)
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
