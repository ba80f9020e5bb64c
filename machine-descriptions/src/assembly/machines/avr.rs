//! AVR, whose stack pointer is in I/O space, and where all arithmetic on a pointer sets the flags.

use core::fmt::Display;

use regdefs::{Address, Machine, Piece, Reg};

use crate::assembly::output::{at, fixed};
use crate::assembly::{Direction, Error, Result, Syntax};
use crate::avr::{MACHINE, WORDS, kind, registers as r};

/// The syntax of [`avr`](crate::avr).
pub const AVR: &dyn Syntax<WORDS> = &Avr;

type Output<'a> = crate::assembly::Output<'a, WORDS>;

struct Avr;

const SPL: &str = "0x3d";
const SPH: &str = "0x3e";
const SREG: &str = "0x3f";

/// Up to so many bytes, pushes and pops are shorter than setting the stack pointer.
const SHORT_MOVE: i64 = 8;

impl Syntax<WORDS> for Avr {
    fn machine(&self) -> Machine<WORDS> {
        MACHINE
    }

    fn copy(&self, out: &mut Output<'_>, to: Reg, from: Reg, piece: Piece) -> Result {
        emit!(out, "mov{} r{}, r{}", if piece.span == 2 { "w" } else { "" }, to.index(), from.index())
    }

    fn access(&self, out: &mut Output<'_>, way: Direction, reg: Reg, at: Address, piece: Piece) -> Result {
        let base = out.name_as::<kind::Pair>(at.base)?;
        let reg = reg.index();
        let step = if piece.advances { "+" } else { "" };
        match (way, at.offset.bytes) {
            (Direction::Load, 0) => emit!(out, "ld r{reg}, {base}{step}"),
            (Direction::Store, 0) => emit!(out, "st {base}{step}, r{reg}"),
            (Direction::Load, bytes) => emit!(out, "ldd r{reg}, {base}{bytes:+}"),
            (Direction::Store, bytes) => emit!(out, "std {base}{bytes:+}, r{reg}"),
        }
    }

