//! A regalloc2 function as plain lists, and the two checkers that judge its allocations.

use regalloc2::checker::Checker;
use regalloc2::{
    Block, Function, Inst, InstRange, MachineEnv, Operand, Output, PReg, PRegSet, RegClass, VReg,
};

#[derive(Clone, Debug, Default)]
pub struct Func {
    pub blocks: Vec<BlockData>,
    pub insts: Vec<(Vec<Operand>, PRegSet)>,
    pub labels: Vec<(VReg, Inst, Inst, u32)>,
    pub named_by_last_slot: bool,
    /// Per instruction, the number of successors if it ends a block.
    ends: Vec<Option<usize>>,
    vreg_count: usize,
}

#[derive(Clone, Debug)]
pub struct BlockData {
    insts: InstRange,
    params: Vec<VReg>,
    succs: Vec<Block>,
    args: Vec<Vec<VReg>>,
    preds: Vec<Block>,
}

impl Func {
    pub fn inst(&mut self, operands: &[Operand], clobbers: PRegSet) {
        let vregs = operands.iter().filter(|it| it.as_fixed_nonallocatable().is_none()).map(|it| it.vreg());
        self.vreg_count = vregs.fold(self.vreg_count, |count, vreg| count.max(vreg.vreg() + 1));
        self.insts.push((operands.into(), clobbers));
        self.ends.push(None);
    }

    /// Makes a block of the instructions since the last one, and a terminator with no operands.
    pub fn end(&mut self, params: &[VReg], edges: &[(usize, &[VReg])]) {
        self.inst(&[], PRegSet::empty());
        self.ends[self.insts.len() - 1] = Some(edges.len());
        self.vreg_count = params.iter().fold(self.vreg_count, |count, vreg| count.max(vreg.vreg() + 1));
        let first = self.blocks.last().map_or(Inst::new(0), |block| block.insts.last().next());
        let (succs, args) = edges.iter().map(|&(to, args)| (Block::new(to), args.into())).unzip();
        let insts = InstRange::new(first, Inst::new(self.insts.len()));
        self.blocks.push(BlockData { insts, params: params.into(), succs, args, preds: Vec::new() });
    }

    /// Gives the latest terminator these operands and clobbers.
    pub fn with(&mut self, operands: &[Operand], clobbers: PRegSet) {
        self.insts.pop();
        let end = self.ends.pop();
        self.inst(operands, clobbers);
        self.ends.pop();
        self.ends.extend(end);
    }

    /// Makes an instruction claim to be a branch to so many successors, or not a terminator.
    pub fn set_end(&mut self, inst: usize, successors: Option<usize>) {
        self.ends[inst] = successors;
    }

    pub fn finish(mut self) -> Self {
        for from in 0..self.blocks.len() {
            for to in self.blocks[from].succs.clone() {
                self.blocks[to.index()].preds.push(Block::new(from));
            }
        }
        self
    }

    /// One block.
    pub fn straight(insts: &[&[Operand]]) -> Self {
        let mut func = Self::default();
        insts.iter().for_each(|operands| func.inst(operands, PRegSet::empty()));
        func.end(&[], &[]);
        func
    }
}

/// The first `count` registers of each class, the last of them not preferred.
pub fn env(count: usize) -> MachineEnv {
    let by_class = |range: std::ops::Range<usize>| {
        [RegClass::Int, RegClass::Float, RegClass::Vector]
            .map(|class| range.clone().map(|at| PReg::new(at, class)).collect())
    };
    MachineEnv {
        preferred_regs_by_class: by_class(0..count - 1),
        non_preferred_regs_by_class: by_class(count - 1..count),
        scratch_by_class: [None; 3],
        fixed_stack_slots: Vec::new(),
    }
}

pub fn their_check(func: &impl Function, env: &MachineEnv, output: &Output) -> Result<(), String> {
    let mut checker = Checker::new(func, env);
    checker.prepare(output);
    checker.run().map_err(|faults| format!("regalloc2's checker: {faults:?}"))
}

pub fn both_check(func: &impl Function, env: &MachineEnv, output: &Output) -> Result<(), String> {
    regdefs::regalloc2::check(func, env, output).map_err(|fault| format!("our checker: {fault}"))?;
    their_check(func, env, output)
}

/// Has regalloc2's checker confirm each debug location, as one more use. A label is its vreg's number.
pub fn check_labels(func: &Func, env: &MachineEnv, output: &Output) -> Result<(), String> {
    let mut probed = func.clone();
    let mut allocs =
        Vec::from_iter((0..func.insts.len()).map(|inst| output.inst_allocs(Inst::new(inst)).to_vec()));
    for &(label, from, to, alloc) in &output.debug_locations {
        let &(vreg, start, end, _) = func.labels.iter().find(|it| it.3 == label).ok_or("an unknown label")?;
        for inst in
            (from.to_index()..to.to_index()).filter(|point| point % 2 == 0).map(|point| point as usize / 2)
        {
            if !(start.index()..end.index()).contains(&inst) {
                return Err(format!("label {label} is given at inst{inst}, outside its range"));
            }
            probed.insts[inst].0.push(Operand::any_use(vreg));
            allocs[inst].push(alloc);
        }
    }
    let offsets =
        allocs.iter().scan(0, |next, allocs| Some(std::mem::replace(next, *next + allocs.len() as u32)));
    let output = Output { inst_alloc_offsets: offsets.collect(), allocs: allocs.concat(), ..output.clone() };
    their_check(&probed, env, &output)
}

impl Function for Func {
    fn num_insts(&self) -> usize {
        self.insts.len()
    }

    fn num_blocks(&self) -> usize {
        self.blocks.len()
    }

    fn entry_block(&self) -> Block {
        Block::new(0)
    }

    fn block_insns(&self, block: Block) -> InstRange {
        self.blocks[block.index()].insts
    }

    fn block_succs(&self, block: Block) -> &[Block] {
        &self.blocks[block.index()].succs
    }

    fn block_preds(&self, block: Block) -> &[Block] {
        &self.blocks[block.index()].preds
    }

    fn block_params(&self, block: Block) -> &[VReg] {
        &self.blocks[block.index()].params
    }

    fn is_ret(&self, inst: Inst) -> bool {
        self.ends[inst.index()] == Some(0)
    }

    fn is_branch(&self, inst: Inst) -> bool {
        self.ends[inst.index()] > Some(0)
    }

    fn branch_blockparams(&self, block: Block, _: Inst, successor: usize) -> &[VReg] {
        &self.blocks[block.index()].args[successor]
    }

    fn inst_operands(&self, inst: Inst) -> &[Operand] {
        &self.insts[inst.index()].0
    }

    fn inst_clobbers(&self, inst: Inst) -> PRegSet {
        self.insts[inst.index()].1
    }

    fn num_vregs(&self) -> usize {
        self.vreg_count
    }

    fn debug_value_labels(&self) -> &[(VReg, Inst, Inst, u32)] {
        &self.labels
    }

    fn spillslot_size(&self, class: RegClass) -> usize {
        1 << class as usize
    }

    fn multi_spillslot_named_by_last_slot(&self) -> bool {
        self.named_by_last_slot
    }
}
