//! x86 in AT&T syntax, for both descriptions of it.
//!
//! The x87 is allocated as if it were flat. Turning the stack with `fincstp` brings a register to the top without
//! touching any other, and the registers that a function leaves full are freed before it calls or returns.

use core::fmt::{self, Display};

use regdefs::{Address, FrameAction, JoinedAction, JoinedStep, Machine, Offset, Piece, Reg, RegSet, Target};

use crate::assembly::output::{at, fixed};
use crate::assembly::steps::{UNROLLED_PROBES, probes};
use crate::assembly::{Direction, Error, Format, Output, Result, Syntax};

/// The syntax of [`x86`](crate::x86).
#[cfg(feature = "x86")]
pub const X86: &dyn Syntax<{ crate::x86::WORDS }> = {
    use crate::x86::{MACHINE, classes, features, registers};
    &Family {
        machine: MACHINE,
        general: MACHINE.members(classes::GENERAL_REGS),
        vector: MACHINE.members(classes::ALL_SSE_REGS),
        x87: MACHINE.members(classes::FLOAT_REGS),
        mmx: MACHINE.members(classes::MMX_REGS),
        flags: registers::FLAGS.any(),
        extensions: Some([features::AVX, features::AVX512]),
    }
};

/// The syntax of [`i386`](crate::i386).
#[cfg(feature = "i386")]
pub const I386: &dyn Syntax<{ crate::i386::WORDS }> = {
    use crate::i386::{MACHINE, classes, registers};
    &Family {
        machine: MACHINE,
        general: MACHINE.members(classes::GENERAL_REGS),
        vector: MACHINE.members(classes::SSE_REGS),
        x87: MACHINE.members(classes::FLOAT_REGS),
        mmx: MACHINE.members(classes::MMX_REGS),
        flags: registers::FLAGS.any(),
        extensions: None,
    }
};

struct Family<const W: usize> {
    machine: Machine<W>,
    general: RegSet<W>,
    vector: RegSet<W>,
    x87: RegSet<W>,
    mmx: RegSet<W>,
    flags: Reg,
    /// AVX and AVX-512, if the description has them.
    extensions: Option<[regdefs::Feature; 2]>,
}

#[derive(Clone, Copy, PartialEq)]
enum Bank {
    General,
    Vector,
    Mask,
    X87,
    Mmx,
}

/// A register at some width.
#[derive(Clone, Copy)]
struct Name {
    bank: Bank,
    number: u16,
    bits: u32,
}

/// A base and a displacement.
struct Memory(Name, i64);

const LEGACY: [[&str; 8]; 4] = [
    ["%al", "%cl", "%dl", "%bl", "%spl", "%bpl", "%sil", "%dil"],
    ["%ax", "%cx", "%dx", "%bx", "%sp", "%bp", "%si", "%di"],
    ["%eax", "%ecx", "%edx", "%ebx", "%esp", "%ebp", "%esi", "%edi"],
    ["%rax", "%rcx", "%rdx", "%rbx", "%rsp", "%rbp", "%rsi", "%rdi"],
];

impl<const W: usize> Syntax<W> for Family<W> {
    fn machine(&self) -> Machine<W> {
        self.machine
    }

    fn copy(&self, out: &mut Output<'_, W>, to: Reg, from: Reg, piece: Piece) -> Result {
        // A narrower move would wait for the rest of its destination.
        let bits = piece.bits.max(32);
        let [to, from] = [self.name(out, to, bits)?, self.name(out, from, bits)?];
        let v = self.vex_prefix(out, &[to, from]);
        match (to.bank, from.bank) {
            (Bank::General, Bank::General) => emit!(out, "mov{} {from}, {to}", suffix(bits)),
            (Bank::X87, _) => {
                on_top(out, from, |out| emit!(out, "fst %st({})", (8 + to.number - from.number) % 8))
            }
            (Bank::Vector, Bank::Vector) => emit!(out, "{v}movaps {from}, {to}"),
            (Bank::Mask, _) | (_, Bank::Mask) => emit!(out, "kmov{} {from}, {to}", suffix(piece.bits)),
            (Bank::Vector, Bank::Mmx) => emit!(out, "movq2dq {from}, {to}"),
            (Bank::Mmx, Bank::Vector) => emit!(out, "movdq2q {from}, {to}"),
            (Bank::Mmx, _) => emit!(out, "movq {from}, {to}"),
            _ => emit!(out, "{v}mov{} {from}, {to}", if bits == 32 { 'd' } else { 'q' }),
        }
    }

