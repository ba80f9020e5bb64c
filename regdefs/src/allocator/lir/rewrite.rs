//! Adds values, instructions, uses and parameters to a function that has been read. Features are lowered with these.
//!
//! An added instruction is *synthetic*: it has no code, so all that the client sees of it are the edits that put its
//! operands in place. Those join the edits of a neighbour.
//!
//! Promises: after [`Rewrite::apply`] every table of the function is in order again, and no analysis of it holds.

use alloc::vec::Vec;
use core::mem::take;

use super::{
    BlockId, Clobber, ClobberId, Detail, DetailId, Effects, InstFlags, InstId, Instruction, Lir, Op, OpFlags,
    Point, ValueFlags, ValueId, ValueInfo, just,
};
use crate::allocator::regfile::{RegisterFile, SetId};
use crate::allocator::table::{EntityRef, Position, Span, Table};
use crate::{Allocation, Error, Inst, Place, Site};

/// The additions that are waiting.
#[derive(Default)]
pub struct Rewrite {
    insts: Vec<NewInst>,
    /// The ops of those instructions.
    ops: Vec<Op>,
    uses: Vec<NewUse>,
    /// Each with its block, and where its arguments start in `args`. They are in the order of the block's predecessors.
    params: Vec<(BlockId, ValueId, usize)>,
    args: Vec<ValueId>,
    /// The clobbers of those instructions, in the order in which they were added.
    clobbers: Vec<Clobber>,
    /// Whether some op has been given another value or other starts.
    has_changed_ops: bool,
}

/// Where a synthetic instruction goes. Several in one place keep the order in which they were added.
#[derive(Clone, Copy)]
pub enum Where {
    Head(BlockId),
    Before(InstId),
    /// Before a client's instruction that may have no ops, and so before this one, which is no earlier.
    BeforeClient(InstId, Inst),
    /// Needs: no terminator.
    After(InstId),
}

struct NewInst {
    /// Its block, the first instruction that follows it, and its rank among the others there.
    order: (BlockId, InstId, u8),
    client: Inst,
    flags: InstFlags,
    ops: core::ops::Range<usize>,
    /// Its position among the added clobbers, if it is [`InstFlags::CLOBBERS`].
    clobber: usize,
}

struct NewUse {
    inst: InstId,
    op: Op,
    /// The def that is to be tied to it.
    def: Option<Point>,
}

/// Where the old points and places are in the new function.
struct Renumbering {
    points: Table<Point, Point>,
    places: Table<Point, Point>,
}

impl Op {
    /// A use for a [`Rewrite`], or with [`OpFlags::DEF`] a def.
    pub fn synthetic(value: ValueId, starts: SetId, flags: OpFlags) -> Self {
        Self { value, starts, flags, ..Self::GAP }
    }

    /// A use of the value where it waits.
    pub fn in_memory(value: ValueId) -> Self {
        Self::synthetic(value, SetId::EMPTY, OpFlags::OR_MEMORY)
    }
}

impl Lir {
    /// A value that stands in for another, and has its type and its name. It waits in a slot of its own.
    pub fn stand_in_for(&mut self, original: ValueId) -> ValueId {
        let info = self.values[original];
        let flags = ValueFlags::DEFINED
            | info.flags & (ValueFlags::REFERENCE | ValueFlags::EXACT | ValueFlags::MIXED);
        let detail = match self.detail(original).base.expand() {
            Some(base) => self.details.push(Detail { base: base.into(), ..Detail::default() }),
            None => DetailId::default(),
        };
        self.values.push(ValueInfo { flags, detail, latest_visit: Default::default(), ..info })
    }

    /// Gives a value a detail that no other shares.
    pub fn detail_mut(&mut self, value: ValueId) -> &mut Detail {
        if self.values[value].detail == DetailId::default() {
            self.values[value].detail = self.details.push(Detail::default());
        }
        &mut self.details[self.values[value].detail]
    }
}

