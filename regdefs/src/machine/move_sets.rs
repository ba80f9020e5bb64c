//! Which edits exist, a whole set at a time.
//!
//! Each query takes one pass over the rules, where asking for every pair's cost would take one per register.

use super::edit_rules::{At, covers};
use super::tables::End;
use crate::{Kind, Reg, RegSet, Target, Type};

/// The end of a move that is known.
#[derive(Clone, Copy)]
enum Known {
    Source,
    Destination,
}

impl<const W: usize> Target<W> {
    /// The starts to which one instruction copies a value from this start: those that have a
    /// [`move_cost`](Self::move_cost), and whose run is clear of the source's. Fixed ones are included.
    pub const fn move_destinations<K: Kind>(&self, ty: Type, from: Reg<K>) -> RegSet<W> {
        self.other_ends(ty, Known::Source, At::Start(from.index()), self.starts_apart_from(ty, from))
    }

    /// The starts from which one instruction copies a value to this start, likewise.
    pub const fn move_sources<K: Kind>(&self, ty: Type, to: Reg<K>) -> RegSet<W> {
        self.other_ends(ty, Known::Destination, At::Start(to.index()), self.starts_apart_from(ty, to))
    }

    /// The starts that have a [`load_cost`](Self::load_cost).
    pub const fn loadable(&self, ty: Type) -> RegSet<W> {
        self.other_ends(ty, Known::Source, At::Memory, self.fits(ty))
    }

    /// The starts that have a [`store_cost`](Self::store_cost).
    pub const fn storable(&self, ty: Type) -> RegSet<W> {
        self.other_ends(ty, Known::Destination, At::Memory, self.fits(ty))
    }

    const fn starts_apart_from<K: Kind>(&self, ty: Type, start: Reg<K>) -> RegSet<W> {
        let mut rest = self.present;
        each!(offset in 0..self.span(ty, start) => rest.remove(Reg::from_index(start.index() + offset)));
        self.starts_within(rest, ty)
    }

    /// Those of `starts` that the rules join to the known end.
    const fn other_ends(&self, ty: Type, known: Known, end: At, starts: RegSet<W>) -> RegSet<W> {
        let (rules, mut allowed) = (self.data().moves, starts);
        each!(at in 0..rules.len() => {
            let rule = &rules[at];
            let (near, far) = match known {
                Known::Source => (&rule.from, &rule.to),
                Known::Destination => (&rule.to, &rule.from),
            };
            if let End::Regs(regs) = *far
                && self.applies(rule, ty)
                && covers(near, end)
            {
                allowed = if rule.cost.is_some() { allowed.union(regs) } else { allowed.difference(regs) };
            }
        });
        allowed.intersection(starts)
    }
}
