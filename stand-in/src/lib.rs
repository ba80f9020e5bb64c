//! regalloc2, with regdefs as its allocator.
//!
//! Every item is regalloc2's own, but for [`Ctx`], [`run`] and [`run_with_ctx`]. Those stay generic, so the
//! allocator is compiled for the client's own `Function`, with no indirect calls.
#![no_std]
#![forbid(unsafe_code)]
#![warn(missing_docs)]

#[cfg(feature = "hook")]
pub mod hook;

pub use original::*;
pub use regdefs;

use regdefs::Strategy;
use regdefs::regalloc2::Allocator;

/// The buffers that are kept between functions.
#[derive(Default)]
pub struct Ctx {
    /// The latest allocation.
    pub output: Output,
    allocator: Option<(Strategy, Allocator)>,
    #[cfg(feature = "hook")]
    original: original::Ctx,
}

/// Allocates one function.
pub fn run<F: Function>(
    function: &F,
    env: &MachineEnv,
    options: &RegallocOptions,
) -> Result<Output, RegAllocError> {
    let mut ctx = Ctx::default();
    run_with_ctx(function, env, options, &mut ctx)?;
    Ok(ctx.output)
}

/// Allocates one function into `ctx.output`. Of the options, only `algorithm` has an effect.
pub fn run_with_ctx<'a, F: Function>(
    function: &F,
    env: &MachineEnv,
    options: &RegallocOptions,
    ctx: &'a mut Ctx,
) -> Result<&'a Output, RegAllocError> {
    #[cfg(feature = "hook")]
    if let Some(hook) = hook::HOOK.get() {
        hook(function, env, ctx, &|choice, ctx| choice.allocate(function, env, ctx))?;
        return Ok(&ctx.output);
    }
    let strategy = match options.algorithm {
        Algorithm::Ion if cfg!(feature = "coloring") => Strategy::Coloring,
        Algorithm::Ion => Strategy::Priority,
        Algorithm::Fastalloc => Strategy::Fast,
    };
    allocate(function, env, strategy, ctx)?;
    Ok(&ctx.output)
}

fn allocate(
    function: &impl Function,
    env: &MachineEnv,
    strategy: Strategy,
    ctx: &mut Ctx,
) -> Result<(), RegAllocError> {
    ctx.allocator.take_if(|(known, _)| *known != strategy);
    let (_, allocator) = ctx.allocator.get_or_insert_with(|| (strategy, Allocator::new(strategy)));
    log::debug!("regdefs: allocating with {strategy:?}");
    // A `RegAllocError` has no room for the cause.
    allocator.run(function, env).inspect_err(|error| log::error!("regdefs: {error}"))?;
    ctx.output = allocator.take_output();
    Ok(())
}
