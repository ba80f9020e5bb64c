//! Gets one value from one place to another in edits that the machine has.
//!
//! Promises: only the destination changes. Where no single edit will do, the shortest route through
//! registers and memory is taken. If too few registers are free for it, their values are parked in
//! fresh slots and brought back afterwards, so no register is ever set aside as scratch. A value is parked
//! only if that needs no register of one that waits for it.

use alloc::vec::Vec;

use super::edits::{Draft, Edits, Moment};
use super::file::File;
use super::mask::{Mask, Rank};
use super::moves::{Loc, Move};
use super::program::{Outside, Program};
use crate::{Edit, Slot};

/// Parking may itself need a route. Each level is nearer to memory, but reservations can make the way long.
const MAX_DEPTH: u32 = 12;
const MEMORY: Loc = Loc::Slot(u32::MAX);

#[derive(Default)]
pub struct Buffers {
    /// The start and value of everything in a register that is still needed.
    pub contents: Vec<(Rank, u32)>,
    /// The places that the search has reached, each with the index of the one before.
    reached: Vec<(Loc, usize)>,
    /// Stacks, with one part for each level of parking.
    hops: Vec<Loc>,
    parked: Vec<Move>,
    /// The slots from this one on were made for the moves in hand.
    pub first_fresh_slot: u32,
}

pub struct Router<'a> {
    pub file: &'a File,
    pub program: &'a Program,
    pub moment: Moment,
    pub edits: &'a mut Edits,
    pub buffers: &'a mut Buffers,
}

