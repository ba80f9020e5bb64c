//! The generator that mixes every feature mostly makes functions that `Fast` leaves to the default. These it does not.

use regdefs::{Allocator, Decision, RegSet, Strategy, Target, Type, check, text};
use regdefs_machines::{aarch64, x86};

use crate::generate::Generator;

#[test]
fn plain_functions_on_few_registers_pass_the_checker() {
    use x86::{conventions, modes, registers as r, types};
    let target = x86::target(modes::M64, conventions::SYSV);
    let kept = RegSet::of(&[r::RAX, r::RCX, r::RSI, r::RBX, r::R12])
        | RegSet::of(&[r::XMM0, r::XMM1, r::XMM2, r::XMM3]);
    run(&target.reserve_all(target.allocatable() - kept), &[types::I64, types::I32, types::F64]);
}

#[test]
fn plain_functions_with_partly_kept_registers_pass_the_checker() {
    use aarch64::{conventions, modes, types};
    run(&aarch64::target(modes::DEFAULT, conventions::AAPCS64), &[types::F64, types::I64, types::V128]);
}

fn run<const W: usize>(target: &Target<W>, types: &[Type]) {
    let mut fast = Allocator::new(Strategy::Fast);
    let seeds = crate::seeds(2000);
    let mut declined = 0;
    for seed in seeds.clone() {
        let function = Generator::function(target, types, seed);
        let Ok(decisions) = fast.decisions(target, &function, None) else {
            let errors = [&mut fast, &mut Allocator::default()].map(|it| it.run(target, &function).err());
            assert_eq!(errors[0], errors[1], "seed {seed}");
            declined += 1;
            continue;
        };
        if matches!(decisions[0], Decision::LeftToDefault { .. }) {
            declined += 1;
            continue;
        }
        let allocation = fast.run(target, &function).unwrap();
        if let Err(fault) = check(target, &function, allocation) {
            panic!("seed {seed}: {fault}\n{:#}", text::print(target, &function, Some(allocation)));
        }
    }
    let count = seeds.count();
    assert!(count < 100 || declined < count / 2, "`Fast` took too few: it declined {declined} of {count}");
}