    fn set_address(&self, out: &mut Output<'_>, to: Reg, address: Address) -> Result {
        let Address { base, offset } = address;
        if out.is_stack_pointer(to) {
            return set_stack_pointer(out, address);
        }
        let low = to.index();
        // Only the upper registers take an immediate.
        if low < 16 && offset.bytes != 0 {
            return out.with_register(
                |_| true,
                address,
                |out, work, address| {
                    self.set_address(out, work, address)?;
                    emit!(out, "movw r{low}, r{}", work.index())
                },
            );
        }
        match base.index() {
            _ if out.is_stack_pointer(base) => emit!(out, "in r{low}, {SPL}"; "in r{}, {SPH}", low + 1),
            from if from != low => emit!(out, "movw r{low}, r{from}"),
            _ => Ok(()),
        }?;
        let [minus_low, minus_high] = (offset.bytes.wrapping_neg() as i16).to_le_bytes();
        let add = |out: &mut Output<'_>| match offset.bytes {
            bytes @ 1..64 if low >= 24 => emit!(out, "adiw r{low}, {bytes}"),
            bytes @ -63..=-1 if low >= 24 => emit!(out, "sbiw r{low}, {}", -bytes),
            _ => emit!(out, "subi r{low}, {minus_low}"; "sbci r{}, {minus_high}", low + 1),
        };
        match offset.bytes {
            0 => Ok(()),
            _ if out.may_destroy(r::SREG) => add(out),
            // An operand may have left a value in r0, as a multiplication does.
            _ => {
                self.push(out, r::R0.any())?;
                emit!(out, "in r0, {SREG}")?;
                add(out)?;
                emit!(out, "out {SREG}, r0")?;
                self.pop(out, r::R0.any())
            }
        }
    }

    fn constant(&self, out: &mut Output<'_>, to: Reg, number: i64, _: u32) -> Result<bool> {
        let byte = number as u8;
        match to.index() {
            to @ 16.. => emit!(out, "ldi r{to}, {byte}")?,
            to if byte == 0 => emit!(out, "mov r{to}, r1")?,
            to => {
                self.push(out, r::R31.any())?;
                emit!(out, "ldi r31, {byte}"; "mov r{to}, r31")?;
                self.pop(out, r::R31.any())?;
            }
        }
        Ok(true)
    }

    fn memory_operand(&self, out: &mut Output<'_>, Address { base, offset }: Address) -> Result {
        let name = out.name_as::<kind::Pair>(base)?;
        match offset.bytes {
            0 if base.index() == r::X.index() => out.text(name),
            bytes => write!(out, "{name}{bytes:+}"),
        }
    }

    /// A run goes by its first register, but a pointer by its letter.
    fn register_operand(&self, out: &mut Output<'_>, reg: Reg, _: u32) -> Result {
        match reg.is_view() && reg.index() < r::X.index() {
            true => write!(out, "r{}", reg.index()),
            false => out.text(out.name(reg)),
        }
    }

    fn jump(&self, out: &mut Output<'_>, label: &dyn Display) -> Result {
        emit!(out, "jmp {label}")
    }

    fn call(&self, out: &mut Output<'_>, symbol: &dyn Display) -> Result {
        emit!(out, "call {symbol}")
    }

    fn return_instruction(&self) -> &'static str {
        "ret"
    }

    /// Nothing unwinds on the chip, where a table that is loaded would only take flash.
    fn start_file(&self, out: &mut Output<'_>) -> Result {
        out.directive(format_args!(".cfi_sections .debug_frame"))
    }

    fn before_function(&self, out: &mut Output<'_>) -> Result {
        out.directive(format_args!(".p2align 1"))
    }

    /// The high byte goes first, so that a run lies in memory as a value does.
    fn push(&self, out: &mut Output<'_>, reg: Reg) -> Result {
        reg.registers().rev().try_for_each(|byte| {
            emit!(out, "push r{}", byte.index())?;
            out.stack_moved(fixed(-1))
        })
    }

    fn pop(&self, out: &mut Output<'_>, reg: Reg) -> Result {
        reg.registers().try_for_each(|byte| {
            emit!(out, "pop r{}", byte.index())?;
            out.stack_moved(fixed(1))
        })
    }

    fn realign(&self, out: &mut Output<'_>, align: u32) -> Result {
        out.destroy(r::SREG)?;
        let work = out.scratch()?;
        let [low, high] = (align.wrapping_neg() as u16).to_le_bytes();
        self.set_address(out, work, at(r::SP.any(), 1))?;
        emit!(out, "andi r{}, {low}", work.index(); "andi r{}, {high}", work.index() + 1)?;
        set_stack_pointer(out, at(work, -1))
    }

    fn touch(&self, out: &mut Output<'_>, address: Address) -> Result {
        let work = out.scratch()?;
        self.set_address(out, work, address)?;
        emit!(out, "ld r0, {}", out.name_as::<kind::Pair>(work)?)
    }
}

/// Only steps of the frame come here, where `r0` holds nothing.
fn set_stack_pointer(out: &mut Output<'_>, address: Address) -> Result {
    let bytes = address.offset.bytes;
    let moves_stack = out.is_stack_pointer(address.base);
    if moves_stack && (bytes.abs() <= SHORT_MOVE || (out.spare().is_none() && bytes.abs() < 256)) {
        let (mnemonic, by) = if bytes < 0 { ("push", -1) } else { ("pop", 1) };
        return (0..bytes.abs()).try_for_each(|_| {
            emit!(out, "{mnemonic} r0")?;
            out.stack_moved(fixed(by))
        });
    }
    let work = if bytes == 0 { address.base } else { out.scratch()? };
    if work.to::<kind::Pair>().is_none() {
        return Err(Error::new("the stack pointer can be set only from a pair"));
    }
    out.set_address(work, address)?;
    // An interrupt must not find half of it. The instruction after they are enabled again still runs first.
    let low = work.index();
    emit!(out, "in r0, {SREG}"; "cli"; "out {SPH}, r{}", low + 1; "out {SREG}, r0"; "out {SPL}, r{low}")?;
    if moves_stack { out.stack_moved(address.offset) } else { Ok(()) }
}
