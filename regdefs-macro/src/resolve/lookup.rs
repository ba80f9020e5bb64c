//! Declares names in the scope, and looks them up.

use super::resolver::Resolver;
use super::scope::Symbol;
use crate::diagnostics::Span;
use crate::model::Aliased;
use crate::names;
use crate::schema::{Field, Table, Text};

/// Steps of work to spell out and look up one name.
const NAME_STEPS: usize = 10;

impl Resolver<'_> {
    pub(super) fn declare(&mut self, name: &str, at: Span, symbol: Symbol) {
        match self.scope.symbols.get(name) {
            Some(&(_, first)) => self.declared_twice(name, at, first),
            None => drop(self.scope.symbols.insert(name.into(), (symbol, at))),
        }
    }

    pub(super) fn declared_twice(&self, name: &str, one: Span, other: Span) {
        let (message, help) = (format!("`{name}` is declared twice"), "rename or remove one of them");
        self.mistakes.conflict(one.max(other), message, one.min(other), "it is first declared here", help);
    }

    /// The names that a declaration makes.
    pub(super) fn new_names(&mut self, written: Option<Text<'_>>) -> Option<Vec<String>> {
        let names = written.and_then(|written| match self.expand(written)? {
            names if names.iter().any(|name| self.is_mistaken_range(name)) => {
                names::neither_name_nor_range(written, self.mistakes)
            }
            names => Some(names),
        });
        if names.is_none() && self.scope.lost_stems.len() <= crate::limits::MISTAKES {
            let stem = written.and_then(|written| written.text.split(|c: char| c.is_ascii_digit()).next());
            let stem = stem.filter(|stem| !stem.contains('-')).unwrap_or("");
            self.scope.lost_stems.push(stem.trim_end_matches(['[', '<', '{', '(']).into());
        }
        names
    }

    /// Once the registers are declared, such a name may be a manual's name for a run of them, like `r1:r0`.
    fn is_mistaken_range(&self, name: &str) -> bool {
        let Some(first) = names::first_end_of_lookalike(name) else { return false };
        !matches!(self.scope.symbols.get(&first), Some(&(Symbol::Item(item), _)) if item < self.model.register_count)
    }

    fn expand(&self, written: Text<'_>) -> Option<Vec<String>> {
        self.spend(0, written.span)?;
        let names = names::expand(written, self.mistakes)?;
        self.spend(NAME_STEPS * names.len(), written.span).map(|()| names)
    }

    /// Passes on what a name, or each name of a range, stands for.
    pub(super) fn look_up(&self, written: Text<'_>, mut found: impl FnMut(Symbol)) -> Option<()> {
        if let Some(&(symbol, _)) = self.scope.symbols.get(written.text) {
            found(symbol);
            return self.spend(NAME_STEPS, written.span);
        }
        for name in self.expand(written)? {
            let Some(&(symbol, _)) = self.scope.symbols.get(&name) else {
                let is_echo = self.scope.lost_stems.iter().any(|stem| name.starts_with(stem));
                if !is_echo && self.mistakes.has_room_at(written.span) {
                    let known = self.scope.symbols.keys().map(String::as_str);
                    self.mistakes.unknown(written.span, "name", &name, known);
                }
                return None;
            };
            found(symbol);
        }
        Some(())
    }

    /// What one name stands for, looking through an alias.
    pub(super) fn symbol(&self, written: Text<'_>) -> Option<Symbol> {
        let mut symbols = Vec::new();
        self.look_up(written, |symbol| symbols.push(symbol))?;
        match symbols[..] {
            [symbol] => self.scope.meaning(symbol),
            _ => self.mistakes.report(written.span, "expected one name, found a range", "keep one of them"),
        }
    }

    /// The register or view that one name stands for.
    pub(super) fn item(&self, written: Text<'_>) -> Option<usize> {
        match self.symbol(written)? {
            Symbol::Item(item) => (!self.scope.broken[item]).then_some(item),
            _ => {
                let message = format!("`{}` is a class or bank, not a register", written.text);
                self.mistakes.report(written.span, message, "name one register or view")
            }
        }
    }

    /// Adds the prose of `[docs]` ahead of any that an entry gave to all its names.
    pub(super) fn docs(&mut self, docs: &Field<Table<String>>) {
        for (name, prose) in docs.entries() {
            let (mut symbols, prose) = (Vec::new(), prose.prose());
            self.look_up(name, |symbol| symbols.push(symbol));
            if self.spend(symbols.len() * prose.len(), name.span).is_none() {
                return;
            }
            for symbol in symbols {
                let label = match symbol {
                    Symbol::Item(item) => &mut self.model.items[item].label,
                    Symbol::Bank(bank) => &mut self.model.kinds[bank],
                    Symbol::Class(class) => &mut self.model.classes[class].label,
                    Symbol::Alias(alias) => &mut self.model.aliases[alias].label,
                };
                label.doc = format!("{prose}\n\n{}", label.doc).trim().into();
            }
        }
    }

    /// Renumbers the classes; `position` is per old number.
    pub(super) fn move_classes(&mut self, position: &[usize]) {
        let symbols = self.scope.symbols.values_mut().map(|(symbol, _)| symbol);
        for symbol in symbols.chain(self.scope.aliases.iter_mut().flatten()) {
            if let Symbol::Class(class) = symbol {
                *class = position[*class];
            }
        }
        for alias in &mut self.model.aliases {
            if let Aliased::Class(class) = &mut alias.of {
                *class = position[*class];
            }
        }
    }
}
