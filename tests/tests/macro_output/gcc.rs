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
    let inputs = &gcc["inputs"];
    let derived = &gcc["derived"];
    let mut target = machine.target(Mode::from_index(0), Convention::from_index(0)).unwrap();
    assert_eq!(target.fixed(), set(&inputs["fixed"]));
    if inputs["omit_frame_pointer"] == false {
        target = target.reserve(target.frame_pointer().unwrap());
    }
    assert_eq!(target.fixed(), set(&derived["ira_no_alloc_regs"]));
    assert_eq!(inputs["class_names"].as_array().unwrap().len(), machine.class_count());
    let classes = their_classes(machine, inputs);

    for (index, &class) in classes.iter().enumerate() {
        let name = machine.class_name(class);
        assert_eq!(machine.members(class), set(&inputs["classes"][name]), "{name}");
        assert_eq!(machine.members(class).len(), number(&derived["reg_class_size"][index]));
        let subclasses = (1..index).filter(|&sub| machine.is_subclass(classes[sub], class));
        assert_eq!(Vec::from_iter(subclasses), numbers(&derived["reg_class_subclasses"][name]), "{name}");
        let ordered = target.ordered(class).map(|reg| reg.index());
        assert_eq!(Vec::from_iter(ordered), numbers(&derived["ira_class_hard_regs"][name]), "{name}");
        (0..classes.len()).for_each(|other| check_pair(&target, derived, &classes, index, other));
    }
    for (name, mode) in inputs["modes"].as_object().unwrap() {
        match machine.value_type(name) {
            Some(ty) => check_type(&target, gcc, ty),
            None => assert_eq!(numbers(&mode["ok"]), [0; 0], "{name} is missing"),
        }
    }
}

/// The classes in GCC's order. Ours is the same, except that a class moves ahead of one that contains it.
fn their_classes<const W: usize>(machine: Machine<W>, inputs: &Value) -> Vec<Class> {
    let names = inputs["class_names"].as_array().unwrap();
    let classes = Vec::from_iter(names.iter().map(|name| machine.class(name.as_str().unwrap()).unwrap()));
    let stays =
        |at: &usize| classes[..*at].iter().all(|&earlier| !machine.is_subclass(classes[*at], earlier));
    assert!((0..classes.len()).filter(stays).is_sorted_by_key(|at| classes[at].index()));
    classes
}

/// Ours are right by brute force, and never worse than GCC's.
fn check_pair<const W: usize>(
    target: &Target<W>,
    derived: &Value,
    classes: &[Class],
    row: usize,
    column: usize,
) {
    let machine = target.machine();
    let [a, b] = [classes[row], classes[column]];
    check_relations(machine, a, b);
    let theirs = |table: &str| {
        let index = number(&derived[table][machine.class_name(a)][column]);
        classes.get(index).map(|&class| machine.members(class))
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

fn check_type<const W: usize>(target: &Target<W>, gcc: &Value, ty: regdefs::Type) {
    let derived = &gcc["derived"];
    let machine = target.machine();
    let mode = target.machine().type_name(ty);
    let mut anywhere = RegSet::EMPTY;
    for (index, class) in their_classes(machine, &gcc["inputs"]).into_iter().enumerate() {
        let name = machine.class_name(class);
        let starts = set(&derived["ira_class_hard_regs"][name])
            - set(&derived["ira_prohibited_class_mode_regs"][mode][name])
            - set(&derived["ira_exclude_class_mode_regs"][mode][name]);
        assert_eq!(target.starts(class, ty), starts, "{mode} in {name}");
        let singleton = target.singleton(class, ty).map_or(-1, |reg| reg.index() as i64);
        assert_eq!(derived["ira_class_singleton"][mode][index], singleton, "{mode} in {name}");
        anywhere |= starts;
    }
    // On s390x GCC judges by a value's size alone, and so takes a pair of doubles for a vector that is half kept.
    let partly = set(&gcc["inputs"]["modes"][mode]["part_clobbered"]) & target.partly_kept();
    if target.machine().class("ACCESS_REGS").is_some() && mode == "TF" {
        anywhere -= partly;
    }
    assert_eq!(
        target.clobbered(ty) & anywhere,
        set(&derived["clobbered_by_call"][mode]) & anywhere,
        "{mode}"
    );
}
