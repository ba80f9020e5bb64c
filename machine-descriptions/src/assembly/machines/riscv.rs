//! RISC-V, whose vector loads and stores take no offset, and which has no flags.

use core::fmt::Display;

use regdefs::{Address, Machine, Offset, Piece, Reg};

use crate::assembly::offsets::Adder;
use crate::assembly::output::at;
use crate::assembly::{Direction, Error, Result, Syntax};
use crate::riscv::{MACHINE, WORDS, kind};

/// The syntax of [`riscv`](crate::riscv).
pub const RISCV: &dyn Syntax<WORDS> = &Riscv;

type Output<'a> = crate::assembly::Output<'a, WORDS>;

struct Riscv;

const ADDER: Adder<WORDS> = Adder {
    reach: 2048,
    add_immediate: |out, to, from, bytes| match bytes {
        0 => emit!(out, "mv {}, {}", out.name(to), out.name(from)),
        _ => emit!(out, "addi {}, {}, {bytes}", out.name(to), out.name(from)),
    },
    add_register: |out, to, from, by| {
        emit!(out, "add {}, {}, {}", out.name(to), out.name(from), out.name(by))
    },
};

impl Syntax<WORDS> for Riscv {
    fn machine(&self) -> Machine<WORDS> {
        MACHINE
    }

    fn copy(&self, out: &mut Output<'_>, to: Reg, from: Reg, piece: Piece) -> Result {
        let [to_name, from_name] = [to, from].map(|reg| out.name(reg));
        let size = size(piece.bits);
        match (is_float(to), is_float(from)) {
            _ if to.to::<kind::Vector>().is_some() => {
                // The move traps while `vtype` is invalid, as after a call. It is valid wherever it is live.
                if !piece.spares {
                    emit!(out, "vsetivli zero, 0, e8, m1, ta, ma")?;
                }
                emit!(out, "vmv{}r.v {to_name}, {from_name}", piece.span)
            }
            (true, true) => {
                emit!(out, "fmv.{} {to_name}, {from_name}", if piece.bits == 32 { 's' } else { 'd' })
            }
            (true, false) => emit!(out, "fmv.{size}.x {to_name}, {from_name}"),
            (false, true) => emit!(out, "fmv.x.{size} {to_name}, {from_name}"),
            (false, false) => emit!(out, "mv {to_name}, {from_name}"),
        }
    }

    fn access(&self, out: &mut Output<'_>, way: Direction, reg: Reg, at: Address, piece: Piece) -> Result {
        let [name, base] = [reg, at.base].map(|reg| out.name(reg));
        if reg.to::<kind::Vector>().is_none() {
            let bank = if is_float(reg) { "f" } else { "" };
            return emit!(
                out,
                "{bank}{}{} {name}, {}({base})",
                way.pick('l', 's'),
                size(piece.bits),
                at.offset.bytes
            );
        }
        match way {
            _ if at.offset != Offset::default() => Err(Error::new("a vector's address takes no offset")),
            Direction::Load => emit!(out, "vl{}re8.v {name}, ({base})", piece.span),
            Direction::Store => emit!(out, "vs{}r.v {name}, ({base})", piece.span),
        }
    }

    fn set_address(&self, out: &mut Output<'_>, to: Reg, address: Address) -> Result {
        let Address { base, offset: Offset { bytes, scalable } } = address;
        let is_sp = out.is_stack_pointer(to);
        if scalable == 0 {
            return ADDER.set_address(out, to, address);
        }
        if is_sp && to == base {
            for term in powers_of_two(scalable) {
                add_vectors(out, to, to, term, out.scratch()?)?;
                out.stack_moved(Offset { bytes: 0, scalable: term })?;
            }
            return out.set_address(to, at(to, bytes));
        }
        if is_sp {
            // The stack pointer must not pass above what is still needed on its way.
            let scratch = out.scratch()?;
            self.set_address(out, scratch, address)?;
            return emit!(out, "mv sp, {}", out.name(scratch));
        }
        if to != base && scalable.unsigned_abs().is_power_of_two() {
            add_vectors(out, to, base, scalable, to)?;
            return out.set_address(to, at(to, bytes));
        }
        out.set_address(to, at(base, bytes))?;
        out.with_register(
            |_| true,
            at(to, 0),
            |out, work, _| powers_of_two(scalable).try_for_each(|term| add_vectors(out, to, to, term, work)),
        )
    }

