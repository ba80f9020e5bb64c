//! Every query, on a toy that uses every key.

use regdefs::{Reg, SlotShape};
use toy::{MACHINE, RegSet, classes as c, conventions, features, modes, registers as r, types};

regdefs::machine!(pub mod toy = "toy.toml");

const M32: toy::Target = toy::target(modes::M32, conventions::C);
const M64: toy::Target = toy::target(modes::M64, conventions::C).with(features::SIMD);
const LONG: toy::Target = M64.with(features::LONG);

fn names(regs: impl IntoIterator<Item = Reg>) -> String {
    regs.into_iter().map(|reg| MACHINE.name(reg)).collect::<Vec<_>>().join(" ")
}

#[test]
fn classes_keep_their_order_but_follow_their_subclasses() {
    let order: Vec<_> = MACHINE.classes().map(|class| MACHINE.class_name(class)).collect();
    assert_eq!(order, ["NO_REGS", "AD_REGS", "Q_REGS", "INDEX_REGS", "GENERAL_REGS", "VEC_REGS", "ALL_REGS"]);
    const _: () = assert!(MACHINE.members(c::Q_REGS).words()[0] == 0xf);
    assert_eq!((MACHINE.class("BYTE_REGS"), c::BYTE_REGS), (Some(c::Q_REGS), c::Q_REGS));
    assert_eq!(MACHINE.members(c::ALL_REGS), MACHINE.registers());
}

#[test]
fn registers_convert_between_kinds_names_and_numbers() {
    assert_eq!(MACHINE.register("locals").unwrap(), r::R11);
    assert_eq!((r::T1, r::RESULT, Reg::from_index(2)), (r::R9, r::AL, r::CX.any()));
    assert_eq!((size_of::<Reg>(), size_of::<Option<toy::Gpr>>()), (4, 4));
    assert!(matches!(r::LOCALS, r::R11));

    assert_eq!((r::AX.to(), r::AH.to(), r::AH.any().to()), (Some(r::AL), Some(r::AX), Some(r::AH)));
    assert_eq!((r::V2.to(), r::V3.to::<toy::kind::Wide>()), (Some(r::W1), None));
    assert_eq!(r::AH.to::<regdefs::kind::Any>(), Some(r::AH.any()));
    assert_eq!(Reg::from_index(usize::MAX).to::<toy::kind::Gpr>(), None);
    assert_ne!(r::AL.any(), r::AX);
    assert_eq!(names(r::W1.registers()), "v2 v3");
    assert_eq!(names(MACHINE.views()), "al dl cl bl ah w0 w1 w2 w3 acc");

    assert_eq!([r::DX.encoding(), r::DL.encoding(), r::AH.encoding(), r::R10.encoding()], [2, 2, 4, 10]);
    assert_eq!([4, 9, 6].map(toy::Gpr::from_encoding), [Some(r::SP), Some(r::R9), None]);
    assert_eq!([r::ARG.try_encoding(), r::W1.try_encoding(), r::LINK.try_encoding()], [None; 3]);
    assert_eq!((M32.encoding(r::LINK), M64.encoding(r::LINK)), (Some(1), Some(2)));

    assert_eq!([M32.dwarf(r::DX), M64.dwarf(r::DL), M64.dwarf(r::R8)], [Some(2), Some(1), None]);
    assert_eq!(
        [0, 40, 4].map(|number| M64.from_dwarf(number)),
        [Some(r::AX.any()), Some(r::ACC.any()), None]
    );
    assert_eq!([M32.bits(r::AX), M64.bits(r::AX), M64.bits(r::AH), M64.bits(r::ACC)], [32, 64, 8, 32]);
    assert_eq!((M64.offset(r::AH), M64.is_scalable(r::W0), M64.is_scalable(r::AX)), (8, true, false));
}

#[test]
fn a_view_counts_as_all_its_registers() {
    let set = RegSet::of(&[r::V2, r::V3, r::V4]);
    assert!(set.contains(r::W1) && !set.contains(r::W2) && set.touches(r::W2) && !set.touches(r::W0));
    assert_eq!(names(set.without(r::W1).with(r::AH)), "ax v4");
    assert_eq!(names(M64.reserve(r::W1).fixed() - M64.fixed()), "v2 v3");
}

