//! What an edit costs, and what it destroys beside its destination.

use super::hardware::Hardware;
use super::tables::{End, MoveRule};
use crate::{Kind, Reg, RegSet, Type};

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
    /// The most registers of a run that one instruction takes.
    pub at_once: u8,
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
        Self { cost, destroys: RegSet::EMPTY, sparing_cost: None, at_once: 1 }
    }
}

/// One end of an edit.
#[derive(Clone, Copy)]
pub enum At {
    Start(usize),
    Memory,
    Constant,
}

/// The end of an edit that is known.
#[derive(Clone, Copy)]
pub enum Known {
    Source,
    Destination,
}

/// The description's `[[moves]]` on some hardware. A later rule overrides an earlier one.
#[derive(Clone, Copy)]
pub struct MoveRules<'a, const W: usize> {
    hardware: &'a Hardware<W>,
}

impl<'a, const W: usize> MoveRules<'a, W> {
    #[inline]
    pub const fn of(hardware: &'a Hardware<W>) -> Self {
        Self { hardware }
    }

    pub const fn for_move<A: Kind, B: Kind>(self, ty: Type, from: Reg<A>, to: Reg<B>) -> Option<EditRule<W>> {
        let usual =
            if self.hardware.machine().same_bank(from, to) { MOVE_COST } else { MOVE_BETWEEN_BANKS_COST };
        self.rule(ty, self.start(from), self.start(to), usual)
    }

    pub const fn for_load<K: Kind>(self, ty: Type, to: Reg<K>) -> Option<EditRule<W>> {
        self.rule(ty, At::Memory, self.start(to), MEMORY_COST)
    }

    pub const fn for_store<K: Kind>(self, ty: Type, from: Reg<K>) -> Option<EditRule<W>> {
        self.rule(ty, self.start(from), At::Memory, MEMORY_COST)
    }

    pub const fn for_constant<K: Kind>(self, ty: Type, to: Reg<K>) -> EditRule<W> {
        self.rule(ty, At::Constant, self.start(to), CONSTANT_COST).expect("no rule bars a constant")
    }

    /// The registers that the rules in force destroy: all, or just those of rules with no sparing form.
    pub const fn destroyed(self, counts_spared: bool) -> RegSet<W> {
        let rules = self.hardware.data().moves;
        let mut destroyed = RegSet::EMPTY;
        each!(at in 0..rules.len() => {
            let rule = &rules[at];
            if self.hardware.has_features(rule.features) && (counts_spared || rule.sparing_cost.is_none()) {
                destroyed = destroyed.union(rule.destroys);
            }
        });
        destroyed.intersection(self.hardware.present())
    }

    /// Those of `starts` that the rules join to the known end.
    ///
    /// This takes one pass over the rules, where asking for every pair's rule would take one per register.
    pub const fn other_ends(self, ty: Type, known: Known, end: At, starts: RegSet<W>) -> RegSet<W> {
        let rules = self.hardware.data().moves;
        let mut allowed = starts;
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

    #[inline]
    const fn applies(self, rule: &MoveRule<W>, ty: Type) -> bool {
        let ty = self.hardware.machine().type_position(ty);
        rule.types[ty / 64] >> (ty % 64) & 1 != 0 && self.hardware.has_features(rule.features)
    }

    const fn start<K: Kind>(self, reg: Reg<K>) -> At {
        self.hardware.machine().0.catalog.expect_own::<K>();
        At::Start(reg.index())
    }

    const fn rule(self, ty: Type, from: At, to: At, usual: u32) -> Option<EditRule<W>> {
        let mut rules = self.hardware.data().moves;
        while let [earlier @ .., rule] = rules {
            if self.applies(rule, ty) && covers(&rule.from, from) && covers(&rule.to, to) {
                let Some(cost) = rule.cost else { return None };
                let destroys = rule.destroys.intersection(self.hardware.present());
                return Some(EditRule {
                    cost,
                    destroys,
                    sparing_cost: rule.sparing_cost,
                    at_once: rule.at_once,
                });
            }
            rules = earlier;
        }
        Some(EditRule::harmless(usual))
    }
}

const fn covers<const W: usize>(end: &End<W>, at: At) -> bool {
    match (end, at) {
        (End::Regs(regs), At::Start(index)) => regs.has(index),
        (End::Memory, At::Memory) | (End::Constant, At::Constant) => true,
        _ => false,
    }
}

pub const fn cost_of<const W: usize>(rule: Option<EditRule<W>>) -> Option<u32> {
    match rule {
        Some(rule) => Some(rule.cost),
        None => None,
    }
}
