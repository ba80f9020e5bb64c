//! Places the members of a struct: all in registers, or on the stack with C's layout.
//!
//! The whole group is judged and its room taken when its first member comes. Each member then only reads its place.

use super::{Context, Placer, alignment, limited};
use crate::machine::arguments::layout::{append, struct_of};
use crate::machine::tables::{Fill, PassRule};
use crate::{ArgPlace, Argument, SlotShape, Type};

/// Where the remaining members of a group go.
#[derive(Clone, Copy)]
pub enum GroupPlace {
    /// Each is placed by itself.
    Apart,
    /// At the positions from `next` on, which are taken already.
    Positions { rule: &'static PassRule, next: usize },
    /// On the stack, in a struct at this offset in the block, whose members so far end at `end`.
    Stack { start: u32, end: u32 },
    /// Likewise, but each is passed in a register if a rule finds one.
    Block { start: u32, end: u32 },
}

impl<const W: usize> Placer<'_, W> {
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
            let mut length = 0_usize;
            let mut align = 1;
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
}

/// Where a member of a group starts, given where the previous one ends. Counting downwards, only the group as a
/// whole is aligned.
fn member_position(rule: &PassRule, end: usize, length: usize) -> usize {
    if rule.fill == Fill::Down { end } else { end.next_multiple_of(alignment(rule, length)) }
}
