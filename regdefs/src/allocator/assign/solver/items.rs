//! One instruction as a small placement problem.
//!
//! An instruction has two moments: it reads at the early one, and writes and clobbers at the late one. An *item* is
//! a group of ops that must share a start: a use, a def, or a def with its tied use. It holds registers at one
//! moment or both, and [`Taken`] says what that leaves for the others.

use alloc::vec::Vec;

use crate::allocator::analysis::Facts;
use crate::allocator::lir::{
    ClobberId, Instruction, Op, OpFlags, Outside, OutsideId, Point, ValueId, WishedTie,
};
use crate::allocator::regfile::{Mask, Rank};
use crate::allocator::table::{EntityRef, PackedOption, Table, indices};
use crate::{Place, Reg};

indices! { ItemId = "item"; }

#[derive(Default)]
pub struct Items<const W: usize> {
    /// Those with an output come first.
    all: Table<ItemId, Item<W>>,
    /// The instruction's ops, with the values of commuting uses traded if they are.
    entries: Vec<GatheredOp>,
    taken: Taken<W>,
    /// The value that is read from each register that is taken early.
    readers: Table<Rank, ValueId>,
    /// Each register or slot outside the file that an item takes, with the item's place.
    outsides: Vec<(Place, Place, ItemId)>,
    /// What [`gather`](Self::gather) adds to the instruction's own demands: values that must be in these registers
    /// throughout, and the defs that are tied to these uses although they only wish to be.
    pub required: Vec<Required>,
    pub granted_ties: Vec<WishedTie>,
}

/// A value that is no operand, but must be in a certain register throughout an instruction.
#[derive(Clone, Copy, PartialEq)]
pub struct Required {
    pub value: ValueId,
    pub start: Rank,
}

#[derive(Clone, Copy)]
pub struct GatheredOp {
    pub op: Op,
    /// None for a gap.
    pub item: PackedOption<ItemId>,
    /// Whether its value is not needed after the instruction.
    dies: bool,
}

#[derive(Clone, Copy)]
pub struct Item<const W: usize> {
    pub input: Option<End>,
    pub output: Option<End>,
    pub starts: Mask<W>,
    pub spot: Spot,
    /// Those of the op that gives the constraint.
    pub flags: OpFlags,
    /// That op's offset, for a part or a piece.
    pub offset: u8,
}

/// The value that an item reads, or the one that it writes.
#[derive(Clone, Copy)]
pub struct End {
    pub value: ValueId,
    /// Whether it is not needed after the instruction.
    pub dies: bool,
    /// Whether it holds its place at both moments.
    pub is_throughout: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Spot {
    Open,
    Reg(Rank),
    Memory,
    Immediate,
    Outside(OutsideId),
}

/// The registers that items hold at each moment.
#[derive(Clone, Copy, Default)]
pub struct Taken<const W: usize> {
    pub early: Mask<W>,
    pub late: Mask<W>,
    /// The starts that another read of the same value may share.
    pub early_reads: Mask<W>,
    late_reads: Mask<W>,
}

impl<const W: usize> Item<W> {
    #[inline]
    pub fn is(&self, flags: OpFlags) -> bool {
        self.flags.intersects(flags)
    }

    /// The value that is in the item's place after the instruction.
    #[inline]
    pub fn owner(&self) -> ValueId {
        self.output.or(self.input).expect("an item reads or writes").value
    }

    fn is_in_client_slot(&self, facts: &Facts) -> bool {
        let Spot::Outside(at) = self.spot else { return false };
        matches!(facts.lir.outsides[at].1, Outside::ClientSlot(_))
    }

    /// Whether its place is where its owner waits, unless that turns out to be wanted twice.
    pub fn is_in_own_slot(&self, facts: &Facts) -> bool {
        match self.spot {
            Spot::Outside(outside) => facts.lir.is_client_slot_of(outside, self.owner()),
            spot => spot == Spot::Memory,
        }
    }

    #[inline]
    pub fn reads_late(&self) -> bool {
        self.input.is_some_and(|input| input.is_throughout)
    }

