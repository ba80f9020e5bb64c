//! A ready-made [`Function`], for clients with no IR of their own.

use alloc::{collections::BTreeMap, string::String, vec::Vec};
use core::ops::Range;

use crate::{
    AbiOp, Block, Class, ClientSlot, Convention, Function, Inst, Operand, Reg, Transfer, Type, Value,
};

/// Builds a function, and is that [`Function`].
///
/// It starts with the entry block, and adds instructions to the end of the current block. It checks
/// nothing: the allocator reports what is malformed. [`Calls`](crate::Calls) adds entries, calls and returns
/// from their signatures.
#[derive(Clone, Debug)]
pub struct Builder {
    entry: Block,
    current: Block,
    blocks: Vec<BlockData>,
    insts: Vec<InstData>,
    /// By value, its class if it is a constant.
    constants: Vec<Option<Class>>,
    operands: Vec<Operand>,
    clobbers: Vec<u64>,
    /// Each edge's target, and its arguments in `lists`.
    edges: Vec<(Block, Range<u32>)>,
    lists: Vec<Value>,
    value_names: BTreeMap<u32, String>,
    inst_names: String,
    client_slots: Vec<ClientSlot>,
    /// In the order of their instructions' numbers.
    abi_ops: Vec<(Inst, AbiOp)>,
    transfers: Vec<(Inst, Transfer)>,
}

#[derive(Clone, Debug, Default)]
struct BlockData {
    first: Option<Inst>,
    last: Option<Inst>,
    params: Range<u32>,
    edges: Range<u32>,
    frequency: Option<f32>,
}

#[derive(Clone, Debug, Default)]
struct InstData {
    next: Option<Inst>,
    name: Range<u32>,
    operands: Range<u32>,
    clobbers: Range<u32>,
    call: Option<Convention>,
    is_copy: bool,
    is_terminator: bool,
    /// `None` leaves it to the instruction's name.
    is_entry: Option<bool>,
}

impl Default for Builder {
    fn default() -> Self {
        Self::new()
    }
}

impl Builder {
    /// A function with an empty entry block, which is current.
    pub fn new() -> Self {
        Self {
            entry: Block(0),
            current: Block(0),
            blocks: alloc::vec![BlockData::default()],
            insts: Vec::new(),
            constants: Vec::new(),
            operands: Vec::new(),
            clobbers: Vec::new(),
            edges: Vec::new(),
            lists: Vec::new(),
            value_names: BTreeMap::new(),
            inst_names: String::new(),
            client_slots: Vec::new(),
            abi_ops: Vec::new(),
            transfers: Vec::new(),
        }
    }

    /// A new value.
    pub fn value(&mut self, ty: Type) -> Value {
        self.constants.push(None);
        Value::new(self.constants.len() as u32 - 1, ty)
    }

    /// Marks a value as a [constant](Function::constant) that the client can make in this class.
    pub fn set_constant(&mut self, value: Value, class: Class) {
        if let Some(constant) = self.constants.get_mut(value.index as usize) {
            *constant = Some(class);
        }
    }

    /// Names a value, for the text form and pictures.
    pub fn set_name(&mut self, value: Value, name: &str) {
        self.value_names.insert(value.index, name.into());
    }

    /// A new client slot, by its number. Number all of a function's slots this way, or none.
    pub fn client_slot(&mut self, slot: ClientSlot) -> u32 {
        append(&mut self.client_slots, [slot]).start
    }

    /// The client slots so far, by number.
    pub fn client_slots(&self) -> &[ClientSlot] {
        &self.client_slots
    }

    /// A new, empty block. The current block stays as it is.
    pub fn block(&mut self) -> Block {
        self.blocks.push(BlockData::default());
        Block(self.blocks.len() as u32 - 1)
    }

    /// Makes a block current.
    ///
    /// # Panics
    /// If this builder did not make the block.
    pub fn switch_to(&mut self, block: Block) {
        assert!((block.0 as usize) < self.blocks.len(), "{block} belongs to another builder");
        self.current = block;
    }

    /// Makes the current block the entry, in place of the first.
    pub fn set_entry(&mut self) {
        self.entry = self.current;
    }

    /// Sets the current block's parameters.
    pub fn set_params(&mut self, params: impl IntoIterator<Item = Value>) {
        self.current().params = append(&mut self.lists, params);
    }

    /// Sets the current block's [frequency](Function::frequency).
    pub fn set_frequency(&mut self, frequency: f32) {
        self.current().frequency = Some(frequency);
    }

