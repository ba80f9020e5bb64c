//! Slots that loads cannot reach, and what callees and unwind formats ask of a layout.

use regdefs::{
    Block, ClientSlot, Code, Edit, FrameAction, FrameOptions, FramePointer, Reg, Slot, SlotShape, Target,
};
use regdefs_machines::{aarch64, arm, avr, riscv, x86, z80};

use super::{WORD, at, lay_out, options, prologue};
use crate::case::{lines, live_across};
use crate::{AARCH64, ARM, AVR, RISCV, SYSV, WIN64};

const THUMB1: arm::Target = arm::target(arm::modes::THUMB1, arm::conventions::AAPCS);
const Z80: z80::Target = z80::target(z80::modes::DEFAULT, z80::conventions::SDCC);

const fn local(bytes: u32, align: u32) -> ClientSlot {
    ClientSlot::Local(SlotShape { bytes, align, scalable: false })
}

/// The name of the address register, which must then hold no value.
fn address_register<const W: usize>(
    target: &Target<W>,
    source: &str,
    slots: &[ClientSlot],
) -> Option<&'static str> {
    let (case, frame) = lay_out(target, source, &options(FramePointer::IfNeeded, slots)).unwrap();
    let reg = frame.address_register?;
    assert!(reg.registers().all(|part| !case.allocation.used().contains(&part)));
    assert!(!frame.target(target).allocatable().touches(reg));
    Some(target.machine().name(reg))
}

#[test]
fn an_address_register_is_reserved_only_past_the_reach_of_loads() {
    assert_eq!(address_register(&RISCV, "ret", &[local(2032, 8)]), None);
    assert_eq!(address_register(&RISCV, "ret", &[local(2049, 8)]), Some("t6"));
    assert_eq!(address_register(&AVR, "ret", &[local(63, 1)]), None);
    assert_eq!(address_register(&AVR, "ret", &[local(64, 1)]), Some("x"));
    assert_eq!(address_register(&Z80, "ret", &[local(128, 1)]), None);
    assert_eq!(address_register(&Z80, "ret", &[local(129, 1)]), Some("iy"));
    assert_eq!(address_register(&SYSV, "ret", &[local(1 << 30, 8)]), None);

    let spill = |ty| live_across(1, ty, "call") + "ret";
    assert_eq!(address_register(&RISCV.with(riscv::features::V), &spill("vm1"), &[]), Some("t6"));
    let sve = AARCH64.with(aarch64::features::SVE);
    assert_eq!(address_register(&sve, &spill("sve_vector"), &[]), None);
    assert_eq!(address_register(&sve, &spill("sve_vector"), &[WORD]), Some("x16"));
}

#[test]
fn the_address_register_is_one_that_the_function_can_do_without() {
    let far = [local(100, 1)];
    assert_eq!(address_register(&AVR, "%p:i16 @r26 = make\nret", &far), Some("z"));
    let crowd = live_across(20, "i16", "%p:i16 in POINTER_X_REGS = make") + "ret";
    assert_eq!(address_register(&AVR, &crowd, &far), Some("z"));

    // With both taken, an edit borrows the one that it does not load.
    let both = "%p:i16 in client1 = args\ntake %p @r26\n%q:i16 in client1 = fetch\ntake %q @r30\nret";
    let slots = [far[0], ClientSlot::Incoming(0)];
    let options = options(FramePointer::IfNeeded, &slots);
    let (case, frame) = lay_out(&AVR, both, &options).unwrap();
    let listing = frame.code(&AVR, &case.parsed.function, &case.allocation, [Block(0)]).unwrap();
    let borrowed = listing.iter().filter_map(|code| match code {
        Code::Load { from, .. } if from.is_borrowed => from.through,
        _ => None,
    });
    assert_eq!(Vec::from_iter(borrowed), [avr::registers::Z, avr::registers::X]);

    let naming = |reg: Reg| FrameOptions { address_register: Some(reg), ..options };
    let own = avr::registers::R3R2.any();
    let (_, frame) = lay_out(&AVR.reserve(own), both, &naming(own)).unwrap();
    assert_eq!(frame.address_register, Some(own));
    for wrong in [avr::registers::R2.any(), avr::registers::SP.any(), Reg::from_index(900)] {
        assert!(lay_out(&AVR, both, &naming(wrong)).err().unwrap().to_string().contains("stack pointer"));
    }
}

#[test]
fn a_far_slot_with_every_address_register_reserved_is_an_error_that_names_the_repair() {
    let target = AVR.reserve(avr::registers::X).reserve(avr::registers::Z);
    let slots = [local(200, 1), ClientSlot::Incoming(0)];
    let options = options(FramePointer::IfNeeded, &slots);
    let (case, frame) = lay_out(&target, "%p:i16 in client1 = args\ntake %p\nret", &options).unwrap();
    let error = frame.code(&target, &case.parsed.function, &case.allocation, [Block(0)]).err().unwrap();
    assert!(error.to_string().contains("give the frame an `address_register`"), "{error}");
}

