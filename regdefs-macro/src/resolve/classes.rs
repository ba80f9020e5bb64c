//! Classes and aliases, and the order in which they and the views get their meanings.
//!
//! Any of the three may use any other, wherever it is written, so each is defined only after all
//! that it uses. What uses itself is a mistake.

use super::lists::{Term, Views};
use super::resolver::Resolver;
use super::scope::Symbol;
use super::views::ViewEntry;
use crate::diagnostics::Span;
use crate::limits;
use crate::model::{Alias, Aliased, Class, Label};
use crate::names::Module;
use crate::schema::{Description, Field, Names, OneOrMore, TableOr, Text};
use crate::set::Set;

/// Something to define. They are listed classes first, then aliases, then entries of views.
struct Definition {
    name: String,
    span: Span,
    terms: Vec<Term>,
    complete: bool,
}

/// A class and its list. The two that are added have none, and are defined at once.
type ClassList<'a> = (Text<'a>, Option<&'a Field<Names>>);
type AliasTarget = Field<OneOrMore<String>>;

impl Resolver<'_> {
    pub(super) fn views_aliases_and_classes(
        &mut self,
        root: &Description,
        views: Vec<ViewEntry<'_>>,
    ) -> Option<()> {
        let mut class_idents = Module::of_constants();
        let aliases = self.declare_aliases(root)?;
        let classes = self.declare_classes(root, &mut class_idents)?;

        let define = |name: &str, span, list: Option<&Field<Names>>| {
            let (terms, complete) = list.map_or((Vec::new(), false), |list| self.terms(list));
            Definition { name: name.into(), span, terms, complete }
        };
        let mut definitions: Vec<_> =
            classes.iter().map(|(name, list)| define(name.text, name.span, *list)).collect();
        for (names, span, target) in aliases {
            definitions.extend(self.alias_definitions(names, span, target));
        }
        let (first_alias, first_view) = (classes.len(), definitions.len());
        let mut entry_of = Vec::new();
        for ViewEntry { entry, table } in &views {
            entry_of.extend(entry.items.clone().map(|_| definitions.len()));
            let name = self.model.items[entry.items.clone()].first().map_or("", |view| &view.label.name);
            definitions.push(define(name, Span::default(), Some(&table.of)));
        }
        let register_count = self.model.register_count;
        let order = self.uses_first(&definitions, |symbol| match symbol {
            Symbol::Class(class) => Some(class),
            Symbol::Alias(alias) => Some(first_alias + alias),
            Symbol::Item(item) if item >= register_count => Some(entry_of[item - register_count]),
            _ => None,
        });

        for at in order {
            let definition = &definitions[at];
            let terms = definition.complete.then_some(&definition.terms[..]);
            if at >= first_view {
                self.define_views(&views[at - first_view], terms);
            } else if at >= first_alias {
                self.define_alias(at - first_alias, definition, &mut class_idents);
            } else if let Some(members) = terms.and_then(|terms| self.set_of(terms, Views::Whole)) {
                if definition.name == "NO_REGS" && !members.is_empty() {
                    let help = "leave it empty, or rename it";
                    self.mistakes.add(definition.span, "`NO_REGS` has registers", help);
                }
                (self.scope.classes[at], self.model.classes[at].members) = (Some(members), members);
            }
        }
        self.docs(&root.docs);
        self.sort_classes();
        Some(())
    }

    fn declare_aliases<'a>(
        &mut self,
        root: &'a Description,
    ) -> Option<Vec<(Vec<String>, Span, &'a AliasTarget)>> {
        let mut declared = Vec::new();
        for (key, target) in root.aliases.entries() {
            let names = self.new_names(Some(key)).unwrap_or_default();
            for name in &names {
                self.within_limit(self.model.aliases.len() + 1, limits::ALIASES, "aliases", key.span)?;
                self.declare(name, key.span, Symbol::Alias(self.model.aliases.len()));
                self.model.aliases.push(Alias { label: Label::default(), of: Aliased::Item(0) });
                self.scope.aliases.push(None);
            }
            declared.push((names, key.span, target));
        }
        Some(declared)
    }

    fn alias_definitions(&self, names: Vec<String>, span: Span, target: &AliasTarget) -> Vec<Definition> {
        let (mut terms, mut found) = (Vec::new(), true);
        for text in target.each().iter().map(Field::text) {
            found &= text
                .and_then(|text| self.look_up(text, |symbol| terms.push(Term::new(symbol, text.span))))
                .is_some();
        }
        if found && !names.is_empty() && terms.len() != names.len() {
            let message =
                format!("`{}` has {} names, but stands for {}", target.key, names.len(), terms.len());
            self.mistakes.add(target.span, message, "give both sides the same number of names");
        }
        let complete = found && terms.len() == names.len();
        let define = |(at, name)| Definition {
            name,
            span,
            terms: complete.then(|| terms[at]).into_iter().collect(),
            complete,
        };
        names.into_iter().enumerate().map(define).collect()
    }

    fn define_alias(
        &mut self,
        alias: usize,
        definition: &Definition,
        class_idents: &mut Module,
    ) -> Option<()> {
        let Definition { name, span, terms, .. } = definition;
        let meaning = self.scope.meaning(terms.first()?.symbol)?;
        let (of, idents) = match meaning {
            Symbol::Item(item) => (Aliased::Item(item), &mut self.scope.register_idents),
            Symbol::Class(class) => (Aliased::Class(class), class_idents),
            _ => {
                let help = "declare a class that lists the bank instead";
                return self.mistakes.report(
                    terms[0].span,
                    format!("alias `{name}` stands for a bank"),
                    help,
                );
            }
        };
        self.model.aliases[alias] =
            Alias { label: idents.label(name, *span, String::new(), self.mistakes), of };
        self.scope.aliases[alias] = Some(meaning);
        Some(())
    }

    fn declare_classes<'a>(
        &mut self,
        root: &'a Description,
        idents: &mut Module,
    ) -> Option<Vec<ClassList<'a>>> {
        let mut classes = Vec::new();
        for (name, class) in root.classes.entries() {
            self.within_limit(classes.len() + 1, limits::CLASSES, "classes", name.span)?;
            classes.push(match class.value.as_ref()? {
                TableOr::Table(class) => (name, Some(&*class.regs), class.doc.prose(), None),
                TableOr::Other(list) => (name, Some(list), String::new(), None),
            });
        }
        let all = Some((0..self.model.register_count).collect())
            .filter(|_| !self.scope.broken[..self.model.register_count].contains(&true));
        for (text, doc, members) in
            [("NO_REGS", "No register.", Some(Set::default())), ("ALL_REGS", "Every register.", all)]
        {
            if !classes.iter().any(|(name, ..)| name.text == text) {
                let at = if text == "NO_REGS" { 0 } else { classes.len() };
                classes.insert(at, (Text { text, span: Span::default() }, None, doc.into(), members));
            }
        }
        let declare = |(name, list, doc, members): (Text<'a>, _, _, Option<Set>)| {
            self.declare(name.text, name.span, Symbol::Class(self.model.classes.len()));
            let label = idents.label(name.text, name.span, doc, self.mistakes);
            self.model.classes.push(Class { label, members: members.unwrap_or_default() });
            self.scope.classes.push(members);
            (name, list)
        };
        Some(classes.into_iter().map(declare).collect())
    }

    /// A depth-first walk. A definition in a cycle is still listed; what it uses is then unknown.
    fn uses_first(
        &self,
        definitions: &[Definition],
        definition_of: impl Fn(Symbol) -> Option<usize>,
    ) -> Vec<usize> {
        let (mut order, mut path) = (Vec::new(), Vec::<(usize, usize)>::new());
        let (mut started, mut finished) = (vec![false; definitions.len()], vec![false; definitions.len()]);
        for root in 0..definitions.len() {
            if !std::mem::replace(&mut started[root], true) {
                path.push((root, 0));
            }
            while let Some((user, next)) = path.last_mut() {
                let Some(term) = definitions[*user].terms.get(*next) else {
                    finished[*user] = true;
                    order.push(*user);
                    path.pop();
                    continue;
                };
                *next += 1;
                match definition_of(term.symbol) {
                    Some(used) if !std::mem::replace(&mut started[used], true) => path.push((used, 0)),
                    Some(used) if !finished[used] && self.spend(path.len(), term.span).is_some() => {
                        let cycle: Vec<_> = path.iter().skip_while(|&&(at, _)| at != used).collect();
                        let names: Vec<_> =
                            cycle.iter().take(20).map(|&&(at, _)| &*definitions[at].name).collect();
                        let (name, first) = (names[0], definitions[used].terms[cycle[0].1 - 1].span);
                        let message =
                            format!("`{name}` is defined by itself: {} -> {name}", names.join(" -> "));
                        let help = "list registers instead of one of these names";
                        self.mistakes.conflict(term.span, message, first, "the cycle begins here", help);
                    }
                    _ => {}
                }
            }
        }
        order
    }

    /// Moves each class ahead of any earlier one that strictly contains it, as GCC requires.
    fn sort_classes(&mut self) {
        let mut sorted: Vec<(usize, Class)> = Vec::new();
        for (old, class) in std::mem::take(&mut self.model.classes).into_iter().enumerate() {
            let contains = |(_, other): &(_, Class)| {
                class.members.is_subset(&other.members) && class.members != other.members
            };
            sorted.insert(sorted.iter().position(contains).unwrap_or(sorted.len()), (old, class));
        }
        let mut position = vec![0; sorted.len()];
        sorted.iter().enumerate().for_each(|(new, &(old, _))| position[old] = new);
        self.scope.classes = sorted.iter().map(|&(old, _)| self.scope.classes[old]).collect();
        self.model.classes = sorted.into_iter().map(|(_, class)| class).collect();
        self.move_classes(&position);
    }
}
