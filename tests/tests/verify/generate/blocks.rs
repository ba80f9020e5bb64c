//! The graph of blocks, and the code in each.

use regdefs::{Block, Inst, Operand, Value};

use super::{Feature, Generator};
use crate::program::{BlockData, InstData};
use crate::rng::Rng;

const FREQUENCIES: [f32; 9] = [-0.0, 1e-45, 0.01, 1.0, 1.0, 7.5, 1e4, f32::MAX, f32::INFINITY];

impl<const W: usize> Generator<'_, W> {
    pub(super) fn add_blocks(&mut self) {
        let usual = self.rng.pick(&[(1, 30), (3, 8), (6, 6), (6, 6), (12, 4), (24, 2)]);
        let (most_blocks, most_insts) = if self.rng.one_in(200) { (32, 24) } else { usual };
        let calm_blocks = self.rng.pick(&[0, 0, 0, 1, 1, 2]);
        let count = (1 + self.rng.below(most_blocks)).max(if calm_blocks > 0 { calm_blocks + 2 } else { 0 });
        let dominators = self.add_graph(count, calm_blocks);
        let mut defined: Vec<Vec<Value>> = Vec::new();
        for (block, dominators) in dominators.into_iter().enumerate() {
            let earlier = (0..block).filter(|earlier| dominators >> earlier & 1 != 0);
            self.available = earlier.flat_map(|earlier| defined[earlier].clone()).collect();
            let inherited = self.available.len();
            self.available.extend(self.case.program.blocks[block].params.clone());
            // The last block is then an early exit, or where the paths with and without a frame meet.
            self.is_calm = block < calm_blocks || (calm_blocks > 0 && block + 1 == count);
            self.add_entry(block);
            if block == calm_blocks {
                self.add_pressure(block);
            }
            for _ in 0..self.rng.below(if self.is_calm { 3 } else { most_insts + 1 }) {
                self.add_body_inst(block);
            }
            self.end_block(block);
            defined.push(self.available.split_off(inherited));
        }
        self.is_calm = false;
    }

    /// Makes the blocks, edges and parameters, and gives each block's dominators, which precede it.
    fn add_graph(&mut self, count: usize, calm_blocks: usize) -> Vec<u32> {
        self.case.program.blocks.resize(count, BlockData::default());
        let most_params = self.rng.pick(&[0, 2, 2, 6]);
        let mut edges = Vec::new();
        for block in 1..count {
            if !self.takes(Feature::UnreachableBlocks) {
                let choices = if block > calm_blocks { block - calm_blocks } else { 1 };
                edges.push((block - 1 - self.rng.below(choices.min(3)), block));
            }
            let borders_calm = calm_blocks > 0 && (block <= calm_blocks || block + 1 == count);
            for _ in 0..self.rng.below(if borders_calm { 2 } else { most_params + 1 }) {
                let reused =
                    self.rng.choose(self.values.clone()).filter(|_| self.takes(Feature::Reassignment));
                let param = reused.unwrap_or_else(|| self.fresh(None));
                if !self.case.program.blocks[block].params.contains(&param) {
                    self.case.program.blocks[block].params.push(param);
                }
            }
        }
        for _ in 0..self.rng.below(count + 1) {
            let from = self.rng.below(count);
            let to = self.rng.below(count);
            let goes_too_far_back = to <= from && calm_blocks > 0 && (to <= calm_blocks || from + 1 == count);
            let skips_prologue = from < calm_blocks && to > calm_blocks;
            if !goes_too_far_back && !skips_prologue && (to > 0 || self.has(Feature::LoopsToEntry)) {
                edges.push((from, to));
            }
        }
        if calm_blocks > 0 && !self.rng.one_in(4) {
            edges.push((calm_blocks - 1, count - 1));
        }
        self.rng.shuffle(&mut edges);
        let mut dominators = vec![u32::MAX; count];
        dominators[0] = 1;
        for _ in 0..count {
            edges.iter().for_each(|&(from, to)| dominators[to] &= dominators[from] | 1 << to);
        }
        for (from, to) in edges {
            self.case.program.blocks[from].edges.push((Block(to as u32), Vec::new()));
        }
        if self.has(Feature::Frequencies) {
            let blocks = self.case.program.blocks.iter_mut();
            blocks.for_each(|block| block.frequency = Some(self.rng.pick(&FREQUENCIES)));
        }
        dominators
    }

    fn add_pressure(&mut self, block: usize) {
        let room = self.target.default_starts(self.types[0]).len().min(24);
        for _ in 0..self.rng.pick(&[0, room / 2, room + 2]) {
            let value = self.fresh(None);
            self.push(block, InstData::new([Operand::write(value)]));
        }
    }

    fn end_block(&mut self, block: usize) {
        let edge_count = self.case.program.blocks[block].edges.len();
        if edge_count == 0 || self.rng.one_in(8) {
            for value in self.available.clone() {
                if !self.rng.one_in(3) {
                    self.push(block, InstData::new([Operand::read(value)]));
                }
            }
        }
        let last = match edge_count {
            0 => self.exit(),
            _ if self.rng.one_in(2) => InstData::default(),
            _ => self.placeable_inst(Self::inst),
        };
        self.push(block, InstData { is_terminator: true, ..last });
        for edge in 0..edge_count {
            let to = self.case.program.blocks[block].edges[edge].0;
            for param in self.case.program.blocks[to.0 as usize].params.clone() {
                let arg = self.used(Some(param.ty));
                self.case.program.blocks[block].edges[edge].1.push(arg);
            }
        }
    }

    /// Gives a def to each value that is read but has none: at the start, or anywhere at all.
    pub(super) fn define_the_rest(&mut self) {
        let anywhere = self.has(Feature::Undefined);
        let program = &mut self.case.program;
        let mut is_read = vec![false; self.values.len()];
        let mut is_defined = is_read.clone();
        for operand in program.insts.iter().flat_map(|inst| &inst.operands) {
            if let Some(value) = operand.value {
                let list = if operand.reads() { &mut is_read } else { &mut is_defined };
                list[value.index as usize] = true;
            }
        }
        for block in &program.blocks {
            block.params.iter().for_each(|param| is_defined[param.index as usize] = true);
            block.edges.iter().flat_map(|edge| &edge.1).for_each(|arg| is_read[arg.index as usize] = true);
        }
        for &value in &self.values {
            if is_read[value.index as usize]
                && !is_defined[value.index as usize]
                && !program.is_constant(value)
            {
                let block = if anywhere { self.rng.below(program.blocks.len()) } else { 0 };
                let insts = &program.blocks[block].insts;
                let first = usize::from(program[insts[0]].is_entry);
                let position = first + if anywhere { self.rng.below(insts.len() - first) } else { 0 };
                program.push(block, InstData::new([Operand::write(value)]));
                program.blocks[block].insts[position..].rotate_right(1);
            }
        }
    }

    /// Shuffles the numbers of blocks and instructions, and leaves one instruction number unused.
    pub(super) fn renumber(&mut self) {
        let program = &mut self.case.program;
        program.insts.push(InstData::default());
        let blocks = shuffle(&mut self.rng, &mut program.blocks);
        let insts = shuffle(&mut self.rng, &mut program.insts);
        program.entry = blocks[0];
        for block in &mut program.blocks {
            block.insts.iter_mut().for_each(|inst| *inst = Inst(insts[inst.0 as usize]));
            block.edges.iter_mut().for_each(|edge| edge.0 = Block(blocks[edge.0.0 as usize]));
        }
    }
}

/// Gives each item's new position.
fn shuffle<T: Clone>(rng: &mut Rng, items: &mut [T]) -> Vec<u32> {
    let mut numbers = Vec::from_iter(0..items.len() as u32);
    rng.shuffle(&mut numbers);
    let old = items.to_vec();
    old.into_iter().zip(&numbers).for_each(|(item, &number)| items[number as usize] = item);
    numbers
}