    fn access(&self, out: &mut Output<'_, W>, way: Direction, reg: Reg, at: Address, piece: Piece) -> Result {
        let memory = self.memory(out, at)?;
        let reg = self.name(out, reg, piece.bits)?;
        let (prefix, mnemonic) = match (reg.bank, piece.bits) {
            (Bank::X87, _) => return access_x87(out, way, reg, memory),
            (Bank::General, ..32) if way == Direction::Load => {
                return emit!(out, "movz{}l {memory}, {}", suffix(piece.bits), Name { bits: 32, ..reg });
            }
            (Bank::General, bits) => ("mov", suffix(bits)),
            (Bank::Mask, bits) => ("kmov", suffix(bits)),
            (Bank::Mmx, _) => ("mov", "q"),
            (Bank::Vector, 32) => (self.vex_prefix(out, &[reg, memory.0]), "movss"),
            (Bank::Vector, 64) => (self.vex_prefix(out, &[reg, memory.0]), "movsd"),
            (Bank::Vector, _) => (self.vex_prefix(out, &[reg, memory.0]), "movups"),
        };
        match way {
            Direction::Load => emit!(out, "{prefix}{mnemonic} {memory}, {reg}"),
            Direction::Store => emit!(out, "{prefix}{mnemonic} {reg}, {memory}"),
        }
    }

    fn set_address(&self, out: &mut Output<'_, W>, to: Reg, address: Address) -> Result {
        let memory @ Memory(base, bytes) = self.memory(out, address)?;
        let name = self.pointer(out, to)?;
        let size = suffix(name.bits);
        let moves_stack = out.is_stack_pointer(to) && out.is_stack_pointer(address.base);
        // Windows' unwinder knows an epilogue only by `add` or `lea`.
        match bytes {
            0 if !out.is_stack_pointer(to) => emit!(out, "mov{size} {base}, {name}"),
            1.. if moves_stack && out.may_destroy(self.flags) => emit!(out, "add{size} ${bytes}, {name}"),
            ..0 if moves_stack && out.may_destroy(self.flags) => emit!(out, "sub{size} ${}, {name}", -bytes),
            _ => emit!(out, "lea{size} {memory}, {name}"),
        }?;
        if moves_stack { out.stack_moved(address.offset) } else { Ok(()) }
    }

    /// No rule says that a constant destroys the flags, so zero is not made with `xor`.
    fn constant(&self, out: &mut Output<'_, W>, to: Reg, number: i64, bits: u32) -> Result<bool> {
        let name = self.name(out, to, bits.max(32))?;
        match name.bank {
            Bank::General if bits <= 32 || u32::try_from(number).is_ok() => {
                emit!(out, "movl ${number}, {}", Name { bits: 32, ..name })
            }
            Bank::General if i32::try_from(number).is_ok() => emit!(out, "movq ${number}, {name}"),
            Bank::General => emit!(out, "movabsq ${number}, {name}"),
            Bank::Vector if number == 0 => {
                match (self.vex_prefix(out, &[name]), Name { bits: 128, ..name }) {
                    ("", xmm) => emit!(out, "xorps {xmm}, {xmm}"),
                    (_, xmm) => {
                        emit!(out, "vpxor{} {xmm}, {xmm}, {xmm}", if xmm.number < 16 { "" } else { "d" })
                    }
                }
            }
            Bank::Vector if bits <= 64 && self.pointer(out, out.stack_pointer()?)?.bits == 64 => {
                let literal = out.literal(number);
                emit!(out, "{}movsd {literal}(%rip), {name}", self.vex_prefix(out, &[name]))
            }
            _ => return Ok(false),
        }
        .map(|()| true)
    }

    fn memory_operand(&self, out: &mut Output<'_, W>, address: Address) -> Result {
        write!(out, "{}", self.memory(out, address)?)
    }

    fn register_operand(&self, out: &mut Output<'_, W>, reg: Reg, bits: u32) -> Result {
        match self.name(out, reg, bits) {
            Ok(name) if !self.machine.is_upper(reg) => match name.legacy() {
                Some(text) => out.text(text),
                None => write!(out, "{name}"),
            },
            _ => write!(out, "%{}", out.name(reg)),
        }
    }

