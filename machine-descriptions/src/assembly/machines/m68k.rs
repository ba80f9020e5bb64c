//! The m68k, where most edits have a second form that spares the flags.

use core::fmt::{self, Display};

use regdefs::{Address, JoinedAction, JoinedStep, Machine, Piece, Reg};

use crate::assembly::output::fixed;
use crate::assembly::{Direction, Result, Syntax};
use crate::m68k::{MACHINE, RegSet, WORDS, kind, registers as r};

/// The syntax of [`m68k`](crate::m68k).
pub const M68K: &dyn Syntax<WORDS> = &Motorola;

type Output<'a> = crate::assembly::Output<'a, WORDS>;

struct Motorola;

impl Syntax<WORDS> for Motorola {
    fn machine(&self) -> Machine<WORDS> {
        MACHINE
    }

    fn copy(&self, out: &mut Output<'_>, to: Reg, from: Reg, piece: Piece) -> Result {
        let mnemonic = match (is_float(to), is_float(from)) {
            (true, true) => "fmove.x",
            (false, false) => "move.l",
            _ => "fmove.s",
        };
        let flags = piece.spares.then(|| flags_of(if is_float(to) { to } else { from }));
        keeping(out, flags, |out, _| emit!(out, "{mnemonic} {},{}", out.name(from), out.name(to)))
    }

    fn access(&self, out: &mut Output<'_>, way: Direction, reg: Reg, at: Address, piece: Piece) -> Result {
        // A `movem` leaves the flags alone, but has no size for a byte.
        let is_multiple = piece.span > 1 || piece.spares;
        let (mnemonic, is_harmless) = match (is_float(reg), piece.bits) {
            (true, 32) => ("fmove.s", false),
            (true, 64) => ("fmove.d", false),
            (true, _) => ("fmovem.x", true),
            (false, 8) => ("move.b", false),
            (false, 16) => (if is_multiple { "movem.w" } else { "move.w" }, true),
            (false, _) => (if is_multiple { "movem.l" } else { "move.l" }, true),
        };
        let list = List((reg.index()..reg.index() + piece.span).map(Reg::from_index).collect());
        keeping(out, (piece.spares && !is_harmless).then(|| flags_of(reg)), |out, pushed| {
            let at = out.lowered_by(at, pushed);
            // `:w` keeps the assembler from choosing a longer form than the description's costs are for.
            let bytes = at.offset.bytes;
            let base = out.name(at.base);
            match way {
                Direction::Load => emit!(out, "{mnemonic} ({bytes}:w,{base}),{list}"),
                Direction::Store => emit!(out, "{mnemonic} {list},({bytes}:w,{base})"),
            }
        })
    }

    fn set_address(&self, out: &mut Output<'_>, to: Reg, address: Address) -> Result {
        let name = out.name(to);
        let base = out
            .name_as::<kind::Address>(address.base)
            .or_else(|_| out.name_as::<kind::Data>(address.base))?;
        let bytes = address.offset.bytes;
        match (is_address(to), is_address(address.base)) {
            (true, _) if bytes == 0 => emit!(out, "move.l {base},{name}")?,
            (true, true) => emit!(out, "lea ({bytes},{base}),{name}")?,
            (true, false) => emit!(out, "move.l {base},{name}"; "lea ({bytes},{name}),{name}")?,
            (false, _) => {
                emit!(out, "pea ({bytes},{base})")?;
                out.stack_moved(fixed(-4))?;
                emit!(out, "movem.l (%sp)+,{name}")?;
                out.stack_moved(fixed(4))?;
            }
        }
        if to == r::SP && address.base == r::SP { out.stack_moved(address.offset) } else { Ok(()) }
    }

    fn constant(&self, out: &mut Output<'_>, to: Reg, number: i64, bits: u32) -> Result<bool> {
        if is_float(to) {
            let flags = out.is_live(r::FPSR).then_some(r::FPSR.any());
            // The assembler takes a hexadecimal number as the float's bits.
            return match bits {
                32 => {
                    keeping(out, flags, |out, _| emit!(out, "fmove.s #{:#x},{}", number as u32, out.name(to)))
                }
                64 => keeping(out, flags, |out, _| emit!(out, "fmove.d #{number:#x},{}", out.name(to))),
                _ => return Ok(false),
            }
            .map(|()| true);
        }
        let flags = (!is_address(to) && out.is_live(r::CCR)).then_some(r::CCR.any());
        let mnemonic =
            if !is_address(to) && (bits == 8 || i8::try_from(number).is_ok()) { "moveq" } else { "move.l" };
        keeping(out, flags, |out, _| emit!(out, "{mnemonic} #{number},{}", out.name(to))).map(|()| true)
    }

    fn memory_operand(&self, out: &mut Output<'_>, address: Address) -> Result {
        write!(out, "({},{})", address.offset.bytes, out.name(address.base))
    }

