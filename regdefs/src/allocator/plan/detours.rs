//! Splits live ranges round inner loops.
//!
//! A piece may find no register only because an inner loop, which does not use it, has them all. If that loop is
//! entered less often than the piece is used, the piece does better to wait in memory just there.

use alloc::vec::Vec;

use super::pieces::{PieceId, Pieces};
use crate::allocator::analysis::Facts;
use crate::allocator::lir::{LoopId, Point};
use crate::allocator::table::{PackedOption, Position, Span, Table};

#[derive(Default)]
pub struct Detours {
    /// For each piece, the latest inner loop that was found to use it.
    users: Table<PieceId, PackedOption<LoopId>>,
    /// Sorted: the pieces without a register, each with the loops that it is only live through.
    unused: Vec<(PieceId, LoopId)>,
    holes: Vec<Span<Point>>,
}

impl Detours {
    /// Splits the pieces of a loop that have no register, where that pays.
    pub fn split(&mut self, facts: &Facts, around: LoopId, pieces: &mut Pieces) {
        let lir = &facts.lir;
        self.users.refill(pieces.all().len(), None.into());
        self.unused.clear();
        let later = Span::new(around.plus(1), lir.loops.next_key()).iter();
        let inner = later.take_while(|&id| lir.loops[id].blocks.start < lir.loops[around].blocks.end);
        for id in inner.filter(|&id| lir.loops[id].parent == around.into()) {
            let blocks = lir.loops[id].blocks;
            let piece_of = |value| pieces.of(facts.webs.of_global(value));
            let visits = facts.uses.global_visits_in(lir.points_in(blocks));
            visits.iter().filter_map(|visit| piece_of(visit.value)).for_each(|it| self.users[it] = id.into());
            let live = facts.liveness.live_into(blocks.start).filter_map(piece_of);
            let unused =
                live.filter(|&it| pieces.all()[it].assigned.is_none() && self.users[it] != id.into());
            self.unused.extend(unused.map(|piece| (piece, id)));
        }
        self.unused.sort_unstable();
        for own in self.unused.chunk_by(|a, b| a.0 == b.0) {
            let id = own[0].0;
            let entries: f32 = own.iter().map(|&(_, inner)| lir.entry_frequency(inner)).sum();
            let cost = entries * pieces.all()[id].round_trip(facts);
            if cost < pieces.all()[id].benefit() {
                self.holes.clear();
                self.holes.extend(own.iter().map(|&(_, inner)| lir.points_in(lir.loops[inner].blocks)));
                pieces.split(id, &self.holes);
            }
        }
    }
}
