//! Reads and validates the client's edges: first their targets, and later their arguments.

use alloc::vec::Vec;

use super::cfg::{Cfg, Node};
use super::{Buffers, MAX_ITEMS, Reader, in_range, require, within};
use crate::allocator::program::{Program, ValueData, refill};
use crate::{Block, Error, Function, Site};

const WRONG_COUNT: &str = "the arguments are not as many as the successor's parameters";

impl<F: Function, const M: usize> Reader<'_, F, M> {
    #[inline(never)]
    pub fn graph(&mut self, edge_starts: &mut Vec<u32>) -> Result<(), Error> {
        let (count, entry) = (self.function.block_count(), self.function.entry());
        in_range(Site::Function, "entry block", entry.0 as usize, count)?;
        let no_params = self.function.params(entry).next().is_none();
        require(
            no_params,
            Site::Param(entry, 0),
            "the entry block takes no parameters; make arguments defs",
        )?;
        let Cfg { nodes, targets, .. } = &mut self.buffers.cfg;
        refill(nodes, count + 1, Node::NEW);
        targets.clear();
        let mut is_forward = entry.0 == 0;
        for block in 0..count {
            is_forward &= block == 0 || nodes[block].pred_count > 0;
            for (successor, target) in self.function.successors(Block(block as u32)).enumerate() {
                let site = Site::Edge(Block(block as u32), successor);
                in_range(site, "block", target.0 as usize, count)?;
                within(site, "edges", targets.len() + 1, MAX_ITEMS)?;
                is_forward &= target.0 as usize > block;
                targets.push(target.0);
                nodes[target.0 as usize].pred_count += 1;
            }
            nodes[block + 1].first_edge = targets.len() as u32;
        }
        edge_starts.clear();
        edge_starts.extend(nodes.iter().map(|node| node.first_edge));
        for block in (0..count as u32).map(Block).filter(|&block| block != entry) {
            self.try_fold(block);
        }
        self.buffers.cfg.build(entry.0, is_forward, &mut self.program);
        Ok(())
    }

    /// Marks a block that only jumps as part of the one edge that leads to it.
    #[inline]
    fn try_fold(&mut self, block: Block) {
        let (function, cfg) = (self.function, &mut self.buffers.cfg);
        let edges = cfg.edges(block.0);
        if edges.len() != 1 || cfg.nodes[block.0 as usize].pred_count != 1 {
            return;
        }
        let mut insts = function.insts(block);
        let (Some(inst), None) = (insts.next(), insts.next()) else { return };
        let Some(record) = self.records.get_mut(inst.0 as usize) else { return };
        let target = cfg.targets[edges.start as usize];
        // Two blocks in a row are not both folded: the earlier number wins.
        let is_alone = !cfg.nodes[target as usize].is_folded && !cfg.nodes[block.0 as usize].follows_folded;
        if is_alone
            && record.first_place == 0
            && target != block.0
            && function.operands(inst).next().is_none()
            && function.params(block).next().is_none()
            && (function.is_terminator(inst) && !function.is_copy(inst) && function.call(inst).is_none())
            && function.clobbers(inst).as_ref().iter().all(|&word| word == 0)
        {
            record.first_place = 1;
            cfg.nodes[block.0 as usize].is_folded = true;
            cfg.nodes[target as usize].follows_folded = true;
        }
    }

    #[inline(always)]
    pub fn args(&mut self, from: usize) -> Result<(), Error> {
        let source = Block(self.program.blocks[from].client);
        for (position, index) in self.program.edges_of(from).enumerate() {
            let (block, successor) = self.program.edges[index].client;
            let (block, successor) = (Block(block), successor as usize);
            let mut frequency = None;
            if block != source {
                require(
                    self.function.args(source, position).next().is_none(),
                    Site::Edge(source, position),
                    WRONG_COUNT,
                )?;
                frequency = self.frequency(block)?;
            }
            let edge = &mut self.program.edges[index];
            (edge.first_arg, edge.frequency) = (self.program.args.len() as u32, frequency.unwrap_or(0.0));
            for arg in self.function.args(block, successor) {
                let number = self.number(arg, || Site::Edge(block, successor))?;
                within(Site::Block(block), "arguments", self.program.args.len() + 1, MAX_ITEMS)?;
                self.program.values[number as usize].flags |= ValueData::GLOBAL;
                self.program.args.push(number);
                self.buffers.arg_types.push(self.program.values[number as usize].ty);
            }
        }
        Ok(())
    }

    /// Matches arguments with parameters, once all are known.
    pub fn check_edges(&mut self) -> Result<(), Error> {
        let (Program { edges, blocks, .. }, Buffers { arg_types, param_types, .. }) =
            (&mut self.program, &self.buffers);
        let mut end = arg_types.len();
        for edge in edges.iter_mut().rev() {
            let (to, next) = (&blocks[edge.to as usize], &blocks[edge.to as usize + 1]);
            let (args, params) = (
                &arg_types[edge.first_arg as usize..end],
                &param_types[to.first_param as usize..next.first_param as usize],
            );
            let site = Site::Edge(Block(edge.client.0), edge.client.1 as usize);
            require(args.len() == params.len(), site, WRONG_COUNT)?;
            require(args.iter().eq(params), site, "an argument's type is not its parameter's")?;
            if edge.frequency == 0.0 {
                edge.frequency = blocks[edge.from as usize].frequency.min(to.frequency);
            }
            end = edge.first_arg as usize;
        }
        Ok(())
    }
}
