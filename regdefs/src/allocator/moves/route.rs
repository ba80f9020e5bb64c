//! Gets one value from one place to another in edits that the machine has. Every edit is made here.
//!
//! Promises: only the destination changes. Where no single edit will do, the shortest route through
//! registers and memory is taken. If too few registers are free for it, their values are *parked* in
//! fresh slots and brought back afterwards, so no register is ever set aside as scratch. A value is parked
//! only if that needs no register of one that waits for it.

use alloc::vec::Vec;

use super::Edits;
use super::log::{Moment, Purpose};
use super::slots::SlotId;
use crate::allocator::analysis::Facts;
use crate::allocator::flags::{Flags, Harm};
use crate::allocator::lir::{Outside, OutsideId, ValueId};
use crate::allocator::regfile::{FixedRun, Mask, Rank};
use crate::allocator::table::EntityRef;
use crate::{Edit, Slot};

/// Parking may itself need a route. Each level is nearer to memory, but reservations can make the way long.
const MAX_DEPTH: u32 = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    Reg(Rank),
    Slot(SlotId),
    Outside(OutsideId),
    /// The value is a constant, made on the spot.
    Constant,
}

#[derive(Clone, Copy)]
pub struct Move {
    pub value: ValueId,
    pub from: Location,
    pub to: Location,
    pub purpose: Purpose,
}

impl Move {
    #[inline(always)]
    pub fn new(value: ValueId, from: Location, to: Location) -> Self {
        Self { value, from, to, purpose: Purpose::Deliver }
    }
}

/// Any slot, where a route has yet to be given one.
fn memory() -> Location {
    Location::Slot(SlotId::from_u32(u32::MAX - 1))
}

/// Makes single edits at one moment.
pub struct Router<'a> {
    pub facts: &'a Facts<'a>,
    pub moment: Moment,
    pub edits: &'a mut Edits,
}

impl Router<'_> {
    /// Makes the move if one edit does it, and returns whether it did.
    #[inline(always)]
    pub fn try_direct<const W: usize>(&mut self, wanted: Move) -> bool {
        let is_direct = is_direct::<W>(self.facts, wanted.value, wanted.from, wanted.to);
        if is_direct {
            self.emit(wanted);
        }
        is_direct
    }

    #[inline(always)]
    pub(super) fn emit(&mut self, Move { value, from, to, purpose }: Move) {
        for end in [from, to] {
            if let Location::Slot(slot) = end {
                self.edits.slots.need(slot, self.moment.points);
            }
        }
        let edit = edit(self.facts, value, from, to);
        self.edits.log.push(edit, value, purpose, &self.moment);
    }

    pub(super) fn fresh_slot(&mut self, value: ValueId) -> Location {
        Location::Slot(self.edits.slots.add([self.facts.lir.values[value].ty; 2], self.moment.points))
    }
}

