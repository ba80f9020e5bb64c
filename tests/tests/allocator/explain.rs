//! The explanation and the picture tell what the allocator really did.

use crate::case::{Case, lines, live_across, only, parse};
use crate::{AVR, RISCV, SYSV, X86_32};
use regdefs::{Allocator, Function, Reg, Strategy, Target, Value};
use regdefs_machines::{riscv, x86};

fn explain<const W: usize>(
    strategy: Strategy,
    target: &Target<W>,
    source: &str,
    name: &str,
) -> (Case, String) {
    let case = Case::new(strategy, target, source);
    let why = Allocator::new(strategy)
        .explain(target, &case.parsed.function, case.parsed.value(name).unwrap())
        .unwrap();
    println!("{why}");
    (case, why)
}

/// The reason on the line that lists a register.
fn verdict<'a>(why: &'a str, name: &str) -> &'a str {
    let mut lines = why.lines().filter_map(|line| line.strip_prefix("    ")?.rsplit_once(": "));
    lines.find(|line| line.1.split(", ").any(|listed| listed == name)).unwrap().0
}

fn name(reg: Reg) -> &'static str {
    x86::MACHINE.name(reg)
}

#[test]
fn a_float_is_not_in_a_vector_register_because_the_type_does_not_fit() {
    let source = lines(40, "%f#:f32 in ALL_REGS = make") + &lines(40, "take %f# in ALL_REGS") + "ret";
    for strategy in Strategy::ALL {
        let (_, why) = explain(strategy, &RISCV.with(riscv::features::V), &source, "f39");
        let mut vectors = riscv::MACHINE.members(riscv::classes::V_REGS).iter();
        assert!(vectors.all(|reg| verdict(&why, riscv::MACHINE.name(reg)) == "the type does not fit"));
    }
}

#[test]
fn each_register_has_its_cost_or_its_reason_in_the_plan() {
    let source = "
        %hot:i64, %warm:i64 = make
        jump -> loop
        loop:
            call
            work %hot, %hot, %hot, %warm
            branch -> loop, exit
        exit:
            ret";
    let (case, why) = explain(Strategy::Priority, &SYSV, source, "warm");
    let [hot, warm] = [0, 3].map(|operand| name(case.reg("work", operand)));
    assert!(
        why.starts_with("%warm:i64 prefers GENERAL_REGS") && why.contains(&format!("plan it got {warm}:"))
    );
    assert_eq!(
        [hot, warm, "rax"].map(|reg| verdict(&why, reg)),
        ["held by %hot", "free, cost 12", "destroyed by inst2 (call), cost 54"]
    );
    let ruled_out = ["rsp", "st0", "zmm0"].map(|reg| verdict(&why, reg));
    assert_eq!(ruled_out, ["fixed", "the type does not fit", "outside its class"]);
    let (_, coloured) = explain(Strategy::Coloring, &SYSV, source, "warm");
    assert!(coloured.contains("Pushed: %warm, %hot\nPopped: %hot, %warm"));
}

#[test]
fn a_register_that_an_instruction_demands_for_another_value_has_a_price() {
    let source = "%x:i64 = make\njump -> next\nnext:\n%count:i64 = make\nshift %count @rax\nret %x";
    let (_, why) = explain(Strategy::Priority, &SYSV, source, "x");
    assert!(
        verdict(&why, "rax").starts_with("free, cost 0.0") && why.contains("as other values want the rest")
    );
    assert!(why.contains("plan it got r") && !why.contains("got rax"));
}

#[test]
fn a_value_without_a_plan_is_explained_at_its_def() {
    let source = "%a:i64 @rax, %dying:i64 @rcx = args\n%x:i64 in Q_REGS = op %dying\nret %a, %x";
    let (_, why) = explain(Strategy::Fast, &SYSV, source, "x");
    assert_eq!(
        ["rax", "rcx", "rbx", "rsi"].map(|reg| verdict(&why, reg)),
        ["held by %a", "free, cost 0", "free, cost 12", "not allowed by inst1 (op)"]
    );
}

#[test]
fn a_constant_falls_back_on_being_made_again() {
    let (_, why) = explain(Strategy::default(), &SYSV, ".const %k:i64\nop %k\ncall\nret %k", "k");
    assert!(why.starts_with("%k:i64 prefers GENERAL_REGS, then to be made again."));
}

