//! Odd but legal descriptions, in a module that hides what generated code might lean on.
#![deny(warnings)]

mod core {}
mod regdefs {}

#[no_implicit_prelude]
mod bare {
    ::regdefs::machine!(pub mod r#type = inline r#"
        modes = []
        registers = [{ bank = "g", names = ["only"], bits = 1 }]
        classes = { EMPTY = [], ONE = ["g"], SAME = ["only"] }
        types = {}
        conventions = {}
    "#);
}

::regdefs::machine!(mod taken = inline r#"
    modes = ["mode"]
    features = ["Handle", "target"]
    registers = [
        { bank = "machine", names = ["MACHINE", "Target", "kind", "None", "WORDS", "crate", "Self"], bits = 8 },
        { bank = "some", names = ["а0", "a0", "ß"], bits = 8 },
        { bank = "partial_eq", names = [], bits = 8 },
        { bank = "寄存器", names = ["甲"], bits = 8 },
    ]
"#);

::regdefs::machine!(mod full_word = inline r#"
    registers = [{ bank = "g", names = ["r0-r63"], bits = 8 }]
    types.long = { bits = 512, in = ["g"] }
"#);

::regdefs::machine!(mod one_more = inline r#"
    registers = [{ bank = "g", names = ["r0-r64"], bits = 8 }]
    types.long = { bits = 512, in = ["g"] }
"#);

#[test]
fn one_register_in_empty_and_equal_classes() {
    use bare::r#type::{MACHINE, classes as c, conventions, modes, registers, target, types};
    assert!(MACHINE.classes().eq([c::NO_REGS, c::EMPTY, c::ONE, c::SAME, c::ALL_REGS]));
    assert_eq!(MACHINE.intersection(c::EMPTY, c::SAME), c::NO_REGS);
    assert_eq!(MACHINE.subunion(c::SAME, c::ALL_REGS), c::ONE);
    assert_eq!(MACHINE.superunion(c::SAME, c::EMPTY), Some(c::ONE));
    let target = target(modes::DEFAULT, conventions::DEFAULT);
    assert_eq!(target.singleton(c::SAME, types::G), Some(registers::ONLY.any()));
}

#[test]
fn names_may_be_those_of_generated_items() {
    use taken::registers as r;
    let names = [r::MACHINE, r::TARGET, r::NONE, r::SELF].map(taken::Machine::name);
    assert_eq!(names, ["MACHINE", "Target", "None", "Self"]);
    assert_eq!((taken::Some::all().count(), taken::PartialEq::all().count()), (3, 0));
    assert_eq!(taken::寄存器::from_encoding(0), Some(r::甲));
}

#[test]
fn a_run_may_fill_a_word_or_cross_into_the_next() {
    let full = full_word::target(full_word::modes::DEFAULT, full_word::conventions::DEFAULT);
    assert_eq!((full.call_used().words(), full.fits(full_word::types::LONG).words()), ([u64::MAX], [1]));
    let more = one_more::target(one_more::modes::DEFAULT, one_more::conventions::DEFAULT);
    assert_eq!(more.call_used().words(), [u64::MAX, 1]);
    assert_eq!(more.clobbered(one_more::types::LONG).words(), [0b11, 0]);
}
