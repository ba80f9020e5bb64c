//! Hands out a convention's registers and stack, one value or group at a time.
//!
//! The rules share one set of free registers, so two that list the same register need know nothing of each other.
//! A position is an index into one rule's list, whose registers need not be adjacent in the machine.

use super::argument::{ArgPart, ArgPlace, Argument, Rest};
use super::layout::{append, struct_of};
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

/// Where the remaining members of a group go.
#[derive(Clone, Copy)]
pub(super) enum GroupPlace {
    /// Each is placed by itself.
    Apart,
    /// At the positions from `next` on, which are taken already.
    Positions { rule: &'static PassRule, next: usize },
    /// On the stack, in a struct at this offset in the block, whose members so far end at `end`.
    Stack { start: u32, end: u32 },
    /// Likewise, but each is passed in a register if a rule finds one.
    Block { start: u32, end: u32 },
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

    fn past_registers(&mut self, ty: Type, offset: u32) -> Argument {
        Argument::whole(ty, ArgPlace::Stack(self.stack.pass_at(offset).expect("the registers were skipped")))
    }

    /// Decides where a group goes. Each member is judged by the first rule for its type.
    #[inline]
    pub fn group(&mut self, types: &[Type], context: Context<'_>) -> GroupPlace {
        if types.len() < 2 { GroupPlace::Apart } else { self.several(types, context) }
    }

    /// Likewise, except that a struct above the convention's limit goes straight to the stack.
    pub fn group_of_arguments(&mut self, types: &[Type], context: Context<'_>) -> GroupPlace {
        let limit = self.target.passing_data().max_group_bytes.filter(|_| !self.target.has_own_args());
        let is_too_large =
            types.len() > 1 && limit.is_some_and(|most| self.group_shape(types, context).bytes > most);
        if is_too_large { self.group_on_stack(types, context) } else { self.group(types, context) }
    }

    fn several(&mut self, types: &[Type], context: Context<'_>) -> GroupPlace {
        let first = self.first_rule(types[0], context);
        if self.stack.holds_all() {
            return self.group_in_block(types, first, context);
        }
        let shares = |rule| {
            types.iter().all(|&ty| self.first_rule(ty, context).is_some_and(|it| core::ptr::eq(it, rule)))
        };
        if let Some(rule) = first.filter(|&rule| !rule.by_reference && shares(rule)) {
            let (mut length, mut align) = (0_usize, 1);
            for own in types.iter().map(|ty| rule.lengths.at(ty.index())) {
                length = member_position(rule, length, own) + own;
                align = align.max(alignment(rule, own));
            }
            // A struct ends in padding up to its alignment.
            let length = if rule.fill == Fill::Down { length } else { length.next_multiple_of(align) };
            if let Some(next) = self.take(rule, length, align) {
                self.count_placed(rule, types.len());
                return GroupPlace::Positions { rule, next };
            }
        } else if self.fit_apart(types, context) {
            return GroupPlace::Apart;
        }
        self.group_on_stack(types, context)
    }

    fn group_on_stack(&mut self, types: &[Type], context: Context<'_>) -> GroupPlace {
        let rule = self.first_rule(types[0], context);
        self.placed += types.len();
        self.stack.skip_registers();
        GroupPlace::Stack { start: self.reserve(self.group_shape(types, context), rule), end: 0 }
    }

    /// A register passes one value. So members that would share one are each placed as an argument of their own.
    fn group_in_block(
        &mut self,
        types: &[Type],
        rule: Option<&PassRule>,
        context: Context<'_>,
    ) -> GroupPlace {
        let before = self.stack;
        let start = self.stack.reserve(self.group_shape(types, context), self.slot(rule));
        let mut trial = self.clone();
        let mut end = 0;
        if types.iter().all(|&ty| trial.member_in_block(ty, start, &mut end, context).is_some()) {
            return GroupPlace::Block { start, end: 0 };
        }
        self.stack = before;
        GroupPlace::Apart
    }

    /// Whether each member finds registers under its first rule.
    fn fit_apart(&self, types: &[Type], context: Context<'_>) -> bool {
        let mut trial = self.clone();
        types.iter().all(|&ty| match self.first_rule(ty, context) {
            Some(rule) if !rule.by_reference => {
                let length = rule.lengths.at(ty.index());
                let position = trial.take(rule, length, alignment(rule, length));
                trial.placed += 1;
                position.is_some_and(|position| position + length <= rule.regs.len())
            }
            _ => matches!(trial.single(ty, context).start(), ArgPlace::Reg(_)),
        })
    }

    pub fn member(&mut self, group: &mut GroupPlace, ty: Type, context: Context<'_>) -> Argument {
        match group {
            GroupPlace::Apart => self.single(ty, context),
            GroupPlace::Positions { rule, next } => {
                let length = rule.lengths.at(ty.index());
                let position = member_position(rule, *next, length);
                *next = position + length;
                self.at_positions(rule, ty, position, context)
            }
            GroupPlace::Stack { start, end } => {
                let passed = self.passed_as(ty, context);
                let offset = start.saturating_add(append(end, self.target.member_shape(passed)));
                let argument = self.past_registers(passed, offset);
                self.as_member(ty, argument)
            }
            GroupPlace::Block { start, end } => {
                self.member_in_block(ty, *start, end, context).expect("the group has been tried")
            }
        }
    }

    fn member_in_block(
        &mut self,
        ty: Type,
        start: u32,
        end: &mut u32,
        context: Context<'_>,
    ) -> Option<Argument> {
        let passed = self.passed_as(ty, context);
        let offset = start.saturating_add(append(end, self.target.member_shape(passed)));
        self.at_offset(passed, offset, context).map(|argument| self.as_member(ty, argument))
    }

    /// A member of this type, given where it or its address is passed.
    fn as_member(&self, ty: Type, passed: Argument) -> Argument {
        let is_narrow = self.target.member_shape(passed.ty).bytes < self.target.slot_shape(passed.ty).bytes;
        let is_packed = is_narrow && passed.ty == ty && matches!(passed.start(), ArgPlace::Stack(_));
        Argument { ty, reference: (passed.ty != ty).then_some(0), is_packed, ..passed }
    }

    /// The type of what stands for a member in its struct: itself, or its address.
    fn passed_as(&self, ty: Type, context: Context<'_>) -> Type {
        if self.goes_by_reference(ty, self.first_rule(ty, context)) { self.target.pointer_type() } else { ty }
    }

    /// A rule's `stack_align` limits the alignment of the whole struct, and moves no member within it.
    fn group_shape(&self, types: &[Type], context: Context<'_>) -> SlotShape {
        let passed = types.iter().map(|&ty| self.passed_as(ty, context));
        let align_on_stack = |ty| limited(self.target.member_shape(ty), self.first_rule(ty, context)).align;
        let align = passed.clone().map(align_on_stack).fold(1, u32::max);
        let shape = struct_of(passed.map(|ty| self.target.member_shape(ty))).expect("a group has members");
        SlotShape { align, ..shape }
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
        let (count, length) = (rule.regs.len(), rule.lengths.at(self.target.machine().type_position(ty)));
        if first >= count {
            let skipped = ((first - count) as u32).saturating_mul(rule.reg_bytes.into());
            return Argument::whole(ty, ArgPlace::Stack(self.stack.start().saturating_add(skipped)));
        }
        let (start, end) = (Reg::from_index(rule.regs.at(first)), count.min(first + length));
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
        let (target, machine) = (self.target, self.target.machine());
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

    fn stack_shape(&self, ty: Type, rule: Option<&PassRule>) -> SlotShape {
        limited(self.target.slot_shape(ty), rule)
    }

    fn slot(&self, rule: Option<&PassRule>) -> u32 {
        rule.and_then(|rule| rule.stack_slot).unwrap_or(self.target.passing_data().stack_slot)
    }

    /// Takes whole slots, and returns the value's offset in the block. A narrow one lies in its slot's low bits.
    fn reserve(&mut self, shape: SlotShape, rule: Option<&PassRule>) -> u32 {
        let slot = self.slot(rule);
        let padding = if self.target.is_big_endian() { slot.saturating_sub(shape.bytes) } else { 0 };
        self.stack.reserve(shape, slot).saturating_add(padding)
    }

    pub fn count(&self) -> Option<(ArgPart, u32)> {
        let (rule, (reg, ty)) = self.rules.iter().find_map(|rule| Some((rule, rule.count_in?)))?;
        let taken = self.target.present() - self.free;
        let count = (0..rule.regs.len()).filter(|&at| taken.has(rule.regs.at(at))).count();
        let (ty, place) = (self.target.machine().listed_type(ty), ArgPlace::Reg(Reg::from_index(reg)));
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

/// Where a member of a group starts, given where the previous one ends. Counting downwards, only the group as a
/// whole is aligned.
fn member_position(rule: &PassRule, end: usize, length: usize) -> usize {
    if rule.fill == Fill::Down { end } else { end.next_multiple_of(alignment(rule, length)) }
}

/// With no more alignment than the rule gives on the stack.
fn limited(shape: SlotShape, rule: Option<&PassRule>) -> SlotShape {
    SlotShape { align: shape.align.min(rule.and_then(|rule| rule.stack_align).unwrap_or(u32::MAX)), ..shape }
}
