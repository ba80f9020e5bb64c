//! A target's types: where a value of each may lie, what to call it there, and what it costs to move.

use super::Target;
use crate::machine::edit_rules::{At, Known, MoveRules, cost_of};
use crate::machine::placements::{Kept, Placements};
use crate::machine::views;
use crate::{Class, EditRule, Kind, Reg, RegSet, SlotShape, Type};

impl<const W: usize> Target<W> {
    /// The size of a type in this mode; the least size, if it is scalable.
    #[inline]
    pub const fn type_bits(&self, ty: Type) -> u32 {
        self.placements(ty).data().bits
    }

    /// The room that a value of this type takes in memory.
    #[inline]
    pub const fn slot_shape(&self, ty: Type) -> SlotShape {
        self.placements(ty).data().slot
    }

    /// Its alignment in a struct, if the description gives one.
    #[inline]
    pub(crate) const fn stated_member_align(&self, ty: Type) -> Option<u32> {
        self.placements(ty).data().member_align
    }

    /// Whether a value's highest bits come first, in memory and in a run.
    #[inline]
    pub const fn is_big_endian(&self) -> bool {
        self.data().big_endian
    }

    /// Every start whose run exists in this mode with these features, fixed registers included. GCC's
    /// `TARGET_HARD_REGNO_MODE_OK`.
    pub const fn fits(&self, ty: Type) -> RegSet<W> {
        self.starts_within(self.present(), ty)
    }

    /// The starts whose whole run is allocatable and in the class, less those that an operand must name.
    ///
    /// In GCC, the class less `ira_prohibited_class_mode_regs` and `ira_exclude_class_mode_regs`.
    pub const fn starts(&self, class: Class, ty: Type) -> RegSet<W> {
        self.placements(ty).offered_within(self.machine().members(class).intersection(self.allocatable()))
    }

    /// The starts whose whole run exists and is in `regs`.
    pub const fn starts_within(&self, regs: RegSet<W>, ty: Type) -> RegSet<W> {
        self.placements(ty).starts_within(regs)
    }

    /// The only one of [`starts`](Self::starts), if there is just one. GCC's `ira_class_singleton`.
    pub const fn singleton(&self, class: Class, ty: Type) -> Option<Reg> {
        let starts = self.starts(class, ty);
        if starts.len() == 1 { starts.first() } else { None }
    }

    /// How many registers a value takes when it starts at `start`; 0 if it does not [fit](Self::fits) there.
    /// GCC's `hard_regno_nregs`.
    #[inline]
    pub const fn span<K: Kind>(&self, ty: Type, start: Reg<K>) -> usize {
        self.placements(ty).span(start)
    }

    /// The registers that a value takes when it starts at `start`; none if it does not [fit](Self::fits) there.
    pub fn run<K: Kind>(&self, ty: Type, start: Reg<K>) -> RegSet<W> {
        (start.index()..start.index() + self.span(ty, start)).map(Reg::from_index).collect()
    }

    /// The type's own default class if it has a start there, else `GENERAL_REGS` likewise, else `ALL_REGS`.
    pub const fn default_class(&self, ty: Type) -> Class {
        match self.narrow_default_class(ty) {
            Some(class) => class,
            None => Class::in_machine(self.machine().fingerprint(), self.machine().0.all_class),
        }
    }

    /// Where a value goes unless an instruction asks for a class: the starts of
    /// [`default_class`](Self::default_class), with the [unasked](Self::unasked_starts) ones for its last resort.
    pub const fn default_starts(&self, ty: Type) -> RegSet<W> {
        match self.narrow_default_class(ty) {
            Some(class) => self.starts(class, ty),
            None => self.ordinary_starts(ty),
        }
    }

    /// The registers that a value enters only where an operand asks for them, such as the x87's.
    #[inline]
    pub const fn on_request(&self) -> RegSet<W> {
        self.data().on_request
    }

    /// Where the allocator may put a value of its own accord: the allocatable starts that are clear of
    /// [`on_request`](Self::on_request), or all if none is, and the type's default class.
    pub const fn unasked_starts(&self, ty: Type) -> RegSet<W> {
        self.ordinary_starts(ty).union(self.default_starts(ty))
    }

    /// The starts from which a value does not survive a call.
    pub const fn clobbered(&self, ty: Type) -> RegSet<W> {
        let regs = self.present().difference(self.call_used());
        let low_bits = self.rules.kept_bits.as_flattened();
        self.placements(ty).clobbered(&Kept { regs, partly: self.partly_kept(), low_bits })
    }

    /// The narrowest view, or else the register, that holds all of a value of this type from this start.
    ///
    /// `None` if the type does not [fit](Self::fits) there, or if this target has no name for its run.
    #[inline]
    pub const fn view<K: Kind>(&self, ty: Type, start: Reg<K>) -> Option<Reg> {
        views::holding(&self.hardware, ty, start)
    }

    /// As [`view`](Self::view), for `count` registers of a value's run, from the one at offset `first`. Where
    /// they have no name together, it is the first of them.
    #[inline]
    pub const fn part_view<K: Kind>(&self, ty: Type, start: Reg<K>, first: usize, count: usize) -> Reg {
        let reg = Reg::from_index(start.index() + first);
        let (_, bits) = self.part_bits(ty, start, first, count);
        match views::narrowest(&self.hardware, reg, count, bits, self.slot_shape(ty).scalable) {
            Some(view) => view,
            None => reg,
        }
    }

