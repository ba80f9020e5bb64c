//! Gives each item of an instruction a spot, the most constrained first, moving as little as it can.
//!
//! Needs: the instruction's items, none of them placed. Promises: each spot that it gives was open to its item.
//!
//! This is greedy, and weighs what the registers hold. It may run into a corner although there is a placement.

use super::items::{End, Item, ItemId, Items, Spot};
use crate::allocator::assign::choice::Chooser;
use crate::allocator::decisions::{Journal, Reason};
use crate::allocator::lir::{InstFlags, Instruction, Op, OpFlags, Point, ValueId, WishedTie};
use crate::allocator::regfile::{Mask, Rank};
use crate::allocator::table::{PackedOption, Position, Span};

/// What a result that is not defined where it wants to be counts for, in moves. It will probably be moved there later.
const LATER_MOVE_CHANCE: f32 = 0.75;
/// How many times as urgent as its victim a result must be, if it could go to memory. That takes no instruction of its
/// own, whereas the victim's store and load do.
const EVICTION_MARGIN: f32 = 2.0;

pub struct Greedy<'a, const W: usize> {
    chooser: &'a Chooser<'a, W>,
    inst: &'a Instruction,
    items: &'a mut Items<W>,
    journal: &'a mut Journal,
    /// The registers of the values that are needed after the instruction.
    kept: Mask<W>,
}

/// The order in which items that must move pick their registers.
#[derive(PartialEq)]
enum Round {
    /// Those that ask for a narrow class at the early moment.
    Narrow,
    Early,
    Late,
    /// Those that may be in memory.
    Optional,
}

impl Round {
    fn of<const W: usize>(item: &Item<W>) -> Self {
        match item {
            _ if item.is(OpFlags::OR_MEMORY | OpFlags::ALONE) => Self::Optional,
            Item { input: None, .. } if !item.writes_early() => Self::Late,
            _ if item.is(OpFlags::NARROW) => Self::Narrow,
            _ => Self::Early,
        }
    }
}

impl<'a, const W: usize> Greedy<'a, W> {
    /// Returns whether every item has found a spot.
    #[inline]
    pub fn place(
        chooser: &'a Chooser<'a, W>,
        inst: &'a Instruction,
        dying: Mask<W>,
        items: &'a mut Items<W>,
        journal: &'a mut Journal,
    ) -> bool {
        let registers = &chooser.state.registers;
        let kept = registers.occupied() - registers.runs_at(dying);
        let mut greedy = Self { chooser, inst, items, journal, kept };
        if inst.is(InstFlags::REGROUPS) { greedy.regroup().is_some() } else { greedy.place_all().is_some() }
    }

    #[inline(always)]
    fn place_all(&mut self) -> Option<()> {
        let facts = self.chooser.facts;
        let ids = self.items.all().keys();
        let mut left = 0;
        for id in ids.iter() {
            let item = &self.items.all()[id];
            if item.spot == Spot::Open && item.flags & (OpFlags::FIXED | OpFlags::OR_MEMORY) == OpFlags::FIXED
            {
                self.take(id, self.items.open(facts, item).first()?, Reason::Operand);
            } else {
                left += usize::from(item.spot == Spot::Open);
            }
        }
        if left == 0 {
            return Some(());
        }
        for id in ids.iter() {
            let item = &self.items.all()[id];
            if let (Spot::Open, Some(input)) = (item.spot, item.input)
                && (item.output.is_none() || input.dies)
                && let Some(start) =
                    self.chooser.state.registers.location_in(input.value, self.items.open(facts, item))
            {
                self.take(id, start, Reason::Copy);
                left -= 1;
            }
        }
        for round in [Round::Narrow, Round::Early, Round::Late, Round::Optional] {
            if left == 0 {
                break;
            }
            for id in ids.iter() {
                let item = self.items.all()[id];
                if item.spot != Spot::Open || round != Round::of(&item) {
                    continue;
                }
                left -= 1;
                match self.pick(&item) {
                    Some((start, reason)) => self.take(id, start, reason),
                    None if item.is(OpFlags::OR_MEMORY) => self.items.leave_in_memory(id),
                    None => return None,
                }
            }
        }
        Some(())
    }

