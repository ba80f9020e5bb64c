//! What the allocator reads: a view of the client's own code as blocks, instructions and operands.

mod abi_op;
mod builder;
mod doubt;
mod effects;
mod names;
mod operand;
mod stack;
pub(crate) mod validate;

pub use abi_op::AbiOp;
pub use builder::{Builder, InstBuilder};
pub use effects::{HomeAccess, Safepoint};
pub(crate) use names::{Implied, implies_entry};
pub use operand::{Access, Constraint, Operand};
pub use stack::{ClientSlot, Transfer};

use crate::{Block, Class, Convention, Inst, Value};

/// A function to allocate. Implement it over your own IR, or use a [`Builder`].
///
/// Values may be in SSA form with block parameters, or assigned many times, or assigned on some paths
/// only. Blocks come in any order; critical edges, irreducible loops and unreachable blocks are fine.
/// Blocks, instructions and values are each numbered from zero, and an instruction or value number may
/// go unused.
pub trait Function {
    /// The number of blocks.
    fn block_count(&self) -> usize;

    /// One more than the highest instruction number.
    fn inst_count(&self) -> usize;

    /// One more than the highest value number.
    fn value_count(&self) -> usize;

    /// Where the function starts. It has no parameters: arguments are defs of an instruction.
    fn entry(&self) -> Block {
        Block(0)
    }

    /// The block's instructions in order. The last, and no other, is a terminator.
    fn insts(&self, block: Block) -> impl Iterator<Item = Inst>;

    /// Where the block's terminator may go. A block may be listed twice.
    fn successors(&self, block: Block) -> impl Iterator<Item = Block>;

    /// Whether code may stand on the edge to the block's `successor`th successor. None can on a computed goto,
    /// a jump table that branches share, or the way to a landing pad. Such an edge gets no edit and no epilogue.
    /// It may have arguments. If its target has another way in, a def of the terminator that is needed along it
    /// must name its register.
    fn can_split(&self, _block: Block, _successor: usize) -> bool {
        true
    }

    /// Registers that are destroyed on the way to the block's `successor`th successor, and on no other edge, as for
    /// a handler that gets no register. It takes the forms of [`clobbers`](Self::clobbers). They are destroyed before
    /// the edge's edits run, and only a def [on that successor](Operand::on_successor) may arrive in one.
    fn edge_clobbers(&self, _block: Block, _successor: usize) -> impl AsRef<[u64]> {
        [0; 0]
    }

    /// The values that the block defines on entry.
    fn params(&self, _block: Block) -> impl Iterator<Item = Value> {
        core::iter::empty()
    }

    /// What the block passes to the parameters of its `successor`th successor, once the terminator has run.
    fn args(&self, _block: Block, _successor: usize) -> impl Iterator<Item = Value> {
        core::iter::empty()
    }

    /// What the instruction reads and writes. An operand is known by its position here.
    fn operands(&self, inst: Inst) -> impl Iterator<Item = Operand>;

    /// Whether the instruction ends its block: a branch, a return or a trap.
    fn is_terminator(&self, inst: Inst) -> bool;

    /// Whether the instruction only copies its one use to its one def, so that it may be deleted.
    /// Between types of different sizes it copies the low bits and leaves any others unknown.
    fn is_copy(&self, _inst: Inst) -> bool {
        false
    }

    /// Whether the instruction only receives the function's arguments. Its defs in named registers then write
    /// nothing, so an argument that arrives in a callee-saved register and is only read needs no save.
    fn is_entry(&self, _inst: Inst) -> bool {
        false
    }

    /// The callee's convention, if the instruction is a call. It destroys what that convention allows.
    fn call(&self, _inst: Inst) -> Option<Convention> {
        None
    }

    /// Whether control may come back to just after the instruction from any later call, as it does after `setjmp`.
    /// A value that is live there and has not been written since then has what it had. One that has been written
    /// has that or any later contents, as in C.
    fn returns_twice(&self, _inst: Inst) -> bool {
        false
    }

    /// Further registers that the instruction destroys: a [`RegSet`](crate::RegSet), such as
    /// `x86::RegSet::from([r::RAX, r::RDX])` or `MACHINE.members(class)`, or its words.
    /// Only early uses, and defs that name their register, may lie in what an instruction destroys.
    fn clobbers(&self, _inst: Inst) -> impl AsRef<[u64]> {
        [0; 0]
    }

