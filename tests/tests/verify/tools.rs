//! The text form, scheduler, explanation and picture, on seeded random functions.

use regdefs::{
    Allocation, Allocator, Block, Decision, Edit, Function, HomeAccess, Inst, Place, Strategy, Target,
    Verdict, check, text,
};

use crate::case::Case;
use crate::program::Program;
use crate::targets::for_each_seed;

#[test]
fn every_tool_takes_any_function() {
    for_each_seed!(184, |Trial { target, generator, seed, .. }| {
        let case = generator.sound().case();
        let mut allocator = Allocator::new(Strategy::ALL[seed as usize % 3]);
        try_tools(&mut allocator, target, &case)
            .map_err(|fault| format!("{fault}\n{}", case.print(target, None)))
    });
}

/// Whether the tools are compiled for machines of so many words. To do so for every size takes long.
pub const fn are_built_for(words: usize) -> bool {
    words == 1 || cfg!(feature = "fuzzing")
}

fn try_tools<const W: usize>(
    allocator: &mut Allocator,
    target: &Target<W>,
    case: &Case,
) -> anyhow::Result<()> {
    let function = &case.program;
    let allocation = allocator.run(target, function)?.clone();
    let parsed = text::parse(target, &text::print(target, function, Some(&allocation)).to_string())?;
    anyhow::ensure!(parsed.allocation.as_ref() == Some(&allocation), "the allocation does not read back");
    let again = Case::parse(target, &case.print(target, None))?;
    anyhow::ensure!(*allocator.run(target, &again.program)? == allocation, "the function does not read back");
    anyhow::ensure!(again.print(target, None) == case.print(target, None), "the case does not read back");
    if const { are_built_for(W) } { try_analyses(allocator, target, function, &allocation) } else { Ok(()) }
}

fn try_analyses<const W: usize>(
    allocator: &mut Allocator,
    target: &Target<W>,
    function: &Program,
    allocation: &Allocation,
) -> anyhow::Result<()> {
    roxmltree::Document::parse(&regdefs::picture(target, function, allocation)?)?;

    let scheduled = Program::of(&allocator.schedule(target, function, [])?);
    check(target, &scheduled, allocator.run(target, &scheduled)?)?;
    keeps_effects_in_order(function, &scheduled)?;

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
            || !function.homes.is_empty()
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
fn keeps_effects_in_order(function: &Program, scheduled: &Program) -> anyhow::Result<()> {
    for block in (0..function.block_count() as u32).map(Block) {
        let orders = [Vec::from_iter(function.insts(block)), Vec::from_iter(scheduled.insts(block))];
        let [before, after] = orders.map(|order| {
            let mut passed = [0; 3];
            let mut seen = Vec::new();
            for inst in order {
                let homed = || {
                    function.operands(inst).filter(|it| it.value.and_then(|it| function.home(it)).is_some())
                };
                let cares = [true, homed().next().is_some(), homed().any(|it| it.writes())];
                seen.push((inst, [0, 1, 2].map(|kind| cares[kind].then_some(passed[kind]))));
                passed[0] += u32::from(function.safepoint(inst).is_some() || function.returns_twice(inst));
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
