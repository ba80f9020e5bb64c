//! Checks encodings and classes against the assemblers.
//!
//! Each register is put into an instruction by name, and its field is read back from the bytes.

use regdefs::{Class, Machine, MachineKind, Reg};
use regdefs_machines::{aarch64, arm, avr, loongarch, m68k, mips, powerpc, riscv, s390x, x86, z80};

use crate::tools::{llvm_mc, m68k_as, z80_as};

const X86: &str = "-triple=x86_64 -x86-asm-syntax=intel";
const AARCH64: &str = "-triple=aarch64 -mattr=+sve";
const RISCV: &str = "-triple=riscv64 -mattr=+d,+v";
const ARM: &str = "-triple=armv7a -mattr=+neon";
const POWERPC: &str = "-triple=powerpc64le";
const S390X: &str = "-triple=s390x -mcpu=z13";
const MIPS: &str = "-triple=mipsel -mcpu=mips32r2";
const LOONGARCH: &str = "-triple=loongarch64 -mattr=+d";
const AVR: &str = "-triple=avr -mcpu=atmega328p";

#[test]
fn x86_encodings() {
    use x86::kind::*;
    fn rm(code: &[u8]) -> u32 {
        let high = match *code.strip_prefix(&[0x66]).unwrap_or(code) {
            [rex @ 0x40..=0x4f, ..] => (rex & 1) << 3,
            [0xd5, rex2, ..] => (rex2 & 1) << 3 | rex2 & 0x10,
            [0x62, evex, ..] => !evex >> 2 & 0x18,
            _ => 0,
        };
        u32::from(high | code[code.len() - 1] & 7)
    }
    check::<Gpr>(X86, "neg {}", rm);
    check::<Dword>(X86, "neg {}", rm);
    check::<Word>(X86, "neg {}", rm);
    check::<Byte>(X86, "neg {}", rm);
    check::<HighByte>(X86, "neg {}", rm);
    check::<Xmm>(X86, "vpabsq xmm0, {}", rm);
    check::<Ymm>(X86, "vpabsq ymm0, {}", rm);
    check::<Zmm>(X86, "vpabsq zmm0, {}", rm);
    check::<Mask>(X86, "knotw k0, {}", rm);
    check::<Mmx>(X86, "pxor mm0, {}", rm);
    check::<X87>(X86, "fld {}", rm);
}

#[test]
fn aarch64_encodings() {
    use aarch64::kind::*;
    let rd = |code: &[u8]| field(code, 0, 5);
    check::<Gpr>(AARCH64, "mov {}, x0", rd);
    check::<W>(AARCH64, "mov {}, w0", rd);
    check::<Vector>(AARCH64, "abs {}.16b, v0.16b", rd);
    for check in [check::<B>, check::<H>, check::<S>, check::<D>, check::<Q>, check::<Z>, check::<Predicate>]
    {
        check(AARCH64, "ldr {}, [x0]", rd);
    }
}

#[test]
fn riscv_encodings() {
    use riscv::kind::*;
    let rd = |code: &[u8]| field(code, 7, 5);
    check::<Gpr>(RISCV, "lui {}, 1", rd);
    check::<Fpr>(RISCV, "fld {}, 0(x1)", rd);
    check::<Vector>(RISCV, "vmv.v.i {}, 0", rd);
}

#[test]
fn arm_encodings() {
    use arm::kind::*;
    let double = |code: &[u8]| field(code, 22, 1) << 4 | field(code, 12, 4);
    check::<Gpr>(ARM, "mov {}, #1", |code| field(code, 12, 4));
    check::<S>(ARM, "vldr {}, [r0]", |code| field(code, 12, 4) << 1 | field(code, 22, 1));
    check::<D>(ARM, "vldr {}, [r0]", double);
    check::<Q>(ARM, "vabs.s8 {}, q0", double);
    let pairs = arm::Pair::all().map(|pair| (pair.name().replace('_', ", "), pair.encoding()));
    compare(pairs, "ldrexd {}, [r12]", |source| llvm_mc(ARM, source), |code| field(code, 12, 4));
}

