//! `[[moves]]`: what each edit costs and destroys.

use super::modes::Modes;
use super::scope::{Scope, ViewAs};
use super::types::Types;
use super::values::{amount, number};
use crate::diagnostics::{Mistakes, Span};
use crate::limits;
use crate::model::{Convention, End, MoveRule, PerMode, Requires, positions};
use crate::schema::{self, Field, Move, OneOrMore};
use crate::set::Set;

/// The rules that could be read.
pub struct Moves {
    rules: PerMode<Vec<(MoveRule, Span)>>,
    are_complete: bool,
}

impl Moves {
    /// In the order written, each with the place of its cost.
    pub fn in_mode(&self, mode: usize) -> &[(MoveRule, Span)] {
        &self.rules[mode]
    }

    pub fn are_complete(&self) -> bool {
        self.are_complete
    }

    pub fn finish(self) -> PerMode<Vec<MoveRule>> {
        self.rules.into_iter().map(|rules| rules.into_iter().map(|(rule, _)| rule).collect()).collect()
    }
}

pub fn resolve(
    tables: &Field<OneOrMore<Move>>,
    modes: &Modes<'_>,
    scope: &Scope<'_>,
    types: &Types<'_>,
    conventions: &[Convention],
    fixed_by_job: &[Set],
    mistakes: &Mistakes,
) -> Option<Moves> {
    let reader = MoveReader { modes, scope, types, conventions, fixed_by_job, mistakes };
    let mut moves = Moves { rules: vec![Vec::new(); modes.count()], are_complete: true };
    for (at, table) in tables.each().iter().enumerate() {
        mistakes.within_limit(at + 1, limits::MOVES, "rules for moves", table.span)?;
        moves.are_complete &= reader.add(table.value.as_ref()?, &mut moves.rules).is_some();
    }
    Some(moves)
}

struct MoveReader<'a> {
    modes: &'a Modes<'a>,
    scope: &'a Scope<'a>,
    types: &'a Types<'a>,
    conventions: &'a [Convention],
    fixed_by_job: &'a [Set],
    mistakes: &'a Mistakes,
}

impl MoveReader<'_> {
    /// Adds one table's rule to those of each mode that has it.
    fn add(&self, keys: &Move, rules: &mut [Vec<(MoveRule, Span)>]) -> Option<()> {
        let &Self { modes, scope, mistakes, .. } = self;
        let Requires { modes: exists_in, features } = modes.requires(&keys.requires);
        let [from, to] = [&keys.from, &keys.to]
            .map(|field| modes.in_each(field, exists_in, |one| end(one, scope, mistakes)));
        let costs = modes.in_each(&keys.cost, exists_in, |cost| match cost.value? {
            None => Some(None),
            Some(_) => amount(cost, mistakes).map(Some),
        });
        let destroys = modes.in_each(&keys.destroys, exists_in, |list| scope.set(list, ViewAs::Whole));
        let sparing_costs = modes.in_each(&keys.sparing_cost, exists_in, |cost| amount(cost, mistakes));
        let at_once = if keys.at_once.given { number(&keys.at_once, 1..=64, mistakes) } else { Some(1) };
        let types = self.types.set(&keys.types)?;

        for mode in positions(exists_in) {
            let rule = MoveRule {
                features,
                types,
                from: from[mode]?,
                to: to[mode]?,
                cost: costs[mode]?,
                destroys: if keys.destroys.given { destroys[mode]? } else { Set::default() },
                sparing_cost: if keys.sparing_cost.given { Some(sparing_costs[mode]?) } else { None },
                at_once: at_once?,
            };
            check_ends(&rule, keys, mistakes)?;
            check_forms(&rule, keys, mistakes)?;
            self.check_destroyed(rule.destroys, mode, keys.destroys.span)?;
            rules[mode].push((rule, keys.cost.span));
            rules[mode].extend(keys.both_ways.is_true().then(|| (rule.reversed(), keys.cost.span)));
        }
        (exists_in != 0).then_some(())
    }

    /// An edit may destroy only what neither the allocator nor the frame counts on.
    fn check_destroyed(&self, destroys: Set, mode: usize, at: Span) -> Option<()> {
        let items = self.scope.items();
        let conventions = self.conventions.iter().filter(|each| each.requires.has_mode(mode));
        let allocatable =
            conventions.fold(Set::default(), |all, each| all | (destroys - each.rules[mode].fixed));
        if let Some(reg) = allocatable.iter().find(|&reg| items.exists_in(reg, mode)) {
            let name = items.name(reg);
            let mode = self.modes.in_mode(mode);
            let message = format!("an edit destroys `{name}`, which is allocatable{mode}");
            return self.mistakes.report(at, message, "add it to `fixed` in `[allocation]`");
        }
        if let Some(reg) = (destroys & self.fixed_by_job[mode]).iter().next() {
            let message = format!("an edit destroys `{}`, which is a pointer or a constant", items.name(reg));
            return self.mistakes.report(at, message, "list only flags and temporaries");
        }
        Some(())
    }
}

fn end(field: &Field<schema::End>, scope: &Scope<'_>, mistakes: &Mistakes) -> Option<End> {
    match field.value.as_ref()? {
        schema::End::Other(list) => scope.set(list, ViewAs::Whole).map(End::Regs),
        schema::End::Text(text) if text == "memory" => Some(End::Memory),
        schema::End::Text(text) if text == "constant" => Some(End::Constant),
        schema::End::Text(text) => {
            let message = format!("expected a list, \"memory\" or \"constant\" for `{}`", field.key);
            mistakes.report(field.span, message, format!("write `[\"{text}\"]` for registers"))
        }
    }
}

fn check_ends(rule: &MoveRule, keys: &Move, mistakes: &Mistakes) -> Option<()> {
    let (at, message, help) = match (rule.from, rule.to) {
        (End::Memory, End::Memory) => {
            (keys.to.span, "no move goes from memory to memory", "make `from` or `to` a list of registers")
        }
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
    mistakes.report(at, message, help)
}

fn check_forms(rule: &MoveRule, keys: &Move, mistakes: &Mistakes) -> Option<()> {
    let (at, message, help) = match (rule.cost, rule.sparing_cost) {
        (None, _) if !rule.destroys.is_empty() => (
            keys.destroys.span,
            "a move that is barred destroys nothing",
            "remove `destroys`, or give a `cost`",
        ),
        _ if keys.at_once.given && (rule.cost.is_none() || rule.from == End::Constant) => {
            (keys.at_once.span, "this rule is for no instruction that copies a run", "remove `at_once`")
        }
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
    mistakes.report(at, message, help)
}
