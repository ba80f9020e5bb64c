//! Finds the loop nest, gives blocks their default frequencies, and tells each loop's hot path from its cold blocks.
//!
//! Needs: the reachable blocks in reverse postorder. Promises: a new position for each, in which every hot path is
//! in one piece. A cold block moves out to the innermost loop in which it is not cold, and so is walked after the
//! hot blocks that it returns to. That is how hot paths come to set the state, and cold paths to adapt.

use alloc::vec::Vec;

use super::{BlockId, Lir, Loop, LoopId, just};
use crate::allocator::control_flow::LOOP_WEIGHT;
use crate::allocator::table::{EntityRef, PackedOption, Position, Span, Table, find_root, indices, push_if};

pub const MAX_FREQUENCY: f32 = 1e9;
/// A block is cold in a loop whose header runs more than this many times as often.
const COLD_RATIO: f32 = 8.0;
/// A loop with more levels inside it than this is neither split nor planned, which keeps the work linear.
pub const MAX_LOOP_HEIGHT: u32 = 8;

indices! {
    /// A block, by its position in reverse postorder.
    RpoIndex = "rpo";
    SourceId = "source";
}

#[derive(Default)]
pub struct LoopFinder {
    nests: Table<RpoIndex, Nest>,
    /// The sources of each block's edges, ascending.
    sources: Table<SourceId, RpoIndex>,
    /// A union-find forest whose roots are the outermost headers found so far.
    outermost: Table<RpoIndex, RpoIndex>,
    pending: Vec<RpoIndex>,
    /// By header.
    cold_bounds: Table<RpoIndex, ColdBound>,
}

#[derive(Clone, Copy)]
struct Nest {
    sources: Span<SourceId>,
    given_frequency: Option<f32>,
    /// The most often that earlier blocks can lead to it, by the given frequencies.
    entries: f32,
    /// What its depth in the nest suggests.
    default_frequency: f32,
    /// The header of the innermost loop around the block, not counting a loop that it heads.
    parent: PackedOption<RpoIndex>,
    is_header: bool,
    /// Whether it is cold in that loop by a comparison with the header.
    seems_cold: bool,
    height: u32,
    /// The block itself, and the others of a loop that it heads.
    size: u32,
    position: BlockId,
    /// For a header, where the loop's next block goes.
    next_position: BlockId,
    within: PackedOption<LoopId>,
}

#[derive(Clone, Copy, Default)]
struct ColdBound {
    /// Blocks that run less often than this are cold.
    frequency: f32,
    /// How often the hot blocks branch to cold ones, and to how many.
    departures: f32,
    targets: u32,
}

/// What becomes of one block.
pub struct Arranged {
    pub position: BlockId,
    pub frequency: f32,
    pub within: PackedOption<LoopId>,
}

impl Lir {
    /// An edge is taken to run as often as the colder of its ends. That is far too often for one that leads from a loop
    /// straight into another, since a loop is left no more often than it is entered.
    pub(super) fn bound_edges_between_loops(&mut self) {
        for id in self.loops.keys().iter() {
            let header = self.loops[id].blocks.start;
            for index in 0..self.preds_of(header).partition_point(|pred| pred.block < header) {
                let pred = self.preds_of(header)[index];
                let left = self.blocks[pred.block].within.expand();
                if let Some(left) = left.filter(|&left| !self.loops[left].blocks.contains(header)) {
                    let exits = self.entry_frequency(left).max(1.0 / MAX_FREQUENCY);
                    self.edges[pred.edge].frequency = self.edges[pred.edge].frequency.min(exits);
                }
            }
        }
    }

    /// The loop that follows a block, if the block leads nowhere else and has no clobber. What is defined there does
    /// best in the registers that it has in the loop.
    #[inline]
    pub fn preheader_of(&self, block: BlockId) -> Option<LoopId> {
        let next = self.headed_by(block.plus(1))?;
        let is_only_way = self.successors(block).eq([block.plus(1)]);
        let is_outside = self.blocks[block].within == self.loops[next].parent;
        (is_only_way && is_outside && self.clobbers_in(just(block)).is_empty()).then_some(next)
    }
}

impl Nest {
    fn frequency(&self) -> f32 {
        self.given_frequency.unwrap_or(self.default_frequency)
    }
}

