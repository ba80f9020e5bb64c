//! Seeded targets: a machine, with a mode, convention, features and reservations drawn at random.
//!
//! A target goes by a name such as `x86,m64,sysv with=avx reserve=r15`, so that a file can say which it needs.

use std::ops::Range;

use anyhow::{Context, Result, bail};
use regdefs::{Machine, Reg, Target};
use regdefs_machines::{aarch64, arm, avr, i386, loongarch, m68k, mips, powerpc, riscv, s390x, x86, z80};

use crate::generate::{Generator, usable_types};
use crate::judge::Judge;
use crate::rng::Rng;

include!(concat!(env!("OUT_DIR"), "/small.rs"));

regdefs::machine!(pub mod harsh = "machines/harsh.toml");
regdefs::machine!(pub mod toy = "machines/toy.toml");
regdefs::machine!(mod wide = "machines/wide.toml");

pub const TOY: toy::Target = toy::target(toy::modes::DEFAULT, toy::conventions::C);

/// Seeds in a row that share a target, as functions do in real use.
const BATCH: u64 = 8;

/// What is done with a machine of any size.
pub trait MachineVisitor {
    fn visit<const W: usize>(&mut self, machine: Machine<W>);
}

macro_rules! machines {
    ($($name:ident)*) => {
        const NAMED: &[&str] = &[$(stringify!($name)),*];

        pub fn visit_machine(name: &str, visitor: &mut impl MachineVisitor) -> Result<()> {
            match name {
                $(stringify!($name) => visitor.visit($name::MACHINE),)*
                _ => {
                    let small = name.strip_prefix("small").and_then(|it| SMALL.get(it.parse::<usize>().ok()?));
                    visitor.visit(*small.with_context(|| format!("no machine is called `{name}`"))?);
                }
            }
            Ok(())
        }
    };
}

machines!(aarch64 arm avr i386 loongarch m68k mips powerpc riscv s390x x86 z80 harsh toy wide);

/// A test of one seed, for a machine of any size.
pub trait Test {
    fn run<const W: usize>(&mut self, trial: Trial<'_, W>) -> Result<(), String>;
}

pub struct Trial<'a, const W: usize> {
    pub target: &'a Target<W>,
    pub target_name: &'a str,
    pub generator: Generator<'a, W>,
    pub seed: u64,
    /// The same from one seed to the next.
    pub judge: &'a mut Judge,
}

/// Runs what looks like a closure from a [`Trial`], which a closure cannot be since it is generic. Gives what
/// the judge has seen.
macro_rules! for_each_seed {
    ($quick:expr, |$trial:pat_param| $body:block) => {{
        use $crate::targets::{Test, Trial};
        struct Closure;
        impl Test for Closure {
            fn run<const W: usize>(&mut self, $trial: Trial<'_, W>) -> Result<(), String> $body
        }
        $crate::targets::run(&mut Closure, $crate::seeds($quick)).seen
    }};
}
pub(crate) use for_each_seed;

/// Two thirds of the seeds go to the machines that have names, and the rest to the small ones.
pub fn run(test: &mut impl Test, seeds: Range<u64>) -> Judge {
    let mut judge = Judge::new(1);
    for number in seeds.start / BATCH..seeds.end.div_ceil(BATCH) {
        let mut rng = Rng::new(!number);
        let machine_name = match number % 3 {
            2 => format!("small{}", rng.below(SMALL.len())),
            turn => NAMED[(number / 3 * 2 + turn) as usize % NAMED.len()].into(),
        };
        let seeds = seeds.start.max(number * BATCH)..seeds.end.min((number + 1) * BATCH);
        let mut batch = Batch { test, judge: &mut judge, machine_name: &machine_name, rng, seeds };
        visit_machine(&machine_name, &mut batch).expect("the machine exists");
    }
    judge
}

struct Batch<'a, T> {
    test: &'a mut T,
    judge: &'a mut Judge,
    machine_name: &'a str,
    rng: Rng,
    seeds: Range<u64>,
}

