//! Unwinds from every instruction of many frames, by the tables of Windows as `llvm-readobj` decodes them.
//!
//! The object file is disassembled and run on a toy CPU that knows only what frames do, and that spoils a register as
//! soon as it is saved. Before each instruction, an unwinder that follows Microsoft's "x64 exception handling" or
//! "ARM64 exception handling" must arrive at the caller's registers.

mod arm64;
mod x64;

use std::collections::BTreeMap;
use std::{fs, path::Path, process::Command};

use regdefs::{Allocator, Block, ClientSlot, FrameOptions, FramePointer, SlotShape, Target, text};
use regdefs_machines::assembly::{self, Syntax, Writer};
use regdefs_machines::{aarch64, x86};

const RETURN_ADDRESS: i64 = 0x7777;
const CALLERS_STACK: i64 = 0x7000_0010;

/// Registers by the disassembler's names, and memory by address. A register that is not listed has its caller's value.
#[derive(Clone, Default, Debug)]
struct State {
    registers: BTreeMap<String, i64>,
    memory: BTreeMap<i64, i64>,
}

/// An instruction's offset in its function, and its text without punctuation.
type Instruction = (i64, Vec<String>);

struct Platform {
    triple: &'static str,
    stack_pointer: &'static str,
    /// The state on entry.
    enter: fn() -> State,
    execute: fn(&mut State, &[&str]),
    /// Given the decoded table, the code, and the position in it.
    unwind: fn(&mut State, &str, &[Instruction], usize),
    kept: &'static str,
}

const X64_SAVES: &[&str] =
    &["rbx", "xmm6", "rsi, rdi, r12, xmm7, xmm15", "rbx, rbp, rsi, rdi, r12, r13, r14, r15, SSE_REGS"];
const ARM64_SAVES: &[&str] =
    &["x19", "v8", "x20, x21, x23, v9, v10, v15", "x27, x30", "x19, x22, x30", "GENERAL_REGS, FP_REGS"];

#[test]
fn x64_unwinds_from_every_instruction() {
    let target = x86::target(x86::modes::M64, x86::conventions::WIN64);
    let file = functions(assembly::X86, &target, X64_SAVES, "r13");
    assert_eq!(faults(&x64::X64, "x64", &file), [""; 0]);
    for directive in [".seh_savexmm", ".seh_pushreg", ".seh_setframe"] {
        assert!(!faults(&x64::X64, "x64-spoilt", &without(&file, directive)).is_empty(), "{directive}");
    }

    // No code can name r30 or r31, so no function may have to save them.
    let extended = target.with(x86::features::APX).with(x86::features::AVX512);
    let file = functions(assembly::X86, &extended, &["GENERAL_GPR16, ALL_SSE_REGS"], "r13");
    assert_eq!(faults(&x64::X64, "apx", &file), [""; 0]);
    assert!(
        !extended.allocatable().touches(x86::registers::R30)
            && !extended.allocatable().touches(x86::registers::R31)
    );
}

#[test]
fn arm64_unwinds_from_every_instruction() {
    let target = aarch64::target(aarch64::modes::DEFAULT, aarch64::conventions::WINDOWS);
    let file = functions(assembly::AARCH64, &target, ARM64_SAVES, "x24");
    assert_eq!(faults(&arm64::ARM64, "arm64", &file), [""; 0]);
    let spoilt = file.replace(".seh_set_fp", ".seh_nop");
    assert!(!faults(&arm64::ARM64, "arm64-spoilt", &spoilt).is_empty());
}

fn without(file: &str, directive: &str) -> String {
    file.lines().filter(|line| !line.contains(directive)).map(|line| format!("{line}\n")).collect()
}

/// Each function destroys some registers at a `nop`, and has two returns. Its name ends in `dynamic` if it is.
fn functions(syntax: &dyn Syntax<2>, target: &Target<2>, saves: &[&str], base_pointer: &str) -> String {
    let mut file = String::new();
    let mut writer = Writer::new(syntax, target, &mut file);
    let mut allocator = Allocator::default();
    let sizes = [0, 24, 400, 4096, 9000, 70_000, 20_000_000];
    let ways = [
        (FramePointer::IfNeeded, false, 8),
        (FramePointer::Always, false, 8),
        (FramePointer::IfNeeded, true, 8),
    ];
    let ways = ways.into_iter().chain([false, true].map(|dynamic| (FramePointer::IfNeeded, dynamic, 64)));
    let frames = ways.flat_map(|way| sizes.map(|bytes| (way, bytes)));
    let bodies = saves.iter().map(|saves| format!("!clobbers({saves})")).chain([String::new()]);
    let bodies = Vec::from_iter(bodies.flat_map(|clobbers| [format!("!call {clobbers}"), clobbers]));
    let cases = frames.flat_map(|frame| bodies.iter().map(move |body| (frame, body)));
    for (number, (((frame_pointer, dynamic, align), bytes), body)) in cases.enumerate() {
        let source = format!("nop {body}\nnop -> one, other\none:\nret\nother:\nret");
        let function = text::parse(target, &source).unwrap().function;
        let options = FrameOptions {
            client_slots: &[ClientSlot::Local(SlotShape { bytes, align, scalable: false })],
            frame_pointer,
            dynamic,
            base_pointer: target.machine().register(base_pointer),
            ..FrameOptions::default()
        };
        // An instruction cannot destroy the pointers that its frame needs.
        let Ok((allocation, frame)) = allocator.run_with_frame(target, &function, &options) else {
            assert!(body.contains("REGS") || body.contains("GPR16"), "{body}, {options:?}");
            continue;
        };
        let listing = frame.code(target, &function, allocation, (0..3).map(Block)).unwrap();
        let name = format!("case{number}{}", if dynamic { "dynamic" } else { "" });
        writer.function(&name, &listing).unwrap_or_else(|error| panic!("{body}, {options:?}: {error}"));
    }
    file
}

