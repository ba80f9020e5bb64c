//! The code of small functions in order, item by item.

use regdefs::{
    Address, Allocation, AllocationParts, Block, ClientSlot, Code, Error, FrameAction, FrameOptions,
};
use regdefs::{Edit, Slot};
use regdefs::{FramePointer, Function, Inst, Label, Reg, Save, Site, SlotShape, Target, Transfer};
use regdefs_machines::{aarch64, arm, riscv, x86};

use super::{WORD, lay_out, options};
use crate::case::live_across;
use crate::{AARCH64, SYSV, WIN64, X86_32};

/// One phrase for each item but the unwind rules, with `; ` between.
pub fn listed<const W: usize>(
    target: &Target<W>,
    source: &str,
    options: &FrameOptions,
    save_block: Option<u32>,
) -> Result<String, Error> {
    let (case, frame) = lay_out(target, source, options)?;
    let (function, parts) = (&case.parsed.function, AllocationParts::from(&case.allocation));
    let allocation = Allocation::from(AllocationParts { save_block: save_block.map(Block), ..parts });
    let listing = frame.code(target, function, &allocation, (0..function.block_count() as u32).map(Block))?;

    let name = |reg: Reg| target.machine().name(reg);
    let address = |Address { base, offset }| format!("{}{:+}", name(base), offset.bytes);
    let label = |label| match label {
        Label::Block(block) => block.to_string(),
        Label::Edge(block, edge) => format!("edge{}.{edge}", block.0),
    };
    let step = |action| match action {
        FrameAction::MoveStackPointer(by) => format!("sp {:+}", by.bytes),
        FrameAction::Push(Save { reg, .. }) => format!("push {}", name(reg)),
        FrameAction::Pop(Save { reg, .. }) => format!("pop {}", name(reg)),
        FrameAction::Save(Save { reg, .. }, at) => format!("save {} {}", name(reg), address(at)),
        FrameAction::Restore(Save { reg, .. }, at) => format!("restore {} {}", name(reg), address(at)),
        FrameAction::SetFramePointer(reg, at) => format!("{} = {}", name(reg), address(at)),
        FrameAction::ResetStackPointer(at) => format!("sp = {}", address(at)),
        FrameAction::Probe { depth, .. } => format!("probe {}", depth.bytes),
        other => format!("{other:?}"),
    };
    let phrases = listing.iter().flat_map(|code| match code {
        Code::Prologue(steps) | Code::Epilogue(steps) => steps.iter().map(|it| step(it.action)).collect(),
        Code::Step(one) => vec![step(one.action)],
        Code::Unwind(_) => vec![],
        Code::Label(at) => vec![label(at) + ":"],
        Code::Jump(to) => vec![format!("goto {}", label(to))],
        Code::Inst { inst, .. } => vec![function.inst_name(inst).into()],
        Code::Branch { inst, block, next, .. } => {
            let targets =
                listing.targets(block).map(|to| if Some(to) == next { "next".into() } else { label(to) });
            vec![format!("{} {}", function.inst_name(inst), Vec::from_iter(targets).join(" "))]
        }
        Code::Move { from, to, .. } => vec![format!("{} = {}", name(to), name(from))],
        Code::Load { from, to, .. } => vec![format!("{} = [{}]", name(to), address(from.address))],
        Code::Store { from, to, .. } => vec![format!("[{}] = {}", address(to.address), name(from))],
        Code::Remat { to, .. } => vec![format!("remat {}", name(to))],
    });
    Ok(Vec::from_iter(phrases).join("; "))
}

#[track_caller]
pub fn check<const W: usize>(target: &Target<W>, source: &str, options: FrameOptions, expected: &str) {
    assert_eq!(listed(target, &source.replace("; ", "\n"), &options, None).unwrap(), expected);
}

#[test]
fn prologues_take_the_usual_forms() {
    let (plain, always) = (FrameOptions::default(), options(FramePointer::Always, &[]));
    check(&SYSV, "ret", plain, "block0:; ret");
    check(
        &SYSV,
        "call !clobbers(rbx); ret",
        FrameOptions { dynamic: true, ..plain },
        "push rbp; rbp = rsp+0; push rbx; sp -8; block0:; call; sp = rbp-8; pop rbx; pop rbp; ret",
    );
    check(
        &AARCH64,
        "ret",
        always,
        "sp -16; save x30 sp+8; save x29 sp+0; x29 = sp+0; block0:; restore x29 sp+0; restore x30 sp+8; sp +16; ret",
    );
    check(
        &WIN64,
        "call !clobbers(xmm6); ret",
        FrameOptions { outgoing_bytes: 5000, ..always },
        "push rbp; probe 5024; sp -5024; rbp = rsp+240; save zmm6 rsp+5008; block0:; call; \
         restore zmm6 rsp+5008; sp +5024; pop rbp; ret",
    );
}

