//! What the allocator produces: a place for each operand, and the edits that get values there.

mod parts;

use alloc::{format, vec::Vec};
use core::ops::Range;

pub use self::parts::{AllocationParts, InstParts};
use crate::{Block, EditRule, Function, Inst, Kind, Reg, SlotShape, Target, Type, Value};

/// A piece of memory that holds one value at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Slot {
    /// One of [`Allocation::slots`], by position.
    Spill(u32),
    /// One that an operand named with [`Constraint::ClientSlot`](crate::Constraint::ClientSlot), or a
    /// [home](Function::home).
    Client(u32),
}

/// Where an operand is, which tells the client what form of the instruction to emit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Place {
    /// In the run that starts at this register; for a part, in this register.
    Reg(Reg),
    /// In memory.
    Slot(Slot),
    /// Left to the instruction as an immediate: the constant with this value number, which is the
    /// operand's own or the one that it is a copy of.
    Constant(u32),
    /// Not needed, because the instruction is a deleted copy.
    Nowhere,
}

/// One machine instruction to insert, or one for each register of a run. It writes its destination, which never
/// overlaps its source, and what its [rule](Self::rule) destroys. A register stands for the run that a value of the
/// type takes from there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the fields say what they are")]
pub enum Edit {
    /// From register to register.
    Move { ty: Type, from: Reg, to: Reg },
    /// From memory to a register.
    Load { ty: Type, from: Slot, to: Reg },
    /// From a register to memory.
    Store { ty: Type, from: Reg, to: Slot },
    /// Makes a [constant](crate::Function::constant) again.
    Remat { value: Value, to: Reg },
}

impl Edit {
    /// What it costs and destroys on a target. `None` if the target has no such edit.
    pub const fn rule<const W: usize>(self, target: &Target<W>) -> Option<EditRule<W>> {
        match self {
            Self::Move { ty, from, to } => target.move_rule(ty, from, to),
            Self::Load { ty, to, .. } => target.load_rule(ty, to),
            Self::Store { ty, from, .. } => target.store_rule(ty, from),
            Self::Remat { value, to } => Some(target.constant_rule(value.ty, to)),
        }
    }

    /// Its type, source and destination.
    #[inline]
    pub(crate) fn ends(self) -> (Type, Place, Place) {
        match self {
            Self::Move { ty, from, to } => (ty, Place::Reg(from), Place::Reg(to)),
            Self::Load { ty, from, to } => (ty, Place::Slot(from), Place::Reg(to)),
            Self::Store { ty, from, to } => (ty, Place::Reg(from), Place::Slot(to)),
            Self::Remat { value, to } => (value.ty, Place::Constant(value.index), Place::Reg(to)),
        }
    }
}

/// One thing to emit. See [`Allocation::steps`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// One of the allocator's edits.
    Edit(Edit),
    /// One of the function's own instructions.
    Inst(Inst),
}

/// A callee-saved register that the function destroys, and so must save and restore.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Save {
    /// The register.
    pub reg: Reg,
    /// How many of its low bits: [`Target::saved_bits`](crate::Target::saved_bits).
    pub bits: u32,
}

/// A place that the collector must visit and update. See [`Allocation::stack_map`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Root {
    /// The live reference, or one that it is a copy of.
    pub value: Value,
    /// A slot, or the start of a run of registers.
    pub place: Place,
}

