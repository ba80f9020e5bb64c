//! Slots, the stores at defs, and the making of edits.
//!
//! Promises: when a value is read from its slot, a store follows every def that can reach that point. For a value with
//! one def that is the one. For a variable it is the latest def if that is in the same block, and else the last def of
//! every block.

use alloc::vec::Vec;

use super::Walk;
use super::registers::Registers;
use crate::allocator::fast::Regs;
use crate::allocator::fast::notes::{
    DefSite, Kind, ListId, NEVER, Op, OpFlags, Position, ValueFlags, ValueInfo,
};
use crate::allocator::lir::{Point, ValueId};
use crate::allocator::moves::{Emitter, Location, Move, SlotId, Slots};
use crate::allocator::regfile::{Rank, RegisterFile};
use crate::allocator::table::{EntityRef, Span};
use crate::{Edit, Place, Slot, Value};

/// Where in the code some edits stand.
#[derive(Clone, Copy, Default)]
pub struct Moment {
    pub list: ListId,
    pub position: Position,
}

#[derive(Default)]
pub struct Edits {
    /// These go first in their lists.
    stores_at_defs: Vec<(ListId, Edit)>,
    others: Vec<(ListId, Edit)>,
}

impl Edits {
    pub fn clear(&mut self) {
        self.stores_at_defs.clear();
        self.others.clear();
    }

    pub fn all(&self) -> impl Iterator<Item = (usize, Edit)> + Clone {
        self.stores_at_defs.iter().chain(&self.others).map(|&(list, edit)| (list.index(), edit))
    }
}

#[inline(always)]
pub fn place(file: &RegisterFile, value: ValueId, location: Location) -> Place {
    match location {
        Location::Reg(reg) => Place::Reg(file.reg(reg)),
        Location::Slot(slot) => Place::Slot(Slot::Spill(slot.as_u32())),
        _ => Place::Constant(value.as_u32()),
    }
}

/// The positions from `first` to `last`, as slots count them.
fn points(first: Position, last: Position) -> Span<Point> {
    Span::new(Point::from_u32(first), Point::from_u32(last + 1))
}

