//! Lists of names, read left to right into a set or a sequence of registers.

use super::{Scope, Symbol};
use crate::diagnostics::Span;
use crate::limits;
use crate::schema::{Field, Names, Text};
use crate::set::Set;

/// Registers in the order written, each with the place of the name that brought it in.
pub type Sequence = Vec<(usize, Span)>;

/// One name of a list.
#[derive(Clone, Copy)]
pub struct Term {
    pub symbol: Symbol,
    pub span: Span,
    removes: bool,
}

impl Term {
    pub fn new(symbol: Symbol, span: Span) -> Self {
        Self { symbol, span, removes: false }
    }
}

/// Which of its registers a view stands for.
#[derive(Clone, Copy, PartialEq)]
pub enum ViewAs {
    Whole,
    First,
}

/// What a sequence does with a register that it already has.
#[derive(Clone, Copy, PartialEq)]
pub enum Repeats {
    Kept,
    /// A bank or class skips it; naming it is a mistake.
    Refused,
}

enum Members {
    Run(usize, usize),
    Group(Set),
}

impl Scope<'_> {
    /// The names that could be looked up, and whether that was all of them.
    pub fn terms(&self, list: &Field<Names>) -> (Vec<Term>, bool) {
        let Some(elements) = &list.value else { return (Vec::new(), false) };
        let mut terms = Vec::with_capacity(elements.len());
        let mut complete = true;
        if let Some(Text { text, span }) = elements.first().and_then(Field::text)
            && text.starts_with('!')
        {
            let message = format!("`{}` starts by taking away from nothing", list.key);
            let help = format!("first name what to take from, as in `[\"ALL_REGS\", \"{text}\"]`");
            self.mistakes.add(span, message, help);
            complete = false;
        }
        for element in elements {
            let found = element.text().and_then(|Text { text, span }| {
                let (text, removes) =
                    text.strip_prefix('!').map_or((text, false), |rest| (rest.trim_start(), true));
                self.symbols.look_up(Text { text, span }, |symbol| terms.push(Term { symbol, span, removes }))
            });
            complete &= found.is_some();
        }
        (terms, complete)
    }

    pub fn set(&self, list: &Field<Names>, views: ViewAs) -> Option<Set> {
        let (terms, complete) = self.terms(list);
        self.set_of(&terms, views).filter(|_| complete)
    }

    pub fn set_of(&self, terms: &[Term], views: ViewAs) -> Option<Set> {
        let mut set = Set::default();
        for term in terms {
            match self.members(term, views)? {
                Members::Run(first, count) => {
                    (first..first + count).for_each(|reg| set.put(reg, !term.removes))
                }
                Members::Group(group) => set = if term.removes { set - group } else { set | group },
            }
        }
        Some(set)
    }

    pub fn sequence(&self, list: &Field<Names>, views: ViewAs) -> Option<Sequence> {
        let (terms, complete) = self.terms(list);
        self.sequence_of(&terms, views, Repeats::Refused, &list.key).filter(|_| complete)
    }

    pub fn sequence_of(
        &self,
        terms: &[Term],
        views: ViewAs,
        repeats: Repeats,
        key: &str,
    ) -> Option<Sequence> {
        let mut sequence = Sequence::new();
        let mut seen = Set::default();
        let mut complete = true;
        for term in terms {
            let (regs, named) = match self.members(term, views) {
                Some(Members::Run(first, count)) => ((first..first + count).collect(), true),
                Some(Members::Group(group)) => (group, false),
                None => {
                    complete = false;
                    continue;
                }
            };
            if term.removes {
                self.mistakes.spend(sequence.len(), term.span)?;
                sequence.retain(|&(reg, _)| !regs.contains(reg));
                seen = seen - regs;
                continue;
            }
            for reg in regs.iter() {
                self.mistakes.spend(1, term.span)?;
                if repeats == Repeats::Kept || !seen.contains(reg) {
                    sequence.push((reg, term.span));
                    seen.put(reg, true);
                } else if named && complete {
                    self.mistakes.spend(sequence.len(), term.span)?;
                    let first = sequence.iter().find(|&&(other, _)| other == reg)?.1;
                    let message = format!("`{}` is in `{key}` twice", self.items.name(reg));
                    let note = "it is first listed here";
                    self.mistakes.conflict(term.span, message, first, note, "remove one");
                }
            }
        }
        complete.then_some(sequence)
    }

    /// The registers and views that a list names, each as itself.
    pub fn named_items(&self, list: &Field<Names>) -> Option<Vec<(usize, Span)>> {
        let help = "name registers or views; a range will do";
        let mut items = Vec::new();
        for name in list.value.as_ref()?.iter().filter_map(Field::text) {
            self.symbols.look_up(name, |symbol| {
                let item = self.meaning(symbol).and_then(|meaning| self.as_item(meaning, name, help));
                items.extend(item.map(|item| (item, name.span)));
            });
            self.mistakes.within_limit(items.len(), limits::REGISTERS, "registers in the list", name.span)?;
        }
        Some(items)
    }

    fn members(&self, term: &Term, views: ViewAs) -> Option<Members> {
        match self.meaning(term.symbol)? {
            Symbol::Item(item) if self.items.is_broken(item) => None,
            Symbol::Item(item) if views == ViewAs::First && self.items[item].upper => {
                let view = &self.items[item];
                let (view, reg) = (&view.label.name, &self.items[view.first].label.name);
                let message = format!("a value cannot start at `{view}`, which is an upper part of `{reg}`");
                let help = format!(
                    "write `{reg}` for its lowest part, or declare the parts as registers of their own"
                );
                self.mistakes.report(term.span, message, help)
            }
            Symbol::Item(item) => {
                let item = &self.items[item];
                Some(Members::Run(item.first, if views == ViewAs::Whole { item.count } else { 1 }))
            }
            Symbol::Bank(bank) => self.banks.members[bank].map(Members::Group),
            Symbol::Class(class) => self.classes[class].members.map(Members::Group),
            Symbol::Alias(_) => unreachable!("an alias means what it finally stands for"),
        }
    }
}
