//! Turns a signature and values into the instructions, operands and client slots of an entry, a call or a return.

mod lowering;
mod variadic;

use self::lowering::{Area, CallLowering};
pub use self::variadic::Unnamed;
use self::variadic::UnusedRegisters;
use crate::function::validate;
use crate::{
    AbiOp, ArgTotals, Builder, ClientSlot, Error, FrameOptions, Inst, Operand, Passing, Signature, Site,
};
use crate::{SlotShape, Target, Type, Value};

const ARGUMENTS_DIFFER: &str = "the values differ from the signature's arguments";
const RESULTS_DIFFER: &str = "the values differ from the signature's results";

/// Adds entries, calls and returns to a function.
///
/// A [`Builder`] has this. For an IR of your own, write the three required methods.
pub trait Calls {
    /// A new value.
    fn new_value(&mut self, ty: Type) -> Value;

    /// A new client slot, by its number in [`FrameOptions::client_slots`](crate::FrameOptions::client_slots).
    fn new_client_slot(&mut self, slot: ClientSlot) -> u32;

    /// Appends an instruction to the current block.
    fn new_inst(&mut self, op: AbiOp, operands: &[Operand]) -> Inst;

    /// Receives the function's arguments in these values. Do it first, in an entry block with no predecessors.
    fn add_entry<'a, const W: usize>(
        &mut self,
        target: &'a Target<W>,
        signature: Signature<'a>,
        arguments: &[Value],
    ) -> Result<Entry<'a, W>, Error> {
        enter(self, target, signature, arguments, None)
    }

    /// Starts a variadic function: receives its named arguments, and stores the registers that may hold others
    /// where the convention's `va_arg` looks for them.
    ///
    /// `signature` lists only the named arguments. [`Unnamed`] has what `va_start` needs.
    fn add_variadic_entry<'a, const W: usize>(
        &mut self,
        target: &'a Target<W>,
        signature: Signature<'a>,
        named: &[Value],
    ) -> Result<(Entry<'a, W>, Unnamed), Error> {
        if signature.named().is_some_and(|count| count != signature.arguments().len()) {
            return Err(malformed("a variadic function's own signature lists only its named arguments"));
        }
        let signature = signature.variadic(signature.arguments().len());
        let mut unused = UnusedRegisters::of(&checked_passing(target, signature)?)?;
        let entry = enter(self, target, signature, named, Some(&mut unused))?;
        Ok((entry, unused.store(self, target)))
    }

    /// Calls a function under the convention of `callee`, and returns the call.
    ///
    /// `own` become its first operands, such as the address to call. If the signature
    /// [has its result in memory](Signature::with_result_in_memory), `arguments` start with that address.
    fn add_call<const W: usize>(
        &mut self,
        callee: &Target<W>,
        signature: Signature<'_>,
        own: &[Operand],
        arguments: &[Value],
        results: &[Value],
    ) -> Result<Inst, Error> {
        self.add_call_with(callee, signature, own, arguments, results, |_, _| {})
    }

    /// Like [`add_call`](Self::add_call), for a call that is a safepoint, has clobbers or returns twice.
    ///
    /// `amend` gets the call while it is the latest instruction, so that [`Builder::amend`] can say more of it.
    #[inline]
    fn add_call_with<const W: usize>(
        &mut self,
        callee: &Target<W>,
        signature: Signature<'_>,
        own: &[Operand],
        arguments: &[Value],
        results: &[Value],
        amend: impl FnOnce(&mut Self, Inst),
    ) -> Result<Inst, Error> {
        call(self, callee, signature, CallValues { own, arguments, results }, false, amend)
    }

    /// Like [`add_call_with`](Self::add_call_with), for a call that ends its block and may throw.
    ///
    /// `amend` gives the call its successors, first the block to which it returns and then any landing pad, and
    /// makes that first block current. The results exist only there. Instructions that put them together are added to
    /// it, so it must have no other way in.
    fn add_invoke<const W: usize>(
        &mut self,
        callee: &Target<W>,
        signature: Signature<'_>,
        own: &[Operand],
        arguments: &[Value],
        results: &[Value],
        amend: impl FnOnce(&mut Self, Inst),
    ) -> Result<Inst, Error> {
        call(self, callee, signature, CallValues { own, arguments, results }, true, amend)
    }

    /// Ends the current block with a jump to a function of the same convention and results, and returns the jump.
    ///
    /// `own` become its first operands. The callee's arguments take the place of this function's on the stack. If it
    /// pops them it may have any number; otherwise it is an error if they need more room. None may go by reference.
    fn add_tail_call<const W: usize>(
        &mut self,
        entry: &Entry<'_, W>,
        signature: Signature<'_>,
        own: &[Operand],
        arguments: &[Value],
    ) -> Result<Inst, Error> {
        check_types(arguments, signature.arguments(), ARGUMENTS_DIFFER)?;
        let passing = checked_passing(entry.passing.target(), signature)?;
        if !passing.results().eq(entry.passing.results())
            || passing.result_pointer() != entry.passing.result_pointer()
        {
            return Err(malformed("a tail call's results are not where this function's are"));
        }
        if passing.arguments().any(|argument| argument.by_reference().is_some()) {
            return Err(malformed("a tail call passes by reference, but leaves no frame for the copy"));
        }
        if passing.arguments().any(|argument| argument.is_packed()) {
            return Err(malformed(
                "a tail call's struct has a member narrower than its slot; pass it as words",
            ));
        }
        let theirs = passing.arguments().totals();
        let area = Area::Incoming(start_of_tail_arguments(entry.totals, theirs)?);
        let mut lowering = CallLowering::new(self, passing.target(), area, own.len() + arguments.len());
        lowering.operands.extend_from_slice(own);
        lowering.pass_arguments(&passing, entry.result_pointer, arguments);
        Ok(lowering.finish(AbiOp::TailCall { popped_bytes: theirs.popped_bytes }))
    }

    /// Ends the current block with a return of these values, and returns that instruction.
    fn add_return<const W: usize>(&mut self, entry: &Entry<'_, W>, results: &[Value]) -> Result<Inst, Error> {
        let Entry { passing, result_pointer, .. } = entry;
        check_types(results, passing.signature().results(), RESULTS_DIFFER)?;
        let mut lowering = CallLowering::new(self, passing.target(), Area::Incoming(0), results.len());
        for (place, &value) in passing.results().zip(results) {
            match place.by_reference().zip(*result_pointer) {
                Some((offset, address)) => lowering.store(value, address, offset),
                None => lowering.pass(place, value),
            }
        }
        if let Some((place, address)) = passing.returned_pointer().zip(*result_pointer) {
            lowering.pass(place, address);
        }
        Ok(lowering.finish(AbiOp::Return))
    }
}

