//! Chooses the registers in which values cross the edges that have no room for edits.
//!
//! The blocks that such edges join form a *bundle*, which agrees on one state. Each source sets that state up before its
//! terminator, and each target starts with it. A value that has no register in it is in its slot.
//!
//! Needs: on those edges, each argument is in its parameter's web, unless the parameter arrives in a named register.
//! Promises: every source's terminator can be placed beside the values that it must deliver, unless named registers
//! alone make that impossible.
//!
//! The state is chosen when the walk first reaches the bundle, to suit its hottest source. So a cold landing pad takes
//! values where a hot loop has them.

use alloc::{collections::BTreeMap, vec::Vec};
use core::ops::Range;

use super::choice::Chooser;
use super::solver::{Required, Solver};
use crate::allocator::analysis::{Facts, LiveIn, WebId};
use crate::allocator::lir::{BlockId, EdgeId, LoopId, ParamId, ValueId};
use crate::allocator::regfile::{Mask, Rank};
use crate::allocator::table::{EntityRef, Position, Span, Table, find_root, indices};

/// How many of the values that are live into a block are considered, beside those in registers.
const MAX_CONSIDERED: usize = 128;

indices! {
    /// The start or the end of a block. A bundle has the number of one of its members.
    SideId = "side";
    ChannelId = "channel";
}

#[derive(Default)]
pub struct Bundles {
    /// A union-find forest.
    parents: Table<SideId, SideId>,
    /// The members of each bundle whose state has not been chosen.
    unsettled: BTreeMap<SideId, Members>,
    channels: Table<ChannelId, Channel>,
    expected: Vec<Expected>,
    /// Each target's part of `expected`.
    expected_by: Table<BlockId, Range<usize>>,
    live_in: LiveIn,
}

#[derive(Default)]
struct Members {
    sources: Vec<BlockId>,
    targets: Vec<BlockId>,
}

/// What may travel in one register: a web, or a parameter that arrives in a named one.
#[derive(Clone, Copy)]
struct Channel {
    /// One of its values.
    value: ValueId,
    start: Option<Rank>,
    is_named: bool,
    is_param: bool,
    /// Where it is as the state is chosen.
    current: Option<Rank>,
}

/// What a target calls the value in a channel.
#[derive(Clone, Copy)]
struct Expected {
    value: ValueId,
    param: Option<ParamId>,
    channel: ChannelId,
}

fn start_of(block: BlockId) -> SideId {
    SideId::new(2 * block.index())
}

fn end_of(block: BlockId) -> SideId {
    start_of(block).plus(1)
}

fn bundled_edges(facts: &Facts, source: BlockId) -> impl Iterator<Item = EdgeId> {
    facts.lir.edges_of(source).iter().filter(|&edge| facts.lir.is_bundled(edge))
}

impl Bundles {
    pub fn find(&mut self, facts: &Facts) {
        let lir = &facts.lir;
        let blocks = facts.lir.all_blocks();
        self.parents.clear();
        self.parents.extend((0..2 * blocks.len()).map(SideId::new));
        for edge in blocks.iter().flat_map(|block| bundled_edges(facts, block)).map(|edge| lir.edges[edge]) {
            let [a, b] =
                [end_of(edge.from), start_of(edge.to)].map(|side| find_root(&mut self.parents, side));
            self.parents[a.max(b)] = a.min(b);
        }
        self.unsettled.clear();
        for block in blocks.iter() {
            if bundled_edges(facts, block).next().is_some() {
                self.unsettled
                    .entry(find_root(&mut self.parents, end_of(block)))
                    .or_default()
                    .sources
                    .push(block);
            }
            if lir.blocks[block].has_fixed_entry {
                self.unsettled
                    .entry(find_root(&mut self.parents, start_of(block)))
                    .or_default()
                    .targets
                    .push(block);
            }
        }
        self.channels.clear();
        self.expected.clear();
        self.expected_by.refill(blocks.len(), 0..0);
        self.live_in.reset(&facts.liveness);
    }

    /// The values that a target starts with in registers.
    pub fn entry_state<const W: usize>(
        &mut self,
        chooser: &Chooser<'_, W>,
        solver: &mut Solver<W>,
        target: BlockId,
    ) -> impl Iterator<Item = (ValueId, Rank)> {
        self.settle(chooser, solver, start_of(target));
        let expected = self.expected[self.expected_by[target].clone()].iter();
        expected.filter_map(|it| Some((it.value, self.channels[it.channel].start?)))
    }

