//! The actions that concern all homes or all references at once.
//!
//! None looks at every such value. Needs are sorted into a few sets as they come up, and an action combines
//! the current set with one of those, which costs only what has changed since an earlier action did so.
//!
//! Needs: every need is classified when it gets its number.

use alloc::vec::Vec;
use core::mem;

use super::{Need, Needs, Position, Tracer, Unmet, Watcher};
use crate::check::program::{LOST, Piece, Program};
use crate::check::sets::{Forest, Item, Set};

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
    /// Numbers the need of each home.
    pub fn new(program: &Program, needs: &mut Needs, sets: &mut Forest) -> Self {
        let mut kinds = Self { at_home: Set::EMPTY, astray: Set::EMPTY, references: Set::EMPTY };
        for need in program.values.homes().iter().map(|&(value, home)| Need::of(value, home)) {
            let (item, _) = needs.number(need, sets);
            kinds.classify(program, sets, item, need);
        }
        sets.keep_all();
        kinds
    }

    /// Needs: the item is new, and is this need's.
    #[inline(never)]
    pub fn classify(&mut self, program: &Program, sets: &mut Forest, item: Item, need: Need) {
        let home = program.values.home(need.value);
        if home.is_some_and(|home| need == Need::of(need.value, home)) {
            self.at_home = sets.insert(self.at_home, item);
        } else if home.is_some() || program.values.owner(need.cell).is_some() {
            self.astray = sets.insert(self.astray, item);
        }
        if need.cell != LOST && !need.wants_only_a_def() && program.values.is_reference(need.value) {
            self.references = sets.insert(self.references, item);
        }
    }
}

impl Need {
    /// Whether a home that holds its value meets it.
    pub fn is_met_by(&self, home: Piece) -> bool {
        self.wants_only_a_def() || (self.cell, self.base) == (home.cell, home.base)
    }
}

impl<T: Watcher> Tracer<'_, T> {
    #[inline(never)]
    pub(super) fn read_homes(&mut self) {
        // Where the two agree the union takes the branches of the first, so later ones can skip them.
        let united = self.sets.union(self.kinds.at_home, self.set);
        self.switch_to(united);
    }

    #[inline(never)]
    pub(super) fn write_homes(&mut self, at: Position) -> Result<(), Unmet> {
        for need in self.take_kind(self.kinds.astray) {
            match self.program.values.home(need.value) {
                Some(home) if need.is_met_by(home) || self.second_returns.is_retracing() => {}
                Some(_) => return Err(Unmet::AtDef(need, at)),
                None => self.arriving.push(need.lost(at)),
            }
        }
        let rest = self.sets.difference(self.set, self.kinds.at_home);
        self.switch_to(rest);
        Ok(())
    }

    /// The collector changes the roots, so they keep only references, and no other cell keeps any.
    /// Needs: the roots are in order of their cells.
    #[inline(never)]
    pub(super) fn collect(&mut self, roots: &[Piece], at: Position) {
        for need in self.take_kind(self.kinds.references) {
            let root = roots.binary_search_by_key(&need.cell, |root| root.cell).map(|index| roots[index]);
            if root.is_ok_and(|root| root.base == need.base && need.high <= root.base + root.len) {
                self.arriving.push(need);
            } else {
                self.arriving.push(need.lost(at));
            }
        }
        roots.iter().for_each(|root| self.overwrite(root.cell, 0, at));
    }

    /// Ends the needs that are in a set, and gives them.
    fn take_kind(&mut self, kind: Set) -> Vec<Need> {
        let sets = &mut self.sets;
        let mut items = Vec::new();
        let others = sets.difference(self.set, kind);
        let taken = sets.difference(mem::replace(&mut self.set, others), others);
        sets.list_items(taken, &mut items);
        items.iter().for_each(|&item| self.watcher.need_ends(item));
        items.into_iter().map(|item| self.needs.get(item)).collect()
    }
}
