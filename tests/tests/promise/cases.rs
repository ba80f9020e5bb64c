//! The default strategy on the small cases of `tests/data/cases`.

use regdefs::Allocator;
use regdefs_tests::cases::{self, Case};

#[test]
fn each_case_costs_little_more_than_the_allocation_shown() {
    let mut allocator = Allocator::default();
    let mut failures = String::new();
    for Case { name, target, function, shown } in cases::all().unwrap() {
        let allocation = target.allocate(&mut allocator, &function).unwrap();
        target.check(&function, allocation).unwrap_or_else(|error| panic!("{name}: {error}"));
        let cost = target.cost(&function, allocation).total();
        let bound = 1.1 * target.cost(&function, &shown).total() + 2.0;
        if cost > bound {
            println!("# {name}\n{}", target.print(&function, allocation));
            failures += &format!("\n{name} costs {cost:.2}, which is over {bound:.2}");
        }
    }
    assert!(failures.is_empty(), "{failures}");
}
