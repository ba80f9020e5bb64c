//! On a big-endian machine a narrow value is not where the low bits of a wide one are.

use regdefs::{Allocator, Strategy, Target, check, text};
use regdefs_machines::{arm, m68k};

use crate::program::Program;

const M68K: m68k::Target = m68k::target(m68k::modes::DEFAULT, m68k::conventions::LINUX);

/// Whether the low byte of a value survives a store as one type and a load as another.
fn survives<const W: usize>(target: &Target<W>, reg: &str, stored: &str, loaded: &str) -> bool {
    let source = format!(
        "+ slot0 4 align 4
        + used {reg}
        %wide:i32 [{reg}] = make
        + after store {stored} slot0 <- {reg}
        %byte:i8 [{reg}] = copy %wide [{reg}]
        call
        + before load {loaded} {reg} <- slot0
        ret %byte [{reg}]"
    );
    let parsed = text::parse(target, &source).unwrap();
    let mut parts = regdefs::AllocationParts::from(parsed.allocation.as_ref().unwrap());
    parts.insts[1].deleted = true;
    parts.saves.clone_from(
        &Allocator::default().run(target, &Program::of(&parsed.function)).unwrap().saves().into(),
    );
    parts.saves.retain(|save| Some(save.reg) == target.return_address());
    check(target, &Program::of(&parsed.function), &parts.into()).is_ok()
}

#[test]
fn a_slot_is_loaded_at_the_width_at_which_it_was_stored() {
    let arm = arm::target(arm::modes::ARM, arm::conventions::AAPCS);
    for (stored, loaded) in [("i32", "i32"), ("i8", "i8"), ("i32", "i8"), ("i8", "i32"), ("i16", "i32")] {
        assert!(survives(&arm, "r0", stored, loaded), "{stored}, {loaded}");
        assert_eq!(survives(&M68K, "d0", stored, loaded), stored == loaded, "{stored}, {loaded}");
    }
}

#[test]
fn the_halves_of_a_pair_are_taken_and_joined_in_place() {
    let source = "
        %pair:i64 @d0 = make
        %high:i32 = copy %pair part 0
        %low:i32 = copy %pair part 1
        op mod %high, mod %low
        %again:i64 part 0 fresh = copy %high
        %again part 1 = copy %low
        ret %again @d0";
    let function = Program::of(&text::parse(&M68K, source).unwrap().function);
    for strategy in Strategy::ALL {
        let allocation = Allocator::new(strategy).run(&M68K, &function).unwrap().clone();
        check(&M68K, &function, &allocation).unwrap();
        assert!(allocation.edits().is_empty(), "{strategy:?}");
        assert!([1, 2, 4, 5].into_iter().all(|copy| allocation.is_deleted(regdefs::Inst(copy))));
    }
}
