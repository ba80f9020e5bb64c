//! Slots, the stores at defs, and the making of edits.
//!
//! Promises: when a value is read from its slot, a store follows every def that can reach that point. For a value with
//! one def that is the one. For a variable it is the latest def if that is in the same block, and else the last def of
//! every block.
//!
//! The exception is a value that a rarely run call takes out of its register. For the loads that follow on that path,
//! a store before the call will do.

use alloc::vec::Vec;

use super::Walk;
use super::registers::Registers;
use crate::allocator::fast::graph::NodeId;
use crate::allocator::fast::notes::{
    DefSite, Kind, ListId, NEVER, Op, OpFlags, Position, ValueFlags, ValueInfo,
};
use crate::allocator::lir::{Point, ValueId};
use crate::allocator::moves::{Emitter, Location, Move, Mover, SlotId, Slots};
use crate::allocator::regfile::{Mask, Rank, RegisterFile};
use crate::allocator::table::{EntityRef, Span};

/// Where in the code some edits stand.
#[derive(Clone, Copy, Default)]
pub struct Moment {
    pub list: ListId,
    pub position: Position,
}

/// A store that can be made before a clobber, in place of the one at the def.
#[derive(Clone, Copy)]
pub struct ColdStore {
    site: DefSite,
    is_made: bool,
}

/// How many blocks with one way in may lie between such a store and a load.
const COLD_STORE_REACH: usize = 3;

#[derive(Default)]
pub struct Edits {
    /// These go first in their lists.
    stores_at_defs: Vec<(ListId, Move)>,
    others: Vec<(ListId, Move)>,
}

impl Edits {
    pub fn clear(&mut self) {
        self.stores_at_defs.clear();
        self.others.clear();
    }

    pub fn all(&self) -> [&[(ListId, Move)]; 2] {
        [&self.stores_at_defs, &self.others]
    }
}

/// The positions from `first` to `last`, as slots count them.
fn points(first: Position, last: Position) -> Span<Point> {
    Span::new(Point::from_u32(first), Point::from_u32(last + 1))
}

