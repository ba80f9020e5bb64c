//! One backward sweep over every op, which finds next uses, last uses and live ranges.
//!
//! Needs: liveness. Promises: for each op, the value's next occurrence in the order of the walk and whether the value
//! is needed after it; for each global, segments that cover every point at which it is live and every def, even a
//! dead one; and an error for a value that is read but defined nowhere.

use alloc::vec::Vec;

use super::liveness::{Liveness, WordId};
use super::ranges::Segment;
use crate::allocator::lir::{
    BlockId, Edge, InstId, Instruction, Lir, Op, OpFlags, ParamId, Point, ValueFlags, ValueId, just,
};
use crate::allocator::regfile::{Mask, Rank, RegisterFile};
use crate::allocator::table::{EntityRef, PackedOption, Position, Span, Table};
use crate::{Error, HomeAccess, Site};

#[derive(Default)]
pub struct Uses {
    occurrences: Table<Point, Occurrence>,
    values: Table<ValueId, Life>,
    is_param_read: Table<ParamId, bool>,
    /// Those of globals, the latest first.
    segments: Vec<Segment>,
    /// In the order of their points.
    pins: Vec<Pin>,
    /// What is live at the boundary of blocks that the sweep has reached.
    live: Table<WordId, LiveWord>,
}

#[derive(Clone, Copy)]
pub struct Occurrence {
    /// The value's next occurrence, or [`Point::NEVER`].
    pub next: Point,
    /// The op, here or later, that asks for particular registers for this value or for one that it is tied to.
    pub goal: PackedOption<Point>,
    pub block: BlockId,
    /// Whether what the op reads or writes is not needed after its instruction.
    pub dies: bool,
}

/// What is known of a value from the sweep's point onwards, and so in the end for the whole function.
#[derive(Clone, Copy)]
pub struct Life {
    /// Its first occurrence, or [`Point::NEVER`].
    pub first: Point,
    /// The end of its last segment.
    pub end: Point,
    goal: PackedOption<Point>,
    /// Where the segment in which it is live ends, or [`DEAD`].
    live_until: Point,
    is_global: bool,
}

/// No segment ends at the first point.
const DEAD: Point = Point::FIRST;

/// A register that an operand names. Any other value that is live at the point would be in its way.
#[derive(Clone, Copy)]
pub struct Pin {
    pub point: Point,
    /// The op that names it.
    pub op: Point,
    pub start: Rank,
}

#[derive(Clone, Copy)]
struct LiveWord {
    bits: u64,
    /// The latest block that had an entry for the word.
    block: PackedOption<BlockId>,
}

impl Uses {
    #[inline(always)]
    pub fn at(&self, point: Point) -> &Occurrence {
        &self.occurrences[point]
    }

    #[inline(always)]
    pub fn within(&self, points: Span<Point>) -> &[Occurrence] {
        &self.occurrences[points]
    }

    #[inline(always)]
    pub fn of(&self, value: ValueId) -> &Life {
        &self.values[value]
    }

    pub fn lives(&self) -> impl Iterator<Item = &Life> {
        self.values.iter()
    }

    /// The segments of all globals, the latest first.
    pub fn segments(&self) -> &[Segment] {
        &self.segments
    }

    #[inline(always)]
    pub fn pins(&self) -> &[Pin] {
        &self.pins
    }

    pub fn is_read(&self, param: ParamId) -> bool {
        self.is_param_read[param]
    }

    /// The parameters of a block that are read.
    #[inline(always)]
    pub fn params(&self, lir: &Lir, block: BlockId) -> impl Iterator<Item = ValueId> {
        lir.params_of(block).iter().filter(|&param| self.is_param_read[param]).map(|param| lir.params[param])
    }

    /// Each parameter of the edge's target that is read, with its argument.
    #[inline(always)]
    pub fn passed(&self, lir: &Lir, edge: &Edge) -> impl Iterator<Item = (ValueId, ValueId)> {
        lir.passed(edge)
            .filter(|&(param, _)| self.is_param_read[param])
            .map(|(param, arg)| (lir.params[param], arg))
    }

    /// Each occurrence of a value, in order.
    pub fn occurrences(&self, value: ValueId) -> impl Iterator<Item = Point> {
        self.occurrences_from(self.values[value].first)
    }

