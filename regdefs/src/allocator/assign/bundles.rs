//! Edges that cannot be split. The blocks that such edges join form a *bundle*, which agrees on one state.
//!
//! Needs: exact liveness for the defs of such terminators. Promises: every edge of the bundle meets that state, or the
//! walk fails with the edge that cannot.
//!
//! No edit may stand on the edge, so each source sets that state up before its terminator. A value either has a
//! register that every terminator of the bundle leaves alone, or is in memory. The state is settled when the walk first
//! reaches the bundle. An edge into one of its blocks that can be split sets that state up with its own edits.

use alloc::{collections::BTreeMap, vec::Vec};

use super::Walk;
use super::edges::Edges;
use super::solver::Solver;
use crate::allocator::analysis::{Facts, LiveIn};
use crate::allocator::lir::{
    BlockId, ClobberId, EdgeId, Instruction, Lir, OpFlags, ValueFlags, ValueId, just,
};
use crate::allocator::moves::{Anchor, Location, Moment, Move, SlotId};
use crate::allocator::regfile::{Mask, Rank};
use crate::allocator::table::{EntityRef, Position, Span, Table, find_root, indices};
use crate::{Error, HomeAccess, Site};

const REGISTER_TAKEN: &str = "it needs or destroys a register in which a value must arrive by an edge that cannot be \
    split, because a def on another edge into that block names it";
const TWO_VALUES: &str = "edges that cannot be split need two values in one place";

indices! {
    /// The start or the end of a block. A bundle has the number of one of its members.
    SideId = "side";
}

#[derive(Default)]
pub struct Bundles<const W: usize> {
    /// A union-find forest.
    parents: Table<SideId, SideId>,
    /// The sources and the targets of each bundle that is not settled yet.
    unsettled: BTreeMap<SideId, [Vec<BlockId>; 2]>,
    /// What each target expects, beyond values in their own slots.
    wants: Table<BlockId, Vec<Want>>,
    live_in: LiveIn,
    solver: Solver<W>,
}

#[derive(Clone, Copy)]
struct Want {
    value: ValueId,
    /// Its position, if it is a parameter.
    param: Option<usize>,
    via: Via,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Via {
    Reg(Rank),
    /// A parameter shares its slot with all its arguments.
    OwnSlot,
    /// A parameter's own slot may still be in use on the terminator's other edges, so it travels in this one.
    Transfer(SlotId),
}

/// What can travel in one register: a value that lives on, or the parameters to which each source passes one argument.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Channel {
    Value(ValueId),
    /// The number tells apart those of one block, since an edge that can be split may pass them different values.
    Arguments(Vec<(BlockId, ValueId)>, usize),
}

/// The targets that a channel leads to, each with its name for the value and that parameter's position.
type Receivers = Vec<(BlockId, ValueId, Option<usize>)>;

fn start_of(block: BlockId) -> SideId {
    SideId::new(2 * block.index())
}

fn end_of(block: BlockId) -> SideId {
    start_of(block).plus(1)
}

/// Needs: a block with a fixed exit, whose terminator therefore has a clobber.
fn exit_of(lir: &Lir, block: BlockId) -> (&Instruction, ClobberId) {
    (&lir.insts[lir.insts_in(just(block)).end.minus(1)], lir.clobbers_in(just(block)).end.minus(1))
}

/// If the edge's terminator defines the value there: the allocatable register that it names for it, if any.
fn def_along(facts: &Facts, edge: EdgeId, value: ValueId) -> Option<Option<Rank>> {
    let (lir, from) = (&facts.lir, facts.lir.edges[edge].from);
    let (inst, successor) = (exit_of(lir, from).0, edge.index() - lir.edges_of(from).start.index());
    if let Some((.., start)) = lir.edge_defs(inst).find(|def| (def.0, def.1) == (value, successor)) {
        return Some(facts.file.rank(start));
    }
    let op = lir.ops[inst.defs()].iter().find(|op| op.value == value && !lir.is_on_edge(inst, op))?;
    let is_named = op.flags & (OpFlags::FIXED | OpFlags::OUTSIDE | OpFlags::OR_MEMORY) == OpFlags::FIXED;
    Some(facts.file.members(op.starts).next().filter(|_| is_named))
}

