//! 64-bit LoongArch.

use core::fmt::Display;

use regdefs::{Address, Machine, Piece, Reg};

use crate::assembly::offsets::Adder;
use crate::assembly::{Direction, Result, Syntax};
use crate::loongarch::{MACHINE, WORDS, kind};

/// The syntax of [`loongarch`](crate::loongarch).
pub const LOONGARCH: &dyn Syntax<WORDS> = &Loongson;

type Output<'a> = crate::assembly::Output<'a, WORDS>;

struct Loongson;

const ADDER: Adder<WORDS> = Adder {
    reach: 2048,
    add_immediate: |out, to, from, bytes| {
        emit!(out, "addi.d ${}, ${}, {bytes}", out.name(to), out.name(from))
    },
    add_register: |out, to, from, by| {
        emit!(out, "add.d ${}, ${}, ${}", out.name(to), out.name(from), out.name(by))
    },
};

impl Syntax<WORDS> for Loongson {
    fn machine(&self) -> Machine<WORDS> {
        MACHINE
    }

    fn copy(&self, out: &mut Output<'_>, to: Reg, from: Reg, piece: Piece) -> Result {
        let mnemonic = match (is_float(to), is_float(from), piece.bits) {
            _ if to.to::<kind::Condition>().is_some() => "movgr2cf",
            _ if from.to::<kind::Condition>().is_some() => "movcf2gr",
            (false, false, _) => "move",
            (true, true, 32) => "fmov.s",
            (true, true, _) => "fmov.d",
            (true, false, 32) => "movgr2fr.w",
            (true, false, _) => "movgr2fr.d",
            (false, true, 32) => "movfr2gr.s",
            (false, true, _) => "movfr2gr.d",
        };
        emit!(out, "{mnemonic} ${}, ${}", out.name(to), out.name(from))
    }

    fn access(&self, out: &mut Output<'_>, way: Direction, reg: Reg, at: Address, piece: Piece) -> Result {
        let (bank, size) = match (is_float(reg), piece.bits) {
            (true, 32) => ("f", 's'),
            (true, _) => ("f", 'd'),
            (false, bits) => ("", ['b', 'h', 'w', 'd'][bits.clamp(8, 64).ilog2() as usize - 3]),
        };
        let [name, base] = [reg, at.base].map(|reg| out.name(reg));
        emit!(out, "{bank}{}.{size} ${name}, ${base}, {}", way.pick("ld", "st"), at.offset.bytes)
    }

    fn set_address(&self, out: &mut Output<'_>, to: Reg, address: Address) -> Result {
        ADDER.set_address(out, to, address)
    }

    fn constant(&self, out: &mut Output<'_>, to: Reg, number: i64, bits: u32) -> Result<bool> {
        match to.to::<kind::Gpr>() {
            // A condition is 0 or 1, and has no sign.
            Some(_) => emit!(out, "li.d ${}, {}", out.name(to), if bits == 1 { number & 1 } else { number }),
            None if number == 0 && is_float(to) => emit!(out, "movgr2fr.d ${}, $zero", out.name(to)),
            None => return Ok(false),
        }
        .map(|()| true)
    }

    fn memory_operand(&self, out: &mut Output<'_>, address: Address) -> Result {
        write!(out, "${}, {}", out.name(address.base), address.offset.bytes)
    }

    fn register_operand(&self, out: &mut Output<'_>, reg: Reg, _: u32) -> Result {
        out.text("$")?;
        out.text(out.name(reg))
    }

    fn jump(&self, out: &mut Output<'_>, label: &dyn Display) -> Result {
        emit!(out, "b {label}")
    }

    fn call(&self, out: &mut Output<'_>, symbol: &dyn Display) -> Result {
        emit!(out, "bl %plt({symbol})")
    }

    fn return_instruction(&self) -> &'static str {
        "jr $ra"
    }

    fn realign(&self, out: &mut Output<'_>, align: u32) -> Result {
        emit!(out, "bstrins.d $sp, $zero, {}, 0", align.ilog2() - 1)
    }

    fn has_probe_loop(&self) -> bool {
        true
    }

    fn branch_if_above(&self, out: &mut Output<'_>, limit: Reg, label: &dyn Display) -> Result {
        emit!(out, "bltu ${}, $sp, {label}", out.name(limit))
    }
}

fn is_float(reg: Reg) -> bool {
    reg.to::<kind::Fpr>().is_some()
}
