//! Descriptions made from what thirteen GCC 12 targets state, against what GCC derived from it.

use regdefs::{Class, Convention, Machine, Mode, RegSet, Target};
use serde_json::Value;

use crate::{check_relations, number, numbers, oracle, set};

mod made {
    include!(concat!(env!("OUT_DIR"), "/gcc.rs"));
}

macro_rules! targets {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            check(made::$name::MACHINE, &oracle(&format!("gcc-12/{}", stringify!($name).replace('_', "-"))));
        }
    )*};
}

targets!(x86_64 x86_32 x86_64_avx512f x86_64_ms x86_64_fp aarch64 riscv64 arm m68k powerpc64le s390x mips32 mips64);

fn check<const W: usize>(machine: Machine<W>, gcc: &Value) {
    let (inputs, derived) = (&gcc["inputs"], &gcc["derived"]);
    let mut target = machine.target(Mode::from_index(0), Convention::from_index(0)).unwrap();
    assert_eq!(target.fixed(), set(&inputs["fixed"]));
    if inputs["omit_frame_pointer"] == false {
        target = target.reserve(target.frame_pointer().unwrap());
    }
    assert_eq!(target.fixed(), set(&derived["ira_no_alloc_regs"]));
    let names: Vec<_> = machine.classes().map(|class| machine.class_name(class)).collect();
    assert_eq!(inputs["class_names"], serde_json::json!(names));

    for class in machine.classes() {
        let name = machine.class_name(class);
        assert_eq!(machine.members(class), set(&inputs["classes"][name]), "{name}");
        assert_eq!(machine.members(class).len(), number(&derived["reg_class_size"][class.index()]));
        let subclasses = (1..class.index()).filter(|&sub| machine.is_subclass(Class::from_index(sub), class));
        assert_eq!(Vec::from_iter(subclasses), numbers(&derived["reg_class_subclasses"][name]), "{name}");
        let ordered = target.ordered(class).map(|reg| reg.index());
        assert_eq!(Vec::from_iter(ordered), numbers(&derived["ira_class_hard_regs"][name]), "{name}");
        machine.classes().for_each(|other| check_pair(&target, derived, class, other));
    }
    for (name, mode) in inputs["modes"].as_object().unwrap() {
        match machine.value_type(name) {
            Some(ty) => check_type(&target, derived, ty),
            None => assert_eq!(numbers(&mode["ok"]), [0; 0], "{name} is missing"),
        }
    }
}

/// Ours are right by brute force, and never worse than GCC's.
fn check_pair<const W: usize>(target: &Target<W>, derived: &Value, a: Class, b: Class) {
    let machine = target.machine();
    check_relations(machine, a, b);
    let theirs = |table: &str| {
        let index = number(&derived[table][machine.class_name(a)][b.index()]);
        (index < machine.class_count()).then(|| machine.members(Class::from_index(index)))
    };
    assert!(machine.members(machine.subunion(a, b)).len() >= theirs("reg_class_subunion").unwrap().len());
    let around = machine.superunion(a, b).map(|class| machine.members(class));
    assert_eq!(around.is_some(), theirs("reg_class_superunion").is_some());
    assert!(around.map(RegSet::len) <= theirs("reg_class_superunion").map(RegSet::len));
    // GCC intersects only the allocatable members, so its pick may stray outside by fixed ones.
    let within = machine.members(machine.intersection(a, b));
    for pick in ["ira_reg_class_subset", "ira_reg_class_intersect"].into_iter().filter_map(theirs) {
        let is_within_both = pick.is_subset(machine.members(a) & machine.members(b));
        assert!(!is_within_both || within.len() >= pick.len(), "{a:?} and {b:?}");
    }
}

fn check_type<const W: usize>(target: &Target<W>, derived: &Value, ty: regdefs::Type) {
    let (machine, mode) = (target.machine(), target.machine().type_name(ty));
    let mut anywhere = RegSet::EMPTY;
    for class in machine.classes() {
        let name = machine.class_name(class);
        let starts = set(&derived["ira_class_hard_regs"][name])
            - set(&derived["ira_prohibited_class_mode_regs"][mode][name])
            - set(&derived["ira_exclude_class_mode_regs"][mode][name]);
        assert_eq!(target.starts(class, ty), starts, "{mode} in {name}");
        let singleton = target.singleton(class, ty).map_or(-1, |reg| reg.index() as i64);
        assert_eq!(derived["ira_class_singleton"][mode][class.index()], singleton, "{mode} in {name}");
        anywhere |= starts;
    }
    assert_eq!(
        target.clobbered(ty) & anywhere,
        set(&derived["clobbered_by_call"][mode]) & anywhere,
        "{mode}"
    );
}