    /// How many of a value's bits lie before those registers, and how many in them.
    #[inline]
    pub const fn part_bits<K: Kind>(
        &self,
        ty: Type,
        start: Reg<K>,
        first: usize,
        count: usize,
    ) -> (u32, u32) {
        self.placements(ty).part_bits(start, first, count)
    }

    /// As [`Reg::to`], but only what [exists](Self::exists) in this target: no `sil` in 32-bit mode.
    pub const fn view_as<To: Kind>(&self, reg: Reg<impl Kind>) -> Option<Reg<To>> {
        match reg.to::<To>() {
            Some(view) if self.exists(view) => Some(view),
            _ => None,
        }
    }

    /// The cost of copying a value between two of its starts. `None` if no one edit does it.
    pub const fn move_cost<A: Kind, B: Kind>(&self, ty: Type, from: Reg<A>, to: Reg<B>) -> Option<u32> {
        cost_of(self.move_rule(ty, from, to))
    }

    /// The cost of loading a value into one of its starts. `None` if no one edit does it.
    pub const fn load_cost<K: Kind>(&self, ty: Type, to: Reg<K>) -> Option<u32> {
        cost_of(self.load_rule(ty, to))
    }

    /// The cost of storing a value from one of its starts. `None` if no one edit does it.
    pub const fn store_cost<K: Kind>(&self, ty: Type, from: Reg<K>) -> Option<u32> {
        cost_of(self.store_rule(ty, from))
    }

    /// How a value is copied between two of its starts. `None` if no one edit does it.
    #[inline]
    pub const fn move_rule<A: Kind, B: Kind>(
        &self,
        ty: Type,
        from: Reg<A>,
        to: Reg<B>,
    ) -> Option<EditRule<W>> {
        self.move_rules().for_move(ty, from, to)
    }

    /// How a value is loaded into one of its starts. `None` if no one edit does it.
    #[inline]
    pub const fn load_rule<K: Kind>(&self, ty: Type, to: Reg<K>) -> Option<EditRule<W>> {
        self.move_rules().for_load(ty, to)
    }

    /// How a value is stored from one of its starts. `None` if no one edit does it.
    #[inline]
    pub const fn store_rule<K: Kind>(&self, ty: Type, from: Reg<K>) -> Option<EditRule<W>> {
        self.move_rules().for_store(ty, from)
    }

    /// How a constant is made at one of its type's starts. The function says at which it can be.
    #[inline]
    pub const fn constant_rule<K: Kind>(&self, ty: Type, to: Reg<K>) -> EditRule<W> {
        self.move_rules().for_constant(ty, to)
    }

    /// The starts to which one instruction copies a value from this start: those that have a
    /// [`move_cost`](Self::move_cost), and whose run is clear of the source's. Fixed ones are included.
    pub const fn move_destinations<K: Kind>(&self, ty: Type, from: Reg<K>) -> RegSet<W> {
        let others = self.placements(ty).starts_apart_from(from);
        self.move_rules().other_ends(ty, Known::Source, At::Start(from.index()), others)
    }

    /// The starts from which one instruction copies a value to this start, likewise.
    pub const fn move_sources<K: Kind>(&self, ty: Type, to: Reg<K>) -> RegSet<W> {
        let others = self.placements(ty).starts_apart_from(to);
        self.move_rules().other_ends(ty, Known::Destination, At::Start(to.index()), others)
    }

    /// The starts that have a [`load_cost`](Self::load_cost).
    pub const fn loadable(&self, ty: Type) -> RegSet<W> {
        self.move_rules().other_ends(ty, Known::Source, At::Memory, self.fits(ty))
    }

    /// The starts that have a [`store_cost`](Self::store_cost).
    pub const fn storable(&self, ty: Type) -> RegSet<W> {
        self.move_rules().other_ends(ty, Known::Destination, At::Memory, self.fits(ty))
    }

    /// Every register that some rule in force [destroys](EditRule::destroys). On most targets there is none.
    pub const fn destroyed_by_edits(&self) -> RegSet<W> {
        self.move_rules().destroyed(true)
    }

    /// Those of them that a rule with no sparing form destroys.
    #[cfg(feature = "alloc")]
    pub(crate) const fn destroyed_with_no_other_form(&self) -> RegSet<W> {
        self.move_rules().destroyed(false)
    }

    /// A register, or the view that is all of it in a mode that narrows it: `eax` in 32-bit mode.
    #[cfg(feature = "alloc")]
    pub(crate) fn whole_view(&self, reg: Reg) -> Reg {
        views::whole(&self.hardware, reg)
    }

    const fn ordinary_starts(&self, ty: Type) -> RegSet<W> {
        let clear = self.placements(ty).offered_within(self.allocatable().difference(self.on_request()));
        if clear.is_empty() { self.placements(ty).offered_within(self.allocatable()) } else { clear }
    }

    const fn narrow_default_class(&self, ty: Type) -> Option<Class> {
        let candidates = [self.placements(ty).own_class(), self.machine().0.general_class];
        each!(at in 0..candidates.len() => if let Some(class) = self.machine().listed_class(candidates[at])
            && !self.starts(class, ty).is_empty()
        {
            return Some(class);
        });
        None
    }

    #[inline]
    const fn placements(&self, ty: Type) -> Placements<'_, W> {
        Placements::of(ty, &self.hardware)
    }

    #[inline]
    const fn move_rules(&self) -> MoveRules<'_, W> {
        MoveRules::of(&self.hardware)
    }
}
