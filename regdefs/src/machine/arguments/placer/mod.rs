//! Hands out a convention's registers and stack, one value or group at a time.
//!
//! The rules share one set of free registers, so two that list the same register need know nothing of each other.
//! A position is an index into one rule's list, whose registers need not be adjacent in the machine.

mod groups;

pub(super) use self::groups::GroupPlace;
use super::argument::{ArgPart, ArgPlace, Argument, Rest};
use super::stack::Stack;
use crate::machine::tables::{Column, Fill, Only, Overflow, PassRule, Places};
use crate::{Reg, RegSet, SlotShape, Target, Type};

/// What decides, beside its type, which rules apply to a value.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    /// The bit of each [`Only`] that holds, but for `Leading`, which the placer knows.
    facts: u8,
    earlier: &'a [Type],
}

impl<'a> Context<'a> {
    /// For a value that is in no group.
    #[inline]
    pub fn new(is_variadic: bool, is_named: bool, earlier: &'a [Type]) -> Self {
        let call = if is_variadic { Only::Variadic } else { Only::NotVariadic };
        let value = if is_named { Only::Named } else { Only::Unnamed };
        Self { facts: call as u8 | value as u8 | Only::Alone as u8, earlier }
    }

    #[inline]
    pub fn in_group(self) -> Self {
        Self { facts: self.facts & !(Only::Alone as u8), ..self }
    }

    #[inline]
    fn is_variadic(&self) -> bool {
        self.facts & Only::Variadic as u8 != 0
    }

    #[inline]
    fn follows(&self, types: Column) -> bool {
        types.iter().eq(self.earlier.iter().map(|ty| ty.index()))
    }
}

#[derive(Clone)]
pub(super) struct Placer<'a, const W: usize> {
    pub target: &'a Target<W>,
    rules: &'static [PassRule],
    usual: &'static [Column],
    /// Where there are no rules, the starts to take in order, and the registers that a run may cover.
    starts: &'a [Reg],
    covered: RegSet<W>,
    free: RegSet<W>,
    /// How many values have been placed, and how many of them by rules for leading ones.
    placed: usize,
    leaders: usize,
    pub stack: Stack,
}

impl<'a, const W: usize> Placer<'a, W> {
    #[inline]
    pub fn of_arguments(target: &'a Target<W>) -> Self {
        let stack_start = target.home_bytes() + target.passing_data().extra_home_bytes;
        Self::new(target, target.argument_places(), target.args(), stack_start)
    }

    #[inline]
    pub fn of_results(target: &'a Target<W>) -> Self {
        Self::new(target, target.result_places(), target.returns(), 0)
    }

    #[inline]
    fn new(target: &'a Target<W>, places: Places<W>, starts: &'a [Reg], stack_start: u32) -> Self {
        let (rules, usual, covered, in_registers) = match places {
            Places::Rules { rules, usual, offset_bytes } => (rules, usual, RegSet::EMPTY, offset_bytes),
            Places::List(covered) => (&[][..], &[][..], covered, 0),
        };
        let stack = Stack::new(target, stack_start, in_registers);
        Self { target, rules, usual, starts, covered, free: target.present(), placed: 0, leaders: 0, stack }
    }

    /// Places a value that is in no group.
    #[inline(always)]
    pub fn single(&mut self, ty: Type, context: Context<'_>) -> Argument {
        match self.take_next_register(ty, context) {
            Some(reg) => Argument::whole(ty, ArgPlace::Reg(reg)),
            None => self.by_each_rule(ty, context),
        }
    }

    /// A short cut for the usual value, which its first rule puts whole in the next free register.
    #[inline]
    fn take_next_register(&mut self, ty: Type, context: Context<'_>) -> Option<Reg> {
        let regs = self.usual.get(ty.index()).filter(|_| !context.is_variadic())?;
        let index = regs.iter().find(|&index| self.free.has(index))?;
        self.free.remove(Reg::from_index(index));
        self.placed += 1;
        Some(Reg::from_index(index))
    }

