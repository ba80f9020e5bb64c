//! Each machine's prologue and epilogue, instruction by instruction.

use regdefs::{ClientSlot, Error, Frame, FrameAction, FrameOptions, FramePointer, FrameStep, JoinedAction};
use regdefs::{Slot, SlotShape, Target, Unwind};
use regdefs_machines::{aarch64, arm, m68k, mips, powerpc, s390x};

use super::{at, lay_out, options};
use crate::case::{Case, live_across};
use crate::{AARCH64, ARM};

regdefs::machine!(pub mod sparc = "sparc.toml");
regdefs::machine!(pub mod bpf = "bpf.toml");

pub const SPARC: sparc::Target = sparc::target(sparc::modes::DEFAULT, sparc::conventions::CALLEE);
pub const BPF: bpf::Target = bpf::target(bpf::modes::DEFAULT, bpf::conventions::BPF);
pub const POWERPC: powerpc::Target = powerpc::target(powerpc::modes::PPC64, powerpc::conventions::ELFV2);
pub const S390X: s390x::Target = s390x::target(s390x::modes::DEFAULT, s390x::conventions::ELF);

/// The frame of these lines and a return, with one local of so many bytes unless that is 0.
pub fn frame_of<const W: usize>(target: &Target<W>, lines: &str, local_bytes: u32) -> Result<Frame, Error> {
    frame_with(target, lines, local_bytes, FramePointer::IfNeeded)
}

fn frame_with<const W: usize>(
    target: &Target<W>,
    lines: &str,
    local_bytes: u32,
    pointer: FramePointer,
) -> Result<Frame, Error> {
    Ok(lay_out_with_local(target, lines, local_bytes, pointer)?.1)
}

pub fn lay_out_with_local<const W: usize>(
    target: &Target<W>,
    lines: &str,
    local_bytes: u32,
    pointer: FramePointer,
) -> Result<(Case, Frame), Error> {
    let align = target.stack_align().min(8);
    let local = [ClientSlot::Local(SlotShape { bytes: local_bytes, align, scalable: false })];
    let slots = &local[..usize::from(local_bytes > 0)];
    let options = FrameOptions { red_zone: true, ..options(pointer, slots) };
    lay_out(target, &format!("{lines}\nret"), &options)
}

/// The prologue, a bar and the epilogue.
fn instructions<const W: usize>(target: &Target<W>, lines: &str, local_bytes: u32) -> String {
    let frame = frame_of(target, lines, local_bytes).unwrap();
    let name = |reg| target.machine().name(reg);
    let spell = |steps| {
        let phrases = FrameStep::joined(steps).map(|step| {
            let regs = Vec::from_iter(step.saves().map(|save| name(save.reg))).join(" ");
            match step.action {
                JoinedAction::Save { lowers: 0, address }
                | JoinedAction::Single(FrameAction::Save(_, address)) => {
                    format!("save {regs} at {}", address.offset.bytes)
                }
                JoinedAction::Restore { raises: 0, address }
                | JoinedAction::Single(FrameAction::Restore(_, address)) => {
                    format!("restore {regs} at {}", address.offset.bytes)
                }
                JoinedAction::Save { lowers, .. } => format!("push {regs} by {lowers}"),
                JoinedAction::Restore { raises, .. } => format!("pop {regs} by {raises}"),
                JoinedAction::Single(FrameAction::MoveStackPointer(by)) => format!("sp {:+}", by.bytes),
                JoinedAction::Single(FrameAction::SetFramePointer(_, to)) => {
                    format!("fp at {}", to.offset.bytes)
                }
                JoinedAction::OpenWindow(by) => format!("window {}", by.bytes),
                other => format!("{other:?}"),
            }
        });
        Vec::from_iter(phrases).join("; ")
    };
    format!("{} | {}", spell(frame.prologue()), spell(frame.epilogue()))
}

/// The rules that hold after the prologue, as `cfa` or a DWARF number with an offset, sorted.
pub fn rules(frame: &Frame) -> Vec<String> {
    let all = frame.unwind_on_entry().into_iter().chain(frame.prologue().iter().flat_map(FrameStep::unwind));
    let mut rules = std::collections::BTreeMap::new();
    for rule in all {
        match rule {
            Unwind::Cfa { offset, .. } => rules.insert("cfa".into(), offset.bytes),
            Unwind::Saved { register, offset } => rules.insert(register.to_string(), offset.bytes),
            Unwind::Restored { .. } => panic!("a prologue restores nothing"),
        };
    }
    rules.iter().map(|(name, bytes)| format!("{name} {bytes}")).collect()
}

