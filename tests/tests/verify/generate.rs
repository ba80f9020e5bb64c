//! Seeded random functions that use every feature of the input, and that must all allocate.
//!
//! Each function draws its own odds for each feature, so that some are plain and some are thick with one.
//! An instruction is kept only if brute force can place it.

use regdefs::{Access, Block, Constraint, Inst, Operand, Reg, RegSet, Target, Type, Value};

use crate::brute::placeable;
use crate::program::{BlockData, InstData, Program};
use crate::rng::Rng;

/// One in how many; 0 for never.
struct Odds {
    reassign: usize,
    undefined: usize,
    constant: usize,
    copy: usize,
    call: usize,
    clobber: usize,
    class: usize,
    fixed: usize,
    memory: usize,
    borrowed: usize,
    tie: usize,
    part: usize,
    part_copies: usize,
    moment: usize,
    commute: usize,
}

pub struct Generator<'a, const W: usize> {
    target: &'a Target<W>,
    rng: Rng,
    odds: Odds,
    pub types: Vec<Type>,
    /// The few registers that fixed operands favour, so that they meet.
    favourites: RegSet<W>,
    program: Program,
    values: Vec<Value>,
    /// The values that are defined on every path to here.
    available: Vec<Value>,
}

/// The types that have an allocatable start, and a way from each such start to memory and back: through
/// other starts, if `by_detour`.
pub fn usable_types<const W: usize>(target: &Target<W>, by_detour: bool) -> Vec<Type> {
    let is_usable = |&ty: &Type| {
        let starts = target.starts_within(target.allocatable(), ty);
        let moves = |from: Reg, to: Reg| {
            let apart = |a: Reg, b: Reg| a.index() + target.span(ty, a) <= b.index();
            by_detour && (apart(from, to) || apart(to, from)) && target.move_cost(ty, from, to).is_some()
        };
        let all_reached = |is_direct: &dyn Fn(Reg) -> bool, is_step: &dyn Fn(Reg, Reg) -> bool| {
            let mut reached = RegSet::<W>::from_iter(starts.iter().filter(|&start| is_direct(start)));
            let is_next = |reached: RegSet<W>, start| reached.iter().any(|known| is_step(known, start));
            while let Some(start) = starts.difference(reached).iter().find(|&start| is_next(reached, start)) {
                reached.insert(start);
            }
            reached == starts
        };
        !starts.is_empty()
            && all_reached(&|start| target.load_cost(ty, start).is_some(), &moves)
            && all_reached(&|start| target.store_cost(ty, start).is_some(), &|known, start| {
                moves(start, known)
            })
    };
    target.machine().types().filter(|&ty| !target.default_starts(ty).is_empty()).filter(is_usable).collect()
}

impl<'a, const W: usize> Generator<'a, W> {
    pub fn new(target: &'a Target<W>, usable: &[Type], seed: u64) -> Self {
        let mut rng = Rng::new(seed);
        let mut draw = |common: usize| rng.pick(&[0, common, common, 4 * common]);
        let odds = Odds {
            reassign: draw(2),
            undefined: draw(12),
            constant: draw(5),
            copy: draw(3),
            call: draw(5),
            clobber: draw(6),
            class: draw(3),
            fixed: draw(4),
            memory: draw(5),
            borrowed: draw(12),
            tie: draw(2),
            part: draw(4),
            part_copies: draw(3),
            moment: draw(4),
            commute: draw(2),
        };
        let types = Vec::from_iter((0..1 + rng.below(4)).map(|_| rng.pick(usable)));
        let favourites = target.allocatable().iter().filter(|_| rng.one_in(4)).collect();
        let (program, values, available) = Default::default();
        Self { target, rng, odds, types, favourites, program, values, available }
    }

