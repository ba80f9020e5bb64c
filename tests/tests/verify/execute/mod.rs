//! Runs a function and the code that a client would emit for it side by side, down one random path.
//!
//! It knows nothing of the checker. Each def gives new bytes to the function's `meaning` and to the `cpu`, and each
//! byte that the function reads must be the one that the code reads. Everything else is as hostile as it may be: a call
//! destroys all that its convention allows, and may go back to an instruction that returns twice; the collector moves
//! every object, and updates only the roots; a local whose address has got out is written through at every turn.

mod bytes;
mod cpu;
mod effects;
mod instruction;
mod meaning;
mod script;
mod stack;

use std::collections::BTreeMap;

use regdefs::{
    Allocation, Block, Edit, Frame, FrameStep, Function, Inst, Locations, OccupiedRegisters, Place, Reg,
    RegSet, Slot, SlotAccess, Target, Transfer, Type, Value,
};

use self::bytes::{Byte, Bytes, UNKNOWN};
use self::cpu::{Cpu, Spot, scaled};
use self::effects::SecondReturn;
use self::meaning::Meaning;
use self::script::Item;
pub use self::script::Script;
use self::stack::{Stack, evaluate};
use crate::case::{Case, set_of_words};
use crate::program::Program;
use crate::rng::Rng;

/// About how many instructions a run takes. One block counts as a fifth of that at most.
const MOST_INSTS: usize = 150;

/// A fault says what kind it is, and then after a semicolon where.
pub type Outcome = Result<(), String>;

/// How often each notable thing has happened, so that a test can tell that it tried them.
pub type Seen = BTreeMap<&'static str, usize>;

macro_rules! require {
    ($condition:expr, $($fault:tt)+) => {
        if !$condition {
            return Err(format!($($fault)+));
        }
    };
}
use require;

/// A function and its code.
#[derive(Clone, Copy)]
pub struct Subject<'a, const W: usize> {
    pub target: &'a Target<W>,
    pub case: &'a Case,
    pub allocation: &'a Allocation,
    pub frame: Option<&'a Frame>,
    pub script: &'a Script<'a, W>,
    /// They are tested as each instruction starts.
    pub locations: Option<&'a Locations>,
    /// Any other register that calls destroy is destroyed as each instruction starts.
    pub occupied: Option<&'a OccupiedRegisters<W>>,
}

/// Runs an allocation's own steps.
pub fn execute_steps<const W: usize>(
    target: &Target<W>,
    case: &Case,
    allocation: &Allocation,
    locations: Option<&Locations>,
    path: u64,
) -> Outcome {
    let script = &Script::of_steps(target, case, allocation)?;
    execute(
        Subject { target, case, allocation, frame: None, script, locations, occupied: None },
        path,
        &mut Seen::new(),
    )
}

pub fn execute<const W: usize>(subject: Subject<'_, W>, path: u64, seen: &mut Seen) -> Outcome {
    let Subject { target, case, allocation, frame, script, locations, occupied } = subject;
    let program = &case.program;
    let mut cpu = Cpu::new(target);
    let stack = frame.map(|frame| Stack::new(target, case, frame, &mut cpu)).transpose()?;
    let mut claims = vec![Vec::new(); if locations.is_some() { program.inst_count() } else { 0 }];
    for stay in locations.iter().flat_map(|locations| locations.ranges()) {
        stay.insts.iter().for_each(|inst| claims[inst.0 as usize].push((stay.value, stay.place)));
    }
    let mut run = Run {
        target,
        case,
        program,
        allocation,
        script,
        claims,
        occupied,
        seen,
        rng: Rng::new(path),
        callers_registers: cpu.registers.clone(),
        cpu,
        stack,
        meaning: Meaning::new(program),
        homed: program.mentioned().into_iter().filter_map(|it| Some((it, program.home(it)?))).collect(),
        position: Position { item: 0, block: program.entry(), inst: 0 },
        is_framed: false,
        saved: Vec::new(),
        damaged: RegSet::EMPTY,
        escaped: BTreeMap::new(),
        second_returns: Vec::new(),
        arguments: Vec::new(),
    };
    run.receive_from_caller()?;
    run.follow_path()
}

