//! One numbering for everything that can hold bits: registers, then spill slots, then the client's slots as they
//! turn up. Far above those lie the cells that stand for no storage.
//!
//! Needs: fewer than 2^29 values, and as few slots. Promises: every number is below 2^31.

use alloc::vec::Vec;

use hashbrown::HashMap;

use crate::{Reg, Slot};

/// The cell of a reference in a register that a second return restores, where no collector can update it.
pub const FROZEN: u32 = CONSTANT - 4;
/// The cell of a need that any def meets, and that a reference fails without one. Each root has such a need.
pub const DEFINED: u32 = CONSTANT - 3;
/// The cell of a need that any def meets, and that so shows only whether its value is defined.
pub const ANYWHERE: u32 = CONSTANT - 2;
/// The cell of a need that has been overwritten.
pub const LOST: u32 = CONSTANT - 1;
/// With a value's number added, the cell that always holds that constant.
const CONSTANT: u32 = 1 << 30;
/// With a position in `literals` added, the cell that stands for the constant registers with those bits.
const LITERAL: u32 = CONSTANT + (1 << 29);

pub struct Cells {
    register_count: u32,
    first_client: u32,
    /// The client slots, in order of their cells.
    clients: Vec<u32>,
    /// By client slot.
    client_cells: HashMap<u32, u32>,
    literals: Vec<i64>,
}

impl Cells {
    pub fn new(register_count: usize, spill_count: usize) -> Self {
        Self {
            register_count: register_count as u32,
            first_client: (register_count + spill_count) as u32,
            clients: Vec::new(),
            client_cells: HashMap::new(),
            literals: Vec::new(),
        }
    }

    /// Whether a cell is a register or a slot.
    #[inline]
    pub fn is_storage(cell: u32) -> bool {
        cell < FROZEN
    }

    pub fn of_constant(value: u32) -> u32 {
        CONSTANT + value
    }

    #[inline]
    pub fn of_slot(&mut self, slot: Slot) -> u32 {
        match slot {
            Slot::Spill(slot) => self.register_count + slot,
            Slot::Client(slot) => *self.client_cells.entry(slot).or_insert_with(|| {
                self.clients.push(slot);
                self.first_client + self.clients.len() as u32 - 1
            }),
        }
    }

    /// The cell that always holds these bits.
    pub fn of_literal(&mut self, bits: i64) -> u32 {
        let position = self.literals.iter().position(|&known| known == bits).unwrap_or_else(|| {
            self.literals.push(bits);
            self.literals.len() - 1
        });
        LITERAL + position as u32
    }

    pub fn register_count(&self) -> u32 {
        self.register_count
    }

    #[inline]
    pub fn reg(&self, cell: u32) -> Option<Reg> {
        (cell < self.register_count).then(|| Reg::from_index(cell as usize))
    }

    pub fn slot(&self, cell: u32) -> Option<Slot> {
        match cell.checked_sub(self.first_client) {
            Some(position) => self.clients.get(position as usize).copied().map(Slot::Client),
            None => cell.checked_sub(self.register_count).map(Slot::Spill),
        }
    }

    #[inline]
    pub fn is_client_slot(&self, cell: u32) -> bool {
        cell >= self.first_client && Self::is_storage(cell)
    }

    pub fn literal_bits(&self, cell: u32) -> Option<i64> {
        Some(self.literals[cell.checked_sub(LITERAL)? as usize])
    }
}
