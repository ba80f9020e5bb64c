//! Coalescing: joins parameters with their arguments, and the ends of ties and copies, into *webs* that can share
//! one place.
//!
//! Promises: the values of a web have one type and do not interfere. The walk relies on that when it gives a web
//! one slot. The hottest links are tried first. Past a work budget, only short ranges are still joined.

use alloc::vec::Vec;

use super::globals::GlobalId;
use super::liveness::Liveness;
use super::ranges::{LiveRanges, Segment};
use super::segments::Segments;
use crate::allocator::lir::{BlockId, Edge, EdgeId, Lir, ParamId, Point, ValueFlags, ValueId};
use crate::allocator::table::{
    EntityRef, PackedOption, Position, Span, Table, find_root, heaviest_first, index_in, indices,
};

/// Segments that may be compared or shifted: for each one that the function has, and regardless.
const WORK_PER_SEGMENT: usize = 64;
const FREE_WORK: usize = 1 << 16;
/// A range of no more segments than this costs nothing to join.
const SHORT_RANGE: usize = 8;

indices! {
    /// A web has the number of one of its globals, so some numbers go unused.
    WebId = "w";
    LooseId = "loose";
}

impl WebId {
    /// The value that stands for it.
    #[inline]
    pub fn leader(self, liveness: &Liveness) -> ValueId {
        liveness.globals()[GlobalId::new(self.index())]
    }
}

#[derive(Default)]
pub struct Webs {
    of_value: Table<ValueId, Membership>,
    ranges: LiveRanges<WebId>,
    /// The links between globals that could not be joined, in the order of their points.
    links: Vec<Link>,

    /// Whether a parameter is read, and all its arguments are in its web.
    is_tight: Table<ParamId, bool>,
    /// The others that are read, ascending, and each block's part of that list.
    loose: Table<LooseId, ParamId>,
    loose_of: Table<BlockId, Span<LooseId>>,

    /// A union-find forest.
    parents: Table<WebId, WebId>,
    /// By root: a web that it was found to interfere with.
    known_rivals: Table<WebId, PackedOption<WebId>>,
    /// For a local, the global whose place it takes over through ties.
    origins: Table<ValueId, PackedOption<ValueId>>,
    /// Edges and ties by descending frequency.
    queue: Vec<u64>,
    work_left: usize,
    /// The webs that there was no work left to join.
    unaffordable: Vec<WebId>,
}

#[derive(Clone, Copy, Default)]
struct Membership {
    web: PackedOption<WebId>,
    /// Its own web, or for a local the one that it flows into through ties.
    bound_for: PackedOption<WebId>,
}

/// Two values that an edge or an instruction would like in one place.
#[derive(Clone, Copy)]
pub struct Link {
    pub input: ValueId,
    pub output: ValueId,
    /// Where the one is read and the other defined.
    pub points: [Point; 2],
    pub frequency: f32,
}

impl Webs {
    /// One more than the highest number of a web.
    pub fn count(&self) -> usize {
        self.parents.len()
    }

    /// The web of a global.
    #[inline]
    pub fn of(&self, value: ValueId) -> Option<WebId> {
        self.of_value.get(value)?.web.expand()
    }

    #[inline]
    pub fn of_global(&self, value: ValueId) -> WebId {
        self.of_value[value].web.unwrap()
    }

    /// Whether a parameter is read, and all its arguments are in its web.
    #[inline]
    pub fn is_tight(&self, param: ParamId) -> bool {
        self.is_tight[param]
    }

    /// The parameters of a block that are read, and have an argument in another web.
    #[inline]
    pub fn loose_params(&self, block: BlockId) -> &[ParamId] {
        &self.loose[self.loose_of[block]]
    }

    /// The web whose home a value would like: its own, or one that it flows into.
    #[inline]
    pub fn bound_for(&self, value: ValueId) -> Option<WebId> {
        self.of_value[value].bound_for.expand()
    }

    /// Whether two values share their slot.
    #[inline]
    pub fn are_joined(&self, a: ValueId, b: ValueId) -> bool {
        let [own, other] = [a, b].map(|value| self.of_value[value].web);
        (a == b) | (own.is_some() & (own == other))
    }

