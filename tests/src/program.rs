//! A function as plain lists, as a client might keep one, which tests can make, damage and reduce.

use std::collections::{BTreeMap, BTreeSet};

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
    pub homes: BTreeMap<u32, u32>,
    pub references: BTreeSet<u32>,
}

#[derive(Clone, Debug, Default)]
pub struct BlockData {
    pub params: Vec<Value>,
    pub insts: Vec<Inst>,
    pub edges: Vec<(Block, Vec<Value>)>,
    /// Positions in `edges`.
    pub unsplittable: BTreeSet<usize>,
    pub frequency: Option<f32>,
}

#[derive(Clone, Debug, Default)]
pub struct InstData {
    pub operands: Vec<Operand>,
    pub clobbers: Vec<u64>,
    pub call: Option<Convention>,
    pub is_copy: bool,
    pub is_terminator: bool,
    pub is_entry: bool,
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
            frequency: function.frequency(block),
        };
        let inst = |inst| InstData {
            operands: function.operands(inst).collect(),
            clobbers: function.clobbers(inst).as_ref().into(),
            call: function.call(inst),
            is_copy: function.is_copy(inst),
            is_terminator: function.is_terminator(inst),
            is_entry: function.is_entry(inst),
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
            homes: values().filter_map(|it| Some((it.index, function.home(it)?))).collect(),
            references: values().filter(|&it| function.is_reference(it)).map(|it| it.index).collect(),
        }
    }

    pub fn push(&mut self, block: usize, inst: InstData) {
        self.blocks[block].insts.push(Inst(self.insts.len() as u32));
        self.insts.push(inst);
    }

    /// The values that its blocks mention, in order of their numbers.
    pub fn mentioned(&self) -> Vec<Value> {
        let mut values = BTreeSet::new();
        for block in &self.blocks {
            let operands = block.insts.iter().flat_map(|inst| &self.insts[inst.0 as usize].operands);
            values.extend(operands.filter_map(|operand| operand.value));
            values.extend(block.params.iter().chain(block.edges.iter().flat_map(|edge| &edge.1)));
        }
        values.into_iter().collect()
    }

    /// Takes away whatever can go while `fails` still holds.
    pub fn reduce(mut self, mut fails: impl FnMut(&Program) -> bool) -> Program {
        let mut next = 0;
        let mut changed = false;
        loop {
            match self.smaller(next) {
                Some(smaller) if fails(&smaller) => (self, changed) = (smaller, true),
                Some(_) => next += 1,
                None if changed => (next, changed) = (0, false),
                None => return self,
            }
        }
    }

    /// The `n`th program that is one step smaller.
    fn smaller(&self, mut n: usize) -> Option<Program> {
        let mut is_next = |count: usize| {
            let chosen = (n < count).then_some(n);
            n = n.wrapping_sub(count);
            chosen
        };
        let mut smaller = self.clone();
        for (index, block) in self.blocks.iter().enumerate() {
            let is_target =
                self.blocks.iter().flat_map(|it| &it.edges).any(|edge| edge.0.0 as usize == index);
            if is_next(usize::from(!is_target && self.entry as usize != index)).is_some() {
                smaller.blocks.remove(index);
                let targets =
                    smaller.blocks.iter_mut().flat_map(|it| &mut it.edges).map(|edge| &mut edge.0.0);
                targets.chain([&mut smaller.entry]).for_each(|to| *to -= u32::from(*to as usize > index));
            } else if let Some(edge) = is_next(block.edges.len()) {
                smaller.blocks[index].edges.remove(edge);
                let others = block.unsplittable.iter().filter(|&&other| other != edge);
                smaller.blocks[index].unsplittable =
                    others.map(|&other| other - usize::from(other > edge)).collect();
            } else if is_next(usize::from(!block.unsplittable.is_empty())).is_some() {
                smaller.blocks[index].unsplittable.pop_first();
            } else if let Some(position) = is_next(block.insts.len().saturating_sub(1)) {
                smaller.blocks[index].insts.remove(position);
            } else if let Some(param) = is_next(block.params.len()) {
                smaller.blocks[index].params.remove(param);
                let edges = smaller.blocks.iter_mut().flat_map(|block| &mut block.edges);
                edges.filter(|edge| edge.0.0 as usize == index).for_each(|edge| _ = edge.1.remove(param));
            } else {
                continue;
            }
            return Some(smaller);
        }
        for inst in self.blocks.iter().flat_map(|block| &block.insts) {
            let inst = &mut smaller.insts[inst.0 as usize];
            let refers = |it: &Operand| {
                it.commuting_partner().is_some()
                    || it.wished_tie().is_some()
                    || matches!(it.constraint, regdefs::Constraint::Tied(_))
            };
            let removable = if inst.is_copy { 0 } else { inst.operands.len() };
            if let Some(operand) = is_next(if inst.operands.iter().any(refers) { 0 } else { removable }) {
                inst.operands.remove(operand);
            } else if is_next(usize::from(inst.call.is_some())).is_some() {
                inst.call = None;
            } else if is_next(usize::from(!inst.clobbers.is_empty())).is_some() {
                inst.clobbers.clear();
            } else if is_next(usize::from(inst.home_access != HomeAccess::None)).is_some() {
                inst.home_access = HomeAccess::None;
            } else if is_next(usize::from(inst.safepoint.is_some())).is_some() {
                inst.safepoint = None;
            } else {
                continue;
            }
            return Some(smaller);
        }
        None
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

    fn params(&self, block: Block) -> impl Iterator<Item = Value> {
        self.blocks[block.0 as usize].params.iter().copied()
    }

    fn args(&self, block: Block, successor: usize) -> impl Iterator<Item = Value> {
        self.blocks[block.0 as usize].edges[successor].1.iter().copied()
    }

    fn operands(&self, inst: Inst) -> impl Iterator<Item = Operand> {
        self.insts[inst.0 as usize].operands.iter().copied()
    }

    fn is_terminator(&self, inst: Inst) -> bool {
        self.insts[inst.0 as usize].is_terminator
    }

    fn is_copy(&self, inst: Inst) -> bool {
        self.insts[inst.0 as usize].is_copy
    }

    fn is_entry(&self, inst: Inst) -> bool {
        self.insts[inst.0 as usize].is_entry
    }

    fn home_access(&self, inst: Inst) -> HomeAccess {
        self.insts[inst.0 as usize].home_access
    }

    fn safepoint(&self, inst: Inst) -> Option<Safepoint> {
        self.insts[inst.0 as usize].safepoint
    }

    fn call(&self, inst: Inst) -> Option<Convention> {
        self.insts[inst.0 as usize].call
    }

    fn clobbers(&self, inst: Inst) -> impl AsRef<[u64]> {
        &self.insts[inst.0 as usize].clobbers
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

    fn home(&self, value: Value) -> Option<u32> {
        self.homes.get(&value.index).copied()
    }

    fn is_reference(&self, value: Value) -> bool {
        self.references.contains(&value.index)
    }
}
