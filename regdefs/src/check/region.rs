//! The blocks that run inside the stack frame, and the rules for those that do not.
//!
//! See [`Allocation::save_block`]. That no value leaves the region in a saved register is for the flow of
//! values to confirm. None can leave in a spill slot, since nothing outside may name one.
//!
//! Promises: the save block is reached and on no cycle, and no code outside the region calls, names a spill slot,
//! writes a saved register, or can have the address of a slot.

use alloc::{vec, vec::Vec};
use core::mem;

use super::error::{CheckError, require};
use crate::function::{blocks, clobbers, edge_clobbers};
use crate::{
    Allocation, Block, Constraint, Edit, Function, Inst, Place, Reg, RegSet, Site, Slot, Target, Type, Value,
};

pub(super) struct Region {
    /// By block, whether the entry reaches it without passing the prologue. Empty if none is reached so.
    unframed: Vec<bool>,
}

impl Region {
    pub fn new(function: &impl Function, allocation: &Allocation) -> Result<Self, CheckError> {
        let entry = function.entry();
        let save_block = allocation.late_save_block.unwrap_or(function.entry());
        if save_block == entry {
            return Ok(Self { unframed: Vec::new() });
        }
        let is_known = (save_block.0 as usize) < function.block_count();
        require!(is_known, Site::Function, "the save block, {save_block}, is out of range");
        let site = Site::Block(save_block);
        let index = save_block.0 as usize;
        let mut unframed = reached(function, [entry], Some(save_block));
        require!(mem::take(&mut unframed[index]), site, "it is the save block, but is never reached");
        let repeats = reached(function, function.successors(save_block), Some(save_block))[index];
        require!(!repeats, site, "it is the save block, but lies on a cycle");
        Ok(Self { unframed })
    }

    /// Whether an epilogue follows the edits of this edge.
    pub fn is_left(&self, from: Block, to: Block) -> bool {
        !self.is_unframed(from) && self.is_unframed(to)
    }

    fn is_unframed(&self, block: Block) -> bool {
        self.unframed.get(block.0 as usize) == Some(&true)
    }

    /// Checks the code outside the region. Needs: its places and edits are otherwise valid.
    pub fn check_outside<const W: usize>(
        &self,
        target: &Target<W>,
        function: &impl Function,
        allocation: &Allocation,
    ) -> Result<(), CheckError> {
        let outside = Outside { target, allocation, saved: saved(target, allocation) };
        for block in blocks(function).filter(|&block| self.is_unframed(block)) {
            function.insts(block).try_for_each(|inst| outside.inst(function, block, inst))?;
            for (edge, _) in function.successors(block).enumerate() {
                outside.writes(edge_clobbers(function, block, edge), Site::Edge(block, edge))?;
                outside.edits(allocation.on_edge(block, edge), Site::Edge(block, edge))?;
            }
        }
        if self.unframed.is_empty() { Ok(()) } else { self.check_addresses(function, allocation) }
    }

    /// Any later instruction may have an address that has been made, so the frame must stand from there on.
    fn check_addresses(&self, function: &impl Function, allocation: &Allocation) -> Result<(), CheckError> {
        // An edge into the region runs its edits before the prologue.
        let makes_on = |block, edge| remats_address(function, allocation.on_edge(block, edge));
        let makers = blocks(function).filter(|&block| {
            let mut edges = 0..function.successors(block).count();
            makes_address(function, allocation, block)
                || (self.is_unframed(block) && edges.any(|edge| makes_on(block, edge)))
        });
        let made_on_the_way = blocks(function).flat_map(|block| {
            let edges = function.successors(block).enumerate();
            edges.filter(move |&(edge, _)| makes_on(block, edge))
        });
        let follows_one = reached(function, makers.chain(made_on_the_way.map(|(_, to)| to)), None);
        match blocks(function).find(|&block| follows_one[block.0 as usize] && self.is_unframed(block)) {
            Some(block) => {
                let reason =
                    "it is outside the framed region, but a slot's address is made in it or before it";
                Err(CheckError::new(Site::Block(block), format_args!("{reason}")))
            }
            None => Ok(()),
        }
    }
}

