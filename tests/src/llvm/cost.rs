//! The cost model under which greedy was scored: the run time that an allocation adds to a function.
//!
//! Needs: every block has a frequency. An edge has the lesser frequency of its ends, which is exact unless
//! it is critical.

use regdefs::{Allocation, Block, Edit, Function, Inst, Place, Slot, Target};

const LOAD_OR_STORE: f64 = 3.0;
const MEMORY_ACCESS: f64 = 2.0;
const SAVE: f64 = 6.0;

/// The one instruction of a block that exists only to split a critical edge.
const SPLIT: &str = "split";

/// What each kind of overhead costs, priced and weighted by frequency.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    /// Moves between registers.
    pub moves: f64,
    /// The function's copies that were not deleted.
    pub copies: f64,
    /// Rematerialisations.
    pub remats: f64,
    /// Loads.
    pub loads: f64,
    /// Stores.
    pub stores: f64,
    /// Operands left in a spill slot.
    pub operands: f64,
    /// The jumps of blocks that split an edge and cannot be left out.
    pub jumps: f64,
    /// Saves of callee-saved registers.
    pub saves: f64,
}

impl Cost {
    /// The names of [`parts`](Self::parts).
    pub const KINDS: [&str; 8] =
        ["moves", "copies", "remats", "loads", "stores", "operands", "jumps", "saves"];

    /// Measures an allocation of `function`.
    pub fn of<const W: usize>(target: &Target<W>, function: &impl Function, allocation: &Allocation) -> Cost {
        let frequency = |block| f64::from(function.frequency(block).expect("every block has a frequency"));
        let blocks = (0..function.block_count() as u32).map(Block);
        let has_frame = !(allocation.saves().is_empty() && allocation.slots().is_empty());
        let is_framed = dominated(function, allocation.save_block());
        // Whether anything lies in the block or on one of its edges.
        let mut has_code = vec![false; function.block_count()];
        let mut cost = Cost::default();
        for block in blocks.clone() {
            for inst in function.insts(block) {
                cost.add_inst(function, allocation, inst, frequency(block));
                has_code[block.0 as usize] |= !allocation.before(inst).is_empty();
            }
            for (index, successor) in function.successors(block).enumerate() {
                let edits = allocation.on_edge(block, index);
                cost.add_edits(edits, frequency(block).min(frequency(successor)));
                let [from, to] = [block, successor].map(|end| end.0 as usize);
                let has_epilogue = has_frame && is_framed[from] && !is_framed[to];
                has_code[from] |= has_epilogue || !edits.is_empty();
                has_code[to] |= has_epilogue || !edits.is_empty();
            }
        }
        let is_split = |block| function.insts(block).map(|inst| function.inst_name(inst)).eq([SPLIT]);
        for block in blocks.filter(|&block| has_code[block.0 as usize] && is_split(block)) {
            cost.jumps += frequency(block);
        }
        cost.saves = SAVE * save_count(target, allocation) * frequency(allocation.save_block());
        cost
    }

    /// The fields, in order.
    pub fn parts(&self) -> [f64; 8] {
        [self.moves, self.copies, self.remats, self.loads, self.stores, self.operands, self.jumps, self.saves]
    }

    /// The cost as one number.
    pub fn total(&self) -> f64 {
        self.parts().iter().sum()
    }

    fn add_inst(&mut self, function: &impl Function, allocation: &Allocation, inst: Inst, frequency: f64) {
        self.add_edits(allocation.before(inst), frequency);
        self.add_edits(allocation.after(inst), frequency);
        if allocation.is_deleted(inst) {
            return;
        }
        if function.is_copy(inst) {
            self.copies += frequency;
        }
        for (operand, place) in function.operands(inst).zip(allocation.places(inst)) {
            if matches!(place, Place::Slot(Slot::Spill(_))) && !operand.is_anywhere() {
                let accesses = f64::from(operand.reads()) + f64::from(operand.writes());
                self.operands += MEMORY_ACCESS * accesses * frequency;
            }
        }
    }

    fn add_edits(&mut self, edits: &[Edit], frequency: f64) {
        for edit in edits {
            match edit {
                Edit::Move { .. } => self.moves += frequency,
                Edit::Remat { .. } => self.remats += frequency,
                Edit::Load { .. } => self.loads += LOAD_OR_STORE * frequency,
                Edit::Store { .. } => self.stores += LOAD_OR_STORE * frequency,
            }
        }
    }
}

/// The saves as LLVM counts them: without the return address, and with Arm's `s` registers in pairs.
fn save_count<const W: usize>(target: &Target<W>, allocation: &Allocation) -> f64 {
    let machine = target.machine();
    let is_half = |reg| machine.class("VFP_REGS").is_some_and(|class| machine.members(class).contains(reg));
    let saved = allocation.saves().iter().map(|save| save.reg);
    let counted = saved.filter(|&reg| Some(reg) != target.return_address());
    counted.map(|reg| if is_half(reg) { 0.5 } else { 1.0 }).sum()
}

/// For each block, whether every path to it passes `dominator`.
fn dominated(function: &impl Function, dominator: Block) -> Vec<bool> {
    let mut is_dominated = vec![true; function.block_count()];
    let mut pending = vec![function.entry()];
    while let Some(block) = pending.pop() {
        if block != dominator && std::mem::take(&mut is_dominated[block.0 as usize]) {
            pending.extend(function.successors(block));
        }
    }
    is_dominated
}
