//! Runs the listings of random functions on numbers, and unwinds before every item.

use regdefs::{
    Allocation, AllocationParts, Block, ClientSlot, Code, FrameAction, FrameOptions, FramePointer,
};
use regdefs::{FrameStep, Function, JoinedAction, JoinedStep, Listing, Machine, Offset, Reg, SlotShape};
use regdefs::{Target, Transfer, Unwind};
use regdefs_machines::{aarch64, arm, avr, i386, loongarch, m68k, mips, powerpc, riscv, s390x, x86, z80};

use super::lay_out;
use super::processor::Cpu;
use super::unwinding::rows;
use crate::case::live_across;

#[test]
fn listings_run_and_unwind() {
    let mut seen = Seen::default();
    for seed in regdefs_tests::seeds(600) {
        match seed % 12 {
            0 => run(x86::MACHINE, "rbx", seed, &mut seen),
            1 => run(aarch64::MACHINE, "x20", seed, &mut seen),
            2 => run(riscv::MACHINE, "s1", seed, &mut seen),
            3 => run(arm::MACHINE, "r6", seed, &mut seen),
            4 => run(avr::MACHINE, "r3r2", seed, &mut seen),
            5 => run(i386::MACHINE, "bx", seed, &mut seen),
            6 => run(m68k::MACHINE, "a5", seed, &mut seen),
            7 => run(powerpc::MACHINE, "r30", seed, &mut seen),
            8 => run(s390x::MACHINE, "r10", seed, &mut seen),
            9 => run(mips::MACHINE, "s7", seed, &mut seen),
            10 => run(loongarch::MACHINE, "s8", seed, &mut seen),
            _ => run(z80::MACHINE, "", seed, &mut seen),
        }
    }
    let Seen { late_prologues, edge_blocks, edge_epilogues, probes, exits, joined, grown } = seen;
    assert!(
        [late_prologues, edge_blocks, edge_epilogues, probes, exits, joined, grown]
            .iter()
            .all(|&count| count > 10),
        "{seen:?}"
    );
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Seen {
    late_prologues: usize,
    pub edge_blocks: usize,
    pub edge_epilogues: usize,
    pub probes: usize,
    pub exits: usize,
    joined: usize,
    grown: usize,
}

fn run<const W: usize>(machine: Machine<W>, base_pointer: &str, seed: u64, seen: &mut Seen) {
    println!("seed {seed}");
    let rng = &mut fastrand::Rng::with_seed(seed);
    let all =
        machine.modes().flat_map(|mode| machine.conventions().filter_map(move |it| machine.target(mode, it)));
    let bare = rng.choice(Vec::from_iter(all)).unwrap();
    let target = &machine.features().filter(|_| rng.bool()).fold(bare, Target::with);
    let (source, save_block) = function(target, rng);

    let function = crate::case::parse(target, &source).function;
    let popped_bytes = 16 * rng.u32(..3);
    let may_grow = !matches!(seed % 12, 4 | 7 | 8) && rng.u8(..3) == 0;
    let below = if may_grow && rng.bool() { Some(ClientSlot::BelowIncoming(24)) } else { None };
    seen.grown += usize::from(may_grow);
    let insts = (0..function.block_count() as u32).flat_map(|block| function.insts(Block(block)));
    let transfers = Vec::from_iter(insts.filter_map(|inst| match function.inst_name(inst) {
        "call" => Some((inst, Transfer::Call { popped_bytes: 16 * rng.u32(..2) })),
        "tail" => Some((
            inst,
            Transfer::TailCall {
                popped_bytes: if may_grow { 16 * rng.u32(..5) } else { popped_bytes.min(16) },
            },
        )),
        _ => None,
    }));
    let (bytes, align) = (rng.choice([4, 40, 200, 9000]).unwrap(), rng.choice([1, 1, 1, 64]).unwrap());
    let base_pointer = machine.register(base_pointer);
    let local = ClientSlot::Local(SlotShape { bytes, align, scalable: false });
    let client_slots =
        Vec::from_iter([ClientSlot::Incoming(target.home_bytes() + 8), local].into_iter().chain(below));
    let options = FrameOptions {
        client_slots: &client_slots,
        dynamic: rng.u8(..4) == 0 && (align == 1 || base_pointer.is_some()),
        frame_pointer: if rng.u8(..4) == 0 { FramePointer::Always } else { FramePointer::IfNeeded },
        probe_bytes: rng.bool().then_some(4096),
        red_zone: true,
        transfers: &transfers,
        base_pointer,
        popped_bytes,
        ..FrameOptions::default()
    };
    let (case, frame) = lay_out(target, &source, &options).unwrap();
    for step in [frame.prologue(), frame.epilogue()].into_iter().flat_map(FrameStep::joined) {
        seen.joined += usize::from(step.steps.len() > 1);
        check_joined(target, step);
    }
    let late = Allocation::from(AllocationParts { save_block, ..AllocationParts::from(&case.allocation) });
    let is_sound = regdefs::check(&frame.target(target), &function, &late).is_ok();
    let allocation = if is_sound { &late } else { &case.allocation };
    seen.late_prologues += usize::from(frame.save_block(allocation) != Block(0));

    let mut order = Vec::from_iter((0..function.block_count() as u32).map(Block));
    rng.shuffle(&mut order[1..]);
    let listing = frame.code(target, &function, allocation, order).unwrap();
    let (items, rules) = flatten(&listing);
    let width = rng.i64(1..4);
    let bytes = |offset: Offset| offset.bytes + width * offset.scalable;
    let rows = frame.unwind_on_entry().map(|on_entry| rows(on_entry, &rules, items.len() + 1, bytes));
    for _ in 0..6 {
        let cpu = Cpu::new(target, &options, &frame, width);
        cpu.follow(&function, allocation, &listing, &items, rows.as_deref(), rng, seen);
    }
}

/// A joined step must say just what its own steps do.
fn check_joined<const W: usize>(target: &Target<W>, joined: JoinedStep) {
    let (address, moved, is_save) = match joined.action {
        JoinedAction::Single(action) => {
            return assert!(joined.steps.len() == 1 && joined.steps[0].action == action);
        }
        JoinedAction::Save { address, lowers } => (address, -i64::from(lowers), true),
        JoinedAction::Restore { address, raises } => (address, raises.into(), false),
        JoinedAction::Link { frame_pointer, lowers } => {
            let Some(FrameAction::Push(save)) = joined.steps.first().map(|step| step.action) else {
                panic!("{joined:?}")
            };
            let top = regdefs::Address { base: target.stack_pointer().unwrap(), offset: Offset::default() };
            let lowering = FrameAction::MoveStackPointer(Offset { bytes: -i64::from(lowers), scalable: 0 });
            let rest = [FrameAction::SetFramePointer(frame_pointer, top)]
                .into_iter()
                .chain((lowers > 0).then_some(lowering));
            return assert!(
                save.reg == frame_pointer && joined.steps[1..].iter().map(|step| step.action).eq(rest)
            );
        }
        JoinedAction::Unlink(frame_pointer) => {
            let is_pop =
                |step: &FrameStep| matches!(step.action, FrameAction::Pop(save) if save.reg == frame_pointer);
            return assert!(matches!(joined.steps, [_, last] if is_pop(last)));
        }
        other => panic!("no bundled machine has {other:?}"),
    };
    assert!(Some(address.base) == target.stack_pointer() && (moved == 0 || address.offset.bytes == 0));
    let mut sp = if is_save { -moved } else { 0 };
    let mut places = Vec::new();
    for step in joined.steps {
        match step.action {
            FrameAction::MoveStackPointer(by) => sp += by.bytes,
            FrameAction::Push(save) => {
                sp -= i64::from(save.bits / 8);
                places.push((sp, save));
            }
            FrameAction::Pop(save) => {
                places.push((sp, save));
                sp += i64::from(save.bits / 8);
            }
            FrameAction::Save(save, at) | FrameAction::Restore(save, at) => {
                places.push((sp + at.offset.bytes, save))
            }
            other => panic!("{other:?} is part of {joined:?}"),
        }
    }
    assert_eq!(sp, if is_save { 0 } else { moved });
    places.sort_by_key(|&(at, save)| (at, save.reg));
    let mut next = address.offset.bytes;
    let side_by_side = joined.saves().map(|save| {
        next += i64::from(save.bits / 8);
        (next - i64::from(save.bits / 8), save)
    });
    assert_eq!(Vec::from_iter(side_by_side), places);
    let (of_frame, of_registers): (Vec<_>, Vec<_>) =
        joined.steps.iter().flat_map(FrameStep::unwind).partition(|rule| matches!(rule, Unwind::Cfa { .. }));
    assert!(joined.unwind().eq(of_frame.last().copied().into_iter().chain(of_registers)));
}

/// A graph that passes one value along, and a block that the prologue could wait for. Only the blocks that it
/// dominates call, spill or use the local.
fn function<const W: usize>(target: &Target<W>, rng: &mut fastrand::Rng) -> (String, Option<Block>) {
    let count = rng.usize(2..8);
    let successors = Vec::from_iter((0..count).map(|block| {
        let edges = if block + 1 == count || (block > 0 && rng.u8(..5) == 0) { 0 } else { rng.usize(1..4) };
        Vec::from_iter(
            (0..edges)
                .map(|_| if rng.u8(..8) == 0 { rng.usize(..count) } else { rng.usize(block + 1..count) }),
        )
    }));
    let reached = |starts: &[usize], avoided: usize| {
        let (mut found, mut waiting) = (vec![false; count], starts.to_vec());
        while let Some(block) = waiting.pop() {
            if block != avoided && !std::mem::replace(&mut found[block], true) {
                waiting.extend(&successors[block]);
            }
        }
        found
    };
    let save_block = Some(rng.usize(1..count)).filter(|&block| !reached(&successors[block], count)[block]);
    let unframed = reached(&[0], save_block.unwrap_or(0));

    let machine = target.machine();
    let word = machine.value_type("i8").unwrap();
    let spare = target.address_registers().first().map_or(usize::MAX, |reg| reg.index());
    let temporaries = target.default_starts(word) & target.call_used();
    let is_plain = |reg: &Reg| Some(*reg) != target.return_address() && reg.index() != spare;
    let temporaries =
        Vec::from_iter(temporaries.iter().filter(is_plain).take(2).map(|reg| machine.name(reg)));
    let types = Vec::from_iter(machine.types().filter(|&ty| !target.default_starts(ty).is_empty()));
    // Marking the local's address lets the prologue wait.
    let mut source = format!(".address %local:{} client1\n", machine.type_name(target.pointer_type()));
    for (block, successors) in successors.iter().enumerate() {
        let [into, out] = [(); 2].map(|()| rng.choice(&temporaries).unwrap());
        source += &match block {
            0 => "block0:\n".into(),
            _ => format!("block{block}(%in{block}:i8):\ntake %in{block} @{into}\n"),
        };
        if rng.bool() {
            source += &format!("%arg{block}:i8 in client0 = fetch\ntake %arg{block} @{into}\n");
        }
        if !unframed[block] {
            let (ty, middle) =
                (machine.type_name(*rng.choice(&types).unwrap()), rng.choice(["call", "alloca"]).unwrap());
            source +=
                &live_across(rng.usize(..12), ty, middle).replace(&format!("%{ty}_"), &format!("%v{block}_"));
            source += &format!("%kept{block}:i8 = make\nkeep %kept{block} in client1\n");
            // Once its address is made, no edge may leave the frame.
            source += if successors.is_empty() { "take %local\n" } else { "" };
        }
        source += &format!("%out{block}:i8 @{out} = make\n");
        let edge = |&to: &usize| if to == 0 { "block0".into() } else { format!("block{to}(%out{block})") };
        source += &match &successors[..] {
            [] => format!("{} %out{block} @{into} !end\n", rng.choice(["ret", "tail"]).unwrap()),
            _ => format!("branch -> {}\n", Vec::from_iter(successors.iter().map(edge)).join(", ")),
        };
    }
    (source, save_block.map(|block| Block(block as u32)))
}

/// Gives each step an address of its own, and each rule the address from which it holds.
fn flatten<'a>(listing: &Listing<'a, impl Function>) -> (Vec<Code<'a>>, Vec<(usize, Unwind)>) {
    let (mut items, mut rules) = (Vec::new(), Vec::new());
    for code in listing {
        let steps = match code {
            Code::Prologue(steps) | Code::Epilogue(steps) => steps,
            Code::Step(step) => std::slice::from_ref(step),
            Code::Unwind(rule) => {
                rules.push((items.len(), rule));
                continue;
            }
            _ => {
                items.push(code);
                continue;
            }
        };
        for step in steps {
            items.push(Code::Step(step));
            rules.extend(step.unwind().map(|rule| (items.len(), rule)));
        }
    }
    (items, rules)
}
