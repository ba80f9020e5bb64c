//! Gives the pieces of one region their turns to choose a register.
//!
//! Needs: the occupancy has nothing at the region's points. Promises: it then has every register that a piece was given,
//! at that piece's points, and no two pieces that interfere overlap.

use alloc::vec::Vec;

use super::advice::Plan;
use super::assignments::Assignments;
use super::choice::{Context, Region, RegisterChooser};
use super::crossings::Crossing;
use super::pieces::{PieceId, Pieces};
use crate::allocator::analysis::{Facts, WebId};
use crate::allocator::decisions::{Decision, Journal, Work};
use crate::allocator::regfile::{Mask, Rank};
use crate::allocator::table::{EntityRef, Span, heaviest_first, index_in};

/// Keeps very short pieces from outranking hot, longer ones.
const LENGTH_BIAS: f32 = 2000.0;
/// Words of 64 points that the pieces may look at: for each point of the function, and regardless.
const WORK_PER_POINT: usize = 32;
const FREE_WORK: usize = 1 << 16;
/// A piece of no more words than this always has its turn.
const SHORT_PIECE: usize = 16;

#[derive(Default)]
pub struct RegionAssigner<const W: usize> {
    pub pieces: Pieces,
    pub chooser: RegisterChooser<W>,
    /// The assignments in the code around the region.
    pub outer: Assignments,
    keys: Vec<u64>,
    work_left: usize,
    /// The web of the value that the log has details for.
    subject: Option<WebId>,
}

impl<const W: usize> RegionAssigner<W> {
    pub fn prepare(&mut self, facts: &Facts, journal: &Journal) {
        self.work_left = FREE_WORK + WORK_PER_POINT * facts.lir.ops.len();
        self.chooser.prepare(facts);
        self.subject = journal.subject().and_then(|value| facts.web_of_client(value));
        self.outer.reset(&[]);
    }

    /// GCC's priority is `log2(references) * frequency * size / length`. Ours is the square of benefit and size,
    /// over the length with a bias: the benefit is already a sum of frequencies, and a plain quotient lets the
    /// shortest pieces crowd out the hottest.
    pub fn list_by_priority(&mut self, facts: &Facts, queue: &mut Vec<PieceId>) {
        self.keys.clear();
        for (id, piece) in self.pieces.all().entries() {
            if !piece.is_resident || piece.benefit() == 0.0 || facts.is_conservative(piece.value) {
                continue;
            }
            let size = if Mask::<W>::HAS_RUNS { facts.type_of(piece.value).default_span } else { 1 };
            let worth = piece.benefit() * f32::from(size);
            self.keys.push(heaviest_first(worth / (piece.length as f32 + LENGTH_BIAS) * worth, id.index()));
        }
        self.keys.sort_unstable();
        queue.clear();
        queue.extend(self.keys.iter().map(|&key| PieceId::new(index_in(key))));
    }

    /// Returns whether the piece got a register.
    pub fn take_turn(
        &mut self,
        facts: &Facts,
        region: &Region<W>,
        id: PieceId,
        plan: &mut Plan<W>,
        journal: &mut Journal,
    ) -> bool {
        if !self.can_afford(id) {
            let value = self.pieces.all()[id].value;
            journal.record(|| Decision::BudgetSpent { what: Work::Planning, value: facts.client(value) });
            return false;
        }
        let crossing = self.chooser.crossing(facts, &self.pieces, id);
        let context = context(facts, region, &self.pieces, &self.outer, plan);
        let chosen = self.chooser.choose(&context, id, crossing);
        let is_subject = || self.subject == Some(self.pieces.all()[id].web);
        journal.record(|| self.chooser.decision(&context, id, chosen, is_subject()));
        if let Some(start) = chosen {
            self.assign(facts, id, start, crossing, plan);
        }
        chosen.is_some()
    }

    /// Lets the pieces that have no register wait in spare ones. `open` is told which registers the latest piece has
    /// taken, and says which may be taken still.
    pub fn assign_spares(
        &mut self,
        facts: &Facts,
        region: &Region<W>,
        plan: &mut Plan<W>,
        open: &mut dyn FnMut(Mask<W>) -> Mask<W>,
    ) {
        let mut still_open = open(Mask::EMPTY);
        let has_spare = |ty| facts.file.set(facts.file.ty(ty).spare).meets(still_open);
        if region.is_promised || !facts.lir.types.iter().copied().any(has_spare) {
            return;
        }
        self.keys.clear();
        for (id, piece) in self.pieces.all().entries().filter(|(_, piece)| piece.assigned.is_none()) {
            if has_spare(facts.lir.values[piece.value].ty) && !facts.is_conservative(piece.value) {
                self.keys.push(heaviest_first(piece.benefit(), id.index()));
            }
        }
        self.keys.sort_unstable();
        for index in 0..self.keys.len() {
            let id = PieceId::new(index_in(self.keys[index]));
            if !self.can_afford(id) {
                continue;
            }
            let crossing = self.chooser.crossing(facts, &self.pieces, id);
            let context = context(facts, region, &self.pieces, &self.outer, plan);
            if let Some(start) = RegisterChooser::choose_spare(&context, id, crossing, still_open) {
                self.assign(facts, id, start, crossing, plan);
                self.pieces.get_mut(id).is_resident = true;
                still_open = open(self.pieces.run(facts, id));
            }
        }
    }

    #[inline]
    fn can_afford(&mut self, id: PieceId) -> bool {
        let segments = self.pieces.segments(id);
        let Some((first, last)) = segments.first().zip(segments.last()) else { return true };
        let words = Span::new(first.start, last.end).len() / 64;
        let left = self.work_left.checked_sub(words);
        self.work_left = left.unwrap_or(self.work_left);
        left.is_some() || words <= SHORT_PIECE
    }

    /// Needs: a piece without a register, and a start that is free throughout it.
    #[inline(always)]
    pub fn assign(
        &mut self,
        facts: &Facts,
        id: PieceId,
        start: Rank,
        crossing: Crossing<W>,
        plan: &mut Plan<W>,
    ) {
        let piece = self.pieces.get_mut(id);
        debug_assert!(piece.assigned.is_none(), "a piece has one register");
        piece.assigned = start.into();
        piece.survived = if crossing.surviving.has(start) { crossing.frequency } else { 0.0 };
        let run = facts.run(piece.value, start);
        let segments = self.pieces.segments(id);
        debug_assert_eq!(plan.occupancy.free_throughout(run, segments), run, "interfering pieces lie apart");
        for &segment in segments {
            plan.occupancy.take(run, segment);
        }
        plan.paid |= run;
    }

    pub fn unassign(&mut self, facts: &Facts, id: PieceId, plan: &mut Plan<W>) {
        let run = self.pieces.run(facts, id);
        self.pieces.segments(id).iter().for_each(|&segment| plan.occupancy.release(run, segment));
        let piece = self.pieces.get_mut(id);
        piece.assigned = None.into();
        piece.survived = 0.0;
    }
}

fn context<'a, const W: usize>(
    facts: &'a Facts,
    region: &'a Region<W>,
    pieces: &'a Pieces,
    outer: &'a Assignments,
    plan: &'a Plan<W>,
) -> Context<'a, W> {
    let unpaid = facts.file.costly() - plan.paid;
    Context { facts, region, pieces, outer, occupancy: &plan.occupancy, unpaid }
}
