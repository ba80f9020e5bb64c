//! Seeded targets: a machine, with a mode, convention, features and reservations drawn at random.

use regdefs::{Machine, Target};
use regdefs_machines::{aarch64, arm, avr, i386, m68k, riscv, x86, z80};

use crate::generate::{Generator, usable_types};
use crate::random::Allocators;
use crate::rng::Rng;

include!(concat!(env!("OUT_DIR"), "/small.rs"));

/// Seeds in a row that share a target, as functions do in real use.
const BATCH: u64 = 8;

/// A test of one seed, for a machine of any size.
pub trait Case {
    fn run<const W: usize>(&self, trial: Trial<'_, W>) -> Result<(), String>;
}

pub struct Trial<'a, const W: usize> {
    pub target: &'a Target<W>,
    pub generator: Generator<'a, W>,
    pub seed: u64,
    /// The same from one seed to the next.
    pub allocators: &'a mut Allocators,
    /// How often each kind of outcome came up, for a test that must see enough of them.
    pub counts: &'a mut [usize; 2],
}

/// Runs what looks like a closure from a [`Trial`], which a closure cannot be since it is generic.
/// Gives the counts, and the number of seeds.
macro_rules! for_each_seed {
    ($quick:expr, |$trial:pat_param| $body:block) => {{
        use $crate::targets::{Case, Trial};
        struct Test;
        impl Case for Test {
            fn run<const W: usize>(&self, $trial: Trial<'_, W>) -> Result<(), String> $body
        }
        $crate::targets::run(Test, $crate::seeds($quick))
    }};
}
pub(crate) use for_each_seed;

struct Run<C>(C, Allocators, [usize; 2]);

/// Half of the seeds go to the bundled machines, and nearly all the rest to the small ones.
pub fn run(case: impl Case, seeds: std::ops::Range<u64>) -> ([usize; 2], usize) {
    let case = &mut Run(case, Allocators::new(), [0; 2]);
    for batch in seeds.start / BATCH..seeds.end.div_ceil(BATCH) {
        let seeds = seeds.start.max(batch * BATCH)..seeds.end.min((batch + 1) * BATCH);
        let rng = &mut Rng::new(!batch);
        match batch % 14 {
            0 => run_batch(case, i386::MACHINE, "i386", rng, seeds),
            2 => run_batch(case, x86::MACHINE, "x86", rng, seeds),
            4 => run_batch(case, aarch64::MACHINE, "aarch64", rng, seeds),
            6 => run_batch(case, riscv::MACHINE, "riscv", rng, seeds),
            8 => run_batch(case, arm::MACHINE, "arm", rng, seeds),
            10 => run_batch(case, avr::MACHINE, "avr", rng, seeds),
            12 => run_batch(case, z80::MACHINE, "z80", rng, seeds),
            11 if batch % 28 == 11 => run_batch(case, m68k::MACHINE, "m68k", rng, seeds),
            13 if batch % 28 == 13 => run_batch(case, wide::MACHINE, "wide", rng, seeds),
            _ => {
                let (machine, description) = SMALL[rng.below(SMALL.len())];
                run_batch(case, machine, description, rng, seeds);
            }
        }
    }
    (case.2, seeds.count())
}

fn run_batch<const W: usize>(
    Run(case, allocators, counts): &mut Run<impl Case>,
    machine: Machine<W>,
    description: &str,
    rng: &mut Rng,
    seeds: std::ops::Range<u64>,
) {
    let (target, types) = loop {
        let target = draw(machine, rng);
        // A small machine is made so that no two routes block each other, but reservations can undo that.
        let is_whole =
            machine.target(target.mode(), target.convention()).is_some_and(|it| it.fixed() == target.fixed());
        match usable_types(&target, is_whole || !description.starts_with("[[")) {
            types if types.is_empty() => continue,
            types => break (target, types),
        }
    };
    for seed in seeds {
        let generator = Generator::new(&target, &types, seed);
        if let Err(fault) = case.run(Trial { target: &target, generator, seed, allocators, counts }) {
            let names =
                |set: regdefs::RegSet<W>| Vec::from_iter(set.iter().map(|reg| machine.name(reg))).join(" ");
            panic!(
                "seed {seed} on {description}\nmode {}, convention {}\nallocatable: {}\ncallee-saved: {}\n{fault}",
                machine.mode_name(target.mode()),
                machine.convention_name(target.convention()),
                names(target.allocatable()),
                names(target.callee_saved()),
            );
        }
    }
}

fn draw<const W: usize>(machine: Machine<W>, rng: &mut Rng) -> Target<W> {
    let all =
        machine.modes().flat_map(|mode| machine.conventions().filter_map(move |it| machine.target(mode, it)));
    let mut target = rng.choose(all).expect("a machine has a target");
    for feature in machine.features().filter(|_| rng.one_in(2)) {
        target = target.with(feature);
    }
    // Reserving most registers makes a large machine as tight as a small one.
    let is_small = target.allocatable().len() < 12;
    let (reserved, changed) =
        (rng.pick(if is_small { &[0, 0, 0, 2] } else { &[0, 1, 4, 6] }), rng.pick(&[0, 0, 0, 4]));
    for reg in target.allocatable() {
        if rng.below(8) < reserved {
            target = if rng.one_in(8) { target.make_global(reg) } else { target.reserve(reg) };
        } else if rng.one_in(changed) && Some(reg) != target.return_address() {
            target = if rng.one_in(2) { target.make_call_used(reg) } else { target.make_callee_saved(reg) };
        }
    }
    target
}

// More registers than any bundled machine has, which takes the allocator's widest sets.
// A function of just the first bank's types takes its narrowest.
regdefs::machine!(mod wide = inline r#"
    [[registers]]
    bank = "n"
    names = ["n0-n5"]
    bits = 16

    [[registers]]
    bank = "r"
    names = ["r0-r179"]
    bits = 16

    [classes]
    ACROSS_WORDS = ["r61-r67", "r126-r131"]
    HIGH = ["r170-r179"]

    [types]
    near = { bits = 16, in = ["n"] }
    near_pair = { bits = 32, in = ["n"] }
    one = { bits = 16, in = ["r"], class = "HIGH" }
    three = { bits = 48, in = ["r"], class = "ACROSS_WORDS" }
    eight = { bits = 128, in = ["r"], align = 8 }

    [conventions.c]
    call_used = ["n0-n3", "r0-r63", "r128-r175"]
"#);

regdefs::machine!(pub mod toy = "toy.toml");

pub const TOY: toy::Target = toy::target(toy::modes::DEFAULT, toy::conventions::C);