#[inline(always)]
fn edit(facts: &Facts<'_>, value: ValueId, from: Location, to: Location) -> Edit {
    let ty = facts.client(value).ty;
    let resolve = |location| match location {
        Location::Reg(rank) => Ok(facts.file.reg(rank)),
        Location::Slot(slot) => Err(Some(Slot::Spill(slot.as_u32()))),
        Location::Outside(id) => match facts.lir.outsides[id].1 {
            Outside::ClientSlot(slot) => Err(Some(Slot::Client(slot))),
            Outside::Reg(FixedRun { start, .. }) | Outside::OnEdge { start, .. } => Ok(start),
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
fn may_stand(facts: &Facts<'_>, value: ValueId, from: Location, to: Location) -> bool {
    #[cold]
    #[inline(never)]
    fn is_fatal(flags: &Flags<'_>, facts: &Facts<'_>, value: ValueId, [from, to]: [Location; 2]) -> bool {
        flags.spared_at.is_some_and(|at| flags.facts.harm(edit(facts, value, from, to), at) == Harm::Fatal)
    }
    !facts.flags.is_some_and(|flags| is_fatal(flags, facts, value, [from, to]))
}

#[inline(always)]
pub(super) fn is_direct<const W: usize>(
    facts: &Facts<'_>,
    value: ValueId,
    from: Location,
    to: Location,
) -> bool {
    let outside = |location| match location {
        Location::Outside(id) => Some(facts.lir.outsides[id].1),
        Location::Slot(slot) => Some(Outside::ClientSlot(slot.as_u32())),
        _ => None,
    };
    let exists = match (from, to) {
        (_, Location::Reg(to)) => sinks::<W>(facts, value, from).has(to),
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
    exists && may_stand(facts, value, from, to)
}

/// The starts that one edit reaches from a place.
#[inline(always)]
fn sinks<const W: usize>(facts: &Facts<'_>, value: ValueId, from: Location) -> Mask<W> {
    let (file, info) = (facts.file, &facts.lir.values[value]);
    match from {
        Location::Reg(from) => file.moves_from(info.ty, from),
        Location::Constant => file.set(facts.lir.detail(value).remat),
        Location::Slot(_) => file.set(file.ty(info.ty).loads),
        Location::Outside(id) => match facts.lir.outsides[id].1 {
            Outside::Reg(run) => file.set(run.sinks),
            Outside::ClientSlot(_) => file.set(file.ty(info.ty).loads),
            Outside::OnEdge { .. } => Mask::EMPTY,
        },
    }
}

/// The search for routes of several edits.
#[derive(Default)]
pub(super) struct Detours {
    /// The start and value of everything in a register that is still needed.
    contents: Vec<(Rank, ValueId)>,
    /// The places that the search has reached, each with the index of the one before.
    reached: Vec<(Location, usize)>,
    /// Stacks, with one part for each level of parking.
    hops: Vec<Location>,
    parked: Vec<Move>,
    /// The slots in which values have been parked at this moment.
    parking_slots: Vec<SlotId>,
}

impl Detours {
    /// Starts a new moment.
    #[inline(always)]
    pub fn reset(&mut self) {
        self.parking_slots.clear();
    }

    /// Makes a move without losing any of `contents`. Fails with a value that has no route.
    #[cold]
    pub fn transfer<const W: usize>(
        &mut self,
        router: &mut Router<'_>,
        wanted: Move,
        contents: impl Iterator<Item = (Rank, ValueId)>,
    ) -> Result<(), ValueId> {
        self.contents.clear();
        self.contents.extend(contents);
        self.hops.clear();
        self.parked.clear();
        self.route::<W>(router, wanted, 0)
    }

    fn route<const W: usize>(
        &mut self,
        router: &mut Router<'_>,
        wanted: Move,
        depth: u32,
    ) -> Result<(), ValueId> {
        let (facts, value) = (router.facts, wanted.value);
        if depth > MAX_DEPTH {
            return Err(value);
        }
        let (mut taken, mut awkward) = (Mask::<W>::EMPTY, Mask::EMPTY);
        for &(start, other) in &self.contents {
            let (run, at) = (facts.run(other, start), Location::Reg(start));
            taken |= run;
            if !is_direct::<W>(facts, other, at, memory()) || !is_direct::<W>(facts, other, memory(), at) {
                awkward |= run;
            }
        }
        let (source, first_hop, first_parked) =
            (registers::<W>(facts, value, wanted.from), self.hops.len(), self.parked.len());
        // A register outside the value's class is the last resort.
        let own = facts.file.cover(
            facts.lir.values[value].ty,
            facts.preferred(value) | facts.file.set(facts.type_of(value).default),
        );
        let mut rooms = [own - taken, own - awkward, !taken, !awkward].into_iter();
        if !rooms.any(|room| self.find_route(facts, wanted, room - source, !taken))
            && !self.find_deep_route(facts, wanted, !awkward - source, !taken)
        {
            if matches!(wanted.from, Location::Slot(_)) || matches!(wanted.to, Location::Slot(_)) {
                return Err(value);
            }
            // Each half may borrow the registers at the other end.
            let slot = router.fresh_slot(value);
            self.route::<W>(router, Move::new(value, wanted.from, slot), depth)?;
            return self.route::<W>(router, Move { from: slot, ..wanted }, depth);
        }
        for hop in first_hop..self.hops.len() {
            self.vacate(router, registers::<W>(facts, value, self.hops[hop]), depth)?;
        }
        let mut from = wanted.from;
        while self.hops.len() > first_hop {
            let hop = self.hops.pop().filter(|&hop| hop != memory());
            let to = hop.unwrap_or_else(|| router.fresh_slot(value));
            router.emit(Move::new(value, from, to));
            from = to;
        }
        router.emit(Move { from, ..wanted });
        if let Location::Reg(start) = wanted.to {
            self.contents.push((start, value));
        }
        while self.parked.len() > first_parked
            && let Some(restore) = self.parked.pop()
        {
            self.route::<W>(router, restore, depth + 1)?;
        }
        Ok(())
    }

    /// Widens the room, round by round, by the values that can be parked and brought back within it.
    fn find_deep_route<const W: usize>(
        &mut self,
        facts: &Facts<'_>,
        wanted: Move,
        mut room: Mask<W>,
        free: Mask<W>,
    ) -> bool {
        let [source, destination] =
            [wanted.from, wanted.to].map(|end| registers::<W>(facts, wanted.value, end));
        let first_hop = self.hops.len();
        loop {
            let within = room - destination;
            for index in 0..self.contents.len() {
                let (start, value) = self.contents[index];
                let trips = [(Location::Reg(start), memory()), (memory(), Location::Reg(start))];
                let has_route = |(from, to)| self.find_route(facts, Move::new(value, from, to), within, free);
                if trips.into_iter().all(has_route) && !facts.run(value, start).meets(source) {
                    room |= facts.run(value, start);
                }
            }
            self.hops.truncate(first_hop);
            if room - destination == within {
                return false;
            }
            if self.find_route(facts, wanted, room, free) {
                return true;
            }
        }
    }

    /// Parks every value that has one of these registers.
    fn vacate<const W: usize>(
        &mut self,
        router: &mut Router<'_>,
        needed: Mask<W>,
        depth: u32,
    ) -> Result<(), ValueId> {
        let facts = router.facts;
        while let Some(&(start, value)) =
            self.contents.iter().find(|&&(start, value)| facts.run(value, start).meets(needed))
        {
            // If the latest edit brought it back from being parked, it need not have come back.
            let still_parked = router.edits.log.pop_map(router.moment.anchor, |edit| match edit {
                Edit::Load { from: Slot::Spill(slot), to, .. } if to == facts.file.reg(start) => {
                    Some(SlotId::new(slot as usize)).filter(|slot| self.parking_slots.contains(slot))
                }
                _ => None,
            });
            let slot = still_parked.map_or_else(|| router.fresh_slot(value), Location::Slot);
            if let (None, Location::Slot(fresh)) = (still_parked, slot) {
                self.parking_slots.push(fresh);
                self.route::<W>(router, Move::new(value, Location::Reg(start), slot), depth + 1)?;
            }
            self.contents.retain(|content| content.0 != start);
            self.parked.push(Move::new(value, slot, Location::Reg(start)));
        }
        Ok(())
    }

    /// Pushes the places in between onto `hops`, the first on top. They lie in `room`, and in `free` if that is as short.
    fn find_route<const W: usize>(
        &mut self,
        facts: &Facts<'_>,
        wanted: Move,
        room: Mask<W>,
        free: Mask<W>,
    ) -> bool {
        let (value, file) = (wanted.value, facts.file);
        let open = file.set(facts.type_of(value).unasked) | file.set(facts.lir.detail(value).remat);
        let mut unseen = facts.fitting(value, open, room);
        let best = facts.fitting(value, unseen & facts.preferred(value), free);
        let (mut has_seen_memory, mut index) = (false, 0);
        self.reached.clear();
        self.reached.push((wanted.from, 0));
        while let Some(&(at, _)) = self.reached.get(index) {
            if is_direct::<W>(facts, value, at, wanted.to) {
                while index != 0 {
                    let (hop, before) = self.reached[index];
                    self.hops.push(hop);
                    index = before;
                }
                return true;
            }
            let next =
                (sinks(facts, value, at) & unseen).keep(|to| may_stand(facts, value, at, Location::Reg(to)));
            unseen -= next;
            self.reached.extend(
                (next & best).into_iter().chain(next - best).map(|start| (Location::Reg(start), index)),
            );
            if !has_seen_memory && is_direct::<W>(facts, value, at, memory()) {
                has_seen_memory = true;
                self.reached.push((memory(), index));
            }
            index += 1;
        }
        false
    }
}

/// The allocatable registers that a value takes at a location.
#[inline(always)]
pub(super) fn registers<const W: usize>(facts: &Facts<'_>, value: ValueId, location: Location) -> Mask<W> {
    match location {
        Location::Reg(start) => facts.run(value, start),
        _ => Mask::EMPTY,
    }
}
