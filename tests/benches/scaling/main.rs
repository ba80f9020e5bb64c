//! Prints how time and peak heap grow with the size of a function, and with that of the register file.
//!
//! The heap is that of a first run. Time is the thread's CPU time for a later run, the best of several rounds
//! that alternate between the sizes, so that no size starts with its data in the cache.

#[path = "../interfaces/assembly.rs"]
mod assembly;
mod widths;

use anyhow::{Result, bail};
use cpu_time::ThreadTime;
use peakmem_alloc::{PeakMemAlloc, PeakMemAllocTrait};
use regdefs::{
    Allocation, Allocator, Block, Builder, Frame, Function, Locations, OccupiedRegisters, Strategy, Value,
};
use regdefs::{check, picture, text};
use regdefs_machines::assembly::X86;
use regdefs_machines::x86::types::I64;
use regdefs_tests::shapes::{self, TARGET, TARGET_WITH_HOMES};
use std::alloc::System;
use std::cell::LazyCell;
use std::fmt::{self, Write};
use std::hint::black_box;

const USAGE: &str = "\
cargo bench --bench scaling -- [OPTIONS] [SHAPE]...

A SHAPE is any part of a shape's name. `five widths` varies the register file instead of the function.

  --work A,B     some of fast, priority, coloring, listing, assembly, schedule, check, locations, occupied,
                 parse, print, explain, picture
  --sizes N,M    instructions (default 10000,100000,1000000)
  --rounds N     timed rounds, of which the best counts (default 5)";

const WORK: [&str; 13] = [
    "fast",
    "priority",
    "coloring",
    "listing",
    "assembly",
    "schedule",
    "check",
    "locations",
    "occupied",
    "parse",
    "print",
    "explain",
    "picture",
];
/// What ten times the instructions may cost.
const MOST_GROWTH: f64 = 13.0;

/// It passes `realloc` on, so a vector grows as cheaply as it does in any other program.
#[global_allocator]
static HEAP: PeakMemAlloc<System> = PeakMemAlloc::system();

struct Options {
    work: Vec<String>,
    sizes: Vec<usize>,
    rounds: usize,
}

fn main() -> Result<()> {
    let mut args = pico_args::Arguments::from_env();
    if args.contains(["-h", "--help"]) {
        println!("{USAGE}");
        return Ok(());
    }
    args.contains("--bench"); // cargo adds it
    let work: String = args.opt_value_from_str("--work")?.unwrap_or(WORK.join(","));
    let sizes: String = args.opt_value_from_str("--sizes")?.unwrap_or("10000,100000,1000000".into());
    let options = Options {
        work: work.split(',').map(String::from).collect(),
        sizes: sizes.split(',').map(str::parse).collect::<Result<_, _>>()?,
        rounds: args.opt_value_from_str("--rounds")?.unwrap_or(5),
    };
    if let Some(unknown) = options.work.iter().find(|work| !WORK.contains(&work.as_str())) {
        bail!("unknown work `{unknown}`\n\n{USAGE}");
    }
    let wanted = Vec::from_iter(args.finish().iter().map(|arg| arg.to_string_lossy().into_owned()));
    let is_wanted = |name: &str| wanted.is_empty() || wanted.iter().any(|part| name.contains(part));
    let chosen = Vec::from_iter(shapes::ALL.into_iter().filter(|shape| is_wanted(shape.0)));
    if !chosen.is_empty() {
        compare_sizes(&chosen, &options);
    }
    if is_wanted(widths::NAME) {
        widths::compare_files(&options);
    } else if chosen.is_empty() {
        println!("Skipped: the shapes are {:?} and {:?}.", shapes::ALL.map(|shape| shape.0), widths::NAME);
    }
    Ok(())
}

