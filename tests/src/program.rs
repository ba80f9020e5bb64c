//! A function as plain lists, as a client might keep one, which tests can make, damage and reduce.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Index, IndexMut};

use regdefs::{Block, Class, Convention, Function, HomeAccess, Inst, Operand, Safepoint, Type, Value};

#[derive(Clone, Debug, Default)]
pub struct Program {
    pub entry: u32,
    pub blocks: Vec<BlockData>,
    pub insts: Vec<InstData>,
    /// Per value, its class if it is a constant.
    pub constants: Vec<Option<Class>>,
    /// These go by the numbers of values.
    pub constant_bits: BTreeMap<u32, i64>,
    pub addresses: BTreeMap<u32, u32>,
    pub homes: BTreeMap<u32, u32>,
    pub references: BTreeSet<u32>,
    /// The base of each derived pointer.
    pub bases: BTreeMap<u32, Value>,
}

#[derive(Clone, Debug, Default)]
pub struct BlockData {
    pub params: Vec<Value>,
    pub insts: Vec<Inst>,
    pub edges: Vec<(Block, Vec<Value>)>,
    /// Positions in `edges`.
    pub unsplittable: BTreeSet<usize>,
    /// By position in `edges`.
    pub edge_clobbers: BTreeMap<usize, Vec<u64>>,
    pub frequency: Option<f32>,
}

#[derive(Clone, Debug, Default)]
pub struct InstData {
    /// If it is empty, the instruction goes by what it does.
    pub name: String,
    pub operands: Vec<Operand>,
    pub clobbers: Vec<u64>,
    pub call: Option<Convention>,
    pub is_copy: bool,
    pub is_terminator: bool,
    pub is_entry: bool,
    pub returns_twice: bool,
    pub home_access: HomeAccess,
    pub safepoint: Option<Safepoint>,
}

impl InstData {
    pub fn new(operands: impl IntoIterator<Item = Operand>) -> Self {
        Self { operands: operands.into_iter().collect(), ..Self::default() }
    }
}

impl Program {
    pub fn of(function: &impl Function) -> Self {
        let block = |block| BlockData {
            params: function.params(block).collect(),
            insts: function.insts(block).collect(),
            edges: function
                .successors(block)
                .enumerate()
                .map(|(edge, to)| (to, function.args(block, edge).collect()))
                .collect(),
            unsplittable: (0..function.successors(block).count())
                .filter(|&edge| !function.can_split(block, edge))
                .collect(),
            edge_clobbers: (0..function.successors(block).count())
                .map(|edge| (edge, function.edge_clobbers(block, edge).as_ref().to_vec()))
                .filter(|(_, words)| !words.is_empty())
                .collect(),
            frequency: function.frequency(block),
        };
        let inst = |inst| InstData {
            name: function.inst_name(inst).into(),
            operands: function.operands(inst).collect(),
            clobbers: function.clobbers(inst).as_ref().into(),
            call: function.call(inst),
            is_copy: function.is_copy(inst),
            is_terminator: function.is_terminator(inst),
            is_entry: function.is_entry(inst),
            returns_twice: function.returns_twice(inst),
            home_access: function.home_access(inst),
            safepoint: function.safepoint(inst),
        };
        let values =
            || (0..function.value_count() as u32).map(|index| Value::new(index, Type::from_index(0)));
        Self {
            entry: function.entry().0,
            blocks: (0..function.block_count() as u32).map(Block).map(block).collect(),
            insts: (0..function.inst_count() as u32).map(Inst).map(inst).collect(),
            constants: values().map(|it| function.constant(it)).collect(),
            constant_bits: values().filter_map(|it| Some((it.index, function.constant_bits(it)?))).collect(),
            addresses: values().filter_map(|it| Some((it.index, function.address(it)?))).collect(),
            bases: values().filter_map(|it| Some((it.index, function.derived_from(it)?))).collect(),
            homes: values().filter_map(|it| Some((it.index, function.home(it)?))).collect(),
            references: values().filter(|&it| function.is_reference(it)).map(|it| it.index).collect(),
        }
    }

    pub fn push(&mut self, block: usize, inst: InstData) {
        self.blocks[block].insts.push(Inst(self.insts.len() as u32));
        self.insts.push(inst);
    }

    /// The values that its blocks mention and their bases, in order of their numbers.
    pub fn mentioned(&self) -> Vec<Value> {
        let mut values = BTreeSet::new();
        for block in &self.blocks {
            let operands = block.insts.iter().flat_map(|inst| &self[*inst].operands);
            values.extend(operands.filter_map(|operand| operand.value));
            values.extend(block.params.iter().chain(block.edges.iter().flat_map(|edge| &edge.1)));
        }
        let bases = Vec::from_iter(values.iter().filter_map(|&value| self.derived_from(value)));
        values.extend(bases);
        values.into_iter().collect()
    }

