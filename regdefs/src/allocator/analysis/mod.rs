//! What can be known of a lowered function before anything is placed. No analysis changes the function.

mod classes;
mod edge_defs;
mod liveness;
mod ranges;
mod references;
mod usage;
mod uses;
mod webs;

pub use self::classes::Classes;
pub use self::edge_defs::kept_on_other_edges;
pub use self::liveness::{LiveIn, Liveness};
pub use self::ranges::Segment;
pub use self::references::References;
pub use self::usage::{Usage, usage};
pub use self::uses::{Pin, Uses};
pub use self::webs::{Link, WebId, Webs};
use super::flags::{Anchor, Flags, Harm};
use super::lir::{Edge, Lir, ValueId};
use super::regfile::{Mask, Prices, Rank, RegisterFile, TypeInfo};

/// The function and its analyses, which is what the later phases read.
#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub file: &'a RegisterFile,
    pub lir: &'a Lir,
    pub classes: &'a Classes,
    pub liveness: &'a Liveness,
    pub uses: &'a Uses,
    pub webs: &'a Webs,
    pub references: &'a References,
    /// Only if the function reads a register that some edit destroys.
    pub flags: Option<&'a Flags<'a>>,
}

impl<'a> Facts<'a> {
    #[inline(always)]
    pub fn type_of(&self, value: ValueId) -> &'a TypeInfo {
        self.file.ty(self.lir.values[value].ty)
    }

    #[inline(always)]
    pub fn prices(&self, value: ValueId) -> Prices {
        self.file.prices(self.lir.values[value].ty)
    }

    /// What it costs to bring a value that is in no register back into one.
    #[inline(always)]
    pub fn reload_price(&self, value: ValueId) -> f32 {
        if self.lir.is_constant(value) { self.prices(value).remat() } else { self.prices(value).load }
    }

    /// The registers that a value takes from this start.
    #[inline(always)]
    pub fn run<const W: usize>(&self, value: ValueId, start: Rank) -> Mask<W> {
        self.lir.run(self.file, value, start)
    }

    /// Those of `starts` from which the value lies wholly in `room`.
    #[inline(always)]
    pub fn fitting<const W: usize>(&self, value: ValueId, starts: Mask<W>, room: Mask<W>) -> Mask<W> {
        self.lir.fitting(self.file, value, starts, room)
    }

    #[inline(always)]
    pub fn preferred<const W: usize>(&self, value: ValueId) -> Mask<W> {
        self.file.set(self.classes.of(self.file, self.lir, value).preferred)
    }

    /// The starts of the value's preferred and alternate classes.
    #[inline(always)]
    pub fn acceptable<const W: usize>(&self, value: ValueId) -> Mask<W> {
        self.file.set(self.classes.of(self.file, self.lir, value).alternate)
    }

    /// The starts that the value may enter although no operand asks for them there.
    #[inline(always)]
    pub fn unasked<const W: usize>(&self, value: ValueId) -> Mask<W> {
        self.file.set(self.type_of(value).unasked) | self.preferred(value)
    }

    /// Each parameter of the edge's target that is read, with its argument.
    #[inline(always)]
    pub fn passed(&self, edge: &Edge) -> impl Iterator<Item = (ValueId, ValueId)> {
        self.uses.passed(self.lir, edge)
    }

    #[inline(always)]
    pub fn is_conservative(&self, value: ValueId) -> bool {
        self.liveness.global(value).is_some_and(|global| self.liveness.is_conservative(global))
    }

    #[inline(always)]
    pub fn are_flags_live(&self, anchor: Anchor) -> bool {
        self.flags.is_some_and(|flags| flags.facts.are_live(anchor))
    }

    /// Whether the usual form of an edit would destroy live flags.
    #[inline(always)]
    pub fn harms_flags(&self, edit: crate::Edit, anchor: Anchor) -> bool {
        self.flags.is_some_and(|flags| flags.facts.harm(edit, anchor) != Harm::None)
    }

    /// Whether one of the client's values belongs to a web.
    pub fn web_has(&self, web: WebId, value: crate::Value) -> bool {
        self.webs.range(web).iter().any(|segment| self.lir.values[segment.value].client == value.index)
    }

    pub fn client(&self, value: ValueId) -> crate::Value {
        self.lir.client_value(value)
    }
}
