//! The lowered function: flat tables in the order of the walk. Only this module's phases change it.
//!
//! An index into `ops` is also a *point* in time. An instruction's uses come before its defs, with a gap
//! between them if it destroys registers, and each block starts with a gap. So a live range runs from a def up
//! to, not including, the last use, and two values interfere if their live ranges overlap.
//!
//! ```text
//! %c tied 1 = sub %a, %b            p5 use a   p6 use b   p7 def c, tied to p5
//! %r @rax = call %c @rdi            p8 use c   p9 gap     p10 def r
//! ```

mod graph;
mod loops;
mod print;
mod read;
mod simplify;

use alloc::vec::Vec;

use bitflags::bitflags;

pub use self::loops::MAX_LOOP_HEIGHT;
pub use self::print::Listing;
pub use self::read::Lowering;
pub use self::simplify::Simplifier;
use super::regfile::{CallId, FixedRun, MAX_WORDS, Mask, Rank, RegisterFile, SetId, TypeId};
use super::table::{EntityRef, PackedOption, Position, Span, Table, indices};
use crate::{Block, HomeAccess, Inst, Place, Reg, Safepoint, Slot, Type, Value};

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
    /// After every point.
    pub const NEVER: Self = Self(u32::MAX - 1);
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
    /// The values whose homes an instruction that reads the homes must find up to date, and that may not be.
    pub watched_homes: Vec<ValueId>,
    pub has_safepoints: bool,
    pub has_roots_in_registers: bool,
    /// Whether some edge [`is_fixed`](Edge::is_fixed).
    pub has_fixed_edges: bool,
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
    /// Whether some edge out of it, and whether every edge into it, [`is_fixed`](Edge::is_fixed).
    pub has_fixed_exit: bool,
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
    /// Whether no edit may stand on it. If one edge into a block cannot be split, none is.
    pub is_fixed: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Pred {
    pub block: BlockId,
    pub edge: EdgeId,
}

#[derive(Clone, Copy)]
pub struct Instruction {
    pub client: Inst,
    /// Also the index of its first operand's place.
    pub first_op: Point,
    use_count: u16,
    def_count: u16,
    pub flags: InstFlags,
    /// The offsets of two uses that commute, if it is [`InstFlags::COMMUTES`].
    pub commuting: [u8; 2],
}

bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct InstFlags: u16 {
        const CLOBBERS = 1;
        const TERMINATOR = 1 << 1;
        /// A copy whose def is tied to its use, and so is always deleted.
        const TIED_COPY = 1 << 2;
        /// A copy that is deleted if both operands get one register.
        const COPY = 1 << 3;
        /// Its operands constrain one another in ways other than one def tied to a use.
        const INTRICATE = 1 << 4;
        const COMMUTES = 1 << 5;
        /// Deleted copies that join values into a run or take one apart. All its ops but one are [`OpFlags::PIECE`].
        const REGROUPS = 1 << 6;
        /// It only receives the function's arguments, so its fixed defs write nothing.
        const RECEIVES = 1 << 7;
        /// A copy into one part of a value, which keeps the rest.
        const FILLS_PART = 1 << 8;
        /// One of its defs is among the function's `wished_ties`.
        const WISHES_TIE = 1 << 9;
        /// A terminator with a def that is [`Outside::OnEdge`].
        const DEFINES_ON_EDGE = 1 << 10;
    }
}

impl Instruction {
    #[inline(always)]
    pub fn is(&self, flags: InstFlags) -> bool {
        self.flags.intersects(flags)
    }

    #[inline(always)]
    pub fn uses(&self) -> Span<Point> {
        Span::new(self.first_op, self.first_op.plus(self.use_count.into()))
    }

    #[inline(always)]
    pub fn defs(&self) -> Span<Point> {
        let first = self.uses().end.plus(self.is(InstFlags::CLOBBERS).into());
        Span::new(first, first.plus(self.def_count.into()))
    }

    /// Its uses, its defs and any gap between them.
    #[inline(always)]
    pub fn points(&self) -> Span<Point> {
        Span::new(self.first_op, self.defs().end)
    }

