//! The frame: exact layouts that the ABIs call for, and random ones that a simulated prologue must find sound.

mod addresses;
#[cfg(feature = "external")]
mod clang;
mod listing;
mod processor;
mod reach;
mod running;
pub mod shapes;
mod unwinding;

use crate::case::{Case, live_across, parse};
use crate::{AARCH64, ARM, AVR, RISCV, SYSV, WIN64, X86_32};
use regdefs::{
    Address, Allocator, Anchor, ClientSlot, Error, Frame, FrameOptions, FramePointer, Inst, Offset,
};
use regdefs::{Reg, Site, Slot, SlotShape, Strategy, Target};
use regdefs_machines::{aarch64, arm, avr, riscv, x86};
use x86::registers::{ARGP, FRAME, RBP, RBX, RSP};

const WORD: ClientSlot = ClientSlot::Local(SlotShape { bytes: 8, align: 8, scalable: false });
const CACHE_LINE: ClientSlot = ClientSlot::Local(SlotShape { bytes: 64, align: 64, scalable: false });

fn options(frame_pointer: FramePointer, client_slots: &[ClientSlot]) -> FrameOptions<'_> {
    FrameOptions { frame_pointer, client_slots, ..FrameOptions::default() }
}

fn lay_out<const W: usize>(
    target: &Target<W>,
    source: &str,
    options: &FrameOptions,
) -> Result<(Case, Frame), Error> {
    let (parsed, mut allocator) = (parse(target, source), Allocator::default());
    let (allocation, frame) = allocator.run_with_frame(target, &parsed.function, options)?;
    Ok((Case::checked(&frame.target(target), parsed, allocation.clone(), Strategy::default()), frame))
}

/// The size, each save with its offset, and the frame pointer's offset.
fn prologue<const W: usize>(target: &Target<W>, source: &str, options: &FrameOptions) -> String {
    let (_, frame) = lay_out(target, source, options).unwrap();
    let name = |reg| target.machine().printed(reg);
    let saves =
        frame.saves.iter().map(|(save, at)| format!(", {}:{} at {}", name(save.reg), save.bits, at.bytes));
    let pointer = frame.frame_pointer.map(|(reg, at)| format!(", {} = {}", name(reg), at.bytes));
    frame.size.bytes.to_string() + &saves.chain(pointer).collect::<String>()
}

fn at(base: impl Into<Reg>, bytes: i64) -> Option<Address> {
    Some(Address { base: base.into(), offset: Offset { bytes, scalable: 0 } })
}

#[test]
fn prologues_are_those_that_the_abis_expect() {
    let (plain, always) = (FrameOptions::default(), options(FramePointer::Always, &[]));
    assert_eq!(prologue(&SYSV, "ret", &plain), "0");
    assert_eq!(prologue(&SYSV, "call\nret", &plain), "8");
    assert_eq!(prologue(&X86_32, "call\nret", &plain), "12");
    assert_eq!(
        prologue(&SYSV, "call !clobbers(rbx)\nret", &always),
        "24, rbp:64 at -8, rbx:64 at -16, rbp = -8"
    );
    assert_eq!(
        prologue(&WIN64, "call !clobbers(xmm6, rsi, rdi)\nret", &plain),
        "72, rdi:64 at -8, rsi:64 at -16, zmm6:128 at -40"
    );
    // Home space is the callee's due, whatever the caller's convention.
    assert_eq!(prologue(&WIN64, "ret", &plain), "0");
    assert_eq!(prologue(&SYSV, "call\ncall !call(win64)\nret", &plain), "40");
    assert_eq!(prologue(&AARCH64, "op !clobbers(v8)\nret", &plain), "16, v8:64 at -16");
    assert_eq!(prologue(&AARCH64, "ret", &always), "16, x30:64 at -8, x29:64 at -16, x29 = -16");
    // x29 is fixed so that frames form a chain, which only a leaf may leave out.
    assert_eq!(prologue(&AARCH64, "call\nret", &plain), prologue(&AARCH64, "ret", &always));
    assert_eq!(prologue(&RISCV, "call\nret", &always), "16, ra:64 at -8, s0:64 at -16, s0 = 0");
    assert_eq!(
        prologue(&ARM, "call !clobbers(r4, d8)\nret", &plain),
        "16, lr:32 at -4, r4:32 at -8, s17:32 at -12, s16:32 at -16"
    );
}

