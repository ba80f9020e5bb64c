//! What an instruction that returns twice needs of the calls that follow it.
//!
//! Such a call may come back to just after the instruction, with the registers as they were then and with memory as it
//! is now. So each slot that is needed there must still hold its value at the call, unless that value has been written
//! since. A *retrace* carries those needs back from every call to the instruction. What arrives must then be met as any
//! other need is.

use alloc::vec::Vec;

use super::{Need, Tracer, Unmet, Watcher};
use crate::check::program::FROZEN;
use crate::check::sets::Set;

/// By instruction that returns twice, what its retraces have found that it needs beside what follows it.
pub type ExtraNeeds = Vec<Vec<Need>>;

pub struct SecondReturns {
    extra: ExtraNeeds,
    /// By instruction that returns twice, the needs that have come to it.
    arrived: Vec<Set>,
    retrace: Option<Retrace>,
}

#[derive(Clone, Copy)]
struct Retrace {
    /// The instruction's position among those that return twice.
    index: u32,
    /// What each call needs on its behalf.
    at_calls: Set,
}

impl SecondReturns {
    pub fn new(extra: ExtraNeeds) -> Self {
        Self { arrived: alloc::vec![Set::EMPTY; extra.len()], extra, retrace: None }
    }

    /// In a retrace, a write of a value ends its needs, whatever they are.
    #[inline]
    pub fn is_retracing(&self) -> bool {
        self.retrace.is_some()
    }
}

impl<T: Watcher> Tracer<'_, T> {
    /// Makes this a retrace for one instruction, after which these are needed.
    pub fn start_retrace(&mut self, index: u32, needs: &[Need]) -> Result<(), Unmet> {
        self.second_returns.retrace = Some(Retrace { index, at_calls: Set::EMPTY });
        for &need in needs.iter().filter(|need| need.has_place()) {
            if self.program.cells.reg(need.cell).is_none() {
                self.add(need)?;
            } else if self.program.values.is_reference(need.value) {
                self.add(Need { cell: FROZEN, ..need })?;
            }
        }
        self.sets.keep_all();
        self.second_returns.retrace = Some(Retrace { index, at_calls: self.set });
        Ok(())
    }

    pub fn is_retracing(&self) -> bool {
        self.second_returns.is_retracing()
    }

    /// The needs that have come to an instruction that returns twice.
    pub fn arrived(&self, index: u32) -> Vec<Need> {
        let mut items = Vec::new();
        self.sets.list_items(self.second_returns.arrived[index as usize], &mut items);
        items.into_iter().map(|item| self.needs.get(item)).filter(|need| need.cell != FROZEN).collect()
    }

    #[inline(never)]
    pub(super) fn pass_call(&mut self) {
        if let Some(retrace) = self.second_returns.retrace {
            self.set = self.sets.union(retrace.at_calls, self.set);
        }
    }

    #[inline(never)]
    pub(super) fn pass_second_return(&mut self, index: u32, may_read: bool) -> Result<(), Unmet> {
        if may_read {
            let extra = self.second_returns.extra[index as usize].clone();
            extra.into_iter().try_for_each(|need| self.add(need))?;
        }
        let arrived = &mut self.second_returns.arrived[index as usize];
        *arrived = self.sets.union(*arrived, self.set);
        if self.second_returns.retrace.is_some_and(|retrace| retrace.index == index) {
            self.set = Set::EMPTY;
        }
        Ok(())
    }
}