/// The result of allocating one function.
///
/// Emit each block's [`steps`](Self::steps), and run [`on_edge`](Self::on_edge) when a branch is taken.
/// Asking about an instruction, operand or edge that the function lacks gives nothing.
#[derive(Clone, Debug, Default)]
pub struct Allocation {
    pub(crate) insts: Vec<InstRecord>,
    pub(crate) places: Vec<Place>,
    /// Where each block's edges start, in a numbering of all edges; one more entry ends the last.
    pub(crate) edge_starts: Vec<u32>,
    /// Where each list starts in `edits`: two lists per instruction, then one per edge, then the end.
    pub(crate) edit_starts: Vec<u32>,
    pub(crate) edits: Vec<Edit>,
    /// The list of each edit, if the allocator made them.
    pub(crate) edit_lists: Vec<u32>,
    pub(crate) slots: Vec<SlotShape>,
    pub(crate) saves: Vec<Save>,
    pub(crate) used: Vec<Reg>,
    pub(crate) roots: Vec<Root>,
    /// Each stack map's part of `roots`, sorted by instruction. An empty one may be left out.
    pub(crate) safepoints: Vec<(Inst, Range<u32>)>,
    /// The save block, unless it is the entry.
    pub(crate) late_save_block: Option<Block>,
    /// The number of the function's entry block; 0 in an allocation that was made from parts.
    pub(crate) entry: u32,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct InstRecord {
    pub first_place: u32,
    pub place_count: u16,
    pub deleted: bool,
    pub swapped: bool,
}

/// Just before an instruction or just after it. Sides are in the order of their lists of edits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Side {
    pub inst: Inst,
    pub is_after: bool,
}

impl Side {
    #[inline]
    pub fn before(inst: Inst) -> Self {
        Self { inst, is_after: false }
    }

    #[inline]
    pub fn after(inst: Inst) -> Self {
        Self { inst, is_after: true }
    }

    #[inline]
    pub fn list(self) -> usize {
        2 * self.inst.0 as usize + usize::from(self.is_after)
    }
}

impl Allocation {
    /// The places of an instruction's operands, in their order.
    #[inline]
    pub fn places(&self, inst: Inst) -> &[Place] {
        let record = self.record(inst);
        &self.places[record.first_place as usize..][..record.place_count as usize]
    }

    /// The place of one operand.
    #[inline]
    pub fn place(&self, inst: Inst, operand: usize) -> Option<Place> {
        self.places(inst).get(operand).copied()
    }

    /// The register or view of kind `K` at which an operand starts, if there is one.
    #[inline]
    pub fn reg<K: Kind>(&self, inst: Inst, operand: usize) -> Option<Reg<K>> {
        match self.place(inst, operand)? {
            Place::Reg(reg) => reg.to(),
            _ => None,
        }
    }

    /// As [`reg`](Self::reg), for an operand whose constraint leaves it no other kind of place.
    ///
    /// # Panics
    /// If the operand is not in a register of kind `K`. The message says where it is instead.
    #[inline]
    #[track_caller]
    pub fn expect_reg<K: Kind>(&self, inst: Inst, operand: usize) -> Reg<K> {
        match self.reg(inst, operand) {
            Some(reg) => reg,
            None => self.not_in_register::<K>(inst, operand),
        }
    }

    #[cold]
    #[track_caller]
    fn not_in_register<K: Kind>(&self, inst: Inst, operand: usize) -> ! {
        let wanted = match K::IN_MACHINE {
            Some((catalog, kind)) => format!("a `{}` register", catalog.kinds[kind].name),
            None => "a register".into(),
        };
        let found = match (self.place(inst, operand), K::IN_MACHINE) {
            (Some(Place::Reg(reg)), Some((catalog, _))) if reg.index() < catalog.register_count => {
                format!("it is in `{}`", catalog.names.text[reg.index()])
            }
            (Some(Place::Reg(reg)), _) => {
                format!("it is in register {}, which that machine lacks", reg.index())
            }
            (Some(Place::Slot(Slot::Spill(slot))), _) => format!("it is in spill slot {slot}"),
            (Some(Place::Slot(Slot::Client(slot))), _) => format!("it is in client slot {slot}"),
            (Some(Place::Constant(value)), _) => format!("it is the constant %{value}, left as an immediate"),
            (Some(Place::Nowhere), _) => "the instruction is a deleted copy".into(),
            (None, _) => format!("the instruction has {} operands", self.places(inst).len()),
        };
        panic!("{inst}, operand {operand}: asked for {wanted}, but {found}")
    }

    /// A block's code in order: each instruction, unless it is deleted, between its edits.
    pub fn steps(&self, function: &impl Function, block: Block) -> impl Iterator<Item = Step> {
        function.insts(block).flat_map(|inst| {
            let own = (!self.is_deleted(inst)).then_some(Step::Inst(inst));
            let [before, after] =
                [self.before(inst), self.after(inst)].map(|edits| edits.iter().copied().map(Step::Edit));
            before.chain(own).chain(after)
        })
    }