/// Where unwinding goes wrong.
fn faults(platform: &Platform, label: &str, file: &str) -> Vec<String> {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    fs::write(folder.join(format!("{label}.s")), file).unwrap();
    let shell = |command: String| {
        let output = Command::new("sh").args(["-c", &command]).current_dir(folder).output().unwrap();
        assert!(output.status.success(), "{command}: {:.2000}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    shell(format!(
        "llvm-mc-19 --fatal-warnings -filetype=obj -triple={} {label}.s -o {label}.o",
        platform.triple
    ));
    let tables = shell(format!("llvm-readobj-19 --unwind {label}.o"));
    let syntax = if platform.stack_pointer == "rsp" { "-M intel" } else { "" };
    let code = shell(format!("llvm-objdump-19 -d --no-show-raw-insn --no-print-imm-hex {syntax} {label}.o"));

    let mut faults = Vec::new();
    let functions = Vec::from_iter(code.split("\n\n").filter_map(|text| text.split_once(">:\n")));
    assert_eq!(functions.len(), file.matches(".seh_proc").count());
    for (heading, body) in functions {
        let name = heading.split_once('<').unwrap().1;
        // A function that has no entry is a leaf without a frame.
        let table = tables
            .split("RuntimeFunction {")
            .find(|table| table.contains(&format!(": {name} (")))
            .unwrap_or("");
        faults.extend(
            platform
                .run(table, &instructions(body), name.ends_with("dynamic"))
                .map(|it| format!("{name}, {it}")),
        );
    }
    faults
}

fn instructions(body: &str) -> Vec<Instruction> {
    let lines = body.lines().map(|line| line.split_once(':').unwrap());
    let code = lines.map(|(address, text)| (i64::from_str_radix(address.trim(), 16).unwrap(), words(text)));
    let mut code = Vec::from_iter(code);
    // What follows the last return is padding.
    code.truncate(code.iter().rposition(|(_, words)| words[0] == "ret").unwrap() + 1);
    let start = code[0].0;
    code.into_iter().map(|(address, words)| (address - start, words)).collect()
}

/// The closing bracket of an address is a word, since it tells Arm64's forms apart.
fn words(text: &str) -> Vec<String> {
    let text = text.split("//").next().unwrap().replace(']', " ] ").replace("- ", "-");
    let words = text.split([' ', '\t', ',', '[', '#', '+']);
    words
        .filter(|word| !word.is_empty() && !word.ends_with("word") && *word != "ptr")
        .map(String::from)
        .collect()
}

impl Platform {
    /// The first instruction from which unwinding goes wrong, if any. No branch is taken.
    fn run(&self, table: &str, code: &[Instruction], is_dynamic: bool) -> Option<String> {
        let mut state = (self.enter)();
        let mut in_body = None;
        for (position, (offset, words)) in code.iter().enumerate() {
            let mut unwound = state.clone();
            (self.unwind)(&mut unwound, table, code, position);
            let mut wanted = self.kept.split(' ').map(|name| (name, callers_value(name)));
            let wrong = wanted.find(|&(name, value)| unwound.get(name) != value).map(|it| it.0);
            let wrong =
                wrong.or((unwound.get(self.stack_pointer) != CALLERS_STACK).then_some("the stack pointer"));
            if let Some(wrong) =
                wrong.or((unwound.get("pc") != RETURN_ADDRESS).then_some("the return address"))
            {
                return Some(format!("at {offset} before {words:?}: {wrong} is lost"));
            }
            match &*words[0] {
                "nop" => {
                    state.add(self.stack_pointer, if is_dynamic { -4096 } else { 0 });
                    in_body = Some(state.clone());
                }
                "ret" => state = in_body.clone().unwrap(),
                _ => (self.execute)(&mut state, &Vec::from_iter(words.iter().map(String::as_str))),
            }
        }
        None
    }
}

impl State {
    /// A register's value, or a number's.
    fn get(&self, name: &str) -> i64 {
        let hexadecimal = || Some(u64::from_str_radix(name.strip_prefix("0x")?, 16).ok()? as i64);
        let number = name.parse().ok().or_else(hexadecimal);
        number.or(self.registers.get(name).copied()).unwrap_or_else(|| callers_value(name))
    }

    fn set(&mut self, name: &str, value: i64) {
        self.registers.insert(name.into(), value);
    }

    fn add(&mut self, name: &str, amount: i64) {
        self.set(name, self.get(name).wrapping_add(amount));
    }

    fn save(&mut self, name: &str, address: i64) {
        self.memory.insert(address, self.get(name));
        self.set(name, -1);
    }

    fn load(&mut self, name: &str, address: i64) {
        self.set(name, self.memory.get(&address).copied().unwrap_or(-2));
    }
}

fn callers_value(name: &str) -> i64 {
    name.bytes().fold(1, |value, byte| value << 8 | i64::from(byte))
}

/// What follows a key on its line of a decoded table.
fn field<'a>(table: &'a str, key: &str) -> Option<&'a str> {
    table.split_once(key)?.1.split_whitespace().next()
}
