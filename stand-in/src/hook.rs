//! Lets one program compare the allocators inside a client that knows nothing of them.

extern crate std;

use crate::{Algorithm, Ctx, Function, MachineEnv, RegAllocError, RegallocOptions, Strategy};
use std::sync::OnceLock;

/// If set, it answers every request, by leaving an allocation in the context's `output`.
pub static HOOK: OnceLock<Hook> = OnceLock::new();

/// What is called for each function.
pub type Hook = fn(&dyn Function, &MachineEnv, &mut Ctx, Allocate) -> Result<(), RegAllocError>;

/// Allocates the function in hand. It knows the function's real type, so it runs at full speed.
pub type Allocate<'a> = &'a dyn Fn(Choice, &mut Ctx) -> Result<(), RegAllocError>;

/// An allocator.
#[derive(Clone, Copy, Debug)]
pub enum Choice {
    /// One of regalloc2's.
    Original(Algorithm),
    /// One of regdefs' strategies.
    Regdefs(Strategy),
}

impl Choice {
    pub(crate) fn allocate(
        self,
        function: &impl Function,
        env: &MachineEnv,
        ctx: &mut Ctx,
    ) -> Result<(), RegAllocError> {
        match self {
            Choice::Regdefs(strategy) => crate::allocate(function, env, strategy, ctx),
            Choice::Original(algorithm) => {
                let options = RegallocOptions { algorithm, ..Default::default() };
                original::run_with_ctx(function, env, &options, &mut ctx.original)?;
                core::mem::swap(&mut ctx.output, &mut ctx.original.output);
                Ok(())
            }
        }
    }
}
