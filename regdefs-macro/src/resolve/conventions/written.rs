//! Reads `args` or `returns` as far as it can be read without a mode: its names, and which keys go together.

use super::effects::place;
use crate::diagnostics::{Mistakes, Span, quoted};
use crate::limits;
use crate::model::{Fill, Only, Overflow, PassRule};
use crate::resolve::scope::{Scope, Sequence, ViewAs};
use crate::resolve::types::Types;
use crate::resolve::values::{alignment, all, given, number};
use crate::schema::{self, Field, Names, OneOrMore, TableOr};
use crate::set::Set;

const ONLY: [(&str, Only); 6] = [
    ("named", Only::Named),
    ("unnamed", Only::Unnamed),
    ("variadic", Only::Variadic),
    ("not_variadic", Only::NotVariadic),
    ("leading", Only::Leading),
    ("alone", Only::Alone),
];
const CONTRARIES: [[Only; 2]; 3] =
    [[Only::Named, Only::Unnamed], [Only::Variadic, Only::NotVariadic], [Only::Unnamed, Only::NotVariadic]];
const FILL: [(&str, Fill); 5] = [
    ("up", Fill::Up),
    ("down", Fill::Down),
    ("gaps", Fill::Gaps),
    ("position", Fill::Position),
    ("offset", Fill::Offset),
];
const OVERFLOW: [(&str, Overflow); 3] =
    [("next", Overflow::Next), ("close", Overflow::Close), ("split", Overflow::Split)];

/// `args` or `returns` with its names resolved.
#[derive(Clone)]
pub enum Written<'a> {
    List { starts: Sequence, covered: Set },
    Rules(Vec<WrittenRule<'a>>),
}

/// A rule, less what depends on the mode.
#[derive(Clone)]
pub struct WrittenRule<'a> {
    pub keys: &'a schema::PassRule,
    pub span: Span,
    pub rule: PassRule,
    pub regs: Sequence,
    pub types: Vec<(usize, Span)>,
    /// An item.
    pub count_in: Option<usize>,
}

pub fn read<'a>(
    list: &'a Field<schema::Places>,
    scope: &Scope<'_>,
    types: &Types<'_>,
    mistakes: &Mistakes,
) -> Option<Written<'a>> {
    let mut names = Names::new();
    let mut rules = Vec::new();
    let mut tables = 0;
    for element in list.value.as_ref()? {
        match element.value.as_ref()? {
            TableOr::Other(name) => names.push(name.clone()),
            TableOr::Table(keys) => {
                tables += 1;
                mistakes.within_limit(
                    tables,
                    limits::PASS_RULES,
                    "rules for passing values",
                    element.span,
                )?;
                rules.push(rule(keys, element.span, scope, types, mistakes));
            }
        }
    }
    if rules.is_empty() {
        let names = Field { span: list.span, key: list.key.clone(), given: true, value: Some(names) };
        let starts = scope.sequence(&names, ViewAs::First)?;
        return Some(Written::List { starts, covered: scope.set(&names, ViewAs::Whole)? });
    }
    if let Some(name) = names.first() {
        let help = "move the name into a rule's `regs`";
        return mistakes.report(name.span, format!("`{}` mixes names with rules", list.key), help);
    }
    rules.into_iter().collect::<Option<_>>().map(Written::Rules)
}

