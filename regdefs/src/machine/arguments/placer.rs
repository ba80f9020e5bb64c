//! Hands out a convention's registers and stack, one value or group at a time.
//!
//! The rules share one set of free registers, so two that list the same register need know nothing of each other.
//! A position is an index into one rule's list, whose registers need not be adjacent in the machine.

use super::argument::{ArgPart, ArgPlace, Argument, Rest};
use crate::machine::tables::{Column, Fill, Only, Overflow, PassRule, Places};
use crate::{Reg, RegSet, SlotShape, Target, Type};

/// What decides, beside its type, which rules apply to a value.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    is_variadic: bool,
    is_named: bool,
    earlier: &'a [Type],
}

impl<'a> Context<'a> {
    #[inline]
    pub fn new(is_variadic: bool, is_named: bool, earlier: &'a [Type]) -> Self {
        Self { is_variadic, is_named, earlier }
    }

    #[inline]
    fn admits(&self, rule: &PassRule, ty: Type) -> bool {
        let follows = |types: Column| {
            types.len() == self.earlier.len()
                && self.earlier.iter().enumerate().all(|(at, ty)| types.at(at) == ty.index())
        };
        let is_for_call = || match rule.only {
            Only::Any => true,
            Only::Named => self.is_named,
            Only::Unnamed => !self.is_named,
            Only::Variadic => self.is_variadic,
            Only::NotVariadic => !self.is_variadic,
        };
        rule.lengths.get(ty.index()).is_some() && is_for_call() && rule.after.is_none_or(follows)
    }
}

/// Where the remaining members of a group go.
#[derive(Clone, Copy)]
pub(super) enum GroupPlace {
    /// Each is placed by itself.
    Apart,
    /// At the positions from `next` on, which are taken already.
    Positions { rule: &'static PassRule, next: usize },
    /// On the stack from `next` on, which is taken already.
    Stack { next: u32 },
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
    /// How many values have been placed.
    placed: usize,
    stack_start: u32,
    pub stack_end: u32,
    pub stack_align: u32,
}

impl<'a, const W: usize> Placer<'a, W> {
    #[inline]
    pub fn of_arguments(target: &'a Target<W>) -> Self {
        Self::new(target, target.argument_places(), target.args(), target.home_bytes())
    }

    #[inline]
    pub fn of_results(target: &'a Target<W>) -> Self {
        Self::new(target, target.result_places(), target.returns(), 0)
    }

    #[inline]
    fn new(target: &'a Target<W>, places: Places<W>, starts: &'a [Reg], stack_start: u32) -> Self {
        let (rules, usual, covered) = match places {
            Places::Rules { rules, usual } => (rules, usual, RegSet::EMPTY),
            Places::List(covered) => (&[][..], &[][..], covered),
        };
        Self {
            target,
            rules,
            usual,
            starts,
            covered,
            free: target.present(),
            placed: 0,
            stack_start,
            stack_end: stack_start,
            stack_align: target.stack_align(),
        }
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
        let regs = self.usual.get(ty.index()).filter(|_| !context.is_variadic)?;
        let index = regs.iter().find(|&index| self.free.has(index))?;
        self.free.remove(Reg::from_index(index));
        self.placed += 1;
        Some(Reg::from_index(index))
    }

    /// Tries each rule for the type in turn. What none of them takes goes on the stack.
    fn by_each_rule(&mut self, ty: Type, context: Context<'_>) -> Argument {
        let mut last = None;
        for rule in self.rules.iter().filter(|rule| context.admits(rule, ty)) {
            if rule.by_reference {
                return self.by_reference(ty, context);
            }
            let length = rule.lengths.at(ty.index());
            if let Some(position) = self.take(rule, length, alignment(rule, length)) {
                self.placed += 1;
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
        Argument::whole(ty, ArgPlace::Stack(self.push(self.stack_shape(ty, rule), rule)))
    }

    /// Decides where a group goes. Each member is judged by the first rule for its type.
    #[inline]
    pub fn group(&mut self, types: &[Type], context: Context<'_>) -> GroupPlace {
        if types.len() < 2 { GroupPlace::Apart } else { self.several(types, context) }
    }

    fn several(&mut self, types: &[Type], context: Context<'_>) -> GroupPlace {
        let first = self.first_rule(types[0], context);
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
                self.placed += types.len();
                return GroupPlace::Positions { rule, next };
            }
        } else if self.fit_apart(types, context) {
            return GroupPlace::Apart;
        }
        let shapes = types.iter().map(|&ty| self.member_shape(ty, context).1);
        let shape = shapes.reduce(followed_by).expect("a group has members");
        self.placed += types.len();
        GroupPlace::Stack { next: self.push(shape, first) }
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
            GroupPlace::Stack { next } => {
                let (passed, shape) = self.member_shape(ty, context);
                let whole = Argument::whole(passed, ArgPlace::Stack(append(next, shape)));
                Argument { ty, reference: (passed != ty).then_some(0), ..whole }
            }
        }
    }