fn source_of(lir: &Lir, edge: EdgeId, value: ValueId, param: Option<usize>) -> ValueId {
    param.map_or(value, |position| lir.args_on(&lir.edges[edge])[position])
}

fn malformed(lir: &Lir, edge: EdgeId, reason: &'static str) -> Error {
    let (block, successor) = lir.edges[edge].client;
    Error::Malformed { site: Site::Edge(block, successor as usize), reason }
}

impl<const W: usize> Bundles<W> {
    pub fn find(&mut self, facts: &Facts) {
        let (lir, blocks) = (&facts.lir, facts.lir.all_blocks());
        self.parents.clear();
        self.parents.extend((0..2 * blocks.len()).map(SideId::new));
        for edge in lir.edges.iter().filter(|edge| edge.is_fixed) {
            let [a, b] =
                [end_of(edge.from), start_of(edge.to)].map(|side| find_root(&mut self.parents, side));
            self.parents[a.max(b)] = a.min(b);
        }
        self.unsettled.clear();
        for block in blocks.iter() {
            let sides = [
                (lir.blocks[block].has_fixed_exit, end_of(block)),
                (lir.blocks[block].has_fixed_entry, start_of(block)),
            ];
            for (role, (_, side)) in sides.into_iter().enumerate().filter(|(_, side)| side.0) {
                self.unsettled.entry(find_root(&mut self.parents, side)).or_default()[role].push(block);
            }
        }
        self.wants.refill(blocks.len(), Vec::new());
        self.live_in.reset(&facts.liveness);
    }

    /// Groups what the targets need into channels. What a terminator defines has its register already, and so
    /// becomes a want at once.
    fn list_channels(
        &mut self,
        facts: &Facts,
        targets: &[BlockId],
    ) -> Result<BTreeMap<Channel, Receivers>, Error> {
        let (lir, mut channels) = (&facts.lir, BTreeMap::<_, Receivers>::new());
        for &target in targets {
            let preds =
                Vec::from_iter(lir.preds_of(target).iter().filter(|pred| lir.edges[pred.edge].is_fixed));
            let defining =
                Vec::from_iter(preds.iter().filter(|pred| !exit_of(lir, pred.block).0.defs().is_empty()));
            let live = facts.liveness.live_into(target);
            let params =
                lir.params_of(target).iter().enumerate().filter(|&(_, param)| facts.segments.is_read(param));
            let params = params.map(|(position, param)| (lir.params[param], Some(position)));
            for (value, param) in
                live.filter(|&value| !lir.is_constant(value)).map(|value| (value, None)).chain(params)
            {
                let mut named = None;
                for &&pred in &defining {
                    let Some(def) = def_along(facts, pred.edge, source_of(lir, pred.edge, value, param))
                    else {
                        continue;
                    };
                    if def.is_none()
                        || core::mem::replace(&mut named, def).is_some_and(|other| Some(other) != def)
                    {
                        let reason = "a def that is needed along an edge that cannot be split names its register, the same on each edge into the block";
                        return Err(malformed(lir, pred.edge, reason));
                    }
                }
                let arguments = || {
                    preds.iter().map(|pred| (pred.block, source_of(lir, pred.edge, value, param))).collect()
                };
                match named {
                    Some(start) => self.wants[target].push(Want { value, param, via: Via::Reg(start) }),
                    None => {
                        let mut channel =
                            param.map_or(Channel::Value(value), |_| Channel::Arguments(arguments(), 0));
                        while channels
                            .get(&channel)
                            .and_then(|receivers| receivers.last())
                            .is_some_and(|it| it.0 == target)
                            && let Channel::Arguments(_, number) = &mut channel
                        {
                            *number += 1;
                        }
                        channels.entry(channel).or_default().push((target, value, param));
                    }
                }
            }
        }
        Ok(channels)
    }
}