    /// The edits that precede an instruction.
    #[inline]
    pub fn before(&self, inst: Inst) -> &[Edit] {
        self.list(((inst.0 as usize) < self.insts.len()).then(|| Side::before(inst).list()))
    }

    /// The edits that follow an instruction. A terminator has none.
    #[inline]
    pub fn after(&self, inst: Inst) -> &[Edit] {
        self.list(((inst.0 as usize) < self.insts.len()).then(|| Side::after(inst).list()))
    }

    /// The edits that run between a block's terminator and its `successor`th successor.
    #[inline]
    pub fn on_edge(&self, block: Block, successor: usize) -> &[Edit] {
        let Some(&[first, end, ..]) = self.edge_starts.get(block.0 as usize..) else { return &[] };
        self.list((successor < (end - first) as usize).then(|| self.edge_list(block, successor)))
    }

    /// Where [`before`](Self::before) and [`after`](Self::after) lie among the [`edits`](Self::edits).
    #[inline]
    pub(crate) fn edit_ranges(&self, inst: Inst) -> [Range<usize>; 2] {
        let first = Side::before(inst).list();
        match self.edit_starts.get(first..first + 3) {
            Some(&[start, middle, end]) => [start as usize..middle as usize, middle as usize..end as usize],
            _ => [0..0, 0..0],
        }
    }

    /// Where the edits of each edge from a block start among [`edits`](Self::edits), and where the last end.
    #[inline]
    pub(crate) fn edge_edit_starts(&self, block: Block) -> &[u32] {
        let Some(&[first, end, ..]) = self.edge_starts.get(block.0 as usize..) else { return &[] };
        let base = 2 * self.insts.len();
        &self.edit_starts[base + first as usize..=base + end as usize]
    }

    /// Whether any edge from a block has edits.
    #[inline]
    pub(crate) fn has_edge_edits(&self, block: Block) -> bool {
        let starts = self.edge_edit_starts(block);
        starts.first() != starts.last()
    }

    /// Every edit of the function.
    pub fn edits(&self) -> &[Edit] {
        &self.edits
    }

    /// Whether the instruction is a copy that must be left out. Its edits stay.
    #[inline]
    pub fn is_deleted(&self, inst: Inst) -> bool {
        self.record(inst).deleted
    }

    /// Whether the instruction's [commuting](crate::Operand::commutes_with) uses traded values.
    pub fn is_swapped(&self, inst: Inst) -> bool {
        self.record(inst).swapped
    }

    /// Whether a def has the place of a use, both by position. If it [prefers](crate::Operand::prefers_tie)
    /// that tie, this says whether to emit the tied form of the instruction or the other.
    pub fn is_tied(&self, inst: Inst, def: usize, input: usize) -> bool {
        self.place(inst, def).is_some_and(|place| self.place(inst, input) == Some(place))
    }

    /// Where the references that outlive a [safepoint](Function::safepoint) are while the collector runs.
    /// No place is listed twice, but an object may be in several, and each must be updated.
    pub fn stack_map(&self, inst: Inst) -> &[Root] {
        match self.safepoints.binary_search_by_key(&inst, |safepoint| safepoint.0) {
            Ok(position) => {
                let Range { start, end } = self.safepoints[position].1;
                &self.roots[start as usize..end as usize]
            }
            Err(_) => &[],
        }
    }

    /// The size and alignment of each [`Slot::Spill`].
    pub fn slots(&self) -> &[SlotShape] {
        &self.slots
    }

    /// The callee-saved registers whose kept bits a def, edit, clobber or call destroys, and the return
    /// address register if that is destroyed, in order of declaration. Each has some
    /// [`saved_bits`](crate::Target::saved_bits).
    pub fn saves(&self) -> &[Save] {
        &self.saves
    }

