//! Which cells outside the allocator's own an edit may touch.
//!
//! An instruction *lends* the client slots and the registers that are not allocatable which its operands name, to
//! the edits beside it. Needs: to hear of each instruction's operands before its edits. Promises: no edit or root
//! touches any other such register, and `client_slots` has judged each touch of any other client slot.

use alloc::vec::Vec;

use super::client_slots::{ClientSlots, Visitor};
use super::places::Places;
use crate::check::error::{CheckError, require};
use crate::check::program::{Piece, Pieces};
use crate::check::subject::Leeway;
use crate::check::usage::Usage;
use crate::{Access, Function, Inst, Operand, Reg, RegSet, Site, Target, Type};

pub struct Loans<'a, const W: usize> {
    target: &'a Target<W>,
    allocatable: RegSet<W>,
    /// Lent by every instruction.
    scratch: RegSet<W>,
    /// The cells that the current instruction lends, in order once it is open.
    lent: Vec<u32>,
    /// `None` where client slots count as the allocator's own memory.
    client_slots: Option<ClientSlots>,
}

impl<'a, const W: usize> Loans<'a, W> {
    pub fn new(target: &'a Target<W>, leeway: Option<Leeway<W>>) -> Self {
        Self {
            target,
            allocatable: target.allocatable(),
            scratch: leeway.map_or(RegSet::EMPTY, |leeway| leeway.scratch),
            lent: Vec::new(),
            client_slots: leeway.is_none().then(ClientSlots::default),
        }
    }

    pub fn finish(self) -> Option<ClientSlots> {
        self.client_slots
    }

    /// Forgets the last instruction's loans.
    #[inline]
    pub fn begin_inst(&mut self) {
        self.lent.clear();
        if !self.scratch.is_empty() {
            self.lent.extend(self.scratch.iter().map(|reg| reg.index() as u32));
        }
    }

    /// Lends those registers of a run that are not allocatable.
    pub fn lend_run(
        &mut self,
        run: &[Piece],
        is_read: bool,
        usage: &mut Usage<W>,
        site: Site,
    ) -> Result<(), CheckError> {
        let reg = |piece: &Piece| Reg::from_index(piece.cell as usize);
        let lent = run.iter().copied().filter(|piece| !self.allocatable.contains(reg(piece)));
        let constants = lent.clone().filter(|piece| self.target.constant(reg(piece)).is_some()).count();
        let is_part_of_result = !is_read && constants < lent.clone().count();
        require!(constants == 0 || is_part_of_result, site, "it puts a value in a constant register");
        self.lent.extend(lent.clone().map(|piece| piece.cell));
        usage.hold(lent);
        Ok(())
    }

    /// Lends the client slot that the operand at this position names, unless that is its value's home.
    pub fn lend_client_slot(
        &mut self,
        function: &impl Function,
        (inst, position): (Inst, usize),
        is_entry: bool,
        operand: &Operand,
        slot: u32,
        places: &mut Places<'_, W>,
    ) {
        let (Some(client_slots), Some(value)) = (&mut self.client_slots, operand.value) else { return };
        if function.home(value) != Some(slot) {
            let cell = places.client_cell(slot);
            self.lent.push(cell);
            let receives_argument = is_entry && operand.access == Access::Def;
            client_slots.name(function, (inst, position), receives_argument, value, cell);
        }
    }

    /// The instruction has lent all that it will.
    #[inline]
    pub fn open(&mut self) {
        self.lent.sort_unstable();
    }

    #[inline]
    pub fn lent(&self) -> &[u32] {
        &self.lent
    }

    /// Checks one end of an edit, or a root.
    #[inline]
    pub fn touch(
        &mut self,
        places: &Places<'_, W>,
        ty: Type,
        pieces: Pieces,
        visitor: Visitor,
        site: Site,
    ) -> Result<(), CheckError> {
        for &Piece { cell, .. } in &places[pieces] {
            let is_lent = || self.lent.binary_search(&cell).is_ok();
            if let Some(reg) = places.cells().reg(cell) {
                require!(
                    self.allocatable.contains(reg) || is_lent(),
                    site,
                    "it touches {}, which is neither allocatable nor an operand",
                    self.target.machine().name(reg)
                );
            } else if places.cells().is_client_slot(cell) && !is_lent() {
                self.visit_client_slot(cell, ty, visitor, site);
            }
        }
        Ok(())
    }

    /// Notes an access to a client slot that no constraint accounts for.
    pub fn visit_client_slot(&mut self, cell: u32, ty: Type, visitor: Visitor, site: Site) {
        if let Some(client_slots) = &mut self.client_slots {
            client_slots.visit(cell, ty, visitor, site);
        }
    }
}