impl<const W: usize> Walk<'_, W> {
    /// Records a def in a register. A store would go first in `list`, or else on each edge of the block.
    #[inline(always)]
    pub(super) fn define(&mut self, def: &Op, reg: Rank, list: Option<ListId>) {
        if def.is(OpFlags::REDEFINES) {
            self.redefine(def.value, reg);
        }
        self.registers.fill(reg, def.value);
        let info = &mut self.values[def.value.index()];
        info.reg = reg;
        info.next_use = def.next_use;
        info.def = DefSite { list: list.into(), block: self.block, reg };
        self.registers.occupied -= Mask::of_if(reg, def.next_use == NEVER) - self.registers.dirty;
    }

    #[inline]
    fn redefine(&mut self, value: ValueId, reg: Rank) {
        if self.info(value).is(ValueFlags::HOMED) {
            self.registers.dirty |= Mask::of(reg);
        } else if self.info(value).is(ValueFlags::VARIABLE) {
            self.retire_def(value);
            self.info_mut(value).flags -= ValueFlags::STORED;
        }
    }

    /// Records a def that writes the value's slot itself.
    pub(super) fn define_in_memory(&mut self, def: &Op) -> SlotId {
        if def.is(OpFlags::REDEFINES) {
            self.retire_def(def.value);
        }
        let info = &mut self.values[def.value.index()];
        info.next_use = def.next_use;
        info.def.block = self.block;
        info.flags |= ValueFlags::STORED;
        self.slot_of(def.value)
    }

    /// A variable is written again. Its previous def may still reach a load, unless that is in this block.
    fn retire_def(&mut self, value: ValueId) {
        self.info_mut(value).cold_store = None.into();
        let info = self.info(value);
        if !info.is(ValueFlags::STORED) && !info.def.is_in(self.block) {
            self.buffers.earlier_defs.push((value, info.def));
        }
    }

    /// Where a value can be read if it is in no register.
    #[inline]
    pub(super) fn backing(&mut self, value: ValueId) -> Location {
        let info = self.info(value);
        match info.slot.expand() {
            Some(slot) if info.flags & (ValueFlags::STORED | ValueFlags::VARIABLE) == ValueFlags::STORED => {
                Location::Slot(slot)
            }
            _ if info.is(ValueFlags::CONSTANT) => Location::Constant,
            _ => Location::Slot(self.fill_slot(value)),
        }
    }

    #[inline(never)]
    fn fill_slot(&mut self, value: ValueId) -> SlotId {
        let slot = self.slot_of(value);
        if self.try_cold_store(value) {
            return slot;
        }
        self.store_latest_def(value);
        let info = &mut self.values[value.index()];
        // A variable that has not been written yet seems to have its def in the entry block.
        let is_local = info.def.is_in(self.block) && info.start != 0;
        if info.is(ValueFlags::VARIABLE) && !is_local && !info.is(ValueFlags::STORED_AT_ALL_DEFS) {
            info.flags |= ValueFlags::STORED_AT_ALL_DEFS;
            self.buffers.stored_at_all_defs.push(value);
        }
        slot
    }

    /// Needs: the value has been in this register since before the edits of the instruction in hand.
    #[inline]
    pub(super) fn offer_cold_store(&mut self, value: ValueId, reg: Rank) {
        let info = &mut self.values[value.index()];
        let frequency = |block: NodeId| self.graph.nodes[block].frequency;
        if !info.is(ValueFlags::STORED) && frequency(self.block) < frequency(info.def.block) {
            let site = DefSite { list: self.moment.list.into(), block: self.block, reg };
            info.cold_store = self.buffers.cold_stores.push(ColdStore { site, is_made: false }).into();
        }
    }

    /// Succeeds if every way here leads past the value's cold store.
    #[inline(always)]
    fn try_cold_store(&mut self, value: ValueId) -> bool {
        let info = self.info(value);
        let Some(id) = info.cold_store.expand().filter(|_| !info.is(ValueFlags::STORED)) else {
            return false;
        };
        let ColdStore { site, is_made } = self.buffers.cold_stores[id];
        let way_back = core::iter::successors(Some(self.block), |&block| self.graph.only_predecessor(block));
        if !way_back.take(COLD_STORE_REACH + 1).any(|block| site.is_in(block)) {
            return false;
        }
        if !is_made {
            self.buffers.cold_stores[id].is_made = true;
            self.store_at(site, value);
        }
        true
    }

    #[inline]
    fn store_latest_def(&mut self, value: ValueId) {
        let info = self.info_mut(value);
        if !info.is(ValueFlags::STORED) {
            info.flags |= ValueFlags::STORED;
            let site = info.def;
            self.log_store(value);
            self.store_at(site, value);
        }
    }

    /// Adds the stores that loads in other blocks have asked of variables. Needs: the walk is done.
    pub(super) fn store_variables(&mut self) {
        while let Some((value, site)) = self.buffers.earlier_defs.pop() {
            if self.info(value).is(ValueFlags::STORED_AT_ALL_DEFS) {
                self.store_at(site, value);
            }
        }
        while let Some(value) = self.buffers.stored_at_all_defs.pop() {
            self.store_latest_def(value);
        }
    }

    #[inline(always)]
    fn store_at(&mut self, site: DefSite, value: ValueId) {
        let slot = self.slot_of(value);
        let store = Move::new(value, Location::Reg(site.reg), Location::Slot(slot));
        let stores = &mut self.buffers.edits.stores_at_defs;
        if let Some(list) = site.list.expand() {
            stores.push((list, store));
            return;
        }
        let edges = self.graph.nodes[site.block].edges.iter();
        stores.extend(edges.map(|edge| (ListId::new(self.first_edge_list + edge.index()), store)));
        let position = self.blocks[site.block].end;
        self.slots.need(slot, points(position, position));
    }

    #[inline]
    pub(super) fn slot_of(&mut self, value: ValueId) -> SlotId {
        match self.info(value).slot.expand() {
            Some(slot) => slot,
            None => self.add_slot(value),
        }
    }

    #[inline(never)]
    fn add_slot(&mut self, value: ValueId) -> SlotId {
        let &ValueInfo { mut start, mut end, .. } = self.info(value);
        if self.info(value).is(ValueFlags::UNDOMINATED) {
            // It may come round any loop that it is in.
            let around = |position| {
                let after = self.loops.partition_point(|outermost| outermost.end < position);
                self.loops.get(after).filter(|outermost| outermost.start <= position)
            };
            start = around(start).map_or(start, |outermost| outermost.start);
            end = around(end).map_or(end, |outermost| outermost.end);
        }
        let slot = self.slots.add([self.kind(value).id; 2], points(start, end));
        self.info_mut(value).slot = slot.into();
        slot
    }

    /// Gives a value a slot that its earlier owners are done with. Needs: the value is not `UNDOMINATED`.
    #[inline]
    pub(super) fn try_to_take_over(&mut self, slot: SlotId, value: ValueId) -> bool {
        let info = &mut self.values[value.index()];
        let known = self.slots.all()[slot];
        let is_free = known.client_slot.is_none() && known.points.end.as_u32() <= info.start;
        if is_free {
            info.slot = slot.into();
            self.slots.need(slot, points(info.start, info.end));
        }
        is_free
    }

    /// An edge writes a parameter's slot outside the parameter's interval.
    #[inline]
    pub(super) fn need_now(&mut self, slot: SlotId) {
        self.slots.need(slot, points(self.moment.position, self.moment.position));
    }

    /// Stores those of these registers that are dirty in their values' homes.
    #[inline]
    pub(super) fn write_back(&mut self, regs: Mask<W>) {
        for reg in regs & self.registers.dirty {
            let value = self.registers.holder(reg);
            let home = self.slot_of(value);
            self.emit(Move::new(value, Location::Reg(reg), Location::Slot(home)));
        }
        self.registers.dirty -= regs;
    }

    #[inline(never)]
    pub(super) fn write_back_all(&mut self) {
        self.write_back(self.registers.dirty);
    }

    /// Makes a move at once. Needs: one edit does it.
    #[inline]
    pub(super) fn emit(&mut self, wanted: Move) {
        self.writer(Mask::EMPTY).0.emit(wanted);
    }

    /// Asks for a value to be somewhere after the next [`flush`](Self::flush).
    #[inline]
    pub(super) fn request(&mut self, value: ValueId, to: Location) {
        let from = self.find(value).map_or_else(|| self.backing(value), Location::Reg);
        self.buffers.mover.request(Move::new(value, from, to));
    }

    /// Makes the requested moves as if all at once, and leaves the `staying` registers as they are.
    #[inline]
    pub(super) fn flush(&mut self, staying: Mask<W>) {
        if !self.buffers.mover.is_empty() {
            self.flush_some(staying);
        }
    }

    #[inline(never)]
    fn flush_some(&mut self, staying: Mask<W>) {
        let (mut writer, mover) = self.writer(staying);
        mover.sequence(&mut writer).expect("every detour succeeds");
    }

    #[inline(always)]
    fn writer(&mut self, staying: Mask<W>) -> (Writer<'_, W>, &mut Mover) {
        let writer = Writer {
            file: self.file,
            kinds: self.kinds,
            values: self.values,
            registers: &self.registers,
            staying,
            moment: self.moment,
            slots: self.slots,
            edits: &mut self.buffers.edits.others,
            written: &mut self.written,
        };
        (writer, &mut self.buffers.mover)
    }
}

