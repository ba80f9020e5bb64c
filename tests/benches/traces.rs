//! Times an emulator's translation of short traces: `cargo bench --bench traces -- [STRATEGY] [--rounds N]`.
//!
//! With `--rounds 0` each trace is filled and translated just once. That is for callgrind, with
//! `--toggle-collect='*traces::translate'` or `'*traces::fill'`.

use anyhow::{Result, ensure};
use cpu_time::ThreadTime;
use regdefs::{Allocator, Builder, Function, Strategy};
use regdefs_tests::traces::{self, fill, translate};
use std::hint::black_box;

const TRACES: usize = 2000;

fn main() -> Result<()> {
    let mut args = pico_args::Arguments::from_env();
    args.contains("--bench"); // cargo adds it
    let rounds = args.opt_value_from_str("--rounds")?.unwrap_or(50);
    let only: Option<String> = args.opt_free_from_str()?;
    let is_wanted = |strategy: &Strategy| {
        only.as_ref().is_none_or(|name| format!("{strategy:?}").eq_ignore_ascii_case(name))
    };
    let strategies = Vec::from_iter(Strategy::ALL.into_iter().filter(is_wanted));
    ensure!(!strategies.is_empty(), "the strategies are fast, priority and coloring");

    let traces = traces::generate(TRACES);
    let mut f = Builder::new();
    println!("Times are nanoseconds for each instruction. Translating includes the frame and the listing.\n");
    println!(
        "{:10}{:>14}{:>18}{:>10}{:>14}",
        "", "instructions", "loads and stores", "filling", "translating"
    );
    for strategy in strategies {
        let mut allocator = Allocator::new(strategy);
        let mut insts = 0;
        let mut accesses = 0;
        for trace in &traces {
            fill(&mut f, trace);
            insts += f.inst_count();
            accesses += translate(&mut allocator, &f);
        }
        let filling = best_time(rounds, || traces.iter().for_each(|trace| fill(black_box(&mut f), trace)));
        let both = best_time(rounds, || {
            for trace in &traces {
                fill(&mut f, trace);
                black_box(translate(&mut allocator, &f));
            }
        });
        let [filling, translating] = [filling, both - filling].map(|seconds| seconds * 1e9 / insts as f64);
        println!("{:10}{insts:14}{accesses:18}{filling:10.1}{translating:14.1}", format!("{strategy:?}"));
    }
    Ok(())
}

/// In seconds; NaN if there is no round.
fn best_time(rounds: u32, mut work: impl FnMut()) -> f64 {
    let time = |_| {
        let start = ThreadTime::now();
        work();
        start.elapsed().as_secs_f64()
    };
    (0..rounds).map(time).fold(f64::NAN, f64::min)
}