    pub fn function(mut self) -> Program {
        let usual = self.rng.pick(&[(1, 30), (3, 8), (6, 6), (6, 6), (12, 4), (24, 2)]);
        let (most_blocks, most_insts) = if self.rng.one_in(100) { (32, 24) } else { usual };
        let count = 1 + self.rng.below(most_blocks);
        let dominators = self.control_flow(count);
        let mut defined: Vec<Vec<Value>> = Vec::new();
        for (block, dominators) in dominators.into_iter().enumerate() {
            let earlier = (0..block).filter(|earlier| dominators >> earlier & 1 != 0);
            self.available = earlier.flat_map(|earlier| defined[earlier].clone()).collect();
            let inherited = self.available.len();
            self.available.extend(self.program.blocks[block].params.clone());
            let room = self.target.default_starts(self.types[0]).len().min(24);
            let pressure = if block == 0 { self.rng.pick(&[0, room / 2, room + 2]) } else { 0 };
            for _ in 0..pressure {
                let value = self.fresh(None);
                self.push(block, InstData::new([Operand::write(value)]));
            }
            for _ in 0..self.rng.below(most_insts + 1) {
                self.body_inst(block);
            }
            let edge_count = self.program.blocks[block].edges.len();
            if edge_count == 0 || self.rng.one_in(8) {
                for value in self.available.clone() {
                    if !self.rng.one_in(3) {
                        self.push(block, InstData::new([Operand::read(value)]));
                    }
                }
            }
            let last = if self.rng.one_in(2) { InstData::default() } else { self.placeable_inst(Self::inst) };
            self.push(block, InstData { is_terminator: true, ..last });
            for edge in 0..edge_count {
                let to = self.program.blocks[block].edges[edge].0;
                for param in self.program.blocks[to.0 as usize].params.clone() {
                    let arg = self.used(Some(param.ty));
                    self.program.blocks[block].edges[edge].1.push(arg);
                }
            }
            defined.push(self.available.split_off(inherited));
        }
        self.define_the_rest();
        if self.rng.one_in(2) {
            self.renumber();
        }
        self.program
    }

    /// One instruction that may or may not be placeable, among live values, and what brute force says.
    pub fn single_inst(mut self) -> (Program, Option<bool>) {
        self.program.blocks.push(BlockData::default());
        (self.odds.undefined, self.odds.fixed) = (0, self.rng.pick(&[2, 4, 0]));
        for _ in 0..1 + self.rng.below(6) {
            let value = self.fresh(None);
            self.push(0, InstData::new([Operand::write(value)]));
        }
        let inst = self.inst();
        let verdict = placeable(self.target, &self.program, &inst);
        self.push(0, inst);
        for value in self.available.clone() {
            if self.rng.one_in(2) {
                self.push(0, InstData::new([Operand::read(value)]));
            }
        }
        self.push(0, InstData { is_terminator: true, ..InstData::default() });
        self.define_the_rest();
        (self.program, verdict)
    }

    /// Makes the blocks, edges and parameters, and gives each block's dominators, which precede it.
    fn control_flow(&mut self, count: usize) -> Vec<u32> {
        self.program.blocks.resize(count, BlockData::default());
        let (with_frequencies, most_params) = (self.rng.one_in(4), self.rng.pick(&[0, 2, 2, 6]));
        let mut edges = Vec::new();
        for block in 1..count {
            if !self.rng.one_in(20) {
                edges.push((block - 1 - self.rng.below(block.min(3)), block));
            }
            for _ in 0..self.rng.below(most_params + 1) {
                let reused =
                    self.rng.choose(self.values.clone()).filter(|_| self.rng.one_in(self.odds.reassign));
                let param = reused.unwrap_or_else(|| self.fresh(None));
                if !self.program.blocks[block].params.contains(&param) {
                    self.program.blocks[block].params.push(param);
                }
            }
        }
        edges.extend((0..self.rng.below(count + 1)).map(|_| (self.rng.below(count), self.rng.below(count))));
        self.rng.shuffle(&mut edges);
        let mut dominators = vec![u32::MAX; count];
        dominators[0] = 1;
        for _ in 0..count {
            edges.iter().for_each(|&(from, to)| dominators[to] &= dominators[from] | 1 << to);
        }
        for (from, to) in edges {
            self.program.blocks[from].edges.push((Block(to as u32), Vec::new()));
        }
        for block in self.program.blocks.iter_mut().filter(|_| with_frequencies) {
            block.frequency =
                Some(self.rng.pick(&[-0.0, 1e-45, 0.01, 1.0, 1.0, 7.5, 1e4, f32::MAX, f32::INFINITY]));
        }
        dominators
    }

