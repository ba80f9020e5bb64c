//! Seeded random functions, under every strategy.

use std::panic::{self, AssertUnwindSafe};

use regdefs::{Allocation, Allocator, Error, Locations, Strategy, Target, check, text};

use crate::interpret::interpret;
use crate::program::Program;
use crate::targets::for_each_seed;

/// In instructions.
const LARGE: usize = 2000;

#[test]
fn functions_pass_the_checker_and_the_interpreter() {
    for_each_seed!(896, |Trial { target, generator, seed, allocators, .. }| {
        let program = generator.function();
        allocators.judge(target, &program, seed, |result| result.map_err(|error| error.to_string()))
    });
}

#[test]
fn success_and_failure_agree_with_brute_force() {
    let (counts, seeds) = for_each_seed!(3000, |Trial { target, generator, seed, allocators, counts }| {
        let (program, Some(is_placeable)) = generator.single_inst() else {
            return Ok(());
        };
        counts[usize::from(is_placeable)] += 1;
        allocators.judge(target, &program, seed, |result| match (result, is_placeable) {
            (Ok(()), true) | (Err(Error::Unplaceable { .. } | Error::DoesNotFit { .. }), false) => Ok(()),
            (Ok(()), false) => Err("it allocates, but brute force finds no places".into()),
            (Err(error), _) => Err(error.to_string()),
        })
    });
    println!("unplaceable, placeable: {counts:?}");
    assert!(counts.iter().all(|&count| count >= seeds / 20), "too few of one kind: {counts:?}");
}

#[test]
fn equal_input_gives_equal_output_whatever_came_before() {
    for_each_seed!(448, |Trial { target, generator, seed, allocators, .. }| {
        // Those that fail part way are the likeliest to leave something behind.
        let mut program =
            if seed.is_multiple_of(4) { generator.single_inst().0 } else { generator.function() };
        if seed % 4 == 2 {
            crate::malformed::mutate(target, &mut program, seed);
        }
        for (strategy, used) in &mut allocators.0 {
            if used.run(target, &program) != Allocator::new(*strategy).run(target, &program) {
                return Err(format!("{strategy:?} gives another result when it is new"));
            }
        }
        Ok(())
    });
}

/// One allocator per strategy, kept from one function to the next.
pub struct Allocators(pub Vec<(Strategy, Allocator)>);

impl Allocators {
    pub fn new() -> Self {
        Self(Strategy::ALL.into_iter().map(|strategy| (strategy, Allocator::new(strategy))).collect())
    }

    /// Passes if every allocation is right and `accept` takes each result. A fault comes with a listing.
    pub fn judge<const W: usize>(
        &mut self,
        target: &Target<W>,
        program: &Program,
        seed: u64,
        accept: impl Fn(Result<(), Error>) -> Result<(), String>,
    ) -> Result<(), String> {
        for (strategy, allocator) in &mut self.0 {
            let Err(fault) = attempt(allocator, target, program, seed).and_then(&accept) else { continue };
            let retry = |program: &Program| {
                attempt(&mut Allocator::new(*strategy), target, program, seed).and_then(&accept)
            };
            let gist = |fault: &str| fault.replace(|it: char| it.is_ascii_digit(), "");
            // A smaller instruction may rightly allocate where the whole does not.
            let is_same = |other: String| gist(&other) == gist(&fault) && !fault.contains("brute force");
            let is_small = program.insts.len() < LARGE;
            let reduce = || program.clone().reduce(|smaller| is_small && retry(smaller).is_err_and(is_same));
            // A malformed function may be past reducing.
            let reduced = caught(reduce).unwrap_or_else(|_| program.clone());
            let allocation =
                caught(|| Allocator::new(*strategy).run(target, &reduced).cloned().ok()).ok().flatten();
            let listing = caught(|| format!("{:#}", text::print(target, &reduced, allocation.as_ref())));
            let fault = retry(&reduced).err().unwrap_or(format!("only after other functions: {fault}"));
            return Err(format!(
                "{strategy:?}: {fault}\n{}",
                listing.unwrap_or_else(|_| format!("{reduced:?}"))
            ));
        }
        Ok(())
    }
}

/// The outer error is a panic or a wrong allocation.
fn attempt<const W: usize>(
    allocator: &mut Allocator,
    target: &Target<W>,
    program: &Program,
    seed: u64,
) -> Result<Result<(), Error>, String> {
    caught(|| match allocator.run(target, program) {
        Ok(allocation) => verify(target, program, allocation, seed).map(Ok),
        Err(error) => Ok(Err(error)),
    })?
}

fn verify<const W: usize>(
    target: &Target<W>,
    program: &Program,
    allocation: &Allocation,
    seed: u64,
) -> Result<(), String> {
    check(target, program, allocation).map_err(|fault| format!("checker: {fault}"))?;
    crate::flags::interpret(target, program, allocation, seed)?;
    // Testing them takes the product of instructions and live values.
    let has_locations = seed.is_multiple_of(4) && program.insts.len() < LARGE;
    let locations =
        has_locations.then(|| Locations::new(target, program, allocation).expect("it was checked"));
    interpret(target, program, allocation, locations.as_ref(), seed)
        .map_err(|fault| format!("interpreter: {fault}"))
}

fn caught<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
        let message =
            payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        format!("panic: {}", message.unwrap_or("with no message"))
    })
}
