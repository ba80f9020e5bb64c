//! Turns a type and a place into pieces.
//!
//! Promises: pieces are given only for a place that exists and that the type fits. Those of a register's run are
//! worked out once, and those of a slot once for as long as its type stays the same.

use alloc::{vec, vec::Vec};
use core::ops::Index;

use crate::check::error::{CheckError, require};
use crate::check::layout::{in_slot, layout, width};
use crate::check::program::{Cells, Piece, PieceTable, Pieces, Span};
use crate::growth::grown_to;
use crate::{Place, Reg, RegSet, Site, Slot, SlotShape, Target, Type};

pub struct Places<'a, const W: usize> {
    target: &'a Target<W>,
    spill_slots: &'a [SlotShape],
    value_count: usize,
    cells: Cells,
    table: PieceTable,
    /// By type, once it has come up in a register.
    runs: Vec<Option<Runs<W>>>,
    /// By the cell of a slot: the latest type that has fitted there, and its piece.
    latest_in_slots: Vec<Option<(Type, Pieces)>>,
}

#[derive(Clone)]
struct Runs<const W: usize> {
    default_starts: RegSet<W>,
    by_start: Vec<Option<Run>>,
}

/// A type at one start.
#[derive(Clone, Copy)]
pub struct Run {
    /// Empty if the type does not fit there.
    pub pieces: Pieces,
    pub is_allocatable: bool,
    /// Whether it is in the type's default class.
    pub is_default: bool,
}

impl<'a, const W: usize> Places<'a, W> {
    pub fn new(target: &'a Target<W>, spill_slots: &'a [SlotShape], value_count: usize) -> Self {
        let cells = Cells::new(target.machine().register_count(), spill_slots.len());
        let table = PieceTable::default();
        let runs = vec![None; target.machine().type_count()];
        Self { target, spill_slots, value_count, cells, table, runs, latest_in_slots: Vec::new() }
    }

    pub fn finish(self) -> (Cells, PieceTable) {
        (self.cells, self.table)
    }

    #[inline]
    pub fn cells(&self) -> &Cells {
        &self.cells
    }

    #[inline]
    pub fn table(&self) -> &PieceTable {
        &self.table
    }

    /// Checks that a type fits a place, and lists the pieces that it has there.
    #[inline]
    pub fn find(&mut self, ty: Type, place: Place, site: Site) -> Result<Pieces, CheckError> {
        require!(self.target.machine().owns_type(ty), site, "type {} is not this machine's", ty.index());
        match place {
            Place::Reg(start) => Ok(self.checked_run(ty, start, site)?.pieces),
            Place::Slot(slot) => self.in_slot(ty, slot, site),
            Place::Constant(index) => {
                require!((index as usize) < self.value_count, site, "constant %{index} is out of range");
                let whole = Piece { cell: Cells::of_constant(index), base: 0, len: width(self.target, ty) };
                Ok(self.table.add([whole]))
            }
            Place::Nowhere => Err(CheckError::new(site, format_args!("it has no place"))),
        }
    }

    fn in_slot(&mut self, ty: Type, slot: Slot, site: Site) -> Result<Pieces, CheckError> {
        let target = self.target;
        if let Slot::Spill(slot) = slot {
            let room = self.spill_slots.get(slot as usize);
            let shape = target.slot_shape(ty);
            let fits = room.is_some_and(|room| {
                room.bytes >= shape.bytes && room.align >= shape.align && room.scalable >= shape.scalable
            });
            let name = || target.machine().type_name(ty);
            require!(fits, site, "slot {slot} is out of range, too small or misaligned for {}", name());
        }
        let cell = self.cells.of_slot(slot);
        Ok(match grown_to(&mut self.latest_in_slots, cell) {
            Some((known, pieces)) if *known == ty => *pieces,
            latest => latest.insert((ty, self.table.add([in_slot(target, ty, cell)]))).1,
        })
    }

    /// Needs: the machine has the type.
    #[inline(always)]
    pub fn checked_run(&mut self, ty: Type, start: Reg, site: Site) -> Result<Run, CheckError> {
        let exists = !start.is_view() && start.index() < self.cells.register_count() as usize;
        require!(exists, site, "it names a view, or a register that is out of range");
        let run = self.run(ty, start);
        let machine = self.target.machine();
        require!(
            !run.pieces.is_empty(),
            site,
            "{} does not fit at {}",
            machine.type_name(ty),
            machine.name(start)
        );
        Ok(run)
    }

    /// Needs: the machine has the type and the register.
    #[inline(always)]
    pub fn run(&mut self, ty: Type, start: Reg) -> Run {
        let known = self.runs[ty.index()].as_ref().and_then(|runs| runs.by_start[start.index()]);
        known.unwrap_or_else(|| self.add_run(ty, start))
    }

    #[cold]
    fn add_run(&mut self, ty: Type, start: Reg) -> Run {
        let target = self.target;
        let runs = self.runs[ty.index()].get_or_insert_with(|| Runs {
            default_starts: target.default_starts(ty),
            by_start: vec![None; target.machine().register_count()],
        });
        *runs.by_start[start.index()].insert(Run {
            pieces: self.table.add(layout(target, ty, start)),
            is_allocatable: target.run(ty, start).is_subset(target.allocatable()),
            is_default: runs.default_starts.contains(start),
        })
    }

    /// What stands for a run of one constant register, which has these bits.
    pub fn literal(&mut self, run: Run, bits: i64) -> Pieces {
        let piece = Piece { cell: self.cells.of_literal(bits), ..self.table[run.pieces][0] };
        self.table.add([piece])
    }

    pub fn client_cell(&mut self, slot: u32) -> u32 {
        self.cells.of_slot(Slot::Client(slot))
    }

    pub fn add_list(&mut self, pieces: Vec<Piece>) -> Span {
        self.table.add_list(pieces)
    }

    #[inline]
    pub fn lies_in(&self, pieces: Pieces, set: RegSet<W>) -> bool {
        self[pieces].iter().all(|piece| self.cells.reg(piece.cell).is_some_and(|reg| set.contains(reg)))
    }
}

impl<const W: usize> Index<Pieces> for Places<'_, W> {
    type Output = [Piece];

    #[inline]
    fn index(&self, pieces: Pieces) -> &[Piece] {
        &self.table[pieces]
    }
}