fn rule<'a>(
    keys: &'a schema::PassRule,
    span: Span,
    scope: &Scope<'_>,
    all_types: &Types<'_>,
    mistakes: &Mistakes,
) -> Option<WrittenRule<'a>> {
    let sequence = |list| given(list, |list| scope.sequence(list, ViewAs::Whole));
    let regs = sequence(&keys.regs);
    let copies = sequence(&keys.copy_in);
    let types = given(&keys.types, |list| all_types.sequence(list));
    let after = given(&keys.after, |list| all_types.sequence(list));
    let only = given(&keys.only, |words| conditions(words, mistakes));
    let fill = given(&keys.fill, |word| choice(word, &FILL, mistakes));
    let overflow = given(&keys.overflow, |word| choice(word, &OVERFLOW, mistakes));
    let align = given(&keys.align, |number| register_alignment(number, mistakes));
    let stack_slot = given(&keys.stack_slot, |bytes| alignment(bytes, mistakes));
    let stack_align = given(&keys.stack_align, |bytes| alignment(bytes, mistakes));
    let count_in = given(&keys.count_in, |name| scope.item(name.text()?));
    check_keys(keys, fill.flatten(), overflow.flatten(), mistakes)?;

    let regs = regs?.unwrap_or_default();
    let copies = copies?.unwrap_or_default();
    if keys.copy_in.given && copies.len() != regs.len() {
        let message = format!("`copy_in` has {} registers for {} in `regs`", copies.len(), regs.len());
        return mistakes.report(keys.copy_in.span, message, "list one for each");
    }
    let firsts = |list: &[(usize, Span)]| Vec::from_iter(list.iter().map(|&(first, _)| first));
    let rule = PassRule {
        only: only?.unwrap_or_default(),
        after: after?.as_deref().map(firsts),
        regs: firsts(&regs),
        copies: firsts(&copies),
        fill: fill?.unwrap_or_default(),
        overflow: if regs.is_empty() { Overflow::Close } else { overflow?.unwrap_or_default() },
        align: align?.unwrap_or(1),
        power_of_two: keys.power_of_two.is_true(),
        by_reference: keys.by_reference.is_true(),
        stack_slot: stack_slot?,
        stack_align: stack_align?,
        ..PassRule::default()
    };
    let every_type = || (0..all_types.len()).map(|ty| (ty, keys.regs.span)).collect();
    Some(WrittenRule {
        keys,
        span,
        rule,
        regs,
        types: types?.unwrap_or_else(every_type),
        count_in: count_in?,
    })
}

/// Refuses keys that would have no effect together.
fn check_keys(
    keys: &schema::PassRule,
    fill: Option<Fill>,
    overflow: Option<Overflow>,
    mistakes: &Mistakes,
) -> Option<()> {
    let about_regs = place(&keys.fill).or(place(&keys.overflow)).or(place(&keys.align));
    let about_regs =
        about_regs.or(place(&keys.copy_in)).or(place(&keys.count_in)).or(place(&keys.power_of_two));
    let about_place = place(&keys.regs).or(place(&keys.stack_slot)).or(place(&keys.stack_align));
    if let Some((key, at)) = about_place.filter(|_| keys.by_reference.is_true()) {
        let help = "remove it: the address is passed as any pointer is";
        return mistakes.report(at, format!("`{key}` does not go with `by_reference`"), help);
    }
    if let Some((key, at)) = about_regs.filter(|_| !keys.regs.given) {
        return mistakes.report(at, format!("`{key}` needs `regs`"), "add `regs`, or remove it");
    }
    if overflow == Some(Overflow::Split) && fill.is_some_and(|fill| !matches!(fill, Fill::Up | Fill::Offset))
    {
        let message = "only registers that fill upwards can split a value with the stack";
        return mistakes.report(keys.overflow.span, message, "remove `fill`, or write \"close\"");
    }
    let about_choice = place(&keys.align).or(place(&keys.power_of_two));
    if let Some((key, at)) = about_choice.filter(|_| fill == Some(Fill::Offset)) {
        let help = "remove it: a value's alignment on the stack decides its offset";
        return mistakes.report(at, format!("`{key}` does not go with `fill = \"offset\"`"), help);
    }
    Some(())
}

fn conditions(words: &Field<OneOrMore<String>>, mistakes: &Mistakes) -> Option<Vec<Only>> {
    words.value.as_ref()?;
    let only = all(words.each().iter().map(|word| choice(word, &ONLY, mistakes)))?;
    if CONTRARIES.iter().any(|pair| pair.iter().all(|it| only.contains(it))) {
        let help = "a value must meet all of them; write a rule for each";
        return mistakes.report(words.span, "no value meets these conditions", help);
    }
    Some(only)
}

fn choice<T: Copy>(word: &Field<String>, choices: &[(&str, T)], mistakes: &Mistakes) -> Option<T> {
    let text = word.text()?.text;
    let found = choices.iter().find(|choice| choice.0 == text);
    found.map(|choice| choice.1).or_else(|| {
        let help = format!("write one of {}", quoted(choices.iter().map(|choice| choice.0)));
        mistakes.report(word.span, format!("`{}` cannot be `{text}`", word.key), help)
    })
}

fn register_alignment(field: &Field<i64>, mistakes: &Mistakes) -> Option<usize> {
    let align: usize = number(field, 1..=limits::RUN as i64, mistakes)?;
    if !align.is_power_of_two() {
        return mistakes.report(field.span, "`align` is not a power of two", "write 2, 4 or 8");
    }
    Some(align)
}
