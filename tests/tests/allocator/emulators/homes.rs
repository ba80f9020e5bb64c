//! Values with a home in the client's memory.

use std::collections::BTreeSet;

use regdefs::{Address, Allocator, Block, Builder, Calls, ClientSlot, Code, Edit, FrameOptions, Function};
use regdefs::{Inst, Offset, Place, Signature, Site, Slot, SlotShape, Strategy};
use regdefs_machines::x86::{registers as r, types};

use crate::case::{PLANNERS, allocate, lines, parse};
use crate::{AARCH64, SYSV, X86_32};

/// The homes that some edits load from, and those that they store to.
fn traffic<'a>(edits: impl IntoIterator<Item = &'a Edit>) -> [Vec<u32>; 2] {
    let [mut loaded, mut stored] = [vec![], vec![]];
    for edit in edits {
        match *edit {
            Edit::Load { from: Slot::Client(home), .. } => loaded.push(home),
            Edit::Store { to: Slot::Client(home), .. } => stored.push(home),
            _ => {}
        }
    }
    [loaded, stored].map(|mut homes| {
        homes.sort_unstable();
        homes
    })
}

/// Of 24 guest registers, the loop writes the first `written` and only reads the next four. Block 1 is its
/// header, and blocks 3 and 4 are exits.
fn trace(written: usize) -> String {
    let steps = |guests: std::ops::Range<usize>| {
        String::from_iter(guests.map(|guest| format!("add mod %g{guest}, %g{}\n", written + guest % 4)))
    };
    format!(
        "{}entry:\n jump -> head
        head frequency 1000:\n {} guard %g0 -> tail, side
        tail frequency 999:\n {} again %g1 -> head, done
        side frequency 0.5:\n ret !reads_homes
        done frequency 0.5:\n ret !reads_homes",
        lines(24, ".home %g#:i64 client#"),
        steps(0..written / 2),
        steps(written / 2..written),
    )
}

#[test]
fn a_trace_loads_what_it_uses_and_stores_what_it_changed_at_its_exits() {
    for case in allocate(&AARCH64, &trace(13)) {
        let (function, allocation) = (&case.parsed.function, &case.allocation);
        assert!(!case.spills());
        assert_eq!(traffic(allocation.edits())[0], Vec::from_iter(0..17));

        let within = |block| {
            let around = |inst| [allocation.before(inst), allocation.after(inst)];
            function.insts(Block(block)).flat_map(around).flatten()
        };
        for (block, exit) in [(1, 3), (2, 4)] {
            assert_eq!(within(block).chain(allocation.on_edge(Block(block), 0)).count(), 0);
            let leaving = allocation.on_edge(Block(block), 1).iter().chain(within(exit));
            assert_eq!(traffic(leaving), [vec![], Vec::from_iter(0..13)]);
        }
    }
}

#[test]
fn a_trace_with_too_few_registers_waits_in_its_homes_and_in_no_slot() {
    for case in allocate(&SYSV.reserve(r::R15), &trace(13)) {
        let [loaded, stored] = traffic(case.allocation.edits()).map(BTreeSet::from_iter);
        assert!(!case.spills());
        assert_eq!((loaded, stored), ((0..17).collect(), (0..13).collect()));
    }
}

#[test]
fn a_home_is_not_read_before_a_def_or_written_without_a_reader() {
    for case in allocate(&SYSV, ".home %a:i64 client0\n%a = make\nret !reads_homes") {
        assert_eq!(case.edits(), [0, 0, 1, 0]);
    }
    for case in allocate(&SYSV, ".home %a:i64 client0\ninc mod %a\nret") {
        assert_eq!(case.edits(), [0, 1, 0, 0]);
    }
}

#[test]
fn an_operand_that_may_be_in_memory_uses_the_home() {
    let source = ".home %a:i64 client7\n.home %b:i64 client2\ntest %a or memory\ninc mod %b in memory\nret !reads_homes";
    for case in allocate(&SYSV, source) {
        assert_eq!([case.place("test", 0), case.place("inc", 0)], [7, 2].map(Slot::Client).map(Place::Slot));
        assert_eq!(case.edits(), [0; 4]);
    }
}

#[test]
fn a_helper_that_reads_the_homes_costs_a_store_and_one_that_writes_them_a_load_too() {
    for (access, loads) in [("!reads_homes", 1), ("!writes_homes", 2)] {
        let source = format!(".home %a:i64 client0\ninc mod %a\nhelp {access}\nhelp {access}\nret %a");
        for case in allocate(&SYSV, &source) {
            assert_eq!(case.edits(), [0, loads, 1, 0], "{access}");
        }
    }
}

#[test]
fn a_thousand_homes_cost_only_those_that_are_touched() {
    let exits = lines(50, "inc mod %g7\nguard %g999 -> on#, out#\nout#:\nret !reads_homes\non#:");
    let source = format!("{}{exits}ret !reads_homes", lines(1000, ".home %g#:i64 client#"));
    for case in allocate(&SYSV, &source) {
        assert_eq!(traffic(case.allocation.edits()), [vec![7, 999], vec![7; 51]]);
    }
    let source = format!("{}ret !reads_homes", lines(1000, ".home %g#:i64 client#\ninc mod %g#"));
    for case in allocate(&SYSV, &source) {
        assert_eq!(traffic(case.allocation.edits()), [(); 2].map(|()| Vec::from_iter(0..1000)));
        assert!(!case.spills());
    }
}