    /// Adds an instruction. One named `args` is the [entry](Function::is_entry) if it reads nothing and starts
    /// an entry block that has no predecessors.
    pub fn inst(&mut self, name: &str, operands: impl IntoIterator<Item = Operand>) -> InstBuilder<'_> {
        self.numbered_inst(self.insts.len() as u32, name, operands)
    }

    /// Adds an instruction under a number that is not yet taken.
    pub(crate) fn numbered_inst(
        &mut self,
        number: u32,
        name: &str,
        operands: impl IntoIterator<Item = Operand>,
    ) -> InstBuilder<'_> {
        let inst = Inst(number);
        let name_start = self.inst_names.len() as u32;
        self.inst_names.push_str(name);
        let name = name_start..self.inst_names.len() as u32;
        let operands = append(&mut self.operands, operands);
        self.reserve_insts(number as usize + 1);
        self.insts[number as usize] = InstData { name, operands, ..InstData::default() };
        match self.current().last.replace(inst) {
            Some(previous) => self.insts[previous.0 as usize].next = Some(inst),
            None => self.current().first = Some(inst),
        }
        InstBuilder { builder: self, inst }
    }

    /// Adds a copy.
    pub fn copy(&mut self, to: Value, from: Value) -> Inst {
        self.inst("copy", [Operand::write(to), Operand::read(from)]).copy().id()
    }

    /// Ends the current block with a jump.
    pub fn jump(&mut self, to: Block, args: impl IntoIterator<Item = Value>) -> Inst {
        self.inst("jump", []).to(to, args).id()
    }

    /// Ends the current block with a return.
    pub fn ret(&mut self, operands: impl IntoIterator<Item = Operand>) -> Inst {
        self.inst("ret", operands).terminator().id()
    }

    /// What an instruction does, if [`Calls`](crate::Calls) made it.
    pub fn abi_op(&self, inst: Inst) -> Option<AbiOp> {
        let position = self.abi_ops.binary_search_by_key(&inst, |&(inst, _)| inst).ok()?;
        Some(self.abi_ops[position].1)
    }

    /// Each instruction that [`Calls`](crate::Calls) made.
    pub(crate) fn abi_ops(&self) -> &[(Inst, AbiOp)] {
        &self.abi_ops
    }

    pub(crate) fn transfers(&self) -> &[(Inst, Transfer)] {
        &self.transfers
    }

    pub(crate) fn abi_inst(&mut self, op: AbiOp, operands: &[Operand]) -> Inst {
        let inst = self.inst(op.name(), operands.iter().copied());
        let inst = match op {
            AbiOp::Entry { .. } => inst.entry().id(),
            AbiOp::Call { convention, popped_bytes: 0, .. } => inst.call(convention).id(),
            AbiOp::Call { convention, popped_bytes, .. } => {
                inst.call(convention).transfer(Transfer::Call { popped_bytes }).id()
            }
            AbiOp::TailCall { popped_bytes } => {
                inst.terminator().transfer(Transfer::TailCall { popped_bytes }).id()
            }
            AbiOp::Return => inst.terminator().id(),
            AbiOp::Copy => inst.copy().id(),
            _ => inst.id(),
        };
        self.abi_ops.push((inst, op));
        inst
    }

    /// Replaces each value and block, by number, before any value is named. There are at least so many values.
    pub(crate) fn renumber(&mut self, values: &[Value], blocks: &[u32], value_count: usize) {
        let in_operands = self.operands.iter_mut().filter_map(|operand| operand.value.as_mut());
        in_operands.chain(&mut self.lists).for_each(|value| *value = values[value.index as usize]);
        let value_count = values.iter().fold(value_count, |count, value| count.max(value.index as usize + 1));
        self.constants = scattered(&self.constants, values.iter().map(|value| value.index), value_count);

        let in_edges = self.edges.iter_mut().map(|edge| &mut edge.0);
        in_edges
            .chain([&mut self.entry, &mut self.current])
            .for_each(|block| block.0 = blocks[block.0 as usize]);
        self.blocks = scattered(&self.blocks, blocks.iter().copied(), blocks.len());
    }

    /// Leaves the instruction numbers below `count` unused, unless they are taken.
    pub(crate) fn reserve_insts(&mut self, count: usize) {
        self.insts.resize_with(self.insts.len().max(count), InstData::default);
    }

    pub(crate) fn successor_count(&self, block: Block) -> usize {
        self.blocks[block.0 as usize].edges.len()
    }

    fn current(&mut self) -> &mut BlockData {
        &mut self.blocks[self.current.0 as usize]
    }
}

/// Says more about the instruction that a [`Builder`] has just added.
#[derive(Debug)]
pub struct InstBuilder<'a> {
    builder: &'a mut Builder,
    inst: Inst,
}