    /// How often the block runs, where the entry block runs once. By default each loop counts eightfold.
    fn frequency(&self, _block: Block) -> Option<f32> {
        None
    }

    /// For a constant, the class in which the client can make it again at any point. A constant is never
    /// spilled, and needs no def; any def that it has must produce that same constant.
    fn constant(&self, _value: Value) -> Option<Class> {
        None
    }

    /// For a [constant](Self::constant), its bits if they are known. Where a register of the description's
    /// `[constants]` holds them, a whole, untied use whose class has that register, or that names it, reads it.
    fn constant_bits(&self, _value: Value) -> Option<i64> {
        None
    }

    /// The client slot whose address the value is. Such a value is a [constant](Self::constant), of its type's
    /// default class unless that method gives another, and is made only where the slot exists.
    fn address(&self, _value: Value) -> Option<u32> {
        None
    }

    /// The client slot that holds the value when the function starts, such as a guest register's field.
    ///
    /// The value is loaded only when needed, waits there and in no other slot, and is stored only if it has
    /// changed. It may be written like any other value. It is no constant, and the slot serves no other value.
    /// The home is sure to be up to date only where [`home_access`](Self::home_access) asks for that.
    fn home(&self, _value: Value) -> Option<u32> {
        None
    }

    /// Whether the instruction reads or writes the [homes](Self::home). A return that leaves its results there
    /// reads them.
    fn home_access(&self, _inst: Inst) -> HomeAccess {
        HomeAccess::None
    }

    /// Whether the value points to an object that a collector may move. A reference is no constant.
    fn is_reference(&self, _value: Value) -> bool {
        false
    }

    /// For a pointer into an object, the [reference](Self::is_reference) that names the object wherever the pointer
    /// is live. The pointer keeps that base alive, and a [stack map](crate::Allocation::stack_map) lists it right
    /// after a root of the base. It is no constant, no reference and no base itself.
    fn derived_from(&self, _value: Value) -> Option<Value> {
        None
    }

    /// Whether a collector may run during the instruction: after it has read its early uses, and before it
    /// reads its late ones or writes its defs. The collector must update each place in the instruction's
    /// [stack map](crate::Allocation::stack_map). No other copy of a reference is read afterwards.
    fn safepoint(&self, _inst: Inst) -> Option<Safepoint> {
        None
    }

    /// The instruction's name in the text form and in pictures.
    fn inst_name(&self, _inst: Inst) -> &str {
        "op"
    }

    /// The value's name in the text form and in pictures, if it has one beside its number.
    fn value_name(&self, _value: Value) -> Option<&str> {
        None
    }
}

/// The blocks in the order of a listing: the entry, if it exists, then the rest by number.
pub(crate) fn blocks(function: &impl Function) -> impl Iterator<Item = Block> {
    let entry = function.entry();
    let all = 0..function.block_count() as u32;
    let first = all.contains(&entry.0).then_some(entry);
    first.into_iter().chain(all.map(Block).filter(move |&block| block != entry))
}

/// Every instruction, in the order of [`blocks`].
pub(crate) fn insts(function: &impl Function) -> impl Iterator<Item = Inst> {
    blocks(function).flat_map(|block| function.insts(block))
}

/// The arguments on all of a block's edges.
pub(crate) fn all_args(function: &impl Function, block: Block) -> impl Iterator<Item = Value> {
    function.successors(block).enumerate().flat_map(move |(edge, _)| function.args(block, edge))
}

/// An instruction's [clobbers](Function::clobbers) as a set.
#[inline]
pub(crate) fn clobbers<const W: usize>(function: &impl Function, inst: Inst) -> crate::RegSet<W> {
    set_of_words(function.clobbers(inst).as_ref())
}

/// An edge's [clobbers](Function::edge_clobbers) as a set.
#[inline]
pub(crate) fn edge_clobbers<const W: usize>(
    function: &impl Function,
    block: Block,
    edge: usize,
) -> crate::RegSet<W> {
    set_of_words(function.edge_clobbers(block, edge).as_ref())
}

#[inline]
pub(crate) fn set_of_words<const W: usize>(words: &[u64]) -> crate::RegSet<W> {
    crate::RegSet::from_words(core::array::from_fn(|word| words.get(word).copied().unwrap_or(0)))
}
