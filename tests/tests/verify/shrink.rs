//! Takes away whatever can go from a case while it still fails.

use regdefs::{Access, Block, Constraint, HomeAccess, Inst, Operand, Value};

use crate::case::{Case, FrameChoices, names};
use crate::program::{InstData, Program};

/// It gives up once its attempts have had `patience` instructions together.
pub fn shrink(case: Case, patience: usize, fails: &mut dyn FnMut(&Case) -> bool) -> Case {
    let mut shrinker = Shrinker { case, fails, has_changed: true, work_left: patience };
    while std::mem::take(&mut shrinker.has_changed) {
        shrinker.blocks();
        shrinker.values();
        shrinker.insts();
        shrinker.frame();
    }
    shrinker.work_left = patience;
    shrinker.attempt(renumber);
    shrinker.attempt(Case::drop_unused_slots);
    shrinker.case
}

struct Shrinker<'a> {
    case: Case,
    fails: &'a mut dyn FnMut(&Case) -> bool,
    has_changed: bool,
    work_left: usize,
}

impl Shrinker<'_> {
    /// Keeps a change if the case still fails. Needs: the change makes it smaller.
    fn attempt(&mut self, change: impl FnOnce(&mut Case)) -> bool {
        let Some(work_left) = self.work_left.checked_sub(self.case.program.listed().count()) else {
            return false;
        };
        self.work_left = work_left;
        let mut smaller = self.case.clone();
        change(&mut smaller);
        let is_kept = (self.fails)(&smaller);
        if is_kept {
            self.case = smaller;
            self.has_changed = true;
        }
        is_kept
    }

    fn attempt_if(&mut self, condition: bool, change: impl FnOnce(&mut Case)) -> bool {
        condition && self.attempt(change)
    }

    fn blocks(&mut self) {
        for block in (0..self.case.program.blocks.len()).rev() {
            let program = &self.case.program;
            if self.attempt_if(block != program.entry as usize, |it| remove_block(&mut it.program, block)) {
                continue;
            }
            for edge in (0..self.case.program.blocks[block].edges.len()).rev() {
                if !self.attempt(|it| remove_edge(&mut it.program, block, edge)) {
                    let has_clobbers = self.case.program.blocks[block].edge_clobbers.contains_key(&edge);
                    self.attempt_if(has_clobbers, |it| {
                        _ = it.program.blocks[block].edge_clobbers.remove(&edge)
                    });
                    let is_unsplittable = self.case.program.blocks[block].unsplittable.contains(&edge);
                    self.attempt_if(is_unsplittable, |it| {
                        _ = it.program.blocks[block].unsplittable.remove(&edge)
                    });
                }
            }
            let mut chunk = self.case.program.blocks[block].insts.len() - 1;
            while chunk > 0 {
                for start in (0..self.case.program.blocks[block].insts.len() - 1).step_by(chunk).rev() {
                    let end = (start + chunk).min(self.case.program.blocks[block].insts.len() - 1);
                    self.attempt(|it| _ = it.program.blocks[block].insts.drain(start..end));
                }
                chunk /= 3;
            }
            for at in (0..self.case.program.blocks[block].insts.len() - 1).rev() {
                self.attempt(|it| _ = it.program.blocks[block].insts.remove(at));
            }
            for param in (0..self.case.program.blocks[block].params.len()).rev() {
                self.attempt(|it| remove_param(&mut it.program, block, param));
            }
            let has_frequency = self.case.program.blocks[block].frequency.is_some();
            self.attempt_if(has_frequency, |it| it.program.blocks[block].frequency = None);
            self.attempt_if(sole_successor(&self.case.program, block).is_some(), |it| {
                merge(&mut it.program, block)
            });
        }
    }

    fn values(&mut self) {
        for value in self.case.program.mentioned() {
            if self.attempt(|it| remove_value(&mut it.program, value)) {
                continue;
            }
            let index = &value.index;
            let has_home = self.case.program.homes.contains_key(index);
            self.attempt_if(has_home, |it| _ = it.program.homes.remove(index));
            let is_base = self.case.program.bases.values().any(|&base| base == value);
            let is_reference = self.case.program.references.contains(index) && !is_base;
            self.attempt_if(is_reference, |it| _ = it.program.references.remove(index));
            let is_derived = self.case.program.bases.contains_key(index);
            self.attempt_if(is_derived, |it| _ = it.program.bases.remove(index));
            let has_bits = self.case.program.constant_bits.contains_key(index);
            self.attempt_if(has_bits, |it| _ = it.program.constant_bits.remove(index));
            self.attempt_if(self.case.pointers.contains_key(index), |it| _ = it.pointers.remove(index));
        }
    }

    fn insts(&mut self) {
        /// Each takes something away, and gives whether it was there.
        const CUTS: [fn(&mut InstData) -> bool; 7] = [
            |it| !std::mem::take(&mut it.clobbers).is_empty(),
            |it| it.safepoint.take().is_some(),
            |it| std::mem::take(&mut it.home_access) != HomeAccess::None,
            |it| std::mem::take(&mut it.returns_twice),
            |it| {
                ["", "ret"].iter().all(|plain| it.name != *plain) && !std::mem::take(&mut it.name).is_empty()
            },
            |it| !it.returns_twice && it.call.take().is_some(),
            |it| std::mem::take(&mut it.is_copy),
        ];
        for inst in Vec::from_iter(self.case.program.listed()) {
            for cut in CUTS {
                let mut smaller = self.case.program[inst].clone();
                self.attempt_if(cut(&mut smaller), |it| it.program[inst] = smaller);
            }
            for at in (0..self.case.program[inst].operands.len()).rev() {
                if self.attempt(|it| remove_operand(&mut it.program[inst], at)) {
                    continue;
                }
                for dropped in ON_SUCCESSOR + 1..=REFINEMENTS.len() {
                    let old = self.case.program[inst].operands[at];
                    let new = rebuilt(old, Some(dropped), Some);
                    self.attempt_if(new != old, |it| it.program[inst].operands[at] = new);
                }
            }
        }
    }

    fn frame(&mut self) {
        const CUTS: [fn(&mut FrameChoices); 5] = [
            |it| *it = FrameChoices::default(),
            |it| it.red_zone = false,
            |it| it.frame_pointer = Default::default(),
            |it| it.probe_bytes = None,
            |it| it.popped_bytes = 0,
        ];
        self.attempt_if(self.case.frame.is_some(), |it| it.frame = None);
        for cut in CUTS {
            let mut smaller = self.case.frame;
            smaller.iter_mut().for_each(cut);
            let has_alloca =
                self.case.program.listed().any(|inst| self.case.program[inst].name == names::ALLOCA);
            let is_sound = !has_alloca || smaller.is_some_and(|frame| frame.dynamic);
            self.attempt_if(smaller != self.case.frame && is_sound, |it| it.frame = smaller);
        }
    }
}

