//! The register state: which value each register holds, whether memory has it too, and which free registers still
//! hold a copy.
//!
//! Between instructions a live value *occupies* at most one run, and one that occupies none is in memory. So the
//! state's size follows the machine, not the number of live values.

use alloc::vec::Vec;
use core::hint::select_unpredictable as select;

use crate::allocator::lir::{Op, ValueId};
use crate::allocator::regfile::{ByRank, Mask, Rank};
use crate::allocator::table::{EntityRef, PackedOption, Table};

/// The value in each register of one word.
pub type Holders = [ValueId; 64];

pub struct Registers<const W: usize> {
    /// Every register that holds part of a value.
    occupied: Mask<W>,
    /// The first register of each value. Kept only if values may take runs.
    starts: Mask<W>,
    /// Among the starts, the values that memory does not have.
    dirty: Mask<W>,
    /// The starts of free runs that still have the value of their `holders`.
    copies: Mask<W>,
    /// Every register that has held a value.
    ever_used: Mask<W>,
    /// For an occupied register or the start of a copy, its value.
    holders: ByRank<ValueId, W>,
    /// For the start of a value or a copy, its run. Kept only if values may take runs.
    runs: Vec<Mask<W>>,
    /// The start that each value last occupied. It counts only while that start still has the value, so that
    /// releasing any number of values is one operation on masks.
    locations: Table<ValueId, Rank>,
}

impl<const W: usize> Default for Registers<W> {
    fn default() -> Self {
        let none = Mask::EMPTY;
        Self {
            occupied: none,
            starts: none,
            dirty: none,
            copies: none,
            ever_used: none,
            holders: ByRank::all(ValueId::default()),
            runs: Vec::new(),
            locations: Table::default(),
        }
    }
}

impl<const W: usize> Registers<W> {
    pub fn reset(&mut self, values: usize) {
        [self.occupied, self.starts, self.dirty, self.copies, self.ever_used] = [Mask::EMPTY; 5];
        self.runs.resize(if Mask::<W>::HAS_RUNS { W * 64 } else { 0 }, Mask::EMPTY);
        self.locations.grow(values, Rank::default());
    }

    #[inline]
    pub fn occupied(&self) -> Mask<W> {
        self.occupied
    }

    #[inline]
    pub fn starts(&self) -> Mask<W> {
        if Mask::<W>::HAS_RUNS { self.starts } else { self.occupied }
    }

    #[inline]
    pub fn ever_used(&self) -> Mask<W> {
        self.ever_used
    }

    /// Where a value starts, if it occupies a run.
    #[inline]
    pub fn location(&self, value: ValueId) -> PackedOption<Rank> {
        let start = self.locations[value];
        select(
            self.starts().meets(Mask::of(start)) & (self.holder(start) == value),
            start.into(),
            None.into(),
        )
    }

    /// The same as a set.
    #[inline]
    pub fn start_of(&self, value: ValueId) -> Mask<W> {
        self.location(value).expand().map_or(Mask::EMPTY, Mask::of)
    }

    /// Where a value starts, if that is among `starts`.
    #[inline]
    pub fn location_in(&self, value: ValueId, starts: Mask<W>) -> Option<Rank> {
        let start = self.locations[value];
        ((self.starts() & starts).meets(Mask::of(start)) && self.holder(start) == value).then_some(start)
    }

    /// The value that occupies a register. It stays on record until another does.
    #[inline]
    pub fn holder(&self, reg: Rank) -> ValueId {
        self.holders[reg]
    }

    /// Every holder, by rank.
    pub fn holders(&self) -> &[ValueId] {
        self.holders.0.as_flattened()
    }

    #[inline]
    pub fn holders_by_word(&self) -> &[Holders; W] {
        &self.holders.0
    }

    /// The starts of the values that memory does not have.
    #[inline]
    pub fn dirty(&self) -> Mask<W> {
        self.dirty & self.starts()
    }