    fn immediate_prefix(&self) -> &'static str {
        "#"
    }

    fn jump(&self, out: &mut Output<'_>, label: &dyn Display) -> Result {
        emit!(out, "jra {label}")
    }

    fn call(&self, out: &mut Output<'_>, symbol: &dyn Display) -> Result {
        emit!(out, "jsr {symbol}")
    }

    fn return_instruction(&self) -> &'static str {
        "rts"
    }

    fn push(&self, out: &mut Output<'_>, reg: Reg) -> Result {
        emit!(out, "{} {},-(%sp)", stack_mnemonic(out, reg.into()), out.name(reg))?;
        out.stack_moved(fixed(-i64::from(out.target().bits(reg) / 8)))
    }

    fn pop(&self, out: &mut Output<'_>, reg: Reg) -> Result {
        emit!(out, "{} (%sp)+,{}", stack_mnemonic(out, reg.into()), out.name(reg))?;
        out.stack_moved(fixed((out.target().bits(reg) / 8).into()))
    }

    fn step(&self, out: &mut Output<'_>, step: &JoinedStep<'_>) -> Result<bool> {
        let list = List(step.saves().map(|save| save.reg).collect());
        let bytes: u32 = step.saves().map(|save| save.bits / 8).sum();
        let mnemonic = stack_mnemonic(out, list.0);
        match step.action {
            JoinedAction::Save { lowers, .. } if lowers == bytes => emit!(out, "{mnemonic} {list},-(%sp)"),
            JoinedAction::Restore { raises, .. } if raises == bytes => emit!(out, "{mnemonic} (%sp)+,{list}"),
            JoinedAction::Save { address, lowers: 0 } => {
                emit!(out, "{mnemonic} {list},({},%sp)", address.offset.bytes)
            }
            JoinedAction::Restore { address, raises: 0 } => {
                emit!(out, "{mnemonic} ({},%sp),{list}", address.offset.bytes)
            }
            JoinedAction::Link { frame_pointer, lowers } => {
                emit!(out, "link.w {},#-{lowers}", out.name(frame_pointer))
            }
            JoinedAction::Unlink(frame_pointer) => emit!(out, "unlk {}", out.name(frame_pointer)),
            _ => return Ok(false),
        }
        .map(|()| true)
    }

    fn step_and_return(&self, out: &mut Output<'_>, step: &JoinedStep<'_>) -> Result<bool> {
        match step.action {
            JoinedAction::Single(regdefs::FrameAction::PopArguments(bytes @ ..0x8000)) => {
                emit!(out, "rtd #{bytes}").map(|()| true)
            }
            _ => Ok(false),
        }
    }

    /// Only a data register can be masked.
    fn realign(&self, out: &mut Output<'_>, align: u32) -> Result {
        out.destroy(r::CCR)?;
        let work = out.name(out.scratch()?);
        emit!(out, "move.l %sp,{work}"; "exg %d0,{work}"; "and.l #-{align},%d0"; "exg %d0,{work}"; "move.l {work},%sp")
    }

    fn has_probe_loop(&self) -> bool {
        true
    }

    fn branch_if_above(&self, out: &mut Output<'_>, limit: Reg, label: &dyn Display) -> Result {
        out.destroy(r::CCR)?;
        emit!(out, "cmp.l {},%sp", out.name(limit); "jhi {label}")
    }
}

fn is_float(reg: Reg) -> bool {
    reg.to::<kind::Float>().is_some()
}

fn is_address(reg: Reg) -> bool {
    reg.to::<kind::Address>().is_some()
}

/// The flags that a move of this register sets.
fn flags_of(reg: Reg) -> Reg {
    if is_float(reg) { r::FPSR.any() } else { r::CCR.any() }
}

fn stack_mnemonic(out: &Output<'_>, regs: RegSet) -> &'static str {
    match regs.first() {
        Some(first) if is_float(first) => "fmovem.x",
        _ if regs.len() == 1 && out.may_destroy(r::CCR) => "move.l",
        _ => "movem.l",
    }
}

/// Puts `work` between a push and a pop of these flags, if any, and tells it how many bytes were pushed.
fn keeping(
    out: &mut Output<'_>,
    flags: Option<Reg>,
    work: impl FnOnce(&mut Output<'_>, i64) -> Result,
) -> Result {
    let Some(flags) = flags else { return work(out, 0) };
    let (mnemonic, bytes) = if flags == r::FPSR { ("fmove.l", 4) } else { ("move.w", 2) };
    emit!(out, "{mnemonic} {},-(%sp)", out.name(flags))?;
    out.stack_moved(fixed(-bytes))?;
    work(out, bytes)?;
    emit!(out, "{mnemonic} (%sp)+,{}", out.name(flags))?;
    out.stack_moved(fixed(bytes))
}

struct List(RegSet);

impl Display for List {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut separator = "";
        self.0.iter().try_for_each(|reg| {
            write!(f, "{}{}", core::mem::replace(&mut separator, "/"), MACHINE.printed(reg))
        })
    }
}