    /// What stands for a member of a group on the stack, itself or its address, and the room that it takes.
    fn member_shape(&self, ty: Type, context: Context<'_>) -> (Type, SlotShape) {
        let by_rule = self.first_rule(ty, context).is_some_and(|rule| rule.by_reference);
        let passed =
            if by_rule || self.target.slot_shape(ty).scalable { self.target.pointer_type() } else { ty };
        (passed, self.stack_shape(passed, self.first_rule(passed, context)))
    }

    #[inline]
    fn first_rule(&self, ty: Type, context: Context<'_>) -> Option<&'static PassRule> {
        self.rules.iter().find(|rule| context.admits(rule, ty))
    }

    /// Takes `length` positions in a row, and returns the first. If the rule splits, they may run on to the stack.
    #[inline]
    fn take(&mut self, rule: &PassRule, length: usize, align: usize) -> Option<usize> {
        let count = rule.regs.len();
        // The two halves of a split value meet only if nothing else is on the stack.
        let may_split = rule.overflow == Overflow::Split && self.stack_end == self.stack_start;
        let limit = if may_split { count } else { (count + 1).saturating_sub(length) };
        let is_free =
            |&first: &usize| (first..count.min(first + length)).all(|at| self.free.has(rule.regs.at(at)));
        let found = match rule.fill {
            Fill::Up | Fill::Gaps => (0..limit).filter(|first| first & (align - 1) == 0).find(is_free),
            Fill::Down => (0..limit).filter(|first| first & (rule.align - 1) == 0).rfind(is_free),
            Fill::Position => (self.placed..limit).next().filter(is_free),
        };
        let taken = match (found, rule.fill) {
            (None, _) if rule.overflow == Overflow::Next => return None,
            (None, _) => 0..count,
            (Some(first), Fill::Up | Fill::Position) => 0..count.min(first + length),
            (Some(first), Fill::Gaps) => first..first + length,
            (Some(first), Fill::Down) => first..count,
        };
        taken.for_each(|at| self.free.remove(Reg::from_index(rule.regs.at(at))));
        if let Some(excess @ 1..) = found.map(|first| (first + length).saturating_sub(count)) {
            let bytes = u32::try_from(excess).unwrap_or(u32::MAX).saturating_mul(rule.reg_bytes.into());
            self.push(SlotShape { bytes, align: 1, scalable: false }, Some(rule));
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
            return Argument::whole(ty, ArgPlace::Stack(self.stack_start.saturating_add(skipped)));
        }
        let (start, end) = (Reg::from_index(rule.regs.at(first)), count.min(first + length));
        let mut argument = Argument::whole(ty, ArgPlace::Reg(start));
        if context.is_variadic && first < rule.copies.len() {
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
                offset: self.stack_start,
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
        let shape = self.target.slot_shape(ty);
        SlotShape {
            align: shape.align.min(rule.and_then(|rule| rule.stack_align).unwrap_or(u32::MAX)),
            ..shape
        }
    }

    /// Takes whole slots of the stack, and returns the value's offset. A narrow one lies in its slot's low bits.
    fn push(&mut self, shape: SlotShape, rule: Option<&PassRule>) -> u32 {
        let slot = rule.and_then(|rule| rule.stack_slot).unwrap_or(self.target.passing_data().stack_slot);
        let align = shape.align.max(slot);
        self.stack_align = self.stack_align.max(shape.align);
        let start =
            append(&mut self.stack_end, SlotShape { bytes: round_up(shape.bytes, align), align, ..shape });
        let padding = if self.target.is_big_endian() { slot.saturating_sub(shape.bytes) } else { 0 };
        start.saturating_add(padding)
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
        for rule in self.rules.iter().filter(|rule| rule.fill == Fill::Position) {
            (0..rule.regs.len().min(self.placed))
                .for_each(|at| unused.remove(Reg::from_index(rule.regs.at(at))));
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

/// Puts a member at the end of a struct, and returns its offset.
#[inline]
pub(super) fn append(end: &mut u32, member: SlotShape) -> u32 {
    let offset = round_up(*end, member.align);
    *end = offset.saturating_add(member.bytes);
    offset
}

/// The room for a struct with one more member.
pub(super) fn followed_by(mut shape: SlotShape, member: SlotShape) -> SlotShape {
    append(&mut shape.bytes, member);
    SlotShape { align: shape.align.max(member.align), scalable: shape.scalable || member.scalable, ..shape }
}

#[inline]
fn round_up(bytes: u32, align: u32) -> u32 {
    bytes.checked_next_multiple_of(align).unwrap_or(u32::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_lie_as_in_a_c_struct_and_offsets_stop_at_the_greatest() {
        let shape = |bytes| SlotShape { bytes, align: bytes, scalable: false };
        let mut end = 0;
        assert_eq!([1, 4, 2, 8].map(|bytes| append(&mut end, shape(bytes))), [0, 4, 8, 16]);
        assert_eq!(followed_by(shape(1), shape(4)), SlotShape { bytes: 8, ..shape(4) });
        assert_eq!(append(&mut (u32::MAX - 2), shape(8)), u32::MAX);
    }
}
