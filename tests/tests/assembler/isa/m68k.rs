//! The m68k, where most edits have a second form that spares the flags.

use regdefs::{Address, Edit, Type};
use regdefs_machines::m68k::{self, MACHINE, features, kind, registers as r};

use super::{End, Isa, displacement, ends, is, parts};
use crate::tools::Assembler;

pub const M68K: Isa<1> = Isa { machine: MACHINE, assembler, transfer };

fn assembler(target: &m68k::Target) -> Assembler {
    Assembler::M68k(if target.has_feature(features::FPU) { "-mcpu=68020" } else { "-mcpu=68020 -mno-float" })
}

/// The sparing form of a move, load or store.
pub fn sparing(target: &m68k::Target, edit: Edit, slot: Address) -> Vec<String> {
    let (ty, from, to) = ends(edit, slot);
    let is_float = is::<kind::Float>(from) || is::<kind::Float>(to);
    if !is_float && !matches!(edit, Edit::Move { .. }) && target.type_bits(ty) > 8 {
        return vec![movem(target, ty, from, to)];
    }
    // The push moves every slot further from the stack pointer.
    let further = |end| match end {
        End::Memory(address) if address.base == r::SP => end.part(0, if is_float { 4 } else { 2 }),
        _ => end,
    };
    keeping_flags(is_float, transfer(target, ty, further(from), further(to)))
}

/// Puts instructions between a push and a pop of `fpsr` or `ccr`.
pub fn keeping_flags(is_float: bool, body: Vec<String>) -> Vec<String> {
    let (mnemonic, flags) = if is_float { ("fmove.l", "%fpsr") } else { ("move.w", "%ccr") };
    [vec![format!("{mnemonic} {flags},-(%sp)")], body, vec![format!("{mnemonic} (%sp)+,{flags}")]].concat()
}

fn transfer(target: &m68k::Target, ty: Type, from: End, to: End) -> Vec<String> {
    let (bits, parts) = (target.type_bits(ty), parts(target, ty, from, to));
    let is_move = matches!((from, to), (End::Reg(_), End::Reg(_)));
    let mnemonic = match (is::<kind::Float>(from), is::<kind::Float>(to), bits) {
        (true, true, _) => "fmove.x",
        (false, false, _) if is_move => "move.l",
        (false, false, 8) => "move.b",
        (false, false, 16) => "move.w",
        (false, false, 32) => "move.l",
        (false, false, _) => return vec![movem(target, ty, from, to)],
        (_, _, 32) => "fmove.s",
        (_, _, 64) => "fmove.d",
        _ => "fmovem.x",
    };
    parts.into_iter().map(|(from, to)| format!("{mnemonic} {},{}", operand(from), operand(to))).collect()
}

fn movem(target: &m68k::Target, ty: Type, from: End, to: End) -> String {
    let list = |end| match end {
        End::Reg(start) => {
            Vec::from_iter(target.run(ty, start).iter().map(|reg| MACHINE.printed(reg))).join("/")
        }
        End::Memory(_) => operand(end),
    };
    format!("movem.{} {},{}", if target.type_bits(ty) == 16 { "w" } else { "l" }, list(from), list(to))
}

fn operand(end: End) -> String {
    match end {
        End::Reg(reg) => MACHINE.printed(reg).into(),
        // `:w` keeps the assembler from choosing a longer form.
        End::Memory(Address { base, offset }) => {
            format!("({}:w,{})", displacement(offset), MACHINE.printed(base))
        }
    }
}
