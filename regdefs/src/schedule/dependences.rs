//! Says which instructions must keep their order, and what each value weighs.
//!
//! The graph's resources are the values, then the registers, then one for calls and client slots, then two that
//! stand for all homes: one for their contents, and one for the values whose homes they are.

use alloc::{vec, vec::Vec};

use super::graph::DependenceGraph;
use crate::function::{all_args, blocks, clobbers, insts};
use crate::{Block, Constraint, Error, Function, HomeAccess, Inst, Operand, Reg, RegSet, Site, Target};

/// The pressure of a full class. A value weighs its share of that.
const FULL_CLASS: i64 = 1 << 16;

/// The resources that follow the registers.
const STACK: usize = 0;
/// Changes of values with homes share this, and an instruction that reads the homes has it alone.
const HOME_CONTENTS: usize = 1;
/// Reads of values with homes share this, and an instruction that writes the homes has it alone.
const HOMED_VALUES: usize = 2;

pub struct Dependences<'a, const W: usize, F> {
    target: &'a Target<W>,
    function: &'a F,
    /// The client's: an instruction, and the position in its block of one that it follows. Sorted.
    given: Vec<(Inst, u32)>,
    /// By value: whether it has a home, or an edge or a second block mentions it, so that it probably outlives a block.
    escapes: Vec<bool>,
    /// The registers that may change although they are not allocatable.
    tracked: RegSet<W>,
    /// Whether some instruction returns twice. What it then sees depends on which defs came before a later call.
    calls_may_go_back: bool,
    /// By type.
    weights: Vec<i64>,
    graph: DependenceGraph,
}

impl<'a, const W: usize, F: Function> Dependences<'a, W, F> {
    pub fn new(
        target: &'a Target<W>,
        function: &'a F,
        pairs: impl Iterator<Item = (Inst, Inst)>,
    ) -> Result<Self, Error> {
        let mut positions = vec![(None, 0); function.inst_count()];
        let mut seen_in = vec![None; function.value_count()];
        let mut escapes = vec![false; function.value_count()];
        for block in blocks(function) {
            for (position, inst) in (0..).zip(function.insts(block)) {
                positions[inst.0 as usize] = (Some(block), position);
                for value in function.operands(inst).filter_map(|it| it.value) {
                    let is_shared =
                        seen_in[value.index as usize].replace(block).is_some_and(|it| it != block);
                    escapes[value.index as usize] |= is_shared || function.home(value).is_some();
                }
            }
            all_args(function, block).for_each(|value| escapes[value.index as usize] = true);
        }

        let position = |inst: Inst| {
            let what = "dependence on instruction";
            let index = inst.0 as usize;
            let count = positions.len();
            positions.get(index).ok_or(Error::OutOfRange { site: Site::Function, what, index, count })
        };
        let mut given = Vec::new();
        for (earlier, later) in pairs {
            let &(block, first) = position(earlier)?;
            let &(its_block, second) = position(later)?;
            if block == its_block && first > second {
                let reason = "it depends on a later instruction";
                return Err(Error::Malformed { site: Site::Inst(later), reason });
            }
            given.extend((block == its_block && first < second).then_some((later, first)));
        }
        given.sort_unstable();

        let weight = |ty| FULL_CLASS / target.default_starts(ty).len().max(1) as i64;
        let weights = target.machine().types().map(weight).collect();
        let changes = |&reg: &Reg| target.exists(reg) && target.constant(reg).is_none();
        let tracked = target.fixed().iter().filter(changes).collect();
        let calls_may_go_back = insts(function).any(|inst| function.returns_twice(inst));
        let graph = DependenceGraph::new(escapes.len() + 64 * W + HOMED_VALUES + 1);
        Ok(Self { target, function, given, escapes, tracked, calls_may_go_back, weights, graph })
    }

    /// An order of low pressure for the block; empty if that is its own.
    pub fn reorder(&mut self, block: Block) -> Vec<Inst> {
        let function = self.function;
        let insts = Vec::from_iter(self.function.insts(block));
        let mut barrier = None;
        for (at, &inst) in (0..).zip(&insts) {
            self.touch_resources(inst);
            self.touch_homes(inst);
            let given = &self.given[self.given.partition_point(|pair| pair.0 < inst)..];
            let given = given.iter().take_while(|pair| pair.0 == inst).map(|pair| pair.1).chain(barrier);
            let values = || function.operands(inst).filter(|operand| operand.value.is_some());
            let has_place =
                |it: Operand| matches!(it.constraint, Constraint::Reg(_) | Constraint::ClientSlot(_));
            let receives = values().any(has_place) && !values().any(|operand| operand.reads());
            // A pointer into an object may be any value, and must not come to outlive a safepoint.
            let is_barrier = (receives && function.call(inst).is_none())
                || function.safepoint(inst).is_some()
                || function.returns_twice(inst)
                || (self.calls_may_go_back && function.call(inst).is_some())
                || function.is_entry(inst)
                || function.is_terminator(inst);
            let since = if is_barrier { barrier.replace(at).unwrap_or(0) } else { at };
            self.graph.add_node(given.chain(since..at));
        }
        let order = self.graph.take_order(|resource| self.escapes.get(resource) == Some(&true));
        if order.is_sorted() { Vec::new() } else { order.iter().map(|&at| insts[at as usize]).collect() }
    }

    fn touch_homes(&mut self, inst: Inst) {
        let function = self.function;
        let graph = &mut self.graph;
        let first = self.escapes.len() + 64 * W;
        for operand in
            function.operands(inst).filter(|it| it.value.is_some_and(|it| function.home(it).is_some()))
        {
            graph.read(first + if operand.writes() { HOME_CONTENTS } else { HOMED_VALUES }, 0);
        }
        let written: &[usize] = match function.home_access(inst) {
            HomeAccess::None => &[],
            HomeAccess::Reads => &[HOME_CONTENTS],
            HomeAccess::Writes => &[HOME_CONTENTS, HOMED_VALUES],
        };
        written.iter().for_each(|resource| graph.write(first + resource, 0));
    }

    fn touch_resources(&mut self, inst: Inst) {
        let function = self.function;
        let graph = &mut self.graph;
        let registers = self.escapes.len();
        // A callee may read or write any register that is not allocatable.
        let mut touches_stack = function.call(inst).is_some();
        let mut written = if touches_stack { self.tracked } else { clobbers(function, inst) };
        // A copy that stays is a move, but has no operand with which to say what that destroys.
        if function.is_copy(inst) {
            written |= self.target.destroyed_by_edits();
        }
        for operand in function.operands(inst) {
            let named = operand.named_registers(self.target) & self.tracked;
            touches_stack |= matches!(operand.constraint, Constraint::ClientSlot(_));
            match operand.value {
                None if !operand.writes() => {
                    named.iter().for_each(|it| graph.read(registers + it.index(), 0))
                }
                _ => written |= named,
            }
            if let Some(value) = operand.value.filter(|_| operand.reads()) {
                let is_constant = || function.constant(value).is_some() || function.address(value).is_some();
                let needs_no_register = operand.is_anywhere() || (operand.allows_constant() && is_constant());
                graph.read(
                    value.index as usize,
                    if needs_no_register { 0 } else { self.weights[value.ty.index()] },
                );
            }
        }
        for value in function.operands(inst).filter(Operand::writes).filter_map(|operand| operand.value) {
            graph.write(value.index as usize, self.weights[value.ty.index()]);
        }
        let others =
            (written & self.tracked).iter().map(Reg::index).chain(touches_stack.then_some(64 * W + STACK));
        others.for_each(|index| graph.write(registers + index, 0));
    }
}
