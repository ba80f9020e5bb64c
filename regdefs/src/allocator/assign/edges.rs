//! What each edge carries: the registers at the end of its source, in the names that its target uses.
//!
//! Needs: webs whose values do not interfere, and registers that hold only live values at the end of a block. Promises:
//! every value that the target needs and that is not in its own slot is either restored or listed.
//!
//! Leaving a block only copies the registers' holders. Names are worked out on entering the target, and only once for
//! a register on which all its edges agree. That goes by webs: a web has one live value at a time, so a register that
//! holds the web of a parameter holds its argument. Only *loose* parameters, which some argument could not join, are
//! followed one by one.

use alloc::vec::Vec;
use core::hint::select_unpredictable as select;
use core::ops::Range;

use super::registers::{Holders, Registers};
use crate::allocator::analysis::{Facts, LiveIn, WebId};
use crate::allocator::lir::{BlockId, Edge, EdgeId, Pred, ValueId};
use crate::allocator::regfile::{Mask, Rank};
use crate::allocator::table::{EntityRef, PackedOption, Table};

#[derive(Default)]
pub struct Edges<const W: usize> {
    records: Table<EdgeId, Record<W>>,
    holders: Vec<Holders>,
    loose: Vec<Arrival>,
    /// Those of the edges into the block in focus that have been [listed](Self::list).
    arrivals: Vec<Arrival>,
    names: Naming,
}

/// The registers at the end of a block.
#[derive(Clone, Copy, Default)]
pub struct Exit<const W: usize> {
    starts: Mask<W>,
    dirty: Mask<W>,
    first_holders: u32,
}

#[derive(Clone, Default)]
struct Record<const W: usize> {
    exit: Exit<W>,
    loose: Range<u32>,
    arrivals: Range<u32>,
}

/// A value that the target needs. One that is only in its own slot is left out.
#[derive(Clone, Copy)]
pub struct Arrival {
    /// What the target calls it, and what the source does: they differ for a parameter.
    pub value: ValueId,
    pub source: ValueId,
    /// None if it is in the source's memory.
    pub reg: PackedOption<Rank>,
    /// Whether the value's own slot lacks it.
    pub is_dirty: bool,
}

/// What the block in focus calls the values that reach it.
#[derive(Default)]
struct Naming {
    live_in: LiveIn,
    /// The block, if it has parameters.
    taker: PackedOption<BlockId>,
    /// The latest block in focus that had a parameter in the web that is not loose, and that parameter.
    params: Table<WebId, (PackedOption<BlockId>, ValueId)>,
}

impl Naming {
    #[inline]
    fn focus(&mut self, facts: &Facts, block: BlockId) {
        self.live_in.focus(&facts.liveness, block);
        let params = facts.lir.params_of(block);
        self.taker = (!params.is_empty()).then_some(block).into();
        for param in params.iter().filter(|&param| facts.webs.is_tight(param)) {
            let value = facts.lir.params[param];
            self.params[facts.webs.of_global(value)] = (block.into(), value);
        }
    }

    /// The value's name, and whether the block needs it at all.
    #[inline]
    fn of(&self, facts: &Facts, value: ValueId) -> (ValueId, bool) {
        let is_live = self.live_in.contains(&facts.liveness, value);
        let Some(web) = facts.webs.of(value).filter(|_| self.taker.is_some()) else {
            return (value, is_live);
        };
        let (block, param) = self.params[web];
        (select(block == self.taker, param, value), is_live | (block == self.taker))
    }
}

impl<const W: usize> Edges<W> {
    pub fn reset(&mut self, facts: &Facts) {
        self.holders.clear();
        self.loose.clear();
        self.records.grow(facts.lir.edges.len(), Record::default());
        self.names.live_in.reset(&facts.liveness);
        self.names.params.refill(facts.webs.count(), Default::default());
    }

    #[inline]
    pub fn exit(&mut self, facts: &Facts, registers: &Registers<W>) -> Exit<W> {
        let first_holders = self.holders.len() as u32;
        let words = if W == 1 { 1 } else { facts.file.len().div_ceil(64) };
        self.holders.extend_from_slice(&registers.holders_by_word()[..words]);
        Exit { starts: registers.starts(), dirty: registers.dirty(), first_holders }
    }

    /// Needs: the registers are as they were at `exit`.
    #[inline(always)]
    pub fn record(&mut self, facts: &Facts, registers: &Registers<W>, id: EdgeId, exit: Exit<W>) {
        let edge = &facts.lir.edges[id];
        let first = self.loose.len() as u32;
        for &param in facts.webs.loose_params(edge.to) {
            let value = facts.lir.params[param];
            let source = facts.lir.arg_for(edge, param);
            let reg = registers.location(source);
            let is_foreign = !facts.webs.are_joined(source, value);
            if reg.is_some() | is_foreign {
                let is_dirty = is_foreign | exit.dirty.member(reg).is_some();
                self.loose.push(Arrival { value, source, reg, is_dirty });
            }
        }
        self.records[id] = Record { exit, loose: first..self.loose.len() as u32, arrivals: 0..0 };
    }

