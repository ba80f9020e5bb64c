//! Goes through a listing, and writes each code in the usual way unless the client does.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use regdefs::{
    AbiOp, Block, Code, FrameStep, Function, Inst, JoinedStep, Label, Listing, Lowered, Operand, Place, Reg,
    RegSet, Site, Slot, Value,
};

use super::names::{self, Symbol};
use super::output::at;
use super::unwind::Tables;
use super::{Direction, Error, Output, Result};

/// A function that is being written. See [`Writer::function_with`](super::Writer::function_with).
pub struct Body<'a, 'l, F, const W: usize> {
    pub(super) out: Output<'a, W>,
    pub(super) listing: &'a Listing<'l, F>,
    /// The code whose turn it is.
    pub(super) current: Code<'l>,
    /// The return or tail call to which the current steps lead.
    exit: Option<Inst>,
    /// The last step before that, which waits to see whether one instruction can do both.
    held: Option<JoinedStep<'l>>,
    /// Where the current branch goes, and whether its template has named each place.
    pub(super) targets: Vec<(Label, bool)>,
    /// The instruction that makes each constant, found when one without bits must first be made again.
    makers: Option<BTreeMap<u32, Inst>>,
    /// The registers that the function uses, if the syntax must tidy up after any of them.
    untidy: Option<RegSet<W>>,
}

#[allow(clippy::missing_errors_doc)]
impl<'a, 'l, F: Function, const W: usize> Body<'a, 'l, F, W> {
    pub(super) fn new(mut out: Output<'a, W>, listing: &'a Listing<'l, F>) -> Self {
        out.scratch = listing.frame().address_register;
        let wanted = out.syntax.needs_tidying();
        let used = listing.allocation().used();
        let untidy = used.iter().any(|&reg| wanted.touches(reg)).then(|| RegSet::of(used));
        let current = Code::Prologue(&[]);
        Self { out, listing, current, exit: None, held: None, targets: Vec::new(), makers: None, untidy }
    }