    /// Tries each rule for the type in turn. What none of them takes goes on the stack.
    fn by_each_rule(&mut self, ty: Type, context: Context<'_>) -> Argument {
        if self.stack.holds_all() {
            return self.in_block(ty, context);
        }
        let mut last = None;
        for rule in self.rules {
            if !self.admits(rule, ty, context) {
                continue;
            }
            if rule.by_reference {
                return self.by_reference(ty, context);
            }
            let length = rule.lengths.at(ty.index());
            if let Some(position) = self.take(rule, length, alignment(rule, length)) {
                self.count_placed(rule, 1);
                return self.at_positions(rule, ty, position, context);
            }
            last = Some(rule);
            if rule.overflow != Overflow::Next {
                break;
            }
        }
        if let Some(start) = self.listed_start(ty) {
            self.placed += 1;
            return self.at(ty, start);
        }
        // An offset on the stack cannot depend on the width of the registers.
        if self.target.slot_shape(ty).scalable {
            return self.by_reference(ty, context);
        }
        self.placed += 1;
        self.on_stack(ty, last)
    }

    /// Gives a value room in the block, and then tries each rule for it.
    fn in_block(&mut self, ty: Type, context: Context<'_>) -> Argument {
        let rule = self.first_rule(ty, context);
        if self.goes_by_reference(ty, rule) {
            return self.by_reference(ty, context);
        }
        let before = self.stack;
        let offset = self.reserve(self.stack_shape(ty, rule), rule);
        self.at_offset(ty, offset, context).unwrap_or_else(|| {
            self.stack = before;
            self.placed += 1;
            self.on_stack(ty, rule)
        })
    }

    /// Places a value that has its room in the block. `None` if that is among the registers' bytes, and no rule
    /// takes the value.
    fn at_offset(&mut self, ty: Type, offset: u32, context: Context<'_>) -> Option<Argument> {
        for rule in self.rules {
            if !self.admits(rule, ty, context) {
                continue;
            }
            let length = rule.lengths.at(ty.index());
            let found = match rule.fill {
                Fill::Offset => self.take_at(rule, (offset / u32::from(rule.reg_bytes)) as usize, length),
                _ => self.take(rule, length, alignment(rule, length)),
            };
            if let Some(position) = found {
                self.count_placed(rule, 1);
                return Some(self.at_positions(rule, ty, position, context));
            }
            if rule.overflow != Overflow::Next {
                break;
            }
        }
        let place = ArgPlace::Stack(self.stack.pass_at(offset)?);
        self.placed += 1;
        Some(Argument::whole(ty, place))
    }

    fn goes_by_reference(&self, ty: Type, rule: Option<&PassRule>) -> bool {
        rule.is_some_and(|rule| rule.by_reference) || self.target.slot_shape(ty).scalable
    }

    fn by_reference(&mut self, ty: Type, context: Context<'_>) -> Argument {
        let pointer = self.target.pointer_type();
        if ty == pointer {
            // Only on a machine whose every type is scalable.
            return self.on_stack(ty, None);
        }
        Argument { ty, reference: Some(0), ..self.single(pointer, context) }
    }

    /// Takes the run that starts at a given register.
    pub fn at(&mut self, ty: Type, start: Reg) -> Argument {
        self.free -= self.target.run(ty, start);
        Argument::whole(ty, ArgPlace::Reg(start))
    }

    pub fn on_stack(&mut self, ty: Type, rule: Option<&PassRule>) -> Argument {
        self.stack.skip_registers();
        let offset = self.reserve(self.stack_shape(ty, rule), rule);
        self.past_registers(ty, offset)
    }

    #[inline]
    fn past_registers(&mut self, ty: Type, offset: u32) -> Argument {
        Argument::whole(ty, ArgPlace::Stack(self.stack.pass_at(offset).expect("the registers were skipped")))
    }