/// The next item of the script, and the next instruction of the function.
#[derive(Clone, Copy)]
struct Position {
    item: usize,
    block: Block,
    inst: usize,
}

struct Run<'a, const W: usize> {
    target: &'a Target<W>,
    case: &'a Case,
    program: &'a Program,
    allocation: &'a Allocation,
    script: &'a Script<'a, W>,
    /// By instruction, what the locations say.
    claims: Vec<Vec<(Value, Place)>>,
    occupied: Option<&'a OccupiedRegisters<W>>,
    seen: &'a mut Seen,
    rng: Rng,
    callers_registers: Vec<Bytes>,
    cpu: Cpu<'a, W>,
    /// `None` where no frame is laid out.
    stack: Option<Stack<'a, W>>,
    meaning: Meaning<'a>,
    /// Each value that has a home, with that home.
    homed: Vec<(Value, u32)>,
    position: Position,
    /// Whether a prologue has run, and no epilogue since.
    is_framed: bool,
    /// Where no frame is laid out, what the prologue found in the saved registers.
    saved: Vec<(Reg, Bytes)>,
    /// The flags that an edit or a step has destroyed since they were set.
    damaged: RegSet<W>,
    /// By local whose address an instruction has read, what was last written at both its ends.
    escaped: BTreeMap<u32, Byte>,
    second_returns: Vec<SecondReturn>,
    /// What the caller passed, by the position of the entry instruction's def.
    arguments: Vec<Option<Bytes>>,
}

