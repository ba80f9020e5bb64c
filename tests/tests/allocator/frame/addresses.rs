//! Where the prologue stands when slots' addresses are taken, and what a warm listing costs.

use regdefs::{Allocator, Block, ClientSlot, Code, FrameOptions, FramePointer, Function, Slot, SlotShape};
use regdefs_machines::{riscv, x86};

use super::{WORD, lay_out, options};
use crate::case::{lines, live_across, parse};
use crate::{RISCV, SYSV};

/// Whether the prologue waits for the one way that has `slow` and a call.
fn waits(declarations: &str, early: &str, slow: &str, options: &FrameOptions) -> bool {
    let source =
        format!("{declarations}\n{early}\ntest -> block1, block2\nblock1:\nret\nblock2:\n{slow}\ncall\nret");
    let (case, frame) = lay_out(&SYSV, &source, options).unwrap();
    assert_eq!(frame.save_block(&case.allocation), case.allocation.save_block());
    case.allocation.save_block() == Block(2)
}

#[test]
fn the_prologue_waits_only_if_every_address_is_known() {
    let with = |slots| options(FramePointer::IfNeeded, slots);
    let marked = ".address %p:i64 client0";
    let named = "%a:i64 = make\ntake %a in client0";
    assert!(waits("", "", "", &with(&[])));
    assert!(!waits("", "lea @argp", "", &with(&[])));
    assert!(!waits("", "%a:i64 = lea @rsp", "", &with(&[])));

    assert!(!waits("", "", "", &with(&[WORD])));
    assert!(!waits("", "", named, &with(&[WORD])));
    assert!(waits(marked, "", "take %p", &with(&[WORD])));
    assert!(!waits(marked, "", "take %p", &with(&[WORD, WORD])));
    assert!(!waits(&format!("{marked}\n.home %h:i64 client0"), "", "take %p, %h", &with(&[WORD])));

    assert!(!waits("", "", "", &with(&[ClientSlot::Outgoing(0)])));
    assert!(waits("", "", named, &with(&[ClientSlot::Outgoing(0)])));
    let stored = FrameOptions { outgoing_bytes: 16, ..with(&[]) };
    assert!(!waits("", "", "", &stored));
    assert!(waits("", "", "", &FrameOptions { named_outgoing_bytes: 16, ..stored }));

    let incoming = with(&[ClientSlot::Incoming(0)]);
    let fetched = "%a:i64 in client0 = fetch";
    assert!(!waits("", "", "", &incoming));
    assert!(waits("", fetched, "", &incoming));
    assert!(!waits(".const %p:i64", &format!("{fetched}\ntake %p"), "", &incoming));
}

#[test]
fn an_address_is_listed_with_its_slot() {
    let buffer = ClientSlot::Local(SlotShape { bytes: 4096, align: 8, scalable: false });
    let slots = [buffer, ClientSlot::Incoming(0)];
    let source = ".address %near:i64 client0\n.address %far:i64 client1\ntake %near\ntake %far\nret";
    let (case, frame) = lay_out(&RISCV, source, &options(FramePointer::IfNeeded, &slots)).unwrap();
    let listing = frame.code(&RISCV, &case.parsed.function, &case.allocation, [Block(0)]).unwrap();
    let made = listing.iter().filter_map(|code| match code {
        Code::Remat { value, to } => listing.address(value, to),
        _ => None,
    });
    let made = Vec::from_iter(made.map(|access| (Some(access.address), access.through)));
    let far = (frame.slot(Slot::Client(1)), Some(riscv::registers::T6.any()));
    assert_eq!(made, [(frame.slot(Slot::Client(0)), None), far]);

    for slots in [&[][..], &[WORD]] {
        let function = parse(&RISCV, ".address %p:i64 client1\ntake %p\nret").function;
        let options = options(FramePointer::IfNeeded, slots);
        let refusal = Allocator::default().with_listing(&RISCV, &function, &options, [Block(0)], |_| ());
        assert!(refusal.unwrap_err().to_string().contains("address of a slot"));
    }
}

