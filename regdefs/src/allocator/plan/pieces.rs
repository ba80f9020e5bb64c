//! Lists the webs that a region uses. A *piece* is the part of one web that lies in the region, with what a
//! register would save it there and which registers it would like.
//!
//! Needs: webs, and the visits of globals. Promises: a piece's segments are sorted and lie in the region. Its benefits
//! and demands are only estimates.

use alloc::vec::Vec;
use core::hint::select_unpredictable as select;
use core::ops::Range;

use crate::allocator::analysis::{Facts, Link, Segment, WebId};
use crate::allocator::lir::{BasicBlock, BlockId, Op, OpFlags, Point, ValueId, Visit};
use crate::allocator::regfile::{Mask, Rank, SetId, TypeId};
use crate::allocator::table::{PackedOption, Position, Span, Table, indices, push_if};

/// What a use counts for if the block has used the value since its last call. Even without a register from the
/// plan, the value is then likely to be in a register still.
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
    of_web: Table<WebId, PackedOption<PieceId>>,
    segments: Vec<Segment>,
    demands: Table<DemandId, Demand>,
    narrow_classes: Vec<NarrowClass>,
}

/// A class of several registers, other than a type's default, and how often operands ask for it.
pub struct NarrowClass {
    pub ty: TypeId,
    pub starts: SetId,
    pub frequency: f32,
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
    /// Whether the plan keeps it in a register from block to block.
    pub is_resident: bool,
    /// Whether it gives that register up in some blocks.
    pub is_split: bool,
    pub assigned: PackedOption<Rank>,
    /// The frequency of the calls and other clobbers that it crosses, if that register survives them.
    pub survived: f32,
    segments: Range<u32>,
    /// How many points those have.
    pub length: u32,
    /// Its first op in the region, or [`Point::NEVER`].
    pub first: Point,
    /// How often it is read and written in a register, and then where memory would do.
    counts: [f32; 4],
    /// [`Point::FIRST`] if the region does not define it.
    latest_def: Point,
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
    /// The register of a piece that it is copied to or from.
    Beside(PieceId),
}

impl Wanted {
    /// The starts that meet it, given where each piece is.
    pub fn starts<const W: usize>(
        self,
        facts: &Facts,
        assigned_to: impl Fn(PieceId) -> PackedOption<Rank>,
    ) -> Mask<W> {
        match self {
            Self::Starts(starts) => facts.file.set(starts),
            Self::Beside(other) => assigned_to(other).expand().map_or(Mask::EMPTY, Mask::of),
        }
    }
}

impl Piece {
    pub fn benefit(&self) -> f32 {
        self.use_benefit + self.def_benefit
    }

    /// Whether the region defines it.
    pub fn changes(&self) -> bool {
        self.latest_def != Point::FIRST
    }

    /// What it costs to give its register up for a while.
    pub fn round_trip(&self, facts: &Facts) -> f32 {
        facts.reload_price(self.value) + if self.changes() { facts.prices(self.value).store } else { 0.0 }
    }

    /// Counts an op, whose kind is its position in `counts`.
    #[inline(always)]
    fn count(&mut self, point: Point, block: &BasicBlock, kind: usize, is_repeat: bool) {
        let is_def = kind % 2 == 1;
        let is_repeat = is_repeat | (is_def & (self.latest_def > block.start));
        self.counts[kind] += block.frequency * [1.0, REPEAT_SHARE][usize::from(is_repeat)];
        self.first = self.first.min(point);
        self.latest_def = select(is_def, point, self.latest_def);
    }

    /// Turns its counts into benefits.
    #[inline(always)]
    fn price(&mut self, facts: &Facts) {
        let prices = facts.prices(self.value);
        let [reads, writes, reads_in_memory, writes_in_memory] = self.counts;
        if facts.lir.is_constant(self.value) {
            self.use_benefit += (reads + reads_in_memory) * prices.remat();
        } else {
            self.use_benefit += reads * prices.load + reads_in_memory * prices.read_in_memory();
            self.def_benefit += writes * prices.store + writes_in_memory * prices.write_in_memory();
        }
        self.accesses += reads + writes + reads_in_memory + writes_in_memory;
    }
}

impl Pieces {
    pub fn all(&self) -> &Table<PieceId, Piece> {
        &self.all
    }

    pub fn get_mut(&mut self, id: PieceId) -> &mut Piece {
        &mut self.all[id]
    }

    #[inline(always)]
    pub fn segments(&self, id: PieceId) -> &[Segment] {
        let range = &self.all[id].segments;
        &self.segments[range.start as usize..range.end as usize]
    }

    /// The piece of a value, if the region has one.
    pub fn of(&self, web: WebId) -> Option<PieceId> {
        self.of_web[web].expand()
    }

    pub fn demands(&self, id: PieceId) -> impl Iterator<Item = &Demand> {
        let first = self.all[id].first_demand.expand();
        core::iter::successors(first, |&demand| self.demands[demand].next.expand())
            .map(|demand| &self.demands[demand])
    }

