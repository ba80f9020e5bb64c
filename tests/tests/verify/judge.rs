//! Allocates a case under every strategy, runs the code, and checks it.

use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};

use regdefs::{
    Allocation, Allocator, Constraint, Error, Frame, Function, Locations, OccupiedRegisters, Reg, RegSet,
    Strategy, Target, check,
};

use crate::brute::placeable;
use crate::case::{Case, set_of_words};
use crate::execute::{Script, Seen, Subject, execute};
use crate::generate::may_be_read_undefined;
use crate::rng::Rng;
use crate::shrink::shrink;

/// A function of more instructions is not reduced, and its locations are not tested.
const LARGE: usize = 2000;

/// How many instructions the attempts to reduce a case may have together. It keeps a failing test to seconds.
pub const PATIENCE: usize = 30_000;

/// One allocator for each strategy, kept from one function to the next.
pub struct Judge {
    pub allocators: Vec<(Strategy, Allocator)>,
    /// How many random paths each allocation is run down.
    pub paths: u64,
    pub seen: Seen,
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub strategy: Strategy,
    /// It says what kind of fault this is, and then after a semicolon where.
    pub message: String,
}

impl Fault {
    /// The message without what changes as a function is reduced.
    pub fn gist<const W: usize>(&self, target: &Target<W>) -> String {
        let kind = self.message.split(';').next().unwrap_or_default();
        let is_general = |word: &&str| {
            !word.is_empty()
                && !word.contains(|it: char| it.is_ascii_digit())
                && (word.len() < 2 || target.machine().register(word).is_none())
        };
        let words = kind.split(|it: char| !it.is_alphanumeric() && it != '\'').filter(is_general);
        Vec::from_iter(words.filter(|word| word.len() > 1)).join(" ")
    }
}

impl Judge {
    pub fn new(paths: u64) -> Self {
        let allocators =
            Strategy::ALL.into_iter().map(|strategy| (strategy, Allocator::new(strategy))).collect();
        Self { allocators, paths, seen: Seen::new() }
    }

    pub fn note(&mut self, event: &'static str) {
        *self.seen.entry(event).or_default() += 1;
    }

    pub fn count(&self, event: &str) -> usize {
        self.seen.get(event).copied().unwrap_or(0)
    }

    /// As [`verdict`](Self::verdict), but a fault comes as a reduced case.
    pub fn judge<const W: usize>(
        &mut self,
        target: &Target<W>,
        case: &Case,
        seed: u64,
    ) -> Result<Option<Error>, String> {
        self.verdict(target, case, seed).map_err(|fault| {
            let (reduced, fault) = reduce(target, case, seed, fault, PATIENCE);
            let allocation = caught(|| allocation_of(target, &reduced, fault.strategy)).ok().flatten();
            let printed = caught(|| reduced.print(target, allocation.as_ref()));
            format!(
                "{:?}: {}\n{}",
                fault.strategy,
                fault.message,
                printed.unwrap_or_else(|_| format!("{reduced:?}"))
            )
        })
    }

    /// Gives the error, if every strategy refuses the case and may do so.
    pub fn verdict<const W: usize>(
        &mut self,
        target: &Target<W>,
        case: &Case,
        seed: u64,
    ) -> Result<Option<Error>, Fault> {
        let mut refusals = Vec::new();
        let listings_before = self.count("listings");
        for (strategy, allocator) in &mut self.allocators {
            // Each strategy starts on a path of its own.
            let first_path = Strategy::ALL.iter().position(|other| other == strategy).unwrap_or(0) as u64;
            let paths = first_path..first_path + self.paths;
            let mut attempt = Attempt { target, case, seed, paths, seen: &mut self.seen };
            let outcome = caught(|| attempt.run(allocator)).and_then(|outcome| outcome);
            let refusal = outcome.map_err(|message| Fault { strategy: *strategy, message })?;
            refusals.extend(refusal.map(|error| (*strategy, error)));
        }
        if !(self.count("listings") - listings_before).is_multiple_of(self.allocators.len()) {
            self.note("listings that only some strategies have");
        }
        let is_unanimous = refusals.len() == self.allocators.len();
        let Some((strategy, error)) = refusals.pop() else { return Ok(None) };
        if !is_unanimous {
            return Err(Fault { strategy, message: format!("only some strategies refuse it: {error}") });
        }
        if !case.may_be_refused && !matches!(error, Error::DestroysLive { .. }) {
            return Err(Fault { strategy, message: format!("it is refused: {error}") });
        }
        self.note("refusals");
        Ok(Some(error))
    }
}

