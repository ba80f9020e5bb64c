//! What the registers hold where a loop starts.
//!
//! A header is hopeful: it takes in what the loop uses, and leaves the rest where it is. Nothing moves
//! yet, since the edges into it get their edits only once the loop has been walked.

use alloc::vec::Vec;

use super::Walk;
use super::loops::{MAX_HEIGHT, Seat};
use crate::allocator::mask::{Mask, NO_RANK};
use crate::allocator::program::{NONE, Op, ValueData, refill};
use crate::allocator::ranges::Segment;

/// How many points of a loop its header looks at.
const HORIZON: u32 = 256;

#[derive(Default)]
pub struct Buffers {
    wanted: Vec<Seat>,
    /// By the first start of a class: how many values have come and gone, the most so far, and how many were let in.
    crowds: Vec<[i32; 3]>,
}

/// The order in which a header seats values.
#[derive(Clone, Copy, PartialEq)]
enum Turn {
    Planned,
    /// What the loop uses, where it is.
    InPlace,
    Anywhere,
    /// The rest, where it is, if that is still free.
    Unused,
}

impl<const W: usize, const RUNS: bool> Walk<'_, W, RUNS> {
    pub(super) fn seat_loop(&mut self, header: usize) {
        let Segment { start, end } = self.state.loops[0];
        self.liveness.focus(header as u32);
        for index in self.program.params_of(header) {
            self.program
                .values
                .get_mut(self.program.params[index] as usize)
                .into_iter()
                .for_each(|param| param.seen = start);
        }
        let has_call = self.state.clobber_point < end;
        // Inner loops and calls would evict a value for which the plan found no room.
        let trusts_plan = !self.plan.is_empty() && (has_call || self.program.blocks[header].loop_height > 0);
        self.buffers.header.wanted.clear();
        let listed = if trusts_plan { self.list_planned(header) } else { self.list_wanted() };
        let used = self.buffers.header.wanted.len();
        for reg in self.starts() - listed {
            self.buffers.header.wanted.push(self.seat_of(self.holder(reg)));
        }
        self.clear_registers();
        let is_hopeful = self.program.blocks[header].loop_height <= MAX_HEIGHT;
        let ahead = Segment { start, end: end.min(start + HORIZON) };
        for turn in [Turn::Planned, Turn::InPlace, Turn::Anywhere, Turn::Unused] {
            if self.starts().len() as usize == self.buffers.header.wanted.len() {
                break;
            }
            for index in 0..self.buffers.header.wanted.len() {
                let Seat { value, reg, is_dirty } = self.buffers.header.wanted[index];
                let data = self.value(value);
                if data.reg != NO_RANK {
                    continue;
                }
                let home = self.home(data);
                if (!is_hopeful && data.next >= end)
                    || (trusts_plan && home == NO_RANK && turn != Turn::Planned)
                {
                    continue;
                }
                let starts = self.file.set::<W>(self.file.types[data.ty.index()].unasked);
                let mut free = self.fitting(value, starts, !self.state.registers.occupied);
                let mut lasting = free;
                if has_call {
                    let surviving = self.program.surviving(self.file, self.state.clobber, data.ty, free);
                    free = if self.state.clobber_point < data.next { surviving } else { free };
                    lasting = free.prefer(surviving);
                }
                let changes = data.seen == start || data.is(ValueData::REDEFINED);
                let is_unclaimed =
                    || self.plan.is_empty() || self.plan.first_free(Mask::<W>::of(reg), ahead).is_some();
                let can_stay = || lasting.has(reg) && (reg == home || is_unclaimed());
                let choice = match turn {
                    Turn::Planned if !changes && (index < used || !self.plan.is_empty()) && can_stay() => {
                        Some(reg)
                    }
                    Turn::Planned => Some(home).filter(|&home| free.has(home)),
                    Turn::InPlace => Some(reg).filter(|_| index < used && can_stay()),
                    Turn::Anywhere if index >= used => None,
                    Turn::Anywhere => self.choose(value, lasting & self.file.set(data.preferred), start),
                    Turn::Unused => Some(reg).filter(|&reg| free.has(reg)),
                };
                if let Some(choice) = choice {
                    self.occupy(
                        value,
                        choice,
                        (is_dirty || changes) && !self.value(value).is(ValueData::CONSTANT),
                    );
                    self.remember(value, choice);
                }
            }
        }
    }

    /// Lists the values that the loop takes in and uses, and that have a home. Returns the starts of those in a register.
    fn list_planned(&mut self, header: usize) -> Mask<W> {
        let (program, mut listed) = (&self.program, Mask::EMPTY);
        let params = program.params[program.params_of(header)].iter().copied().filter(|&param| param != NONE);
        for number in params.chain(
            self.liveness.live_in(header).take(HORIZON as usize).map(|global| program.globals[global].value),
        ) {
            let value = &program.values[number as usize];
            if value.next < self.state.loops[0].end && self.home(value) != NO_RANK {
                self.buffers.header.wanted.push(self.seat_of(number));
                listed |= if value.reg == NO_RANK { Mask::EMPTY } else { Mask::of(value.reg) };
            }
        }
        listed
    }

    /// Lists the values that the loop takes in and would keep until their first use.
    /// Returns the starts of those that are in a register, and of those that would not last.
    fn list_wanted(&mut self) -> Mask<W> {
        let Segment { start, end } = self.state.loops[0];
        let Buffers { wanted, crowds } = &mut self.buffers.header;
        let mut listed = Mask::EMPTY;
        refill(crowds, self.file.regs.len(), [0; 3]);
        for point in start..end.min(start + HORIZON) {
            let op = &self.program.ops[point as usize];
            let Some(value) = self.program.values.get(op.value as usize) else { continue };
            // A narrow class is counted with the default class that it lies in.
            let (preferred, default) = (
                self.file.set::<W>(value.preferred),
                self.file.set(self.file.types[value.ty.index()].default),
            );
            let starts = if preferred.meets(default) { default } else { preferred };
            let Some([live, peak, admitted]) = starts.first().map(|first| &mut crowds[first as usize]) else {
                continue;
            };
            if op.is(Op::DEF) {
                *peak = (*peak).max(*live + 1);
                *live += 1;
            } else if value.next == point && (value.seen == start || self.liveness.is_live_in(value.global)) {
                let seat = if value.reg == NO_RANK { Mask::EMPTY } else { Mask::of(value.reg) };
                // Past the header's own block the count is rough, since values also die on edges.
                listed |=
                    if point < self.program.blocks[self.state.block + 1].start { seat } else { Mask::EMPTY };
                if *admitted + *peak < starts.len() as i32
                    && !(op.is(Op::OR_CONSTANT) && value.is(ValueData::CONSTANT))
                {
                    *admitted += 1;
                    listed |= seat;
                    wanted.push(Seat {
                        value: op.value,
                        reg: value.reg,
                        is_dirty: self.state.registers.dirty.has(value.reg),
                    });
                } else {
                    *live += 1;
                }
            }
            *live -= i32::from(op.is(Op::DEAD));
        }
        listed
    }
}