    fn body_inst(&mut self, block: usize) {
        if self.rng.one_in(self.odds.constant) {
            let value = self.fresh(None);
            let classes =
                self.target.machine().classes().filter(|&it| !self.target.starts(it, value.ty).is_empty());
            self.program.constants[value.index as usize] = self.rng.choose(classes);
            self.available.push(value);
            match self.rng.below(8) {
                0..4 => {}
                4..7 => self.program.push(block, InstData::new([Operand::write(value)])),
                _ => {
                    // There and back, which is the one way for a copy to define a constant rightly.
                    let other = self.fresh(Some(value.ty));
                    for (to, from) in [(other, value), (value, other)] {
                        let copy = InstData::new([Operand::write(to), Operand::read(from)]);
                        self.push(block, InstData { is_copy: true, ..copy });
                    }
                }
            }
        }
        if self.rng.one_in(self.odds.part_copies) {
            self.part_copies(block);
        }
        let make = if self.rng.one_in(self.odds.copy) { Self::copy } else { Self::inst };
        let inst = self.placeable_inst(make);
        self.push(block, inst);
    }

    /// Builds a wide value from narrower ones, or takes one apart, with a copy for each part.
    fn part_copies(&mut self, block: usize) {
        let target = self.target;
        let span = |ty| target.default_starts(ty).first().map_or(0, |start| target.span(ty, start));
        let Some(wide_type) = self.rng.choose(self.types.iter().copied().filter(|&ty| span(ty) > 1)) else {
            return;
        };
        let narrow_type =
            self.rng.choose(self.types.iter().copied().filter(|&ty| span(ty) < span(wide_type)));
        let (count, builds) = (narrow_type.map_or(1, span).max(1), self.rng.one_in(2));
        let wide = if builds { self.defined(Some(wide_type)) } else { self.used(Some(wide_type)) };
        let mut offsets = Vec::from_iter((0..=span(wide_type) - count).step_by(count));
        self.rng.shuffle(&mut offsets);
        offsets.truncate(4);
        for offset in offsets {
            let operands = if builds {
                let mut part = Operand::write(wide).parts(offset as u8, count as u8);
                if !self.available.contains(&wide) {
                    part = part.fresh();
                }
                [part, Operand::read(self.used(narrow_type))]
            } else {
                [
                    Operand::write(self.defined(narrow_type)),
                    Operand::read(wide).parts(offset as u8, count as u8),
                ]
            };
            let copy = InstData { is_copy: true, ..InstData::new(operands) };
            if placeable(target, &self.program, &copy) == Some(true) {
                self.push(block, copy);
            }
        }
    }

    fn placeable_inst(&mut self, make: fn(&mut Self) -> InstData) -> InstData {
        for _ in 0..8 {
            let inst = make(self);
            if placeable(self.target, &self.program, &inst) == Some(true) {
                return inst;
            }
        }
        InstData::default()
    }

    fn copy(&mut self) -> InstData {
        let from = self.used(None);
        let ty = Some(from.ty).filter(|_| !self.rng.one_in(4));
        let mut operands = [Operand::write(self.defined(ty)), Operand::read(from)];
        for operand in &mut operands {
            if self.rng.one_in(2) {
                *operand = self.constrain(*operand);
            }
        }
        self.rng.shuffle(&mut operands);
        InstData { is_copy: true, ..InstData::new(operands) }
    }

