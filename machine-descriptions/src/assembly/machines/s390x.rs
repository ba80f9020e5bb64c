//! IBM Z in 64-bit mode. Addresses are made with `lay` and `la`, which leave the condition code alone.

use core::fmt::{self, Display};

use regdefs::{Address, JoinedAction, JoinedStep, Machine, Piece, Reg};

use crate::assembly::offsets::Adder;
use crate::assembly::output::at;
use crate::assembly::{Direction, Result, Syntax};
use crate::s390x::{MACHINE, WORDS, kind, registers as r};

/// The syntax of [`s390x`](crate::s390x).
pub const S390X: &dyn Syntax<WORDS> = &SystemZ;

type Output<'a> = crate::assembly::Output<'a, WORDS>;

struct SystemZ;

const ADDER: Adder<WORDS> = Adder {
    reach: 1 << 19,
    add_immediate: |out, to, from, bytes| {
        emit!(out, "la{} %{}, {bytes}(%{})", long_form(bytes), out.name(to), out.name(from))
    },
    add_register: |out, to, from, by| {
        emit!(out, "la %{}, 0(%{},%{})", out.name(to), out.name(by), out.name(from))
    },
};

impl Syntax<WORDS> for SystemZ {
    fn machine(&self) -> Machine<WORDS> {
        MACHINE
    }

    fn copy(&self, out: &mut Output<'_>, to: Reg, from: Reg, piece: Piece) -> Result {
        let mnemonic = match (is_general(to), is_general(from)) {
            (true, true) => "lgr",
            (true, false) => "lgdr",
            (false, true) => "ldgr",
            (false, false) if piece.bits == 128 => "vlr",
            (false, false) => "ldr",
        };
        emit!(out, "{mnemonic} {}, {}", Name(to, piece.bits), Name(from, piece.bits))
    }

    fn access(&self, out: &mut Output<'_>, way: Direction, reg: Reg, at: Address, piece: Piece) -> Result {
        let y = long_form(at.offset.bytes);
        let (mnemonic, y) = match (is_general(reg), piece.bits) {
            (true, 8) => way.pick(("llgc", ""), ("stc", y)),
            (true, 16) => way.pick(("llgh", ""), ("sth", y)),
            (true, 32) => (way.pick("l", "st"), y),
            (true, _) => (way.pick("lg", "stg"), ""),
            (false, 32) => (way.pick("le", "ste"), y),
            (false, 64) => (way.pick("ld", "std"), y),
            (false, _) => (way.pick("vl", "vst"), ""),
        };
        emit!(out, "{mnemonic}{y} {}, {}(%{})", Name(reg, piece.bits), at.offset.bytes, out.name(at.base))
    }

    fn set_address(&self, out: &mut Output<'_>, to: Reg, address: Address) -> Result {
        let bytes = address.offset.bytes;
        if bytes == 0 {
            return emit!(out, "lgr %{}, %{}", out.name(to), out.name(address.base));
        }
        // In an address, r0 reads as zero.
        if address.base != r::R0 && (to != r::R0 || ADDER.is_short(bytes)) {
            return ADDER.set_address(out, to, address);
        }
        out.with_register(
            |reg| reg != to,
            address,
            |out, work, address| {
                self.set_address(out, work, at(address.base, 0))?;
                ADDER.set_address(out, work, at(work, address.offset.bytes))?;
                self.set_address(out, to, at(work, 0))
            },
        )
    }

    fn constant(&self, out: &mut Output<'_>, to: Reg, number: i64, bits: u32) -> Result<bool> {
        let name = Name(to, bits);
        match number {
            0 if !is_general(to) => emit!(out, "{} {name}", if bits == 128 { "vzero" } else { "lzdr" }),
            _ if !is_general(to) => return Ok(false),
            -0x8000..0x8000 => emit!(out, "lghi {name}, {number}"),
            -0x8000_0000..0x8000_0000 => emit!(out, "lgfi {name}, {number}"),
            _ => emit!(out, "llihf {name}, {}", (number >> 32) as u32; "iilf {name}, {}", number as u32),
        }
        .map(|()| true)
    }

    fn memory_operand(&self, out: &mut Output<'_>, address: Address) -> Result {
        write!(out, "{}(%{})", address.offset.bytes, out.name(address.base))
    }

    fn register_operand(&self, out: &mut Output<'_>, reg: Reg, bits: u32) -> Result {
        write!(out, "{}", Name(reg, bits))
    }

    fn jump(&self, out: &mut Output<'_>, label: &dyn Display) -> Result {
        emit!(out, "jg {label}")
    }

    fn call(&self, out: &mut Output<'_>, symbol: &dyn Display) -> Result {
        emit!(out, "brasl %r14, {symbol}@PLT")
    }

    fn return_instruction(&self) -> &'static str {
        "br %r14"
    }

    fn step(&self, out: &mut Output<'_>, step: &JoinedStep<'_>) -> Result<bool> {
        let (mnemonic, at) = match step.action {
            JoinedAction::Save { address, lowers: 0 } => ("stmg", address),
            JoinedAction::Restore { address, raises: 0 } => ("lmg", address),
            _ => return Ok(false),
        };
        let (Some(first), Some(last)) = (step.saves().next(), step.saves().last()) else { return Ok(false) };
        let [first, last, base] = [first.reg, last.reg, at.base].map(|reg| out.name(reg));
        emit!(out, "{mnemonic} %{first}, %{last}, {}(%{base})", at.offset.bytes).map(|()| true)
    }

    fn realign(&self, out: &mut Output<'_>, align: u32) -> Result {
        out.destroy(r::CC)?;
        emit!(out, "nilf %r15, {:#x}", align.wrapping_neg())
    }

    fn has_probe_loop(&self) -> bool {
        true
    }

    fn branch_if_above(&self, out: &mut Output<'_>, limit: Reg, label: &dyn Display) -> Result {
        emit!(out, "clgrjh %r15, %{}, {label}", out.name(limit))
    }
}

fn is_general(reg: Reg) -> bool {
    reg.to::<kind::Gpr>().is_some()
}

/// What a mnemonic ends in if its displacement needs twenty bits.
fn long_form(bytes: i64) -> &'static str {
    if (0..4096).contains(&bytes) { "" } else { "y" }
}

/// A register that holds so many bits. Only a whole vector goes by its view.
#[derive(Clone, Copy)]
struct Name(Reg, u32);

impl Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(reg, bits) = *self;
        f.write_str("%")?;
        f.write_str(MACHINE.printed(if bits == 128 { reg } else { Reg::from_index(reg.index()) }))
    }
}
