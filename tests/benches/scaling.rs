//! Prints how time and peak heap grow with the size of a function: `cargo bench --bench scaling -- [SHAPE]...`.
//!
//! The heap is that of a first run. Time is the thread's CPU time for a later run, the best of several rounds
//! that alternate between the sizes, so that no size starts with its data in the cache.

use cpu_time::ThreadTime;
use regdefs::{Allocator, Builder, Function, Locations, Strategy, check, text};
use regdefs_tests::shapes::{self, TARGET};
use std::hint::black_box;

const SIZES: [usize; 3] = [10_000, 100_000, 1_000_000];
const ROUNDS: usize = 2;

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    let is_wanted = |name: &str| wanted.is_empty() || wanted.iter().any(|part| name.contains(part));
    if !shapes::ALL.iter().any(|shape| is_wanted(shape.0)) {
        return println!("Skipped: the shapes are {:?}.", shapes::ALL.map(|shape| shape.0));
    }
    println!("Sizes {SIZES:?}. Growth is for each tenfold step.");
    println!("{:20} {:9} {:>26} {:>12} {:>26} {:>12}", "shape", "work", "ms", "growth", "MB", "growth");
    for (name, shape) in shapes::ALL.into_iter().filter(|shape| is_wanted(shape.0)) {
        let functions = SIZES.map(shape);
        let row = |work: &str, run: &mut dyn FnMut(usize)| {
            println!("{name:20} {work:9} {}", measure(&functions, run))
        };
        for strategy in Strategy::ALL {
            let mut allocators = SIZES.map(|_| Allocator::new(strategy));
            row(&format!("{strategy:?}"), &mut |size| {
                black_box(
                    allocators[size].run(&TARGET, &functions[size]).expect("every shape can be allocated"),
                );
            });
        }

        let allocations =
            functions.each_ref().map(|it| Allocator::default().run(&TARGET, it).unwrap().clone());
        let texts = functions.each_ref().map(|it| text::print(&TARGET, it, None).to_string());
        row("check", &mut |size| check(&TARGET, &functions[size], &allocations[size]).unwrap());
        row("locations", &mut |size| {
            drop(Locations::new(&TARGET, &functions[size], &allocations[size]).unwrap())
        });
        row("parse", &mut |size| drop(text::parse(&TARGET, &texts[size]).unwrap()));
    }
}

/// The columns for some work, which takes the position of a size.
fn measure(functions: &[Builder; 3], run: &mut dyn FnMut(usize)) -> String {
    let heap = [0, 1, 2].map(|size| allocation_counter::measure(|| run(size)).bytes_max as f64 / 1e6);
    let mut times = [f64::INFINITY; 3];
    for size in (0..ROUNDS).flat_map(|_| 0..3) {
        let start = ThreadTime::now();
        run(size);
        times[size] = times[size].min(start.elapsed().as_secs_f64() * 1e3);
    }
    let counts = functions.each_ref().map(|function| function.inst_count() as f64);
    let columns = |figures: [f64; 3]| {
        let growth = |step: usize| 10.0 * figures[step + 1] / figures[step] * counts[step] / counts[step + 1];
        format!(
            "{:8.2} {:8.1} {:8.1} {:6.1} {:5.1}",
            figures[0],
            figures[1],
            figures[2],
            growth(0),
            growth(1)
        )
    };
    format!("{} {}", columns(times), columns(heap))
}
