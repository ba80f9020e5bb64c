//! The tight loops that list most of a function: ordinary instructions, and edits whose slots need no thought.

use alloc::vec::Vec;

use super::Code;
use crate::frame::laid_out::{Frame, SlotAccess};
use crate::{Allocation, Edit, Function, Inst, Slot};

/// How to reach the slots that borrow no register, while the frame stands or while it does not. It may lack some.
pub struct PlainSlots<'a> {
    spills: &'a [SlotAccess],
    clients: &'a [SlotAccess],
    framed: bool,
}

impl<'a> PlainSlots<'a> {
    #[inline]
    pub fn of(frame: &'a Frame, framed: bool) -> Self {
        let (spills, clients) = frame.slots.split_at(frame.spill_count);
        let has_spills = framed && (!frame.has_far_slots || frame.address_register.is_some());
        // External slots are where they are, with or without the frame.
        let has_clients = has_spills || (!frame.has_far_slots && frame.unframed.is_empty());
        Self {
            spills: if has_spills { spills } else { &[] },
            clients: if has_clients { clients } else { &[] },
            framed,
        }
    }

    #[inline(always)]
    fn get(&self, slot: Slot) -> Option<&SlotAccess> {
        match slot {
            Slot::Spill(number) => self.spills.get(number as usize),
            Slot::Client(number) => self.clients.get(number as usize),
        }
    }
}

/// Lists the edits at the start that need no thought, while there is room, and returns the rest. It calls nothing,
/// so the loop over instructions keeps its registers.
#[inline(always)]
pub fn list_plain_edits<'e>(
    code: &mut Vec<Code<'_>>,
    mut edits: &'e [Edit],
    slots: &PlainSlots<'_>,
) -> &'e [Edit] {
    while let [edit, rest @ ..] = edits
        && code.len() < code.capacity()
    {
        if let Edit::Store { ty, from, to } = *edit {
            let Some(&to) = slots.get(to) else { break };
            code.push(Code::Store { ty, from, to });
        } else if let Edit::Load { ty, from, to } = *edit {
            let Some(&from) = slots.get(from) else { break };
            code.push(Code::Load { ty, from, to });
        } else if let Edit::Move { ty, from, to } = *edit {
            code.push(Code::Move { ty, from, to });
        } else {
            break;
        }
        edits = rest;
    }
    edits
}

/// Lists instructions with the edits before them, up to one that needs more. Returns that one, with those of its
/// earlier edits that are not yet listed.
#[inline(never)]
pub fn list_plain_insts<'e>(
    code: &mut Vec<Code<'_>>,
    insts: &mut impl Iterator<Item = Inst>,
    function: &impl Function,
    allocation: &'e Allocation,
    slots: &PlainSlots<'_>,
) -> Option<(Inst, &'e [Edit])> {
    for inst in insts {
        let [before, after] = allocation.edit_ranges(inst);
        let left =
            if before.is_empty() { &[] } else { list_plain_edits(code, &allocation.edits()[before], slots) };
        let is_plain =
            left.is_empty() && after.is_empty() && !function.is_terminator(inst) && !function.is_copy(inst);
        if !is_plain || code.len() == code.capacity() {
            return Some((inst, left));
        }
        code.push(Code::Inst { inst, framed: slots.framed });
    }
    None
}
