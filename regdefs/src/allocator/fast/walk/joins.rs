//! Settles what the registers hold at the start of a join or a loop, and makes the moves on the edges that lead there.
//!
//! A join starts from the state of its *main* edge, the most frequent one that has been walked, and keeps the values
//! that the other edges have in some register too. A parameter takes its argument's register if that is free. A loop's
//! header also drops what the loop has no use for, and loads what it will want while there is room.

use super::Walk;
use super::memory::Moment;
use super::registers::{Held, Saved};
use crate::allocation::Side;
use crate::allocator::fast::graph::{EdgeId, NodeId};
use crate::allocator::fast::notes::{Kind, ListId, OUTSET, Op, OpFlags, Position, ValueFlags};
use crate::allocator::lir::ValueId;
use crate::allocator::moves::Location;
use crate::allocator::regfile::Mask;
use crate::allocator::table::{EntityRef, Span};

/// An edge that runs this many times less often than the main one has no say in what a join keeps. Likewise a clobber
/// that is so much rarer than its loop's header.
const COLD_RATIO: f32 = 4.0;
/// How many registers of a class a parameter or a load before a loop must leave free, for the values that follow.
const SPARE_REGISTERS: u32 = 2;
/// A loop that leaves fewer registers than this free drops the values that it does not use.
const ROOMY_REGISTERS: u32 = 6;
/// How far into a loop its header looks for values to load. One that is read later would seldom keep its register.
const MAX_OPS_FORESEEN: usize = 96;

/// The state in which a join starts.
#[derive(Clone, Copy, Default)]
pub struct Entry<const W: usize> {
    /// The values other than its parameters.
    carried: Saved<W>,
    /// The index of the place of its first parameter.
    first_arrival: u32,
}

/// The loop whose header is in hand.
#[derive(Clone, Copy)]
struct Loop {
    end: Position,
    /// Whether its hot blocks have a clobber.
    has_clobber: bool,
}

impl Loop {
    /// The registers in which a value of this kind comes through a trip.
    fn safe<const W: usize>(self, kind: &Kind<W>) -> Mask<W> {
        if self.has_clobber { kind.survivors } else { !Mask::EMPTY }
    }
}

impl<'a, const W: usize> Walk<'a, W> {
    #[inline(never)]
    pub(super) fn enter_join(&mut self, id: NodeId) {
        let block = &self.blocks[id];
        let params = &self.ops[block.params];
        let main = self.main_edge(id);
        let exit = main.map_or(Saved::default(), |(_, source)| self.buffers.exits[source]);
        let mut kept = self.restore_all(exit, block.start) | exit.dirty;
        let mut dirty = self.compare_edges(id, main, &mut kept);
        for param in params.iter().filter(|param| param.is(OpFlags::REDEFINES)) {
            kept -= self.registers_of(param.value);
        }
        if self.has_strays {
            // Only an operand may draw a value out of its default class.
            kept = kept.keep(|reg| self.kind(self.registers.holder(reg)).default.has(reg));
        }
        let own_loop = self.loop_at(id);
        if let Some(own_loop) = own_loop {
            kept = self.suited_to_loop(kept, params.len(), own_loop);
        }

        let first_arrival = self.buffers.arrivals.len();
        let mut taken = kept;
        if let Some((edge, _)) = main.filter(|_| !params.is_empty()) {
            taken = self.place_params(id, edge, kept, own_loop);
        }
        let start = self.buffers.held.len() as u32;
        for reg in kept {
            self.buffers.held.push(Held { value: self.registers.holder(reg), reg });
        }
        dirty &= kept;
        if let Some(own_loop) = own_loop {
            if main.is_some() {
                self.load_before_loop(id, [kept, taken], own_loop);
            }
            dirty |= self.prepare_for_backward_edges(start, block.start);
        }
        let carried = Saved { start, end: self.buffers.held.len() as u32, dirty };
        let entry = Entry { carried, first_arrival: first_arrival as u32 };

        let is_bare = params.is_empty() && own_loop.is_none();
        let mut is_disturbed = own_loop.is_some();
        for (index, (edge, source)) in self.graph.forward_edges_into(id).enumerate() {
            let agrees = is_bare && (kept - self.buffers.agreements[index]).is_empty();
            if !agrees || !self.buffers.exits[source].dirty.is_empty() {
                if is_disturbed || main != Some((edge, source)) {
                    self.restore_all(self.buffers.exits[source], OUTSET);
                    is_disturbed = true;
                }
                self.connect(edge, entry);
            }
        }
        if is_disturbed {
            self.restore_all(carried, OUTSET);
        } else {
            self.registers.occupied = kept;
            self.registers.dirty = dirty;
        }
        self.define_params(id, first_arrival);
        if own_loop.is_some() {
            self.buffers.entries[id] = entry;
        } else {
            self.buffers.arrivals.truncate(first_arrival);
            self.buffers.held.truncate(start as usize);
        }
    }

