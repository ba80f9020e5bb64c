//! AArch64, with the unwind codes of Windows, which has one for each instruction of a prologue or an epilogue.

use core::fmt::{self, Display};

use regdefs::{Address, FrameAction, JoinedAction, JoinedStep, Machine, Offset, Piece, Reg, Save};

use crate::aarch64::{self, MACHINE, Target, WORDS, features, kind, registers as r};
use crate::assembly::output::{at, fixed};
use crate::assembly::steps::{UNROLLED_PROBES, probes};
use crate::assembly::{Direction, Error, Format, Result, Syntax};

/// The syntax of [`aarch64`](crate::aarch64).
pub const AARCH64: &dyn Syntax<WORDS> = &Aarch64;

type Output<'a> = crate::assembly::Output<'a, WORDS>;

struct Aarch64;

/// The most that one unwind code of Windows can allocate.
const SEH_ALLOCATION: i64 = (1 << 28) - 16;

impl Syntax<WORDS> for Aarch64 {
    fn machine(&self) -> Machine<WORDS> {
        MACHINE
    }

    fn copy(&self, out: &mut Output<'_>, to: Reg, from: Reg, piece: Piece) -> Result {
        let [to_name, from_name] = [to, from].map(|reg| out.name(reg));
        match (is_general(to), is_general(from)) {
            (true, true) => emit!(out, "mov {to_name}, {from_name}"),
            (true, false) | (false, true) => emit!(out, "fmov {to_name}, {from_name}"),
            _ if to.to::<kind::Predicate>().is_some() => emit!(out, "mov {to_name}.b, {from_name}.b"),
            _ if out.target().slot_shape(piece.ty).scalable => emit!(out, "mov {to_name}.d, {from_name}.d"),
            _ => emit!(
                out,
                "mov {}.16b, {}.16b",
                out.name_as::<kind::Vector>(to)?,
                out.name_as::<kind::Vector>(from)?
            ),
        }
    }

    fn access(&self, out: &mut Output<'_>, way: Direction, reg: Reg, at: Address, piece: Piece) -> Result {
        let size = match piece.bits {
            8 if is_general(reg) => "b",
            16 if is_general(reg) => "h",
            _ => "",
        };
        let memory = Memory::new(out, at, piece.bits)?;
        emit!(out, "{}{size} {}, {memory}", way.pick("ldr", "str"), out.name(reg))
    }

    fn set_address(&self, out: &mut Output<'_>, to: Reg, address: Address) -> Result {
        let Address { base, offset } = address;
        let name = out.name_as::<kind::Gpr>(to)?;
        let is_sp = out.is_stack_pointer(to);
        let moves_stack = is_sp && out.is_stack_pointer(base);
        // The stack pointer must not pass above what is still needed on its way.
        if is_sp && !moves_stack && addends(offset).count() > 1 {
            let scratch = out.scratch()?;
            self.set_address(out, scratch, address)?;
            return emit!(out, "mov sp, {}", out.name(scratch));
        }
        let mut from = out.name_as::<kind::Gpr>(base)?;
        if offset == Offset::default() {
            return emit!(out, "mov {name}, {from}");
        }
        let mut rest = offset;
        let work = if is_sp { out.spare() } else { Some(to).filter(|to| to.index() != base.index()) };
        if let Some(work) = work.filter(|_| offset.bytes.abs() >= 1 << 24) {
            self.constant(out, work, offset.bytes, 64)?;
            emit!(out, "add {name}, {from}, {}", out.name_as::<kind::Gpr>(work)?)?;
            if moves_stack {
                note_move(out, fixed(offset.bytes))?;
            }
            from = name;
            rest.bytes = 0;
        }
        for addend in addends(rest) {
            match addend {
                Offset { bytes: ..=-1, .. } => emit!(out, "sub {name}, {from}, #{}", -addend.bytes),
                Offset { bytes: 1.., .. } => emit!(out, "add {name}, {from}, #{}", addend.bytes),
                Offset { scalable, .. } if scalable % 16 == 0 => {
                    emit!(out, "addvl {name}, {from}, #{}", scalable / 16)
                }
                Offset { scalable, .. } => emit!(out, "addpl {name}, {from}, #{}", scalable / 2),
            }?;
            if moves_stack {
                note_move(out, addend)?;
            }
            from = name;
        }
        Ok(())
    }