impl Walk<'_> {
    /// Records a def in a register. A store would go first in `list`, or else on each edge of the block.
    #[inline(always)]
    pub(super) fn define(&mut self, def: &Op, reg: Rank, list: Option<ListId>) {
        if def.is(OpFlags::REDEFINES) {
            self.redefine(def.value, reg);
        }
        self.occupy(reg, def.value);
        let info = &mut self.values[def.value.index()];
        info.next_use = def.next_use;
        info.def = DefSite { list: list.into(), block: self.block, reg };
        self.registers.occupied -= Regs::of_if(reg, def.next_use == NEVER) - self.registers.dirty;
    }

    #[inline(always)]
    fn redefine(&mut self, value: ValueId, reg: Rank) {
        if self.info(value).is(ValueFlags::HOMED) {
            self.registers.dirty |= Regs::of(reg);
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
        let info = self.info(value);
        if !info.is(ValueFlags::STORED) && info.def.block != self.block {
            self.buffers.earlier_defs.push((value, info.def));
        }
    }

    /// Where a value can be read if it is in no register.
    #[inline(always)]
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
        self.store_latest_def(value);
        let info = &mut self.values[value.index()];
        // A variable that has not been written yet seems to have its def in the entry block.
        let is_local = info.def.block == self.block && info.start != 0;
        if info.is(ValueFlags::VARIABLE) && !is_local && !info.is(ValueFlags::STORED_AT_ALL_DEFS) {
            info.flags |= ValueFlags::STORED_AT_ALL_DEFS;
            self.buffers.stored_at_all_defs.push(value);
        }
        slot
    }

    #[inline(always)]
    fn store_latest_def(&mut self, value: ValueId) {
        let info = self.info_mut(value);
        if !info.is(ValueFlags::STORED) {
            info.flags |= ValueFlags::STORED;
            let site = info.def;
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
        let from = self.file.reg(site.reg);
        let store = Edit::Store { ty: self.kind(value).ty, from, to: Slot::Spill(slot.as_u32()) };
        self.log_store(value);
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

    #[inline(always)]
    pub(super) fn slot_of(&mut self, value: ValueId) -> SlotId {
        self.info(value).slot.expand().unwrap_or_else(|| self.add_slot(value))
    }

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
    #[inline(always)]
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

    /// Stores those of these registers that are dirty in their values' homes.
    #[inline(always)]
    pub(super) fn write_back(&mut self, regs: Regs) {
        for reg in regs & self.registers.dirty {
            let value = self.registers.holder(reg);
            let home = self.slot_of(value);
            self.emit(Move::new(value, Location::Reg(reg), Location::Slot(home)));
        }
        self.registers.dirty -= regs;
    }

    /// Makes a move at once. Needs: one edit does it.
    #[inline(always)]
    pub(super) fn emit(&mut self, wanted: Move) {
        self.writer(Regs::EMPTY).0.emit(wanted);
    }

    /// Asks for a value to be somewhere after the next [`flush`](Self::flush).
    #[inline(always)]
    pub(super) fn request(&mut self, value: ValueId, to: Location) {
        let from = self.find(value).map_or_else(|| self.backing(value), Location::Reg);
        self.buffers.mover.request(Move::new(value, from, to));
    }

    /// Makes the requested moves as if all at once, and leaves the `staying` registers as they are.
    #[inline(always)]
    pub(super) fn flush(&mut self, staying: Regs) {
        if !self.buffers.mover.is_empty() {
            self.flush_some(staying);
        }
    }

    #[inline(never)]
    fn flush_some(&mut self, staying: Regs) {
        let (mut writer, mover) = self.writer(staying);
        mover.sequence(&mut writer).expect("every detour succeeds");
    }

    #[inline(always)]
    fn writer(&mut self, staying: Regs) -> (Writer<'_>, &mut crate::allocator::moves::Mover) {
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
struct Writer<'a> {
    file: &'a RegisterFile,
    kinds: &'a [Kind],
    values: &'a [ValueInfo],
    registers: &'a Registers,
    staying: Regs,
    moment: Moment,
    slots: &'a mut Slots,
    edits: &'a mut Vec<(ListId, Edit)>,
    written: &'a mut Regs,
}

impl Writer<'_> {
    #[inline(always)]
    fn kind(&self, value: ValueId) -> &Kind {
        &self.kinds[usize::from(self.values[value.index()].kind)]
    }

    /// The first that costs no further save, if any does.
    fn cheapest(&self, free: Regs) -> Option<Rank> {
        free.prefer(*self.written | !self.file.needing_save()).first()
    }

    fn fresh_slot(&mut self, value: ValueId) -> Location {
        let now = points(self.moment.position, self.moment.position);
        Location::Slot(self.slots.add([self.kind(value).id; 2], now))
    }
}

impl Emitter<1> for Writer<'_> {
    #[inline(always)]
    fn run(&self, _: ValueId, start: Rank) -> Regs {
        Regs::of(start)
    }

    fn slot_count(&self) -> usize {
        self.slots.all().len()
    }

    #[inline(always)]
    fn is_direct(&self, wanted: Move) -> bool {
        match (wanted.from, wanted.to) {
            (Location::Constant, Location::Reg(to)) => self.kind(wanted.value).remat.has(to),
            (Location::Reg(_), _) | (_, Location::Reg(_)) => true,
            _ => false,
        }
    }

    #[inline(always)]
    fn emit(&mut self, Move { value, from, to, .. }: Move) {
        let ty = self.kind(value).ty;
        let edit = match (from, to) {
            (_, Location::Reg(to)) => {
                *self.written |= Regs::of(to);
                let to = self.file.reg(to);
                match from {
                    Location::Reg(from) => Edit::Move { ty, from: self.file.reg(from), to },
                    Location::Slot(from) => Edit::Load { ty, from: Slot::Spill(from.as_u32()), to },
                    _ => Edit::Remat { value: Value::new(value.as_u32(), ty), to },
                }
            }
            (Location::Reg(from), Location::Slot(to)) => {
                // An edge writes a parameter's slot outside the parameter's interval.
                self.slots.need(to, points(self.moment.position, self.moment.position));
                Edit::Store { ty, from: self.file.reg(from), to: Slot::Spill(to.as_u32()) }
            }
            _ => unreachable!("an edit reads or writes a register"),
        };
        self.edits.push((self.moment.list, edit));
    }

    fn parking_place(&mut self, blocking: Move, busy: Regs) -> Location {
        let free = self.kind(blocking.value).default - busy - self.staying;
        self.cheapest(free).map_or_else(|| self.fresh_slot(blocking.value), Location::Reg)
    }

    /// Goes through a register. If none is free, the value of one waits in a slot.
    fn detour(
        &mut self,
        wanted: Move,
        moving: Regs,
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
