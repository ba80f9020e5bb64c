//! The backward dataflow of liveness, for one word of 64 globals at a time.
//!
//! Needs: every occurrence of a global. Promises: each word's answer is exact, but for the values that it returns as
//! conservative. A word visits only the blocks in which it is not zero, so the work follows the size of the answer.
//! That can be quadratic, so there is a budget, and past it the values that reach far become conservative.

use alloc::vec::Vec;

use super::globals::{GlobalId, LiveWord, WordId};
use crate::allocator::lir::{BlockId, Lir};
use crate::allocator::regfile::bits;
use crate::allocator::table::{EntityRef, PackedOption, Position, Table, indices, push_if};

/// Visits of a word to an edge that all words share: for each point of the function, and regardless.
const WORK_PER_POINT: usize = 8;
const FREE_WORK: usize = 1 << 16;
/// Segments of live ranges that words may give rise to out of that shared work: for each point, and regardless.
const SEGMENTS_PER_POINT: usize = 16;
const FREE_SEGMENTS: usize = 1 << 16;
/// Further visits that a word has to itself, for each block in which it occurs.
const WORK_PER_EVENT: usize = 64;

indices! { EventId = "event"; }

/// The buffers of the dataflow.
#[derive(Default)]
pub struct Dataflow {
    /// The latest event of each word, and the earlier ones. A word's list ends in one that has no block.
    latest_events: Table<WordId, Event>,
    events: Table<EventId, Event>,
    /// For the word in hand. Empty between words, as are the two sets.
    effects: Table<BlockId, Effect>,
    touched: BlockSet,
    pending: BlockSet,
    /// What all words may still do beyond their own share.
    shared_work: usize,
    segments_left: usize,
}

/// One word's occurrences in one block.
#[derive(Clone, Copy)]
struct Event {
    block: BlockId,
    earlier: PackedOption<EventId>,
    effect: Effect,
}

#[derive(Clone, Copy, Default)]
struct Effect {
    /// Read before the block defines it.
    exposed: u64,
    /// Defined by an instruction, or as a parameter.
    defined: u64,
    live_out: u64,
}

impl Effect {
    #[inline]
    fn live_in(&self) -> u64 {
        self.exposed | self.live_out & !self.defined
    }
}

impl Dataflow {
    /// Starts on a function whose globals fill this many words.
    pub fn reset(&mut self, lir: &Lir, words: usize) {
        let blocks = lir.all_blocks();
        self.latest_events
            .refill(words, Event { block: blocks.end, earlier: None.into(), effect: Effect::default() });
        self.events.clear();
        self.effects.grow(blocks.len(), Effect::default());
        self.touched.fit(blocks.len());
        self.pending.fit(blocks.len());
        self.shared_work = FREE_WORK + WORK_PER_POINT * lir.ops.len();
        self.segments_left = FREE_SEGMENTS + SEGMENTS_PER_POINT * lir.ops.len();
    }

    /// The block passes the global on as an argument.
    #[inline]
    pub fn pass_on(&mut self, global: GlobalId, block: BlockId) {
        self.event(global, block).live_out |= global.bit();
    }

    /// Tells `found` what is live into and out of each block where that is not just the word's conservative values, and
    /// returns those. The `exact` values are never among them.
    #[inline(always)]
    pub fn solve(&mut self, lir: &Lir, word: WordId, exact: u64, found: &mut Vec<LiveWord>) -> u64 {
        let conservative = self.solve_word(lir, word, exact);
        let first = found.len();
        self.drain(|block, effect| {
            let effect = Effect { live_out: effect.live_out | conservative, ..effect };
            let live_in = effect.live_in();
            let live_out = effect.live_out;
            let differs = (live_in != conservative) | (live_out != conservative);
            push_if(found, LiveWord { word, block, live_in, live_out }, differs);
        });
        self.count_segments(&found[first..], conservative);
        conservative
    }

    /// One visit of a word may start 64 segments, as where each of many exits breaks every value's range. So those
    /// are paid for too. Most words are too small to be worth a count.
    #[inline(always)]
    fn count_segments(&mut self, entries: &[LiveWord], conservative: u64) {
        if entries.len() <= WORK_PER_EVENT {
            return;
        }
        let starts = entries.windows(2).map(|pair| {
            let before = if pair[0].block.plus(1) == pair[1].block { pair[0].live_out } else { conservative };
            (pair[1].live_in & !before).count_ones() as usize
        });
        self.segments_left = self.segments_left.saturating_sub(starts.sum());
    }

