//! Random functions that use only what `Fast` does by itself, on few registers.
//!
//! Blocks are made in an order in which each follows a predecessor, but are numbered at random. A block mostly reads
//! what is defined on every forward path to it, and sometimes anything.

use fastrand::Rng;
use regdefs::{Block, Builder, Class, ClientSlot, Operand, Reg, SlotShape, Target, Type, Value};

pub struct Generator<'a, const W: usize> {
    target: &'a Target<W>,
    types: &'a [Type],
    rng: Rng,
    f: Builder,
    /// What is defined at the point in hand, and what is defined anywhere.
    available: Vec<Value>,
    defined: Vec<Value>,
    constants: Vec<Value>,
    homed: Vec<Value>,
    /// In how many of 16 cases a def writes an old value, and a use reads one that may be undefined.
    reuse: u8,
    recklessness: u8,
}

impl<'a, const W: usize> Generator<'a, W> {
    pub fn function(target: &'a Target<W>, types: &'a [Type], seed: u64) -> Builder {
        let mut rng = Rng::with_seed(seed);
        let reuse = [0, 0, 2, 8][rng.usize(..4)];
        let recklessness = [0, 0, 2][rng.usize(..3)];
        let mut generator = Self {
            target,
            types,
            rng,
            f: Builder::new(),
            available: Vec::new(),
            defined: Vec::new(),
            constants: Vec::new(),
            homed: Vec::new(),
            reuse,
            recklessness,
        };
        generator.blocks();
        generator.f
    }

    fn blocks(&mut self) {
        let count = self.rng.usize(1..12);
        let mut blocks =
            Vec::from_iter((0..count).map(|index| if index == 0 { Block(0) } else { self.f.block() }));
        if self.chance(5) {
            self.rng.shuffle(&mut blocks);
        }
        let successors = self.edges(count);
        let params = Vec::from_iter((0..count).map(|index| {
            let count = if index > 0 && self.chance(8) { self.rng.usize(..7) } else { 0 };
            Vec::from_iter((0..count).map(|_| self.new_value()))
        }));
        let mut arriving: Vec<Option<Vec<Value>>> = vec![None; count];
        for (index, &block) in blocks.iter().enumerate() {
            self.f.switch_to(block);
            self.available = arriving[index].take().unwrap_or_default();
            if index == 0 {
                self.entry();
            }
            self.f.set_params(params[index].iter().copied());
            params[index].iter().for_each(|&param| self.define(param));
            for _ in 0..[0, 0, 2, 5, 12][self.rng.usize(..5)] {
                self.instruction();
            }
            let targets = successors[index].iter().map(|&to| (blocks[to], &params[to][..]));
            self.terminator(&Vec::from_iter(targets));
            for &to in &successors[index] {
                let known = arriving[to].get_or_insert_with(|| self.available.clone());
                known.retain(|value| self.available.contains(value));
            }
        }
    }

    fn edges(&mut self, count: usize) -> Vec<Vec<usize>> {
        let mut successors = vec![Vec::new(); count];
        for to in 1..count {
            // A few blocks are unreachable.
            if self.rng.u8(..50) > 0 {
                successors[self.rng.usize(to.saturating_sub(3)..to)].push(to);
            }
        }
        for _ in 0..self.rng.usize(..=count) {
            let to = self.rng.usize(usize::from(count > 1)..count);
            successors[self.rng.usize(..count)].push(to);
        }
        successors.iter_mut().for_each(|own| self.rng.shuffle(own));
        successors
    }

    fn entry(&mut self) {
        self.f.set_entry();
        for _ in 0..self.rng.usize(..3) {
            let constant = self.new_value();
            let class =
                if self.chance(2) { self.class(constant) } else { self.target.default_class(constant.ty) };
            self.f.set_constant(constant, class);
            self.constants.push(constant);
        }
        for _ in 0..[0, 0, 2, 6][self.rng.usize(..4)] {
            let value = self.new_value();
            let home = self.local();
            self.f.set_home(value, home);
            self.homed.push(value);
        }
        let mut taken = Vec::new();
        let arguments = Vec::from_iter((0..self.rng.usize(..5)).map(|_| {
            let value = self.new_value();
            self.define(value);
            match self.free_register(value, &mut taken).filter(|_| self.chance(10)) {
                Some(reg) => Operand::write(value).at(reg),
                None => Operand::write(value).in_client_slot(self.local()),
            }
        }));
        self.f.inst("arguments", arguments).entry();
    }

