//! Random functions whose hot paths are known to fit in registers.
//!
//! Promises: every variable lives from the entry to the last block. A loop runs at least 8 times as often as
//! the code around it. In an innermost loop, a hot block runs at least a quarter as often as the header, and a
//! cold one at most a sixteenth. The hot blocks need registers only for a [fitting](Scope::fitting) scope, though
//! their guards record any variable. All other code does as it likes. Odd seeds give SSA form.
//!
//! Hot paths may call, name registers and leave for a landing pad by edges that cannot be split. A loop may lead
//! straight into the next, or share its header with the loop around it.

mod forms;
mod jit;

use std::collections::BTreeSet;

pub use self::forms::Form;
use crate::variables::{self, Asks, Scope, Terms, Variable};
use fastrand::Rng;
use regdefs::{Block, Builder, Function, Operand, Reg, Target, Type, Value};

const TRIPS: [f32; 4] = [8.0, 8.0, 30.0, 1000.0];
/// Over 8, so that the rest of a loop with the same header is cold.
const SHARED_TRIPS: [f32; 3] = [9.0, 30.0, 100.0];
/// Over a quarter, since the body of a loop that tests at the top runs less often than the header.
const HOT_SHARES: [f32; 3] = [0.3, 0.5, 0.7];
const COLD_SHARES: [f32; 4] = [1.0 / 16.0, 1.0 / 16.0, 0.01, 1e-6];
/// The most loops and branches around an innermost loop.
const MAX_DEPTH: usize = 2;

pub struct Generated {
    pub function: Builder,
    /// Those of every innermost loop, each with that loop's header.
    pub hot_blocks: Vec<(Block, Block)>,
    pub forms: BTreeSet<Form>,
}

pub struct Generator<'a, const W: usize> {
    target: &'a Target<W>,
    types: &'a [Type],
    rng: Rng,
    is_ssa: bool,
    terms: Terms,
    function: Builder,
    variables: Vec<Variable>,
    hot_blocks: Vec<(Block, Block)>,
    forms: BTreeSet<Form>,
    here: Spot,
}

/// A block that may still lack its terminator.
#[derive(Clone, Copy)]
struct Spot {
    block: Block,
    frequency: f32,
    /// The header of the innermost loop on whose hot path it lies.
    hot_in: Option<Block>,
}

/// A block that some edges lead to, and the variables that they pass to it.
struct Join {
    spot: Spot,
    passed: Vec<usize>,
}