    fn immediate_prefix(&self) -> &'static str {
        "$"
    }

    fn jump(&self, out: &mut Output<'_, W>, label: &dyn Display) -> Result {
        emit!(out, "jmp {label}")
    }

    fn call(&self, out: &mut Output<'_, W>, symbol: &dyn Display) -> Result {
        emit!(out, "call {symbol}")
    }

    fn return_instruction(&self) -> &'static str {
        "ret"
    }

    fn format(&self, target: &Target<W>) -> Format {
        if target.prologue_first() { Format::Coff } else { Format::Elf }
    }

    fn before_function(&self, out: &mut Output<'_, W>) -> Result {
        out.text("\t.p2align 4\n")
    }

    fn push(&self, out: &mut Output<'_, W>, reg: Reg) -> Result {
        let name = self.pointer(out, reg)?;
        emit!(out, "push{} {name}", suffix(name.bits))?;
        out.seh(format_args!(".seh_pushreg {name}"))?;
        out.stack_moved(fixed(-i64::from(name.bits / 8)))
    }

    fn pop(&self, out: &mut Output<'_, W>, reg: Reg) -> Result {
        let name = self.pointer(out, reg)?;
        emit!(out, "pop{} {name}", suffix(name.bits))?;
        out.stack_moved(fixed((name.bits / 8).into()))
    }

    fn step(&self, out: &mut Output<'_, W>, step: &JoinedStep<'_>) -> Result<bool> {
        let JoinedAction::Single(action) = step.action else { return Ok(false) };
        if let FrameAction::PopArguments(bytes) = action {
            return self.move_return_address(out, bytes).map(|()| true);
        }
        out.frame_action(action)?;
        match action {
            _ if !out.wants_seh() => Ok(()),
            FrameAction::MoveStackPointer(by) => out.seh(format_args!(".seh_stackalloc {}", -by.bytes)),
            FrameAction::SetFramePointer(reg, at) => {
                out.seh(format_args!(".seh_setframe {}, {}", self.pointer(out, reg)?, at.offset.bytes))
            }
            FrameAction::Save(save, at) => match self.name(out, save.reg, save.bits)? {
                // A code has four bits for its register, and the unwinder restores none of APX's.
                Name { number: 16.., .. } => Ok(()),
                name @ Name { bank: Bank::Vector, .. } => {
                    out.seh(format_args!(".seh_savexmm {}, {}", Name { bits: 128, ..name }, at.offset.bytes))
                }
                name => out.seh(format_args!(".seh_savereg {name}, {}", at.offset.bytes)),
            },
            _ => Ok(()),
        }
        .map(|()| true)
    }

    fn step_and_return(&self, out: &mut Output<'_, W>, step: &JoinedStep<'_>) -> Result<bool> {
        match step.action {
            JoinedAction::Single(FrameAction::PopArguments(bytes @ ..=0xffff)) => {
                emit!(out, "ret ${bytes}").map(|()| true)
            }
            _ => Ok(false),
        }
    }

    fn realign(&self, out: &mut Output<'_, W>, align: u32) -> Result {
        let sp = self.pointer(out, out.stack_pointer()?)?;
        out.destroy(self.flags)?;
        emit!(out, "and{} $-{align}, {sp}", suffix(sp.bits))
    }

    /// The stack pointer stays where it is, since Windows must be able to unwind from an overflow.
    fn probe(&self, out: &mut Output<'_, W>, depth: Offset, interval: u32) -> Result {
        let sp = out.stack_pointer()?;
        let interval = i64::from(interval);
        let looped = depth.bytes / interval * interval;
        if looped < UNROLLED_PROBES * interval {
            return probes(depth.bytes, interval).try_for_each(|below| self.touch(out, at(sp, -below)));
        }
        out.destroy(self.flags)?;
        let base = self.pointer(out, sp)?;
        let index = self.pointer(out, out.scratch()?)?;
        let size = suffix(index.bits);
        let again = out.new_label();
        emit!(out, "mov{size} $0, {index}")?;
        out.place(&again)?;
        emit!(out, "sub{size} ${interval}, {index}"; "testb %al, ({base},{index})")?;
        emit!(out, "cmp{size} $-{looped}, {index}"; "jg {again}")?;
        if looped == depth.bytes { Ok(()) } else { self.touch(out, at(sp, -depth.bytes)) }
    }

    fn touch(&self, out: &mut Output<'_, W>, address: Address) -> Result {
        let memory = self.memory(out, address)?;
        match out.is_live(self.flags) {
            true => emit!(out, "movzbl {memory}, {}", self.name(out, out.scratch()?, 32)?),
            false => emit!(out, "testb %al, {memory}"),
        }
    }

    fn needs_tidying(&self) -> RegSet<W> {
        self.x87
    }

    /// Instructions of the client's may have turned the stack, so any register may be full.
    fn before_leaving(&self, out: &mut Output<'_, W>, _: RegSet<W>, inputs: RegSet<W>) -> Result {
        if inputs.is_disjoint(self.x87) {
            return emit!(out, "emms");
        }
        (self.x87 - inputs).iter().try_for_each(|reg| emit!(out, "ffree {}", self.name(out, reg, 80)?))
    }
}

