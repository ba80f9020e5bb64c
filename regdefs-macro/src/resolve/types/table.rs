//! The resolved types, as later stages look them up.

use std::ops::Deref;

use crate::diagnostics::{Mistakes, Span};
use crate::model::Type;
use crate::resolve::values::{all, find};
use crate::schema::{Field, Names};
use crate::set::Set;

/// Reads as a slice.
pub struct Types<'m> {
    list: Vec<Type>,
    mistakes: &'m Mistakes,
}

impl Deref for Types<'_> {
    type Target = [Type];

    fn deref(&self) -> &[Type] {
        &self.list
    }
}

impl<'m> Types<'m> {
    pub(super) fn new(list: Vec<Type>, mistakes: &'m Mistakes) -> Self {
        Self { list, mistakes }
    }

    pub fn finish(self) -> Vec<Type> {
        self.list
    }

    pub fn name(&self, ty: usize) -> &str {
        &self.list[ty].label.name
    }

    pub fn named(&self, name: &Field<String>) -> Option<usize> {
        find(name.text()?, "type", self.list.iter().map(|ty| &ty.label), self.mistakes)
    }

    /// The types that a list names, in order, each with its place.
    pub fn sequence(&self, list: &Field<Names>) -> Option<Vec<(usize, Span)>> {
        let names = list.value.as_ref()?;
        self.mistakes.spend(names.len() * self.list.len(), list.span)?;
        all(names.iter().map(|name| Some((self.named(name)?, name.span))))
    }

    /// The positions of the types that a list names; without a list, of all.
    pub fn set(&self, list: &Field<Names>) -> Option<Set> {
        match &list.value {
            Some(names) => all(names.iter().map(|name| self.named(name))).map(Set::from_iter),
            None => (!list.given).then(|| (0..self.list.len()).collect()),
        }
    }

    /// The first type of so many bits that fits each of these registers by itself, whatever the features.
    pub fn filling(&self, bits: u32, regs: &[usize], mode: usize) -> Option<usize> {
        self.list.iter().position(|ty| {
            let layout = &ty.layouts[mode];
            let singles = layout.placements.iter().filter(|each| each.span == 1 && each.features == 0);
            let starts = || singles.fold(Set::default(), |all, each| all | each.starts);
            layout.bits == bits && !ty.scalable && Set::from_iter(regs.iter().copied()).is_subset(&starts())
        })
    }
}
