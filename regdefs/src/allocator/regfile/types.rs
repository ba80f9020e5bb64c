//! Where the values of one type may lie, and which edits join those places.

use alloc::vec::Vec;

use super::costs::Costs;
use super::ranking::Ranking;
use super::sets::{SetId, Sets};
use super::strides::Strides;
use crate::{Class, Reg, RegSet, SlotShape, Target, Type};

/// Every set here is one of *starts*: the first registers of the runs that a value can take.
pub struct TypeInfo {
    pub ty: Type,
    /// Every start whose run is allocatable.
    pub starts: SetId,
    /// Those that a value may enter although no operand asks for them.
    pub unasked: SetId,
    pub default: SetId,
    /// The default starts and as many others as can be, such that one edit joins each to each other and to memory.
    /// Empty if the default starts are not like that, or the type takes a run. It lies within two words.
    pub direct: SetId,
    pub default_class: Class,
    /// Those outside the default class in which a value can wait for less than in memory.
    pub spare: SetId,
    /// Whether it takes a register beyond the first word.
    pub is_far: bool,
    /// Whether it fills each register of a run before the next, so that its low bits are where any such type's are.
    /// On a big-endian target it must fill the last one too.
    is_packed: bool,
    /// Whether it has a fixed size but takes a run of scalable registers, and so only the low bits of each.
    has_gaps: bool,
    /// Whether it may take a run whose first register has its highest bits.
    pub is_high_first: bool,
    /// The most registers that it takes.
    pub span: u16,
    /// How many it takes in its default class.
    pub default_span: u16,
    /// The first of one set for each rank: the registers that a value takes from there. Only if `span` exceeds 1.
    pub runs: SetId,
    /// The same runs, for questions about many starts.
    pub strides: Strides,
    /// The first of one set for each rank: where one move from there can go.
    pub moves: SetId,
    pub loads: SetId,
    pub stores: SetId,
    pub shape: SlotShape,
    pub costs: Costs,
    /// The distinct sets of starts that classes give, each with its first class.
    pub classes: Vec<(SetId, Class)>,
    /// By class number.
    pub by_class: Vec<SetId>,
    /// By register number: the set of just that start if it is in the default class, else the empty set.
    pub in_default: Vec<SetId>,
}

/// Where a type lies in registers that are not allocatable, and what one edit joins that to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FixedRun {
    pub start: Reg,
    pub span: u16,
    pub sources: SetId,
    pub sinks: SetId,
    pub can_load: bool,
    pub can_store: bool,
}

