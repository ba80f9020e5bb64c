//! What a client writes about an operand means what it seems to, or is an error that names the cause.

use std::panic::catch_unwind;

use regdefs::{
    Access, Allocator, Builder, Class, Convention, Edit, Function, Inst, Operand, Type, Value, kind::Any,
    text,
};
use regdefs_machines::arm;
use regdefs_machines::x86::{self, classes, registers as r, types};

use crate::{ARM, SYSV, X86_32};

#[test]
fn a_typed_register_that_is_not_there_panics_with_what_is() {
    let mut f = Builder::new();
    let [a, b] = [(); 2].map(|()| f.value(types::I64));
    let inst = f.inst("args", [Operand::write(a).at(r::RDI), Operand::write(b).in_client_slot(3)]).id();
    f.ret([Operand::read(a), Operand::read(b)]);
    let allocation = Allocator::default().run(&SYSV, &f).unwrap().clone();
    assert_eq!(allocation.expect_reg::<x86::kind::Gpr>(inst, 0), r::RDI);

    let messages = [
        catch_unwind(|| _ = allocation.expect_reg::<x86::kind::Zmm>(inst, 0)),
        catch_unwind(|| _ = allocation.expect_reg::<x86::kind::Gpr>(inst, 1)),
        catch_unwind(|| _ = allocation.expect_reg::<Any>(inst, 2)),
    ];
    assert_eq!(
        messages.map(|panic| *panic.unwrap_err().downcast::<String>().unwrap()),
        [
            "inst0, operand 0: asked for a `zmm` register, but it is in `rdi`",
            "inst0, operand 1: asked for a `gpr` register, but it is in client slot 3",
            "inst0, operand 2: asked for a register, but the instruction has 2 operands",
        ]
    );
}

#[test]
fn a_builders_clobbers_add_up() {
    let mut f = Builder::new();
    f.inst("first", []).clobbers(x86::RegSet::from(r::RBX));
    f.inst("second", [])
        .clobbers_regs([r::AH, r::DH])
        .clobbers_regs([r::K1])
        .clobbers(x86::RegSet::from(r::RCX));
    let expected = [x86::RegSet::from(r::RBX), x86::RegSet::from([r::RAX, r::RDX, r::RCX]).with(r::K1)];
    for (inst, set) in (0..).map(Inst).zip(expected) {
        assert_eq!(f.clobbers(inst).as_ref(), set.as_words());
    }
}

/// A function that defines a value of this type, then has an instruction with this operand.
fn with_operand(ty: Type, operand: impl Fn(Value) -> Operand) -> Builder {
    let mut f = Builder::new();
    let value = f.value(ty);
    f.inst("make", [Operand::write(value)]);
    f.inst("op", [operand(value)]);
    f.ret([]);
    f
}

fn refusal(ty: Type, operand: impl Fn(Value) -> Operand) -> Option<String> {
    Allocator::default().run(&SYSV, &with_operand(ty, operand)).err().map(|error| error.to_string())
}

#[test]
fn no_refinement_is_dropped() {
    type Make = fn(Value) -> Operand;
    let cases: [(Make, &str); 16] = [
        (|v| Operand::write(v).late(), "only a use can be `late`"),
        (|v| Operand::modify(v).late().at(r::RAX), "only a use can be `late`"),
        (|v| Operand::read(v).early(), "only a write can be `early`"),
        (|v| Operand::read(v).within(classes::Q_REGS).at(r::RSI), "an operand takes only one of"),
        (|v| Operand::read(v).at(r::RSI).within(classes::Q_REGS), "an operand takes only one of"),
        (|v| Operand::read(v).at(r::RSI).in_memory(), "an operand takes only one of"),
        (|v| Operand::read(v).part(1).part(0), "`part` is given twice"),
        (|v| Operand::read(v).commutes_with(1).commutes_with(2), "`commutes_with` is given twice"),
        (|v| Operand::write(v).or_constant(), "only a use can be `or_constant`"),
        (|v| Operand::modify(v).part(0).fresh(), "only a def can be `fresh`"),
        (|_| Operand::fixed(Access::Use, r::RSP).part(1), "a register with no value cannot"),
        (|v| Operand::write(v).at(r::AH), "a value cannot start at a view of an upper part"),
        (|v| Operand::read(v).at(r::AH.any()), "a value cannot start at a view of an upper part"),
        (|v| Operand::read(v).at(arm::registers::R1), "the register belongs to another machine"),
        (|v| Operand::read(v).at(arm::registers::D3.any()), "the register belongs to another machine"),
        (|v| Operand::read(v).within(arm::classes::GENERAL_REGS), "the class belongs to another machine"),
    ];
    let plain = Allocator::default().run(&SYSV, &with_operand(types::I8, Operand::read)).unwrap().clone();
    for (operand, reason) in cases {
        let message = refusal(types::I8, operand).unwrap_or_default();
        assert!(message.starts_with(&format!("inst1, operand 0: {reason}")), "{reason}: {message}");
        let by_checker = regdefs::check(&SYSV, &with_operand(types::I8, operand), &plain).unwrap_err();
        assert_eq!(by_checker.to_string(), message);
    }
    assert_eq!(refusal(types::I8, |v| Operand::read(v).at(r::AL.any()).late().or_constant()), None);
    let value = Value::new(0, types::I8);
    assert_eq!(Operand::read(value).at(r::AL), Operand::read(value).at(r::RAX.any()));
    assert_eq!((size_of::<Value>(), size_of::<Operand>()), (8, 32));
}

