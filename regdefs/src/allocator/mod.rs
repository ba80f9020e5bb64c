//! The register allocator: plan, then walk.
//!
//! The plan gives long-lived values a home, and is only advice. The walk is one forward pass that places
//! every operand and alone answers for correctness. So strategies differ only in the plan, nothing
//! backtracks beyond one instruction, and the time is close to linear. Nothing here names a CPU, or asks
//! whether the input is in SSA form. `docs/architecture.md` describes the phases in the order below.

mod classes;
pub(crate) mod decisions;
mod edits;
mod emit;
mod file;
mod liveness;
mod mask;
mod moves;
mod phases;
mod plan;
mod program;
mod propagate;
mod ranges;
mod read;
mod route;
mod scan;
mod search;
mod slots;
mod stores;
mod usage;
mod walk;
mod webs;

use alloc::{boxed::Box, vec::Vec};
use core::any::Any;
use core::fmt;

pub use self::usage::Usage;
#[cfg(feature = "regalloc2")]
pub(crate) use self::{program::refill, read::Cfg};

use self::file::File;
use self::phases::Phases;
use crate::{Allocation, Error, Function, Target};

/// How many targets an allocator remembers, such as one with and one without a frame pointer.
const REMEMBERED_TARGETS: usize = 8;

/// How much planning precedes the placing of operands. Each is correct on every input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Strategy {
    /// No plan: the quickest.
    Fast,
    /// Values that cross blocks choose a home in order of references, frequency, length and size, as in
    /// GCC's global allocator.
    #[default]
    Priority,
    /// They choose in the order of a graph colouring, as in GCC's IRA, unless the order of priority turns
    /// out cheaper: the slowest, with the least spill code.
    Coloring,
}

impl Strategy {
    /// Every strategy, quickest first. Later releases may add more, so do not spell out its length.
    pub const ALL: [Self; 3] = [Self::Fast, Self::Priority, Self::Coloring];
}

/// Allocates functions, for any target. It keeps its buffers, so use one for many functions.
///
/// If each instruction's operands can be placed with every other value in memory, allocation succeeds.
/// Equal input gives equal output, whatever was allocated before.
#[derive(Default)]
pub struct Allocator {
    strategy: Strategy,
    /// Targets with their files, the latest first.
    files: Vec<(Box<dyn Any + Send + Sync>, File)>,
    read: read::Buffers,
    propagate: propagate::Buffers,
    classes: classes::Buffers,
    phases: Phases,
    narrow: walk::Buffers<1>,
    medium: walk::Buffers<2>,
    wide: walk::Buffers<16>,
}

impl Allocator {
    /// An allocator with this strategy.
    pub fn new(strategy: Strategy) -> Self {
        Self { strategy, ..Self::default() }
    }

    /// Its strategy.
    pub fn strategy(&self) -> Strategy {
        self.strategy
    }

    /// Allocates a function. The result is lent until the next call; clone it to keep it.
    ///
    /// # Errors
    /// If the function is malformed or too large, or an instruction's operands cannot be placed.
    pub fn run<const W: usize>(
        &mut self,
        target: &Target<W>,
        function: &impl Function,
    ) -> Result<&Allocation, Error> {
        self.select(target);
        let (file, phases) = (&mut self.files[0].1, &mut self.phases);
        read::read(function, target, file, &mut self.read, &mut phases.program, &mut phases.allocation)?;
        if phases.program.has_copies {
            propagate::propagate(&mut phases.program, &mut self.propagate);
        }
        if phases.program.has_mixed {
            classes::choose::<W>(target, file, &mut phases.program, &mut self.classes);
        }
        self.allocate()?;
        Ok(&self.phases.allocation)
    }

    /// How the function uses each value, by value number, without allocating it.
    ///
    /// # Errors
    /// If the function is malformed or too large.
    pub fn usage<const W: usize>(
        &mut self,
        target: &Target<W>,
        function: &impl Function,
    ) -> Result<Vec<Usage>, Error> {
        self.select(target);
        let (file, phases) = (&mut self.files[0].1, &mut self.phases);
        read::read(function, target, file, &mut self.read, &mut phases.program, &mut phases.allocation)?;
        phases.analyse(file)?;
        Ok(usage::scan(&phases.program, &phases.ranges, function.value_count()))
    }

    /// Not generic, so it is compiled once, with this crate's own settings.
    #[inline(never)]
    fn allocate(&mut self) -> Result<(), Error> {
        let file = &self.files[0].1;
        let words = if self.phases.program.has_far_types { file.words } else { 1 };
        match (words, self.phases.program.wide_types.is_empty()) {
            (1, true) => self.phases.run::<1, false>(self.strategy, file, &mut self.narrow),
            (1, false) => self.phases.run::<1, true>(self.strategy, file, &mut self.narrow),
            (2, true) => self.phases.run::<2, false>(self.strategy, file, &mut self.medium),
            (2, false) => self.phases.run::<2, true>(self.strategy, file, &mut self.medium),
            _ => self.phases.run::<16, true>(self.strategy, file, &mut self.wide),
        }
    }

    /// The graph of the latest function.
    #[cfg(feature = "regalloc2")]
    pub(crate) fn cfg(&self) -> &Cfg {
        &self.read.cfg
    }

    /// The result of the latest run.
    pub(crate) fn allocation(&self) -> &Allocation {
        &self.phases.allocation
    }

    /// Brings the target's file to the front.
    fn select<const W: usize>(&mut self, target: &Target<W>) {
        match self.files.iter().position(|(known, _)| known.downcast_ref() == Some(target)) {
            Some(0) => {}
            Some(index) => self.files[..=index].rotate_right(1),
            None => {
                self.files.truncate(REMEMBERED_TARGETS - 1);
                self.files.insert(0, (Box::new(*target), File::new(target)));
            }
        }
    }
}

impl fmt::Debug for Allocator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Allocator").field("strategy", &self.strategy).finish_non_exhaustive()
    }
}
