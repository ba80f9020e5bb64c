//! Which global values are live into and out of each block, by backward dataflow over words of 64 values.
//!
//! Each word is solved by itself and visits only the blocks in which it is not zero, so the work follows the size
//! of the answer. That can be quadratic, so there is a budget. Past it, values that reach far are *conservative*:
//! they count as live wherever they are not about to be defined. Values that stay near keep their exact answer, so
//! a budget that runs out hurts only the values that used it up.

use alloc::vec::Vec;

use super::uses::Uses;
use crate::HomeAccess;
use crate::allocator::lir::{BlockId, Lir, Point, ValueFlags, ValueId, Visit, just};
use crate::allocator::regfile::bits;
use crate::allocator::table::{EntityRef, PackedOption, Table, indices, push_if, sort_into_buckets};

/// Visits of a word to an edge that all words share: for each point of the function, and regardless.
const WORK_PER_POINT: usize = 8;
const FREE_WORK: usize = 1 << 16;
/// Further visits that a word has to itself, for each block in which it occurs.
const WORK_PER_EVENT: usize = 64;

indices! {
    /// A value that may be live across an edge or a clobber. Numbering by first occurrence puts values that are
    /// live together in the same words.
    GlobalId = "g";
    WordId = "word";
    EventId = "event";

}

#[derive(Default)]
pub struct Liveness {
    global_of: Table<ValueId, PackedOption<GlobalId>>,
    values: Table<GlobalId, ValueId>,
    /// The conservative values of each word.
    conservative: Table<WordId, u64>,
    /// The values that are never conservative. Empty if there are none.
    exact: Table<WordId, u64>,
    /// Where each block's entries start, and where the last end.
    first_entries: Vec<u32>,
    entries: Vec<Entry>,
    solver: Solver,
}

/// One word of one block's answer. In a block that has no entry for a word, just the conservative values are live.
#[derive(Clone, Copy, Default)]
pub struct Entry {
    pub word: WordId,
    block: BlockId,
    /// A parameter is not live into its own block.
    pub live_in: u64,
    pub live_out: u64,
}

/// The buffers of the dataflow.
#[derive(Default)]
struct Solver {
    /// The latest event of each word, and the earlier ones. A word's list ends in one that has no block.
    latest_events: Table<WordId, Event>,
    events: Table<EventId, Event>,
    /// For the word in hand. Empty between words, as are the two sets.
    transfers: Table<BlockId, Transfer>,
    touched: BlockSet,
    pending: BlockSet,
    /// The entries, word by word.
    found: Vec<Entry>,
}

/// One word's occurrences in one block.
#[derive(Clone, Copy)]
struct Event {
    block: BlockId,
    earlier: PackedOption<EventId>,
    transfer: Transfer,
}

#[derive(Clone, Copy, Default)]
struct Transfer {
    /// Read before the block defines it.
    exposed: u64,
    /// Defined by an instruction, or as a parameter.
    defined: u64,
    live_out: u64,
}

impl Transfer {
    #[inline(always)]
    fn live_in(&self) -> u64 {
        self.exposed | self.live_out & !self.defined
    }
}

impl WordId {
    /// The globals that these of its bits stand for.
    #[inline(always)]
    pub fn members(self, set: u64) -> impl Iterator<Item = GlobalId> {
        bits(set).map(move |bit| GlobalId::new(self.index() * 64 + bit))
    }
}

impl GlobalId {
    #[inline(always)]
    fn word(self) -> WordId {
        WordId::new(self.index() / 64)
    }

    #[inline(always)]
    fn bit(self) -> u64 {
        1 << (self.index() % 64)
    }
}