/// A small case that shows the same kind of fault.
pub fn reduce<const W: usize>(
    target: &Target<W>,
    case: &Case,
    seed: u64,
    fault: Fault,
    patience: usize,
) -> (Case, Fault) {
    let mut judge = Judge::new(4);
    // More paths may show another fault first, and new allocators none at all.
    let Err(mut last) = judge.verdict(target, case, seed) else {
        return (
            case.clone(),
            Fault { message: format!("{}; only after other functions", fault.message), ..fault },
        );
    };
    let gist = last.gist(target);
    if !gist.contains("refuse") {
        judge.allocators.retain(|(strategy, _)| *strategy == last.strategy);
    }
    // Taking away an alternative or a def must not turn a wrong refusal into a right one.
    let is_fair = |Case { program, .. }: &Case| {
        let is_placeable = |inst| {
            program[inst].operands.iter().any(|it| it.successor().is_some())
                || placeable(target, program, &program[inst]) != Some(false)
        };
        let is_defined = || {
            let is_doubtful = may_be_read_undefined(program);
            program.mentioned().into_iter().all(|it| !program.is_moved(it) || !is_doubtful[it.index as usize])
        };
        !gist.contains("is refused") || (program.listed().all(is_placeable) && is_defined())
    };
    let mut fails = |smaller: &Case| match judge.verdict(target, smaller, seed) {
        Err(fault) if fault.gist(target) == gist && is_fair(smaller) => {
            last = fault;
            true
        }
        _ => false,
    };
    let is_reducible = case.program.insts.len() < LARGE;
    // A malformed function may be past reducing.
    let reduced = is_reducible.then(|| caught(|| shrink(case.clone(), patience, &mut fails)).ok()).flatten();
    (reduced.unwrap_or_else(|| case.clone()), last)
}

pub fn allocation_of<const W: usize>(
    target: &Target<W>,
    case: &Case,
    strategy: Strategy,
) -> Option<Allocation> {
    let mut allocator = Allocator::new(strategy);
    let transfers = case.transfers(target);
    let framed = case.frame_options(&transfers).and_then(|options| {
        allocator
            .run_with_frame(target, &case.program, &options)
            .ok()
            .map(|(allocation, _)| allocation.clone())
    });
    framed.or_else(|| allocator.run(target, &case.program).ok().cloned())
}

struct Attempt<'a, const W: usize> {
    target: &'a Target<W>,
    case: &'a Case,
    seed: u64,
    paths: Range<u64>,
    seen: &'a mut Seen,
}

