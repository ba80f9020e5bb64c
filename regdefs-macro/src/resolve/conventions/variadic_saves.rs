//! `variadic_saves`: where a variadic function stores the argument registers for `va_arg`.
//!
//! Promises: each list's type fits its registers, no two lists overlap, and at most one adjoins the stack.

use super::fitting::Fitter;
use crate::diagnostics::{Mistakes, Span};
use crate::limits;
use crate::model::{Places, SavedArgs};
use crate::resolve::scope::{Items, Scope, Sequence, ViewAs};
use crate::resolve::types::Types;
use crate::resolve::values::{all, amount, given};
use crate::schema::{self, Field};

/// One list, less what depends on the mode.
#[derive(Clone)]
pub struct Written {
    regs: Sequence,
    ty: Option<usize>,
    at: Option<u32>,
    span: Span,
}

pub fn read(
    lists: &Field<Vec<Field<schema::SavedArgs>>>,
    scope: &Scope<'_>,
    types: &Types<'_>,
    mistakes: &Mistakes,
) -> Option<Vec<Written>> {
    let tables = lists.value.as_ref()?;
    mistakes.within_limit(tables.len(), limits::PASS_RULES, "lists in `variadic_saves`", lists.span)?;
    all(tables.iter().map(|table| {
        let keys = table.value.as_ref()?;
        let regs = scope.sequence(&keys.regs, ViewAs::First);
        let ty = given(&keys.ty, |name| types.named(name));
        let at = given(&keys.at, |bytes| amount(bytes, mistakes));
        Some(Written { regs: regs?, ty: ty?, at: at?, span: table.span })
    }))
}

/// The lists in one mode, whose type of address is `pointer`.
pub fn fit(
    written: &[Written],
    pointer: usize,
    mode: usize,
    fitter: &Fitter<'_>,
    items: &Items,
    types: &Types<'_>,
    mistakes: &Mistakes,
) -> Vec<SavedArgs> {
    let mut lists = Vec::new();
    // The bytes that each list takes of the local, or none for one that adjoins the stack.
    let mut taken = Vec::<(Option<(u32, u32)>, Span)>::new();
    for &Written { ref regs, ty, at, span } in written {
        let ty = ty.unwrap_or(pointer);
        let present = Vec::from_iter(regs.iter().copied().filter(|&(reg, _)| items.exists_in(reg, mode)));
        let Some(layout) = types.get(ty).map(|ty| &ty.layouts[mode]) else { continue };
        present.iter().for_each(|&(reg, at)| fitter.check_fits(ty, reg, at));
        if types[ty].scalable || present.iter().any(|&(reg, _)| types[ty].span_at(reg, mode) > Some(1)) {
            let message = format!("type `{}` is not one register's worth of a fixed size", types.name(ty));
            mistakes.add(span, message, "give the `type` as which each register is stored");
        } else if at.is_some_and(|at| !at.is_multiple_of(layout.slot_align)) {
            let message = format!("`at` is not aligned for type `{}`", types.name(ty));
            mistakes.add(span, message, format!("write a multiple of {}", layout.slot_align));
        }
        let bytes =
            at.map(|at| (at, at.saturating_add(layout.slot_bytes.saturating_mul(present.len() as u32))));
        let overlaps = |other: Option<(u32, u32)>| match (bytes, other) {
            (Some(ours), Some(theirs)) => ours.0 < theirs.1 && theirs.0 < ours.1,
            _ => bytes == other,
        };
        if let Some(&(_, other)) = taken.iter().find(|(other, _)| overlaps(*other)) {
            let help = "give each its own bytes with `at`; only one list can go without";
            mistakes.conflict(
                span,
                "two lists of `variadic_saves` overlap".into(),
                other,
                "the other is here",
                help,
            );
        }
        taken.push((bytes, span));
        lists.push(SavedArgs { regs: present.iter().map(|&(reg, _)| reg).collect(), ty, at });
    }
    lists
}

/// Refuses a register that `args` does not list, since `va_arg` would take what it holds for an argument.
pub fn check_against_args(
    written: &[Written],
    args: &Places,
    mode: usize,
    items: &Items,
    mistakes: &Mistakes,
) {
    let listed = match args {
        Places::List(regs) => *regs,
        Places::Rules(rules) => rules.iter().flat_map(|rule| rule.regs.iter().copied()).collect(),
    };
    let mut saved = written.iter().flat_map(|list| list.regs.iter());
    if let Some(&(reg, at)) = saved.find(|&&(reg, _)| items.exists_in(reg, mode) && !listed.contains(reg)) {
        let message = format!("`{}` is in `variadic_saves`, but takes no argument", items.name(reg));
        mistakes.add(at, message, "list only registers of `args`");
    }
}