impl<const W: usize> Family<W> {
    #[inline]
    fn name(&self, out: &Output<'_, W>, reg: Reg, bits: u32) -> Result<Name> {
        let whole = Reg::from_index(reg.index());
        let bank = match whole {
            _ if self.general.contains(whole) => Bank::General,
            _ if self.vector.contains(whole) => Bank::Vector,
            _ if self.x87.contains(whole) => Bank::X87,
            _ if self.mmx.contains(whole) => Bank::Mmx,
            _ => Bank::Mask,
        };
        let number = out.target().encoding(whole).ok_or_else(|| out.cannot_name(reg))?;
        Ok(Name { bank, number, bits })
    }

    fn pointer(&self, out: &Output<'_, W>, reg: Reg) -> Result<Name> {
        match self.name(out, reg, out.target().bits(Reg::from_index(reg.index())))? {
            name @ Name { bank: Bank::General, .. } => Ok(name),
            _ => Err(out.cannot_name(reg)),
        }
    }

    fn memory(&self, out: &Output<'_, W>, address: Address) -> Result<Memory> {
        match i32::try_from(address.offset.bytes) {
            Ok(bytes) => Ok(Memory(self.pointer(out, address.base)?, bytes.into())),
            Err(_) => Err(Error::new("an offset does not fit 32 bits")),
        }
    }

    /// With AVX, the older forms would stall on the upper halves. But only they and AVX-512's name APX's registers.
    fn vex_prefix(&self, out: &Output<'_, W>, names: &[Name]) -> &'static str {
        let Some([avx, avx512]) = self.extensions.map(|all| all.map(|it| out.target().has_feature(it)))
        else {
            return "";
        };
        let is_extended = |name: &Name| name.bank == Bank::General && name.number >= 16;
        let is_wide = names.iter().any(|name| name.bits > 128);
        if avx512 || is_wide || (avx && !names.iter().any(is_extended)) { "v" } else { "" }
    }

    /// A pop into memory finds its address with the stack pointer already raised.
    fn move_return_address(&self, out: &mut Output<'_, W>, bytes: u32) -> Result {
        let sp = self.pointer(out, out.stack_pointer()?)?;
        let size = suffix(sp.bits);
        let rest = Memory(sp, i64::from(bytes) - i64::from(sp.bits / 8));
        emit!(out, "pop{size} {rest}")?;
        if rest.1 == 0 { Ok(()) } else { emit!(out, "lea{size} {rest}, {sp}") }
    }
}

fn access_x87<const W: usize>(out: &mut Output<'_, W>, way: Direction, reg: Name, memory: Memory) -> Result {
    let size = match reg.bits {
        32 => 's',
        64 => 'l',
        _ => 't',
    };
    on_top(out, reg, |out| match way {
        Direction::Load => emit!(out, "ffree %st(0)"; "fincstp"; "fld{size} {memory}"),
        Direction::Store if size == 't' => emit!(out, "fstpt {memory}"; "fldt {memory}"),
        Direction::Store => emit!(out, "fst{size} {memory}"),
    })
}

/// Turns the x87's stack the shorter way until a register is at its top, and back again after `work`.
fn on_top<const W: usize>(
    out: &mut Output<'_, W>,
    reg: Name,
    work: impl FnOnce(&mut Output<'_, W>) -> Result,
) -> Result {
    let (turns, there, back) = if reg.number <= 4 {
        (reg.number, "fincstp", "fdecstp")
    } else {
        (8 - reg.number, "fdecstp", "fincstp")
    };
    (0..turns).try_for_each(|_| emit!(out, "{there}"))?;
    work(out)?;
    (0..turns).try_for_each(|_| emit!(out, "{back}"))
}

fn suffix(bits: u32) -> &'static str {
    ["b", "w", "l", "q"][width(bits)]
}

fn width(bits: u32) -> usize {
    bits.clamp(8, 64).ilog2() as usize - 3
}

impl Name {
    fn legacy(self) -> Option<&'static str> {
        LEGACY[width(self.bits)].get(usize::from(self.number)).copied().filter(|_| self.bank == Bank::General)
    }
}

impl Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(text) = self.legacy() {
            return f.write_str(text);
        }
        let (before, after) = match (self.bank, self.bits) {
            (Bank::General, bits) => ("%r", ["b", "w", "d", ""][width(bits)]),
            (Bank::Vector, ..=128) => ("%xmm", ""),
            (Bank::Vector, 256) => ("%ymm", ""),
            (Bank::Vector, _) => ("%zmm", ""),
            (Bank::Mask, _) => ("%k", ""),
            (Bank::X87, _) => ("%st(", ")"),
            (Bank::Mmx, _) => ("%mm", ""),
        };
        f.write_str(before)?;
        self.number.fmt(f)?;
        f.write_str(after)
    }
}

impl Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self(base, 0) => write!(f, "({base})"),
            Self(base, bytes) => write!(f, "{bytes}({base})"),
        }
    }
}
