//! Hands an instruction's items to [`Search`](crate::allocator::search::Search) when the greedy choice fails.
//!
//! Items that may be in memory are put there.

use alloc::vec::Vec;

use super::Walk;
use super::items::{Spot, Taken};
use crate::allocator::mask::NO_RANK;
use crate::allocator::program::Step;
use crate::allocator::search::{Failure, Read, Request, Search, Write};
use crate::{Error, Inst};

#[derive(Default)]
pub struct Buffers<const W: usize> {
    search: Search<W>,
    requests: Vec<Request<W>>,
    /// The item of each request.
    items: Vec<usize>,
}

impl<const W: usize, const RUNS: bool> Walk<'_, W, RUNS> {
    #[cold]
    pub(super) fn place_by_search(&mut self, index: usize) -> Result<(), Error> {
        let step = self.program.steps[index];
        let Err(mut failure) = self.search(&step) else { return Ok(()) };
        if step.commuting != [0; 2] {
            self.swap(index);
            match self.search(&step) {
                Ok(()) => return Ok(()),
                Err(Failure::GaveUp) => failure = Failure::GaveUp,
                Err(Failure::Impossible) => {}
            }
        }
        let (inst, operands) = (Inst(step.inst), self.culprits(&step, failure));
        Err(match failure {
            Failure::GaveUp => Error::SearchLimit { inst, operands },
            Failure::Impossible => Error::Unplaceable { inst, operands },
        })
    }

    fn search(&mut self, step: &Step) -> Result<(), Failure> {
        if !self.list_requests(step) {
            return Err(Failure::Impossible);
        }
        let mut buffers = core::mem::take(&mut self.buffers.search);
        let Buffers { search, requests, items } = &mut buffers;
        let outcome = search.place(self.file, requests, self.state.registers.occupied).map(|starts| {
            let placed = items.iter().zip(starts);
            self.buffers.items.taken =
                placed.fold(Taken::default(), |taken, (&item, &start)| self.take(item, start, taken));
        });
        self.buffers.search = buffers;
        outcome
    }

    /// Fails if operands that must share a place cannot.
    fn list_requests(&mut self, step: &Step) -> bool {
        let is_sound = self.gather(step);
        let Buffers { requests, items, .. } = &mut self.buffers.search;
        requests.clear();
        items.clear();
        for (index, item) in self.buffers.items.all.iter_mut().enumerate() {
            if item.spot == Spot::Open && item.may_be_memory {
                item.spot = Spot::Memory;
            }
            if item.spot == Spot::Open {
                let [input, output] =
                    [item.input, item.output].map(|value| self.program.values.get(value as usize));
                items.push(index);
                requests.push(Request {
                    starts: item.starts,
                    read: input.map(|input| Read {
                        value: item.input,
                        ty: input.ty,
                        is_late: item.reads_late,
                    }),
                    write: output.map(|output| Write { ty: output.ty, is_early: item.writes_early }),
                    current: input.map(|input| input.reg).filter(|&reg| reg != NO_RANK),
                });
            }
        }
        is_sound
    }

    /// The operands that cannot be placed together.
    fn culprits(&mut self, step: &Step, failure: Failure) -> Vec<usize> {
        let is_sound = self.list_requests(step);
        let Buffers { search, requests, items } = &mut self.buffers.search;
        let guilty: Vec<usize> = match failure {
            _ if !is_sound => (0..self.buffers.items.all.len()).collect(),
            Failure::GaveUp => items.clone(),
            Failure::Impossible => {
                search.culprits(self.file, requests).into_iter().map(|at| items[at]).collect()
            }
        };
        let ops = self.program.ops[step.first_op as usize..].iter().zip(&self.buffers.items.of_op);
        let ops = ops.filter(|&(_, &item)| guilty.binary_search(&(item as usize)).is_ok());
        let mut operands: Vec<usize> = ops.map(|(op, _)| op.operand.into()).collect();
        operands.sort_unstable();
        operands.dedup();
        operands
    }
}