    /// The run of the value that occupies this start.
    #[inline]
    pub fn run_at(&self, start: Rank) -> Mask<W> {
        if Mask::<W>::HAS_RUNS { self.runs[start.index()] } else { Mask::of(start) }
    }

    #[inline]
    pub fn is_dirty(&self, start: Rank) -> bool {
        self.dirty.has(start)
    }

    /// Whether a value occupies a run and memory does not have it.
    #[inline]
    pub fn holds_dirty(&self, value: ValueId) -> bool {
        self.location_in(value, self.dirty).is_some()
    }

    /// The starts of the values that these uses are the last to need.
    #[inline]
    pub fn dying_in(&self, uses: &[Op]) -> Mask<W> {
        let dying = uses.iter().map(|op| {
            let start = self.locations[op.value];
            Mask::of_if(start, op.dies() & (self.holder(start) == op.value))
        });
        dying.fold(Mask::EMPTY, |all, start| all | start) & self.starts()
    }

    /// The registers of the values at these starts.
    #[inline]
    pub fn runs_at(&self, starts: Mask<W>) -> Mask<W> {
        if Mask::<W>::HAS_RUNS {
            starts.into_iter().fold(starts, |all, start| all | self.run_at(start))
        } else {
            starts
        }
    }

    /// The starts of all copies.
    #[inline]
    pub fn copies(&self) -> Mask<W> {
        self.copies
    }

    /// One of these starts that has a copy of the value.
    #[inline]
    pub fn copy_among(&self, value: ValueId, starts: Mask<W>) -> Option<Rank> {
        (starts & self.copies).into_iter().find(|&start| self.holder(start) == value)
    }

    /// Needs: the value occupies nothing, and nothing occupies `run`.
    #[inline]
    pub fn occupy(&mut self, value: ValueId, start: Rank, run: Mask<W>, is_dirty: bool) {
        debug_assert!(!self.occupied.meets(run), "a register holds one value");
        debug_assert!(self.location(value).is_none(), "a value occupies one run");
        self.overwrite(run);
        self.occupied |= run;
        self.starts |= Mask::of_if(start, Mask::<W>::HAS_RUNS);
        self.dirty = (self.dirty - Mask::of(start)) | Mask::of_if(start, is_dirty);
        self.locations[value] = start;
        self.label(value, start, run);
    }

    /// Fills empty registers. `at` gives the value at each of the `offered` starts, its run, and whether it is needed.
    #[inline(always)]
    pub fn fill(&mut self, offered: Mask<W>, dirty: Mask<W>, at: impl Fn(Rank) -> (ValueId, Mask<W>, bool)) {
        let mut starts = Mask::EMPTY;
        let mut occupied = Mask::EMPTY;
        for start in offered {
            let (value, run, is_needed) = at(start);
            self.locations[value] = start;
            self.label(value, start, run);
            starts |= Mask::of_if(start, is_needed);
            occupied |= select(is_needed, run, Mask::EMPTY);
        }
        self.starts = starts;
        self.occupied = occupied;
        self.dirty = dirty;
    }

    /// An instruction has given the value new contents at this start, so its copies are stale.
    #[inline]
    pub fn define(&mut self, value: ValueId, start: Rank, run: Mask<W>, is_dirty: bool) {
        self.forget_copies_of(value);
        self.occupy(value, start, run, is_dirty);
    }

    /// Something that is not tracked has been written to these registers.
    #[inline]
    pub fn overwrite(&mut self, registers: Mask<W>) {
        self.ever_used |= registers;
        self.forget_copies(registers);
    }

    #[inline]
    pub fn forget_copies(&mut self, registers: Mask<W>) {
        self.copies = if Mask::<W>::HAS_RUNS {
            self.copies.keep(|start| !self.run_at(start).meets(registers))
        } else {
            self.copies - registers
        };
    }

    #[inline]
    pub fn forget_copies_of(&mut self, value: ValueId) {
        self.copies = self.copies.keep(|start| self.holder(start) != value);
    }

