//! Decides where one instruction's operands go. It reads the register state, and returns a placement.
//!
//! Promises: if the operands can be placed with every other value in memory, they are. `greedy` tries first, since
//! it moves little; `search` backtracks where that fails.

mod greedy;
mod items;
mod own_slots;

use alloc::vec::Vec;

pub use self::greedy::prefers_swap;
use self::greedy::{Greedy, is_worth_tying};
pub use self::items::{End, Item, ItemId, Items, Required, Spot};
use super::choice::Chooser;
use super::eviction::Displaced;
use crate::Error;
use crate::allocator::decisions::Journal;
use crate::allocator::lir::{ClobberId, InstFlags, Instruction, OpFlags};
use crate::allocator::regfile::Mask;
use crate::allocator::search::{Failure, Read, Request, Search, Write};

#[derive(Default)]
pub struct Solver<const W: usize> {
    items: Items<W>,
    search: Search<W>,
    requests: Vec<Request<W>>,
    /// The item of each request.
    requesters: Vec<ItemId>,
}

/// A spot for every operand of an instruction.
pub struct Placement<'a, const W: usize> {
    pub items: &'a Items<W>,
    /// Whether the commuting uses have traded values.
    pub is_swapped: bool,
}

impl<const W: usize> Solver<W> {
    /// Needs: the cursor has passed the instruction's uses and its `clobber`, but not its defs. `dying` are the
    /// starts of the inputs that are not needed afterwards.
    #[inline(always)]
    pub fn solve(
        &mut self,
        chooser: &Chooser<'_, W>,
        (inst, clobber): (&Instruction, Option<ClobberId>),
        mut dying: Mask<W>,
        journal: &mut Journal,
    ) -> Result<Placement<'_, W>, Error> {
        if inst.is(InstFlags::RECORDS) {
            // A value that is only recorded has to be somewhere too, so its register is not yet free.
            let recorded = chooser.facts.lir.ops[inst.uses()].iter().filter(|op| op.is(OpFlags::ANYWHERE));
            for start in recorded.filter_map(|op| chooser.state.registers.location(op.value).expand()) {
                dying -= Mask::of(start);
            }
        }
        let mut is_swapped = inst.is(InstFlags::COMMUTES) && prefers_swap(chooser, inst);
        if inst.is(InstFlags::WISHES_TIE) {
            let wishes = chooser.facts.lir.wished_ties_of(inst).iter();
            self.items
                .granted_ties
                .extend(wishes.filter(|tie| is_worth_tying(chooser, inst, tie, is_swapped)));
        }
        loop {
            let is_placed = self.items.gather(chooser.facts, inst, clobber, is_swapped)
                && Greedy::place(chooser, inst, dying, &mut self.items, journal);
            let had_ties = !self.items.granted_ties.is_empty();
            self.items.granted_ties.clear();
            if !is_placed && !had_ties {
                is_swapped = self.solve_by_search(chooser, inst, clobber, is_swapped)?;
            }
            if is_placed || !had_ties {
                break;
            }
        }
        if inst.is(InstFlags::RECORDS) {
            self.place_recorded(chooser, inst, clobber);
        }
        Ok(Placement { items: &self.items, is_swapped })
    }

    /// Finds each [`ANYWHERE`](OpFlags::ANYWHERE) item where its value is, or where another item reads it. If that
    /// register is wanted, the value moves to a free one only to avoid a store.
    #[inline(never)]
    fn place_recorded(&mut self, chooser: &Chooser<'_, W>, inst: &Instruction, clobber: Option<ClobberId>) {
        let facts = chooser.facts;
        let registers = &chooser.state.registers;
        for id in self.items.all().keys().iter() {
            let item = self.items.all()[id];
            if !item.is(OpFlags::ANYWHERE) || item.spot != Spot::Memory {
                continue;
            }
            let value = item.owner();
            let Some(from) = registers.location(value).expand() else { continue };
            let mut starts = facts.file.set(facts.type_of(value).starts);
            if let Some(clobber) = clobber.filter(|_| item.reads_late()) {
                starts = facts.lir.surviving(&facts.file, clobber, facts.lir.values[value].ty, starts);
            }
            self.items.allow(id, starts);
            let open = self.items.open(facts, &self.items.all()[id]);
            let taken = self.items.taken();
            let another = || {
                let room = !(registers.occupied() | taken.early | taken.late);
                let lost = Displaced { value, from, is_dirty: registers.is_dirty(from) };
                chooser.other_register(
                    lost,
                    facts.file.cover(facts.lir.values[value].ty, open) & room,
                    None,
                    inst.first_op,
                )
            };
            let start = open.member(from.into()).or((open & taken.early_reads).first());
            if let Some(start) = start.or_else(another).filter(|&start| open.has(start)) {
                self.items.take(facts, id, start);
            }
        }
    }

    /// From now on, these values must be in these registers throughout each instruction.
    pub fn require(&mut self, required: &[Required]) {
        self.items.required.clear();
        self.items.required.extend(required);
    }

    /// Whether an instruction's operands have places beside these values, whatever the other registers hold.
    pub fn has_room(&mut self, chooser: &Chooser<'_, W>, inst: &Instruction, required: &[Required]) -> bool {
        self.require(required);
        let result = self.solve_by_search(chooser, inst, chooser.facts.lir.clobber_of(inst), false);
        self.require(&[]);
        result.is_ok()
    }

    /// Returns whether the commuting uses have traded values.
    #[cold]
    fn solve_by_search(
        &mut self,
        chooser: &Chooser<'_, W>,
        inst: &Instruction,
        clobber: Option<ClobberId>,
        first_try: bool,
    ) -> Result<bool, Error> {
        let facts = chooser.facts;
        let mut has_given_up = false;
        let mut is_sound = true;
        let orders =
            [first_try, !first_try].into_iter().take(if inst.is(InstFlags::COMMUTES) { 2 } else { 1 });
        let rivals = facts.lir.ops[inst.points()].iter().filter(|op| op.is(OpFlags::ALONE)).count();
        for (is_swapped, in_memory) in
            orders.flat_map(|order| (0..rivals.max(1)).map(move |rival| (order, rival)))
        {
            is_sound = self.items.gather(facts, inst, clobber, is_swapped);
            if !is_sound {
                continue;
            }
            let alone = self.items.all().entries().filter(|(_, item)| item.is(OpFlags::ALONE)).nth(in_memory);
            alone.map(|(id, _)| id).into_iter().for_each(|id| self.items.reserve_memory_for(id));
            self.list_requests(chooser);
            match self.search.place(&facts.file, &self.requests, chooser.state.registers.occupied()) {
                Ok(starts) => {
                    self.requesters
                        .iter()
                        .zip(starts)
                        .for_each(|(&id, &start)| self.items.take(facts, id, start));
                    return Ok(is_swapped);
                }
                Err(failure) => has_given_up |= failure == Failure::GaveUp,
            }
        }
        let mut suspects =
            if is_sound { self.requesters.clone() } else { self.items.all().keys().iter().collect() };
        if is_sound && !has_given_up {
            suspects = self
                .search
                .culprits(&facts.file, &self.requests)
                .into_iter()
                .map(|at| self.requesters[at])
                .collect();
        }
        let guilty = self
            .items
            .entries()
            .iter()
            .filter(|it| it.item.expand().is_some_and(|item| suspects.binary_search(&item).is_ok()));
        let mut operands: Vec<usize> = guilty.map(|entry| entry.op.operand.into()).collect();
        operands.sort_unstable();
        operands.dedup();
        let inst = inst.client;
        Err(if has_given_up {
            Error::SearchLimit { inst, operands }
        } else {
            Error::Unplaceable { inst, operands }
        })
    }

    /// The open items become requests, but for those that may be in memory.
    fn list_requests(&mut self, chooser: &Chooser<'_, W>) {
        let values = &chooser.facts.lir.values;
        let registers = &chooser.state.registers;
        self.requests.clear();
        self.requesters.clear();
        for id in self.items.all().keys().iter() {
            let item = self.items.all()[id];
            if item.spot == Spot::Open && item.is(OpFlags::OR_MEMORY) {
                self.items.leave_in_memory(id);
            } else if item.spot == Spot::Open {
                self.requesters.push(id);
                self.requests.push(Request {
                    starts: item.starts,
                    read: item.input.map(|it| Read {
                        value: it.value.as_u32(),
                        ty: values[it.value].ty,
                        is_late: it.is_throughout,
                    }),
                    write: item
                        .output
                        .map(|it| Write { ty: values[it.value].ty, is_early: it.is_throughout }),
                    current: item.input.and_then(|input| registers.location(input.value).expand()),
                });
            }
        }
    }
}
