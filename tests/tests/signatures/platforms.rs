//! Each convention with its compiler, and the signatures that C can give it.

use fastrand::Rng;
use regdefs::{Target, Type};
use regdefs_machines::{aarch64, arm, avr, i386, riscv, x86, z80};

use crate::case::Role;
use crate::cpu::{Isa, Toolchain};

type Types = &'static [&'static str];

pub struct Platform<const W: usize> {
    pub target: Target<W>,
    pub toolchain: Toolchain,
    /// What selects the convention for a function, if it is not the compiler's own.
    pub attribute: &'static str,
    pub types: Types,
    /// Those that C widens as unnamed arguments, beside `i8` and `f16`.
    pub promoted: Types,
    /// The members of a struct that a client would pass as just those values, or none.
    pub group: fn(&mut Rng) -> Vec<&'static str>,
    /// Whether a type, or a struct's members, can have this role.
    pub allows: fn(&[&str], Role) -> bool,
    pub passes_structs_as_words: bool,
}

impl<const W: usize> Platform<W> {
    fn new(target: Target<W>, toolchain: Toolchain, types: Types) -> Self {
        Self {
            target,
            toolchain,
            attribute: "",
            types,
            promoted: &["i16", "f32"],
            group: |_| Vec::new(),
            allows: |_, _| true,
            passes_structs_as_words: false,
        }
    }

    pub fn value_type(&self, name: &str) -> Type {
        self.target.machine().value_type(name).unwrap()
    }
}

fn pick(rng: &mut Rng, types: Types) -> &'static str {
    rng.choice(types).unwrap()
}

fn several(rng: &mut Rng, types: Types) -> Vec<&'static str> {
    (0..rng.usize(2..=4)).map(|_| pick(rng, types)).collect()
}

fn homogeneous(rng: &mut Rng, types: Types) -> Vec<&'static str> {
    vec![pick(rng, types); rng.usize(2..=4)]
}

/// For conventions that return any struct of several words in memory.
fn no_struct_results(types: &[&str], role: Role) -> bool {
    types.len() == 1 || !matches!(role, Role::Result { .. })
}

const X86_64_TYPES: Types = &["i8", "i16", "i32", "i64", "i128", "f32", "f64", "f80", "v64", "v128", "v256"];

fn eightbytes(rng: &mut Rng) -> Vec<&'static str> {
    vec![pick(rng, &["i64", "f64", "v64"]), pick(rng, &["i8", "i32", "i64", "f32", "f64"])]
}

pub fn sysv() -> Platform<{ x86::WORDS }> {
    let target = x86::target(x86::modes::M64, x86::conventions::SYSV).with(x86::features::AVX);
    Platform { group: eightbytes, ..Platform::new(target, Toolchain::Gcc(&Isa::X86_64, ""), X86_64_TYPES) }
}

pub fn win64() -> Platform<{ x86::WORDS }> {
    let (target, toolchain) =
        (sysv().target.under(x86::conventions::WIN64), Toolchain::Gcc(&Isa::X86_64, "-DWIN64"));
    Platform { attribute: "__attribute__((ms_abi))", ..Platform::new(target, toolchain, X86_64_TYPES) }
}

fn x86_32<const W: usize>(target: Target<W>, types: Types) -> Platform<W> {
    Platform {
        group: |rng| several(rng, &["i8", "i16", "i32", "i64"]),
        allows: no_struct_results,
        ..Platform::new(target, Toolchain::Gcc(&Isa::X86_32, ""), types)
    }
}

pub fn cdecl() -> Platform<{ x86::WORDS }> {
    let target = x86::target(x86::modes::M32, x86::conventions::CDECL).with(x86::features::AVX);
    x86_32(target, &["i8", "i16", "i32", "i64", "f32", "f64", "f80", "v128", "v256"])
}

/// No function can use both MMX and the x87.
pub fn cdecl_mmx() -> Platform<{ x86::WORDS }> {
    x86_32(cdecl().target.with(x86::features::MMX), &["i32", "i64", "v64", "v128"])
}

pub fn gcc3_m64() -> Platform<{ i386::WORDS }> {
    let target = i386::target(i386::modes::M64, i386::conventions::C);
    let types = &["i8", "i16", "i32", "i64", "f32", "f64", "f80", "v64", "v128"];
    Platform { group: eightbytes, ..Platform::new(target, Toolchain::Gcc(&Isa::X86_64, ""), types) }
}

