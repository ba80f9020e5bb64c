//! What a machine must say of its assembly language.

use core::fmt::Display;

use regdefs::{Address, Frame, JoinedStep, Machine, Offset, Piece, Reg, RegSet, Target};

use super::{Error, Format, Output, Result};

/// Which way a value goes between a register and memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Into the register.
    Load,
    /// Into memory.
    Store,
}

impl Direction {
    /// The one of two things that goes with this direction.
    pub fn pick<T>(self, load: T, store: T) -> T {
        if self == Self::Load { load } else { store }
    }
}

/// How one machine spells the instructions that the allocator and the frame ask for.
///
/// Implement the first nine methods for a machine of your own. The others have defaults that are built on those.
///
/// A method writes no register but its destination, [`Output::scratch`] and what [`Output::may_destroy`] allows,
/// unless it puts that back. After an instruction that moves the stack pointer by a known amount, it calls
/// [`Output::stack_moved`], which keeps the unwind table right between the instructions of one step.
#[allow(unused_variables, clippy::missing_errors_doc)]
pub trait Syntax<const W: usize> {
    /// The machine that it is for.
    fn machine(&self) -> Machine<W>;

    /// Copies one piece of a value between registers.
    fn copy(&self, out: &mut Output<'_, W>, to: Reg, from: Reg, piece: Piece) -> Result;

    /// Loads or stores one piece of a value, at an address that is within reach.
    fn access(&self, out: &mut Output<'_, W>, way: Direction, reg: Reg, at: Address, piece: Piece) -> Result;

    /// Sets a register to an address at any distance. It may be the stack pointer, or the address's own base.
    fn set_address(&self, out: &mut Output<'_, W>, to: Reg, address: Address) -> Result;

    /// Sets the low `bits` of what one load would fill to a number, which is sign-extended from them. For a register that takes
    /// no constant it writes nothing and gives `false`, and the number then comes by way of an address register.
    fn constant(&self, out: &mut Output<'_, W>, to: Reg, number: i64, bits: u32) -> Result<bool>;

    /// Spells an address as an operand, with [`Output::text`].
    fn memory_operand(&self, out: &mut Output<'_, W>, address: Address) -> Result;

    /// Jumps to a label.
    fn jump(&self, out: &mut Output<'_, W>, label: &dyn Display) -> Result;

    /// Calls a symbol.
    fn call(&self, out: &mut Output<'_, W>, symbol: &dyn Display) -> Result;

    /// The instruction that returns.
    fn return_instruction(&self) -> &'static str;

    /// Spells a register or view as an operand that has so many bits. By default, with its printed name.
    fn register_operand(&self, out: &mut Output<'_, W>, reg: Reg, bits: u32) -> Result {
        out.text(out.name(reg))
    }

    /// What an operand goes by if its template names no kind, given the narrowest view that holds it and the
    /// registers that its instruction allows. By default, that view.
    fn usual_view(&self, view: Reg, allowed: RegSet<W>) -> Reg {
        view
    }

    /// What precedes a number that is an operand, such as `#`.
    fn immediate_prefix(&self) -> &'static str {
        ""
    }

    /// The usual object format.
    fn format(&self, target: &Target<W>) -> Format {
        Format::Elf
    }

    /// The directives at the top of a file, such as those that choose an instruction set.
    fn start_file(&self, out: &mut Output<'_, W>) -> Result {
        Ok(())
    }

    /// The directives before a function's label. By default, its alignment to four bytes.
    fn before_function(&self, out: &mut Output<'_, W>) -> Result {
        out.directive(format_args!(".p2align 2"))
    }

    /// What follows the function's label and precedes its prologue.
    fn start_function(&self, out: &mut Output<'_, W>, frame: &Frame) -> Result {
        Ok(())
    }

    /// What follows its last instruction.
    fn end_function(&self, out: &mut Output<'_, W>) -> Result {
        Ok(())
    }

    /// Pushes a register, or each of a run. By default the stack pointer moves, and a store follows.
    fn push(&self, out: &mut Output<'_, W>, reg: Reg) -> Result {
        out.push_into(reg, out.target().present_bits(reg) / 8)
    }

    /// Undoes a push.
    fn pop(&self, out: &mut Output<'_, W>, reg: Reg) -> Result {
        out.pop_from(reg, out.target().present_bits(reg) / 8)
    }

    /// Writes a step of the frame in a way of its own, and gives `true`. Otherwise each of the step's parts is
    /// written by [`Output::frame_action`]. Either way the caller writes the step's DWARF rules.
    fn step(&self, out: &mut Output<'_, W>, step: &JoinedStep<'_>) -> Result<bool> {
        Ok(false)
    }

    /// Writes the last step before a return and that return as one, and gives `true`, if the machine can.
    fn step_and_return(&self, out: &mut Output<'_, W>, step: &JoinedStep<'_>) -> Result<bool> {
        Ok(false)
    }

    /// Rounds the stack pointer down to a multiple of a power of two.
    fn realign(&self, out: &mut Output<'_, W>, align: u32) -> Result {
        Err(Error::new("the frame must be realigned, and this syntax has no way to do that"))
    }

    /// Touches the stack below the stack pointer. By default with [`touch`](Self::touch), in a loop if the depth is
    /// more than a few pages and the machine has [`branch_if_above`](Self::branch_if_above).
    fn probe(&self, out: &mut Output<'_, W>, depth: Offset, interval: u32) -> Result {
        out.probe_by_touching(depth, interval)
    }

    /// Reads the memory at an address, and writes nothing but the scratch register, which may be the base.
    fn touch(&self, out: &mut Output<'_, W>, address: Address) -> Result {
        let scratch = out.scratch()?;
        out.access(Direction::Load, out.target().pointer_type(), scratch, address)
    }

    /// Whether [`branch_if_above`](Self::branch_if_above) is implemented.
    fn has_probe_loop(&self) -> bool {
        false
    }

    /// Jumps to a label if the stack pointer is above a limit.
    fn branch_if_above(&self, out: &mut Output<'_, W>, limit: Reg, label: &dyn Display) -> Result {
        Err(Error::new("this syntax has no conditional branch for a loop of probes"))
    }

    /// Tidies up before a call or a return, given the registers that the function uses and those that hold the
    /// instruction's inputs. The x87's stack must be emptied there.
    fn before_leaving(&self, out: &mut Output<'_, W>, used: RegSet<W>, inputs: RegSet<W>) -> Result {
        Ok(())
    }

    /// The registers for whose sake [`before_leaving`](Self::before_leaving) is called, if a function uses one.
    fn needs_tidying(&self) -> RegSet<W> {
        RegSet::EMPTY
    }

    /// For scalable offsets in unwind rules: the DWARF number of a register that measures the scalable registers,
    /// and its value when they have their least width.
    fn vector_length(&self) -> Option<(u16, i64)> {
        None
    }
}