impl Rewrite {
    /// Adds an instruction with these uses and then these defs.
    pub fn insert(&mut self, lir: &Lir, at: Where, flags: InstFlags, ops: impl IntoIterator<Item = Op>) {
        let block_of = |inst: InstId| lir.ops[lir.insts[inst].first_op].block;
        let (order, client, side) = match at {
            Where::Head(block) => {
                ((block, lir.insts_in(just(block)).start, 0), lir.blocks[block].first, InstFlags::empty())
            }
            Where::After(inst) => {
                ((block_of(inst), inst.plus(1), 1), lir.insts[inst].client, InstFlags::FOLLOWS)
            }
            Where::Before(inst) => ((block_of(inst), inst, 2), lir.insts[inst].client, InstFlags::empty()),
            Where::BeforeClient(inst, client) => ((block_of(inst), inst, 2), client, InstFlags::empty()),
        };
        let first = self.ops.len();
        self.ops.extend(ops);
        self.insts.push(NewInst {
            order,
            client,
            flags: flags | side | InstFlags::SYNTHETIC,
            ops: first..self.ops.len(),
            clobber: self.clobbers.len(),
        });
    }

    /// Adds an instruction that does nothing but read the backing stores that this clobber reads or changes. It keeps no
    /// value alive, so it makes no new root at an earlier safepoint.
    pub fn anticipate(&mut self, lir: &Lir, at: Where, clobber: &Clobber) {
        self.insert(lir, at, InstFlags::CLOBBERS, [Op::CLOBBER]);
        self.clobbers.push(Clobber {
            call: None.into(),
            effects: Effects::empty(),
            reads: clobber.reads | clobber.changes,
            changes: ValueFlags::empty(),
            updates: ValueFlags::empty(),
            ..*clobber
        });
    }

    /// Adds a copy, which costs nothing if its two values get one place.
    pub fn copy(&mut self, file: &RegisterFile, lir: &Lir, at: Where, from: ValueId, to: ValueId) {
        let starts = file.ty(lir.values[to].ty).starts;
        let flags = OpFlags::TIED | OpFlags::OR_MEMORY | OpFlags::COPIES;
        let ends = [Op::synthetic(from, starts, flags), Op::synthetic(to, starts, flags | OpFlags::DEF)];
        self.insert(lir, at, InstFlags::TIED_COPY, ends.map(|op| Op { tie_distance: 1, ..op }));
    }

    /// Adds a use to an instruction, and ties the def at this point to it.
    pub fn add_use(&mut self, inst: InstId, op: Op, def: Option<Point>) {
        self.uses.push(NewUse { inst, op, def });
    }

    /// Adds a parameter, given its argument on each edge into the block.
    pub fn add_param(&mut self, block: BlockId, param: ValueId, args: impl IntoIterator<Item = ValueId>) {
        self.params.push((block, param, self.args.len()));
        self.args.extend(args);
    }

    pub fn rename(&mut self, lir: &mut Lir, point: Point, value: ValueId) {
        lir.ops[point].value = value;
        self.has_changed_ops = true;
    }

    /// Gives an op, and any that is tied to it, these starts. With none it is in memory.
    pub fn restrict(&mut self, lir: &mut Lir, point: Point, starts: SetId) {
        let op = lir.ops[point];
        let distance = if op.is(OpFlags::TIED) { op.tie_distance.into() } else { 0 };
        for point in [point, if op.is(OpFlags::DEF) { point.minus(distance) } else { point.plus(distance) }] {
            let op = &mut lir.ops[point];
            op.starts = starts;
            op.flags.set(OpFlags::NARROW, starts != SetId::EMPTY && starts != lir.values[op.value].default);
            op.flags.set(OpFlags::FIXED, starts != SetId::EMPTY && op.is(OpFlags::FIXED));
        }
        self.has_changed_ops = true;
    }

    /// Makes the additions.
    ///
    /// # Errors
    /// If they give an instruction too many operands.
    pub fn apply(&mut self, lir: &mut Lir, allocation: &mut Allocation) -> Result<(), Error> {
        let mut waiting = take(self);
        if !waiting.params.is_empty() {
            waiting.add_params(lir);
        }
        if !(waiting.insts.is_empty() && waiting.uses.is_empty()) {
            let renumbering = waiting.add_ops(lir, allocation)?;
            renumbering.update(lir, allocation);
            if !waiting.clobbers.is_empty() {
                waiting.add_clobbers(lir);
            }
            waiting.has_changed_ops = true;
        }
        if waiting.has_changed_ops {
            lir.narrow_ops.clear();
            lir.list_narrow_ops(lir.ops.keys());
            lir.rechain();
        }
        Ok(())
    }

