//! Which single edits the machine has for a value, and may make at one place in the code.

use super::route::Location;
use crate::allocator::analysis::Facts;
use crate::allocator::flags::{Anchor, Harm};
use crate::allocator::lir::{Outside, ValueId};
use crate::allocator::regfile::{FixedRun, Mask};
use crate::{Edit, Slot};

#[derive(Clone, Copy)]
pub struct Ways<'a> {
    pub facts: &'a Facts,
    /// Where the edits will stand, if the flags are live there.
    spared_at: Option<Anchor>,
}

impl<'a> Ways<'a> {
    /// The edits that leave the flags as they are, if those are live at the anchor.
    #[inline(always)]
    pub fn at(facts: &'a Facts, anchor: Anchor) -> Self {
        Self { facts, spared_at: facts.are_flags_live(anchor).then_some(anchor) }
    }

    /// Every edit, whatever it does to the flags.
    pub fn regardless(facts: &'a Facts) -> Self {
        Self { facts, spared_at: None }
    }

    /// Needs: the move [`is_direct`](Self::is_direct).
    #[inline(always)]
    pub(super) fn edit(&self, value: ValueId, from: Location, to: Location) -> Edit {
        let (facts, ty) = (self.facts, self.facts.client(value).ty);
        let resolve = |location| match location {
            Location::Reg(rank) => Ok(facts.file.reg(rank)),
            Location::Slot(slot) => Err(Some(Slot::Spill(slot.as_u32()))),
            Location::Outside(id) => match facts.lir.outsides[id].1 {
                Outside::ClientSlot(slot) => Err(Some(Slot::Client(slot))),
                Outside::Reg(FixedRun { start, .. }) => Ok(start),
            },
            Location::Constant => Err(None),
        };
        match (resolve(from), resolve(to)) {
            (Ok(from), Ok(to)) => Edit::Move { ty, from, to },
            (Err(Some(from)), Ok(to)) => Edit::Load { ty, from, to },
            (Err(None), Ok(to)) => Edit::Remat { value: facts.client(value), to },
            (Ok(from), Err(Some(to))) => Edit::Store { ty, from, to },
            _ => unreachable!("every edit reads or writes a register, and none writes a constant"),
        }
    }

    /// Whether an edit that the machine has can be made without destroying the flags that are being spared.
    #[inline(always)]
    pub(super) fn may_stand(&self, value: ValueId, from: Location, to: Location) -> bool {
        self.spared_at.is_none_or(|anchor| !self.is_fatal(anchor, value, [from, to]))
    }

    #[cold]
    #[inline(never)]
    fn is_fatal(&self, anchor: Anchor, value: ValueId, [from, to]: [Location; 2]) -> bool {
        self.facts.flags().is_some_and(|flags| flags.harm(self.edit(value, from, to), anchor) == Harm::Fatal)
    }

    /// Whether one edit makes this move.
    #[inline(always)]
    pub(super) fn is_direct<const W: usize>(&self, value: ValueId, from: Location, to: Location) -> bool {
        let facts = self.facts;
        let outside = |location| match location {
            Location::Outside(id) => Some(facts.lir.outsides[id].1),
            Location::Slot(slot) => Some(Outside::ClientSlot(slot.as_u32())),
            _ => None,
        };
        let exists = match (from, to) {
            (_, Location::Reg(to)) => self.sinks::<W>(value, from).has(to),
            (Location::Reg(from), _) => match outside(to) {
                Some(Outside::Reg(run)) => facts.file.set::<W>(run.sources).has(from),
                _ => facts.file.set::<W>(facts.type_of(value).stores).has(from),
            },
            _ => match (outside(from), outside(to)) {
                (Some(Outside::ClientSlot(_)), Some(Outside::Reg(to))) => to.can_load,
                (Some(Outside::Reg(from)), Some(Outside::ClientSlot(_))) => from.can_store,
                _ => false,
            },
        };
        exists && self.may_stand(value, from, to)
    }

    /// The starts that one edit reaches from a place.
    #[inline(always)]
    pub(super) fn sinks<const W: usize>(&self, value: ValueId, from: Location) -> Mask<W> {
        let (file, lir, ty) = (&self.facts.file, &self.facts.lir, self.facts.lir.values[value].ty);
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
