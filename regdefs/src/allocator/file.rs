//! A target's register file, in the form that the phases read.
//!
//! Only allocatable registers are kept, renumbered by rank, so most machines fit in one word and the
//! cheapest free register is the lowest bit. Every set is interned: a class, a fixed register and an
//! aligned pair are each one mask of starts. Sets are made at first need and kept between functions;
//! no decision depends on their numbers.

use alloc::{vec, vec::Vec};

use super::mask::{Mask, NO_RANK, Rank, bits};
use super::program::FixedRun;
use crate::{Class, Convention, Reg, RegSet, SlotShape, Target, Type};

/// A set of ranks in a [`File`].
pub type SetId = u32;

pub const EMPTY_SET: SetId = 0;

#[derive(Default)]
pub struct File {
    /// The width of every set: 1, 2 or 16. A function whose types all lie in the first word reads only that.
    pub words: usize,
    /// By rank.
    pub regs: Vec<Reg>,
    /// By register number.
    pub ranks: Vec<Rank>,
    pub types: Vec<TypeInfo>,
    /// The registers whose first use costs a save. Empty if the order is strict.
    pub costly: SetId,
    /// By register number: those that a function must save if it destroys them, and at what width.
    pub must_save: Vec<u64>,
    pub save_bits: Vec<u32>,
    sets: Vec<u64>,
    first_words: Vec<u64>,
    calls: Vec<CallInfo>,
    latest_clobbers: [[u64; 16]; 2],
}

#[derive(Default)]
pub struct TypeInfo {
    /// The type, if it is prepared, takes one register and has a default class, as most types do.
    pub usual: Option<Type>,
    /// Every start whose run is allocatable.
    pub starts: SetId,
    /// Those that a value may enter though no operand asks for them.
    pub unasked: SetId,
    /// Whether it takes a register beyond the first word.
    pub is_far: bool,
    pub default: SetId,
    /// Whether some start takes several registers. If so, the set `runs + rank` is that start's run.
    pub is_wide: bool,
    /// Whether it fills each register of a run before the next, so that its low bits are where any such type's are.
    pub is_packed: bool,
    /// The most registers that it takes.
    pub span: u16,
    runs: SetId,
    /// The set `moves + rank` is where one move from that start can go.
    pub moves: SetId,
    pub loads: SetId,
    pub stores: SetId,
    pub shape: Option<SlotShape>,
    /// The distinct sets of starts that classes give, each with its first class.
    pub classes: Vec<(SetId, Class)>,
    pub by_class: Vec<SetId>,
    /// By register number: the set of just that start if it is in the default class, else the empty set.
    pub in_default: Vec<SetId>,
    parts: Vec<(Bound, (u8, u8), SetId)>,
    outsides: Vec<FixedRun>,
}

/// What an operand must lie in.
#[derive(Clone, Copy, PartialEq)]
pub enum Bound {
    Default,
    Class(Class),
    Reg(Reg),
}

pub struct CallInfo {
    pub convention: Convention,
    /// The registers that the call damages at all.
    pub touched: SetId,
    /// The set `destroyed + type` is the starts from which that type does not survive.
    pub destroyed: SetId,
    /// By register number: those that lose bits which the caller's own convention keeps.
    pub unkept: Vec<u64>,
}

impl File {
    pub fn new<const M: usize>(target: &Target<M>) -> Self {
        let machine = target.machine();
        let price = |&reg: &Reg| match target.kept_bits(reg) {
            _ if target.strict_order() => 0,
            0 => u8::from(Some(reg) == target.return_address()),
            _ => 2,
        };
        let mut regs: Vec<Reg> =
            target.alloc_order().iter().copied().filter(|&reg| !target.fixed().contains(reg)).collect();
        regs.sort_by_key(price);
        if regs.len() > 64 && !target.strict_order() {
            // Bank by bank, so that the commonest types lie in the first word.
            let order = regs.clone();
            regs.sort_by_cached_key(|&reg| order.iter().position(|&first| machine.same_bank(first, reg)));
        }
        let mut ranks = vec![NO_RANK; machine.register_count()];
        (0..).zip(&regs).for_each(|(rank, reg)| ranks[reg.index()] = rank);
        let words = [1, 2].into_iter().find(|words| regs.len() <= words * 64).unwrap_or(16);
        let costly: RegSet<M> = regs.iter().copied().filter(|reg| price(reg) == 2).collect();
        let types = machine.types().map(|_| TypeInfo::default()).collect();
        let mut file =
            Self { words, regs, ranks, types, sets: vec![0; words], first_words: vec![0], ..Self::default() };
        file.costly = file.add(costly);
        file.must_save = only(machine.registers(), |reg| target.saved_bits(reg) > 0).as_words().into();
        file.save_bits = machine.registers().iter().map(|reg| target.saved_bits(reg)).collect();
        file
    }

