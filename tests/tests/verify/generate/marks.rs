//! Gives values homes or makes them references, and makes instructions concern those or return twice.

use regdefs::{Access, ClientSlot, Constraint, Function, HomeAccess, Inst, Operand, Safepoint, Value};

use super::{Feature, Generator};
use crate::case::names;
use crate::program::{InstData, Program};

impl<const W: usize> Generator<'_, W> {
    pub(super) fn add_homes(&mut self) {
        if !self.has(Feature::Homes) {
            return;
        }
        let usual_kind = self.rng.pick(&[0, 0, 1, 1, 2]);
        let is_mixed = self.rng.one_in(4);
        for value in self.variables() {
            if self.takes(Feature::Homes) {
                let kind = if is_mixed { self.rng.below(3) } else { usual_kind };
                let slot = self.new_home(value, kind);
                self.case.program.homes.insert(value.index, slot);
            }
        }
        let is_incoming =
            |&slot: &u32| matches!(self.case.client_slots[slot as usize], ClientSlot::Incoming(_));
        let has_incoming_home = self.case.program.homes.values().any(is_incoming);
        let odds = self.rng.pick(&[2, 5, 12]);
        for inst in self.all_insts() {
            self.name_homes(inst);
            let data = &mut self.case.program[inst];
            // Its arguments take the place of the homes.
            let overwrites_homes =
                [names::TAIL_CALL, names::GROWING_TAIL_CALL].contains(&&*data.name) && has_incoming_home;
            let odds = if data.is_terminator || data.call.is_some() { 2 } else { odds };
            if can_have_effects(data) && !overwrites_homes && self.rng.one_in(odds) {
                data.home_access = self.rng.pick(&[HomeAccess::Reads, HomeAccess::Reads, HomeAccess::Writes]);
            }
        }
    }

    /// Makes some operands ask for their values' homes by number.
    fn name_homes(&mut self, inst: Inst) {
        let mut data = self.case.program[inst].clone();
        let mut has_changed = false;
        for at in 0..data.operands.len() {
            let operand = data.operands[at];
            let Some(home) = operand.value.and_then(|value| self.case.program.home(value)) else { continue };
            let is_open = matches!(operand.constraint, Constraint::Default | Constraint::Memory)
                && !operand.allows_memory()
                && !operand.is_anywhere();
            let takes_another =
                |def: &Operand| def.constraint == Constraint::Tied(at as u16) && def.value != operand.value;
            let is_sound = !data.operands.iter().any(takes_another) || self.has(Feature::RiskySlots);
            if is_open && is_sound && operand.part_offset().is_none() && self.takes(Feature::NamedHomes) {
                data.operands[at].constraint = Constraint::ClientSlot(home);
                has_changed = true;
            }
        }
        // A home takes no other value, so the operands must fit without trading places.
        if has_changed
            && crate::brute::placeable_in_order(self.target, &self.case.program, &data) == Some(true)
        {
            self.case.program[inst] = data;
        }
    }

    pub(super) fn add_references(&mut self) {
        if !self.has(Feature::References) {
            return;
        }
        let is_risky = self.has(Feature::RiskyReferences);
        let is_doubtful = may_be_read_undefined(&self.case.program);
        for value in self.variables() {
            let is_sound = !is_doubtful[value.index as usize] || (is_risky && self.rng.one_in(4));
            if is_sound && self.case.pointee(value).is_none() && self.takes(Feature::References) {
                self.case.program.references.insert(value.index);
            }
        }
        self.derive_pointers(is_risky);
        let odds = self.rng.pick(&[2, 5, 12]);
        for inst in self.all_insts() {
            let program = &mut self.case.program;
            let data = &program[inst];
            let kind = self.rng.pick(&[Safepoint::Slots, Safepoint::SlotsOrRegisters]);
            let follows_epilogue = data.name == "ret" || data.name.ends_with(names::TAIL_CALL);
            // A late use does not commute with a reference here, so the operands must fit without trading places.
            let may_lose_a_swap = data.operands.iter().any(|it| it.commuting_partner().is_some())
                && data.operands.iter().any(Operand::is_throughout);
            let is_sound = is_risky
                || (late_references_can_be_roots(self.target.allocatable(), program, data, kind)
                    && (!may_lose_a_swap
                        || crate::brute::placeable_in_order(self.target, program, data) == Some(true)));
            let odds = if data.call.is_some() { 2 } else { odds };
            if can_have_effects(data) && !follows_epilogue && is_sound && self.rng.one_in(odds) {
                program[inst].safepoint = Some(kind);
            }
        }
    }

    /// Turns some references into pointers that are derived from others.
    fn derive_pointers(&mut self, is_risky: bool) {
        let references =
            Vec::from_iter(self.variables().into_iter().filter(|&it| self.case.program.is_reference(it)));
        let (bases, pointers) = references.split_at(references.len() / 2);
        for &pointer in pointers {
            // The earliest values are the likeliest to be defined wherever the pointer is.
            let Some(&base) = self.rng.choose(bases.iter().take(6)) else { return };
            if self.takes(Feature::DerivedPointers) {
                self.case.program.bases.insert(pointer.index, base);
            }
        }
        let program = &mut self.case.program;
        let is_doubtful = may_be_read_undefined(program);
        program.bases.retain(|_, base| is_risky || !is_doubtful[base.index as usize]);
        program.references.retain(|index| !program.bases.contains_key(index));
    }

    pub(super) fn add_second_returns(&mut self) {
        for inst in self.all_insts() {
            let data = &self.case.program[inst];
            let has_whole_results = !data.operands.iter().any(|it| it.writes() && it.reads());
            if data.call.is_some() && has_whole_results && self.takes(Feature::ReturnsTwice) {
                self.case.program[inst].returns_twice = true;
            }
        }
    }

    pub(super) fn all_insts(&self) -> Vec<Inst> {
        self.case.program.listed().collect()
    }
}