    fn instruction(&mut self) {
        let kind = self.rng.u8(..16);
        if kind < 2 {
            let from = self.input(None);
            let ty = self.chance(14).then_some(from.ty);
            let to = self.output(ty, &[from]);
            let def =
                if self.chance(2) { Operand::write(to).within(self.class(to)) } else { Operand::write(to) };
            self.f.inst("copy", [def, Operand::read(from)]);
            return self.define(to);
        }
        let operands = if kind < 5 { self.call_operands() } else { self.operands(kind < 9) };
        let clobbered = self.chance(1).then(|| self.rng.choice(Vec::from_iter(self.target.allocatable())));
        let home_access = self.rng.u8(..16);
        let mut inst = self.f.inst("op", operands).clobbers_regs(clobbered.flatten());
        if kind < 4 {
            inst = inst.call(self.target.convention());
        }
        match home_access {
            0 => _ = inst.reads_homes(),
            1 => _ = inst.writes_homes(),
            _ => {}
        }
    }

    fn operands(&mut self, is_constrained: bool) -> Vec<Operand> {
        let inputs = Vec::from_iter((0..self.rng.usize(..3)).map(|_| self.input(None)));
        let mut operands =
            Vec::from_iter(inputs.iter().map(|&value| self.refined_use(value, is_constrained)));
        let is_ordinary = |operand: &Operand| !operand.is_anywhere();
        if matches!(inputs[..], [a, b] if a.ty == b.ty) && operands.iter().all(is_ordinary) && self.chance(6)
        {
            operands[0] = operands[0].commutes_with(1);
        }
        let mut outputs = Vec::new();
        #[expect(clippy::needless_range_loop, reason = "there may be more outputs than inputs")]
        for index in 0..[0, 1, 1, 1, 1 + usize::from(is_constrained)][self.rng.usize(..5)] {
            let is_open = |input: &Operand| !input.is_throughout() && is_ordinary(input) && !input.writes();
            let is_tied = operands.get(index).is_some_and(is_open) && self.chance(7);
            let value = self.output(is_tied.then(|| inputs[index].ty), &outputs);
            outputs.push(value);
            let is_old = self.available.contains(&value) || self.homed.contains(&value);
            let def = if is_old && self.chance(8) { Operand::modify(value) } else { Operand::write(value) };
            operands.push(match self.rng.u8(..16) {
                _ if is_tied && self.chance(2) => Operand::write(value).tied(index as u16).early(),
                _ if is_tied => Operand::write(value).tied(index as u16),
                _ if !is_constrained => def,
                0..3 => def.early(),
                3..5 => def.within(self.class(value)),
                5..7 => self.free_register(value, &mut Vec::new()).map_or(def, |reg| def.at(reg)),
                7 => def.in_memory(),
                8..12 => def.or_memory_alone(),
                _ => def,
            });
        }
        outputs.into_iter().for_each(|value| self.define(value));
        operands
    }

    fn refined_use(&mut self, value: Value, is_constrained: bool) -> Operand {
        let plain = Operand::read(value);
        match self.rng.u8(..20) {
            0 => plain.or_memory(),
            _ if !is_constrained => plain,
            1..3 => plain.late(),
            3..5 => plain.within(self.class(value)),
            5..7 => self.free_register(value, &mut Vec::new()).map_or(plain, |reg| plain.at(reg)),
            7..9 => plain.or_memory_alone(),
            9 => plain.or_constant(),
            10 => plain.anywhere(),
            11 => plain.anywhere().late(),
            12 if !self.constants.contains(&value) && self.chance(4) => plain.in_memory(),
            _ => plain,
        }
    }