    /// One occurrence of a value, and those after it.
    pub fn occurrences_from(&self, first: Point) -> impl Iterator<Item = Point> {
        let listed = |point: Point| (point != Point::NEVER).then_some(point);
        core::iter::successors(listed(first), move |&point| listed(self.occurrences[point].next))
    }

    pub fn sweep<const W: usize>(
        &mut self,
        file: &RegisterFile,
        lir: &Lir,
        liveness: &Liveness,
    ) -> Result<(), Error> {
        let unseen = Life {
            first: Point::NEVER,
            end: Point::FIRST,
            goal: None.into(),
            live_until: DEAD,
            is_global: false,
        };
        let blank = Occurrence { next: Point::NEVER, goal: None.into(), block: BlockId::ENTRY, dies: true };
        self.values.clear();
        self.values.extend(
            lir.values.iter().map(|value| Life { is_global: value.is(ValueFlags::GLOBAL), ..unseen }),
        );
        self.occurrences.grow(lir.ops.len(), blank);
        self.is_param_read.refill(lir.params.len(), false);
        self.segments.clear();
        self.pins.clear();
        self.live.refill(liveness.conservative().len(), LiveWord { bits: 0, block: None.into() });
        let blocks = lir.all_blocks();
        for (word, &bits) in liveness.conservative().entries() {
            self.set_live(liveness, word, bits, lir.points_in(blocks).end);
        }
        for block in blocks.iter().rev() {
            self.cross_boundary(lir, liveness, block);
            self.sweep_block::<W>(file, lir, block);
            liveness.entries(block).for_each(|entry| self.live[entry.word].bits = entry.live_in);
        }
        for word in self.live.keys().iter() {
            self.set_live(liveness, word, 0, Point::default());
        }
        self.pins.reverse();
        let is_undefined =
            |&&value: &&ValueId| !lir.values[value].is(ValueFlags::DEFINED | ValueFlags::CONSTANT);
        liveness.globals().iter().find(is_undefined).map_or(Ok(()), |&value| Err(self.undefined(lir, value)))
    }

    /// Goes from what is live into the next block to what is live out of this one.
    #[inline(always)]
    fn cross_boundary(&mut self, lir: &Lir, liveness: &Liveness, block: BlockId) {
        let (next, boundary) = (block.plus(1), lir.points_of(block).end);
        for entry in liveness.entries(block) {
            self.set_live(liveness, entry.word, entry.live_out, boundary);
            self.live[entry.word].block = block.into();
        }
        if next != lir.all_blocks().end {
            for entry in liveness.entries(next) {
                if self.live[entry.word].block != block.into() {
                    self.set_live(liveness, entry.word, liveness.conservative()[entry.word], boundary);
                }
            }
        }
    }

    #[inline(always)]
    fn set_live(&mut self, liveness: &Liveness, word: WordId, bits: u64, boundary: Point) {
        let changed = bits ^ core::mem::replace(&mut self.live[word].bits, bits);
        for value in liveness.values_in(word, changed) {
            let life = &mut self.values[value];
            match core::mem::replace(&mut life.live_until, DEAD) {
                DEAD => (life.live_until, life.end) = (boundary, life.end.max(boundary)),
                end => self.segments.push(Segment { start: boundary, end, value }),
            }
        }
    }

    #[inline(always)]
    fn sweep_block<const W: usize>(&mut self, file: &RegisterFile, lir: &Lir, block: BlockId) {
        let (points, mut insts) = (lir.points_of(block), lir.insts_in(just(block)));
        let watching =
            if lir.watched_homes.is_empty() { &[] } else { &lir.clobbers[lir.clobbers_in(just(block))] };
        let (mut accesses, mut end) =
            (watching.iter().rev().filter(|it| it.home_access != HomeAccess::None), points.end);
        loop {
            let access = accesses.next().map(|access| lir.inst_at(block, access.point).first_op);
            self.sweep_points::<W>(
                file,
                lir,
                block,
                &mut insts,
                Span::new(access.unwrap_or(points.start), end),
            );
            let Some(access) = access else { break };
            for &value in &lir.watched_homes {
                let life = &mut self.values[value];
                (life.live_until, life.end) = (life.live_until.max(access), life.end.max(access));
            }
            end = access;
        }
        for param in lir.params_of(block).iter() {
            let value = lir.params[param];
            let end = core::mem::replace(&mut self.values[value].live_until, DEAD);
            if end != DEAD {
                self.is_param_read[param] = true;
                self.segments.push(Segment { start: points.start, end, value });
            }
        }
    }