impl Channel {
    /// What the sources call it.
    fn sources(&self) -> impl Iterator<Item = ValueId> {
        let (value, arguments) = match self {
            Self::Value(value) => (Some(*value), &[][..]),
            Self::Arguments(arguments, _) => (None, &arguments[..]),
        };
        value.into_iter().chain(arguments.iter().map(|argument| argument.1))
    }
}

impl<const W: usize> Bundles<W> {
    /// Chooses the state of the bundle that has this side, unless that has been done.
    fn settle(&mut self, walk: &mut Walk<'_, W>, side: SideId) -> Result<(), Error> {
        let Some([sources, targets]) = self.unsettled.remove(&find_root(&mut self.parents, side)) else {
            return Ok(());
        };
        let (facts, lir) = (walk.facts, &walk.facts.lir);
        let channels = self.list_channels(facts, &targets)?;
        let mut room = !Mask::EMPTY;
        for want in targets.iter().flat_map(|&target| &self.wants[target]) {
            if let Via::Reg(start) = want.via {
                room -= facts.run(want.value, start);
            }
        }
        for (inst, clobber) in sources.iter().map(|&source| exit_of(lir, source)) {
            room -= self.solver.footprint(&walk.chooser(), inst, clobber)?;
        }
        let seats = seat_channels(walk, &channels, &sources, room);
        for ((channel, receivers), seat) in channels.iter().zip(seats) {
            let mut transfer = None;
            for &(target, value, param) in receivers {
                let via = match seat {
                    Some(start) => Via::Reg(start),
                    None if param.is_none() => continue,
                    None if channel.sources().all(|source| facts.webs.are_joined(source, value)) => {
                        Via::OwnSlot
                    }
                    None => Via::Transfer(*transfer.get_or_insert_with(|| {
                        walk.edits.slots.add([lir.values[value].ty; 2], lir.points_in(lir.all_blocks()))
                    })),
                };
                self.wants[target].push(Want { value, param, via });
            }
        }
        Ok(())
    }