#[inline]
fn enter<'a, const W: usize>(
    code: &mut (impl Calls + ?Sized),
    target: &'a Target<W>,
    signature: Signature<'a>,
    arguments: &[Value],
    unused: Option<&mut UnusedRegisters>,
) -> Result<Entry<'a, W>, Error> {
    check_types(arguments, signature.arguments(), ARGUMENTS_DIFFER)?;
    let passing = checked_passing(target, signature)?;
    let mut lowering = CallLowering::new(code, target, Area::Incoming(0), arguments.len());
    let result_pointer = passing.result_pointer().map(|place| {
        let pointer = lowering.code.new_value(place.ty());
        lowering.receive(place, pointer);
        pointer
    });
    let mut places = passing.arguments();
    for &value in arguments {
        lowering.receive(places.next().expect("the values match the signature"), value);
    }
    if let Some(unused) = unused {
        unused.receive(lowering.code, &mut lowering.operands);
    }
    let totals = places.totals();
    let inst = lowering.finish(AbiOp::Entry { popped_bytes: totals.popped_bytes });
    Ok(Entry { passing, totals, inst, result_pointer })
}

struct CallValues<'a> {
    own: &'a [Operand],
    arguments: &'a [Value],
    results: &'a [Value],
}

#[inline]
fn call<C: Calls + ?Sized, const W: usize>(
    code: &mut C,
    callee: &Target<W>,
    signature: Signature<'_>,
    CallValues { own, mut arguments, results }: CallValues<'_>,
    ends_block: bool,
    amend: impl FnOnce(&mut C, Inst),
) -> Result<Inst, Error> {
    let mut address = None;
    if signature.has_result_in_memory() {
        let first =
            arguments.split_off_first().filter(|first| first.ty.index() == callee.pointer_type().index());
        address = Some(*first.ok_or(malformed("the first argument is not the address of the result"))?);
    }
    check_types(arguments, signature.arguments(), ARGUMENTS_DIFFER)?;
    check_types(results, signature.results(), RESULTS_DIFFER)?;
    let passing = checked_passing(callee, signature)?;
    let mut lowering =
        CallLowering::new(code, callee, Area::Outgoing, own.len() + arguments.len() + results.len());
    lowering.operands.extend_from_slice(own);

    let memory = passing.result_memory().map(|shape| lowering.code.new_client_slot(ClientSlot::Local(shape)));
    let address = address.or_else(|| memory.map(|slot| lowering.address_of(slot)));
    let ArgTotals { stack_bytes, stack_align, popped_bytes, .. } =
        lowering.pass_arguments(&passing, address, arguments);
    if stack_align > callee.stack_align() {
        // A local that takes no room makes the frame realign the stack pointer.
        lowering.code.new_client_slot(ClientSlot::Local(SlotShape {
            bytes: 0,
            align: stack_align,
            scalable: false,
        }));
    }

    let op = AbiOp::Call { convention: callee.convention(), stack_bytes, popped_bytes };
    let places = passing.results().zip(results);
    let Some(slot) = memory else {
        let first_result = lowering.operands.len();
        for (place, &value) in places {
            lowering.receive(place, value);
        }
        if ends_block {
            lowering.operands[first_result..].iter_mut().for_each(|def| *def = def.on_successor(0));
        }
        return Ok(lowering.finish_with(op, amend));
    };
    let call = lowering.finish_with(op, amend);
    let address = lowering.address_of(slot);
    places.for_each(|(place, &value)| lowering.load(value, address, place));
    Ok(call)
}

