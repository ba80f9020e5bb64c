//! What the registers hold. A value is in at most one of them.
//!
//! A value with a home is the exception to free eviction, since the client reads the home. Its register is *dirty* from
//! a def until the value is written back, and is not given up before that.

use super::Walk;
use crate::allocator::fast::notes::{Op, Position};
use crate::allocator::lir::ValueId;
use crate::allocator::regfile::{ByRank, Mask, Rank};
use crate::allocator::table::EntityRef;

pub struct Registers<const W: usize> {
    pub occupied: Mask<W>,
    pub dirty: Mask<W>,
    /// By rank. Only those of occupied registers mean anything.
    holders: ByRank<ValueId, W>,
}

#[derive(Clone, Copy)]
pub struct Held {
    pub value: ValueId,
    pub reg: Rank,
}

/// The registers as they were at some point.
#[derive(Clone, Copy, Default)]
pub struct Saved<const W: usize> {
    /// The part of the walk's list of `Held`s.
    pub start: u32,
    pub end: u32,
    pub dirty: Mask<W>,
}

impl<const W: usize> Default for Registers<W> {
    fn default() -> Self {
        Self { occupied: Mask::EMPTY, dirty: Mask::EMPTY, holders: ByRank::all(ValueId::default()) }
    }
}

impl<const W: usize> Registers<W> {
    #[inline]
    pub fn holder(&self, reg: Rank) -> ValueId {
        self.holders[reg]
    }

    #[inline]
    fn holds(&self, reg: Rank, value: ValueId) -> bool {
        self.occupied.meets(Mask::of(reg)) & (self.holder(reg) == value)
    }

    #[inline]
    pub fn fill(&mut self, reg: Rank, value: ValueId) {
        self.holders[reg] = value;
        self.occupied |= Mask::of(reg);
    }

    /// Their values are forgotten, whether dirty or not.
    #[inline]
    pub fn release(&mut self, regs: Mask<W>) {
        self.occupied -= regs;
        self.dirty -= regs;
    }
}

impl<const W: usize> Saved<W> {
    #[inline]
    pub fn range(self) -> core::ops::Range<usize> {
        self.start as usize..self.end as usize
    }
}

impl<const W: usize> Walk<'_, W> {
    /// The register that holds a value, if any does.
    #[inline]
    pub(super) fn find(&self, value: ValueId) -> Option<Rank> {
        let reg = self.info(value).reg;
        self.registers.holds(reg, value).then_some(reg)
    }

    /// Moves a value's next use on past this one, and finds its register.
    #[inline]
    pub(super) fn pass_use(&mut self, op: &Op) -> Option<Rank> {
        let info = &mut self.values[op.value.index()];
        info.next_use = op.next_use;
        self.registers.holds(info.reg, op.value).then_some(info.reg)
    }

    /// That register as a set.
    #[inline]
    pub(super) fn registers_of(&self, value: ValueId) -> Mask<W> {
        let reg = self.info(value).reg;
        Mask::of_if(reg, self.registers.holder(reg) == value) & self.registers.occupied
    }

    #[inline]
    pub(super) fn occupy(&mut self, reg: Rank, value: ValueId) {
        self.registers.fill(reg, value);
        self.info_mut(value).reg = reg;
    }

    /// Releases the values that are dead at this position, and saves the rest.
    #[inline(always)]
    pub(super) fn save(&mut self, position: Position) -> Saved<W> {
        let start = self.buffers.held.len() as u32;
        let held = &mut self.buffers.held;
        let mut live = self.registers.dirty;
        for reg in self.registers.occupied {
            let value = self.registers.holder(reg);
            if self.values[value.index()].end >= position || live.meets(Mask::of(reg)) {
                live |= Mask::of(reg);
                held.push(Held { value, reg });
            }
        }
        self.registers.occupied = live;
        Saved { start, end: self.buffers.held.len() as u32, dirty: self.registers.dirty }
    }

    /// Goes back to a saved state, without the values that are dead at this position.
    #[inline]
    pub(super) fn restore(&mut self, saved: Saved<W>, position: Position) {
        let live = self.restore_all(saved, position);
        self.registers.occupied = live | saved.dirty;
    }

    /// Goes back to a saved state. Returns the registers whose values are live at this position.
    #[inline(always)]
    pub(super) fn restore_all(&mut self, saved: Saved<W>, position: Position) -> Mask<W> {
        let mut occupied = Mask::EMPTY;
        let mut live = Mask::EMPTY;
        for &Held { value, reg } in &self.buffers.held[saved.range()] {
            let info = &mut self.values[value.index()];
            info.reg = reg;
            self.registers.holders[reg] = value;
            occupied |= Mask::of(reg);
            live |= Mask::of_if(reg, info.end >= position);
        }
        self.registers.occupied = occupied;
        self.registers.dirty = saved.dirty;
        live
    }
}
