//! Compiles random traces of a guest with 24 registers for x86-64, runs them, and compares the guest's state at
//! each exit with an interpreter's. Two helpers in C look at that state, and one changes it.

use std::{fmt::Write, fs, path::Path};

use regdefs::{Allocation, Allocator, Block, Builder, ClientSlot, Code, Frame, FrameAction, FrameOptions};
use regdefs::{Function, Inst, Label, Operand, Place, Reg, SlotAccess, Strategy, Value};
use regdefs_machines::x86::{self, conventions::SYSV, modes::M64, registers as r, types::I64};

use crate::execute;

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
    let (mut assembly, mut calls, mut expected) = (TRAMPOLINE.to_string(), String::new(), String::new());
    let client_slots = Vec::from_iter(
        (0..GUEST_REGISTERS as i32).map(|at| ClientSlot::External { base: r::R15.any(), offset: 8 * at }),
    );
    let options = FrameOptions { client_slots: &client_slots, ..FrameOptions::default() };
    for seed in 0..TRACES {
        let trace = random_trace(seed);
        let function = lower(&trace);
        for strategy in Strategy::ALL {
            let (name, mut allocator) = (format!("trace{seed}_{strategy:?}"), Allocator::new(strategy));
            let (allocation, frame) = allocator.run_with_frame(&TARGET, &function, &options).unwrap();
            regdefs::check(&frame.target(&TARGET), &function, allocation).unwrap();
            assembly +=
                &Emitter { name: &name, function: &function, allocation, frame: &frame }.all(&is_kept);
            writeln!(calls, "extern char {name}[]; run(\"{name}\", {name});").unwrap();
            for start in 0..STARTS {
                let mut state = first_state(start);
                let exit = interpret(&trace, &mut state);
                writeln!(expected, "{name} exit {exit}{}", state.map(|it| format!(" {it:x}")).concat())
                    .unwrap();
            }
        }
    }
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("native/trace-{label}"));
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("traces.s"), assembly).unwrap();
    fs::write(folder.join("driver.c"), format!("{DRIVER}int main(void) {{\n{calls}}}\n")).unwrap();
    let sizes = format!("-DCOUNT={GUEST_REGISTERS} -DSTARTS={STARTS}");
    execute(&folder, &format!("gcc -O1 -static -z noexecstack {sizes} driver.c traces.s -o program"));
    (execute(&folder, "./program"), expected)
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

/// Each instruction's name is its assembly, with `{0}` and so on for its operands.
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
                f.inst("xor {0}, {1}", [modify(to).or_memory_alone(), read(from).or_memory_alone()]);
            }
            Guest::Rotate(at) => _ = f.inst("rol {0}, 13", [modify(at).or_memory()]),
            Guest::Move { to, from } => _ = f.copy(guests[to], guests[from]),
            Guest::Guard(at) => {
                let (next, exit) = (f.block(), f.block());
                f.inst("test {0}, 31", [read(at).or_memory()]).to(next, []).to(exit, []);
                exits.push((exit, position + 1));
                f.switch_to(next);
            }
            Guest::Hash { to } => _ = f.inst("call hash", [write(to).at(r::RAX)]).call(SYSV).reads_homes(),
            Guest::Stir => _ = f.inst("call stir", []).call(SYSV).writes_homes(),
        }
    }
    let done = f.block();
    f.inst("dec {0}", [modify(COUNTER)]).to(head, []).to(done, []);
    for (block, number) in exits.into_iter().chain([(done, 0)]) {
        f.switch_to(block);
        f.inst(&format!("mov eax, {number}; ret"), []).reads_homes().terminator();
    }
    f
}

struct Emitter<'a> {
    name: &'a str,
    function: &'a Builder,
    allocation: &'a Allocation,
    frame: &'a Frame,
}

impl Emitter<'_> {
    fn all(&self, is_kept: impl Fn(&Code<'_>) -> bool) -> String {
        let order = (0..self.function.block_count() as u32).map(Block);
        let listing = self.frame.code(&TARGET, self.function, self.allocation, order).unwrap();
        let lines = listing.iter().filter(is_kept).map(|code| match code {
            Code::Label(label) => self.label(label) + ":",
            Code::Prologue(steps) | Code::Epilogue(steps) => steps.iter().map(|it| step(it.action)).collect(),
            Code::Unwind(_) => String::new(),
            Code::Inst { inst, framed } => self.inst(inst, framed),
            Code::Branch { inst, framed, block, .. } => {
                let targets = Vec::from_iter(listing.targets(block).map(|label| self.label(label)));
                format!("{}; jnz {}; jmp {}", self.inst(inst, framed), targets[0], targets[targets.len() - 1])
            }
            Code::Jump(label) => format!("jmp {}", self.label(label)),
            Code::Move { from, to, .. } => transfer(register(to), register(from)),
            Code::Load { from, to, .. } => transfer(register(to), &memory(from)),
            Code::Store { from, to, .. } => transfer(&memory(to), register(from)),
            other => panic!("a trace has no {other:?}"),
        });
        format!(".globl {0}\n{0}:\n{1}\n", self.name, Vec::from_iter(lines).join("\n"))
    }

    fn inst(&self, inst: Inst, framed: bool) -> String {
        let pattern = match self.function.inst_name(inst) {
            "add" if self.allocation.is_tied(inst, 0, 1) => "add {0}, {2}",
            "add" => "lea {0}, [{1} + {2}]",
            pattern => pattern,
        };
        (0..).zip(self.allocation.places(inst)).fold(pattern.into(), |text: String, (position, &place)| {
            let operand = match place {
                Place::Reg(reg) => register(reg).into(),
                Place::Slot(slot) => memory(self.frame.access(slot, framed).unwrap()),
                other => panic!("{inst} has an operand at {other:?}"),
            };
            text.replace(&format!("{{{position}}}"), &operand)
        })
    }

    fn label(&self, label: Label) -> String {
        match label {
            Label::Block(block) => format!(".L{}_{block}", self.name),
            Label::Edge(block, edge) => format!(".L{}_{block}_{edge}", self.name),
        }
    }
}

fn step(action: FrameAction) -> String {
    match action {
        FrameAction::Push(save) => format!("push {}\n", register(save.reg)),
        FrameAction::Pop(save) => format!("pop {}\n", register(save.reg)),
        FrameAction::MoveStackPointer(by) => format!("add rsp, {}\n", by.bytes),
        other => panic!("a trace's frame has no {other:?}"),
    }
}

/// A value may wait in a vector register.
fn transfer(to: &str, from: &str) -> String {
    let operands = format!("{to}, {from}").replace("zmm", "xmm");
    format!("{} {operands}", if operands.contains("xmm") { "movq" } else { "mov" })
}

fn register(reg: Reg) -> &'static str {
    x86::MACHINE.name(reg)
}

fn memory(SlotAccess { address, .. }: SlotAccess) -> String {
    format!("qword ptr [{}{:+}]", register(address.base), address.offset.bytes)
}

const TRAMPOLINE: &str = ".intel_syntax noprefix
.globl enter_trace
enter_trace: push r15; mov r15, rdi; call rsi; pop r15; ret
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
