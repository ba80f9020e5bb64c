//! Each step of a prologue is one Windows unwind code, which `llvm-mc` must be able to encode.

use regdefs::{Code, FrameAction, Target};
use regdefs_machines::{aarch64, x86};

use super::printers::{self, Printer};
use super::{shapes, with_code};
use crate::tools::Assembler;

#[test]
fn win64_prologues_have_unwind_codes() {
    let target = x86::target(x86::modes::M64, x86::conventions::WIN64).with(x86::features::AVX);
    let mut lines = functions(&printers::X86, &target, "", |action| match action {
        FrameAction::Push(save) => Some(format!(".seh_pushreg {}", x86::MACHINE.name(save.reg))),
        FrameAction::MoveStackPointer(by) => Some(format!(".seh_stackalloc {}", -by.bytes)),
        FrameAction::SetFramePointer(_, at) => Some(format!(".seh_setframe rbp, {}", at.offset.bytes)),
        FrameAction::Save(save, at) => {
            Some(format!(".seh_savexmm {}, {}", save.reg.to::<x86::kind::Xmm>().unwrap(), at.offset.bytes))
        }
        _ => None,
    });
    let assembler = Assembler::Llvm("-triple=x86_64-pc-windows-msvc -x86-asm-syntax=intel".into());
    assert_eq!(assembler.complaints(&lines), "");

    // The offsets of saves count from the frame pointer less its offset, which must be the final stack pointer.
    for function in lines.split(|line| line == ".seh_endproc") {
        let last = |directive| function.iter().rposition(|line| line.starts_with(directive));
        let first =
            |directive| function.iter().position(|line| line.starts_with(directive)).unwrap_or(usize::MAX);
        assert!(last(".seh_pushreg") < Some(first(".seh_stackalloc")));
        assert!(last(".seh_stackalloc") < Some(first(".seh_setframe")));
        assert!(last(".seh_stackalloc").max(last(".seh_setframe")) < Some(first(".seh_savexmm")));
    }
    assert!(lines.iter().any(|line| line.starts_with(".seh_savexmm")));
    let at_limit = lines.iter_mut().find(|line| *line == ".seh_setframe rbp, 240").unwrap();
    *at_limit = ".seh_setframe rbp, 256".into();
    assert!(assembler.complaints(&lines).contains("240"));
}

#[test]
fn arm64_prologues_have_unwind_codes() {
    let target = aarch64::target(aarch64::modes::DEFAULT, aarch64::conventions::WINDOWS);
    let lines = functions(&printers::AARCH64, &target, ".seh_nop", |action| match action {
        FrameAction::MoveStackPointer(by) => Some(format!(".seh_stackalloc {}", -by.bytes)),
        FrameAction::SetFramePointer(_, at) => Some(format!(".seh_add_fp {}", at.offset.bytes)),
        FrameAction::Save(save, at) => Some(match save.reg.to::<aarch64::kind::D>() {
            Some(double) => format!(".seh_save_freg {double}, {}", at.offset.bytes),
            None => format!(".seh_save_reg {}, {}", aarch64::MACHINE.name(save.reg), at.offset.bytes),
        }),
        _ => None,
    });
    assert_eq!(Assembler::Llvm("-triple=aarch64-pc-windows-msvc".into()).complaints(&lines), "");
}

/// The prologue of each shape of frame. `filler` is the directive for an instruction that has no code of its own.
fn functions(
    printer: &Printer<2>,
    target: &Target<2>,
    filler: &str,
    directive: fn(FrameAction) -> Option<String>,
) -> Vec<String> {
    let mut lines = Vec::new();
    // Probes are printed page by page, and a Win64 prologue has at most 255 bytes.
    let cut = |bytes: u32| bytes.min(9000);
    for (number, mut shape) in shapes(target).into_iter().enumerate() {
        (shape.local_bytes, shape.outgoing_bytes) = (cut(shape.local_bytes), cut(shape.outgoing_bytes));
        lines.extend([format!("f{number}:"), format!(".seh_proc f{number}")]);
        with_code(printer, target, shape, |code| {
            let Code::Prologue(steps) = code else { return };
            let described = steps.iter().rposition(|step| directive(step.action).is_some()).unwrap();
            for step in &steps[..=described] {
                lines.extend(printer.step(target, step).into_iter().flat_map(|line| [line, filler.into()]));
                if let Some(directive) = directive(step.action) {
                    *lines.last_mut().unwrap() = directive;
                }
            }
        });
        lines.extend([".seh_endprologue", "ret", ".seh_endproc"].map(String::from));
    }
    lines
}