impl TypeInfo {
    pub(super) fn new<const M: usize>(
        target: &Target<M>,
        ty: Type,
        ranking: &Ranking,
        sets: &mut Sets,
    ) -> Self {
        let (machine, default) = (target.machine(), target.default_starts(ty));
        let starts = target.starts_within(target.allocatable(), ty);
        let unasked = target.unasked_starts(ty);
        let (costs, spare) = Costs::new(target, ty, ranking.regs(), [starts, default]);
        let span = starts.iter().map(|start| target.span(ty, start) as u16).max().unwrap_or(1);

        let mut per_rank = |set: &dyn Fn(Reg) -> RegSet<M>| {
            let first = sets.next_id();
            for &reg in ranking.regs().iter() {
                sets.add(ranking.ranks_of(if starts.contains(reg) { set(reg) } else { RegSet::EMPTY }));
            }
            first
        };
        let runs = if span > 1 { per_rank(&|start| target.run(ty, start)) } else { SetId::EMPTY };
        let moves = per_rank(&|from| starts & target.move_destinations(ty, from));
        let strides =
            if span > 1 { Strides::new(runs, ranking.regs().len(), sets) } else { Strides::default() };

        let mut known = Vec::new();
        let mut intern = |set: RegSet<M>| sets.intern(&mut known, ranking.ranks_of(set));
        let by_class: Vec<_> = machine.classes().map(|class| intern(target.starts(class, ty))).collect();
        let mut classes = Vec::<(SetId, Class)>::new();
        for (&set, class) in by_class.iter().zip(machine.classes()) {
            if set != SetId::EMPTY && classes.iter().all(|&(other, _)| other != set) {
                classes.push((set, class));
            }
        }
        let is_packed = |start| {
            let before_last = target.span(ty, start) as u32 - 1;
            let (each, bits) = (target.bits(start), target.type_bits(ty));
            let fills = if target.is_big_endian() {
                (before_last + 1) * each == bits
            } else {
                before_last * each < bits
            };
            before_last == 0 || fills
        };
        let has_gaps =
            |start| target.span(ty, start) > 1 && target.is_scalable(start) != target.slot_shape(ty).scalable;
        let mut info = Self {
            ty,
            starts: intern(starts),
            unasked: intern(unasked),
            default: intern(default),
            direct: intern(direct_starts(target, ty, ranking)),
            default_class: target.default_class(ty),
            spare: intern(spare & unasked),
            is_far: ranking.has_far_rank(starts),
            is_packed: span == 1 || starts.iter().all(is_packed),
            has_gaps: span > 1 && starts.iter().any(has_gaps),
            is_high_first: span > 1 && target.is_big_endian(),
            span,
            default_span: default.first().map_or(span, |start| target.span(ty, start) as u16),
            runs,
            strides,
            moves,
            loads: intern(only(starts, |to| target.load_cost(ty, to).is_some())),
            stores: intern(only(starts, |from| target.store_cost(ty, from).is_some())),
            shape: target.slot_shape(ty),
            costs,
            classes,
            by_class,
            in_default: Vec::new(),
        };
        let just = |reg| if default.contains(reg) { sets.add(ranking.rank(reg)) } else { SetId::EMPTY };
        info.in_default = machine.registers().iter().map(just).collect();
        info
    }

    #[inline]
    pub fn is_wide(&self) -> bool {
        self.span > 1
    }

    /// Whether the bits that two types have in common lie in the same places, if both start at one register.
    pub fn lies_like(&self, other: &Self) -> bool {
        let scales_alike = self.shape.scalable == other.shape.scalable || !(self.has_gaps || other.has_gaps);
        self.is_packed && other.is_packed && scales_alike
    }
}

fn direct_starts<const M: usize>(target: &Target<M>, ty: Type, ranking: &Ranking) -> RegSet<M> {
    let default = target.default_starts(ty);
    let others = target.starts_within(target.allocatable(), ty) - default;
    // A second word is slower to work with, so only the default class may call for it.
    let may_be_far = ranking.has_far_rank(default) && ranking.regs().len() <= 128;
    let mut direct = RegSet::<M>::EMPTY;
    for start in default.iter().chain(others) {
        let is_direct = target.span(ty, start) == 1
            && (may_be_far || !ranking.has_far_rank([start]))
            && target.load_cost(ty, start).and(target.store_cost(ty, start)).is_some()
            && direct.is_subset(target.move_destinations(ty, start))
            && direct.iter().all(|other| target.move_cost(ty, other, start).is_some());
        if is_direct {
            direct.insert(start);
        } else if default.contains(start) {
            return RegSet::EMPTY;
        }
    }
    if default.is_empty() { RegSet::EMPTY } else { direct }
}

impl FixedRun {
    /// Needs: a start of the type, none of whose run is allocatable.
    pub(super) fn new<const M: usize>(
        target: &Target<M>,
        ty: Type,
        start: Reg,
        ranking: &Ranking,
        sets: &mut Sets,
    ) -> Self {
        let starts = target.starts_within(target.allocatable(), ty);
        let mut add = |set: RegSet<M>| sets.add(ranking.ranks_of(set));
        Self {
            start,
            span: target.span(ty, start) as u16,
            sources: add(only(starts, |from| target.move_cost(ty, from, start).is_some())),
            sinks: add(only(starts, |to| target.move_cost(ty, start, to).is_some())),
            can_load: target.load_cost(ty, start).is_some(),
            can_store: target.store_cost(ty, start).is_some(),
        }
    }
}

pub fn only<const M: usize>(set: RegSet<M>, wanted: impl Fn(Reg) -> bool) -> RegSet<M> {
    set.iter().filter(|&reg| wanted(reg)).collect()
}