impl<const W: usize> Run<'_, W> {
    fn follow_path(&mut self) -> Outcome {
        let mut fuel = MOST_INSTS;
        while fuel > 0 {
            let &(item, live) =
                self.script.items.get(self.position.item).ok_or("the code runs off its end")?;
            self.position.item += 1;
            match item {
                Item::Prologue(steps) => self.prologue(steps, live)?,
                Item::Epilogue(steps) => self.epilogue(steps, live)?,
                Item::Step(step) => self.steps(std::slice::from_ref(step), live)?,
                Item::Edit(edit, access) => {
                    self.edit(edit, access, live).map_err(|fault| format!("{fault}; {edit:?}"))?
                }
                Item::Jump(label) => self.position.item = self.script.labels[&label],
                Item::Inst { inst, framed } => {
                    if !self.catch_up(inst)? {
                        return Ok(());
                    }
                    let last = self.inst(inst, framed).map_err(|fault| format!("{fault}; at {inst}"))?;
                    fuel = fuel.saturating_sub(if last == inst { 0 } else { MOST_INSTS / 15 });
                    if self.program.is_terminator(last) {
                        fuel = fuel.saturating_sub(self.position.inst.min(MOST_INSTS / 5));
                        if !self.branch(last, framed || last != inst)? {
                            return self.exit(last);
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Does the meaning of the copies that the code leaves out before an instruction. Returns false if the
    /// function means nothing from here on: a copy gives a constant another value, or the arguments arrive again.
    fn catch_up(&mut self, inst: Inst) -> Result<bool, String> {
        loop {
            let insts = &self.program.blocks[self.position.block.0 as usize].insts;
            let due = insts[self.position.inst];
            self.position.inst += 1;
            let receives_again = self.program.is_entry(due)
                && self.position.block == self.program.entry()
                && self.arguments.is_empty()
                && self.program.operands(due).any(|it| it.value.is_some());
            if receives_again || self.breaks_a_constant(due) {
                return Ok(false);
            }
            if due == inst {
                return Ok(true);
            }
            require!(
                self.program.is_copy(due),
                "the code has another instruction than is due; {inst} for {due}"
            );
            self.copy_in_meaning(due)?;
        }
    }

    /// Returns false if the block has no successor.
    fn branch(&mut self, terminator: Inst, framed: bool) -> Result<bool, String> {
        let block = self.position.block;
        let Some((edge, to)) = self.rng.choose(self.program.successors(block).enumerate()) else {
            return Ok(false);
        };
        let destroyed = set_of_words(self.program.edge_clobbers(block, edge).as_ref())
            & self.target.machine().registers();
        destroyed.iter().for_each(|reg| self.cpu.destroy(reg));
        self.damaged -= destroyed;
        self.define_on_edge(terminator, edge, framed)?;
        let passed = |arg| (self.value(arg), self.meaning.passes_a_def(arg));
        let args = Vec::from_iter(self.program.args(block, edge).map(passed));
        for (param, (bytes, is_defined)) in self.program.params(to).zip(args) {
            self.meaning.set(param, bytes, is_defined);
        }
        let label = self.script.targets[&block][edge];
        self.position = Position { item: self.script.labels[&label], block: to, inst: 0 };
        Ok(true)
    }

    fn exit(&mut self, inst: Inst) -> Outcome {
        let target = self.target;
        let Some(stack) = &self.stack else {
            self.epilogue(&[], RegSet::EMPTY)?;
            return self.check_kept(target.callee_saved());
        };
        let left_bytes = match self.case.transfer(target, inst) {
            Some(Transfer::TailCall { popped_bytes }) => popped_bytes,
            None if self.program.call(inst).is_none() => 0,
            _ => return Ok(()),
        };
        stack.check_exit(&self.cpu, left_bytes)?;
        self.note(if self.program.inst_name(inst).contains("tail") { "tail calls" } else { "returns" });
        self.check_kept(target.machine().registers() - target.destroyed_by_edits())
    }

    fn check_kept(&self, regs: RegSet<W>) -> Outcome {
        for reg in regs {
            let len = scaled(self.target.saved_bits(reg).div_ceil(8), self.target.is_save_scalable(reg));
            let is_kept =
                self.cpu.registers[reg.index()].starts_with(&self.callers_registers[reg.index()][..len]);
            require!(is_kept, "the caller loses a register; {}", self.target.machine().name(reg));
        }
        Ok(())
    }

    fn prologue(&mut self, steps: &[FrameStep], live: RegSet<W>) -> Outcome {
        require!(!std::mem::replace(&mut self.is_framed, true), "the prologue runs twice");
        if self.position.block != self.program.entry() {
            self.note("late prologues");
        }
        if self.stack.is_none() {
            let saves =
                self.allocation.saves().iter().filter(|save| save.bits >= self.target.saved_bits(save.reg));
            self.saved = saves.map(|save| (save.reg, self.cpu.registers[save.reg.index()].clone())).collect();
        }
        self.steps(steps, live)?;
        self.fill_local_homes()
    }

    fn epilogue(&mut self, steps: &[FrameStep], live: RegSet<W>) -> Outcome {
        self.is_framed = false;
        for (reg, bytes) in self.saved.drain(..) {
            self.cpu.registers[reg.index()] = bytes;
        }
        self.steps(steps, live)
    }

    fn steps(&mut self, steps: &[FrameStep], live: RegSet<W>) -> Outcome {
        let Some(stack) = &mut self.stack else { return Ok(()) };
        self.damaged |= self.target.destroyed_by_edits() - live;
        steps.iter().try_for_each(|step| stack.step(&mut self.cpu, step))
    }

    fn edit(&mut self, edit: Edit, access: Option<SlotAccess>, live: RegSet<W>) -> Outcome {
        let rule = edit.rule(self.target).ok_or("the target has no such edit")?;
        if !rule.must_spare(live) || rule.sparing_cost.is_none() {
            self.damaged |= rule.destroys;
        }
        let mut in_memory = |ty, slot, reg| match access {
            Some(access) => self.reach(ty, reg, access),
            None => self.spot(ty, Place::Slot(slot), self.is_framed),
        };
        let (ty, from, to) = match edit {
            Edit::Load { ty, from, to } => (ty, in_memory(ty, from, to)?, Spot::Reg(to)),
            Edit::Store { ty, from, to } => (ty, Spot::Reg(from), in_memory(ty, to, from)?),
            Edit::Move { ty, from, to } => {
                let is_apart = self.target.run(ty, from).is_disjoint(self.target.run(ty, to));
                require!(is_apart, "the ends of a move overlap");
                (ty, Spot::Reg(from), Spot::Reg(to))
            }
            Edit::Remat { value, to } => {
                let bytes = match access {
                    Some(access) => bytes::of_address(self.go_to(access)?, self.cpu.size(value.ty)),
                    None => self.made(value),
                };
                (value.ty, Spot::Immediate(bytes), Spot::Reg(to))
            }
        };
        let bytes = self.cpu.read(ty, &from);
        self.cpu.write(ty, &to, &bytes, None);
        Ok(())
    }

    /// Gets to the memory of a load or store as the listing says.
    fn reach(&mut self, ty: Type, reg: Reg, access: SlotAccess) -> Result<Spot, String> {
        let address = self.go_to(access)?;
        let stack = self.stack.as_mut().expect("only a frame gives addresses");
        stack.check_access(&self.cpu, address, self.cpu.size(ty))?;
        let is_aligned = address % i64::from(self.target.slot_shape(ty).align) == 0;
        require!(is_aligned || !stack.is_in_body(&self.cpu, address), "a slot is misaligned");
        let is_reached = match access.through {
            Some(through) => !self.target.run(ty, reg).touches(through),
            None => self.target.reaches(ty, reg, access.address),
        };
        require!(is_reached, "a slot is out of reach");
        Ok(Spot::Memory(address))
    }

    /// Computes an address, in a register if it is far.
    fn go_to(&mut self, access: SlotAccess) -> Result<i64, String> {
        let address = evaluate(&self.cpu, access.address)?;
        let (Some(through), Some(stack)) = (access.through, &mut self.stack) else { return Ok(address) };
        if access.is_borrowed {
            stack.borrow(&mut self.cpu, through)?;
        } else {
            self.cpu.destroy(through);
        }
        self.note("far slots");
        Ok(address)
    }

    /// Where the code finds a whole value.
    fn spot(&mut self, ty: Type, place: Place, framed: bool) -> Result<Spot, String> {
        Ok(match (place, &mut self.stack) {
            (Place::Reg(start), _) => Spot::Reg(start),
            (Place::Slot(slot), Some(stack)) => {
                Spot::Memory(stack.locate(&self.cpu, slot, self.cpu.size(ty), framed)?)
            }
            (Place::Slot(slot @ Slot::Spill(number)), None) => {
                require!(self.is_framed, "a spill slot is used while there is no frame");
                Spot::Slot(
                    slot,
                    self.allocation.slots().get(number as usize).map_or(0, |&shape| cpu::room(shape)),
                )
            }
            (Place::Slot(slot), None) => Spot::Slot(slot, usize::MAX),
            (Place::Constant(index), _) => Spot::Immediate(self.made(Value::new(index, ty))),
            (Place::Nowhere, _) => Spot::Immediate(Bytes::new()),
        })
    }

    /// What a value holds by the function's meaning.
    fn value(&self, value: Value) -> Bytes {
        let size = self.cpu.size(value.ty);
        if !self.program.is_constant(value) {
            return self.meaning.bytes(value, size);
        }
        match (self.meant_address(value), self.program.constant_bits(value)) {
            (Some(address), _) => bytes::of_address(address, size),
            (None, Some(bits)) => bytes::of_literal(bits, size),
            (None, None) => bytes::of_constant(value.index, size),
        }
    }

    /// The address that a pointer gets. Without a layout only the declared ones count, and go by their slots' numbers.
    fn meant_address(&self, value: Value) -> Option<i64> {
        match &self.stack {
            Some(stack) => stack.true_address(&self.cpu, self.case.pointee(value)?).ok(),
            None => self.program.address(value).map(i64::from),
        }
    }

    /// What the code gets if it makes a constant or takes an address here.
    fn made(&self, value: Value) -> Bytes {
        let size = self.cpu.size(value.ty);
        let Some(meant) = self.meant_address(value) else {
            return if self.program.is_constant(value) { self.value(value) } else { vec![UNKNOWN; size] };
        };
        let address = match (&self.stack, self.case.pointee(value).map(Slot::Client)) {
            (Some(stack), Some(slot)) => {
                let place = stack.frame.access(slot, self.is_framed).map(|access| access.address);
                place.or(stack.frame.slot(slot)).and_then(|place| self.cpu.address(place))
            }
            _ => self.is_framed.then_some(meant),
        };
        address.map_or(vec![UNKNOWN; size], |address| bytes::of_address(address, size))
    }

    fn note(&mut self, event: &'static str) {
        *self.seen.entry(event).or_default() += 1;
    }
}