    /// The registers that a piece has been given.
    pub fn run<const W: usize>(&self, facts: &Facts, id: PieceId) -> Mask<W> {
        let piece = &self.all[id];
        piece.assigned.expand().map_or(Mask::EMPTY, |start| facts.run(piece.value, start))
    }

    pub fn is_live_from(&self, id: PieceId, point: Point) -> bool {
        self.segments(id).first().is_some_and(|segment| segment.start == point)
    }

    /// Whether two pieces are live at the same point.
    pub fn meet(&self, a: PieceId, b: PieceId) -> bool {
        let [mut few, mut many] = [a, b].map(|id| self.segments(id));
        if few.len() > many.len() {
            core::mem::swap(&mut few, &mut many);
        }
        few.iter().any(|own| {
            many[..many.partition_point(|it| it.start < own.end)].last().is_some_and(|it| it.end > own.start)
        })
    }

    pub fn narrow_classes(&self) -> &[NarrowClass] {
        &self.narrow_classes
    }

    /// Takes these points, which are in order, out of a piece's live range.
    pub fn split(&mut self, id: PieceId, holes: &[Span<Point>]) {
        let old = self.all[id].segments.clone();
        let first = self.segments.len() as u32;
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
        self.all[id].segments = first..self.segments.len() as u32;
        self.all[id].is_split = true;
    }

    /// Constants have a benefit only if `is_loop`: elsewhere they are best made where they are needed.
    pub fn collect<const W: usize>(&mut self, facts: &Facts, blocks: Span<BlockId>, is_loop: bool) {
        let lir = &facts.lir;
        let points = lir.points_in(blocks);
        self.all.iter().for_each(|piece| self.of_web[piece.web] = None.into());
        self.all.clear();
        self.segments.clear();
        self.demands.clear();
        self.narrow_classes.clear();
        self.of_web.grow(facts.webs.count(), None.into());
        facts.uses.global_visits_in(points).iter().for_each(|visit| self.count(facts, visit));
        for &[input, output] in points.part_of(&lir.ties, |tie| tie[0]) {
            self.note_feeding::<W>(facts, [input, output], is_loop);
        }
        for &point in points.part_of(&lir.narrow_ops, |&point| point) {
            self.note_narrow(facts, point, is_loop);
        }
        for link in points.part_of(facts.webs.links(), |link| link.points[0]) {
            if points.contains(link.points[1]) && (is_loop || !lir.is_constant(link.input)) {
                self.link(facts, link);
            }
        }
        for piece in self.all.iter_mut().filter(|piece| is_loop || !lir.is_constant(piece.value)) {
            piece.price(facts);
            let mut range = facts.webs.range(piece.web);
            let first = self.segments.len();
            if is_loop {
                range = &range[range.partition_point(|segment| segment.end <= points.start)..];
                range = &range[..range.partition_point(|segment| segment.start < points.end)];
            }
            add_clipped(&mut self.segments, range, points);
            piece.segments = first as u32..self.segments.len() as u32;
            piece.length = self.segments[first..].iter().map(|segment| segment.len() as u32).sum();
        }
    }

    #[inline(always)]
    fn count(&mut self, facts: &Facts, visit: &Visit) {
        let block = &facts.lir.blocks[facts.lir.ops[visit.first].block];
        if visit.has_options {
            return self.count_one_by_one(facts, visit);
        }
        let id = self.piece(facts.webs.of_global(visit.value), visit.value);
        let piece = &mut self.all[id];
        piece.counts[0] +=
            block.frequency * REPEAT_SHARE * f32::from(visit.reads.wrapping_sub((!visit.is_def).into()));
        piece.count(visit.first, block, usize::from(visit.is_def), false);
    }

    #[inline(never)]
    fn count_one_by_one(&mut self, facts: &Facts, visit: &Visit) {
        let ops = facts.lir.chain_from(visit.first).take_while(|&(point, _)| point <= visit.last);
        for (index, (point, op)) in ops.filter(|(_, op)| needs_register(op)).enumerate() {
            let id = self.piece(facts.webs.of_global(op.value), op.value);
            let has_choice = op.flags & (OpFlags::OR_MEMORY | OpFlags::COPIES) == OpFlags::OR_MEMORY;
            let kind = usize::from(op.is(OpFlags::DEF)) + 2 * usize::from(has_choice);
            self.all[id].count(point, &facts.lir.blocks[op.block], kind, index > 0);
        }
    }

    #[inline(always)]
    fn piece(&mut self, web: WebId, value: ValueId) -> PieceId {
        if let Some(known) = self.of(web) {
            return known;
        }
        self.of_web[web] = self.all.next_key().into();
        self.all.push(Piece {
            web,
            value,
            use_benefit: 0.0,
            def_benefit: 0.0,
            accesses: 0.0,
            is_resident: true,
            is_split: false,
            assigned: None.into(),
            survived: 0.0,
            length: 0,
            segments: 0..0,
            first: Point::NEVER,
            counts: [0.0; 4],
            latest_def: Point::FIRST,
            first_demand: None.into(),
        })
    }