pub fn gcc3_m32() -> Platform<{ i386::WORDS }> {
    let target = i386::target(i386::modes::M32, i386::conventions::C);
    x86_32(target, &["i8", "i16", "i32", "i64", "f32", "f64", "f80", "v128"])
}

fn a64(convention: regdefs::Convention, toolchain: Toolchain, types: Types) -> Platform<{ aarch64::WORDS }> {
    Platform {
        group: |rng| {
            if rng.bool() { vec!["i64"; 2] } else { homogeneous(rng, &["f16", "f32", "f64", "v64", "v128"]) }
        },
        ..Platform::new(aarch64::target(aarch64::modes::DEFAULT, convention), toolchain, types)
    }
}

pub fn aapcs64() -> Platform<{ aarch64::WORDS }> {
    let types = &[
        "i8", "i16", "i32", "i64", "i128", "f16", "f32", "f64", "f128", "v64", "v128", "v128x2", "v128x3",
        "v128x4",
    ];
    a64(aarch64::conventions::AAPCS64, Toolchain::Gcc(&Isa::AARCH64, ""), types)
}

pub fn aapcs64_sve() -> Platform<{ aarch64::WORDS }> {
    let types = &["i32", "i128", "f64", "v128x2", "sve_vector", "sve_predicate"];
    a64(aarch64::conventions::AAPCS64_SVE, Toolchain::Gcc(&Isa::AARCH64, "-march=armv8.2-a+sve"), types)
}

/// Neither Apple nor Windows has a type for `f128`.
const CLANG_A64_TYPES: Types =
    &["i8", "i16", "i32", "i64", "i128", "f16", "f32", "f64", "v64", "v128", "v128x2", "v128x3", "v128x4"];

pub fn apple() -> Platform<{ aarch64::WORDS }> {
    let toolchain = Toolchain::Clang(&Isa::AARCH64, "--target=arm64-apple-macos", "__TEXT,__text");
    Platform {
        // clang 19 aligns an unnamed struct of 128-bit vectors to 8 bytes in the caller, but to 16 in the callee.
        allows: |types, role| !(role == Role::Unnamed && types[0].starts_with("v128") && types != ["v128"]),
        ..a64(aarch64::conventions::APPLE, toolchain, CLANG_A64_TYPES)
    }
}

pub fn windows() -> Platform<{ aarch64::WORDS }> {
    let toolchain = Toolchain::Clang(&Isa::AARCH64, "--target=aarch64-pc-windows-msvc", ".text");
    Platform {
        allows: |types, role| match (types, role) {
            // clang 19's `va_arg` expects a struct split between x7 and the stack, but its callers split none.
            ([_, _, ..], Role::Named | Role::Unnamed) => false,
            // clang 19 crashes on it.
            (["f16"], Role::Named) => false,
            // clang 19 passes these in vector registers, which Microsoft's document rules out.
            (["v64" | "v128"], Role::Named | Role::Unnamed) => false,
            // Its callers align this, but its `va_arg` does not.
            (["i128"], Role::Unnamed) => false,
            _ => true,
        },
        ..a64(aarch64::conventions::WINDOWS, toolchain, CLANG_A64_TYPES)
    }
}

fn a32(convention: regdefs::Convention, options: &'static str) -> Platform<{ arm::WORDS }> {
    let target = arm::target(arm::modes::ARM, convention).with(arm::features::NEON);
    let types = &["i8", "i16", "i32", "i64", "f32", "f64", "v64", "v128"];
    Platform {
        group: |rng| {
            if rng.bool() {
                several(rng, &["i32", "i64"])
            } else {
                homogeneous(rng, &["f32", "f64", "v64", "v128"])
            }
        },
        allows: no_struct_results,
        ..Platform::new(target, Toolchain::Gcc(&Isa::ARM, options), types)
    }
}

pub fn aapcs() -> Platform<{ arm::WORDS }> {
    a32(arm::conventions::AAPCS, "-mfloat-abi=softfp")
}

pub fn aapcs_vfp() -> Platform<{ arm::WORDS }> {
    Platform {
        allows: |types, role| {
            no_struct_results(types, role)
                || (role == Role::Result { is_variadic: false } && !types[0].starts_with('i'))
        },
        ..a32(arm::conventions::AAPCS_VFP, "")
    }
}

