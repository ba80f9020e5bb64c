//! Removes copies before anything is placed.
//!
//! Needs: the function as it was read. Promises: every op still reads the same contents, and the def-use chains are
//! made anew.
//!
//! `b = copy a` goes, and `a` is read in place of `b`, if that is `b`'s only def and `a` cannot change while `b` is
//! needed. That holds in three cases:
//!
//! - `a` is a constant.
//! - `a` has one def, which is earlier in the copy's block or in an entry block that runs once.
//! - `b` is local, and `a` is not defined again before `b`'s last use.

use alloc::vec::Vec;

use super::parts::{PartCopy, Parts};
use super::{BlockId, InstFlags, InstId, Instruction, Lir, Op, OpFlags, Point, ValueFlags, ValueId};
use crate::Allocation;
use crate::allocator::regfile::RegisterFile;
use crate::allocator::table::{PackedOption, Position, Table};

/// A value that is read more often than this while a copy of it lives is taken to change.
const MAX_OPS_SEARCHED: usize = 8;

#[derive(Default)]
pub struct Simplifier {
    marks: Table<ValueId, Mark>,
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

impl Simplifier {
    /// Marks the copies that it removes as deleted, but for those that it propagates, which are already.
    pub fn run(&mut self, file: &mut RegisterFile, lir: &mut Lir, allocation: &mut Allocation) {
        self.marks.refill(lir.values.len(), Mark::default());
        let mut has_other_copies = false;
        for block in lir.all_blocks().iter() {
            has_other_copies |= self.propagate(lir, block);
        }
        lir.args.iter_mut().for_each(|arg| *arg = self.source(*arg));
        if has_other_copies {
            for id in lir.insts.keys().iter() {
                if lir.insts[id].is(InstFlags::COPY) {
                    tie_across_classes(file, lir, lir.insts[id]);
                }
            }
            let is_read_after = &|lir: &Lir, value: ValueId, point| {
                lir.values[value].is(ValueFlags::GLOBAL) || self.marks[value].used_at.expand() > Some(point)
            };
            Parts { file, lir, allocation, is_read_after, pieces: &mut self.pieces }.run();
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
            let named_source = inst.is(InstFlags::TIED_COPY).then(|| lir.ops[inst.first_op].value);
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
                        && self.marks[from].defined_at.expand().is_some_and(is_near))
                    || (named_source == Some(from) && outlasts_copy(lir, inst.first_op, to));
                let is_alike = original.is(ValueFlags::REFERENCE) == copy.is(ValueFlags::REFERENCE);
                if is_steady
                    && is_alike
                    && !copy.is(ValueFlags::REDEFINED | ValueFlags::CONSTANT)
                    && self.marks[to].used_at.is_none()
                {
                    lir.values[from].flags |= copy.flags & (ValueFlags::GLOBAL | ValueFlags::MIXED);
                    self.marks[to].source = from.into();
                    lir.erase(id);
                    continue;
                }
            }
            lir.ops[inst.defs()].iter().for_each(|op| self.marks[op.value].defined_at = inst.first_op.into());
        }
        lir.args_of(block).iter().for_each(|&arg| self.marks[arg].used_at = points.end.into());
        has_other_copies
    }
}

/// Whether the value that a copy reads at this point keeps its contents until the copy's result, a local, has died.
fn outlasts_copy(lir: &Lir, read: Point, copy: ValueId) -> bool {
    let source = &lir.values[lir.ops[read].value];
    let last = lir.visits[lir.values[copy].latest_visit].last;
    let mut meanwhile = lir.chain_from(read).take_while(|&(point, _)| point < last).enumerate();
    !lir.values[copy].is(ValueFlags::GLOBAL)
        && source.is(ValueFlags::DEFINED)
        && !source.is(ValueFlags::HOMED | ValueFlags::REFERENCE)
        && meanwhile.all(|(count, (_, op))| count < MAX_OPS_SEARCHED && !op.is(OpFlags::DEF))
}

/// Ties a copy between two types, if its source may well be in the class of its result already. Left alone, the source
/// would first go to its own default class.
fn tie_across_classes(file: &RegisterFile, lir: &mut Lir, inst: Instruction) {
    let [input, output] = &mut lir.ops[inst.points()] else { return };
    let source = &lir.values[input.value];
    let ty = file.ty(source.ty);
    let is_foreign = |start| file.contains(ty.unasked, start) && !file.contains(input.starts, start);
    if source.flags & (ValueFlags::MIXED | ValueFlags::CONSTANT) == ValueFlags::MIXED
        && input.flags == OpFlags::FIRST | OpFlags::FEEDS
        && output.flags == OpFlags::DEF
        && ty.shape == file.ty(lir.values[output.value].ty).shape
        && !ty.is_wide()
        && !file.ty(lir.values[output.value].ty).is_wide()
        && file.members(output.starts).all(is_foreign)
    {
        input.starts = output.starts;
        input.flags = OpFlags::FIRST | OpFlags::TIED | OpFlags::NARROW;
        output.flags |= OpFlags::TIED;
        output.tie_distance = 1;
    }
}

impl Lir {
    /// Leaves an instruction with no ops.
    pub(super) fn erase(&mut self, id: InstId) {
        let inst = &mut self.insts[id];
        self.ops[inst.points()].iter_mut().for_each(|op| *op = Op { block: op.block, ..Op::GAP });
        *inst = Instruction { use_count: 0, def_count: 0, flags: InstFlags::empty(), ..*inst };
    }
}