    #[inline(always)]
    pub fn set<const W: usize>(&self, id: SetId) -> Mask<W> {
        Mask(if W == 1 { &self.first_words } else { &self.sets }.as_chunks::<W>().0[id as usize])
    }

    /// A set as a mask of the machine's own width, which always has room for it.
    pub fn widened<const M: usize>(&self, id: SetId) -> Mask<M> {
        Mask(core::array::from_fn(|word| self.words_of(id).get(word).copied().unwrap_or(0)))
    }

    fn words_of(&self, id: SetId) -> &[u64] {
        &self.sets[id as usize * self.words..][..self.words]
    }

    /// The lowest rank in a set.
    #[inline]
    pub fn first(&self, id: SetId) -> Rank {
        let mut words = (0..).zip(self.words_of(id));
        words
            .find(|(_, word)| **word != 0)
            .map_or(NO_RANK, |(index, word)| index * 64 + word.trailing_zeros() as Rank)
    }

    /// The registers that a value of this type takes from this start.
    #[inline(always)]
    pub fn run<const W: usize>(&self, ty: Type, start: Rank) -> Mask<W> {
        let info = &self.types[ty.index()];
        if info.is_wide { self.set(info.runs + SetId::from(start)) } else { Mask::of(start) }
    }

    /// Those of `starts` from which the type's whole run lies in `room`.
    #[inline(always)]
    pub fn fitting<const W: usize>(&self, ty: Type, starts: Mask<W>, room: Mask<W>) -> Mask<W> {
        let info = &self.types[ty.index()];
        if !info.is_wide {
            return starts & room;
        }
        (starts & room).keep(|start| (self.set(info.runs + SetId::from(start)) - room).is_empty())
    }

    /// Every register that the type can take from these starts.
    pub fn cover<const W: usize>(&self, ty: Type, starts: Mask<W>) -> Mask<W> {
        if !self.types[ty.index()].is_wide {
            return starts;
        }
        starts.into_iter().fold(starts, |cover, start| cover | self.run(ty, start))
    }

    /// Fills in a type's [`TypeInfo`].
    #[cold]
    pub fn prepare<const M: usize>(&mut self, target: &Target<M>, ty: Type) {
        let machine = target.machine();
        let starts = only(target.fits(ty), |start| target.run(ty, start).is_disjoint(target.fixed()));
        let mut info = TypeInfo {
            starts: self.add(starts),
            unasked: self.add(target.unasked_starts(ty)),
            is_wide: starts.iter().any(|start| target.span(ty, start) > 1),
            is_packed: starts.iter().all(|start| {
                let before_last = target.span(ty, start) as u32 - 1;
                let scales_alike = target.is_scalable(start) == target.slot_shape(ty).scalable;
                before_last == 0 || (scales_alike && before_last * target.bits(start) < target.type_bits(ty))
            }),
            is_far: starts
                .iter()
                .flat_map(|start| target.run(ty, start))
                .any(|reg| self.ranks[reg.index()] >= 64),
            span: starts.iter().map(|start| target.span(ty, start) as u16).max().unwrap_or(1),
            loads: self.add(only(starts, |to| target.load_cost(ty, to).is_some())),
            stores: self.add(only(starts, |from| target.store_cost(ty, from).is_some())),
            shape: Some(target.slot_shape(ty)),
            ..TypeInfo::default()
        };
        if info.is_wide {
            info.runs = self.add_per_rank(starts, |start| target.run(ty, start));
        }
        info.moves = self.add_per_rank(starts, |from| starts & target.move_destinations(ty, from));
        let mut known = vec![(RegSet::default(), EMPTY_SET), (starts, info.starts)];
        let mut intern = |set| match known.iter().find(|(other, _)| *other == set) {
            Some(&(_, id)) => id,
            None => {
                known.push((set, self.add(set)));
                known[known.len() - 1].1
            }
        };
        info.default = intern(target.default_starts(ty));
        for class in machine.classes() {
            let set = intern(target.starts(class, ty));
            info.by_class.push(set);
            if set != EMPTY_SET && info.classes.iter().all(|&(other, _)| other != set) {
                info.classes.push((set, class));
            }
        }
        let default = target.default_starts(ty);
        let only_start = |reg| if default.contains(reg) { self.add([reg]) } else { EMPTY_SET };
        info.in_default = machine.registers().iter().map(only_start).collect();
        info.usual = (!info.is_wide && info.default != EMPTY_SET).then_some(ty);
        self.types[ty.index()] = info;
    }

