//! The text being written, and what holds at its end.

use alloc::rc::Rc;
use alloc::vec::Vec;
use core::fmt::{self, Display};

use regdefs::{Address, Frame, Label, MachineKind, Offset, Reg, RegSet, Target};

use super::names::{self, Local, Qualified, Symbol};
use super::unwind::Tables;
use super::{Error, Format, Result, Syntax};

/// Where a [`Syntax`] writes, and what it may ask about the place that it writes for.
pub struct Output<'a, const W: usize> {
    pub(super) syntax: &'a dyn Syntax<W>,
    target: &'a Target<W>,
    sink: &'a mut dyn fmt::Write,
    format: Format,
    symbol: &'a str,
    label_prefix: Rc<str>,
    own_labels: u32,
    /// The numbers that wait to be placed after the code, each with its label.
    literals: Vec<(Qualified, i64)>,
    /// The registers without values, such as the flags, that are read later.
    pub(super) live: RegSet<W>,
    /// Whether a step of the frame is being written, rather than an edit.
    pub(super) is_in_step: bool,
    /// A register that holds nothing here.
    pub(super) scratch: Option<Reg>,
    /// During steps, the registers that need no save and hold nothing.
    pub(super) idle: RegSet<W>,
    /// The registers whose caller's values are in the frame, during a prologue or an epilogue.
    pub(super) saved: RegSet<W>,
    pub(super) tables: Tables,
}

#[allow(clippy::missing_errors_doc)]
impl<'a, const W: usize> Output<'a, W> {
    pub(super) fn new(
        syntax: &'a dyn Syntax<W>,
        target: &'a Target<W>,
        sink: &'a mut dyn fmt::Write,
        format: Format,
        symbol: &'a str,
    ) -> Self {
        Self {
            syntax,
            target,
            sink,
            format,
            symbol,
            label_prefix: names::label_prefix(symbol, format).into(),
            own_labels: 0,
            literals: Vec::new(),
            live: RegSet::EMPTY,
            is_in_step: false,
            scratch: None,
            idle: RegSet::EMPTY,
            saved: RegSet::EMPTY,
            tables: Tables::None,
        }
    }

