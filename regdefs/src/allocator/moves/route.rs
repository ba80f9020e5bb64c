//! Gets one value from one place to another in edits that the machine has. Every edit is made here.
//!
//! Promises: only the destination changes. Where no single edit will do, the shortest route through
//! registers and memory is taken. If too few registers are free for it, their values are *parked* in
//! fresh slots and brought back afterwards, so no register is ever set aside as scratch. A value is parked
//! only if that needs no register of one that waits for it.

use alloc::vec::Vec;

use super::log::{Edits, Moment};
use super::request::{Location, Move};
use super::slots::SlotId;
use super::ways::Ways;
use crate::allocator::lir::ValueId;
use crate::allocator::regfile::{Mask, Rank};

/// Parking may itself need a route. Each level is nearer to memory, but reservations can make the way long.
const MAX_DEPTH: u32 = 12;

/// Any slot, where a route has yet to be given one.
fn memory() -> Location {
    Location::Slot(SlotId::from_u32(u32::MAX - 1))
}

/// Makes single edits at one moment.
pub struct Router<'a> {
    pub ways: Ways<'a>,
    pub moment: Moment,
    pub edits: &'a mut Edits,
}

impl Router<'_> {
    /// Makes the move if one edit does it, and returns whether it did.
    #[inline(always)]
    pub fn try_direct<const W: usize>(&mut self, wanted: Move) -> bool {
        let is_direct = self.ways.is_direct::<W>(wanted.value, wanted.from, wanted.to);
        if is_direct {
            self.emit(wanted);
        }
        is_direct
    }

    #[inline]
    pub(super) fn emit(&mut self, made: Move) {
        for end in [made.from, made.to] {
            if let Location::Slot(slot) = end {
                self.edits.slots.need(slot, self.moment.points);
            }
        }
        self.edits.log.push(made, &self.moment);
    }

    pub(super) fn fresh_slot(&mut self, value: ValueId) -> Location {
        Location::Slot(self.edits.slots.add([self.ways.facts.lir.values[value].ty; 2], self.moment.points))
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
    #[inline]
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
        let ways = router.ways;
        let facts = router.ways.facts;
        let value = wanted.value;
        if depth > MAX_DEPTH {
            return Err(value);
        }
        let mut taken = Mask::<W>::EMPTY;
        let mut awkward = Mask::EMPTY;
        for &(start, other) in &self.contents {
            let run = facts.run(other, start);
            let at = Location::Reg(start);
            taken |= run;
            if !ways.is_direct::<W>(other, at, memory()) || !ways.is_direct::<W>(other, memory(), at) {
                awkward |= run;
            }
        }
        let source = wanted.from.registers::<W>(facts, value);
        let first_hop = self.hops.len();
        let first_parked = self.parked.len();
        // A register outside the value's class is the last resort.
        let own = facts.file.cover(
            facts.lir.values[value].ty,
            facts.preferred(value) | facts.file.set(facts.type_of(value).default),
        );
        let mut rooms = [own - taken, own - awkward, !taken, !awkward].into_iter();
        if !rooms.any(|room| self.find_route(ways, wanted, room - source, !taken))
            && !self.find_deep_route(ways, wanted, !awkward - source, !taken)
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
            self.vacate(router, self.hops[hop].registers::<W>(facts, value), depth)?;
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
        ways: Ways<'_>,
        wanted: Move,
        mut room: Mask<W>,
        free: Mask<W>,
    ) -> bool {
        let facts = ways.facts;
        let [source, destination] =
            [wanted.from, wanted.to].map(|end| end.registers::<W>(facts, wanted.value));
        let first_hop = self.hops.len();
        loop {
            let within = room - destination;
            for index in 0..self.contents.len() {
                let (start, value) = self.contents[index];
                let trips = [(Location::Reg(start), memory()), (memory(), Location::Reg(start))];
                let has_route = |(from, to)| self.find_route(ways, Move::new(value, from, to), within, free);
                if trips.into_iter().all(has_route) && !facts.run(value, start).meets(source) {
                    room |= facts.run(value, start);
                }
            }
            self.hops.truncate(first_hop);
            if room - destination == within {
                return false;
            }
            if self.find_route(ways, wanted, room, free) {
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
        let facts = router.ways.facts;
        while let Some(&(start, value)) =
            self.contents.iter().find(|&&(start, value)| facts.run(value, start).meets(needed))
        {
            // If the latest edit brought it back from being parked, it need not have come back.
            let still_parked = router.edits.log.pop_map(router.moment.anchor, |made| match made.from {
                Location::Slot(slot)
                    if made.to == Location::Reg(start) && self.parking_slots.contains(&slot) =>
                {
                    Some(slot)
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

    /// Pushes the places in between onto `hops`, the first on top. They lie in `room`, and in `free` if that is as
    /// short.
    fn find_route<const W: usize>(
        &mut self,
        ways: Ways<'_>,
        wanted: Move,
        room: Mask<W>,
        free: Mask<W>,
    ) -> bool {
        let facts = ways.facts;
        let value = wanted.value;
        let file = &ways.facts.file;
        let open = file.set(facts.type_of(value).unasked) | file.set(facts.lir.detail(value).remat);
        let mut unseen = facts.fitting(value, open, room);
        let best = facts.fitting(value, unseen & facts.preferred(value), free);
        let mut has_seen_memory = false;
        let mut index = 0;
        self.reached.clear();
        self.reached.push((wanted.from, 0));
        while let Some(&(at, _)) = self.reached.get(index) {
            if ways.is_direct::<W>(value, at, wanted.to) {
                while index != 0 {
                    let (hop, before) = self.reached[index];
                    self.hops.push(hop);
                    index = before;
                }
                return true;
            }
            let next =
                (ways.sinks(value, at) & unseen).keep(|to| ways.may_stand(value, at, Location::Reg(to)));
            unseen -= next;
            self.reached.extend(
                (next & best).into_iter().chain(next - best).map(|start| (Location::Reg(start), index)),
            );
            if !has_seen_memory && ways.is_direct::<W>(value, at, memory()) {
                has_seen_memory = true;
                self.reached.push((memory(), index));
            }
            index += 1;
        }
        false
    }
}
