//! Turns liveness into live ranges, in one backward sweep over the blocks and the visits of globals.
//!
//! Needs: the summary of uses, and liveness. Promises: for each global, segments that cover every point at which it
//! is live and every def, even a dead one; for the last op of each visit, whether it is needed afterwards; and an
//! error for a value that is read but defined nowhere.

use alloc::vec::Vec;
use core::hint::select_unpredictable as select;

use super::globals::{GlobalId, WordId};
use super::liveness::Liveness;
use super::ranges::Segment;
use super::uses::Uses;
use crate::allocator::lir::{BlockId, Lir, ParamId, Point, ValueFlags, ValueId, Visit, just};
use crate::allocator::table::{PackedOption, Position, Span, Table, push_if};
use crate::{Error, Site};

#[derive(Default)]
pub struct Segments {
    /// The latest first.
    all: Vec<(GlobalId, Segment)>,
    is_param_read: Table<ParamId, bool>,
    reaches: Table<GlobalId, Extent>,
    /// What is live at the boundary of blocks that the sweep has reached.
    live: Table<WordId, Frontier>,
}

/// No segment ends at the first point.
const DEAD: Point = Point::FIRST;

/// How far a global is live.
#[derive(Clone, Copy)]
struct Extent {
    /// Where the segment that the sweep is in ends, or [`DEAD`].
    until: Point,
    /// The latest boundary or watching clobber that it reaches.
    farthest: Point,
}

#[derive(Clone, Copy)]
struct Frontier {
    bits: u64,
    /// The latest block that had an entry for the word.
    block: PackedOption<BlockId>,
}

struct Sweep<'a> {
    lir: &'a mut Lir,
    liveness: &'a Liveness,
    /// Those that the sweep has yet to pass.
    visits: &'a [Visit],
    found: &'a mut Segments,
}

impl Segments {
    /// The latest first.
    pub fn all(&self) -> &[(GlobalId, Segment)] {
        &self.all
    }

    #[inline]
    pub fn is_read(&self, param: ParamId) -> bool {
        self.is_param_read[param]
    }

    /// The parameters of a block that are read.
    #[inline]
    pub fn params(&self, lir: &Lir, block: BlockId) -> impl Iterator<Item = ValueId> {
        let params = lir.params_of(block);
        lir.params[params].iter().zip(&self.is_param_read[params]).filter(|it| *it.1).map(|it| *it.0)
    }

    #[inline(never)]
    pub fn find(&mut self, lir: &mut Lir, liveness: &Liveness, uses: &mut Uses) -> Result<(), Error> {
        self.all.clear();
        self.is_param_read.refill(lir.params.len(), false);
        self.reaches.refill(liveness.globals().len(), Extent { until: DEAD, farthest: Point::FIRST });
        self.live.refill(liveness.conservative().len(), Frontier { bits: 0, block: None.into() });
        Sweep { lir, liveness, visits: uses.global_visits(), found: self }.run();
        for (&value, reach) in liveness.globals().iter().zip(self.reaches.iter()) {
            uses.extend(value, reach.farthest);
        }
        let is_undefined =
            |&&value: &&ValueId| !lir.values[value].is(ValueFlags::DEFINED | ValueFlags::CONSTANT);
        liveness.globals().iter().find(is_undefined).map_or(Ok(()), |&value| Err(undefined(lir, uses, value)))
    }
}

