//! Answers Cranelift's requests for an allocation with the chosen allocator.
//!
//! Needs: the stand-in for regalloc2. Promises: every allocator is compiled for Cranelift's own `VCode`, and
//! keeps its buffers between functions, so that none has an edge over another. The feature `live` gives that up
//! for ours.

use crate::record::{self, Guarded};
use anyhow::{Context, Result, anyhow};
use cpu_time::ThreadTime;
use regalloc2::checker::Checker;
use regalloc2::hook::{Allocate, Choice, HOOK};
#[cfg(not(feature = "live"))]
use regalloc2::regdefs;
use regalloc2::serialize::SerializableFunction;
use regalloc2::{Algorithm, Ctx, Function, MachineEnv, Output, RegAllocError};
use std::sync::{LazyLock, Mutex, MutexGuard};
use std::time::Duration;

/// regalloc2's checker takes too long on functions with more instructions than this.
const PEER_CHECKER_LIMIT: usize = 20_000;

/// Ion, Fastalloc, then each of our strategies.
pub fn all_choices() -> Vec<Choice> {
    let peers = [Algorithm::Ion, Algorithm::Fastalloc].map(Choice::Original);
    peers.into_iter().chain(regalloc2::regdefs::Strategy::ALL.map(Choice::Regdefs)).collect()
}

pub fn parse_choices(list: &str) -> Result<Vec<Choice>> {
    let parse = |word| {
        let found = all_choices().into_iter().find(|&choice| name(choice).eq_ignore_ascii_case(word));
        found.context(format!("no allocator `{word}`"))
    };
    list.split(',').map(parse).collect()
}

pub fn name(choice: Choice) -> String {
    match choice {
        Choice::Original(algorithm) => format!("{algorithm:?}"),
        Choice::Regdefs(strategy) => format!("{strategy:?}"),
    }
}

#[derive(Default)]
struct State {
    choice: Option<Choice>,
    /// Under the feature `live`, the checkout's allocator for the chosen strategy.
    live: Option<regdefs::regalloc2::Allocator>,
    check: bool,
    spent: Duration,
    recorded: Option<Vec<SerializableFunction>>,
}

static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);

fn state() -> MutexGuard<'static, State> {
    // A failed allocation is a panic, after which the remaining specification tests still run.
    STATE.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}

/// Takes over Cranelift's register allocation. With `check`, our allocations are checked.
pub fn install(check: bool) {
    state().check = check;
    HOOK.get_or_init(|| hook);
}

/// Makes `choice` the allocator from now on.
pub fn select(choice: Choice) {
    let mut state = state();
    state.choice = Some(choice);
    state.spent = Duration::ZERO;
    if cfg!(feature = "live") {
        let same =
            regdefs::Strategy::ALL.into_iter().find(|strategy| format!("{strategy:?}") == name(choice));
        state.live = same.map(regdefs::regalloc2::Allocator::new);
    }
}

/// The time spent in the allocator since it was selected.
pub fn time_spent() -> Duration {
    state().spent
}

/// Returns the functions that `compile` has allocated, in order.
pub fn recording<T>(compile: impl FnOnce() -> Result<T>) -> Result<Vec<SerializableFunction>> {
    state().recorded = Some(Vec::new());
    compile()?;
    Ok(state().recorded.take().unwrap_or_default())
}

fn hook(
    function: &dyn Function,
    env: &MachineEnv,
    ctx: &mut Ctx,
    allocate: Allocate,
) -> Result<(), RegAllocError> {
    let state = &mut *state();
    let choice = state.choice.expect("an allocator is selected before anything is compiled");
    if let Some(recorded) = &mut state.recorded {
        recorded.push(record::copy(function, env));
    }
    if let Err(error) = answer(state, choice, &Guarded { function, env }, ctx, allocate) {
        let name = name(choice);
        let file = format!("failed-{name}-{}.postcard.zst", function.num_insts());
        let saved = record::save(file.as_ref(), &[record::copy(function, env)]);
        panic!("{name} failed: {error:#}\nsaving the function as {file}: {saved:?}");
    }
    Ok(())
}

fn answer(
    state: &mut State,
    choice: Choice,
    function: &Guarded,
    ctx: &mut Ctx,
    allocate: Allocate,
) -> Result<()> {
    let start = ThreadTime::now();
    match &mut state.live {
        Some(allocator) => {
            allocator.run(function, function.env)?;
            ctx.output = allocator.take_output();
        }
        None => allocate(choice, ctx)?,
    }
    state.spent += start.elapsed();
    if state.check && matches!(choice, Choice::Regdefs(_)) {
        check(function, function.env, &ctx.output)?;
    }
    Ok(())
}

fn check(function: &impl Function, env: &MachineEnv, output: &Output) -> Result<()> {
    regdefs::regalloc2::check(function, env, output)?;
    if function.num_insts() <= PEER_CHECKER_LIMIT {
        let mut checker = Checker::new(function, env);
        checker.prepare(output);
        checker.run().map_err(|errors| anyhow!("regalloc2's checker: {:.1000}", format!("{errors:?}")))?;
    }
    Ok(())
}
