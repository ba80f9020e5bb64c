//! What to call a register that holds a value, in the mode in force.

use crate::{Kind, Machine, Reg, Target, Type};

impl<const W: usize> Machine<W> {
    /// Whether a value in its register lies elsewhere than in this view, as `ah` is above `al`.
    ///
    /// A view at an offset is not upper if no other part of its register has a lower name: PowerPC keeps
    /// scalars in `f1`, the high half of `vs1`.
    #[inline]
    pub const fn is_upper<K: Kind>(self, reg: Reg<K>) -> bool {
        self.0.catalog.upper.at(self.0.catalog.item(reg)) != 0
    }
}

impl<const W: usize> Target<W> {
    /// The narrowest view, or else the register, that holds all of a value of this type from this start.
    ///
    /// `None` if the type does not [fit](Self::fits) there, or if this target has no name for its run.
    pub const fn view<K: Kind>(&self, ty: Type, start: Reg<K>) -> Option<Reg> {
        let (catalog, span) = (self.machine.0.catalog, self.span(ty, start));
        if span == 0 {
            return None;
        }
        let mut best = if span == 1 { Some(Reg::from_index(start.index())) } else { None };
        let mut next = catalog.next.get(start.index());
        while let Some(item) = next {
            let view: Reg = catalog.reg(item as usize);
            let holds_value = view.count() == span
                && self.bits(view) >= self.type_bits(ty)
                && (self.is_scalable(view) || !self.slot_shape(ty).scalable);
            // A register has the name of its widest form, so a view of equal width suits the value better.
            let is_better = match best {
                Some(best) if best.is_view() => self.bits(view) < self.bits(best),
                _ => true,
            };
            if holds_value && is_better && self.exists(view) && !self.machine.is_upper(view) {
                best = Some(view);
            }
            next = catalog.next.get(item as usize);
        }
        best
    }

    /// A register, or the view that is all of it in a mode that narrows it: `eax` in 32-bit mode.
    #[cfg(feature = "alloc")]
    pub(crate) fn whole_view(&self, reg: Reg) -> Reg {
        let (catalog, bits) = (self.machine.0.catalog, self.bits(reg));
        if self.machine.0.modes.iter().all(|mode| mode.bits.at(reg.index()) as u32 <= bits) {
            return reg;
        }
        let next = |item: usize| catalog.next.get(item).map(|next| next as usize);
        let mut views =
            core::iter::successors(next(reg.index()), |&item| next(item)).map(|item| catalog.reg(item));
        let is_whole = |&view: &Reg| view.count() == 1 && self.bits(view) == bits && self.offset(view) == 0;
        views.find(|view| is_whole(view) && self.exists(*view)).unwrap_or(reg)
    }

    /// As [`Reg::to`], but only what [exists](Self::exists) in this target: no `sil` in 32-bit mode.
    pub const fn view_as<To: Kind>(&self, reg: Reg<impl Kind>) -> Option<Reg<To>> {
        match reg.to::<To>() {
            Some(view) if self.exists(view) => Some(view),
            _ => None,
        }
    }
}
