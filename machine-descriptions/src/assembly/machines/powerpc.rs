//! 64-bit PowerPC under ELFv2. Registers go by number, as the assembler has them by default.

use core::fmt::Display;

use regdefs::{Address, Frame, FrameAction, JoinedAction, JoinedStep, Machine, Offset, Piece, Reg};

use crate::assembly::offsets::Adder;
use crate::assembly::output::{at, fixed};
use crate::assembly::steps::{UNROLLED_PROBES, probes};
use crate::assembly::{Direction, Error, Result, Syntax};
use crate::powerpc::{MACHINE, RegSet, WORDS, classes, kind, registers as r};

/// The syntax of [`powerpc`](crate::powerpc).
pub const POWERPC: &dyn Syntax<WORDS> = &Power;

type Output<'a> = crate::assembly::Output<'a, WORDS>;

struct Power;

const ADDER: Adder<WORDS> = Adder {
    reach: 32768,
    add_immediate: |out, to, from, bytes| emit!(out, "addi {}, {}, {bytes}", number(to), number(from)),
    add_register: |out, to, from, by| emit!(out, "add {}, {}, {}", number(to), number(from), number(by)),
};

#[derive(Clone, Copy, PartialEq)]
enum Bank {
    General,
    Float,
    Vector,
    Branch,
    Condition,
}

impl Syntax<WORDS> for Power {
    fn machine(&self) -> Machine<WORDS> {
        MACHINE
    }

    fn copy(&self, out: &mut Output<'_>, to: Reg, from: Reg, piece: Piece) -> Result {
        let [t, f] = [to, from].map(number);
        match (bank(to), bank(from)) {
            (Bank::General, Bank::General) => emit!(out, "mr {t}, {f}"),
            (Bank::Branch, _) => emit!(out, "mt{} {f}", out.name(to)),
            (_, Bank::Branch) => emit!(out, "mf{} {t}", out.name(from)),
            (Bank::Condition, Bank::Condition) => emit!(out, "mcrf {t}, {f}"),
            (Bank::Condition, _) if t == 7 => emit!(out, "mtocrf 1, {f}"),
            (Bank::Condition, _) => {
                let shift = 28 - 4 * t;
                emit!(out, "rotldi {f}, {f}, {shift}"; "mtocrf {}, {f}", 128 >> t; "rotldi {f}, {f}, {}", 64 - shift)
            }
            (_, Bank::Condition) => {
                emit!(out, "mfocrf {t}, {}", 128 >> f; "rlwinm {t}, {t}, {}, 28, 31", (4 * f + 4) % 32)
            }
            (_, Bank::General) => emit!(out, "mtvsrd {t}, {f}"),
            (Bank::General, _) => emit!(out, "mfvsrd {t}, {f}"),
            _ if piece.bits <= 64 => emit!(out, "fmr {t}, {f}"),
            _ => emit!(out, "xxlor {}, {1}, {1}", vsx_number(to), vsx_number(from)),
        }
    }

    fn access(&self, out: &mut Output<'_>, way: Direction, reg: Reg, at: Address, piece: Piece) -> Result {
        let [n, base] = [reg, at.base].map(number);
        let mnemonic = match (bank(reg), piece.bits) {
            (_, 128) if at.offset != Offset::default() => {
                return Err(Error::new("a vector's address takes no offset"));
            }
            (Bank::Vector, _) => return emit!(out, "{} {n}, 0, {base}", way.pick("lvx", "stvx")),
            // These swap the halves of a little-endian vector.
            (_, 128) if way == Direction::Load => {
                return emit!(out, "lxvd2x {n}, 0, {base}"; "xxswapd {n}, {n}");
            }
            (_, 128) => return emit!(out, "xxswapd {n}, {n}"; "stxvd2x {n}, 0, {base}"; "xxswapd {n}, {n}"),
            (Bank::Float, 32) => way.pick("lfs", "stfs"),
            (Bank::Float, _) => way.pick("lfd", "stfd"),
            (_, 8) => way.pick("lbz", "stb"),
            (_, 16) => way.pick("lhz", "sth"),
            (_, 64) => way.pick("ld", "std"),
            _ => way.pick("lwz", "stw"),
        };
        emit!(out, "{mnemonic} {n}, {}({base})", at.offset.bytes)
    }