impl Liveness {
    pub fn solve(&mut self, lir: &Lir, uses: &Uses) {
        self.number_globals(lir);
        self.collect_events(lir, uses);
        self.mark_exact(lir);
        let blocks = lir.all_blocks().len();
        self.solver.transfers.grow(blocks, Transfer::default());
        self.solver.touched.fit(blocks);
        self.solver.pending.fit(blocks);
        let mut found = core::mem::take(&mut self.solver.found);
        found.clear();
        self.conservative.clear();
        let mut shared_work = FREE_WORK + WORK_PER_POINT * lir.ops.len();
        for word in self.solver.latest_events.keys().iter() {
            let exact = self.exact.get(word).copied().unwrap_or(0);
            let conservative = self.solver.solve_word(lir, word, exact, &mut shared_work);
            self.conservative.push(conservative);
            self.solver.drain(|block, transfer| {
                let transfer = Transfer { live_out: transfer.live_out | conservative, ..transfer };
                let (live_in, live_out) = (transfer.live_in(), transfer.live_out);
                let differs = (live_in != conservative) | (live_out != conservative);
                push_if(&mut found, Entry { word, block, live_in, live_out }, differs);
            });
        }
        self.entries.resize(found.len(), Entry::default());
        let by_block = found.iter().map(|entry| (entry.block.index(), *entry));
        sort_into_buckets(by_block, blocks, &mut self.first_entries, |_, position, entry| {
            self.entries[position] = entry
        });
        self.solver.found = found;
    }

    fn number_globals(&mut self, lir: &Lir) {
        self.values.clear();
        self.global_of.clear();
        self.global_of.extend(lir.values.entries().map(|(value, info)| {
            let (next, is_global) = (self.values.next_key(), info.is(ValueFlags::GLOBAL));
            self.values.push_if(value, is_global);
            core::hint::select_unpredictable(is_global, next.into(), None.into())
        }));
    }

    fn collect_events(&mut self, lir: &Lir, uses: &Uses) {
        let (global_of, solver, mut visits) = (&self.global_of, &mut self.solver, uses.global_visits());
        let global = |value: ValueId| global_of[value].unwrap();
        let none = Event { block: lir.all_blocks().end, earlier: None.into(), transfer: Transfer::default() };
        solver.latest_events.refill(self.values.len().div_ceil(64), none);
        solver.events.clear();
        for block in lir.all_blocks().iter() {
            for param in lir.params[lir.params_of(block)].iter().map(|&param| global(param)) {
                solver.event(param, block).defined |= param.bit();
            }
            if !lir.watched_homes.is_empty() {
                let clobbers = lir.clobbers[lir.clobbers_in(just(block))].iter();
                for access in clobbers.filter(|clobber| clobber.home_access != HomeAccess::None) {
                    solver.pass_visits((block, access.point), &mut visits, global);
                    lir.watched_homes.iter().for_each(|&value| solver.occur(global(value), block, false));
                }
            }
            solver.pass_visits((block, lir.points_of(block).end), &mut visits, global);
            for arg in lir.args_of(block).iter().map(|&arg| global(arg)) {
                solver.event(arg, block).live_out |= arg.bit();
            }
        }
    }

    /// A collector must not be shown a dead reference, nor a bundle be asked to carry a dead def of its terminator.
    fn mark_exact(&mut self, lir: &Lir) {
        self.exact.clear();
        if !lir.has_safepoints && !lir.has_fixed_edges {
            return;
        }
        self.exact.refill(self.solver.latest_events.len(), 0);
        let exits = lir
            .all_blocks()
            .iter()
            .filter(|&block| lir.blocks[block].has_fixed_exit)
            .filter_map(|block| lir.insts_of(block).last());
        let defs = exits.flat_map(|inst| &lir.ops[inst.defs()]).map(|op| op.value);
        let references =
            self.values.iter().copied().filter(|&value| lir.values[value].is(ValueFlags::REFERENCE));
        for global in references.chain(defs).filter_map(|value| self.global_of[value].expand()) {
            self.exact[global.word()] |= global.bit();
        }
    }

    #[inline(always)]
    pub fn global(&self, value: ValueId) -> Option<GlobalId> {
        self.global_of[value].expand()
    }

    /// Needs: a global.
    #[inline(always)]
    pub fn number(&self, value: ValueId) -> GlobalId {
        self.global_of[value].unwrap()
    }

    /// The value of each global.
    #[inline(always)]
    pub fn globals(&self) -> &Table<GlobalId, ValueId> {
        &self.values
    }

    /// The values that are live into a block as themselves, but for the conservative ones.
    #[inline(always)]
    pub fn live_into(&self, block: BlockId) -> impl Iterator<Item = ValueId> {
        let exact = |entry: &Entry| entry.word.members(entry.live_in & !self.conservative[entry.word]);
        self.entries(block).flat_map(exact).map(|global| self.values[global])
    }

