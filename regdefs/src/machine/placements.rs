//! Where a value of one type may lie, and where it survives a call.
//!
//! A value lies in a run of consecutive registers, and is named by the run's *start*. A type has a list of
//! placements; at each start the first that has its features and its registers decides.

use super::hardware::Hardware;
use super::tables::{Placement, TypeData};
use crate::{Kind, Reg, RegSet, Type};

/// One type on some hardware.
#[derive(Clone, Copy)]
pub struct Placements<'a, const W: usize> {
    hardware: &'a Hardware<W>,
    data: &'static TypeData<W>,
}

/// What a call keeps.
pub struct Kept<'a, const W: usize> {
    /// The registers that it keeps wholly or in part, and those of them that it keeps only in part.
    pub regs: RegSet<W>,
    pub partly: RegSet<W>,
    /// Per register, how many low bits it keeps if only in part.
    pub low_bits: &'a [u16],
}

impl<'a, const W: usize> Placements<'a, W> {
    #[inline]
    pub const fn of(ty: Type, hardware: &'a Hardware<W>) -> Self {
        Self { hardware, data: &hardware.data().types[hardware.machine().type_position(ty)] }
    }

    #[inline]
    pub const fn data(self) -> &'static TypeData<W> {
        self.data
    }

    /// 0 if the type does not fit there.
    #[inline]
    pub const fn span<K: Kind>(self, start: Reg<K>) -> usize {
        match self.at(start) {
            Some(placement) => placement.span,
            None => 0,
        }
    }

    /// How many of a value's bits lie before register `first` of its run, and how many in `count` registers from there.
    #[inline]
    pub const fn part_bits<K: Kind>(self, start: Reg<K>, first: usize, count: usize) -> (u32, u32) {
        let Some(placement) = self.at(start) else { return (0, self.data.bits) };
        let before = first as u32 * placement.part_bits;
        match first + count < placement.span {
            true => (before, count as u32 * placement.part_bits),
            false => (before, self.data.bits.saturating_sub(before)),
        }
    }

    #[inline]
    const fn at<K: Kind>(self, start: Reg<K>) -> Option<&'static Placement<W>> {
        self.hardware.machine().0.catalog.expect_own::<K>();
        let placements = self.data.placements;
        let start = start.index();
        each!(at in 0..placements.len() => {
            let placement = &placements[at];
            if placement.starts.has(start)
                && self.hardware.has_features(placement.features)
                && self.hardware.present().contains(Reg::<()>::pack(start, placement.span, 0))
            {
                return Some(placement);
            }
        });
        None
    }

    /// The starts whose whole run exists and is in `regs`.
    pub const fn starts_within(self, regs: RegSet<W>) -> RegSet<W> {
        self.select_starts(regs, true)
    }

    /// Less those that an operand must name.
    pub const fn offered_within(self, regs: RegSet<W>) -> RegSet<W> {
        self.select_starts(regs, false)
    }

    /// The starts whose run exists and is clear of the run at `start`.
    pub const fn starts_apart_from<K: Kind>(self, start: Reg<K>) -> RegSet<W> {
        let mut rest = self.hardware.present();
        each!(offset in 0..self.span(start) => rest.remove(Reg::from_index(start.index() + offset)));
        self.starts_within(rest)
    }

    /// The position of the default class that the description gives the type, with these features.
    pub const fn own_class(self) -> Option<u16> {
        let classes = self.data.classes;
        each!(at in 0..classes.len() => if self.hardware.has_features(classes[at].0) {
            return Some(classes[at].1);
        });
        None
    }

    /// The starts from which a value lies at least partly in bits that are not kept.
    pub const fn clobbered(self, kept: &Kept<'_, W>) -> RegSet<W> {
        let placements = self.data.placements;
        let mut clobbered = RegSet::EMPTY;
        let mut taken = RegSet::EMPTY;
        each!(at in 0..placements.len() => {
            let starts = self.usable_starts(&placements[at]).difference(taken);
            clobbered = clobbered.union(starts.difference(surviving(&placements[at], self.data.slot.scalable, kept)));
            taken = taken.union(starts);
        });
        clobbered
    }

    const fn select_starts(self, regs: RegSet<W>, with_named_only: bool) -> RegSet<W> {
        let regs = regs.intersection(self.hardware.present());
        let placements = self.data.placements;
        let mut found = RegSet::EMPTY;
        let mut taken = RegSet::EMPTY;
        each!(at in 0..placements.len() => {
            let starts = self.usable_starts(&placements[at]).difference(taken);
            if with_named_only || !placements[at].named_only {
                found = found.union(starts.intersection(regs.runs(placements[at].span)));
            }
            taken = taken.union(starts);
        });
        found
    }

    const fn usable_starts(self, placement: &Placement<W>) -> RegSet<W> {
        if !self.hardware.has_features(placement.features) {
            return RegSet::EMPTY;
        }
        placement.starts.intersection(self.hardware.present().runs(placement.span))
    }
}

/// The registers from which a run of this shape lies wholly in bits that a call keeps.
const fn surviving<const W: usize>(
    placement: &Placement<W>,
    scalable: bool,
    kept: &Kept<'_, W>,
) -> RegSet<W> {
    let Placement { span, part_bits, last_bits, .. } = *placement;
    let mut starts = kept.regs.runs(span);
    let mut holds_part = kept.regs;
    let mut partly_kept = kept.partly;
    while let Some(reg) = partly_kept.first() {
        partly_kept.remove(reg);
        let bits = kept.low_bits[reg.index()] as u32;
        if scalable || bits < part_bits {
            holds_part.remove(reg);
        }
        if (scalable || bits < last_bits) && reg.index() + 1 >= span {
            starts.remove(Reg::from_index(reg.index() + 1 - span));
        }
    }
    if span > 1 { starts.intersection(holds_part.runs(span - 1)) } else { starts }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Where a pair survives if `r0` to `r3` are kept, but only 32 bits of `r2`.
    fn pairs(part_bits: u32, last_bits: u32, scalable: bool) -> u64 {
        let set = |word| RegSet::<1>::from_words([word]);
        let kept = Kept { regs: set(0b1111), partly: set(0b0100), low_bits: &[0, 0, 32, 0] };
        let pair =
            Placement { features: 0, starts: set(!0), span: 2, part_bits, last_bits, named_only: false };
        surviving(&pair, scalable, &kept).words()[0]
    }

    #[test]
    fn a_partly_kept_register_is_judged_by_the_part_that_it_holds() {
        assert_eq!(pairs(32, 32, false), 0b111);
        assert_eq!(pairs(64, 32, false), 0b011);
        assert_eq!(pairs(64, 64, false), 0b001);
        assert_eq!(pairs(32, 32, true), 0b001);
    }
}
