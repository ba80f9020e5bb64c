//! Which calls and other clobbers a live range crosses, and which registers survive them all.
//!
//! Calls are mostly alike, so a range need not look at each. Every clobber points to the latest one before it that
//! destroys anything more, and a range follows those links from its end.

use crate::allocator::analysis::{Facts, Segment};
use crate::allocator::lir::{ClobberId, Point, ValueId};
use crate::allocator::regfile::Mask;
use crate::allocator::table::{EntityRef, Position, Span, Table};

/// How many different clobbers one segment looks at.
const MAX_KINDS: usize = 8;

#[derive(Default)]
pub struct Crossings {
    /// For each point, how many clobbers precede it.
    clobbers_before: Table<Point, ClobberId>,
    /// For each clobber, and for the end, what precedes it.
    before: Table<ClobberId, Before>,
}

#[derive(Clone, Copy, Default)]
struct Before {
    /// The summed frequency of those clobbers.
    frequency: f64,
    /// From this one on, they destroy nothing that the last of them does not.
    covered_from: ClobberId,
}

/// The clobbers that one live range crosses.
#[derive(Clone, Copy)]
pub struct Crossing<const W: usize> {
    pub frequency: f32,
    /// The starts that survive them.
    pub surviving: Mask<W>,
}

impl Crossings {
    pub fn prepare<const W: usize>(&mut self, facts: &Facts) {
        let lir = &facts.lir;
        self.clobbers_before.clear();
        self.before.refill(1, Before::default());
        for (id, clobber) in lir.clobbers.entries() {
            self.clobbers_before.grow(clobber.point.index() + 1, id);
            let by_call = clobber.call.expand().map(|call| facts.file.set(facts.file.call(call).touched));
            let destroyed = lir.clobbered::<W>(&facts.file, id) | by_call.unwrap_or_default();
            let is_covered = |other: ClobberId| {
                let call = lir.clobbers[other].call;
                (call.is_none() || call == clobber.call)
                    && (lir.clobbered(&facts.file, other) - destroyed).is_empty()
            };
            let mut covered_from = id;
            while covered_from.index() > 0 && is_covered(covered_from.minus(1)) {
                covered_from = self.before[covered_from].covered_from;
            }
            let frequency = self.before[id].frequency + f64::from(clobber.frequency);
            self.before.push(Before { frequency, covered_from });
        }
        self.clobbers_before.grow(lir.ops.len() + 1, lir.clobbers.next_key());
    }

    pub fn clobbers_in(&self, segment: Segment) -> Span<ClobberId> {
        Span::new(self.clobbers_before[segment.start], self.clobbers_before[segment.end])
    }

    #[inline(always)]
    pub fn of<const W: usize>(&self, facts: &Facts, value: ValueId, range: &[Segment]) -> Crossing<W> {
        let ty = facts.lir.values[value].ty;
        let mut crossing = Crossing { frequency: 0.0, surviving: facts.file.set(facts.file.ty(ty).starts) };
        for &segment in range {
            let Span { start, mut end } = self.clobbers_in(segment);
            if start >= end {
                continue;
            }
            crossing.frequency += (self.before[end].frequency - self.before[start].frequency) as f32;
            for _ in 0..MAX_KINDS {
                crossing.surviving = facts.lir.surviving(&facts.file, end.minus(1), ty, crossing.surviving);
                end = self.before[end].covered_from;
                if end <= start {
                    break;
                }
            }
        }
        crossing
    }
}
