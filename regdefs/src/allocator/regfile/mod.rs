//! A target's register file, in the form that the phases read.
//!
//! Only allocatable registers are kept, renumbered by rank, so most machines fit in one word and the
//! cheapest free register is the lowest bit. A class, a fixed register and an aligned pair are each one set
//! of starts. A type is prepared when a function first has it, and kept for later functions.

mod costs;
mod mask;
mod ranking;
mod sets;
mod strides;
mod types;

use alloc::vec::Vec;

pub use self::costs::Prices;
pub use self::mask::{ByRank, Mask, Rank, bits};
use self::ranking::Ranking;
pub use self::sets::SetId;
use self::sets::Sets;
pub use self::types::{FixedRun, TypeInfo};
use super::table::{EntityRef, PackedOption, Position, Table, indices};
use crate::{Class, Convention, Reg, RegSet, Save, Target, Type};

/// The most words that a set of any machine's registers has.
pub const MAX_WORDS: usize = 16;

indices! {
    /// A type that has been prepared.
    TypeId = "type";
    /// A convention under which some function calls.
    CallId = "call";
}

#[derive(Default)]
pub struct RegisterFile {
    ranking: Ranking,
    sets: Sets,
    types: Table<TypeId, TypeInfo>,
    /// By the machine's number for a type.
    type_ids: Vec<PackedOption<TypeId>>,
    costly: SetId,
    needing_save: SetId,
    /// By register number: how many bits a function must save if it destroys the register, and the set of those that
    /// have any.
    saved_bits: Vec<u32>,
    saved_numbers: Vec<u64>,
    calls: Table<CallId, CallInfo>,
    parts: Vec<(PartQuery, SetId)>,
    fixed_runs: Vec<(TypeId, FixedRun)>,
    /// The sets that [`intern`](Self::intern) has made.
    interned: Vec<SetId>,
    /// The latest argument of [`ranked`](Self::ranked), and its result.
    latest_clobbers: [[u64; MAX_WORDS]; 2],
    has_destroying_edits: bool,
}

/// What an operand must lie in.
#[derive(Clone, Copy, PartialEq)]
pub enum Bound {
    Default,
    Class(Class),
    Reg(Reg),
}

/// Asks for the starts of a type from which `span` registers, `offset` into the run, lie in a bound.
#[derive(Clone, Copy, PartialEq)]
pub struct PartQuery {
    pub ty: TypeId,
    pub bound: Bound,
    pub offset: u8,
    pub span: u8,
}

/// What a call under one convention destroys.
pub struct CallInfo {
    convention: Convention,
    /// The registers that it damages at all.
    pub touched: SetId,
    /// The first of one set for each of the machine's types: the starts from which that type does not survive.
    destroyed: SetId,
    /// By register number: those that the caller must save because of it.
    pub unkept: Vec<u64>,
}

/// Queries, which is all that the phases after reading can do with a file.
impl RegisterFile {
    /// The width of its sets: 2 or 16.
    pub fn words(&self) -> usize {
        self.sets.words()
    }

    /// How many registers are allocatable.
    pub fn len(&self) -> usize {
        self.ranking.regs().len()
    }

    /// How many registers the machine has, allocatable or not.
    pub fn machine_registers(&self) -> usize {
        self.ranking.machine_registers()
    }

    #[inline]
    pub fn reg(&self, rank: Rank) -> Reg {
        self.ranking.regs()[rank]
    }

    /// As [`reg`](Self::reg), but quicker where `W` is small. Needs: a rank within `W` words.
    #[inline(always)]
    pub fn reg_within<const W: usize>(&self, rank: Rank) -> Reg {
        if W <= 2 { self.ranking.near_regs()[Rank::new(rank.index() % (W * 64))] } else { self.reg(rank) }
    }

    #[inline]
    pub fn rank(&self, reg: Reg) -> Option<Rank> {
        self.ranking.rank(reg)
    }

    /// The register that lies `offset` after this one in a run.
    pub fn after(&self, start: Rank, offset: usize) -> Option<Rank> {
        self.rank(Reg::from_index(self.reg(start).index() + offset))
    }

    /// Every rank, in the order of the registers' numbers.
    pub fn by_number(&self) -> impl Iterator<Item = Rank> {
        self.ranking.by_number()
    }

    #[inline]
    pub fn set<const W: usize>(&self, id: SetId) -> Mask<W> {
        self.sets.get(id)
    }

    /// The first two words of a set, whatever its width.
    pub fn near_set(&self, id: SetId) -> Mask<2> {
        Mask::from_words(self.sets.words_of(id))
    }

    pub fn members(&self, id: SetId) -> impl Iterator<Item = Rank> {
        self.sets.members(id)
    }

