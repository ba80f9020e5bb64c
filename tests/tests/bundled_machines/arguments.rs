//! Where arguments and results go: a case for each kind of rule, and the rule for a plain list.

use regdefs::{ArgPlace, Argument, Signature, Target};
use regdefs_machines::{aarch64, arm, avr, loongarch, m68k, mips, powerpc, riscv, s390x, x86, z80};

regdefs::machine!(mod listed = inline r#"
    registers = [
        { bank = "gpr", names = ["r0-r6", "sp"], bits = 32 },
        { bank = "fpr", names = ["f0-f3"], bits = 64 },
    ]
    views = [{ kind = "pair", names = ["high"], of = ["r4-r5"] }]
    classes = { GENERAL_REGS = ["gpr"], FP_REGS = ["fpr"] }
    frame = { stack_pointer = "sp" }

    [types]
    i8 = { bits = 8, in = ["gpr"] }
    i32 = { bits = 32, in = ["gpr", "fpr"] }
    i64 = { bits = 64, in = ["gpr"], align = 2 }
    f32 = { bits = 32, in = ["gpr", "fpr"], class = "FP_REGS" }

    [conventions]
    hard = { args = ["r0-r4", "f0-f1"], returns = ["r0-r1", "f0"] }
    soft = { args = ["r0-r1"], returns = ["r0"] }
"#);

/// `rdi+rsi` is two parts, `&rcx` an address, `zmm1=rdx` a copy, and a number a place on the stack.
fn shown<const W: usize>(target: &Target<W>, arguments: impl IntoIterator<Item = Argument>) -> String {
    let place = |place| match place {
        ArgPlace::Reg(reg) => target.machine().name(reg).to_string(),
        ArgPlace::Stack(offset) => offset.to_string(),
    };
    let argument = |argument: Argument| {
        let parts = Vec::from_iter(argument.parts().map(|part| place(part.place))).join("+");
        let copy = argument.copy().map(|reg| format!("={}", place(ArgPlace::Reg(reg))));
        format!("{}{parts}{}", argument.by_reference().map_or("", |_| "&"), copy.unwrap_or_default())
    };
    Vec::from_iter(arguments.into_iter().map(argument)).join(" ")
}

/// The signature is types with `{ }` around a group, `...` before the unnamed and `->` before any results.
#[track_caller]
fn check<const W: usize>(target: &Target<W>, signature: &str, expected: &str) {
    let mut lists = [Vec::new(), Vec::new()];
    let mut side = 0;
    let mut groups = Vec::new();
    let mut named = None;
    for word in signature.split(' ') {
        let count = lists[0].len();
        match word {
            "{" => groups.push(count..count),
            "}" => groups.last_mut().unwrap().end = count,
            "..." => named = Some(count),
            "->" => side = 1,
            _ => lists[side].push(target.machine().value_type(word).unwrap()),
        }
    }
    let signature = Signature::new(&lists[0], &lists[1]).with_groups(&groups).unwrap();
    let passing = target.passing(named.map_or(signature, |named| signature.variadic(named)));
    let mut found = shown(target, passing.arguments());
    if side == 1 {
        found += &format!(" -> {}", shown(target, passing.results()));
    }
    assert_eq!(found, expected);
}

#[test]
fn x86() {
    let sysv = x86::target(x86::modes::M64, x86::conventions::SYSV);
    check(&sysv, "i128 f64 i64 i128 i128 f80 i8 -> f80 i128", "rdi+rsi zmm0 rdx rcx+r8 0 16 r9 -> st0 rax");
    check(&sysv, "{ i128 i64 } i64 f80", "0 16 rdi 32");
    check(&sysv, "i64 -> i64 i64 i64", "rsi -> &rdi &rdi &rdi");
    let win64 = sysv.under(x86::conventions::WIN64);
    check(&win64, "i32 f64 v128 f32 i8 -> i128", "rcx zmm1 &r8 zmm3 32 -> zmm0");
    check(&win64, "i64 ... f64 -> f80", "rdx zmm2=r8 -> &rcx");
    assert_eq!(
        win64.arguments(&[x86::types::F64; 3]).unused(),
        [x86::registers::R9.any(), x86::registers::ZMM3.any()].into()
    );

    let cdecl = x86::target(x86::modes::M32, x86::conventions::CDECL);
    check(&cdecl, "f32 f64 v128 v64 -> f64", "0 4 zmm0 12 -> st0");
    let passing = cdecl.passing(Signature::with_result_in_memory(&[x86::types::I8]));
    let totals = passing.arguments().totals();
    assert_eq!((totals.stack_bytes, totals.popped_bytes), (8, 4));
    assert_eq!(
        shown(&cdecl, passing.result_pointer().into_iter().chain(passing.returned_pointer())),
        "0 rax"
    );
}

#[test]
fn aarch64() {
    let target = |convention| aarch64::target(aarch64::modes::DEFAULT, convention);
    let signature = "i8 i128 i128 i64 i128 i8 i16";
    check(&target(aarch64::conventions::AAPCS64), signature, "x0 x2 x4 x6 0 16 24");
    check(&target(aarch64::conventions::APPLE), signature, "x0 x1 x3 x5 x6 0 2");
    check(&target(aarch64::conventions::APPLE), "f32 ... i32 f64", "v0 0 8");
    check(&target(aarch64::conventions::WINDOWS), "f32 ... v128 f64 v128x2", "x0 x2+x3 x4 &x5");
    check(&target(aarch64::conventions::AAPCS64), "v128x3 v128x3 { f32 f32 f32 } f32", "v0 v3 0 4 8 16");
}

#[test]
fn arm() {
    let target = arm::target(arm::modes::ARM, arm::conventions::AAPCS_VFP).with(arm::features::NEON);
    check(&target, "f32 f64 f32 i32 i64 i32", "s0 s2 s1 r0 r2 0");
    check(&target, "f32 v128 v128 v128 v128 f32 i32 { i32 i32 i32 i32 }", "s0 s4 s8 s12 0 16 r0 20 24 28 32");
    check(&target, "f32 ... v128 i32 -> f64", "r0 r2+r3+0+4 8 -> r0");
    check(&target, "{ i64 i32 i64 i32 } i32", "r0 r2 0 8 16");
}

#[test]
fn riscv() {
    let target = riscv::target(riscv::modes::RV32, riscv::conventions::ILP32D);
    check(&target, "i32 i64 i64 i64 i64 i8", "a0 a1 a3 a5 a7+0 4");
    check(&target, &format!("{}f32 f64", "f64 ".repeat(8)), "fa0 fa1 fa2 fa3 fa4 fa5 fa6 fa7 a0 a1");
    check(&target, "f64 i32 ... f64", "fa0 a0 a2");
    let vectors = riscv::target(riscv::modes::RV64, riscv::conventions::LP64D_VECTOR);
    check(&vectors, "vm1 vm8 vm8 vmask vmask vm2", "v8 v16 &a0 v0 v9 v10");
}

#[test]
fn avr_and_z80() {
    let avr = avr::target(avr::modes::DEFAULT, avr::conventions::GCC);
    check(&avr, "i8 i32 { i8 i16 } i64 i64 i8 -> i32", "r24 r20 r16 r17+r18 r8 0 8 -> r22");
    check(&avr, "i8 ... i16", "0 1");
    let z80 = z80::target(z80::modes::DEFAULT, z80::conventions::SDCC);
    check(&z80, "i8 i8 i8 -> i16", "a l 0 -> e");
    check(&z80, "i16 i8 i16", "l 0 1");
    let popped = |results| {
        z80.passing(Signature::new(&[z80::types::I32; 2], results)).arguments().totals().popped_bytes
    };
    assert_eq!((popped(&[z80::types::I16]), popped(&[z80::types::I32])), (4, 0));
}

#[test]
fn powerpc() {
    use powerpc::types::{F64, I64};
    let target = powerpc::target(powerpc::modes::PPC64, powerpc::conventions::ELFV2);
    check(&target, "i32 f64 i64 v128 i128 i8 f32 i8 -> i128", "r3 f1 r5 v2 r9 96 f2 112 -> r3");
    check(&target, "{ f32 f32 f32 } i64 i128 { i128 i64 }", "f1 f2 f3 r5 r6 r9 96");
    check(&target, "f64 ... f64 v128", "f1 r4 r5+r6");
    // Members that would share a register are taken as separate arguments.
    check(&target, "{ i32 i32 } i64", "r3 r4 r5");
    let bytes = |arguments: regdefs::Arguments<'_, 2>| arguments.totals().stack_bytes;
    assert_eq!([[F64; 13], [I64; 13]].map(|types| bytes(target.arguments(&types))), [32, 136]);
    assert_eq!(bytes(target.variadic_arguments(&[I64], 1)), 96);
}

#[test]
fn s390x() {
    let target = s390x::target(s390x::modes::DEFAULT, s390x::conventions::ELF).with(s390x::features::VECTOR);
    check(&target, "i64 f32 i128 i8 i8 i8 i64 i16 v128 -> f64", "r2 f0 &r3 r4 r5 r6 160 174 v24 -> f0");
    check(&target, "f64 ... v128 f64 -> i128", "f0 160 f2 -> &r2");
}

#[test]
fn mips() {
    let o32 = mips::target(mips::modes::MIPS32, mips::conventions::O32);
    check(&o32, "f32 f64 f32 -> f64", "f12 f14 16 -> f0");
    check(&o32, "f32 f32 f32 i32", "f12 f14 a2 a3");
    check(&o32, "f32 i32 f32 f64", "f12 a1 a2 16");
    check(&o32, "f64 ... f64", "a0 a2");
    check(&o32, "f64 -> i32 i32 i32", "a2 -> &a0 &a0 &a0");
    let n64 = mips::target(mips::modes::MIPS64, mips::conventions::N64);
    check(&n64, "f32 i32 { f64 i64 } i8 f128 f64 -> f128", "f12 a1 f14 a3 a4 f18 0 -> f0+f2");
    check(&n64, "f64 ... f64", "f12 a1");
}

#[test]
fn loongarch() {
    let target = loongarch::target(loongarch::modes::DEFAULT, loongarch::conventions::LP64D);
    check(&target, "i8 f128 f32 ... i128 f64 i128 -> f32", "a0 a1 fa0 a4 a6 0 -> fa0");
}

#[test]
fn results_in_memory_and_groups_lie_as_c_structs() {
    fn layout<const W: usize>(target: &Target<W>, types: &[regdefs::Type]) -> (Vec<u32>, u32) {
        let passing = target.passing(Signature::new(&[], types));
        let offsets = passing.results().map(|result| result.by_reference().unwrap());
        (offsets.collect(), passing.result_memory().unwrap().bytes)
    }
    use x86::types::{I32, I64, I128};
    assert_eq!(
        layout(&x86::target(x86::modes::M64, x86::conventions::SYSV), &[I128, I64]),
        (vec![0, 16], 32)
    );
    let cdecl = x86::target(x86::modes::M32, x86::conventions::CDECL);
    assert_eq!(layout(&cdecl, &[I32, I64, I32]), (vec![0, 4, 12], 16));
    let thumb1 = arm::target(arm::modes::THUMB1, arm::conventions::AAPCS);
    assert_eq!(layout(&thumb1, &[arm::types::I8; 5]), (vec![0, 1, 2, 3, 4], 5));
    check(&thumb1, "i64 i64 { i8 i8 i16 } i8", "r0 r2 0 1 2 4");
    check(&m68k::target(m68k::modes::DEFAULT, m68k::conventions::LINUX), "{ i16 i8 } i32", "0 2 4");
    check(&avr::target(avr::modes::DEFAULT, avr::conventions::GCC), "i8 -> i32 i8", "r24 -> r18 r22");
}

#[test]
fn a_plain_list_gives_each_value_the_next_start_in_its_default_class() {
    use listed::{conventions, registers as r};
    let hard = listed::target(listed::modes::DEFAULT, conventions::HARD);
    check(&hard, "f32 i32 i64 i64 i8 i8 f32 f32 -> i64 f32", "f0 r0 r2 0 r4 8 f1 12 -> r0 f0");
    check(&hard, "i64 i64 { i32 i32 } i32", "r0 r2 0 4 r4");
    check(&hard.under(conventions::SOFT), "f32 f32 -> i64", "r1 0 -> &r0");
    check(&hard.with_args(&[r::HIGH.any(), r::R1.any()]), "i64 i32 i32", "r4 r1 0");

    let sysv = x86::target(x86::modes::M64, x86::conventions::SYSV);
    let regs = [x86::registers::RBX.any(), x86::registers::XMM3.any()];
    check(&sysv.with_args(&regs).with_returns(&regs), "f64 i32 i32 -> f32", "zmm3 rbx 0 -> zmm3");
}

#[test]
fn groups_that_overlap_or_pass_the_end_are_refused() {
    let signature = Signature::new(&[listed::types::I32; 4], &[]);
    for groups in [[0..2, 1..3], [0..1, 2..2], [0..2, 3..5]] {
        assert!(signature.with_groups(&groups).unwrap_err().to_string().starts_with("group 1 "));
    }
}

#[test]
fn queries_need_no_heap() {
    use x86::types::{F64, I64, I128};
    let target = x86::target(x86::modes::M64, x86::conventions::SYSV);
    let signature =
        Signature::new(&[I128, I64, F64], &[I64; 3]).variadic(1).with_groups(&[0..1, 1..3]).unwrap();
    let counted = allocation_counter::measure(|| {
        let passing = target.passing(signature);
        assert_eq!(passing.arguments().chain(passing.results()).flat_map(|it| it.parts()).count(), 7);
    });
    assert_eq!(counted.count_total, 0);
}
