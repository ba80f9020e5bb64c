//! Where a convention puts the arguments and results of a signature.
//!
//! Arguments are placed from left to right, each from what the earlier ones left, so a query is an iterator with
//! a little state and needs no heap.

mod argument;
mod layout;
mod placer;
mod signature;
mod stack;

use core::{fmt, ops::Range};

pub use self::argument::{ArgPart, ArgPlace, Argument};
use self::layout::{append, round_up, struct_of};
use self::placer::{Context, GroupPlace, Placer};
pub use self::signature::{BadGroup, Signature};
use super::tables::{Only, PassRule, Places, ResultPointer};
use crate::{Reg, RegSet, SlotShape, Target, Type};

impl<const W: usize> Target<W> {
    /// Where arguments of these types go, for a function that has no result in memory.
    #[inline]
    pub fn arguments<'a>(&'a self, types: &'a [Type]) -> Arguments<'a, W> {
        Arguments::new(self, Signature::new(types, &[]))
    }

    /// Like [`arguments`](Self::arguments), for a call to a variadic function that names the first `named`.
    #[inline]
    pub fn variadic_arguments<'a>(&'a self, types: &'a [Type], named: usize) -> Arguments<'a, W> {
        Arguments::new(self, Signature::new(types, &[]).variadic(named))
    }

    /// Where results of these types come back, from a function that is not variadic.
    #[inline]
    pub fn results<'a>(&'a self, types: &'a [Type]) -> Results<'a, W> {
        self.passing(Signature::new(&[], types)).results()
    }

    /// The size and alignment of a type as a member of a C struct. Either may be less than its slot's.
    pub fn member_shape(&self, ty: Type) -> SlotShape {
        let slot = self.slot_shape(ty);
        // C pads a value only if its size is no power of two, as with the x87's 80 bits.
        let bytes =
            Some(self.type_bits(ty).div_ceil(8)).filter(|it| it.is_power_of_two()).unwrap_or(slot.bytes);
        let as_on_stack = || {
            let rules = match self.passing_data().args {
                Places::Rules { rules, .. } => rules,
                Places::List(_) => &[],
            };
            let for_members = |rule: &&PassRule| {
                rule.only & Only::Alone as u8 == 0 && rule.lengths.get(ty.index()).is_some()
            };
            let limit = rules.iter().filter(for_members).find_map(|rule| rule.stack_align);
            slot.align.min(limit.unwrap_or(u32::MAX)).min(1 << bytes.trailing_zeros())
        };
        SlotShape { bytes, align: self.stated_member_align(ty).unwrap_or_else(as_on_stack), ..slot }
    }

    /// How everything in a signature is passed.
    #[inline]
    pub fn passing<'a>(&'a self, signature: Signature<'a>) -> Passing<'a, W> {
        let mut passing = Passing { target: self, signature, is_in_memory: false };
        passing.is_in_memory = signature.fills_memory
            || match *signature.results {
                [] => false,
                [ty] => !Placer::of_results(self).single(ty, passing.result_context()).is_in_registers(),
                _ => !passing.results().all(|result| result.is_in_registers()),
            };
        passing
    }
}

/// A [`Signature`] under a target's convention.
#[derive(Clone, Copy, Debug)]
pub struct Passing<'a, const W: usize> {
    target: &'a Target<W>,
    signature: Signature<'a>,
    is_in_memory: bool,
}