/// A copy cannot, and what the rest of a value would be once a part is written is not defined.
fn can_have_effects(inst: &InstData) -> bool {
    !inst.is_copy
        && !inst.is_entry
        && !inst.operands.iter().any(|it| it.writes() && it.part_offset().is_some())
}

/// Whether each reference that the instruction reads late may be where the collector can update it.
fn late_references_can_be_roots<const W: usize>(
    allocatable: regdefs::RegSet<W>,
    program: &Program,
    inst: &InstData,
    kind: Safepoint,
) -> bool {
    let is_reference = |it: &Operand| it.value.is_some_and(|value| program.is_moved(value));
    let commutes = inst.operands.iter().any(|it| it.commuting_partner().is_some());
    let registers_will_do = kind == Safepoint::SlotsOrRegisters;
    let is_late = |it: &&Operand| it.access == Access::Use && it.is_throughout();
    inst.operands.iter().filter(is_late).filter(|it| commutes || is_reference(it)).all(|it| {
        match it.constraint {
            _ if it.allows_memory() || it.is_anywhere() => true,
            Constraint::Memory => true,
            Constraint::Reg(reg) => registers_will_do && allocatable.contains(reg),
            Constraint::Default | Constraint::Class(_) => registers_will_do,
            _ => false,
        }
    })
}

/// By value, whether some path reads it before any def, or gives it what such a value has. Any
/// mention of a derived pointer reads its base.
pub fn may_be_read_undefined(program: &Program) -> Vec<bool> {
    let index = |value: Value| value.index as usize;
    let mut is_doubtful = vec![false; program.value_count()];
    let mut on_entry = is_doubtful.clone();
    for value in program.mentioned() {
        on_entry[index(value)] = !program.is_constant(value) && program.home(value).is_none();
    }
    // A pointer that has a home is live from the start.
    for base in program
        .mentioned()
        .into_iter()
        .filter(|&it| program.home(it).is_some())
        .filter_map(|it| program.derived_from(it))
    {
        is_doubtful[index(base)] |= on_entry[index(base)];
    }
    let mut undefined = vec![vec![false; program.value_count()]; program.blocks.len()];
    undefined[program.entry as usize] = on_entry;
    loop {
        let before = (undefined.clone(), is_doubtful.clone());
        for (number, block) in program.blocks.iter().enumerate() {
            let mut here = undefined[number].clone();
            let mut values = Vec::new();
            for inst in block.insts.iter().map(|&inst| &program[inst]) {
                values = Vec::from_iter(inst.operands.iter().filter_map(|it| Some((it, index(it.value?)))));
                values.iter().filter(|it| it.0.reads()).for_each(|it| is_doubtful[it.1] |= here[it.1]);
                let bases = inst.operands.iter().filter_map(|it| program.derived_from(it.value?));
                bases.for_each(|base| is_doubtful[index(base)] |= here[index(base)]);
                let copies_doubt = inst.is_copy && values.iter().any(|it| it.0.reads() && is_doubtful[it.1]);
                for &(_, value) in values.iter().filter(|it| it.0.writes() && it.0.successor().is_none()) {
                    here[value] = false;
                    is_doubtful[value] |= copies_doubt;
                }
            }
            for (edge, (to, args)) in block.edges.iter().enumerate() {
                let mut there = here.clone();
                values
                    .iter()
                    .filter(|it| it.0.successor() == Some(edge as u16))
                    .for_each(|it| there[it.1] = false);
                args.iter().for_each(|&arg| is_doubtful[index(arg)] |= there[index(arg)]);
                let passed = args.iter().chain(&program.blocks[to.0 as usize].params);
                passed
                    .filter_map(|&it| program.derived_from(it))
                    .for_each(|base| is_doubtful[index(base)] |= there[index(base)]);
                for (&param, &arg) in program.blocks[to.0 as usize].params.iter().zip(args) {
                    is_doubtful[index(param)] |= is_doubtful[index(arg)];
                    there[index(param)] = false;
                }
                undefined[to.0 as usize].iter_mut().zip(there).for_each(|(all, own)| *all |= own);
            }
        }
        if before.0 == undefined && before.1 == is_doubtful {
            return is_doubtful;
        }
    }
}
