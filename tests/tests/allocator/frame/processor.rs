//! A processor that knows only pointers and the caller's registers; every other value is junk.
//!
//! Along random paths, the edits must be the allocation's, no store may touch what is not the function's, and the
//! caller's registers, return address and stack pointer must come back.

use std::collections::HashMap;

use regdefs::{
    Address, Allocation, Block, ClientSlot, Code, Edit, Frame, FrameAction, FrameOptions, FrameStep,
};
use regdefs::{Function, Label, Listing, Offset, Place, Reg, Save, Slot, Step, Target, Transfer, Unwind};

use super::running::Seen;
use super::unwinding::Row;

const JUNK: i64 = -1;
const RETURN_ADDRESS: i64 = -2;
const TOP: i64 = 0x10_0000;

pub struct Cpu<'a, const W: usize> {
    target: &'a Target<W>,
    options: &'a FrameOptions<'a>,
    frame: &'a Frame,
    /// How many times their least width the scalable registers have.
    width: i64,
    /// By number. Each register of a pointer's run holds the whole address.
    regs: Vec<i64>,
    /// By byte. Each byte of a saved register holds the whole value.
    memory: HashMap<i64, i64>,
    /// The saves of less than a byte, which share a word, by its address and their register.
    fields: HashMap<(i64, usize), i64>,
    lowest_touched: i64,
    has_popped: bool,
}

impl<'a, const W: usize> Cpu<'a, W> {
    pub fn new(target: &'a Target<W>, options: &'a FrameOptions<'a>, frame: &'a Frame, width: i64) -> Self {
        let regs = (0..target.machine().register_count()).map(callers_value).collect();
        let mut cpu = Self {
            target,
            options,
            frame,
            width,
            regs,
            memory: HashMap::new(),
            fields: HashMap::new(),
            lowest_touched: 0,
            has_popped: false,
        };
        cpu.lowest_touched = cpu.top() - i64::from(target.return_address_bytes());
        cpu.set_bottom(cpu.lowest_touched);
        cpu.memory.extend((cpu.bottom()..cpu.top()).map(|byte| (byte, RETURN_ADDRESS)));
        cpu
    }

