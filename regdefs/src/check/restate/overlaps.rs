//! Checks that the operands of one instruction keep clear of each other, and of what it destroys.
//!
//! Needs: no instruction is checked twice. Promises: two operands hold one cell at one moment only if both read it,
//! both are on a successor, or both write one value and start in the same cell.

use alloc::vec::Vec;

use super::clobbers;
use super::operands::{Operands, Placed};
use crate::check::error::{CheckError, require};
use crate::check::program::{Cells, Piece, PieceTable};
use crate::growth::grown_to;
use crate::{Constraint, Inst};

/// Operands may be in one cell at one moment only if these are equal.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Holder {
    /// One value may be a copy of another, or of a part of it, which is for the flow of values to confirm.
    #[default]
    Reader,
    Writer {
        value: u32,
        first_cell: u32,
    },
    /// Defs on different successors may share registers. Those on the same one are compared on its edge.
    OnSuccessor,
}

#[derive(Clone, Copy, Default)]
struct Claim {
    holder: Holder,
    operand: u16,
}

/// The writes of one value are one write, which is early or fixed if any is.
#[derive(Clone, Copy)]
struct Write {
    value: u32,
    first_cell: u32,
    operand: u16,
    is_early: bool,
    is_fixed: bool,
}

#[derive(Default)]
pub struct Overlaps {
    /// By cell, at the moment when inputs are read and at that when outputs are written.
    claims: [Notes<Claim>; 2],
    /// In order of their values.
    writes: Vec<Write>,
    /// By the position of a use, the value of an early write that is tied to it, and so owns it.
    owners: Notes<u32>,
}

impl Overlaps {
    pub fn check(
        &mut self,
        table: &PieceTable,
        operands: Operands<'_>,
        placed: &[Placed],
        clobbers: &[Piece],
        is_copy: bool,
    ) -> Result<(), CheckError> {
        let inst = operands.inst();
        self.gather_writes(table, operands, placed)?;
        for it in placed {
            let operand = operands.of(it);
            let pieces = &table[it.held];
            let site = operands.site(it.position);
            if !Cells::is_storage(pieces[0].cell) {
                continue;
            }
            if operand.successor().is_some() && operand.writes() {
                require!(
                    it.is_fixed || !clobbers::destroy(clobbers, pieces),
                    site,
                    "it lies in what the instruction destroys"
                );
                let claim = Claim { holder: Holder::OnSuccessor, operand: it.position };
                self.claims[1].claim(operands, pieces, claim)?;
                continue;
            }
            let write = operand.writes().then(|| write_of(&self.writes, it));
            let must_survive = write.map_or(operand.is_throughout(), |write| !write.is_fixed);
            let is_lost = must_survive && !clobbers.is_empty() && clobbers::destroy(clobbers, pieces);
            require!(!is_lost, site, "it lies in what the instruction destroys");

            let writer = |value| Holder::Writer { value, first_cell: pieces[0].cell };
            let own = if operand.writes() { writer(it.value.index) } else { Holder::Reader };
            let at_first = match (self.owners.get(inst, it.position.into()), write) {
                (Some(owner), _) => Some(writer(owner)),
                (None, Some(write)) if write.is_early => Some(own),
                (None, Some(_)) if is_copy || !operand.reads() => None,
                (None, _) => Some(Holder::Reader),
            };
            let claim = |holder| Claim { holder, operand: it.position };
            if let Some(holder) = at_first {
                self.claims[0].claim(operands, pieces, claim(holder))?;
            }
            if operand.writes() || operand.is_throughout() {
                self.claims[1].claim(operands, pieces, claim(own))?;
            }
        }
        Ok(())
    }

    #[inline]
    fn gather_writes(
        &mut self,
        table: &PieceTable,
        operands: Operands<'_>,
        placed: &[Placed],
    ) -> Result<(), CheckError> {
        let defs =
            placed.iter().filter(|it| operands.of(it).writes() && operands.of(it).successor().is_none());
        self.writes.clear();
        for def in defs.clone() {
            self.writes.push(Write {
                value: def.value.index,
                first_cell: table[def.held][0].cell,
                operand: def.position,
                is_early: operands.of(def).is_throughout(),
                is_fixed: def.is_fixed,
            });
        }
        if self.writes.len() > 1 {
            self.merge_writes(operands)?;
        }
        if self.writes.iter().any(|write| write.is_early) {
            for def in defs.filter(|def| write_of(&self.writes, def).is_early) {
                if let Constraint::Tied(to) = operands.of(def).constraint {
                    self.owners.get_or(operands.inst(), to.into(), def.value.index);
                }
            }
        }
        Ok(())
    }

    fn merge_writes(&mut self, operands: Operands<'_>) -> Result<(), CheckError> {
        self.writes.sort_unstable_by_key(|write| (write.value, write.operand));
        for [first, next] in self.writes.windows(2).map(|pair| [pair[0], pair[1]]) {
            require!(
                first.value != next.value || first.first_cell == next.first_cell,
                operands.site(next.operand),
                "it writes the same value elsewhere than operand {}",
                first.operand
            );
        }
        self.writes.dedup_by(|next, first| {
            let is_same = first.value == next.value;
            first.is_early |= is_same && next.is_early;
            first.is_fixed |= is_same && next.is_fixed;
            is_same
        });
        Ok(())
    }
}

/// Needs: the operand is one of those that the writes were gathered from.
#[inline]
fn write_of(writes: &[Write], def: &Placed) -> Write {
    writes[writes.partition_point(|write| write.value < def.value.index)]
}

/// A table whose entries each hold for one instruction, so that it never needs clearing.
#[derive(Default)]
struct Notes<T>(Vec<(Option<Inst>, T)>);

impl<T: Copy + Default> Notes<T> {
    #[inline]
    fn get(&self, inst: Inst, key: u32) -> Option<T> {
        self.0.get(key as usize).filter(|note| note.0 == Some(inst)).map(|note| note.1)
    }

    #[inline]
    fn get_or(&mut self, inst: Inst, key: u32, first: T) -> T {
        let note = grown_to(&mut self.0, key);
        if note.0 != Some(inst) {
            *note = (Some(inst), first);
        }
        note.1
    }
}

impl Notes<Claim> {
    #[inline(always)]
    fn claim(&mut self, operands: Operands<'_>, pieces: &[Piece], claim: Claim) -> Result<(), CheckError> {
        for piece in pieces {
            let other = self.get_or(operands.inst(), piece.cell, claim);
            require!(
                other.holder == claim.holder,
                operands.site(claim.operand),
                "it overlaps operand {}",
                other.operand
            );
        }
        Ok(())
    }
}
