//! Each mistake gets exactly one message, and what real targets do gets none.

use super::compile;

const BASE: &str = "modes = ['a', 'b']\nfeatures = ['f', 'g']\n\
    [[registers]]\nbank = 'gpr'\nnames = ['r0-r7']\nbits = { a = 32, b = 64 }\n";

/// `expected` is the start of each message, in order.
#[track_caller]
fn check_whole(text: &str, expected: &[&str]) {
    let messages = compile(text).err().unwrap_or_default();
    let matches = messages.iter().zip(expected).all(|(message, start)| message.starts_with(start));
    assert!(matches && messages.len() == expected.len(), "{}", messages.join("\n\n"));
}

/// The text continues `BASE`, with `;` between lines.
#[track_caller]
pub(super) fn check(text: &str, expected: &[&str]) {
    check_whole(&format!("{BASE}{}", text.replace("; ", "\n")), expected);
}

#[test]
fn independent_mistakes_come_together_in_source_order() {
    check(
        "dwarf = [1]; hiden = true; [conventions.c]; args = ['r9']; [types]; t = { bits = 0, in = ['gp'] }; \
         [classes]; A = ['x', 'y']; 'A' = []",
        &[
            "`dwarf` has 1 entries for 8 names",
            "unknown key `hiden`",
            "unknown name `r9`",
            "`bits` is out of range",
            "unknown name `gp`",
            "unknown name `x`",
            "unknown name `y`",
            "`A` is declared twice",
        ],
    );
}

#[test]
fn echoes_of_a_mistake_are_dropped() {
    let uses = "[classes]; X = ['x0-x3']; [types]; t = { bits = 64, in = ['X'], class = 'X' }; \
        [[views]]; kind = 'v'; names = ['v0-v3']; of = ['X']; bits = 8; [conventions.c]; args = ['v0']";
    for (declaration, message) in [
        ("bank = 'x'; names = ['x3-x0']; bits = 64", "the range `x3-x0` runs backwards"),
        ("bank = 'x'; names = 'x0-x3'; bits = 64; dwarf = [1, 2, 3, 4]", "expected a list for `names`"),
        ("bank = 'x'; name = ['x0-x3']; bits = 64", "unknown key `name`"),
        ("bank = 'x'; names = ['x0-x3']; bits = '64'", "expected a whole number for `bits`"),
        ("bank = 'x'; names = ['x0-x3']; bits = { a = 64, bb = 64 }", "unknown mode `bb`"),
        (
            "bank = 'x'; names = ['x0-x3']; bits = { a = 64 }; requires = ['aa']",
            "unknown mode or feature `aa`",
        ),
        ("names = ['x0-x3']; bits = 64", "`registers` lacks `bank`"),
    ] {
        check(&format!("[[registers]]; {declaration}; {uses}"), &[message]);
    }
    check("[[registers]]; bank = 'gpr'; names = ['r7']; bits = 8; encoding = 7", &["`r7` is declared twice"]);
}