impl InstBuilder<'_> {
    /// The instruction.
    pub fn id(self) -> Inst {
        self.inst
    }

    /// It is a [copy](Function::is_copy).
    pub fn copy(mut self) -> Self {
        self.data().is_copy = true;
        self
    }

    /// It only [receives the function's arguments](Function::is_entry).
    pub fn entry(self) -> Self {
        self.entry_if(true)
    }

    /// Whatever its name.
    pub(crate) fn entry_if(mut self, is_entry: bool) -> Self {
        self.data().is_entry = Some(is_entry);
        self
    }

    /// It is a call under this convention.
    pub fn call(mut self, convention: Convention) -> Self {
        self.data().call = Some(convention);
        self
    }

    /// It [destroys](Function::clobbers) this [`RegSet`](crate::RegSet), beside any given so far.
    pub fn clobbers(mut self, set: impl AsRef<[u64]>) -> Self {
        for (word, &bits) in set.as_ref().iter().enumerate() {
            self.add_clobbers(word, bits);
        }
        self
    }

    /// It [destroys](Function::clobbers) these registers or views, beside any given so far.
    pub fn clobbers_regs<K>(mut self, regs: impl IntoIterator<Item = Reg<K>>) -> Self {
        for reg in regs.into_iter().flat_map(Reg::registers) {
            self.add_clobbers(reg.index() / 64, 1 << (reg.index() % 64));
        }
        self
    }

    /// The instruction is the builder's latest, so its words are the last of the pool and can grow.
    fn add_clobbers(&mut self, word: usize, bits: u64) {
        let known = self.data().clobbers.len();
        let pool = &mut self.builder.clobbers;
        let start = pool.len() - known;
        pool.resize(start + known.max(word + 1), 0);
        pool[start + word] |= bits;
        self.data().clobbers = start as u32..pool.len() as u32;
    }

    /// It passes control on in this way, as [`Builder::frame_options`] will say.
    pub fn transfer(self, transfer: Transfer) -> Self {
        self.builder.transfers.push((self.inst, transfer));
        self
    }

    /// It ends its block.
    pub fn terminator(mut self) -> Self {
        self.data().is_terminator = true;
        self
    }

    /// It ends its block, and has this successor after those given so far.
    pub fn to(mut self, block: Block, args: impl IntoIterator<Item = Value>) -> Self {
        let is_first = !self.data().is_terminator || self.builder.current().edges.is_empty();
        let args = append(&mut self.builder.lists, args);
        let added = append(&mut self.builder.edges, [(block, args)]);
        let edges = &mut self.builder.current().edges;
        *edges = if is_first { added } else { edges.start..added.end };
        self.terminator()
    }

    fn data(&mut self) -> &mut InstData {
        &mut self.builder.insts[self.inst.0 as usize]
    }
}

fn append<T>(pool: &mut Vec<T>, items: impl IntoIterator<Item = T>) -> Range<u32> {
    let start = pool.len() as u32;
    pool.extend(items);
    start..pool.len() as u32
}

fn scattered<T: Clone + Default>(items: &[T], positions: impl Iterator<Item = u32>, len: usize) -> Vec<T> {
    let mut all = alloc::vec![T::default(); len];
    items.iter().zip(positions).for_each(|(item, at)| all[at as usize] = item.clone());
    all
}

#[inline]
fn part<'a, T>(pool: &'a [T], range: &Range<u32>) -> &'a [T] {
    &pool[range.start as usize..range.end as usize]
}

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
        part(&self.edges, &self.blocks[block.0 as usize].edges).iter().map(|edge| edge.0)
    }

    #[inline]
    fn params(&self, block: Block) -> impl Iterator<Item = Value> {
        part(&self.lists, &self.blocks[block.0 as usize].params).iter().copied()
    }

    #[inline]
    fn args(&self, block: Block, successor: usize) -> impl Iterator<Item = Value> {
        let (_, args) = &part(&self.edges, &self.blocks[block.0 as usize].edges)[successor];
        part(&self.lists, args).iter().copied()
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
        self.insts[inst.0 as usize].is_entry.unwrap_or_else(|| is_first() && super::implies_entry(self, inst))
    }

    #[inline]
    fn call(&self, inst: Inst) -> Option<Convention> {
        self.insts[inst.0 as usize].call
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

    fn inst_name(&self, inst: Inst) -> &str {
        let name = &self.insts[inst.0 as usize].name;
        &self.inst_names[name.start as usize..name.end as usize]
    }

    fn value_name(&self, value: Value) -> Option<&str> {
        self.value_names.get(&value.index).map(String::as_str)
    }
}
