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
    let last = address.offset + last_register(hardware, ty, start);
    reaches_all(hardware) || form_for(hardware, ty, start.index(), address, last).is_some()
}

/// Whether the range of any form has the address.
pub fn is_near<const W: usize>(hardware: &Hardware<W>, address: Address) -> bool {
    reaches_all(hardware) || form_near(hardware, address).is_some()
}

/// Gives the same answers, and remembers the latest form that served, since a frame's addresses are much alike.
#[cfg(feature = "alloc")]
pub struct ReachMemo<'a, const W: usize> {
    hardware: &'a Hardware<W>,
    near: Window,
    /// Where a value of the type with this number is in reach, from each of these starts.
    reached: Window,
    ty: usize,
    starts: crate::RegSet<W>,
}

/// The offsets from `base` that are multiples of `step_mask + 1` and lie from `least` to `greatest`.
#[cfg(feature = "alloc")]
#[derive(Clone, Copy, Default)]
struct Window {
    base: Option<Reg>,
    least: i64,
    greatest: i64,
    step_mask: i64,
}

#[cfg(feature = "alloc")]
impl Window {
    #[inline]
    fn has(&self, Address { base, offset }: Address) -> bool {
        self.base == Some(base)
            && (offset.scalable | offset.bytes & self.step_mask) == 0
            && self.least <= offset.bytes
            && offset.bytes <= self.greatest
    }
}

#[cfg(feature = "alloc")]
impl<'a, const W: usize> ReachMemo<'a, W> {
    #[inline]
    pub fn new(hardware: &'a Hardware<W>) -> Self {
        Self {
            hardware,
            near: Window::default(),
            reached: Window::default(),
            ty: 0,
            starts: crate::RegSet::EMPTY,
        }
    }

    #[inline]
    pub fn is_near(&mut self, address: Address) -> bool {
        self.near.has(address) || self.find_near(address)
    }

    /// Whether both ends of so many bytes are near.
    pub fn covers(&mut self, start: Address, bytes: u32) -> bool {
        self.is_near(start) && self.is_near(start + Offset::of(i64::from(bytes) - 1))
    }

    #[inline]
    pub fn reaches(&mut self, ty: Type, start: Reg, address: Address) -> bool {
        (self.ty == ty.index() && self.starts.has(start.index()) && self.reached.has(address))
            || self.find_reaching(ty, start, address)
    }

    /// Whether any value in any of `regs` surely reaches each of these addresses. If not, it may still do so.
    #[inline]
    pub fn surely_reaches(
        &self,
        regs: crate::RegSet<W>,
        mut addresses: impl Iterator<Item = Address>,
    ) -> bool {
        let mut window = Window::default();
        reaches_all(self.hardware)
            || addresses.all(|address| {
                window.has(address) || {
                    window = self.sure_window(regs, address.base);
                    window.has(address)
                }
            })
    }

    fn sure_window(&self, regs: crate::RegSet<W>, base: Reg) -> Window {
        let mut forms = forms(self.hardware, base).filter(|form| regs.is_subset(form.regs));
        let window = forms.find_map(|form| {
            let greatest = i64::from(form.greatest) - i64::from(form.widest?);
            Some(Window { base: Some(base), least: form.least.into(), greatest, step_mask: 0 })
        });
        window.unwrap_or_default()
    }

    fn find_near(&mut self, address: Address) -> bool {
        let Some(form) = form_near(self.hardware, address) else { return reaches_all(self.hardware) };
        if !form.scalable {
            let base = Some(address.base);
            self.near =
                Window { base, least: form.least.into(), greatest: form.greatest.into(), step_mask: 0 };
        }
        true
    }

    fn find_reaching(&mut self, ty: Type, start: Reg, address: Address) -> bool {
        let hardware = self.hardware;
        let last = address.offset + last_register(hardware, ty, start);
        let Some(form) = form_for(hardware, ty, start.index(), address, last) else {
            return reaches_all(hardware);
        };
        let shape = Placements::of(ty, hardware).data().slot;
        if !form.scalable && !shape.scalable {
            // Another start may have a longer run, but none has a register past the value's end.
            let greatest = i64::from(form.greatest) - i64::from(shape.bytes);
            let step_mask = i64::from(form.step - 1);
            self.reached = Window { base: Some(address.base), least: form.least.into(), greatest, step_mask };
            self.ty = ty.index();
            self.starts = form.regs;
        }
        true
    }
}

/// A description without `reach` reaches everything.
fn reaches_all<const W: usize>(hardware: &Hardware<W>) -> bool {
    hardware.data().frame.reach.is_empty()
}

/// How far into a value the last register of its run lies.
fn last_register<const W: usize, K: Kind>(hardware: &Hardware<W>, ty: Type, start: Reg<K>) -> Offset {
    let placements = Placements::of(ty, hardware);
    let shape = placements.data().slot;
    let span = placements.span(start).max(1) as u32;
    Offset::sized(shape.bytes - shape.bytes / span, shape.scalable)
}

fn form_for<const W: usize>(
    hardware: &Hardware<W>,
    ty: Type,
    start: usize,
    address: Address,
    last: Offset,
) -> Option<&'static Reach<W>> {
    forms(hardware, address.base).find(|form| {
        let is_step = |distance: i64| distance & i64::from(form.step - 1) == 0;
        form.types[ty.index() / 64] >> (ty.index() % 64) & 1 != 0
            && form.regs.has(start)
            && form.distance(address.offset).is_some_and(is_step)
            && form.distance(last).is_some()
    })
}

fn form_near<const W: usize>(hardware: &Hardware<W>, address: Address) -> Option<&'static Reach<W>> {
    forms(hardware, address.base).find(|form| form.distance(address.offset).is_some())
}

fn forms<const W: usize>(hardware: &Hardware<W>, base: Reg) -> impl Iterator<Item = &'static Reach<W>> {
    let is_open =
        move |form: &&Reach<W>| form.bases.has(base.index()) && hardware.has_features(form.features);
    hardware.data().frame.reach.iter().filter(is_open)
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
            widest: None,
        };
        assert_eq!(
            [-9, -8, 7, 8].map(|bytes| form.distance(Offset::of(bytes))),
            [None, Some(-8), Some(7), None]
        );
        assert_eq!(form.distance(Offset { bytes: 1, scalable: 1 }), None);
        assert_eq!(Reach { scalable: true, ..form }.distance(Offset::sized(4, true)), Some(4));
    }
}