    /// The block at whose start the prologue may run. A prologue at the function's entry is always right too.
    ///
    /// It is the entry, whose prologue runs once before it, or else a block on no cycle. The *framed region*
    /// is the blocks that it dominates. The prologue follows the edits of the edges into it. An epilogue
    /// restores the [`saves`](Self::saves) at each return in the region, and on each edge that leaves the
    /// region, after that edge's edits. No code that runs outside the region names a spill slot, calls, or
    /// writes a saved register, and no value leaves the region in a spill slot or a saved register.
    pub fn save_block(&self) -> Block {
        self.late_save_block.unwrap_or(Block(self.entry))
    }

    /// The allocatable registers that hold a value at some point, in order of declaration.
    pub fn used(&self) -> &[Reg] {
        &self.used
    }

    /// Every place, with some that belong to no operand, and each instruction's part of them.
    #[cfg(feature = "regalloc2")]
    #[inline]
    pub(crate) fn all_places(&self) -> (&[Place], impl ExactSizeIterator<Item = Range<usize>>) {
        let part = |record: &InstRecord| {
            record.first_place as usize..record.first_place as usize + usize::from(record.place_count)
        };
        (&self.places, self.insts.iter().map(part))
    }

    /// The places of the first instructions, and where each one's start, if those follow one another with no gap.
    #[cfg(feature = "regalloc2")]
    #[inline]
    pub(crate) fn places_in_order(&self, count: usize) -> Option<(&[Place], impl Iterator<Item = u32>)> {
        let records = &self.insts[..count];
        let start = records.first()?.first_place;
        let end_of = |record: &InstRecord| record.first_place + u32::from(record.place_count);
        let follows = |(record, next): (&InstRecord, &InstRecord)| end_of(record) == next.first_place;
        let is_in_order = records.iter().zip(&records[1..]).fold(true, |all, pair| all & follows(pair));
        let places =
            self.places.get(start as usize..end_of(records.last()?) as usize).filter(|_| is_in_order)?;
        Some((places, records.iter().map(move |record| record.first_place - start)))
    }

    /// The edits from one side of an instruction up to another, in order, each with the side that it stands at.
    #[cfg(feature = "regalloc2")]
    #[inline]
    pub(crate) fn edits_between(&self, sides: Range<Side>) -> impl ExactSizeIterator<Item = (Side, Edit)> {
        let [start, end] = [sides.start, sides.end].map(|side| self.edit_starts[side.list()] as usize);
        let side = |list: u32| Side { inst: Inst(list / 2), is_after: list % 2 == 1 };
        self.edit_lists[start..end]
            .iter()
            .zip(&self.edits[start..end])
            .map(move |(&list, &edit)| (side(list), edit))
    }

    /// The source and successor of each edge that has edits.
    #[cfg(feature = "regalloc2")]
    #[inline]
    pub(crate) fn edges_with_edits(&self) -> impl Iterator<Item = (Block, u32)> {
        let first_list = 2 * self.insts.len();
        let mut block = 0;
        self.edit_lists[self.edit_starts[first_list] as usize..].chunk_by(|a, b| a == b).map(move |lists| {
            let edge = lists[0] - first_list as u32;
            block += self.edge_starts[block + 1..].iter().take_while(|&&start| start <= edge).count();
            (Block(block as u32), edge - self.edge_starts[block])
        })
    }

    /// The edges' lists of edits follow those of the instructions.
    #[inline]
    pub(crate) fn first_edge_list(&self) -> usize {
        2 * self.insts.len()
    }

    /// How many lists of edits there are.
    pub(crate) fn list_count(&self) -> usize {
        2 * self.insts.len() + self.edge_starts.last().map_or(0, |&edges| edges as usize)
    }

    #[inline]
    pub(crate) fn edge_list(&self, block: Block, successor: usize) -> usize {
        2 * self.insts.len() + self.edge_starts[block.0 as usize] as usize + successor
    }

    #[inline]
    fn record(&self, inst: Inst) -> InstRecord {
        self.insts.get(inst.0 as usize).copied().unwrap_or_default()
    }

    #[inline]
    fn list(&self, list: Option<usize>) -> &[Edit] {
        list.map_or(&[], |list| {
            &self.edits[self.edit_starts[list] as usize..self.edit_starts[list + 1] as usize]
        })
    }
}
