//! The text form, scheduler, frame, explanation and picture, on seeded random functions.

use regdefs::{
    Allocator, Block, ClientSlot, Code, Constraint, Decision, Error, FrameOptions, Function, Inst, Place,
    RegSet,
};
use regdefs::{
    Edit, HomeAccess, Operand, Reg, Site, SlotShape, Strategy, Target, Transfer, Verdict, check, text,
};

use crate::adorn::{Adornment, adorned};
use crate::program::Program;
use crate::targets::for_each_seed;

#[test]
fn every_tool_takes_any_function() {
    for_each_seed!(168, |Trial { target, generator, seed, .. }| {
        let program =
            adorned(target, generator.function(), seed, if seed % 2 == 0 { &[] } else { &Adornment::ALL });
        let mut allocator = Allocator::new(Strategy::ALL[seed as usize % 3]);
        try_tools(&mut allocator, target, &program)
            .map_err(|fault| format!("{fault}\n{:#}", text::print(target, &program, None)))
    });
}

fn try_tools<const W: usize>(
    allocator: &mut Allocator,
    target: &Target<W>,
    function: &impl Function,
) -> anyhow::Result<()> {
    let allocation = allocator.run(target, function)?.clone();
    let parsed = text::parse(target, &text::print(target, function, Some(&allocation)).to_string())?;
    anyhow::ensure!(parsed.allocation.as_ref() == Some(&allocation), "the allocation does not read back");
    anyhow::ensure!(
        *allocator.run(target, &parsed.function)? == allocation,
        "the function does not read back"
    );
    roxmltree::Document::parse(&regdefs::picture(target, function, &allocation)?)?;

    let scheduled = allocator.schedule(target, function, [])?;
    check(target, &scheduled, allocator.run(target, &scheduled)?)?;
    keeps_effects_in_order(function, &scheduled)?;
    try_frame(allocator, target, function)?;

    let insts = (0..function.block_count() as u32).flat_map(|block| function.insts(Block(block)));
    for value in
        insts.flat_map(|inst| function.operands(inst)).filter_map(|operand| operand.value).step_by(7).take(6)
    {
        let why = allocator.explain(target, function, value)?;
        let decisions = allocator.decisions(target, function, Some(value))?;
        anyhow::ensure!(!decisions.iter().any(rules_out_its_home), "its own home is ruled out:\n{why}");
        let is_in_memory = |inst| allocation.places(inst).iter().any(|place| matches!(place, Place::Slot(_)));
        let is_access = |edit: &Edit| matches!(edit, Edit::Load { .. } | Edit::Store { .. });
        let uses_memory = !allocation.slots().is_empty()
            || !Program::of(function).homes.is_empty()
            || allocation.edits().iter().any(is_access)
            || (0..function.inst_count() as u32).map(Inst).any(is_in_memory);
        anyhow::ensure!(
            uses_memory || !why.contains("spilled"),
            "it tells of a spill where there is none:\n{why}"
        );
    }
    Ok(())
}

/// Whether a web chose a register that its own list of candidates gives as closed to it.
fn rules_out_its_home(decision: &Decision) -> bool {
    let Decision::Home { candidates, home: Some(home), .. } = decision else { return false };
    let is_open = |verdict| {
        matches!(verdict, Verdict::Free { .. } | Verdict::Destroyed { .. } | Verdict::NotWorthASave { .. })
    };
    !candidates.is_empty() && !candidates.iter().any(|it| it.reg == *home && is_open(it.verdict))
}

/// Whether each instruction has the same accesses to the homes and the same safepoints before it as it had, as far
/// as they concern it.
fn keeps_effects_in_order(function: &impl Function, scheduled: &impl Function) -> anyhow::Result<()> {
    for block in (0..function.block_count() as u32).map(Block) {
        let orders = [Vec::from_iter(function.insts(block)), Vec::from_iter(scheduled.insts(block))];
        let [before, after] = orders.map(|order| {
            let (mut passed, mut seen) = ([0; 3], Vec::new());
            for inst in order {
                let homed = || {
                    function.operands(inst).filter(|it| it.value.and_then(|it| function.home(it)).is_some())
                };
                let cares = [true, homed().next().is_some(), homed().any(|it| it.writes())];
                seen.push((inst, [0, 1, 2].map(|kind| cares[kind].then_some(passed[kind]))));
                passed[0] += u32::from(function.safepoint(inst).is_some());
                passed[1] += u32::from(function.home_access(inst) == HomeAccess::Writes);
                passed[2] += u32::from(function.home_access(inst) != HomeAccess::None);
            }
            seen.sort_unstable();
            seen
        });
        anyhow::ensure!(
            before == after,
            "in {block} the scheduler passes a safepoint or an access to the homes"
        );
    }
    Ok(())
}

