//! Needs, and what each action makes of them on the way backwards.
//!
//! A *need* says that some bits of a value must be in a cell: a register or a slot. Going backwards, a
//! move sends it to the move's source, a copy or block argument renames its value, and a def of that
//! value must have put it there. A need whose cell is overwritten is *lost*, which is a fault only once
//! it meets a def: one that reaches the entry has found a path on which its value is undefined.
//!
//! Needs: only the program. Promises: the needs before some actions are met just if those after them, and those
//! of their reads, are.

mod second_returns;
mod sweeps;
mod table;

use alloc::vec::Vec;
use core::{mem, ops::Range};

use cranelift_entity::packed_option::PackedOption;

pub(super) use self::second_returns::ExtraNeeds;
use self::second_returns::SecondReturns;
use self::sweeps::Kinds;
pub(super) use self::table::Needs;
use super::program::{ANYWHERE, Action, Cells, DEFINED, LOST, Piece, Pieces, Program, Rename, Span};
use super::sets::{Forest, Item, Set};
use crate::Inst;

/// Bits `low..high` of a value must be in a cell, at whose low end the value's bit `base` would be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Need {
    pub value: u32,
    pub cell: u32,
    pub base: i32,
    pub low: i32,
    pub high: i32,
    /// If it is lost, the action that first did that.
    pub lost_at: PackedOption<Position>,
}

/// An action's position in the program.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Position(u32);
cranelift_entity::entity_impl!(Position);

/// A need that cannot be met.
pub(super) enum Unmet {
    /// The def at this position leaves the value elsewhere.
    AtDef(Need, Position),
    /// Its value is a constant, and its cell gets something else.
    Constant(Need),
    /// Its value is a constant, and nothing writes its cell.
    Unmade(Need),
    /// Its value starts in its home, and is never brought here.
    Unloaded(Need),
    /// Its value is a root, and has had no def.
    Undefined(Need),
}

impl Need {
    fn of(value: u32, Piece { cell, base, len }: Piece) -> Self {
        Self { value, cell, base, low: base.max(0), high: base + len, lost_at: None.into() }
    }

    /// Whether its cell is a register or a slot.
    pub fn has_place(&self) -> bool {
        Cells::is_storage(self.cell)
    }

    /// Whether any def of its value meets it.
    fn wants_only_a_def(&self) -> bool {
        matches!(self.cell, ANYWHERE | DEFINED)
    }

    /// Whether it is the same need, wherever it was lost.
    pub fn key(&self) -> (u32, u32, i32, i32, i32) {
        (self.value, self.cell, self.base, self.low, self.high)
    }

    fn lost(self, at: Position) -> Self {
        Self { cell: LOST, base: 0, lost_at: at.into(), ..self }
    }

    /// The part of the need that concerns these bits of its value.
    fn within(self, bits: Range<i32>) -> Option<Self> {
        let low = self.low.max(bits.start);
        let high = self.high.min(bits.end);
        (low < high).then_some(Self { low, high, ..self })
    }

    /// The parts of the need that concern the other bits.
    fn outside(self, bits: &Range<i32>) -> impl Iterator<Item = Self> + use<> {
        self.within(0..bits.start).into_iter().chain(self.within(bits.end..i32::MAX))
    }
}

/// Hears what a [`Tracer`] passes.
pub(super) trait Watcher {
    fn need_begins(&mut self, _item: Item) {}
    fn need_ends(&mut self, _item: Item) {}
    fn inst_starts(&mut self, _inst: Inst, _sets: &mut Forest, _needs: Set) {}

    /// Many needs begin and end at once, and it does not hear of each. The old set is kept.
    fn needs_change(&mut self, _old: Set) {}
}

impl Watcher for () {}

/// Carries a set of needs backwards through actions.
pub(super) struct Tracer<'a, T> {
    program: &'a Program,
    needs: Needs,
    sets: Forest,
    kinds: Kinds,
    second_returns: SecondReturns,
    watcher: T,
    /// The needs at the current point.
    set: Set,
    /// The needs that the current action has ended, and those that begin before it.
    taken: Vec<Item>,
    arriving: Vec<Need>,
    /// The registers that the current clobber has yet to be tried on.
    registers: Vec<u32>,
}

impl<'a> Tracer<'a, ()> {
    pub fn new(program: &'a Program, extra: ExtraNeeds) -> Self {
        let expected = program.listing.actions().len() / 4;
        let mut needs = Needs::new(program.values.count(), expected);
        let mut sets = Forest::new(program.cells.register_count(), expected);
        let kinds = Kinds::new(program, &mut needs, &mut sets);
        Self {
            program,
            needs,
            sets,
            kinds,
            second_returns: SecondReturns::new(extra),
            watcher: (),
            set: Set::EMPTY,
            taken: Vec::new(),
            arriving: Vec::new(),
            registers: Vec::new(),
        }
    }

