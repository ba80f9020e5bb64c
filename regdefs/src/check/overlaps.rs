//! Checks that the operands of one instruction keep clear of each other, and of what it destroys.

use alloc::vec::Vec;

use super::error::{CheckError, require};
use super::program::{CONSTANT, Piece, Program, Span, grown_to};
use crate::{Constraint, Inst, Operand, Site, Value};

/// An operand that has a value, and where that is.
#[derive(Clone)]
pub(super) struct Placed {
    pub index: u32,
    pub operand: Operand,
    pub value: Value,
    /// Whether its constraint, or that of the use to which it is tied, names a register.
    pub is_fixed: bool,
    /// What no other operand may overlap.
    pub held: Span,
    /// What the instruction reads or writes.
    pub touched: Span,
}

/// Operands may be in one cell at one moment only if these, and their first cells, are equal.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Holder {
    /// Different values may be copies of each other, which is for the flow of values to confirm.
    #[default]
    Reader,
    Writer(u32),
    /// Defs on different successors may share registers. Those on the same one are compared on its edge.
    OnSuccessor,
}

#[derive(Clone, Copy, Default)]
struct Claim {
    holder: Holder,
    first_cell: u32,
    operand: u32,
}

/// The writes of one value are one write, which is early or fixed if any is.
#[derive(Clone, Copy, Default)]
struct Write {
    first_cell: u32,
    operand: u32,
    is_early: bool,
    is_fixed: bool,
}

#[derive(Default)]
pub(super) struct Overlaps {
    /// By cell, at the moment when inputs are read and at that when outputs are written.
    claims: [Notes<Claim>; 2],
    /// By value.
    writes: Notes<Write>,
    /// By the position of a use, the value of an early write that is tied to it, and so owns it.
    owners: Notes<u32>,
}

impl Overlaps {
    /// Needs: no instruction is checked twice.
    pub fn check(
        &mut self,
        program: &Program,
        inst: Inst,
        placed: &[Placed],
        clobbers: &[Piece],
        is_copy: bool,
    ) -> Result<(), CheckError> {
        let site = |it: &Placed| Site::Operand(inst, it.index as usize);
        let defs = placed.iter().filter(|it| it.operand.writes() && it.operand.successor.is_none());
        let mut any_early = false;
        for def in defs.clone() {
            let first_cell = program.pieces(&def.held)[0].cell;
            let first = Write { first_cell, operand: def.index, ..Write::default() };
            let write = self.writes.get_or(inst, def.value.index, first);
            let other = write.operand;
            require!(
                write.first_cell == first_cell,
                site(def),
                "it writes the same value elsewhere than operand {other}"
            );
            write.is_early |= def.operand.throughout;
            write.is_fixed |= def.is_fixed;
            any_early |= def.operand.throughout;
        }
        for def in defs
            .filter(|def| any_early && self.writes.get(inst, def.value.index).is_some_and(|it| it.is_early))
        {
            if let Constraint::Tied(to) = def.operand.constraint {
                self.owners.get_or(inst, to.into(), def.value.index);
            }
        }

        for it in placed {
            let (operand, pieces) = (&it.operand, program.pieces(&it.held));
            if operand.successor.is_some() && operand.writes() {
                let claim = Claim { holder: Holder::OnSuccessor, first_cell: 0, operand: it.index };
                for piece in pieces.iter().filter(|piece| piece.cell < CONSTANT) {
                    let other = self.claims[1].get_or(inst, piece.cell, claim);
                    require!(other.holder == claim.holder, site(it), "it overlaps operand {}", other.operand);
                }
                continue;
            }
            let write = operand.writes().then(|| self.writes.get(inst, it.value.index)).flatten();
            let must_survive = write.map_or(operand.throughout, |write| !write.is_fixed);
            let is_destroyed = |piece: &Piece| {
                clobbers
                    .binary_search_by_key(&piece.cell, |kept| kept.cell)
                    .is_ok_and(|at| clobbers[at].len < piece.len)
            };
            let is_lost = must_survive && !clobbers.is_empty() && pieces.iter().any(is_destroyed);
            require!(!is_lost, site(it), "it lies in what the instruction destroys");

            let own = if operand.writes() { Holder::Writer(it.value.index) } else { Holder::Reader };
            let at_first = match (self.owners.get(inst, it.index), write) {
                (Some(owner), _) => Some(Holder::Writer(owner)),
                (None, Some(write)) if write.is_early => Some(own),
                (None, Some(_)) if is_copy || !operand.reads() => None,
                (None, _) => Some(Holder::Reader),
            };
            let at_second = (operand.writes() || operand.throughout).then_some(own);
            for (claims, holder) in self.claims.iter_mut().zip([at_first, at_second]) {
                let Some(holder) = holder.filter(|_| pieces[0].cell < CONSTANT) else { continue };
                let claim = Claim { holder, first_cell: pieces[0].cell, operand: it.index };
                for piece in pieces {
                    let other = claims.get_or(inst, piece.cell, claim);
                    let agrees = other.holder == holder && other.first_cell == claim.first_cell;
                    require!(agrees, site(it), "it overlaps operand {}", other.operand);
                }
            }
        }
        Ok(())
    }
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
    fn get_or(&mut self, inst: Inst, key: u32, first: T) -> &mut T {
        let note = grown_to(&mut self.0, key);
        if note.0 != Some(inst) {
            *note = (Some(inst), first);
        }
        &mut note.1
    }
}