#[test]
fn the_busiest_slot_is_nearest() {
    fn distance<const W: usize>(target: &Target<W>, ty: &str, cold: usize, dynamic: bool) -> i64 {
        let [make, take] = [format!("%cold#:{ty} in memory = make"), "take %cold# in memory".into()];
        let [make, take] = [make, take].map(|line| lines(cold, &line));
        let source = format!(
            "{make}%hot:i16 in memory = make\n%last:i16 in memory = make\njump -> block1\n\
             block1:\nuse %hot in memory\nbranch -> block1, block2\nblock2:\n{take}take %last in memory\nret"
        );
        let (case, frame) =
            lay_out(target, &source, &FrameOptions { dynamic, ..FrameOptions::default() }).unwrap();
        let regdefs::Place::Slot(hot) = case.place("use", 0) else { panic!("it is not in memory") };
        assert_eq!(frame.access(hot, true).unwrap().through, None);
        frame.slot(hot).unwrap().offset.bytes
    }
    assert_eq!(distance(&RISCV, "i64", 300, false), 0);
    assert_eq!(distance(&AVR, "i32", 30, false), 1);
    assert_eq!(distance(&Z80, "i32", 40, false), -2);
    assert_eq!(distance(&SYSV, "i16", 6, false), 0);
    assert_eq!(distance(&SYSV, "i16", 6, true), -2);
}

#[test]
fn thumb1_slots_are_words_above_their_base() {
    for dynamic in [false, true] {
        let source = live_across(16, "i8", "call") + "ret";
        let (case, frame) =
            lay_out(&THUMB1, &source, &FrameOptions { dynamic, ..FrameOptions::default() }).unwrap();
        assert!(case.spills() && frame.address_register.is_none());
        for edit in case.allocation.edits() {
            let Edit::Store { to, .. } = *edit else { continue };
            let bytes = frame.slot(to).unwrap().offset.bytes;
            assert!(bytes >= 0 && bytes % 4 == 0);
        }
    }
}

#[test]
fn avr_and_z80_address_nothing_from_the_stack_pointer_that_stays_put() {
    let source = "%a:i16 = make\ncall %a in client0\nret";
    let outgoing = options(FramePointer::IfNeeded, &[ClientSlot::Outgoing(0)]);
    assert_eq!(lay_out(&AVR, source, &outgoing).unwrap().1.slot(Slot::Client(0)), at(avr::registers::Y, 1));
    assert_eq!(lay_out(&Z80, source, &outgoing).unwrap().1.slot(Slot::Client(0)), at(z80::registers::IX, -2));

    let slots = [local(2, 2), local(1, 1)];
    let aligned = options(FramePointer::IfNeeded, &slots);
    let (_, leaf) = lay_out(&AVR, "ret", &aligned).unwrap();
    assert_eq!(
        [0, 1].map(|slot| leaf.slot(Slot::Client(slot))),
        [at(avr::registers::Z, 1), at(avr::registers::Y, 3)]
    );
    // No second base survives a call, so the aligned local takes the address register.
    let (_, caller) = lay_out(&Z80, "call\nret", &aligned).unwrap();
    let through = [0, 1].map(|slot| caller.access(Slot::Client(slot), true).unwrap().through);
    assert_eq!(through, [Some(z80::registers::IY.any()), None]);
}

#[test]
fn the_stack_is_aligned_for_each_callee_and_its_arguments() {
    let realign = |target: &Target<2>, source, dynamic| {
        let options = FrameOptions { dynamic, ..options(FramePointer::IfNeeded, &[ClientSlot::Outgoing(0)]) };
        lay_out(target, source, &options).unwrap().1.realign
    };
    let ilp32e = riscv::target(riscv::modes::RV32, riscv::conventions::ILP32E);
    for dynamic in [false, true] {
        assert_eq!(realign(&ilp32e, "call !call(ilp32)\nret", dynamic), Some(16));
        assert_eq!(realign(&ilp32e, "%a:i64 = make\ncall %a in client0\nret", dynamic), None);
        let avx = SYSV.with(x86::features::AVX);
        assert_eq!(realign(&avx, "%a:v256 = make\ncall %a in client0\nret", dynamic), Some(32));
    }
}

#[test]
fn layouts_fit_their_unwind_formats() {
    let slots = [local(1000, 8)];
    let dynamic = FrameOptions { dynamic: true, ..options(FramePointer::IfNeeded, &slots) };
    assert_eq!(prologue(&WIN64, "ret", &dynamic), "1016, rbp:64 at -8, rbp = -776");

    let (source, plain) = ("op !clobbers(s16)\nret", FrameOptions::default());
    assert_eq!(prologue(&ARM, source, &plain), "8, s17:32 at -4, s16:32 at -8");
    let (_, frame) = lay_out(&ARM, source, &plain).unwrap();
    assert!(
        matches!(frame.prologue()[1].action, FrameAction::Save(save, _) if save.reg == arm::registers::D8)
    );
    // Restoring s0 would destroy a result.
    let odd = ARM.make_callee_saved(arm::registers::S1);
    assert_eq!(prologue(&odd, "op !clobbers(s1)\nret", &plain), "8, s1:32 at -4");
}
