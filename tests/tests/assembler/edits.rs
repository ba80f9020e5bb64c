//! Assembles every edit that a description permits, in each mode and with each set of features.

use std::collections::HashSet;

use regdefs::{Address, Edit, Offset, Slot, Target};

use crate::isa::{self, Isa};

#[test]
fn x86_edits_assemble() {
    assemble_all(&isa::X86);
}

#[test]
fn i386_edits_assemble() {
    assemble_all(&isa::I386);
}

#[test]
fn aarch64_edits_assemble() {
    assemble_all(&isa::AARCH64);
}

#[test]
fn riscv_edits_assemble() {
    assemble_all(&isa::RISCV);
}

#[test]
fn arm_edits_assemble() {
    assemble_all(&isa::ARM);
}

#[test]
fn avr_edits_assemble() {
    assemble_all(&isa::AVR);
}

#[test]
fn z80_edits_assemble() {
    assemble_all(&isa::Z80);
}

#[test]
fn m68k_edits_assemble() {
    assemble_all(&isa::M68K);
}

fn assemble_all<const W: usize>(isa: &Isa<W>) {
    let mut faults = Vec::new();
    for target in isa.targets() {
        let slot = Address { base: target.frame_pointer().unwrap(), offset: Offset::default() };
        let mut seen = HashSet::new();
        let mut lines =
            Vec::from_iter(permitted(&target).into_iter().flat_map(|edit| isa.edit(&target, edit, slot)));
        lines.retain(|line| seen.insert(line.clone()));
        assert!(!lines.is_empty());
        let complaints = (isa.assembler)(&target).complaints(&lines);
        if !complaints.is_empty() {
            let first = Vec::from_iter(complaints.lines().take(30)).join("\n");
            faults.push(format!("{target:?}\n{first}"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// Fixed registers count too, since an operand may name one.
pub fn permitted<const W: usize>(target: &Target<W>) -> Vec<Edit> {
    let (slot, mut edits) = (Slot::Spill(0), Vec::new());
    for ty in target.machine().types() {
        let starts = target.fits(ty);
        for start in starts {
            edits.extend(target.load_cost(ty, start).map(|_| Edit::Load { ty, from: slot, to: start }));
            edits.extend(target.store_cost(ty, start).map(|_| Edit::Store { ty, from: start, to: slot }));
            for to in starts.iter().filter(|&to| target.run(ty, to).is_disjoint(target.run(ty, start))) {
                edits.extend(target.move_cost(ty, start, to).map(|_| Edit::Move { ty, from: start, to }));
            }
        }
    }
    edits
}
