//! Instructions that fill the register file. Each is made from a placement, so none may be refused.

use regdefs::{Allocator, Operand, Reg, RegSet, Target, Type, Value, check, text};
use regdefs_machines::riscv;

use crate::generate::usable_types;
use crate::program::{BlockData, InstData, Program};
use crate::regressions::allocates;
use crate::rng::Rng;
use crate::targets::{self, Test, Trial, for_each_seed};

#[test]
fn no_instruction_with_a_known_placement_is_refused() {
    let seeds = crate::seeds(1600);
    let full = targets::run(&mut Planted, seeds.clone()).seen["full"];
    let seeds = seeds.count();
    println!("{full} of {seeds} leave no register free at some moment");
    assert!(full >= seeds / 3, "only {full} of {seeds} fill the file");
}

struct Planted;

impl Test for Planted {
    fn run<const W: usize>(&mut self, trial: Trial<'_, W>) -> Result<(), String> {
        let Trial { target, generator, seed, judge, .. } = trial;
        let (program, is_full) = Planter::new(target, &generator.types, seed).program();
        if is_full {
            judge.note("full");
        }
        let turn = seed as usize % judge.allocators.len();
        let allocator: &mut Allocator = &mut judge.allocators[turn].1;
        let outcome = match allocator.run(target, &program) {
            Ok(allocation) => {
                check(target, &program, allocation).map_err(|fault| format!("checker: {fault}"))
            }
            Err(error) => Err(error.to_string()),
        };
        outcome.map_err(|fault| format!("{fault}\n{:#}", text::print(target, &program, None)))
    }
}

#[test]
fn a_second_search_takes_nothing_from_the_heap() {
    for_each_seed!(264, |Trial { target, generator, seed, judge, .. }| {
        let (program, _) = Planter::new(target, &generator.types, seed).program();
        let mut run = || assert!(judge.allocators[0].1.run(target, &program).is_ok());
        run();
        match allocation_counter::measure(run).count_total {
            0 => Ok(()),
            count => Err(format!("{count} heap allocations")),
        }
    });
}

#[test]
fn thirteen_pairs_fit_around_a_fixed_one() {
    let target = riscv::target(riscv::modes::RV32, riscv::conventions::ILP32);
    let defs = String::from_iter((0..13).map(|index| format!("%v{index}:i64 = op\n")));
    let others = String::from_iter((1..13).map(|index| format!(", %v{index}")));
    allocates(&target, &format!("{defs}op %v0 @a5{others}\nret"));
}

/// What an operand, or a def with its use, does with its registers.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Read,
    LateRead,
    Write,
    EarlyWrite,
    Modify,
    Tie,
    EarlyTie,
}

/// One in how many; 0 for never.
struct Odds {
    gap: usize,
    class: usize,
    fixed: usize,
    part: usize,
    /// For a read to be repeated in the same place.
    shared: usize,
    /// For a value to be read from a second place.
    copied: usize,
}

/// Lays operands side by side, and gives each a constraint that its place meets.
struct Planter<'a, const W: usize> {
    target: &'a Target<W>,
    rng: Rng,
    odds: Odds,
    /// Each with its allocatable starts.
    types: Vec<(Type, RegSet<W>)>,
    /// The common ones are listed several times.
    roles: Vec<Role>,
    early: RegSet<W>,
    late: RegSet<W>,
    clobbers: RegSet<W>,
    values: u32,
    inputs: Vec<Value>,
    /// Each is an operand, or a use and then the def that is tied to it.
    items: Vec<Vec<Operand>>,
}

impl<'a, const W: usize> Planter<'a, W> {
    /// `known` are types that the target can load and store.
    fn new(target: &'a Target<W>, known: &[Type], seed: u64) -> Self {
        let mut rng = Rng::new(!seed);
        let mut draw = |common: usize| rng.pick(&[0, common, 2 * common, 6 * common]);
        let odds = Odds {
            gap: draw(12),
            class: draw(1),
            fixed: draw(4),
            part: draw(3),
            shared: draw(3),
            copied: draw(4),
        };
        let mut types = known.to_vec();
        if rng.one_in(2) {
            // Mixed widths in one bank are the hard case, and a few types drawn at random seldom give it.
            let bank = target.default_starts(known[0]);
            let is_near = |&ty: &Type| !target.default_starts(ty).is_disjoint(bank);
            types.extend(usable_types(target, false).into_iter().filter(is_near));
        }
        let types =
            types.into_iter().map(|ty| (ty, target.starts_within(target.allocatable(), ty))).collect();
        use Role::*;
        let all = [Read, Read, LateRead, Write, Write, EarlyWrite, Modify, Tie, Tie, EarlyTie];
        let roles = (0..rng.pick(&[1, 2, 4, 8, 16])).map(|_| rng.pick(&all)).collect();
        let clobber_odds = rng.pick(&[0, 0, 4, 12]);
        let clobbers = target.allocatable().iter().filter(|_| rng.one_in(clobber_odds)).collect();
        Self {
            target,
            rng,
            odds,
            types,
            roles,
            early: RegSet::EMPTY,
            late: RegSet::EMPTY,
            clobbers,
            values: 0,
            inputs: Vec::new(),
            items: Vec::new(),
        }
    }