    /// Needs: whole instructions of one block.
    #[inline(always)]
    fn sweep_points<const W: usize>(
        &mut self,
        file: &RegisterFile,
        lir: &Lir,
        block: BlockId,
        insts: &mut Span<InstId>,
        points: Span<Point>,
    ) {
        let Self { occurrences, values, segments, pins, .. } = self;
        let (occurrences, values, mut next_inst) = (&mut **occurrences, &mut **values, points.end);
        for (point, op) in points.iter().zip(&lir.ops[points]).rev() {
            let inst_end = next_inst;
            next_inst = if op.is(OpFlags::FIRST) { point } else { next_inst };
            let Some(life) = values.get_mut(op.value.index()) else {
                occurrences[point.index()].block = block;
                continue;
            };
            let (next, dies) = (core::mem::replace(&mut life.first, point), life.live_until < inst_end);
            if op.is(OpFlags::DEF) {
                if dies {
                    (life.live_until, life.goal, life.end) =
                        (point.plus(1), None.into(), life.end.max(point.plus(1)));
                }
                let end = core::mem::replace(&mut life.live_until, DEAD);
                if life.is_global {
                    segments.push(Segment { start: point, end, value: op.value });
                }
            } else if life.live_until == DEAD {
                let def = op.is(OpFlags::TIED | OpFlags::FEEDS).then(|| point.plus(op.tie_distance.into()));
                life.goal = def.map_or(None.into(), |def| occurrences[def.index()].goal);
                (life.live_until, life.end) = (point, life.end.max(point));
            }
            if op.is(OpFlags::NARROW) {
                life.goal = Self::narrow::<W>(pins, (file, lir), insts, point, op, life.goal);
            }
            occurrences[point.index()] = Occurrence { next, goal: life.goal, block, dies };
        }
    }

    /// Notes the pin of an op that asks for particular registers, and returns its goal. A later goal stays if
    /// meeting it meets this op too. `insts` are those of the block that may have the op.
    #[inline(always)]
    fn narrow<const W: usize>(
        pins: &mut Vec<Pin>,
        (file, lir): (&RegisterFile, &Lir),
        insts: &mut Span<InstId>,
        point: Point,
        op: &Op,
        later: PackedOption<Point>,
    ) -> PackedOption<Point> {
        let starts: Mask<W> = file.set(op.starts);
        if starts.is_single()
            && !op.flags.contains(OpFlags::DEF | OpFlags::TIED)
            && let Some(start) = starts.first()
        {
            while lir.insts[insts.end.minus(1)].first_op > point {
                insts.end = insts.end.minus(1);
            }
            pins.push(Pin { point: pin_point(&lir.insts[insts.end.minus(1)], op), op: point, start });
        }
        let is_within = |goal: Point| (file.set(lir.ops[goal].starts) - starts).is_empty();
        if later.expand().is_some_and(is_within) { later } else { point.into() }
    }

    #[cold]
    fn undefined(&self, lir: &Lir, value: ValueId) -> Error {
        let site = match self.occurrences(value).next() {
            Some(point) => {
                Site::Operand(lir.inst_at(self.at(point).block, point).client, lir.ops[point].operand.into())
            }
            None => {
                let edge = lir.edges.iter().find(|edge| lir.passed(edge).any(|(_, arg)| arg == value));
                edge.map_or(Site::Function, |edge| Site::Edge(edge.client.0, edge.client.1 as usize))
            }
        };
        Error::Undefined { site, value: lir.client_value(value) }
    }
}

/// A use needs its register just before the instruction, and a def just after.
#[inline(always)]
fn pin_point(inst: &Instruction, op: &Op) -> Point {
    if op.is(OpFlags::DEF) { inst.points().end.minus(1) } else { inst.first_op.minus(1) }
}