/// How far above this function's arguments those of a tail call start. Once the callee has popped its own, the
/// stack pointer must be where this function would leave it.
fn start_of_tail_arguments(ours: ArgTotals, theirs: ArgTotals) -> Result<i64, Error> {
    let start = i64::from(ours.popped_bytes) - i64::from(theirs.popped_bytes);
    if start + i64::from(theirs.stack_bytes) > i64::from(ours.stack_bytes)
        || theirs.stack_align > ours.stack_align
    {
        return Err(malformed("a tail call's arguments cannot take the place of this function's"));
    }
    if start % i64::from(theirs.stack_align) != 0 {
        return Err(malformed("a tail call would misalign the stack, since `callee_pops` is not `aligned`"));
    }
    Ok(start)
}

impl Builder {
    /// Options for a frame with this function's client slots and transfers, room for the arguments of its calls,
    /// and what it pops.
    pub fn frame_options(&self) -> FrameOptions<'_> {
        let client_slots = self.client_slots();
        let transfers = self.transfers();
        let mut options = FrameOptions { client_slots, transfers, ..FrameOptions::default() };
        for &(_, op) in self.abi_ops() {
            match op {
                AbiOp::Entry { popped_bytes } => options.popped_bytes = popped_bytes,
                AbiOp::Call { stack_bytes, .. } => {
                    options.outgoing_bytes = options.outgoing_bytes.max(stack_bytes)
                }
                _ => {}
            }
        }
        FrameOptions { named_outgoing_bytes: options.outgoing_bytes, ..options }
    }
}

impl Calls for Builder {
    #[inline]
    fn new_value(&mut self, ty: Type) -> Value {
        self.value(ty)
    }

    #[inline]
    fn new_client_slot(&mut self, slot: ClientSlot) -> u32 {
        self.client_slot(slot)
    }

    #[inline]
    fn new_inst(&mut self, op: AbiOp, operands: &[Operand]) -> Inst {
        self.abi_inst(op, operands)
    }
}

/// A function's entry, and what its returns need to know.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a, const W: usize> {
    passing: Passing<'a, W>,
    inst: Inst,
    totals: ArgTotals,
    result_pointer: Option<Value>,
}

impl<const W: usize> Entry<'_, W> {
    /// The instruction that receives the arguments.
    pub const fn inst(&self) -> Inst {
        self.inst
    }

    /// The value that holds the address of the result, if that is in memory.
    pub const fn result_pointer(&self) -> Option<Value> {
        self.result_pointer
    }
}

/// Refuses what the queries would panic at, and offsets that no number can give.
#[inline(always)]
fn checked_passing<'a, const W: usize>(
    target: &'a Target<W>,
    signature: Signature<'a>,
) -> Result<Passing<'a, W>, Error> {
    for &ty in signature.arguments().iter().chain(signature.results()) {
        validate::value_type(target.machine(), ty, Site::Function)?;
    }
    let passing = target.passing(signature);
    if signature.results().len() > 1 && passing.result_memory().is_some_and(|shape| shape.scalable) {
        return Err(malformed("several results are in memory, and one of them is scalable"));
    }
    Ok(passing)
}

#[inline]
fn check_types(values: &[Value], types: &[Type], reason: &'static str) -> Result<(), Error> {
    let matches = values.iter().map(|value| value.ty).eq(types.iter().copied());
    if matches { Ok(()) } else { Err(malformed(reason)) }
}

const fn malformed(reason: &'static str) -> Error {
    Error::Malformed { site: Site::Function, reason }
}
