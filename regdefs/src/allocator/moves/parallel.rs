//! Orders the simultaneous moves of one moment into edits.
//!
//! Needs: no two destinations overlap. Promises: every source is read before it is overwritten, and
//! the registers that stay are as they were. `al <- bl, bx <- cx` must run in that order, because `bx`
//! contains `bl`. A cycle is broken by parking one whole value in a free run, or else in a fresh slot.

use alloc::vec::Vec;

use super::route::{Detours, Location, Move, Router, registers};
use super::slots::SlotId;
use crate::allocator::lir::ValueId;
use crate::allocator::regfile::{Mask, Rank};
use crate::allocator::table::{EntityRef, PackedOption, Table, indices};

indices! { MoveId = "move"; }

/// Collects the moves of one moment.
#[derive(Default)]
pub struct Mover {
    /// A finished move is taken out.
    moves: Table<MoveId, Option<Move>>,
    /// The registers, then the slots. No cell has readers or a writer between moments.
    cells: Vec<Cell>,
    ready: Vec<MoveId>,
    detours: Detours,
}

#[derive(Clone, Copy, Default)]
struct Cell {
    readers: u32,
    /// The unfinished move that writes it.
    writer: PackedOption<MoveId>,
    /// For a slot with readers, a register that has it for good.
    copy: PackedOption<Rank>,
    /// For a register, the value that a move last found or put there.
    value: ValueId,
}

/// The registers that keep their values through the moves.
#[derive(Clone, Copy)]
pub struct Staying<'a, const W: usize> {
    pub starts: Mask<W>,
    /// By rank, for those starts.
    pub holders: &'a [ValueId],
    /// Free registers that should not be used for parking, since that would cost a save.
    pub avoided: Mask<W>,
}

impl Mover {
    pub fn clear(&mut self) {
        self.moves.clear();
    }

    #[inline(always)]
    pub fn request(&mut self, wanted: Move) {
        self.moves.push(Some(wanted));
    }

    pub fn requested(&self) -> impl Iterator<Item = Move> {
        self.moves.iter().flatten().copied()
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.moves.is_empty()
    }

    /// Makes the moves that have been requested. Returns whether that may have overwritten free registers.
    /// Fails with a value that has no route.
    #[inline]
    pub fn flush<const W: usize>(
        &mut self,
        mut router: Router<'_>,
        staying: Staying<'_, W>,
    ) -> Result<bool, ValueId> {
        let result = match *self.moves {
            [Some(only)] if router.try_direct::<W>(only) => Ok(false),
            _ if self.try_in_rounds::<W>(&mut router) => Ok(false),
            _ => {
                let empty = Mask::EMPTY;
                Sequencer {
                    router,
                    mover: self,
                    staying,
                    sources: empty,
                    destinations: empty,
                    filled: empty,
                    used_scratch: false,
                }
                .run()
            }
        };
        if result.is_err() {
            self.cells.clear();
        }
        self.moves.clear();
        result
    }

    /// Most moments need no sequencing: it is enough to make the stores, then the moves, and then the loads.
    #[inline(always)]
    fn try_in_rounds<const W: usize>(&self, router: &mut Router<'_>) -> bool {
        let (facts, mut sources, mut destinations) = (router.ways.facts, Mask::<W>::EMPTY, Mask::EMPTY);
        // Two slots with the same bit are taken to be one. A round has a bit for each of its moves.
        let (mut slots, mut rounds) = (0_u64, [0_u64; 3]);
        for (index, &wanted) in self.moves.iter().enumerate() {
            let Some(Move { value, from, to, .. }) = wanted.filter(|_| index < 64) else { return false };
            let mut is_new = |slot: SlotId| {
                let bit = 1 << (slot.index() % 64);
                slots ^= bit;
                slots & bit != 0
            };
            let round = match (from, to) {
                (Location::Reg(_), Location::Slot(slot)) if is_new(slot) => 0,
                (Location::Reg(from), Location::Reg(to)) => {
                    (sources, destinations) =
                        (sources | facts.run(value, from), destinations | facts.run(value, to));
                    1
                }
                (Location::Slot(slot), Location::Reg(_)) if is_new(slot) => 2,
                (Location::Constant, Location::Reg(_)) => 2,
                _ => return false,
            };
            if !router.ways.is_direct::<W>(value, from, to) {
                return false;
            }
            rounds[round] |= 1 << index;
        }
        if sources.meets(destinations) {
            return false;
        }
        for index in Mask(rounds) {
            self.moves[MoveId::new(index.index() % 64)].into_iter().for_each(|wanted| router.emit(wanted));
        }
        true
    }
}

