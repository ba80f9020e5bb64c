//! Runs each form of each edit of the m68k under qemu, and sees which flags it changes.

use std::{fs, path::Path, process::Command};

use regdefs::{Address, Edit, Offset, RegSet, Value};
use regdefs_machines::m68k::{self, MACHINE, conventions, kind, modes, registers as r, types};

use crate::edits::permitted;
use crate::isa::M68K;
use crate::isa::m68k::{keeping_flags, sparing};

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

    let mut forms = Vec::new();
    for edit in edits {
        let rule = edit.rule(&TARGET).unwrap();
        let (usual, dearer) = match edit {
            Edit::Remat { to, .. } => {
                let is_float = to.to::<kind::Float>().is_some();
                let usual =
                    vec![format!("{}move.l #5,{}", if is_float { "f" } else { "" }, MACHINE.printed(to))];
                (usual.clone(), keeping_flags(is_float, usual))
            }
            _ => (M68K.edit(&TARGET, edit, slot), sparing(&TARGET, edit, slot)),
        };
        forms.push((usual.join("; "), rule.destroys));
        forms.extend(rule.sparing_cost.map(|_| (dearer.join("; "), RegSet::EMPTY)));
    }

    let changed = run(forms.iter().map(|(text, _)| &**text));
    assert_eq!(changed.len(), forms.len());
    for ((text, destroys), changed) in forms.iter().zip(changed) {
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
