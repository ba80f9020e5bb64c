//! `reach` in `[frame]`: the offsets that loads and stores can add to a base register.
//!
//! Promises: in a mode that has any form, every start of every type has one.

use super::lists::Views;
use super::resolver::Resolver;
use crate::diagnostics::Span;
use crate::limits;
use crate::model::{PerMode, Reach, Requires, positions};
use crate::schema::{self, Field, Names, OneOrMore};
use crate::set::Set;

impl Resolver<'_> {
    pub(super) fn reach(&self, tables: &Field<OneOrMore<schema::Reach>>) -> PerMode<Vec<Reach>> {
        let mut forms = vec![Vec::new(); self.model.modes.len()];
        if self.within_limit(tables.each().len(), limits::REACH, "entries in `reach`", tables.span).is_none()
        {
            return forms;
        }
        let mut sound = true;
        for table in tables.each() {
            match table.value.as_ref().and_then(|keys| self.form(keys)) {
                Some((modes, form)) => positions(modes).for_each(|mode| forms[mode].push(form)),
                None => sound = false,
            }
        }
        for (mode, forms) in forms.iter().enumerate().filter(|(_, forms)| sound && !forms.is_empty()) {
            self.check_coverage(mode, forms, tables.span);
        }
        forms
    }

    /// A form, and the modes that have it.
    fn form(&self, keys: &schema::Reach) -> Option<(u16, Reach)> {
        let Requires { modes, features } = self.requires(&keys.requires);
        let or_all = |list: &Field<Names>| match list.given {
            true => self.set(list, Views::Whole),
            false => Some((0..self.model.register_count).collect()),
        };
        let (types, regs, bases) = (self.type_set(&keys.types), or_all(&keys.regs), or_all(&keys.base));
        let step = if keys.step.given { self.alignment(&keys.step) } else { Some(1) };
        let (offsets, scalable) = (self.offsets(&keys.offsets, step), keys.scalable.is_true());
        let form = Reach {
            features,
            types: types?,
            regs: regs?,
            bases: bases?,
            offsets: offsets?,
            step: step?,
            scalable,
        };
        (modes != 0).then_some((modes, form))
    }

    /// `Some(None)` for the empty list.
    fn offsets(&self, field: &Field<Vec<Field<i64>>>, step: Option<u32>) -> Option<Option<(i32, i32)>> {
        let help = "write the least and the greatest in bytes, like `[-128, 127]`, or `[]` if there are none";
        let [least, greatest] = match &field.value.as_ref()?[..] {
            [] => return Some(None),
            [least, greatest] => [least, greatest],
            _ => return self.mistakes.report(field.span, "`offsets` has two numbers", help),
        };
        let [least, greatest] =
            [least, greatest].map(|end| self.number::<_, i32>(end, i32::MIN.into()..=i32::MAX.into()));
        let (least, greatest, step) = (least?, greatest?, step? as i32);
        if least > greatest {
            return self.mistakes.report(field.span, "`offsets` runs backwards", help);
        }
        if least % step != 0 || greatest % step != 0 {
            let message = format!("`offsets` are not multiples of their `step`, {step}");
            return self.mistakes.report(field.span, message, "count bytes, not steps");
        }
        Some(Some((least, greatest)))
    }

    fn check_coverage(&self, mode: usize, forms: &[Reach], at: Span) -> Option<()> {
        for (number, ty) in self.model.types.iter().enumerate() {
            self.spend(forms.len(), at)?;
            let own = forms.iter().filter(|form| form.types.contains(number));
            let covered = own.fold(Set::default(), |all, form| all | form.regs);
            let mut starts = ty.layouts[mode].placements.iter().flat_map(|each| each.starts.iter());
            if let Some(start) = starts.find(|&start| !covered.contains(start)) {
                let (ty, reg) = (&ty.label.name, &self.model.items[start].label.name);
                let message = format!("`reach` says nothing of `{ty}` in `{reg}`{}", self.in_mode(mode));
                self.mistakes.add(at, message, "add an entry for it, with `offsets = []` if it takes none");
            }
        }
        Some(())
    }
}
