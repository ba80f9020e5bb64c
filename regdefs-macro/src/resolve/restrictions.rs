//! What narrows the use of a register that exists: `on_request`, `never_saved` and `bits_without`.

use super::modes::Modes;
use super::scope::{Items, Scope, ViewAs};
use super::types::Types;
use super::values::width;
use crate::diagnostics::{Mistakes, Span};
use crate::model::{Convention, Item, Narrowing, PerMode, Type, positions};
use crate::schema::{Description, Field, Text};
use crate::set::Set;

pub struct Restrictions {
    pub on_request: PerMode<Set>,
    pub never_saved: PerMode<Set>,
    pub narrowings: Vec<Narrowing>,
}

pub fn resolve(
    Description { allocation, registers, .. }: &Description,
    modes: &Modes<'_>,
    scope: &Scope<'_>,
    types: &Types<'_>,
    conventions: &[Convention],
    mistakes: &Mistakes,
) -> Restrictions {
    let [on_request, never_saved] = [&allocation.on_request, &allocation.never_saved]
        .map(|field| modes.in_each_or_default(field, |list| scope.set(list, ViewAs::Whole)));
    check_never_saved(&never_saved, allocation.never_saved.span, conventions, scope.items(), mistakes);

    let mut narrowings = Vec::new();
    for table in registers.values().filter(|table| table.bits_without.given) {
        let Some(regs) = scope.set(table.item_keys().names, ViewAs::Whole) else { continue };
        for (feature, bits) in table.bits_without.entries() {
            narrowings.extend(narrowing(regs, feature, bits, modes, scope.items(), types, mistakes));
        }
    }
    Restrictions { on_request, never_saved, narrowings }
}

/// The allocator would put values in a callee-saved register, and nobody would give it back.
fn check_never_saved(
    never_saved: &[Set],
    at: Span,
    conventions: &[Convention],
    items: &Items,
    mistakes: &Mistakes,
) {
    let allocatable = conventions.iter().find_map(|convention| {
        positions(convention.requires.modes)
            .find_map(|mode| (never_saved[mode] - convention.rules[mode].fixed).iter().next())
    });
    if let Some(reg) = allocatable {
        let message = format!("`{}` is never saved, yet allocatable", items.name(reg));
        mistakes.add(at, message, "add it to `fixed`, or list it in `call_used` instead");
    }
}

fn narrowing(
    regs: Set,
    feature: Text<'_>,
    bits: &Field<i64>,
    modes: &Modes<'_>,
    items: &Items,
    types: &Types<'_>,
    mistakes: &Mistakes,
) -> Option<Narrowing> {
    let narrowing = Narrowing { regs, feature: modes.feature_named(feature)?, bits: width(bits, mistakes)? };
    let is_narrowed = |reg: usize| {
        let Item { requires, bits, scalable, .. } = &items[reg];
        requires.features >> narrowing.feature & 1 == 0
            && (*scalable || bits.iter().any(|&it| it > narrowing.bits))
    };
    if !regs.is_empty() && !regs.iter().any(is_narrowed) {
        let message = format!("these registers are never narrower without `{}`", feature.text);
        return mistakes.report(
            bits.span,
            message,
            "write fewer than `bits`, for a feature that they do not require",
        );
    }
    for ty in types.iter() {
        mistakes.spend(ty.placements().map(|each| each.starts.len() * each.span).sum(), bits.span)?;
        if overflows(ty, &narrowing, items) {
            let ty = &ty.label.name;
            let feature = feature.text;
            let message =
                format!("type `{ty}` needs more of these registers than exists without `{feature}`");
            return mistakes.report(bits.span, message, format!("let the type require `{feature}`"));
        }
    }
    Some(narrowing)
}

/// Whether a type can lie in bits that are not there.
fn overflows(ty: &Type, &Narrowing { regs, feature, bits }: &Narrowing, items: &Items) -> bool {
    ty.placements().any(|placement| {
        let is_too_wide = |part: usize| {
            let held = if part + 1 == placement.span { placement.last_bits } else { placement.part_bits };
            ty.scalable || held > u32::from(bits)
        };
        placement.starts.iter().any(|start| {
            items.features_at(placement, start) >> feature & 1 == 0
                && (0..placement.span).any(|part| regs.contains(start + part) && is_too_wide(part))
        })
    })
}
