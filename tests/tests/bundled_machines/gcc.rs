//! Compares each machine with the tables of GCC 12, register by register, matched by name.
//!
//! Each test lists every difference with its reason. One that is not listed fails, and so does one
//! that is listed and no longer there.

use std::collections::BTreeSet;

use regdefs::{Reg, Target};
use regdefs_machines::{aarch64, arm, m68k, riscv, x86};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Difference {
    OnlyInGcc,
    OnlyHere,
    Fixed,
    CallUsed,
    Dwarf,
    /// Listed only for classes that both have, and counting only registers that both can allocate.
    Class,
}
use Difference::*;

/// The kind of difference, the names that differ so, and why.
type Listed<'a> = (Difference, &'a str, &'a str);

const X86_FPSR: Listed = (OnlyInGcc, "fpsr", "no value lives in the x87 status word");
const X86_APX: Listed =
    (OnlyHere, "r16 r17 r18 r19 r20 r21 r22 r23 r24 r25 r26 r27 r28 r29 r30 r31", "APX is newer than GCC 12");
const X86_64: &[Listed] = &[X86_FPSR, X86_APX, (Dwarf, "flags", "the psABI gives it 49")];

fn x86_64(convention: regdefs::Convention) -> x86::Target {
    x86::target(x86::modes::M64, convention).with(x86::features::MMX)
}

#[test]
fn x86_64_system_v() {
    check("x86-64", &x86_64(x86::conventions::SYSV), X86_64);
    check("x86-64-fp", &x86_64(x86::conventions::SYSV), X86_64);
}

#[test]
fn x86_64_with_avx512() {
    check("x86-64-avx512f", &x86_64(x86::conventions::SYSV).with(x86::features::AVX512), X86_64);
}

#[test]
fn x86_64_windows() {
    check("x86-64-ms", &x86_64(x86::conventions::WIN64), X86_64);
}

#[test]
fn x86_32() {
    let target = x86::target(x86::modes::M32, x86::conventions::CDECL);
    let sse = (Fixed, "xmm0 xmm1 xmm2 xmm3 xmm4 xmm5 xmm6 xmm7", "SSE2 is assumed, and an i686 has none");
    let absent = "r8 r9 r10 r11 r12 r13 r14 r15";
    check("x86-32", &target, &[X86_FPSR, X86_APX, sse, (CallUsed, absent, "absent in this mode")]);
}

#[test]
fn aarch64_linux() {
    let target = aarch64::target(aarch64::modes::DEFAULT, aarch64::conventions::AAPCS64);
    let listed = [
        (OnlyInGcc, "vg ffrt", "pseudo-registers that hold no value"),
        (OnlyHere, "xzr", "GCC writes it as the constant 0; an encoder needs its number"),
        (Dwarf, "ffr", "AADWARF64 gives it 47"),
    ];
    check("aarch64", &target, &listed);
}

#[test]
fn riscv64_linux() {
    let vectors = (0..32).map(|n| format!("v{n} ")).collect::<String>();
    let listed = [
        (OnlyHere, &*vectors, "GCC 12 has no vector extension"),
        (CallUsed, "ra", "the psABI says that calls destroy it; GCC models it as callee-saved"),
        (CallUsed, "zero gp tp", "the psABI says that no procedure changes them"),
        (Dwarf, "arg frame", "virtual; GCC repeats their indices, and the psABI has another use for 64"),
    ];
    check("riscv64", &riscv::target(riscv::modes::RV64, riscv::conventions::LP64D), &listed);
}

#[test]
fn arm_hard_float() {
    let target = arm::target(arm::modes::ARM, arm::conventions::AAPCS_VFP).with(arm::features::NEON);
    let iwmmxt = (0..16).map(|n| format!("wr{n} ")).collect::<String>() + "wcgr0 wcgr1 wcgr2 wcgr3";
    let listed = [
        (OnlyInGcc, &*iwmmxt, "XScale's iWMMXt is not described"),
        (OnlyInGcc, "p0", "the M-profile vector extension is not described"),
        (OnlyInGcc, "apsrq apsrge", "fields of apsr"),
        (CallUsed, "pc", "fixed, and holds no value across a call"),
    ];
    check("arm", &target, &listed);
}

