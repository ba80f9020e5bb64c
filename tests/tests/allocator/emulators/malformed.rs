//! What cannot be meant gets an error that names its place.

use regdefs::{Allocator, Strategy, text};

use crate::SYSV;
use crate::case::parse;

#[test]
fn the_allocator_names_the_place_and_the_cause() {
    let cases = [
        (".home %a:i64 client0\n.home %b:i64 client0\nret %a, %b", "the function", "same home"),
        (".home %a:i64 client0\n%b:i64 in client0 = op %a\nret", "inst0, operand 0", "another value's home"),
        (".const %a:i64\n.home %a client0\nret %a", "inst0, operand 0", "constant"),
        (".const %a:i64\n.ref %a\nret %a", "inst0, operand 0", "constant"),
        ("%a:i64 = op\n%b:i64 = copy %a !safepoint\nret", "inst1", "copy"),
        ("%a:i64 = op -> next!, next!\nnext:\nret %a", "block0, edge 0", "names its register"),
        (
            "%a:i64, %b:i64 = op\nbr -> x(%a)!, x(%b)!\nx(%c:i64):\nret %c",
            "block0, edge",
            "two values in one place",
        ),
        (
            "br -> a, b\na:\n%x:i64 @rax = op -> c!\nb:\n%x = op\ncall -> c!\nc:\nret %x",
            "inst3",
            "a def on another edge",
        ),
        ("top:\nbr -> top!, out\nout:\nret", "block0, edge 0", "entry"),
        ("%a:i64 @rax on 0 = op\nret", "inst0, operand 0", "only a terminator's def"),
        ("%a:i64 @rax on 1 = op -> x\nx:\nret", "inst0, operand 0", "one that its block has"),
        ("%a:i64 in memory on 0 = op -> x\nx:\nret", "inst0, operand 0", "in a register"),
        (".ref %a:i64\n%a = op\npoll %a late !safepoint\nret", "inst1, operand 0", "no root in a register"),
        (
            ".ref %a:i64\nbr -> x, y\nx:\n%a = op\njump -> y\ny:\npoll !safepoint\nret %a",
            "inst3",
            "may be undefined",
        ),
        ("%a:i64 = op\nbr %a @rax on 0 -> x\nx:\nret", "inst1, operand 0", "only a def"),
        ("%a:i64 @rax on 0, %b:i64 @rax on 0 = op -> x\nx:\nret", "inst0", "operands [0, 1]"),
        ("%a:i64 = op\nop %a prefers 0 else 1\nret", "inst1, operand 0", "only a def"),
        ("%a:i32 = op\n%b:i64 prefers 1 else 1 = op %a\nret", "inst1, operand 0", "of its type"),
        ("%b:i64 prefers 9 else 1 = op\nret", "inst0, operand 0", "prefer"),
    ];
    for (source, site, cause) in cases {
        for mut allocator in Strategy::ALL.map(Allocator::new) {
            let result = allocator.run(&SYSV, &parse(&SYSV, source).function);
            let message = result.map_or_else(|error| error.to_string(), |_| "it allocates".into());
            assert!(message.starts_with(site) && message.contains(cause), "{source}\n{message}");
        }
    }
}

#[test]
fn the_parser_names_the_column_and_the_cause() {
    let cases = [
        (".home %a:i64 slot0", "column 14: expected a client slot"),
        (".home %a:i64 client0\n.home %a client1", "column 7: this value already has a home"),
        (".const %a:i64 = 9223372036854775808", "column 17: expected a signed number"),
        ("op !safepoint(slots)", "column 15: expected `registers`"),
        ("op !safepoint !safepoint(registers)", "column 16: `!safepoint` is given twice"),
        ("%a:i64 on 0 on 1 = op", "column 13: `on` is given twice"),
        ("%a:i64 prefers 1 = op", "column 18: expected `else`"),
        ("+ roots %a:i64 [rax]", "column 3: no instruction"),
    ];
    for (source, message) in cases {
        let mistake = text::parse(&SYSV, source).unwrap_err().to_string();
        assert!(mistake.contains(message), "{source}\n{mistake}");
    }
}