    fn inst(&mut self) -> InstData {
        let (target, mut operands) = (self.target, Vec::new());
        let usual = self.rng.pick(&[1, 2, 2, 3, 3, 3, 4, 5, 7]);
        for _ in 0..if self.rng.one_in(200) { 16 } else { usual } {
            let mut operand = match self.rng.below(8) {
                0..3 => Operand::write(self.defined(None)),
                3 if self.rng.one_in(self.odds.reassign) => match self.used(None) {
                    value if self.is_constant(value) => Operand::read(value),
                    value => Operand::modify(value),
                },
                _ => Operand::read(self.used(None)),
            };
            // Naming a value twice is a common source of faults.
            let again = self.rng.choose(operands.iter().filter_map(|it: &Operand| it.value));
            if let Some(value) = again.filter(|&value| !self.is_constant(value) && self.rng.one_in(6)) {
                let keeps_form =
                    self.odds.reassign > 0 || (!operand.writes() && self.available.contains(&value));
                operand.value = if keeps_form { Some(value) } else { operand.value };
            }
            operand = throughout_if(self.rng.one_in(self.odds.moment), operand);
            operands.push(self.constrain(operand));
        }
        if self.rng.one_in(self.odds.borrowed) {
            let access = self.rng.pick(&[Access::Use, Access::Def, Access::Modify]);
            let is_free =
                |reg: &Reg| target.exists(*reg) && (access == Access::Use || target.constant(*reg).is_none());
            let names_fixed = |it: &Operand| matches!(it.constraint, Constraint::Reg(_));
            let reg = self.rng.choose(target.fixed().iter().filter(is_free));
            operands.extend(
                reg.filter(|_| !operands.iter().any(names_fixed)).map(|reg| Operand::fixed(access, reg)),
            );
        }
        self.rng.shuffle(&mut operands);

        let is_whole =
            |it: &Operand, access| it.access == access && it.value.is_some() && it.part_offset().is_none();
        let uses = Vec::from_iter((0..operands.len()).filter(|&at| is_whole(&operands[at], Access::Use)));
        let mut untied = Vec::from_iter(uses.iter().copied().filter(|&at| !operands[at].is_throughout()));
        for at in 0..operands.len() {
            if is_whole(&operands[at], Access::Def) && !untied.is_empty() && self.rng.one_in(self.odds.tie) {
                let to = untied.swap_remove(self.rng.below(untied.len()));
                let is_lent =
                    matches!(operands[to].constraint, Constraint::Reg(reg) if target.fixed().contains(reg));
                let ty = operands[to].value.map(|value| value.ty).filter(|_| is_lent || !self.rng.one_in(4));
                let throughout = operands[at].is_throughout();
                operands[at] = throughout_if(throughout, Operand::write(self.defined(ty)).tied(to as u16));
            }
        }
        if uses.len() >= 2 && self.rng.one_in(self.odds.commute) {
            let (a, b) = (self.rng.pick(&uses), self.rng.pick(&uses));
            if a != b && operands[a].value.map(|value| value.ty) == operands[b].value.map(|value| value.ty) {
                operands[a] = operands[a].commutes_with(b as u16);
            }
        }

        let mut inst = InstData::new(operands);
        if self.rng.one_in(self.odds.call) {
            let other = self.rng.choose(target.machine().conventions().filter(|&it| target.supports(it)));
            inst.call = if self.rng.one_in(2) { other } else { Some(target.convention()) };
        }
        if self.rng.one_in(self.odds.clobber) {
            let odds = self.rng.pick(&[1, 2, 4, 8]);
            let set = RegSet::<W>::from_iter(target.allocatable().iter().filter(|_| self.rng.one_in(odds)));
            inst.clobbers = set.words().into();
        }
        inst
    }

    fn constrain(&mut self, mut operand: Operand) -> Operand {
        let (target, Some(value)) = (self.target, operand.value) else { return operand };
        let starts = target.starts_within(target.allocatable(), value.ty);
        let favoured = self.rng.choose(starts.intersection(self.favourites)).filter(|_| !self.rng.one_in(4));
        let mut reg = favoured.or_else(|| self.rng.choose(starts)).expect("the type is usable");
        let span = target.span(value.ty, reg);
        if self.rng.one_in(self.odds.part) && (span > 1 || self.rng.one_in(4)) && !self.is_constant(value) {
            let part = self.rng.below(span);
            let count = if self.rng.one_in(2) { 1 } else { 1 + self.rng.below(span - part) };
            (operand, reg) = (operand.parts(part as u8, count as u8), Reg::from_index(reg.index() + part));
            if operand.access == Access::Def && (!self.available.contains(&value) || self.rng.one_in(4)) {
                operand = operand.fresh();
            }
        }
        if self.rng.one_in(self.odds.fixed) {
            operand = operand.at(reg);
        } else if self.rng.one_in(self.odds.class) {
            let classes =
                target.machine().classes().filter(|&class| target.machine().members(class).contains(reg));
            operand = self.rng.choose(classes).map_or(operand, |class| operand.within(class));
        }
        if operand.part_offset().is_some() {
            return operand;
        }
        if self.rng.one_in(self.odds.memory) {
            if self.rng.one_in(3) {
                operand.constraint = Constraint::Memory;
            } else {
                operand = operand.or_memory();
            }
        } else if self.rng.one_in(self.odds.borrowed) {
            operand.constraint = Constraint::Default;
            let is_open = |&start: &Reg| {
                let run = target.run(value.ty, start);
                let constants = run.iter().filter(|&reg| target.constant(reg).is_some()).count();
                run.is_subset(target.fixed())
                    && (constants == 0 || (!operand.reads() && constants < run.len()))
                    && (target.load_cost(value.ty, start).is_some()
                        || starts.iter().any(|from| target.move_cost(value.ty, from, start).is_some()))
                    && (target.store_cost(value.ty, start).is_some()
                        || starts.iter().any(|to| target.move_cost(value.ty, start, to).is_some()))
            };
            let fixed = self.rng.choose(target.fits(value.ty).difference(starts).iter().filter(is_open));
            let in_slot = operand.in_client_slot(self.rng.below(3) as u32);
            let Some(reg) = fixed.filter(|_| !self.rng.one_in(3)) else { return in_slot };
            operand = if self.rng.one_in(8) { operand.at(reg).or_memory() } else { operand.at(reg) };
        }
        if operand.access == Access::Use && self.rng.one_in(self.odds.constant.min(3)) {
            operand.or_constant()
        } else {
            operand
        }
    }