    /// Whether it is a constant of either kind.
    pub fn is_constant(&self, value: Value) -> bool {
        self.constant(value).is_some() || self.address(value).is_some()
    }

    /// Whether it is a reference, or derived from one.
    pub fn is_moved(&self, value: Value) -> bool {
        self.is_reference(value) || self.derived_from(value).is_some()
    }

    /// The instructions that are in its blocks.
    pub fn listed(&self) -> impl Iterator<Item = Inst> {
        self.blocks.iter().flat_map(|block| &block.insts).copied()
    }
}

impl Index<Inst> for Program {
    type Output = InstData;

    fn index(&self, inst: Inst) -> &InstData {
        &self.insts[inst.0 as usize]
    }
}

impl IndexMut<Inst> for Program {
    fn index_mut(&mut self, inst: Inst) -> &mut InstData {
        &mut self.insts[inst.0 as usize]
    }
}

impl Function for Program {
    fn block_count(&self) -> usize {
        self.blocks.len()
    }

    fn inst_count(&self) -> usize {
        self.insts.len()
    }

    fn value_count(&self) -> usize {
        self.constants.len()
    }

    fn entry(&self) -> Block {
        Block(self.entry)
    }

    fn insts(&self, block: Block) -> impl Iterator<Item = Inst> {
        self.blocks[block.0 as usize].insts.iter().copied()
    }

    fn successors(&self, block: Block) -> impl Iterator<Item = Block> {
        self.blocks[block.0 as usize].edges.iter().map(|edge| edge.0)
    }

    fn can_split(&self, block: Block, successor: usize) -> bool {
        !self.blocks[block.0 as usize].unsplittable.contains(&successor)
    }

    fn edge_clobbers(&self, block: Block, successor: usize) -> impl AsRef<[u64]> {
        self.blocks[block.0 as usize].edge_clobbers.get(&successor).map_or(&[][..], Vec::as_slice)
    }

    fn params(&self, block: Block) -> impl Iterator<Item = Value> {
        self.blocks[block.0 as usize].params.iter().copied()
    }

    fn args(&self, block: Block, successor: usize) -> impl Iterator<Item = Value> {
        self.blocks[block.0 as usize].edges[successor].1.iter().copied()
    }

    fn operands(&self, inst: Inst) -> impl Iterator<Item = Operand> {
        self[inst].operands.iter().copied()
    }

    fn is_terminator(&self, inst: Inst) -> bool {
        self[inst].is_terminator
    }

    fn is_copy(&self, inst: Inst) -> bool {
        self[inst].is_copy
    }

    fn is_entry(&self, inst: Inst) -> bool {
        self[inst].is_entry
    }

    fn returns_twice(&self, inst: Inst) -> bool {
        self[inst].returns_twice
    }

    fn inst_name(&self, inst: Inst) -> &str {
        match &self[inst] {
            data if !data.name.is_empty() => &data.name,
            data if data.is_entry => "args",
            data if data.is_copy => "copy",
            data if data.call.is_some() => "call",
            _ => "op",
        }
    }

    fn home_access(&self, inst: Inst) -> HomeAccess {
        self[inst].home_access
    }

    fn safepoint(&self, inst: Inst) -> Option<Safepoint> {
        self[inst].safepoint
    }

    fn call(&self, inst: Inst) -> Option<Convention> {
        self[inst].call
    }

    fn clobbers(&self, inst: Inst) -> impl AsRef<[u64]> {
        &self[inst].clobbers
    }

    fn frequency(&self, block: Block) -> Option<f32> {
        self.blocks[block.0 as usize].frequency
    }

    fn constant(&self, value: Value) -> Option<Class> {
        self.constants[value.index as usize]
    }

    fn constant_bits(&self, value: Value) -> Option<i64> {
        self.constant_bits.get(&value.index).copied()
    }

    fn address(&self, value: Value) -> Option<u32> {
        self.addresses.get(&value.index).copied()
    }

    fn home(&self, value: Value) -> Option<u32> {
        self.homes.get(&value.index).copied()
    }

    fn derived_from(&self, value: Value) -> Option<Value> {
        self.bases.get(&value.index).copied()
    }

    fn is_reference(&self, value: Value) -> bool {
        self.references.contains(&value.index)
    }
}