    pub fn contains(&self, id: SetId, rank: Rank) -> bool {
        self.sets.contains(id, rank)
    }

    #[inline]
    pub fn ty(&self, ty: TypeId) -> &TypeInfo {
        &self.types[ty]
    }

    /// The type, if it has been prepared.
    #[inline]
    pub fn type_id(&self, ty: Type) -> Option<TypeId> {
        self.type_ids.get(ty.index())?.expand().filter(|&id| self.types[id].ty == ty)
    }

    pub fn type_count(&self) -> usize {
        self.types.len()
    }

    #[inline]
    pub fn prices(&self, ty: TypeId) -> Prices {
        self.types[ty].costs.usual()
    }

    /// The registers whose first use costs a save.
    #[inline]
    pub fn costly<const W: usize>(&self) -> Mask<W> {
        self.set(self.costly)
    }

    /// The registers that must be saved if they are written, whatever the order says of them.
    #[inline]
    pub fn needing_save<const W: usize>(&self) -> Mask<W> {
        self.set(self.needing_save)
    }

    /// Whether some edit destroys a register beside its destination.
    #[inline]
    pub fn has_destroying_edits(&self) -> bool {
        self.has_destroying_edits
    }

    /// The registers that need a save, by number.
    pub fn saved_numbers(&self) -> &[u64] {
        &self.saved_numbers
    }

    pub fn save(&self, reg: Reg) -> Save {
        Save { reg, bits: self.saved_bits[reg.index()] }
    }

    /// Whether destroying these registers, given by number, would need a save.
    pub fn is_any_saved(&self, words: &[u64]) -> bool {
        self.saved_numbers.iter().zip(words).any(|(saved, word)| saved & word != 0)
    }

    /// The registers that a value of this type takes from this start.
    #[inline]
    pub fn run<const W: usize>(&self, ty: TypeId, start: Rank) -> Mask<W> {
        if Mask::<W>::HAS_RUNS && self.types[ty].is_wide() {
            self.set(self.types[ty].runs.plus(start.index()))
        } else {
            Mask::of(start)
        }
    }

    /// How many registers that is.
    pub fn span_at(&self, ty: TypeId, start: Rank) -> usize {
        let info = &self.types[ty];
        if info.is_wide() { self.members(info.runs.plus(start.index())).count() } else { 1 }
    }

    /// Those of `starts` from which the type's whole run lies in `room`.
    #[inline(always)]
    pub fn fitting<const W: usize>(&self, ty: TypeId, starts: Mask<W>, room: Mask<W>) -> Mask<W> {
        if Mask::<W>::HAS_RUNS && self.types[ty].is_wide() {
            let TypeInfo { runs, ref strides, .. } = self.types[ty];
            if strides.pay_for(starts & room) {
                return strides.fitting(&self.sets, starts & room, room);
            }
            (starts & room).keep(|start| (self.set(runs.plus(start.index())) - room).is_empty())
        } else {
            starts & room
        }
    }

    /// Every register that the type can take from these starts.
    #[inline]
    pub fn cover<const W: usize>(&self, ty: TypeId, starts: Mask<W>) -> Mask<W> {
        if Mask::<W>::HAS_RUNS && self.types[ty].is_wide() {
            if self.types[ty].strides.pay_for(starts) {
                return self.types[ty].strides.cover(&self.sets, starts);
            }
            starts.into_iter().fold(starts, |cover, start| cover | self.run(ty, start))
        } else {
            starts
        }
    }

    /// Narrows `starts` to those that break up no run of a wider one of `types` that lies wholly in `room`.
    pub fn sparing_runs<const W: usize>(
        &self,
        types: &[TypeId],
        ty: TypeId,
        mut starts: Mask<W>,
        room: Mask<W>,
    ) -> Mask<W> {
        for &wider in
            types.iter().filter(|&&other| self.types[other].default_span > self.types[ty].default_span)
        {
            let intact = self.fitting(wider, self.set(self.types[wider].default), room);
            starts = starts.prefer(self.fitting(ty, starts, !self.cover(wider, intact)));
        }
        starts
    }

    /// The starts that one move reaches from this one.
    #[inline]
    pub fn moves_from<const W: usize>(&self, ty: TypeId, start: Rank) -> Mask<W> {
        self.set(self.types[ty].moves.plus(start.index()))
    }

    #[inline]
    pub fn call(&self, call: CallId) -> &CallInfo {
        &self.calls[call]
    }

    /// The starts from which a value of this type does not survive a call.
    #[inline]
    pub fn destroyed<const W: usize>(&self, call: CallId, ty: TypeId) -> Mask<W> {
        self.set(self.calls[call].destroyed.plus(self.types[ty].ty.index()))
    }
}

