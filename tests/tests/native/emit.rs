//! Writes those instructions of a program that have no template, and makes the mistakes that a test asks for.

use regdefs::{AbiOp, Allocation, Function, Inst, Offset, Reg};
use regdefs_machines::assembly::{Body, Direction, Result};

use crate::guards::address;
use crate::lower::{CELL_BYTES, Lowered};
use crate::platforms::Platform;
use crate::program::{Code, Kind};

/// Something to get wrong on purpose.
#[derive(Clone, Copy, PartialEq)]
pub enum Mistake {
    /// Wrong floats cannot crash a program.
    NoStoresOfDoubles,
    /// The unwind table is silent on callee-saved registers.
    NoRulesForSaves,
}

pub struct Emitter<'a, const W: usize> {
    pub platform: &'a Platform<W>,
    pub lowered: &'a Lowered,
    pub allocation: &'a Allocation,
    pub mistake: Option<Mistake>,
}

impl<const W: usize> Emitter<'_, W> {
    pub fn write<'l>(&self, body: &mut Body<'_, 'l, regdefs::Builder, W>, code: regdefs::Code<'l>) -> Result {
        let Lowered { function, codes, seed, .. } = self.lowered;
        let inst = match code {
            regdefs::Code::Inst { inst, .. } => inst,
            regdefs::Code::Store { ty, .. }
                if self.mistake == Some(Mistake::NoStoresOfDoubles)
                    && ty == self.platform.type_of(Kind::Double) =>
            {
                return Ok(());
            }
            _ => return body.write(code),
        };
        let word = self.platform.type_of(Kind::Word);
        match (function.abi_op(inst), codes.get(&inst).copied()) {
            // A multiple of any alignment that the frame may have.
            (Some(AbiOp::Entry { .. }), _) if self.lowered.dynamic => {
                body.output()?.move_stack_pointer(Offset { bytes: -64 * (1 + *seed as i64 % 7), scalable: 0 })
            }
            (_, Some(Code::Call(callee))) => body.call(&format!("callee{seed}_{callee}")),
            (Some(op), _) => body.abi_op(op),
            (_, Some(Code::Extract(_) | Code::Insert(_))) => {
                body.output()?.copy(word, self.reg(inst, 0), self.reg(inst, 1))
            }
            (_, Some(Code::Fetch(cell) | Code::LoadLocal(cell))) => {
                body.abi_op(AbiOp::Load(CELL_BYTES * cell as u32))
            }
            (_, Some(Code::StoreLocal(cell))) => body.abi_op(AbiOp::Store(CELL_BYTES * cell as u32)),
            (_, Some(Code::Trace)) => {
                let cursor = self.reg(inst, 0);
                let traced = function.operands(inst).nth(1).unwrap().value.unwrap();
                let out = body.output()?;
                out.access(Direction::Store, traced.ty, self.reg(inst, 1), address(cursor, 0))?;
                out.set_address(cursor, address(cursor, CELL_BYTES.into()))
            }
            _ => body.write(code),
        }
    }

    fn reg(&self, inst: Inst, position: usize) -> Reg {
        self.allocation.expect_reg(inst, position)
    }
}

/// Takes out of a file what its tables say of the callee-saved registers.
pub fn without_rules_for_saves<const W: usize>(platform: &Platform<W>, file: &str) -> String {
    let kept = platform.named(platform.kept).flat_map(|(_, reg)| reg.registers().chain([reg]));
    let numbers = kept.filter_map(|reg| platform.target.dwarf(reg));
    let rules = Vec::from_iter(numbers.map(|number| format!("\t.cfi_offset {number},")));
    let rewritten = |line: &str| {
        let count = line.split(',').count();
        match line.trim_start().split(' ').next() {
            _ if rules.iter().any(|rule| line.starts_with(rule)) => String::new(),
            Some(".save") if line.contains("lr") => format!("\t.save {{lr}}\n\t.pad #{}\n", 4 * (count - 1)),
            Some(".save") => format!("\t.pad #{}\n", 4 * count),
            Some(".vsave") => format!("\t.pad #{}\n", 8 * count),
            _ => format!("{line}\n"),
        }
    };
    file.lines().map(rewritten).collect()
}
