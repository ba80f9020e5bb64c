//! The actions that concern all homes or all references at once.
//!
//! None looks at every such value. Needs are sorted into a few sets as they come up, and an action combines
//! the current set with one of those, which costs only what has changed since an earlier action did so.

use alloc::vec::Vec;
use core::mem;

use super::{ANYWHERE, LOST, Need, Needs, Position, Unmet, Walk, Watcher};
use crate::check::program::{Piece, Program};
use crate::check::sets::{Item, Set};

/// Sets of all the needs of some kind.
pub(super) struct Kinds {
    /// Each value with a home, whole and in that home.
    at_home: Set,
    /// The other needs of such a value, or in a home.
    astray: Set,
    /// The needs of references that are in some cell.
    references: Set,
}

impl Kinds {
    pub const EMPTY: Self = Self { at_home: Set::EMPTY, astray: Set::EMPTY, references: Set::EMPTY };
}

impl Needs {
    /// Numbers the need of each home.
    pub(super) fn add_homes(&mut self, program: &Program) {
        for &(value, home) in program.marks.homes() {
            let item = self.number(Need::of(value, home));
            self.classify(program, item);
        }
        self.sets.keep_all();
    }

    /// Needs: the item is new.
    #[inline(never)]
    pub(super) fn classify(&mut self, program: &Program, item: Item) {
        let need = self.get(item);
        let home = program.marks.home(need.value);
        if home.is_some_and(|home| need == Need::of(need.value, home)) {
            self.kinds.at_home = self.sets.insert(self.kinds.at_home, item);
        } else if home.is_some() || program.marks.owner(need.cell).is_some() {
            self.kinds.astray = self.sets.insert(self.kinds.astray, item);
        }
        if !matches!(need.cell, LOST | ANYWHERE) && program.marks.is_reference(need.value) {
            self.kinds.references = self.sets.insert(self.kinds.references, item);
        }
    }
}

impl Need {
    /// Whether a home that holds its value meets it.
    pub fn is_met_by(&self, home: Piece) -> bool {
        self.cell == ANYWHERE || (self.cell, self.base) == (home.cell, home.base)
    }
}

impl<T: Watcher> Walk<'_, T> {
    #[inline(never)]
    pub(super) fn read_homes(&mut self) {
        // Where the two agree the union takes the branches of the first, so later ones can skip them.
        let united = self.needs.sets.union(self.needs.kinds.at_home, self.set);
        self.switch_to(united);
    }

    #[inline(never)]
    pub(super) fn write_homes(&mut self, at: Position) -> Result<(), Unmet> {
        for need in self.take_kind(self.needs.kinds.astray) {
            match self.program.marks.home(need.value) {
                Some(home) if need.is_met_by(home) => {}
                Some(_) => return Err(Unmet::AtDef(need, at)),
                None => self.lose(need, at),
            }
        }
        let rest = self.needs.sets.difference(self.set, self.needs.kinds.at_home);
        self.switch_to(rest);
        Ok(())
    }

    /// The collector changes the roots, so they keep only references, and no other cell keeps any.
    /// Needs: the roots are in order of their cells.
    #[inline(never)]
    pub(super) fn collect(&mut self, roots: &[Piece], at: Position) {
        for need in self.take_kind(self.needs.kinds.references) {
            let root = roots.binary_search_by_key(&need.cell, |root| root.cell).map(|index| roots[index]);
            if root.is_ok_and(|root| root.base == need.base && need.high <= root.base + root.len) {
                self.arriving.push(need);
            } else {
                self.lose(need, at);
            }
        }
        roots.iter().for_each(|root| self.overwrite(root.cell, 0, at));
    }

    fn lose(&mut self, need: Need, at: Position) {
        self.arriving.push(Need { cell: LOST, base: 0, lost_at: Some(at), ..need });
    }

    /// Ends the needs that are in a set, and gives them.
    fn take_kind(&mut self, kind: Set) -> Vec<Need> {
        let (sets, mut items) = (&mut self.needs.sets, Vec::new());
        let others = sets.difference(self.set, kind);
        let taken = sets.difference(mem::replace(&mut self.set, others), others);
        sets.list_items(taken, &mut items);
        items.iter().for_each(|&item| self.watcher.need_ends(item));
        items.into_iter().map(|item| self.needs.get(item)).collect()
    }

    fn switch_to(&mut self, new: Set) {
        let old = mem::replace(&mut self.set, new);
        self.tell_change(old, new);
    }

    /// Tells the watcher how two sets differ in the needs that it cares for.
    pub fn tell_change(&mut self, old: Set, new: Set) {
        let Some(ignored) = self.watcher.ignored() else { return };
        let (sets, mut items) = (&mut self.needs.sets, Vec::new());
        let [old, new] = [old, new].map(|set| sets.difference(set, ignored));
        let (ended, begun) = (sets.difference(old, new), sets.difference(new, old));
        sets.list_items(ended, &mut items);
        items.drain(..).for_each(|item| self.watcher.need_ends(item));
        sets.list_items(begun, &mut items);
        items.drain(..).for_each(|item| self.watcher.need_begins(item));
    }
}