#[test]
fn arm_pushes_a_list() {
    assert_eq!(
        instructions(&ARM, "call !clobbers(r4, r6, r8, d8, d10, d11)", 40),
        "push r4 r6 r8 lr by 16; push d10 d11 by 16; push d8 by 8; sp -40 | \
         sp +40; pop d8 by 8; pop d10 d11 by 16; pop r4 r6 r8 lr by 16"
    );
    // One more register aligns the stack.
    assert_eq!(instructions(&ARM, "call", 0), "push r4 lr by 8 | pop r4 lr by 8");
    assert_eq!(instructions(&ARM, "op !clobbers(r5)", 0), "push r5 lr by 8 | pop r5 lr by 8");
    // With the return address, the pop can return too.
    assert_eq!(
        instructions(&ARM, "op !clobbers(r5, r7)", 0),
        "push r4 r5 r7 lr by 16 | pop r4 r5 r7 lr by 16"
    );
    let thumb1 = arm::target(arm::modes::THUMB1, arm::conventions::AAPCS);
    assert_eq!(
        instructions(&thumb1, "call !clobbers(r4, r8, r10)", 0),
        "push r4 lr by 8; push r8 r10 by 8 | pop r8 r10 by 8; pop r4 lr by 8"
    );
}

#[test]
fn aarch64_stores_pairs() {
    assert_eq!(
        instructions(&AARCH64, "call !clobbers(x19, x21, v8)", 0),
        "push v8 by 48; save x29 x30 at 32; save x19 x21 at 16; fp at 32 | \
         restore x19 x21 at 16; restore x29 x30 at 32; pop v8 by 48"
    );
    // A small slot takes the padding.
    assert_eq!(instructions(&AARCH64, "op !clobbers(x19)", 8), "push x19 by 16 | pop x19 by 16");
    let frame = frame_of(&AARCH64, "op !clobbers(x19)", 8).unwrap();
    assert_eq!(frame.slot(Slot::Client(0)), at(aarch64::registers::SP, 8));
    let windows = aarch64::target(aarch64::modes::DEFAULT, aarch64::conventions::WINDOWS);
    assert_eq!(
        instructions(&windows, "op !clobbers(x19, x20, x22)", 0),
        "push x19 x20 by 32; save x22 at 24 | restore x22 at 24; pop x19 x20 by 32"
    );
}

#[test]
fn the_m68k_saves_in_the_order_of_movem() {
    let target =
        m68k::MACHINE.target(m68k::modes::DEFAULT, m68k::MACHINE.conventions().next().unwrap()).unwrap();
    assert_eq!(
        instructions(&target.with(m68k::features::FPU), "op !clobbers(d2, d3, a2, fp2, fp4)", 0),
        "push d2 d3 a2 by 12; push fp2 fp4 by 24 | pop fp2 fp4 by 24; pop d2 d3 a2 by 12"
    );
    let frame = frame_with(&target, "op !clobbers(d2, a2)", 40, FramePointer::Always).unwrap();
    let actions = |steps| Vec::from_iter(FrameStep::joined(steps).map(|step| step.action));
    let frame_pointer = m68k::registers::A6.any();
    let address = at(m68k::registers::SP, 40).unwrap();
    assert_eq!(
        actions(frame.prologue()),
        [JoinedAction::Link { frame_pointer, lowers: 48 }, JoinedAction::Save { address, lowers: 0 }]
    );
    assert_eq!(
        actions(frame.epilogue()),
        [JoinedAction::Restore { address, raises: 0 }, JoinedAction::Unlink(frame_pointer)]
    );
}

#[test]
fn powerpc_saves_its_link_and_conditions_in_the_callers_frame() {
    let lines = "call !clobbers(r30, cr2, cr4)";
    assert_eq!(
        instructions(&POWERPC, lines, 0),
        "save lr at 16; save cr2 cr4 at 8; sp -48; save r30 at 40 | \
         restore r30 at 40; sp +48; restore cr2 cr4 at 8; restore lr at 16"
    );
    assert_eq!(rules(&frame_of(&POWERPC, lines, 0).unwrap()), ["30 -8", "65 16", "70 8", "72 8", "cfa 48"]);
    assert_eq!(instructions(&POWERPC, "op !clobbers(r30)", 40), "save r30 at -8 | restore r30 at -8");
    // The chain needs the whole frame in one step, and its own 32 bytes even in a leaf.
    assert_eq!(
        instructions(&POWERPC, "op !clobbers(r30)", 70000),
        "sp -70048; save r30 at 70040 | restore r30 at 70040; sp +70048"
    );
    let crowded = frame_of(&POWERPC, &live_across(40, "i64", "call"), 70000).unwrap();
    assert!(crowded.prologue().iter().chain(crowded.epilogue()).all(|step| step.scratch.is_some()));
}

