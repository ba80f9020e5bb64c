//! Decides which pieces of a crowded loop stay in registers.
//!
//! Needs: the loop has just been measured. The pieces take what the locals leave, those that save most for the crowded
//! points they cover first. A piece that finds some blocks full is split round them if that costs less than living in
//! memory.

use alloc::vec::Vec;
use core::ops::Range;

use super::pieces::{PieceId, Pieces, needs_register};
use super::pressure::{Pools, Pressure};
use crate::allocator::analysis::Facts;
use crate::allocator::decisions::{Decision, Journal};
use crate::allocator::lir::{BlockId, LoopId, OpFlags, Point};
use crate::allocator::regfile::SetId;
use crate::allocator::table::{EntityRef, Position, Span, heaviest_first, index_in};

/// Points that the choice of residents may look at: for each point of the loop, and regardless.
const WORK_PER_POINT: usize = 128;
const FREE_WORK: usize = 1 << 14;
/// Keeps a rounding error from passing for a gain.
const ROUNDING: f32 = 0.99;

#[derive(Default)]
pub struct Relief {
    /// The loop's first point, from which the next two count.
    origin: Point,
    /// For the pool in hand: what is taken so far, and how many earlier points are crowded.
    taken: Vec<i16>,
    crowded_before: Vec<u32>,
    /// The blocks that have a crowded point.
    tight_blocks: Vec<(BlockId, Span<Point>)>,
    /// In tight blocks, sorted. A piece needs a register from just before its first op in a block to just after its
    /// last, whatever the plan says.
    cores: Vec<(PieceId, BlockId, Span<Point>)>,
    queue: Vec<u64>,
    /// For the piece in hand: the parts of tight blocks in which it finds room, and those in which it does not.
    parts: Vec<Span<Point>>,
    holes: Vec<Span<Point>>,
    work_left: usize,
}

impl Relief {
    pub fn relieve<const W: usize>(
        &mut self,
        facts: &Facts,
        (pools, pressure): (&Pools<W>, &Pressure),
        (of, pool): (LoopId, usize),
        pieces: &mut Pieces,
        journal: &mut Journal,
    ) {
        let lir = &facts.lir;
        let capacity = pools.capacity()[pool];
        let blocks = lir.loops[of].blocks;
        self.origin = lir.points_in(blocks).start;
        self.work_left = FREE_WORK + WORK_PER_POINT * lir.points_in(blocks).len();
        self.taken.clear();
        self.taken.resize(pressure.loads().len(), 0);
        // What the pieces do not take is the load less their share, which is summed from its changes.
        for (id, piece) in pieces.all().entries() {
            let (own_pool, span) = pools.need(facts, piece.value);
            for segment in pieces.segments(id).iter().filter(|_| own_pool == pool) {
                let Range { start, end } = self.offsets(*segment);
                self.taken[start] = self.taken[start].wrapping_add(span);
                self.taken[end] = self.taken[end].wrapping_sub(span);
            }
        }
        let mut share: i16 = 0;
        for (taken, load) in self.taken.iter_mut().zip(pressure.loads()) {
            share = share.wrapping_add(*taken);
            *taken = load[pool].wrapping_sub(share);
        }
        self.crowded_before.clear();
        self.crowded_before.extend(pressure.loads().iter().scan(0, |count, total| {
            Some(core::mem::replace(count, *count + u32::from(total[pool] > capacity)))
        }));
        self.tight_blocks.clear();
        for block in blocks.iter() {
            if self.crowded_in(lir.points_of(block)) > 0 {
                self.tight_blocks.push((block, lir.points_of(block)));
            }
        }
        self.find_cores(facts, pieces);
        self.take_cores(facts, pools, pool, pieces);

        self.queue.clear();
        for (id, piece) in pieces.all().entries() {
            let (own_pool, span) = pools.need(facts, piece.value);
            let crowded: u32 = pieces.segments(id).iter().map(|segment| self.crowded_in(*segment)).sum();
            if own_pool == pool && crowded > 0 {
                self.queue
                    .push(heaviest_first(piece.benefit() / (crowded as f32 * f32::from(span)), id.index()));
            }
        }
        self.queue.sort_unstable();
        for index in 0..self.queue.len() {
            let id = PieceId::new(index_in(self.queue[index]));
            let piece = &pieces.all()[id];
            let value = piece.value;
            let mut benefit = piece.benefit();
            // A piece that can wait in a spare register gains less from a working one.
            if facts.type_of(value).spare != SetId::EMPTY {
                benefit = benefit.min(piece.accesses * facts.prices(value).spare_copy);
            }
            let span = pools.need(facts, value).1;
            let cost = self.find_room(facts, pieces, id, capacity - span);
            journal.record(|| Decision::Weighed { value: facts.client(value), benefit, cost });
            if cost >= benefit * ROUNDING {
                pieces.get_mut(id).is_resident = false;
                continue;
            }
            for index in 0..self.parts.len() {
                self.take(self.parts[index], span);
            }
            if !self.holes.is_empty() {
                pieces.split(id, &self.holes);
            }
        }
    }

