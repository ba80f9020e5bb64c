//! Splits live ranges round inner loops.
//!
//! A piece may find no register only because an inner loop, which does not use it, has them all. If that loop is
//! entered less often than the piece is used, the piece does better to wait in memory just there. The *detour* takes in
//! the blocks just before and after the loop, in which its values are made and used up, as far as the piece has no op there.

use alloc::vec::Vec;

use super::pieces::{PieceId, Pieces};
use crate::allocator::analysis::Facts;
use crate::allocator::lir::{BlockId, LoopId, Point};
use crate::allocator::table::{EntityRef, PackedOption, Position, Span, Table, heaviest_first};

#[derive(Default)]
pub struct Detours {
    /// For each piece, the latest inner loop that it was found to be live through, and its detour round that.
    latest: Table<PieceId, (PackedOption<LoopId>, Span<Point>)>,
    /// Sorted by piece: the detours of those that have no register.
    found: Vec<(PieceId, LoopId, Span<Point>)>,
    holes: Vec<Span<Point>>,
}

impl Detours {
    /// Splits the pieces of a loop that have no register, where that pays, and lists them, the heaviest first.
    pub fn split(&mut self, facts: &Facts, around: LoopId, pieces: &mut Pieces, split: &mut Vec<PieceId>) {
        let lir = &facts.lir;
        self.latest.refill(pieces.all().len(), Default::default());
        self.found.clear();
        let later = Span::new(around.plus(1), lir.loops.next_key()).iter();
        let inner = later.take_while(|&id| lir.loops[id].blocks.start < lir.loops[around].blocks.end);
        inner.filter(|&id| lir.loops[id].parent == around.into()).for_each(|id| self.find(facts, id, pieces));
        self.found.sort_unstable_by_key(|&(piece, inner, _)| (piece, inner));
        split.clear();
        for own in self.found.chunk_by(|a, b| a.0 == b.0) {
            let id = own[0].0;
            let entries: f32 = own.iter().map(|&(_, inner, _)| lir.entry_frequency(inner)).sum();
            if entries * pieces.all()[id].round_trip(facts) < pieces.all()[id].benefit() {
                self.holes.clear();
                self.holes.extend(own.iter().map(|&(.., detour)| detour));
                pieces.split(id, &self.holes);
                split.push(id);
            }
        }
        split.sort_unstable_by_key(|&id| heaviest_first(pieces.all()[id].benefit(), id.index()));
    }

    fn find(&mut self, facts: &Facts, inner: LoopId, pieces: &Pieces) {
        let lir = &facts.lir;
        let blocks = lir.loops[inner].blocks;
        let trip = lir.points_in(blocks);
        let is_border = |block: BlockId| {
            lir.blocks[block].within == lir.loops[inner].parent && lir.headed_by(block).is_none()
        };
        let first = blocks.start.minus(is_border(blocks.start.minus(1)).into());
        let widest = lir.points_in(Span::new(first, blocks.end.plus(is_border(blocks.end).into())));
        let piece_of =
            |value| pieces.of(facts.webs.of_global(value)).filter(|&id| pieces.all()[id].assigned.is_none());
        let live = || facts.liveness.live_into(blocks.start).chain(facts.segments.params(lir, blocks.start));
        live().filter_map(piece_of).for_each(|id| self.latest[id] = (inner.into(), widest));
        for visit in facts.uses.global_visits_in(widest) {
            let Some((through, detour)) = piece_of(visit.value).map(|id| &mut self.latest[id]) else {
                continue;
            };
            if visit.last < trip.start {
                detour.start = detour.start.max(visit.last.plus(1));
            } else if visit.first >= trip.end {
                detour.end = detour.end.min(visit.first.minus(1));
            } else {
                *through = None.into();
            }
        }
        let unused = live().filter_map(piece_of).filter(|&id| self.latest[id].0 == inner.into());
        self.found.extend(unused.map(|id| (id, inner, self.latest[id].1)));
    }
}
