//! Adds what emulators and virtual machines use to a random function, so that it must still allocate.

use regdefs::{Access, Block, Constraint, Function, HomeAccess, Operand, Reg, Safepoint, Target, Value};

use crate::brute::placeable;
use crate::program::{InstData, Program};
use crate::rng::Rng;

/// The generator's own client slots come before this one.
const FIRST_FREE_SLOT: u32 = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Adornment {
    Homes,
    StackArguments,
    Safepoints,
    SuccessorDefs,
    UnsplittableEdges,
    Alternatives,
}

impl Adornment {
    /// In the order in which they must be added.
    pub const ALL: [Self; 6] = [
        Self::Homes,
        Self::StackArguments,
        Self::Safepoints,
        Self::SuccessorDefs,
        Self::UnsplittableEdges,
        Self::Alternatives,
    ];
}

/// Adds each, or each by chance if there are more than two.
pub fn adorned<const W: usize>(
    target: &Target<W>,
    program: Program,
    seed: u64,
    with: &[Adornment],
) -> Program {
    let mut values = program.mentioned();
    values.retain(|&value| program.constant(value).is_none());
    let mut adorner = Adorner { target, program, rng: Rng::new(seed ^ 1 << 63), values };
    for adornment in with {
        if with.len() > 2 && adorner.rng.one_in(3) {
            continue;
        }
        match adornment {
            Adornment::Homes => adorner.homes(),
            Adornment::StackArguments => adorner.stack_arguments(),
            Adornment::Safepoints => adorner.safepoints(),
            Adornment::SuccessorDefs => adorner.successor_defs(),
            Adornment::UnsplittableEdges => adorner.unsplittable_edges(),
            Adornment::Alternatives => adorner.alternatives(),
        }
    }
    adorner.program
}

struct Adorner<'a, const W: usize> {
    target: &'a Target<W>,
    program: Program,
    rng: Rng,
    /// Those that are no constants.
    values: Vec<Value>,
}