    #[inline(always)]
    fn take(&mut self, id: ItemId, start: Rank, reason: Reason) {
        let facts = self.chooser.facts;
        let item = &self.items.all()[id];
        let value = item.owner();
        if self.journal.is_on()
            && (item.output.is_some() || self.chooser.state.registers.location(value) != start.into())
        {
            let masks = [self.items.open(facts, item), self.kept];
            let subject = self.journal.subject();
            self.journal
                .record(|| self.chooser.placed(self.inst.client, value, (start, reason), masks, subject));
        }
        let lives_on = item.input.is_some_and(|input| !input.dies) & item.output.is_none();
        self.kept |= core::hint::select_unpredictable(lives_on, facts.run(value, start), Mask::EMPTY);
        self.items.take(facts, id, start);
    }

    /// The goal that the item's owner has after the instruction.
    #[inline]
    fn goal(&self, item: &Item<W>) -> PackedOption<Point> {
        match item.output {
            // The cursor has yet to pass the def.
            Some(End { value, .. }) => self.chooser.facts.goal::<W>(self.chooser.state.cursor.next(value)),
            None if item.input.is_some_and(|input| input.dies) => None.into(),
            None => self.chooser.next_goal(item.owner()),
        }
    }

    /// A start for an item whose input, if it has one, cannot simply stay where it is.
    #[inline(always)]
    fn pick(&self, item: &Item<W>) -> Option<(Rank, Reason)> {
        let chooser = self.chooser;
        let facts = chooser.facts;
        let taken = self.items.taken();
        let mut open = self.items.open(facts, item);
        let value = item.owner();
        let goal = self.goal(item);
        if let Some(input) = item.input {
            let shared = (open & taken.early_reads).first().filter(|_| item.output.is_none());
            if let Some(start) =
                shared.or_else(|| chooser.state.registers.copy_among(input.value, open - self.kept))
            {
                return Some((start, Reason::Copy));
            }
        }
        if item.is(OpFlags::OR_MEMORY) && self.is_best_in_memory(item) {
            return None;
        }
        if item.is(OpFlags::COPIES) {
            open &= chooser.resting_starts(value);
        }
        let mut free = facts.fitting(value, open, !self.kept);
        if item.output.is_none() {
            // A value that lives on should not lie where a result will.
            free = free.prefer(facts.fitting(value, free, !taken.late));
        } else if let Some(start) = self.source_of_copy(item, free) {
            return Some((start, Reason::Copy));
        } else if let Some(start) = self.yielded(item, open - free, goal) {
            return Some((start, Reason::Eviction));
        }
        let now = if item.input.is_none() { self.inst.defs().start } else { self.inst.first_op };
        if let Some(chosen) = chooser.choose(value, goal, free, now) {
            return Some(chosen);
        }
        let (start, cost) = self.victim(value, open - free, now)?;
        let is_loaded_anyway = item.is(OpFlags::COPIES)
            && item.input.is_some_and(|it| chooser.state.registers.location(it.value).is_none());
        let is_worth_it = !item.is(OpFlags::OR_MEMORY) || is_loaded_anyway || self.outweighs(item, cost);
        is_worth_it.then_some((start, Reason::Eviction))
    }

    fn victim(&self, value: ValueId, open: Mask<W>, now: Point) -> Option<(Rank, f32)> {
        let taken = self.items.taken();
        let registers = &self.chooser.state.registers;
        let is_read = |reg| taken.early.has(reg) && !registers.occupied().has(reg);
        let occupant = |reg| if is_read(reg) { self.items.reader(reg) } else { registers.holder(reg) };
        self.chooser.victim(value, open, self.kept, now, occupant)
    }

