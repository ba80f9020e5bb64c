//! The [`Emitter`] of the strategies that plan, whose values may take runs and whose moves may need a route.

use super::parallel::{Emitter, Mover};
use super::request::{Location, Move};
use super::route::{Detours, Router};
use crate::allocator::lir::ValueId;
use crate::allocator::regfile::{Mask, Rank};
use crate::allocator::table::EntityRef;

/// The registers that keep their values through the moves.
#[derive(Clone, Copy)]
pub struct Staying<'a, const W: usize> {
    pub starts: Mask<W>,
    /// By rank, for those starts.
    pub holders: &'a [ValueId],
    /// Free registers that should not be used for parking, since that would cost a save.
    pub avoided: Mask<W>,
}

/// A [`Mover`] with the buffers that routes need.
#[derive(Default)]
pub struct RoutingMover {
    mover: Mover,
    detours: Detours,
}

impl RoutingMover {
    /// Makes the moves that have been requested. Returns whether that may have overwritten free registers.
    /// Fails with a value that has no route.
    #[inline]
    pub fn flush<const W: usize>(
        &mut self,
        router: Router<'_>,
        staying: Staying<'_, W>,
    ) -> Result<bool, ValueId> {
        self.detours.reset();
        let mut routed = Routed { router, staying, detours: &mut self.detours, used_scratch: false };
        self.mover.sequence(&mut routed)?;
        Ok(routed.used_scratch)
    }
}

impl core::ops::Deref for RoutingMover {
    type Target = Mover;

    fn deref(&self) -> &Mover {
        &self.mover
    }
}

impl core::ops::DerefMut for RoutingMover {
    fn deref_mut(&mut self) -> &mut Mover {
        &mut self.mover
    }
}

struct Routed<'a, 'b, const W: usize> {
    router: Router<'b>,
    staying: Staying<'a, W>,
    detours: &'a mut Detours,
    used_scratch: bool,
}

impl<const W: usize> Emitter<W> for Routed<'_, '_, W> {
    #[inline]
    fn run(&self, value: ValueId, start: Rank) -> Mask<W> {
        self.router.ways.facts.run(value, start)
    }

    fn slot_count(&self) -> usize {
        self.router.edits.slots.all().len()
    }

    #[inline(always)]
    fn is_direct(&self, wanted: Move) -> bool {
        self.router.ways.is_direct::<W>(wanted.value, wanted.from, wanted.to)
    }

    #[inline]
    fn emit(&mut self, wanted: Move) {
        self.router.emit(wanted);
    }

    fn parking_place(&mut self, Move { value, from, to, .. }: Move, busy: Mask<W>) -> Location {
        let ways = self.router.ways;
        let facts = ways.facts;
        let staying = self.staying.starts.into_iter();
        let room =
            !staying.fold(busy, |all, start| all | facts.run(self.staying.holders[start.index()], start));
        let is_handy = |start| {
            ways.is_direct::<W>(value, from, Location::Reg(start))
                && ways.is_direct::<W>(value, Location::Reg(start), to)
        };
        let free = facts.fitting(value, facts.unasked(value), room).keep(is_handy);
        let best =
            free.prefer(facts.fitting(value, free, !self.staying.avoided)).prefer(facts.preferred(value));
        self.used_scratch = true;
        best.first().map_or_else(|| self.router.fresh_slot(value), Location::Reg)
    }

    #[cold]
    fn detour(
        &mut self,
        wanted: Move,
        moving: Mask<W>,
        holder: impl Fn(Rank) -> ValueId,
    ) -> Result<(), ValueId> {
        let facts = self.router.ways.facts;
        let staying = self.staying;
        let mut listed = Mask::<W>::EMPTY;
        // By register number, since a run's start need not have its lowest rank.
        let movers = facts.file.by_number().filter(|&rank| moving.has(rank)).filter_map(|start| {
            let value = Some(holder(start)).filter(|_| !listed.has(start))?;
            listed |= facts.run(value, start);
            (!staying.starts.has(start)).then_some((start, value))
        });
        let stayers = staying.starts.into_iter().map(|start| (start, staying.holders[start.index()]));
        self.used_scratch = true;
        self.detours.transfer::<W>(&mut self.router, wanted, stayers.chain(movers))
    }
}
