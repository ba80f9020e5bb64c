//! What the function says of each value: its type, whether it is a constant or a reference, and its home.
//!
//! Promises: a value that has been mentioned is in range and has one type of the machine's, no constant has a home
//! or is a reference, and no two values share a home. Queries take a value's number.

use alloc::vec::Vec;

use hashbrown::{HashMap, HashSet};

use super::Piece;
use crate::check::error::{CheckError, require};
use crate::growth::grown_to;
use crate::{Function, Machine, Site, Type, Value};

fn is_moved_by_collector(function: &impl Function, value: Value) -> bool {
    function.is_reference(value) || function.derived_from(value).is_some()
}

#[derive(Default)]
pub struct Values {
    /// By value, at least up to the highest that is mentioned.
    known: Vec<Option<Known>>,
    homes: Vec<(u32, Piece)>,
    /// By value.
    home_of: HashMap<u32, Piece>,
    /// By cell.
    owners: HashMap<u32, u32>,
    references: HashSet<u32>,
    bits: HashMap<u32, i64>,
}

#[derive(Clone, Copy)]
struct Known {
    ty: Type,
    is_constant: bool,
}

impl Values {
    /// Checks a mention of a value against the others. `in_client_slot` says how the value would lie in one.
    #[inline]
    pub fn mention<const W: usize>(
        &mut self,
        machine: Machine<W>,
        function: &impl Function,
        value: Value,
        site: Site,
        in_client_slot: impl FnOnce(u32) -> Piece,
    ) -> Result<(), CheckError> {
        if self.ty(value.index) == Some(value.ty) {
            return Ok(());
        }
        let exists = (value.index as usize) < function.value_count() && machine.owns_type(value.ty);
        require!(exists, site, "{value} is out of range, or its type is not this machine's");
        let is_constant = function.constant(value).is_some() || function.address(value).is_some();
        if let Some(known) =
            grown_to(&mut self.known, value.index).replace(Known { ty: value.ty, is_constant })
        {
            // A type made by `from_index` is unequal to the constant for the same type.
            require!(known.ty.index() == value.ty.index(), site, "{value} has two types");
            return Ok(());
        }
        let home = function.home(value);
        let is_reference = is_moved_by_collector(function, value);
        if is_constant {
            let is_plain = home.is_none() && !is_reference;
            require!(is_plain, site, "{value} is a constant, but has a home or is a reference");
            self.bits.extend(function.constant_bits(value).map(|bits| (value.index, bits)));
        }
        if is_reference {
            self.references.insert(value.index);
        }
        home.map_or(Ok(()), |slot| self.set_home(value, in_client_slot(slot), site))
    }

    #[inline(never)]
    fn set_home(&mut self, value: Value, home: Piece, site: Site) -> Result<(), CheckError> {
        let is_free = self.owners.insert(home.cell, value.index).is_none();
        require!(is_free, site, "{value} shares its home with another value");
        self.homes.push((value.index, home));
        self.home_of.insert(value.index, home);
        Ok(())
    }

    /// More than the number of any value that has been mentioned.
    pub fn count(&self) -> usize {
        self.known.len()
    }

    /// `None` if the value has not been mentioned.
    #[inline]
    pub fn ty(&self, value: u32) -> Option<Type> {
        Some((*self.known.get(value as usize)?)?.ty)
    }

    /// Needs: the value has been mentioned.
    #[inline]
    pub fn is_constant(&self, value: u32) -> bool {
        self.known[value as usize].is_some_and(|known| known.is_constant)
    }

    /// Those of a constant, if the function gives them.
    pub fn bits(&self, value: u32) -> Option<i64> {
        self.bits.get(&value).copied()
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

    /// Whether it is a reference, or derived from one.
    pub fn is_reference(&self, value: u32) -> bool {
        self.references.contains(&value)
    }
}