fn remove_block(program: &mut Program, removed: usize) {
    for block in 0..program.blocks.len() {
        while let Some(edge) =
            program.blocks[block].edges.iter().position(|edge| edge.0.0 as usize == removed)
        {
            remove_edge(program, block, edge);
        }
    }
    program.blocks.remove(removed);
    let targets = program.blocks.iter_mut().flat_map(|it| &mut it.edges).map(|edge| &mut edge.0.0);
    targets.chain([&mut program.entry]).for_each(|to| *to -= u32::from(*to as usize > removed));
}

fn remove_edge(program: &mut Program, block: usize, removed: usize) {
    let data = &mut program.blocks[block];
    data.edges.remove(removed);
    let others = data.unsplittable.iter().filter(|&&other| other != removed);
    data.unsplittable = others.map(|&other| other - usize::from(other > removed)).collect();
    data.edge_clobbers.remove(&removed);
    let others = std::mem::take(&mut data.edge_clobbers).into_iter();
    data.edge_clobbers = others.map(|(other, words)| (other - usize::from(other > removed), words)).collect();
    let is_exit = data.edges.is_empty();
    let last = *data.insts.last().expect("a block has a terminator");
    let terminator = &mut program[last];
    while let Some(at) = terminator.operands.iter().position(|it| it.successor() == Some(removed as u16)) {
        remove_operand(terminator, at);
    }
    for operand in terminator.operands.iter_mut() {
        if let Some(later) = operand.successor().filter(|&edge| usize::from(edge) > removed) {
            *operand = rebuilt(*operand, Some(ON_SUCCESSOR), Some).on_successor(later - 1);
        }
    }
    if is_exit && terminator.call.is_none() {
        terminator.name = names::TRAP.into();
    }
}

fn remove_param(program: &mut Program, block: usize, param: usize) {
    program.blocks[block].params.remove(param);
    let edges = program.blocks.iter_mut().flat_map(|block| &mut block.edges);
    edges.filter(|edge| edge.0.0 as usize == block).for_each(|edge| _ = edge.1.remove(param));
}

/// The block that only this one leads to, if that is its only way on and has no parameters.
fn sole_successor(program: &Program, block: usize) -> Option<usize> {
    let [(Block(to), args)] = &program.blocks[block].edges[..] else { return None };
    let ways_in = program.blocks.iter().flat_map(|it| &it.edges).filter(|edge| edge.0.0 == *to).count();
    (args.is_empty() && ways_in == 1 && *to != program.entry && *to as usize != block).then_some(*to as usize)
}

/// Moves the code of a block's sole successor into it. That one is then unreachable, and only traps.
fn merge(program: &mut Program, block: usize) {
    let next = sole_successor(program, block).expect("it has one");
    let moved = std::mem::take(&mut program.blocks[next]);
    let data = &mut program.blocks[block];
    let terminator = *data.insts.last().expect("a block has a terminator");
    data.insts.extend(moved.insts);
    data.edges = moved.edges;
    data.unsplittable = moved.unsplittable;
    data.edge_clobbers = moved.edge_clobbers;
    program[terminator].is_terminator = false;
    program.push(next, InstData { is_terminator: true, name: names::TRAP.into(), ..InstData::default() });
}

