//! Removes copies before anything is placed.
//!
//! Needs: the function as it was read. Promises: every op still reads the same contents, and the def-use chains are
//! made anew.
//!
//! **Propagation.** `b = copy a` goes, and `a` is read in place of `b`, if that is `b`'s only def and `a` cannot
//! change while `b` is needed. That holds if `a` is a constant, or has one def and either that def is earlier in
//! the copy's block, or it is in an entry block that runs once, or `b` is local.
//!
//! **Regrouping.** Adjacent copies that fill the parts of a new run, or empty one that is not needed again, become
//! one instruction whose operands must lie in those parts. The walk then moves only those that do not already.
//!
//! ```text
//! %t part 0 fresh = copy %a
//! %t part 1 = copy %b            =>    use a at 0, use b at 1, def t
//! ```

use alloc::vec::Vec;

use super::{BlockId, InstFlags, InstId, Instruction, Lir, Op, OpFlags, Point, ValueFlags, ValueId};
use crate::Allocation;
use crate::allocator::regfile::{Rank, RegisterFile};
use crate::allocator::table::{EntityRef, PackedOption, Position, Span, Table};

#[derive(Default)]
pub struct Simplifier {
    marks: Table<ValueId, Mark>,
    /// The copies of the group in hand.
    pieces: Vec<PartCopy>,
}

#[derive(Clone, Copy, Default)]
struct Mark {
    /// The value that is read in its place.
    source: PackedOption<ValueId>,
    defined_at: PackedOption<Point>,
    /// Its latest use so far, or the end of the latest block that passed it on.
    used_at: PackedOption<Point>,
}

/// One copy between a value of its own and a part of a run.
#[derive(Clone, Copy)]
struct PartCopy {
    own: Op,
    part: Op,
    /// The indices of the places of those two.
    places: [Point; 2],
}

impl Simplifier {
    /// Marks the copies that it regroups as deleted. Those that it propagates are deleted already.
    pub fn run(&mut self, file: &mut RegisterFile, lir: &mut Lir, allocation: &mut Allocation) {
        self.marks.refill(lir.values.len(), Mark::default());
        let mut has_part_copies = false;
        for block in lir.all_blocks().iter() {
            has_part_copies |= self.propagate(lir, block);
        }
        lir.args.iter_mut().for_each(|arg| *arg = self.source(*arg));
        for block in lir.all_blocks().iter().filter(|_| has_part_copies) {
            let insts = lir.insts_in(super::just(block));
            for first in insts.iter() {
                self.regroup(file, lir, Span::new(first, insts.end), allocation);
            }
        }
        if has_part_copies {
            lir.narrow_ops.clear();
            lir.list_narrow_ops(lir.ops.keys());
        }
        let is_standing = |op: &Op| !op.is_gap() && !op.is(OpFlags::PIECE);
        lir.ties.retain(|points| points.iter().all(|&point| is_standing(&lir.ops[point])));
        lir.rechain();
    }

    fn source(&self, value: ValueId) -> ValueId {
        self.marks[value].source.expand().unwrap_or(value)
    }

    /// Returns whether the block has a copy that stays, and so may be of a part.
    fn propagate(&mut self, lir: &mut Lir, block: BlockId) -> bool {
        let points = lir.points_of(block);
        let mut has_other_copies = false;
        let runs_once = lir.preds_of(BlockId::ENTRY).is_empty();
        let entry_end = if runs_once { lir.points_of(BlockId::ENTRY).end } else { Point::default() };
        for &param in &lir.params[lir.params_of(block)] {
            self.marks[param].defined_at = points.start.into();
        }
        for id in lir.insts_in(super::just(block)).iter() {
            let inst = lir.insts[id];
            for op in &mut lir.ops[inst.uses()] {
                op.value = self.source(op.value);
                self.marks[op.value].used_at = inst.first_op.into();
            }
            has_other_copies |= inst.is(InstFlags::COPY);
            if inst.is(InstFlags::TIED_COPY) {
                let [from, to] = [0, 1].map(|offset| lir.ops[inst.first_op.plus(offset)].value);
                let original = lir.values[from];
                let copy = lir.values[to];
                let is_near =
                    |at: Point| at >= points.start || at < entry_end || !copy.is(ValueFlags::GLOBAL);
                let is_steady = original.is(ValueFlags::CONSTANT)
                    || (!original.is(ValueFlags::REDEFINED)
                        && self.marks[from].defined_at.expand().is_some_and(is_near));
                let is_alike = original.is(ValueFlags::REFERENCE) == copy.is(ValueFlags::REFERENCE);
                if is_steady
                    && is_alike
                    && !copy.is(ValueFlags::REDEFINED | ValueFlags::CONSTANT)
                    && self.marks[to].used_at.is_none()
                {
                    lir.values[from].flags |= copy.flags & (ValueFlags::GLOBAL | ValueFlags::MIXED);
                    self.marks[to].source = from.into();
                    erase(lir, id);
                    continue;
                }
            }
            lir.ops[inst.defs()].iter().for_each(|op| self.marks[op.value].defined_at = inst.first_op.into());
        }
        lir.args_of(block).iter().for_each(|&arg| self.marks[arg].used_at = points.end.into());
        has_other_copies
    }