    fn add_params(&mut self, lir: &mut Lir) {
        self.params.sort_by_key(|param| param.0);
        let added_to =
            |block| Span::new(block, BlockId::plus(block, 1)).part_of(&self.params, |param| param.0);
        let mut args = Table::default();
        for id in lir.edges.keys().iter() {
            let edge = lir.edges[id];
            lir.edges[id].first_arg = args.next_key();
            args.extend(lir.args_on(&edge).iter().copied());
            let position = lir.preds_of(edge.to).partition_point(|pred| pred.edge < id);
            args.extend(added_to(edge.to).iter().map(|param| self.args[param.2 + position]));
        }
        let mut params = Table::default();
        for block in lir.all_blocks().iter() {
            let own = lir.params_of(block);
            lir.blocks[block].first_param = params.next_key();
            params.extend(lir.params[own].iter().copied().chain(added_to(block).iter().map(|param| param.1)));
        }
        let sentinel = lir.all_blocks().end;
        lir.blocks[sentinel].first_param = params.next_key();
        lir.params = params;
        lir.args = args;
    }

    /// Needs: all clobbers have their new points, and the function has one of its own.
    fn add_clobbers(&self, lir: &mut Lir) {
        let masks = take(&mut lir.clobber_masks);
        let nothing = alloc::vec![0; masks.len() / lir.clobbers.len()];
        let mut all = Vec::from_iter(lir.clobbers.iter().copied().zip(masks.chunks(nothing.len())));
        all.extend(self.clobbers.iter().map(|&clobber| (clobber, &nothing[..])));
        all.sort_by_key(|(clobber, _)| clobber.point);
        lir.clobbers.clear();
        for (clobber, mask) in all {
            lir.clobbers.push(clobber);
            lir.clobber_masks.extend_from_slice(mask);
        }
        for block in lir.blocks.iter_mut() {
            block.first_clobber = ClobberId::new(lir.clobbers.partition_point(|it| it.point < block.start));
        }
    }

    /// Copies the ops and instructions to new tables, with the additions among them.
    fn add_ops(&mut self, lir: &mut Lir, allocation: &Allocation) -> Result<Renumbering, Error> {
        self.insts.sort_by_key(|inst| inst.order);
        self.uses.sort_by_key(|added| added.inst);
        let mut copier = Copier {
            old: take(&mut lir.ops),
            new: Table::default(),
            renumbering: Renumbering { points: Table::default(), places: Table::default() },
            ties: Vec::new(),
        };
        let old_insts = take(&mut lir.insts);
        let mut waiting = self.insts.iter().peekable();
        for block in lir.all_blocks().iter() {
            let own = lir.insts_in(just(block));
            let points = lir.points_of(block);
            lir.blocks[block].first_inst = lir.insts.next_key();
            copier.copy_up_to(points.start.plus(1));
            for id in Span::new(own.start, own.end.plus(1)).iter() {
                let old = own.contains(id).then(|| old_insts[id]);
                copier.copy_up_to(old.map_or(points.end, |inst| inst.first_op));
                while let Some(added) = waiting.next_if(|added| (added.order.0, added.order.1) == (block, id))
                {
                    let inst = copier.add_inst(added, &self.ops[added.ops.clone()], block);
                    if inst.is(InstFlags::CLOBBERS) {
                        self.clobbers[added.clobber].point = inst.uses().end;
                        self.clobbers[added.clobber].frequency = lir.blocks[block].frequency;
                    }
                    lir.insts.push(inst);
                }
                let Some(old) = old else { break };
                let uses = Span::new(id, id.plus(1)).part_of(&self.uses, |added| added.inst);
                let place_count = allocation.insts[old.client.0 as usize].place_count;
                lir.insts.push(copier.copy_inst(old, uses, place_count)?);
            }
        }
        let sentinel = lir.all_blocks().end;
        lir.blocks[sentinel].first_inst = lir.insts.next_key();
        copier.copy_up_to(copier.old.next_key());
        lir.ops = copier.new;
        lir.ties.iter_mut().for_each(|tie| *tie = tie.map(|point| copier.renumbering.points[point]));
        lir.ties.extend(copier.ties);
        lir.ties.sort_unstable_by_key(|tie| tie[1]);
        Ok(copier.renumbering)
    }
}

struct Copier {
    old: Table<Point, Op>,
    new: Table<Point, Op>,
    /// As far as the old ops have been copied.
    renumbering: Renumbering,
    /// The ties that are added, by their new points.
    ties: Vec<[Point; 2]>,
}

