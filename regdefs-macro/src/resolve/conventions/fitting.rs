//! Fits the rules of `args` or `returns` to the registers and types of one mode.
//!
//! Promises: wherever a rule may put a value, either the value fits whole or the rule has a type for its parts.

use super::written::{Written, WrittenRule};
use crate::diagnostics::{Mistakes, Span};
use crate::limits;
use crate::model::{Carried, Fill, Overflow, PassRule, Places};
use crate::resolve::modes::Modes;
use crate::resolve::scope::{Items, Sequence};
use crate::resolve::types::Types;
use crate::set::Set;

pub struct Fitter<'a> {
    mode: usize,
    /// The type of an address in that mode.
    pointer: usize,
    modes: &'a Modes<'a>,
    items: &'a Items,
    types: &'a Types<'a>,
    mistakes: &'a Mistakes,
}

impl<'a> Fitter<'a> {
    pub fn new(
        mode: usize,
        pointer: usize,
        modes: &'a Modes<'a>,
        items: &'a Items,
        types: &'a Types<'a>,
        mistakes: &'a Mistakes,
    ) -> Self {
        Self { mode, pointer, modes, items, types, mistakes }
    }

    /// Where values go, and the registers at which they start, in the order that they are taken.
    pub fn places(&self, written: Option<&Written<'_>>) -> (Places, Sequence) {
        match written {
            None => Default::default(),
            Some(Written::List { starts, covered }) => (Places::List(*covered), starts.clone()),
            Some(Written::Rules(written)) => {
                let rules = Vec::from_iter(written.iter().filter_map(|rule| self.rule(rule)));
                self.check_splits(written, &rules);
                let mut starts = Sequence::new();
                let mut seen = Set::default();
                for (reg, span) in rules.iter().flat_map(|(_, starts)| starts.iter().copied()) {
                    starts.extend((!seen.contains(reg)).then_some((reg, span)));
                    seen.put(reg, true);
                }
                (Places::Rules(rules.into_iter().map(|(rule, _)| rule).collect()), starts)
            }
        }
    }