#[test]
fn an_address_is_made_again_and_never_spilled() {
    let source = ".address %p:i64 client0\nop %p\ncall\nret %p";
    let (_, why) = explain(Strategy::default(), &only(SYSV, &["rax", "rcx"]), source, "p");
    assert!(why.starts_with("%p:i64 prefers") && why.contains(", then to be made again."));
    assert!(
        why.contains("%p was dropped, as inst1 (call) destroys its register.") && !why.contains("spilled")
    );
}

/// `%x` starts in a register that calls keep, so only the demand can take it from there.
#[test]
fn what_the_function_demands_is_told_and_no_call_is_blamed() {
    let across = |why| format!("It can keep no register across inst1 (call), {why}.");
    let base = "It is a root at inst2 (poll), as the base of %p.".to_string();
    let edge = "It is needed in block2, and the edge there from inst1 (call) destroys rbx, rbp.".to_string();
    let derived = ".ref %x:i64\n.derived %p:i64 from %x";
    let throws = "call -> next, pad! !clobbers(rbx, rbp)";
    let cases = [
        ("", "call !returns_twice\nret %x".into(), vec![across("which returns twice")]),
        ("", "call %x or memory !returns_twice\nret".into(), vec![]),
        (".ref %x:i64", "call !safepoint\nret %x".into(), vec![across("whose roots must be in memory")]),
        (".ref %x:i64", "call !safepoint(registers)\nret %x".into(), vec![]),
        ("", "call !safepoint\nret %x".into(), vec![]),
        (
            ".home %x:i64 client0",
            "call !writes_homes\nret %x".into(),
            vec![across("which may write its home")],
        ),
        (".home %x:i64 client0", "call !reads_homes\nret %x".into(), vec![]),
        (derived, "%p = lea %x\npoll !safepoint(registers)\nret %p".into(), vec![base]),
        (derived, "%p = lea %x\nuse %p\npoll !safepoint(registers)\nret %x".into(), vec![]),
        ("", format!("{throws}\nnext:\nret %x\npad:\nret %x"), vec![edge]),
        ("", format!("{throws}\nnext:\nret %x\npad:\nret"), vec![]),
    ];
    for (declarations, code, expected) in cases {
        let source = format!("{declarations}\n%x:i64 @rbx = args\n{code}");
        for strategy in Strategy::ALL {
            let (_, why) = explain(strategy, &SYSV, &source, "x");
            let starts = ["It can keep", "It is a root", "It is needed", "%x was"];
            let told = why.lines().filter(|line| starts.iter().any(|start| line.starts_with(start)));
            assert_eq!(Vec::from_iter(told), expected, "{source}");
        }
    }
}

#[test]
fn both_sides_of_a_spill_are_told() {
    let source =
        "%far:i64 = make\n%near:i64 = make\n%new:i64 = make\ntake %near, %new\ntake %far\ncall\nret %far";
    for strategy in Strategy::ALL {
        let target = only(SYSV, &["rax", "rcx"]);
        let spills = |name| {
            let (_, why) = explain(strategy, &target, source, name);
            Vec::from_iter(why.lines().filter(|line| line.contains("spilled")).map(String::from))
        };
        let for_new = "%far was spilled for %new at inst2 (make).";
        assert_eq!(spills("new"), [for_new]);
        assert_eq!(spills("far"), [for_new, "%far was spilled, as inst5 (call) destroys its register."]);
    }
}

#[test]
fn a_value_that_is_in_its_own_way_blames_no_instruction() {
    let source = "%x:i128 @a0 = args\n%y:i64 @a2 = op %x @a1\ntake %y\nret %x";
    let (_, why) = explain(Strategy::default(), &only(RISCV, &["a0", "a1", "a2"]), source, "x");
    assert!(why.contains("%x was spilled, to make room at inst1 (op)."));
}

