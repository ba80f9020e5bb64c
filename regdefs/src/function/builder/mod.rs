//! A ready-made [`Function`], for clients with no IR of their own.

mod function;
mod inst;

use alloc::{collections::BTreeMap, string::String, vec::Vec};
use core::ops::Range;

pub use self::inst::InstBuilder;
#[cfg(doc)]
use super::Function;
use super::Implied;
use crate::{
    AbiOp, Block, Class, ClientSlot, Convention, HomeAccess, Inst, Operand, Safepoint, Transfer, Type, Value,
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
    /// By value, as far as the last that has any.
    marks: Vec<Marks>,
    operands: Vec<Operand>,
    clobbers: Vec<u64>,
    edges: Vec<EdgeData>,
    lists: Vec<Value>,
    value_names: BTreeMap<u32, String>,
    inst_names: String,
    client_slots: Vec<ClientSlot>,
    /// In the order of their instructions' numbers.
    abi_ops: Vec<(Inst, AbiOp)>,
    transfers: Vec<(Inst, Transfer)>,
}

/// What few functions say of a value.
#[derive(Clone, Debug, Default)]
struct Marks {
    bits: Option<i64>,
    address: Option<u32>,
    home: Option<u32>,
    is_reference: bool,
    base: Option<Value>,
}

#[derive(Clone, Debug)]
struct EdgeData {
    to: Block,
    /// In `lists`.
    args: Range<u32>,
    clobbers: Range<u32>,
    can_split: bool,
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
    returns_twice: bool,
    home_access: HomeAccess,
    safepoint: Option<Safepoint>,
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
            marks: Vec::new(),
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

    /// Starts again as [`new`](Self::new) does, but keeps the memory, so that the next function needs no heap
    /// unless it is larger or names its values.
    pub fn clear(&mut self) {
        // Naming every field makes the compiler point here when one is added.
        let Self {
            entry,
            current,
            blocks,
            insts,
            constants,
            marks,
            operands,
            clobbers,
            edges,
            lists,
            value_names,
            inst_names,
            client_slots,
            abi_ops,
            transfers,
        } = self;
        *entry = Block(0);
        *current = Block(0);
        blocks.clear();
        blocks.push(BlockData::default());
        insts.clear();
        constants.clear();
        marks.clear();
        operands.clear();
        clobbers.clear();
        edges.clear();
        lists.clear();
        value_names.clear();
        inst_names.clear();
        client_slots.clear();
        abi_ops.clear();
        transfers.clear();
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

    /// Gives a constant's [bits](Function::constant_bits).
    pub fn set_constant_bits(&mut self, value: Value, bits: i64) {
        self.mark(value, |marks| marks.bits = Some(bits));
    }

    /// Marks a value as the [address](Function::address) of the client slot of this number.
    pub fn set_address(&mut self, value: Value, slot: u32) {
        self.mark(value, |marks| marks.address = Some(slot));
    }

    /// Gives a value a [home](Function::home) in the client slot of this number.
    pub fn set_home(&mut self, value: Value, slot: u32) {
        self.mark(value, |marks| marks.home = Some(slot));
    }

    /// Marks a value as a [reference](Function::is_reference).
    pub fn set_reference(&mut self, value: Value) {
        self.mark(value, |marks| marks.is_reference = true);
    }

    /// Marks a value as a pointer that is [derived from](Function::derived_from) this reference.
    pub fn set_derived(&mut self, value: Value, base: Value) {
        self.mark(value, |marks| marks.base = Some(base));
    }

    fn mark(&mut self, value: Value, change: impl FnOnce(&mut Marks)) {
        let index = value.index as usize;
        if index < self.constants.len() {
            self.marks.resize_with(self.marks.len().max(index + 1), Marks::default);
            change(&mut self.marks[index]);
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

    /// Adds an instruction. As in the text form, four names mean something, in any case:
    ///
    /// | name | the instruction |
    /// |---|---|
    /// | `call` | Is a [call](InstBuilder::call), under the target's convention unless you give another. |
    /// | `copy` | Is a [copy](InstBuilder::copy). |
    /// | `ret` | [Ends its block](InstBuilder::terminator). |
    /// | `args` | Is the [entry](Function::is_entry), if it reads nothing and starts an entry block that has no predecessors. |
    #[inline]
    pub fn inst(&mut self, name: &str, operands: impl IntoIterator<Item = Operand>) -> InstBuilder<'_> {
        self.numbered_inst(self.insts.len() as u32, name, Implied::by(name), operands)
    }

    /// Adds an instruction whose name means nothing, like a quoted one in the text form.
    #[inline]
    pub fn quoted_inst(
        &mut self,
        name: &str,
        operands: impl IntoIterator<Item = Operand>,
    ) -> InstBuilder<'_> {
        self.numbered_inst(self.insts.len() as u32, name, None, operands)
    }

    /// Adds an instruction under a number that is not yet taken.
    #[inline]
    pub(crate) fn numbered_inst(
        &mut self,
        number: u32,
        name: &str,
        implied: Option<Implied>,
        operands: impl IntoIterator<Item = Operand>,
    ) -> InstBuilder<'_> {
        let inst = Inst(number);
        let name_start = self.inst_names.len() as u32;
        self.inst_names.push_str(name);
        let name = name_start..self.inst_names.len() as u32;
        let operands = append(&mut self.operands, operands);
        self.reserve_insts(number as usize + 1);
        self.insts[number as usize] = InstData {
            name,
            operands,
            call: (implied == Some(Implied::Call)).then_some(Convention::OWN),
            is_copy: implied == Some(Implied::Copy),
            is_terminator: implied == Some(Implied::Return),
            is_entry: (implied != Some(Implied::Entry)).then_some(false),
            ..InstData::default()
        };
        match self.current().last.replace(inst) {
            Some(previous) => self.insts[previous.0 as usize].next = Some(inst),
            None => self.current().first = Some(inst),
        }
        InstBuilder { builder: self, inst }
    }

