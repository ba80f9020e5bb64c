//! `[[moves]]`: what each edit costs and destroys.

use super::lists::Views;
use super::resolver::Resolver;
use crate::diagnostics::Span;
use crate::limits;
use crate::model::{End, MoveRule, Requires, positions};
use crate::schema::{self, Field, Move, Names, OneOrMore};
use crate::set::Set;

impl Resolver<'_> {
    pub(super) fn moves(&mut self, tables: &Field<OneOrMore<Move>>) -> Option<()> {
        let mut rules = vec![Vec::new(); self.model.modes.len()];
        let mut sound = true;
        for (at, table) in tables.each().iter().enumerate() {
            self.within_limit(at + 1, limits::MOVES, "rules for moves", table.span)?;
            sound &= self.move_rule(table.value.as_ref()?, &mut rules).is_some();
        }
        for (mode, rules) in rules.iter().enumerate().filter(|_| sound) {
            self.check_routes(mode, rules)?;
        }
        self.model.moves =
            rules.into_iter().map(|rules| rules.into_iter().map(|(rule, _)| rule).collect()).collect();
        Some(())
    }

    fn move_rule(&self, keys: &Move, rules: &mut [Vec<(MoveRule, Span)>]) -> Option<()> {
        let Requires { modes, features } = self.requires(&keys.requires);
        let [from, to] = [&keys.from, &keys.to].map(|field| self.per_mode(field, modes, |end| self.end(end)));
        let costs = self.per_mode(&keys.cost, modes, |cost| match cost.value? {
            None => Some(None),
            Some(_) => self.number(cost, 0..=limits::NUMBER).map(Some),
        });
        let destroys = self.per_mode(&keys.destroys, modes, |list| self.set(list, Views::Whole));
        let sparing_costs =
            self.per_mode(&keys.sparing_cost, modes, |cost| self.number(cost, 0..=limits::NUMBER));
        let types = self.type_set(&keys.types)?;

        for mode in positions(modes) {
            let rule = MoveRule {
                features,
                types,
                from: from[mode]?,
                to: to[mode]?,
                cost: costs[mode]?,
                destroys: if keys.destroys.given { destroys[mode]? } else { Set::default() },
                sparing_cost: if keys.sparing_cost.given { Some(sparing_costs[mode]?) } else { None },
            };
            self.check_ends(&rule, keys)?;
            self.check_forms(&rule, keys)?;
            self.check_destroyed(rule.destroys, mode, keys.destroys.span)?;
            rules[mode].push((rule, keys.cost.span));
            rules[mode].extend(keys.both_ways.is_true().then(|| (rule.reversed(), keys.cost.span)));
        }
        (modes != 0).then_some(())
    }

    /// The positions of the types that a list names; without a list, of all.
    pub(super) fn type_set(&self, list: &Field<Names>) -> Option<Set> {
        let known = self.model.types.iter().map(|ty| &ty.label);
        let types: Vec<_> = match &list.value {
            Some(names) => names.iter().map(|name| self.find(name.text()?, "type", known.clone())).collect(),
            None if list.given => return None,
            None => (0..self.model.types.len()).map(Some).collect(),
        };
        types.into_iter().collect()
    }

    fn end(&self, field: &Field<schema::End>) -> Option<End> {
        match field.value.as_ref()? {
            schema::End::Other(list) => self.set(list, Views::Whole).map(End::Regs),
            schema::End::Text(text) if text == "memory" => Some(End::Memory),
            schema::End::Text(text) if text == "constant" => Some(End::Constant),
            schema::End::Text(text) => {
                let message = format!("expected a list, \"memory\" or \"constant\" for `{}`", field.key);
                self.mistakes.report(field.span, message, format!("write `[\"{text}\"]` for registers"))
            }
        }
    }

    fn check_ends(&self, rule: &MoveRule, keys: &Move) -> Option<()> {
        let (at, message, help) = match (rule.from, rule.to) {
            (End::Memory, End::Memory) => (
                keys.to.span,
                "no move goes from memory to memory",
                "make `from` or `to` a list of registers",
            ),
            (End::Constant, End::Memory) | (_, End::Constant) => {
                (keys.to.span, "a constant is only ever made in a register", "make `to` a list of registers")
            }
            (End::Constant, _) if keys.both_ways.is_true() => {
                (keys.both_ways.span, "no move goes to a constant", "remove `both_ways`")
            }
            (End::Constant, _) if rule.cost.is_none() => (
                keys.cost.span,
                "a rule cannot bar a constant",
                "give a number; each function names the class in which its constants can be made",
            ),
            _ => return Some(()),
        };
        self.mistakes.report(at, message, help)
    }

    fn check_forms(&self, rule: &MoveRule, keys: &Move) -> Option<()> {
        let (at, message, help) = match (rule.cost, rule.sparing_cost) {
            (None, _) if !rule.destroys.is_empty() => (
                keys.destroys.span,
                "a move that is barred destroys nothing",
                "remove `destroys`, or give a `cost`",
            ),
            (_, Some(_)) if !keys.destroys.given => {
                (keys.sparing_cost.span, "there is nothing to spare", "list what the usual form `destroys`")
            }
            (Some(usual), Some(sparing)) if sparing < usual => (
                keys.sparing_cost.span,
                "`sparing_cost` is less than `cost`",
                "describe only the cheaper form, with no `destroys`",
            ),
            _ => return Some(()),
        };
        self.mistakes.report(at, message, help)
    }

    /// An edit may destroy only what neither the allocator nor the frame counts on.
    fn check_destroyed(&self, destroys: Set, mode: usize, at: Span) -> Option<()> {
        let conventions = self.model.conventions.iter().filter(|each| each.requires.has_mode(mode));
        let allocatable =
            conventions.fold(Set::default(), |all, each| all | (destroys - each.rules[mode].fixed));
        let name = |reg: usize| &self.model.items[reg].label.name;
        if let Some(reg) = allocatable.iter().find(|&reg| self.model.items[reg].requires.has_mode(mode)) {
            let message =
                format!("an edit destroys `{}`, which is allocatable{}", name(reg), self.in_mode(mode));
            return self.mistakes.report(at, message, "add it to `fixed` in `[allocation]`");
        }
        if let Some(reg) = (destroys & self.fixed_by_job(mode)).iter().next() {
            let message = format!("an edit destroys `{}`, which is a pointer or a constant", name(reg));
            return self.mistakes.report(at, message, "list only flags and temporaries");
        }
        Some(())
    }
}
