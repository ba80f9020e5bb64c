//! At 1,024 registers in 255 classes, every query is right and still evaluates in a `const`.

use made::largest::{self, MACHINE, classes as c, conventions, modes, registers as r, types};
use regdefs::{Class, Reg};

use crate::check_relations;

mod made {
    include!(concat!(env!("OUT_DIR"), "/largest.rs"));
}

const T: largest::Target = largest::target(modes::DEFAULT, conventions::C)
    .reserve(r::R1023)
    .make_global(r::R1000)
    .keep_low_bits(r::R150, 8)
    .with_order(&[r::R7.any()]);

#[test]
fn queries_evaluate_in_a_const() {
    assert_eq!(const { T.alloc_order().len() }, 1024);
    assert_eq!(const { T.inv_alloc_order()[r::R512.index()] }, 1);
    assert_eq!(const { MACHINE.register("r999") }, Some(r::R999.any()));
    assert_eq!(const { MACHINE.class("C254") }, Some(c::C254));
    assert_eq!(const { T.from_dwarf(1023) }, Some(r::R1023.any()));
    assert_eq!(const { T.under(conventions::C).fixed().len() }, 2);
    assert_eq!(const { T.starts(c::ALL_REGS, types::FOUR).len() }, 511 - 3);
    assert_eq!(const { T.singleton(c::C0, types::FOUR) }, None);
    assert_eq!(const { T.default_starts(types::ONE).len() }, 1022);
    // Only r100 to r199, less r150, are kept whole.
    assert_eq!(const { T.clobbered(types::ONE).len() }, 1024 - 99);
    assert_eq!(const { T.clobbered(types::FOUR).len() }, 511 - 47);
    // From r151 up, 16 bits in each register survive, but no run may cross the global r1000.
    assert_eq!(const { T.clobbered(types::LONGEST).len() }, 151 + 24);
    assert_eq!(const { MACHINE.superunion(c::C0, c::C16) }, Some(c::ALL_REGS));
    assert_eq!(const { MACHINE.intersection(c::C0, c::C2) }, c::C2);
}

#[test]
fn relations_match_a_search() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let [a, b] = [(); 2].map(|()| Class::from_index(random.usize(..MACHINE.class_count())));
        check_relations(MACHINE, a, b);
    }
}

#[test]
fn every_name_is_found() {
    for index in 0..1024 {
        assert_eq!(MACHINE.register(&format!("r{index}")), Some(Reg::from_index(index)));
    }
    assert_eq!(["", "r", "r1024", "s"].map(|name| MACHINE.register(name)), [None; 4]);
}