#[test]
fn avr_encodings() {
    check::<avr::kind::Gpr>(AVR, "inc {}", |code| field(code, 4, 5));
    let pairs = avr::Pair::all().map(|pair| (pair.to::<avr::kind::Gpr>().unwrap(), pair.encoding()));
    let pairs = pairs.map(|(low, encoding)| (low.to_string(), encoding));
    compare(pairs, "movw {}, r0", |source| llvm_mc(AVR, source), |code| field(code, 4, 4));
}

#[test]
fn z80_encodings() {
    use z80::kind::*;
    compare(spellings::<Gpr>(), " inc {}", z80_as, |code| field(code, 3, 3));
    compare(spellings::<Pair>(), " inc {}", z80_as, |code| field(code, 4, 2));
    compare(spellings::<Index>(), " inc {}", z80_as, |code| field(code, 0, 8));
}

#[test]
fn powerpc_encodings() {
    use powerpc::kind::*;
    let rt = |code: &[u8]| field(code, 21, 5);
    check::<Gpr>(POWERPC, "li %{}, 1", rt);
    check::<Fpr>(POWERPC, "fabs %{}, 1", rt);
    check::<Vector>(POWERPC, "vspltisb %{}, 1", rt);
    check::<Vsx>(POWERPC, "xxlor %{}, 1, 1", |code| field(code, 0, 1) << 5 | field(code, 21, 5));
    check::<Condition>(POWERPC, "cmpd %{}, 3, 4", |code| field(code, 23, 3));
    check::<Branch>(POWERPC, "mt{} 3", |code| field(code, 16, 5));
}

#[test]
fn s390x_encodings() {
    use s390x::kind::*;
    let vector = |code: &[u8]| u32::from(code[4] >> 3 & 1) << 4 | u32::from(code[1] >> 4);
    check::<Gpr>(S390X, "lhi %{}, 1", |code| u32::from(code[1] >> 4));
    check::<VectorView>(S390X, "vzero %{}", vector);
    let named = |letter| spellings::<Fpr>().filter(move |(name, _)| name.starts_with(letter));
    compare(named('f'), "ldr %{}, %f0", |source| llvm_mc(S390X, source), |code| u32::from(code[1] >> 4));
    compare(named('v'), "vzero %{}", |source| llvm_mc(S390X, source), vector);
}

#[test]
fn mips_encodings() {
    use mips::kind::*;
    let rt = |code: &[u8]| field(code, 16, 5);
    // The description has n64's names up to a7, and o32's from there.
    let named = |is_new| spellings::<Gpr>().filter(move |(_, number)| (8..12).contains(number) == is_new);
    compare(named(false), "lui ${}, 1", |source| llvm_mc(MIPS, source), rt);
    compare(named(true), "lui ${}, 1", |source| llvm_mc("-triple=mips64el", source), rt);
    check::<Fpr>(MIPS, "lwc1 ${}, 0($4)", rt);
    check::<Condition>(MIPS, "c.eq.s ${}, $f0, $f2", |code| field(code, 8, 3));
    let doubles = mips::Double::all().map(|pair| (pair.to::<Fpr>().unwrap().to_string(), pair.encoding()));
    compare(doubles, "ldc1 ${}, 0($4)", |source| llvm_mc(MIPS, source), rt);
}

#[test]
fn loongarch_encodings() {
    use loongarch::kind::*;
    let rd = |code: &[u8]| field(code, 0, 5);
    check::<Gpr>(LOONGARCH, "lu12i.w ${}, 1", rd);
    check::<Fpr>(LOONGARCH, "fabs.d ${}, $fa0", rd);
    check::<Condition>(LOONGARCH, "movgr2cf ${}, $a0", rd);
}