fn compare_sizes(shapes: &[(&str, shapes::Shape)], options: &Options) {
    println!("Sizes {:?}. Growth is for ten times the instructions.", options.sizes);
    let width = 15 * options.sizes.len() - 6;
    println!("{:22} {:9} {:>width$} {:>width$}", "shape", "work", "ms, growth", "MB, growth");
    let mut all_growth = [Vec::new(), Vec::new()];
    for &(name, shape) in shapes {
        let is_within_limits = |function: &Builder| {
            let mut allocator = Allocator::default();
            allocator.run(&TARGET, function).inspect_err(|refusal| println!("{name:22} {refusal}")).is_ok()
        };
        let functions =
            Vec::from_iter(options.sizes.iter().map(|&size| shape(size)).take_while(is_within_limits));
        let allocate = |function| Allocator::default().run(&TARGET, function).unwrap().clone();
        let allocations = LazyCell::new(|| Vec::from_iter(functions.iter().map(allocate)));
        let frames = LazyCell::new(|| Vec::from_iter(functions.iter().map(lay_out)));
        for work in &options.work {
            // A picture has a limit of size, which some shapes pass.
            let too_large =
                || functions.iter().zip(&*allocations).find_map(|(f, it)| picture(&TARGET, f, it).err());
            if let Some(refusal) = (work == "picture").then(too_large).flatten() {
                println!("{name:22} {work:9} {refusal}");
                continue;
            }
            let prepare =
                |size: usize| prepare(work, &functions[size], || &allocations[size], || &frames[size]);
            let mut runs = Vec::from_iter((0..functions.len()).map(prepare));
            print!("{name:22} {work:9}");
            for (figures, all_growth) in measure(&mut runs, options.rounds).iter().zip(&mut all_growth) {
                let per_inst = |size: usize| figures[size] / functions[size].inst_count() as f64;
                let growth = (1..figures.len()).map(|size| 10.0 * per_inst(size) / per_inst(size - 1));
                figures.iter().for_each(|figure| print!(" {figure:8.2}"));
                growth.clone().for_each(|growth| print!(" {growth:5.1}"));
                all_growth.extend(growth);
            }
            println!();
        }
    }
    for (what, growth) in ["Time", "Heap"].iter().zip(all_growth).filter(|(_, growth)| !growth.is_empty()) {
        let over = growth.iter().filter(|&&growth| growth > MOST_GROWTH).count();
        let most = growth.iter().copied().fold(0.0, f64::max);
        println!(
            "{what} grows over {MOST_GROWTH}-fold in {over} of {} steps, at most {most:.1}.",
            growth.len()
        );
    }
}

fn lay_out(function: &Builder) -> (Allocation, Frame) {
    let mut allocator = Allocator::default();
    let (allocation, frame) =
        allocator.run_with_frame(&TARGET_WITH_HOMES, function, &function.frame_options()).unwrap();
    (allocation.clone(), frame)
}

type Run<'a> = Box<dyn FnMut() + 'a>;

fn strategy(work: &str) -> Option<Strategy> {
    Strategy::ALL.into_iter().find(|strategy| format!("{strategy:?}").eq_ignore_ascii_case(work))
}

/// Makes what some work needs, so that this is not measured.
fn prepare<'a>(
    work: &str,
    function: &'a Builder,
    allocation: impl FnOnce() -> &'a Allocation,
    framed: impl FnOnce() -> &'a (Allocation, Frame),
) -> Run<'a> {
    fn run<'a, T>(mut work: impl FnMut() -> T + 'a) -> Run<'a> {
        Box::new(move || drop(black_box(work())))
    }
    let mut allocator = Allocator::new(strategy(work).unwrap_or_default());
    let order = (0..function.block_count() as u32).map(Block);
    match work {
        "check" | "locations" | "occupied" | "picture" => {
            let allocation = allocation();
            match work {
                "check" => run(|| check(&TARGET, function, allocation).unwrap()),
                "locations" => run(|| Locations::new(&TARGET, function, allocation).unwrap()),
                "occupied" => run(|| OccupiedRegisters::new(&TARGET, function, allocation).unwrap()),
                _ => run(|| picture(&TARGET, function, allocation).unwrap()),
            }
        }
        "parse" => {
            let source = text::print(&TARGET, function, None).to_string();
            run(move || text::parse(&TARGET, &source).unwrap())
        }
        "listing" => {
            let options = function.frame_options();
            run(move || {
                let (allocation, frame) =
                    allocator.run_with_frame(&TARGET_WITH_HOMES, function, &options).unwrap();
                frame.code(&TARGET_WITH_HOMES, function, allocation, order.clone()).unwrap().iter().count()
            })
        }
        "assembly" => {
            let (allocation, frame) = framed();
            let listing = frame.code(&TARGET_WITH_HOMES, function, allocation, order).unwrap();
            run(move || assembly::write(X86, &TARGET_WITH_HOMES, &listing, &mut Discard))
        }
        "schedule" => run(move || allocator.schedule(&TARGET, function, []).unwrap()),
        "print" => run(|| write!(Discard, "{}", text::print(&TARGET, function, None))),
        "explain" => run(move || allocator.explain(&TARGET, function, Value::new(0, I64)).unwrap()),
        _ => run(move || allocator.run(&TARGET, function).unwrap().edits().len()),
    }
}

/// Takes text and keeps none, so that the heap of printing is the printer's own.
struct Discard;

impl Write for Discard {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        black_box(text);
        Ok(())
    }
}

/// The milliseconds and the megabytes of each run. Profilers can count within this function alone.
#[inline(never)]
fn measure(runs: &mut [Run], rounds: usize) -> [Vec<f64>; 2] {
    let heap = Vec::from_iter(runs.iter_mut().map(|run| {
        HEAP.reset_peak_memory();
        run();
        HEAP.get_peak_memory() as f64 / 1e6
    }));
    let mut times = vec![f64::INFINITY; runs.len()];
    for _ in 0..rounds {
        for (run, best) in runs.iter_mut().zip(&mut times) {
            let start = ThreadTime::now();
            run();
            *best = best.min(start.elapsed().as_secs_f64() * 1e3);
        }
    }
    [times, heap]
}
