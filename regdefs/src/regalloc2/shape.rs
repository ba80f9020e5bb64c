//! Finds what regalloc2 would hold against a function's blocks and branches, in the order in which it looks.
//!
//! This runs only after allocation has failed or has met a suspect edge, so that the error converts to regalloc2's own.

use alloc::vec;

use ::regalloc2 as peer;

use crate::{Block, Error, Inst, Site};

pub fn first_fault(function: &impl peer::Function) -> Result<(), Error> {
    check_edges(function)?;
    blocks(function).try_for_each(|block| check_terminator(function, block))
}

pub fn blocks(function: &impl peer::Function) -> impl Iterator<Item = peer::Block> {
    (0..function.num_blocks()).map(peer::Block::new)
}

pub fn check_edges(function: &impl peer::Function) -> Result<(), Error> {
    let count = function.num_blocks();
    // By block: the ways into it, of which the function's start is one, and the first that is from a fork.
    let mut ways_in = vec![0_usize; count];
    let mut forks = vec![None; count];
    let mut arrive = |site, to: peer::Block| {
        let index = to.0 as usize;
        let ways = ways_in.get_mut(index).ok_or(Error::OutOfRange { site, what: "block", index, count })?;
        *ways += 1;
        Ok(())
    };
    arrive(Site::Function, function.entry_block())?;
    for block in blocks(function) {
        let successors = function.block_succs(block);
        for (edge, &to) in successors.iter().enumerate() {
            arrive(Site::Edge(Block(block.0), edge), to)?;
            forks[to.index()] = forks[to.index()].or((successors.len() > 1).then_some(block));
        }
    }
    let is_join = |block: peer::Block| ways_in[block.index()] > 1;
    for block in blocks(function) {
        if let Some(fork) = forks[block.index()].filter(|_| is_join(block)) {
            return Err(Error::CriticalEdge { from: Block(fork.0), to: Block(block.0) });
        }
        let last =
            function.block_insns(block).iter().last().filter(|last| last.index() < function.num_insts());
        if let Some(jump) = last.filter(|&last| !function.inst_operands(last).is_empty())
            && function.block_succs(block).iter().any(|&to| is_join(to))
        {
            return Err(Error::JumpOperands { inst: Inst(jump.0) });
        }
    }
    Ok(())
}

fn check_terminator(function: &impl peer::Function, block: peer::Block) -> Result<(), Error> {
    let insts = function.block_insns(block);
    for inst in insts.iter().take_while(|inst| inst.index() < function.num_insts()) {
        if (function.is_branch(inst) || function.is_ret(inst)) != (inst == insts.last()) {
            let reason = "the block's last instruction, and no other, must be a branch or a return";
            return Err(Error::Malformed { site: Site::Block(Block(block.0)), reason });
        }
        let mismatches = |(edge, &to): (usize, &peer::Block)| {
            function.branch_blockparams(block, inst, edge).len() != function.block_params(to).len()
        };
        if function.is_branch(inst) && function.block_succs(block).iter().enumerate().any(mismatches) {
            let reason = "the branch must give one argument for each parameter of a successor";
            return Err(Error::Malformed { site: Site::Inst(Inst(inst.0)), reason });
        }
    }
    Ok(())
}
