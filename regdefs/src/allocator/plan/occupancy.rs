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
    #[inline(always)]
    pub fn free(&self, mut registers: Mask<W>, points: Span<Point>) -> Mask<W> {
        for (word, bits) in words(points) {
            let Some(&busy) = self.busy.get(word) else { break };
            if bits == !0 {
                registers -= busy;
            } else {
                let row = &self.bits[word * self.registers..][..self.registers];
                registers -= (registers & busy).keep(|rank| row[rank.index()] & bits != 0);
            }
            if registers.is_empty() {
                break;
            }
        }
        registers
    }

    /// The first of these registers that is free at all these points.
    #[inline(always)]
    pub fn first_free(&self, registers: Mask<W>, points: Span<Point>) -> Option<Rank> {
        let is_free = |&rank: &Rank| {
            words(points).all(|(word, bits)| {
                self.bits.get(word * self.registers + rank.index()).is_none_or(|own| own & bits == 0)
            })
        };
        registers.into_iter().find(is_free)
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

/// The words of 64 points that a span touches, each with the bits that it has there.
#[inline(always)]
pub fn words(points: Span<Point>) -> impl Iterator<Item = (usize, u64)> {
    let (start, end) = (points.start.index(), points.end.index());
    let (first, last) = (start / 64, end.saturating_sub(1) / 64);
    let (low, high) = (!0 << (start % 64), !0 >> (end.wrapping_neg() % 64));
    (first..last + 1).map(move |word| {
        (word, (if word == first { low } else { !0 }) & if word == last { high } else { !0 })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_register_is_busy_at_just_the_points_that_are_taken_and_not_released() {
        let (mut occupancy, register) = (Occupancy::<1>::default(), Mask::of(Rank::new(2)));
        let span = |start, end| Span::new(Point::new(start), Point::new(end));
        occupancy.reset(256, 4);
        occupancy.take(register, span(60, 200));
        occupancy.release(register, span(64, 130));
        let is_free = |start, end| !occupancy.free(register, span(start, end)).is_empty();
        assert!(is_free(0, 60) && is_free(64, 130) && is_free(200, 256));
        assert!(!is_free(0, 61) && !is_free(63, 128) && !is_free(64, 131) && !is_free(199, 256));
    }
}
