//! The unwind table that the writer gives a register window is the one that clang gives it.

use std::fmt::Display;

use regdefs::{Address, FramePointer, JoinedAction, JoinedStep, Machine, Piece, Reg};
use regdefs_machines::assembly::{self, Direction, Result, Syntax};

use super::{SPARC, Shape, compile, pipe};
use crate::frame::shapes::sparc::{MACHINE, WORDS};

type Output<'a> = assembly::Output<'a, WORDS>;

#[test]
fn the_table_is_clangs() {
    let shapes = [(0, false), (400, true)].map(|(local_bytes, calls)| Shape {
        clobbers: vec!["l0"],
        local_bytes,
        calls,
    });
    let theirs = compile("--target=sparcv9-linux-gnu -fasynchronous-unwind-tables", "o0", &shapes);
    for (shape, theirs) in shapes.iter().zip(theirs) {
        let ours = rows(&shape.write(&Sparc, &SPARC, FramePointer::IfNeeded));
        assert!(ours.last().is_some_and(|row| row.contains("O7=I7")), "{ours:?}");
        assert_eq!(ours, rows(&theirs));
    }
}

/// Assembles a function's directives and its `save`, and has LLVM work out the rules before and after that.
fn rows(lines: &[String]) -> Vec<String> {
    let kept = lines.iter().filter(|line| line.starts_with(".cfi_") || line.starts_with("save "));
    let source = String::from_iter(kept.map(|line| format!("{line}\n")));
    let object = pipe("llvm-mc-19 -triple=sparcv9 -filetype=obj -o -", source.as_bytes());
    let table = String::from_utf8(pipe("llvm-dwarfdump-19 --eh-frame -", &object)).unwrap();
    table.lines().filter(|line| line.contains("CFA=")).map(String::from).collect()
}

/// Enough for a function that has only a frame.
struct Sparc;

impl Syntax<WORDS> for Sparc {
    fn machine(&self) -> Machine<WORDS> {
        MACHINE
    }

    fn step(&self, out: &mut Output<'_>, step: &JoinedStep<'_>) -> Result<bool> {
        let JoinedAction::OpenWindow(by) = step.action else { return Ok(false) };
        out.instruction(format_args!("save %sp, {}, %sp", by.bytes)).map(|()| true)
    }

    fn step_and_return(&self, out: &mut Output<'_>, _: &JoinedStep<'_>) -> Result<bool> {
        out.instruction(format_args!("ret; restore")).map(|()| true)
    }

    fn return_instruction(&self) -> &'static str {
        "retl; nop"
    }

    fn copy(&self, _: &mut Output<'_>, _: Reg, _: Reg, _: Piece) -> Result {
        unimplemented!()
    }

    fn access(&self, _: &mut Output<'_>, _: Direction, _: Reg, _: Address, _: Piece) -> Result {
        unimplemented!()
    }

    fn set_address(&self, _: &mut Output<'_>, _: Reg, _: Address) -> Result {
        unimplemented!()
    }

    fn constant(&self, _: &mut Output<'_>, _: Reg, _: i64, _: u32) -> Result<bool> {
        unimplemented!()
    }

    fn memory_operand(&self, _: &mut Output<'_>, _: Address) -> Result {
        unimplemented!()
    }

    fn jump(&self, _: &mut Output<'_>, _: &dyn Display) -> Result {
        unimplemented!()
    }

    fn call(&self, _: &mut Output<'_>, _: &dyn Display) -> Result {
        unimplemented!()
    }
}