    /// A value to read, which now and then may be undefined here.
    fn used(&mut self, ty: Option<Type>) -> Value {
        let pool = if self.rng.one_in(self.odds.undefined) { &self.values } else { &self.available };
        let mut pool =
            Vec::from_iter(pool.iter().copied().filter(|value| ty.is_none_or(|ty| ty == value.ty)));
        if self.rng.one_in(2) {
            pool.drain(..pool.len().saturating_sub(4));
        }
        self.rng.choose(pool).unwrap_or_else(|| self.fresh(ty))
    }

    fn defined(&mut self, ty: Option<Type>) -> Value {
        let old = self.rng.one_in(self.odds.reassign).then(|| self.used(ty));
        old.filter(|&value| !self.is_constant(value)).unwrap_or_else(|| self.fresh(ty))
    }

    fn fresh(&mut self, ty: Option<Type>) -> Value {
        let value = Value::new(self.values.len() as u32, ty.unwrap_or_else(|| self.rng.pick(&self.types)));
        self.values.push(value);
        self.program.constants.push(None);
        value
    }

    fn is_constant(&self, value: Value) -> bool {
        self.program.constants[value.index as usize].is_some()
    }

    fn push(&mut self, block: usize, inst: InstData) {
        for value in inst.operands.iter().filter(|it| it.writes()).filter_map(|it| it.value) {
            if !self.available.contains(&value) {
                self.available.push(value);
            }
        }
        self.program.push(block, inst);
    }

    /// Gives a def to each value that is read but has none: at the start, or anywhere at all.
    fn define_the_rest(&mut self) {
        let (mut read, mut defined) = (vec![false; self.values.len()], vec![false; self.values.len()]);
        for operand in self.program.insts.iter().flat_map(|inst| &inst.operands) {
            if let Some(value) = operand.value {
                let list = if operand.reads() { &mut read } else { &mut defined };
                list[value.index as usize] = true;
            }
        }
        for block in &self.program.blocks {
            block.params.iter().for_each(|param| defined[param.index as usize] = true);
            block.edges.iter().flat_map(|edge| &edge.1).for_each(|arg| read[arg.index as usize] = true);
        }
        for value in self.values.clone() {
            if read[value.index as usize] && !defined[value.index as usize] && !self.is_constant(value) {
                let anywhere = self.odds.undefined > 0;
                let block = if anywhere { self.rng.below(self.program.blocks.len()) } else { 0 };
                let position =
                    if anywhere { self.rng.below(self.program.blocks[block].insts.len()) } else { 0 };
                self.program.push(block, InstData::new([Operand::write(value)]));
                self.program.blocks[block].insts[position..].rotate_right(1);
            }
        }
    }

    /// Shuffles the numbers of blocks and instructions, and leaves one instruction number unused.
    fn renumber(&mut self) {
        fn shuffle<T: Clone>(rng: &mut Rng, items: &mut [T]) -> Vec<u32> {
            let mut numbers = Vec::from_iter(0..items.len() as u32);
            rng.shuffle(&mut numbers);
            let old = items.to_vec();
            old.into_iter().zip(&numbers).for_each(|(item, &number)| items[number as usize] = item);
            numbers
        }
        self.program.insts.push(InstData::default());
        let blocks = shuffle(&mut self.rng, &mut self.program.blocks);
        let insts = shuffle(&mut self.rng, &mut self.program.insts);
        self.program.entry = blocks[0];
        for block in &mut self.program.blocks {
            block.insts.iter_mut().for_each(|inst| *inst = Inst(insts[inst.0 as usize]));
            block.edges.iter_mut().for_each(|edge| edge.0 = Block(blocks[edge.0.0 as usize]));
        }
    }
}

fn throughout_if(condition: bool, operand: Operand) -> Operand {
    match (condition, operand.writes()) {
        (false, _) => operand,
        (true, false) => operand.late(),
        (true, true) => operand.early(),
    }
}
