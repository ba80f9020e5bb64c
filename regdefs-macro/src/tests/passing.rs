//! Mistakes in how a convention passes values.

use super::compile;

const BASE: &str = "registers = [
        { bank = 'gpr', names = ['r0-r7'], bits = 32 },
        { bank = 'fpr', names = ['f0-f3'], bits = 64 },
        { bank = 'flags', names = ['cc'], bits = 4 },
    ]
    allocation = { fixed = ['r7'] }
    [types]
    i32 = { bits = 32, in = ['gpr'] }
    i64 = { bits = 64, in = ['gpr'], align = 2 }
    i48 = { bits = 48, in = ['gpr'], align = 2 }
    [conventions.c]\n";

#[test]
fn each_mistake_gets_one_message() {
    let rule = |keys: &str| format!("args = [{{ {keys} }}]");
    for (text, expected) in [
        ("args = ['r0', { regs = ['r1'] }]".into(), "`args` mixes names with rules"),
        (rule("types = ['i33']"), "unknown type `i33`"),
        (rule("after = ['i33']"), "unknown type `i33`"),
        (rule("only = 'first'"), "`only` cannot be `first`"),
        (rule("regs = ['r0-r1'], fill = 'back'"), "`fill` cannot be `back`"),
        (rule("regs = ['r0-r1'], align = 3"), "`align` is not a power of two"),
        (rule("overflow = 'close'"), "`overflow` needs `regs`"),
        (rule("regs = ['r0'], by_reference = true"), "`regs` does not go with `by_reference`"),
        (rule("by_reference = true"), "a pointer cannot itself be passed by reference"),
        (rule("regs = ['r0-r1'], fill = 'down', overflow = 'split'"), "only registers that fill upwards"),
        (rule("types = ['i32'], regs = ['r0', 'f0']"), "`f0` and `r0` differ in width"),
        (rule("types = ['i32'], regs = ['r0', 'r0']"), "`r0` is in `regs` twice"),
        (rule("types = ['i32'], regs = ['r7']"), "argument register `r7` is always fixed"),
        (rule("types = ['i64'], regs = ['r0']"), "type `i64` takes 2 of these registers"),
        (rule("types = ['i64'], regs = ['r0-r1'], fill = 'position'"), "type `i64` takes several registers"),
        (rule("types = ['i32'], regs = ['f0']"), "type `i32` does not fit everywhere"),
        (rule("types = ['i48'], regs = ['r0-r3']"), "type `i48` does not fit everywhere"),
        (rule("types = ['i32'], regs = ['r0'], copy_in = ['r1-r2']"), "`copy_in` has 2 registers for 1"),
        (rule("types = ['i32'], regs = ['r0'], copy_in = ['f0']"), "type `i32` does not fit `f0`"),
        (rule("types = ['i32'], regs = ['r0'], count_in = 'cc'"), "no type fills `cc`"),
        ("stack_slot = 3".into(), "`stack_slot` is not a power of two"),
        ("pointer = 'ptr'".into(), "unknown type `ptr`"),
        ("result_pointer = { in = 'f0' }".into(), "type `i32` does not fit `f0`"),
        ("callee_pops = { result_bits = -1 }".into(), "`result_bits` is out of range"),
        (format!("args = [{}]", "{},".repeat(65)), "too many rules for passing values"),
    ] {
        let messages = compile(&format!("{BASE}{text}")).err().unwrap_or_default();
        assert!(matches!(&messages[..], [message] if message.starts_with(expected)), "{text}: {messages:#?}");
    }
}