impl LoopFinder {
    /// Takes each block's number of predecessors, and its frequency if the client gives one.
    pub fn reset(&mut self, blocks: impl Iterator<Item = (u32, Option<f32>)>) {
        let mut end = SourceId::default();
        self.nests.clear();
        self.nests.extend(blocks.map(|(pred_count, given_frequency)| {
            let sources = Span::new(end, end);
            end = end.plus(pred_count as usize);
            Nest {
                sources,
                given_frequency,
                entries: 0.0,
                default_frequency: 1.0,
                parent: None.into(),
                is_header: false,
                seems_cold: false,
                height: 0,
                size: 1,
                position: BlockId::ENTRY,
                next_position: BlockId::ENTRY,
                within: None.into(),
            }
        }));
        self.sources.refill(end.index(), RpoIndex::default());
    }

    /// Needs: edges in the order of their sources. `through` is the given frequency of a block that is folded into it.
    #[inline]
    pub fn add_edge(&mut self, from: RpoIndex, to: RpoIndex, through: Option<f32>) {
        if from < to {
            self.nests[to].entries += through.or(self.nests[from].given_frequency).unwrap_or(MAX_FREQUENCY);
        }
        let sources = &mut self.nests[to].sources;
        self.sources[sources.end] = from;
        sources.end = sources.end.plus(1);
    }

    /// Returns whether every loop is entered only at its header.
    pub fn find(&mut self, has_frequencies: bool, loops: &mut Table<LoopId, Loop>) -> bool {
        let is_reducible = self.find_nest();
        for block in self.nests.keys().iter() {
            let Nest { parent, is_header, .. } = self.nests[block];
            let around = parent.expand().map_or(1.0, |header| self.nests[header].default_frequency);
            self.nests[block].default_frequency =
                if is_header { MAX_FREQUENCY.min(around * LOOP_WEIGHT) } else { around };
        }
        if has_frequencies {
            self.bound_cold_blocks();
            self.move_cold_blocks_out();
        }
        self.place(loops);
        is_reducible
    }

    /// In reverse postorder.
    pub fn placements(&self) -> impl Iterator<Item = Arranged> {
        self.nests.iter().map(|nest| Arranged {
            position: nest.position,
            frequency: nest.frequency(),
            within: nest.within,
        })
    }

    /// Walks back from each header's latches, inner loops first, skipping over loops already found.
    fn find_nest(&mut self) -> bool {
        let mut is_reducible = true;
        self.outermost.clear();
        self.outermost.extend(self.nests.keys().iter());
        for header in self.nests.keys().iter().rev() {
            if self.sources[self.nests[header].sources].last().is_none_or(|&latest| latest < header) {
                continue;
            }
            let mut height = 0;
            self.visit_sources(header, header);
            while let Some(source) = self.pending.pop() {
                let member = find_root(&mut self.outermost, source);
                if member != header {
                    let nest = &mut self.nests[member];
                    nest.parent = header.into();
                    self.outermost[member] = header;
                    height = height.max(nest.height + u32::from(nest.is_header));
                    is_reducible &= self.visit_sources(member, header);
                }
            }
            self.nests[header].is_header = true;
            self.nests[header].height = height;
        }
        is_reducible
    }

    /// Returns whether none lies before the header.
    #[inline]
    fn visit_sources(&mut self, block: RpoIndex, header: RpoIndex) -> bool {
        let sources = &self.sources[self.nests[block].sources];
        sources.iter().for_each(|&source| push_if(&mut self.pending, source, source >= header));
        sources.first().is_none_or(|&earliest| earliest >= header)
    }

    fn earlier_sources(&self, block: RpoIndex) -> impl Iterator<Item = RpoIndex> {
        self.sources[self.nests[block].sources].iter().copied().take_while(move |&source| source < block)
    }

    /// How often a block runs, or for a header how often its loop is entered.
    fn arrivals(&self, block: RpoIndex) -> f32 {
        let nest = &self.nests[block];
        if nest.is_header { nest.entries.min(nest.frequency()) } else { nest.frequency() }
    }

    /// Each case of a wide switch is rare, yet together they are the loop. So where most trips would run through a
    /// cold block, blocks are compared with the average of those rather than with the header.
    fn bound_cold_blocks(&mut self) {
        self.cold_bounds.clear();
        self.cold_bounds.extend(self.nests.iter().map(|nest| {
            let frequency = if nest.height <= MAX_LOOP_HEIGHT { nest.frequency() / COLD_RATIO } else { 0.0 };
            ColdBound { frequency, ..ColdBound::default() }
        }));
        for block in self.nests.keys().iter() {
            let Some(header) = self.nests[block].parent.expand() else { continue };
            let arrivals = self.arrivals(block);
            let is_rare = arrivals < self.cold_bounds[header].frequency;
            let follows_hot = self.earlier_sources(block).any(|source| {
                let mut around = self.loops_around(source).take_while(|&inner| inner != header);
                around.all(|inner| !self.nests[inner].seems_cold)
            });
            self.nests[block].seems_cold = is_rare || !follows_hot;
            if is_rare && follows_hot {
                self.cold_bounds[header].departures += arrivals;
                self.cold_bounds[header].targets += 1;
            }
        }
        for (bound, nest) in self.cold_bounds.iter_mut().zip(self.nests.iter()) {
            if bound.departures > nest.frequency() / 2.0 {
                bound.frequency = bound.departures / bound.targets as f32 / COLD_RATIO;
            }
        }
    }