impl<'a, const W: usize> Passing<'a, W> {
    /// The target.
    #[inline]
    pub const fn target(&self) -> &'a Target<W> {
        self.target
    }

    /// The signature.
    #[inline]
    pub const fn signature(&self) -> Signature<'a> {
        self.signature
    }

    /// Where each argument goes.
    #[inline]
    pub fn arguments(&self) -> Arguments<'a, W> {
        let mut arguments = Arguments::new(self.target, self.signature);
        if self.is_in_memory {
            arguments.place_result_pointer();
        }
        arguments
    }

    /// Where each result comes back.
    #[inline(always)]
    pub fn results(&self) -> Results<'a, W> {
        let types = self.signature.results;
        Results(match self.result_pointer() {
            Some(pointer) => ResultsIn::Memory { target: self.target, types, pointer, end: 0 },
            None => {
                let mut placer = Placer::of_results(self.target);
                let context = self.result_context();
                let group = placer.group(types, context);
                ResultsIn::Registers { placer, types, context, group }
            }
        })
    }

    /// Where the caller passes the address of the result, if that is in memory.
    #[inline]
    pub fn result_pointer(&self) -> Option<Argument> {
        self.is_in_memory.then(|| Arguments::new(self.target, self.signature).place_result_pointer())
    }

    /// Where the callee gives that address back, if the convention asks it to.
    #[inline]
    pub fn returned_pointer(&self) -> Option<Argument> {
        let is_returned = self.is_in_memory && self.target.passing_data().returns_pointer;
        let context = Context::new(self.signature.named.is_some(), true, &[]);
        let place = || Placer::of_results(self.target).single(self.target.pointer_type(), context);
        is_returned.then(place).filter(Argument::is_in_registers)
    }

    /// The room that the signature's results take, if they are in memory: that of a C struct with these members.
    #[inline]
    pub fn result_memory(&self) -> Option<SlotShape> {
        let shapes = self.signature.results.iter().map(|&ty| self.target.member_shape(ty));
        if self.is_in_memory { struct_of(shapes) } else { None }
    }

    #[inline]
    fn result_context(&self) -> Context<'a> {
        let context = Context::new(self.signature.named.is_some(), true, &[]);
        if self.signature.results.len() > 1 { context.in_group() } else { context }
    }
}

/// Each [`Argument`] of a signature, in order.
#[derive(Clone)]
pub struct Arguments<'a, const W: usize> {
    placer: Placer<'a, W>,
    signature: Signature<'a>,
    next: usize,
    /// The groups that have not ended yet, and how the first is being placed once it has begun.
    groups: &'a [Range<usize>],
    group: GroupPlace,
    /// What the address of the result takes of the stack.
    pointer_bytes: u32,
}

impl<'a, const W: usize> Arguments<'a, W> {
    #[inline]
    fn new(target: &'a Target<W>, signature: Signature<'a>) -> Self {
        let placer = Placer::of_arguments(target);
        Self {
            placer,
            signature,
            next: 0,
            groups: signature.groups,
            group: GroupPlace::Apart,
            pointer_bytes: 0,
        }
    }

    fn place_result_pointer(&mut self) -> Argument {
        let target = self.placer.target;
        let ty = target.pointer_type();
        let context = Context::new(self.signature.named.is_some(), true, &[]);
        let pointer = match target.passing_data().result_pointer {
            ResultPointer::First => self.placer.single(ty, context),
            ResultPointer::Stack => self.placer.on_stack(ty, None),
            ResultPointer::Reg(index) => self.placer.at(ty, Reg::from_index(index)),
        };
        self.pointer_bytes = self.placer.stack.bytes();
        pointer
    }

