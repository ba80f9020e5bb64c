//! Makes a random function, the assembly of each of its instructions, and its twin in C.
//!
//! In the twin, `c` and `z` are the carry and zero flags.

use std::collections::HashMap;

use fastrand::Rng;
use regdefs::{Access, Block, Builder, Calls, ClientSlot, Inst, Operand, Signature, Type, Value};
use regdefs_machines::m68k::types::{F32, F64, I8, I16, I32, I64, PTR};
use regdefs_machines::m68k::{classes, registers as r};

use super::TARGET;

const SETS: Operand = Operand::fixed(Access::Def, r::CCR);
const READS: Operand = Operand::fixed(Access::Use, r::CCR);
const CARRIES: Operand = Operand::fixed(Access::Modify, r::CCR);

#[derive(Default)]
pub struct Program {
    pub function: Builder,
    /// The symbol of each call.
    pub callees: HashMap<Inst, String>,
    pub twin: String,
}

struct Generator {
    program: Program,
    rng: Rng,
    /// They are live throughout, and assigned many times.
    variables: Vec<Value>,
    constants: Vec<Value>,
}

pub fn program(seed: u64) -> Program {
    let mut generator = Generator {
        program: Program::default(),
        rng: Rng::with_seed(seed),
        variables: vec![],
        constants: vec![],
    };
    generator.function();
    generator.program
}

fn name(value: Value) -> String {
    format!("v{}", value.index)
}

impl Generator {
    fn function(&mut self) {
        let types = [I8, I32, I64, I16, PTR];
        let arguments @ [byte, word, pair, half, pointer] = types.map(|ty| self.value(ty));
        let entry =
            self.program.function.add_entry(&TARGET, Signature::new(&types, &[I64]), &arguments).unwrap();
        for (value, source) in
            arguments.into_iter().zip(["byte", "word", "pair", "half", "(uintptr_t)pointer"])
        {
            self.assign(value, source);
        }
        self.program.twin += "int c, z;\n";
        if self.rng.usize(..4) == 0 {
            // So large an outgoing area puts the spill slots out of the stack pointer's reach.
            let far = self.program.function.client_slot(ClientSlot::Outgoing(40_000));
            self.inst("", [Operand::read(word).in_client_slot(far)]);
        }
        for number in [0, 1, u32::MAX, self.rng.u32(..)] {
            let constant = self.value(I32);
            self.program.function.set_constant(constant, classes::DATA_REGS);
            self.program.function.set_constant_bits(constant, (number as i32).into());
            self.assign(constant, &format!("{number}u"));
            self.constants.push(constant);
        }
        self.variables = Vec::from_iter((0..self.rng.usize(7..20)).map(|_| self.value(I32)));
        let [high, low] = [0, 1].map(|at| self.variables[at]);
        self.split(pair, high, low);
        self.widen(self.variables[2], byte);
        self.widen(self.variables[3], half);
        self.copy(self.variables[4], pointer);
        for at in 5..self.variables.len() {
            let source = self.rng.choice([word, low, self.constants[0], self.constants[2]]).unwrap();
            self.copy(self.variables[at], source);
        }
        self.statements(2);
        for at in 2..self.variables.len() {
            let (sum, term) = (self.variables[at % 2], self.variables[at]);
            self.inst(
                "rol.l #3,{0}; add.l {1},{0}",
                [Operand::modify(sum), Operand::read(term).or_memory(), SETS],
            );
            self.assign(sum, &format!("({0} << 3 | {0} >> 29) + {1}", name(sum), name(term)));
        }
        let result = self.join(high, low);
        self.program.function.add_return(&entry, &[result]).unwrap();
        self.program.twin += &format!("return {};\n", name(result));
    }

    fn statements(&mut self, depth: usize) {
        for _ in 0..self.rng.usize(1..3 + 2 * depth) {
            match self.rng.usize(if depth > 0 { 0..9 } else { 0..6 }) {
                0..3 => self.carry_chain(),
                3 => self.call_with_integers(),
                4 => self.call_with_pointer(),
                5 => self.call_with_floats(),
                6 | 7 => self.branch(depth - 1),
                _ => self.carry_loop(),
            }
        }
    }