    /// The starts whose part, given by offset and count, lies in the bound.
    pub fn part_starts<const M: usize>(
        &mut self,
        target: &Target<M>,
        ty: Type,
        bound: Bound,
        part: (u8, u8),
    ) -> SetId {
        let info = &self.types[ty.index()];
        if let Some(known) = info.parts.iter().find(|known| (known.0, known.1) == (bound, part)) {
            return known.2;
        }
        let whole = if bound == Bound::Default { info.default } else { info.starts };
        let starts = only(self.machine_set::<M>(whole), |start| {
            let reg = Reg::from_index(start.index() + usize::from(part.0));
            usize::from(part.0) + usize::from(part.1) <= target.span(ty, start)
                && match bound {
                    Bound::Default => true,
                    Bound::Class(class) => target.machine().members(class).runs(part.1.into()).contains(reg),
                    Bound::Reg(wanted) => wanted.index() == reg.index(),
                }
        });
        let id = if starts.is_empty() { EMPTY_SET } else { self.add(starts) };
        self.types[ty.index()].parts.push((bound, part, id));
        id
    }

    /// Needs: a start of the type, none of whose run is allocatable.
    pub fn fixed_run<const M: usize>(&mut self, target: &Target<M>, ty: Type, start: Reg) -> FixedRun {
        let info = &self.types[ty.index()];
        if let Some(&known) = info.outsides.iter().find(|known| known.start == start) {
            return known;
        }
        let starts = self.machine_set::<M>(info.starts);
        let run = FixedRun {
            start,
            span: target.span(ty, start) as u16,
            sources: self.add(only(starts, |from| target.move_cost(ty, from, start).is_some())),
            sinks: self.add(only(starts, |to| target.move_cost(ty, start, to).is_some())),
            can_load: target.load_cost(ty, start).is_some(),
            can_store: target.store_cost(ty, start).is_some(),
        };
        self.types[ty.index()].outsides.push(run);
        run
    }

    /// The number, for [`call_info`](Self::call_info), of what a call under this convention destroys.
    pub fn call<const M: usize>(&mut self, target: &Target<M>, convention: Convention) -> u16 {
        let known = self.calls.iter().position(|call| call.convention == convention);
        known.unwrap_or_else(|| {
            let callee = target.under(convention);
            let mut touched = RegSet::<M>::default();
            let destroyed = self.next_set();
            for ty in target.machine().types() {
                let starts = callee.clobbered(ty);
                touched = touched.union(starts);
                self.add(starts);
            }
            let unkept = target.saved_for_call(convention).as_words().into();
            let touched = self.add(touched);
            self.calls.push(CallInfo { convention, touched, destroyed, unkept });
            self.calls.len() - 1
        }) as u16
    }

    #[inline]
    pub fn call_info(&self, call: u16) -> &CallInfo {
        &self.calls[call as usize]
    }

    /// A set of register numbers as one of ranks. Most calls differ little from the last, so only the
    /// difference is translated.
    pub fn ranked<const M: usize>(&mut self, words: &[u64]) -> [u64; 16] {
        let [by_number, by_rank] = &mut self.latest_clobbers;
        for (index, previous) in by_number[..M].iter_mut().enumerate() {
            let word = words.get(index).copied().unwrap_or(0);
            let changed = bits(word ^ core::mem::replace(previous, word));
            for rank in changed.map(|bit| self.ranks[index * 64 + bit]).filter(|&rank| rank != NO_RANK) {
                by_rank[rank as usize / 64] ^= 1 << (rank % 64);
            }
        }
        *by_rank
    }

    /// A set in the machine's own numbering.
    pub fn machine_set<const M: usize>(&self, id: SetId) -> RegSet<M> {
        let words = self.words_of(id);
        let has = |&(rank, _): &(usize, &Reg)| words[rank / 64] >> (rank % 64) & 1 != 0;
        self.regs.iter().enumerate().filter(has).map(|(_, &reg)| reg).collect()
    }

    /// Adds the allocatable ones among these registers as a new set.
    pub fn add(&mut self, regs: impl IntoIterator<Item = Reg>) -> SetId {
        let (id, first) = (self.next_set(), self.sets.len());
        self.sets.resize(first + self.words, 0);
        for rank in regs.into_iter().map(|reg| self.ranks[reg.index()]).filter(|&rank| rank != NO_RANK) {
            self.sets[first + rank as usize / 64] |= 1 << (rank % 64);
        }
        self.first_words.push(self.sets[first]);
        id
    }

    fn add_per_rank<const M: usize>(&mut self, starts: RegSet<M>, set: impl Fn(Reg) -> RegSet<M>) -> SetId {
        let first = self.next_set();
        for rank in 0..self.regs.len() {
            let start = self.regs[rank];
            self.add(if starts.contains(start) { set(start) } else { RegSet::default() });
        }
        first
    }

    fn next_set(&self) -> SetId {
        (self.sets.len() / self.words) as SetId
    }
}

pub fn only<const M: usize>(set: RegSet<M>, wanted: impl Fn(Reg) -> bool) -> RegSet<M> {
    set.iter().filter(|&reg| wanted(reg)).collect()
}
