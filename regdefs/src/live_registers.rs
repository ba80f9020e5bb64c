//! Where the registers that operands name without a value, such as the flags, are live.

use alloc::{vec, vec::Vec};

use crate::function::{blocks, clobbers, edge_clobbers};
use crate::{Block, Constraint, Function, Inst, Reg, RegSet, Target};

/// Which [fixed registers with no value](crate::Operand::fixed) are live at each place in a function.
///
/// Such a register is live where some path leads to an operand that reads it, and passes no operand that writes
/// it, no clobber of it and no call that destroys it. It holds for any allocation of the function: an edit is
/// safe in its usual form unless [`must_spare`](crate::EditRule::must_spare) is true of what is live at its list.
/// Asking about an instruction or edge that the function lacks gives the empty set.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LiveRegisters<const W: usize> {
    /// By instruction: before it, and after it.
    insts: Vec<[RegSet<W>; 2]>,
    /// By block: at its start.
    blocks: Vec<RegSet<W>>,
    /// Where each block's successors start in `successors`. One more entry ends the last.
    first_successors: Vec<usize>,
    successors: Vec<Block>,
}

/// What some code reads before it writes it, and what it writes.
#[derive(Clone, Copy, Default)]
struct Effect<const W: usize> {
    reads: RegSet<W>,
    writes: RegSet<W>,
}

impl<const W: usize> LiveRegisters<W> {
    /// Analyses a function that the allocator accepts, in time linear in its size for each register that it reads.
    pub fn new(target: &Target<W>, function: &impl Function) -> Self {
        let count = function.block_count();
        let mut live = Self {
            insts: vec![[RegSet::EMPTY; 2]; function.inst_count()],
            blocks: vec![RegSet::EMPTY; count],
            first_successors: vec![0],
            successors: Vec::new(),
        };
        let mut writes = vec![RegSet::EMPTY; count];
        let mut arrivals = Vec::new();
        for (index, block) in (0..count as u32).map(Block).enumerate() {
            live.successors.extend(function.successors(block));
            live.first_successors.push(live.successors.len());
            arrivals.extend(
                function.successors(block).enumerate().map(|(edge, to)| (to.0 as usize, index, edge)),
            );
            for effect in function.insts(block).map(|inst| Effect::of(target, function, inst)) {
                live.blocks[index] |= effect.reads - writes[index];
                writes[index] |= effect.writes;
            }
        }
        // Only the edges into blocks that have gained a register are followed, so each is at most once for each.
        arrivals.sort_unstable();
        let mut grown = Vec::from_iter((0..count).filter(|&block| !live.blocks[block].is_empty()));
        while let Some(block) = grown.pop() {
            let first = arrivals.partition_point(|edge| edge.0 < block);
            for &(_, from, edge) in arrivals[first..].iter().take_while(|edge| edge.0 == block) {
                let passed = live.blocks[block] - edge_clobbers(function, Block(from as u32), edge);
                let gained = passed - writes[from] - live.blocks[from];
                live.blocks[from] |= gained;
                grown.extend((!gained.is_empty()).then_some(from));
            }
        }

        let mut insts = Vec::new();
        for block in blocks(function) {
            let passed = |(edge, to)| live.at_start(to) - edge_clobbers(function, block, edge);
            let mut after =
                function.successors(block).enumerate().map(passed).fold(RegSet::EMPTY, RegSet::union);
            insts.extend(function.insts(block));
            while let Some(inst) = insts.pop() {
                let effect = Effect::of(target, function, inst);
                let before = (after - effect.writes) | effect.reads;
                if let Some(sets) = live.insts.get_mut(inst.0 as usize) {
                    *sets = [before, after];
                }
                after = before;
            }
        }
        live
    }

    /// What is live at the edits [before](crate::Allocation::before) an instruction.
    pub fn before(&self, inst: Inst) -> RegSet<W> {
        self.insts.get(inst.0 as usize).map_or(RegSet::EMPTY, |sets| sets[0])
    }

    /// What is live at the edits [after](crate::Allocation::after) it. For a terminator, on any of its edges.
    pub fn after(&self, inst: Inst) -> RegSet<W> {
        self.insts.get(inst.0 as usize).map_or(RegSet::EMPTY, |sets| sets[1])
    }

    /// What is live at the edits [on the edge](crate::Allocation::on_edge) to a block's `successor`th successor.
    pub fn on_edge(&self, block: Block, successor: usize) -> RegSet<W> {
        let Some(&[first, end, ..]) = self.first_successors.get(block.0 as usize..) else {
            return RegSet::EMPTY;
        };
        self.successors[first..end].get(successor).map_or(RegSet::EMPTY, |&to| self.at_start(to))
    }

    /// What is live where a block starts.
    pub fn at_start(&self, block: Block) -> RegSet<W> {
        self.blocks.get(block.0 as usize).copied().unwrap_or_default()
    }
}

impl<const W: usize> Effect<W> {
    fn of(target: &Target<W>, function: &impl Function, inst: Inst) -> Self {
        let mut effect = Self { reads: RegSet::EMPTY, writes: clobbers(function, inst) };
        if let Some(callee) = function.call(inst).filter(|&callee| target.supports(callee)) {
            effect.writes |= target.under(callee).call_used();
        }
        for operand in function.operands(inst).filter(|operand| operand.value.is_none()) {
            let Constraint::Reg(reg) = operand.constraint else { continue };
            if reg.index() >= target.machine().register_count() {
                continue;
            }
            let named = RegSet::of(&[reg]);
            if operand.reads() {
                effect.reads |= named;
            }
            // Writing one field of a status register leaves the others as they were.
            if operand.writes() && target.bits(reg) >= named.iter().map(|whole: Reg| target.bits(whole)).sum()
            {
                effect.writes |= named;
            }
        }
        effect
    }
}