    /// Also gives whether the operands take every register that their types can, at some moment.
    fn program(mut self) -> (Program, bool) {
        let runs = self.types.iter().flat_map(|&(ty, starts)| starts.iter().map(move |start| (ty, start)));
        let file = runs.fold(RegSet::EMPTY, |file, (ty, start)| file.union(self.target.run(ty, start)));
        let mut starts = Vec::from_iter(file.iter().filter(|_| !self.rng.one_in(self.odds.gap)));
        // In order, wide values lie flush. Out of order, they leave holes for narrow ones.
        if self.rng.one_in(3) {
            self.rng.shuffle(&mut starts);
        }
        for &start in &starts {
            for _ in 0..4 {
                let role = self.rng.pick(&self.roles);
                self.plant(role, start);
            }
        }
        for role in [Role::Read, Role::Write] {
            if !self.rng.one_in(4) {
                starts.iter().cycle().take(3 * starts.len()).for_each(|&start| self.plant(role, start));
            }
        }
        let is_full = file.is_subset(self.early) || file.is_subset(self.late.union(self.clobbers));
        (self.assemble(), is_full)
    }

    /// Adds an item at this start, if the types that it draws have room there.
    fn plant(&mut self, role: Role, start: Reg) {
        use Role::*;
        let target = self.target;
        let types = &self.types;
        let mut draw = || self.rng.choose(types.iter().filter(|it| it.1.contains(start)).map(|it| it.0));
        let (Some(ty), Some(other)) = (draw(), draw()) else { return };
        let written_ty = if matches!(role, Tie | EarlyTie) && self.rng.one_in(2) { other } else { ty };
        let read = target.run(ty, start);
        let written = target.run(written_ty, start);
        let (early, late) = match role {
            Read => (read, RegSet::EMPTY),
            Write => (RegSet::EMPTY, written),
            LateRead | EarlyWrite | Modify | Tie => (read, written),
            EarlyTie => (read.union(written), written),
        };
        if !early.is_disjoint(self.early) || !late.is_disjoint(self.late.union(self.clobbers)) {
            return;
        }
        (self.early, self.late) = (self.early.union(early), self.late.union(late));
        if matches!(role, Write | EarlyWrite) {
            let def = Operand::write(self.fresh(ty));
            let def = self.constrain(if role == Write { def } else { def.early() }, start, true);
            return self.items.push(vec![if def.part_offset().is_some() { def.fresh() } else { def }]);
        }
        let input = self.input(ty, role != Modify);
        let item = match role {
            Read => vec![self.constrain(Operand::read(input), start, true)],
            LateRead => vec![self.constrain(Operand::read(input).late(), start, true)],
            Modify => vec![self.constrain(Operand::modify(input), start, true)],
            _ => {
                let def = Operand::write(self.fresh(written_ty));
                vec![
                    self.constrain(Operand::read(input), start, false),
                    if role == Tie { def } else { def.early() },
                ]
            }
        };
        self.items.push(item);
        while role != EarlyTie && self.rng.one_in(self.odds.shared) {
            let again = Operand::read(input);
            let again = if role == LateRead && self.rng.one_in(2) { again.late() } else { again };
            let again = self.constrain(again, start, true);
            self.items.push(vec![again]);
        }
    }

    fn input(&mut self, ty: Type, may_be_old: bool) -> Value {
        if may_be_old
            && self.rng.one_in(self.odds.copied)
            && let Some(old) = self.rng.choose(self.inputs.iter().copied().filter(|old| old.ty == ty))
        {
            return old;
        }
        let value = self.fresh(ty);
        self.inputs.push(value);
        value
    }

    fn fresh(&mut self, ty: Type) -> Value {
        self.values += 1;
        Value::new(self.values - 1, ty)
    }

    fn constrain(&mut self, operand: Operand, start: Reg, may_be_part: bool) -> Operand {
        let target = self.target;
        let ty = operand.value.expect("it has a value").ty;
        let machine = target.machine();
        let span = target.span(ty, start);
        let part = (may_be_part && span > 1 && self.rng.one_in(self.odds.part)).then(|| self.rng.below(span));
        let operand = part.map_or(operand, |part| operand.part(part as u8));
        let reg = Reg::from_index(start.index() + part.unwrap_or(0));
        if self.rng.one_in(self.odds.fixed) {
            return operand.at(reg);
        }
        if !self.rng.one_in(self.odds.class) && target.default_starts(ty).contains(start) {
            return operand;
        }
        let classes = machine.classes().filter(|&class| {
            machine.members(class).contains(reg)
                && (part.is_some() || target.starts(class, ty).contains(start))
        });
        self.rng.choose(classes).map_or(operand.at(reg), |class| operand.within(class))
    }

    /// Defines the inputs one by one, and reads some of the values again after the instruction.
    fn assemble(mut self) -> Program {
        let constants = vec![None; self.values as usize];
        let mut program = Program { blocks: vec![BlockData::default()], constants, ..Program::default() };
        self.rng.shuffle(&mut self.inputs);
        self.rng.shuffle(&mut self.items);
        for &input in &self.inputs {
            program.push(0, InstData::new([Operand::write(input).or_memory()]));
        }
        let mut operands = Vec::new();
        for item in &self.items {
            let position = operands.len() as u16;
            operands.push(item[0]);
            operands.extend(item.get(1).map(|def| def.tied(position)));
        }
        let kept = operands.iter().filter_map(|operand| operand.value).filter(|_| self.rng.one_in(4));
        let last = InstData::new(kept.map(|value| Operand::read(value).or_memory()));
        program.push(0, InstData { clobbers: self.clobbers.words().into(), ..InstData::new(operands) });
        program.push(0, InstData { is_terminator: true, ..last });
        program
    }
}