#[test]
fn a_handle_of_another_machine_is_refused_by_every_tool() {
    type Build = fn(&mut Builder, Value);
    let builds: [(Build, &str); 4] = [
        (|f, v| _ = f.inst("op", [Operand::read(Value::new(v.index, arm::types::I32))]), "value's type"),
        (
            |f, _| {
                let value = f.value(arm::types::I32);
                f.inst("op", [Operand::write(value)]);
            },
            "value's type",
        ),
        (|f, v| f.set_constant(v, arm::classes::GENERAL_REGS), "class"),
        (|f, _| _ = f.inst("call", []).call(arm::conventions::AAPCS_VFP), "convention"),
    ];
    for (build, what) in builds {
        let mut f = Builder::new();
        let value = f.value(types::I32);
        f.inst("make", [Operand::write(value)]);
        build(&mut f, value);
        f.ret([]);
        let mut allocator = Allocator::default();
        let error = allocator.run(&SYSV, &f).unwrap_err();
        assert!(error.to_string().ends_with(&format!("the {what} belongs to another machine")), "{error}");
        assert_eq!(allocator.run_with_frame(&SYSV, &f, &Default::default()).unwrap_err(), error);
        assert!(allocator.schedule(&SYSV, &f, []).is_err());
        assert!(regdefs::check(&SYSV, &f, &Default::default()).is_err());
        assert!(text::print(&SYSV, &f, None).to_string().contains('?'));
    }
    assert!(catch_unwind(|| SYSV.reserve(arm::registers::R4)).is_err());
    assert!(catch_unwind(|| SYSV.type_bits(arm::types::I32)).is_err());
    assert!(catch_unwind(|| x86::MACHINE.members(arm::classes::GENERAL_REGS)).is_err());
    assert!(catch_unwind(|| x86::target(arm::modes::ARM, x86::conventions::CDECL)).is_err());
    assert_eq!(arm::registers::R1.to::<x86::kind::Gpr>(), None);
}

#[test]
fn a_handle_from_an_index_serves_any_machine() {
    let mut f = Builder::new();
    let value = f.value(Type::from_index(types::I64.index()));
    let class = Class::from_index(classes::GENERAL_REGS.index());
    f.inst("make", [Operand::write(value).within(class)]);
    f.inst("call", [])
        .call(Convention::from_index(x86::conventions::SYSV.index()))
        .clobbers(SYSV.allocatable());
    f.ret([Operand::read(Value::new(value.index, types::I64))]);
    let mut allocator = Allocator::default();
    let allocation = allocator.run(&SYSV, &f).unwrap();
    assert!(matches!(
        allocation.edits(),
        [Edit::Store { ty: types::I64, .. }, Edit::Load { ty: types::I64, .. }]
    ));
    regdefs::check(&SYSV, &f, allocation).unwrap();
    assert_eq!(x86::MACHINE.type_at(types::I64.index()), Some(types::I64));
}

#[test]
fn a_type_that_does_not_fit_is_named_with_the_registers() {
    assert_eq!(
        refusal(types::V128, |v| Operand::read(v).within(classes::AD_REGS)).unwrap(),
        "inst1, operand 0: %0, of type `v128`, does not fit class `AD_REGS` (rax, rdx); \
         the type can start at zmm0, zmm1, zmm2, zmm3, zmm4, zmm5, zmm6, zmm7 and 8 more"
    );
    let message = refusal(types::V512, Operand::read).unwrap();
    assert!(message.contains("`v512`") && message.ends_with("needs another mode or a feature"), "{message}");
}

regdefs::machine!(mod power = inline r#"
    registers = { bank = "vsr", names = ["vs0-vs3"], bits = 128 }
    views = { kind = "fpr", names = ["f0-f3"], of = ["vsr"], bits = 64, offset = 64 }
    types = { f64 = { bits = 64, in = ["f0-f3"] }, v128 = { bits = 128, in = ["vsr"] } }
    conventions.elf = { args = ["f1-f3"] }
"#);

#[test]
fn a_registers_only_scalar_may_lie_at_an_offset() {
    use power::{registers as r, types};
    let target = power::target(power::modes::DEFAULT, power::conventions::ELF);
    let f = text::parse(&target, "%x:f64 @f1 = args\nret %x @f2").unwrap().function;
    assert!(f.operands(Inst(0)).eq([Operand::write(Value::new(0, types::F64)).at(r::F1)]));
    assert_eq!(Allocator::default().run(&target, &f).unwrap().reg(Inst(1), 0), Some(r::F2));
    assert_eq!(target.view(types::F64, r::VS1), Some(r::F1.any()));
    assert_eq!(target.view(types::V128, r::F1), Some(r::VS1.any()));
    assert!(text::parse(&SYSV, "%x:i8 @ah = div\nret").is_err());
}

#[test]
fn a_target_names_a_register_for_a_type_as_its_mode_does() {
    let name =
        |target: x86::Target, ty, reg: x86::Gpr| target.view(ty, reg).map(|view| x86::MACHINE.name(view));
    let integers = [types::I8, types::I16, types::I32, types::I64];
    assert_eq!(integers.map(|ty| name(SYSV, ty, r::RSI)), ["sil", "si", "esi", "rsi"].map(Some));
    assert_eq!(integers.map(|ty| name(X86_32, ty, r::RSI)), [None, Some("si"), Some("esi"), None]);
    assert_eq!(name(X86_32, types::I8, r::RAX), Some("al"));
    assert_eq!((SYSV.view_as(r::RSI), X86_32.view_as::<x86::kind::Byte>(r::RSI)), (Some(r::SIL), None));
    assert_eq!(SYSV.view(types::F32, r::ZMM3), Some(r::XMM3.any()));
    assert_eq!(ARM.view(arm::types::F64, arm::registers::S2), Some(arm::registers::D1.any()));
}