    /// The conservative values of each word.
    #[inline(always)]
    pub fn conservative(&self) -> &Table<WordId, u64> {
        &self.conservative
    }

    #[inline(always)]
    pub fn is_conservative(&self, global: GlobalId) -> bool {
        self.conservative[global.word()] & global.bit() != 0
    }

    #[inline(always)]
    pub fn entries(&self, block: BlockId) -> impl Iterator<Item = &Entry> {
        self.entries
            [self.first_entries[block.index()] as usize..self.first_entries[block.index() + 1] as usize]
            .iter()
    }
}

impl Solver {
    /// What the block does to the value's word so far.
    #[inline(always)]
    fn event(&mut self, global: GlobalId, block: BlockId) -> &mut Transfer {
        let latest = &mut self.latest_events[global.word()];
        if latest.block != block {
            *latest =
                Event { block, earlier: self.events.push(*latest).into(), transfer: Transfer::default() };
        }
        &mut latest.transfer
    }

    #[inline(always)]
    fn occur(&mut self, global: GlobalId, block: BlockId, is_def: bool) {
        let transfer = self.event(global, block);
        transfer.defined |= global.bit() * u64::from(is_def);
        transfer.exposed |= global.bit() & !transfer.defined;
    }

    #[inline(always)]
    fn pass_visits(
        &mut self,
        (block, end): (BlockId, Point),
        visits: &mut &[Visit],
        global: impl Fn(ValueId) -> GlobalId,
    ) {
        while let Some((visit, later)) = visits.split_first().filter(|(next, _)| next.first < end) {
            self.occur(global(visit.value), block, visit.is_def);
            *visits = later;
        }
    }

    /// Leaves the word's answer in `transfers`, and returns the values that it does not cover.
    fn solve_word(&mut self, lir: &Lir, word: WordId, exact: u64, shared_work: &mut usize) -> u64 {
        let own_work = WORK_PER_EVENT * self.load(word, 0);
        // Simplifying may have left no occurrence of any of its values.
        if own_work == 0 {
            return 0;
        }
        if let Some(left) = self.flow(lir, !0, own_work + *shared_work) {
            *shared_work = left.min(*shared_work);
            return 0;
        }
        *shared_work = 0;
        self.drain(|_, _| {});
        let [far, all] = self.far_reaching(word).map(|values| values & !exact);
        self.load(word, far);
        if self.flow(lir, !far, own_work).is_some() {
            return far;
        }
        self.drain(|_, _| {});
        self.load(word, all);
        self.flow(lir, exact, usize::MAX);
        all
    }

    fn events(&self, word: WordId) -> impl Iterator<Item = &Event> {
        let all = core::iter::successors(Some(&self.latest_events[word]), |event| {
            self.events.get(event.earlier.expand()?)
        });
        all.filter(|event| event.earlier.is_some())
    }

    /// Returns the number of events.
    #[inline(always)]
    fn load(&mut self, word: WordId, conservative: u64) -> usize {
        let (mut event, mut count) = (&self.latest_events[word], 0);
        while let (Some(earlier), &Event { block, transfer, .. }) = (event.earlier.expand(), event) {
            self.transfers[block] = Transfer { live_out: transfer.live_out & !conservative, ..transfer };
            self.touched.insert(block);
            (event, count) = (&self.events[earlier], count + 1);
        }
        count
    }

    /// The values whose occurrences lie farther apart than a word can afford by itself, or that have no def;
    /// and all of the word's values.
    #[cold]
    fn far_reaching(&self, word: WordId) -> [u64; 2] {
        let (mut latest, mut seen, mut far, mut defined) = ([BlockId::ENTRY; 64], 0, 0, 0);
        for Event { block, transfer, .. } in self.events(word) {
            let occurring = transfer.exposed | transfer.defined | transfer.live_out;
            for bit in bits(occurring) {
                let is_far = seen >> bit & 1 != 0 && latest[bit].index() - block.index() > WORK_PER_EVENT / 4;
                far |= u64::from(is_far) << bit;
                latest[bit] = *block;
            }
            (seen, defined) = (seen | occurring, defined | transfer.defined);
        }
        [far | (seen & !defined), seen]
    }

