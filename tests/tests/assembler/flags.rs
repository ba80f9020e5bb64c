//! Runs each form of each edit of the m68k under qemu, and sees which flags it changes.

use std::{fs, path::Path, process::Command};

use regdefs::{Address, Edit, Offset, RegSet, Value};
use regdefs_machines::m68k::{self, conventions, modes, registers as r, types};

use crate::edits::{permitted, write};
use crate::machines::M68K;

const TARGET: m68k::Target = m68k::target(modes::DEFAULT, conventions::LINUX);
/// No result is both negative and zero, so whatever sets the flags changes these.
const CCR: u16 = 0x0c;
const FPSR: u32 = 0x0c00_0000;

#[test]
fn each_form_destroys_just_what_its_rule_says() {
    let slot = Address { base: r::SP.any(), offset: Offset::default() };
    let mut edits = permitted(&TARGET);
    edits.retain(|edit| !matches!(*edit, Edit::Move { to, .. } | Edit::Load { to, .. } if to == r::SP));
    let constants = [(types::I32, r::D3.any()), (types::PTR, r::A3.any()), (types::F64, r::FP3.any())];
    edits.extend(constants.map(|(ty, to)| Edit::Remat { value: Value::new(0, ty), to }));

    // Each form of each edit, what is live there, and what it may destroy.
    let mut forms = Vec::new();
    for edit in edits {
        let rule = edit.rule(&TARGET).unwrap();
        forms.push((edit, RegSet::EMPTY, rule.destroys));
        forms.extend(rule.sparing_cost.map(|_| (edit, rule.destroys, RegSet::EMPTY)));
    }
    let (_, texts) = M68K.write_each(&TARGET, &forms, |out, &(edit, live, _)| write(out, edit, slot, live));

    let changed = run(texts.iter().map(|text| &**text));
    assert_eq!(changed.len(), forms.len());
    for (((.., destroys), text), changed) in forms.iter().zip(&texts).zip(changed) {
        assert_eq!(changed, *destroys, "{text}");
    }
}

/// The flags that each line changes.
fn run<'a>(lines: impl ExactSizeIterator<Item = &'a str>) -> Vec<RegSet<1>> {
    let bytes = 6 * lines.len();
    let mut source = format!(".lcomm results, {bytes}\n.globl _start\n_start: lea (-16,%sp),%sp\n");
    for (at, line) in (0..).step_by(6).zip(lines) {
        source += &format!("fmove.l #{FPSR},%fpsr; move.w #{CCR},%ccr; {line}\n");
        source += &format!("move.w %ccr,results+{at}; fmove.l %fpsr,results+{at}+2\n");
    }
    // write(1, results, bytes), then exit(0).
    source += &format!("moveq #4,%d0; moveq #1,%d1; move.l #results,%d2; move.l #{bytes},%d3; trap #0\n");
    source += "moveq #1,%d0; moveq #0,%d1; trap #0\n";

    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    fs::write(folder.join("flags.s"), source).unwrap();
    let command = "m68k-linux-gnu-as -o flags.o flags.s && m68k-linux-gnu-ld -o flags flags.o && qemu-m68k -cpu m68040 flags";
    let output = Command::new("sh").args(["-c", command]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let changed = |result: &[u8]| {
        let ccr = (result[..2] != CCR.to_be_bytes()).then_some(r::CCR);
        let fpsr = (result[2..] != FPSR.to_be_bytes()).then_some(r::FPSR);
        ccr.into_iter().chain(fpsr).collect()
    };
    output.stdout.chunks(6).map(changed).collect()
}
