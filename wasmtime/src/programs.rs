//! Compiles and runs real programs under each allocator, and prints how each compares with the first.
//!
//! A round takes every allocator once, starting with a different one each time. A figure is the median over
//! rounds of the ratio within a round, which cancels slow spells of the machine. Times are the thread's CPU time.

use crate::Input;
use crate::hook;
use anyhow::{Context, Result, ensure};
use cpu_time::ThreadTime;
use regalloc2::hook::Choice;
use std::num::NonZero;
use wasmtime::{Config, Engine, Linker, Module, Store};

/// WASI's error for a descriptor that is not open.
const EBADF: i32 = 8;

#[derive(Clone, Copy)]
pub struct Rounds {
    pub compile: NonZero<usize>,
    pub run: NonZero<usize>,
}

/// What was measured for one program under one allocator. Times are in milliseconds, one for each round.
#[derive(Clone, Default)]
struct Samples {
    compile: Vec<f64>,
    allocate: Vec<f64>,
    kilobytes: Vec<f64>,
    run: Vec<f64>,
}

pub fn compare(programs: &[Input], choices: &[Choice], config: &Config, rounds: Rounds) -> Result<()> {
    let results = programs
        .iter()
        .map(|program| measure(program, choices, config, rounds).context(program.name.clone()));
    let results = results.collect::<Result<Vec<_>>>()?;
    println!("Every run of a program gave the same output. The first column is absolute, and the others are");
    println!("multiples of it, so lower is better: the median, with the quartiles in brackets.");
    let table = |title, pick| print_table(title, programs, choices, &results, pick);
    table("allocation, ms", |samples| &samples.allocate);
    table("whole compile, ms", |samples| &samples.compile);
    table("code, kB", |samples| &samples.kilobytes);
    table("run, ms", |samples| &samples.run);
    Ok(())
}

fn measure(program: &Input, choices: &[Choice], config: &Config, rounds: Rounds) -> Result<Vec<Samples>> {
    let count = choices.len();
    let turns = |rounds: NonZero<usize>| (0..rounds.get() * count).map(|turn| (turn + turn / count) % count);
    let mut samples = vec![Samples::default(); count];
    let mut modules = vec![None; count];
    for who in turns(rounds.compile) {
        let engine = Engine::new(config)?;
        hook::select(choices[who]);
        let (module, time) = timed(|| Module::from_binary(&engine, &program.bytes))?;
        samples[who].compile.push(time);
        samples[who].allocate.push(hook::time_spent().as_secs_f64() * 1e3);
        samples[who].kilobytes =
            vec![module.functions().map(|function| function.len as f64).sum::<f64>() / 1e3];
        modules[who] = Some(module);
    }

    let mut expected = None;
    for who in turns(rounds.run) {
        let name = hook::name(choices[who]);
        let (output, time) = run(modules[who].as_ref().expect("compiled above")).context(name.clone())?;
        let expected = *expected.get_or_insert(output);
        ensure!(output == expected, "the output under {name} has the checksum {output:x}, not {expected:x}");
        samples[who].run.push(time);
    }
    Ok(samples)
}

/// Runs a new instance of a program, and returns the checksum of its output and the time taken.
fn run(module: &Module) -> Result<(u64, f64)> {
    // The C library looks for open folders when it starts. The programs ask nothing else of the system.
    let mut linker = Linker::new(module.engine());
    linker.func_wrap("wasi_snapshot_preview1", "fd_prestat_get", |_: i32, _: i32| EBADF)?;
    linker.define_unknown_imports_as_traps(module)?;
    let mut store = Store::new(module.engine(), ());
    let instance = linker.instantiate(&mut store, module)?;
    instance.get_typed_func::<(), ()>(&mut store, "_initialize")?.call(&mut store, ())?;
    let entry = instance.get_typed_func::<(), u64>(&mut store, "run")?;
    timed(|| entry.call(&mut store, ()))
}

fn timed<T>(work: impl FnOnce() -> wasmtime::Result<T>) -> Result<(T, f64)> {
    let start = ThreadTime::now();
    let result = work()?;
    Ok((result, start.elapsed().as_secs_f64() * 1e3))
}

fn print_table(
    title: &str,
    programs: &[Input],
    choices: &[Choice],
    results: &[Vec<Samples>],
    pick: fn(&Samples) -> &Vec<f64>,
) {
    let row = |label: &str, cell: &dyn Fn(usize) -> String| {
        let cells: String = (0..choices.len()).map(|who| format!("{:22}", cell(who))).collect();
        println!("{label:19}{}", cells.trim_end());
    };
    // One figure for each round: absolute for the first allocator, and a ratio for the others.
    let figures = |result: &[Samples], who: usize| -> Vec<f64> {
        let pairs = pick(&result[who]).iter().zip(pick(&result[0]));
        pairs.map(|(value, base)| if who == 0 { *value } else { value / base }).collect()
    };
    println!();
    row(title, &|who| hook::name(choices[who]));
    for (program, result) in programs.iter().zip(results) {
        row(&program.name, &|who| summary(figures(result, who), who));
    }
    row("geometric mean", &|who| {
        let all: Vec<_> = results.iter().map(|result| figures(result, who)).collect();
        let mean =
            |round: usize| (all.iter().map(|one| one[round].ln()).sum::<f64>() / all.len() as f64).exp();
        summary((0..all[0].len()).map(mean).collect(), who)
    });
}

fn summary(mut figures: Vec<f64>, who: usize) -> String {
    figures.sort_by(f64::total_cmp);
    let last = figures.len() - 1;
    let low = figures[last / 4];
    let high = figures[last - last / 4];
    let median = (figures[last / 2] + figures[last - last / 2]) / 2.0;
    if median == 0.0 {
        return "not measured".into();
    }
    let decimals = if who == 0 { 1 } else { 3 };
    let spread = if last == 0 { String::new() } else { format!(" ({low:.decimals$}-{high:.decimals$})") };
    format!("{median:.decimals$}{spread}")
}
