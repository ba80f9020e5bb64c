//! Prints the results by file, by CPU and by strategy.

use crate::measure::{Outcome, Scored};
use regdefs::Strategy;
use regdefs_tests::llvm::{CPUS, Cost, Record};

const LEGEND: &str = "\
Costs are multiples of greedy's, so lower is better. Over files, `cost`, `per fn`, `ns/inst` and `speed` are
geometric means. `speed` is greedy's recorded time over ours, and is fair only on the machine that recorded it.
The kinds are arithmetic means of their share of greedy's cost. `g.slots` and `g.saves` are greedy's own
shares: 3 for each access to a slot, though a folded one costs it 2, and 6 for each save.";

pub fn print_table(strategy: Strategy, outcomes: &[Outcome]) {
    print_heading(&format!("{strategy:?}"));
    for outcome in outcomes {
        print_row(&outcome.file, &[outcome]);
    }
    println!();
    for (cpu, _) in CPUS {
        let files: Vec<_> = outcomes.iter().filter(|outcome| outcome.cpu == cpu).collect();
        if !files.is_empty() {
            print_row(cpu, &files);
        }
    }
}

pub fn print_summary(strategies: &[Strategy], results: &[Vec<Outcome>]) {
    println!("\n{LEGEND}");
    print_heading("all files");
    for (strategy, outcomes) in strategies.iter().zip(results) {
        print_row(&format!("{strategy:?}"), &Vec::from_iter(outcomes));
    }
}

pub fn print_losses(outcomes: &[Outcome], count: usize) {
    println!("\nThe greatest losses, as a share of greedy's cost for the file:");
    let loss =
        |file: &Outcome, function: &Scored| (function.cost.total() - function.record.greedy) / file.greedy();
    print_highest(outcomes, count, |file, function| Some(loss(file, function)).filter(|&loss| loss > 0.0));
    println!("\nThe worst of the bad functions, with own + cost as a multiple of own + greedy:");
    print_highest(outcomes, count, |_, function @ Scored { cost, record, .. }| {
        function.is_bad().then(|| (record.own + cost.total()) / (record.own + record.greedy))
    });
}

/// What one function's cost is made of, and greedy's.
pub fn comparison(cost: &Cost, record: &Record) -> String {
    let parts = Cost::KINDS.iter().zip(cost.parts()).filter(|&(_, part)| part > 0.0);
    let parts: Vec<_> = parts.map(|(kind, part)| format!("{kind} {part:.1}")).collect();
    let Record { own, greedy, loads, stores, saves, .. } = record;
    format!(
        "own {own:.1}; cost {:.1} ({}); greedy {greedy:.1} ({loads:.1} loads, {stores:.1} stores, {saves:.1} saves)",
        cost.total(),
        parts.join(", ")
    )
}

fn print_highest(outcomes: &[Outcome], count: usize, figure: impl Fn(&Outcome, &Scored) -> Option<f64>) {
    let all = outcomes.iter().flat_map(|file| file.functions.iter().map(move |function| (file, function)));
    let mut ranked: Vec<_> =
        all.filter_map(|(file, function)| Some((figure(file, function)?, &file.file, function))).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    for (figure, file, Scored { name, insts, record, cost }) in ranked.into_iter().take(count) {
        println!("{figure:7.3} {file:15} {name:30} {insts:5} insts; {}", comparison(cost, record));
    }
}

fn print_heading(title: &str) {
    let kinds = Cost::KINDS.map(|kind| format!(" {kind:>6}")).concat();
    println!("\n{title:15}   cost per fn  worst  bad ns/inst  speed |{kinds} | g.slots g.saves");
}

fn print_row(label: &str, files: &[&Outcome]) {
    let mean = |figure: &dyn Fn(&Outcome) -> f64| {
        files.iter().map(|file| figure(file)).sum::<f64>() / files.len() as f64
    };
    let geometric = |figure: &dyn Fn(&Outcome) -> f64| mean(&|file| figure(file).ln()).exp();
    let share = |part: &dyn Fn(&Scored) -> f64| mean(&|file| file.sum(part) / file.greedy());
    let time = |figure: f64| if figure.is_nan() { "-".to_owned() } else { format!("{figure:.1}") };

    let cost = geometric(&Outcome::ratio);
    let per_function = geometric(&|file| {
        let logs = file.sum(|function| ((function.cost.total() + 1.0) / (function.record.greedy + 1.0)).ln());
        (logs / file.functions.len() as f64).exp()
    });
    let worst = files.iter().map(|file| file.ratio()).fold(0.0, f64::max);
    let bad = files.iter().flat_map(|file| &file.functions).filter(|function| function.is_bad()).count();
    let nanoseconds =
        time(geometric(&|file| 1e9 * file.seconds / file.sum(|function| function.insts as f64)));
    let speed =
        time(geometric(&|file| 1e-6 * file.sum(|function| function.record.microseconds) / file.seconds));
    print!("{label:15} {cost:6.3} {per_function:6.3} {worst:6.3} {bad:4} {nanoseconds:>7} {speed:>6} |");
    for (index, kind) in Cost::KINDS.iter().enumerate() {
        print!(" {:width$.3}", share(&|function| function.cost.parts()[index]), width = kind.len().max(6));
    }
    let slots = share(&|function| 3.0 * (function.record.loads + function.record.stores));
    println!(" | {slots:7.3} {:7.3}", share(&|function| 6.0 * function.record.saves));
}