    /// The index of an op's place in the allocation.
    #[inline(always)]
    pub fn place_of(&self, op: &Op) -> Point {
        self.first_op.plus(op.operand.into())
    }
}

/// A use, a def or a gap. An operand that reads and writes is a use and a tied def.
#[derive(Clone, Copy)]
pub struct Op {
    /// In a gap, a number that no value has.
    pub value: ValueId,
    /// Where the whole value may start. A tied def has its use's.
    pub starts: SetId,
    /// Which of the client's operands this is.
    pub operand: u16,
    /// If it is [`OpFlags::TIED`], how many points lie from the use to the def.
    pub tie_distance: u16,
    pub flags: OpFlags,
    /// How many registers into the run its [`OpFlags::PART`] or [`OpFlags::PIECE`] starts.
    pub offset: u8,
    /// How many registers its [`OpFlags::PART`] has.
    pub part_span: u8,
}

bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct OpFlags: u16 {
        const DEF = 1;
        /// A late use or an early def.
        const THROUGHOUT = 1 << 1;
        /// It names its register.
        const FIXED = 1 << 2;
        /// Set on both the def and the use.
        const TIED = 1 << 3;
        /// Its place is among the function's `outsides`.
        const OUTSIDE = 1 << 4;
        const OR_MEMORY = 1 << 5;
        const OR_CONSTANT = 1 << 6;
        /// It asks for registers other than its type's default class.
        const NARROW = 1 << 7;
        /// The operand is only some registers of the value.
        const PART = 1 << 8;
        /// The value lies within the run of the instruction's one other kind of op.
        const PIECE = 1 << 9;
        /// It belongs to an [`InstFlags::TIED_COPY`].
        const COPIES = 1 << 10;
        /// On a gap: its instruction destroys registers here.
        const CLOBBER = 1 << 11;
        /// It is `OR_CONSTANT`, and its value is a constant.
        const IMMEDIATE = 1 << 12;
        /// It is the first of its instruction's points.
        const FIRST = 1 << 13;
        /// A use that is not tied, but whose register the def at its `tie_distance` would like: to delete a copy, or
        /// for the cheaper form of the instruction.
        const FEEDS = 1 << 14;
        /// At most one of an instruction's ops with this flag is in memory.
        const ALONE = 1 << 15;
    }
}

impl Op {
    const GAP: Self = Self {
        value: ValueId(u32::MAX - 1),
        starts: SetId::EMPTY,
        operand: 0,
        tie_distance: 0,
        flags: OpFlags::empty(),
        offset: 0,
        part_span: 0,
    };

    #[inline(always)]
    pub fn is(&self, flags: OpFlags) -> bool {
        self.flags.intersects(flags)
    }

    #[inline(always)]
    pub fn is_gap(&self) -> bool {
        self.value == Self::GAP.value
    }

    /// How far its place is from the value's start.
    #[inline(always)]
    pub fn part_offset(&self) -> usize {
        if self.is(OpFlags::PART) { self.offset.into() } else { 0 }
    }
}

/// A place that the allocator does not manage. A value is brought there just before an instruction,
/// or fetched just after.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outside {
    ClientSlot(u32),
    Reg(FixedRun),
    /// The register in which a def appears on one edge of its terminator. The terminator counts as destroying it.
    OnEdge {
        successor: u16,
        start: Reg,
    },
}

impl Outside {
    /// What tells one from another, whatever the type of the value there.
    pub fn place(self) -> Place {
        match self {
            Self::ClientSlot(slot) => Place::Slot(Slot::Client(slot)),
            Self::Reg(FixedRun { start, .. }) | Self::OnEdge { start, .. } => Place::Reg(start),
        }
    }
}

/// A moment at which values may have to change their places: an instruction destroys registers, is a safepoint,
/// looks at the homes, or leaves by an edge that cannot be split.
#[derive(Clone, Copy)]
pub struct Clobber {
    /// The gap between its instruction's uses and defs.
    pub point: Point,
    pub call: PackedOption<CallId>,
    pub frequency: f32,
    pub home_access: HomeAccess,
    pub safepoint: Option<Safepoint>,
}