struct Sequencer<'a, 'b, const W: usize> {
    router: Router<'b>,
    mover: &'a mut Mover,
    staying: Staying<'a, W>,
    /// The registers that unfinished moves read, that any move writes, and that finished moves wrote.
    sources: Mask<W>,
    destinations: Mask<W>,
    filled: Mask<W>,
    used_scratch: bool,
}

impl<const W: usize> Sequencer<'_, '_, W> {
    fn run(&mut self) -> Result<bool, ValueId> {
        let all = self.mover.moves.keys();
        self.mover.ready.clear();
        self.mover.detours.reset();
        self.cover_slots();
        for id in all.iter() {
            let Some(Move { value, from, to, .. }) = self.mover.moves[id] else { continue };
            self.hold(value, from);
            self.destinations |= self.registers(value, to);
            self.each_cell(value, to, |this, cell| this.mover.cells[cell].writer = id.into());
        }
        // Loads go last, which leaves their registers free for moves that need an intermediate.
        for loads in [true, false] {
            for id in all.iter().rev() {
                let is_load =
                    |it: &Move| matches!(it.to, Location::Reg(_)) && !matches!(it.from, Location::Reg(_));
                if self.mover.moves[id].is_some_and(|it| is_load(&it) == loads && self.is_ready(&it)) {
                    self.mover.ready.push(id);
                }
            }
        }
        self.finish_ready()?;
        for id in all.iter() {
            if let Some(blocking) = self.mover.moves[id].filter(|it| self.blocks_another(it)) {
                self.park(id, blocking)?;
                self.finish_ready()?;
            }
        }
        debug_assert!(self.mover.moves.iter().all(Option::is_none), "parking leaves no cycle");
        Ok(self.used_scratch)
    }

    fn finish_ready(&mut self) -> Result<(), ValueId> {
        while let Some(id) = self.mover.ready.pop() {
            let Some(next) = self.mover.moves[id] else { continue };
            let mut copy = None;
            if let (Location::Slot(slot), Location::Reg(to)) = (next.from, next.to) {
                copy =
                    core::mem::replace(&mut self.mover.cells[W * 64 + slot.index()].copy, to.into()).expand();
            }
            if !copy
                .is_some_and(|copy| self.router.try_direct::<W>(Move { from: Location::Reg(copy), ..next }))
            {
                self.transfer(next)?;
            }
            if let Location::Reg(to) = next.to {
                self.mover.cells[to.index()].value = next.value;
                self.filled |= self.registers(next.value, next.to);
            }
            self.each_cell(next.value, next.to, |this, cell| this.mover.cells[cell].writer = None.into());
            self.mover.moves[id] = None;
            self.release(next.value, next.from);
        }
        Ok(())
    }