#[test]
fn avr_reaches_its_frame_upwards_from_y() {
    let slots =
        [ClientSlot::Local(SlotShape { bytes: 3, align: 1, scalable: false }), ClientSlot::Incoming(0)];
    let options = options(FramePointer::IfNeeded, &slots);
    assert_eq!(prologue(&AVR, "ret", &options), "5, r29:8 at 0, r28:8 at -1, Y = -5");
    let (_, frame) = lay_out(&AVR, "ret", &options).unwrap();
    // Past the three bytes, the saved Y and the return address.
    assert_eq!(
        [0, 1].map(|slot| frame.slot(Slot::Client(slot))),
        [at(avr::registers::Y, 1), at(avr::registers::Y, 8)]
    );
    let (_, frame) =
        lay_out(&AVR, "ret", &FrameOptions { return_address_bytes: Some(3), ..options }).unwrap();
    assert_eq!(frame.slot(Slot::Client(1)), at(avr::registers::Y, 9));
}

#[test]
fn virtual_pointers_become_offsets_from_the_stack_pointer_or_else_the_frame_pointer() {
    let source = "lea @argp, @frame\ncall\nret";
    let eliminated = |options| {
        let (_, frame) = lay_out(&SYSV, source, &options).unwrap();
        assert_eq!(frame.eliminate(RBX), None);
        [frame.eliminate(ARGP), frame.eliminate(FRAME)]
    };
    let plain = options(FramePointer::IfNeeded, &[WORD]);
    assert_eq!(eliminated(plain), [at(RSP, 16), at(RSP, 0)]);
    assert_eq!(eliminated(FrameOptions { dynamic: true, ..plain }), [at(RBP, 16), at(RBP, -16)]);
    let realigned = options(FramePointer::IfNeeded, &[CACHE_LINE]);
    assert_eq!(eliminated(realigned), [at(RBP, 16), at(RSP, 0)]);
    let both = FrameOptions { dynamic: true, base_pointer: Some(RBX.any()), ..realigned };
    assert_eq!(eliminated(both), [at(RBP, 16), at(RBX, 0)]);
}

#[test]
fn the_frame_pointer_is_allocatable_until_it_is_needed() {
    let if_slots = options(FramePointer::IfSlots, &[]);
    for (live, options, is_allocated) in
        [(15, if_slots, true), (40, if_slots, false), (40, FrameOptions::default(), true)]
    {
        let (case, frame) = lay_out(&SYSV, &(live_across(live, "i64", "") + "ret"), &options).unwrap();
        assert_eq!(
            (case.touched().contains(&RBP.any()), frame.frame_pointer.is_none()),
            (is_allocated, is_allocated)
        );
        assert!(frame.saves.iter().any(|(save, _)| save.reg == RBP));
    }
}