    fn constant(&self, out: &mut Output<'_>, to: Reg, number: i64, bits: u32) -> Result<bool> {
        if !is_general(to) {
            return match to.to::<kind::Vector>() {
                Some(vector) if number == 0 => emit!(out, "movi {vector}.2d, #0"),
                Some(_) if bits <= 64 => {
                    let name =
                        if bits == 64 { out.name_as::<kind::D>(to)? } else { out.name_as::<kind::S>(to)? };
                    out.near_literal(number, bits, |out, label| emit!(out, "ldr {name}, {label}"))
                }
                _ => return Ok(false),
            }
            .map(|()| true);
        }
        let name = if bits > 32 { out.name_as::<kind::Gpr>(to)? } else { out.name_as::<kind::W>(to)? };
        let filler = if number < 0 { 0xffff } else { 0 };
        let halves = (0..bits.max(32)).step_by(16).map(|shift| (shift, number >> shift & 0xffff));
        let mut halves = halves.filter(|&(_, half)| half != filler);
        match halves.next().unwrap_or((0, filler)) {
            (shift, half) if number < 0 => emit!(out, "movn {name}, #{}, lsl #{shift}", half ^ 0xffff),
            (0, half) => emit!(out, "mov {name}, #{half}"),
            (shift, half) => emit!(out, "movz {name}, #{half}, lsl #{shift}"),
        }?;
        halves.try_for_each(|(shift, half)| emit!(out, "movk {name}, #{half}, lsl #{shift}")).map(|()| true)
    }

    /// A scalable offset counts vectors.
    fn memory_operand(&self, out: &mut Output<'_>, address: Address) -> Result {
        write!(out, "{}", Memory::new(out, address, 128)?)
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
        "ret"
    }

    fn format(&self, target: &Target) -> Format {
        if target.convention() == aarch64::conventions::WINDOWS { Format::Coff } else { Format::Elf }
    }

    fn start_file(&self, out: &mut Output<'_>) -> Result {
        match out.target().has_feature(features::SVE) {
            true => out.directive(format_args!(".arch_extension sve")),
            false => Ok(()),
        }
    }