    /// Turns to the edges into a block.
    #[inline]
    pub fn focus(&mut self, facts: &Facts, block: BlockId) {
        self.names.focus(facts, block);
        self.arrivals.clear();
    }

    /// The starts of the values that the block in focus does not need. Needs: it has no parameters.
    #[inline]
    pub fn dead(&self, facts: &Facts, registers: &Registers<W>) -> Mask<W> {
        registers
            .starts()
            .keep(|start| !self.names.live_in.contains(&facts.liveness, registers.holder(start)))
    }

    /// The starts of the values that an edge's target needs as themselves or as arguments.
    pub fn needed_along(&mut self, facts: &Facts, registers: &Registers<W>, edge: &Edge) -> Mask<W> {
        self.names.focus(facts, edge.to);
        let mut needed = registers.starts().keep(|start| self.names.of(facts, registers.holder(start)).1);
        for &param in facts.webs.loose_params(edge.to) {
            let start = registers.location(facts.lir.arg_for(edge, param));
            needed |= start.expand().map_or(Mask::EMPTY, Mask::of);
        }
        needed
    }

    /// Whether an edge's target needs a value, as itself or as an argument.
    pub fn carries(&mut self, facts: &Facts, edge: &Edge, value: ValueId) -> bool {
        self.names.focus(facts, edge.to);
        self.names.live_in.contains(&facts.liveness, value) || facts.lir.args_on(edge).contains(&value)
    }

    /// Fills empty registers with what all these edges bring in the same place, if the block in focus needs it.
    /// Returns the starts on which they agree, needed or not.
    #[inline(always)]
    pub fn restore_agreed(&self, facts: &Facts, preds: &[Pred], registers: &mut Registers<W>) -> Mask<W> {
        let Some((first, others)) = preds.split_first() else { return Mask::EMPTY };
        let exit = self.records[first.edge].exit;
        let mut agreed = exit.starts;
        let mut dirty = exit.dirty;
        let own = self.holders_at(exit);
        for other in others.iter().map(|pred| self.records[pred.edge].exit) {
            let theirs = self.holders_at(other);
            agreed = match self.names.taker.expand() {
                None => (agreed & other.starts).keep(|start| own(start) == theirs(start)),
                Some(_) => {
                    (agreed & other.starts).keep(|start| facts.webs.are_joined(own(start), theirs(start)))
                }
            };
            dirty |= other.dirty;
        }
        registers.fill(
            agreed,
            dirty,
            #[inline(always)]
            |start| {
                let (value, is_needed) = self.names.of(facts, own(start));
                (value, facts.run(value, start), is_needed)
            },
        );
        agreed
    }

    /// Works out what an edge into the block in focus brings, other than at the `known` starts.
    #[inline(always)]
    pub fn list(&mut self, facts: &Facts, edge: EdgeId, known: Mask<W>) {
        let Record { exit, loose, .. } = self.records[edge].clone();
        let first = self.arrivals.len() as u32;
        let mut arrivals = core::mem::take(&mut self.arrivals);
        for start in exit.starts - known {
            let source = self.holders_at(exit)(start);
            let (value, is_needed) = self.names.of(facts, source);
            let arrival = Arrival { value, source, reg: start.into(), is_dirty: exit.dirty.has(start) };
            crate::allocator::table::push_if(&mut arrivals, arrival, is_needed);
        }
        self.loose[loose.start as usize..loose.end as usize].iter().for_each(|&it| arrivals.push(it));
        self.records[edge].arrivals = first..arrivals.len() as u32;
        self.arrivals = arrivals;
    }

    /// Needs: the edge has been listed.
    #[inline]
    pub fn arrivals(&self, edge: EdgeId) -> &[Arrival] {
        let range = &self.records[edge].arrivals;
        &self.arrivals[range.start as usize..range.end as usize]
    }

    /// Whether any edge that has been listed brings anything.
    #[inline]
    pub fn has_arrivals(&self) -> bool {
        !self.arrivals.is_empty()
    }

    /// The registers in which values travel along a recorded edge. What has been listed stays so.
    pub fn registers_on(&mut self, facts: &Facts, edge: EdgeId) -> Mask<W> {
        let listed = self.records[edge].arrivals.clone();
        self.names.focus(facts, facts.lir.edges[edge].to);
        self.list(facts, edge, Mask::EMPTY);
        let runs = self
            .arrivals(edge)
            .iter()
            .filter_map(|arrival| Some(facts.run(arrival.source, arrival.reg.expand()?)));
        let registers = runs.fold(Mask::EMPTY, |all, run| all | run);
        self.records[edge].arrivals = listed;
        registers
    }

    #[inline]
    fn holders_at(&self, exit: Exit<W>) -> impl Fn(Rank) -> ValueId {
        let words = &self.holders[exit.first_holders as usize..];
        move |start| words[start.index() / 64 % W][start.index() % 64]
    }
}
