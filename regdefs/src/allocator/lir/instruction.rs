//! A lowered instruction: its uses and defs, what they ask for, and what it destroys.

use bitflags::bitflags;

use super::chains::NextOp;
use super::{BlockId, EdgeId, Point, ValueFlags, ValueId};
use crate::allocator::regfile::{CallId, FixedRun, SetId};
use crate::allocator::table::{PackedOption, Position, Span};
use crate::{Function, HomeAccess, Inst, Place, Reg, Safepoint, Slot};

#[derive(Clone, Copy)]
pub struct Instruction {
    pub client: Inst,
    /// Also the index of its first operand's place.
    pub first_op: Point,
    pub(super) use_count: u16,
    pub(super) def_count: u16,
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
        /// A terminator with a def on one edge.
        const DEFINES_ON_EDGE = 1 << 10;
        /// Some op is [`OpFlags::ANYWHERE`].
        const RECORDS = 1 << 11;
        /// A [`Rewrite`](super::Rewrite) added it. All its edits precede the client's instruction.
        const SYNTHETIC = 1 << 12;
        /// A synthetic one whose edits follow the client's instruction instead.
        const FOLLOWS = 1 << 13;
        /// A synthetic one that puts the operands of a stretch in place, before the flags are set.
        const GATHERS = 1 << 14;
        /// A copy that is never deleted, since its ends lie differently in their registers.
        const RESHAPES = 1 << 15;
    }
}

impl Instruction {
    #[inline]
    pub fn is(&self, flags: InstFlags) -> bool {
        self.flags.intersects(flags)
    }

    /// Whether its defs only get the bits of its uses.
    pub fn is_any_copy(&self) -> bool {
        let of_parts = InstFlags::REGROUPS | InstFlags::FILLS_PART;
        self.is(InstFlags::TIED_COPY | InstFlags::COPY | InstFlags::RESHAPES | of_parts)
    }

    #[inline]
    pub fn uses(&self) -> Span<Point> {
        Span::new(self.first_op, self.first_op.plus(self.use_count.into()))
    }

    #[inline]
    pub fn defs(&self) -> Span<Point> {
        let first = self.uses().end.plus(self.is(InstFlags::CLOBBERS).into());
        Span::new(first, first.plus(self.def_count.into()))
    }

    #[inline]
    pub fn has_defs(&self) -> bool {
        self.def_count > 0
    }

    /// Its uses, its defs and any gap between them.
    #[inline]
    pub fn points(&self) -> Span<Point> {
        Span::new(self.first_op, self.defs().end)
    }

    /// The index of an op's place in the allocation.
    #[inline]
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
    pub(super) link: NextOp,
    pub block: BlockId,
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
        /// A use that only records where its value is. It has no starts, and may be in memory.
        const ANYWHERE = 1 << 11;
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
    pub(super) const GAP: Self = Self {
        value: ValueId(u32::MAX - 1),
        starts: SetId::EMPTY,
        link: NextOp::END,
        block: BlockId::ENTRY,
        operand: 0,
        tie_distance: 0,
        flags: OpFlags::empty(),
        offset: 0,
        part_span: 0,
    };
    /// The gap at the start of a block.
    pub(super) const OPENING: Self = Self { value: ValueId(u32::MAX - 2), ..Self::GAP };
    /// The gap at which an instruction destroys registers.
    pub(super) const CLOBBER: Self = Self { value: ValueId(u32::MAX - 3), ..Self::GAP };

    #[inline]
    pub fn is(&self, flags: OpFlags) -> bool {
        self.flags.intersects(flags)
    }

    #[inline]
    pub fn is_gap(&self) -> bool {
        self.value >= Self::CLOBBER.value
    }

    #[inline]
    pub fn opens_block(&self) -> bool {
        self.value == Self::OPENING.value
    }

    pub fn is_clobber(&self) -> bool {
        self.value == Self::CLOBBER.value
    }

    /// Whether it asks for particular registers of its own accord. A tied def only repeats what its use asks.
    #[inline]
    pub fn is_demanding(&self) -> bool {
        self.is(OpFlags::NARROW) & !self.flags.contains(OpFlags::DEF | OpFlags::TIED)
    }

    /// Where the whole value is, if the op is at this place.
    #[inline]
    pub fn whole_at(&self, place: Place) -> Place {
        if let Place::Reg(reg) = place {
            Place::Reg(Reg::from_index(reg.index() - self.part_offset()))
        } else {
            place
        }
    }

    /// How far its place is from the value's start.
    #[inline]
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
}

impl Outside {
    /// Its registers, unless it is in memory.
    #[inline]
    pub fn run(self) -> Option<FixedRun> {
        if let Self::Reg(run) = self { Some(run) } else { None }
    }

    /// What tells one from another, whatever the type of the value there.
    pub fn place(self) -> Place {
        match self {
            Self::ClientSlot(slot) => Place::Slot(Slot::Client(slot)),
            Self::Reg(FixedRun { start, .. }) => Place::Reg(start),
        }
    }
}

/// A moment at which values may have to change their places, although they are no operands.
#[derive(Clone, Copy)]
pub struct Clobber {
    /// The gap between its instruction's uses and defs.
    pub point: Point,
    pub call: PackedOption<CallId>,
    pub frequency: f32,
    /// What the client says of the instruction. Lowering turns that into the next three.
    pub effects: Effects,
    /// It reads the backing store of each value that has one of these flags.
    pub reads: ValueFlags,
    /// It may change such values in their backing stores, so none stays in a register.
    pub changes: ValueFlags,
    /// It may change such values in whichever place they have, so any other copy goes stale.
    pub updates: ValueFlags,
}

impl Clobber {
    pub fn uses_watched_values(&self) -> bool {
        self.effects.contains(Effects::READS_HOMES)
    }
}

bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Effects: u8 {
        const READS_HOMES = 1;
        const WRITES_HOMES = 1 << 1;
        const SAFEPOINT = 1 << 2;
        const ROOTS_IN_REGISTERS = 1 << 3;
        const RETURNS_TWICE = 1 << 4;
    }
}

impl Effects {
    #[inline(always)]
    pub fn of(function: &impl Function, inst: Inst) -> Self {
        let on_homes = match function.home_access(inst) {
            HomeAccess::None => Self::empty(),
            HomeAccess::Reads => Self::READS_HOMES,
            HomeAccess::Writes => Self::READS_HOMES | Self::WRITES_HOMES,
        };
        let on_references = match function.safepoint(inst) {
            None => Self::empty(),
            Some(Safepoint::Slots) => Self::SAFEPOINT,
            Some(Safepoint::SlotsOrRegisters) => Self::SAFEPOINT | Self::ROOTS_IN_REGISTERS,
        };
        on_homes
            | on_references
            | if function.returns_twice(inst) { Self::RETURNS_TWICE } else { Self::empty() }
    }
}

/// A terminator's def on one of its edges, and the value that stands for it until the edge is taken.
#[derive(Clone, Copy)]
pub struct EdgeDef {
    pub edge: EdgeId,
    pub value: ValueId,
    pub stand_in: ValueId,
}

#[derive(Clone, Copy)]
pub struct WishedTie {
    pub def: Point,
    pub input: Point,
    /// What any other place costs.
    pub price: f32,
}
