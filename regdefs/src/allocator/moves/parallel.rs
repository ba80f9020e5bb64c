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

    #[inline]
    pub fn request(&mut self, wanted: Move) {
        self.moves.push(Some(wanted));
    }

    pub fn requested(&self) -> impl Iterator<Item = Move> {
        self.moves.iter().flatten().copied()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.moves.is_empty()
    }

    /// Makes the moves that have been requested. Fails with a value that has no route.
    #[inline(always)]
    pub fn sequence<const W: usize>(&mut self, emitter: &mut impl Emitter<W>) -> Result<(), ValueId> {
        let result = match *self.moves {
            [Some(only)] if emitter.is_direct(only) => {
                emitter.emit(only);
                Ok(())
            }
            _ => self.try_in_rounds(emitter).unwrap_or_else(|| {
                let empty = Mask::EMPTY;
                Sequencer { emitter, mover: self, sources: empty, destinations: empty, filled: empty }.run()
            }),
        };
        if result.is_err() {
            self.cells.clear();
        }
        self.moves.clear();
        result
    }

    /// Most moments have no cycle. It is then enough to make the stores, then the moves between registers in rounds,
    /// then those between slots, and last the loads.
    #[inline(always)]
    fn try_in_rounds<const W: usize>(&self, emitter: &mut impl Emitter<W>) -> Option<Result<(), ValueId>> {
        let groups = self.sort_into_groups(emitter)?;
        let mut rounds = [0; MOST_ROUNDS];
        let mut count = 0;
        let mut left = groups.moves;
        while left != 0 {
            let ready = Some(self.unblocked(left, emitter)).filter(|&ready| ready != 0)?;
            *rounds.get_mut(count)? = ready;
            count += 1;
            left &= !ready;
        }
        self.members(groups.stores).for_each(|wanted| emitter.emit(wanted));
        for &round in &rounds[..count] {
            self.members(round).for_each(|wanted| emitter.emit(wanted));
        }
        if groups.between_slots != 0
            && let Err(value) = self.move_between_slots(&groups, emitter)
        {
            return Some(Err(value));
        }
        self.members(groups.loads).for_each(|wanted| emitter.emit(wanted));
        for wanted in self.members(groups.repeated_loads) {
            let first = self.members(groups.loads).find(|first| first.from == wanted.from);
            let shorter = first.map(|first| Move { from: first.to, ..wanted });
            emitter.emit(shorter.filter(|&shorter| emitter.is_direct(shorter)).unwrap_or(wanted));
        }
        Some(Ok(()))
    }

    /// Gives nothing if a move into or out of a register is not direct, or a slot may be both read and written.
    #[inline(always)]
    fn sort_into_groups<const W: usize>(&self, emitter: &impl Emitter<W>) -> Option<Groups> {
        let mut groups = Groups::default();
        // Two slots with the same bit are taken to be one.
        let bit = |slot: SlotId| 1_u128 << (slot.index() % 128);
        let mut read = 0;
        let mut written = 0;
        for (index, &wanted) in self.moves.iter().enumerate() {
            let wanted = wanted.filter(|_| index < 64)?;
            match (wanted.from, wanted.to) {
                (Location::Reg(_), Location::Reg(_)) if emitter.is_direct(wanted) => {
                    groups.moves |= 1 << index
                }
                (Location::Slot(from), Location::Slot(to)) => {
                    groups.between_slots |= 1 << index;
                    read |= bit(from);
                    written |= bit(to);
                }
                _ if !emitter.is_direct(wanted) => return None,
                (Location::Reg(_), Location::Slot(slot)) => {
                    groups.stores |= 1 << index;
                    written |= bit(slot);
                }
                (Location::Slot(slot), Location::Reg(_)) if read & bit(slot) != 0 => {
                    groups.repeated_loads |= 1 << index
                }
                (Location::Slot(slot), Location::Reg(_)) => {
                    groups.loads |= 1 << index;
                    read |= bit(slot);
                }
                (Location::Constant, Location::Reg(_)) => groups.loads |= 1 << index,
                _ => return None,
            }
        }
        (read & written == 0).then_some(groups)
    }

    /// Needs: the moves between registers have been made, and the loads have not.
    #[inline(never)]
    fn move_between_slots<const W: usize>(
        &self,
        groups: &Groups,
        emitter: &mut impl Emitter<W>,
    ) -> Result<(), ValueId> {
        let arrived = || {
            self.members(groups.moves).filter_map(|made| match made.to {
                Location::Reg(start) => Some((start, made.value)),
                _ => None,
            })
        };
        let filled = arrived().fold(Mask::EMPTY, |all, (start, value)| all | emitter.run(value, start));
        let holder = |rank| arrived().find(|&(start, _)| start == rank).map_or(ValueId::default(), |it| it.1);
        self.members(groups.between_slots).try_for_each(|wanted| emitter.detour(wanted, filled, holder))
    }

    #[inline]
    fn members(&self, group: u64) -> impl Iterator<Item = Move> {
        bits(group).filter_map(|index| self.moves[MoveId::new(index)])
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

/// A longer chain of moves is left to the sequencer.
const MOST_ROUNDS: usize = 8;

/// Each has a bit for each of its moves.
#[derive(Default)]
struct Groups {
    stores: u64,
    moves: u64,
    between_slots: u64,
    loads: u64,
    /// From slots that another move may read too.
    repeated_loads: u64,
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

    #[inline]
    fn transfer(&mut self, wanted: Move) -> Result<(), ValueId> {
        if self.emitter.is_direct(wanted) {
            self.emitter.emit(wanted);
            return Ok(());
        }
        self.emitter.detour(wanted, self.sources | self.filled, |rank| self.mover.cells[rank.index()].value)
    }

    #[inline]
    fn is_ready(&self, candidate: &Move) -> bool {
        match candidate.to {
            Location::Slot(slot) => self.mover.cells[W * 64 + slot.index()].readers == 0,
            to => !self.registers(candidate.value, to).meets(self.sources),
        }
    }

    #[inline]
    fn blocks_another(&self, candidate: &Move) -> bool {
        match candidate.from {
            Location::Slot(slot) => self.mover.cells[W * 64 + slot.index()].writer.is_some(),
            from => self.registers(candidate.value, from).meets(self.destinations),
        }
    }

    #[inline]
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

    #[inline]
    fn each_cell(&mut self, value: ValueId, location: Location, mut visit: impl FnMut(&mut Self, usize)) {
        match location {
            Location::Slot(slot) => visit(self, W * 64 + slot.index()),
            _ => self.registers(value, location).into_iter().for_each(|rank| visit(self, rank.index())),
        }
    }

    #[inline]
    fn registers(&self, value: ValueId, location: Location) -> Mask<W> {
        if let Location::Reg(start) = location { self.emitter.run(value, start) } else { Mask::EMPTY }
    }

    fn cover_slots(&mut self) {
        let len = self.mover.cells.len().max(W * 64 + self.emitter.slot_count());
        self.mover.cells.resize(len, Cell::default());
    }
}
