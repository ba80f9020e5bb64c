//! The pages of conventions and types: what a call does to each register, and where values go.

use super::html::{Parts, bytes, facts, or_none, table};
use super::links::Linker;
use super::page::Page;
use super::{frame, passing};
use crate::model::{End, Layout, MoveRule, Rules};
use crate::set::Set;

/// A table for each mode, or one for several that agree.
pub fn rules(linker: &Linker<'_>, at: usize) -> String {
    let convention = &linker.model().conventions[at];
    let tables = linker.by_mode(convention.requires.modes, |mode| {
        let rules = &convention.rules[mode];
        let present = linker.present(mode);
        let list = |regs: &[usize]| linker.items(regs.iter().copied().filter(|&reg| present.contains(reg)));
        let mut rows = vec![
            ("Turns on".into(), linker.features(convention.requires.features)),
            ("Arguments".into(), or_none(list(&rules.args))),
            ("Results".into(), or_none(list(&rules.returns))),
        ];
        let fates = fates(rules, present).into_iter();
        rows.extend(fates.map(|(fate, regs)| (fate, linker.items(regs.iter()))));
        let order: Vec<_> = rules.order.iter().copied().filter(|&reg| !rules.fixed.contains(reg)).collect();
        rows.push((if rules.strict_order { "Strict order" } else { "Order" }.into(), list(&order)));
        let on_request = linker.model().on_request[mode] & present;
        rows.extend(
            (!on_request.is_empty()).then(|| ("Only on request".into(), linker.items(on_request.iter()))),
        );
        rows.push(("Stack alignment".into(), bytes(rules.stack_align)));
        rows.extend((rules.home_bytes > 0).then(|| ("Home space".into(), bytes(rules.home_bytes))));
        rows.extend(frame::stack_facts(&rules.stack));
        rows.extend(passing::passing_facts(linker, &rules.passing));
        facts(rows) + &passing::passing_tables(linker, &rules.passing)
    });
    captioned(linker, &linker.link(Page::Convention(at)), tables)
}

/// Says above each table in which modes it holds, if there is a choice.
fn captioned(linker: &Linker<'_>, subject: &str, tables: Vec<(String, Vec<Page>)>) -> String {
    let caption = |modes| match linker.model().modes.len() {
        1 => String::new(),
        _ => format!("{subject} in {}:\n\n", linker.links(modes)),
    };
    tables.into_iter().map(|(table, modes)| caption(modes) + &table).collect()
}

/// What each convention makes of one register.
pub fn roles(linker: &Linker<'_>, register: usize) -> String {
    let rows = linker.model().conventions.iter().enumerate().filter_map(|(at, convention)| {
        let modes = convention.requires.modes & linker.model().items[register].requires.modes;
        let fate = |mode: usize| {
            let fates = fates(&convention.rules[mode], Set::from_iter([register]));
            fates.into_iter().find(|(_, regs)| !regs.is_empty()).map(|(fate, _)| fate).unwrap_or_default()
        };
        let carries = |mode: usize| {
            let Rules { args, returns, .. } = &convention.rules[mode];
            let lists = [(args, "arguments"), (returns, "results")].into_iter();
            let carried = lists.filter_map(|(list, what)| list.contains(&register).then_some(what));
            Vec::from_iter(carried).join(", ")
        };
        let row = [
            linker.link(Page::Convention(at)),
            linker.per_mode(modes, fate),
            linker.per_mode(modes, carries),
        ];
        (modes != 0).then_some(row)
    });
    table(["Convention", "Across a call", "Carries"], rows)
}

pub fn value_type(linker: &Linker<'_>, at: usize) -> Parts {
    let ty = &linker.model().types[at];
    let fits = |mode: &usize| ty.layouts[*mode].placements.iter().any(|each| !each.starts.is_empty());
    let modes = (0..ty.layouts.len()).filter(fits).fold(0, |modes, mode| modes | 1 << mode);
    let fact = |fact: &dyn Fn(&Layout) -> String| linker.per_mode(modes, |mode| fact(&ty.layouts[mode]));
    let more = if ty.scalable { " or more" } else { "" };
    let slot =
        fact(&|layout| format!("{}{more}, aligned to {}", bytes(layout.slot_bytes), layout.slot_align));
    let class = |&(features, class): &(u64, usize)| match features {
        0 => linker.link(Page::Class(class)),
        _ => format!("{} with {}", linker.link(Page::Class(class)), linker.features(features)),
    };
    let classes = fact(&|layout| Vec::from_iter(layout.classes.iter().map(class)).join(", else "));
    let rows = [("Slot", slot), ("Default class", classes)];
    let places = captioned(linker, "Places", linker.by_mode(modes, |mode| places(linker, at, mode)));
    let summary = format!("A value of {}.", fact(&|layout| format!("{} bits{more}", layout.bits)));
    (summary, facts(rows) + &places)
}

/// Where a type may start in one mode, and the moves that have a rule of their own.
fn places(linker: &Linker<'_>, ty: usize, mode: usize) -> String {
    let placements = &linker.model().types[ty].layouts[mode].placements;
    let present = linker.present(mode);
    let starts = placements.iter().map(|each| {
        let note = if each.named_only { ", only where an operand names it" } else { "" };
        [
            linker.items((each.starts & present).iter()) + note,
            each.span.to_string(),
            linker.features(each.features),
        ]
    });
    let all = placements.iter().fold(Set::default(), |all, each| all | each.starts) & present;
    let end = |end: End| match end {
        End::Regs(regs) => linker.items((regs & all).iter()),
        End::Memory => "memory".into(),
        End::Constant => "a constant".into(),
    };
    let moves = linker.model().moves[mode]
        .iter()
        .filter(|rule| rule.types.contains(ty))
        .map(|rule| [end(rule.from), end(rule.to), cost(linker, rule), linker.features(rule.features)]);
    let moves: Vec<_> = moves.filter(|[from, to, ..]| !from.is_empty() && !to.is_empty()).collect();
    let starts =
        table(["May start at", "Registers taken", "Requires"], starts) + &frame::reach(linker, ty, all, mode);
    if moves.is_empty() {
        return starts;
    }
    starts + &table(["Move from", "To", "Cost (the last match wins)", "Requires"], moves.into_iter())
}

fn cost(linker: &Linker<'_>, rule: &MoveRule) -> String {
    let Some(cost) = rule.cost else { return "no direct move".into() };
    let cost = match rule.at_once {
        1 => cost.to_string(),
        count => format!("{cost}, up to {count} registers at once"),
    };
    let destroyed = linker.items(rule.destroys.iter());
    match rule.sparing_cost {
        _ if rule.destroys.is_empty() => cost,
        None => format!("{cost}, destroying {destroyed}"),
        Some(dearer) => format!("{cost}, destroying {destroyed}; else {dearer}"),
    }
}

/// Divides `regs` by what a call does to them.
fn fates(rules: &Rules, regs: Set) -> Vec<(String, Set)> {
    let free = regs - rules.fixed;
    let whole = rules.keeps.iter().fold(free - rules.call_used, |whole, (partly, _)| whole - *partly);
    let mut fates = vec![("Call-used".into(), free & rules.call_used), ("Callee-saved".into(), whole)];
    fates.extend(rules.keeps.iter().map(|&(partly, bits)| (format!("Low {bits} bits saved"), partly & free)));
    fates.push(("Fixed".into(), regs & rules.fixed));
    fates
}
