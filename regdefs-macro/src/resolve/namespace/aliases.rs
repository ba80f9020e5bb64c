//! `[aliases]`: other names for registers, views and classes.

use super::order::Definition;
use crate::diagnostics::{Mistakes, Span};
use crate::limits;
use crate::model::{Alias, Aliased};
use crate::names::Module;
use crate::resolve::scope::{Scope, Symbol, Symbols, Term};
use crate::schema::{Field, OneOrMore, Table};

/// The aliases that one key declares: several, if it is a range.
pub struct Group<'a> {
    names: Vec<String>,
    span: Span,
    targets: &'a Field<OneOrMore<String>>,
}

pub fn declare<'a>(
    table: &'a Field<Table<OneOrMore<String>>>,
    register_count: usize,
    symbols: &mut Symbols<'_>,
    mistakes: &Mistakes,
) -> Option<Vec<Group<'a>>> {
    let mut groups = Vec::new();
    let mut count = 0;
    for (key, targets) in table.entries() {
        let names = symbols.new_names(Some(key), register_count).unwrap_or_default();
        for name in &names {
            mistakes.within_limit(count + 1, limits::ALIASES, "aliases", key.span)?;
            symbols.declare(name, key.span, Symbol::Alias(count));
            count += 1;
        }
        groups.push(Group { names, span: key.span, targets });
    }
    Some(groups)
}

impl Group<'_> {
    pub fn len(&self) -> usize {
        self.names.len()
    }

    /// Pairs each name with the one that it stands for.
    pub fn definitions(self, symbols: &Symbols<'_>, mistakes: &Mistakes) -> Vec<Definition> {
        let Self { names, span, targets } = self;
        let mut terms = Vec::new();
        let mut found = true;
        for text in targets.each().iter().map(Field::text) {
            found &= text
                .and_then(|text| symbols.look_up(text, |symbol| terms.push(Term::new(symbol, text.span))))
                .is_some();
        }
        if found && !names.is_empty() && terms.len() != names.len() {
            let message =
                format!("`{}` has {} names, but stands for {}", targets.key, names.len(), terms.len());
            mistakes.add(targets.span, message, "give both sides the same number of names");
        }
        let complete = found && terms.len() == names.len();
        let define = |(at, name)| {
            let terms = Vec::from_iter(complete.then(|| terms[at]));
            Definition { name, span, terms, complete }
        };
        names.into_iter().enumerate().map(define).collect()
    }
}

/// Its constant goes beside that of what it stands for, so it takes an identifier in one of two modules.
pub fn define(
    Definition { name, span, terms, .. }: &Definition,
    scope: &Scope<'_>,
    (register_idents, class_idents): (&mut Module, &mut Module),
    mistakes: &Mistakes,
) -> Option<Alias> {
    let target = terms.first()?;
    let (of, idents) = match scope.meaning(target.symbol)? {
        Symbol::Item(item) => (Aliased::Item(item), register_idents),
        Symbol::Class(class) => (Aliased::Class(class), class_idents),
        _ => {
            let help = "declare a class that lists the bank instead";
            return mistakes.report(target.span, format!("alias `{name}` stands for a bank"), help);
        }
    };
    Some(Alias { label: idents.label(name, *span, String::new(), mistakes), of })
}
