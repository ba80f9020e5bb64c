//! Needs, and what each action makes of them on the way backwards.
//!
//! A *need* says that some bits of a value must be in a cell: a register or a slot. Going backwards, a
//! move sends it to the move's source, a copy or block argument renames its value, and a def of that
//! value must have put it there. A need whose cell is overwritten is *lost*, which is a fault only once
//! it meets a def: one that reaches the entry has found a path on which its value is undefined.

mod sweeps;

use alloc::{vec, vec::Vec};
use core::{iter, mem, ops::Range};

use hashbrown::HashMap;

use self::sweeps::Kinds;
use super::program::{Action, CONSTANT, Piece, Program, Rename, Span};
use super::sets::{Forest, Item, Set};

/// The cell of a need that has been overwritten.
const LOST: u32 = CONSTANT - 1;
/// The cell of a need that any def meets, and that so shows only whether its value is defined.
const ANYWHERE: u32 = CONSTANT - 2;
/// How many needs of one value are found by search. Most values have fewer, and so are never hashed.
const FEW: usize = 8;

/// Bits `low..high` of a value must be in a cell, at whose low end the value's bit `base` would be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Need {
    pub value: u32,
    pub cell: u32,
    pub base: i32,
    pub low: i32,
    pub high: i32,
    /// If it is lost, the action that first did that.
    pub lost_at: Option<Position>,
}

/// An action's position in the program.
pub(super) type Position = u32;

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
}

impl Need {
    fn of(value: u32, Piece { cell, base, len }: Piece) -> Self {
        Self { value, cell, base, low: base.max(0), high: base + len, lost_at: None }
    }

    /// Whether its cell is a register or a slot.
    pub fn has_place(&self) -> bool {
        self.cell < ANYWHERE
    }

    fn key(&self) -> (u32, u32, i32, i32, i32) {
        (self.value, self.cell, self.base, self.low, self.high)
    }

    /// The part of the need that concerns these bits of its value.
    fn within(self, bits: Range<i32>) -> Option<Self> {
        let (low, high) = (self.low.max(bits.start), self.high.min(bits.end));
        (low < high).then_some(Self { low, high, ..self })
    }

    /// The parts of the need that concern the other bits.
    fn outside(self, bits: &Range<i32>) -> impl Iterator<Item = Self> + use<> {
        self.within(0..bits.start).into_iter().chain(self.within(bits.end..i32::MAX))
    }
}

/// Every need that has come up, each with a number, and the sets of them.
pub(super) struct Needs {
    pub sets: Forest,
    /// By item: the need, and the next need of the same value.
    list: Vec<(Need, Option<Item>)>,
    /// By value, the start of that chain.
    firsts: Vec<Option<Item>>,
    /// The needs that come after the first few in their chains.
    many: HashMap<(u32, u32, i32, i32, i32), Item>,
    kinds: Kinds,
}

impl Needs {
    pub fn new(program: &Program) -> Self {
        let firsts = vec![None; program.is_constant.len()];
        let expected = program.actions.len() / 3;
        let mut needs = Self {
            sets: Forest::with_capacity(expected),
            list: Vec::with_capacity(expected),
            firsts,
            many: HashMap::new(),
            kinds: Kinds::EMPTY,
        };
        needs.add_homes(program);
        needs
    }

    pub fn get(&self, item: Item) -> Need {
        self.list[item as usize].0
    }

    /// In order of their numbers.
    pub fn all(&self) -> impl Iterator<Item = Need> {
        self.list.iter().map(|entry| entry.0)
    }

    fn of_value(&self, value: u32) -> impl Iterator<Item = Item> {
        iter::successors(self.firsts[value as usize], |&item| self.list[item as usize].1)
    }

