//! Random functions whose hot paths are known to fit in registers.
//!
//! Promises: every variable lives from the entry to the last block. A loop runs at least 8 times as often as
//! the code around it. In an innermost loop, a hot block runs at least a quarter as often as the header, and a
//! cold one at most a sixteenth. The hot blocks name no register, make no call, and use only a
//! [fitting](Scope::fitting) scope. All other code does as it likes. Odd seeds give SSA form.

use crate::variables::{self, Scope, Variable};
use fastrand::Rng;
use regdefs::{Block, Builder, Operand, Reg, Target, Type, Value};

const TRIPS: [f32; 4] = [8.0, 8.0, 30.0, 1000.0];
/// Over a quarter, since the body of a loop that tests at the top runs less often than the header.
const HOT_SHARES: [f32; 3] = [0.3, 0.5, 0.7];
const COLD_SHARES: [f32; 4] = [1.0 / 16.0, 1.0 / 16.0, 0.01, 1e-6];
/// The most loops and branches around an innermost loop.
const MAX_DEPTH: usize = 2;

pub struct Generated {
    pub function: Builder,
    /// Those of every innermost loop. No edge joins the hot blocks of two loops.
    pub hot_blocks: Vec<Block>,
}

pub struct Generator<'a, const W: usize> {
    target: &'a Target<W>,
    types: &'a [Type],
    rng: Rng,
    is_ssa: bool,
    function: Builder,
    variables: Vec<Variable>,
    hot_blocks: Vec<Block>,
    here: Spot,
}

/// A block that may still lack its terminator.
#[derive(Clone, Copy)]
struct Spot {
    block: Block,
    frequency: f32,
    is_hot: bool,
}

