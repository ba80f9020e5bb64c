//! Makes up small, awkward machines from seeds, for the random tests to compile with the real macro.
//!
//! Each has banks of one to five registers, overlapping classes, types that span runs or lie in two
//! banks, partly kept registers, and moves that no one instruction does.

#[path = "../tests/verify/rng.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod rng;

use std::{collections::BTreeMap, fs, io, path::Path};

use rng::Rng;

const MACHINES: u64 = 48;

pub fn write(out: &Path) -> io::Result<()> {
    let mut code = String::new();
    let mut list = String::new();
    for seed in 0..MACHINES {
        fs::write(out.join(format!("small{seed}.toml")), description(&mut Rng::new(seed), seed % 3 != 0))?;
        code += &format!("regdefs::machine!(pub mod small{seed} = \"small{seed}.toml\");\n");
        list += &format!("small{seed}::MACHINE,\n");
    }
    code += &format!("pub static SMALL: &[regdefs::Machine<1>] = &[\n{list}];\n");
    fs::write(out.join("small.rs"), code)
}

struct Bank {
    name: &'static str,
    regs: Vec<String>,
    bits: usize,
}

/// A bank, and a start and span in it.
type Run<'a> = (&'a Bank, usize, usize);

fn description(rng: &mut Rng, has_frame_pointer: bool) -> String {
    let mut text = String::new();
    let mut banks = Vec::new();
    for name in ["a", "b", "c"].into_iter().take(rng.pick(&[1, 1, 2, 2, 3])) {
        let count = if banks.is_empty() { rng.pick(&[2, 2, 3, 3, 4, 5, 6]) } else { 1 + rng.below(4) };
        let regs = Vec::from_iter((0..count).map(|index| format!("{name}{index}")));
        let bits = rng.pick(&[8, 16, 16, 32]);
        text += &format!("[[registers]]\nbank = \"{name}\"\nnames = {regs:?}\nbits = {bits}\n");
        banks.push(Bank { name, regs, bits });
    }
    // Fixed registers, to be named with and without a value.
    text += &format!("[[registers]]\nbank = \"k\"\nnames = [\"k0-k2\"]\nbits = {}\n", banks[0].bits);
    text += &format!("[[registers]]\nbank = \"s\"\nnames = [\"sp\", \"fp\"]\nbits = {}\n", banks[0].bits);
    text += "[frame]\nstack_pointer = \"sp\"\n";
    text +=
        if has_frame_pointer { "frame_pointer = \"fp\"\nstack_align = 2\n" } else { "stack_align = 16\n" };
    text += "[allocation]\nfixed = [\"k\", \"s\"]\n";
    let all = Vec::from_iter(banks.iter().flat_map(|bank| &bank.regs));
    let mut order = all.clone();
    rng.shuffle(&mut order);
    text += &format!("order = {order:?}\nstrict_order = {}\n[classes]\n", rng.one_in(4));
    for class in 0..2 + rng.below(3) {
        text += &format!("C{class} = {:?}\n", subset(rng, &all));
    }
    if rng.one_in(2) {
        text += "GENERAL_REGS = [\"a\"]\n";
    }

    text += "[types]\n";
    let mut types = Vec::new();
    for ty in 0..2 + rng.below(4) {
        let home = &banks[if ty == 0 { 0 } else { rng.below(banks.len()) }];
        let span = if ty == 0 { 1 } else { rng.pick(&[1, 1, 2, 2, 2, 3, 4]).min(home.regs.len()) };
        let bits = if span == 1 && home.bits > 8 && rng.one_in(3) { home.bits / 2 } else { home.bits * span };
        let mut entries = Vec::new();
        let mut starts: Vec<Run> = Vec::new();
        for bank in &banks {
            let least = bits.div_ceil(bank.bits);
            if least > bank.regs.len() || (bank.name != home.name && rng.one_in(2)) {
                continue;
            }
            let is_shared = least == 1 && bits >= 16 && bank.regs.len() >= 2 && rng.one_in(6);
            let (span, keys) = if is_shared { (2, ", span = 2") } else { (least, "") };
            let all = Vec::from_iter((0..=bank.regs.len() - span).step_by(rng.pick(&[1, span])));
            let chosen = if rng.one_in(4) { subset(rng, &all) } else { all };
            let names = Vec::from_iter(chosen.iter().map(|&start| &bank.regs[start]));
            entries.push(format!("{{ bits = {bits}, in = {names:?}{keys} }}"));
            starts.extend(chosen.into_iter().map(|start| (bank, start, span)));
        }
        if bits == banks[0].bits || bits == 2 * banks[0].bits {
            entries.push(format!("{{ bits = {bits}, in = [\"k\"] }}"));
        }
        text += &format!("t{ty} = [{}]\n", entries.join(", "));
        types.push(starts);
    }

    // Any move may be barred. Then each start gets back its way to memory, or to a start whose registers are
    // all of lower tiers than its own, so that no two values each need the other's registers.
    let tiers = BTreeMap::from_iter(all.iter().map(|&reg| (reg, rng.below(5))));
    let tiers = |(bank, start, span): Run| {
        Vec::from_iter(bank.regs[start..start + span].iter().map(|reg| tiers[reg]))
    };
    for (ty, starts) in types.iter().enumerate() {
        let mut rule = |[from, to]: [String; 2], cost: &str, both_ways: bool| {
            text += &format!("[[moves]]\nfrom = {from}\nto = {to}\ncost = {cost}\ntypes = [\"t{ty}\"]\n");
            text += &format!("both_ways = {both_ways}\n");
        };
        let memory = || String::from("\"memory\"");
        let list = |regs: &[&String]| format!("{regs:?}");
        if rng.one_in(3) {
            rule([list(&all), list(&all)], "false", false);
            rule([list(&all), memory()], "false", true);
        }
        if rng.one_in(2) {
            rule([list(&all), "[\"k\"]".into()], "false", rng.one_in(2));
        }
        for _ in 0..rng.below(5) {
            let other = if rng.one_in(2) { memory() } else { list(&subset(rng, &all)) };
            let mut ends = [list(&subset(rng, &all)), other];
            rng.shuffle(&mut ends);
            rule(ends, rng.pick(&["false", "false", "false", "1", "20"]), rng.one_in(2));
        }
        let name = |(bank, start, _): Run| list(&[&bank.regs[start]]);
        for &start in starts {
            let lower = starts.iter().filter(|&&other| tiers(other).iter().max() < tiers(start).iter().min());
            let mut way = || rng.choose(lower.clone()).map_or_else(memory, |&other| name(other));
            rule([name(start), way()], "2", false);
            rule([way(), name(start)], "2", false);
        }
    }

    for convention in 0..2 {
        let call_used = subset(rng, &all);
        text += &format!("[conventions.c{convention}]\ncall_used = {call_used:?}\n");
        let bank = &banks[rng.below(banks.len())];
        let kept = Vec::from_iter(bank.regs.iter().filter(|reg| !call_used.contains(reg)));
        if bank.bits > 8 && !kept.is_empty() {
            text += &format!("keeps = [{{ regs = {:?}, bits = {} }}]\n", subset(rng, &kept), bank.bits / 2);
        }
    }
    text
}

/// At least one of the items, in their order.
fn subset<T: Copy>(rng: &mut Rng, items: &[T]) -> Vec<T> {
    let certain = rng.below(items.len());
    (0..items.len()).filter(|&index| index == certain || rng.one_in(2)).map(|index| items[index]).collect()
}
