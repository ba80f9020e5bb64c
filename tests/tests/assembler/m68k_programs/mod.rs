//! Runs random m68k functions with compares and carry chains under qemu, between GCC's callers and callees.
//!
//! Each function has a twin in C. GCC's code calls both, and compares what they return.

mod generate;

use std::{fs, path::Path, process::Command};

use regdefs::{Allocator, Block, Code, FrameOptions, FramePointer, Function, Lowered, Strategy, check};
use regdefs_machines::assembly::{M68K, Writer};
use regdefs_machines::m68k::{self, conventions, modes, registers as r};
use regdefs_tests::seeds;

const QUICK: u64 = 40;
const TARGET: m68k::Target = m68k::target(modes::DEFAULT, conventions::LINUX);

/// How many edits of the harder kinds have been written.
#[derive(Debug, Default)]
struct Seen {
    sparing: usize,
    far_where_live: usize,
}

impl Seen {
    fn note(&mut self, lowered: Lowered<'_>, live: m68k::RegSet) {
        match lowered {
            Lowered::Move { piece, .. } | Lowered::Load { piece, .. } | Lowered::Store { piece, .. } => {
                self.sparing += usize::from(piece.spares)
            }
            Lowered::Address { .. } => self.far_where_live += usize::from(!live.is_empty()),
            _ => {}
        }
    }
}

#[test]
fn functions_with_carry_chains_agree_with_their_twins_in_c() {
    let mut assembly = String::new();
    let mut twins = String::new();
    let mut calls = String::new();
    let mut seen = Seen::default();
    for seed in seeds(QUICK) {
        let program = generate::program(seed);
        twins += &format!("UNOPTIMISED TWIN(twin{seed}) {{\n{}}}\n", program.twin);
        // With fewer registers more stretches need edits inside them.
        let target = if seed % 2 == 0 { TARGET } else { TARGET.reserve_all([r::D5, r::D6, r::D7].into()) };
        let frame_pointer = if seed % 3 == 0 { FramePointer::Always } else { FramePointer::IfNeeded };
        let options = FrameOptions { frame_pointer, ..program.function.frame_options() };
        for strategy in Strategy::ALL {
            let name = format!("{strategy:?}{seed}");
            let mut allocator = Allocator::new(strategy);
            let (allocation, frame) = allocator.run_with_frame(&target, &program.function, &options).unwrap();
            check(&frame.target(&target), &program.function, allocation).unwrap();
            let order = (0..program.function.block_count() as u32).map(Block);
            let listing = frame.code(&target, &program.function, allocation, order).unwrap();
            listing.lowered(&target).for_each(|(lowered, live)| seen.note(lowered, live));
            let written =
                Writer::new(M68K, &target, &mut assembly).function_with(&name, &listing, |body, code| {
                    match code {
                        Code::Inst { inst, .. } if program.callees.contains_key(&inst) => {
                            body.call(&program.callees[&inst])
                        }
                        _ => body.write(code),
                    }
                });
            written.unwrap_or_else(|error| panic!("{name}: {error}"));
            twins += &format!("function {name};\n");
            calls += &format!("    failures += differs(\"{name}\", {name}, twin{seed});\n");
        }
    }
    println!("{seen:?}");
    let is_varied = seen.sparing > 0 && seen.far_where_live > 0;
    assert!(is_varied || seeds(QUICK).count() < QUICK as usize, "the programs are too easy: {seen:?}");

    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("m68k_programs");
    fs::create_dir_all(&folder).unwrap();
    let main = format!("int main(void) {{\n    int failures = 0;\n{calls}    return failures != 0;\n}}\n");
    fs::write(folder.join("driver.c"), [include_str!("driver.h"), &twins, &main].concat()).unwrap();
    fs::write(folder.join("functions.s"), assembly).unwrap();
    let command = "m68k-linux-gnu-gcc -O1 -static -z noexecstack -o programs driver.c functions.s && qemu-m68k -cpu m68040 programs";
    let output = Command::new("sh").args(["-c", command]).current_dir(&folder).output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(output.status.success(), "in {}:\n{stdout}{stderr}", folder.display());
}
