//! 32-bit Arm in unified syntax: A32, Thumb-2, and the Thumb of ARMv6-M.
//!
//! No directive names an architecture, so the assembler's options choose that.

mod ehabi;
mod thumb1;

use core::fmt::{self, Display};

use regdefs::{Address, Frame, JoinedAction, JoinedStep, Machine, Piece, Reg};

use crate::arm::{MACHINE, RegSet, WORDS, features, kind, modes, registers as r};
use crate::assembly::output::fixed;
use crate::assembly::{Direction, Format, Result, Syntax};

/// The syntax of [`arm`](crate::arm).
pub const ARM: &dyn Syntax<WORDS> = &Arm;

type Output<'a> = crate::assembly::Output<'a, WORDS>;

struct Arm;

impl Syntax<WORDS> for Arm {
    fn machine(&self) -> Machine<WORDS> {
        MACHINE
    }

    fn copy(&self, out: &mut Output<'_>, to: Reg, from: Reg, piece: Piece) -> Result {
        let mnemonic = match (is_core(to), is_core(from), piece.bits) {
            (true, true, _) => "mov",
            (false, false, 32) => "vmov.f32",
            (false, false, 64) => "vmov.f64",
            _ => "vmov",
        };
        emit!(out, "{mnemonic} {}, {}", Whole(to), Whole(from))
    }

    fn access(&self, out: &mut Output<'_>, way: Direction, reg: Reg, at: Address, piece: Piece) -> Result {
        let bytes = at.offset.bytes;
        let (prefix, size) = match piece.bits {
            _ if !is_core(reg) => ("v", ""),
            // A slot of 16-bit Thumb is a whole word, for the addresses that no narrow access has.
            bits if is_thumb1(out) && (at.base == r::SP || bytes >= 4 * i64::from(bits)) => ("", ""),
            8 => ("", "b"),
            16 => ("", "h"),
            _ => ("", ""),
        };
        let base = out.name_as::<kind::Gpr>(at.base)?;
        emit!(out, "{prefix}{}{size} {}, [{base}, #{bytes}]", way.pick("ldr", "str"), out.name(reg))
    }

    fn set_address(&self, out: &mut Output<'_>, to: Reg, address: Address) -> Result {
        let name = out.name_as::<kind::Gpr>(to)?;
        let mut from = out.name_as::<kind::Gpr>(address.base)?;
        let bytes = address.offset.bytes;
        if bytes == 0 {
            return emit!(out, "mov {name}, {from}");
        }
        if is_thumb1(out) {
            return thumb1::set_address(out, to, address);
        }
        let is_thumb = out.target().mode() == modes::THUMB;
        let distance = bytes.unsigned_abs() as u32;
        let addends = || immediates(distance, is_thumb && distance < 4096);
        // Thumb cannot add into the stack pointer from elsewhere, and it must never pass above what is needed.
        if to == r::SP && address.base != r::SP && (is_thumb || addends().count() > 1) {
            let scratch = out.scratch()?;
            self.set_address(out, scratch, address)?;
            return emit!(out, "mov sp, {}", out.name(scratch));
        }
        for addend in addends() {
            emit!(out, "{} {name}, {from}, #{addend}", if bytes < 0 { "sub" } else { "add" })?;
            if to == r::SP && from == name {
                out.stack_moved(fixed(i64::from(addend) * bytes.signum()))?;
            }
            from = name;
        }
        Ok(())
    }

    fn constant(&self, out: &mut Output<'_>, to: Reg, number: i64, bits: u32) -> Result<bool> {
        let name = out.name(to);
        let word = number as u32;
        match out.target().mode() {
            _ if !is_core(to) => {
                out.near_literal(number, bits, |out, label| emit!(out, "vldr {name}, {label}"))?
            }
            modes::THUMB1 => return thumb1::constant(out, to, word),
            _ if word < 256 => emit!(out, "mov {name}, #{word}")?,
            _ if !word < 256 => emit!(out, "mvn {name}, #{}", !word)?,
            modes::THUMB if word >> 16 == 0 => emit!(out, "movw {name}, #{word}")?,
            modes::THUMB => emit!(out, "movw {name}, #{}", word & 0xffff; "movt {name}, #{}", word >> 16)?,
            // A32 has no `movw` before ARMv6T2.
            _ => {
                let mut parts = immediates(word, false);
                emit!(out, "mov {name}, #{}", parts.next().unwrap_or(0))?;
                parts.try_for_each(|part| emit!(out, "orr {name}, {name}, #{part}"))?;
            }
        }
        Ok(true)
    }

    fn memory_operand(&self, out: &mut Output<'_>, address: Address) -> Result {
        write!(out, "[{}, #{}]", out.name_as::<kind::Gpr>(address.base)?, address.offset.bytes)
    }

    /// A pair goes by its first register.
    fn register_operand(&self, out: &mut Output<'_>, reg: Reg, _: u32) -> Result {
        out.text(if is_core(reg) { out.name_as::<kind::Gpr>(reg)? } else { out.name(reg) })
    }

