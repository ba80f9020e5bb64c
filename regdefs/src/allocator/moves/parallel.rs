//! Orders the simultaneous moves of one moment into edits.
//!
//! Needs: no two destinations overlap. Promises: every source is read before it is overwritten, and
//! the registers that stay are as they were. `al <- bl, bx <- cx` must run in that order, because `bx`
//! contains `bl`. A cycle is broken by parking one whole value in a free run, or else in a fresh slot.

use alloc::vec::Vec;

use super::request::{Location, Move};
use super::slots::SlotId;
use crate::allocator::lir::ValueId;
use crate::allocator::regfile::{Mask, Rank, bits};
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

/// What a strategy knows of its values and its machine, and how it makes an edit.
pub trait Emitter<const W: usize> {
    /// The registers that a value takes from this start.
    fn run(&self, value: ValueId, start: Rank) -> Mask<W>;

    fn slot_count(&self) -> usize;

    /// Whether one edit makes this move.
    fn is_direct(&self, wanted: Move) -> bool;

    /// Needs: the move is direct.
    fn emit(&mut self, wanted: Move);

    /// Where the value of a move can wait while its source is overwritten. The moves need the `busy` registers.
    fn parking_place(&mut self, blocking: Move, busy: Mask<W>) -> Location;

    /// Makes a move that is not direct. The `moving` registers must keep their values, which `holder` names.
    /// Fails with a value that has no route.
    fn detour(
        &mut self,
        wanted: Move,
        moving: Mask<W>,
        holder: impl Fn(Rank) -> ValueId,
    ) -> Result<(), ValueId>;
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

    /// Makes the moves that have been requested. Fails with a value that has no route.
    #[inline(always)]
    pub fn sequence<const W: usize>(&mut self, emitter: &mut impl Emitter<W>) -> Result<(), ValueId> {
        let mut result = Ok(());
        match *self.moves {
            [Some(only)] if emitter.is_direct(only) => emitter.emit(only),
            _ if self.try_in_rounds(emitter) => {}
            _ => {
                let empty = Mask::EMPTY;
                result =
                    Sequencer { emitter, mover: self, sources: empty, destinations: empty, filled: empty }
                        .run();
            }
        }
        if result.is_err() {
            self.cells.clear();
        }
        self.moves.clear();
        result
    }

    /// Most moments have no cycle. It is then enough to make the stores, then the moves between registers in rounds,
    /// and then the loads.
    #[inline(always)]
    fn try_in_rounds<const W: usize>(&self, emitter: &mut impl Emitter<W>) -> bool {
        let Some(Rounds { stores, mut moves, loads }) = self.sort_into_rounds(emitter) else { return false };
        let mut order = [0; MOST_IN_ROUNDS];
        let mut count = 0;
        let mut append = |round: u64| {
            for index in bits(round) {
                order[count % MOST_IN_ROUNDS] = index as u8;
                count += 1;
            }
        };
        append(stores);
        while moves != 0 {
            let ready = self.unblocked(moves, emitter);
            if ready == 0 {
                return false;
            }
            append(ready);
            moves &= !ready;
        }
        append(loads);
        for &index in order.iter().take(count) {
            self.moves[MoveId::new(index.into())].into_iter().for_each(|wanted| emitter.emit(wanted));
        }
        true
    }