#[test]
fn every_strategy_refuses_a_home_that_is_no_slot() {
    let target = SYSV.reserve(x86::registers::R15);
    let function = parse(&target, ".home %h:i64 client1\ntake %h\nret").function;
    let slots = [ClientSlot::External { base: x86::registers::R15.any(), offset: 0 }];
    for strategy in regdefs::Strategy::ALL {
        let refusal = Allocator::new(strategy)
            .run_with_frame(&target, &function, &options(FramePointer::IfNeeded, &slots))
            .err();
        assert!(refusal.unwrap().to_string().contains("home is not among"));
    }
}

#[test]
fn a_frame_is_the_same_whatever_was_laid_out_before() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut allocator = Allocator::new(regdefs::Strategy::Fast);
    let r15 = x86::registers::R15;
    let targets =
        [SYSV.reserve(r15), crate::WIN64.reserve(r15), SYSV.reserve(r15).make_call_used(x86::registers::RBX)];
    for round in 0..900 {
        let target = &targets[round / 100 % 3];
        let middle = rng.choice(["", "call", "call !call(win64)", "op !clobbers(r12)", "lea @rsp"]).unwrap();
        let source =
            format!(".home %h:i64 client0\n{}take %h\nret", live_across(rng.usize(..4), "i64", middle));
        let function = parse(target, &source).function;
        let far = if rng.u8(..8) == 0 { i32::MAX } else { 8 };
        let slots = [8 * rng.i32(0..4), far].map(|offset| ClientSlot::External { base: r15.any(), offset });
        let options = FrameOptions {
            outgoing_bytes: rng.choice([0, 0, 5000]).unwrap(),
            popped_bytes: rng.choice([0, 0, 16]).unwrap(),
            probe_bytes: rng.choice([None, None, Some(1024)]).unwrap(),
            return_address_bytes: rng.choice([None, None, Some(16)]).unwrap(),
            ..options(if rng.u8(..8) == 0 { FramePointer::Always } else { FramePointer::IfNeeded }, &slots)
        };
        let (_, fresh) =
            Allocator::new(allocator.strategy()).run_with_frame(target, &function, &options).unwrap();
        assert_eq!(allocator.run_with_frame(target, &function, &options).unwrap().1, fresh);
        let order = [Block(0)];
        allocator
            .with_listing(target, &function, &options, order, |it| assert_eq!(*it.frame(), fresh))
            .unwrap();
    }
}

#[test]
fn a_warm_frame_and_listing_take_nothing_from_the_heap() {
    let target = SYSV.reserve(x86::registers::R15);
    let body = lines(20, "%v#:i64 = make") + "call\n" + &lines(20, "take %v#");
    let source = format!("test -> block1, block2\nblock1:\nret\nblock2:\n{body}tail !end");
    let function = parse(&target, &source).function;
    let last = regdefs::Inst(function.inst_count() as u32 - 1);
    let transfers = [(last, regdefs::Transfer::TailCall { popped_bytes: 0 })];
    let slots = [ClientSlot::External { base: x86::registers::R15.any(), offset: 0 }];
    let options = FrameOptions { transfers: &transfers, ..options(FramePointer::IfNeeded, &slots) };

    let mut allocator = Allocator::default();
    let (allocation, frame) = allocator.run_with_frame(&target, &function, &options).unwrap();
    let length = frame.code(&target, &function, allocation, (0..3).map(Block)).unwrap().iter().count();
    let mut list = || {
        let listed =
            allocator.with_listing(&target, &function, &options, (0..3).map(Block), |it| it.iter().count());
        assert_eq!(listed, Ok(length));
    };
    list();
    list();
    assert_eq!(allocation_counter::measure(list).count_total, 0);
}
