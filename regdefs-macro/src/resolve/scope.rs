//! The one namespace of registers, views, aliases, banks and classes.

use std::collections::{BTreeMap, HashMap};

use crate::diagnostics::Span;
use crate::names::Module;
use crate::set::Set;

/// What a name stands for: a position in one of the model's lists.
#[derive(Clone, Copy, PartialEq)]
pub enum Symbol {
    Item(usize),
    Bank(usize),
    Class(usize),
    Alias(usize),
}

#[derive(Default)]
pub struct Scope {
    pub symbols: BTreeMap<String, (Symbol, Span)>,
    /// Per item, whether a mistake leaves something about it unknown.
    pub broken: Vec<bool>,
    /// Per register, how many of its bank come before it.
    pub position_in_bank: Vec<usize>,
    /// The members of each bank and class, and the meaning of each alias, where known.
    pub banks: Vec<Option<Set>>,
    pub classes: Vec<Option<Set>>,
    pub aliases: Vec<Option<Symbol>>,
    /// A declaration was unreadable, so an unknown name that begins like one of these is no news.
    pub lost_stems: Vec<String>,
    pub register_idents: Module,
    pub kind_idents: Module,
    pub numbers: Numbers,
}

impl Scope {
    pub fn new() -> Self {
        Self { kind_idents: Module::of_types(), ..Self::default() }
    }

    /// Looks through an alias.
    pub fn meaning(&self, symbol: Symbol) -> Option<Symbol> {
        match symbol {
            Symbol::Alias(alias) => self.aliases[alias],
            symbol => Some(symbol),
        }
    }
}

/// Who has each number in each mode: an encoding within a kind, or (with no kind) a DWARF number.
pub type Numbers = HashMap<(usize, Option<usize>, u16), Holder>;

#[derive(Clone, Copy)]
pub struct Holder {
    pub item: usize,
    pub span: Span,
    pub inherited: bool,
    pub shares: bool,
}