    /// Says more of the latest instruction, such as the call that [`Calls::add_call_with`](crate::Calls::add_call_with)
    /// has just added.
    ///
    /// # Panics
    /// Unless it is the latest of all, and in the current block.
    pub fn amend(&mut self, inst: Inst) -> InstBuilder<'_> {
        let is_latest = inst.0 as usize + 1 == self.insts.len() && self.current().last == Some(inst);
        assert!(is_latest, "only the latest instruction can be amended");
        InstBuilder { builder: self, inst }
    }

    /// Adds a copy.
    pub fn copy(&mut self, to: Value, from: Value) -> Inst {
        self.inst("copy", [Operand::write(to), Operand::read(from)]).id()
    }

    /// Ends the current block with a jump.
    pub fn jump(&mut self, to: Block, args: impl IntoIterator<Item = Value>) -> Inst {
        self.inst("jump", []).to(to, args).id()
    }

    /// Ends the current block with a return.
    pub fn ret(&mut self, operands: impl IntoIterator<Item = Operand>) -> Inst {
        self.inst("ret", operands).id()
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
        let bases = self.marks.iter_mut().filter_map(|marks| marks.base.as_mut());
        in_operands
            .chain(&mut self.lists)
            .chain(bases)
            .for_each(|value| *value = values[value.index as usize]);
        let value_count = values.iter().fold(value_count, |count, value| count.max(value.index as usize + 1));
        self.constants = scattered(&self.constants, values.iter().map(|value| value.index), value_count);
        if !self.marks.is_empty() {
            self.marks = scattered(&self.marks, values.iter().map(|value| value.index), value_count);
        }

        let in_edges = self.edges.iter_mut().map(|edge| &mut edge.to);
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

    #[inline]
    fn edges(&self, block: Block) -> &[EdgeData] {
        part(&self.edges, &self.blocks[block.0 as usize].edges)
    }

    fn current(&mut self) -> &mut BlockData {
        &mut self.blocks[self.current.0 as usize]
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