#[test]
fn a_frame_pointer_that_one_convention_pins_is_left_alone() {
    regdefs::machine!(mod toy = inline r#"
        registers = [{ bank = "gpr", names = ["r0", "fp", "sp"], bits = 32 }]
        frame = { stack_pointer = "sp", frame_pointer = "fp" }
        conventions = { c.call_used = ["r0"], vm = { extends = "c", fixed = ["fp"] } }
    "#);
    let target = toy::target(toy::modes::DEFAULT, toy::conventions::VM);
    assert_eq!(prologue(&target, "call\nret", &FrameOptions::default()), "0");
}

#[test]
fn an_over_aligned_spill_realigns_the_stack() {
    let source = live_across(1, "v256", "call") + "ret";
    let (_, frame) = lay_out(&SYSV.with(x86::features::AVX), &source, &FrameOptions::default()).unwrap();
    assert_eq!(
        (frame.realign, frame.frame_pointer.is_some(), frame.slot(Slot::Spill(0))),
        (Some(32), true, at(RSP, 0))
    );
}

#[test]
fn the_outgoing_area_holds_the_last_argument() {
    let slots = [ClientSlot::Outgoing(16), WORD];
    let source = "%a:i64 = make\ncall %a in client0\nret";
    let (_, frame) = lay_out(&SYSV, source, &options(FramePointer::IfNeeded, &slots)).unwrap();
    assert_eq!([0, 1, 2].map(|slot| frame.slot(Slot::Client(slot))), [at(RSP, 16), at(RSP, 24), None]);
}

#[test]
fn what_no_frame_can_serve_is_an_error() {
    let fault = |source, options| lay_out(&SYSV, source, &options).err().unwrap();
    let always = options(FramePointer::Always, &[WORD]);
    assert_eq!(fault("nop\nop !clobbers(rbp)\nret", always).site(), Site::Inst(Inst(1)));
    assert_eq!(fault("%a:i64 = make\nret %a @rbp", always).site(), Site::Inst(Inst(1)));
    assert_eq!(fault("%a:i64 in client1 = args\nret", always).site(), Site::Operand(Inst(0), 0));
    assert_eq!(fault("%a:v128 in client0 = args\nret", always).site(), Site::Operand(Inst(0), 0));
    let tied = "%a:i64 @rdi = args\nop %a in client0, def %v:v128 tied 0\nop %v\nret";
    assert_eq!(fault(tied, always).site(), Site::Operand(Inst(1), 1));
    assert!(lay_out(&SYSV.make_global(RBP), "ret", &always).err().unwrap().to_string().contains("global"));
    let both = FrameOptions { dynamic: true, ..options(FramePointer::IfNeeded, &[CACHE_LINE]) };
    assert!(fault("ret", both).to_string().contains("base_pointer"));
    assert!(
        fault("ret", FrameOptions { base_pointer: Some(RBP.any()), ..both })
            .to_string()
            .contains("base_pointer")
    );
    let local = |bytes, align| [ClientSlot::Local(SlotShape { bytes, align, scalable: false })];
    let (huge, odd) = (local(u32::MAX, 1), local(1, 0));
    assert!(matches!(fault("ret", options(FramePointer::IfNeeded, &huge)), Error::TooLarge { .. }));
    assert!(fault("ret", options(FramePointer::IfNeeded, &odd)).to_string().contains("power of two"));
}

/// Runs a random frame's prologue on numbers, then looks for anything misaligned, overlapping or off the stack.
fn simulate<const W: usize>(target: &Target<W>, types: &[&str], base_pointer: Reg, seed: u64) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut slots = vec![ClientSlot::Incoming(4), ClientSlot::Outgoing(0)];
    slots.extend((0..rng.u8(..4)).map(|_| {
        ClientSlot::Local(SlotShape {
            bytes: rng.u32(1..70),
            align: 1 << rng.u32(..7),
            scalable: rng.u8(..5) == 0,
        })
    }));
    let options = FrameOptions {
        outgoing_bytes: rng.u32(1..40),
        dynamic: rng.bool(),
        anchor: rng.choice([Anchor::Record, Anchor::Top, Anchor::Bottom]),
        base_pointer: Some(base_pointer),
        ..options(
            [FramePointer::IfNeeded, FramePointer::IfSlots, FramePointer::Always][rng.usize(..3)],
            &slots,
        )
    };
    let source =
        types.iter().fold("call".into(), |inner: String, ty| live_across(rng.usize(..14), ty, &inner));
    let (case, frame) = lay_out(target, &(source + "ret"), &options).unwrap();

    let (width, align, bias) =
        (rng.i64(1..5), i64::from(target.stack_align()), i64::from(target.stack_bias()));
    let length = |offset: Offset| offset.bytes + width * offset.scalable;
    let sp = target.stack_pointer().unwrap();
    let pushed = if target.return_address().is_some() { 0 } else { i64::from(target.bits(sp) / 8) };
    let top = 0x100000 + align * rng.i64(0..64);
    let entry = top - pushed - bias;
    let lowered = entry - length(frame.size) + bias;
    let bottom = lowered & -i64::from(frame.realign.unwrap_or(1));
    assert_eq!(bottom % align, 0, "seed {seed}");
    let moved = bottom - if options.dynamic { 0x400 } else { 0 };
    let address = |slot| match frame.slot(slot).unwrap() {
        Address { base, offset } if base == sp => moved - bias + length(offset),
        Address { base, offset } if Some(base) == frame.base_pointer => bottom - bias + length(offset),
        Address { base, offset } => {
            entry + length(frame.frame_pointer.filter(|fp| fp.0 == base).unwrap().1) + length(offset)
        }
    };
    assert_eq!((address(Slot::Client(0)), address(Slot::Client(1))), (top + 4, moved), "seed {seed}");

    let size = |bytes: u32, scalable| i64::from(bytes) * if scalable { width } else { 1 };
    let mut taken = vec![(top - pushed, i64::MAX), (i64::MIN, bottom + i64::from(options.outgoing_bytes))];
    let locals = (0..).zip(&slots).filter_map(|(at, slot)| {
        if let ClientSlot::Local(shape) = slot { Some((Slot::Client(at), shape)) } else { None }
    });
    for (slot, shape) in (0..).map(Slot::Spill).zip(case.allocation.slots()).chain(locals) {
        assert_eq!(address(slot) % i64::from(shape.align), 0, "seed {seed}");
        taken.push((address(slot), address(slot) + size(shape.bytes, shape.scalable)));
    }
    for &(save, offset) in &frame.saves {
        let (start, scalable) = (
            entry + length(offset),
            target.is_scalable(save.reg) && !target.partly_kept().contains(save.reg),
        );
        assert!(start >= lowered && start % i64::from(save.bits / 8).min(align) == 0, "seed {seed}");
        taken.push((start, start + size(save.bits / 8, scalable)));
    }
    taken.sort();
    assert!(taken.windows(2).all(|pair| pair[0].1 <= pair[1].0), "seed {seed}: {taken:x?}");
    let pointers =
        frame.frame_pointer.iter().map(|fp| fp.0).chain(frame.base_pointer).flat_map(Reg::registers);
    let mut destroyed = case.allocation.saves().iter().map(|save| save.reg).chain(pointers);
    assert!(destroyed.all(|reg| frame.saves.iter().any(|(save, _)| save.reg == reg)), "seed {seed}");
}

#[test]
fn random_frames_are_sound() {
    let sve = aarch64::target(aarch64::modes::DEFAULT, aarch64::conventions::AAPCS64_SVE);
    for seed in 0..60 {
        simulate(&WIN64.with(x86::features::AVX512), &["i8", "i64", "f64", "v512"], RBX.any(), seed);
        simulate(&X86_32, &["i32", "f80", "v128"], RBX.any(), seed);
        simulate(&AARCH64, &["i32", "f64", "v128x3"], aarch64::registers::X19.any(), seed);
        simulate(&sve, &["i64", "sve_vector", "sve_predicate"], aarch64::registers::X19.any(), seed);
        simulate(&RISCV.with(riscv::features::V), &["i32", "f64", "vm2"], riscv::registers::X9.any(), seed);
        simulate(&ARM, &["i16", "i64", "f64"], arm::registers::R6.any(), seed);
        simulate(&AVR, &["i8", "i32"], avr::registers::R3R2.any(), seed);
    }
}