/// Lays out a frame and lists the code, or finds that the error is deserved.
fn try_frame<const W: usize>(
    allocator: &mut Allocator,
    target: &Target<W>,
    function: &impl Function,
) -> anyhow::Result<()> {
    let blocks = (0..function.block_count() as u32).map(Block);
    let insts = || blocks.clone().flat_map(|block| function.insts(block));
    let named = insts().flat_map(|inst| function.operands(inst)).filter_map(|it| match it.constraint {
        Constraint::ClientSlot(slot) => Some((slot, it.value?)),
        _ => None,
    });
    let homes = Program::of(function).mentioned().into_iter().filter_map(|it| Some((function.home(it)?, it)));
    let mut client_slots = Vec::new();
    for (slot, value) in named.chain(homes) {
        let least = SlotShape { bytes: 1, align: 1, scalable: false };
        client_slots.resize(client_slots.len().max(slot as usize + 1), least);
        let (room, shape) = (&mut client_slots[slot as usize], target.slot_shape(value.ty));
        (room.bytes, room.align) = (room.bytes.max(shape.bytes), room.align.max(shape.align));
        room.scalable |= shape.scalable;
    }
    // A random terminator has its operands anywhere, which suits no return.
    let exits = blocks.clone().filter(|&block| function.successors(block).next().is_none());
    let traps = Vec::from_iter(exits.map(|block| (function.insts(block).last().unwrap(), Transfer::Trap)));
    let client_slots = &Vec::from_iter(client_slots.into_iter().map(ClientSlot::Local));
    let options = FrameOptions { client_slots, transfers: &traps, ..FrameOptions::default() };
    let (allocation, frame) = match allocator.run_with_frame(target, function, &options) {
        Ok(result) => result,
        Err(error) => {
            anyhow::ensure!(is_deserved(&error, target, function), "no frame: {error}");
            return Ok(());
        }
    };
    check(&frame.target(target), function, allocation)?;

    let order =
        [function.entry()].into_iter().chain(blocks.clone().filter(|&block| block != function.entry()));
    // An edit cannot borrow the register that it loads or stores, so it may take two.
    let is_usable = |&&reg: &&Reg| frame.target(target).allocatable().contains(reg);
    let has_address_register =
        frame.address_register.is_some() || target.address_registers().iter().filter(is_usable).count() >= 2;
    let listing = match frame.code(target, function, allocation, order) {
        Err(error) if !has_address_register && error.to_string().contains("out of reach") => return Ok(()),
        listing => listing?,
    };
    let mut missing = Vec::from_iter(insts().filter(|&inst| !allocation.is_deleted(inst)));
    for code in &listing {
        match code {
            Code::Inst { inst, .. } | Code::Branch { inst, .. } => missing.retain(|&other| other != inst),
            Code::Load { ty, from: access, to: reg } | Code::Store { ty, from: reg, to: access } => {
                let is_reached = match access.through {
                    Some(through) => !target.run(ty, reg).touches(through),
                    None => target.reaches(ty, reg, access.address),
                };
                anyhow::ensure!(is_reached, "{code:?} is out of reach");
            }
            Code::Move { ty, from, to } => {
                let is_apart = target.run(ty, from).is_disjoint(target.run(ty, to));
                anyhow::ensure!(is_apart && target.move_cost(ty, from, to).is_some(), "{code:?} is no edit");
            }
            _ => {}
        }
    }
    anyhow::ensure!(
        missing.iter().all(|&inst| function.is_copy(inst)),
        "the listing lacks one of {missing:?}"
    );
    Ok(())
}

/// Whether the target or the function leaves a frame without a register that it needs.
fn is_deserved<const W: usize>(error: &Error, target: &Target<W>, function: &impl Function) -> bool {
    let named = |inst| {
        let run = |operand: Operand| match (operand.constraint, operand.value) {
            (Constraint::Reg(reg), Some(value)) => target.run(
                value.ty,
                Reg::from_index(reg.index() - usize::from(operand.part_offset().unwrap_or(0))),
            ),
            (Constraint::Reg(reg), None) => RegSet::of(&[reg]),
            _ => RegSet::EMPTY,
        };
        function.operands(inst).fold(RegSet::EMPTY, |all, operand| all | run(operand))
    };
    let frame_pointer = RegSet::from_iter(target.frame_pointer());
    let fails_without = |regs| Allocator::default().run(&target.reserve_all(regs), function).is_err();
    let message = error.to_string();
    match error.site() {
        _ if message.contains("names its stack pointer") => target.stack_pointer().is_none(),
        _ if message.contains("unnamed or global") => {
            frame_pointer.is_empty() || !frame_pointer.is_disjoint(target.global())
        }
        Site::Inst(inst) if message.contains("destroys the frame") => {
            let words = function.clobbers(inst);
            let clobbers =
                RegSet::from_words(std::array::from_fn(|at| *words.as_ref().get(at).unwrap_or(&0)));
            let by_call =
                function.call(inst).map_or(RegSet::EMPTY, |callee| target.under(callee).call_used());
            !frame_pointer.is_disjoint(named(inst) | clobbers | by_call)
        }
        _ => fails_without(frame_pointer),
    }
}
