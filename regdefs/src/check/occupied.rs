//! Which registers hold anything that is still needed, as each instruction starts.

use alloc::{vec, vec::Vec};

use super::error::CheckError;
use super::flow::Solution;
use super::needs::Watcher;
use super::order::Order;
use super::program::Program;
use super::sets::{Forest, Set};
use super::subject::Subject;
use super::{flow, restate};
use crate::growth::grown_to;
use crate::{Allocation, Function, Inst, Reg, RegSet, Target};

/// The registers that are occupied at each instruction, for code that is patched in later.
///
/// A register is occupied if it holds a value, or a part of one, that will still be read from there. Any other is
/// free to destroy, unless it is callee-saved and the frame has not [saved](Allocation::saves) it, or it is not
/// allocatable. [`LiveRegisters`](crate::LiveRegisters) tells about the flags.
#[derive(Clone, Debug, Default)]
pub struct OccupiedRegisters<const W: usize> {
    /// By instruction number.
    sets: Vec<RegSet<W>>,
}

impl<const W: usize> OccupiedRegisters<W> {
    /// Derives them from an allocation, or reports why its code is wrong. It takes about as long as
    /// [`check`](crate::check).
    pub fn new(
        target: &Target<W>,
        function: &impl Function,
        allocation: &Allocation,
    ) -> Result<Self, CheckError> {
        let (program, _) = restate::run(Subject { target, function, allocation, leeway: None })?;
        let solution = flow::follow(&program)?;
        let mut recorder = Recorder { sets: vec![], cells: vec![] };
        if !program.second_returns.is_empty() {
            // A register may hold a value only on its way to the slot from which a second return will read it.
            let order = Order::successors_first(&program.listing);
            for (_, _, retrace) in flow::retraces(&program, &solution.tracer, &order) {
                recorder = recorder.add(&program, retrace);
            }
        }
        Ok(Self { sets: recorder.add(&program, solution).sets })
    }

    /// Those that are occupied as an instruction starts, after the edits [before](Allocation::before) it. They include
    /// those of its uses, and not those that only its defs take. An instruction that the function lacks has none.
    pub fn at(&self, inst: Inst) -> RegSet<W> {
        self.sets.get(inst.0 as usize).copied().unwrap_or_default()
    }
}

struct Recorder<const W: usize> {
    sets: Vec<RegSet<W>>,
    cells: Vec<u32>,
}

impl<const W: usize> Recorder<W> {
    fn add(self, program: &Program, solution: Solution<'_>) -> Self {
        let mut tracer = solution.tracer.watched_by(self);
        for &block in program.listing.order() {
            tracer.run_again(program.listing.actions_of(block), solution.at_end[block as usize]);
        }
        tracer.finish().1
    }
}

impl<const W: usize> Watcher for Recorder<W> {
    fn inst_starts(&mut self, inst: Inst, sets: &mut Forest, needs: Set) {
        sets.list_registers(needs, &mut self.cells);
        *grown_to(&mut self.sets, inst.0) |=
            self.cells.drain(..).map(|cell| Reg::from_index(cell as usize)).collect::<RegSet<W>>();
    }
}
