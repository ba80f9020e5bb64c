//! The register allocator: lower, analyse, plan, then walk.
//!
//! The plan gives long-lived values a home in each loop, and is only advice. The walk is one forward pass that
//! places every operand. So strategies differ only in what they plan, nothing backtracks beyond one instruction, and
//! the time is close to linear. Nothing here names a CPU. `docs/architecture.md` follows one function through the
//! phases, which `phases.rs` lists.

mod analysis;
mod assign;
mod decisions;
mod emit;
mod flags;
mod lir;
mod moves;
mod phases;
mod plan;
mod prologue;
mod regfile;
mod spill;
mod table;

use alloc::{boxed::Box, string::String, string::ToString, vec::Vec};
use core::any::Any;
use core::fmt;

pub use self::analysis::Usage;
use self::decisions::Journal;
pub use self::decisions::{Candidate, Decision, Reason, Verdict, Wish, Work};
use self::flags::{FlagAnalysis, FlagFacts, Flags};
use self::lir::{Lir, Listing, Lowering, Simplifier};
use self::phases::{Analyses, Job, Phases};
use self::regfile::{MAX_WORDS, RegisterFile};
use self::spill::SlotSharing;
#[cfg(feature = "regalloc2")]
pub(crate) use self::table::refill;
use crate::{Allocation, Block, Error, Function, Target, Value};

/// How many targets an allocator remembers, such as one with and one without a frame pointer.
const REMEMBERED_TARGETS: usize = 8;

/// How much planning precedes the placing of operands. Each is correct on every input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Strategy {
    /// No plan: the quickest.
    Fast,
    /// In the whole function and then in most loops, the values that cross blocks or calls choose a home in
    /// order of what it saves them, their size and their length.
    #[default]
    Priority,
    /// They choose in the order of a graph colouring, as in GCC's IRA, and are then recoloured to remove
    /// copies: the slowest, with the cheapest code.
    Coloring,
}

impl Strategy {
    /// Every strategy, quickest first. Later releases may add more, so do not spell out its length.
    pub const ALL: [Self; 3] = [Self::Fast, Self::Priority, Self::Coloring];
}

/// What the tools around the allocator can tell it about their client.
pub(crate) struct Options<'a> {
    /// Whether the prologue may wait until after the entry block.
    pub shrink_wraps: bool,
    /// Whether values of different sizes may share a slot.
    pub mixes_slots: bool,
    /// Whether a client slot is an argument of the function, which can be reached before the prologue.
    pub is_incoming: &'a dyn Fn(u32) -> bool,
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self { shrink_wraps: true, mixes_slots: true, is_incoming: &|_| false }
    }
}

