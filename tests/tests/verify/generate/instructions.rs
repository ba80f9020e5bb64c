//! Random instructions and their operands. One is kept only if brute force can place it.

use regdefs::{Access, Constraint, Operand, Reg, RegSet, Value};

use super::{Feature, Generator};
use crate::program::InstData;

impl<const W: usize> Generator<'_, W> {
    pub(super) fn add_body_inst(&mut self, block: usize) {
        if self.takes(Feature::Constants) {
            self.add_constant(block);
        }
        if self.takes(Feature::PartCopies) {
            self.add_part_copies(block);
        }
        self.add_address(block);
        self.add_alloca(block);
        let make = if self.takes(Feature::Copies) { Self::copy } else { Self::inst };
        let mut inst = self.placeable_inst(make);
        if inst.call.is_some() {
            self.pass_on_stack(&mut inst);
        }
        self.push(block, inst);
    }

    fn add_constant(&mut self, block: usize) {
        let value = self.fresh(None);
        let classes =
            self.target.machine().classes().filter(|&it| !self.target.starts(it, value.ty).is_empty());
        self.case.program.constants[value.index as usize] = self.rng.choose(classes);
        self.available.push(value);
        match self.rng.below(8) {
            0..4 => {}
            4..7 => self.push(block, InstData::new([Operand::write(value)])),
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

    /// Builds a wide value from narrower ones, or takes one apart, with a copy for each part.
    fn add_part_copies(&mut self, block: usize) {
        let target = self.target;
        let span = |ty| target.default_starts(ty).first().map_or(0, |start| target.span(ty, start));
        let Some(wide_type) = self.rng.choose(self.types.iter().copied().filter(|&ty| span(ty) > 1)) else {
            return;
        };
        let narrow_type =
            self.rng.choose(self.types.iter().copied().filter(|&ty| span(ty) < span(wide_type)));
        let count = narrow_type.map_or(1, span).max(1);
        let builds = self.rng.one_in(2);
        let wide = if builds { self.defined(Some(wide_type)) } else { self.used(Some(wide_type)) };
        let mut offsets = Vec::from_iter((0..=span(wide_type) - count).step_by(count));
        self.rng.shuffle(&mut offsets);
        offsets.truncate(4);
        let mut taken_out = Vec::new();
        for offset in offsets {
            let operands = if builds {
                let part = Operand::write(wide).parts(offset as u8, count as u8);
                let part = if self.available.contains(&wide) { part } else { part.fresh() };
                [part, Operand::read(self.used(narrow_type))]
            } else {
                let part = Operand::read(wide).parts(offset as u8, count as u8);
                [Operand::write(self.defined(narrow_type)), part]
            };
            let copy = InstData { is_copy: true, ..InstData::new(operands) };
            if self.is_placeable(&copy) {
                taken_out.extend(operands[0].value.filter(|_| !builds));
                self.push(block, copy);
            }
        }
        if !taken_out.is_empty() && self.rng.one_in(2) {
            self.read_parts_then_whole(block, taken_out, wide);
        }
    }

    /// Parts that are read at once, from a run that is needed again, may be read where they lie.
    fn read_parts_then_whole(&mut self, block: usize, mut parts: Vec<Value>, whole: Value) {
        parts.truncate(1 + self.rng.below(2));
        parts.extend(self.rng.one_in(2).then_some(whole));
        for values in [parts, vec![whole]] {
            let reader = InstData::new(values.into_iter().map(Operand::read));
            if self.is_placeable(&reader) {
                self.push(block, reader);
            }
        }
    }

    pub(super) fn placeable_inst(&mut self, make: fn(&mut Self) -> InstData) -> InstData {
        for _ in 0..8 {
            let inst = make(self);
            if self.is_placeable(&inst) {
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

    pub(super) fn inst(&mut self) -> InstData {
        let target = self.target;
        let mut operands = Vec::new();
        let usual = self.rng.pick(if self.is_calm { &[1, 2] } else { &[1, 2, 2, 3, 3, 3, 4, 5, 7] });
        for _ in 0..if self.rng.one_in(200) { 16 } else { usual } {
            let operand = self.operand(&operands);
            operands.push(self.constrain(operand));
        }
        let names_register = operands.iter().any(|it| matches!(it.constraint, Constraint::Reg(_)));
        if self.takes(Feature::Borrowing) && !names_register {
            operands.extend(self.bare_register());
        }
        self.rng.shuffle(&mut operands);
        self.tie_and_commute(&mut operands);
        if self.takes(Feature::Anywhere) {
            for _ in 0..1 + self.rng.below(8) {
                let record = Operand::read(self.used(None)).anywhere();
                operands.push(throughout_if(self.rng.one_in(4), record));
            }
        }

        let mut inst = InstData::new(operands);
        if self.takes(Feature::Calls) {
            let other = self.rng.choose(target.machine().conventions().filter(|&it| target.supports(it)));
            inst.call = if self.rng.one_in(3) { other } else { Some(target.convention()) };
        }
        if self.takes(Feature::Clobbers) {
            inst.clobbers = self.clobbers();
        }
        inst
    }

    pub(super) fn clobbers(&mut self) -> Vec<u64> {
        let odds = self.rng.pick(&[1, 2, 4, 8]);
        let open = self.target.allocatable() - self.stack.pointers;
        RegSet::<W>::from_iter(open.iter().filter(|_| self.rng.one_in(odds))).words().into()
    }

    fn operand(&mut self, earlier: &[Operand]) -> Operand {
        let mut operand = match self.rng.below(8) {
            0..3 => Operand::write(self.defined(None)),
            3 if self.takes(Feature::Reassignment) => match self.used(None) {
                value if self.is_constant(value) => Operand::read(value),
                value => Operand::modify(value),
            },
            _ => Operand::read(self.used(None)),
        };
        // Naming a value twice is a common source of faults.
        if let Some(again) = self.rng.choose(earlier.iter().filter_map(|it| it.value))
            && !self.is_constant(again)
            && self.rng.one_in(6)
            && (self.has(Feature::Reassignment) || (!operand.writes() && self.available.contains(&again)))
        {
            operand.value = Some(again);
        }
        throughout_if(self.takes(Feature::Moments), operand)
    }

    fn bare_register(&mut self) -> Option<Operand> {
        let target = self.target;
        let access = self.rng.pick(&[Access::Use, Access::Def, Access::Modify]);
        let is_writable = |reg| target.constant(reg).is_none() && !self.stack.pointers.contains(reg);
        let is_open = |&reg: &Reg| target.exists(reg) && (access == Access::Use || is_writable(reg));
        let open = (target.fixed() - target.destroyed_by_edits()).iter().filter(is_open);
        self.rng.choose(open).map(|reg| Operand::fixed(access, reg))
    }

    fn tie_and_commute(&mut self, operands: &mut [Operand]) {
        let is_whole =
            |it: &Operand, access| it.access == access && it.value.is_some() && it.part_offset().is_none();
        let type_of = |it: &Operand| it.value.map(|value| value.ty);
        let uses = Vec::from_iter((0..operands.len()).filter(|&at| is_whole(&operands[at], Access::Use)));
        let mut untied = Vec::from_iter(uses.iter().copied().filter(|&at| !operands[at].is_throughout()));
        for at in 0..operands.len() {
            if is_whole(&operands[at], Access::Def) && !untied.is_empty() && self.takes(Feature::Ties) {
                let to = untied.swap_remove(self.rng.below(untied.len()));
                let is_lent = matches!(operands[to].constraint, Constraint::Reg(reg) if self.target.fixed().contains(reg));
                let ty = type_of(&operands[to]).filter(|_| is_lent || !self.rng.one_in(4));
                let def = Operand::write(self.defined(ty)).tied(to as u16);
                operands[at] = throughout_if(operands[at].is_throughout(), def);
            }
        }
        if uses.len() >= 2 && self.takes(Feature::Commuting) {
            let a = self.rng.pick(&uses);
            let partners = uses.iter().filter(|&&b| a != b && type_of(&operands[a]) == type_of(&operands[b]));
            if let Some(&b) = self.rng.choose(partners) {
                operands[a] = operands[a].commutes_with(b as u16);
            }
        }
    }

    fn constrain(&mut self, mut operand: Operand) -> Operand {
        let target = self.target;
        let Some(value) = operand.value else { return operand };
        let mut reg = self.start_for(value);
        let span = target.span(value.ty, reg);
        if self.takes(Feature::Parts) && (span > 1 || self.rng.one_in(4)) && !self.is_constant(value) {
            let part = self.rng.below(span);
            let count = if self.rng.one_in(2) { 1 } else { 1 + self.rng.below(span - part) };
            operand = operand.parts(part as u8, count as u8);
            reg = Reg::from_index(reg.index() + part);
            if operand.access == Access::Def && (!self.available.contains(&value) || self.rng.one_in(4)) {
                operand = operand.fresh();
            }
        }
        let unconstrained = operand;
        if self.takes(Feature::FixedRegisters) {
            operand = operand.at(reg);
        } else if self.takes(Feature::Classes) {
            let classes =
                target.machine().classes().filter(|&class| target.machine().members(class).contains(reg));
            operand = self.rng.choose(classes).map_or(operand, |class| operand.within(class));
        }
        if operand.part_offset().is_some() {
            return operand;
        }
        if self.takes(Feature::Memory) {
            operand = if self.rng.one_in(3) { unconstrained.in_memory() } else { operand.or_memory() };
        } else if self.takes(Feature::Borrowing) {
            let Some(reg) = self.lent_start(operand, value).filter(|_| !self.rng.one_in(3)) else {
                return unconstrained.in_client_slot(self.scratch_slot());
            };
            operand =
                if self.rng.one_in(8) { unconstrained.at(reg).or_memory() } else { unconstrained.at(reg) };
        }
        let may_be_immediate = operand.access == Access::Use && self.has(Feature::Alternatives);
        if may_be_immediate && self.rng.one_in(3) { operand.or_constant() } else { operand }
    }

    /// An allocatable start, which leaves the frame its pointers if it can.
    pub(super) fn start_for(&mut self, value: Value) -> Reg {
        let target = self.target;
        let starts = target.starts_within(target.allocatable() - self.stack.pointers, value.ty);
        let favoured = self.rng.choose(starts & self.favourites).filter(|_| !self.rng.one_in(4));
        let start = favoured.or_else(|| self.rng.choose(starts));
        start.or(target.default_starts(value.ty).first()).expect("the type is usable")
    }

    /// A start that is not allocatable, and that edits can reach.
    fn lent_start(&mut self, operand: Operand, value: Value) -> Option<Reg> {
        let target = self.target;
        let starts = target.starts_within(target.allocatable(), value.ty);
        let lendable = target.fixed() - self.stack.pointers - target.destroyed_by_edits();
        let is_open = |&start: &Reg| {
            let run = target.run(value.ty, start);
            let constants = run.iter().filter(|&reg| target.constant(reg).is_some()).count();
            (constants == 0 || (!operand.reads() && constants < run.len()))
                && (target.load_cost(value.ty, start).is_some()
                    || starts.iter().any(|from| target.move_cost(value.ty, from, start).is_some()))
                && (target.store_cost(value.ty, start).is_some()
                    || starts.iter().any(|to| target.move_cost(value.ty, start, to).is_some()))
        };
        self.rng.choose(target.starts_within(lendable, value.ty).iter().filter(is_open))
    }

    /// Makes instructions set and read the flags, now and then across blocks.
    pub(super) fn add_flags(&mut self) {
        let flags = Vec::from_iter(self.target.destroyed_by_edits());
        if flags.is_empty() || !self.has(Feature::Flags) {
            return;
        }
        let odds = self.odds.of(Feature::Flags);
        for inst in self.case.program.insts.iter_mut().filter(|inst| !inst.is_copy && !inst.is_entry) {
            let access = match self.rng.one_in(odds) {
                true => self.rng.pick(&[Access::Use, Access::Modify]),
                false if self.rng.one_in(3) => continue,
                false => Access::Def,
            };
            inst.operands.push(Operand::fixed(access, self.rng.pick(&flags)));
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