    #[inline]
    fn number(&mut self, need: Need) -> Item {
        let (mut last, mut count) = (None, 0);
        for item in self.of_value(need.value).take(FEW) {
            if self.get(item).key() == need.key() {
                return item;
            }
            (last, count) = (Some(item), count + 1);
        }
        let new = self.list.len() as Item;
        if count == FEW {
            let item = *self.many.entry(need.key()).or_insert(new);
            if item != new {
                return item;
            }
        }
        let link = match last {
            Some(last) => &mut self.list[last as usize].1,
            None => &mut self.firsts[need.value as usize],
        };
        let next = link.replace(new);
        self.list.push((need, next));
        self.sets.new_item(need.cell)
    }
}

/// Hears what a [`Walk`] passes.
pub(super) trait Watcher {
    fn need_begins(&mut self, _item: Item) {}
    fn need_ends(&mut self, _item: Item) {}
    fn inst_starts(&mut self) {}

    /// The needs of which it can do without news, unless that is all of them.
    fn ignored(&self) -> Option<Set> {
        None
    }
}

impl Watcher for () {}

/// Carries a set of needs backwards through actions.
pub(super) struct Walk<'a, T> {
    program: &'a Program,
    pub needs: Needs,
    pub watcher: T,
    set: Set,
    /// The needs that the current action has ended, and those that begin before it.
    taken: Vec<Item>,
    arriving: Vec<Need>,
    cells: Vec<u32>,
}

impl<'a, T: Watcher> Walk<'a, T> {
    pub fn new(program: &'a Program, needs: Needs, watcher: T) -> Self {
        let (taken, arriving, cells) = Default::default();
        Self { program, needs, watcher, set: Set::EMPTY, taken, arriving, cells }
    }

    /// Turns the needs after some actions into those before them. Only the `reads` make new needs.
    #[inline]
    pub fn run(&mut self, actions: &Span, after: Set, reads: &Span) -> Result<Set, Unmet> {
        if actions.is_empty() {
            return Ok(after);
        }
        self.set = after;
        for at in actions.clone().rev() {
            self.pass(at, reads)?;
            while let Some(need) = self.arriving.pop() {
                self.add(need)?;
            }
        }
        self.needs.sets.keep_all();
        Ok(self.set)
    }

    #[inline(always)]
    fn pass(&mut self, at: Position, reads: &Span) -> Result<(), Unmet> {
        let program = self.program;
        match &program.actions[at as usize] {
            Action::Start => self.watcher.inst_starts(),
            Action::Read { value, from, .. } if reads.contains(&at) => {
                program.pieces(from).iter().try_for_each(|&piece| self.add(Need::of(*value, piece)))?;
            }
            Action::Mention(value) if program.blind_load.is_some() && reads.contains(&at) => {
                self.add(Need::of(*value, Piece { cell: ANYWHERE, base: 0, len: 1 }))?;
            }
            Action::Read { .. } | Action::Mention(_) => {}
            Action::Write { value, to } => self.write(*value, to, at)?,
            Action::Move { to, from } => self.copy(to, from, at),
            Action::Clobber(kept) => self.clobber(program.pieces(kept), at),
            Action::ReadHomes if reads.contains(&at) => self.read_homes(),
            Action::ReadHomes => {}
            Action::WriteHomes => self.write_homes(at)?,
            Action::Collect(roots) => self.collect(program.pieces(roots), at),
            Action::Discard(cell) => self.overwrite(*cell, 0, at),
            Action::Rename(renames) => program.renames(renames).iter().for_each(|rename| self.rename(rename)),
        }
        Ok(())
    }

