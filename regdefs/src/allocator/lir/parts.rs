//! Removes copies between a run and its parts.
//!
//! Needs: the function as it was read, but for propagated copies. Promises: every op still reads the same contents.
//!
//! **Regrouping.** Adjacent copies that fill the parts of a new run, or empty one that is not needed again, become
//! one instruction whose operands must lie in those parts. The walk then moves only those that do not already.
//!
//! ```text
//! %t part 0 fresh = copy %a
//! %t part 1 = copy %b            =>    use a at 0, use b at 1, def t
//! ```
//!
//! **Reading in place.** A part that is copied out of a run which is needed again, only to be read soon after, is read
//! from the run.
//!
//! ```text
//! %low = copy %t part 0                use t
//! test %low                      =>    test %t part 0
//! ```

use alloc::vec::Vec;

use super::{InstFlags, InstId, Instruction, Lir, Op, OpFlags, Point, ValueFlags, ValueId};
use crate::Allocation;
use crate::allocator::regfile::{Rank, RegisterFile, SetId};
use crate::allocator::table::{EntityRef, Position, Span};

/// A part is read in place for no more points than this after its copy.
const IN_PLACE_REACH: usize = 64;

/// One copy between a value of its own and a part of a run.
#[derive(Clone, Copy)]
pub struct PartCopy {
    own: Op,
    part: Op,
    /// The indices of the places of those two.
    places: [Point; 2],
}

pub struct Parts<'a> {
    pub file: &'a mut RegisterFile,
    pub lir: &'a mut Lir,
    pub allocation: &'a mut Allocation,
    /// Whether a value may be needed after the instruction that starts at a point.
    pub is_read_after: &'a dyn Fn(&Lir, ValueId, Point) -> bool,
    /// The copies of the group in hand.
    pub pieces: &'a mut Vec<PartCopy>,
}