    #[inline]
    pub fn writes_early(&self) -> bool {
        self.output.is_some_and(|output| output.is_throughout)
    }
}

impl<const W: usize> Items<W> {
    #[inline]
    pub fn all(&self) -> &Table<ItemId, Item<W>> {
        &self.all
    }

    #[inline]
    pub fn entries(&self) -> &[GatheredOp] {
        &self.entries
    }

    #[inline]
    pub fn taken(&self) -> &Taken<W> {
        &self.taken
    }

    /// Needs: a register that is taken early by a read.
    #[inline]
    pub fn reader(&self, reg: Rank) -> ValueId {
        self.readers[reg]
    }

    /// The owners of the items that have some of these registers.
    pub fn owners_of(&self, facts: &Facts, registers: Mask<W>) -> impl Iterator<Item = ValueId> {
        self.all.iter().filter_map(move |item| {
            let Spot::Reg(start) = item.spot else { return None };
            facts.run(item.owner(), start).meets(registers).then(|| item.owner())
        })
    }

    /// Builds an instruction's items. Fails if operands that must share a place cannot.
    #[inline(always)]
    pub fn gather(
        &mut self,
        facts: &Facts,
        inst: &Instruction,
        clobber: Option<ClobberId>,
        is_swapped: bool,
    ) -> bool {
        self.all.clear();
        self.taken = Taken::default();
        self.readers.grow(W * 64, ValueId::default());
        self.list_entries(facts, inst, is_swapped);
        let offset = |point: Point| point.index() - inst.first_op.index();
        let mut is_sound = true;
        let mut has_outside = false;
        for point in inst.defs().iter() {
            let GatheredOp { op, item: earlier, dies } = self.entries[offset(point)];
            let mut tied_to = op.is(OpFlags::TIED).then(|| offset(point) - usize::from(op.tie_distance));
            let mut item =
                tied_to.map_or_else(|| new_item(facts, inst, &op), |at| self.use_item(facts, inst, at));
            if let Some(granted) = self.granted_ties.iter().find(|tie| tie.def == point) {
                let def = core::mem::replace(&mut item, self.use_item(facts, inst, offset(granted.input)));
                is_sound &= merge(facts, &mut item, def);
                tied_to = Some(offset(granted.input));
            }
            item.starts &= facts.file.set(facts.type_of(op.value).starts);
            item.output = Some(End { value: op.value, dies, is_throughout: op.is(OpFlags::THROUGHOUT) });
            has_outside |= item.is(OpFlags::OUTSIDE);
            let id = match earlier.expand() {
                None => self.all.push(item),
                Some(earlier) => {
                    is_sound &= merge(facts, &mut self.all[earlier], item);
                    earlier
                }
            };
            // Several writes of one value get one place.
            let again = Some(facts.lir.ops[point].next()).filter(|&next| next < inst.defs().end).map(offset);
            [Some(offset(point)), tied_to, again]
                .into_iter()
                .flatten()
                .for_each(|at| self.entries[at].item = id.into());
        }
        for at in 0..inst.uses().len() {
            if self.entries[at].item.is_none() {
                let item = self.use_item(facts, inst, at);
                has_outside |= item.is(OpFlags::OUTSIDE);
                self.entries[at].item = self.all.push(item).into();
            }
        }
        for index in 0..self.required.len() {
            let Required { value, start } = self.required[index];
            let lasting = |clobber| facts.lir.lasting(&facts.file, clobber, value, Mask::of(start));
            self.add_bystander(value, clobber.map_or(Mask::of(start), lasting), OpFlags::FIXED);
        }
        if let Some(clobber) = clobber {
            for item in self.all.iter_mut() {
                // A def that names its register may lie in what the instruction destroys.
                let lasting = if item.reads_late() {
                    item.input
                } else {
                    item.output.filter(|_| !item.is(OpFlags::FIXED))
                };
                if let Some(End { value, .. }) = lasting {
                    item.starts =
                        facts.lir.surviving(&facts.file, clobber, facts.lir.values[value].ty, item.starts);
                }
            }
        }
        is_sound && (!has_outside || (self.outsides_agree(facts) && self.client_slots_are_alone(facts)))
    }

