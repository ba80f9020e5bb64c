//! `[[registers]]`: declares and defines the registers, which use no other name, and gathers them into banks.

use super::entries::{self, ItemIdents, ItemTable};
use super::numbers::Claims;
use crate::diagnostics::{Mistakes, Span};
use crate::resolve::modes::Modes;
use crate::resolve::scope::{Banks, Items, RegisterShape, Symbol, Symbols};
use crate::schema::{Field, OneOrMore, Registers};
use crate::set::Set;

/// A bank, as far as the tables so far have filled it.
struct Bank {
    first_named_at: Span,
    members: Set,
    complete: bool,
}

pub fn resolve(
    tables: &Field<OneOrMore<Registers>>,
    modes: &Modes<'_>,
    symbols: &mut Symbols<'_>,
    idents: &mut ItemIdents,
    claims: &mut Claims,
    mistakes: &Mistakes,
) -> Option<(Items, Banks)> {
    let mut items = Items::default();
    let mut banks = Vec::new();
    let mut positions = Vec::new();
    for table in tables.values() {
        let entry =
            entries::declare(ItemTable::Registers(table), modes, symbols, &mut items, idents, mistakes)?;
        let shape = shape(table, modes);
        positions.resize(entry.items.end, 0);
        let Some((bank, named_at)) = entry.kind else { continue };
        if bank == banks.len() {
            banks.push(Bank { first_named_at: named_at, members: Set::default(), complete: true });
        }
        let bank = &mut banks[bank];
        bank.complete &= shape.is_sound && entry.complete;
        for (position, reg) in (bank.members.len()..).zip(entry.items.clone()) {
            items.define_register(reg, &shape, position);
            bank.members.put(reg, true);
            positions[reg] = position;
        }
        claims.number(&entry, modes, &mut items, mistakes);
    }
    if items.is_empty() && mistakes.is_empty() {
        return mistakes.report(tables.span, "there are no registers", "list some in `names`");
    }
    for (at, (bank, label)) in banks.iter().zip(items.kinds()).enumerate() {
        // A bank of one register, such as `flags`, may have that register's name.
        if !bank.members.iter().map(|reg| items.name(reg)).eq([&*label.name]) {
            symbols.declare(&label.name, bank.first_named_at, Symbol::Bank(at));
        }
    }
    let members = banks.iter().map(|bank| bank.complete.then_some(bank.members)).collect();
    Some((items, Banks { members, positions }))
}

fn shape(table: &Registers, modes: &Modes<'_>) -> RegisterShape {
    let requires = modes.requires(&table.requires);
    let bits = modes.widths(&table.bits, requires.modes);
    let is_sound = bits.is_some() && requires.modes != 0;
    RegisterShape { requires, bits: bits.unwrap_or_default(), scalable: table.scalable.is_true(), is_sound }
}
