//! Seeded tests of when allocation succeeds, and of what it depends on.

use regdefs::{Allocator, Error};

use crate::case::Case;
use crate::targets::for_each_seed;

#[test]
fn success_and_failure_agree_with_brute_force() {
    let seen = for_each_seed!(1200, |Trial { target, generator, seed, judge, .. }| {
        let (program, Some(is_placeable)) = generator.single_inst() else {
            return Ok(());
        };
        judge.note(if is_placeable { "placeable" } else { "unplaceable" });
        match judge.judge(target, &Case { may_be_refused: !is_placeable, ..Case::of(program) }, seed)? {
            None if is_placeable => Ok(()),
            None => Err("it allocates, but brute force finds no places".into()),
            Some(Error::Unplaceable { .. } | Error::DoesNotFit { .. }) => Ok(()),
            Some(error) => Err(error.to_string()),
        }
    });
    let least = crate::seeds(1200).count() / 20;
    assert!(seen["placeable"] >= least && seen["unplaceable"] >= least, "too few of one kind: {seen:?}");
}

#[test]
fn equal_input_gives_equal_output_whatever_came_before() {
    for_each_seed!(264, |Trial { target, generator, seed, judge, .. }| {
        // Those that fail part way are the likeliest to leave something behind.
        let mut program =
            if seed.is_multiple_of(4) { generator.single_inst().0 } else { generator.case().program };
        if seed % 4 == 2 {
            crate::malformed::mutate(target, &mut program, seed);
        }
        for (strategy, used) in &mut judge.allocators {
            if used.run(target, &program) != Allocator::new(*strategy).run(target, &program) {
                return Err(format!("{strategy:?} gives another result when it is new"));
            }
        }
        Ok(())
    });
}
