//! Compiles random traces of a guest with 24 registers for x86-64, runs them, and compares the guest's state at
//! each exit with an interpreter's. Two helpers in C look at that state, and one changes it.

use std::fmt::Write;

use regdefs::{
    Allocator, Block, Builder, ClientSlot, Code, FrameOptions, Function, Operand, Strategy, Value,
};
use regdefs_machines::assembly::{Writer, X86};
use regdefs_machines::x86::{self, conventions::SYSV, modes::M64, registers as r, types::I64};

use crate::tools;

/// `r15` points to the guest's state.
const TARGET: x86::Target = x86::target(M64, SYSV).reserve(r::R15);
const GUEST_REGISTERS: usize = 24;
/// The register that counts the trips. Nothing else writes it.
const COUNTER: usize = GUEST_REGISTERS - 1;
const TRACES: u64 = 24;
const STARTS: u64 = 8;

type State = [u64; GUEST_REGISTERS];

#[derive(Clone, Copy)]
enum Guest {
    /// `to = a + b`, as `add` or `lea`.
    Add {
        to: usize,
        a: usize,
        b: usize,
    },
    Xor {
        to: usize,
        from: usize,
    },
    Rotate(usize),
    Move {
        to: usize,
        from: usize,
    },
    /// Leaves the trace if the register's low five bits are zero.
    Guard(usize),
    /// `to` becomes a hash of the state.
    Hash {
        to: usize,
    },
    /// Adds each register to the one before it.
    Stir,
}

#[test]
fn the_guests_state_agrees_with_the_interpreters() {
    let (found, expected) = run("agree", |_| true);
    assert_eq!(found.lines().count(), expected.lines().count());
    found.lines().zip(expected.lines()).for_each(|(found, expected)| assert_eq!(found, expected));
    let side_exits = expected.lines().filter(|line| !line.contains("exit 0")).count();
    assert!((1..expected.lines().count()).contains(&side_exits), "one kind of exit is never taken");
}

#[test]
fn a_home_that_is_not_stored_is_noticed() {
    let (found, expected) =
        run("unstored", |code| !matches!(code, Code::Store { to, .. } if to.address.offset.bytes == 0));
    assert_ne!(found, expected);
}

/// What the compiled traces print, and what they should. Only the code that `is_kept` is emitted.
fn run(label: &str, is_kept: impl Fn(&Code<'_>) -> bool) -> (String, String) {
    let mut assembly = TRAMPOLINE.to_string();
    let mut writer = Writer::new(X86, &TARGET, &mut assembly);
    let mut calls = String::new();
    let mut expected = String::new();
    let client_slots = Vec::from_iter(
        (0..GUEST_REGISTERS as i32).map(|at| ClientSlot::External { base: r::R15.any(), offset: 8 * at }),
    );
    let options = FrameOptions { client_slots: &client_slots, ..FrameOptions::default() };
    for seed in 0..TRACES {
        let trace = random_trace(seed);
        let function = lower(&trace);
        for strategy in Strategy::ALL {
            let name = format!("trace{seed}_{strategy:?}");
            let mut allocator = Allocator::new(strategy);
            let (allocation, frame) = allocator.run_with_frame(&TARGET, &function, &options).unwrap();
            regdefs::check(&frame.target(&TARGET), &function, allocation).unwrap();
            let order = (0..function.block_count() as u32).map(Block);
            let listing = frame.code(&TARGET, &function, allocation, order).unwrap();
            let written = writer.function_with(&name, &listing, |body, code| match code {
                _ if !is_kept(&code) => Ok(()),
                Code::Inst { inst, .. } if function.inst_name(inst) == "add" => {
                    body.template(if allocation.is_tied(inst, 0, 1) {
                        "add {2}, {0}"
                    } else {
                        "lea ({1},{2}), {0}"
                    })
                }
                _ => body.write(code),
            });
            written.unwrap();
            writeln!(calls, "extern char {name}[]; run(\"{name}\", {name});").unwrap();
            for start in 0..STARTS {
                let mut state = first_state(start);
                let exit = interpret(&trace, &mut state);
                writeln!(expected, "{name} exit {exit}{}", state.map(|it| format!(" {it:x}")).concat())
                    .unwrap();
            }
        }
    }
    let sizes = format!("#define COUNT {GUEST_REGISTERS}\n#define STARTS {STARTS}\n");
    let driver = format!("{sizes}{DRIVER}int main(void) {{\n{calls}}}\n");
    let folder = tools::folder(&format!("trace-{label}"));
    (tools::X86_64.run(&folder, &[("driver.c", &driver), ("traces.s", &assembly)]), expected)
}

/// The body of a loop. Some traces have few enough registers to keep them all.
fn random_trace(seed: u64) -> Vec<Guest> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let (used, kinds) = (rng.usize(4..=COUNTER), rng.usize(14..=16));
    let guest = |_| {
        let [to, a, b] = [(); 3].map(|()| rng.usize(..used));
        match rng.usize(..kinds) {
            0..5 => Guest::Add { to, a, b },
            5..8 => Guest::Xor { to, from: a },
            8..11 => Guest::Rotate(to),
            11 => Guest::Move { to, from: a },
            12..14 => Guest::Guard(a),
            14 => Guest::Hash { to },
            _ => Guest::Stir,
        }
    };
    (0..8 + seed * 2).map(guest).collect()
}

