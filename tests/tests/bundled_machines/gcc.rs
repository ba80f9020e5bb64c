//! Compares each machine with the tables of GCC 12, register by register, matched by name.
//!
//! Each test lists every difference with its reason. One that is not listed fails, and so does one
//! that is listed and no longer there.

use std::collections::BTreeSet;

use regdefs::{Reg, RegSet, Target};
use regdefs_machines::{aarch64, arm, m68k, mips, powerpc, riscv, s390x, x86};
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
    let vectors = (0..32).map(|n| format!("v{n} ")).collect::<String>() + "vtype";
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
        let mode = &gcc["inputs"]["modes"][name];
        let sp = m68k::registers::SP.index();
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

#[test]
fn powerpc_elfv2() {
    use powerpc::types::*;
    let target = powerpc::target(powerpc::modes::PPC64, powerpc::conventions::ELFV2);
    let listed = [
        (OnlyInGcc, "vrsave vscr", "no value lives in them"),
        (CallUsed, "r13", "the thread pointer, which no procedure changes"),
        (Dwarf, "ap sfp", "virtual"),
    ];
    check("powerpc64le", &target, &listed);
    let types = [("QI", I8), ("HI", I16), ("SI", I32), ("DI", I64), ("TI", I128), ("SF", F32), ("DF", F64)];
    check_types("powerpc64le", &target, &types);
    check_types("powerpc64le", &target, &[("V4SF", V128), ("CC", CC)]);
}

#[test]
fn s390x_with_vectors() {
    use s390x::types::*;
    let target = s390x::target(s390x::modes::DEFAULT, s390x::conventions::ELF).with(s390x::features::VECTOR);
    let listed = [
        (OnlyInGcc, "rp", "a virtual pointer to the return address"),
        (OnlyInGcc, "a0 a1", "the access registers only hold the thread pointer"),
        (CallUsed, "r14", "calls destroy it; GCC models it as callee-saved"),
        (Dwarf, "cc ap sfp", "none is ever saved; GCC repeats their indices"),
    ];
    check("s390x", &target, &listed);
    let types = [("QI", I8), ("HI", I16), ("SI", I32), ("DI", I64), ("TI", I128), ("SF", F32), ("DF", F64)];
    check_types("s390x", &target, &types);
    check_types("s390x", &target, &[("V4SF", V128)]);
    // GCC takes any value of 16 bytes in f8 to f15 for a vector, of which calls keep half. This one is two doubles.
    check_types("s390x", &target.reserve_all(target.partly_kept()), &[("TF", F128)]);
}

#[test]
fn mips_o32_and_n64() {
    use mips::{conventions, modes, types::*};
    let coprocessors =
        String::from_iter([0, 2, 3].iter().flat_map(|c| (0..32).map(move |n| format!("c{c}r{n} "))));
    let dsp = "ac1lo ac1hi ac2lo ac2hi ac3lo ac3hi dsp_po dsp_sc dsp_ca dsp_ou dsp_cc dsp_ef";
    let listed = [
        (OnlyInGcc, &*coprocessors, "the other coprocessors are not described"),
        (OnlyInGcc, dsp, "the DSP extension is not described"),
        (OnlyInGcc, "unnamed cprestore fakec", "pseudo-registers that hold no value"),
        (CallUsed, "r31", "calls destroy it; GCC models it as callee-saved"),
        (CallUsed, "r0", "no procedure changes it"),
    ];
    for (file, target) in [
        ("mips32", mips::target(modes::MIPS32, conventions::O32)),
        ("mips64", mips::target(modes::MIPS64, conventions::N64)),
    ] {
        check(file, &target, &listed);
        check_types(file, &target, &[("QI", I8), ("HI", I16), ("SF", F32), ("DF", F64)]);
    }
    check_types("mips64", &mips::target(modes::MIPS64, conventions::N64), &[("TI", I128), ("TF", F128)]);
}

/// Wherever we may put a value of our own accord GCC may too, in as many registers, and a call does the same to it.
fn check_types<const W: usize>(file: &str, target: &Target<W>, types: &[(&str, regdefs::Type)]) {
    let gcc = oracle(file);
    for &(mode, ty) in types {
        let mut compared = RegSet::EMPTY;
        for (index, name) in names(file, &gcc["inputs"]).iter().enumerate() {
            let found =
                target.machine().register(name).filter(|&reg| target.unasked_starts(ty).contains(reg));
            let Some(start) = found else { continue };
            let has = |set: &Value| set.as_array().unwrap().contains(&index.into());
            assert!(has(&gcc["inputs"]["modes"][mode]["ok"]), "{mode} in {name}");
            assert_eq!(
                gcc["inputs"]["modes"][mode]["nregs"][index],
                target.span(ty, start),
                "{mode} in {name}"
            );
            let is_link = target.return_address().is_some_and(|link| target.run(ty, start).contains(link));
            let is_clobbered = is_link || has(&gcc["derived"]["clobbered_by_call"][mode]);
            assert_eq!(is_clobbered, target.clobbered(ty).contains(start), "{mode} in {name}");
            compared.insert(start);
        }
        assert!(!compared.is_empty() && compared == target.unasked_starts(ty), "{mode}");
    }
}

/// GCC's registers, spelt as we spell them.
fn names(file: &str, gcc: &Value) -> Vec<String> {
    let spelt = |(index, name): (usize, &Value)| {
        let name = name.as_str().unwrap();
        match (file, index) {
            ("powerpc64le", 0..96) => format!("{}{name}", ["r", "f", "v"][index / 32]),
            ("powerpc64le", 100..108) => format!("cr{name}"),
            ("s390x", 34) => "sfp".into(),
            ("s390x", _) => name.trim_start_matches('%').into(),
            ("mips32" | "mips64", 0..32) => format!("r{index}"),
            ("mips32" | "mips64", _) if name.is_empty() => "unnamed".into(),
            ("mips32" | "mips64", _) => name.trim_start_matches('$').into(),
            // GCC calls the upper half of Arm's d16 `?16`.
            _ => name.replace('?', "d"),
        }
    };
    gcc["registers"].as_array().unwrap().iter().enumerate().map(spelt).collect()
}

fn oracle(file: &str) -> Value {
    let path = format!("{}/data/oracles/gcc-12/{file}.json", env!("CARGO_MANIFEST_DIR"));
    serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap()
}

fn check<const W: usize>(file: &str, target: &Target<W>, listed: &[Listed]) {
    let expected = listed.iter().flat_map(|&(kind, names, _reason)| {
        names.split_whitespace().map(move |name| (kind, name.to_owned()))
    });
    assert_eq!(differences(file, target), expected.collect(), "{file}");
}

fn differences<const W: usize>(file: &str, target: &Target<W>) -> BTreeSet<(Difference, String)> {
    let gcc = &oracle(file)["inputs"];
    let machine = target.machine();
    let mut found = BTreeSet::new();
    let mut unmatched = machine.registers();
    for (index, name) in names(file, gcc).iter().enumerate() {
        let Some(reg) = machine.register(name) else {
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
