//! The compiler's operations, and what x86 demands of their operands.
//!
//! The code is not SSA: a variable is one value, assigned as often as the program likes.

use std::collections::HashMap;

use regdefs::{Builder, Calls, Inst, Operand, Signature, Type, Value};
use regdefs_machines::x86::{self, classes, conventions, modes, registers as r, types};

pub const TARGET: x86::Target = x86::target(modes::M64, conventions::SYSV);
pub const INT: Type = types::I64;
pub const FLOAT: Type = types::F64;

#[derive(Default)]
pub struct Procedure {
    pub code: Builder,
    /// What each computation and call does.
    pub ops: HashMap<Inst, Op>,
    /// No instruction defines these: the allocator asks for one where it is needed.
    pub literals: HashMap<Value, i64>,
}

#[derive(Clone, Copy)]
pub enum Op {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Less,
    ToFloat,
    Call(Callee),
}

#[derive(Clone, Copy)]
pub enum Callee {
    Host(*const ()),
    /// A procedure of the program, by position.
    Compiled(usize),
}

#[derive(Clone)]
pub struct Prototype {
    pub callee: Callee,
    pub params: Vec<Type>,
    pub is_variadic: bool,
    pub result: Type,
}

impl Procedure {
    pub fn literal(&mut self, number: i64) -> Value {
        let value = self.code.value(INT);
        self.code.set_constant(value, classes::GENERAL_REGS);
        self.literals.insert(value, number);
        value
    }

    /// The result is operand 0, and the inputs follow.
    pub fn compute(&mut self, op: Op, ty: Type, inputs: &[Value]) -> Value {
        let result = self.code.value(ty);
        let (to, from) = (Operand::write(result), |position: usize| Operand::read(inputs[position]));
        let inst = match op {
            // The result overwrites the first input, which for these two may be either.
            Op::Add | Op::Multiply => self.code.inst("op", [to.tied(1), from(0).commutes_with(2), from(1)]),
            Op::Subtract | Op::Divide => self.code.inst("op", [to.tied(1), from(0), from(1)]),
            // The divisor is read late, after `cqo` has written rdx.
            Op::Remainder => {
                let operands = [to.at(r::RDX), from(0).at(r::RAX), from(1).late()];
                self.code.inst("idiv", operands).clobbers_regs([r::RAX, r::RDX])
            }
            _ => self.code.inst("op", [to].into_iter().chain((0..inputs.len()).map(from))),
        };
        self.ops.insert(inst.id(), op);
        result
    }

    pub fn call(&mut self, function: &Prototype, arguments: &[Value]) -> crate::Result<Value> {
        let address = match function.callee {
            Callee::Host(address) => Some(Operand::read(self.literal(address as i64))),
            Callee::Compiled(_) => None,
        };
        let (types, results) = (types(arguments), [function.result]);
        let mut signature = Signature::new(&types, &results);
        if function.is_variadic {
            signature = signature.variadic(function.params.len());
        }
        let result = self.code.value(function.result);
        let call = self.code.add_call(&TARGET, signature, address.as_slice(), arguments, &[result])?;
        self.ops.insert(call, Op::Call(function.callee));
        Ok(result)
    }
}

pub fn types(values: &[Value]) -> Vec<Type> {
    values.iter().map(|value| value.ty).collect()
}