    #[inline(always)]
    fn list_entries(&mut self, facts: &Facts, inst: &Instruction, is_swapped: bool) {
        let points = inst.points();
        self.entries.clear();
        self.entries.extend(points.iter().zip(&facts.lir.ops[points]).map(|(point, &op)| GatheredOp {
            op,
            item: None.into(),
            dies: facts.lir.dies_in(inst, point),
        }));
        if is_swapped {
            let [a, b] = inst.commuting.map(|at| self.entries[usize::from(at)]);
            for (at, other) in inst.commuting.into_iter().zip([b, a]) {
                let entry = &mut self.entries[usize::from(at)];
                entry.op.value = other.op.value;
                entry.dies = other.dies;
            }
        }
    }

    #[inline(always)]
    fn use_item(&self, facts: &Facts, inst: &Instruction, at: usize) -> Item<W> {
        let GatheredOp { op, dies, .. } = self.entries[at];
        let mut item = new_item(facts, inst, &op);
        item.input = Some(End { value: op.value, dies, is_throughout: op.is(OpFlags::THROUGHOUT) });
        if op.is(OpFlags::OR_CONSTANT) && facts.lir.is_constant(op.value) {
            item.spot = Spot::Immediate;
        } else if op.is(OpFlags::ANYWHERE) {
            // It asks for nothing, so it is looked at once the others are placed.
            item.spot = Spot::Memory;
        }
        item
    }

    /// An operand in a client slot is in memory whatever is chosen, so it is the one that may be.
    #[cold]
    fn client_slots_are_alone(&mut self, facts: &Facts) -> bool {
        let is_claim =
            |&id: &ItemId| self.all[id].is(OpFlags::ALONE) && self.all[id].is_in_client_slot(facts);
        let mut claims = self.all.keys().iter().filter(is_claim);
        let first = claims.next();
        let second = claims.next();
        drop(claims);
        first.into_iter().for_each(|id| self.reserve_memory_for(id));
        second.is_none()
    }

    /// Places outside the file follow the same rule of two moments as registers.
    #[cold]
    fn outsides_agree(&mut self, facts: &Facts) -> bool {
        let Self { all, outsides, .. } = self;
        outsides.clear();
        for (id, item) in all.entries() {
            let Spot::Outside(outside) = item.spot else { continue };
            let outside = facts.lir.outsides[outside].1;
            outsides.push((outside.place(), outside.place(), id));
            if let Outside::Reg(run) = outside {
                let rest =
                    (1..run.span.into()).map(|offset: usize| Reg::from_index(run.start.index() + offset));
                outsides.extend(rest.map(|reg| (Place::Reg(reg), outside.place(), id)));
            }
        }
        outsides.sort_unstable();
        outsides.chunk_by(|a, b| a.0 == b.0).all(|group| {
            let items = || group.iter().map(|&(.., id)| &all[id]);
            let mut reads = group.iter().filter_map(|&(_, start, id)| Some((all[id].input?.value, start)));
            let outputs = items().filter(|item| item.output.is_some()).count();
            reads.next().is_none_or(|first| reads.all(|read| read == first))
                && outputs + usize::from(items().any(Item::reads_late)) <= 1
                && (group.len() == 1 || !items().any(Item::writes_early))
        })
    }

    /// The starts that are still open to an item.
    #[inline(always)]
    pub fn open(&self, facts: &Facts, item: &Item<W>) -> Mask<W> {
        let taken = &self.taken;
        let mut open = item.starts;
        if let Some(End { value, is_throughout, .. }) = item.input {
            let shared = |reads: Mask<W>| (item.starts & reads).keep(|start| self.readers[start] == value);
            open = facts.fitting(value, open, !taken.early)
                | if item.writes_early() { Mask::EMPTY } else { shared(taken.early_reads) };
            if is_throughout && item.output.is_none() {
                open = facts.fitting(value, open, !taken.late) | (open & shared(taken.late_reads));
            }
        }
        match item.output {
            Some(End { value, is_throughout: true, .. }) => {
                facts.fitting(value, open, !(taken.early | taken.late))
            }
            Some(End { value, .. }) => facts.fitting(value, open, !taken.late),
            None => open,
        }
    }

