//! Refuses the keys about passing values that can have no effect, since their author expects one.
//!
//! A key counts as having an effect if it does in any mode. One that a convention only inherits is not judged.

use super::written::{Written, WrittenRule};
use crate::diagnostics::{Mistakes, Span};
use crate::model::{Fill, Only, Overflow, PassRule, Passing, Places, ResultPointer};
use crate::schema::{self, Field};
use crate::set::Set;

/// The key and its place, if it is written.
pub fn place<T>(field: &Field<T>) -> Option<(&str, Span)> {
    field.given.then_some((&field.key, field.span))
}

/// Checks one list of rules, whatever the mode.
pub fn check_rules(written: &Written<'_>, is_for_results: bool, mistakes: &Mistakes) {
    let Written::Rules(rules) = written else { return };
    for (at, rule) in rules.iter().enumerate() {
        let keys = rule.keys;
        let about_variadics = place(&keys.copy_in).or(place(&keys.count_in));
        if let Some((key, span)) = about_arguments(rule).filter(|_| is_for_results) {
            mistakes.add(span, format!("this `{key}` means nothing for a result"), "remove it");
        } else if let Some((key, span)) =
            about_variadics.filter(|_| implies(&rule.rule.only, Only::NotVariadic))
        {
            mistakes.add(span, format!("`{key}` is for variadic calls, and this rule is not"), "remove it");
        } else if let Some(first) =
            rules[..at].iter().find(|first| first.count_in.and(rule.count_in).is_some())
        {
            let message = "a call counts registers only once".into();
            mistakes.conflict(
                keys.count_in.span,
                message,
                first.keys.count_in.span,
                "it does so here",
                "keep one",
            );
        } else if is_shadowed(rule, &rules[..at]) {
            let help = "a value stops at a rule that closes, splits, passes by reference or has no `regs`; move this one up";
            mistakes.add(rule.span, "no value reaches this rule", help);
        }
    }
}

fn about_arguments<'a>(WrittenRule { keys, rule, .. }: &WrittenRule<'a>) -> Option<(&'a str, Span)> {
    let about_stack = place(&keys.stack_slot).or(place(&keys.stack_align));
    let about_variadics = place(&keys.copy_in).or(place(&keys.count_in));
    let about_order =
        place(&keys.after).filter(|_| rule.after.as_ref().is_some_and(|types| !types.is_empty()));
    about_stack
        .or(about_variadics)
        .or(about_order)
        .or(place(&keys.only).filter(|_| rule.only.contains(&Only::Unnamed)))
        .or(place(&keys.fill).filter(|_| rule.fill == Fill::Offset))
}

/// Whether each of the rule's types always stops at an earlier one.
fn is_shadowed(later: &WrittenRule<'_>, earlier: &[WrittenRule<'_>]) -> bool {
    let stops = |WrittenRule { rule, .. }: &&WrittenRule<'_>| {
        (rule.by_reference || rule.overflow != Overflow::Next)
            && rule.only.iter().all(|&only| implies(&later.rule.only, only))
            && (rule.after.is_none() || rule.after == later.rule.after)
    };
    let types = |rule: &WrittenRule<'_>| Set::from_iter(rule.types.iter().map(|&(ty, _)| ty));
    types(later).is_subset(&earlier.iter().filter(stops).fold(Set::default(), |all, rule| all | types(rule)))
}

fn implies(conditions: &[Only], other: Only) -> bool {
    conditions.iter().any(|&it| {
        it == other
            || matches!((it, other), (Only::Unnamed, Only::Variadic) | (Only::NotVariadic, Only::Named))
    })
}

/// Checks a convention's own `result_pointer`, given what each of its modes makes of the keys.
pub fn check_result_pointer<'a>(
    keys: &schema::ResultPointer,
    modes: impl Iterator<Item = &'a Passing> + Clone,
    mistakes: &Mistakes,
) {
    let always = |holds: fn(&Passing) -> bool| modes.clone().next().is_some() && modes.clone().all(holds);
    if keys.popped.is_true() && always(|passing| matches!(passing.result_pointer, ResultPointer::Reg(_))) {
        mistakes.add(
            keys.popped.span,
            "an address that is passed in a register cannot be popped",
            "remove `popped`",
        );
    }
    if keys.returned.is_true() && always(|passing| !may_return(passing)) {
        let help = "give the convention's `pointer` type a register in `returns`";
        mistakes.add(keys.returned.span, "no result register can give the address back", help);
    }
}

fn may_return(passing: &Passing) -> bool {
    let takes_pointer =
        |rule: &PassRule| !rule.regs.is_empty() && rule.types.iter().any(|it| it.ty == passing.pointer);
    match &passing.returns {
        Places::List(regs) => !regs.is_empty(),
        Places::Rules(rules) => rules.iter().any(takes_pointer),
    }
}
