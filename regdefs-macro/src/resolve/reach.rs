//! `reach` in `[frame]`: the offsets that loads and stores can add to a base register.
//!
//! Promises: in a mode that has any form, every start of every type has one.

use super::modes::Modes;
use super::scope::{Items, Scope, ViewAs};
use super::types::Types;
use super::values::{alignment, number};
use crate::diagnostics::{Mistakes, Span};
use crate::limits;
use crate::model::{PerMode, Reach, Requires, positions};
use crate::schema::{self, Field, Names, OneOrMore};
use crate::set::Set;

pub fn resolve(
    tables: &Field<OneOrMore<schema::Reach>>,
    modes: &Modes<'_>,
    scope: &Scope<'_>,
    types: &Types<'_>,
    mistakes: &Mistakes,
) -> PerMode<Vec<Reach>> {
    let mut forms = vec![Vec::new(); modes.count()];
    if mistakes.within_limit(tables.each().len(), limits::REACH, "entries in `reach`", tables.span).is_none()
    {
        return forms;
    }
    let mut sound = true;
    for table in tables.each() {
        match table.value.as_ref().and_then(|keys| form(keys, modes, scope, types, mistakes)) {
            Some((exists_in, form)) => positions(exists_in).for_each(|mode| forms[mode].push(form)),
            None => sound = false,
        }
    }
    for (mode, forms) in forms.iter().enumerate().filter(|(_, forms)| sound && !forms.is_empty()) {
        check_coverage(forms, tables.span, mode, modes, scope.items(), types, mistakes);
    }
    forms
}

/// The modes that have a form, and the form.
fn form(
    keys: &schema::Reach,
    modes: &Modes<'_>,
    scope: &Scope<'_>,
    types: &Types<'_>,
    mistakes: &Mistakes,
) -> Option<(u16, Reach)> {
    let Requires { modes: exists_in, features } = modes.requires(&keys.requires);
    let or_all = |list: &Field<Names>| match list.given {
        true => scope.set(list, ViewAs::Whole),
        false => Some(scope.items().all_registers()),
    };
    let (types, regs, bases) = (types.set(&keys.types), or_all(&keys.regs), or_all(&keys.base));
    let step = if keys.step.given { alignment(&keys.step, mistakes) } else { Some(1) };
    let (offsets, scalable) = (offsets(&keys.offsets, step, mistakes), keys.scalable.is_true());
    let form = Reach {
        features,
        types: types?,
        regs: regs?,
        bases: bases?,
        offsets: offsets?,
        step: step?,
        scalable,
    };
    (exists_in != 0).then_some((exists_in, form))
}

/// `Some(None)` for the empty list.
fn offsets(
    field: &Field<Vec<Field<i64>>>,
    step: Option<u32>,
    mistakes: &Mistakes,
) -> Option<Option<(i32, i32)>> {
    let help = "write the least and the greatest in bytes, like `[-128, 127]`, or `[]` if there are none";
    let ends = match &field.value.as_ref()?[..] {
        [] => return Some(None),
        [least, greatest] => [least, greatest],
        _ => return mistakes.report(field.span, "`offsets` has two numbers", help),
    };
    let [least, greatest] =
        ends.map(|end| number::<_, i32>(end, i32::MIN.into()..=i32::MAX.into(), mistakes));
    let (least, greatest, step) = (least?, greatest?, step? as i32);
    if least > greatest {
        return mistakes.report(field.span, "`offsets` runs backwards", help);
    }
    if least % step != 0 || greatest % step != 0 {
        let message = format!("`offsets` are not multiples of their `step`, {step}");
        return mistakes.report(field.span, message, "count bytes, not steps");
    }
    Some(Some((least, greatest)))
}

fn check_coverage(
    forms: &[Reach],
    at: Span,
    mode: usize,
    modes: &Modes<'_>,
    items: &Items,
    types: &Types<'_>,
    mistakes: &Mistakes,
) -> Option<()> {
    for (number, ty) in types.iter().enumerate() {
        mistakes.spend(forms.len(), at)?;
        let own = forms.iter().filter(|form| form.types.contains(number));
        let covered = own.fold(Set::default(), |all, form| all | form.regs);
        let mut starts = ty.layouts[mode].placements.iter().flat_map(|each| each.starts.iter());
        if let Some(start) = starts.find(|&start| !covered.contains(start)) {
            let (ty, reg) = (&ty.label.name, items.name(start));
            let message = format!("`reach` says nothing of `{ty}` in `{reg}`{}", modes.in_mode(mode));
            mistakes.add(at, message, "add an entry for it, with `offsets = []` if it takes none");
        }
    }
    Some(())
}