/// What reading a function adds to a file.
impl RegisterFile {
    pub fn new<const M: usize>(target: &Target<M>) -> Self {
        let ranking = Ranking::new(target);
        let mut sets = Sets::new(ranking.regs().len());
        let costly = sets.add(ranking.ranks_of(ranking::costly(target)));
        let saved_bits: Vec<_> =
            target.machine().registers().iter().map(|reg| target.saved_bits(reg)).collect();
        let saved = types::only(target.machine().registers(), |reg| saved_bits[reg.index()] > 0);
        let needing_save = sets.add(ranking.ranks_of(saved));
        Self {
            ranking,
            sets,
            types: Table::default(),
            type_ids: target.machine().types().map(|_| None.into()).collect(),
            costly,
            needing_save,
            saved_numbers: saved.as_words().into(),
            saved_bits,
            calls: Table::default(),
            parts: Vec::new(),
            fixed_runs: Vec::new(),
            interned: Vec::new(),
            latest_clobbers: Default::default(),
            has_destroying_edits: !target.destroyed_by_edits().is_empty(),
        }
    }

    /// Needs: a type of the machine.
    pub fn prepare_type<const M: usize>(&mut self, target: &Target<M>, ty: Type) -> TypeId {
        self.type_ids[ty.index()].expand().unwrap_or_else(|| {
            let id = self.types.push(TypeInfo::new(target, ty, &self.ranking, &mut self.sets));
            self.type_ids[ty.index()] = id.into();
            id
        })
    }

    /// Needs: a convention that the target supports.
    pub fn prepare_call<const M: usize>(&mut self, target: &Target<M>, convention: Convention) -> CallId {
        if let Some((known, _)) = self.calls.entries().find(|(_, call)| call.convention == convention) {
            return known;
        }
        let (callee, destroyed) = (target.under(convention), self.sets.next_id());
        let mut touched = RegSet::<M>::EMPTY;
        for starts in target.machine().types().map(|ty| callee.clobbered(ty)) {
            touched |= starts;
            self.sets.add(self.ranking.ranks_of(starts));
        }
        let unkept = target.saved_for_call(convention).as_words().into();
        let touched = self.sets.add(self.ranking.ranks_of(touched));
        self.calls.push(CallInfo { convention, touched, destroyed, unkept })
    }

    pub fn part_starts<const M: usize>(&mut self, target: &Target<M>, query: PartQuery) -> SetId {
        if let Some(&(_, known)) = self.parts.iter().find(|(known, _)| *known == query) {
            return known;
        }
        let (info, offset, span) =
            (&self.types[query.ty], usize::from(query.offset), usize::from(query.span));
        let is_allowed = |&start: &Rank| {
            let first = self.reg(start).index() + offset;
            offset + span <= target.span(info.ty, self.reg(start))
                && match query.bound {
                    Bound::Default => true,
                    Bound::Class(class) => (first..first + span)
                        .all(|at| target.machine().members(class).contains(Reg::from_index(at))),
                    Bound::Reg(wanted) => wanted.index() == first,
                }
        };
        let whole = if query.bound == Bound::Default { info.default } else { info.starts };
        let starts: Vec<Rank> = self.members(whole).filter(is_allowed).collect();
        let id = if starts.len() == self.members(whole).count() { whole } else { self.intern(starts) };
        self.parts.push((query, id));
        id
    }

    /// Needs: a start of the type, none of whose run is allocatable.
    pub fn fixed_run<const M: usize>(&mut self, target: &Target<M>, ty: TypeId, start: Reg) -> FixedRun {
        if let Some(&(_, known)) = self.fixed_runs.iter().find(|(own, run)| (*own, run.start) == (ty, start))
        {
            return known;
        }
        let run = FixedRun::new(target, self.types[ty].ty, start, &self.ranking, &mut self.sets);
        self.fixed_runs.push((ty, run));
        run
    }

    /// The number of the set of these ranks.
    pub fn intern(&mut self, ranks: impl IntoIterator<Item = Rank>) -> SetId {
        self.sets.intern(&mut self.interned, ranks)
    }

    /// A set of register numbers as one of ranks. Most calls differ little from the last, so only the
    /// difference is translated.
    #[inline]
    pub fn ranked<const M: usize>(&mut self, words: &[u64]) -> &[u64] {
        let [by_number, by_rank] = &mut self.latest_clobbers;
        for (index, previous) in by_number[..M].iter_mut().enumerate() {
            let word = words.get(index).copied().unwrap_or(0);
            let changed = bits(word ^ core::mem::replace(previous, word));
            for rank in self.ranking.ranks_of(changed.map(|bit| Reg::from_index(index * 64 + bit))) {
                by_rank[rank.index() / 64] ^= 1 << (rank.index() % 64);
            }
        }
        &by_rank[..self.sets.words()]
    }
}
