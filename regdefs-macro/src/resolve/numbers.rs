//! Encodings and DWARF numbers, and the check that no two registers have the same one.

use super::registers::Entry;
use super::resolver::Resolver;
use super::scope::Holder;
use crate::diagnostics::Span;
use crate::limits;
use crate::schema::{Field, NumberOrFalse, OneOrMore};

/// Per name of an entry, a number or none, and where that is written.
type Given = Vec<(Option<u16>, Span)>;

impl Resolver<'_> {
    /// Overrides the default encodings and DWARF numbers with those given, and checks for repeats.
    pub(super) fn number_items(&mut self, entry: &Entry<'_>) {
        let shares = entry.keys.shares_encoding.is_true();
        let modes =
            self.model.items[entry.items.clone()].iter().fold(0, |all, item| all | item.requires.modes);
        for (field, needed, is_encoding) in [(entry.keys.encoding, modes, true), (entry.keys.dwarf, 0, false)]
        {
            let shares = shares && is_encoding;
            let given = self.per_mode(field, needed, |value| self.numbers(entry, value));
            for (mode, given) in given.iter().enumerate() {
                for (position, index) in entry.items.clone().enumerate() {
                    let item = &mut self.model.items[index];
                    let number = if is_encoding { &mut item.encoding[mode] } else { &mut item.dwarf[mode] };
                    let mut span = entry.spans[position];
                    if !item.requires.has_mode(mode) || (is_encoding && field.given && given.is_none()) {
                        *number = None;
                    } else if let Some(given) = given {
                        (*number, span) = given[position];
                    }
                    let inherited = given.is_none() && entry.are_views;
                    let key = number.map(|number| (mode, is_encoding.then_some(item.kind), number));
                    if let Some(key) = key.filter(|_| entry.complete && (is_encoding || !inherited)) {
                        self.claim(key, Holder { item: index, span, inherited, shares });
                    }
                }
            }
        }
    }

    fn numbers(&self, entry: &Entry<'_>, field: &Field<OneOrMore<NumberOrFalse>>) -> Option<Given> {
        let one = |number: &Field<NumberOrFalse>, most| match number.value? {
            None => Some((None::<u16>, number.span)),
            Some(_) => Some((Some(self.number(number, 0..=most)?), number.span)),
        };
        let Some(OneOrMore::Other(first)) = &field.value else {
            let numbers: Vec<_> =
                self.one_each(entry, field)?.iter().map(|n| one(n, limits::NUMBER)).collect();
            return numbers.into_iter().collect();
        };
        let (first, span) = one(first, limits::NUMBER + 1 - entry.items.len().max(1) as i64)?;
        Some((0..entry.items.len()).map(|step| (first.map(|first| first + step as u16), span)).collect())
    }

    fn claim(&mut self, key: (usize, Option<usize>, u16), new: Holder) {
        if self.scope.broken[new.item] || new.shares {
            return;
        }
        let old = *self.scope.numbers.entry(key).or_insert(new);
        let (a, b, (mode, kind, number)) = (&self.model.items[old.item], &self.model.items[new.item], key);
        // A view may repeat its own register's number, and need not answer for numbers it only inherits.
        let same_place = a.registers() == b.registers() && (kind.is_none() || old.inherited || new.inherited);
        if old.item == new.item
            || same_place
            || (old.inherited && new.inherited)
            || a.label.name == b.label.name
        {
            return;
        }
        let (what, help) = match kind {
            Some(_) => {
                ("encoding", "change one, or set `shares_encoding = true` if they share it on purpose")
            }
            None => ("DWARF number", "change one, or give the number to a view of both"),
        };
        let (a, b) = (&a.label.name, &b.label.name);
        let message = format!("`{b}` has the same {what} as `{a}`, {number}{}", self.in_mode(mode));
        self.mistakes.conflict(new.span, message, old.span, format!("`{a}` gets it here"), help);
    }
}