#[test]
fn a_frame_that_borrows_leaves_the_red_zone_to_the_push() {
    let r14 = powerpc::registers::R14;
    let target = POWERPC.reserve(r14);
    let slots = [ClientSlot::External { base: r14.any(), offset: 100_000 }];
    let red = FrameOptions { red_zone: true, ..options(FramePointer::IfNeeded, &slots) };
    let size = |lines: &str| {
        lay_out(&target, &format!("{lines}\nop !clobbers(r30)\nret"), &red).unwrap().1.size.bytes
    };
    assert_eq!(size(""), 0);
    assert_eq!(size("%a:i64 @r11, %b:i64 @r12 = make"), 48);
}

#[test]
fn s390x_saves_a_range_in_the_callers_frame() {
    assert_eq!(
        instructions(&S390X, "op !clobbers(r7, r9)", 0),
        "save r7 r8 r9 at 56 | restore r7 r8 r9 at 56"
    );
    assert_eq!(
        instructions(&S390X, "call !clobbers(r12, f8)", 0),
        "save r12 r13 r14 r15 at 96; sp -168; save f8 at 160 | restore f8 at 160; restore r12 r13 r14 r15 at 264"
    );
    assert_eq!(rules(&frame_of(&S390X, "call", 0).unwrap()), ["14 -48", "15 -40", "cfa 320"]);
    // Restoring a global register would undo what the function did to it.
    let global = S390X.make_global(s390x::registers::R13);
    assert!(
        instructions(&global, "call !clobbers(r12)", 0).starts_with("save r14 r15 at 112; save r12 at 96")
    );
}

#[test]
fn both_halves_of_a_mips_double_have_a_rule() {
    let o32 = mips::target(mips::modes::MIPS32, mips::conventions::O32);
    assert_eq!(rules(&frame_of(&o32, "op !clobbers(f20)", 0).unwrap()), ["52 -8", "53 -4", "cfa 8"]);
}

#[test]
fn a_window_saves_the_registers_and_supplies_the_frame_pointer() {
    assert_eq!(instructions(&SPARC, "op !clobbers(l0)", 0), "window -128 | CloseWindow");
    assert_eq!(
        instructions(&SPARC, &live_across(12, "i64", "call !call(caller)"), 0),
        "window -176 | CloseWindow"
    );
    let frame = frame_of(&SPARC, "call !call(caller)", 48).unwrap();
    assert_eq!(frame.slot(Slot::Client(0)), at(sparc::registers::FP, 2047 - 48));
    let rule = Unwind::Cfa { register: 30, offset: regdefs::Offset { bytes: 2047, scalable: 0 } };
    assert!(FrameStep::joined(frame.prologue()).flat_map(|step| step.unwind()).eq([rule]));
    let window = FrameStep::joined(frame.prologue()).find_map(|step| step.window_rule());
    assert_eq!(window.and_then(|rule| rule.return_address), Some([15, 31]));
    let large = frame_of(&SPARC, "", 70000).unwrap();
    assert_eq!(FrameStep::joined(large.prologue()).next().unwrap().scratch, Some(sparc::registers::G1.any()));
}

#[test]
fn without_a_stack_pointer_there_is_no_prologue() {
    let frame = frame_of(&BPF, &live_across(5, "i64", "call"), 40).unwrap();
    assert!(frame.prologue().is_empty() && frame.epilogue().is_empty() && frame.saves.is_empty());
    let r10 = bpf::registers::R10;
    assert_eq!([Slot::Spill(0), Slot::Client(0)].map(|slot| frame.slot(slot)), [at(r10, -8), at(r10, -48)]);
    assert!(frame_of(&BPF, "", 512).is_ok());
    assert!(matches!(frame_of(&BPF, "", 513), Err(Error::TooLarge { limit: 512, .. })));
    let plain = FrameOptions::default();
    let incoming = options(FramePointer::IfNeeded, &[ClientSlot::Incoming(0)]);
    for options in
        [FrameOptions { dynamic: true, ..plain }, FrameOptions { outgoing_bytes: 8, ..plain }, incoming]
    {
        assert!(
            lay_out(&BPF, "ret", &options).err().unwrap().to_string().contains("without a stack pointer")
        );
    }
}