    /// What must be in registers while a source's terminator runs.
    pub fn exit_state<const W: usize>(
        &mut self,
        chooser: &Chooser<'_, W>,
        solver: &mut Solver<W>,
        source: BlockId,
    ) -> Vec<Required> {
        self.settle(chooser, solver, end_of(source));
        self.required(chooser.facts, source).into_iter().map(|it| it.1).collect()
    }

    /// The values that cross a bundled edge in registers and need no slot, as its source calls them.
    pub fn in_registers(&self, facts: &Facts, edge: EdgeId) -> impl Iterator<Item = ValueId> {
        self.carried(facts, edge).filter(|it| !self.channels[it.0].is_named).map(|it| it.1.value)
    }

    fn carried(&self, facts: &Facts, edge: EdgeId) -> impl Iterator<Item = (ChannelId, Required)> {
        let edge = &facts.lir.edges[edge];
        self.expected[self.expected_by[edge.to].clone()].iter().filter_map(|it| {
            let value = it.param.map_or(it.value, |param| facts.lir.arg_for(edge, param));
            let start =
                self.channels[it.channel].start.filter(|_| facts.lir.detail(value).arrives_in.is_none())?;
            Some((it.channel, Required { value, start }))
        })
    }

    /// Named channels come first, and then the others in order of need.
    fn required(&self, facts: &Facts, source: BlockId) -> Vec<(ChannelId, Required)> {
        let mut required =
            Vec::from_iter(bundled_edges(facts, source).flat_map(|edge| self.carried(facts, edge)));
        required.sort_unstable_by_key(|&(id, it)| {
            (!self.channels[id].is_named, !self.channels[id].is_param, id, it.value)
        });
        required.dedup();
        required
    }

    /// Chooses the state of the bundle that has this side, unless that has been done.
    fn settle<const W: usize>(&mut self, chooser: &Chooser<'_, W>, solver: &mut Solver<W>, side: SideId) {
        let Some(members) = self.unsettled.remove(&find_root(&mut self.parents, side)) else { return };
        let first = self.channels.next_key();
        let mut channel_of = BTreeMap::new();
        for &target in &members.targets {
            self.list_expected(chooser, target, &mut channel_of);
        }
        self.choose_registers(chooser, first, &members.sources);
        for &source in &members.sources {
            self.make_room(chooser, solver, source);
        }
    }

    fn list_expected<const W: usize>(
        &mut self,
        chooser: &Chooser<'_, W>,
        target: BlockId,
        channel_of: &mut BTreeMap<WebId, ChannelId>,
    ) {
        let facts = chooser.facts;
        let registers = &chooser.state.registers;
        self.live_in.focus(&facts.liveness, target);
        let held = registers.starts().into_iter().map(|start| registers.holder(start));
        let held = held.filter(|&value| self.live_in.contains(&facts.liveness, value));
        let others = facts
            .liveness
            .live_into(target)
            .take(MAX_CONSIDERED)
            .filter(|&value| registers.location(value).is_none());
        let live = held
            .chain(others)
            .filter(|&value| !facts.lir.is_constant(value) && !facts.is_conservative(value));
        let params = facts.lir.params_of(target).iter().filter(|&param| facts.segments.is_read(param));
        let params = params.map(|param| (facts.lir.params[param], Some(param)));

        let first = self.expected.len();
        for (value, param) in params.chain(live.map(|value| (value, None))) {
            let start = param.and_then(|param| facts.lir.arrival_of(target, param));
            let mut holders = registers.starts().into_iter();
            let mut add = || {
                let current = holders.find(|&start| facts.webs.are_joined(registers.holder(start), value));
                self.channels.push(Channel {
                    value,
                    start,
                    is_named: start.is_some(),
                    is_param: param.is_some(),
                    current,
                })
            };
            let channel = if start.is_some() {
                add()
            } else {
                *channel_of.entry(facts.webs.of_global(value)).or_insert_with(add)
            };
            self.expected.push(Expected { value, param, channel });
        }
        self.expected_by[target] = first..self.expected.len();
    }

