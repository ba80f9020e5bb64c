//! Reads the client's blocks and edges, and judges how often the blocks that end the function run.

use alloc::vec::Vec;

use super::{MAX_ITEMS, in_range, require, within};
use crate::allocation::InstRecord;
use crate::allocator::lir::graph::Graph;
use crate::allocator::lir::loops::MAX_FREQUENCY;
use crate::allocator::lir::{BlockId, Effects, Lir, just};
use crate::allocator::table::push_if;
use crate::{Block, Error, Function, Inst, Site};

const DEAD_END_SHARE: f32 = 1.0 / 16.0;

/// A block other than the entry that has no successor, and what its terminator is like.
#[derive(Clone, Copy)]
pub struct Ending {
    pub block: BlockId,
    pub is_call: bool,
    pub has_operands: bool,
}

/// Fills in the graph, and marks the jumps of folded blocks as listed. `candidates` is only a buffer.
#[inline(never)]
pub fn read_graph(
    function: &impl Function,
    graph: &mut Graph,
    candidates: &mut Vec<Block>,
    records: &mut [InstRecord],
) -> Result<(), Error> {
    let count = function.block_count();
    let entry = function.entry();
    in_range(Site::Function, "entry block", entry.0 as usize, count)?;
    let reason = "the entry block takes no parameters; make arguments defs";
    require(function.params(entry).next().is_none(), Site::Param(entry, 0), reason)?;
    graph.reset(count, entry);
    for block in (0..count as u32).map(Block) {
        let frequency = function.frequency(block);
        let is_sound = frequency.is_none_or(|given| given >= 0.0);
        require(is_sound, Site::Block(block), "the frequency is negative or not a number")?;
        // In this range sums stay finite and meaningful.
        graph.add_block(block, frequency.map(|given| given.clamp(1.0 / MAX_FREQUENCY, MAX_FREQUENCY)));
        for (successor, target) in function.successors(block).enumerate() {
            in_range(Site::Edge(block, successor), "block", target.0 as usize, count)?;
            within(Site::Edge(block, successor), "edges", graph.edge_count() + 1, MAX_ITEMS)?;
            graph.add_edge(block, target, function.can_split(block, successor));
        }
        graph.end_block(block);
    }
    graph.close();
    // Nearly all of those that are listed are folded, so that the client's memory can be read ahead.
    candidates.clear();
    for block in (0..count as u32).map(Block) {
        let is_lone = function.insts(block).nth(1).is_none();
        push_if(candidates, block, is_lone & graph.is_passage(block) & (block != entry));
    }
    for &block in candidates.iter() {
        if let Some(jump) = bare_jump(function, block)
            && graph.can_fold(block)
            && let Some(record) = records.get_mut(jump.0 as usize).filter(|it| it.first_place == 0)
        {
            // Any place but the entry's opening gap marks an instruction as listed.
            record.first_place = 1;
            graph.fold(block);
        }
    }
    Ok(())
}

/// Where the client gives no frequency, a block that ends the function without returning is taken to be rare. It
/// ends in a call although another way out returns, or has no operand although another returns a value.
pub fn cool_dead_ends(function: &impl Function, endings: &[Ending], lir: &mut Lir) {
    let returns = endings.iter().any(|ending| !ending.is_call);
    let returns_value = endings.iter().any(|ending| ending.has_operands && !ending.is_call);
    for &Ending { block: id, is_call, has_operands } in endings {
        if ((returns && is_call) || (returns_value && !has_operands))
            && function.frequency(lir.blocks[id].client).is_none()
        {
            let frequency = lir.blocks[id].frequency * DEAD_END_SHARE;
            let clobbers = lir.clobbers_in(just(id));
            lir.blocks[id].frequency = frequency;
            lir.clobbers[clobbers].iter_mut().for_each(|clobber| clobber.frequency = frequency);
            for index in 0..lir.preds_of(id).len() {
                let edge = lir.preds_of(id)[index].edge;
                lir.edges[edge].frequency = lir.edges[edge].frequency.min(frequency);
            }
        }
    }
}

/// The block's first instruction, if that does nothing but jump.
#[inline(always)]
fn bare_jump(function: &impl Function, block: Block) -> Option<Inst> {
    let inst = function.insts(block).next()?;
    let is_bare = (inst.0 as usize) < function.inst_count()
        && function.operands(inst).next().is_none()
        && function.params(block).next().is_none()
        && (function.is_terminator(inst) && !function.is_copy(inst) && function.call(inst).is_none())
        && function.clobbers(inst).as_ref().iter().all(|&word| word == 0)
        && function.edge_clobbers(block, 0).as_ref().iter().all(|&word| word == 0)
        && Effects::of(function, inst).is_empty();
    is_bare.then_some(inst)
}