/// Allocates functions, for any target. It keeps its buffers, so use one for many functions.
///
/// If each instruction's operands can be placed with every other value in memory, allocation succeeds, unless edits
/// [destroy](Error::DestroysLive) a register that the function needs.
/// Equal input gives equal output, whatever was allocated before.
#[derive(Default)]
pub struct Allocator {
    strategy: Strategy,
    /// Targets with their register files, the latest first.
    files: Vec<(Box<dyn Any + Send + Sync>, RegisterFile)>,
    lowering: Lowering,
    simplifier: Simplifier,
    lir: Lir,
    analyses: Analyses,
    /// One for each width of sets, made when a function first needs it.
    narrow: Option<Box<Phases<1>>>,
    medium: Option<Box<Phases<2>>>,
    wide: Option<Box<Phases<MAX_WORDS>>>,
    sharing: SlotSharing,
    allocation: Allocation,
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
        self.run_with(target, function, &Options::default())
    }

    pub(crate) fn run_with<const W: usize>(
        &mut self,
        target: &Target<W>,
        function: &impl Function,
        options: &Options<'_>,
    ) -> Result<&Allocation, Error> {
        self.read(target, function)?;
        self.allocate_around_flags(target, function, options, &mut Journal::default())?;
        Ok(&self.allocation)
    }

    /// Allocates a function just as [`run`](Self::run) does, and lists what was decided on the way. Details that
    /// would be too many for every value are given for `subject`.
    ///
    /// # Errors
    /// As for `run`.
    pub fn decisions<const W: usize>(
        &mut self,
        target: &Target<W>,
        function: &impl Function,
        subject: Option<Value>,
    ) -> Result<Vec<Decision>, Error> {
        let mut journal = Journal::on(subject);
        self.read(target, function)?;
        self.allocate_around_flags(target, function, &Options::default(), &mut journal)?;
        Ok(journal.into_decisions())
    }

    /// The function as the allocator's phases see it, with its blocks in the order of the walk and its copies
    /// propagated. The listing is for people, and its form may change.
    ///
    /// # Errors
    /// If the function is malformed or too large.
    pub fn lowered<const W: usize>(
        &mut self,
        target: &Target<W>,
        function: &impl Function,
    ) -> Result<String, Error> {
        self.read(target, function)?;
        self.simplify();
        Ok(Listing { lir: &self.lir, file: &self.files[0].1, machine: target.machine() }.to_string())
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
        self.read(target, function)?;
        // No register is chosen, so the first word of each set will do.
        self.analyses.find_live_ranges::<1>(&self.files[0].1, &self.lir)?;
        Ok(analysis::usage(&self.lir, &self.analyses.uses, function.value_count()))
    }

    fn read<const W: usize>(&mut self, target: &Target<W>, function: &impl Function) -> Result<(), Error> {
        match self.files.iter().position(|(known, _)| known.downcast_ref() == Some(target)) {
            Some(0) => {}
            Some(index) => self.files[..=index].rotate_right(1),
            None => {
                self.files.truncate(REMEMBERED_TARGETS - 1);
                self.files.insert(0, (Box::new(*target), RegisterFile::new(target)));
            }
        }
        self.lowering.read(function, target, &mut self.files[0].1, &mut self.lir, &mut self.allocation)
    }

    fn simplify(&mut self) {
        if self.lir.has_copies {
            self.simplifier.run(&mut self.files[0].1, &mut self.lir, &mut self.allocation);
        }
        if self.lir.has_edge_defs {
            let kept = self.analyses.find_values_kept_on_edges(&self.lir);
            self.lir.keep_on_other_edges(&kept);
        }
    }

    /// Needs: the function has been read.
    #[inline(always)]
    fn allocate_around_flags<const W: usize>(
        &mut self,
        target: &Target<W>,
        function: &impl Function,
        options: &Options<'_>,
        journal: &mut Journal,
    ) -> Result<(), Error> {
        if !self.files[0].1.has_destroying_edits() {
            return self.allocate(options, None, journal);
        }
        let Some(flags) = FlagAnalysis::new(target, function)? else {
            return self.allocate(options, None, journal);
        };
        let Err(error) = self.allocate(options, Some(&flags), journal) else { return Ok(()) };
        // The flags are to blame only if the function allocates without regard to them.
        self.read(target, function)?;
        self.allocate(options, None, journal)?;
        Err(flags.blame(error))
    }

    /// Not generic, so it is compiled once, with this crate's own settings.
    #[inline(never)]
    fn allocate(
        &mut self,
        options: &Options<'_>,
        flags: Option<&dyn FlagFacts>,
        journal: &mut Journal,
    ) -> Result<(), Error> {
        self.simplify();
        let Self { files, lir, analyses, sharing, allocation, .. } = self;
        let flags = flags.map(|facts| Flags { facts, spared_at: None });
        let job = &Job { file: &files[0].1, lir, flags: flags.as_ref(), strategy: self.strategy, options };
        let is_narrow = lir.types.iter().map(|&ty| job.file.ty(ty)).all(|ty| !ty.is_far && !ty.is_wide());
        match job.file.words() {
            _ if is_narrow => {
                self.narrow.get_or_insert_default().run(job, analyses, sharing, allocation, journal)
            }
            2 => self.medium.get_or_insert_default().run(job, analyses, sharing, allocation, journal),
            _ => self.wide.get_or_insert_default().run(job, analyses, sharing, allocation, journal),
        }
    }

    /// The result of the latest run.
    pub(crate) fn allocation(&self) -> &Allocation {
        &self.allocation
    }

    /// What the latest function's clobbers, calls and operands without values destroy. `None` if it has a home or
    /// a client slot, or keeps a value in a register that is not allocatable.
    pub(crate) fn summary<const W: usize>(&self) -> Option<crate::RegSet<W>> {
        let words = core::array::from_fn(|word| self.lir.destroyed.get(word).copied().unwrap_or(0));
        self.lir.is_self_contained().then(|| crate::RegSet::from_words(words))
    }

    /// The frequency of each block of the latest function that is more than a jump, the entry first.
    pub(crate) fn frequencies(&self) -> impl Iterator<Item = (Block, f32)> {
        self.lir.blocks[self.lir.all_blocks()].iter().map(|block| (block.client, block.frequency))
    }

    /// Each successor of a block of the latest function, with its number of predecessors.
    #[cfg(feature = "regalloc2")]
    #[inline]
    pub(crate) fn successors(&self, block: Block) -> impl ExactSizeIterator<Item = (Block, u32)> {
        self.lowering.graph().successors(block)
    }

    /// The type of the values in each slot of the latest allocation, if it did not mix slots.
    #[cfg(feature = "regalloc2")]
    pub(crate) fn slot_types(&self) -> impl Iterator<Item = crate::Type> {
        self.sharing.first_types().iter().map(|&ty| self.files[0].1.ty(ty).ty)
    }
}

impl fmt::Debug for Allocator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Allocator").field("strategy", &self.strategy).finish_non_exhaustive()
    }
}
