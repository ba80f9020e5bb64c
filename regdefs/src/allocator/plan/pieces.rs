//! Lists the webs that a region uses. A *piece* is the part of one web that lies in the region, with what a
//! register would save it there and which registers it would like.

use alloc::vec::Vec;
use core::ops::Range;

use crate::allocator::analysis::{Facts, Link, Segment, WebId};
use crate::allocator::lir::{BlockId, Op, OpFlags, Point, ValueId};
use crate::allocator::regfile::{Rank, SetId, TypeId};
use crate::allocator::table::{PackedOption, Position, Span, Table, indices};

/// What a use counts for if the block has used the value since its last call. Without a home, the value is then
/// likely to be in a register still.
const REPEAT_SHARE: f32 = 0.125;
/// How many of a piece's demands are searched for an equal one.
const DEMANDS_SEARCHED: usize = 8;

indices! {
    PieceId = "piece";

    DemandId = "demand";
}

#[derive(Default)]
pub struct Pieces {
    all: Table<PieceId, Piece>,
    /// A web's piece, if that piece names the web too.
    of_web: Table<WebId, PieceId>,
    segments: Vec<Segment>,

    demands: Table<DemandId, Demand>,
    /// The classes of several registers that operands ask for, each with how often.
    narrow_classes: Vec<(TypeId, SetId, f32)>,
}

#[derive(Clone)]
pub struct Piece {
    pub web: WebId,
    /// One of its values, which stands for their type and classes.
    pub value: ValueId,
    /// The loads, and the stores, that it would cost in memory.
    pub use_benefit: f32,
    pub def_benefit: f32,
    /// How often it would be loaded or stored.
    pub accesses: f32,
    /// Whether the region defines it.
    pub changes: bool,
    /// Whether the plan keeps it in a register from block to block.
    pub is_resident: bool,
    /// Whether it gives that register up in some blocks.
    pub is_cut: bool,
    pub home: PackedOption<Rank>,
    /// The frequency of the calls that it survives in its home.
    pub crossings: f32,
    segments: Range<u32>,
    /// Its first op in the region, or [`Point::NEVER`].
    pub first: Point,
    /// How often it is read and written, by the [`kind`] of op.
    counts: [f32; 4],
    /// The points of its latest op, and of its latest def.
    latest: [Point; 2],
    first_demand: PackedOption<DemandId>,
}

/// What it costs a piece not to be where something else is.
#[derive(Clone, Copy)]
pub struct Demand {
    pub wanted: Wanted,
    pub cost: f32,
    next: PackedOption<DemandId>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    /// The starts that an operand allows.
    Starts(SetId),
    /// The home of a piece that it is copied to or from.
    Beside(PieceId),
}

impl Piece {
    #[inline(always)]
    pub fn benefit(&self) -> f32 {
        self.use_benefit + self.def_benefit
    }
}

impl Pieces {
    #[inline(always)]
    pub fn all(&self) -> &Table<PieceId, Piece> {
        &self.all
    }

    #[inline(always)]
    pub fn get_mut(&mut self, id: PieceId) -> &mut Piece {
        &mut self.all[id]
    }

    #[inline(always)]
    pub fn segments(&self, id: PieceId) -> &[Segment] {
        let range = &self.all[id].segments;
        &self.segments[range.start as usize..range.end as usize]
    }

    /// The piece of a value, if the region has one.
    #[inline(always)]
    pub fn of(&self, web: WebId) -> Option<PieceId> {
        Some(self.of_web[web]).filter(|&id| self.all.get(id).is_some_and(|piece| piece.web == web))
    }

    #[inline(always)]
    pub fn demands(&self, id: PieceId) -> impl Iterator<Item = &Demand> {
        let first = self.all[id].first_demand.expand();
        core::iter::successors(first, |&demand| self.demands[demand].next.expand())
            .map(|demand| &self.demands[demand])
    }

    /// Whether two pieces are live at the same point.
    pub fn meet(&self, a: PieceId, b: PieceId) -> bool {
        let (mut few, mut many) = (self.segments(a), self.segments(b));
        if few.len() > many.len() {
            core::mem::swap(&mut few, &mut many);
        }
        few.iter().any(|own| {
            many[..many.partition_point(|it| it.start < own.end)].last().is_some_and(|it| it.end > own.start)
        })
    }

    pub fn narrow_classes(&self) -> &[(TypeId, SetId, f32)] {
        &self.narrow_classes
    }