    /// Whether a result that could go to memory is needed more urgently than the value that it would evict.
    fn outweighs(&self, item: &Item<W>, eviction: f32) -> bool {
        let Some(End { value, dies: false, .. }) = item.output else { return false };
        let facts = self.chooser.facts;
        let def = self.chooser.state.cursor.next(value);
        let next = facts.lir.ops[def].next();
        let distance = Span::new(def, next).len() as f32 + 1.0;
        next < self.chooser.state.cursor.block().end
            && facts.prices(value).save() / distance > EVICTION_MARGIN * eviction
    }

    /// An input that is in memory stays there, unless it is wanted again soon or the plan has a register for it.
    fn is_best_in_memory(&self, item: &Item<W>) -> bool {
        let facts = self.chooser.facts;
        let state = self.chooser.state;
        let Some(input) = item.input else { return false };
        if state.registers.location(input.value).is_some() || facts.lir.is_constant(input.value) {
            return false;
        }
        let horizon = state.cursor.block().end.min(state.cursor.clobber_point());
        let is_resident = self.chooser.assignment(item.owner()).next_trip.is_some()
            && state.cursor.clobber_point() >= state.cursor.block().end;
        match item.output {
            Some(output) => {
                let next = facts.lir.ops[state.cursor.next(output.value)].next();
                facts.webs.are_joined(input.value, output.value)
                    && (item.is(OpFlags::COPIES) || (next >= horizon && !is_resident))
            }
            None => input.dies || (state.cursor.next(input.value) >= horizon && !is_resident),
        }
    }

    /// For the def of a copy, the free start that would let the copy be deleted.
    fn source_of_copy(&self, item: &Item<W>, free: Mask<W>) -> Option<Rank> {
        if !self.inst.is(InstFlags::COPY) || item.input.is_some() {
            return None;
        }
        let file = &self.chooser.facts.file;
        let source = self.items.all().last()?;
        let Spot::Reg(start) = source.spot else { return None };
        let wanted = file.after(start, source.offset.into())?;
        free.into_iter().find(|&own| file.after(own, item.offset.into()) == Some(wanted))
    }

    /// An occupied start that a result should take, because its occupant can move for nothing: either it must be
    /// copied anyway, being the result's tied input, or it is bound for another register.
    #[inline(always)]
    fn yielded(&self, item: &Item<W>, occupied: Mask<W>, goal: PackedOption<Point>) -> Option<Rank> {
        let chooser = self.chooser;
        let registers = &chooser.state.registers;
        let taken = self.items.taken();
        let value = item.owner();
        let wish = chooser.wish(item.owner(), goal);
        let room = !(registers.occupied() | taken.early | taken.late);
        let can_be_vacated =
            |&start: &Rank| (chooser.facts.run(value, start) & self.kept) == registers.run_at(start);
        let occupied = occupied & registers.starts();
        if let Some(input) = item.input
            && let Some(start) = occupied.member(registers.location(input.value)).filter(can_be_vacated)
        {
            let has_room = !chooser
                .facts
                .fitting(input.value, chooser.facts.acceptable(input.value), room - chooser.unpaid())
                .is_empty();
            let stays = chooser.next_goal(input.value).expand().is_some_and(|own| {
                goal.expand().is_none_or(|goal| own < goal)
                    && chooser.facts.file.set::<W>(chooser.facts.lir.ops[own].starts) == Mask::of(start)
            });
            let is_wish_open = wish.is_some_and(|wish| !chooser.facts.run(value, wish).meets(self.kept));
            if (wish == Some(start) && has_room && !stays)
                || (!is_wish_open && chooser.destination(input.value, room).is_some())
            {
                return Some(start);
            }
        }
        occupied
            .member(wish.into())
            .filter(|start| can_be_vacated(start) && chooser.should_make_way(*start, goal, room))
    }