    fn park(&mut self, id: MoveId, blocking: Move) -> Result<(), ValueId> {
        let (facts, Move { value, from, to, .. }) = (self.router.ways.facts, blocking);
        let staying = self
            .staying
            .starts
            .into_iter()
            .map(|start| facts.run(self.staying.holders[start.index()], start));
        let room = !staying.fold(self.sources | self.destinations, |all, run| all | run);
        let is_handy = |start| {
            self.router.ways.is_direct::<W>(value, from, Location::Reg(start))
                && self.router.ways.is_direct::<W>(value, Location::Reg(start), to)
        };
        let free = facts.fitting(value, facts.unasked(value), room).keep(is_handy);
        let best =
            free.prefer(facts.fitting(value, free, !self.staying.avoided)).prefer(facts.preferred(value));
        let spot = best.first().map_or_else(|| self.router.fresh_slot(value), Location::Reg);
        self.used_scratch = true;
        self.transfer(Move::new(value, from, spot))?;
        self.cover_slots();
        self.hold(value, spot);
        self.mover.moves[id] = Some(Move { from: spot, ..blocking });
        self.release(value, from);
        Ok(())
    }

    #[inline(always)]
    fn transfer(&mut self, wanted: Move) -> Result<(), ValueId> {
        if self.router.try_direct::<W>(wanted) { Ok(()) } else { self.detour(wanted) }
    }

    #[cold]
    fn detour(&mut self, wanted: Move) -> Result<(), ValueId> {
        let (facts, staying, cells) = (self.router.ways.facts, self.staying, &self.mover.cells);
        let (needed, mut listed) = (self.sources | self.filled, Mask::<W>::EMPTY);
        // By register number, since a run's start need not have its lowest rank.
        let moving = facts.file.by_number().filter(|&rank| needed.has(rank)).filter_map(|start| {
            let value = Some(cells[start.index()].value).filter(|_| !listed.has(start))?;
            listed |= facts.run(value, start);
            (!staying.starts.has(start)).then_some((start, value))
        });
        let stayers = staying.starts.into_iter().map(|start| (start, staying.holders[start.index()]));
        self.used_scratch = true;
        self.mover.detours.transfer::<W>(&mut self.router, wanted, stayers.chain(moving))
    }

    #[inline(always)]
    fn is_ready(&self, candidate: &Move) -> bool {
        match candidate.to {
            Location::Slot(slot) => self.mover.cells[W * 64 + slot.index()].readers == 0,
            to => !self.registers(candidate.value, to).meets(self.sources),
        }
    }

    #[inline(always)]
    fn blocks_another(&self, candidate: &Move) -> bool {
        match candidate.from {
            Location::Slot(slot) => self.mover.cells[W * 64 + slot.index()].writer.is_some(),
            from => self.registers(candidate.value, from).meets(self.destinations),
        }
    }

    #[inline(always)]
    fn hold(&mut self, value: ValueId, source: Location) {
        self.sources |= self.registers(value, source);
        self.each_cell(value, source, |this, cell| {
            this.mover.cells[cell].readers += 1;
            this.mover.cells[cell].value = value;
        });
    }

    #[inline(always)]
    fn release(&mut self, value: ValueId, source: Location) {
        self.each_cell(value, source, |this, index| {
            let cell = &mut this.mover.cells[index];
            cell.readers -= 1;
            if cell.readers == 0 {
                cell.copy = None.into();
                let writer = cell.writer.expand();
                this.sources -= Mask::of_if(Rank::new(index), index < W * 64);
                let unblocked =
                    writer.filter(|&writer| this.mover.moves[writer].is_some_and(|it| this.is_ready(&it)));
                this.mover.ready.extend(unblocked);
            }
        });
    }

    #[inline(always)]
    fn each_cell(&mut self, value: ValueId, location: Location, mut visit: impl FnMut(&mut Self, usize)) {
        match location {
            Location::Slot(slot) => visit(self, W * 64 + slot.index()),
            _ => self.registers(value, location).into_iter().for_each(|rank| visit(self, rank.index())),
        }
    }

    #[inline(always)]
    fn registers(&self, value: ValueId, location: Location) -> Mask<W> {
        registers(self.router.ways.facts, value, location)
    }

    fn cover_slots(&mut self) {
        let len = self.mover.cells.len().max(W * 64 + self.router.edits.slots.all().len());
        self.mover.cells.resize(len, Cell::default());
    }
}