#[test]
fn windows_prologues_keep_to_what_unwind_codes_can_say() {
    let large = [ClientSlot::Local(SlotShape { bytes: 5000, align: 8, scalable: false })];
    let large = options(FramePointer::IfNeeded, &large);
    // Saves count from the final stack pointer, and an epilogue has one addition to it.
    let expected =
        "probe 5032; sp -5032; save zmm6 rsp+5008; block0:; op; restore zmm6 rsp+5008; sp +5032; ret";
    check(&WIN64, "op !clobbers(xmm6); ret", large, expected);

    let apx = WIN64.with(x86::features::APX);
    let crowded = live_across(40, "i64", "call") + "ret";
    assert!(!listed(&apx, &crowded, &FrameOptions::default(), None).unwrap().contains("r3"));
    let expected = "push rbx; sp -8; save r31 rsp+0; block0:; op; restore r31 rsp+0; sp +8; pop rbx; ret";
    check(&apx, "op !clobbers(rbx, r31); ret", FrameOptions::default(), expected);

    // __chkstk is a call. Elsewhere a probe is the client's own loop.
    let arm64 = aarch64::target(aarch64::modes::DEFAULT, aarch64::conventions::WINDOWS);
    let expected =
        "sp -16; save x30 sp+0; probe 5008; sp -5008; block0:; sp +5008; restore x30 sp+0; sp +16; ret";
    check(&arm64, "ret", large, expected);
    let probed = FrameOptions { probe_bytes: Some(4096), ..large };
    check(&AARCH64, "ret", probed, "probe 5008; sp -5008; block0:; sp +5008; ret");
}

#[test]
fn a_tail_call_may_have_more_arguments_than_its_caller() {
    let transfers = [(Inst(3), Transfer::TailCall { popped_bytes: 32 })];
    let slots = [ClientSlot::BelowIncoming(16)];
    let growing =
        FrameOptions { transfers: &transfers, popped_bytes: 16, ..options(FramePointer::IfNeeded, &slots) };
    let source = "test -> block1, block2; block1:; ret; block2:; %a:i32 @ARG = make; tail %a in client0 !end";
    check(
        &X86_32,
        &source.replace("ARG", "rax"),
        growing,
        "sp -16; restore rcx rsp+16; save rcx rsp+0; block0:; test next block2; block1:; PopArguments(32); ret; \
         block2:; make; [rsp+4] = rax; tail",
    );
    check(
        &AARCH64,
        &source.replace("ARG", "x0"),
        growing,
        "sp -16; block0:; test next block2; block1:; PopArguments(32); ret; block2:; make; [sp+0] = x0; tail",
    );
    let crowded =
        format!("%x:i32 @rcx, %y:i32 @rdx = args; {}", source.replace("ARG", "rax")).replace("; ", "\n");
    let transfers = [(Inst(4), Transfer::TailCall { popped_bytes: 32 })];
    let borrowing =
        listed(&X86_32, &crowded, &FrameOptions { transfers: &transfers, ..growing }, None).unwrap();
    assert!(borrowing.starts_with(
        "sp -20; save rax rsp+0; restore rax rsp+20; save rax rsp+4; restore rax rsp+0; sp +4; block0:"
    ));
    let refusal = listed(&crate::AVR, &source.replace("ARG", "r22").replace("; ", "\n"), &growing, None);
    assert!(refusal.unwrap_err().to_string().contains("cannot grow"));
}

#[test]
fn a_variadic_functions_registers_lie_just_below_its_stack_arguments() {
    let slots = [ClientSlot::BelowIncoming(56), ClientSlot::Incoming(0)];
    let always = options(FramePointer::Always, &slots);
    assert_eq!(super::prologue(&crate::RISCV, "ret", &always), "80, ra:64 at -72, s0:64 at -80, s0 = -64");
    let (_, frame) = lay_out(&crate::RISCV, "ret", &always).unwrap();
    let [below, first] = [0, 1].map(|slot| frame.slot(Slot::Client(slot)).unwrap());
    assert_eq!((below.base, below.offset.bytes + 56), (first.base, first.offset.bytes));
}

