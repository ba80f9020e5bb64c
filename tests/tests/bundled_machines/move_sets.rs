//! The queries that give whole sets of edits agree with the costs of each.

use regdefs::{Machine, Reg, RegSet, Target};
use regdefs_machines::{aarch64, arm, avr, riscv, x86, z80};

#[test]
fn sets_of_edits_are_those_that_have_a_cost() {
    check_machine(x86::MACHINE);
    check_machine(aarch64::MACHINE);
    check_machine(riscv::MACHINE);
    check_machine(arm::MACHINE);
    check_machine(avr::MACHINE);
    check_machine(z80::MACHINE);
    check_machine(regdefs_machines::m68k::MACHINE);
    check_machine(regdefs_machines::powerpc::MACHINE);
    check_machine(regdefs_machines::s390x::MACHINE);
    check_machine(regdefs_machines::mips::MACHINE);
    check_machine(regdefs_machines::loongarch::MACHINE);
}

fn check_machine<const W: usize>(machine: Machine<W>) {
    for mode in machine.modes() {
        let bare = machine.conventions().find_map(|convention| machine.target(mode, convention)).unwrap();
        check(&bare);
        check(&machine.features().fold(bare, Target::with));
    }
}

fn check<const W: usize>(target: &Target<W>) {
    for ty in target.machine().types() {
        let starts = target.fits(ty);
        let those = |has: &dyn Fn(Reg) -> bool| starts.iter().filter(|&reg| has(reg)).collect::<RegSet<W>>();
        let moves = |from, to| {
            target.run(ty, from).is_disjoint(target.run(ty, to)) && target.move_cost(ty, from, to).is_some()
        };
        assert_eq!(target.loadable(ty), those(&|to| target.load_cost(ty, to).is_some()), "{ty:?}");
        assert_eq!(target.storable(ty), those(&|from| target.store_cost(ty, from).is_some()), "{ty:?}");
        for start in starts {
            assert_eq!(
                target.move_destinations(ty, start),
                those(&|to| moves(start, to)),
                "{ty:?} {start:?}"
            );
            assert_eq!(target.move_sources(ty, start), those(&|from| moves(from, start)), "{ty:?} {start:?}");
        }
    }
}
