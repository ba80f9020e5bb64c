//! What to call a register that holds a value, in the mode in force.

use super::hardware::Hardware;
use super::placements::Placements;
use crate::{Kind, Machine, Reg, Type};

impl<const W: usize> Machine<W> {
    /// As [`Reg::to`], for a bank or kind of view that is given by its name in the description.
    pub fn view_of_kind<K: Kind>(self, kind: &str, reg: Reg<K>) -> Option<Reg> {
        let catalog = self.0.catalog;
        let kind = catalog.kinds.iter().find(|each| each.name == kind)?;
        let item = self.registers().contains(reg).then(|| kind.starting_at.get(reg.index()))??;
        Some(catalog.reg(item as usize))
    }
}

/// The narrowest view, or else the register, that holds all of a value of this type from this start.
pub const fn holding<const W: usize, K: Kind>(
    hardware: &Hardware<W>,
    ty: Type,
    start: Reg<K>,
) -> Option<Reg> {
    let placements = Placements::of(ty, hardware);
    let ty = placements.data();
    narrowest(hardware, start.any(), placements.span(start), ty.bits, ty.slot.scalable)
}

/// The narrowest view, or else the register, that is a run of this length and holds so many bits.
pub const fn narrowest<const W: usize>(
    hardware: &Hardware<W>,
    start: Reg,
    span: usize,
    bits: u32,
    scalable: bool,
) -> Option<Reg> {
    let catalog = hardware.machine().0.catalog;
    let mut best = if span == 1 { Some(Reg::from_index(start.index())) } else { None };
    let mut next = catalog.next.get(start.index());
    while let Some(item) = next {
        let view: Reg = catalog.reg(item as usize);
        let holds_value =
            view.count() == span && hardware.bits(view) >= bits && (hardware.is_scalable(view) || !scalable);
        // A register has the name of its widest form, so a view of equal width suits the value better.
        let is_better = match best {
            Some(best) if best.is_view() => hardware.bits(view) < hardware.bits(best),
            _ => true,
        };
        if holds_value && is_better && hardware.exists(view) && !hardware.machine().is_upper(view) {
            best = Some(view);
        }
        next = catalog.next.get(item as usize);
    }
    best
}

/// A register, or the view that is all of it in a mode that narrows it: `eax` in 32-bit mode.
#[cfg(feature = "alloc")]
pub fn whole<const W: usize>(hardware: &Hardware<W>, reg: Reg) -> Reg {
    let catalog = hardware.machine().0.catalog;
    let bits = hardware.bits(reg);
    if hardware.machine().0.modes.iter().all(|mode| mode.bits.at(reg.index()) as u32 <= bits) {
        return reg;
    }
    let next = |item: usize| catalog.next.get(item).map(|next| next as usize);
    let mut views =
        core::iter::successors(next(reg.index()), |&item| next(item)).map(|item| catalog.reg(item));
    let is_whole =
        |&view: &Reg| view.count() == 1 && hardware.bits(view) == bits && hardware.offset(view) == 0;
    views.find(|view| is_whole(view) && hardware.exists(*view)).unwrap_or(reg)
}