impl Clobber {
    /// Whether the client's run-time system looks at values here.
    #[inline(always)]
    pub fn involves_runtime(&self) -> bool {
        self.home_access != HomeAccess::None || self.safepoint.is_some()
    }
}

#[derive(Clone, Copy)]
pub struct WishedTie {
    pub def: Point,
    pub input: Point,
    /// What any other place costs.
    pub price: f32,
}

/// What only a few values have.
#[derive(Clone, Copy, Default)]
pub struct Detail {
    /// For a constant, the starts in which the client can make it.
    pub remat: SetId,
    /// The client slot in which it waits.
    pub home: Option<u32>,
}

#[derive(Clone, Copy)]
pub struct ValueInfo {
    /// The client's number for it.
    pub client: u32,
    pub ty: TypeId,
    /// The client's handle for that type, and the starts of its default class.
    handle: Type,
    pub default: SetId,
    /// The gap before its first occurrence. A value that also occurs after a later gap is global.
    epoch: Point,
    detail: DetailId,
    pub flags: ValueFlags,
}

bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct ValueFlags: u16 {
        /// It may be live across an edge or a clobber. Other values are *local*.
        const GLOBAL = 1;
        const DEFINED = 1 << 1;
        /// It has several defs.
        const REDEFINED = 1 << 2;
        const CONSTANT = 1 << 3;
        /// Some operand asks for it in a class other than its type's default.
        const MIXED = 1 << 4;
        /// It waits in a client slot, and so shares its web with no other value.
        const HOMED = 1 << 5;
        /// The client gave it that home, so instructions that read or write the homes concern it.
        const EXPOSED = 1 << 6;
        const REFERENCE = 1 << 7;
        /// Some def of it is on an edge, where no op stands for it.
        const DEFINED_ON_EDGE = 1 << 8;
        /// Only while a block's parameters are being read: it is among them.
        const LISTED = 1 << 9;
    }
}

impl ValueInfo {
    #[inline(always)]
    pub fn is(&self, flags: ValueFlags) -> bool {
        self.flags.intersects(flags)
    }
}

impl Lir {
    /// Every block but the sentinel.
    #[inline(always)]
    pub fn all_blocks(&self) -> Span<BlockId> {
        Span::new(BlockId::ENTRY, self.blocks.next_key().minus(1))
    }

    #[inline(always)]
    fn part_of<K: Position>(&self, blocks: Span<BlockId>, first: impl Fn(&BasicBlock) -> K) -> Span<K> {
        Span::new(first(&self.blocks[blocks.start]), first(&self.blocks[blocks.end]))
    }

    #[inline(always)]
    pub fn points_in(&self, blocks: Span<BlockId>) -> Span<Point> {
        self.part_of(blocks, |block| block.start)
    }

    #[inline(always)]
    pub fn insts_in(&self, blocks: Span<BlockId>) -> Span<InstId> {
        self.part_of(blocks, |block| block.first_inst)
    }

    #[inline(always)]
    pub fn clobbers_in(&self, blocks: Span<BlockId>) -> Span<ClobberId> {
        self.part_of(blocks, |block| block.first_clobber)
    }

    #[inline(always)]
    pub fn points_of(&self, block: BlockId) -> Span<Point> {
        self.points_in(just(block))
    }

    #[inline(always)]
    pub fn insts_of(&self, block: BlockId) -> &[Instruction] {
        &self.insts[self.insts_in(just(block))]
    }

    #[inline(always)]
    pub fn params_of(&self, block: BlockId) -> Span<ParamId> {
        self.part_of(just(block), |block| block.first_param)
    }

    #[inline(always)]
    pub fn edges_of(&self, block: BlockId) -> Span<EdgeId> {
        self.part_of(just(block), |block| block.first_edge)
    }

    #[inline(always)]
    pub fn preds_of(&self, block: BlockId) -> &[Pred] {
        &self.preds[self.part_of(just(block), |block| block.first_pred)]
    }

