//! `[[registers]]`, and the keys that it shares with `[[views]]`.

use std::ops::Range;

use super::resolver::Resolver;
use super::scope::Symbol;
use crate::diagnostics::{Span, is_unprintable};
use crate::limits;
use crate::model::{Item, PerMode};
use crate::schema::{Field, ItemKeys, Keyed, OneOrMore, Registers, Text};
use crate::set::Set;

/// One `[[registers]]` or `[[views]]` table, whose items are declared.
pub struct Entry<'a> {
    pub keys: ItemKeys<'a>,
    pub are_views: bool,
    pub items: Range<usize>,
    /// Where each item is named.
    pub spans: Vec<Span>,
    pub kind: Option<Text<'a>>,
    /// Whether every name could be read, so that lists can be matched against them.
    pub complete: bool,
}

impl Resolver<'_> {
    pub(super) fn registers(&mut self, tables: &Field<OneOrMore<Registers>>) -> Option<()> {
        let mut banks: Vec<(Span, Set, bool)> = Vec::new();
        for table in tables.values() {
            let entry = self.declare_items(table.item_keys(), &table.bank, false)?;
            let requires = self.requires(&table.requires);
            let bits = self.widths(&table.bits, requires.modes);
            let sound = bits.is_some() && requires.modes != 0 && entry.kind.is_some();
            let (bits, scalable) = (bits.unwrap_or_default(), table.scalable.is_true());
            self.scope.position_in_bank.resize(entry.items.end, 0);
            let Some(name) = entry.kind else { continue };
            let bank = self.kind(name)?;
            if bank == banks.len() {
                banks.push((name.span, Set::default(), true));
            }
            let (_, members, complete) = &mut banks[bank];
            *complete &= sound && entry.complete;
            for (position, reg) in (members.len()..).zip(entry.items.clone()) {
                let item = &mut self.model.items[reg];
                (item.first, item.requires, item.scalable) = (reg, requires, scalable);
                item.bits.clone_from(&bits);
                item.encoding.fill(Some(position as u16));
                members.put(reg, true);
                self.scope.position_in_bank[reg] = position;
                self.scope.broken[reg] = !sound;
            }
            self.number_items(&entry);
        }
        self.model.register_count = self.model.items.len();
        if self.model.items.is_empty() && self.mistakes.is_empty() {
            return self.mistakes.report(tables.span, "there are no registers", "list some in `names`");
        }
        for (bank, (span, members, complete)) in banks.into_iter().enumerate() {
            self.scope.banks.push(complete.then_some(members));
            // A bank of one register, such as `flags`, may have that register's name.
            let name = self.model.kinds[bank].name.clone();
            if !members.iter().map(|reg| &self.model.items[reg].label.name).eq([&name]) {
                self.declare(&name, span, Symbol::Bank(bank));
            }
        }
        Some(())
    }

    /// A mode in which the item does not exist gets its greatest width.
    pub(super) fn widths(&self, field: &Keyed<i64>, modes: u16) -> Option<PerMode<u16>> {
        let widths = self.per_mode(field, modes, |bits| self.number(bits, 1..=limits::NUMBER));
        let greatest = widths.iter().flatten().max()?;
        let or_greatest =
            |(mode, width): (usize, &Option<u16>)| width.or((modes >> mode & 1 == 0).then_some(*greatest));
        widths.iter().enumerate().map(or_greatest).collect()
    }

    /// Gives each name an item, which stays broken until its entry has been read. `None` past a limit.
    pub(super) fn declare_items<'a>(
        &mut self,
        keys: ItemKeys<'a>,
        kind: &'a Field<String>,
        are_views: bool,
    ) -> Option<Entry<'a>> {
        let kind_name = kind.text();
        let kind = kind_name.map_or(Some(0), |name| self.kind(name))?;
        let (limit, what) =
            if are_views { (limits::VIEWS, "views") } else { (limits::REGISTERS, "registers") };
        let (start, modes, doc) = (self.model.items.len(), self.model.modes.len(), keys.doc.prose());
        let blank = Item {
            kind,
            count: 1,
            hidden: keys.hidden.is_true(),
            offset: vec![0; modes],
            encoding: vec![None; modes],
            dwarf: vec![None; modes],
            ..Item::default()
        };
        let written =
            keys.names.value.as_ref().map_or(vec![None], |list| list.iter().map(Field::text).collect());
        let (mut spans, mut complete) = (Vec::new(), true);
        for written in written {
            let (Some(names), Some(Text { span, .. })) = (self.new_names(written), written) else {
                complete = false;
                continue;
            };
            self.spend(names.len() * doc.len(), span)?;
            for name in names {
                self.within_limit(self.model.items.len() + 1 - self.model.register_count, limit, what, span)?;
                self.declare(&name, span, Symbol::Item(self.model.items.len()));
                let label = self.scope.register_idents.label(&name, span, doc.clone(), self.mistakes);
                self.model.items.push(Item { label, printed: name, ..blank.clone() });
                self.scope.broken.push(true);
                spans.push(span);
            }
        }
        let items = start..self.model.items.len();
        let entry = Entry { keys, are_views, items, spans, kind: kind_name, complete };
        self.printed(&entry);
        Some(entry)
    }

    fn kind(&mut self, name: Text<'_>) -> Option<usize> {
        if let Some(kind) = self.model.kinds.iter().position(|kind| kind.name == name.text) {
            return Some(kind);
        }
        self.within_limit(self.model.kinds.len() + 1, limits::KINDS, "banks and kinds of view", name.span)?;
        let label = self.scope.kind_idents.label(name.text, name.span, String::new(), self.mistakes);
        self.model.kinds.push(label);
        Some(self.model.kinds.len() - 1)
    }

    fn printed(&mut self, entry: &Entry<'_>) -> Option<()> {
        let patterns = match entry.keys.printed.value.as_ref()? {
            OneOrMore::List(_) => self.one_each(entry, entry.keys.printed)?,
            OneOrMore::Other(_) => entry.keys.printed.each(),
        };
        for (item, pattern) in self.model.items[entry.items.clone()].iter_mut().zip(patterns.iter().cycle()) {
            let Some(Text { text, span }) = pattern.text() else { continue };
            if text.contains(is_unprintable) || text.chars().count() > limits::NAME_CHARS {
                let help = format!("use at most {} characters, all visible", limits::NAME_CHARS);
                return self.mistakes.report(span, "this cannot be a printed name", help);
            }
            item.printed = text.replace("{}", &item.label.name);
        }
        Some(())
    }

    /// A list with an element for each of the entry's names.
    pub(super) fn one_each<'f, T>(
        &self,
        entry: &Entry<'_>,
        field: &'f Field<OneOrMore<T>>,
    ) -> Option<&'f [Field<T>]> {
        let (list, names) = (entry.complete.then(|| field.each())?, entry.items.len());
        if list.len() != names {
            let message = format!("`{}` has {} entries for {names} names", field.key, list.len());
            return self.mistakes.report(field.span, message, "give one for each name, in the same order");
        }
        Some(list)
    }
}