fn makes_address(function: &impl Function, allocation: &Allocation, block: Block) -> bool {
    let is_address = |value| function.address(value).is_some();
    let by_operand = |inst| {
        let mut placed = function.operands(inst).zip(allocation.places(inst));
        !allocation.is_deleted(inst)
            && placed.any(|(operand, &place)| match (operand.value, place) {
                (Some(value), Place::Constant(index)) => is_address(Value::new(index, value.ty)),
                (Some(value), _) => operand.writes() && is_address(value),
                (None, _) => false,
            })
    };
    let mut around = function.insts(block).flat_map(|inst| [allocation.before(inst), allocation.after(inst)]);
    function.insts(block).any(by_operand) || around.any(|edits| remats_address(function, edits))
}

fn remats_address(function: &impl Function, edits: &[Edit]) -> bool {
    edits.iter().any(|edit| matches!(*edit, Edit::Remat { value, .. } if function.address(value).is_some()))
}

/// The registers that an epilogue restores.
pub(super) fn saved<const W: usize>(target: &Target<W>, allocation: &Allocation) -> RegSet<W> {
    let listed = allocation.saves().iter().map(|save| save.reg);
    listed.filter(|&reg| target.machine().registers().contains(reg)).collect()
}

/// By block, whether a path from the roots reaches it. Paths end at `last`.
fn reached(
    function: &impl Function,
    roots: impl IntoIterator<Item = Block>,
    last: Option<Block>,
) -> Vec<bool> {
    let mut reached = vec![false; function.block_count()];
    let mut stack = Vec::from_iter(roots);
    while let Some(block) = stack.pop() {
        let is_new = reached.get_mut(block.0 as usize).is_some_and(|known| !mem::replace(known, true));
        if is_new && Some(block) != last {
            stack.extend(function.successors(block));
        }
    }
    reached
}

struct Outside<'a, const W: usize> {
    target: &'a Target<W>,
    allocation: &'a Allocation,
    saved: RegSet<W>,
}

impl<const W: usize> Outside<'_, W> {
    fn inst(&self, function: &impl Function, block: Block, inst: Inst) -> Result<(), CheckError> {
        let allocation = self.allocation;
        let site = Site::Inst(inst);
        self.edits(allocation.before(inst), site)?;
        self.edits(allocation.after(inst), site)?;
        if allocation.is_deleted(inst) {
            return Ok(());
        }
        require!(function.call(inst).is_none(), site, "it is a call outside the framed region");
        self.writes(clobbers(function, inst), site)?;
        // The collector writes each root.
        for root in allocation.stack_map(inst) {
            self.fills(root.value.ty, root.place, site)?;
        }
        for (index, (operand, &place)) in function.operands(inst).zip(allocation.places(inst)).enumerate() {
            let site = Site::Operand(inst, index);
            self.names(place, site)?;
            let is_fixed = matches!(operand.constraint, Constraint::Reg(_));
            let only_arrives =
                block == function.entry() && function.is_entry(inst) && is_fixed && !operand.reads();
            let (Place::Reg(first), true) = (place, operand.writes() && !only_arrives) else { continue };
            let count = match (operand.value, operand.part_offset()) {
                (Some(value), None) => self.target.span(value.ty, first),
                (Some(_), Some(_)) => operand.part_span().into(),
                (None, _) => first.count(),
            };
            self.writes((first.index()..first.index() + count).map(Reg::from_index).collect(), site)?;
        }
        Ok(())
    }

    fn edits(&self, edits: &[Edit], site: Site) -> Result<(), CheckError> {
        for (ty, from, to) in edits.iter().map(|edit| edit.ends()) {
            self.names(from, site)?;
            self.fills(ty, to, site)?;
        }
        Ok(())
    }

    fn fills(&self, ty: Type, place: Place, site: Site) -> Result<(), CheckError> {
        match place {
            Place::Reg(start) => self.writes(self.target.run(ty, start), site),
            _ => self.names(place, site),
        }
    }

    fn names(&self, place: Place, site: Site) -> Result<(), CheckError> {
        let is_spill = matches!(place, Place::Slot(Slot::Spill(_)));
        require!(!is_spill, site, "a spill slot is named outside the framed region");
        Ok(())
    }

    fn writes(&self, regs: RegSet<W>, site: Site) -> Result<(), CheckError> {
        let Some(reg) = (regs & self.saved).first() else { return Ok(()) };
        let name = self.target.machine().name(reg);
        Err(CheckError::new(site, format_args!("{name} is saved, but is written outside the framed region")))
    }
}