impl Sweep<'_> {
    #[inline(always)]
    fn run(&mut self) {
        let liveness = self.liveness;
        let blocks = self.lir.all_blocks();
        for (word, &bits) in liveness.conservative().entries() {
            self.set_live(word, bits, self.lir.points_in(blocks).end);
        }
        for block in blocks.iter().rev() {
            self.cross_boundary(block);
            self.sweep_block(block);
            liveness.entries(block).for_each(|entry| self.found.live[entry.word].bits = entry.live_in);
        }
        for word in self.found.live.keys().iter() {
            self.set_live(word, 0, Point::FIRST);
        }
    }

    /// Goes from what is live into the next block to what is live out of this one.
    #[inline(always)]
    fn cross_boundary(&mut self, block: BlockId) {
        let liveness = self.liveness;
        let next = block.plus(1);
        let boundary = self.lir.points_of(block).end;
        for entry in liveness.entries(block) {
            self.set_live(entry.word, entry.live_out, boundary);
            self.found.live[entry.word].block = block.into();
        }
        if next != self.lir.all_blocks().end {
            for entry in liveness.entries(next) {
                if self.found.live[entry.word].block != block.into() {
                    self.set_live(entry.word, liveness.conservative()[entry.word], boundary);
                }
            }
        }
    }

    #[inline]
    fn set_live(&mut self, word: WordId, bits: u64, boundary: Point) {
        let changed = bits ^ core::mem::replace(&mut self.found.live[word].bits, bits);
        for global in word.members(changed) {
            let Extent { until, farthest } = &mut self.found.reaches[global];
            let end = core::mem::replace(until, select(*until == DEAD, boundary, DEAD));
            *farthest = boundary.max(*farthest);
            push_if(&mut self.found.all, (global, Span::new(boundary, end)), end != DEAD);
        }
    }

    #[inline(always)]
    fn sweep_block(&mut self, block: BlockId) {
        let start = self.lir.blocks[block].start;
        if !self.lir.watched_values.is_empty() {
            self.pass_watched_values(block);
        }
        self.pass_visits_from(start);
        let lir = &*self.lir;
        let params = self.lir.params_of(block);
        for (&value, is_read) in lir.params[params].iter().zip(&mut self.found.is_param_read[params]) {
            let global = self.liveness.number(value);
            let end = core::mem::replace(&mut self.found.reaches[global].until, DEAD);
            *is_read = end != DEAD;
            push_if(&mut self.found.all, (global, Span::new(start, end)), end != DEAD);
        }
    }

    /// An instruction that reads backing stores needs the watched values just before it.
    #[inline(never)]
    fn pass_watched_values(&mut self, block: BlockId) {
        for id in self.lir.clobbers_in(just(block)).iter().rev() {
            let clobber = self.lir.clobbers[id];
            if !clobber.uses_watched_values() {
                continue;
            }
            self.pass_visits_from(clobber.point);
            let access = self.lir.inst_at(block, clobber.point).first_op;
            for &value in &self.lir.watched_values {
                let reach = &mut self.found.reaches[self.liveness.number(value)];
                *reach = Extent { until: reach.until.max(access), farthest: reach.farthest.max(access) };
            }
        }
    }

    #[inline(always)]
    fn pass_visits_from(&mut self, start: Point) {
        while let Some((&Visit { value, first, last, is_def, .. }, earlier)) =
            self.visits.split_last().filter(|(latest, _)| latest.first >= start)
        {
            let global = self.liveness.number(value);
            let until = &mut self.found.reaches[global].until;
            self.lir.ops[last].set_dies(*until <= last);
            let end = last.max(first.plus(is_def.into())).max(*until);
            *until = select(is_def, DEAD, end);
            push_if(&mut self.found.all, (global, Span::new(first, end)), is_def);
            self.visits = earlier;
        }
    }
}

#[cold]
fn undefined(lir: &Lir, uses: &Uses, value: ValueId) -> Error {
    let site = match lir.chain_from(uses.of(value).first).next() {
        Some((point, op)) => Site::Operand(lir.inst_at(op.block, point).client, op.operand.into()),
        None => {
            let edge = lir.edges.iter().find(|edge| lir.args_on(edge).contains(&value));
            edge.map_or(Site::Function, |edge| Site::Edge(edge.client.0, edge.client.1 as usize))
        }
    };
    Error::Undefined { site, value: lir.client_value(value) }
}
