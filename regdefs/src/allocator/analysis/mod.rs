//! What can be known of a lowered function before anything is placed. No analysis changes the function, but
//! that `segments` marks the ops at which globals die.

mod classes;
mod dataflow;
mod globals;
mod liveness;
mod ranges;
mod segments;
mod usage;
mod uses;
mod webs;

use alloc::boxed::Box;

use self::classes::{ClassChoice, Classes};
pub use self::liveness::{LiveIn, Liveness};
pub use self::ranges::Segment;
pub use self::segments::Segments;
pub use self::usage::{Usage, usage};
pub use self::uses::Uses;
pub use self::webs::{Link, WebId, Webs};
use super::flags::{Anchor, FlagFacts, Harm};
use super::lir::{Lir, Point, ValueId};
use super::regfile::{Mask, Prices, Rank, RegisterFile, TypeInfo};
use super::table::PackedOption;
use crate::Error;

/// The target, the function and its analyses, which is what the later phases read. They are held by value, so that
/// one pointer reaches every table.
#[derive(Default)]
pub struct Facts {
    pub file: RegisterFile,
    pub lir: Lir,
    classes: Classes,
    pub uses: Uses,
    pub liveness: Liveness,
    pub segments: Segments,
    pub webs: Webs,
    /// Only if the function reads a register that some edit destroys.
    pub flags: Option<Box<dyn FlagFacts + Send + Sync>>,
    /// Whether one edit, which may stand anywhere, joins each register of each value to every other and to memory.
    pub has_only_direct_moves: bool,
}

/// The analyses, in order. Each needs the function to have been read.
impl Facts {
    pub fn find_live_ranges(&mut self) -> Result<(), Error> {
        self.uses.summarise(&self.lir);
        self.liveness.solve(&self.lir, &self.uses)?;
        self.segments.find(&mut self.lir, &self.liveness, &mut self.uses)
    }

    pub fn analyse<const W: usize>(&mut self) -> Result<(), Error> {
        let is_direct =
            |&ty| self.file.set::<W>(self.file.ty(ty).direct) == self.file.set(self.file.ty(ty).starts);
        self.has_only_direct_moves = self.flags.is_none() && self.lir.types.iter().all(is_direct);
        self.classes.choose::<W>(&self.file, &self.lir);
        self.find_live_ranges()?;
        self.webs.coalesce(&self.lir, &self.liveness, &self.segments);
        self.uses.list_pins::<W>(&self.file, &self.lir);
        Ok(())
    }
}

impl Facts {
    #[inline]
    pub fn flags(&self) -> Option<&(dyn FlagFacts + Send + Sync)> {
        self.flags.as_deref()
    }

    #[inline]
    pub fn classes_of(&self, value: ValueId) -> ClassChoice {
        self.classes.of(&self.file, &self.lir, value)
    }

    #[inline]
    pub fn type_of(&self, value: ValueId) -> &TypeInfo {
        self.file.ty(self.lir.values[value].ty)
    }

    #[inline]
    pub fn prices(&self, value: ValueId) -> Prices {
        self.file.prices(self.lir.values[value].ty)
    }

    /// See [`Uses::goal`].
    #[inline]
    pub fn goal<const W: usize>(&self, point: Point) -> PackedOption<Point> {
        self.uses.goal::<W>(&self.file, &self.lir, point)
    }

    /// How often a point is passed.
    #[inline]
    pub fn frequency_at(&self, point: Point) -> f32 {
        self.lir.blocks[self.lir.ops[point].block].frequency
    }

    /// What it costs to bring a value that is in no register back into one.
    #[inline]
    pub fn reload_price(&self, value: ValueId) -> f32 {
        if self.lir.is_constant(value) { self.prices(value).remat() } else { self.prices(value).load }
    }

    /// The registers that a value takes from this start.
    #[inline]
    pub fn run<const W: usize>(&self, value: ValueId, start: Rank) -> Mask<W> {
        self.lir.run(&self.file, value, start)
    }

    /// Those of `starts` from which the value lies wholly in `room`.
    #[inline]
    pub fn fitting<const W: usize>(&self, value: ValueId, starts: Mask<W>, room: Mask<W>) -> Mask<W> {
        self.lir.fitting(&self.file, value, starts, room)
    }

    #[inline]
    pub fn preferred<const W: usize>(&self, value: ValueId) -> Mask<W> {
        self.file.set(self.classes_of(value).preferred)
    }

    /// The starts of the value's preferred and alternate classes.
    #[inline]
    pub fn acceptable<const W: usize>(&self, value: ValueId) -> Mask<W> {
        self.file.set(self.classes_of(value).alternate)
    }

    /// The starts that the value may enter although no operand asks for them there.
    #[inline]
    pub fn unasked<const W: usize>(&self, value: ValueId) -> Mask<W> {
        self.file.set(self.type_of(value).unasked) | self.preferred(value)
    }

    #[inline]
    pub fn is_conservative(&self, value: ValueId) -> bool {
        self.liveness.global(value).is_some_and(|global| self.liveness.is_conservative(global))
    }

    #[inline]
    pub fn are_flags_live(&self, anchor: Anchor) -> bool {
        self.flags().is_some_and(|flags| flags.are_live(anchor))
    }

    /// Whether the usual form of an edit would destroy live flags.
    #[inline]
    pub fn harms_flags(&self, edit: crate::Edit, anchor: Anchor) -> bool {
        self.flags().is_some_and(|flags| flags.harm(edit, anchor) != Harm::None)
    }

    /// The web of one of the client's values, if that is a global.
    pub fn web_of_client(&self, value: crate::Value) -> Option<WebId> {
        self.webs.of(self.lir.values.entries().find(|(_, info)| info.client == value.index)?.0)
    }

    pub fn client(&self, value: ValueId) -> crate::Value {
        self.lir.client_value(value)
    }
}