#[test]
fn what_is_absent_or_has_a_job_is_fixed() {
    assert_eq!(names(M64.fixed()), "sp zero arg frame link");
    assert_eq!(names(M32.fixed() - M64.fixed()), "r8 r9 r10 r11 v0 v1 v2 v3 v4 v5 v6 v7");
    assert!(M32.with(features::LONG).has_feature(features::SIMD) && !M64.has_feature(features::LONG));
    assert!(LONG.exists(r::W0) && !M64.exists(r::W0) && !M32.exists(r::R8));
    assert_eq!((M64.constant(r::ZERO), M64.constant(r::SP)), (Some(0), None));
    let pointers = [M64.stack_pointer(), M64.frame_pointer(), M64.arg_pointer(), M64.virtual_frame_pointer()];
    assert_eq!(names(pointers.into_iter().chain([M64.return_address()]).flatten()), "sp bp arg frame link");
    let pairs = M64.eliminations().iter().flat_map(|&(from, to)| [from, to]);
    assert_eq!(names(pairs), "arg sp arg bp frame sp frame bp");
}

#[test]
fn orders_have_inverses() {
    let reordered = M64.with_order(&[r::W1.any(), r::BX.any(), r::V2.any()]);
    assert_eq!(names(M64.ordered(c::GENERAL_REGS)), "ax cx dx bx bp r8 r9 r10 r11");
    assert_eq!(names(reordered.alloc_order()[..6].to_vec()), "v2 v3 bx ax cx dx");
    for target in [M32, reordered, M64.under(conventions::VM)] {
        let positions =
            target.alloc_order().iter().map(|reg| usize::from(target.inv_alloc_order()[reg.index()]));
        assert!(positions.eq(0..MACHINE.register_count()));
    }
}

#[test]
fn types_start_where_their_runs_have_room() {
    assert_eq!(names(M32.starts(c::ALL_REGS, types::I8)), "ax dx cx bx");
    assert_eq!(names(M32.fits(types::I64)), "ax dx cx bx bp zero");
    assert_eq!(names(M32.starts(c::GENERAL_REGS, types::I64)), "ax dx cx bx");
    assert_eq!(M32.singleton(c::AD_REGS, types::I64), Some(r::AX.any()));
    assert_eq!(M64.singleton(c::AD_REGS, types::I64), None);
    assert_eq!(names(M64.reserve(r::V3).starts(c::VEC_REGS, types::V256)), "v0 v4 v6");
    assert_eq!(
        [M32.span(types::I64, r::AX), M64.span(types::I64, r::AX), M64.span(types::I64, r::V0)],
        [2, 1, 0]
    );
    assert_eq!([M64.span(types::C32, r::V6), M64.span(types::C32, r::V7)], [2, 0]);
    assert_eq!([M64.span(types::PACKED, r::V0), LONG.span(types::PACKED, r::V0)], [1, 2]);
    assert!(M64.fits(types::LONG).is_empty() && M32.fits(types::V256).is_empty());

    let defaults =
        [M64.default_class(types::F64), M32.default_class(types::F64), M64.default_class(types::V256)];
    assert_eq!(defaults, [c::VEC_REGS, c::GENERAL_REGS, c::ALL_REGS]);
    assert_eq!(names(M64.default_starts(types::V256)), "v0 v2 v4 v6");
    assert_eq!(M32.slot_shape(types::F64), SlotShape { bytes: 8, align: 4, scalable: false });
    assert_eq!(M64.slot_shape(types::PACKED), SlotShape { bytes: 12, align: 4, scalable: false });
    assert_eq!(M64.slot_shape(types::LONG), SlotShape { bytes: 8, align: 8, scalable: true });
}

#[test]
fn a_value_survives_a_call_only_in_kept_bits() {
    let survives = |target: toy::Target, ty| names(target.fits(ty) - target.clobbered(ty) - target.fixed());
    assert_eq!(survives(M64, types::F64), "bx bp r10 r11 v6 v7");
    assert_eq!(survives(M64, types::C32), "bx bp r10 r11 v6");
    assert_eq!(survives(M32, types::I64), "bx bp");
    assert_eq!([types::V256, types::PACKED, types::LONG].map(|ty| survives(LONG, ty)), ["", "", ""]);
    assert_eq!(survives(LONG.make_callee_saved(r::V6), types::LONG), "v6");
    assert_eq!(survives(LONG.keep_low_bits(r::V0, 128), types::PACKED), "");
    assert_eq!(survives(M64.keep_low_bits(r::V0, 128), types::PACKED), "v0");
    assert_eq!(
        [M64.kept_bits(r::AX), M64.kept_bits(r::BX), M64.kept_bits(r::V6), M64.kept_bits(r::BL)],
        [0, 64, 64, 8]
    );
    assert_eq!(M64.keep_low_bits(r::AX, 12).kept_bits(r::AH), 4);
}

