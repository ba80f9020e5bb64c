//! Improves a region's assigned registers once every piece has had its turn.
//!
//! Needs: the occupancy has every assigned register of the region. Promises: it still does, and no piece of a hot loop that fits
//! loses its register.
//!
//! A piece that is not where its copies, its operands or its calls would have it takes that register, and the few
//! pieces in its way choose again. The change stands if all of them together then cost less.

use alloc::vec::Vec;

use super::choice::Region;
use super::pieces::PieceId;
use super::{Plan, Planner};
use crate::allocator::analysis::Facts;
use crate::allocator::decisions::{Decision, Journal};
use crate::allocator::regfile::{Mask, Rank};
use crate::allocator::table::{EntityRef, PackedOption};

/// A piece that bears less of its region's cost than this is left alone.
const LEAST_SHARE: f32 = 0.02;
/// As a share of the cost. It keeps rounding errors from passing for gains.
const LEAST_GAIN: f32 = 0.01;
/// No more pieces than this make way for another.
const MAX_RIVALS: usize = 3;
/// Pairs of pieces that may be compared: for each piece of the region, and regardless.
const PAIRS_PER_PIECE: usize = 32;
const FREE_PAIRS: usize = 1 << 10;

impl<const W: usize> Planner<W> {
    pub(super) fn recolor(
        &mut self,
        facts: &Facts,
        region: &Region<W>,
        plan: &mut Plan<W>,
        journal: &mut Journal,
    ) {
        self.holders.resize(W * 64, Vec::new());
        self.holders[..facts.file.len().min(W * 64)].iter_mut().for_each(Vec::clear);
        for index in 0..self.queue.len() {
            self.list_as_holder(facts, self.queue[index]);
        }
        let mut pairs_left = FREE_PAIRS + PAIRS_PER_PIECE * self.queue.len();
        let total: f32 = self.queue.iter().map(|&id| self.chooser.cost(facts, &self.pieces, id)).sum();
        for index in 0..self.queue.len() {
            let id = self.queue[index];
            if self.chooser.cost(facts, &self.pieces, id) <= total * LEAST_SHARE {
                continue;
            }
            for start in self.wanted_starts(facts, plan, id) {
                let Some((rivals, count)) = self.rivals(facts, id, start, &mut pairs_left) else { continue };
                if let Some(gain) = self.try_to_move(facts, region, (id, start), &rivals[..count], plan) {
                    let value = facts.client(self.pieces.all()[id].value);
                    journal.record(|| Decision::Recolored { value, home: facts.file.reg(start), gain });
                    break;
                }
            }
        }
    }

    fn home_run(&self, facts: &Facts, id: PieceId) -> Mask<W> {
        let piece = &self.pieces.all()[id];
        piece.assigned.expand().map_or(Mask::EMPTY, |assigned| facts.run(piece.value, assigned))
    }

    fn list_as_holder(&mut self, facts: &Facts, id: PieceId) {
        self.home_run(facts, id).into_iter().for_each(|reg| self.holders[reg.index()].push(id));
    }

    /// Where a piece would cost less than it does. No further save is taken on for that.
    fn wanted_starts(&self, facts: &Facts, plan: &Plan<W>, id: PieceId) -> Mask<W> {
        let (piece, crossing) = (&self.pieces.all()[id], self.chooser.crossing(facts, &self.pieces, id));
        let mut wanted = if crossing.surviving.member(piece.assigned).is_some() {
            Mask::EMPTY
        } else {
            crossing.surviving
        };
        for demand in self.pieces.demands(id) {
            let starts = demand.wanted.starts(facts, |other| self.pieces.all()[other].assigned);
            wanted |= if starts.member(piece.assigned).is_some() {
                Mask::EMPTY
            } else {
                starts & crossing.surviving
            };
        }
        facts.fitting(piece.value, wanted & facts.acceptable(piece.value), !(facts.file.costly() - plan.paid))
    }

    /// The pieces that are in the way at a start, and their number, if they are few.
    fn rivals(
        &self,
        facts: &Facts,
        id: PieceId,
        start: Rank,
        pairs_left: &mut usize,
    ) -> Option<([PieceId; MAX_RIVALS], usize)> {
        let (mut rivals, mut count) = ([id; MAX_RIVALS], 0);
        for reg in facts.run::<W>(self.pieces.all()[id].value, start) {
            for &other in &self.holders[reg.index()] {
                *pairs_left = pairs_left.checked_sub(1 + self.pieces.segments(other).len() / 4)?;
                if other != id
                    && self.home_run(facts, other).has(reg)
                    && !rivals.contains(&other)
                    && self.pieces.meet(id, other)
                {
                    *rivals.get_mut(count)? = other;
                    count += 1;
                }
            }
        }
        Some((rivals, count))
    }

    /// Returns what the move saves, if it stands.
    fn try_to_move(
        &mut self,
        facts: &Facts,
        region: &Region<W>,
        (id, start): (PieceId, Rank),
        rivals: &[PieceId],
        plan: &mut Plan<W>,
    ) -> Option<f32> {
        let all = || rivals.iter().copied().chain([id]);
        let cost = |this: &Self| {
            all()
                .map(|id| this.chooser.cost(facts, &this.pieces, id) + this.border_cost(facts, region, id))
                .sum::<f32>()
        };
        let (before, paid) = (cost(self), plan.paid);
        let mut assignments = [None.into(); MAX_RIVALS + 1];
        all().zip(&mut assignments).for_each(|(id, assigned)| *assigned = self.pieces.all()[id].assigned);
        all().for_each(|id| self.rehome(facts, id, None.into(), plan));
        self.rehome(facts, id, start.into(), plan);
        rivals.iter().for_each(|&rival| self.take_turn(facts, region, rival, plan, &mut Journal::default()));
        let saves = ((plan.paid - paid) & facts.file.costly()).len() as f32
            * region.saves
            * facts.prices(self.pieces.all()[id].value).save();
        let gain = before - cost(self) - saves;
        if gain > before * LEAST_GAIN
            && !(region.is_promised && all().any(|id| self.pieces.all()[id].assigned.is_none()))
        {
            all().for_each(|id| self.list_as_holder(facts, id));
            return Some(gain);
        }
        all().for_each(|id| self.rehome(facts, id, None.into(), plan));
        all().zip(assignments).for_each(|(id, assigned)| self.rehome(facts, id, assigned, plan));
        plan.paid = paid;
        None
    }

    /// A piece whose assigned register is not the one that it has outside moves on the way in and on the way out.
    fn border_cost(&self, facts: &Facts, region: &Region<W>, id: PieceId) -> f32 {
        let piece = &self.pieces.all()[id];
        let outer = self.outer.of(piece.web).reg;
        if outer.is_none() || outer == piece.assigned {
            0.0
        } else {
            2.0 * region.entries * facts.prices(piece.value).copy
        }
    }

    fn rehome(&mut self, facts: &Facts, id: PieceId, assigned: PackedOption<Rank>, plan: &mut Plan<W>) {
        let run = self.home_run(facts, id);
        self.pieces.segments(id).iter().for_each(|segment| plan.occupancy.release(run, *segment));
        let piece = self.pieces.get_mut(id);
        (piece.assigned, piece.crossings) = (None.into(), 0.0);
        if let Some(assigned) = assigned.expand() {
            self.settle(facts, id, assigned, self.chooser.crossing(facts, &self.pieces, id), plan);
        }
    }
}