fn remove_value(program: &mut Program, value: Value) {
    program.bases.retain(|_, base| *base != value);
    for block in 0..program.blocks.len() {
        while let Some(param) = position_among_params(program, block, value) {
            remove_param(program, block, param);
        }
    }
    for inst in &mut program.insts {
        while let Some(at) = inst.operands.iter().position(|it| it.value == Some(value)) {
            remove_operand(inst, at);
        }
    }
}

/// That of a parameter which is the value, or which some edge passes it to.
fn position_among_params(program: &Program, block: usize, value: Value) -> Option<usize> {
    let edges = program.blocks.iter().flat_map(|it| &it.edges).filter(|edge| edge.0.0 as usize == block);
    let mut lists = edges.map(|edge| &edge.1).chain([&program.blocks[block].params]);
    lists.find_map(|list| list.iter().position(|&it| it == value))
}

fn remove_operand(inst: &mut InstData, removed: usize) {
    inst.is_copy = false;
    inst.operands.remove(removed);
    let moved = |at: u16| (usize::from(at) != removed).then(|| at - u16::from(usize::from(at) > removed));
    inst.operands.iter_mut().for_each(|operand| *operand = rebuilt(*operand, None, moved));
}

/// Gives a new operand one refinement of an old one, with the new position of any operand that it names.
type Refinement = fn(new: Operand, old: Operand, moved: &dyn Fn(u16) -> Option<u16>) -> Option<Operand>;

const ON_SUCCESSOR: usize = 0;
const REFINEMENTS: [Refinement; 10] = [
    |new, old, _| Some(new.on_successor(old.successor()?)),
    |new, old, _| old.is_throughout().then(|| if old.writes() { new.early() } else { new.late() }),
    |new, old, _| old.allows_memory().then(|| new.or_memory()),
    |new, old, _| old.is_anywhere().then(|| new.anywhere()),
    |new, old, _| old.is_alone().then(|| new.or_memory_alone()),
    |new, old, _| old.allows_constant().then(|| new.or_constant()),
    |new, old, _| Some(new.parts(old.part_offset()?, old.part_span())),
    |new, old, _| (old.is_fresh() && new.part_offset().is_some()).then(|| new.fresh()),
    |new, old, moved| Some(new.commutes_with(moved(old.commuting_partner()?)?)),
    |new, old, moved| old.wished_tie().and_then(|(at, price)| Some(new.prefers_tie(moved(at)?, price))),
];

/// The operand without one of the refinements, or without its constraint if `dropped` is their count.
fn rebuilt(old: Operand, dropped: Option<usize>, moved: impl Fn(u16) -> Option<u16>) -> Operand {
    let Some(value) = old.value else { return old };
    let mut new = match old.access {
        Access::Use => Operand::read(value),
        Access::Def => Operand::write(value),
        Access::Modify => Operand::modify(value),
    };
    new.constraint = match old.constraint {
        _ if dropped == Some(REFINEMENTS.len()) => Constraint::Default,
        Constraint::Tied(at) => moved(at).map_or(Constraint::Default, Constraint::Tied),
        other => other,
    };
    let kept = REFINEMENTS.iter().enumerate().filter(|(index, _)| Some(*index) != dropped);
    kept.fold(new, |new, (_, refine)| refine(new, old, &moved).unwrap_or(new))
}

/// Numbers the blocks, instructions and values in the order in which they are printed.
fn renumber(case: &mut Case) {
    let order = case.blocks();
    let old = std::mem::take(&mut case.program);
    let mentioned = old.mentioned();
    let number = |index: u32| mentioned.iter().position(|it| it.index == index).map(|at| at as u32);
    let rename = |value: &mut Value| value.index = number(value.index).expect("it is mentioned");
    let program = &mut case.program;
    for &Block(block) in &order {
        let mut data = old.blocks[block as usize].clone();
        data.params.iter_mut().for_each(rename);
        for (to, args) in &mut data.edges {
            *to = Block(order.iter().position(|block| block == to).expect("it exists") as u32);
            args.iter_mut().for_each(rename);
        }
        for inst in &mut data.insts {
            let mut moved = old[*inst].clone();
            moved.operands.iter_mut().filter_map(|it| it.value.as_mut()).for_each(rename);
            *inst = Inst(program.insts.len() as u32);
            program.insts.push(moved);
        }
        program.blocks.push(data);
    }
    program.constants = mentioned.iter().map(|value| old.constants[value.index as usize]).collect();
    program.constant_bits =
        old.constant_bits.iter().filter_map(|(&it, &bits)| Some((number(it)?, bits))).collect();
    program.references = old.references.iter().filter_map(|&it| number(it)).collect();
    let renamed = |slots: &std::collections::BTreeMap<u32, u32>| {
        slots.iter().filter_map(|(&it, &slot)| Some((number(it)?, slot))).collect()
    };
    program.bases = old
        .bases
        .iter()
        .filter_map(|(&it, &base)| Some((number(it)?, Value::new(number(base.index)?, base.ty))))
        .collect();
    program.homes = renamed(&old.homes);
    program.addresses = renamed(&old.addresses);
    case.pointers = renamed(&case.pointers);
}
