//! Reorders blocks so that fewer values are live at once.
//!
//! A new order is only a guess, so the allocator has the last word: an order is proposed only if it has been
//! allocated and found cheaper.

mod dependences;
mod graph;

use alloc::{vec, vec::Vec};

use self::dependences::Dependences;
use crate::{
    Allocator, Block, Class, Convention, Edit, Error, Function, HomeAccess, Inst, Operand, Place, Safepoint,
    Target, Value,
};

/// What a memory access costs, in register moves.
const MEMORY_WEIGHT: f64 = 3.0;

impl Allocator {
    /// Proposes an order for each block that spills, and returns the function in that order. It spills less
    /// and costs less than the original, by block frequency, or else it is the original. This allocates the
    /// function up to three times.
    ///
    /// Each dependence `(earlier, later)` keeps two instructions in their order: give those through memory and
    /// other side effects. Pairs that span blocks are ignored. These hold without being given: those through
    /// values, homes, registers that are not allocatable, and client slots; the order of calls; the terminator's
    /// place; and that nothing passes a safepoint, or an instruction that takes a value from a given place and
    /// reads none, as one that receives arguments does. If any instruction returns twice, nothing passes that or a call.
    pub fn schedule<'a, const W: usize, F: Function>(
        &mut self,
        target: &Target<W>,
        function: &'a F,
        dependences: impl IntoIterator<Item = (Inst, Inst)>,
    ) -> Result<Scheduled<'a, F>, Error> {
        let original = self.costs(target, function)?;
        let mut dependences = Dependences::new(target, function, dependences.into_iter())?;
        let reorder = |(block, cost): (_, &Cost)| {
            if cost.spills > 0.0 { dependences.reorder(Block(block)) } else { Vec::new() }
        };
        let mut proposal = Scheduled { function, orders: (0..).zip(&original).map(reorder).collect() };

        // A block's order also affects its neighbours, so dropping the ones that did not gain needs a new run.
        let mut best = Vec::new();
        let mut lowest = Cost::total(&original);
        for _ in 0..2 {
            if proposal.orders.iter().all(Vec::is_empty) || proposal.orders == best {
                break;
            }
            let Ok(costs) = self.costs(target, &proposal) else { break };
            if Cost::total(&costs).beats(&lowest) {
                (best, lowest) = (proposal.orders.clone(), Cost::total(&costs));
            }
            let blocks = proposal.orders.iter_mut().zip(costs.iter().zip(&original));
            blocks.filter(|(_, (new, old))| !new.beats(old)).for_each(|(order, _)| order.clear());
        }
        Ok(Scheduled { function, orders: best })
    }

    /// Allocates the function, and gives the cost of each block.
    fn costs<const W: usize>(&mut self, target: &Target<W>, f: &impl Function) -> Result<Vec<Cost>, Error> {
        self.run(target, f)?;
        let allocation = self.allocation();
        let mut costs = vec![Cost::default(); f.block_count()];
        for (block, frequency) in self.frequencies() {
            let mut spills = 0;
            let mut moves = 0;
            for inst in f.insts(block) {
                spills += allocation.places(inst).iter().filter(|it| matches!(it, Place::Slot(_))).count();
                moves += usize::from(f.is_copy(inst) && !allocation.is_deleted(inst));
            }
            let around = f.insts(block).flat_map(|inst| [allocation.before(inst), allocation.after(inst)]);
            let edges = f.successors(block).enumerate().map(|(edge, _)| allocation.on_edge(block, edge));
            for edit in around.chain(edges).flatten() {
                match edit {
                    Edit::Load { .. } | Edit::Store { .. } => spills += 1,
                    Edit::Move { .. } | Edit::Remat { .. } => moves += 1,
                }
            }
            let [spills, moves] = [spills, moves].map(|count| f64::from(frequency) * count as f64);
            costs[block.0 as usize] = Cost { spills, moves };
        }
        Ok(costs)
    }
}

#[derive(Clone, Copy, Default)]
struct Cost {
    spills: f64,
    moves: f64,
}

impl Cost {
    fn total(all: &[Self]) -> Self {
        Self { spills: all.iter().map(|it| it.spills).sum(), moves: all.iter().map(|it| it.moves).sum() }
    }

    fn beats(&self, other: &Self) -> bool {
        self.spills < other.spills && MEMORY_WEIGHT * (other.spills - self.spills) > self.moves - other.moves
    }
}

/// A function with some blocks reordered. Allocate it, and emit each block in the order of its
/// [`insts`](Function::insts).
#[derive(Debug)]
pub struct Scheduled<'a, F> {
    function: &'a F,
    /// By block; empty if it keeps its own.
    orders: Vec<Vec<Inst>>,
}

impl<F> Scheduled<'_, F> {
    /// The block's new order, unless it keeps its own.
    pub fn order(&self, block: Block) -> Option<&[Inst]> {
        self.orders.get(block.0 as usize).map(Vec::as_slice).filter(|order| !order.is_empty())
    }
}

macro_rules! forward {
    ($($name:ident($($arg:ident: $ty:ty),*) -> $result:ty;)*) => {$(
        #[inline]
        fn $name(&self, $($arg: $ty),*) -> $result {
            self.function.$name($($arg),*)
        }
    )*};
}

// A method that is left to its default would silently drop what the client says.
#[deny(clippy::missing_trait_methods)]
impl<F: Function> Function for Scheduled<'_, F> {
    fn insts(&self, block: Block) -> impl Iterator<Item = Inst> {
        let new = self.order(block);
        let own = new.is_none().then(|| self.function.insts(block));
        new.into_iter().flatten().copied().chain(own.into_iter().flatten())
    }

    forward! {
        block_count() -> usize;
        inst_count() -> usize;
        value_count() -> usize;
        entry() -> Block;
        successors(block: Block) -> impl Iterator<Item = Block>;
        can_split(block: Block, successor: usize) -> bool;
        edge_clobbers(block: Block, successor: usize) -> impl AsRef<[u64]>;
        params(block: Block) -> impl Iterator<Item = Value>;
        args(block: Block, successor: usize) -> impl Iterator<Item = Value>;
        operands(inst: Inst) -> impl Iterator<Item = Operand>;
        is_terminator(inst: Inst) -> bool;
        is_copy(inst: Inst) -> bool;
        is_entry(inst: Inst) -> bool;
        call(inst: Inst) -> Option<Convention>;
        returns_twice(inst: Inst) -> bool;
        clobbers(inst: Inst) -> impl AsRef<[u64]>;
        frequency(block: Block) -> Option<f32>;
        constant(value: Value) -> Option<Class>;
        constant_bits(value: Value) -> Option<i64>;
        address(value: Value) -> Option<u32>;
        home(value: Value) -> Option<u32>;
        home_access(inst: Inst) -> HomeAccess;
        is_reference(value: Value) -> bool;
        derived_from(value: Value) -> Option<Value>;
        safepoint(inst: Inst) -> Option<Safepoint>;
        inst_name(inst: Inst) -> &str;
        value_name(value: Value) -> Option<&str>;
    }
}