    /// Connects a block's backward edges.
    #[inline(never)]
    pub(super) fn close_loops(&mut self, id: NodeId) {
        self.restore_all(self.buffers.exits[id], OUTSET);
        for edge in self.graph.nodes[id].edges.iter() {
            let header = self.graph.edges[edge].to;
            if header <= id {
                self.connect(edge, self.buffers.entries[header]);
            }
        }
    }

    #[inline]
    fn main_edge(&self, id: NodeId) -> Option<(EdgeId, NodeId)> {
        // The bits of a frequency sort as it does, since it is not negative.
        let weight = |&(_, source): &(EdgeId, NodeId)| (self.edge_frequency(source, id).to_bits(), source);
        let mut edges = self.graph.forward_edges_into(id);
        let first = edges.next()?;
        Some(edges.fold(first, |best, edge| if weight(&edge) > weight(&best) { edge } else { best }))
    }

    #[inline]
    fn edge_frequency(&self, from: NodeId, to: NodeId) -> f32 {
        let [from, to] = [from, to].map(|id| self.graph.nodes[id].frequency);
        if from < to { from } else { to }
    }

    /// Narrows `kept` to the values that each edge has in a register, and notes where the edges agree with the main
    /// one. Returns the registers whose values are dirty on some edge.
    #[inline(always)]
    fn compare_edges(&mut self, id: NodeId, main: Option<(EdgeId, NodeId)>, kept: &mut Mask<W>) -> Mask<W> {
        let mut dirty = self.registers.dirty;
        self.buffers.agreements.clear();
        let Some((_, main_source)) = main else { return dirty };
        let cold = self.edge_frequency(main_source, id) / COLD_RATIO;
        for (_, source) in self.graph.forward_edges_into(id) {
            let mut agreeing = self.registers.occupied;
            if source != main_source {
                let exit = self.buffers.exits[source];
                let mut present = Mask::EMPTY;
                agreeing = Mask::EMPTY;
                for held in &self.buffers.held[exit.range()] {
                    let own = self.registers_of(held.value);
                    present |= own;
                    agreeing |= own & Mask::of(held.reg);
                    if exit.dirty.has(held.reg) {
                        dirty |= own;
                    }
                }
                if self.edge_frequency(source, id) >= cold {
                    *kept &= present;
                }
            }
            self.buffers.agreements.push(agreeing);
        }
        dirty
    }

    fn loop_at(&self, id: NodeId) -> Option<Loop> {
        let header = &self.graph.nodes[id];
        if header.loop_end == 0 {
            return None;
        }
        // The first few stand for all, so that nested loops do not take quadratic time.
        let mut inside =
            self.clobbers.iter().take(8).take_while(|clobber| clobber.position < header.loop_end);
        let has_clobber = inside.any(|clobber| clobber.frequency >= header.frequency / COLD_RATIO);
        Some(Loop { end: header.loop_end, has_clobber })
    }

