//! The lowered function: flat tables in the order of the walk. Only this module's phases change it, but for
//! the flags that say where a global dies.
//!
//! An index into `ops` is also a *point* in time. An instruction's uses come before its defs, with a gap
//! between them if it destroys registers, and each block starts with a gap. So a live range runs from a def up
//! to, not including, the last use, and two values interfere if their live ranges overlap.
//!
//! ```text
//! %c tied 1 = sub %a, %b            p5 use a   p6 use b   p7 def c, tied to p5
//! %r @rax = call %c @rdi            p8 use c   p9 gap     p10 def r
//! ```

mod chains;
mod graph;
mod instruction;
mod loops;
mod parts;
mod print;
mod read;
mod restricted;
mod rewrite;
mod simplify;
mod value;

use alloc::vec::Vec;

pub use self::chains::Visit;
use self::chains::VisitId;
pub use self::instruction::{
    Clobber, EdgeDef, Effects, InstFlags, Instruction, Op, OpFlags, Outside, WishedTie,
};
pub use self::loops::MAX_LOOP_HEIGHT;
pub use self::print::Printed;
pub use self::read::Lowering;
pub use self::rewrite::{Rewrite, Where};
pub use self::simplify::Simplifier;
pub use self::value::{Detail, ValueFlags, ValueInfo};
use super::regfile::{MAX_WORDS, Mask, Rank, RegisterFile, TypeId};
use super::table::{EntityRef, PackedOption, Position, Span, Table, indices, push_if};
use crate::{Block, Inst, Reg, Value};

indices! {
    /// A block, by its position in the order of the walk.
    BlockId = "b";
    EdgeId = "e";
    /// A position in the lists of predecessors.
    PredId = "pred";
    /// An instruction that has operands or destroys registers.
    InstId = "i";
    /// A use, a def or a gap, and the moment at which it happens.
    Point = "p";
    /// A value, numbered by first occurrence.
    ValueId = "v";
    ParamId = "param";
    ArgId = "arg";
    /// A loop. Loops are numbered in the order of their headers.
    LoopId = "loop";
    /// A call, or another instruction that destroys registers.
    ClobberId = "clobber";
    OutsideId = "outside";
    DetailId = "detail";
}

impl Point {
    pub const FIRST: Self = Self(0);
    /// After every point.
    pub const NEVER: Self = Self(u32::MAX >> 1);
}

impl BlockId {
    pub const ENTRY: Self = Self(0);
}

#[derive(Default)]
pub struct Lir {
    /// The last is a sentinel that ends the ranges of the one before.
    pub blocks: Table<BlockId, BasicBlock>,
    pub loops: Table<LoopId, Loop>,
    pub edges: Table<EdgeId, Edge>,
    /// Each block's predecessors are in the order of the walk.
    pub preds: Table<PredId, Pred>,
    pub insts: Table<InstId, Instruction>,
    pub ops: Table<Point, Op>,
    /// In the order of their first points. The first belongs to no value.
    pub visits: Table<VisitId, Visit>,
    pub params: Table<ParamId, ValueId>,
    pub args: Table<ArgId, ValueId>,
    pub values: Table<ValueId, ValueInfo>,
    /// The first is that of every value that has none of its own.
    details: Table<DetailId, Detail>,
    pub clobbers: Table<ClobberId, Clobber>,
    /// The registers that each of `clobbers` names outright, in masks of the register file's width.
    clobber_masks: Vec<u64>,
    /// The places that the allocator does not manage, each with the index of its operand's place, ascending.
    pub outsides: Table<OutsideId, (Point, Outside)>,
    /// The points of a use and a def that a tie or a copy would like in one place, ascending.
    pub ties: Vec<[Point; 2]>,
    /// The points of the ops that [are demanding](Op::is_demanding), ascending.
    pub narrow_ops: Vec<Point>,
    /// The types that occur.
    pub types: Vec<TypeId>,
    /// By register number: what clobbers, calls and operands outside the allocatable registers destroy.
    pub destroyed: [u64; MAX_WORDS],
    /// The places of deleted copies that repeat another operand's place: the index of each, and of the other.
    pub repeated_places: Vec<[Point; 2]>,
    /// The places of uses that read a constant from a register that always has it.
    pub constant_places: Vec<(Point, Reg)>,
    /// The defs that would like the place of a use, ascending.
    pub wished_ties: Vec<WishedTie>,
    /// Each home's client slot, with its value.
    pub homes: Vec<(u32, ValueId)>,
    /// The values whose backing stores may be out of date where a clobber reads those. That counts as a use.
    pub watched_values: Vec<ValueId>,
    pub edge_defs: Vec<EdgeDef>,
    /// The edges that destroy registers, ascending, and those registers in masks of the register file's width.
    clobbering_edges: Vec<EdgeId>,
    edge_masks: Vec<u64>,
    /// Those of all clobbers.
    pub effects: Effects,
    /// Whether some value is [`ValueFlags::HOMED`].
    pub has_homed_values: bool,
    pub has_addresses: bool,
    pub has_derived_pointers: bool,
    /// Whether some block [`has_fixed_exit`](BasicBlock::has_fixed_exit).
    pub has_restricted_exits: bool,
    /// Whether an operand with no value reads a register, such as the flags.
    pub reads_bare_registers: bool,
    pub has_roots_in_registers: bool,
    /// Whether some edge [`is_fixed`](Edge::is_fixed).
    pub has_fixed_edges: bool,
    /// Whether the client has an edge from a block with several successors to one with several ways in.
    pub has_critical_edges: bool,
    /// Whether some value may take several registers.
    pub has_runs: bool,
    pub has_late_uses: bool,
    pub has_anywhere_ops: bool,
    pub has_copies: bool,
    /// Whether some value is [`ValueFlags::MIXED`].
    pub has_mixed: bool,
    /// Whether some block cannot be reached from the entry.
    pub has_unreachable_blocks: bool,
}

