//! Decides what the registers hold where a block starts, by a vote of the edges walked so far.

use alloc::vec::Vec;

use super::Walk;
use super::edges::Arrival;
use crate::Error;
use crate::allocator::edits::ParamSite;
use crate::allocator::mask::{NO_RANK, Rank};
use crate::allocator::program::{NONE, ValueData};

#[derive(Default)]
pub struct Buffers {
    ballots: Vec<Ballot>,
    /// Each global's ballot, if that ballot names it too.
    ballot_of: Vec<u32>,
}

#[derive(Clone, Copy)]
struct Ballot {
    value: u32,
    /// The register of the majority, if there is one, and by how much it leads.
    reg: Rank,
    lead: f32,
    /// The frequency of the edges on which keeping the value in a register adds no load.
    present: f32,
    is_dirty: bool,
}

impl<const W: usize, const RUNS: bool> Walk<'_, W, RUNS> {
    /// Needs: empty registers.
    pub(super) fn enter(&mut self, block: usize) -> Result<(), Error> {
        let preds = self.program.preds_of(block);
        if self.is_plain(block) {
            for arrival in self.buffers.edges.range(preds[0].edge) {
                let Arrival { value, reg, is_dirty, .. } = self.buffers.edges.arrivals[arrival];
                if reg != NO_RANK {
                    self.occupy(value, reg, is_dirty);
                }
            }
            return Ok(());
        }
        // Predecessors are in the order of the walk.
        let latest = preds.last().map_or(0, |pred| pred.block as usize + 1);
        let total = self.vote(block);
        self.seat(block, total);
        let loop_end = self.program.blocks[block].loop_end as usize;
        if loop_end != 0 {
            self.open_loop(block, latest > loop_end);
        } else if latest > block {
            self.postpone(block);
        } else {
            self.settle(block)?;
        }
        Ok(())
    }

    /// Returns the frequency of the edges that voted.
    fn vote(&mut self, block: usize) -> f32 {
        let (Buffers { ballots, ballot_of }, mut total) = (&mut self.buffers.join, 0.0);
        ballots.clear();
        ballot_of.resize(ballot_of.len().max(self.program.globals.len()), NONE);
        for pred in self.program.preds_of(block).iter().take_while(|pred| (pred.block as usize) < block) {
            let frequency = self.program.edges[pred.edge as usize].frequency;
            total += frequency;
            for &Arrival { value, reg, is_dirty, .. } in
                &self.buffers.edges.arrivals[self.buffers.edges.range(pred.edge)]
            {
                let unasked = self.file.types[self.program.values[value as usize].ty.index()].unasked;
                let reg = if self.file.set::<W>(unasked).has(reg) { reg } else { NO_RANK };
                let index = &mut ballot_of[self.program.values[value as usize].global as usize];
                let Some(ballot) = ballots.get_mut(*index as usize).filter(|ballot| ballot.value == value)
                else {
                    *index = ballots.len() as u32;
                    ballots.push(Ballot {
                        value,
                        reg,
                        lead: if reg == NO_RANK { 0.0 } else { frequency },
                        present: frequency,
                        is_dirty,
                    });
                    continue;
                };
                ballot.present += frequency;
                ballot.is_dirty |= is_dirty;
                if reg == ballot.reg {
                    ballot.lead += frequency;
                } else if reg != NO_RANK {
                    ballot.lead -= frequency;
                    let is_home =
                        || self.webs.all[self.program.values[value as usize].follows as usize].home == reg;
                    if ballot.lead < 0.0 || ballot.reg == NO_RANK || (ballot.lead == 0.0 && is_home()) {
                        (ballot.reg, ballot.lead) = (reg, ballot.lead.abs());
                    }
                }
            }
        }
        total
    }

    /// Gives registers to the values that are worth one: first to those on which all edges agree.
    fn seat(&mut self, block: usize, total: f32) {
        let (now, mut left) = (self.program.blocks[block].start, 0);
        for index in 0..self.buffers.join.ballots.len() {
            let ballot = self.buffers.join.ballots[index];
            if ballot.lead >= total
                && ballot.reg != NO_RANK
                && !self.run_of(ballot.value, ballot.reg).meets(self.state.registers.occupied)
            {
                self.occupy(ballot.value, ballot.reg, ballot.is_dirty);
            } else if self.is_worth_seating(&ballot, total) {
                self.buffers.join.ballots[left] = ballot;
                left += 1;
            }
        }
        for insists in [true, false] {
            for index in 0..left {
                let Ballot { value, reg, is_dirty, .. } = self.buffers.join.ballots[index];
                if self.value(value).reg != NO_RANK {
                    continue;
                }
                let occupied = self.state.registers.occupied;
                let start = if insists {
                    Some(reg).filter(|&reg| reg != NO_RANK && !self.run_of(value, reg).meets(occupied))
                } else {
                    self.choose(
                        value,
                        self.fitting(value, self.file.set(self.value(value).preferred), !occupied),
                        now,
                    )
                };
                if let Some(start) = start {
                    self.occupy(value, start, is_dirty);
                }
            }
        }
    }

    fn is_worth_seating(&self, ballot: &Ballot, total: f32) -> bool {
        let (value, missing) = (self.value(ballot.value), total - ballot.present);
        let is_needed_soon = value.next < self.state.clobber_point && !value.is(ValueData::CONSTANT);
        missing <= 0.0 || (is_needed_soon && missing <= self.state.frequency / 2.0)
    }

    /// Takes the registers as the block's state for good, and makes every edge meet it.
    pub(super) fn settle(&mut self, block: usize) -> Result<(), Error> {
        for index in self.program.params_of(block) {
            let value = self.program.params[index];
            let reg = self.program.values.get(value as usize).map_or(NO_RANK, |param| param.reg);
            if self.is_dirty(reg) {
                self.edits.params.push(ParamSite { value, block: block as u32, reg });
            }
        }
        self.resolve_edges(block)
    }
}