    pub(super) fn write_all(mut self, mut write: impl FnMut(&mut Self, Code<'l>) -> Result) -> Result {
        let function = self.listing.function();
        let mut rest = self.listing.iter();
        for (code, live) in self.listing.with_live(self.out.target()) {
            let next_inst = rest.clone();
            rest.next();
            self.current = code;
            self.out.live = live;
            self.prepare(code, rest.clone())
                .and_then(|()| write(&mut self, code))
                .map_err(|error| error.at(site_of(next_inst)))?;
        }
        self.release_step()?;
        // Windows looks up the return address as it is, so that must lie within the function.
        if let (Tables::Windows(_), Code::Inst { inst, .. }) = (self.out.tables, self.current)
            && function.call(inst).is_some()
        {
            emit!(self.out, "nop")?;
        }
        self.out.end_function()
    }

    /// Looks ahead from the first step of an exit, and tidies up before that or before a call.
    #[inline]
    fn prepare(&mut self, code: Code<'l>, mut rest: impl Iterator<Item = Code<'l>>) -> Result {
        let function = self.listing.function();
        let leaving = match code {
            Code::Epilogue(_) | Code::Step(_) if self.exit.is_none() => {
                self.exit = match rest.find(|code| !matches!(code, Code::Step(_) | Code::Unwind(_))) {
                    Some(Code::Inst { inst, .. }) if function.is_terminator(inst) && is_exit_step(code) => {
                        Some(inst)
                    }
                    _ => None,
                };
                self.exit
            }
            Code::Label(_) => {
                self.release_step()?;
                self.exit = None;
                None
            }
            _ if self.untidy.is_none() || self.exit.is_some() => None,
            Code::Inst { inst, .. } if function.is_terminator(inst) => Some(inst),
            Code::Inst { inst, .. } | Code::Branch { inst, .. } => function.call(inst).map(|_| inst),
            _ => None,
        };
        let Some((inst, used)) = leaving.zip(self.untidy) else { return Ok(()) };
        let inputs = self.registers_of(inst, |operand| operand.reads());
        self.out.syntax.before_leaving(&mut self.out, used, inputs)
    }

    /// Writes a code in the usual way. For an instruction, that is with its name as its [template](Self::template).
    /// The entry has no code, and a copy needs no template.
    pub fn write(&mut self, code: Code<'l>) -> Result {
        let function = self.listing.function();
        match code {
            Code::Inst { inst, .. } if function.is_entry(inst) => Ok(()),
            Code::Inst { inst, framed } if function.is_copy(inst) => self.kept_copy(inst, framed),
            Code::Inst { inst, .. } | Code::Branch { inst, .. } => self.template(function.inst_name(inst)),
            Code::Label(label) => self.out.place(&self.out.label(label)),
            Code::Jump(label) => self.jump(label),
            Code::Unwind(rule) => self.output()?.rule(rule),
            Code::Prologue(steps) => {
                self.find_idle(self.entry_after_prologue());
                self.out.prologue(steps)
            }
            Code::Epilogue(steps) => {
                self.find_idle(self.exit);
                self.held = self.out.epilogue(steps, self.exit.is_some())?;
                Ok(())
            }
            Code::Step(step) => {
                self.release_step()?;
                self.find_idle(self.exit);
                self.held = FrameStep::joined(core::slice::from_ref(step)).next();
                if self.exit.is_none() { self.release_step() } else { Ok(()) }
            }
            Code::Move { .. } | Code::Load { .. } | Code::Store { .. } => self.out.edit(code),
            Code::Remat { value, to } => self.remake(value, to),
        }
    }

    /// Writes the current instruction, which [`Calls`](regdefs::Calls) made. A call and a tail call are refused,
    /// since only the client knows where they go: use [`call`](Self::call) or a template.
    pub fn abi_op(&mut self, op: AbiOp) -> Result {
        let (Code::Inst { inst, framed } | Code::Branch { inst, framed, .. }) = self.current else {
            return Err(Error::new("the current code is no instruction"));
        };
        let operand = |position| self.in_register(inst, position);
        match op {
            AbiOp::Entry { .. } => Ok(()),
            AbiOp::Return => self.ret(),
            AbiOp::Copy => self.kept_copy(inst, framed),
            AbiOp::Count(count) => {
                let (value, to) = operand(0)?;
                self.out.constant(value.ty, to, count.into())
            }
            AbiOp::Address(slot) => {
                let (_, to) = operand(0)?;
                let address = self.slot(Slot::Client(slot), framed)?.address;
                self.out.set_address(to, address)
            }
            AbiOp::Load(bytes) | AbiOp::Store(bytes) => {
                let way = if matches!(op, AbiOp::Load(_)) { Direction::Load } else { Direction::Store };
                let (value, reg) = operand(0)?;
                let (_, base) = operand(1)?;
                self.out.access(way, value.ty, reg, at(base, bytes.into()))
            }
            AbiOp::Split | AbiOp::Join => self.split_or_join(inst, op == AbiOp::Split),
            AbiOp::Call { .. } | AbiOp::TailCall { .. } => {
                Err(Error::new("a call needs the name of its callee"))
            }
        }
    }

    /// Writes the current instruction as a call to a symbol.
    pub fn call(&mut self, symbol: &str) -> Result {
        names::check_symbol(symbol)?;
        let out = self.output()?;
        out.syntax.call(out, &Symbol(symbol))?;
        self.find_targets();
        self.fall_through()
    }

    /// Where to write text and single instructions of your own.
    pub fn output(&mut self) -> Result<&mut Output<'a, W>> {
        self.release_step()?;
        Ok(&mut self.out)
    }

    pub(super) fn ret(&mut self) -> Result {
        if let Some(step) = self.held.take() {
            if self.out.step_and_return(&step)? {
                return Ok(());
            }
            self.out.step(&step)?;
        }
        self.out.instruction(format_args!("{}", self.out.syntax.return_instruction()))
    }

    pub(super) fn jump(&mut self, label: Label) -> Result {
        let label = self.out.label(label);
        self.out.syntax.jump(&mut self.out, &label)
    }

    #[inline]
    pub(super) fn release_step(&mut self) -> Result {
        match self.held.take() {
            Some(step) => self.out.step(&step),
            None => Ok(()),
        }
    }

    fn remake(&mut self, value: Value, to: Reg) -> Result {
        if let Some(access) = self.listing.address(value, to) {
            return self.out.set_address(to, access.address);
        }
        let function = self.listing.function();
        if let Some(bits) = function.constant_bits(value) {
            return self.out.constant(value.ty, to, bits);
        }
        let maker = self.makers.get_or_insert_with(|| makers(function)).get(&value.index).copied();
        let Some(maker) = maker else {
            return Err(Error::new(format_args!(
                "the constant %{} must be made here, but has neither bits nor an instruction that only makes it",
                value.index
            )));
        };
        let target = self.out.target();
        let lowered = self.current.lowered(target, self.out.live).next();
        let destroyed = self.registers_of(maker, |operand| operand.value.is_none()) | self.clobbers(maker);
        if matches!(lowered, Some(Lowered::Remat { spares: true, .. }))
            || !destroyed.is_disjoint(self.out.live)
        {
            return Err(Error::new(format_args!(
                "the instruction that makes %{} would destroy live flags here; give the constant's bits",
                value.index
            )));
        }
        self.template(function.inst_name(maker))
    }

