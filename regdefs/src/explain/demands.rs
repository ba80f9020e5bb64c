//! Finds what the function itself demands of a value. The allocator has no choice there, so its log is silent.

use alloc::vec::Vec;

use crate::function::{blocks, edge_clobbers};
use crate::{Allocation, Block, Function, HomeAccess, Inst, Locations, RegSet, Safepoint, Value};

#[derive(Clone, Copy)]
pub enum Demand<const W: usize> {
    SecondReturn(Inst),
    RootInMemory(Inst),
    HomeWritten(Inst),
    /// A derived pointer keeps the value alive at a safepoint.
    Base {
        at: Inst,
        of: Value,
    },
    EdgeClobbers {
        from: Inst,
        to: Block,
        regs: RegSet<W>,
    },
}

/// Block by block. Needs: `locations` has the value.
pub fn on<const W: usize>(
    value: Value,
    function: &impl Function,
    allocation: &Allocation,
    locations: &Locations,
) -> Vec<Demand<W>> {
    let is_live_at = |inst: Inst| locations.at(value, inst).next().is_some();
    let is_live_into = |block: Block| function.insts(block).next().is_some_and(is_live_at);
    let crosses = |inst: Inst| {
        is_live_at(inst) && !function.operands(inst).any(|it| it.writes() && it.value == Some(value))
    };
    let mut demands = Vec::new();
    for block in blocks(function) {
        let mut insts = function.insts(block).peekable();
        while let Some(inst) = insts.next() {
            let next = insts.peek().copied();
            let is_live_after =
                || next.map_or_else(|| function.successors(block).any(is_live_into), is_live_at);
            let roots = || allocation.stack_map(inst).iter().map(|root| root.value);
            let writes_home =
                function.home_access(inst) == HomeAccess::Writes && function.home(value).is_some();

            if function.returns_twice(inst) && crosses(inst) && is_live_after() {
                demands.push(Demand::SecondReturn(inst));
            } else if function.safepoint(inst) == Some(Safepoint::Slots) && roots().any(|root| root == value)
            {
                demands.push(Demand::RootInMemory(inst));
            } else if writes_home && crosses(inst) && is_live_after() {
                demands.push(Demand::HomeWritten(inst));
            }
            if function.safepoint(inst).is_some() {
                let derived = roots().find(|&root| function.derived_from(root) == Some(value));
                demands.extend(derived.map(|of| Demand::Base { at: inst, of }));
            }
            for (edge, to) in function.successors(block).enumerate().take_while(|_| next.is_none()) {
                let regs = edge_clobbers(function, block, edge);
                if !regs.is_empty() && crosses(inst) && is_live_into(to) {
                    demands.push(Demand::EdgeClobbers { from: inst, to, regs });
                }
            }
        }
    }
    demands
}
