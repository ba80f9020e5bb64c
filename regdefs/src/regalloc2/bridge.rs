//! Our allocator behind regalloc2's interface.

use core::fmt;

use ::regalloc2 as peer;
use peer::{MachineEnv, Output, PRegSet, RegAllocError};

use super::input::{self, Adapter, machine};
use super::output::{self, Written};
use super::{labels, shape};
use crate::allocator::Options;
use crate::{Error, Site, Strategy};

/// Takes the place of `regalloc2::run_with_ctx` and its `Ctx`.
///
/// It takes all that regalloc2 takes, and like it refuses critical edges. It needs no scratch register
/// and leaves any alone. `Output::stats` stays empty.
#[derive(Default)]
pub struct Allocator {
    allocator: crate::Allocator,
    /// The preferred and the other registers of the latest `MachineEnv`, and the target made of them.
    target: Option<([[PRegSet; 3]; 2], machine::Target)>,
    buffers: output::Translation,
    output: Output,
}

impl Allocator {
    /// An allocator with this strategy.
    pub fn new(strategy: Strategy) -> Self {
        Self { allocator: crate::Allocator::new(strategy), ..Self::default() }
    }

    /// Allocates a function. The output is lent until the next call.
    ///
    /// # Errors
    /// Where regalloc2 would fail. `?` converts the error to a `RegAllocError`, which says less.
    pub fn run(&mut self, function: &impl peer::Function, env: &MachineEnv) -> Result<&Output, Error> {
        self.allocate(function, env).map_err(|error| shape::first_fault(function).err().unwrap_or(error))?;
        labels::write(function, env, &mut self.output);
        Ok(&self.output)
    }

    fn allocate(&mut self, function: &impl peer::Function, env: &MachineEnv) -> Result<(), Error> {
        if self.attempt(function, env, &Adapter::new(function, env))? == Written::EditsBeforeClobbers {
            self.attempt(function, env, &Adapter::guarded(function, env))?;
        }
        Ok(())
    }

    fn attempt<F: peer::Function, const GUARDED: bool>(
        &mut self,
        function: &F,
        env: &MachineEnv,
        adapter: &Adapter<'_, F, GUARDED>,
    ) -> Result<Written, Error> {
        let registers = [env.preferred_regs_by_class, env.non_preferred_regs_by_class];
        self.target.take_if(|(known, _)| *known != registers);
        let (_, target) = self.target.get_or_insert_with(|| (registers, input::target(env)));
        // regalloc2's client finds the saves itself, and decides how large each class's slots are.
        self.allocator.run_with(
            target,
            adapter,
            &Options {
                lists_registers: false,
                shrink_wraps: false,
                mixes_slots: false,
                ..Options::default()
            },
        )?;
        if let Some((inst, operand)) = adapter.clash.get() {
            return Err(Error::Unplaceable { inst, operands: [operand].into() });
        }
        if self.allocator.has_critical_edge() || adapter.has_jump_with_operands.get() {
            shape::check_edges(function)?;
        }
        output::write(function, &self.allocator, &mut self.buffers, &mut self.output)
    }

    /// Takes the latest output, as one would take `Ctx::output`.
    pub fn take_output(&mut self) -> Output {
        core::mem::take(&mut self.output)
    }
}

impl fmt::Debug for Allocator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.allocator.fmt(f)
    }
}

impl From<Error> for RegAllocError {
    fn from(error: Error) -> Self {
        match (&error, error.site()) {
            (Error::CriticalEdge { from, to }, _) => Self::CritEdge(peer::Block(from.0), peer::Block(to.0)),
            (Error::JumpOperands { inst }, _) => Self::DisallowedBranchArg(peer::Inst(inst.0)),
            (Error::OutOfRange { what: "block", index, .. }, _) => Self::BB(peer::Block(*index as u32)),
            (Error::Undefined { .. }, _) => Self::EntryLivein,
            (Error::TooLarge { .. }, _) => Self::TooManyOperands,
            (_, Site::Block(block) | Site::Param(block, _) | Site::Edge(block, _)) => {
                Self::BB(peer::Block(block.0))
            }
            (Error::Malformed { .. }, Site::Inst(inst)) => Self::Branch(peer::Inst(inst.0)),
            _ => Self::TooManyLiveRegs,
        }
    }
}
