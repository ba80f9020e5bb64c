//! The register allocator: lower, analyse, plan, then walk.
//!
//! The plan assigns each long-lived value a register or memory in each loop, and is only advice. The walk is one
//! forward pass that places every operand, and searches only within one instruction, so the time is close to linear.
//! `fast/` is a shorter algorithm with no plan. Nothing here names a CPU.
//! `docs/architecture.md` follows one function through the phases, which `phases.rs` lists.

mod analysis;
mod assign;
mod control_flow;
mod decisions;
mod emit;
mod fast;
#[cfg(test)]
mod fixture;
mod flags;
mod lir;
mod lower;
mod moves;
mod output;
mod phases;
mod plan;
mod prologue;
mod regfile;
mod search;
mod spill;
mod table;

use alloc::{boxed::Box, string::String, string::ToString, vec::Vec};
use core::any::Any;
use core::fmt;

use self::analysis::Facts;
pub use self::analysis::Usage;
use self::decisions::Journal;
pub use self::decisions::{Candidate, Decision, Reason, Verdict, Wish, Work};
use self::fast::{Declined, Shared, TwoPass};
use self::flags::{FlagAnalysis, FlagCare};
use self::lir::{Lowering, Printed, Simplifier};
use self::lower::LowerBuffers;
use self::phases::{Job, Phases};
use self::plan::Turns;
use self::regfile::{MAX_WORDS, RegisterFile};
use self::spill::SlotSharing;

use crate::{Allocation, Block, Error, Function, Target, Value};

/// How many targets an allocator remembers, such as one with and one without a frame pointer.
const REMEMBERED_TARGETS: usize = 8;

type AnyTarget = Box<dyn Any + Send + Sync>;

/// How much planning precedes the placing of operands. Each is correct on every input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Strategy {
    /// One scan and one walk, with no plan: the quickest. A function that needs more, such as one with runs or stack
    /// maps, goes to the default strategy.
    Fast,
    /// In the whole function and then in most loops, the values that cross blocks or calls choose a register in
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
    /// Whether the client takes the registers that are used and saved from the allocation.
    pub lists_registers: bool,
    /// Whether the prologue may wait until after the entry block. That needs the registers listed.
    pub shrink_wraps: bool,
    /// Whether values of different sizes may share a slot.
    pub mixes_slots: bool,
    /// Whether a client slot is an argument of the function, which can be reached before the prologue.
    pub is_incoming: &'a dyn Fn(u32) -> bool,
}

/// What a function surely lacks, so that its frame need not look for it.
#[derive(Clone, Copy)]
pub(crate) struct Outline {
    pub may_call: bool,
    /// Whether an operand may name a client slot, or read a register that is not allocatable.
    pub may_name_places: bool,
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self { lists_registers: true, shrink_wraps: true, mixes_slots: true, is_incoming: &|_| false }
    }
}