    fn carry_chain(&mut self) {
        self.program.twin += "c = 0, z = 1;\n";
        for limb in 0..self.rng.choice([2, 2, 3, 4, 9]).unwrap() {
            if limb == 0 { self.add("add.l", SETS) } else { self.add("addx.l", CARRIES) }
        }
        self.sample_flags();
    }

    /// `dbra` leaves the flags alone, so they are live on every edge.
    fn carry_loop(&mut self) {
        self.program.twin += "c = 0, z = 1;\n";
        self.add("add.l", SETS);
        let (count, [top, end]) = (self.value(I32), [(); 2].map(|()| self.program.function.block()));
        self.program.function.jump(top, [self.constants[1]]);
        self.program.function.switch_to(top);
        self.program.function.set_params([count]);
        self.program.twin += "for (int trip = 0; trip < 2; trip++) {\n";
        (0..self.rng.usize(1..6)).for_each(|_| self.add("addx.l", CARRIES));
        self.program.twin += "}\n";
        self.program.function.inst("dbra {0},{to 0}", [Operand::modify(count)]).to(top, [count]).to(end, []);
        self.program.function.switch_to(end);
        self.sample_flags();
    }

    fn add(&mut self, mnemonic: &str, flags: Operand) {
        let (sum, a, b) = (self.variable(), self.input(), self.input());
        self.inst(
            &format!("{mnemonic} {{2}},{{0}}"),
            [Operand::write(sum).tied(1), Operand::read(a), Operand::read(b), flags],
        );
        let [sum, a, b] = [sum, a, b].map(name);
        self.program.twin +=
            &format!("{{ uint64_t t = (uint64_t){a} + {b} + c; {sum} = t; c = t >> 32; z &= !{sum}; }}\n");
    }

    /// Adds the carry and zero flags to a variable.
    fn sample_flags(&mut self) {
        let (flags, sum) = (self.value(I32), self.variable());
        self.inst("move.w %ccr,{0}", [Operand::write(flags), READS]);
        self.inst(
            "and.l #5,{0}; add.l {0},{1}",
            [Operand::modify(flags), Operand::modify(sum).or_memory(), SETS],
        );
        self.assign(sum, &format!("{} + c + 4 * z", name(sum)));
    }

    fn branch(&mut self, depth: usize) {
        let (a, b) = (self.input(), self.input());
        self.inst("cmp.l {1},{0}", [Operand::read(a), Operand::read(b).or_memory(), SETS]);
        self.program.twin += &format!("c = {0} < {1}, z = {0} == {1};\n", name(a), name(b));
        for _ in 0..self.rng.usize(..4) {
            let (sum, base, index) = (self.variable(), self.input(), self.input());
            let [to, from] =
                [Operand::write(sum), Operand::read(base)].map(|it| it.within(classes::ADDR_REGS));
            self.inst("lea ({1},{2}.l),{0}", [to, from, Operand::read(index)]);
            self.assign(sum, &format!("{} + {}", name(base), name(index)));
        }
        let [below, other, join] = [(); 3].map(|()| self.program.function.block());
        self.program.function.inst("jcs {to 0}", [READS]).to(below, []).to(other, []);
        self.arm("if (c)", below, join, depth);
        self.arm("else", other, join, depth);
        self.program.function.switch_to(join);
    }

    fn arm(&mut self, heading: &str, block: Block, join: Block, depth: usize) {
        self.program.twin += &format!("{heading} {{\n");
        self.program.function.switch_to(block);
        if self.rng.bool() {
            self.sample_flags();
        }
        self.statements(depth);
        self.program.function.jump(join, []);
        self.program.twin += "}\n";
    }

    fn call_with_integers(&mut self) {
        let (high, low) = (self.input(), self.input());
        let arguments = [self.narrowed(I16), self.join(high, low), self.narrowed(I8), self.input()];
        let result = self.call("mix", &arguments, I64);
        let (high, low) = (self.variable(), self.variable());
        self.split(result, high, low);
    }