fn first_state(start: u64) -> State {
    let mut state =
        std::array::from_fn(|at| (start * 100 + at as u64 + 1).wrapping_mul(0x9e3779b97f4a7c15) >> 3);
    state[COUNTER] = start + 1;
    state
}

/// Gives the exit: 0 at the end of the loop, or else one more than the position of a guard.
fn interpret(trace: &[Guest], state: &mut State) -> usize {
    loop {
        for (position, &guest) in trace.iter().enumerate() {
            match guest {
                Guest::Add { to, a, b } => state[to] = state[a].wrapping_add(state[b]),
                Guest::Xor { to, from } => state[to] ^= state[from],
                Guest::Rotate(at) => state[at] = state[at].rotate_left(13),
                Guest::Move { to, from } => state[to] = state[from],
                Guest::Guard(at) if state[at].is_multiple_of(32) => return position + 1,
                Guest::Guard(_) => {}
                Guest::Hash { to } => state[to] = state.iter().fold(0, |hash, it| hash.wrapping_mul(31) ^ it),
                Guest::Stir => (0..COUNTER).for_each(|at| state[at] = state[at].wrapping_add(state[at + 1])),
            }
        }
        state[COUNTER] -= 1;
        if state[COUNTER] == 0 {
            return 0;
        }
    }
}

/// Each instruction's name is its template, but for `add`, which has two forms.
fn lower(trace: &[Guest]) -> Builder {
    let mut f = Builder::new();
    let guests: [Value; GUEST_REGISTERS] = std::array::from_fn(|_| f.value(I64));
    (0..).zip(guests).for_each(|(slot, value)| f.set_home(value, slot));
    let [read, write, modify] =
        [Operand::read, Operand::write, Operand::modify].map(|make| move |at: usize| make(guests[at]));
    let (head, mut exits) = (f.block(), Vec::new());
    f.inst("", []).to(head, []);
    f.switch_to(head);
    for (position, &guest) in trace.iter().enumerate() {
        match guest {
            Guest::Add { to, a, b } => _ = f.inst("add", [write(to).prefers_tie(1, 1), read(a), read(b)]),
            Guest::Xor { to, from } => {
                f.inst("xorq {1}, {0}", [modify(to).or_memory_alone(), read(from).or_memory_alone()]);
            }
            Guest::Rotate(at) => _ = f.inst("rolq $13, {0}", [modify(at).or_memory()]),
            Guest::Move { to, from } => _ = f.copy(guests[to], guests[from]),
            Guest::Guard(at) => {
                let (next, exit) = (f.block(), f.block());
                f.inst("testq $31, {0}; jz {to 1}", [read(at).or_memory()]).to(next, []).to(exit, []);
                exits.push((exit, position + 1));
                f.switch_to(next);
            }
            Guest::Hash { to } => _ = f.inst("call hash", [write(to).at(r::RAX)]).call(SYSV).reads_homes(),
            Guest::Stir => _ = f.inst("call stir", []).call(SYSV).writes_homes(),
        }
    }
    let done = f.block();
    f.inst("dec {0}; jnz {to 0}", [modify(COUNTER)]).to(head, []).to(done, []);
    for (block, number) in exits.into_iter().chain([(done, 0)]) {
        f.switch_to(block);
        f.inst(&format!("mov ${number}, %eax; ret"), []).reads_homes().terminator();
    }
    f
}

const TRAMPOLINE: &str = ".globl enter_trace
enter_trace: push %r15; mov %rdi, %r15; call *%rsi; pop %r15; ret
";

const DRIVER: &str = r#"#include <stdio.h>
static unsigned long state[COUNT];
int enter_trace(unsigned long *state, char *trace);

unsigned long hash(void) {
    unsigned long hash = 0;
    for (int at = 0; at < COUNT; at++) hash = hash * 31 ^ state[at];
    return hash;
}

void stir(void) {
    for (int at = 0; at + 1 < COUNT; at++) state[at] += state[at + 1];
}

static void run(const char *name, char *trace) {
    for (unsigned long start = 0; start < STARTS; start++) {
        for (int at = 0; at < COUNT; at++) state[at] = (start * 100 + at + 1) * 0x9e3779b97f4a7c15 >> 3;
        state[COUNT - 1] = start + 1;
        printf("%s exit %d", name, enter_trace(state, trace));
        for (int at = 0; at < COUNT; at++) printf(" %lx", state[at]);
        puts("");
    }
}

"#;