    /// A value that loses its register inside a loop would be loaded again on every trip.
    fn suited_to_loop(&self, kept: Mask<W>, param_count: usize, own_loop: Loop) -> Mask<W> {
        kept.keep(|reg| {
            let value = self.registers.holder(reg);
            let free = (self.kind(value).default - kept).len();
            let is_roomy = !own_loop.has_clobber && free >= param_count as u32 + ROOMY_REGISTERS;
            own_loop.safe(self.kind(value)).has(reg)
                && (is_roomy || self.info(value).next_use <= own_loop.end)
        })
    }

    fn args_on(&self, edge: EdgeId, count: usize) -> &'a [ValueId] {
        &self.args[self.first_args[edge] as usize..][..count]
    }

    /// Lists where each parameter arrives. Returns `taken` with their registers.
    fn place_params(
        &mut self,
        id: NodeId,
        main: EdgeId,
        mut taken: Mask<W>,
        own_loop: Option<Loop>,
    ) -> Mask<W> {
        let params = &self.ops[self.blocks[id].params];
        let args = self.args_on(main, params.len());
        let first = self.buffers.arrivals.len();
        // First those that need no move on the main edge. `Constant` marks the rest.
        for (index, (param, &arg)) in params.iter().zip(args).enumerate() {
            self.inherit_slot(id, index, param.value);
            let reg = (self.registers_of(arg) & (self.suited(param, own_loop) - taken)).first();
            taken |= reg.map_or(Mask::EMPTY, Mask::of);
            self.buffers.arrivals.push(reg.map_or(Location::Constant, Location::Reg));
        }
        for (index, (param, &arg)) in params.iter().zip(args).enumerate() {
            if self.buffers.arrivals[first + index] != Location::Constant {
                continue;
            }
            let is_at_hand = self.find(arg).is_some() || self.info(arg).is(ValueFlags::CONSTANT);
            let is_used_in_loop = own_loop.is_some_and(|own_loop| param.next_use < own_loop.end);
            let has_room = || (self.kind(param.value).default - taken).len() > SPARE_REGISTERS;
            let reg = ((is_at_hand || is_used_in_loop) && has_room())
                .then(|| self.best(param.value, self.suited(param, own_loop) - taken))
                .flatten();
            taken |= reg.map_or(Mask::EMPTY, Mask::of);
            self.buffers.arrivals[first + index] =
                reg.map_or_else(|| Location::Slot(self.slot_of(param.value)), Location::Reg);
        }
        taken
    }

    /// The registers in which a parameter may arrive.
    #[inline]
    fn suited(&self, param: &Op, own_loop: Option<Loop>) -> Mask<W> {
        let kind = self.kind(param.value);
        let in_danger = own_loop.filter(|_| self.crosses_clobber(self.info(param.value)));
        in_danger.map_or(kind.default, |own_loop| kind.default & own_loop.safe(kind))
    }

    /// A parameter takes over the slot of an argument that is dead here, which may then need no move.
    #[inline(always)]
    fn inherit_slot(&mut self, id: NodeId, index: usize, param: ValueId) {
        let start = self.blocks[id].start;
        let info = self.info(param);
        if info.start != start || info.is(ValueFlags::UNDOMINATED) {
            return;
        }
        // The first few edges stand for all, or a wide join would take quadratic time for little.
        for (edge, _) in self.graph.forward_edges_into(id).take(3) {
            let arg = self.args[self.first_args[edge] as usize + index];
            if let Some(slot) = self.info(arg).slot.expand()
                && self.try_to_take_over(slot, param)
            {
                return;
            }
        }
    }

    /// Adds to the carried values those from outside that the loop reads before its first inner loop.
    fn load_before_loop(&mut self, id: NodeId, [kept, mut taken]: [Mask<W>; 2], own_loop: Loop) {
        let header = &self.blocks[id];
        let later = Span::new(id, self.blocks.next_key()).iter().skip(1);
        let is_past = |&block: &NodeId| {
            self.blocks[block].start > own_loop.end || self.graph.nodes[block].loop_end != 0
        };
        let past = { later }.find(is_past);
        let end = past.map_or(self.ops.next_key(), |block| self.blocks[block].params.start);
        self.registers.occupied = kept;
        let spare = if own_loop.has_clobber { 0 } else { SPARE_REGISTERS + 1 };
        let free = |kind: &Kind<W>, taken| (kind.default - taken) & own_loop.safe(kind);
        let ops = &self.ops[Span::new(header.params.end, end)];
        for op in ops.iter().take(MAX_OPS_FORESEEN) {
            let info = self.info(op.value);
            let may_be_param = info.is(ValueFlags::VARIABLE) && !header.params.is_empty();
            let is_read = !op.is(OpFlags::DEF | OpFlags::SETTLED | OpFlags::ANYWHERE);
            if info.start >= header.start || may_be_param || !is_read || self.find(op.value).is_some() {
                continue;
            }
            let free = free(self.kind(op.value), taken);
            if let Some(reg) = self.best(op.value, free).filter(|_| free.len() > spare) {
                taken |= Mask::of(reg);
                self.occupy(reg, op.value);
                self.buffers.held.push(Held { value: op.value, reg });
            }
        }
    }

    /// Makes each carried value that the loop may write wish for its register. Returns those that have homes, which a
    /// backward edge may bring dirty.
    fn prepare_for_backward_edges(&mut self, first_held: u32, start: Position) -> Mask<W> {
        let mut dirty = Mask::EMPTY;
        for held in &self.buffers.held[first_held as usize..] {
            let info = &mut self.values[held.value.index()];
            info.hint = held.reg.into();
            dirty |= Mask::of_if(held.reg, info.is(ValueFlags::HOMED) && info.last_def >= start);
        }
        dirty
    }

    #[inline(always)]
    fn define_params(&mut self, id: NodeId, first_arrival: usize) {
        let block = &self.blocks[id];
        self.block = id;
        let list = ListId::new(Side::before(block.first_inst).list());
        for (index, param) in self.ops[block.params].iter().enumerate() {
            if let Location::Reg(reg) = self.buffers.arrivals[first_arrival + index] {
                self.info_mut(param.value).hint = reg.into();
                self.define(param, reg, Some(list));
            } else {
                self.define_in_memory(param);
            }
        }
    }

    /// Makes the moves on one edge. Needs: the registers are as at its source's exit.
    fn connect(&mut self, edge: EdgeId, entry: Entry<W>) {
        let source = self.graph.edges[edge].from;
        let params = &self.ops[self.blocks[self.graph.edges[edge].to].params];
        self.block = source;
        self.moment = Moment {
            list: ListId::new(self.first_edge_list + edge.index()),
            position: self.blocks[source].end,
        };
        let mut staying = Mask::EMPTY;
        let mut still_dirty = Mask::EMPTY;
        for index in entry.carried.range() {
            let Held { value, reg } = self.buffers.held[index];
            let own = self.registers_of(value);
            if entry.carried.dirty.has(reg) {
                still_dirty |= own;
            }
            if own.has(reg) {
                staying |= own;
            } else {
                self.request(value, Location::Reg(reg));
            }
        }
        // Another edge of this block may need them written back too.
        let dirty = self.registers.dirty;
        self.write_back(dirty - still_dirty);
        self.registers.dirty = dirty;

        for (index, &arg) in self.args_on(edge, params.len()).iter().enumerate() {
            let to = self.buffers.arrivals[entry.first_arrival as usize + index];
            let info = self.info(arg);
            match (self.find(arg), to) {
                (Some(reg), Location::Reg(wanted)) if reg == wanted => staying |= Mask::of(reg),
                (found, Location::Slot(slot))
                    if info.slot == slot.into() && (found.is_none() || info.is(ValueFlags::STORED)) =>
                {
                    self.backing(arg);
                }
                _ => self.request(arg, to),
            }
            if let Location::Slot(slot) = to {
                self.need_now(slot);
            }
        }
        self.flush(staying);
    }
}