    /// The same needs and sets, with someone to hear of them.
    pub fn watched_by<T>(self, watcher: T) -> Tracer<'a, T> {
        let Self { program, needs, sets, kinds, second_returns, taken, arriving, registers, .. } = self;
        Tracer {
            program,
            needs,
            sets,
            kinds,
            second_returns,
            watcher,
            set: Set::EMPTY,
            taken,
            arriving,
            registers,
        }
    }
}

impl<T: Watcher> Tracer<'_, T> {
    pub fn finish(self) -> (Needs, T) {
        (self.needs, self.watcher)
    }

    pub fn needs(&self) -> &Needs {
        &self.needs
    }

    pub fn sets(&mut self) -> &mut Forest {
        &mut self.sets
    }

    pub fn watcher(&mut self) -> (&mut T, &mut Forest) {
        (&mut self.watcher, &mut self.sets)
    }

    /// Makes these the current needs, and tells the watcher. Needs: the old ones are kept.
    pub fn switch_to(&mut self, new: Set) {
        self.watcher.needs_change(mem::replace(&mut self.set, new));
    }

    /// Turns the needs after some actions into those before them. Only the `reads` make new needs.
    #[inline]
    pub fn run(&mut self, actions: &Span, after: Set, reads: &Span) -> Result<Set, Unmet> {
        if actions.is_empty() {
            return Ok(after);
        }
        self.set = after;
        for at in actions.clone().rev() {
            self.pass(Position(at), reads.contains(&at))?;
            while let Some(need) = self.arriving.pop() {
                self.add(need)?;
            }
        }
        self.sets.keep_all();
        Ok(self.set)
    }

    /// As [`run`](Self::run), for the watcher's sake. Needs: the flow has taken these needs through these actions.
    pub fn run_again(&mut self, actions: &Span, after: Set) {
        let reads = if self.is_retracing() { &(0..0) } else { actions };
        if self.run(actions, after, reads).is_err() {
            unreachable!("the flow has taken the same needs through this block")
        }
    }

    #[inline(always)]
    fn pass(&mut self, at: Position, may_read: bool) -> Result<(), Unmet> {
        let program = self.program;
        match &program.listing.actions()[at.0 as usize] {
            Action::Start { inst, .. } => self.watcher.inst_starts(*inst, &mut self.sets, self.set),
            Action::Read { value, from, .. } if may_read => self.read(*value, *from)?,
            Action::ReadRoot { value, from } if may_read => {
                self.read(*value, *from)?;
                self.add(Need::of(*value, Piece { cell: DEFINED, base: 0, len: 1 }))?;
            }
            Action::Mention(value) if program.blind_load.is_some() && may_read => {
                self.add(Need::of(*value, Piece { cell: ANYWHERE, base: 0, len: 1 }))?;
            }
            Action::Read { .. } | Action::ReadRoot { .. } | Action::Mention(_) => {}
            Action::Write { value, to } => self.write(*value, *to, at)?,
            Action::Move { to, from } => self.copy(*to, *from, at),
            Action::Clobber(kept) => self.clobber(program.pieces.list(kept), at),
            Action::ReadHomes if may_read => self.read_homes(),
            Action::ReadHomes => {}
            Action::WriteHomes => self.write_homes(at)?,
            Action::Collect(roots) => self.collect(program.pieces.list(roots), at),
            Action::SecondReturn(index) => self.pass_second_return(*index, may_read)?,
            Action::Call => self.pass_call(),
            Action::Discard(cell) => self.overwrite(*cell, 0, at),
            Action::Rename(renames) => {
                program.listing.renames(renames).iter().for_each(|rename| self.rename(rename))
            }
        }
        Ok(())
    }

    #[inline]
    fn read(&mut self, value: u32, from: Pieces) -> Result<(), Unmet> {
        self.program.pieces[from].iter().try_for_each(|&piece| self.add(Need::of(value, piece)))
    }

    fn write(&mut self, value: u32, to: Pieces, at: Position) -> Result<(), Unmet> {
        let written = self.program.pieces.bits(to);
        let pieces = &self.program.pieces[to];
        self.take_written(value);
        while let Some(item) = self.taken.pop() {
            let whole = self.needs.get(item);
            let need = whole.within(written.clone());
            if need != Some(whole) {
                self.arriving.extend(whole.outside(&written));
            }
            let Some(need) = need else { continue };
            let holds =
                |to: &Piece| (to.cell, to.base) == (need.cell, need.base) && need.high <= to.base + to.len;
            if !need.wants_only_a_def() && !pieces.iter().any(holds) {
                return Err(Unmet::AtDef(need, at));
            }
        }
        // The rest of the value is overwritten like anything else.
        while let Some(rest) = self.arriving.pop() {
            self.add(rest)?;
        }
        pieces.iter().for_each(|to| self.overwrite(to.cell, 0, at));
        Ok(())
    }

    /// The pieces of a copy may overlap, so all needs leave before any arrives.
    fn copy(&mut self, to: Pieces, from: Pieces, at: Position) {
        let program = self.program;
        let source = program.pieces.bits(from);
        let shift = source.start - program.pieces.bits(to).start;
        for to in &program.pieces[to] {
            let first_bit = to.base + shift;
            self.overwrite(to.cell, to.len.min(source.end - first_bit), at);
            let moved = mem::take(&mut self.taken);
            for need in moved.iter().map(|&item| self.needs.get(item)) {
                let padding_end = need.base - to.base.min(0);
                if let Some(lost) = need.within(0..padding_end).filter(|_| to.base < 0) {
                    self.arriving.push(lost.lost(at));
                }
                let Some(need) = need.within(padding_end..need.base + to.len) else { continue };
                for from in &program.pieces[from] {
                    let base = need.base - first_bit + from.base;
                    self.arriving
                        .extend(Need { cell: from.cell, base, ..need }.within(base..base + from.len));
                }
            }
            self.taken = moved;
            self.taken.clear();
        }
    }

    /// Fewer registers are needed across a call than it destroys, so this starts from the needs.
    fn clobber(&mut self, kept: &[Piece], at: Position) {
        if kept.is_empty() {
            return;
        }
        self.sets.list_registers(self.set, &mut self.registers);
        while let Some(cell) = self.registers.pop() {
            let Ok(index) = kept.binary_search_by_key(&cell, |piece| piece.cell) else { continue };
            self.overwrite(cell, kept[index].len, at);
            for need in self.taken.drain(..).map(|item| self.needs.get(item)) {
                self.arriving.extend(need.within(0..need.base + kept[index].len));
            }
        }
    }

    fn rename(&mut self, rename: &Rename) {
        self.take_written(rename.to);
        for need in self.taken.drain(..).map(|item| self.needs.get(item)) {
            self.arriving.extend(need.outside(&rename.written));
            let Some(need) = need.within(rename.copied.clone()) else { continue };
            let value = rename.from;
            let low = need.low + rename.shift;
            let high = need.high + rename.shift;
            let base =
                if matches!(need.cell, LOST | ANYWHERE | DEFINED) { 0 } else { need.base + rename.shift };
            self.arriving.push(Need { value, base, low, high, ..need });
        }
    }

    /// Ends the needs in a cell, and loses what they want above its low `kept` bits. If it keeps any, the
    /// needs are left in `taken`.
    #[inline]
    fn overwrite(&mut self, cell: u32, kept: i32, at: Position) {
        let part = self.sets.in_cell(self.set, cell);
        if part == Set::EMPTY {
            return;
        }
        self.sets.list_items(part, &mut self.taken);
        self.set = self.sets.remove_cell(self.set, part);
        for &item in &self.taken {
            self.watcher.need_ends(item);
            let need = self.needs.get(item);
            let lost = need.within(need.base + kept.max(0)..i32::MAX);
            self.arriving.extend(lost.map(|lost| lost.lost(at)));
        }
        if kept <= 0 {
            self.taken.clear();
        }
    }

    /// Ends the needs of a value that is written, and leaves in `taken` those that the write must meet.
    #[inline]
    fn take_written(&mut self, value: u32) {
        for item in self.needs.of_value(value) {
            if self.sets.contains(self.set, item) {
                self.set = self.sets.remove(self.set, item);
                self.watcher.need_ends(item);
                self.taken.push(item);
            }
        }
        if self.second_returns.is_retracing() {
            self.taken.clear();
        }
    }

    fn add(&mut self, need: Need) -> Result<(), Unmet> {
        if !need.has_place()
            && self.program.values.is_constant(need.value)
            && !self.second_returns.is_retracing()
        {
            let is_met = need.wants_only_a_def()
                || (self.program.always_holds(need.cell, need.value) && need.base == 0);
            return if is_met { Ok(()) } else { Err(Unmet::Constant(need)) };
        }
        let (item, is_new) = self.needs.number(need, &mut self.sets);
        if is_new && self.program.values.has_homes_or_references() {
            self.kinds.classify(self.program, &mut self.sets, item, need);
        }
        if is_new || !self.sets.contains(self.set, item) {
            self.set = self.sets.insert(self.set, item);
            self.watcher.need_begins(item);
        }
        Ok(())
    }
}