fn rv64(convention: regdefs::Convention, options: &'static str) -> Platform<{ riscv::WORDS }> {
    let target = riscv::target(riscv::modes::RV64, convention).with(riscv::features::D);
    Platform {
        group: |rng| vec![pick(rng, &["i64", "f64"]), pick(rng, &["i64", "f64"])],
        passes_structs_as_words: true,
        ..Platform::new(
            target,
            Toolchain::Gcc(&Isa::RV64, options),
            &["i8", "i16", "i32", "i64", "i128", "f32", "f64"],
        )
    }
}

pub fn lp64() -> Platform<{ riscv::WORDS }> {
    rv64(riscv::conventions::LP64, "-mabi=lp64")
}

pub fn lp64f() -> Platform<{ riscv::WORDS }> {
    rv64(riscv::conventions::LP64F, "-mabi=lp64f")
}

pub fn lp64d() -> Platform<{ riscv::WORDS }> {
    rv64(riscv::conventions::LP64D, "")
}

/// GCC 12 has no vector types.
pub fn lp64d_vector() -> Platform<{ riscv::WORDS }> {
    Platform {
        toolchain: Toolchain::Clang(
            &Isa::RV64,
            "--target=riscv64-linux-gnu -march=rv64gcv -mno-relax",
            ".text",
        ),
        types: &["i32", "i128", "f64", "vmask", "vm1", "vm2", "vm4", "vm8"],
        // clang 19 counts vectors against the general registers when it decides how a struct goes.
        group: |_| Vec::new(),
        // It crashes on an unnamed vector.
        allows: |types, role| !(role == Role::Unnamed && types[0].starts_with('v')),
        ..rv64(riscv::conventions::LP64D_VECTOR, "")
    }
}

fn rv32(target: riscv::Target, options: &'static str) -> Platform<{ riscv::WORDS }> {
    Platform {
        group: |rng| vec![pick(rng, &["i32", "f32"]), pick(rng, &["i32", "f32"])],
        passes_structs_as_words: true,
        ..Platform::new(
            target,
            Toolchain::Gcc(&Isa::RV32, options),
            &["i8", "i16", "i32", "i64", "f32", "f64"],
        )
    }
}

pub fn ilp32() -> Platform<{ riscv::WORDS }> {
    rv32(riscv::target(riscv::modes::RV32, riscv::conventions::ILP32), "-march=rv32imac -mabi=ilp32")
}

pub fn ilp32f() -> Platform<{ riscv::WORDS }> {
    rv32(riscv::target(riscv::modes::RV32, riscv::conventions::ILP32F), "-march=rv32gc -mabi=ilp32f")
}

pub fn ilp32d() -> Platform<{ riscv::WORDS }> {
    rv32(riscv::target(riscv::modes::RV32, riscv::conventions::ILP32D), "-march=rv32gc -mabi=ilp32d")
}

pub fn ilp32e() -> Platform<{ riscv::WORDS }> {
    rv32(riscv::target(riscv::modes::RV32, riscv::conventions::ILP32E), "-march=rv32imac -mabi=ilp32e")
}

pub fn avr_gcc() -> Platform<{ avr::WORDS }> {
    let target = avr::target(avr::modes::DEFAULT, avr::conventions::GCC);
    Platform {
        promoted: &["f32"],
        group: |rng| several(rng, &["i8", "i16", "i32"]),
        allows: no_struct_results,
        ..Platform::new(target, Toolchain::Avr("avr-gcc"), &["i8", "i16", "i32", "i64", "f32"])
    }
}

/// clang 19 passes each member of a struct as an argument of its own, which avr-gcc does not.
pub fn avr_clang() -> Platform<{ avr::WORDS }> {
    Platform { toolchain: Toolchain::Avr("clang-19 --target=avr"), group: |_| Vec::new(), ..avr_gcc() }
}

pub fn z80() -> Platform<{ z80::WORDS }> {
    let target = z80::target(z80::modes::DEFAULT, z80::conventions::SDCC);
    Platform { promoted: &[], ..Platform::new(target, Toolchain::Z80, &["i8", "i16", "i32"]) }
}