    fn constant(&self, out: &mut Output<'_>, to: Reg, number: i64, bits: u32) -> Result<bool> {
        let name = out.name(to);
        match to.to::<kind::Gpr>() {
            Some(_) => emit!(out, "li {name}, {number}"),
            None if is_float(to) && number == 0 && bits == 32 => emit!(out, "fmv.w.x {name}, zero"),
            None if is_float(to) && number == 0 => emit!(out, "fcvt.d.w {name}, zero"),
            None => return Ok(false),
        }
        .map(|()| true)
    }

    fn memory_operand(&self, out: &mut Output<'_>, address: Address) -> Result {
        match address.offset {
            Offset { bytes, scalable: 0 } => write!(out, "{bytes}({})", out.name(address.base)),
            _ => Err(Error::new("no instruction has an address with a scalable offset")),
        }
    }

    fn jump(&self, out: &mut Output<'_>, label: &dyn Display) -> Result {
        emit!(out, "j {label}")
    }

    fn call(&self, out: &mut Output<'_>, symbol: &dyn Display) -> Result {
        emit!(out, "call {symbol}")
    }

    fn return_instruction(&self) -> &'static str {
        "ret"
    }

    fn start_file(&self, out: &mut Output<'_>) -> Result {
        let target = out.target();
        let mut features = MACHINE.features().filter(|&feature| target.has_feature(feature));
        features.try_for_each(|it| out.directive(format_args!(".option arch, +{}", MACHINE.feature_name(it))))
    }

    fn realign(&self, out: &mut Output<'_>, align: u32) -> Result {
        if align <= 2048 {
            return emit!(out, "andi sp, sp, -{align}");
        }
        let scratch = out.name(out.scratch()?);
        emit!(out, "srli {scratch}, sp, {}", align.ilog2(); "slli sp, {scratch}, {}", align.ilog2())
    }

    fn has_probe_loop(&self) -> bool {
        true
    }

    fn branch_if_above(&self, out: &mut Output<'_>, limit: Reg, label: &dyn Display) -> Result {
        emit!(out, "bgtu sp, {}, {label}", out.name(limit))
    }

    fn vector_length(&self) -> Option<(u16, i64)> {
        // The psABI numbers the control registers from 4096, and `vlenb` is 0xc22.
        Some((4096 + 0xc22, 16))
    }
}

fn is_float(reg: Reg) -> bool {
    reg.to::<kind::Fpr>().is_some()
}

fn size(bits: u32) -> char {
    ['b', 'h', 'w', 'd'][bits.clamp(8, 64).ilog2() as usize - 3]
}

/// The terms of a number, each with its sign.
fn powers_of_two(number: i64) -> impl Iterator<Item = i64> {
    (0..i64::BITS - 1)
        .rev()
        .map(move |bit| (number.abs() & 1 << bit) * number.signum())
        .filter(|&term| term != 0)
}

/// Adds a scalable offset that is a power of two, which a shift of `vlenb` in `work` gives.
fn add_vectors(out: &mut Output<'_>, to: Reg, from: Reg, scalable: i64, work: Reg) -> Result {
    let [to, from, work] = [to, from, work].map(|reg| out.name(reg));
    emit!(out, "csrr {work}, vlenb")?;
    match scalable.abs().ilog2() {
        4 => Ok(()),
        bit @ ..4 => emit!(out, "srli {work}, {work}, {}", 4 - bit),
        bit => emit!(out, "slli {work}, {work}, {}", bit - 4),
    }?;
    emit!(out, "{} {to}, {from}, {work}", if scalable < 0 { "sub" } else { "add" })
}