#[derive(Clone, Copy)]
pub struct BasicBlock {
    pub client: Block,
    /// The client's first instruction, and its terminator.
    pub first: Inst,
    pub last: Inst,
    /// The point of its opening gap.
    pub start: Point,
    first_inst: InstId,
    first_param: ParamId,
    first_edge: EdgeId,
    first_pred: PredId,
    first_clobber: ClobberId,
    pub frequency: f32,
    /// The innermost loop on whose hot path it lies.
    pub within: PackedOption<LoopId>,
    /// Whether one of its own instructions needs the prologue to have run.
    pub needs_frame: bool,
    /// Whether some edge out of it [is restricted](Lir::is_restricted).
    pub has_fixed_exit: bool,
    /// Whether an edge into it has no room for edits, since it cannot be split and is not the only way in.
    pub has_fixed_entry: bool,
}

/// The hot path of a loop. Its blocks are adjacent, and its cold blocks come after them.
#[derive(Clone, Copy)]
pub struct Loop {
    /// The header is the first.
    pub blocks: Span<BlockId>,
    /// The innermost loop on whose hot path this one lies.
    pub parent: PackedOption<LoopId>,
    /// How many loops nest inside, one within another.
    pub height: u32,
}

#[derive(Clone, Copy)]
pub struct Edge {
    pub from: BlockId,
    pub to: BlockId,
    /// The client's block and successor that takes this edge's edits.
    pub client: (Block, u32),
    first_arg: ArgId,
    pub frequency: f32,
    /// Whether it cannot be split.
    pub is_fixed: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Pred {
    pub block: BlockId,
    pub edge: EdgeId,
}

impl Lir {
    /// Whether no value is a constant or has a client slot, and no operand's value lies outside the allocatable
    /// registers.
    pub fn is_self_contained(&self) -> bool {
        self.details.len() == 1 && self.outsides.is_empty()
    }

    /// Every block but the sentinel.
    #[inline]
    pub fn all_blocks(&self) -> Span<BlockId> {
        Span::new(BlockId::ENTRY, self.blocks.next_key().minus(1))
    }

    #[inline]
    fn part_of<K: Position>(&self, blocks: Span<BlockId>, first: impl Fn(&BasicBlock) -> K) -> Span<K> {
        Span::new(first(&self.blocks[blocks.start]), first(&self.blocks[blocks.end]))
    }

    #[inline]
    pub fn points_in(&self, blocks: Span<BlockId>) -> Span<Point> {
        self.part_of(blocks, |block| block.start)
    }

    #[inline]
    pub fn insts_in(&self, blocks: Span<BlockId>) -> Span<InstId> {
        self.part_of(blocks, |block| block.first_inst)
    }

