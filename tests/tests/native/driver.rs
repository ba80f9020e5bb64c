//! Writes the C that calls each allocated function, is called by it, and prints whatever is wrong.

use crate::interpret::Outcome;
use crate::platforms::Platform;
use crate::program::{POOL, POOL_CELLS, Program, Signature};

/// A program, what it must do, and its function under each strategy.
pub struct Case {
    pub program: Program,
    pub expected: Outcome,
    pub names: [String; 3],
}

pub fn exception_source<const W: usize>(platform: &Platform<W>) -> String {
    format!("#define ABI {}\n{}", platform.attribute, include_str!("exception.cc"))
}

pub fn source<const W: usize>(platform: &Platform<W>, cases: &[Case]) -> String {
    let machine = platform.target.machine();
    let kept = platform.named(platform.kept).map(|(kind, reg)| {
        format!("{{{:?}, {}}}", machine.name(reg), platform.target.type_bits(platform.type_of(kind)))
    });
    let mut text = format!(
        "#define ABI {}\n#define STACK_ALIGN {}\n#define LINKAGE_BYTES {}\n#define STACK_POINTER {}\n\
         #define POOL_CELLS {POOL_CELLS}\n#define KEPT {}\n{}",
        platform.attribute,
        platform.stack_align,
        platform.linkage_bytes,
        platform.target.dwarf(platform.target.stack_pointer().unwrap()).unwrap(),
        list(kept),
        include_str!("driver.h"),
    );
    let mut main = String::new();
    for Case { program, expected, names } in cases {
        let seed = program.seed;
        for (index, callee) in program.callees.iter().enumerate() {
            let mixes = String::from_iter((0..callee.params.len()).map(|at| format!("MIX(p{at}); ")));
            text += &format!(
                "{} {{ {mixes}return finish_call(CALLERS_STACK_POINTER, {})->{:?}; }}\n",
                declare(&format!("callee{seed}_{index}"), callee),
                platform.target.arguments(&platform.types(&callee.params)).totals().stack_bytes,
                callee.result,
            );
        }

        let cells = program.pool.iter().map(|&cell| format!("{{{{{:#x}, {:#x}}}}}", cell as u64, cell >> 64));
        let args = program.signature.params.iter().enumerate().skip(POOL + 1);
        let args = String::from_iter(args.map(|(at, kind)| format!(", pool[{at}].{kind:?}")));
        // The first call that runs, the last, and one between.
        let mut fatal_calls = vec![1, expected.calls.div_ceil(2), expected.calls];
        fatal_calls.retain(|_| expected.calls > 0);
        fatal_calls.dedup();
        let throws =
            fatal_calls.iter().map(|nth| format!("    throw_through(bare, attempt{seed}, {nth});\n"));
        text += &format!(
            "static const Cell pool{seed}[] = {{{}}};\ntypedef {};\n\
             void attempt{seed}(void) {{ ((Function{seed} *)subject)((Word)trace, (Word)pool{args}); }}\n\
             void caller{seed}(const char *name, Function{seed} guarded, Function{seed} bare) {{\n    \
             start(name, pool{seed});\n    MIX(guarded((Word)trace, (Word)pool{args}));\n    \
             check_return({}, {});\n{}    finish();\n}}\n",
            list(cells),
            declare(&format!("Function{seed}"), &program.signature),
            expected.trace_cells,
            expected.hash,
            String::from_iter(throws),
        );
        for name in names {
            text += &format!("Function{seed} {name}, guard_{name};\n");
            main += &format!("    caller{seed}({name:?}, guard_{name}, {name});\n");
        }
    }
    format!("{text}int main(void) {{\n{main}    return 0;\n}}\n")
}

fn declare(name: &str, Signature { params, result }: &Signature) -> String {
    format!(
        "ABI {result:?} {name}({})",
        list(params.iter().enumerate().map(|(at, kind)| format!("{kind:?} p{at}")))
    )
}

fn list(items: impl Iterator<Item = String>) -> String {
    Vec::from_iter(items).join(", ")
}
