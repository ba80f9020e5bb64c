//! Runs the listings of random functions on numbers, and unwinds before every item.
//!
//! The processor knows only pointers and the caller's registers; every other value is junk. Along random paths,
//! the edits must be the allocation's, no store may touch what is not the function's, and the caller's registers
//! and stack pointer must come back.

use std::collections::HashMap;

use regdefs::{
    Address, Allocation, AllocationParts, Block, ClientSlot, Code, Edit, Frame, FrameAction, FrameOptions,
};
use regdefs::{
    FramePointer, FrameStep, Function, Label, Listing, Machine, Offset, Place, Reg, Save, Slot, SlotShape,
};
use regdefs::{Step, Target, Transfer, Unwind};
use regdefs_machines::{aarch64, arm, avr, i386, riscv, x86, z80};

use super::lay_out;
use super::unwinding::{Row, rows};
use crate::case::live_across;

const JUNK: i64 = -1;
const TOP: i64 = 0x10_0000;

#[test]
fn listings_run_and_unwind() {
    let mut seen = Seen::default();
    for seed in regdefs_tests::seeds(420) {
        match seed % 7 {
            0 => run(x86::MACHINE, "rbx", seed, &mut seen),
            1 => run(aarch64::MACHINE, "x20", seed, &mut seen),
            2 => run(riscv::MACHINE, "s1", seed, &mut seen),
            3 => run(arm::MACHINE, "r6", seed, &mut seen),
            4 => run(avr::MACHINE, "r3r2", seed, &mut seen),
            5 => run(i386::MACHINE, "bx", seed, &mut seen),
            _ => run(z80::MACHINE, "", seed, &mut seen),
        }
    }
    let Seen { late_prologues, edge_blocks, edge_epilogues, probes, exits } = seen;
    assert!(
        [late_prologues, edge_blocks, edge_epilogues, probes, exits].iter().all(|&count| count > 10),
        "{seen:?}"
    );
}

#[derive(Clone, Copy, Debug, Default)]
struct Seen {
    late_prologues: usize,
    edge_blocks: usize,
    edge_epilogues: usize,
    probes: usize,
    exits: usize,
}

