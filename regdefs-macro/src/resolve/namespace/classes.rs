//! `[classes]`: named sets of registers, with the two that every machine has.

use super::order::Definition;
use crate::diagnostics::{Mistakes, Span};
use crate::limits;
use crate::names::Module;
use crate::resolve::scope::{Items, NamedSet, Scope, Symbol, Symbols, ViewAs};
use crate::schema::{self, Field, Names, Table, TableOr, Text};
use crate::set::Set;

/// A class and its list. The two that are added have none, and are defined at once.
pub type ClassList<'a> = (Text<'a>, Option<&'a Field<Names>>);

struct WrittenClass<'a> {
    name: Text<'a>,
    doc: String,
    list: Option<&'a Field<Names>>,
    members: Option<Set>,
}

pub fn declare<'a>(
    table: &'a Field<Table<TableOr<schema::Class, Names>>>,
    items: &Items,
    symbols: &mut Symbols<'_>,
    idents: &mut Module,
    mistakes: &Mistakes,
) -> Option<(Vec<NamedSet>, Vec<ClassList<'a>>)> {
    let mut classes = Vec::new();
    for (name, class) in table.entries() {
        mistakes.within_limit(classes.len() + 1, limits::CLASSES, "classes", name.span)?;
        let (list, doc) = match class.value.as_ref()? {
            TableOr::Table(class) => (&*class.regs, class.doc.prose()),
            TableOr::Other(list) => (list, String::new()),
        };
        classes.push(WrittenClass { name, doc, list: Some(list), members: None });
    }

    let added = |text, doc: &str, members| {
        let is_declared = classes.iter().any(|class| class.name.text == text);
        let name = Text { text, span: Span::default() };
        (!is_declared).then(|| WrittenClass { name, doc: doc.into(), list: None, members })
    };
    let are_all_known = !(0..items.register_count()).any(|reg| items.is_broken(reg));
    let none = added("NO_REGS", "No register.", Some(Set::default()));
    let all = added("ALL_REGS", "Every register.", are_all_known.then(|| items.all_registers()));

    let declare = |(at, WrittenClass { name, doc, list, members })| {
        symbols.declare(name.text, name.span, Symbol::Class(at));
        (NamedSet { label: idents.label(name.text, name.span, doc, mistakes), members }, (name, list))
    };
    Some(none.into_iter().chain(classes).chain(all).enumerate().map(declare).unzip())
}

pub fn members(definition: &Definition, scope: &Scope<'_>, mistakes: &Mistakes) -> Option<Set> {
    let members = scope.set_of(definition.all_terms()?, ViewAs::Whole)?;
    if definition.name == "NO_REGS" && !members.is_empty() {
        mistakes.add(definition.span, "`NO_REGS` has registers", "leave it empty, or rename it");
    }
    Some(members)
}

/// Per class, its position once each has moved ahead of any earlier one that strictly contains it, as GCC requires.
pub fn inner_first(classes: &[NamedSet]) -> Vec<usize> {
    let members = Vec::from_iter(classes.iter().map(|class| class.members.unwrap_or_default()));
    let mut sorted: Vec<usize> = Vec::new();
    for (class, inner) in members.iter().enumerate() {
        let contains = |&other: &usize| inner.is_subset(&members[other]) && *inner != members[other];
        sorted.insert(sorted.iter().position(contains).unwrap_or(sorted.len()), class);
    }
    let mut position = vec![0; sorted.len()];
    sorted.iter().enumerate().for_each(|(new, &old)| position[old] = new);
    position
}

#[cfg(test)]
mod tests {
    use super::*;

    fn positions<const N: usize>(classes: [&[usize]; N]) -> Vec<usize> {
        let class = |regs: &[usize]| NamedSet {
            label: Default::default(),
            members: Some(regs.iter().copied().collect()),
        };
        inner_first(&classes.map(class))
    }

    #[test]
    fn a_class_moves_only_ahead_of_one_that_strictly_contains_it() {
        assert_eq!(positions([&[5], &[0, 1, 2], &[0, 1], &[1]]), [0, 3, 2, 1]);
        assert_eq!(positions([&[0, 1], &[0, 1], &[1, 2]]), [0, 1, 2]);
    }
}
