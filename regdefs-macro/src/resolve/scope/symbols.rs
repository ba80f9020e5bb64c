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

pub struct Symbols<'m> {
    declared: BTreeMap<String, (Symbol, Span)>,
    /// A declaration was unreadable, so an unknown name that begins like one of these is no news.
    lost_stems: Vec<String>,
    mistakes: &'m Mistakes,
}

impl<'m> Symbols<'m> {
    pub fn new(mistakes: &'m Mistakes) -> Self {
        Self { declared: BTreeMap::new(), lost_stems: Vec::new(), mistakes }
    }

    pub fn declare(&mut self, name: &str, at: Span, symbol: Symbol) {
        match self.declared.get(name) {
            Some(&(_, first)) => self.mistakes.declared_twice(name, at, first),
            None => drop(self.declared.insert(name.into(), (symbol, at))),
        }
    }

    /// The names that a declaration makes. One that looks like a range in another notation is refused, unless it
    /// begins with one of the first `runs_over` items: a manual may call a run of registers `r1:r0`.
    pub fn new_names(&mut self, written: Option<Text<'_>>, runs_over: usize) -> Option<Vec<String>> {
        let is_register =
            |name| matches!(self.declared.get(&name), Some(&(Symbol::Item(item), _)) if item < runs_over);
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
        if let Some(&(symbol, _)) = self.declared.get(written.text) {
            found(symbol);
            return self.mistakes.spend(NAME_STEPS, written.span);
        }
        for name in self.expand(written)? {
            let Some(&(symbol, _)) = self.declared.get(&name) else {
                let is_echo = self.lost_stems.iter().any(|stem| name.starts_with(stem));
                if !is_echo && self.mistakes.has_room_at(written.span) {
                    let known = self.declared.keys().map(String::as_str);
                    self.mistakes.unknown(written.span, "name", &name, known);
                }
                return None;
            };
            found(symbol);
        }
        Some(())
    }

    pub fn declared_at(&self, name: &str) -> Option<Span> {
        self.declared.get(name).map(|&(_, span)| span)
    }

    /// `position` is per old number.
    pub(super) fn renumber_classes(&mut self, position: &[usize]) {
        for (symbol, _) in self.declared.values_mut() {
            if let Symbol::Class(class) = symbol {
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