    /// A channel takes the register that it would have at the hottest source anyway. Failing that, it takes any if it
    /// would otherwise be stored.
    fn choose_registers<const W: usize>(
        &mut self,
        chooser: &Chooser<'_, W>,
        first: ChannelId,
        sources: &[BlockId],
    ) {
        let facts = chooser.facts;
        let lir = &chooser.facts.lir;
        let by_frequency =
            |a: &&BlockId, b: &&BlockId| lir.blocks[**a].frequency.total_cmp(&lir.blocks[**b].frequency);
        let hottest = *sources.iter().rev().max_by(by_frequency).expect("a bundle has a source");
        let is_clean = chooser.plan.keeps_clean(lir, hottest);
        let here = chooser.state.cursor.block().id;
        let around = lir.blocks[hottest].within.expand();
        let planner = around.map(|id| chooser.plan.of_loop(id).covered_by.expand().unwrap_or(id));
        let loop_ahead = planner.filter(|&it| is_clean && !lir.loops[it].blocks.contains(here));
        let planned_ahead = loop_ahead.map(|ahead| planned_in(chooser, ahead));
        let clobber = lir.terminator(hottest).and_then(|inst| lir.clobber_of(inst));
        let is_call = clobber.is_some_and(|clobber| lir.clobbers[clobber].call.is_some());

        let preferences = |channel: &Channel| -> [Mask<W>; 3] {
            let one = |start: Option<Rank>| start.map_or(Mask::EMPTY, Mask::of);
            let assignment = chooser.assignment(channel.value);
            let any = facts.acceptable(channel.value);
            let assigned = one(assignment.reg.expand());
            let current = one(channel.current);
            let any_if = |is_wanted: bool| {
                if is_wanted || (channel.is_param && !is_clean) { any } else { Mask::EMPTY }
            };
            match &planned_ahead {
                Some(planned) => {
                    let start = planned.get(&facts.webs.of_global(channel.value)).copied();
                    [one(start), Mask::EMPTY, any_if(start.is_some())]
                }
                // A loop that is kept clean must load nothing for the bundle's sake, and store nothing either.
                None if is_clean && assignment.region != planner.into() => {
                    [current, Mask::EMPTY, any_if(!current.is_empty())]
                }
                None => [
                    assigned,
                    current,
                    any_if(is_clean || !assigned.is_empty() || (!current.is_empty() && !is_call)),
                ],
            }
        };
        let own = Span::new(first, self.channels.next_key());
        let channels = &mut self.channels[own];
        let named = channels.iter().filter_map(|channel| Some(facts.run::<W>(channel.value, channel.start?)));
        let mut room = !named.fold(Mask::EMPTY, |all, run| all | run);
        for round in 0..3 {
            for channel in channels.iter_mut().filter(|channel| channel.start.is_none()) {
                let starts = facts.fitting(
                    channel.value,
                    preferences(channel)[round] & facts.unasked(channel.value),
                    room,
                );
                let starts = clobber
                    .map_or(starts, |clobber| lir.lasting(&facts.file, clobber, channel.value, starts));
                channel.start = starts.prefer(!chooser.unpaid()).first();
                room -= channel.start.map_or(Mask::EMPTY, |start| facts.run(channel.value, start));
            }
        }
    }

    /// Sends to memory the channels that a source's edges destroy, and those beside which its terminator has no place.
    fn make_room<const W: usize>(
        &mut self,
        chooser: &Chooser<'_, W>,
        solver: &mut Solver<W>,
        source: BlockId,
    ) {
        let facts = chooser.facts;
        let lir = &chooser.facts.lir;
        for edge in bundled_edges(facts, source) {
            let destroyed = lir.destroyed_on::<W>(&facts.file, edge);
            for expected in &self.expected[self.expected_by[lir.edges[edge].to].clone()] {
                let channel = &mut self.channels[expected.channel];
                channel
                    .start
                    .take_if(|start| !channel.is_named && facts.run(channel.value, *start).meets(destroyed));
            }
        }
        let terminator = lir.terminator(source).expect("a terminator with such edges is kept");
        let required = self.required(facts, source);
        let mut kept = Vec::from_iter(required.iter().map(|it| it.1));
        if solver.has_room(chooser, terminator, &kept) {
            return;
        }
        kept.clear();
        for (id, wanted) in required {
            kept.push(wanted);
            if !self.channels[id].is_named && !solver.has_room(chooser, terminator, &kept) {
                self.channels[id].start = None;
                kept.pop();
            }
        }
    }
}

/// The registers that the plan gives webs in a loop.
fn planned_in<const W: usize>(chooser: &Chooser<'_, W>, id: LoopId) -> BTreeMap<WebId, Rank> {
    chooser.plan.loop_webs(id).iter().filter_map(|it| Some((it.web, it.assignment.reg.expand()?))).collect()
}