impl<const W: usize> Adorner<'_, W> {
    fn homes(&mut self) {
        let (homed, accesses) = (self.rng.pick(&[1, 2, 5]), self.rng.pick(&[2, 5, 12]));
        let values = self.values.iter().filter(|_| self.rng.one_in(homed));
        self.program.homes = values.map(|value| value.index).zip(FIRST_FREE_SLOT..).collect();
        for inst in self.program.insts.iter_mut().filter(|inst| can_have_effects(inst)) {
            if self.rng.one_in(if inst.is_terminator || inst.call.is_some() { 2 } else { accesses }) {
                inst.home_access = self.rng.pick(&[HomeAccess::Reads, HomeAccess::Reads, HomeAccess::Writes]);
            }
        }
    }

    /// Makes some of the plain defs that start the function into one instruction that receives them.
    fn stack_arguments(&mut self) {
        let (entry, program) = (self.program.entry, &mut self.program);
        if program.blocks.iter().flat_map(|block| &block.edges).any(|edge| edge.0 == Block(entry)) {
            return;
        }
        let insts = &mut program.blocks[entry as usize].insts;
        let mut arguments: Vec<Value> = Vec::new();
        for inst in insts.iter().take(self.rng.below(9)).map(|inst| &program.insts[inst.0 as usize]) {
            let is_plain = |value: &Value| inst.operands == [Operand::write(*value)] && !inst.is_terminator;
            let value = inst.operands.first().and_then(|operand| operand.value).filter(is_plain);
            match value.filter(|value| self.values.contains(value) && !arguments.contains(value)) {
                Some(value) => arguments.push(value),
                None => break,
            }
        }
        if arguments.is_empty() {
            return;
        }
        insts.drain(1..arguments.len());
        let slots = FIRST_FREE_SLOT + program.homes.len() as u32..;
        let defs = arguments.into_iter().zip(slots).map(|(it, slot)| Operand::write(it).in_client_slot(slot));
        program.insts[insts[0].0 as usize] = InstData { is_entry: true, ..InstData::new(defs) };
    }

    fn safepoints(&mut self) {
        let (references, safepoints) = (self.rng.pick(&[1, 2, 5]), self.rng.pick(&[2, 5, 12]));
        let values = self.values.iter().filter(|_| self.rng.one_in(references));
        self.program.references = values.map(|value| value.index).collect();
        for inst in self.program.insts.iter_mut().filter(|inst| can_have_effects(inst)) {
            if self.rng.one_in(if inst.call.is_some() { 2 } else { safepoints }) {
                inst.safepoint = Some(self.rng.pick(&[Safepoint::Slots, Safepoint::SlotsOrRegisters]));
            }
        }
    }

    fn successor_defs(&mut self) {
        let target = self.target;
        for block in self.program.blocks.iter().filter(|block| !block.edges.is_empty()) {
            let terminator = &mut self.program.insts[block.insts.last().unwrap().0 as usize];
            let is_named = |it: &Operand| matches!(it.constraint, Constraint::Reg(_));
            let is_in_the_way = |it: &Operand| it.writes() || it.is_throughout() || is_named(it);
            if terminator.operands.iter().any(is_in_the_way) || self.rng.one_in(4) {
                continue;
            }
            let Some(first) = self.rng.choose(self.values.iter().copied()) else { return };
            let reg = self.rng.choose(target.starts_within(target.allocatable(), first.ty)).unwrap();
            for edge in 0..block.edges.len() {
                let value = self.rng.choose(self.values.iter().filter(|value| value.ty == first.ty)).unwrap();
                let def = Operand::write(*value).at(reg).on_successor(edge as u16);
                terminator.operands.extend((!self.rng.one_in(3)).then_some(def));
            }
            if terminator.operands.iter().all(Operand::writes) && self.rng.one_in(2) {
                terminator.call = Some(target.convention());
            }
        }
    }

    /// An edge along which its terminator gives a value is the only such way into its block, since the others
    /// might need that register for themselves.
    fn unsplittable_edges(&mut self) {
        let (odds, count) = (self.rng.pick(&[1, 1, 2, 4]), self.program.blocks.len());
        let (mut is_reached, mut is_closed) = (vec![false; count], vec![false; count]);
        let mut ways_in = vec![0; count];
        self.program
            .blocks
            .iter()
            .flat_map(|block| &block.edges)
            .for_each(|edge| ways_in[edge.0.0 as usize] += 1);
        let homes = &self.program.homes;
        for block in &mut self.program.blocks {
            let terminator = &self.program.insts[block.insts.last().unwrap().0 as usize];
            let defs = || terminator.operands.iter().filter(|it| it.writes() && it.value.is_some());
            if defs().any(|def| def.successor().is_none()) {
                continue;
            }
            for (edge, (to, args)) in block.edges.iter().enumerate() {
                let (to, gives) = (to.0 as usize, defs().any(|def| def.successor() == Some(edge as u16)));
                let is_repeated =
                    block.edges[..edge].iter().any(|it| it.0.0 as usize == to && *it != block.edges[edge]);
                let passes_homed = args.iter().any(|arg| homes.contains_key(&arg.index));
                let is_stale = passes_homed && terminator.home_access == HomeAccess::Writes;
                // A def that is passed may be needed under two names, which would then share its register.
                let is_shared = defs().any(|def| args.contains(&def.value.unwrap())) && ways_in[to] > 1;
                let is_taken = is_closed[to] || (gives && is_reached[to]);
                let needs_code =
                    is_shared || is_stale || is_taken || is_repeated || to == self.program.entry as usize;
                if !needs_code && self.rng.one_in(odds) {
                    block.unsplittable.insert(edge);
                    (is_reached[to], is_closed[to]) = (true, gives);
                }
            }
        }
    }

    fn alternatives(&mut self) {
        let fixed_bits = self.target.fixed().iter().find_map(|reg| Some((reg, self.target.constant(reg)?)));
        for index in 0..self.program.constants.len() {
            if self.program.constants[index].is_some() {
                let bits = fixed_bits.filter(|_| !self.rng.one_in(4)).map_or(7, |(_, bits)| bits);
                self.program.constant_bits.insert(index as u32, bits);
            }
        }
        for index in 0..self.program.insts.len() {
            let mut inst = self.program.insts[index].clone();
            if inst.is_copy || inst.is_entry || inst.operands.iter().any(|it| it.successor().is_some()) {
                continue;
            }
            if let Some((reg, _)) = fixed_bits {
                self.admit_constant_register(&mut inst, reg);
            }
            self.wish_ties(&mut inst);
            // The operands must fit if only one of those that become `alone` may be in memory.
            let (mut strict, mut is_first) = (inst.clone(), true);
            for (operand, strict) in inst.operands.iter_mut().zip(&mut strict.operands) {
                let is_free = matches!(operand.constraint, Constraint::Default | Constraint::Class(_))
                    && !operand.allows_memory();
                if is_free
                    && operand.value.is_some()
                    && operand.part_offset().is_none()
                    && !self.rng.one_in(3)
                {
                    *operand = operand.or_memory_alone();
                    if std::mem::take(&mut is_first) {
                        *strict = strict.or_memory();
                    }
                }
            }
            if placeable(self.target, &self.program, &strict) == Some(true) {
                self.program.insts[index] = inst;
            }
        }
    }

    fn admit_constant_register(&mut self, inst: &mut InstData, reg: Reg) {
        let machine = self.target.machine();
        for operand in inst.operands.iter_mut().filter(|it| !it.writes()) {
            let Some(value) = operand.value.filter(|&it| self.program.constant(it).is_some()) else {
                continue;
            };
            let classes = machine.classes().filter(|&class| {
                machine.members(class).contains(reg) && !self.target.starts(class, value.ty).is_empty()
            });
            if let (Constraint::Default, Some(class)) = (operand.constraint, self.rng.choose(classes)) {
                *operand = operand.within(class);
            }
        }
    }

    fn wish_ties(&mut self, inst: &mut InstData) {
        let is_plain = |it: &Operand, access| {
            let is_tied = matches!(it.constraint, Constraint::Tied(_));
            it.access == access
                && it.value.is_some()
                && it.part_offset().is_none()
                && !it.is_throughout()
                && !is_tied
        };
        let all = inst.operands.clone();
        let is_taken = |at: usize| all.iter().any(|def| def.constraint == Constraint::Tied(at as u16));
        for def in inst.operands.iter_mut().filter(|it| is_plain(it, Access::Def)) {
            let is_alike = |it: &Operand| it.value.map(|value| value.ty) == def.value.map(|value| value.ty);
            let uses = (0..all.len())
                .filter(|&at| is_plain(&all[at], Access::Use) && is_alike(&all[at]) && !is_taken(at));
            if let Some(at) = self.rng.choose(uses) {
                *def = def.prefers_tie(at as u16, self.rng.pick(&[0, 1, 3, u16::MAX]));
            }
        }
    }
}

/// A copy cannot, and what the rest of a value would be once a part is written is not defined.
fn can_have_effects(inst: &InstData) -> bool {
    !inst.is_copy
        && !inst.is_entry
        && !inst.operands.iter().any(|it| it.writes() && it.part_offset().is_some())
}
