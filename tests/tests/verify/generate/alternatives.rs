//! Constant registers, ties that are only wishes, and operands of which only one may be in memory.

use regdefs::{Access, Constraint, Operand, Reg};

use super::{Feature, Generator};
use crate::program::InstData;

impl<const W: usize> Generator<'_, W> {
    pub(super) fn add_alternatives(&mut self) {
        if !self.has(Feature::Alternatives) {
            return;
        }
        let constant_register =
            self.target.fixed().iter().find_map(|reg| Some((reg, self.target.constant(reg)?)));
        for index in 0..self.values.len() as u32 {
            if self.case.program.constants[index as usize].is_some()
                && !self.case.pointers.contains_key(&index)
            {
                let bits = constant_register.filter(|_| !self.rng.one_in(4)).map_or(7, |(_, bits)| bits);
                self.case.program.constant_bits.insert(index, bits);
            }
        }
        for inst in self.all_insts() {
            let mut data = self.case.program[inst].clone();
            let has_edge_def = data.operands.iter().any(|it| it.successor().is_some());
            if data.is_copy || data.is_entry || has_edge_def || !self.takes(Feature::Alternatives) {
                continue;
            }
            if let Some((reg, _)) = constant_register {
                self.admit_constant_register(&mut data, reg);
            }
            self.wish_ties(&mut data);
            if self.allow_one_in_memory(&mut data) {
                self.case.program[inst] = data;
            }
        }
    }

    fn admit_constant_register(&mut self, inst: &mut InstData, reg: Reg) {
        let machine = self.target.machine();
        for operand in inst.operands.iter_mut().filter(|it| !it.writes() && !it.is_anywhere()) {
            let Some(value) = operand.value.filter(|&it| self.is_constant(it)) else { continue };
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
            let is_whole = it.value.is_some() && it.part_offset().is_none() && !it.is_anywhere();
            it.access == access
                && is_whole
                && !it.is_throughout()
                && !matches!(it.constraint, Constraint::Tied(_))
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

    /// Returns whether the operands fit if only the first of those that it marks is in memory.
    fn allow_one_in_memory(&mut self, inst: &mut InstData) -> bool {
        let mut strict = inst.clone();
        // A late use of a reference may have to be the one.
        let mut may_be_in_memory = inst.safepoint.is_none();
        for (operand, strict) in inst.operands.iter_mut().zip(&mut strict.operands) {
            let is_free = matches!(operand.constraint, Constraint::Default | Constraint::Class(_));
            let is_whole = operand.value.is_some() && operand.part_offset().is_none();
            if is_free
                && is_whole
                && !operand.allows_memory()
                && !operand.is_anywhere()
                && !self.rng.one_in(3)
            {
                *operand = operand.or_memory_alone();
                if std::mem::take(&mut may_be_in_memory) {
                    *strict = strict.or_memory();
                }
            }
        }
        crate::brute::placeable_in_order(self.target, &self.case.program, &strict) == Some(true)
    }
}
