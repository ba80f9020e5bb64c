//! The part of a convention's page that says how values of each type are passed.

use super::html::{bytes, table};
use super::links::Linker;
use super::page::Page;
use crate::model::{Fill, Only, Overflow, PassRule, Passing, Places, ResultPointer, SavedArgs};

/// Rows for the convention's table of facts.
pub fn passing_facts(linker: &Linker<'_>, passing: &Passing) -> [(String, String); 6] {
    let mut pointer = match passing.result_pointer {
        ResultPointer::First => "passed as the first argument".into(),
        ResultPointer::Stack => "passed first on the stack".into(),
        ResultPointer::Reg(reg) => format!("passed in {}", linker.items([reg])),
    };
    if passing.returns_pointer {
        pointer += "; returned as a result";
    }
    if passing.pops_pointer {
        pointer += "; popped by the callee if on the stack";
    }
    let mut pops = match passing.callee_pops {
        None => String::new(),
        Some(u64::MAX) => "its arguments, unless it is variadic".into(),
        Some(bits) => format!("its arguments, unless it is variadic or returns more than {bits} bits"),
    };
    if passing.pops_aligned {
        pops += "; rounded up to the stack's alignment";
    }
    let extra_home = match passing.extra_home_bytes {
        0 => String::new(),
        extra => format!("{}, if a call is variadic or has an argument on the stack", bytes(extra)),
    };
    let saved = passing.variadic_saves.iter().map(|SavedArgs { regs, at, .. }| {
        let place = at.map_or("just below the arguments on the stack".into(), |at| {
            format!("from byte {at} of a local")
        });
        format!("{} {place}", linker.items(regs.iter().copied()))
    });
    [
        ("More home space".into(), extra_home),
        ("A variadic function saves".into(), Vec::from_iter(saved).join("; ")),
        ("Largest struct in registers".into(), passing.max_group_bytes.map(bytes).unwrap_or_default()),
        ("Stack slot".into(), bytes(passing.stack_slot)),
        ("Address of a result".into(), pointer),
        ("Callee pops".into(), pops),
    ]
}

/// A table of the rules for arguments, and one for results, where there are rules.
pub fn passing_tables(linker: &Linker<'_>, passing: &Passing) -> String {
    let sides = [
        (&passing.args, "Arguments, by the first rule with room", "on the stack"),
        (&passing.returns, "Results, by the first rule with room", "in memory"),
    ];
    let tables = sides.into_iter().filter_map(|(places, heading, memory)| {
        let Places::Rules(rules) = places else { return None };
        let rows =
            rules.iter().filter(|rule| !rule.types.is_empty()).map(|rule| rule_row(linker, rule, memory));
        let last = ["any other".into(), String::new(), memory.into(), String::new()];
        Some(table([heading, "Only", "Go", "Details"], rows.chain([last])))
    });
    tables.collect()
}

fn rule_row(linker: &Linker<'_>, rule: &PassRule, memory: &str) -> [String; 4] {
    let only = rule.only.iter().map(|only| match only {
        Only::Named => "if named",
        Only::Unnamed => "if unnamed",
        Only::Variadic => "in a variadic call",
        Only::NotVariadic => "if the call is not variadic",
        Only::Leading => "until a value goes otherwise",
        Only::Alone => "if in no struct",
    });
    let after = rule.after.as_ref().map(|types| match types.is_empty() {
        true => "as the first".into(),
        false => format!("after just {}", linker.links(types.iter().copied().map(Page::Type))),
    });
    let place = match (rule.by_reference, rule.regs.is_empty()) {
        (true, _) => "by reference".into(),
        (false, true) => memory.into(),
        (false, false) => format!("in {}", linker.items(rule.regs.iter().copied())),
    };
    [
        linker.links(rule.types.iter().map(|carried| Page::Type(carried.ty))),
        Vec::from_iter(only.map(String::from).chain(after)).join(", "),
        place,
        rule_details(linker, rule, memory).join("; "),
    ]
}

fn rule_details(linker: &Linker<'_>, rule: &PassRule, memory: &str) -> Vec<String> {
    let fill = match rule.fill {
        Fill::Up => None,
        Fill::Down => Some("from the last downwards"),
        Fill::Gaps => Some("later values fill gaps"),
        Fill::Position => Some("the nth value takes the nth register"),
        Fill::Offset => Some("by its offset, were all the arguments on the stack"),
    };
    let overflow = match rule.overflow {
        _ if rule.regs.is_empty() => None,
        Overflow::Next => None,
        Overflow::Close => Some(format!("once one does not fit, it and the rest go {memory}")),
        Overflow::Split => Some("the last may be split with the stack, where the rest go".into()),
    };
    let copies = || format!("a variadic call copies each to {}", linker.items(rule.copies.iter().copied()));
    let details = [
        fill.map(String::from),
        (rule.align > 1).then(|| format!("runs are aligned to at most {} registers", rule.align)),
        rule.power_of_two.then(|| "each takes a power of two of registers".into()),
        overflow,
        (!rule.copies.is_empty()).then(copies),
        rule.count_in.map(|(reg, _)| format!("a variadic call counts them in {}", linker.items([reg]))),
        rule.stack_slot.map(|slot| format!("stack slots of {}", bytes(slot))),
        rule.stack_align.map(|align| format!("aligned on the stack to at most {}", bytes(align))),
    ];
    details.into_iter().flatten().collect()
}
