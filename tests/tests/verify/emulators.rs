//! Seeded random functions with homes, safepoints, edges that cannot be split, and alternatives.

use regdefs::{Allocation, Edit, Place, Slot};

use crate::adorn::{Adornment, adorned};
use crate::program::Program;
use crate::targets::{self, Case, Trial, for_each_seed};

/// Every strategy must allocate the function rightly. Counts the allocations that `show` the feature at work.
fn judge<const W: usize>(
    Trial { target, generator, seed, allocators, counts }: Trial<'_, W>,
    with: &[Adornment],
    show: impl Fn(&Program, &Allocation) -> bool,
) -> Result<(), String> {
    let program = adorned(target, generator.function(), seed, with);
    allocators.judge(target, &program, seed, |result| result.map_err(|error| error.to_string()))?;
    let allocation = allocators.0[0].1.run(target, &program).map_err(|error| error.to_string())?;
    counts[usize::from(show(&program, allocation))] += 1;
    Ok(())
}

#[track_caller]
fn shown_in_one_of(odds: usize, (counts, seeds): ([usize; 2], usize)) {
    assert!(counts[1] >= seeds / odds, "only {} of {seeds} functions show the feature", counts[1]);
}

#[test]
fn homes_hold_their_values_at_each_access() {
    let outcome = for_each_seed!(224, |trial| {
        judge(trial, &[Adornment::Homes, Adornment::StackArguments], |program, allocation| {
            let is_home = |slot| program.homes.values().any(|&home| Slot::Client(home) == slot);
            allocation.edits().iter().any(|edit| matches!(*edit, Edit::Store { to, .. } if is_home(to)))
        })
    });
    shown_in_one_of(4, outcome);
}

#[test]
fn references_survive_a_collector_that_moves_everything() {
    let outcome = for_each_seed!(224, |trial| {
        judge(trial, &[Adornment::StackArguments, Adornment::Safepoints], |program, allocation| {
            program
                .blocks
                .iter()
                .flat_map(|block| &block.insts)
                .any(|&inst| !allocation.stack_map(inst).is_empty())
        })
    });
    shown_in_one_of(4, outcome);
}

#[test]
fn edges_that_cannot_be_split_stay_bare() {
    let outcome = for_each_seed!(224, |trial| {
        judge(trial, &[Adornment::SuccessorDefs, Adornment::UnsplittableEdges], |program, _| {
            program.blocks.iter().any(|block| !block.unsplittable.is_empty())
        })
    });
    shown_in_one_of(4, outcome);
}

#[test]
fn alternatives_are_chosen_within_their_rules() {
    let outcome = for_each_seed!(224, |trial| {
        judge(trial, &[Adornment::Alternatives], |program, allocation| {
            program.blocks.iter().flat_map(|block| &block.insts).any(|&inst| {
                let mut placed = program.insts[inst.0 as usize].operands.iter().zip(allocation.places(inst));
                placed.any(|(operand, place)| operand.is_alone() && matches!(place, Place::Slot(_)))
            })
        })
    });
    shown_in_one_of(10, outcome);
}

#[test]
fn all_of_them_work_together() {
    let outcome = for_each_seed!(336, |trial| {
        judge(trial, &Adornment::ALL, |program, _| {
            program.homes.keys().any(|value| program.references.contains(value))
        })
    });
    shown_in_one_of(8, outcome);
}

struct Adorned(&'static [Adornment]);

impl Case for Adorned {
    fn run<const W: usize>(&self, trial: Trial<'_, W>) -> Result<(), String> {
        judge(trial, self.0, |_, _| true)
    }
}

#[test]
fn a_homed_value_that_makes_way_for_its_own_def_is_forgotten() {
    targets::run(Adorned(&[Adornment::Homes, Adornment::StackArguments]), 3221..3222);
}

#[test]
fn the_prologue_comes_before_a_stack_map_that_names_a_slot() {
    targets::run(Adorned(&Adornment::ALL), 4278..4279);
}