    /// Sweeps from the last block to the first until none of `values` changes. Returns the work that is left.
    fn flow(&mut self, lir: &Lir, values: u64, mut work: usize) -> Option<usize> {
        self.pending.copy_from(&self.touched);
        while self.pending.low <= self.pending.high {
            let (mut floor, mut index) = (self.pending.low, self.pending.high);
            (self.pending.low, self.pending.high) = (usize::MAX, 0);
            loop {
                while let Some(bit) = self.pending.words[index].checked_ilog2() {
                    self.pending.words[index] ^= 1 << bit;
                    let block = BlockId::new(index * 64 + bit as usize);
                    let live_in = self.transfers[block].live_in() & values;
                    let preds = if live_in == 0 { &[] } else { lir.preds_of(block) };
                    let Some(left) = work.checked_sub(preds.len()) else {
                        self.pending.words[self.touched.low..=self.touched.high].fill(0);
                        (self.pending.low, self.pending.high) = (usize::MAX, 0);
                        return None;
                    };
                    work = left;
                    for pred in preds {
                        let live_out = &mut self.transfers[pred.block].live_out;
                        if live_in & !*live_out != 0 {
                            *live_out |= live_in;
                            self.touched.insert(pred.block);
                            let word = pred.block.index() / 64;
                            if word > index {
                                self.pending.insert(pred.block);
                            } else {
                                self.pending.words[word] |= 1 << (pred.block.index() % 64);
                                floor = floor.min(word);
                            }
                        }
                    }
                }
                if index == floor {
                    break;
                }
                index -= 1;
            }
        }
        Some(work)
    }

    #[inline(always)]
    fn drain(&mut self, mut visit: impl FnMut(BlockId, Transfer)) {
        for index in self.touched.low..=self.touched.high {
            for bit in bits(core::mem::take(&mut self.touched.words[index])) {
                let block = BlockId::new(index * 64 + bit);
                visit(block, core::mem::take(&mut self.transfers[block]));
            }
        }
        (self.touched.low, self.touched.high) = (usize::MAX, 0);
    }
}

/// A set of blocks that knows between which words its members lie.
#[derive(Default)]
struct BlockSet {
    words: Vec<u64>,
    low: usize,
    high: usize,
}

impl BlockSet {
    fn fit(&mut self, blocks: usize) {
        self.words.resize(self.words.len().max(blocks.div_ceil(64)), 0);
        (self.low, self.high) = (usize::MAX, 0);
    }

    #[inline(always)]
    fn insert(&mut self, block: BlockId) {
        let word = block.index() / 64;
        self.words[word] |= 1 << (block.index() % 64);
        (self.low, self.high) = (self.low.min(word), self.high.max(word));
    }

    fn copy_from(&mut self, other: &Self) {
        (self.low, self.high) = (other.low, other.high);
        self.words[self.low..=self.high].copy_from_slice(&other.words[self.low..=self.high]);
    }
}

/// The values that are live into one block, spread out so that each can be tested at once.
#[derive(Default)]
pub struct LiveIn {
    words: Table<WordId, u64>,
    block: PackedOption<BlockId>,
}

impl LiveIn {
    pub fn reset(&mut self, liveness: &Liveness) {
        self.words.clear();
        self.words.extend(liveness.conservative.iter().copied());
        self.block = None.into();
    }

    /// Makes it answer for this block.
    #[inline]
    pub fn focus(&mut self, liveness: &Liveness, block: BlockId) {
        if let Some(previous) = self.block.expand() {
            if previous == block {
                return;
            }
            liveness
                .entries(previous)
                .for_each(|entry| self.words[entry.word] = liveness.conservative[entry.word]);
        }
        liveness.entries(block).for_each(|entry| self.words[entry.word] = entry.live_in);
        self.block = block.into();
    }

    /// Whether a value comes into the block as itself, rather than as a parameter.
    #[inline(always)]
    pub fn contains(&self, liveness: &Liveness, value: ValueId) -> bool {
        liveness.global(value).is_some_and(|global| self.words[global.word()] & global.bit() != 0)
    }
}
