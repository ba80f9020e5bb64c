//! What 16-bit Thumb does the long way: its arithmetic sets the flags, and its pushes take few high registers.

use regdefs::{Address, Reg};

use super::{Output, push_or_pop};
use crate::arm::{MACHINE, RegSet, classes, registers as r};
use crate::assembly::output::{at, fixed};
use crate::assembly::{Direction, Result};

pub const LOW: RegSet = MACHINE.members(classes::LO_REGS);

/// The most that one instruction moves the stack pointer, and leaves it aligned.
const STACK_STRIDE: i64 = 504;

/// Needs: an offset other than zero.
pub fn set_address(out: &mut Output<'_>, to: Reg, address: Address) -> Result {
    let Address { base, offset } = address;
    let bytes = offset.bytes;
    let [name, from] = [to, base].map(|reg| out.name(reg));
    let spare = out.spare().filter(|&reg| LOW.contains(reg));
    if to == r::SP {
        let strides = if spare.is_some() { 3 } else { 256 };
        if base == r::SP && bytes.abs() <= strides * STACK_STRIDE {
            return stride(out, bytes);
        }
        if base != r::SP && bytes > 0 && bytes <= strides * STACK_STRIDE {
            emit!(out, "mov sp, {from}")?;
            return stride(out, bytes);
        }
        let work = out.scratch()?;
        if base != r::SP {
            set_address(out, work, address)?;
            return emit!(out, "mov sp, {}", out.name(work));
        }
        literal(out, work, bytes as u32)?;
        emit!(out, "add sp, {}", out.name(work))?;
        return out.stack_moved(offset);
    }
    if LOW.contains(to) && base == r::SP && (0..=1020).contains(&bytes) && bytes % 4 == 0 {
        return emit!(out, "add {name}, sp, #{bytes}");
    }
    // An addition of two registers in this form leaves the flags alone.
    if LOW.contains(to) && to != base {
        literal(out, to, bytes as u32)?;
        return emit!(out, "add {name}, {from}");
    }
    out.with_register(
        |reg| LOW.contains(reg) && reg != to,
        address,
        |out, work, address| {
            out.set_address(work, address)?;
            emit!(out, "mov {name}, {}", out.name(work))
        },
    )
}

fn stride(out: &mut Output<'_>, mut bytes: i64) -> Result {
    while bytes != 0 {
        let by = if bytes.abs() <= 508 { bytes } else { STACK_STRIDE * bytes.signum() };
        emit!(out, "{} sp, #{}", if by < 0 { "sub" } else { "add" }, by.abs())?;
        out.stack_moved(fixed(by))?;
        bytes -= by;
    }
    Ok(())
}

pub fn constant(out: &mut Output<'_>, to: Reg, word: u32) -> Result<bool> {
    match word {
        _ if !LOW.contains(to) => return Ok(false),
        ..256 if !out.is_live(r::APSR) => emit!(out, "movs {}, #{word}", out.name(to)),
        _ => literal(out, to, word),
    }
    .map(|()| true)
}

fn literal(out: &mut Output<'_>, to: Reg, word: u32) -> Result {
    out.near_literal(word.into(), 32, |out, label| emit!(out, "ldr {}, {label}", out.name(to)))
}

/// The low registers through which high ones can pass.
fn relays(out: &Output<'_>) -> RegSet {
    (out.saved() | RegSet::from_iter(out.spare())) & LOW
}

/// Pushes registers of which some are high, from the top down.
pub fn push(out: &mut Output<'_>, regs: RegSet) -> Result {
    let mut high = (regs - LOW).without(r::LR);
    if regs.contains(r::LR) {
        push_or_pop(out, Direction::Store, r::LR.into())?;
    }
    let relays = relays(out) - regs;
    while let Some(last) = high.last() {
        let mut filled = RegSet::EMPTY;
        for (relay, reg) in relays.iter().rev().zip(high.iter().rev()) {
            emit!(out, "mov {}, {}", out.name(relay), out.name(reg))?;
            filled.insert(relay);
            high.remove(reg);
        }
        if filled.is_empty() {
            out.push_into(last, 4)?;
            high.remove(last);
        } else {
            push_or_pop(out, Direction::Store, filled)?;
        }
    }
    if (regs & LOW).is_empty() { Ok(()) } else { push_or_pop(out, Direction::Store, regs & LOW) }
}

/// Pops registers of which some are high or the link register, from the bottom up.
pub fn pop(out: &mut Output<'_>, regs: RegSet) -> Result {
    let low = regs & LOW;
    let mut high = regs - LOW;
    let relays = relays(out) - regs;
    // With nothing else to spare, the high ones are fetched first, through one that is still to be popped.
    if let (true, Some(relay)) = (relays.is_empty(), (low & out.saved()).first()) {
        for (position, reg) in (low.len() as i64..).zip(high) {
            emit!(out, "ldr {}, [sp, #{}]", out.name(relay), 4 * position; "mov {}, {}", out.name(reg), out.name(relay))?;
        }
        push_or_pop(out, Direction::Load, low)?;
        return out.set_address(r::SP.any(), at(r::SP.any(), 4 * high.len() as i64));
    }
    if !low.is_empty() {
        push_or_pop(out, Direction::Load, low)?;
    }
    while let Some(first) = high.first() {
        let filled = RegSet::from_iter(relays.iter().take(high.len()));
        if filled.is_empty() {
            out.pop_from(first, 4)?;
            high.remove(first);
            continue;
        }
        push_or_pop(out, Direction::Load, filled)?;
        for (relay, reg) in filled.iter().zip(high) {
            emit!(out, "mov {}, {}", out.name(reg), out.name(relay))?;
            high.remove(reg);
        }
    }
    Ok(())
}
