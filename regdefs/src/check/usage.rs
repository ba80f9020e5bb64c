//! What the code does to each register and slot, on any path.
//!
//! Needs: to hear of every write, load and clobber. Promises: the facts by which `saves` judges the lists of saved
//! and used registers.

use alloc::vec::Vec;

use super::program::Piece;
use crate::growth::grown_to;
use crate::{Reg, RegSet, Site};

#[derive(Default)]
pub(super) struct Usage<const W: usize> {
    /// By cell.
    fates: Vec<Fate>,
    /// Registers that lose bits which the function's own convention keeps, though no value is written there.
    clobbered: RegSet<W>,
    /// Registers that an operand holds without any instruction having to write them.
    held: RegSet<W>,
    /// The cell and site of the first load from each cell that nothing had written yet.
    early_loads: Vec<(u32, Site)>,
}

/// The most that has happened to a cell so far.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    #[default]
    Untouched,
    Loaded,
    /// An argument is there already. The register is in use, but has lost nothing.
    Received,
    Written,
}

impl<const W: usize> Usage<W> {
    #[inline]
    pub fn write(&mut self, pieces: &[Piece]) {
        pieces.iter().for_each(|piece| *grown_to(&mut self.fates, piece.cell) = Fate::Written);
    }

    pub fn receive(&mut self, pieces: &[Piece]) {
        for piece in pieces {
            let fate = grown_to(&mut self.fates, piece.cell);
            *fate = Fate::Received.max(*fate);
        }
    }

    #[inline]
    pub fn load(&mut self, cell: u32, site: Site) {
        let fate = grown_to(&mut self.fates, cell);
        if *fate == Fate::Untouched {
            *fate = Fate::Loaded;
            self.early_loads.push((cell, site));
        }
    }

    pub fn clobber(&mut self, regs: RegSet<W>) {
        self.clobbered |= regs;
    }

    /// Needs: the cells are registers.
    pub fn hold(&mut self, pieces: impl IntoIterator<Item = Piece>) {
        self.held.extend(pieces.into_iter().map(|piece| Reg::from_index(piece.cell as usize)));
    }

    /// The first load from a cell that nothing writes, and that is not one of those which start with a value.
    pub fn blind_load(&self, starts_filled: impl Fn(u32) -> bool) -> Option<Site> {
        let is_blind = |cell: u32| self.fate(cell as usize) == Fate::Loaded && !starts_filled(cell);
        self.early_loads.iter().find(|load| is_blind(load.0)).map(|load| load.1)
    }

    /// Whether a def or an edit puts a value there.
    pub fn is_filled(&self, reg: Reg) -> bool {
        self.fate(reg.index()) >= Fate::Received
    }

    /// Whether it loses bits that the function's own convention keeps.
    pub fn is_destroyed(&self, reg: Reg) -> bool {
        self.fate(reg.index()) == Fate::Written || self.clobbered.contains(reg)
    }

    pub fn is_held(&self, reg: Reg) -> bool {
        self.held.contains(reg)
    }

    fn fate(&self, cell: usize) -> Fate {
        self.fates.get(cell).copied().unwrap_or_default()
    }
}
