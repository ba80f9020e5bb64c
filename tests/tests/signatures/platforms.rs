//! Each convention with its compiler, and the signatures that C can give it.

use fastrand::Rng;
use regdefs::{ArgPlace, Argument, Reg, Target, Type};
use regdefs_machines::{aarch64, arm, avr, i386, loongarch, m68k, mips, powerpc, riscv, s390x, x86, z80};

use crate::case::Role;
use crate::cpu::{Isa, Toolchain, images};

type Types = &'static [&'static str];
/// Whether some members of a struct, given where we place them, would share a general register in C.
type IsPacked = fn(&[&str], &[Argument]) -> bool;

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
    /// A client cuts such a struct into words, unless this register is taken and so all of it is on the stack.
    pub packed_in_words: Option<(IsPacked, Reg)>,
    /// The size of the largest struct whose members C may pack into result registers, if it returns structs at all.
    pub packed_result_bytes: Option<u32>,
    pub image: images::Image,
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
            packed_in_words: None,
            packed_result_bytes: Some(16),
            image: images::little_endian,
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

/// For conventions that return a struct in memory even where its members would find registers.
fn no_struct_results(types: &[&str], role: Role) -> bool {
    types.len() == 1 || !matches!(role, Role::Result { .. })
}

const X86_64_TYPES: Types = &["i8", "i16", "i32", "i64", "i128", "f32", "f64", "f80", "v64", "v128", "v256"];

/// Two eightbytes, or the fields of a struct that is larger.
fn eightbytes(rng: &mut Rng) -> Vec<&'static str> {
    if rng.u8(0..3) == 0 {
        return [vec![pick(rng, &["v128", "f80"])], several(rng, &["i8", "i32", "i64", "f32"])].concat();
    }
    vec![pick(rng, &["i64", "f64", "v64"]), pick(rng, &["i8", "i32", "i64", "f32", "f64"])]
}

/// System V returns those in memory even where their members would find registers.
fn no_large_struct_results(types: &[&str], role: Role) -> bool {
    no_struct_results(types, role) || !["v128", "f80"].contains(&types[0])
}

pub fn sysv() -> Platform<{ x86::WORDS }> {
    let target = x86::target(x86::modes::M64, x86::conventions::SYSV).with(x86::features::AVX);
    Platform {
        group: eightbytes,
        allows: no_large_struct_results,
        ..Platform::new(target, Toolchain::Gcc(&Isa::X86_64, ""), X86_64_TYPES)
    }
}

pub fn win64() -> Platform<{ x86::WORDS }> {
    let target = sysv().target.under(x86::conventions::WIN64);
    let toolchain = Toolchain::Gcc(&Isa::X86_64, "-DWIN64");
    Platform {
        attribute: "__attribute__((ms_abi))",
        packed_result_bytes: Some(8),
        ..Platform::new(target, toolchain, X86_64_TYPES)
    }
}

