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
        (rule("only = ['named', 'unnamed']"), "no value meets these conditions"),
        (rule("power_of_two = true"), "`power_of_two` needs `regs`"),
        (rule("regs = ['r0-r3'], fill = 'offset', align = 2"), "`align` does not go with `fill"),
        (
            "args = [{ types = ['i32'], regs = ['r0-r3'], fill = 'offset', overflow = 'split' }, { types = ['i64'], regs = ['r0-r1'], fill = 'offset' }]".into(),
            "the stack does not follow these registers",
        ),
        (rule("types = ['i32'], only = 'not_variadic', regs = ['r0'], count_in = 'r1'"), "`count_in` is for variadic"),
        (
            "args = [{ types = ['i32'], regs = ['r0'], count_in = 'r2' }, { types = ['i32'], regs = ['r1'], count_in = 'r3' }]".into(),
            "a call counts registers only once",
        ),
        ("args = [{ only = 'variadic' }, { types = ['i32'], only = 'unnamed', regs = ['r0'] }]".into(), "no value reaches"),
        (rule("types = []"), "no value reaches"),
        ("returns = [{ stack_slot = 4 }]".into(), "this `stack_slot` means nothing for a result"),
        ("returns = [{ only = 'unnamed' }]".into(), "this `only` means nothing for a result"),
        ("returns = [{ types = ['i32'], regs = ['r0'], fill = 'offset' }]".into(), "this `fill` means nothing"),
        ("result_pointer = { in = 'r0', popped = true }".into(), "an address that is passed in a register"),
        ("result_pointer = { returned = true }".into(), "no result register can give the address back"),
        ("frame_pointer_within = 240".into(), "there is no frame pointer"),
        ("variadic_saves = [{ regs = ['f0'] }]".into(), "type `i32` does not fit `f0`"),
        ("variadic_saves = [{ regs = ['r0'], type = 'i64' }]".into(), "type `i64` is not one register's worth"),
        ("variadic_saves = [{ regs = ['r0'], at = 2 }]".into(), "`at` is not aligned"),
        ("variadic_saves = [{ regs = ['r0'] }, { regs = ['r1'] }]".into(), "two lists of `variadic_saves` overlap"),
        ("variadic_saves = [{ regs = ['r0-r1'], at = 0 }, { regs = ['r2'], at = 4 }]".into(), "two lists"),
        ("args = ['r0']\nvariadic_saves = [{ regs = ['r0-r1'] }]".into(), "`r1` is in `variadic_saves`, but takes no"),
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