#[test]
fn conventions_change_in_code_and_under_a_callee() {
    assert_eq!(
        (names(M64.args().to_vec()), names(M64.returns().to_vec())),
        ("dx cx v0 v1".into(), "ax v0".into())
    );
    let changed = M64.reserve(r::R10).make_global(r::BX).make_call_used(r::V6).with_args(&[r::W1.any()]);
    assert_eq!(names(changed.fixed() - M64.fixed()), "bx r10");
    assert_eq!(names(changed.call_used() - M64.call_used()), "bx v6");
    assert_eq!((names(changed.global()), names(changed.partly_kept())), ("bx".into(), "v7".into()));
    assert_eq!(changed.args(), [r::V2]);
    assert_eq!(changed.under(conventions::C), changed);

    let callee = changed.under(conventions::VM);
    assert_eq!(names(callee.fixed() - M64.fixed()), "bx r10 r11");
    assert_eq!((names(callee.call_used() - M64.call_used()), callee.args()), ("bx".into(), M64.args()));
    assert_eq!((callee.strict_order(), callee.stack_align(), M32.stack_align()), (true, 32, 4));
    assert_eq!((callee.home_bytes(), M64.home_bytes()), (16, 0));
    let frames = [M32, M64].map(|it| (it.stack_bias(), it.return_address_bytes(), it.anchor()));
    assert_eq!(frames, [(2, 3, regdefs::Anchor::Bottom), (0, 3, regdefs::Anchor::Top)]);
    assert!(toy::target(modes::M64, conventions::VM).has_feature(features::SIMD));
    assert!(MACHINE.target(modes::M32, conventions::VM).is_none() && !M32.supports(conventions::VM));
}

#[test]
fn targets_are_equal_only_if_every_choice_is() {
    let all = [
        M64,
        LONG,
        M32.with(features::SIMD),
        M64.reserve(r::AX),
        M64.make_global(r::AX),
        M64.make_callee_saved(r::AX),
        M64.keep_low_bits(r::V6, 32),
        M64.with_order(&[r::BX.any()]),
        M64.with_strict_order(true),
        M64.with_args(&[]),
        M64.with_returns(&[]),
        M64.with_stack_align(64),
    ];
    for (at, target) in all.iter().enumerate() {
        assert_eq!(all.iter().position(|other| other == target), Some(at));
    }
    assert_eq!(M64.make_call_used(r::V6).keep_low_bits(r::V6, 64).with_order(&[r::AX.any()]), M64);
}

#[test]
fn the_last_matching_rule_prices_a_move() {
    assert_eq!(
        [M64.move_cost(types::F64, r::AX, r::DX), M64.move_cost(types::F64, r::V0, r::AX)],
        [Some(2), Some(5)]
    );
    assert_eq!(
        [M32.move_cost(types::F64, r::AX, r::V0), M32.move_cost(types::I64, r::AX, r::LINK)],
        [None, Some(4)]
    );
    assert_eq!([M64.store_cost(types::F64, r::V7), M64.store_cost(types::PACKED, r::V7)], [None, Some(6)]);
    assert_eq!([M64.load_cost(types::F64, r::V7), LONG.load_cost(types::F64, r::V7)], [Some(6), Some(9)]);
}

#[test]
fn a_target_prints_as_tables() {
    let dump = M64.to_string();
    assert!(dump.starts_with("mode m64, convention c, with simd\n"), "{dump}");
    assert!(dump.contains("\n  low 64 bits kept: v6 v7\n"), "{dump}");
    assert!(
        dump.contains("\nclass Q_REGS\n  members: ax dx cx bx\n  order: ax cx dx bx\n  i8 starts: "),
        "{dump}"
    );
}