    /// A global that dies in the place of a local result would like what that result is bound for.
    fn note_feeding<const W: usize>(&mut self, facts: &Facts, [input, output]: [Point; 2], is_loop: bool) {
        let lir = &facts.lir;
        let op = &lir.ops[input];
        if facts.webs.of(op.value).is_some()
            && op.dies()
            && op.is(OpFlags::TIED | OpFlags::FEEDS)
            && !op.is(OpFlags::NARROW | OpFlags::IMMEDIATE)
            && facts.webs.of(lir.ops[output].value).is_none()
            && let Some(goal) = facts.goal::<W>(output).expand()
        {
            self.demand_starts(facts, input, lir.ops[goal].starts, is_loop);
        }
    }

    #[inline(always)]
    fn note_narrow(&mut self, facts: &Facts, point: Point, is_loop: bool) {
        let lir = &facts.lir;
        let op = &lir.ops[point];
        // Outside loops, a value that outlives an operand which names its register is mostly an argument that outlives
        // its call, and has to be copied anyway.
        let is_copied =
            !is_loop && op.flags & (OpFlags::FIXED | OpFlags::DEF) == OpFlags::FIXED && !op.dies();
        if op.is(OpFlags::IMMEDIATE) || is_copied {
            return;
        }
        if !op.is(OpFlags::FIXED | OpFlags::PIECE) {
            let ty = lir.values[op.value].ty;
            let frequency = facts.frequency_at(point);
            match self.narrow_classes.iter().position(|known| known.ty == ty && known.starts == op.starts) {
                Some(known) => self.narrow_classes[known].frequency += frequency,
                None if self.narrow_classes.len() < DEMANDS_SEARCHED => {
                    self.narrow_classes.push(NarrowClass { ty, starts: op.starts, frequency })
                }
                None => {}
            }
        }
        self.demand_starts(facts, point, op.starts, is_loop);
        // The value whose operands ask for a class stands for the web.
        if let Some(id) = facts.webs.of(op.value).filter(|_| lir.has_mixed).and_then(|web| self.of(web)) {
            self.all[id].value = op.value;
        }
    }

    /// Notes what an op asks of its own web, or of the web that its value flows into.
    #[inline(always)]
    fn demand_starts(&mut self, facts: &Facts, point: Point, starts: SetId, is_loop: bool) {
        let lir = &facts.lir;
        let op = &lir.ops[point];
        let Some(web) = facts.webs.bound_for(op.value).filter(|_| is_loop || !lir.is_constant(op.value))
        else {
            return;
        };
        let member = web.leader(&facts.liveness);
        if lir.values[member].ty == lir.values[op.value].ty {
            // An operand that is modified needs a move there and a move back.
            let is_modified =
                op.is(OpFlags::TIED) && lir.ops[point.plus(op.tie_distance.into())].value == op.value;
            let prices = facts.prices(op.value);
            let cost =
                facts.frequency_at(point) * if is_modified { prices.there_and_back() } else { prices.copy };
            let id = self.piece(web, member);
            self.add_demand(id, Wanted::Starts(starts), cost);
        }
    }

    /// An edge's link is also an occurrence of both its values, since it becomes a move.
    fn link(&mut self, facts: &Facts, link: &Link) {
        let (Some(input), Some(output)) = (facts.webs.of(link.input), facts.webs.of(link.output)) else {
            return;
        };
        let is_edge = facts.lir.ops[link.points[1]].is_gap();
        let has_piece = |web| self.of(web).is_some();
        if input == output || !(is_edge || (has_piece(input) && has_piece(output))) {
            return;
        }
        let from = self.piece(input, link.input);
        let to = self.piece(output, link.output);
        let prices = facts.prices(link.input);
        if is_edge {
            self.all[from].use_benefit += link.frequency * facts.reload_price(link.input);
            self.all[to].def_benefit += link.frequency * prices.store;
            self.all[from].accesses += link.frequency;
            self.all[to].accesses += link.frequency;
            self.all[to].latest_def = Point::NEVER;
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

/// Adds the part of a live range that lies in `points`. Segments that touch become one.
#[inline]
fn add_clipped(segments: &mut Vec<Segment>, range: &[Segment], points: Span<Point>) {
    let Some((first, rest)) = range.split_first() else { return };
    let mut open = Span::new(first.start.max(points.start), first.end);
    for next in rest {
        let is_apart = next.start != open.end;
        push_if(segments, open, is_apart);
        open = Segment { start: select(is_apart, next.start, open.start), end: next.end };
    }
    segments.push(Segment { end: open.end.min(points.end), ..open });
}

/// Whether an op makes its value pass through a register.
pub fn needs_register(op: &Op) -> bool {
    ((op.starts != SetId::EMPTY) | op.is(OpFlags::OUTSIDE)) & !op.is(OpFlags::IMMEDIATE)
}
