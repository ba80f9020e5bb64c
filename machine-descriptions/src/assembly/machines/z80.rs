//! The Z80, with documented instructions only. It has no unwind tables.

use core::fmt::Display;

use regdefs::{Address, Machine, Piece, Reg};

use crate::assembly::output::at;
use crate::assembly::{Direction, Format, Result, Syntax};
use crate::z80::{MACHINE, Target, WORDS, kind, registers as r};

/// The syntax of [`z80`](crate::z80).
pub const Z80: &dyn Syntax<WORDS> = &Zilog;

type Output<'a> = crate::assembly::Output<'a, WORDS>;

struct Zilog;

/// Up to so many steps of one are shorter than an addition.
const SHORT_MOVE: i64 = 6;

impl Syntax<WORDS> for Zilog {
    fn machine(&self) -> Machine<WORDS> {
        MACHINE
    }

    fn copy(&self, out: &mut Output<'_>, to: Reg, from: Reg, piece: Piece) -> Result {
        let [to, from] = [to, from].map(|reg| out.name(reg));
        if piece.bits == 16 { emit!(out, "push {from}"; "pop {to}") } else { emit!(out, "ld {to}, {from}") }
    }

    fn access(&self, out: &mut Output<'_>, way: Direction, reg: Reg, at: Address, piece: Piece) -> Result {
        let name = out.name(reg);
        let base = pointer(out, at.base)?;
        let bytes = at.offset.bytes;
        match way {
            Direction::Load if base == "hl" && bytes == 0 => emit!(out, "ld {name}, (hl)"),
            Direction::Store if base == "hl" && bytes == 0 => emit!(out, "ld (hl), {name}"),
            // The assembler would read any other base as a symbol.
            _ if !is_index(at.base) => Err(out.cannot_name(at.base)),
            Direction::Load => emit!(out, "ld {name}, ({base}{bytes:+})"),
            Direction::Store => emit!(out, "ld ({base}{bytes:+}), {name}"),
        }?;
        if piece.advances { emit!(out, "inc {base}") } else { Ok(()) }
    }

    fn set_address(&self, out: &mut Output<'_>, to: Reg, address: Address) -> Result {
        let name = pointer(out, to)?;
        let from = pointer(out, address.base)?;
        let bytes = address.offset.bytes;
        let is_short =
            bytes.abs() <= SHORT_MOVE || (name == "sp" && out.spare().is_none() && bytes.abs() < 256);
        if name == from && is_short {
            return (0..bytes.abs())
                .try_for_each(|_| emit!(out, "{} {name}", if bytes < 0 { "dec" } else { "inc" }));
        }
        if name == "sp" {
            let work = if bytes == 0 && can_add(address.base) { address.base } else { out.scratch()? };
            out.set_address(work, address)?;
            return emit!(out, "ld sp, {}", pointer(out, work)?);
        }
        if from != "sp" && from != name && bytes.abs() <= SHORT_MOVE {
            emit!(out, "push {from}"; "pop {name}")?;
            return self.set_address(out, to, at(to, bytes));
        }
        if !can_add(to) {
            emit!(out, "push hl")?;
            self.set_address(out, r::HL.any(), out.lowered_by(address, 2))?;
            return emit!(out, "ex (sp), hl"; "pop {name}");
        }
        let keeps_flags = !out.may_destroy(r::F);
        if keeps_flags {
            emit!(out, "push af")?;
        }
        if from == "sp" {
            emit!(out, "ld {name}, {}", (bytes + if keeps_flags { 2 } else { 0 }) as i16; "add {name}, sp")?;
        } else {
            if from != name {
                emit!(out, "push {from}"; "pop {name}")?;
            }
            emit!(out, "push de"; "ld de, {}", bytes as i16; "add {name}, de"; "pop de")?;
        }
        if keeps_flags { emit!(out, "pop af") } else { Ok(()) }
    }

    fn constant(&self, out: &mut Output<'_>, to: Reg, number: i64, _: u32) -> Result<bool> {
        emit!(out, "ld {}, {number}", out.name(to)).map(|()| true)
    }

    fn memory_operand(&self, out: &mut Output<'_>, Address { base, offset }: Address) -> Result {
        match (pointer(out, base)?, offset.bytes) {
            (name, bytes) if is_index(base) => write!(out, "({name}{bytes:+})"),
            (name, 0) => write!(out, "({name})"),
            _ => Err(out.cannot_name(base)),
        }
    }

    fn jump(&self, out: &mut Output<'_>, label: &dyn Display) -> Result {
        emit!(out, "jp {label}")
    }

    fn call(&self, out: &mut Output<'_>, symbol: &dyn Display) -> Result {
        emit!(out, "call {symbol}")
    }

    fn return_instruction(&self) -> &'static str {
        "ret"
    }

    fn format(&self, _: &Target) -> Format {
        Format::Coff
    }

    fn before_function(&self, _: &mut Output<'_>) -> Result {
        Ok(())
    }

    fn push(&self, out: &mut Output<'_>, reg: Reg) -> Result {
        emit!(out, "push {}", pointer(out, reg)?)
    }

    fn pop(&self, out: &mut Output<'_>, reg: Reg) -> Result {
        emit!(out, "pop {}", pointer(out, reg)?)
    }

    /// Only the accumulator can be masked, and only `hl` has bytes that it reaches.
    fn realign(&self, out: &mut Output<'_>, align: u32) -> Result {
        let work = out.scratch()?;
        let name = pointer(out, work)?;
        let [low, high] = (align.wrapping_neg() as u16).to_le_bytes();
        self.set_address(out, work, at(r::SP.any(), 0))?;
        emit!(out, "push af")?;
        if is_index(work) {
            emit!(out, "push {name}"; "ex (sp), hl")?;
        }
        emit!(out, "ld a, l"; "and {low}"; "ld l, a"; "ld a, h"; "and {high}"; "ld h, a")?;
        if is_index(work) {
            emit!(out, "ex (sp), hl"; "pop {name}")?;
        }
        emit!(out, "pop af"; "ld sp, {name}")
    }

    fn touch(&self, out: &mut Output<'_>, address: Address) -> Result {
        out.destroy(r::F)?;
        let work = out.scratch()?;
        self.set_address(out, work, address)?;
        emit!(out, "bit 0, ({})", pointer(out, work)?)
    }
}

fn is_index(reg: Reg) -> bool {
    reg.to::<kind::Index>().is_some()
}

fn can_add(reg: Reg) -> bool {
    is_index(reg) || reg.index() == r::HL.index()
}

fn pointer(out: &Output<'_>, reg: Reg) -> Result<&'static str> {
    if is_index(reg) { out.name_as::<kind::Index>(reg) } else { out.name_as::<kind::Pair>(reg) }
}