    #[inline]
    pub fn clobbers_in(&self, blocks: Span<BlockId>) -> Span<ClobberId> {
        self.part_of(blocks, |block| block.first_clobber)
    }

    #[inline]
    pub fn points_of(&self, block: BlockId) -> Span<Point> {
        self.points_in(just(block))
    }

    #[inline]
    pub fn insts_of(&self, block: BlockId) -> &[Instruction] {
        &self.insts[self.insts_in(just(block))]
    }

    #[inline]
    pub fn params_of(&self, block: BlockId) -> Span<ParamId> {
        self.part_of(just(block), |block| block.first_param)
    }

    #[inline]
    pub fn edges_of(&self, block: BlockId) -> Span<EdgeId> {
        self.part_of(just(block), |block| block.first_edge)
    }

    #[inline]
    pub fn preds_of(&self, block: BlockId) -> &[Pred] {
        &self.preds[self.part_of(just(block), |block| block.first_pred)]
    }

    /// The arguments on all of a block's edges.
    #[inline]
    pub fn args_of(&self, block: BlockId) -> &[ValueId] {
        let first_arg = |edge| self.edges.get(edge).map_or(self.args.next_key(), |edge| edge.first_arg);
        let edges = self.edges_of(block);
        &self.args[Span::new(first_arg(edges.start), first_arg(edges.end))]
    }

    /// One for each parameter of the edge's target.
    #[inline]
    pub fn args_on(&self, edge: &Edge) -> &[ValueId] {
        &self.args[Span::new(edge.first_arg, edge.first_arg.plus(self.params_of(edge.to).len()))]
    }

    pub fn args_on_mut(&mut self, edge: &Edge) -> &mut [ValueId] {
        let count = self.params_of(edge.to).len();
        &mut self.args[Span::new(edge.first_arg, edge.first_arg.plus(count))]
    }

    pub fn arg_for_mut(&mut self, edge: &Edge, param: ParamId) -> &mut ValueId {
        let position = param.index() - self.blocks[edge.to].first_param.index();
        &mut self.args_on_mut(edge)[position]
    }

    pub fn successors(&self, block: BlockId) -> impl Iterator<Item = BlockId> {
        self.edges[self.edges_of(block)].iter().map(|edge| edge.to)
    }

    /// For each block, whether it is one of these or can be reached from one.
    pub fn blocks_reached_from(&self, mut pending: Vec<BlockId>) -> Table<BlockId, bool> {
        let mut is_reached = Table::default();
        is_reached.refill(self.all_blocks().len(), false);
        while let Some(block) = pending.pop() {
            if !core::mem::replace(&mut is_reached[block], true) {
                pending.extend(self.successors(block));
            }
        }
        is_reached
    }

    /// Whether a block simply takes over the state at the end of one block before it.
    #[inline]
    pub fn continues_block(&self, block: BlockId) -> bool {
        matches!(self.preds_of(block), [only] if only.block < block) && self.params_of(block).is_empty()
    }

    /// Needs: a parameter of the edge's target.
    #[inline]
    pub fn arg_for(&self, edge: &Edge, param: ParamId) -> ValueId {
        self.args[edge.first_arg.plus(param.index() - self.blocks[edge.to].first_param.index())]
    }

    /// The block's terminator, if that has any op.
    pub fn terminator(&self, block: BlockId) -> Option<&Instruction> {
        self.insts_of(block).last().filter(|last| last.is(InstFlags::TERMINATOR))
    }

    /// The loop that a block heads.
    #[inline]
    pub fn headed_by(&self, block: BlockId) -> Option<LoopId> {
        self.blocks[block].within.expand().filter(|&own| self.loops[own].blocks.start == block)
    }

    /// How often control comes into a loop's header from the code before it.
    pub fn entry_frequency(&self, of: LoopId) -> f32 {
        let header = self.loops[of].blocks.start;
        let entries = self.preds_of(header).iter().take_while(|pred| pred.block < header);
        entries.map(|pred| self.edges[pred.edge].frequency).sum()
    }

    /// The instruction that has an op of this block.
    pub fn inst_at(&self, block: BlockId, point: Point) -> &Instruction {
        debug_assert_eq!(self.ops[point].block, block);
        &self.insts[self.inst_id_at(point)]
    }

    pub fn inst_id_at(&self, point: Point) -> InstId {
        let insts = self.insts_in(just(self.ops[point].block));
        insts.start.plus(self.insts[insts].partition_point(|inst| inst.first_op <= point) - 1)
    }

