//! Awkward names, and generated code under strict lints.
#![deny(warnings, missing_docs, non_upper_case_globals, non_camel_case_types)]

use odd::{MACHINE, classes, modes, registers as r};

regdefs::machine!(
    /// Outer attributes pass through.
    pub mod odd = inline r#"
    modes = ["x86-64", "self"]

    [[registers]]
    bank = "option"
    names = ["self", "type", "$0-$1", "$t0", "2nd", "af'", "cr0.eq", "寄存器0-寄存器1", "q08-q10", "reg"]
    bits = 8

    [[registers]]
    bank = "16-bit"
    names = ["st0-st1", "twin0-twin1", "none"]
    printed = ["%st", "%st(1)", "same", "same", "type"]
    bits = 16

    [[registers]]
    bank = "flags"
    names = ["flags"]
    printed = "%{}"
    bits = 1

    [classes]
    handle = ["$0-$1"]
    "no-sp" = ["handle", "! $1"]
"#
);

#[test]
fn any_name_becomes_a_constant() {
    let constants = [r::SELF, r::TYPE, r::_0, r::T0, r::_2ND, r::AF_, r::CR0_EQ, r::寄存器1, r::Q09, r::REG];
    let names = ["self", "type", "$0", "$t0", "2nd", "af'", "cr0.eq", "寄存器1", "q09", "reg"];
    assert_eq!(constants.map(odd::Option::name), names);
    assert_eq!(names.map(|name| name.parse::<odd::Option>().unwrap()), constants);
    assert_eq!(MACHINE.mode("x86-64"), Some(modes::X86_64));
    assert!(MACHINE.members(classes::NO_SP).iter().eq([r::_0]));
}

#[test]
fn printed_names_parse_unless_ambiguous() {
    assert_eq!(format!("{} {:>7} {:?} {}", r::ST0, r::ST1, r::ST1, r::FLAGS), "%st  %st(1) st1 %flags");
    assert_eq!("%st(1)".parse::<odd::_16Bit>(), Ok(r::ST1));
    assert_eq!((r::TWIN0.printed(), MACHINE.register("same")), ("same", None));
    assert_eq!((r::NONE.printed(), MACHINE.register("type")), ("type", Some(r::TYPE.any())));
    let error = "st0".parse::<odd::Flags>().unwrap_err();
    assert_eq!(error.to_string(), "no `flags` register has this name");
}

#[test]
fn a_bare_description_has_a_type_per_bank_and_destroys_everything() {
    let target = odd::target(modes::SELF, odd::conventions::DEFAULT);
    assert_eq!((MACHINE.type_count(), target.type_bits(odd::types::_16_BIT)), (3, 16));
    assert!(target.default_starts(odd::types::_16_BIT).iter().eq(odd::_16Bit::all()));
    assert_eq!((target.call_used(), target.fixed()), (MACHINE.registers(), odd::RegSet::EMPTY));
}