#[test]
fn classes_hold_what_their_instructions_accept() {
    use {aarch64::classes as a64, arm::classes as a32, avr::classes as av, riscv::classes as rv};
    accepts::<x86::kind::Gpr, _>(x86::MACHINE, x86::classes::INDEX_REGS, X86, "lea rax, [rbx + 2*{}]");
    accepts::<x86::kind::Gpr, _>(x86::MACHINE, x86::classes::GENERAL_GPR16, X86, "aesenc xmm0, [{}]");
    accepts::<x86::kind::Xmm, _>(x86::MACHINE, x86::classes::SSE_REGS, X86, "addps xmm0, {}");
    accepts::<x86::kind::Mask, _>(x86::MACHINE, x86::classes::MASK_REGS, X86, "vpabsq zmm0 {{}}, zmm0");
    let machine = aarch64::MACHINE;
    accepts::<aarch64::kind::Gpr, _>(machine, a64::POINTER_REGS, AARCH64, "ldr x0, [{}]");
    accepts::<aarch64::kind::Gpr, _>(machine, a64::GENERAL_AND_ZERO_REGS, AARCH64, "adc {}, x0, x0");
    accepts::<aarch64::kind::Vector, _>(machine, a64::FP_LO_REGS, AARCH64, "mul v0.8h, v0.8h, {}.h[0]");
    accepts::<aarch64::kind::Z, _>(machine, a64::FP_LO8_REGS, AARCH64, "fmul z0.s, z0.s, {}.s[0]");
    accepts::<aarch64::kind::Predicate, _>(machine, a64::PR_LO_REGS, AARCH64, "abs z0.b, {}/m, z0.b");
    let compressed = format!("{RISCV},+c");
    accepts::<riscv::kind::Gpr, _>(riscv::MACHINE, rv::RVC_GR_REGS, &compressed, "c.lw {}, 0(a0)");
    accepts::<riscv::kind::Fpr, _>(riscv::MACHINE, rv::RVC_FP_REGS, &compressed, "c.fld {}, 0(a0)");
    accepts::<riscv::kind::Vector, _>(riscv::MACHINE, rv::VD_REGS, RISCV, "vadd.vv {}, v1, v2, v0.t");
    accepts::<arm::kind::Gpr, _>(arm::MACHINE, a32::LO_REGS, "-triple=thumbv6m", "ldr {}, [r0]");
    accepts::<arm::kind::D, _>(arm::MACHINE, a32::VFP_D0_D7_REGS, ARM, "vmul.i16 d0, d0, {}[0]");
    accepts::<avr::kind::Gpr, _>(avr::MACHINE, av::LD_REGS, AVR, "ldi {}, 1");
    accepts::<avr::kind::Gpr, _>(avr::MACHINE, av::SIMPLE_LD_REGS, AVR, "fmul {}, r16");
}

#[test]
fn m68k_encodings() {
    use m68k::kind::*;
    compare(spellings::<Data>(), " swap {}", m68k_as, |code| u32::from(code[1] & 7));
    compare(spellings::<Address>(), " unlk {}", m68k_as, |code| u32::from(code[1] & 7));
    compare(spellings::<Float>(), " ftst.x {}", m68k_as, |code| u32::from(code[2] >> 2 & 7));
}

fn check<K: MachineKind>(flags: &str, template: &str, read: fn(&[u8]) -> u32) {
    compare(spellings::<K>(), template, |source| llvm_mc(flags, source), read);
}

fn spellings<K: MachineKind>() -> impl Iterator<Item = (String, u16)> {
    Reg::<K>::all().filter_map(|reg| Some((reg.to_string(), reg.try_encoding()?)))
}

fn compare(
    regs: impl Iterator<Item = (String, u16)>,
    template: &str,
    assemble: impl Fn(&str) -> Vec<Option<Vec<u8>>>,
    read: fn(&[u8]) -> u32,
) {
    let regs: Vec<_> = regs.collect();
    let codes = assemble(&source(template, regs.iter().map(|(name, _)| &**name)));
    assert!(!regs.is_empty() && codes.len() == regs.len(), "{template}");
    for ((name, encoding), code) in regs.iter().zip(codes) {
        assert_eq!(code.as_deref().map(read), Some(u32::from(*encoding)), "{name} in `{template}`");
    }
}

fn accepts<K: MachineKind, const W: usize>(machine: Machine<W>, class: Class, flags: &str, template: &str) {
    let codes = llvm_mc(flags, &source(template, Reg::<K>::all().map(Reg::printed)));
    for (reg, code) in Reg::<K>::all().zip(codes) {
        assert_eq!(machine.members(class).contains(reg), code.is_some(), "{reg} in `{template}`");
    }
}

fn source<'a>(template: &str, names: impl Iterator<Item = &'a str>) -> String {
    names.map(|name| template.replace("{}", name) + "\n").collect()
}

/// Reads `bits` from bit `at` of a little-endian instruction.
fn field(code: &[u8], at: u32, bits: u32) -> u32 {
    code.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte)) >> at & ((1 << bits) - 1)
}