    /// Takes these points, which are in order, out of a piece's live range.
    pub fn cut(&mut self, id: PieceId, holes: &[Span<Point>]) {
        let (old, first) = (self.all[id].segments.clone(), self.segments.len() as u32);
        let mut holes = holes.iter().peekable();
        for index in old {
            let mut rest = self.segments[index as usize];
            while let Some(hole) = holes.peek().filter(|hole| hole.start < rest.end) {
                self.segments
                    .extend((rest.start < hole.start).then_some(Segment { end: hole.start, ..rest }));
                rest.start = rest.start.max(hole.end);
                if hole.end > rest.end {
                    break;
                }
                holes.next();
            }
            self.segments.extend((rest.start < rest.end).then_some(rest));
        }
        (self.all[id].segments, self.all[id].is_cut) = (first..self.segments.len() as u32, true);
    }

    /// Constants have a benefit only if `is_loop`: elsewhere they are best made where they are needed.
    pub fn collect(&mut self, facts: &Facts<'_>, blocks: Span<BlockId>, is_loop: bool) {
        let (lir, points) = (facts.lir, facts.lir.points_in(blocks));
        self.all.clear();
        self.segments.clear();

        self.demands.clear();
        self.narrow_classes.clear();
        self.of_web.grow(facts.webs.count(), PieceId::default());
        for block in blocks.iter() {
            let (frequency, points) = (lir.blocks[block].frequency, lir.points_of(block));
            let mut latest_gap = points.start;
            for (point, op) in points.iter().zip(&lir.ops[points]) {
                if op.is(OpFlags::NARROW | OpFlags::FEEDS | OpFlags::TIED)
                    && !op.flags.contains(OpFlags::DEF | OpFlags::TIED)
                    && !op.is(OpFlags::IMMEDIATE)
                    && facts.uses.at(point).goal.is_some()
                {
                    self.demand_of(facts, point, op, frequency, is_loop);
                }
                let Some(web) = facts.webs.of(op.value) else {
                    latest_gap = if op.is(OpFlags::CLOBBER) { point } else { latest_gap };
                    continue;
                };
                if !needs_register(op) {
                    continue;
                }
                let (id, is_def) = (self.piece(web, op.value), op.is(OpFlags::DEF));
                let piece = &mut self.all[id];
                let is_repeat =
                    if is_def { piece.latest[1] > points.start } else { piece.latest[0] > latest_gap };
                piece.counts[kind(op)] += if is_repeat { frequency * REPEAT_SHARE } else { frequency };
                (piece.first, piece.latest[0], piece.latest[usize::from(is_def)]) =
                    (piece.first.min(point), point, point);
                if op.is(OpFlags::NARROW) {
                    // The value whose operands ask for a class stands for the web.
                    piece.value = op.value;
                }
            }
        }
        let links = facts.webs.links();
        let links = &links[links.partition_point(|link| link.points[0] < points.start)..];
        for link in links.iter().take_while(|link| link.points[0] < points.end) {
            if points.contains(link.points[1]) && (is_loop || !lir.is_constant(link.input)) {
                self.link(facts, link);
            }
        }
        for piece in self.all.iter_mut() {
            let (is_constant, [reads, writes, reads_in_memory, writes_in_memory]) =
                (lir.is_constant(piece.value), piece.counts);
            let prices = facts.prices(piece.value);
            if !is_constant {
                piece.use_benefit += reads * prices.load + reads_in_memory * prices.read_in_memory();
                piece.def_benefit += writes * prices.store + writes_in_memory * prices.write_in_memory();
            } else if is_loop {
                piece.use_benefit += (reads + reads_in_memory) * prices.remat();
            } else {
                continue;
            }
            piece.accesses += reads + writes + reads_in_memory + writes_in_memory;
            piece.changes |= piece.latest[1] != Point::default();
            let (range, first) = (facts.webs.range(piece.web), self.segments.len() as u32);
            if is_loop {
                let inside = range[range.partition_point(|segment| segment.end <= points.start)..].iter();
                self.segments.extend(inside.take_while(|segment| segment.start < points.end).map(
                    |segment| Segment {
                        start: segment.start.max(points.start),
                        end: segment.end.min(points.end),
                        ..*segment
                    },
                ));
            } else {
                self.segments.extend_from_slice(range);
            }
            piece.segments = first..self.segments.len() as u32;
        }
    }

