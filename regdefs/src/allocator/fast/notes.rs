//! What the scan notes down for the walk.
//!
//! Each block's start, each instruction, and each block's edges together have one *position*, counted from 1 in the
//! order of the graph.

use alloc::vec::Vec;

use bitflags::bitflags;

use super::Regs;
use super::graph::{EdgeId, NodeId};
use crate::allocator::lir::ValueId;
use crate::allocator::moves::SlotId;
use crate::allocator::regfile::{CallId, MAX_WORDS, Mask, Rank, RegisterFile, TypeId};
use crate::allocator::table::{PackedOption, Span, Table, indices};
use crate::{Inst, Type};

pub type Position = u32;

/// Before the function starts.
pub const OUTSET: Position = 0;
/// The next use of a value that has none.
pub const NEVER: Position = Position::MAX;

/// A clobber that runs less often than this, where the entry runs once, is not worth a save to get round.
pub const HOT_FREQUENCY: f32 = 0.3;

indices! {
    ColdStoreId = "store";
    OpId = "op";
    StepId = "step";
}

#[derive(Default)]
pub struct Notes {
    /// By the client's number. Only the entries of values that this function mentions mean anything.
    pub values: Table<ValueId, ValueInfo>,
    pub kinds: Vec<Kind<2>>,
    pub blocks: Table<NodeId, BlockInfo>,
    /// The instructions that have operands with values, clobbers or an access to the homes.
    pub steps: Table<StepId, Step>,
    pub ops: Table<OpId, Op>,
    pub args: Vec<ValueId>,
    /// Where each edge's arguments start.
    pub first_args: Table<EdgeId, u32>,
    pub clobbers: Vec<Clobber>,
    /// The outermost loops.
    pub loops: Vec<Span<Position>>,
    /// By register number: what clobbers, calls and operands without values destroy.
    pub destroyed: [u64; MAX_WORDS],
    /// Whether a value may lie outside its default class, or a constant cannot be made in all of that class.
    pub has_strays: bool,
    /// Whether an edge leads from a fork to a join.
    pub has_critical_edge: bool,
}

/// What values of one type have in common. Constants have kinds of their own, by the class that they are made in.
#[derive(Clone, Copy)]
pub struct Kind<const W: usize> {
    pub ty: Type,
    pub id: TypeId,
    pub default: Mask<W>,
    /// Where such a value may be at all. One edit joins each of these to each other and to memory.
    pub direct: Mask<W>,
    /// Those in which it can be made, if it is a constant.
    pub remat: Mask<W>,
    /// Those in which it comes through the function's clobbers.
    pub survivors: Mask<W>,
}

/// It fills one cache line.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct ValueInfo {
    /// The number of the latest function that mentioned it, so that the table need not be cleared.
    pub stamp: u32,
    /// As the client gave it.
    pub ty: Type,
    /// Its first def, or `OUTSET` if something reads it first, or it is a constant or has a home.
    pub start: Position,
    /// Its last mention, or the end of the loop around that if the value comes from outside the loop.
    pub end: Position,
    pub last_def: Position,
    pub last_op: OpId,
    /// The block of its first def, if that is in a loop; else the entry.
    pub scope: NodeId,
    /// A value that it is passed or copied to, whose hint it shares.
    pub feeds: PackedOption<ValueId>,
    /// The value that stands for it, if it is a copy that has been propagated.
    pub copy_of: PackedOption<ValueId>,
    pub kind: u8,
    pub flags: ValueFlags,

    // The rest is the walk's, which the scan only starts off.
    pub hint: PackedOption<Rank>,
    /// The latest register that it was in. `Walk::find` knows whether it still is.
    pub reg: Rank,
    pub next_use: Position,
    pub slot: PackedOption<SlotId>,
    /// The latest def that the walk has passed.
    pub def: DefSite,
    /// Where it has lost its register since then, if that runs less often than the def.
    pub cold_store: PackedOption<ColdStoreId>,
}

const _: () = assert!(size_of::<ValueInfo>() == 64);

bitflags! {
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub struct ValueFlags: u8 {
        const CONSTANT = 1;
        const HOMED = 1 << 1;
        /// It has several defs, or is read before its def.
        const VARIABLE = 1 << 2;
        /// Its first def, in a loop, may not be on the way to every mention.
        const UNDOMINATED = 1 << 3;
        /// So far it has only been read.
        const UNDEFINED = 1 << 4;
        /// A load needs no further store for the sake of its latest def.
        const STORED = 1 << 5;
        /// A load may see any of its defs.
        const STORED_AT_ALL_DEFS = 1 << 6;
        /// It stands for some of its copies too.
        const HAS_COPIES = 1 << 7;
    }
}

/// Where a store would go.
#[derive(Clone, Copy, Default)]
#[repr(Rust, packed(2))]
pub struct DefSite {
    /// A list of edits, or none for each edge that leaves the block.
    pub list: PackedOption<ListId>,
    pub block: NodeId,
    pub reg: Rank,
}