    /// The value that stands for all those which share this one's slot.
    #[inline]
    pub fn leader(&self, liveness: &Liveness, value: ValueId) -> ValueId {
        self.of(value).map_or(value, |web| web.leader(liveness))
    }

    #[inline]
    pub fn range(&self, web: WebId) -> &[Segment] {
        self.ranges.get(web)
    }

    /// Every argument is in its parameter's web, unless the two are listed here.
    pub fn links(&self) -> &[Link] {
        &self.links
    }

    /// A value of each web that the budget kept apart from another, perhaps more than once.
    pub fn unaffordable(&self, liveness: &Liveness) -> impl Iterator<Item = ValueId> {
        self.unaffordable.iter().map(|web| web.leader(liveness))
    }

    /// Makes each global a web of its own.
    fn separate(&mut self, lir: &Lir, liveness: &Liveness, segments: &Segments) {
        self.of_value.refill(lir.values.len(), Membership::default());
        self.parents.clear();
        self.parents.extend(liveness.globals().entries().map(|(global, &value)| {
            let web = WebId::new(global.index());
            self.of_value[value] = Membership { web: web.into(), bound_for: web.into() };
            web
        }));
        self.ranges.fill(
            self.parents.len(),
            segments.all().iter().map(|&(global, segment)| (WebId::new(global.index()), segment)),
        );
        self.links.clear();
        self.unaffordable.clear();
        self.is_tight.clear();
        self.is_tight.extend(lir.params.keys().iter().map(|param| segments.is_read(param)));
        self.loose.clear();
    }

    #[inline(never)]
    pub fn coalesce(&mut self, lir: &Lir, liveness: &Liveness, segments: &Segments) {
        self.separate(lir, liveness, segments);
        self.known_rivals.refill(self.count(), None.into());
        self.work_left = FREE_WORK + WORK_PER_SEGMENT * segments.all().len();
        self.list_by_frequency(lir);
        for index in 0..self.queue.len() {
            let index = index_in(self.queue[index]);
            if let Some(edge) = lir.edges.get(EdgeId::new(index)) {
                let points = [lir.points_of(edge.from).end.minus(1), lir.blocks[edge.to].start];
                let params = lir.params_of(edge.to);
                for ((param, &output), &input) in
                    params.iter().zip(&lir.params[params]).zip(lir.args_on(edge))
                {
                    let link = Link { input, output, points, frequency: edge.frequency };
                    if segments.is_read(param)
                        && !self.join(lir, link)
                        && core::mem::take(&mut self.is_tight[param])
                    {
                        self.loose.push(param);
                    }
                }
            } else {
                let points = lir.ties[index - lir.edges.len()];
                let [input, output] = points.map(|point| lir.ops[point].value);
                let input = self.origin(input).unwrap_or(input);
                let frequency = lir.blocks[lir.ops[points[0]].block].frequency;
                self.join(lir, Link { input, output, points, frequency });
            }
        }
        self.links.sort_unstable_by_key(|link| (link.points, link.output));
        self.sort_loose_params(lir);
        for (global, &value) in liveness.globals().entries() {
            let web = find_root(&mut self.parents, WebId::new(global.index())).into();
            self.of_value[value] = Membership { web, bound_for: web };
        }
        for [input, output] in ties(lir).rev().map(|(_, values)| values) {
            if self.of_value[input].bound_for.is_none() {
                self.of_value[input].bound_for = self.of_value[output].bound_for;
            }
        }
    }

    fn sort_loose_params(&mut self, lir: &Lir) {
        self.loose.sort_unstable();
        self.loose_of.refill(lir.blocks.len(), Span::default());
        let mut block = BlockId::ENTRY;
        for (id, &param) in self.loose.entries() {
            while lir.params_of(block).end <= param {
                block = block.plus(1);
            }
            let own = &mut self.loose_of[block];
            *own = Span::new(if own.is_empty() { id } else { own.start }, id.plus(1));
        }
    }