    #[inline]
    fn context(&self, index: usize) -> Context<'a> {
        let Signature { arguments, named, .. } = self.signature;
        Context::new(named.is_some(), named.is_none_or(|named| index < named), &arguments[..index])
    }

    #[inline(never)]
    fn place_member(&mut self, index: usize, members: &Range<usize>) -> Argument {
        let types = self.signature.arguments;
        let context = self.context(members.start).in_group();
        if index == members.start {
            self.group = self.placer.group_of_arguments(&types[members.clone()], context);
        }
        if index + 1 == members.end {
            self.groups = &self.groups[1..];
        }
        self.placer.member(&mut self.group, types[index], context)
    }

    /// What the arguments come to, those not yet seen included.
    #[inline(always)]
    pub fn totals(mut self) -> ArgTotals {
        self.by_ref().for_each(drop);
        let Self { placer, signature, pointer_bytes, .. } = self;
        let Placer { target, stack, .. } = placer;
        let data = target.passing_data();
        let is_short = data.extra_home_bytes > 0 && !stack.is_used && signature.named.is_none();
        let mut bytes = stack.bytes();
        let result_bits = || match signature.fills_memory {
            true => u64::MAX,
            false => signature.results.iter().map(|&ty| u64::from(target.type_bits(ty))).sum(),
        };
        let popped_bytes = match data.callee_pops {
            Some(most) if signature.named.is_none() && result_bits() <= most => {
                if data.pops_aligned {
                    bytes = round_up(bytes, stack.align);
                }
                if is_short { 0 } else { bytes }
            }
            _ if data.pops_pointer => pointer_bytes,
            _ => 0,
        };
        ArgTotals {
            stack_bytes: if is_short { target.home_bytes() } else { stack.start().saturating_add(bytes) },
            stack_align: stack.align,
            popped_bytes,
            count: signature.named.and_then(|_| placer.count()),
        }
    }

    /// Those of [`Target::args`] that no argument takes or passes over, as `va_start` needs to know.
    pub fn unused(mut self) -> RegSet<W> {
        self.by_ref().for_each(drop);
        self.placer.unused()
    }
}

impl<const W: usize> Iterator for Arguments<'_, W> {
    type Item = Argument;

    #[inline(always)]
    fn next(&mut self) -> Option<Argument> {
        let index = self.next;
        let ty = *self.signature.arguments.get(index)?;
        self.next += 1;
        Some(match self.groups.first() {
            Some(members) if members.start <= index => self.place_member(index, members),
            _ => self.placer.single(ty, self.context(index)),
        })
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        let left = self.signature.arguments.len() - self.next;
        (left, Some(left))
    }
}

impl<const W: usize> ExactSizeIterator for Arguments<'_, W> {}

/// What all the arguments of a call come to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ArgTotals {
    /// The bytes that they take on the stack, counting any home space. It stops at `u32::MAX`.
    pub stack_bytes: u32,
    /// The alignment of the stack pointer at the call: the convention's, or more if an argument needs it.
    pub stack_align: u32,
    /// How many bytes of arguments the callee takes off the stack as it returns.
    pub popped_bytes: u32,
    /// For a variadic call, a register that is told how many of some registers hold arguments: System V's `al`.
    pub count: Option<(ArgPart, u32)>,
}

/// Each result of a signature, in order. Those in memory are [by reference](Argument::by_reference).
#[derive(Clone)]
pub struct Results<'a, const W: usize>(ResultsIn<'a, W>);

/// `types` are those still to come.
#[derive(Clone)]
enum ResultsIn<'a, const W: usize> {
    Registers { placer: Placer<'a, W>, types: &'a [Type], context: Context<'a>, group: GroupPlace },
    Memory { target: &'a Target<W>, types: &'a [Type], pointer: Argument, end: u32 },
}

impl<const W: usize> Iterator for Results<'_, W> {
    type Item = Argument;

    #[inline(always)]
    fn next(&mut self) -> Option<Argument> {
        match &mut self.0 {
            ResultsIn::Registers { placer, types, context, group: GroupPlace::Apart } => {
                Some(placer.single(*types.split_off_first()?, *context))
            }
            ResultsIn::Registers { placer, types, context, group } => {
                Some(placer.member(group, *types.split_off_first()?, *context))
            }
            ResultsIn::Memory { target, types, pointer, end } => {
                let ty = *types.split_off_first()?;
                let offset = append(end, target.member_shape(ty));
                Some(Argument { ty, reference: Some(offset), ..*pointer })
            }
        }
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        let (ResultsIn::Registers { types, .. } | ResultsIn::Memory { types, .. }) = self.0;
        (types.len(), Some(types.len()))
    }
}

impl<const W: usize> ExactSizeIterator for Results<'_, W> {}

impl<const W: usize> fmt::Debug for Arguments<'_, W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.clone()).finish()
    }
}

impl<const W: usize> fmt::Debug for Results<'_, W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.clone()).finish()
    }
}