fn run<const W: usize>(machine: Machine<W>, base_pointer: &str, seed: u64, seen: &mut Seen) {
    println!("seed {seed}");
    let rng = &mut fastrand::Rng::with_seed(seed);
    let all =
        machine.modes().flat_map(|mode| machine.conventions().filter_map(move |it| machine.target(mode, it)));
    let bare = rng.choice(Vec::from_iter(all)).unwrap();
    let target = &machine.features().filter(|_| rng.bool()).fold(bare, Target::with);
    let (source, save_block) = function(target, rng);

    let (function, popped_bytes) = (crate::case::parse(target, &source).function, 16 * rng.u32(..3));
    let insts = (0..function.block_count() as u32).flat_map(|block| function.insts(Block(block)));
    let transfers = Vec::from_iter(insts.filter_map(|inst| match function.inst_name(inst) {
        "call" => Some((inst, Transfer::Call { popped_bytes: 16 * rng.u32(..2) })),
        "tail" => Some((inst, Transfer::TailCall { popped_bytes: popped_bytes.min(16) })),
        _ => None,
    }));
    let (bytes, align) = (rng.choice([4, 40, 200, 9000]).unwrap(), rng.choice([1, 1, 1, 64]).unwrap());
    let base_pointer = machine.register(base_pointer);
    let options = FrameOptions {
        client_slots: &[
            ClientSlot::Incoming(8),
            ClientSlot::Local(SlotShape { bytes, align, scalable: false }),
        ],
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
    let mut source = String::new();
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

struct Cpu<'a, const W: usize> {
    target: &'a Target<W>,
    options: &'a FrameOptions<'a>,
    frame: &'a Frame,
    /// How many times their least width the scalable registers have.
    width: i64,
    /// By number. Each register of a pointer's run holds the whole address.
    regs: Vec<i64>,
    /// By byte. Each byte of a saved register holds the whole value.
    memory: HashMap<i64, i64>,
    lowest_touched: i64,
}

impl<'a, const W: usize> Cpu<'a, W> {
    fn new(target: &'a Target<W>, options: &'a FrameOptions<'a>, frame: &'a Frame, width: i64) -> Self {
        let regs = (0..target.machine().register_count()).map(callers_value).collect();
        let mut cpu = Self { target, options, frame, width, regs, memory: HashMap::new(), lowest_touched: 0 };
        cpu.lowest_touched = cpu.top() - i64::from(target.return_address_bytes());
        cpu.set_bottom(cpu.lowest_touched);
        cpu
    }

    #[allow(clippy::too_many_arguments, reason = "they are the inputs of one run")]
    fn follow<F: Function>(
        mut self,
        function: &F,
        allocation: &Allocation,
        listing: &Listing<'_, F>,
        items: &[Code],
        rows: Option<&[Row]>,
        rng: &mut fastrand::Rng,
        seen: &mut Seen,
    ) {
        let find = |label| items.iter().position(|&code| code == Code::Label(label)).unwrap();
        let mut due = std::collections::VecDeque::from_iter(allocation.steps(function, Block(0)));
        // The edits of an edge may come before a plain jump.
        let (mut at, mut early) = (0, Vec::new());
        for _ in 0..600 {
            let code = items[at];
            if let Some(rows) = rows.filter(|_| !matches!(code, Code::Label(_))) {
                self.unwind(&rows[at], code);
            }
            at += 1;
            match code {
                Code::Label(Label::Edge(..)) => {
                    seen.edge_blocks += 1;
                    let mut own =
                        items[at..].iter().take_while(|code| !matches!(code, Code::Label(_) | Code::Jump(_)));
                    seen.edge_epilogues += usize::from(own.any(|code| matches!(code, Code::Step(_))));
                }
                Code::Label(_) => {}
                Code::Jump(label) => at = find(label),
                Code::Step(step) => {
                    seen.probes += usize::from(matches!(step.action, FrameAction::Probe { .. }));
                    self.step(step);
                }
                Code::Branch { inst, block, next, .. } => {
                    assert_eq!(due.pop_front(), Some(Step::Inst(inst)));
                    assert_eq!(next.map(Code::Label), items.get(at).copied());
                    let edge = rng.usize(..function.successors(block).count());
                    due.extend(allocation.on_edge(block, edge).iter().copied().map(Step::Edit));
                    for code in early.drain(..) {
                        self.compare(code, due.pop_front());
                    }
                    due.extend(allocation.steps(function, function.successors(block).nth(edge).unwrap()));
                    at = find(listing.targets(block).nth(edge).unwrap());
                }
                Code::Inst { inst, .. } => {
                    assert!(due.pop_front() == Some(Step::Inst(inst)) && early.is_empty());
                    let transfer = self.options.transfers.iter().find(|it| it.0 == inst).map(|it| it.1);
                    if function.is_terminator(inst) {
                        seen.exits += 1;
                        return self.check_exit(transfer);
                    }
                    self.inst(function.inst_name(inst), allocation.places(inst), transfer);
                }
                _ => {
                    self.edit(code);
                    match due.front() {
                        Some(Step::Edit(_)) => self.compare(code, due.pop_front()),
                        _ => early.push(code),
                    }
                }
            }
        }
    }

    fn compare(&self, code: Code, due: Option<Step>) {
        let Some(Step::Edit(edit)) = due else { panic!("{code:?} stands where {due:?} is due") };
        let is_at = |slot, access: regdefs::SlotAccess| {
            [true, false].iter().any(|&it| self.frame.access(slot, it) == Some(access))
        };
        let is_same = match (code, edit) {
            (Code::Move { ty, from, to }, _) => edit == Edit::Move { ty, from, to },
            (Code::Load { from: access, to: reg, .. }, Edit::Load { from: slot, to: same, .. })
            | (Code::Store { to: access, from: reg, .. }, Edit::Store { to: slot, from: same, .. }) => {
                reg == same && is_at(slot, access)
            }
            _ => false,
        };
        assert!(is_same, "{code:?} stands where {edit:?} is due");
    }

    fn edit(&mut self, code: Code) {
        let target = self.target;
        if let Code::Load { ty, from: access, to: reg } | Code::Store { ty, from: reg, to: access } = code {
            assert!(access.through.is_some() || target.reaches(ty, reg, access.address), "{code:?}");
            let (start, shape) = (self.address(access.address), target.slot_shape(ty));
            let end = start + self.bytes(shape.bytes, shape.scalable);
            let is_framed = self.bottom() + i64::from(target.return_address_bytes()) < self.top();
            let is_incoming = self.frame.access(Slot::Client(0), is_framed) == Some(access);
            assert!(if is_incoming { start == self.top() + 8 } else { end <= self.top() }, "{code:?}");
            assert!(
                start >= self.bottom() - i64::from(target.red_zone_bytes())
                    && start % i64::from(shape.align) == 0
            );
            assert!((start..end).all(|byte| !self.memory.contains_key(&byte)), "{code:?} meets a save");
            access.through.into_iter().for_each(|reg| self.set(reg, JUNK));
        }
        if let Code::Load { ty, to, .. } | Code::Move { ty, to, .. } = code {
            target.run(ty, to).iter().for_each(|reg| self.set(reg, JUNK));
        }
    }

    fn inst(&mut self, name: &str, places: &[Place], transfer: Option<Transfer>) {
        let target = self.target;
        if let ("make", &[Place::Reg(reg)]) = (name, places) {
            self.set(reg, JUNK);
        }
        if name == "alloca" && self.options.dynamic {
            self.set_bottom(self.bottom() - 0x100);
            self.lowest_touched = self.bottom();
        }
        if let Some(Transfer::Call { popped_bytes }) = transfer {
            assert_eq!(self.bottom() % i64::from(target.stack_align()), 0);
            let destroyed = (target.call_used() & target.allocatable()).iter().chain(target.return_address());
            destroyed.for_each(|reg| self.set(reg, JUNK));
            self.set_bottom(self.bottom() + i64::from(popped_bytes));
        }
    }

    fn step(&mut self, step: &FrameStep) {
        step.scratch.into_iter().for_each(|reg| self.set(reg, JUNK));
        let pushed = |save: Save| i64::from(save.bits / 8);
        match step.action {
            FrameAction::MoveStackPointer(by) => self.set_bottom(self.bottom() + self.length(by)),
            FrameAction::Push(save) => {
                self.set_bottom(self.bottom() - pushed(save));
                self.exchange(save, self.bottom(), false);
            }
            FrameAction::Pop(save) => {
                self.exchange(save, self.bottom(), true);
                self.set_bottom(self.bottom() + pushed(save));
            }
            FrameAction::Save(save, address) => self.exchange(save, self.address(address), false),
            FrameAction::Restore(save, address) => self.exchange(save, self.address(address), true),
            FrameAction::SetFramePointer(fp, address) => self.set(fp, self.address(address)),
            FrameAction::ResetStackPointer(address) => self.set(self.sp(), self.address(address)),
            FrameAction::Realign(align) => self.set_bottom(self.bottom() & -i64::from(align)),
            FrameAction::SetBasePointer(base) => self.set(base, self.regs[self.sp().index()]),
            FrameAction::Probe { depth, .. } => self.lowest_touched = self.bottom() - self.length(depth),
            FrameAction::PopArguments(bytes) => self.set_bottom(self.bottom() + i64::from(bytes)),
        }
        if let Some(page) = self.options.probe_bytes.or(self.target.probe_bytes()) {
            assert!(self.lowest_touched - self.bottom() <= page.into(), "{step:?} skips a guard page");
        }
    }

    /// Stores a save, or takes it back.
    fn exchange(&mut self, save: Save, start: i64, restores: bool) {
        assert!(start >= self.bottom(), "{save:?} lies below the stack pointer");
        self.lowest_touched = self.lowest_touched.min(start);
        let share =
            self.bytes(save.bits / 8, self.target.is_save_scalable(save.reg)) / save.reg.count() as i64;
        for (part, reg) in (0..).zip(save.reg.registers()) {
            for byte in start + part * share..start + (part + 1) * share {
                match restores {
                    true => self.regs[reg.index()] = self.memory.remove(&byte).unwrap(),
                    false => assert_eq!(self.memory.insert(byte, self.regs[reg.index()]), None),
                }
            }
        }
    }

    fn unwind(&self, row: &Row, next: Code) {
        let (target, (register, offset)) = (self.target, row.frame_address);
        let frame_address = self.regs[target.from_dwarf(register).unwrap().index()] + offset;
        let bias = i64::from(target.stack_bias());
        // Where a call pushes, popping the arguments moves the return address, and the frame address with it.
        let has_popped = self.bottom() + i64::from(target.return_address_bytes()) > self.top();
        if !has_popped || target.return_address_bytes() == 0 {
            assert_eq!(frame_address + bias, self.top(), "before {next:?}");
        }
        let mut regs = self.regs.clone();
        for &(register, offset) in &row.saved {
            let saved = target.from_dwarf(register).unwrap();
            let share = i64::from(target.bits(saved) / 8) / saved.count() as i64;
            for (part, reg) in (0..).zip(saved.registers()) {
                regs[reg.index()] = self.memory[&(frame_address + offset + part * share)];
            }
        }
        self.check_kept(&regs);
    }

    fn check_exit(&self, transfer: Option<Transfer>) {
        let left = if let Some(Transfer::TailCall { popped_bytes }) = transfer { popped_bytes } else { 0 };
        let popped = i64::from(self.options.popped_bytes - left);
        assert_eq!(self.bottom() + i64::from(self.target.return_address_bytes()), self.top() + popped);
        self.check_kept(&self.regs);
    }

    fn check_kept(&self, regs: &[i64]) {
        let pointers = [self.target.return_address(), self.target.frame_pointer()].into_iter().flatten();
        for reg in self.target.callee_saved().iter().chain(pointers.flat_map(Reg::registers)) {
            assert_eq!(regs[reg.index()], callers_value(reg.index()), "{}", self.target.machine().name(reg));
        }
    }

    fn sp(&self) -> Reg {
        self.target.stack_pointer().unwrap()
    }

    /// The address of the first incoming argument, which is aligned no more than the convention says.
    fn top(&self) -> i64 {
        TOP + i64::from(self.target.stack_align())
    }

    /// The lowest address that is in use.
    fn bottom(&self) -> i64 {
        self.regs[self.sp().index()] + i64::from(self.target.stack_bias())
    }

    fn set_bottom(&mut self, address: i64) {
        self.set(self.sp(), address - i64::from(self.target.stack_bias()));
    }

    fn set(&mut self, reg: Reg, value: i64) {
        self.regs[reg.index()..][..reg.count()].fill(value);
    }

    fn address(&self, Address { base, offset }: Address) -> i64 {
        self.regs[base.index()] + self.length(offset)
    }

    fn length(&self, offset: Offset) -> i64 {
        offset.bytes + self.width * offset.scalable
    }

    fn bytes(&self, least: u32, scalable: bool) -> i64 {
        i64::from(least) * if scalable { self.width } else { 1 }
    }
}

fn callers_value(register: usize) -> i64 {
    (1 << 40) + register as i64
}
