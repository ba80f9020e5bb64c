//! Times the allocator on values of five widths, as a GPU has, in a small register file and in the largest.

use regdefs::{Allocator, Builder, Function, Operand, Strategy, Target, Value};

use crate::{Options, Run, measure, strategy};

pub const NAME: &str = "five widths";
const INSTS: usize = 20_000;

regdefs::machine!(mod small = "small.toml");
regdefs::machine!(mod large = "large.toml");

/// A name, and the number of live values for a file of so many registers.
type Pressure = (&'static str, fn(usize) -> usize);

/// A value takes 3.6 registers on average.
const PRESSURES: [Pressure; 3] = [
    ("10 values", |_| 10),
    ("half full", |registers| registers / 7),
    ("overfull", |registers| registers / 3),
];

pub fn compare_files(options: &Options) {
    let strategies = Vec::from_iter(options.work.iter().filter_map(|work| Some((work, strategy(work)?))));
    if strategies.is_empty() {
        return;
    }
    println!("\nValues of 1, 2, 3, 4 and 8 registers, in ns an instruction.");
    println!("{:20} {:9} {:>9} {:>9} {:>6}", "pressure, code", "work", "64 regs", "1024 regs", "ratio");
    let small = small::target(small::modes::DEFAULT, small::conventions::C);
    let large = large::target(large::modes::DEFAULT, large::conventions::C);
    for ((name, live), has_loops) in PRESSURES.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let functions = [function(&small, live(64), has_loops), function(&large, live(1024), has_loops)];
        let name = format!("{name}, {}", if has_loops { "loops" } else { "straight" });
        for &(work, strategy) in &strategies {
            let mut runs = [run(strategy, &small, &functions[0]), run(strategy, &large, &functions[1])];
            let [times, _] = measure(&mut runs, options.rounds);
            let [small, large] = [0, 1].map(|at| times[at] * 1e6 / functions[at].inst_count() as f64);
            println!("{name:20} {work:9} {small:9.0} {large:9.0} {:6.1}", large / small);
        }
    }
}

fn run<'a, const W: usize>(strategy: Strategy, target: &'a Target<W>, function: &'a Builder) -> Run<'a> {
    let mut allocator = Allocator::new(strategy);
    Box::new(move || _ = allocator.run(target, function).unwrap())
}

/// Each instruction reads two of the live values, and replaces one of them with a value of any width.
fn function<const W: usize>(target: &Target<W>, live_count: usize, has_loops: bool) -> Builder {
    const INSTS_PER_LOOP: usize = 50;
    let mut f = Builder::new();
    let mut rng = fastrand::Rng::with_seed(0);
    let types = Vec::from_iter(target.machine().types());
    let mut op = |f: &mut Builder, inputs: &[Value]| {
        let result = f.value(types[rng.usize(..types.len())]);
        f.inst("op", inputs.iter().copied().map(Operand::read).chain([Operand::write(result)]));
        result
    };
    let mut live = Vec::from_iter((0..live_count).map(|_| op(&mut f, &[])));
    let mut picks = fastrand::Rng::with_seed(1);
    for _ in 0..INSTS / INSTS_PER_LOOP {
        let blocks = has_loops.then(|| (f.block(), f.block()));
        if let Some((body, _)) = blocks {
            f.jump(body, []);
            f.switch_to(body);
        }
        for _ in 0..INSTS_PER_LOOP {
            let [first, second] = [(); 2].map(|()| picks.usize(..live_count));
            live[first] = op(&mut f, &[live[first], live[second]]);
        }
        if let Some((body, exit)) = blocks {
            f.inst("branch", []).to(body, []).to(exit, []);
            f.switch_to(exit);
        }
    }
    live.iter().for_each(|&value| _ = f.inst("take", [Operand::read(value)]));
    f.ret([]);
    f
}