/// Makes the edits of one moment.
struct Writer<'a, const W: usize> {
    file: &'a RegisterFile,
    kinds: &'a [Kind<W>],
    values: &'a [ValueInfo],
    registers: &'a Registers<W>,
    staying: Mask<W>,
    moment: Moment,
    slots: &'a mut Slots,
    edits: &'a mut Vec<(ListId, Move)>,
    written: &'a mut Mask<W>,
}

impl<const W: usize> Writer<'_, W> {
    #[inline]
    fn kind(&self, value: ValueId) -> &Kind<W> {
        &self.kinds[usize::from(self.values[value.index()].kind)]
    }

    /// The first that costs no further save, if any does.
    fn cheapest(&self, free: Mask<W>) -> Option<Rank> {
        free.prefer(*self.written | !self.file.needing_save()).first()
    }

    fn fresh_slot(&mut self, value: ValueId) -> Location {
        let now = points(self.moment.position, self.moment.position);
        Location::Slot(self.slots.add([self.kind(value).id; 2], now))
    }
}

impl<const W: usize> Emitter<W> for Writer<'_, W> {
    #[inline]
    fn run(&self, _: ValueId, start: Rank) -> Mask<W> {
        Mask::of(start)
    }

    fn slot_count(&self) -> usize {
        self.slots.all().len()
    }

    #[inline]
    fn is_direct(&self, wanted: Move) -> bool {
        match (wanted.from, wanted.to) {
            (Location::Constant, Location::Reg(to)) => self.kind(wanted.value).remat.has(to),
            (Location::Reg(_), _) | (_, Location::Reg(_)) => true,
            _ => false,
        }
    }

    #[inline]
    fn emit(&mut self, wanted: Move) {
        if let Location::Reg(to) = wanted.to {
            *self.written |= Mask::of(to);
        }
        self.edits.push((self.moment.list, wanted));
    }

    fn parking_place(&mut self, blocking: Move, busy: Mask<W>) -> Location {
        let free = self.kind(blocking.value).default - busy - self.staying;
        self.cheapest(free).map_or_else(|| self.fresh_slot(blocking.value), Location::Reg)
    }

    /// Goes through a register. If none is free, the value of one waits in a slot.
    fn detour(
        &mut self,
        wanted: Move,
        moving: Mask<W>,
        holder: impl Fn(Rank) -> ValueId,
    ) -> Result<(), ValueId> {
        let kind = self.kind(wanted.value);
        let usable = if wanted.from == Location::Constant { kind.remat } else { kind.default };
        let free = self.cheapest(usable - moving - self.staying);
        let reg = free.or(self.cheapest(usable)).ok_or(wanted.value)?;
        let between = Location::Reg(reg);
        let parked = free.is_none().then(|| {
            let value = if self.staying.has(reg) { self.registers.holder(reg) } else { holder(reg) };
            Move::new(value, between, self.fresh_slot(value))
        });
        parked.inspect(|&parked| self.emit(parked));
        self.emit(Move { to: between, ..wanted });
        self.emit(Move { from: between, ..wanted });
        parked.inspect(|&parked| self.emit(Move::new(parked.value, parked.to, between)));
        Ok(())
    }
}
