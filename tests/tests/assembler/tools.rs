//! Runs the assemblers: `llvm-mc-19`, and GNU as for the Z80 and the m68k.

use std::io::Write;
use std::process::{Command, Stdio};

/// An assembler, set up for one target.
pub enum Assembler {
    /// Its flags, with spaces between.
    Llvm(String),
    Z80,
    /// Its flags.
    M68k(&'static str),
}

impl Assembler {
    /// Its errors and warnings about these instructions: empty if it takes them all.
    pub fn complaints(&self, lines: &[String]) -> String {
        let source = String::from_iter(lines.iter().map(|line| format!(" {line}\n")));
        let (program, flags) = match self {
            Self::Llvm(flags) => ("llvm-mc-19", format!("-filetype=obj {flags}")),
            Self::M68k(flags) => ("m68k-linux-gnu-as", flags.to_string()),
            Self::Z80 => ("z80-unknown-coff-as", "-march=z80".into()),
        };
        run(Command::new(program).args(flags.split(' ')).args(["-o", "/dev/null"]), &source).1
    }
}

/// The bytes of each line, or `None` where it was refused.
pub fn llvm_mc(flags: &str, source: &str) -> Vec<Option<Vec<u8>>> {
    let (listing, errors) =
        run(Command::new("llvm-mc-19").arg("-show-encoding").args(flags.split(' ')), source);
    let mut codes = listing.lines().filter_map(|line| line.split_once("encoding: [")?.1.strip_suffix(']'));
    let bytes =
        |code: &str| code.split(',').map(|byte| u8::from_str_radix(&byte[2..], 16).unwrap()).collect();
    (1..=source.lines().count())
        .map(|line| {
            (!errors.contains(&format!("<stdin>:{line}:"))).then(|| bytes(codes.next().expect(&errors)))
        })
        .collect()
}

/// The first byte of each line.
pub fn z80_as(source: &str) -> Vec<Option<Vec<u8>>> {
    let object = concat!(env!("CARGO_TARGET_TMPDIR"), "/z80.o");
    let (listing, errors) = run(Command::new("z80-unknown-coff-as").args(["-aln", "-o", object]), source);
    assert_eq!(errors, "");
    // A line of the listing is its number, its address, its bytes and its text.
    let first_byte = |line: &str| u8::from_str_radix(line.split_whitespace().nth(2)?.get(..2)?, 16).ok();
    listing.lines().filter_map(first_byte).map(|byte| Some(vec![byte])).collect()
}

/// The bytes of each line, of which there are at most four.
pub fn m68k_as(source: &str) -> Vec<Option<Vec<u8>>> {
    let (listing, errors) = run(Command::new("m68k-linux-gnu-as").args(["-aln", "-o", "/dev/null"]), source);
    assert_eq!(errors, "");
    // A line of the listing is its number, its address and its words, then a tab and its text.
    let words = |line: &str| {
        let words = line.split('\t').next().unwrap().split_whitespace().skip(2);
        Some(words.flat_map(|word| u16::from_str_radix(word, 16).unwrap().to_be_bytes()).collect())
    };
    listing.lines().map(words).collect()
}

fn run(command: &mut Command, input: &str) -> (String, String) {
    let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = child.unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}
