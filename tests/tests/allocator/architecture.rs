//! The listings in `docs/architecture.md` are what the allocator makes of the function on that page.

use crate::SYSV;
use crate::case::Case;
use regdefs::text::{self, Parsed};
use regdefs::{Allocator, Decision, Function, Reg, Strategy, Value};
use regdefs_machines::x86::MACHINE;
use std::ops::Range;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/architecture.md");

#[test]
fn the_manual_follows_one_function_through_the_phases() {
    let read = || std::fs::read_to_string(PAGE).unwrap().replace("\r\n", "\n");
    let mut page = read();
    let Case { parsed, allocation } =
        Case::new(Strategy::default(), &SYSV, &page[listing(&page, "function")]);
    let mut allocator = Allocator::default();
    let decisions = allocator.decisions(&SYSV, &parsed.function, None).unwrap();
    let lines = Vec::from_iter(decisions.iter().map(|decision| line(&parsed, decision)));
    let log = |phase| {
        let own = lines.iter().filter(|(by, _)| *by == phase);
        (phase, String::from_iter(own.map(|(_, line)| format!("{line}\n"))))
    };
    for (name, current) in [
        ("lowered", allocator.lowered(&SYSV, &parsed.function).unwrap()),
        log("analysis"),
        log("plan"),
        log("walk"),
        log("finish"),
        ("allocation", text::print(&SYSV, &parsed.function, Some(&allocation)).to_string()),
    ] {
        assert!(!current.is_empty(), "the function no longer shows anything of `{name}`");
        page.replace_range(listing(&page, name), &current);
    }
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(PAGE, &page).unwrap();
    }
    assert!(
        read() == page,
        "docs/architecture.md is out of date: run `UPDATE_DOCS=1 cargo test --test allocator the_manual`, \
         and correct the prose around what changes"
    );
}

/// The inside of the code block that follows a comment with this name.
fn listing(page: &str, name: &str) -> Range<usize> {
    let opening = format!("<!-- {name} -->\n```text\n");
    let start = page.find(&opening).unwrap_or_else(|| panic!("no listing `{name}`")) + opening.len();
    start..start + page[start..].find("```").unwrap()
}

/// The listing in which a decision belongs, and its line there.
fn line(parsed: &Parsed, decision: &Decision) -> (&'static str, String) {
    let name = |value: &Value| format!("%{}", value.index);
    let place = |reg: &Option<Reg>| reg.map_or("memory", |reg| MACHINE.name(reg));
    let at = |inst| format!("{inst} {}", parsed.function.inst_name(inst));
    match decision {
        Decision::Classes { value, preferred, .. } => {
            let class = preferred.map_or("any register", |class| MACHINE.class_name(class));
            ("analysis", format!("{} prefers {class}", name(value)))
        }
        Decision::Web { values } => {
            ("analysis", format!("web {}", Vec::from_iter(values.iter().map(name)).join(" ")))
        }
        Decision::Region { header: None, .. } => ("plan", "the function".into()),
        Decision::Region { header: Some(header), is_crowded } => (
            "plan",
            format!("the loop at {header}, which {}", if *is_crowded { "is crowded" } else { "fits" }),
        ),
        Decision::Home { value, benefit, wishes, home, .. } => {
            let wishes = wishes.iter().map(|wish| format!(", {:?} {:.2}", wish.reason, wish.cost));
            let wishes = String::from_iter(wishes);
            ("plan", format!("    {} gets {}: benefit {benefit:.0}{wishes}", name(value), place(home)))
        }
        Decision::Placed { inst, value, reg, reason, .. } => {
            ("walk", format!("{}: {} in {} ({reason:?})", at(*inst), name(value), MACHINE.name(*reg)))
        }
        Decision::Evicted { inst, value, from, to, .. } => (
            "walk",
            format!("{}: {} leaves {} for {}", at(*inst), name(value), MACHINE.name(*from), place(to)),
        ),
        Decision::StoredAtDefs { value } => ("finish", format!("{} is stored at its def", name(value))),
        Decision::SaveBlock { block } => ("finish", format!("the prologue can wait until {block}")),
        other => panic!("the page has no listing for {other:?}"),
    }
}