#[test]
fn an_edges_edits_wait_for_a_jump_that_does_more() {
    let listing = |jump: &str| {
        let source = format!(
            "%a:i64 @rdi = args\njump -> block1(%a)\nblock1(%b:i64):\ntest %b @rdi -> block2, block3\n\
             block2:\n%c:i64 @rsi = make\n{jump} -> block1(%c)\nblock3:\nret"
        );
        let (case, frame) = lay_out(&SYSV, &source, &FrameOptions::default()).unwrap();
        let mut parts = AllocationParts::from(&case.allocation);
        let (from, to) = (x86::registers::RSI.any(), x86::registers::RDI.any());
        parts.edges[2][0] = vec![Edit::Move { ty: x86::types::I64, from, to }];
        let allocation = Allocation::from(parts);
        let listing = frame.code(&SYSV, &case.parsed.function, &allocation, (0..4).map(Block)).unwrap();
        Vec::from_iter(listing.targets(Block(2)))
    };
    assert_eq!(listing("jump"), [Label::Block(Block(1))]);
    for flag in ["!safepoint", "!reads_homes", "!writes_homes", "!clobbers(rax)"] {
        assert_eq!(listing(&format!("poll {flag}")), [Label::Edge(Block(2), 0)], "{flag}");
    }
}

#[test]
fn only_a_leaf_that_asks_uses_the_red_zone() {
    let source = "%a:i64 @rax = make; keep %a in client0";
    let [leaf, caller] = ["ret", "call; ret"].map(|end| format!("{source}; {end}"));
    let red = |slots| FrameOptions { red_zone: true, ..options(FramePointer::IfNeeded, slots) };
    check(&SYSV, &leaf, red(&[WORD]), "block0:; make; [rsp-8] = rax; keep; ret");
    let large = [ClientSlot::Local(SlotShape { bytes: 200, align: 8, scalable: false })];
    check(&SYSV, &leaf, red(&large), "sp -72; block0:; make; [rsp-128] = rax; keep; sp +72; ret");
    let framed = "sp -8; block0:; make; [rsp+0] = rax; keep; sp +8; ret";
    check(&SYSV, &leaf, options(FramePointer::IfNeeded, &[WORD]), framed);
    check(&WIN64, &leaf, red(&[WORD]), framed);
    check(&SYSV, &caller, red(&[WORD]), &framed.replace("keep", "keep; call"));
}

#[test]
fn each_kind_of_exit_gets_its_own_steps() {
    let with = |transfers| FrameOptions { transfers, popped_bytes: 12, ..FrameOptions::default() };
    let start = "sp -12; block0:; call";
    check(&X86_32, "call; ret", with(&[]), &format!("{start}; sp +12; PopArguments(12); ret"));
    check(&X86_32, "call; trap !end", with(&[(Inst(1), Transfer::Trap)]), &format!("{start}; trap"));
    check(&X86_32, "call; abort !call(cdecl) !end", with(&[]), &format!("{start}; abort"));
    let tail = [(Inst(1), Transfer::TailCall { popped_bytes: 4 })];
    check(&X86_32, "call; tail !end", with(&tail), &format!("{start}; sp +12; PopArguments(8); tail"));
    let popping = [(Inst(0), Transfer::Call { popped_bytes: 8 })];
    check(&X86_32, "call; ret", with(&popping), &format!("{start}; sp -8; sp +12; PopArguments(12); ret"));
    // A tail call is no reason to align the stack.
    let tail = FrameOptions {
        transfers: &[(Inst(0), Transfer::TailCall { popped_bytes: 0 })],
        ..Default::default()
    };
    check(&SYSV, "tail !call(sysv) !end", tail, "block0:; tail");
}