#[test]
fn each_check_fires() {
    let view = "[[views]]; kind = 'v'; names = ['v']";
    let rule = "[[moves]]; cost = false; from =";
    let ty = "[types]; t = { bits = 32, in = ['gpr']";
    for (text, message) in [
        ("encoding = { a = 0 }", "`encoding` has no value for mode `b`"),
        ("encoding = 65530", "`encoding` is out of range"),
        ("printed = ['x']", "`printed` has 1 entries"),
        ("printed = \"\\n\"", "this cannot be a printed name"),
        (
            "[[registers]]; bank = 'gpr'; names = ['x']; bits = 8; encoding = 3",
            "`x` has the same encoding as `r3`",
        ),
        ("[[registers]]; bank = 'r1'; names = ['x']; bits = 8", "`r1` is declared twice"),
        ("[[registers]]; bank = 'GPR'; names = ['x']; bits = 8", "`GPR` and `gpr` both become"),
        ("[[registers]]; bank = 'x'; names = ['a-d']; bits = 8", "`a-d` is not a range"),
        ("[[registers]]; bank = 'x'; names = ['x0-y3']; bits = 8", "`x0-y3` is not a range"),
        ("[[registers]]; bank = 'x'; names = ['x0–x3']; bits = 8", "`x0–x3` is neither a name nor a range"),
        ("[[registers]]; bank = 'x'; names = ['x0..x3']; bits = 8", "`x0..x3` is neither"),
        ("[classes]; A = ['r0,r1']", "`r0,r1` is neither"),
        ("[[registers]]; bank = 'x'; names = ['x00-x7']; bits = 8", "the ends of `x00-x7` differ"),
        ("[classes]; A = ['r0-r07']", "the ends of `r0-r07` differ"),
        (&format!("{view}; of = ['r0']; bits = 64"), "view `v` needs 64 bits, but `r0` has 32 in mode `a`"),
        (&format!("{view}; of = ['r0']; offset = 64"), "view `v` needs 65 bits"),
        (&format!("{view}; of = ['v']"), "`v` is defined by itself"),
        (&format!("{view}; of = []"), "`of` has 0 registers"),
        (&format!("requires = ['a']; {view}; of = ['r0']; requires = ['b']"), "view `v` exists in no mode"),
        (&format!("dwarf = 0; {view}; of = ['r0-r1']; dwarf = 5"), "`v` has the same DWARF number as `r5`"),
        (&format!("{view}; of = ['r0']; [constants]; v = 0"), "`v` is not a register"),
        ("[aliases]; x = 'y'; y = 'x'", "`x` is defined by itself: x -> y -> x"),
        ("[aliases]; 'a0-a2' = 'r0-r1'", "`a0-a2` has 3 names, but stands for 2"),
        ("[aliases]; x = 'gpr'", "alias `x` stands for a bank"),
        ("[aliases]; R0 = 'r0'", "`R0` and `r0` both become"),
        ("[docs]; r8 = 'x'", "unknown name `r8`"),
        ("[constants]; r0 = 0; 'r0-r1' = 1", "`r0` is made constant twice"),
        ("[classes]; A = []; [classes]; B = ['x']", "`classes` is declared twice"),
        ("[classes]; NO_REGS = ['r0']", "`NO_REGS` has registers"),
        ("[classes]; all_regs = ['r0']", "`ALL_REGS` and `all_regs` both become"),
        ("[classes]; A = { a = ['r0'], b = ['r1'] }", "`A` cannot depend on the mode"),
        ("[conventions.c.a]; args = []", "`c` cannot depend on the mode"),
        (&format!("{view}; of = {{ a = ['r0'], b = ['r1'] }}"), "`of` cannot depend on the mode"),
        ("[constants]; r0 = 99999999999999999999", "`r0` is out of range"),
        (&format!("{rule} 'gpr'; to = 'memory'"), "expected a list, \"memory\" or \"constant\" for `from`"),
        (&format!("{ty}, scalable = true }}"), "type `t` fits nowhere"),
        (&format!("{ty}, class = 'gpr' }}"), "`gpr` is not a class"),
        (&format!("{ty}, class = 'NO_REGS' }}"), "the type has no start in its default class"),
        (&format!("{ty}, slot_bytes = 2 }}"), "a slot of 2 bytes cannot hold 32 bits"),
        (&format!("{ty}, slot_align = 3 }}"), "`slot_align` is not a power of two"),
        (
            "[types]; t = [{ bits = 8, in = ['r0'], doc = '' }, { bits = 8, in = [], doc = '' }]",
            "`doc` is given twice",
        ),
        ("[frame]; stack_pointer = 'gpr'", "`gpr` is a class or bank"),
        ("[frame]; stack_pointer = 'r0-r1'", "expected one name"),
        ("requires = ['a']; [frame]; stack_pointer = 'r0'", "`r0` does not exist in mode `b`"),
        ("[frame]; anchor = 'middle'", "unknown anchor `middle`"),
        ("[frame]; stack_bias = -1", "`stack_bias` is out of range"),
        ("[frame]; eliminations = [['r0']]", "an elimination has two names"),
        ("[frame]; eliminations = [['r0', 'r0']]", "a register cannot replace itself"),
        (
            "[frame]; stack_pointer = 'r7'; [conventions.c]; args = ['r7']",
            "argument register `r7` is always fixed",
        ),
        (
            "[conventions.c]; fixed = { a = ['r0'], b = [] }; args = { a = ['r0'], b = [] }",
            "argument register `r0`",
        ),
        (
            "[conventions.c]; keeps = [{ regs = ['r0'], bits = 64 }]",
            "`r0` has only 32 bits to keep in mode `a`",
        ),
        ("[conventions]; c = { extends = 'd' }; d = { extends = 'c' }", "convention `c` extends itself"),
        ("[conventions]; c = { extends = 'e' }", "unknown convention `e`"),
        (&format!("{rule} 'memory'; to = 'memory'"), "no move goes from memory to memory"),
        (&format!("{rule} 'memory'; to = ['gpr']"), "type `gpr` cannot be loaded into `r0` by any route"),
        (&format!("{rule} ['r0']; to = ['r1']; types = ['t']"), "unknown type `t`"),
    ] {
        check(text, &[message]);
    }
    check_whole("", &["the description lacks `registers`"]);
    check_whole("registers = []", &["there are no registers"]);
    check_whole(&BASE.replace("'g'", "'a'"), &["`a` is declared twice"]);
}

