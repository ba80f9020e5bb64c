//! Which global values are live into and out of each block, in words of 64 values.
//!
//! Needs: the visits of globals. Promises: no value is left out where it is live. The answer is exact too, but for
//! values that `dataflow` could not afford. Those are *conservative*: they count as live wherever they are not about
//! to be defined. Values that stay near keep their exact answer, so a budget that runs out hurts only those that used
//! it up.

use alloc::vec::Vec;

use super::dataflow::Dataflow;
use super::globals::{GlobalId, LiveWord, WordId};
use super::uses::Uses;
use crate::allocator::lir::{BlockId, Lir, Point, ValueFlags, ValueId, just};
use crate::allocator::table::{EntityRef, PackedOption, Table, sort_into_buckets};
use crate::{Error, Site};

/// Exact values have no budget, so this keeps their entries to a gigabyte or two.
const MAX_EXACT_ENTRIES: usize = 1 << 25;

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
    entries: Vec<LiveWord>,
    /// The same entries, word by word.
    found: Vec<LiveWord>,
    dataflow: Dataflow,
}

impl Liveness {
    pub fn solve(&mut self, lir: &Lir, uses: &Uses) -> Result<(), Error> {
        self.number_globals(lir);
        let blocks = lir.all_blocks().len();
        let words = self.values.len().div_ceil(64);
        self.dataflow.reset(lir, words);
        self.list_occurrences(lir, uses);
        self.mark_exact(lir, words);
        let found = &mut self.found;
        found.clear();
        self.conservative.clear();
        let mut exact_entries = 0;
        for word in (0..words).map(WordId::new) {
            let exact = self.exact.get(word).copied().unwrap_or(0);
            let first = found.len();
            self.conservative.push(self.dataflow.solve(lir, word, exact, found));
            exact_entries += if exact == 0 { 0 } else { found.len() - first };
            if exact_entries > MAX_EXACT_ENTRIES {
                let what = "blocks, counting each once for every 64 references that are live in it";
                return Err(Error::TooLarge { site: Site::Function, what, limit: MAX_EXACT_ENTRIES });
            }
        }
        self.entries.resize(found.len(), LiveWord::default());
        let put = |_, position: usize, entry: &LiveWord| self.entries[position] = *entry;
        sort_into_buckets(&[found], |entry| entry.block.index(), blocks, &mut self.first_entries, put);
        Ok(())
    }

    fn number_globals(&mut self, lir: &Lir) {
        self.values.clear();
        self.global_of.clear();
        self.global_of.extend(lir.values.entries().map(|(value, info)| {
            let next = self.values.next_key();
            let is_global = info.is(ValueFlags::GLOBAL);
            self.values.push_if(value, is_global);
            core::hint::select_unpredictable(is_global, next.into(), None.into())
        }));
    }

    fn list_occurrences(&mut self, lir: &Lir, uses: &Uses) {
        let global_of = &self.global_of;
        let dataflow = &mut self.dataflow;
        let mut visits = uses.global_visits();
        let global = |value: ValueId| global_of[value].unwrap();
        let mut list_visits = |dataflow: &mut Dataflow, block, end: Point| {
            while let Some((visit, later)) = visits.split_first().filter(|(next, _)| next.first < end) {
                dataflow.occur(global(visit.value), block, visit.is_def);
                visits = later;
            }
        };
        for block in lir.all_blocks().iter() {
            lir.params[lir.params_of(block)]
                .iter()
                .for_each(|&param| dataflow.occur(global(param), block, true));
            if !lir.watched_values.is_empty() {
                let clobbers = lir.clobbers[lir.clobbers_in(just(block))].iter();
                for access in clobbers.filter(|clobber| clobber.uses_watched_values()) {
                    list_visits(dataflow, block, access.point);
                    lir.watched_values.iter().for_each(|&value| dataflow.occur(global(value), block, false));
                }
            }
            list_visits(dataflow, block, lir.points_of(block).end);
            // A value that only arrives on its edge is no global.
            lir.args_of(block)
                .iter()
                .filter_map(|&arg| global_of[arg].expand())
                .for_each(|arg| dataflow.pass_on(arg, block));
        }
    }

    fn mark_exact(&mut self, lir: &Lir, words: usize) {
        self.exact.clear();
        if lir.effects.is_empty() && !lir.has_restricted_exits && lir.edge_defs.is_empty() {
            return;
        }
        self.exact.refill(words, 0);
        for (global, _) in
            self.values.entries().filter(|&(_, &value)| lir.values[value].is(ValueFlags::EXACT))
        {
            self.exact[global.word()] |= global.bit();
        }
    }

    #[inline]
    pub fn global(&self, value: ValueId) -> Option<GlobalId> {
        self.global_of[value].expand()
    }

    /// Needs: a global.
    #[inline]
    pub fn number(&self, value: ValueId) -> GlobalId {
        self.global_of[value].unwrap()
    }

    /// The value of each global.
    #[inline]
    pub fn globals(&self) -> &Table<GlobalId, ValueId> {
        &self.values
    }

    /// The values that are live into a block as themselves, but for the conservative ones.
    #[inline]
    pub fn live_into(&self, block: BlockId) -> impl Iterator<Item = ValueId> {
        let exact = |entry: &LiveWord| entry.word.members(entry.live_in & !self.conservative[entry.word]);
        self.entries(block).flat_map(exact).map(|global| self.values[global])
    }

    /// The conservative values of each word.
    #[inline]
    pub fn conservative(&self) -> &Table<WordId, u64> {
        &self.conservative
    }

    #[inline]
    pub fn is_conservative(&self, global: GlobalId) -> bool {
        self.conservative[global.word()] & global.bit() != 0
    }

    #[inline]
    pub fn entries(&self, block: BlockId) -> impl Iterator<Item = &LiveWord> {
        self.entries
            [self.first_entries[block.index()] as usize..self.first_entries[block.index() + 1] as usize]
            .iter()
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
    #[inline]
    pub fn contains(&self, liveness: &Liveness, value: ValueId) -> bool {
        liveness.global(value).is_some_and(|global| self.words[global.word()] & global.bit() != 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::allocator::fixture::analysed;

    #[test]
    fn a_value_is_live_round_a_loop_that_reads_it_and_no_further() {
        let facts = analysed(
            "block0:; %0:i32, %1:i32 = op; jump -> block1; block1:; op %0 -> block2, block3; block2:; op %1; jump -> block1; block3:; ret %1",
        );
        let live_into =
            |block| Vec::from_iter(facts.liveness.live_into(block).map(|value| facts.client(value).index));
        let expected: [&[u32]; 4] = [&[], &[0, 1], &[0, 1], &[1]];
        assert!(facts.lir.all_blocks().iter().map(live_into).eq(expected));
    }
}