#[test]
fn a_late_prologue_leaves_the_other_paths_bare() {
    let source = "test -> block1, block2\nblock1:\n%a:i64 in client0 = fetch\ncall %a @rdi\n\
        branch -> block2, block3\nblock2:\n%b:i64 in client0 = fetch\nret %b @rax\nblock3:\nret";
    let options = options(FramePointer::IfNeeded, &[ClientSlot::Incoming(0)]);
    assert_eq!(
        listed(&SYSV, source, &options, Some(1)).unwrap(),
        "block0:; test next block2; block1:; sp -8; fetch; rdi = [rsp+16]; call; branch next block3; \
         edge1.0:; sp +8; block2:; fetch; rax = [rsp+8]; ret; block3:; sp +8; ret"
    );
    // Windows describes only a prologue at the start.
    assert!(listed(&WIN64, source, &options, Some(1)).unwrap().starts_with("push rdi; sp -32; block0:"));
    let far = super::options(FramePointer::IfNeeded, &[ClientSlot::Incoming(4000)]);
    let source = source.replace("rdi", "a0").replace("rax", "a0");
    assert!(listed(&crate::RISCV, &source, &far, Some(1)).unwrap().starts_with("sp -16"));
}

#[test]
fn a_copy_that_survives_is_a_move() {
    let plain = FrameOptions::default();
    let source = "%a:i64 @rdi = args; %b:i32 @rax = copy %a @rdi; ret %b @rax";
    check(&SYSV, source, plain, "block0:; args; rax = rdi; ret");
    let rv32 = riscv::target(riscv::modes::RV32, riscv::conventions::ILP32);
    let source = "%a:i64 @a0 = args; %b:i64 @a1 = copy %a @a0; ret %b @a1";
    check(&rv32, source, plain, "block0:; args; a2 = a1; a1 = a0; ret");
    let soft = arm::target(arm::modes::ARM, arm::conventions::AAPCS);
    let source = "%a:i64 @r0 = args; %b:i32 @r2 = copy %a part 1 @r1; ret %b @r2";
    check(&soft, source, plain, "block0:; args; r2 = r1; ret");
    let source = "%a:i64 @rdi = args; %b:i64 in client0 = copy %a @rdi; ret";
    let incoming = options(FramePointer::IfNeeded, &[ClientSlot::Incoming(0)]);
    check(&SYSV, source, incoming, "block0:; args; [rsp+8] = rdi; ret");
    // The description has no such move, so the instruction stays the client's.
    check(
        &X86_32,
        "%a:f64 @st0 = args; %b:f64 @xmm0 = copy %a @st0; ret %b @xmm0",
        plain,
        "block0:; args; copy; ret",
    );
}

#[test]
fn what_cannot_be_listed_is_an_error() {
    let tail = |popped_bytes| [(Inst(1), Transfer::TailCall { popped_bytes })];
    let site = |target: &Target<2>, source, transfers: &[_]| {
        let options =
            FrameOptions { transfers, ..options(FramePointer::IfNeeded, &[ClientSlot::Outgoing(0)]) };
        listed(target, source, &options, None).unwrap_err().site()
    };
    assert_eq!(site(&SYSV, "%f:i64 = make\ntail %f @rbx !end", &tail(0)), Site::Operand(Inst(1), 0));
    assert_eq!(site(&SYSV, "%a:i64 = make\ntail %a in client0 !end", &tail(0)), Site::Operand(Inst(1), 0));
    assert_eq!(site(&WIN64, "nop\ntail !call(sysv) !end", &tail(0)), Site::Inst(Inst(1)));
    assert_eq!(site(&SYSV, "nop\nnop\nret", &tail(0)), Site::Inst(Inst(1)));
    assert_eq!(site(&SYSV, "ret", &tail(0)), Site::Inst(Inst(1)));
    assert_eq!(site(&SYSV, "nop\ntail !end", &[tail(0)[0]; 2]), Site::Inst(Inst(1)));
    assert_eq!(
        site(&SYSV, "nop\nret", &[(Inst(0), Transfer::Call { popped_bytes: 8 })]),
        Site::Inst(Inst(0))
    );

    let (case, frame) = lay_out(&SYSV, "jump -> block1\nblock1:\nret", &FrameOptions::default()).unwrap();
    for (order, cause) in [
        (&[1, 0][..], "start"),
        (&[], "start"),
        (&[0], "missing"),
        (&[0, 1, 1], "twice"),
        (&[0, 1, 2], "range"),
    ] {
        let listing =
            frame.code(&SYSV, &case.parsed.function, &case.allocation, order.iter().copied().map(Block));
        assert!(listing.err().unwrap().to_string().contains(cause));
    }
}