    /// Tells the output which registers hold nothing at an entry or an exit, or else anywhere in the function.
    fn find_idle(&mut self, beside: Option<Inst>) {
        let target = self.out.target();
        let frame = self.listing.frame();
        let busy = match beside {
            Some(inst) => self.registers_of(inst, |_| true),
            None => {
                RegSet::of(self.listing.allocation().used())
                    | RegSet::of(target.args())
                    | RegSet::of(target.returns())
            }
        };
        let pointers = RegSet::from_iter(frame.base_pointer.into_iter().chain(target.return_address()));
        self.out.idle = (target.allocatable() & target.call_used()) - busy - pointers;
    }

    /// The instruction that receives the arguments, if the prologue precedes it.
    fn entry_after_prologue(&self) -> Option<Inst> {
        let function = self.listing.function();
        let is_first = self.listing.frame().save_block(self.listing.allocation()) == function.entry();
        function.insts(function.entry()).next().filter(|&first| is_first && function.is_entry(first))
    }

    /// The registers of those of an instruction's operands that are `wanted`.
    pub(super) fn registers_of(&self, inst: Inst, wanted: impl Fn(&Operand) -> bool) -> RegSet<W> {
        let mut all = RegSet::EMPTY;
        for (operand, &place) in
            self.listing.function().operands(inst).zip(self.listing.allocation().places(inst))
        {
            let (Place::Reg(start), true) = (place, wanted(&operand)) else { continue };
            let span = match (operand.value, operand.part_offset()) {
                (Some(value), None) => self.out.target().span(value.ty, start),
                (Some(_), Some(_)) => operand.part_span().into(),
                (None, _) => start.count(),
            };
            (start.index()..start.index() + span).for_each(|index| all.insert(Reg::from_index(index)));
        }
        all
    }

    pub(super) fn clobbers(&self, inst: Inst) -> RegSet<W> {
        let words = self.listing.function().clobbers(inst);
        RegSet::from_words(core::array::from_fn(|word| words.as_ref().get(word).copied().unwrap_or(0)))
    }

    pub(super) fn in_register(&self, inst: Inst, position: usize) -> Result<(Value, Reg)> {
        let value = self.listing.function().operands(inst).nth(position).and_then(|operand| operand.value);
        match (value, self.listing.allocation().place(inst, position)) {
            (Some(value), Some(Place::Reg(reg))) => Ok((value, reg)),
            _ => Err(Error::new("it must be a value in a register").at(Site::Operand(inst, position))),
        }
    }

    pub(super) fn slot(&self, slot: Slot, framed: bool) -> Result<regdefs::SlotAccess> {
        self.listing
            .frame()
            .access(slot, framed)
            .ok_or_else(|| Error::new("it names a slot that does not exist here"))
    }
}

/// A step that follows a call lowers the stack pointer, and belongs to no exit.
fn is_exit_step(code: Code<'_>) -> bool {
    match code {
        Code::Step(step) => matches!(step.action, regdefs::FrameAction::PopArguments(_)),
        _ => true,
    }
}

/// The instruction that the first of these codes is, or that it precedes if it is an edit.
#[cold]
fn site_of<'l>(mut codes: impl Iterator<Item = Code<'l>>) -> Site {
    let site = codes.find_map(|code| match code {
        Code::Inst { inst, .. } | Code::Branch { inst, .. } => Some(Site::Inst(inst)),
        Code::Prologue(_) | Code::Epilogue(_) => Some(Site::Function),
        _ => None,
    });
    site.unwrap_or(Site::Function)
}

/// The instructions whose first operand is a constant that they write whole, and which read nothing.
fn makers(function: &impl Function) -> BTreeMap<u32, Inst> {
    let insts = (0..function.block_count() as u32).flat_map(|block| function.insts(Block(block)));
    let made = |inst| {
        let mut operands = function.operands(inst);
        let first = operands.next().filter(|first| !first.reads() && first.part_offset().is_none())?;
        let value = first.value.filter(|&value| function.constant(value).is_some())?;
        let is_plain =
            !function.is_entry(inst) && !function.is_terminator(inst) && function.call(inst).is_none();
        let is_free = first.constraint == regdefs::Constraint::Default
            || matches!(first.constraint, regdefs::Constraint::Class(class) if Some(class) == function.constant(value));
        let has_no_others = operands.all(|other| other.value.is_none() && !other.reads());
        (is_plain && is_free && has_no_others).then_some((value.index, inst))
    };
    insts.filter_map(made).collect()
}
