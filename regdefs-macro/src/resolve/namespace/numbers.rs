//! Encodings and DWARF numbers, and the check that no two registers have the same one.

use std::collections::HashMap;

use super::entries::Entry;
use crate::diagnostics::{Mistakes, Span};
use crate::limits;
use crate::resolve::modes::Modes;
use crate::resolve::scope::{Items, Numbering};
use crate::resolve::values::{all, number};
use crate::schema::{Field, NumberOrFalse, OneOrMore};

/// Who was the first to have each number.
#[derive(Default)]
pub struct Claims {
    holders: HashMap<Number, Holder>,
}

/// In one mode, an encoding within a kind or, with no kind, a DWARF number.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Number {
    mode: usize,
    kind: Option<usize>,
    value: u16,
}

#[derive(Clone, Copy)]
struct Holder {
    item: usize,
    span: Span,
    /// It is a view, which has the number only because its register does.
    inherited: bool,
}

impl Claims {
    /// Overrides the default encodings and DWARF numbers of an entry with those given, and checks for repeats.
    pub fn number(&mut self, entry: &Entry<'_>, modes: &Modes<'_>, items: &mut Items, mistakes: &Mistakes) {
        let exists_in = items[entry.items.clone()].iter().fold(0, |all, item| all | item.requires.modes);
        let keys =
            [(Numbering::Encoding, entry.keys.encoding, exists_in), (Numbering::Dwarf, entry.keys.dwarf, 0)];
        for (numbering, field, needed) in keys {
            let is_encoding = numbering == Numbering::Encoding;
            let given = modes.in_each(field, needed, |value| given_numbers(entry, value, mistakes));
            for (mode, given) in given.iter().enumerate() {
                let inherited = given.is_none() && entry.are_views;
                let may_repeat = if is_encoding { entry.keys.shares_encoding.is_true() } else { inherited };
                let is_unreadable = is_encoding && field.given && given.is_none();
                for (position, item) in entry.items.clone().enumerate() {
                    let exists = items.exists_in(item, mode);
                    let mut span = entry.spans[position];
                    let value = items.number_mut(item, numbering, mode);
                    if !exists || is_unreadable {
                        *value = None;
                    } else if let Some(given) = given {
                        (*value, span) = given[position];
                    }
                    if let Some(value) = *value
                        && entry.complete
                        && !may_repeat
                        && !items.is_broken(item)
                    {
                        let number = Number { mode, kind: is_encoding.then_some(items[item].kind), value };
                        self.claim(number, Holder { item, span, inherited }, modes, items, mistakes);
                    }
                }
            }
        }
    }

    fn claim(&mut self, number: Number, new: Holder, modes: &Modes<'_>, items: &Items, mistakes: &Mistakes) {
        let old = *self.holders.entry(number).or_insert(new);
        let a = &items[old.item];
        let b = &items[new.item];
        let Number { mode, kind, value } = number;
        // A view may repeat its own register's number, and need not answer for numbers it only inherits.
        let same_place = a.registers() == b.registers() && (kind.is_none() || old.inherited || new.inherited);
        let a = &a.label.name;
        let b = &b.label.name;
        if old.item == new.item || same_place || (old.inherited && new.inherited) || a == b {
            return;
        }
        let (what, help) = match kind {
            Some(_) => {
                ("encoding", "change one, or set `shares_encoding = true` if they share it on purpose")
            }
            None => ("DWARF number", "change one, or give the number to a view of both"),
        };
        let message = format!("`{b}` has the same {what} as `{a}`, {value}{}", modes.in_mode(mode));
        mistakes.conflict(new.span, message, old.span, format!("`{a}` gets it here"), help);
    }
}

/// Per name of an entry, a number or none, and where that is written. One number counts up from the first name.
fn given_numbers(
    entry: &Entry<'_>,
    field: &Field<OneOrMore<NumberOrFalse>>,
    mistakes: &Mistakes,
) -> Option<Vec<(Option<u16>, Span)>> {
    let one = |written: &Field<NumberOrFalse>, most| match written.value? {
        None => Some((None::<u16>, written.span)),
        Some(_) => Some((Some(number(written, 0..=most, mistakes)?), written.span)),
    };
    let Some(OneOrMore::Other(first)) = &field.value else {
        return all(entry.one_each(field, mistakes)?.iter().map(|written| one(written, limits::NUMBER)));
    };
    let (first, span) = one(first, limits::NUMBER + 1 - entry.items.len().max(1) as i64)?;
    Some((0..entry.items.len()).map(|step| (first.map(|first| first + step as u16), span)).collect())
}
