//! Which single edits the machine has for a value, and may make at one place in the code.

use super::request::{Location, Move};
use crate::allocator::analysis::Facts;
use crate::allocator::flags::{Anchor, Harm};
use crate::allocator::lir::{Outside, ValueId};
use crate::allocator::regfile::Mask;

#[derive(Clone, Copy)]
pub struct Ways<'a> {
    pub facts: &'a Facts,
    /// Where the edits will stand, if the flags are live there.
    spared_at: Option<Anchor>,
}

impl<'a> Ways<'a> {
    /// The edits that leave the flags as they are, if those are live at the anchor.
    #[inline]
    pub fn at(facts: &'a Facts, anchor: Anchor) -> Self {
        Self { facts, spared_at: facts.are_flags_live(anchor).then_some(anchor) }
    }

    /// Every edit, whatever it does to the flags.
    pub fn regardless(facts: &'a Facts) -> Self {
        Self { facts, spared_at: None }
    }

    /// Whether an edit that the machine has can be made without destroying the flags that are being spared.
    #[inline]
    pub(super) fn may_stand(&self, value: ValueId, from: Location, to: Location) -> bool {
        self.spared_at.is_none_or(|anchor| !self.is_fatal(anchor, value, [from, to]))
    }

    #[cold]
    #[inline(never)]
    fn is_fatal(&self, anchor: Anchor, value: ValueId, [from, to]: [Location; 2]) -> bool {
        self.facts.flags().is_some_and(|flags| {
            flags.harm(Move::new(value, from, to).form(self.facts), anchor) == Harm::Fatal
        })
    }

    /// Whether one edit makes this move.
    #[inline(always)]
    pub(super) fn is_direct<const W: usize>(&self, value: ValueId, from: Location, to: Location) -> bool {
        let is_plain = matches!(
            (from, to),
            (Location::Reg(_), Location::Reg(_) | Location::Slot(_)) | (Location::Slot(_), Location::Reg(_))
        );
        (is_plain && self.facts.has_only_direct_moves) || self.has_rule::<W>(value, from, to)
    }

    #[inline(never)]
    fn has_rule<const W: usize>(&self, value: ValueId, from: Location, to: Location) -> bool {
        let facts = self.facts;
        let fixed_run = |location| match location {
            Location::Outside(id) => facts.lir.outsides[id].1.run(),
            _ => None,
        };
        let is_memory = |location| location != Location::Constant && fixed_run(location).is_none();
        let exists = match (from, to) {
            (_, Location::Reg(to)) => self.sinks::<W>(value, from).has(to),
            (Location::Reg(from), _) => {
                let sources = fixed_run(to).map_or(facts.type_of(value).stores, |run| run.sources);
                facts.file.set::<W>(sources).has(from)
            }
            _ => match (fixed_run(from), fixed_run(to)) {
                (None, Some(to)) => is_memory(from) && to.can_load,
                (Some(from), None) => is_memory(to) && from.can_store,
                _ => false,
            },
        };
        exists && self.may_stand(value, from, to)
    }

    /// The starts that one edit reaches from a place.
    #[inline(always)]
    pub(super) fn sinks<const W: usize>(&self, value: ValueId, from: Location) -> Mask<W> {
        let file = &self.facts.file;
        let lir = &self.facts.lir;
        let ty = self.facts.lir.values[value].ty;
        match from {
            Location::Reg(from) => file.moves_from(ty, from),
            Location::Constant => file.set(lir.detail(value).remat),
            Location::Slot(_) => file.set(file.ty(ty).loads),
            Location::Outside(id) => match lir.outsides[id].1 {
                Outside::Reg(run) => file.set(run.sinks),
                Outside::ClientSlot(_) => file.set(file.ty(ty).loads),
            },
        }
    }
}
