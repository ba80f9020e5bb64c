//! MIPS32 and MIPS64, release 2. Registers go by number, since the two ABIs name them differently.
//!
//! The assembler fills the delay slots, as it does by default.

use core::fmt::{self, Display};

use regdefs::{Address, Machine, Piece, Reg};

use crate::assembly::offsets::Adder;
use crate::assembly::{Direction, Result, Syntax};
use crate::mips::{MACHINE, WORDS, kind, modes, registers as r};

/// The syntax of [`mips`](crate::mips).
pub const MIPS: &dyn Syntax<WORDS> = &Mips;

type Output<'a> = crate::assembly::Output<'a, WORDS>;

struct Mips;

const ADDER: Adder<WORDS> = Adder {
    reach: 32768,
    add_immediate: |out, to, from, bytes| {
        emit!(out, "{}addiu {}, {}, {bytes}", wide(out), Name(to), Name(from))
    },
    add_register: |out, to, from, by| {
        emit!(out, "{}addu {}, {}, {}", wide(out), Name(to), Name(from), Name(by))
    },
};

/// The control register that holds just the eight conditions.
const FCCR: &str = "$25";

impl Syntax<WORDS> for Mips {
    fn machine(&self) -> Machine<WORDS> {
        MACHINE
    }

    fn copy(&self, out: &mut Output<'_>, to: Reg, from: Reg, piece: Piece) -> Result {
        let d = if piece.bits == 64 { "d" } else { "" };
        let [to_name, from_name] = [to, from].map(Name);
        naming(out, &[to, from], |out| match (to.to::<kind::Condition>(), from.to::<kind::Condition>()) {
            (Some(condition), _) => naming(
                out,
                &[r::AT.any()],
                |out| emit!(out, "cfc1 $1, {FCCR}"; "ins $1, {from_name}, {}, 1", condition.encoding(); "ctc1 $1, {FCCR}"),
            ),
            (_, Some(condition)) => {
                emit!(out, "cfc1 {to_name}, {FCCR}"; "ext {to_name}, {to_name}, {}, 1", condition.encoding())
            }
            _ if to.to::<kind::Accumulator>().is_some() => emit!(out, "mt{} {from_name}", out.name(to)),
            _ if from.to::<kind::Accumulator>().is_some() => emit!(out, "mf{} {to_name}", out.name(from)),
            _ => match (is_float(to), is_float(from)) {
                (true, true) => {
                    emit!(out, "mov.{} {to_name}, {from_name}", if piece.bits == 64 { 'd' } else { 's' })
                }
                (true, false) => emit!(out, "{d}mtc1 {from_name}, {to_name}"),
                (false, true) => emit!(out, "{d}mfc1 {to_name}, {from_name}"),
                (false, false) => emit!(out, "move {to_name}, {from_name}"),
            },
        })
    }

    fn access(&self, out: &mut Output<'_>, way: Direction, reg: Reg, at: Address, piece: Piece) -> Result {
        let size = match piece.bits {
            8 => 'b',
            16 => 'h',
            64 => 'd',
            _ => 'w',
        };
        let unit = if is_float(reg) { "c1" } else { "" };
        naming(out, &[reg], |out| {
            emit!(
                out,
                "{}{size}{unit} {}, {}({})",
                way.pick('l', 's'),
                Name(reg),
                at.offset.bytes,
                Name(at.base)
            )
        })
    }

    fn set_address(&self, out: &mut Output<'_>, to: Reg, address: Address) -> Result {
        ADDER.set_address(out, to, address)
    }

    fn constant(&self, out: &mut Output<'_>, to: Reg, number: i64, bits: u32) -> Result<bool> {
        let d = if bits == 64 { "d" } else { "" };
        match to.to::<kind::Gpr>() {
            // A condition is 0 or 1, and has no sign.
            Some(_) => emit!(out, "{d}li {}, {}", Name(to), if bits == 1 { number & 1 } else { number })
                .map(|()| true),
            None => Ok(false),
        }
    }

    fn memory_operand(&self, out: &mut Output<'_>, address: Address) -> Result {
        write!(out, "{}({})", address.offset.bytes, Name(address.base))
    }

    fn register_operand(&self, out: &mut Output<'_>, reg: Reg, _: u32) -> Result {
        write!(out, "{}", Name(reg))
    }

    fn jump(&self, out: &mut Output<'_>, label: &dyn Display) -> Result {
        emit!(out, "b {label}")
    }

    /// The callee wants its own address in `t9`. This finds it through the global offset table from the address of
    /// the call itself, so that the function needs no global pointer of its own.
    fn call(&self, out: &mut Output<'_>, symbol: &dyn Display) -> Result {
        let here = out.new_label();
        emit!(out, "bal {here}")?;
        out.place(&here)?;
        if out.target().mode() == modes::MIPS32 {
            emit!(out, "lui $25, %hi(_gp_disp)"; "addiu $25, $25, %lo(_gp_disp)"; "addu $25, $25, $31")?;
            emit!(out, "lw $25, %got({symbol})($25)"; "jalr $25")
        } else {
            emit!(out, "lui $25, %hi(%neg(%gp_rel({here})))"; "daddiu $25, $25, %lo(%neg(%gp_rel({here})))")?;
            emit!(out, "daddu $25, $25, $31"; "ld $25, %got_disp({symbol})($25)"; "jalr $25")
        }
    }

    fn return_instruction(&self) -> &'static str {
        "jr $31"
    }

    fn start_file(&self, out: &mut Output<'_>) -> Result {
        match out.target().mode() {
            // A double is a pair of singles, each of which may hold a value of its own.
            modes::MIPS32 => out.text("\t.module fp=32\n\t.module oddspreg\n"),
            _ => Ok(()),
        }
    }

    fn realign(&self, out: &mut Output<'_>, align: u32) -> Result {
        emit!(out, "{}ins $29, $0, 0, {}", wide(out), align.ilog2())
    }

    fn has_probe_loop(&self) -> bool {
        true
    }

    /// No frame is scalable, so the loop meets its limit exactly.
    fn branch_if_above(&self, out: &mut Output<'_>, limit: Reg, label: &dyn Display) -> Result {
        emit!(out, "bne $29, {}, {label}", Name(limit))
    }
}

fn is_float(reg: Reg) -> bool {
    reg.to::<kind::Fpr>().is_some()
}

/// What an instruction on pointers starts with.
fn wide(out: &Output<'_>) -> &'static str {
    if out.target().mode() == modes::MIPS64 { "d" } else { "" }
}

/// The assembler warns of its own temporary, unless it is told.
fn naming(out: &mut Output<'_>, regs: &[Reg], write: impl FnOnce(&mut Output<'_>) -> Result) -> Result {
    if !regs.contains(&r::AT.any()) {
        return write(out);
    }
    out.text("\t.set push\n\t.set noat\n")?;
    write(out)?;
    out.text("\t.set pop\n")
}

#[derive(Clone, Copy)]
struct Name(Reg);

impl Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.to::<kind::Gpr>() {
            Some(general) => write!(f, "${}", general.encoding()),
            None => write!(f, "${}", MACHINE.printed(Reg::from_index(self.0.index()))),
        }
    }
}
