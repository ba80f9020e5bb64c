//! The bundled machines, against GCC's tables, their ABIs and regalloc2.

mod abi;
mod arguments;
mod env;
mod gcc;
mod move_sets;
mod pages;
mod scenarios;

use regdefs::{Machine, Reg};

#[test]
fn the_tutorial_runs_and_prints_what_it_shows() -> Result<(), Box<dyn std::error::Error>> {
    for listing in include!(concat!(env!("OUT_DIR"), "/tutorial.rs")) {
        let shown = include_str!("../../../docs/tutorial.md").contains(&format!("```text\n{listing}```"));
        assert!(shown, "docs/tutorial.md should show:\n{listing}");
    }
    Ok(())
}

/// The names of `regs`, between spaces, so that a failure reads as register names.
fn names<const W: usize>(machine: Machine<W>, regs: impl IntoIterator<Item = Reg>) -> String {
    regs.into_iter().map(|reg| machine.printed(reg)).collect::<Vec<_>>().join(" ")
}