    pub fn clobber_of(&self, inst: &Instruction) -> Option<ClobberId> {
        let earlier = || self.clobbers.partition_point(|clobber| clobber.point < inst.first_op);
        inst.is(InstFlags::CLOBBERS).then(|| ClobberId::new(earlier()))
    }

    /// The points of the clobbers that have this effect, ascending.
    pub fn points_with(&self, effect: Effects) -> impl Iterator<Item = Point> {
        self.clobbers
            .iter()
            .filter(move |clobber| clobber.effects.contains(effect))
            .map(|clobber| clobber.point)
    }

    /// The place of an [`OpFlags::OUTSIDE`] op.
    pub fn outside_of(&self, inst: &Instruction, op: &Op) -> OutsideId {
        OutsideId::new(self.outsides.partition_point(|&(place, _)| place < inst.place_of(op)))
    }

    #[inline]
    pub fn client_value(&self, value: ValueId) -> Value {
        Value::new(self.values[value].client, self.values[value].handle)
    }

    #[inline]
    pub fn detail(&self, value: ValueId) -> &Detail {
        &self.details[self.values[value].detail]
    }

    /// Needs: an instruction that [wishes](InstFlags::WISHES_TIE) for a tie.
    pub fn wished_ties_of(&self, inst: &Instruction) -> &[WishedTie] {
        let from = &self.wished_ties[self.wished_ties.partition_point(|tie| tie.def < inst.first_op)..];
        &from[..from.partition_point(|tie| tie.def < inst.points().end)]
    }

    pub fn is_client_slot_of(&self, outside: OutsideId, value: ValueId) -> bool {
        self.detail(value).client_slot.is_some_and(|own| self.outsides[outside].1 == Outside::ClientSlot(own))
    }

    fn list_narrow_ops(&mut self, points: Span<Point>) {
        for (point, op) in points.iter().zip(&self.ops[points]) {
            push_if(&mut self.narrow_ops, point, op.is_demanding());
        }
    }

    #[inline]
    pub fn is_constant(&self, value: ValueId) -> bool {
        self.values[value].is(ValueFlags::CONSTANT)
    }

    /// The registers that a value takes from this start.
    #[inline]
    pub fn run<const W: usize>(&self, file: &RegisterFile, value: ValueId, start: Rank) -> Mask<W> {
        if Mask::<W>::HAS_RUNS { file.run(self.values[value].ty, start) } else { Mask::of(start) }
    }

    /// Those of `starts` from which the value lies wholly in `room`.
    #[inline]
    pub fn fitting<const W: usize>(
        &self,
        file: &RegisterFile,
        value: ValueId,
        starts: Mask<W>,
        room: Mask<W>,
    ) -> Mask<W> {
        if Mask::<W>::HAS_RUNS { file.fitting(self.values[value].ty, starts, room) } else { starts & room }
    }

    /// The registers that a clobber names outright.
    #[inline]
    pub fn clobbered<const W: usize>(&self, file: &RegisterFile, clobber: ClobberId) -> Mask<W> {
        Mask::from_words(&self.clobber_masks[clobber.index() * file.words()..][..W])
    }

    /// Those of `starts` in which a value may be read after a clobber.
    pub fn lasting<const W: usize>(
        &self,
        file: &RegisterFile,
        clobber: ClobberId,
        value: ValueId,
        starts: Mask<W>,
    ) -> Mask<W> {
        let info = &self.values[value];
        if self.clobbers[clobber].changes.intersects(info.flags) {
            Mask::EMPTY
        } else {
            self.surviving(file, clobber, info.ty, starts)
        }
    }

    /// Those of `starts` from which a value of this type survives a clobber.
    #[inline]
    pub fn surviving<const W: usize>(
        &self,
        file: &RegisterFile,
        clobber: ClobberId,
        ty: TypeId,
        starts: Mask<W>,
    ) -> Mask<W> {
        let by_call =
            self.clobbers[clobber].call.expand().map_or(Mask::EMPTY, |call| file.destroyed(call, ty));
        file.fitting(ty, starts - by_call, !self.clobbered(file, clobber))
    }
}

/// One block, as a span.
#[inline]
pub fn just(block: BlockId) -> Span<BlockId> {
    Span::new(block, block.plus(1))
}