impl Parts<'_> {
    /// Marks the copies that it removes as deleted. Leaves the def-use chains out of date.
    pub fn run(mut self) {
        for block in self.lir.all_blocks().iter() {
            let insts = self.lir.insts_in(super::just(block));
            insts.iter().for_each(|first| self.regroup(Span::new(first, insts.end)));
        }
        let is_extraction = |lir: &Lir, inst: &Instruction| {
            inst.is(InstFlags::COPY)
                && lir.ops[inst.first_op].flags & (OpFlags::PART | OpFlags::DEF) == OpFlags::PART
        };
        if self.lir.insts.iter().any(|inst| is_extraction(self.lir, inst)) {
            self.lir.rechain();
            for id in self.lir.insts.keys().iter() {
                if is_extraction(self.lir, &self.lir.insts[id]) {
                    self.read_in_place(id);
                }
            }
        }
    }

    /// Needs: the chains lead to every def, and to every use of the copy's result.
    fn read_in_place(&mut self, id: InstId) {
        let lir = &*self.lir;
        let inst = lir.insts[id];
        let Some(copy @ PartCopy { own, part, places }) = piece(lir, &inst) else { return };
        let def = inst.defs().start;
        let uses = || lir.chain_from(def).skip(1).map(|(point, _)| point);
        let is_plain_local = lir.values[own.value].flags == ValueFlags::DEFINED;
        if !is_plain_local || lir.is_constant(part.value) || part.is(OpFlags::NARROW) {
            return;
        }
        let reach = def.plus(IN_PLACE_REACH);
        if !uses().all(|point| point < reach && self.can_read_part(point, &copy)) {
            return;
        }
        let Some(last) = uses().last().map(|point| lir.insts[lir.inst_id_at(point)]) else { return };
        let is_before_end = |&(point, _): &(Point, _)| point < last.points().end;
        if lir.chain_from(inst.first_op).take_while(is_before_end).any(|(_, op)| op.is(OpFlags::DEF))
            || !(self.is_read_after)(lir, part.value, last.first_op)
            || !self.file.members(part.starts).all(|start| fits(self.file, lir, &copy, start))
        {
            return;
        }

        let lir = &mut *self.lir;
        let mut point = lir.ops[def].next();
        while let Some(&op) = lir.ops.get(point) {
            let flags = (op.flags & OpFlags::FIRST) | OpFlags::PART;
            lir.ops[point] = Op { operand: op.operand, link: op.link, flags, ..part };
            let reader = lir.inst_id_at(point);
            lir.insts[reader].flags |= InstFlags::INTRICATE;
            point = op.next();
        }
        // The copy stays as a use, since a deleted copy of a part has to name the register that holds it.
        lir.ops[def] = Op { block: own.block, ..Op::GAP };
        lir.insts[id] = Instruction { def_count: 0, flags: InstFlags::INTRICATE, ..inst };
        lir.repeated_places.push(places);
        self.allocation.insts[inst.client.0 as usize].deleted = true;
    }

    /// Whether a use asks nothing of its place, and its instruction is sure to have room for the whole run.
    fn can_read_part(&self, point: Point, copy: &PartCopy) -> bool {
        let lir = &*self.lir;
        let inst = &lir.insts[lir.inst_id_at(point)];
        let ops = &lir.ops[inst.points()];
        if !(inst.flags - InstFlags::INTRICATE - InstFlags::TERMINATOR).is_empty()
            || !(lir.ops[point].flags - OpFlags::FIRST - OpFlags::OR_MEMORY - OpFlags::ALONE).is_empty()
            || lir.ops[point].starts == SetId::EMPTY
            || ops.iter().any(|op| op.is(OpFlags::NARROW | OpFlags::OUTSIDE))
        {
            return false;
        }
        let span = |value: ValueId| usize::from(self.file.ty(lir.values[value].ty).span);
        let whole_ty = self.file.ty(lir.values[copy.part.value].ty);
        // Wherever the other operands lie, each is in the way of this many starts at most.
        let blocked = |other: Point| span(lir.ops[other].value) + span(copy.part.value) - 1;
        let others = inst.points().iter().filter(|&other| other != point);
        others.map(blocked).sum::<usize>() < self.file.members(copy.part.starts).count()
            && whole_ty.span == whole_ty.default_span
    }

    /// Makes one instruction of the group of copies that `insts` starts with, if it does.
    fn regroup(&mut self, insts: Span<InstId>) {
        let Self { file, lir, pieces, .. } = self;
        let first = lir.insts[insts.start];
        if !first.is(InstFlags::COPY) {
            return;
        }
        pieces.clear();
        for inst in &lir.insts[insts] {
            let is_adjacent = inst.client.0 == first.client.0 + pieces.len() as u32;
            match piece(lir, inst).filter(|next| is_adjacent && continues(pieces, next)) {
                Some(next) => pieces.push(next),
                None => break,
            }
        }
        let Some(&PartCopy { part: mut whole, .. }) = pieces.first() else { return };
        let group = Span::new(insts.start, insts.start.plus(pieces.len()));
        let is_read_later = (self.is_read_after)(lir, whole.value, lir.insts[group.end.minus(1)].first_op);
        let starts: Vec<Rank> = file
            .members(whole.starts)
            .filter(|&start| pieces.iter().all(|it| fits(file, lir, it, start)))
            .collect();
        if starts.is_empty() || (is_read_later && !whole.is(OpFlags::DEF)) {
            return;
        }

        whole.starts = file.intern(starts);
        whole.flags -= OpFlags::PART;
        // Each piece would best be made where the run will have it.
        for PartCopy { own, part, .. } in pieces.iter_mut() {
            let places = file.members(whole.starts).filter_map(|start| file.after(start, part.offset.into()));
            let places = Vec::from_iter(places);
            if !own.is(OpFlags::FIXED) {
                own.starts = file.intern(places);
                own.flags |= OpFlags::NARROW;
            }
        }
        let own_ops = pieces.iter().map(|piece| Op {
            operand: (piece.places[0].index() - first.first_op.index()) as u16,
            flags: piece.own.flags | OpFlags::PIECE,
            offset: piece.part.offset,
            ..piece.own
        });
        let count = pieces.len() as u16;
        let end = lir.insts[group.end.minus(1)].points().end;
        let joins = whole.is(OpFlags::DEF);
        for id in group.iter() {
            self.allocation.insts[lir.insts[id].client.0 as usize].deleted = true;
            lir.erase(id);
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
        // The merged instruction has the places of them all, so nothing may come between it and their end.
        lir.insts[Span::new(group.start.plus(1), group.end)].iter_mut().for_each(|inst| inst.first_op = end);
        lir.repeated_places.extend(pieces.iter().map(|piece| [piece.places[1], piece.places[0]]));
    }
}

/// Whether a copy belongs with those so far: the same run, the same direction, and parts and values of its own.
fn continues(pieces: &[PartCopy], next: &PartCopy) -> bool {
    let is_apart = |other: &PartCopy| {
        let [a, b] = [other, next].map(|piece| u16::from(piece.part.offset));
        (a + u16::from(other.part.part_span) <= b || b + u16::from(next.part.part_span) <= a)
            && (next.part.is(OpFlags::DEF) || other.own.value != next.own.value)
    };
    let is_fresh = !next.part.is(OpFlags::TIED);
    pieces.first().is_none_or(|first| {
        (first.part.value, first.part.is(OpFlags::DEF)) == (next.part.value, next.part.is(OpFlags::DEF))
            && is_fresh != next.part.is(OpFlags::DEF)
    }) && pieces.iter().all(is_apart)
}

/// Whether a piece meets its constraints, and fills just its part, if the run starts here.
fn fits(file: &RegisterFile, lir: &Lir, PartCopy { own, part, .. }: &PartCopy, start: Rank) -> bool {
    let ty = lir.values[own.value].ty;
    let fills_part =
        |at| file.contains(own.starts, at) && file.span_at(ty, at) == usize::from(part.part_span);
    file.ty(lir.values[part.value].ty).lies_like(file.ty(ty))
        && file.contains(part.starts, start)
        && file.after(start, part.offset.into()).is_some_and(fills_part)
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