    /// Walks the terminator of a block with a fixed exit, and sets up the bundle's state before it.
    #[inline(never)]
    pub(super) fn leave(&mut self, walk: &mut Walk<'_, W>, block: BlockId) -> Result<(), Error> {
        self.settle(walk, end_of(block))?;
        let (facts, lir) = (walk.facts, &walk.facts.lir);
        let ((inst, clobber), mut deliveries) = (exit_of(lir, block), Vec::new());
        for edge in lir.edges_of(block).iter().filter(|&edge| lir.edges[edge].is_fixed) {
            let wants = &self.wants[lir.edges[edge].to];
            for &Want { value, param, via } in wants {
                let source = source_of(lir, edge, value, param);
                if !inst.defs().is_empty() && def_along(facts, edge, source).is_some() {
                    continue;
                }
                // The collector finds a reference in any slot that the stack map lists.
                let is_updated = match via {
                    Via::Reg(_) => false,
                    Via::OwnSlot => true,
                    Via::Transfer(_) => {
                        lir.clobbers[clobber].home_access != HomeAccess::Writes
                            || !lir.values[source].is(ValueFlags::EXPOSED)
                    }
                };
                if lir.clobbers[clobber].changes_in_memory(lir.values[source].flags) && !is_updated {
                    return Err(malformed(
                        lir,
                        edge,
                        "the terminator may change a value that must be moved on an edge that cannot be split",
                    ));
                }
                deliveries.push((via, source, edge));
            }
            self.live_in.focus(&facts.liveness, lir.edges[edge].to);
            for value in
                walk.state.registers.starts().into_iter().map(|start| walk.state.registers.holder(start))
            {
                if self.live_in.contains(&facts.liveness, value)
                    && wants.iter().all(|want| want.value != value)
                {
                    deliveries.push((Via::OwnSlot, value, edge));
                }
            }
        }
        deliveries.sort_unstable();
        deliveries.dedup_by_key(|&mut (via, source, _)| (via, source));
        if let Some(pair) =
            deliveries.windows(2).find(|pair| pair[0].0 == pair[1].0 && pair[0].0 != Via::OwnSlot)
        {
            return Err(malformed(lir, pair[1].2, TWO_VALUES));
        }
        let (mut seats, mut transfers) = (Vec::new(), Vec::new());
        for (via, source, _) in deliveries {
            match via {
                Via::Reg(start) => seats.push((source, start)),
                Via::OwnSlot => super::runtime::write_back(walk, source),
                Via::Transfer(slot) => {
                    let from = walk.location(source, walk.state.registers.location(source));
                    walk.mover.request(Move::new(source, from, Location::Slot(slot)));
                    transfers.push((source, slot));
                }
            }
        }
        flush_before(walk, inst.client, inst.points())?;
        walk.state.cursor.pass_pins(facts, inst.first_op);
        self.solver.expect(seats);
        // Its own operands were placed when the bundle was settled, so only a def's register can be in the way.
        let result = walk.solve_and_commit(inst, &mut self.solver).map_err(|error| match error {
            Error::Unplaceable { inst, .. } => {
                Error::Malformed { site: Site::Inst(inst), reason: REGISTER_TAKEN }
            }
            other => other,
        });
        self.solver.expect(Vec::new());
        if lir.clobbers[clobber].safepoint.is_some() {
            for (source, slot) in
                transfers.into_iter().filter(|it| lir.values[it.0].is(ValueFlags::REFERENCE))
            {
                super::runtime::add_root(walk, inst.client, source, Location::Slot(slot));
            }
        }
        result
    }

    /// Fills empty registers with what the block's bundle has agreed on.
    #[inline(never)]
    pub(super) fn enter(&mut self, walk: &mut Walk<'_, W>, block: BlockId) -> Result<(), Error> {
        self.settle(walk, start_of(block))?;
        let (facts, own) = (walk.facts, &walk.facts.lir.blocks[block]);
        if block == BlockId::ENTRY {
            return Err(malformed(
                &facts.lir,
                facts
                    .lir
                    .preds_of(block)
                    .iter()
                    .map(|pred| pred.edge)
                    .find(|&edge| facts.lir.edges[edge].is_fixed)
                    .unwrap_or_default(),
                "an edge into the entry block must be one that can be split",
            ));
        }
        for &Want { value, via, .. } in &self.wants[block] {
            let from = match via {
                Via::Reg(start) if !walk.state.registers.occupied().meets(facts.run(value, start)) => {
                    walk.state.registers.occupy(value, start, facts.run(value, start), true);
                    continue;
                }
                Via::Reg(start) => Location::Reg(start),
                Via::OwnSlot => continue,
                Via::Transfer(slot) => Location::Slot(slot),
            };
            let to = walk.location(value, None.into());
            walk.mover.request(Move::new(value, from, to));
        }
        flush_before(walk, own.first, Span::new(own.start, own.start.plus(1)))
    }

