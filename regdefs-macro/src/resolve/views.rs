//! `[[views]]`: names for part of a register, or for a run of them.
//!
//! A view's names are declared early and its registers filled in later, since `of` may use aliases,
//! classes and other views.

use std::ops::Range;

use super::lists::{Repeats, Term, Views};
use super::registers::Entry;
use super::resolver::Resolver;
use crate::diagnostics::Span;
use crate::limits;
use crate::model::{Item, PerMode};
use crate::schema::{self, Field, OneOrMore};

pub struct ViewEntry<'a> {
    pub entry: Entry<'a>,
    pub table: &'a schema::Views,
}

impl Resolver<'_> {
    pub(super) fn declare_views<'a>(
        &mut self,
        tables: &'a Field<OneOrMore<schema::Views>>,
    ) -> Option<Vec<ViewEntry<'a>>> {
        let declare = |table: &'a schema::Views| {
            Some(ViewEntry { entry: self.declare_items(table.item_keys(), &table.kind, true)?, table })
        };
        tables.values().map(declare).collect()
    }

    /// `of` is `None` if it could not all be read.
    pub(super) fn define_views(&mut self, ViewEntry { entry, table }: &ViewEntry<'_>, of: Option<&[Term]>) {
        let own = self.requires(&table.requires);
        let regs = of.and_then(|terms| self.sequence_of(terms, Views::Whole, Repeats::Kept, "of"));
        let runs = regs
            .as_ref()
            .filter(|_| entry.complete)
            .and_then(|regs| self.runs(entry.items.len(), regs, table.of.span));
        let mut modes = 0;
        for (view, run) in entry.items.clone().zip(runs.into_iter().flatten()).filter(|_| own.modes != 0) {
            let Some(regs) = self.adjacent(view, run) else { continue };
            let requires = self.model.items[regs.clone()].iter().fold(own, |all, reg| all.and(reg.requires));
            let item = &mut self.model.items[view];
            if requires.modes == 0 {
                let message = format!("view `{}` exists in no mode", item.label.name);
                self.mistakes.add(run[0].1, message, "make its `requires` and its registers' share a mode");
            }
            (item.first, item.count, item.requires) = (regs.start, regs.len(), requires);
            modes |= requires.modes;
        }

        let bits = table.bits.given.then(|| self.widths(&table.bits, modes));
        let offsets = self.per_mode(&table.offset, modes, |offset| self.number(offset, 0..=limits::NUMBER));
        let sized_at = [&table.bits, &table.offset].into_iter().find(|field| field.given);
        for (view, &named_at) in entry.items.clone().zip(&entry.spans) {
            if self.model.items[view].requires.modes != 0 && bits != Some(None) {
                let at = sized_at.map_or(named_at, |field| field.span);
                self.size_view(view, bits.as_ref().and_then(Option::as_ref), &offsets, at);
                self.scope.broken[view] = entry.kind.is_none();
            }
        }
        self.number_items(entry);
    }

    /// A value lies in the lowest part of its register that has a name: in `al` and not `ah`, but in
    /// PowerPC's `f1`, though that is the high half of `vs1`.
    pub(super) fn mark_upper_views(&mut self) {
        let (registers, views) = self.model.items.split_at_mut(self.model.register_count);
        let broken = &self.scope.broken[registers.len()..];
        for mode in 0..self.model.modes.len() {
            let exists = |at: usize, view: &Item| !broken[at] && view.requires.has_mode(mode);
            let mut lowest_part = vec![u16::MAX; registers.len()];
            for (_, view) in views.iter().enumerate().filter(|&(at, view)| exists(at, view)) {
                if view.bits[mode] < registers[view.first].bits[mode] {
                    lowest_part[view.first] = lowest_part[view.first].min(view.offset[mode]);
                }
            }
            for (_, view) in views.iter_mut().enumerate().filter(|(at, view)| exists(*at, view)) {
                let offset = view.offset[mode];
                view.upper |= offset > lowest_part[view.first] || offset >= registers[view.first].bits[mode];
            }
        }
    }

    fn runs<'r>(
        &self,
        names: usize,
        regs: &'r [(usize, Span)],
        at: Span,
    ) -> Option<Vec<&'r [(usize, Span)]>> {
        if names == 0 || regs.is_empty() || !regs.len().is_multiple_of(names) {
            let help = "list one register for each name, or runs of equal length";
            return self.mistakes.report(
                at,
                format!("`of` has {} registers for {names} names", regs.len()),
                help,
            );
        }
        self.within_limit(regs.len() / names, limits::RUN, "registers under one view", at)?;
        Some(regs.chunks(regs.len() / names).collect())
    }

    fn adjacent(&self, view: usize, run: &[(usize, Span)]) -> Option<Range<usize>> {
        let items = &self.model.items;
        let follows = |a: usize, b: usize| a + 1 == b && items[a].kind == items[b].kind;
        let Some(gap) = run.windows(2).find(|pair| !follows(pair[0].0, pair[1].0)) else {
            return Some(run[0].0..run[0].0 + run.len());
        };
        let [view, a, b] = [view, gap[0].0, gap[1].0].map(|item| &items[item].label.name);
        let message = format!("view `{view}` is not a run: `{b}` does not follow `{a}` in its bank");
        let help = "declare a view's registers one after another, low part first";
        self.mistakes.report(gap[1].1, message, help)
    }

    /// Sets what a view takes from its registers: its default width, encoding and DWARF number.
    fn size_view(&mut self, view: usize, bits: Option<&PerMode<u16>>, offsets: &[Option<u16>], at: Span) {
        let mut item = std::mem::take(&mut self.model.items[view]);
        let regs = &self.model.items[item.registers()];
        item.scalable = bits.is_none() && regs[0].scalable;
        if let [reg] = regs {
            (item.encoding, item.dwarf) = (reg.encoding.clone(), reg.dwarf.clone());
        }
        for (mode, offset) in offsets.iter().map(|offset| offset.unwrap_or(0)).enumerate() {
            let room: i64 = regs.iter().map(|reg| i64::from(reg.bits[mode])).sum();
            let width = bits.map_or((room - i64::from(offset)).max(1), |bits| bits[mode].into());
            let (name, end) = (&item.label.name, i64::from(offset) + width);
            if item.requires.has_mode(mode) && end > room {
                let (reg, mode) = (&regs[0].label.name, self.in_mode(mode));
                let holder =
                    if regs.len() == 1 { format!("`{reg}`") } else { format!("the run from `{reg}`") };
                let message = format!("view `{name}` needs {end} bits, but {holder} has {room}{mode}");
                self.mistakes.add(at, message, "lower `bits` or `offset`, or limit the view with `requires`");
            } else if width > limits::NUMBER {
                let help = format!("a view may have {} bits", limits::NUMBER);
                self.mistakes.add(at, format!("view `{name}` is too wide"), help);
            }
            item.bits.push(width as u16);
            item.offset[mode] = offset;
        }
        self.model.items[view] = item;
    }
}