/// Allocates functions, for any target. It keeps its buffers, so use one for many functions.
///
/// If each instruction's operands can be placed with every other value in memory, allocation succeeds. The manual's page
/// on limits has the exceptions, such as edits that would [destroy](Error::DestroysLive) live flags.
/// Equal input gives equal output, whatever was allocated before.
#[derive(Default)]
pub struct Allocator {
    strategy: Strategy,
    /// The latest target, whose register file is in `facts`, and the earlier ones with theirs, the latest first.
    target: Option<AnyTarget>,
    earlier_targets: Vec<(AnyTarget, RegisterFile)>,
    lowering: Lowering,
    simplifier: Simplifier,
    features: LowerBuffers,
    facts: Facts,
    /// One for each width of sets, made when a function first needs it.
    narrow: Option<Box<Phases<1>>>,
    medium: Option<Box<Phases<2>>>,
    wide: Option<Box<Phases<MAX_WORDS>>>,
    /// Made when `Strategy::Fast` first needs it.
    two_pass: Option<Box<TwoPass>>,
    /// Whether that made the latest allocation.
    took_two_passes: bool,
    sharing: SlotSharing,
    allocation: Allocation,
    /// Counts the changes of target.
    pub(crate) target_stamp: u64,
    pub(crate) frame_buffers: Option<Box<crate::frame::FrameBuffers>>,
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
        self.dispatch(target, function, options, &mut Journal::default())?;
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
        self.dispatch(target, function, &Options::default(), &mut journal)?;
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
        self.simplify()?;
        Ok(Printed { lir: &self.facts.lir, file: &self.facts.file, machine: target.machine() }.to_string())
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
        lower::values(&mut self.features, &mut self.facts, &mut self.allocation)?;
        self.facts.find_live_ranges()?;
        Ok(analysis::usage(&self.facts, function.value_count()))
    }

    fn dispatch<const W: usize>(
        &mut self,
        target: &Target<W>,
        function: &impl Function,
        options: &Options<'_>,
        journal: &mut Journal,
    ) -> Result<(), Error> {
        let is_fast = self.strategy == Strategy::Fast;
        if is_fast {
            match self.take_two_passes(target, function, options, journal) {
                Ok(()) => return Ok(()),
                Err(declined) => journal.record(|| Decision::LeftToDefault { reason: declined.reason() }),
            }
        }
        match self.allocate(target, function, options, journal) {
            // Every strategy must accept what `Fast` does.
            Err(error @ (Error::NoRoute { .. } | Error::SearchLimit { .. })) if !is_fast => {
                journal.restart();
                self.take_two_passes(target, function, options, journal).or(Err(error))
            }
            result => result,
        }
    }

    fn take_two_passes<const W: usize>(
        &mut self,
        target: &Target<W>,
        function: &impl Function,
        options: &Options<'_>,
        journal: &mut Journal,
    ) -> Result<(), Declined> {
        self.select(target);
        let Self { facts, sharing, allocation, .. } = self;
        let shared = Shared { file: &mut facts.file, sharing, allocation, journal };
        self.two_pass.get_or_insert_default().run(target, function, options, shared)?;
        self.took_two_passes = true;
        Ok(())
    }

    #[inline]
    fn select<const W: usize>(&mut self, target: &Target<W>) {
        if self.target.as_ref().is_none_or(|latest| latest.downcast_ref() != Some(target)) {
            self.switch_to(target);
        }
    }

    fn read<const W: usize>(&mut self, target: &Target<W>, function: &impl Function) -> Result<(), Error> {
        self.select(target);
        self.took_two_passes = false;
        self.facts.flags = None;
        self.lowering.read(function, target, &mut self.facts.file, &mut self.facts.lir, &mut self.allocation)
    }

    #[cold]
    fn switch_to<const W: usize>(&mut self, target: &Target<W>) {
        self.target_stamp += 1;
        let known = self.earlier_targets.iter().position(|(known, _)| known.downcast_ref() == Some(target));
        let (target, file) = match known {
            Some(index) => self.earlier_targets.remove(index),
            None => (Box::new(*target) as AnyTarget, RegisterFile::new(target)),
        };
        let file = core::mem::replace(&mut self.facts.file, file);
        if let Some(previous) = self.target.replace(target) {
            self.earlier_targets.insert(0, (previous, file));
            self.earlier_targets.truncate(REMEMBERED_TARGETS - 1);
        }
    }

    fn simplify(&mut self) -> Result<(), Error> {
        if self.facts.lir.has_copies {
            self.simplifier.run(&mut self.facts.file, &mut self.facts.lir, &mut self.allocation);
        }
        lower::values(&mut self.features, &mut self.facts, &mut self.allocation)
    }

    #[inline]
    fn allocate<const W: usize>(
        &mut self,
        target: &Target<W>,
        function: &impl Function,
        options: &Options<'_>,
        journal: &mut Journal,
    ) -> Result<(), Error> {
        let turns = if self.strategy == Strategy::Coloring { Turns::Coloring } else { Turns::Priority };
        let job = Job { turns, flags: FlagCare::Gather, options };
        match self.attempt(target, function, &job, journal) {
            Err(error) if self.may_depend_on_choices(&error) => {
                self.try_again(target, function, options, journal)
            }
            result => result,
        }
    }

    /// Whether a value must move where it has no route depends on earlier choices, and a gathered stretch can ask for
    /// more than its instructions do one by one.
    #[cold]
    fn may_depend_on_choices(&self, error: &Error) -> bool {
        match error {
            Error::NoRoute { .. } => true,
            Error::Unplaceable { .. } | Error::SearchLimit { .. } => self.facts.flags.is_some(),
            _ => false,
        }
    }

    /// Tries the same ways in the same order whatever the strategy, so that each accepts the same functions and
    /// refuses the others with the same error.
    #[cold]
    fn try_again<const W: usize>(
        &mut self,
        target: &Target<W>,
        function: &impl Function,
        options: &Options<'_>,
        journal: &mut Journal,
    ) -> Result<(), Error> {
        let has_flags = self.facts.flags.is_some();
        let mut attempt = |allocator: &mut Self, turns, flags| {
            journal.restart();
            allocator.attempt(target, function, &Job { turns, flags, options }, journal)
        };
        let cares: &[_] = if has_flags { &[FlagCare::Gather, FlagCare::Spare] } else { &[FlagCare::Gather] };
        let mut result = Ok(());
        for &flags in cares {
            for turns in [Turns::Priority, Turns::Coloring] {
                let Err(error) = attempt(self, turns, flags) else { return Ok(()) };
                // Other errors of a gathered stretch are about an instruction that the client never wrote.
                if result.is_ok() && (matches!(error, Error::NoRoute { .. }) || Some(&flags) == cares.last())
                {
                    result = Err(error);
                }
            }
        }
        let Some(flags) = self.facts.flags() else { return result };
        let blamed = result.map_err(|error| flags.blame(error));
        // The flags are to blame only if the function allocates without regard to them.
        attempt(self, Turns::Priority, FlagCare::Ignore)?;
        blamed
    }

    fn attempt<const W: usize>(
        &mut self,
        target: &Target<W>,
        function: &impl Function,
        job: &Job<'_>,
        journal: &mut Journal,
    ) -> Result<(), Error> {
        self.read(target, function)?;
        let names_fixed_registers =
            self.facts.lir.reads_bare_registers || !self.facts.lir.outsides.is_empty();
        if names_fixed_registers && self.facts.file.has_destroying_edits() && job.flags != FlagCare::Ignore {
            self.facts.flags = FlagAnalysis::new(target, function)?.map(|flags| Box::new(flags) as _);
        }
        self.run_phases(job, journal)
    }

    /// Not generic, so it is compiled once, with this crate's own settings.
    #[inline(never)]
    fn run_phases(&mut self, job: &Job<'_>, journal: &mut Journal) -> Result<(), Error> {
        self.simplify()?;
        let Self { facts, sharing, allocation, .. } = self;
        let is_narrow = !facts.lir.has_runs && facts.lir.types.iter().all(|&ty| !facts.file.ty(ty).is_far);
        match facts.file.words() {
            _ if is_narrow => {
                self.narrow.get_or_insert_default().run(job, facts, sharing, allocation, journal)
            }
            2 => self.medium.get_or_insert_default().run(job, facts, sharing, allocation, journal),
            _ => self.wide.get_or_insert_default().run(job, facts, sharing, allocation, journal),
        }
    }

    /// The two-pass allocator, if it made the latest allocation.
    #[inline]
    fn latest_two_pass(&self) -> Option<&TwoPass> {
        self.two_pass.as_deref().filter(|_| self.took_two_passes)
    }

    /// The result of the latest run.
    pub(crate) fn allocation(&self) -> &Allocation {
        &self.allocation
    }

    /// That of the latest function.
    #[inline]
    pub(crate) fn outline(&self) -> Outline {
        let lir = &self.facts.lir;
        let planned = || Outline {
            may_call: lir.clobbers.iter().any(|clobber| clobber.call.expand().is_some()),
            may_name_places: lir.reads_bare_registers || !lir.outsides.is_empty(),
        };
        self.latest_two_pass().map_or_else(planned, TwoPass::outline)
    }

    /// Whether the latest allocation may name a client slot whose number is `count` or more.
    #[inline]
    pub(crate) fn has_client_slot_from(&self, count: usize) -> bool {
        self.sharing.has_client_slot_from(count)
    }

    /// Makes the entry the latest allocation's save block, which is always right.
    pub(crate) fn keep_prologue_at_entry(&mut self) {
        self.allocation.late_save_block = None;
    }

    /// The frequency of each block of the latest function that is more than a jump, the entry first.
    pub(crate) fn frequencies(&self) -> impl Iterator<Item = (Block, f32)> {
        let lir = &self.facts.lir;
        let planned = (!self.took_two_passes).then(|| &lir.blocks[lir.all_blocks()]).into_iter().flatten();
        let of_two_pass = self.latest_two_pass().into_iter().flat_map(TwoPass::frequencies);
        planned.map(|block| (block.client, block.frequency)).chain(of_two_pass)
    }

    /// Whether there are several ways into a block of the latest function, of which the function's start is one.
    #[cfg(feature = "regalloc2")]
    #[inline]
    pub(crate) fn is_join(&self, block: Block) -> bool {
        self.latest_two_pass().map_or_else(|| self.lowering.graph().is_join(block), |it| it.is_join(block))
    }

    /// Whether the latest function has an edge from a fork to a join.
    #[cfg(feature = "regalloc2")]
    pub(crate) fn has_critical_edge(&self) -> bool {
        self.latest_two_pass().map_or(self.facts.lir.has_critical_edges, TwoPass::has_critical_edge)
    }

    /// The type of the values in each slot of the latest allocation, if it did not mix slots.
    #[cfg(feature = "regalloc2")]
    pub(crate) fn slot_types(&self) -> impl Iterator<Item = crate::Type> {
        self.sharing.first_types().iter().map(|&ty| self.facts.file.ty(ty).ty)
    }
}

impl fmt::Debug for Allocator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Allocator").field("strategy", &self.strategy).finish_non_exhaustive()
    }
}
