//! Lets the uses of a copy read its source, where neither value ever changes.
//!
//! ```text
//! %b = copy %a
//! use %b          use %a
//! use %a          use %a
//! ```
//!
//! That is known only when the scan is done, so a function with such copies has its ops gone over once more.

use crate::allocation::InstRecord;
use crate::allocator::fast::notes::{NEVER, Notes, OpFlags, StepFlags, StepId, ValueFlags, Want};
use crate::allocator::fast::{Declined, require};
use crate::allocator::lir::ValueId;
use crate::allocator::table::{Position, Span};

/// `copies` are the steps that copy between two unconstrained values of one type, in order.
#[inline(never)]
pub fn propagate(copies: &[StepId], notes: &mut Notes, records: &mut [InstRecord]) -> Result<(), Declined> {
    let mut has_merged = false;
    for &id in copies {
        let step = notes.steps[id];
        let source = original(notes, notes.ops[step.first_op].value);
        let copy = notes.ops[step.first_op.plus(1)].value;
        if merge(notes, source, copy) {
            has_merged = true;
            records[step.inst.0 as usize].deleted = true;
            let step = &mut notes.steps[id];
            // Its ops now belong to no step, and must not pass for uses.
            notes.ops[step.first_op].flags = OpFlags::SETTLED;
            step.use_count = 0;
            step.def_count = 0;
            step.flags = StepFlags::empty();
        }
    }
    if has_merged { rename(notes) } else { Ok(()) }
}

fn original(notes: &Notes, value: ValueId) -> ValueId {
    notes.values[value].copy_of.expand().unwrap_or(value)
}

fn merge(notes: &mut Notes, source: ValueId, copy: ValueId) -> bool {
    let may_change = ValueFlags::VARIABLE | ValueFlags::HOMED | ValueFlags::UNDOMINATED;
    let merged = notes.values[copy];
    let info = &mut notes.values[source];
    if info.is(may_change) || merged.is(may_change) {
        return false;
    }
    info.end = info.end.max(merged.end);
    info.hint = info.hint.expand().or(merged.hint.expand()).into();
    info.feeds = merged.feeds;
    info.next_use = NEVER;
    info.flags |= ValueFlags::HAS_COPIES;
    notes.values[copy].copy_of = source.into();
    true
}

/// Goes backwards, so that each value's `next_use` is the one after the op in hand.
fn rename(notes: &mut Notes) -> Result<(), Declined> {
    for index in 0..notes.args.len() {
        notes.args[index] = original(notes, notes.args[index]);
    }
    for step in notes.steps.iter().rev() {
        let count = usize::from(step.use_count) + usize::from(step.def_count);
        for op in notes.ops[Span::new(step.first_op, step.first_op.plus(count))].iter_mut().rev() {
            op.value = notes.values[op.value].copy_of.expand().unwrap_or(op.value);
            let info = &mut notes.values[op.value];
            if !info.is(ValueFlags::HAS_COPIES) {
                continue;
            }
            let is_slotless = info.is(ValueFlags::CONSTANT) && !op.is(OpFlags::SETTLED);
            require(!(is_slotless && op.want == Want::Memory), Declined::Instruction)?;
            op.next_use = if info.end > step.position { info.next_use.min(info.end) } else { info.next_use };
            info.next_use = step.position;
        }
    }
    Ok(())
}