    fn offsets(&self, points: Span<Point>) -> Range<usize> {
        points.start.index() - self.origin.index()..points.end.index() - self.origin.index()
    }

    fn crowded_in(&self, points: Span<Point>) -> u32 {
        self.crowded_before[self.offsets(points).end] - self.crowded_before[self.offsets(points).start]
    }

    fn take(&mut self, points: Span<Point>, count: i16) {
        let offsets = self.offsets(points);
        self.taken[offsets].iter_mut().for_each(|taken| *taken = taken.wrapping_add(count));
    }

    fn find_cores(&mut self, facts: &Facts, pieces: &Pieces) {
        self.cores.clear();
        for &(block, points) in &self.tight_blocks {
            let mut inst_start = points.start;
            for (point, op) in points.iter().zip(&facts.lir.ops[points]) {
                inst_start = if op.is(OpFlags::FIRST) { point } else { inst_start };
                if let Some(id) =
                    facts.webs.of(op.value).filter(|_| needs_register(op)).and_then(|web| pieces.of(web))
                {
                    let start =
                        if op.is(OpFlags::DEF | OpFlags::OR_MEMORY) { point } else { inst_start.minus(1) };
                    self.cores.push((id, block, Span::new(start, point.plus(op.is(OpFlags::DEF).into()))));
                }
            }
        }
        self.cores.sort_unstable_by_key(|&(id, _, points)| (id, points.end));
        self.cores.dedup_by(|later, core| {
            let is_same = (later.0, later.1) == (core.0, core.1);
            core.2.end = if is_same { later.2.end } else { core.2.end };
            is_same
        });
    }

    fn take_cores<const W: usize>(&mut self, facts: &Facts, pools: &Pools<W>, pool: usize, pieces: &Pieces) {
        for index in 0..self.cores.len() {
            let (id, _, core) = self.cores[index];
            let (own_pool, span) = pools.need(facts, pieces.all()[id].value);
            let segments = pieces.segments(id);
            let later = &segments[segments.partition_point(|segment| segment.end <= core.start)..];
            for segment in later.iter().take_while(|segment| own_pool == pool && segment.start < core.end) {
                let part = core.clip(*segment);
                if let Some(left) = self.work_left.checked_sub(part.len() / 8) {
                    self.take(part, span);
                    self.work_left = left;
                }
            }
        }
    }

    /// Fills in `parts` and `holes`, and returns what the holes cost. It stops once they cost the piece's benefit.
    fn find_room(&mut self, facts: &Facts, pieces: &Pieces, id: PieceId, limit: i16) -> f32 {
        let piece = &pieces.all()[id];
        let round_trip = piece.round_trip(facts);
        let own = &self.cores[self.cores.partition_point(|core| core.0 < id)..];
        let mut cores = own.iter().take_while(|core| core.0 == id).peekable();
        let mut cost = 0.0;
        self.parts.clear();
        self.holes.clear();
        for segment in pieces.segments(id) {
            let first = self.tight_blocks.partition_point(|(_, points)| points.end <= segment.start);
            for &(block, points) in
                self.tight_blocks[first..].iter().take_while(|(_, points)| points.start < segment.end)
            {
                while cores.next_if(|core| core.1 < block).is_some() {}
                let live = segment.clip(points);
                let core = cores
                    .peek()
                    .filter(|core| core.1 == block)
                    .map_or(Span::new(live.end, live.end), |core| core.2);
                let around = [Span::new(live.start, core.start), Span::new(core.end, live.end)];
                for part in around.into_iter().map(|part| live.clip(part)).filter(|part| !part.is_empty()) {
                    let Some(left) = self.work_left.checked_sub(1 + part.len() / 8) else {
                        return piece.benefit();
                    };
                    self.work_left = left;
                    if self.taken[self.offsets(part)].iter().fold(i16::MIN, |most, &here| most.max(here))
                        <= limit
                    {
                        self.parts.push(part);
                        continue;
                    }
                    self.holes.push(part);
                    cost += facts.lir.blocks[block].frequency * round_trip;
                    if cost >= piece.benefit() {
                        return cost;
                    }
                }
            }
        }
        cost
    }
}
