//! Builds the `Scope` from `[[registers]]`, `[[views]]`, `[aliases]`, `[classes]` and `[docs]`.
//!
//! A view, an alias or a class may use any other, wherever it is written. So all names are declared first, and then
//! each is defined after all that it uses. What uses itself is a mistake.
//!
//! Promises: whatever is not broken or unknown in the scope is defined, and has its numbers.

mod aliases;
mod classes;
mod entries;
mod numbers;
mod order;
mod registers;
mod views;

use self::classes::ClassList;
use self::entries::ItemIdents;
use self::numbers::Claims;
use self::order::Definition;
use self::views::ViewEntry;
use super::modes::Modes;
use super::scope::{Scope, Symbol, Symbols};
use crate::diagnostics::{Mistakes, Span};
use crate::names::Module;
use crate::schema::{Description, Field, Names, Table};

pub fn resolve<'m>(root: &Description, modes: &Modes<'_>, mistakes: &'m Mistakes) -> Option<Scope<'m>> {
    let mut symbols = Symbols::new(mistakes);
    let mut claims = Claims::default();
    let mut idents = ItemIdents::new();
    let mut class_idents = Module::of_constants();

    let (mut items, banks) =
        registers::resolve(&root.registers, modes, &mut symbols, &mut idents, &mut claims, mistakes)?;
    let views = views::declare(&root.views, modes, &mut symbols, &mut items, &mut idents, mistakes)?;
    let aliases = aliases::declare(&root.aliases, items.register_count(), &mut symbols, mistakes)?;
    let (classes, lists) =
        classes::declare(&root.classes, &items, &mut symbols, &mut class_idents, mistakes)?;
    let alias_count = aliases.iter().map(aliases::Group::len).sum();
    let mut scope = Scope::new(symbols, items, banks, classes, alias_count, mistakes);

    for (subject, definition) in in_order(&lists, aliases, &views, &scope, mistakes) {
        match subject {
            Subject::Class(class) => {
                if let Some(members) = classes::members(&definition, &scope, mistakes) {
                    scope.define_class(class, members);
                }
            }
            Subject::Alias(alias) => {
                let idents = (&mut idents.registers, &mut class_idents);
                if let Some(defined) = aliases::define(&definition, &scope, idents, mistakes) {
                    scope.define_alias(alias, defined);
                }
            }
            Subject::Views(table) => {
                for (view, shape) in views::define(&views[table], &definition, modes, &scope, mistakes) {
                    scope.items_mut().define_view(view, shape);
                }
                claims.number(&views[table].entry, modes, scope.items_mut(), mistakes);
            }
        }
    }
    document(&root.docs, &mut scope, mistakes);
    scope.renumber_classes(&classes::inner_first(scope.classes()));
    for view in views::upper(scope.items(), modes) {
        scope.items_mut().mark_upper(view);
    }
    Some(scope)
}

/// What a definition defines.
#[derive(Clone, Copy)]
enum Subject {
    Class(usize),
    Alias(usize),
    /// All of one `[[views]]` table.
    Views(usize),
}

/// Every definition with its names looked up, each after those that it uses.
fn in_order(
    classes: &[ClassList<'_>],
    aliases: Vec<aliases::Group<'_>>,
    views: &[ViewEntry<'_>],
    scope: &Scope<'_>,
    mistakes: &Mistakes,
) -> Vec<(Subject, Definition)> {
    let by_list = |name: &str, span, list: Option<&Field<Names>>| {
        let (terms, complete) = list.map_or((Vec::new(), false), |list| scope.terms(list));
        Definition { name: name.into(), span, terms, complete }
    };
    let mut definitions =
        Vec::from_iter(classes.iter().map(|(name, list)| by_list(name.text, name.span, *list)));
    let first_alias = definitions.len();
    for group in aliases {
        definitions.extend(group.definitions(scope.symbols(), mistakes));
    }
    let first_views = definitions.len();
    let items = scope.items();
    let mut definition_of_view = Vec::new();
    for ViewEntry { entry, table } in views {
        definition_of_view.extend(entry.items.clone().map(|_| definitions.len()));
        let name = entry.items.clone().next().map_or("", |view| items.name(view));
        definitions.push(by_list(name, Span::default(), Some(&table.of)));
    }

    let definition_of = |symbol| match symbol {
        Symbol::Class(class) => Some(class),
        Symbol::Alias(alias) => Some(first_alias + alias),
        Symbol::Item(item) => item.checked_sub(items.register_count()).map(|view| definition_of_view[view]),
        Symbol::Bank(_) => None,
    };
    let subject = |at| match at {
        _ if at >= first_views => Subject::Views(at - first_views),
        _ if at >= first_alias => Subject::Alias(at - first_alias),
        _ => Subject::Class(at),
    };
    let order = order::uses_first(&definitions, definition_of, mistakes);
    order.into_iter().map(|at| (subject(at), std::mem::take(&mut definitions[at]))).collect()
}

/// Adds the prose of `[docs]` ahead of any that an entry gave to all its names.
fn document(docs: &Field<Table<String>>, scope: &mut Scope<'_>, mistakes: &Mistakes) {
    for (name, prose) in docs.entries() {
        let mut symbols = Vec::new();
        let prose = prose.prose();
        scope.symbols().look_up(name, |symbol| symbols.push(symbol));
        if mistakes.spend(symbols.len() * prose.len(), name.span).is_none() {
            return;
        }
        symbols.into_iter().for_each(|symbol| scope.document(symbol, &prose));
    }
}