    /// What the block does to the value's word so far.
    #[inline]
    fn event(&mut self, global: GlobalId, block: BlockId) -> &mut Effect {
        let latest = &mut self.latest_events[global.word()];
        if latest.block != block {
            *latest = Event { block, earlier: self.events.push(*latest).into(), effect: Effect::default() };
        }
        &mut latest.effect
    }

    /// Needs: the occurrences of each word come in the order of the function.
    #[inline]
    pub fn occur(&mut self, global: GlobalId, block: BlockId, is_def: bool) {
        let effect = self.event(global, block);
        effect.defined |= global.bit() * u64::from(is_def);
        effect.exposed |= global.bit() & !effect.defined;
    }

    /// Leaves the word's answer in `effects`, and returns the values that it does not cover.
    fn solve_word(&mut self, lir: &Lir, word: WordId, exact: u64) -> u64 {
        let own_work = WORK_PER_EVENT * self.load(word, 0);
        // Simplifying may have left no occurrence of any of its values.
        if own_work == 0 {
            return 0;
        }
        if self.segments_left > 0
            && let Some(left) = self.flow(lir, !0, own_work + self.shared_work)
        {
            self.shared_work = left.min(self.shared_work);
            return 0;
        }
        self.shared_work = 0;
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
        let mut event = &self.latest_events[word];
        let mut count = 0;
        while let (Some(earlier), &Event { block, effect, .. }) = (event.earlier.expand(), event) {
            self.effects[block] = Effect { live_out: effect.live_out & !conservative, ..effect };
            self.touched.insert(block);
            event = &self.events[earlier];
            count += 1;
        }
        count
    }

    /// The values whose occurrences lie farther apart than a word can afford by itself, or that have no def;
    /// and all of the word's values.
    #[cold]
    fn far_reaching(&self, word: WordId) -> [u64; 2] {
        let mut latest = [BlockId::ENTRY; 64];
        let mut seen = 0;
        let mut far = 0;
        let mut defined = 0;
        for Event { block, effect, .. } in self.events(word) {
            let occurring = effect.exposed | effect.defined | effect.live_out;
            for bit in bits(occurring) {
                let is_far = seen >> bit & 1 != 0 && latest[bit].index() - block.index() > WORK_PER_EVENT / 4;
                far |= u64::from(is_far) << bit;
                latest[bit] = *block;
            }
            seen |= occurring;
            defined |= effect.defined;
        }
        [far | (seen & !defined), seen]
    }

    /// Sweeps from the last block to the first until none of `values` changes. Returns the work that is left.
    fn flow(&mut self, lir: &Lir, values: u64, mut work: usize) -> Option<usize> {
        self.pending.copy_from(&self.touched);
        while self.pending.low <= self.pending.high {
            let mut floor = self.pending.low;
            let mut index = self.pending.high;
            self.pending.low = usize::MAX;
            self.pending.high = 0;
            loop {
                while let Some(bit) = self.pending.words[index].checked_ilog2() {
                    self.pending.words[index] ^= 1 << bit;
                    let block = BlockId::new(index * 64 + bit as usize);
                    let live_in = self.effects[block].live_in() & values;
                    let preds = if live_in == 0 { &[] } else { lir.preds_of(block) };
                    let Some(left) = work.checked_sub(preds.len()) else {
                        self.pending.words[self.touched.low..=self.touched.high].fill(0);
                        self.pending.low = usize::MAX;
                        self.pending.high = 0;
                        return None;
                    };
                    work = left;
                    for pred in preds {
                        let live_out = &mut self.effects[pred.block].live_out;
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

    #[inline]
    fn drain(&mut self, mut visit: impl FnMut(BlockId, Effect)) {
        for index in self.touched.low..=self.touched.high {
            for bit in bits(core::mem::take(&mut self.touched.words[index])) {
                let block = BlockId::new(index * 64 + bit);
                visit(block, core::mem::take(&mut self.effects[block]));
            }
        }
        self.touched.low = usize::MAX;
        self.touched.high = 0;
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
        self.low = usize::MAX;
        self.high = 0;
    }

    #[inline]
    fn insert(&mut self, block: BlockId) {
        let word = block.index() / 64;
        self.words[word] |= 1 << (block.index() % 64);
        self.low = self.low.min(word);
        self.high = self.high.max(word);
    }

    fn copy_from(&mut self, other: &Self) {
        self.low = other.low;
        self.high = other.high;
        self.words[self.low..=self.high].copy_from_slice(&other.words[self.low..=self.high]);
    }
}
