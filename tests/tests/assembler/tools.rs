//! Runs the assemblers and other programs.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// An assembler's errors and warnings about a file: empty if it takes it.
pub fn complaints(command: &str, source: &str) -> String {
    let mut words = command.split(' ');
    let (_, errors) = run(Command::new(words.next().unwrap()).args(words).args(["-o", "/dev/null"]), source);
    if errors.is_empty() { errors } else { format!("{command}:\n{errors}") }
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
            (!errors.lines().any(|it| it.starts_with(&format!("<stdin>:{line}:")) && it.contains("error")))
                .then(|| bytes(codes.next().expect(&errors)))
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

/// A place for one test's files.
pub fn folder(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("assembler").join(name);
    std::fs::create_dir_all(&folder).unwrap();
    folder
}

/// What a command prints.
pub fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{command:?}: {}\n{}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

pub fn shell(command: &str, folder: &Path) -> String {
    succeed(Command::new("sh").args(["-c", command]).current_dir(folder))
}

fn run(command: &mut Command, input: &str) -> (String, String) {
    let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = child.unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
    let mut stdin = child.stdin.take().unwrap();
    // GNU as complains as it reads, and would stop once nobody listens.
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input.as_bytes()));
        child.wait_with_output().unwrap()
    });
    assert!(output.status.success() || !output.stderr.is_empty(), "{command:?}: {}", output.status);
    (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}