    fn step(&self, out: &mut Output<'_>, step: &JoinedStep<'_>) -> Result<bool> {
        match step.action {
            JoinedAction::Save { address, lowers } => transfer(out, Direction::Store, step, address, lowers)?,
            JoinedAction::Restore { address, raises } => {
                transfer(out, Direction::Load, step, address, raises)?
            }
            JoinedAction::Single(action) => {
                out.frame_action(action)?;
                match action {
                    _ if !out.wants_seh() => {}
                    FrameAction::SetFramePointer(_, at) => describe_frame_pointer(out, at.offset.bytes)?,
                    FrameAction::ResetStackPointer(at) => describe_frame_pointer(out, -at.offset.bytes)?,
                    FrameAction::Save(save, at) | FrameAction::Restore(save, at) => {
                        describe_saves(out, save, None, at.offset.bytes, false)?
                    }
                    _ => {}
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn realign(&self, out: &mut Output<'_>, align: u32) -> Result {
        let scratch = out.name(out.scratch()?);
        emit!(out, "mov {scratch}, sp"; "and sp, {scratch}, #-{align}")
    }

    /// The stack pointer stays where it is, since Windows must be able to unwind from an overflow.
    fn probe(&self, out: &mut Output<'_>, depth: Offset, interval: u32) -> Result {
        let interval = i64::from(interval);
        let pages = depth.bytes / interval;
        if depth.scalable == 0 && pages < UNROLLED_PROBES {
            return probes(depth.bytes, interval)
                .try_for_each(|below| self.touch(out, at(r::SP.any(), -below)));
        }
        out.destroy(r::NZCV)?;
        let index = out.scratch()?;
        let name = out.name(index);
        let looped = if depth.scalable == 0 { fixed(pages * interval) } else { depth };
        let again = out.new_label();
        emit!(out, "mov {name}, #0")?;
        out.place(&again)?;
        self.set_address(out, index, at(index, -interval))?;
        emit!(out, "ldrb wzr, [sp, {name}]")?;
        self.set_address(out, index, Address { base: index, offset: looped })?;
        emit!(out, "cmp {name}, #0")?;
        self.set_address(out, index, Address { base: index, offset: Offset::default() - looped })?;
        emit!(out, "b.gt {again}")?;
        if looped == depth { Ok(()) } else { self.touch(out, at(r::SP.any(), -depth.bytes)) }
    }

    fn vector_length(&self) -> Option<(u16, i64)> {
        // AADWARF64's VG counts 64-bit granules.
        Some((46, 2))
    }
}

fn is_general(reg: Reg) -> bool {
    reg.to::<kind::Gpr>().is_some()
}

/// An offset in the amounts that one instruction adds.
fn addends(Offset { mut bytes, mut scalable }: Offset) -> impl Iterator<Item = Offset> {
    core::iter::from_fn(move || {
        let addend = match (bytes, scalable) {
            (0, 0) => return None,
            // A predicate is two scalable bytes, and a vector sixteen.
            (0, -15..16) => Offset { bytes: 0, scalable },
            (0, _) => Offset { bytes: 0, scalable: (scalable / 16).clamp(-32, 31) * 16 },
            (-4095..4096, _) => fixed(bytes),
            _ => fixed((bytes / 4096).clamp(-4095, 4095) * 4096),
        };
        bytes -= addend.bytes;
        scalable -= addend.scalable;
        Some(addend)
    })
}

fn note_move(out: &mut Output<'_>, by: Offset) -> Result {
    if out.wants_seh() && by.bytes.abs() > SEH_ALLOCATION {
        return Err(Error::new("Windows cannot unwind a frame of 256 MiB or more"));
    }
    out.seh(format_args!(".seh_stackalloc {}", by.bytes.abs()))?;
    out.stack_moved(by)
}

/// One `stp`, `str`, `ldp` or `ldr`, which may move the stack pointer too.
fn transfer(out: &mut Output<'_>, way: Direction, step: &JoinedStep<'_>, at: Address, moves: u32) -> Result {
    let mut saves = step.saves();
    let (Some(first), second) = (saves.next(), saves.next()) else { return Ok(()) };
    let mnemonic = if second.is_some() { way.pick("ldp", "stp") } else { way.pick("ldr", "str") };
    let list = List(name_of(out, first)?, second.map(|save| name_of(out, save)).transpose()?);
    match (moves, way) {
        (0, _) => emit!(out, "{mnemonic} {list}, {}", Memory::new(out, at, first.bits)?),
        (_, Direction::Store) => emit!(out, "{mnemonic} {list}, [sp, #-{moves}]!"),
        (_, Direction::Load) => emit!(out, "{mnemonic} {list}, [sp], #{moves}"),
    }?;
    describe_saves(out, first, second, if moves == 0 { at.offset.bytes } else { moves.into() }, moves != 0)
}

fn name_of(out: &Output<'_>, save: Save) -> Result<&'static str> {
    match save.bits {
        _ if is_general(save.reg) => out.name_as::<kind::Gpr>(save.reg),
        64 => out.name_as::<kind::D>(save.reg),
        _ => out.name_as::<kind::Q>(save.reg),
    }
}

fn describe_frame_pointer(out: &mut Output<'_>, above: i64) -> Result {
    match above {
        0 => out.seh(format_args!(".seh_set_fp")),
        1..=2040 => out.seh(format_args!(".seh_add_fp {above}")),
        _ => Err(Error::new("Windows cannot unwind a frame pointer so far from the stack pointer")),
    }
}

/// `offset` is how far the stack pointer moves, if it `moves`.
fn describe_saves(
    out: &mut Output<'_>,
    first: Save,
    second: Option<Save>,
    offset: i64,
    moves: bool,
) -> Result {
    if !out.wants_seh() {
        return Ok(());
    }
    let name = name_of(out, first)?;
    let index = first.reg.index();
    let is_usual = first.bits == 64
        && ((r::X19.index()..=r::X30.index()).contains(&index)
            || (r::V8.index()..=r::V15.index()).contains(&index));
    let bank = if is_general(first.reg) { "reg" } else { "freg" };
    let x = if moves { "_x" } else { "" };
    match second.map(|save| save.reg.index()) {
        Some(_) if index == r::X29.index() => out.seh(format_args!(".seh_save_fplr{x} {offset}")),
        Some(next) if next == r::X30.index() && !moves && (index - r::X19.index()).is_multiple_of(2) => {
            out.seh(format_args!(".seh_save_lrpair {name}, {offset}"))
        }
        Some(next) if next != index + 1 => {
            Err(Error::new("Windows has no unwind code for this pair of saves"))
        }
        Some(_) if is_usual => out.seh(format_args!(".seh_save_{bank}p{x} {name}, {offset}")),
        Some(_) => out.seh(format_args!(".seh_save_any_reg_p{} {name}, {offset}", &x[x.len().min(1)..])),
        None if is_usual && offset <= if moves { 256 } else { 504 } => {
            out.seh(format_args!(".seh_save_{bank}{x} {name}, {offset}"))
        }
        None => out.seh(format_args!(".seh_save_any_reg{x} {name}, {offset}")),
    }
}

/// One register or two.
struct List(&'static str, Option<&'static str>);

impl Display for List {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)?;
        self.1.map_or(Ok(()), |second| write!(f, ", {second}"))
    }
}

struct Memory {
    base: &'static str,
    offset: i64,
    counts_registers: bool,
}

impl Memory {
    /// `bits` is the least width of a scalable register that is loaded or stored there.
    fn new(out: &Output<'_>, Address { base, offset }: Address, bits: u32) -> Result<Self> {
        let base = out.name_as::<kind::Gpr>(base)?;
        let unit = i64::from(bits / 8);
        match offset {
            Offset { bytes, scalable: 0 } => Ok(Self { base, offset: bytes, counts_registers: false }),
            Offset { bytes: 0, scalable } if scalable % unit == 0 => {
                Ok(Self { base, offset: scalable / unit, counts_registers: true })
            }
            _ => Err(Error::new("no instruction has an address with this scalable offset")),
        }
    }
}

impl Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self { base, offset: 0, .. } => write!(f, "[{base}]"),
            Self { base, offset, counts_registers: false } => write!(f, "[{base}, #{offset}]"),
            Self { base, offset, counts_registers: true } => write!(f, "[{base}, #{offset}, mul vl]"),
        }
    }
}