    #[allow(clippy::too_many_arguments, reason = "they are the inputs of one run")]
    pub fn follow<F: Function>(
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
                    if let Code::Remat { value, to } = code {
                        self.check_local(listing.address(value, to).unwrap().address);
                    }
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
            (Code::Remat { value, to }, _) => edit == Edit::Remat { value, to },
            _ => false,
        };
        assert!(is_same, "{code:?} stands where {edit:?} is due");
    }

    fn edit(&mut self, code: Code) {
        let target = self.target;
        if let Code::Load { ty, from: access, to: reg } | Code::Store { ty, from: reg, to: access } = code {
            assert!(access.through.is_some() || target.reaches(ty, reg, access.address), "{code:?}");
            let start = self.address(access.address);
            let shape = target.slot_shape(ty);
            let end = start + self.bytes(shape.bytes, shape.scalable);
            let is_incoming =
                [true, false].iter().any(|&it| self.frame.access(Slot::Client(0), it) == Some(access));
            let argument = self.top() + i64::from(target.home_bytes()) + 8;
            assert!(
                (is_incoming && start == argument) || end <= self.top() - self.below_incoming(),
                "{code:?}"
            );
            assert!(
                start >= self.bottom() - i64::from(target.red_zone_bytes())
                    && start % i64::from(shape.align) == 0
            );
            assert!((start..end).all(|byte| !self.memory.contains_key(&byte)), "{code:?} meets a save");
            access.through.into_iter().for_each(|reg| self.set(reg, JUNK));
        }
        if let Code::Load { ty, to, .. }
        | Code::Move { ty, to, .. }
        | Code::Remat { value: regdefs::Value { ty, .. }, to } = code
        {
            target.run(ty, to).iter().for_each(|reg| self.set(reg, JUNK));
        }
    }

    /// The local must lie in the frame, clear of the saves and of what belongs to the machine.
    fn check_local(&self, address: Address) {
        let ClientSlot::Local(shape) = self.options.client_slots[1] else { panic!("slot 1 is the local") };
        let start = self.address(address);
        let end = start + i64::from(shape.bytes);
        let has_chain = self.target.has_back_chain() && self.frame.size.bytes > 0;
        let floor = if has_chain {
            self.target.home_bytes().into()
        } else {
            -i64::from(self.target.red_zone_bytes())
        };
        assert!(start >= self.bottom() + floor && end <= self.top() - self.below_incoming());
        assert!(
            start % i64::from(shape.align) == 0
                && !self.memory.keys().any(|byte| (start..end).contains(byte))
        );
    }

    /// How far the arguments reach below where the caller's end.
    fn below_incoming(&self) -> i64 {
        let popped = self.options.transfers.iter().map(|it| match it.1 {
            Transfer::TailCall { popped_bytes } => popped_bytes.saturating_sub(self.options.popped_bytes),
            _ => 0,
        });
        let named = if let Some(&ClientSlot::BelowIncoming(bytes)) = self.options.client_slots.get(2) {
            bytes
        } else {
            0
        };
        popped.fold(named, u32::max).into()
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
            FrameAction::PopArguments(bytes) => {
                for byte in
                    (self.bottom()..self.bottom() + i64::from(self.target.return_address_bytes())).rev()
                {
                    let moved = self.memory.remove(&byte).unwrap();
                    self.memory.insert(byte + i64::from(bytes), moved);
                }
                self.set_bottom(self.bottom() + i64::from(bytes));
                self.has_popped = true;
            }
        }
        if let Some(page) = self.options.probe_bytes.or(self.target.probe_bytes()) {
            assert!(self.lowest_touched - self.bottom() <= page.into(), "{step:?} skips a guard page");
        }
    }

    /// Stores a save, or takes it back.
    fn exchange(&mut self, save: Save, start: i64, restores: bool) {
        let red_zone = if self.target.has_back_chain() { self.target.red_zone_bytes() } else { 0 };
        assert!(start >= self.bottom() - i64::from(red_zone), "{save:?} lies below the stack pointer");
        let is_in_callers_frame = start >= self.top();
        let limit =
            if is_in_callers_frame { self.target.home_bytes().into() } else { -self.below_incoming() };
        let is_return_address = self.memory.get(&start) == Some(&RETURN_ADDRESS);
        assert!(start + i64::from(save.bits / 8) <= self.top() + limit || is_return_address, "{save:?}");
        if save.bits < 8 {
            let key = (start, save.reg.index());
            match restores {
                true => self.regs[key.1] = self.fields.remove(&key).unwrap(),
                false => assert_eq!(self.fields.insert(key, self.regs[key.1]), None),
            }
        }
        self.lowest_touched = self.lowest_touched.min(start);
        let share =
            self.bytes(save.bits / 8, self.target.is_save_scalable(save.reg)) / save.reg.count() as i64;
        for (part, reg) in (0..).zip(save.reg.registers()) {
            for byte in start + part * share..start + (part + 1) * share {
                match restores {
                    true if is_return_address => self.regs[reg.index()] = self.memory[&byte],
                    true => self.regs[reg.index()] = self.memory.remove(&byte).unwrap(),
                    false => assert_eq!(self.memory.insert(byte, self.regs[reg.index()]), None),
                }
            }
        }
    }

    fn unwind(&self, row: &Row, next: Code) {
        let (target, (register, offset)) = (self.target, row.frame_address);
        let frame_address = self.regs[target.from_dwarf(register).unwrap().index()] + offset;
        let Some(Unwind::Cfa { offset: on_entry, .. }) = self.frame.unwind_on_entry() else {
            panic!("no rule")
        };
        let sp_on_entry = self.top() - i64::from(target.return_address_bytes() + target.stack_bias());
        // Where a call pushes, popping the arguments moves the return address, and the frame address with it.
        if !self.has_popped || target.return_address_bytes() == 0 {
            assert_eq!(frame_address, sp_on_entry + on_entry.bytes, "before {next:?}");
        }
        let mut regs = self.regs.clone();
        for &(register, offset) in &row.saved {
            let saved = target.from_dwarf(register).unwrap();
            let share = i64::from(target.bits(saved) / 8) / saved.count() as i64;
            for (part, reg) in (0..).zip(saved.registers()) {
                let at = frame_address + offset + part * share;
                regs[reg.index()] =
                    if share == 0 { self.fields[&(at, reg.index())] } else { self.memory[&at] };
            }
            assert!(saved != self.sp() || regs[saved.index()] == sp_on_entry);
        }
        self.check_kept(&regs);
    }

    fn check_exit(&self, transfer: Option<Transfer>) {
        let left = if let Some(Transfer::TailCall { popped_bytes }) = transfer { popped_bytes } else { 0 };
        let popped = i64::from(self.options.popped_bytes) - i64::from(left);
        assert!((self.bottom()..self.top() + popped).all(|byte| self.memory[&byte] == RETURN_ADDRESS));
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
