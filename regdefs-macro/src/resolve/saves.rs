//! `save_multiple` and `save_area` in `[frame]`: which instructions save registers, and where some must go.

use super::modes::Modes;
use super::scope::Scope;
use super::values::{amount, given, number};
use crate::diagnostics::{Mistakes, Span};
use crate::limits;
use crate::model::{FixedSave, PerMode, SaveForm};
use crate::schema::{self, Field, OneOrMore};
use crate::set::Set;

pub struct SaveReader<'a> {
    pub modes: &'a Modes<'a>,
    pub scope: &'a Scope<'a>,
    /// The views of `saved_together`.
    pub together: &'a PerMode<Vec<(usize, Span)>>,
    pub mistakes: &'a Mistakes,
}

impl SaveReader<'_> {
    /// `area` is what [`Self::area`] gave.
    pub fn forms(
        &self,
        tables: &Field<OneOrMore<schema::SaveMultiple>>,
        area: &PerMode<Vec<(FixedSave, Span)>>,
    ) -> PerMode<Vec<SaveForm>> {
        let mistakes = self.mistakes;
        let mut forms = vec![Vec::new(); self.modes.count()];
        let mut taken = vec![Set::default(); self.modes.count()];
        for keys in self.within_limit(tables) {
            let most = given(&keys.most, |count| number(count, 1..=limits::SAVED_AT_ONCE, mistakes));
            let max_offset = given(&keys.max_offset, |bytes| number(bytes, 0..=i32::MAX.into(), mistakes));
            let writeback = given(&keys.writeback, |bytes| amount(bytes, mistakes));
            if keys.writeback.given && !keys.max_offset.given {
                let help = "without `max_offset` the instruction is a push, which moves by what it stores";
                mistakes.add(keys.writeback.span, "`writeback` needs `max_offset`", help);
            }
            for (mode, listed) in self.units(&keys.regs, &mut taken).into_iter().enumerate() {
                let has_place = |&&(item, _): &&(usize, Span)| area[mode].iter().any(|it| it.0.item == item);
                if let Some(&(item, span)) = listed.iter().find(has_place).filter(|_| !keys.max_offset.given)
                {
                    let message = format!("`{}` is in `save_area`, so no push can save it", self.name(item));
                    mistakes.add(span, message, "give this entry a `max_offset`");
                }
                if let (Some(most), Some(max_offset), Some(writeback), false) =
                    (most, max_offset, writeback, listed.is_empty())
                {
                    forms[mode].push(SaveForm {
                        regs: listed.iter().map(|&(item, _)| item).collect(),
                        most: most.unwrap_or(limits::SAVED_AT_ONCE as u8),
                        consecutive: keys.consecutive.is_true(),
                        max_offset,
                        writeback: writeback.unwrap_or(0),
                    });
                }
            }
        }
        forms
    }

    pub fn area(&self, tables: &Field<OneOrMore<schema::SaveArea>>) -> PerMode<Vec<(FixedSave, Span)>> {
        let Self { modes, mistakes, .. } = *self;
        let mut area = vec![Vec::<(FixedSave, Span)>::new(); modes.count()];
        let mut taken = vec![Set::default(); modes.count()];
        for keys in self.within_limit(tables) {
            let offsets = modes.in_each(&keys.offset, modes.all(), |bytes| amount::<_, u32>(bytes, mistakes));
            for (mode, listed) in self.units(&keys.regs, &mut taken).into_iter().enumerate() {
                let Some(mut offset) = offsets[mode] else { continue };
                let bits = |item: usize| u32::from(self.scope.items()[item].bits[mode]);
                let word_bits = listed.iter().map(|&(item, _)| bits(item)).sum::<u32>();
                let earlier = area[mode].len();
                for &(item, span) in &listed {
                    let bytes = if keys.packed.is_true() { word_bits } else { bits(item) }.div_ceil(8);
                    let overlaps = |(other, _): &&(FixedSave, Span)| {
                        other.offset < offset + bytes && offset < other.offset + other.bytes
                    };
                    if let Some(&(other, other_span)) = area[mode][..earlier].iter().find(overlaps) {
                        let [name, other_name] = [item, other.item].map(|item| self.name(item));
                        let message = format!("`{name}` and `{other_name}` overlap in `save_area`");
                        mistakes.conflict(
                            span,
                            message,
                            other_span,
                            "the other is here",
                            "change an `offset`",
                        );
                    }
                    if self.scope.items()[item].scalable {
                        let message = format!("`{}` is scalable, so it has no fixed place", self.name(item));
                        mistakes.add(span, message, "remove it from `save_area`");
                    }
                    area[mode].push((FixedSave { item, offset, bytes }, span));
                    offset += if keys.packed.is_true() { 0 } else { bytes };
                }
            }
        }
        area
    }

    fn within_limit<'t, T>(&self, tables: &'t Field<OneOrMore<T>>) -> impl Iterator<Item = &'t T> {
        let what = format!("entries in `{}`", tables.key);
        self.mistakes.within_limit(tables.each().len(), limits::SAVE_ENTRIES, &what, tables.span);
        tables.values().take(limits::SAVE_ENTRIES)
    }

    /// What a list names in each mode. Each must be what one step saves, and not yet `taken`.
    fn units(&self, list: &schema::Keyed<schema::Names>, taken: &mut [Set]) -> PerMode<Vec<(usize, Span)>> {
        let items = self.scope.items();
        let mut lists = self.modes.in_each_or_default(list, |list| self.scope.named_items(list));
        for (mode, listed) in lists.iter_mut().enumerate() {
            let joined: Set = self.together[mode].iter().flat_map(|run| items[run.0].registers()).collect();
            listed.retain(|&(item, span)| {
                let regs = Set::from_iter(items[item].registers());
                let is_unit = match item < items.register_count() {
                    true => !joined.contains(item),
                    false => self.together[mode].iter().any(|run| run.0 == item),
                };
                let is_new = (taken[mode] & regs).is_empty();
                if !items.exists_in(item, mode)
                    || self.mistakes.spend(self.together[mode].len(), span).is_none()
                {
                    return false;
                }
                if !is_unit {
                    let message = format!("`{}` is not what a prologue saves", self.name(item));
                    self.mistakes.add(span, message, "name a whole register, or a view in `saved_together`");
                } else if !is_new {
                    self.mistakes.add(span, format!("`{}` is listed twice", self.name(item)), "remove one");
                }
                taken[mode] = taken[mode] | regs;
                is_unit && is_new
            });
        }
        lists
    }

    fn name(&self, item: usize) -> &str {
        self.scope.items().name(item)
    }
}
