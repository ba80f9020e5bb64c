//! Measures every strategy on one file.
//!
//! The first pass takes the costs and warms the buffers. Timed rounds then alternate between the strategies,
//! so that a slow spell of the machine meets them all, and each keeps its best.

use anyhow::Result;
use cpu_time::ThreadTime;
use regdefs::{Allocator, Function};
use regdefs_tests::llvm::{Cost, File, Record};
use std::hint::black_box;

/// One strategy's results on one file.
#[derive(Clone)]
pub struct Outcome {
    pub file: String,
    pub cpu: &'static str,
    pub functions: Vec<Scored>,
    /// NaN if there was no timed round.
    pub seconds: f64,
}

/// One strategy's result on one function.
#[derive(Clone)]
pub struct Scored {
    pub name: String,
    pub insts: usize,
    pub record: Record,
    pub cost: Cost,
}

impl Outcome {
    pub fn sum(&self, figure: impl Fn(&Scored) -> f64) -> f64 {
        self.functions.iter().map(figure).sum()
    }

    pub fn greedy(&self) -> f64 {
        self.sum(|function| function.record.greedy)
    }

    /// The file's cost, as a multiple of greedy's.
    pub fn ratio(&self) -> f64 {
        self.sum(|function| function.cost.total()) / self.greedy()
    }
}

impl Scored {
    pub fn is_bad(&self) -> bool {
        self.record.is_bad(self.cost.total())
    }
}

pub fn run(file: &File, allocators: &mut [Allocator], rounds: u32, check: bool) -> Result<Vec<Outcome>> {
    let mut outcomes = Vec::new();
    for allocator in &mut *allocators {
        let functions = file.samples.iter().zip(file.costs(allocator, check)?).map(|(sample, cost)| Scored {
            name: sample.name.clone(),
            insts: sample.function.inst_count(),
            record: sample.record,
            cost,
        });
        let functions = functions.collect();
        outcomes.push(Outcome { file: file.name.clone(), cpu: file.cpu, functions, seconds: f64::NAN });
    }
    for _ in 0..rounds {
        for (allocator, outcome) in allocators.iter_mut().zip(&mut outcomes) {
            let start = ThreadTime::now();
            for sample in &file.samples {
                black_box(file.target.allocate(allocator, &sample.function)?);
            }
            outcome.seconds = outcome.seconds.min(start.elapsed().as_secs_f64());
        }
    }
    Ok(outcomes)
}