fn x86_32<const W: usize>(target: Target<W>, types: Types) -> Platform<W> {
    Platform {
        group: |rng| several(rng, &["i8", "i16", "i32", "i64", "f32", "f64", "v128"]),
        packed_result_bytes: Some(0),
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
    Platform {
        group: eightbytes,
        allows: no_large_struct_results,
        ..Platform::new(target, Toolchain::Gcc(&Isa::X86_64, ""), types)
    }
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

fn a32(target: arm::Target, isa: &'static Isa, options: &'static str) -> Platform<{ arm::WORDS }> {
    let scalar = Platform {
        group: |rng| match rng.u8(0..8) {
            0 => several(rng, &["i8", "i16", "i32"]),
            1..4 => several(rng, &["i32", "i64"]),
            _ => homogeneous(rng, &["f32", "f64"]),
        },
        allows: no_struct_results,
        packed_in_words: Some((
            |types, _| types.iter().any(|ty| ["i8", "i16"].contains(ty)),
            arm::registers::R3.any(),
        )),
        packed_result_bytes: Some(4),
        ..Platform::new(target, Toolchain::Gcc(isa, options), &["i8", "i16", "i32", "i64", "f32", "f64"])
    };
    if !target.has_feature(arm::features::NEON) {
        return scalar;
    }
    Platform {
        types: &["i8", "i16", "i32", "i64", "f32", "f64", "v64", "v128"],
        group: |rng| {
            if rng.bool() {
                several(rng, &["i32", "i64"])
            } else {
                homogeneous(rng, &["f32", "f64", "v64", "v128"])
            }
        },
        ..scalar
    }
}

fn hard_float(platform: Platform<{ arm::WORDS }>) -> Platform<{ arm::WORDS }> {
    Platform {
        allows: |types, role| {
            no_struct_results(types, role)
                || (role == Role::Result { is_variadic: false } && !types[0].starts_with('i'))
        },
        ..platform
    }
}

pub fn aapcs() -> Platform<{ arm::WORDS }> {
    let target = arm::target(arm::modes::ARM, arm::conventions::AAPCS).with(arm::features::NEON);
    a32(target, &Isa::ARM, "-marm -mfpu=neon -mfloat-abi=softfp")
}

pub fn aapcs_vfp() -> Platform<{ arm::WORDS }> {
    let target = arm::target(arm::modes::ARM, arm::conventions::AAPCS_VFP).with(arm::features::NEON);
    hard_float(a32(target, &Isa::ARM, "-marm -mfpu=neon"))
}

pub fn thumb_vfp() -> Platform<{ arm::WORDS }> {
    hard_float(a32(arm::target(arm::modes::THUMB, arm::conventions::AAPCS_VFP), &Isa::THUMB, "-mthumb"))
}

pub fn thumb_vfp_sp() -> Platform<{ arm::WORDS }> {
    let target = arm::target(arm::modes::THUMB, arm::conventions::AAPCS_VFP_SP);
    hard_float(a32(target, &Isa::THUMB, "-mthumb -mfpu=fpv4-sp-d16"))
}

pub fn thumb1() -> Platform<{ arm::WORDS }> {
    let target = arm::target(arm::modes::THUMB1, arm::conventions::AAPCS);
    a32(target, &Isa::THUMB, "-mthumb -march=armv6 -Wa,-march=armv7-a -mfloat-abi=soft")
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
        packed_result_bytes: Some(8),
        ..Platform::new(target, Toolchain::Avr("avr-gcc"), &["i8", "i16", "i32", "i64", "f32"])
    }
}

/// clang 19 passes each member of a struct as an argument of its own, which avr-gcc does not.
pub fn avr_clang() -> Platform<{ avr::WORDS }> {
    Platform { toolchain: Toolchain::Avr("clang-19 --target=avr"), group: |_| Vec::new(), ..avr_gcc() }
}

pub fn z80() -> Platform<{ z80::WORDS }> {
    let target = z80::target(z80::modes::DEFAULT, z80::conventions::SDCC);
    Platform {
        promoted: &[],
        packed_result_bytes: None,
        ..Platform::new(target, Toolchain::Z80, &["i8", "i16", "i32"])
    }
}

fn m68000(convention: regdefs::Convention, options: &'static str) -> Platform<{ m68k::WORDS }> {
    let target = m68k::target(m68k::modes::DEFAULT, convention);
    Platform {
        group: |rng| several(rng, &["i8", "i8", "i16", "i32", "i64", "f64"]),
        allows: no_struct_results,
        packed_result_bytes: Some(8),
        image: images::m68k,
        ..Platform::new(
            target,
            Toolchain::Gcc(&Isa::M68K, options),
            &["i8", "i16", "i32", "i64", "ptr", "f32", "f64", "f80"],
        )
    }
}

pub fn m68k_linux() -> Platform<{ m68k::WORDS }> {
    m68000(m68k::conventions::LINUX, "")
}

pub fn m68k_soft_float() -> Platform<{ m68k::WORDS }> {
    m68000(m68k::conventions::SOFT_FLOAT, "-msoft-float")
}

const TYPES_64: Types = &["i8", "i16", "i32", "i64", "i128", "f32", "f64", "f128"];
const TYPES_WITH_VECTORS: Types = &["i8", "i16", "i32", "i64", "i128", "f32", "f64", "f128", "v128"];

pub fn elfv2() -> Platform<{ powerpc::WORDS }> {
    let target = powerpc::target(powerpc::modes::PPC64, powerpc::conventions::ELFV2);
    let leaves_float_registers: IsPacked = |types, places| {
        let floats = powerpc::MACHINE.members(powerpc::classes::FLOAT_REGS);
        types[0] == "f32"
            && !places.iter().all(|it| matches!(it.start(), ArgPlace::Reg(reg) if floats.contains(reg)))
    };
    Platform {
        group: |rng| match rng.bool() {
            true => several(rng, &["i64", "i128"]),
            false => vec![pick(rng, &["f32", "f64", "f128", "v128"]); rng.usize(2..=8)],
        },
        packed_in_words: Some((leaves_float_registers, powerpc::registers::R10.any())),
        image: images::powerpc,
        ..Platform::new(target, Toolchain::Gcc(&Isa::PPC64, ""), TYPES_WITH_VECTORS)
    }
}

/// Every struct is passed as an integer, as a float or by reference, so none is a group.
pub fn s390x() -> Platform<{ s390x::WORDS }> {
    let target = s390x::target(s390x::modes::DEFAULT, s390x::conventions::ELF);
    Platform {
        packed_result_bytes: Some(0),
        image: images::s390x,
        ..Platform::new(target, Toolchain::Gcc(&Isa::S390X, ""), TYPES_64)
    }
}

pub fn s390x_vector() -> Platform<{ s390x::WORDS }> {
    Platform {
        target: s390x().target.with(s390x::features::VECTOR),
        toolchain: Toolchain::Gcc(&Isa::S390X, "-march=z13"),
        types: TYPES_WITH_VECTORS,
        ..s390x()
    }
}

pub fn o32() -> Platform<{ mips::WORDS }> {
    let target = mips::target(mips::modes::MIPS32, mips::conventions::O32);
    Platform {
        group: |rng| several(rng, &["i32", "i64", "f32", "f64"]),
        allows: no_struct_results,
        packed_result_bytes: Some(0),
        ..Platform::new(target, Toolchain::Gcc(&Isa::MIPS32, ""), &["i8", "i16", "i32", "i64", "f32", "f64"])
    }
}

pub fn n64() -> Platform<{ mips::WORDS }> {
    let target = mips::target(mips::modes::MIPS64, mips::conventions::N64);
    Platform {
        group: |rng| several(rng, &["i64", "i64", "f64", "f64", "i128", "f128"]),
        // A struct of two doubles or two integers comes back in registers, and a client returns any other as words.
        allows: |types, role| {
            no_struct_results(types, role) || matches!(types, ["i64", "i64"] | ["f64", "f64"])
        },
        ..Platform::new(target, Toolchain::Gcc(&Isa::MIPS64, ""), TYPES_64)
    }
}

pub fn loongarch() -> Platform<{ loongarch::WORDS }> {
    let target = loongarch::target(loongarch::modes::DEFAULT, loongarch::conventions::LP64D);
    Platform {
        group: |rng| vec![pick(rng, &["i64", "f64"]), pick(rng, &["i64", "f64"])],
        passes_structs_as_words: true,
        ..Platform::new(target, Toolchain::Gcc(&Isa::LOONGARCH, ""), TYPES_64)
    }
}