impl<const W: usize> Attempt<'_, W> {
    /// Gives the allocator's error, if there is one.
    fn run(&mut self, allocator: &mut Allocator) -> Result<Option<Error>, String> {
        let Self { target, case, .. } = *self;
        let program = &case.program;
        let transfers = case.transfers(target);
        if let Some(options) = case.frame_options(&transfers) {
            let mut order = case.blocks();
            Rng::new(self.seed).shuffle(&mut order[1..]);
            match allocator.run_with_frame(target, program, &options) {
                Ok((allocation, frame)) => match frame.code(target, program, allocation, order) {
                    Ok(listing) => {
                        let script = Script::of_listing(target, &listing)?;
                        return self.verify(allocation, Some(&frame), &script).map(|()| None);
                    }
                    Err(error) if is_beyond_a_listing(&error, target, &frame) => {}
                    Err(error) => return Ok(Some(error)),
                },
                Err(error) if error.to_string().contains("cannot grow") || self.may_lack_a_pointer() => {}
                Err(error) => return Ok(Some(error)),
            }
            *self.seen.entry("frames that cannot be had").or_default() += 1;
        }
        match allocator.run(target, program) {
            Ok(allocation) => {
                self.verify(allocation, None, &Script::of_steps(target, case, allocation)?).map(|()| None)
            }
            Err(error) => Ok(Some(error)),
        }
    }

    fn verify(
        &mut self,
        allocation: &Allocation,
        frame: Option<&Frame>,
        script: &Script<'_, W>,
    ) -> Result<(), String> {
        let Self { target, case, seed, .. } = *self;
        let program = &case.program;
        let checked = check(&frame.map_or(*target, |frame| frame.target(target)), program, allocation);
        // Testing them takes the product of instructions and live values.
        let has_locations = frame.is_none() && checked.is_ok() && program.insts.len() < LARGE;
        let locations =
            has_locations.then(|| Locations::new(target, program, allocation).expect("it was checked"));
        let occupied = has_locations
            .then(|| OccupiedRegisters::new(target, program, allocation).expect("it was checked"));
        let subject = Subject {
            occupied: occupied.as_ref(),
            target,
            case,
            allocation,
            frame,
            script,
            locations: locations.as_ref(),
        };
        *self
            .seen
            .entry(if frame.is_some() { "listings" } else { "allocations without a frame" })
            .or_default() += 1;
        let has_choices = program.blocks.len() > 1 || program.insts.iter().any(|inst| inst.returns_twice);
        let mut paths = self.paths.clone().take(if has_choices { usize::MAX } else { 1 });
        let executed = paths.try_for_each(|path| execute(subject, seed << 8 | path, self.seen));
        match (executed, checked) {
            (Ok(()), Ok(())) => Ok(()),
            (Ok(()), Err(fault)) => Err(format!("the checker says: {fault}")),
            (Err(fault), Ok(())) => Err(format!("{fault}; the checker accepts it")),
            (Err(fault), Err(other)) => Err(format!("{fault}; the checker says: {other}")),
        }
    }

    /// Whether the target or the function leaves a frame without a frame or base pointer, should it need one.
    fn may_lack_a_pointer(&self) -> bool {
        let Self { target, case, .. } = *self;
        let program = &case.program;
        let choices = case.frame.unwrap_or_default();
        let pointers = RegSet::<W>::from_iter(target.frame_pointer().into_iter().chain(choices.base_pointer));
        let destroys_one = |inst| {
            let data = &program[inst];
            let named = data.operands.iter().filter_map(|it| match (it.constraint, it.value) {
                (Constraint::Reg(reg), Some(value)) => {
                    let start = Reg::from_index(reg.index() - usize::from(it.part_offset().unwrap_or(0)));
                    Some(target.run(value.ty, start))
                }
                (Constraint::Reg(reg), None) if it.writes() => Some(RegSet::of(&[reg])),
                _ => None,
            });
            let clobbers = set_of_words(&data.clobbers);
            let by_call =
                program.call(inst).map(|callee| target.under(callee).call_used() & target.allocatable());
            named.chain([clobbers]).chain(by_call).any(|regs| !regs.is_disjoint(pointers))
        };
        target.frame_pointer().is_none()
            || (choices.dynamic && choices.base_pointer.is_none())
            || !pointers.is_disjoint(target.global())
            || program.listed().any(destroys_one)
            || program
                .blocks
                .iter()
                .flat_map(|it| it.edge_clobbers.values())
                .any(|words| !set_of_words(words).is_disjoint(pointers))
            || [pointers, RegSet::from_iter(target.frame_pointer())].into_iter().any(|reserved| {
                // With both reserved, a type may fall back on another bank.
                Strategy::ALL
                    .into_iter()
                    .any(|it| Allocator::new(it).run(&target.reserve_all(reserved), program).is_err())
            })
    }
}

/// Whether a listing may fail so, although the function allocates.
fn is_beyond_a_listing<const W: usize>(error: &Error, target: &Target<W>, frame: &Frame) -> bool {
    // A realigned frame may have taken one for its base pointer.
    let open = frame.target(target).allocatable();
    let has_them_all = target.address_registers().iter().all(|&reg| open.contains(reg));
    let may_be_stranded = frame.address_register.is_none() && !has_them_all;
    matches!(error, Error::DestroysLive { .. })
        || (may_be_stranded && error.to_string().contains("out of reach"))
}

fn caught<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
        let message =
            payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        format!("panic: {}", message.unwrap_or("with no message").replace('\n', " "))
    })
}