    /// Makes one instruction of the group of copies that `insts` starts with, if it does.
    fn regroup(
        &mut self,
        file: &mut RegisterFile,
        lir: &mut Lir,
        insts: Span<InstId>,
        allocation: &mut Allocation,
    ) {
        let first = lir.insts[insts.start];
        if !first.is(InstFlags::COPY) {
            return;
        }
        self.pieces.clear();
        for inst in &lir.insts[insts] {
            let is_adjacent = inst.client.0 == first.client.0 + self.pieces.len() as u32;
            match piece(lir, inst).filter(|next| is_adjacent && self.continues(next)) {
                Some(next) => self.pieces.push(next),
                None => break,
            }
        }
        let Some(&PartCopy { part: mut whole, .. }) = self.pieces.first() else { return };
        let group = Span::new(insts.start, insts.start.plus(self.pieces.len()));
        let is_read_later = lir.values[whole.value].is(ValueFlags::GLOBAL)
            || self.marks[whole.value].used_at.expand() > Some(lir.insts[group.end.minus(1)].first_op);
        let starts: Vec<Rank> =
            file.members(whole.starts).filter(|&start| self.all_fit(file, lir, start)).collect();
        if starts.is_empty() || (is_read_later && !whole.is(OpFlags::DEF)) {
            return;
        }

        whole.starts = file.intern(starts);
        whole.flags -= OpFlags::PART;
        // Each piece would best be made where the run will have it.
        for PartCopy { own, part, .. } in self.pieces.iter_mut() {
            let places = file.members(whole.starts).filter_map(|start| file.after(start, part.offset.into()));
            let places = Vec::from_iter(places);
            if !own.is(OpFlags::FIXED) {
                own.starts = file.intern(places);
                own.flags |= OpFlags::NARROW;
            }
        }
        let own_ops = self.pieces.iter().map(|piece| Op {
            operand: (piece.places[0].index() - first.first_op.index()) as u16,
            flags: piece.own.flags | OpFlags::PIECE,
            offset: piece.part.offset,
            ..piece.own
        });
        let count = self.pieces.len() as u16;
        let joins = whole.is(OpFlags::DEF);
        for id in group.iter() {
            allocation.insts[lir.insts[id].client.0 as usize].deleted = true;
            erase(lir, id);
        }
        let ops = (!joins).then_some(whole).into_iter().chain(own_ops).chain(joins.then_some(whole));
        for (offset, mut op) in ops.enumerate() {
            op.flags.set(OpFlags::FIRST, offset == 0);
            lir.ops[first.first_op.plus(offset)] = op;
        }
        let (use_count, def_count) = if joins { (count, 1) } else { (1, count) };
        let merged =
            Instruction { use_count, def_count, flags: InstFlags::REGROUPS | InstFlags::INTRICATE, ..first };
        lir.insts[group.start] = merged;
        // The emptied instructions must not seem to own the points that the merged one has taken.
        lir.insts[Span::new(group.start.plus(1), group.end)]
            .iter_mut()
            .for_each(|inst| inst.first_op = merged.points().end);
        lir.repeated_places.extend(self.pieces.iter().map(|piece| [piece.places[1], piece.places[0]]));
    }

    /// Whether a copy belongs with those so far: the same run, the same direction, and parts and values of its own.
    fn continues(&self, next: &PartCopy) -> bool {
        let is_apart = |other: &PartCopy| {
            let [a, b] = [other, next].map(|piece| u16::from(piece.part.offset));
            (a + u16::from(other.part.part_span) <= b || b + u16::from(next.part.part_span) <= a)
                && (next.part.is(OpFlags::DEF) || other.own.value != next.own.value)
        };
        let is_fresh = !next.part.is(OpFlags::TIED);
        self.pieces.first().is_none_or(|first| {
            (first.part.value, first.part.is(OpFlags::DEF)) == (next.part.value, next.part.is(OpFlags::DEF))
                && is_fresh != next.part.is(OpFlags::DEF)
        }) && self.pieces.iter().all(is_apart)
    }

    /// Whether every piece meets its constraints, and fills just its part, if the run starts here.
    fn all_fit(&self, file: &RegisterFile, lir: &Lir, start: Rank) -> bool {
        let whole = file.ty(lir.values[self.pieces[0].part.value].ty);
        self.pieces.iter().all(|PartCopy { own, part, .. }| {
            let ty = lir.values[own.value].ty;
            let fits =
                |at| file.contains(own.starts, at) && file.span_at(ty, at) == usize::from(part.part_span);
            whole.lies_like(file.ty(ty))
                && file.contains(part.starts, start)
                && file.after(start, part.offset.into()).is_some_and(fits)
        })
    }
}

/// The instruction as a piece, if it is a copy between a whole value and a part, with no rule of timing or memory.
fn piece(lir: &Lir, inst: &Instruction) -> Option<PartCopy> {
    let ops = &lir.ops[inst.points()];
    let mut wholes = ops.iter().filter(|op| !op.is(OpFlags::PART));
    let (&own, None) = (wholes.next()?, wholes.next()) else { return None };
    let &part = ops.iter().rfind(|op| op.is(OpFlags::PART))?;
    let is_plain = !own.is(OpFlags::TIED | OpFlags::OUTSIDE | OpFlags::OR_MEMORY | OpFlags::OR_CONSTANT)
        && ops.iter().all(|op| !op.is(OpFlags::THROUGHOUT))
        && own.value != part.value;
    let is_copy = inst.is(InstFlags::COPY | InstFlags::FILLS_PART);
    (is_copy && is_plain).then_some(PartCopy { own, part, places: [own, part].map(|op| inst.place_of(&op)) })
}

fn erase(lir: &mut Lir, id: InstId) {
    let inst = &mut lir.insts[id];
    lir.ops[inst.points()].iter_mut().for_each(|op| *op = Op { block: op.block, ..Op::GAP });
    inst.use_count = 0;
    inst.def_count = 0;
    inst.flags = InstFlags::empty();
}
