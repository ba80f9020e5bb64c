//! The one namespace of registers, views, aliases, banks and classes, and what each name means.
//!
//! `namespace` builds a `Scope`. Every later stage has it by shared reference, and reads its names through it.

mod items;
mod lists;
mod symbols;

pub use self::items::{Extent, Items, Numbering, RegisterShape, ViewShape};
pub use self::lists::{Repeats, Sequence, Term, ViewAs};
pub use self::symbols::{Symbol, Symbols};
use crate::diagnostics::Mistakes;
use crate::model::{Alias, Aliased, Class, Item, Label};
use crate::schema::Text;
use crate::set::Set;

/// A meaning that is `None` is not defined yet, or a mistake has left it unknown.
pub struct Scope<'m> {
    symbols: Symbols<'m>,
    items: Items,
    banks: Banks,
    classes: Vec<NamedSet>,
    aliases: Vec<Option<Alias>>,
    mistakes: &'m Mistakes,
}

#[derive(Default)]
pub struct Banks {
    /// Per bank, its registers.
    pub members: Vec<Option<Set>>,
    /// Per register, how many of its bank come before it.
    pub positions: Vec<usize>,
}

/// A class, whose members may be unknown.
pub struct NamedSet {
    pub label: Label,
    pub members: Option<Set>,
}

/// The scope's part of the model.
pub struct ScopeParts {
    pub kinds: Vec<Label>,
    pub items: Vec<Item>,
    pub register_count: usize,
    pub aliases: Vec<Alias>,
    pub classes: Vec<Class>,
}

impl<'m> Scope<'m> {
    /// Needs: every name is declared, and the registers are defined.
    pub fn new(
        symbols: Symbols<'m>,
        items: Items,
        banks: Banks,
        classes: Vec<NamedSet>,
        alias_count: usize,
        mistakes: &'m Mistakes,
    ) -> Self {
        let aliases = (0..alias_count).map(|_| None).collect();
        Self { symbols, items, banks, classes, aliases, mistakes }
    }

    pub fn symbols(&self) -> &Symbols<'m> {
        &self.symbols
    }

    pub fn items(&self) -> &Items {
        &self.items
    }

    pub fn banks(&self) -> &Banks {
        &self.banks
    }

    pub fn classes(&self) -> &[NamedSet] {
        &self.classes
    }

    /// Looks through an alias.
    pub fn meaning(&self, symbol: Symbol) -> Option<Symbol> {
        let Symbol::Alias(alias) = symbol else { return Some(symbol) };
        Some(match self.aliases[alias].as_ref()?.of {
            Aliased::Item(item) => Symbol::Item(item),
            Aliased::Class(class) => Symbol::Class(class),
        })
    }

    /// What one name stands for, looking through an alias.
    pub fn symbol(&self, written: Text<'_>) -> Option<Symbol> {
        let mut symbols = Vec::new();
        self.symbols.look_up(written, |symbol| symbols.push(symbol))?;
        match symbols[..] {
            [symbol] => self.meaning(symbol),
            _ => self.mistakes.report(written.span, "expected one name, found a range", "keep one of them"),
        }
    }

    /// The register or view that one name stands for.
    pub fn item(&self, written: Text<'_>) -> Option<usize> {
        self.as_item(self.symbol(written)?, written, "name one register or view")
    }

    fn as_item(&self, meaning: Symbol, written: Text<'_>, help: &str) -> Option<usize> {
        let Symbol::Item(item) = meaning else {
            let message = format!("`{}` is a class or bank, not a register", written.text);
            return self.mistakes.report(written.span, message, help);
        };
        (!self.items.is_broken(item)).then_some(item)
    }

    pub fn items_mut(&mut self) -> &mut Items {
        &mut self.items
    }

    pub fn define_class(&mut self, class: usize, members: Set) {
        self.classes[class].members = Some(members);
    }

    pub fn define_alias(&mut self, alias: usize, definition: Alias) {
        self.aliases[alias] = Some(definition);
    }

    /// Puts prose ahead of any that a name has.
    pub fn document(&mut self, symbol: Symbol, prose: &str) {
        let label = match symbol {
            Symbol::Item(item) => self.items.item_label_mut(item),
            Symbol::Bank(bank) => self.items.kind_label_mut(bank),
            Symbol::Class(class) => &mut self.classes[class].label,
            Symbol::Alias(alias) => match &mut self.aliases[alias] {
                Some(alias) => &mut alias.label,
                None => return,
            },
        };
        label.doc = format!("{prose}\n\n{}", label.doc).trim().into();
    }

    /// `position` is per old number.
    pub fn renumber_classes(&mut self, position: &[usize]) {
        let mut numbered = Vec::from_iter(position.iter().zip(self.classes.drain(..)));
        numbered.sort_by_key(|&(new, _)| new);
        self.classes.extend(numbered.into_iter().map(|(_, class)| class));
        self.symbols.renumber_classes(position);
        for alias in self.aliases.iter_mut().flatten() {
            if let Aliased::Class(class) = &mut alias.of {
                *class = position[*class];
            }
        }
    }

    /// It is whole only if there was no mistake.
    pub fn finish(self) -> ScopeParts {
        let register_count = self.items.register_count();
        let (kinds, items) = self.items.finish();
        let class = |NamedSet { label, members }| Class { label, members: members.unwrap_or_default() };
        let classes = self.classes.into_iter().map(class).collect();
        ScopeParts {
            kinds,
            items,
            register_count,
            aliases: self.aliases.into_iter().flatten().collect(),
            classes,
        }
    }
}