    /// Places the whole run of a regrouping where most of its pieces already are, and the pieces within it.
    fn regroup(&mut self) -> Option<()> {
        let chooser = self.chooser;
        let facts = chooser.facts;
        let registers = &chooser.state.registers;
        let (whole_id, &whole) = self.items.all().entries().find(|(_, item)| !item.is(OpFlags::PIECE))?;
        let value = whole.owner();
        let now = self.inst.first_op;
        let free = facts.fitting(value, whole.starts, !self.kept);
        let in_place = |start| {
            let is_there = |item: &&Item<W>| {
                let offset = if item.is(OpFlags::PIECE) { item.offset.into() } else { 0 };
                item.input.is_some_and(|input| {
                    registers.location(input.value).expand() == facts.file.after(start, offset)
                })
            };
            self.items.all().iter().filter(is_there).count()
        };
        let most = free.into_iter().map(in_place).max();
        let (start, reason) = match chooser.choose(
            value,
            self.goal(&whole),
            free.keep(|start| Some(in_place(start)) == most),
            now,
        ) {
            Some(chosen) => chosen,
            None => (self.victim(value, whole.starts, now)?.0, Reason::Eviction),
        };
        for id in self.items.all().keys().iter() {
            let offset = if id == whole_id { 0 } else { self.items.all()[id].offset.into() };
            self.take(id, facts.file.after(start, offset)?, reason);
        }
        Some(())
    }
}

/// Whether an instruction's commuting uses are cheaper the other way round.
pub fn prefers_swap<const W: usize>(chooser: &Chooser<'_, W>, inst: &Instruction) -> bool {
    let facts = chooser.facts;
    let registers = &chooser.state.registers;
    let [a, b] = inst.commuting.map(|offset| inst.first_op.plus(offset.into()));
    let price = |rule_point: Point, used: Point| {
        let (rule, value): (&Op, _) = (&facts.lir.ops[rule_point], facts.lir.ops[used].value);
        let prices = facts.prices(value);
        let is_constant = facts.lir.is_constant(value);
        let Some(start) = registers.location(value).expand() else {
            return match (is_constant, rule.is(OpFlags::OR_CONSTANT), rule.is(OpFlags::OR_MEMORY)) {
                (true, true, _) => 0.0,
                (false, _, true) => prices.read_in_memory(),
                _ => facts.reload_price(value),
            };
        };
        if is_constant && rule.is(OpFlags::OR_CONSTANT) {
            return 0.0;
        }
        let is_allowed = facts.file.set::<W>(rule.starts).has(start);
        if !rule.is(OpFlags::TIED | OpFlags::FEEDS) {
            return if is_allowed { 0.0 } else { prices.copy };
        }
        let def = rule_point.plus(rule.tie_distance.into());
        let is_astray =
            chooser.wish(facts.lir.ops[def].value, facts.goal::<W>(def)).is_some_and(|wish| wish != start);
        if is_allowed && facts.lir.dies_in(inst, used) {
            prices.copy * LATER_MOVE_CHANCE * f32::from(is_astray)
        } else {
            prices.copy
        }
    };
    price(a, b) + price(b, a) < price(a, a) + price(b, b)
}

/// Whether a def should take the place of the use that it wishes for, although that may take a copy.
pub fn is_worth_tying<const W: usize>(
    chooser: &Chooser<'_, W>,
    inst: &Instruction,
    tie: &WishedTie,
    is_swapped: bool,
) -> bool {
    let facts = chooser.facts;
    let [a, b] = inst.commuting.map(|offset| inst.first_op.plus(offset.into()));
    let used = if is_swapped && tie.input == a {
        b
    } else if is_swapped && tie.input == b {
        a
    } else {
        tie.input
    };
    let [input, output] = [used, tie.def].map(|point| facts.lir.ops[point].value);
    let start = chooser.state.registers.location(input).expand();
    let wish = chooser.wish(output, facts.goal::<W>(tie.def));
    let is_free = (facts.lir.dies_in(inst, used) || start.is_none())
        && start.zip(wish).is_none_or(|(start, wish)| start == wish);
    tie.price > if is_free { 0.0 } else { facts.prices(input).copy }
}