#[test]
fn m68k_linux() {
    use m68k::types::*;
    let target = m68k::target(m68k::modes::DEFAULT, m68k::conventions::LINUX);
    check("m68k", &target, &[(OnlyHere, "ccr fpsr", "GCC has no register for the flags")]);

    // The registers have GCC's numbers, so the other tables compare directly.
    let gcc = oracle("m68k");
    let numbers = |list: &Value| {
        Vec::from_iter(list.as_array().unwrap().iter().map(|it| it.as_u64().unwrap() as usize))
    };
    for (name, order) in gcc["derived"]["ira_class_hard_regs"].as_object().unwrap() {
        let ordered = target.ordered(m68k::MACHINE.class(name).unwrap()).map(Reg::index);
        assert_eq!(Vec::from_iter(ordered), numbers(order), "{name}");
    }
    for (name, ty) in [
        ("QI", I8),
        ("HI", I16),
        ("SI", I32),
        ("SI", PTR),
        ("DI", I64),
        ("SF", F32),
        ("DF", F64),
        ("XF", F80),
    ] {
        let (mode, sp) = (&gcc["inputs"]["modes"][name], m68k::registers::SP.index());
        let spans = numbers(&mode["nregs"]);
        let mut runs = Vec::from_iter(numbers(&mode["ok"]).into_iter().map(|start| (start, spans[start])));
        // GCC lets a run end in the stack pointer.
        runs.retain(|&(start, span)| span == 1 || start + span != sp + 1);
        let ours = target.fits(ty).iter().map(|start| (start.index(), target.span(ty, start)));
        assert_eq!(Vec::from_iter(ours), runs, "{name}");
        assert_eq!(mode["bytes"], target.slot_shape(ty).bytes, "{name}");
        let clobbered = Vec::from_iter(target.clobbered(ty).iter().map(Reg::index));
        assert_eq!(clobbered, numbers(&gcc["derived"]["clobbered_by_call"][name]), "{name}");
    }
}

fn oracle(file: &str) -> Value {
    let path = format!("{}/data/oracles/gcc-12/{file}.json", env!("CARGO_MANIFEST_DIR"));
    serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap()
}

fn check<const W: usize>(file: &str, target: &Target<W>, listed: &[Listed]) {
    let expected = listed.iter().flat_map(|&(kind, names, _reason)| {
        names.split_whitespace().map(move |name| (kind, name.to_owned()))
    });
    assert_eq!(differences(&oracle(file)["inputs"], target), expected.collect(), "{file}");
}

fn differences<const W: usize>(gcc: &Value, target: &Target<W>) -> BTreeSet<(Difference, String)> {
    let machine = target.machine();
    let mut found = BTreeSet::new();
    let mut unmatched = machine.registers();
    for (index, name) in gcc["registers"].as_array().unwrap().iter().enumerate() {
        let name = name.as_str().unwrap();
        // GCC calls the upper half of Arm's d16 `?16`.
        let Some(reg) = machine.register(&name.replace('?', "d")) else {
            found.insert((OnlyInGcc, name.to_owned()));
            continue;
        };
        unmatched.remove(reg);
        let has = |set: &Value| set.as_array().unwrap().contains(&index.into());
        let dwarf = target.dwarf(reg).or(target.dwarf(Reg::from_index(reg.index())));
        for (kind, same) in [
            (Fixed, has(&gcc["fixed"]) == target.fixed().contains(reg)),
            (CallUsed, has(&gcc["call_used"]) == target.call_used().contains(reg)),
            (Dwarf, gcc["dwarf"][index].as_u64() == dwarf.map(u64::from)),
        ] {
            found.extend((!same).then(|| (kind, name.to_owned())));
        }
        for (class_name, members) in gcc["classes"].as_object().unwrap() {
            if let Some(class) = machine.class(class_name)
                && !has(&gcc["fixed"])
                && has(members) != machine.members(class).contains(reg)
            {
                found.insert((Class, class_name.to_owned()));
            }
        }
    }
    found.extend(unmatched.iter().map(|reg| (OnlyHere, machine.name(reg).to_owned())));
    found
}
