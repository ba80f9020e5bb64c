//! `[[views]]`: names for part of a register, or for a run of them.
//!
//! A view's names are declared early and its registers filled in later, since `of` may use aliases,
//! classes and other views.

use std::ops::Range;

use super::entries::{self, Entry, ItemIdents, ItemTable};
use super::order::Definition;
use crate::diagnostics::{Mistakes, Span};
use crate::limits;
use crate::model::{Item, Requires};
use crate::resolve::modes::Modes;
use crate::resolve::scope::{Extent, Items, Repeats, Scope, Symbols, ViewAs, ViewShape};
use crate::resolve::values::amount;
use crate::schema::{self, Field, OneOrMore};

pub struct ViewEntry<'a> {
    pub entry: Entry<'a>,
    pub table: &'a schema::Views,
}

/// What a table says of the size of each of its views.
struct Sizing<'a> {
    /// Without it, a view has all the bits from its offset on.
    bits: Option<&'a [u16]>,
    offsets: &'a [Option<u16>],
    /// The place to blame for a view that is too wide.
    span: Span,
}

pub fn declare<'a>(
    tables: &'a Field<OneOrMore<schema::Views>>,
    modes: &Modes<'_>,
    symbols: &mut Symbols<'_>,
    items: &mut Items,
    idents: &mut ItemIdents,
    mistakes: &Mistakes,
) -> Option<Vec<ViewEntry<'a>>> {
    let declare = |table| {
        let entry = entries::declare(ItemTable::Views(table), modes, symbols, items, idents, mistakes)?;
        Some(ViewEntry { entry, table })
    };
    tables.values().map(declare).collect()
}

/// Each view of a table whose registers are known, and where it lies.
pub fn define(
    ViewEntry { entry, table }: &ViewEntry<'_>,
    of: &Definition,
    modes: &Modes<'_>,
    scope: &Scope<'_>,
    mistakes: &Mistakes,
) -> Vec<(usize, ViewShape)> {
    let own = modes.requires(&table.requires);
    let items = scope.items();
    let regs = of.all_terms().and_then(|terms| scope.sequence_of(terms, ViewAs::Whole, Repeats::Kept, "of"));
    let regs = regs.filter(|_| entry.complete);
    let runs = regs.as_ref().and_then(|regs| runs(entry.items.len(), regs, table.of.span, mistakes));
    let mut shapes = Vec::new();
    let mut exists_in = 0;
    for (view, run) in entry.items.clone().zip(runs.into_iter().flatten()).filter(|_| own.modes != 0) {
        let Some(registers) = adjacent(view, run, items, mistakes) else { continue };
        let requires = items[registers.clone()].iter().fold(own, |all, reg| all.and(reg.requires));
        if requires.modes == 0 {
            let message = format!("view `{}` exists in no mode", items.name(view));
            mistakes.add(run[0].1, message, "make its `requires` and its registers' share a mode");
        }
        shapes.push((view, ViewShape { registers, requires, extent: None, is_sound: entry.kind.is_some() }));
        exists_in |= requires.modes;
    }

    let bits = table.bits.given.then(|| modes.widths(&table.bits, exists_in));
    let offsets = modes.in_each(&table.offset, exists_in, |offset| amount(offset, mistakes));
    if bits == Some(None) {
        return shapes;
    }
    let bits = bits.flatten();
    let sized_at = [&table.bits, &table.offset].into_iter().find(|field| field.given);
    for (view, shape) in shapes.iter_mut().filter(|(_, shape)| shape.requires.modes != 0) {
        let span = sized_at.map_or(entry.spans[*view - entry.items.start], |field| field.span);
        let sizing = Sizing { bits: bits.as_deref(), offsets: &offsets, span };
        let regs = &items[shape.registers.clone()];
        shape.extent = Some(extent(items.name(*view), regs, shape.requires, &sizing, modes, mistakes));
    }
    shapes
}

