//! `keeps`: the registers of which only the low bits survive a call.

use crate::diagnostics::{Mistakes, Span};
use crate::model::PerMode;
use crate::resolve::modes::Modes;
use crate::resolve::scope::{Items, Scope, ViewAs};
use crate::resolve::values::width;
use crate::schema::{self, Field, Keyed, OneOrMore};
use crate::set::Set;

/// One table of `keeps`, in one mode.
#[derive(Clone, Copy)]
pub struct Keep {
    pub regs: Set,
    bits: u16,
    span: Span,
}

/// The tables that hold in each mode. The key may be keyed by mode, and so may the keys of each table.
pub fn read(
    field: &Keyed<OneOrMore<schema::Keep>>,
    exists_in: u16,
    modes: &Modes<'_>,
    scope: &Scope<'_>,
    mistakes: &Mistakes,
) -> PerMode<Vec<Keep>> {
    let table = |table: &Field<schema::Keep>| {
        let schema::Keep { regs, bits } = table.value.as_ref()?;
        let regs = modes.in_each(regs, 0, |list| scope.set(list, ViewAs::Whole));
        let bits = modes.in_each(bits, 0, |bits| width(bits, mistakes));
        let keep = |mode: usize| Some(Keep { regs: regs[mode]?, bits: bits[mode]?, span: table.span });
        Some(PerMode::from_iter((0..modes.count()).map(keep)))
    };
    let lists = modes.in_each(field, 0, |list| Some(Vec::from_iter(list.each().iter().filter_map(table))));
    let in_mode = |mode: usize| {
        let tables = lists[mode].iter().flatten().filter(|_| exists_in >> mode & 1 != 0);
        tables.filter_map(|table| table[mode]).collect()
    };
    (0..modes.count()).map(in_mode).collect()
}

/// The registers and bits of each table, less each register that is kept whole after all.
pub fn partly_kept(
    keeps: &[Keep],
    call_used: Option<(Set, Span)>,
    mode: usize,
    modes: &Modes<'_>,
    items: &Items,
    mistakes: &Mistakes,
) -> Vec<(Set, u16)> {
    let mut result = Vec::new();
    let mut earlier = Vec::from_iter(call_used);
    for &Keep { regs, bits, span } in keeps {
        if mistakes.spend(earlier.len() + regs.len(), span).is_none() {
            break;
        }
        let clash = earlier.iter().find_map(|&(other, at)| Some(((other & regs).iter().next()?, at)));
        if let Some((reg, other)) = clash {
            let message =
                format!("what a call does to `{}` is said twice{}", items.name(reg), modes.in_mode(mode));
            let help = "list a partly kept register once in `keeps`, and not in `call_used`";
            mistakes.conflict(span, message, other, "it is also listed here", help);
        }
        earlier.push((regs, span));
        let mut partly = Set::default();
        for reg in regs.iter().filter(|&reg| items.exists_in(reg, mode)) {
            let width = items[reg].bits[mode];
            if bits > width {
                let message =
                    format!("`{}` has only {width} bits to keep{}", items.name(reg), modes.in_mode(mode));
                mistakes.add(span, message, "lower `bits`; a register kept whole needs no entry");
            }
            partly.put(reg, bits < width || items[reg].scalable);
        }
        result.push((partly, bits));
    }
    result
}
