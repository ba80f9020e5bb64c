//! What many pages look up, found once.

use std::collections::HashMap;

use super::page::Page;
use crate::model::Model;
use crate::set::Set;

pub struct Relatives {
    pub aliases: HashMap<Page, Vec<usize>>,
    /// Per register, the public views over it.
    pub views: Vec<Vec<usize>>,
    pub nesting: Nesting,
}

impl Relatives {
    pub fn new(model: &Model) -> Self {
        let mut aliases = HashMap::<_, Vec<_>>::new();
        for (at, alias) in model.aliases.iter().enumerate() {
            aliases.entry(alias.of.into()).or_default().push(at);
        }
        Self { aliases, views: views(model), nesting: Nesting::new(model) }
    }
}

/// Per register, the public views over it.
fn views(model: &Model) -> Vec<Vec<usize>> {
    let mut views = vec![Vec::new(); model.register_count];
    for (at, view) in model.items.iter().enumerate().skip(model.register_count) {
        view.registers().filter(|_| !view.hidden).for_each(|register| views[register].push(at));
    }
    views
}

/// Which classes lie within which, as sets of classes. Empty ones are left out, and of two equal
/// ones the earlier counts as the inner. So an inner class always has the lower number.
pub struct Nesting {
    pub within: Vec<Set>,
    /// Those with no class in between.
    pub directly_within: Vec<Set>,
}

impl Nesting {
    pub fn new(model: &Model) -> Self {
        let mut nesting = Self { within: Vec::new(), directly_within: Vec::new() };
        for (at, outer) in model.classes.iter().enumerate() {
            let inside = |inner: &Set| !inner.is_empty() && inner.is_subset(&outer.members);
            let within: Set = (0..at).filter(|&inner| inside(&model.classes[inner].members)).collect();
            let direct = within.iter().fold(within, |rest, inner| rest - nesting.within[inner]);
            nesting.directly_within.push(direct);
            nesting.within.push(within);
        }
        nesting
    }
}