    /// Remembers that a run has the value too, unless some value occupies part of it.
    #[inline]
    pub fn note_copy(&mut self, value: ValueId, start: Rank, run: Mask<W>) {
        if !self.occupied.meets(run) {
            self.overwrite(run);
            self.copies |= Mask::of(start);
            self.label(value, start, run);
        }
    }

    #[inline]
    fn label(&mut self, value: ValueId, start: Rank, run: Mask<W>) {
        self.holders[start] = value;
        if Mask::<W>::HAS_RUNS {
            self.runs[start.index()] = run;
            run.into_iter().for_each(|reg| self.holders[reg] = value);
        }
    }

    /// Changes which run a value occupies, once both have it. The old one is left as a copy.
    pub fn shift(&mut self, from: Rank, to: Rank, run: Mask<W>) {
        let value = self.holder(from);
        let old_run = self.run_at(from);
        self.release_all(Mask::of(from));
        self.occupy(value, to, run, self.is_dirty(from));
        self.note_copy(value, from, old_run);
    }

    /// Memory now has the value at this start.
    pub fn mark_clean(&mut self, start: Rank) {
        self.dirty -= Mask::of(start);
    }

    pub fn mark_dirty(&mut self, start: Rank) {
        self.dirty |= Mask::of(start);
    }

    /// The value no longer occupies anything.
    #[inline]
    pub fn release(&mut self, value: ValueId) {
        if let Some(start) = self.location(value).expand() {
            self.release_all(Mask::of(start));
        }
    }

    /// Releases the values at these starts.
    #[inline]
    pub fn release_all(&mut self, starts: Mask<W>) {
        self.occupied -= self.runs_at(starts);
        self.starts -= starts;
    }

    /// Empties every register.
    pub fn clear(&mut self) {
        [self.occupied, self.starts, self.copies] = [Mask::EMPTY; 3];
    }

    /// Checks that the fields agree with one another.
    ///
    /// # Panics
    /// If they do not.
    pub fn verify(&self) {
        let mut covered = Mask::EMPTY;
        for start in self.starts() {
            let value = self.holder(start);
            let run = self.run_at(start);
            assert_eq!(self.locations[value], start, "a holder knows where it is");
            assert!(run.into_iter().all(|reg| self.holder(reg) == value), "a run has one holder");
            assert!(!covered.meets(run), "runs do not overlap");
            covered |= run;
        }
        assert_eq!(covered, self.occupied, "just the runs of values are occupied");
        for run in self.copies.into_iter().map(|start| self.run_at(start)) {
            assert!(!covered.meets(run), "a copy lies in registers that hold nothing else");
            covered |= run;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pair(start: usize) -> (Rank, Mask<2>) {
        (Rank::new(start), Mask::of(Rank::new(start)) | Mask::of(Rank::new(start + 1)))
    }

    fn with_a_copy() -> (Registers<2>, ValueId) {
        let mut registers = Registers::default();
        let value = ValueId::new(0);
        registers.reset(2);
        registers.occupy(value, pair(0).0, pair(0).1, true);
        registers.note_copy(value, pair(2).0, pair(2).1);
        assert_eq!(registers.copy_among(value, !Mask::EMPTY), Some(Rank::new(2)));
        (registers, value)
    }

    #[test]
    fn a_copy_ends_when_any_register_of_its_run_is_taken() {
        let (mut registers, value) = with_a_copy();
        registers.occupy(ValueId::new(1), pair(3).0, pair(3).1, false);
        registers.verify();
        assert_eq!(registers.copy_among(value, !Mask::EMPTY), None);
    }

    #[test]
    fn a_copy_ends_when_its_value_is_defined_again() {
        let (mut registers, value) = with_a_copy();
        registers.release(value);
        registers.define(value, pair(6).0, pair(6).1, true);
        registers.verify();
        assert_eq!(registers.copy_among(value, !Mask::EMPTY), None);
    }

    #[test]
    #[should_panic = "a holder knows where it is"]
    fn a_state_that_contradicts_itself_is_caught() {
        let (mut registers, value) = with_a_copy();
        registers.locations[value] = Rank::new(4);
        registers.verify();
    }
}