    /// Where arguments go by their offsets, the stack starts after the shortest list, so only that adjoins it.
    fn check_splits(&self, written: &[WrittenRule<'_>], rules: &[(PassRule, Sequence)]) {
        let shortest = rules.iter().filter_map(|(rule, _)| rule.offset_bytes()).min();
        if shortest.is_none() || written.len() != rules.len() {
            return;
        }
        for (WrittenRule { keys, .. }, (rule, _)) in written.iter().zip(rules) {
            if rule.overflow == Overflow::Split && !rule.regs.is_empty() && rule.offset_bytes() != shortest {
                let message =
                    format!("the stack does not follow these registers{}", self.modes.in_mode(self.mode));
                let help = "only the shortest list with `fill = \"offset\"` can split a value";
                self.mistakes.add(keys.overflow.span, message, help);
            }
        }
    }

    /// The rule in this mode, and the registers at which its values start, in the order that it takes them.
    fn rule(&self, written: &WrittenRule<'_>) -> Option<(PassRule, Sequence)> {
        let &Self { mode, pointer, items, .. } = self;
        let WrittenRule { keys, regs, types, count_in, .. } = written;
        let mut rule = written.rule.clone();
        let exists = |reg: usize| items.exists_in(reg, mode);
        rule.copies =
            rule.regs.iter().zip(rule.copies).filter(|pair| exists(*pair.0)).map(|pair| pair.1).collect();
        rule.regs.retain(|&reg| exists(reg));
        let regs = Sequence::from_iter(regs.iter().copied().filter(|&(reg, _)| exists(reg)));
        let width = |reg: usize| items[reg].bits[mode];
        rule.reg_bits = rule.regs.first().map_or(0, |&reg| width(reg));
        if let Some(&(reg, at)) = regs.iter().find(|&&(reg, _)| width(reg) != rule.reg_bits) {
            let name = items.name(reg);
            let first = items.name(regs[0].0);
            let message = format!("`{name}` and `{first}` differ in width{}", self.modes.in_mode(mode));
            return self.mistakes.report(at, message, "give each width a rule of its own");
        }
        for &(ty, at) in types.iter().filter(|&&(ty, _)| self.types[ty].exists_in(mode)) {
            if rule.by_reference && ty == pointer {
                let at = if keys.types.given { at } else { keys.by_reference.span };
                let help = "list the other types in `types`";
                return self.mistakes.report(at, "a pointer cannot itself be passed by reference", help);
            }
            rule.types.push(self.carried(&rule, ty, at)?);
            rule.copies.iter().for_each(|&reg| self.check_fits(ty, reg, keys.copy_in.span));
        }
        if rule.regs.is_empty() {
            rule.fill = Fill::Up;
        }
        if let &Some(item) = count_in {
            let item = &items[item];
            let Some(ty) = self.types.filling(item.bits[mode].into(), &[item.first], mode) else {
                let message = format!("no type fills `{}`{}", item.label.name, self.modes.in_mode(mode));
                return self.mistakes.report(keys.count_in.span, message, "declare one, to hold the count");
            };
            rule.count_in = Some((item.first, ty));
        }
        let is_start = |at: usize| rule.types.iter().any(|carried| can_start(&rule, carried.length, at));
        let mut starts = Sequence::from_iter((0..regs.len()).filter(|&at| is_start(at)).map(|at| regs[at]));
        if rule.fill == Fill::Down {
            starts.reverse();
        }
        Some((rule, starts))
    }

    /// How many of a rule's registers a type takes, and what its parts are passed as.
    fn carried(&self, rule: &PassRule, ty: usize, at: Span) -> Option<Carried> {
        let PassRule { regs, reg_bits, .. } = rule;
        if regs.is_empty() {
            return Some(Carried { ty, length: 1, part: None });
        }
        let mode = self.mode;
        let name = self.types.name(ty);
        let layout = &self.types[ty].layouts[mode];
        self.mistakes.spend(regs.len() * (layout.placements.len() + limits::RUN), at)?;
        let own_span = regs.iter().find_map(|&reg| self.types[ty].span_at(reg, mode));
        let length = own_span.unwrap_or(layout.bits.div_ceil(u32::from(*reg_bits).max(1)) as usize);
        let may_split = rule.overflow == Overflow::Split && length > 1;
        if length > limits::RUN || (length > regs.len() && !may_split) {
            let message =
                format!("type `{name}` takes {length} of these registers{}", self.modes.in_mode(mode));
            return self.mistakes.report(
                at,
                message,
                "list more registers, or leave the type out of the rule",
            );
        }
        if length > 1 && (rule.fill == Fill::Position || !rule.copies.is_empty()) {
            let message = format!("type `{name}` takes several registers{}", self.modes.in_mode(mode));
            let help = "`copy_in` and `fill = \"position\"` are for values of one register";
            return self.mistakes.report(at, message, help);
        }
        let is_whole = |run: &[usize]| {
            run.is_sorted_by(|a, b| a + 1 == *b) && self.types[ty].span_at(run[0], mode) == Some(length)
        };
        // Counting downwards, a member of a group may lie at any position.
        let is_used = |at: usize| rule.fill == Fill::Down || can_start(rule, length, at);
        let needs_parts =
            may_split || regs.windows(length).enumerate().any(|(at, run)| is_used(at) && !is_whole(run));
        let bits = layout.bits.min((*reg_bits).into());
        let is_even = bits * length as u32 == layout.bits && !self.types[ty].scalable;
        // A run that is whole here may depend on a feature, so it gets parts too where there is a type for them.
        let part =
            (is_even && (needs_parts || length > 1)).then(|| self.types.filling(bits, regs, mode)).flatten();
        if needs_parts && part.is_none() {
            let message = format!(
                "type `{name}` does not fit everywhere in these registers{}",
                self.modes.in_mode(mode)
            );
            let help = match is_even {
                true => format!(
                    "set `align`, or declare a type of {bits} bits that fits each, to pass it in parts"
                ),
                false => "set `align`, or leave the type out of the rule".into(),
            };
            return self.mistakes.report(at, message, help);
        }
        Some(Carried { ty, length, part })
    }

    pub fn check_fits(&self, ty: usize, reg: usize, at: Span) {
        let mode = self.mode;
        if self.types[ty].exists_in(mode) && self.types[ty].span_at(reg, mode).is_none() {
            let ty = self.types.name(ty);
            let reg = self.items.name(reg);
            let message = format!("type `{ty}` does not fit `{reg}`{}", self.modes.in_mode(mode));
            self.mistakes.add(at, message, "name another register, or add this one to the type's `in`");
        }
    }
}

/// Whether a value of so many registers may start at a position of the rule's list.
fn can_start(rule: &PassRule, length: usize, at: usize) -> bool {
    let align = if rule.fill == Fill::Down { rule.align } else { rule.align.min(length.next_power_of_two()) };
    at.is_multiple_of(align) && (at + length <= rule.regs.len() || rule.overflow == Overflow::Split)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn starts(rule: PassRule, length: usize) -> Vec<usize> {
        let rule = PassRule { regs: (0..5).collect(), ..rule };
        (0..5).filter(|&at| can_start(&rule, length, at)).collect()
    }

    #[test]
    fn a_value_is_aligned_no_more_than_its_length_unless_registers_fill_downwards() {
        let aligned = || PassRule { align: 2, ..PassRule::default() };
        assert_eq!(starts(aligned(), 1), [0, 1, 2, 3, 4]);
        assert_eq!(starts(aligned(), 2), [0, 2]);
        assert_eq!(starts(PassRule { overflow: Overflow::Split, ..aligned() }, 2), [0, 2, 4]);
        assert_eq!(starts(PassRule { fill: Fill::Down, ..aligned() }, 1), [0, 2, 4]);
    }
}