#[test]
fn a_value_starts_only_at_the_lowest_named_part_of_a_register() {
    let high = "[[views]]; kind = 'h'; names = ['hi']; of = ['r0']; bits = 8; offset = 8";
    let low = "[[views]]; kind = 'l'; names = ['lo']; of = ['r0']; bits = 16";
    for list in ["[conventions.c]; args =", "[conventions.c]; returns =", "[types.t]; bits = 8; in ="] {
        check(&format!("{high}; {low}; {list} ['hi']"), &["a value cannot start at `hi`"]);
        check(&format!("{high}; {low}; {list} ['lo']"), &[]);
        check(&format!("{high}; {list} ['hi']"), &[]);
    }
    check(&format!("{high}; {low}; [conventions.c]; call_used = ['hi']"), &[]);
}

#[test]
fn a_list_cannot_start_by_taking_away() {
    for key in
        ["[conventions.c]; call_used", "[classes]; A", "[allocation]; order", "[types.t]; bits = 8; in"]
    {
        let name = key.rsplit(' ').next().unwrap();
        check(&format!("{key} = ['!r3', 'r1']"), &[&format!("`{name}` starts by taking away from nothing")]);
        check(&format!("{key} = ['ALL_REGS', '!r3']"), &[]);
    }
}

#[test]
fn a_range_in_another_notation_is_not_one_name() {
    let declare = |name| format!("[[registers]]; bank = 'bank'; names = ['{name}']; bits = 8");
    for name in [
        "x0:x7", "x0:7", "x[0:7]", "x<7:0>", "x0－x7", "x0～x7", "x0ーx7", "x0→x7", "x0/x1", "$x0;$x1",
        "r0:r7",
    ] {
        check(&declare(name), &[&format!("`{name}` is neither a name nor a range")]);
    }
    check(&format!("{}; [classes]; A = ['x3']", declare("x[0:7]")), &["`x[0:7]` is neither"]);
    for name in ["st(0)", "x0_x1", "v0.16b", "cr0:lt", "ds:si", "c0:c1x", "データ0"] {
        check(&declare(name), &[]);
    }
    let view = |name| format!("[[views]]; kind = 'v'; names = ['{name}']; of = ['r0-r1']");
    for name in ["r1:r0", "r1:0", "r[0:1]"] {
        check(&view(name), &[]);
    }
    check(&view("b0:b1"), &["`b0:b1` is neither"]);
    check("[aliases]; 'a0:a1' = 'r0'", &["`a0:a1` is neither"]);
}

#[test]
fn a_register_has_one_job_in_the_frame() {
    let pair = "[[views]]; kind = 'v'; names = ['v']; of = ['r6-r7']; [frame]";
    for (keys, message) in [
        (
            "stack_pointer = 'r7'; frame_pointer = 'r7'",
            "`r7` cannot be both the `stack_pointer` and the `frame_pointer`",
        ),
        ("stack_pointer = 'r7'; frame_pointer = { a = 'r0', b = 'v' }", "`r7` cannot be both"),
        ("stack_pointer = 'r7'; return_address = 'r7'", "`r7` cannot be both"),
        ("frame_pointer = 'v'; return_address = 'r6'", "`r6` cannot be both"),
    ] {
        check(&format!("{pair}; {keys}"), &[message]);
    }
}

#[test]
fn a_type_with_no_way_to_memory_is_told_to_add_a_bank() {
    let text = format!("{BASE}[[moves]]\nfrom = ['gpr']\nto = 'memory'\ncost = false");
    let message = &compile(&text).unwrap_err()[0];
    assert!(message.ends_with("add to its `in` a bank that reaches memory"), "{message}");
}

