//! Checks that no edit destroys a register which an operand with no value has yet to read.
//!
//! It works forwards, where the allocator works backwards: an edit that has no sparing form leaves a register
//! *damaged* until something sets it again, and no path may bring a damaged register to a read.
//!
//! Needs: the function, its places and its edits are otherwise valid. Promises: on no path does one get there.

use alloc::{vec, vec::Vec};

use super::error::{CheckError, require};
use crate::function::{blocks, clobbers, edge_clobbers};
use crate::{Allocation, Block, Constraint, Edit, Function, Inst, Reg, Site, Target};

pub(super) fn check<const W: usize>(
    target: &Target<W>,
    function: &impl Function,
    allocation: &Allocation,
) -> Result<(), CheckError> {
    for reg in target.destroyed_by_edits() {
        let damage = Damage { target, function, allocation, reg };
        let mut arrives_damaged = vec![false; function.block_count()];
        let mut waiting = Vec::from_iter(blocks(function).map(|block| (block, None)));
        while let Some((block, on_entry)) = waiting.pop() {
            let at_end = damage.block(block, on_entry)?;
            for (edge, to) in function.successors(block).enumerate() {
                let lasting = at_end.filter(|_| !edge_clobbers::<W>(function, block, edge).contains(reg));
                let culprit =
                    damage.edits(allocation.on_edge(block, edge), Site::Edge(block, edge)).or(lasting);
                if culprit.is_some() && !core::mem::replace(&mut arrives_damaged[to.0 as usize], true) {
                    waiting.push((to, culprit));
                }
            }
        }
    }
    Ok(())
}

/// Follows one register. Its state is the site of the edit that has damaged it, if one has.
struct Damage<'a, const W: usize, F> {
    target: &'a Target<W>,
    function: &'a F,
    allocation: &'a Allocation,
    reg: Reg,
}

impl<const W: usize, F: Function> Damage<'_, W, F> {
    fn block(&self, block: Block, mut culprit: Option<Site>) -> Result<Option<Site>, CheckError> {
        for inst in self.function.insts(block) {
            culprit = self.edits(self.allocation.before(inst), Site::Inst(inst)).or(culprit);
            culprit = self.inst(inst, culprit)?;
            culprit = self.edits(self.allocation.after(inst), Site::Inst(inst)).or(culprit);
        }
        Ok(culprit)
    }

    fn edits(&self, edits: &[Edit], site: Site) -> Option<Site> {
        let mut rules = edits.iter().filter_map(|edit| edit.rule(self.target));
        rules.any(|rule| rule.destroys.contains(self.reg) && rule.sparing_cost.is_none()).then_some(site)
    }

    fn inst(&self, inst: Inst, culprit: Option<Site>) -> Result<Option<Site>, CheckError> {
        let Self { target, function, reg, .. } = *self;
        let name = target.machine().name(reg);
        let mut is_set = false;
        for (position, operand) in function.operands(inst).enumerate() {
            let Constraint::Reg(named) = operand.constraint else { continue };
            if !operand.named_registers(target).contains(reg) {
                continue;
            }
            let site = Site::Operand(inst, position);
            require!(operand.value.is_none(), site, "edits destroy {name}, so it cannot hold a value");
            if let Some(culprit) = culprit {
                require!(!operand.reads(), culprit, "an edit destroys {name}, which {inst} then reads");
            }
            is_set |= operand.writes() && target.bits(named) >= target.bits(reg);
        }
        let is_lost = || {
            clobbers::<W>(function, inst).contains(reg)
                || function.call(inst).is_some_and(|callee| target.under(callee).call_used().contains(reg))
        };
        Ok(culprit.filter(|_| !is_set && !is_lost()))
    }
}