impl<'a, const W: usize> Generator<'a, W> {
    pub fn new(target: &'a Target<W>, types: &'a [Type], terms: Terms, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed).fork();
        let mut function = Builder::new();
        function.set_frequency(1.0);
        let variables = variables::declare(target, types, &mut function, &mut rng);
        let here = Spot { block: Block(0), frequency: 1.0, hot_in: None };
        Self {
            target,
            types,
            rng,
            is_ssa: seed % 2 == 1,
            terms,
            function,
            variables,
            hot_blocks: Vec::new(),
            forms: BTreeSet::new(),
            here,
        }
    }

    pub fn function(mut self) -> Generated {
        self.mark_variables();
        let readable = Vec::from_iter(0..self.variables.len());
        let writable = Vec::from_iter(readable.iter().copied().filter(|&it| !self.variables[it].is_constant));
        let scope = Scope { readable, writable, temporaries: self.types.into() };
        for (position, value) in self.values(&scope.writable).into_iter().enumerate() {
            let arrival = self.one_of(self.target.args(), value.ty).filter(|_| position == 0);
            self.function.inst("define", [at(Operand::write(value), arrival)]);
        }
        for _ in 0..self.rng.usize(2..=3) {
            self.region(&scope, 0);
        }
        self.read_each(&scope);
        self.function.ret([]);
        Generated { function: self.function, hot_blocks: self.hot_blocks, forms: self.forms }
    }

    /// Code with at least one innermost loop in it.
    fn region(&mut self, scope: &Scope, depth: usize) {
        self.free_code(scope);
        let nested = |this: &mut Self, scope: &Scope| {
            for _ in 0..this.rng.usize(1..=2) {
                this.region(scope, depth + 1);
            }
        };
        match self.rng.u8(..9) {
            0 | 1 if depth < MAX_DEPTH => self.repeat(scope, 1, false, |this, scope, _| nested(this, scope)),
            2 if depth < MAX_DEPTH => {
                let share = self.pick(&HOT_SHARES);
                self.fork(
                    scope,
                    share,
                    false,
                    |this| nested(this, scope),
                    Some(&|this| this.free_code(scope)),
                );
            }
            3 => {
                self.forms.insert(Form::LoopsInARow);
                self.repeat(scope, 2, true, Self::hot_path);
            }
            4 => self.share_header(scope, depth),
            _ => self.repeat(scope, 1, true, Self::hot_path),
        }
        self.free_code(scope);
    }

    /// The header of a loop that runs `trips` times as often as the code in hand, and the scope of its body.
    fn header(&mut self, outer: &Scope, trips: f32, is_hot: bool) -> (Join, Scope) {
        let mut scope = outer.clone();
        scope.writable.retain(|_| self.rng.bool());
        let mut spot = self.spot(self.here.frequency * trips, None);
        spot.hot_in = is_hot.then_some(spot.block);
        (Join { spot, passed: if self.is_ssa { scope.writable.clone() } else { Vec::new() } }, scope)
    }

    /// This many loops, each of which leads straight into the next. Each has its test at the top or at the bottom.
    fn repeat(&mut self, outer: &Scope, count: usize, is_hot: bool, body: impl Fn(&mut Self, &Scope, &Join)) {
        let mut loops = Vec::new();
        for _ in 0..count {
            let trips = self.pick(&TRIPS);
            loops.push(self.header(outer, trips, is_hot));
        }
        let end = Join { spot: self.spot(self.here.frequency, None), passed: Vec::new() };
        self.jump(&loops[0].0);
        for (index, (header, scope)) in loops.iter().enumerate() {
            let exit = loops.get(index + 1).map_or(&end, |next| &next.0);
            self.enter_join(header);
            if self.rng.bool() {
                body(self, scope, header);
                self.branch(header, exit);
            } else {
                let at_header = self.variables.clone();
                let rest = self.spot(header.spot.frequency - end.spot.frequency, header.spot.hot_in);
                self.branch(&Join { spot: rest, passed: Vec::new() }, exit);
                self.enter(rest);
                body(self, scope, header);
                self.jump(header);
                self.variables = at_header;
            }
        }
        self.enter(end.spot);
    }

    /// A hot loop, then code that does as it likes and may go back to the same header.
    fn share_header(&mut self, outer: &Scope, depth: usize) {
        self.forms.insert(Form::SharedHeader);
        let outer_trips = TRIPS[0];
        let inner_trips = self.pick(&SHARED_TRIPS);
        let (header, scope) = self.header(outer, outer_trips * inner_trips, true);
        let rest = Join { spot: self.spot(self.here.frequency * outer_trips, None), passed: Vec::new() };
        let end = Join { spot: self.spot(self.here.frequency, None), passed: Vec::new() };
        self.jump(&header);
        self.enter_join(&header);
        self.hot_path(&scope, &header);
        self.branch(&header, &rest);
        self.enter(rest.spot);
        self.cold_path(&scope);
        if depth < MAX_DEPTH && self.rng.bool() {
            self.region(&scope, depth + 1);
        }
        self.branch(&header, &end);
        self.enter(end.spot);
    }

    fn hot_path(&mut self, scope: &Scope, header: &Join) {
        let asks = Asks { calls: self.rng.u8(..4) == 0, names_registers: self.rng.u8(..4) == 0 };
        let (hot, asks) = &scope.fitting(self.target, &self.variables, self.terms, asks, &mut self.rng);
        let hot_code = &|this: &mut Self| {
            this.statements(hot);
            match this.rng.u8(..6) {
                0 => this.guard(scope),
                1 if asks.calls => this.guarded_call(hot, scope),
                2 if asks.calls => {
                    this.forms.insert(Form::Call);
                    this.call(hot);
                }
                3 | 4 if asks.names_registers => this.name_register(hot),
                _ => {}
            }
        };
        let mut pad = None;
        for _ in 0..self.rng.usize(1..=4) {
            hot_code(self);
            let hot_share = self.pick(&HOT_SHARES);
            let cold_share = self.pick(&COLD_SHARES);
            match self.rng.u8(..10) {
                0 => self.fork(hot, hot_share, true, hot_code, None),
                1 => self.fork(hot, hot_share, true, hot_code, Some(hot_code)),
                2..=4 => self.fork(hot, cold_share, false, |this| this.cold_path(scope), None),
                5 => self.fork(hot, cold_share, false, |this| this.cold_path(scope), Some(hot_code)),
                6 => self.early_return(scope),
                7 | 8 => {
                    let pad = pad.get_or_insert_with(|| self.new_pad(hot, *asks, header));
                    self.may_fault(hot, pad);
                }
                _ => {}
            }
        }
        self.read_each(hot);
        if let Some(pad) = pad {
            self.landing_pad(scope, &pad, header);
        }
    }

    /// Reads a variable in a register that the instruction names, or gives it a new value there.
    fn name_register(&mut self, scope: &Scope) {
        let written = self.rng.choice(&scope.writable).copied().filter(|_| self.rng.bool());
        let variable = written.unwrap_or_else(|| self.pick(&scope.readable));
        let old = self.variables[variable].value;
        let reg = self.rng.choice(self.target.default_starts(old.ty).iter());
        let operands = match written {
            Some(variable) => vec![at(Operand::write(self.assign(variable)), reg), Operand::read(old)],
            None => vec![at(Operand::read(old), reg)],
        };
        self.forms.insert(Form::NamedRegister);
        self.function.inst("fixed", operands);
    }

    fn cold_path(&mut self, scope: &Scope) {
        self.free_code(scope);
        if self.rng.u8(..4) > 0 {
            self.call(scope);
        }
        self.free_code(scope);
    }

    fn early_return(&mut self, scope: &Scope) {
        let Spot { frequency, hot_in, .. } = self.here;
        let before = self.variables.clone();
        let out = self.spot(0.01, None);
        let rest = self.spot(frequency, hot_in);
        self.function.inst("branch", []).to(out.block, []).to(rest.block, []);
        self.enter(out);
        self.cold_path(scope);
        self.function.ret([]);
        self.variables = before;
        self.enter(rest);
    }

    /// Runs `first` this share of the time, and otherwise `second`. Without that, one edge is critical.
    fn fork(
        &mut self,
        scope: &Scope,
        share: f32,
        is_first_hot: bool,
        first: impl Fn(&mut Self),
        second: Option<&dyn Fn(&mut Self)>,
    ) {
        let fork = self.here;
        let before = self.variables.clone();
        let condition = self.read(scope);
        let mut arms = Vec::new();
        for (share, hot_in, code) in [
            (share, fork.hot_in.filter(|_| is_first_hot), Some(&first as _)),
            (1.0 - share, fork.hot_in, second),
        ] {
            let Some(code) = code else { continue };
            let start = self.spot(fork.frequency * share, hot_in);
            self.enter(start);
            code(self);
            arms.push((start.block, self.here.block, std::mem::replace(&mut self.variables, before.clone())));
        }

        let is_changed = |&it: &usize| arms.iter().any(|(_, _, after)| after[it].value != before[it].value);
        let changed = Vec::from_iter((0..before.len()).filter(is_changed));
        let args = |variables: &[Variable]| Vec::from_iter(changed.iter().map(|&it| variables[it].value));
        let join = self.spot(fork.frequency, fork.hot_in);
        self.function.switch_to(fork.block);
        let branch = self.function.inst("branch", [condition]).to(arms[0].0, []);
        match arms.get(1) {
            Some(&(start, ..)) => branch.to(start, []),
            None => branch.to(join.block, args(&before)),
        };
        for (_, end, after) in &arms {
            self.function.switch_to(*end);
            self.function.jump(join.block, args(after));
        }
        self.enter_join(&Join { spot: join, passed: changed });
    }

    fn free_code(&mut self, scope: &Scope) {
        self.statements(scope);
        if self.rng.u8(..4) == 0 {
            self.call(scope);
        }
    }

    fn statements(&mut self, scope: &Scope) {
        for _ in 0..self.rng.usize(..=4) {
            let mut input = self.read(scope);
            if let Some(&ty) = self.rng.choice(&scope.temporaries).filter(|_| self.rng.bool()) {
                let temporary = self.function.value(ty);
                self.function.inst("compute", [Operand::write(temporary), input]);
                input = Operand::read(temporary);
            }
            match self.rng.choice(&scope.writable).filter(|_| self.rng.bool()) {
                Some(&variable) => self.update(variable, input),
                None => _ = self.function.inst("use", [input]),
            }
        }
    }

    /// The old value dies where the new one is made, so one run of registers serves both.
    fn update(&mut self, variable: usize, input: Operand) {
        let old = Operand::read(self.variables[variable].value);
        let new = self.assign(variable);
        let operands = match self.rng.u8(..3) {
            0 if !self.is_ssa && input.value != Some(new) => vec![Operand::modify(new), input],
            1 => vec![Operand::write(new).tied(1), old, input],
            _ => vec![Operand::write(new), old, input],
        };
        self.function.inst("update", operands);
    }

    fn call(&mut self, scope: &Scope) {
        let operands = self.call_operands(scope);
        self.function.inst("call", operands);
    }

    /// Any result, then an argument.
    fn call_operands(&mut self, scope: &Scope) -> Vec<Operand> {
        let mut operands = vec![self.argument(scope)];
        if let Some(&variable) = self.rng.choice(&scope.writable).filter(|_| self.rng.bool())
            && let Some(reg) = self.one_of(self.target.returns(), self.variables[variable].value.ty)
        {
            operands.insert(0, Operand::write(self.assign(variable)).at(reg));
        }
        operands
    }

    fn argument(&mut self, scope: &Scope) -> Operand {
        let variable = self.pick(&scope.readable);
        let value = self.variables[variable].value;
        at(Operand::read(value), self.one_of(self.target.args(), value.ty))
    }

    fn read(&mut self, scope: &Scope) -> Operand {
        let variable = self.pick(&scope.readable);
        let Variable { value, is_constant } = self.variables[variable];
        match self.rng.u8(..8) {
            0 if is_constant => Operand::read(value).or_constant(),
            0 => Operand::read(value).or_memory(),
            _ => Operand::read(value),
        }
    }

    fn read_each(&mut self, scope: &Scope) {
        for value in self.values(&scope.readable) {
            self.function.inst("use", [Operand::read(value)]);
        }
    }

    /// The value that a write to the variable defines.
    fn assign(&mut self, variable: usize) -> Value {
        let value = &mut self.variables[variable].value;
        if self.is_ssa {
            let is_reference = self.function.is_reference(*value);
            *value = self.function.value(value.ty);
            if is_reference {
                self.function.set_reference(*value);
            }
        }
        *value
    }

    fn values(&self, variables: &[usize]) -> Vec<Value> {
        variables.iter().map(|&variable| self.variables[variable].value).collect()
    }

    /// One of the registers at which a value of the type can start.
    fn one_of(&mut self, regs: &[Reg], ty: Type) -> Option<Reg> {
        let starts = self.target.default_starts(ty);
        self.rng.choice(Vec::from_iter(regs.iter().copied().filter(|&reg| starts.contains(reg))))
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())]
    }

    fn spot(&mut self, frequency: f32, hot_in: Option<Block>) -> Spot {
        Spot { block: self.function.block(), frequency, hot_in }
    }

    fn jump(&mut self, to: &Join) {
        self.function.jump(to.spot.block, self.values(&to.passed));
    }

    fn branch(&mut self, first: &Join, second: &Join) {
        let [first_args, second_args] = [first, second].map(|to| self.values(&to.passed));
        self.function.inst("branch", []).to(first.spot.block, first_args).to(second.spot.block, second_args);
    }

    fn enter(&mut self, spot: Spot) {
        self.here = spot;
        self.function.switch_to(spot.block);
        self.function.set_frequency(spot.frequency);
        self.hot_blocks.extend(spot.hot_in.map(|header| (spot.block, header)));
    }

    fn enter_join(&mut self, join: &Join) {
        self.enter(join.spot);
        let params = Vec::from_iter(join.passed.iter().map(|&variable| self.assign(variable)));
        self.function.set_params(params);
    }
}

fn at(operand: Operand, reg: Option<Reg>) -> Operand {
    reg.map_or(operand, |reg| operand.at(reg))
}