indices! {
    /// One of the allocation's lists of edits.
    ListId = "list";
}

#[derive(Clone, Copy)]
pub struct BlockInfo {
    pub start: Position,
    /// The position of its edges.
    pub end: Position,
    pub first_inst: Inst,
    /// Its parameters are its first ops.
    pub params: Span<OpId>,
    pub steps: Span<StepId>,
}

#[derive(Clone, Copy)]
pub struct Step {
    pub inst: Inst,
    pub position: Position,
    pub first_place: u32,
    /// Its uses, and then its defs. A modify is a use and a def that is tied to it.
    pub first_op: OpId,
    pub use_count: u16,
    pub def_count: u16,
    pub flags: StepFlags,
}

bitflags! {
    /// A step with none of these has early uses and at most one late def, all in their default class or tied.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub struct StepFlags: u8 {
        const CONSTRAINED = 1;
        const CLOBBERS = 1 << 1;
        /// It is deleted if its two ends get one register.
        const COPY = 1 << 2;
        const ENTRY = 1 << 3;
        /// It is a terminator with defs.
        const DEFINES_ON_EDGES = 1 << 4;
        const READS_HOMES = 1 << 5;
        const WRITES_HOMES = 1 << 6;
        const DEFINES_IN_CLIENT_SLOT = 1 << 7;
    }
}

/// A use, a def or a parameter.
#[derive(Clone, Copy, Default)]
pub struct Op {
    pub value: ValueId,
    /// When the value is next wanted. This is only advice.
    pub next_use: Position,
    pub want: Want,
    /// Its position among the instruction's operands.
    pub operand: u16,
    pub flags: OpFlags,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Want {
    #[default]
    Default,
    Fixed(Rank),
    /// The class of this number.
    Class(u16),
    /// The place of the use at this position among the uses.
    Tied(u16),
    /// The value's own slot or home.
    Memory,
    /// The client slot for which the `SlotId` of this number stands.
    ClientSlot(u16),
}

bitflags! {
    #[derive(Clone, Copy, Default, PartialEq, Eq)]
    pub struct OpFlags: u16 {
        const DEF = 1;
        /// A late use or an early def.
        const THROUGHOUT = 1 << 1;
        const OR_MEMORY = 1 << 2;
        /// A use to which a def is tied.
        const TIED = 1 << 3;
        /// A use to which an early def is tied, so that it shares its register with no other.
        const EXCLUSIVE = 1 << 4;
        /// A use of a constant as an immediate or in a constant register. The scan has given it its place.
        const SETTLED = 1 << 5;
        /// A def of a value that may be in a register already.
        const REDEFINES = 1 << 6;
        /// A use that only records where its value is. It is `OR_MEMORY` too.
        const ANYWHERE = 1 << 7;
        /// The def of a modify.
        const MODIFIES = 1 << 8;
    }
}

#[derive(Clone, Copy)]
pub struct Clobber {
    pub position: Position,
    pub frequency: f32,
    /// The position of the first clobber, from this one on, that is hot.
    pub next_hot: Position,
    /// What the instruction lists. A call destroys more, which depends on the type.
    pub regs: Regs,
    pub call: PackedOption<CallId>,
}

impl Clobber {
    /// The registers in which a value of this kind does not survive.
    #[inline]
    pub fn destroys<const W: usize>(&self, kind: &Kind<W>, file: &RegisterFile) -> Mask<W> {
        self.call.expand().map_or(self.listed(), |call| self.listed() | file.destroyed(call, kind.id))
    }

    #[inline]
    pub fn listed<const W: usize>(&self) -> Mask<W> {
        Mask::from_words(&self.regs.0)
    }
}

impl Kind<2> {
    /// What the walk knows of it. Needs: its registers lie within `W` words.
    #[inline]
    pub fn among<const W: usize>(&self, clobbers: &[Clobber], file: &RegisterFile) -> Kind<W> {
        let [default, direct, remat] =
            [self.default, self.direct, self.remat].map(|it| Mask::from_words(&it.0));
        let mut kind = Kind { ty: self.ty, id: self.id, default, direct, remat, survivors: !Mask::EMPTY };
        let saved = file.needing_save() & direct;
        for clobber in clobbers {
            let destroyed = clobber.destroys(&kind, file);
            // A clobber that spares no saved register has no say, since no choice of register would help there.
            if !(saved - destroyed).is_empty() {
                kind.survivors -= destroyed;
            }
        }
        kind
    }
}

impl DefSite {
    #[inline]
    pub fn is_in(self, block: NodeId) -> bool {
        let own = self.block;
        own == block
    }
}

impl ValueInfo {
    #[inline]
    pub fn is(&self, any: ValueFlags) -> bool {
        self.flags.intersects(any)
    }
}

impl Step {
    #[inline]
    pub fn is(&self, any: StepFlags) -> bool {
        self.flags.intersects(any)
    }
}

impl Op {
    #[inline]
    pub fn is(&self, any: OpFlags) -> bool {
        self.flags.intersects(any)
    }
}
