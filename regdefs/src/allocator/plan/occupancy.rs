//! Which registers the plan has promised at which points: one bit per register and point.

use alloc::vec::Vec;

use crate::allocator::lir::Point;
use crate::allocator::regfile::{Mask, Rank};
use crate::allocator::table::{EntityRef, Span, refill};

#[derive(Default)]
pub struct Occupancy<const W: usize> {
    registers: usize,
    /// For each 64 points, a word per register.
    bits: Vec<u64>,
    /// For each 64 points, the registers whose word is not zero. Empty if there is no plan.
    busy: Vec<Mask<W>>,
}

impl<const W: usize> Occupancy<W> {
    pub fn reset(&mut self, points: usize, registers: usize) {
        self.registers = registers;
        refill(&mut self.bits, points.div_ceil(64) * registers, 0);
        refill(&mut self.busy, points.div_ceil(64), Mask::EMPTY);
    }

    /// Those of these registers that are free at all these points; all of them, if there is no plan.
    #[inline]
    pub fn free(&self, registers: Mask<W>, points: Span<Point>) -> Mask<W> {
        self.free_at_ends(self.free_in_whole_words(registers, points), points)
    }

    /// Those that are free throughout a live range.
    #[inline(always)]
    pub fn free_throughout(&self, mut registers: Mask<W>, range: &[Span<Point>]) -> Mask<W> {
        // Whole words rule out many registers at once, and leave few to be tested at the segments' ends.
        for &segment in range {
            registers = self.free_in_whole_words(registers, segment);
            if registers.is_empty() {
                return registers;
            }
        }
        range.iter().fold(registers, |free, &segment| self.free_at_ends(free, segment))
    }

    #[inline]
    fn free_in_whole_words(&self, registers: Mask<W>, points: Span<Point>) -> Mask<W> {
        let whole =
            self.busy.get(points.start.index().div_ceil(64)..points.end.index() / 64).unwrap_or_default();
        whole.iter().fold(registers, |free, &busy| free - busy)
    }

    /// Looks only at the first and the last word that the points touch.
    #[inline(always)]
    fn free_at_ends(&self, mut registers: Mask<W>, points: Span<Point>) -> Mask<W> {
        for (word, bits) in ends(points) {
            if let Some(&busy) = self.busy.get(word).filter(|busy| bits != 0 && busy.meets(registers)) {
                let row = &self.bits[word * self.registers..][..self.registers];
                registers -= (registers & busy).keep(|rank| row[rank.index()] & bits != 0);
            }
        }
        registers
    }

    /// The first register that is free at all these points, in the first set that has one. Needs: a plan, and points of
    /// the function.
    #[inline(always)]
    pub fn first_free(&self, sets: [Mask<W>; 2], points: Span<Point>) -> Option<Rank> {
        let [(first, low), (last, high)] = ends(points);
        let between =
            if first + 1 < last { self.free_in_whole_words(!Mask::EMPTY, points) } else { !Mask::EMPTY };
        let [first, last] = [first, last].map(|word| word * self.registers);
        let is_free =
            |rank: &Rank| self.bits[first + rank.index()] & low | self.bits[last + rank.index()] & high == 0;
        for set in sets {
            if let Some(found) = (set & between).into_iter().find(is_free) {
                return Some(found);
            }
        }
        None
    }

    #[inline(always)]
    pub fn take(&mut self, registers: Mask<W>, points: Span<Point>) {
        for (word, bits) in words(points) {
            self.busy[word] |= registers;
            registers.into_iter().for_each(|rank| self.bits[word * self.registers + rank.index()] |= bits);
        }
    }

    pub fn release(&mut self, registers: Mask<W>, points: Span<Point>) {
        for (word, bits) in words(points) {
            for rank in registers & self.busy[word] {
                let own = &mut self.bits[word * self.registers + rank.index()];
                *own &= !bits;
                self.busy[word] -= Mask::of_if(rank, *own == 0);
            }
        }
    }
}

/// The first and the last word of 64 points that a span touches, each with the bits that it has there. If they are one
/// word, the first has all the bits.
#[inline(always)]
fn ends(points: Span<Point>) -> [(usize, u64); 2] {
    let [start, end] = [points.start, points.end].map(Point::index);
    let first = start / 64;
    let last = end.saturating_sub(1) / 64;
    let low = !0 << (start % 64);
    let high = !0 >> (end.wrapping_neg() % 64);
    if first == last { [(first, low & high), (last, 0)] } else { [(first, low), (last, high)] }
}

/// Every word that a span touches, each with the bits that it has there.
#[inline]
pub fn words(points: Span<Point>) -> impl Iterator<Item = (usize, u64)> {
    let [(first, low), (last, high)] = ends(points);
    let bits = move |word| match word {
        _ if word == first => low,
        _ if word == last => high,
        _ => !0,
    };
    (first..last + 1).map(move |word| (word, bits(word)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_register_is_busy_at_just_the_points_that_are_taken_and_not_released() {
        let mut occupancy = Occupancy::<1>::default();
        let register = Mask::of(Rank::new(2));
        let span = |start, end| Span::new(Point::new(start), Point::new(end));
        occupancy.reset(256, 4);
        occupancy.take(register, span(60, 200));
        occupancy.release(register, span(64, 130));
        let is_free = |start, end| !occupancy.free(register, span(start, end)).is_empty();
        assert!(is_free(0, 60) && is_free(64, 130) && is_free(200, 256));
        assert!(!is_free(0, 61) && !is_free(63, 128) && !is_free(64, 131) && !is_free(199, 256));
    }
}