#[test]
fn guessing_at_many_long_names_stops_at_its_limit() {
    let stem = "n".repeat(86);
    let unknown: String = (0..100).map(|at| format!("'{stem}q{at}', ")).collect();
    let text = format!(
        "registers = {{ bank = 'g', names = ['{stem}r0-{stem}r1023'], bits = 8 }}\nclasses.A = [{unknown}]"
    );
    let messages = compile(&text).unwrap_err();
    let guesses = messages.iter().filter(|message| message.contains("did you mean")).count();
    assert!(messages.len() == 100 && (1..5).contains(&guesses), "{guesses} guesses");
}

#[test]
fn a_route_to_memory_must_hold_with_any_features() {
    let only_through_x = "[[registers]]; bank = 'gpr'; names = ['x']; bits = 64; NEEDS; \
        [types]; t = { bits = 32, in = ['gpr'] }; [[moves]]; from = ['r0-r7']; to = 'memory'; cost = false";
    let with = |needs, more| format!("{}; {more}", only_through_x.replace("NEEDS", needs));
    let stranded = ["type `t` cannot be stored from `r0`"];
    check(&with("", ""), &[]);
    check(&with("requires = ['f']", ""), &stranded);
    check(&with("requires = ['f']", "requires = ['f']"), &[]);
    check(&with("requires = ['f']", "requires = ['g']"), &stranded);
    check(&with("", "[allocation]; fixed = ['x']"), &stranded);
    check(&with("", "[[moves]]; from = ['r0']; to = ['x']; cost = false"), &[]);
}

#[test]
fn two_types_may_not_each_need_the_others_registers() {
    let machine = |spare| {
        format!(
            "[types]; s = {{ bits = 32, in = ['r0-r1'] }}; t = {{ bits = 32, in = ['r0-r1'{spare}] }}; \
            [[moves]]; types = ['s']; from = ['r0']; to = 'memory'; cost = false; \
            [[moves]]; types = ['t']; from = ['r1']; to = 'memory'; cost = false"
        )
    };
    check(&machine(""), &["type `s` cannot be stored from `r0`", "type `t` cannot be stored from `r1`"]);
    check(&machine(", 'r2'"), &[]);
}

#[test]
fn a_route_takes_the_run_of_the_first_entry_that_fits() {
    let machine = "[types]; t = [{ bits = 32, in = ['r0'], span = 2 }, { bits = 32, in = ['r0-r1'] }]; \
        [[moves]]; from = ['r1']; to = 'memory'; cost = false";
    check(machine, &["type `t` cannot be stored from `r1`"]);
}

#[test]
fn limits_are_exact() {
    type Make = fn(usize) -> String;
    fn lines(count: usize, line: Make) -> String {
        (0..count).map(line).collect()
    }
    let cases: [(usize, &str, Make); 5] = [
        (1016, "registers", |n| format!("[[registers]]; bank = 'x'; names = ['x1-x{n}']; bits = 8")),
        (255, "classes", |n| format!("[classes]; {}", lines(n, |at| format!("C{at} = ['r0']; ")))),
        (255, "types", |n| lines(n, |at| format!("[types.t{at}]; bits = 8; in = ['r0']; "))),
        (64, "conventions", |n| lines(n, |at| format!("[conventions.c{at}]; "))),
        (64, "registers under one view", |n| {
            format!(
                "[[registers]]; bank = 'x'; names = ['x1-x{n}']; bits = 8; [[views]]; kind = 'v'; names = ['v']; of = ['x']"
            )
        }),
    ];
    for (most, what, make) in cases {
        check(&make(most), &[]);
        check(&make(most + 1), &[&format!("too many {what}")]);
    }
}

#[test]
fn what_real_targets_do_is_no_mistake() {
    for text in [
        "[classes]; ALL_REGS = ['r0-r6']; TOP = ['r7']; SAME = ['r7']; EMPTY = []",
        "printed = ''",
        "[allocation]; fixed = ['r7']; order = ['r7']; [conventions.c]; call_used = []; returns = ['r7']",
        "[allocation]; fixed = { a = ['r0'], b = [] }; [conventions.c]; args = ['r0']",
        "[types]; t = { bits = 512, in = ['gpr'] }",
        "dwarf = { a = 0 }; [[views]]; kind = 'v'; names = ['v', 'w']; of = ['r0', 'r0']; dwarf = { a = [0, 0] }",
        "[[registers]]; bank = 'x'; names = ['p']; bits = 8; dwarf = 1; requires = ['a']; \
         [[registers]]; bank = 'x'; names = ['q']; bits = 8; dwarf = 1; encoding = 0; requires = ['b']",
    ] {
        check(text, &[]);
    }
}