    fn call_operands(&mut self) -> Vec<Operand> {
        let mut taken = Vec::new();
        let mut operands = Vec::from_iter((0..self.rng.usize(..6)).map(|_| {
            let value = self.input(None);
            match self.free_register(value, &mut taken).filter(|_| self.chance(13)) {
                Some(reg) => Operand::read(value).at(reg),
                None if self.chance(4) => Operand::read(value).anywhere().late(),
                None => Operand::read(value).in_client_slot(self.local()),
            }
        }));
        let mut results = Vec::new();
        taken.clear();
        for _ in 0..self.rng.usize(..3) {
            let value = self.output(None, &results);
            results.push(value);
            operands.push(match self.free_register(value, &mut taken).filter(|_| self.chance(14)) {
                Some(reg) => Operand::write(value).at(reg),
                None => Operand::write(value).in_client_slot(self.local()),
            });
        }
        results.into_iter().for_each(|value| self.define(value));
        operands
    }

    fn terminator(&mut self, targets: &[(Block, &[Value])]) {
        // An argument's type may have no value yet, and making one takes an instruction.
        targets.iter().flat_map(|target| target.1).for_each(|param| _ = self.input(Some(param.ty)));
        let operands = if self.chance(5) { self.operands(false) } else { Vec::new() };
        let mut args = |params: &[Value]| Vec::from_iter(params.iter().map(|it| self.input(Some(it.ty))));
        let edges = Vec::from_iter(targets.iter().map(|&(to, params)| (to, args(params))));
        let inst = self.f.inst("branch", operands).terminator();
        let inst = if edges.is_empty() { inst.reads_homes() } else { inst };
        edges.into_iter().fold(inst, |inst, (to, args)| inst.to(to, args));
    }

    fn input(&mut self, ty: Option<Type>) -> Value {
        let is_reckless = self.chance(self.recklessness);
        let own = if is_reckless { &self.defined } else { &self.available };
        let all = own.iter().chain(&self.constants).chain(&self.homed).copied();
        let suited = Vec::from_iter(all.filter(|value| ty.is_none_or(|ty| ty == value.ty)));
        self.rng.choice(suited).unwrap_or_else(|| {
            let value = self.f.value(ty.unwrap_or(self.types[0]));
            self.f.inst("make", [Operand::write(value)]);
            self.define(value);
            value
        })
    }

    fn output(&mut self, ty: Option<Type>, shunned: &[Value]) -> Value {
        let old = if self.chance(self.reuse) { &self.defined[..] } else { &[] };
        let homed = if self.rng.u8(..16) < 5 { &self.homed[..] } else { &[] };
        let suits = |value: &&Value| ty.is_none_or(|ty| ty == value.ty) && !shunned.contains(value);
        let suited = Vec::from_iter(old.iter().chain(homed).filter(suits).copied());
        self.rng.choice(suited).unwrap_or_else(|| match ty {
            Some(ty) => self.f.value(ty),
            None => self.new_value(),
        })
    }

    fn new_value(&mut self) -> Value {
        let ty = if self.chance(10) { self.types[0] } else { self.types[self.rng.usize(..self.types.len())] };
        self.f.value(ty)
    }

    fn define(&mut self, value: Value) {
        for list in [&mut self.available, &mut self.defined] {
            if !list.contains(&value) {
                list.push(value);
            }
        }
    }

    /// One that has some of the value's default class.
    fn class(&mut self, value: Value) -> Class {
        let default = self.target.default_starts(value.ty);
        let meets = |&class: &Class| (self.target.starts(class, value.ty) & default).len() > 1;
        let suited = Vec::from_iter(self.target.machine().classes().filter(meets));
        self.rng.choice(suited).unwrap_or(self.target.default_class(value.ty))
    }

    fn free_register(&mut self, value: Value, taken: &mut Vec<Reg>) -> Option<Reg> {
        let free = self.target.default_starts(value.ty).iter().filter(|reg| !taken.contains(reg));
        self.rng.choice(Vec::from_iter(free)).inspect(|&reg| taken.push(reg))
    }

    fn local(&mut self) -> u32 {
        self.f.client_slot(ClientSlot::Local(SlotShape { bytes: 16, align: 16, scalable: false }))
    }

    fn chance(&mut self, sixteenths: u8) -> bool {
        self.rng.u8(..16) < sixteenths
    }
}