    /// Gives nothing if a move is not direct, or a slot is named twice.
    #[inline(always)]
    fn sort_into_rounds<const W: usize>(&self, emitter: &impl Emitter<W>) -> Option<Rounds> {
        let mut rounds = Rounds::default();
        // Two slots with the same bit are taken to be one.
        let mut slots = 0_u64;
        for (index, &wanted) in self.moves.iter().enumerate() {
            let wanted = wanted.filter(|&wanted| index < MOST_IN_ROUNDS && emitter.is_direct(wanted))?;
            let mut is_new = |slot: SlotId| {
                let bit = 1 << (slot.index() % 64);
                slots ^= bit;
                slots & bit != 0
            };
            match (wanted.from, wanted.to) {
                (Location::Reg(_), Location::Reg(_)) => rounds.moves |= 1 << index,
                (Location::Reg(_), Location::Slot(slot)) if is_new(slot) => rounds.stores |= 1 << index,
                (Location::Slot(slot), Location::Reg(_)) if is_new(slot) => rounds.loads |= 1 << index,
                (Location::Constant, Location::Reg(_)) => rounds.loads |= 1 << index,
                _ => return None,
            }
        }
        Some(rounds)
    }

    /// Those of some moves between registers whose destinations none of them reads.
    #[inline(always)]
    fn unblocked<const W: usize>(&self, moves: u64, emitter: &impl Emitter<W>) -> u64 {
        let ends = |index| match self.moves[MoveId::new(index)] {
            Some(Move { value, from: Location::Reg(from), to: Location::Reg(to), .. }) => {
                [from, to].map(|start| emitter.run(value, start))
            }
            _ => [Mask::EMPTY; 2],
        };
        let [sources, destinations] =
            bits(moves).map(ends).fold([Mask::EMPTY; 2], |all, own| [all[0] | own[0], all[1] | own[1]]);
        if !sources.meets(destinations) {
            return moves;
        }
        bits(moves).fold(0, |ready, index| ready | u64::from(!ends(index)[1].meets(sources)) << index)
    }
}

const MOST_IN_ROUNDS: usize = 64;

/// Each has a bit for each of its moves.
#[derive(Default)]
struct Rounds {
    stores: u64,
    moves: u64,
    loads: u64,
}

struct Sequencer<'a, E, const W: usize> {
    emitter: &'a mut E,
    mover: &'a mut Mover,
    /// The registers that unfinished moves read, that any move writes, and that finished moves wrote.
    sources: Mask<W>,
    destinations: Mask<W>,
    filled: Mask<W>,
}

impl<E: Emitter<W>, const W: usize> Sequencer<'_, E, W> {
    #[inline(never)]
    fn run(&mut self) -> Result<(), ValueId> {
        let all = self.mover.moves.keys();
        self.mover.ready.clear();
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
        Ok(())
    }

    fn finish_ready(&mut self) -> Result<(), ValueId> {
        while let Some(id) = self.mover.ready.pop() {
            let Some(next) = self.mover.moves[id] else { continue };
            let mut copy = None;
            if let (Location::Slot(slot), Location::Reg(to)) = (next.from, next.to) {
                copy =
                    core::mem::replace(&mut self.mover.cells[W * 64 + slot.index()].copy, to.into()).expand();
            }
            let from_copy = copy.map(|copy| Move { from: Location::Reg(copy), ..next });
            self.transfer(from_copy.filter(|&shorter| self.emitter.is_direct(shorter)).unwrap_or(next))?;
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
        let Move { value, from, .. } = blocking;
        let spot = self.emitter.parking_place(blocking, self.sources | self.destinations);
        self.transfer(Move::new(value, from, spot))?;
        self.cover_slots();
        self.hold(value, spot);
        self.mover.moves[id] = Some(Move { from: spot, ..blocking });
        self.release(value, from);
        Ok(())
    }

    #[inline(always)]
    fn transfer(&mut self, wanted: Move) -> Result<(), ValueId> {
        if self.emitter.is_direct(wanted) {
            self.emitter.emit(wanted);
            return Ok(());
        }
        self.emitter.detour(wanted, self.sources | self.filled, |rank| self.mover.cells[rank.index()].value)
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
        if let Location::Reg(start) = location { self.emitter.run(value, start) } else { Mask::EMPTY }
    }

    fn cover_slots(&mut self) {
        let len = self.mover.cells.len().max(W * 64 + self.emitter.slot_count());
        self.mover.cells.resize(len, Cell::default());
    }
}
