//! A small machine, and functions for it as the phases see them, for the unit tests.

use super::Allocator;
use super::analysis::Facts;
use super::lir::ValueId;
use crate::text;

// No move joins the two banks, so a value gets from one to the other through memory.
crate::machine!(mod toy = inline r#"
    [[registers]]
    bank = "r"
    names = ["r0-r5"]
    bits = 32

    [[registers]]
    bank = "f"
    names = ["f0-f1"]
    bits = 32

    [types]
    i32 = { bits = 32, in = ["r", "f"] }
    i64 = { bits = 64, in = ["r"] }

    [conventions.c]
    call_used = ["r0-r5", "f0-f1"]
"#);

/// Reads and analyses a function in text form, with `;` between its lines. Its values are named by number.
pub fn analysed(lines: &str) -> Facts {
    let target = toy::target(toy::modes::DEFAULT, toy::conventions::C);
    let mut allocator = Allocator::default();
    let parsed = text::parse(&target, &lines.replace(';', "\n")).unwrap();
    allocator.read(&target, &parsed.function).unwrap();
    allocator.simplify().unwrap();
    allocator.facts.analyse::<2>().unwrap();
    allocator.facts
}

/// The value that the text calls `%number`.
pub fn value(facts: &Facts, number: u32) -> ValueId {
    facts.lir.values.entries().find(|(_, info)| info.client == number).unwrap().0
}