    /// The target.
    pub fn target(&self) -> &'a Target<W> {
        self.target
    }

    /// The object format.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The function's symbol, in quotes if it needs them.
    pub fn symbol(&self) -> impl Display + use<'a, W> {
        Symbol(self.symbol)
    }

    /// The printed name of a register or view.
    pub fn name(&self, reg: Reg) -> &'static str {
        self.target.machine().printed(reg)
    }

    /// The printed name of the register or view of kind `K` that starts where this does.
    ///
    /// # Errors
    /// If there is none.
    pub fn name_as<K: MachineKind>(&self, reg: Reg) -> Result<&'static str> {
        reg.to::<K>().map(Reg::printed).ok_or_else(|| self.cannot_name(reg))
    }

    pub(super) fn cannot_name(&self, reg: Reg) -> Error {
        Error::new(format_args!(
            "the instruction that is needed cannot name `{}`",
            self.target.machine().name(reg)
        ))
    }

    /// Writes one instruction on a line of its own.
    ///
    /// # Errors
    /// If the sink fails, as for all that follows.
    pub fn instruction(&mut self, text: fmt::Arguments<'_>) -> Result {
        self.describe_last_instruction(true)?;
        self.directive(text)
    }

    /// Writes a line that is no instruction.
    pub fn directive(&mut self, text: fmt::Arguments<'_>) -> Result {
        self.sink.write_str("\t")?;
        self.sink.write_fmt(text)?;
        Ok(self.sink.write_str("\n")?)
    }

    /// Writes text as it is.
    pub fn text(&mut self, text: &str) -> Result {
        Ok(self.sink.write_str(text)?)
    }

    /// Lets `write!` do the same.
    pub fn write_fmt(&mut self, text: fmt::Arguments<'_>) -> Result {
        Ok(self.sink.write_fmt(text)?)
    }

    /// A local label that nothing else has.
    pub fn new_label(&mut self) -> impl Display + use<W> {
        self.own_label()
    }

    fn own_label(&mut self) -> Qualified {
        self.own_labels += 1;
        Qualified(self.label_prefix.clone(), Local::Own(self.own_labels))
    }

    /// The label of eight bytes that hold a number, and that follow the function.
    pub fn literal(&mut self, number: i64) -> impl Display + use<W> {
        let label = self.own_label();
        self.literals.push((label.clone(), number));
        label
    }

    /// Lets `load` read a number of 32 or 64 bits from a label close by, and jumps over it. For a load whose range
    /// is too short for a pool that several share.
    pub fn near_literal(
        &mut self,
        number: i64,
        bits: u32,
        load: impl FnOnce(&mut Self, &dyn Display) -> Result,
    ) -> Result {
        let [literal, after] = [self.own_label(), self.own_label()];
        load(self, &literal)?;
        self.syntax.jump(self, &after)?;
        match bits {
            ..=32 => writeln!(self, "\t.p2align 2\n{literal}:\n\t.long {:#x}", number as u32),
            _ => writeln!(self, "\t.p2align 2\n{literal}:\n\t.quad {number:#x}"),
        }?;
        self.place(&after)
    }

    pub(super) fn place_literals(&mut self) -> Result {
        let mut literals = core::mem::take(&mut self.literals).into_iter();
        literals.try_for_each(|(label, number)| writeln!(self, "\t.p2align 3\n{label}:\n\t.quad {number:#x}"))
    }

    /// The name of one of the listing's labels.
    pub fn label(&self, label: Label) -> impl Display + use<W> {
        Qualified(self.label_prefix.clone(), Local::Listed(label))
    }

    /// Puts a label here.
    pub fn place(&mut self, label: &dyn Display) -> Result {
        writeln!(self, "{label}:")
    }

    /// Says which registers without a value are read later. A listing does so before each of its codes.
    pub fn set_live(&mut self, live: RegSet<W>) {
        self.live = live;
    }

    /// Whether a register without a value, such as the flags, is read later.
    pub fn is_live<K>(&self, reg: Reg<K>) -> bool {
        self.live.touches(reg)
    }

    /// Whether code other than an edit's own instruction may destroy the flags: only in a step of the frame, and
    /// where they are not live.
    pub fn may_destroy<K>(&self, flags: Reg<K>) -> bool {
        self.is_in_step && !self.is_live(flags)
    }

    /// Says that what follows destroys the flags, for want of another way.
    ///
    /// # Errors
    /// If they are live.
    pub fn destroy<K>(&self, flags: Reg<K>) -> Result {
        match self.is_live(flags) {
            true => Err(Error::new(format_args!(
                "`{}` is live where the frame needs an instruction that destroys it",
                self.target.machine().name(flags.any())
            ))),
            false => Ok(()),
        }
    }

    /// A register as wide as an address that holds nothing here, if there is one.
    pub fn spare(&self) -> Option<Reg> {
        self.scratch
    }

    /// The same, where there is no other way.
    ///
    /// # Errors
    /// If there is none.
    pub fn scratch(&self) -> Result<Reg> {
        self.scratch.ok_or_else(|| {
            Error::new("a step of the frame needs a spare register; give the frame an `address_register`")
        })
    }

    /// In a step of the frame, the registers of any bank that need no save and are known to hold nothing.
    pub fn idle(&self) -> RegSet<W> {
        if self.is_in_step { self.idle } else { RegSet::EMPTY }
    }

    /// In a prologue or an epilogue, the registers whose caller's values are in the frame and which are not the
    /// base of any rule for unwinding. They hold nothing.
    pub fn saved(&self) -> RegSet<W> {
        let arguments = RegSet::of(self.target.args());
        let frame_pointer = self.target.frame_pointer().filter(|_| !self.tables.follows_stack_pointer());
        if self.is_in_step {
            self.saved - arguments - RegSet::from_iter(frame_pointer)
        } else {
            RegSet::EMPTY
        }
    }

    /// The stack pointer.
    ///
    /// # Errors
    /// If the machine has none.
    pub fn stack_pointer(&self) -> Result<Reg> {
        self.target.stack_pointer().ok_or_else(|| Error::new("the machine has no stack pointer"))
    }

    /// Whether this is the stack pointer.
    pub fn is_stack_pointer(&self, reg: Reg) -> bool {
        self.target.stack_pointer().is_some_and(|sp| sp.index() == reg.index())
    }

    /// The address so many bytes from the stack pointer.
    pub(super) fn on_stack(&self, bytes: i64) -> Result<Address> {
        Ok(at(self.stack_pointer()?, bytes))
    }

    pub(super) fn start_file(&mut self) -> Result {
        if self.format == Format::Elf {
            // Without it, linkers make the stack executable.
            self.directive(format_args!(".section .note.GNU-stack,\"\",%progbits"))?;
        }
        self.directive(format_args!(".text"))?;
        self.syntax.start_file(self)
    }

    pub(super) fn start_function(&mut self, frame: &Frame) -> Result {
        let symbol = self.symbol();
        self.syntax.before_function(self)?;
        match self.format {
            Format::Elf => writeln!(self, "\t.globl {symbol}\n\t.type {symbol}, %function\n{symbol}:")?,
            Format::Coff => writeln!(
                self,
                "\t.globl {symbol}\n\t.def {symbol}\n\t.scl 2\n\t.type 32\n\t.endef\n{symbol}:"
            )?,
            Format::MachO => writeln!(self, "\t.globl {symbol}\n{symbol}:")?,
        }
        self.start_tables(frame)?;
        self.syntax.start_function(self, frame)
    }

    pub(super) fn end_function(&mut self) -> Result {
        self.end_tables()?;
        self.syntax.end_function(self)?;
        if self.format == Format::Elf {
            self.directive(format_args!(".size {0}, .-{0}", self.symbol()))?;
        }
        self.place_literals()
    }
}

/// An address with no scalable part.
pub(super) fn at(base: Reg, bytes: i64) -> Address {
    Address { base, offset: fixed(bytes) }
}

pub(super) fn fixed(bytes: i64) -> Offset {
    Offset { bytes, scalable: 0 }
}
