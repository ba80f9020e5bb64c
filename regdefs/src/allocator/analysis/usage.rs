//! The usage scan, open to the client: how often, where and across how many calls each value is used.

use alloc::{vec, vec::Vec};

use super::Facts;
use crate::Inst;
use crate::allocator::lir::{OpFlags, Point, ValueId};

/// How a function uses one value. Instructions are ordered as the allocator walks them: blocks in
/// reverse postorder, with the hot path of each loop in one piece.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Usage {
    /// The operands that read it or write it. One that does both counts twice.
    pub references: u32,
    /// The operands that write it, and the blocks that have it as a parameter and need it.
    pub definitions: u32,
    /// Its references, each weighted by its block's frequency.
    pub weight: f32,
    /// The first instruction that has it as an operand.
    pub first: Option<Inst>,
    /// The last such instruction.
    pub last: Option<Inst>,
    /// The calls across which it is needed.
    pub calls_crossed: u32,
}

/// By the client's value number.
pub fn usage(facts: &Facts, value_count: usize) -> Vec<Usage> {
    let lir = &facts.lir;
    let segments = &facts.segments;
    let mut all = vec![Usage::default(); value_count];
    let client = |value: ValueId| lir.values[value].client as usize;
    for block in lir.all_blocks().iter() {
        segments.params(lir, block).for_each(|param| all[client(param)].definitions += 1);
        for inst in lir.insts_of(block) {
            for op in lir.ops[inst.points()].iter().filter(|op| !op.is_gap()) {
                let usage = &mut all[client(op.value)];
                usage.references += 1;
                usage.definitions += u32::from(op.is(OpFlags::DEF));
                usage.weight += lir.blocks[block].frequency;
                usage.first = usage.first.or(Some(inst.client));
                usage.last = Some(inst.client);
            }
        }
    }
    // A def on one edge has become a parameter, and has kept an op only if it names no register.
    for def in &lir.edge_defs {
        let usage = &mut all[client(def.value)];
        if lir.detail(def.stand_in).arrives_in.is_some() {
            let block = &lir.blocks[lir.edges[def.edge].from];
            usage.references += 1;
            usage.weight += block.frequency;
            usage.first = usage.first.or(Some(block.last));
            usage.last = usage.last.or(Some(block.last));
        }
    }
    let calls: Vec<Point> = lir.clobbers.iter().filter(|it| it.call.is_some()).map(|it| it.point).collect();
    let calls_before = |point| calls.partition_point(|&call| call < point) as u32;
    for &(global, segment) in segments.all() {
        all[client(facts.liveness.globals()[global])].calls_crossed +=
            calls_before(segment.end) - calls_before(segment.start);
    }
    all
}
