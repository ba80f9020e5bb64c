//! Functions as LLVM hands them to its greedy allocator, with the cost of what that made of them.
//!
//! `tests/data/llvm/README.md` describes the files and the cost model.

mod cost;

pub use cost::Cost;

use crate::files;
use crate::targets::{self, AnyTarget};
use anyhow::{Context, Result, bail};
use regdefs::{Allocator, Builder};
use std::path::{Path, PathBuf};

const BUNDLED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/data/llvm");
const SUFFIX: &str = ".txt.zst";
const HEADING: &str = "# function ";

/// LLVM's name for each CPU, and the target that has the same registers.
pub const CPUS: [(&str, &str); 7] = [
    ("x86_64", "x86,m64,sysv"),
    ("i686", "x86,m32,cdecl"),
    ("aarch64", "aarch64,default,aapcs64"),
    ("riscv64", "riscv,rv64,lp64d"),
    ("arm", "arm,arm,aapcs_vfp"),
    ("thumb1", "arm,thumb1,aapcs"),
    ("avr", "avr,default,gcc,y"),
];

/// Lists the files that `paths` name, as [`files::find`] does.
pub fn find(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    files::find(paths, BUNDLED, SUFFIX)
}

/// The functions of one program, compiled for one CPU.
pub struct File {
    /// The file's name without its suffix, such as `zlib.i686`.
    pub name: String,
    /// One of [`CPUS`].
    pub cpu: &'static str,
    /// The CPU's target.
    pub target: Box<dyn AnyTarget>,
    /// The functions.
    pub samples: Vec<Sample>,
}

/// One function, and how greedy did on it.
pub struct Sample {
    /// Its name in the C source.
    pub name: String,
    /// The function.
    pub function: Builder,
    /// What was recorded of it.
    pub record: Record,
}

/// The figures in a function's heading. Counts are weighted by frequency.
#[derive(Clone, Copy, Debug)]
pub struct Record {
    /// The function's own instructions, without copies and constants.
    pub own: f64,
    /// The cost of greedy's allocation.
    pub greedy: f64,
    /// Greedy's reads of a spill slot, by a load or an operand.
    pub loads: f64,
    /// Its writes of one.
    pub stores: f64,
    /// Its saves.
    pub saves: f64,
    /// Its time, on the machine that made the file.
    pub microseconds: f64,
}

impl Record {
    /// Whether an allocation of this cost leaves the function markedly slower than greedy's does.
    pub fn is_bad(&self, cost: f64) -> bool {
        self.own + cost > 1.25 * (self.own + self.greedy) + 2.0
    }
}

impl File {
    /// Reads the file at `path`.
    #[inline] // See `targets::named`.
    pub fn load(path: &Path) -> Result<File> {
        let name = files::name(path, SUFFIX);
        let Some(&(cpu, target)) = CPUS.iter().find(|(cpu, _)| name.rsplit('.').next() == Some(cpu)) else {
            bail!("{} is not named <program>.<cpu>{SUFFIX} for a known CPU", path.display());
        };
        let target = targets::named(target)?;
        let samples = read(path, &*target).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(File { name, cpu, target, samples })
    }

    /// Allocates every function, and gives their costs. With `check`, each must pass the checker.
    pub fn costs(&self, allocator: &mut Allocator, check: bool) -> Result<Vec<Cost>> {
        let strategy = allocator.strategy();
        let mut cost = |function| -> Result<Cost> {
            let allocation = self.target.allocate(allocator, function)?;
            if check {
                self.target.check(function, allocation)?;
            }
            Ok(self.target.cost(function, allocation))
        };
        let costs = self.samples.iter().map(|Sample { name, function, .. }| {
            cost(function).with_context(|| format!("{strategy:?} fails on {name} of {}", self.name))
        });
        costs.collect()
    }
}

fn read(path: &Path, target: &dyn AnyTarget) -> Result<Vec<Sample>> {
    let text = String::from_utf8(files::unpack(path)?)?;
    let text = text.strip_prefix(HEADING).with_context(|| format!("it does not start with `{HEADING}`"))?;
    let sample = |text: &str| -> Result<Sample> {
        let (heading, body) = text.split_once('\n').context("a function has no body")?;
        let (name, record) = parse_heading(heading).with_context(|| format!("in the heading `{heading}`"))?;
        let function = target.parse(body).with_context(|| format!("in {name}"))?.function;
        Ok(Sample { name: name.to_owned(), function, record })
    };
    text.split(HEADING).map(sample).collect()
}

fn parse_heading(heading: &str) -> Result<(&str, Record)> {
    let words: Vec<_> = heading.split(' ').collect();
    let figure = |key: &str| -> Result<f64> {
        let pair = words[1..].chunks_exact(2).find(|pair| pair[0] == key);
        Ok(pair.with_context(|| format!("no `{key}`"))?[1].parse()?)
    };
    let record = Record {
        own: figure("own")?,
        greedy: figure("greedy")?,
        loads: figure("loads")?,
        stores: figure("stores")?,
        saves: figure("saves")?,
        microseconds: figure("microseconds")?,
    };
    Ok((words[0], record))
}