    fn list_by_frequency(&mut self, lir: &Lir) {
        self.queue.clear();
        let with_params = lir.edges.entries().filter(|(_, edge)| !lir.params_of(edge.to).is_empty());
        // An edge that has no room for a move goes before all others.
        let weight =
            |id, edge: &Edge| if edge.is_fixed && lir.is_bundled(id) { f32::MAX } else { edge.frequency };
        self.queue.extend(with_params.map(|(id, edge)| heaviest_first(weight(id, edge), id.index())));
        if !lir.ties.is_empty() {
            self.origins.refill(lir.values.len(), None.into());
        }
        for (index, [input, output]) in ties(lir) {
            let origin = self.origin(input);
            if self.of(output).is_none() {
                self.origins[output] = origin.into();
            } else if origin.is_some_and(|origin| origin != output) {
                let frequency = lir.blocks[lir.ops[lir.ties[index][0]].block].frequency;
                self.queue.push(heaviest_first(frequency, lir.edges.len() + index));
            }
        }
        self.queue.sort_unstable();
    }

    /// The global that a value is, or is tied to.
    #[inline]
    fn origin(&self, value: ValueId) -> Option<ValueId> {
        if self.of(value).is_some() { Some(value) } else { self.origins[value].expand() }
    }

    /// Returns whether the two are now in one web.
    #[inline(always)]
    fn join(&mut self, lir: &Lir, link: Link) -> bool {
        let (Some(input), Some(output)) = (self.of(link.input), self.of(link.output)) else { return false };
        let [a, b] = [input, output].map(|web| find_root(&mut self.parents, web));
        let [from, to] = [link.input, link.output].map(|value| &lir.values[value]);
        let is_bound_to = (from.flags & to.flags).contains(ValueFlags::CROSSES);
        let is_alike = || {
            from.ty == to.ty
                && from.is(ValueFlags::REFERENCE) == to.is(ValueFlags::REFERENCE)
                && !(from.flags | to.flags)
                    .intersects(ValueFlags::CONSTANT | ValueFlags::IN_CLIENT_SLOT | ValueFlags::OWNS_SLOT)
        };
        let is_joined = a == b || ((is_bound_to || is_alike()) && self.merge(a, b, is_bound_to));
        if !is_joined {
            self.links.push(link);
        }
        is_joined
    }

    fn merge(&mut self, a: WebId, b: WebId, at_any_cost: bool) -> bool {
        let (shorter, longer) = if self.range(a).len() < self.range(b).len() { (a, b) } else { (b, a) };
        let length = self.range(shorter).len();
        let is_affordable = at_any_cost
            || self.work_left > 0
            || (length <= SHORT_RANGE && self.range(longer).len() <= SHORT_RANGE * SHORT_RANGE);
        if self.known_rivals[a] == b.into() || self.known_rivals[b] == a.into() {
            return false;
        }
        if !is_affordable {
            self.unaffordable.push(longer);
            return false;
        }
        self.work_left = self.work_left.saturating_sub(length);
        let Some(shifted) = self.ranges.join(shorter, longer) else {
            self.known_rivals[shorter] = longer.into();
            return false;
        };
        // Shifting is a block copy, and far cheaper than comparing.
        self.work_left = self.work_left.saturating_sub(shifted / 32);
        self.parents[shorter] = longer;
        true
    }
}

/// The position, input and output of each tie.
fn ties(lir: &Lir) -> impl DoubleEndedIterator<Item = (usize, [ValueId; 2])> {
    lir.ties.iter().map(|points| points.map(|point| lir.ops[point].value)).enumerate()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::allocator::fixture::{analysed, value};

    #[test]
    fn a_parameter_joins_the_arguments_that_it_does_not_interfere_with() {
        let facts = analysed(
            "block0:; %0:i32, %1:i32 = op; jump -> block1(%0, %1); block1(%2:i32, %3:i32):; ret %1, %2, %3",
        );
        let are_joined = |a, b| facts.webs.are_joined(value(&facts, a), value(&facts, b));
        assert!(are_joined(0, 2) && !are_joined(1, 3));
        assert!(facts.lir.params.keys().iter().map(|param| facts.webs.is_tight(param)).eq([true, false]));
        assert_eq!(facts.webs.loose_params(BlockId::new(1)), [ParamId::new(1)]);
    }
}
