//! Whether one instruction's operands can be placed with every other value in memory, by trying all.

use std::ops::Range;

use regdefs::{Constraint, Operand, Reg, RegSet, Target, Value};

use crate::program::{InstData, Program};

/// Above every register, the number of the first client slot.
const CLIENT: usize = 2000;
const STEP_LIMIT: usize = 20_000;

/// Registers, or a client slot. Empty for a spill slot, of which there are enough, or an immediate.
type Run = Range<usize>;

/// Gives `None` if the instruction is too large to try everything.
pub fn placeable<const W: usize>(target: &Target<W>, program: &Program, inst: &InstData) -> Option<bool> {
    let commuting = (0..).zip(&inst.operands).find_map(|(a, it)| Some((a, it.commuting_partner()? as usize)));
    match (placeable_in_order(target, program, inst)?, commuting) {
        (false, Some((a, b))) => {
            let mut swapped = inst.clone();
            swapped.operands[a].value = inst.operands[b].value;
            swapped.operands[b].value = inst.operands[a].value;
            placeable_in_order(target, program, &swapped)
        }
        (verdict, _) => Some(verdict),
    }
}

/// The same, if no operands trade places.
pub fn placeable_in_order<const W: usize>(
    target: &Target<W>,
    program: &Program,
    inst: &InstData,
) -> Option<bool> {
    let operands = &inst.operands;
    let options = Vec::from_iter((0..operands.len()).map(|at| options(target, program, inst, operands, at)));
    let mut order = Vec::from_iter((0..operands.len()).filter(|&at| operands[at].value.is_some()));
    order.sort_by_key(|&at| options[at].len());
    search(operands, &options, &order, &mut Vec::new(), &mut 0)
}

fn search(
    operands: &[Operand],
    options: &[Vec<Run>],
    order: &[usize],
    chosen: &mut Vec<(usize, Run)>,
    steps: &mut usize,
) -> Option<bool> {
    let Some((&at, rest)) = order.split_first() else { return Some(true) };
    for run in &options[at] {
        *steps += 1;
        if *steps > STEP_LIMIT {
            return None;
        }
        if chosen.iter().all(|(other, its)| agree(operands, (at, run), (*other, its))) {
            chosen.push((at, run.clone()));
            if search(operands, options, rest, chosen, steps)? {
                return Some(true);
            }
            chosen.pop();
        }
    }
    Some(false)
}

fn agree(operands: &[Operand], (a, a_run): (usize, &Run), (b, b_run): (usize, &Run)) -> bool {
    let x = &operands[a];
    let y = &operands[b];
    let same_start = a_run.start == b_run.start;
    // The writes of one value, and the uses tied to them, have one place. It is written early if any is.
    let written = |at: usize| match operands.iter().find(|def| def.constraint == Constraint::Tied(at as u16))
    {
        Some(def) => def.value,
        None => operands[at].value.filter(|_| operands[at].writes()),
    };
    let written_early = |at| {
        operands
            .iter()
            .any(|def| def.writes() && def.is_throughout() && def.value == written(at) && def.value.is_some())
    };
    if written(a).is_some() && written(a) == written(b) {
        return same_start && (x.value == y.value || !x.reads() || !y.reads());
    }
    if a_run.end <= b_run.start || b_run.end <= a_run.start {
        return true;
    }
    let first = |at: usize| operands[at].reads() || written_early(at);
    let second = |it: &Operand| it.writes() || it.is_throughout();

    let may_share = x.value == y.value && same_start;
    let clash_first = first(a) && first(b) && !(may_share && !written_early(a) && !written_early(b));
    let clash_second = second(x) && second(y) && !(may_share && !x.writes() && !y.writes());
    !clash_first && !clash_second
}

fn options<const W: usize>(
    target: &Target<W>,
    program: &Program,
    inst: &InstData,
    operands: &[Operand],
    at: usize,
) -> Vec<Run> {
    let operand = operands[at];
    let Some(value @ Value { ty, .. }) = operand.value else { return Vec::new() };
    let (rule, is_tied) = match operand.constraint {
        Constraint::Tied(to) => (operands[to as usize], true),
        _ => (operand, false),
    };
    let machine = target.machine();
    let part = operand.part_offset().unwrap_or(0) as usize;
    let anywhere = target.starts_within(target.allocatable(), ty);
    let by_part = |set: RegSet<W>, wanted: RegSet<W>| {
        set.iter().filter(|start| wanted.contains(Reg::from_index(start.index() + part))).collect()
    };
    let starts: RegSet<W> = match rule.constraint {
        // Registers that are not allocatable take only the whole of a value, and never if memory will do.
        Constraint::Reg(reg)
            if target.fixed().contains(reg) && operand.part_offset().is_none() && !rule.allows_memory() =>
        {
            RegSet::EMPTY.with(reg)
        }
        Constraint::Reg(reg) => by_part(anywhere, RegSet::EMPTY.with(reg)),
        Constraint::Default | Constraint::Class(_) if is_tied => anywhere,

        Constraint::Default => target.default_starts(ty),
        Constraint::Class(class) if operand.part_offset().is_some() => {
            by_part(anywhere, machine.members(class).runs(operand.part_span().into()))
        }
        Constraint::Class(class) => target.starts(class, ty),
        _ => RegSet::EMPTY,
    };
    let has_part = |&start: &Reg| {
        operand.part_offset().is_none() || part + usize::from(operand.part_span()) <= target.span(ty, start)
    };
    let starts: RegSet<W> = starts.iter().filter(has_part).collect();
    let names_register = |it: &Operand| {
        let rule = if let Constraint::Tied(to) = it.constraint { &operands[to as usize] } else { it };
        it.writes() && it.value == operand.value && matches!(rule.constraint, Constraint::Reg(_))
    };
    let is_fixed_def = operand.writes() && operands.iter().any(names_register);
    let must_survive = (operand.writes() || operand.is_throughout()) && !is_fixed_def;
    let lost =
        inst.call.filter(|_| must_survive).map_or(RegSet::EMPTY, |call| target.under(call).clobbered(ty));
    let is_listed = |reg: usize| inst.clobbers.get(reg / 64).is_some_and(|word| word >> (reg % 64) & 1 != 0);

    let mut runs = Vec::new();
    let is_tied_to = operands.iter().any(|def| def.constraint == Constraint::Tied(at as u16));
    let is_immediate = operand.allows_constant() && program.is_constant(value) && !is_tied_to;
    if rule.constraint == Constraint::Memory || rule.allows_memory() || is_immediate || operand.is_anywhere()
    {
        runs.push(CLIENT - 1..CLIENT - 1);
    }
    if let Constraint::ClientSlot(slot) = rule.constraint {
        runs.push(CLIENT + slot as usize..CLIENT + slot as usize + 1);
    }
    let registers =
        starts.difference(lost).iter().map(|start| start.index()..start.index() + target.span(ty, start));
    runs.extend(registers.filter(|run| part < run.len() && !(must_survive && run.clone().any(is_listed))));
    runs
}