impl Copier {
    fn copy_up_to(&mut self, end: Point) {
        for point in Span::new(self.renumbering.points.next_key(), end).iter() {
            let copy = self.new.push(self.old[point]);
            self.renumbering.points.push(copy);
            self.renumbering.places.push(copy);
        }
    }

    fn add_inst(&mut self, added: &NewInst, ops: &[Op], block: BlockId) -> Instruction {
        let first_op = self.new.next_key();
        for (operand, &op) in (0..).zip(ops) {
            let point = self.new.push(Op { operand, block, ..op });
            if op.flags.contains(OpFlags::DEF | OpFlags::TIED) {
                self.ties.push([point.minus(op.tie_distance.into()), point]);
            }
        }
        self.new[first_op].flags |= OpFlags::FIRST;
        let def_count = ops.iter().filter(|op| op.is(OpFlags::DEF)).count() as u16;
        let use_count = ops.iter().filter(|op| !op.is_gap()).count() as u16 - def_count;
        Instruction {
            client: added.client,
            first_op,
            use_count,
            def_count,
            flags: added.flags,
            commuting: [0; 2],
        }
    }

    /// The places of the added uses follow those of the client's operands.
    fn copy_inst(
        &mut self,
        old: Instruction,
        uses: &[NewUse],
        place_count: u16,
    ) -> Result<Instruction, Error> {
        let mut inst = Instruction { first_op: self.new.next_key(), ..old };
        if uses.is_empty() {
            return Ok(inst);
        }
        let place_count = if old.is(InstFlags::SYNTHETIC) { 0 } else { usize::from(place_count) };
        // An earlier rewrite may have added uses too.
        let places = self.old[old.points()].iter().map(|op| usize::from(op.operand) + 1);
        let size = places.fold(old.points().len().max(place_count), usize::max);
        let site = Site::Inst(old.client);
        let limit = usize::from(u16::MAX);
        if size + uses.len() > limit {
            return Err(Error::TooLarge { site, what: "operands and values that it keeps alive", limit });
        }
        let count = uses.len() as u16;
        self.copy_up_to(old.uses().end);
        let block = self.old[old.first_op].block;
        self.new.extend((size as u16..).zip(uses).map(|(operand, added)| Op { operand, block, ..added.op }));
        self.copy_up_to(old.first_op.plus(size));
        for offset in 0..size {
            self.renumbering.places[old.first_op.plus(offset)] = inst.first_op.plus(offset);
        }
        for point in Span::new(inst.first_op, self.new.next_key()).iter() {
            let op = &mut self.new[point];
            op.flags.set(OpFlags::FIRST, point == inst.first_op);
            op.tie_distance += if op.is(OpFlags::TIED | OpFlags::FEEDS) { count } else { 0 };
        }
        for (input, added) in (inst.uses().end.index()..).map(Point::new).zip(uses) {
            let Some(def) = added.def.map(|def| self.renumbering.points[def]) else { continue };
            for point in [input, def] {
                self.new[point].flags |= OpFlags::TIED;
                self.new[point].tie_distance = (def.index() - input.index()) as u16;
            }
            self.ties.push([input, def]);
        }
        inst.use_count += count;
        inst.flags |= InstFlags::INTRICATE;
        if uses.iter().any(|added| added.op.is(OpFlags::ANYWHERE)) {
            inst.flags |= InstFlags::RECORDS;
        }
        Ok(inst)
    }
}

impl Renumbering {
    fn update(&self, lir: &mut Lir, allocation: &mut Allocation) {
        let point = |old: &mut Point| *old = self.points[*old];
        let place = |old: &mut Point| *old = self.places[*old];
        lir.blocks.iter_mut().for_each(|block| point(&mut block.start));
        lir.clobbers.iter_mut().for_each(|clobber| point(&mut clobber.point));
        lir.wished_ties.iter_mut().flat_map(|tie| [&mut tie.def, &mut tie.input]).for_each(point);
        lir.outsides.iter_mut().for_each(|outside| place(&mut outside.0));
        lir.constant_places.iter_mut().for_each(|constant| place(&mut constant.0));
        lir.repeated_places.iter_mut().flatten().for_each(place);

        for record in &mut allocation.insts {
            record.first_place = self.places[Point::from_u32(record.first_place)].as_u32();
        }
        let old = core::mem::replace(&mut allocation.places, alloc::vec![Place::Nowhere; lir.ops.len()]);
        old.into_iter().zip(self.places.iter()).for_each(|(known, to)| allocation.places[to.index()] = known);
    }
}