    /// A block that only cold blocks lead to is cold too, so that each block still follows a predecessor.
    fn move_cold_blocks_out(&mut self) {
        for block in self.nests.keys().iter() {
            let arrivals = self.arrivals(block);
            let mut parent = self.nests[block].parent;
            while let Some(header) = parent.expand()
                && self.nests[header].height <= MAX_LOOP_HEIGHT
                && (arrivals < self.cold_bounds[header].frequency
                    || !self
                        .earlier_sources(block)
                        .any(|source| self.loops_around(source).any(|it| it == header)))
            {
                parent = self.nests[header].parent;
            }
            self.nests[block].parent = parent;
        }
    }

    /// The block, and then the headers of the nearest loops around it.
    fn loops_around(&self, block: RpoIndex) -> impl Iterator<Item = RpoIndex> {
        let around = core::iter::successors(Some(block), |&inner| self.nests[inner].parent.expand());
        around.take(MAX_LOOP_HEIGHT as usize + 2)
    }

    fn place(&mut self, loops: &mut Table<LoopId, Loop>) {
        for block in self.nests.keys().iter().rev() {
            if let Some(header) = self.nests[block].parent.expand() {
                self.nests[header].size += self.nests[block].size;
            }
        }
        let mut outside_loops = BlockId::ENTRY;
        self.pending.clear();
        for block in self.nests.keys().iter() {
            let Nest { parent, size, is_header, .. } = self.nests[block];
            let next =
                parent.expand().map_or(&mut outside_loops, |header| &mut self.nests[header].next_position);
            let position = core::mem::replace(next, next.plus(size as usize));
            self.nests[block].position = position;
            self.nests[block].next_position = position.plus(1);
            self.pending.extend(is_header.then_some(block));
        }
        self.pending.sort_unstable_by_key(|&header| self.nests[header].position);
        for header in self.pending.drain(..) {
            let Nest { parent, position, size, height, .. } = self.nests[header];
            let parent = parent.expand().and_then(|outer| self.nests[outer].within.expand()).into();
            let blocks = Span::new(position, position.plus(size as usize));
            self.nests[header].within = loops.push(Loop { blocks, parent, height }).into();
        }
        for block in self.nests.keys().iter() {
            if let Some(header) = self.nests[block].parent.expand().filter(|_| !self.nests[block].is_header) {
                self.nests[block].within = self.nests[header].within;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each block's new position, and each loop's blocks.
    fn find(frequencies: &[f32], edges: &[(usize, usize)]) -> (Vec<usize>, Vec<[usize; 2]>) {
        let mut finder = LoopFinder::default();
        let mut loops = Table::default();
        let pred_count = |block| edges.iter().filter(|edge| edge.1 == block).count() as u32;
        finder.reset(frequencies.iter().enumerate().map(|(block, &given)| (pred_count(block), Some(given))));
        edges.iter().for_each(|&(from, to)| finder.add_edge(RpoIndex::new(from), RpoIndex::new(to), None));
        finder.find(true, &mut loops);
        let spans = loops.iter().map(|found| [found.blocks.start.index(), found.blocks.end.index()]);
        (finder.placements().map(|placed| placed.position.index()).collect(), spans.collect())
    }

    #[test]
    fn a_cold_block_follows_the_hot_path_that_it_returns_to() {
        let edges = [(0, 1), (1, 2), (1, 3), (2, 3), (3, 1), (3, 4)];
        assert_eq!(find(&[1.0, 100.0, 1.0, 100.0, 1.0], &edges), ([0, 1, 3, 2, 4].into(), [[1, 3]].into()));
        assert_eq!(find(&[1.0, 100.0, 50.0, 100.0, 1.0], &edges), ([0, 1, 2, 3, 4].into(), [[1, 4]].into()));
    }

    #[test]
    fn the_cases_of_a_wide_switch_stay_hot() {
        let edges: Vec<_> = [(0, 1)]
            .into_iter()
            .chain((2..22).map(|case| (1, case)))
            .chain((2..22).map(|case| (case, 1)))
            .collect();
        let frequencies: Vec<_> = [1.0, 100.0].into_iter().chain([5.0; 20]).collect();
        assert_eq!(find(&frequencies, &edges).1, [[1, 22]]);
    }
}