#[test]
fn a_thunk_that_forwards_eight_stack_arguments_saves_no_register() {
    let signature = Signature::new(&[types::I32; 8], &[types::I32]);
    let mut f = Builder::new();
    let (arguments, result) = ([(); 8].map(|()| f.value(types::I32)), f.value(types::I32));
    let entry = f.add_entry(&X86_32, signature, &arguments).unwrap();
    f.add_call(&X86_32, signature, &[], &arguments, &[result]).unwrap();
    f.add_return(&entry, &[result]).unwrap();
    for mut allocator in Strategy::ALL.map(Allocator::new) {
        let (allocation, frame) = allocator.run_with_frame(&X86_32, &f, &f.frame_options()).unwrap();
        regdefs::check(&frame.target(&X86_32), &f, allocation).unwrap();
        assert_eq!((frame.saves.len(), allocation.slots().len(), allocation.edits().len()), (0, 0, 16));
    }
}

#[test]
fn a_frame_reaches_an_external_home_from_its_base_with_no_prologue() {
    let target = SYSV.reserve(r::R15);
    let source =
        ".home %a:i64 client0\ninc mod %a\nbr -> slow, fast\nslow:\ncall\nret\nfast:\nret !reads_homes";
    let function = parse(&target, source).function;
    let client_slots = &[ClientSlot::External { base: r::R15.any(), offset: -24 }];
    let options = FrameOptions { client_slots, ..FrameOptions::default() };
    for mut allocator in PLANNERS.map(Allocator::new) {
        let (allocation, frame) = allocator.run_with_frame(&target, &function, &options).unwrap();
        assert_eq!(frame.save_block(allocation), Block(1));
        let listing = frame.code(&target, &function, allocation, (0..3).map(Block)).unwrap();
        let addresses = listing.iter().filter_map(|code| match code {
            Code::Load { from: access, .. } | Code::Store { to: access, .. } => Some(access.address),
            _ => None,
        });
        let home = Address { base: r::R15.any(), offset: Offset { bytes: -24, ..Offset::default() } };
        assert_eq!(Vec::from_iter(addresses), [home; 2]);
    }
}

#[test]
fn a_home_in_the_frame_is_used_only_after_the_prologue() {
    let source =
        ".home %a:i64 client0\n%a = make\nsync !reads_homes\nbr -> slow, fast\nslow:\ncall\nret\nfast:\nret";
    let function = parse(&SYSV, source).function;
    let client_slots = &[ClientSlot::Local(SYSV.slot_shape(types::I64))];
    let options = FrameOptions { client_slots, ..FrameOptions::default() };
    for mut allocator in Strategy::ALL.map(Allocator::new) {
        let (allocation, frame) = allocator.run_with_frame(&SYSV, &function, &options).unwrap();
        assert_eq!(frame.save_block(allocation), Block(0));
    }
}

#[test]
fn a_frame_refuses_a_home_that_it_cannot_keep() {
    let target = SYSV.reserve(r::RBP);
    let function = parse(&target, ".home %a:i64 client0\nret %a").function;
    let external = |base: regdefs_machines::x86::Gpr| ClientSlot::External { base: base.any(), offset: 0 };
    let operand = Site::Operand(Inst(0), 0);
    for (client_slots, site) in [
        (&[][..], operand),
        (&[ClientSlot::Local(SlotShape { bytes: 4, align: 4, scalable: false })], operand),
        (&[ClientSlot::Outgoing(0)], operand),
        (&[external(r::RBX)], Site::Function),
        (&[external(r::RSP)], Site::Function),
        (&[external(r::RBP)], Site::Function),
    ] {
        let options = FrameOptions { client_slots, dynamic: true, ..FrameOptions::default() };
        let error = Allocator::default().run_with_frame(&target, &function, &options).unwrap_err();
        assert_eq!(error.site(), site, "{client_slots:?}: {error}");
    }
}

#[test]
fn the_scheduler_keeps_homes_and_safepoints_in_order() {
    let body = |middle: &str| {
        let (loads, stores) = (lines(30, "%v#:i64 = load"), lines(30, "store %v#"));
        format!(".home %a:i64 client0\n{loads}{middle}\n{stores}ret !reads_homes")
    };
    let middle =
        "%a = set\nlook !reads_homes\n%a = set\n%b:i64 = get %a\nchange !writes_homes\n%c:i64 = get %a
        change !writes_homes\nstore %b\nstore %c";
    for mut allocator in Strategy::ALL.map(Allocator::new) {
        let function = parse(&SYSV, &body(middle)).function;
        let scheduled = allocator.schedule(&SYSV, &function, []).unwrap();
        let order = scheduled.order(Block(0)).unwrap().iter().filter(|inst| (30..37).contains(&inst.0));
        assert!(order.is_sorted());

        let function = parse(&SYSV, &body("poll !safepoint")).function;
        assert_eq!(allocator.schedule(&SYSV, &function, []).unwrap().order(Block(0)), None);
    }
}

#[test]
fn the_explanation_and_the_picture_show_a_home() {
    let parsed = parse(&SYSV, ".home %pc:i64 client3\ninc mod %pc\ncall !writes_homes\nret %pc");
    for mut allocator in Strategy::ALL.map(Allocator::new) {
        let why = allocator.explain(&SYSV, &parsed.function, parsed.value("pc").unwrap()).unwrap();
        assert!(why.contains("client3"), "{why}");
        let allocation = allocator.run(&SYSV, &parsed.function).unwrap();
        assert!(regdefs::picture(&SYSV, &parsed.function, allocation).unwrap().contains(">client3<"));
    }
}
