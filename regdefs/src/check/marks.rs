//! What few functions say of their values: homes, references and the bits of constants.

use alloc::vec::Vec;

use hashbrown::{HashMap, HashSet};

use super::program::{CONSTANT, Piece};

/// With a position in `literals` added, the cell that stands for the constant registers with those bits.
const LITERAL: u32 = CONSTANT + (1 << 29);

/// Values go by their numbers.
#[derive(Default)]
pub(super) struct Marks {
    homes: Vec<(u32, Piece)>,
    /// By value.
    home_of: HashMap<u32, Piece>,
    /// By cell.
    owners: HashMap<u32, u32>,
    references: HashSet<u32>,
    bits: HashMap<u32, i64>,
    literals: Vec<i64>,
}

impl Marks {
    pub fn set_home(&mut self, value: u32, home: Piece) {
        self.homes.push((value, home));
        self.home_of.insert(value, home);
        self.owners.insert(home.cell, value);
    }

    pub fn set_reference(&mut self, value: u32) {
        self.references.insert(value);
    }

    pub fn set_bits(&mut self, value: u32, bits: i64) {
        self.bits.insert(value, bits);
    }

    #[inline]
    pub fn has_homes_or_references(&self) -> bool {
        !self.homes.is_empty() || !self.references.is_empty()
    }

    /// Each value that has a home, and that home.
    pub fn homes(&self) -> &[(u32, Piece)] {
        &self.homes
    }

    pub fn home(&self, value: u32) -> Option<Piece> {
        self.home_of.get(&value).copied()
    }

    /// The value whose home a cell is.
    pub fn owner(&self, cell: u32) -> Option<u32> {
        self.owners.get(&cell).copied()
    }

    pub fn is_reference(&self, value: u32) -> bool {
        self.references.contains(&value)
    }

    /// The cell that always holds these bits.
    pub fn literal(&mut self, bits: i64) -> u32 {
        let position = self.literals.iter().position(|&known| known == bits).unwrap_or_else(|| {
            self.literals.push(bits);
            self.literals.len() - 1
        });
        LITERAL + position as u32
    }

    /// Whether a cell always holds a constant.
    pub fn always_holds(&self, cell: u32, constant: u32) -> bool {
        match cell.checked_sub(LITERAL) {
            Some(position) => self.bits.get(&constant) == Some(&self.literals[position as usize]),
            None => cell == CONSTANT + constant,
        }
    }
}
