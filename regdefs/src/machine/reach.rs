//! Which addresses a load or a store reaches, by the forms in the description's `reach`.

use super::hardware::Hardware;
use super::placements::Placements;
use super::tables::Reach;
use crate::{Address, Kind, Offset, Reg, Type};

/// Whether one form takes the first and the last register of a value's run.
pub fn has_form_for<const W: usize, K: Kind>(
    hardware: &Hardware<W>,
    ty: Type,
    start: Reg<K>,
    address: Address,
) -> bool {
    let placements = Placements::of(ty, hardware);
    let (shape, span) = (placements.data().slot, placements.span(start).max(1) as u32);
    let last = address.offset + Offset::sized(shape.bytes - shape.bytes / span, shape.scalable);
    let fits = |form: &Reach<W>| {
        let is_step = |distance: i64| distance & i64::from(form.step - 1) == 0;
        form.types[ty.index() / 64] >> (ty.index() % 64) & 1 != 0
            && form.regs.has(start.index())
            && form.distance(address.offset).is_some_and(is_step)
            && form.distance(last).is_some()
    };
    has_form(hardware, address.base, fits)
}

/// Whether the range of any form has the address.
pub fn is_near<const W: usize>(hardware: &Hardware<W>, address: Address) -> bool {
    has_form(hardware, address.base, |form| form.distance(address.offset).is_some())
}

/// A description without `reach` reaches everything.
fn has_form<const W: usize>(hardware: &Hardware<W>, base: Reg, fits: impl Fn(&Reach<W>) -> bool) -> bool {
    let forms = hardware.data().frame.reach;
    let is_open = |form: &Reach<W>| form.bases.has(base.index()) && hardware.has_features(form.features);
    forms.is_empty() || forms.iter().any(|form| is_open(form) && fits(form))
}

impl<const W: usize> Reach<W> {
    /// The offset in this form's unit, if it has no other part and lies within the form's range.
    fn distance(&self, Offset { bytes, scalable }: Offset) -> Option<i64> {
        let (own, other) = if self.scalable { (scalable, bytes) } else { (bytes, scalable) };
        (other == 0 && (self.least.into()..=self.greatest.into()).contains(&own)).then_some(own)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_form_takes_only_offsets_of_its_own_unit_and_range() {
        let (regs, bases) = (crate::RegSet::<1>::EMPTY, crate::RegSet::EMPTY);
        let form = Reach {
            features: 0,
            types: [0; 4],
            regs,
            bases,
            least: -8,
            greatest: 7,
            step: 1,
            scalable: false,
        };
        assert_eq!(
            [-9, -8, 7, 8].map(|bytes| form.distance(Offset::of(bytes))),
            [None, Some(-8), Some(7), None]
        );
        assert_eq!(form.distance(Offset { bytes: 1, scalable: 1 }), None);
        assert_eq!(Reach { scalable: true, ..form }.distance(Offset::sized(4, true)), Some(4));
    }
}
