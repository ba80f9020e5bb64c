//! What `[[registers]]` and `[[views]]` share: a table of either declares one item for each of its names.

use std::ops::Range;

use crate::diagnostics::{Mistakes, Span, is_unprintable};
use crate::limits;
use crate::model::Item;
use crate::names::Module;
use crate::resolve::modes::Modes;
use crate::resolve::scope::{Items, Symbol, Symbols};
use crate::schema::{self, Field, ItemKeys, OneOrMore, Text};

#[derive(Clone, Copy)]
pub enum ItemTable<'a> {
    Registers(&'a schema::Registers),
    Views(&'a schema::Views),
}

/// One table, whose items are declared.
pub struct Entry<'a> {
    pub keys: ItemKeys<'a>,
    pub are_views: bool,
    pub items: Range<usize>,
    /// Where each item is named.
    pub spans: Vec<Span>,
    /// Its bank or kind, and where that is named. `None` if the key could not be read.
    pub kind: Option<(usize, Span)>,
    /// Whether every name could be read, so that lists can be matched against them.
    pub complete: bool,
}

/// The Rust identifiers that items and their kinds have taken.
pub struct ItemIdents {
    pub registers: Module,
    kinds: Module,
}

impl ItemIdents {
    pub fn new() -> Self {
        Self { registers: Module::of_constants(), kinds: Module::of_types() }
    }
}

/// `None` past a limit.
pub fn declare<'a>(
    table: ItemTable<'a>,
    modes: &Modes<'_>,
    symbols: &mut Symbols<'_>,
    items: &mut Items,
    idents: &mut ItemIdents,
    mistakes: &Mistakes,
) -> Option<Entry<'a>> {
    let (keys, kind_name, are_views) = match table {
        ItemTable::Registers(table) => (table.item_keys(), table.bank.text(), false),
        ItemTable::Views(table) => (table.item_keys(), table.kind.text(), true),
    };
    let (first_of_sort, limit, what) = match are_views {
        true => (items.register_count(), limits::VIEWS, "views"),
        false => (0, limits::REGISTERS, "registers"),
    };
    let kind = match kind_name {
        Some(name) => Some((kind_named(name, items, &mut idents.kinds, mistakes)?, name.span)),
        None => None,
    };
    let blank = Item {
        kind: kind.map_or(0, |(kind, _)| kind),
        count: 1,
        hidden: keys.hidden.is_true(),
        offset: vec![0; modes.count()],
        encoding: vec![None; modes.count()],
        dwarf: vec![None; modes.count()],
        ..Item::default()
    };

    let written = keys.names.value.as_ref().map_or(vec![None], |list| list.iter().map(Field::text).collect());
    let start = items.len();
    let doc = keys.doc.prose();
    let mut spans = Vec::new();
    let mut complete = true;
    for written in written {
        let (Some(names), Some(Text { span, .. })) = (symbols.new_names(written, first_of_sort), written)
        else {
            complete = false;
            continue;
        };
        mistakes.spend(names.len() * doc.len(), span)?;
        for name in names {
            mistakes.within_limit(items.len() + 1 - first_of_sort, limit, what, span)?;
            symbols.declare(&name, span, Symbol::Item(items.len()));
            let label = idents.registers.label(&name, span, doc.clone(), mistakes);
            let item = Item { label, printed: name, ..blank.clone() };
            if are_views {
                items.declare_view(item)
            } else {
                items.declare_register(item)
            }
            spans.push(span);
        }
    }
    let entry = Entry { keys, are_views, items: start..items.len(), spans, kind, complete };
    set_printed(&entry, items, mistakes);
    Some(entry)
}

impl Entry<'_> {
    /// A list with an element for each of the entry's names.
    pub fn one_each<'f, T>(
        &self,
        field: &'f Field<OneOrMore<T>>,
        mistakes: &Mistakes,
    ) -> Option<&'f [Field<T>]> {
        let list = self.complete.then(|| field.each())?;
        let names = self.items.len();
        if list.len() != names {
            let message = format!("`{}` has {} entries for {names} names", field.key, list.len());
            return mistakes.report(field.span, message, "give one for each name, in the same order");
        }
        Some(list)
    }
}

/// The first table to name a bank or kind declares it.
fn kind_named(name: Text<'_>, items: &mut Items, idents: &mut Module, mistakes: &Mistakes) -> Option<usize> {
    if let Some(kind) = items.kinds().iter().position(|kind| kind.name == name.text) {
        return Some(kind);
    }
    mistakes.within_limit(items.kinds().len() + 1, limits::KINDS, "banks and kinds of view", name.span)?;
    Some(items.declare_kind(idents.label(name.text, name.span, String::new(), mistakes)))
}

fn set_printed(entry: &Entry<'_>, items: &mut Items, mistakes: &Mistakes) -> Option<()> {
    let patterns = match entry.keys.printed.value.as_ref()? {
        OneOrMore::List(_) => entry.one_each(entry.keys.printed, mistakes)?,
        OneOrMore::Other(_) => entry.keys.printed.each(),
    };
    for (item, pattern) in entry.items.clone().zip(patterns.iter().cycle()) {
        let Some(Text { text, span }) = pattern.text() else { continue };
        if text.contains(is_unprintable) || text.chars().count() > limits::NAME_CHARS {
            let help = format!("use at most {} characters, all visible", limits::NAME_CHARS);
            return mistakes.report(span, "this cannot be a printed name", help);
        }
        items.set_printed(item, text.replace("{}", items.name(item)));
    }
    Some(())
}