    fn set_address(&self, out: &mut Output<'_>, to: Reg, address: Address) -> Result {
        let Address { base, offset: Offset { bytes, .. } } = address;
        match bytes {
            0 => emit!(out, "mr {}, {}", number(to), number(base)),
            // The word at the stack pointer is the back chain, whatever lowers it.
            ..0 if to == r::R1 && base == r::R1 => {
                if ADDER.is_short(bytes) {
                    emit!(out, "stdu 1, {bytes}(1)")?;
                } else {
                    let work = out.scratch()?;
                    self.constant(out, work, bytes, 64)?;
                    emit!(out, "stdux 1, 1, {}", number(work))?;
                }
                out.stack_moved(fixed(bytes))
            }
            // To `addi`, r0 reads as zero.
            _ if base == r::R0 => out.with_register(
                |reg| reg != to,
                address,
                |out, work, _| {
                    self.constant(out, work, bytes, 64)?;
                    (ADDER.add_register)(out, to, base, work)
                },
            ),
            _ => ADDER.set_address(out, to, address),
        }
    }

    fn constant(&self, out: &mut Output<'_>, to: Reg, value: i64, bits: u32) -> Result<bool> {
        let n = number(to);
        // A condition has no sign.
        let value = if bits == 4 { value & 15 } else { value };
        match (bank(to), value) {
            (Bank::General, -0x8000..0x8000) => emit!(out, "li {n}, {value}"),
            (Bank::General, -0x8000_0000..0x8000_0000) => {
                emit!(out, "lis {n}, {}", value >> 16; "ori {n}, {n}, {}", value & 0xffff)
            }
            (Bank::General, _) => {
                self.constant(out, to, value >> 32, 64)?;
                emit!(out, "sldi {n}, {n}, 32"; "oris {n}, {n}, {}", value >> 16 & 0xffff; "ori {n}, {n}, {}", value & 0xffff)
            }
            (Bank::Float | Bank::Vector, 0) => emit!(out, "xxlxor {0}, {0}, {0}", vsx_number(to)),
            _ => return Ok(false),
        }
        .map(|()| true)
    }

    fn memory_operand(&self, out: &mut Output<'_>, address: Address) -> Result {
        write!(out, "{}({})", address.offset.bytes, number(address.base))
    }

    fn register_operand(&self, out: &mut Output<'_>, reg: Reg, _: u32) -> Result {
        write!(out, "{}", out.target().encoding(reg).ok_or_else(|| out.cannot_name(reg))?)
    }

    /// An operand that must be in AltiVec's registers is for an instruction that numbers only those.
    fn usual_view(&self, view: Reg, allowed: RegSet) -> Reg {
        if allowed.is_subset(MACHINE.members(classes::ALTIVEC_REGS)) {
            Reg::from_index(view.index())
        } else {
            view
        }
    }

    fn jump(&self, out: &mut Output<'_>, label: &dyn Display) -> Result {
        emit!(out, "b {label}")
    }

    /// The linker may turn the `nop` into a load of the pointer to the table of contents.
    fn call(&self, out: &mut Output<'_>, symbol: &dyn Display) -> Result {
        emit!(out, "bl {symbol}"; "nop")
    }