    #[inline(always)]
    fn piece(&mut self, web: WebId, value: ValueId) -> PieceId {
        if let Some(known) = self.of(web) {
            return known;
        }
        self.of_web[web] = self.all.push(Piece {
            web,
            value,
            use_benefit: 0.0,
            def_benefit: 0.0,
            accesses: 0.0,
            changes: false,
            is_resident: true,
            is_cut: false,
            home: None.into(),
            crossings: 0.0,
            segments: 0..0,
            first: Point::NEVER,
            counts: [0.0; 4],
            latest: [Point::default(); 2],
            first_demand: None.into(),
        });
        self.of_web[web]
    }

    /// Notes what an op asks of its own web, of the web that its value flows into, or of one that flows into it.
    #[inline(always)]
    fn demand_of(&mut self, facts: &Facts<'_>, point: Point, op: &Op, frequency: f32, is_loop: bool) {
        let (lir, occurrence) = (facts.lir, facts.uses.at(point));

        let mut starts = op.starts;
        if !op.is(OpFlags::NARROW) {
            let def = point.plus(op.tie_distance.into());
            let goal = occurrence
                .goal
                .expand()
                .filter(|_| occurrence.dies && facts.webs.of(lir.ops[def].value).is_none());
            let Some(goal) = goal.filter(|_| facts.webs.of(op.value).is_some()) else { return };
            starts = lir.ops[goal].starts;
        } else if !op.is(OpFlags::FIXED) {
            let ty = lir.values[op.value].ty;
            match self.narrow_classes.iter().position(|known| (known.0, known.1) == (ty, starts)) {
                Some(known) => self.narrow_classes[known].2 += frequency,
                None if self.narrow_classes.len() < DEMANDS_SEARCHED => {
                    self.narrow_classes.push((ty, starts, frequency))
                }
                None => {}
            }
        }
        let Some(web) = facts.webs.bound_for(op.value).filter(|_| is_loop || !lir.is_constant(op.value))
        else {
            return;
        };
        let member = facts.webs.range(web).first().map_or(op.value, |segment| segment.value);
        if lir.values[member].ty == lir.values[op.value].ty {
            // An operand that is modified needs a move there and a move back.
            let is_modified =
                op.is(OpFlags::TIED) && lir.ops[point.plus(op.tie_distance.into())].value == op.value;
            let cost = frequency * facts.prices(op.value).copy * if is_modified { 2.0 } else { 1.0 };
            let id = self.piece(web, member);
            self.add_demand(id, Wanted::Starts(starts), cost);
        }
    }

    /// An edge's link is also an occurrence of both its values, since it becomes a move.
    fn link(&mut self, facts: &Facts<'_>, link: &Link) {
        let (Some(input), Some(output)) = (facts.webs.of(link.input), facts.webs.of(link.output)) else {
            return;
        };
        let is_edge = facts.lir.ops[link.points[1]].is_gap();
        let has_piece = |web| self.of(web).is_some();
        if input == output || !(is_edge || (has_piece(input) && has_piece(output))) {
            return;
        }
        let (from, to, prices) =
            (self.piece(input, link.input), self.piece(output, link.output), facts.prices(link.input));
        if is_edge {
            self.all[from].use_benefit += link.frequency * facts.reload_price(link.input);
            self.all[to].def_benefit += link.frequency * prices.store;
            self.all[from].accesses += link.frequency;
            self.all[to].accesses += link.frequency;
            self.all[to].changes = true;
        }
        self.add_demand(from, Wanted::Beside(to), link.frequency * prices.copy);
        self.add_demand(to, Wanted::Beside(from), link.frequency * prices.copy);
    }

    fn add_demand(&mut self, id: PieceId, wanted: Wanted, cost: f32) {
        let first = self.all[id].first_demand;
        let listed = core::iter::successors(first.expand(), |&demand| self.demands[demand].next.expand());
        match listed.take(DEMANDS_SEARCHED).find(|&demand| self.demands[demand].wanted == wanted) {
            Some(demand) => self.demands[demand].cost += cost,
            None => {
                self.all[id].first_demand = self.demands.push(Demand { wanted, cost, next: first }).into()
            }
        }
    }
}

/// Whether an op makes its value pass through a register.
#[inline(always)]
pub fn needs_register(op: &Op) -> bool {
    (op.starts != SetId::EMPTY || op.is(OpFlags::OUTSIDE)) && !op.is(OpFlags::IMMEDIATE)
}

/// A read or a write, plus two if it could be done in memory.
#[inline(always)]
fn kind(op: &Op) -> usize {
    usize::from(op.is(OpFlags::DEF))
        + 2 * usize::from(op.flags & (OpFlags::OR_MEMORY | OpFlags::COPIES) == OpFlags::OR_MEMORY)
}