#[test]
fn a_huge_function_has_a_short_explanation() {
    const MOST_BYTES: usize = 30_000;
    let copies = lines(5000, "%c#:i64 = copy %x\njump -> b#\nb#:");
    let chain = String::from_iter(
        (0..5000).map(|at| format!("jump -> b{at}(%p{at})\nb{at}(%p{}:i64):\nop\n", at + 1)),
    );
    let shapes = [
        (format!("%x:i64 = make\n{copies}{}ret %x", lines(5000, "take %c#")), "It is in "),
        (format!("%x:i64 = make\n{copies}{}ret %x", lines(5000, "inc mod %c#")), " more\n"),
        (format!("%x:i64 = make\njump -> start(%x)\nstart(%p0:i64):\nop\n{chain}ret %p5000"), " more.\n"),
        (format!("%x:f64 = make\n{}ret", lines(5000, "call\ntake %x")), "Further stays, not shown: "),
        (
            format!(
                "%x:i64 = make\n{}ret",
                lines(1000, "jump -> l#\nl#:\ncall %x @rdi\nbranch -> l#, e#\ne#:")
            ),
            "It is in ",
        ),
    ];
    for (source, expected) in shapes {
        let parsed = parse(&SYSV, &source);
        let why = Allocator::default().explain(&SYSV, &parsed.function, parsed.value("x").unwrap()).unwrap();
        assert!(why.len() < MOST_BYTES && why.contains(expected), "{} bytes:\n{why}", why.len());
    }
}

#[test]
fn a_value_that_the_function_lacks_is_an_error() {
    let function = parse(&SYSV, "%x:i64 = make\nret %x").function;
    for stranger in [Value::new(9, x86::types::I64), Value::new(0, x86::types::F64)] {
        assert!(Allocator::default().explain(&SYSV, &function, stranger).is_err());
    }
}

/// The allocator's heuristics shape both, so a change to them may call for new ones.
#[test]
fn the_manual_shows_what_the_example_prints() {
    const COMMAND: &str = "cargo run --example explain -- x86,m32,cdecl regdefs/examples/checksum.txt";
    const REMEDY: &str = "is out of date: run `UPDATE_DOCS=1 cargo test --test allocator the_manual`";
    let source = include_str!("../../../regdefs/examples/checksum.txt");
    let (case, why) = explain(Strategy::default(), &X86_32, source, "salt");
    let svg = regdefs::picture(&X86_32, &case.parsed.function, &case.allocation).unwrap();

    let path = |file| format!("{}/../docs/{file}", env!("CARGO_MANIFEST_DIR"));
    let read = |file| std::fs::read_to_string(path(file)).unwrap().replace("\r\n", "\n");
    let (page, prompt) = (read("allocator.md"), format!("$ {COMMAND} --why salt\n"));
    let (before, rest) = page.split_once(&prompt).unwrap();
    let page = format!("{before}{prompt}{why}{}", &rest[rest.find("```").unwrap()..]);
    for (file, current) in [("allocator.md", page), ("allocation.svg", svg)] {
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(path(file), &current).unwrap();
        }
        assert!(read(file) == current, "docs/{file} {REMEDY}");
    }
}

#[test]
fn the_picture_has_a_row_for_each_instruction_and_edit_and_names_stay_text() {
    let source = live_across(40, "i16", r#"%"</text><script>&\u{0}":i8 = "<b>]]>""#)
        + &live_across(60, "i8", "call")
        + "ret";
    let case = Case::new(Strategy::default(), &AVR, &source);
    let svg = regdefs::picture(&AVR, &case.parsed.function, &case.allocation).unwrap();
    let document = roxmltree::Document::parse(&svg).unwrap();
    let tags = ["svg", "style", "rect", "text", "tspan", "title", "g", "circle", "path"];
    assert!(
        document
            .descendants()
            .filter(|node| node.is_element())
            .all(|node| tags.contains(&node.tag_name().name()))
    );
    let texts: Vec<_> = document
        .descendants()
        .filter(|node| node.has_tag_name("text"))
        .filter_map(|node| node.text())
        .collect();
    assert!(
        texts.contains(&r#"  %"</text><script>&\u{0}":i8 = "<b>]]>""#)
            && texts.contains(&"r24")
            && texts.contains(&"others")
    );
    let rows = texts.iter().filter(|text| text.starts_with("  ")).count();
    assert_eq!(rows, case.parsed.function.inst_count() + case.allocation.edits().len());
    assert_eq!(
        document.descendants().filter(|node| node.has_tag_name("path")).count(),
        case.allocation.edits().len()
    );
}