    /// Gives an item one of its open starts.
    #[inline(always)]
    pub fn take(&mut self, facts: &Facts, id: ItemId, start: Rank) {
        let item = &mut self.all[id];
        let taken = &mut self.taken;
        item.spot = Spot::Reg(start);
        if let Some(End { value, is_throughout, .. }) = item.input {
            let run = facts.run(value, start);
            run.into_iter().for_each(|reg| self.readers[reg] = value);
            taken.early |= run;
            taken.early_reads |= Mask::of_if(start, !item.writes_early());
            if is_throughout {
                taken.late |= run;
                taken.late_reads |= Mask::of(start);
            }
        }
        if let Some(End { value, is_throughout, .. }) = item.output {
            let run = facts.run(value, start);
            taken.late |= run;
            taken.early |= if is_throughout { run } else { Mask::EMPTY };
        }
    }

    /// Allows an item these starts.
    pub fn allow(&mut self, id: ItemId, starts: Mask<W>) {
        self.all[id].starts = starts;
    }

    /// Adds an item for a value that is no operand, but must be at one of these starts throughout.
    pub fn add_bystander(&mut self, value: ValueId, starts: Mask<W>, flags: OpFlags) {
        let input = Some(End { value, dies: false, is_throughout: true });
        self.all.push(Item { input, output: None, starts, spot: Spot::Open, flags, offset: 0 });
    }

    /// Needs: an item that may be in memory.
    #[inline]
    pub fn leave_in_memory(&mut self, id: ItemId) {
        self.all[id].spot = Spot::Memory;
        if self.all[id].is(OpFlags::ALONE) {
            self.reserve_memory_for(id);
        }
    }

    /// Of the items that must be alone in memory, only this one may go there.
    pub fn reserve_memory_for(&mut self, id: ItemId) {
        for other in self.all.keys().iter().filter(|&other| other != id) {
            if self.all[other].is(OpFlags::ALONE) {
                self.all[other].flags -= OpFlags::OR_MEMORY;
            }
        }
    }
}

#[inline(always)]
fn new_item<const W: usize>(facts: &Facts, inst: &Instruction, op: &Op) -> Item<W> {
    let spot =
        if op.is(OpFlags::OUTSIDE) { Spot::Outside(facts.lir.outside_of(inst, op)) } else { Spot::Open };
    Item {
        input: None,
        output: None,
        starts: facts.file.set(op.starts),
        spot,
        flags: op.flags,
        offset: op.offset,
    }
}

/// Makes one item of two. Fails if the two cannot share a place.
#[cold]
fn merge<const W: usize>(facts: &Facts, item: &mut Item<W>, other: Item<W>) -> bool {
    let is_sound = item.input.zip(other.input).is_none_or(|(a, b)| a.value == b.value)
        && match (item.spot, other.spot) {
            (Spot::Outside(a), Spot::Outside(b)) => facts.lir.outsides[a].1 == facts.lir.outsides[b].1,
            (a, b) => a == b,
        };
    // Two uses in one slot are still two operands in memory.
    let are_rivals = [&*item, &other].iter().all(|it| it.input.is_some() && it.is(OpFlags::ALONE));
    let is_throughout = item.writes_early() || other.writes_early();
    item.input = other.input.or(item.input);
    item.output = other.output.map(|output| End { is_throughout, ..output });
    item.starts &= other.starts;
    item.flags = (item.flags - (OpFlags::OR_MEMORY - other.flags))
        | (other.flags & (OpFlags::FIXED | OpFlags::NARROW | OpFlags::ALONE));
    if are_rivals {
        item.flags -= OpFlags::OR_MEMORY;
    }
    is_sound && !(are_rivals && item.is_in_client_slot(facts))
}