    fn write(&mut self, value: u32, to: &Span, at: Position) -> Result<(), Unmet> {
        let (written, pieces) = (self.program.bits(to), self.program.pieces(to));
        self.take_value(value);
        while let Some(item) = self.taken.pop() {
            let whole = self.needs.get(item);
            let need = whole.within(written.clone());
            if need != Some(whole) {
                self.arriving.extend(whole.outside(&written));
            }
            let Some(need) = need else { continue };
            let holds =
                |to: &Piece| (to.cell, to.base) == (need.cell, need.base) && need.high <= to.base + to.len;
            if need.cell != ANYWHERE && !pieces.iter().any(holds) {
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
    fn copy(&mut self, to: &Span, from: &Span, at: Position) {
        let program = self.program;
        let source = program.bits(from);
        let shift = source.start - program.bits(to).start;
        for to in program.pieces(to) {
            let first_bit = to.base + shift;
            self.overwrite(to.cell, to.len.min(source.end - first_bit), at);
            let moved = mem::take(&mut self.taken);
            for need in moved.iter().map(|&item| self.needs.get(item)) {
                let padding_end = need.base - to.base.min(0);
                if let Some(lost) = need.within(0..padding_end).filter(|_| to.base < 0) {
                    self.arriving.push(Need { cell: LOST, base: 0, lost_at: Some(at), ..lost });
                }
                let Some(need) = need.within(padding_end..need.base + to.len) else { continue };
                for from in program.pieces(from) {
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
        let Some(last) = kept.last() else { return };
        self.needs.sets.list_cells(self.set, last.cell, &mut self.cells);
        while let Some(cell) = self.cells.pop() {
            let Ok(index) = kept.binary_search_by_key(&cell, |piece| piece.cell) else { continue };
            self.overwrite(cell, kept[index].len, at);
            for need in self.taken.drain(..).map(|item| self.needs.get(item)) {
                self.arriving.extend(need.within(0..need.base + kept[index].len));
            }
        }
    }

    fn rename(&mut self, rename: &Rename) {
        self.take_value(rename.to);
        for need in self.taken.drain(..).map(|item| self.needs.get(item)) {
            self.arriving.extend(need.outside(&rename.written));
            let Some(need) = need.within(rename.copied.clone()) else { continue };
            let (value, low, high) = (rename.from, need.low + rename.shift, need.high + rename.shift);
            let base = if matches!(need.cell, LOST | ANYWHERE) { 0 } else { need.base + rename.shift };
            self.arriving.push(Need { value, base, low, high, ..need });
        }
    }

    /// Ends the needs in a cell, and loses what they want above its low `kept` bits. If it keeps any, the
    /// needs are left in `taken`.
    #[inline]
    fn overwrite(&mut self, cell: u32, kept: i32, at: Position) {
        let part = self.needs.sets.in_cell(self.set, cell);
        if part == Set::EMPTY {
            return;
        }
        self.needs.sets.list_items(part, &mut self.taken);
        self.set = self.needs.sets.remove_cell(self.set, part);
        for &item in &self.taken {
            self.watcher.need_ends(item);
            let need = self.needs.get(item);
            let lost = need.within(need.base + kept.max(0)..i32::MAX);
            self.arriving.extend(lost.map(|lost| Need { cell: LOST, base: 0, lost_at: Some(at), ..lost }));
        }
        if kept <= 0 {
            self.taken.clear();
        }
    }

    /// Ends the needs of a value, and leaves them in `taken`.
    #[inline]
    fn take_value(&mut self, value: u32) {
        let mut next = self.needs.firsts[value as usize];
        while let Some(item) = next {
            next = self.needs.list[item as usize].1;
            if self.needs.sets.contains(self.set, item) {
                self.set = self.needs.sets.remove(self.set, item);
                self.watcher.need_ends(item);
                self.taken.push(item);
            }
        }
    }

    fn add(&mut self, need: Need) -> Result<(), Unmet> {
        if !need.has_place() && self.program.is_constant[need.value as usize] {
            let is_met = need.cell == ANYWHERE
                || (self.program.marks.always_holds(need.cell, need.value) && need.base == 0);
            return if is_met { Ok(()) } else { Err(Unmet::Constant(need)) };
        }
        let known = self.needs.list.len() as Item;
        let item = self.needs.number(need);
        if item == known && self.program.marks.has_homes_or_references() {
            self.needs.classify(self.program, item);
        }
        if item == known || !self.needs.sets.contains(self.set, item) {
            self.set = self.needs.sets.insert(self.set, item);
            self.watcher.need_begins(item);
        }
        Ok(())
    }
}