impl<T: Test> MachineVisitor for Batch<'_, T> {
    fn visit<const W: usize>(&mut self, machine: Machine<W>) {
        let (target_name, target, types) = draw_usable(machine, self.machine_name, &mut self.rng);
        for seed in self.seeds.clone() {
            let generator = Generator::new(&target, &types, seed);
            let trial =
                Trial { target: &target, target_name: &target_name, generator, seed, judge: self.judge };
            if let Err(fault) = self.test.run(trial) {
                panic!("seed {seed}\n# target: {target_name}\n{fault}");
            }
        }
    }
}

fn draw_usable<const W: usize>(
    machine: Machine<W>,
    name: &str,
    rng: &mut Rng,
) -> (String, Target<W>, Vec<regdefs::Type>) {
    loop {
        let target_name = draw(machine, name, rng);
        let target = named(machine, &target_name).expect("it was drawn from the machine");
        // A small machine is made so that no two routes block each other, but reservations can undo that.
        let is_whole =
            machine.target(target.mode(), target.convention()).is_some_and(|it| it.fixed() == target.fixed());
        let types = usable_types(&target, is_whole || !name.starts_with("small"));
        if !types.is_empty() {
            return (target_name, target, types);
        }
    }
}

fn draw<const W: usize>(machine: Machine<W>, machine_name: &str, rng: &mut Rng) -> String {
    let all =
        machine.modes().flat_map(|mode| machine.conventions().filter_map(move |it| machine.target(mode, it)));
    let mut target = rng.choose(all).expect("a machine has a target");
    let mode = machine.mode_name(target.mode());
    let mut name = format!("{machine_name},{mode},{}", machine.convention_name(target.convention()));
    for feature in machine.features().filter(|_| rng.one_in(2)) {
        target = target.with(feature);
        name += &format!(" with={}", machine.feature_name(feature));
    }
    if rng.one_in(12) {
        name += " saves=nothing";
    }
    // Reserving most registers makes a large machine as tight as a small one.
    let is_small = target.allocatable().len() < 12;
    let reserved_eighths = rng.pick(if is_small { &[0, 0, 0, 2] } else { &[0, 1, 4, 6] });
    let odds_of_change = rng.pick(&[0, 0, 0, 4]);
    for reg in target.allocatable() {
        let change = if rng.below(8) < reserved_eighths {
            if rng.one_in(8) { "global" } else { "reserve" }
        } else if rng.one_in(odds_of_change) && Some(reg) != target.return_address() {
            if rng.one_in(2) { "call_used" } else { "callee_saved" }
        } else {
            continue;
        };
        name += &format!(" {change}={}", register_name(machine, reg));
    }
    name
}

/// The target of this name, on the machine that the name starts with.
pub fn named<const W: usize>(machine: Machine<W>, name: &str) -> Result<Target<W>> {
    let mut words = name.split(' ');
    let [_, mode, convention] = Vec::from_iter(words.next().unwrap_or_default().split(','))[..] else {
        bail!("`{name}` does not start with a machine, a mode and a convention")
    };
    let both = machine.mode(mode).zip(machine.convention(convention));
    let mut target =
        both.and_then(|(mode, convention)| machine.target(mode, convention)).context("no such target")?;
    for word in words {
        target = match word.split_once('=').unwrap_or_default() {
            ("with", feature) => target.with(machine.feature(feature).context("no such feature")?),
            ("saves", "nothing") => target.saving_nothing(),
            ("reserve", reg) => target.reserve(register(machine, reg)?),
            ("global", reg) => target.make_global(register(machine, reg)?),
            ("call_used", reg) => target.make_call_used(register(machine, reg)?),
            ("callee_saved", reg) => target.make_callee_saved(register(machine, reg)?),
            _ => bail!("`{word}` is no change of a target"),
        };
    }
    Ok(target)
}

/// A register that has no public name goes by its number.
pub fn register_name<const W: usize>(machine: Machine<W>, reg: Reg) -> String {
    let name = machine.name(reg);
    if machine.register(name) == Some(reg) { name.into() } else { reg.index().to_string() }
}

pub fn register<const W: usize>(machine: Machine<W>, name: &str) -> Result<Reg> {
    machine
        .register(name)
        .or(name.parse().ok().map(Reg::from_index))
        .with_context(|| format!("no register `{name}`"))
}