    /// Requests the moves that take an edge which can be split to the state that its target's bundle has agreed
    /// on. It fills the registers, which must be empty, and returns the starts that stay as they are.
    pub(super) fn join_bundle(
        &self,
        walk: &mut Walk<'_, W>,
        edge: EdgeId,
        edges: &Edges<W>,
    ) -> Result<Mask<W>, Error> {
        let (lir, mut staying) = (&walk.facts.lir, Mask::EMPTY);
        let mut arrivals =
            BTreeMap::from_iter(edges.arrivals(edge).iter().map(|arrival| (arrival.value, arrival)));
        let mut sources = BTreeMap::new();
        for &Want { value, param, via } in &self.wants[lir.edges[edge].to] {
            let to = match via {
                Via::Reg(start) => Location::Reg(start),
                Via::Transfer(slot) => Location::Slot(slot),
                Via::OwnSlot => continue,
            };
            let (source, reg) =
                (source_of(lir, edge, value, param), arrivals.remove(&value).and_then(|it| it.reg.expand()));
            match sources.insert(via, source) {
                Some(other) if other != source => return Err(malformed(lir, edge, TWO_VALUES)),
                Some(_) => continue,
                None => {}
            }
            if let Via::Reg(start) = via {
                walk.state.registers.occupy(value, start, walk.facts.run(value, start), true);
            }
            match walk.location(source, reg.into()) {
                Location::Reg(start) if via == Via::Reg(start) => staying |= Mask::of(start),
                from => walk.mover.request(Move::new(source, from, to)),
            }
        }
        arrivals
            .into_values()
            .filter(|arrival| arrival.is_dirty)
            .for_each(|&arrival| super::borders::store_arrival(walk, arrival));
        Ok(staying)
    }
}

/// A channel takes its assigned register, or else the register that it has now, or else any if it would otherwise be stored.
fn seat_channels<const W: usize>(
    walk: &Walk<'_, W>,
    channels: &BTreeMap<Channel, Receivers>,
    sources: &[BlockId],
    mut room: Mask<W>,
) -> Vec<Option<Rank>> {
    let (facts, lir, chooser) = (walk.facts, &walk.facts.lir, walk.chooser());
    let clobbers = || sources.iter().map(|&source| exit_of(lir, source).1);
    let has_call = clobbers().any(|clobber| lir.clobbers[clobber].call.is_some());
    let mut seats = alloc::vec![None; channels.len()];
    for round in 0..3 {
        for ((channel, receivers), seat) in channels.iter().zip(&mut seats).filter(|(_, seat)| seat.is_none())
        {
            let (_, value, param) = receivers[0];
            let assigned = chooser.assignment(value).reg.expand();
            let current = channel.sources().find_map(|source| walk.state.registers.location(source).expand());
            let is_wanted = param.is_some() || assigned.is_some() || (current.is_some() && !has_call);
            let any = if is_wanted { facts.acceptable(value) } else { Mask::EMPTY };
            let starts =
                [assigned, current].get(round).map_or(any, |start| start.map_or(Mask::EMPTY, Mask::of));
            let mut starts = facts.fitting(value, starts & facts.unasked(value), room);
            if starts.is_empty() {
                continue;
            }
            let changing = [ValueFlags::REFERENCE, ValueFlags::EXPOSED]
                .map(|flag| channel.sources().find(|&source| lir.values[source].is(flag)));
            for clobber in clobbers() {
                let is_stale = changing
                    .iter()
                    .flatten()
                    .any(|&source| lir.clobbers[clobber].changes_in_memory(lir.values[source].flags));
                starts = if is_stale {
                    Mask::EMPTY
                } else {
                    lir.surviving(&facts.file, clobber, lir.values[value].ty, starts)
                };
            }
            *seat = starts.prefer(!chooser.unpaid()).first();
            room -= seat.map_or(Mask::EMPTY, |start| facts.run(value, start));
        }
    }
    seats
}

fn flush_before<const W: usize>(
    walk: &mut Walk<'_, W>,
    inst: crate::Inst,
    points: Span<crate::allocator::lir::Point>,
) -> Result<(), Error> {
    let moment =
        Moment { anchor: Anchor::Before(inst), points, frequency: walk.state.cursor.block().frequency };
    walk.flush(moment, walk.state.registers.starts())
        .map_err(|value| Error::NoRoute { site: Site::Inst(inst), value: walk.facts.client(value) })
}