impl Router<'_> {
    #[inline(always)]
    pub fn try_direct<const W: usize>(&mut self, step: Move) -> bool {
        let is_direct = self.is_direct::<W>(step.value, step.from, step.to);
        if is_direct {
            self.emit(step);
        }
        is_direct
    }

    #[inline(always)]
    pub fn is_direct<const W: usize>(&self, value: u32, from: Loc, to: Loc) -> bool {
        match (from, to) {
            (_, Loc::Reg(to)) => self.sinks::<W>(value, from).has(to),
            (Loc::Reg(from), _) => self.sources::<W>(value, to).has(from),
            _ => self.skips_file(from, to),
        }
    }

    /// Whether one load or store joins memory to a register that is not allocatable.
    #[cold]
    fn skips_file(&self, from: Loc, to: Loc) -> bool {
        let end = |loc| match loc {
            Loc::Outside(index) => Some(self.program.outsides[index as usize]),
            Loc::Slot(slot) => Some(Outside::Slot(slot)),
            _ => None,
        };
        match (end(from), end(to)) {
            (Some(Outside::Slot(_)), Some(Outside::Reg(to))) => to.can_load,
            (Some(Outside::Reg(from)), Some(Outside::Slot(_))) => from.can_store,
            _ => false,
        }
    }

    /// The starts that one edit reaches from a place.
    #[inline(always)]
    fn sinks<const W: usize>(&self, value: u32, from: Loc) -> Mask<W> {
        let value = &self.program.values[value as usize];
        let info = &self.file.types[value.ty.index()];
        self.file.set(match from {
            Loc::Reg(from) => info.moves + u32::from(from),
            Loc::Constant => value.alternate,
            Loc::Slot(_) => info.loads,
            Loc::Outside(index) => match self.program.outsides[index as usize] {
                Outside::Reg(run) => run.sinks,
                Outside::Slot(_) => info.loads,
            },
        })
    }

    /// The starts from which one edit reaches a place that is not an allocatable register.
    #[inline(always)]
    fn sources<const W: usize>(&self, value: u32, to: Loc) -> Mask<W> {
        let stores = self.file.types[self.program.values[value as usize].ty.index()].stores;
        let Loc::Outside(index) = to else { return self.file.set(stores) };
        self.file.set(if let Outside::Reg(run) = self.program.outsides[index as usize] {
            run.sources
        } else {
            stores
        })
    }

    #[inline(always)]
    fn emit(&mut self, Move { value, from, to, is_spill }: Move) {
        let data = &self.program.values[value as usize];
        let ty = data.ty;
        let mut resolve = |loc| match loc {
            Loc::Reg(rank) => Ok(self.file.regs[rank as usize]),
            Loc::Slot(slot) => {
                self.edits.need_slot(slot, self.moment.first, self.moment.last);
                Err(Some(Slot::Spill(slot)))
            }
            Loc::Outside(index) => match self.program.outsides[index as usize] {
                Outside::Slot(slot) => Err(Some(Slot::Client(slot))),
                Outside::Reg(run) => Ok(run.start),
            },
            Loc::Constant => Err(None),
        };
        let edit = match (resolve(from), resolve(to)) {
            (Ok(from), Ok(to)) => Edit::Move { ty, from, to },
            (Err(Some(from)), Ok(to)) => Edit::Load { ty, from, to },
            (Err(None), Ok(to)) => Edit::Remat { value: data.client(), to },
            (Ok(from), Err(Some(to))) => Edit::Store { ty, from, to },
            _ => unreachable!("every edit reads or writes a register, and none writes a constant"),
        };
        self.edits.list.push(Draft {
            edit,
            list: self.moment.list,
            value,
            frequency: self.moment.frequency,
            is_spill,
        });
    }

    pub fn fresh_slot(&mut self, value: u32) -> Loc {
        Loc::Slot(self.edits.add_slot(
            self.program.values[value as usize].ty,
            self.moment.first,
            self.moment.last,
        ))
    }

    /// Fails with a value that has no route.
    #[cold]
    pub fn transfer<const W: usize>(&mut self, step: Move, depth: u32) -> Result<(), u32> {
        if depth == 0 {
            self.buffers.hops.clear();
            self.buffers.parked.clear();
        }
        let (mut taken, mut awkward, mut source) = (Mask::<W>::EMPTY, Mask::EMPTY, Mask::EMPTY);
        for &(start, value) in &self.buffers.contents {
            let (run, at) = (self.run(value, start), Loc::Reg(start));
            taken |= run;
            if !self.is_direct::<W>(value, at, MEMORY) || !self.is_direct::<W>(value, MEMORY, at) {
                awkward |= run;
            }
        }
        if let Loc::Reg(start) = step.from {
            source = self.run(step.value, start);
        }
        let (first_hop, first_parked) = (self.buffers.hops.len(), self.buffers.parked.len());
        // A register outside the value's class, such as an x87 one for a double, is the last resort.
        let value = &self.program.values[step.value as usize];
        let own = self.file.cover(
            value.ty,
            self.file.set(value.preferred) | self.file.set(self.file.types[value.ty.index()].default),
        );
        if depth > MAX_DEPTH {
            return Err(step.value);
        }
        let mut rooms = [own - taken, own - awkward, !taken, !awkward].into_iter();
        if !rooms.any(|room| self.find_route(step, room - source, !taken))
            && !self.find_deep_route(step, !awkward - source, !taken)
        {
            if matches!(step.from, Loc::Slot(_)) || matches!(step.to, Loc::Slot(_)) {
                return Err(step.value);
            }
            // Each half may borrow the registers at the other end.
            let slot = self.fresh_slot(step.value);
            self.transfer::<W>(Move { to: slot, ..step }, depth)?;
            return self.transfer::<W>(Move { from: slot, ..step }, depth);
        }
        for hop in first_hop..self.buffers.hops.len() {
            if let Loc::Reg(start) = self.buffers.hops[hop] {
                self.vacate(self.run::<W>(step.value, start), depth)?;
            }
        }
        let mut from = step.from;
        while self.buffers.hops.len() > first_hop {
            let hop = self.buffers.hops.pop().filter(|&hop| hop != MEMORY);
            let to = hop.unwrap_or_else(|| self.fresh_slot(step.value));
            self.emit(Move { from, to, is_spill: false, ..step });
            from = to;
        }
        self.emit(Move { from, ..step });
        if let Loc::Reg(start) = step.to {
            self.buffers.contents.push((start, step.value));
        }
        while self.buffers.parked.len() > first_parked
            && let Some(restore) = self.buffers.parked.pop()
        {
            self.transfer::<W>(restore, depth + 1)?;
        }
        Ok(())
    }

    /// Widens the room, round by round, by the values that can be parked and brought back within it.
    fn find_deep_route<const W: usize>(&mut self, step: Move, mut room: Mask<W>, free: Mask<W>) -> bool {
        let [source, destination] = [step.from, step.to].map(|loc| match loc {
            Loc::Reg(start) => self.run(step.value, start),
            _ => Mask::EMPTY,
        });
        let first_hop = self.buffers.hops.len();
        loop {
            let within = room - destination;
            for index in 0..self.buffers.contents.len() {
                let (start, value) = self.buffers.contents[index];
                let trips = [(Loc::Reg(start), MEMORY), (MEMORY, Loc::Reg(start))];
                let has_route = |(from, to)| self.find_route(Move { value, from, to, ..step }, within, free);
                if trips.into_iter().all(has_route) && !self.run(value, start).meets(source) {
                    room |= self.run(value, start);
                }
            }
            self.buffers.hops.truncate(first_hop);
            if room - destination == within {
                return false;
            }
            if self.find_route(step, room, free) {
                return true;
            }
        }
    }

    /// Parks every value that has one of these registers.
    fn vacate<const W: usize>(&mut self, registers: Mask<W>, depth: u32) -> Result<(), u32> {
        while let Some(&(start, value)) =
            self.buffers.contents.iter().find(|&&(start, value)| self.run(value, start).meets(registers))
        {
            let at = Loc::Reg(start);
            let slot = match self.undo_restore(start) {
                Some(slot) => slot,
                None => {
                    let slot = self.fresh_slot(value);
                    self.transfer::<W>(Move { value, from: at, to: slot, is_spill: false }, depth + 1)?;
                    slot
                }
            };
            self.buffers.contents.retain(|content| content.0 != start);
            self.buffers.parked.push(Move { value, from: slot, to: at, is_spill: false });
        }
        Ok(())
    }

    /// If the last edit brought this register back from being parked, takes that edit back.
    fn undo_restore(&mut self, start: Rank) -> Option<Loc> {
        let last = self.edits.list.last().filter(|last| last.list == self.moment.list)?;
        let Edit::Load { from: Slot::Spill(slot), to, .. } = last.edit else { return None };
        let is_parking = slot >= self.buffers.first_fresh_slot && to == self.file.regs[start as usize];
        is_parking.then(|| self.edits.list.pop()).map(|_| Loc::Slot(slot))
    }

    /// Pushes the places in between onto `hops`, the first on top. They lie in `room`, and in `free` if that is as short.
    fn find_route<const W: usize>(&mut self, step: Move, room: Mask<W>, free: Mask<W>) -> bool {
        let value = &self.program.values[step.value as usize];
        let mut starts = self.file.set(self.file.types[value.ty.index()].unasked);
        if step.from == Loc::Constant && !starts.meets(self.file.set(value.alternate)) {
            starts |= self.file.set(value.alternate);
        }
        let mut unseen = self.file.fitting(value.ty, starts, room);
        let best = self.file.fitting(value.ty, unseen & self.file.set(value.preferred), free);
        let mut has_seen_memory = false;
        self.buffers.reached.clear();
        self.buffers.reached.push((step.from, 0));
        let mut index = 0;
        while let Some(&(at, _)) = self.buffers.reached.get(index) {
            if self.is_direct::<W>(step.value, at, step.to) {
                while index != 0 {
                    let (hop, before) = self.buffers.reached[index];
                    self.buffers.hops.push(hop);
                    index = before;
                }
                return true;
            }
            let next = self.sinks(step.value, at) & unseen;
            unseen -= next;
            self.buffers
                .reached
                .extend((next & best).into_iter().chain(next - best).map(|start| (Loc::Reg(start), index)));
            if !has_seen_memory && self.is_direct::<W>(step.value, at, MEMORY) {
                has_seen_memory = true;
                self.buffers.reached.push((MEMORY, index));
            }
            index += 1;
        }
        false
    }

    fn run<const W: usize>(&self, value: u32, start: Rank) -> Mask<W> {
        self.program.run(self.file, value, start)
    }
}
