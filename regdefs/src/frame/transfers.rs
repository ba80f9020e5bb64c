//! Checks the tail calls, traps and callees that pop against the function.

use alloc::vec::Vec;

use super::fault;
use super::options::FrameOptions;
use crate::function::blocks;
use crate::{Convention, Error, Function, Inst, RegSet, Site, Target, Transfer};

/// [`FrameOptions::transfers`], by instruction.
#[derive(Default)]
pub struct Transfers {
    pub sorted: Vec<(Inst, Transfer)>,
}

impl Transfers {
    #[inline]
    pub fn read<const W: usize>(
        &mut self,
        target: &Target<W>,
        function: &impl Function,
        options: &FrameOptions<'_>,
    ) -> Result<(), Error> {
        self.sorted.clear();
        if options.transfers.is_empty() {
            return Ok(());
        }
        self.sorted.extend_from_slice(options.transfers);
        self.sorted.sort_unstable_by_key(|transfer| transfer.0);
        self.check(target, function)
    }

    pub fn is_tail_call(&self, inst: Inst) -> bool {
        matches!(self.get(inst), Some(Transfer::TailCall { .. }))
    }

    fn get(&self, inst: Inst) -> Option<Transfer> {
        Some(self.sorted[self.sorted.binary_search_by_key(&inst, |transfer| transfer.0).ok()?].1)
    }

    fn check<const W: usize>(&self, target: &Target<W>, function: &impl Function) -> Result<(), Error> {
        let mut found = 0;
        for block in blocks(function) {
            for inst in function.insts(block) {
                let Some(transfer) = self.get(inst) else { continue };
                found += 1;
                let is_exit = function.is_terminator(inst) && function.successors(block).next().is_none();
                let reason = match transfer {
                    Transfer::Call { .. }
                        if function.is_terminator(inst) || function.call(inst).is_none() =>
                    {
                        "only a call that does not end its block can have a callee that pops"
                    }
                    Transfer::Call { .. } => continue,
                    _ if !is_exit => "a tail call or a trap ends a block that has no successors",
                    Transfer::TailCall { .. }
                        if function.call(inst).is_some_and(|it| !can_replace(it, target)) =>
                    {
                        "a tail call's callee keeps fewer registers or needs more stack"
                    }
                    Transfer::TailCall { .. } | Transfer::Trap => continue,
                };
                return Err(fault(Site::Inst(inst), reason));
            }
        }
        if found == self.sorted.len() { Ok(()) } else { Err(self.stray(function)) }
    }

    #[cold]
    fn stray(&self, function: &impl Function) -> Error {
        let mut listed = Vec::from_iter(crate::function::insts(function));
        listed.sort_unstable();
        let twice = self.sorted.windows(2).find(|pair| pair[0].0 == pair[1].0).map(|pair| &pair[0]);
        let absent = || self.sorted.iter().find(|transfer| listed.binary_search(&transfer.0).is_err());
        let site = twice.or_else(absent).map_or(Site::Function, |transfer| Site::Inst(transfer.0));
        fault(site, "it is among `transfers` twice, or in no block")
    }
}

/// Whether a function of this convention may return straight to a caller that expects the target's.
fn can_replace<const W: usize>(convention: Convention, target: &Target<W>) -> bool {
    let convention = target.resolve(convention);
    let callee = target.under(convention);
    target.saved_for_call(convention).is_subset(RegSet::from_iter(target.return_address()))
        && callee.home_bytes() <= target.home_bytes()
        && callee.stack_align() <= target.stack_align()
}