    #[inline]
    fn first_rule(&self, ty: Type, context: Context<'_>) -> Option<&'static PassRule> {
        self.rules.iter().find(|rule| self.admits(rule, ty, context))
    }

    #[inline]
    fn admits(&self, rule: &PassRule, ty: Type, context: Context<'_>) -> bool {
        let facts = || context.facts | if self.leaders == self.placed { Only::Leading as u8 } else { 0 };
        rule.lengths.get(ty.index()).is_some()
            && rule.only & !facts() == 0
            && rule.after.is_none_or(|types| context.follows(types))
    }

    #[inline]
    fn count_placed(&mut self, rule: &PassRule, values: usize) {
        self.placed += values;
        if rule.only & Only::Leading as u8 != 0 {
            self.leaders += values;
        }
    }

    /// Takes `length` positions from `first` on. If the rule splits, they may run on to the stack.
    fn take_at(&mut self, rule: &PassRule, first: usize, length: usize) -> Option<usize> {
        let end = rule.regs.len().min(first + length);
        let is_split = end < first + length;
        let is_free = (first..end).all(|at| self.free.has(rule.regs.at(at)));
        if first >= end || !is_free || (is_split && rule.overflow != Overflow::Split) {
            return None;
        }
        (first..end).for_each(|at| self.free.remove(Reg::from_index(rule.regs.at(at))));
        self.stack.is_used |= is_split;
        Some(first)
    }

    /// Takes `length` positions in a row, and returns the first. If the rule splits, they may run on to the stack.
    #[inline]
    fn take(&mut self, rule: &PassRule, length: usize, align: usize) -> Option<usize> {
        let count = rule.regs.len();
        let length = if rule.power_of_two { length.next_power_of_two() } else { length };
        // The two halves of a split value meet only if nothing else is on the stack.
        let may_split = rule.overflow == Overflow::Split && !self.stack.is_used;
        let limit = if may_split { count } else { (count + 1).saturating_sub(length) };
        let is_free =
            |&first: &usize| (first..count.min(first + length)).all(|at| self.free.has(rule.regs.at(at)));
        let found = match rule.fill {
            Fill::Up | Fill::Gaps => (0..limit).filter(|first| first & (align - 1) == 0).find(is_free),
            Fill::Down => (0..limit).filter(|first| first & (rule.align - 1) == 0).rfind(is_free),
            Fill::Position => (self.placed..limit).next().filter(is_free),
            Fill::Offset => unreachable!("a value that goes by its offset is in the block"),
        };
        let taken = match (found, rule.fill) {
            (None, _) if rule.overflow == Overflow::Next => return None,
            (None, _) => 0..count,
            (Some(first), Fill::Up | Fill::Position | Fill::Offset) => 0..count.min(first + length),
            (Some(first), Fill::Gaps) => first..first + length,
            (Some(first), Fill::Down) => first..count,
        };
        taken.for_each(|at| self.free.remove(Reg::from_index(rule.regs.at(at))));
        if let Some(excess @ 1..) = found.map(|first| (first + length).saturating_sub(count)) {
            let bytes = u32::try_from(excess).unwrap_or(u32::MAX).saturating_mul(rule.reg_bytes.into());
            self.reserve(SlotShape { bytes, align: 1, scalable: false }, Some(rule));
            self.stack.is_used = true;
        }
        found
    }

    /// A value at the positions from `first` on. Those past the end of the list are the start of the stack.
    #[inline]
    fn at_positions(
        &self,
        rule: &'static PassRule,
        ty: Type,
        first: usize,
        context: Context<'_>,
    ) -> Argument {
        let count = rule.regs.len();
        let length = rule.lengths.at(self.target.machine().type_position(ty));
        if first >= count {
            let skipped = ((first - count) as u32).saturating_mul(rule.reg_bytes.into());
            return Argument::whole(ty, ArgPlace::Stack(self.stack.start().saturating_add(skipped)));
        }
        let start = Reg::from_index(rule.regs.at(first));
        let end = count.min(first + length);
        let mut argument = Argument::whole(ty, ArgPlace::Reg(start));
        if context.is_variadic() && first < rule.copies.len() {
            argument.copy = Some(Reg::from_index(rule.copies.at(first)));
        }
        // The macro names no type of part for a value that is whole at every position.
        let Some(part) = rule.parts.get(ty.index()) else { return argument };
        let is_run = (first..end).all(|at| rule.regs.at(at) == start.index() + at - first);
        if !(is_run && end == first + length && self.target.span(ty, start) == length) {
            argument.first.ty = self.target.machine().listed_type(part.into());
            argument.rest = Rest {
                regs: rule.regs.rows(first + 1, end),
                on_stack: (first + length - end) as u16,
                part_bytes: rule.reg_bytes,
                offset: self.stack.start(),
            };
        }
        argument
    }

    /// The rule for a plain list: the next start at which the type fits, in its default class if the list has any.
    #[inline]
    fn listed_start(&mut self, ty: Type) -> Option<Reg> {
        if self.covered.is_empty() {
            return None;
        }
        let target = self.target;
        let machine = self.target.machine();
        let usual = target.starts_within(self.covered & machine.members(target.default_class(ty)), ty);
        let fitting = if usual.is_empty() { target.starts_within(self.covered, ty) } else { usual };
        let is_open = |&start: &Reg| fitting.contains(start) && target.run(ty, start).is_subset(self.free);
        let position = self.starts.iter().position(is_open)?;
        let start = self.starts[position];
        for &passed_over in self.starts[..position].iter().filter(|&&reg| machine.same_bank(reg, start)) {
            self.free.remove(passed_over);
        }
        Some(start)
    }

    #[inline]
    fn stack_shape(&self, ty: Type, rule: Option<&PassRule>) -> SlotShape {
        limited(self.target.slot_shape(ty), rule)
    }

    #[inline]
    fn slot(&self, rule: Option<&PassRule>) -> u32 {
        rule.and_then(|rule| rule.stack_slot).unwrap_or(self.target.passing_data().stack_slot)
    }

    /// Takes whole slots, and returns the value's offset in the block. A narrow one lies in its slot's low bits.
    #[inline]
    fn reserve(&mut self, shape: SlotShape, rule: Option<&PassRule>) -> u32 {
        let slot = self.slot(rule);
        let padding = if self.target.is_big_endian() { slot.saturating_sub(shape.bytes) } else { 0 };
        self.stack.reserve(shape, slot).saturating_add(padding)
    }

    pub fn count(&self) -> Option<(ArgPart, u32)> {
        let (rule, (reg, ty)) = self.rules.iter().find_map(|rule| Some((rule, rule.count_in?)))?;
        let taken = self.target.present() - self.free;
        let count = (0..rule.regs.len()).filter(|&at| taken.has(rule.regs.at(at))).count();
        let ty = self.target.machine().listed_type(ty);
        let place = ArgPlace::Reg(Reg::from_index(reg));
        Some((ArgPart { ty, place }, count as u32))
    }

    #[inline]
    pub fn unused(&self) -> RegSet<W> {
        let mut unused = RegSet::of(self.starts) & self.free;
        for rule in self.rules {
            let passed_over = match rule.fill {
                Fill::Position => self.placed,
                Fill::Offset => self.stack.block_bytes().div_ceil(rule.reg_bytes.into()) as usize,
                _ => 0,
            };
            rule.regs.iter().take(passed_over).for_each(|reg| unused.remove(Reg::from_index(reg)));
        }
        unused
    }
}

/// What the first position of a value of so many registers is a multiple of.
#[inline]
fn alignment(rule: &PassRule, length: usize) -> usize {
    rule.align.min(length.next_power_of_two())
}

/// With no more alignment than the rule gives on the stack.
fn limited(shape: SlotShape, rule: Option<&PassRule>) -> SlotShape {
    SlotShape { align: shape.align.min(rule.and_then(|rule| rule.stack_align).unwrap_or(u32::MAX)), ..shape }
}
