//! What a [`Builder`] answers as a [`Function`].

use alloc::string::String;

use super::{Builder, part};
use crate::function::implies_entry;
use crate::{Block, Class, Convention, Function, HomeAccess, Inst, Operand, Safepoint, Value};

impl Function for Builder {
    #[inline]
    fn block_count(&self) -> usize {
        self.blocks.len()
    }

    #[inline]
    fn inst_count(&self) -> usize {
        self.insts.len()
    }

    #[inline]
    fn value_count(&self) -> usize {
        self.constants.len()
    }

    #[inline]
    fn entry(&self) -> Block {
        self.entry
    }

    #[inline]
    fn insts(&self, block: Block) -> impl Iterator<Item = Inst> {
        core::iter::successors(self.blocks[block.0 as usize].first, |inst| self.insts[inst.0 as usize].next)
    }

    #[inline]
    fn successors(&self, block: Block) -> impl Iterator<Item = Block> {
        self.edges(block).iter().map(|edge| edge.to)
    }

    #[inline]
    fn can_split(&self, block: Block, successor: usize) -> bool {
        self.edges(block)[successor].can_split
    }

    #[inline]
    fn edge_clobbers(&self, block: Block, successor: usize) -> impl AsRef<[u64]> {
        part(&self.clobbers, &self.edges(block)[successor].clobbers)
    }

    #[inline]
    fn params(&self, block: Block) -> impl Iterator<Item = Value> {
        part(&self.lists, &self.blocks[block.0 as usize].params).iter().copied()
    }

    #[inline]
    fn args(&self, block: Block, successor: usize) -> impl Iterator<Item = Value> {
        part(&self.lists, &self.edges(block)[successor].args).iter().copied()
    }

    #[inline]
    fn operands(&self, inst: Inst) -> impl Iterator<Item = Operand> {
        part(&self.operands, &self.insts[inst.0 as usize].operands).iter().copied()
    }

    #[inline]
    fn is_terminator(&self, inst: Inst) -> bool {
        self.insts[inst.0 as usize].is_terminator
    }

    #[inline]
    fn is_copy(&self, inst: Inst) -> bool {
        self.insts[inst.0 as usize].is_copy
    }

    #[inline]
    fn is_entry(&self, inst: Inst) -> bool {
        let is_first = || self.blocks[self.entry.0 as usize].first == Some(inst);
        self.insts[inst.0 as usize].is_entry.unwrap_or_else(|| is_first() && implies_entry(self, inst))
    }

    #[inline]
    fn call(&self, inst: Inst) -> Option<Convention> {
        self.insts[inst.0 as usize].call
    }

    #[inline]
    fn returns_twice(&self, inst: Inst) -> bool {
        self.insts[inst.0 as usize].returns_twice
    }

    #[inline]
    fn clobbers(&self, inst: Inst) -> impl AsRef<[u64]> {
        part(&self.clobbers, &self.insts[inst.0 as usize].clobbers)
    }

    #[inline]
    fn frequency(&self, block: Block) -> Option<f32> {
        self.blocks[block.0 as usize].frequency
    }

    #[inline]
    fn constant(&self, value: Value) -> Option<Class> {
        *self.constants.get(value.index as usize)?
    }

    #[inline]
    fn constant_bits(&self, value: Value) -> Option<i64> {
        self.marks.get(value.index as usize)?.bits
    }

    #[inline]
    fn address(&self, value: Value) -> Option<u32> {
        self.marks.get(value.index as usize)?.address
    }

    #[inline]
    fn home(&self, value: Value) -> Option<u32> {
        self.marks.get(value.index as usize)?.home
    }

    #[inline]
    fn home_access(&self, inst: Inst) -> HomeAccess {
        self.insts[inst.0 as usize].home_access
    }

    #[inline]
    fn is_reference(&self, value: Value) -> bool {
        self.marks.get(value.index as usize).is_some_and(|marks| marks.is_reference)
    }

    #[inline]
    fn derived_from(&self, value: Value) -> Option<Value> {
        self.marks.get(value.index as usize)?.base
    }

    #[inline]
    fn safepoint(&self, inst: Inst) -> Option<Safepoint> {
        self.insts[inst.0 as usize].safepoint
    }

    fn inst_name(&self, inst: Inst) -> &str {
        let name = &self.insts[inst.0 as usize].name;
        &self.inst_names[name.start as usize..name.end as usize]
    }

    fn value_name(&self, value: Value) -> Option<&str> {
        self.value_names.get(&value.index).map(String::as_str)
    }
}