    /// The arguments on all of a block's edges.
    #[inline(always)]
    pub fn args_of(&self, block: BlockId) -> &[ValueId] {
        let first_arg = |edge| self.edges.get(edge).map_or(self.args.next_key(), |edge| edge.first_arg);
        let edges = self.edges_of(block);
        &self.args[Span::new(first_arg(edges.start), first_arg(edges.end))]
    }

    /// Each parameter of the edge's target, with its argument.
    #[inline(always)]
    pub fn passed(&self, edge: &Edge) -> impl Iterator<Item = (ParamId, ValueId)> {
        let params = self.params_of(edge.to);
        params
            .iter()
            .zip(self.args[Span::new(edge.first_arg, edge.first_arg.plus(params.len()))].iter().copied())
    }

    /// The loop that a block heads.
    #[inline(always)]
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
        let insts = self.insts_of(block);
        &insts[insts.partition_point(|inst| inst.first_op <= point) - 1]
    }

    /// The place of an [`OpFlags::OUTSIDE`] op.
    pub fn outside_of(&self, inst: &Instruction, op: &Op) -> OutsideId {
        OutsideId::new(self.outsides.partition_point(|&(place, _)| place < inst.place_of(op)))
    }

    #[inline(always)]
    pub fn client_value(&self, value: ValueId) -> Value {
        Value::new(self.values[value].client, self.values[value].handle)
    }

    #[inline(always)]
    pub fn detail(&self, value: ValueId) -> &Detail {
        &self.details[self.values[value].detail]
    }

    /// Needs: an instruction that [wishes](InstFlags::WISHES_TIE) for a tie.
    pub fn wished_ties_of(&self, inst: &Instruction) -> &[WishedTie] {
        let from = &self.wished_ties[self.wished_ties.partition_point(|tie| tie.def < inst.first_op)..];
        &from[..from.partition_point(|tie| tie.def < inst.points().end)]
    }

    pub fn is_home_of(&self, outside: OutsideId, value: ValueId) -> bool {
        self.detail(value).home.is_some_and(|home| self.outsides[outside].1 == Outside::ClientSlot(home))
    }

    /// Whether an op is a def that its terminator makes on one edge only.
    pub fn is_on_edge(&self, inst: &Instruction, op: &Op) -> bool {
        op.flags & (OpFlags::OUTSIDE | OpFlags::TIED) == OpFlags::OUTSIDE
            && matches!(self.outsides[self.outside_of(inst, op)].1, Outside::OnEdge { .. })
    }

    /// The value, successor and register of each such def.
    pub fn edge_defs(&self, inst: &Instruction) -> impl Iterator<Item = (ValueId, usize, Reg)> {
        self.ops[inst.defs()].iter().filter(|op| self.is_on_edge(inst, op)).filter_map(|op| {
            let Outside::OnEdge { successor, start } = self.outsides[self.outside_of(inst, op)].1 else {
                return None;
            };
            Some((op.value, successor.into(), start))
        })
    }

    #[inline(always)]
    pub fn is_constant(&self, value: ValueId) -> bool {
        self.values[value].is(ValueFlags::CONSTANT)
    }

    /// The registers that a value takes from this start.
    #[inline(always)]
    pub fn run<const W: usize>(&self, file: &RegisterFile, value: ValueId, start: Rank) -> Mask<W> {
        if Mask::<W>::HAS_RUNS { file.run(self.values[value].ty, start) } else { Mask::of(start) }
    }

    /// Those of `starts` from which the value lies wholly in `room`.
    #[inline(always)]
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
    #[inline(always)]
    pub fn clobbered<const W: usize>(&self, file: &RegisterFile, clobber: ClobberId) -> Mask<W> {
        Mask::from_words(&self.clobber_masks[clobber.index() * file.words()..][..W])
    }

    /// Those of `starts` from which a value of this type survives a clobber.
    #[inline(always)]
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
#[inline(always)]
pub fn just(block: BlockId) -> Span<BlockId> {
    Span::new(block, block.plus(1))
}
