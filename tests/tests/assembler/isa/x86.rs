//! x86, and GCC 3.4.6's view of it.

use regdefs::{Address, Reg, Target, Type};
use regdefs_machines::i386;
use regdefs_machines::x86::{self, conventions, features, kind, modes};

use super::{End, Isa, UNSPEAKABLE, displacement, is, name, parts};
use crate::tools::Assembler;

pub const X86: Isa<2> =
    Isa { machine: x86::MACHINE, assembler: |target| assembler(target.mode() == modes::M64), transfer };

pub const I386: Isa<1> = Isa {
    machine: i386::MACHINE,
    assembler: |target| assembler(target.mode() == i386::modes::M64),
    transfer: transfer_as_x86,
};

fn assembler(is_64_bit: bool) -> Assembler {
    Assembler::Llvm(format!("-triple={} -x86-asm-syntax=intel", if is_64_bit { "x86_64" } else { "i686" }))
}

fn transfer(target: &x86::Target, ty: Type, from: End, to: End) -> Vec<String> {
    let parts = parts(target, ty, from, to);
    let bits = target.type_bits(ty) / parts.len() as u32;
    parts.into_iter().flat_map(|(from, to)| transfer_part(target, bits, from, to)).collect()
}

/// Translates the registers by their printed names.
fn transfer_as_x86(target: &Target<1>, ty: Type, from: End, to: End) -> Vec<String> {
    let modern = match target.mode() {
        i386::modes::M32 => x86::target(modes::M32, conventions::CDECL),
        _ => x86::target(modes::M64, conventions::SYSV),
    };
    let modern = modern.with(features::MMX);
    let translate = |reg: Reg| {
        let view = x86::MACHINE.register(i386::MACHINE.printed(reg));
        Reg::from_index(view.unwrap_or(x86::registers::ARGP.any()).index())
    };
    let end = |end| match end {
        End::Reg(reg) => End::Reg(translate(reg)),
        End::Memory(address) => End::Memory(Address { base: translate(address.base), ..address }),
    };
    let parts = parts(target, ty, from, to);
    let bits = target.type_bits(ty) / parts.len() as u32;
    parts.into_iter().flat_map(|(from, to)| transfer_part(&modern, bits, end(from), end(to))).collect()
}

fn transfer_part(target: &x86::Target, bits: u32, from: End, to: End) -> Vec<String> {
    let either = |is: fn(End) -> bool| is(from) || is(to);
    let both = |is: fn(End) -> bool| is(from) && is(to);
    if either(is::<kind::X87>) {
        return x87(target, bits, from, to);
    }
    let is_move = both(|end| matches!(end, End::Reg(_)));
    let (mnemonic, bits) = match bits {
        16 if either(is::<kind::Mask>) => ("kmovw", if is_move { 32 } else { 16 }),
        _ if either(is::<kind::Mask>) => ("kmovq", 64),
        _ if is::<kind::Mmx>(from) && is::<kind::Zmm>(to) => ("movq2dq", 64),
        _ if is::<kind::Zmm>(from) && is::<kind::Mmx>(to) => ("movdq2q", 64),
        _ if bits >= 128 || both(is::<kind::Zmm>) => ("movaps", bits),
        32 if either(is::<kind::Zmm>) => ("movd", 32),
        _ if either(is::<kind::Zmm>) || either(is::<kind::Mmx>) => ("movq", bits),
        _ => ("mov", bits),
    };
    // Without AVX-512, no VEX form can name r16 to r31, so the SSE form serves wherever it can.
    let needs_vex = bits > 128 || target.has_feature(features::AVX512);
    let prefix = if needs_vex && either(is::<kind::Zmm>) && !either(is::<kind::Mmx>) { "v" } else { "" };
    vec![format!("{prefix}{mnemonic} {}, {}", operand(target, bits, to), operand(target, bits, from))]
}

/// Treats the stack as flat: a register is brought to the top, and put back.
fn x87(target: &x86::Target, bits: u32, from: End, to: End) -> Vec<String> {
    let [source, destination] = [from, to].map(|end| operand(target, bits, end));
    let (register, body) = match (from, to) {
        (End::Memory(_), _) => (&destination, vec!["fstp st(0)".into(), format!("fld {source}")]),
        (_, End::Memory(_)) if bits == 80 => {
            (&source, vec![format!("fstp {destination}"), format!("fld {destination}")])
        }
        _ if destination == "st(0)" => (&source, vec![format!("fst {source}")]),
        _ => (&source, vec![format!("fst {destination}")]),
    };
    [vec![format!("fxch {register}")], body, vec![format!("fxch {register}")]].concat()
}

fn operand(target: &x86::Target, bits: u32, end: End) -> String {
    let reg = match end {
        End::Reg(reg) => reg,
        End::Memory(Address { base, offset }) => {
            let sizes = [(8, "byte"), (16, "word"), (32, "dword"), (64, "qword"), (80, "tbyte")];
            let size = sizes.iter().find(|size| size.0 == bits).map(|size| format!("{} ptr ", size.1));
            let base = operand(target, target.bits(base), End::Reg(base));
            return format!("{}[{base}{}]", size.unwrap_or_default(), displacement(offset));
        }
    };
    let text = match bits {
        8 if is::<kind::Gpr>(end) => name::<kind::Byte>(reg),
        16 if is::<kind::Gpr>(end) => name::<kind::Word>(reg),
        32 if is::<kind::Gpr>(end) => name::<kind::Dword>(reg),
        ..=128 if is::<kind::Zmm>(end) => name::<kind::Xmm>(reg),
        256 => name::<kind::Ymm>(reg),
        _ => x86::MACHINE.printed(reg).into(),
    };
    // The assembler takes every extension, and reads an unknown name as a symbol.
    let is_real = |view: Reg| target.encoding(view).is_some() && target.exists(view);
    if x86::MACHINE.register(&text).is_some_and(is_real) { text } else { UNSPEAKABLE.into() }
}