    fn call_with_pointer(&mut self) {
        let arguments = [self.narrowed(I8), self.narrowed(PTR)];
        let (result, variable) = (self.call("advance", &arguments, PTR), self.variable());
        self.copy(variable, result);
    }

    /// The numbers are whole and small, so no precision matters.
    fn call_with_floats(&mut self) {
        let [a, b] = [F64, F32].map(|ty| {
            let (float, source) = (self.value(ty), self.input());
            self.inst("fmove.w {1},{0}", [Operand::write(float), Operand::read(source)]);
            self.assign(float, &format!("(int16_t){}", name(source)));
            float
        });
        self.call_with_pointer();
        let arguments = [a, self.narrowed(I8), b];
        let (result, variable) = (self.call("subtract", &arguments, F64), self.variable());
        self.inst("fmove.l {1},{0}", [Operand::write(variable), Operand::read(result), SETS]);
        self.assign(variable, &format!("(int32_t){}", name(result)));
    }

    fn call(&mut self, callee: &str, arguments: &[Value], ty: Type) -> Value {
        let (result, types) = (self.value(ty), Vec::from_iter(arguments.iter().map(|value| value.ty)));
        let call =
            self.program.function.add_call(&TARGET, Signature::new(&types, &[ty]), &[], arguments, &[result]);
        self.program.callees.insert(call.unwrap(), callee.into());
        let cast =
            |value: &Value| format!("{}{}", if value.ty == PTR { "(void *)" } else { "" }, name(*value));
        let list = Vec::from_iter(arguments.iter().map(cast)).join(", ");
        self.assign(result, &format!("{}{callee}({list})", if ty == PTR { "(uintptr_t)" } else { "" }));
        result
    }

    /// Part 0 is the high half.
    fn join(&mut self, high: Value, low: Value) -> Value {
        let (pair, function) = (self.value(I64), &mut self.program.function);
        function.inst("copy", [Operand::write(pair).part(0).fresh(), Operand::read(high)]).copy();
        function.inst("copy", [Operand::write(pair).part(1), Operand::read(low)]).copy();
        self.assign(pair, &format!("(uint64_t){} << 32 | {}", name(high), name(low)));
        pair
    }

    /// A copy of the whole to a narrower type takes the low half, as one of part 1 does.
    fn split(&mut self, pair: Value, high: Value, low: Value) {
        let low_half = if self.rng.bool() { Operand::read(pair).part(1) } else { Operand::read(pair) };
        self.program.function.inst("copy", [Operand::write(high), Operand::read(pair).part(0)]).copy();
        self.program.function.inst("copy", [Operand::write(low), low_half]).copy();
        self.assign(high, &format!("{} >> 32", name(pair)));
        self.assign(low, &name(pair));
    }

    fn widen(&mut self, to: Value, from: Value) {
        let mask = (1 << TARGET.type_bits(from.ty)) - 1;
        self.inst(&format!("and.l #{mask},{{0}}"), [Operand::write(to).tied(1), Operand::read(from), SETS]);
        self.assign(to, &name(from));
    }

    fn narrowed(&mut self, ty: Type) -> Value {
        let (value, source) = (self.value(ty), self.input());
        self.copy(value, source);
        value
    }

    fn copy(&mut self, to: Value, from: Value) {
        self.program.function.copy(to, from);
        self.assign(to, &name(from));
    }

    fn inst(&mut self, template: &str, operands: impl IntoIterator<Item = Operand>) {
        self.program.function.inst(template, operands);
    }

    fn assign(&mut self, value: Value, expression: &str) {
        self.program.twin += &format!("{} = {expression};\n", name(value));
    }

    fn value(&mut self, ty: Type) -> Value {
        let value = self.program.function.value(ty);
        let c_type = if [F32, F64].contains(&ty) {
            "double".into()
        } else {
            format!("uint{}_t", TARGET.type_bits(ty))
        };
        self.program.twin += &format!("{c_type} {};\n", name(value));
        value
    }

    fn variable(&mut self) -> Value {
        *self.rng.choice(&self.variables).unwrap()
    }

    fn input(&mut self) -> Value {
        if self.rng.usize(..5) == 0 { *self.rng.choice(&self.constants).unwrap() } else { self.variable() }
    }
}
