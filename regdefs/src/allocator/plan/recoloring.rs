//! Improves a region's assignments once every piece has had its turn.
//!
//! Needs: the occupancy has every register that the region has assigned. Promises: it still does, and no piece of a hot
//! loop that fits loses its register.
//!
//! A piece that is not where its copies, its operands or its calls would have it takes that register, and the few
//! pieces in its way choose again. The change stands if all of them together then cost less.

use alloc::vec::Vec;

use super::advice::Plan;
use super::choice::Region;
use super::pieces::PieceId;
use super::region::RegionAssigner;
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

pub struct Recoloring<'a, const W: usize> {
    pub facts: &'a Facts,
    pub region: &'a Region<W>,
    pub assigner: &'a mut RegionAssigner<W>,
    pub plan: &'a mut Plan<W>,
    /// By register, the pieces that have had it at some time.
    pub holders: &'a mut Vec<Vec<PieceId>>,
}

impl<const W: usize> Recoloring<'_, W> {
    pub fn run(mut self, queue: &[PieceId], journal: &mut Journal) {
        let facts = self.facts;
        let total: f32 = queue.iter().map(|&id| self.cost(id)).sum();
        if total == 0.0 {
            return;
        }
        self.holders.resize(W * 64, Vec::new());
        self.holders[..facts.file.len().min(W * 64)].iter_mut().for_each(Vec::clear);
        queue.iter().for_each(|&id| self.list_as_holder(id));
        let mut pairs_left = FREE_PAIRS + PAIRS_PER_PIECE * queue.len();
        for &id in queue {
            if self.cost(id) <= total * LEAST_SHARE {
                continue;
            }
            for start in self.wanted_starts(id) {
                let Some((rivals, count)) = self.rivals(id, start, &mut pairs_left) else { continue };
                if let Some(gain) = self.try_to_move(id, start, &rivals[..count]) {
                    let value = facts.client(self.assigner.pieces.all()[id].value);
                    journal.record(|| Decision::Recolored { value, home: facts.file.reg(start), gain });
                    break;
                }
            }
        }
    }

    fn cost(&self, id: PieceId) -> f32 {
        self.assigner.chooser.cost(self.facts, &self.assigner.pieces, id)
    }

    fn assigned(&self, id: PieceId) -> PackedOption<Rank> {
        self.assigner.pieces.all()[id].assigned
    }

    fn list_as_holder(&mut self, id: PieceId) {
        let run = self.assigner.pieces.run::<W>(self.facts, id);
        run.into_iter().for_each(|reg| self.holders[reg.index()].push(id));
    }

    /// Where a piece would cost less than it does. No further save is taken on for that.
    fn wanted_starts(&self, id: PieceId) -> Mask<W> {
        let facts = self.facts;
        let pieces = &self.assigner.pieces;
        let surviving = self.assigner.chooser.crossing(facts, pieces, id).surviving;
        let demanded = pieces.demands(id).map(|it| it.wanted.starts(facts, |other| self.assigned(other)));
        let unmet = demanded.chain([surviving]).filter(|starts| starts.member(self.assigned(id)).is_none());
        let wanted = unmet.fold(Mask::EMPTY, |all, starts| all | starts) & surviving;
        let value = pieces.all()[id].value;
        facts.fitting(value, wanted & facts.acceptable(value), !(facts.file.costly() - self.plan.paid))
    }

    /// The pieces that are in the way at a start, and their number, if they are few.
    fn rivals(
        &self,
        id: PieceId,
        start: Rank,
        pairs_left: &mut usize,
    ) -> Option<([PieceId; MAX_RIVALS], usize)> {
        let pieces = &self.assigner.pieces;
        let mut rivals = [id; MAX_RIVALS];
        let mut count = 0;
        for reg in self.facts.run::<W>(pieces.all()[id].value, start) {
            for &other in &self.holders[reg.index()] {
                *pairs_left = pairs_left.checked_sub(1 + pieces.segments(other).len() / 4)?;
                if other != id
                    && pieces.run::<W>(self.facts, other).has(reg)
                    && !rivals.contains(&other)
                    && pieces.meet(id, other)
                {
                    *rivals.get_mut(count)? = other;
                    count += 1;
                }
            }
        }
        Some((rivals, count))
    }

    /// Returns what the move saves, if it stands.
    fn try_to_move(&mut self, id: PieceId, start: Rank, rivals: &[PieceId]) -> Option<f32> {
        let facts = self.facts;
        let all = || rivals.iter().copied().chain([id]);
        let cost = |this: &Self| all().map(|id| this.cost(id) + this.border_cost(id)).sum::<f32>();
        let cost_before = cost(self);
        let paid_before = self.plan.paid;
        let mut starts_before = [None.into(); MAX_RIVALS + 1];
        all().zip(&mut starts_before).for_each(|(id, start)| *start = self.assigned(id));

        all().for_each(|id| self.assigner.unassign(facts, id, self.plan));
        self.assign(id, start.into());
        for &rival in rivals {
            self.assigner.take_turn(facts, self.region, rival, self.plan, &mut Journal::default());
        }
        let new_saves = ((self.plan.paid - paid_before) & facts.file.costly()).len() as f32;
        let save = self.region.saves * facts.prices(self.assigner.pieces.all()[id].value).save();
        let gain = cost_before - cost(self) - new_saves * save;
        let breaks_promise = self.region.is_promised && all().any(|id| self.assigned(id).is_none());
        if gain > cost_before * LEAST_GAIN && !breaks_promise {
            all().for_each(|id| self.list_as_holder(id));
            return Some(gain);
        }
        all().for_each(|id| self.assigner.unassign(facts, id, self.plan));
        all().zip(starts_before).for_each(|(id, start)| self.assign(id, start));
        self.plan.paid = paid_before;
        None
    }

    /// A piece whose register is not the one that it has outside moves on the way in and on the way out.
    fn border_cost(&self, id: PieceId) -> f32 {
        let piece = &self.assigner.pieces.all()[id];
        let outer = self.assigner.outer.of(piece.web).reg;
        let moves = outer.is_some() && outer != piece.assigned;
        if moves { self.region.entries * self.facts.prices(piece.value).there_and_back() } else { 0.0 }
    }

    fn assign(&mut self, id: PieceId, start: PackedOption<Rank>) {
        if let Some(start) = start.expand() {
            let crossing = self.assigner.chooser.crossing(self.facts, &self.assigner.pieces, id);
            self.assigner.assign(self.facts, id, start, crossing, self.plan);
        }
    }
}