/// The views that are not where a value in their register lies, in some mode. A view may come more than once.
///
/// A value lies in the lowest part of its register that has a name: in `al` and not `ah`, but in
/// PowerPC's `f1`, though that is the high half of `vs1`.
pub fn upper(items: &Items, modes: &Modes<'_>) -> Vec<usize> {
    let registers = items.registers();
    let mut upper = Vec::new();
    for mode in 0..modes.count() {
        let views = items.iter().enumerate().skip(registers.len());
        let views = views.filter(|&(at, view)| !items.is_broken(at) && view.requires.has_mode(mode));
        let mut lowest_part = vec![u16::MAX; registers.len()];
        for (_, view) in views.clone() {
            if view.bits[mode] < registers[view.first].bits[mode] {
                lowest_part[view.first] = lowest_part[view.first].min(view.offset[mode]);
            }
        }
        for (at, view) in views {
            let offset = view.offset[mode];
            if offset > lowest_part[view.first] || offset >= registers[view.first].bits[mode] {
                upper.push(at);
            }
        }
    }
    upper
}

/// Shares out the registers of `of` equally among the names.
fn runs<'r>(
    names: usize,
    regs: &'r [(usize, Span)],
    at: Span,
    mistakes: &Mistakes,
) -> Option<impl Iterator<Item = &'r [(usize, Span)]> + use<'r>> {
    if names == 0 || regs.is_empty() || !regs.len().is_multiple_of(names) {
        let message = format!("`of` has {} registers for {names} names", regs.len());
        return mistakes.report(at, message, "list one register for each name, or runs of equal length");
    }
    mistakes.within_limit(regs.len() / names, limits::RUN, "registers under one view", at)?;
    Some(regs.chunks(regs.len() / names))
}

fn adjacent(view: usize, run: &[(usize, Span)], items: &Items, mistakes: &Mistakes) -> Option<Range<usize>> {
    let follows = |a: usize, b: usize| a + 1 == b && items[a].kind == items[b].kind;
    let Some(gap) = run.windows(2).find(|pair| !follows(pair[0].0, pair[1].0)) else {
        return Some(run[0].0..run[0].0 + run.len());
    };
    let [view, a, b] = [view, gap[0].0, gap[1].0].map(|item| items.name(item));
    let message = format!("view `{view}` is not a run: `{b}` does not follow `{a}` in its bank");
    let help = "declare a view's registers one after another, low part first";
    mistakes.report(gap[1].1, message, help)
}

fn extent(
    name: &str,
    regs: &[Item],
    requires: Requires,
    &Sizing { bits, offsets, span }: &Sizing<'_>,
    modes: &Modes<'_>,
    mistakes: &Mistakes,
) -> Extent {
    let mut extent =
        Extent { bits: Vec::new(), offset: Vec::new(), scalable: bits.is_none() && regs[0].scalable };
    for (mode, offset) in offsets.iter().map(|offset| offset.unwrap_or(0)).enumerate() {
        let room: i64 = regs.iter().map(|reg| i64::from(reg.bits[mode])).sum();
        let width = bits.map_or((room - i64::from(offset)).max(1), |bits| bits[mode].into());
        let end = i64::from(offset) + width;
        if requires.has_mode(mode) && end > room {
            let reg = &regs[0].label.name;
            let mode = modes.in_mode(mode);
            let holder = if regs.len() == 1 { format!("`{reg}`") } else { format!("the run from `{reg}`") };
            let message = format!("view `{name}` needs {end} bits, but {holder} has {room}{mode}");
            mistakes.add(span, message, "lower `bits` or `offset`, or limit the view with `requires`");
        } else if width > limits::NUMBER {
            let help = format!("a view may have {} bits", limits::NUMBER);
            mistakes.add(span, format!("view `{name}` is too wide"), help);
        }
        extent.bits.push(width as u16);
        extent.offset.push(offset);
    }
    extent
}
