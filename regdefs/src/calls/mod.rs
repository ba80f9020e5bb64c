//! Turns a signature and values into the instructions, operands and client slots of an entry, a call or a return.

mod lowering;

use self::lowering::CallLowering;
use crate::function::validate;
use crate::{
    AbiOp, ArgTotals, Builder, ClientSlot, Error, FrameOptions, Inst, Operand, Passing, Signature, Site,
};
use crate::{SlotShape, Target, Type, Value};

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
        check_types(arguments, signature.arguments(), "the values differ from the signature's arguments")?;
        let passing = checked_passing(target, signature)?;
        let mut lowering = CallLowering::new(self, target, ClientSlot::Incoming, arguments.len());
        let result_pointer = passing.result_pointer().map(|place| {
            let pointer = lowering.code.new_value(place.ty());
            (place, pointer)
        });
        let mut places = passing.arguments();
        result_pointer.into_iter().for_each(|(place, pointer)| lowering.receive(place, pointer));
        for (&value, place) in arguments.iter().zip(&mut places) {
            lowering.receive(place, value);
        }
        let totals = places.totals();
        let inst = lowering.finish(AbiOp::Entry { popped_bytes: totals.popped_bytes });
        Ok(Entry { passing, totals, inst, result_pointer: result_pointer.map(|it| it.1) })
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
        mut arguments: &[Value],
        results: &[Value],
    ) -> Result<Inst, Error> {
        let mut address = None;
        if signature.has_result_in_memory() {
            let first =
                arguments.split_off_first().filter(|first| first.ty.index() == callee.pointer_type().index());
            address = Some(*first.ok_or(malformed("the first argument is not the address of the result"))?);
        }
        check_types(arguments, signature.arguments(), "the values differ from the signature's arguments")?;
        check_types(results, signature.results(), "the values differ from the signature's results")?;
        let passing = checked_passing(callee, signature)?;
        let count = own.len() + arguments.len() + results.len();
        let mut lowering = CallLowering::new(self, callee, ClientSlot::Outgoing, count);
        lowering.operands.extend_from_slice(own);

        let memory =
            passing.result_memory().map(|shape| lowering.code.new_client_slot(ClientSlot::Local(shape)));
        let address = address.or_else(|| memory.map(|slot| lowering.address_of(slot)));
        let totals = lowering.pass_arguments(&passing, address, arguments);
        if totals.stack_align > callee.stack_align() {
            // A local that takes no room makes the frame realign the stack pointer.
            let shape = SlotShape { bytes: 0, align: totals.stack_align, scalable: false };
            lowering.code.new_client_slot(ClientSlot::Local(shape));
        }

        let (convention, stack_bytes) = (callee.convention(), totals.stack_bytes);
        let op = AbiOp::Call { convention, stack_bytes, popped_bytes: totals.popped_bytes };
        let places = passing.results().zip(results);
        let Some(slot) = memory else {
            for (place, &value) in places {
                lowering.receive(place, value);
            }
            return Ok(lowering.finish(op));
        };
        let (call, address) = (lowering.finish(op), lowering.address_of(slot));
        places.for_each(|(place, &value)| lowering.load(value, address, place));
        Ok(call)
    }

    /// Ends the current block with a jump to a function of the same convention and results, and returns the jump.
    ///
    /// `own` become its first operands. The callee's arguments take the place of this function's on the stack, so
    /// it is an error if they need more room or alignment, or if it pops a different amount. None may go by reference.
    fn add_tail_call<const W: usize>(
        &mut self,
        entry: &Entry<'_, W>,
        signature: Signature<'_>,
        own: &[Operand],
        arguments: &[Value],
    ) -> Result<Inst, Error> {
        check_types(arguments, signature.arguments(), "the values differ from the signature's arguments")?;
        let passing = checked_passing(entry.passing.target(), signature)?;
        let (ours, theirs) = (entry.totals, passing.arguments().totals());
        if !passing.results().eq(entry.passing.results())
            || passing.result_pointer() != entry.passing.result_pointer()
        {
            return Err(malformed("a tail call's results are not where this function's are"));
        }
        if passing.arguments().any(|argument| argument.by_reference().is_some()) {
            return Err(malformed("a tail call passes by reference, but leaves no frame for the copy"));
        }
        let fits = theirs.stack_bytes <= ours.stack_bytes && theirs.stack_align <= ours.stack_align;
        if !fits || theirs.popped_bytes != ours.popped_bytes {
            return Err(malformed("a tail call's arguments cannot take the place of this function's"));
        }
        let mut lowering =
            CallLowering::new(self, passing.target(), ClientSlot::Incoming, own.len() + arguments.len());
        lowering.operands.extend_from_slice(own);
        lowering.pass_arguments(&passing, entry.result_pointer, arguments);
        Ok(lowering.finish(AbiOp::TailCall { popped_bytes: theirs.popped_bytes }))
    }

    /// Ends the current block with a return of these values, and returns that instruction.
    fn add_return<const W: usize>(&mut self, entry: &Entry<'_, W>, results: &[Value]) -> Result<Inst, Error> {
        let Entry { passing, result_pointer, .. } = entry;
        check_types(
            results,
            passing.signature().results(),
            "the values differ from the signature's results",
        )?;
        let mut lowering = CallLowering::new(self, passing.target(), ClientSlot::Incoming, results.len());
        for (place, &value) in passing.results().zip(results) {
            match place.by_reference().zip(*result_pointer) {
                Some((offset, address)) => {
                    let operands = [Operand::read(value), Operand::read(address)];
                    lowering.code.new_inst(AbiOp::Store(offset), &operands);
                }
                None => lowering.pass(place, value),
            }
        }
        if let Some((place, address)) = passing.returned_pointer().zip(*result_pointer) {
            lowering.pass(place, address);
        }
        Ok(lowering.finish(AbiOp::Return))
    }
}

impl Builder {
    /// Options for a frame with this function's client slots and transfers, room for the arguments of its calls,
    /// and what it pops.
    pub fn frame_options(&self) -> FrameOptions<'_> {
        let (client_slots, transfers) = (self.client_slots(), self.transfers());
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
