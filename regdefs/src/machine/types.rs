//! Where a value of each type may lie, and whether it survives a call there.
//!
//! A value lies in a run of consecutive registers, and is named by the run's *start*.

use super::tables::{Placement, TypeData};
use crate::{Class, Kind, Reg, RegSet, SlotShape, Target, Type};

impl<const W: usize> Target<W> {
    /// The size of a type in this mode; the least size, if it is scalable.
    #[inline]
    pub const fn type_bits(&self, ty: Type) -> u32 {
        self.type_data(ty).bits
    }

    /// The room that a value of this type takes in memory.
    #[inline]
    pub const fn slot_shape(&self, ty: Type) -> SlotShape {
        self.type_data(ty).slot
    }

    /// Whether a value's highest bits come first, in memory and in a run.
    #[inline]
    pub const fn is_big_endian(&self) -> bool {
        self.data().big_endian
    }

    /// Every start whose run exists in this mode with these features, fixed registers included.
    pub const fn fits(&self, ty: Type) -> RegSet<W> {
        self.starts_within(self.present, ty)
    }

    /// The starts whose whole run is allocatable and in the class, less those that an operand must name.
    pub const fn starts(&self, class: Class, ty: Type) -> RegSet<W> {
        self.offered_within(self.machine.members(class).intersection(self.allocatable()), ty)
    }

    /// The starts whose whole run exists and is in `regs`.
    pub const fn starts_within(&self, regs: RegSet<W>, ty: Type) -> RegSet<W> {
        self.select_starts(regs, ty, true)
    }

    /// Less those that an operand must name.
    const fn offered_within(&self, regs: RegSet<W>, ty: Type) -> RegSet<W> {
        self.select_starts(regs, ty, false)
    }

    const fn select_starts(&self, regs: RegSet<W>, ty: Type, with_named_only: bool) -> RegSet<W> {
        let regs = regs.intersection(self.present);
        let placements = self.type_data(ty).placements;
        let (mut found, mut taken) = (RegSet::EMPTY, RegSet::EMPTY);
        each!(at in 0..placements.len() => {
            let starts = self.usable_starts(&placements[at]).difference(taken);
            if with_named_only || !placements[at].named_only {
                found = found.union(starts.intersection(regs.runs(placements[at].span)));
            }
            taken = taken.union(starts);
        });
        found
    }

    /// The only one of [`starts`](Self::starts), if there is just one. GCC's `ira_class_singleton`.
    pub const fn singleton(&self, class: Class, ty: Type) -> Option<Reg> {
        let starts = self.starts(class, ty);
        if starts.len() == 1 { starts.first() } else { None }
    }

    /// How many registers a value takes when it starts at `start`; 0 if it does not [fit](Self::fits) there.
    #[inline]
    pub const fn span<K: Kind>(&self, ty: Type, start: Reg<K>) -> usize {
        self.machine.0.catalog.expect_own::<K>();
        match self.placement(ty, start.index()) {
            Some(placement) => placement.span,
            None => 0,
        }
    }

    /// The registers that a value takes when it starts at `start`; none if it does not [fit](Self::fits) there.
    pub fn run<K: Kind>(&self, ty: Type, start: Reg<K>) -> RegSet<W> {
        (start.index()..start.index() + self.span(ty, start)).map(Reg::from_index).collect()
    }

    /// The type's own default class if it has a start there, else `GENERAL_REGS` likewise, else `ALL_REGS`.
    pub const fn default_class(&self, ty: Type) -> Class {
        match self.narrow_default_class(ty) {
            Some(class) => class,
            None => Class::in_machine(self.machine.fingerprint(), self.machine.0.all_class),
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
        let TypeData { placements, slot, .. } = self.type_data(ty);
        let (mut clobbered, mut taken) = (RegSet::EMPTY, RegSet::EMPTY);
        each!(at in 0..placements.len() => {
            let starts = self.usable_starts(&placements[at]).difference(taken);
            clobbered = clobbered.union(starts.difference(self.surviving(&placements[at], slot.scalable)));
            taken = taken.union(starts);
        });
        clobbered
    }

    const fn ordinary_starts(&self, ty: Type) -> RegSet<W> {
        let clear = self.offered_within(self.allocatable().difference(self.on_request()), ty);
        if clear.is_empty() { self.offered_within(self.allocatable(), ty) } else { clear }
    }

    const fn own_class(&self, ty: Type) -> Option<u16> {
        let classes = self.type_data(ty).classes;
        each!(at in 0..classes.len() => if self.has_features(classes[at].0) {
            return Some(classes[at].1);
        });
        None
    }

    const fn narrow_default_class(&self, ty: Type) -> Option<Class> {
        let candidates = [self.own_class(ty), self.machine.0.general_class];
        each!(at in 0..candidates.len() => if let Some(class) = self.machine.listed_class(candidates[at])
            && !self.starts(class, ty).is_empty()
        {
            return Some(class);
        });
        None
    }

    /// The registers from which a run of this shape lies wholly in bits that a call keeps.
    const fn surviving(&self, placement: &Placement<W>, scalable: bool) -> RegSet<W> {
        let Placement { span, part_bits, last_bits, .. } = *placement;
        let kept = self.present.difference(self.call_used());
        let (mut starts, mut holds_part, mut partly_kept) = (kept.runs(span), kept, self.partly_kept());
        while let Some(reg) = partly_kept.first() {
            partly_kept.remove(reg);
            let bits = self.kept_bits(reg);
            if scalable || bits < part_bits {
                holds_part.remove(reg);
            }
            if (scalable || bits < last_bits) && reg.index() + 1 >= span {
                starts.remove(Reg::from_index(reg.index() + 1 - span));
            }
        }
        if span > 1 { starts.intersection(holds_part.runs(span - 1)) } else { starts }
    }

    #[inline]
    const fn placement(&self, ty: Type, start: usize) -> Option<&'static Placement<W>> {
        let placements = self.type_data(ty).placements;
        each!(at in 0..placements.len() => {
            let placement = &placements[at];
            if placement.starts.has(start)
                && self.has_features(placement.features)
                && self.present.contains(Reg::<()>::pack(start, placement.span, 0))
            {
                return Some(placement);
            }
        });
        None
    }

    const fn usable_starts(&self, placement: &Placement<W>) -> RegSet<W> {
        if !self.has_features(placement.features) {
            return RegSet::EMPTY;
        }
        placement.starts.intersection(self.present.runs(placement.span))
    }

    #[inline]
    const fn type_data(&self, ty: Type) -> &'static TypeData<W> {
        &self.data().types[self.machine.type_position(ty)]
    }
}
