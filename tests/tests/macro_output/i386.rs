//! The bundled `i386` against the tables of GCC 3.4.6.

use regdefs::Reg;
use regdefs_machines::i386::{self, MACHINE, conventions, modes};

use crate::{check_relations, number, numbers, oracle};

#[test]
fn every_class_word_is_gccs() {
    let gcc = oracle("gcc-3.4.6-i386");
    let names: Vec<_> = MACHINE.registers().iter().map(|reg| MACHINE.name(reg)).collect();
    assert_eq!(gcc["registers"], serde_json::json!(names));
    assert_eq!((MACHINE.register_count(), MACHINE.class_count()), (53, 25));
    for class in MACHINE.classes() {
        let theirs = &gcc["classes"][class.index()];
        assert_eq!(theirs["name"], MACHINE.class_name(class));
        let [word] = MACHINE.members(class).words();
        assert_eq!(words(&theirs["words"]), [word & 0xffff_ffff, word >> 32], "{}", theirs["name"]);
        MACHINE.classes().for_each(|other| check_relations(MACHINE, class, other));
    }
}

fn words(json: &serde_json::Value) -> Vec<u64> {
    let hex = |word: &serde_json::Value| u64::from_str_radix(&word.as_str().unwrap()[2..], 16).unwrap();
    json.as_array().unwrap().iter().map(hex).collect()
}

#[test]
fn every_fixed_and_call_used_bit_is_gccs() {
    let gcc = oracle("gcc-3.4.6-i386");
    for (mode, key) in [(modes::M32, "32-bit"), (modes::M64, "64-bit")] {
        let target = i386::target(mode, conventions::C);
        let bit = number(&gcc["mask_values"][key]);
        for (ours, key) in [(target.fixed(), "fixed_masks"), (target.call_used(), "call_used_masks")] {
            let masks = numbers(&gcc[key]).into_iter().enumerate();
            let theirs = masks.filter(|(_, mask)| mask & bit != 0).map(|(reg, _)| Reg::from_index(reg));
            assert_eq!(ours, theirs.collect(), "{key} in {mode:?}");
        }
        assert!(target.alloc_order().iter().map(|reg| reg.index()).eq(numbers(&gcc["alloc_order"])));
    }
}

/// The older oracle has no DWARF numbers, but the ABIs that fix them have not changed.
#[test]
fn dwarf_numbers_are_gcc_12s() {
    for (mode, file, shared) in [(modes::M32, "gcc-12/x86-32", 33), (modes::M64, "gcc-12/x86-64", 48)] {
        let target = i386::target(mode, conventions::C);
        let gcc = oracle(file);
        let names = gcc["inputs"]["registers"].as_array().unwrap().iter();
        let known = names.enumerate().filter_map(|(at, name)| Some((MACHINE.register(name.as_str()?)?, at)));
        let numbered: Vec<_> = known.filter(|&(reg, _)| target.dwarf(reg).is_some()).collect();
        assert_eq!(numbered.len(), shared);
        for (reg, at) in numbered {
            assert_eq!(gcc["inputs"]["dwarf"][at], target.dwarf(reg).unwrap(), "{}", MACHINE.name(reg));
        }
    }
}