    fn immediate_prefix(&self) -> &'static str {
        "#"
    }

    fn jump(&self, out: &mut Output<'_>, label: &dyn Display) -> Result {
        emit!(out, "b {label}")
    }

    fn call(&self, out: &mut Output<'_>, symbol: &dyn Display) -> Result {
        emit!(out, "bl {symbol}")
    }

    fn return_instruction(&self) -> &'static str {
        "bx lr"
    }

    fn start_file(&self, out: &mut Output<'_>) -> Result {
        let target = out.target();
        out.directive(format_args!(".syntax unified"))?;
        out.directive(format_args!(".{}", if target.mode() == modes::ARM { "arm" } else { "thumb" }))?;
        let units = [
            (features::NEON, "neon"),
            (features::D32, "vfpv3"),
            (features::VFP, "vfpv3-d16"),
            (features::VFP_SP, "vfpv3xd"),
        ];
        if let Some((_, unit)) = units.iter().find(|unit| !is_thumb1(out) && target.has_feature(unit.0)) {
            out.directive(format_args!(".fpu {unit}"))?;
        }
        // Exceptions and backtraces go by Arm's own tables. DWARF's are for debuggers.
        if out.format() == Format::Elf {
            out.directive(format_args!(".cfi_sections .debug_frame"))
        } else {
            Ok(())
        }
    }

    fn before_function(&self, out: &mut Output<'_>) -> Result {
        out.directive(format_args!(".p2align 2"))?;
        if out.target().mode() == modes::ARM { Ok(()) } else { out.directive(format_args!(".thumb_func")) }
    }

    fn start_function(&self, out: &mut Output<'_>, frame: &Frame) -> Result {
        if out.format() == Format::Elf { ehabi::describe(out, frame) } else { Ok(()) }
    }

    fn end_function(&self, out: &mut Output<'_>) -> Result {
        if out.format() == Format::Elf { out.directive(format_args!(".fnend")) } else { Ok(()) }
    }

    fn push(&self, out: &mut Output<'_>, reg: Reg) -> Result {
        push_or_pop(out, Direction::Store, reg.into())
    }

    fn pop(&self, out: &mut Output<'_>, reg: Reg) -> Result {
        push_or_pop(out, Direction::Load, reg.into())
    }

    fn step(&self, out: &mut Output<'_>, step: &JoinedStep<'_>) -> Result<bool> {
        let regs = RegSet::from_iter(step.saves().map(|save| save.reg));
        let way = match step.action {
            JoinedAction::Save { lowers, .. } if lowers as usize == 4 * regs.len() => Direction::Store,
            JoinedAction::Restore { raises, .. } if raises as usize == 4 * regs.len() => Direction::Load,
            _ => return Ok(false),
        };
        push_or_pop(out, way, regs).map(|()| true)
    }

    fn step_and_return(&self, out: &mut Output<'_>, step: &JoinedStep<'_>) -> Result<bool> {
        let regs = RegSet::from_iter(step.saves().map(|save| save.reg));
        let is_pop =
            matches!(step.action, JoinedAction::Restore { raises, .. } if raises as usize == 4 * regs.len());
        let others = regs.without(r::LR);
        if !is_pop || !regs.contains(r::LR) || (is_thumb1(out) && !others.is_subset(thumb1::LOW)) {
            return Ok(false);
        }
        emit!(out, "pop {}", List(others.with(r::PC))).map(|()| true)
    }

    fn realign(&self, out: &mut Output<'_>, align: u32) -> Result {
        if out.target().mode() == modes::ARM && align <= 256 {
            return emit!(out, "bic sp, sp, #{}", align - 1);
        }
        let work = out.name(out.scratch()?);
        let bits = align.ilog2();
        let s = if is_thumb1(out) { out.destroy(r::APSR).map(|()| "s")? } else { "" };
        emit!(out, "mov {work}, sp"; "lsr{s} {work}, {work}, #{bits}"; "lsl{s} {work}, {work}, #{bits}"; "mov sp, {work}")
    }

    fn has_probe_loop(&self) -> bool {
        true
    }

    fn branch_if_above(&self, out: &mut Output<'_>, limit: Reg, label: &dyn Display) -> Result {
        out.destroy(r::APSR)?;
        emit!(out, "cmp sp, {}", out.name(limit); "bhi {label}")
    }
}

fn is_core(reg: Reg) -> bool {
    reg.to::<kind::Gpr>().is_some()
}

fn is_thumb1(out: &Output<'_>) -> bool {
    out.target().mode() == modes::THUMB1
}

/// A number as a sum of immediates, each of eight bits at an even position, unless it fits one as it is.
fn immediates(mut rest: u32, fits: bool) -> impl Iterator<Item = u32> {
    core::iter::from_fn(move || {
        let part = if fits || rest == 0 { rest } else { rest & 0xff << (rest.trailing_zeros() & !1) };
        rest -= part;
        (part != 0).then_some(part)
    })
}

fn push_or_pop(out: &mut Output<'_>, way: Direction, regs: RegSet) -> Result {
    let direct = thumb1::LOW | way.pick(RegSet::EMPTY, r::LR.into());
    if is_thumb1(out) && !regs.is_subset(direct) {
        return way.pick::<fn(&mut Output<'_>, RegSet) -> Result>(thumb1::pop, thumb1::push)(out, regs);
    }
    let prefix = if regs.iter().all(is_core) { "" } else { "v" };
    emit!(out, "{prefix}{} {}", way.pick("pop", "push"), List(regs))?;
    out.stack_moved(fixed(way.pick(4, -4) * regs.len() as i64))
}

/// A register or view, with both registers of a pair.
struct Whole(Reg);

impl Display for Whole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.registers().next_back().filter(|_| is_core(self.0) && self.0.count() == 2) {
            Some(high) => {
                write!(f, "{}, {}", MACHINE.printed(Reg::from_index(self.0.index())), MACHINE.printed(high))
            }
            None => f.write_str(MACHINE.printed(self.0)),
        }
    }
}

/// Core registers, or whole `d` registers, between braces.
struct List(RegSet);

impl Display for List {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut separator = "{";
        let name = |reg: Reg| if is_core(reg) { Some(reg) } else { reg.to::<kind::D>().map(Reg::any) };
        for reg in self.0.iter().filter_map(name) {
            f.write_str(core::mem::replace(&mut separator, ", "))?;
            f.write_str(MACHINE.printed(reg))?;
        }
        f.write_str("}")
    }
}
