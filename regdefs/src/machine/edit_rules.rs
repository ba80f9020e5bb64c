//! What an edit costs, and what it destroys beside its destination.

use super::tables::{End, MoveRule};
use crate::{Kind, Reg, RegSet, Target, Type};

const MOVE_COST: u32 = 2;
const MOVE_BETWEEN_BANKS_COST: u32 = 4;
const MEMORY_COST: u32 = 6;
const CONSTANT_COST: u32 = 2;

/// How a target makes one move, load, store or constant.
///
/// An edit has a usual form, and may have a dearer *sparing* form that destroys nothing. Which to emit follows
/// from what is live there: see [`must_spare`](Self::must_spare).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EditRule<const W: usize> {
    /// The cost of the usual form.
    pub cost: u32,
    /// The fixed registers that the usual form writes beside its destination.
    pub destroys: RegSet<W>,
    /// The cost of the sparing form, if there is one.
    pub sparing_cost: Option<u32>,
}

impl<const W: usize> EditRule<W> {
    /// Whether the usual form would destroy one of these registers.
    #[inline]
    pub const fn must_spare(&self, live: RegSet<W>) -> bool {
        !self.destroys.is_disjoint(live)
    }

    /// The cost of the edit where these registers are live. `None` if it cannot stand there.
    #[inline]
    pub const fn cost_keeping(&self, live: RegSet<W>) -> Option<u32> {
        if self.must_spare(live) { self.sparing_cost } else { Some(self.cost) }
    }

    const fn harmless(cost: u32) -> Self {
        Self { cost, destroys: RegSet::EMPTY, sparing_cost: None }
    }
}

/// One end of an edit.
#[derive(Clone, Copy)]
pub(super) enum At {
    Start(usize),
    Memory,
    Constant,
}

impl<const W: usize> Target<W> {
    /// The cost of copying a value between two of its starts. `None` if no one edit does it.
    pub const fn move_cost<A: Kind, B: Kind>(&self, ty: Type, from: Reg<A>, to: Reg<B>) -> Option<u32> {
        cost_of(self.move_rule(ty, from, to))
    }

    /// The cost of loading a value into one of its starts. `None` if no one edit does it.
    pub const fn load_cost<K: Kind>(&self, ty: Type, to: Reg<K>) -> Option<u32> {
        cost_of(self.load_rule(ty, to))
    }

    /// The cost of storing a value from one of its starts. `None` if no one edit does it.
    pub const fn store_cost<K: Kind>(&self, ty: Type, from: Reg<K>) -> Option<u32> {
        cost_of(self.store_rule(ty, from))
    }

    /// How a value is copied between two of its starts. `None` if no one edit does it.
    pub const fn move_rule<A: Kind, B: Kind>(
        &self,
        ty: Type,
        from: Reg<A>,
        to: Reg<B>,
    ) -> Option<EditRule<W>> {
        let usual = if self.machine.same_bank(from, to) { MOVE_COST } else { MOVE_BETWEEN_BANKS_COST };
        self.rule(ty, self.start(from), self.start(to), usual)
    }

    /// How a value is loaded into one of its starts. `None` if no one edit does it.
    pub const fn load_rule<K: Kind>(&self, ty: Type, to: Reg<K>) -> Option<EditRule<W>> {
        self.rule(ty, At::Memory, self.start(to), MEMORY_COST)
    }

    /// How a value is stored from one of its starts. `None` if no one edit does it.
    pub const fn store_rule<K: Kind>(&self, ty: Type, from: Reg<K>) -> Option<EditRule<W>> {
        self.rule(ty, self.start(from), At::Memory, MEMORY_COST)
    }

    /// How a constant is made at one of its type's starts. The function says at which it can be.
    pub const fn constant_rule<K: Kind>(&self, ty: Type, to: Reg<K>) -> EditRule<W> {
        self.rule(ty, At::Constant, self.start(to), CONSTANT_COST).expect("no rule bars a constant")
    }

    /// Every register that some rule in force [destroys](EditRule::destroys). On most targets there is none.
    pub const fn destroyed_by_edits(&self) -> RegSet<W> {
        self.destroyed(true)
    }

    /// Those of them that a rule with no sparing form destroys.
    #[cfg(feature = "alloc")]
    pub(crate) const fn destroyed_with_no_other_form(&self) -> RegSet<W> {
        self.destroyed(false)
    }

    const fn destroyed(&self, counts_spared: bool) -> RegSet<W> {
        let (rules, mut destroyed) = (self.data().moves, RegSet::EMPTY);
        each!(at in 0..rules.len() => {
            if self.has_features(rules[at].features) && (counts_spared || rules[at].sparing_cost.is_none()) {
                destroyed = destroyed.union(rules[at].destroys);
            }
        });
        destroyed.intersection(self.present)
    }

    #[inline]
    pub(super) const fn applies(&self, rule: &MoveRule<W>, ty: Type) -> bool {
        let ty = self.machine.type_position(ty);
        rule.types[ty / 64] >> (ty % 64) & 1 != 0 && self.has_features(rule.features)
    }

    const fn start<K: Kind>(&self, reg: Reg<K>) -> At {
        self.machine.0.catalog.expect_own::<K>();
        At::Start(reg.index())
    }

    const fn rule(&self, ty: Type, from: At, to: At, usual: u32) -> Option<EditRule<W>> {
        let mut rules = self.data().moves;
        while let [earlier @ .., rule] = rules {
            if self.applies(rule, ty) && covers(&rule.from, from) && covers(&rule.to, to) {
                let Some(cost) = rule.cost else { return None };
                let destroys = rule.destroys.intersection(self.present);
                return Some(EditRule { cost, destroys, sparing_cost: rule.sparing_cost });
            }
            rules = earlier;
        }
        Some(EditRule::harmless(usual))
    }
}

pub(super) const fn covers<const W: usize>(end: &End<W>, at: At) -> bool {
    match (end, at) {
        (End::Regs(regs), At::Start(index)) => regs.has(index),
        (End::Memory, At::Memory) | (End::Constant, At::Constant) => true,
        _ => false,
    }
}

const fn cost_of<const W: usize>(rule: Option<EditRule<W>>) -> Option<u32> {
    match rule {
        Some(rule) => Some(rule.cost),
        None => None,
    }
}
