//! Writes functions as a corpus file, in the format of `tests/data/corpus/README.md`.

use anyhow::{Context, Result};
use regalloc2::serialize::SerializableFunction;
use regalloc2::{Block, Function, Inst, InstRange, MachineEnv, Operand, PRegSet, RegClass, VReg};
use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use std::path::Path;

pub fn save(path: &Path, functions: &[SerializableFunction]) -> Result<()> {
    let bytes = compress_to_vec(postcard::to_allocvec(functions)?.as_slice(), CompressionLevel::Fastest);
    std::fs::write(path, bytes).with_context(|| format!("cannot write {}", path.display()))
}

pub fn copy(function: &dyn Function, env: &MachineEnv) -> SerializableFunction {
    SerializableFunction::new(&Guarded { function, env }, env.clone())
}

/// Gives a `dyn Function` the size that generic code needs. It also answers for the slot size of a class that
/// has no registers, which copying asks for and Cranelift panics at.
pub struct Guarded<'a> {
    pub function: &'a dyn Function,
    pub env: &'a MachineEnv,
}

macro_rules! forward {
    ($($name:ident($($arg:ident: $type:ty),*) -> $result:ty;)*) => {
        $(fn $name(&self, $($arg: $type),*) -> $result { self.function.$name($($arg),*) })*
    };
}

impl Function for Guarded<'_> {
    fn spillslot_size(&self, class: RegClass) -> usize {
        let unused = self.env.preferred_regs_by_class[class as usize] == PRegSet::empty();
        if unused { 0 } else { self.function.spillslot_size(class) }
    }

    forward! {
        num_insts() -> usize;
        num_blocks() -> usize;
        num_vregs() -> usize;
        entry_block() -> Block;
        block_insns(block: Block) -> InstRange;
        block_succs(block: Block) -> &[Block];
        block_preds(block: Block) -> &[Block];
        block_params(block: Block) -> &[VReg];
        is_block_cold(block: Block) -> bool;
        is_ret(inst: Inst) -> bool;
        is_branch(inst: Inst) -> bool;
        branch_blockparams(block: Block, inst: Inst, successor: usize) -> &[VReg];
        inst_operands(inst: Inst) -> &[Operand];
        inst_clobbers(inst: Inst) -> PRegSet;
        debug_value_labels() -> &[(VReg, Inst, Inst, u32)];
        multi_spillslot_named_by_last_slot() -> bool;
        allow_multiple_vreg_defs() -> bool;
    }
}