impl<'a, const W: usize> Generator<'a, W> {
    pub fn new(target: &'a Target<W>, types: &'a [Type], seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed).fork();
        let mut function = Builder::new();
        function.set_frequency(1.0);
        let variables = variables::declare(target, types, &mut function, &mut rng);
        let here = Spot { block: Block(0), frequency: 1.0, is_hot: false };
        Self { target, types, rng, is_ssa: seed % 2 == 1, function, variables, hot_blocks: Vec::new(), here }
    }

    pub fn function(mut self) -> Generated {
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
        Generated { function: self.function, hot_blocks: self.hot_blocks }
    }

    /// Code with at least one innermost loop in it.
    fn region(&mut self, scope: &Scope, depth: usize) {
        self.free_code(scope);
        let nested = |this: &mut Self, scope: &Scope| {
            for _ in 0..this.rng.usize(1..=2) {
                this.region(scope, depth + 1);
            }
        };
        match self.rng.u8(..6) {
            0 | 1 if depth < MAX_DEPTH => self.repeat(scope, false, nested),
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
            _ => self.repeat(scope, true, Self::hot_path),
        }
        self.free_code(scope);
    }

    /// A loop with its test at the top or at the bottom.
    fn repeat(&mut self, outer: &Scope, is_hot: bool, body: impl Fn(&mut Self, &Scope)) {
        let mut scope = outer.clone();
        scope.writable.retain(|_| self.rng.bool());
        let carried = if self.is_ssa { scope.writable.clone() } else { Vec::new() };
        let frequency = self.here.frequency * self.pick(&TRIPS);
        let (header, exit) = (self.spot(frequency, is_hot), self.spot(self.here.frequency, false));
        self.function.jump(header.block, self.values(&carried));
        self.enter_with_params(header, &carried);
        if self.rng.bool() {
            body(self, &scope);
            let args = self.values(&carried);
            self.function.inst("branch", []).to(header.block, args).to(exit.block, []);
        } else {
            let (at_header, rest) = (self.variables.clone(), self.spot(frequency - exit.frequency, is_hot));
            self.function.inst("branch", []).to(rest.block, []).to(exit.block, []);
            self.enter(rest);
            body(self, &scope);
            self.function.jump(header.block, self.values(&carried));
            self.variables = at_header;
        }
        self.enter(exit);
    }

    fn hot_path(&mut self, scope: &Scope) {
        let hot = &scope.fitting(self.target, &self.variables, &mut self.rng);
        let hot_code = &|this: &mut Self| this.statements(hot);
        for _ in 0..self.rng.usize(1..=4) {
            self.statements(hot);
            let (hot_share, cold_share) = (self.pick(&HOT_SHARES), self.pick(&COLD_SHARES));
            match self.rng.u8(..8) {
                0 => self.fork(hot, hot_share, true, hot_code, None),
                1 => self.fork(hot, hot_share, true, hot_code, Some(hot_code)),
                2..=4 => self.fork(hot, cold_share, false, |this| this.cold_path(scope), None),
                5 => self.fork(hot, cold_share, false, |this| this.cold_path(scope), Some(hot_code)),
                6 => self.early_return(scope),
                _ => {}
            }
        }
        self.read_each(hot);
    }

    fn cold_path(&mut self, scope: &Scope) {
        self.free_code(scope);
        if self.rng.u8(..4) > 0 {
            self.call(scope);
        }
        self.free_code(scope);
    }

    fn early_return(&mut self, scope: &Scope) {
        let Spot { frequency, is_hot, .. } = self.here;
        let (before, out, rest) =
            (self.variables.clone(), self.spot(0.01, false), self.spot(frequency, is_hot));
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
        let (fork, before) = (self.here, self.variables.clone());
        let condition = self.read(scope);
        let mut arms = Vec::new();
        for (share, is_hot, code) in
            [(share, is_first_hot, Some(&first as _)), (1.0 - share, fork.is_hot, second)]
        {
            let Some(code) = code else { continue };
            let start = self.spot(fork.frequency * share, is_hot);
            self.enter(start);
            code(self);
            arms.push((start.block, self.here.block, std::mem::replace(&mut self.variables, before.clone())));
        }

        let is_changed = |&it: &usize| arms.iter().any(|(_, _, after)| after[it].value != before[it].value);
        let changed = Vec::from_iter((0..before.len()).filter(is_changed));
        let args = |variables: &[Variable]| Vec::from_iter(changed.iter().map(|&it| variables[it].value));
        let join = self.spot(fork.frequency, fork.is_hot);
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
        self.enter_with_params(join, &changed);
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
        let (old, new) = (Operand::read(self.variables[variable].value), self.assign(variable));
        let operands = match self.rng.u8(..3) {
            0 if !self.is_ssa && input.value != Some(new) => vec![Operand::modify(new), input],
            1 => vec![Operand::write(new).tied(1), old, input],
            _ => vec![Operand::write(new), old, input],
        };
        self.function.inst("update", operands);
    }

    fn call(&mut self, scope: &Scope) {
        let argument = self.pick(&scope.readable);
        let argument = self.variables[argument].value;
        let mut operands = vec![at(Operand::read(argument), self.one_of(self.target.args(), argument.ty))];
        if let Some(&variable) = self.rng.choice(&scope.writable).filter(|_| self.rng.bool())
            && let Some(reg) = self.one_of(self.target.returns(), self.variables[variable].value.ty)
        {
            operands.insert(0, Operand::write(self.assign(variable)).at(reg));
        }
        self.function.inst("call", operands).call(self.target.convention());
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
            *value = self.function.value(value.ty);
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

    fn spot(&mut self, frequency: f32, is_hot: bool) -> Spot {
        Spot { block: self.function.block(), frequency, is_hot }
    }

    fn enter(&mut self, spot: Spot) {
        self.here = spot;
        self.function.switch_to(spot.block);
        self.function.set_frequency(spot.frequency);
        if spot.is_hot {
            self.hot_blocks.push(spot.block);
        }
    }

    fn enter_with_params(&mut self, spot: Spot, variables: &[usize]) {
        self.enter(spot);
        let params = Vec::from_iter(variables.iter().map(|&variable| self.assign(variable)));
        self.function.set_params(params);
    }
}

fn at(operand: Operand, reg: Option<Reg>) -> Operand {
    reg.map_or(operand, |reg| operand.at(reg))
}