    fn return_instruction(&self) -> &'static str {
        "blr"
    }

    fn start_file(&self, out: &mut Output<'_>) -> Result {
        out.text("\t.abiversion 2\n")
    }

    /// The entry for other modules, which finds the table of contents from the function's own address.
    fn start_function(&self, out: &mut Output<'_>, _: &Frame) -> Result {
        let start = out.new_label();
        out.place(&start)?;
        emit!(out, "addis 2, 12, .TOC.-{start}@ha"; "addi 2, 2, .TOC.-{start}@l")?;
        out.directive(format_args!(".localentry {}, .-{start}", out.symbol()))
    }

    /// The fields of the condition register share one word.
    fn step(&self, out: &mut Output<'_>, step: &JoinedStep<'_>) -> Result<bool> {
        let (way, at) = match step.action {
            JoinedAction::Save { address, lowers: 0 }
            | JoinedAction::Single(FrameAction::Save(_, address)) => (Direction::Store, address),
            JoinedAction::Restore { address, raises: 0 }
            | JoinedAction::Single(FrameAction::Restore(_, address)) => (Direction::Load, address),
            _ => return Ok(false),
        };
        if !step.saves().all(|save| bank(save.reg) == Bank::Condition) {
            return Ok(false);
        }
        let work = out.scratch()?;
        let word = crate::powerpc::types::I32;
        match way {
            Direction::Store => {
                emit!(out, "mfcr {}", number(work))?;
                out.access(way, word, work, at)?;
            }
            Direction::Load => {
                out.access(way, word, work, at)?;
                let mask: u16 = step.saves().map(|save| 128 >> number(save.reg)).sum();
                emit!(out, "mtcrf {mask}, {}", number(work))?;
            }
        }
        Ok(true)
    }

    fn realign(&self, out: &mut Output<'_>, align: u32) -> Result {
        let chain = number(out.scratch()?);
        emit!(out, "ld {chain}, 0(1)"; "clrrdi 1, 1, {}", align.ilog2(); "std {chain}, 0(1)")
    }

    /// The stack pointer stays where it is, with its back chain.
    fn probe(&self, out: &mut Output<'_>, depth: Offset, interval: u32) -> Result {
        let interval = i64::from(interval);
        let looped = depth.bytes / interval * interval;
        let index = out.scratch()?;
        let field = (out.idle() & MACHINE.members(classes::CR_REGS)).first().map(number);
        let other = (out.idle() & MACHINE.members(classes::GENERAL_REGS)).without(index).first();
        let (Some(field), Some(other), true) = (field, other, looped >= UNROLLED_PROBES * interval) else {
            return probes(depth.bytes, interval)
                .try_for_each(|below| self.touch(out, at(r::R1.any(), -below)));
        };
        let [i, o] = [index, other].map(number);
        let again = out.new_label();
        emit!(out, "li {i}, 0")?;
        out.place(&again)?;
        self.constant(out, other, -interval, 64)?;
        emit!(out, "add {i}, {i}, {o}"; "lbzx {o}, 1, {i}")?;
        self.constant(out, other, -looped, 64)?;
        emit!(out, "cmpd {field}, {i}, {o}"; "bgt {field}, {again}")?;
        if looped == depth.bytes { Ok(()) } else { self.touch(out, at(r::R1.any(), -depth.bytes)) }
    }
}

fn bank(reg: Reg) -> Bank {
    match reg {
        _ if reg.to::<kind::Gpr>().is_some() => Bank::General,
        _ if reg.to::<kind::Fpr>().is_some() => Bank::Float,
        _ if reg.to::<kind::Vector>().is_some() => Bank::Vector,
        _ if reg.to::<kind::Condition>().is_some() => Bank::Condition,
        _ => Bank::Branch,
    }
}

/// A register's number within its bank.
fn number(reg: Reg) -> u16 {
    let first = match bank(reg) {
        Bank::General => r::R0.index(),
        Bank::Float => r::F0.index(),
        Bank::Vector => r::V0.index(),
        Bank::Branch => r::LR.index(),
        Bank::Condition => r::CR0.index(),
    };
    (reg.index() - first) as u16
}

fn vsx_number(reg: Reg) -> u16 {
    number(reg) + if bank(reg) == Bank::Vector { 32 } else { 0 }
}
