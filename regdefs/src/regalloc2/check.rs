//! Reads any regalloc2 `Output` back as an [`Allocation`], to check it and to find its values.

use alloc::{collections::BTreeMap, vec, vec::Vec};

use ::regalloc2 as peer;
use peer::{InstPosition, MachineEnv, OperandConstraint, Output, PRegSet, RegClass};

use super::input::{self, Adapter, machine};
use crate::check::{Leeway, check_code, require};
use crate::{Allocation, AllocationParts, CheckError, Edit, Inst, InstParts, Place, Site, Slot};

/// Checks the output of any allocator that has regalloc2's interface, as [`check`](crate::check) does.
///
/// Unlike regalloc2's checker, it is quick on large functions, and it catches an ignored `Reuse`, a
/// register outside the `MachineEnv`, slots that overlap or pass `num_spillslots`, and a move from a
/// slot that is never written.
pub fn check(function: &impl peer::Function, env: &MachineEnv, output: &Output) -> Result<(), CheckError> {
    let (allocation, _) = read(function, env, output)?;
    let (target, leeway) = rules(function, env);
    check_code(&target, &Adapter::new(function, env), &allocation, Some(leeway))
}

/// What an output is held to. A value may stay in a register that is outside the `MachineEnv` once an
/// operand has put it there, as it must if that operand is a branch's, so such registers count as allocatable.
pub fn rules(
    function: &impl peer::Function,
    env: &MachineEnv,
) -> (machine::Target, Leeway<{ machine::WORDS }>) {
    let operands = (0..function.num_insts()).flat_map(|inst| function.inst_operands(peer::Inst::new(inst)));
    let named = operands.filter_map(|operand| match operand.constraint() {
        OperandConstraint::FixedReg(preg) if operand.as_fixed_nonallocatable().is_none() => {
            Some(input::reg(preg))
        }
        _ => None,
    });
    let adopted = named.collect::<machine::RegSet>() & input::target(env).fixed();
    let scratch = env.scratch_by_class.into_iter().flatten().map(input::reg).collect();
    (input::target_with(env, adopted), Leeway { scratch, adopted })
}

/// The allocation, and regalloc2's name for each of its spill slots.
pub fn read(
    function: &impl peer::Function,
    env: &MachineEnv,
    output: &Output,
) -> Result<(Allocation, Vec<peer::Allocation>), CheckError> {
    let offsets = &output.inst_alloc_offsets;
    let is_whole = offsets.len() == function.num_insts() && offsets.is_sorted();
    let is_whole = is_whole && offsets.last().is_none_or(|&last| last as usize <= output.allocs.len());
    require!(is_whole, Site::Function, "`inst_alloc_offsets` does not match the instructions");
    require!(output.edits.is_sorted_by_key(|edit| edit.0), Site::Function, "the edits are out of order");

    let stack_slots = PRegSet::from_iter(env.fixed_stack_slots.iter().copied());
    // Our number for each range of regalloc2's slots, by its first: with its end.
    let mut ranges = BTreeMap::new();
    let mut names = Vec::new();
    let mut place = |alloc: peer::Allocation, class: RegClass, site: Site| {
        let Some(slot) = alloc.as_stack() else {
            return Ok(alloc.as_reg().map_or(Place::Nowhere, |preg| match stack_slots.contains(preg) {
                true => Place::Slot(Slot::Client(preg.index() as u32)),
                false => Place::Reg(input::reg(preg)),
            }));
        };
        let size = function.spillslot_size(class).max(1);
        let below = if function.multi_spillslot_named_by_last_slot() { size - 1 } else { 0 };
        let first = slot.index().wrapping_sub(below);
        let end = first.saturating_add(size);
        require!(end <= output.num_spillslots, site, "{alloc} lies outside `num_spillslots`");
        if let Some((&start, &(number, its_end))) = ranges.range(..end).next_back()
            && its_end > first
        {
            let is_same = (start, its_end) == (first, end);
            require!(is_same, site, "{alloc} overlaps a slot of another size or start");
            return Ok(Place::Slot(Slot::Spill(number)));
        }
        ranges.insert(first, (names.len() as u32, end));
        names.push(alloc);
        Ok(Place::Slot(Slot::Spill(names.len() as u32 - 1)))
    };

    let mut insts = vec![InstParts::default(); offsets.len()];
    for (inst, parts) in (0..).map(peer::Inst).zip(&mut insts) {
        let operands = function.inst_operands(inst);
        let allocs = output.inst_allocs(inst);
        let site = Site::Inst(Inst(inst.0));
        require!(operands.len() == allocs.len(), site, "it has too many or too few allocations");
        for (index, (operand, &alloc)) in operands.iter().zip(allocs).enumerate() {
            parts.places.push(place(alloc, operand.class(), Site::Operand(Inst(inst.0), index))?);
        }
    }
    for &(point, peer::Edit::Move { from, to }) in &output.edits {
        let site = Site::Inst(Inst(point.inst().0));
        require!(point.inst().0 < insts.len() as u32, site, "it has an edit, but does not exist");
        let class = to.as_reg().or(from.as_reg()).map_or(RegClass::Int, |preg| preg.class());
        let ty = input::TYPES[class as usize];
        let edit = match (place(from, class, site)?, place(to, class, site)?) {
            (Place::Reg(from), Place::Reg(to)) => Edit::Move { ty, from, to },
            (Place::Slot(from), Place::Reg(to)) => Edit::Load { ty, from, to },
            (Place::Reg(from), Place::Slot(to)) => Edit::Store { ty, from, to },
            _ => return Err(CheckError::new(site, format_args!("no instruction moves {from} to {to}"))),
        };
        let InstParts { before, after, .. } = &mut insts[point.inst().index()];
        if point.pos() == InstPosition::Before { before.push(edit) } else { after.push(edit) }
    }
    // Their sizes are settled above, so here each has room for any class.
    let slots = vec![input::target(env).slot_shape(machine::types::VECTOR); names.len()];
    Ok((AllocationParts { insts, slots, ..AllocationParts::default() }.into(), names))
}
