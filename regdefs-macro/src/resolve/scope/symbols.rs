//! The table from each name to what declared it. It spells out ranges, and knows nothing of meanings.

use std::collections::BTreeMap;

use crate::diagnostics::{Mistakes, Span};
use crate::limits;
use crate::names;
use crate::schema::Text;

/// Steps of work to spell out and look up one name.
const NAME_STEPS: usize = 10;

/// What a name stands for: a position in one of the model's lists.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Symbol {
    Item(usize),
    Bank(usize),
    Class(usize),
    Alias(usize),
}

struct Declaration {
    name: String,
    symbol: Symbol,
    at: Span,
}

pub struct Symbols<'m> {
    declarations: Vec<Declaration>,
    /// By name, the position of its declaration.
    positions: BTreeMap<String, usize>,
    /// A declaration was unreadable, so an unknown name that begins like one of these is no news.
    lost_stems: Vec<String>,
    mistakes: &'m Mistakes,
}

impl<'m> Symbols<'m> {
    pub fn new(mistakes: &'m Mistakes) -> Self {
        Self { declarations: Vec::new(), positions: BTreeMap::new(), lost_stems: Vec::new(), mistakes }
    }

    pub fn declare(&mut self, name: &str, at: Span, symbol: Symbol) {
        if let Some(first) = self.declared_at(name) {
            return self.mistakes.declared_twice(name, at, first);
        }
        self.positions.insert(name.into(), self.declarations.len());
        self.declarations.push(Declaration { name: name.into(), symbol, at });
    }

    /// The names that a declaration makes. One that looks like a range in another notation is refused, unless it
    /// begins with one of the first `runs_over` items: a manual may call a run of registers `r1:r0`.
    pub fn new_names(&mut self, written: Option<Text<'_>>, runs_over: usize) -> Option<Vec<String>> {
        let is_register = |name: String| matches!(self.find(&name).map(|it| it.symbol), Some(Symbol::Item(item)) if item < runs_over);
        let is_mistaken =
            |name: &String| names::first_end_of_lookalike(name).is_some_and(|first| !is_register(first));
        let names = written.and_then(|written| match self.expand(written)? {
            names if names.iter().any(is_mistaken) => names::neither_name_nor_range(written, self.mistakes),
            names => Some(names),
        });
        if names.is_none() && self.lost_stems.len() <= limits::MISTAKES {
            let stem = written.and_then(|written| written.text.split(|c: char| c.is_ascii_digit()).next());
            let stem = stem.filter(|stem| !stem.contains('-')).unwrap_or("");
            self.lost_stems.push(stem.trim_end_matches(['[', '<', '{', '(']).into());
        }
        names
    }

    /// Passes on what a name, or each name of a range, stands for.
    pub fn look_up(&self, written: Text<'_>, mut found: impl FnMut(Symbol)) -> Option<()> {
        if let Some(declaration) = self.find(written.text) {
            found(declaration.symbol);
            return self.mistakes.spend(NAME_STEPS, written.span);
        }
        let mut next = 0;
        for name in self.expand(written)? {
            // A range mostly follows the order of declaration, and a macro is built without optimisation.
            let is_next = self.declarations.get(next).is_some_and(|it| it.name == name);
            let Some(position) = (if is_next { Some(next) } else { self.positions.get(&name).copied() })
            else {
                let is_echo = self.lost_stems.iter().any(|stem| name.starts_with(stem));
                if !is_echo && self.mistakes.has_room_at(written.span) {
                    let known = self.positions.keys().map(String::as_str);
                    self.mistakes.unknown(written.span, "name", &name, known);
                }
                return None;
            };
            found(self.declarations[position].symbol);
            next = position + 1;
        }
        Some(())
    }

    pub fn declared_at(&self, name: &str) -> Option<Span> {
        self.find(name).map(|it| it.at)
    }

    fn find(&self, name: &str) -> Option<&Declaration> {
        self.positions.get(name).map(|&position| &self.declarations[position])
    }

    /// `position` is per old number.
    pub(super) fn renumber_classes(&mut self, position: &[usize]) {
        for declaration in &mut self.declarations {
            if let Symbol::Class(class) = &mut declaration.symbol {
                *class = position[*class];
            }
        }
    }

    fn expand(&self, written: Text<'_>) -> Option<Vec<String>> {
        self.mistakes.spend(0, written.span)?;
        let names = names::expand(written, self.mistakes)?;
        self.mistakes.spend(NAME_STEPS * names.len(), written.span).map(|()| names)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(text: &str) -> Text<'_> {
        Text { text, span: Span::default() }
    }

    fn r0_and_r1(mistakes: &Mistakes) -> Symbols<'_> {
        let mut symbols = Symbols::new(mistakes);
        symbols.declare("r0", Span::default(), Symbol::Item(0));
        symbols.declare("r1", Span::default(), Symbol::Item(1));
        symbols
    }

    #[test]
    fn a_range_gives_each_name_up_to_the_first_unknown() {
        let mistakes = Mistakes::default();
        let mut found = Vec::new();
        assert_eq!(r0_and_r1(&mistakes).look_up(text("r0-r3"), |symbol| found.push(symbol)), None);
        assert_eq!(found, [Symbol::Item(0), Symbol::Item(1)]);
        assert!(!mistakes.is_empty());
    }

    #[test]
    fn only_a_run_of_registers_may_be_named_like_a_range() {
        let mistakes = Mistakes::default();
        let mut symbols = r0_and_r1(&mistakes);
        assert_eq!(symbols.new_names(Some(text("r1:r0")), 2), Some(vec!["r1:r0".into()]));
        assert_eq!(symbols.new_names(Some(text("r1:r0")), 0), None);
    }
}
